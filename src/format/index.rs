//! `.index` and `.timeindex`: their entries, and how recovery rebuilds them.

use super::batch::Header;
use super::bytes::field;
use super::{Offset, Position, Timestamp};

/// The default `index.interval.bytes`.
pub const DEFAULT_INTERVAL_BYTES: u64 = 4096;

/// Offsets are stored relative to the segment's base offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetEntry {
    pub relative_offset: i32,
    pub position: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeEntry {
    pub timestamp: Timestamp,
    pub relative_offset: i32,
}

impl OffsetEntry {
    pub const BYTES: usize = 8;

    #[inline(always)]
    pub fn parse(entry: &[u8; Self::BYTES]) -> Self {
        Self { relative_offset: i32::from_be_bytes(field(entry, 0)), position: i32::from_be_bytes(field(entry, 4)) }
    }

    /// Every complete entry, padding included.
    pub fn parse_all(index: &[u8]) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        index.as_chunks().0.iter().map(Self::parse)
    }

    pub fn encode(&self, index: &mut Vec<u8>) {
        index.extend(self.relative_offset.to_be_bytes());
        index.extend(self.position.to_be_bytes());
    }

    #[inline(always)]
    pub fn offset(&self, base_offset: Offset) -> Offset {
        base_offset.wrapping_add(self.relative_offset.into())
    }
}

impl TimeEntry {
    pub const BYTES: usize = 12;

    #[inline(always)]
    pub fn parse(entry: &[u8; Self::BYTES]) -> Self {
        Self {
            timestamp: Timestamp::from_be_bytes(field(entry, 0)),
            relative_offset: i32::from_be_bytes(field(entry, 8)),
        }
    }

    /// Every complete entry, padding included.
    pub fn parse_all(index: &[u8]) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        index.as_chunks().0.iter().map(Self::parse)
    }

    pub fn encode(&self, index: &mut Vec<u8>) {
        index.extend(self.timestamp.to_be_bytes());
        index.extend(self.relative_offset.to_be_bytes());
    }

    #[inline(always)]
    pub fn offset(&self, base_offset: Offset) -> Offset {
        base_offset.wrapping_add(self.relative_offset.into())
    }
}

/// The size of `index` without its trailing all-zero entries, and without a partial one.
pub fn unpadded_bytes(index: &[u8], entry_bytes: usize) -> usize {
    let complete = &index[..index.len() - index.len() % entry_bytes];
    complete.iter().rposition(|byte| *byte != 0).map_or(0, |last| (last / entry_bytes + 1) * entry_bytes)
}

/// Both indexes of one segment, byte for byte as the broker's recovery writes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rebuilt {
    pub offset_index: Vec<u8>,
    pub time_index: Vec<u8>,
}

/// Takes a segment's batches in order.
#[derive(Debug)]
pub struct Builder {
    base_offset: Offset,
    interval_bytes: u64,
    indexed_position: Position,
    largest: TimeEntry,
    written_timestamp: Timestamp,
    built: Rebuilt,
}

impl Builder {
    pub fn new(base_offset: Offset, interval_bytes: u64) -> Self {
        Self {
            base_offset,
            interval_bytes,
            indexed_position: 0,
            largest: TimeEntry { timestamp: Timestamp::NONE, relative_offset: 0 },
            written_timestamp: Timestamp::NONE,
            built: Rebuilt { offset_index: Vec::new(), time_index: Vec::new() },
        }
    }

    #[inline]
    pub fn add(&mut self, position: Position, batch: &Header) {
        let relative_offset = batch.last_offset.wrapping_sub(self.base_offset) as i32;
        if batch.max_timestamp > self.largest.timestamp {
            self.largest = TimeEntry { timestamp: batch.max_timestamp, relative_offset };
        }
        if position - self.indexed_position > self.interval_bytes {
            OffsetEntry { relative_offset, position: position as i32 }.encode(&mut self.built.offset_index);
            self.indexed_position = position;
            self.write_largest();
        }
    }

    pub fn finish(mut self) -> Rebuilt {
        self.write_largest();
        self.built
    }

    fn write_largest(&mut self) {
        if self.largest.timestamp > self.written_timestamp {
            self.largest.encode(&mut self.built.time_index);
            self.written_timestamp = self.largest.timestamp;
        }
    }
}
