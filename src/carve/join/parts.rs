//! The first parts of split batches, and the places where their last parts may end.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeSet;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::carve::candidates::is_framed;
use crate::carve::image::{Image, measured};
use crate::carve::nested::{self, Row};
use crate::carve::order::Steps;
use crate::carve::run::{Run, SECTOR_BYTES, has_split_frame, left_in_sector};
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::codec::Decompressor;
use crate::format::{Offset, Position, record};

/// A header's first bytes, which have its offsets, its length and its CRC.
pub const NEEDED_HEADER_BYTES: u64 = 27;
/// A larger batch is found only in one piece.
pub const MOST_JOINED_BYTES: u64 = 64 << 20;

pub struct Parts {
    pub runs: Vec<Run>,
    pub incomplete: BTreeMap<Position, Header>,
    pub split_headers: BTreeMap<Position, SplitHeader>,
    /// Bytes that are known to belong to some batch.
    pub taken: RangeSet<Position>,
    /// The first offset of each run, by its position.
    starts: BTreeMap<Position, Offset>,
    /// The same, by the position within its sector.
    aligned_starts: FxHashSet<(u64, Offset)>,
    ends: FxHashSet<Position>,
    unconfirmed: FxHashSet<Position>,
}

/// The few bytes between a run's end and the end of its sector, which may begin a header.
pub struct SplitHeader {
    pub bytes: Vec<u8>,
    pub previous: Header,
    pub steps: Steps,
}

/// The headers that no batch is known to precede. Each may follow the last part of a split batch.
pub struct Successors(BTreeSet<(u64, Offset, Position)>);

/// The batch in these extents, if it passes its CRC and its records parse.
pub fn proven(image: &Image, extents: Vec<Range<Position>>, decompressor: &mut Decompressor) -> Option<Run> {
    let batch = image.read_all(&extents);
    let header = Header::parse(&batch);
    if !is_framed(&header) || header.size_bytes() != batch.len() as u64 || !header.crc_matches(&batch) {
        return None;
    }
    let header = measured(header, &batch, decompressor);
    record::verify(&header, &batch, decompressor).ok().map(|_| Run::joined(extents, header))
}

/// The first place at which a sector ends after the needed part of the header at `position`.
pub fn first_cut(position: Position) -> Position {
    (position + NEEDED_HEADER_BYTES).next_multiple_of(SECTOR_BYTES)
}

impl Parts {
    pub fn new(
        image: &Image,
        runs: Vec<Run>,
        incomplete: BTreeMap<Position, Header>,
        unconfirmed: FxHashSet<Position>,
    ) -> Self {
        let mut parts = Self {
            runs: Vec::new(),
            taken: incomplete.keys().map(|start| *start..start + 1).collect(),
            incomplete,
            split_headers: BTreeMap::new(),
            starts: BTreeMap::new(),
            aligned_starts: FxHashSet::default(),
            ends: FxHashSet::default(),
            unconfirmed,
        };
        parts.add(image, runs);
        parts.free_values(image);
        parts
    }

    /// What may be in a record's value must not keep the batch around it from being joined.
    fn free_values(&mut self, image: &Image) {
        let runs = self.runs.par_iter().filter(|run| Row::of_run(run).sign(image, &self.incomplete).is_some());
        let headers =
            self.incomplete.par_iter().filter(|(at, it)| Row::of_header(**at, it).record_before(image).is_some());
        // With the first byte of a header that follows.
        let values: Vec<_> =
            runs.map(|run| run.start()..run.end() + 1).chain(headers.map(|(at, _)| *at..at + 1)).collect();
        values.into_iter().for_each(|range| self.taken.remove(range));
    }

