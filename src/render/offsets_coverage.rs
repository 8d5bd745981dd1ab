//! What an answer from `__consumer_offsets` lacks.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::text::inert;
use crate::finding::Severity;
use crate::inspect::nodes::Coverage;
use crate::state::compacted::LoadedPartition;
use crate::sys::path::Shown;
use crate::words::{self, counted};

/// The partitions that are absent, damaged or perhaps behind.
pub fn text(out: &mut dyn Write, coverage: &Coverage) -> io::Result<()> {
    if coverage.partition_count.is_none() {
        writeln!(out, "  No metadata here says how many partitions it has, or whether these replicas were in sync.")?;
    }
    for (partitions, fault) in [
        (&coverage.absent, "Not on these disks, so their groups are missing"),
        (&coverage.with(Severity::Error), "Damaged, so their offsets may be old or missing"),
        (&coverage.with(Severity::Warning), "May be behind or incomplete"),
    ] {
        let (unnamed, numbered): (Vec<i32>, Vec<i32>) = partitions.iter().partition(|partition| **partition < 0);
        let numbered = (!numbered.is_empty()).then(|| format!("partition {}", words::runs(&numbered)));
        let unnamed =
            (!unnamed.is_empty()).then(|| format!("{} without a partition number", counted(unnamed.len(), "log")));
        if !partitions.is_empty() {
            writeln!(out, "  {fault}: {}", Vec::from_iter(numbered.into_iter().chain(unnamed)).join(", and "))?;
        }
    }
    Ok(())
}

/// Where compaction has erased the history.
pub fn compaction_text(out: &mut dyn Write, coverage: &Coverage) -> io::Result<()> {
    for loaded in compacted(coverage) {
        let cause = if loaded.caveats.has(Severity::Error) { "Compaction or damage" } else { "Compaction" };
        let (records, path) = (counted(loaded.absent_offsets, "record"), loaded.path.shown());
        writeln!(out, "  {cause} has removed {records} of {}.", inert(&path))?;
        let since = loaded.gapless_since.map(|time| format!(", {}", words::time(time))).unwrap_or_default();
        writeln!(out, "    Its history is complete only from offset {}{since}.", loaded.gapless_from)?;
    }
    Ok(())
}

pub fn compaction_json(coverage: &Coverage) -> Value {
    let one = |loaded: &LoadedPartition| {
        json!({
            "path": loaded.path.shown(),
            "removed_records": loaded.absent_offsets,
            "complete_from_offset": loaded.gapless_from,
            "complete_from_ms": loaded.gapless_since,
        })
    };
    compacted(coverage).map(one).collect()
}

fn compacted(coverage: &Coverage) -> impl Iterator<Item = &LoadedPartition> {
    coverage.loaded_partitions.iter().filter(|loaded| loaded.absent_offsets > 0)
}
