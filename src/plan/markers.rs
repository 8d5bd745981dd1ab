//! Decides, for each transaction that was open where batches were lost, whether its marker was
//! among them and what it said. A lost abort exposes records, and a lost commit hides them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::draft::Reason;
use super::loss::Loss;
use crate::check::cluster::Copies;
use crate::check::subject::Subject;
use crate::disk::Disk;
use crate::disk::discover::FolderPath;
use crate::format::batch::Header;
use crate::format::control::{Marker, Outcome};
use crate::format::names::Part;
use crate::format::producer_snapshot::{self, ProducerEntry};
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, Timestamp};
use crate::state::coordinator::{History, Status, TransactionRecord, history};
use crate::words;

/// How far the clocks of two brokers are taken to differ, at most.
const CLOCK_SKEW_MS: i64 = 60_000;

/// A marker, or a transaction's first batch after a marker or a loss.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub offset: Offset,
    pub epoch: i16,
    pub timestamp: Timestamp,
    pub marker: Option<Marker>,
}

/// A marker to put at a lost offset.
pub struct StandIn {
    pub producer: (i64, i16),
    pub marker: Marker,
    pub timestamp: Timestamp,
    pub source: &'static str,
}

/// What the partition's other files, the coordinator and the operator say.
pub struct Evidence<'a> {
    pub disk: &'a Disk,
    pub subject: &'a Subject<'a>,
    pub coordinator_logs: Vec<&'a FolderPath>,
    pub given: &'a BTreeMap<i64, Outcome>,
    pub aborted: Vec<AbortedTxn>,
    pub snapshots: Vec<(Offset, Vec<ProducerEntry>)>,
}

/// One producer's events, and where the transaction in doubt stands among them.
struct Doubt<'a> {
    producer_id: i64,
    open: Event,
    /// The marker before the transaction, unless a loss lies between.
    previous: Option<Event>,
    later: &'a [Event],
    history: &'a History,
    /// Under transactions v2, each marker has the next epoch, so an epoch names one transaction.
    bumps_epoch: bool,
}

enum Verdict {
    GoesOn,
    Ended(Outcome, Option<Offset>, &'static str),
}

impl Event {
    pub fn of(batch: &Header, marker: Option<Marker>) -> Self {
        Self { offset: batch.base_offset, epoch: batch.producer_epoch, timestamp: batch.max_timestamp, marker }
    }
}

impl<'a> Evidence<'a> {
    pub fn gather(
        disk: &'a Disk,
        subject: &'a Subject<'a>,
        coordinator_logs: Vec<&'a FolderPath>,
        given: &'a BTreeMap<i64, Outcome>,
    ) -> Self {
        let folder = &subject.scan.folder;
        let orphans = folder
            .orphans
            .iter()
            .filter(|(_, part)| *part == Part::TxnIndex)
            .map(|(offset, part)| folder.numbered(*offset, *part));
        let indexes = folder
            .segments
            .iter()
            .map(|files| folder.path_of(files, Part::TxnIndex))
            .chain(orphans)
            .filter_map(|path| disk.read(&path).ok());
        let aborted = indexes
            .flat_map(|index| AbortedTxn::parse_all(&index).filter(|entry| entry.version == 0).collect::<Vec<_>>())
            .collect();
        let read = |offset: &Offset| {
            Some((
                *offset,
                producer_snapshot::parse(&disk.read(&folder.numbered(*offset, Part::ProducerSnapshot)).ok()?).ok()?,
            ))
        };
        Self {
            disk,
            subject,
            coordinator_logs,
            given,
            aborted,
            snapshots: folder.producer_snapshots.iter().filter_map(read).collect(),
        }
    }

