//! A stretch of a segment that contains no usable batch.

use std::fmt;
use std::ops::Range;

use crate::format::batch::{FRAME_BYTES, Header, LENGTH_AT};
use crate::format::diagnosis::{self, CrcMismatch, Field};
use crate::format::{Offset, OffsetRange, Position};
use crate::words::{counted, grouped};

/// With a chance of a false match above one in this, a flipped bit is not certain.
const CERTAIN_ODDS: u64 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub range: Range<Position>,
    pub cause: Cause,
    /// What the first bytes read as. It may be nonsense.
    pub claimed: Header,
    /// The offset after the previous batch, or the segment's base offset.
    pub expected_offset: Option<Offset>,
    /// The first offset of the next intact batch in this segment.
    pub resumes_at: Option<Offset>,
    /// The first long run of zeros in it.
    pub zeros: Option<Range<Position>>,
    /// In the first batch.
    pub flipped_bit: Option<FlippedBit>,
    /// Where the first batch is complete, and fails its CRC.
    pub crc: Option<CrcMismatch>,
}

/// The one bit that, flipped back, makes a batch pass its CRC and parse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlippedBit {
    pub position: Position,
    pub mask: u8,
    pub batch_position: Position,
    pub batch_bytes: u64,
    /// Where the batch contains another batch or a sector of zeros. It is looked for only if the bit is not certain.
    pub overwritten_at: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    BadCrc,
    /// The file ends inside a batch.
    Cut,
    /// Nothing but zeros.
    Zeros,
    /// No batch starts here.
    Noise,
    /// Intact batches with offsets that the log has already passed.
    Stale,
    /// Intact batches of another log lie in it, as a misdirected write leaves them.
    Foreign,
    /// An intact batch whose offset is wrong, where nothing tells the right one.
    Misplaced,
    /// The CRC matches, but the fields under it contradict each other.
    Impossible,
    /// The disk did not give these bytes. They may be valid.
    Unread(String),
    /// The search for the next batch reached its limit. These bytes may contain intact batches.
    NotSearched,
}

/// Batches that pass their CRCs, where the files do not decide whether they are this log's or another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undecided {
    pub range: Range<Position>,
    pub offsets: OffsetRange,
    /// The position of other batches that exclude them, and are no more certain. `None` if other files contradict them.
    pub rival: Option<Position>,
}

impl FlippedBit {
    /// Other damage passes for one flipped bit once in so many times. The larger the batch, the more often.
    pub fn odds(&self) -> u64 {
        (1 << 32) / (8 * self.batch_bytes)
    }

    pub fn is_certain(&self) -> bool {
        self.odds() >= CERTAIN_ODDS
    }
}

impl Damage {
    pub fn size_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether the bytes are known to be bad, and not merely unknown.
    pub fn is_certain(&self) -> bool {
        !matches!(self.cause, Cause::Unread(_) | Cause::NotSearched)
    }

    /// Whether the bytes are as some program wrote them, with a CRC that it computed wrongly.
    pub fn is_writers_mistake(&self) -> bool {
        self.crc.is_some_and(|crc| crc.is_writers_mistake())
    }

    /// Whether the first header continues the log, so that its fields are probably true.
    pub fn header_fits(&self) -> bool {
        let header = &self.claimed;
        // A wrapper stores its last offset. Even compressed, each of its messages takes some bytes.
        let has_room = |offset| (1..header.size_bytes() as i64 / 2).contains(&(header.base_offset - offset));
        let continues = self
            .expected_offset
            .is_some_and(|offset| header.base_offset == offset || header.is_wrapper() && has_room(offset));
        let is_foreign = self.cause == Cause::Foreign && self.range.start == 0;
        // Damage that begins inside the header spares its offset and its length.
        let has_own_fields = header.is_legacy() || self.flipped_bit.is_some() || has_written_body(header);
        header.is_framed()
            && header.has_sane_offsets()
            && header.has_sane_contents()
            && has_own_fields
            && continues
            && !is_foreign
    }

