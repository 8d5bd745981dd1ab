//! The first 48 bytes of a journal, which are laid out the same in every version.

use std::ops::Range;

use crate::format::bytes::Reader;
use crate::format::{Malformed, Position};

pub const VERSION: i32 = 2;
pub const PROGRESS_AT: Position = 20;
pub const HEADER_BYTES: usize = 48;
const MAGIC: &[u8; 16] = b"kafsck journal\n\0";
/// A million steps take less.
const MANIFEST_LIMIT_BYTES: u64 = 1 << 30;

/// The one part of a journal that changes after it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Applying,
    Applied,
    Undoing,
    Undone,
    Abandoned,
}

pub struct Header {
    pub version: i32,
    pub progress: Progress,
    pub manifest_position: Position,
    pub manifest_bytes: u64,
    pub payload_crc32c: u32,
    pub manifest_crc32c: u32,
}

impl Progress {
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Applying | Self::Undoing)
    }

    pub(super) fn word(self) -> &'static [u8; 4] {
        match self {
            Self::Applying => b"todo",
            Self::Applied => b"done",
            Self::Undoing => b"back",
            Self::Undone => b"gone",
            Self::Abandoned => b"left",
        }
    }
}

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        if reader.take(MAGIC.len())? != MAGIC {
            return Err(Malformed::new("this is not a kafsck journal"));
        }
        let version = reader.i32()?;
        if !(1..=VERSION).contains(&version) {
            return Err(Malformed::new(format!(
                "the journal has format version {version}, and this kafsck reads versions 1 to {VERSION}"
            )));
        }
        let word = reader.array::<4>()?;
        let progress =
            [Progress::Applying, Progress::Applied, Progress::Undoing, Progress::Undone, Progress::Abandoned]
                .into_iter()
                .find(|progress| *progress.word() == word)
                .ok_or_else(|| damaged("its progress is unknown"))?;
        let (position, manifest_bytes) = (reader.i64()?, reader.i64()? as u64);
        if position < HEADER_BYTES as i64 || manifest_bytes > MANIFEST_LIMIT_BYTES {
            return Err(damaged("its size is not what its header says"));
        }
        let (payload_crc32c, manifest_crc32c) = (reader.i32()? as u32, reader.i32()? as u32);
        Ok(Self {
            version,
            progress,
            manifest_position: position as u64,
            manifest_bytes,
            payload_crc32c,
            manifest_crc32c,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let sizes = [self.manifest_position, self.manifest_bytes].map(u64::to_be_bytes).concat();
        let checksums = [self.payload_crc32c, self.manifest_crc32c].map(u32::to_be_bytes).concat();
        [&MAGIC[..], &self.version.to_be_bytes(), self.progress.word(), &sizes, &checksums].concat()
    }

    pub fn payload(&self) -> Range<Position> {
        HEADER_BYTES as u64..self.manifest_position
    }

    pub fn manifest(&self) -> Range<Position> {
        self.manifest_position..self.manifest_position + self.manifest_bytes
    }
}

pub fn damaged(what: &str) -> Malformed {
    Malformed::new(format!("the journal is damaged: {what}"))
}
