//! The nodes that one plan covers, with the forecast for all of them: as they are, or as the plan would leave them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::assessment::{Assessment, first_changed_offsets};
use super::peers::Peers;
use super::suspects::{Suspect, Suspects};
use crate::check::report::Report;
use crate::check::{cluster_report, summarize};
use crate::facts::cluster::history::{ReplicaHistory, histories};
use crate::facts::cluster::node::{NodeSummary, Replica};
use crate::facts::cluster::outdated::mark_outdated;
use crate::facts::cluster::suspects::mark_suspects;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::facts::voters::{Election, Role};
use crate::forecast::cluster::quorum::QuorumOutcome;
use crate::forecast::cluster::{ClusterForecast, PartitionElection};
use crate::format::names::{PartitionDirKind, PartitionDirName, TopicPartition};
use crate::scan::given::Node;
use crate::store::Store;

pub struct ClusterAssessment {
    /// Those on this machine. Only they are changed.
    pub nodes: Vec<Assessment>,
    /// Of `nodes`, and then of the digests. Empty for a node that is alone.
    pub summaries: Vec<NodeSummary>,
    pub forecast: Option<Arc<ClusterForecast>>,
    /// The files that all this was read from.
    pub store: Store,
    /// As they were before the plan, and as they are now.
    pub first_suspects: Arc<Suspects>,
    suspects: Arc<Suspects>,
}

impl ClusterAssessment {
    /// `nodes` and `digests` are the members of one group.
    pub fn read(store: &Store, nodes: &[Node], digests: &[NodeSummary], options: &Options) -> Self {
        let nodes = NodeFacts::read_cluster(store, nodes, digests, options).collect();
        Self::of(store, nodes, digests, options, |_| None)
    }

    /// The same nodes in `store`, whose overlay has changed only these partition directories since.
    pub fn read_again(&self, store: &Store, options: &Options, changed: &HashSet<PathBuf>) -> Self {
        let options = Options { reread: first_changed_offsets(store.planned()), ..options.clone() };
        let (own, digests) = self.summaries.split_at(self.nodes.len().min(self.summaries.len()));
        let earlier: Vec<_> = self.nodes.iter().map(|node| &node.facts).collect();
        let nodes = NodeFacts::read_cluster_again(&earlier, store, digests, &options, |path| changed.contains(path));
        let hashed = own.iter().filter(|_| options.deep).flat_map(|node| &node.replicas);
        let hashed: HashMap<_, _> =
            hashed.filter_map(|it| Some((it.partition_dir.as_ref()?.path.as_path(), it))).collect();
        let unchanged = |path: &Path| hashed.get(path).copied().filter(|_| !changed.contains(path));
        Self { first_suspects: self.first_suspects.clone(), ..Self::of(store, nodes, digests, &options, unchanged) }
    }

    /// What `check` says of these nodes.
    pub fn report(&self) -> Report {
        let of_cluster = self.forecast.clone().map(|forecast| {
            let of_digests = self.summaries[self.nodes.len()..].iter().map(|digest| digest.name.clone());
            let paths = self.nodes.iter().flat_map(|node| node.facts.given.paths()).chain(of_digests).collect();
            cluster_report(&self.summaries, forecast, paths)
        });
        Report::join(self.nodes.iter().map(|node| node.report.clone()).chain(of_cluster))
    }

    pub fn is_cluster(&self) -> bool {
        self.forecast.is_some()
    }

    pub fn lacks_quorum(&self) -> bool {
        self.forecast.iter().flat_map(|it| &it.quorum).any(|quorum| quorum.outcome == QuorumOutcome::Fails)
    }

