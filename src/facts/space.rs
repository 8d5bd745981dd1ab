//! The free space of each file system, compared with what the next start writes to it.

use std::collections::{BTreeMap, HashSet};
use std::iter::Sum;
use std::ops::Add;

use super::assignment::Absent;
use super::log_dir::LogDirFacts;
use super::partition::PartitionFacts;
use super::quorum::Quorum;
use super::removable::Removable;
use crate::format::index::{OffsetEntry, TimeEntry};
use crate::format::names::Part;
use crate::store::Store;

/// Beside the topic's name, a checkpoint's line has a partition number and an offset.
const CHECKPOINT_LINE_BYTES: u64 = 24;
/// A broker that is fenced and unfenced changes the leader and the ISR of each of its partitions.
const METADATA_BYTES_PER_PARTITION: u64 = 256;

/// A file system that has less than the start will write.
pub struct Shortage {
    /// The numbers of the node's log directories on it.
    pub log_dirs: Vec<usize>,
    /// For the broker's user.
    pub free: Amount,
    /// An estimate.
    pub needed: Amount,
    /// Free, but only for root.
    pub reserved_bytes: u64,
    pub removable: Removable,
    /// The start recovers a log on it. After a clean shutdown it deletes some files first, which may free enough.
    pub has_crashed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub bytes: u64,
    pub inodes: u64,
}

/// What the shortages of a node are worked out from.
pub(super) struct Disks<'a> {
    pub log_dirs: &'a [LogDirFacts],
    pub partitions: &'a [PartitionFacts],
    pub absent: &'a [Absent],
    pub quorum: Option<&'a Quorum>,
}

impl Disks<'_> {
    pub(super) fn shortages(&self, store: &Store) -> Vec<Shortage> {
        let mut by_device: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (number, log_dir) in self.log_dirs.iter().enumerate().filter(|(_, it)| it.scan.dir.is_complete) {
            by_device.entry(log_dir.scan.device).or_default().push(number);
        }
        by_device.into_values().filter_map(|log_dirs| self.shortage(store, log_dirs)).collect()
    }

    fn shortage(&self, store: &Store, log_dirs: Vec<usize>) -> Option<Shortage> {
        let first = &self.log_dirs[log_dirs[0]];
        let mount = first.mount.filter(|mount| !mount.is_image)?;
        let is_root = first.permissions.as_ref().is_some_and(|permissions| permissions.user.uid == 0);
        let space = if is_root { mount.for_root } else { mount.for_others };
        let free = Amount { bytes: space.free_bytes, inodes: space.free_inodes };
        let needed: Amount = log_dirs.iter().map(|number| self.written_in(*number, space.block_bytes)).sum();
        if free.bytes >= needed.bytes && free.inodes >= needed.inodes {
            return None;
        }
        let absent: HashSet<_> = self.absent.iter().map(|absent| &absent.name).collect();
        let partitions = log_dirs.iter().flat_map(|number| &self.partitions[self.log_dirs[*number].partitions.clone()]);
        Some(Shortage {
            removable: Removable::of(store, partitions.clone(), &absent, self.quorum, space.block_bytes),
            has_crashed: partitions
                .clone()
                .any(|it| !it.log_dir.has_clean_shutdown_file() && !it.name().is_metadata_log()),
            reserved_bytes: mount.for_root.free_bytes.saturating_sub(free.bytes),
            log_dirs,
            free,
            needed,
        })
    }

    /// The padding of the active indexes, and a preallocated segment, are sparse and take no block.
    fn written_in(&self, number: usize, block_bytes: u64) -> Amount {
        let file = |bytes: u64| Amount { bytes: bytes.next_multiple_of(block_bytes), inodes: 1 };
        let blocks = |count: u64| Amount { bytes: count * block_bytes, inodes: 0 };
        let log_dir = &self.log_dirs[number];
        let partitions = &self.partitions[log_dir.partitions.clone()];

        // The three checkpoints, or else `meta.properties`, are written beside the old ones and then renamed.
        let line = |facts: &PartitionFacts| facts.name().partition.topic.len() as u64 + CHECKPOINT_LINE_BYTES;
        let checkpoint = file(4 + partitions.iter().map(line).sum::<u64>());
        let lock = file(0);
        let at_top = checkpoint + checkpoint + checkpoint + lock;

        // A directory, an empty segment with its indexes, the epoch file and `partition.metadata`.
        let new_partition = file(1) + file(0) + file(0) + file(0) + file(1) + file(1);
        let created = self.absent.iter().filter(|absent| absent.log_dir == number).map(|_| new_partition).sum();

        let in_partition = |facts: &PartitionFacts| {
            let (scan, is_metadata_log) = (&facts.scan, facts.name().is_metadata_log());
            let rebuilt = scan.segments.iter().filter(|segment| !segment.files.has(Part::OffsetIndex)).map(|segment| {
                let entries = facts.config.most_index_entries(segment.size_bytes);
                file(entries * OffsetEntry::BYTES as u64) + file(entries * TimeEntry::BYTES as u64)
            });
            let has_records = scan.size_bytes() > 0;
            let lacks_snapshot = has_records && scan.producer_state.newest_snapshot() < scan.end_offset();
            let is_recovered = has_records && (is_metadata_log || !log_dir.scan.has_clean_shutdown_file());
            let appended = METADATA_BYTES_PER_PARTITION * (self.partitions.len() + self.absent.len()) as u64;
            let others = [
                (lacks_snapshot, file(1)),
                // Recovery ends the time index with the largest timestamp, which can take a new block.
                (is_recovered, blocks(1)),
                // `quorum-state` and the epoch file are replaced, and the node registers again.
                (is_metadata_log, file(1) + file(1) + blocks(1 + appended.div_ceil(block_bytes))),
            ];
            rebuilt.chain(others.into_iter().filter_map(|(applies, amount)| applies.then_some(amount))).sum::<Amount>()
        };
        at_top + created + partitions.iter().filter(|facts| facts.is_in_use()).map(in_partition).sum()
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), inodes: self.inodes.saturating_add(other.inodes) }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Self::add)
    }
}
