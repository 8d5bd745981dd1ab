//! One node of a comparison: its replicas, read from its disks or from its digest.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::summarizer;
use super::summary::{ReplicaSummary, Voter};
use crate::facts::metadata::Metadata;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::{PartitionDirKind, TopicPartition};
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::scan::node::each_partition_dir;
use crate::state::replay::Replay;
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
    let metadata: Vec<_> = nodes.par_iter().map(|(_, node)| Metadata::read(store, node)).collect();
    let dirs = || {
        nodes.iter().zip(&metadata).flat_map(|((_, node), metadata)| node.dirs.iter().map(move |dir| (dir, metadata)))
    };
    let directories: Vec<_> = dirs().map(|(dir, _)| LogDirScan::read(store, dir)).collect();
    let shared = dirs().zip(&directories).flat_map(|((dir, metadata), scan)| {
        let scan = Arc::new(scan.clone());
        dir.partition_dirs.iter().map(move |at| (&at.path, (scan.clone(), metadata)))
    });
    let by_path: HashMap<_, _> = shared.collect();
    let read_replica = |directory: &LogDirScan, at: &PartitionPath| {
        // A directory that is being moved or removed is not a replica, unless it was named.
        if !options.covers(at) || (directory.dir.is_complete && at.name.kind != PartitionDirKind::Live) {
            return None;
        }
        let (log_dir, metadata) = &by_path[&at.path];
        let read_facts =
            |extent| PartitionFacts::read(store, log_dir, at, metadata, &Options { extent, ..Options::default() });
        let digest_offsets = digest_offsets.get(&at.name.partition).map_or(&[][..], Vec::as_slice);
        let (mut summary, facts) = summarizer::summarize(store, read_facts, digest_offsets);
        if let Some(replay) = metadata.replay.as_ref().filter(|_| at.name.is_metadata_log()) {
            add_quorum(&mut summary, &facts, replay);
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

fn add_quorum(summary: &mut ReplicaSummary, facts: &PartitionFacts, replay: &Replay) {
    summary.snapshot = replay.snapshot;
    summary.directory_id = facts.log_dir.dir.meta().and_then(|meta| meta.directory_id);
    let quorum_state = facts.scan.quorum_state.get().and_then(|state| state.as_ref().ok());
    for &node_id in replay.image.voter_ids(quorum_state).unwrap_or_default() {
        let directory_id = replay.image.voter_details.get(&node_id).map(|voter| voter.directory_id);
        summary.voters.push(Voter { node_id, directory_id: directory_id.filter(|id| !id.is_reserved()) });
    }
    if let Some(id) = replay.damaged_snapshots.first() {
        summary.fault.get_or_insert(format!("The snapshot at offset {} is damaged", id.end_offset));
    } else if !replay.is_complete {
        summary.fault.get_or_insert(format!("It can be replayed only to offset {}", replay.end_offset));
    }
}
