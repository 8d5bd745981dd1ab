//! Rebuilds an offset checkpoint: every entry that still parses is kept, and the logs give the rest.

use std::collections::HashSet;
use std::path::Path;

use super::context::Context;
use super::log::log_start_of_replica;
use super::segment_files::sync_from;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::checkpoint::encode_offsets;
use crate::format::names::CheckpointKind;
use crate::plan::action::{Action, Reason, Step};
use crate::scan::torn_tail::Flushed;
use crate::store::edit::Stage;
use crate::sys::path::Shown;
use crate::words::{self, counted};

pub fn rebuild(context: &Context, path: &Path, kind: CheckpointKind) -> Result<Action, Reason> {
    let log_dir = context.node.log_dirs.iter().find(|log_dir| log_dir.path().join(kind.file_name()) == path);
    let log_dir = log_dir.filter(|log_dir| log_dir.scan.dir.is_complete && !context.is_narrowed).ok_or(
        "Rebuilding a checkpoint needs every partition of its log directory. Give the directory, without --topic.",
    )?;
    if kind == CheckpointKind::RecoveryPoint {
        ensure_no_unexplained_tail(context.node.partitions_in(log_dir))?;
    }
    let mut entries = log_dir.scan.checkpoint(kind).get().map(|file| file.entries.clone()).unwrap_or_default();
    let is_topic = |topic: &str| topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    entries.retain(|name, offset| offset.is_set() && is_topic(&name.topic));
    // A line of a malformed file may be a record's contents. It stays only for a partition that something else names.
    if log_dir.scan.checkpoint(kind).get().is_some_and(|file| file.rejection.is_some()) {
        let valid =
            CheckpointKind::ALL.map(|kind| log_dir.scan.checkpoint(kind).get().filter(|it| it.rejection.is_none()));
        let listed = valid.into_iter().flatten().flat_map(|file| file.entries.keys());
        let present = context.node.given.partition_dirs().map(|at| &at.name.partition);
        let known: HashSet<_> = listed.chain(present).collect();
        let image = context.node.metadata.image();
        entries.retain(|name, _| known.contains(name) || image.known().is_some_and(|it| it.partition(name).is_some()));
    }
    let alarms = context.findings.iter().filter(|finding| finding.is_alarm());
    let faulty: HashSet<_> = alarms.filter_map(|finding| finding.partition_dir.as_deref()).collect();
    let (mut action, mut derived, mut cautions) = (Action::default(), 0, Vec::new());
    for facts in context.node.partitions_in(log_dir).iter().filter(|facts| facts.name().is_checkpointed()) {
        let name = &facts.name().partition;
        let kept = entries.remove(name);
        let offset = match kind {
            CheckpointKind::LogStart => log_start(context, facts, kept, &mut action, &mut cautions)?,
            _ if kept.is_some() || facts.scan.has_unknown_bytes() => kept,
            // Without an entry, the broker goes on recovering all of it.
            CheckpointKind::RecoveryPoint if faulty.contains(facts.path()) => None,
            CheckpointKind::RecoveryPoint => {
                if !facts.shutdown.was_closed() {
                    sync_from(&mut action, facts, Offset::ZERO);
                }
                facts.scan.end_offset()
            }
            CheckpointKind::HighWatermark if facts.replicas.is_sole() => facts.scan.end_offset(),
            CheckpointKind::HighWatermark
                if let Some(committed) = context.peers(facts).and_then(|peers| peers.committed_end()) =>
            {
                facts.scan.end_offset().map(|end| end.min(committed)).max(facts.log_start.offset)
            }
            CheckpointKind::HighWatermark => {
                cautions.push(format!(
                    "{name} gets its log start offset, since other replicas may lack its records. Reads wait until enough replicas are in sync."
                ));
                facts.log_start.offset
            }
            CheckpointKind::Cleaner => None,
        };
        derived += usize::from(offset.is_some() && offset != kept);
        entries.extend(offset.map(|offset| (name.clone(), offset)));
    }
    let description = format!(
        "Rewrite it with {} kept and {derived} taken from the logs.",
        counted(entries.len() - derived, "entry")
    );
    action.steps.insert(0, Step { cautions, ..Step::safe(path, description) });
    action.write_in(Stage::Checkpoints, path, encode_offsets(&entries));
    Ok(action)
}

/// A valid recovery point file that omits a partition says that none of it was flushed. Written in place of a lost
/// one, it would make damage at the end of that log look like a torn tail.
pub fn ensure_no_unexplained_tail(partitions: &[PartitionFacts]) -> Result<(), Reason> {
    let would_look_torn = |facts: &&PartitionFacts| {
        let (directory, segments) = (&facts.scan.partition_dir, &facts.scan.segments);
        let recovery_points = facts.log_dir.checkpoint(CheckpointKind::RecoveryPoint).get();
        let Some(last) = segments.iter().rposition(|segment| segment.size_bytes > 0) else { return false };
        let later = segments[last + 1..].iter().map(|segment| (segment.files.base_offset, Some(0)));
        Flushed::of(directory, facts.shutdown.was_closed(), recovery_points) == Flushed::Unknown
            && !facts.segments[last].has_torn_tail
            && segments[last]
                .final_damage()
                .is_some_and(|it| Flushed::Below(Offset::ZERO).explains(directory, it, None, later))
    };
    partitions.iter().find(would_look_torn).map_or(Ok(()), |facts| {
        Err(format!(
            "The recovery points are lost, and new ones would make the damage at the end of {} look like a torn tail. \
             That log must be repaired first.",
            facts.path().shown()
        ))
    })
}

/// In doubt the records are kept: they can be deleted again.
fn log_start(
    context: &Context,
    facts: &PartitionFacts,
    kept: Option<Offset>,
    action: &mut Action,
    cautions: &mut Vec<String>,
) -> Result<Option<Offset>, Reason> {
    let (name, first_epoch) = (&facts.name().partition, facts.scan.first_epoch_start());
    if facts.is_tiered() {
        // The broker would have raised the first epoch with the log start offset.
        let untrimmed = first_epoch.filter(|start| *start == Offset::ZERO);
        return kept.or_else(|| log_start_of_replica(context, facts)).or(untrimmed).map(Some).ok_or_else(|| {
            format!(
                "{name} is tiered, so its log start offset must come from another replica (--from-replica DIR). Without one, \
                 list it by hand, from `kafsck dump --records` on __remote_log_metadata."
            )
        });
    }
    if facts.scan.has_unknown_bytes() {
        return kept
            .map(Some)
            .ok_or_else(|| format!("{name} could not be read, so its log start offset is not known."));
    }
    let (first, start) = (facts.scan.first_offset().unwrap_or_default(), facts.log_start.deleted_below());
    if let Some(start) = start.filter(|start| Some(*start) > kept) {
        let hidden = words::offsets(&(kept.unwrap_or_default().max(first)..start));
        let description = format!("Keep {hidden} of {name} deleted, as its leader epochs show.");
        action.say(Step::safe(facts.checkpoint_path(CheckpointKind::LogStart), description));
    }
    if start.is_none() && first_epoch.is_none_or(|start| start > first) && facts.scan.size_bytes() > 0 {
        cautions.push(format!(
            "The log start offset of {name} cannot be recovered, so records removed by DeleteRecords may reappear."
        ));
    }
    Ok(start)
}
