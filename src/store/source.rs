//! One open file, real or planned, and the pace at which all files are read.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use rustix::fs::{Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::content::{Content, Piece};
use super::limit::Limit;
use super::mapping::Mapping;
use crate::format::{Position, Timestamp};

const PAGE_BYTES: u64 = 4096;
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

/// Who owns a file, and who may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

impl From<&Metadata> for Access {
    fn from(metadata: &Metadata) -> Self {
        Self { uid: metadata.uid(), gid: metadata.gid(), mode: metadata.mode() & 0o7777 }
    }
}

#[derive(Debug)]
enum Backing {
    File(File),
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
    may_map: bool,
}

impl Source {
    pub fn open(path: &Path, pacing: Arc<Pacing>, may_map: bool) -> io::Result<Self> {
        // Without NONBLOCK, opening a pipe waits for a writer.
        let mut flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        flags.set(OFlags::DIRECT, pacing.bypass_cache);
        let file = File::from(match rustix::fs::open(path, flags | OFlags::NOATIME, Mode::empty()) {
            // Only a file's owner may spare its access time.
            Err(Errno::PERM) => rustix::fs::open(path, flags, Mode::empty())?,
            Err(Errno::INVAL) if pacing.bypass_cache => {
                return Err(io::Error::other("it cannot be read past the page cache"));
            }
            opened => opened?,
        });
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // On tmpfs, mapping a hole fills it.
        let is_dense = metadata.blocks() * 512 >= metadata.len();
        let may_map = may_map && is_dense && !pacing.bypass_cache && pacing.bytes_per_second.is_none();
        Ok(Self {
            backing: Backing::File(file),
            size_bytes: metadata.len(),
            access: Some((&metadata).into()),
            modified: Some(Timestamp(metadata.mtime().saturating_mul(1000))),
            limit: Limit::of(path),
            pacing,
            may_map,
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
            may_map: false,
        }
    }

    #[inline(always)]
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// `None` for a planned file.
    pub fn access(&self) -> Option<Access> {
        self.access
    }

    /// `None` for a planned file.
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
        let hole = self.seek(SeekFrom::Hole(0)).filter(|hole| self.data_from(*hole) == self.size_bytes);
        // The slack completes an entry whose last bytes lie in the hole.
        self.read_prefix(hole.map_or(self.size_bytes, |hole| self.size_bytes.min(hole + 16)))
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], position: Position) -> io::Result<()> {
        self.pacing.account(buffer.len());
        match &self.backing {
            Backing::File(file) if self.pacing.bypass_cache => read_aligned(file, buffer, position),
            Backing::File(file) => file.read_exact_at(buffer, position),
            Backing::Planned(content) => read_planned(content, buffer, position),
        }
    }

    /// The first position from `position` on that is not in a sparse hole.
    pub fn data_from(&self, position: Position) -> Position {
        self.seek(SeekFrom::Data(position)).unwrap_or(position).min(self.size_bytes)
    }

    /// A mapping that shows `range`, which is `earlier` if that reaches so far.
    pub(super) fn map(&self, earlier: Option<Mapping>, range: Range<Position>) -> Option<Mapping> {
        let Backing::File(file) = &self.backing else { return None };
        if !self.may_map {
            return None;
        }
        let reach = range.start..(range.start + MAPPING_BYTES).min(self.size_bytes).max(range.end);
        let mapping = earlier.filter(|earlier| earlier.covers(&range)).or_else(|| Mapping::new(file, reach));
        mapping?.show(range).inspect(|mapping| self.pacing.account(mapping.shown().len()))
    }

    fn seek(&self, target: SeekFrom) -> Option<Position> {
        match &self.backing {
            Backing::File(file) if self.size_bytes > 16 * PAGE_BYTES => match rustix::fs::seek(file, target) {
                Err(Errno::NXIO) => Some(self.size_bytes),
                found => found.ok(),
            },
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

/// Direct I/O wants whole pages, in page-aligned memory.
fn read_aligned(file: &File, buffer: &mut [u8], position: Position) -> io::Result<()> {
    let skipped = (position % PAGE_BYTES) as usize;
    let mut pages = MmapMut::map_anon((skipped + buffer.len()).next_multiple_of(PAGE_BYTES as usize))?;
    let filled = file.read_at(&mut pages, position - skipped as u64)?;
    buffer.copy_from_slice(pages[..filled].get(skipped..skipped + buffer.len()).ok_or(io::ErrorKind::UnexpectedEof)?);
    Ok(())
}

fn read_planned(content: &Content, mut buffer: &mut [u8], position: Position) -> io::Result<()> {
    for piece in content.within(position..position + buffer.len() as u64) {
        let (part, rest) = buffer.split_at_mut(piece.size_bytes() as usize);
        match piece {
            Piece::Bytes(bytes) => part.copy_from_slice(&bytes),
            Piece::Zeros(_) => part.fill(0),
            Piece::Stored(path, range) => File::open(&*path)?.read_exact_at(part, range.start)?,
            #[cfg(test)]
            Piece::Failing(_) => return Err(Errno::IO.into()),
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
