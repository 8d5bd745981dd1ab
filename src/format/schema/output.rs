//! Writes the JSON of one key or value, within limits on its size and depth.

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use jiff::civil::DateTime;
use num_bigint::BigInt;
use serde::Serialize;

use crate::format::Malformed;

/// The limit of Protobuf's own parsers. `serde_json` and `jq` can still read a line that has this many.
const MOST_LEVELS: u32 = 100;
/// Field names make JSON larger than its data, and a count of empty items could make it endless.
const ALLOWED_BYTES: usize = 256 << 10;
const ALLOWED_GROWTH: usize = 256;
const MOST_BYTES: usize = 256 << 20;
/// Converting to decimal digits takes quadratic time.
const MOST_DECIMAL_BYTES: usize = 1024;
const MOST_SCALE: u64 = 100;

const DAY_SECONDS: i64 = 86_400;

pub type Written = Result<(), Malformed>;

/// A unit of time, as the number of its digits after the second.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Seconds = 0,
    Millis = 3,
    Micros = 6,
    Nanos = 9,
}

impl Unit {
    /// Complete seconds, and the rest.
    pub fn split(self, count: i64) -> (i64, u32) {
        let (seconds, fraction) = match self {
            Self::Seconds => (count, 0),
            Self::Millis => (count.div_euclid(1_000), count.rem_euclid(1_000)),
            Self::Micros => (count.div_euclid(1_000_000), count.rem_euclid(1_000_000)),
            Self::Nanos => (count.div_euclid(1_000_000_000), count.rem_euclid(1_000_000_000)),
        };
        (seconds, fraction as u32)
    }
}

pub struct Output<'a> {
    json: &'a mut Vec<u8>,
    end: usize,
    levels: u32,
}

impl<'a> Output<'a> {
    pub fn new(json: &'a mut Vec<u8>, data_bytes: usize) -> Self {
        let allowed = data_bytes.saturating_mul(ALLOWED_GROWTH).saturating_add(ALLOWED_BYTES).min(MOST_BYTES);
        Self { end: json.len() + allowed, json, levels: 0 }
    }

    /// Every value takes at least a byte, so this limits the time too.
    #[inline(always)]
    pub fn check_size(&self) -> Written {
        if self.json.len() > self.end { Err(Malformed::fixed("its JSON would be too large")) } else { Ok(()) }
    }

    /// Runs `write` one level deeper.
    #[inline(always)]
    pub fn nested(&mut self, write: impl FnOnce(&mut Self) -> Written) -> Written {
        if self.levels == MOST_LEVELS {
            return Err(too_deep());
        }
        self.levels += 1;
        write(self)?;
        self.levels -= 1;
        self.check_size()
    }

    pub fn levels_left(&self) -> u32 {
        MOST_LEVELS - self.levels
    }

    #[inline(always)]
    pub fn put(&mut self, json: &[u8]) {
        self.json.extend_from_slice(json);
    }

