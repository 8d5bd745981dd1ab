//! What is written in place of the source's bytes, and the limits above which a number is taken for stray bytes.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use crate::format::Timestamp;

/// Not zero, since `check` and Kafka's loader take zeros for a hole. As a length it reads like text: far too large.
pub const FILLER: u8 = b'~';

/// No offset or producer id that Kafka wrote reaches this, and no seven bytes of text stay below it.
pub const LARGE: i64 = 1 << 48;
/// The same for leader epochs, and for how far an offset or a position rises in one step.
pub const MANY: i64 = 1 << 24;
/// In the year 2248.
pub const LATEST: Timestamp = Timestamp(1 << 43);

static FILLERS: [u8; 64 << 10] = [FILLER; _];

pub fn bytes(size_bytes: usize) -> Cow<'static, [u8]> {
    FILLERS.get(..size_bytes).map_or_else(|| vec![FILLER; size_bytes].into(), Cow::from)
}

/// The same without an allocation, and so at most 64 KiB.
pub fn short(size_bytes: usize) -> &'static [u8] {
    &FILLERS[..size_bytes.min(FILLERS.len())]
}

pub fn text(original: &str) -> String {
    original.chars().map(|_| char::from(FILLER)).collect()
}

pub fn write(out: &mut impl Write, size_bytes: u64) -> io::Result<()> {
    io::copy(&mut io::repeat(FILLER).take(size_bytes), out).map(drop)
}

/// Replaces a big-endian number. Only whether it is zero or negative remains, which decides what a broker does with it.
pub fn replace_number(field: &mut [u8]) {
    if let Some(sign) = field.first().map(|first| first & 0x80).filter(|_| field.iter().any(|byte| *byte != 0)) {
        field.fill(FILLER);
        field[0] |= sign;
    }
}
