//! How much of a node to read.

use std::collections::HashMap;
use std::path::PathBuf;

use globset::GlobSet;

use super::metadata::TopicConfig;
use crate::format::Offset;
use crate::format::names::{self, CheckpointKind, Part, PartitionDirKind, TopicPartition};
use crate::format::release::Releases;
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::scan::partition;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::start::Start;
use crate::scan::tally::Counting;
use crate::store::Store;
use crate::sys::user::User;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub deep: bool,
    pub counting: Counting,
    /// Topics, or partitions as `topic-N`. `None` stands for all.
    pub topics: Option<GlobSet>,
    pub extent: Extent,
    /// The release that is to start, if it is not the one that last ran.
    pub kafka: Option<Releases>,
    /// Keep what a plan needs to write producer snapshots and to compare transactions.
    pub for_plan: bool,
    /// By partition directory: an offset that a bounded scan must reach back to.
    pub reread: HashMap<PathBuf, Offset>,
    pub purpose: Purpose,
    /// `--broker-user`
    pub broker_user: Option<User>,
}

/// Why the node is read. It tells whether the files are the broker's own, or may be a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Report,
    Gate,
    Repair,
}

/// How much of each partition to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Everything,
    /// What the broker's start would read, and everything from this offset. Indexes are rebuilt on the way.
    Recovery(Offset),
    /// Only what gives the log end and the open transactions: the batches after the newest producer snapshot.
    Tail,
    /// Only the last few batches, which give the log end.
    End,
}

impl Options {
    pub fn covers(&self, partition_dir: &PartitionPath) -> bool {
        self.covers_name(&partition_dir.name.partition)
    }

    pub fn covers_name(&self, name: &TopicPartition) -> bool {
        self.topics.as_ref().is_none_or(|globs| globs.is_match(&name.topic) || globs.is_match(name.to_string()))
    }

    pub(super) fn for_partition(
        &self,
        log_dir: &LogDirScan,
        at: &PartitionPath,
        config: &TopicConfig,
    ) -> partition::Options {
        let start = self.start(log_dir, at);
        let is_recovered = !log_dir.has_clean_shutdown_file() && !at.name.is_metadata_log();
        let has_cleaner_offset = log_dir.stored(CheckpointKind::Cleaner, &at.name).is_some();
        partition::Options {
            deep: self.deep,
            counting: self.counting,
            index_interval_bytes: config.index_interval_bytes,
            checkpointed_ends: log_dir.checkpointed_ends(&at.name),
            log_start_offset: log_dir.stored(CheckpointKind::LogStart, &at.name),
            is_never_compacted: config.is_known() && !config.compacts && !has_cleaner_offset,
            start,
            rebuild_from: (matches!(start, Start::Recovery(_)) && is_recovered).then(|| unflushed_from(log_dir, at)),
            keep_producers: self.for_plan,
            may_be_tiered: config.remote_storage.known().copied().unwrap_or(log_dir.dir.has(names::REMOTE_INDEX_CACHE)),
        }
    }

    fn start(&self, log_dir: &LogDirScan, at: &PartitionPath) -> Start {
        match self.extent {
            Extent::Everything => Start::First,
            Extent::Tail => Start::Tail,
            Extent::End => Start::End,
            Extent::Recovery(offset) => {
                let changed = self.reread.get(&at.path).copied().unwrap_or(offset);
                Start::Recovery(offset.min(changed).min(unflushed_from(log_dir, at)))
            }
        }
    }
}

/// About how much will be read, for a progress bar.
pub fn bytes_to_read(store: &Store, nodes: &[Node], options: &Options) -> u64 {
    let in_partition = |log_dir: &LogDirScan, at: &PartitionPath| {
        let partition_dir = PartitionDir::read(store, at).ok().filter(|_| options.covers(at))?;
        let first = match options.start(log_dir, at) {
            Start::First => 0,
            Start::Recovery(offset) => partition_dir.segment_holding(offset),
            Start::Tail | Start::End => partition_dir.segment_holding(Offset::MAX),
        };
        let logs = partition_dir.segments[first..].iter().map(|files| partition_dir.path_of(files, Part::Log));
        Some(logs.filter_map(|path| Some(store.open(&path).ok()?.size_bytes())).sum::<u64>())
    };
    let log_dirs = nodes.iter().flat_map(|node| &node.dirs).map(|dir| LogDirScan::read(store, dir));
    log_dirs
        .map(|log_dir| log_dir.dir.partition_dirs.iter().filter_map(|at| in_partition(&log_dir, at)).sum::<u64>())
        .sum()
}

fn unflushed_from(log_dir: &LogDirScan, at: &PartitionPath) -> Offset {
    // The broker never recovers a directory that awaits deletion.
    if at.name.kind == PartitionDirKind::Delete {
        Offset::MAX
    } else {
        log_dir.loaded(CheckpointKind::RecoveryPoint, &at.name).unwrap_or_default()
    }
}
