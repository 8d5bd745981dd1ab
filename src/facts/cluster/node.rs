//! What the other nodes need to know of one node. It contains no record and no secret.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use super::replica::Replica;
use super::{compacted, summarizer};
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::voters::Member;
use crate::format::Offset;
use crate::format::names::{CheckpointKind, TopicPartition};
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct NodeSummary {
    /// As typed, or the node's log directories as a comma-separated list.
    pub name: PathBuf,
    pub node_id: Option<i32>,
    pub cluster_id: Option<String>,
    pub replicas: Vec<Replica>,
    /// `None` where the start was not forecast: in `compare`, and in a digest of version 1.
    pub start: Option<NodeStart>,
}

/// The node's own forecast, and what it will tell the controller.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStart {
    /// `None` if that is not known.
    pub starts: Option<bool>,
    pub is_harmful: bool,
    /// The first few.
    pub errors: Vec<NodeError>,
    pub error_count: usize,
    /// The first line of its own report. Only a digest has it.
    pub verdict: Option<String>,
    /// A lock is taken, or cannot be tested.
    pub may_be_live: bool,
    /// A lock is taken.
    pub is_live: bool,
    /// Every partition directory of the node was read, so a replica that is not listed starts empty.
    pub has_all_partitions: bool,
    /// Some log ends below its high watermark after a crash, as when a machine loses its page cache.
    pub lost_unflushed_writes: bool,
    /// The broker epoch that it reports when it registers. `None` reports an unclean shutdown.
    pub clean_shutdown_epoch: Option<i64>,
    /// `unclean.leader.election.enable` in its `server.properties`.
    pub unclean_election: Option<bool>,
    pub member: Member,
    /// Its own copy of the metadata lacks something that its logs have, and the other voters may have it.
    #[serde(default)]
    pub depends_on_voters: bool,
    /// By partition name, for the few replicas whose leader epochs do not confirm their log start offset.
    #[serde(default)]
    pub unconfirmed_starts: BTreeMap<String, UnconfirmedStart>,
    /// `None` in an older digest, and in KRaft mode, where the metadata tells what a node lacks.
    #[serde(default)]
    pub log_dirs: Option<LogDirs>,
    /// It is a digest, and the other nodes show that its broker has run since.
    #[serde(skip)]
    pub is_outdated: bool,
    /// Its first log directory. `None` in a digest.
    #[serde(skip)]
    pub first_dir: Option<PathBuf>,
    /// Where the start creates the replicas that have no directory. Empty in a digest.
    #[serde(skip)]
    pub absent_dirs: HashMap<TopicPartition, PathBuf>,
}

/// What shows that a broker under ZooKeeper may have lost a log directory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LogDirs {
    pub count: usize,
    /// Its settings name them, so none was overlooked.
    pub are_listed: bool,
    /// One has no partition, and no checkpoint that shows that it had none when the broker stopped.
    pub has_empty_one: bool,
}

/// The broker raises the first entry of `leader-epoch-checkpoint` together with the log start offset.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum UnconfirmedStart {
    /// Nothing but its first segment or its checkpoint shows that the offsets from here on were deleted.
    MayBeLower(Offset),
    /// The leader epochs start here, as when a crash came before the next log start checkpoint.
    Higher(Offset),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeError {
    pub code: String,
    pub path: String,
    pub message: String,
}

/// The numbers of a node and of one of its replicas.
pub(super) type Place = (usize, usize);

/// The replicas of one partition, each with its node.
pub type Replicas<'a> = Vec<(&'a NodeSummary, &'a Replica)>;

/// By partition, the ascending offsets at which some digest has a hash sum.
pub struct DigestOffsets<'a>(HashMap<&'a TopicPartition, Vec<Offset>>);

impl NodeSummary {
    /// For a summary that was made for a forecast.
    pub fn is_digest(&self) -> bool {
        self.start.as_ref().is_none_or(|start| start.first_dir.is_none())
    }

