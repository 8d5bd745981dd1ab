//! Decides, for each transaction that was open where batches were lost, whether its marker was
//! among them and what it said. A lost abort exposes records, and a lost commit hides them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::coordinators::Coordinators;
use super::decision::{Decision, Question};
use crate::facts::loss::Loss;

use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::control::{Marker, Outcome};
use crate::format::names::Part;
use crate::format::producer_snapshot::{self, ProducerEntry};
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, OffsetRange, Timestamp};
use crate::plan::action::Reason;
use crate::plan::consent::Outcomes;

use crate::state::coordinator::{History, TransactionRecord};

use crate::words;

/// By producer, in the log's order.
pub type Events = BTreeMap<i64, Vec<Event>>;

/// A marker, or a transaction's first batch after a marker or a loss.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub offset: Offset,
    pub epoch: i16,
    pub timestamp: Timestamp,
    pub marker: Option<Marker>,
}

/// A marker to put at a lost offset.
pub struct ReplacementMarker {
    pub producer: (i64, i16),
    pub marker: Marker,
    pub timestamp: Timestamp,
    pub source: &'static str,
}

/// What the partition's other files, the coordinator and the operator say.
pub struct Evidence<'a> {
    pub facts: &'a PartitionFacts,
    pub coordinators: Coordinators<'a>,
    given: &'a Outcomes,
    /// The `.txnindex` entries by producer, in the order of their markers. No checksum guards them.
    aborted: HashMap<i64, Vec<AbortedTxn>>,
    abort_offsets: HashSet<Offset>,
    /// Some snapshots have each other's names.
    has_misnamed_snapshot: bool,
    pub snapshots: Vec<(Offset, Vec<ProducerEntry>)>,
}

