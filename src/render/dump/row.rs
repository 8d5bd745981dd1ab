//! One line of a dump: `kind name=value ...` for people, or an object for programs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::render::text::inert;
use crate::words;

/// Writing to memory cannot fail, so no method here does.
pub struct Row {
    pub is_json: bool,
    line: Vec<u8>,
}

/// An integer, with or without a unit.
pub trait Number {
    fn plain(self) -> impl itoa::Integer;
}

macro_rules! numbers {
    ($($plain:ty),+; $($unit:ty),+) => {
        $(impl Number for $plain {
            fn plain(self) -> impl itoa::Integer {
                self
            }
        })+
        $(impl Number for $unit {
            fn plain(self) -> impl itoa::Integer {
                self.0
            }
        })+
    };
}
numbers!(i8, i16, i32, i64, u16, u32, u64, usize; Offset, Timestamp, LeaderEpoch);

impl Row {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, line: Vec::new() }
    }

    /// Forgets the previous line. Text names a file only once, so `path` is for JSON.
    pub fn start(&mut self, kind: &str, path: &str) -> &mut Self {
        self.line.clear();
        if self.is_json {
            self.put("{\"kind\":\"").put(kind).put("\"").text("path", Some(path))
        } else {
            self.put(kind)
        }
    }

    pub fn finish(&mut self) -> &[u8] {
        &self.put(if self.is_json { "}\n" } else { "\n" }).line
    }

    pub fn number(&mut self, name: &str, value: impl Number) -> &mut Self {
        self.name(name).put(itoa::Buffer::new().format(value.plain()))
    }

    pub fn optional(&mut self, name: &str, value: Option<impl Number>) -> &mut Self {
        match value {
            Some(value) => self.number(name, value),
            None => self.absent(name),
        }
    }

    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.name(name).put(if value { "true" } else { "false" })
    }

    /// One of kafsck's own words, which needs no escapes.
    pub fn word(&mut self, name: &str, value: &str) -> &mut Self {
        let quote = if self.is_json { "\"" } else { "" };
        self.name(name).put(quote).put(value).put(quote)
    }

    /// Milliseconds for programs, and ISO 8601 for people.
    pub fn time(&mut self, name: &str, value: Option<Timestamp>) -> &mut Self {
        match value {
            Some(value) if !self.is_json => self.word(name, &words::time(value)),
            _ => self.optional(name, value),
        }
    }

    pub fn text(&mut self, name: &str, value: Option<&str>) -> &mut Self {
        match value {
            Some(value) if self.is_json => self.value(name, &value),
            Some(value) => self.name(name).quoted(Some(value.as_bytes())),
            None => self.absent(name),
        }
    }

    /// Anything else, which is JSON in text too.
    pub fn value(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        if self.name(name).is_json {
            let _ = serde_json::to_writer(&mut self.line, value);
            return self;
        }
        self.put(&inert(&serde_json::to_string(value).unwrap_or_default()))
    }

    /// JSON has the bytes under `name` if they are UTF-8, and else under `name_base64`.
    pub fn bytes(&mut self, name: &str, value: Option<&[u8]>) -> &mut Self {
        if !self.is_json {
            return self.name(name).quoted(value);
        }
        let text = value.and_then(|bytes| str::from_utf8(bytes).ok());
        self.text(name, text).put(",\"").put(name).put("_base64\":");
        match value {
            Some(bytes) if text.is_none() => self.put("\"").put(&STANDARD.encode(bytes)).put("\""),
            _ => self.put("null"),
        }
    }

    /// A record's headers. Keys may repeat, so JSON has a list.
    pub fn headers<'a>(&mut self, headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> &mut Self {
        let mut headers = headers.peekable();
        if !self.is_json && headers.peek().is_none() {
            return self;
        }
        self.name("headers").put("[");
        for (index, (key, value)) in headers.enumerate() {
            self.put(if index == 0 { "" } else { "," });
            if self.is_json {
                self.put("{").bytes("key", Some(key)).bytes("value", value).put("}");
            } else {
                self.quoted(Some(key)).put(":").quoted(value);
            }
        }
        self.put("]")
    }

    /// Null in JSON, and left out of text.
    pub fn absent(&mut self, name: &str) -> &mut Self {
        if self.is_json { self.name(name).put("null") } else { self }
    }

    #[inline(always)]
    fn name(&mut self, name: &str) -> &mut Self {
        match (self.is_json, self.line.last()) {
            (true, Some(b'{')) => self.put("\"").put(name).put("\":"),
            (true, _) => self.put(",\"").put(name).put("\":"),
            (false, _) => self.put(" ").put(name).put("="),
        }
    }

    /// In quotes, with whatever could end them or act on a terminal spelled out.
    fn quoted(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        let Some(bytes) = bytes else { return self.put("null") };
        self.put("\"");
        for chunk in bytes.utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some(at) = rest.bytes().position(|byte| byte.is_ascii_control() || matches!(byte, b'"' | b'\\')) {
                self.put_inert(&rest[..at]).line.extend(rest.as_bytes()[at].escape_ascii());
                rest = &rest[at + 1..];
            }
            self.put_inert(rest).line.extend(chunk.invalid().escape_ascii());
        }
        self.put("\"")
    }

    /// `text` has no ASCII control character left.
    fn put_inert(&mut self, text: &str) -> &mut Self {
        if text.is_ascii() { self.put(text) } else { self.put(&inert(text)) }
    }

    #[inline(always)]
    fn put(&mut self, text: &str) -> &mut Self {
        self.line.extend_from_slice(text.as_bytes());
        self
    }
}
