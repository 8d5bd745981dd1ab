//! The first line of a report: what to do, and why.

use std::collections::{BTreeSet, HashSet};

use crate::check::report::{NodeForecast, Report};
use crate::facts::release::{Run, Source};
use crate::finding::{Code, Finding, Harm, Severity};
use crate::forecast::{Outcome, Reason};
use crate::format::names::METADATA_TOPIC;
use crate::format::release::{Mode, Release};
use crate::words::{self, counted, grouped};

pub fn of(report: &Report) -> String {
    let errors: Vec<_> = report.findings().iter().filter(|finding| finding.severity == Severity::Error).collect();
    let warnings = report.findings().iter().filter(|finding| finding.severity == Severity::Warning).count();
    let is_unread = !errors.is_empty() && errors.iter().all(|finding| finding.code == Code::FileUnreadable);
    let damaged: HashSet<_> = errors.iter().filter_map(|finding| finding.partition_dir.as_deref()).collect();
    let partitions = counted(report.partitions.len(), "partition");
    let extent = match damaged.len() {
        0 if errors.len() + warnings == 0 => format!("No fault in {partitions}"),
        0 if errors.is_empty() => format!("{} in {partitions}", counted(warnings, "warning")),
        0 => counted(errors.len(), "error"),
        unread if is_unread => format!("{} of {partitions} could not be read in full", grouped(unread)),
        1 if report.partitions.len() == 1 => "The partition is damaged".to_owned(),
        1 => format!("1 of {partitions} is damaged"),
        damaged => format!("{} of {partitions} are damaged", grouped(damaged)),
    };
    let extent = format!("{extent}{}.", left_aside(report));
    if let Some(node) = report.node_in_danger() {
        let broker = match report.nodes.len() {
            1 => "THIS BROKER".to_owned(),
            _ => format!("THE BROKER ON {}", node.dirs[0].display()),
        };
        return match (node.forecast.outcome, &node.forecast.reason) {
            (Outcome::Fails, Some(why)) => {
                format!("{broker} WILL NOT START: it would fail because {}. {extent}", reason(why))
            }
            _ => format!("DO NOT START {broker}: it would {}. {extent}", harms(report, node)),
        };
    }
    let state = match errors.len() {
        1.. if is_unread => "UNREADABLE",
        // The files are intact.
        1.. if errors.iter().all(|finding| is_about_host(finding.code)) => "UNKNOWN",
        1.. => "DAMAGED",
        // Only files were checked, and no broker.
        0 if report.nodes.iter().all(|node| node.forecast.run.mode.is_none()) => "VALID",
        0 if report.nodes.iter().any(|node| node.forecast.outcome == Outcome::Unknown) => "UNKNOWN",
        0 if report.nodes.iter().any(|node| node.forecast.is_harmful()) => "IGNORED",
        0 => "OK",
    };
    format!("{state}: {extent}{}", next_start(report, !errors.is_empty()))
}

fn is_about_host(code: Code) -> bool {
    matches!(code, Code::SettingsConflict | Code::DiskFull | Code::FileNotWritable)
}

/// For a report in which no node is in danger.
fn next_start(report: &Report, has_errors: bool) -> String {
    if let Some((node, why)) = report.nodes.iter().find_map(|node| Some((node, node.forecast.reason.as_ref()?))) {
        let whose = if report.nodes.len() > 1 { format!(" on {}", node.dirs[0].display()) } else { String::new() };
        return format!(" The next start{whose} is not forecast: {}.", reason(why));
    }
    let brokers = match report.nodes.len() {
        0 => return String::new(),
        1 if report.partitions.iter().all(|row| row.topic == METADATA_TOPIC) => "The node".to_owned(),
        1 => "The broker".to_owned(),
        count => format!("Each of the {} nodes", grouped(count)),
    };
    let refetched: u64 = report.nodes.iter().map(|node| node.forecast.discarded_records()).sum();
    let then = match report.nodes.iter().find(|node| node.forecast.is_harmful()) {
        Some(node) => format!(", and {}", harms(report, node)),
        None if refetched > 0 => format!(", and fetch {} again from its leaders", counted(refetched, "record")),
        None if has_errors => ", and leave that as it is".to_owned(),
        None => String::new(),
    };
    format!(" {brokers} would start{then}.")
}

