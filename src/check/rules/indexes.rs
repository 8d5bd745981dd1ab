//! The three indexes of each segment. They are checked only where its batches are all there, since
//! a hole is not also forty bad entries.

use crate::check::context::RuleContext;

use crate::facts::loss::LossCause;
use crate::finding::{Code, Consequence, Finding, Fix, SmallFile, Symptom};
use crate::forecast::load::{Deletion, SegmentOutcome};
use crate::format::names::Part;
use crate::format::txn_index::AbortedTxn;
use crate::scan::index_check::IndexState;
use crate::scan::segment::{Segment, TxnIndexError};
use crate::words;

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    let tail_is_lost = facts.losses.flushed_end.is_some();
    let has_gaps = facts.losses.has_missing_offsets();
    let has_swapped_names = facts.has_swapped_names();
    let mut absent = Vec::new();
    for (number, segment) in facts.scan.segments.iter().enumerate() {
        let outcome = context.load.segments[number];
        for (part, failure) in Part::INDEXES.into_iter().zip([
            segment.offset_index.failure(),
            segment.time_index.failure(),
            segment.txn_index.failure(),
        ]) {
            failure
                .into_iter()
                .for_each(|failure| context.report(Finding::unreadable(facts.path_of(segment, part), failure)));
        }
        if overflow(context, number) {
            continue;
        }
        let mut gaps = facts.losses.in_segment(number).iter().filter(|loss| loss.cause == LossCause::Missing);
        let is_short = gaps.clone().next().is_some();
        let is_active = segment.files.is_active();
        let lacks_batches =
            segment.has_holes() || (is_active && tail_is_lost) || gaps.any(|gap| gap.range.start < segment.size_bytes);
        // A crash leaves anything in the active indexes.
        let is_checked = facts.is_in_use()
            && !lacks_batches
            && facts.segments[number].true_base_offset.is_none()
            && (!is_active || facts.shutdown.was_closed());
        transactions(context, segment, outcome, is_checked && !has_gaps && !has_swapped_names);
        if !is_checked && !context.exits_at(&facts.path_of(segment, Part::OffsetIndex)) {
            continue;
        }
        if !segment.files.has(Part::OffsetIndex) {
            absent.extend((segment.size_bytes > 0).then_some(segment));
            continue;
        }

        let findings = [offsets(context, segment, outcome), times(context, segment, outcome)]
            .into_iter()
            .flatten()
            .filter(|_| !is_short);
        for finding in findings {
            context.report(finding.fix(Fix::RebuildIndexes { segment: segment.files.base_offset }));
        }
    }
    for segment in absent {
        let finding = Finding::new(Code::IndexRebuildable, facts.path_of(segment, Part::OffsetIndex), "It is missing.");
        let finding = finding.related([facts.path_of(segment, Part::Log)]).next_start(Consequence::SegmentRecovered);
        context.report(finding.fix(Fix::RebuildIndexes { segment: segment.files.base_offset }));
    }
}

/// Reports a segment that no index can describe, and says whether it is one.
fn overflow(context: &mut RuleContext, number: usize) -> bool {
    let (facts, segment) = (context.facts, &context.facts.scan.segments[number]);
    // A wrong name is reported as such.
    if !segment.overflows() || facts.segments[number].true_base_offset.is_some() || !facts.is_in_use() {
        return false;
    }
    let (base_offset, last_offset) = (segment.files.base_offset, segment.end_offset() - 1);
    let message = format!(
        "Its offsets overflow: the last, {last_offset}, is more than 2,147,483,647 above the base offset, {base_offset}."
    );
    let finding = Finding::new(Code::SegmentOverflows, facts.path_of(segment, Part::Log), message);
    context.report(finding.next_start(Consequence::Unnoticed(None)).fix(Fix::SplitSegment { segment: base_offset }));
    true
}

