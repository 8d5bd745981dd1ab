//! Loads a metadata snapshot, then the log that follows it.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;

use super::caveat::Caveats;
use super::effects::{Refusal, refused};
use super::image::Image;
use super::metadata_records::{MetadataRecords, RemovedTopic};
use crate::finding::{Code, Severity};
use crate::format::message::typed::{
    AbortTransactionRecord, BeginTransactionRecord, EndTransactionRecord, Named, SnapshotHeaderRecord,
};
use crate::format::message::{Family, Frame, Undecoded};
use crate::format::names::SnapshotId;
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Offset, Timestamp};
use crate::scan::log::Log;
use crate::scan::metadata_snapshot::{self, each_record};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;
use crate::words;

#[derive(Clone, Debug, Default)]
pub struct Replay {
    pub image: Image,
    /// The image includes the records below this offset.
    pub end_offset: Offset,
    /// Nothing that was asked for, up to the log's end, is lost or unread. A torn tail is not a loss.
    pub is_complete: bool,
    /// The first record that Kafka's own replay would throw on. Replay goes on after it.
    pub contradiction: Option<String>,
    /// A broker would throw too, on that record or a later one. Some checks are a controller's alone.
    pub contradicts_brokers: bool,
    /// The snapshot that the image began with.
    pub snapshot: Option<SnapshotId>,
    /// That is the one at offset 0, and it has metadata records, as `kafka-storage format` writes it from 4.4.
    pub has_bootstrap_snapshot: bool,
    /// Snapshots that were tried, and are damaged or incomplete.
    pub damaged_snapshots: Vec<SnapshotId>,
    /// Of the last record, or of the snapshot.
    pub timestamp: Option<Timestamp>,
    /// The leader epoch of the last record, or of the snapshot.
    pub epoch: LeaderEpoch,
    /// Where a transaction begins that has not ended by `end_offset`. Its records are not in the image.
    pub open_transaction: Option<Offset>,
    pub caveats: Caveats,
}

impl Replay {
    /// Whether it saw every record that the cluster ever had.
    pub fn starts_at_zero(&self) -> bool {
        self.snapshot.is_none_or(|id| id.end_offset == Offset::ZERO)
    }
}

/// The newest valid snapshot, then the log below `until`, up to the first gap.
pub fn replay(store: &Store, partition_dir: &PartitionDir, until: Option<Offset>) -> Replay {
    from_valid_snapshot(|| Replayer::new(store, partition_dir), until).replay
}

/// The same with the records that are then in force, in place of the image.
pub fn replay_records(store: &Store, partition_dir: &PartitionDir, until: Option<Offset>) -> (Replay, MetadataRecords) {
    let new = || Replayer { records: Some(MetadataRecords::default()), ..Replayer::new(store, partition_dir) };
    let Replayer { replay, records, .. } = from_valid_snapshot(new, until);
    (replay, records.unwrap_or_default())
}

/// The highest offset in the name of a file, to which the log once went.
pub(super) fn known_end(partition_dir: &PartitionDir) -> Option<Offset> {
    let segments = partition_dir.segments.iter().map(|segment| segment.base_offset);
    let snapshots = partition_dir.metadata_snapshots.iter().map(|id| id.end_offset);
    segments.chain(snapshots).chain(partition_dir.producer_snapshots.iter().copied()).max()
}

/// The topics that any record still in the log deletes, also one below the newest snapshot.
pub fn removed_topics(store: &Store, partition_dir: &PartitionDir) -> BTreeMap<Uuid, RemovedTopic> {
    let (mut removed, mut reached) = (BTreeMap::new(), Offset::ZERO);
    let snapshots = partition_dir.metadata_snapshots.iter().copied().map(Some);
    for snapshot in [None].into_iter().chain(snapshots) {
        let mut replayer =
            Replayer { records: Some(MetadataRecords::default()), ..Replayer::new(store, partition_dir) };
        // A later snapshot is needed only where the log has a gap.
        if snapshot.is_none_or(|id| id.end_offset > reached && replayer.load(id).is_ok()) {
            let mut replayer = replayer.follow_log(None);
            removed.append(&mut replayer.removed_topics);
            reached = replayer.replay.end_offset;
        }
    }
    removed
}

