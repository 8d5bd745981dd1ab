//! Writes a batch of any magic again, with fewer records or with other keys, values and headers.

use std::borrow::Cow;

use super::batch::{FRAME_BYTES, HEADER_BYTES, Header, LOG_APPEND_TIME, MAGIC_AT};
use super::codec::{Codec, Decompressor, PayloadError};
use super::compress::{compress, padded};
use super::crc::Checksum;
use super::record::{self, Record};
use super::{Malformed, Offset, OffsetRange, Timestamp};

/// Of a varint with 32 bits.
const LONGEST_VARINT_BYTES: usize = 5;

/// What a record has besides its offset and its timestamp.
#[derive(Default)]
pub struct Fields<'a> {
    pub key: Option<Cow<'a, [u8]>>,
    pub value: Option<Cow<'a, [u8]>>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

/// A batch to be written again. `header` describes `bytes`, and may correct the fields outside the CRC.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub header: Header,
    pub bytes: &'a [u8],
}

impl Original<'_> {
    /// The batch with only its records within `offsets`, and its header. `None` if it has no such record.
    pub fn trimmed(
        &self,
        offsets: &OffsetRange,
        decompressor: &mut Decompressor,
    ) -> Result<Option<(Header, Vec<u8>)>, PayloadError> {
        let (old, mut new) = (self.header, None::<Header>);
        self.each_record(decompressor, |record| {
            if offsets.contains(&record.offset) {
                let new = new.get_or_insert(Header {
                    base_offset: record.offset,
                    base_timestamp: old.delete_horizon().unwrap_or(record.timestamp),
                    max_timestamp: Timestamp::NONE,
                    base_sequence: old.sequence_at(record.offset.wrapping_sub(old.base_offset) as i32),
                    count: 0,
                    ..old
                });
                (new.last_offset, new.count) = (record.offset, new.count + 1);
                new.max_timestamp =
                    if old.has_log_append_time() { old.max_timestamp } else { new.max_timestamp.max(record.timestamp) };
            }
        })?;
        let Some(new) = new else { return Ok(None) };
        let mut records = Vec::new();
        self.each_record(decompressor, |record| {
            if offsets.contains(&record.offset) {
                put(&mut records, &new, &record, &fields_of(&record));
            }
        })?;
        let batch = assemble(&new, &compress(codec_of(&new)?, &records).map_err(Malformed::new)?);
        let Header { length, crc, .. } = Header::parse(&batch);
        Ok(Some((Header { length, crc, ..new }, batch)))
    }

    /// The batch in `codec`, with the fields that `change` gives each record. With `size_bytes`, it is padded to exactly
    /// that size, and `None` if it cannot be.
    pub fn changed(
        &self,
        codec: Codec,
        size_bytes: Option<usize>,
        decompressor: &mut Decompressor,
        change: impl for<'r> Fn(&Record<'r>) -> Fields<'r>,
    ) -> Result<Option<Vec<u8>>, PayloadError> {
        let header = Header { attributes: self.header.attributes & !7 | codec as u16, ..self.header };
        // The last record takes the padding, as one more header.
        let mut encode = |padding: Option<&[u8]>| {
            let (mut records, mut left) = (Vec::new(), header.count);
            self.each_record(decompressor, |record| {
                let mut fields = change(&record);
                left -= 1;
                fields.headers.extend(padding.filter(|_| left == 0).map(|padding| (&[][..], Some(padding))));
                put(&mut records, &header, &record, &fields);
            })
            .map(|()| records)
        };
        let mut payload = compress(codec, &encode(None)?).map_err(Malformed::new)?;
        let Some(size_bytes) = size_bytes else { return Ok(Some(assemble(&header, &payload))) };
        let room = size_bytes.saturating_sub(assemble(&header, &[]).len());
        let payload = match codec {
            _ if payload.len() > room => None,
            Codec::None if header.is_legacy() => {
                return Ok(Some(with_legacy_frame(&header, &payload[MAGIC_AT..], size_bytes)));
            }
            Codec::None => {
                // The header's own two lengths, and the longer lengths around it, take a few of the missing bytes.
                let missing = room - payload.len();
                for padding_bytes in (0..missing.saturating_sub(1)).rev() {
                    let longer = encode(Some(&vec![0; padding_bytes]))?;
                    if longer.len() <= room {
                        payload = longer;
                        break;
                    }
                }
                with_wider_first_length(payload, room)
            }
            _ => padded(codec, payload, room),
        };
        Ok(payload.map(|payload| assemble(&header, &payload)))
    }

    /// A batch of the same header and size with a matching CRC, and with `padding` in place of its records.
    pub fn without_records(&self, padding: u8) -> Vec<u8> {
        if !self.header.is_legacy() {
            return self.header.encode(&vec![padding; self.bytes.len().saturating_sub(HEADER_BYTES)]);
        }
        let mut covered = legacy_head(&self.header, self.header.attributes as u8, self.header.max_timestamp);
        covered.resize(self.bytes.len().saturating_sub(MAGIC_AT), padding);
        with_legacy_frame(&self.header, &covered, self.bytes.len())
    }

    /// With each record's own timestamp, which LogAppendTime hides from a consumer.
    fn each_record(&self, decompressor: &mut Decompressor, visit: impl FnMut(Record<'_>)) -> Result<(), PayloadError> {
        let header = Header { attributes: self.header.attributes & !LOG_APPEND_TIME, ..self.header };
        record::for_each(&header, self.bytes, decompressor, visit)
    }
}

