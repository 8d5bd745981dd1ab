//! Standard output as a byte buffer, and values as Java prints them.

use std::io::{self, Write};

use crate::error::{Error, Result};
use crate::format::Malformed;

/// Stays in the second-level cache beside the window that is being read.
const FLUSH_BYTES: usize = 128 << 10;

/// An error may leave half a line.
pub type Printed = std::result::Result<(), Malformed>;

#[derive(Default)]
pub struct Output {
    pub buffer: Vec<u8>,
}

/// Appends each value.
macro_rules! put {
    ($out:expr, $($value:expr),+ $(,)?) => {{
        $($crate::dump_log::output::Print::print($value, &mut $out.buffer);)+
    }};
}
pub(super) use put;

impl Output {
    #[inline]
    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() < FLUSH_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&self.buffer).and_then(|()| stdout.flush());
        self.buffer.clear();
        written.map_err(Error::output)
    }

    /// A line on standard error, after what has been printed so far.
    pub fn warn(&mut self, line: &str) -> Result<()> {
        self.flush()?;
        let _ = writeln!(io::stderr(), "{line}");
        Ok(())
    }
}

pub trait Print {
    fn print(self, buffer: &mut Vec<u8>);
}

/// Bytes that Java decodes as UTF-8, and prints raw.
pub struct Decoded<'a>(pub &'a [u8]);

impl Print for &str {
    #[inline(always)]
    fn print(self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(self.as_bytes());
    }
}

impl Print for bool {
    #[inline(always)]
    fn print(self, buffer: &mut Vec<u8>) {
        if self { "true".print(buffer) } else { "false".print(buffer) }
    }
}

/// `OptionalLong`.
impl<T: Print> Print for Option<T> {
    #[inline(always)]
    fn print(self, buffer: &mut Vec<u8>) {
        let Some(value) = self else { return "OptionalLong.empty".print(buffer) };
        "OptionalLong[".print(buffer);
        value.print(buffer);
        "]".print(buffer);
    }
}

macro_rules! print_integers {
    ($($integer:ty),+) => {$(
        impl Print for $integer {
            #[inline(always)]
            fn print(self, buffer: &mut Vec<u8>) {
                // Most fields of a batch are one digit or -1, and those need neither a call nor a copy.
                match self as i128 {
                    -1 => "-1".print(buffer),
                    digit @ 0..10 => buffer.push(b'0' + digit as u8),
                    _ => itoa::Buffer::new().format(self).print(buffer),
                }
            }
        }
    )+};
}
print_integers!(i8, i16, i32, i64, u32, u64, usize);

macro_rules! print_units {
    ($($unit:ident),+) => {$(
        impl Print for crate::format::$unit {
            #[inline(always)]
            fn print(self, buffer: &mut Vec<u8>) {
                self.0.print(buffer);
            }
        }
    )+};
}
print_units!(Offset, Timestamp, LeaderEpoch);

impl Print for Decoded<'_> {
    #[inline]
    fn print(self, buffer: &mut Vec<u8>) {
        if self.0.is_ascii() {
            return buffer.extend_from_slice(self.0);
        }
        let mut rest = self.0;
        while let Some(chunk) = rest.utf8_chunks().next() {
            chunk.valid().print(buffer);
            rest = &rest[chunk.valid().len()..];
            // Java takes an encoded surrogate for one mistake, where Rust counts each byte.
            let invalid_bytes = match rest {
                [] => break,
                [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
                [0xed, 0xa0..=0xbf, ..] => 2,
                _ => chunk.invalid().len(),
            };
            "\u{fffd}".print(buffer);
            rest = &rest[invalid_bytes..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_encoded_surrogate_is_one_mistake() {
        let mut out = Output::default();
        put!(out, Decoded(b"\xed\xa0\x80a\xed\xbfb\xff\xfe\xc3\xbc\xe6\x9d"));
        assert_eq!(out.buffer, "\u{fffd}a\u{fffd}b\u{fffd}\u{fffd}ü\u{fffd}".as_bytes());
    }
}
