//! Sectors of the image in memory, with their CRCs.

use std::ops::Range;
use std::sync::OnceLock;

use rangemap::RangeSet;

use crate::carve::image::Image;
use crate::carve::run::SECTOR_BYTES;
use crate::format::crc::Checksum;
use crate::format::crc::shift::Shift;
use crate::format::{Position, prefetch};

const SECTOR: usize = SECTOR_BYTES as usize;

pub struct Stretch {
    pub start: Position,
    bytes: Vec<u8>,
    /// For each sector, whether no batch is known to have a byte in it.
    is_free: Vec<bool>,
    is_zero: Vec<bool>,
    /// Of each sector, for each kind of checksum.
    crcs: [OnceLock<Vec<u32>>; 2],
}

/// By the bytes from a sector's start up to `end`, then by those and one more sector, and so on up to `most_bytes`.
pub fn end_shifts(checksum: Checksum, end: Position, most_bytes: u64) -> Vec<Shift> {
    let (last, sector) =
        (Shift::by(checksum, (end + SECTOR_BYTES - 1) % SECTOR_BYTES + 1), Shift::by(checksum, SECTOR_BYTES));
    let shifts = std::iter::successors(Some(last), |shift| Some(shift.and(sector)));
    shifts.take(most_bytes.div_ceil(SECTOR_BYTES) as usize).collect()
}

/// The CRCs of those same bytes, as far back as they lie in `range`.
pub fn end_crcs(image: &Image, checksum: Checksum, range: Range<Position>, shifts: &[Shift]) -> Vec<u32> {
    let bytes = image.read(range.start.next_multiple_of(SECTOR_BYTES).min(range.end)..range.end);
    let mut sectors = bytes.chunks(SECTOR).rev().map(|sector| checksum.of(sector));
    let mut crcs = Vec::from_iter(sectors.next());
    for (sector, shift) in sectors.zip(shifts) {
        crcs.push(shift.apply(sector) ^ crcs[crcs.len() - 1]);
    }
    crcs
}

impl Stretch {
    /// `range` is of whole sectors.
    pub fn read(image: &Image, range: Range<Position>, taken: &RangeSet<Position>) -> Self {
        let (start, bytes) = (range.start, image.read(range));
        // Now the bytes are still in the CPU's cache.
        let is_zero = bytes.as_chunks().0.iter().map(|sector| *sector == [0; SECTOR]).collect();
        let mut stretch = Self { start, bytes, is_free: Vec::new(), is_zero, crcs: Default::default() };
        stretch.mark(taken);
        stretch
    }

    pub fn mark(&mut self, taken: &RangeSet<Position>) {
        let range = self.range();
        self.is_free = vec![true; self.bytes.len() / SECTOR];
        for taken in taken.overlapping(&range) {
            let first = (taken.start.max(range.start) - range.start) / SECTOR_BYTES;
            let end = (taken.end.min(range.end) - range.start).div_ceil(SECTOR_BYTES);
            self.is_free[first as usize..end as usize].fill(false);
        }
    }

    pub fn range(&self) -> Range<Position> {
        self.start..self.start + self.bytes.len() as u64
    }

    /// The sector that starts at `position`, and whether it is free.
    #[inline]
    pub fn sector(&self, position: Position) -> Option<(&[u8; SECTOR], bool)> {
        let number = (position.checked_sub(self.start)? / SECTOR_BYTES) as usize;
        Some((self.bytes.as_chunks().0.get(number)?, self.is_free[number]))
    }

    /// Whether that sector is free, and has more than zeros.
    pub fn has_unknown_data(&self, position: Position) -> bool {
        let number = (position.wrapping_sub(self.start) / SECTOR_BYTES) as usize;
        self.is_free.get(number).is_some_and(|is_free| *is_free && !self.is_zero[number])
    }

    #[inline]
    pub fn prefetch(&self, position: Position) {
        prefetch::ahead::<64>(&self.bytes, (position - self.start) as usize);
    }

    #[inline]
    pub fn crc(&self, checksum: Checksum, position: Position) -> u32 {
        let of_all = || self.bytes.chunks(SECTOR).map(|sector| checksum.of(sector)).collect();
        self.crcs[checksum as usize].get_or_init(of_all)[((position - self.start) / SECTOR_BYTES) as usize]
    }
}
