//! Settles what profiles leave open, by reading those offsets again.

use std::ops::ControlFlow::{self, Break, Continue};

use super::pair::{Evidence, Fork};
use super::profiler::{hash, is_marker, was_rewritten};
use super::ranges::Ranges;
use super::side::Replica;
use crate::format::{Offset, OffsetRange};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;

/// So many of one copy's batches are held while the other is read.
const BATCHES_AT_ONCE: usize = 1 << 17;

/// A copy that is on a disk here.
pub struct Local<'a> {
    store: &'a Store,
    partition_dir: PartitionDir,
    cleaned_below: Offset,
}

struct Print {
    offsets: OffsetRange,
    /// Only while the batch is sure to be as its leader wrote it.
    hash: Option<u64>,
    /// Only where the cleaner would have kept the producer and the batch's offsets.
    producer_id: Option<i64>,
}

impl<'a> Local<'a> {
    pub fn open(store: &'a Store, replica: &Replica) -> Option<Self> {
        let partition_dir = PartitionDir::read(store, replica.partition_dir.as_ref()?).ok()?;
        Some(Self { store, partition_dir, cleaned_below: replica.profile.cleaned_below })
    }

    /// Compares the batches that the hashes did not prove equal. What cannot be read stays unproven.
    pub fn settle(&self, other: &Self, evidence: &mut Evidence) {
        let end = evidence.by_epochs.map_or(Offset::MAX, |fork| fork.earliest);
        let mut settled = Vec::new();
        for range in evidence.unproven.within(Offset::ZERO..end).iter() {
            match self.first_difference(other, range.clone()) {
                Some(Continue(())) => settled.push(range),
                Some(Break(offset)) => {
                    settled.push(range);
                    evidence.by_hashes = Some(Fork { earliest: offset, latest: offset });
                    break;
                }
                None => {}
            }
        }
        evidence.unproven = evidence.unproven.without(&settled.into_iter().collect());
    }

    pub fn count_records(&self, ranges: &Ranges) -> Option<u64> {
        let mut count = 0;
        for range in ranges.iter() {
            self.each_batch(&range, |walker, batch| {
                let _ = walker.records(batch, |record| count += u64::from(range.contains(&record.offset)));
                Continue(())
            })?;
        }
        Some(count)
    }

    fn first_difference(&self, other: &Self, mut range: OffsetRange) -> Option<ControlFlow<Offset>> {
        while !range.is_empty() {
            let (mut ours, mut part, mut found) = (Vec::new(), range.clone(), Continue(()));
            self.each_batch(&range, |walker, batch| {
                ours.push(self.print(walker, batch));
                if ours.len() < BATCHES_AT_ONCE {
                    return Continue(());
                }
                part.end = batch.header.next_offset().min(range.end);
                Break(())
            })?;
            other.each_batch(&part, |walker, batch| {
                let theirs = other.print(walker, batch);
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

    /// `None` if a segment cannot be opened. Batches that repeat offsets are left out, as in a profile.
    fn each_batch(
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

    fn print(&self, walker: &mut Walker, batch: &Batch) -> Print {
        let header = &batch.header;
        // Among gaps, neither a trimmed wrapper nor a marker from salvage shows what it is.
        let is_doubted = header.base_offset < self.cleaned_below && (header.is_wrapper() || is_marker(header));
        Print {
            offsets: header.base_offset..header.next_offset(),
            hash: (!is_doubted && !was_rewritten(header)).then(|| hash(walker, batch)),
            producer_id: (!is_doubted && header.leader_epoch.is_set()).then_some(header.producer_id),
        }
    }
}

impl Print {
    fn differs_from(&self, other: &Self) -> bool {
        match (self.hash.zip(other.hash), self.producer_id.zip(other.producer_id)) {
            (Some((ours, theirs)), _) => ours != theirs,
            (_, Some((ours, theirs))) => ours != theirs || self.offsets != other.offsets,
            _ => false,
        }
    }
}
