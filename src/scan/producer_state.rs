//! Replays a partition's producers from its first batch to its last, and on the way compares each
//! `.txnindex` and each producer snapshot with that replay.

use std::collections::{BTreeMap, BTreeSet};

use super::append_check::AppendCheck;
use super::producer_delta::{Abort, Activity, OpenTransaction, ProducerStateDelta};
use super::segment::Segment;
use super::stored::Stored;
use crate::format::Offset;
use crate::format::producer_snapshot::{self, ProducerEntry, SnapshotError};
use crate::format::txn_index::AbortedTxn;

pub type SnapshotFile = Stored<Result<SnapshotContents, SnapshotError>>;

pub struct SnapshotContents {
    entries: Vec<ProducerEntry>,
    has_uncounted: bool,
}

impl SnapshotContents {
    pub fn parse(file: &[u8]) -> Result<Self, SnapshotError> {
        let entries = producer_snapshot::parse(file)?;
        Ok(Self { has_uncounted: producer_snapshot::has_uncounted(file, &entries), entries })
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProducerState {
    pub snapshots: Vec<Snapshot>,
    /// By segment name.
    pub txn_index_faults: BTreeMap<Offset, TxnIndexFault>,
    /// Past damage, the segments whose `.txnindex` may fail to hide aborted records. A lost marker could explain that too.
    pub doubtful_txn_indexes: BTreeSet<Offset>,
    pub open: Vec<OpenTransaction>,
    pub append_check: AppendCheck,
    pub highest_id: Option<i64>,
    /// The segments after which offsets are skipped while a transaction is open, so that its marker may be gone.
    pub open_before_gap: BTreeSet<Offset>,
    /// If that was asked for, the base offsets of later segments that have no snapshot. Each has the snapshot's
    /// entries, unless the batches before it are not all known.
    pub missing_snapshots: Vec<(Offset, Option<Vec<ProducerEntry>>)>,
    /// A snapshot at the log end, if it was asked for.
    pub at_end: Vec<ProducerEntry>,
    /// The aborted transactions, if that was asked for. Past a hole they are the `.txnindex` entries as stored.
    pub aborted: Vec<AbortedTxn>,
    /// The abort markers whose transactions may have begun before the first segment, which has no snapshot to tell.
    /// Each has its `.txnindex` entry, if one is stored.
    pub aborts_of_unknown_start: BTreeMap<Offset, Option<AbortedTxn>>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub offset: Offset,
    pub file: Stored<Result<(), SnapshotError>>,
    /// What it says that the batches deny.
    pub disagreement: Option<String>,
    /// What it should contain, if it is faulty.
    pub replacement: Option<Vec<ProducerEntry>>,
}

impl Snapshot {
    /// Whether the broker would load it.
    pub fn parses(&self) -> bool {
        self.file.get().is_some_and(Result::is_ok)
    }
}

#[derive(Clone, Debug)]
pub struct TxnIndexFault {
    pub reason: String,
    pub replacement: Vec<AbortedTxn>,
}

/// What only some callers need.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub keep_end_state: bool,
    pub missing_snapshots: bool,
}

struct Replay {
    state: ProducerStateDelta,
    /// The first offset that was read, and the log start.
    first_offset: Offset,
    log_start_offset: Offset,
    /// Past a hole, the replay may lack a marker, so it proves nothing.
    has_met_hole: bool,
    /// Producers whose open transaction has a batch that was read, and not just a snapshot's word.
    open_with_data: BTreeSet<i64>,
    /// The offsets of abort markers whose transaction has no such batch.
    aborts_without_data: BTreeSet<Offset>,
    producer_state: ProducerState,
}

impl ProducerState {
    /// The offset of the newest snapshot that the broker would load.
    pub fn newest_snapshot(&self) -> Option<Offset> {
        self.snapshots.iter().rfind(|snapshot| snapshot.parses()).map(|snapshot| snapshot.offset)
    }
    /// Consumes the segments' deltas. `read_snapshot` is called once for each of `snapshot_offsets`.
    pub fn of(
        segments: &mut [Segment],
        snapshot_offsets: &[Offset],
        mut read_snapshot: impl FnMut(Offset) -> SnapshotFile,
        log_start_offset: Offset,
        Wanted { keep_end_state, missing_snapshots }: Wanted,
    ) -> Self {
        let first_offset = segments.first().map_or(Offset::ZERO, |segment| segment.files.base_offset);
        let end_offset = segments.last().map_or(Offset::ZERO, Segment::end_offset);
        let mut replay = Replay {
            state: ProducerStateDelta::default(),
            first_offset,
            log_start_offset,
            has_met_hole: false,
            open_with_data: BTreeSet::new(),
            aborts_without_data: BTreeSet::new(),
            producer_state: Self::default(),
        };
        let mut pass_snapshots = |replay: &mut Replay, count: usize| {
            for offset in snapshot_offsets.iter().take(count).skip(replay.producer_state.snapshots.len()) {
                replay.meet_snapshot(*offset, read_snapshot(*offset), (first_offset..=end_offset).contains(offset));
            }
        };
        for segment in segments {
            pass_snapshots(
                &mut replay,
                snapshot_offsets.partition_point(|offset| *offset <= segment.files.base_offset),
            );
            let base_offset = segment.files.base_offset;
            if missing_snapshots && base_offset > first_offset && snapshot_offsets.binary_search(&base_offset).is_err()
            {
                replay.meet_missing_snapshot(base_offset);
            }
            replay.has_met_hole |= segment.has_holes();
            replay.producer_state.append_check.append(std::mem::take(&mut segment.summary.append_check));
            let mut aborts = Vec::new();
            for (snapshots_passed, producer_delta) in std::mem::take(&mut segment.summary.producer_deltas) {
                pass_snapshots(&mut replay, snapshots_passed);
                replay.meet_delta(producer_delta);
                aborts.append(&mut replay.state.aborts);
            }
            let has_data = |open: &OpenTransaction| replay.open_with_data.contains(&open.producer_id);
            if segment.files.next_base_offset > Some(segment.end_offset())
                && replay.state.open_transactions().iter().any(has_data)
            {
                replay.producer_state.open_before_gap.insert(segment.files.base_offset);
            }
            let aborted = replay.meet_txn_index(segment, &aborts);
            if keep_end_state {
                replay.producer_state.aborted.extend(aborted);
            }
        }
        pass_snapshots(&mut replay, snapshot_offsets.len());
        replay.producer_state.append_check.finish();
        let at_end = if keep_end_state { replay.state.to_snapshot() } else { Vec::new() };
        let highest_id = replay.state.producers.keys().max().copied();
        Self { open: replay.state.open_transactions(), highest_id, at_end, ..replay.producer_state }
    }
}

impl Replay {
    fn meet_delta(&mut self, producer_delta: ProducerStateDelta) {
        let has_data = |abort: &&Abort| {
            abort.first_offset.is_some()
                || (abort.previous_marker.is_none() && self.open_with_data.contains(&abort.producer_id))
        };
        self.aborts_without_data
            .extend(producer_delta.aborts.iter().filter(|abort| !has_data(abort)).map(|abort| abort.marker_offset));
        for (id, activity) in &producer_delta.producers {
            if activity.open_from.is_some() {
                self.open_with_data.insert(*id);
            } else if activity.last_marker.is_some() {
                self.open_with_data.remove(id);
            }
        }
        self.state.append(producer_delta);
    }

