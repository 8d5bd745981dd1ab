//! Reads batches as a broker does: by their lengths, with no search after damage.

use crate::disk::int;

/// A length below this makes Kafka's reader throw `CorruptRecordException`.
const SMALLEST_LENGTH: i64 = 14;
const HEADER_BYTES: usize = 61;

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub position: usize,
    pub bytes: &'a [u8],
}

/// The batches from `position` on, and whether the reader then throws. It ends quietly at an incomplete batch.
pub fn read(log: &[u8], mut position: usize) -> (Vec<Batch<'_>>, bool) {
    let mut batches = Vec::new();
    while position + 17 < log.len() {
        let length = int(log, position + 8, 4);
        if length < SMALLEST_LENGTH {
            return (batches, true);
        }
        let Some(bytes) = log.get(position..position + 12 + length as usize) else { break };
        batches.push(Batch { position, bytes });
        position += bytes.len();
    }
    (batches, false)
}

impl<'a> Batch<'a> {
    fn is_legacy(&self) -> bool {
        (self.bytes[16] as i8) < 2
    }

    /// A field of a magic 2 header.
    fn field(&self, at: usize, width: usize) -> Option<i64> {
        (!self.is_legacy() && self.bytes.len() >= HEADER_BYTES).then(|| int(self.bytes, at, width))
    }

    pub fn end(&self) -> usize {
        self.position + self.bytes.len()
    }

    /// For a legacy wrapper, the offset of its last message.
    pub fn base_offset(&self) -> i64 {
        int(self.bytes, 0, 8)
    }

    pub fn last_offset(&self) -> i64 {
        self.base_offset().wrapping_add(self.field(23, 4).unwrap_or(0))
    }

    pub fn leader_epoch(&self) -> Option<i64> {
        self.field(12, 4).filter(|epoch| *epoch >= 0)
    }

    /// What the CRC covers, with the CRC.
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[if self.is_legacy() { 12 } else { 17 }..]
    }

    pub fn passes_crc(&self) -> bool {
        if self.is_legacy() {
            return crc_fast::crc32_iso_hdlc(&self.bytes[16..]) == int(self.bytes, 12, 4) as u32;
        }
        self.field(17, 4).is_some_and(|crc| crc as u32 == crc_fast::crc32_iscsi(&self.bytes[21..]))
    }

    /// A consumer also refuses a magic that it does not know. The broker's recovery reads it as 2.
    pub fn is_consumable(&self) -> bool {
        self.bytes[16] <= 2 && self.passes_crc()
    }

    pub fn max_timestamp(&self) -> i64 {
        let legacy = (self.bytes[16] == 1).then(|| int(self.bytes, 18, 8));
        self.field(35, 8).or(legacy).unwrap_or(-1)
    }

    pub fn producer_id(&self) -> Option<i64> {
        self.field(43, 8).filter(|id| *id >= 0)
    }

    /// A legacy wrapper counts as one.
    pub fn record_count(&self) -> i64 {
        self.field(57, 4).unwrap_or(1)
    }

    pub fn is_transactional(&self) -> bool {
        self.field(21, 2).is_some_and(|attributes| attributes & 0x10 != 0)
    }

    pub fn is_control(&self) -> bool {
        self.field(21, 2).is_some_and(|attributes| attributes & 0x20 != 0)
    }

    pub fn has_data(&self) -> bool {
        !self.is_control() && self.record_count() > 0
    }

    /// One record with a null value, such as salvage may write for a coordinator.
    pub fn is_lone_tombstone(&self) -> bool {
        self.field(57, 4) == Some(1) && self.producer_id().is_none() && self.bytes.ends_with(&[1, 0])
    }

    /// Whether the key and the value of its last record have a marker's lengths and type.
    pub fn parses_as_marker(&self) -> bool {
        matches!(self.bytes[self.bytes.len() - 13..], [8, _, _, 0, 0 | 1, 12, ..])
    }

    /// Whether this transaction marker commits. A marker's key and value have a fixed size, so its type
    /// is counted from the end.
    pub fn commits(&self) -> Option<bool> {
        let is_marker = self.is_control() && self.is_transactional() && self.record_count() == 1;
        is_marker.then(|| self.bytes[self.bytes.len() - 9] == 1)
    }
}
