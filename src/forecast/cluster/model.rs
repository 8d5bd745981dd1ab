//! The forecast for one cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::electable::{Reason, Rules};
use super::loss::ElectionLoss;
use super::quorum::{QuorumForecast, possible_metadata, registration};
use crate::facts::cluster::history::History;
use crate::facts::cluster::node::{NodeStart, NodeSummary};
use crate::format::Offset;
use crate::format::names::{METADATA_TOPIC, TopicPartition};
use crate::state::image::{Image, Partition};

#[derive(Clone, Debug)]
pub struct ClusterForecast {
    /// `None` if no node knows the voters, as under ZooKeeper.
    pub quorum: Option<QuorumForecast>,
    /// Some node has a complete metadata log, so the ISRs are known.
    pub has_metadata: bool,
    /// The voters, and the brokers with a replica, that were not given.
    pub absent_nodes: Vec<i32>,
    /// Sorted by name. The metadata log is not among them.
    pub partitions: Vec<PartitionElection>,
}

#[derive(Clone, Debug)]
pub struct PartitionElection {
    pub history: History,
    /// By node id. `None` if no metadata has the partition.
    pub candidates: Option<Vec<Candidate>>,
}

/// A replica that can become the leader.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub node_id: i32,
    pub reason: Reason,
    /// Its number among the nodes, if it was given.
    pub node: Option<usize>,
    /// Its number among the history's replicas, if it has a directory.
    pub replica: Option<usize>,
    /// `None` if that is not known.
    pub loss: Option<ElectionLoss>,
}

/// What every partition's election depends on.
struct Cluster<'a> {
    nodes: &'a [NodeSummary],
    numbers: HashMap<i32, usize>,
    /// One for each metadata log that can win.
    images: Vec<&'a Image>,
    voters: &'a [i32],
    unclean_by_default: bool,
    has_high_watermarks: bool,
    /// The metadata by which the nodes' own forecasts find their strays.
    worst_image: Option<&'a Image>,
    /// The nodes that show, in any partition, that a crash took writes from them.
    lost_unflushed_writes: HashSet<i32>,
}

impl ClusterForecast {
    pub fn of(nodes: &[NodeSummary], histories: Vec<History>) -> Self {
        let quorum = QuorumForecast::of(nodes, &histories);
        let voters = quorum.as_ref().map_or(&[][..], |quorum| &quorum.election.voters);
        let may_control =
            |node: &&NodeSummary| voters.is_empty() || node.node_id.is_some_and(|id| voters.contains(&id));
        let mut cluster = Cluster {
            worst_image: quorum.as_ref().and_then(|quorum| Some(&quorum.election.worst_winner()?.replay.image)),
            lost_unflushed_writes: HashSet::new(),
            has_high_watermarks: nodes.iter().any(has_high_watermarks),
            nodes,
            numbers: nodes.iter().enumerate().filter_map(|(number, node)| Some((node.node_id?, number))).collect(),
            images: possible_metadata(nodes, quorum.as_ref()).into_iter().map(|replay| &replay.image).collect(),
            voters,
            unclean_by_default: (nodes.iter().filter(may_control))
                .any(|node| node.start.as_ref().is_some_and(|start| start.unclean_election == Some(true))),
        };
        cluster.lost_unflushed_writes = cluster.nodes_that_lost_writes(&histories);
        let of_topics = histories.into_par_iter().filter(|history| history.name.topic != METADATA_TOPIC);
        let partitions =
            of_topics.map(|history| PartitionElection { candidates: cluster.candidates(&history), history }).collect();
        let (has_metadata, absent_nodes) = (!cluster.images.is_empty(), cluster.absent_nodes());
        Self { quorum, has_metadata, absent_nodes, partitions }
    }

    /// More than one only where a topic was deleted and created again.
    pub fn named(&self, name: &TopicPartition) -> &[PartitionElection] {
        let from = &self.partitions[self.partitions.partition_point(|it| it.history.name < *name)..];
        &from[..from.partition_point(|it| it.history.name == *name)]
    }
}

impl PartitionElection {
    /// Of the elections whose losses are known.
    pub fn worst(&self) -> Option<&Candidate> {
        self.with_losses().max_by_key(|(_, loss)| loss.weight()).map(|(candidate, _)| candidate)
    }

    pub fn with_losses(&self) -> impl Iterator<Item = (&Candidate, &ElectionLoss)> {
        self.candidates.iter().flatten().filter_map(|candidate| Some((candidate, candidate.loss.as_ref()?)))
    }

    pub fn is_harmful(&self) -> bool {
        (self.candidates.is_some() && self.history.is_contested())
            || self.with_losses().any(|(_, loss)| loss.is_harmful())
    }
}