    fn meet_snapshot(&mut self, offset: Offset, file: SnapshotFile, is_within_log: bool) {
        let mut snapshot = Snapshot {
            offset,
            file: file.map(|file| file.as_ref().map(drop).map_err(|error| *error)),
            disagreement: None,
            replacement: None,
        };
        match file.get().filter(|_| is_within_log) {
            Some(Ok(said)) if said.has_uncounted => {
                snapshot.disagreement = Some("the count leaves out producers".into())
            }
            Some(Ok(said)) => {
                snapshot.disagreement = self.reconcile(offset, ProducerStateDelta::of_snapshot(&said.entries))
            }
            // Before the first batch, the replay knows nothing to put in its place.
            Some(Err(_)) => snapshot.replacement = (offset > self.first_offset).then(|| self.state.to_snapshot()),
            None => {}
        }
        if snapshot.disagreement.is_some() {
            snapshot.replacement = Some(self.state.to_snapshot());
        }
        self.producer_state.snapshots.push(snapshot);
    }

    fn meet_missing_snapshot(&mut self, offset: Offset) {
        let is_replayed = |snapshot: &Snapshot| snapshot.parses() && snapshot.offset >= self.first_offset;
        let has_all_producers =
            self.first_offset == Offset::ZERO || self.producer_state.snapshots.iter().any(is_replayed);
        let is_known = has_all_producers && !self.has_met_hole && self.producer_state.open_before_gap.is_empty();
        self.producer_state.missing_snapshots.push((offset, is_known.then(|| self.state.to_snapshot())));
    }

