//! Where a serializer puts the schema id: before the data, or in a record header.

use std::fmt;

use crate::format::record::Record;

/// A zero byte and the id.
pub const PREFIX_BYTES: usize = 5;
const BEFORE_ID: u8 = 0;
const BEFORE_GUID: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    #[inline]
    pub fn of<'a>(self, record: &Record<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Key => record.key,
            Self::Value => record.value,
        }
    }

    fn header(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaId {
    Number(i32),
    Guid(Guid),
}

/// A hash of a schema, which is the same in every registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guid(pub [u8; 16]);

/// A key or a value without its schema id.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub id: SchemaId,
    /// What follows the id if that is in a header. Protobuf has its message indexes there.
    pub rest_of_header: Option<&'a [u8]>,
    pub bytes: &'a [u8],
}

impl<'a> Payload<'a> {
    /// `None` if the record is not in the wire format. As in Confluent's deserializers, a header wins.
    #[inline]
    pub fn of(record: &Record<'a>, part: Part) -> Option<Self> {
        let bytes = part.of(record)?;
        let header = record.headers.filter(|(name, _)| *name == part.header()).last().and_then(|(_, value)| value);
        header.and_then(|header| Self::with_header(header, bytes)).or_else(|| Self::with_prefix(bytes))
    }

    /// Registries count from 1, so a small big-endian integer has no id.
    #[inline]
    pub fn with_prefix(bytes: &'a [u8]) -> Option<Self> {
        let ([BEFORE_ID, id @ ..], bytes) = bytes.split_first_chunk::<PREFIX_BYTES>()? else { return None };
        let id = i32::from_be_bytes(*id);
        (id > 0).then_some(Self { id: SchemaId::Number(id), rest_of_header: None, bytes })
    }

    fn with_header(header: &'a [u8], bytes: &'a [u8]) -> Option<Self> {
        let (id, rest) = match header.split_first_chunk::<17>() {
            Some(([BEFORE_GUID, guid @ ..], rest)) => (SchemaId::Guid(Guid(*guid)), rest),
            _ => Self::with_prefix(header).map(|header| (header.id, header.bytes))?,
        };
        Some(Self { id, rest_of_header: Some(rest), bytes })
    }
}

impl Guid {
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(&text.replace('-', ""), 16).ok().map(|number| Self(number.to_be_bytes()))
    }

    /// In the form of a UUID.
    pub fn hyphenated(self) -> [u8; 36] {
        let mut text = [b'-'; 36];
        for (byte, at) in self.0.into_iter().zip([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34]) {
            [text[at], text[at + 1]] = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
        }
        text
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(out),
            Self::Guid(guid) => guid.hyphenated().escape_ascii().fmt(out),
        }
    }
}
