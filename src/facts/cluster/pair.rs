//! Whether two replicas have diverged, as far as their summaries show.

use super::offset_set::OffsetSet;
use super::summary::{EpochRange, HashSum, ReplicaSummary};
use crate::format::checkpoint::EpochEntry;
use crate::format::{Offset, OffsetRange};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relation {
    pub divergence: Option<Divergence>,
    /// Offsets before the divergence that both replicas have, whose contents were not compared.
    pub unverified: OffsetSet,
}

/// The first offset at which two histories differ lies between these two, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Divergence {
    pub earliest: Offset,
    pub latest: Offset,
}

/// An offset at which both summaries have a hash sum.
struct CommonSum {
    /// Both sums cover the batches below this, and none that ends at or above `at`.
    covered_to: Offset,
    at: Offset,
    difference: u64,
}

/// What the leader epochs and the hashes each show.
pub struct Evidence {
    pub by_epochs: Option<Divergence>,
    pub by_hashes: Option<Divergence>,
    /// What both replicas have, less what the hashes prove equal.
    pub unproven: OffsetSet,
}

impl Evidence {
    pub fn of(a: &ReplicaSummary, b: &ReplicaSummary) -> Self {
        let shared = a.offsets.start.max(b.offsets.start)..a.intact_end_offset().min(b.intact_end_offset());
        let with_markers: OffsetSet = a.with_markers().chain(b.with_markers()).collect();
        let (mut equal, mut by_hashes) = (Vec::new(), None);
        for [before, after] in common_sums(&a.sums, &b.sums).array_windows() {
            let between = before.covered_to..after.at;
            if before.difference == after.difference {
                equal.push(before.covered_to..after.covered_to);
            } else if between.start >= a.cleaned_below.max(b.cleaned_below) && !with_markers.overlaps(&between) {
                let latest = (between.end - 1).max(shared.start);
                by_hashes.get_or_insert(Divergence { earliest: between.start.max(shared.start).min(latest), latest });
            }
        }
        let by_hashes = earlier(by_hashes, first_batches_differ(a, b, &with_markers));
        let unproven = OffsetSet::of(shared.clone()).without(&equal.into_iter().collect()).without(&with_markers);
        let in_gap = stale_from(a, b).into_iter().chain(stale_from(b, a)).min();
        let in_gap = in_gap.map(|offset| Divergence { earliest: offset, latest: offset });
        Self { by_epochs: earlier(divergence_of_epochs(&a.epochs, &b.epochs, &shared), in_gap), by_hashes, unproven }
    }

    /// A hash that differs around a change of leader is taken to differ because of it.
    pub fn relation(self) -> Relation {
        let divergence = match (self.by_epochs, self.by_hashes) {
            (Some(epochs), Some(hashes)) if hashes.latest < epochs.earliest => Some(hashes),
            (Some(epochs), Some(hashes)) => Some(Divergence { latest: epochs.latest.min(hashes.latest), ..epochs }),
            (epochs, hashes) => epochs.or(hashes),
        };
        Relation {
            divergence,
            unverified: self
                .unproven
                .within(Offset::ZERO..divergence.map_or(Offset::MAX, |divergence| divergence.earliest)),
        }
    }
}

pub(super) fn earlier(one: Option<Divergence>, other: Option<Divergence>) -> Option<Divergence> {
    one.into_iter().chain(other).reduce(|one, other| Divergence {
        earliest: one.earliest.min(other.earliest),
        latest: one.latest.min(other.latest),
    })
}

/// Where `own` has uncommitted batches in the place of those of a later leader, which `other` has lost.
pub(super) fn stale_from(own: &ReplicaSummary, other: &ReplicaSummary) -> Option<Offset> {
    let is_replaced = |entry: &&EpochEntry| {
        let range = own.epochs.get(own.epochs.partition_point(|range| range.offsets.end <= entry.start_offset));
        range.is_some_and(|range| range.epoch < entry.epoch) && own.high_watermark <= Some(entry.start_offset)
    };
    other.salvaged_epochs.iter().find(is_replaced).map(|entry| entry.start_offset)
}

/// Where two segments begin with different batches of one offset and leader epoch, which takes no hash sums to see.
fn first_batches_differ(a: &ReplicaSummary, b: &ReplicaSummary, lost: &OffsetSet) -> Option<Divergence> {
    let first = a.origins.first_batches.iter().find(|ours| {
        b.origins
            .first_batch_at(ours.offset)
            .is_some_and(|theirs| theirs.epoch == ours.epoch && theirs.contradicts(ours))
            && !lost.overlaps(&(ours.offset..ours.offset + 1))
    })?;
    Some(Divergence { earliest: first.offset, latest: first.offset })
}

fn common_sums(mut a: &[HashSum], mut b: &[HashSum]) -> Vec<CommonSum> {
    let mut common_sums = Vec::new();
    while let ([ours, our_rest @ ..], [theirs, their_rest @ ..]) = (a, b) {
        let at = ours.from.max(theirs.from);
        if at <= ours.through.min(theirs.through) {
            let (covered_to, difference) = (ours.from.min(theirs.from), ours.sum.wrapping_sub(theirs.sum));
            common_sums.push(CommonSum { covered_to, at, difference });
        }
        if ours.through <= theirs.through {
            a = our_rest;
        }
        if theirs.through <= ours.through {
            b = their_rest;
        }
    }
    common_sums
}

/// Epochs only rise. So where one replica starts an epoch and the other goes on in an older one, they have diverged.
fn divergence_of_epochs(a: &[EpochRange], b: &[EpochRange], shared: &OffsetRange) -> Option<Divergence> {
    let overtakes = |ours: &[EpochRange], theirs: &[EpochRange]| {
        let is_ahead = |range: &&EpochRange| {
            let other = theirs.get(theirs.partition_point(|other| other.offsets.end <= range.offsets.start));
            other.is_some_and(|other| other.epoch < range.epoch)
        };
        ours.iter().find(is_ahead).map(|range| range.offsets.start)
    };
    let latest = overtakes(a, b).into_iter().chain(overtakes(b, a)).min()?;
    let agreed_to = |range: &EpochRange| {
        let other =
            b.get(b.partition_point(|other| other.epoch < range.epoch)).filter(|other| other.epoch == range.epoch)?;
        Some(range.offsets.end.min(other.offsets.end)).filter(|end| *end <= latest)
    };
    // Without an epoch in common, either may have diverged at the first epoch that it has.
    let first_epoch = || a.first().into_iter().chain(b.first()).map(|range| range.offsets.start).min();
    let earliest = a.iter().filter_map(agreed_to).max().or_else(first_epoch)?;
    Some(Divergence { earliest: earliest.max(shared.start).min(latest), latest })
}
