//! Cuts the runs into pieces, each of which is of one log for certain, and sums each up.
//!
//! A run is cut wherever another run begins or ends with the same batch, so that copies become equal pieces. It is
//! also cut where another run would fit just as well. Partitions that are written in step have the same offsets at the
//! same places in their sectors, so one's extent can seem to continue another's.

use std::hash::BuildHasher;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::image::Image;
use super::order::{BatchId, Steps, id};
use super::run::{Run, SECTOR_BYTES, has_split_frame};
use super::summary::Summary;
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::{Offset, Position};

#[derive(Debug)]
pub struct Piece {
    /// More than one only for a joined batch.
    pub extents: Vec<Range<Position>>,
    pub summary: Summary,
    /// Of the run that it was cut from.
    pub run_steps: Steps,
    pub before: Boundary,
    pub after: Boundary,
}

/// All that the image shows of the place between two batches. Equal boundaries cannot be told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Boundary {
    offset: Offset,
    /// Of the sector's bytes up to there.
    hash: u64,
}

/// Where the runs begin and end.
#[derive(Default)]
struct Edges {
    offsets: FxHashSet<Offset>,
    boundaries: FxHashSet<Boundary>,
    firsts: FxHashSet<BatchId>,
    lasts: FxHashSet<BatchId>,
}

/// `checkpoints` has every offset that a checkpoint on the image names.
pub fn cut(image: &Image, runs: &[Run], checkpoints: &FxHashSet<Offset>) -> Vec<Piece> {
    let edges = Edges::of(image, runs);
    let pieces = |decompressor: &mut Decompressor, run: &Run| {
        let (mut pieces, mut for_walk) = (Vec::<(Position, Summary)>::new(), Decompressor::default());
        image.walk(&run.extents, &mut for_walk, |position, header, batch| {
            if !header.crc_matches(batch) {
                return;
            }
            let goes_on = |(start, summary): &(Position, Summary)| {
                start + summary.size_bytes == position && !edges.lie_between(image, &summary.last, position, header)
            };
            if !pieces.last().is_some_and(goes_on) {
                pieces.push((position, Summary::starting_with(header)));
            }
            if let Some((_, summary)) = pieces.last_mut() {
                summary.add(header, batch, checkpoints, decompressor);
            }
        });
        Vec::from_iter(pieces.into_iter().map(|(start, summary)| Piece::of(image, run, start, summary)))
    };
    runs.par_iter().map_init(Decompressor::default, pieces).flatten_iter().collect()
}

impl Piece {
    fn of(image: &Image, run: &Run, start: Position, summary: Summary) -> Self {
        let end = if run.is_joined() { run.end() } else { start + summary.size_bytes };
        Self {
            extents: if run.is_joined() { run.extents.clone() } else { std::iter::once(start..end).collect() },
            run_steps: run.steps,
            before: Boundary::at(image, start, summary.first.base_offset),
            after: Boundary::at(image, end, summary.last.next_offset()),
            summary,
        }
    }

    pub fn start(&self) -> Position {
        self.extents[0].start
    }

    pub fn end(&self) -> Position {
        self.extents[self.extents.len() - 1].end
    }
}

impl Boundary {
    fn at(image: &Image, position: Position, offset: Offset) -> Self {
        let place = position % SECTOR_BYTES;
        // There the sector has nothing of the later batch that ties it to the earlier one.
        let shown = if has_split_frame(position) { Vec::new() } else { image.read(position - place..position) };
        Self { offset, hash: FxBuildHasher.hash_one((place, shown)) }
    }
}

impl Edges {
    fn of(image: &Image, runs: &[Run]) -> Self {
        let both = |run: &Run| [(run.start(), run.first.base_offset), (run.end(), run.last.next_offset())];
        let boundary = |(position, offset)| Boundary::at(image, position, offset);
        Self {
            offsets: runs.iter().flat_map(both).map(|(_, offset)| offset).collect(),
            boundaries: runs.par_iter().flat_map_iter(both).map(boundary).collect(),
            firsts: runs.iter().map(|run| id(&run.first)).collect(),
            lasts: runs.iter().map(|run| id(&run.last)).collect(),
        }
    }

    /// The two batches meet at `position`.
    fn lie_between(&self, image: &Image, earlier: &Header, position: Position, later: &Header) -> bool {
        [earlier.next_offset(), later.base_offset].into_iter().filter(|offset| self.offsets.contains(offset)).any(
            |offset| {
                self.lasts.contains(&id(earlier))
                    || self.firsts.contains(&id(later))
                    || self.boundaries.contains(&Boundary::at(image, position, offset))
            },
        )
    }
}
