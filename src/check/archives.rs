//! What changes where nodes are read from archives. A damaged archive must not be taken for a damaged broker.

use std::path::PathBuf;
use std::sync::Arc;

use super::report::Report;
use super::rules;
use crate::facts::node::NodeFacts;
use crate::facts::options::{Extent, Options};
use crate::finding::{Code, Finding, Remedy};
use crate::forecast::{Forecast, Reason};
use crate::scan::given::Node;
use crate::state::archives::faults_of;
use crate::store::Store;
use crate::words::counted;

/// One file's own bytes prove these, whichever other files are missing.
const ABOUT_ONE_FILE: [Code; 12] = [
    Code::BatchUnreadable,
    Code::BatchHeaderWrong,
    Code::BatchPayloadInvalid,
    Code::BatchInconsistent,
    Code::StrayBytes,
    Code::TornTail,
    Code::FileUnreadable,
    Code::CheckpointMalformed,
    Code::TopicIdMalformed,
    Code::IdentityMalformed,
    Code::QuorumStateMalformed,
    Code::MetadataSnapshotDamaged,
];

pub fn is_damaged(store: &Store, node: &Node) -> bool {
    !faults_of(store, std::slice::from_ref(node)).is_empty()
}

/// For a node in a damaged archive. Its start is not forecast.
pub fn report_of_damaged(store: &Store, node: &NodeFacts, options: &Options) -> (Report, Arc<Forecast>) {
    let (forecast, is_tail_only) = (Forecast::of(node), options.extent == Extent::Tail);
    let findings = if is_tail_only { rules::in_tails(node, &forecast) } else { rules::all(node, &forecast) };
    let findings = findings.into_iter().filter_map(|finding| adapt(store, finding)).collect();
    let forecast = Arc::new(forecast.into_unknown(Reason::ArchiveDamaged));
    (Report::of(node, findings, (!is_tail_only).then(|| forecast.clone())), forecast)
}

/// Adds the findings about the archives themselves.
pub fn add_to(report: Report, store: &Store, nodes: &[Node], options: &Options) -> Report {
    let archives: Arc<[_]> = store.archives.all().iter().map(|opened| opened.file.clone()).collect();
    if archives.is_empty() {
        return report;
    }
    let mut findings = faults_of(store, nodes);
    findings.extend(not_checked(store, nodes, options).into_iter().filter(|_| options.extent != Extent::Tail));
    findings.extend(doubted_ends(store, &report));
    Report::join([report, Report::of_findings(findings)]).with_archives(archives)
}

/// `None` if a missing file could explain it.
fn adapt(store: &Store, finding: Finding) -> Option<Finding> {
    let finding = Some(finding).filter(|finding| ABOUT_ONE_FILE.contains(&finding.code))?;
    if !store.archives.have_damaged(&finding.path) {
        return Some(finding.next_start(None).remedy(Remedy::CheckOriginal));
    }
    let message = format!("The archive's copy of it is not intact. {}", finding.message);
    let Finding { path, bytes, offsets, partition_dir, .. } = finding;
    Some(Finding { bytes, offsets, partition_dir, ..Finding::new(Code::ArchiveDamaged, path, message) })
}

/// A tar that is cut in its last member, and filled with zeros, is a valid tar of a damaged file.
fn doubted_ends(store: &Store, report: &Report) -> Vec<Finding> {
    let message = "It is the last member of a plain tar, and ends in zeros. So would a copy of the archive that was not \
                   finished. Compare `sha256sum` of the archive on both machines.";
    let is_alarm_at = |path: &PathBuf| report.findings().iter().any(|it| it.is_alarm() && it.path == *path);
    let archives = store.archives.all();
    let intact = archives.iter().filter(|opened| opened.archive.faults.iter().all(|fault| fault.is_link));
    let paths = intact.filter_map(|opened| Some(opened.file.path.join(opened.archive.zero_ended.as_ref()?)));
    paths
        .filter(is_alarm_at)
        .map(|path| Finding::new(Code::NotChecked, path, message).remedy(Remedy::Nothing))
        .collect()
}

fn not_checked(store: &Store, nodes: &[Node], options: &Options) -> Vec<Finding> {
    let note = |path: &_, message| Finding::new(Code::NotChecked, path, message).remedy(Remedy::Nothing);
    let mut notes = Vec::new();
    for opened in store.archives.all().iter().filter(|opened| opened.archive.apple_double_files > 0) {
        let message = format!(
            "Left out: {} whose name starts with `._`, which macOS adds to archives. On a broker's own disk they would \
             stop its start.",
            counted(opened.archive.apple_double_files, "file")
        );
        notes.push(note(&opened.file.path, message));
    }
    for dir in nodes.iter().flat_map(|node| &node.dirs).filter(|dir| dir.is_complete && options.broker_user.is_some()) {
        if store.archives.contain(&dir.path) && store.access(&dir.path).is_none() {
            notes
                .push(note(&dir.path, "The archive does not give its owner, so --broker-user was not checked.".into()));
        }
    }
    notes
}
