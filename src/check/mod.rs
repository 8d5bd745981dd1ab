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

use crate::format::names::CheckpointKind;
use crate::scan::discover::PartitionPath;
use crate::scan::given::Node;
use crate::store::Store;
use crate::words;
use catalogue::Code;
use finding::{Finding, Fix};
use forecast::Forecast;
use forecast::load::Load;
use report::{NodeForecast, Report, Row};
use subject::PartitionFacts;
use survey::{NodeFacts, Options};

/// Under a running broker, how often a fault must show again, and the pause between readings.
const CONFIRMATIONS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(150);

pub fn check(store: &Store, nodes: &[Node], options: &Options) -> Report {
    Report::join(nodes.iter().map(|node| {
        let node_facts = NodeFacts::take(store, node, options);
        let report = judge(&node_facts);
        let report = if node_facts.is_live() { confirmed(store, &node_facts, options, report) } else { report };
        // Freeing thousands of summaries need not hold up the report.
        rayon::spawn(move || drop(node_facts));
        report
    }))
}

/// Pure: everything that it needs is in the survey.
pub fn judge(node_facts: &NodeFacts) -> Report {
    let paths = command_paths(&node_facts.node);
    let partitions: Vec<_> = node_facts
        .partitions()
        .map(|(directory, scan)| PartitionFacts { scan, directory, cluster: &node_facts.cluster })
        .collect();
    let loads: Vec<_> = partitions.into_par_iter().map(|facts| (facts, Load::of(&facts))).collect();
    let mut findings: Vec<_> =
        loads.par_iter().flat_map_iter(|(facts, load)| rules::about_partition(*facts, load, &paths)).collect();
    findings.extend(rules::about_node(node_facts, &loads, &findings, &paths));
    let forecast = Forecast::of(node_facts, &loads, &mut findings);
    for finding in findings.iter_mut().filter(|finding| finding.remedy.is_empty()) {
        finding.remedy = match finding.fix {
            Fix::Manual => finding.code.entry().fix.to_owned(),
            _ => format!("`kafsck repair {paths}`"),
        };
    }
    findings.retain(|finding| is_asked_about(&node_facts.node, finding));
    let dirs = node_facts.node.dirs.iter().map(|dir| dir.path.clone()).collect();
    let node = node_facts.node.dirs.iter().all(|dir| dir.is_complete).then_some(NodeForecast {
        dirs,
        node_id: node_facts.node.id(),
        forecast,
    });
    Report::join([Report {
        partitions: loads.iter().map(|(facts, _)| row(facts)).collect(),
        findings,
        nodes: node.into_iter().collect(),
        unread_segments: node_facts
            .partitions()
            .map(|(_, scan)| scan.partition_dir.segments.len() - scan.segments.len())
            .sum(),
        ignored: 0,
    }])
}

/// The node's directories, as words of a suggested command.
pub fn command_paths(node: &Node) -> String {
    let dirs = node.dirs.iter().map(|dir| words::shell_path(crate::store::or_here(&dir.path)));
    dirs.collect::<Vec<_>>().join(" ")
}

/// A running broker renames and deletes files between two reads. A real fault stays where it is.
fn confirmed(store: &Store, node_facts: &NodeFacts, options: &Options, first: Report) -> Report {
    let key = |finding: &Finding| (finding.code, finding.path.clone());
    let mut report = first;
    for _ in 0..CONFIRMATIONS {
        let alarms = || report.findings.iter().filter(|finding| finding.is_alarm());
        let suspects: HashSet<(Code, PathBuf)> = alarms().map(key).collect();
        let partition_dirs: HashSet<_> = alarms()
            .filter_map(|finding| finding.partition_dir.clone())
            .chain(node_facts.node.metadata_log().map(|log| log.path.clone()))
            .collect();
        if suspects.is_empty() {
            break;
        }
        std::thread::sleep(PAUSE);
        report = judge(&node_facts.retake(store, options, |partition_dir| partition_dirs.contains(partition_dir)));
        report.findings.retain(|finding| !finding.is_alarm() || suspects.contains(&key(finding)));
    }
    report
}

/// A PATH that is one file or one partition gets the findings about that alone.
fn is_asked_about(node: &Node, finding: &Finding) -> bool {
    let names = |path: PathBuf| finding.path == path || finding.related.contains(&path);
    let is_about = |partition_dir: &PartitionPath| match &partition_dir.only_file {
        Some(file) => names(partition_dir.path.join(file)),
        None => {
            finding.partition_dir.as_ref() == Some(&partition_dir.path)
                || matches!(finding.code, Code::RepairUnfinished | Code::BrokerRunning)
        }
    };
    node.dirs.iter().any(|dir| {
        if dir.is_complete {
            return finding.path.starts_with(&dir.path);
        }
        dir.named_files.iter().any(|file| names(dir.path.join(file))) || dir.partition_dirs.iter().any(is_about)
    })
}

fn row(facts: &PartitionFacts) -> Row {
    let scan = facts.scan;
    let (log_start_offset, log_end_offset) = (facts.log_start_offset(), scan.end_offset());
    let is_counted = scan.failure.is_none()
        && scan.segments.len() == scan.partition_dir.segments.len()
        && scan.segments.iter().all(|segment| segment.failure.is_none());
    let sum = |count: fn(&crate::scan::summary::BatchSummary) -> u64| {
        is_counted.then(|| scan.segments.iter().map(|segment| count(&segment.summary)).sum())
    };
    let first_open =
        scan.producer_state.open.first().map(|open| open.first_offset.max(log_start_offset.unwrap_or_default()));
    Row {
        path: scan.partition_dir.path.clone(),
        topic: facts.name().partition.topic.clone(),
        partition: facts.name().partition.partition,
        log_start_offset,
        cleaner_offset: facts.entry(CheckpointKind::Cleaner),
        recovery_point: facts.entry(CheckpointKind::RecoveryPoint),
        high_watermark: facts.entry(CheckpointKind::HighWatermark),
        last_stable_offset: log_end_offset.map(|end| first_open.unwrap_or(end)),
        log_end_offset,
        batches: sum(|summary| summary.batches),
        records: sum(|summary| summary.records),
        size_bytes: scan.size_bytes(),
    }
}
