//! The lines for batches and records.

use super::layout::Layout;
use super::row::Row;
use super::schemas;
use crate::format::Position;
use crate::format::batch::Header;
use crate::format::message::REDACTED;
use crate::inspect::records::{Decoded, Found, Origin, Status};
use crate::sys::path::Shown;

/// The fields that are the same for every record of a file, and of a batch. They are written once.
#[derive(Default)]
pub struct BatchFields {
    is_json: bool,
    /// Text names the file and its partition only if `--fields` asks for them.
    has_origin: bool,
    of_file: Row,
    /// The batch's position, and the status, that the next three are for.
    written_for: Option<(Position, Status)>,
    start: Row,
    of_batch: Row,
    /// With the last fields of a record that is not decoded.
    plain_end: Row,
}

impl BatchFields {
    pub fn new(layout: &Layout) -> Self {
        let [of_file, start, of_batch, plain_end] = [(); 4].map(|()| Row::new(layout));
        let (is_json, has_origin) = (layout.is_json, layout.is_json || layout.fields.is_some());
        Self { is_json, has_origin, of_file, written_for: None, start, of_batch, plain_end }
    }

    pub fn start(&mut self, origin: &Origin) {
        self.written_for = None;
        self.of_file.clear();
        if self.has_origin {
            let partition = Some(origin.partition.partition).filter(|number| *number >= 0);
            self.of_file.string("path", Some(&origin.path.shown()));
            self.of_file.string("topic", origin.topic).optional("partition", partition);
        }
    }

    #[inline(always)]
    pub fn start_line<'r>(&self, row: &'r mut Row, kind: &str) -> &'r mut Row {
        if self.is_json { row.word("kind", kind) } else { row.put(kind) }.append(&self.of_file)
    }

    pub fn record_for_programs(&mut self, row: &mut Row, found: &Found, json: &mut Vec<u8>) {
        let (header, record, decoded) = (&found.batch.header, found.record, decode(found));
        let wanted = Some((found.batch.position, found.status));
        if std::mem::replace(&mut self.written_for, wanted) != wanted {
            self.write_for(found);
        }
        let is_redacted = decoded.as_ref().is_some_and(|decoded| decoded.is_redacted);
        row.append(&self.start).number("offset", record.offset).number("timestamp", record.timestamp);
        row.bytes("key", record.key).bytes("value", record.value.filter(|_| !is_redacted)).headers(record.headers);
        row.number("sequence", header.sequence_at(record.offset.wrapping_sub(header.base_offset) as i32));
        if let Some(decoded) = &decoded {
            row.append(&self.of_batch).value("decoded", decoded).flag("redacted", is_redacted);
        } else if let Some(decoded) = found.decoder.with_schemas(record, json) {
            schemas::for_programs(row.append(&self.of_batch), &decoded);
            row.flag("redacted", false);
        } else {
            row.append(&self.plain_end);
        }
        row.finish();
    }

    #[inline(never)]
    fn write_for(&mut self, found: &Found) {
        let (header, mut start, of_batch) =
            (&found.batch.header, std::mem::take(&mut self.start), self.of_batch.clear());
        of_batch.word("status", found.status.name()).word("timestamp_type", timestamp_type(header));
        of_batch.number("leader_epoch", header.leader_epoch).number("producer_id", header.producer_id);
        of_batch.number("producer_epoch", header.producer_epoch).flag("transactional", header.is_transactional());
        of_batch.number("batch_position", found.batch.position).flag("crc_valid", found.crc_matches);
        self.plain_end.clear().append(of_batch).absent("decoded").flag("redacted", false);
        self.start_line(start.clear(), if header.is_control() { "control" } else { "record" });
        self.start = start;
    }
}

pub fn batch_fields(row: &mut Row, position: Position, header: &Header, crc_matches: bool) {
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

pub fn record_for_people(row: &mut Row, found: &Found, json: &mut Vec<u8>) {
    let (header, record, decoded) = (&found.batch.header, found.record, decode(found));
    row.put(if header.is_control() { "control" } else { "record" });
    row.number("offset", record.offset).time("timestamp", Some(record.timestamp)).word("status", found.status.name());
    if !found.crc_matches {
        row.flag("crc_valid", false);
    }
    row.optional("producer_id", header.is_transactional().then_some(header.producer_id));
    if let Some(decoded) = &decoded {
        if let Some(name) = decoded.name {
            row.word("type", name).optional("version", decoded.version);
        }
        row.string("problem", decoded.problem.as_deref());
    } else if let Some(decoded) = found.decoder.with_schemas(record, json) {
        schemas::for_people(row, &decoded, record);
        return row.headers(record.headers).finish();
    }
    match &decoded {
        Some(Decoded { key: Some(key), .. }) => row.value("key", key),
        Some(Decoded { value: Some(_), .. }) => row,
        _ => row.bytes("key", record.key),
    };
    match &decoded {
        Some(Decoded { value: Some(value), .. }) => row.value("value", value),
        Some(Decoded { is_redacted: true, .. }) => row.word("value", REDACTED),
        _ => row.bytes("value", record.value),
    };
    row.headers(record.headers).finish();
}

#[inline(always)]
pub fn decode(Found { batch, record, decoder, crc_matches, .. }: &Found) -> Option<Decoded> {
    if *crc_matches { decoder.decode(&batch.header, record) } else { decoder.decode_damaged(&batch.header, record) }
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
