//! A check's report: the verdict and then the findings, as text, JSON or CI annotations.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::consequence::next_start;
use super::remedy::remedy;
use super::text::inert;
use super::{SCHEMA_VERSION, cluster, verdict as verdicts};
use crate::check::report::{ClusterReport, LogDirIds, Report, Row};
use crate::facts::release::{Run, Source};
use crate::finding::{Finding, Remedy, Severity};
use crate::forecast::partition::PartitionForecast;
use crate::forecast::{Forecast, Outcome};
use crate::format::release::Mode;
use crate::store::or_here;
use crate::sys::path::Shown;
use crate::words::{self, counted};

/// Of one code, in the text report.
const MOST_REPEATS: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub is_coloured: bool,
    /// List every finding, however often its code repeats.
    pub all: bool,
}

#[derive(Serialize)]
pub struct Json<'a> {
    schema_version: u32,
    verdict: String,
    partitions: &'a [Row],
    findings: &'a [Finding],
    forecast: Option<JsonForecast<'a>>,
    nodes: Vec<JsonNode<'a>>,
    clusters: Vec<cluster::Json<'a>>,
    log_dirs: &'a [LogDirIds],
}

#[derive(Serialize)]
struct JsonNode<'a> {
    node_id: Option<i32>,
    dirs: Vec<Cow<'a, str>>,
    outcome: Outcome,
    #[serde(flatten)]
    run: JsonRun,
}

#[derive(Serialize)]
struct JsonForecast<'a> {
    outcome: Outcome,
    reason: Option<String>,
    offline_dirs: Vec<Cow<'a, str>>,
    recovery_bytes: u64,
    discarded_records: u64,
    revived_offsets: u64,
    #[serde(flatten)]
    run: JsonRun,
    verified_on: Vec<String>,
    partitions: &'a [PartitionForecast],
}

#[derive(Serialize)]
struct JsonRun {
    release: Option<String>,
    release_source: Source,
    mode: Option<Mode>,
}

impl JsonRun {
    fn of(run: &Run) -> Self {
        Self { release: run.mode.map(|_| run.releases.to_string()), release_source: run.source, mode: run.mode }
    }
}

impl<'a> JsonForecast<'a> {
    fn of(forecast: &'a Forecast) -> Self {
        Self {
            outcome: forecast.outcome,
            reason: forecast.reason.as_ref().map(verdicts::reason),
            offline_dirs: as_text(&forecast.offline_dirs),
            recovery_bytes: forecast.recovery_bytes(),
            discarded_records: forecast.discarded_records(),
            revived_offsets: forecast.revived_offsets(),
            run: JsonRun::of(&forecast.run),
            verified_on: forecast.profile.verified_on().map(|release| release.to_string()).collect(),
            partitions: &forecast.partitions,
        }
    }
}

fn cluster_json<'a>(report: &Report, of: &'a ClusterReport) -> cluster::Json<'a> {
    let by_node = of.members.iter().map(|member| verdicts::of_member(report, member));
    cluster::Json::of(of, verdicts::of_cluster(report, of), by_node)
}

fn as_text(paths: &[PathBuf]) -> Vec<Cow<'_, str>> {
    paths.iter().map(|path| path.shown()).collect()
}

impl<'a> Json<'a> {
    pub fn of(report: &'a Report, verdict: String) -> Self {
        let nodes = report
            .nodes
            .iter()
            .map(|node| JsonNode {
                node_id: node.node_id,
                dirs: as_text(&node.dirs),
                outcome: node.forecast.outcome,
                run: JsonRun::of(&node.forecast.run),
            })
            .collect();
        Self {
            schema_version: SCHEMA_VERSION,
            verdict,
            partitions: &report.partitions,
            findings: report.findings(),
            forecast: report.forecast().map(JsonForecast::of),
            nodes,
            clusters: report.clusters.iter().map(|cluster| cluster_json(report, cluster)).collect(),
            log_dirs: &report.log_dirs,
        }
    }
}

impl Look {
    pub fn style(self, severity: Severity) -> Style {
        let colour = [AnsiColor::Red, AnsiColor::Yellow, AnsiColor::Cyan][severity as usize];
        if self.is_coloured { colour.on_default().bold() } else { Style::new() }
    }

    pub fn bold(self) -> Style {
        if self.is_coloured { Style::new().bold() } else { Style::new() }
    }
}

