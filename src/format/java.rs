//! How the broker's Java reads text, where that decides whether it starts.

use std::str::FromStr;

/// Why the broker rejects a text file. The kind of exception decides whether it starts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Rejection {
    pub exception: Exception,
    pub reason: String,
}

impl Rejection {
    /// See [`explain`].
    pub fn explained(self, file: &[u8]) -> Self {
        Self { reason: explain(file, self.reason), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// Takes the log directory offline.
    Io,
    /// Not caught as a disk failure.
    Runtime,
    /// A `meta.properties` names no node. That stops the broker, unless it runs under ZooKeeper and writes the file anew.
    NoNodeId,
    /// Not caught at all.
    OutOfMemory,
    /// kafsck could not read the file, though the broker perhaps can.
    Unknown,
}

impl Exception {
    pub fn because(self, reason: impl Into<String>) -> Rejection {
        Rejection { exception: self, reason: reason.into() }
    }
}

/// `Integer.parseInt` and `Long.parseLong`, for ASCII digits. Kafka writes no others.
pub fn parse_integer<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// `BufferedReader.readLine`, which ends a line at LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split_terminator('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

/// The regular expression `\s`.
pub fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t'..='\r')
}

/// Editors add a byte order mark and do not show it. Java reads it as part of the first line.
pub fn byte_order_mark(file: &[u8]) -> Option<&'static str> {
    match file {
        [0xef, 0xbb, 0xbf, ..] => Some("it starts with a byte order mark (BOM)"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some("it starts with the byte order mark (BOM) of UTF-16"),
        _ => None,
    }
}

/// Why `file` is rejected, with its byte order mark if it has one.
pub fn explain(file: &[u8], reason: impl std::fmt::Display) -> String {
    byte_order_mark(file).map_or_else(|| reason.to_string(), |mark| format!("{mark}, and {reason}"))
}

/// Follows the reason for rejecting `text`, which no message quotes: the file may contain a stale block with records.
pub fn stray_space(text: &str) -> &'static str {
    if text.ends_with(is_space) { ", and ends in a space" } else { "" }
}
