//! Reads all that survives of one metadata log: also what a snapshot has replaced, and what follows damage.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rangemap::RangeMap;

use super::event::{Event, Kind, Span};
use super::records::{Place, Translator};
use crate::facts::node::NodeFacts;
use crate::finding::{Code, Severity};
use crate::format::message::typed::{
    AbortTransactionRecord, BeginTransactionRecord, EndTransactionRecord, Named, NoOpRecord,
};
use crate::format::message::{Frame, Undecoded};
use crate::format::names::{Part, SnapshotId};
use crate::format::record::Record;
use crate::format::{LeaderEpoch, Malformed, Offset, Timestamp};
use crate::scan::damage::Cause;
use crate::scan::log::Log;
use crate::scan::metadata_snapshot::each_record;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Item, Walker};
use crate::state::caveat::Caveats;
use crate::state::image::Image;
use crate::state::replay::replay;
use crate::store::Store;
use crate::words;

/// An idle controller writes a record every 500 ms by default, and an ordinary election takes a few seconds.
const LONGEST_PAUSE_MS: i64 = 10_000;
const CLOCK_TOLERANCE_MS: i64 = 1000;

/// How far one node's metadata log reaches.
#[derive(Clone, Debug, Default)]
pub struct MetadataLog {
    pub node: Option<i32>,
    pub path: PathBuf,
    pub first: Option<Place>,
    pub last: Option<Place>,
    /// The end offset of its newest snapshot.
    pub snapshot_end: Offset,
    /// The offsets that were read.
    pub(super) epochs: RangeMap<Offset, LeaderEpoch>,
    pub(super) cluster_id: Option<String>,
    pub(super) has_idle_records: bool,
    /// Each with its base offset.
    segments: Vec<(Offset, Arc<Path>)>,
}

/// A batch with more than idle records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BatchId {
    pub base_offset: Offset,
    pub epoch: LeaderEpoch,
    pub time: Timestamp,
    crc: u32,
}

pub(super) struct Contents {
    pub log: MetadataLog,
    /// Each with whether the state before it was known.
    pub batches: Vec<(BatchId, bool)>,
    pub events: Vec<Event>,
}

impl MetadataLog {
    /// For an offset that was read.
    pub(super) fn segment_of(&self, offset: Offset) -> Arc<Path> {
        self.segments[self.segments.partition_point(|(base, _)| *base <= offset).saturating_sub(1)].1.clone()
    }
}

pub(super) fn read(store: &Store, node: &NodeFacts, directory: &PartitionDir, caveats: &mut Caveats) -> Contents {
    let log = MetadataLog {
        node: node.given.id(),
        path: directory.path.clone(),
        snapshot_end: directory.metadata_snapshots.last().map_or(Offset::ZERO, |id| id.end_offset),
        cluster_id: node.given.cluster_id().map(str::to_owned),
        ..MetadataLog::default()
    };
    let mut reader = Reader {
        store,
        directory,
        caveats,
        log,
        batches: Vec::new(),
        translator: Translator::default(),
        end_offset: Offset::ZERO,
        follows_damage: false,
        untried_snapshots: &directory.metadata_snapshots,
        next_snapshot: None,
        transaction: None,
        unknown: Vec::new(),
    };
    reader.translator.resume_from(Image::default());
    node.metadata.replay.iter().for_each(|replay| reader.translator.learn_names(&replay.image));
    reader.read_segments();
    Contents { log: reader.log, batches: reader.batches, events: reader.translator.events }
}

struct Reader<'a> {
    store: &'a Store,
    directory: &'a PartitionDir,
    caveats: &'a mut Caveats,
    log: MetadataLog,
    batches: Vec<(BatchId, bool)>,
    translator: Translator,
    end_offset: Offset,
    follows_damage: bool,
    untried_snapshots: &'a [SnapshotId],
    /// The offset from which the state will be known again.
    next_snapshot: Option<(Offset, Image)>,
    /// The records of an open metadata transaction, which take effect at its end.
    transaction: Option<Vec<(Place, Vec<u8>)>>,
    unknown: Vec<Undecoded>,
}

