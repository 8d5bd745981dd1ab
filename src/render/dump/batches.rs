//! The lines for batches and records.

use std::ops::ControlFlow;
use std::path::Path;

use super::decoded::{Decoded, Internal};
use super::printer::Printer;
use super::row::Row;
use crate::format::Position;
use crate::format::batch::Header;
use crate::format::message::REDACTED;
use crate::format::record::Record;
use crate::inspect::Event;
use crate::scan::walker::Batch;

impl Printer<'_> {
    pub fn event(&mut self, path: &Path, topic: Option<Internal>, event: Event) -> ControlFlow<()> {
        match event {
            Event::Finding(finding) => self.finding(finding),
            Event::Batch { position, header, crc_matches } => {
                self.line(path, "batch", |row| batch_fields(row, position, header, crc_matches))
            }
            Event::Record(batch, record) => {
                let decoded = Decoded::of(&batch.header, record, topic, self.secrets);
                let fields = if self.row.is_json { record_for_programs } else { record_for_people };
                let kind = if batch.header.is_control() { "control" } else { "record" };
                self.line(path, kind, |row| fields(row, batch, record, decoded.as_ref()))
            }
        }
    }
}

fn batch_fields(row: &mut Row, position: Position, header: &Header, crc_matches: bool) {
    row.number("base_offset", header.base_offset).number("last_offset", header.last_offset);
    row.number("count", header.count).number("position", position).number("size_bytes", header.size_bytes());
    row.time("base_timestamp", header.delete_horizon().is_none().then_some(header.base_timestamp));
    row.time("delete_horizon", header.delete_horizon()).time("max_timestamp", Some(header.max_timestamp));
    row.word("timestamp_type", timestamp_type(header)).number("leader_epoch", header.leader_epoch);
    row.number("producer_id", header.producer_id).number("producer_epoch", header.producer_epoch);
    row.number("base_sequence", header.base_sequence).number("last_sequence", header.last_sequence());
    row.flag("transactional", header.is_transactional()).flag("control", header.is_control());
    row.number("magic", header.magic).word("codec", codec_name(header));
    row.number("crc", header.crc).flag("crc_valid", crc_matches);
}

fn record_for_programs(row: &mut Row, batch: &Batch, record: &Record, decoded: Option<&Decoded>) {
    let (header, is_redacted) = (&batch.header, decoded.is_some_and(|decoded| decoded.is_redacted));
    row.number("offset", record.offset).number("timestamp", record.timestamp);
    row.bytes("key", record.key).bytes("value", record.value.filter(|_| !is_redacted)).headers(record.headers);
    row.word("timestamp_type", timestamp_type(header)).number("leader_epoch", header.leader_epoch);
    row.number("producer_id", header.producer_id).number("producer_epoch", header.producer_epoch);
    row.number("sequence", header.sequence_at(record.offset.wrapping_sub(header.base_offset) as i32));
    row.flag("transactional", header.is_transactional()).number("batch_position", batch.position);
    row.value("decoded", &decoded).flag("redacted", is_redacted);
}

fn record_for_people(row: &mut Row, batch: &Batch, record: &Record, decoded: Option<&Decoded>) {
    row.number("offset", record.offset).time("timestamp", Some(record.timestamp));
    row.optional("producer_id", batch.header.is_transactional().then_some(batch.header.producer_id));
    if let Some(name) = decoded.and_then(|decoded| decoded.name) {
        row.word("type", name).optional("version", decoded.and_then(|decoded| decoded.version));
    }
    row.text("problem", decoded.and_then(|decoded| decoded.problem.as_deref()));
    match decoded {
        Some(Decoded { key: Some(key), .. }) => row.value("key", key),
        Some(Decoded { value: Some(_), .. }) => row,
        _ => row.bytes("key", record.key),
    };
    match decoded {
        Some(Decoded { value: Some(value), .. }) => row.value("value", value),
        Some(Decoded { is_redacted: true, .. }) => row.word("value", REDACTED),
        _ => row.bytes("value", record.value),
    };
    row.headers(record.headers);
}

pub fn timestamp_type(header: &Header) -> &'static str {
    match header.magic {
        0 => "none",
        _ if header.has_log_append_time() => "log-append",
        _ => "create",
    }
}

pub fn codec_name(header: &Header) -> &'static str {
    header.codec().map_or("unknown", |codec| codec.name())
}
