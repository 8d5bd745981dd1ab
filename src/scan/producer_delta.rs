//! What a stretch of batches does to producers and their transactions. The deltas of neighbouring
//! stretches join, so the stretches can be read in parallel.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::control::{Marker, Outcome};
use crate::format::producer_snapshot::ProducerEntry;
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, Timestamp};

/// Producer ids are handed out in order, so their low bits spread them well.
const SLOTS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProducerStateDelta {
    pub producers: FxHashMap<i64, Activity>,
    /// The producer of each open transaction, by its first offset.
    open: BTreeMap<Offset, i64>,
    pub aborts: Vec<Abort>,
}

/// One producer's state at the end of a stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    pub epoch: i16,
    pub last_batch: Option<LastBatch>,
    pub timestamp: Timestamp,
    pub coordinator_epoch: Option<i32>,
    pub open_from: Option<Offset>,
    pub first_marker: Option<Offset>,
    pub last_marker: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastBatch {
    pub last_offset: Offset,
    pub last_sequence: i32,
    pub offset_delta: i32,
    pub epoch: i16,
}

/// An abort marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abort {
    pub producer_id: i64,
    pub marker_offset: Offset,
    /// `None` if no data of the transaction was seen.
    pub first_offset: Option<Offset>,
    pub previous_marker: Option<Offset>,
    /// The oldest transaction of another producer that was open then.
    pub others_open_from: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenTransaction {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub coordinator_epoch: Option<i32>,
    pub first_offset: Offset,
    /// Of the producer's latest batch.
    pub last_timestamp: Timestamp,
}

