//! A plan changes no transaction's outcome.

use std::collections::{HashMap, HashSet};

use super::view::{Harm, View, set};
use crate::facts::loss::{Loss, LossCause};
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, OffsetRange};
use crate::plan::action::Step;

pub fn compare(before: View, after: View, steps: &[&Step]) -> Option<Harm> {
    // What is truncated or copied over comes back from another replica, with its outcomes.
    if !after.facts.is_in_use() || steps.iter().any(|step| step.gives_up.is_some() && step.lost.is_none()) {
        return None;
    }
    // A restored marker ends its transaction as it did on the source replica.
    let is_restored = steps.iter().any(|step| step.restores);
    let changed = trusted_index(before, after)
        .or_else(|| guessed_start(before, after))
        .or_else(|| lost_abort(before, after))
        .or_else(|| ended(before, after).filter(|_| !is_restored))?;
    Some(Harm::Forbidden(changed))
}

/// For a partition that the start did not load before the plan.
pub fn once_loaded(after: View) -> Option<Harm> {
    if !after.facts.is_in_use() || after.fails() {
        return None;
    }
    lost_marker(after).or_else(|| wrong_index(after)).map(Harm::AtNextStart)
}

/// Without its marker, a transaction takes the outcome of its producer's next one. A loss at the end of a segment
/// may include later segments, and their `.txnindex` files with them.
fn lost_marker(view: View) -> Option<String> {
    let scan = &view.facts.scan;
    let may_have_marker = |loss: &&Loss| {
        let segment = &scan.segments[loss.segment];
        (loss.cause == LossCause::Missing || loss.range.end == segment.size_bytes)
            && scan.producer_state.open_before_gap.contains(&segment.files.base_offset)
    };
    let loss = view.facts.losses.inside.iter().find(may_have_marker)?;
    Some(format!("serve a transaction whose marker may be lost with {}", crate::words::offsets(&loss.offsets)))
}

fn wrong_index(view: View) -> Option<String> {
    let state = &view.facts.scan.producer_state;
    let mut suspects = state.txn_index_faults.keys().chain(&state.doubtful_txn_indexes);
    let wrong = suspects.find(|base_offset| is_trusted(view, **base_offset))?;
    Some(format!("use a .txnindex that contradicts the markers of segment {wrong}"))
}

/// `read_committed` consumers follow the `.txnindex`, unless the start rebuilds it.
fn is_trusted(view: View, base_offset: Offset) -> bool {
    let number = view.facts.scan.segments.binary_search_by_key(&base_offset, |segment| segment.files.base_offset);
    number.is_ok_and(|number| !view.load.segments[number].is_recovered) && !view.fails()
}

fn trusted_index(before: View, after: View) -> Option<String> {
    // The broker collects aborts from later segments too, so one that goes may take another's entries with it.
    let is_comparable =
        !before.facts.scan.has_holes() && before.facts.scan.segments.len() <= after.facts.scan.segments.len();
    let was_wrong = |base_offset: Offset| {
        let is_faulty = before.facts.scan.producer_state.txn_index_faults.contains_key(&base_offset);
        is_trusted(before, base_offset) && is_faulty && is_comparable
    };
    let faults = after.facts.scan.producer_state.txn_index_faults.keys();
    let wrong = faults.copied().find(|base_offset| is_trusted(after, *base_offset) && !was_wrong(*base_offset))?;
    Some(format!("leave segment {wrong} with a .txnindex that contradicts its markers"))
}

/// An entry that is rebuilt from the local segments alone would not hide the transaction's records in remote storage.
fn guessed_start(before: View, after: View) -> Option<String> {
    let first = after.facts.scan.first_offset()?;
    if !after.facts.is_tiered() || after.facts.log_start.offset >= Some(first) {
        return None;
    }
    let old = &before.facts.scan.producer_state;
    let aborted: HashSet<_> = old.aborted.iter().collect();
    let is_kept = |marker: &Offset, entry: &Option<AbortedTxn>| match old.aborts_of_unknown_start.get(marker) {
        Some(stored) => stored == entry,
        None => entry.is_some_and(|entry| aborted.contains(&entry)),
    };
    let mut aborts = after.facts.scan.producer_state.aborts_of_unknown_start.iter();
    let (marker, _) = aborts.find(|(marker, entry)| !is_kept(marker, entry))?;
    Some(format!(
        "guess where the transaction began that was aborted at offset {marker}. Copy the producer snapshot of offset \
         {first} from another replica or from remote storage, and run this again"
    ))
}

/// An abort that the `.txnindex` places in lost batches must stay an abort, of the same records.
fn lost_abort(before: View, after: View) -> Option<String> {
    let gaps = set(after.facts.scan.segments.iter().flat_map(|segment| segment.summary.salvaged.iter().cloned()));
    if gaps.is_empty() {
        return None;
    }
    let (lost, intact) = (set(before.facts.losses.offsets()), before.intact());
    let key = |txn: &AbortedTxn| (txn.producer_id, txn.last_offset);
    let now: HashMap<_, _> =
        after.facts.scan.producer_state.aborted.iter().map(|txn| (key(txn), txn.first_offset)).collect();
    // The cleaner may have removed its records, and a damaged entry may name any producer.
    let writers: HashSet<_> = after.facts.scan.producer_state.at_end.iter().map(|entry| entry.producer_id).collect();
    let has_records = |txn: &AbortedTxn| {
        let is_remote = after.facts.is_tiered() && Some(txn.first_offset) < after.facts.scan.first_offset();
        let is_live = Some(txn.first_offset) >= after.facts.log_start.offset && txn.first_offset < txn.last_offset;
        (intact.contains(&txn.first_offset) || is_remote) && is_live && writers.contains(&txn.producer_id)
    };
    let is_changed = |txn: &&AbortedTxn| match now.get(&key(txn)) {
        None => lost.contains(&txn.last_offset) && has_records(txn) && !after.facts.may_be_compacted,
        Some(first) => {
            let widened: OffsetRange = *first..txn.first_offset;
            !widened.is_empty()
                && txn.first_offset < txn.last_offset
                && gaps.overlaps(&widened)
                && intact.contains(&txn.first_offset)
        }
    };
    let txn = before.facts.scan.producer_state.aborted.iter().find(is_changed)?;
    Some(format!("change which records producer {} aborted at offset {}", txn.producer_id, txn.last_offset))
}

/// A transaction that is open, with nothing lost after its first batch, stays open.
fn ended(before: View, after: View) -> Option<String> {
    let (open_before, open_after) =
        (*before.facts.open_transactions().known()?, *after.facts.open_transactions().known()?);
    let is_in_doubt = before.facts.has_swapped_names()
        || before.facts.segments.iter().any(|it| it.overlap.is_some())
        || before.facts.scan.producer_state.snapshots.iter().any(|snapshot| snapshot.disagreement.is_some());
    let last_loss = before.facts.losses.inside.last().map(|loss| loss.offsets.end);
    let still_open: HashSet<_> = open_after.iter().map(|open| open.producer_id).collect();
    let mut certain = open_before.iter().filter(|open| !is_in_doubt && Some(open.first_offset) >= last_loss);
    let forgotten = after.facts.log_dir.has_clean_shutdown_file()
        && !before.facts.log_dir.has_clean_shutdown_file()
        && after.facts.scan.producer_state.snapshots.is_empty();
    let open = certain.find(|open| {
        Some(open.first_offset) >= after.facts.log_start.offset
            && (forgotten || !still_open.contains(&open.producer_id))
    })?;
    Some(format!("end the transaction that producer {} has open from offset {}", open.producer_id, open.first_offset))
}
