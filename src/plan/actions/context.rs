//! What an action may look at.

use std::collections::HashSet;
use std::path::PathBuf;

use super::log::{Contradictions, CoordinatorCache, SourceNode};
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::finding::Finding;
use crate::plan::action::Reason;
use crate::plan::cluster::ClusterAssessment;
use crate::plan::consent::Consent;
use crate::plan::peers::Peers;
use crate::scan::given::Layout;
use crate::scan::recognise;
use crate::store::Store;

pub struct Context<'a> {
    /// With the plan so far as its overlay.
    pub store: &'a Store,
    pub cluster: &'a ClusterAssessment,
    /// Among the cluster's.
    pub node_number: usize,
    pub node: &'a NodeFacts,
    /// What is still wrong with it.
    pub findings: &'a [Finding],
    /// `None` for a file outside the partition directories.
    pub partition: Option<&'a PartitionFacts>,
    pub consent: &'a Consent,
    pub means: Means,
    /// `--topic` was given.
    pub is_narrowed: bool,
    pub shared: &'a Shared,
}

/// How far a round goes to repair a log. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Means {
    /// What follows from the log's own files.
    Corrections,
    /// Batches from other replicas.
    Copies,
    /// Also a truncation or a salvage, with consent.
    Any,
}

/// What holds for all rounds of one plan.
pub struct Shared {
    /// The partitions in which a second sign showed a lost tail, before any was trimmed away or cut out.
    pub proven_tails: HashSet<PathBuf>,
    pub coordinators: CoordinatorCache,
    pub contradictions: Contradictions,
    /// Those of `--from-replica`, and the exports of this cluster's digests.
    pub source_nodes: Vec<SourceNode>,
}

impl Shared {
    pub fn new(store: &Store, cluster: &ClusterAssessment, consent: &Consent) -> Self {
        let is_proven = |facts: &&PartitionFacts| match &facts.losses.unflushed_tail {
            Some(tail) => tail.is_proven,
            None => {
                !facts.shutdown.was_closed() && facts.scan.segments.last().is_some_and(|last| last.ends_in_damage())
            }
        };
        let partitions = cluster.nodes.iter().flat_map(|node| &node.facts.partitions);
        let exported = consent.exports.iter().filter_map(|export| {
            let number = cluster.summaries.iter().position(|node| node.name == export.digest)?;
            Some(SourceNode::of_export(export, number))
        });
        let source_nodes = consent.replicas.iter().map(|node| SourceNode::new(store, node)).chain(exported).collect();
        let proven_tails = partitions.filter(is_proven).map(|facts| facts.path().to_owned()).collect();
        Self {
            proven_tails,
            source_nodes,
            coordinators: CoordinatorCache::default(),
            contradictions: Contradictions::default(),
        }
    }
}

impl<'a> Context<'a> {
    pub fn partition(&self) -> Result<&'a PartitionFacts, Reason> {
        self.partition.ok_or_else(|| "Give its partition directory or its log directory.".to_owned())
    }

    pub fn peers(&self, facts: &PartitionFacts) -> Option<Peers<'a>> {
        self.cluster.peers(self.node_number, facts)
    }

    /// Whether any other node was given.
    pub fn has_sources(&self) -> bool {
        self.cluster.is_cluster() || !self.shared.source_nodes.is_empty()
    }

    /// Only `--only` lets a fix come before the repair of the log.
    pub fn ensure_no_loss(&self) -> Result<(), Reason> {
        match self.partition()?.losses.inside.first() {
            None => Ok(()),
            Some(loss) => Err(format!(
                "Its epoch file and producer snapshots are written from the batches, and those from offset {} are \
                 damaged or missing. Repair the log first, or leave out --only.",
                loss.offsets.start
            )),
        }
    }

    /// While another replica needs batches that may be another partition's, the files that contradict them stay. A
    /// second run would copy them otherwise.
    pub fn ensure_no_needed_suspect(&self) -> Result<(), Reason> {
        let Some((facts, peers)) = self.partition.and_then(|facts| Some((facts, self.peers(facts)?))) else {
            return Ok(());
        };
        let mut suspects = self.cluster.first_suspects.still_in(facts);
        let needed =
            suspects.find(|it| peers.others().any(|own| Peers { own, ..peers }.needed(false).overlaps(&it.offsets)));
        needed.map_or(Ok(()), |suspect| Err(suspect.reason.clone()))
    }

    pub fn ensure_repairable(&self) -> Result<(), Reason> {
        Err(match self.partition {
            _ if self.node.has_several_metadata_logs() => {
                "These directories contain two metadata logs, and a fix could go by the wrong one. Give one node at a \
                 time, or move the other log out."
            }
            Some(facts) if facts.scan.partition_dir.layout != Layout::Broker => {
                "Only files that have Kafka's own names are repaired."
            }
            Some(facts) if self.is_renamed_internal_topic(facts) => {
                "It is a copy of one of Kafka's internal topics, which the broker would load as another topic. Move it \
                 out of the log directory."
            }
            Some(facts) if facts.is_one_file() => {
                "One file alone cannot be repaired. Give its partition directory or its log directory."
            }
            Some(facts) if !facts.scan.partition_dir.is_given => {
                "Only some of its files, or a link to it, lie within the PATHs. To repair it, give the partition \
                 directory itself."
            }
            Some(facts)
                if !facts.config.is_known()
                    && recognise::has_metadata_segment(self.store, &facts.scan.partition_dir) =>
            {
                "It has a segment whose records are KRaft metadata, and a metadata log is never repaired as a topic."
            }
            Some(facts) if facts.scan.has_unknown_bytes() => {
                "Part of it could not be read, and may be intact. Copy the disk with ddrescue, and repair the copy."
            }
            _ => return Ok(()),
        }
        .to_owned())
    }

    /// In a log directory, a partition keeps the name that the broker would load it under.
    fn is_renamed_internal_topic(&self, facts: &PartitionFacts) -> bool {
        !facts.config.is_known()
            && recognise::internal_topic(self.store, &facts.scan.partition_dir)
                .is_some_and(|topic| topic != facts.name().partition.topic)
    }
}
