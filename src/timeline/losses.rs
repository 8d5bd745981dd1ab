//! What each replica has lost, which other replicas still have it, and when it was written.

use std::collections::{BTreeSet, HashMap};

use super::event::{Bound, Clock, Divergence, Elsewhere, Event, Kind, Loss, LossCause, Span};
use super::times::{Times, Wanted};
use crate::facts::cluster::history::{History, ReplicaHistory};
use crate::facts::cluster::node::NodeSummary;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::{summarizer, summary};
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::forecast::cluster::ClusterForecast;
use crate::forecast::cluster::electable::Reason;
use crate::format::names::{CheckpointKind, PartitionDirName};
use crate::format::{Offset, OffsetRange, Timestamp};
use crate::scan::damage::Cause;
use crate::scan::given::PartitionPath;
use crate::store::Store;

pub type Cluster<'a> = (&'a [NodeSummary], &'a ClusterForecast);

/// Those of one cluster's nodes, until they have all been read.
#[derive(Default)]
pub struct Losses(Vec<Found>);

struct Found {
    at: PartitionPath,
    loss: Loss,
    committed_end: Offset,
    /// When its last segment last changed.
    modified: Option<Timestamp>,
    /// The replicas that have its first and its last offset.
    sources: [Option<PartitionPath>; 2],
}

impl Losses {
    pub fn add_replica(&mut self, node: Option<i32>, at: &PartitionPath, facts: &PartitionFacts) {
        let committed_end = facts.entry(CheckpointKind::HighWatermark).unwrap_or_default();
        let last = facts.scan.segments.last();
        let modified = last.and_then(|last| last.modified);
        let mut add =
            |cause, offsets| self.0.push(Found { committed_end, modified, ..Found::new(node, at, cause, offsets) });
        if facts.losses.has_no_segments {
            let start = facts.entry(CheckpointKind::LogStart).unwrap_or_default();
            return add(LossCause::Directory, start..committed_end.max(start));
        }
        let end = facts.scan.active_end_offset();
        // A preallocated segment ends in zeros, and a running broker's in half a batch.
        let is_torn = facts.segments.last().is_some_and(|last| last.has_torn_tail)
            && last.and_then(|last| last.final_damage()).is_some_and(|damage| damage.cause != Cause::Zeros)
            && !facts.log_dir.is_live;
        let mut tail = facts.losses.unflushed_tail.as_ref().map(|tail| (tail.offsets.clone(), tail.is_proven));
        for summary::Loss { cause, offsets, .. } in summarizer::of_facts(facts).losses {
            match cause {
                summary::LossCause::Missing if Some(offsets.start) == end => tail = Some((offsets, true)),
                summary::LossCause::Missing => add(LossCause::Missing, offsets),
                summary::LossCause::Damaged => add(LossCause::Damaged, offsets),
                summary::LossCause::Unread => add(LossCause::Unread, offsets),
                summary::LossCause::Salvaged => add(LossCause::Salvaged, offsets),
            }
        }
        if let Some((offsets, is_proven)) = tail.or(end.filter(|_| is_torn).map(|end| (end..end, true))) {
            add(LossCause::Tail { is_torn, is_proven }, offsets);
        }
    }

    pub fn add_absent(&mut self, node: &NodeFacts) {
        for absent in node.absent.iter().filter(|absent| absent.had_records()) {
            let name = PartitionDirName::live(absent.name.clone());
            let log_dir = &node.log_dirs[absent.log_dir];
            let stored = |kind| log_dir.scan.stored(kind, &name).unwrap_or_default();
            let (start, committed_end) = (stored(CheckpointKind::LogStart), stored(CheckpointKind::HighWatermark));
            let offsets = start..absent.past_end.unwrap_or_default().max(start);
            let at = PartitionPath::new(log_dir.path().join(absent.name.to_string()), name, None);
            self.0.push(Found { committed_end, ..Found::new(node.given.id(), &at, LossCause::Directory, offsets) });
        }
    }

