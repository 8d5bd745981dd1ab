//! Protobuf's binary encoding to JSON.
//!
//! `prost-reflect` can do this too, but it prints maps in a random order, drops unknown fields, and follows `Any`
//! within `Any` to any depth.

use std::ops::Range;

use super::output::{Output, Unit, Written, too_deep};
use super::protobuf_schema::{Field, Form, Message, Messages, Type};
use super::wire::Payload;
use crate::format::Malformed;
use crate::format::bytes::Reader;

/// Limits the memory for one value to 128 MiB.
const MOST_OCCURRENCES: usize = 4 << 20;

/// Gives the name of the message.
pub fn decode<'a>(schema: &'a Messages, payload: Payload, out: &mut Output) -> Result<&'a str, Malformed> {
    let mut indexes = Reader::new(payload.rest_of_header.unwrap_or(payload.bytes));
    let message = indexed(schema, &mut indexes)?;
    let bytes = if payload.rest_of_header.is_some() { payload.bytes } else { indexes.rest() };
    let mut decoder = Decoder { schema, stack: Vec::with_capacity(32) };
    decoder.bytes_as(message, bytes, out).map(|()| &*message.name)
}

/// The message indexes are a path through the schema's nested messages. No index at all means the first message.
fn indexed<'a>(schema: &'a Messages, reader: &mut Reader) -> Result<&'a Message, Malformed> {
    let count = reader.varint()?;
    let (mut found, mut choices) = (None, &schema.top_level);
    for _ in 0..if count == 0 { 1 } else { count } {
        let index = if count == 0 { 0 } else { usize::try_from(reader.varint()?).unwrap_or(usize::MAX) };
        // Java counts the messages in the schema's text. Other clients count the entries of maps too.
        let mut all = choices.iter().map(|place| &schema.messages[*place]);
        found = all.clone().filter(|message| !message.is_implicit).nth(index).or_else(|| all.nth(index));
        let Some(message) = found else { break };
        choices = &message.nested;
    }
    found.ok_or_else(|| Malformed::fixed("its message indexes name no message"))
}

/// One appearance of a field on the wire. A field may appear any number of times, in any order.
#[derive(Clone, Copy)]
struct Occurrence<'a> {
    number: u32,
    /// Its place among those of its message.
    order: u32,
    data: Data<'a>,
}

#[derive(Clone, Copy)]
enum Data<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    /// With a length, or between the tags of a group.
    Bytes(&'a [u8]),
}

struct Decoder<'s, 'a> {
    schema: &'s Messages,
    /// The occurrences in each message that is being written, outermost first. Ranges are of this list.
    stack: Vec<Occurrence<'a>>,
}

