//! The three indexes of each segment. They are judged only beside whole batches, since a hole is
//! not also forty bad entries.

use super::{RuleContext, unreadable};
use crate::check::catalogue::Code;
use crate::check::finding::{Finding, Fix};
use crate::check::forecast::load::{Deletion, SegmentOutcome};
use crate::format::names::Part;
use crate::format::txn_index::AbortedTxn;
use crate::scan::index_check::IndexState;
use crate::scan::segment::{Segment, TxnIndexError};
use crate::words::{self, counted};

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    let tail_is_lost = facts.lost_end_offset().is_some();
    let missing = facts.missing();
    let mut absent = Vec::new();
    for (number, segment) in facts.scan.segments.iter().enumerate() {
        let outcome = context.load.segments[number];
        for (part, failure) in Part::INDEXES.into_iter().zip([
            segment.offset_index.failure(),
            segment.time_index.failure(),
            segment.txn_index.failure(),
        ]) {
            failure.into_iter().for_each(|failure| context.report(unreadable(&facts.path_of(segment, part), failure)));
        }
        let is_active = segment.files.next_base_offset.is_none();
        let lacks_batches = segment.has_holes()
            || (is_active && tail_is_lost)
            || missing.iter().any(|gap| gap.segment.files == segment.files && gap.position < segment.size_bytes);
        // A crash leaves anything in the active indexes.
        let is_judged = facts.is_in_use()
            && !lacks_batches
            && facts.true_name(number).is_none()
            && (!is_active || facts.was_closed());
        transactions(context, segment, outcome, is_judged && missing.is_empty());
        if !is_judged && !context.exits_at(&facts.path_of(segment, Part::OffsetIndex)) {
            continue;
        }
        if !segment.files.has(Part::OffsetIndex) {
            absent.extend((segment.size_bytes > 0).then_some(segment));
            continue;
        }
        let is_short = missing.iter().any(|gap| gap.segment.files == segment.files);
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
        let finding = finding
            .related([facts.path_of(segment, Part::Log)])
            .next_start("the segment is recovered, which rebuilds its indexes.");
        context.report(finding.fix(Fix::RebuildIndexes { segment: segment.files.base_offset }));
    }
}

fn offsets(context: &RuleContext, segment: &Segment, outcome: SegmentOutcome) -> Option<Finding> {
    let index = segment.offset_index.get()?;
    let (position, message) = flaw(index, outcome)?;
    let finding = |code| Finding::new(code, context.facts.path_of(segment, Part::OffsetIndex), &message).at(position);
    let end_falls = segment.files.next_base_offset.is_none() && context.load.log_end_offset < segment.end_offset();
    Some(match &index.mismatch {
        _ if outcome.is_recovered => finding(Code::IndexRebuildable).next_start("rebuilt."),
        None => finding(Code::IndexRebuildable).next_start("not noticed, and harmless."),
        Some(_) if end_falls => finding(Code::IndexWrong).next_start(format!(
            "the log end falls to {}{}, and those offsets are issued again.",
            context.load.log_end_offset,
            context.discards()
        )),
        Some(_) => finding(Code::IndexWrong).next_start("not noticed. Seeks into this segment can skip records."),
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
        _ if outcome.is_recovered => finding(Code::IndexRebuildable).next_start("rebuilt."),
        Some(Deletion::Retention) => finding(Code::TimeIndexWrong).next_start(format!(
            "the segment looks ancient, and retention deletes its {}.",
            counted(segment.summary.records, "record")
        )),
        _ if is_harmless => finding(Code::IndexRebuildable).next_start("not noticed, and harmless."),
        _ => finding(Code::TimeIndexWrong)
            .next_start("not noticed. Lookups by time can skip records, and retention can misjudge the segment's age."),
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

fn transactions(context: &mut RuleContext, segment: &Segment, outcome: SegmentOutcome, is_judged: bool) {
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
        _ if !is_judged => return,
        _ if outcome.is_recovered => {
            finding(Code::IndexRebuildable, format!("{}.", fault.reason)).next_start("rebuilt.")
        }
        _ => finding(Code::TxnIndexWrong, format!("{}.", fault.reason))
            .next_start("not noticed. read_committed consumers can get aborted records, or miss committed ones."),
    };
    let fix = if segment.has_holes() { Fix::RepairLog } else { Fix::Write(AbortedTxn::encode_all(&fault.replacement)) };
    context.report(finding.fix(fix));
}
