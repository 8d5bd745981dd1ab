//! Reads all that the rules and the forecast need to know of one node.

use std::path::Path;
use std::sync::Arc;

use globset::GlobSet;
use rayon::prelude::*;

use super::cluster::Cluster;
use crate::disk::Disk;
use crate::disk::discover::{FolderPath, LogDir};
use crate::disk::nodes::Node;
use crate::format::Offset;
use crate::format::names::{CheckpointKind, FolderKind, Part, TopicPartition};
use crate::scan::broker_view::Recovery;
use crate::scan::directory::Directory;
use crate::scan::folder::Folder;
use crate::scan::node::{Scanned, by_path, each_folder};
use crate::scan::partition::{self, Partition};
use crate::state::replay::{Replay, replay_like_broker};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub deep: bool,
    /// Topics, or partitions as `topic-N`. `None` stands for all.
    pub topics: Option<GlobSet>,
    pub extent: Extent,
    /// Keep what a plan needs to write producer snapshots.
    pub for_plan: bool,
    /// By folder: an offset that a bounded scan must reach back to, since files there have changed.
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

pub struct Survey {
    pub node: Node,
    pub cluster: Arc<Cluster>,
    pub scanned: Vec<Scanned>,
    /// The metadata as the broker will have it, where damage makes that differ from `cluster`.
    pub damaged_metadata: Option<Replay>,
    /// Some partitions were left out on request.
    pub is_narrowed: bool,
}

impl Options {
    pub fn covers(&self, folder: &FolderPath) -> bool {
        self.covers_name(&folder.name.partition)
    }

    pub fn covers_name(&self, name: &TopicPartition) -> bool {
        self.topics.as_ref().is_none_or(|globs| globs.is_match(&name.topic) || globs.is_match(name.to_string()))
    }

    fn first_offset(&self, directory: &Directory, folder: &FolderPath) -> Option<Offset> {
        match self.extent {
            Extent::Everything => None,
            Extent::Recovery(offset) => Some(
                offset
                    .min(unflushed_from(directory, folder))
                    .min(self.reread.get(&folder.path).copied().unwrap_or(offset)),
            ),
        }
    }
}

impl Survey {
    pub fn take(disk: &Disk, node: &Node, options: &Options) -> Self {
        Self::read(disk, node.clone(), Arc::new(Cluster::read(disk, node)), options, |_| None)
    }

    /// Reads the directories again, and of the partitions only those that `has_changed`.
    pub fn retake(&self, disk: &Disk, options: &Options, has_changed: impl Fn(&Path) -> bool + Sync) -> Self {
        let relist = |dir: &LogDir| match LogDir::read(disk, &dir.path) {
            Ok(now) if dir.is_whole => now,
            Ok(now) => LogDir { others: now.others, ..dir.clone() },
            Err(_) => dir.clone(),
        };
        let node = Node { dirs: self.node.dirs.iter().map(relist).collect(), config: self.node.config.clone() };
        let is_stale = node.metadata_log().is_some_and(|log| has_changed(&log.path));
        let cluster = if is_stale { Arc::new(Cluster::read(disk, &node)) } else { self.cluster.clone() };
        let earlier = by_path(&self.scanned);
        Self::read(disk, node, cluster, options, |path| {
            earlier.get(path).filter(|_| !has_changed(path)).map(|partition| Arc::clone(partition))
        })
    }

    pub fn partitions(&self) -> impl Iterator<Item = (&Directory, &Partition)> {
        self.scanned
            .iter()
            .flat_map(|scanned| scanned.partitions.iter().map(|partition| (&scanned.directory, &**partition)))
    }

    pub fn directories(&self) -> impl Iterator<Item = &Directory> {
        self.scanned.iter().map(|scanned| &scanned.directory)
    }

    pub fn metadata_log(&self) -> Option<&Partition> {
        let path = &self.node.metadata_log()?.path;
        self.partitions().map(|(_, partition)| partition).find(|partition| partition.folder.path == *path)
    }

