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
use super::cluster::Copies;
use super::finding::{Effect, Finding};
use super::forecast::load::Load;
use super::subject::Subject;
use super::survey::Survey;
use crate::format::names::{CheckpointKind, FolderKind};
use crate::scan::stored::Unreadable;
use crate::words;

const REISSUES_OFFSETS: &str = "issue a sole replica's lost offsets again";

/// What the rules about one partition look at, and where they put their findings.
pub struct Examination<'a> {
    subject: Subject<'a>,
    load: &'a Load,
    /// The node's directories, as words of a command.
    paths: &'a str,
    findings: Vec<Finding>,
}

pub fn about_partition(subject: Subject, load: &Load, paths: &str) -> Vec<Finding> {
    let mut exam = Examination { subject, load, paths, findings: Vec::new() };
    match &subject.scan.failure {
        Some(failure) => exam.report(unreadable(&subject.scan.folder.path, failure)),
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
                rule(&mut exam);
            }
        }
    }
    exam.findings
}

/// `earlier` are the findings about its partitions.
pub fn about_node(survey: &Survey, loads: &[(Subject, Load)], earlier: &[Finding], paths: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    identity::check(survey, &mut findings);
    checkpoints::check_files(survey, &mut findings);
    assignment::check_node(survey, loads, &mut findings);
    directory::check(survey, loads, earlier, &mut findings);
    quorum::check(survey, paths, &mut findings);
    findings
}

impl Examination<'_> {
    /// A finding about the file at which loading fails takes over that effect.
    fn report(&mut self, mut finding: Finding) {
        if let Some((effect, _)) =
            self.load.failure.as_ref().filter(|(_, path)| *path == finding.path && finding.is_alarm())
        {
            (finding.effect, finding.next_start) = (Some(*effect), None);
        }
        let (subject, folder) = (self.subject, &self.subject.scan.folder.path);
        let flushed_end = match finding.code {
            Code::BatchUnreadable | Code::TailLost => subject.lost_end_offset(),
            Code::PartitionMissing | Code::SpoiledByGit => subject.entry(CheckpointKind::RecoveryPoint),
            _ => None,
        };
        if flushed_end > Some(self.load.log_end_offset) && subject.copies() == Copies::Sole && subject.is_in_use() {
            finding.harm = Some(REISSUES_OFFSETS);
        }
        if !subject.is_in_use() && finding.is_alarm() && finding.code != Code::FileUnreadable {
            let fate = if subject.name().kind == FolderKind::Delete {
                "the folder is removed."
            } else {
                "no client reads this folder."
            };
            finding.next_start = finding.effect.is_none().then(|| fate.to_owned());
            finding.remedy = format!("Its partition is no longer served from here: {}", words::move_away(folder));
        }
        finding.folder = Some(folder.clone());
        self.findings.push(finding);
    }

    fn exits_at(&self, path: &Path) -> bool {
        self.load.failure.as_ref().is_some_and(|(effect, at)| *effect == Effect::Exits && at == path)
    }

    /// What to do about lost records. That depends on who else has them.
    fn remedy_for_loss(&self) -> String {
        let (paths, copies) = (self.paths, self.subject.copies());
        if self.subject.name().is_metadata_log() {
            return quorum::rejoin_advice(&self.subject.scan.folder.path);
        }
        let topic =
            words::shell_word(format!("--topic={}", globset::escape(&self.subject.name().partition.to_string())));
        let advice = match copies {
            _ if self.subject.lacks_metadata() => {
                "Check all of the node's directories, whose metadata log tells. If that log is lost, use --from-replica DIR, or for a last copy --allow-data-loss --last-copy".to_owned()
            }
            Copies::Sole => format!(
                "Restore a backup with --from-replica, or keep what is intact: `kafsck repair --allow-data-loss {paths}`"
            ),
            _ => format!(
                "If another broker leads it, `kafsck repair --refetch {topic} {paths}`. Otherwise use --from-replica DIR, or for a last copy --allow-data-loss --last-copy"
            ),
        };
        format!("{} {advice}", copies.sentence())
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
