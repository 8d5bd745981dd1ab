//! One copy of the cluster's metadata, as a source for a new snapshot: a metadata log, or else the records that
//! `kafka-storage format` left for the first leader.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::image::Endpoint;
use super::metadata_records::{MetadataRecords, RemovedTopic, is_administrative, is_transient};
use super::replay::{Replay, known_end, removed_topics, replay, replay_records};
use crate::error::{At, Error, Result};
use crate::format::checkpoint::EpochEntry;
use crate::format::message::typed::*;
use crate::format::message::{Frame, Undecoded};
use crate::format::names::{FileName, METADATA_TOPIC, PartitionDirKind, PartitionDirName, SnapshotId, TopicPartition};
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Offset, OffsetRange, Timestamp};
use crate::scan::given::{Layout, PartitionPath};
use crate::scan::log::Log;
use crate::scan::metadata_snapshot;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Hints, Item, Walker};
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
    /// Nothing shows that it went further than `reached`.
    #[serde(default)]
    pub has_intact_end: bool,
    /// Those of the intact records in its log.
    #[serde(default)]
    pub offsets: Vec<OffsetRange>,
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
    /// These and the next two are also from the records after a gap.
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
    /// Of the last of them.
    #[serde(default)]
    pub time: Timestamp,
    /// Where a transaction begins that has not ended by then. Its records are not among them.
    pub open_transaction: Option<Offset>,
    /// Only in a digest. See [`deleted_topics`].
    pub deleted_topics: BTreeMap<Uuid, RemovedTopic>,
    /// Some records were left out as secrets.
    pub is_redacted: bool,
}

/// A metadata record that is yet to be replayed.
pub struct Logged {
    pub offset: Offset,
    pub time: Timestamp,
    pub value: Vec<u8>,
}

impl MetadataCopy {
    /// `path` is a metadata log, a snapshot or a bootstrap file.
    pub fn read(store: &Store, path: &Path) -> Result<Self> {
        match open_log(store, path)? {
            Some(log) => Self::of(store, &log, &replay(store, &log, None)),
            None => Ok(Self::of_bootstrap(bootstrap(store, path)?.1)),
        }
    }

    /// `replay` is that of `log`.
    pub fn of(store: &Store, log: &PartitionDir, replay: &Replay) -> Result<Self> {
        let newest_snapshot = log.metadata_snapshots.last().map(|id| (id.epoch, id.end_offset));
        let mut copy = Self {
            intact: (replay.epoch, replay.end_offset),
            reached: newest_snapshot.unwrap_or_default(),
            is_complete: replay.is_complete,
            snapshot_end: newest_snapshot.unwrap_or_default().1,
            times: replay.timestamp.map(|time| (time, time)).unwrap_or_default(),
            topic_ids: replay.image.topics.keys().copied().collect(),
            ..Self::default()
        };
        let (mut image, mut ends_with_damage) = (Cow::Borrowed(&replay.image), false);
        walk(store, log, |walker, item| {
            let Hints { epochs, next_base_offset, .. } = walker.hints;
            match item {
                Item::Damage(damage) => ends_with_damage |= !is_torn_tail(store, log, next_base_offset, &damage),
                Item::Batch(batch) => {
                    ends_with_damage = false;
                    copy.reached = copy.reached.max((batch.header.leader_epoch, batch.header.next_offset()));
                    // The offsets of records that do not parse count as a gap.
                    let _ = walker.records(&batch, |record| {
                        if record.offset >= replay.end_offset {
                            match any_frame_of(&batch, &record).map_err(Undecoded::from).and_then(|it| it.decode()) {
                                // After a gap, a record can refer to one that is lost.
                                Ok(message) => drop(image.to_mut().apply(&message)),
                                Err(Undecoded::Malformed(_)) => return,
                                Err(_) => {}
                            }
                        }
                        copy.add(&batch, &record, epochs);
                    });
                }
            }
            Continue(())
        })?;
        copy.has_intact_end = replay.is_complete || (!ends_with_damage && known_end(log) <= Some(copy.reached.1));
        let of_controllers = image.controllers.iter().map(|(id, it)| (*id, it.endpoints.clone()));
        let of_voters = image.voter_details.iter().map(|(id, it)| (*id, it.endpoints.clone()));
        copy.endpoints = of_controllers.chain(of_voters).collect();
        (copy.brokers, copy.voters) = (image.brokers.keys().copied().collect(), image.voters.clone());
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

    /// The offset from which `further`, a copy of the same log, has another leader's records in place of this one's.
    pub fn diverges_from(&self, further: &Self) -> Option<Offset> {
        let (last_epoch, end) = self.reached;
        let of_later = further.epoch_starts.iter().find(|(epoch, _)| *epoch > last_epoch).map(|(_, start)| *start);
        let changes = [self, further].into_iter().flat_map(|copy| {
            copy.epoch_starts.iter().map(|(_, start)| *start).chain(copy.offsets.iter().map(|range| range.start))
        });
        // Within a gap, only the least that the epoch can be is known.
        let is_lower = |one: &Self, other: &Self, at| one.has(at) && one.epoch_at(at) < other.epoch_at(at);
        let differing = changes.filter(|at| is_lower(self, further, *at) || is_lower(further, self, *at));
        differing.chain(of_later).min().filter(|start| *start < end)
    }

    fn has(&self, offset: Offset) -> bool {
        let range = self.offsets.get(self.offsets.partition_point(|range| range.end <= offset));
        range.is_some_and(|range| range.contains(&offset))
    }

    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        Some(self.epoch_starts[..self.epoch_starts.partition_point(|(_, start)| *start <= offset)].last()?.0)
    }

