//! What a `read_committed` consumer gets. The markers in the log decide. A `.txnindex` is read only
//! where damage may have destroyed a marker.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use super::batches::{Batches, Segment};
use super::findings::{error, note};
use crate::finding::{Code, Finding};
use crate::format::batch::Header;
use crate::format::control::Outcome;
use crate::format::names::{CheckpointKind, Part};
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, OffsetRange};
use crate::scan::walker::{Batch, Item};
use crate::store::Store;
use crate::words::{counted, some_of};

/// The default hides nothing.
#[derive(Default)]
pub struct Outcomes {
    log_start: Option<Offset>,
    /// Why the log start may be wrong.
    checkpoint_fault: Option<String>,
    /// The first offset and the producer of the first open transaction.
    first_open: Option<(Offset, i64)>,
    /// Each aborted transaction's first offset, by producer and marker.
    aborted: BTreeMap<(i64, Offset), Offset>,
    /// The first offsets of transactions that span damage.
    uncertain: Vec<Offset>,
}

impl Outcomes {
    /// Reads as much of the partition as decides which of `offsets` were committed.
    pub fn replay(store: &Store, batches: &Batches, offsets: &OffsetRange) -> Self {
        let (log_start, checkpoint_fault) = batches.checkpointed(store, CheckpointKind::LogStart);
        // A transaction that is still open may have begun before `offsets`, or before the first segment.
        let (snapshot_offset, producers) = batches.producers(store).unwrap_or((Offset::MIN, Vec::new()));
        let listed = producers.iter().filter(|producer| producer.open_transaction_from.is_set());
        let in_snapshot = listed.map(|producer| (producer.producer_id, producer.open_transaction_from));
        let mut replay = Replay { in_snapshot: in_snapshot.collect(), snapshot_offset, ..Replay::default() };
        let from = snapshot_offset.min(offsets.start);
        let _ = batches.each(store, from, usize::MAX, |_, segment| match segment {
            Ok(segment) => replay.segment(store, segment, from, offsets.end - 1),
            Err(_) => {
                replay.mark_all_uncertain();
                ControlFlow::Continue(())
            }
        });
        replay.reach(snapshot_offset);
        let first_open = replay.open.iter().map(|(producer_id, open)| (open.first_offset, *producer_id)).min();
        Self { log_start, checkpoint_fault, first_open, aborted: replay.aborted, uncertain: replay.uncertain }
    }

    /// The part of `offsets` from the log start up to the first open transaction.
    pub fn visible_part(&self, offsets: &OffsetRange) -> OffsetRange {
        let last_stable_offset = self.first_open.map_or(Offset::MAX, |(offset, _)| offset);
        self.log_start.unwrap_or(Offset::MIN).max(offsets.start)..last_stable_offset.min(offsets.end)
    }

    pub fn is_aborted(&self, header: &Header) -> bool {
        let mut later =
            self.aborted.range((header.producer_id, header.last_offset)..=(header.producer_id, Offset::MAX));
        header.is_transactional()
            && !header.is_control()
            && later.next().is_some_and(|(_, first_offset)| *first_offset <= header.last_offset)
    }

    pub fn findings(&self, path: &Path, offsets: &OffsetRange) -> impl Iterator<Item = Finding> {
        let no_start = self.checkpoint_fault.as_ref().map(|fault| {
            let file = CheckpointKind::LogStart.file_name();
            error(
                Code::CheckpointMalformed,
                path,
                format!("Records removed by DeleteRecords may be among these, because {file} cannot be used: {fault}"),
            )
        });
        let uncertain: Vec<_> = self.uncertain.iter().filter(|first_offset| **first_offset < offsets.end).collect();
        let doubt = (!uncertain.is_empty()).then(|| {
            let (count, firsts) = (counted(uncertain.len(), "transaction"), some_of(&uncertain));
            error(
                Code::BatchUnreadable,
                path,
                format!("Damage may hide the true outcome of {count}, begun at offset {firsts}"),
            )
        });
        let stop = self.first_open.filter(|(offset, _)| *offset < offsets.end).map(|(offset, producer_id)| {
            note(
                Code::TransactionOpen,
                path,
                format!("Consumers stop at offset {offset}, where producer {producer_id} has an open transaction"),
            )
        });
        [no_start, doubt, stop].into_iter().flatten()
    }
}

