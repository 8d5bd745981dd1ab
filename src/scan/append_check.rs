//! What a leader would have refused or corrected when it appended a batch, in a batch that consumers can read. The checks
//! of neighbouring stretches join, so the stretches can be read in parallel. Only a deep scan makes them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::format::batch::Header;
use crate::format::record::Contents;
use crate::format::{Offset, Position, Timestamp};

/// The default of `producer.id.expiration.ms`. A broker that has forgotten a producer accepts any sequence and epoch.
const EXPIRATION_MS: u64 = 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    MaxTimestampTooLow,
    MaxTimestampTooHigh,
    /// Fewer records than offsets, though the cleaner would have removed the record that has no key.
    TooFewRecords,
    /// The same where every record has a key, as the cleaner leaves a batch.
    TooFewRecordsUnlessCompacted,
    NoSequence,
    /// The same in a transaction, as a coordinator may write it.
    TransactionWithoutSequence,
    TransactionWithoutProducer,
    NoProducerEpoch,
    ProducerEpochFalls,
    CoordinatorEpochFalls,
    SequenceRepeats,
    /// Also where a new epoch does not start at 0.
    SequenceSkips,
    OutsideOpenTransaction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation {
    pub batch: Place,
    pub producer_id: i64,
    /// The last offset of the producer's batch that it does not follow.
    pub previous: Option<Offset>,
    pub found: i64,
    pub expected: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its segment's base offset.
    pub segment: Offset,
    pub position: Position,
    pub last_offset: Offset,
    pub offset_delta: i32,
}

/// Of one rule. A writer's mistake shows in every batch, so the others are only counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violations {
    pub first: Violation,
    pub last: Violation,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppendCheck {
    pub violations: BTreeMap<Rule, Violations>,
    /// Salvage has removed batches, and their sequences with them.
    pub has_salvaged_gap: bool,
    /// Each producer's first and last batch.
    ends: FxHashMap<(i64, Order), [Seen; 2]>,
}

/// What must be in order among a producer's batches. Markers have an epoch, but no sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Order {
    Epochs,
    Sequences,
    CoordinatorEpochs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Seen {
    place: Place,
    timestamp: Timestamp,
    base_sequence: i32,
    last_sequence: i32,
    epoch: i16,
    /// -1 unless it is a marker.
    coordinator_epoch: i32,
    is_transactional: bool,
    is_control: bool,
}

impl AppendCheck {
    pub fn add(&mut self, segment: Offset, position: Position, header: &Header, contents: Contents) {
        if header.is_legacy() {
            return;
        }
        self.has_salvaged_gap |= header.ends_salvaged_gap();
        let (producer_id, offset_delta) = (header.producer_id, header.last_offset_delta());
        let place = Place { segment, position, last_offset: header.last_offset, offset_delta };
        let mut note = |rule, found, expected| {
            self.note(rule, Violation { batch: place, producer_id, previous: None, found, expected })
        };
        let (stated, largest) = (header.max_timestamp, contents.max_timestamp);
        if header.count > 0 && stated != largest {
            note(
                if stated < largest { Rule::MaxTimestampTooLow } else { Rule::MaxTimestampTooHigh },
                stated.0,
                largest.0,
            );
        }
        if header.count > 0 && header.count <= offset_delta && header.delete_horizon().is_none() {
            let rule = if contents.has_null_key { Rule::TooFewRecords } else { Rule::TooFewRecordsUnlessCompacted };
            note(rule, offset_delta.into(), (header.count - 1).into());
        }
        if producer_id < 0 {
            if header.is_transactional() || contents.coordinator_epoch.is_some() {
                note(Rule::TransactionWithoutProducer, producer_id, 0);
            }
            return;
        }
        if header.base_sequence < 0 && !header.is_control() {
            let rule = if header.is_transactional() { Rule::TransactionWithoutSequence } else { Rule::NoSequence };
            note(rule, header.base_sequence.into(), 0);
        } else if header.producer_epoch < 0 {
            note(Rule::NoProducerEpoch, header.producer_epoch.into(), 0);
        }
        let seen = Seen {
            place,
            timestamp: header.max_timestamp,
            base_sequence: header.base_sequence,
            last_sequence: header.last_sequence(),
            epoch: header.producer_epoch,
            coordinator_epoch: contents.coordinator_epoch.unwrap_or(-1),
            is_transactional: header.is_transactional(),
            is_control: header.is_control(),
        };
        self.extend((producer_id, Order::Epochs), [seen; 2]);
        if header.base_sequence >= 0 && !header.is_control() {
            self.extend((producer_id, Order::Sequences), [seen; 2]);
        }
        if contents.coordinator_epoch.is_some() {
            self.extend((producer_id, Order::CoordinatorEpochs), [seen; 2]);
        }
    }

