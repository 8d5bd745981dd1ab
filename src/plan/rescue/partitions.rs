//! Gives each partition its replicas, its leader and its leader epoch.
//!
//! Kafka may elect any member of the ISR, and the others then truncate their logs to match it. So the ISR is the best
//! replica alone. The others rejoin as soon as they have caught up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::given::{DirRef, GivenNode};
use super::topics::Topic;
use crate::error::{Error, Result};
use crate::facts::cluster::history::{History, ReplicaHistory, histories};
use crate::facts::cluster::node::{NodeSummary, Replica};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summary::{LossCause, ReplicaSummary};
use crate::format::LeaderEpoch;
use crate::format::names::{PartitionDirKind, TRANSACTIONS_TOPIC, TopicPartition};
use crate::format::settings::Roles;
use crate::state::metadata_records::PartitionState;
use crate::store::Store;
use crate::words::grouped;

/// An election that no record followed leaves no trace on the disks, but clients remember its epoch.
const EPOCH_MARGIN: i32 = 1000;
/// More partitions than this without a directory mean that some directory has a wrong name.
const MOST_ABSENT_PARTITIONS: usize = 100_000;
/// Kafka's default for each of its internal topics.
const USUAL_PARTITION_COUNT: i32 = 50;

pub struct Placement {
    /// Its number among the served topics.
    pub topic: usize,
    pub name: TopicPartition,
    /// With the new replicas and the new leader epoch.
    pub state: PartitionState,
    /// Also the only member of the ISR.
    pub leader: i32,
    /// The directories that become its replicas, the leader's first. Empty if none is left.
    pub dirs: Vec<DirRef>,
    /// What other directories have of the winning history, and the leader lacks.
    pub lacking: OffsetSet,
    /// A replica with another history, and the committed offsets that it will truncate.
    pub contested: Option<(DirRef, OffsetSet)>,
    /// A directory that could not be read to its end.
    pub unread: Option<DirRef>,
}

/// The directory of each node that stands for a partition.
type Candidates = BTreeMap<i32, Vec<DirRef>>;

struct Placing<'a> {
    nodes: &'a [GivenNode<'a>],
    /// The nodes that can have replicas.
    brokers: Vec<i32>,
    /// By node, the directory of each replica in its summary.
    summarized: Vec<Vec<DirRef>>,
    highest_coordinator_epoch: LeaderEpoch,
}

/// In the order of the topics, and by number.
pub fn place(store: &Store, nodes: &[GivenNode], topics: &[Topic]) -> Result<Vec<Placement>> {
    let candidates = topics.iter().map(|topic| candidates(nodes, topic)).collect::<Result<Vec<_>>>()?;
    let (summaries, summarized) = summarize(nodes, topics, &candidates);
    let histories = histories(&summaries, store, false);
    let histories: HashMap<_, _> = histories.iter().map(|history| (&history.name, history)).collect();
    let highest_coordinator_epoch = DirRef::all(nodes).map(|(_, dir)| dir.highest_coordinator_epoch).max();
    let placing = Placing {
        nodes,
        brokers: brokers(nodes, topics),
        summarized,
        highest_coordinator_epoch: highest_coordinator_epoch.unwrap_or_default(),
    };
    let mut vanished: HashMap<_, Vec<_>> = HashMap::new();
    for name in nodes.iter().flat_map(|node| &node.inventory.vanished) {
        vanished.entry(&name.topic).or_default().push(name.partition);
    }
    let mut placements = Vec::new();
    for (number, (topic, candidates)) in topics.iter().zip(&candidates).enumerate() {
        let mut highest_epochs: HashMap<_, LeaderEpoch> = HashMap::new();
        for dir in topic.dirs.iter().map(|at| at.of(nodes)) {
            let highest = highest_epochs.entry(dir.summary.name.partition).or_default();
            *highest = dir.highest_epoch.max(*highest);
        }
        let replica_count = candidates.values().map(Vec::len).max().unwrap_or(1);
        let vanished = vanished.get(&topic.name).filter(|_| topic.surviving.is_none()).into_iter().flatten();
        for partition in 0..partition_count(nodes, topic, candidates.keys().chain(vanished))? {
            let name = TopicPartition { topic: topic.name.clone(), partition };
            let mut placement = match histories.get(&name) {
                Some(history) => placing.among(history, number, topic),
                None => placing.empty(name, number, topic, replica_count)?,
            };
            placing.finish(&mut placement, highest_epochs.get(&partition).copied().unwrap_or_default())?;
            placements.push(placement);
        }
    }
    Ok(placements)
}

/// Whether every batch of it was read, and passed its checks.
pub fn is_verified(summary: &ReplicaSummary) -> bool {
    let is_lost_for_good = |cause| matches!(cause, LossCause::Missing | LossCause::Salvaged);
    summary.fault.is_none() && !summary.has_unknown_end && summary.losses.iter().all(|it| is_lost_for_good(it.cause))
}

