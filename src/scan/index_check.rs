//! Compares a segment's `.index` and `.timeindex` with its batches as they pass. It asks only what
//! every Kafka release guarantees, and never compares with a rebuild.

use std::io;
use std::ops::Range;

use super::walker::Cursor;
use crate::format::batch::Header;
use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::{Offset, OffsetRange, Position, Timestamp};
use crate::store::source::Source;

/// An index file, without the zeros that end it.
#[derive(Clone, Debug, Default)]
pub struct RawIndex {
    pub entries: Vec<u8>,
    pub size_bytes: u64,
}

impl RawIndex {
    pub fn read(source: &Source, entry_bytes: usize) -> io::Result<Self> {
        let mut entries = source.read_without_final_hole()?;
        entries.truncate(unpadded_bytes(&entries, entry_bytes));
        Ok(Self { entries, size_bytes: source.size_bytes() })
    }
}

/// An entry that the batches contradict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub position: Position,
    pub reason: String,
}

/// What one index turned out to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexState {
    pub size_bytes: u64,
    pub is_padded: bool,
    pub is_cut: bool,
    pub mismatch: Option<Mismatch>,
    /// An entry disagrees with the batch that it names. One beyond the last batch may only show that the segment was cut.
    pub contradicts_batch: bool,
    /// The highest offset in it, if its entries ascend.
    pub last_offset: Option<Offset>,
}

impl IndexState {
    pub fn is_valid(&self) -> bool {
        !self.is_padded && !self.is_cut && self.mismatch.is_none()
    }
}

/// Both indexes, each left empty here if its entries do not even ascend.
#[derive(Clone, Copy)]
pub struct Indexes<'a> {
    base_offset: Offset,
    offsets: &'a [[u8; OffsetEntry::BYTES]],
    times: &'a [[u8; TimeEntry::BYTES]],
}

/// How far the batches have led through both indexes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexCheck {
    next_offset_entry: usize,
    next_time_entry: usize,
    /// Copies of what those entries hold, so that a batch without an entry costs two comparisons.
    next_position: Position,
    next_timed_offset: Offset,
    pub largest_timestamp: Timestamp,
    /// No batch of an earlier stretch may exceed this.
    first_indexed_timestamp: Option<Timestamp>,
    offset_mismatch: Option<Mismatch>,
    time_mismatch: Option<Mismatch>,
}

impl<'a> Indexes<'a> {
    pub fn new(base_offset: Offset, offset_index: &'a RawIndex, time_index: &'a RawIndex) -> Self {
        let (offsets, times) = (&offset_index.entries, &time_index.entries);
        Self {
            base_offset,
            offsets: if offset_disorder(offsets).is_none() { offsets.as_chunks().0 } else { &[] },
            times: if time_disorder(times).is_none() { times.as_chunks().0 } else { &[] },
        }
    }

    fn offset_entry(&self, number: usize) -> Option<(Offset, Position)> {
        let entry = OffsetEntry::parse(self.offsets.get(number)?);
        Some((entry.offset(self.base_offset), entry.position as u64))
    }

    fn time_entry(&self, number: usize) -> Option<(Offset, Timestamp)> {
        let entry = TimeEntry::parse(self.times.get(number)?);
        Some((entry.offset(self.base_offset), entry.timestamp))
    }
}

impl IndexCheck {
    pub fn from(cursor: &Cursor, indexes: &Indexes) -> Self {
        let floor = cursor.expected_offset.unwrap_or_default();
        let mut index_check = Self {
            next_offset_entry: indexes
                .offsets
                .partition_point(|entry| (OffsetEntry::parse(entry).position as u64) < cursor.position),
            next_time_entry: indexes
                .times
                .partition_point(|entry| TimeEntry::parse(entry).offset(indexes.base_offset) < floor),
            next_position: 0,
            next_timed_offset: Offset::ZERO,
            largest_timestamp: Timestamp::NONE,
            first_indexed_timestamp: None,
            offset_mismatch: None,
            time_mismatch: None,
        };
        index_check.look_ahead(indexes);
        index_check
    }

    #[inline(always)]
    pub fn add(&mut self, indexes: &Indexes, position: Position, batch: &Header) {
        if self.next_position < position + batch.size_bytes() || self.next_timed_offset <= batch.last_offset {
            let time = (batch.magic > 0).then_some(batch.max_timestamp);
            let bytes = position..position + batch.size_bytes();
            self.meet_entries(indexes, bytes, batch.offsets(), time);
        }
        self.largest_timestamp = self.largest_timestamp.max(batch.max_timestamp);
    }

    /// Whether `later` would have come out the same had it known this stretch.
    pub fn can_join(&self, later: &Self) -> bool {
        self.time_mismatch.is_some()
            || later.first_indexed_timestamp.is_none_or(|timestamp| timestamp >= self.largest_timestamp)
    }

    pub fn append(&mut self, later: Self) {
        *self = Self {
            largest_timestamp: self.largest_timestamp.max(later.largest_timestamp),
            first_indexed_timestamp: self.first_indexed_timestamp.or(later.first_indexed_timestamp),
            offset_mismatch: self.offset_mismatch.take().or(later.offset_mismatch),
            time_mismatch: self.time_mismatch.take().or(later.time_mismatch),
            ..later
        };
    }