    /// Joins the stretch that comes next.
    pub fn append(&mut self, later: Self) {
        self.has_salvaged_gap |= later.has_salvaged_gap;
        later.violations.into_iter().for_each(|(rule, violations)| self.merge(rule, violations));
        later.ends.into_iter().for_each(|(key, ends)| self.extend(key, ends));
    }

    /// Frees what only a later stretch would need.
    pub fn finish(&mut self) {
        self.ends = FxHashMap::default();
    }

    fn extend(&mut self, key: (i64, Order), [first, last]: [Seen; 2]) {
        let mut before = None;
        self.ends
            .entry(key)
            .and_modify(|ends| before = Some(std::mem::replace(&mut ends[1], last)))
            .or_insert([first, last]);
        if let Some(before) = before
            && let Some((rule, found, expected)) = first.after(&before, key.1)
        {
            let previous = Some(before.place.last_offset);
            self.note(rule, Violation { batch: first.place, producer_id: key.0, previous, found, expected });
        }
    }

    #[cold]
    fn note(&mut self, rule: Rule, violation: Violation) {
        self.merge(rule, Violations { first: violation, last: violation, count: 1 });
    }

    fn merge(&mut self, rule: Rule, new: Violations) {
        let order = |violation: &Violation| (violation.batch.segment, violation.batch.position);
        let join = |old: &mut Violations| {
            old.first = std::cmp::min_by_key(old.first, new.first, order);
            old.last = std::cmp::max_by_key(old.last, new.last, order);
            old.count += new.count;
        };
        self.violations.entry(rule).and_modify(join).or_insert(new);
    }
}

/// Whether a producer's batch, given by its epoch and base sequence, skips or repeats after one with that last sequence.
/// Gives the sequence that was due.
#[inline]
pub(super) fn broken_sequence_rule((last_epoch, last): (i16, i32), (epoch, base): (i16, i32)) -> Option<(Rule, i32)> {
    let next = if epoch == last_epoch { last.checked_add(1).unwrap_or(0) } else { 0 };
    // Sequences wrap, so the shorter way round tells a repeat from a skip.
    let repeats = epoch == last_epoch && base.wrapping_sub(next) & i32::MAX > i32::MAX / 2;
    (epoch >= last_epoch && base != next)
        .then_some((if repeats { Rule::SequenceRepeats } else { Rule::SequenceSkips }, next))
}

impl Seen {
    /// The rule that it breaks by following `before`, with the value found and the value expected.
    fn after(&self, before: &Self, order: Order) -> Option<(Rule, i64, i64)> {
        if self.timestamp.0.abs_diff(before.timestamp.0) >= EXPIRATION_MS {
            return None;
        }
        let is_open = before.is_transactional && !before.is_control;
        match order {
            Order::Epochs if self.epoch < before.epoch => {
                Some((Rule::ProducerEpochFalls, self.epoch.into(), before.epoch.into()))
            }
            Order::Epochs => {
                (is_open && !self.is_transactional && !self.is_control).then_some((Rule::OutsideOpenTransaction, 0, 1))
            }
            Order::Sequences => {
                broken_sequence_rule((before.epoch, before.last_sequence), (self.epoch, self.base_sequence))
                    .map(|(rule, expected)| (rule, self.base_sequence.into(), expected.into()))
            }
            Order::CoordinatorEpochs => (self.coordinator_epoch < before.coordinator_epoch).then_some((
                Rule::CoordinatorEpochFalls,
                self.coordinator_epoch.into(),
                before.coordinator_epoch.into(),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::LeaderEpoch;
    use crate::format::batch::{CONTROL, TRANSACTIONAL};

    #[test]
    fn where_the_stretches_are_cut_changes_nothing() {
        let check = |offsets: std::ops::Range<i64>| {
            let mut check = AppendCheck::default();
            for offset in offsets {
                let header = Header {
                    producer_id: offset % 3,
                    producer_epoch: (offset * offset % 11 / 9) as i16,
                    base_sequence: (offset * offset % 7) as i32,
                    attributes: [0, TRANSACTIONAL, TRANSACTIONAL, 0, TRANSACTIONAL | CONTROL][offset as usize % 5],
                    ..Header::empty(Offset(offset), LeaderEpoch(0))
                };
                let coordinator_epoch = header.is_control().then_some(offset as i32 % 4);
                let contents = Contents { max_timestamp: Timestamp::NONE, has_null_key: false, coordinator_epoch };
                check.add(Offset::ZERO, offset as Position, &header, contents);
            }
            check
        };
        assert_eq!(check(0..100).violations.len(), 5);
        for cut in 0..100 {
            let mut joined = check(0..cut);
            joined.append(check(cut..100));
            assert_eq!(joined, check(0..100), "{cut}");
        }
    }
}
