//! Writes a message's bytes as its layout directs, and as Kafka would write them.

use super::schema::{Field, Kind};
use super::value::{Message, Struct, Value};
use crate::format::Malformed;
use crate::format::bytes::put_unsigned_varint;

/// Kafka's reader refuses a longer string, even where the length field has room for it.
const LONGEST_STRING_BYTES: usize = i16::MAX as usize;

/// Appends the message, without its frame.
pub fn message(message: &Message, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let Message { schema, version, body } = message;
    let encoder = Encoder { version: *version, is_flexible: schema.flexible.contains(*version) };
    encoder
        .structure(body, out)
        .map_err(|why| Malformed::new(format!("in version {version} of {}, {why}", schema.name)))
}

struct Encoder {
    version: i16,
    is_flexible: bool,
}

impl Encoder {
    fn structure(&self, body: &Struct, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let mut tags = Vec::from_iter(body.unknown_tags.iter().map(|(tag, bytes)| (*tag, bytes.to_vec())));
        for (field, value) in body.fields.iter().zip(&body.values) {
            let (exists, is_tagged) = (field.versions.contains(self.version), field.tagged.contains(self.version));
            if exists && !is_tagged {
                self.field(field, value, out)?;
            } else if *value != Value::default_of(field, self.version) {
                let tag = field.tag.filter(|_| is_tagged).ok_or_else(|| refuse(field, "does not exist"))?;
                let mut bytes = Vec::new();
                self.field(field, value, &mut bytes)?;
                tags.push((tag, bytes));
            }
        }
        if !self.is_flexible {
            return if tags.is_empty() { Ok(()) } else { Err(Malformed::fixed("tagged fields do not exist")) };
        }
        tags.sort_by_key(|(tag, _)| *tag);
        put_unsigned_varint(out, tags.len() as u64);
        for (tag, bytes) in tags {
            put_unsigned_varint(out, tag.into());
            put_unsigned_varint(out, bytes.len() as u64);
            out.extend(bytes);
        }
        Ok(())
    }

    fn field(&self, field: &Field, value: &Value, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let is_nullable = field.nullable.contains(self.version);
        let has_presence_byte = is_nullable && field.kind == Kind::Struct && !field.is_list;
        match value {
            Value::Null if !is_nullable => return Err(refuse(field, "may not be null")),
            Value::Null if has_presence_byte => out.push(if field.tagged.contains(self.version) { 0 } else { 0xff }),
            Value::Null if field.kind == Kind::String && !field.is_list => self.string_length(-1, out),
            Value::Null => self.length(-1, out),
            Value::List(elements) if field.is_list => {
                self.length(elements.len() as i32, out);
                elements.iter().try_for_each(|element| self.element(field, element, out))?;
            }
            _ if field.is_list => return Err(refuse(field, "must be a list")),
            _ => {
                out.extend(has_presence_byte.then_some(1));
                self.element(field, value, out)?;
            }
        }
        Ok(())
    }

    fn element(&self, field: &Field, value: &Value, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match (field.kind, value) {
            (Kind::Bool, Value::Bool(value)) => out.push((*value).into()),
            (Kind::Int8, Value::Int(value)) => out.extend(narrow::<i8>(field, *value)?.to_be_bytes()),
            (Kind::Int16, Value::Int(value)) => out.extend(narrow::<i16>(field, *value)?.to_be_bytes()),
            (Kind::Uint16, Value::Int(value)) => out.extend(narrow::<u16>(field, *value)?.to_be_bytes()),
            (Kind::Int32, Value::Int(value)) => out.extend(narrow::<i32>(field, *value)?.to_be_bytes()),
            (Kind::Uint32, Value::Int(value)) => out.extend(narrow::<u32>(field, *value)?.to_be_bytes()),
            (Kind::Int64, Value::Int(value)) => out.extend(value.to_be_bytes()),
            (Kind::Float64, Value::Float(value)) => out.extend(value.to_be_bytes()),
            (Kind::Uuid, Value::Uuid(value)) => out.extend(value.0),
            (Kind::String, Value::Text(text)) if text.len() > LONGEST_STRING_BYTES => {
                return Err(refuse(field, &format!("may not be longer than {LONGEST_STRING_BYTES} bytes")));
            }
            (Kind::String, Value::Text(text)) => {
                self.string_length(text.len() as i16, out);
                out.extend(text.as_bytes());
            }
            (Kind::Bytes, Value::Bytes(bytes)) => {
                self.length(narrow(field, bytes.len() as i64)?, out);
                out.extend(*bytes);
            }
            (Kind::Struct, Value::Struct(body)) if std::ptr::eq(body.fields, &field.fields[..]) => {
                self.structure(body, out)?;
            }
            _ => return Err(refuse(field, "has another type")),
        }
        Ok(())
    }

    fn string_length(&self, length: i16, out: &mut Vec<u8>) {
        if self.is_flexible { self.length(length.into(), out) } else { out.extend(length.to_be_bytes()) }
    }

    /// -1 for null.
    fn length(&self, length: i32, out: &mut Vec<u8>) {
        if self.is_flexible {
            put_unsigned_varint(out, (i64::from(length) + 1) as u64);
        } else {
            out.extend(length.to_be_bytes());
        }
    }
}

fn narrow<T: TryFrom<i64>>(field: &Field, value: i64) -> Result<T, Malformed> {
    T::try_from(value).map_err(|_| refuse(field, &format!("has no room for {value}")))
}

fn refuse(field: &Field, reason: &str) -> Malformed {
    Malformed::new(format!("{} {reason}", field.name))
}
