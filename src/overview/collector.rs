//! Gathers the replicas while a check reads the nodes, and then ties its findings to them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::map::{Map, Node, Partition};
use super::replica::{Condition, RangeKind, Replica, Role};
use crate::check::Observer;
use crate::check::report::Report;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::node::NodeFacts;
use crate::finding::{Effect, Finding, Severity};
use crate::forecast::cluster::electable::Reason;
use crate::forecast::cluster::quorum::registration;
use crate::forecast::cluster::{ClusterForecast, PartitionElection};
use crate::forecast::{Forecast, other_harms};
use crate::format::Offset;
use crate::format::names::{CheckpointKind, PartitionDirName, TopicPartition};
use crate::scan::given;
use crate::state::image::Image;

#[derive(Default)]
pub struct Collector {
    cluster_ids: IndexSet<Option<String>>,
    nodes: Vec<Node>,
    /// By path.
    replicas: IndexMap<PathBuf, (TopicPartition, Replica)>,
}

impl Collector {
    pub fn finish(mut self, report: &Report) -> Map {
        report.findings().iter().enumerate().for_each(|(number, finding)| self.attach(number, finding));
        let mut nodes = Vec::from_iter(self.nodes.into_iter().enumerate());
        nodes.sort_by_key(|(_, node)| (node.cluster, node.id));
        let ranks: HashMap<_, _> = nodes.iter().enumerate().map(|(rank, (number, _))| (*number, rank)).collect();
        let nodes: Vec<_> = nodes.into_iter().map(|(_, node)| node).collect();
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (name, replica) in self.replicas.into_values() {
            let node = ranks[&replica.node];
            by_name.entry((nodes[node].cluster, name)).or_default().push(Replica { node, ..replica });
        }
        let partition = |((cluster, name), mut replicas): (_, Vec<Replica>)| {
            replicas.sort_by_key(|replica| (replica.node, replica.kind));
            Partition { cluster, name, replicas }
        };
        let mut partitions: Vec<_> = by_name.into_iter().map(partition).collect();
        // Among equals, the users' topics come before Kafka's own, and then those with more at stake.
        partitions.sort_by_cached_key(|it| {
            let condition = it.condition();
            let is_as_bad = |replica: &&Replica| replica.condition == condition && condition != Condition::Healthy;
            let lost_records = it.replicas.iter().map(|replica| replica.lost_records).max();
            let extent = (it.replicas.iter().filter(is_as_bad).count(), lost_records);
            (condition, it.name.topic.starts_with("__"), Reverse(extent))
        });
        Map { nodes, partitions }
    }

    fn add_node(&mut self, cluster_id: Option<&str>, node: Node) -> usize {
        let cluster = self.cluster_ids.insert_full(cluster_id.map(str::to_owned)).0;
        let copies = self.nodes.iter().position(|it| node.id.is_none() && (it.id, it.cluster) == (None, cluster));
        match copies {
            Some(number) => self.nodes[number].paths.extend(node.paths),
            None => self.nodes.push(Node { cluster, ..node }),
        }
        copies.unwrap_or(self.nodes.len() - 1)
    }

    fn add(&mut self, name: &TopicPartition, replica: Replica) {
        self.replicas.entry(replica.path.clone()).or_insert((name.clone(), replica));
    }

    fn update(&mut self, path: &Path, change: impl FnOnce(&mut Replica)) {
        if let Some((_, replica)) = self.replicas.get_mut(path) {
            change(replica);
        }
    }

    fn add_absent(&mut self, number: usize, node: &NodeFacts) {
        for absent in node.absent.iter().chain(&node.absent_at_start).filter(|_| !node.is_narrowed) {
            let log_dir = &node.log_dirs[absent.log_dir];
            let name = PartitionDirName::live(absent.name.clone());
            let start = log_dir.scan.stored(CheckpointKind::LogStart, &name).unwrap_or_default();
            let path = log_dir.path().join(absent.name.to_string());
            let mut replica = Replica { node: number, path, condition: Condition::Behind, ..Replica::default() };
            replica.mark(RangeKind::Missing, &OffsetSet::of(start..absent.past_end.unwrap_or_default()));
            self.add(&absent.name, replica);
        }
    }

    fn add_forecast(&mut self, node: &NodeFacts, forecast: &Forecast) {
        for (facts, load) in node.partitions.iter().zip(&forecast.loads).filter(|(facts, _)| facts.is_in_use()) {
            self.update(facts.path(), |replica| {
                replica.load(facts, load);
                if forecast.offline_dirs.contains(&facts.log_dir.dir.path) {
                    replica.worsen(Condition::Offline);
                }
                if other_harms(facts, load).next().is_some() {
                    replica.worsen(Condition::Harm);
                }
            });
        }
        for after in &forecast.partitions {
            self.update(&after.path, |replica| {
                replica.lost_records = if after.is_refetched { 0 } else { after.discarded_records };
                if replica.lost_records > 0 || (after.revived_offsets > 0 && !after.learns_log_start) {
                    replica.worsen(Condition::Harm);
                }
            });
        }
        forecast.harms_of_absent.iter().for_each(|(path, _)| self.update(path, |it| it.worsen(Condition::Harm)));
    }

