//! Records as a table, for a terminal. What does not fit is cut, and ends in an ellipsis.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::batches::decode;
use super::row::Row;
use crate::format::message::REDACTED;
use crate::inspect::records::{Decoded, Found, Status};
use crate::render::text::inert;
use crate::words;

const OFFSET_COLUMNS: usize = 9;
const TIME_COLUMNS: usize = "2026-03-01 12:00:00".len();
const STATUS_COLUMNS: usize = "committed".len();
/// More than any terminal shows of a key or a value.
const MOST_SHOWN_BYTES: usize = 4096;

pub fn heading(columns: usize) -> String {
    line(columns, ["OFFSET", "TIME (UTC)", "STATUS", "KEY", "VALUE"])
}

pub fn record(row: &mut Row, columns: usize, found: &Found, json: &mut Vec<u8>) {
    let (record, decoded) = (found.record, decode(found));
    let time = words::time(record.timestamp).replace('T', " ");
    let status = match found.status {
        _ if !found.crc_matches => "bad CRC",
        Status::AboveHighWatermark => "above HW",
        status => status.name(),
    };
    let (key, value) = match &decoded {
        Some(Decoded { name: Some(marker @ ("Commit" | "Abort")), .. }) => {
            (marker.to_uppercase(), format!("producer {}", found.batch.header.producer_id))
        }
        Some(decoded) => decoded_cells(decoded, found),
        None => match found.decoder.with_schemas(record, json) {
            Some(decoded) => {
                let value = cell(decoded.value.json.or(record.value));
                let problem = decoded.problem().map(|problem| format!("({}) ", inert(&problem)));
                (cell(decoded.key.json.or(record.key)), problem.unwrap_or_default() + &value)
            }
            None => (cell(record.key), cell(record.value)),
        },
    };
    let time = time.split_once('.').map_or(&*time, |(seconds, _)| seconds);
    row.put(&line(columns, [&record.offset.0.to_string(), time, status, &key, &value]));
}

fn decoded_cells(decoded: &Decoded, Found { record, .. }: &Found) -> (String, String) {
    let fields = decoded.key.as_ref().and_then(|key| key.as_object()).map(|key| {
        Vec::from_iter(key.values().map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))).join(" ")
    });
    let key = fields.or(decoded.name.map(str::to_owned)).unwrap_or_else(|| cell(record.key));
    let value = match &decoded.value {
        Some(value) => value.to_string(),
        None if decoded.is_redacted => REDACTED.to_owned(),
        None => cell(record.value),
    };
    (inert(&key).into_owned(), inert(&value).into_owned())
}

fn cell(bytes: Option<&[u8]>) -> String {
    let Some(bytes) = bytes else { return "(null)".to_owned() };
    let chunks = bytes[..bytes.len().min(MOST_SHOWN_BYTES)].utf8_chunks();
    let text: String = chunks.map(|it| format!("{}{}", inert(it.valid()), it.invalid().escape_ascii())).collect();
    if bytes.len() > MOST_SHOWN_BYTES { text + "…" } else { text }
}

fn line(columns: usize, [offset, time, status, key, value]: [&str; 5]) -> String {
    let start = format!("{offset:>OFFSET_COLUMNS$} {:TIME_COLUMNS$} {status:STATUS_COLUMNS$}", cut(time, TIME_COLUMNS));
    let rest = columns.saturating_sub(start.width() + 2);
    let key_columns = rest / 3;
    let key = cut(key, key_columns);
    let padding = key_columns.saturating_sub(key.width());
    format!("{start} {key}{:padding$} {}\n", "", cut(value, rest - key_columns))
}

fn cut(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fits = |letter: &char| {
        // A variation selector has no width of its own, but can widen the letter before it.
        used += letter.width().unwrap_or(1).max(usize::from(*letter == '\u{fe0f}'));
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect::<String>().into()
}
