//! The first line of a report: what to do, and why.

use std::collections::HashSet;

use crate::check::report::Report;
use crate::finding::{Code, Severity};
use crate::forecast::{Forecast, Harm, Outcome, Reason};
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
            _ => format!("DO NOT START {broker}: it would {}. {extent}", harms(&node.forecast)),
        };
    }
    let next_start = match report.forecast() {
        Some(Forecast { reason: Some(why), .. }) => format!(" The next start is not forecast: {}.", reason(why)),
        Some(forecast) if report.ignored > 0 && forecast.is_harmful() => {
            format!(" The broker would start, and {}.", harms(forecast))
        }
        Some(_) if !errors.is_empty() => " The broker would start, and leave that as it is.".to_owned(),
        Some(_) => " The broker would start.".to_owned(),
        None => String::new(),
    };
    let state = match errors.len() {
        0 => "OK",
        _ if is_unread => "UNREADABLE",
        _ => "DAMAGED",
    };
    format!("{state}: {extent}{next_start}")
}

pub fn reason(reason: &Reason) -> String {
    match reason {
        Reason::FailsAt(path) => format!("of {}", path.display()),
        Reason::UnknownEffect(path) => format!("the effect of {} is not known", path.display()),
        Reason::BrokerRunning => "the broker is running".into(),
        Reason::LockUnknown => "the lock cannot be tested, so the broker may be running".into(),
        Reason::ZooKeeper => "only KRaft brokers are modelled".into(),
        Reason::NoMetadataLog => "the node's metadata log was not given".into(),
        Reason::LogDirsNotGiven => "only some of the node's log directories were given".into(),
        Reason::PartitionsNotRead => "only some partitions were read".into(),
    }
}

/// What the start would destroy or undo, to follow "it would".
fn harms(forecast: &Forecast) -> String {
    let (discarded, revived) = (forecast.discarded_records(), forecast.revived_offsets());
    let strays = forecast.partitions.iter().filter(|it| it.becomes_stray && it.discarded_records > 0).count();
    let offline = words::some_of(forecast.offline_dirs.iter().map(|dir| dir.display()));
    let counts = [
        (discarded > 0).then(|| format!("discard {}", counted(discarded, "intact record"))),
        (strays > 0).then(|| format!("rename {} to -stray", counted(strays, "partition"))),
        (revived > 0).then(|| format!("serve {} again", counted(revived, "deleted record"))),
        (!offline.is_empty()).then(|| format!("take {offline} offline")),
    ];
    let others = forecast.other_harms.iter().map(Harm::to_string);
    counts.into_iter().flatten().chain(others).collect::<Vec<_>>().join(" and ")
}

/// What the verdict does not speak for.
fn left_aside(report: &Report) -> String {
    let left_out = [(report.ignored, "ignored finding"), (report.unread_segments, "unread segment")];
    let named: Vec<_> =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
    if named.is_empty() { String::new() } else { format!(", leaving aside {}", named.join(" and ")) }
}
