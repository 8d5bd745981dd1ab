//! Writes batches that no recording contains.

mod records;

pub use self::records::*;
use crate::support::{Scratch, batch_ranges};

/// Continues a segment that is not empty with one batch.
pub fn append(node: &Scratch, segment: &str, writer: Writer, records: &[Record]) {
    node.edit(segment, |bytes| {
        let last = &bytes[batch_ranges(bytes).pop().unwrap()];
        let int = |at: usize| i32::from_be_bytes(last[at..at + 4].try_into().unwrap());
        let next = batch(i64::from(int(4) + int(23) + 1), int(12), writer, records);
        bytes.extend(next);
    });
}

/// Zeroes the inside of the batch that begins with `offset`, or of the next.
pub fn spoil(node: &Scratch, segment: &str, offset: i64) {
    node.edit(segment, |bytes| {
        let is_reached = |at: usize| i64::from_be_bytes(bytes[at..at + 8].try_into().unwrap()) >= offset;
        let range = batch_ranges(bytes).into_iter().find(|range| is_reached(range.start)).unwrap();
        bytes[range.start + 30..range.end].fill(0);
    });
}
