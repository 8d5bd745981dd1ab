//! What speaks for and against two chains being one log.

use super::linked::Chain;
use crate::carve::order::{Steps, elapsed_ms, may_follow, skipped_sequences};
use crate::carve::run::SECTOR_BYTES;
use crate::carve::summary::Summary;

/// By this factor, the pace within a gap may differ from that around it.
const PACE_TOLERANCE: f64 = 4.0;
/// The same for the bytes that an offset takes.
const SIZE_TOLERANCE: f64 = 1.5;

/// Two chains that nothing rules out as one log.
pub struct Pair<'a> {
    earlier: &'a Chain,
    later: &'a Chain,
    /// The offsets between them.
    pub gap: i64,
    pub producers: Producers,
    /// Their keys go to the same one of several partitions.
    has_same_keys: bool,
    steps: Steps,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Producers {
    Different,
    /// Neither chain has producer ids.
    Unknown,
    Shared,
    /// A producer goes on with its next sequence.
    Continued,
}

impl<'a> Pair<'a> {
    /// `None` if offsets, leader epochs, times, producer sequences or keys rule it out.
    pub fn of(earlier: &'a Chain, later: &'a Chain) -> Option<Self> {
        let (before, after) = (&earlier.summary, &later.summary);
        let steps = before.steps.and(after.steps);
        if !may_follow(&before.last, &after.first)
            || steps.goes_too_far_back(&before.last, &after.first)
            || before.is_metadata_snapshot()
            || after.is_metadata_snapshot()
        {
            return None;
        }
        let gap = after.first.base_offset - before.last.next_offset();
        let keys = [(earlier, after), (later, before)].map(|(one, other)| other.keys.belong_to(one.partition?));
        let producers = producers(before, after, gap).filter(|_| !keys.contains(&Some(false)))?;
        Some(Self { earlier, later, gap, producers, has_same_keys: keys.contains(&Some(true)), steps })
    }

    /// For chains with no offset between them, or only one batch whose header was found.
    pub fn confirms_offsets(&self) -> bool {
        self.producers >= Producers::Shared || self.has_same_keys || self.is_on_time()
    }

    /// For the same chains: whether the pause between them is like those within them.
    pub fn is_on_time(&self) -> bool {
        self.steps.has_time_for(
            if self.gap == 0 { 1 } else { 2 },
            &self.earlier.summary.last,
            &self.later.summary.first,
        )
    }

    /// For the same chains: whether the later begins a file, or lies where its sector would have the next batch.
    pub fn fits_in_sector(&self) -> bool {
        let end = self.earlier.end() + self.earlier.lost_batch.map_or(0, |lost| lost.size_bytes());
        [0, end % SECTOR_BYTES].contains(&(self.later.start() % SECTOR_BYTES))
    }

    /// Whether the gap lasts as long as its offsets take elsewhere in the two chains.
    pub fn keeps_pace(&self) -> bool {
        let expected_ms = self.share_of(|summary| elapsed_ms(&summary.first, &summary.last).max(0) as f64);
        let pause_ms = 2.0 * self.steps.longest_pause_ms() as f64;
        let elapsed_ms = elapsed_ms(&self.earlier.summary.last, &self.later.summary.first) as f64;
        (expected_ms / PACE_TOLERANCE - pause_ms..=expected_ms * PACE_TOLERANCE + pause_ms).contains(&elapsed_ms)
    }

    /// A topic's partitions have the same producers and much the same pace. This tells one of them from the others.
    pub fn is_same_partition(&self) -> bool {
        let has_same_producers = self.producers > Producers::Different;
        self.producers == Producers::Continued
            || (has_same_producers && (self.has_same_keys || self.has_hole_between()))
    }

    /// Whether the bytes between them on the image are as many as the missing batches would take.
    fn has_hole_between(&self) -> bool {
        let expected_bytes = self.share_of(|summary| summary.size_bytes as f64);
        let hole_bytes = self.later.start().saturating_sub(self.earlier.end()) as f64;
        (expected_bytes / SIZE_TOLERANCE..=expected_bytes * SIZE_TOLERANCE).contains(&hole_bytes)
    }

    /// The gap's share of something that both chains have, by offsets.
    fn share_of(&self, amount: impl Fn(&Summary) -> f64) -> f64 {
        let (before, after) = (&self.earlier.summary, &self.later.summary);
        let offsets = before.spanned_offsets() as f64 + after.spanned_offsets() as f64;
        (amount(before) + amount(after)) * self.gap as f64 / offsets
    }
}

/// `None` if a producer has skipped more sequences than there are offsets missing.
fn producers(before: &Summary, after: &Summary, gap: i64) -> Option<Producers> {
    let has_none = before.last_by_producer.is_empty() && after.first_by_producer.is_empty();
    let mut best = if has_none { Producers::Unknown } else { Producers::Different };
    let missing = gap + before.missing_offsets() + after.missing_offsets();
    for first in &after.first_by_producer {
        let Some(last) = before.last_by_producer.iter().find(|last| last.producer_id == first.producer_id) else {
            // Its earlier records may also lie below the first chain.
            if before.has_all_producers() && i64::from(first.base_sequence) > missing + before.first.base_offset.0 {
                return None;
            }
            continue;
        };
        best = best.max(match skipped_sequences(last, first) {
            _ if !may_follow(last, first) => return None,
            Some(0) => Producers::Continued,
            Some(skipped) if skipped > missing && first.base_sequence > 0 => return None,
            _ => Producers::Shared,
        });
    }
    Some(best)
}