    /// `listed` are the entries of its epoch file, which alone show an election within a gap.
    fn add(&mut self, batch: &Batch, record: &Record, listed: &[EpochEntry]) {
        let (epoch, offset) = (batch.header.leader_epoch, record.offset);
        let gap = self.offsets.last().map_or(offset, |last| last.end)..offset;
        let in_gap = if gap.is_empty() { &[] } else { listed };
        let in_gap = in_gap.iter().filter(|entry| gap.contains(&entry.start_offset) && entry.epoch <= epoch);
        for start in in_gap.map(|entry| (entry.epoch, entry.start_offset)).chain([(epoch, offset)]) {
            if self.epoch_starts.last().is_none_or(|(last, _)| *last < start.0) {
                self.epoch_starts.push(start);
            }
        }
        let first_time = if self.offsets.is_empty() { record.timestamp } else { self.times.0 };
        self.times = (first_time, self.times.1.max(record.timestamp));
        match self.offsets.last_mut() {
            Some(last) if last.end == offset => last.end = offset + 1,
            _ => self.offsets.push(offset..offset + 1),
        }
        let Some(frame) = frame_of(batch, record).filter(is_administrative) else { return };
        self.last_change = Some(offset);
        let removal = (frame.name() == Some(RemoveTopicRecord::NAME)).then(|| frame.decode().ok()).flatten();
        self.removed_topics.extend(removal.as_ref().and_then(RemoveTopicRecord::of).map(|it| it.topic_id));
    }

    fn of_bootstrap(formatted: Timestamp) -> Self {
        Self { is_complete: true, has_intact_end: true, times: (formatted, formatted), ..Self::default() }
    }
}

impl Contents {
    /// `path` is a metadata log, a snapshot or a bootstrap file. The records from `until` on are left out.
    pub fn read(store: &Store, path: &Path, until: Option<Offset>) -> Result<Self> {
        let of_bootstrap = |path: &Path| Ok(Self { records: bootstrap(store, path)?.0, ..Self::default() });
        let Some(log) = open_log(store, path)? else { return of_bootstrap(path) };
        let (replay, records) = replay_records(store, &log, until);
        if replay.is_complete && replay.has_bootstrap_snapshot && records.features.is_empty() {
            return of_bootstrap(&log.metadata_snapshot_path(BOOTSTRAP_SNAPSHOT));
        }
        let time = replay.timestamp.unwrap_or_default();
        Ok(Self { records, time, open_transaction: replay.open_transaction, ..Self::default() })
    }

    /// For a digest.
    pub fn without_secrets(mut self) -> Self {
        self.is_redacted = self.records.remove_secrets();
        self.deleted_topics.values_mut().for_each(RemovedTopic::remove_secrets);
        self
    }
}

impl Logged {
    /// Those at the `offsets` of the log at `path`, whose ranges ascend.
    pub fn in_log(store: &Store, path: &Path, offsets: &[OffsetRange]) -> Result<Vec<Self>> {
        let (mut found, mut ranges) = (Vec::new(), offsets.iter().peekable());
        let Some(log) = open_log(store, path)? else { return Ok(found) };
        walk(store, &log, |walker, item| {
            if let Item::Batch(batch) = item {
                let _ = walker.records(&batch, |record| {
                    while ranges.next_if(|range| range.end <= record.offset).is_some() {}
                    if ranges.peek().is_some_and(|range| range.contains(&record.offset)) {
                        found.extend(Self::of(&batch, &record));
                    }
                });
            }
            if ranges.peek().is_some() { Continue(()) } else { Break(()) }
        })?;
        Ok(found)
    }

