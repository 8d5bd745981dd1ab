//! The internal topics' records, or the reason that Kafka gives for skipping one.

use crate::format::bytes::Reader;
use crate::format::message::{Coordinator, Family, Field, Frame, Kind, Message, Schema, Undecoded};

pub enum Skipped {
    UnknownType(i16),
    Because(String),
}

/// The key, and the value unless it is null.
pub fn of_coordinator<'a>(
    coordinator: Coordinator,
    key: &'a [u8],
    value: Option<&'a [u8]>,
) -> Result<(Message<'a>, Option<Message<'a>>), Skipped> {
    let no_version = |part: &str| Skipped::Because(format!("Could not read version from {part}'s buffer."));
    let decode = |frame: Frame<'a>, part: &str, named_version: i16| {
        frame.decode().map_err(|undecoded| match undecoded {
            Undecoded::UnknownType(type_id) => Skipped::UnknownType(type_id),
            Undecoded::UnknownVersion { version, .. } => {
                Skipped::Because(format!("Found an unknown record version {version} for {} type", frame.type_id))
            }
            Undecoded::Malformed(cause) => Skipped::Because(format!(
                "Could not read record with version {named_version} from {part}'s buffer due to: {}.",
                reread(&frame).err().unwrap_or_else(|| cause.reason().to_owned())
            )),
        })
    };
    let key = Frame::coordinator_key(coordinator, key).map_err(|_| no_version("key"))?;
    let decode_value = |value| {
        let value = Frame::coordinator_value(coordinator, key.type_id, value).map_err(|_| no_version("value"))?;
        decode(value, "value", value.version)
    };
    Ok((decode(key, "key", key.type_id)?, value.map(decode_value).transpose()?))
}

/// A record of the metadata log or of `__remote_log_metadata`.
pub fn framed(family: Family, value: &[u8]) -> Result<Message<'_>, String> {
    let mut reader = Reader::new(value);
    let mut number = |what: &str| match reader.unsigned_varint().map(|number| number as i32) {
        Ok(0x8000..) => Err(format!("Value for {what} was too large.")),
        Ok(number) => Ok(number as i16),
        Err(_) => Err(format!("Error while reading {what}")),
    };
    let refusal = "Could not deserialize metadata record";
    match number("frame version")? {
        1 => {}
        0 => {
            return Err(format!(
                "{refusal} with frame version 0. Note that upgrades from the preview release of KRaft in 2.8 to \
                 newer versions are not supported."
            ));
        }
        other => {
            return Err(format!("{refusal} due to unknown frame version {other}(only frame version 1 is supported)"));
        }
    }
    let (type_id, version) = (number("type")?, number("version")?);
    let frame = Frame { family, type_id, version, body: reader.rest() };
    frame.decode_any_version().map_err(|undecoded| match undecoded {
        Undecoded::UnknownType(_) => {
            format!("org.apache.kafka.common.errors.UnsupportedVersionException: Unknown metadata id {type_id}")
        }
        _ if let Ok(left @ 1..) = reread(&frame) => format!("Found {left} byte(s) of garbage after {type_id}"),
        _ => format!("Failed to deserialize record with type {type_id}"),
    })
}

/// Steps through a message that did not decode, for the bytes left over or Java's exception text.
fn reread(frame: &Frame) -> Result<usize, String> {
    let layouts = Schema::all_of(frame.family, frame.type_id);
    let known = layouts.iter().find(|schema| schema.versions.contains(frame.version));
    let Some(schema) = known.or(layouts.last()) else { return Ok(0) };
    let is_flexible = schema.flexible.contains(frame.version);
    let mut stepper = Stepper { reader: Reader::new(frame.body), version: frame.version, is_flexible };
    stepper.structure(&schema.fields)?;
    Ok(stepper.reader.rest().len())
}

struct Stepper<'a> {
    reader: Reader<'a>,
    version: i16,
    is_flexible: bool,
}

/// Reading past a buffer's end throws an exception without a message.
fn underflow<Cause>(_: Cause) -> String {
    "null".to_owned()
}

impl Stepper<'_> {
    fn structure(&mut self, fields: &[Field]) -> Result<(), String> {
        let version = self.version;
        for field in fields.iter().filter(|field| field.versions.contains(version) && !field.tagged.contains(version)) {
            self.field(field)?;
        }
        let (count, left) = (if self.is_flexible { self.varint()? } else { 0 }, self.reader.rest().len());
        if count as usize > left {
            return Err(format!("Tried to read {count} tagged fields, but there are only {left} bytes remaining."));
        }
        for _ in 0..count {
            let (tag, size) = (self.varint()?, self.varint()?);
            match fields.iter().find(|field| field.tag == Some(tag) && field.tagged.contains(version)) {
                Some(field) => self.field(field)?,
                None => self.bytes(size as usize)?,
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &Field) -> Result<(), String> {
        let is_nullable = field.nullable.contains(self.version);
        if field.is_list {
            let (count, left) = (self.length(field, false, is_nullable)?, self.reader.rest().len());
            if count > left {
                return Err(format!(
                    "Tried to allocate a collection of size {count}, but there are only {left} bytes remaining."
                ));
            }
            return (0..count).try_for_each(|_| self.element(field, false));
        }
        if field.kind == Kind::Struct && is_nullable {
            let is_tagged = field.tagged.contains(self.version);
            if if is_tagged { self.varint()? == 0 } else { self.reader.u8().map_err(underflow)? >= 0x80 } {
                return Ok(());
            }
        }
        self.element(field, is_nullable)
    }

    fn element(&mut self, field: &Field, is_nullable: bool) -> Result<(), String> {
        let width = match field.kind {
            Kind::Struct => return self.structure(&field.fields),
            Kind::String | Kind::Bytes => {
                let length = self.length(field, field.kind == Kind::String, is_nullable)?;
                if field.kind == Kind::String && length > i16::MAX as usize {
                    return Err(format!("string field {} had invalid length {length}", field.name));
                }
                return self.bytes(length);
            }
            Kind::Bool | Kind::Int8 => 1,
            Kind::Int16 | Kind::Uint16 => 2,
            Kind::Int32 | Kind::Uint32 => 4,
            Kind::Int64 | Kind::Float64 => 8,
            Kind::Uuid => 16,
        };
        self.reader.take(width).map(drop).map_err(underflow)
    }

    /// Zero for a null that is allowed.
    fn length(&mut self, field: &Field, is_short: bool, is_nullable: bool) -> Result<usize, String> {
        let length = match (self.is_flexible, is_short) {
            (true, _) => self.varint()?.wrapping_sub(1) as i32,
            (false, true) => self.reader.i16().map_err(underflow)?.into(),
            (false, false) => self.reader.i32().map_err(underflow)?,
        };
        let part = if field.is_list && is_short { " element" } else { "" };
        let length = usize::try_from(length).ok().or(is_nullable.then_some(0));
        length.ok_or_else(|| format!("non-nullable field {}{part} was serialized as null", field.name))
    }

    fn bytes(&mut self, size: usize) -> Result<(), String> {
        let left = self.reader.rest().len();
        let taken = self.reader.take(size).map(drop);
        taken.map_err(|_| format!("Error reading byte array of {size} byte(s): only {left} byte(s) available"))
    }

    fn varint(&mut self) -> Result<u32, String> {
        self.reader.unsigned_varint().map_err(underflow)
    }
}
