//! Tries sectors that no batch is known to have as the missing parts of one batch, until its CRC matches.
//!
//! The records of an uncompressed batch show where it is cut, and which sectors can go on from there. That allows any
//! number of parts. A compressed batch has only its CRC, so there the number of tries is what limits them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::LazyLock;

use super::parts::{Parts, first_cut, proven};
use super::stretch::{Stretch, end_crcs, end_shifts};
use crate::carve::image::Image;
use crate::carve::nested::{RECORD_START_BYTES, record_start};
use crate::carve::run::{Run, SECTOR_BYTES};
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::codec::{Codec, Decompressor};
use crate::format::crc::Checksum;
use crate::format::crc::shift::{Shift, ShiftTable};

/// For one batch. A wrong set of parts then matches its CRC with a chance of 1 in 10,000, and must still parse.
pub const MOST_CRCS: u64 = 400_000;
const MOST_CUTS: usize = 1 << 15;
/// Most tries fail at their first record, so they would spend their time waiting for memory.
const PREFETCHED_TRIES: usize = 12;

static BY_SECTOR: LazyLock<[ShiftTable; 2]> =
    LazyLock::new(|| [Checksum::Castagnoli, Checksum::Ieee].map(|checksum| Shift::by(checksum, SECTOR_BYTES).table()));

/// Where the missing parts are looked for.
pub struct Area<'a> {
    /// Each as long as the others, but for the last of the image. `None` where there is nothing to find.
    pub stretches: Vec<Option<&'a Stretch>>,
    pub start: Position,
    pub stretch_bytes: u64,
}

/// One guess at where parts begin and end.
pub struct Grid {
    /// In order.
    pub starts: Vec<Position>,
    /// A part ends where `position % block_bytes` is `block_start`.
    pub block_bytes: u64,
    pub block_start: u64,
    /// It also goes on up to a sector that is taken or zero.
    pub has_whole_parts: bool,
}

#[derive(Clone, Copy)]
pub struct Allowance {
    pub sectors: u64,
    pub crcs: u64,
}

pub struct Trial<'a> {
    image: &'a Image<'a>,
    header: Header,
    checksum: Checksum,
    /// The first part of a split header.
    prefix: Option<Range<Position>>,
    /// Where the batch goes on from there, and its state at the first place where it may be cut.
    first: (Position, Progress),
    after_first: Stretch,
    /// By the full sectors that are left.
    shifts: Vec<Shift>,
    /// The headers at which it may end, each with the CRCs of the bytes before it.
    ends: Vec<(Position, Vec<u32>)>,
    cuts: Vec<Cut>,
    /// The most records first, then the fewest parts, then the most bytes.
    queue: BinaryHeap<(u32, Reverse<u32>, u64, usize)>,
    allowance: Allowance,
    decompressor: Decompressor,
}

/// The batch, up to the start of some sector.
#[derive(Clone, Copy)]
struct Progress {
    bytes: u64,
    crc: u32,
    records: Option<Records>,
}

/// How far the records of an uncompressed batch have been followed.
#[derive(Clone, Copy)]
struct Records {
    count: u32,
    next_at: u64,
    offset_delta: i32,
    /// A record may start in these and go on in the next sector.
    last_bytes: [u8; RECORD_START_BYTES],
}

/// A place where a part may end.
struct Cut {
    earlier: Option<usize>,
    part: Range<Position>,
    parts: u32,
    progress: Progress,
}

impl Area<'_> {
    #[inline]
    pub fn stretch(&self, position: Position) -> Option<&Stretch> {
        *self.stretches.get((position.checked_sub(self.start)? / self.stretch_bytes) as usize)?
    }
}

