//! One copy of the cluster's metadata, as a source for a new snapshot: a metadata log, or else the records that
//! `kafka-storage format` left for the first leader.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::image::Endpoint;
use super::metadata_records::{MetadataRecords, RemovedTopic, is_administrative};
use super::replay::{Replay, removed_topics, replay, replay_records};
use crate::error::{At, Error, Result};
use crate::format::message::Frame;
use crate::format::message::typed::*;
use crate::format::names::{METADATA_TOPIC, PartitionDirKind, PartitionDirName, SnapshotId, TopicPartition};
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, OffsetRange, Timestamp};
use crate::scan::given::PartitionPath;
use crate::scan::log::Log;
use crate::scan::metadata_snapshot;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Batch, Item};
use crate::store::Store;

const BOOTSTRAP_SNAPSHOT: SnapshotId = SnapshotId { end_offset: Offset::ZERO, epoch: LeaderEpoch(0) };

/// What tells a copy from others, and ranks it. It has no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetadataCopy {
    /// The leader epoch and the end offset up to which it replays without a gap.
    pub intact: (LeaderEpoch, Offset),
    /// The same of its last intact batch, or of its newest snapshot.
    pub reached: (LeaderEpoch, Offset),
    /// It replays to its end.
    pub is_complete: bool,
    /// The first offset of each leader epoch in its log.
    pub epoch_starts: Vec<(LeaderEpoch, Offset)>,
    /// Of its newest snapshot.
    pub snapshot_end: Offset,
    /// Of the last record in its log that an administrator asked for.
    pub last_change: Option<Offset>,
    /// Of its oldest and its newest record.
    pub times: (Timestamp, Timestamp),
    pub topic_ids: BTreeSet<Uuid>,
    /// By any record that it still has.
    pub removed_topics: BTreeSet<Uuid>,
    pub brokers: BTreeSet<i32>,
    /// Only a dynamic quorum has them here.
    pub voters: Option<Vec<i32>>,
    /// Of the voters and the registered controllers.
    pub endpoints: BTreeMap<i32, Vec<Endpoint>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    /// Up to the first gap.
    pub records: MetadataRecords,
    /// The intact records after it, each with its offset. Those of an aborted transaction are left out.
    pub later: Vec<(Offset, Vec<u8>)>,
    /// The offsets of the intact batches after it.
    pub later_offsets: Vec<OffsetRange>,
    /// Only in a digest. See [`deleted_topics`].
    pub deleted_topics: BTreeMap<Uuid, RemovedTopic>,
    /// Some records were left out as secrets.
    pub is_redacted: bool,
}

impl MetadataCopy {
    /// `path` is a metadata log or a bootstrap file.
    pub fn read(store: &Store, path: &Path) -> Result<Self> {
        match open_log(store, path)? {
            Some(log) => Self::of(store, &log, &replay(store, &log, None)),
            None => Ok(Self::of_bootstrap(bootstrap(store, path)?.1)),
        }
    }

    /// `replay` is that of `log`.
    pub fn of(store: &Store, log: &PartitionDir, replay: &Replay) -> Result<Self> {
        let image = &replay.image;
        let of_controllers = image.controllers.iter().map(|(id, it)| (*id, it.endpoints.clone()));
        let of_voters = image.voter_details.iter().map(|(id, it)| (*id, it.endpoints.clone()));
        let newest_snapshot = log.metadata_snapshots.last().map(|id| (id.epoch, id.end_offset));
        let mut copy = Self {
            intact: (replay.epoch, replay.end_offset),
            reached: newest_snapshot.unwrap_or_default(),
            is_complete: replay.is_complete,
            epoch_starts: Vec::new(),
            snapshot_end: newest_snapshot.unwrap_or_default().1,
            last_change: None,
            times: replay.timestamp.map(|time| (time, time)).unwrap_or_default(),
            topic_ids: image.topics.keys().copied().collect(),
            removed_topics: BTreeSet::new(),
            brokers: image.brokers.keys().copied().collect(),
            voters: image.voters.clone(),
            endpoints: of_controllers.chain(of_voters).collect(),
        };
        let mut first_time = None;
        each_intact_record(store, log, Offset::ZERO, |batch, record| {
            if copy.epoch_starts.last().is_none_or(|(epoch, _)| *epoch < batch.header.leader_epoch) {
                copy.epoch_starts.push((batch.header.leader_epoch, record.offset));
            }
            copy.reached = copy.reached.max((batch.header.leader_epoch, batch.header.next_offset()));
            copy.times = (*first_time.get_or_insert(record.timestamp), copy.times.1.max(record.timestamp));
            let Some(frame) = frame_of(batch, record).filter(is_administrative) else { return };
            copy.last_change = Some(record.offset);
            let removal = (frame.name() == Some(RemoveTopicRecord::NAME)).then(|| frame.decode().ok()).flatten();
            copy.removed_topics.extend(removal.as_ref().and_then(RemoveTopicRecord::of).map(|it| it.topic_id));
        })?;
        Ok(copy)
    }

    /// Whether a quorum ever wrote to it.
    pub fn has_run(&self) -> bool {
        self.reached.1 > Offset::ZERO
    }

    /// Where its log begins.
    pub fn first_offset(&self) -> Offset {
        self.epoch_starts.first().map_or(self.reached.1, |(_, offset)| *offset)
    }

    /// The offset from which `further`, a copy of the same log, has a later leader's records in place of this one's.
    pub fn diverges_from(&self, further: &Self) -> Option<Offset> {
        let (epoch, end) = self.reached;
        further
            .epoch_starts
            .iter()
            .find(|(later, _)| *later > epoch)
            .map(|(_, start)| *start)
            .filter(|start| *start < end)
    }

