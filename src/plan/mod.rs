//! From findings to a plan: a value that can be printed, tested and journalled. A plan is worked out
//! on an overlay of the disk, and checked there, before anything is written.

mod checkpoints;
mod decision;
mod derived;
mod draft;
mod heal;
mod keys;
mod loss;
pub mod markers;
mod mend;
pub mod recover;
mod refetch;
pub mod repair;
mod salvage;
mod source_replica;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::check::report::{Report, lossy_path};
use crate::format::names::FileName;
use crate::format::{Offset, OffsetRange, Timestamp};
use crate::store::overlay::Overlay;

pub struct Plan {
    pub actions: Vec<Action>,
    pub skipped: Vec<Skipped>,
    pub overlay: Overlay,
    /// The check that the plan starts from.
    pub before: Report,
    /// The check of the overlay, where one was made.
    pub foreseen: Option<Report>,
}

/// One change, as a person would describe it.
#[derive(Clone, Debug, Serialize)]
pub struct Action {
    pub grade: Grade,
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub description: String,
    pub cautions: Vec<String>,
    pub lost: Option<Lost>,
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

/// What a lossy action gives up.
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
}

fn inclusive<S: serde::Serializer>(offsets: &OffsetRange, serializer: S) -> Result<S::Ok, S::Error> {
    crate::format::first_and_last(offsets).serialize(serializer)
}

/// Something that could be fixed, and is left untouched.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub reason: String,
}

impl Action {
    fn new(grade: Grade, path: impl Into<PathBuf>, description: impl Into<String>) -> Self {
        Self { grade, path: path.into(), description: description.into(), cautions: Vec::new(), lost: None }
    }

    fn safe(path: impl Into<PathBuf>, description: impl Into<String>) -> Self {
        Self::new(Grade::Safe, path, description)
    }

    fn caution(mut self, caution: impl Into<Option<String>>) -> Self {
        self.cautions.extend(caution.into());
        self
    }
}

impl Plan {
    /// For each directory, the name of its first segment or snapshot that changes.
    pub fn first_changed_offsets(&self) -> HashMap<PathBuf, Offset> {
        let numbered = |path: &Path| match FileName::parse(path.file_name()?.to_str()?) {
            FileName::Numbered { offset, .. } => Some((path.parent()?.to_owned(), offset)),
            _ => None,
        };
        self.overlay.changes().rev().map(|change| change.path).filter_map(numbered).collect()
    }

    pub fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self {
            actions: Vec::new(),
            skipped: Vec::new(),
            overlay: Overlay::default(),
            before: Report::join([]),
            foreseen: Some(Report::join([])),
        };
        for part in parts {
            whole.actions.extend(part.actions);
            whole.skipped.extend(part.skipped);
            whole.overlay = Overlay::join([whole.overlay, part.overlay]);
            whole.before = Report::join([whole.before, part.before]);
            whole.foreseen = whole.foreseen.zip(part.foreseen).map(|(whole, part)| Report::join([whole, part]));
        }
        whole.actions.sort_by_key(|action| action.grade);
        whole
    }
}
