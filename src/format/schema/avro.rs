//! Avro's binary encoding to JSON, in one pass and without allocating.

use super::avro_schema::{Meaning, Size, Type, Types};
use super::output::{Output, Unit, Written};
use super::wire::Guid;
use crate::format::Malformed;
use crate::format::bytes::Reader;

pub fn decode(schema: &Types, bytes: &[u8], out: &mut Output) -> Written {
    let (types, root) = (&schema.types[..], &schema.types[schema.root]);
    // Serializers leave out the length where the value is nothing but bytes.
    if let Type::Binary(Size::Prefixed, meaning) = root {
        return binary(*meaning, bytes, out);
    }
    Reader::decode(bytes, "Avro data", |reader| {
        value(types, root, reader, out)?;
        if reader.is_empty() { out.check_size() } else { Err(Malformed::fixed("more bytes follow its end")) }
    })
}

/// Inlined into each loop of [`container`], so that only containers cost a call.
#[inline(always)]
fn value(types: &[Type], of_type: &Type, reader: &mut Reader, out: &mut Output) -> Written {
    // A union cannot have a union as a branch.
    let of_type = match of_type {
        Type::Union(branches) => &types[*choose(branches, reader, "a union has no such branch")?],
        other => other,
    };
    match of_type {
        Type::Array(_) | Type::Map(_) | Type::Record(_) => container(types, of_type, reader, out),
        _ => scalar(of_type, reader, out),
    }
}

/// Unoptimised, its frame is too large to be on the stack once for each level.
#[cfg_attr(not(debug_assertions), inline(always))]
fn scalar(of_type: &Type, reader: &mut Reader, out: &mut Output) -> Written {
    match *of_type {
        Type::Null => out.put(b"null"),
        Type::Boolean => match reader.u8()? {
            byte @ 0..=1 => out.boolean(byte == 1),
            _ => return Err(Malformed::fixed("a boolean is neither 0 nor 1")),
        },
        Type::Int => {
            out.integer(i32::try_from(reader.varlong()?).map_err(|_| Malformed::fixed("an int is too large"))?)
        }
        Type::Long => out.integer(reader.varlong()?),
        Type::Float => out.float(f32::from_le_bytes(reader.array()?)),
        Type::Double => out.float(f64::from_le_bytes(reader.array()?)),
        Type::String => out.string(prefixed(reader)?)?,
        Type::Binary(Size::Prefixed, meaning) => binary(meaning, prefixed(reader)?, out)?,
        Type::Binary(Size::Fixed(size), meaning) => binary(meaning, reader.take(size)?, out)?,
        Type::Date | Type::Time(_) | Type::Timestamp { .. } => temporal(of_type, reader.varlong()?, out),
        Type::Enum(ref symbols) => out.put(choose(symbols, reader, "an enum has no such symbol")?),
        Type::Array(_) | Type::Map(_) | Type::Record(_) | Type::Union(_) => return Err(misplaced()),
    }
    Ok(())
}

#[inline(never)]
fn container(types: &[Type], of_type: &Type, reader: &mut Reader, out: &mut Output) -> Written {
    out.nested(|out| match *of_type {
        Type::Record(ref fields) => {
            out.put(b"{");
            for field in fields {
                out.put(&field.prefix);
                value(types, &types[field.of_type], reader, out)?;
                out.check_size()?;
            }
            out.put(b"}");
            Ok(())
        }
        Type::Array(items) | Type::Map(items) => {
            let is_map = matches!(of_type, Type::Map(_));
            out.put(if is_map { b"{" } else { b"[" });
            while let count @ 1.. = block(reader)? {
                for _ in 0..count {
                    if is_map {
                        out.string(prefixed(reader)?)?;
                        out.put(b":");
                    }
                    value(types, &types[items], reader, out)?;
                    out.put(b",");
                    out.check_size()?;
                }
            }
            out.close(if is_map { b'}' } else { b']' });
            Ok(())
        }
        _ => Err(misplaced()),
    })
}

/// The number of items in the next block. The block's size in bytes follows a negative count.
#[inline(always)]
fn block(reader: &mut Reader) -> Result<u64, Malformed> {
    let count = reader.varlong()?;
    if count < 0 {
        reader.varlong()?;
    }
    Ok(count.unsigned_abs())
}

#[inline(always)]
fn choose<'a, T>(choices: &'a [T], reader: &mut Reader, otherwise: &'static str) -> Result<&'a T, Malformed> {
    let index = usize::try_from(reader.varlong()?).ok();
    index.and_then(|index| choices.get(index)).ok_or_else(|| Malformed::fixed(otherwise))
}

#[inline(always)]
fn prefixed<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let length = usize::try_from(reader.varlong()?).map_err(|_| Malformed::fixed("a length is negative"))?;
    reader.take(length)
}

/// A number that is no date or time, such as `Long.MAX_VALUE` for "never", stays a number.
fn temporal(of_type: &Type, count: i64, out: &mut Output) {
    let written = match *of_type {
        Type::Time(unit) => out.time(unit.split(count), unit),
        Type::Timestamp { unit, is_utc } => out.timestamp(unit.split(count), unit, is_utc),
        _ => out.date(count),
    };
    written.unwrap_or_else(|| out.integer(count));
}

fn binary(meaning: Meaning, bytes: &[u8], out: &mut Output) -> Written {
    let mut reader = Reader::new(bytes);
    match (meaning, bytes.len()) {
        (Meaning::Decimal { scale }, _) => out.decimal(bytes, scale)?,
        (Meaning::BigDecimal, _) => out.decimal(prefixed(&mut reader)?, reader.varlong()?)?,
        (Meaning::Uuid, 16) => {
            let text = Guid(reader.array()?).hyphenated();
            out.quoted(|out| out.put(&text));
        }
        (Meaning::Duration, _) => {
            let mut next = || reader.array().map(u32::from_le_bytes);
            let (months, days, (seconds, millis)) = (next()?, next()?, Unit::Millis.split(next()?.into()));
            out.quoted(|out| {
                for (before, count) in [("P", months.into()), ("M", days.into()), ("DT", seconds)] {
                    out.put(before.as_bytes());
                    out.integer(count);
                }
                out.fraction(millis, Unit::Millis);
                out.put(b"S");
            });
        }
        (Meaning::Bytes | Meaning::Uuid, _) => out.base64(bytes),
    }
    Ok(())
}

fn misplaced() -> Malformed {
    Malformed::fixed("a union is directly inside a union")
}
