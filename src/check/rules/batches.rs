//! Faults inside a segment: damage, wrong header fields and bad payloads.

use crate::check::context::RuleContext;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, Symptom};
use crate::forecast::load::Deletion;
use crate::format::Offset;
use crate::format::codec::PayloadError;
use crate::format::diagnosis;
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
            context.report(Finding::unreadable(path(), failure));
        }
        if segment.size_bytes > SEGMENT_LIMIT_BYTES {
            let size = grouped(segment.size_bytes);
            let message = format!("It has {size} bytes, and Kafka cannot open a segment of 2 GiB or more.");
            context.report(Finding::new(Code::LimitExceeded, path(), message));
        }
        let faults = &segment.summary.faults;
        if let Some(sign) = segment.spoiled_by_git {
            let consequence = consequence(context, number, &faults[0]);
            context.report(Finding::new(Code::SpoiledByGit, path(), format!("{sign}.")).next_start(consequence));
            continue;
        }
        // The last is always listed: it may say that the rest was not read.
        let is_listed = |(rank, _): &(usize, &Fault)| rank + 1 < MOST_LISTED || rank + 1 == faults.len();
        for (rank, fault) in faults.iter().enumerate().filter(is_listed) {
            let Some(finding) = describe(context, number, fault) else { continue };
            let unlisted = match (rank + 1).saturating_sub(MOST_LISTED) {
                0 => String::new(),
                more => format!(" {} before it in this segment, not listed.", counted(more, "more fault")),
            };
            let consequence = finding.consequence.clone().unwrap_or_else(|| consequence(context, number, fault));
            let cause =
                super::appends::cause_of_overlap(facts, segment, fault).map_or(String::new(), |cause| cause + " ");
            let finding = Finding { message: format!("{cause}{}{unlisted}", finding.message), ..finding };
            context.report(finding.next_start(consequence).at(fault.position()));
        }
        let before = facts.losses.salvaged_between.iter().find(|(later, _)| *later == number);
        let before = before.map(|(_, gap)| gap.start..gap.end + 1);
        if let Some(first) = before.as_ref().or(segment.summary.salvaged.first()) {
            let gaps = counted(segment.summary.salvaged.len() + usize::from(before.is_some()), "gap");
            let message = format!("Salvage left {gaps} here, the first at {}.", words::offsets(first));
            context.report(Finding::new(Code::GapSalvaged, path(), message).offsets(first.clone()));
        }
    }
}

fn describe(context: &RuleContext, number: usize, fault: &Fault) -> Option<Finding> {
    let facts = context.facts;
    let (path, position) = (facts.path_of(&facts.scan.segments[number], Part::Log), grouped(fault.position()));
    Some(match &fault.kind {
        FaultKind::Damage(damage) => return describe_damage(context, number, fault, damage),
        FaultKind::Header { stored, header, .. } => {
            let wrong = diagnosis::differences(stored, header);
            let message = format!("The batch at position {position} has {wrong}. Its records are intact.");
            Finding::new(Code::BatchHeaderWrong, path, message).offsets(header.offsets()).fix(Fix::RepairLog)
        }
        FaultKind::Payload { header, error, .. } => {
            let offsets = words::offsets(&header.offsets());
            let message = format!("The batch at position {position} ({offsets}) passes its CRC, but {error}.");
            let finding = match error {
                PayloadError::TooLarge => {
                    Finding::new(Code::LimitExceeded, path, message).next_start(Consequence::Unnoticed(None))
                }
                PayloadError::Malformed(_) => {
                    Finding::new(Code::BatchPayloadInvalid, path, format!("{message} {}", facts.replicas.sentence()))
                        .fix(Fix::RepairLog)
                        .remedy(Remedy::RemoveBatch)
                }
            };
            finding.offsets(header.offsets())
        }
    })
}

