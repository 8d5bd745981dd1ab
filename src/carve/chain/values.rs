//! Leaves out the batches that lie in records' values.
//!
//! The bytes beside a row may prove that. Where they only suggest it, or where the row's offsets are close to those of
//! a proven one, it is linked like any other, and the chain as a whole decides.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::linked::Chain;
use crate::carve::image::Image;
use crate::carve::nested::{Row, Sign};
use crate::carve::order::{Steps, may_follow};
use crate::carve::piece::Piece;
use crate::carve::run::SECTOR_BYTES;
use crate::format::Position;
use crate::format::batch::Header;

/// How many records away from a value its batches' neighbours may lie.
const REACH_RECORDS: u64 = 3;
/// A row is compared with so many others on each side of its offsets.
const MOST_NEIGHBOURS: usize = 32;

/// By position, the pieces that may be in a value, and those that start a sector as a file does.
pub struct Doubts {
    suspects: FxHashSet<Position>,
    file_starts: FxHashSet<Position>,
}

/// Batches that are certainly in a value.
struct Value {
    first: Header,
    last: Header,
    record_bytes: u64,
}

/// Removes the rows that are certainly values.
pub fn remove(image: &Image, rows: &mut Vec<Vec<Piece>>, incomplete: &BTreeMap<Position, Header>) -> Doubts {
    let signs: Vec<Option<Sign>> = rows.par_iter().map(|pieces| row_of(pieces).sign(image, incomplete)).collect();
    let value_of = |(pieces, sign): (&Vec<Piece>, &Option<Sign>)| {
        let Row { first, last, .. } = row_of(pieces);
        sign.filter(|sign| sign.is_certain).map(|sign| Value {
            first: *first,
            last: *last,
            record_bytes: sign.record_bytes,
        })
    };
    let mut values = Vec::from_iter(rows.iter().zip(&signs).filter_map(value_of));
    // A value's first batch may be all that is left of its start, and not even complete.
    values.par_extend(incomplete.par_iter().filter_map(|(start, header)| {
        let sign = Row::of_header(*start, header).record_before(image)?;
        sign.is_certain.then_some(Value { first: *header, last: *header, record_bytes: sign.record_bytes })
    }));
    values.sort_by_key(|value| value.first.base_offset);

    let (mut suspects, mut near, mut of_logs) = (Vec::new(), Vec::new(), Vec::new());
    for (pieces, sign) in rows.iter().zip(&signs) {
        let (row, steps) = (row_of(pieces), steps_of(pieces));
        let values = around(&values, |value| value.first.base_offset < row.first.base_offset);
        let may_be_value = !row.start.is_multiple_of(SECTOR_BYTES)
            && values.iter().any(|value| value.is_near(&row, &steps))
            && !values.iter().any(|value| value.overlaps(&row));
        match sign {
            Some(_) => suspects.push(pieces),
            None if may_be_value => near.push(pieces),
            None => of_logs.push(row),
        }
    }
    // The log that the values were copied from may be on the image too, or another partition of its topic.
    of_logs.sort_by_key(|row| row.first.base_offset);
    near.retain(|pieces| {
        let (row, steps) = (row_of(pieces), steps_of(pieces));
        let others = around(&of_logs, |other| other.first.base_offset < row.first.base_offset);
        others.iter().all(|other| gap_bytes(&row, &steps, other.first, other.last).is_none())
    });
    let suspects = suspects.into_iter().chain(near).flatten().map(Piece::start).collect();
    let mut signs = signs.into_iter();
    rows.retain(|_| !signs.next().flatten().is_some_and(|sign| sign.is_certain));
    let starts = rows.iter().map(|pieces| pieces[0].start());
    Doubts { suspects, file_starts: starts.filter(|start| start.is_multiple_of(SECTOR_BYTES)).collect() }
}

impl Doubts {
    /// Whether most of it is suspect, and no part of it begins as a file does.
    pub fn rule_out(&self, chain: &Chain) -> bool {
        let suspects = chain.pieces.iter().filter(|piece| self.suspects.contains(&piece.start()));
        2 * suspects.map(|piece| piece.summary.size_bytes).sum::<u64>() > chain.summary.size_bytes
            && !chain.pieces.iter().any(|piece| self.file_starts.contains(&piece.start()))
    }
}

impl Value {
    /// Whether the row may be of the same log as these batches, and a few records away from them at most.
    fn is_near(&self, row: &Row, steps: &Steps) -> bool {
        let is_in_reach = |gap_bytes: u64| gap_bytes <= REACH_RECORDS * self.record_bytes;
        row.size_bytes <= 2 * self.record_bytes
            && gap_bytes(row, steps, &self.first, &self.last).is_some_and(is_in_reach)
    }

    fn overlaps(&self, row: &Row) -> bool {
        self.first.producer_id == row.first.producer_id
            && self.first.base_offset <= row.last.last_offset
            && row.first.base_offset <= self.last.last_offset
    }
}

/// About how far the row is from the batches `first` to `last` in their log. `None` if producers or times do not fit.
fn gap_bytes(row: &Row, steps: &Steps, first: &Header, last: &Header) -> Option<u64> {
    let (earlier, later) = if last.last_offset < row.first.base_offset { (last, row.first) } else { (row.last, first) };
    let row_offsets = (row.last.next_offset() - row.first.base_offset).max(1) as f64;
    let gap_bytes = ((later.base_offset - earlier.next_offset()) as f64 * row.size_bytes as f64 / row_offsets) as u64;
    let gap_batches = gap_bytes / earlier.size_bytes().min(later.size_bytes());
    let fits = earlier.producer_id == later.producer_id && may_follow(earlier, later);
    (fits && steps.has_time_for(gap_batches as i64 + 1, earlier, later)).then_some(gap_bytes)
}

fn steps_of(pieces: &[Piece]) -> Steps {
    pieces.iter().fold(Steps::default(), |steps, piece| steps.and(piece.run_steps))
}

/// `pieces` is not empty.
fn row_of(pieces: &[Piece]) -> Row<'_> {
    let (first, last) = (&pieces[0], &pieces[pieces.len() - 1]);
    let size_bytes = pieces.iter().map(|piece| piece.summary.size_bytes).sum();
    Row { start: first.start(), end: last.end(), size_bytes, first: &first.summary.first, last: &last.summary.last }
}

fn around<T>(sorted: &[T], is_before: impl FnMut(&T) -> bool) -> &[T] {
    let middle = sorted.partition_point(is_before);
    &sorted[middle.saturating_sub(MOST_NEIGHBOURS)..sorted.len().min(middle + MOST_NEIGHBOURS)]
}