/// One producer's events, and where the transaction in doubt stands among them.
struct Doubt<'a> {
    producer_id: i64,
    open: Event,
    /// The marker before the transaction, unless a loss lies between.
    previous: Option<Event>,
    /// The offset of the producer's latest marker that is known, whatever lies between.
    last_marker: Option<Offset>,
    later: &'a [Event],
    losses: &'a [OffsetRange],
    history: &'a History,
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
    pub fn gather(facts: &'a PartitionFacts, coordinators: Coordinators<'a>, given: &'a Outcomes) -> Self {
        let (store, partition_dir) = (coordinators.store, &facts.scan.partition_dir);
        let orphans = partition_dir
            .orphans
            .iter()
            .filter(|(_, part)| *part == Part::TxnIndex)
            .map(|(offset, part)| partition_dir.numbered(*offset, *part));
        let indexes = partition_dir
            .segments
            .iter()
            .map(|files| partition_dir.path_of(files, Part::TxnIndex))
            .chain(orphans)
            .filter_map(|path| store.read(&path).ok());
        let mut aborted: HashMap<i64, Vec<AbortedTxn>> = HashMap::new();
        for index in indexes {
            for entry in AbortedTxn::parse_all(&index).filter(|entry| entry.version == 0) {
                aborted.entry(entry.producer_id).or_default().push(entry);
            }
        }
        aborted.values_mut().for_each(|entries| entries.sort_by_key(|entry| entry.last_offset));
        let read = |offset: &Offset| {
            Some((
                *offset,
                producer_snapshot::parse(&store.read(&partition_dir.numbered(*offset, Part::ProducerSnapshot)).ok()?)
                    .ok()?,
            ))
        };
        let snapshots: Vec<_> = partition_dir.producer_snapshots.iter().filter_map(read).collect();
        Self {
            facts,
            coordinators,
            given,
            has_misnamed_snapshot: are_out_of_order(&snapshots),
            abort_offsets: aborted.values().flatten().map(|entry| entry.last_offset).collect(),
            aborted,
            snapshots,
        }
    }

    /// The markers that must replace lost ones, by offset.
    pub fn replacement_markers(
        &self,
        mut events: Events,
        losses: &[Loss],
    ) -> Result<BTreeMap<Offset, ReplacementMarker>, Reason> {
        let mut replacement_markers = BTreeMap::new();
        // A batch that is no marker cannot have been one.
        let could_hold_marker = |loss: &&Loss| {
            !loss.offsets.is_empty()
                && loss
                    .sole_batch()
                    .is_none_or(|batch| batch.is_control() || batch.count <= 1 && batch.size_bytes() == 78)
        };
        let losses: Vec<_> = losses.iter().filter(could_hold_marker).map(|loss| loss.offsets.clone()).collect();
        self.add_earlier_transactions(&mut events, &losses);
        for (producer_id, events) in &events {
            self.follow(*producer_id, events, &losses, &mut replacement_markers)?;
        }
        Ok(replacement_markers)
    }

    /// A transaction can begin before the first segment, in a remote or a deleted one. Only the other files show it.
    fn add_earlier_transactions(&self, events: &mut Events, losses: &[OffsetRange]) {
        let first_local = self.facts.scan.first_offset().unwrap_or_default();
        let is_earlier = |first: Offset| (Offset::ZERO..first_local).contains(&first);
        let mut add = |producer_id: i64, first: Event| {
            let own = events.entry(producer_id).or_default();
            if own.first().is_none_or(|known| !is_earlier(known.offset)) {
                own.insert(0, first);
            }
        };
        let entries =
            self.snapshots.iter().filter(|(offset, _)| *offset >= first_local).flat_map(|(_, entries)| entries);
        for entry in entries.filter(|entry| is_earlier(entry.open_transaction_from)) {
            let (offset, epoch, timestamp) = (entry.open_transaction_from, entry.epoch, entry.timestamp);
            add(entry.producer_id, Event { offset, epoch, timestamp, marker: None });
        }
        for (producer_id, entries) in self.aborted.iter().filter(|_| self.facts.may_be_tiered()) {
            let lost = entries.iter().find(|entry| is_earlier(entry.first_offset) && is_in(losses, entry.last_offset));
            let own = events.get(producer_id).map_or(&[][..], Vec::as_slice);
            let precedes_markers = |entry: &&AbortedTxn| {
                own.iter().all(|event| event.marker.is_none() || event.offset > entry.last_offset)
            };
            if let Some(entry) =
                lost.filter(precedes_markers).filter(|_| own.first().is_none_or(|known| !is_earlier(known.offset)))
            {
                // The lowest epoch fences nobody.
                let first = Event { offset: entry.first_offset, epoch: 0, timestamp: Timestamp::NONE, marker: None };
                events.entry(*producer_id).or_default().insert(0, first);
            }
        }
    }

    fn follow(
        &self,
        producer_id: i64,
        events: &[Event],
        losses: &[OffsetRange],
        replacement_markers: &mut BTreeMap<Offset, ReplacementMarker>,
    ) -> Result<(), Reason> {
        let history = std::cell::LazyCell::new(|| self.coordinators.history(producer_id));
        let styles = commit_styles(events, losses);
        // One answer cannot stand for several transactions.
        let mut unaddressed = self.given.get(&(producer_id, None)).copied();
        let (mut open, mut previous, mut coordinator_epoch, mut last_marker) = (None, None, 0, None);
        for (rank, event) in events.iter().enumerate() {
            match event.marker {
                Some(marker) => (open, previous, coordinator_epoch) = (None, Some(*event), marker.coordinator_epoch),
                None => open = open.or(Some(*event)),
            }
            last_marker = event.marker.map(|_| event.offset).or(last_marker);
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
                    last_marker,
                    later,
                    losses,
                    history: &history,
                    bumps_epoch: bumps_at(&styles, first.epoch) || recorded == Some(true),
                };
                let mut given =
                    || self.given.get(&(producer_id, Some(first.offset))).copied().or_else(|| unaddressed.take());
                let verdict = self.judge(&doubt, loss).or_else(|| Some(Verdict::Ended(given()?, None, "--outcome")));
                let verdict = verdict.ok_or_else(|| self.ask(&doubt, loss))?;
                let Verdict::Ended(outcome, known_offset, source) = verdict else { continue };
                let is_free =
                    |offset: &Offset| !replacement_markers.contains_key(offset) && !self.abort_offsets.contains(offset);
                let offset = known_offset
                    .or_else(|| (loss.start.0..loss.end.0).rev().map(Offset).find(is_free))
                    .ok_or_else(|| self.ask(&doubt, loss))?;
                // A higher epoch than the true marker's would fence the producer.
                let epoch = if doubt.bumps_epoch { first.epoch.saturating_add(1) } else { first.epoch };
                replacement_markers.insert(
                    offset,
                    ReplacementMarker {
                        producer: (producer_id, epoch),
                        marker: Marker { outcome, coordinator_epoch },
                        timestamp: event.timestamp,
                        source,
                    },
                );
                (open, previous, last_marker) = (None, None, Some(offset));
            }
        }
        Ok(())
    }

    fn judge(&self, doubt: &Doubt, loss: &OffsetRange) -> Option<Verdict> {
        match self.indexed_abort(doubt) {
            Some(marker) if loss.contains(&marker) => {
                return Some(Verdict::Ended(Outcome::Abort, Some(marker), "the .txnindex"));
            }
            Some(marker) if marker >= loss.end => return Some(Verdict::GoesOn),
            _ => {}
        }
        let continues = |next: &Event| {
            doubt.bumps_epoch && Some(next.epoch) == doubt.open.epoch.checked_add(next.marker.is_some().into())
        };
        if self.is_open_in_snapshot(doubt, loss.end) || doubt.later.first().is_some_and(continues) {
            return Some(Verdict::GoesOn);
        }
        let question = Question {
            partition: &self.facts.name().partition,
            epoch: doubt.open.epoch,
            bumps_epoch: doubt.bumps_epoch,
            previous_marker_at: doubt.previous.map(|marker| marker.timestamp),
            next_marker_at: doubt.later.iter().find(|event| event.marker.is_some()).map(|marker| marker.timestamp),
            one_machine: self.facts.replicas.is_sole() && self.coordinators.are_sole_replicas(),
        };
        question.put_to(doubt.history).map(|decision| match decision {
            Decision::Pending => Verdict::GoesOn,
            Decision::Made(outcome) => Verdict::Ended(outcome, None, "__transaction_state"),
        })
    }

    /// Whether a transaction from `first` is the one in doubt. A loss or the cleaner may have taken its first batches.
    fn is_same_transaction(&self, doubt: &Doubt, first: Offset) -> bool {
        let may_lack_batches = doubt.previous.is_none() || self.facts.may_be_compacted;
        first == doubt.open.offset
            || (may_lack_batches && first.is_set() && first < doubt.open.offset && Some(first) > doubt.last_marker)
    }

    /// The offset at which the `.txnindex` aborts the transaction, if the log agrees: the marker is there, or was lost there.
    fn indexed_abort(&self, doubt: &Doubt) -> Option<Offset> {
        let entries = self.aborted.get(&doubt.producer_id)?;
        let entry = entries.get(entries.partition_point(|entry| entry.last_offset <= doubt.open.offset))?;
        let is_confirmed = match doubt.later.iter().find_map(|event| Some((event.offset, event.marker?.outcome))) {
            Some((offset, outcome)) if offset <= entry.last_offset => {
                (offset, outcome) == (entry.last_offset, Outcome::Abort)
            }
            _ => is_in(doubt.losses, entry.last_offset),
        };
        (is_confirmed && self.is_same_transaction(doubt, entry.first_offset)).then_some(entry.last_offset)
    }

    /// Whether the first producer snapshot at or after `offset` still has it open.
    fn is_open_in_snapshot(&self, doubt: &Doubt, offset: Offset) -> bool {
        let Some((taken_at, entries)) = self.snapshots.get(self.snapshots.partition_point(|(at, _)| *at < offset))
        else {
            return false;
        };
        if self.has_misnamed_snapshot {
            return false;
        }
        // Under a wrong name, an older snapshot lacks the producer's later batches.
        let mut passed = doubt.later.iter().take_while(|event| event.offset < *taken_at);
        entries.iter().find(|entry| entry.producer_id == doubt.producer_id).is_some_and(|entry| {
            self.is_same_transaction(doubt, entry.open_transaction_from)
                && passed.all(|event| event.offset <= entry.last_offset)
        })
    }

    fn ask(&self, doubt: &Doubt, loss: &OffsetRange) -> Reason {
        let (id, first, lost) = (doubt.producer_id, doubt.open.offset, words::offsets(loss));
        format!(
            "Producer {id} has a transaction from offset {first} whose marker may have been at {lost}, and nothing here proves its outcome. \
             Find out from the application, and add --outcome {id}@{first}=commit or --outcome {id}@{first}=abort."
        )
    }
}