    /// Takes the snapshot's word for each producer, except where the batches deny it. The snapshot
    /// knows what was deleted or lost, and which producers have expired.
    fn reconcile(&mut self, offset: Offset, mut stored: ProducerStateDelta) -> Option<String> {
        let mut denials = BTreeMap::new();
        for (id, said) in stored.producers.clone() {
            let seen = self.state.producers.get(&id);
            let denial = self.deny(offset, &said, seen).filter(|_| !self.has_met_hole);
            let kept = match (&denial, seen) {
                (None, _) => said.with_markers_of(seen),
                (Some(_), Some(seen))
                    if seen.last_batch.map(|batch| batch.last_offset)
                        >= said.last_batch.map(|batch| batch.last_offset) =>
                {
                    *seen
                }
                // Its last batch was lost, yet the producer goes on from that sequence.
                (Some(_), _) if said.last_batch.is_some_and(|batch| batch.last_offset < offset) => {
                    Activity { open_from: seen.and_then(|seen| seen.open_from), ..said.with_markers_of(seen) }
                }
                (Some(_), _) => seen.copied().unwrap_or(Activity { last_batch: None, open_from: None, ..said }),
            };
            stored.set(id, kept);
            denials.extend(denial.map(|denial| (id, denial)));
        }
        for open in self.state.open_transactions() {
            if !stored.producers.contains_key(&open.producer_id)
                && open.first_offset >= self.log_start_offset
                && !self.has_met_hole
            {
                denials.insert(
                    open.producer_id,
                    format!("is missing, but has a transaction open from offset {}", open.first_offset),
                );
                stored.set(open.producer_id, self.state.producers[&open.producer_id]);
            }
        }
        self.state = stored;
        denials.pop_first().map(|(id, denial)| format!("producer {id} {denial}"))
    }

    fn deny(&self, offset: Offset, said: &Activity, seen: Option<&Activity>) -> Option<String> {
        let said_offset = said.last_batch.map(|batch| batch.last_offset);
        if let Some(beyond) = said_offset.max(said.open_from).filter(|named| *named >= offset) {
            return Some(format!("is at offset {beyond}, which the snapshot cannot have seen"));
        }
        let seen = seen?;
        match (said.open_from, seen.open_from) {
            (Some(from), _) if let Some(marker) = seen.last_marker.filter(|marker| *marker > from) => {
                return Some(format!("has a transaction open from offset {from}, which the marker at {marker} ended"));
            }
            (said_from, Some(from))
                if said_from.is_none_or(|said_from| said_from > from) && from >= self.log_start_offset =>
            {
                return Some(format!("lacks the transaction that is open from offset {from}"));
            }
            _ => {}
        }
        let (said, seen) =
            said.last_batch.zip(seen.last_batch).filter(|(_, seen)| seen.last_offset >= self.first_offset)?;
        let differs = seen.last_offset > said.last_offset || (seen.last_offset == said.last_offset && seen != said);
        differs.then(|| format!("does not match its batch at offset {}", seen.last_offset))
    }