    /// The markers that must stand in for lost ones, by offset.
    pub fn stand_ins(
        &self,
        events: &BTreeMap<i64, Vec<Event>>,
        losses: &[Loss],
    ) -> Result<BTreeMap<Offset, StandIn>, Reason> {
        let mut stand_ins = BTreeMap::new();
        // A batch that is no marker cannot have been one.
        let could_hold_marker = |loss: &&Loss| {
            !loss.offsets.is_empty()
                && loss
                    .sole_batch()
                    .is_none_or(|batch| batch.is_control() || batch.count <= 1 && batch.size_bytes() == 78)
        };
        let losses: Vec<_> = losses.iter().filter(could_hold_marker).map(|loss| loss.offsets.clone()).collect();
        for (producer_id, events) in events {
            self.follow(*producer_id, events, &losses, &mut stand_ins)?;
        }
        Ok(stand_ins)
    }

    fn follow(
        &self,
        producer_id: i64,
        events: &[Event],
        losses: &[Range<Offset>],
        stand_ins: &mut BTreeMap<Offset, StandIn>,
    ) -> Result<(), Reason> {
        let history = std::cell::LazyCell::new(|| history(self.disk, &self.coordinator_logs, producer_id));
        // Only transactions v2 commits under a new epoch.
        let shows_bump = events.windows(2).any(|pair| {
            let is_unbroken = losses.iter().all(|loss| !(pair[0].offset..pair[1].offset).contains(&loss.start));
            pair[0].marker.is_none()
                && pair[1].marker.is_some_and(|marker| marker.outcome == Outcome::Commit)
                && pair[0].epoch.checked_add(1) == Some(pair[1].epoch)
                && is_unbroken
        });
        let (mut open, mut previous, mut coordinator_epoch) = (None, None, 0);
        for (rank, event) in events.iter().enumerate() {
            match event.marker {
                Some(marker) => (open, previous, coordinator_epoch) = (None, Some(*event), marker.coordinator_epoch),
                None => open = open.or(Some(*event)),
            }
            let later = &events[rank + 1..];
            let after = &losses[losses.partition_point(|loss| loss.start < event.offset)..];
            for loss in after.iter().take_while(|loss| later.first().is_none_or(|next| loss.start < next.offset)) {
                let Some(first) = open else {
                    previous = None;
                    break;
                };
                let at_this_epoch = |record: &&TransactionRecord| record.producer_epoch == first.epoch;
                let recorded =
                    history.records.iter().find(at_this_epoch).map(|record| record.client_transaction_version >= 2);
                let doubt = Doubt {
                    producer_id,
                    open: first,
                    previous,
                    later,
                    history: &history,
                    bumps_epoch: shows_bump || recorded == Some(true),
                };
                let Verdict::Ended(outcome, known_offset, source) = self.judge(&doubt, loss)? else { continue };
                let is_free = |offset: &Offset| {
                    !stand_ins.contains_key(offset) && self.aborted.iter().all(|entry| entry.last_offset != *offset)
                };
                let offset =
                    known_offset.or_else(|| loss.clone().rev().find(is_free)).ok_or_else(|| self.ask(&doubt, loss))?;
                // A higher epoch than the true marker's would fence the producer.
                let epoch = if doubt.bumps_epoch { first.epoch.saturating_add(1) } else { first.epoch };
                stand_ins.insert(
                    offset,
                    StandIn {
                        producer: (producer_id, epoch),
                        marker: Marker { outcome, coordinator_epoch },
                        timestamp: event.timestamp,
                        source,
                    },
                );
                (open, previous) = (None, None);
            }
        }
        Ok(())
    }

    fn judge(&self, doubt: &Doubt, loss: &Range<Offset>) -> Result<Verdict, Reason> {
        let covers = |entry: &&AbortedTxn| {
            entry.producer_id == doubt.producer_id
                && (entry.first_offset..entry.last_offset).contains(&doubt.open.offset)
        };
        match self.aborted.iter().find(covers).map(|entry| entry.last_offset) {
            Some(marker) if loss.contains(&marker) => {
                return Ok(Verdict::Ended(Outcome::Abort, Some(marker), "the .txnindex"));
            }
            Some(marker) if marker >= loss.end => return Ok(Verdict::GoesOn),
            _ => {}
        }
        let is_still_open = |entry: &ProducerEntry| {
            entry.producer_id == doubt.producer_id && (0..=doubt.open.offset).contains(&entry.open_transaction_from)
        };
        let outlives_loss =
            self.snapshots.iter().any(|(offset, entries)| *offset >= loss.end && entries.iter().any(is_still_open));
        let continues = |next: &Event| {
            doubt.bumps_epoch && Some(next.epoch) == doubt.open.epoch.checked_add(next.marker.is_some().into())
        };
        if outlives_loss || doubt.later.first().is_some_and(continues) {
            return Ok(Verdict::GoesOn);
        }
        let given = self.given.get(&doubt.producer_id).map(|outcome| Verdict::Ended(*outcome, None, "--outcome"));
        self.coordinator_says(doubt).or(given).ok_or_else(|| self.ask(doubt, loss))
    }

