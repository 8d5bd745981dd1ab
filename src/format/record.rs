//! The records inside a batch, of any magic.

use super::batch::{FRAME_BYTES, HEADER_BYTES, Header, MAGIC_AT};
use super::bytes::{Reader, put_varint};
use super::codec::{Codec, Decompressor, PayloadError};
use super::diagnosis::Field;
use super::{Malformed, Offset, Timestamp, diagnosis, prefetch};

/// What a producer fills by default.
const USUAL_BATCH_BYTES: usize = 16 << 10;

/// What the position of an error counts from in a compressed batch.
const DECOMPRESSED: &str = "decompressed records";

/// A record as a consumer sees it.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: RecordHeaders<'a>,
    /// A legacy message's own CRC, and whether it matches.
    pub legacy_crc: Option<(u32, bool)>,
}

/// What a leader learns from a batch's records as it validates them.
#[derive(Clone, Copy, Debug)]
pub struct Contents {
    pub max_timestamp: Timestamp,
    pub has_null_key: bool,
    /// Of a transaction marker. [`verify`] leaves it to `control::verify`.
    pub coordinator_epoch: Option<i32>,
}

/// Yields each header's key and value.
#[derive(Clone, Copy, Debug)]
pub struct RecordHeaders<'a>(Reader<'a>);

impl<'a> Iterator for RecordHeaders<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() { None } else { read_header(&mut self.0).ok() }
    }
}

