//! A partition's segments as files: their names, overlaps, swaps, and files that do not belong.

use std::ffi::OsStr;

use crate::check::context::{NodeContext, RuleContext};
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, Symptom};
use crate::format::Timestamp;
use crate::format::names::{FileName, Part, Stage};
use crate::words;

pub fn check(context: &mut RuleContext) {
    names_and_overlaps(context);
    if !context.facts.is_one_file() {
        [future_timestamp, swaps, misnumbered].iter().for_each(|rule| rule(context));
    }
}

fn names_and_overlaps(context: &mut RuleContext) {
    let (facts, segments) = (context.facts, &context.facts.scan.segments);
    for (number, (segment, derived)) in segments.iter().zip(&facts.segments).enumerate() {
        let (name, path) = (segment.files.base_offset, || facts.path_of(segment, Part::Log));
        if let Some(shared) = &derived.overlap {
            let other = facts.path_of(&segments[number - 1], Part::Log);
            let message = format!(
                "It starts at offset {}, but the segment before it goes on to {}.",
                shared.start,
                shared.end - 1
            );
            let finding =
                Finding::new(Code::SegmentsOverlap, path(), message).offsets(shared.clone()).related([other.clone()]);
            let finding =
                finding.next_start(Consequence::Unnoticed(None)).remedy(Remedy::CompareSegments([other, path()]));
            context.report(finding.fix(Fix::RemoveOverlap { later_segment: name }));
        } else if let Some(true_name) = derived.true_base_offset {
            let message = match derived.has_swapped_name {
                true => format!(
                    "It is named {name}, but it has traded names with another segment and should be {true_name}."
                ),
                false => format!("It is named {name}, but its batches start at offset {true_name}."),
            };
            let finding = Finding::new(Code::SegmentMisnamed, path(), message).fix(Fix::RenameSegments);
            context.report(finding.next_start(Consequence::unnoticed(Symptom::WrongSegmentRead)));
        }
    }
}

/// It compares with the file's own time, so that the report does not change with the clock.
fn future_timestamp(context: &mut RuleContext) {
    const DAY_MS: i64 = 86_400_000;
    /// Archives and image builders reset files to times before this one (2012), which no broker saw.
    const EARLIEST_WRITE: Timestamp = Timestamp(1_325_376_000_000);
    let facts = context.facts;
    let ahead = facts.scan.segments.iter().find_map(|segment| {
        let modified = segment.modified.filter(|modified| *modified >= EARLIEST_WRITE)?;
        (segment.largest_timestamp - modified > DAY_MS).then_some((segment, modified))
    });
    if let Some((segment, modified)) = ahead.filter(|_| facts.name().is_checkpointed() && facts.config.expires) {
        let message = format!(
            "It has the timestamp {}, but last changed at {}. Retention by time stops here.",
            words::time(segment.largest_timestamp),
            words::time(modified)
        );
        context.report(Finding::new(Code::TimestampInFuture, facts.path_of(segment, Part::Log), message));
    }
}

fn swaps(context: &mut RuleContext) {
    let directory = &context.facts.scan.partition_dir;
    for swap in &directory.swaps {
        let path = directory.swap_path(swap.base_offset, Part::Log);
        if !swap.is_torn {
            let finding =
                Finding::new(Code::SwapPending, path, "It is checked in place of the segments that it replaces.");
            context.report(finding.next_start(Consequence::SwapFinished));
            continue;
        }
        let has_swap = |part: &Part| {
            directory.has(FileName::Numbered { offset: swap.base_offset, part: *part, stage: Stage::Swap })
        };
        let indexes =
            Part::INDEXES.into_iter().filter(has_swap).map(|part| directory.swap_path(swap.base_offset, part));
        // The cleaner may have merged several segments, and begun to delete them.
        let is_deleted = |name: &FileName| matches!(name, FileName::Numbered { offset, part: Part::Log, stage: Stage::Deleted } if *offset > swap.base_offset);
        let source_is_complete = context.facts.segment(swap.base_offset).is_some_and(|source| !source.has_holes())
            && !directory.others.iter().any(|(_, name)| is_deleted(name));
        let message = format!(
            "It is damaged or cut short from offset {} on, and the segment that it would replace still exists.",
            swap.end_offset
        );
        let finding = Finding::new(Code::SwapTorn, path, message)
            .related(indexes)
            .next_start(Consequence::SwapReplacesSegment { discarded_records: context.load.discarded_records });
        context.report(if source_is_complete {
            finding.fix(Fix::RemoveSwap)
        } else {
            finding.remedy(Remedy::CompareSwap)
        });
    }
}

fn misnumbered(context: &mut RuleContext) {
    let directory = &context.facts.scan.partition_dir;
    for (name, _) in
        directory.others.iter().filter(|(name, kind)| *kind == FileName::Misnumbered && !is_apple_double(name))
    {
        let path = directory.path.join(name);
        let message = "The broker takes it for one of a segment's files, but its name is no offset of 20 digits.";
        context.report(Finding::new(Code::FileMisnamed, &path, message).remedy(Remedy::MoveOut(path)));
    }
}

/// One finding for the node, since one copy from a Mac puts such a file beside every other.
pub fn check_apple_double(context: &mut NodeContext) {
    let partitions = context.node.partitions.iter().filter(|facts| !facts.is_one_file());
    let mut paths = Vec::new();
    for directory in partitions.map(|facts| &facts.scan.partition_dir) {
        let found =
            directory.others.iter().filter(|(name, kind)| *kind == FileName::Misnumbered && is_apple_double(name));
        paths.extend(found.map(|(name, _)| directory.path.join(name)));
    }
    let Some(first) = paths.first() else { return };
    let message = format!(
        "Its name starts with `._` ({} in all). macOS adds such AppleDouble files to archives and to other systems' disks, and \
         the broker takes them for a segment's files.",
        words::counted(paths.len(), "file")
    );
    let finding = Finding::new(Code::FileMisnamed, first, message).related(paths[1..].to_vec()).for_every_partition();
    context.report(finding.remedy(Remedy::DeleteAppleDouble));
}

fn is_apple_double(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"._")
}
