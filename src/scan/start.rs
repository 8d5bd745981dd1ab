//! Where a bounded scan of a partition begins.

use super::partition_dir::{PartitionDir, SegmentFiles};
use super::segment::{ANCIENT, TxnIndex};
use crate::format::Offset;
use crate::format::checkpoint::EpochEntry;
use crate::format::index::TimeEntry;
use crate::format::names::Part;
use crate::format::producer_snapshot::{self, ProducerEntry};
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    First,
    /// At the segment that holds this offset, or earlier where the broker's start would read earlier.
    Recovery(Offset),
    /// At the newest producer snapshot, or without one near the log end.
    Tail,
    /// Near the log end.
    End,
}

/// The first segment to read, and the first producer snapshot.
pub struct Bounds {
    pub first_segment: usize,
    pub first_snapshot: usize,
    /// Skip the first segment's batches before the index entry for this offset.
    pub seek: Option<Offset>,
    /// The replay begins at the log's first batch or at a producer snapshot, so it sees every open transaction.
    pub knows_producers: bool,
}

impl Start {
    pub(super) fn is_near_end(self) -> bool {
        matches!(self, Self::Tail | Self::End)
    }
    pub(super) fn bounds(
        self,
        store: &Store,
        directory: &PartitionDir,
        epochs: &[EpochEntry],
        log_start_entry: Option<Offset>,
    ) -> Bounds {
        let from_segment =
            |first_segment| Bounds { first_segment, first_snapshot: 0, seek: None, knows_producers: true };
        let base_of = |number: usize| directory.segments.get(number).map_or(Offset::ZERO, |files| files.base_offset);
        match self {
            Self::First => from_segment(0),
            Self::End => Bounds {
                first_segment: directory.segment_holding(Offset::MAX),
                // The newest snapshots can show that the log once went further.
                first_snapshot: directory.producer_snapshots.len().saturating_sub(2),
                seek: Some(Offset::MAX),
                knows_producers: false,
            },
            Self::Tail => {
                let snapshot = newest_snapshot(store, directory, Offset::MAX);
                let snapshot = snapshot.map(|(offset, _)| offset).filter(|offset| *offset >= base_of(0));
                let from = snapshot.unwrap_or(Offset::MAX);
                Bounds {
                    first_segment: directory.segment_holding(from),
                    first_snapshot: directory.producer_snapshots.partition_point(|offset| *offset < from),
                    seek: Some(from),
                    knows_producers: snapshot.is_some(),
                }
            }
            Self::Recovery(offset) => {
                let flushed = &directory.segments[..directory.segment_holding(offset)];
                // Only the first segment's batches can show that the log start checkpoint has lost a deletion.
                let hides_deletion =
                    epochs.first().map(|first| first.start_offset) > log_start_entry.max(Some(base_of(0)));
                if hides_deletion || flushed.iter().any(|files| looks_ancient(store, directory, files)) {
                    return from_segment(0);
                }
                let opened = flushed.iter().position(|files| is_recovered_when_opened(store, directory, files));
                let swapped = directory.swaps.iter().map(|swap| directory.segment_holding(swap.base_offset));
                let wanted = base_of(swapped.chain(opened).fold(flushed.len(), usize::min));
                let Some((snapshot, producers)) = newest_snapshot(store, directory, wanted) else {
                    return from_segment(0);
                };
                // The broker looks up the first batch of the oldest open transaction.
                let newest =
                    newest_snapshot(store, directory, Offset::MAX).map(|(_, newest)| newest).unwrap_or_default();
                let is_still_open =
                    |from: &Offset| from.is_set() && newest.iter().any(|it| it.open_transaction_from == *from);
                let open_from =
                    producers.iter().map(|producer| producer.open_transaction_from).filter(is_still_open).min();
                let earlier =
                    open_from.map(|from| newest_snapshot(store, directory, base_of(directory.segment_holding(from))));
                let start = earlier.map_or(snapshot, |earlier| earlier.map_or(Offset::ZERO, |(offset, _)| offset));
                from_segment(directory.segment_holding(start))
            }
        }
    }
}

/// The newest valid one at or below `limit`.
fn newest_snapshot(store: &Store, directory: &PartitionDir, limit: Offset) -> Option<(Offset, Vec<ProducerEntry>)> {
    directory.producer_snapshots.iter().rev().filter(|offset| **offset <= limit).find_map(|offset| {
        let file = store.read(&directory.numbered(*offset, Part::ProducerSnapshot)).ok()?;
        Some((*offset, producer_snapshot::parse(&file).ok()?))
    })
}

/// Or the broker throws there, or it could not be read.
fn is_recovered_when_opened(store: &Store, directory: &PartitionDir, files: &SegmentFiles) -> bool {
    let fails_sanity_check = || match store.read(&directory.path_of(files, Part::TxnIndex)) {
        Ok(index) => TxnIndex::parse(&index, files.base_offset).first_error.is_some(),
        Err(_) => true,
    };
    !files.has(Part::OffsetIndex) || (files.has(Part::TxnIndex) && fails_sanity_check())
}

/// Retention takes the last entry of the `.timeindex` for the segment's largest timestamp.
fn looks_ancient(store: &Store, directory: &PartitionDir, files: &SegmentFiles) -> bool {
    let last_entry = || {
        let (index, mut entry) = (store.open(&directory.path_of(files, Part::TimeIndex)).ok()?, [0; TimeEntry::BYTES]);
        let last = (index.size_bytes() / TimeEntry::BYTES as u64).checked_sub(1)?;
        index.read_exact_at(&mut entry, last * TimeEntry::BYTES as u64).ok()?;
        Some(TimeEntry::parse(&entry))
    };
    files.has(Part::TimeIndex) && last_entry().is_some_and(|entry| ANCIENT.contains(&entry.timestamp))
}
