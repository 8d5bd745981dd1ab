//! What a rule looks at, and where it puts its findings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copies;
use crate::facts::metadata_at_start::Standing;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::{Fact, Unknown};
use crate::finding::{Code, Consequence, Effect, Finding, Remedy, Severity, Symptom};
use crate::forecast::Forecast;
use crate::forecast::load::Load;
use crate::format::names::PartitionDirKind;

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

    /// Unless the rule has said more, an alarm about a file at which the start fails says so.
    pub fn report(&mut self, finding: Finding) {
        let effect = self.forecast.effect_of(&finding.path).filter(|_| finding.is_alarm());
        let consequence = finding.consequence.clone().or(effect.map(Consequence::Start));
        let finding = finding.next_start(consequence);
        let log =
            finding.partition_dir.as_ref().and_then(|path| self.node.metadata_log().filter(|log| log.path() == path));
        let finding = match log {
            Some(log) => copies::adapt(log, finding),
            None => Some(finding),
        };
        self.findings.extend(finding.and_then(|finding| self.complete(finding)));
    }

    pub fn partition(&self, number: usize) -> RuleContext<'_> {
        let (facts, load) = (&self.node.partitions[number], &self.forecast.loads[number]);
        RuleContext { facts, load, node: self, findings: Vec::new() }
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings
    }

    fn complete(&self, finding: Finding) -> Option<Finding> {
        let paths = match finding.code {
            // The run that it finishes is one of whole log directories.
            Code::RepairUnfinished => self.node.given.dirs.iter().map(|dir| dir.path.clone()).collect(),
            _ => self.paths.clone(),
        };
        let finding = self.in_metadata_log(Finding { log_dirs: Some(paths), ..finding });
        if self.is_tail_only {
            return finding.is_alarm().then(|| finding.next_start(None).remedy(Remedy::CheckEverything));
        }
        Some(if finding.harm().is_some() { finding.severity_of(Severity::Error) } else { finding })
    }

    /// What the metadata log loses matters only as far as the node does not fetch it again.
    fn in_metadata_log(&self, finding: Finding) -> Finding {
        use Consequence::*;
        let log = self.node.given.metadata_log().map(|log| &log.path);
        if log.is_none() || finding.partition_dir.as_ref() != log || !finding.is_alarm() {
            return finding;
        }
        let is_lost = matches!(
            finding.consequence,
            Some(Truncated { .. } | DeletedAfterTruncation | Refetched { .. } | MetadataForgotten)
        );
        match self.node.metadata_at_start.standing {
            _ if !self.forecast.profile.loads_metadata_log => finding.fetched_again().next_start(DirectoryUnused),
            Standing::FetchedAgain if is_lost => finding.fetched_again(),
            Standing::DependsOnVoters if finding.consequence == Some(MetadataForgotten) => {
                finding.next_start(DependsOnVoters)
            }
            _ if finding.consequence == Some(Consequence::unnoticed(Symptom::ConsumersSkip)) => {
                finding.next_start(MetadataGapSkipped)
            }
            _ => finding,
        }
    }
}

impl RuleContext<'_> {
    /// What stops the start comes before any other consequence, and no client meets a fault in an unused directory.
    pub fn report(&mut self, finding: Finding) {
        let (facts, is_alarm) = (self.facts, finding.is_alarm());
        let is_unused = !facts.is_in_use() && is_alarm && finding.code != Code::FileUnreadable;
        let consequence = match self.node.forecast.effect_of(&finding.path) {
            Some(effect) if is_alarm => Some(Consequence::Start(effect)),
            _ if is_unused && facts.name().kind == PartitionDirKind::Delete => Some(Consequence::DirectoryDeleted),
            _ if is_unused => Some(Consequence::DirectoryUnused),
            _ => finding.consequence.clone().map(|consequence| self.for_this_replica(consequence)),
        };
        let remedy =
            if is_unused { Remedy::MoveOutUnusedPartition(facts.path().to_owned()) } else { finding.remedy.clone() };
        let finding = copies::adapt(facts, finding.next_start(consequence).remedy(remedy).in_partition(facts.path()));
        self.findings.extend(finding.and_then(|finding| self.node.complete(finding)));
    }

    fn for_this_replica(&self, consequence: Consequence) -> Consequence {
        use {Consequence::*, Symptom::*};
        match consequence {
            Unnoticed(Some(ConsumersStop(_) | ConsumersMisread(_) | ConsumersSkip))
                if self.facts.config.is_coordinators =>
            {
                CoordinatorLosesState
            }
            Truncated { discarded_records: records @ 1.., .. } | LogEndFalls { discarded_records: records, .. }
                if self.load.is_refetched =>
            {
                Refetched { records }
            }
            BecomesStray { is_created_again: true, .. } if self.load.is_refetched => {
                Refetched { records: self.facts.scan.records() }
            }
            other => other,
        }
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