    /// The offsets that may have lain here. `end_offset` is used where no batch follows.
    pub fn lost_offsets(&self, end_offset: Option<Offset>) -> Option<OffsetRange> {
        let claimed_end = self.header_fits().then(|| self.claimed.next_offset());
        let (first, end) = (self.expected_offset?, self.resumes_at.or(end_offset).or(claimed_end)?);
        (first < end).then_some(first..end)
    }
}

/// Whether the fields under a magic 2 CRC look written, and not like zeros, noise or text.
pub(super) fn has_written_body(header: &Header) -> bool {
    header.crc != 0
        && header.attributes < 128
        && header.has_sane_contents()
        && header.producer_id >= -1
        && (-1..1 << 48).contains(&header.max_timestamp.0)
}

/// One sentence, without its full stop.
impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (size, position) = (counted(self.size_bytes(), "byte"), grouped(self.range.start));
        match (&self.cause, self.flipped_bit, &self.zeros) {
            (Cause::Unread(reason), ..) => write!(out, "{size} at position {position} cannot be read: {reason}"),
            (Cause::NotSearched, ..) => write!(out, "{size} at position {position} contain too much damage to search"),
            (Cause::Zeros, ..) => write!(out, "{size} at position {position} are zeros"),
            (_, Some(FlippedBit { overwritten_at: Some(sign), .. }), _) => write!(
                out,
                "The batch at position {position} fails its CRC. One flipped bit would explain that, but at position {} it contains another batch or a sector of zeros, as if it was overwritten there",
                grouped(sign)
            ),
            (_, Some(bit), _) => {
                let (verb, byte) = (if bit.is_certain() { "is" } else { "is probably" }, grouped(bit.position));
                write!(out, "The batch at position {position} fails its CRC: one bit {verb} flipped in byte {byte}")?;
                self.crc.map_or(Ok(()), |crc| write!(out, ". {crc}"))
            }
            (Cause::BadCrc | Cause::Noise, _, Some(zeros)) if !self.is_writers_mistake() => write!(
                out,
                "{} at position {} make {size} unreadable from position {position}",
                counted(zeros.end - zeros.start, "zero byte"),
                grouped(zeros.start)
            ),
            (Cause::BadCrc, ..) => {
                write!(out, "The batch at position {position} fails its CRC, and {size} contain nothing intact")?;
                self.crc.map_or(Ok(()), |crc| write!(out, ". {crc}"))
            }
            (Cause::Cut, ..) if self.size_bytes() >= FRAME_BYTES && self.claimed.is_framed() => write!(
                out,
                "The file ends {size} into the batch at position {position}, whose length (byte {LENGTH_AT}) makes it {}",
                counted(self.claimed.size_bytes(), "byte")
            ),
            (Cause::Cut, ..) => write!(out, "The file ends {size} into the batch at position {position}"),
            (Cause::Noise, ..) => write!(out, "{size} at position {position} are no batch"),
            (Cause::Foreign, ..) if self.resumes_at == Some(self.claimed.base_offset) && !self.claimed.is_legacy() => {
                write!(
                    out,
                    "The batch at position {} has {}, after the batch at position {position}. Either its writer repeats that offset, or the {size} before it contain batches of another log",
                    grouped(self.range.end),
                    Field::BASE_OFFSET
                        .differs(self.claimed.base_offset, format!("at least {}", self.claimed.next_offset()))
                )
            }
            (Cause::Foreign, ..) => write!(out, "{size} at position {position} contain batches of another log"),
            (Cause::Stale | Cause::Misplaced, ..) => {
                let expected = self.expected_offset.unwrap_or_default();
                let wrong = diagnosis::wrong_offset(&self.claimed, expected, self.resumes_at).unwrap_or_else(|| {
                    format!("offset {}, which its neighbours do not confirm", self.claimed.base_offset)
                });
                write!(out, "The batch at position {position} passes its CRC, but has {wrong}")?;
                if self.size_bytes() > self.claimed.size_bytes() {
                    write!(out, ". It starts {size} of batches that go back to earlier offsets")?;
                }
                Ok(())
            }
            (Cause::Impossible, ..) => write!(
                out,
                "The batch at position {position} passes its CRC, but has {}",
                diagnosis::impossible_field(&self.claimed)
            ),
        }
    }
}
