//! A partition's segments as a whole: gaps, names, overlaps, swaps and files that do not belong.

use super::Examination;
use crate::check::catalogue::Code;
use crate::check::finding::{Effect, Finding, Fix};
use crate::format::names::{self, CheckpointKind, FileName, Part, Stage};
use crate::format::{Offset, Timestamp};
use crate::words::{self, counted, shell_path};

pub fn check(exam: &mut Examination) {
    names_and_overlaps(exam);
    if exam.subject.scan.folder.only_file.is_some() {
        return gaps(exam, &mut Vec::new());
    }
    let mut orphans = exam.subject.scan.folder.orphans.clone();
    // Retention renames the `.log` first.
    orphans.retain(|(offset, _)| {
        !exam.subject.scan.folder.has(FileName::Numbered { offset: *offset, part: Part::Log, stage: Stage::Deleted })
    });
    if exam.subject.is_in_use() {
        for rule in [no_segments, gaps, lost_head, lost_tail, orphaned] {
            rule(exam, &mut orphans);
        }
        lost_metadata_tail(exam);
        future_timestamp(exam);
    }
    swaps(exam);
    misnumbered(exam);
}

type Orphans = Vec<(Offset, Part)>;

/// Orphaned indexes in `range` are traces of the loss there, and no findings of their own.
fn claim(
    exam: &Examination,
    orphans: &mut Orphans,
    range: impl std::ops::RangeBounds<Offset>,
) -> Vec<std::path::PathBuf> {
    orphans
        .extract_if(.., |(offset, _)| range.contains(offset))
        .map(|(offset, part)| exam.subject.scan.folder.numbered(offset, part))
        .collect()
}

fn no_segments(exam: &mut Examination, orphans: &mut Orphans) {
    let subject = exam.subject;
    let folder = &subject.scan.folder;
    let held_records =
        subject.entry(CheckpointKind::RecoveryPoint) > subject.entry(CheckpointKind::LogStart).max(Some(0));
    if !folder.segments.is_empty() || (orphans.is_empty() && !held_records) {
        return;
    }
    let finding = if orphans.is_empty() {
        Finding::new(
            Code::PartitionMissing,
            &folder.path,
            "It has no segment, though its recovery point shows that it held records.",
        )
    } else {
        Finding::new(
            Code::SpoiledByGit,
            &folder.path,
            "It has indexes but no .log. Either *.log was ignored by git, or the segments were deleted.",
        )
    };
    let related = claim(exam, orphans, ..);
    exam.report(finding.related(related).next_start("the partition starts empty."));
}

fn gaps(exam: &mut Examination, orphans: &mut Orphans) {
    let subject = exam.subject;
    let missing = subject.missing();
    let Some(first) = missing.first() else { return };
    let mut related: Vec<_> =
        missing.iter().flat_map(|gap| claim(exam, orphans, gap.offsets[0]..=gap.offsets[1])).collect();
    let place = match first.segment.files.ceiling.filter(|_| first.position == first.segment.size_bytes) {
        Some(next) => {
            related.extend([subject.scan.folder.numbered(next, Part::Log), subject.scan.folder.path.clone()]);
            "between this segment and the next".to_owned()
        }
        None => format!("at position {}", words::grouped(first.position)),
    };
    let more = if missing.len() > 1 {
        format!(" The log has {}.", counted(missing.len() - 1, "more gap"))
    } else {
        String::new()
    };
    let message = format!(
        "No batch holds {}, {place}, and nothing shows that the log was compacted.{more}",
        words::offsets(first.offsets)
    );
    let finding = Finding::new(Code::OffsetsMissing, subject.path_of(first.segment, Part::Log), message)
        .at(first.position)
        .offsets(first.offsets);
    exam.report(
        finding
            .related(related)
            .next_start("not noticed. Consumers skip them.")
            .fix(Fix::MendLog)
            .remedy(exam.remedy_for_loss()),
    );
}