    fn add_election(&mut self, nodes: &[NodeSummary], election: &PartitionElection, newest: Option<&Image>) {
        let partition = newest.and_then(|image| registration(image, &election.history));
        let truncated = election.with_losses().map(|(_, loss)| loss.acknowledged().with(&loss.uncommitted));
        let truncated = truncated.fold(OffsetSet::default(), |all, one| all.with(&one));
        for (rank, own) in election.history.replicas.iter().enumerate() {
            let candidate = election.candidates.iter().flatten().find(|it| it.replica == Some(rank));
            self.update(&nodes[own.node].path_of(&nodes[own.node].replicas[own.replica]), |replica| {
                replica.electable = candidate.map(|it| it.reason).filter(|reason| *reason != Reason::Rejoins);
                let after_divergence =
                    OffsetSet::of(own.divergence.map_or(Offset::MAX, |it| it.earliest)..replica.offsets.end);
                let lacking = own.lacks.without(&replica.holes()).without(&after_divergence);
                // A replica that counts as in sync has had all that was acknowledged.
                let in_sync = candidate.filter(|it| it.reason != Reason::Unclean).and_then(|it| it.loss.as_ref());
                let lost = in_sync.map(|loss| loss.acknowledged().with(&loss.skipped)).unwrap_or_default();
                replica.mark(RangeKind::Missing, &lacking.shared_with(&lost));
                replica.mark(RangeKind::Lacking, &lacking.without(&lost));
                if let Some((id, partition)) = nodes[own.node].node_id.zip(partition) {
                    replica.role = Role::of(id, partition);
                }
                replica.mark(RangeKind::Diverged, &own.diverged);
                let at_risk = truncated.shared_with(&own.intact).without(&replica.marked(&[RangeKind::Cut]));
                replica.mark(RangeKind::CutByElection, &at_risk);
                if !lacking.is_empty() || !own.diverged.is_empty() {
                    replica.worsen(Condition::Behind);
                }
            });
        }
    }

    /// A finding about a whole node also goes to the partitions that it names, but their conditions stay.
    fn attach(&mut self, number: usize, finding: &Finding) {
        for path in finding.related.iter().filter(|path| finding.partition_dir.is_none() && **path != finding.path) {
            self.update(path, |replica| replica.findings.push(number));
        }
        self.update(finding.owner(), |replica| {
            replica.findings.push(number);
            replica.worsen(match finding.severity {
                Severity::Note => Condition::Healthy,
                _ if finding.effect().is_some_and(|effect| effect <= Effect::Offline) => Condition::Fails,
                _ if finding.harm().is_some() => Condition::Harm,
                _ if replica.is_leftover() => Condition::Unserved,
                Severity::Error => Condition::Damaged,
                Severity::Warning => Condition::Warning,
            });
        });
    }
}

impl Observer for Collector {
    fn node(&mut self, node: &NodeFacts, forecast: &Forecast) {
        let own =
            Node { id: node.given.id(), cluster: 0, paths: node.given.paths().collect(), role: node.metadata.role };
        let number = self.add_node(node.given.cluster_id(), own);
        let replicas: Vec<_> = node.partitions.par_iter().map(|facts| Replica::of_facts(number, node, facts)).collect();
        node.partitions.iter().zip(replicas).for_each(|(facts, replica)| self.add(&facts.name().partition, replica));
        self.add_absent(number, node);
        // No start awaits a copy, and a running broker's files will be others by then.
        if forecast.run.mode.is_some() && !node.may_be_live() {
            self.add_forecast(node, forecast);
        }
    }

    fn group(&mut self, _: &[given::Node], cluster: Option<(&[NodeSummary], &ClusterForecast)>) {
        let Some((nodes, forecast)) = cluster else { return };
        for digest in nodes.iter().filter(|node| node.is_digest()) {
            let own = Node { id: digest.node_id, paths: vec![digest.name.clone()], ..Node::default() };
            let number = self.add_node(digest.cluster_id.as_deref(), own);
            for stored in &digest.replicas {
                let mut replica = Replica::of_summary(number, digest.path_of(stored), &stored.summary);
                replica.end_at_start = stored.end_at_start;
                replica.mark(
                    RangeKind::Cut,
                    &OffsetSet::of(stored.end_at_start.unwrap_or(Offset::MAX)..replica.offsets.end),
                );
                replica.worsen(if stored.summary.is_intact() { Condition::Healthy } else { Condition::Damaged });
                self.add(&stored.summary.name, replica);
            }
        }
        let newest = forecast.quorum.as_ref().and_then(|quorum| Some(&quorum.election.longest()?.replay.image));
        forecast.partitions.iter().for_each(|election| self.add_election(nodes, election, newest));
    }
}
