//! Offsets that no batch has and no damage explains, and the indexes that such a loss leaves behind.

use std::path::PathBuf;

use crate::check::context::RuleContext;
use crate::facts::loss::LossCause;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, Symptom};
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::{Offset, OffsetRange};
use crate::words::{self, counted};

pub fn check(context: &mut RuleContext) {
    if !context.facts.is_in_use() {
        return;
    }
    gaps(context);
    presumed_compaction(context);
    check_tail(context);
    if !context.facts.is_one_file() {
        [no_segments, head, metadata_tail, orphaned].iter().for_each(|rule| rule(context));
    }
}

pub fn check_tail(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(loss) = facts.losses.inside.last().filter(|loss| loss.cause == LossCause::Tail) else { return };
    let (end, lost) = (loss.offsets.start, words::offsets(&loss.offsets));
    let message = format!("The log ends at offset {end}, but it was flushed beyond that. Lost: {lost}.");
    let checkpoints =
        [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| facts.checkpoint_path(kind));
    let (to, discarded_records) = (context.load.log_end_offset, context.load.discarded_records);
    let finding = Finding::new(Code::TailLost, facts.path(), message)
        .offsets(loss.offsets.clone())
        .related([facts.path_of(&facts.scan.segments[loss.segment], Part::Log)])
        .related(checkpoints)
        .related(orphans_in(facts, &(end..Offset::MAX)))
        .next_start(Consequence::LogEndFalls { to, discarded_records });
    context.report(context.about_loss(finding.fix(Fix::RepairLog)));
}

fn orphans_in(facts: &PartitionFacts, offsets: &OffsetRange) -> Vec<PathBuf> {
    let orphans = &facts.losses.orphans;
    let from = orphans.iter().skip(orphans.partition_point(|(offset, _)| *offset < offsets.start));
    from.take_while(|(offset, _)| *offset < offsets.end)
        .map(|(offset, part)| facts.scan.partition_dir.numbered(*offset, *part))
        .collect()
}

fn no_segments(context: &mut RuleContext) {
    let facts = context.facts;
    if !facts.losses.has_no_segments {
        return;
    }
    let (code, message) = match facts.losses.orphans[..] {
        [] => (Code::PartitionMissing, "It has no segment, though its recovery point shows that it had records."),
        _ => (
            Code::SpoiledByGit,
            "It has indexes but no .log. Either *.log was ignored by git, or the segments were deleted.",
        ),
    };
    let finding = Finding::new(code, facts.path(), message).related(orphans_in(facts, &(Offset::MIN..Offset::MAX)));
    context.report(finding.next_start(Consequence::StartsEmpty));
}

fn gaps(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(first) = facts.losses.missing().next() else { return };
    let segment = &facts.scan.segments[first.segment];
    let mut related: Vec<_> = facts.losses.missing().flat_map(|gap| orphans_in(facts, &gap.offsets)).collect();
    let place = match segment.files.next_base_offset.filter(|_| first.range.start == segment.size_bytes) {
        Some(next) => {
            related.extend([facts.scan.partition_dir.numbered(next, Part::Log), facts.path().to_owned()]);
            "between this segment and the next".to_owned()
        }
        None => format!("at position {}", words::grouped(first.range.start)),
    };
    let proof = match facts.may_be_compacted {
        true => "the indexes, the producer snapshots or the cleaner offset show that compaction did not remove them",
        false => "nothing shows that the log was compacted",
    };
    let more = match facts.losses.missing().count() - 1 {
        0 => String::new(),
        more => format!(" The log has {}.", counted(more, "more gap")),
    };
    let message = format!("No batch has {}, {place}, and {proof}.{more}", words::offsets(&first.offsets));
    let finding = Finding::new(Code::OffsetsMissing, facts.path_of(segment, Part::Log), message)
        .at(first.range.start)
        .offsets(first.offsets.clone())
        .related(related)
        .next_start(Consequence::unnoticed(Symptom::ConsumersSkip));
    context.report(context.about_loss(finding.fix(Fix::RepairLog)));
}

fn presumed_compaction(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(gap) = &facts.gap_like_compaction else { return };
    let message = format!(
        "Offsets are skipped between intact batches, first {}. Compaction does that, but the topic's cleanup.policy is not known.",
        words::offsets(gap)
    );
    let finding = Finding::new(Code::NotChecked, facts.path(), message).offsets(gap.clone());
    context.report(finding.remedy(confirm_compaction(facts)));
}

pub fn confirm_compaction(facts: &PartitionFacts) -> Remedy {
    Remedy::ConfirmCompaction(facts.name().partition.topic.clone())
}

fn head(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(offsets) = &facts.losses.head else { return };
    let (first, lost) = (offsets.end, words::offsets(offsets));
    let message = format!("Its first segment is {first}, but its leader epochs show that it had {lost}.");
    let finding = Finding::new(Code::OffsetsMissing, facts.path(), message)
        .offsets(offsets.clone())
        .related(orphans_in(facts, &(Offset::MIN..first)))
        .related([facts.path().join(names::EPOCHS)]);
    context.report(
        finding
            .next_start(Consequence::LogStartsAt(first))
            .fix(Fix::RepairLogHead)
            .remedy(Remedy::RestoreFirstSegments),
    );
}

fn metadata_tail(context: &mut RuleContext) {
    let facts = context.facts;
    let (Some(past_end), Some(last)) = (facts.losses.metadata_end, facts.scan.segments.last()) else { return };
    let offsets = last.end_offset()..past_end;
    let message = format!("The metadata log once reached further. Lost: at least {}.", words::offsets(&offsets));
    let finding =
        Finding::new(Code::TailLost, facts.path(), message).offsets(offsets).related([facts.path_of(last, Part::Log)]);
    context.report(context.about_loss(finding.next_start(Consequence::MetadataForgotten)));
}

/// Those within a loss are its evidence, and no findings of their own.
fn orphaned(context: &mut RuleContext) {
    let (facts, losses) = (context.facts, &context.facts.losses);
    if losses.orphans.is_empty() || losses.has_no_segments {
        return;
    }
    let head = losses.head.as_ref().map(|head| Offset::MIN..head.end);
    let tail = losses.flushed_end.and(facts.scan.end_offset()).map(|end| end..Offset::MAX);
    let lost: rangemap::RangeSet<_> = losses.missing().map(|gap| gap.offsets.clone()).chain(head).chain(tail).collect();
    let unexplained = losses.orphans.iter().filter(|(offset, _)| !lost.contains(offset));
    let mut paths = unexplained.map(|(offset, part)| facts.scan.partition_dir.numbered(*offset, *part));
    let (Some(first), rest) = (paths.next(), Vec::from_iter(paths)) else { return };
    let more =
        if rest.is_empty() { String::new() } else { format!(", like {} here", counted(rest.len(), "other index")) };
    let finding = Finding::new(Code::IndexOrphaned, first, format!("It has no .log{more}.")).related(rest);
    context.report(finding.next_start(Consequence::FileDeleted).fix(Fix::Remove));
}