    /// Also looks at what follows each.
    pub fn add(&mut self, image: &Image, runs: Vec<Run>) {
        for run in &runs {
            self.incomplete.remove(&run.start());
            self.split_headers.remove(&run.start());
            self.taken.extend(run.extents.iter().cloned());
            self.starts.insert(run.start(), run.first.base_offset);
            self.aligned_starts.insert((run.start() % SECTOR_BYTES, run.first.base_offset));
            self.ends.insert(run.end());
        }
        let following: Vec<_> = runs.par_iter().map(|run| (run.end(), self.after(image, run))).collect();
        for (position, (header, split)) in following {
            self.taken.extend(header.map(|_| position..position + 1));
            self.incomplete.extend(header.map(|header| (position, header)));
            self.split_headers.extend(split.map(|split| (position, split)));
        }
        self.runs.extend(runs);
    }

    pub fn successors(&self) -> Successors {
        let incomplete = self.incomplete.iter().map(|(position, header)| (position, &header.base_offset));
        let open = self.starts.iter().chain(incomplete).filter(|(position, _)| !self.ends.contains(position));
        Successors(open.map(|(position, offset)| (position % SECTOR_BYTES, *offset, *position)).collect())
    }

    pub fn follows_batch(&self, position: Position) -> bool {
        self.ends.contains(&position)
    }

    /// The incomplete batches that are not too large.
    pub fn joinable(&self) -> impl Iterator<Item = (Position, Header)> {
        let is_joinable = |(position, header): &(Position, Header)| {
            header.size_bytes() <= MOST_JOINED_BYTES && first_cut(*position) < position + header.size_bytes()
        };
        self.incomplete.iter().map(|(position, header)| (*position, *header)).filter(is_joinable)
    }

    /// How far the bytes before `position` are not taken, up to `most_bytes`.
    pub fn free_before(&self, position: Position, most_bytes: u64) -> Range<Position> {
        let range = position.saturating_sub(most_bytes)..position;
        let last = (!range.is_empty()).then(|| self.taken.overlapping(&range).next_back()).flatten();
        last.map_or(range.start, |taken| taken.end.min(position))..position
    }

    fn after(&self, image: &Image, run: &Run) -> (Option<Header>, Option<SplitHeader>) {
        let (position, next_offset) = (run.end(), run.last.next_offset());
        let (left, starting) = (left_in_sector(position), self.starts.get(&position));
        // Leading zeros of an offset complete a header wherever the rest of it lies.
        let is_found = left <= 8 && self.aligned_starts.contains(&(position % SECTOR_BYTES, next_offset));
        if is_found || starting.is_some_and(|offset| *offset == next_offset || !has_split_frame(position)) {
            return (None, None);
        }
        let before = &image.read(nested::length_range(position));
        let bytes = &image.read(position..position + HEADER_BYTES as u64);
        let header = Header::parse(bytes);
        let is_header = is_framed(&header)
            && header.base_offset >= next_offset
            && !self.taken.contains(&position)
            && !self.unconfirmed.contains(&position)
            && !nested::has_length(before, header.size_bytes());
        let split = (left < NEEDED_HEADER_BYTES).then(|| bytes[..left as usize].to_vec());
        // Whatever its missing bytes are, the offset must not be lower.
        let highest = |bytes: &[u8]| Offset::from_be_bytes(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0xff)));
        let split = split.filter(|bytes| bytes[0] == 0 && highest(bytes) >= next_offset);
        (is_header.then_some(header), split.map(|bytes| SplitHeader { bytes, previous: run.last, steps: run.steps }))
    }
}

impl Successors {
    /// From `offset` up, those that lie in their sector as `end` does in its own: each first offset, and its position.
    pub fn from(&self, end: Position, offset: Offset) -> impl Iterator<Item = (Offset, Position)> {
        let place = end % SECTOR_BYTES;
        self.0.range((place, offset, 0)..(place + 1, Offset::MIN, 0)).map(|(_, offset, position)| (*offset, *position))
    }

    pub fn all(&self) -> Vec<(Offset, Position)> {
        self.0.iter().map(|(_, offset, position)| (*offset, *position)).collect()
    }
}
