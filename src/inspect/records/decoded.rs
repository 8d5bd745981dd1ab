//! What a control record, or a record of an internal topic, means.

use serde::Serialize;
use serde_json::Value;

use crate::format::batch::Header;
use crate::format::message::{Coordinator, Family, Frame, Secrets, Undecoded, to_json};
use crate::format::record::Record;
use crate::format::{Malformed, control, names};
use crate::inspect::schemas::{self, DecodedRecord};
use crate::scan::recognise::has_secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Internal {
    Coordinator(Coordinator),
    Metadata,
    RemoteLog,
}

pub const INTERNAL_TOPICS: [(&str, Internal); 5] = [
    (names::OFFSETS_TOPIC, Internal::Coordinator(Coordinator::Group)),
    (names::TRANSACTIONS_TOPIC, Internal::Coordinator(Coordinator::Transaction)),
    (names::SHARE_STATE_TOPIC, Internal::Coordinator(Coordinator::Share)),
    (names::REMOTE_METADATA_TOPIC, Internal::RemoteLog),
    (names::METADATA_TOPIC, Internal::Metadata),
];

impl Internal {
    pub fn of(topic: &str) -> Option<Self> {
        INTERNAL_TOPICS.into_iter().find(|(name, _)| *name == topic).map(|(_, internal)| internal)
    }
}

#[derive(Default, Serialize)]
pub struct Decoded {
    #[serde(rename = "type")]
    pub name: Option<&'static str>,
    pub version: Option<i16>,
    pub key: Option<Value>,
    pub value: Option<Value>,
    /// Why the key or the value is not decoded.
    pub problem: Option<String>,
    /// The value's bytes contain a secret, or might.
    #[serde(skip)]
    pub is_redacted: bool,
}

/// How one log's records are decoded.
pub struct Decoder {
    pub topic: Option<Internal>,
    pub secrets: Secrets,
    /// For the records that [`Self::decode`] leaves.
    pub schemas: Option<schemas::decoder::Decoder>,
}

impl Decoder {
    /// Whether a search must look at each of the batch's records, since their text is not in its bytes.
    pub(super) fn may_decode(&self, header: &Header) -> bool {
        self.topic.is_some() || header.is_control()
    }

    /// `None` for an application's record.
    #[inline(always)]
    pub fn decode(&self, header: &Header, record: &Record) -> Option<Decoded> {
        // Metadata may have been mirrored to any topic, or put among its files.
        let topic =
            if self.secrets == Secrets::Redact && has_secret(record) { Some(Internal::Metadata) } else { self.topic };
        (topic.is_some() || header.is_control()).then(|| Decoded::of(header, record, topic, self.secrets))?
    }

    /// `None` unless the key or the value is in Schema Registry's wire format.
    #[inline(always)]
    pub fn with_schemas<'a>(&'a self, record: &Record, buffer: &'a mut Vec<u8>) -> Option<DecodedRecord<'a>> {
        DecodedRecord::of(self.schemas.as_ref()?, record, buffer)
    }

    /// Damage can make a secret look like any other value.
    pub fn decode_damaged(&self, header: &Header, record: &Record) -> Option<Decoded> {
        if self.secrets == Secrets::Show || self.topic != Some(Internal::Metadata) {
            return self.decode(header, record);
        }
        Some(Decoded { problem: Some("its batch fails its CRC".to_owned()), is_redacted: true, ..Decoded::default() })
    }
}

impl Decoded {
    /// Whether a field of its key, such as the group or the transactional id, is this text.
    pub(super) fn has_key(&self, text: &[u8]) -> bool {
        let mut fields = self.key.iter().filter_map(Value::as_object).flat_map(|key| key.values());
        fields.any(|field| field.as_str().is_some_and(|field| field.as_bytes() == text))
    }

    /// Its type, and its key and value as JSON.
    pub(super) fn texts(&self) -> impl Iterator<Item = String> {
        self.name.map(str::to_owned).into_iter().chain(self.key.iter().chain(&self.value).map(Value::to_string))
    }

    fn of(header: &Header, record: &Record, topic: Option<Internal>, secrets: Secrets) -> Option<Self> {
        let mut decoded = Self::default();
        let outcome = match (topic, record.value) {
            _ if header.is_control() => decoded.read_value(Frame::control(record), secrets),
            (None, _) | (Some(Internal::Metadata | Internal::RemoteLog), None) => {
                return None;
            }
            (Some(Internal::Coordinator(coordinator)), _) => decoded.read_pair(coordinator, record, secrets),
            (Some(Internal::RemoteLog), Some(value)) => decoded.read_value(Frame::remote_log(value), secrets),
            (Some(Internal::Metadata), Some(value)) => {
                decoded.is_redacted = secrets == Secrets::Redact;
                decoded.read_value(Frame::metadata(value), secrets)
            }
        };
        Some(Self { problem: outcome.err().map(|problem| problem.to_string()), ..decoded })
    }

    fn read_pair(&mut self, coordinator: Coordinator, record: &Record, secrets: Secrets) -> Result<(), Undecoded> {
        let key = Frame::coordinator_key(coordinator, record.key.ok_or_else(|| Malformed::new("it has no key"))?)?;
        self.name = key.name().map(|name| name.trim_end_matches("Key"));
        self.key = Some(to_json(&key.decode()?, secrets));
        let value = record.value.map(|value| Frame::coordinator_value(coordinator, key.type_id, value));
        value.map_or(Ok(()), |value| self.read_value(value, secrets))
    }

    fn read_value(&mut self, frame: Result<Frame, Malformed>, secrets: Secrets) -> Result<(), Undecoded> {
        let frame = frame?;
        self.version = Some(frame.version);
        self.name = match (frame.family, frame.type_id) {
            (Family::Control, control::ABORT) => Some("Abort"),
            (Family::Control, control::COMMIT) => Some("Commit"),
            _ => self.name.or(frame.name()),
        };
        let message = frame.decode()?;
        self.is_redacted = !secrets.hidden_fields(&message).is_empty();
        self.value = Some(to_json(&message, secrets));
        Ok(())
    }
}