    /// Only a record of this very transaction counts. The absence of one proves nothing.
    fn coordinator_says(&self, doubt: &Doubt) -> Option<Verdict> {
        let (name, records) = (&self.subject.name().partition, &doubt.history.records);
        let outcome_of = |record: &TransactionRecord| match record.status {
            Status::PrepareCommit | Status::CompleteCommit => Some(Outcome::Commit),
            Status::PrepareAbort | Status::CompleteAbort => Some(Outcome::Abort),
            _ => None,
        };
        let ended = |outcome| Verdict::Ended(outcome, None, "__transaction_state");
        let next_epoch = doubt.open.epoch.checked_add(1)?;
        let is_ongoing = records.last().is_some_and(|last| {
            last.status == Status::Ongoing && last.producer_epoch == doubt.open.epoch && last.partitions.contains(name)
        });
        // Another replica's log may have gone further than this copy of the coordinator's.
        let one_machine = self.subject.copies() == Copies::Sole
            && self.coordinator_logs.iter().all(|log| self.subject.cluster.copies(&log.name.partition) == Copies::Sole);
        if doubt.bumps_epoch {
            // The first decision under the next epoch is this one's. A later one has its own epoch.
            let decision = records
                .iter()
                .filter(|record| record.producer_epoch == next_epoch)
                .find(|record| outcome_of(record).is_some());
            let is_this_one =
                |record: &&TransactionRecord| record.partitions.is_empty() || record.partitions.contains(name);
            return decision
                .filter(is_this_one)
                .and_then(outcome_of)
                .map(ended)
                .or((is_ongoing && one_machine).then_some(Verdict::GoesOn));
        }
        let skew = if one_machine { 0 } else { CLOCK_SKEW_MS };
        let since = doubt.previous.map_or(Timestamp::MIN, |marker| marker.timestamp.saturating_sub(skew));
        let until = doubt
            .later
            .iter()
            .find(|event| event.marker.is_some())
            .map_or(Timestamp::MAX, |marker| marker.timestamp.saturating_add(skew));
        // A fenced producer's abort has the next epoch.
        let could_be_it = |record: &&TransactionRecord| {
            (doubt.open.epoch..=next_epoch).contains(&record.producer_epoch)
                && record.partitions.contains(name)
                && record.started_ms >= since
                && record.updated_ms <= until
        };
        let mut outcomes = records.iter().filter(could_be_it).filter_map(outcome_of);
        let reaches_back =
            records.first().is_some_and(|first| first.status == Status::Empty || first.updated_ms < since);
        match outcomes.next() {
            _ if !doubt.history.is_contiguous || !reaches_back => None,
            Some(first) => ((one_machine && doubt.previous.is_some()) || outcomes.all(|other| other == first))
                .then(|| ended(first)),
            None => (is_ongoing && one_machine).then_some(Verdict::GoesOn),
        }
    }

    fn ask(&self, doubt: &Doubt, loss: &Range<Offset>) -> Reason {
        let (id, lost) = (doubt.producer_id, words::offsets([loss.start, loss.end - 1]));
        format!(
            "Producer {id} has a transaction from offset {} whose marker may have been at {lost}, and nothing here proves its outcome. \
             Find out from the application, and add --outcome {id}=commit or --outcome {id}=abort.",
            doubt.open.offset
        )
    }
}
