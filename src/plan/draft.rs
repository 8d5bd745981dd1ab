//! A plan in the making: the actions so far, and the overlay of the disk that they add up to.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::action::{Action, Step};
use super::cluster::ClusterAssessment;
use crate::facts::options::Options;
use crate::format::checkpoint::{encode_offsets, parse_offsets};
use crate::store::Store;
use crate::store::edit::{Edit, Stage};

pub struct Draft {
    pub store: Store,
    pub steps: Vec<Step>,
    /// The partition directories, and the files outside them, whose actions are in it.
    pub owners: BTreeSet<PathBuf>,
    /// The directories that have changed since they were last read.
    changed: HashSet<PathBuf>,
}

impl Draft {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), steps: Vec::new(), owners: BTreeSet::new(), changed: HashSet::new() }
    }

    /// Takes each action with its owner. It fails only if a file has gone or changed since it was read.
    pub fn add(&mut self, actions: Vec<(PathBuf, Action)>) -> io::Result<()> {
        let mut all = Action::default();
        for (owner, mut action) in actions {
            action.steps.iter_mut().for_each(|step| step.owner.clone_from(&owner));
            self.owners.insert(owner);
            all.absorb(action);
        }
        let changes = all.edits.iter().filter(|(_, edit)| !matches!(edit, Edit::Sync(_)));
        self.changed.extend(changes.flat_map(|(_, edit)| edit.path().ancestors().take(2)).map(Path::to_owned));
        self.steps.extend(all.steps);
        self.store.plan_all(all.edits)?;
        let mut checkpoints = BTreeMap::new();
        // Removing an entry must not create the file, least of all beside a copy of one partition.
        all.entries.retain(|(path, _, offset)| offset.is_some() || self.store.exists(path));
        for (path, partition, offset) in all.entries {
            let file = checkpoints
                .entry(path)
                .or_insert_with_key(|path: &PathBuf| parse_offsets(&self.store.read(path).unwrap_or_default()));
            match offset {
                Some(offset) => file.entries.insert(partition, offset),
                None => file.entries.remove(&partition),
            };
        }
        // Rewriting a malformed file would make what is left of it look complete.
        for (path, file) in checkpoints.into_iter().filter(|(_, file)| file.rejection.is_none()) {
            self.store.plan(Stage::Checkpoints, Edit::Write { path, content: encode_offsets(&file.entries).into() })?;
        }
        Ok(())
    }

    /// The nodes as they would now be.
    pub fn assess(&mut self, latest: &ClusterAssessment, options: &Options) -> ClusterAssessment {
        latest.read_again(&self.store, options, &std::mem::take(&mut self.changed))
    }
}