/// A sentence for each node: the release and mode that its forecast is for.
pub fn releases(report: &Report) -> impl Iterator<Item = String> {
    report.nodes.iter().filter_map(|node| {
        let Run { mode, releases, source } = node.forecast.run;
        let mode = match mode? {
            Mode::ZooKeeper => "under ZooKeeper",
            Mode::Migrating => "while it migrates from ZooKeeper to KRaft",
            Mode::Kraft => "in KRaft mode",
        };
        let source = match source {
            Source::Option => "as --kafka says",
            Source::Registration => "as the node's registration shows. --kafka names another",
            Source::Files => "as far as the files show. --kafka names the release",
        };
        let rules = match () {
            _ if !releases.are_from(Release::OLDEST) => {
                format!(" Before {0}, the rules of {0} are applied.", Release::OLDEST.minor_release())
            }
            _ if releases.latest > Release::NEWEST => {
                format!(" After {0}, the rules of {0} are applied.", Release::NEWEST)
            }
            _ => String::new(),
        };
        let whose = if report.nodes.len() > 1 { format!(" for {}", node.dirs[0].display()) } else { String::new() };
        Some(format!("The forecast{whose} assumes Kafka {releases} {mode}, {source}.{rules}"))
    })
}

pub fn reason(reason: &Reason) -> String {
    match reason {
        Reason::FailsAt(path) => format!("of {}", path.display()),
        Reason::UnknownEffect(path) => format!("the effect of {} is not known", path.display()),
        Reason::BrokerRunning => "the broker is running".into(),
        Reason::LockUnknown => "the lock cannot be tested, so the broker may be running".into(),
        Reason::NoNode => "no meta.properties shows whose files these are".into(),
        Reason::DependsOnVoters => "it depends on the other voters".into(),
        Reason::NoMetadataLog => "the node's metadata log was not given".into(),
        Reason::LogDirsNotGiven => "only some of the node's log directories were given".into(),
        Reason::PartitionsNotRead => "only some partitions were read".into(),
    }
}

/// What the start would destroy or undo, to follow "it would".
fn harms(report: &Report, node: &NodeForecast) -> String {
    let forecast = &node.forecast;
    let (discarded, revived) = (forecast.lost_records(), forecast.exposed_offsets());
    let strays = forecast.loads.iter().filter_map(|load| load.stray.filter(|it| it.is_mistake && !load.is_refetched));
    let (are_deleted, strays) = (strays.clone().any(|stray| stray.is_deleted), strays.count());
    let offline = words::some_of(forecast.offline_dirs.iter().map(|dir| dir.display()));
    let counts = [
        (discarded > 0).then(|| format!("discard {}", counted(discarded, "intact record"))),
        (strays > 0 && are_deleted).then(|| format!("delete {}", counted(strays, "partition"))),
        (strays > 0 && !are_deleted).then(|| format!("rename {} to -stray", counted(strays, "partition"))),
        (revived > 0).then(|| format!("serve {} again", counted(revived, "deleted record"))),
        (!offline.is_empty()).then(|| format!("take {offline} offline")),
    ];
    let is_counted = |harm: &Harm| {
        (*harm == Harm::DiscardsRecords && discarded > 0) || (*harm == Harm::ServesDeletedRecords && revived > 0)
    };
    let of_findings = report.findings_of(node).filter_map(Finding::harm).filter(|harm| !is_counted(harm));
    let others: BTreeSet<_> = of_findings.chain(forecast.other_harms.iter().copied()).collect();
    let others = others.iter().map(Harm::to_string);
    counts.into_iter().flatten().chain(others).collect::<Vec<_>>().join(" and ")
}

/// What the verdict does not speak for.
fn left_aside(report: &Report) -> String {
    let left_out = [(report.ignored, "ignored finding"), (report.unread_segments, "unread segment")];
    let named: Vec<_> =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
    if named.is_empty() { String::new() } else { format!(", leaving aside {}", named.join(" and ")) }
}
