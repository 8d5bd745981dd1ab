//! Whether a segment's batches are its own partition's, as far as one replica's files show.
//!
//! No batch names its partition. A misdirected write, or a file that was copied to the wrong place, can fill a short
//! segment with another partition's batches, and they all pass their CRCs.

use crate::facts::partition::PartitionFacts;
use crate::format::names;
use crate::scan::runs::is_long_run;
use crate::scan::segment::Segment;

/// Whether no damage lies before or between its batches. They are then all of one log.
pub fn is_one_run(segment: &Segment) -> bool {
    let damages = segment.summary.faults.iter().filter(|fault| fault.damage().is_some()).count();
    segment.summary.first.is_some() && segment.failure.is_none() && damages == usize::from(segment.ends_in_damage())
}

/// By its length, its offset index, or the next segment's base offset.
pub fn is_confirmed(segment: &Segment) -> bool {
    let size_bytes = segment.final_damage().map_or(segment.size_bytes, |damage| damage.range.start);
    let is_indexed = segment.offset_index.get().is_some_and(|index| {
        let is_inside = |offset| segment.files.base_offset < offset && offset < segment.end_offset();
        index.mismatch.is_none() && index.last_offset.is_some_and(is_inside)
    });
    is_one_run(segment)
        && (is_long_run(segment.summary.batches as usize, size_bytes)
            || (!segment.has_holes() && (is_indexed || Some(segment.end_offset()) == segment.files.next_base_offset)))
}

/// The name of a file of the replica that contradicts the segment's batches.
pub fn contradicted_by(facts: &PartitionFacts, segment: &Segment) -> Option<String> {
    let offsets = segment.files.base_offset..segment.end_offset();
    let latest_listed = facts.scan.epoch_entries().last().map(|entry| entry.epoch);
    let by_epochs = facts.epoch_disagreement.is_some_and(|it| {
        // After a crash the file may lack its latest epochs. The metadata has those.
        let may_be_stale = Some(it.in_batch) > latest_listed && facts.epoch_above_metadata().is_none();
        offsets.contains(&it.offset) && !may_be_stale
    });
    let snapshots = &facts.scan.producer_state.snapshots;
    let taken = snapshots[snapshots.partition_point(|it| it.offset <= offsets.start)..].iter();
    let snapshot = taken.take_while(|it| it.offset <= offsets.end).find(|it| it.disagreement.is_some());
    by_epochs
        .then(|| names::EPOCHS.to_owned())
        .or(snapshot.map(|it| names::Part::ProducerSnapshot.file_name(it.offset)))
}

/// Whether the replica has a segment that its files contradict, and do not confirm.
pub fn has_contradicted_segment(facts: &PartitionFacts) -> bool {
    let mut unconfirmed = facts.scan.segments.iter().filter(|segment| is_one_run(segment) && !is_confirmed(segment));
    unconfirmed.any(|segment| contradicted_by(facts, segment).is_some())
}
