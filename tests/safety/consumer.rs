//! What clients get from a loaded log.

use std::collections::BTreeSet;

use crate::batch::Batch;
use crate::log::{Aborted, Log};

/// A consumer's pass from the log start to the log end.
#[derive(Default)]
pub struct Consumed<'a> {
    pub batches: Vec<Batch<'a>>,
    /// The offset at which it throws, or makes no more progress.
    pub stopped_at: Option<i64>,
}

impl Log {
    pub fn last_stable_offset(&self) -> i64 {
        self.open_transactions.values().map(|first| self.start.max(*first)).fold(self.end, i64::min)
    }

    /// A fetch reads from one segment: the first that has a batch at or above the offset. The flag says that
    /// the consumer throws after these batches.
    fn fetch(&self, offset: i64) -> Option<(usize, Vec<Batch<'_>>, bool)> {
        let mut reads =
            (self.segment_containing(offset)..self.segments.len()).map(|rank| (rank, self.segments[rank].read(offset)));
        let (rank, (batches, throws)) = reads.find(|(_, (batches, throws))| *throws || !batches.is_empty())?;
        (!batches.is_empty()).then_some((rank, batches, throws))
    }

    /// The aborted transactions that the broker sends with a fetch from the segment of that rank.
    fn aborted(&self, rank: usize, offset: i64) -> Vec<Aborted> {
        let (bound, mut found) = (self.segments.get(rank + 1).map_or(self.end, |next| next.base_offset), Vec::new());
        for entry in self.segments[rank..].iter().flat_map(|segment| &segment.aborted) {
            found.extend((entry.last_offset >= offset && entry.first_offset < bound).then_some(*entry));
            if entry.last_stable_offset >= bound {
                break;
            }
        }
        found
    }

    /// Control batches and empty ones are included.
    pub fn consume(&self, read_committed: bool) -> Consumed<'_> {
        let end = if read_committed { self.last_stable_offset() } else { self.end };
        let (mut batches, mut position) = (Vec::new(), self.start);
        while position < end {
            let Some((rank, fetched, throws)) = self.fetch(position) else {
                return Consumed { batches, stopped_at: Some(position) };
            };
            let mut announced = if read_committed { self.aborted(rank, position) } else { Vec::new() };
            let (mut aborting, fetched_at, mut next_offset) = (BTreeSet::new(), position, position);
            for batch in fetched.into_iter().take_while(|batch| end == self.end || batch.base_offset() < end) {
                if !batch.is_consumable() {
                    return Consumed { batches, stopped_at: Some(position) };
                }
                let begun = announced.extract_if(.., |entry| entry.first_offset <= batch.last_offset());
                aborting.extend(begun.map(|entry| Some(entry.producer_id)));
                if batch.commits() == Some(false) {
                    aborting.remove(&batch.producer_id());
                }
                let is_aborted = batch.is_transactional() && aborting.contains(&batch.producer_id());
                batches.extend((!is_aborted && batch.last_offset() >= position).then_some(batch));
                next_offset = batch.last_offset().saturating_add(1);
                position = position.max(next_offset);
            }
            // The next fetch follows the last batch of this one, even if an earlier batch claimed a higher offset.
            if throws || next_offset <= fetched_at {
                return Consumed { batches, stopped_at: Some(position) };
            }
            position = next_offset;
        }
        Consumed { batches, stopped_at: (position != end && end == self.end).then_some(position) }
    }

    /// The last offset of the batch that a seek lands on.
    pub fn seek(&self, offset: i64) -> Option<i64> {
        self.fetch(offset).map(|(_, batches, _)| batches[0].last_offset())
    }

    /// The last offset of the batch that a lookup by time lands on. The broker tries only one segment.
    pub fn seek_time(&self, time: i64) -> Option<i64> {
        let segment = self.segments.iter().find(|segment| segment.largest_timestamp() >= time)?;
        let from = segment.time_index.lookup(time).unwrap_or(segment.base_offset).max(self.start);
        let (batches, _) = segment.read(from);
        batches.iter().find(|batch| batch.max_timestamp() >= time && batch.record_count() > 0).map(Batch::last_offset)
    }
}
