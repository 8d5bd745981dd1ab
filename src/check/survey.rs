//! Reads all that the rules and the forecast need to know of one node.

use std::path::Path;
use std::sync::Arc;

use globset::GlobSet;
use rayon::prelude::*;

use super::cluster::Cluster;
use crate::format::Offset;
use crate::format::names::{CheckpointKind, Part, PartitionDirKind, TopicPartition};
use crate::scan::broker_view::Recovery;
use crate::scan::directory::LogDirScan;
use crate::scan::discover::{LogDir, PartitionPath};
use crate::scan::given::Node;
use crate::scan::node::{Scanned, by_path, each_partition_dir};
use crate::scan::partition::{self, PartitionScan};
use crate::scan::partition_dir::PartitionDir;
use crate::state::replay::{Replay, replay_like_broker};
use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub deep: bool,
    /// Topics, or partitions as `topic-N`. `None` stands for all.
    pub topics: Option<GlobSet>,
    pub extent: Extent,
    /// Keep what a plan needs to write producer snapshots.
    pub for_plan: bool,
    /// By directory: an offset that a bounded scan must reach back to, since files there have changed.
    pub reread: std::collections::HashMap<std::path::PathBuf, Offset>,
}

/// How much of each partition to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Everything,
    /// From the recovery point or from this offset, whichever is lower, rebuilding indexes.
    Recovery(Offset),
}

pub struct NodeFacts {
    pub node: Node,
    pub cluster: Arc<Cluster>,
    pub scanned: Vec<Scanned>,
    /// The metadata as the broker will have it, where damage makes that differ from `cluster`.
    pub damaged_metadata: Option<Replay>,
    /// Some partitions were left out on request.
    pub is_narrowed: bool,
}

impl Options {
    pub fn covers(&self, partition_dir: &PartitionPath) -> bool {
        self.covers_name(&partition_dir.name.partition)
    }

    pub fn covers_name(&self, name: &TopicPartition) -> bool {
        self.topics.as_ref().is_none_or(|globs| globs.is_match(&name.topic) || globs.is_match(name.to_string()))
    }

    fn first_offset(&self, directory: &LogDirScan, partition_dir: &PartitionPath) -> Option<Offset> {
        match self.extent {
            Extent::Everything => None,
            Extent::Recovery(offset) => Some(
                offset
                    .min(unflushed_from(directory, partition_dir))
                    .min(self.reread.get(&partition_dir.path).copied().unwrap_or(offset)),
            ),
        }
    }
}

impl NodeFacts {
    pub fn take(store: &Store, node: &Node, options: &Options) -> Self {
        Self::read(store, node.clone(), Arc::new(Cluster::read(store, node)), options, |_| None)
    }

    /// Reads the directories again, and of the partitions only those that `has_changed`.
    pub fn retake(&self, store: &Store, options: &Options, has_changed: impl Fn(&Path) -> bool + Sync) -> Self {
        let relist = |dir: &LogDir| match LogDir::read(store, &dir.path) {
            Ok(now) if dir.is_complete => now,
            Ok(now) => LogDir { others: now.others, ..dir.clone() },
            Err(_) => dir.clone(),
        };
        let node = Node { dirs: self.node.dirs.iter().map(relist).collect(), config: self.node.config.clone() };
        let is_stale = node.metadata_log().is_some_and(|log| has_changed(&log.path));
        let cluster = if is_stale { Arc::new(Cluster::read(store, &node)) } else { self.cluster.clone() };
        let earlier = by_path(&self.scanned);
        Self::read(store, node, cluster, options, |path| {
            earlier.get(path).filter(|_| !has_changed(path)).map(|partition| Arc::clone(partition))
        })
    }

    pub fn partitions(&self) -> impl Iterator<Item = (&LogDirScan, &PartitionScan)> {
        self.scanned
            .iter()
            .flat_map(|scanned| scanned.partitions.iter().map(|partition| (&scanned.directory, &**partition)))
    }

    pub fn directories(&self) -> impl Iterator<Item = &LogDirScan> {
        self.scanned.iter().map(|scanned| &scanned.directory)
    }

    pub fn metadata_log(&self) -> Option<&PartitionScan> {
        let path = &self.node.metadata_log()?.path;
        self.partitions().map(|(_, partition)| partition).find(|partition| partition.partition_dir.path == *path)
    }

    pub fn is_live(&self) -> bool {
        self.directories().any(|directory| directory.is_live)
    }

