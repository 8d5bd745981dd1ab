//! An action: edits that stand or fall together, and the steps that describe them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::facts::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, TopicPartition};
use crate::format::{Offset, OffsetRange, Position, Timestamp, first_and_last};
use crate::store::Store;
use crate::store::content::Content;
use crate::store::edit::{Edit, Stage};
use crate::sys::path::Shown;
use crate::words::lossy_path;

/// Why something is left untouched, and what would let it be fixed.
pub type Reason = String;

#[derive(Default)]
pub struct Action {
    pub steps: Vec<Step>,
    pub(super) edits: Vec<(Stage, Edit)>,
    /// Changes to offset checkpoints, which many actions share and so are written once for all.
    pub(super) entries: Vec<(PathBuf, TopicPartition, Option<Offset>)>,
}

/// One change, as a person would describe it.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub grade: Grade,
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub description: String,
    pub cautions: Vec<String>,
    pub lost: Option<Lost>,
    /// Intact records that it removes or hides on purpose. The gate stops any other.
    #[serde(skip)]
    pub gives_up: Option<OffsetRange>,
    /// It takes batches from another replica.
    #[serde(skip)]
    pub restores: bool,
    /// What it gives up is another partition's.
    #[serde(skip)]
    pub erases_foreign_batches: bool,
    /// The partition directory, or else the file, whose action this is. The draft sets it.
    #[serde(skip)]
    pub owner: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// Needs `--allow-data-loss`.
    Lossy,
    /// Loses nothing if another broker leads. Needs `--refetch`.
    Refetch,
    Safe,
}

/// Records that are gone once the step is taken. In a safe step they were gone before.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Lost {
    #[serde(serialize_with = "inclusive")]
    pub offsets: OffsetRange,
    /// The times of the intact batches on either side.
    pub after_time: Option<Timestamp>,
    pub before_time: Option<Timestamp>,
    /// Those known to have written there.
    pub producers: Vec<i64>,
    /// Those on these disks that have yet to read that far.
    pub groups: Vec<String>,
    /// The brokers that may still have the records, and would truncate them if this replica were elected.
    #[serde(skip)]
    pub other_brokers: Vec<i32>,
}

impl Action {
    pub fn of(step: Step) -> Self {
        Self { steps: vec![step], ..Self::default() }
    }

    pub fn loses_nothing(&self) -> bool {
        self.steps.iter().all(Step::loses_nothing)
    }

    pub fn say(&mut self, step: Step) {
        self.steps.push(step);
    }

    pub fn add(&mut self, stage: Stage, edit: Edit) {
        self.edits.push((stage, edit));
    }

    pub fn write_in(&mut self, stage: Stage, path: impl Into<PathBuf>, content: impl Into<Content>) {
        self.add(stage, Edit::Write { path: path.into(), content: content.into() });
    }

    /// A file of a partition.
    pub fn write(&mut self, path: impl Into<PathBuf>, content: impl Into<Content>) {
        self.write_in(Stage::Logs, path, content);
    }

    /// A file of a partition.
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

    /// `apply` replaces no symbolic link, since it would cut the file that the link leads to off from the log.
    pub(super) fn unless_linked(self, store: &Store) -> Result<Self, Reason> {
        let edited = self.edits.iter().filter(|(_, edit)| !matches!(edit, Edit::Sync(_))).map(|(_, edit)| edit.path());
        let link =
            edited.chain(self.entries.iter().map(|(path, ..)| path.as_path())).find(|path| store.is_special(path));
        match link {
            Some(link) => Err(format!(
                "{} is a symbolic link. Put the file itself in its place, and run this again.",
                link.shown()
            )),
            None => Ok(self),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.edits.extend(other.edits);
        self.entries.extend(other.entries);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.edits.iter().all(|(_, edit)| matches!(edit, Edit::Sync(_)))
    }
}

impl Step {
    pub fn new(grade: Grade, path: impl Into<PathBuf>, description: impl Into<String>) -> Self {
        let (path, description) = (path.into(), description.into());
        Self {
            grade,
            owner: path.clone(),
            path,
            description,
            cautions: Vec::new(),
            lost: None,
            gives_up: None,
            restores: false,
            erases_foreign_batches: false,
        }
    }

    pub fn safe(path: impl Into<PathBuf>, description: impl Into<String>) -> Self {
        Self::new(Grade::Safe, path, description)
    }

    pub fn caution(mut self, caution: impl Into<Option<String>>) -> Self {
        self.cautions.extend(caution.into());
        self
    }

    pub fn losing(self, offsets: OffsetRange) -> Self {
        Self { lost: Some(Lost { offsets, ..Lost::default() }), ..self }
    }

    pub fn giving_up(self, offsets: OffsetRange) -> Self {
        Self { gives_up: Some(offsets), ..self }
    }

    pub fn restoring(self) -> Self {
        Self { restores: true, ..self }
    }

    /// Whether the replica is as complete afterwards as it ever was.
    pub fn loses_nothing(&self) -> bool {
        self.grade == Grade::Safe && self.lost.is_none()
    }

    /// Whether other replicas may have records that this one lacks afterwards. None serves those below a log start offset.
    pub(super) fn leaves_replica_short(&self) -> bool {
        let raises_log_start = self.gives_up.is_some() && self.lost.is_some();
        (self.lost.is_some() || self.grade == Grade::Refetch) && !raises_log_start
    }

    pub(super) fn needs_consent(&self) -> Reason {
        let flag = if self.grade == Grade::Refetch { "--refetch" } else { "--allow-data-loss" };
        format!("This step needs {flag}: {}", self.description)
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
    format!("{} cannot be read: {cause}.", path.shown())
}

fn inclusive<S: serde::Serializer>(offsets: &OffsetRange, serializer: S) -> Result<S::Ok, S::Error> {
    first_and_last(offsets).serialize(serializer)
}
