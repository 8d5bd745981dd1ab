//! The names of journals. By default they are in a log directory, numbered in the order of the runs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::journal::manifest::is_kafkas_file;
use super::journal::{Journal, Progress};
use crate::error::{Error, Result};
use crate::format::names::{self, FileName};
use crate::store::Store;

/// A file, since a directory there would stop the broker.
pub fn next(dir: &Path) -> PathBuf {
    path_of(dir, numbers(dir).max().map_or(1, |last| last.saturating_add(1)))
}

pub fn newest(dir: &Path) -> Option<PathBuf> {
    numbers(dir).max().map(|number| path_of(dir, number))
}

/// `FILE`, or else the first of `FILE.2`, `FILE.3` and so on that is free.
pub fn first_free(path: &Path) -> PathBuf {
    let numbered = (2u64..).map(|number| path.with_added_extension(number.to_string()));
    [path.to_owned()].into_iter().chain(numbered).find(|path| !Store::default().exists(path)).unwrap_or_default()
}

pub fn ensure_usable(path: &Path) -> Result<()> {
    if Store::default().exists(path) {
        return Err(Error::at(path, "this file exists, and may be needed for an undo. Give --journal another name"));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_reserved = !matches!(FileName::parse(&name), FileName::Foreign | FileName::Discarded | FileName::Leftover)
        || is_kafkas_file(Path::new(&*name))
        || ["", names::LOCK, names::UNFINISHED_REPAIR].contains(&&*name)
        || super::identity::is_temporary(path.as_os_str());
    if is_reserved {
        return Err(Error::at(
            path,
            "a broker or kafsck would take this name for one of its own files. Give --journal another",
        ));
    }
    Ok(())
}

/// A later run relied on what this one repaired, even where it wrote other files.
pub fn ensure_newest(journal: &Journal) -> Result<()> {
    let own = journal.path.file_name().and_then(|name| number_of(name.to_str()?));
    let Some((dir, own)) = journal.path.parent().zip(own).filter(|_| journal.progress != Progress::Undone) else {
        return Ok(());
    };
    let directories = changed_directories(journal);
    // The clean shutdown file applies to every partition.
    let restores_claim = journal.steps.iter().any(|step| step.path == Path::new(names::CLEAN_SHUTDOWN_FILE));
    let builds_on_it = |number: &u64| {
        Journal::open(&path_of(dir, *number)).is_ok_and(|later| {
            later.progress == Progress::Applied
                && changed_directories(&later).iter().any(|changed| {
                    directories.contains(changed)
                        || (restores_claim && changed.parent().is_some_and(|dir| directories.contains(dir)))
                })
        })
    };
    match numbers(dir).filter(|number| *number > own).filter(builds_on_it).max() {
        Some(later) => Err(Error::at(
            &journal.path,
            format!(
                "a later run changed the same directories. Nothing was changed. First: {}",
                journal.undo_command(&path_of(dir, later))
            ),
        )),
        None => Ok(()),
    }
}

/// Each by its log directory's id where there is one, since the volume may have moved between two runs.
fn changed_directories(journal: &Journal) -> HashSet<PathBuf> {
    let log_dirs: Vec<_> =
        journal.recorded.iter().map(|dir| [Some(dir.path.clone()), dir.id.clone().map(PathBuf::from)]).collect();
    let changes = journal.steps.iter().filter(|step| step.changes_anything());
    changes
        .flat_map(|step| {
            log_dirs[step.dir].iter().flatten().map(|dir| dir.join(step.path.parent().unwrap_or(&step.path)))
        })
        .collect()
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
