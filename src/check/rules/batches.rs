//! Faults inside a segment: damage, wrong header fields and bad payloads.

use super::{RuleContext, unreadable};
use crate::check::catalogue::Code;
use crate::check::finding::{Effect, Finding, Fix};
use crate::check::forecast::load::Deletion;

use crate::format::codec::PayloadError;
use crate::format::names::Part;
use crate::scan::damage::{Cause, Damage};
use crate::scan::segment::{SEGMENT_LIMIT_BYTES, Segment};
use crate::scan::stored::Unreadable;
use crate::scan::summary::{Fault, FaultKind};
use crate::words::{self, counted, grouped};

/// Of one segment's faults. The last one listed counts the rest.
const MOST_LISTED: usize = 4;

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    for (number, segment) in facts.scan.segments.iter().enumerate() {
        let path = || facts.path_of(segment, Part::Log);
        let read_error = segment.summary.read_error.clone().map(|reason| Unreadable { reason, is_too_large: false });
        if let Some(failure) = segment.failure.as_ref().or(read_error.as_ref()) {
            context.report(unreadable(&path(), failure));
        }
        if segment.size_bytes > SEGMENT_LIMIT_BYTES {
            let message = format!(
                "It has {} bytes, and Kafka cannot open a segment of 2 GiB or more.",
                grouped(segment.size_bytes)
            );
            context.report(Finding::new(Code::LimitExceeded, path(), message).effect(Effect::Exits));
        }
        if let Some(sign) = segment.spoiled_by_git {
            context.report(Finding::new(Code::SpoiledByGit, path(), format!("{sign}.")).next_start(consequence(
                context,
                number,
                &segment.summary.faults[0],
            )));
            continue;
        }
        let faults = &segment.summary.faults;
        // The last is always listed: it may say that the rest was not read.
        for (rank, fault) in
            faults.iter().enumerate().filter(|(rank, _)| *rank + 1 < MOST_LISTED || rank + 1 == faults.len())
        {
            let Some(mut finding) = describe(context, number, fault) else { continue };
            if rank >= MOST_LISTED {
                finding.message += &format!(
                    " {} before it in this segment, not listed.",
                    counted(rank + 1 - MOST_LISTED, "more fault")
                );
            }
            finding.next_start.get_or_insert_with(|| consequence(context, number, fault));
            context.report(finding.at(fault.position()));
        }
        if let Some(first) = segment.summary.salvaged.first() {
            let message = format!(
                "Salvage left {} here, the first at {}.",
                counted(segment.summary.salvaged.len(), "gap"),
                words::offsets(first)
            );
            context.report(Finding::new(Code::GapSalvaged, path(), message).offsets(first.clone()));
        }
    }
}

fn describe(context: &RuleContext, number: usize, fault: &Fault) -> Option<Finding> {
    let segment = &context.facts.scan.segments[number];
    let path = context.facts.path_of(segment, Part::Log);
    let position = grouped(fault.position());
    Some(match &fault.kind {
        FaultKind::Damage(damage) => return describe_damage(context, number, fault, damage),
        FaultKind::Header { stored, header, .. } => {
            let message = format!(
                "The batch at position {position} has {}. Its records are intact.",
                header.differences_from(stored)
            );
            Finding::new(Code::BatchHeaderWrong, path, message).offsets(header.offsets()).fix(Fix::RepairLog)
        }
        FaultKind::Payload { header, error, .. } => {
            let offsets = header.offsets();
            let message =
                format!("The batch at position {position} ({}) passes its CRC, but {error}.", words::offsets(&offsets));
            match error {
                PayloadError::TooLarge => {
                    Finding::new(Code::LimitExceeded, path, message).next_start("not noticed.").offsets(offsets)
                }
                PayloadError::Malformed(_) => {
                    let remedy = format!(
                        "{} `kafsck repair --deep --allow-data-loss {}` cuts the batch out",
                        context.facts.replicas().sentence(),
                        context.paths
                    );
                    Finding::new(Code::BatchPayloadInvalid, path, message)
                        .offsets(offsets)
                        .fix(Fix::RepairLog)
                        .remedy(remedy)
                }
            }
        }
    })
}

