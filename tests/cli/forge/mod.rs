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

/// Raises the offsets of the second half of an active segment's batches by 2^31, as a long gap in a compacted log
/// would, and removes the files that know the old ones. Gives the first raised offset.
pub fn overflow(node: &Scratch, segment: &str) -> i64 {
    let mut bytes = node.read(segment);
    let ranges = batch_ranges(&bytes);
    let raise = |range: &std::ops::Range<usize>| {
        let field = &mut bytes[range.start..range.start + 8];
        let offset = i64::from_be_bytes(field.try_into().unwrap()) + (1 << 31);
        field.copy_from_slice(&offset.to_be_bytes());
        offset
    };
    let raised: Vec<_> = ranges[ranges.len() / 2..].iter().map(raise).collect();
    node.write(segment, bytes);
    let directory = segment.rsplit_once('/').unwrap().0;
    let indexes =
        node.list(directory, "index").into_iter().filter(|path| path.starts_with(&segment[..segment.len() - 3]));
    indexes.chain(node.list(directory, ".snapshot").pop()).for_each(|path| node.remove(&path));
    raised[0]
}
