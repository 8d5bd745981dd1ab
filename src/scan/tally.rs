//! Counts a log's batches for `stats` and `producers`. The tallies of neighbouring stretches join, so the stretches can
//! be read in parallel.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::append_check::{Rule, broken_sequence_rule};
use super::walker::{self, Walker};
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::codec::{Codec, PayloadError};
use crate::format::control::Outcome;
use crate::format::{Offset, Position, Timestamp, record};

/// Stands for all batches that have no producer id.
pub const NO_PRODUCER: i64 = -1;

/// What a scan counts, beyond what it needs itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counting {
    #[default]
    Nothing,
    /// What headers and markers show of each producer.
    Producers,
    /// That and the [`Totals`], for which every record is parsed.
    Records,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub totals: Totals,
    pub producers: FxHashMap<i64, ProducerTally>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
}

/// Only `control` counts control batches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub control: Amount,
    /// By the id of the codec.
    pub codecs: [CodecTotals; 5],
    /// Element N counts the batches of 2^N bytes up to, but not including, twice that.
    pub batch_sizes: [u64; 32],
    pub largest_batch_bytes: u64,
    pub tombstones: u64,
    pub times: Times,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodecTotals {
    pub stored: Amount,
    /// What the same batches would take without compression.
    pub uncompressed_bytes: u64,
}

