//! Finds a last offset delta that is too high, though the CRC matches. Such a batch claims its successors' offsets,
//! and they would otherwise be taken for the wrong ones.

use super::walker::{Walker, load};
use crate::format::batch::Header;
use crate::format::{Offset, Position, record};

impl Walker<'_> {
    /// The header with one offset for each record, and the CRC that goes with it. The cleaner also leaves batches with
    /// fewer records than offsets, so the batch must start at `expected`, and two sources must show where it ends.
    pub(super) fn with_true_offset_delta(
        &mut self,
        position: Position,
        header: Header,
        expected: Option<Offset>,
    ) -> Option<Header> {
        let is_sparse = (1..=header.last_offset_delta()).contains(&header.count);
        if !is_sparse || header.is_legacy() || Some(header.base_offset) != expected {
            return None;
        }
        let last_offset = header.base_offset.wrapping_add(i64::from(header.count) - 1);
        let corrected = Header { last_offset, ..header };
        if !self.goes_on_at(position + header.size_bytes(), corrected.next_offset()) {
            return None;
        }
        let batch = load(&mut self.window, position, &header).ok()?;
        record::verify(&corrected, batch, &mut self.decompressor).ok()?;
        Some(corrected.with_crc_of(batch))
    }

    /// Whether two sources show that the log has `offset` at `position`.
    fn goes_on_at(&self, position: Position, offset: Offset) -> bool {
        let next = self.peek(position);
        if next.is_some_and(|next| next.base_offset != offset) {
            return false;
        }
        // A writer that makes this mistake makes it in the next batch too.
        let is_followed = |next: Header| {
            let ends = [next.next_offset(), next.base_offset + i64::from(next.count)];
            ends.into_iter().any(|end| self.sources_of(position + next.size_bytes(), end) > 0)
        };
        self.sources_of(position, offset) >= 2 || next.is_some_and(is_followed)
    }

    /// Counts the batch there or the next base offset, the producer snapshots and the checkpoints.
    fn sources_of(&self, position: Position, offset: Offset) -> usize {
        let following = match self.peek(position) {
            None if position == self.window.size_bytes() => self.hints.next_base_offset,
            next => next.map(|next| next.base_offset),
        };
        following.iter().chain(self.hints.past_ends).filter(|end| **end == offset).count()
    }
}
