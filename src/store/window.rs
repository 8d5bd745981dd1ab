//! A sliding view of a file. It never fails: sectors that cannot be read show as zeros, and are listed.

use std::io;
use std::ops::Range;

use super::source::Source;
use crate::format::Position;
use crate::sys::mapping::Mapping;

/// Stays in the second-level cache between the copy and the CRC.
pub const BUFFER_BYTES: usize = 256 << 10;
const MAPPED_BYTES: usize = 8 << 20;
const SECTOR_BYTES: usize = 512;
/// A dying disk can take seconds for each failure, so retries stop here.
const MOST_FAILED_SECTORS: usize = 4096;

/// Bytes that the disk did not give, and its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unread {
    pub range: Range<Position>,
    pub reason: String,
}

pub struct Window<'a> {
    source: &'a Source,
    start: Position,
    buffer: Vec<u8>,
    map: Option<Mapping>,
    /// Reading ahead stops here, where another thread's share begins.
    horizon: Position,
    unread: Vec<Unread>,
    failed_sectors: usize,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            start: 0,
            buffer: Vec::new(),
            map: None,
            horizon: source.size_bytes(),
            unread: Vec::new(),
            failed_sectors: 0,
        }
    }

    pub fn read_ahead_to(&mut self, horizon: Position) {
        self.horizon = horizon.min(self.size_bytes());
    }

    #[inline(always)]
    pub fn size_bytes(&self) -> u64 {
        self.source.size_bytes()
    }

    /// Every range that has failed so far, in order.
    pub fn unread(&self) -> &[Unread] {
        &self.unread
    }

    /// The bytes from `position` on: at least `wanted` of them, unless the file ends first.
    #[inline(always)]
    pub fn at(&mut self, position: Position, wanted: usize) -> &[u8] {
        if self.in_view(position).len() < wanted {
            self.slide(position, wanted);
        }
        self.in_view(position)
    }

    /// What is in view from `position` on, without reading.
    #[inline(always)]
    pub fn in_view(&self, position: Position) -> &[u8] {
        let view = self.map.as_ref().map_or(&self.buffer[..], Mapping::shown);
        view.get(position.wrapping_sub(self.start) as usize..).unwrap_or_default()
    }

    /// A few bytes from anywhere, without moving the view. Those beyond the end are zeros.
    pub fn peek<const N: usize>(&self, position: Position) -> [u8; N] {
        if let Some(bytes) = self.in_view(position).first_chunk() {
            return *bytes;
        }
        let mut bytes = [0; N];
        let size = (N as u64).min(self.size_bytes().saturating_sub(position)) as usize;
        if self.source.read_exact_at(&mut bytes[..size], position).is_err() {
            bytes.fill(0);
        }
        bytes
    }

    /// Passes `range` to `visit` in pieces, in constant memory.
    pub fn stream(&mut self, mut range: Range<Position>, mut visit: impl FnMut(&[u8])) {
        range.end = range.end.min(self.size_bytes());
        while !range.is_empty() {
            let bytes = self.at(range.start, 1);
            let piece = &bytes[..bytes.len().min((range.end - range.start) as usize)];
            range.start += piece.len() as u64;
            visit(piece);
        }
    }

    /// The first byte from `position` on that is not zero, or the end. Sparse holes are not read.
    pub fn skip_zeros(&mut self, mut position: Position) -> Position {
        while position < self.size_bytes() {
            if self.in_view(position).is_empty() {
                position = self.source.data_from(position);
            }
            for block in self.at(position, 1).chunks(SECTOR_BYTES) {
                if block.iter().fold(0, |any, byte| any | byte) != 0 {
                    return position + block.iter().take_while(|byte| **byte == 0).count() as u64;
                }
                position += block.len() as u64;
            }
        }
        self.size_bytes()
    }

    #[inline(never)]
    fn slide(&mut self, position: Position, wanted: usize) {
        let left = self.size_bytes().saturating_sub(position) as usize;
        if self.in_view(position).len() >= left {
            return;
        }
        let ahead = self.horizon.saturating_sub(position) as usize;
        let size = |usual: usize| usual.min(ahead.max(16 << 10)).max(wanted).min(left);
        // A first look may be a seek that wants a few batches, so only a second one is mapped.
        let goes_on = self.map.is_some() || !self.buffer.is_empty();
        let earlier = self.map.take();
        self.start = position;
        if goes_on && size(MAPPED_BYTES) > BUFFER_BYTES && self.unread.is_empty() {
            self.map = self.source.map(earlier, position..position + size(MAPPED_BYTES) as u64);
        }
        if self.map.is_none() {
            self.fill(size(if self.source.bypasses_cache() { MAPPED_BYTES } else { BUFFER_BYTES }));
        }
    }

    fn fill(&mut self, size: usize) {
        let mut buffer = std::mem::take(&mut self.buffer);
        if buffer.capacity() < size || buffer.capacity() > size.max(MAPPED_BYTES) {
            buffer = vec![0; size];
        }
        buffer.resize(size, 0);
        self.read_what_can_be(&mut buffer, self.start);
        self.buffer = buffer;
    }

    /// Halves a failing range until the failure costs only its own sectors.
    fn read_what_can_be(&mut self, buffer: &mut [u8], position: Position) {
        let Err(cause) = self.source.read_exact_at(buffer, position) else { return };
        let into_sector = position as usize % SECTOR_BYTES;
        let sectors = (into_sector + buffer.len()).div_ceil(SECTOR_BYTES);
        let shrank = cause.kind() == io::ErrorKind::UnexpectedEof;
        if sectors > 1 && self.failed_sectors < MOST_FAILED_SECTORS {
            let (first, second) = buffer.split_at_mut(sectors / 2 * SECTOR_BYTES - into_sector);
            self.read_what_can_be(first, position);
            return self.read_what_can_be(second, position + first.len() as u64);
        }
        buffer.fill(0);
        self.failed_sectors += 1;
        let reason = if shrank { "the file shrank while it was read".to_owned() } else { cause.to_string() };
        self.note(Unread { range: position..position + buffer.len() as u64, reason });
    }

    fn note(&mut self, mut new: Unread) {
        let first = self.unread.partition_point(|old| old.range.end < new.range.start);
        let after = self.unread.partition_point(|old| old.range.start <= new.range.end);
        for old in &self.unread[first..after] {
            new.range = new.range.start.min(old.range.start)..new.range.end.max(old.range.end);
        }
        self.unread.splice(first..after, [new]);
    }
}
