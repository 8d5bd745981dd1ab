//! What is kept of one replica of a partition: enough to compare it, and nothing of its records.

use serde::{Deserialize, Serialize};

use super::offset_set::OffsetSet;
use super::origin::Origins;
use crate::format::checkpoint::EpochEntry;
use crate::format::names::{METADATA_TOPIC, SnapshotId, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, OffsetRange};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaSummary {
    pub name: TopicPartition,
    pub topic_id: Option<Uuid>,
    /// From the first segment to the log end.
    pub offsets: OffsetRange,
    pub log_start_offset: Offset,
    pub high_watermark: Option<Offset>,
    /// Below this the cleaner may have removed or rewritten batches.
    pub cleaned_below: Offset,
    pub epochs: Vec<EpochRange>,
    /// The entries of its epoch file that start in a salvaged gap, where no batch shows them any more.
    pub salvaged_epochs: Vec<EpochEntry>,
    pub sums: Vec<HashSum>,
    pub losses: Vec<Loss>,
    /// The first thing found wrong, whether or not it cost any offsets.
    pub fault: Option<String>,
    /// The directory or its last segment could not be read, so the log may go on beyond `offsets`.
    pub has_unknown_end: bool,
    /// `None` for a log that is never compacted, and in an older digest.
    pub compacted: Option<CompactedLog>,
    /// Empty in an older digest.
    pub origins: Origins,
    /// The rest is for the metadata log. This one is set if it does not replay to its end.
    pub fails_replay: bool,
    /// Its newest valid snapshot.
    pub snapshot: Option<SnapshotId>,
    /// Empty where they are not known.
    pub voters: Vec<Voter>,
    /// Of the log directory that it is in.
    pub directory_id: Option<Uuid>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompactedLog {
    /// 0 without an entry in the checkpoint.
    pub cleaner_offset: Offset,
    /// For each segment, from its first batch to the end of its last. Without a batch, empty at its base offset.
    pub segments: Vec<OffsetRange>,
    /// The offset of each segment's first value. It is read together with the hashes.
    pub first_values: Vec<Offset>,
    /// The widest ranges of offsets without a batch of records, in ascending order. They are read with the hashes too.
    #[serde(default)]
    pub widest_gaps: Vec<OffsetRange>,
    /// Only in a digest that was saved with those of the other replicas.
    #[serde(default)]
    pub checked_gaps: Vec<CheckedGap>,
}

/// A gap between two segments of another replica, which was compared with this replica's keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedGap {
    pub offsets: OffsetRange,
    /// This replica has a value there whose key has no later record.
    pub has_latest_value: bool,
}

/// Consecutive batches with one leader epoch. Batches without an epoch are in no such range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochRange {
    pub epoch: LeaderEpoch,
    pub offsets: OffsetRange,
}

/// The sum of the hashes of all batches that end before any offset from `from` to `through`. The
/// difference of two sums covers only the batches between them, wherever the log starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashSum {
    pub from: Offset,
    pub through: Offset,
    pub sum: u64,
}

/// Offsets that a replica should have, and lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub cause: LossCause,
    pub offsets: OffsetRange,
    /// The offsets, widened by the adjacent transaction markers, which salvage may have written.
    pub with_markers: OffsetRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LossCause {
    Damaged,
    Unread,
    Salvaged,
    /// A gap, with no sign of compaction.
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voter {
    pub node_id: i32,
    /// Only a dynamic quorum ties a voter to one disk.
    pub directory_id: Option<Uuid>,
}

impl LossCause {
    /// A digest stores the index.
    pub const ALL: [Self; 4] = [Self::Damaged, Self::Unread, Self::Salvaged, Self::Missing];

    pub fn word(self) -> &'static str {
        ["damaged", "unread", "salvaged", "missing"][self as usize]
    }
}

impl ReplicaSummary {
    pub fn is_metadata_log(&self) -> bool {
        self.name.topic == METADATA_TOPIC
    }

    pub fn is_intact(&self) -> bool {
        self.losses.is_empty() && self.fault.is_none()
    }

    pub fn lost(&self) -> OffsetSet {
        self.lost_by(|_| true)
    }

    pub fn lost_by(&self, is_wanted: impl Fn(LossCause) -> bool) -> OffsetSet {
        self.losses.iter().filter(|loss| is_wanted(loss.cause)).map(|loss| loss.offsets.clone()).collect()
    }

    /// From the log start offset on. In a compacted log, not every one of them has a record.
    pub fn intact(&self) -> OffsetSet {
        OffsetSet::of(self.log_start_offset..self.intact_end_offset()).without(&self.lost())
    }

    pub fn with_markers(&self) -> impl Iterator<Item = OffsetRange> {
        self.losses.iter().map(|loss| loss.with_markers.clone())
    }

    /// The log end offset, without any lost offsets just before it, or the replacement markers among them.
    pub fn intact_end_offset(&self) -> Offset {
        let tail = OffsetSet::from_iter(self.with_markers())
            .iter()
            .find(|with_markers| with_markers.contains(&(self.offsets.end - 1)));
        let first_loss = tail.and_then(|tail| self.lost().within(tail).iter().next());
        first_loss.map_or(self.offsets.end, |lost| lost.start)
    }

    /// The epoch of the last batch below `offset` that has one.
    pub fn epoch_below(&self, offset: Offset) -> Option<LeaderEpoch> {
        Some(self.epochs[..self.epochs.partition_point(|range| range.offsets.start < offset)].last()?.epoch)
    }
}