fn describe_damage(context: &RuleContext, number: usize, fault: &Fault, damage: &Damage) -> Option<Finding> {
    let facts = context.facts;
    let segment = &facts.scan.segments[number];
    let path = facts.path_of(segment, Part::Log);
    let lost = damage.lost_offsets(segment.files.next_base_offset.or_else(|| facts.lost_end_offset()));
    // A tail that the loader trips over, instead of trimming it, is no mere trace of a crash.
    if facts.is_torn_tail(segment, damage) && !context.exits_at(&path) {
        // Zeros are a preallocated segment's rest, and a running broker is still writing.
        let is_preallocated = facts.cluster.preallocates(&facts.name().partition.topic, segment.size_bytes);
        let is_normal = (damage.cause == Cause::Zeros && is_preallocated) || facts.directory.is_live;
        let finding = Finding::new(Code::TornTail, path, format!("{damage}. Nothing there had been flushed."))
            .offsets(lost.clone());
        return (!is_normal).then(|| {
            if facts.name().is_metadata_log() {
                finding.remedy("Nothing is needed")
            } else {
                finding.fix(Fix::RepairLog)
            }
        });
    }
    let later = facts.scan.segments[number + 1..].iter().map(|later| later.summary.batches).sum::<u64>();
    let following = match segment.summary.batches - fault.batches_before + later {
        0 => "No intact batch follows".to_owned(),
        1 => "1 intact batch follows".to_owned(),
        batches => format!("{} follow", counted(batches, "intact batch")),
    };
    let range = lost.as_ref().map_or("no offset".to_owned(), words::offsets);
    let finding = |code, message: String| Finding::new(code, &path, message).offsets(lost.clone());
    Some(match damage.cause {
        Cause::Unread(_) => finding(Code::FileUnreadable, format!("{damage}. They hold {range}. {following}."))
            .effect(Effect::Unknown)
            .next_start("cannot be told."),
        Cause::NotSearched => finding(Code::LimitExceeded, format!("{damage}. They may hold intact batches.")),
        _ if lost.is_none() && is_surplus(context, segment, damage) => {
            finding(Code::StrayBytes, format!("{damage}. No offset is missing. {following}.")).fix(Fix::RepairLog)
        }
        _ if damage.flipped_bit.is_some() => {
            finding(Code::BatchUnreadable, format!("{damage}. It holds {range}. {following}.")).fix(Fix::RepairLog)
        }
        _ => {
            let unknown_end = || format!("whatever followed offset {}", damage.expected_offset.unwrap_or_default() - 1);
            let most = if facts.may_be_compacted() && lost.is_some() { "at most " } else { "" };
            let message = format!(
                "{damage}. Lost: {most}{}. {following}.",
                lost.as_ref().map_or_else(unknown_end, words::offsets)
            );
            finding(Code::BatchUnreadable, message).fix(Fix::RepairLog).remedy(context.remedy_for_loss())
        }
    })
}

/// Whether something shows that the log goes on, or ends, just where the damage starts.
fn is_surplus(context: &RuleContext, segment: &Segment, damage: &Damage) -> bool {
    damage.resumes_at.or(segment.files.next_base_offset).is_some()
        || context.facts.was_closed()
        || matches!(damage.cause, Cause::Stale | Cause::Zeros)
}

fn consequence(context: &RuleContext, number: usize, fault: &Fault) -> String {
    let (load, segment) = (context.load, &context.facts.scan.segments[number]);
    let outcome = load.segments[number];
    let is_epoch_only =
        matches!(&fault.kind, FaultKind::Header { stored, header, .. } if stored.differs_only_in_epoch(header));
    match (outcome.deletion, outcome.cut) {
        (Some(Deletion::AfterCut), _) => "deleted, after a cut in an earlier segment.".to_owned(),
        (Some(_), _) => "this segment is deleted.".to_owned(),
        (_, Some((position, offset))) if position <= fault.position() => {
            let what = if offset == load.log_end_offset { "log" } else { "segment" };
            format!("the {what} is cut at offset {offset}{}.", context.discards())
        }
        _ if segment.files.next_base_offset.is_none() && load.log_end_offset < segment.end_offset() => {
            format!(
                "the log end falls to {}{}, and those offsets are issued again.",
                load.log_end_offset,
                context.discards()
            )
        }
        _ if segment.files.next_base_offset.is_none()
            && load.log_end_offset > segment.end_offset()
            && fault.damage().is_none() =>
        {
            format!("the log end jumps to {}.", load.log_end_offset)
        }
        _ if is_epoch_only => "not noticed. Followers copy the wrong epoch.".to_owned(),
        _ => format!(
            "not noticed. Consumers and followers stop or skip at offset {}.",
            fault.first_offset().unwrap_or(segment.files.base_offset)
        ),
    }
}
