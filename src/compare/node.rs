//! One node of a comparison: its replicas, read from its disks or from its digest.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use crate::facts::cluster::node::{DigestOffsets, NodeSummary, Replica};
use crate::facts::cluster::summarizer;
use crate::facts::metadata::Metadata;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::format::names::PartitionDirKind;
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::scan::node::each_partition_dir;
use crate::store::Store;

/// Reads all nodes at once. Their summaries get a hash sum wherever one of `digests` has one.
pub fn read(store: &Store, nodes: &[(PathBuf, Node)], digests: &[NodeSummary], options: &Options) -> Vec<NodeSummary> {
    let digest_offsets = DigestOffsets::of(digests);
    let log_dirs = nodes.iter().flat_map(|(_, node)| &node.dirs);
    let directories: Vec<_> = log_dirs.map(|dir| LogDirScan::read(store, dir)).collect();
    let metadata: Vec<_> = nodes.par_iter().map(|(_, node)| Metadata::read(store, node, &directories)).collect();
    let dirs = || {
        nodes.iter().zip(&metadata).flat_map(|((_, node), metadata)| node.dirs.iter().map(move |dir| (dir, metadata)))
    };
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
        let (mut summary, facts) = summarizer::summarize(store, read_facts, digest_offsets.get(&at.name.partition));
        summarizer::add_quorum(&mut summary, &facts, metadata);
        Some(Replica { summary, partition_dir: Some(at.clone()), end_at_start: None })
    };
    let mut by_dir = each_partition_dir(&directories, read_replica).into_iter();
    let summary = |(name, node): &(PathBuf, Node)| NodeSummary {
        name: name.clone(),
        node_id: node.id(),
        cluster_id: node.cluster_id().map(str::to_owned),
        start: None,
        replicas: by_dir.by_ref().take(node.dirs.len()).flatten().collect(),
    };
    nodes.iter().map(summary).collect()
}