    /// `end_offset` follows the segment's last batch.
    pub fn offset_verdict(&self, indexes: &Indexes, raw: &RawIndex, end_offset: Offset) -> IndexState {
        let last_offset = indexes.offset_entry(indexes.offsets.len().wrapping_sub(1)).map(|(offset, _)| offset);
        let beyond = match (indexes.offset_entry(self.next_offset_entry), last_offset) {
            (Some((_, position)), _) => {
                Some((self.next_offset_entry, format!("points to position {position}, past the segment's last batch")))
            }
            (_, Some(offset)) if offset >= end_offset => {
                Some((indexes.offsets.len() - 1, format!("names offset {offset}, past the segment's last batch")))
            }
            _ => None,
        };
        let beyond = beyond.map(|(number, fact)| mismatch(number, OffsetEntry::BYTES, fact));
        state(
            raw,
            OffsetEntry::BYTES,
            [offset_disorder(&raw.entries), self.offset_mismatch.clone(), beyond],
            last_offset,
        )
    }

    pub fn time_verdict(&self, indexes: &Indexes, raw: &RawIndex) -> IndexState {
        let last_offset = indexes.time_entry(indexes.times.len().wrapping_sub(1)).map(|(offset, _)| offset);
        let beyond = indexes.time_entry(self.next_time_entry).map(|(offset, _)| {
            mismatch(
                self.next_time_entry,
                TimeEntry::BYTES,
                format!("names offset {offset}, past the segment's last batch"),
            )
        });
        let mut state = state(
            raw,
            TimeEntry::BYTES,
            [time_disorder(&raw.entries), self.time_mismatch.clone(), beyond],
            last_offset,
        );
        // A first record of time 0 gives an entry that looks like padding.
        state.is_padded &= !(self.largest_timestamp == Timestamp(0) && raw.size_bytes == TimeEntry::BYTES as u64);
        state
    }

    /// Takes no header, so that the caller can keep its own in registers.
    fn meet_entries(
        &mut self,
        indexes: &Indexes,
        bytes: Range<Position>,
        offsets: OffsetRange,
        time: Option<Timestamp>,
    ) {
        let (first, last) = (offsets.start, offsets.end - 1);
        while let Some((offset, at)) = indexes.offset_entry(self.next_offset_entry).filter(|(_, at)| *at < bytes.end) {
            let number = self.next_offset_entry;
            let previous = indexes.offset_entry(number.wrapping_sub(1)).map(|(offset, _)| offset);
            let wrong = if at != bytes.start {
                Some((number, format!("points to position {at}, inside a batch")))
            } else if offset < first {
                Some((number, format!("sends offset {offset} to a batch that starts at {first}")))
            } else {
                previous.filter(|previous| *previous >= first).map(|offset| {
                    (number - 1, format!("names offset {offset}, which lies after the next entry's batch"))
                })
            };
            if let (Some((number, fact)), None) = (wrong, &self.offset_mismatch) {
                self.offset_mismatch = Some(mismatch(number, OffsetEntry::BYTES, fact));
            }
            self.next_offset_entry += 1;
        }
        while let Some((offset, timestamp)) =
            indexes.time_entry(self.next_time_entry).filter(|(offset, _)| *offset <= last)
        {
            // Brokers indexed magic 0 messages, which have no time, by their own clock.
            if let Some(time) = time {
                self.first_indexed_timestamp.get_or_insert(timestamp);
                let largest = self.largest_timestamp.max(time);
                if (timestamp != time || timestamp < largest) && self.time_mismatch.is_none() {
                    let fact = format!(
                        "gives time {timestamp} for offset {offset}, which is not the largest time up to there"
                    );
                    self.time_mismatch = Some(mismatch(self.next_time_entry, TimeEntry::BYTES, fact));
                }
            }
            self.next_time_entry += 1;
        }
        self.look_ahead(indexes);
    }

    fn look_ahead(&mut self, indexes: &Indexes) {
        self.next_position =
            indexes.offset_entry(self.next_offset_entry).map_or(Position::MAX, |(_, position)| position);
        self.next_timed_offset = indexes.time_entry(self.next_time_entry).map_or(Offset::MAX, |(offset, _)| offset);
    }
}

fn state(
    raw: &RawIndex,
    entry_bytes: usize,
    [disorder, with_batch, beyond]: [Option<Mismatch>; 3],
    last_offset: Option<Offset>,
) -> IndexState {
    IndexState {
        size_bytes: raw.size_bytes,
        is_padded: raw.size_bytes >= (raw.entries.len() + entry_bytes) as u64,
        is_cut: !raw.size_bytes.is_multiple_of(entry_bytes as u64),
        contradicts_batch: with_batch.is_some(),
        mismatch: disorder.or(with_batch).or(beyond),
        last_offset,
    }
}

fn mismatch(number: usize, entry_bytes: usize, fact: String) -> Mismatch {
    Mismatch { position: (number * entry_bytes) as u64, reason: format!("Entry {number} {fact}") }
}

fn offset_disorder(index: &[u8]) -> Option<Mismatch> {
    let mut previous = OffsetEntry { relative_offset: 0, position: 0 };
    let number = OffsetEntry::parse_all(index).position(|entry| {
        let before = std::mem::replace(&mut previous, entry);
        entry.relative_offset <= before.relative_offset || entry.position <= before.position
    })?;
    Some(mismatch(number, OffsetEntry::BYTES, "does not ascend".to_owned()))
}

fn time_disorder(index: &[u8]) -> Option<Mismatch> {
    let mut previous = TimeEntry { timestamp: Timestamp::NONE, relative_offset: 0 };
    let number = TimeEntry::parse_all(index).position(|entry| {
        let before = std::mem::replace(&mut previous, entry);
        entry.timestamp <= before.timestamp || entry.relative_offset < before.relative_offset
    })?;
    Some(mismatch(number, TimeEntry::BYTES, "does not ascend".to_owned()))
}
