//! Ends an interrupted run that can be neither finished nor undone. What it changed stays changed, and the check that
//! follows judges the files as they are.

use std::path::{Path, PathBuf};

use super::identity::is_temporary;
use super::journal::Journal;
use super::mark;
use super::step::Action;
use super::writer::Writer;
use crate::error::{At, Result};
use crate::store::edit::name_before_moving;
use crate::store::{Kind, Store};

/// Removes the run's copies, and gives a name of Kafka's back to what was exchanging names. Gives the paths for which
/// no such name is free.
pub fn abandon(writer: Writer, log_dirs: &[&Path], journal: Option<&Journal>) -> Result<Vec<PathBuf>> {
    let (store, mut paths) = (Store::default(), Vec::new());
    for log_dir in log_dirs {
        for entry in store.list(log_dir).at(log_dir)? {
            let path = log_dir.join(entry.name);
            let inner = (entry.kind == Kind::Directory).then(|| store.list(&path).ok()).flatten().unwrap_or_default();
            paths.extend(
                inner.into_iter().map(|entry| path.join(entry.name)).chain([path.clone()]).filter(|path| is_ours(path)),
            );
        }
    }
    let mut stranded = Vec::new();
    for path in &paths {
        match path_before_moving(path) {
            None => writer.remove(path)?,
            Some(old) => match journal
                .and_then(|journal| destination(journal, path))
                .into_iter()
                .chain([old])
                .find(|name| !store.exists(name))
            {
                Some(free) => writer.rename(path, &free)?,
                None => stranded.push(path.clone()),
            },
        }
    }
    writer.in_parallel(paths.len(), || writer.sync_parents(paths))?;
    mark::clear(writer, log_dirs.iter().copied())?;
    Ok(stranded)
}

fn is_ours(path: &Path) -> bool {
    is_temporary(path.as_os_str()) || path_before_moving(path).is_some()
}

fn path_before_moving(path: &Path) -> Option<PathBuf> {
    Some(path.with_file_name(name_before_moving(path.file_name()?.to_str()?)?))
}

fn destination(journal: &Journal, moving: &Path) -> Option<PathBuf> {
    journal.steps.iter().find_map(|step| match &step.action {
        Action::Rename { to, .. } if step.path_in(&journal.dirs) == moving => Some(journal.dirs[step.dir].join(to)),
        _ => None,
    })
}
