//! Reads a message's bytes as its layout directs.

use super::schema::{Family, Field, Kind, Schema};
use super::value::{Message, Struct, Value};
use crate::format::Malformed;
use crate::format::bytes::Reader;
use crate::format::uuid::Uuid;

/// A value takes far more memory than its one byte on disk. No record of Kafka's comes near this.
const MOST_VALUES: usize = 1 << 21;

pub fn message<'a>(schema: &'static Schema, version: i16, bytes: &'a [u8]) -> Result<Message<'a>, Malformed> {
    let mut decoder = Decoder { version, is_flexible: schema.flexible.contains(version), values_left: MOST_VALUES };
    let body = Reader::decode(bytes, schema.name, |reader| {
        let body = decoder.structure(&schema.fields, reader)?;
        // Kafka ignores what follows the other families' messages.
        if matches!(schema.family, Family::Metadata | Family::RemoteLog) && !reader.is_empty() {
            return Err(Malformed::new("bytes follow the last field"));
        }
        Ok(body)
    })?;
    Ok(Message { schema, version, body })
}

struct Decoder {
    version: i16,
    is_flexible: bool,
    values_left: usize,
}

impl Decoder {
    fn structure<'a>(&mut self, fields: &'static [Field], reader: &mut Reader<'a>) -> Result<Struct<'a>, Malformed> {
        let version = self.version;
        self.spend(fields.len())?;
        let mut values = Vec::with_capacity(fields.len());
        for field in fields {
            let is_inline = field.versions.contains(version) && !field.tagged.contains(version);
            values.push(if is_inline { self.field(field, reader)? } else { Value::default_of(field, version) });
        }
        let mut unknown_tags = Vec::new();
        let tag_count = if self.is_flexible { reader.unsigned_varint()? } else { 0 };
        for _ in 0..tag_count {
            self.spend(1)?;
            let (tag, size) = (reader.unsigned_varint()?, reader.unsigned_varint()?);
            let mut at_tag = *reader;
            let bytes = reader.take(size as usize)?;
            match fields.iter().position(|field| field.tag == Some(tag) && field.tagged.contains(version)) {
                Some(index) => {
                    let mut tag_reader = Reader::new(bytes);
                    let value = self.field(&fields[index], &mut tag_reader);
                    if value.is_err() {
                        // The position of an error is where `reader` stops.
                        at_tag.take(bytes.len() - tag_reader.rest().len())?;
                        *reader = at_tag;
                    }
                    values[index] = value?;
                }
                None => unknown_tags.push((tag, bytes)),
            }
        }
        Ok(Struct { fields, version, values, unknown_tags })
    }

    fn field<'a>(&mut self, field: &'static Field, reader: &mut Reader<'a>) -> Result<Value<'a>, Malformed> {
        let is_nullable = field.nullable.contains(self.version);
        let value = if field.is_list {
            self.list(field, reader)?
        } else if field.kind == Kind::Struct && is_nullable && !self.struct_is_present(field, reader)? {
            Value::Null
        } else {
            self.element(field, reader)?
        };
        if is_nullable { Ok(value) } else { not_null(field, value) }
    }

    fn struct_is_present(&self, field: &Field, reader: &mut Reader) -> Result<bool, Malformed> {
        Ok(if field.tagged.contains(self.version) { reader.unsigned_varint()? > 0 } else { reader.u8()? < 0x80 })
    }

    fn list<'a>(&mut self, field: &'static Field, reader: &mut Reader<'a>) -> Result<Value<'a>, Malformed> {
        let Ok(count) = usize::try_from(self.length(reader)?) else { return Ok(Value::Null) };
        if count > reader.rest().len() {
            return Err(Malformed::new(format!("{} has more elements than bytes", field.name)));
        }
        self.spend(count)?;
        let elements = (0..count).map(|_| not_null(field, self.element(field, reader)?));
        elements.collect::<Result<_, _>>().map(Value::List)
    }

    fn element<'a>(&mut self, field: &'static Field, reader: &mut Reader<'a>) -> Result<Value<'a>, Malformed> {
        Ok(match field.kind {
            Kind::Bool => Value::Bool(reader.u8()? != 0),
            Kind::Int8 => Value::Int((reader.u8()? as i8).into()),
            Kind::Int16 => Value::Int(reader.i16()?.into()),
            Kind::Uint16 => Value::Int((reader.i16()? as u16).into()),
            Kind::Int32 => Value::Int(reader.i32()?.into()),
            Kind::Uint32 => Value::Int((reader.i32()? as u32).into()),
            Kind::Int64 => Value::Int(reader.i64()?),
            Kind::Float64 => Value::Float(f64::from_be_bytes(reader.array()?)),
            Kind::Uuid => Value::Uuid(Uuid(reader.array()?)),
            Kind::String => {
                let length = if self.is_flexible { self.length(reader)? } else { reader.i16()?.into() };
                reader.nullable(length)?.map_or(Value::Null, |text| Value::Text(String::from_utf8_lossy(text)))
            }
            Kind::Bytes => {
                let length = self.length(reader)?;
                reader.nullable(length)?.map_or(Value::Null, Value::Bytes)
            }
            Kind::Struct => Value::Struct(Box::new(self.structure(&field.fields, reader)?)),
        })
    }

    /// Negative for null.
    fn length(&self, reader: &mut Reader) -> Result<i32, Malformed> {
        if self.is_flexible { Ok(reader.unsigned_varint()?.wrapping_sub(1) as i32) } else { reader.i32() }
    }

    fn spend(&mut self, values: usize) -> Result<(), Malformed> {
        let left = self.values_left.checked_sub(values);
        self.values_left = left.ok_or_else(|| Malformed::new("a message has too many values"))?;
        Ok(())
    }
}

fn not_null<'a>(field: &Field, value: Value<'a>) -> Result<Value<'a>, Malformed> {
    match value {
        Value::Null => Err(Malformed::new(format!("{} is null, which it may not be", field.name))),
        value => Ok(value),
    }
}
