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
    Replace(Option<Item>, Option<Item>),
    /// With the files as they are just before.
    Rename(PathBuf, Box<Store>),
    Sync,
}

/// The changes of one stage so far.
#[derive(Default)]
struct StageSchedule {
    changes: Vec<Scheduled>,
    /// The last change that uses each path.
    last: BTreeMap<PathBuf, usize>,
}

/// In the order of their ranks.
pub fn of(plan: &Overlay) -> Result<Vec<Scheduled>> {
    let mut edits: Vec<_> = plan.edits().collect();
    edits.sort_by_key(|(stage, _)| *stage);
    let (mut store, mut all) = (Store::default().with_overlay(plan.without_edits()), Vec::new());
    for edits in edits.chunk_by(|a, b| a.0 == b.0) {
        let mut schedule = StageSchedule::default();
        for (stage, edit) in edits {
            let path = edit.path();
            let earlier = matches!(edit, Edit::Rename { .. }).then(|| Box::new(store.clone()));
            let before = if matches!(edit, Edit::Sync(_)) { None } else { store.item(path).map_err(Error::new)? };
            store.plan(*stage, edit.clone()).map_err(Error::new)?;
            let change = match (edit, earlier) {
                (Edit::Sync(_), _) => Change::Sync,
                (Edit::Rename { to, .. }, Some(earlier)) => Change::Rename(to.clone(), earlier),
                _ => Change::Replace(before, store.item(path).map_err(Error::new)?),
            };
            schedule.add(*stage, path, change);
        }
        all.append(&mut schedule.changes);
    }
    all.sort_by_key(|scheduled| scheduled.rank);
    Ok(all)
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

impl StageSchedule {
    fn add(&mut self, stage: Stage, path: &Path, change: Change) {
        let own = self.last.get(path).copied();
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
        let to = if let Change::Rename(to, _) = &change { Some(to.clone()) } else { None };
        let paths: Vec<_> = [path.to_owned()].into_iter().chain(to).collect();
        let related = paths.iter().flat_map(|path| self.related(path, !change.is_of_one_file()));
        let level = related.map(|number| self.changes[number].rank.1 + 1).max().unwrap_or(0);
        self.last.extend(paths.into_iter().map(|path| (path, self.changes.len())));
        self.changes.push(Scheduled { rank: (stage, level), path: path.to_owned(), change });
    }

    /// The last changes to `path`, to its directory, and if asked to what is in it.
    fn related<'a>(&'a self, path: &'a Path, with_children: bool) -> impl Iterator<Item = usize> {
        let above = path.ancestors().take(2).filter_map(|path| self.last.get(path));
        let below = with_children.then(|| self.last.range(path.to_owned()..)).into_iter().flatten();
        let below = below.take_while(move |(child, _)| child.starts_with(path)).map(|(_, number)| number);
        let changes_something = move |number: &usize| {
            let scheduled = &self.changes[*number];
            scheduled.path == path || with_children || !matches!(scheduled.change, Change::Sync)
        };
        above.chain(below).copied().filter(changes_something)
    }
}
