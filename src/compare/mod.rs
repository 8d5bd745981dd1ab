//! Where replicas differ, and which is best.
//!
//! Each replica is read once into a small [`ReplicaSummary`], which a digest can store. Summaries are compared
//! in pairs. Offsets that they cannot prove equal are read again if both replicas are on disk here.

pub mod digest;
mod losses;
pub mod node;
pub mod offset_set;
mod pair;
mod rank;
mod reread;
mod summarizer;
pub mod summary;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::format::Offset;
use crate::format::names::TopicPartition;
use crate::format::uuid::Uuid;
use crate::store::Store;
use node::{NodeSummary, Replica, Replicas};
use offset_set::OffsetSet;
pub use pair::Divergence;
use pair::{Evidence, Relation};
use rank::Rank;
use reread::LocalReplica;
use summary::ReplicaSummary;

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub partitions: Vec<ComparedPartition<'a>>,
    /// Replicas that no other node has.
    pub unmatched: Vec<Unmatched<'a>>,
}

#[derive(Debug)]
pub struct ComparedPartition<'a> {
    pub name: &'a TopicPartition,
    pub topic_id: Option<Uuid>,
    pub verdict: Verdict,
    /// Where the replicas diverge, or else where the shortest ends.
    pub first_difference: Option<Divergence>,
    /// Offsets whose contents could not be compared between two of the replicas.
    pub unverified: OffsetSet,
    /// The node ids of the metadata quorum, if they are known.
    pub voters: Vec<i32>,
    /// Best first.
    pub replicas: Vec<RankedReplica<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    Behind,
    Diverged,
}

/// One replica, compared with the others.
#[derive(Debug)]
pub struct RankedReplica<'a> {
    pub node: &'a NodeSummary,
    pub replica: &'a Replica,
    pub rank: Rank,
    /// The offsets that only this replica has.
    pub unique: OffsetSet,
    /// `None` for a digest of a compacted log, where not every offset has a record.
    pub unique_records: Option<u64>,
    pub unique_records_below_high_watermark: Option<u64>,
}

#[derive(Debug)]
pub struct Unmatched<'a> {
    pub node: &'a NodeSummary,
    pub replica: &'a Replica,
    /// Another node has a partition of this name, with another topic id.
    pub has_same_name: bool,
}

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

pub fn compare<'a>(store: &Store, nodes: &'a [NodeSummary]) -> Comparison<'a> {
    let mut by_name: BTreeMap<&TopicPartition, Replicas> = BTreeMap::new();
    for node in nodes {
        node.replicas
            .iter()
            .for_each(|replica| by_name.entry(&replica.summary.name).or_default().push((node, replica)));
    }
    let (mut groups, mut unmatched) = (Vec::new(), Vec::new());
    for by_id in by_name.into_values().map(by_topic_id) {
        let has_same_name = by_id.len() > 1;
        for (topic_id, replicas) in by_id {
            match replicas[..] {
                [(node, replica)] => unmatched.push(Unmatched { node, replica, has_same_name }),
                _ => groups.push((topic_id, replicas)),
            }
        }
    }
    let partitions =
        groups.par_iter().with_max_len(1).map(|(id, replicas)| compare_replicas(store, *id, replicas)).collect();
    Comparison { partitions, unmatched }
}

/// A replica without an id belongs with the others, unless they have more than one.
fn by_topic_id(replicas: Replicas) -> BTreeMap<Option<Uuid>, Replicas> {
    let ids: BTreeSet<_> = replicas.iter().filter_map(|(_, replica)| replica.summary.topic_id).collect();
    let only_id = ids.first().copied().filter(|_| ids.len() == 1);
    let mut groups: BTreeMap<_, Replicas> = BTreeMap::new();
    replicas.into_iter().for_each(|entry| groups.entry(entry.1.summary.topic_id.or(only_id)).or_default().push(entry));
    groups
}

fn compare_replicas<'a>(store: &Store, topic_id: Option<Uuid>, replicas: &Replicas<'a>) -> ComparedPartition<'a> {
    let summaries: Vec<&ReplicaSummary> = replicas.iter().map(|(_, replica)| &replica.summary).collect();
    let locals: Vec<_> = replicas.iter().map(|(_, replica)| LocalReplica::open(store, replica)).collect();
    let (ranks, voters) = rank::rank(replicas);
    let mut unique: Vec<_> = summaries
        .iter()
        .map(|own| OffsetSet::of(own.log_start_offset..own.intact_end_offset()).without(&own.lost()))
        .collect();
    let (mut first_divergence, mut unverified) = (None::<Divergence>, OffsetSet::default());
    for (a, b) in (0..replicas.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let mut evidence = Evidence::of(summaries[a], summaries[b]);
        if let (Some(ours), Some(theirs)) = (&locals[a], &locals[b]) {
            ours.verify(theirs, &mut evidence);
        }
        let Relation { divergence, unverified: open } = evidence.relation();
        unverified = unverified.iter().chain(open.iter()).collect();
        first_divergence = first_divergence.into_iter().chain(divergence).reduce(|one, other| Divergence {
            earliest: one.earliest.min(other.earliest),
            latest: one.latest.min(other.latest),
        });
        for (own, other) in [(a, b), (b, a)] {
            // What the other's retention or compaction removed does not count as missing from it.
            let shared_to = divergence.map_or(ranks[other].log_end.end_offset, |divergence| divergence.earliest);
            unique[own] =
                unique[own].without(&OffsetSet::of(Offset::ZERO..shared_to).without(&summaries[other].lost()));
        }
    }
    let ends = || ranks.iter().map(|rank| rank.log_end.end_offset);
    let shortest =
        ends().min().filter(|end| Some(*end) < ends().max()).map(|end| Divergence { earliest: end, latest: end });
    let ranked = |(number, unique): (usize, OffsetSet)| {
        let ((node, replica), local) = (replicas[number], locals[number].as_ref());
        let count = |ranges: &OffsetSet| count_records(&replica.summary, local, ranges);
        let below = replica.summary.high_watermark.and_then(|offset| count(&unique.within(Offset::ZERO..offset)));
        let (rank, unique_records) = (ranks[number], count(&unique));
        RankedReplica { node, replica, rank, unique, unique_records, unique_records_below_high_watermark: below }
    };
    let mut ranking: Vec<_> = unique.into_iter().enumerate().map(ranked).collect();
    ranking.sort_by_key(|ranked| ranked.rank.place.unwrap_or(usize::MAX));
    ComparedPartition {
        name: &summaries[0].name,
        topic_id,
        verdict: first_divergence
            .map(|_| Verdict::Diverged)
            .or(shortest.map(|_| Verdict::Behind))
            .unwrap_or(Verdict::Same),
        first_difference: first_divergence.or(shortest),
        unverified,
        voters,
        replicas: ranking,
    }
}

/// Where nothing was compacted, each offset is one record.
fn count_records(summary: &ReplicaSummary, local: Option<&LocalReplica>, ranges: &OffsetSet) -> Option<u64> {
    let cleaned = ranges.within(Offset::ZERO..summary.cleaned_below);
    let in_cleaned = if cleaned.offset_count() == 0 { 0 } else { local?.count_records(&cleaned)? };
    Some(in_cleaned + ranges.within(summary.cleaned_below..Offset::MAX).offset_count())
}
