//! Takes a metadata snapshot from another node. A snapshot has only committed records, so any node's will do once
//! the two metadata logs are proven to be one.

use std::path::Path;

use super::metadata_log;
use super::source_replica::{Gaps, SourceReplica};
use super::sources::Sources;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::SnapshotId;
use crate::plan::action::{Action, Reason, Step, content_of};
use crate::plan::actions::context::Context;
use crate::sys::path::Shown;

/// `faulty` is a damaged snapshot, or the metadata log's directory if it lacks one.
pub fn restore_snapshot(context: &Context, faulty: &Path) -> Result<Action, Reason> {
    let facts = context.partition()?;
    context.ensure_repairable()?;
    let directory = &facts.scan.partition_dir;
    let damaged =
        directory.metadata_snapshots.iter().copied().find(|id| directory.metadata_snapshot_path(*id) == faulty);
    let is_spare = damaged.is_some_and(|id| context.node.quorum.iter().any(|it| it.spare_snapshots.contains(&id)));
    let ours = SourceReplica::of(context.store, facts);
    let restored = Sources::of(context, facts).ask(|source| {
        let valid = source.facts().scan.metadata_snapshots.iter().filter(|(_, fault)| fault.get() == Some(&None));
        let fitting = valid.map(|(id, _)| *id).filter(|id| Some(*id) == damaged || (!is_spare && fits(facts, *id)));
        let id = fitting
            .max_by_key(|id| (Some(*id) == damaged, *id))
            .ok_or_else(|| source.refusal("has no valid snapshot that ends within this metadata log"))?;
        if !has_same_history(&ours, source, id)? && (Some(id) != damaged || facts.scan.size_bytes() > 0) {
            return Err(source
                .refusal(&format!("has no batch in common with this metadata log from offset {}", id.end_offset - 1)));
        }
        let (from, to) = (source.partition_dir.metadata_snapshot_path(id), directory.metadata_snapshot_path(id));
        let mut action = Action::of(Step::safe(&to, format!("Restore it from {}.", source.path().shown())));
        action.write(to, content_of(source.store, &from)?);
        if damaged.is_some_and(|damaged| damaged != id) {
            action.say(Step::safe(faulty, "Remove it. The log has every record after the restored snapshot."));
            action.remove(faulty);
        }
        Ok(action)
    });
    let is_superseded = is_spare && context.node.metadata.replay.as_ref().is_some_and(|it| it.snapshot > damaged);
    restored.or_else(|reason| {
        let mut action = Action::of(Step::safe(faulty, "Remove it. A later snapshot is valid."));
        action.remove(faulty);
        match is_superseded {
            true => Ok(action),
            false if is_spare => Err(reason),
            false => metadata_log::replace(context, facts)
                .map_err(|other| if other == reason { reason } else { format!("{reason} {other}") }),
        }
    })
}

/// The log must have every record after the snapshot. Kafka would discard a log that ends before it.
fn fits(facts: &PartitionFacts, id: SnapshotId) -> bool {
    facts.scan.first_offset() <= Some(id.end_offset)
        && Some(id.end_offset) <= facts.scan.end_offset()
        && facts.losses.offsets().all(|lost| lost.end <= id.end_offset)
}

/// A cluster that was formatted anew has the same id, and uses the same epochs again. So it takes an identical batch,
/// at the end of the snapshot or after it.
fn has_same_history(ours: &SourceReplica, theirs: &SourceReplica, id: SnapshotId) -> Result<bool, Reason> {
    let first_batch = |log: &SourceReplica, from: Offset| {
        Ok::<_, Reason>(log.run(&(from..from + 1), Gaps::None, false)?.map(|run| run.first))
    };
    let starts = [ours, theirs].map(|log| log.partition_dir.segments.first().map(|first| first.base_offset));
    let from = starts.into_iter().flatten().fold(id.end_offset - 1, Offset::max);
    let batch = first_batch(ours, from)?;
    Ok(batch.is_some() && batch == first_batch(theirs, from)?)
}