fn offsets(context: &RuleContext, segment: &Segment, outcome: SegmentOutcome) -> Option<Finding> {
    let index = segment.offset_index.get()?;
    let (position, message) = flaw(index, outcome)?;
    let finding = |code| Finding::new(code, context.facts.path_of(segment, Part::OffsetIndex), &message).at(position);
    let end_falls = segment.files.is_active() && context.load.log_end_offset < segment.end_offset();
    Some(match &index.mismatch {
        _ if outcome.is_recovered => finding(Code::IndexRebuildable).next_start(Consequence::IndexRebuilt),
        None => finding(Code::IndexRebuildable).next_start(Consequence::unnoticed(Symptom::Harmless)),
        Some(_) if end_falls => finding(Code::IndexWrong).next_start(Consequence::LogEndFalls {
            to: context.load.log_end_offset,
            discarded_records: context.load.discarded_records,
        }),
        Some(_) => finding(Code::IndexWrong).next_start(Consequence::unnoticed(Symptom::WrongLookupByOffset)),
    })
}

fn times(context: &RuleContext, segment: &Segment, outcome: SegmentOutcome) -> Option<Finding> {
    // Releases before 0.10.1 kept no time index, and an upgrade leaves it empty.
    let may_be_empty =
        !segment.largest_timestamp.is_set() || segment.summary.first.is_some_and(|first| first.is_legacy());
    let lacks_largest = segment.last_indexed_timestamp.map_or(!may_be_empty, |time| time < segment.largest_timestamp);
    let short = || {
        (
            None,
            format!(
                "It does not end with the segment's largest timestamp, {}.",
                words::time(segment.largest_timestamp)
            ),
        )
    };
    let (position, message) = match segment.time_index.get() {
        Some(index) => flaw(index, outcome).or_else(|| (lacks_largest && !outcome.is_recovered).then(short))?,
        None if segment.time_index.is_absent() && !may_be_empty => (None, "It is missing.".to_owned()),
        None => return None,
    };
    let finding = |code| {
        Finding::new(code, context.facts.path_of(segment, Part::TimeIndex), &message)
            .at(position)
            .related([context.facts.path_of(segment, Part::Log)])
    };
    let is_harmless =
        !lacks_largest && segment.time_index.get().is_some_and(|index| index.mismatch.is_none() && !index.is_padded);
    Some(match outcome.deletion {
        _ if outcome.is_recovered => finding(Code::IndexRebuildable).next_start(Consequence::IndexRebuilt),
        Some(Deletion::Retention) => {
            finding(Code::TimeIndexWrong).next_start(Consequence::RetentionDeletes { records: segment.summary.records })
        }
        _ if is_harmless => finding(Code::IndexRebuildable).next_start(Consequence::unnoticed(Symptom::Harmless)),
        _ => finding(Code::TimeIndexWrong).next_start(Consequence::unnoticed(Symptom::WrongLookupByTime)),
    })
}

/// A broker that is killed while it recovers a segment leaves that segment's indexes padded.
fn flaw(index: &IndexState, outcome: SegmentOutcome) -> Option<(Option<u64>, String)> {
    match &index.mismatch {
        _ if index.is_padded && outcome.is_recovered => None,
        Some(mismatch) => Some((Some(mismatch.position), format!("{}.", mismatch.reason))),
        None if index.is_padded => Some((None, "It ends in entries of zeros.".to_owned())),
        None => index.is_cut.then(|| (None, "It ends inside an entry.".to_owned())),
    }
}

fn transactions(context: &mut RuleContext, segment: &Segment, outcome: SegmentOutcome, is_checked: bool) {
    let Some(fault) = context.facts.scan.producer_state.txn_index_faults.get(&segment.files.base_offset) else {
        return;
    };
    let first_error = segment.txn_index.get().and_then(|index| index.first_error);
    let finding = |code, message: String| {
        Finding::new(code, context.facts.path_of(segment, Part::TxnIndex), message)
            .related([context.facts.path_of(segment, Part::Log)])
    };
    let finding = match first_error {
        Some(TxnIndexError::UnknownVersion(version)) => {
            finding(Code::TxnIndexWrong, format!("An entry has version {version}, not 0."))
        }
        _ if !is_checked => return,
        _ if outcome.is_recovered => {
            finding(Code::IndexRebuildable, format!("{}.", fault.reason)).next_start(Consequence::IndexRebuilt)
        }
        _ => finding(Code::TxnIndexWrong, format!("{}.", fault.reason))
            .next_start(Consequence::unnoticed(Symptom::WrongTransactionOutcome)),
    };
    let fix = if segment.has_holes() {
        Fix::RepairLog
    } else {
        Fix::Write(SmallFile::TxnIndex, AbortedTxn::encode_all(&fault.replacement))
    };
    context.report(finding.fix(fix));
}
