//! Ties exported batches to a digest. Both ends must hash the batches that the digest did, and in the same way.

use crate::facts::cluster::summarizer;
use crate::facts::cluster::summary::HashSum;
use crate::format::Offset;
use crate::scan::walker::{Batch, Walker};

/// A digest has a sum at each of the last eight multiples of every power of two. Using half of them leaves a margin.
const USED_MULTIPLES: i64 = 4;

/// Hashes the batches of one log, in their order.
#[derive(Default)]
pub struct Hasher {
    end_offset: Option<Offset>,
}

impl Hasher {
    /// `None` for a batch that repeats earlier offsets, or that salvage wrote. A digest counts neither.
    pub fn hash(&mut self, walker: &mut Walker, batch: &Batch) -> Option<u64> {
        if Some(batch.header.base_offset) < self.end_offset {
            return None;
        }
        self.end_offset = Some(batch.header.next_offset());
        (!batch.header.ends_salvaged_gap()).then(|| summarizer::hash(walker, batch))
    }
}

/// An offset at or below `offset` at which the digest of a log that ends at `log_end` has a sum.
pub fn summed_below(offset: Offset, log_end: Offset) -> Offset {
    nearest_summed(log_end, |step| Offset(offset.0.max(0) / step * step)).unwrap_or_default()
}

/// The same, at or above `offset`.
pub fn summed_above(offset: Offset, log_end: Offset) -> Offset {
    nearest_summed(log_end, |step| Offset((offset + (step - 1)).0 / step * step)).unwrap_or(Offset::MAX)
}

fn nearest_summed(log_end: Offset, rounded: impl Fn(i64) -> Offset) -> Option<Offset> {
    let steps = (0..62).map(|power| 1 << power);
    steps.map(|step| (step, rounded(step))).find(|(step, at)| (log_end - *at) / USED_MULTIPLES < *step).map(|it| it.1)
}

/// The sum of the hashes of the batches whose last offset is at least `from` and below `to`, if the digest tells it.
pub fn sum_between(sums: &[HashSum], from: Offset, to: Offset) -> Option<u64> {
    let (first, last) = (sums.first()?, sums.last()?);
    let below = |offset: Offset| {
        let offset = offset.max(first.from).min(last.through);
        sums.get(sums.partition_point(|sum| sum.through < offset)).filter(|sum| sum.from <= offset).map(|it| it.sum)
    };
    Some(below(to)?.wrapping_sub(below(from)?))
}