impl Reader<'_> {
    fn read_segments(&mut self) {
        let log = Log::open(self.store, self.directory);
        for files in &self.directory.segments {
            let path: Arc<Path> = self.directory.path_of(files, Part::Log).into();
            self.log.segments.push((files.base_offset, path.clone()));
            let segment = match log.segment(files) {
                Ok(segment) => segment,
                Err(cause) => {
                    self.report(Code::FileUnreadable, &path, format!("It cannot be read: {cause}"));
                    continue;
                }
            };
            let mut walker = segment.walker();
            while let Some(item) = walker.next() {
                match item {
                    Item::Batch(batch) if batch.header.base_offset < self.end_offset => {}
                    Item::Batch(batch) => self.take_batch(&path, &mut walker, &batch),
                    Item::Damage(damage)
                        if is_torn_tail(self.store, self.directory, files.next_base_offset, &damage) =>
                    {
                        if damage.cause != Cause::Zeros {
                            self.caveats.add(Severity::Note, Code::TornTail, &path, damage);
                        }
                    }
                    Item::Damage(damage) => self.report(Code::BatchUnreadable, &path, damage.to_string()),
                }
            }
        }
        if let Some(file) = self.directory.only_path() {
            self.caveats.add(Severity::Warning, Code::NotChecked, &file, "Only this file of the metadata log was read");
        }
    }

    fn report(&mut self, code: Code, path: &Path, reason: String) {
        self.follows_damage = true;
        self.caveats.add(Severity::Error, code, path, format!("{reason}. This metadata log was read only in part"));
    }

    fn take_batch(&mut self, path: &Arc<Path>, walker: &mut Walker, batch: &Batch) {
        let header = &batch.header;
        let is_after_gap = header.base_offset > self.end_offset;
        if is_after_gap {
            if self.log.last.is_some() && !self.follows_damage {
                let missing = words::offsets(&(self.end_offset..header.base_offset));
                self.report(Code::OffsetsMissing, path, format!("The log lacks {missing}"));
            }
            self.lose_track();
        }
        self.resume_at(header.base_offset);
        let (is_exact, mut is_idle) = (self.translator.is_exact, true);
        let mut previous = self.log.last.clone().filter(|_| !is_after_gap);
        let parsed = each_record(walker, batch, |record| {
            let (offset, time) = (record.offset, record.timestamp);
            let order = self.log.last.as_ref().map_or(time, |last| last.order.max(time));
            let place = Place { path: path.clone(), offset, time, epoch: header.leader_epoch, order };
            let break_in_time = previous.take().and_then(|previous| self.break_in_time(&previous, &place));
            is_idle &= break_in_time.is_none();
            self.translator.events.extend(break_in_time);
            is_idle &= self.take(&place, record, header.is_control())?;
            self.log.first.get_or_insert_with(|| place.clone());
            self.log.last = Some(place);
            Ok(())
        });
        (self.end_offset, self.follows_damage) = (header.next_offset(), false);
        if let Err(reason) = parsed {
            self.report(Code::BatchPayloadInvalid, path, reason);
            self.lose_track();
        }
        if !header.offsets().is_empty() {
            self.log.epochs.insert(header.offsets(), header.leader_epoch);
        }
        if !is_idle {
            let (base_offset, epoch, time) = (header.base_offset, header.leader_epoch, header.max_timestamp);
            self.batches.push((BatchId { base_offset, epoch, time, crc: header.crc }, is_exact));
        }
    }

    fn lose_track(&mut self) {
        self.translator.lose_track();
        // Its end may be among what is missing. Nearly all of them commit.
        self.commit();
    }

    /// While the state is not known, waits for the next valid snapshot.
    fn resume_at(&mut self, offset: Offset) {
        if self.translator.is_exact {
            return;
        }
        self.next_snapshot.take_if(|(end_offset, _)| *end_offset < offset);
        while self.next_snapshot.is_none()
            && let Some(id) = self.untried_snapshots.split_off_first()
        {
            let state = (id.end_offset >= offset).then(|| replay(self.store, self.directory, Some(id.end_offset)));
            if let Some(state) = state.filter(|state| state.is_complete && state.end_offset == id.end_offset) {
                self.translator.learn_names(&state.image);
                self.next_snapshot = Some((id.end_offset, state.image));
            }
        }
        if let Some((_, image)) = self.next_snapshot.take_if(|(end_offset, _)| *end_offset == offset) {
            self.translator.resume_from(image);
        }
    }

    fn break_in_time(&self, previous: &Place, next: &Place) -> Option<Event> {
        let pause_ms = next.time - previous.time;
        if pause_ms < -CLOCK_TOLERANCE_MS {
            return Some(next.event(Kind::ClockWentBack { by_ms: previous.time - next.time }));
        }
        (pause_ms > LONGEST_PAUSE_MS && next.epoch != previous.epoch && self.log.has_idle_records).then(|| {
            let event = next.event(Kind::NoQuorumLeader);
            Event { span: event.span.map(|span| Span { start: previous.time, ..span }), order: previous.order, ..event }
        })
    }

    /// Returns whether it is an idle record.
    fn take(&mut self, place: &Place, record: &Record, is_control: bool) -> Result<bool, Malformed> {
        let value = record.value.unwrap_or_default();
        let frame = if is_control { Frame::control(record)? } else { Frame::metadata(value)? };
        match (frame.name(), &mut self.transaction) {
            (Some(NoOpRecord::NAME), _) => {
                self.log.has_idle_records = true;
                return Ok(true);
            }
            (Some(BeginTransactionRecord::NAME), _) => drop(self.transaction.get_or_insert_default()),
            (Some(EndTransactionRecord::NAME), _) => self.commit(),
            (Some(AbortTransactionRecord::NAME), transaction) => {
                let records = transaction.take().map_or(0, |records| records.len());
                self.translator.events.push(place.event(Kind::MetadataTransactionAborted { records }));
            }
            (_, Some(records)) if !is_control => records.push((place.clone(), value.to_vec())),
            _ => self.translate(place, frame)?,
        }
        Ok(false)
    }

    fn commit(&mut self) {
        for (place, value) in self.transaction.take().unwrap_or_default() {
            if let Err(why) = Frame::metadata(&value).and_then(|frame| self.translate(&place, frame)) {
                let reason = format!("The record at offset {} is malformed: {why}", place.offset);
                self.report(Code::BatchPayloadInvalid, &place.path, reason);
                self.translator.lose_track();
            }
        }
    }

    fn translate(&mut self, place: &Place, frame: Frame) -> Result<(), Malformed> {
        match frame.decode_any_version() {
            Ok(message) => self.translator.take(place, &message),
            Err(Undecoded::Malformed(reason)) => return Err(reason),
            Err(unknown) if self.unknown.len() < 100 && !self.unknown.contains(&unknown) => {
                let sentence = format!("Records of {unknown} were skipped");
                self.caveats.add(Severity::Note, Code::NotChecked, &self.directory.path, sentence);
                self.unknown.push(unknown);
            }
            Err(_) => {}
        }
        Ok(())
    }
}
