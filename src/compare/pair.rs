//! Whether two copies have one history, as far as their profiles tell.

use super::profile::{Mark, Profile, Run};
use super::ranges::Ranges;
use crate::format::{Offset, OffsetRange};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relation {
    pub fork: Option<Fork>,
    /// Offsets before the fork that both copies have, whose contents were not compared.
    pub unverified: Ranges,
}

/// The first offset at which two histories differ lies between these two, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fork {
    pub earliest: Offset,
    pub latest: Offset,
}

/// Where two profiles both have a mark.
struct Meeting {
    /// Both sums cover the batches below this, and none that ends at or above `at`.
    covered_to: Offset,
    at: Offset,
    difference: u64,
}

/// What the leader epochs and the hashes each show.
pub struct Evidence {
    pub by_epochs: Option<Fork>,
    pub by_hashes: Option<Fork>,
    /// What both copies have, less what the hashes prove equal.
    pub unproven: Ranges,
}

impl Evidence {
    pub fn of(a: &Profile, b: &Profile) -> Self {
        let shared = a.offsets.start.max(b.offsets.start)..a.real_end().min(b.real_end());
        let doubted: Ranges = a.doubted().chain(b.doubted()).collect();
        let (mut equal, mut by_hashes) = (Vec::new(), None);
        for [before, after] in meetings(&a.marks, &b.marks).array_windows() {
            let between = before.covered_to..after.at;
            if before.difference == after.difference {
                equal.push(before.covered_to..after.covered_to);
            } else if between.start >= a.cleaned_below.max(b.cleaned_below) && !doubted.overlaps(&between) {
                let latest = (between.end - 1).max(shared.start);
                by_hashes.get_or_insert(Fork { earliest: between.start.max(shared.start).min(latest), latest });
            }
        }
        let unproven = Ranges::of(shared.clone()).without(&equal.into_iter().collect()).without(&doubted);
        Self { by_epochs: fork_of_epochs(&a.runs, &b.runs, &shared), by_hashes, unproven }
    }

    /// A hash that differs around a change of leader is taken to differ because of it.
    pub fn relation(self) -> Relation {
        let fork = match (self.by_epochs, self.by_hashes) {
            (Some(epochs), Some(hashes)) if hashes.latest < epochs.earliest => Some(hashes),
            (Some(epochs), Some(hashes)) => Some(Fork { latest: epochs.latest.min(hashes.latest), ..epochs }),
            (epochs, hashes) => epochs.or(hashes),
        };
        Relation {
            fork,
            unverified: self.unproven.within(Offset::ZERO..fork.map_or(Offset::MAX, |fork| fork.earliest)),
        }
    }
}

fn meetings(mut a: &[Mark], mut b: &[Mark]) -> Vec<Meeting> {
    let mut meetings = Vec::new();
    while let ([ours, our_rest @ ..], [theirs, their_rest @ ..]) = (a, b) {
        let at = ours.from.max(theirs.from);
        if at <= ours.through.min(theirs.through) {
            let (covered_to, difference) = (ours.from.min(theirs.from), ours.sum.wrapping_sub(theirs.sum));
            meetings.push(Meeting { covered_to, at, difference });
        }
        if ours.through <= theirs.through {
            a = our_rest;
        }
        if theirs.through <= ours.through {
            b = their_rest;
        }
    }
    meetings
}

/// Epochs only rise. So where one copy starts an epoch and the other goes on in an older one, they have forked.
fn fork_of_epochs(a: &[Run], b: &[Run], shared: &OffsetRange) -> Option<Fork> {
    let overtakes = |ours: &[Run], theirs: &[Run]| {
        let is_ahead = |run: &&Run| {
            let other = theirs.get(theirs.partition_point(|other| other.offsets.end <= run.offsets.start));
            other.is_some_and(|other| other.epoch < run.epoch)
        };
        ours.iter().find(is_ahead).map(|run| run.offsets.start)
    };
    let latest = overtakes(a, b).into_iter().chain(overtakes(b, a)).min()?;
    let agreed_to = |run: &Run| {
        let other =
            b.get(b.partition_point(|other| other.epoch < run.epoch)).filter(|other| other.epoch == run.epoch)?;
        Some(run.offsets.end.min(other.offsets.end)).filter(|end| *end <= latest)
    };
    // Without an epoch in common, either may have forked at the first epoch that it has.
    let first_epoch = || a.first().into_iter().chain(b.first()).map(|run| run.offsets.start).min();
    let earliest = a.iter().filter_map(agreed_to).max().or_else(first_epoch)?;
    Some(Fork { earliest: earliest.max(shared.start).min(latest), latest })
}
