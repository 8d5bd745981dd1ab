//! The actions, one file for each. The matches here are exhaustive, so a new [`Fix`] does not compile until it has
//! its order and its action.

mod checkpoint;
pub mod clean_shutdown;
mod context;
mod entry;
mod indexes;
mod log;
mod lost_tail;
mod metadata_snapshot;
mod overlap;
mod ownership;
mod producer_snapshot;
pub mod recovery;
mod rename_segments;
mod segment_files;
mod small_file;
mod split_segment;

pub use checkpoint::ensure_no_unexplained_tail;
pub use context::{Context, Means, Shared};
pub use log::{catch_up, create_directory, erase_foreign_batches, restore_snapshot};
pub use producer_snapshot::after_restore as snapshot_after_restore;
pub use segment_files::splice_log;

use super::action::{Action, Reason};
use crate::finding::{Code, Finding, Fix, SmallFile};
use crate::format::names::CheckpointKind;

/// Each kind of file follows from the kinds before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Which files make up the log.
    Swaps,
    SegmentNames,
    Overlaps,
    Batches,
    Splits,
    LogHead,
    /// Indexes, snapshots, epochs and checkpoints.
    Derived,
    /// A recovery point keeps the broker from rebuilding the files below it, so they must be right by now.
    RecoveryPoints,
    /// Only now is it known whether the broker has lost records.
    CleanShutdownFile,
}

pub fn order(fix: &Fix) -> Order {
    match fix {
        Fix::CorrectOwners { .. } | Fix::RemoveSwap | Fix::RemoveCleanShutdownFile => Order::Swaps,
        Fix::RenameSegments => Order::SegmentNames,
        Fix::RemoveOverlap { .. } => Order::Overlaps,
        Fix::RepairLog | Fix::CorrectSnapshot(_) => Order::Batches,
        Fix::SplitSegment { .. } => Order::Splits,
        Fix::RepairLogHead => Order::LogHead,
        Fix::RebuildCheckpoint(CheckpointKind::RecoveryPoint) => Order::RecoveryPoints,
        Fix::RebuildIndexes { .. }
        | Fix::Write(..)
        | Fix::Remove
        | Fix::SnapshotAtEnd
        | Fix::EpochsFromReplica
        | Fix::LogStartFromReplica
        | Fix::RebuildCheckpoint(_)
        | Fix::SetEntry { .. } => Order::Derived,
        Fix::EmptyCleanShutdownFile => Order::CleanShutdownFile,
    }
}

pub fn take(context: &Context, finding: &Finding, fix: &Fix) -> Result<Action, Reason> {
    if writes_evidence(finding, fix) {
        context.ensure_no_loss()?;
    }
    let or_refetch = |refusal| log::refetch_instead(context, refusal);
    match fix {
        Fix::RenameSegments => rename_segments::rename(context.store, context.partition()?).or_else(or_refetch),
        Fix::RemoveOverlap { later_segment } => {
            overlap::remove(context.store, context.partition()?, *later_segment).or_else(or_refetch)
        }
        Fix::SplitSegment { segment } => split_segment::split(context.store, context.partition()?, *segment),
        Fix::RepairLog => log::repair(context),
        Fix::RepairLogHead => log::repair_head(context),
        Fix::EpochsFromReplica => log::epochs_from_replica(context),
        Fix::LogStartFromReplica => log::log_start_from_replica(context),
        Fix::CorrectSnapshot(correction) => metadata_snapshot::correct(context.store, &finding.path, correction),
        Fix::RebuildIndexes { segment } => indexes::rebuild(context.store, context.partition()?, *segment),
        Fix::Write(file, bytes) => Ok(small_file::write(&finding.path, *file, bytes)),
        Fix::Remove | Fix::RemoveSwap => Ok(small_file::remove(finding)),
        Fix::SnapshotAtEnd => lost_tail::ensure_lost_everywhere(
            context,
            producer_snapshot::replace(context.partition()?, &finding.path, context.shared),
        ),
        Fix::RebuildCheckpoint(kind) => checkpoint::rebuild(context, &finding.path, *kind),
        Fix::SetEntry { kind, partition, offset, hides } => lost_tail::ensure_lost_everywhere(
            context,
            entry::set(context, &finding.path, (*kind, partition, *offset), hides.clone()),
        ),
        Fix::CorrectOwners { log_dir } => ownership::correct(context, log_dir),
        Fix::EmptyCleanShutdownFile => Ok(clean_shutdown::empty(&finding.path)),
        Fix::RemoveCleanShutdownFile => Ok(clean_shutdown::remove(&finding.path)),
    }
}

/// Whether the fix derives a file from the batches which a later salvage would trust against them.
pub fn writes_evidence(finding: &Finding, fix: &Fix) -> bool {
    match fix {
        Fix::SnapshotAtEnd | Fix::Write(SmallFile::ProducerSnapshot, _) => true,
        // One that the broker cannot read is no evidence, and stops the start.
        Fix::Write(SmallFile::Epochs, _) => finding.code == Code::EpochsWrong,
        _ => false,
    }
}

/// Whether one action serves every finding of a partition that has this same fix.
pub fn ignores_finding(fix: &Fix) -> bool {
    matches!(fix, Fix::RenameSegments | Fix::RepairLog | Fix::RebuildIndexes { .. } | Fix::RebuildCheckpoint(_))
}

/// Whether the broker's recovery, and so `recover`, derives that file again.
pub fn is_part_of_recovery(fix: &Fix) -> bool {
    matches!(
        fix,
        Fix::RebuildIndexes { .. }
            | Fix::SnapshotAtEnd
            | Fix::Write(SmallFile::TxnIndex | SmallFile::ProducerSnapshot, _)
    )
}
