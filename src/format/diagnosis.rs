//! Which field of a bad batch is wrong, for someone who has to correct the code that wrote it. None of this runs for a
//! valid batch, and it names lengths and header fields, but no contents of a record.

use std::fmt;

use super::Offset;
use super::batch::{self, HEADER_BYTES, Header};
use super::bytes::Reader;
use super::crc::Checksum;

/// A field of a magic 2 header, with its position in the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(&'static str, usize);

impl Field {
    pub const BASE_OFFSET: Self = Self("base offset", 0);
    pub const OFFSET: Self = Self("offset", 0);
    pub const LENGTH: Self = Self("length", batch::LENGTH_AT);
    pub const LEADER_EPOCH: Self = Self("leader epoch", batch::LEADER_EPOCH_AT);
    pub const MAGIC: Self = Self("magic", batch::MAGIC_AT);
    pub const CODEC: Self = Self("compression codec", 22);
    pub const TRANSACTIONAL: Self = Self("transactional bit", 22);
    pub const LAST_OFFSET_DELTA: Self = Self("last offset delta", 23);
    pub const MAX_TIMESTAMP: Self = Self("max timestamp", 35);
    pub const PRODUCER_ID: Self = Self("producer id", 43);
    pub const PRODUCER_EPOCH: Self = Self("producer epoch", 51);
    pub const BASE_SEQUENCE: Self = Self("base sequence", 53);
    pub const COUNT: Self = Self("record count", 57);

    /// Such as `length 3 (byte 8) instead of 71`.
    pub fn differs(self, found: impl fmt::Display, expected: impl fmt::Display) -> String {
        format!("{} {found} (byte {}) instead of {expected}", self.0, self.1)
    }
}

/// The fields in which `stored` differs from `right`.
pub fn differences(stored: &Header, right: &Header) -> String {
    let values = |it: &Header| [it.offset_field().0, it.length.into(), it.leader_epoch.0.into(), it.magic.into()];
    let offset = if right.is_legacy() { Field::OFFSET } else { Field::BASE_OFFSET };
    let fields = [offset, Field::LENGTH, Field::LEADER_EPOCH, Field::MAGIC].into_iter();
    // A magic below 2 hides the stored epoch.
    let wrong = (fields.zip(values(stored).into_iter().zip(values(right))))
        .filter(|(field, (was, is))| was != is && (*field != Field::LEADER_EPOCH || !stored.is_legacy()));
    let delta = (!stored.is_legacy() && stored.last_offset_delta() != right.last_offset_delta())
        .then(|| too_few_records(stored.last_offset_delta().into(), right.count.into()));
    Vec::from_iter(wrong.map(|(field, (was, is))| field.differs(was, is)).chain(delta)).join(" and ")
}

/// The stored offset, unless it lies in the room from `expected` up to the batch at `following`.
pub fn wrong_offset(header: &Header, expected: Offset, following: Option<Offset>) -> Option<String> {
    // A legacy wrapper stores its last offset.
    let delta = i128::from(header.last_offset_delta());
    let (field, shift) = if header.is_legacy() { (Field::OFFSET, delta) } else { (Field::BASE_OFFSET, 0) };
    let (found, least) = (i128::from(header.base_offset.0) + shift, i128::from(expected.0) + shift);
    let most = following.map_or(least, |following| least.max(i128::from(following.0) - 1 - delta + shift));
    let room = if least == most { least.to_string() } else { format!("{least} to {most}") };
    (!(least..=most).contains(&found)).then(|| field.differs(found, room))
}

/// For a batch with fewer records than offsets.
pub fn too_few_records(delta: i64, count: i64) -> String {
    format!("{}, for a record count of {count}", Field::LAST_OFFSET_DELTA.differs(delta, count - 1))
}

/// For a header that lacks sane contents.
pub fn impossible_field(header: &Header) -> String {
    let (count, delta) = (header.count, header.last_offset_delta());
    match header.codec() {
        None if header.is_legacy() => {
            format!("compression codec {} (byte 17) instead of 0 to 3", header.attributes & 7)
        }
        None => Field::CODEC.differs(header.attributes & 7, "0 to 4"),
        _ if count < 0 => Field::COUNT.differs(count, (i64::from(delta) + 1).max(0)),
        _ => Field::LAST_OFFSET_DELTA.differs(delta, format!("{}, for a record count of {count}", (count - 1).max(0))),
    }
}

/// A stored CRC that is not the batch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrcMismatch {
    stored: u32,
    position: usize,
    expected: Sum,
    /// How the writer seems to have computed it.
    mistake: Option<Sum>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Sum {
    value: u32,
    checksum: Checksum,
    /// Of the batch. The CRC field counts as zeros.
    bytes: (usize, usize),
    /// What was then done to it.
    changed: &'static str,
}

