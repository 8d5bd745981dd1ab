//! The result of a check: partitions, findings, the forecast and the verdict.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::catalogue::{Code, Severity};
use super::finding::Finding;
use super::forecast::{Forecast, Outcome};
use crate::format::Offset;
use crate::words::{counted, grouped};

/// What a check found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) partitions: Vec<Row>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) nodes: Vec<NodeForecast>,
    /// Flushed segments that a bounded scan left out.
    pub(crate) unread_segments: usize,
    /// Errors and warnings that were left out on request.
    pub(crate) ignored: usize,
}

/// One partition directory's offsets. Checkpoint values are as stored, except the log start.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub topic: String,
    pub partition: i32,
    pub log_start_offset: Option<Offset>,
    pub cleaner_offset: Option<Offset>,
    pub recovery_point: Option<Offset>,
    pub high_watermark: Option<Offset>,
    pub last_stable_offset: Option<Offset>,
    pub log_end_offset: Option<Offset>,
    pub batches: Option<u64>,
    pub records: Option<u64>,
    pub size_bytes: u64,
}

/// The forecast for one node whose log directories were given whole.
#[derive(Clone, Debug)]
pub struct NodeForecast {
    pub dirs: Vec<PathBuf>,
    pub node_id: Option<i32>,
    pub forecast: Forecast,
}

impl Report {
    /// Worst first.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether there is neither an error nor a warning, as `check --strict` demands.
    pub fn is_sound(&self) -> bool {
        !self.has(Severity::Error) && !self.has(Severity::Warning)
    }

    /// Whether some finding is of this severity.
    pub fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity() == severity)
    }

    pub(crate) fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.partitions.extend(part.partitions);
            whole.findings.extend(part.findings);
            whole.nodes.extend(part.nodes);
            whole.unread_segments += part.unread_segments;
        }
        whole.findings.sort_by(|a, b| {
            (a.severity(), a.effect.is_none(), &a.path, a.position).cmp(&(
                b.severity(),
                b.effect.is_none(),
                &b.path,
                b.position,
            ))
        });
        whole
    }

    pub(crate) fn ignoring(mut self, codes: &[Code]) -> Self {
        let left_out = self.findings.extract_if(.., |finding| codes.contains(&finding.code));
        self.ignored += left_out.filter(Finding::is_alarm).count();
        self
    }

    /// `None` unless the PATHs were one node's log directories.
    pub(crate) fn forecast(&self) -> Option<&Forecast> {
        match &self.nodes[..] {
            [node] => Some(&node.forecast),
            _ => None,
        }
    }

    /// Whether a start would fail, or lose, revive or take offline any data.
    pub(crate) fn start_is_harmful(&self) -> bool {
        self.nodes.iter().any(|node| self.danger(node).is_some())
    }

    /// Whether a node has directories that were not given, or that have been wiped.
    pub(crate) fn lacks_directories(&self) -> bool {
        self.findings.iter().any(|finding| finding.code == Code::NotChecked && finding.effect.is_some())
    }

    /// The first line of the report: what to do, and why.
    pub(crate) fn verdict(&self) -> String {
        let count = |severity: Severity| self.findings.iter().filter(|finding| finding.severity() == severity).count();
        let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
        let is_error = |finding: &&Finding| finding.severity() == Severity::Error;
        let damaged: HashSet<&Path> =
            self.findings.iter().filter(is_error).filter_map(|finding| finding.partition_dir.as_deref()).collect();
        let partitions = counted(self.partitions.len(), "partition");
        let is_unread =
            errors > 0 && self.findings.iter().filter(is_error).all(|finding| finding.code == Code::FileUnreadable);
        let extent = match damaged.len() {
            0 if errors + warnings == 0 => format!("No fault in {partitions}"),
            0 if errors == 0 => format!("{} in {partitions}", counted(warnings, "warning")),
            0 => counted(errors, "error"),
            unread if is_unread => format!("{} of {partitions} could not be read in full", grouped(unread)),
            1 if self.partitions.len() == 1 => "The partition is damaged".to_owned(),
            1 => format!("1 of {partitions} is damaged"),
            damaged => format!("{} of {partitions} are damaged", grouped(damaged)),
        };
        let extent = format!("{extent}{}.", self.reservation());
        if let Some((node, danger)) = self.nodes.iter().find_map(|node| Some((node, self.danger(node)?))) {
            let broker = if self.nodes.len() == 1 {
                "THIS BROKER".to_owned()
            } else {
                format!("THE BROKER ON {}", node.dirs[0].display())
            };
            let order = if node.forecast.outcome == Outcome::Fails {
                format!("{broker} WILL NOT START")
            } else {
                format!("DO NOT START {broker}")
            };
            return format!("{order}: it would {danger}. {extent}");
        }
        let next_start = match self.forecast() {
            Some(Forecast { outcome: Outcome::Unknown, reason: Some(reason), .. }) => {
                format!(" The next start is not forecast: {reason}.")
            }
            Some(forecast)
                if self.ignored > 0
                    && let Some(harm) = forecast.harm() =>
            {
                format!(" The broker would start, and {harm}.")
            }
            Some(_) if errors > 0 => " The broker would start, and leave that as it is.".to_owned(),
            Some(_) => " The broker would start.".to_owned(),
            None => String::new(),
        };
        let state = match errors {
            0 => "OK",
            _ if is_unread => "UNREADABLE",
            _ => "DAMAGED",
        };
        format!("{state}: {extent}{next_start}")
    }

    /// What the verdict does not speak for.
    fn reservation(&self) -> String {
        let left_out = [(self.ignored, "ignored finding"), (self.unread_segments, "unread segment")];
        let named: Vec<_> =
            left_out.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
        if named.is_empty() { String::new() } else { format!(", leaving aside {}", named.join(" and ")) }
    }

    /// A harm that no error accounts for is the price of a crash, or was waved through with `--ignore`.
    fn danger(&self, node: &NodeForecast) -> Option<String> {
        let forecast = &node.forecast;
        let is_its_error = |finding: &Finding| {
            finding.severity() == Severity::Error && node.dirs.iter().any(|dir| finding.path.starts_with(dir))
        };
        match (forecast.outcome, &forecast.reason) {
            (Outcome::Fails, Some(reason)) => Some(format!("fail because {reason}")),
            _ => forecast.harm().filter(|_| self.findings.iter().any(is_its_error)),
        }
    }
}

/// JSON has no way to write a name that is not UTF-8.
pub fn lossy_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

pub fn lossy_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
