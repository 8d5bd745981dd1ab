//! Why a cluster needs new metadata. A healthy one has no reason.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use super::configs;
use super::given::{DirRef, GivenNode};
use super::partitions::Placement;
use super::request::Request;
use super::source::Source;
use super::surviving::Surviving;
use super::topics::Topic;
use super::undelete::Undeleted;
use crate::facts::voters::{Election, position};
use crate::format::names::{PartitionDirKind, TopicPartition};
use crate::format::settings::Roles;
use crate::state::image::{Image, Partition};
use crate::state::metadata_records::Configs;
use crate::sys::path::Shown;
use crate::words::{self, counted};

pub enum Reason {
    Undelete(Vec<String>),
    ZooKeeper(Vec<i32>),
    ClusterIds(Vec<String>),
    Gone(Vec<i32>),
    /// The settings name other static voters than `quorum-state`.
    OtherVoters,
    /// This copy has what an earlier rescue lacked.
    Backup(PathBuf),
    NoMajority,
    /// The log that can be elected is damaged, or behind another copy.
    ElectionForgets,
    UnknownPartitions(Vec<TopicPartition>),
    /// Their best directories are out of service, or on brokers that the metadata does not name.
    UnusedReplicas(Vec<TopicPartition>),
    EpochsAhead(Vec<TopicPartition>),
    ProducerIdAhead(i64),
}

pub struct Cluster<'a> {
    pub nodes: &'a [GivenNode<'a>],
    pub sources: &'a [Source<'a>],
    pub surviving: &'a Surviving<'a>,
    pub topics: &'a [Topic],
    pub placements: &'a [Placement],
    pub undeleted: &'a [Undeleted],
    pub request: &'a Request,
}

impl Cluster<'_> {
    pub fn reasons(&self) -> Vec<Reason> {
        let members = Vec::from_iter(self.nodes.iter().map(GivenNode::member));
        let election = Election::among(members.iter());
        // Where the given voters cannot elect, the newest copy stands for the others'.
        let newest = || members.iter().filter_map(|member| member.replay()).max_by_key(|replay| position(replay));
        let elected = election.as_ref().and_then(|it| Some(&it.winners().first()?.replay)).or_else(newest);
        let empty = Image::default();
        let mut reasons = self.of_nodes();
        reasons.extend(self.of_backup());
        reasons.extend(election.as_ref().and_then(|election| self.of_election(election)));
        reasons.extend(self.of_logs(elected.map_or(&empty, |replay| &replay.image)));
        reasons
    }

    fn of_nodes(&self) -> Vec<Reason> {
        let (nodes, request) = (self.nodes, self.request);
        let from_zookeeper = Vec::from_iter(nodes.iter().filter(|it| it.inventory.ran_under_zookeeper).map(|it| it.id));
        let ids: BTreeSet<_> =
            nodes.iter().flat_map(|node| &node.inventory.cluster_ids).chain(&request.cluster_id).collect();
        let partitions = self.surviving.records.topics.values().flat_map(|topic| topic.partitions.values());
        let voters = self.surviving.sources.last().into_iter().flat_map(|source| source.copy.voters.iter().flatten());
        let in_use: BTreeSet<_> = partitions.flat_map(|partition| &partition.replicas).chain(voters).collect();
        let gone = Vec::from_iter(request.gone.iter().copied().filter(|id| in_use.contains(id)));
        let has_other_voters = |node: &GivenNode| {
            let configured = node.inventory.settings.as_ref().and_then(|settings| settings.voters.as_ref());
            let stored = node.inventory.static_voters.as_ref();
            configured.zip(stored).is_some_and(|(new, old)| BTreeSet::from_iter(new) != BTreeSet::from_iter(old))
        };
        let undeleted = Vec::from_iter(self.undeleted.iter().map(|it| it.former_name.clone()));
        let reasons = [
            (!undeleted.is_empty()).then_some(Reason::Undelete(undeleted)),
            (!from_zookeeper.is_empty()).then_some(Reason::ZooKeeper(from_zookeeper)),
            (ids.len() > 1).then(|| Reason::ClusterIds(ids.into_iter().cloned().collect())),
            (!gone.is_empty()).then_some(Reason::Gone(gone)),
            nodes.iter().any(has_other_voters).then_some(Reason::OtherVoters),
        ];
        reasons.into_iter().flatten().collect()
    }

    fn of_backup(&self) -> Option<Reason> {
        let restored = self.surviving.restored.as_ref()?;
        let changes = |(topic, (kept, added)): (&Topic, (Configs, Configs))| {
            let after = Configs::from_iter(kept.into_iter().chain(added));
            restored.configs_before.get(&topic.id).is_some_and(|before| *before != after)
        };
        let mut configs = self.topics.iter().zip(configs::of_topics(self.nodes, self.topics, self.surviving));
        (restored.adds_records || configs.any(changes)).then(|| Reason::Backup(restored.path.clone()))
    }

    fn of_election(&self, election: &Election) -> Option<Reason> {
        let is_silent = |id: &&i32| {
            [&election.without_vote, &election.stopped, &self.request.gone].iter().any(|ids| ids.contains(id))
                || self.nodes.iter().any(|node| node.id == **id && node.roles() == Some(Roles::Broker))
        };
        if election.voters.iter().filter(|id| !is_silent(id)).count() < election.majority() {
            return Some(Reason::NoMajority);
        }
        let (winner, longest) = election.winners().first().zip(election.longest())?;
        let is_voters = |source: &&Source| source.node_id.is_some_and(|id| election.voters.contains(&id));
        let elsewhere = self.sources.iter().filter(|source| !is_voters(source)).map(|source| source.copy.intact).max();
        let is_behind = election.unknown.is_empty() && elsewhere > Some(position(&longest.replay));
        let needs_others = !self.surviving.gaps.is_empty() || self.surviving.has_joined_changes;
        let is_forgetful = !winner.replay.is_complete || needs_others || election.forgets_committed().is_some();
        (is_forgetful || is_behind || self.surviving.has_forgotten_log).then_some(Reason::ElectionForgets)
    }

    fn of_logs(&self, elected: &Image) -> impl Iterator<Item = Reason> {
        let (mut unknown, mut unused, mut ahead, mut producer_id) = (Vec::new(), Vec::new(), Vec::new(), None);
        let undeleted: BTreeSet<_> = self.undeleted.iter().map(|it| &it.name).collect();
        for Placement { topic, name, leader, dirs, .. } in
            self.placements.iter().filter(|it| !undeleted.contains(&it.name.topic))
        {
            let Some(best) = dirs.first().filter(|at| at.is_used(self.nodes)).map(|at| at.of(self.nodes)) else {
                continue;
            };
            let in_service = || dirs.iter().map(|at: &DirRef| at.of(self.nodes)).filter(|dir| dir.is_in_service());
            // A reassignment can remove a leader that has records which were never committed.
            let is_left_behind = |state: &Partition| {
                best.kind == PartitionDirKind::Delete
                    && !state.replicas.contains(leader)
                    && best.last_epoch() < Some(state.leader_epoch)
                    && in_service().any(|dir| dir.last_epoch().is_some())
            };
            let topic = elected.topics.get(&self.topics[*topic].id);
            match topic.and_then(|topic| topic.partitions.get(&name.partition)) {
                None => unknown.push(name.clone()),
                Some(it)
                    if (best.kind != PartitionDirKind::Live || !it.replicas.contains(leader))
                        && !is_left_behind(it) =>
                {
                    unused.push(name.clone())
                }
                Some(it) if in_service().any(|dir| dir.last_epoch() > Some(it.leader_epoch)) => {
                    ahead.push(name.clone())
                }
                Some(_) => {}
            }
            producer_id = in_service().map(|dir| dir.highest_producer_id).fold(producer_id, Option::max);
        }
        let producer_id = producer_id.filter(|id| *id >= elected.next_producer_id.unwrap_or(0) && unknown.is_empty());
        let reasons = [
            (!unknown.is_empty()).then_some(Reason::UnknownPartitions(unknown)),
            (!unused.is_empty()).then_some(Reason::UnusedReplicas(unused)),
            (!ahead.is_empty()).then_some(Reason::EpochsAhead(ahead)),
            producer_id.map(Reason::ProducerIdAhead),
        ];
        reasons.into_iter().flatten()
    }
}

