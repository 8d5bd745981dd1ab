//! How the replicas of one partition relate: which history wins, and what each replica has of it.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::compacted::{self, Gaps};
use super::node::{NodeSummary, Place, Replicas, UnconfirmedStart};
use super::offset_set::OffsetSet;
use super::pair::{Divergence, Evidence, Relation, earlier};
use super::rank::{self, Rank};
use super::reread::LocalReplica;
use super::summary::{LossCause, ReplicaSummary};
use crate::facts::voters::position;
use crate::format::names::TopicPartition;
use crate::format::uuid::Uuid;
use crate::format::{Offset, OffsetRange};
use crate::state::image::Image;
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct History {
    pub name: TopicPartition,
    pub topic_id: Option<Uuid>,
    /// Best first. The winning history is that of the first.
    pub replicas: Vec<ReplicaHistory>,
    pub agreement: Agreement,
    /// Where the replicas diverge, or else where the shortest ends.
    pub first_difference: Option<Divergence>,
    /// Offsets whose contents were not compared between two of the replicas.
    pub unverified: OffsetSet,
    /// The node ids of the metadata quorum, if they are known.
    pub voters: Vec<i32>,
    /// The offsets of the winning history that some replica has intact.
    pub winning: OffsetSet,
    /// Some replica's high watermark shows that the winning history is committed below this.
    pub committed_end: Offset,
    /// Two replicas agree that DeleteRecords removed the offsets below this.
    pub deleted_below: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Same,
    Behind,
    /// The end of some replica could not be read, and the rest have not diverged.
    Unknown,
    Diverged,
}

/// One replica, compared with the others.
#[derive(Clone, Debug)]
pub struct ReplicaHistory {
    /// It is `nodes[node].replicas[replica]`.
    pub node: usize,
    pub replica: usize,
    pub rank: Rank,
    /// Its own files agree that the offsets below this were deleted, and not lost.
    pub deleted_below: Offset,
    /// Its intact offsets of the winning history.
    pub intact: OffsetSet,
    /// Where it leaves the winning history.
    pub divergence: Option<Divergence>,
    /// Its intact offsets from there on.
    pub diverged: OffsetSet,
    /// Those of them that are surely not in the winning history, and below its own high watermark.
    pub diverged_committed: OffsetSet,
    /// What other replicas have of the winning history before its first segment, in its holes and after its end.
    /// What it has deleted is not among it.
    pub lacks: OffsetSet,
    /// Those of them that look like the cleaner's gaps, though another replica has the latest value of some key there.
    pub lost_segments: OffsetSet,
    /// Gaps of that kind in which another replica may have such a value. A digest has no keys to tell.
    pub undecided_gaps: OffsetSet,
    /// The offsets that only this replica has, of whichever history.
    pub unique: OffsetSet,
}

impl Agreement {
    pub fn word(self) -> &'static str {
        ["same", "behind", "unknown", "diverged"][self as usize]
    }
}

impl History {
    /// Whether a history that loses has committed records. Neither history can then be chosen without a loss.
    pub fn is_contested(&self) -> bool {
        self.replicas.iter().any(|replica| !replica.diverged_committed.is_empty())
    }
}

/// Sorted by name and topic id. Leader epochs are always compared, and hashes where the summaries have them. With
/// `compares_batches`, so are the batches on this machine that the hashes do not prove equal. Without it, `store` is
/// read only where a compacted log may have lost a segment, or two replicas are known to have different batches.
pub fn histories(nodes: &[NodeSummary], store: &Store, compares_batches: bool) -> Vec<History> {
    let mut by_name: BTreeMap<&TopicPartition, Vec<(Option<Uuid>, Place)>> = BTreeMap::new();
    for (node, summary) in nodes.iter().enumerate() {
        for (number, replica) in summary.replicas.iter().enumerate() {
            by_name.entry(&replica.summary.name).or_default().push((replica.summary.topic_id, (node, number)));
        }
    }
    let partitions: Vec<_> = by_name.into_values().flat_map(by_topic_id).collect();
    let replays = nodes.iter().filter_map(|node| node.start.as_ref()?.member.replay()).filter(|it| it.is_complete);
    let metadata = replays.max_by_key(|replay| position(replay)).map(|replay| &replay.image);
    let longest_job = if compares_batches { 1 } else { usize::MAX };
    partitions
        .par_iter()
        .with_max_len(longest_job)
        .map(|(id, places)| history(nodes, metadata, *id, places, store, compares_batches))
        .collect()
}

