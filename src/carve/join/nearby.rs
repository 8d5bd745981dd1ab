//! Finds the parts of a batch that no header marks: those in its middle, and its last if no batch follows.
//!
//! They are looked for near its first and its last part, in one area of the image at a time.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::parts::{MOST_JOINED_BYTES, Parts, SplitHeader, Successors, proven};
use super::split_header::has_crc;
use super::stretch::Stretch;
use super::trial::{Allowance, Area, Grid, MOST_CRCS, Trial, nearest_first};
use crate::carve::candidates::is_likely;
use crate::carve::image::Image;
use crate::carve::run::{Run, SECTOR_BYTES};
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header, MAGIC_AT};
use crate::format::codec::Decompressor;

const STRETCH_BYTES: u64 = 1 << 20;
/// The batches that begin in so many bytes share an area.
const CENTRE_BYTES: u64 = 16 << 20;
/// An area reaches this far beyond them on both sides.
const REACH_BYTES: u64 = 24 << 20;
/// Each batch that is joined leaves fewer sectors for the others to try.
const MOST_ROUNDS: usize = 3;
const MOST_ENDS: usize = 8;
/// Of the sectors that complete a split header.
const MOST_COMPLETIONS: usize = 8;

/// How much may be read and tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// In proportion to the image and to the batches on it.
    Usual,
    /// The area around every incomplete batch.
    Thorough,
}

pub struct Search<'a> {
    image: &'a Image<'a>,
    effort: Effort,
    allowance_bytes: u64,
    /// For all batches together.
    allowance_sectors: u64,
    stretches: BTreeMap<Position, Stretch>,
    /// The first parts that have had their turn, by position.
    seen: FxHashSet<Position>,
    skipped: FxHashSet<Position>,
}

impl<'a> Search<'a> {
    pub fn new(image: &'a Image, parts: &Parts, effort: Effort) -> Self {
        let batch_bytes: u64 = parts.runs.iter().map(Run::size_bytes).sum();
        let usual_bytes = (192 << 20) + image.source.size_bytes() / 64 + batch_bytes;
        Self {
            image,
            effort,
            allowance_bytes: if effort == Effort::Usual { usual_bytes } else { u64::MAX },
            allowance_sectors: (32 << 20) + batch_bytes / 16,
            stretches: BTreeMap::new(),
            seen: FxHashSet::default(),
            skipped: FxHashSet::default(),
        }
    }

    pub fn has_skipped(&self, position: Position) -> bool {
        self.skipped.contains(&position)
    }

    pub fn join(&mut self, parts: &mut Parts) {
        let successors = parts.successors();
        let incomplete = parts.joinable().map(|(position, header)| (position, Some(header)));
        let firsts = incomplete.chain(parts.split_headers.keys().map(|position| (*position, None)));
        // An area comes first if some batch in it has its last part too: the middle is then likely to exist.
        let mut areas = BTreeMap::<u64, (bool, Vec<Position>)>::new();
        for (position, header) in firsts {
            let end = header.and_then(|header| consecutive(&successors, position, &header).next());
            // A header with no batch before or after it, and that starts no file, is most likely other data.
            let is_alone = end.is_none() && !parts.follows_batch(position) && !position.is_multiple_of(SECTOR_BYTES);
            if is_alone || !self.seen.insert(position) {
                continue;
            }
            let far_end = end.filter(|end| end.abs_diff(position) > REACH_BYTES / 2);
            for centre in [position].into_iter().chain(far_end) {
                let (has_end, firsts) = areas.entry(centre / CENTRE_BYTES).or_default();
                *has_end |= end.is_some();
                firsts.push(position);
            }
        }
        let count: usize = areas.values().map(|(_, firsts)| firsts.len()).sum();
        let sectors = match self.effort {
            Effort::Usual => (self.allowance_sectors / count.max(1) as u64).clamp(1 << 19, 1 << 23),
            Effort::Thorough => 1 << 26,
        };
        let mut areas = Vec::from_iter(areas);
        areas.sort_by_key(|(_, (has_end, _))| !has_end);
        let block = block_of(&parts.runs);
        for (centre, (_, mut firsts)) in areas {
            firsts.sort_unstable();
            firsts.dedup();
            self.join_in(centre * CENTRE_BYTES, firsts, parts, &successors, (block, sectors));
        }
        self.stretches.clear();
    }