    fn read(
        store: &Store,
        node: Node,
        cluster: Arc<Cluster>,
        options: &Options,
        reuse: impl Fn(&Path) -> Option<Arc<PartitionScan>> + Sync,
    ) -> Self {
        // Checkpoints come first: under a running broker they then trail the logs, as they should.
        let directories: Vec<_> = node.dirs.par_iter().map(|dir| LogDirScan::read(store, dir)).collect();
        let partitions = each_partition_dir(&directories, |directory, partition_dir| {
            let scan = || {
                Arc::new(PartitionScan::scan(
                    store,
                    partition_dir,
                    partition_options(directory, partition_dir, &cluster, options),
                ))
            };
            options.covers(partition_dir).then(|| reuse(&partition_dir.path).unwrap_or_else(scan))
        });
        let scanned = directories
            .into_iter()
            .zip(partitions)
            .map(|(directory, partitions)| Scanned { directory, partitions })
            .collect();
        let is_narrowed = !node.partition_dirs().all(|partition_dir| options.covers(partition_dir));
        let mut node_facts = Self { node, cluster, scanned, damaged_metadata: None, is_narrowed };
        node_facts.damaged_metadata = node_facts.metadata_log().filter(|log| !log.has_unread_bytes()).and_then(|log| {
            let cut = log.segments.iter().find_map(|segment| match segment.broker.recovery {
                Recovery::Keeps { position, end_offset } => (position < segment.size_bytes).then_some(end_offset),
                _ => Some(segment.files.base_offset),
            });
            let newest_is_faulty = log.metadata_snapshots.last().is_some_and(|(_, fault)| fault.get() != Some(&None));
            // The newest snapshot outlives a cut below it.
            let until = cut.map(|cut| {
                log.partition_dir.metadata_snapshots.last().map_or(cut, |newest| cut.max(newest.end_offset))
            });
            let lacks_records = node_facts.cluster.replay.as_ref().is_some_and(|replay| !replay.is_complete);
            (cut.is_some() || newest_is_faulty || lacks_records)
                .then(|| replay_like_broker(store, &log.partition_dir, until))
        });
        node_facts
    }
}

/// About how much a survey will read, for a progress bar.
pub fn bytes_to_read(store: &Store, nodes: &[Node], options: &Options) -> u64 {
    let in_partition_dir = |directory: &LogDirScan, at: &PartitionPath| {
        let partition_dir = PartitionDir::read(store, at).ok().filter(|_| options.covers(at))?;
        let first = options.first_offset(directory, at).map_or(0, |offset| partition_dir.segment_holding(offset));
        Some(
            partition_dir.segments[first..]
                .iter()
                .filter_map(|files| partition_dir.path_of(files, Part::Log).metadata().ok())
                .map(|file| file.len())
                .sum::<u64>(),
        )
    };
    let directories = nodes.iter().flat_map(|node| &node.dirs).map(|dir| LogDirScan::read(store, dir));
    directories
        .map(|directory| {
            directory.dir.partition_dirs.iter().filter_map(|at| in_partition_dir(&directory, at)).sum::<u64>()
        })
        .sum()
}

fn unflushed_from(directory: &LogDirScan, partition_dir: &PartitionPath) -> Offset {
    // The broker never recovers a directory that awaits removal.
    if partition_dir.name.kind == PartitionDirKind::Delete {
        Offset::MAX
    } else {
        directory.loaded(CheckpointKind::RecoveryPoint, &partition_dir.name).unwrap_or_default()
    }
}

fn partition_options(
    directory: &LogDirScan,
    partition_dir: &PartitionPath,
    cluster: &Cluster,
    options: &Options,
) -> partition::Options {
    let recovery_point = directory.loaded(CheckpointKind::RecoveryPoint, &partition_dir.name);
    let from_offset = options.first_offset(directory, partition_dir);
    partition::Options {
        deep: options.deep,
        index_interval_bytes: cluster.index_interval_bytes(&partition_dir.name.partition.topic),
        recovery_point,
        log_start_offset: directory.stored(CheckpointKind::LogStart, &partition_dir.name),
        from_offset,
        rebuild_from: from_offset
            .filter(|_| !directory.has_clean_shutdown_file() && !partition_dir.name.is_metadata_log())
            .map(|_| unflushed_from(directory, partition_dir)),
        keep_producers: options.for_plan,
    }
}
