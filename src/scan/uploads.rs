//! Makes one log of the segments that were uploaded to tiered storage. Replicas roll their segments at different
//! offsets, so after a change of leader an upload can overlap the ones before it.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::Path;

use super::walker::{Cursor, Hints, Item, Walker};
use crate::format::{Offset, names};
use crate::store::source::Source;
use crate::store::{Entry, Store};

/// Enough for the last batch, as a rule.
const TAIL_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Upload {
    pub name: OsString,
    pub base_offset: Offset,
    /// Other uploads have its batches from this position on, and are read instead.
    pub repeated_from: Option<u64>,
}

/// By base offset. Those that are not repeated from position 0 have no offset in common.
pub fn arrange(store: &Store, directory: &Path, entries: &[Entry]) -> Vec<Upload> {
    let open = |name: &OsString| store.open(&directory.join(name)).ok();
    let measure = |entry: &Entry| {
        let base_offset = names::upload_base_offset(&entry.name)?;
        let end_offset = open(&entry.name).and_then(|source| end_offset(&source));
        Some((Upload { name: entry.name.clone(), base_offset, repeated_from: None }, end_offset))
    };
    let mut uploads: Vec<_> = entries.iter().filter_map(measure).collect();
    uploads.sort_by_key(|(upload, end_offset)| (upload.base_offset, Reverse(*end_offset)));
    let mut previous = 0;
    for number in 1..uploads.len() {
        let Ok([(earlier, earlier_end), (upload, end)]) = uploads.get_disjoint_mut([previous, number]) else {
            continue;
        };
        if upload.base_offset == earlier.base_offset || (end.is_some() && end <= earlier_end) {
            upload.repeated_from = Some(0);
            continue;
        }
        if Some(upload.base_offset) < *earlier_end {
            earlier.repeated_from = open(&earlier.name).and_then(|source| position_of(&source, upload.base_offset));
        }
        previous = number;
    }
    uploads.into_iter().map(|(upload, _)| upload).collect()
}

/// The offset after the last valid batch. Only as much of the end is read as it takes to find one.
fn end_offset(source: &Source) -> Option<Offset> {
    let mut tail_bytes = TAIL_BYTES;
    loop {
        let start = source.size_bytes().saturating_sub(tail_bytes);
        let ends = Walker::resume(source, Hints::default(), Cursor::at(start)).filter_map(|item| match item {
            Item::Batch(batch) => Some((batch.end(), batch.header.next_offset())),
            Item::Damage(_) => None,
        });
        // A batch that does not end the file may be a record's value inside the last one.
        match ends.last().filter(|(end, _)| start == 0 || *end == source.size_bytes()) {
            None if start > 0 => tail_bytes = tail_bytes.saturating_mul(16),
            last => return last.map(|(_, end_offset)| end_offset),
        }
    }
}

fn position_of(source: &Source, offset: Offset) -> Option<u64> {
    Walker::new(source, Hints::default()).find_map(|item| match item {
        Item::Batch(batch) => (batch.header.base_offset >= offset).then_some(batch.position),
        Item::Damage(damage) => (damage.expected_offset >= Some(offset)).then_some(damage.range.start),
    })
}
