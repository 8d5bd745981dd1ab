//! Tells a lost segment of a compacted log from a gap that the cleaner left.
//!
//! A replica's own files often cannot. But the cleaner never removes a key's latest value, so another replica that
//! has such a value inside the gap proves the loss.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow::{self, Break, Continue};

use super::offset_set::OffsetSet;
use super::replica::Replica;
use super::reread::LocalReplica;
use super::summary::{CheckedGap, CompactedLog, ReplicaSummary};
use crate::format::record::Record;
use crate::format::{Offset, OffsetRange};
use crate::store::Store;

/// A lost segment needs only one key that no later record has.
const MOST_KEYS: usize = 1 << 20;

/// Among those between the segments of one replica.
#[derive(Default)]
pub(super) struct Gaps {
    pub lost: OffsetSet,
    /// Only keys would tell, and a digest has none.
    pub undecided: OffsetSet,
}

/// Those of `gaps` in which `witness` has a value whose key has no later record, there or on any of `others`.
/// `None` if a segment cannot be opened.
pub fn with_latest_values(witness: &LocalReplica, others: &[LocalReplica], gaps: &OffsetSet) -> Option<OffsetSet> {
    let offsets = offsets_of_latest_values(witness, others, gaps)?;
    Some(gaps.iter().filter(|gap| offsets.overlaps(gap)).collect())
}

fn offsets_of_latest_values(witness: &LocalReplica, others: &[LocalReplica], within: &OffsetSet) -> Option<OffsetSet> {
    let latest = latest_values(&RandomState::new(), witness, others, within)?;
    Some(latest.into_values().map(|offset| offset..offset + 1).collect())
}

/// By the key's hash, the offsets of the values that `witness` has within `offsets`, and that no later record supersedes.
fn latest_values(
    hasher: &RandomState,
    witness: &LocalReplica,
    others: &[LocalReplica],
    offsets: &OffsetSet,
) -> Option<HashMap<u64, Offset>> {
    let mut latest = HashMap::new();
    for range in offsets.iter() {
        each_committed(witness, &range, |key, record| {
            latest.extend(record.value.map(|_| (hasher.hash_one(key), record.offset)));
            if latest.len() < MOST_KEYS { Continue(()) } else { Break(()) }
        })?;
    }
    for replica in [witness].into_iter().chain(others) {
        let Some(from) = latest.values().copied().min() else { break };
        replica.each_batch(&(from..Offset::MAX), |walker, batch| {
            if !batch.header.is_control() {
                let _ = walker.records(batch, |record| {
                    let key = record.key.map(|key| hasher.hash_one(key));
                    if let Some(key) = key.filter(|key| latest.get(key).is_some_and(|known| *known < record.offset)) {
                        latest.remove(&key);
                    }
                });
            }
            if latest.is_empty() { Break(()) } else { Continue(()) }
        })?;
    }
    Some(latest)
}

/// The offset of a value that is its key's latest in `own`, though one of `others` has a later record of that key at
/// an offset that `own` covers. One of the two records is within `restored`. `None` also if a segment cannot be opened.
pub fn superseded_value(
    own: &LocalReplica,
    others: &[(LocalReplica, OffsetSet)],
    restored: &OffsetSet,
) -> Option<Offset> {
    let (hasher, mut found) = (RandomState::new(), None);
    let latest = latest_values(&hasher, own, &[], &OffsetSet::of(Offset::ZERO..restored.span()?.end))?;
    let is_restored = |offset: Offset| restored.overlaps(&(offset..offset + 1));
    for (other, offsets) in others.iter().flat_map(|(other, covered)| covered.iter().map(move |it| (other, it))) {
        each_committed(other, &offsets, |key, record| {
            let value = latest.get(&hasher.hash_one(key)).filter(|value| **value < record.offset);
            found = found.or(value.copied().filter(|value| is_restored(*value) || is_restored(record.offset)));
            if found.is_some() { Break(()) } else { Continue(()) }
        })?;
    }
    found
}

/// The offset of each segment's first value. A digest has these in the place of keys.
pub(super) fn first_values(store: &Store, replica: &Replica) -> Vec<Offset> {
    let Some(log) = &replica.summary.compacted else { return Vec::new() };
    let Some(local) = LocalReplica::open(store, replica) else { return Vec::new() };
    log.segments.iter().filter_map(|offsets| first_value(&local, offsets)).collect()
}

/// For a digest: what its replica's keys tell about the gaps between the segments of `others`.
pub(super) fn check_gaps(store: &Store, replica: &Replica, others: &[&CompactedLog]) -> Vec<CheckedGap> {
    let Some(log) = &replica.summary.compacted else { return Vec::new() };
    let mut gaps =
        Vec::from_iter(others.iter().flat_map(|it| between_segments(it)).filter(|it| may_have_batch_in(log, it)));
    gaps.sort_by_key(|gap| (gap.start, gap.end));
    gaps.dedup();
    read_gaps(store, replica, &gaps).unwrap_or_default()
}

/// `None` for a digest, and if a segment cannot be opened.
fn read_gaps(store: &Store, replica: &Replica, gaps: &[OffsetRange]) -> Option<Vec<CheckedGap>> {
    let latest = offsets_of_latest_values(&LocalReplica::open(store, replica)?, &[], &gaps.iter().cloned().collect())?;
    Some(gaps.iter().map(|gap| CheckedGap { offsets: gap.clone(), has_latest_value: latest.overlaps(gap) }).collect())
}