fn from_valid_snapshot<'a>(new: impl Fn() -> Replayer<'a>, until: Option<Offset>) -> Replayer<'a> {
    let (mut skipped, mut replayer) = (Vec::new(), new());
    let partition_dir = replayer.partition_dir;
    for id in newest_first(partition_dir, until) {
        match replayer.load(id) {
            Ok(()) => break,
            Err(reason) => skipped.push((id, reason)),
        }
        replayer = new();
    }
    for (id, reason) in skipped {
        replayer.replay.damaged_snapshots.push(id);
        let message = format!("{reason}, so this snapshot was not used");
        replayer.replay.caveats.add(
            Severity::Error,
            Code::MetadataSnapshotDamaged,
            &partition_dir.metadata_snapshot_path(id),
            message,
        );
    }
    replayer.follow_log(until)
}

/// As Kafka starts: the newest snapshot as far as it can be read, and never an older one. Then the log, across any gap.
pub fn replay_like_broker(store: &Store, partition_dir: &PartitionDir, until: Option<Offset>) -> Replay {
    let mut replayer = Replayer { crosses_gaps: true, ..Replayer::new(store, partition_dir) };
    if let Some(id) = newest_first(partition_dir, until).next()
        && let Err(reason) = replayer.load(id)
    {
        replayer.replay.damaged_snapshots.push(id);
        replayer.mark_incomplete(
            Severity::Error,
            Code::MetadataSnapshotDamaged,
            &partition_dir.metadata_snapshot_path(id),
            reason,
        );
    }
    replayer.follow_log(until).replay
}

fn newest_first(partition_dir: &PartitionDir, until: Option<Offset>) -> impl Iterator<Item = SnapshotId> {
    let ids = partition_dir.metadata_snapshots.iter().rev().copied();
    ids.filter(move |id| until.is_none_or(|until| id.end_offset <= until))
}

struct Replayer<'a> {
    store: &'a Store,
    partition_dir: &'a PartitionDir,
    replay: Replay,
    /// `None` unless they are wanted. The image then stays empty.
    records: Option<MetadataRecords>,
    /// Empty without `records`.
    removed_topics: BTreeMap<Uuid, RemovedTopic>,
    /// Of the record that is being replayed.
    time: Timestamp,
    /// The values of the open transaction's records.
    pending: Vec<(Offset, Vec<u8>)>,
    is_in_snapshot: bool,
    crosses_gaps: bool,
    /// Types and versions that have been reported.
    unknown: Vec<Undecoded>,
}

impl<'a> Replayer<'a> {
    fn new(store: &'a Store, partition_dir: &'a PartitionDir) -> Self {
        let replay = Replay { is_complete: true, ..Replay::default() };
        Self {
            store,
            partition_dir,
            replay,
            records: None,
            removed_topics: BTreeMap::new(),
            time: Timestamp::NONE,
            pending: Vec::new(),
            is_in_snapshot: false,
            crosses_gaps: false,
            unknown: Vec::new(),
        }
    }

    fn load(&mut self, id: SnapshotId) -> Result<(), String> {
        (self.replay.snapshot, self.replay.end_offset, self.replay.epoch) = (Some(id), id.end_offset, id.epoch);
        self.is_in_snapshot = true;
        let path = self.partition_dir.metadata_snapshot_path(id);
        let source = self.store.open(&path).map_err(|cause| format!("It cannot be read: {cause}"))?;
        let read = metadata_snapshot::read(&source, |batch, record| {
            // The records that `kafka-storage format` leaves at offset 0 count once the first leader logs them.
            let is_bootstrap = !batch.header.is_control() && id.end_offset == Offset::ZERO;
            self.replay.has_bootstrap_snapshot |= is_bootstrap;
            if is_bootstrap { Ok(()) } else { self.take(batch, record) }
        });
        read.map_err(|fault| fault.reason)
    }

