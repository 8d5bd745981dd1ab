//! A plan in the making: edits, and the overlay of the disk that they add up to.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Action;
use crate::check::subject::PartitionFacts;
use crate::check::survey::{NodeFacts, Options};
use crate::format::checkpoint::{encode_offsets, parse_offsets};
use crate::format::names::{self, CheckpointKind, Part, TopicPartition};
use crate::format::{Offset, Position};
use crate::store::Store;
use crate::store::content::Content;
use crate::store::edit::{Edit, Stage};

/// Why something is left untouched, and what would let it be fixed.
pub type Reason = String;

/// Changes that stand or fall together.
#[derive(Default)]
pub struct Edits {
    files: Vec<(Stage, Edit)>,
    entries: Vec<(PathBuf, TopicPartition, Option<Offset>)>,
    pub actions: Vec<Action>,
}

impl Edits {
    pub fn write(&mut self, path: impl Into<PathBuf>, content: impl Into<Content>) {
        self.write_in(Stage::Logs, path, content);
    }

    pub fn write_in(&mut self, stage: Stage, path: impl Into<PathBuf>, content: impl Into<Content>) {
        self.add(stage, Edit::Write { path: path.into(), content: content.into() });
    }

    pub fn add(&mut self, stage: Stage, edit: Edit) {
        self.files.push((stage, edit));
    }

    pub fn remove(&mut self, path: impl Into<PathBuf>) {
        self.add(Stage::Logs, Edit::Remove(path.into()));
    }

    pub fn set_entry(&mut self, checkpoint: PathBuf, partition: &TopicPartition, offset: Option<Offset>) {
        self.entries.push((checkpoint, partition.clone(), offset));
    }

    /// Lowers a partition's entry to `offset`, if it has a higher one.
    pub fn lower_entry(&mut self, facts: &PartitionFacts, kind: CheckpointKind, offset: Offset) {
        if facts.entry(kind) > Some(offset) {
            self.set_entry(facts.checkpoint_path(kind), &facts.name().partition, Some(offset));
        }
    }

    pub fn say(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn absorb(&mut self, other: Self) {
        self.files.extend(other.files);
        self.entries.extend(other.entries);
        self.actions.extend(other.actions);
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.entries.is_empty()
    }
}

pub struct Draft {
    pub store: Store,
    pub actions: Vec<Action>,
    /// The directories that have changed since they were last read.
    changed: HashSet<PathBuf>,
}

impl Draft {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), actions: Vec::new(), changed: HashSet::new() }
    }

    pub fn add(&mut self, edits: Edits) {
        let changes = edits.files.iter().filter(|(_, edit)| !matches!(edit, Edit::Sync(_)));
        self.changed.extend(changes.filter_map(|(_, edit)| edit.path().parent()).map(Path::to_owned));
        // This fails only if a directory has gone since it was read. The findings then remain.
        if self.store.plan_all(edits.files).is_err() {
            return;
        }
        self.actions.extend(edits.actions);
        let mut checkpoints = BTreeMap::new();
        for (path, partition, offset) in edits.entries {
            let file = checkpoints
                .entry(path)
                .or_insert_with_key(|path: &PathBuf| parse_offsets(&self.store.read(path).unwrap_or_default()));
            match offset {
                Some(offset) => file.entries.insert(partition, offset),
                None => file.entries.remove(&partition),
            };
        }
        // Rewriting a malformed file would pass its remains off as whole.
        for (path, file) in checkpoints.into_iter().filter(|(_, file)| file.rejection.is_none()) {
            let _ = self
                .store
                .plan(Stage::Checkpoints, Edit::Write { path, content: encode_offsets(&file.entries).into() });
        }
    }

    /// The node as it would now be.
    pub fn read_again(&mut self, node_facts: &NodeFacts, options: &Options) -> NodeFacts {
        let changed = std::mem::take(&mut self.changed);
        node_facts.retake(&self.store, options, |partition_dir| changed.contains(partition_dir))
    }

    pub fn has_touched(&self, partition_dir: &Path) -> bool {
        self.store.planned().changes_in(partition_dir).next().is_some()
    }

    /// A marker with an epoch tells the controller that this broker lost nothing. An empty one
    /// still spares it a recovery.
    pub fn empty_markers_beside_changed_logs(&mut self, node_facts: &NodeFacts) {
        for directory in node_facts.directories() {
            let marker = directory.dir.path.join(names::CLEAN_SHUTDOWN_FILE);
            let is_log = |path: &Path| path.as_os_str().as_encoded_bytes().ends_with(Part::Log.suffix().as_bytes());
            let changes_a_log = directory.dir.partition_dirs.iter().any(|partition_dir| {
                self.store.planned().changes_in(&partition_dir.path).any(|change| is_log(change.path))
            });
            if changes_a_log && self.store.read(&marker).is_ok_and(|marker| !marker.is_empty()) {
                let mut edits = Edits::default();
                edits.say(Action::safe(
                    &marker,
                    "Empty the clean shutdown file, so that the controller does not take this replica for complete.",
                ));
                edits.write_in(Stage::Prepare, marker, Vec::new());
                self.add(edits);
            }
        }
    }
}

/// A file's bytes as they stand in the overlay.
pub fn content_of(store: &Store, path: &Path) -> Result<Content, Reason> {
    store.content(path).map_err(|cause| cannot_read(path, &cause))
}

pub fn bytes_at(store: &Store, path: &Path, range: Range<Position>) -> Result<Vec<u8>, Reason> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    store
        .open(path)
        .and_then(|source| source.read_exact_at(&mut bytes, range.start))
        .map_err(|cause| cannot_read(path, &cause))?;
    Ok(bytes)
}

pub fn overwriting(position: Position, bytes: Vec<u8>) -> (Range<Position>, Content) {
    (position..position + bytes.len() as u64, bytes.into())
}

pub fn cannot_read(path: &Path, cause: &std::io::Error) -> Reason {
    format!("{} cannot be read: {cause}.", path.display())
}
