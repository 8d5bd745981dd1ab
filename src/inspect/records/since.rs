//! Skips what a `.timeindex` shows to be too early. Timestamps have no order, so a wrong index could
//! hide records anywhere. It is used only if it ascends throughout and the segment confirms its
//! last useful entry, and then only for those intervals of the `.index` in which it has an entry.
//! An index that lost entries, or began late, so costs time and no records. The index is built from the batches' max
//! timestamps, so it is not used either if the first batch or a confirming one has a later record than it states.

use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::names::Part;
use crate::format::{Offset, OffsetRange, Timestamp};
use crate::scan::log::{Log, OpenSegment};
use crate::scan::walker::{Batch, Item, Walker};

/// Ranges of offsets that are all too early.
#[derive(Default)]
pub struct Shortcuts(Vec<OffsetRange>);

impl Shortcuts {
    pub fn before(since: Timestamp, log: &Log, segment: &OpenSegment) -> Self {
        let walker = &mut segment.walker();
        let Some(base_offset) = walker.hints.base_offset.filter(|_| since > Timestamp(0)) else {
            return Self::default();
        };
        let index = log.store.open(&log.partition_dir.path_of(&segment.files, Part::TimeIndex));
        let index = index.and_then(|index| index.read_without_final_hole()).unwrap_or_default();
        let entries: Vec<_> = TimeEntry::parse_all(&index[..unpadded_bytes(&index, TimeEntry::BYTES)]).collect();
        if !entries.is_sorted_by(|a, b| a.timestamp < b.timestamp && a.relative_offset <= b.relative_offset) {
            return Self::default();
        }
        let early = &entries[..entries.partition_point(|entry| entry.timestamp < since)];

        if !early.last().is_some_and(|last| starts_right(walker) && segment_confirms(walker, last, base_offset)) {
            return Self::default();
        }
        let mut early = early.iter().map(|entry| entry.offset(base_offset)).peekable();
        let (mut ranges, mut first) = (Vec::<OffsetRange>::new(), base_offset);
        for last in OffsetEntry::parse_all(walker.hints.offset_index).map(|entry| entry.offset(base_offset)) {
            if let Some(last_entry) = std::iter::from_fn(|| early.next_if(|offset| *offset <= last)).last() {
                // Only a later entry covers the rest of the interval.
                let end = if early.peek().is_some() { last } else { last_entry };
                let start = ranges.pop_if(|range| range.end == first).map_or(first, |range| range.start);
                ranges.push(start..end + 1);
            }
            first = last + 1;
        }
        Self(ranges)
    }

    pub fn ahead(&self) -> Ahead<'_> {
        Ahead(&self.0)
    }
}

/// The ranges that a walk has not yet entered.
pub struct Ahead<'a>(&'a [OffsetRange]);

impl Ahead<'_> {
    /// Moves `walker` to the end of the range that it has entered, if any.
    #[inline(always)]
    pub fn take(&mut self, walker: &mut Walker) {
        let here = walker.cursor();
        let Some(next_offset) = here.expected_offset.filter(|_| !self.0.is_empty()) else { return };
        let (entered, later) = self.0.split_at(self.0.partition_point(|range| range.start <= next_offset));
        self.0 = later;
        if let Some(range) = entered.last().filter(|range| next_offset < range.end - 1) {
            walker.seek(range.end - 1);
            if walker.cursor().position <= here.position {
                walker.jump_to(here);
            }
        }
    }
}

/// The largest timestamp of the batch's records, if its header states a lower one.
pub fn understated_timestamp(walker: &mut Walker, batch: &Batch) -> Option<Timestamp> {
    let mut largest = Timestamp::NONE;
    let _ = walker.records(batch, |record| largest = largest.max(record.timestamp));
    (largest > batch.header.max_timestamp).then_some(largest)
}

/// `walker` is at the start of the segment.
fn starts_right(walker: &mut Walker) -> bool {
    !matches!(walker.next(), Some(Item::Batch(batch)) if understated_timestamp(walker, &batch).is_some())
}

fn segment_confirms(walker: &mut Walker, entry: &TimeEntry, base_offset: Offset) -> bool {
    let offset = entry.offset(base_offset);
    walker.seek(offset);
    while let Some(Item::Batch(batch)) = walker.next() {
        if batch.header.max_timestamp > entry.timestamp || understated_timestamp(walker, &batch).is_some() {
            return false;
        }
        if batch.header.last_offset >= offset {
            return batch.header.max_timestamp == entry.timestamp;
        }
    }
    false
}