    fn follow_log(mut self, until: Option<Offset>) -> Self {
        let (partition_dir, until) = (self.partition_dir, until.unwrap_or(Offset::MAX));
        self.is_in_snapshot = false;
        let mut has_stopped = false;
        let walked = Log::open(self.store, partition_dir).walk(self.replay.end_offset, |path, walker, item| {
            let flow = if self.replay.end_offset < until { self.step(path, walker, item, until) } else { Break(()) };
            has_stopped = flow.is_break();
            flow
        });
        let end_offset = self.replay.end_offset;
        match walked {
            _ if has_stopped || end_offset >= until => {}
            Err(error) => {
                self.mark_incomplete(Severity::Error, Code::FileUnreadable, &partition_dir.path, error.to_string())
            }
            Ok(()) => {
                if let Some(known_end) = known_end(partition_dir).filter(|known_end| *known_end > end_offset) {
                    self.report_gap(&partition_dir.path, known_end);
                }
            }
        }
        if let Some(file) = partition_dir.only_path() {
            self.mark_incomplete(Severity::Warning, Code::NotChecked, &file, "Only this file was read".to_owned());
        }
        self
    }

    fn step(&mut self, path: &Path, walker: &mut Walker, item: Item, until: Offset) -> ControlFlow<()> {
        let end_offset = self.replay.end_offset;
        let reason = match item {
            Item::Batch(batch) if batch.header.next_offset() <= end_offset => return Continue(()),
            Item::Batch(batch) if batch.header.count == 0 => {
                self.contradict(batch.header.base_offset, "batch", refused("it has no record"));
                self.report_gap(path, batch.header.next_offset());
                return Break(());
            }
            Item::Batch(batch) if batch.header.base_offset > end_offset && !self.crosses_gaps => {
                self.report_gap(path, batch.header.base_offset);
                return Break(());
            }
            Item::Batch(batch) => match self.take_batch(walker, &batch, until) {
                Ok(()) => return Continue(()),
                Err(reason) => reason,
            },
            // The snapshot covers these offsets.
            Item::Damage(damage) if damage.resumes_at.is_some_and(|offset| offset <= end_offset) => {
                return Continue(());
            }
            Item::Damage(damage)
                if is_torn_tail(self.store, self.partition_dir, walker.hints.next_base_offset, &damage) =>
            {
                self.replay.caveats.add(Severity::Note, Code::TornTail, path, damage);
                return Continue(());
            }
            Item::Damage(damage) if damage.resumes_at.is_none() && self.is_covered(walker) => {
                self.replay.caveats.add(Severity::Note, Code::BatchUnreadable, path, damage);
                return Continue(());
            }
            Item::Damage(damage) => damage.to_string(),
        };
        self.mark_incomplete(Severity::Error, Code::BatchUnreadable, path, reason);
        Break(())
    }

    /// Whether the segment is known to have ended where the replay stands, so that its damaged end hides nothing new.
    fn is_covered(&self, walker: &Walker) -> bool {
        let end_offset = self.replay.end_offset;
        walker.hints.next_base_offset.is_some_and(|next| next <= end_offset)
            || (walker.cursor().expected_offset < Some(end_offset)
                && self.partition_dir.producer_snapshots.last() == Some(&end_offset))
    }

    fn take_batch(&mut self, walker: &mut Walker, batch: &Batch, until: Offset) -> Result<(), String> {
        each_record(walker, batch, |record| {
            if (self.replay.end_offset..until).contains(&record.offset) {
                self.take(batch, record)?;
                self.replay.end_offset = record.offset + 1;
                (self.replay.timestamp, self.replay.epoch) = (Some(record.timestamp), batch.header.leader_epoch);
            }
            Ok(())
        })?;
        self.replay.end_offset = batch.header.next_offset().min(until);
        Ok(())
    }

    fn take(&mut self, batch: &Batch, record: &Record) -> Result<(), Malformed> {
        let (offset, value) = (record.offset, record.value.unwrap_or_default());
        self.time = record.timestamp;
        let taken = if batch.header.is_control() {
            Frame::control(record).and_then(|frame| self.apply(offset, frame))
        } else {
            self.take_metadata(offset, value)
        };
        taken.inspect_err(|reason| self.contradict(offset, "record", refused(reason.to_string())))
    }

