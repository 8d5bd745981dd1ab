//! Partition directories compared with the cluster's metadata.

use std::collections::HashSet;

use super::metadata::{Metadata, Replicas};
use super::{Fact, Unknown};
use crate::format::names::{CheckpointKind, PartitionDirKind, PartitionDirName, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset};
use crate::scan::directory::LogDirScan;
use crate::scan::partition::PartitionScan;
use crate::scan::stored::Stored;
use crate::state::image::{Image, Partition};
use crate::store::Entry;

/// What the metadata says of one directory.
#[derive(Clone, Copy, Debug)]
pub struct Assignment {
    /// The metadata has a partition of this name, on some broker.
    pub exists: bool,
    /// Its topic's id, if this broker is a replica of the partition of this name.
    pub topic_id: Option<Uuid>,
    /// The directory has no topic id, or one under which the partition is not assigned here.
    pub is_stray: bool,
    /// The directory has the id of another topic that is assigned here. The broker keeps it, and does not serve it.
    pub has_other_topics_id: bool,
    pub topic_was_deleted: bool,
    /// The metadata has given its partition to other brokers, and not before its last batch was written.
    pub was_reassigned: bool,
    /// The metadata has a partition with the directory's topic id.
    pub has_known_id: bool,
    /// It assigns that partition to this broker.
    pub is_replica: bool,
    /// And to the log directory in which it lies.
    pub is_in_its_log_dir: bool,
    /// Of the partition whose topic id the directory has.
    pub leader_epoch: Option<LeaderEpoch>,
}

/// One directory under each of the two images.
#[derive(Clone, Copy, Debug)]
pub(super) struct Assignments {
    pub complete: Fact<Assignment>,
    pub at_start: Fact<Assignment>,
    /// What the start's metadata says, if that makes the directory a stray and the other voters may correct it.
    pub doubtful: Option<Assignment>,
}

/// A partition that is assigned to the node, and has no directory.
#[derive(Clone, Debug)]
pub struct Absent {
    pub name: TopicPartition,
    /// The number of the log directory in which the broker will create it.
    pub log_dir: usize,
    pub replicas: Fact<Replicas>,
    /// Where its checkpoints say that it ended. A partition that was only just assigned has none.
    pub past_end: Option<Offset>,
    /// Its log directory has been emptied, checkpoints and all, since the broker last ran.
    pub was_wiped: bool,
    /// A file or a dead link that has its name.
    pub in_the_way: Option<Entry>,
}

impl Assignment {
    /// A stray whose records are still wanted, for all that the metadata shows.
    pub fn is_unexplained(&self) -> bool {
        self.is_stray && !self.topic_was_deleted && !self.was_reassigned
    }

    pub(super) fn of(scan: &PartitionScan, log_dir: &LogDirScan, image: &Image, node_id: Option<i32>) -> Self {
        let name = &scan.partition_dir.name;
        let partition_of = |id: Uuid| image.topics.get(&id)?.partitions.get(&name.partition.partition);
        let is_here = |partition: &Partition| node_id.map(|id| partition.replicas.contains(&id));
        let (named_id, stored_id) = (image.topic_id(&name.partition.topic), scan.known_topic_id());
        let (named, stored) = (named_id.and_then(partition_of), stored_id.and_then(partition_of));
        let assigned_dir = stored.zip(node_id).and_then(|(partition, id)| partition.directory_of(id));
        let is_stray = name.is_checkpointed()
            && match &scan.topic_id {
                Stored::Read(Ok(_)) => stored.is_none_or(|partition| is_here(partition) == Some(false)),
                other => other.is_absent(),
            };
        let topic_id = named_id.filter(|_| name.is_checkpointed() && named.and_then(is_here) == Some(true));
        let last_epoch = scan.epoch_runs().next_back().map(|run| run.epoch);
        Self {
            exists: named.is_some(),
            topic_id,
            was_reassigned: is_stray
                && topic_id.is_none()
                && stored.is_some_and(|it| last_epoch <= Some(it.leader_epoch)),
            is_stray,
            has_other_topics_id: !is_stray && stored_id.zip(named_id).is_some_and(|(stored, named)| stored != named),
            has_known_id: stored.is_some(),
            is_replica: stored.and_then(is_here) == Some(true),
            is_in_its_log_dir: has_id(log_dir, assigned_dir),
            leader_epoch: stored.map(|partition| partition.leader_epoch),
            topic_was_deleted: stored_id.is_some_and(|id| image.removed_topics.contains(&id)),
        }
    }
}

fn has_id(log_dir: &LogDirScan, id: Option<Uuid>) -> bool {
    id.is_some() && log_dir.dir.meta().and_then(|meta| meta.directory_id) == id
}