impl Reason {
    /// Whether the cluster may have had newer metadata than any that is left.
    pub fn may_hide_changes(&self) -> bool {
        !matches!(self, Self::Undelete(_) | Self::ClusterIds(_) | Self::UnusedReplicas(_))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let listed =
            |names: &[TopicPartition]| format!("{} ({})", counted(names.len(), "partition"), words::some_of(names));
        out.write_str(&match self {
            Self::Undelete(names) => format!("--undelete asks for {}.", words::some_of(names)),
            Self::ZooKeeper(ids) => {
                format!("Node {} last ran under ZooKeeper, and is to start under KRaft.", words::some_of(ids))
            }
            Self::ClusterIds(ids) => format!("There is more than one cluster id: {}.", ids.join(", ")),
            Self::Gone(ids) => format!("Node {} is gone, and the metadata still counts on it.", words::some_of(ids)),
            Self::OtherVoters => "The settings name other voters than the quorum had.".to_owned(),
            Self::Backup(path) => format!("An earlier rescue lacked the metadata that {} has.", path.shown()),
            Self::NoMajority => "Too few voters are left to elect a leader.".to_owned(),
            Self::ElectionForgets => "The voters can elect a metadata log that lacks committed records.".to_owned(),
            Self::UnknownPartitions(names) => format!("The metadata that can be elected lacks {}.", listed(names)),
            Self::UnusedReplicas(names) => format!("The best replica is out of service in {}.", listed(names)),
            Self::EpochsAhead(names) => {
                format!("The batches have higher leader epochs than the metadata in {}.", listed(names))
            }
            Self::ProducerIdAhead(id) => {
                format!("Producer id {id} is in use, and the metadata would give it out again.")
            }
        })
    }
}