    /// More than one only where a topic was deleted and created again.
    pub fn elections_of(&self, name: &TopicPartition) -> impl Iterator<Item = &PartitionElection> + use<'_> {
        self.forecast.as_ref().map_or(&[][..], |forecast| forecast.named(name)).iter()
    }

    /// `None` for a node that is alone, for the metadata log, and for a directory that is no replica.
    pub fn peers(&self, node: usize, facts: &PartitionFacts) -> Option<Peers<'_>> {
        self.elections_of(&facts.name().partition).find_map(|election| {
            let mut own = election.history.replicas.iter().filter(|replica| replica.node == node);
            let path =
                |number: usize| Some(self.summaries[node].replicas[number].partition_dir.as_ref()?.path.as_path());
            Some(Peers {
                nodes: &self.summaries,
                election,
                own: own.find(|it| path(it.replica) == Some(facts.path()))?,
            })
        })
    }

    /// A partition's directories on the nodes of a cluster, each with its node's number.
    pub fn replicas_of(&self, name: &TopicPartition) -> impl Iterator<Item = (usize, &PartitionFacts)> + use<'_> {
        let (name, mut found) =
            (PartitionDirName { partition: name.clone(), kind: PartitionDirKind::Live }, Vec::new());
        for (number, node) in self.nodes.iter().enumerate().filter(|_| self.is_cluster()) {
            let in_log_dir = |log_dir: &LogDirFacts| {
                let partitions = node.facts.partitions_in(log_dir);
                Some((number, &partitions[partitions.binary_search_by(|facts| facts.name().cmp(&name)).ok()?]))
            };
            found.extend(node.facts.log_dirs.iter().filter_map(in_log_dir));
        }
        found.into_iter()
    }

    /// The batches of a replica that may be another partition's, by its files as they are or as they were.
    pub fn suspects_in(&self, name: &TopicPartition, replica: &ReplicaHistory) -> Vec<&Suspect> {
        let node = &self.summaries[replica.node];
        let path = node.path_of(&node.replicas[replica.replica]);
        let own = self.replicas_of(name).filter(|(_, facts)| facts.path() == path);
        own.flat_map(|(_, facts)| self.first_suspects.still_in(facts)).chain(self.suspects.at(&path)).collect()
    }

    /// Raft copes with a voter that is behind. This is whether something shows that a node's metadata log has lost
    /// records: its own files, the quorum's election, or partitions that have what the winning metadata lacks.
    pub fn has_short_metadata_log(&self, node: &NodeFacts) -> bool {
        let elections = self.forecast.iter().flat_map(|forecast| &forecast.quorum).map(|quorum| &quorum.election);
        let mut shortened = elections.filter(|it| it.forgets_committed().is_some()).flat_map(Election::shortened);
        let is_ahead_of_metadata = |node: &Assessment| {
            let at_start = &node.facts.metadata_at_start;
            !at_start.unknown_partitions.is_empty()
                || !at_start.epochs_ahead.is_empty()
                || at_start.producer_id_ahead.is_some()
        };
        let shows_it =
            |log: &PartitionFacts| log.losses.has_no_segments || log.segments.iter().any(|it| it.has_torn_tail);
        shortened.any(|voter| Some(voter) == node.given.id())
            || node.metadata_log().is_some_and(shows_it)
            || (node.metadata.role != Some(Role::Observer) && self.nodes.iter().any(is_ahead_of_metadata))
    }

    /// `hashed` gives a replica whose batches were hashed before, and have not changed since.
    fn of<'a>(
        store: &Store,
        nodes: Vec<NodeFacts>,
        digests: &[NodeSummary],
        options: &Options,
        hashed: impl Fn(&Path) -> Option<&'a Replica>,
    ) -> Self {
        let nodes: Vec<_> = nodes.into_iter().map(Assessment::of).collect();
        if nodes.len() < 2 && digests.is_empty() {
            return Self {
                nodes,
                summaries: Vec::new(),
                forecast: None,
                store: store.clone(),
                first_suspects: Arc::default(),
                suspects: Arc::default(),
            };
        }
        let summary = |node: &Assessment| {
            let mut summary = summarize(&node.facts, &node.forecast, &node.report);
            if options.deep {
                let mut kept = Vec::new();
                summary.replicas.retain(|now| {
                    let earlier = now.partition_dir.as_ref().and_then(|at| hashed(&at.path)).filter(|earlier| {
                        let offsets = |it: &Replica| (it.summary.log_start_offset, it.summary.high_watermark);
                        offsets(earlier) == offsets(now)
                    });
                    kept.extend(earlier.map(|earlier| Replica { summary: earlier.summary.clone(), ..now.clone() }));
                    earlier.is_none()
                });
                summary.add_hashes(store, &node.facts, digests);
                summary.replicas.extend(kept);
            }
            summary
        };
        let mut summaries: Vec<_> = nodes.iter().map(summary).chain(digests.iter().cloned()).collect();
        mark_outdated(&mut summaries);
        mark_suspects(&mut summaries, store);
        let suspects = Arc::new(Suspects::of(&summaries));
        let forecast = ClusterForecast::of(&summaries, histories(&summaries, store, options.deep));
        Self {
            nodes,
            summaries,
            forecast: Some(Arc::new(forecast)),
            store: store.clone(),
            first_suspects: suspects.clone(),
            suspects,
        }
    }
}