    fn join_in(
        &mut self,
        centre: Position,
        mut firsts: Vec<Position>,
        parts: &mut Parts,
        successors: &Successors,
        (block, sectors): ((u64, u64), u64),
    ) {
        let size = self.image.source.size_bytes();
        let range = centre.saturating_sub(REACH_BYTES)..size.min(centre + CENTRE_BYTES + REACH_BYTES);
        for _ in 0..MOST_ROUNDS {
            firsts.retain(|first| parts.incomplete.contains_key(first) || parts.split_headers.contains_key(first));
            if firsts.is_empty() {
                return;
            }
            if !self.load(range.clone(), parts) {
                return self.skipped.extend(firsts);
            }
            let stretches = range.clone().step_by(STRETCH_BYTES as usize).map(|start| self.stretches.get(&start));
            let area = Area { stretches: stretches.collect(), start: range.start, stretch_bytes: STRETCH_BYTES };
            let grids = grids(&area, block);
            let attempt = Attempt { image: self.image, parts, successors, area: &area, grids: &grids, sectors };
            let joined: Vec<_> = firsts.par_iter().filter_map(|first| attempt.join(*first)).collect();
            if joined.is_empty() {
                return;
            }
            parts.add(self.image, joined);
        }
    }

    /// False if that would read more than is allowed.
    fn load(&mut self, range: std::ops::Range<Position>, parts: &Parts) -> bool {
        let (image, taken) = (self.image, &parts.taken);
        let is_needed = |start: &Position| {
            let stretch = *start..start + STRETCH_BYTES;
            !self.stretches.contains_key(start)
                && taken.gaps(&stretch).next().is_some()
                && image.source.data_from(*start) < stretch.end
        };
        let needed = Vec::from_iter(range.clone().step_by(STRETCH_BYTES as usize).filter(is_needed));
        let Some(left) = self.allowance_bytes.checked_sub(needed.len() as u64 * STRETCH_BYTES) else { return false };
        self.allowance_bytes = left;
        self.stretches.retain(|start, _| range.contains(start));
        self.stretches.values_mut().for_each(|stretch| stretch.mark(taken));
        let end = image.source.size_bytes().next_multiple_of(SECTOR_BYTES);
        let read = |start: Position| (start, Stretch::read(image, start..end.min(start + STRETCH_BYTES), taken));
        self.stretches.par_extend(needed.into_par_iter().map(read));
        true
    }
}

struct Attempt<'a> {
    image: &'a Image<'a>,
    parts: &'a Parts,
    successors: &'a Successors,
    area: &'a Area<'a>,
    /// Each with its eighths of the allowance.
    grids: &'a [(Grid, u64)],
    sectors: u64,
}

