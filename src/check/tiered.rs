//! The findings about downloaded remote segments: which are missing, and which are orphaned.

use std::collections::HashMap;
use std::path::PathBuf;

use super::report::Report;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::tiered::download::{Download, Downloads, Unused};
use crate::facts::tiered::recorded::Doubt;
use crate::finding::{Code, Finding, Remedy, Severity};
use crate::format::OffsetRange;
use crate::format::names::REMOTE_METADATA_TOPIC as TOPIC;
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

/// The metadata tells why there is a gap between two files, so these findings replace that about the gap.
pub fn add_to(report: Report, downloads: &Downloads) -> Report {
    let Some(first) = downloads.compared.first() else { return report };
    let certain = downloads.compared.iter().filter(|download| download.doubt.is_none());
    let certain: HashMap<_, _> = certain.map(|download| (download.path.as_path(), download)).collect();
    let is_explained = |finding: &Finding| {
        let download = finding.partition_dir.as_deref().and_then(|path| certain.get(path));
        let gap = finding.offsets.as_ref().filter(|_| finding.code == Code::OffsetsMissing);
        download.zip(gap).is_some_and(|(download, gap)| !download.present.overlaps(gap))
    };
    let mut findings = Vec::from_iter(downloads.compared.iter().flat_map(about));
    if !downloads.absent.is_empty() {
        let message = format!(
            "{TOPIC} also lists remote segments of {}, for which no directory was given: {}. They were not compared.",
            counted(downloads.absent.len(), "partition"),
            words::some_of(&downloads.absent)
        );
        findings.push(Finding::new(Code::NotChecked, first.path.parent().unwrap_or(&first.path), message));
    }
    Report::join([report.keeping(|finding| !is_explained(finding)), Report::of_findings(findings)])
}

fn about(download: &Download) -> impl Iterator<Item = Finding> {
    let runs = download.missing.chunk_by(|(_, earlier), (_, later)| later.start <= earlier.end);
    let wrong_sizes = download.wrong_sizes.iter().map(|(path, size_bytes, segment)| {
        let (has, had, offsets) =
            (counted(size_bytes, "byte"), grouped(segment.size_bytes), words::offsets(&segment.offsets));
        let message = format!("It has {has}, but {TOPIC} says that {had} were copied, with {offsets}.");
        Finding::new(Code::RemoteSegmentMissing, path, message).offsets(segment.offsets.clone())
    });
    let unrecorded = download.unrecorded.iter().map(|offsets| {
        let message = format!(
            "The log has {}, which are on no given broker's disk, and {TOPIC} lists no remote segment with them.",
            words::offsets(&offsets)
        );
        Finding::new(Code::RemoteSegmentMissing, &download.path, message)
            .offsets(offsets)
            .remedy(Remedy::RestoreRemoteMetadata)
    });
    let not_checked = download.doubt.iter().map(|doubt| {
        let message =
            format!("It is not known for certain which of its segments are missing or orphaned: {}.", reason(doubt));
        Finding::new(Code::NotChecked, &download.path, message)
    });
    let unused = download.unused.iter().map(|(why, paths)| unused(*why, paths));
    let all =
        runs.map(|run| missing(download, run)).chain(wrong_sizes).chain(unrecorded).chain(unused).chain(not_checked);
    all.map(|finding| finding.in_partition(&download.path))
}

/// `run` is of segments that follow each other.
fn missing(download: &Download, run: &[(PathBuf, OffsetRange)]) -> Finding {
    let all: OffsetSet = run.iter().map(|(_, offsets)| offsets.clone()).collect();
    let (offsets, lost) = (all.span().unwrap_or_default(), all.without(&download.present));
    let on_brokers = match download.local.local_start_offset {
        _ if lost.is_empty() => " Other remote segments have the same offsets.".to_owned(),
        Some(start) if start <= offsets.start => {
            " A broker's own disk still has them, until local retention deletes them.".into()
        }
        Some(start) if start < offsets.end => format!(" A broker's own disk has only those from {start} on."),
        Some(_) => " No given broker's disk has them any more.".to_owned(),
        None => String::new(),
    };
    let doubt = download.doubt.as_ref().map(|doubt| format!(" A deletion may have been missed: {}.", reason(doubt)));
    let (subject, object) = match run.len() {
        1 => ("It is".to_owned(), "it"),
        count => (format!("{} from this one on are", counted(count, "segment")), "them"),
    };
    let message = format!(
        "{subject} not in the download, though {TOPIC} lists {object} as copied, with {}.{on_brokers}{}",
        words::offsets(&offsets),
        doubt.as_deref().unwrap_or_default()
    );
    let severity = if lost.is_empty() || doubt.is_some() { Severity::Warning } else { Severity::Error };
    let finding = Finding::new(Code::RemoteSegmentMissing, &run[0].0, message).offsets(offsets).severity_of(severity);
    finding.related(run[1..].iter().map(|(path, _)| path.clone()))
}

fn unused(why: Unused, paths: &[PathBuf]) -> Finding {
    use Severity::*;
    let (severity, remedy, sentence) = match why {
        Unused::Deleted => (Warning, Remedy::Usual, format!("{TOPIC} lists it as deleted")),
        Unused::TopicDeleted => (Warning, Remedy::Usual, "The KRaft metadata no longer has its topic".to_owned()),
        Unused::Redundant => (
            Warning,
            Remedy::Usual,
            format!("{TOPIC} does not list it, and its offsets are deleted or in other segments"),
        ),
        Unused::Unrecorded => (Warning, Remedy::KeepRemoteSegment, format!("{TOPIC} does not list it")),
        Unused::CopyNotFinished => {
            (Note, Remedy::Nothing, "Its copy was not recorded as finished. Retention deletes it".to_owned())
        }
        Unused::DeletionNotFinished => {
            (Note, Remedy::Nothing, "Its deletion has started. The leader tries it again".to_owned())
        }
    };
    let others = match paths.len() - 1 {
        0 => String::new(),
        count => format!(" The same goes for {} here.", counted(count, "other segment")),
    };
    let finding =
        Finding::new(Code::RemoteSegmentOrphaned, &paths[0], format!("No broker reads it. {sentence}.{others}"));
    finding.related(paths[1..].to_vec()).severity_of(severity).remedy(remedy)
}

fn reason(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Behind(path) => format!("{} was not in sync", path.shown()),
        Doubt::Incomplete(path) => format!("{} does not have all of its records", path.shown()),
        Doubt::NotGiven(Some(partition)) => format!("its records are in {TOPIC}-{partition}, which was not given"),
        Doubt::NotGiven(None) => format!("no given partition of {TOPIC} has a record about it"),
    }
}
