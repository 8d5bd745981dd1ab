//! The files that derive from a partition's batches: indexes and producer snapshots.

use std::ops::Range;

use super::Action;
use super::draft::{Edits, Reason, content_of};
use crate::check::subject::Subject;
use crate::disk::Disk;
use crate::disk::content::Content;
use crate::disk::source::Source;
use crate::format::index::{Builder, Rebuilt};
use crate::format::names::Part;
use crate::format::{Offset, Position, producer_snapshot};
use crate::scan::index_audit::IndexState;
use crate::scan::segment::Segment;
use crate::scan::stored::Stored;
use crate::scan::walker::{Hints, Item, Walker};

/// Both indexes for `log`, as the broker's recovery would write them under the name `base_offset`.
pub fn indexes_for(disk: &Disk, subject: &Subject, base_offset: Offset, log: &Content) -> Rebuilt {
    let source = Source::of(log.clone(), disk.pacing.clone());
    let mut builder = Builder::new(base_offset, subject.cluster.index_interval_bytes(&subject.name().partition.topic));
    for item in Walker::new(&source, Hints { base_offset: Some(base_offset), ..Hints::default() }) {
        if let Item::Batch(batch) = item {
            builder.add(batch.position, &batch.header);
        }
    }
    builder.finish()
}

pub fn write_indexes(edits: &mut Edits, subject: &Subject, segment: &Segment, rebuilt: Rebuilt) {
    edits.write(subject.path_of(segment, Part::OffsetIndex), rebuilt.offset_index);
    edits.write(subject.path_of(segment, Part::TimeIndex), rebuilt.time_index);
}

pub fn rebuild_indexes(edits: &mut Edits, disk: &Disk, subject: &Subject, segment: &Segment) -> Result<(), Reason> {
    let log = content_of(disk, &subject.path_of(segment, Part::Log))?;
    write_indexes(edits, subject, segment, indexes_for(disk, subject, segment.files.base_offset, &log));
    edits.say(Action::safe(
        subject.path_of(segment, Part::OffsetIndex),
        "Rebuild it and the .timeindex from the batches.",
    ));
    Ok(())
}

/// Replaces ranges of a `.log`. The old indexes would send readers to the wrong batches.
pub fn splice_log(
    edits: &mut Edits,
    disk: &Disk,
    subject: &Subject,
    segment: &Segment,
    splices: Vec<(Range<Position>, Content)>,
) -> Result<(), Reason> {
    let path = subject.path_of(segment, Part::Log);
    let moves_batches = splices.iter().any(|(range, new)| range.end - range.start != new.size_bytes());
    let is_sound = |index: &Stored<IndexState>| index.get().is_some_and(IndexState::is_sound);
    let drops_surplus_tail = matches!(&splices[..], [(range, new)] if range.end == segment.size_bytes && new.size_bytes() == 0)
        && segment.tally.faults.len() == 1
        && segment.ends_in_damage()
        && is_sound(&segment.offset_index)
        && is_sound(&segment.time_index);
    let log = content_of(disk, &path)?.spliced(splices);
    if moves_batches && !drops_surplus_tail {
        write_indexes(edits, subject, segment, indexes_for(disk, subject, segment.files.base_offset, &log));
    }
    edits.write(path, log);
    Ok(())
}

/// Adds a segment, with its indexes.
pub fn create_segment(edits: &mut Edits, disk: &Disk, subject: &Subject, base_offset: Offset, log: Content) {
    let (folder, rebuilt) = (&subject.scan.folder, indexes_for(disk, subject, base_offset, &log));
    edits.write(folder.numbered(base_offset, Part::OffsetIndex), rebuilt.offset_index);
    edits.write(folder.numbered(base_offset, Part::TimeIndex), rebuilt.time_index);
    edits.write(folder.numbered(base_offset, Part::Log), log);
}

pub fn remove_segment(edits: &mut Edits, subject: &Subject, segment: &Segment) {
    let parts = [Part::Log].into_iter().chain(Part::INDEXES).filter(|part| segment.files.has(*part));
    parts.for_each(|part| edits.remove(subject.path_of(segment, part)));
    let (folder, span) =
        (&subject.scan.folder, segment.files.base_offset..segment.files.ceiling.unwrap_or(Offset::MAX));
    let replaced = folder.replaced.iter().filter(|(offset, _)| span.contains(offset));
    replaced.for_each(|(offset, part)| edits.remove(folder.numbered(*offset, *part)));
}

pub fn rename_segment(
    edits: &mut Edits,
    disk: &Disk,
    subject: &Subject,
    segment: &Segment,
    to: Offset,
) -> Result<(), Reason> {
    let path = subject.path_of(segment, Part::Log);
    remove_segment(edits, subject, segment);
    create_segment(edits, disk, subject, to, content_of(disk, &path)?);
    if segment.files.has(Part::TxnIndex) {
        edits.write(
            subject.scan.folder.numbered(to, Part::TxnIndex),
            content_of(disk, &subject.path_of(segment, Part::TxnIndex))?,
        );
    }
    edits.say(Action::safe(path, format!("Rename it to {}, and rebuild its indexes.", Part::Log.file_name(to))));
    Ok(())
}

/// Whether one was lacking. The broker deletes a snapshot at or below the log start.
pub fn snapshot_at_end(edits: &mut Edits, subject: &Subject) -> bool {
    let ledger = &subject.scan.ledger;
    let is_lacking = |end: &Offset| {
        Some(*end) > subject.log_start_offset() && ledger.snapshots.iter().all(|snapshot| snapshot.offset != *end)
    };
    let end = subject.scan.end_offset().filter(is_lacking);
    end.inspect(|end| {
        edits.write(
            subject.scan.folder.numbered(*end, Part::ProducerSnapshot),
            producer_snapshot::encode(&ledger.at_end),
        )
    })
    .is_some()
}
