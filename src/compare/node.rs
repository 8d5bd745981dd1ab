//! One node of a comparison: its replicas, read from its disks or from its digest.

use std::collections::HashMap;
use std::path::PathBuf;

use rayon::prelude::*;

use super::summarizer;
use super::summary::{ReplicaSummary, Voter};
use crate::facts::options::Options;
use crate::format::Offset;
use crate::format::names::{self, PartitionDirKind, TopicPartition};
use crate::format::quorum_state::QuorumState;
use crate::scan::directory::LogDirScan;
use crate::scan::discover::PartitionPath;
use crate::scan::given::Node;
use crate::scan::node::each_partition_dir;
use crate::scan::partition_dir::PartitionDir;
use crate::state::replay::{Replay, replay};
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct NodeSummary {
    /// As typed.
    pub name: PathBuf,
    pub node_id: Option<i32>,
    pub cluster_id: Option<String>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug)]
pub struct Replica {
    pub summary: ReplicaSummary,
    /// `None` in a digest.
    pub partition_dir: Option<PartitionPath>,
}

/// The replicas of one partition, each with its node.
pub type Replicas<'a> = Vec<(&'a NodeSummary, &'a Replica)>;

impl NodeSummary {
    pub fn path_of(&self, replica: &Replica) -> PathBuf {
        let in_digest = || self.name.join(replica.summary.name.to_string());
        replica.partition_dir.as_ref().map_or_else(in_digest, |partition_dir| partition_dir.path.clone())
    }
}

pub fn cluster_id(node: &Node) -> Option<String> {
    node.dirs.iter().find_map(|dir| dir.meta()?.cluster_id.clone())
}

/// Reads all nodes at once. Their summaries get a hash sum wherever one of `digests` has one.
pub fn read(store: &Store, nodes: &[(PathBuf, Node)], digests: &[NodeSummary], options: &Options) -> Vec<NodeSummary> {
    let mut digest_offsets: HashMap<&TopicPartition, Vec<Offset>> = HashMap::new();
    for Replica { summary, .. } in digests.iter().flat_map(|digest| &digest.replicas) {
        digest_offsets.entry(&summary.name).or_default().extend(summary.sums.iter().map(|sum| sum.through));
    }
    digest_offsets.values_mut().for_each(|offsets| offsets.sort_unstable());
    let replay_of = |node: &Node| Some(replay(store, &PartitionDir::read(store, node.metadata_log()?).ok()?, None));
    let replays: Vec<_> = nodes.par_iter().map(|(_, node)| replay_of(node)).collect();
    let mut replay_by_dir = HashMap::new();
    for ((_, node), replay) in nodes.iter().zip(&replays) {
        replay_by_dir.extend(node.dirs.iter().filter_map(|dir| Some((&dir.path, replay.as_ref()?))));
    }
    let dirs = nodes.iter().flat_map(|(_, node)| &node.dirs);
    let directories: Vec<_> = dirs.map(|dir| LogDirScan::read(store, dir)).collect();
    let read_replica = |directory: &LogDirScan, at: &PartitionPath| {
        // A directory that is being moved or removed is not a replica, unless it was named.
        if !options.covers(at) || (directory.dir.is_complete && at.name.kind != PartitionDirKind::Live) {
            return None;
        }
        let (name, replay) = (&at.name.partition, replay_by_dir.get(&directory.dir.path).copied());
        let is_compacted = is_compacted(&name.topic, directory, replay);
        let mut summary = summarizer::summarize(
            store,
            directory,
            at,
            is_compacted,
            digest_offsets.get(name).map_or(&[], Vec::as_slice),
        );
        if let Some(replay) = replay.filter(|_| at.name.is_metadata_log()) {
            add_quorum(&mut summary, store, directory, at, replay);
        }
        Some(Replica { summary, partition_dir: Some(at.clone()) })
    };
    let mut by_dir = each_partition_dir(&directories, read_replica).into_iter();
    let summary = |(name, node): &(PathBuf, Node)| NodeSummary {
        name: name.clone(),
        node_id: node.id(),
        cluster_id: cluster_id(node),
        replicas: by_dir.by_ref().take(node.dirs.len()).flatten().collect(),
    };
    nodes.iter().map(summary).collect()
}

fn is_compacted(topic: &str, directory: &LogDirScan, replay: Option<&Replay>) -> bool {
    let node_id = directory.dir.meta().and_then(|meta| meta.node_id).unwrap_or(-1);
    let policy = replay.and_then(|replay| replay.image.setting(topic, node_id, "cleanup.policy", "log.cleanup.policy"));
    let has_policy = policy.is_some_and(|policy| policy.contains("compact"));
    [names::OFFSETS_TOPIC, names::TRANSACTIONS_TOPIC].contains(&topic) || (has_policy && topic != names::METADATA_TOPIC)
}

fn add_quorum(
    summary: &mut ReplicaSummary,
    store: &Store,
    directory: &LogDirScan,
    at: &PartitionPath,
    replay: &Replay,
) {
    summary.snapshot = replay.snapshot;
    summary.directory_id = directory.dir.meta().and_then(|meta| meta.directory_id);
    for (&node_id, voter) in &replay.image.voter_details {
        summary.voters.push(Voter { node_id, directory_id: Some(voter.directory_id).filter(|id| !id.is_reserved()) });
    }
    if summary.voters.is_empty() {
        let state = QuorumState::parse(&store.read(&at.path.join(names::QUORUM_STATE)).unwrap_or_default());
        let listed = state.into_iter().flat_map(|state| state.voters).flatten();
        summary.voters.extend(listed.map(|node_id| Voter { node_id, directory_id: None }));
    }
    if let Some(id) = replay.damaged_snapshots.first() {
        summary.fault.get_or_insert(format!("The snapshot at offset {} is damaged", id.end_offset));
    } else if !replay.is_complete {
        summary.fault.get_or_insert(format!("It can be replayed only to offset {}", replay.end_offset));
    }
}
