//! The prefixes that give a message's type and version.

use super::schema::{Family, Schema};
use super::value::Message;
use super::{decode, encode};
use crate::format::Malformed;
use crate::format::bytes::{Reader, put_unsigned_varint};
use crate::format::control::{self, ABORT, COMMIT};
use crate::format::record::Record;

/// A message that is not decoded yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub family: Family,
    pub type_id: i16,
    pub version: i16,
    pub body: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecoded {
    #[error("unknown record type {0}")]
    UnknownType(i16),
    #[error("unknown version {version} of {name}")]
    UnknownVersion { name: &'static str, version: i16 },
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// The writer of `__consumer_offsets`, `__transaction_state` or `__share_group_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinator {
    Group,
    Transaction,
    Share,
}

impl<'a> Frame<'a> {
    /// A record's value in the metadata log or its snapshots.
    pub fn metadata(value: &'a [u8]) -> Result<Self, Malformed> {
        Self::with_varints(Family::Metadata, value)
    }

    /// A record's value in `__remote_log_metadata`.
    pub fn remote_log(value: &'a [u8]) -> Result<Self, Malformed> {
        Self::with_varints(Family::RemoteLog, value)
    }

    pub fn coordinator_key(coordinator: Coordinator, key: &'a [u8]) -> Result<Self, Malformed> {
        let family = match coordinator {
            Coordinator::Group => Family::GroupKey,
            Coordinator::Transaction => Family::TransactionKey,
            Coordinator::Share => Family::ShareKey,
        };
        Reader::decode(key, "key", |reader| {
            Ok(Self { family, type_id: reader.i16()?, version: 0, body: reader.rest() })
        })
    }

    /// `type_id` is the key's.
    pub fn coordinator_value(coordinator: Coordinator, type_id: i16, value: &'a [u8]) -> Result<Self, Malformed> {
        let family = match coordinator {
            Coordinator::Group => Family::GroupValue,
            Coordinator::Transaction => Family::TransactionValue,
            Coordinator::Share => Family::ShareValue,
        };
        Self::with_version(family, type_id, value)
    }

    /// A record of a control batch, transaction markers included.
    pub fn control(record: &Record<'a>) -> Result<Self, Malformed> {
        let (type_id, body) = (control::type_of(record)?, record.value.unwrap_or_default());
        match type_id {
            ABORT | COMMIT => Self::with_version(Family::Control, type_id, body),
            _ => Ok(Self { family: Family::Control, type_id, version: 0, body }),
        }
    }

    /// A member's `subscription`, in a classic group of protocol type `consumer`.
    pub fn subscription(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Self::with_version(Family::Subscription, 0, bytes)
    }

    /// That member's `assignment`.
    pub fn assignment(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Self::with_version(Family::Assignment, 0, bytes)
    }

    /// The name of the type, if it is known.
    pub fn name(&self) -> Option<&'static str> {
        self.newest().ok().map(|schema| schema.name)
    }

    pub fn decode(&self) -> Result<Message<'a>, Undecoded> {
        let layouts = Schema::all_of(self.family, self.type_id);
        match layouts.iter().find(|schema| schema.versions.contains(self.version)) {
            Some(schema) => self.decode_as(schema),
            None => Err(Undecoded::UnknownVersion { name: self.newest()?.name, version: self.version }),
        }
    }

    /// A coordinator ignores bytes after a message, but writes none. Without this, any key that starts with zeros would fit.
    pub fn fills_its_bytes(self) -> bool {
        let shorter = self.body.split_last().map(|(_, body)| Self { body, ..self });
        self.decode().is_ok() && shorter.is_some_and(|shorter| shorter.decode().is_err())
    }

    /// Reads an unknown version by the newest layout, as Kafka does in the metadata log and the consumer protocol.
    pub fn decode_any_version(&self) -> Result<Message<'a>, Undecoded> {
        match self.decode() {
            Err(Undecoded::UnknownVersion { .. }) => self.decode_as(self.newest()?),
            known => known,
        }
    }

    /// The record's key or value, as the constructor for its family reads it.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        match self.family {
            Family::Metadata | Family::RemoteLog => {
                [1, self.type_id, self.version].into_iter().for_each(|it| put_unsigned_varint(&mut bytes, it as u64));
            }
            Family::GroupKey | Family::TransactionKey | Family::ShareKey => bytes.extend(self.type_id.to_be_bytes()),
            Family::Control if !matches!(self.type_id, ABORT | COMMIT) => {}
            _ => bytes.extend(self.version.to_be_bytes()),
        }
        bytes.extend(self.body);
        bytes
    }

    fn newest(&self) -> Result<&'static Schema, Undecoded> {
        Schema::all_of(self.family, self.type_id).last().ok_or(Undecoded::UnknownType(self.type_id))
    }

    fn decode_as(&self, schema: &'static Schema) -> Result<Message<'a>, Undecoded> {
        Ok(decode::message(schema, self.version, self.body)?)
    }

    fn with_version(family: Family, type_id: i16, bytes: &'a [u8]) -> Result<Self, Malformed> {
        Reader::decode(bytes, "value", |reader| {
            Ok(Self { family, type_id, version: reader.i16()?, body: reader.rest() })
        })
    }

    fn with_varints(family: Family, value: &'a [u8]) -> Result<Self, Malformed> {
        Reader::decode(value, "value", |reader| {
            let mut number = |what: &str| {
                let number = reader.unsigned_varint()?;
                i16::try_from(number).map_err(|_| Malformed::new(format!("the {what}, {number}, is too large")))
            };
            match number("frame version")? {
                1 => Ok(Self { family, type_id: number("type")?, version: number("version")?, body: reader.rest() }),
                other => Err(Malformed::new(format!("the frame version is {other}, not 1"))),
            }
        })
    }
}

impl Message<'_> {
    /// The record's key or value, with its frame. Like Kafka, it leaves out a tagged field that has its default.
    pub fn encode(&self) -> Result<Vec<u8>, Malformed> {
        let Schema { family, type_id, .. } = *self.schema;
        let mut bytes = Frame { family, type_id, version: self.version, body: &[] }.encode();
        encode::message(self, &mut bytes).map(|()| bytes)
    }
}