    pub fn finish(mut self, store: &Store, cluster: Option<Cluster>) -> Vec<Event> {
        if let Some(cluster) = cluster {
            self.add_lacking(cluster);
            self.0.iter_mut().for_each(|found| found.compare(cluster));
        }
        let diverged = Vec::from_iter(cluster.into_iter().flat_map(diverged));
        let mut wanted = Wanted::default();
        for Found { at, loss: Loss { offsets, .. }, sources, .. } in &self.0 {
            wanted.add(at, [offsets.start - 1, offsets.end]);
            let ends = sources.iter().zip([offsets.start, offsets.end - 1]);
            ends.for_each(|(source, offset)| source.iter().for_each(|source| wanted.add(source, [offset])));
        }
        diverged.iter().for_each(|(at, it)| wanted.add(at, [it.offsets.start, it.offsets.end - 1]));
        let times = wanted.read(store);
        let diverged = diverged.into_iter().map(|(at, divergence)| {
            let ends = [divergence.offsets.start, divergence.offsets.end - 1];
            let span = ends.iter().filter_map(|offset| times.get(at, *offset)).reduce(Span::with);
            Event::new(Kind::Diverged(Box::new(divergence)), span, times.proof(at, ends[0])).about(&at.name.partition)
        });
        self.0.into_iter().map(|found| found.event(&times)).chain(diverged).collect()
    }

    /// What only the other replicas show: one that counts as in sync lacks records that were acknowledged.
    fn add_lacking(&mut self, (nodes, forecast): Cluster) {
        // The last loss of each replica.
        let last: HashMap<_, _> = self.0.iter().enumerate().map(|(rank, it)| (it.at.path.clone(), rank)).collect();
        for election in &forecast.partitions {
            for candidate in election.candidates.iter().flatten().filter(|it| it.reason != Reason::Unclean) {
                let Some((loss, rank)) = candidate.loss.as_ref().zip(candidate.replica) else { continue };
                let own = &election.history.replicas[rank];
                let (node, replica) = (Some(candidate.node_id), &nodes[own.node].replicas[own.replica]);
                let Some(at) = replica.partition_dir.as_ref().filter(|_| loss.is_harmful()) else { continue };
                let end = replica.summary.intact_end_offset();
                let gaps = loss.skipped.within(Offset::ZERO..end).without(&replica.summary.lost());
                self.0.extend(gaps.iter().map(|gap| Found::new(node, at, LossCause::Missing, gap)));
                let lacking = loss.acknowledged().shared_with(&own.lacks).within(end..Offset::MAX);
                let Some(lacking) = lacking.span().filter(|_| own.divergence.is_none()) else { continue };
                let known = last.get(&at.path).copied().filter(|rank| self.0[*rank].loss.offsets.end >= end);
                let rank = known.unwrap_or_else(|| {
                    self.0.push(Found::new(node, at, LossCause::Tail { is_torn: false, is_proven: true }, end..end));
                    self.0.len() - 1
                });
                let found = &mut self.0[rank].loss;
                found.offsets.end = found.offsets.end.max(lacking.end);
                found.may_be_committed = !loss.maybe_committed.is_empty();
                if let LossCause::Tail { is_proven, .. } = &mut found.cause {
                    *is_proven = true;
                }
            }
        }
    }
}

impl Found {
    fn new(node: Option<i32>, at: &PartitionPath, cause: LossCause, offsets: OffsetRange) -> Self {
        let loss = Loss {
            node,
            cause,
            offsets,
            committed: 0,
            may_be_committed: false,
            elsewhere: None,
            bound: Bound::Unknown,
        };
        Self { at: at.clone(), loss, committed_end: Offset::ZERO, modified: None, sources: [None, None] }
    }

