//! What is in a log directory from a run's first change to its last.
//!
//! The file `kafsck-unfinished` tells the next command where the journal is. While segments change, an empty directory
//! beside it keeps a broker from starting: one that served a half-changed log would issue offsets twice. In a cluster
//! every node gets both, since one that started alone could be elected while its peers are half-changed.

use std::path::{Path, PathBuf};

use super::journal::Journal;
use super::method::{Economy, is_segment};
use super::step::{Action, Step};
use super::writer::Writer;
use crate::error::{At, Result};
use crate::format::names::{CLEAN_SHUTDOWN_FILE, DO_NOT_START, UNFINISHED_REPAIR};
use crate::scan::unfinished::NamedJournal;
use crate::store::Store;

pub fn is_set(log_dir: &Path) -> bool {
    [UNFINISHED_REPAIR, DO_NOT_START].iter().any(|name| Store::default().exists(&log_dir.join(name)))
}

/// `None` if the mark does not say.
pub fn journal_named_in(log_dir: &Path) -> Option<NamedJournal> {
    let store = Store::default();
    NamedJournal::parse(&store, &store.read(&log_dir.join(UNFINISHED_REPAIR)).ok()?)
}

/// Whether the mark in `log_dir` may be that of this journal's run.
pub fn fits(log_dir: &Path, journal: &Journal) -> bool {
    let own_path = || Store::default().canonical(&journal.path).ok();
    match journal_named_in(log_dir) {
        Some(NamedJournal { id: Some(id), .. }) => id == journal.id,
        named => journal.progress.is_unfinished() || named.is_some_and(|named| Some(named.path) == own_path()),
    }
}

/// The directories that the run must create to keep a broker from starting.
pub fn missing_blockers(journal: &Journal, economy: Economy) -> Vec<PathBuf> {
    let is_needed = |step: &&Step| match &step.action {
        Action::Write(change) if economy == Economy::NoBlockToSpare && change.fits_in_place() => {
            // A broker survives a patch, and after a crash it recovers a truncated segment itself.
            let [before, after] = [&change.before, &change.after].map(|file| file.as_ref().map(|file| file.size_bytes));
            let is_recovered = || !Store::default().exists(&journal.dirs[step.dir].join(CLEAN_SHUTDOWN_FILE));
            is_segment(&step.path) && before != after && !is_recovered()
        }
        Action::Write(_) => is_segment(&step.path),
        _ => step.changes_contents(),
    };
    let of_cluster = journal.blocked_dirs().filter(|_| economy < Economy::NoBlockToSpare);
    let dirs: std::collections::BTreeSet<_> =
        journal.steps.iter().filter(is_needed).map(|step| step.dir).chain(of_cluster).collect();
    let paths = dirs.into_iter().map(|dir| journal.dirs[dir].join(DO_NOT_START));
    paths.filter(|path| !Store::default().exists(path)).collect()
}

pub fn set(writer: Writer, journal: &Journal, economy: Economy) -> Result<()> {
    let path = Store::default().canonical(&journal.path).at(&journal.path)?;
    let is_in_log_dir = journal.dirs.iter().any(|dir| path.parent() == Some(dir));
    let text = NamedJournal { path, id: Some(journal.id), is_in_log_dir, exists: true }.encode();
    let paths: Vec<_> = journal.marked_dirs().map(|dir| dir.join(UNFINISHED_REPAIR)).collect();
    for path in paths.iter().filter(|path| !Store::default().exists(path)) {
        let file = writer.create(path)?;
        if economy < Economy::NoBlockToSpare {
            file.write_at(&text, 0)?;
        }
        file.give_to_broker(0o644);
        file.sync()?;
    }
    missing_blockers(journal, economy).iter().try_for_each(|path| writer.create_directory(path))?;
    writer.sync_parents(paths)
}

pub fn clear<'a>(writer: Writer, log_dirs: impl Iterator<Item = &'a Path>) -> Result<()> {
    for log_dir in log_dirs {
        let blocker = log_dir.join(DO_NOT_START);
        if Store::default().exists(&blocker) {
            writer.remove_directory(&blocker)?;
            writer.sync(log_dir)?;
        }
        writer.remove(&log_dir.join(UNFINISHED_REPAIR))?;
        writer.sync(log_dir)?;
    }
    Ok(())
}