/// Whether a snapshot knows offsets beyond its name, or a later producer epoch than the next one does.
fn are_out_of_order(snapshots: &[(Offset, Vec<ProducerEntry>)]) -> bool {
    let mut epochs = HashMap::new();
    snapshots.iter().any(|(offset, entries)| {
        entries.iter().any(|entry| {
            entry.last_offset >= *offset || epochs.insert(entry.producer_id, entry.epoch) > Some(entry.epoch)
        })
    })
}

fn is_in(losses: &[OffsetRange], offset: Offset) -> bool {
    losses.get(losses.partition_point(|loss| loss.end <= offset)).is_some_and(|loss| loss.contains(&offset))
}

/// For each commit with no loss before its marker: its epoch, and whether the marker has the next.
fn commit_styles(events: &[Event], losses: &[OffsetRange]) -> Vec<(i16, bool)> {
    let is_complete_commit = |[data, end]: &&[Event; 2]| {
        let next_loss = losses.get(losses.partition_point(|loss| loss.start < data.offset));
        data.marker.is_none()
            && end.marker.is_some_and(|marker| marker.outcome == Outcome::Commit)
            && next_loss.is_none_or(|loss| loss.start >= end.offset)
    };
    let style = |[data, end]: &[Event; 2]| (data.epoch, data.epoch.checked_add(1) == Some(end.epoch));
    events.array_windows().filter(is_complete_commit).map(style).collect()
}

/// Only transactions v2 commits under a new epoch. A producer keeps its id when the cluster changes
/// version, so a commit at a later epoch proves nothing.
fn bumps_at(styles: &[(i16, bool)], epoch: i16) -> bool {
    styles[..styles.partition_point(|(of, _)| *of <= epoch)].last().is_some_and(|(_, bumps)| *bumps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_to_transactions_v2_does_not_reach_back() {
        let commit = Some(Marker { outcome: Outcome::Commit, coordinator_epoch: 0 });
        let steps = [(0, None), (0, commit), (0, None), (1, None), (2, commit), (2, None)];
        let event = |(offset, (epoch, marker))| Event { offset, epoch, timestamp: Timestamp(0), marker };
        let events: Vec<_> = (0..).step_by(10).map(Offset).zip(steps).map(event).collect();
        let styles = commit_styles(&events, &[Offset(21)..Offset(25), Offset(51)..Offset(55)]);
        assert_eq!([0, 1, 2].map(|epoch| bumps_at(&styles, epoch)), [false, true, true]);
    }
}
