//! The batch and record lines of a `.log` or a metadata snapshot.

use super::control;
use super::decoder::Decoder;
use super::frames::Frames;
use super::java_file::JavaFile;
use super::options::{Flag, Options};
use super::output::{Decoded, Output, Printed, put};
use super::reports::{Pairs, Report, Reports};
use crate::error::Result;
use crate::format::batch::{HEADER_BYTES, Header, MAGIC_AT};
use crate::format::bytes::Reader;
use crate::format::codec::{Codec, Decompressor};
use crate::format::record::{self, Record};
use crate::format::{Malformed, Offset, Position, Timestamp, java, names};

/// A batch's lines are buffered until it has parsed, unless they take more than this.
const MOST_BUFFERED_BYTES: usize = 16 << 20;

pub fn dump(file: &JavaFile, options: &Options, out: &mut Output, reports: &mut Reports) -> Result<()> {
    let (decoder, max_bytes) = (Decoder::chosen(options)?, options.number(Flag::MaxBytes, i32::MAX)?);
    heading(file, out)?;
    let source = file.open()?;
    let mut frames = Frames::new(file, &source)?;
    let end = frames.size_bytes().min(max_bytes.try_into().map_err(|_| Flag::MaxBytes.error("is negative"))?);
    let mut records = (decoder.is_some() || options.has(Flag::DeepIteration)).then(|| RecordLines {
        decoder,
        shows_metadata: !options.has(Flag::SkipRecordMetadata),
        previous_offset: Offset::NONE,
        gaps: Pairs::new(),
    });
    let (mut position, mut decompressor) = (0, Decompressor::default());
    while let Some(header) = frames.header(position, end)? {
        frames.ensure_header_is_complete(position, &header)?;
        let codec = batch_fields(&header, position, out).map_err(|cause| frames.damage(position, cause))?;
        let batch = frames.bytes(position, &header)?;
        let is_valid = (header.is_legacy() || batch.len() >= HEADER_BYTES) && header.crc_matches(batch);
        put!(out, codec.name(), " crc: ", header.crc, " isvalid: ", is_valid, "\n");
        if let Some(records) = &mut records {
            records.print(&header, batch, &mut decompressor, out)?.map_err(|cause| frames.damage(position, cause))?;
        }
        position += header.size_bytes();
        out.flush_if_full()?;
    }
    if position < end && max_bytes == i32::MAX {
        put!(out, "Found ", end - position, " invalid bytes at the end of ", file.name(), "\n");
    }
    reports.add(Report::NonConsecutive, file, records.map(|records| records.gaps).unwrap_or_default());
    Ok(())
}

fn heading(file: &JavaFile, out: &mut Output) -> Result<()> {
    let name = file.name();
    if name.ends_with(".log") {
        let base_offset = file.base_offset()?;
        put!(out, "Log starting offset: ", base_offset, "\n");
    } else if name == names::BOOTSTRAP {
        put!(out, "KRaft bootstrap snapshot\n");
    } else {
        let end_offset = name.get(..20).and_then(java::parse_integer::<Offset>);
        let (end_offset, epoch) = end_offset
            .zip(name.get(21..31).and_then(java::parse_integer::<i32>))
            .ok_or_else(|| file.error("its name is not an offset and an epoch. `kafsck dump` reads it anyway"))?;
        put!(out, "Snapshot end offset: ", end_offset, ", epoch: ", epoch, "\n");
    }
    Ok(())
}

/// The line up to the codec's name. A failure leaves the half that Kafka prints first.
#[inline(always)]
fn batch_fields(header: &Header, position: Position, out: &mut Output) -> std::result::Result<Codec, Malformed> {
    if header.is_legacy() {
        put!(out, "offset: ", header.last_offset);
    } else {
        put!(out, "baseOffset: ", header.base_offset, " lastOffset: ", header.last_offset, " count: ", header.count);
        put!(out, " baseSequence: ", header.base_sequence, " lastSequence: ", header.last_sequence());
        put!(out, " producerId: ", header.producer_id, " producerEpoch: ", header.producer_epoch);
        put!(out, " partitionLeaderEpoch: ", header.leader_epoch, " isTransactional: ", header.is_transactional());
        put!(out, " isControl: ", header.is_control(), " deleteHorizonMs: ", header.delete_horizon());
    }
    if header.magic < 0 {
        return Err(Malformed::new(format!("its magic is {}", header.magic)));
    }
    let codec = header.codec().ok_or_else(|| Malformed::new("unknown compression codec"))?;
    put!(out, " position: ", position, timestamp_label(header), header.max_timestamp);
    put!(out, " size: ", header.size_bytes(), " magic: ", header.magic, " compresscodec: ");
    Ok(codec)
}