/// Finds the gaps between the segments of `own` in which it has lost records. `others` are the replicas of the same
/// history. Records are read only where one of them may have batches in a gap, and so may each that was cleaned further.
pub(super) fn judge_gaps(store: &Store, own: &Replica, others: &[&Replica], are_all_given: bool) -> Gaps {
    let Some(log) = &own.summary.compacted else { return Gaps::default() };
    let of_others = || others.iter().filter_map(|other| Some((*other, other.summary.compacted.as_ref()?)));
    // A replica that ends sooner may have missed a tombstone that has since been removed.
    let cleaned_to = of_others().map(|(_, it)| it.cleaner_offset).fold(log.cleaner_offset, Offset::max);
    let witnesses = of_others().filter(|(other, theirs)| {
        // One that was cleaned less still has every tombstone, unless it has lost some.
        let has_tombstones = other.summary.losses.is_empty() && other.summary.offsets.end >= own.summary.cleaned_below;
        (theirs.cleaner_offset >= log.cleaner_offset || has_tombstones)
            && other.summary.intact_end_offset() >= cleaned_to
    });
    // A follower also copies the gaps of a leader that was cleaned further, and that leader must be among `others`.
    let is_cleaner_offset_known = are_all_given
        && of_others().count() == others.len()
        && log.cleaner_offset > Offset::ZERO
        && own.summary.cleaned_below <= cleaned_to;
    let (mut lost, mut undecided, mut cleaned) = (Vec::new(), Vec::new(), Vec::new());
    for (witness, theirs) in witnesses {
        let is_in_doubt = |gap: &OffsetRange| {
            let mut further = of_others().filter(|(_, it)| it.cleaner_offset > theirs.cleaner_offset);
            may_have_batch_in(theirs, gap)
                && further.all(|(_, it)| may_have_batch_in(it, gap))
                && is_unexplained(&own.summary, gap)
                && !lost.contains(gap)
        };
        let gaps: Vec<_> = between_segments(log).filter(is_in_doubt).collect();
        if gaps.is_empty() {
            continue;
        }
        if let Some((witness, own)) = LocalReplica::open(store, witness).zip(LocalReplica::open(store, own)) {
            let proven = with_latest_values(&witness, &[own], &gaps.iter().cloned().collect()).unwrap_or_default();
            gaps.into_iter().for_each(|gap| if proven.overlaps(&gap) { lost.push(gap) } else { cleaned.push(gap) });
            continue;
        }
        let read = read_gaps(store, witness, &gaps);
        let checked = read.as_ref().unwrap_or(&theirs.checked_gaps);
        // Otherwise a record that only `own` has may supersede the value.
        let has_later_records =
            is_cleaner_offset_known || witness.summary.intact_end_offset() >= own.summary.offsets.end;
        // Without keys, only a value that the furthest cleaner has kept is known to be kept by every cleaner.
        let has_kept_value = |gap: &OffsetRange| {
            let next = theirs.first_values.get(theirs.first_values.partition_point(|offset| *offset < gap.start));
            is_cleaner_offset_known && theirs.cleaner_offset == cleaned_to && next.is_some_and(|it| gap.contains(it))
        };
        for gap in gaps {
            let found = checked.binary_search_by_key(&(gap.start, gap.end), |it| (it.offsets.start, it.offsets.end));
            match found.ok().map(|number| checked[number].has_latest_value) {
                Some(false) => cleaned.push(gap),
                Some(true) if has_later_records => lost.push(gap),
                _ if has_kept_value(&gap) => lost.push(gap),
                _ => undecided.push(gap),
            }
        }
    }
    let [lost, undecided, cleaned] = [lost, undecided, cleaned].map(OffsetSet::from_iter);
    Gaps { undecided: undecided.without(&lost).without(&cleaned), lost }
}

fn between_segments(log: &CompactedLog) -> impl Iterator<Item = OffsetRange> {
    log.segments.array_windows().map(|[before, after]| before.end..after.start).filter(|gap| !gap.is_empty())
}

fn is_unexplained(summary: &ReplicaSummary, gap: &OffsetRange) -> bool {
    summary.log_start_offset <= gap.start && gap.end <= summary.offsets.end && !summary.lost().overlaps(gap)
}

/// Only the ends of each segment are known, and at most its widest gaps.
fn may_have_batch_in(log: &CompactedLog, gap: &OffsetRange) -> bool {
    let reaching = &log.segments[log.segments.partition_point(|segment| segment.end <= gap.start)..];
    let around = log.widest_gaps.get(log.widest_gaps.partition_point(|wide| wide.end < gap.end));
    reaching.iter().find(|segment| !segment.is_empty()).is_some_and(|segment| segment.start < gap.end)
        && around.is_none_or(|wide| wide.start > gap.start)
}

fn first_value(replica: &LocalReplica, offsets: &OffsetRange) -> Option<Offset> {
    let mut first = None;
    each_committed(replica, offsets, |_, record| {
        first = record.value.map(|_| record.offset);
        if first.is_some() { Break(()) } else { Continue(()) }
    })?;
    first
}

/// Visits each record that has a key, and is known not to be aborted.
fn each_committed(
    replica: &LocalReplica,
    offsets: &OffsetRange,
    mut visit: impl FnMut(&[u8], &Record) -> ControlFlow<()>,
) -> Option<()> {
    replica.each_batch(offsets, |walker, batch| {
        let (header, mut flow) = (&batch.header, Continue(()));
        // Until the cleaner has passed, a transactional record may be an aborted one.
        if !header.is_control() && (!header.is_transactional() || header.last_offset < replica.cleaner_offset) {
            let _ = walker.records(batch, |record| {
                if let Some(key) = record.key.filter(|_| offsets.contains(&record.offset) && flow.is_continue()) {
                    flow = visit(key, &record);
                }
            });
        }
        flow
    })
}
