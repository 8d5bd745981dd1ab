//! A partition's segments as a whole: gaps, names, overlaps, swaps and files that do not belong.

use super::RuleContext;
use crate::check::catalogue::Code;
use crate::check::finding::{Effect, Finding, Fix};
use crate::format::names::{self, CheckpointKind, FileName, Part, Stage};
use crate::format::{Offset, Timestamp};
use crate::words::{self, counted, shell_path};

pub fn check(context: &mut RuleContext) {
    names_and_overlaps(context);
    if context.facts.scan.partition_dir.only_file.is_some() {
        return gaps(context, &mut Vec::new());
    }
    let mut orphans = context.facts.scan.partition_dir.orphans.clone();
    // Retention renames the `.log` first.
    orphans.retain(|(offset, _)| {
        !context.facts.scan.partition_dir.has(FileName::Numbered {
            offset: *offset,
            part: Part::Log,
            stage: Stage::Deleted,
        })
    });
    if context.facts.is_in_use() {
        for rule in [no_segments, gaps, lost_head, lost_tail, orphaned] {
            rule(context, &mut orphans);
        }
        lost_metadata_tail(context);
        future_timestamp(context);
    }
    swaps(context);
    misnumbered(context);
}

type Orphans = Vec<(Offset, Part)>;

/// Orphaned indexes in `range` are traces of the loss there, and no findings of their own.
fn claim(
    context: &RuleContext,
    orphans: &mut Orphans,
    range: impl std::ops::RangeBounds<Offset>,
) -> Vec<std::path::PathBuf> {
    orphans
        .extract_if(.., |(offset, _)| range.contains(offset))
        .map(|(offset, part)| context.facts.scan.partition_dir.numbered(offset, part))
        .collect()
}

fn no_segments(context: &mut RuleContext, orphans: &mut Orphans) {
    let facts = context.facts;
    let partition_dir = &facts.scan.partition_dir;
    let held_records =
        facts.entry(CheckpointKind::RecoveryPoint) > facts.entry(CheckpointKind::LogStart).max(Some(Offset::ZERO));
    if !partition_dir.segments.is_empty() || (orphans.is_empty() && !held_records) {
        return;
    }
    let finding = if orphans.is_empty() {
        Finding::new(
            Code::PartitionMissing,
            &partition_dir.path,
            "It has no segment, though its recovery point shows that it held records.",
        )
    } else {
        Finding::new(
            Code::SpoiledByGit,
            &partition_dir.path,
            "It has indexes but no .log. Either *.log was ignored by git, or the segments were deleted.",
        )
    };
    let related = claim(context, orphans, ..);
    context.report(finding.related(related).next_start("the partition starts empty."));
}

