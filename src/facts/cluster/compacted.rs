//! Tells a lost segment of a compacted log from a gap that the cleaner left.
//!
//! A replica's own files often cannot. But the cleaner never removes a key's latest value, so another replica that
//! has such a value inside the gap proves the loss.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow::{Break, Continue};

use super::node::Replica;
use super::offset_set::OffsetSet;
use super::reread::LocalReplica;
use super::summary::{CompactedLog, ReplicaSummary};
use crate::format::{Offset, OffsetRange};
use crate::store::Store;

/// Of one gap. A lost segment needs only one key that no later record has.
const MOST_KEYS: usize = 1 << 20;

/// The gaps between the segments of `own` in which it has lost records. `others` are the replicas of the same history.
/// Records are read only where each of those has batches in the gap, and one has been cleaned at least as far.
pub(super) fn lost_segments(store: &Store, own: &Replica, others: &[&Replica]) -> OffsetSet {
    let Some(log) = &own.summary.compacted else { return OffsetSet::default() };
    let of_others = || others.iter().filter_map(|other| Some((*other, other.summary.compacted.as_ref()?)));
    // A replica that ends sooner may have missed a tombstone that has since been removed.
    let cleaned_to = of_others().map(|(_, it)| it.cleaner_offset).fold(log.cleaner_offset, Offset::max);
    let witness = of_others().find(|(other, theirs)| {
        theirs.cleaner_offset >= log.cleaner_offset && other.summary.intact_end_offset() >= cleaned_to
    });
    let Some((witness, theirs)) = witness else { return OffsetSet::default() };
    let gaps = log.segments.array_windows().map(|[before, after]| before.end..after.start);
    let is_lost = |gap: &OffsetRange| {
        is_unexplained(&own.summary, gap)
            && of_others().all(|(_, it)| has_batch_in(it, gap))
            && has_latest_value(store, witness, theirs.cleaner_offset, own, gap) == Some(true)
    };
    gaps.filter(is_lost).collect()
}

fn is_unexplained(summary: &ReplicaSummary, gap: &OffsetRange) -> bool {
    !gap.is_empty() && gap.start >= summary.log_start_offset && !summary.lost().overlaps(gap)
}

/// Only the first and the last batch of each segment are known, unless the cleaner has not reached the gap.
fn has_batch_in(log: &CompactedLog, gap: &OffsetRange) -> bool {
    let reaching = &log.segments[log.segments.partition_point(|segment| segment.end <= gap.start)..];
    reaching.first().is_some_and(|it| {
        gap.contains(&it.start) || gap.contains(&(it.end - 1)) || (it.start < gap.start && gap.end > log.cleaner_offset)
    })
}

/// Whether `witness` has a value in `gap` whose key has no later record on either replica.
fn has_latest_value(
    store: &Store,
    witness: &Replica,
    cleaned_to: Offset,
    own: &Replica,
    gap: &OffsetRange,
) -> Option<bool> {
    let (witness, own) = (LocalReplica::open(store, witness)?, LocalReplica::open(store, own)?);
    let (hasher, mut keys) = (RandomState::new(), HashSet::new());
    for (replica, from) in [(&witness, gap.start), (&own, gap.end)] {
        replica.each_batch(&(from..Offset::MAX), |walker, batch| {
            let header = &batch.header;
            // Until the cleaner has passed, a transactional record may be an aborted one.
            let is_value =
                header.base_offset < gap.end && (!header.is_transactional() || header.last_offset < cleaned_to);
            if !header.is_control() {
                let _ = walker.records(batch, |record| {
                    let Some(key) = record.key.map(|key| hasher.hash_one(key)) else { return };
                    if is_value && record.value.is_some() && gap.contains(&record.offset) && keys.len() < MOST_KEYS {
                        keys.insert(key);
                    } else {
                        keys.remove(&key);
                    }
                });
            }
            if keys.is_empty() && header.next_offset() >= gap.end { Break(()) } else { Continue(()) }
        })?;
    }
    Some(!keys.is_empty())
}
