//! Reads again the offsets that two summaries cannot prove equal, and compares their batches.

use std::ops::ControlFlow::{self, Break, Continue};

use super::offset_set::OffsetSet;
use super::pair::{Divergence, Evidence};
use super::replica::Replica;
use super::summarizer::{hash, is_marker, was_rewritten};
use crate::format::{Offset, OffsetRange};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;

/// This many of one replica's batches are kept in memory while the other is read.
const BATCHES_AT_ONCE: usize = 1 << 17;

/// A replica that is on a disk here.
pub struct LocalReplica<'a> {
    store: &'a Store,
    partition_dir: PartitionDir,
    cleaned_below: Offset,
    pub(super) cleaner_offset: Offset,
}

struct BatchIdentity {
    offsets: OffsetRange,
    /// Only while the batch is sure to be as its leader wrote it.
    hash: Option<u64>,
    /// Only where the cleaner would have kept the producer and the batch's offsets.
    producer_id: Option<i64>,
}

impl<'a> LocalReplica<'a> {
    pub fn open(store: &'a Store, replica: &Replica) -> Option<Self> {
        let partition_dir = PartitionDir::read(store, replica.partition_dir.as_ref()?).ok()?;
        let cleaner_offset = replica.summary.compacted.as_ref().map_or(Offset::ZERO, |log| log.cleaner_offset);
        Some(Self { store, partition_dir, cleaned_below: replica.summary.cleaned_below, cleaner_offset })
    }

    /// Compares the batches that the hashes did not prove equal. What cannot be read stays unproven.
    pub fn verify(&self, other: &Self, evidence: &mut Evidence) {
        let end = evidence.by_epochs.map_or(Offset::MAX, |divergence| divergence.earliest);
        let mut verified = Vec::new();
        for range in evidence.unproven.within(Offset::ZERO..end).iter() {
            match self.first_difference(other, range.clone()) {
                Some(Continue(())) => verified.push(range),
                Some(Break(offset)) => {
                    verified.push(range);
                    evidence.by_hashes = Some(Divergence { earliest: offset, latest: offset });
                    break;
                }
                None => {}
            }
        }
        evidence.unproven = evidence.unproven.without(&verified.into_iter().collect());
    }

    pub fn count_records(&self, ranges: &OffsetSet) -> Option<u64> {
        let mut count = 0;
        for range in ranges.iter() {
            self.each_batch(&range, |walker, batch| {
                let _ = walker.records(batch, |record| count += u64::from(range.contains(&record.offset)));
                Continue(())
            })?;
        }
        Some(count)
    }

    /// Where both have a batch. `None` if a segment cannot be opened.
    pub fn first_difference(&self, other: &Self, mut range: OffsetRange) -> Option<ControlFlow<Offset>> {
        while !range.is_empty() {
            let (mut ours, mut part, mut found) = (Vec::new(), range.clone(), Continue(()));
            self.each_batch(&range, |walker, batch| {
                ours.push(self.identify(walker, batch));
                if ours.len() < BATCHES_AT_ONCE {
                    return Continue(());
                }
                part.end = batch.header.next_offset().min(range.end);
                Break(())
            })?;
            other.each_batch(&part, |walker, batch| {
                let theirs = other.identify(walker, batch);
                let reaching = &ours[ours.partition_point(|own| own.offsets.end <= theirs.offsets.start)..];
                let mut beside = reaching.iter().take_while(|own| own.offsets.start < theirs.offsets.end);
                if let Some(own) = beside.find(|own| own.differs_from(&theirs)) {
                    found = Break(own.offsets.start.max(theirs.offsets.start));
                }
                found.map_break(|_| ())
            })?;
            if found.is_break() {
                return Some(found);
            }
            range.start = part.end;
        }
        Some(Continue(()))
    }

    /// `None` if a segment cannot be opened. Batches that repeat offsets are left out, as in a summary.
    pub(super) fn each_batch(
        &self,
        range: &OffsetRange,
        mut visit: impl FnMut(&mut Walker, &Batch) -> ControlFlow<()>,
    ) -> Option<()> {
        let mut end = Offset::ZERO;
        let walked = Log::open(self.store, &self.partition_dir).walk(range.start, |_, walker, item| {
            let Item::Batch(batch) = item else { return Continue(()) };
            let header = &batch.header;
            if header.base_offset >= end {
                end = header.next_offset();
                if end > range.start && header.base_offset < range.end && !header.ends_salvaged_gap() {
                    visit(walker, &batch)?;
                }
            }
            if end < range.end { Continue(()) } else { Break(()) }
        });
        walked.ok()
    }

    fn identify(&self, walker: &mut Walker, batch: &Batch) -> BatchIdentity {
        let header = &batch.header;
        // In a compacted range, a wrapper may have been trimmed and a marker replaced, with nothing to show it.
        let is_uncertain = header.base_offset < self.cleaned_below && (header.is_wrapper() || is_marker(header));
        BatchIdentity {
            offsets: header.base_offset..header.next_offset(),
            hash: (!is_uncertain && !was_rewritten(header)).then(|| hash(walker, batch)),
            producer_id: (!is_uncertain && header.leader_epoch.is_set()).then_some(header.producer_id),
        }
    }
}

impl BatchIdentity {
    fn differs_from(&self, other: &Self) -> bool {
        match (self.hash.zip(other.hash), self.producer_id.zip(other.producer_id)) {
            (Some((ours, theirs)), _) => ours != theirs,
            (_, Some((ours, theirs))) => ours != theirs || self.offsets != other.offsets,
            _ => false,
        }
    }
}
