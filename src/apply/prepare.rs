//! Turns a plan into journal steps, and verifies that the files are still as the plan found them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::journal::create::NewStep;
use super::journal::manifest::is_allowed;
use super::method::is_segment;
use super::schedule::{self, Change, Scheduled};
use super::step::{Action, FileChange, FileState, Metadata, Splice, Step};
use super::{identity, neighbours, splice};
use crate::error::{At, Error, Result};
use crate::format::names::FileName;
use crate::store::content::{Content, Piece};
use crate::store::overlay::{Expected, Item, Overlay};
use crate::store::source::Source;
use crate::store::{Kind, Store};
use crate::sys::attributes;
use crate::sys::stat::Stat;

/// A log directory, as it was typed and as it really is.
pub struct LogDirPath {
    pub typed: PathBuf,
    pub real: PathBuf,
}

struct Preparation<'a> {
    dirs: &'a [LogDirPath],
    plan: &'a Overlay,
    /// For what is created, by its directory and by whether it is a directory itself.
    defaults: HashMap<(&'a Path, bool), Metadata>,
}

/// In the order of their phases. Empty if no file would change.
pub fn steps(dirs: &[LogDirPath], plan: &Overlay) -> Result<Vec<NewStep>> {
    let schedule = schedule::of(plan)?;
    let planned = Store::default().with_overlay(plan.clone());
    let defaults = schedule.iter().filter_map(place_of_new).collect::<BTreeSet<_>>().into_par_iter().map(|place| {
        (place, neighbours::metadata(&planned, place.0, if place.1 { Kind::Directory } else { Kind::File }))
    });
    let preparation = Preparation { dirs, plan, defaults: defaults.collect() };
    let mut ranks: Vec<_> = schedule.iter().map(|scheduled| scheduled.rank).collect();
    ranks.dedup();
    let step =
        |scheduled: &Scheduled| preparation.step(ranks.partition_point(|rank| *rank < scheduled.rank), scheduled);
    let steps = schedule.par_iter().map(step).filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
    Ok(if steps.iter().any(|new| new.step.changes_anything()) { steps } else { Vec::new() })
}

/// Call it after the files were read for the journal, so that it vouches for what the journal has.
pub fn ensure_unchanged(plan: &Overlay) -> Result<()> {
    let is_unchanged = |path: &Path, expected: Option<&Expected>| match (Stat::of_name(path).at(path)?, expected) {
        (Some(now), Some(Expected { stat, checksum })) if now.kind == Kind::File && stat.kind == Kind::File => {
            let is_same = |expected: &u32| Ok(Store::default().checksum(path, 0..stat.size_bytes)? == *expected);
            let checksum = checksum.as_ref().map(|checksum| checksum.as_ref().map_err(Error::new)).transpose()?;
            Ok(now.size_bytes == stat.size_bytes && checksum.map_or(Ok(true), is_same)?)
        }
        (now, expected) => Ok(now.map(|now| now.kind) == expected.map(|expected| expected.stat.kind)),
    };
    plan.expected_files().collect::<Vec<_>>().par_iter().try_for_each(|(path, expected)| {
        if is_unchanged(path, *expected)? {
            Ok(())
        } else {
            Err(Error::at(path, "it has changed since the plan was made"))
        }
    })
}

fn place_of_new(scheduled: &Scheduled) -> Option<(&Path, bool)> {
    let Change::Replace(before, after) = &scheduled.change else { return None };
    let new = before.iter().chain(after).find(|item| item.access.is_none())?;
    Some((scheduled.path.parent()?, new.kind == Kind::Directory))
}

