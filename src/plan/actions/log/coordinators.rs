//! What salvage asks of the coordinators' topics. Each is read at most once for a plan, at the first question.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use crate::facts::node::NodeFacts;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::{OFFSETS_TOPIC, PartitionDirKind, TRANSACTIONS_TOPIC, TopicPartition};
use crate::inspect::coordinator_logs;
use crate::scan::directory::LogDirScan;
use crate::scan::given::PartitionPath;
use crate::state::compacted::CoordinatorLog;
use crate::state::coordinator::{History, histories};
use crate::state::groups;
use crate::store::Store;

#[derive(Default)]
pub struct CoordinatorCache {
    /// Each group with its committed offset.
    commits: OnceLock<HashMap<TopicPartition, Vec<(String, Offset)>>>,
    /// Of the producers that wrote to a damaged partition.
    histories: OnceLock<HashMap<i64, History>>,
    are_sole_replicas: OnceLock<bool>,
}

#[derive(Clone, Copy)]
pub struct Coordinators<'a> {
    pub store: &'a Store,
    pub node: &'a NodeFacts,
    pub cache: &'a CoordinatorCache,
}

impl<'a> Coordinators<'a> {
    /// The groups whose committed offset is below `end`.
    pub fn groups_behind(&self, partition: &TopicPartition, end: Offset) -> Vec<String> {
        let commits = read_once(&self.cache.commits, || {
            let mut commits: HashMap<_, Vec<_>> = HashMap::new();
            for commit in groups::committed(self.store, &self.logs_of(OFFSETS_TOPIC), None).offsets {
                let partition = TopicPartition { topic: commit.topic, partition: commit.partition };
                commits.entry(partition).or_default().push((commit.group, commit.offset));
            }
            commits
        });
        let behind = commits.get(partition).into_iter().flatten().filter(|(_, offset)| *offset < end);
        behind.map(|(group, _)| group.clone()).collect()
    }

    pub fn history(&self, producer_id: i64) -> Cow<'a, History> {
        let read = |producer_ids: HashSet<i64>| histories(self.store, &self.logs_of(TRANSACTIONS_TOPIC), &producer_ids);
        let known = read_once(&self.cache.histories, || {
            let damaged = self.node.partitions.iter().filter(|facts| !facts.losses.inside.is_empty());
            let entries = damaged.flat_map(|facts| &facts.scan.producer_state.at_end);
            read(entries.map(|entry| entry.producer_id).chain([producer_id]).collect())
        });
        // Renaming a partition's segments can uncover a loss in a later round.
        let read_alone = || Cow::Owned(read([producer_id].into()).remove(&producer_id).unwrap_or_default());
        known.get(&producer_id).map_or_else(read_alone, Cow::Borrowed)
    }

    /// Whether no partition of `__transaction_state` here has another replica.
    pub fn are_sole_replicas(&self) -> bool {
        let is_sole = |(_, log): (_, &PartitionPath)| self.node.metadata.replicas(&log.name.partition).is_sole();
        *self.cache.are_sole_replicas.get_or_init(|| self.replicas_of(TRANSACTIONS_TOPIC).all(is_sole))
    }

    /// They are scanned again, since the plan may have changed them, or read only their ends.
    fn logs_of(&self, topic: &str) -> Vec<CoordinatorLog> {
        let read =
            |(log_dir, at)| PartitionFacts::read(self.store, log_dir, at, &self.node.metadata, &Options::default());
        coordinator_logs::choose(&self.replicas_of(topic).map(read).collect::<Vec<_>>())
    }

    fn replicas_of(&self, topic: &str) -> impl Iterator<Item = (&'a Arc<LogDirScan>, &'a PartitionPath)> {
        let log_dirs = self.node.log_dirs.iter().map(|log_dir| &log_dir.scan);
        let all = log_dirs.flat_map(|log_dir| log_dir.dir.partition_dirs.iter().map(move |at| (log_dir, at)));
        all.filter(move |(_, at)| at.name.partition.topic == topic && at.name.kind == PartitionDirKind::Live)
    }
}

/// Partitions are planned on rayon's threads. One that waited for a parallel `read` would meanwhile take up
/// another partition, ask again, and wait for itself. So `read` runs on threads of its own.
fn read_once<T: Send>(cell: &OnceLock<T>, read: impl FnOnce() -> T + Send) -> &T {
    cell.get_or_init(|| {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
        let pool = builder.build().expect("threads can be started");
        std::thread::scope(|scope| scope.spawn(|| pool.install(read)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
