//! The lines of a dump: `kind name=value ...` for people, or an object for programs.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::fields::Fields;
use super::layout::Layout;
use super::{digits, escape};
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::render::text::inert;
use crate::words;

/// Writes lines to memory, which cannot fail, so no method here does.
#[derive(Default)]
pub struct Row {
    is_json: bool,
    fields: Option<Fields>,
    text: Vec<u8>,
    line_start: usize,
    /// The latest time that was written for people, in seconds, and its text up to the milliseconds.
    second: Option<(i64, String)>,
}

/// An integer, with or without a unit.
pub trait Number {
    fn plain(self) -> i128;
}

macro_rules! numbers {
    ($($plain:ty),+; $($unit:ty),+) => {
        $(impl Number for $plain {
            fn plain(self) -> i128 {
                self as i128
            }
        })+
        $(impl Number for $unit {
            fn plain(self) -> i128 {
                self.0.into()
            }
        })+
    };
}
numbers!(i8, i16, i32, i64, u16, u32, u64, usize; Offset, Timestamp, LeaderEpoch);

impl Row {
    pub fn new(layout: &Layout) -> Self {
        Self { is_json: layout.is_json, fields: layout.fields.clone(), ..Self::default() }
    }

    #[inline(always)]
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn clear(&mut self) -> &mut Self {
        self.text.clear();
        self.line_start = 0;
        self
    }

    /// Text names a file only once, so `path` is for JSON.
    pub fn start(&mut self, kind: &str, path: &str) -> &mut Self {
        if self.is_json { self.word("kind", kind).string("path", Some(path)) } else { self.put(kind) }
    }

    #[inline(always)]
    pub fn finish(&mut self) {
        if self.is_json {
            // Every field begins with a comma.
            match self.text.get_mut(self.line_start) {
                Some(comma) => *comma = b'{',
                None => self.text.push(b'{'),
            }
            self.text.push(b'}');
        }
        self.text.push(b'\n');
        self.line_start = self.text.len();
    }

    /// Fields that are the same on many lines, and were written once.
    #[inline(always)]
    pub fn append(&mut self, fields: &Self) -> &mut Self {
        self.text.extend_from_slice(&fields.text);
        self
    }

    #[inline(always)]
    pub fn number(&mut self, name: &str, value: impl Number) -> &mut Self {
        if self.start_field(name) {
            digits::append(&mut self.text, value.plain())
        }
        self
    }

    #[inline(always)]
    pub fn optional(&mut self, name: &str, value: Option<impl Number>) -> &mut Self {
        match value {
            Some(value) => self.number(name, value),
            None => self.absent(name),
        }
    }

