//! Splits a segment whose offsets do not fit its indexes, as Kafka's recovery and its cleaner do.

use super::log::open_log;
use super::segment_files::{create_segment, remove_segment, splice_log};
use crate::facts::partition::PartitionFacts;
use crate::format::names::Part;
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, Position};
use crate::plan::action::{Action, Reason, Step, cannot_read, content_of};

use crate::scan::segment::{Segment, fits_in_segment};
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::content::Content;
use crate::words::grouped;

pub fn split(store: &Store, facts: &PartitionFacts, base_offset: Offset) -> Result<Action, Reason> {
    let segment = facts.segment(base_offset).ok_or("Its segment was not read.")?;
    if !segment.summary.faults.is_empty() || segment.files.is_swap() {
        return Err(format!(
            "Segment {base_offset} is not split while it has a damaged batch or is a .swap file. Repair that first, or let the broker finish the swap."
        ));
    }
    let (path, starts) = (facts.path_of(segment, Part::Log), new_segments(store, facts, segment)?);
    let log = content_of(store, &path)?;
    let mut action = Action::default();
    match starts.first() {
        None => return Ok(action),
        Some((0, _)) => remove_segment(&mut action, facts, segment),
        Some((end, _)) => {
            splice_log(&mut action, store, facts, segment, vec![(*end..segment.size_bytes, Content::default())])?
        }
    }
    let ends = starts.iter().skip(1).map(|(position, _)| *position).chain([segment.size_bytes]);
    for (&(start, offset), end) in starts.iter().zip(ends) {
        let others = [(0..start, Content::default()), (end..segment.size_bytes, Content::default())];
        create_segment(&mut action, store, facts, offset, log.spliced(others));
        let description = format!(
            "Split it: the batches from position {} on become {}.",
            grouped(start),
            Part::Log.file_name(offset)
        );
        action.say(Step::safe(&path, description));
    }
    split_txn_index(&mut action, store, facts, segment, &starts)?;
    Ok(action)
}

/// The position and the base offset of each batch that does not fit in the segment before it.
fn new_segments(store: &Store, facts: &PartitionFacts, segment: &Segment) -> Result<Vec<(Position, Offset)>, Reason> {
    let path = facts.path_of(segment, Part::Log);
    // Only the scan's hints tell an overflowing last batch from one with a wrong offset.
    let log = open_log(store, facts);
    let open = log.segment(&segment.files).map_err(|cause| cannot_read(&path, &cause))?;
    let (mut starts, mut base_offset) = (Vec::new(), segment.files.base_offset);
    for item in open.walker() {
        if let Item::Batch(batch) = item
            && !fits_in_segment(batch.header.last_offset, base_offset)
        {
            base_offset = batch.header.base_offset;
            starts.push((batch.position, base_offset));
        }
    }
    Ok(starts)
}

/// Each entry goes with its marker. A rebuild could miss a first offset whose batch is gone.
fn split_txn_index(
    action: &mut Action,
    store: &Store,
    facts: &PartitionFacts,
    segment: &Segment,
    starts: &[(Position, Offset)],
) -> Result<(), Reason> {
    if !segment.files.has(Part::TxnIndex) {
        return Ok(());
    }
    let path = facts.path_of(segment, Part::TxnIndex);
    let index = store.read(&path).map_err(|cause| cannot_read(&path, &cause))?;
    let mut entries: Vec<_> = AbortedTxn::parse_all(&index).collect();
    for (_, offset) in starts.iter().rev() {
        let moved: Vec<_> = entries.extract_if(.., |entry| entry.last_offset >= *offset).collect();
        if !moved.is_empty() {
            action.write(facts.scan.partition_dir.numbered(*offset, Part::TxnIndex), AbortedTxn::encode_all(&moved));
        }
    }
    if starts.first().is_some_and(|(position, _)| *position > 0) {
        action.write(path, AbortedTxn::encode_all(&entries));
    }
    Ok(())
}
