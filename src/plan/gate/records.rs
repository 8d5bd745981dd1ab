//! A plan removes or hides no intact record, exposes no deleted one, and erases no sign of a loss without saying so.

use super::view::{Harm, Offsets, View, describe, remove, set};
use crate::forecast::other_harms;
use crate::format::Offset;
use crate::format::names::CheckpointKind;
use crate::plan::action::Step;
use crate::scan::damage::Cause;
use crate::scan::segment::Segment;
use crate::scan::summary::Fault;

/// `steps` are the partition's own.
pub fn compare(before: View, after: View, steps: &[&Step]) -> Option<Harm> {
    let mut removed = before.intact();
    remove(&mut removed, after.intact());
    excuse(&mut removed, after, steps);
    if !removed.is_empty() {
        return Some(Harm::Forbidden(format!("remove intact records, at {}", describe(&removed))));
    }
    erased_losses(before, after, steps).or_else(|| {
        // A start that fails changes nothing, so all that is lost once it succeeds is the plan's doing.
        let baseline = if before.effect.is_some() { before.live() } else { before.kept() };
        at_next_start(baseline, after, steps)
            .or_else(|| destroyed(before, after, steps))
            .or_else(|| reissued(before, after, steps))
            .or_else(|| revived(before, after, steps))
            .or_else(|| false_batches(before, after))
            .or_else(|| other_harm(Some(before), after))
    })
}

/// For a partition that the start did not reach before the plan.
pub fn once_loaded(after: View) -> Option<Harm> {
    let is_unwanted = after.load.stray.is_some_and(|stray| !stray.is_mistake);
    let is_unserved = after.facts.assignment_at_start.known().is_some_and(|it| it.has_other_topics_id);
    at_next_start(after.live(), after, &[])
        .filter(|_| !is_unwanted && !is_unserved)
        .or_else(|| other_harm(None, after))
        .or_else(|| swapped_names(after))
}

/// A read by offset goes to the segment with that name, and so misses the records.
fn swapped_names(after: View) -> Option<Harm> {
    (after.facts.has_swapped_names() && after.facts.is_in_use() && !after.fails())
        .then(|| Harm::AtNextStart("load segments under each other's names and indexes".to_owned()))
}

fn at_next_start(mut baseline: Offsets, after: View, steps: &[&Step]) -> Option<Harm> {
    if !after.facts.is_in_use() || after.effect.is_some() {
        return None;
    }
    remove(&mut baseline, after.kept());
    excuse(&mut baseline, after, steps);
    (!baseline.is_empty())
        .then(|| Harm::AtNextStart(format!("discard or hide intact records, at {}", describe(&baseline))))
}

/// Takes out what the steps give up openly, and what a bounded scan did not read again since nothing there changed.
fn excuse(offsets: &mut Offsets, after: View, steps: &[&Step]) {
    let scan = &after.facts.scan;
    let first_read = scan.segments.first().filter(|_| scan.segments.len() < scan.partition_dir.segments.len());
    remove(offsets, first_read.map(|first| Offset::MIN..first.files.base_offset));
    remove(offsets, steps.iter().filter_map(|step| step.gives_up.clone()));
}

fn erased_losses(before: View, after: View, steps: &[&Step]) -> Option<Harm> {
    let mut erased = set(before.facts.losses.offsets());
    let stated = steps.iter().filter_map(|step| Some(step.lost.as_ref()?.offsets.clone()));
    let still_shown =
        after.facts.losses.offsets().chain(after.facts.losses.unflushed_tail.iter().map(|tail| tail.offsets.clone()));
    remove(&mut erased, stated.chain(still_shown));
    remove(
        &mut erased,
        after.facts.log_start.offset.filter(|_| before.facts.losses.head.is_none()).map(|start| Offset::MIN..start),
    );
    excuse(&mut erased, after, steps);
    // Under the wrong names and headers, a loss can be seen where there is none. Not every lost offset of a compacted
    // log had a record.
    let restored = after.intact();
    let is_restored = |lost: &&crate::format::OffsetRange| match after.facts.may_be_compacted {
        true => restored.overlaps(lost),
        false => restored.gaps(lost).next().is_none(),
    };
    let erased = set(erased.iter().filter(|lost| !is_restored(lost)).cloned());
    (!erased.is_empty()).then(|| Harm::Forbidden(format!("erase the only sign of the loss of {}", describe(&erased))))
}

