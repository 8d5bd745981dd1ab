//! Puts a plan's edits in order. Edits of one file within a stage become one change, and a change that depends on
//! another gets a later phase.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::store::edit::{Edit, Stage};
use crate::store::overlay::{Item, Overlay};
use crate::store::{Kind, Store};

pub struct Scheduled {
    /// Orders the phases: the stage, and the length of the longest chain of changes that it waits for in that stage.
    pub rank: (Stage, u32),
    pub path: PathBuf,
    pub change: Change,
}

pub enum Change {
    /// What the name stands for, before and after.
    Replace(Option<Box<Item>>, Option<Box<Item>>),
    /// With the files as they are just before.
    Rename(PathBuf, Box<Store>),
    Sync,
}

/// The changes of one stage so far.
#[derive(Default)]
struct StageSchedule<'a> {
    changes: Vec<Scheduled>,
    /// The last change that uses each path. Bytes compare many times faster than a path's components.
    last: BTreeMap<&'a [u8], usize>,
}

/// In the order of their ranks.
pub fn of(plan: &Overlay) -> Result<Vec<Scheduled>> {
    let mut edits: Vec<_> = plan.edits().collect();
    edits.sort_by_key(|(stage, _)| *stage);
    let (mut store, mut all) = (Store::default().with_overlay(plan.without_edits()), Vec::new());
    for edits in edits.chunk_by(|a, b| a.0 == b.0) {
        let mut schedule = StageSchedule::default();
        for (stage, edit) in edits {
            let change = match edit {
                Edit::Sync(_) => Change::Sync,
                _ => play(&mut store, *stage, edit).map_err(Error::new)?,
            };
            schedule.add(*stage, edit, change);
        }
        all.append(&mut schedule.changes);
    }
    all.sort_by_key(|scheduled| scheduled.rank);
    Ok(all)
}

fn play(store: &mut Store, stage: Stage, edit: &Edit) -> std::io::Result<Change> {
    let rename = if let Edit::Rename { to, .. } = edit {
        Some(Change::Rename(to.clone(), Box::new(store.clone())))
    } else {
        None
    };
    let before = store.item(edit.path())?.map(Box::new);
    store.plan(stage, edit.clone())?;
    rename.map_or_else(|| Ok(Change::Replace(before, store.item(edit.path())?.map(Box::new))), Ok)
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

impl Change {
    fn is_of_one_file(&self) -> bool {
        match self {
            Self::Replace(before, after) => before.iter().chain(after).all(|item| item.kind != Kind::Directory),
            Self::Rename(..) => false,
            Self::Sync => true,
        }
    }
}

impl<'a> StageSchedule<'a> {
    fn add(&mut self, stage: Stage, edit: &'a Edit, change: Change) {
        let path = edit.path();
        let own = self.last.get(bytes(path)).copied();
        let is_last = own.is_some() && own == self.related(path, false).max();
        if let Some(last) = own.filter(|_| is_last && change.is_of_one_file()).map(|own| &mut self.changes[own].change)
            && last.is_of_one_file()
        {
            match (last, change) {
                // Whatever is written is synced too.
                (_, Change::Sync) => {}
                (Change::Replace(_, result), Change::Replace(_, after)) => *result = after,
                (last, change) => *last = change,
            }
            return;
        }
        let to = if let Edit::Rename { to, .. } = edit { Some(to.as_path()) } else { None };
        let paths: Vec<_> = [path].into_iter().chain(to).collect();
        let related = paths.iter().flat_map(|path| self.related(path, !change.is_of_one_file()));
        let level = related.map(|number| self.changes[number].rank.1 + 1).max().unwrap_or(0);
        self.last.extend(paths.into_iter().map(|path| (bytes(path), self.changes.len())));
        self.changes.push(Scheduled { rank: (stage, level), path: path.to_owned(), change });
    }

    /// The last changes to `path`, to its directory, and if asked to what is in it.
    fn related(&self, path: &'a Path, with_children: bool) -> impl Iterator<Item = usize> {
        let above = path.ancestors().take(2).filter_map(|path| self.last.get(bytes(path)));
        let with_prefix = with_children.then(|| self.last.range(bytes(path)..)).into_iter().flatten();
        let suffixes = with_prefix.map_while(move |(other, number)| Some((other.strip_prefix(bytes(path))?, number)));
        let below = suffixes.filter(|(suffix, _)| suffix.starts_with(b"/")).map(|(_, number)| number);
        let changes_something = move |number: &usize| {
            let scheduled = &self.changes[*number];
            scheduled.path == path || with_children || !matches!(scheduled.change, Change::Sync)
        };
        above.chain(below).copied().filter(changes_something)
    }
}
