//! Reads parts of an image again, once it has been searched.

use std::ops::Range;

use rangemap::RangeSet;

use super::candidates::is_framed;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::codec::{BATCH_LIMIT_BYTES, Decompressor};
use crate::format::{Position, record};
use crate::store::source::Source;
use crate::store::window::{Unread, Window};

/// The first bytes of files that people keep images in, and in which batches do not appear as they are.
const PACKED: [(&[u8], &str); 7] = [
    (b"\x1f\x8b\x08", "a gzip file"),
    (b"\x28\xb5\x2f\xfd", "a zstd file"),
    (b"\xfd7zXZ\0", "an xz file"),
    (b"BZh", "a bzip2 file"),
    (b"PK\x03\x04", "a zip file"),
    (b"EVF\x09\x0d\x0a\xff\0", "an E01 image"),
    (b"LUKS\xba\xbe", "a LUKS volume"),
];

pub struct Image<'a> {
    pub source: &'a Source,
    /// A failing disk is not asked for these again.
    unread: RangeSet<Position>,
}

/// With the offsets and the count of a legacy wrapper's inner messages.
#[inline]
pub fn measured(header: Header, batch: &[u8], decompressor: &mut Decompressor) -> Header {
    let measured = header.is_wrapper().then(|| record::measure_wrapper(&header, batch, decompressor));
    measured.flatten().filter(is_framed).unwrap_or(header)
}

impl<'a> Image<'a> {
    pub fn new(source: &'a Source, unread: &[Unread]) -> Self {
        Self { source, unread: unread.iter().map(|unread| unread.range.clone()).collect() }
    }

    /// Zeros stand for what cannot be read, and for what lies beyond the end.
    pub fn read(&self, range: Range<Position>) -> Vec<u8> {
        self.read_all(&[range])
    }

    pub fn read_all(&self, extents: &[Range<Position>]) -> Vec<u8> {
        let mut bytes = vec![0; extents.iter().map(|extent| extent.end - extent.start).sum::<u64>() as usize];
        let mut filled = 0;
        for extent in extents {
            let within = extent.start..extent.end.min(self.source.size_bytes()).max(extent.start);
            for part in self.unread.gaps(&within) {
                let buffer =
                    &mut bytes[(filled + part.start - extent.start) as usize..][..(part.end - part.start) as usize];
                if self.source.read_exact_at(buffer, part.start).is_err() {
                    buffer.fill(0);
                }
            }
            filled += extent.end - extent.start;
        }
        bytes
    }

    pub fn header_at(&self, position: Position) -> Header {
        Header::parse(&self.read(position..position + HEADER_BYTES as u64))
    }

    pub fn packed_as(&self) -> Option<&'static str> {
        let start = self.read(0..8);
        PACKED.into_iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| kind)
    }

    /// Passes each batch of a run, and its position, to `visit`. It stops where the image no longer has a header.
    pub fn walk(
        &self,
        extents: &[Range<Position>],
        decompressor: &mut Decompressor,
        mut visit: impl FnMut(Position, &Header, &[u8]),
    ) {
        let mut pass = |position: Position, batch: &[u8]| {
            let header = Header::parse(batch);
            let is_batch = is_framed(&header) && header.size_bytes() == batch.len() as u64;
            is_batch.then(|| visit(position, &measured(header, batch, decompressor), batch)).is_some()
        };
        let [Range { start, end }] = *extents else {
            pass(extents[0].start, &self.read_all(extents));
            return;
        };
        let (mut window, mut position) = (Window::new(self.source), start);
        window.read_ahead_to(end);
        while position < end {
            let size = Header::parse(window.at(position, HEADER_BYTES)).size_bytes();
            let fits = size <= (end - position).min(BATCH_LIMIT_BYTES as u64);
            if !fits || !pass(position, &window.at(position, size as usize)[..size as usize]) {
                return;
            }
            position += size;
        }
    }
}
