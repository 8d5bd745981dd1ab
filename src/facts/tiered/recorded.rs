//! What the given nodes know of tiered storage, and how far that can be relied on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::facts::metadata::Metadata;
use crate::facts::options::{Extent, Options};
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::{PartitionDirKind, REMOTE_METADATA_TOPIC, TopicPartition};
use crate::format::uuid::Uuid;
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Layout, Node, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::state::compacted::{self, CoordinatorLog};
use crate::state::image::Image;
use crate::state::remote_segments::{RemoteLogs, metadata_partition};
use crate::store::Store;

pub struct Recorded<'a> {
    pub logs: RemoteLogs,
    /// One for each node.
    metadata: Vec<Metadata>,
    replicas: HashMap<&'a TopicPartition, Vec<Replica<'a>>>,
    /// For each partition of `__remote_log_metadata` that was given, the least doubt about any of its replicas.
    doubts: BTreeMap<i32, Option<Doubt>>,
    /// Which of them had a partition's records.
    found_in: HashMap<(Uuid, i32), i32>,
}

/// Why records about a partition's remote segments may not have been read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The broker of this replica of `__remote_log_metadata` was not in sync.
    Behind(PathBuf),
    /// This replica is damaged, or does not start at offset 0.
    Incomplete(PathBuf),
    /// With the partition of `__remote_log_metadata`, if it is known which is needed.
    NotGiven(Option<i32>),
}

/// What the brokers' own disks have of a tiered partition.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalLog {
    /// `None` unless a file records it. The first local segment tells nothing about it.
    pub log_start_offset: Option<Offset>,
    /// The lowest offset that any of them has.
    pub local_start_offset: Option<Offset>,
}

struct Replica<'a> {
    node: usize,
    log_dir: Arc<LogDirScan>,
    at: &'a PartitionPath,
}

impl<'a> Recorded<'a> {
    pub fn read(store: &Store, nodes: &'a [Node]) -> Self {
        let (mut metadata, mut replicas) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (number, node) in nodes.iter().enumerate() {
            let scans = Vec::from_iter(node.dirs.iter().map(|dir| LogDirScan::read(store, dir)));
            metadata.push(Metadata::read(store, node, &scans));
            for (dir, log_dir) in node.dirs.iter().zip(scans.into_iter().map(Arc::new)) {
                let is_live =
                    |at: &&PartitionPath| at.name.kind == PartitionDirKind::Live && at.layout == Layout::Broker;
                for at in dir.partition_dirs.iter().filter(is_live) {
                    replicas.entry(&at.name.partition).or_default().push(Replica {
                        node: number,
                        log_dir: log_dir.clone(),
                        at,
                    });
                }
            }
        }
        let mut recorded =
            Self { logs: RemoteLogs::default(), metadata, replicas, doubts: BTreeMap::new(), found_in: HashMap::new() };
        recorded.replay(store);
        recorded
    }

    /// The most recent KRaft metadata. `None` if the nodes are of several clusters, or if it lacks
    /// `__remote_log_metadata`, as it does once it was formatted anew.
    pub fn image(&self) -> Option<&Image> {
        let complete = self.metadata.iter().filter(|metadata| metadata.complete_image().known().is_some());
        let newest = complete.filter_map(|it| it.replay.as_deref()).max_by_key(|it| (it.epoch, it.end_offset))?;
        let dirs = self.replicas.values().flatten().map(|replica| &replica.log_dir.dir);
        let cluster_ids: HashSet<_> = dirs.filter_map(|dir| dir.meta()?.cluster_id.as_ref()).collect();
        (cluster_ids.len() <= 1 && newest.image.topic(REMOTE_METADATA_TOPIC).is_some()).then_some(&newest.image)
    }

    /// `None` if all records about this partition were read.
    pub fn doubt(&self, image: Option<&Image>, topic_id: Option<Uuid>, partition: i32) -> Option<Doubt> {
        let by_hash = |id| metadata_partition(id, partition, image?.topic(REMOTE_METADATA_TOPIC)?.partitions.len());
        let holder = topic_id.and_then(|id| self.found_in.get(&(id, partition)).copied().or_else(|| by_hash(id)));
        holder.and_then(|holder| self.doubts.get(&holder).cloned()).unwrap_or(Some(Doubt::NotGiven(holder)))
    }

    pub fn local_log(&self, store: &Store, name: &TopicPartition, topic_id: Uuid) -> LocalLog {
        let options = Options { extent: Extent::End, ..Options::default() };
        let read = |it: &Replica| {
            PartitionFacts::read(store, &it.log_dir, &it.at.with_all_files(), &self.metadata[it.node], &options)
        };
        let replicas = self.replicas.get(name).into_iter().flatten().filter(|it| it.at.log_dir.is_some()).map(read);
        let replicas = Vec::from_iter(replicas.filter(|facts| facts.scan.known_topic_id() == Some(topic_id)));
        let first_segments = replicas.iter().filter_map(|facts| facts.scan.partition_dir.segments.first());
        LocalLog {
            log_start_offset: replicas
                .iter()
                .filter_map(|it| it.log_start.credible_entry.max(it.log_start.late_epochs))
                .max(),
            local_start_offset: first_segments.map(|segment| segment.base_offset).min(),
        }
    }

    fn replay(&mut self, store: &Store) {
        let (mut logs, mut doubts, mut found_in) = (RemoteLogs::default(), BTreeMap::new(), HashMap::new());
        let (image, mut of_topic) = (self.image(), Vec::from_iter(&self.replicas));
        of_topic.retain(|(name, _)| name.topic == REMOTE_METADATA_TOPIC);
        of_topic.sort_by_key(|(name, _)| **name);
        for (name, replicas) in of_topic {
            let is_behind = |replica: &Replica| {
                let state = image.and_then(|image| image.partition(name)).zip(self.metadata[replica.node].node_id);
                state.is_some_and(|(it, id)| {
                    !it.isr.contains(&id) && !it.eligible_leaders.contains(&id) && it.replicas != [id]
                })
            };
            let mut doubt_about = |replica: &Replica| match load(store, replica, &mut logs) {
                true => is_behind(replica).then(|| Doubt::Behind(replica.at.path.clone())),
                false => Some(Doubt::Incomplete(replica.at.path.clone())),
            };
            doubts.insert(name.partition, replicas.iter().map(&mut doubt_about).min().flatten());
            for key in logs.0.keys() {
                found_in.entry(*key).or_insert(name.partition);
            }
        }
        (self.logs, self.doubts, self.found_in) = (logs, doubts, found_in);
    }
}

/// Whether it has every record from offset 0 to where its checkpoints say that it reached.
fn load(store: &Store, replica: &Replica, logs: &mut RemoteLogs) -> bool {
    let Ok(partition_dir) = PartitionDir::read(store, replica.at) else { return false };
    let ends = replica.log_dir.checkpointed_ends(&replica.at.name).into_iter().flatten();
    let reached = ends.chain(partition_dir.producer_snapshots.iter().copied()).max();
    let log = CoordinatorLog { partition_dir, cleaner_offset: Offset::ZERO, caveats: Default::default() };
    let loaded = compacted::load(store, &log, logs);
    loaded.absent_offsets == 0
        && loaded.caveats.is_complete()
        && reached <= Some(loaded.end_offset)
        && replica.at.only_file.is_none()
}
