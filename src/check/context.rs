//! What a rule looks at, and where it puts its findings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{consequences, copies};
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::{Fact, Unknown};
use crate::finding::{Code, Effect, Finding, Remedy, Severity};
use crate::forecast::Forecast;
use crate::forecast::load::Load;

/// For the rules about a node.
pub struct NodeContext<'a> {
    pub node: &'a NodeFacts,
    pub forecast: &'a Forecast,
    /// Only the tails were read, so nothing is forecast or advised.
    is_tail_only: bool,
    /// What a suggested command names, so that it does not reach beyond what was checked.
    paths: Arc<[PathBuf]>,
    findings: Vec<Finding>,
}

/// For the rules about one partition.
pub struct RuleContext<'a> {
    pub facts: &'a PartitionFacts,
    pub load: &'a Load,
    node: &'a NodeContext<'a>,
    findings: Vec<Finding>,
}

impl<'a> NodeContext<'a> {
    pub fn new(node: &'a NodeFacts, forecast: &'a Forecast, is_tail_only: bool) -> Self {
        Self { node, forecast, is_tail_only, paths: node.given.paths().collect(), findings: Vec::new() }
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.extend(self.complete(finding, None));
    }

    /// Runs rules about the machine and the settings, whose findings say nothing against the files.
    pub fn run_about_host(&mut self, rule: fn(&mut Self)) {
        let earlier = self.findings.len();
        rule(self);
        self.findings[earlier..].iter_mut().for_each(|finding| finding.is_about_host = true);
    }

    pub fn partition(&self, number: usize) -> RuleContext<'_> {
        let (facts, load) = (&self.node.partitions[number], &self.forecast.loads[number]);
        RuleContext { facts, load, node: self, findings: Vec::new() }
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings
    }

    fn complete(&self, finding: Finding, partition: Option<(&PartitionFacts, &Load)>) -> Option<Finding> {
        let finding = consequences::adapt(self.node, self.forecast, partition, finding);
        let metadata_log =
            || self.node.metadata_log().filter(|log| Some(log.path()) == finding.partition_dir.as_deref());
        let finding = match partition.map(|(facts, _)| facts).or_else(metadata_log) {
            Some(facts) => copies::adapt(facts, finding)?,
            None => finding,
        };
        let finding = self.with_paths(finding);
        if self.is_tail_only {
            return finding.is_alarm().then(|| finding.next_start(None).remedy(Remedy::CheckEverything));
        }
        Some(if finding.harm().is_some() { finding.severity_of(Severity::Error) } else { finding })
    }

    /// Nodes that are repaired one at a time can still lose records, so in a cluster `repair` is given all of them.
    fn with_paths(&self, finding: Finding) -> Finding {
        use Remedy::*;
        let (paths, remedy) = match (&self.node.cluster_paths, &finding.remedy) {
            // The run that it finishes is one of whole log directories.
            _ if finding.code == Code::RepairUnfinished => {
                (self.node.given.dirs.iter().map(|dir| dir.path.clone()).collect(), finding.remedy.clone())
            }
            (Some(all), remedy) if *remedy == Usual || remedy.names_rescue() => (all.clone(), remedy.clone()),
            (Some(all), RefetchOrRestore(_) | RestoreBeforeStart | RepairCluster) => (all.clone(), RepairCluster),
            (_, remedy) => (self.paths.clone(), remedy.clone()),
        };
        Finding { log_dirs: Some(paths), remedy, ..finding }
    }
}

impl RuleContext<'_> {
    pub fn report(&mut self, finding: Finding) {
        let finding = finding.in_partition(self.facts.path());
        self.findings.extend(self.node.complete(finding, Some((self.facts, self.load))));
    }

    pub fn is_kraft(&self) -> bool {
        self.node.node.next_start.is_kraft()
    }

    pub fn exits_at(&self, path: &Path) -> bool {
        self.load.failure.as_ref().is_some_and(|failure| failure.effect == Effect::Exits && failure.path == path)
    }

    /// Adds who else has the lost records, and the remedy that follows from it.
    pub fn about_loss(&self, finding: Finding) -> Finding {
        let facts = self.facts;
        let remedy = match &facts.replicas {
            _ if facts.name().is_metadata_log() => {
                return finding.remedy(Remedy::RejoinQuorum(facts.path().to_owned()));
            }
            Fact::Unknown(Unknown::MetadataLogNotGiven) => Remedy::GiveMetadataLog,
            replicas if replicas.is_sole() => Remedy::RestoreOrSalvage,
            replicas if replicas.is_next_leader() => Remedy::RestoreBeforeStart,
            _ => Remedy::RefetchOrRestore(facts.name().partition.clone()),
        };
        Finding { message: format!("{} {}", finding.message, facts.replicas.sentence()), ..finding }.remedy(remedy)
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings
    }
}
