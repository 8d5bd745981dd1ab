//! `OFFSET.snapshot`: every producer's state after the batches below that offset.

use super::bytes::{Reader, field};
use super::crc::crc32c;
use super::{Offset, Timestamp};

const VERSION: i16 = 1;
const HEADER_BYTES: usize = 10;
const ENTRY_BYTES: usize = 46;

/// Absent values are -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerEntry {
    pub producer_id: i64,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_offset: Offset,
    pub offset_delta: i32,
    pub timestamp: Timestamp,
    pub coordinator_epoch: i32,
    pub open_transaction_from: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("it ends before its last entry")]
    Cut,
    #[error("its version is {0}, not 1")]
    Version(i16),
    #[error("its stored CRC is {stored}, but its bytes give {computed}")]
    Crc { stored: u32, computed: u32 },
}

pub fn parse(snapshot: &[u8]) -> Result<Vec<ProducerEntry>, SnapshotError> {
    let mut reader = Reader::new(snapshot);
    let version = reader.i16().or(Err(SnapshotError::Cut))?;
    if version != VERSION {
        return Err(SnapshotError::Version(version));
    }
    let stored = reader.i32().or(Err(SnapshotError::Cut))? as u32;
    let computed = crc32c(reader.rest());
    let count = reader.i32().or(Err(SnapshotError::Cut))? as u32;
    let entries = reader.rest().as_chunks::<ENTRY_BYTES>().0.get(..count as usize).ok_or(SnapshotError::Cut)?;
    if stored != computed {
        return Err(SnapshotError::Crc { stored, computed });
    }
    Ok(entries.iter().map(parse_entry).collect())
}

/// Every complete entry of a damaged snapshot, whatever its header says.
pub fn parse_unchecked(snapshot: &[u8]) -> Vec<ProducerEntry> {
    snapshot.get(HEADER_BYTES..).unwrap_or_default().as_chunks().0.iter().map(parse_entry).collect()
}

fn parse_entry(entry: &[u8; ENTRY_BYTES]) -> ProducerEntry {
    ProducerEntry {
        producer_id: i64::from_be_bytes(field(entry, 0)),
        epoch: i16::from_be_bytes(field(entry, 8)),
        last_sequence: i32::from_be_bytes(field(entry, 10)),
        last_offset: Offset::from_be_bytes(field(entry, 14)),
        offset_delta: i32::from_be_bytes(field(entry, 22)),
        timestamp: Timestamp::from_be_bytes(field(entry, 26)),
        coordinator_epoch: i32::from_be_bytes(field(entry, 34)),
        open_transaction_from: Offset::from_be_bytes(field(entry, 38)),
    }
}

/// Whether a snapshot that gave `entries` has more, which its count hides from the broker.
pub fn has_uncounted(snapshot: &[u8], entries: &[ProducerEntry]) -> bool {
    snapshot.len() >= HEADER_BYTES + (entries.len() + 1) * ENTRY_BYTES
}

pub fn encode(entries: &[ProducerEntry]) -> Vec<u8> {
    encode_padded(entries, 0, 0)
}

/// With `padding` after the entries, and under the CRC, up to `size_bytes`.
pub fn encode_padded(entries: &[ProducerEntry], size_bytes: usize, padding: u8) -> Vec<u8> {
    let mut covered = (entries.len() as i32).to_be_bytes().to_vec();
    for entry in entries {
        covered.extend(entry.producer_id.to_be_bytes());
        covered.extend(entry.epoch.to_be_bytes());
        covered.extend(entry.last_sequence.to_be_bytes());
        covered.extend(entry.last_offset.to_be_bytes());
        covered.extend(entry.offset_delta.to_be_bytes());
        covered.extend(entry.timestamp.to_be_bytes());
        covered.extend(entry.coordinator_epoch.to_be_bytes());
        covered.extend(entry.open_transaction_from.to_be_bytes());
    }
    covered.extend(std::iter::repeat_n(padding, size_bytes.saturating_sub(HEADER_BYTES + entries.len() * ENTRY_BYTES)));
    [&VERSION.to_be_bytes()[..], &crc32c(&covered).to_be_bytes(), &covered].concat()
}
