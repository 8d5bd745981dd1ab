//! One cause: where it is, what follows from it, and its fix as a value.

use std::path::{Path, PathBuf};

use serde::ser::SerializeStruct;

use super::catalogue::{Code, Severity};
use crate::format::java::Exception;
use crate::format::names::{CheckpointKind, TopicPartition};
use crate::format::{Offset, OffsetRange, Position};
use crate::scan::metadata_snapshot::Correction;

/// Something wrong or worth knowing about a file or a directory.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) code: Code,
    pub(crate) path: PathBuf,
    pub(crate) related: Vec<PathBuf>,
    pub(crate) position: Option<Position>,
    pub(crate) offsets: Option<OffsetRange>,
    pub(crate) message: String,
    pub(crate) next_start: Option<String>,
    pub(crate) remedy: String,
    pub(crate) effect: Option<Effect>,
    /// What the start destroys that no partition's forecast counts, to follow "it would".
    pub(crate) harm: Option<&'static str>,
    pub(crate) fix: Fix,
    /// The partition directory that it is about.
    pub(crate) partition_dir: Option<PathBuf>,
}

/// What a cause does to the start as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Exits,
    NeverServes,
    /// Its log directory goes offline.
    Offline,
    Unknown,
}

impl From<Exception> for Effect {
    fn from(exception: Exception) -> Self {
        match exception {
            Exception::Io => Self::Offline,
            Exception::Runtime | Exception::OutOfMemory => Self::Exits,
            Exception::Unknown => Self::Unknown,
        }
    }
}

/// What a plan can do about a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    Manual,
    /// Put these bytes at the finding's path.
    Write(Vec<u8>),
    CorrectSnapshot(Correction),
    /// Remove the finding's path and its related files.
    Remove,
    /// Heal, restore, refetch or salvage the partition's batches.
    RepairLog,
    /// Accept that the partition's first segments are gone.
    ForgetHead,
    RebuildIndexes {
        segment: Offset,
    },
    RenameSegment {
        from: Offset,
        to: Offset,
    },
    /// Remove the finding's path if it is a file, and write a producer snapshot at the log end.
    SnapshotAtEnd,
    /// The epoch file of a tiered partition, which only a replica has whole.
    EpochsFromReplica,
    /// The same, and its log start with it.
    StartFromReplica,
    RebuildCheckpoint(CheckpointKind),
    /// `hides` are the records that the new value puts below the log start.
    SetEntry {
        kind: CheckpointKind,
        partition: TopicPartition,
        offset: Option<Offset>,
        hides: Option<OffsetRange>,
    },
}

impl Finding {
    /// The stable code, such as `batch-unreadable`. `kafsck explain` describes each.
    pub fn code(&self) -> &'static str {
        self.code.entry().code
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.code.entry().severity
    }

    /// The file or directory, starting with the path that was checked.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The facts, for a person. The wording may change between releases.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn new(code: Code, path: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self {
            code,
            path: path.into(),
            related: Vec::new(),
            position: None,
            offsets: None,
            message: message.into(),
            next_start: None,
            remedy: String::new(),
            effect: None,
            harm: None,
            fix: Fix::Manual,
            partition_dir: None,
        }
    }

    pub(crate) fn is_alarm(&self) -> bool {
        self.severity() != Severity::Note
    }

    pub(crate) fn related(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.related.extend(paths);
        self
    }

    pub(crate) fn at(self, position: impl Into<Option<Position>>) -> Self {
        Self { position: position.into(), ..self }
    }

    pub(crate) fn offsets(self, offsets: impl Into<Option<OffsetRange>>) -> Self {
        Self { offsets: offsets.into(), ..self }
    }

    pub(crate) fn next_start(self, consequence: impl Into<String>) -> Self {
        Self { next_start: Some(consequence.into()), ..self }
    }

    pub(crate) fn effect(self, effect: impl Into<Effect>) -> Self {
        Self { effect: Some(effect.into()), ..self }
    }

    pub(crate) fn harm(self, harm: impl Into<Option<&'static str>>) -> Self {
        Self { harm: harm.into(), ..self }
    }

    pub(crate) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub(crate) fn fix(self, fix: Fix) -> Self {
        Self { fix, ..self }
    }
}

impl serde::Serialize for Finding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Finding", 9)?;
        object.serialize_field("code", self.code())?;
        object.serialize_field("severity", &self.severity())?;
        object.serialize_field("path", &self.path.to_string_lossy())?;
        object
            .serialize_field("related", &self.related.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>())?;
        object.serialize_field("position", &self.position)?;
        object.serialize_field("offsets", &self.offsets.as_ref().map(crate::format::first_and_last))?;
        object.serialize_field("message", &self.message)?;
        object.serialize_field("next_start", &self.next_start)?;
        object.serialize_field("remedy", &self.remedy)?;
        object.end()
    }
}
