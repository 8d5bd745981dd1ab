//! Chains pieces into logs, from the surest link to the least sure. Where two links are possible, it makes neither.

mod adjacent;
mod copies;
mod evidence;
mod nearest;

use std::collections::BTreeMap;

use super::image::Image;
use super::keys::KeyedPartition;
use super::nested;
use super::piece::Piece;
use super::summary::Summary;
use crate::format::batch::Header;
use crate::format::{Offset, OffsetRange, Position};

/// A longer chain shows more of its producers, keys and pace, which may allow further links.
const MOST_ROUNDS: usize = 4;

/// Pieces of one log, in order.
#[derive(Debug)]
pub struct Chain {
    pub pieces: Vec<Piece>,
    pub summary: Summary,
    /// What the keys of `summary` show.
    pub partition: Option<KeyedPartition>,
    /// The pieces before which batches are missing, by number.
    pub after_gaps: Vec<usize>,
    /// The header that follows its last batch, if the rest of that batch was not found.
    lost_batch: Option<Header>,
}

/// The numbers of two chains, of which the second continues the first.
type Link = (usize, usize);

/// `incomplete` has the headers whose batches were not found. The largest log comes first.
pub fn link(image: &Image, pieces: Vec<Piece>, incomplete: &BTreeMap<Position, Header>) -> Vec<Chain> {
    let links = adjacent::links(&pieces);
    let mut files = linked(pieces, &links);
    files.retain(|pieces| {
        let size_bytes = pieces.iter().map(|piece| piece.summary.size_bytes).sum();
        let end = pieces[pieces.len() - 1].end();
        incomplete.contains_key(&end) || !nested::is_value(image, pieces[0].start(), end, size_bytes)
    });
    let (files, links) = copies::remove(files);
    let chain = |files: Vec<Vec<Piece>>| Chain::of(files.into_iter().flatten().collect(), incomplete);
    let mut chains = Vec::from_iter(linked(files, &links).into_iter().map(chain));
    for _ in 0..MOST_ROUNDS {
        let before = chains.len();
        for links in [nearest::consecutive, nearest::across_gaps] {
            let links = links(&chains);
            chains = linked(chains, &links).into_iter().filter_map(|row| row.into_iter().reduce(Chain::and)).collect();
        }
        if chains.len() == before {
            break;
        }
    }
    chains.sort_by_key(|chain| std::cmp::Reverse(chain.summary.size_bytes));
    chains
}

/// Each item once, in rows that follow the links. A link to or from an item that already has one is ignored.
fn linked<T>(items: Vec<T>, links: &[Link]) -> Vec<Vec<T>> {
    let (mut next, mut is_first) = (vec![None; items.len()], vec![true; items.len()]);
    for &(earlier, later) in links {
        if next[earlier].is_none() && is_first[later] {
            (next[earlier], is_first[later]) = (Some(later), false);
        }
    }
    let mut items = Vec::from_iter(items.into_iter().map(Some));
    // Offsets rise along each link, so there is no circle.
    let row =
        |first| std::iter::successors(Some(first), |at: &usize| next[*at]).flat_map(|at| items[at].take()).collect();
    (0..next.len()).filter(|number| is_first[*number]).map(row).collect()
}

impl Chain {
    /// Its offsets, without the gaps.
    pub fn stretches(&self) -> Vec<OffsetRange> {
        let cuts = Vec::from_iter([0].into_iter().chain(self.after_gaps.iter().copied()).chain([self.pieces.len()]));
        let offsets = |number: usize| self.pieces[number].summary.offsets();
        cuts.array_windows().map(|[first, end]| offsets(*first).start..offsets(end - 1).end).collect()
    }

    /// `pieces` is not empty.
    fn of(pieces: Vec<Piece>, incomplete: &BTreeMap<Position, Header>) -> Self {
        let mut summary = pieces[0].summary.clone();
        for piece in &pieces[1..] {
            summary.steps.add(&summary.last, &piece.summary.first);
            summary.append(&piece.summary);
        }
        let lost = incomplete.get(&pieces[pieces.len() - 1].end());
        // The header of a legacy wrapper has only its last offset.
        let lost = lost.filter(|lost| lost.base_offset == summary.last.next_offset() || lost.is_wrapper());
        Self { partition: summary.keys.partition(), pieces, summary, after_gaps: Vec::new(), lost_batch: lost.copied() }
    }

    fn and(mut self, later: Self) -> Self {
        let has_gap = later.summary.first.base_offset > self.summary.last.next_offset();
        self.after_gaps.extend(has_gap.then_some(self.pieces.len()));
        self.after_gaps.extend(later.after_gaps.iter().map(|number| self.pieces.len() + number));
        self.summary.append(&later.summary);
        self.pieces.extend(later.pieces);
        Self { lost_batch: later.lost_batch, partition: self.summary.keys.partition(), ..self }
    }

    /// Where the next chain is expected: after the lost batch, if there is one.
    fn expected_offset(&self) -> Offset {
        self.lost_batch.unwrap_or(self.summary.last).next_offset()
    }

    fn start(&self) -> Position {
        self.pieces[0].start()
    }

    fn end(&self) -> Position {
        self.pieces[self.pieces.len() - 1].end()
    }
}