/// Retention trims the epoch file as it deletes, so an earlier first entry shows another hand.
fn lost_head(exam: &mut Examination, orphans: &mut Orphans) {
    let subject = exam.subject;
    let (Some(first), Some(entry)) = (subject.scan.first_offset(), subject.scan.epoch_entries().first()) else {
        return;
    };
    let from = entry.start_offset.max(subject.entry(CheckpointKind::LogStart).unwrap_or(0));
    let has_traces = orphans.iter().any(|(offset, _)| *offset < first);
    let is_misnamed = subject.scan.is_whole() && subject.true_name(0).is_some();
    // A follower that restarted at the leader's log start was given that leader's older epochs.
    let is_sure =
        has_traces || (subject.was_closed() && subject.cluster.is_tiered(&subject.name().partition.topic).is_some());
    if from >= first || !is_sure || is_misnamed || subject.is_tiered() || subject.name().is_metadata_log() {
        return;
    }
    let offsets = [from, first - 1];
    let message =
        format!("Its first segment is {first}, but its leader epochs show that it held {}.", words::offsets(offsets));
    let related = [claim(exam, orphans, ..first), vec![subject.scan.folder.path.join(names::EPOCHS)]].concat();
    let finding =
        Finding::new(Code::OffsetsMissing, &subject.scan.folder.path, message).offsets(offsets).related(related);
    let remedy = format!(
        "Put the segments back. If they were deleted on purpose, `kafsck repair --allow-data-loss {}`",
        exam.paths
    );
    exam.report(finding.next_start(format!("the log starts at offset {first}.")).fix(Fix::ForgetHead).remedy(remedy));
}

fn lost_tail(exam: &mut Examination, orphans: &mut Orphans) {
    let subject = exam.subject;
    let (Some(lost_end), Some(last)) = (subject.lost_end_offset(), subject.scan.segments.last()) else { return };
    let end = subject.scan.end_offset().unwrap_or(0);
    let traces = claim(exam, orphans, end..);
    if last.ends_in_damage() {
        return;
    }
    let offsets = [end, lost_end - 1];
    let message =
        format!("The log ends at offset {end}, but it was flushed beyond that. Lost: {}.", words::offsets(offsets));
    let checkpoints =
        [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| subject.checkpoint_path(kind));
    let finding = Finding::new(Code::TailLost, &subject.scan.folder.path, message).offsets(offsets);
    let finding = finding.related([subject.path_of(last, Part::Log)]).related(checkpoints).related(traces);
    let next_start =
        format!("the log ends at {}{}, and later offsets are issued again.", exam.load.log_end_offset, exam.discards());
    exam.report(finding.next_start(next_start).fix(Fix::MendLog).remedy(exam.remedy_for_loss()));
}

fn lost_metadata_tail(exam: &mut Examination) {
    let subject = exam.subject;
    let (Some(lost_end), Some(last)) = (subject.lost_metadata_end(), subject.scan.segments.last()) else { return };
    let offsets = [last.end_offset(), lost_end - 1];
    let message = format!("The metadata log once reached further. Lost: at least {}.", words::offsets(offsets));
    let finding = Finding::new(Code::TailLost, &subject.scan.folder.path, message).offsets(offsets);
    let finding = finding.related([subject.path_of(last, Part::Log)]).remedy(exam.remedy_for_loss());
    exam.report(finding.next_start("what no snapshot covers is forgotten, unless another controller has it."));
}

fn orphaned(exam: &mut Examination, orphans: &mut Orphans) {
    if let [first, rest @ ..] = &claim(exam, orphans, ..)[..] {
        let more =
            if rest.is_empty() { String::new() } else { format!(", like {} here", counted(rest.len(), "other index")) };
        let finding =
            Finding::new(Code::IndexOrphaned, first, format!("It has no .log{more}.")).related(rest.iter().cloned());
        exam.report(finding.next_start("deleted.").fix(Fix::Remove));
    }
}

fn names_and_overlaps(exam: &mut Examination) {
    let subject = exam.subject;
    let segments = &subject.scan.segments;
    for (number, segment) in segments.iter().enumerate() {
        let (name, path) = (segment.files.base_offset, || subject.path_of(segment, Part::Log));
        let previous = number.checked_sub(1).map(|number| &segments[number]);
        let first_offset = segment.tally.first.map_or(name, |first| first.base_offset);
        let is_overlapped = |end: Offset| {
            first_offset < end && (subject.true_name(number - 1).is_none_or(|other| other <= first_offset))
        };
        if let Some((previous, end)) = previous
            .and_then(|previous| Some((previous, previous.tally.end_offset().filter(|end| is_overlapped(*end))?)))
        {
            let other = subject.path_of(previous, Part::Log);
            let message =
                format!("It starts at offset {first_offset}, but the segment before it goes on to {}.", end - 1);
            let remedy = format!(
                "Compare them with `kafsck dump {} {}`, and move the one that does not belong out of the folder",
                shell_path(&other),
                shell_path(&path())
            );
            exam.report(
                Finding::new(Code::SegmentsOverlap, path(), message)
                    .offsets([first_offset, end - 1])
                    .related([other])
                    .remedy(remedy)
                    .next_start("not noticed."),
            );
        } else if let Some(to) = subject.true_name(number) {
            let finding = Finding::new(
                Code::SegmentMisnamed,
                path(),
                format!("It is named {name}, but its batches start at offset {to}."),
            );
            let is_free =
                subject.scan.folder.segments.iter().all(|other| other.base_offset != to) && !segment.files.is_swap();
            let fix = if is_free { Fix::RenameSegment { from: name, to } } else { Fix::Manual };
            exam.report(finding.next_start("not noticed. Reads by offset go to the wrong place.").fix(fix));
        }
    }
}

