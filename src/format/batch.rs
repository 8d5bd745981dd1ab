//! The header of a segment's entry: a magic 2 batch, or a magic 0 or 1 message.

use super::bytes::field;
use super::codec::Codec;
use super::crc::{Checksum, crc32c};
use super::{LeaderEpoch, Offset, OffsetRange, Timestamp};

/// The offset and the length, which the length does not count.
pub const FRAME_BYTES: u64 = 12;
pub const LENGTH_AT: usize = 8;
pub const LEADER_EPOCH_AT: usize = 12;
pub const MAGIC_AT: usize = 16;
const LAST_OFFSET_DELTA_END: usize = 27;
/// A magic 2 header, and so the most that [`Header::parse`] reads.
pub const HEADER_BYTES: usize = 61;
/// A magic 0 message with a null key and value.
pub const SMALLEST_BYTES: u64 = 26;
/// No log reaches this, and sums of lower offsets cannot overflow.
pub const OFFSET_LIMIT: Offset = Offset(1 << 62);

pub const LOG_APPEND_TIME: u16 = 1 << 3;
pub const TRANSACTIONAL: u16 = 1 << 4;
pub const CONTROL: u16 = 1 << 5;
const DELETE_HORIZON: u16 = 1 << 6;

/// Fields that an older magic lacks are -1. A legacy wrapper's `base_offset` and `count` are known
/// only after decompression: `parse` gives its last offset and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub base_timestamp: Timestamp,
    pub max_timestamp: Timestamp,
    pub producer_id: i64,
    /// As stored: the bytes after this field.
    pub length: i32,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub base_sequence: i32,
    pub count: i32,
    pub attributes: u16,
    pub producer_epoch: i16,
    pub magic: i8,
}

impl Header {
    /// Reads the start of `bytes` without validating it. As in Kafka, a magic above 2 reads as 2, and
    /// one below 0 as 0. Missing bytes read as zeros.
    #[inline(always)]
    pub fn parse(bytes: &[u8]) -> Self {
        match bytes.first_chunk::<HEADER_BYTES>() {
            Some(head) if head[MAGIC_AT] as i8 >= 2 => Self::parse_current(head),
            _ => Self::parse_legacy_or_short(bytes),
        }
    }

    /// Reads the magic 2 layout, whatever the magic byte says.
    #[inline(always)]
    pub fn parse_current(head: &[u8; HEADER_BYTES]) -> Self {
        let base_offset = Offset::from_be_bytes(field(head, 0));
        Self {
            base_offset,
            length: i32::from_be_bytes(field(head, LENGTH_AT)),
            leader_epoch: LeaderEpoch::from_be_bytes(field(head, LEADER_EPOCH_AT)),
            magic: head[MAGIC_AT] as i8,
            crc: u32::from_be_bytes(field(head, 17)),
            attributes: u16::from_be_bytes(field(head, 21)),
            last_offset: base_offset.wrapping_add(i32::from_be_bytes(field(head, 23)).into()),
            base_timestamp: Timestamp::from_be_bytes(field(head, 27)),
            max_timestamp: Timestamp::from_be_bytes(field(head, 35)),
            producer_id: i64::from_be_bytes(field(head, 43)),
            producer_epoch: i16::from_be_bytes(field(head, 51)),
            base_sequence: i32::from_be_bytes(field(head, 53)),
            count: i32::from_be_bytes(field(head, 57)),
        }
    }

    fn parse_legacy_or_short(bytes: &[u8]) -> Self {
        let head: [u8; HEADER_BYTES] = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        let current = Self::parse_current(&head);
        if current.magic >= 2 {
            return current;
        }
        let timestamp = if current.magic == 1 { Timestamp::from_be_bytes(field(&head, 18)) } else { Timestamp::NONE };
        Self {
            length: current.length,
            magic: current.magic,
            crc: u32::from_be_bytes(field(&head, 12)),
            attributes: u16::from(head[17] & 0x0f),
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            count: 1,
            ..Self::empty(current.base_offset, LeaderEpoch::NONE)
        }
    }

