//! Facts and the forecast to findings, which then never change.

mod context;
mod copies;
pub mod report;
mod rules;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::facts::metadata::Metadata;
use crate::facts::node::NodeFacts;
use crate::facts::options::{Extent, Options};
use crate::finding::{Code, Finding};
use crate::forecast::Forecast;
use crate::scan::given::Node;
use crate::store::Store;
use report::Report;

/// Under a running broker, how often a fault must show again, and the pause between readings.
const CONFIRMATIONS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(150);

pub fn check(store: &Store, nodes: &[Node], options: &Options) -> Report {
    Report::join(nodes.iter().zip(Metadata::read_all(store, nodes)).map(|(node, metadata)| {
        let facts = NodeFacts::with(store, node, metadata, options);
        let report = report(&facts, options);
        let report = if facts.may_be_live() { confirmed(store, &facts, options, report) } else { report };
        // Freeing thousands of summaries need not delay the report.
        rayon::spawn(move || drop(facts));
        report
    }))
}

/// It reads no file. Tails are too little for a forecast, so their report has only the faults in offsets.
fn report(node: &NodeFacts, options: &Options) -> Report {
    let forecast = Arc::new(Forecast::of(node));
    match options.extent {
        Extent::Tail => Report::of(node, rules::in_tails(node, &forecast), None),
        _ => report_with(node, forecast),
    }
}

pub fn report_with(node: &NodeFacts, forecast: Arc<Forecast>) -> Report {
    Report::of(node, rules::all(node, &forecast), Some(forecast))
}

/// A running broker renames and deletes files between two reads. A real fault stays where it is.
fn confirmed(store: &Store, facts: &NodeFacts, options: &Options, first: Report) -> Report {
    let key = |finding: &Finding| (finding.code, finding.path.clone());
    let mut latest = first;
    for _ in 0..CONFIRMATIONS {
        let alarms = || latest.findings().iter().filter(|finding| finding.is_alarm());
        let suspects: HashSet<(Code, PathBuf)> = alarms().map(key).collect();
        let partition_dirs: HashSet<_> = alarms()
            .filter_map(|finding| finding.partition_dir.clone())
            .chain(facts.given.metadata_log().map(|log| log.path.clone()))
            .collect();
        if suspects.is_empty() {
            break;
        }
        std::thread::sleep(PAUSE);
        let again = facts.read_again(store, options, |partition_dir| partition_dirs.contains(partition_dir));
        latest = report(&again, options).keeping(|finding| !finding.is_alarm() || suspects.contains(&key(finding)));
    }
    latest
}