impl<'a> Decoder<'_, 'a> {
    fn bytes_as(&mut self, message: &Message, bytes: &'a [u8], out: &mut Output) -> Written {
        self.stack.push(Occurrence { number: 0, order: 0, data: Data::Bytes(bytes) });
        self.message(message, self.stack.len() - 1..self.stack.len(), out)
    }

    /// A message that appears in several `parts` is their union.
    fn message(&mut self, message: &Message, parts: Range<usize>, out: &mut Output) -> Written {
        out.nested(|out| {
            let own = self.split(parts, out)?;
            if !self.well_known(message, own.clone(), out)? {
                out.put(b"{");
                self.fields(message, own.clone(), out)?;
                out.close(b'}');
            }
            self.stack.truncate(own.start);
            Ok(())
        })
    }

    /// Pushes the occurrences within `parts`, sorted by field number.
    fn split(&mut self, parts: Range<usize>, out: &Output) -> Result<Range<usize>, Malformed> {
        let start = self.stack.len();
        for part in parts {
            let Data::Bytes(bytes) = self.stack[part].data else { return Err(wrong_type()) };
            let mut reader = Reader::new(bytes);
            while !reader.is_empty() {
                let (number, data) = read_field(&mut reader, out.levels_left())?;
                let data = data.ok_or_else(unmatched_group)?;
                if self.stack.len() == MOST_OCCURRENCES {
                    return Err(Malformed::fixed("it has too many fields"));
                }
                self.stack.push(Occurrence { number, order: (self.stack.len() - start) as u32, data });
            }
        }
        self.stack[start..].sort_unstable_by_key(|it| (it.number, it.order));
        Ok(start..self.stack.len())
    }

    fn numbered(&self, own: &Range<usize>, number: u32) -> Range<usize> {
        let occurrences = &self.stack[own.clone()];
        own.start + occurrences.partition_point(|it| it.number < number)
            ..own.start + occurrences.partition_point(|it| it.number <= number)
    }

    /// Those that count. Setting one field of a `oneof` clears the others.
    fn occurrences(&self, field: &Field, own: &Range<usize>, oneofs: &[Oneof]) -> Range<usize> {
        let all = self.numbered(own, field.number);
        let Some(Ok(at)) = field.oneof.map(|id| oneofs.binary_search_by_key(&id, |it| it.id)) else { return all };
        let Oneof { number, since, .. } = oneofs[at];
        let cleared = self.stack[all.clone()].partition_point(|it| it.number != number || it.order < since);
        all.start + cleared..all.end
    }

    /// Empty, and not allocated, unless a `oneof` is set more than once.
    fn contested_oneofs(&self, message: &Message, own: &Range<usize>) -> Vec<Oneof> {
        let oneof_of = |it: &Occurrence| Some((field_of(message, it.number)?.oneof?, it.order, it.number));
        let set = self.stack[own.clone()].iter().filter_map(oneof_of);
        if set.clone().is_sorted_by(|a, b| a.0 < b.0) {
            return Vec::new();
        }
        let mut set: Vec<_> = set.collect();
        set.sort_unstable();
        let last_run = |of_one: &[(u32, u32, u32)]| {
            let &(id, since, number) = of_one.chunk_by(|a, b| a.2 == b.2).next_back()?.first()?;
            Some(Oneof { id, number, since })
        };
        set.chunk_by(|a, b| a.0 == b.0).filter_map(last_run).collect()
    }

    /// Each is followed by a comma. One that the schema lacks has its number for a name.
    fn fields(&mut self, message: &Message, own: Range<usize>, out: &mut Output) -> Written {
        let (oneofs, mut known) = (self.contested_oneofs(message, &own), 0);
        for field in &message.fields {
            known += self.numbered(&own, field.number).len();
            let occurrences = self.occurrences(field, &own, &oneofs);
            if !(field.has_presence && occurrences.is_empty()) {
                out.put(&field.prefix);
                self.field(field, occurrences, out)?;
                out.put(b",");
                out.check_size()?;
            }
        }
        if known < own.len() {
            let runs = self.stack[own].chunk_by(|a, b| a.number == b.number);
            runs.filter(|run| field_of(message, run[0].number).is_none()).for_each(|run| unknown_field(run, out));
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, occurrences: Range<usize>, out: &mut Output) -> Written {
        if !field.is_repeated {
            return self.single(field.of_type, occurrences, out);
        }
        let message = if let Type::Message(place) = field.of_type { Some(&self.schema.messages[place]) } else { None };
        let entry = message.filter(|message| message.form == Form::MapEntry);
        out.put(if entry.is_some() { b"{" } else { b"[" });
        out.nested(|out| {
            for at in occurrences {
                match (entry, self.stack[at].data, zero(field.of_type)) {
                    (Some(entry), ..) => self.map_entry(entry, at, out)?,
                    (None, Data::Bytes(packed), like @ (Data::Varint(_) | Data::Fixed32(_) | Data::Fixed64(_))) => {
                        self.packed(field.of_type, like, packed, out)?;
                        continue;
                    }
                    _ => self.single(field.of_type, at..at + 1, out)?,
                }
                out.put(b",");
                out.check_size()?;
            }
            out.close(if entry.is_some() { b'}' } else { b']' });
            Ok(())
        })
    }

    fn packed(&self, of_type: Type, like: Data, bytes: &[u8], out: &mut Output) -> Written {
        let mut reader = Reader::new(bytes);
        while !reader.is_empty() {
            let data = match like {
                Data::Fixed32(_) => Data::Fixed32(u32::from_le_bytes(reader.array()?)),
                Data::Fixed64(_) => Data::Fixed64(u64::from_le_bytes(reader.array()?)),
                _ => Data::Varint(reader.unsigned_varlong()?),
            };
            self.scalar(of_type, data, out)?;
            out.put(b",");
            out.check_size()?;
        }
        Ok(())
    }

    fn map_entry(&mut self, entry: &Message, at: usize, out: &mut Output) -> Written {
        let own = self.split(at..at + 1, out)?;
        let [key_type, value_type] = [0, 1].map(|place| entry.fields[place].of_type);
        let key = self.last(&own, 1).unwrap_or(zero(key_type));
        let quote: &[u8] = match key_type {
            Type::String => b"",
            Type::Double | Type::Float | Type::Bytes | Type::Enum(_) => return Err(wrong_type()),
            _ => b"\"",
        };
        out.put(quote);
        self.scalar(key_type, key, out)?;
        out.put(quote);
        out.put(b":");
        self.single(value_type, self.numbered(&own, 2), out)?;
        self.stack.truncate(own.start);
        Ok(())
    }

    /// Of a scalar, the last occurrence counts.
    fn single(&mut self, of_type: Type, occurrences: Range<usize>, out: &mut Output) -> Written {
        match of_type {
            Type::Message(place) => self.message(&self.schema.messages[place], occurrences, out),
            _ => self.scalar(of_type, self.stack[occurrences].last().map_or(zero(of_type), |it| it.data), out),
        }
    }

    fn scalar(&self, of_type: Type, data: Data, out: &mut Output) -> Written {
        let unzigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
        match (of_type, data) {
            (Type::Int32, Data::Varint(bits)) => out.integer(bits as i32),
            (Type::Uint32, Data::Varint(bits)) => out.integer(bits as u32),
            (Type::Int64, Data::Varint(bits)) | (Type::Sfixed64, Data::Fixed64(bits)) => out.integer(bits as i64),
            (Type::Uint64, Data::Varint(bits)) | (Type::Fixed64, Data::Fixed64(bits)) => out.integer(bits),
            (Type::Sint32, Data::Varint(bits)) => out.integer(unzigzag((bits as u32).into())),
            (Type::Sint64, Data::Varint(bits)) => out.integer(unzigzag(bits)),
            (Type::Bool, Data::Varint(bits)) => out.boolean(bits != 0),
            (Type::Fixed32, Data::Fixed32(bits)) => out.integer(bits),
            (Type::Sfixed32, Data::Fixed32(bits)) => out.integer(bits as i32),
            (Type::Float, Data::Fixed32(bits)) => out.float(f32::from_bits(bits)),
            (Type::Double, Data::Fixed64(bits)) => out.float(f64::from_bits(bits)),
            (Type::String, Data::Bytes(bytes)) => out.string(bytes)?,
            (Type::Bytes, Data::Bytes(bytes)) => out.base64(bytes),
            (Type::Enum(place), Data::Varint(bits)) => {
                let values = &self.schema.enums[place];
                match values.binary_search_by_key(&(bits as i32), |(number, _)| *number) {
                    Ok(at) => out.put(&values[at].1),
                    Err(_) => out.integer(bits as i32),
                }
            }
            _ => return Err(wrong_type()),
        }
        Ok(())
    }

    /// False if it has written nothing: for other messages, a time out of range, and an `Any` of an unknown type.
    fn well_known(&mut self, message: &Message, own: Range<usize>, out: &mut Output) -> Result<bool, Malformed> {
        match message.form {
            Form::Object | Form::MapEntry => return Ok(false),
            Form::Unwrapped => {
                let last = self.stack[own.clone()].iter().max_by_key(|it| it.order);
                let only = message.fields.first().filter(|_| message.fields.len() == 1);
                match only.or_else(|| field_of(message, last?.number)) {
                    Some(field) => self.field(field, self.numbered(&own, field.number), out)?,
                    None => out.put(b"null"),
                }
            }
            Form::Timestamp => {
                let (seconds, nanos) = (self.integer(&own, 1)?, u32::try_from(self.integer(&own, 2)?).ok());
                let Some((fraction, unit)) = nanos.and_then(shortest_fraction) else { return Ok(false) };
                return Ok(out.timestamp((seconds, fraction), unit, true).is_some());
            }
            Form::Duration => {
                let (seconds, nanos) = (self.integer(&own, 1)?, self.integer(&own, 2)? as i32);
                let fraction = shortest_fraction(nanos.unsigned_abs());
                let has_one_sign = seconds.signum() * i64::from(nanos.signum()) >= 0;
                let Some((fraction, unit)) = fraction.filter(|_| has_one_sign) else { return Ok(false) };
                out.quoted(|out| {
                    out.put(if seconds < 0 || nanos < 0 { b"-" } else { b"" });
                    out.integer(seconds.unsigned_abs());
                    out.fraction(fraction, unit);
                    out.put(b"s");
                });
            }
            Form::FieldMask => {
                let paths = self.numbered(&own, 1).map(|at| bytes_of(Some(self.stack[at].data)));
                out.string(&paths.collect::<Result<Vec<_>, _>>()?.join(&b','))?;
            }
            Form::Decimal => out.decimal(bytes_of(self.last(&own, 1))?, (self.integer(&own, 3)? as i32).into())?,
            Form::Any => return self.any(own, out),
        }
        Ok(true)
    }

    fn any(&mut self, own: Range<usize>, out: &mut Output) -> Result<bool, Malformed> {
        let (url, bytes) = (bytes_of(self.last(&own, 1))?, bytes_of(self.last(&own, 2))?);
        let name = str::from_utf8(url).ok().and_then(|url| url.rsplit('/').next());
        let Some(place) = name.and_then(|name| self.schema.by_name.get(name)) else { return Ok(false) };
        let message = &self.schema.messages[*place];
        out.put(b"{\"@type\":");
        out.string(url)?;
        out.put(b",");
        if message.form == Form::Object {
            self.stack.push(Occurrence { number: 0, order: 0, data: Data::Bytes(bytes) });
            let inner = self.split(own.end..own.end + 1, out)?;
            self.fields(message, inner, out)?;
        } else {
            out.put(b"\"value\":");
            self.bytes_as(message, bytes, out)?;
        }
        out.close(b'}');
        Ok(true)
    }

    fn last(&self, own: &Range<usize>, number: u32) -> Option<Data<'a>> {
        self.stack[self.numbered(own, number)].last().map(|it| it.data)
    }

    fn integer(&self, own: &Range<usize>, number: u32) -> Result<i64, Malformed> {
        match self.last(own, number) {
            None => Ok(0),
            Some(Data::Varint(bits)) => Ok(bits as i64),
            Some(_) => Err(wrong_type()),
        }
    }
}

