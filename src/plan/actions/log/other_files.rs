//! Compares single batches with what a segment's indexes, the producer snapshots and the epoch file record about them.

use std::path::PathBuf;

use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::{EpochEntry, epoch_at};
use crate::format::index::{OffsetEntry, TimeEntry};
use crate::format::names::{self, Part};
use crate::format::producer_snapshot::{self, ProducerEntry};
use crate::format::{Offset, Position, Timestamp};
use crate::scan::index_check::RawIndex;
use crate::scan::segment::Segment;
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// The file records this very batch.
    Confirms,
    Contradicts,
}

/// The files that record something about one segment's batches.
pub struct OtherFiles<'a>(Vec<(PathBuf, Entries<'a>)>);

/// In ascending order.
enum Entries<'a> {
    OffsetIndex(Vec<(Position, Offset)>),
    TimeIndex(Vec<(Offset, Timestamp)>),
    Snapshot(Vec<ProducerEntry>),
    Epochs(&'a [EpochEntry]),
}

impl<'a> OtherFiles<'a> {
    /// A file that is unreadable, or whose entries do not ascend, is left out.
    pub fn read(store: &Store, facts: &'a PartitionFacts, segment: &Segment) -> Self {
        let (directory, base_offset) = (&facts.scan.partition_dir, segment.files.base_offset);
        let mut files = vec![(facts.path().join(names::EPOCHS), Entries::Epochs(facts.scan.epoch_entries()))];
        let index = |part, entry_bytes| {
            let path = facts.path_of(segment, part);
            let index = store.open(&path).and_then(|file| RawIndex::read(&file, entry_bytes));
            (path, index.unwrap_or_default().entries)
        };
        if segment.offset_index.get().is_some_and(|state| state.last_offset.is_some()) {
            let (path, bytes) = index(Part::OffsetIndex, OffsetEntry::BYTES);
            let entries = OffsetEntry::parse_all(&bytes).map(|it| (it.position as Position, it.offset(base_offset)));
            files.push((path, Entries::OffsetIndex(entries.collect())));
        }
        if segment.time_index.get().is_some_and(|state| state.last_offset.is_some()) {
            let (path, bytes) = index(Part::TimeIndex, TimeEntry::BYTES);
            let entries = TimeEntry::parse_all(&bytes).map(|it| (it.offset(base_offset), it.timestamp));
            files.push((path, Entries::TimeIndex(entries.collect())));
        }
        // Those taken within the segment or at its end. A later one has no more to say about it.
        let snapshots = &directory.producer_snapshots;
        let taken = snapshots[snapshots.partition_point(|offset| *offset <= base_offset)..]
            .iter()
            .take_while(|offset| segment.files.next_base_offset.is_none_or(|end| **offset <= end));
        for path in taken.map(|offset| directory.numbered(*offset, Part::ProducerSnapshot)) {
            if let Some(mut entries) = store.read(&path).ok().and_then(|file| producer_snapshot::parse(&file).ok()) {
                entries.sort_by_key(|entry| entry.last_offset);
                files.push((path, Entries::Snapshot(entries)));
            }
        }
        Self(files)
    }

    /// Each file that says something about the batch.
    pub fn compare(&self, position: Position, batch: &Header) -> impl Iterator<Item = (&PathBuf, Comparison)> {
        self.0.iter().filter_map(move |(path, entries)| Some((path, entries.compare(position, batch)?)))
    }

    pub fn confirm(&self, position: Position, batch: &Header) -> bool {
        self.compare(position, batch).any(|(_, comparison)| comparison == Comparison::Confirms)
    }
}

impl Entries<'_> {
    fn compare(&self, position: Position, batch: &Header) -> Option<Comparison> {
        let (confirms, contradicts) = match self {
            Self::OffsetIndex(entries) => {
                let (at, offset) = *entries.get(entries.partition_point(|(at, _)| *at < position))?;
                let is_inside = at > position && at < position + batch.size_bytes();
                // An entry may name a later batch of the same append.
                let is_too_low = if at == position { offset < batch.base_offset } else { offset <= batch.last_offset };
                (at == position && batch.offsets().contains(&offset), is_inside || is_too_low)
            }
            Self::TimeIndex(entries) if batch.max_timestamp.is_set() => {
                let (offset, time) =
                    *entries.get(entries.partition_point(|(offset, _)| *offset < batch.base_offset))?;
                let is_its_entry = offset <= batch.last_offset;
                // An entry has the largest time up to its offset.
                (is_its_entry && time == batch.max_timestamp, is_its_entry || time < batch.max_timestamp)
            }
            // A snapshot keeps the offset of a batch that salvage has replaced.
            Self::Snapshot(entries) if batch.count > 0 && !batch.is_control() => {
                let entry = entries.get(entries.partition_point(|entry| entry.last_offset < batch.base_offset))?;
                let is_same = (entry.producer_id, entry.last_offset) == (batch.producer_id, batch.last_offset);
                let is_identical =
                    is_same && (entry.last_sequence, entry.timestamp) == (batch.last_sequence(), batch.max_timestamp);
                let first_offset = entry.last_offset.wrapping_add(-i64::from(entry.offset_delta));
                (is_identical, !is_same && first_offset <= batch.last_offset)
            }
            // Many logs share an epoch, so the same one confirms nothing. The file may lack the latest epochs.
            Self::Epochs(entries) if batch.leader_epoch.is_set() => {
                let (listed, latest) = (epoch_at(entries, batch.last_offset)?, entries.last()?.epoch);
                (false, batch.leader_epoch < listed || (batch.leader_epoch > listed && listed < latest))
            }
            _ => return None,
        };
        if confirms { Some(Comparison::Confirms) } else { contradicts.then_some(Comparison::Contradicts) }
    }
}
