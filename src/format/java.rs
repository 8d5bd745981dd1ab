//! How the broker's Java reads text, where that decides whether it starts.

use std::str::FromStr;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The zero of each run of decimal digits that `Character.digit` knows.
const ZEROS: [u32; 37] = [
    0x30, 0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6, 0xe50, 0xed0,
    0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90, 0x1b50, 0x1bb0, 0x1c40, 0x1c50, 0xa620,
    0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10,
];

/// Why the broker rejects a text file. The kind of exception decides what becomes of the broker.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Rejection {
    pub exception: Exception,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// Takes the log directory offline.
    Io,
    /// Not caught as a disk failure.
    Runtime,
    /// Not caught at all.
    OutOfMemory,
    /// Kafsck could not read the file, though the broker perhaps can.
    Unknown,
}

impl Exception {
    pub fn because(self, reason: impl Into<String>) -> Rejection {
        Rejection { exception: self, reason: reason.into() }
    }
}

/// `Integer.parseInt` and `Long.parseLong`, which take the digits of any script.
pub fn parse_integer<T: FromStr>(text: &str) -> Option<T> {
    if text.is_ascii() {
        return text.parse().ok();
    }
    let digit =
        |letter: char| ZEROS.iter().find_map(|zero| char::from_digit(u32::from(letter).checked_sub(*zero)?, 10));
    text.chars().map(|letter| digit(letter).unwrap_or(letter)).collect::<String>().parse().ok()
}

/// `BufferedReader.readLine`, which ends a line at LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split_terminator('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

/// The regular expression `\s`.
pub fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t'..='\r')
}

/// The file as text, or the commonest reasons why its first line cannot parse.
pub fn utf8(file: &[u8]) -> Result<&str, Rejection> {
    if !file.is_empty() && file.iter().all(|byte| *byte == 0) {
        return Err(Exception::Io.because("it holds only NUL bytes"));
    }
    str::from_utf8(file).map_err(|error| {
        Exception::Io.because(match file {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it was saved as UTF-16".to_owned(),
            _ => format!("byte {} is not UTF-8", error.valid_up_to()),
        })
    })
}

/// A line of a file, short enough for a message.
pub fn quote(line: &str) -> String {
    let shown: String = line.chars().take(60).collect();
    format!("{shown:?}{}", if shown.len() < line.len() { "..." } else { "" })
}
