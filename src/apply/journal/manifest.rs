//! The JSON that ends a journal, and what it must satisfy before any of it is acted on.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::header::damaged;
use crate::apply::step::{Action, Extent, FileChange, FileState, Identity, Step, path_text};
use crate::format::names::{self, CheckpointKind, FileName, PartitionDirName};
use crate::format::{Malformed, Position};
use crate::store::edit::name_before_moving;

/// No file in a journal is larger, so that sums of sizes cannot overflow.
const FILE_LIMIT_BYTES: u64 = 1 << 40;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub dirs: Vec<RecordedDir>,
    pub lies_in_log_dir: bool,
    /// A sentence for each change that gives records up. A run that is interrupted never prints its own report.
    #[serde(default)]
    pub losses: Vec<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedDir {
    #[serde(with = "path_text")]
    pub path: PathBuf,
    /// The `directory.id` in its `meta.properties`.
    pub id: Option<String>,
    /// `None` in version 1.
    pub unchanged: Option<Vec<Unchanged>>,
    /// It belongs to a cluster whose logs the run changes, so its broker must not start even if it has no steps.
    #[serde(default)]
    pub blocks_start: bool,
}

/// Something that the run leaves alone, and that a running broker would change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unchanged {
    #[serde(with = "path_text")]
    pub path: PathBuf,
    /// `None` if it does not exist or cannot be read.
    pub crc32c: Option<u32>,
}

impl Manifest {
    pub fn validate(&self, payload: &Range<Position>) -> Result<(), Malformed> {
        if !self.dirs.iter().all(|dir| dir.path.is_absolute())
            || !self.steps.iter().all(|step| step.dir < self.dirs.len() && is_allowed(step))
        {
            return Err(outside());
        }
        let is_consistent = |step: &Step| match &step.action {
            Action::Write(change) => adds_up(change, payload).is_some(),
            _ => true,
        };
        if !self.steps.iter().all(is_consistent) || !self.steps.is_sorted_by_key(|step| step.phase) {
            return Err(damaged("its steps do not add up"));
        }
        Ok(())
    }
}

pub fn outside() -> Malformed {
    Malformed::new("the journal names a path outside its log directories, or a file that is not Kafka's")
}

/// Whether a step keeps to Kafka's own files and directories.
pub fn is_allowed(step: &Step) -> bool {
    let is_lock = step.path == Path::new(names::LOCK);
    let (modes, names_are_fine) = match &step.action {
        Action::Write(change) => (
            change.before.iter().chain(&change.after).map(|file| file.metadata.access.mode).max(),
            is_kafkas_file(&step.path),
        ),
        Action::Rename { identity: Identity::File { .. }, .. } => (None, step.names().all(is_kafkas_file)),
        Action::Rename { .. } => (None, step.names().all(is_kafkas_directory)),
        Action::CreateDirectory(metadata) | Action::RemoveDirectory(metadata) => {
            (Some(metadata.access.mode), is_kafkas_directory(&step.path))
        }
        Action::SetAccess { before, after } => (
            Some(before.mode.max(after.mode)),
            is_lock || is_kafkas_file(&step.path) || is_kafkas_directory(&step.path),
        ),
        Action::Sync => (None, !is_lock && depth(&step.path).is_some()),
    };
    names_are_fine && modes <= Some(0o7777)
}

pub fn is_kafkas_file(relative: &Path) -> bool {
    let name = own_name(relative);
    match depth(relative) {
        Some(1) => {
            CheckpointKind::of(&name).is_some()
                || [names::CLEAN_SHUTDOWN_FILE, names::BOOTSTRAP, names::META_PROPERTIES].contains(&&*name)
        }
        Some(2) => FileName::parse(&name) != FileName::Foreign,
        _ => false,
    }
}

fn is_kafkas_directory(relative: &Path) -> bool {
    depth(relative) == Some(1) && PartitionDirName::parse(&own_name(relative)).is_some()
}

/// The last component, without the extension that it has while it exchanges names with another.
fn own_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name_before_moving(&name).unwrap_or(&name).to_owned()
}

/// The number of components, if each is a plain name.
fn depth(path: &Path) -> Option<usize> {
    path.components().try_fold(0, |count, part| matches!(part, Component::Normal(_)).then_some(count + 1))
}

/// Both states must keep the same number of bytes, and every extent must lie in the payload.
fn adds_up(change: &FileChange, payload: &Range<Position>) -> Option<()> {
    let is_inside = |extent: &Extent| {
        extent.position.is_none_or(|start| payload.contains(&start) && extent.size_bytes <= payload.end - start)
    };
    let left = |state: &Option<FileState>, is_before: bool| {
        let size = Some(state.as_ref().map_or(0, |file| file.size_bytes)).filter(|size| *size <= FILE_LIMIT_BYTES)?;
        change.splices.iter().try_fold(size, |left, splice| {
            let mut extents = if is_before { &splice.removed } else { &splice.inserted }.iter();
            extents.try_fold(left.checked_sub(splice.after_kept_bytes)?, |left, extent| {
                left.checked_sub(extent.size_bytes).filter(|_| is_inside(extent))
            })
        })
    };
    let exists = change.before.is_some() || change.after.is_some();
    (exists && left(&change.before, true)? == left(&change.after, false)?).then_some(())
}