/// The file's own time is the judge, so that the report does not change with the clock.
fn future_timestamp(exam: &mut Examination) {
    const DAY_MS: Timestamp = 86_400_000;
    /// Archives and image builders reset files to times before this one (2012), which no broker saw.
    const EARLIEST_WRITE: Timestamp = 1_325_376_000_000;
    let subject = exam.subject;
    let ahead = subject.scan.segments.iter().find_map(|segment| {
        let modified = segment.modified.filter(|modified| *modified >= EARLIEST_WRITE)?;
        (segment.largest_timestamp.saturating_sub(modified) > DAY_MS).then_some((segment, modified))
    });
    let expires = || subject.name().is_checkpointed() && subject.cluster.expires(&subject.name().partition.topic);
    if let Some((segment, modified)) = ahead.filter(|_| expires()) {
        let message = format!(
            "It holds the timestamp {}, but last changed at {}. Retention by time stops here.",
            words::time(segment.largest_timestamp),
            words::time(modified)
        );
        exam.report(Finding::new(Code::TimestampInFuture, subject.path_of(segment, Part::Log), message));
    }
}

fn swaps(exam: &mut Examination) {
    let folder = &exam.subject.scan.folder;
    for swap in &folder.swaps {
        let path = folder.swap_path(swap.base_offset, Part::Log);
        if !swap.is_torn {
            exam.report(
                Finding::new(Code::SwapPending, path, "It is checked in place of the segments that it replaces.")
                    .next_start("the swap is finished."),
            );
            continue;
        }
        let has_swap =
            |part: &Part| folder.has(FileName::Numbered { offset: swap.base_offset, part: *part, stage: Stage::Swap });
        let companions =
            Part::INDEXES.into_iter().filter(has_swap).map(|part| folder.swap_path(swap.base_offset, part));
        // The cleaner may have merged several segments, and begun to delete them.
        let source = exam.subject.scan.segments.iter().find(|segment| segment.files.base_offset == swap.base_offset);
        let is_deleted = |name: &FileName| matches!(name, FileName::Numbered { offset, part: Part::Log, stage: Stage::Deleted } if *offset > swap.base_offset);
        let source_is_whole =
            source.is_some_and(|source| !source.has_holes()) && !folder.others.iter().any(|(_, name)| is_deleted(name));
        let finding = Finding::new(
            Code::SwapTorn,
            path,
            format!("It is damaged from offset {} on, and its source still exists.", swap.end_offset),
        )
        .related(companions);
        let finding = finding.next_start(format!("it replaces its source{}.", exam.discards()));
        exam.report(if source_is_whole {
            finding.fix(Fix::Remove)
        } else {
            finding.remedy("Its source may not be whole either. Compare both with `kafsck dump`")
        });
    }
}

fn misnumbered(exam: &mut Examination) {
    let folder = &exam.subject.scan.folder;
    for (name, _) in folder.others.iter().filter(|(_, kind)| *kind == FileName::Misnumbered) {
        let path = folder.path.join(name);
        // The loader takes any number before the first dot for an offset.
        let is_number = name.to_string_lossy().split('.').next().is_some_and(|stem| stem.parse::<i64>().is_ok());
        let remedy = format!("Move it out: {}", words::move_away(&path));
        let finding = Finding::new(
            Code::FileMisnamed,
            path,
            "The broker takes it for one of a segment's files, but its name is no offset of 20 digits.",
        );
        exam.report(finding.effect(if is_number { Effect::Unknown } else { Effect::Exits }).remedy(remedy));
    }
}