    fn take_metadata(&mut self, offset: Offset, value: &[u8]) -> Result<(), Malformed> {
        let frame = Frame::metadata(value)?;
        match (frame.name(), self.replay.open_transaction) {
            (Some(BeginTransactionRecord::NAME), None) => self.replay.open_transaction = Some(offset),
            (Some(name @ BeginTransactionRecord::NAME), Some(_)) => {
                self.contradict(offset, name, refused("a transaction is already open"));
            }
            (Some(name @ (EndTransactionRecord::NAME | AbortTransactionRecord::NAME)), None) => {
                self.contradict(offset, name, refused("no transaction is open"));
            }
            (Some(AbortTransactionRecord::NAME), Some(_)) => {
                (self.replay.open_transaction, self.pending) = (None, Vec::new())
            }
            (Some(EndTransactionRecord::NAME), Some(_)) => {
                self.replay.open_transaction = None;
                for (offset, value) in std::mem::take(&mut self.pending) {
                    self.apply(offset, Frame::metadata(&value)?)?;
                }
            }
            (_, Some(_)) => self.pending.push((offset, value.to_vec())),
            (_, None) => self.apply(offset, frame)?,
        }
        Ok(())
    }

    fn apply(&mut self, offset: Offset, frame: Frame) -> Result<(), Malformed> {
        let decoded = frame.decode();
        if let Some(records) = self.records.as_mut().filter(|_| frame.family == Family::Metadata) {
            self.removed_topics.extend(records.before_removal(&decoded, self.time));
            records.apply(&frame, &decoded);
        }
        let message = match decoded {
            Ok(message) => message,
            Err(Undecoded::Malformed(reason)) => return Err(reason),
            Err(unknown) => {
                let message = frame.decode_any_version().ok();
                self.report_unknown(unknown, message.is_some());
                let Some(message) = message else { return Ok(()) };
                message
            }
        };
        if let Some(header) = SnapshotHeaderRecord::of(&message) {
            self.replay.timestamp = Some(header.last_contained_log_timestamp).filter(|time| *time > Timestamp(0));
        }
        if self.records.is_none()
            && let Err(refusal) = self.replay.image.apply(&message)
        {
            self.contradict(offset, message.schema.name, refusal);
        }
        Ok(())
    }

    fn report_unknown(&mut self, unknown: Undecoded, was_read: bool) {
        // Another vendor's types do not affect Kafka's own state. An unreadable version of a known type does.
        let is_lost = !was_read && matches!(unknown, Undecoded::UnknownVersion { .. });
        self.replay.is_complete &= !is_lost;
        if self.unknown.len() < 100 && !self.unknown.contains(&unknown) {
            let outcome = if was_read { "read as the newest known version" } else { "skipped" };
            let severity = if is_lost { Severity::Warning } else { Severity::Note };
            self.replay.caveats.add(
                severity,
                Code::NotChecked,
                &self.partition_dir.path,
                format!("Records of {unknown} were {outcome}"),
            );
            self.unknown.push(unknown);
        }
    }

    fn contradict(&mut self, offset: Offset, name: &str, refusal: Refusal) {
        let place = if self.is_in_snapshot { " of the snapshot" } else { "" };
        self.replay.contradicts_brokers |= refusal.by_brokers_too;
        let sentence = || format!("The {name} at offset {offset}{place} cannot be replayed: {}", refusal.reason);
        self.replay.contradiction.get_or_insert_with(sentence);
    }

    fn report_gap(&mut self, path: &Path, resumes_at: Offset) {
        let missing = words::offsets(&(self.replay.end_offset..resumes_at));
        self.mark_incomplete(
            Severity::Error,
            Code::OffsetsMissing,
            path,
            format!("Neither the log nor a valid snapshot has {missing}"),
        );
    }

    fn mark_incomplete(&mut self, severity: Severity, code: Code, path: &Path, reason: String) {
        self.replay.is_complete = false;
        self.replay.caveats.add(severity, code, path, reason);
    }
}