/// Calls `visit` with each record of `batch`, the entry that `header` describes. Records that precede
/// an error have been visited. Offsets count from `header`, so a corrected header gives corrected offsets.
#[inline]
pub fn for_each(
    header: &Header,
    batch: &[u8],
    decompressor: &mut Decompressor,
    mut visit: impl FnMut(Record<'_>),
) -> Result<(), PayloadError> {
    let codec = header.codec().ok_or_else(|| Malformed::fixed("unknown compression codec"))?;
    if !header.is_legacy() {
        let payload = batch.get(HEADER_BYTES..).ok_or_else(|| Malformed::fixed("the header is cut short"))?;
        if header.count == 0 {
            return Ok(());
        }
        return decompressor.with_plain(codec, header.magic, payload, |plain| {
            current(header, plain, visit).map_err(|error| {
                match (diagnosis::malformed_records(header.count, plain), codec) {
                    (Some((reason, position)), Codec::None) => {
                        Malformed::new(reason).at(HEADER_BYTES + position, "batch")
                    }
                    (Some((reason, position)), _) => Malformed::new(reason).at(position, DECOMPRESSED),
                    (None, _) => error,
                }
            })
        });
    }
    let outer = legacy_message(header, batch)?;
    if !header.is_wrapper() {
        visit(outer);
        return Ok(());
    }
    let payload = outer.value.ok_or_else(|| Malformed::fixed("a wrapper has no value"))?;
    decompressor.with_plain(codec, header.magic, payload, |plain| unwrap(header, plain, visit))
}

/// Parses every record, and compares them with the header.
#[inline]
pub fn verify(header: &Header, batch: &[u8], decompressor: &mut Decompressor) -> Result<Contents, PayloadError> {
    let (mut floor, mut ascending, mut covered) = (header.base_offset, true, true);
    let mut contents = Contents { max_timestamp: Timestamp::NONE, has_null_key: false, coordinator_epoch: None };
    for_each(header, batch, decompressor, |record| {
        ascending &= record.offset >= floor;
        covered &= record.legacy_crc.is_none_or(|(_, matches)| matches);
        floor = record.offset.wrapping_add(1);
        contents.max_timestamp = contents.max_timestamp.max(record.timestamp);
        contents.has_null_key |= record.key.is_none();
    })?;
    if !ascending || floor > header.next_offset() {
        return Err(misplaced_record(header, batch, decompressor).into());
    }
    // Kafka's reader does not look past a count of 0.
    if header.count == 0 && batch.len() > HEADER_BYTES {
        return Err(
            Malformed::new(format!("bytes follow its header, with {}", Field::COUNT.differs(0, "1 or more"))).into()
        );
    }
    if !covered && header.is_wrapper() {
        return Err(Malformed::fixed("an inner message fails its own CRC").into());
    }
    Ok(contents)
}

/// Names the first record whose offset does not ascend within the batch's range.
#[cold]
fn misplaced_record(header: &Header, batch: &[u8], decompressor: &mut Decompressor) -> Malformed {
    let (mut index, mut least, mut reason) = (0, 0, None);
    let _ = for_each(header, batch, decompressor, |record| {
        let delta = record.offset.wrapping_sub(header.base_offset);
        // Each later record needs an offset too.
        let most = i64::from(header.last_offset_delta()) - (i64::from(header.count) - 1 - index);
        if !(least..=most).contains(&delta) {
            let expected = if least == most { least.to_string() } else { format!("{least} to {most}") };
            reason.get_or_insert_with(|| format!("record {index} has offset delta {delta} instead of {expected}"));
        }
        (index, least) = (index + 1, delta.wrapping_add(1));
    });
    reason.map_or(Malformed::fixed("record offsets do not ascend within the batch's range"), Malformed::new)
}

/// A wrapper's header, with the offsets and the count that its inner messages give.
pub fn measure_wrapper(header: &Header, batch: &[u8], decompressor: &mut Decompressor) -> Option<Header> {
    let mut measured = Header { count: 0, ..*header };
    for_each(header, batch, decompressor, |record| {
        if measured.count == 0 {
            measured.base_offset = record.offset;
        }
        measured.last_offset = record.offset;
        measured.count += 1;
    })
    .ok()?;
    let span_fits = i32::try_from(measured.last_offset.wrapping_sub(measured.base_offset)).is_ok();
    (span_fits && measured.has_sane_contents()).then_some(measured)
}

/// A magic 2 record at the batch's base offset and time, without headers.
pub fn encode(key: &[u8], value: &[u8]) -> Vec<u8> {
    encode_nullable(key, Some(value))
}

/// The same, with a null value.
pub fn encode_tombstone(key: &[u8]) -> Vec<u8> {
    encode_nullable(key, None)
}

/// Appends a magic 2 record. The deltas count from the batch's base offset and base timestamp.
pub fn put(
    out: &mut Vec<u8>,
    offset_delta: i32,
    timestamp_delta: i64,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: &[(&[u8], Option<&[u8]>)],
) {
    let start = out.len();
    out.push(0);
    put_varint(out, timestamp_delta);
    put_varint(out, offset_delta.into());
    put_sized(out, key);
    put_sized(out, value);
    put_varint(out, headers.len() as i64);
    for (key, value) in headers {
        put_sized(out, Some(key));
        put_sized(out, *value);
    }
    // The length comes first, and its own size depends on it.
    let length = out.len() - start;
    put_varint(out, length as i64);
    let length_bytes = out.len() - start - length;
    out[start..].rotate_right(length_bytes);
}

fn encode_nullable(key: &[u8], value: Option<&[u8]>) -> Vec<u8> {
    let mut record = Vec::new();
    put(&mut record, 0, 0, Some(key), value, &[]);
    record
}

fn put_sized(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// This is the inner loop of a deep scan, so `diagnosis` reads the records again to word an error.
#[inline]
fn current(header: &Header, plain: &[u8], mut visit: impl FnMut(Record<'_>)) -> Result<(), Malformed> {
    if header.count < 0 {
        return Err(Malformed::fixed("the record count is negative"));
    }
    let append_time = header.has_log_append_time().then_some(header.max_timestamp);
    let mut records = Reader::new(plain);
    for _ in 0..header.count {
        let record = next_record(header, &mut records)?;
        visit(Record { timestamp: append_time.unwrap_or(record.timestamp), ..record });
    }
    if records.is_empty() { Ok(()) } else { Err(Malformed::fixed("bytes follow the last declared record")) }
}

#[inline(always)]
fn next_record<'a>(header: &Header, records: &mut Reader<'a>) -> Result<Record<'a>, Malformed> {
    let body = &mut Reader::new(sized(records)?.ok_or_else(|| Malformed::fixed("a record's length is negative"))?);
    // Parsing leaves the memory bus idle, so each record prefetches the same place in the next batch.
    prefetch::ahead::<256>(body.rest(), USUAL_BATCH_BYTES);
    body.u8()?;
    let timestamp = header.base_timestamp.wrapping_add(body.varlong()?);
    let offset = header.base_offset.wrapping_add(body.varint()?.into());
    let (key, value) = (sized(body)?, sized(body)?);
    let header_count = body.varint()?;
    let headers = RecordHeaders(*body);
    for _ in 0..header_count {
        read_header(body)?;
    }
    if header_count < 0 || !body.is_empty() {
        return Err(Malformed::fixed("a record's fields do not add up to its length"));
    }
    Ok(Record { offset, timestamp, key, value, headers, legacy_crc: None })
}

#[inline(always)]
fn sized<'a>(reader: &mut Reader<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    let length = reader.varint()?;
    reader.nullable(length)
}