    #[inline(always)]
    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.field(name, |row| if value { row.put("true") } else { row.put("false") })
    }

    /// One of kafsck's own words, which needs no escapes.
    #[inline(always)]
    pub fn word(&mut self, name: &str, value: &str) -> &mut Self {
        self.field(name, |row| if row.is_json { row.put("\"").put(value).put("\"") } else { row.put(value) })
    }

    /// Milliseconds for programs, and ISO 8601 for people.
    #[inline(always)]
    pub fn time(&mut self, name: &str, value: Option<Timestamp>) -> &mut Self {
        match value {
            Some(value) if !self.is_json => self.field(name, |row| row.put_time(value)),
            _ => self.optional(name, value),
        }
    }

    pub fn string(&mut self, name: &str, value: Option<&str>) -> &mut Self {
        match value {
            Some(value) if self.is_json => self.value(name, &value),
            Some(value) => self.field(name, |row| row.put_for_people(Some(value.as_bytes()))),
            None => self.absent(name),
        }
    }

    /// Anything else, which is JSON in text too.
    pub fn value(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        self.field(name, |row| {
            if !row.is_json {
                return row.put(&inert(&serde_json::to_string(value).unwrap_or_default()));
            }
            let _ = serde_json::to_writer(&mut row.text, value);
            row
        })
    }

    /// Compact JSON, in which only ASCII's control characters are escaped so far.
    #[inline]
    pub fn put_json(&mut self, json: &[u8]) -> &mut Self {
        if self.is_json || json.iter().fold(true, |all, byte| all & (*byte < 0x7f)) {
            self.text.extend_from_slice(json);
            return self;
        }
        self.put(&inert(&String::from_utf8_lossy(json)))
    }

    /// A JSON string, or null.
    #[inline]
    pub fn put_string(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) if self.is_json => {
                escape::JSON.append(&mut self.put("\"").text, text.as_bytes());
                self.put("\"")
            }
            _ => self.put_for_people(text.map(str::as_bytes)),
        }
    }

    /// JSON has the bytes under `name` if they are UTF-8, and else under `name_base64`.
    #[inline(always)]
    pub fn bytes(&mut self, name: &str, value: Option<&[u8]>) -> &mut Self {
        match self.start_field(name) {
            true if self.is_json => self.put_for_programs(name, value),
            true => self.put_for_people(value),
            false => self,
        }
    }

    /// A record's headers. Keys may repeat, so JSON has a list.
    #[inline(always)]
    pub fn headers<'a>(&mut self, headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> &mut Self {
        let mut headers = headers.peekable();
        if headers.peek().is_none() {
            return if self.is_json && self.start_field("headers") { self.put("[]") } else { self };
        }
        self.field("headers", |row| {
            row.put("[");
            for (index, (key, value)) in headers.enumerate() {
                row.put(if index == 0 { "" } else { "," });
                if row.is_json {
                    row.put("{\"key\":").put_for_programs("key", Some(key));
                    row.put(",\"value\":").put_for_programs("value", value).put("}");
                } else {
                    row.put_for_people(Some(key)).put(":").put_for_people(value);
                }
            }
            row.put("]")
        })
    }

    /// Null in JSON, and left out of text.
    #[inline(always)]
    pub fn absent(&mut self, name: &str) -> &mut Self {
        if self.is_json { self.field(name, |row| row.put("null")) } else { self }
    }

    #[inline(always)]
    pub fn put(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }

    /// A field whose value `put_value` writes.
    #[inline(always)]
    pub fn field(&mut self, name: &str, put_value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if self.start_field(name) { put_value(self) } else { self }
    }

    /// False if `--fields` leaves it out.
    #[inline(always)]
    fn start_field(&mut self, name: &str) -> bool {
        if self.fields.as_ref().is_some_and(|fields| !fields.has(name)) {
            return false;
        }
        if self.is_json {
            self.put(",\"").put(name).put("\":")
        } else {
            self.put(" ").put(name).put("=")
        };
        true
    }

    /// Neighbouring records are mostly of the same second.
    fn put_time(&mut self, time: Timestamp) -> &mut Self {
        let (second, milliseconds) = (time.0.div_euclid(1000), time.0.rem_euclid(1000) as u16);
        if let Some((_, start)) = self.second.as_ref().filter(|(latest, _)| *latest == second) {
            let digits =
                [milliseconds / 100, milliseconds / 10 % 10, milliseconds % 10].map(|digit| b'0' + digit as u8);
            self.text.extend_from_slice(start.as_bytes());
            self.text.extend_from_slice(&digits);
            return self.put("Z");
        }
        let text = words::time(time);
        self.second = text.rfind('.').map(|point| (second, text[..=point].to_owned()));
        self.put(&text)
    }

    /// The value of `name`, and then the field `name_base64`.
    #[inline(always)]
    fn put_for_programs(&mut self, name: &str, value: Option<&[u8]>) -> &mut Self {
        let start = self.text.len();
        match value {
            None => self.put("null,\"").put(name).put("_base64\":null"),
            Some(bytes) if escape::JSON.append_if(&mut self.put("\"").text, bytes, |it| str::from_utf8(it).is_ok()) => {
                self.put("\",\"").put(name).put("_base64\":null")
            }
            Some(bytes) => {
                self.text.truncate(start);
                self.put("null,\"").put(name).put("_base64\":\"").put(&STANDARD.encode(bytes)).put("\"")
            }
        }
    }

    /// In quotes, with whatever could end them or act on a terminal spelled out.
    fn put_for_people(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        let Some(bytes) = bytes else { return self.put("null") };
        let start = self.put("\"").text.len();
        if escape::TEXT.append_if(&mut self.text, bytes, <[u8]>::is_ascii) {
            return self.put("\"");
        }
        self.text.truncate(start);
        for chunk in bytes.utf8_chunks() {
            let start = self.text.len();
            escape::TEXT.append(&mut self.text, chunk.valid().as_bytes());
            if let Ok(Cow::Owned(spelled_out)) = str::from_utf8(&self.text[start..]).map(inert) {
                self.text.truncate(start);
                self.put(&spelled_out);
            }
            self.text.extend(chunk.invalid().escape_ascii());
        }
        self.put("\"")
    }
}
