//! An archive's bytes from start to end, with a look ahead. A failure ends them, and is kept for the report.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::format::Position;
use crate::store::source::Source;

/// A plain tar is read only around its headers, so reading ahead is mostly wasted.
const BUFFER_BYTES: usize = 32 << 10;
const FILE_BUFFER_BYTES: usize = 128 << 10;

pub struct Input<'a> {
    origin: Origin<'a>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    position: Position,
    pub failure: Option<io::Error>,
}

enum Origin<'a> {
    File(FileReader<'a>),
    Stream(Box<dyn Read + 'a>),
}

/// A source, for the crates that read through `std::io`.
pub struct FileReader<'a> {
    source: &'a Source,
    position: Position,
}

impl<'a> Input<'a> {
    pub fn of_file(source: &'a Source) -> Self {
        Self::new(Origin::File(FileReader::new(source)))
    }

    pub fn of_stream(stream: Box<dyn Read + 'a>) -> Self {
        Self::new(Origin::Stream(stream))
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// At least `wanted` bytes, unless the input ends first.
    pub fn peek(&mut self, wanted: usize) -> &[u8] {
        if self.unread.len() < wanted {
            let mut buffer = std::mem::take(&mut self.buffer);
            buffer.copy_within(self.unread.clone(), 0);
            buffer.resize(buffer.len().max(wanted).max(BUFFER_BYTES), 0);
            let mut end = self.unread.len();
            while end < wanted
                && let size @ 1.. = self.read_origin(&mut buffer[end..])
            {
                end += size;
            }
            (self.buffer, self.unread) = (buffer, 0..end);
        }
        &self.buffer[self.unread.clone()]
    }

    /// Gives the number of bytes that were there to skip.
    pub fn skip(&mut self, size_bytes: u64) -> u64 {
        let start = self.position;
        self.consume(size_bytes.min(self.unread.len() as u64) as usize);
        if let Origin::File(file) = &mut self.origin {
            let skipped = (size_bytes - (self.position - start)).min(file.bytes_left());
            file.position += skipped;
            self.position += skipped;
        }
        while let left @ 1.. = size_bytes - (self.position - start)
            && let size @ 1.. = self.peek(1).len()
        {
            self.consume(left.min(size as u64) as usize);
        }
        self.position - start
    }

    fn new(origin: Origin<'a>) -> Self {
        Self { origin, buffer: Vec::new(), unread: 0..0, position: 0, failure: None }
    }

    fn read_origin(&mut self, buffer: &mut [u8]) -> usize {
        while self.failure.is_none() {
            let read = match &mut self.origin {
                Origin::File(file) => file.read(buffer),
                Origin::Stream(stream) => stream.read(buffer),
            };
            match read {
                Ok(size) => return size,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => self.failure = Some(cause),
            }
        }
        0
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() && buffer.len() >= BUFFER_BYTES {
            let size = self.read_origin(buffer);
            self.position += size as u64;
            return Ok(size);
        }
        let size = self.peek(1).read(buffer)?;
        self.consume(size);
        Ok(size)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.peek(1))
    }

    fn consume(&mut self, size: usize) {
        self.unread.start += size;
        self.position += size as u64;
    }
}

impl<'a> FileReader<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, position: 0 }
    }

    pub fn buffered(source: &'a Source) -> BufReader<Self> {
        BufReader::with_capacity(FILE_BUFFER_BYTES, Self::new(source))
    }

    fn bytes_left(&self) -> u64 {
        self.source.size_bytes().saturating_sub(self.position)
    }
}

impl Read for FileReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.bytes_left().min(buffer.len() as u64) as usize;
        self.source.read_exact_at(&mut buffer[..size], self.position)?;
        self.position += size as u64;
        Ok(size)
    }
}

impl Seek for FileReader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<Position> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.source.size_bytes().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.filter(|it| *it <= i64::MAX as u64).ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
