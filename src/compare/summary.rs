//! What is kept of one copy of a partition: enough to compare it, and nothing of its records.

use super::ranges::Ranges;
use crate::format::names::{METADATA_TOPIC, SnapshotId, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, OffsetRange};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub name: TopicPartition,
    pub topic_id: Option<Uuid>,
    /// From the first segment to the log end.
    pub offsets: OffsetRange,
    pub log_start_offset: Offset,
    pub high_watermark: Option<Offset>,
    /// Below this the cleaner may have removed or rewritten batches.
    pub cleaned_below: Offset,
    pub runs: Vec<Run>,
    pub marks: Vec<Mark>,
    pub losses: Vec<Loss>,
    /// The first thing found wrong, whether or not it cost any offsets.
    pub fault: Option<String>,
    /// The rest is for the metadata log. This is its newest whole snapshot.
    pub snapshot: Option<SnapshotId>,
    /// Empty where they are not known.
    pub voters: Vec<Voter>,
    /// Of the log directory that holds it.
    pub directory_id: Option<Uuid>,
}

/// Batches in a row with one leader epoch. Batches without an epoch are in no run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub epoch: LeaderEpoch,
    pub offsets: OffsetRange,
}

/// The sum of the hashes of all batches that end before any offset from `from` to `through`. The
/// difference of two marks covers only the batches between them, wherever the log starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub from: Offset,
    pub through: Offset,
    pub sum: u64,
}

/// Offsets that a copy should have, and lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub cause: LossCause,
    pub offsets: OffsetRange,
    /// With the transaction markers beside it, which salvage may have written.
    pub doubted: OffsetRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    Damaged,
    Unread,
    Salvaged,
    /// A gap, with no sign of compaction.
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Profile {
    pub fn is_metadata_log(&self) -> bool {
        self.name.topic == METADATA_TOPIC
    }

    pub fn is_intact(&self) -> bool {
        self.losses.is_empty() && self.fault.is_none()
    }

    pub fn lost(&self) -> Ranges {
        self.losses.iter().map(|loss| loss.offsets.clone()).collect()
    }

    pub fn doubted(&self) -> impl Iterator<Item = OffsetRange> {
        self.losses.iter().map(|loss| loss.doubted.clone())
    }

    /// The log end, less any lost offsets just before it, and the markers that may stand in for them.
    pub fn real_end(&self) -> Offset {
        let tail = Ranges::from_iter(self.doubted()).iter().find(|doubted| doubted.contains(&(self.offsets.end - 1)));
        let first_loss = tail.and_then(|tail| self.lost().within(tail).iter().next());
        first_loss.map_or(self.offsets.end, |lost| lost.start)
    }

    /// The epoch of the last batch below `offset` that has one.
    pub fn epoch_below(&self, offset: Offset) -> Option<LeaderEpoch> {
        Some(self.runs[..self.runs.partition_point(|run| run.offsets.start < offset)].last()?.epoch)
    }
}