/// A replica without an id belongs with the others, unless they have more than one.
fn by_topic_id(replicas: Vec<(Option<Uuid>, Place)>) -> BTreeMap<Option<Uuid>, Vec<Place>> {
    let ids: BTreeSet<_> = replicas.iter().filter_map(|(id, _)| *id).collect();
    let only_id = ids.first().copied().filter(|_| ids.len() == 1);
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    replicas.into_iter().for_each(|(id, place)| groups.entry(id.or(only_id)).or_default().push(place));
    groups
}

fn history(
    nodes: &[NodeSummary],
    metadata: Option<&Image>,
    topic_id: Option<Uuid>,
    places: &[Place],
    store: &Store,
    compares_batches: bool,
) -> History {
    let given: Replicas =
        places.iter().map(|(node, number)| (&nodes[*node], &nodes[*node].replicas[*number])).collect();
    let name = &given[0].1.summary.name;
    let partition = metadata.filter(|it| it.topic_id(&name.topic) == topic_id).and_then(|it| it.partition(name));
    let (ranks, voters) = rank::rank(&given, partition);
    let mut order: Vec<_> = (0..given.len()).collect();
    order.sort_by_key(|number| ranks[*number].place.unwrap_or(usize::MAX));
    let summaries: Vec<_> = order.iter().map(|number| &given[*number].1.summary).collect();
    let is_disputed = summaries.iter().flat_map(|it| &it.origins.short_runs).any(|run| run.is_disputed);
    let reread = ((compares_batches || is_disputed) && given.len() > 1).then_some(store);
    let locals: Vec<_> = order.iter().map(|number| LocalReplica::open(reread?, given[*number].1)).collect();
    let start = |(number, summary): (&usize, &&ReplicaSummary)| {
        let ((node, replica), intact, none) = (places[*number], summary.intact(), OffsetSet::default);
        let (rank, unique) = (ranks[*number], intact.clone());
        let (diverged, diverged_committed, lacks) = (none(), none(), none());
        ReplicaHistory {
            node,
            replica,
            rank,
            deleted_below: start_before_loss(&nodes[node], summary),
            intact,
            divergence: None,
            diverged,
            diverged_committed,
            lacks,
            lost_segments: none(),
            undecided_gaps: none(),
            unique,
        }
    };
    let mut replicas: Vec<_> = order.iter().zip(&summaries).map(start).collect();

    let (mut first_divergence, mut unverified) = (None, OffsetSet::default());
    for (better, worse) in (0..replicas.len()).flat_map(|worse| (0..worse).map(move |better| (better, worse))) {
        let mut evidence = Evidence::of(summaries[better], summaries[worse]);
        if let (Some(ours), Some(theirs)) = (&locals[better], &locals[worse]) {
            ours.verify(theirs, &mut evidence);
        }
        let Relation { divergence, unverified: open } = evidence.relation();
        unverified = unverified.with(&open);
        first_divergence = earlier(first_divergence, divergence);
        // To differ from a replica that has itself left the winning history by then shows nothing.
        let left_at = replicas[better].divergence.map_or(Offset::MAX, |it| it.earliest);
        replicas[worse].divergence = earlier(replicas[worse].divergence, divergence.filter(|it| it.latest < left_at));
        for (own, other) in [(better, worse), (worse, better)] {
            let shared = shared_offsets(summaries[other], replicas[other].rank, divergence);
            replicas[own].unique = replicas[own].unique.without(&shared);
        }
    }
    replicas.iter_mut().zip(&summaries).for_each(|(replica, summary)| replica.split_at_divergence(summary));
    let on_winning_history: Vec<_> = (0..replicas.len()).filter(|it| replicas[*it].divergence.is_none()).collect();
    let is_given = |id: &i32| on_winning_history.iter().any(|it| given[order[*it]].0.node_id == Some(*id));
    let are_all_given = partition.is_some_and(|partition| partition.replicas.iter().all(is_given));
    for &own in on_winning_history.iter().filter(|own| summaries[**own].compacted.is_some()) {
        let others: Vec<_> = on_winning_history.iter().filter(|it| **it != own).map(|it| given[order[*it]].1).collect();
        let Gaps { lost, undecided } = compacted::judge_gaps(store, given[order[own]].1, &others, are_all_given);
        let own = &mut replicas[own];
        (own.intact, own.lost_segments, own.undecided_gaps) = (own.intact.without(&lost), lost, undecided);
    }
    let winning: OffsetSet = replicas.iter().flat_map(|replica| replica.intact.iter()).collect();
    replicas.iter_mut().zip(&summaries).for_each(|(replica, summary)| replica.find_lacking(summary, &winning));
    for (number, summary) in summaries.iter().enumerate() {
        if let Some(UnconfirmedStart::MayBeLower(start)) = nodes[replicas[number].node].unconfirmed_start(name) {
            let head = winning.within(lost_head(&replicas, number, start..summary.offsets.start));
            replicas[number].lacks = replicas[number].lacks.with(&head);
        }
    }

    let committed_end = |(replica, summary): (&ReplicaHistory, &&ReplicaSummary)| {
        Some(summary.high_watermark?.min(replica.divergence.map_or(Offset::MAX, |it| it.earliest)))
    };
    let read = || replicas.iter().zip(&summaries).filter(|(_, summary)| !summary.has_unknown_end);
    let ends = || read().map(|(replica, _)| replica.rank.log_end.end_offset);
    let shortest =
        ends().min().filter(|end| Some(*end) < ends().max()).map(|end| Divergence { earliest: end, latest: end });
    History {
        name: name.clone(),
        topic_id,
        agreement: match (first_divergence, shortest) {
            (Some(_), _) => Agreement::Diverged,
            _ if read().count() < replicas.len() => Agreement::Unknown,
            (_, Some(_)) => Agreement::Behind,
            _ => Agreement::Same,
        },
        first_difference: first_divergence.or(shortest),
        unverified,
        voters,
        winning,
        committed_end: replicas.iter().zip(&summaries).filter_map(committed_end).max().unwrap_or_default(),
        deleted_below: deleted_below(&summaries),
        replicas,
    }
}

