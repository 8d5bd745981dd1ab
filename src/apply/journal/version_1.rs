//! Reads the manifest of a version 1 journal as one of the present version.

use std::path::PathBuf;

use serde::Deserialize;

use super::header::damaged;
use super::manifest::{Manifest, RecordedDir, outside};
use crate::apply::method::is_segment;
use crate::apply::step::{Action, Extent, FileChange, FileState, Identity, Metadata, Splice, Step, path_text};
use crate::format::Malformed;
use crate::sys::stat::{Access, FileTime};

#[derive(Deserialize)]
struct OldManifest {
    dirs: Vec<Name>,
    lies_in_first_dir: bool,
    steps: Vec<OldStep>,
}

#[derive(Deserialize)]
struct OldStep {
    phase: u8,
    dir: usize,
    folder: Option<Name>,
    before: Option<OldFile>,
    after: Option<OldFile>,
    kept_crc32c: u32,
    splices: Vec<Splice<Vec<Extent>>>,
}

#[derive(Deserialize)]
struct OldFile {
    name: String,
    size_bytes: u64,
    access: Access,
    modified: Option<FileTime>,
}

#[derive(Deserialize)]
struct Name(#[serde(with = "path_text")] PathBuf);

pub fn parse(json: &[u8]) -> Result<Manifest, Malformed> {
    let old: OldManifest = serde_json::from_slice(json).map_err(|error| damaged(&error.to_string()))?;
    let mut steps = old.steps.into_iter().map(convert).collect::<Result<Vec<_>, _>>()?;
    steps.sort_by_key(|step| step.phase);
    let changed = steps.iter().filter(|step| matches!(step.action, Action::Write(_)) && is_segment(&step.path));
    let unknown = |step: &Step| {
        format!("{}: release 0.1 did not record whether this change removes records.", step.path.display())
    };
    let losses = changed.map(unknown).collect();
    let dirs = old
        .dirs
        .into_iter()
        .map(|Name(path)| RecordedDir { path, id: None, unchanged: None, blocks_start: false })
        .collect();
    Ok(Manifest { dirs, lies_in_log_dir: old.lies_in_first_dir, losses, steps })
}

/// A step with two names was a rename.
fn convert(old: OldStep) -> Result<Step, Malformed> {
    let OldStep { phase, dir, folder, before, after, kept_crc32c, splices } = old;
    let directory = folder.map(|Name(name)| name).unwrap_or_default();
    let path = directory.join(&before.as_ref().or(after.as_ref()).ok_or_else(outside)?.name);
    let state = |OldFile { size_bytes, access, modified, .. }| FileState {
        size_bytes,
        metadata: Metadata { access, modified, attributes: None },
    };
    let action = match (before, after) {
        (Some(before), Some(after)) if before.name != after.name => Action::Rename {
            to: directory.join(after.name),
            identity: Identity::File { size_bytes: before.size_bytes, crc32c: kept_crc32c },
        },
        (before, after) => Action::Write(Box::new(FileChange {
            before: before.map(state),
            after: after.map(state),
            kept_crc32c,
            splices,
        })),
    };
    Ok(Step { phase: phase.into(), dir, path, action })
}
