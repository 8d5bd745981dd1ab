//! A file's future bytes, described without holding the large parts in memory.

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::Position;
use crate::sys::read::ReadOnlyFile;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Bytes(Arc<[u8]>),
    Zeros(u64),
    /// Part of a file as it is on disk now.
    Stored(Arc<PathBuf>, Range<Position>),
    /// Part of an archive, or of its scratch file.
    InArchive(OpenFile, Range<Position>),
    /// What a damaged archive lacks of a member.
    Lost(u64),
    /// Stands in for bad sectors.
    #[cfg(test)]
    Failing(u64),
}

/// A file that stays open as long as a piece refers to it.
#[derive(Clone, Debug)]
pub struct OpenFile(Arc<dyn ReadAt>);

pub trait ReadAt: Debug + Send + Sync {
    fn read_at(&self, buffer: &mut [u8], position: Position) -> io::Result<()>;
}

/// Pieces, each with the position at which it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content(Vec<(Position, Piece)>);

impl OpenFile {
    pub fn new(file: impl ReadAt + 'static) -> Self {
        Self(Arc::new(file))
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], position: Position) -> io::Result<()> {
        self.0.read_at(buffer, position)
    }
}

impl PartialEq for OpenFile {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for OpenFile {}

impl ReadAt for ReadOnlyFile {
    fn read_at(&self, buffer: &mut [u8], position: Position) -> io::Result<()> {
        self.read_exact_at(buffer, position)
    }
}

impl Piece {
    pub fn size_bytes(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Zeros(size) | Self::Lost(size) => *size,
            Self::Stored(_, range) | Self::InArchive(_, range) => range.end - range.start,
            #[cfg(test)]
            Self::Failing(size) => *size,
        }
    }

    fn slice(&self, part: Range<u64>) -> Self {
        match self {
            _ if part == (0..self.size_bytes()) => self.clone(),
            Self::Bytes(bytes) => Self::Bytes(bytes[part.start as usize..part.end as usize].into()),
            Self::Zeros(_) => Self::Zeros(part.end - part.start),
            Self::Stored(path, range) => Self::Stored(path.clone(), range.start + part.start..range.start + part.end),
            Self::InArchive(file, range) => {
                Self::InArchive(file.clone(), range.start + part.start..range.start + part.end)
            }
            Self::Lost(_) => Self::Lost(part.end - part.start),
            #[cfg(test)]
            Self::Failing(_) => Self::Failing(part.end - part.start),
        }
    }
}

impl Content {
    pub fn stored(path: &Path, range: Range<Position>) -> Self {
        Self::from_iter([Piece::Stored(Arc::new(path.to_owned()), range)])
    }

    pub fn size_bytes(&self) -> u64 {
        self.0.last().map_or(0, |(end, _)| *end)
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.0.iter().map(|(_, piece)| piece)
    }

    /// The file and the size, if this is the beginning of one file on disk and nothing else.
    pub fn as_prefix(&self) -> Option<(&Path, u64)> {
        match &self.0[..] {
            [(size_bytes, Piece::Stored(path, range))] if range.start == 0 => Some((path, *size_bytes)),
            _ => None,
        }
    }

    /// Where the last piece starts, if it is zeros.
    pub fn final_zeros_start(&self) -> Option<Position> {
        self.0.last().and_then(|(end, piece)| matches!(piece, Piece::Zeros(_)).then(|| end - piece.size_bytes()))
    }

    /// The first position from `position` on that is not in a piece of zeros.
    pub fn data_from(&self, position: Position) -> Position {
        let later = &self.0[self.0.partition_point(|(end, _)| *end <= position)..];
        later.iter().take_while(|(_, piece)| matches!(piece, Piece::Zeros(_))).last().map_or(position, |(end, _)| *end)
    }

    /// The pieces that make up `range`, cut to fit.
    pub fn within(&self, range: Range<Position>) -> impl Iterator<Item = Piece> {
        let first = self.0.partition_point(|(end, _)| *end <= range.start);
        self.0[first..].iter().map_while(move |(end, piece)| {
            let start = end - piece.size_bytes();
            let part = range.start.max(start)..range.end.min(*end);
            (!part.is_empty()).then(|| piece.slice(part.start - start..part.end - start))
        })
    }

    /// This content with each range replaced. The ranges ascend and do not overlap.
    pub fn spliced(&self, edits: impl IntoIterator<Item = (Range<Position>, Content)>) -> Self {
        let (mut result, mut kept_from) = (Self::default(), 0);
        for (range, replacement) in edits {
            result.extend(self.within(kept_from..range.start));
            result.extend(replacement.pieces().cloned());
            kept_from = range.end;
        }
        result.extend(self.within(kept_from..self.size_bytes()));
        result
    }
}

impl Extend<Piece> for Content {
    fn extend<Pieces: IntoIterator<Item = Piece>>(&mut self, pieces: Pieces) {
        for piece in pieces.into_iter().filter(|piece| piece.size_bytes() > 0) {
            let end = self.size_bytes() + piece.size_bytes();
            match (self.0.last_mut(), &piece) {
                (Some((last_end, Piece::Stored(last_path, last))), Piece::Stored(path, range))
                    if last.end == range.start && last_path == path =>
                {
                    (*last_end, last.end) = (end, range.end);
                }
                (Some((last_end, Piece::InArchive(last_file, last))), Piece::InArchive(file, range))
                    if last.end == range.start && last_file == file =>
                {
                    (*last_end, last.end) = (end, range.end);
                }
                (Some((last_end, Piece::Zeros(last))), Piece::Zeros(size)) => (*last_end, *last) = (end, *last + size),
                _ => self.0.push((end, piece)),
            }
        }
    }
}

impl FromIterator<Piece> for Content {
    fn from_iter<Pieces: IntoIterator<Item = Piece>>(pieces: Pieces) -> Self {
        let mut content = Self::default();
        content.extend(pieces);
        content
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self::from_iter([Piece::Bytes(bytes.into())])
    }
}