/// Records that the start would have hidden anyway must not be truncated instead.
fn destroyed(before: View, after: View, steps: &[&Step]) -> Option<Harm> {
    let mut destroyed = before.kept_on_disk();
    remove(&mut destroyed, after.kept_on_disk());
    excuse(&mut destroyed, after, steps);
    (after.facts.is_in_use() && after.effect.is_none() && !destroyed.is_empty())
        .then(|| Harm::AtNextStart(format!("discard intact records, at {}", describe(&destroyed))))
}

/// Retention may be due to delete the same records, but it leaves the log end where it is.
fn reissued(before: View, after: View, steps: &[&Step]) -> Option<Harm> {
    let mut taken = before.live();
    taken.extend(set(after.facts.losses.inside.iter().map(|loss| loss.offsets.clone())));
    remove(&mut taken, [Offset::MIN..after.load.log_end_offset, before.load.log_end_offset..Offset::MAX]);
    excuse(&mut taken, after, steps);
    (after.facts.is_in_use() && after.effect.is_none() && !taken.is_empty())
        .then(|| Harm::AtNextStart(format!("give {} to new records", describe(&taken))))
}

/// Unless other replicas have shown that the log start offset was too high.
fn revived(before: View, after: View, steps: &[&Step]) -> Option<Harm> {
    let checkpoint = after.facts.checkpoint_path(CheckpointKind::LogStart);
    let deleted_below =
        before.deleted_below().filter(|_| !steps.iter().any(|it| it.restores && it.path == checkpoint))?;
    let returning = after.load.log_start_offset..deleted_below.min(before.load.log_start_offset);
    (after.facts.is_in_use() && !returning.is_empty() && after.intact().overlaps(&returning))
        .then(|| Harm::AtNextStart(format!("serve the deleted {} again", crate::words::offsets(&returning))))
}

/// A fix that lets consumers reach a segment must not lead them to batches that are not this log's as they stand.
fn false_batches(before: View, after: View) -> Option<Harm> {
    let is_out_of_reach =
        |view: View| view.is_unserved() || view.facts.segments.iter().any(|segment| segment.true_base_offset.is_some());
    let is_false = |fault: &Fault| {
        fault.has_wrong_offset()
            || fault.damage().is_some_and(|damage| matches!(damage.cause, Cause::Foreign | Cause::Stale))
    };
    let is_newly_reached = |fault: &Fault| {
        let is_within_log = |view: View| fault.first_offset().is_none_or(|offset| offset < view.load.log_end_offset);
        !is_out_of_reach(after)
            && (is_out_of_reach(before) || (!before.fails() && !is_within_log(before) && is_within_log(after)))
    };
    let has_one = |segment: &&Segment| segment.summary.faults.iter().any(|it| is_false(it) && is_newly_reached(it));
    let segment = after.facts.scan.segments.iter().find(has_one)?;
    let base_offset = segment.files.base_offset;
    (after.facts.is_in_use() && !after.fails()).then(|| {
        Harm::AtNextStart(format!("serve batches of another log, or at wrong offsets, from segment {base_offset}"))
    })
}

fn other_harm(before: Option<View>, after: View) -> Option<Harm> {
    let known: Vec<_> =
        before.filter(|it| !it.fails()).into_iter().flat_map(|it| other_harms(it.facts, it.load)).collect();
    let new = other_harms(after.facts, after.load).find(|harm| !known.contains(harm) && !after.fails())?;
    Some(Harm::AtNextStart(new.to_string()))
}
