//! Starts a walk near an offset. The index only suggests places: each is verified in the segment.

use super::walker::{Cursor, Walker};
use crate::format::Offset;
use crate::format::index::OffsetEntry;

/// After so many wrong entries, the index is not worth asking.
const MOST_TRIES: usize = 8;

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
