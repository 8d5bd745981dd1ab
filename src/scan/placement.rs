//! Judges the offset and the leader epoch of an intact batch. The CRC covers neither, so its
//! neighbours and the other files decide.

use super::damage::Cause;
use super::walker::Walker;
use crate::format::batch::Header;
use crate::format::checkpoint::epoch_at;
use crate::format::index::OffsetEntry;
use crate::format::{LeaderEpoch, Offset, Position};

impl Walker<'_> {
    /// The header with its true offset and epoch, or why the batch cannot stand here.
    pub(super) fn place(&mut self, position: Position, header: Header) -> Result<Header, Cause> {
        let header = self.measured(position, header);
        let header = header.moved_to(self.true_base_offset(position, &header)?);
        Ok(Header { leader_epoch: self.true_epoch(position, &header), ..header })
    }

    fn true_base_offset(&mut self, position: Position, header: &Header) -> Result<Offset, Cause> {
        let claimed = header.base_offset;
        let expected = match self.cursor.expected_offset {
            Some(expected) if expected != claimed => expected,
            _ if header.has_sane_offsets() => return Ok(claimed),
            _ => return Err(Cause::Misplaced),
        };
        let span = i64::from(header.last_offset_delta()) + 1;
        let end = position + header.size_bytes();
        // A first batch below the segment's base offset may mean that the name is wrong.
        let ascends = header.has_sane_offsets() && (claimed > expected || position == 0);
        let Some(following) = self.first_offset_at(end) else {
            return self.last_base_offset(position, header, expected, ascends);
        };
        if following == expected + span {
            return Ok(expected);
        }
        if following < expected + span {
            // It could not fit even at the lowest offset, so the fault is not in its offset.
            return if ascends { Ok(claimed) } else { Err(Cause::Stale) };
        }
        if ascends && (following > header.last_offset || self.follower_is_too_low(end, header)) {
            return Ok(claimed);
        }
        // Compaction or damage left room on both sides.
        let room = expected..=following - span;
        let mut unflipped = (0..64).map(|bit| Offset(claimed.0 ^ (1 << bit))).filter(|offset| room.contains(offset));
        match (unflipped.next(), unflipped.next()) {
            _ if let Some(indexed) =
                self.indexed_offset(position).map(|last| last + 1 - span).filter(|base| base == room.end()) =>
            {
                Ok(indexed)
            }
            _ if self.cursor.after_damage && !header.shows_compaction() => Ok(following - span),
            (Some(only), None) => Ok(only),
            _ => Err(Cause::Misplaced),
        }
    }

    /// With no batch after it, only the other files can tell a gap from a wrong offset.
    fn last_base_offset(
        &mut self,
        position: Position,
        header: &Header,
        expected: Offset,
        ascends: bool,
    ) -> Result<Offset, Cause> {
        let moved = header.moved_to(expected);
        let once_ended_at = |offset: Offset| self.hints.past_ends.contains(&offset);
        let is_vouched_for = |header: &Header| {
            once_ended_at(header.next_offset()) || self.indexed_offset(position) == Some(header.last_offset)
        };
        if ascends {
            let overflows =
                self.hints.next_base_offset.is_none() && header.base_offset - expected > i64::from(i32::MAX);
            let is_wrong =
                !self.cursor.after_damage && !is_vouched_for(header) && (is_vouched_for(&moved) || overflows);
            return Ok(if is_wrong { expected } else { header.base_offset });
        }
        if self.cursor.after_damage {
            return Err(Cause::Misplaced);
        }
        let one_bit_off = (header.base_offset.0 ^ expected.0).count_ones() == 1;
        let is_stale = header.has_sane_offsets() && !one_bit_off && !is_vouched_for(&moved);
        if is_stale || self.occurs_before(position, header) { Err(Cause::Stale) } else { Ok(expected) }
    }

    /// The first offset of the batch at `position`, or at the file's end the next segment's base offset.
    fn first_offset_at(&mut self, position: Position) -> Option<Offset> {
        if position == self.window.size_bytes() {
            return self.hints.next_base_offset;
        }
        let header = self.peek(position)?;
        Some(self.measured(position, header).base_offset)
    }

    /// Two neighbours are out of order. The batch after both tells which of them is wrong.
    fn follower_is_too_low(&mut self, follower_position: Position, header: &Header) -> bool {
        let follower = self.peek(follower_position);
        let after = follower.and_then(|follower| self.first_offset_at(follower_position + follower.size_bytes()));
        after.is_some_and(|offset| offset > header.last_offset)
    }

    fn occurs_before(&mut self, position: Position, header: &Header) -> bool {
        let mut at = 0;
        while at < position
            && self.spend(4096)
            && let Some(earlier) = self.peek(at)
        {
            if (earlier.last_offset, earlier.crc) == (header.last_offset, header.crc) {
                return true;
            }
            at += earlier.size_bytes();
        }
        false
    }

    /// The offset that the `.index` gives for the batch at `position`.
    pub(super) fn indexed_offset(&self, position: Position) -> Option<Offset> {
        let entries = self.hints.offset_index.as_chunks().0;
        let found =
            entries.binary_search_by_key(&(position as i64), |entry| OffsetEntry::parse(entry).position.into()).ok()?;
        Some(OffsetEntry::parse(&entries[found]).offset(self.hints.base_offset?))
    }

    /// Only a batch that differs from both of its neighbours is doubted.
    fn true_epoch(&self, position: Position, header: &Header) -> LeaderEpoch {
        let (claimed, before) = (header.leader_epoch, self.cursor.leader_epoch);
        if header.is_legacy() || before == Some(claimed) {
            return claimed;
        }
        let listed = epoch_at(self.hints.epochs, header.last_offset);
        let after = self.peek(position + header.size_bytes()).map(|next| next.leader_epoch);
        if listed == Some(claimed) || after == Some(claimed) {
            return claimed;
        }
        // At a segment's edge, the unseen neighbour may share an epoch that the file starts too late or early.
        let rank = |epoch: Option<LeaderEpoch>| self.hints.epochs.iter().position(|entry| Some(entry.epoch) == epoch);
        if let Some((own, listed)) = rank(Some(claimed)).zip(rank(listed))
            && ((after.is_none() && own == listed + 1) || (before.is_none() && own + 1 == listed))
        {
            return claimed;
        }
        // Legacy batches, and those that the cleaner converted, have -1 and constrain nothing.
        let (before, after) = (before.filter(|epoch| epoch.is_set()), after.filter(|epoch| epoch.is_set()));
        let fits = |epoch: LeaderEpoch| {
            before.is_none_or(|before| before <= epoch) && after.is_none_or(|after| epoch <= after)
        };
        match (before, after, listed) {
            (Some(before), Some(after), _) if before == after => before,
            (.., Some(listed))
                if fits(listed) && (before == Some(listed) || after == Some(listed) || !fits(claimed)) =>
            {
                listed
            }
            (None, None, Some(listed))
                if claimed != LeaderEpoch::NONE
                    && self.cursor.expected_offset.is_some()
                    && self.hints.epochs.iter().all(|entry| entry.epoch != claimed) =>
            {
                listed
            }
            _ if claimed == LeaderEpoch::NONE || (claimed.is_set() && fits(claimed)) => claimed,
            (Some(before), Some(after), _) if before > after => claimed,
            _ => before.or(after).unwrap_or(claimed),
        }
    }
}