impl Preparation<'_> {
    fn step(&self, phase: usize, Scheduled { path, change, .. }: &Scheduled) -> Result<Option<NewStep>> {
        let (dir, relative) = self.locate(path)?;
        let (action, splices) = match change {
            Change::Sync => (Action::Sync, Vec::new()),
            Change::Replace(None, None) => return Ok(None),
            Change::Replace(before, after) => self.replace(path, before.as_deref(), after.as_deref())?,
            Change::Rename(to, earlier) => {
                let (to_dir, to) = self.locate(to)?;
                if to_dir != dir {
                    return Err(Error::at(path, "it cannot be renamed into another log directory"));
                }
                (Action::Rename { to, identity: identity::of(earlier, path).at(path)? }, Vec::new())
            }
        };
        let step = Step { phase: phase as u32, dir, path: relative, action };
        if !is_allowed(&step) {
            return Err(Error::at(path, "it is not one of Kafka's files, so kafsck does not change it"));
        }
        Ok(Some(NewStep { step, splices }))
    }

    fn replace(
        &self,
        path: &Path,
        before: Option<&Item>,
        after: Option<&Item>,
    ) -> Result<(Action, Vec<Splice<Content>>)> {
        let kinds = (before.map(|item| item.kind), after.map(|item| item.kind));
        let is_special = |item: &Item| item.kind == Kind::Other || kinds.1.is_some_and(|kind| kind != item.kind);
        if before.is_some_and(is_special) {
            return Err(Error::at(path, "it is a link or a special file, which kafsck does not replace"));
        }
        let old = before.map(|item| self.metadata_before(path, item, after.is_none())).transpose()?;
        let new = after.map(|item| self.metadata_after(path, item, old.as_ref()));
        let nothing = Content::default();
        let [old_content, new_content] = [before, after].map(|item| item.map_or(&nothing, |item| &item.content));
        let action = match (old, new) {
            (Some(old), Some(new)) if has_same_bytes(old_content, new_content) => match old.access == new.access {
                true => Action::Sync,
                false => Action::SetAccess { before: old.access, after: new.access },
            },
            (None, Some(new)) if kinds.1 == Some(Kind::Directory) => Action::CreateDirectory(new),
            (Some(old), None) if kinds.0 == Some(Kind::Directory) => Action::RemoveDirectory(old),
            (old, new) => {
                let (splices, kept) = splice::between(old_content, new_content);
                let kept_crc32c =
                    identity::crc32c_of(&Source::of(old_content.clone(), Default::default()), kept).at(path)?;
                let state = |content: &Content, metadata| FileState { size_bytes: content.size_bytes(), metadata };
                let (before, after) = (old.map(|old| state(old_content, old)), new.map(|new| state(new_content, new)));
                return Ok((
                    Action::Write(Box::new(FileChange { before, after, kept_crc32c, splices: Vec::new() })),
                    splices,
                ));
            }
        };
        Ok((action, Vec::new()))
    }

    fn metadata_before(&self, path: &Path, item: &Item, is_removed: bool) -> Result<Metadata> {
        let Some((origin, access)) = item.origin.as_deref().zip(item.access) else {
            return Ok(self.metadata_after(path, item, None));
        };
        let modified = self.plan.expected_file(origin).map(|expected| expected.stat.modified);
        let attributes = is_removed.then(|| attributes::read(origin).at(origin)).transpose()?;
        Ok(Metadata { access, modified, attributes })
    }

    fn metadata_after(&self, path: &Path, item: &Item, old: Option<&Metadata>) -> Metadata {
        // Retention falls back on a segment's modification time.
        let keeps_time = is_segment(path);
        match (old, item.access) {
            (Some(old), access) => Metadata {
                access: access.unwrap_or(old.access),
                modified: old.modified.filter(|_| keeps_time),
                attributes: None,
            },
            (None, Some(access)) => Metadata { access, modified: None, attributes: None },
            (None, None) => self.defaults[&(path.parent().unwrap_or(path), item.kind == Kind::Directory)].clone(),
        }
    }

    /// The number of the log directory that `path` is in, and the path within it.
    fn locate(&self, path: &Path) -> Result<(usize, PathBuf)> {
        let (parent, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let typed = |wanted: Option<&Path>| self.dirs.iter().position(|dir| Some(dir.typed.as_path()) == wanted);
        // A copy of a partition can have another copy inside it, and is then locked like a log directory.
        let is_in_partition = FileName::parse(&name.to_string_lossy()).is_in_partition();
        if let Some(dir) = typed(Some(parent)).filter(|_| !is_in_partition) {
            return Ok((dir, name.into()));
        }
        if let Some((dir, partition_dir)) = typed(parent.parent()).zip(parent.file_name()) {
            return Ok((dir, Path::new(partition_dir).join(name)));
        }
        // The PATH was a partition directory, given as `.` or through a link.
        let real = Store::default().canonical(parent).at(parent)?;
        let dir = self.dirs.iter().position(|dir| Some(dir.real.as_path()) == real.parent());
        dir.zip(real.file_name())
            .map(|(dir, partition_dir)| (dir, Path::new(partition_dir).join(name)))
            .ok_or_else(|| Error::at(path, "it is in none of the locked log directories"))
    }
}

/// It reads the old file only to compare it with bytes that are in memory.
fn has_same_bytes(old: &Content, new: &Content) -> bool {
    let is_stored =
        |bytes: &[u8]| Source::of(old.clone(), Default::default()).read_whole().is_ok_and(|old| old == bytes);
    old == new
        || (old.size_bytes() == new.size_bytes()
            && matches!(new.pieces().collect::<Vec<_>>()[..], [Piece::Bytes(bytes)] if is_stored(bytes)))
}
