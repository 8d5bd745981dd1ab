//! Reads content block by block, in constant memory, with or without its pages of zeros.

use std::ops::Range;
use std::path::Path;

use super::Store;
use super::content::{Content, Piece};
use super::source::{PAGE_BYTES, Source};
use crate::error::{At, Result};
use crate::format::Position;
use crate::format::crc::Checksum;

const BLOCK_BYTES: u64 = 256 << 10;
static ZEROS: [u8; PAGE_BYTES as usize] = [0; PAGE_BYTES as usize];

/// A checksum of what [`Store::each_data_run`] gives for one piece. It depends on the bytes alone, not on whether
/// zeros are stored or are a sparse hole.
pub struct DataChecksum(crc_fast::Digest);

impl Default for DataChecksum {
    fn default() -> Self {
        Self(Checksum::Castagnoli.digest())
    }
}

impl DataChecksum {
    pub fn update(&mut self, position: Position, run: &[u8]) {
        for (page, position) in run.chunks(PAGE_BYTES as usize).zip((position..).step_by(PAGE_BYTES as usize)) {
            self.0.update(&position.to_be_bytes());
            self.0.update(page);
        }
    }

    pub fn value(&self) -> u32 {
        self.0.finalize() as u32
    }
}

impl Store {
    /// Passes `content` to `visit` with each block's position. Zero pieces and sparse holes may be left out.
    fn each_stored_block(
        &self,
        content: &Content,
        skips_holes: bool,
        mut visit: impl FnMut(Position, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut start, mut buffer) = (0, Vec::new());
        for piece in content.pieces() {
            let (path, file, range) = match piece {
                Piece::Stored(path, range) => (path.as_path(), self.open_on_disk(path).at(path)?, range.clone()),
                Piece::Zeros(size_bytes) if skips_holes => {
                    start += size_bytes;
                    continue;
                }
                _ => (
                    Path::new(""),
                    Source::of(Content::from_iter([piece.clone()]), self.pacing.clone()),
                    0..piece.size_bytes(),
                ),
            };
            if range.end > file.size_bytes() {
                return Err("it is shorter than it was").at(path);
            }
            // An index often has one page of data before its hole, so reading starts small.
            let (mut position, mut block_bytes) = (range.start, 4 * PAGE_BYTES);
            while let data = (if skips_holes { file.data_from(position) } else { position })
                && data < range.end
            {
                position += (data - position) / PAGE_BYTES * PAGE_BYTES;
                buffer.resize(block_bytes.min(range.end - position) as usize, 0);
                file.read_exact_at(&mut buffer, position).at(path)?;
                visit(start + (position - range.start), &buffer)?;
                (position, block_bytes) = (position + buffer.len() as u64, BLOCK_BYTES);
            }
            start += piece.size_bytes();
        }
        Ok(())
    }

    /// Passes all of `content` to `visit`, with each block's position.
    pub fn each_block(&self, content: &Content, visit: impl FnMut(Position, &[u8]) -> Result<()>) -> Result<()> {
        self.each_stored_block(content, false, visit)
    }

    /// The same without the pages that are all zeros. Sparse holes are not read.
    pub fn each_data_run(&self, content: &Content, mut visit: impl FnMut(Position, &[u8]) -> Result<()>) -> Result<()> {
        self.each_stored_block(content, true, |position, block| {
            let (mut run_start, mut at) = (0, 0);
            // The empty page ends the last run.
            for page in block.chunks(PAGE_BYTES as usize).chain([&[][..]]) {
                if *page == ZEROS[..page.len()] {
                    if run_start < at {
                        visit(position + run_start as u64, &block[run_start..at])?;
                    }
                    run_start = at + page.len();
                }
                at += page.len();
            }
            Ok(())
        })
    }

    /// Tells whether a range of a file on disk has changed.
    pub fn checksum(&self, path: &Path, range: Range<Position>) -> Result<u32> {
        let mut checksum = DataChecksum::default();
        self.each_data_run(&Content::stored(path, range), |position, run| {
            checksum.update(position, run);
            Ok(())
        })?;
        Ok(checksum.value())
    }
}