/// The field of a `oneof` that was set last, and the order of its first occurrence after any other field's.
#[derive(Clone, Copy)]
struct Oneof {
    id: u32,
    number: u32,
    since: u32,
}

/// The field's number, and no data for the tag that ends a group.
fn read_field<'a>(reader: &mut Reader<'a>, levels_left: u32) -> Result<(u32, Option<Data<'a>>), Malformed> {
    let tag = reader.unsigned_varint()?;
    let data = match (tag >> 3, tag & 7) {
        (0, _) | (_, 6..) => return Err(Malformed::fixed("a field has an invalid tag")),
        (_, 0) => Data::Varint(reader.unsigned_varlong()?),
        (_, 1) => Data::Fixed64(u64::from_le_bytes(reader.array()?)),
        (_, 5) => Data::Fixed32(u32::from_le_bytes(reader.array()?)),
        (_, 2) => {
            let length = usize::try_from(reader.unsigned_varlong()?).unwrap_or(usize::MAX);
            Data::Bytes(reader.take(length)?)
        }
        (number, 3) => Data::Bytes(read_group(reader, number, levels_left.checked_sub(1).ok_or_else(too_deep)?)?),
        (number, _) => return Ok((number, None)),
    };
    Ok((tag >> 3, Some(data)))
}