#[inline(always)]
fn read_header<'a>(reader: &mut Reader<'a>) -> Result<(&'a [u8], Option<&'a [u8]>), Malformed> {
    let key = sized(reader)?.ok_or_else(|| Malformed::fixed("a header's key is null"))?;
    Ok((key, sized(reader)?))
}

fn legacy_message<'a>(header: &Header, message: &'a [u8]) -> Result<Record<'a>, Malformed> {
    Reader::decode(message, "message", |reader| {
        reader.take(MAGIC_AT + if header.magic == 1 { 10 } else { 2 })?;
        let mut bytes = || reader.i32().and_then(|length| reader.nullable(length));
        Ok(Record {
            offset: header.last_offset,
            timestamp: header.max_timestamp,
            key: bytes()?,
            value: bytes()?,
            headers: RecordHeaders(Reader::new(&[])),
            legacy_crc: Some((header.crc, header.crc_matches(message))),
        })
    })
}

fn unwrap(wrapper: &Header, plain: &[u8], mut visit: impl FnMut(Record<'_>)) -> Result<(), Malformed> {
    let mut last_inner = None;
    inner_messages(plain, |inner, _| {
        last_inner = Some(inner.last_offset);
        Ok(())
    })?;
    let last_inner = last_inner.ok_or_else(|| Malformed::fixed("a wrapper contains no message"))?;
    let relative = wrapper.magic == 1 && wrapper.last_offset != Offset::ZERO;
    let shift = if relative { wrapper.last_offset.wrapping_sub(last_inner) } else { 0 };
    inner_messages(plain, |inner, message| {
        let record = legacy_message(inner, message)?;
        let timestamp = if wrapper.has_log_append_time() { wrapper.max_timestamp } else { record.timestamp };
        visit(Record { offset: record.offset.wrapping_add(shift), timestamp, ..record });
        Ok(())
    })
}

fn inner_messages(
    plain: &[u8],
    mut visit: impl FnMut(&Header, &[u8]) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    Reader::decode(plain, DECOMPRESSED, |reader| {
        while !reader.is_empty() {
            let inner = Header::parse(reader.rest());
            // Kafka ignores an incomplete last message.
            let left = reader.rest().len() as u64;
            if left < FRAME_BYTES || (inner.length >= 14 && left < inner.size_bytes()) {
                return reader.take(left as usize).map(drop);
            }
            if !inner.is_framed() || !inner.is_legacy() || inner.is_wrapper() {
                return Err(Malformed::fixed("a wrapper contains something other than uncompressed legacy messages"));
            }
            visit(&inner, reader.take(inner.size_bytes() as usize)?)?;
        }
        Ok(())
    })
}