fn fields_of<'a>(record: &Record<'a>) -> Fields<'a> {
    Fields { key: record.key.map(Cow::from), value: record.value.map(Cow::from), headers: record.headers.collect() }
}

fn codec_of(header: &Header) -> Result<Codec, Malformed> {
    header.codec().ok_or_else(|| Malformed::fixed("unknown compression codec"))
}

/// Appends a record of the batch that `header` describes.
fn put(records: &mut Vec<u8>, header: &Header, record: &Record, fields: &Fields) {
    let (key, value) = (fields.key.as_deref(), fields.value.as_deref());
    let offset_delta = record.offset.wrapping_sub(header.base_offset);
    if !header.is_legacy() {
        let timestamp_delta = record.timestamp.0.wrapping_sub(header.base_timestamp.0);
        return record::put(records, offset_delta as i32, timestamp_delta, key, value, &fields.headers);
    }
    let (offset, attributes) = match header.is_wrapper() {
        true => (if header.magic == 1 { Offset(offset_delta) } else { record.offset }, 0),
        false => (record.offset, header.attributes as u8),
    };
    records.extend(legacy_message(
        &Header { last_offset: offset, ..*header },
        attributes,
        record.timestamp,
        key,
        value,
    ));
}

/// `payload` is the records, compressed as `header` says.
fn assemble(header: &Header, payload: &[u8]) -> Vec<u8> {
    match (header.is_legacy(), header.is_wrapper()) {
        (_, true) => legacy_message(header, header.attributes as u8, header.max_timestamp, None, Some(payload)),
        (true, _) => payload.to_vec(),
        _ => header.encode(payload),
    }
}

