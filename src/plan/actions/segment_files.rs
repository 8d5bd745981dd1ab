//! Edits to a segment's files, which several actions share.

use std::ops::Range;
use std::path::PathBuf;

use crate::facts::partition::PartitionFacts;
use crate::format::index::{Builder, Rebuilt};
use crate::format::names::{self, Part};
use crate::format::{Offset, Position};
use crate::plan::action::{Action, Reason, content_of};
use crate::scan::index_check::IndexState;
use crate::scan::segment::Segment;
use crate::scan::stored::Stored;
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;
use crate::store::content::Content;
use crate::store::edit::{Edit, Stage};
use crate::store::source::Source;
use std::collections::HashSet;

/// Both indexes for `log`, as the broker's recovery would write them under the name `base_offset`.
pub fn indexes_for(store: &Store, facts: &PartitionFacts, base_offset: Offset, log: &Content) -> Rebuilt {
    let source = Source::of(log.clone(), store.pacing.clone());
    let mut builder = Builder::new(base_offset, facts.config.index_interval_bytes);
    for item in Walker::new(&source, Hints { base_offset: Some(base_offset), ..Hints::default() }) {
        if let Item::Batch(batch) = item {
            builder.add(batch.position, &batch.header);
        }
    }
    builder.finish()
}

pub fn write_indexes(action: &mut Action, facts: &PartitionFacts, segment: &Segment, rebuilt: Rebuilt) {
    action.write(facts.path_of(segment, Part::OffsetIndex), rebuilt.offset_index);
    action.write(facts.path_of(segment, Part::TimeIndex), rebuilt.time_index);
}

/// Most of the indexes that a recovery rebuilds come out as they were, and a plan with thousands of them should not
/// carry each as a change.
pub fn write_or_sync(action: &mut Action, store: &Store, path: PathBuf, bytes: &[u8]) {
    let stored = store.open(&path).ok().filter(|file| file.size_bytes() == bytes.len() as u64);
    if stored.is_some_and(|file| file.read_whole().is_ok_and(|stored| stored == bytes)) {
        action.add(Stage::Logs, Edit::Sync(path));
    } else {
        action.write(path, bytes.to_vec());
    }
}

/// Replaces ranges of a `.log`. The old indexes would send readers to the wrong batches.
pub fn splice_log(
    action: &mut Action,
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
        write_indexes(action, facts, segment, indexes_for(store, facts, segment.files.base_offset, &log));
    }
    action.write(path, log);
    Ok(())
}

/// Adds a segment, with its indexes.
pub fn create_segment(action: &mut Action, store: &Store, facts: &PartitionFacts, base_offset: Offset, log: Content) {
    let (partition_dir, rebuilt) = (&facts.scan.partition_dir, indexes_for(store, facts, base_offset, &log));
    action.write(partition_dir.numbered(base_offset, Part::OffsetIndex), rebuilt.offset_index);
    action.write(partition_dir.numbered(base_offset, Part::TimeIndex), rebuilt.time_index);
    action.write(partition_dir.numbered(base_offset, Part::Log), log);
}

pub fn remove_segment(action: &mut Action, facts: &PartitionFacts, segment: &Segment) {
    segment.files.parts().for_each(|part| action.remove(facts.path_of(segment, part)));
    let (partition_dir, span) =
        (&facts.scan.partition_dir, segment.files.base_offset..segment.files.next_base_offset.unwrap_or(Offset::MAX));
    let replaced = partition_dir.replaced.iter().filter(|(offset, _)| span.contains(offset));
    replaced.for_each(|(offset, part)| action.remove(partition_dir.numbered(*offset, *part)));
}

/// Flushes what a killed broker may have left in the page cache, before a recovery point vouches for it.
pub fn sync_from(action: &mut Action, facts: &PartitionFacts, offset: Offset) {
    let directory = &facts.scan.partition_dir;
    let segments = directory.segments[directory.segment_holding(offset)..].iter();
    let of_segments = segments.flat_map(|files| files.parts().map(|part| directory.path_of(files, part)));
    let snapshots = directory.producer_snapshots.iter().filter(|snapshot| **snapshot >= offset);
    let epochs = (!facts.scan.epochs.is_absent()).then(|| facts.path().join(names::EPOCHS));
    let paths =
        of_segments.chain(snapshots.map(|offset| directory.numbered(*offset, Part::ProducerSnapshot))).chain(epochs);
    let changed: HashSet<_> = action.edits.iter().map(|(_, edit)| edit.path().to_owned()).collect();
    paths.filter(|path| !changed.contains(path)).for_each(|path| action.add(Stage::Logs, Edit::Sync(path)));
}
