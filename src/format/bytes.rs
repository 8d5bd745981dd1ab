//! Kafka's primitive encodings: big-endian integers and varints.

use super::Malformed;

/// A cursor over borrowed bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// Runs `read` on `bytes`, and places its error where it stopped. `container` says what the bytes are.
    #[inline(always)]
    pub fn decode<T>(
        bytes: &'a [u8],
        container: &'static str,
        read: impl FnOnce(&mut Self) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        let mut reader = Self::new(bytes);
        read(&mut reader).map_err(|error| error.at(bytes.len() - reader.rest.len(), container))
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        let (taken, rest) = self.rest.split_at_checked(count).ok_or_else(ends_early)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(ends_early)?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline(always)]
    pub fn unsigned_varint(&mut self) -> Result<u32, Malformed> {
        self.base128(5).map(|value| value as u32)
    }

    #[inline(always)]
    pub fn unsigned_varlong(&mut self) -> Result<u64, Malformed> {
        self.base128(10)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<i32, Malformed> {
        let zigzag = self.unsigned_varint()?;
        Ok((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    #[inline(always)]
    pub fn varlong(&mut self) -> Result<i64, Malformed> {
        let zigzag = self.base128(10)?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Takes `length` bytes. A negative length is null.
    #[inline(always)]
    pub fn nullable(&mut self, length: i32) -> Result<Option<&'a [u8]>, Malformed> {
        match usize::try_from(length) {
            Ok(length) => self.take(length).map(Some),
            Err(_) => Ok(None),
        }
    }

    #[inline(always)]
    fn base128(&mut self, most_bytes: u32) -> Result<u64, Malformed> {
        let mut value = 0;
        for index in 0..most_bytes {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::fixed("a varint is too long"))
    }
}

/// Appends a zigzag varint.
pub fn put_varint(out: &mut Vec<u8>, value: i64) {
    put_unsigned_varint(out, ((value << 1) ^ (value >> 63)) as u64);
}

pub fn put_unsigned_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The `N` bytes at `at` of a fixed-size entry.
#[inline(always)]
pub fn field<const N: usize, const SIZE: usize>(entry: &[u8; SIZE], at: usize) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&entry[at..at + N]);
    bytes
}

#[inline(always)]
fn ends_early() -> Malformed {
    Malformed::fixed("a field runs past the end")
}
