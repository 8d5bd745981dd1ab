//! Finds where damage ends, and rescues the batches whose only fault lies outside their CRC.

use std::ops::Range;

use super::damage::{Cause, Damage, FlippedBit, has_written_body};
use super::runs::{Candidate, OverBudget, Resumption};
use super::walker::{Walker, load};
use crate::format::batch::{FRAME_BYTES, HEADER_BYTES, Header, MAGIC_AT, SMALLEST_BYTES};
use crate::format::bytes::{Reader, put_varint};
use crate::format::codec::Codec;
use crate::format::crc::Flip;
use crate::format::diagnosis::CrcMismatch;
use crate::format::record;
use crate::format::{Offset, Position};

/// How far before the next intact batch one with a destroyed frame is looked for.
const FRAMELESS_REACH_BYTES: u64 = 4 << 20;
/// Attributes, two deltas, a key, a value and a header count.
const SMALLEST_RECORD_BYTES: u64 = 6;
/// A larger batch that fails its CRC probably has a wrong length, which must cost no memory.
const DIAGNOSED_BYTES: u64 = 8 << 20;
const SECTOR_BYTES: u64 = 512;
const LONG_ZEROS: [u8; 256] = [0; 256];

impl Walker<'_> {
    /// The bytes at `position` are no intact batch as they stand. Either another length or magic
    /// makes them one, or they are damage up to the next batch.
    pub(super) fn reframe_or_skip(&mut self, position: Position, stored: &Header) -> Result<Header, Box<Damage>> {
        let claimed_end = position + stored.size_bytes();
        if stored.magic != 2
            && let Some(reframed) = self.reframe(position..claimed_end)
        {
            return Ok(reframed);
        }
        if let Some(end) = self.end_of_records(position).filter(|end| *end != claimed_end)
            && let Some(reframed) = self.reframe(position..end)
        {
            return Ok(reframed);
        }
        let found = self.next_batch(position, stored);
        let end = found.as_ref().ok().map(|found| found.next.map_or(self.window.size_bytes(), |(end, _)| end));
        end.and_then(|end| self.reframe(position..end)).ok_or_else(|| self.skip_to(found, position, stored))
    }

    /// The damage from `position` up to the batch with which the log goes on.
    fn skip_to(&mut self, found: Result<Resumption, OverBudget>, position: Position, stored: &Header) -> Box<Damage> {
        let size = self.window.size_bytes();
        let mut damage = self.damage(position..size, stored, Cause::NotSearched);
        let Ok(Resumption { next, skips_foreign_batches }) = found else { return damage };
        let end = next.map_or(size, |(end, _)| end);
        damage.flipped_bit = self.flipped_bit(position, stored, end);
        // One that still has its frame was among the foreign batches.
        let frameless = self
            .frameless_batch(position, end)
            .filter(|(start, _)| !skips_foreign_batches || self.peek(*start).is_none());
        damage.range.end = frameless.map_or(end, |(start, _)| start);
        damage.resumes_at = next.map(|(at, header)| self.first_offset_after_damage(at, header));
        if let Some((_, header)) = frameless {
            let following = damage.resumes_at.or(self.hints.next_base_offset);
            damage.resumes_at = following.map(|offset| offset - 1 - i64::from(header.last_offset_delta()));
        }
        damage.zeros = self.long_zeros(damage.range.clone());
        damage.cause = if skips_foreign_batches {
            Cause::Foreign
        } else if self.window.skip_zeros(position) >= damage.range.end {
            Cause::Zeros
        } else if self.is_complete(position, stored) {
            Cause::BadCrc
        } else if damage.range.end == size
            && (stored.is_framed() && stored.has_sane_offsets() || size - position <= MAGIC_AT as u64)
        {
            Cause::Cut
        } else {
            Cause::Noise
        };
        if damage.cause == Cause::BadCrc && stored.size_bytes() <= (end - position).min(DIAGNOSED_BYTES) {
            damage.crc = load(&mut self.window, position, stored).ok().map(|batch| CrcMismatch::of(stored, batch));
        }
        damage
    }

    /// A flipped bit in that batch's offset must not make the loss before it look larger.
    fn first_offset_after_damage(&mut self, position: Position, header: Header) -> Offset {
        if let Some(offset) = self.offset_before_zeros(position, &header) {
            return offset;
        }
        let header = self.measured(position, header);
        let end = position + header.size_bytes();
        let following = self.peek(end).map(|next| self.measured(end, next).base_offset);
        let latest = following.map(|offset| offset - 1 - i64::from(header.last_offset_delta()));
        latest
            .filter(|latest| Some(*latest) >= self.cursor.expected_offset)
            .map_or(header.base_offset, |latest| latest.min(header.base_offset))
    }

    /// An intact batch that cannot stand here is damage, with any stale ones that follow it.
    pub(super) fn skip_intact(&mut self, position: Position, header: &Header, cause: Cause) -> Box<Damage> {
        if cause == Cause::Foreign {
            let found = self.resumption(position);
            return self.skip_to(found, position, header);
        }
        let mut end = position + header.size_bytes();
        while cause == Cause::Stale
            && let Some(next) = self.peek(end).filter(|next| Some(next.last_offset) < self.cursor.expected_offset)
            && self.is_intact(end, &next)
        {
            end += next.size_bytes();
        }
        let mut damage = self.damage(position..end, header, cause);
        damage.resumes_at = self.peek(end).map(|next| self.measured(end, next).base_offset);
        damage
    }

    pub(super) fn spend(&mut self, bytes: u64) -> bool {
        self.search_budget_bytes = self.search_budget_bytes.saturating_sub(bytes);
        self.search_budget_bytes > 0
    }

    pub(super) fn damage(&self, range: Range<Position>, claimed: &Header, cause: Cause) -> Box<Damage> {
        let expected_offset = self.cursor.expected_offset;
        Box::new(Damage {
            range,
            cause,
            claimed: *claimed,
            expected_offset,
            resumes_at: None,
            zeros: None,
            flipped_bit: None,
            crc: None,
        })
    }

    /// The header under which exactly `range` is an intact batch.
    fn reframe(&mut self, range: Range<Position>) -> Option<Header> {
        let length = i32::try_from((range.end - range.start).checked_sub(FRAME_BYTES)?).ok()?;
        let head = self.window.peek::<HEADER_BYTES>(range.start);
        let current = Some(Header { magic: 2, ..Header::parse_current(&head) }).filter(has_written_body);
        let legacy = Some(Header::parse(&head))
            .filter(|header| header.is_legacy() && header.crc != 0 && header.length != length);
        [current, legacy].into_iter().flatten().map(|header| Header { length, ..header }).find(|header| {
            self.is_complete(range.start, header)
                && self.spend(header.size_bytes())
                && self.is_intact(range.start, header)
        })
    }

    /// A hole that ends within a batch's first 17 bytes spares all that the CRC covers.
    fn frameless_batch(&mut self, damage_start: Position, end: Position) -> Option<Candidate> {
        let first = (damage_start + 1).max(end.saturating_sub(FRAMELESS_REACH_BYTES));
        let mut start = first;
        while start + HEADER_BYTES as u64 <= end {
            let header = Header::parse_current(self.window.at(start, HEADER_BYTES).first_chunk()?);
            if header.crc == 0 {
                start = self.window.skip_zeros(start + 21).saturating_sub(21).max(start);
            } else if has_written_body(&header)
                && let Some(header) = self.reframe(start..end)
                && !self.is_record_value(start, end - start)
            {
                return Some((start, header));
            }
            start += 1;
        }
        None
    }

    /// Where the batch in `range` shows that sectors of it were overwritten.
    fn sign_of_overwriting(&mut self, range: Range<Position>) -> Option<Position> {
        let inside = range.start + 1..range.end;
        self.first_batch_in(inside.clone(), true).or_else(|| self.first_zeroed_sector(inside))
    }

    /// Zeros in a record's value seldom begin where a sector does.
    fn first_zeroed_sector(&mut self, range: Range<Position>) -> Option<Position> {
        let starts = range.start.next_multiple_of(SECTOR_BYTES)..(range.end + 1).saturating_sub(SECTOR_BYTES);
        starts.step_by(SECTOR_BYTES as usize).find(|start| {
            self.window.peek(*start) == [0; SECTOR_BYTES as usize] && self.window.peek(start - 8) != [0; 8]
        })
    }

    /// One for each batch in `damage` that a flipped bit explains. The walk reports adjoining corrupt batches as one
    /// damage, and locates only the first one's bit.
    pub fn flipped_bits(&mut self, damage: &Damage) -> Vec<FlippedBit> {
        let (mut position, mut header) = (damage.range.start, damage.claimed);
        let mut flips = Vec::from_iter(damage.flipped_bit);
        if damage.cause != Cause::BadCrc || (flips.is_empty() && !damage.header_fits()) {
            return flips;
        }
        loop {
            position += header.size_bytes();
            let next = Header::parse(&self.window.peek::<HEADER_BYTES>(position));
            // The flipped bit may lie in the field that gives a batch's last offset.
            let ascends = next.has_sane_offsets()
                && next.base_offset > header.base_offset
                && damage.resumes_at.or(self.hints.next_base_offset).is_none_or(|limit| next.base_offset < limit);
            if !self.is_complete(position, &next) || position + next.size_bytes() > damage.range.end || !ascends {
                return flips;
            }
            flips.extend(self.flipped_bit(position, &next, damage.range.end));
            header = next;
        }
    }

    fn flipped_bit(&mut self, position: Position, header: &Header, next_batch: Position) -> Option<FlippedBit> {
        let size = header.size_bytes();
        if !self.is_complete(position, header) || position + size > next_batch || !self.spend(2 * size) {
            return None;
        }
        let (checksum, from) = header.crc_coverage();
        let (byte, mask) =
            match checksum.locate_flip(header.crc, self.computed_crc(position, header), size - from as u64)? {
                Flip::InData { byte, mask } => (from + byte as usize, mask),
                Flip::InChecksum(bit) => {
                    (from - 1 - bit.trailing_zeros() as usize / 8, 1 << (bit.trailing_zeros() % 8))
                }
            };
        let mut corrected = load(&mut self.window, position, header).ok()?.to_vec();
        corrected[byte] ^= mask;
        let header = Header::parse(&corrected);
        let header = if header.is_wrapper() {
            record::measure_wrapper(&header, &corrected, &mut self.decompressor)?
        } else {
            header
        };
        let parses = header.has_sane_contents() && record::verify(&header, &corrected, &mut self.decompressor).is_ok();
        let (batch_position, batch_bytes, position) = (position, size, position + byte as u64);
        let mut bit =
            parses.then_some(FlippedBit { position, mask, batch_position, batch_bytes, overwritten_at: None })?;
        if !bit.is_certain() {
            bit.overwritten_at = self.sign_of_overwriting(batch_position..batch_position + batch_bytes);
        }
        Some(bit)
    }

    pub(super) fn long_zeros(&mut self, range: Range<Position>) -> Option<Range<Position>> {
        let wanted = (range.end - range.start).min(1 << 20) as usize;
        let start =
            range.start + memchr::memmem::find(self.window.at(range.start, wanted).get(..wanted)?, &LONG_ZEROS)? as u64;
        Some(start..self.window.skip_zeros(start).min(range.end))
    }

    fn next_batch(&mut self, position: Position, stored: &Header) -> Result<Resumption, OverBudget> {
        let claimed_end = position + stored.size_bytes();
        if stored.is_framed() && stored.has_sane_offsets() && stored.has_sane_contents() {
            let next = self.peek(claimed_end).filter(|next| next.base_offset == stored.next_offset());
            if let Some(next) = next.filter(|next| self.offsets_fit(next) && self.is_intact(claimed_end, next)) {
                return Ok(Resumption { next: Some((claimed_end, next)), skips_foreign_batches: false });
            }
        }
        self.resumption(position + 1)
    }

    /// Where an uncompressed batch ends by the lengths of its records, whatever their values look like.
    fn end_of_records(&mut self, position: Position) -> Option<Position> {
        let header = Header::parse_current(&self.window.peek(position));
        if !has_written_body(&header) || header.codec() != Some(Codec::None) {
            return None;
        }
        let mut end = position + HEADER_BYTES as u64;
        for _ in 0..header.count {
            let bytes = self.window.peek::<5>(end);
            let mut input = Reader::new(&bytes);
            let length = u64::try_from(input.varint().ok()?).ok().filter(|length| *length >= SMALLEST_RECORD_BYTES)?;
            end += (bytes.len() - input.rest().len()) as u64 + length;
            if end > self.window.size_bytes() || !self.spend(64) {
                return None;
            }
        }
        Some(end)
    }

    /// Where a batch may start in `range`. Only a walk that arrives there proves it.
    pub(super) fn guess_batch_start(&mut self, range: Range<Position>) -> Option<Position> {
        self.search_budget_bytes = 16 * (range.end - range.start);
        self.first_batch_in(range, false)
    }

    /// Like `search`, but records' values are left out.
    fn first_batch_in(&mut self, mut range: Range<Position>, any_offsets: bool) -> Option<Position> {
        loop {
            let (position, header) = self.search(range.clone(), any_offsets).ok()??;
            if !self.is_record_value(position, header.size_bytes()) {
                return Some(position);
            }
            range.start = position + header.size_bytes();
        }
    }

    /// The first batch that starts in `range`, passes its CRC and, unless any will do, has offsets that could come next.
    pub(super) fn search(
        &mut self,
        range: Range<Position>,
        any_offsets: bool,
    ) -> Result<Option<Candidate>, OverBudget> {
        let (mut position, size) = (range.start, self.window.size_bytes());
        while position < range.end && position + SMALLEST_BYTES <= size {
            let bytes = self.window.at(position, HEADER_BYTES);
            if bytes[8..12] == [0; 4] {
                position = self.window.skip_zeros(position + 12) - 11;
                continue;
            }
            let could_start = |head: &[u8]| head[MAGIC_AT] <= 2 && head[0] < 0x40 && head[8] < 0x80;
            let skipped = bytes.windows(MAGIC_AT + 1).take_while(|head| !could_start(head)).count();
            if skipped > 0 {
                position += skipped as u64;
                continue;
            }
            if let Some(header) = self
                .peek(position)
                .filter(|header| (any_offsets || self.offsets_fit(header)) && self.lengths_add_up(position, header))
            {
                if !self.spend(header.size_bytes()) {
                    return Err(OverBudget);
                }
                if self.is_intact(position, &header) {
                    return Ok(Some((position, header)));
                }
            }
            position += 1;
        }
        Ok(None)
    }

    /// A legacy header says little, but its key and value must fill the message.
    fn lengths_add_up(&self, position: Position, header: &Header) -> bool {
        let past_field = |at: Position| at + 4 + i32::from_be_bytes(self.window.peek(at)).max(0) as u64;
        let (key_at, end) = (position + if header.magic == 1 { 26 } else { 18 }, position + header.size_bytes());
        !header.is_legacy() || Some(past_field(key_at)).filter(|value_at| *value_at < end).map(past_field) == Some(end)
    }

    /// Whether the bytes just before `position` give `size_bytes` as the length of a record's value.
    pub(super) fn is_record_value(&self, position: Position, size_bytes: u64) -> bool {
        let Some(at) = position.checked_sub(5) else { return false };
        let (before, mut varint) = (self.window.peek::<5>(at), Vec::new());
        put_varint(&mut varint, size_bytes as i64);
        // One byte would match by chance too often.
        (varint.len() > 1 && before.ends_with(&varint)) || before.ends_with(&(size_bytes as u32).to_be_bytes())
    }
}
