//! Control records, and the transaction markers among them.

use super::batch::{CONTROL, Header, TRANSACTIONAL};
use super::bytes::Reader;
use super::codec::Decompressor;
use super::record::{self, Record};
use super::{LeaderEpoch, Malformed, Offset, Timestamp};

pub const ABORT: i16 = 0;
pub const COMMIT: i16 = 1;
pub const SNAPSHOT_HEADER: i16 = 3;
pub const SNAPSHOT_FOOTER: i16 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Abort,
    Commit,
}

/// The record that ends a transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub outcome: Outcome,
    pub coordinator_epoch: i32,
}

/// The type in a control record's key.
pub fn type_of(record: &Record) -> Result<i16, Malformed> {
    Reader::decode(record.key.unwrap_or_default(), "key", |key| key.i16().and_then(|_version| key.i16()))
}

impl Marker {
    /// `None` for other kinds of control record.
    pub fn parse(record: &Record) -> Result<Option<Self>, Malformed> {
        let outcome = match type_of(record)? {
            ABORT => Outcome::Abort,
            COMMIT => Outcome::Commit,
            _ => return Ok(None),
        };
        Reader::decode(record.value.unwrap_or_default(), "value", |value| {
            let _version = value.i16()?;
            Ok(Some(Self { outcome, coordinator_epoch: value.i32()? }))
        })
    }

    /// The marker in a control batch. The cleaner leaves some of them empty.
    pub fn of_batch(header: &Header, batch: &[u8], decompressor: &mut Decompressor) -> Result<Option<Self>, Malformed> {
        let mut first = None;
        record::for_each(header, batch, decompressor, |record| {
            first.get_or_insert_with(|| Self::parse(&record));
        })
        .map_err(Malformed::new)?;
        first.unwrap_or(Ok(None))
    }

    pub fn encode_batch(
        &self,
        offset: Offset,
        leader_epoch: LeaderEpoch,
        producer: (i64, i16),
        timestamp: Timestamp,
    ) -> Vec<u8> {
        let kind = match self.outcome {
            Outcome::Abort => ABORT,
            Outcome::Commit => COMMIT,
        };
        let key = [[0, 0], kind.to_be_bytes()].concat();
        let value = [&[0, 0][..], &self.coordinator_epoch.to_be_bytes()].concat();
        let header = Header {
            attributes: TRANSACTIONAL | CONTROL,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer_id: producer.0,
            producer_epoch: producer.1,
            count: 1,
            ..Header::empty(offset, leader_epoch)
        };
        header.encode(&record::encode(&key, &value))
    }
}
