//! A record's value may have batches in it. Where the batch around them is split or destroyed, the bytes beside them show that.

use std::collections::BTreeMap;
use std::ops::Range;

use super::candidates::{is_framed, is_likely};
use super::image::Image;
use super::order::{elapsed_ms, may_follow};
use super::run::{Run, SECTOR_BYTES};
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::bytes::{Reader, put_varint};

/// The longest that a value's length is.
const LENGTH_BYTES: u64 = 5;
/// A record's length, attributes, timestamp delta and offset delta.
pub const RECORD_START_BYTES: usize = 21;
/// Most file systems give a file no less than this at a time, so bytes in one block are likely to be of one file.
const BLOCK_BYTES: u64 = 4096;
/// A record is taken for one by its lengths, which leave this much for its headers.
const MOST_HEADERS_BYTES: u64 = 256;
/// By this factor, a value may be larger than the next.
const SIZE_TOLERANCE: u64 = 4;
/// So many headers before a place are asked whether their batch reaches there. The others are of values themselves.
const MOST_OUTER_HEADERS: usize = 4;

/// Batches that follow each other, in however many extents.
pub struct Row<'a> {
    pub start: Position,
    pub end: Position,
    pub size_bytes: u64,
    pub first: &'a Header,
    pub last: &'a Header,
}

/// What shows that a row is in a record.
#[derive(Clone, Copy)]
pub struct Sign {
    /// Otherwise damage to a log, or another file's bytes beside it, could give this sign too.
    pub is_certain: bool,
    /// Of that record, or of the one after it.
    pub record_bytes: u64,
}

/// The fields of a record, up to its value. Positions count from its first byte.
struct RecordFields {
    size_bytes: u64,
    offset_delta: i32,
    value: Range<u64>,
}

/// Where the length of a value at `position` would lie. The sector before it may be another file's.
pub fn length_range(position: Position) -> Range<Position> {
    position - (position % SECTOR_BYTES).min(LENGTH_BYTES)..position
}

/// Whether `before` ends with `size_bytes`, as a record of any magic or a request states it.
pub fn has_length(before: &[u8], size_bytes: u64) -> bool {
    let mut varint = Vec::new();
    put_varint(&mut varint, size_bytes as i64);
    before.ends_with(&varint) || before.ends_with(&(size_bytes as u32).to_be_bytes())
}

/// A record's size, with its length, and its offset delta.
#[inline]
pub fn record_start(bytes: &[u8; RECORD_START_BYTES]) -> Option<(u64, i32)> {
    read_record_start(&mut Reader::new(bytes))
}

#[inline]
fn read_record_start(reader: &mut Reader) -> Option<(u64, i32)> {
    let before = reader.rest().len();
    let length = u64::try_from(reader.varint().ok()?).ok().filter(|length| *length >= 6)?;
    let size = length + (before - reader.rest().len()) as u64;
    reader.u8().ok().filter(|attributes| *attributes == 0)?;
    reader.varlong().ok()?;
    Some((size, reader.varint().ok()?))
}

impl<'a> Row<'a> {
    pub fn of_run(run: &'a Run) -> Self {
        Self { start: run.start(), end: run.end(), size_bytes: run.size_bytes(), first: &run.first, last: &run.last }
    }

    /// As if all of its batch were there.
    pub fn of_header(start: Position, header: &'a Header) -> Self {
        Self { start, end: start + header.size_bytes(), size_bytes: header.size_bytes(), first: header, last: header }
    }

    /// `incomplete` has the headers whose batches were not found.
    pub fn sign(&self, image: &Image, incomplete: &BTreeMap<Position, Header>) -> Option<Sign> {
        let left_in_block = (BLOCK_BYTES - self.end % BLOCK_BYTES) as usize;
        let after = image.read(self.end..self.end + (left_in_block + HEADER_BYTES) as u64);
        let goes_on = incomplete.contains_key(&self.end);
        let signs = [
            self.record_before(image),
            (!goes_on).then(|| self.as_entire_value(image).or_else(|| self.before_next_record(&after))).flatten(),
        ];
        signs.into_iter().flatten().max_by_key(|sign| sign.is_certain).or_else(|| {
            // In a log's file, a batch is followed by the next, or by zeros.
            let next = &after[..left_in_block.min(HEADER_BYTES)];
            let ends_oddly = !self.end.is_multiple_of(BLOCK_BYTES)
                && !goes_on
                && next.len() == HEADER_BYTES
                && next.iter().any(|byte| *byte != 0)
                && !is_framed(&Header::parse(next));
            let record_bytes = self.outer_batch_bytes(incomplete, ends_oddly);
            let record_bytes = record_bytes.or_else(|| self.later_record_bytes(&after).filter(|_| ends_oddly))?;
            Some(Sign { is_certain: false, record_bytes })
        })
    }

