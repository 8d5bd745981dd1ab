//! `kafsck-unfinished`: the file that is in a log directory from a run's first change to its last. It holds the
//! journal's path, and tells the next command wherever the journal is.

use std::path::{Path, PathBuf};

use super::journal::Journal;
use super::method::Economy;
use super::writer::Writer;
use crate::error::{At, Result};
use crate::format::names::UNFINISHED_REPAIR;
use crate::scan::directory::journal_named_by;
use crate::store::Store;

pub fn is_set(log_dir: &Path) -> bool {
    Store::default().exists(&log_dir.join(UNFINISHED_REPAIR))
}

/// Where the journal was, if the mark says.
pub fn journal_named_in(log_dir: &Path) -> Option<PathBuf> {
    journal_named_by(&Store::default().read(&log_dir.join(UNFINISHED_REPAIR)).ok()?)
}

pub fn set(writer: Writer, journal: &Journal, economy: Economy) -> Result<()> {
    let journal_path = Store::default().canonical(&journal.path).at(&journal.path)?;
    let paths: Vec<_> = journal.changed_dirs().map(|dir| dir.join(UNFINISHED_REPAIR)).collect();
    for path in paths.iter().filter(|path| !Store::default().exists(path)) {
        let file = writer.create(path)?;
        if economy < Economy::NoBlockToSpare {
            file.write_at(journal_path.as_os_str().as_encoded_bytes(), 0)?;
        }
        file.give_to_directory_owner(0o644);
        file.sync()?;
    }
    writer.sync_parents(paths)
}

pub fn clear<'a>(writer: Writer, log_dirs: impl Iterator<Item = &'a Path>) -> Result<()> {
    let paths: Vec<_> = log_dirs.map(|dir| dir.join(UNFINISHED_REPAIR)).collect();
    paths.iter().try_for_each(|path| writer.remove(path))?;
    writer.sync_parents(paths)
}
