//! What the transaction coordinators knew, from `__transaction_state`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use super::compacted::{self, CoordinatorLog, LoadedPartition, Loader};
use crate::format::batch::Header;
use crate::format::message::typed::{Named, TransactionLogKey, TransactionLogValue};
use crate::format::message::{Coordinator, Frame, Undecoded};
use crate::format::names::TopicPartition;
use crate::format::record::Record;
use crate::format::{Offset, Timestamp};
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
    Dead,
    PrepareEpochFence,
    Unknown(i8),
}

/// Kafka's name for it.
impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl Status {
    /// Whether the coordinator has yet to write the markers.
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Ongoing | Self::PrepareCommit | Self::PrepareAbort | Self::PrepareEpochFence)
    }

    fn from_code(code: i8) -> Self {
        use Status::*;
        let known =
            [Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit, CompleteAbort, Dead, PrepareEpochFence];
        known.get(code as usize).copied().unwrap_or(Unknown(code))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionRecord {
    /// In `__transaction_state`.
    pub offset: Offset,
    pub transactional_id: String,
    pub producer_id: i64,
    /// The id that this one replaced when its epochs ran out, or -1.
    pub previous_producer_id: i64,
    pub producer_epoch: i16,
    pub status: Status,
    pub partitions: Vec<TopicPartition>,
    pub timeout_ms: i32,
    pub updated_ms: Timestamp,
    pub started_ms: Timestamp,
    pub client_transaction_version: i16,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// There are records, and their partition is undamaged, so the last of them is the latest.
    pub is_complete: bool,
    /// Nor has compaction left a gap since the first of them.
    pub is_contiguous: bool,
    /// Oldest first.
    pub records: Vec<TransactionRecord>,
}

/// For each of `producer_ids`, every record that compaction has left.
pub fn histories(store: &Store, logs: &[CoordinatorLog], producer_ids: &HashSet<i64>) -> HashMap<i64, History> {
    let mut histories: HashMap<_, _> = producer_ids.iter().map(|id| (*id, History::default())).collect();
    let new_loader = || EveryRecord { producer_ids, records: Vec::new() };
    for (loaded, loader) in compacted::read(store, logs, new_loader) {
        let mut seen_here = HashSet::new();
        for record in loader.records {
            let history = histories.entry(record.producer_id).or_default();
            if seen_here.insert(record.producer_id) {
                history.is_complete = loaded.caveats.is_complete() && history.records.is_empty();
                history.is_contiguous = history.is_complete && loaded.gapless_from <= record.offset;
            }
            history.records.push(record);
        }
    }
    histories
}

/// For each partition, the transactional ids that any of `producer_ids` ever had, each with its last
/// record, which may name another producer. `None` where the id has expired.
pub fn latest(store: &Store, logs: &[CoordinatorLog], producer_ids: &BTreeSet<i64>) -> Vec<(LoadedPartition, Latest)> {
    let new_loader = || LastRecords { producer_ids, latest: Latest::default() };
    let partitions = compacted::read(store, logs, new_loader);
    partitions.into_iter().map(|(loaded, loader)| (loaded, loader.latest)).collect()
}

#[derive(Clone, Debug, Default)]
pub struct Latest {
    pub ids_by_producer: BTreeMap<i64, String>,
    pub records_by_id: BTreeMap<String, Option<TransactionRecord>>,
}

struct EveryRecord<'a> {
    producer_ids: &'a HashSet<i64>,
    records: Vec<TransactionRecord>,
}

impl Loader for EveryRecord<'_> {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        with_decoded(header, record, |id, value| {
            let value = value.filter(|value| self.producer_ids.contains(&value.producer_id));
            self.records.extend(value.map(|value| TransactionRecord::new(record.offset, id, value)));
        })
    }
}

struct LastRecords<'a> {
    producer_ids: &'a BTreeSet<i64>,
    latest: Latest,
}

impl Loader for LastRecords<'_> {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        with_decoded(header, record, |id, value| {
            let producers = value.iter().flat_map(|value| [value.producer_id, value.previous_producer_id]);
            for producer_id in producers.filter(|producer_id| self.producer_ids.contains(producer_id)) {
                self.latest.ids_by_producer.insert(producer_id, id.to_owned());
                self.latest.records_by_id.entry(id.to_owned()).or_default();
            }
            if let Some(last) = self.latest.records_by_id.get_mut(id) {
                *last = value.map(|value| TransactionRecord::new(record.offset, id, value));
            }
        })
    }
}

/// Calls `visit` with the transactional id and the value, unless the record is of another type.
pub fn with_decoded(
    header: &Header,
    record: &Record,
    visit: impl FnOnce(&str, Option<TransactionLogValue>),
) -> Result<(), Undecoded> {
    if header.is_control() {
        return Ok(());
    }
    let key = Frame::coordinator_key(Coordinator::Transaction, record.key.unwrap_or_default())?;
    if key.name() != Some(TransactionLogKey::NAME) {
        return Ok(());
    }
    let decode = |value| Frame::coordinator_value(Coordinator::Transaction, key.type_id, value)?.decode();
    let (key, value) = (key.decode()?, record.value.map(decode).transpose()?);
    if let Some(TransactionLogKey { transactional_id }) = Named::of(&key) {
        visit(transactional_id, value.as_ref().and_then(Named::of));
    }
    Ok(())
}

impl TransactionRecord {
    fn new(offset: Offset, transactional_id: &str, value: TransactionLogValue) -> Self {
        let partitions = value.transaction_partitions.iter().flatten().flat_map(|topic| {
            topic.partition_ids.iter().map(|&partition| TopicPartition { topic: topic.topic.to_owned(), partition })
        });
        Self {
            offset,
            transactional_id: transactional_id.to_owned(),
            producer_id: value.producer_id,
            previous_producer_id: value.previous_producer_id,
            producer_epoch: value.producer_epoch,
            status: Status::from_code(value.transaction_status),
            partitions: partitions.collect(),
            timeout_ms: value.transaction_timeout_ms,
            updated_ms: value.transaction_last_update_timestamp_ms,
            started_ms: value.transaction_start_timestamp_ms,
            client_transaction_version: value.client_transaction_version,
        }
    }
}