#[derive(Clone, Copy)]
struct Open {
    first_offset: Offset,
    spans_damage: bool,
}

#[derive(Default)]
struct Replay {
    /// The snapshot's open transactions by producer, until the replay reaches its offset.
    in_snapshot: BTreeMap<i64, Offset>,
    snapshot_offset: Offset,
    is_past_snapshot: bool,
    open: BTreeMap<i64, Open>,
    aborted: BTreeMap<(i64, Offset), Offset>,
    uncertain: Vec<Offset>,
}

impl Replay {
    fn segment(&mut self, store: &Store, mut segment: Segment, from: Offset, last: Offset) -> ControlFlow<()> {
        segment.walker.seek(from);
        let mut index = None;
        while let Some(item) = segment.walker.next() {
            let mut indexed = |segment: &Segment, markers: OffsetRange| -> Vec<AbortedTxn> {
                let index = index.get_or_insert_with(|| segment.index(store, Part::TxnIndex));
                AbortedTxn::parse_all(index).filter(|entry| markers.contains(&entry.last_offset)).collect()
            };
            match item {
                Item::Damage(_) if self.open.is_empty() && self.in_snapshot.is_empty() => {}
                Item::Damage(damage) => {
                    let lost = damage.lost_offsets(segment.walker.hints.next_base_offset.or(Some(Offset::MAX)));
                    if let Some(lost) = lost {
                        self.reach(lost.start);
                        self.lose_markers(&indexed(&segment, lost), damage.resumes_at.is_none(), &segment);
                    }
                }
                Item::Batch(batch) => {
                    self.reach(batch.header.base_offset);
                    if let Some(open) = self.batch(&batch, &mut segment) {
                        let Header { producer_id, last_offset, .. } = batch.header;
                        // A lost commit would otherwise join the transaction before it to this one.
                        let entry = open.spans_damage.then(|| indexed(&segment, last_offset..last_offset + 1).pop());
                        let first_offset = entry.flatten().map_or(open.first_offset, |entry| entry.first_offset);
                        self.aborted.insert((producer_id, last_offset), first_offset);
                    }
                    if batch.header.last_offset >= last && self.is_all_decided(last) {
                        return ControlFlow::Break(());
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Returns the transaction that `batch` aborts.
    fn batch(&mut self, batch: &Batch, segment: &mut Segment) -> Option<Open> {
        let header = &batch.header;
        if !header.is_transactional() {
            return None;
        }
        if !header.is_control() {
            self.open
                .entry(header.producer_id)
                .or_insert(Open { first_offset: header.base_offset, spans_damage: false });
            return None;
        }
        let marker = segment.walker.marker(batch.position, header).ok()??;
        self.open.remove(&header.producer_id).filter(|_| marker.outcome == Outcome::Abort)
    }

    /// At the snapshot's offset, its transactions join those that the replay has seen. It also knows
    /// which of those ended in the damage.
    fn reach(&mut self, offset: Offset) {
        if self.is_past_snapshot || offset < self.snapshot_offset {
            return;
        }
        self.is_past_snapshot = true;
        self.open.retain(|_, open| !open.spans_damage);
        for (producer_id, first_offset) in std::mem::take(&mut self.in_snapshot) {
            let open = self.open.entry(producer_id).or_insert(Open { first_offset, spans_damage: false });
            open.first_offset = open.first_offset.min(first_offset);
        }
    }

    /// Whether no transaction that began by `last` can still be open.
    fn is_all_decided(&self, last: Offset) -> bool {
        let first_offsets = self.open.values().map(|open| open.first_offset).chain(self.in_snapshot.values().copied());
        first_offsets.min().is_none_or(|first_offset| first_offset > last)
    }

    fn lose_markers(&mut self, aborts: &[AbortedTxn], ends_segment: bool, segment: &Segment) {
        for abort in aborts {
            self.open.remove(&abort.producer_id);
            self.aborted.insert((abort.producer_id, abort.last_offset), abort.first_offset);
        }
        // Nothing follows a torn tail, so what was open before it stays open.
        if !ends_segment || segment.walker.hints.next_base_offset.is_some() || !self.is_past_snapshot {
            self.mark_all_uncertain();
        }
    }

    fn mark_all_uncertain(&mut self) {
        for open in self.open.values_mut().filter(|open| !open.spans_damage) {
            open.spans_damage = true;
            self.uncertain.push(open.first_offset);
        }
    }
}