/// `log_dirs` are all of the node's.
pub(super) fn absent(log_dirs: &[&LogDirScan], metadata: &Metadata, image: &Image) -> Vec<Absent> {
    let directories = log_dirs.iter().flat_map(|log_dir| &log_dir.dir.partition_dirs).map(|at| &at.name);
    let live = directories.filter(|name| name.kind == PartitionDirKind::Live);
    let present: HashSet<_> = live.map(|name| (name.partition.topic.as_str(), name.partition.partition)).collect();
    let is_wiped = |log_dir: &LogDirScan| {
        !log_dir.has_checkpoints() && log_dir.dir.partition_dirs.iter().all(|at| !at.name.is_checkpointed())
    };
    // A separate metadata directory never has checkpoints.
    let wiped = log_dirs.iter().position(|it| is_wiped(it) && (log_dirs.len() == 1 || it.dir.metadata_log().is_none()));
    let mut absent = Vec::new();
    for topic in image.topics.values() {
        for (number, partition) in &topic.partitions {
            let node_id = metadata.node_id.filter(|id| partition.replicas.contains(id));
            let Some(node_id) = node_id.filter(|_| !present.contains(&(topic.name.as_str(), *number))) else {
                continue;
            };
            let name = PartitionDirName::live(TopicPartition { topic: topic.name.clone(), partition: *number });
            let lists_it = |log_dir: &&LogDirScan| log_dir.stored(CheckpointKind::RecoveryPoint, &name).is_some();
            let directory = partition.directory_of(node_id);
            let known_home =
                log_dirs.iter().position(lists_it).or(log_dirs.iter().position(|it| has_id(it, directory)));
            let likely_home = known_home.or(wiped.filter(|_| directory.is_none()));
            let (home, was_wiped) =
                (likely_home.unwrap_or(0), likely_home.is_some_and(|home| is_wiped(log_dirs[home])));
            let replicas = metadata.replicas(&name.partition);

            absent.push(Absent { was_wiped, ..Absent::new(name, home, log_dirs[home], replicas) });
        }
    }
    absent
}

/// Without KRaft metadata, only the checkpoints tell. A clean shutdown leaves in them just the partitions that it closed.
pub(super) fn absent_from_checkpoints(log_dirs: &[&LogDirScan]) -> Vec<Absent> {
    let directories = log_dirs.iter().flat_map(|log_dir| &log_dir.dir.partition_dirs);
    let present: HashSet<_> = directories.filter(|at| at.name.is_checkpointed()).map(|at| &at.name.partition).collect();
    let mut absent = Vec::new();
    for (number, log_dir) in log_dirs.iter().enumerate().filter(|(_, log_dir)| log_dir.has_clean_shutdown_file()) {
        let Some(file) = log_dir.checkpoint(CheckpointKind::HighWatermark).get() else { continue };
        let listed = file.entries.keys();
        // The high watermarks of a log directory that has no partition left are not written again.
        let is_current = log_dir.dir.partition_dirs.iter().any(|at| at.name.is_checkpointed());
        for partition in listed.filter(|partition| !present.contains(partition)) {
            let name = PartitionDirName::live(partition.clone());
            // A line of a malformed file may be a record's contents, so it takes a valid file to confirm it.
            let is_confirmed = match file.rejection {
                None => is_current || log_dir.stored(CheckpointKind::RecoveryPoint, &name).is_some(),
                Some(_) => log_dir.loaded(CheckpointKind::RecoveryPoint, &name).is_some(),
            };
            if is_confirmed {
                absent.push(Absent::new(name, number, log_dir, Fact::Unknown(Unknown::NoKraftMetadata)));
            }
        }
    }
    absent
}

impl Absent {
    pub fn had_records(&self) -> bool {
        self.past_end.is_some() || self.was_wiped
    }

    fn new(name: PartitionDirName, number: usize, log_dir: &LogDirScan, replicas: Fact<Replicas>) -> Self {
        let text = name.partition.to_string();
        Self {
            log_dir: number,
            was_wiped: false,
            replicas,
            past_end: past_end(log_dir, &name),
            in_the_way: log_dir.dir.others.iter().find(|entry| entry.name == *text).cloned(),
            name: name.partition,
        }
    }
}

/// The offset that a partition's checkpoints show it to have reached, if it had any record.
pub(super) fn past_end(log_dir: &LogDirScan, name: &PartitionDirName) -> Option<Offset> {
    let kinds = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark];
    kinds.iter().filter_map(|kind| log_dir.stored(*kind, name)).max().filter(|end| *end > Offset::ZERO)
}
