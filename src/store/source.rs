//! One open file, real or planned, and the pace at which all files are read.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::content::{Content, Piece, ReadAt};
use super::limit::Limit;
use crate::format::{Position, Timestamp};
use crate::sys::mapping::Mapping;
use crate::sys::read::ReadOnlyFile;
pub use crate::sys::stat::Access;
use crate::sys::stat::Kind;

pub(super) const PAGE_BYTES: u64 = 4096;
/// One mapping holds all of a thread's share of a segment.
const MAPPING_BYTES: u64 = 48 << 20;

/// How to share a disk with others, and how much has been read.
#[derive(Debug, Default)]
pub struct Pacing {
    bytes_per_second: Option<u64>,
    bypass_cache: bool,
    next_turn: Mutex<Option<Instant>>,
    read_bytes: AtomicU64,
}

impl Pacing {
    pub fn new(bytes_per_second: Option<u64>, bypass_cache: bool) -> Self {
        Self { bytes_per_second, bypass_cache, ..Self::default() }
    }

    /// For bytes that another source counts.
    pub(super) fn without_limit(&self) -> Self {
        Self::new(None, self.bypass_cache)
    }

    pub fn read_bytes(&self) -> u64 {
        self.read_bytes.load(Ordering::Relaxed)
    }

    fn account(&self, bytes: usize) {
        self.read_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        let Some(rate) = self.bytes_per_second else { return };
        let now = Instant::now();
        let turn = {
            let mut next_turn = self.next_turn.lock().unwrap_or_else(PoisonError::into_inner);
            let turn = next_turn.map_or(now, |turn| turn.max(now));
            *next_turn = Some(turn + Duration::from_secs_f64(bytes as f64 / rate as f64));
            turn
        };
        std::thread::sleep(turn - now);
    }
}

#[derive(Debug)]
enum Backing {
    File(ReadOnlyFile),
    Planned(Content),
}

/// Its size is fixed when it is opened, so a growing file is read as it was then.
#[derive(Debug)]
pub struct Source {
    backing: Backing,
    size_bytes: u64,
    access: Option<Access>,
    modified: Option<Timestamp>,
    limit: Limit,
    pacing: Arc<Pacing>,
    /// Its path, if it may be mapped.
    mappable: Option<Arc<Path>>,
}

impl Source {
    pub fn open(path: &Path, pacing: Arc<Pacing>, may_map: bool) -> io::Result<Self> {
        Self::of_file(ReadOnlyFile::open(path, pacing.bypass_cache)?, path, pacing, may_map)
    }

    /// A block device, or a file with the bytes of one.
    pub fn open_image(path: &Path, pacing: Arc<Pacing>) -> io::Result<Self> {
        let file = ReadOnlyFile::open(path, pacing.bypass_cache)?;
        match file.device_size_bytes()? {
            Some(size_bytes) => {
                Ok(Self { backing: Backing::File(file), size_bytes, ..Self::of(Content::default(), pacing) })
            }
            None if file.stat()?.kind == Kind::File => Self::of_file(file, path, pacing, true),
            None => Err(io::Error::other("it is neither a block device nor a regular file")),
        }
    }

    pub(super) fn of_file(file: ReadOnlyFile, path: &Path, pacing: Arc<Pacing>, may_map: bool) -> io::Result<Self> {
        let stat = file.stat()?;
        if stat.kind != Kind::File {
            return Err(io::Error::other("it is not a regular file"));
        }
        // On tmpfs, mapping a hole fills it.
        let is_dense = stat.allocated_bytes >= stat.size_bytes;
        let may_map = may_map && is_dense && !pacing.bypass_cache && pacing.bytes_per_second.is_none();
        Ok(Self {
            backing: Backing::File(file),
            size_bytes: stat.size_bytes,
            access: stat.known_access(),
            modified: Some(Timestamp(stat.modified.secs_since_epoch.saturating_mul(1000))),
            limit: Limit::of(path),
            pacing,
            mappable: may_map.then(|| path.into()),
        })
    }

    pub fn of(content: Content, pacing: Arc<Pacing>) -> Self {
        Self {
            size_bytes: content.size_bytes(),
            backing: Backing::Planned(content),
            access: None,
            modified: None,
            limit: Limit::Binary,
            pacing,
            mappable: None,
        }
    }

    /// Other bytes, read at the same pace.
    pub fn with_content(self, content: Content) -> Self {
        Self::of(content, self.pacing)
    }

    /// Only its first bytes.
    pub fn cut_to(self, size_bytes: u64) -> Self {
        let modified = self.modified.filter(|_| size_bytes == self.size_bytes);
        Self { size_bytes, modified, ..self }
    }