    /// Those in the intact batches of its snapshots that end above `offset`, each with its snapshot's last offset.
    pub fn in_snapshots(store: &Store, path: &Path, offset: Offset) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        let Some(log) = open_log(store, path)? else { return Ok(found) };
        for id in log.metadata_snapshots.iter().filter(|id| id.end_offset > offset) {
            let path = log.metadata_snapshot_path(*id);
            let source = store.open(&path).at(&path)?;
            let mut walker = Walker::new(&source, Hints { base_offset: Some(Offset::ZERO), ..Hints::default() });
            while let Some(item) = walker.next() {
                let Item::Batch(batch) = item else { continue };
                let _ = walker.records(&batch, |record| {
                    found.extend(Self::of(&batch, &record).map(|it| Self { offset: id.end_offset - 1, ..it }));
                });
            }
        }
        Ok(found)
    }

    pub fn frame(&self) -> Option<Frame<'_>> {
        Frame::metadata(&self.value).ok()
    }

    fn of(batch: &Batch, record: &Record) -> Option<Self> {
        let frame = frame_of(batch, record).filter(|frame| !is_transient(frame))?;
        Some(Self { offset: record.offset, time: record.timestamp, value: frame.encode() })
    }
}

/// The copy that `path` stands for: a metadata log, also within a log directory, a snapshot or a bootstrap file.
pub fn locate(store: &Store, path: &Path) -> Result<PathBuf> {
    let within = path.join(format!("{METADATA_TOPIC}-0"));
    let path = if store.is_directory(&within) { within } else { path.to_owned() };
    let cause = match open_log(store, &path)? {
        Some(log) if log.segments.is_empty() && log.metadata_snapshots.is_empty() => {
            "it has no segment and no snapshot of a metadata log. Give a copy of __cluster_metadata-0"
        }
        None if !bootstrap(store, &path)?.0.topics.is_empty() => {
            "it is a snapshot, and only its name tells how far it goes. Rename it to OFFSET-EPOCH.checkpoint, as it was"
        }
        _ => return Ok(path),
    };
    Err(Error::at(&path, cause))
}

/// `path` is a metadata log or a bootstrap file.
pub fn deleted_topics(store: &Store, path: &Path) -> Result<BTreeMap<Uuid, RemovedTopic>> {
    Ok(open_log(store, path)?.map(|log| removed_topics(store, &log)).unwrap_or_default())
}

/// `None` for a bootstrap file. A copy of the directory may have any name.
fn open_log(store: &Store, path: &Path) -> Result<Option<PartitionDir>> {
    let layout = match FileName::parse(&path.file_name().unwrap_or_default().to_string_lossy()) {
        _ if store.is_directory(path) => Layout::Broker,
        FileName::MetadataSnapshot(id) if id != BOOTSTRAP_SNAPSHOT && store.exists(path) => {
            Layout::MetadataSnapshot(id)
        }
        _ => return Ok(None),
    };
    let partition = TopicPartition { topic: METADATA_TOPIC.to_owned(), partition: 0 };
    let at = PartitionPath::new(path.to_owned(), PartitionDirName { partition, kind: PartitionDirKind::Live }, None);
    PartitionDir::read(store, &PartitionPath { layout, ..at }).at(path).map(Some)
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

/// No CRC covers a base offset, and no later batch contradicts that of a segment's last. But this log is never compacted,
/// so that batch continues the one before it.
fn walk(store: &Store, log: &PartitionDir, mut visit: impl FnMut(&mut Walker, Item) -> ControlFlow<()>) -> Result<()> {
    let mut next_offset = None;
    Log::open(store, log).walk(Offset::ZERO, |path, walker, mut item| {
        if let (Item::Batch(batch), Some(offset)) = (&mut item, next_offset)
            && batch.header.base_offset != offset
            && batch.position > 0
            && store.size(path).is_ok_and(|size| size == batch.end())
        {
            batch.header.last_offset = offset + (batch.header.last_offset - batch.header.base_offset);
            batch.header.base_offset = offset;
        }
        next_offset = if let Item::Batch(batch) = &item { Some(batch.header.next_offset()) } else { None };
        visit(walker, item)
    })
}

fn any_frame_of<'a>(batch: &Batch, record: &Record<'a>) -> std::result::Result<Frame<'a>, Malformed> {
    if batch.header.is_control() { Frame::control(record) } else { Frame::metadata(record.value.unwrap_or_default()) }
}

fn frame_of<'a>(batch: &Batch, record: &Record<'a>) -> Option<Frame<'a>> {
    Frame::metadata(record.value.filter(|_| !batch.header.is_control())?).ok()
}
