//! What a node's own files tell of it: when it was formatted, what it last wrote, and how it stopped.

use std::path::{Path, PathBuf};

use super::event::{ChangedFile, Clock, Event, Format, Kind, Proof, Span, Stop};
use super::metadata_log::MetadataLog;
use super::times::Wanted;
use crate::facts::node::NodeFacts;
use crate::facts::partition::{PartitionFacts, Shutdown};
use crate::format::identity::CleanShutdownFile;
use crate::format::names::{self, CheckpointKind, Part, SnapshotId};
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::scan::directory::LogDirScan;
use crate::scan::segment::{ANCIENT, Segment};
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;

/// An archive may keep only whole seconds of a file's time, or even ones.
const FILE_TOLERANCE_MS: i64 = 3000;
/// Beyond this, a file's time is that of a copy, or the clocks disagree.
const LONGEST_DELAY_MS: i64 = 60_000;

/// `log` is the node's own metadata log.
pub fn events(store: &Store, node: &NodeFacts, log: Option<&MetadataLog>) -> Vec<Event> {
    let events = [formatted(store, node, log), last_write(store, node), stopped(store, node, log)];
    let changes = log.and_then(|log| changed_after_stop(store, node, log));
    events.into_iter().flatten().chain(changes.into_iter().flatten()).collect()
}

pub fn modified(store: &Store, path: &Path) -> Option<Timestamp> {
    store.open(path).ok()?.modified()
}

/// Those that have a batch, outside the metadata log.
fn written_segments(facts: &PartitionFacts) -> impl DoubleEndedIterator<Item = &Segment> {
    facts.scan.segments.iter().filter(|segment| segment.summary.batches > 0 && !facts.name().is_metadata_log())
}

/// The broker's `log.dirs`. A separate metadata directory has neither checkpoints nor a clean shutdown file.
fn data_dirs(node: &NodeFacts) -> impl Iterator<Item = &LogDirScan> {
    let has_data = |dir: &LogDirScan| dir.has_checkpoints() || dir.has_clean_shutdown_file();
    node.log_dirs.iter().map(|dir| dir.scan.as_ref()).filter(move |dir| dir.dir.is_complete && has_data(dir))
}

/// `kafka-storage format` leaves a snapshot, whose batches have the time of that moment.
fn formatted(store: &Store, node: &NodeFacts, log: Option<&MetadataLog>) -> Option<Event> {
    let dir = node.given.dirs.iter().find(|dir| dir.metadata_log().is_some());
    let dir = dir.or_else(|| node.given.dirs.iter().find(|dir| dir.is_complete && dir.has(names::BOOTSTRAP)))?;
    let first_snapshot = SnapshotId { end_offset: Offset::ZERO, epoch: LeaderEpoch(0) };
    let in_log = dir.metadata_log().map(|log| log.path.join(first_snapshot.file_name()));
    let (path, time) = [dir.path.join(names::BOOTSTRAP)].into_iter().chain(in_log).find_map(|path| {
        let Item::Batch(batch) = Walker::new(&store.open(&path).ok()?, Hints::default()).next()? else { return None };
        Some((path, batch.header.max_timestamp)).filter(|(_, time)| *time >= ANCIENT.end)
    })?;
    let segments = || node.partitions.iter().flat_map(written_segments);
    let is_older = |changed: Timestamp| changed >= ANCIENT.end && time - changed > FILE_TOLERANCE_MS;
    let is_log_empty = log.is_some_and(|log| log.last.is_none() && log.snapshot_end == Offset::ZERO);
    let (id, election) = (node.given.id(), node.metadata.election.as_deref());
    let has_lost_vote = election.zip(id).is_some_and(|(election, id)| election.without_vote.contains(&id));
    let has_older_data = segments().any(|segment| is_log_empty || segment.modified.is_some_and(is_older));
    let format = Format { is_anew: has_older_data || has_lost_vote, is_log_empty, has_lost_vote };
    Some(Event::new(Kind::Formatted { node: id, format }, Some(Span::at(time, Clock::Node)), Proof::file(path)))
}

/// A copy only makes a file's time later, and no batch was written after its file last changed. So of a segment's two
/// times the earlier is taken.
fn last_write(store: &Store, node: &NodeFacts) -> Option<Event> {
    let believed = |segment: &Segment| {
        let by_file = segment.modified.filter(|time| *time >= ANCIENT.end).map(|time| time + FILE_TOLERANCE_MS);
        Some(segment.largest_timestamp).filter(|time| time.is_set()).into_iter().chain(by_file).min()
    };
    let last_segments = node.partitions.iter().filter_map(|facts| Some((facts, written_segments(facts).next_back()?)));
    let (facts, segment) = last_segments.max_by_key(|(_, segment)| believed(segment))?;
    let (at, offset) = (node.given.partition_dirs().find(|at| at.path == facts.path())?, segment.end_offset() - 1);
    let mut wanted = Wanted::default();
    wanted.add(at, [offset]);
    let by_batch = wanted.read(store).get(at, offset).filter(|span| Some(span.start) <= believed(segment));
    let span = by_batch.or(segment.modified.map(|time| Span::at(time, Clock::File)));
    let file_time = segment.modified.filter(|time| span.is_some_and(|span| *time - span.start > LONGEST_DELAY_MS));
    let proof = Proof { path: facts.path_of(segment, Part::Log).into(), offset: Some(offset) };
    let kind = Kind::LastWrite { node: node.given.id(), file_time, is_narrowed: node.is_narrowed };
    Some(Event::new(kind, span, proof).about(&facts.name().partition))
}