    pub(super) fn modified_at(self, modified: Option<Timestamp>) -> Self {
        Self { modified, ..self }
    }

    pub(super) fn planned_as(self, path: &Path, access: Option<Access>) -> Self {
        Self { access, limit: Limit::of(path), ..self }
    }

    #[inline(always)]
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// `None` for a file that a plan creates, or whose owner is not known.
    pub fn access(&self) -> Option<Access> {
        self.access
    }

    /// `None` if a plan changes its bytes.
    pub fn modified(&self) -> Option<Timestamp> {
        self.modified
    }

    pub fn bypasses_cache(&self) -> bool {
        self.pacing.bypass_cache
    }

    pub fn read_whole(&self) -> io::Result<Vec<u8>> {
        self.read_prefix(self.size_bytes)
    }

    /// The file without the sparse hole that ends it. Every active index has 10 MB of that.
    pub fn read_without_final_hole(&self) -> io::Result<Vec<u8>> {
        let hole = match &self.backing {
            Backing::Planned(content) => content.final_zeros_start(),
            Backing::File(_) => self
                .large_file()
                .and_then(ReadOnlyFile::first_hole)
                .filter(|hole| self.data_from(*hole) == self.size_bytes),
        };
        // The slack completes an entry whose last bytes lie in the hole.
        self.read_prefix(hole.map_or(self.size_bytes, |hole| self.size_bytes.min(hole.saturating_add(16))))
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], position: Position) -> io::Result<()> {
        self.pacing.account(buffer.len());
        match &self.backing {
            Backing::File(file) => file.read_exact_at(buffer, position),
            Backing::Planned(content) => read_planned(content, buffer, position),
        }
    }

    /// The first position from `position` on that is not in a sparse hole.
    pub fn data_from(&self, position: Position) -> Position {
        let data = match &self.backing {
            Backing::Planned(content) => Some(content.data_from(position)),
            Backing::File(_) => self.large_file().and_then(|file| file.next_data(position)),
        };
        data.unwrap_or(position).min(self.size_bytes)
    }

    /// A mapping that shows `range`, which is `earlier` if that reaches so far.
    pub(super) fn map(&self, earlier: Option<Mapping>, range: Range<Position>) -> Option<Mapping> {
        let Backing::File(file) = &self.backing else { return None };
        let path = self.mappable.as_ref()?;
        let reach = range.start..(range.start + MAPPING_BYTES).min(self.size_bytes).max(range.end);
        let mapping = earlier.filter(|earlier| earlier.covers(&range)).or_else(|| file.map(path.clone(), reach));
        mapping?.show(range).inspect(|mapping| self.pacing.account(mapping.shown().len()))
    }

    /// The file, if it is on disk and large enough for a search for holes to pay.
    fn large_file(&self) -> Option<&ReadOnlyFile> {
        match &self.backing {
            Backing::File(file) if self.size_bytes > 16 * PAGE_BYTES => Some(file),
            _ => None,
        }
    }

    fn read_prefix(&self, size_bytes: u64) -> io::Result<Vec<u8>> {
        self.limit.admit_size(size_bytes)?;
        let mut bytes = vec![0; size_bytes as usize];
        self.read_exact_at(&mut bytes, 0)?;
        self.limit.admit_lines(&bytes)?;
        Ok(bytes)
    }
}

impl ReadAt for Source {
    fn read_at(&self, buffer: &mut [u8], position: Position) -> io::Result<()> {
        self.read_exact_at(buffer, position)
    }
}

fn read_planned(content: &Content, mut buffer: &mut [u8], position: Position) -> io::Result<()> {
    for piece in content.within(position..position + buffer.len() as u64) {
        let (part, rest) = buffer.split_at_mut(piece.size_bytes() as usize);
        match piece {
            Piece::Bytes(bytes) => part.copy_from_slice(&bytes),
            Piece::Zeros(_) => part.fill(0),
            Piece::Stored(path, range) => ReadOnlyFile::open(&path, false)?.read_exact_at(part, range.start)?,
            Piece::InArchive(file, range) => file.read_exact_at(part, range.start)?,
            Piece::Lost(_) => return Err(io::Error::other("the archive does not have all of its bytes")),
            #[cfg(test)]
            Piece::Failing(_) => return Err(io::Error::from_raw_os_error(5)),
        }
        buffer = rest;
    }
    if buffer.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparse_file_is_not_mapped() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 30).unwrap();
        assert!(Source::open(file.path(), Arc::default(), true).unwrap().map(None, 0..1 << 20).is_none());
    }
}
