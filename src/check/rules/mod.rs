//! Pure rules from summaries to findings, one file per subject.

pub mod assignment;
mod batches;
pub mod checkpoints;
mod directory;
pub mod epochs;
mod identity;
mod indexes;
mod producers;
mod quorum;
mod segments;

use std::path::Path;

use super::catalogue::Code;
use super::cluster::Replicas;
use super::finding::{Effect, Finding};
use super::forecast::load::Load;
use super::subject::PartitionFacts;
use super::survey::NodeFacts;
use crate::format::names::{CheckpointKind, PartitionDirKind};
use crate::scan::stored::Unreadable;
use crate::words;

const REISSUES_OFFSETS: &str = "issue a sole replica's lost offsets again";

/// What the rules about one partition look at, and where they put their findings.
pub struct RuleContext<'a> {
    facts: PartitionFacts<'a>,
    load: &'a Load,
    /// The node's directories, as words of a command.
    paths: &'a str,
    findings: Vec<Finding>,
}

pub fn about_partition(facts: PartitionFacts, load: &Load, paths: &str) -> Vec<Finding> {
    let mut context = RuleContext { facts, load, paths, findings: Vec::new() };
    match &facts.scan.failure {
        Some(failure) => context.report(unreadable(&facts.scan.partition_dir.path, failure)),
        None => {
            for rule in [
                batches::check,
                segments::check,
                indexes::check,
                producers::check,
                epochs::check,
                checkpoints::check_entries,
                assignment::check_topic_id,
            ] {
                rule(&mut context);
            }
        }
    }
    context.findings
}

/// `earlier` are the findings about its partitions.
pub fn about_node(
    node_facts: &NodeFacts,
    loads: &[(PartitionFacts, Load)],
    earlier: &[Finding],
    paths: &str,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    identity::check(node_facts, &mut findings);
    checkpoints::check_files(node_facts, &mut findings);
    assignment::check_node(node_facts, loads, &mut findings);
    directory::check(node_facts, loads, earlier, &mut findings);
    quorum::check(node_facts, paths, &mut findings);
    findings
}

impl RuleContext<'_> {
    /// A finding about the file at which loading fails takes over that effect.
    fn report(&mut self, mut finding: Finding) {
        if let Some((effect, _)) =
            self.load.failure.as_ref().filter(|(_, path)| *path == finding.path && finding.is_alarm())
        {
            (finding.effect, finding.next_start) = (Some(*effect), None);
        }
        let (facts, partition_dir) = (self.facts, &self.facts.scan.partition_dir.path);
        let flushed_end = match finding.code {
            Code::BatchUnreadable | Code::TailLost => facts.lost_end_offset(),
            Code::PartitionMissing | Code::SpoiledByGit => facts.entry(CheckpointKind::RecoveryPoint),
            _ => None,
        };
        if flushed_end > Some(self.load.log_end_offset) && facts.replicas() == Replicas::Sole && facts.is_in_use() {
            finding.harm = Some(REISSUES_OFFSETS);
        }
        if !facts.is_in_use() && finding.is_alarm() && finding.code != Code::FileUnreadable {
            let outcome = if facts.name().kind == PartitionDirKind::Delete {
                "the directory is removed."
            } else {
                "no client reads this directory."
            };
            finding.next_start = finding.effect.is_none().then(|| outcome.to_owned());
            finding.remedy =
                format!("Its partition is no longer served from here: {}", words::move_away(partition_dir));
        }
        finding.partition_dir = Some(partition_dir.clone());
        self.findings.push(finding);
    }

    fn exits_at(&self, path: &Path) -> bool {
        self.load.failure.as_ref().is_some_and(|(effect, at)| *effect == Effect::Exits && at == path)
    }

    /// What to do about lost records. That depends on who else has them.
    fn remedy_for_loss(&self) -> String {
        let (paths, replicas) = (self.paths, self.facts.replicas());
        if self.facts.name().is_metadata_log() {
            return quorum::rejoin_advice(&self.facts.scan.partition_dir.path);
        }
        let topic = words::shell_word(format!("--topic={}", globset::escape(&self.facts.name().partition.to_string())));
        let advice = match replicas {
            _ if self.facts.lacks_metadata() => {
                "Check all of the node's directories, whose metadata log tells. If that log is lost, use --from-replica DIR, or for a last copy --allow-data-loss --last-copy".to_owned()
            }
            Replicas::Sole => format!(
                "Restore a backup with --from-replica, or keep what is intact: `kafsck repair --allow-data-loss {paths}`"
            ),
            _ => format!(
                "If another broker leads it, `kafsck repair --refetch {topic} {paths}`. Otherwise use --from-replica DIR, or for a last copy --allow-data-loss --last-copy"
            ),
        };
        format!("{} {advice}", replicas.sentence())
    }

    fn discards(&self) -> String {
        match self.load.discarded_records {
            0 => String::new(),
            records => format!(", discarding {}", words::counted(records, "intact record")),
        }
    }
}

fn unreadable(path: &Path, failure: &Unreadable) -> Finding {
    let code = if failure.is_too_large { Code::LimitExceeded } else { Code::FileUnreadable };
    Finding::new(code, path, format!("It was not read: {}.", failure.reason)).effect(Effect::Unknown)
}