#[inline(always)]
fn timestamp_label(header: &Header) -> &'static str {
    match header.magic {
        0 => " NoTimestampType: ",
        _ if header.has_log_append_time() => " LogAppendTime: ",
        _ => " CreateTime: ",
    }
}

struct RecordLines {
    decoder: Option<Decoder>,
    shows_metadata: bool,
    previous_offset: Offset,
    gaps: Pairs,
}

impl RecordLines {
    /// The outer error is the output's, the inner one the batch's.
    fn print(
        &mut self,
        header: &Header,
        batch: &[u8],
        decompressor: &mut Decompressor,
        out: &mut Output,
    ) -> Result<Printed> {
        let is_plain = header.codec() == Some(Codec::None);
        if is_plain && header.is_legacy() {
            return Ok(self.legacy_line(header, batch, decompressor, out));
        }
        // Kafka parses a compressed magic 2 batch before it prints any of it, and looks for stray
        // bytes before it prints a plain batch's last record.
        let (mut discard_from, mut seen) = (Some(out.buffer.len()).filter(|_| !is_plain && !header.is_legacy()), 0);
        let (mut written, mut printed) = (Ok(()), Ok(()));
        let parsed = record::for_each(header, batch, decompressor, |record| {
            seen += 1;
            if written.is_err() || printed.is_err() {
                return;
            }
            if out.buffer.len() > MOST_BUFFERED_BYTES {
                (written, discard_from) = (out.flush(), discard_from.and(Some(0)));
            }
            if is_plain && seen == header.count {
                discard_from = Some(out.buffer.len());
            }
            printed = self.line(header, &record, out);
        });
        written?;
        if let (Err(_), Some(length)) = (&parsed, discard_from) {
            out.buffer.truncate(length);
        }
        Ok(printed.and(parsed.map_err(Malformed::new)))
    }

    /// Kafka prints the sizes in an uncompressed legacy message as stored, even where they overrun it.
    fn legacy_line(
        &mut self,
        header: &Header,
        message: &[u8],
        decompressor: &mut Decompressor,
        out: &mut Output,
    ) -> Printed {
        let mut reader = Reader::new(message);
        reader.take(MAGIC_AT + if header.magic == 1 { 10 } else { 2 })?;
        let key_size = reader.i32()?;
        reader.nullable(key_size)?;
        let sizes = [key_size, reader.i32()?];
        self.follow(header.last_offset);
        if self.shows_metadata {
            leading_fields(header, header.last_offset, header.max_timestamp, sizes, out);
            put!(out, " isValid: ", header.crc_matches(message), " crc: ", header.crc);
        }
        let mut printed = Ok(());
        if self.decoder.is_some() {
            record::for_each(header, message, decompressor, |record| printed = self.end_line(header, &record, out))
                .map_err(Malformed::new)?;
        } else {
            put!(out, "\n");
        }
        printed
    }

    #[inline(always)]
    fn line(&mut self, header: &Header, record: &Record, out: &mut Output) -> Printed {
        self.follow(record.offset);
        if self.shows_metadata {
            record_fields(header, record, out)?;
        }
        self.end_line(header, record, out)
    }

    #[inline(always)]
    fn follow(&mut self, offset: Offset) {
        if offset != self.previous_offset.wrapping_add(1) {
            self.gaps.push((self.previous_offset.0, offset.0));
        }
        self.previous_offset = offset;
    }

    #[inline(always)]
    fn end_line(&self, header: &Header, record: &Record, out: &mut Output) -> Printed {
        if let Some(decoder) = self.decoder.filter(|_| !header.is_control()) {
            decoder.print(record, if self.shows_metadata { " " } else { "| " }, out)?;
        }
        put!(out, "\n");
        Ok(())
    }
}

#[inline(always)]
fn leading_fields(header: &Header, offset: Offset, timestamp: Timestamp, [key, value]: [i32; 2], out: &mut Output) {
    put!(out, "| offset: ", offset, timestamp_label(header), timestamp, " keySize: ", key, " valueSize: ", value);
}

#[inline(always)]
fn record_fields(header: &Header, record: &Record, out: &mut Output) -> Printed {
    let sizes = [record.key, record.value].map(|bytes| bytes.map_or(-1, |bytes| bytes.len() as i32));
    leading_fields(header, record.offset, record.timestamp, sizes, out);
    if let Some((crc, is_valid)) = record.legacy_crc {
        put!(out, " isValid: ", is_valid, " crc: ", crc);
        return Ok(());
    }
    let delta = record.offset.wrapping_sub(header.base_offset) as i32;
    put!(out, " sequence: ", if header.base_sequence < 0 { -1 } else { header.sequence_at(delta) }, " headerKeys: [");
    for (index, (key, _)) in record.headers.enumerate() {
        put!(out, if index == 0 { "" } else { "," }, Decoded(key));
    }
    put!(out, "]");
    if header.is_control() { control::print(record, out) } else { Ok(()) }
}