pub fn text(out: &mut dyn Write, report: &Report, deep: bool, look: Look) -> io::Result<()> {
    verdict(out, &format!("{} Nothing was changed.", verdicts::of(report)), look)?;
    verdicts::by_node(report).iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?;
    findings(out, report.findings(), look)?;
    writeln!(out)?;
    ids(&report.log_dirs).chain(closing(report, deep)).try_for_each(|line| writeln!(out, "{}", inert(&line)))
}

/// What the forecast assumes, and how much was read.
pub(super) fn closing(report: &Report, deep: bool) -> Vec<String> {
    let sum = |count: fn(&Row) -> Option<u64>| report.partitions.iter().filter_map(count).sum::<u64>();
    let (batches, records) = (counted(sum(|row| row.batches), "batch"), counted(sum(|row| row.records), "record"));
    let depth = if deep { "Their records were parsed." } else { "--deep also parses the records." };
    let size = words::size(sum(|row| Some(row.size_bytes)));
    let extent = match report.partitions.is_empty() && report.digests().next().is_some() {
        true => "Only digests were read. Their nodes' CRCs were verified when they were saved.".to_owned(),
        false => format!("Verified the CRCs of {batches} ({records}, {size}). {depth}"),
    };
    verdicts::releases(report).chain([extent]).collect()
}

/// A line for each run of log directories with the same ids.
fn ids(log_dirs: &[LogDirIds]) -> impl Iterator<Item = String> {
    log_dirs.chunk_by(|a, b| (&a.cluster_id, a.node_id) == (&b.cluster_id, b.node_id)).map(|dirs| {
        let paths = dirs.iter().map(|dir| or_here(&dir.path).shown()).collect::<Vec<_>>().join(", ");
        match (dirs[0].node_id, &dirs[0].cluster_id) {
            (Some(node), Some(cluster)) => format!("Node {node} of cluster {cluster}: {paths}"),
            (Some(node), None) => format!("Node {node}, with no cluster id: {paths}"),
            (None, Some(cluster)) => format!("Cluster {cluster}, with no node id: {paths}"),
            (None, None) => format!("No valid meta.properties: {paths}"),
        }
    })
}

pub fn verdict(out: &mut dyn Write, verdict: &str, look: Look) -> io::Result<()> {
    let bold = look.bold();
    writeln!(out, "{bold}{}{bold:#}", inert(verdict))
}

pub fn findings(out: &mut dyn Write, findings: &[Finding], look: Look) -> io::Result<()> {
    let mut counts = HashMap::new();
    findings.iter().for_each(|finding| counts.entry(finding.code).or_insert((0, 0)).0 += 1);
    for finding in findings {
        let (total, shown) = counts.entry(finding.code).or_default();
        *shown += 1;
        if *shown > MOST_REPEATS && !look.all {
            continue;
        }
        let style = look.style(finding.severity());
        writeln!(out, "\n{style}{}[{}]{style:#} {}", finding.severity(), finding.code(), inert(&finding.path.shown()))?;
        for line in lines(finding) {
            writeln!(out, "  {}", inert(&line))?;
        }
        if *shown == MOST_REPEATS && *total > MOST_REPEATS && !look.all {
            writeln!(
                out,
                "  And {} with this code. --all lists them.",
                counted(*total - MOST_REPEATS, "more finding")
            )?;
        }
    }
    Ok(())
}

/// Workflow commands, which GitHub Actions shows beside the files.
pub fn github(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let data = |text: &str| inert(text).replace('%', "%25");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    for finding in report.findings() {
        let level = ["error", "warning", "notice"][finding.severity() as usize];
        let path = finding.path.strip_prefix(".").unwrap_or(&finding.path).shown();
        let message = lines(finding).map(|line| data(&line)).collect::<Vec<_>>().join("%0A");
        writeln!(out, "::{level} file={},title=kafsck {}::{message}", property(&path), finding.code())?;
    }
    // The runner also obeys `##[command]` anywhere in a line that is no command itself.
    writeln!(out, "kafsck: {}", inert(&verdicts::of(report)).replace("##[", "# #["))
}

/// `None` where nothing needs doing. A deletion is no fault, but only the reader knows whether it was meant.
pub(super) fn fix(finding: &Finding) -> Option<String> {
    (finding.is_alarm() || matches!(finding.remedy, Remedy::Undelete { .. })).then(|| remedy(finding))
}

fn lines(finding: &Finding) -> impl Iterator<Item = String> {
    let fix = fix(finding).map(|fix| format!("Fix: {fix}"));
    [
        Some(finding.message.clone()),
        finding.consequence.as_ref().map(|next| format!("Next start: {}", next_start(next))),
        fix,
    ]
    .into_iter()
    .flatten()
}
