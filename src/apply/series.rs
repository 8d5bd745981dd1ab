//! The journals that runs leave in a log directory by default, numbered in the order of the runs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::journal::{Journal, Progress};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::words::shell_path;

/// A file, since a directory there would stop the broker.
pub fn next(dir: &Path) -> PathBuf {
    path_of(dir, numbers(dir).max().map_or(1, |last| last.saturating_add(1)))
}

pub fn newest(dir: &Path) -> Option<PathBuf> {
    numbers(dir).max().map(|number| path_of(dir, number))
}

/// A later run relied on what this one mended, even where it wrote other files.
pub fn ensure_newest(journal: &Journal) -> Result<()> {
    let own = journal.path.file_name().and_then(|name| number_of(name.to_str()?));
    let Some((dir, own)) = journal.path.parent().zip(own).filter(|_| journal.progress == Progress::Applied) else {
        return Ok(());
    };
    let folders: HashSet<_> = journal.steps.iter().map(|step| journal.folder_of(step)).collect();
    let builds_on_it = |number: &u64| {
        Journal::open(&path_of(dir, *number)).is_ok_and(|later| {
            later.progress != Progress::Undone
                && later.steps.iter().any(|step| folders.contains(&later.folder_of(step)))
        })
    };
    match numbers(dir).filter(|number| *number > own).filter(builds_on_it).max() {
        Some(later) => Err(Error::at(
            &journal.path,
            format!(
                "a later run changed the same directories. Nothing was changed. First: kafsck undo {}",
                shell_path(&path_of(dir, later))
            ),
        )),
        None => Ok(()),
    }
}

fn numbers(dir: &Path) -> impl Iterator<Item = u64> {
    Store::default().list(dir).into_iter().flatten().filter_map(|entry| number_of(entry.name.to_str()?))
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_prefix("kafsck-")?.strip_suffix(".journal")?.parse().ok()
}

fn path_of(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("kafsck-{number}.journal"))
}
