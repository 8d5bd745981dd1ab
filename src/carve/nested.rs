//! A record's value may be a batch. Where the batch around it is split or destroyed, the bytes beside it show that.

use std::ops::Range;

use super::candidates::is_likely;
use super::image::Image;
use super::run::SECTOR_BYTES;
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::bytes::{Reader, put_varint};

/// The longest that a value's length is.
const LENGTH_BYTES: u64 = 5;
/// A record's length, attributes, timestamp delta and offset delta.
pub const RECORD_START_BYTES: usize = 21;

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

/// Whether the batches from `start` to `end`, in however many extents, follow their length or precede a record's end.
pub fn is_value(image: &Image, start: Position, end: Position, size_bytes: u64) -> bool {
    let after = image.read(end..end + 1 + HEADER_BYTES as u64);
    // A record ends with its count of headers, nearly always 0. The next record or batch follows.
    let has_record = after[1..].first_chunk().and_then(record_start).is_some_and(|(_, delta)| delta > 0);
    let next = Header::parse(&after[1..]);
    let has_batch = !next.is_legacy() && is_likely(&next);
    // From the start of a sector on, those may be another file's.
    let is_in_sector = (1..SECTOR_BYTES - RECORD_START_BYTES as u64).contains(&(end % SECTOR_BYTES));
    (after[0] == 0 && is_in_sector && (has_record || has_batch))
        || has_length(&image.read(length_range(start)), size_bytes)
}

/// A record's size, with its length, and its offset delta.
#[inline]
pub fn record_start(bytes: &[u8; RECORD_START_BYTES]) -> Option<(u64, i32)> {
    let mut reader = Reader::new(bytes);
    let length = u64::try_from(reader.varint().ok()?).ok().filter(|length| *length >= 6)?;
    let size = length + (bytes.len() - reader.rest().len()) as u64;
    reader.u8().ok().filter(|attributes| *attributes == 0)?;
    reader.varlong().ok()?;
    Some((size, reader.varint().ok()?))
}
