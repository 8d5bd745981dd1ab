//! A record's key and value, as their schemas read them.

use serde_json::Value;

use super::decoder::{Decoder, Outcome};
use crate::format::record::Record;
use crate::format::schema::wire::Part;

pub struct DecodedRecord<'a> {
    pub key: DecodedPart<'a>,
    pub value: DecodedPart<'a>,
}

pub struct DecodedPart<'a> {
    /// `None` if it is not in the wire format.
    pub outcome: Option<Outcome<'a>>,
    pub json: Option<&'a [u8]>,
}

impl<'a> DecodedRecord<'a> {
    /// `None` if neither is in the wire format. The JSON replaces what `buffer` had.
    #[inline]
    pub fn of(decoder: &'a Decoder, record: &Record, buffer: &'a mut Vec<u8>) -> Option<Self> {
        buffer.clear();
        let key = decoder.decode(record, Part::Key, buffer);
        let key_bytes = buffer.len();
        let value = decoder.decode(record, Part::Value, buffer);
        let (key_json, value_json) = buffer.split_at(key_bytes);
        (key.is_some() || value.is_some())
            .then(|| Self { key: DecodedPart::new(key, key_json), value: DecodedPart::new(value, value_json) })
    }

    /// Of the value's type.
    pub fn name(&self) -> Option<&str> {
        self.value.outcome.as_ref()?.name
    }

    #[inline]
    pub fn problem(&self) -> Option<String> {
        let of = |name, part: &DecodedPart| Some(format!("{name}: {}", part.outcome.as_ref()?.problem.as_ref()?));
        [of("key", &self.key), of("value", &self.value)].into_iter().flatten().reduce(|key, value| key + "; " + &value)
    }
}

impl<'a> DecodedPart<'a> {
    fn new(outcome: Option<Outcome<'a>>, json: &'a [u8]) -> Self {
        Self { json: outcome.as_ref().is_some_and(|outcome| outcome.has_json).then_some(json), outcome }
    }
}

/// Whether `text` is this JSON, the string that it stands for, or one of its fields.
pub fn is_key(json: &[u8], text: &[u8]) -> bool {
    let is_text = |value: &Value| match value {
        Value::String(string) => string.as_bytes() == text,
        other => other.to_string().as_bytes() == text,
    };
    let has_text = |key: Value| is_text(&key) || key.as_object().is_some_and(|fields| fields.values().any(is_text));
    let is_worth_parsing = memchr::memmem::find(json, text).is_some() || json.contains(&b'\\');
    json == text || is_worth_parsing && serde_json::from_slice(json).is_ok_and(has_text)
}