    /// A stored entry stands if it fits its marker: it may know data that is gone.
    fn meet_txn_index(&mut self, segment: &mut Segment, aborts: &[Abort]) -> Vec<AbortedTxn> {
        let (stored, is_cut) = match &mut segment.txn_index {
            Stored::Read(index) => (std::mem::take(&mut index.entries), index.is_cut),
            Stored::Absent => (Vec::new(), false),
            Stored::Unreadable(_) => return Vec::new(),
        };
        let by_marker: BTreeMap<_, _> = stored.iter().map(|entry| (entry.last_offset, entry)).collect();
        let (mut replacement, mut reason) = (Vec::new(), None);
        let segment_end = segment.files.next_base_offset.unwrap_or_default().max(segment.end_offset());
        let knows_first_producers = self.knows_first_producers();
        for abort in aborts {
            let entry = by_marker.get(&abort.marker_offset).filter(|entry| self.fits(entry, abort, segment_end));
            if abort.previous_marker.is_none() && !knows_first_producers {
                self.producer_state.aborts_of_unknown_start.insert(abort.marker_offset, entry.map(|entry| **entry));
            }
            let derived = abort.entry();
            if let (None, Some(txn)) = (entry, derived.filter(|txn| self.needs_entry(txn))) {
                let (producer_id, range) =
                    (txn.producer_id, crate::words::offsets(&(txn.first_offset..txn.last_offset + 1)));
                reason.get_or_insert(format!(
                    "It has no right entry for the transaction that producer {producer_id} aborted at {range}"
                ));
            }
            replacement.extend(entry.map(|entry| **entry).or(derived));
        }
        let is_impossible = |entry: &AbortedTxn| entry.first_offset >= entry.last_offset;
        if self.has_met_hole && (reason.is_some() || is_cut || stored.iter().any(is_impossible)) {
            self.producer_state.doubtful_txn_indexes.insert(segment.files.base_offset);
        }
        let is_kept = |entry: &AbortedTxn| {
            replacement
                .binary_search_by_key(&entry.last_offset, |kept| kept.last_offset)
                .is_ok_and(|at| replacement[at] == *entry)
        };
        let surplus = stored
            .iter()
            .position(|entry| !is_kept(entry))
            .map(|number| format!("Entry {number} matches no abort marker in the segment"));
        let disorder = (!stored.is_sorted_by(|a, b| a.last_offset < b.last_offset))
            .then(|| "Its entries do not ascend".to_owned());
        let reason = reason.or(surplus).or(disorder).or(is_cut.then(|| "It ends inside an entry".to_owned()));
        let aborted = if self.has_met_hole { stored } else { replacement.clone() };
        if let Some(reason) = reason
            .filter(|_| !self.has_met_hole || segment.txn_index.get().is_some_and(|index| index.first_error.is_some()))
        {
            self.producer_state
                .txn_index_faults
                .insert(segment.files.base_offset, TxnIndexFault { reason, replacement });
        }
        aborted
    }

    /// Whether the replay had every producer before its first batch. A later snapshot is not enough: the aborts before
    /// it have been replayed without it.
    fn knows_first_producers(&self) -> bool {
        let snapshots = &self.producer_state.snapshots;
        let first = snapshots.binary_search_by_key(&self.first_offset, |snapshot| snapshot.offset);
        self.first_offset == Offset::ZERO || first.is_ok_and(|number| snapshots[number].parses())
    }

    /// The cleaner drops an entry once the transaction's batches are gone, while snapshots still name them.
    fn needs_entry(&self, txn: &AbortedTxn) -> bool {
        let was_all_read = txn.first_offset.max(self.log_start_offset) >= self.first_offset;
        txn.last_offset >= self.log_start_offset
            && !(was_all_read && self.aborts_without_data.contains(&txn.last_offset))
    }

    fn fits(&self, entry: &AbortedTxn, abort: &Abort, segment_end: Offset) -> bool {
        // A broker that replayed from the log start knows no earlier batch.
        let visible = |offset: Offset| offset.max(self.log_start_offset);
        let covers = abort.first_offset.is_none_or(|first| entry.first_offset <= visible(first));
        // Up to Kafka 2.7, an abort without data got an entry that starts at its marker.
        let spares_earlier = Some(entry.first_offset) > abort.previous_marker
            && (Offset::ZERO..=abort.marker_offset).contains(&entry.first_offset);
        // A fetch stops collecting aborts at the first entry whose stable offset passes its end.
        let hides_none =
            abort.others_open_from.is_none_or(|from| from < self.log_start_offset || entry.last_stable_offset <= from);
        // A follower may count transactions that begin later in the same append, which lies in the same segment.
        let is_within_segment = (Offset::ZERO..=segment_end).contains(&entry.last_stable_offset);
        entry.version == 0
            && entry.producer_id == abort.producer_id
            && covers
            && spares_earlier
            && hides_none
            && is_within_segment
    }
}