    /// The node's first log directory, or its digest.
    pub fn first_path(&self) -> &Path {
        self.start.as_ref().and_then(|start| start.first_dir.as_deref()).unwrap_or(&self.name)
    }

    pub fn unconfirmed_start(&self, name: &TopicPartition) -> Option<UnconfirmedStart> {
        let starts = Some(&self.start.as_ref()?.unconfirmed_starts).filter(|starts| !starts.is_empty())?;
        starts.get(&name.to_string()).copied()
    }

    pub fn path_of(&self, replica: &Replica) -> PathBuf {
        let in_digest = || self.name.join(replica.summary.name.to_string());
        replica.partition_dir.as_ref().map_or_else(in_digest, |partition_dir| partition_dir.path.clone())
    }

    /// Reads the node's batches a second time, so that their contents can be compared and not only their leader epochs.
    pub fn add_hashes(&mut self, store: &Store, node: &NodeFacts, digests: &[Self]) {
        let by_path: HashMap<_, _> = node.partitions.iter().map(|facts| (facts.path(), facts)).collect();
        let digest_offsets = DigestOffsets::of(digests);
        self.replicas.par_iter_mut().with_max_len(1).for_each(|replica| {
            let Some(facts) = replica.partition_dir.as_ref().and_then(|at| by_path.get(at.path.as_path())) else {
                return;
            };
            let offsets = digest_offsets.get(&replica.summary.name);
            (replica.summary, _) = summarizer::summarize(store, |_| (*facts).clone(), offsets);
            summarizer::add_quorum(&mut replica.summary, facts, &node.metadata);
            let first_values = compacted::first_values(store, replica);
            if let Some(log) = &mut replica.summary.compacted {
                log.first_values = first_values;
            }
        });
    }

    /// For a digest, which has no keys: answers what the gaps in the compacted logs of `peers` leave open.
    pub fn check_gaps_of(&mut self, store: &Store, peers: &[Self]) {
        let mut logs: HashMap<_, Vec<_>> = HashMap::new();
        for Replica { summary, .. } in peers.iter().flat_map(|peer| &peer.replicas) {
            summary.compacted.iter().for_each(|log| logs.entry(&summary.name).or_default().push(log));
        }
        self.replicas.par_iter_mut().with_max_len(1).for_each(|replica| {
            let Some(others) = logs.get(&replica.summary.name) else { return };
            let checked_gaps = compacted::check_gaps(store, replica, others);
            if let Some(log) = &mut replica.summary.compacted {
                log.checked_gaps = checked_gaps;
            }
        });
    }
}

impl UnconfirmedStart {
    pub fn of(facts: &PartitionFacts) -> Option<Self> {
        let first = facts.scan.first_offset().filter(|_| !facts.may_be_tiered() && !facts.name().is_metadata_log())?;
        match facts.scan.epoch_entries().first().map(|entry| entry.start_offset) {
            Some(start) if Some(start) > facts.log_start.offset => Some(Self::Higher(start)),
            Some(start) if Some(start.max(first)) < facts.log_start.offset => Some(Self::MayBeLower(start.max(first))),
            Some(_) => Some(Self::MayBeLower(facts.losses.doubtful_head.as_ref()?.start)),
            None => {
                let entry = facts.entry(CheckpointKind::LogStart).unwrap_or_default();
                let has_epochs = facts.scan.epoch_runs().any(|run| run.epoch.is_set());
                (has_epochs && entry < first).then_some(Self::MayBeLower(entry))
            }
        }
    }
}

impl<'a> DigestOffsets<'a> {
    pub fn of(digests: &'a [NodeSummary]) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for Replica { summary, .. } in digests.iter().flat_map(|digest| &digest.replicas) {
            by_name.entry(&summary.name).or_default().extend(summary.sums.iter().map(|sum| sum.through));
        }
        by_name.values_mut().for_each(|offsets| offsets.sort_unstable());
        Self(by_name)
    }

    pub fn get(&self, name: &TopicPartition) -> &[Offset] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }
}
