//! Reads a segment as Kafka does: it trusts each length, and never searches for the next batch.

use std::fmt::Display;

use super::java_file::JavaFile;
use crate::error::{Error, Result};
use crate::format::Position;
use crate::format::batch::{FRAME_BYTES, HEADER_BYTES, Header, MAGIC_AT, SMALLEST_BYTES};
use crate::format::codec::BATCH_LIMIT_BYTES;
use crate::store::source::Source;
use crate::store::window::Window;
use crate::words::shell_path;

pub struct Frames<'a> {
    pub file: &'a JavaFile,
    window: Window<'a>,
}

impl<'a> Frames<'a> {
    pub fn new(file: &'a JavaFile, source: &'a Source) -> Result<Self> {
        if i32::try_from(source.size_bytes()).is_err() {
            return Err(file.error("it is larger than a segment can be. `kafsck dump` reads it anyway"));
        }
        Ok(Self { file, window: Window::new(source) })
    }

    pub fn size_bytes(&self) -> u64 {
        self.window.size_bytes()
    }

    /// The header at `position`, or `None` if its batch does not end by `end`.
    #[inline(always)]
    pub fn header(&mut self, position: Position, end: Position) -> Result<Option<Header>> {
        if position + MAGIC_AT as u64 + 1 >= end {
            return Ok(None);
        }
        let header = Header::parse(self.window.at(position, HEADER_BYTES));
        self.ensure_read(position, HEADER_BYTES as u64)?;
        if header.length < (SMALLEST_BYTES - FRAME_BYTES) as i32 {
            return Err(self.damage(position, format!("its length is {}", header.length)));
        }
        Ok((position + header.size_bytes() <= end).then_some(header))
    }

    /// Kafka reads a complete magic 2 header, even where the length is too small for one.
    #[inline(always)]
    pub fn ensure_header_is_complete(&self, position: Position, header: &Header) -> Result<()> {
        if header.is_legacy() || position + HEADER_BYTES as u64 <= self.size_bytes() {
            return Ok(());
        }
        Err(self.damage(position, "the file ends inside its header"))
    }

    #[inline(always)]
    pub fn bytes(&mut self, position: Position, header: &Header) -> Result<&[u8]> {
        let size = header.size_bytes() as usize;
        if size > BATCH_LIMIT_BYTES {
            return Err(self.damage(position, format!("its length is {}", header.length)));
        }
        self.window.at(position, size);
        self.ensure_read(position, size as u64)?;
        Ok(&self.window.in_view(position)[..size])
    }

    #[cold]
    pub fn damage(&self, position: Position, cause: impl Display) -> Error {
        let advice = format!("`kafsck dump {}` reads past damage", shell_path(self.file.path()));
        self.file.error(format!("the batch at position {position}: {cause}. {advice}"))
    }

    #[inline(always)]
    fn ensure_read(&self, position: Position, size_bytes: u64) -> Result<()> {
        let mut unread = self.window.unread().iter();
        match unread.find(|unread| unread.range.start < position + size_bytes && position < unread.range.end) {
            Some(unread) => Err(self.damage(position, &unread.reason)),
            None => Ok(()),
        }
    }
}
