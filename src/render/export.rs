//! The `export` commands that a plan asks for, and what `export` wrote.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::SCHEMA_VERSION;
use super::text::inert;
use crate::compare::digest::Digest;
use crate::compare::export::selection::Selection;
use crate::compare::export::write::Written;
use crate::format::first_and_last;
use crate::sys::path::Shown;
use crate::words::{self, counted, lossy_path, shell_path, shell_word};

/// A command to run on the node that a digest stands for.
#[derive(Serialize)]
pub struct ExportCommand {
    #[serde(serialize_with = "lossy_path")]
    pub digest: PathBuf,
    node_id: Option<i32>,
    /// What the command writes.
    #[serde(serialize_with = "lossy_path")]
    file: PathBuf,
    pub command: String,
    #[serde(skip)]
    pub explanation: String,
}

impl ExportCommand {
    pub fn new(digest: &Digest, selections: &[Selection], file: PathBuf) -> Self {
        let mut command = format!("kafsck export --out {}", shell_path(&file));
        command.extend(selections.iter().map(|it| format!(" --partition {}", shell_word(it.to_string()))));
        let paths: Vec<_> = digest.paths.iter().map(|path| path.as_os_str()).collect();
        let mut explanation = format!(
            "The plan needs batches of {} from {}. Run this there, and add {} to the PATHs here.",
            counted(selections.len(), "partition"),
            digest.node.node_id.map_or("this digest's node".to_owned(), |id| format!("node {id}")),
            file.shown()
        );
        if paths.is_empty() {
            explanation
                .push_str(" This digest does not name the node's log directories: put them in place of LOG_DIRS.");
            command.push_str(" LOG_DIRS");
        } else {
            command = format!("{command} {}", shell_path(Path::new(&paths.join(",".as_ref()))));
        }
        if digest.node.start.as_ref().is_some_and(|start| start.may_be_live) {
            explanation.push_str(" Its broker was running. First stop it, save its digest again, and plan again.");
        }
        Self { digest: digest.node.name.clone(), node_id: digest.node.node_id, file, command, explanation }
    }
}

pub fn text(out: &mut dyn Write, file: &Path, written: &Written) -> io::Result<()> {
    let (partitions, size) = (counted(written.partitions, "partition"), words::size(written.size_bytes));
    writeln!(out, "Exported from {partitions} to {} ({size}). It contains records.", inert(&file.shown()))?;
    absences(written).try_for_each(|line| writeln!(out, "{}.", inert(&line)))
}

pub fn absences(written: &Written) -> impl Iterator<Item = String> {
    written.absent.iter().map(|(path, offsets)| {
        let ranges = words::offset_ranges(offsets);
        format!("{} has no intact batch at {ranges}", path.shown())
    })
}

pub fn json(file: &Path, written: &Written) -> Value {
    let absent = written.absent.iter().map(
        |(path, offsets)| json!({"path": path.shown(), "offsets": Vec::from_iter(offsets.iter().map(first_and_last))}),
    );
    json!({
        "schema_version": SCHEMA_VERSION,
        "export": file.shown(),
        "size_bytes": written.size_bytes,
        "partitions": written.partitions,
        "absent": Vec::from_iter(absent),
    })
}
