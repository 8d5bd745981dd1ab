//! Where replicas differ, and which is best.
//!
//! Each copy is read once into a small [`Profile`], which a digest can store. Profiles are compared
//! in pairs, and what they leave open is read again if both copies are here.

pub mod digest;
mod pair;
pub mod profile;
mod profiler;
pub mod ranges;
mod rank;
mod reread;
pub mod side;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::format::Offset;
use crate::format::names::TopicPartition;
use crate::format::uuid::Uuid;
use crate::store::Store;
pub use pair::Fork;
use pair::{Evidence, Relation};
use profile::Profile;
use ranges::Ranges;
use rank::Rank;
use reread::Local;
use side::{Replica, Side};

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub partitions: Vec<Compared<'a>>,
    /// Copies that no other side has.
    pub unmatched: Vec<Unmatched<'a>>,
}

#[derive(Debug)]
pub struct Compared<'a> {
    pub name: &'a TopicPartition,
    pub topic_id: Option<Uuid>,
    pub verdict: Verdict,
    /// Where the copies fork, or else where the shortest ends.
    pub first_difference: Option<Fork>,
    /// Offsets whose contents could not be compared between some two copies.
    pub unverified: Ranges,
    /// The node ids of the metadata quorum, if they are known.
    pub voters: Vec<i32>,
    /// Best first.
    pub copies: Vec<Standing<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    Behind,
    Diverged,
}

/// One copy, set against the others.
#[derive(Debug)]
pub struct Standing<'a> {
    pub side: &'a Side,
    pub replica: &'a Replica,
    pub rank: Rank,
    /// The offsets that only this copy has.
    pub unique: Ranges,
    /// A digest cannot count them among compaction's gaps.
    pub unique_records: Option<u64>,
    pub unique_records_below_high_watermark: Option<u64>,
}

#[derive(Debug)]
pub struct Unmatched<'a> {
    pub side: &'a Side,
    pub replica: &'a Replica,
    /// A copy of this name exists, but of another topic.
    pub has_same_name: bool,
}

type Copies<'a> = Vec<(&'a Side, &'a Replica)>;

impl Verdict {
    pub fn word(self) -> &'static str {
        ["same", "behind", "diverged"][self as usize]
    }
}

impl Comparison<'_> {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.partitions.iter().filter(|partition| partition.verdict == verdict).count()
    }
}

pub fn compare<'a>(store: &Store, sides: &'a [Side]) -> Comparison<'a> {
    let mut by_name: BTreeMap<&TopicPartition, Copies> = BTreeMap::new();
    for side in sides {
        side.replicas
            .iter()
            .for_each(|replica| by_name.entry(&replica.profile.name).or_default().push((side, replica)));
    }
    let (mut groups, mut unmatched) = (Vec::new(), Vec::new());
    for by_id in by_name.into_values().map(by_topic_id) {
        let has_same_name = by_id.len() > 1;
        for (topic_id, copies) in by_id {
            match copies[..] {
                [(side, replica)] => unmatched.push(Unmatched { side, replica, has_same_name }),
                _ => groups.push((topic_id, copies)),
            }
        }
    }
    let partitions = groups.par_iter().with_max_len(1).map(|(id, copies)| compare_copies(store, *id, copies)).collect();
    Comparison { partitions, unmatched }
}

/// A copy without an id belongs with the others, unless they have more than one.
fn by_topic_id(copies: Copies) -> BTreeMap<Option<Uuid>, Copies> {
    let ids: BTreeSet<_> = copies.iter().filter_map(|(_, replica)| replica.profile.topic_id).collect();
    let only_id = ids.first().copied().filter(|_| ids.len() == 1);
    let mut groups: BTreeMap<_, Copies> = BTreeMap::new();
    copies.into_iter().for_each(|copy| groups.entry(copy.1.profile.topic_id.or(only_id)).or_default().push(copy));
    groups
}

fn compare_copies<'a>(store: &Store, topic_id: Option<Uuid>, copies: &Copies<'a>) -> Compared<'a> {
    let profiles: Vec<&Profile> = copies.iter().map(|(_, replica)| &replica.profile).collect();
    let locals: Vec<_> = copies.iter().map(|(_, replica)| Local::open(store, replica)).collect();
    let (ranks, voters) = rank::rank(copies);
    let mut unique: Vec<_> =
        profiles.iter().map(|own| Ranges::of(own.log_start_offset..own.real_end()).without(&own.lost())).collect();
    let (mut first_fork, mut unverified) = (None::<Fork>, Ranges::default());
    for (a, b) in (0..copies.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let mut evidence = Evidence::of(profiles[a], profiles[b]);
        if let (Some(ours), Some(theirs)) = (&locals[a], &locals[b]) {
            ours.settle(theirs, &mut evidence);
        }
        let Relation { fork, unverified: open } = evidence.relation();
        unverified = unverified.iter().chain(open.iter()).collect();
        first_fork = first_fork.into_iter().chain(fork).reduce(|one, other| Fork {
            earliest: one.earliest.min(other.earliest),
            latest: one.latest.min(other.latest),
        });
        for (own, other) in [(a, b), (b, a)] {
            // What the other's retention or compaction removed is not lacking there.
            let shared_to = fork.map_or(ranks[other].tip.end_offset, |fork| fork.earliest);
            unique[own] = unique[own].without(&Ranges::of(Offset::ZERO..shared_to).without(&profiles[other].lost()));
        }
    }
    let ends = || ranks.iter().map(|rank| rank.tip.end_offset);
    let shortest = ends().min().filter(|end| Some(*end) < ends().max()).map(|end| Fork { earliest: end, latest: end });
    let standing = |(number, unique): (usize, Ranges)| {
        let ((side, replica), local) = (copies[number], locals[number].as_ref());
        let count = |ranges: &Ranges| count_records(&replica.profile, local, ranges);
        let below = replica.profile.high_watermark.and_then(|offset| count(&unique.within(Offset::ZERO..offset)));
        let (rank, unique_records) = (ranks[number], count(&unique));
        Standing { side, replica, rank, unique, unique_records, unique_records_below_high_watermark: below }
    };
    let mut standings: Vec<_> = unique.into_iter().enumerate().map(standing).collect();
    standings.sort_by_key(|standing| standing.rank.place.unwrap_or(usize::MAX));
    Compared {
        name: &profiles[0].name,
        topic_id,
        verdict: first_fork.map(|_| Verdict::Diverged).or(shortest.map(|_| Verdict::Behind)).unwrap_or(Verdict::Same),
        first_difference: first_fork.or(shortest),
        unverified,
        voters,
        copies: standings,
    }
}

/// Where nothing was compacted, each offset is one record.
fn count_records(profile: &Profile, local: Option<&Local>, ranges: &Ranges) -> Option<u64> {
    let cleaned = ranges.within(Offset::ZERO..profile.cleaned_below);
    let in_cleaned = if cleaned.offset_count() == 0 { 0 } else { local?.count_records(&cleaned)? };
    Some(in_cleaned + ranges.within(profile.cleaned_below..Offset::MAX).offset_count())
}