    /// Ends an array or an object, in which a comma has followed every item.
    #[inline(always)]
    pub fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    #[inline(always)]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.put(itoa::Buffer::new().format(number).as_bytes());
    }

    pub fn boolean(&mut self, value: bool) {
        self.put(if value { b"true" } else { b"false" });
    }

    /// JSON has no number for NaN and the infinities.
    pub fn float(&mut self, number: impl Into<f64> + Serialize + Copy) {
        match number.into() {
            f64::INFINITY => self.put(b"\"Infinity\""),
            f64::NEG_INFINITY => self.put(b"\"-Infinity\""),
            other if other.is_nan() => self.put(b"\"NaN\""),
            _ => self.serialized(&number),
        }
    }

    #[inline]
    pub fn string(&mut self, bytes: &[u8]) -> Written {
        // Without an early exit, the compiler tests many bytes at once.
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
        if bytes.iter().fold(true, |all, byte| all & is_plain(*byte)) {
            self.quoted(|out| out.put(bytes));
        } else {
            self.serialized(str::from_utf8(bytes).map_err(|_| Malformed::fixed("a string is not UTF-8"))?);
        }
        Ok(())
    }

    pub fn base64(&mut self, bytes: &[u8]) {
        // Writing to memory cannot fail, and the encoder finishes when it is dropped.
        self.quoted(|out| drop(std::io::Write::write_all(&mut EncoderWriter::new(&mut *out.json, &STANDARD), bytes)));
    }

    #[inline(always)]
    pub fn quoted(&mut self, write: impl FnOnce(&mut Self)) {
        self.json.push(b'"');
        write(self);
        self.json.push(b'"');
    }

    /// A string, because most readers of JSON would round a number. `unscaled` is big-endian two's complement.
    pub fn decimal(&mut self, unscaled: &[u8], scale: i64) -> Written {
        if unscaled.len() > MOST_DECIMAL_BYTES {
            return Err(Malformed::new(format!("a decimal has more than {MOST_DECIMAL_BYTES} bytes")));
        }
        let (mut buffer, long) = (itoa::Buffer::new(), (unscaled.len() > 16).then(|| long_integer(unscaled)));
        let text = long.as_deref().unwrap_or_else(|| {
            let sign = -i128::from(unscaled.first().is_some_and(|first| *first >= 0x80));
            buffer.format(unscaled.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)))
        });
        let (sign, digits) = text.as_bytes().split_at(usize::from(text.starts_with('-')));
        self.quoted(|out| {
            out.put(sign);
            if scale < 0 || scale.unsigned_abs() > MOST_SCALE {
                out.put(digits);
                out.put(b"E");
                return out.integer(-i128::from(scale));
            }
            let (integral, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
            out.put(if integral.is_empty() { b"0" } else { integral });
            if scale > 0 {
                out.put(b".");
                out.json.resize(out.json.len() + scale as usize - fraction.len(), b'0');
                out.put(fraction);
            }
        });
        Ok(())
    }

    /// Writes nothing and gives `None` outside the years 1 to 9999.
    pub fn date(&mut self, days: i64) -> Option<()> {
        let day = civil(days.checked_mul(DAY_SECONDS)?)?;
        self.quoted(|out| out.day(day));
        Some(())
    }

    /// Writes nothing and gives `None` unless it is within a day.
    pub fn time(&mut self, (seconds, fraction): (i64, u32), unit: Unit) -> Option<()> {
        (0..DAY_SECONDS).contains(&seconds).then(|| self.quoted(|out| out.clock(seconds as u32, fraction, unit)))
    }

    /// Writes nothing and gives `None` outside the years 1 to 9999.
    pub fn timestamp(&mut self, (seconds, fraction): (i64, u32), unit: Unit, is_utc: bool) -> Option<()> {
        let day = civil(seconds)?;
        self.quoted(|out| {
            out.day(day);
            out.put(b"T");
            out.clock(seconds.rem_euclid(DAY_SECONDS) as u32, fraction, unit);
            out.put(if is_utc { b"Z" } else { b"" });
        });
        Some(())
    }

    /// The point, and the digits after it.
    pub fn fraction(&mut self, fraction: u32, unit: Unit) {
        if unit as usize > 0 {
            self.put(b".");
            self.padded(fraction, unit as usize);
        }
    }

    fn day(&mut self, day: DateTime) {
        self.padded(day.year() as u32, 4);
        for part in [day.month(), day.day()] {
            self.put(b"-");
            self.padded(part as u32, 2);
        }
    }

    fn clock(&mut self, seconds: u32, fraction: u32, unit: Unit) {
        self.padded(seconds / 3600, 2);
        for part in [seconds / 60 % 60, seconds % 60] {
            self.put(b":");
            self.padded(part, 2);
        }
        self.fraction(fraction, unit);
    }

    #[inline(always)]
    fn padded(&mut self, mut number: u32, width: usize) {
        let mut digits = [b'0'; 9];
        for digit in digits[..width].iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
        self.put(&digits[..width]);
    }

    fn serialized(&mut self, value: &(impl Serialize + ?Sized)) {
        let _ = serde_json::to_writer(&mut *self.json, value);
    }
}

/// A name from a schema as a JSON string, with `suffix` after it.
pub fn literal(name: &str, suffix: &str) -> Box<[u8]> {
    format!("{}{suffix}", serde_json::Value::from(name)).into_bytes().into()
}

pub fn too_deep() -> Malformed {
    Malformed::new(format!("it is nested more than {MOST_LEVELS} levels deep"))
}

fn long_integer(bytes: &[u8]) -> String {
    BigInt::from_signed_bytes_be(bytes).to_string()
}

/// A `jiff::Timestamp` ends before 9999-12-31, which databases use for "never".
fn civil(seconds: i64) -> Option<DateTime> {
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    epoch.checked_add(jiff::SignedDuration::from_secs(seconds)).ok().filter(|time| time.year() > 0)
}
