//! Scrubs the indexes and the producer snapshots. Kafka writes only numbers there, but a misdirected write can leave
//! records in any file.

use std::collections::HashMap;

use super::filler::{self, FILLER, LARGE, LATEST, MANY};
use crate::format::Offset;
use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::producer_snapshot;
use crate::format::txn_index::AbortedTxn;
use crate::scan::walker::{Batch, Item};

/// What the two indexes have in common.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The position or the timestamp.
    key: i64,
    relative_offset: i64,
}

pub struct Layout {
    entry_bytes: usize,
    /// Of an entry's first field.
    field_bytes: usize,
    parse: fn(&[u8]) -> Vec<Entry>,
    key_of: fn(&Batch) -> i64,
    follows: fn(Entry, Entry) -> bool,
}

pub const OFFSET_INDEX: Layout = Layout {
    entry_bytes: OffsetEntry::BYTES,
    field_bytes: size_of::<i32>(),
    parse: |index| OffsetEntry::parse_all(index).map(|it| Entry::new(it.position.into(), it.relative_offset)).collect(),
    key_of: |batch| batch.position as i64,
    follows: |previous, entry| (1..MANY).contains(&(entry.key - previous.key)),
};

pub const TIME_INDEX: Layout = Layout {
    entry_bytes: TimeEntry::BYTES,
    field_bytes: size_of::<i64>(),
    parse: |index| TimeEntry::parse_all(index).map(|it| Entry::new(it.timestamp.0, it.relative_offset)).collect(),
    key_of: |batch| batch.header.max_timestamp.0,
    follows: |previous, entry| (previous.key..LATEST.0).contains(&entry.key),
};

impl Entry {
    fn new(key: i64, relative_offset: i32) -> Self {
        Self { key, relative_offset: relative_offset.into() }
    }
}

impl Layout {
    /// An index whose entries all rise as Kafka's do stays, right or wrong. In any other, only those entries stay that a
    /// batch of its `segment` confirms.
    pub fn scrub(&self, index: &mut [u8], base_offset: Offset, segment: impl Iterator<Item = Item>) {
        let complete_bytes = index.len() - index.len() % self.entry_bytes;
        filler::replace_number(&mut index[complete_bytes..]);
        let used_bytes = unpadded_bytes(index, self.entry_bytes);
        let entries = (self.parse)(&index[..used_bytes]);
        let mut previous = Entry::new(0, 0);
        let rises = entries.iter().filter(|entry| (entry.key, entry.relative_offset) != (0, 0)).all(|entry| {
            let previous = std::mem::replace(&mut previous, *entry);
            (self.follows)(previous, *entry) && (0..MANY).contains(&(entry.relative_offset - previous.relative_offset))
        });
        if rises {
            return;
        }
        let mut first_offsets: HashMap<i64, Option<i64>> = entries.iter().map(|entry| (entry.key, None)).collect();
        for item in segment {
            if let Item::Batch(batch) = item
                && let Some(first_offset) = first_offsets.get_mut(&(self.key_of)(&batch))
            {
                first_offset.get_or_insert(batch.header.base_offset - base_offset);
            }
        }
        for (bytes, entry) in index.chunks_mut(self.entry_bytes).zip(&entries) {
            // An entry may name a later batch of the same append.
            let is_near = |first: i64| (0..MANY >> 8).contains(&entry.relative_offset.saturating_sub(first));
            if first_offsets[&entry.key].is_some_and(is_near) {
                continue;
            }
            let (first, second) = bytes.split_at_mut(self.field_bytes);
            [first, second].into_iter().for_each(filler::replace_number);
        }
    }
}

pub fn txn_index(index: &mut [u8]) {
    let (entries, rest) = index.as_chunks_mut::<{ AbortedTxn::BYTES }>();
    filler::replace_number(rest);
    for bytes in entries {
        let is_likely = AbortedTxn::parse_all(bytes).all(|it| {
            let offsets = [Offset::ZERO, it.first_offset, it.last_offset, Offset(LARGE)];
            (0..LARGE).contains(&it.producer_id)
                && offsets.is_sorted()
                && (0..it.last_offset.0 + MANY).contains(&it.last_stable_offset.0)
        });
        let (version, fields) = bytes.split_at_mut(size_of::<i16>());
        filler::replace_number(version);
        if !is_likely {
            fields.fill(FILLER);
        }
    }
}

/// A matching CRC shows that its entries are producers' state. Of a damaged one, only the size remains.
pub fn producer_snapshot(snapshot: &mut Vec<u8>) {
    match producer_snapshot::parse(snapshot) {
        Ok(entries) => *snapshot = producer_snapshot::encode_padded(&entries, snapshot.len(), FILLER),
        Err(_) => {
            let version_bytes = if snapshot.starts_with(&[0, 1]) { size_of::<i16>() } else { 0 };
            snapshot[version_bytes..].fill(FILLER);
        }
    }
}
