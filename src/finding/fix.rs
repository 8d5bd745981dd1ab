//! What `repair` can do about a finding. Each variant has its file in `plan/actions/`.

use std::path::PathBuf;

use crate::format::names::{CheckpointKind, TopicPartition};
use crate::format::{Offset, OffsetRange};
use crate::scan::metadata_snapshot::Correction;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    /// Give every misnamed segment of the partition its true base offset.
    RenameSegments,
    /// Remove the copy of the batches that two segments share.
    RemoveOverlap {
        later_segment: Offset,
    },
    /// Start a new segment wherever this one's offsets overflow.
    SplitSegment {
        segment: Offset,
    },
    /// Remove the finding's path and its related files, which are a `.swap`.
    RemoveSwap,
    /// Correct, restore, refetch or salvage the partition's batches.
    RepairLog,
    /// Restore the partition's first segments, or accept that they are gone.
    RepairLogHead,
    CorrectSnapshot(Correction),
    RebuildIndexes {
        segment: Offset,
    },
    /// Put these bytes at the finding's path.
    Write(SmallFile, Vec<u8>),
    /// Remove the finding's path and its related files.
    Remove,
    /// Remove the finding's path if it is a file, and write a producer snapshot at the log end.
    SnapshotAtEnd,
    /// The epoch file of a tiered partition, which only another replica has in full.
    EpochsFromReplica,
    /// The same, and its log start offset with it.
    LogStartFromReplica,
    RebuildCheckpoint(CheckpointKind),
    /// `hides` are the records that the new value puts below the log start offset.
    SetEntry {
        kind: CheckpointKind,
        partition: TopicPartition,
        offset: Option<Offset>,
        hides: Option<OffsetRange>,
    },
    /// Give the files that the broker could not use to the log directory's owner.
    CorrectOwners {
        log_dir: PathBuf,
    },
    EmptyCleanShutdownFile,
    RemoveCleanShutdownFile,
}

/// A file whose right contents a rule can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SmallFile {
    TopicId,
    Epochs,
    TxnIndex,
    ProducerSnapshot,
}