impl<'a> Trial<'a> {
    /// The batch with `header` begins with `prefix`, and goes on at `start`. `None` if it has no room for a cut.
    pub fn new(
        image: &'a Image,
        parts: &Parts,
        header: Header,
        (prefix, start): (Option<Range<Position>>, Position),
        ends: &[Position],
    ) -> Option<Self> {
        let (checksum, from) = header.crc_coverage();
        let extents = Vec::from_iter(prefix.iter().cloned().chain(std::iter::once(start..first_cut(start))));
        let bytes = image.read_all(&extents);
        let left = header.size_bytes().checked_sub(bytes.len() as u64).filter(|left| *left > 0)?;
        let mut records = (header.codec() == Some(Codec::None) && !header.is_legacy()).then_some(Records {
            count: 0,
            next_at: HEADER_BYTES as u64,
            offset_delta: -1,
            last_bytes: [0; RECORD_START_BYTES],
        });
        if records.as_mut().is_some_and(|records| !records.follow(&header, 0, &bytes)) {
            return None;
        }
        let (cut, shifts) = (first_cut(start), end_shifts(checksum, left, left));
        let crcs_before = |end: &Position| (*end, end_crcs(image, checksum, parts.free_before(*end, left), &shifts));
        Some(Self {
            image,
            header,
            checksum,
            prefix,
            first: (start, Progress { bytes: bytes.len() as u64, crc: checksum.of(&bytes[from..]), records }),
            after_first: Stretch::read(image, cut..cut + left.next_multiple_of(SECTOR_BYTES), &parts.taken),
            ends: ends.iter().map(crcs_before).collect(),
            shifts,
            cuts: Vec::new(),
            queue: BinaryHeap::new(),
            allowance: Allowance { sectors: 0, crcs: 0 },
            decompressor: Decompressor::default(),
        })
    }

    pub fn run(&mut self, area: &Area, grid: &Grid, allowance: Allowance) -> Option<Run> {
        (self.allowance, self.cuts, self.queue) = (allowance, Vec::new(), BinaryHeap::new());
        let (start, progress) = self.first;
        if let Some(run) = self.follow(None, grid, None, start..self.after_first.start, progress) {
            return Some(run);
        }
        while let Some((.., cut)) = self.queue.pop() {
            let (end, progress) = (self.cuts[cut].part.end, self.cuts[cut].progress);
            let to_record = progress.records.map_or(0, |records| records.next_at.saturating_sub(progress.bytes));
            let mut coming = nearest_first(&grid.starts, end).skip(PREFETCHED_TRIES).map(|start| start + to_record);
            for start in nearest_first(&grid.starts, end).filter(|start| *start != end) {
                if let Some(record) = coming.next()
                    && let Some(stretch) = area.stretch(record)
                {
                    stretch.prefetch(record);
                }
                if self.allowance.sectors == 0 || self.allowance.crcs == 0 {
                    return None;
                }
                if let Some(run) = self.follow(Some(area), grid, Some(cut), start..start, progress) {
                    return Some(run);
                }
            }
        }
        None
    }

    /// Adds sector after sector to `part`, and notes where it may end. Without an `area`, it is the first part.
    fn follow(
        &mut self,
        area: Option<&Area>,
        grid: &Grid,
        earlier: Option<usize>,
        mut part: Range<Position>,
        mut progress: Progress,
    ) -> Option<Run> {
        loop {
            self.allowance.sectors = self.allowance.sectors.saturating_sub(1);
            let left = self.header.size_bytes() - progress.bytes;
            let sectors = ((left - 1) / SECTOR_BYTES) as usize;
            if !part.is_empty() && part.end % grid.block_bytes == grid.block_start {
                if let Some(run) = self.try_ends(earlier, &part, progress.crc, sectors) {
                    return Some(run);
                }
                let goes_on = |stretch: &Stretch| stretch.has_unknown_data(part.end);
                if !grid.has_whole_parts || !self.stretch(area, part.end).is_some_and(goes_on) {
                    self.note_cut(earlier, part.clone(), progress);
                }
            }
            let stretch = self.stretch(area, part.end)?;
            let (sector, is_free) = stretch.sector(part.end)?;
            // The last sector may have the next batch in it.
            let bytes = &sector[..sector.len().min(left as usize)];
            let is_valid = |records: &mut Records| records.follow(&self.header, progress.bytes, bytes);
            if !(is_free || sectors == 0) || !progress.records.as_mut().is_none_or(is_valid) {
                return None;
            }
            if sectors == 0 {
                let matches = self.shifts[0].apply(progress.crc) ^ self.checksum.of(bytes) == self.header.crc;
                self.allowance.crcs = self.allowance.crcs.saturating_sub(1);
                return matches.then(|| self.prove(earlier, part.start..part.end + left, None)).flatten();
            }
            progress.crc = BY_SECTOR[self.checksum as usize].apply(progress.crc) ^ stretch.crc(self.checksum, part.end);
            (progress.bytes, part.end) = (progress.bytes + SECTOR_BYTES, part.end + SECTOR_BYTES);
        }
    }