fn gaps(context: &mut RuleContext, orphans: &mut Orphans) {
    let facts = context.facts;
    let missing = facts.missing();
    let Some(first) = missing.first() else { return };
    let mut related: Vec<_> = missing.iter().flat_map(|gap| claim(context, orphans, gap.offsets.clone())).collect();
    let place = match first.segment.files.next_base_offset.filter(|_| first.position == first.segment.size_bytes) {
        Some(next) => {
            related.extend([facts.scan.partition_dir.numbered(next, Part::Log), facts.scan.partition_dir.path.clone()]);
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
        words::offsets(&first.offsets)
    );
    let finding = Finding::new(Code::OffsetsMissing, facts.path_of(first.segment, Part::Log), message)
        .at(first.position)
        .offsets(first.offsets.clone());
    context.report(
        finding
            .related(related)
            .next_start("not noticed. Consumers skip them.")
            .fix(Fix::RepairLog)
            .remedy(context.remedy_for_loss()),
    );
}

/// Retention trims the epoch file as it deletes, so an earlier first entry shows another hand.
fn lost_head(context: &mut RuleContext, orphans: &mut Orphans) {
    let facts = context.facts;
    let (Some(first), Some(entry)) = (facts.scan.first_offset(), facts.scan.epoch_entries().first()) else {
        return;
    };
    let from = entry.start_offset.max(facts.entry(CheckpointKind::LogStart).unwrap_or_default());
    let has_traces = orphans.iter().any(|(offset, _)| *offset < first);
    let is_misnamed = facts.scan.is_complete() && facts.true_name(0).is_some();
    // A follower that restarted at the leader's log start was given that leader's older epochs.
    let is_sure =
        has_traces || (facts.was_closed() && facts.cluster.is_tiered(&facts.name().partition.topic).is_some());
    if from >= first || !is_sure || is_misnamed || facts.is_tiered() || facts.name().is_metadata_log() {
        return;
    }
    let offsets = from..first;
    let message =
        format!("Its first segment is {first}, but its leader epochs show that it held {}.", words::offsets(&offsets));
    let related = [claim(context, orphans, ..first), vec![facts.scan.partition_dir.path.join(names::EPOCHS)]].concat();
    let finding =
        Finding::new(Code::OffsetsMissing, &facts.scan.partition_dir.path, message).offsets(offsets).related(related);
    let remedy = format!(
        "Put the segments back. If they were deleted on purpose, `kafsck repair --allow-data-loss {}`",
        context.paths
    );
    context
        .report(finding.next_start(format!("the log starts at offset {first}.")).fix(Fix::ForgetHead).remedy(remedy));
}

fn lost_tail(context: &mut RuleContext, orphans: &mut Orphans) {
    let facts = context.facts;
    let (Some(lost_end), Some(last)) = (facts.lost_end_offset(), facts.scan.segments.last()) else { return };
    let end = facts.scan.end_offset().unwrap_or_default();
    let traces = claim(context, orphans, end..);
    if last.ends_in_damage() {
        return;
    }
    let offsets = end..lost_end;
    let message =
        format!("The log ends at offset {end}, but it was flushed beyond that. Lost: {}.", words::offsets(&offsets));
    let checkpoints =
        [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| facts.checkpoint_path(kind));
    let finding = Finding::new(Code::TailLost, &facts.scan.partition_dir.path, message).offsets(offsets);
    let finding = finding.related([facts.path_of(last, Part::Log)]).related(checkpoints).related(traces);
    let next_start = format!(
        "the log ends at {}{}, and later offsets are issued again.",
        context.load.log_end_offset,
        context.discards()
    );
    context.report(finding.next_start(next_start).fix(Fix::RepairLog).remedy(context.remedy_for_loss()));
}

fn lost_metadata_tail(context: &mut RuleContext) {
    let facts = context.facts;
    let (Some(lost_end), Some(last)) = (facts.lost_metadata_end(), facts.scan.segments.last()) else { return };
    let offsets = last.end_offset()..lost_end;
    let message = format!("The metadata log once reached further. Lost: at least {}.", words::offsets(&offsets));
    let finding = Finding::new(Code::TailLost, &facts.scan.partition_dir.path, message).offsets(offsets);
    let finding = finding.related([facts.path_of(last, Part::Log)]).remedy(context.remedy_for_loss());
    context.report(finding.next_start("what no snapshot covers is forgotten, unless another controller has it."));
}

fn orphaned(context: &mut RuleContext, orphans: &mut Orphans) {
    if let [first, rest @ ..] = &claim(context, orphans, ..)[..] {
        let more =
            if rest.is_empty() { String::new() } else { format!(", like {} here", counted(rest.len(), "other index")) };
        let finding =
            Finding::new(Code::IndexOrphaned, first, format!("It has no .log{more}.")).related(rest.iter().cloned());
        context.report(finding.next_start("deleted.").fix(Fix::Remove));
    }
}

fn names_and_overlaps(context: &mut RuleContext) {
    let facts = context.facts;
    let segments = &facts.scan.segments;
    for (number, segment) in segments.iter().enumerate() {
        let (name, path) = (segment.files.base_offset, || facts.path_of(segment, Part::Log));
        let previous = number.checked_sub(1).map(|number| &segments[number]);
        let first_offset = segment.summary.first.map_or(name, |first| first.base_offset);
        let is_overlapped =
            |end: Offset| first_offset < end && (facts.true_name(number - 1).is_none_or(|other| other <= first_offset));
        if let Some((previous, end)) = previous
            .and_then(|previous| Some((previous, previous.summary.end_offset().filter(|end| is_overlapped(*end))?)))
        {
            let other = facts.path_of(previous, Part::Log);
            let message =
                format!("It starts at offset {first_offset}, but the segment before it goes on to {}.", end - 1);
            let remedy = format!(
                "Compare them with `kafsck dump {} {}`, and move the one that does not belong out of the directory",
                shell_path(&other),
                shell_path(&path())
            );
            context.report(
                Finding::new(Code::SegmentsOverlap, path(), message)
                    .offsets(first_offset..end)
                    .related([other])
                    .remedy(remedy)
                    .next_start("not noticed."),
            );
        } else if let Some(to) = facts.true_name(number) {
            let finding = Finding::new(
                Code::SegmentMisnamed,
                path(),
                format!("It is named {name}, but its batches start at offset {to}."),
            );
            let is_free = facts.scan.partition_dir.segments.iter().all(|other| other.base_offset != to)
                && !segment.files.is_swap();
            let fix = if is_free { Fix::RenameSegment { from: name, to } } else { Fix::Manual };
            context.report(finding.next_start("not noticed. Reads by offset go to the wrong place.").fix(fix));
        }
    }
}

/// The file's own time is the judge, so that the report does not change with the clock.
fn future_timestamp(context: &mut RuleContext) {
    const DAY_MS: i64 = 86_400_000;
    /// Archives and image builders reset files to times before this one (2012), which no broker saw.
    const EARLIEST_WRITE: Timestamp = Timestamp(1_325_376_000_000);
    let facts = context.facts;
    let ahead = facts.scan.segments.iter().find_map(|segment| {
        let modified = segment.modified.filter(|modified| *modified >= EARLIEST_WRITE)?;
        (segment.largest_timestamp - modified > DAY_MS).then_some((segment, modified))
    });
    let expires = || facts.name().is_checkpointed() && facts.cluster.expires(&facts.name().partition.topic);
    if let Some((segment, modified)) = ahead.filter(|_| expires()) {
        let message = format!(
            "It holds the timestamp {}, but last changed at {}. Retention by time stops here.",
            words::time(segment.largest_timestamp),
            words::time(modified)
        );
        context.report(Finding::new(Code::TimestampInFuture, facts.path_of(segment, Part::Log), message));
    }
}

fn swaps(context: &mut RuleContext) {
    let partition_dir = &context.facts.scan.partition_dir;
    for swap in &partition_dir.swaps {
        let path = partition_dir.swap_path(swap.base_offset, Part::Log);
        if !swap.is_torn {
            context.report(
                Finding::new(Code::SwapPending, path, "It is checked in place of the segments that it replaces.")
                    .next_start("the swap is finished."),
            );
            continue;
        }
        let has_swap = |part: &Part| {
            partition_dir.has(FileName::Numbered { offset: swap.base_offset, part: *part, stage: Stage::Swap })
        };
        let companions =
            Part::INDEXES.into_iter().filter(has_swap).map(|part| partition_dir.swap_path(swap.base_offset, part));
        // The cleaner may have merged several segments, and begun to delete them.
        let source = context.facts.scan.segments.iter().find(|segment| segment.files.base_offset == swap.base_offset);
        let is_deleted = |name: &FileName| matches!(name, FileName::Numbered { offset, part: Part::Log, stage: Stage::Deleted } if *offset > swap.base_offset);
        let source_is_whole = source.is_some_and(|source| !source.has_holes())
            && !partition_dir.others.iter().any(|(_, name)| is_deleted(name));
        let finding = Finding::new(
            Code::SwapTorn,
            path,
            format!("It is damaged from offset {} on, and its source still exists.", swap.end_offset),
        )
        .related(companions);
        let finding = finding.next_start(format!("it replaces its source{}.", context.discards()));
        context.report(if source_is_whole {
            finding.fix(Fix::Remove)
        } else {
            finding.remedy("Its source may not be whole either. Compare both with `kafsck dump`")
        });
    }
}

fn misnumbered(context: &mut RuleContext) {
    let partition_dir = &context.facts.scan.partition_dir;
    for (name, _) in partition_dir.others.iter().filter(|(_, kind)| *kind == FileName::Misnumbered) {
        let path = partition_dir.path.join(name);
        // The loader takes any number before the first dot for an offset.
        let is_number = name.to_string_lossy().split('.').next().is_some_and(|stem| stem.parse::<i64>().is_ok());
        let remedy = format!("Move it out: {}", words::move_away(&path));
        let finding = Finding::new(
            Code::FileMisnamed,
            path,
            "The broker takes it for one of a segment's files, but its name is no offset of 20 digits.",
        );
        context.report(finding.effect(if is_number { Effect::Unknown } else { Effect::Exits }).remedy(remedy));
    }
}
