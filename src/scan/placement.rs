//! Judges the offset and the leader epoch of an intact batch. The CRC covers neither, so its
//! neighbours and the other files decide.

use super::damage::Cause;
use super::walker::Walker;
use crate::format::batch::{HEADER_BYTES, Header, LEADER_EPOCH_AT};
use crate::format::checkpoint::epoch_at;
use crate::format::index::OffsetEntry;
use crate::format::{LeaderEpoch, Offset, OffsetRange, Position};

/// How many wrong offsets in a row are corrected from the batch after them.
const MOST_FLIPPED_OFFSETS: usize = 1024;

impl Walker<'_> {
    /// The header with its true offset and epoch, or why the batch cannot stand here.
    /// `is_frame_lost` says that the damage before it reaches into its offset and epoch.
    pub(super) fn place(&mut self, position: Position, header: Header, is_frame_lost: bool) -> Result<Header, Cause> {
        let measured = self.measure(position, &header);
        let is_unreadable_wrapper = header.is_wrapper() && measured.is_none();
        let expected = self.cursor.expected_offset;
        let header = measured.or_else(|| self.with_true_offset_delta(position, header, expected)).unwrap_or(header);
        if self.is_foreign(position, &header) {
            return Err(Cause::Foreign);
        }
        let header = header.moved_to(self.true_base_offset(position, &header, is_frame_lost)?);
        let header = if is_unreadable_wrapper { self.with_skipped_offsets(header) } else { header };
        let listed = is_frame_lost.then(|| self.listed_epoch(position, &header)).flatten();
        Ok(Header { leader_epoch: listed.unwrap_or_else(|| self.true_epoch(position, &header)), ..header })
    }

    /// A wrapper stores only its last offset. If its messages cannot be read, the offsets before that are no gap, but
    /// are taken to be theirs.
    fn with_skipped_offsets(&self, wrapper: Header) -> Header {
        let first =
            self.cursor.expected_offset.filter(|first| *first < wrapper.last_offset && !self.cursor.after_damage);
        match first.and_then(|first| Some((first, i32::try_from(wrapper.next_offset() - first).ok()?))) {
            Some((base_offset, count)) => Header { base_offset, count, ..wrapper },
            None => wrapper,
        }
    }

    fn true_base_offset(&mut self, position: Position, header: &Header, is_frame_lost: bool) -> Result<Offset, Cause> {
        let claimed = header.base_offset;
        if let Some(offset) = self.offset_before_zeros(position, header).filter(|_| self.cursor.after_damage) {
            return Ok(offset);
        }
        let expected = match self.cursor.expected_offset {
            Some(expected) if expected != claimed || is_frame_lost => expected,
            _ if header.has_sane_offsets() => return Ok(claimed),
            _ => return Err(Cause::Misplaced),
        };
        let span = i64::from(header.last_offset_delta()) + 1;
        let end = position + header.size_bytes();
        if !is_frame_lost && self.starts_flipped_offsets(position, header, expected) {
            return Ok(expected);
        }
        // A first batch below the segment's base offset may mean that the name is wrong.
        let ascends = header.has_sane_offsets() && !is_frame_lost && (claimed > expected || position == 0);
        let Some(following) = self.first_offset_at(end) else {
            return self.last_base_offset(position, header, expected, ascends);
        };
        // A segment of one batch, under another segment's name.
        let is_a_base_offset = self.hints.next_base_offset == Some(claimed) || self.hints.past_ends.contains(&claimed);
        if position == 0 && end == self.window.size_bytes() && is_a_base_offset && following != expected + span {
            return Ok(claimed);
        }
        if following == expected + span {
            return Ok(expected);
        }
        if following < expected + span {
            // It could not fit even at the lowest offset, so the fault is not in its offset.
            let is_below_name = self.cursor.is_before_first_batch() && following >= Offset(span);
            return match (is_frame_lost, ascends) {
                (true, _) if is_below_name => Ok(following - span),
                (false, _) if is_below_name && following > header.last_offset && header.has_sane_offsets() => {
                    Ok(claimed)
                }
                (_, true) => Ok(claimed),
                _ => Err(Cause::Stale),
            };
        }
        if ascends && (following > header.last_offset || self.follower_is_too_low(end, header, expected)) {
            return Ok(claimed);
        }
        // Compaction or damage left room on both sides.
        let room = expected..=following - span;
        let mut unflipped =
            header.with_one_offset_bit_flipped().map(|moved| moved.base_offset).filter(|offset| room.contains(offset));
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

    /// Zeros that end within a batch's header clear the high bytes of its offset, and what is left may still fit.
    /// Gives the offset that it had, if what follows shows one.
    pub(super) fn offset_before_zeros(&mut self, position: Position, header: &Header) -> Option<Offset> {
        if position < 8 || self.window.peek(position - 8) != [0; 8] || header.is_legacy() || header.shows_compaction() {
            return None;
        }
        let end = position + header.size_bytes();
        let last_end = self.hints.past_ends.iter().copied().max().filter(|_| end == self.window.size_bytes());
        let offset = self.first_offset_at(end).or(last_end)? - (i64::from(header.last_offset_delta()) + 1);
        let is_cleared = (0..8).any(|bytes| offset.0 & ((1 << (8 * bytes)) - 1) == header.base_offset.0);
        // The next batch's own offset may be wrong, so the one after it must not disagree.
        let is_confirmed = self.peek(end).is_none_or(|next| {
            self.first_offset_at(end + next.size_bytes()).is_none_or(|after| after >= next.next_offset())
        });
        (offset > header.base_offset && is_cleared && is_confirmed && self.offsets_fit(&header.moved_to(offset)))
            .then_some(offset)
    }

    /// Whether this batch and the next few each have one flipped bit in their offsets. The first batch after them
    /// proves it, by starting exactly where they would end. Where compaction left a gap, it starts later.
    fn starts_flipped_offsets(&mut self, mut position: Position, header: &Header, mut expected: Offset) -> bool {
        let mut header = *header;
        for count in 1..=MOST_FLIPPED_OFFSETS {
            if header.is_legacy() || !header.base_offset.differs_in_one_bit(expected) {
                return false;
            }
            (position, expected) = (position + header.size_bytes(), header.moved_to(expected).next_offset());
            if position == self.window.size_bytes() {
                let end = self.hints.next_base_offset.or(self.hints.past_ends.iter().copied().max());
                return count > 1 && end == Some(expected);
            }
            let next = Header::parse(&self.window.peek::<HEADER_BYTES>(position));
            // Two that agree with each other are what follows any gap, so a valid log stops here.
            if !self.is_complete(position, &next) || next.base_offset == header.last_offset.wrapping_add(1) {
                return false;
            }
            if next.base_offset == expected {
                return true;
            }
            header = next;
        }
        false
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
        let is_too_high = ascends && self.is_above_later_batches(position, header, expected);
        let once_ended_at = |offset: Offset| self.hints.past_ends.contains(&offset);
        let is_vouched_for = |header: &Header| {
            once_ended_at(header.next_offset()) || self.indexed_offset(position) == Some(header.last_offset)
        };

        if ascends {
            let overflows =
                self.hints.next_base_offset.is_none() && header.base_offset - expected > i64::from(i32::MAX);
            let is_wrong = !self.cursor.after_damage
                && !is_vouched_for(header)
                && (is_vouched_for(&moved) || overflows || is_too_high);
            return Ok(if is_wrong { expected } else { header.base_offset });
        }
        if self.cursor.after_damage {
            return Err(Cause::Misplaced);
        }
        let one_bit_off = header.base_offset.differs_in_one_bit(expected);
        let is_stale = header.has_sane_offsets() && !one_bit_off && !is_vouched_for(&moved);
        if is_stale || self.occurs_before(position, header) { Err(Cause::Stale) } else { Ok(expected) }
    }

    /// Whether one flipped bit explains an offset that the log, after the damage that follows, has yet to reach.
    fn is_above_later_batches(&mut self, position: Position, header: &Header, expected: Offset) -> bool {
        let end = position + header.size_bytes();
        if self.cursor.after_damage
            || end == self.window.size_bytes()
            || !header.base_offset.differs_in_one_bit(expected)
        {
            return false;
        }
        let moved = header.moved_to(expected);
        // The damaged batch may still show its offset.
        if Offset::from_be_bytes(self.window.peek(end)) == moved.next_offset() {
            return true;
        }
        let later = self.resumption(end).ok().and_then(|found| found.next).map(|(_, next)| next.base_offset);
        let last_end = self.hints.past_ends.iter().copied().max().filter(|_| !header.shows_compaction());
        later
            .or(self.hints.next_base_offset)
            .or(last_end)
            .is_some_and(|limit| (moved.next_offset()..=header.last_offset).contains(&limit))
    }

    /// The first offset of the batch at `position`, or at the file's end the next segment's base offset.
    fn first_offset_at(&mut self, position: Position) -> Option<Offset> {
        if position == self.window.size_bytes() {
            return self.hints.next_base_offset;
        }
        let header = self.peek(position)?;
        Some(self.measured(position, header).base_offset)
    }

    /// Two neighbours are out of order, and compaction may have left room for either to move. The wrong one
    /// is the one that a flipped bit explains better.
    fn follower_is_too_low(&mut self, follower_position: Position, header: &Header, expected: Offset) -> bool {
        let Some(follower) = self.peek(follower_position) else { return false };
        let follower = self.measured(follower_position, follower);
        let Some(after) = self.first_offset_at(follower_position + follower.size_bytes()) else { return false };
        // Each side on which the corrected batch would leave no gap is evidence.
        let best_fit = |batch: &Header, room: OffsetRange| {
            let corrected = batch
                .with_one_offset_bit_flipped()
                .filter(|moved| room.start <= moved.base_offset && moved.next_offset() <= room.end);
            corrected
                .map(|moved| u8::from(moved.base_offset == room.start) + u8::from(moved.next_offset() == room.end))
                .max()
        };
        follower.moved_to(header.next_offset()).next_offset() <= after
            && best_fit(&follower, header.next_offset()..after)
                >= best_fit(header, expected..follower.base_offset)
                    .map(|fit| fit + u8::from(follower.next_offset() == after))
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
        // No broker indexes a segment's first batch, so such an entry is zeros or other damage.
        if position == 0 {
            return None;
        }
        let entries = self.hints.offset_index.as_chunks().0;
        let found =
            entries.binary_search_by_key(&(position as i64), |entry| OffsetEntry::parse(entry).position.into()).ok()?;
        Some(OffsetEntry::parse(&entries[found]).offset(self.hints.base_offset?))
    }

    /// The epoch file's answer for a batch whose own epoch is destroyed, unless its neighbours contradict it.
    fn listed_epoch(&self, position: Position, header: &Header) -> Option<LeaderEpoch> {
        let listed = epoch_at(self.hints.epochs, header.last_offset).filter(|_| !header.is_legacy())?;
        let after = self.peek(position + header.size_bytes()).map(|next| next.leader_epoch);
        // Damage that ends within the field spares its low bytes, and the file may lack the latest epochs.
        let is_spared = header.leader_epoch > listed && after == Some(header.leader_epoch);
        (self.cursor.leader_epoch <= Some(listed) && after.is_none_or(|after| listed <= after) && !is_spared)
            .then_some(listed)
    }

    /// Only a batch that differs from both of its neighbours is doubted.
    fn true_epoch(&self, position: Position, header: &Header) -> LeaderEpoch {
        let (claimed, before) = (header.leader_epoch, self.cursor.leader_epoch);
        if header.is_legacy() || before == Some(claimed) {
            return claimed;
        }
        let listed = epoch_at(self.hints.epochs, header.last_offset);
        let end = position + header.size_bytes();
        let after = self.peek(end).map(|next| next.leader_epoch);
        // A damaged batch may still show its epoch. Zeros would read as epoch 0.
        let in_next_header = LeaderEpoch::from_be_bytes(self.window.peek(end + LEADER_EPOCH_AT as u64));
        if listed == Some(claimed) || after == Some(claimed) || (in_next_header == claimed && claimed.0 > 0) {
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
