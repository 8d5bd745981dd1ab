//! The zeros that end a tar. A copy into a preallocated file that was not finished ends in zeros too.

use super::builder::Builder;
use super::headers::BLOCK_BYTES;
use crate::format::names::Part;
use crate::sys::path::Shown;
use crate::words::counted;

/// The end marker.
const MARKER_BYTES: u64 = 2 * BLOCK_BYTES as u64;
/// A packer fills its last record with zeros. In blocks: that of Go and BusyBox, and that of GNU tar, bsdtar and Python.
const DEFAULT_RECORDS: [u64; 2] = [1, 20];
/// What people give as `--blocking-factor`.
const CHOSEN_RECORDS: [u64; 12] = [2, 4, 8, 16, 32, 64, 126, 128, 256, 512, 1024, 2048];

pub struct Padding {
    pub zero_bytes: u64,
    /// From the first header to the last zero.
    pub archive_bytes: u64,
}

impl Padding {
    /// For a plain tar, once its members can be read.
    pub fn judge(&self, builder: &mut Builder) {
        let zero_ended = builder.mark_last_if_zero_ended();
        // The size may fit another record by chance. An index has zeros of its own.
        let is_suspect =
            zero_ended.is_some_and(|path| !Part::OffsetIndex.names(&path) && !Part::TimeIndex.names(&path));
        if self.zero_bytes <= MARKER_BYTES
            || self.fills(&DEFAULT_RECORDS)
            || (self.fills(&CHOSEN_RECORDS) && !is_suspect)
        {
            return;
        }
        let after = builder.mark_last_damaged().map(|path| format!(" after {}", path.shown())).unwrap_or_default();
        builder.fault(format!(
            "The archive seems to be cut short: it ends with {}{after}, which is not how tar pads. A copy into a \
             preallocated file ends so if it is not finished.",
            counted(self.zero_bytes, "zero byte")
        ));
    }

    fn fills(&self, records: &[u64]) -> bool {
        let mut sizes = records.iter().map(|blocks| blocks * BLOCK_BYTES as u64);
        sizes.any(|size| self.archive_bytes.is_multiple_of(size) && self.zero_bytes < MARKER_BYTES + size)
    }
}