impl Cluster<'_> {
    fn absent_nodes(&self) -> Vec<i32> {
        let topics = self.images.iter().flat_map(|image| image.topics.values());
        let brokers = topics.flat_map(|topic| topic.partitions.values()).flat_map(|partition| &partition.replicas);
        let absent: BTreeSet<_> = brokers.chain(self.voters).filter(|id| !self.numbers.contains_key(id)).collect();
        absent.into_iter().copied().collect()
    }

    /// `None` also for a running broker, whose files say little about its next start.
    fn start_of(&self, node_id: i32) -> Option<&NodeStart> {
        self.nodes[*self.numbers.get(&node_id)?].start.as_ref().filter(|start| !start.is_live)
    }

    /// A digest shows only that a broker was running some time ago.
    fn is_running(&self, node_id: i32) -> bool {
        let node = self.numbers.get(&node_id).map(|number| &self.nodes[*number]);
        node.is_some_and(|node| !node.is_digest() && node.start.as_ref().is_some_and(|start| start.is_live))
    }

    fn replica_of(&self, history: &History, node_id: i32) -> Option<usize> {
        let node = self.numbers.get(&node_id)?;
        history.replicas.iter().position(|replica| replica.node == *node)
    }

    /// A node shows it by its own files, or by a replica that lacks records which it must have had. Without any high
    /// watermark on a node, nothing shows that it has not.
    fn nodes_that_lost_writes(&self, histories: &[History]) -> HashSet<i32> {
        let has_crashed = |id: i32| self.start_of(id).is_some_and(|start| start.clean_shutdown_epoch.is_none());
        let shows_it = |(id, number): &(&i32, &usize)| {
            self.start_of(**id).is_some_and(|start| start.lost_unflushed_writes)
                || (has_crashed(**id) && !has_high_watermarks(&self.nodes[**number]))
        };
        let mut ids: HashSet<_> = self.numbers.iter().filter(shows_it).map(|(id, _)| *id).collect();
        for history in histories.iter().filter(|history| history.first_difference.is_some()) {
            let Some(partition) = self.images.last().and_then(|image| registration(image, history)) else { continue };
            // Followers can have fetched the batches of the current epoch only from its leader.
            let best = history.replicas[0].rank.log_end;
            let of_leader = if best.epoch == Some(partition.leader_epoch) { best.end_offset } else { Offset::ZERO };
            ids.extend(partition.isr.iter().filter(|id| {
                let had_to = history.committed_end.max(if **id == partition.leader { of_leader } else { Offset::ZERO });
                let end = self.replica_of(history, **id).map(|number| history.replicas[number].rank.log_end.end_offset);
                has_crashed(**id) && end.is_some_and(|end| !history.winning.within(end..had_to).is_empty())
            }));
        }
        ids
    }

    fn candidates(&self, history: &History) -> Option<Vec<Candidate>> {
        // Every replica then becomes a stray, which the nodes' own findings tell.
        if self.worst_image.is_some_and(|image| registration(image, history).is_none()) {
            return None;
        }
        let (mut reasons, mut maybe_committed_end) = (BTreeMap::new(), None);
        for image in &self.images {
            let Some(partition) = registration(image, history) else { continue };
            let stopped_cleanly = |id: i32| {
                let reported = self.start_of(id)?.clean_shutdown_epoch;
                Some(reported.is_some() && reported == image.brokers.get(&id).map(|broker| broker.epoch))
            };
            let rules = Rules::of(image, &history.name.topic, self.voters, self.unclean_by_default);
            let mut electable = rules.electable(partition, stopped_cleanly);
            // While an in-sync replica is running, one that has stopped comes back as a follower.
            if partition.isr.iter().any(|id| self.is_running(*id)) {
                electable.retain(|(id, _)| self.is_running(*id) && partition.isr.contains(id));
            }
            for (id, reason) in electable {
                reasons.entry(id).and_modify(|known: &mut Reason| *known = reason.min(*known)).or_insert(reason);
            }
            for id in &partition.replicas {
                reasons.entry(*id).or_insert(Reason::Rejoins);
            }
            maybe_committed_end = maybe_committed_end.max(Some(self.maybe_committed_end(history, partition)));
        }
        let maybe_committed_end = maybe_committed_end?;
        let candidate = |(node_id, reason)| {
            let replica = self.replica_of(history, node_id);
            let leader = replica.map(|number| &history.replicas[number]);
            let leader = leader.map(|own| (own, &self.nodes[own.node].replicas[own.replica]));
            let is_known = self.start_of(node_id).is_some_and(|start| replica.is_some() || start.has_all_partitions);
            let loss = is_known.then(|| ElectionLoss::of(history, leader, maybe_committed_end)).flatten();
            let loss = match reason {
                Reason::Rejoins => {
                    let skipped = loss.map(|loss| loss.skipped).filter(|skipped| !skipped.is_empty())?;
                    Some(ElectionLoss { skipped, ..ElectionLoss::default() })
                }
                _ => loss,
            };
            Some(Candidate { node_id, reason, node: self.numbers.get(&node_id).copied(), replica, loss })
        };
        Some(reasons.into_iter().filter_map(candidate).collect())
    }

    /// A record is committed once every in-sync replica has it. One that lacks it proves that it was not, unless its
    /// node has lost unflushed writes. Where every node has lost its high watermarks, any record may be committed.
    fn maybe_committed_end(&self, history: &History, partition: &Partition) -> Offset {
        if !self.has_high_watermarks {
            return Offset::MAX;
        }
        let in_sync = partition.isr.iter().filter_map(|id| {
            let own = &history.replicas[self.replica_of(history, *id)?];
            let end = own.divergence.map_or(own.rank.log_end.end_offset, |it| it.earliest);
            self.start_of(*id).map(|_| (end, self.lost_unflushed_writes.contains(id)))
        });
        let longest =
            in_sync.clone().map(|(end, _)| end).max().filter(|_| in_sync.clone().any(|(_, has_lost)| has_lost));
        in_sync.filter(|(_, has_lost)| !has_lost).map(|(end, _)| end).fold(longest.unwrap_or_default(), Offset::min)
    }
}

/// A broker writes an entry for each of its partitions every few seconds.
fn has_high_watermarks(node: &NodeSummary) -> bool {
    node.replicas.iter().any(|replica| replica.summary.high_watermark.is_some())
}