/// A replica that has lost its first segments, or may have, is no sign of a deletion.
fn start_before_loss(node: &NodeSummary, summary: &ReplicaSummary) -> Offset {
    let head = summary.losses.iter().find(|loss| loss.offsets.end == summary.offsets.start);
    let start = head.map_or(summary.log_start_offset, |head| head.offsets.start);
    match node.unconfirmed_start(&summary.name) {
        Some(UnconfirmedStart::MayBeLower(lower)) => start.min(lower),
        _ => start,
    }
}

/// The `offsets` before a replica's first segment, unless the other replicas show that they are being deleted.
fn lost_head(replicas: &[ReplicaHistory], own: usize, offsets: OffsetRange) -> OffsetRange {
    let others = || (0..replicas.len()).filter(|other| *other != own).map(|other| replicas[other].deleted_below);
    let start = others().min().map_or(offsets.start, |lowest| lowest.max(offsets.start));
    start..if others().all(|other| other <= start) { offsets.end } else { start }
}

/// Retention moves the leader's log start offset to the start of a segment, and followers take that offset. Only
/// DeleteRecords leaves it inside a segment on every replica that has it.
fn deleted_below(summaries: &[&ReplicaSummary]) -> Option<Offset> {
    let is_agreed = |start: &Offset| {
        let agreeing = || summaries.iter().filter(|summary| summary.log_start_offset == *start);
        agreeing().count() > 1 && agreeing().all(|summary| summary.offsets.start < *start)
    };
    summaries.iter().map(|summary| summary.log_start_offset).filter(is_agreed).max()
}

/// The offsets that another replica may share with this one. What retention or compaction removed counts as shared.
fn shared_offsets(summary: &ReplicaSummary, rank: Rank, divergence: Option<Divergence>) -> OffsetSet {
    let end = if summary.has_unknown_end { Offset::MAX } else { rank.log_end.end_offset };
    let gone = summary.lost_by(|cause| cause != LossCause::Unread);
    OffsetSet::of(Offset::ZERO..divergence.map_or(end, |it| it.earliest)).without(&gone)
}

impl ReplicaHistory {
    fn split_at_divergence(&mut self, summary: &ReplicaSummary) {
        let Some(Divergence { earliest, latest }) = self.divergence else { return };
        self.diverged = self.intact.within(earliest..Offset::MAX);
        self.diverged_committed = self.diverged.within(latest..summary.high_watermark.unwrap_or_default());
        self.intact = self.intact.within(Offset::ZERO..earliest);
    }

    fn find_lacking(&mut self, summary: &ReplicaSummary, winning: &OffsetSet) {
        let deleted = OffsetSet::of(summary.offsets.start..summary.log_start_offset);
        self.lacks = winning
            .without(&shared_offsets(summary, self.rank, self.divergence))
            .without(&deleted)
            .with(&self.lost_segments);
    }
}
