//! Finds a journal's log directories where they are now. A volume may have been mounted elsewhere, or copied.

use std::path::{Path, PathBuf};

use super::activity::{directory_id, has_same_checkpoints};
use super::journal::Journal;
use super::mark;
use crate::error::{At, Error, Result};
use crate::format::names::META_PROPERTIES;
use crate::scan::discover::has_log_dir_files;
use crate::store::Store;

/// For an undo. Without any directories, it refuses to reach out of a copy into the original.
pub fn as_named(journal: &mut Journal, named: &[PathBuf]) -> Result<()> {
    let store = Store::default();
    let home = store.canonical(journal.path.parent().unwrap_or(&journal.path)).at(&journal.path)?;
    let has_its_files =
        || has_log_dir_files(&store, &home) || journal.steps.iter().any(|step| store.exists(&home.join(&step.path)));
    let is_in_a_copy = journal.lies_in_log_dir && !journal.dirs.contains(&home) && has_its_files();
    let dirs = match named {
        [] if is_in_a_copy => Vec::new(),
        [] => journal.dirs.iter().filter(|dir| store.is_directory(dir)).cloned().collect(),
        _ => named.iter().map(|dir| store.canonical(dir).at(dir)).collect::<Result<_>>()?,
    };
    among(journal, &dirs, dirs.len() == journal.dirs.len()).map_err(|_| {
        let recorded: Vec<_> = journal.dirs.iter().map(|dir| dir.display().to_string()).collect();
        let advice = "Name the directories to undo in, in that order";
        Error::at(&journal.path, format!("it was written for {}. {advice}", recorded.join(" and ")))
    })
}

/// Points the journal at those of `dirs` that are its own, and drops any without steps that is not among them.
/// Fails with the directories that were not found and have steps, or that an unfinished run has blocked.
pub fn among(journal: &mut Journal, dirs: &[PathBuf], trusts_order: bool) -> std::result::Result<(), Vec<PathBuf>> {
    let ids: Vec<_> = dirs.iter().map(|dir| directory_id(dir)).collect();
    let mut pairs = Vec::new();
    for (number, recorded) in journal.recorded.iter().enumerate() {
        let has_steps = journal.steps.iter().any(|step| step.dir == number);
        for (rank, dir) in dirs.iter().enumerate() {
            let has_same_id = recorded.id.as_ref().zip(ids[rank].as_ref()).map(|(then, now)| then == now);
            let has_same_rank = rank == number && dirs.len() == journal.recorded.len();
            let has_same_name = dir.file_name() == recorded.path.file_name();
            let is_changed_by_run =
                || journal.steps.iter().any(|step| step.dir == number && step.path == Path::new(META_PROPERTIES));
            if (has_same_id == Some(true) || has_same_rank || has_same_name)
                && (has_same_id != Some(false) || is_changed_by_run())
            {
                let has_its_mark = mark::is_set(dir) == (has_steps || recorded.blocks_start);
                let likeness = [
                    has_same_id == Some(true),
                    trusts_order && has_same_rank,
                    *dir == recorded.path && has_its_mark,
                    has_same_name,
                    has_its_mark,
                    *dir == recorded.path,
                    has_same_checkpoints(recorded, dir),
                    has_same_rank,
                ];
                pairs.push((std::cmp::Reverse(likeness), number, dir));
            }
        }
    }
    pairs.sort();
    let mut found: Vec<Option<&PathBuf>> = vec![None; journal.recorded.len()];
    for (_, number, dir) in pairs {
        if found[number].is_none() && !found.contains(&Some(dir)) {
            found[number] = Some(dir);
        }
    }
    let is_needed = |number: usize| {
        journal.steps.iter().any(|step| step.dir == number)
            || (journal.recorded[number].blocks_start && journal.progress.is_unfinished())
    };
    let is_missing = |number: &usize| found[*number].is_none() && is_needed(*number);
    let missing: Vec<_> = (0..found.len()).filter(is_missing).map(|number| journal.dirs[number].clone()).collect();
    if !missing.is_empty() {
        return Err(missing);
    }
    journal.is_relocated = found.iter().zip(&journal.recorded).any(|(now, then)| *now != Some(&then.path));
    journal.steps.iter_mut().for_each(|step| step.dir = found[..step.dir].iter().flatten().count());
    let recorded = std::mem::take(&mut journal.recorded).into_iter().zip(found);
    (journal.recorded, journal.dirs) = recorded.filter_map(|(recorded, dir)| Some((recorded, dir?.clone()))).unzip();
    Ok(())
}
