//! From summaries to findings: the rules, the catalogue and the forecast.

pub mod catalogue;
pub mod cluster;
pub mod finding;
pub mod forecast;
pub mod offsets;
pub mod report;
pub mod rules;
pub mod subject;
pub mod survey;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;

use crate::disk::Disk;
use crate::disk::discover::FolderPath;
use crate::disk::nodes::Node;
use crate::format::names::CheckpointKind;
use crate::words;
use catalogue::Code;
use finding::{Finding, Fix};
use forecast::Forecast;
use forecast::load::Load;
use report::{NodeForecast, Report, Row};
use subject::Subject;
use survey::{Options, Survey};

/// Under a running broker, how often a fault must show again, and the pause between readings.
const CONFIRMATIONS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(150);

pub fn check(disk: &Disk, nodes: &[Node], options: &Options) -> Report {
    Report::join(nodes.iter().map(|node| {
        let survey = Survey::take(disk, node, options);
        let report = judge(&survey);
        let report = if survey.is_live() { confirmed(disk, &survey, options, report) } else { report };
        // Freeing thousands of summaries need not hold up the report.
        rayon::spawn(move || drop(survey));
        report
    }))
}

/// Pure: everything that it needs is in the survey.
pub fn judge(survey: &Survey) -> Report {
    let paths = command_paths(&survey.node);
    let subjects: Vec<_> =
        survey.partitions().map(|(directory, scan)| Subject { scan, directory, cluster: &survey.cluster }).collect();
    let loads: Vec<_> = subjects.into_par_iter().map(|subject| (subject, Load::of(&subject))).collect();
    let mut findings: Vec<_> =
        loads.par_iter().flat_map_iter(|(subject, load)| rules::about_partition(*subject, load, &paths)).collect();
    findings.extend(rules::about_node(survey, &loads, &findings, &paths));
    let forecast = Forecast::of(survey, &loads, &mut findings);
    for finding in findings.iter_mut().filter(|finding| finding.remedy.is_empty()) {
        finding.remedy = match finding.fix {
            Fix::Manual => finding.code.entry().fix.to_owned(),
            _ => format!("`kafsck repair {paths}`"),
        };
    }
    findings.retain(|finding| is_asked_about(&survey.node, finding));
    let dirs = survey.node.dirs.iter().map(|dir| dir.path.clone()).collect();
    let node = survey.node.dirs.iter().all(|dir| dir.is_whole).then_some(NodeForecast {
        dirs,
        node_id: survey.node.id(),
        forecast,
    });
    Report::join([Report {
        partitions: loads.iter().map(|(subject, _)| row(subject)).collect(),
        findings,
        nodes: node.into_iter().collect(),
        unread_segments: survey.partitions().map(|(_, scan)| scan.folder.segments.len() - scan.segments.len()).sum(),
        ignored: 0,
    }])
}

/// The node's directories, as words of a suggested command.
pub fn command_paths(node: &Node) -> String {
    let dirs = node.dirs.iter().map(|dir| words::shell_path(crate::disk::or_here(&dir.path)));
    dirs.collect::<Vec<_>>().join(" ")
}

/// A running broker renames and deletes files between two reads. A real fault stays where it is.
fn confirmed(disk: &Disk, survey: &Survey, options: &Options, first: Report) -> Report {
    let key = |finding: &Finding| (finding.code, finding.path.clone());
    let mut report = first;
    for _ in 0..CONFIRMATIONS {
        let alarms = || report.findings.iter().filter(|finding| finding.is_alarm());
        let suspects: HashSet<(Code, PathBuf)> = alarms().map(key).collect();
        let folders: HashSet<_> = alarms()
            .filter_map(|finding| finding.folder.clone())
            .chain(survey.node.metadata_log().map(|log| log.path.clone()))
            .collect();
        if suspects.is_empty() {
            break;
        }
        std::thread::sleep(PAUSE);
        report = judge(&survey.retake(disk, options, |folder| folders.contains(folder)));
        report.findings.retain(|finding| !finding.is_alarm() || suspects.contains(&key(finding)));
    }
    report
}

/// A PATH that is one file or one partition gets the findings about that alone.
fn is_asked_about(node: &Node, finding: &Finding) -> bool {
    let names = |path: PathBuf| finding.path == path || finding.related.contains(&path);
    let is_about = |folder: &FolderPath| match &folder.only_file {
        Some(file) => names(folder.path.join(file)),
        None => {
            finding.folder.as_ref() == Some(&folder.path)
                || matches!(finding.code, Code::RepairUnfinished | Code::BrokerRunning)
        }
    };
    node.dirs.iter().any(|dir| {
        if dir.is_whole {
            return finding.path.starts_with(&dir.path);
        }
        dir.named_files.iter().any(|file| names(dir.path.join(file))) || dir.folders.iter().any(is_about)
    })
}

fn row(subject: &Subject) -> Row {
    let scan = subject.scan;
    let (log_start_offset, log_end_offset) = (subject.log_start_offset(), scan.end_offset());
    let is_counted = scan.failure.is_none()
        && scan.segments.len() == scan.folder.segments.len()
        && scan.segments.iter().all(|segment| segment.failure.is_none());
    let sum = |count: fn(&crate::scan::tally::Tally) -> u64| {
        is_counted.then(|| scan.segments.iter().map(|segment| count(&segment.tally)).sum())
    };
    let first_open = scan.ledger.open.first().map(|open| open.first_offset.max(log_start_offset.unwrap_or(0)));
    Row {
        path: scan.folder.path.clone(),
        topic: subject.name().partition.topic.clone(),
        partition: subject.name().partition.partition,
        log_start_offset,
        cleaner_offset: subject.entry(CheckpointKind::Cleaner),
        recovery_point: subject.entry(CheckpointKind::RecoveryPoint),
        high_watermark: subject.entry(CheckpointKind::HighWatermark),
        last_stable_offset: log_end_offset.map(|end| first_open.unwrap_or(end)),
        log_end_offset,
        batches: sum(|tally| tally.batches),
        records: sum(|tally| tally.records),
        size_bytes: scan.size_bytes(),
    }
}
