//! What two batches say about standing in one log, the first before the second.

use crate::format::Offset;
use crate::format::batch::Header;

/// A pause that any log may have, however regular it has been so far.
const ANY_PAUSE_MS: i64 = 1000;
/// The same for a step back in time.
const ANY_CLOCK_SKEW_MS: i64 = 50;

/// Tells one batch from every other, and is the same in all of its copies.
pub type BatchId = (Offset, u32);

/// The largest steps that a log has taken from one batch to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steps {
    /// Offsets that were skipped.
    gap: i64,
    ahead_ms: i64,
    back_ms: i64,
    shows_compaction: bool,
}

pub fn id(batch: &Header) -> BatchId {
    (batch.last_offset, batch.crc)
}

/// Another log is unlikely to have such a batch too, whereas a transaction's markers are alike in all its partitions.
pub fn has_data(batch: &Header) -> bool {
    batch.count > 0 && !(batch.is_control() && batch.producer_id >= 0)
}

/// Whether offsets, leader epochs and the producer's sequence all allow it.
pub fn may_follow(earlier: &Header, later: &Header) -> bool {
    let skipped = later.base_offset - earlier.next_offset();
    let has_same_producer = earlier.producer_id >= 0 && earlier.producer_id == later.producer_id;
    skipped >= 0
        && (later.leader_epoch >= earlier.leader_epoch || !later.leader_epoch.is_set())
        && (later.producer_epoch >= earlier.producer_epoch || !has_same_producer)
        // A producer that the broker has forgotten starts again at 0.
        && skipped_sequences(earlier, later).is_none_or(|sequences| sequences <= skipped || later.base_sequence == 0)
}

/// How many records their producer wrote to the log in between. `None` unless both have sequences of one producer.
pub fn skipped_sequences(earlier: &Header, later: &Header) -> Option<i64> {
    let has_sequences = earlier.producer_id >= 0 && earlier.base_sequence >= 0 && later.base_sequence >= 0;
    (has_sequences && (earlier.producer_id, earlier.producer_epoch) == (later.producer_id, later.producer_epoch))
        .then(|| i64::from(later.base_sequence.wrapping_sub(earlier.last_sequence()).wrapping_sub(1) & i32::MAX))
}

impl Steps {
    pub fn of(batch: &Header) -> Self {
        Self { shows_compaction: batch.shows_compaction(), ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, earlier: &Header, later: &Header) {
        let elapsed_ms = elapsed_ms(earlier, later);
        let gap = later.base_offset - earlier.next_offset();
        *self = self.and(Self { gap, ahead_ms: elapsed_ms, back_ms: -elapsed_ms, ..Self::of(later) });
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            gap: self.gap.max(other.gap),
            ahead_ms: self.ahead_ms.max(other.ahead_ms),
            back_ms: self.back_ms.max(other.back_ms),
            shows_compaction: self.shows_compaction || other.shows_compaction,
        }
    }

    pub fn is_compacted(&self) -> bool {
        self.shows_compaction || self.gap > 0
    }

    /// Whether this step is allowed, and at most twice the largest so far.
    pub fn is_usual(&self, earlier: &Header, later: &Header) -> bool {
        (later.base_offset - earlier.next_offset()) / 2 <= self.gap
            && (later.base_offset == earlier.next_offset() || self.gap > 0)
            && may_follow(earlier, later)
            && self.has_time_for(1, earlier, later)
    }

    /// Whether the time between them suits so many steps.
    pub fn has_time_for(&self, steps: i64, earlier: &Header, later: &Header) -> bool {
        let most_ms = self.longest_pause_ms().saturating_mul(steps);
        (-self.back_ms..=most_ms).contains(&(elapsed_ms(earlier, later) / 2))
    }

    pub fn longest_pause_ms(&self) -> i64 {
        self.ahead_ms.max(ANY_PAUSE_MS)
    }

    /// Producers' clocks differ, so time goes back in some logs.
    pub fn goes_too_far_back(&self, earlier: &Header, later: &Header) -> bool {
        -elapsed_ms(earlier, later) / 2 > self.back_ms.max(ANY_CLOCK_SKEW_MS)
    }
}

/// 0 unless both have a time.
#[inline]
pub fn elapsed_ms(earlier: &Header, later: &Header) -> i64 {
    let times = [earlier.max_timestamp, later.max_timestamp];
    if times[0].is_set() && times[1].is_set() { times[1] - times[0] } else { 0 }
}
