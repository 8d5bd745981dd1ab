//! A run: batches that pass their CRCs and lie one after the other, or one batch that was joined from several extents.

use std::ops::Range;

use super::order::{Steps, may_follow};
use crate::format::Position;
use crate::format::batch::{Header, MAGIC_AT};

/// Every file system starts and ends a file's extents at multiples of this.
pub const SECTOR_BYTES: u64 = 512;
/// Fewer bytes from the end of a batch may well be the end of another too.
const TELLING_BYTES: u64 = 32;

#[derive(Clone, Debug)]
pub struct Run {
    /// More than one only for a joined batch.
    pub extents: Vec<Range<Position>>,
    pub first: Header,
    pub last: Header,
    pub batches: u64,
    pub steps: Steps,
}

/// The bytes from `position` to the next start of a sector: 1 to 512.
pub fn left_in_sector(position: Position) -> u64 {
    SECTOR_BYTES - position % SECTOR_BYTES
}

/// Whether a sector ends among the fields that the CRC does not cover. Those before it may then be another file's.
pub fn has_split_frame(position: Position) -> bool {
    left_in_sector(position) <= MAGIC_AT as u64
}

/// Whether two batches that meet at `position` are of one file. At the start of a sector, another file may begin.
#[inline]
pub fn continues_file(steps: &Steps, earlier: &Header, position: Position, later: &Header) -> bool {
    match later.base_offset - earlier.next_offset() {
        ..0 => false,
        _ if position.is_multiple_of(SECTOR_BYTES) => steps.is_usual(earlier, later),
        0 => may_follow(earlier, later) || share_sector(earlier, position, later),
        _ => steps.is_usual(earlier, later) || (share_sector(earlier, position, later) && may_follow(earlier, later)),
    }
}

/// Whether one sector has enough of both batches to tie them together.
fn share_sector(earlier: &Header, position: Position, later: &Header) -> bool {
    let shared_bytes = position % SECTOR_BYTES;
    // Batches of one size may all end alike.
    let is_telling = shared_bytes >= TELLING_BYTES && earlier.length != later.length;
    !has_split_frame(position) && (is_telling || shared_bytes >= earlier.size_bytes())
}

impl Run {
    pub fn at(position: Position, batch: Header) -> Self {
        Self::joined(std::iter::once(position..position + batch.size_bytes()).collect(), batch)
    }

    pub fn joined(extents: Vec<Range<Position>>, batch: Header) -> Self {
        Self { extents, first: batch, last: batch, batches: 1, steps: Steps::of(&batch) }
    }

    /// Adds the batch that lies at its end.
    #[inline]
    pub fn push(&mut self, batch: Header) {
        self.extents[0].end += batch.size_bytes();
        self.steps.add(&self.last, &batch);
        (self.last, self.batches) = (batch, self.batches + 1);
    }

    pub fn start(&self) -> Position {
        self.extents[0].start
    }

    #[inline]
    pub fn end(&self) -> Position {
        self.extents[self.extents.len() - 1].end
    }

    pub fn is_joined(&self) -> bool {
        self.extents.len() > 1
    }

    pub fn size_bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }
}