/// Data batches on their way to a delta. Only a producer's latest counts, so each waits in a slot,
/// and most are overwritten there without a lookup in the delta.
pub struct PendingBatches<'a> {
    slots: [Option<(i64, &'a [u8; HEADER_BYTES])>; SLOTS],
}

impl<'a> PendingBatches<'a> {
    pub fn new() -> Self {
        Self { slots: [None; _] }
    }

    /// `head` is what `batch` was parsed from.
    #[inline(always)]
    pub fn add(&mut self, producer_delta: &mut ProducerStateDelta, batch: &Header, head: &'a [u8; HEADER_BYTES]) {
        let slot = &mut self.slots[batch.producer_id as usize % SLOTS];
        if let Some((producer_id, earlier)) = slot.replace((batch.producer_id, head))
            && producer_id != batch.producer_id
        {
            producer_delta.add_data(earlier);
        }
        // It may open a transaction.
        if batch.is_transactional() {
            producer_delta.add_data(head);
        }
    }

    pub fn flush(&self, producer_delta: &mut ProducerStateDelta) {
        self.slots.iter().flatten().for_each(|(_, head)| producer_delta.add_data(head));
    }
}

impl Abort {
    /// What it adds to the `.txnindex`.
    pub fn entry(self) -> Option<AbortedTxn> {
        Some(AbortedTxn {
            version: 0,
            producer_id: self.producer_id,
            first_offset: self.first_offset?,
            last_offset: self.marker_offset,
            last_stable_offset: self.others_open_from.unwrap_or(self.marker_offset + 1),
        })
    }
}

impl Activity {
    const NONE: Self = Self {
        epoch: -1,
        last_batch: None,
        timestamp: Timestamp::NONE,
        coordinator_epoch: None,
        open_from: None,
        first_marker: None,
        last_marker: None,
    };

    pub fn with_markers_of(self, other: Option<&Self>) -> Self {
        let Self { first_marker, last_marker, .. } = *other.unwrap_or(&Self::NONE);
        Self { first_marker, last_marker, ..self }
    }
}

impl ProducerStateDelta {
    /// The state that a producer snapshot records.
    pub fn of_snapshot(entries: &[ProducerEntry]) -> Self {
        let mut producer_delta = Self::default();
        for entry in entries {
            let (last_offset, last_sequence, offset_delta, epoch) =
                (entry.last_offset, entry.last_sequence, entry.offset_delta, entry.epoch);
            let activity = Activity {
                epoch,
                last_batch: (last_offset.is_set()).then_some(LastBatch {
                    last_offset,
                    last_sequence,
                    offset_delta,
                    epoch,
                }),
                timestamp: entry.timestamp,
                coordinator_epoch: (entry.coordinator_epoch >= 0).then_some(entry.coordinator_epoch),
                open_from: (entry.open_transaction_from.is_set()).then_some(entry.open_transaction_from),
                first_marker: None,
                last_marker: None,
            };
            producer_delta.set(entry.producer_id, activity);
        }
        producer_delta
    }

    /// The entries of a snapshot taken here, by producer id.
    pub fn to_snapshot(&self) -> Vec<ProducerEntry> {
        let entry = |(producer_id, activity): (&i64, &Activity)| {
            // A new epoch makes the broker forget the batches of the old one.
            let batch = activity.last_batch.filter(|batch| batch.epoch == activity.epoch);
            ProducerEntry {
                producer_id: *producer_id,
                epoch: activity.epoch,
                last_sequence: batch.map_or(-1, |batch| batch.last_sequence),
                last_offset: batch.map_or(Offset::NONE, |batch| batch.last_offset),
                offset_delta: batch.map_or(0, |batch| batch.offset_delta),
                timestamp: activity.timestamp,
                coordinator_epoch: activity.coordinator_epoch.unwrap_or(-1),
                open_transaction_from: activity.open_from.unwrap_or(Offset::NONE),
            }
        };
        let mut entries: Vec<_> = self.producers.iter().map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.producer_id);
        entries
    }

    pub fn has_open_transaction(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether this producer has a transaction open.
    pub fn is_open(&self, producer_id: i64) -> bool {
        self.producers.get(&producer_id).is_some_and(|activity| activity.open_from.is_some())
    }

    /// Oldest first.
    pub fn open_transactions(&self) -> Vec<OpenTransaction> {
        let describe = |(first_offset, producer_id): (&Offset, &i64)| {
            let activity = self.producers.get(producer_id)?;
            Some(OpenTransaction {
                producer_id: *producer_id,
                producer_epoch: activity.epoch,
                coordinator_epoch: activity.coordinator_epoch,
                first_offset: *first_offset,
                last_timestamp: activity.timestamp,
            })
        };
        self.open.iter().filter_map(describe).collect()
    }

    /// Takes any batch. `marker` is asked only about a producer's control batch.
    #[inline(always)]
    pub fn add(&mut self, batch: &Header, marker: impl FnOnce() -> Option<Marker>) {
        if batch.producer_id < 0 {
            return;
        }
        if batch.is_control() {
            return marker().into_iter().for_each(|marker| self.add_marker(batch, marker));
        }
        let activity = self.producers.entry(batch.producer_id).or_insert(Activity::NONE);
        (activity.epoch, activity.timestamp) = (batch.producer_epoch, batch.max_timestamp);
        activity.last_batch = Some(LastBatch {
            last_offset: batch.last_offset,
            last_sequence: batch.last_sequence(),
            offset_delta: batch.last_offset_delta(),
            epoch: batch.producer_epoch,
        });
        if batch.is_transactional() && activity.open_from.is_none() {
            activity.open_from = Some(batch.base_offset);
            self.open.insert(batch.base_offset, batch.producer_id);
        }
    }

    /// Joins the stretch that comes next.
    pub fn append(&mut self, later: Self) {
        if self.producers.is_empty() && self.aborts.is_empty() {
            *self = later;
            return;
        }
        // Aborts ascend, so a transaction that has ended before one has ended before the next.
        let first_marker = |producer_id: &i64| later.producers.get(producer_id)?.first_marker;
        let mut inherited = self.open.iter().peekable();
        for mut abort in later.aborts.iter().copied() {
            if let (None, Some(before)) = (abort.previous_marker, self.producers.get(&abort.producer_id)) {
                abort.first_offset = before.open_from.or(abort.first_offset);
                abort.previous_marker = before.last_marker;
            }
            while inherited
                .next_if(|(_, id)| first_marker(id).is_some_and(|marker| marker <= abort.marker_offset))
                .is_some()
            {}
            abort.others_open_from = inherited.peek().map(|(offset, _)| **offset).or(abort.others_open_from);
            self.aborts.push(abort);
        }
        for (producer_id, after) in later.producers {
            let before = self.producers.get(&producer_id).unwrap_or(&Activity::NONE);
            let joined = Activity {
                last_batch: after.last_batch.or(before.last_batch),
                coordinator_epoch: after.coordinator_epoch.or(before.coordinator_epoch),
                open_from: before.open_from.filter(|_| after.last_marker.is_none()).or(after.open_from),
                first_marker: before.first_marker.or(after.first_marker),
                last_marker: after.last_marker.or(before.last_marker),
                ..after
            };
            self.set(producer_id, joined);
        }
    }

    pub fn set(&mut self, producer_id: i64, activity: Activity) {
        if let Some(from) = self.producers.insert(producer_id, activity).and_then(|old| old.open_from) {
            self.open.remove(&from);
        }
        self.open.extend(activity.open_from.map(|from| (from, producer_id)));
    }

    #[inline(never)]
    fn add_data(&mut self, head: &[u8; HEADER_BYTES]) {
        self.add(&Header::parse_current(head), || None);
    }

    fn add_marker(&mut self, batch: &Header, marker: Marker) {
        let (producer_id, marker_offset) = (batch.producer_id, batch.base_offset);
        let before = self.producers.get(&producer_id).copied().unwrap_or(Activity::NONE);
        let after = Activity {
            epoch: batch.producer_epoch,
            last_batch: before.last_batch,
            timestamp: batch.max_timestamp,
            coordinator_epoch: Some(marker.coordinator_epoch),
            open_from: None,
            first_marker: before.first_marker.or(Some(marker_offset)),
            last_marker: Some(marker_offset),
        };
        self.set(producer_id, after);
        if marker.outcome == Outcome::Abort {
            let others_open_from = self.open.keys().next().copied();
            self.aborts.push(Abort {
                producer_id,
                marker_offset,
                first_offset: before.open_from,
                previous_marker: before.last_marker,
                others_open_from,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::batch::TRANSACTIONAL;

    #[test]
    fn pending_batches_change_nothing() {
        let head = |offset: i64| {
            let attributes = if offset % 7 == 3 { TRANSACTIONAL } else { 0 };
            let (producer_id, base_sequence) = (offset * offset % 211 - 1, offset as i32);
            let batch =
                Header { producer_id, base_sequence, attributes, ..Header::empty(Offset(offset), Default::default()) };
            *batch.encode(&[]).first_chunk().unwrap()
        };
        let heads: Vec<_> = (0..1000).map(head).collect();
        let (mut direct, mut deferred, mut pending) =
            (ProducerStateDelta::default(), ProducerStateDelta::default(), PendingBatches::new());
        for head in &heads {
            direct.add_data(head);
            pending.add(&mut deferred, &Header::parse_current(head), head);
        }
        pending.flush(&mut deferred);
        assert!(direct.producers.len() > SLOTS);
        assert_eq!(deferred, direct);
    }
}
