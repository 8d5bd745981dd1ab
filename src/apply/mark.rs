//! `kafsck-unfinished`: the file that is in a log directory from a run's first change to its last. It holds the
//! journal's path, and tells the next command wherever the journal is.

use std::path::{Path, PathBuf};

use super::journal::Journal;
use super::method::Economy;
use super::writer::Writer;
use crate::error::{At, Result};
use crate::format::names::UNFINISHED_REPAIR;
use crate::store::Store;
use crate::sys::os_string;

pub fn is_set(log_dir: &Path) -> bool {
    Store::default().exists(&log_dir.join(UNFINISHED_REPAIR))
}

/// Where the journal was. `None` if the disk had no space to say, or a power cut has left zeros.
pub fn journal_named_in(log_dir: &Path) -> Option<PathBuf> {
    let bytes = Store::default().read(&log_dir.join(UNFINISHED_REPAIR)).ok()?;
    Some(PathBuf::from(os_string(&bytes))).filter(|path| path.is_absolute() && !bytes.contains(&0))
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
