//! All that new metadata is derived from on one node. A digest stores it, so that every machine derives the same.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf, absolute};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cluster::summarizer;
use super::cluster::summary::ReplicaSummary;
use super::internal_topics::Evidence;
use super::log_dir::LogDirFacts;
use super::node::NodeFacts;
use super::partition::PartitionFacts;
use crate::error::{Error, Result};
use crate::format::names::{BOOTSTRAP, CheckpointKind, LONGEST_DIR_NAME, PartitionDirKind, TopicPartition};
use crate::format::release::Mode;
use crate::format::settings::QuorumSettings;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::state::metadata_copy::{Contents, MetadataCopy, deleted_topics};
use crate::store::{Store, or_here};
use crate::sys::path::Shown;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    /// In the order of [`listed_dirs`].
    pub dirs: Vec<ListedDir>,
    /// The partitions with a high watermark, and without any directory.
    pub vanished: Vec<TopicPartition>,
    pub cluster_ids: BTreeSet<String>,
    /// The settings name, or the broker registered, a log directory that was not given.
    pub lacks_log_dirs: bool,
    /// Those that partitions can be in.
    pub log_dir_count: usize,
    pub ran_under_zookeeper: bool,
    pub starts_under_kraft: bool,
    /// The highest level that its release is sure to support.
    pub metadata_version: i16,
    /// `None` without its `server.properties`.
    pub settings: Option<QuorumSettings>,
    /// See [`metadata_dir`].
    pub has_metadata_dir: bool,
    pub metadata_directory_id: Option<Uuid>,
    /// From `quorum-state`.
    pub quorum_epoch: LeaderEpoch,
    pub static_voters: Option<Vec<i32>>,
    /// The metadata log, and then the bootstrap file.
    pub copies: Vec<ListedCopy>,
}

/// A partition directory of any kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedDir {
    pub file_name: String,
    pub kind: PartitionDirKind,
    /// Where the directory is out of service, with the log start offset that it had before.
    pub summary: ReplicaSummary,
    /// In any batch, or in the epoch file.
    pub highest_epoch: LeaderEpoch,
    pub highest_coordinator_epoch: LeaderEpoch,
    pub highest_producer_id: Option<i64>,
    /// The least and the greatest of its segments' largest timestamps, by which retention goes.
    pub segment_times: Option<(Timestamp, Timestamp)>,
    /// Of all its segments but the oldest, which a `retention.bytes` up to this deletes.
    #[serde(default)]
    pub later_segments_bytes: u64,
    /// `None` if the files do not tell.
    pub is_tiered: Option<bool>,
    pub may_be_compacted: bool,
    /// Its leader epochs start above its log start offset, as DeleteRecords may have left them.
    pub has_doubtful_start: bool,
    pub evidence: Option<Box<Evidence>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedCopy {
    /// Absolute, on the node's own machine.
    pub path: String,
    pub copy: MetadataCopy,
    /// Only in a digest, and without secrets.
    pub contents: Option<Contents>,
}

impl Inventory {
    /// It fails if some of the node's metadata cannot be read. The node must have been read for a plan.
    pub fn of(store: &Store, node: &NodeFacts) -> Result<Self> {
        let (partitions, home, log) = (listed_dirs(node), metadata_dir(node), node.metadata_log());
        let evidence = Evidence::read_all(store, &partitions);
        let quorum_state = log.and_then(|log| log.scan.quorum_state.get()?.as_ref().ok());
        let config = node.given.config.as_ref().map(|(_, config)| config);
        let in_use =
            node.log_dirs.iter().filter(|it| it.has_checkpoints || home.is_none_or(|home| home.path() != it.path()));
        Ok(Self {
            dirs: partitions.par_iter().zip(evidence).map(|(facts, it)| ListedDir::of(facts, it)).collect(),
            vanished: vanished(node),
            cluster_ids: node.given.dirs.iter().filter_map(|dir| dir.meta()?.cluster_id.clone()).collect(),
            lacks_log_dirs: node.lacks_log_dirs || node.is_narrowed,
            log_dir_count: config.map(|it| it.log_dirs.len()).filter(|count| *count > 0).unwrap_or(in_use.count()),
            ran_under_zookeeper: node.metadata.last_run.mode == Some(Mode::ZooKeeper),
            starts_under_kraft: node.next_start.is_kraft(),
            metadata_version: node.next_start.releases.surest_metadata_version(),
            settings: config.map(|config| config.quorum()),
            has_metadata_dir: home.is_some(),
            metadata_directory_id: home.and_then(|home| home.scan.dir.meta()?.directory_id),
            quorum_epoch: quorum_state.map(|state| state.leader_epoch).unwrap_or_default(),
            static_voters: quorum_state.and_then(|state| state.voters.clone()).filter(|ids| !ids.is_empty()),
            copies: copies(store, node)?,
        })
    }

    /// With as much of the metadata as a digest may have.
    pub fn for_digest(store: &Store, node: &NodeFacts) -> Result<Self> {
        let mut inventory = Self::of(store, node)?;
        for (listed, path) in inventory.copies.iter_mut().zip(copy_paths(node)) {
            let mut contents = Contents::read(store, &path, None)?;
            if !listed.copy.removed_topics.is_empty() {
                contents.deleted_topics = deleted_topics(store, &path)?;
            }
            listed.contents = Some(contents.without_secrets());
        }
        Ok(inventory)
    }
}

impl ListedDir {
    pub fn topic(&self) -> &str {
        &self.summary.name.topic
    }

    /// Otherwise it is `-stray` or `-delete`.
    pub fn is_in_service(&self) -> bool {
        matches!(self.kind, PartitionDirKind::Live | PartitionDirKind::Future)
    }