/// The lowest and the highest of some timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    earliest: Timestamp,
    latest: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProducerTally {
    /// Without its markers.
    pub data: Amount,
    /// The first and the last, of `data`.
    pub offsets: Option<[Offset; 2]>,
    pub times: Times,
    /// The first and the last, of any batch.
    pub epochs: Option<[i16; 2]>,
    pub is_transactional: bool,
    pub committed_transactions: u64,
    pub aborted_transactions: u64,
    pub aborted: Amount,
    /// In a transaction, and after its last marker.
    pub open: Amount,
    pub sequence_gaps: SequenceFaults,
    pub sequence_repeats: SequenceFaults,
    /// What its first marker says, which also ends what an earlier stretch left open. The inner `None` is a marker that
    /// the cleaner has emptied.
    first_marker: Option<Option<Outcome>>,
    /// Its first and its last batch that have sequences.
    sequences: Option<[Sequences; 2]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SequenceFaults {
    pub count: u64,
    pub first: Option<SequenceFault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct SequenceFault {
    pub offset: Offset,
    pub expected: i32,
    pub found: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Sequences {
    base_offset: Offset,
    epoch: i16,
    first: i32,
    last: i32,
}

impl Tally {
    /// A batch whose records do not parse is still counted, by its header.
    #[inline]
    pub(super) fn add(
        &mut self,
        counting: Counting,
        walker: &mut Walker,
        position: Position,
        header: &Header,
    ) -> Result<(), PayloadError> {
        if header.is_control() {
            self.totals.control += Amount::of(header);
            if header.producer_id >= 0 {
                let outcome = walker.marker(position, header).ok().flatten().map(|marker| marker.outcome);
                self.producers.entry(header.producer_id).or_default().add_marker(header, outcome);
            }
            return Ok(());
        }
        self.producers.entry(header.producer_id.max(NO_PRODUCER)).or_default().add_data(header);
        if counting == Counting::Records { self.totals.add(walker, position, header) } else { Ok(()) }
    }

    /// Adds the stretch that comes next. Either may have had no batch.
    pub(super) fn join(tally: &mut Option<Box<Self>>, later: Option<Box<Self>>) {
        let Some(later) = later else { return };
        let Some(tally) = tally else { return *tally = Some(later) };
        tally.totals += &later.totals;
        for (producer_id, later) in later.producers {
            tally.producers.entry(producer_id).or_default().append(later);
        }
    }
}

impl Totals {
    /// Of all batches but control batches.
    pub fn data(&self) -> CodecTotals {
        let mut sum = CodecTotals::default();
        self.codecs.iter().for_each(|codec| sum += *codec);
        sum
    }

    #[inline]
    fn add(&mut self, walker: &mut Walker, position: Position, header: &Header) -> Result<(), PayloadError> {
        let (size, codec) = (header.size_bytes(), header.codec().unwrap_or(Codec::None));
        self.batch_sizes[size.ilog2().min(31) as usize] += 1;
        self.largest_batch_bytes = self.largest_batch_bytes.max(size);
        let (mut tombstones, mut times) = (0, self.times);
        let parsed = walker::load(&mut walker.window, position, header).and_then(|bytes| {
            record::for_each(header, bytes, &mut walker.decompressor, |record| {
                tombstones += u64::from(record.value.is_none() && record.key.is_some());
                times.add(record.timestamp);
            })
        });
        (self.tombstones, self.times) = (self.tombstones + tombstones, times);
        let uncompressed_bytes = match codec {
            _ if parsed.is_err() || header.count == 0 => size,
            Codec::None => size,
            // The messages in a wrapper have headers of their own.
            _ if header.is_legacy() => walker.decompressor.last_plain_bytes() as u64,
            _ => (HEADER_BYTES + walker.decompressor.last_plain_bytes()) as u64,
        };
        self.codecs[codec as usize] += CodecTotals { stored: Amount::of(header), uncompressed_bytes };
        parsed
    }
}

impl ProducerTally {
    #[inline]
    fn add_data(&mut self, header: &Header) {
        self.data += Amount::of(header);
        extend(&mut self.offsets, [header.base_offset, header.last_offset]);
        extend(&mut self.epochs, [header.producer_epoch; 2]);
        self.times.add(header.max_timestamp);
        if header.delete_horizon().is_none() && !header.has_log_append_time() {
            self.times.add(header.base_timestamp);
        }
        if header.is_transactional() {
            self.is_transactional = true;
            self.open += Amount::of(header);
        }
        if header.producer_id >= 0 && header.base_sequence >= 0 {
            let (base_offset, epoch) = (header.base_offset, header.producer_epoch);
            let (first, last) = (header.base_sequence, header.last_sequence());
            self.follow([Sequences { base_offset, epoch, first, last }; 2]);
        }
    }

    fn add_marker(&mut self, header: &Header, outcome: Option<Outcome>) {
        extend(&mut self.epochs, [header.producer_epoch; 2]);
        self.is_transactional = true;
        self.committed_transactions += u64::from(outcome == Some(Outcome::Commit));
        self.aborted_transactions += u64::from(outcome == Some(Outcome::Abort));
        self.end_transaction(outcome);
    }

    fn end_transaction(&mut self, outcome: Option<Outcome>) {
        self.first_marker.get_or_insert(outcome);
        let ended = std::mem::take(&mut self.open);
        if outcome == Some(Outcome::Abort) {
            self.aborted += ended;
        }
    }

    #[inline]
    fn follow(&mut self, later: [Sequences; 2]) {
        let next = later[0];
        if let Some([_, last]) = self.sequences
            && let Some((rule, expected)) = broken_sequence_rule((last.epoch, last.last), (next.epoch, next.first))
        {
            let first = Some(SequenceFault { offset: next.base_offset, expected, found: next.first });
            let faults =
                if rule == Rule::SequenceRepeats { &mut self.sequence_repeats } else { &mut self.sequence_gaps };
            *faults += SequenceFaults { count: 1, first };
        }
        extend(&mut self.sequences, later);
    }

    fn append(&mut self, later: Self) {
        self.data += later.data;
        later.offsets.into_iter().for_each(|offsets| extend(&mut self.offsets, offsets));
        later.epochs.into_iter().for_each(|epochs| extend(&mut self.epochs, epochs));
        self.times += later.times;
        self.is_transactional |= later.is_transactional;
        self.committed_transactions += later.committed_transactions;
        self.aborted_transactions += later.aborted_transactions;
        later.first_marker.into_iter().for_each(|outcome| self.end_transaction(outcome));
        self.aborted += later.aborted;
        self.open += later.open;
        later.sequences.into_iter().for_each(|sequences| self.follow(sequences));
        self.sequence_gaps += later.sequence_gaps;
        self.sequence_repeats += later.sequence_repeats;
    }
}

/// Keeps the first of `ends`, and takes the last of `later`.
#[inline]
fn extend<T: Copy>(ends: &mut Option<[T; 2]>, later: [T; 2]) {
    ends.get_or_insert(later)[1] = later[1];
}

impl Amount {
    #[inline]
    fn of(header: &Header) -> Self {
        Self { batches: 1, records: header.count as u64, bytes: header.size_bytes() }
    }
}

impl Times {
    pub fn earliest(self) -> Option<Timestamp> {
        self.latest().map(|_| self.earliest)
    }

    pub fn latest(self) -> Option<Timestamp> {
        self.latest.is_set().then_some(self.latest)
    }

    /// Ignores a timestamp that is not set: without its sign, it is above every other.
    #[inline]
    fn add(&mut self, time: Timestamp) {
        self.earliest = Timestamp((self.earliest.0 as u64).min(time.0 as u64) as i64);
        self.latest = self.latest.max(time);
    }
}

impl Default for Times {
    fn default() -> Self {
        Self { earliest: Timestamp::MAX, latest: Timestamp::NONE }
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, other: Self) {
        *self = Self { earliest: self.earliest.min(other.earliest), latest: self.latest.max(other.latest) };
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.batches += other.batches;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

impl AddAssign for CodecTotals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.stored += other.stored;
        self.uncompressed_bytes += other.uncompressed_bytes;
    }
}

impl AddAssign for SequenceFaults {
    fn add_assign(&mut self, later: Self) {
        *self = Self { count: self.count + later.count, first: self.first.or(later.first) };
    }
}

impl AddAssign<&Self> for Totals {
    fn add_assign(&mut self, other: &Self) {
        self.control += other.control;
        self.codecs.iter_mut().zip(other.codecs).for_each(|(sum, more)| *sum += more);
        self.batch_sizes.iter_mut().zip(other.batch_sizes).for_each(|(sum, more)| *sum += more);
        self.largest_batch_bytes = self.largest_batch_bytes.max(other.largest_batch_bytes);
        self.tombstones += other.tombstones;
        self.times += other.times;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::LeaderEpoch;
    use crate::format::batch::TRANSACTIONAL;

    #[test]
    fn where_the_stretches_are_cut_changes_nothing() {
        let tally = |offsets: std::ops::Range<i64>| {
            let mut tally = ProducerTally::default();
            for offset in offsets {
                let header = Header {
                    producer_id: 7,
                    producer_epoch: (offset / 40) as i16,
                    base_sequence: (offset * offset % 13) as i32,
                    max_timestamp: Timestamp(offset * 17 % 31),
                    attributes: TRANSACTIONAL,
                    count: 1,
                    ..Header::empty(Offset(offset), LeaderEpoch(0))
                };
                match offset % 10 {
                    3 => tally.add_marker(&header, Some(Outcome::Abort)),
                    7 => tally.add_marker(&header, Some(Outcome::Commit)),
                    _ => tally.add_data(&header),
                }
            }
            tally
        };
        let all = tally(0..100);
        assert_eq!((all.data.records, all.aborted.records, all.open.records), (80, 3 + 9 * 5, 2));
        assert!(all.sequence_gaps.count > 0 && all.sequence_repeats.count > 0);
        for cut in 0..100 {
            let mut joined = tally(0..cut);
            joined.append(tally(cut..100));
            assert_eq!(joined, all, "{cut}");
        }
    }
}