impl CrcMismatch {
    /// Tries the other checksum, other ranges and the other byte order. `batch` is complete.
    pub fn of(header: &Header, batch: &[u8]) -> Self {
        let ((right, from), end) = (header.crc_coverage(), batch.len());
        let position = from - size_of::<u32>();
        let sum = |checksum: Checksum, (start, end): (usize, usize)| {
            let mut digest = checksum.digest();
            for (at, part) in [(0, &batch[..position]), (position, &[0; 4]), (from, &batch[from..])] {
                digest.update(&part[start.saturating_sub(at).min(part.len())..end.saturating_sub(at).min(part.len())]);
            }
            Sum { value: digest.finalize() as u32, checksum, bytes: (start, end), changed: "" }
        };
        let expected = sum(right, (from, end));
        let changed = [
            Sum { value: expected.value.swap_bytes(), changed: ", in little-endian order", ..expected },
            Sum { value: !expected.value, changed: ", without the final inversion", ..expected },
        ];
        let starts =
            [from, 0, batch::LENGTH_AT, batch::LEADER_EPOCH_AT, batch::MAGIC_AT, position, 23, 57, HEADER_BYTES];
        let ranges = starts.map(|start| (start, end)).into_iter().chain([(from, 57), (from, HEADER_BYTES)]);
        let mut others = (ranges.filter(|range| range.0 < range.1 && range.1 <= end))
            .flat_map(|range| [Checksum::Castagnoli, Checksum::Ieee].map(|checksum| sum(checksum, range)))
            .chain(changed);
        Self { stored: header.crc, position, expected, mistake: others.find(|sum| sum.value == header.crc) }
    }

    /// Whether the bytes are as they were written, and the writer is at fault.
    pub fn is_writers_mistake(&self) -> bool {
        self.mistake.is_some()
    }
}

/// One or two sentences, without the last full stop.
impl fmt::Display for CrcMismatch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { stored, position, expected, mistake } = self;
        write!(out, "Its CRC is {stored:#010x} (byte {position}) instead of {:#010x}", expected.value)?;
        mistake.map_or(Ok(()), |mistake| write!(out, ". The writer stored {mistake}, and Kafka needs {expected}"))
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = if self.checksum == Checksum::Ieee { "plain CRC-32" } else { "CRC-32C" };
        write!(out, "the {name} of bytes {}-{}{}", self.bytes.0, self.bytes.1 - 1, self.changed)
    }
}

/// Why `plain` is not `count` records, and the position in it of the field at fault.
#[cold]
pub fn malformed_records(count: i32, plain: &[u8]) -> Option<(String, usize)> {
    let mut records = Fields { reader: Reader::new(plain), end: plain.len() };
    for index in 0..count {
        if records.reader.is_empty() {
            return Some((format!("the records end with {}", Field::COUNT.differs(count, index)), plain.len()));
        }
        if let Err((reason, position)) = records.record() {
            return Some((format!("record {index} has {reason}"), position));
        }
    }
    let (position, left) = (records.position(), records.reader.rest().len());
    let mut found = i64::from(count);
    while !records.reader.is_empty() {
        if records.record().is_err() {
            return Some((format!("the last declared record leaves {left} of the bytes unread"), position));
        }
        found += 1;
    }
    (left > 0).then(|| (format!("more records follow, with {}", Field::COUNT.differs(count, found)), position))
}

/// A reader that knows its position in the records.
struct Fields<'a> {
    reader: Reader<'a>,
    end: usize,
}

type Checked<T = ()> = Result<T, (String, usize)>;

impl<'a> Fields<'a> {
    fn position(&self) -> usize {
        self.end - self.reader.rest().len()
    }

    /// Reads the fields without regard to the record's length, which tells a wrong length from a wrong field.
    fn record(&mut self) -> Checked {
        let position = self.position();
        let length = self.number("length", Reader::varint)?;
        let (start, rest) = (self.position(), self.reader.rest());
        let declared = usize::try_from(length).ok().and_then(|length| rest.get(..length));
        let within = declared.map(|body| Self { reader: Reader::new(body), end: start + body.len() }.body());
        match (self.body(), within) {
            (Ok(()), _) if declared.is_some_and(|body| start + body.len() == self.position()) => Ok(()),
            (Ok(()), _) => {
                let size = self.position() - start;
                let hint = if unzigzagged(length) == size as u64 { ", for want of zigzag encoding" } else { "" };
                Err((format!("length {length} instead of {size}{hint}"), position))
            }
            (Err(_), Some(Err(error))) => Err(error),
            (Err(_), _) => {
                let hint =
                    if unzigzagged(length) <= rest.len() as u64 { ", perhaps for want of zigzag encoding" } else { "" };
                Err((format!("length {length} instead of at most {}{hint}", rest.len()), position))
            }
        }
    }

    fn body(&mut self) -> Checked {
        self.number("attributes", Reader::u8)?;
        self.number("timestamp delta", Reader::varlong)?;
        self.number("offset delta", Reader::varint)?;
        self.bytes("key length", i32::MIN)?;
        self.bytes("value length", i32::MIN)?;
        for _ in 0..self.at_least("header count", 0)? {
            self.bytes("header key length", 0)?;
            self.bytes("header value length", i32::MIN)?;
        }
        Ok(())
    }

    fn bytes(&mut self, name: &str, least: i32) -> Checked {
        let position = self.position();
        let length = self.at_least(name, least)?;
        let left = self.reader.rest().len();
        self.reader
            .nullable(length)
            .map(drop)
            .map_err(|_| (format!("{name} {length} instead of at most {left}"), position))
    }

    fn at_least(&mut self, name: &str, least: i32) -> Checked<i32> {
        let position = self.position();
        let value = self.number(name, Reader::varint)?;
        if value < least { Err((format!("{name} {value} instead of at least {least}"), position)) } else { Ok(value) }
    }

    fn number<T, E>(&mut self, name: &str, read: fn(&mut Reader<'a>) -> Result<T, E>) -> Checked<T> {
        let position = self.position();
        read(&mut self.reader).map_err(|_| (format!("no valid {name}"), position))
    }
}

/// The number that the same bytes mean as a plain varint.
fn unzigzagged(value: i32) -> u64 {
    u64::from(((value << 1) ^ (value >> 31)) as u32)
}