/// A broker that has renamed a directory creates an empty one in its place, if the partition is assigned to it.
fn candidates(nodes: &[GivenNode], topic: &Topic) -> Result<Candidates> {
    let mut by_partition = Candidates::new();
    topic.dirs.iter().for_each(|at| by_partition.entry(at.of(nodes).summary.name.partition).or_default().push(*at));
    for dirs in by_partition.values_mut() {
        let is_deleted = |at: &DirRef| at.of(nodes).kind == PartitionDirKind::Delete;
        let of_others =
            dirs.iter().filter(|at| !is_deleted(at) && at.is_used(nodes)).map(|at| at.of(nodes).log_end()).max();
        // The next start would erase records that no other directory has. Without an id, they may be an earlier topic's.
        let is_ahead = |at: &DirRef| {
            let dir = at.of(nodes);
            is_deleted(at) && dir.summary.topic_id.is_some() && of_others.is_some_and(|end| dir.log_end() > end)
        };
        if of_others.is_some() && !topic.was_deleted {
            dirs.retain(|at| !is_deleted(at) || is_ahead(at));
        }
        let live = Vec::from_iter(dirs.iter().filter(|at| at.of(nodes).kind == PartitionDirKind::Live));
        if let Some([at, _]) = live.windows(2).find(|pair| pair[0].node == pair[1].node) {
            let cause = format!("it has {} in two log directories. Move one out", at.of(nodes).file_name);
            return Err(Error::at(nodes[at.node].path, cause));
        }
        dirs.sort_by_key(|at| {
            let (dir, is_live) = (at.of(nodes), at.of(nodes).kind == PartitionDirKind::Live);
            (at.node, Reverse((is_ahead(at), at.is_used(nodes), is_live, dir.last_epoch(), dir.summary.offsets.end)))
        });
        dirs.dedup_by_key(|at| at.node);
    }
    Ok(by_partition)
}

/// The nodes as they would be with every candidate in service.
fn summarize(nodes: &[GivenNode], topics: &[Topic], all: &[Candidates]) -> (Vec<NodeSummary>, Vec<Vec<DirRef>>) {
    let empty = |node: &GivenNode| NodeSummary {
        name: node.path.to_owned(),
        node_id: Some(node.id),
        cluster_id: None,
        replicas: Vec::new(),
        start: Some(node.start.clone()),
    };
    let (mut summaries, mut dirs) = (Vec::from_iter(nodes.iter().map(empty)), vec![Vec::new(); nodes.len()]);
    for (topic, candidates) in topics.iter().zip(all) {
        for at in candidates.values().flatten() {
            let mut summary = ReplicaSummary { topic_id: Some(topic.id), ..at.of(nodes).summary.clone() };
            summary.name.topic.clone_from(&topic.name);
            summaries[at.node].replicas.push(Replica { summary, partition_dir: None, end_at_start: None });
            dirs[at.node].push(*at);
        }
    }
    (summaries, dirs)
}

fn brokers(nodes: &[GivenNode], topics: &[Topic]) -> Vec<i32> {
    let partitions = topics.iter().flat_map(|topic| &topic.surviving).flat_map(|topic| topic.partitions.values());
    let assigned: BTreeSet<_> = partitions.flat_map(|partition| &partition.replicas).collect();
    let is_broker = |node: &&GivenNode| match node.roles() {
        Some(roles) => roles != Roles::Controller,
        None => !node.inventory.dirs.is_empty() || assigned.contains(&node.id),
    };
    nodes.iter().filter(is_broker).map(|node| node.id).collect()
}

/// The partitions `on_disk` give only a lower bound. A coordinator finds a key by the count, so its keys tell the rest.
fn partition_count<'a>(
    nodes: &[GivenNode],
    topic: &'a Topic,
    on_disk: impl Iterator<Item = &'a i32> + Clone,
) -> Result<i32> {
    let known = || topic.surviving.iter().flat_map(|topic| topic.partitions.keys()).chain(on_disk.clone());
    let least = known().max().map_or(1, |last| last.saturating_add(1).max(1));
    if least as usize > known().count() + MOST_ABSENT_PARTITIONS {
        let (name, last) = (&topic.name, least - 1);
        return Err(Error::new(format!(
            "{name}-{last} would give its topic {} partitions, nearly all without a directory. If it is no partition, move it out",
            grouped(least)
        )));
    }
    let with_keys = topic.dirs.iter().map(|at| at.of(nodes)).filter(|_| topic.surviving.is_none());
    let keys = Vec::from_iter(with_keys.flat_map(|dir| {
        dir.evidence.iter().flat_map(|evidence| &evidence.key_hashes).map(|hash| (*hash, dir.summary.name.partition))
    }));
    let fits = |count: &i32| *count >= least && keys.iter().all(|(hash, partition)| hash % count == *partition);
    Ok([least, USUAL_PARTITION_COUNT].into_iter().chain(least..least.saturating_add(1000)).find(fits).unwrap_or(least))
}

