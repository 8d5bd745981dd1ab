//! Rebuilds an offset checkpoint: every entry that still parses is kept, and the logs give the rest.

use super::draft::{Edits, Reason};
use super::source_replica::SourceReplica;
use super::{Action, Lost};
use crate::check::cluster::Replicas;
use crate::check::subject::PartitionFacts;
use crate::format::checkpoint::encode_offsets;
use crate::format::names::CheckpointKind;
use crate::format::{Offset, OffsetRange};
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::store::Store;
use crate::words::{self, counted};

/// `partitions` are all of the directory's partitions.
pub fn rebuild(
    store: &Store,
    replicas: &[Node],
    directory: &LogDirScan,
    partitions: &[PartitionFacts],
    kind: CheckpointKind,
) -> Result<Edits, Reason> {
    let path = directory.dir.path.join(kind.file_name());
    let mut entries = directory.checkpoint(kind).get().map(|file| file.entries.clone()).unwrap_or_default();
    let is_topic = |topic: &str| topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    entries.retain(|name, offset| offset.is_set() && is_topic(&name.topic));
    let (mut derived, mut hidden, mut doubted) = (0, Vec::new(), Vec::new());
    for facts in partitions.iter().filter(|facts| facts.name().is_checkpointed()) {
        let name = &facts.name().partition;
        let kept = entries.get(name).copied();
        let offset = match kind {
            // A recovery point at the short end would vouch for it, and the lost offsets would be issued again.
            CheckpointKind::RecoveryPoint if facts.lost_end_offset().is_some() => kept,
            CheckpointKind::RecoveryPoint => kept.or_else(|| verified_end(facts)),
            CheckpointKind::HighWatermark if kept.is_none() && facts.replicas() != Replicas::Sole => {
                doubted.push(name);
                facts.log_start_offset()
            }
            CheckpointKind::HighWatermark => kept.or(facts.scan.end_offset()),
            CheckpointKind::LogStart if kept.is_none() && facts.is_tiered() => {
                let from_replica = SourceReplica::ask(store, replicas, facts, |source_replica| {
                    source_replica.log_start_offset().ok_or_else(Reason::new)
                })
                .ok();
                // The broker would have raised the first epoch with the log start.
                let untrimmed = facts
                    .scan
                    .epoch_entries()
                    .first()
                    .map(|first| first.start_offset)
                    .filter(|start| *start == Offset::ZERO);
                Some(from_replica.or(untrimmed).ok_or_else(|| format!("{name} is tiered, so its log start must come from a replica (--from-replica DIR). Without one, list it by hand, from `kafsck dump --records` on __remote_log_metadata."))?)
            }
            CheckpointKind::LogStart if kept.is_none() && facts.scan.has_unknown_bytes() => {
                return Err(format!("{name} could not be read, so its log start is not known."));
            }
            CheckpointKind::LogStart => {
                let (first, proven) = (facts.scan.first_offset().unwrap_or_default(), facts.log_start_in_epochs());
                hidden.extend(
                    proven
                        .filter(|start| Some(*start) > kept)
                        .map(|start| (name, kept.unwrap_or_default().max(first)..start)),
                );
                let first_epoch_start = facts.scan.epoch_entries().first().map(|entry| entry.start_offset);
                doubted.extend(
                    (kept.or(proven).is_none()
                        && first_epoch_start.is_none_or(|start| start > first)
                        && facts.scan.size_bytes() > 0)
                        .then_some(name),
                );
                kept.max(proven)
            }
            CheckpointKind::Cleaner => kept,
        };
        derived += usize::from(offset != kept);
        entries.extend(offset.map(|offset| (name.clone(), offset)));
    }
    let doubt = match kind {
        CheckpointKind::HighWatermark => {
            "Other replicas may lack their records, so these get their log start, and reads wait until enough replicas are in sync"
        }
        _ => "If records of these were deleted on request, nothing here proves it, and they return",
    };
    let description = format!(
        "Rewrite it with {} kept and {derived} taken from the logs.",
        counted(entries.len() - derived, "entry")
    );
    let mut edits = Edits::default();
    edits.say(
        Action::safe(&path, description)
            .caution((!doubted.is_empty()).then(|| format!("{doubt}: {}.", words::some_of(doubted)))),
    );
    for (name, offsets) in hidden {
        edits.say(Action::safe(
            &path,
            format!("Keep {} of {name} deleted, as its leader epochs show.", words::offsets(&offsets)),
        ));
    }
    edits.write_in(crate::store::edit::Stage::Checkpoints, path, encode_offsets(&entries));
    Ok(edits)
}

pub fn lost(offsets: OffsetRange) -> Option<Lost> {
    Some(Lost { offsets, ..Lost::default() })
}

/// The end of what was read and found sound. Applying syncs it before any checkpoint changes.
fn verified_end(facts: &PartitionFacts) -> Option<Offset> {
    let faulty =
        facts.scan.segments.iter().find(|segment| segment.failure.is_some() || !segment.summary.faults.is_empty());
    faulty.map(|segment| segment.files.base_offset).or(facts.scan.end_offset())
}
