//! `.txnindex`: the aborted transactions whose markers lie in one segment.

use super::Offset;
use super::bytes::field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AbortedTxn {
    /// Always 0.
    pub version: i16,
    pub producer_id: i64,
    pub first_offset: Offset,
    /// The abort marker.
    pub last_offset: Offset,
    pub last_stable_offset: Offset,
}

impl AbortedTxn {
    pub const BYTES: usize = 34;

    /// Every complete entry.
    pub fn parse_all(index: &[u8]) -> impl ExactSizeIterator<Item = Self> {
        index.as_chunks::<{ Self::BYTES }>().0.iter().map(|entry| Self {
            version: i16::from_be_bytes(field(entry, 0)),
            producer_id: i64::from_be_bytes(field(entry, 2)),
            first_offset: Offset::from_be_bytes(field(entry, 10)),
            last_offset: Offset::from_be_bytes(field(entry, 18)),
            last_stable_offset: Offset::from_be_bytes(field(entry, 26)),
        })
    }

    pub fn encode_all(entries: &[Self]) -> Vec<u8> {
        let mut index = Vec::with_capacity(entries.len() * Self::BYTES);
        for entry in entries {
            index.extend(entry.version.to_be_bytes());
            index.extend(entry.producer_id.to_be_bytes());
            for value in [entry.first_offset, entry.last_offset, entry.last_stable_offset] {
                index.extend(value.to_be_bytes());
            }
        }
        index
    }
}
