//! What is true of a node's metadata log.

use std::path::PathBuf;
use std::sync::Arc;

use super::metadata::Metadata;
use super::voters::{MetadataLog, Position};
use crate::format::names::SnapshotId;
use crate::format::{Offset, java};
use crate::scan::broker_view::Recovery;
use crate::scan::metadata_snapshot::Effect;
use crate::scan::partition::PartitionScan;
use crate::state::image::Image;
use crate::state::replay::{Replay, replay_like_broker};
use crate::store::Store;

#[derive(Clone)]
pub struct Quorum {
    /// The log starts above offset 0, and no snapshot reaches that far.
    pub lacks_snapshot: bool,
    /// The first record that Kafka's replay would throw on.
    pub contradiction: Option<Contradiction>,
    /// Files that the broker takes for snapshots, and whose names it cannot parse.
    pub misnamed_snapshots: Vec<PathBuf>,
    /// Snapshots without which the metadata still replays to its end.
    pub spare_snapshots: Vec<SnapshotId>,
    /// The metadata as the broker will have it, where damage makes that differ.
    damaged_replay: Option<Arc<Replay>>,
}

#[derive(Clone)]
pub struct Contradiction {
    pub sentence: String,
    /// Some checks are a controller's alone.
    pub stops_brokers: bool,
}

impl Quorum {
    pub(super) fn of(store: &Store, log: &PartitionScan, metadata: &Metadata) -> Self {
        let (directory, first_offset) = (&log.partition_dir, log.first_offset().unwrap_or_default());
        let damaged_replay = damaged_replay(store, log, metadata).map(Arc::new);
        let replay = damaged_replay.as_ref().or(metadata.replay.as_ref()).filter(|_| !log.has_unread_bytes());

        let is_spare = |id: &&SnapshotId| {
            metadata.replay.as_ref().is_some_and(|replay| {
                replay.snapshot > Some(**id) || (replay.is_complete && replay.snapshot != Some(**id))
            })
        };
        let misnamed = directory.others.iter().filter(|(name, _)| is_misnamed_snapshot(&name.to_string_lossy()));
        Self {
            lacks_snapshot: directory.only_file.is_none()
                && first_offset > directory.metadata_snapshots.last().map_or(Offset::ZERO, |newest| newest.end_offset),
            contradiction: replay.and_then(|replay| {
                Some(Contradiction {
                    sentence: replay.contradiction.clone()?,
                    stops_brokers: replay.contradicts_brokers,
                })
            }),
            misnamed_snapshots: misnamed.map(|(name, _)| directory.path.join(name)).collect(),
            spare_snapshots: directory.metadata_snapshots.iter().filter(is_spare).copied().collect(),
            damaged_replay,
        }
    }

    /// What the node brings to the quorum's election.
    pub(super) fn at_start(&self, log: &PartitionScan, metadata: &Metadata) -> MetadataLog {
        let newest_fault = log.metadata_snapshots.last().and_then(|(_, file)| file.get()?.as_ref());
        let throws = newest_fault.is_some_and(|fault| fault.effect == Effect::Throws);
        match self.damaged_replay.as_ref().or(metadata.replay.as_ref()) {
            _ if log.has_unread_bytes() || log.failure.is_some() => MetadataLog::Unknown,
            _ if throws || self.lacks_snapshot || self.contradiction.is_some() => MetadataLog::StopsNode,
            Some(replay) => MetadataLog::Loads(replay.clone()),
            None => MetadataLog::Unknown,
        }
    }

    /// The metadata as the broker will load it, where damage makes that differ from the complete one.
    pub(super) fn damaged_image(&self) -> Option<&Image> {
        self.damaged_replay.as_ref().map(|replay| &replay.image)
    }
}

/// The furthest that the log's batches and snapshots show it to have gone. A truncation removes the producer snapshots above it.
pub(super) fn reached(log: &PartitionScan) -> Option<Position> {
    let end = log.end_offset().max(log.producer_state.newest_snapshot());
    let in_snapshot = log.partition_dir.metadata_snapshots.last().map(|id| (id.epoch, id.end_offset));
    let in_log = log.epoch_runs().map(|run| run.epoch).max().or(in_snapshot.map(|(epoch, _)| epoch)).zip(end);
    // A node always has a segment. Those that are gone may have reached any offset after the snapshot.
    in_log.max(in_snapshot).filter(|(_, end)| *end > Offset::ZERO && !log.segments.is_empty())
}

/// `rescue` leaves a snapshot without segments too, but none of the files that go with segments.
pub(super) fn has_lost_segments(log: &PartitionScan) -> bool {
    let directory = &log.partition_dir;
    directory.segments.is_empty()
        && !(directory.orphans.is_empty() && directory.producer_snapshots.is_empty() && log.epoch_entries().is_empty())
}

fn damaged_replay(store: &Store, log: &PartitionScan, metadata: &Metadata) -> Option<Replay> {
    let cut = log.segments.iter().find_map(|segment| match segment.broker.recovery {
        Recovery::Keeps { position, end_offset } => (position < segment.size_bytes).then_some(end_offset),
        _ => Some(segment.files.base_offset),
    });
    // A torn tail has nothing that the complete replay has.
    let cut =
        cut.filter(|cut| metadata.replay.as_ref().is_none_or(|replay| !replay.is_complete || *cut < replay.end_offset));
    let newest_is_faulty = log.metadata_snapshots.last().is_some_and(|(_, fault)| fault.get() != Some(&None));
    // The newest snapshot outlives a truncation below it.
    let until =
        cut.map(|cut| log.partition_dir.metadata_snapshots.last().map_or(cut, |newest| cut.max(newest.end_offset)));
    let lacks_records = metadata.replay.as_ref().is_some_and(|replay| !replay.is_complete);
    (!log.has_unread_bytes() && (cut.is_some() || newest_is_faulty || lacks_records))
        .then(|| replay_like_broker(store, &log.partition_dir, until))
}

/// The broker reads an offset and an epoch from every name that ends like a snapshot's.
fn is_misnamed_snapshot(name: &str) -> bool {
    let is_number = |digits| name.get(digits).and_then(java::parse_integer::<i64>).is_some();
    [".checkpoint", ".checkpoint.part", ".checkpoint.deleted"].iter().any(|suffix| name.ends_with(suffix))
        && !(is_number(0..20) && is_number(21..31))
}