impl Placing<'_> {
    fn among(&self, history: &History, number: usize, topic: &Topic) -> Placement {
        let (nodes, partition) = (self.nodes, history.name.partition);
        let surviving = topic.surviving.as_ref().and_then(|topic| topic.partitions.get(&partition));
        let dir_of = |replica: &ReplicaHistory| self.summarized[replica.node][replica.replica];
        let assigned_as = |at: DirRef| surviving?.replicas.iter().position(|id| *id == nodes[at.node].id);
        // Equal replicas take turns, so that the brokers share the leaderships.
        let turn = |at: DirRef| (at.node + nodes.len() - (number + partition as usize) % nodes.len()) % nodes.len();
        let preference = |replica: &&ReplicaHistory| {
            let (at, dir) = (dir_of(replica), dir_of(replica).of(nodes));
            let contents = (replica.divergence.is_some(), replica.lacks.offset_count(), !is_verified(&dir.summary));
            // A replica that was down during a DeleteRecords request still has the records.
            let standing =
                (assigned_as(at).is_none(), Reverse(replica.deleted_below), dir.kind != PartitionDirKind::Live);
            (contents, Reverse(replica.rank.log_end.end_offset), standing, assigned_as(at), turn(at))
        };
        let best = history.replicas.iter().min_by_key(preference).unwrap_or(&history.replicas[0]);
        let (leader, all) = (dir_of(best), || history.replicas.iter().map(dir_of));
        let has_live = all().any(|at| at.of(nodes).kind == PartitionDirKind::Live && at.is_used(nodes));
        // The others are what a reassignment left behind.
        let follows = |at: &DirRef| match (surviving, at.of(nodes)) {
            (Some(state), dir) => assigned_as(*at).is_some() || dir.last_epoch() > Some(state.leader_epoch),
            (None, dir) => dir.is_in_service() || !has_live || dir.last_epoch() >= leader.of(nodes).last_epoch(),
        };
        let mut dirs = Vec::from_iter(all().filter(|at| *at == leader || follows(at)));
        dirs.sort_by_key(|at| (*at != leader, turn(*at)));
        let mut state = surviving.cloned().unwrap_or_default();
        state.replicas.retain(|id| self.brokers.contains(id));
        let added = Vec::from_iter(dirs.iter().map(|at| nodes[at.node].id).filter(|id| !state.replicas.contains(id)));
        state.replicas.extend(added);
        let contested = history.replicas.iter().find(|replica| !replica.diverged_committed.is_empty());
        Placement {
            topic: number,
            name: history.name.clone(),
            state,
            leader: nodes[leader.node].id,
            lacking: best.lacks.clone(),
            contested: contested.map(|replica| (dir_of(replica), replica.diverged_committed.clone())),
            unread: dirs.iter().copied().find(|at| at.of(nodes).summary.has_unknown_end),
            dirs,
        }
    }

    /// For a partition of which no directory is left.
    fn empty(&self, name: TopicPartition, number: usize, topic: &Topic, replica_count: usize) -> Result<Placement> {
        let surviving = topic.surviving.as_ref().and_then(|topic| topic.partitions.get(&name.partition));
        let mut state = surviving.cloned().unwrap_or_default();
        state.replicas.retain(|id| self.brokers.contains(id));
        if state.replicas.is_empty() {
            let first = (number + name.partition as usize) % self.brokers.len().max(1);
            state.replicas.extend(self.brokers.iter().cycle().skip(first).take(replica_count.min(self.brokers.len())));
        }
        let no_broker = || Error::new(format!("no node that was given is a broker, so {name} can have no replica"));
        let leader = *state.replicas.first().ok_or_else(no_broker)?;
        let (dirs, lacking) = Default::default();
        Ok(Placement { topic: number, name, state, leader, dirs, lacking, contested: None, unread: None })
    }

    fn finish(&self, Placement { name, state, .. }: &mut Placement, in_logs: LeaderEpoch) -> Result<()> {
        // There the leader epoch is also the coordinator epoch, below which a transaction marker is refused.
        let in_markers = Some(self.highest_coordinator_epoch).filter(|_| name.topic == TRANSACTIONS_TOPIC);
        let highest = state.leader_epoch.max(in_logs).max(in_markers.unwrap_or_default());
        let too_high =
            || Error::new(format!("{name} has leader epoch {highest}, which leaves no room for a higher one"));
        state.leader_epoch = LeaderEpoch(highest.0.checked_add(EPOCH_MARGIN).ok_or_else(too_high)?);
        state.partition_epoch = state.partition_epoch.saturating_add(EPOCH_MARGIN).max(state.leader_epoch.0);
        state.adding_replicas.retain(|id| state.replicas.contains(id));
        state.removing_replicas.retain(|id| state.replicas.contains(id));
        // A reassignment whose target is gone must not remove the rest.
        if state.removing_replicas.len() == state.replicas.len() {
            state.removing_replicas.clear();
        }
        Ok(())
    }
}