    /// A magic 2 batch of one offset with no record, producer or time.
    pub fn empty(offset: Offset, leader_epoch: LeaderEpoch) -> Self {
        Self {
            base_offset: offset,
            last_offset: offset,
            base_timestamp: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
            producer_id: -1,
            length: HEADER_BYTES as i32 - FRAME_BYTES as i32,
            leader_epoch,
            crc: 0,
            base_sequence: -1,
            count: 0,
            attributes: 0,
            producer_epoch: -1,
            magic: 2,
        }
    }

    /// A complete magic 2 batch. Its length and CRC follow from `records`.
    pub fn encode(&self, records: &[u8]) -> Vec<u8> {
        let covered = [
            &self.attributes.to_be_bytes()[..],
            &self.last_offset_delta().to_be_bytes(),
            &self.base_timestamp.to_be_bytes(),
            &self.max_timestamp.to_be_bytes(),
            &self.producer_id.to_be_bytes(),
            &self.producer_epoch.to_be_bytes(),
            &self.base_sequence.to_be_bytes(),
            &self.count.to_be_bytes(),
            records,
        ]
        .concat();
        let length = (HEADER_BYTES - FRAME_BYTES as usize + records.len()) as i32;
        let frame = Self { length, magic: 2, ..*self }.fields_outside_crc();
        [&frame[..], &crc32c(&covered).to_be_bytes(), &covered].concat()
    }

    /// The leading fields, which the CRC does not cover.
    pub fn fields_outside_crc(&self) -> Vec<u8> {
        let length = self.length.to_be_bytes();
        if self.is_legacy() {
            return [&self.last_offset.to_be_bytes()[..], &length].concat();
        }
        [&self.base_offset.to_be_bytes()[..], &length, &self.leader_epoch.to_be_bytes(), &[2]].concat()
    }

    /// The leading fields, as far as one of them can be corrected. In magic 2, that is up to the last offset delta.
    pub fn correctable_fields(&self) -> Vec<u8> {
        let mut fields = self.fields_outside_crc();
        if !self.is_legacy() {
            fields.extend(self.crc.to_be_bytes());
            fields.extend(self.attributes.to_be_bytes());
            fields.extend(self.last_offset_delta().to_be_bytes());
        }
        fields
    }

    /// With the CRC that the magic 2 `batch` has once this header's fields are written into it.
    pub fn with_crc_of(self, batch: &[u8]) -> Self {
        let (checksum, from) = self.crc_coverage();
        let mut digest = checksum.digest();
        digest.update(&self.correctable_fields()[from..]);
        digest.update(&batch[LAST_OFFSET_DELTA_END..]);
        Self { crc: digest.finalize() as u32, ..self }
    }

    /// The first 8 bytes. A legacy wrapper stores its last offset there.
    pub fn offset_field(&self) -> Offset {
        if self.is_legacy() { self.last_offset } else { self.base_offset }
    }

    /// The same batch, with another value there.
    pub fn with_offset_field(&self, offset: Offset) -> Self {
        self.moved_to(offset.wrapping_add(self.base_offset.wrapping_sub(self.offset_field())))
    }

    pub fn differs_only_in_epoch(&self, other: &Self) -> bool {
        Self { leader_epoch: other.leader_epoch, ..*self } == *other
    }

    /// The same batch, with each bit of its offset field flipped in turn.
    pub fn with_one_offset_bit_flipped(&self) -> impl Iterator<Item = Self> {
        (0..64).map(move |bit| self.with_offset_field(Offset(self.offset_field().0 ^ (1 << bit))))
    }

    /// The same batch, starting at another offset.
    pub fn moved_to(&self, base_offset: Offset) -> Self {
        let last_offset = base_offset.wrapping_add(self.last_offset_delta().into());
        Self { base_offset, last_offset, ..*self }
    }