fn legacy_message(
    header: &Header,
    attributes: u8,
    time: Timestamp,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
) -> Vec<u8> {
    let mut covered = legacy_head(header, attributes, time);
    for bytes in [key, value] {
        covered.extend(bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        covered.extend(bytes.unwrap_or_default());
    }
    with_legacy_frame(header, &covered, MAGIC_AT + covered.len())
}

/// From the magic up to the key.
fn legacy_head(header: &Header, attributes: u8, time: Timestamp) -> Vec<u8> {
    let time = time.to_be_bytes();
    [&[header.magic as u8, attributes][..], if header.magic == 1 { &time[..] } else { &[] }].concat()
}

/// Puts the offset, the length and the CRC before `covered`, and pads the message to `size_bytes`.
fn with_legacy_frame(header: &Header, covered: &[u8], size_bytes: usize) -> Vec<u8> {
    let length = size_bytes as i32 - FRAME_BYTES as i32;
    let mut message = [&Header { length, ..*header }.fields_outside_crc()[..], &[0; 4], covered].concat();
    message.resize(size_bytes, 0);
    let crc = Checksum::Ieee.of(&message[MAGIC_AT..]);
    message[FRAME_BYTES as usize..MAGIC_AT].copy_from_slice(&crc.to_be_bytes());
    message
}

/// Makes `records` `size_bytes` long by spelling the first one's length in more bytes than it needs.
fn with_wider_first_length(mut records: Vec<u8>, size_bytes: usize) -> Option<Vec<u8>> {
    while records.len() < size_bytes {
        let last = records.iter().position(|byte| *byte < 0x80).filter(|last| last + 1 < LONGEST_VARINT_BYTES)?;
        records[last] |= 0x80;
        records.insert(last + 1, 0);
    }
    Some(records)
}

#[cfg(test)]
mod tests {
    use super::super::LeaderEpoch;
    use super::*;

    const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
    type Read = (i64, i64, Vec<u8>);

    /// Offsets 100 to 104, each with ten times that as its timestamp.
    fn batch(magic: i8, codec: Codec) -> (Header, Vec<u8>) {
        let header = Header {
            last_offset: Offset(104),
            base_timestamp: Timestamp(1000),
            max_timestamp: Timestamp(1040),
            base_sequence: 7,
            count: 5,
            attributes: codec as u16,
            magic,
            ..Header::empty(Offset(100), LeaderEpoch(3))
        };
        let template = record::encode(b"", b"");
        let template = Header { count: 1, ..Header::empty(Offset::ZERO, LeaderEpoch(0)) }.encode(&template);
        let mut records = Vec::new();
        record::for_each(&Header::parse(&template), &template, &mut Decompressor::default(), |record| {
            for offset in 100..105 {
                let record = Record { offset: Offset(offset), timestamp: Timestamp(offset * 10), ..record };
                put(
                    &mut records,
                    &header,
                    &record,
                    &Fields { value: Some(vec![offset as u8].into()), ..Fields::default() },
                );
            }
        })
        .unwrap();
        (header, assemble(&header, &compress(codec, &records).unwrap()))
    }

    fn read(batch: &[u8]) -> Vec<Read> {
        let (header, mut records) = (Header::parse(batch), Vec::new());
        assert!(header.crc_matches(batch) && header.size_bytes() == batch.len() as u64);
        record::for_each(&header, batch, &mut Decompressor::default(), |record| {
            records.push((record.offset.0, record.timestamp.0, record.value.unwrap().to_vec()));
        })
        .unwrap();
        records
    }

    #[test]
    fn a_trimmed_batch_keeps_offsets_times_and_sequences() {
        for (magic, codec) in CODECS.map(|codec| (2, codec)).into_iter().chain([(0, Codec::Lz4), (1, Codec::Gzip)]) {
            let (header, bytes) = batch(magic, codec);
            let trim = |offsets| Original { header, bytes: &bytes }.trimmed(&offsets, &mut Decompressor::default());
            let (new, trimmed) = trim(Offset(101)..Offset(103)).unwrap().unwrap();
            let expected = [101, 102].map(|it| (it, if magic == 0 { -1 } else { it * 10 }, vec![it as u8]));
            assert_eq!(read(&trimmed), expected, "{magic} {codec:?}");
            assert_eq!((new.offsets(), new.count, new.base_sequence), (Offset(101)..Offset(103), 2, 8));
            assert_eq!(Header::parse(&trimmed).max_timestamp.0, expected[1].1);
            assert_eq!(trim(Offset(105)..Offset(200)), Ok(None));
        }
    }

    #[test]
    fn an_uncompressed_batch_is_padded_to_any_larger_size() {
        let (header, bytes) = batch(2, Codec::None);
        let original = Original { header, bytes: &bytes };
        let sized = |size| original.changed(Codec::None, Some(size), &mut Decompressor::default(), fields_of);
        assert_eq!((sized(bytes.len() - 1), sized(bytes.len())), (Ok(None), Ok(Some(bytes.clone()))));
        for size in (bytes.len()..400).chain(8250..8350) {
            let padded = sized(size).unwrap().unwrap();
            assert_eq!((padded.len(), read(&padded)), (size, read(&bytes)));
        }
    }
}