    fn compare(&mut self, (nodes, forecast): Cluster) {
        let is_own = |replica: &ReplicaHistory| nodes[replica.node].node_id == self.loss.node;
        let named = forecast.named(&self.at.name.partition);
        let own = named.iter().find(|election| election.history.replicas.iter().any(is_own)).or(named.first());
        let Some(History { replicas, committed_end, .. }) = own.map(|election| &election.history) else { return };
        // Beyond a divergence, the others have other records at the same offsets.
        let diverged_at = replicas.iter().filter(|it| is_own(it)).find_map(|it| it.divergence).map(|it| it.earliest);
        let others: Vec<_> = replicas.iter().filter(|replica| !is_own(replica)).collect();
        let intact: OffsetSet = others.iter().flat_map(|replica| replica.intact.iter()).collect();
        if self.loss.cause == LossCause::Directory && self.loss.offsets.is_empty() {
            self.loss.offsets = intact.within(Offset::ZERO..*committed_end).span().unwrap_or_default();
        }
        let offsets = self.loss.offsets.start..self.loss.offsets.end.min(diverged_at.unwrap_or(Offset::MAX));
        if self.loss.offsets.is_empty() {
            return;
        }
        let with_at_least = |count: u64| {
            let holders = others.iter().filter(|it| it.intact.within(offsets.clone()).offset_count() >= count.max(1));
            Vec::from_iter(BTreeSet::from_iter(holders.filter_map(|it| nodes[it.node].node_id)))
        };
        let offset_count = intact.within(offsets.clone()).offset_count();
        self.loss.elsewhere =
            Some(Elsewhere { nodes: with_at_least(1), complete_nodes: with_at_least(offset_count), offset_count });
        self.committed_end = self.committed_end.max((*committed_end).min(offsets.end));
        self.sources = [self.loss.offsets.start, self.loss.offsets.end - 1].map(|offset| {
            let mut has_it =
                others.iter().filter(|it| offsets.contains(&offset) && it.intact.overlaps(&(offset..offset + 1)));
            has_it.find_map(|it| nodes[it.node].replicas[it.replica].partition_dir.clone())
        });
    }

    fn event(self, times: &Times) -> Event {
        let (at, offsets) = (&self.at, self.loss.offsets.clone());
        let copied = |rank: usize, offset| times.get(self.sources[rank].as_ref()?, offset);
        let (first, last) = (copied(0, offsets.start), copied(1, offsets.end - 1));
        let proof = times.proof(at, offsets.start);
        // Below the first segment, a lookup gives the first batch.
        let before = times.get(at, offsets.start - 1).filter(|before| times.get(at, offsets.end) != Some(*before));
        let after = times.get(at, offsets.end).filter(|_| !offsets.is_empty());
        let (bound, span) = match (first.or(before), last.or(after)) {
            (Some(start), Some(end)) if first.and(last).is_some() => (Bound::Exact, Some(start.with(end))),
            (Some(start), Some(end)) => (Bound::Between, Some(start.with(end))),
            (Some(start), None) => (Bound::After, Some(start)),
            (None, Some(end)) => (Bound::Before, Some(end)),
            (None, None) => (Bound::Unknown, self.modified.map(|time| Span::at(time, Clock::File))),
        };
        let committed = (self.committed_end.min(offsets.end) - offsets.start).max(0) as u64;
        Event::new(Kind::Loss(Box::new(Loss { committed, bound, ..self.loss })), span, proof).about(&at.name.partition)
    }
}

/// The replicas with records that the winning history lacks.
fn diverged<'a>((nodes, forecast): Cluster<'a>) -> impl Iterator<Item = (&'a PartitionPath, Divergence)> {
    forecast.partitions.iter().map(|election| &election.history.replicas).flat_map(move |replicas| {
        replicas.iter().filter_map(move |own| {
            let (offsets, replica) = (own.diverged.span()?, &nodes[own.node].replicas[own.replica]);
            let is_winner = |other: &&ReplicaHistory| {
                other.divergence.is_none() && other.intact.overlaps(&(offsets.start..Offset::MAX))
            };
            let others = replicas.iter().filter(is_winner).filter_map(|other| nodes[other.node].node_id);
            let divergence = Divergence {
                node: nodes[own.node].node_id,
                epoch: replica.summary.epoch_below(offsets.end),
                committed: own.diverged_committed.offset_count(),
                others: Vec::from_iter(BTreeSet::from_iter(others)),
                offsets,
            };
            Some((replica.partition_dir.as_ref()?, divergence))
        })
    })
}