    fn of_bootstrap(formatted: Timestamp) -> Self {
        Self { is_complete: true, times: (formatted, formatted), ..Self::default() }
    }
}

impl Contents {
    /// `path` is a metadata log or a bootstrap file.
    pub fn read(store: &Store, path: &Path) -> Result<Self> {
        let of_bootstrap = |path: &Path| Ok(Self { records: bootstrap(store, path)?.0, ..Self::default() });
        let Some(log) = open_log(store, path)? else { return of_bootstrap(path) };
        let (replay, records) = replay_records(store, &log);
        let mut contents = Self { records, ..Self::default() };
        if !replay.is_complete {
            contents.salvage(store, &log, replay.open_transaction.unwrap_or(replay.end_offset))?;
        } else if replay.has_bootstrap_snapshot && contents.records.features.is_empty() {
            return of_bootstrap(&log.metadata_snapshot_path(BOOTSTRAP_SNAPSHOT));
        }
        Ok(contents)
    }

    /// Only the records of the log at `path` from that offset on, as `later`.
    pub fn read_tail(store: &Store, path: &Path, from: Offset) -> Result<Self> {
        let mut contents = Self::default();
        open_log(store, path)?.iter().try_for_each(|log| contents.salvage(store, log, from))?;
        Ok(contents)
    }

    /// For a digest.
    pub fn without_secrets(mut self) -> Self {
        self.is_redacted = self.records.remove_secrets() || !self.later.is_empty();
        self.deleted_topics.values_mut().for_each(RemovedTopic::remove_secrets);
        Self { later: Vec::new(), ..self }
    }

    /// A damaged snapshot is read only for offsets that the log no longer has.
    fn salvage(&mut self, store: &Store, log: &PartitionDir, from: Offset) -> Result<()> {
        let log_start = log.segments.first().map_or(Offset::MAX, |first| first.base_offset);
        let snapshot = log.metadata_snapshots.last().filter(|id| id.end_offset > from && log_start > from);
        if let Some(id) = snapshot {
            let path = log.metadata_snapshot_path(*id);
            let _ends_at_damage = metadata_snapshot::read(&store.open(&path).at(&path)?, |batch, record| {
                self.later.extend(frame_of(batch, record).map(|frame| (id.end_offset - 1, frame.encode())));
                Ok(())
            });
        }
        let (mut transaction_start, mut next_offset) = (None, from);
        each_intact_record(store, log, from, |batch, record| {
            if std::mem::replace(&mut next_offset, record.offset + 1) != record.offset {
                // The end of an open transaction may be among what is lost.
                transaction_start = None;
            }
            match self.later_offsets.last_mut() {
                Some(last) if last.end == record.offset => last.end = next_offset,
                _ => self.later_offsets.push(record.offset..next_offset),
            }
            let Some(frame) = frame_of(batch, record) else { return };
            match frame.name() {
                Some(BeginTransactionRecord::NAME) => transaction_start = Some(self.later.len()),
                Some(EndTransactionRecord::NAME) => transaction_start = None,
                Some(AbortTransactionRecord::NAME) => {
                    self.later.truncate(transaction_start.take().unwrap_or(usize::MAX))
                }
                _ => self.later.push((record.offset, frame.encode())),
            }
        })?;
        self.later.truncate(transaction_start.unwrap_or(usize::MAX));
        Ok(())
    }
}

/// `path` is a metadata log or a bootstrap file.
pub fn deleted_topics(store: &Store, path: &Path) -> Result<BTreeMap<Uuid, RemovedTopic>> {
    Ok(open_log(store, path)?.map(|log| removed_topics(store, &log)).unwrap_or_default())
}

/// `None` for a file. A copy of the directory may have any name.
fn open_log(store: &Store, path: &Path) -> Result<Option<PartitionDir>> {
    let partition = TopicPartition { topic: METADATA_TOPIC.to_owned(), partition: 0 };
    let at = PartitionPath::new(path.to_owned(), PartitionDirName { partition, kind: PartitionDirKind::Live }, None);
    store.is_directory(path).then(|| PartitionDir::read(store, &at).at(path)).transpose()
}

/// With the time at which the file was written.
fn bootstrap(store: &Store, path: &Path) -> Result<(MetadataRecords, Timestamp)> {
    let (mut records, mut time) = (MetadataRecords::default(), Timestamp::default());
    let read = metadata_snapshot::read(&store.open(path).at(path)?, |batch, record| {
        time = record.timestamp;
        frame_of(batch, record).inspect(|frame| records.apply(frame, &frame.decode()));
        Ok(())
    });
    read.map_err(|fault| Error::at(path, fault.reason))?;
    Ok((records, time))
}

fn each_intact_record(
    store: &Store,
    log: &PartitionDir,
    from: Offset,
    mut visit: impl FnMut(&Batch, &Record),
) -> Result<()> {
    Log::open(store, log).walk(from, |_, walker, item| {
        if let Item::Batch(batch) = item {
            // The offsets of records that do not parse count as a gap.
            let _ = walker.records(&batch, |record| {
                if record.offset >= from {
                    visit(&batch, &record);
                }
            });
        }
        Continue(())
    })
}

fn frame_of<'a>(batch: &Batch, record: &Record<'a>) -> Option<Frame<'a>> {
    Frame::metadata(record.value.filter(|_| !batch.header.is_control())?).ok()
}