    fn as_entire_value(&self, image: &Image) -> Option<Sign> {
        let has_length = has_length(&image.read(length_range(self.start)), self.size_bytes);
        has_length.then_some(Sign { is_certain: true, record_bytes: self.size_bytes })
    }

    /// A record that starts in the same block, and whose value has room for the row.
    pub fn record_before(&self, image: &Image) -> Option<Sign> {
        let before = image.read(self.start - self.start % BLOCK_BYTES..self.start);
        let sign = |distance: u64| {
            let record = RecordFields::parse(&before[before.len() - distance as usize..])?;
            let has_no_headers = record.value.end + 1 == record.size_bytes;
            let is_in_sector = distance - record.value.start < self.start % SECTOR_BYTES;
            let is_certain = is_in_sector && (has_no_headers || record.value.start == distance);
            (distance + self.size_bytes <= record.value.end)
                .then_some(Sign { is_certain, record_bytes: record.size_bytes })
        };
        (1..=before.len() as u64).filter_map(sign).max_by_key(|sign| sign.is_certain)
    }

    /// A record ends with its count of headers, nearly always 0. The next record or batch follows.
    fn before_next_record(&self, after: &[u8]) -> Option<Sign> {
        // From the start of a sector on, those may be another file's.
        let is_in_sector = (1..SECTOR_BYTES - RECORD_START_BYTES as u64).contains(&(self.end % SECTOR_BYTES));
        let next = after.strip_prefix(&[0]).filter(|_| is_in_sector)?;
        let has_record = next.first_chunk().and_then(record_start).is_some_and(|(_, delta)| delta > 0);
        let record_bytes = match current_header(next) {
            Some(batch) => mean_record_bytes(&batch),
            None if has_record => RecordFields::parse(next).map_or(self.size_bytes, |record| record.size_bytes),
            None => return None,
        };
        Some(Sign { is_certain: true, record_bytes })
    }

    /// The same after the rest of the value and any headers: the next record or batch, if its records are about as large.
    fn later_record_bytes(&self, after: &[u8]) -> Option<u64> {
        let size_at = |rest: &[u8]| match current_header(rest) {
            Some(batch) => Some((!is_same_log(self.last, &batch)).then(|| mean_record_bytes(&batch))),
            None => RecordFields::parse(rest).map(|record| (record.offset_delta > 0).then_some(record.size_bytes)),
        };
        let size = (0..after.len() - HEADER_BYTES).find_map(|at| size_at(&after[at..]))?;
        size.filter(|size| self.size_bytes <= SIZE_TOLERANCE * size)
    }

    /// A batch whose length reaches beyond the row. From the next block on, another file may lie in its place.
    fn outer_batch_bytes(&self, incomplete: &BTreeMap<Position, Header>, ends_oddly: bool) -> Option<u64> {
        let is_around = |(position, outer): &(&Position, &Header)| {
            (ends_oddly || **position / BLOCK_BYTES == self.start / BLOCK_BYTES)
                && self.start + self.size_bytes <= **position + outer.size_bytes()
                // Its length would then be damaged.
                && !is_same_log(outer, self.first)
        };
        let outer = incomplete.range(..self.start).rev().take(MOST_OUTER_HEADERS).find(is_around);
        outer.map(|(_, outer)| mean_record_bytes(outer))
    }
}

impl RecordFields {
    /// `None` unless its key's and its value's lengths add up to its own.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let (size_bytes, offset_delta) = read_record_start(&mut reader).filter(|(_, delta)| *delta >= 0)?;
        let key_length = reader.varint().ok().filter(|length| *length >= -1)?;
        reader.nullable(key_length).ok()?;
        let value_bytes = u64::try_from(reader.varint().ok()?).ok()?;
        let start = (bytes.len() - reader.rest().len()) as u64;
        let has_fitting_end = (1..=MOST_HEADERS_BYTES).contains(&size_bytes.checked_sub(start + value_bytes)?);
        (has_fitting_end && value_bytes >= HEADER_BYTES as u64).then_some(Self {
            size_bytes,
            offset_delta,
            value: start..start + value_bytes,
        })
    }
}

/// A legacy header has too few fields to be told from other bytes.
fn current_header(bytes: &[u8]) -> Option<Header> {
    Some(Header::parse(bytes)).filter(|batch| !batch.is_legacy() && is_likely(batch))
}

/// Batches in a value are older than the batch around them, and seldom have its producer.
fn is_same_log(earlier: &Header, later: &Header) -> bool {
    later.base_offset == earlier.next_offset()
        || (earlier.producer_id == later.producer_id && may_follow(earlier, later) && elapsed_ms(earlier, later) >= 0)
}

fn mean_record_bytes(batch: &Header) -> u64 {
    batch.size_bytes() / batch.count.max(1) as u64
}
