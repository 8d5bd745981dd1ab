//! Joins batches that are split within the first bytes of their headers. The rest ends at the next batch's header.
//!
//! The CRC does not cover a batch's offset, so it may not prove that the two parts belong together. The offsets of the
//! batches on both sides must then do that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;

use super::parts::{MOST_JOINED_BYTES, Parts, SplitHeader, Successors, proven};
use crate::carve::candidates::is_framed;
use crate::carve::image::Image;
use crate::carve::run::{Run, SECTOR_BYTES};
use crate::format::batch::{FRAME_BYTES, HEADER_BYTES, Header, LENGTH_AT, MAGIC_AT};
use crate::format::codec::Decompressor;
use crate::format::{Offset, Position};

/// How many rests are tried for one header, from the lowest offset up.
const MOST_TRIED: usize = 256;
/// How far before a header its predecessor's rest is looked for: four times its own batch, within these.
const REACH_BYTES: [u64; 2] = [32 << 10, 8 << 20];

/// Rests that begin within a header's length or before it. By the bytes that they lack, then the next batch's offset.
type Rests = BTreeSet<(usize, Offset, Position, Position)>;

pub fn join(image: &Image, parts: &mut Parts) {
    let successors = parts.successors();
    let lacks_length = parts.split_headers.values().any(|split| split.bytes.len() < FRAME_BYTES as usize);
    let rests = if lacks_length { rests_with_length(image, parts, &successors) } else { Rests::new() };
    let found: Vec<_> = Vec::from_iter(&parts.split_headers)
        .into_par_iter()
        .flat_map_iter(|(position, split)| batches(image, *position, split, &successors, &rests))
        .collect();
    // Each rest goes to the header that fits it best.
    let mut best = BTreeMap::new();
    for (rank, run) in found {
        let chosen = best.entry(run.end()).or_insert((rank, run.clone()));
        if rank < chosen.0 {
            *chosen = (rank, run);
        }
    }
    parts.add(image, best.into_values().map(|(_, run)| run).collect());
}

/// Whether the first part has the whole CRC, which then ties the rest to it.
pub fn has_crc(split: &SplitHeader, batch: &Header) -> bool {
    split.bytes.len() >= batch.crc_coverage().1
}

/// Every batch that may begin with `split`, with a rank: the lowest is the surest.
fn batches(
    image: &Image,
    position: Position,
    split: &SplitHeader,
    successors: &Successors,
    rests: &Rests,
) -> Vec<((bool, i64), Run)> {
    let (lacking, next_offset) = (split.bytes.len(), split.previous.next_offset());
    let first = position..position + lacking as u64;
    let size = Header::parse(&split.bytes).size_bytes();
    let tried: Vec<(Offset, Range<Position>)> = if lacking < FRAME_BYTES as usize {
        let fitting = rests.range((lacking, next_offset + 1, 0, 0)..(lacking + 1, Offset::MIN, 0, 0));
        fitting.take(MOST_TRIED).map(|(_, offset, start, end)| (*offset, *start..*end)).collect()
    } else if (lacking as u64 + 1..=MOST_JOINED_BYTES).contains(&size) {
        let rest = |(offset, end): (Offset, Position)| Some((offset, end.checked_sub(size - lacking as u64)?..end));
        successors.from(position + size, next_offset + 1).take(MOST_TRIED).filter_map(rest).collect()
    } else {
        Vec::new()
    };
    let (mut found, mut decompressor) = (Vec::new(), Decompressor::default());
    for (successor, rest) in tried.into_iter().filter(|(_, rest)| rest.start != first.end) {
        let header =
            Header::parse(&[&split.bytes[..], &image.read(rest.start..rest.start + HEADER_BYTES as u64)].concat());
        if !is_framed(&header) || !header.has_sane_contents() || !(next_offset..successor).contains(&header.last_offset)
        {
            continue;
        }
        let Some(run) = proven(image, vec![first.clone(), rest], &mut decompressor) else { continue };
        let gap = run.first.base_offset - next_offset;
        let is_confirmed = has_crc(split, &header) || successor == header.next_offset();
        // The header of a legacy wrapper has only its last offset.
        let may_be_confirmed = split.steps.is_compacted() || image.header_at(run.end()).is_wrapper();
        if gap >= 0 && (is_confirmed || (may_be_confirmed && split.steps.is_usual(&split.previous, &run.first))) {
            found.push(((!is_confirmed, gap), run));
        }
    }
    let surest = found.iter().map(|(rank, _)| *rank).min();
    found.retain(|(rank, _)| Some(*rank) == surest);
    if found.len() > 1 && surest.is_some_and(|(is_unconfirmed, _)| is_unconfirmed) { Vec::new() } else { found }
}

/// Looks back from each successor for a sector that starts with the end of a length that leads to it.
fn rests_with_length(image: &Image, parts: &Parts, successors: &Successors) -> Rests {
    let before = |(offset, end): (Offset, Position)| {
        let reach = (4 * image.header_at(end).size_bytes()).clamp(REACH_BYTES[0], REACH_BYTES[1]);
        let first = parts.free_before(end, reach).start.next_multiple_of(SECTOR_BYTES).min(end);
        let (bytes, mut rests) = (image.read(first..end), Vec::new());
        for at in (0..bytes.len()).step_by(SECTOR_BYTES as usize) {
            let rest = &bytes[at..];
            for lacking in (1..FRAME_BYTES as usize).filter(|lacking| rest.get(MAGIC_AT - lacking) <= Some(&2)) {
                let length = ((rest.len() + lacking).wrapping_sub(FRAME_BYTES as usize) as u32).to_be_bytes();
                let visible = rest.get(LENGTH_AT.saturating_sub(lacking)..FRAME_BYTES as usize - lacking);
                if visible.is_some_and(|visible| length.ends_with(visible)) {
                    rests.push((lacking, offset, first + at as u64, end));
                }
            }
        }
        rests
    };
    successors.all().into_par_iter().flat_map_iter(before).collect()
}