    /// The broker shortens the topic's name so that a suffix fits.
    pub fn may_have_cut_name(&self) -> bool {
        !self.is_in_service() && self.file_name.len() == LONGEST_DIR_NAME
    }

    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        Some(self.summary.epochs.last()?.epoch)
    }

    /// Of two replicas, the one with the greater goes further.
    pub fn log_end(&self) -> (Option<LeaderEpoch>, Offset) {
        (self.last_epoch(), self.summary.intact_end_offset())
    }

    fn of(facts: &PartitionFacts, evidence: Option<Box<Evidence>>) -> Self {
        let (scan, mut summary) = (&facts.scan, summarizer::of_facts(facts));
        let first_epoch = scan.epoch_entries().first().map(|entry| entry.start_offset);
        let is_set_aside = !facts.name().is_checkpointed();
        summary.log_start_offset = facts.former_log_start().unwrap_or(summary.log_start_offset);
        let listed = scan.epochs.get().into_iter().flat_map(|file| &file.entries).map(|entry| entry.epoch);
        let coordinator_epochs = scan.producer_state.at_end.iter().map(|entry| LeaderEpoch(entry.coordinator_epoch));
        let times = || scan.segments.iter().map(|segment| segment.largest_timestamp).filter(|time| time.is_set());
        Self {
            file_name: facts.path().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            kind: facts.name().kind,
            highest_epoch: scan.epoch_runs().map(|run| run.epoch).chain(listed).max().unwrap_or_default(),
            highest_coordinator_epoch: coordinator_epochs.max().unwrap_or_default(),
            highest_producer_id: scan.producer_state.highest_id,
            segment_times: times().min().zip(times().max()),
            later_segments_bytes: scan.segments.iter().skip(1).map(|segment| segment.size_bytes).sum(),
            is_tiered: facts.tiered.known().copied(),
            may_be_compacted: facts.may_be_compacted,
            has_doubtful_start: is_set_aside && first_epoch > Some(summary.log_start_offset),
            summary,
            evidence,
        }
    }
}

/// The node's partition directories but the metadata log, in an order that its PATHs do not change.
pub fn listed_dirs(node: &NodeFacts) -> Vec<&PartitionFacts> {
    let mut dirs = Vec::from_iter(node.partitions.iter().filter(|facts| !facts.name().is_metadata_log()));
    dirs.sort_by_cached_key(|facts| (facts.path().file_name(), facts.log_dir.dir.meta().map(|it| it.directory_id)));
    dirs
}

/// The log directory in which the node keeps its metadata log, or will. `None` if nothing tells.
pub fn metadata_dir(node: &NodeFacts) -> Option<&LogDirFacts> {
    let only =
        |is_it: &dyn Fn(&LogDirFacts) -> bool| match Vec::from_iter(node.log_dirs.iter().filter(|it| is_it(it)))[..] {
            [dir] => Some(dir),
            _ => None,
        };
    let named = node.given.config.as_ref().and_then(|(_, config)| Some(Path::new(config.directories()?[0])));
    let in_place = named.and_then(|named| only(&|it| absolute(or_here(it.path())).ok() == absolute(named).ok()));
    in_place
        .or_else(|| only(&|it| it.scan.dir.metadata_log().is_some()))
        // The directories are a copy, or are mounted elsewhere.
        .or_else(|| only(&|it| named.is_some_and(|named| named.file_name() == it.path().file_name())))
        .or_else(|| only(&|_| named.is_some() && !node.lacks_log_dirs))
        .or_else(|| only(&|it| named.is_none() && it.scan.dir.has(BOOTSTRAP) && !it.has_checkpoints))
}

/// In the order of [`Inventory::copies`].
pub fn copy_paths(node: &NodeFacts) -> Vec<PathBuf> {
    let has_valid_bootstrap = |log_dir: &&LogDirFacts| log_dir.scan.bootstrap.get() == Some(&None);
    let bootstrap = metadata_dir(node).filter(has_valid_bootstrap).map(|log_dir| log_dir.path().join(BOOTSTRAP));
    node.metadata_log().map(|log| log.path().to_owned()).into_iter().chain(bootstrap).collect()
}

fn vanished(node: &NodeFacts) -> Vec<TopicPartition> {
    let present: HashSet<_> = node.given.partition_dirs().map(|at| &at.name.partition).collect();
    let files = node.log_dirs.iter().filter_map(|log_dir| log_dir.scan.checkpoint(CheckpointKind::HighWatermark).get());
    let entries = files.filter(|file| file.rejection.is_none()).flat_map(|file| &file.entries);
    entries.filter(|(name, offset)| offset.0 > 0 && !present.contains(name)).map(|(name, _)| name.clone()).collect()
}

fn copies(store: &Store, node: &NodeFacts) -> Result<Vec<ListedCopy>> {
    let log = node.metadata_log();
    if let Some(log) = log.filter(|log| log.scan.failure.is_some() || log.scan.has_unread_bytes()) {
        let cause = "part of it cannot be read, and may be the newest metadata. Make it readable, or copy the disk with ddrescue";
        return Err(Error::at(log.path(), cause));
    }
    let listed = |path: PathBuf| {
        let copy = match log.filter(|log| log.path() == path).zip(node.metadata.replay.as_ref()) {
            Some((log, replay)) => MetadataCopy::of(store, &log.scan.partition_dir, replay)?,
            None => MetadataCopy::read(store, &path)?,
        };
        Ok(ListedCopy { path: absolute(&path).unwrap_or(path).shown().into_owned(), copy, contents: None })
    };
    copy_paths(node).into_iter().map(listed).collect()
}
