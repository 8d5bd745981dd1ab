//! One side of a comparison: a node's copies, read from its disks or from its digest.

use std::collections::HashMap;
use std::path::PathBuf;

use rayon::prelude::*;

use super::profile::{Profile, Voter};
use super::profiler;
use crate::check::survey::Options;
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
pub struct Side {
    /// As typed.
    pub name: PathBuf,
    pub node_id: Option<i32>,
    pub cluster_id: Option<String>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug)]
pub struct Replica {
    pub profile: Profile,
    /// `None` in a digest.
    pub partition_dir: Option<PartitionPath>,
}

impl Side {
    pub fn path_of(&self, replica: &Replica) -> PathBuf {
        let in_digest = || self.name.join(replica.profile.name.to_string());
        replica.partition_dir.as_ref().map_or_else(in_digest, |partition_dir| partition_dir.path.clone())
    }
}

pub fn cluster_id(node: &Node) -> Option<String> {
    node.dirs.iter().find_map(|dir| dir.meta()?.cluster_id.clone())
}

/// Reads all nodes at once. Their profiles get a mark wherever one of `digests` has one.
pub fn read(store: &Store, nodes: &[(PathBuf, Node)], digests: &[Side], options: &Options) -> Vec<Side> {
    let mut pins: HashMap<&TopicPartition, Vec<Offset>> = HashMap::new();
    for Replica { profile, .. } in digests.iter().flat_map(|digest| &digest.replicas) {
        pins.entry(&profile.name).or_default().extend(profile.marks.iter().map(|mark| mark.through));
    }
    pins.values_mut().for_each(|pins| pins.sort_unstable());
    let replay_of = |node: &Node| Some(replay(store, &PartitionDir::read(store, node.metadata_log()?).ok()?, None));
    let replays: Vec<_> = nodes.par_iter().map(|(_, node)| replay_of(node)).collect();
    let mut replay_by_dir = HashMap::new();
    for ((_, node), replay) in nodes.iter().zip(&replays) {
        replay_by_dir.extend(node.dirs.iter().filter_map(|dir| Some((&dir.path, replay.as_ref()?))));
    }
    let dirs = nodes.iter().flat_map(|(_, node)| &node.dirs);
    let directories: Vec<_> = dirs.map(|dir| LogDirScan::read(store, dir)).collect();
    let read_replica = |directory: &LogDirScan, at: &PartitionPath| {
        // A directory that is being moved or removed is no replica, unless it was asked for by name.
        if !options.covers(at) || (directory.dir.is_complete && at.name.kind != PartitionDirKind::Live) {
            return None;
        }
        let (name, replay) = (&at.name.partition, replay_by_dir.get(&directory.dir.path).copied());
        let is_compacted = is_compacted(&name.topic, directory, replay);
        let mut profile =
            profiler::profile(store, directory, at, is_compacted, pins.get(name).map_or(&[], Vec::as_slice));
        if let Some(replay) = replay.filter(|_| at.name.is_metadata_log()) {
            add_quorum(&mut profile, store, directory, at, replay);
        }
        Some(Replica { profile, partition_dir: Some(at.clone()) })
    };
    let mut by_dir = each_partition_dir(&directories, read_replica).into_iter();
    let side = |(name, node): &(PathBuf, Node)| Side {
        name: name.clone(),
        node_id: node.id(),
        cluster_id: cluster_id(node),
        replicas: by_dir.by_ref().take(node.dirs.len()).flatten().collect(),
    };
    nodes.iter().map(side).collect()
}

fn is_compacted(topic: &str, directory: &LogDirScan, replay: Option<&Replay>) -> bool {
    let node_id = directory.dir.meta().and_then(|meta| meta.node_id).unwrap_or(-1);
    let policy = replay.and_then(|replay| replay.image.setting(topic, node_id, "cleanup.policy", "log.cleanup.policy"));
    let has_policy = policy.is_some_and(|policy| policy.contains("compact"));
    [names::OFFSETS_TOPIC, names::TRANSACTIONS_TOPIC].contains(&topic) || (has_policy && topic != names::METADATA_TOPIC)
}

fn add_quorum(profile: &mut Profile, store: &Store, directory: &LogDirScan, at: &PartitionPath, replay: &Replay) {
    profile.snapshot = replay.snapshot;
    profile.directory_id = directory.dir.meta().and_then(|meta| meta.directory_id);
    for (&node_id, voter) in &replay.image.voter_details {
        profile.voters.push(Voter { node_id, directory_id: Some(voter.directory_id).filter(|id| !id.is_reserved()) });
    }
    if profile.voters.is_empty() {
        let state = QuorumState::parse(&store.read(&at.path.join(names::QUORUM_STATE)).unwrap_or_default());
        let listed = state.into_iter().flat_map(|state| state.voters).flatten();
        profile.voters.extend(listed.map(|node_id| Voter { node_id, directory_id: None }));
    }
    if let Some(id) = replay.damaged_snapshots.first() {
        profile.fault.get_or_insert(format!("The snapshot at offset {} is not whole", id.end_offset));
    } else if !replay.is_complete {
        profile.fault.get_or_insert(format!("It can be replayed only to offset {}", replay.end_offset));
    }
}
