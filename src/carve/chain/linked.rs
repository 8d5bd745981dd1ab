//! Pieces that are known to be of one log.

use std::collections::BTreeMap;

use crate::carve::keys::KeyedPartition;
use crate::carve::piece::Piece;
use crate::carve::summary::Summary;
use crate::format::batch::Header;
use crate::format::{Offset, OffsetRange, Position};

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
    pub(super) lost_batch: Option<Header>,
}

/// The numbers of two chains, of which the second continues the first.
pub(super) type Link = (usize, usize);

impl Chain {
    /// Its offsets, without the gaps.
    pub fn stretches(&self) -> Vec<OffsetRange> {
        let cuts = Vec::from_iter([0].into_iter().chain(self.after_gaps.iter().copied()).chain([self.pieces.len()]));
        let offsets = |number: usize| self.pieces[number].summary.offsets();
        cuts.array_windows().map(|[first, end]| offsets(*first).start..offsets(end - 1).end).collect()
    }

    /// `pieces` is not empty.
    pub(super) fn of(pieces: Vec<Piece>, incomplete: &BTreeMap<Position, Header>) -> Self {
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

    pub(super) fn and(mut self, later: Self) -> Self {
        let has_gap = later.summary.first.base_offset > self.summary.last.next_offset();
        self.after_gaps.extend(has_gap.then_some(self.pieces.len()));
        self.after_gaps.extend(later.after_gaps.iter().map(|number| self.pieces.len() + number));
        self.summary.append(&later.summary);
        self.pieces.extend(later.pieces);
        Self { lost_batch: later.lost_batch, partition: self.summary.keys.partition(), ..self }
    }

    /// Where the next chain is expected: after the lost batch, if there is one.
    pub(super) fn expected_offset(&self) -> Offset {
        self.lost_batch.unwrap_or(self.summary.last).next_offset()
    }

    pub(super) fn start(&self) -> Position {
        self.pieces[0].start()
    }

    pub(super) fn end(&self) -> Position {
        self.pieces[self.pieces.len() - 1].end()
    }
}