    #[inline]
    fn stretch<'s>(&'s self, area: Option<&'s Area>, position: Position) -> Option<&'s Stretch> {
        area.map_or(Some(&self.after_first), |area| area.stretch(position))
    }

    fn try_ends(&mut self, earlier: Option<usize>, part: &Range<Position>, crc: u32, sectors: usize) -> Option<Run> {
        for number in 0..self.ends.len() {
            let (end, crcs) = &self.ends[number];
            let Some(rest) = crcs.get(sectors) else { continue };
            self.allowance.crcs = self.allowance.crcs.saturating_sub(1);
            if self.shifts[sectors].apply(crc) ^ rest == self.header.crc {
                let last = ((end - 1) / SECTOR_BYTES - sectors as u64) * SECTOR_BYTES..*end;
                if let Some(run) = self.prove(earlier, part.clone(), Some(last)) {
                    return Some(run);
                }
            }
        }
        None
    }

    fn note_cut(&mut self, earlier: Option<usize>, part: Range<Position>, progress: Progress) {
        let records = |progress: &Progress| progress.records.map_or(0, |records| records.count);
        let before = earlier.map(|cut| &self.cuts[cut]);
        // Parts in which a record starts are few, and come first. The others must not crowd them out.
        let has_record = before.is_none_or(|before| records(&progress) > records(&before.progress));
        if self.cuts.len() < if has_record { 2 * MOST_CUTS } else { MOST_CUTS } {
            let parts = before.map_or(1, |before| before.parts + 1);
            self.queue.push((records(&progress), Reverse(parts), progress.bytes, self.cuts.len()));
            self.cuts.push(Cut { earlier, part, parts, progress });
        }
    }

    fn prove(&mut self, earlier: Option<usize>, part: Range<Position>, last: Option<Range<Position>>) -> Option<Run> {
        let cuts = std::iter::successors(earlier, |cut| self.cuts[*cut].earlier).map(|cut| self.cuts[cut].part.clone());
        let mut extents = Vec::from_iter(last.into_iter().chain([part]).chain(cuts).chain(self.prefix.clone()));
        extents.reverse();
        // This reads the whole batch, so it counts as much.
        self.allowance.sectors = self.allowance.sectors.saturating_sub(self.header.size_bytes() / SECTOR_BYTES);
        proven(self.image, extents, &mut self.decompressor)
    }
}

impl Records {
    /// Whether each record that starts in `bytes`, which lie at `at` in the batch, continues those before it.
    #[inline]
    fn follow(&mut self, header: &Header, at: u64, bytes: &[u8]) -> bool {
        while self.next_at + RECORD_START_BYTES as u64 <= at + bytes.len() as u64 {
            let carried = at.saturating_sub(self.next_at) as usize;
            let own = &bytes[self.next_at.saturating_sub(at) as usize..];
            let start = own.first_chunk().copied().filter(|_| carried == 0).unwrap_or_else(|| {
                let mut start = [0; RECORD_START_BYTES];
                start[..carried].copy_from_slice(&self.last_bytes[RECORD_START_BYTES - carried..]);
                start[carried..].copy_from_slice(&own[..RECORD_START_BYTES - carried]);
                start
            });
            let Some((size, delta)) = record_start(&start) else { return false };
            let has_gaps = header.count.wrapping_sub(1) != header.last_offset_delta();
            let highest = if has_gaps { header.last_offset_delta() } else { self.offset_delta + 1 };
            if delta <= self.offset_delta || delta > highest || self.next_at + size > header.size_bytes() {
                return false;
            }
            (self.count, self.next_at, self.offset_delta) = (self.count + 1, self.next_at + size, delta);
        }
        self.last_bytes = bytes.last_chunk().copied().unwrap_or_default();
        true
    }
}

/// A file system keeps a file's extents close together.
pub fn nearest_first(sorted: &[Position], position: Position) -> impl Iterator<Item = Position> {
    let (mut before, mut after) = sorted.split_at(sorted.partition_point(|start| *start < position));
    std::iter::from_fn(move || match (before.last(), after.first()) {
        (Some(lower), Some(higher)) if position - lower < higher - position => before.split_off_last().copied(),
        (_, Some(_)) => after.split_off_first().copied(),
        (_, None) => before.split_off_last().copied(),
    })
}
