//! What the transaction coordinators knew, from `__transaction_state`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::compacted::{self, Loader, Reading};
use crate::format::batch::Header;
use crate::format::message::{Coordinator, Frame, Struct, Undecoded};
use crate::format::names::{TRANSACTIONS_TOPIC, TopicPartition};
use crate::format::record::Record;
use crate::format::{Offset, Timestamp};
use crate::scan::discover::PartitionPath;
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
    /// There are records, and their partition is undamaged and has no gap since the first of them.
    pub is_contiguous: bool,
    /// Oldest first.
    pub records: Vec<TransactionRecord>,
}

/// Every record of one producer that compaction has left.
pub fn history(store: &Store, partition_dirs: &[&PartitionPath], producer_id: i64) -> History {
    let mut history = History::default();
    let new_loader = || EveryRecord { producer_id, records: Vec::new() };
    for (reading, loader) in compacted::read(store, partition_dirs, TRANSACTIONS_TOPIC, new_loader) {
        if let Some(first) = loader.records.first() {
            let is_complete = reading.caveats.answer_stands() && reading.gapless_from <= first.offset;
            history.is_contiguous = is_complete && history.records.is_empty();
            history.records.extend(loader.records);
        }
    }
    history
}

/// For each partition, the transactional ids that any of `producer_ids` ever had, each with its last
/// record, whoever the producer is by then. `None` where the id has expired.
pub fn latest(
    store: &Store,
    partition_dirs: &[&PartitionPath],
    producer_ids: &BTreeSet<i64>,
) -> Vec<(Reading, Latest)> {
    let new_loader = || LastRecords { producer_ids, latest: Latest::default() };
    let partitions = compacted::read(store, partition_dirs, TRANSACTIONS_TOPIC, new_loader);
    partitions.into_iter().map(|(reading, loader)| (reading, loader.latest)).collect()
}

#[derive(Clone, Debug, Default)]
pub struct Latest {
    pub ids_by_producer: BTreeMap<i64, String>,
    pub records_by_id: BTreeMap<String, Option<TransactionRecord>>,
}

struct EveryRecord {
    producer_id: i64,
    records: Vec<TransactionRecord>,
}

impl Loader for EveryRecord {
    fn enter(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        if let Some((id, Some(value))) = decode(header, record)?
            && value.i64("producerId") == self.producer_id
        {
            self.records.push(TransactionRecord::new(record.offset, id.text("transactionalId"), &value));
        }
        Ok(())
    }
}

struct LastRecords<'a> {
    producer_ids: &'a BTreeSet<i64>,
    latest: Latest,
}

impl Loader for LastRecords<'_> {
    fn enter(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        let Some((key, value)) = decode(header, record)? else { return Ok(()) };
        let id = key.text("transactionalId");
        let producers = value.iter().flat_map(|value| [value.i64("producerId"), value.i64("previousProducerId")]);
        for producer_id in producers.filter(|producer_id| self.producer_ids.contains(producer_id)) {
            self.latest.ids_by_producer.insert(producer_id, id.to_owned());
            self.latest.records_by_id.entry(id.to_owned()).or_default();
        }
        if let Some(last) = self.latest.records_by_id.get_mut(id) {
            *last = value.map(|value| TransactionRecord::new(record.offset, id, &value));
        }
        Ok(())
    }
}

/// The key and the value, unless the record is of another kind.
fn decode<'a>(header: &Header, record: &Record<'a>) -> Result<Option<(Struct<'a>, Option<Struct<'a>>)>, Undecoded> {
    if header.is_control() {
        return Ok(None);
    }
    let key = Frame::coordinator_key(Coordinator::Transaction, record.key.unwrap_or_default())?;
    if key.name() != Some("TransactionLogKey") {
        return Ok(None);
    }
    let value =
        record.value.map(|value| Frame::coordinator_value(Coordinator::Transaction, key.type_id, value)?.decode());
    Ok(Some((key.decode()?.body, value.transpose()?.map(|message| message.body))))
}

impl TransactionRecord {
    fn new(offset: Offset, transactional_id: &str, value: &Struct) -> Self {
        let partitions = value.structs("transactionPartitions").flat_map(|topic| {
            let named = |partition| TopicPartition { topic: topic.text("topic").to_owned(), partition };
            topic.i32s("partitionIds").unwrap_or_default().into_iter().map(named)
        });
        Self {
            offset,
            transactional_id: transactional_id.to_owned(),
            producer_id: value.i64("producerId"),
            previous_producer_id: value.i64("previousProducerId"),
            producer_epoch: value.i16("producerEpoch"),
            status: Status::from_code(value.i16("transactionStatus") as i8),
            partitions: partitions.collect(),
            timeout_ms: value.i32("transactionTimeoutMs"),
            updated_ms: Timestamp(value.i64("transactionLastUpdateTimestampMs")),
            started_ms: Timestamp(value.i64("transactionStartTimestampMs")),
            client_transaction_version: value.i16("clientTransactionVersion"),
        }
    }
}