impl Attempt<'_> {
    fn join(&self, position: Position) -> Option<Run> {
        let in_place = self.parts.incomplete.get(&position).filter(|header| header.size_bytes() <= MOST_JOINED_BYTES);
        let joined = in_place.and_then(|header| self.complete(position, *header, None, 1));
        joined.or_else(|| self.join_split_header(position, self.parts.split_headers.get(&position)?))
    }

    /// Without the CRC in the first part, another log's rest could match. So it must be usual here, and the only one.
    fn join_split_header(&self, position: Position, split: &SplitHeader) -> Option<Run> {
        let own_end = position + split.bytes.len() as u64;
        let mut bytes = [0; HEADER_BYTES];
        bytes[..split.bytes.len()].copy_from_slice(&split.bytes);
        let completion = |start: Position| {
            let (sector, _) = self.area.stretch(start)?.sector(start)?;
            // The magic spares parsing nearly every sector.
            if MAGIC_AT.checked_sub(split.bytes.len()).is_some_and(|at| sector[at] != split.previous.magic as u8) {
                return None;
            }
            bytes[split.bytes.len()..].copy_from_slice(&sector[..HEADER_BYTES - split.bytes.len()]);
            let header = Some(Header::parse(&bytes)).filter(is_likely)?;
            let is_usual = header.is_wrapper() || split.steps.is_usual(&split.previous, &header);
            let fits = header.size_bytes() <= MOST_JOINED_BYTES && header.last_offset > split.previous.last_offset;
            (fits && (is_usual || has_crc(split, &header))).then_some((start, header))
        };
        let (every_sector, _) = self.grids.last()?;
        let starts = nearest_first(&every_sector.starts, own_end).filter(|start| *start != own_end);
        let completions = Vec::from_iter(starts.filter_map(completion).take(MOST_COMPLETIONS));
        let shares = completions.len() as u64;
        let joined =
            completions.into_iter().filter_map(|(start, header)| self.complete(position, header, Some(start), shares));
        let mut fitting =
            joined.filter(|run| has_crc(split, &run.first) || split.steps.is_usual(&split.previous, &run.first));
        let first = fitting.next()?;
        (has_crc(split, &first.first) || fitting.all(|other| other.first == first.first)).then_some(first)
    }

    /// `goes_on` is where the batch continues after a split header. It gets one of so many `shares` of the allowance.
    fn complete(&self, position: Position, header: Header, goes_on: Option<Position>, shares: u64) -> Option<Run> {
        let prefix = goes_on.map(|_| position..position.next_multiple_of(SECTOR_BYTES));
        if let Some((prefix, start)) = prefix.clone().zip(goes_on) {
            let rest = start..start + header.size_bytes().checked_sub(prefix.end - prefix.start)?;
            if let Some(run) = proven(self.image, vec![prefix, rest], &mut Decompressor::default()) {
                return Some(run);
            }
        }
        let mut ends = Vec::from_iter(consecutive(self.successors, position, &header).take(MOST_ENDS));
        // Most batches without a successor were partly overwritten.
        let sectors = if ends.is_empty() { self.sectors / 4 } else { self.sectors };
        if ends.is_empty() {
            let later = self.successors.from(position + header.size_bytes(), header.next_offset());
            ends.extend(later.map(|(_, end)| end).take(2));
        }
        let mut trial = Trial::new(self.image, self.parts, header, (prefix, goes_on.unwrap_or(position)), &ends)?;
        self.grids.iter().find_map(|(grid, eighths)| {
            let share = |all: u64| all * eighths / 8 / shares;
            trial.run(self.area, grid, Allowance { sectors: share(sectors), crcs: share(MOST_CRCS) })
        })
    }
}

/// The headers with the next offset, at which the batch at `position` can end.
fn consecutive(successors: &Successors, position: Position, header: &Header) -> impl Iterator<Item = Position> {
    let later = successors.from(position + header.size_bytes(), header.next_offset());
    later.map_while(|(offset, end)| (offset == header.next_offset()).then_some(end))
}

/// From the likeliest to the widest: whole runs of unknown blocks, any blocks, and any sectors.
fn grids(area: &Area, (block_bytes, block_start): (u64, u64)) -> [(Grid, u64); 3] {
    let unknown = |stretch: &&Stretch| {
        Vec::from_iter(stretch.range().step_by(SECTOR_BYTES as usize).filter(|start| stretch.has_unknown_data(*start)))
    };
    let sectors = Vec::from_iter(area.stretches.iter().flatten().map(unknown)).concat();
    let is_block = |start: &Position| start % block_bytes == block_start;
    let blocks = Vec::from_iter(sectors.iter().copied().filter(is_block));
    let after_known = sectors.chunk_by(|one, next| one + SECTOR_BYTES == *next).map(|unknown| unknown[0]);
    let first_blocks = after_known.filter(is_block).collect();
    [
        (Grid { starts: first_blocks, block_bytes, block_start, has_whole_parts: true }, 1),
        (Grid { starts: blocks, block_bytes, block_start, has_whole_parts: false }, 6),
        (Grid { starts: sectors, block_bytes: SECTOR_BYTES, block_start: 0, has_whole_parts: false }, 1),
    ]
}

/// The file system's block size, and where in the image its blocks start, as the batches joined so far show them.
fn block_of(runs: &[Run]) -> (u64, u64) {
    let starts = Vec::from_iter(runs.iter().flat_map(|run| &run.extents[1..]).map(|extent| extent.start));
    let fitting = |block_bytes: u64| {
        let count = |first: &u64| starts.iter().filter(|start| *start % block_bytes == *first).count();
        let mut firsts = (0..block_bytes).step_by(SECTOR_BYTES as usize);
        firsts.find(|first| 4 * count(first) >= 3 * starts.len()).map(|first| (block_bytes, first))
    };
    [4096, 2048, 1024].into_iter().find_map(fitting).unwrap_or((SECTOR_BYTES, 0))
}