    /// With the offset and the length. A negative length gives a size that no segment has.
    #[inline(always)]
    pub fn size_bytes(&self) -> u64 {
        FRAME_BYTES + u64::from(self.length as u32)
    }

    /// Whether the magic is known and the length has room for that magic's header.
    #[inline(always)]
    pub fn is_framed(&self) -> bool {
        match self.magic {
            2 => self.length >= 49,
            1 => self.length >= 22,
            0 => self.length >= 14,
            _ => false,
        }
    }

    /// Whether a broker could have written the fields under the CRC.
    #[inline(always)]
    pub fn has_sane_contents(&self) -> bool {
        let delta = self.last_offset_delta();
        delta >= 0 && self.count >= 0 && self.count - 1 <= delta && self.attributes & 7 <= 4
    }

    #[inline(always)]
    pub fn has_sane_offsets(&self) -> bool {
        (Offset::ZERO..OFFSET_LIMIT).contains(&self.base_offset)
    }

    /// The checksum, and the byte at which it starts to apply. The CRC field ends there.
    #[inline(always)]
    pub fn crc_coverage(&self) -> (Checksum, usize) {
        if self.is_legacy() { (Checksum::Ieee, MAGIC_AT) } else { (Checksum::Castagnoli, 21) }
    }

    /// `batch` starts at the offset field.
    #[inline(always)]
    pub fn crc_matches(&self, batch: &[u8]) -> bool {
        let (checksum, from) = self.crc_coverage();
        from <= batch.len() && checksum.of(&batch[from..]) == self.crc
    }

    #[inline(always)]
    pub fn is_legacy(&self) -> bool {
        self.magic < 2
    }

    /// A compressed legacy message, which contains others.
    #[inline(always)]
    pub fn is_wrapper(&self) -> bool {
        self.is_legacy() && self.attributes & 7 != 0
    }

    #[inline(always)]
    pub fn last_offset_delta(&self) -> i32 {
        self.last_offset.wrapping_sub(self.base_offset) as i32
    }

    #[inline(always)]
    pub fn next_offset(&self) -> Offset {
        self.last_offset.wrapping_add(1)
    }

    pub fn offsets(&self) -> OffsetRange {
        self.base_offset..self.next_offset()
    }

    pub fn codec(&self) -> Option<Codec> {
        Codec::from_id(self.attributes & 7)
    }

    pub fn has_log_append_time(&self) -> bool {
        self.magic > 0 && self.attributes & LOG_APPEND_TIME != 0
    }

    #[inline(always)]
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    #[inline(always)]
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    #[inline(always)]
    pub fn delete_horizon(&self) -> Option<Timestamp> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    /// The sequence of the record at `offset_delta`, or -1. Sequences wrap to 0.
    #[inline(always)]
    pub fn sequence_at(&self, offset_delta: i32) -> i32 {
        if self.base_sequence == -1 {
            return -1;
        }
        let sum = self.base_sequence.wrapping_add(offset_delta);
        if self.base_sequence > i32::MAX.wrapping_sub(offset_delta) { sum ^ i32::MIN } else { sum }
    }

    #[inline(always)]
    pub fn last_sequence(&self) -> i32 {
        self.sequence_at(self.last_offset_delta())
    }

    /// Whether this is the empty batch with which salvage ends a gap. The cleaner's empty batches
    /// keep their timestamp.
    #[inline(always)]
    pub fn ends_salvaged_gap(&self) -> bool {
        self.count == 0
            && self.max_timestamp == Timestamp::NONE
            && self.producer_id == -1
            && self.last_offset_delta() == 0
    }

    /// Whether the cleaner must have rewritten this batch.
    #[inline(always)]
    pub fn shows_compaction(&self) -> bool {
        (self.count.wrapping_sub(1) != self.last_offset_delta() || self.delete_horizon().is_some())
            && !self.ends_salvaged_gap()
    }
}
