//! The files that derive from a partition's batches: indexes and producer snapshots.

use std::ops::Range;

use super::Action;
use super::draft::{Edits, Reason, content_of};
use crate::check::subject::PartitionFacts;
use crate::format::index::{Builder, Rebuilt};
use crate::format::names::Part;
use crate::format::{Offset, Position, producer_snapshot};
use crate::scan::index_check::IndexState;
use crate::scan::segment::Segment;
use crate::scan::stored::Stored;
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;
use crate::store::content::Content;
use crate::store::edit::{Edit, Stage};
use crate::store::source::Source;

/// Both indexes for `log`, as the broker's recovery would write them under the name `base_offset`.
pub fn indexes_for(store: &Store, facts: &PartitionFacts, base_offset: Offset, log: &Content) -> Rebuilt {
    let source = Source::of(log.clone(), store.pacing.clone());
    let mut builder = Builder::new(base_offset, facts.cluster.index_interval_bytes(&facts.name().partition.topic));
    for item in Walker::new(&source, Hints { base_offset: Some(base_offset), ..Hints::default() }) {
        if let Item::Batch(batch) = item {
            builder.add(batch.position, &batch.header);
        }
    }
    builder.finish()
}

pub fn write_indexes(edits: &mut Edits, facts: &PartitionFacts, segment: &Segment, rebuilt: Rebuilt) {
    edits.write(facts.path_of(segment, Part::OffsetIndex), rebuilt.offset_index);
    edits.write(facts.path_of(segment, Part::TimeIndex), rebuilt.time_index);
}

pub fn rebuild_indexes(
    edits: &mut Edits,
    store: &Store,
    facts: &PartitionFacts,
    segment: &Segment,
) -> Result<(), Reason> {
    let log = content_of(store, &facts.path_of(segment, Part::Log))?;
    write_indexes(edits, facts, segment, indexes_for(store, facts, segment.files.base_offset, &log));
    edits.say(Action::safe(
        facts.path_of(segment, Part::OffsetIndex),
        "Rebuild it and the .timeindex from the batches.",
    ));
    Ok(())
}

/// Replaces ranges of a `.log`. The old indexes would send readers to the wrong batches.
pub fn splice_log(
    edits: &mut Edits,
    store: &Store,
    facts: &PartitionFacts,
    segment: &Segment,
    splices: Vec<(Range<Position>, Content)>,
) -> Result<(), Reason> {
    let path = facts.path_of(segment, Part::Log);
    let moves_batches = splices.iter().any(|(range, new)| range.end - range.start != new.size_bytes());
    let is_valid = |index: &Stored<IndexState>| index.get().is_some_and(IndexState::is_valid);
    let drops_surplus_tail = matches!(&splices[..], [(range, new)] if range.end == segment.size_bytes && new.size_bytes() == 0)
        && segment.summary.faults.len() == 1
        && segment.ends_in_damage()
        && is_valid(&segment.offset_index)
        && is_valid(&segment.time_index);
    let log = content_of(store, &path)?.spliced(splices);
    if moves_batches && !drops_surplus_tail {
        write_indexes(edits, facts, segment, indexes_for(store, facts, segment.files.base_offset, &log));
    }
    edits.write(path, log);
    Ok(())
}

/// Adds a segment, with its indexes.
pub fn create_segment(edits: &mut Edits, store: &Store, facts: &PartitionFacts, base_offset: Offset, log: Content) {
    let (partition_dir, rebuilt) = (&facts.scan.partition_dir, indexes_for(store, facts, base_offset, &log));
    edits.write(partition_dir.numbered(base_offset, Part::OffsetIndex), rebuilt.offset_index);
    edits.write(partition_dir.numbered(base_offset, Part::TimeIndex), rebuilt.time_index);
    edits.write(partition_dir.numbered(base_offset, Part::Log), log);
}

pub fn remove_segment(edits: &mut Edits, facts: &PartitionFacts, segment: &Segment) {
    let parts = [Part::Log].into_iter().chain(Part::INDEXES).filter(|part| segment.files.has(*part));
    parts.for_each(|part| edits.remove(facts.path_of(segment, part)));
    let (partition_dir, span) =
        (&facts.scan.partition_dir, segment.files.base_offset..segment.files.next_base_offset.unwrap_or(Offset::MAX));
    let replaced = partition_dir.replaced.iter().filter(|(offset, _)| span.contains(offset));
    replaced.for_each(|(offset, part)| edits.remove(partition_dir.numbered(*offset, *part)));
}

pub fn rename_segment(
    edits: &mut Edits,
    store: &Store,
    facts: &PartitionFacts,
    segment: &Segment,
    to: Offset,
) -> Result<(), Reason> {
    let path = facts.path_of(segment, Part::Log);
    let (partition_dir, rebuilt) =
        (&facts.scan.partition_dir, indexes_for(store, facts, to, &content_of(store, &path)?));
    for part in [Part::Log, Part::TxnIndex].into_iter().filter(|part| segment.files.has(*part)) {
        edits.remove(partition_dir.numbered(to, part));
        edits.add(
            Stage::Logs,
            Edit::Rename { from: facts.path_of(segment, part), to: partition_dir.numbered(to, part) },
        );
    }
    remove_segment(edits, facts, segment);
    edits.write(partition_dir.numbered(to, Part::OffsetIndex), rebuilt.offset_index);
    edits.write(partition_dir.numbered(to, Part::TimeIndex), rebuilt.time_index);
    edits.say(Action::safe(path, format!("Rename it to {}, and rebuild its indexes.", Part::Log.file_name(to))));
    Ok(())
}

/// Whether one was lacking. The broker deletes a snapshot at or below the log start.
pub fn snapshot_at_end(edits: &mut Edits, facts: &PartitionFacts) -> bool {
    let producer_state = &facts.scan.producer_state;
    let is_lacking = |end: &Offset| {
        Some(*end) > facts.log_start_offset() && producer_state.snapshots.iter().all(|snapshot| snapshot.offset != *end)
    };
    let end = facts.scan.end_offset().filter(is_lacking);
    end.inspect(|end| {
        edits.write(
            facts.scan.partition_dir.numbered(*end, Part::ProducerSnapshot),
            producer_snapshot::encode(&producer_state.at_end),
        )
    })
    .is_some()
}