fn describe_damage(context: &RuleContext, number: usize, fault: &Fault, damage: &Damage) -> Option<Finding> {
    let facts = context.facts;
    let segment = &facts.scan.segments[number];
    let path = facts.path_of(segment, Part::Log);
    let lost = damage.lost_offsets(segment.files.next_base_offset.or(facts.losses.flushed_end));
    let finding = |code, message: String| Finding::new(code, &path, message).offsets(lost.clone());
    // A tail that the loader throws on, instead of truncating it, is more than the trace of a crash.
    if facts.segments[number].is_torn_tail(segment, damage) && !context.exits_at(&path) {
        let committed = facts.losses.unflushed_tail.as_ref().filter(|tail| tail.is_proven);
        let is_preallocated = damage.cause == Cause::Zeros && facts.config.preallocates(segment.size_bytes);
        if facts.log_dir.is_live || (is_preallocated && committed.is_none()) {
            return None;
        }
        let gone =
            committed.map_or(String::new(), |tail| format!(" {} {}", tail.sentence(), facts.replicas.sentence()));
        let cause = match facts.scan.partition_dir.own_log_dir() {
            Some(_) => "Nothing there had been flushed",
            None => "They are taken for preallocated space",
        };
        let torn = finding(Code::TornTail, format!("{damage}. {cause}.{gone}"));
        return Some(if facts.name().is_metadata_log() {
            torn.remedy(Remedy::Nothing)
        } else {
            torn.fix(Fix::RepairLog)
        });
    }
    let later_batches = segment.summary.batches - fault.batches_before + facts.segments[number].later_batches;
    let following = match later_batches {
        0 => "No intact batch follows".to_owned(),
        1 => "1 intact batch follows".to_owned(),
        batches => format!("{} follow", counted(batches, "intact batch")),
    };
    let range = lost.as_ref().map_or("no offset".to_owned(), words::offsets);
    Some(match damage.cause {
        Cause::Unread(_) => finding(Code::FileUnreadable, format!("{damage}. They contain {range}. {following}.")),
        Cause::NotSearched => finding(Code::LimitExceeded, format!("{damage}. They may contain intact batches.")),
        Cause::Stale if lost.is_none() => {
            let hint = if damage.claimed.base_offset == Offset::ZERO {
                " A producer sends base offset 0 in every batch, but in a segment the offsets must ascend."
            } else {
                ""
            };
            let following = if later_batches == 0 { String::new() } else { format!(" {following}.") };
            finding(Code::StrayBytes, format!("{damage}.{hint} No offset is missing.{following}")).fix(Fix::RepairLog)
        }
        _ if lost.is_none() && is_surplus(context, segment, damage) => {
            finding(Code::StrayBytes, format!("{damage}. No offset is missing. {following}.")).fix(Fix::RepairLog)
        }
        _ if damage.is_writers_mistake() => finding(Code::BatchUnreadable, format!("{damage}. {following}."))
            .fix(Fix::RepairLog)
            .remedy(Remedy::CorrectWriter),
        _ if let Some(bit) = damage.flipped_bit => {
            let message = format!("{damage}. The batch has {range}. {following}.");
            let finding = finding(Code::BatchUnreadable, message).fix(Fix::RepairLog);
            match bit.overwritten_at {
                None if bit.is_certain() => finding,
                None => finding.remedy(Remedy::FlipBackWithConsent),
                Some(_) if facts.name().is_metadata_log() => context.about_loss(finding),
                Some(_) => finding.remedy(Remedy::RestoreOrZeroBatch { size_bytes: bit.batch_bytes }),
            }
        }
        _ => {
            let lost = match &lost {
                None => match (damage.expected_offset.filter(|offset| *offset > Offset::ZERO), damage.resumes_at) {
                    (Some(expected), _) => format!("whatever followed offset {}", expected - 1),
                    (None, Some(next)) => format!("whatever came before offset {next}"),
                    (None, None) => "whatever it had".to_owned(),
                },
                Some(lost) if is_open_ended(segment, damage, lost.end) => format!("{range}, and whatever followed"),
                Some(_) if facts.may_be_compacted => format!("at most {range}"),
                Some(_) => range,
            };
            context.about_loss(
                finding(Code::BatchUnreadable, format!("{damage}. Lost: {lost}. {following}.")).fix(Fix::RepairLog),
            )
        }
    })
}

/// Whether `end` is only that of the first damaged batch, while the damage goes on to the end of the log.
fn is_open_ended(segment: &Segment, damage: &Damage, end: Offset) -> bool {
    damage.resumes_at.or(segment.files.next_base_offset).is_none()
        && damage.claimed.next_offset() == end
        && damage.size_bytes() > damage.claimed.size_bytes()
}

/// Whether something shows that the log goes on, or ends, just where the damage starts.
fn is_surplus(context: &RuleContext, segment: &Segment, damage: &Damage) -> bool {
    damage.resumes_at.or(segment.files.next_base_offset).and(damage.expected_offset).is_some()
        || context.facts.shutdown.was_closed()
        || damage.cause == Cause::Zeros
}

fn consequence(context: &RuleContext, number: usize, fault: &Fault) -> Consequence {
    let (load, segment) = (context.load, &context.facts.scan.segments[number]);
    let (outcome, discarded_records) = (load.segments[number], load.discarded_records);
    let is_active = segment.files.is_active();
    match (outcome.deletion, outcome.cut, &fault.kind) {
        (Some(Deletion::AfterCut), ..) => Consequence::DeletedAfterTruncation,
        (Some(_), ..) => Consequence::SegmentDeleted,
        (_, Some((position, at)), _) if position <= fault.position() => {
            Consequence::Truncated { at, is_log_end: at == load.log_end_offset, discarded_records }
        }
        _ if is_active && load.log_end_offset < segment.end_offset() => {
            Consequence::LogEndFalls { to: load.log_end_offset, discarded_records }
        }
        _ if is_active && load.log_end_offset > segment.end_offset() && fault.damage().is_none() => {
            Consequence::LogEndJumps(load.log_end_offset)
        }
        (.., FaultKind::Header { stored, header, .. }) if stored.differs_only_in_epoch(header) => {
            Consequence::unnoticed(Symptom::WrongEpochReplicated)
        }
        (.., FaultKind::Header { header, .. }) => Consequence::unnoticed(Symptom::ConsumersMisread(header.base_offset)),
        _ => Consequence::unnoticed(Symptom::ConsumersStop(fault.first_offset().unwrap_or(segment.files.base_offset))),
    }
}
