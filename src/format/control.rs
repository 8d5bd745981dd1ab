//! Control records, and the transaction markers among them.

use super::batch::{CONTROL, Header, TRANSACTIONAL};
use super::codec::Decompressor;
use super::record::{self, Record};
use super::{LeaderEpoch, Malformed, Offset, Timestamp};

pub const ABORT: i16 = 0;
pub const COMMIT: i16 = 1;
pub const SNAPSHOT_HEADER: i16 = 3;
pub const SNAPSHOT_FOOTER: i16 = 4;
pub const KRAFT_VERSION: i16 = 5;
pub const KRAFT_VOTERS: i16 = 6;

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

/// A control record's key: version 0, and the type.
pub fn key(type_id: i16) -> [u8; 4] {
    let [high, low] = type_id.to_be_bytes();
    [0, 0, high, low]
}

/// The type in a control record's key.
pub fn type_of(record: &Record) -> Result<i16, Malformed> {
    after_version(record.key, "key").map(i16::from_be_bytes)
}

/// The marker in a control batch, or why a broker throws when it reads the batch.
pub fn verify(header: &Header, batch: &[u8], decompressor: &mut Decompressor) -> Result<Option<Marker>, Malformed> {
    of_first_record(header, batch, decompressor, |record| match Marker::parse(record)? {
        None if header.producer_id >= 0 => Err(Malformed::new(format!(
            "the control record has type {} instead of {ABORT} (abort) or {COMMIT} (commit), for producer {}",
            type_of(record)?,
            header.producer_id
        ))),
        marker => Ok(marker),
    })
}

/// The field that follows the version in a key or a value. Kafka reads any later version as the one that it knows.
fn after_version<const N: usize>(bytes: Option<&[u8]>, part: &str) -> Result<[u8; N], Malformed> {
    let wrong = |field: &str, found: i64, least: usize| {
        Malformed::new(format!("the control record has {part} {field} {found} instead of at least {least}"))
    };
    let fields =
        bytes.and_then(<[u8]>::split_first_chunk).and_then(|(version, rest)| Some((version, rest.first_chunk()?)));
    let (version, field) =
        fields.ok_or_else(|| wrong("length", bytes.map_or(-1, |bytes| bytes.len() as i64), 2 + N))?;
    match i16::from_be_bytes(*version) {
        version @ ..0 => Err(wrong("version", version.into(), 0)),
        _ => Ok(*field),
    }
}

/// A broker reads no other record of a control batch.
fn of_first_record(
    header: &Header,
    batch: &[u8],
    decompressor: &mut Decompressor,
    parse: impl Fn(&Record) -> Result<Option<Marker>, Malformed>,
) -> Result<Option<Marker>, Malformed> {
    let mut first = None;
    record::for_each(header, batch, decompressor, |record| {
        first.get_or_insert_with(|| parse(&record));
    })
    .map_err(Malformed::new)?;
    first.unwrap_or(Ok(None))
}

impl Marker {
    /// `None` for other kinds of control record.
    pub fn parse(record: &Record) -> Result<Option<Self>, Malformed> {
        let outcome = match type_of(record)? {
            ABORT => Outcome::Abort,
            COMMIT => Outcome::Commit,
            _ => return Ok(None),
        };
        Ok(Some(Self { outcome, coordinator_epoch: i32::from_be_bytes(after_version(record.value, "value")?) }))
    }

    /// The marker in a control batch. The cleaner leaves some of them empty.
    pub fn of_batch(header: &Header, batch: &[u8], decompressor: &mut Decompressor) -> Result<Option<Self>, Malformed> {
        of_first_record(header, batch, decompressor, Self::parse)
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
        header.encode(&record::encode(&key(kind), &value))
    }
}