fn read_group<'a>(reader: &mut Reader<'a>, number: u32, levels_left: u32) -> Result<&'a [u8], Malformed> {
    let all = reader.rest();
    loop {
        let length = all.len() - reader.rest().len();
        if let (ended, None) = read_field(reader, levels_left)? {
            return if ended == number { Ok(&all[..length]) } else { Err(unmatched_group()) };
        }
    }
}

fn unknown_field(occurrences: &[Occurrence], out: &mut Output) {
    out.quoted(|out| out.integer(occurrences[0].number));
    out.put(b":[");
    for occurrence in occurrences {
        match occurrence.data {
            Data::Varint(bits) | Data::Fixed64(bits) => out.integer(bits),
            Data::Fixed32(bits) => out.integer(bits),
            Data::Bytes(bytes) => out.base64(bytes),
        }
        out.put(b",");
    }
    out.close(b']');
    out.put(b",");
}

fn field_of(message: &Message, number: u32) -> Option<&Field> {
    message.fields.binary_search_by_key(&number, |field| field.number).ok().map(|at| &message.fields[at])
}

/// The default of a field, in the form that it would have on the wire.
fn zero(of_type: Type) -> Data<'static> {
    match of_type {
        Type::Double | Type::Fixed64 | Type::Sfixed64 => Data::Fixed64(0),
        Type::Float | Type::Fixed32 | Type::Sfixed32 => Data::Fixed32(0),
        Type::String | Type::Bytes | Type::Message(_) => Data::Bytes(&[]),
        _ => Data::Varint(0),
    }
}

fn bytes_of(data: Option<Data<'_>>) -> Result<&[u8], Malformed> {
    if let Data::Bytes(bytes) = data.unwrap_or(Data::Bytes(&[])) { Ok(bytes) } else { Err(wrong_type()) }
}

/// Protobuf's JSON has 0, 3, 6 or 9 digits after the second.
fn shortest_fraction(nanos: u32) -> Option<(u32, Unit)> {
    let units = [(1_000_000_000, Unit::Seconds), (1_000_000, Unit::Millis), (1_000, Unit::Micros), (1, Unit::Nanos)];
    let (each, unit) = units.into_iter().find(|(each, _)| nanos.is_multiple_of(*each))?;
    (nanos < 1_000_000_000).then_some((nanos / each, unit))
}

fn wrong_type() -> Malformed {
    Malformed::fixed("a field has another wire type than its schema gives it")
}

fn unmatched_group() -> Malformed {
    Malformed::fixed("a group ends that did not start")
}