    pub fn is_live(&self) -> bool {
        self.directories().any(|directory| directory.is_live)
    }

    fn read(
        disk: &Disk,
        node: Node,
        cluster: Arc<Cluster>,
        options: &Options,
        reuse: impl Fn(&Path) -> Option<Arc<Partition>> + Sync,
    ) -> Self {
        // Checkpoints come first: under a running broker they then trail the logs, as they should.
        let directories: Vec<_> = node.dirs.par_iter().map(|dir| Directory::read(disk, dir)).collect();
        let partitions = each_folder(&directories, |directory, folder| {
            let scan =
                || Arc::new(Partition::scan(disk, folder, partition_options(directory, folder, &cluster, options)));
            options.covers(folder).then(|| reuse(&folder.path).unwrap_or_else(scan))
        });
        let scanned = directories
            .into_iter()
            .zip(partitions)
            .map(|(directory, partitions)| Scanned { directory, partitions })
            .collect();
        let is_narrowed = !node.folders().all(|folder| options.covers(folder));
        let mut survey = Self { node, cluster, scanned, damaged_metadata: None, is_narrowed };
        survey.damaged_metadata = survey.metadata_log().filter(|log| !log.has_unread_bytes()).and_then(|log| {
            let cut = log.segments.iter().find_map(|segment| match segment.broker.recovery {
                Recovery::Keeps { position, end_offset } => (position < segment.size_bytes).then_some(end_offset),
                _ => Some(segment.files.base_offset),
            });
            let newest_is_faulty = log.metadata_snapshots.last().is_some_and(|(_, fault)| fault.get() != Some(&None));
            // The newest snapshot outlives a cut below it.
            let until =
                cut.map(|cut| log.folder.metadata_snapshots.last().map_or(cut, |newest| cut.max(newest.end_offset)));
            let lacks_records = survey.cluster.replay.as_ref().is_some_and(|replay| !replay.is_complete);
            (cut.is_some() || newest_is_faulty || lacks_records).then(|| replay_like_broker(disk, &log.folder, until))
        });
        survey
    }
}

/// About how much a survey will read, for a progress bar.
pub fn bytes_to_read(disk: &Disk, nodes: &[Node], options: &Options) -> u64 {
    let in_folder = |directory: &Directory, at: &FolderPath| {
        let folder = Folder::read(disk, at).ok().filter(|_| options.covers(at))?;
        let first = options.first_offset(directory, at).map_or(0, |offset| folder.segment_holding(offset));
        Some(
            folder.segments[first..]
                .iter()
                .filter_map(|files| folder.path_of(files, Part::Log).metadata().ok())
                .map(|file| file.len())
                .sum::<u64>(),
        )
    };
    let directories = nodes.iter().flat_map(|node| &node.dirs).map(|dir| Directory::read(disk, dir));
    directories
        .map(|directory| directory.dir.folders.iter().filter_map(|at| in_folder(&directory, at)).sum::<u64>())
        .sum()
}

fn unflushed_from(directory: &Directory, folder: &FolderPath) -> Offset {
    // The broker never recovers a folder that awaits removal.
    if folder.name.kind == FolderKind::Delete {
        Offset::MAX
    } else {
        directory.loaded(CheckpointKind::RecoveryPoint, &folder.name).unwrap_or(0)
    }
}

fn partition_options(
    directory: &Directory,
    folder: &FolderPath,
    cluster: &Cluster,
    options: &Options,
) -> partition::Options {
    let recovery_point = directory.loaded(CheckpointKind::RecoveryPoint, &folder.name);
    let from_offset = options.first_offset(directory, folder);
    partition::Options {
        deep: options.deep,
        index_interval_bytes: cluster.index_interval_bytes(&folder.name.partition.topic),
        recovery_point,
        log_start_offset: directory.stored(CheckpointKind::LogStart, &folder.name),
        from_offset,
        rebuild_from: from_offset
            .filter(|_| !directory.has_marker() && !folder.name.is_metadata_log())
            .map(|_| unflushed_from(directory, folder)),
        keep_producers: options.for_plan,
    }
}
