//! Starts a walk inside a segment. The index only suggests places: each is verified in the segment.

use std::ops::Range;

use super::walker::{Batch, Cursor, Walker, load};
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::codec::PayloadError;
use crate::format::index::OffsetEntry;
use crate::format::{Offset, Position};

/// After so many wrong entries, the index is not worth asking.
const MOST_TRIES: usize = 8;
/// How far from a position its next batch is looked for.
const FIRST_BATCH_REACH_BYTES: u64 = 2 << 20;

impl Walker<'_> {
    /// Moves to a batch at or before the one that contains `offset`, or to the start.
    pub fn seek(&mut self, offset: Offset) {
        self.cursor = Cursor::start(&self.hints);
        let Some(base_offset) = self.hints.base_offset else { return };
        let entries = self.hints.offset_index.as_chunks().0;
        let below = entries.partition_point(|entry| OffsetEntry::parse(entry).offset(base_offset) <= offset);
        for entry in entries[..below].iter().rev().take(MOST_TRIES).map(OffsetEntry::parse) {
            if entry.offset(base_offset) <= offset && self.confirms(entry, base_offset) {
                self.cursor = Cursor::at(entry.position as u64);
                return;
            }
        }
    }

    /// Passes what seems to be the first batch from `position` on. Returns its position, and the cursor after it.
    pub fn guess_cursor_after(&mut self, position: Position) -> Option<(Position, Cursor)> {
        self.read_ahead_to(position);
        let budget_bytes = self.search_budget_bytes;
        let first = self.guess_batch_start(position..position + FIRST_BATCH_REACH_BYTES);
        self.search_budget_bytes = budget_bytes;
        self.jump_to(Cursor::at(first?));
        self.next_valid()?;
        Some((first?, self.cursor))
    }

    /// The batch that starts `range` and lies within it, whatever its offsets, and whether its CRC matches.
    pub fn framed_batch(&mut self, range: Range<Position>) -> Option<(Batch, bool)> {
        let (position, header) = (range.start, Header::parse(&self.window.peek::<HEADER_BYTES>(range.start)));
        if !header.is_framed() || position + header.size_bytes() > range.end {
            return None;
        }
        let crc_matches = self.is_intact(position, &header);
        Some((Batch { position, header: self.measured(position, header), stored: None }, crc_matches))
    }

    /// The batch as it is stored.
    #[inline]
    pub fn bytes(&mut self, batch: &Batch) -> Result<&[u8], PayloadError> {
        load(&mut self.window, batch.position, &batch.header)
    }

    fn confirms(&mut self, entry: OffsetEntry, base_offset: Offset) -> bool {
        let (Ok(position), indexed) = (u64::try_from(entry.position), entry.offset(base_offset)) else { return false };
        let Some(header) = self.peek(position).filter(|header| self.is_intact(position, header)) else { return false };
        let (header, end) = (self.measured(position, header), position + header.size_bytes());
        // An entry may name a later batch of the same append, but then no gap may follow.
        let next_fits = |next_offset: Offset| {
            next_offset == header.next_offset() || (next_offset > header.last_offset && indexed <= header.last_offset)
        };
        let chains = match self.peek(end) {
            Some(next) => next_fits(self.measured(end, next).base_offset),
            None => end == self.window.size_bytes() && indexed <= header.last_offset,
        };
        chains && (base_offset..=indexed).contains(&header.base_offset)
    }
}