fn stopped(store: &Store, node: &NodeFacts, log: Option<&MetadataLog>) -> Option<Event> {
    let (id, image) = (node.given.id(), node.metadata.complete_image());
    let registration = image.known().zip(id).and_then(|(image, id)| image.brokers.get(&id));
    let is_contradicted = node.partitions.iter().any(|facts| facts.shutdown == Shutdown::Contradicted);
    let stop = match () {
        _ if node.is_live() => Stop::Running,
        _ if data_dirs(node).next().is_none() => Stop::Unknown,
        _ if is_contradicted || !data_dirs(node).all(LogDirScan::has_clean_shutdown_file) => {
            let had_shut_down = registration.is_some_and(|broker| broker.is_shutting_down && broker.is_fenced);
            if had_shut_down { Stop::AfterControlledShutdown } else { Stop::Unclean }
        }
        _ if data_dirs(node).any(|dir| dir.clean_shutdown_file.get() == Some(&CleanShutdownFile::Empty)) => {
            Stop::Closed
        }
        _ => Stop::Clean,
    };
    let last = log.and_then(|log| log.last.as_ref());
    let kind = Kind::Stopped { node: id, stop, has_metadata_time: last.is_some() };
    if let Some(last) = last {
        return Some(last.event(kind));
    }
    // A running broker writes its high watermarks every few seconds.
    let name = match stop {
        Stop::Clean | Stop::Closed => names::CLEAN_SHUTDOWN_FILE,
        _ => CheckpointKind::HighWatermark.file_name(),
    };
    let (time, path) = newest(store, data_dirs(node).map(|dir| dir.dir.path.join(name)))?;
    Some(Event::new(kind, Some(Span::at(time, Clock::File)), Proof::file(path)))
}

fn newest(store: &Store, paths: impl Iterator<Item = PathBuf>) -> Option<(Timestamp, PathBuf)> {
    paths.filter_map(|path| Some((modified(store, &path)?, path))).max()
}

/// The traces of a repair, or of a node that outlived its quorum. `None` where the files' times tell nothing.
fn changed_after_stop(store: &Store, node: &NodeFacts, log: &MetadataLog) -> Option<Vec<Event>> {
    let last = log.last.as_ref().filter(|_| log.has_idle_records && !node.may_be_live())?;
    let log_changed = modified(store, &last.path).filter(|time| (*time - last.time).abs() < LONGEST_DELAY_MS)?;
    let closed = newest(store, data_dirs(node).map(|dir| dir.dir.path.join(names::CLEAN_SHUTDOWN_FILE)));
    let stop = closed.map_or(log_changed, |(closed, _)| closed.max(log_changed));
    let is_late = |time: &Timestamp| *time - stop > FILE_TOLERANCE_MS;
    let event = |file, time, path: PathBuf| {
        let kind = Kind::ChangedAfterStop { node: node.given.id(), file };
        Event::new(kind, Some(Span::at(time, Clock::File)), Proof::file(path))
    };
    let if_late = |file, path: PathBuf| Some(event(file, modified(store, &path).filter(is_late)?, path));
    let checkpoints =
        data_dirs(node).flat_map(|dir| CheckpointKind::ALL.map(|kind| dir.dir.path.join(kind.file_name())));
    let mut events: Vec<_> = checkpoints.filter_map(|path| if_late(ChangedFile::Checkpoint, path)).collect();
    let has_foreign_logs = !node.metadata_at_start.epochs_ahead.is_empty();
    for facts in node.partitions.iter().filter(|facts| !facts.name().is_metadata_log()) {
        let mut changes = Vec::new();
        for segment in &facts.scan.segments {
            // The scan has the segments' times. Other files are opened only where something else has changed.
            let Some(time) = segment.modified.filter(is_late) else { continue };
            changes.push(event(ChangedFile::Segment, time, facts.path_of(segment, Part::Log)));
            changes.extend(if_late(ChangedFile::Index, facts.path_of(segment, Part::OffsetIndex)));
        }
        if has_foreign_logs || !changes.is_empty() {
            changes.extend(if_late(ChangedFile::PartitionMetadata, facts.path().join(names::PARTITION_METADATA)));
        }
        events.extend(changes.into_iter().map(|event| event.about(&facts.name().partition)));
    }
    Some(events)
}
