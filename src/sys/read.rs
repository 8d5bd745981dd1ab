//! Reading a file without changing it, not even its access time.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapMut;
use rustix::fs::{AtFlags, Mode, OFlags, SeekFrom, StatxFlags};
use rustix::io::Errno;

use super::mapping::Mapping;
use super::stat::Stat;

const PAGE_BYTES: usize = 4096;

/// A text file or a pipe that is no part of a log directory, to be read once from its start.
pub fn open_stream(path: &Path) -> io::Result<impl io::BufRead + use<>> {
    File::open(path).map(io::BufReader::new)
}

#[derive(Debug)]
pub struct ReadOnlyFile {
    file: File,
    /// With direct I/O, what positions, sizes and buffer addresses must be multiples of.
    alignment_bytes: Option<usize>,
}

impl ReadOnlyFile {
    pub fn open(path: &Path, bypass_cache: bool) -> io::Result<Self> {
        // Without NONBLOCK, opening a pipe waits for a writer.
        let mut flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        flags.set(OFlags::DIRECT, bypass_cache);
        let opened = match rustix::fs::open(path, flags | OFlags::NOATIME, Mode::empty()) {
            // Only a file's owner may keep its access time.
            Err(Errno::PERM) => rustix::fs::open(path, flags, Mode::empty()),
            opened => opened,
        };
        let file = File::from(match opened {
            Err(Errno::INVAL) if bypass_cache => return Err(io::Error::other("it cannot be read past the page cache")),
            opened => opened?,
        });
        Ok(Self { alignment_bytes: bypass_cache.then(|| direct_alignment_bytes(&file)), file })
    }

    pub fn stat(&self) -> io::Result<Stat> {
        self.file.metadata().map(Stat::from)
    }

    /// `None` unless it is a block device, whose `stat` has no size.
    pub fn device_size_bytes(&self) -> io::Result<Option<u64>> {
        let is_device = self.file.metadata()?.file_type().is_block_device();
        Ok(is_device.then(|| rustix::fs::seek(&self.file, SeekFrom::End(0))).transpose()?)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let Some(alignment) = self.alignment_bytes else { return self.file.read_exact_at(buffer, position) };
        let skipped = (position % alignment as u64) as usize;
        let size = (skipped + buffer.len()).next_multiple_of(alignment);
        let mut memory = MmapMut::map_anon(size + alignment)?;
        let start = memory.as_ptr().align_offset(alignment);
        let blocks = &mut memory[start..start + size];
        let filled = self.file.read_at(blocks, position - skipped as u64)?;
        buffer.copy_from_slice(blocks[..filled].get(skipped..skipped + buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// The first position from `position` on that is not in a sparse hole: `u64::MAX` if there is none, and `None`
    /// if the file system does not say.
    pub fn next_data(&self, position: u64) -> Option<u64> {
        self.seek(SeekFrom::Data(position))
    }

    /// Where the first sparse hole begins, or the end of the file.
    pub fn first_hole(&self) -> Option<u64> {
        self.seek(SeekFrom::Hole(0))
    }

    pub fn map(&self, path: Arc<Path>, range: Range<u64>) -> Option<Mapping> {
        Mapping::new(&self.file, path, range)
    }

    fn seek(&self, target: SeekFrom) -> Option<u64> {
        match rustix::fs::seek(&self.file, target) {
            Err(Errno::NXIO) => Some(u64::MAX),
            found => found.ok(),
        }
    }
}

impl From<File> for ReadOnlyFile {
    fn from(file: File) -> Self {
        Self { file, alignment_bytes: None }
    }
}

/// Before Linux 6.1, and on some file systems, `statx` does not say. A block size is then always enough.
fn direct_alignment_bytes(file: &File) -> usize {
    let Ok(stat) = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) else { return PAGE_BYTES };
    let stated = stat.stx_dio_offset_align.max(stat.stx_dio_mem_align);
    (if stated > 0 { stated } else { stat.stx_blksize } as usize).next_power_of_two().max(PAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direct_reads_keep_to_any_alignment() {
        let (file, bytes) = (tempfile::tempfile().unwrap(), Vec::from_iter((0..200_000u32).map(|at| (at % 251) as u8)));
        file.write_all_at(&bytes, 0).unwrap();
        let block_bytes = rustix::fs::fstat(&file).unwrap().st_blksize as usize;
        assert!((PAGE_BYTES..=block_bytes.max(PAGE_BYTES)).contains(&direct_alignment_bytes(&file)));
        let file = ReadOnlyFile { file, alignment_bytes: Some(64 << 10) };
        for range in [0..10, 65_530..65_540, 70_000..200_000] {
            let mut read = vec![0; range.len()];
            file.read_exact_at(&mut read, range.start as u64).unwrap();
            assert!(read == bytes[range]);
        }
        assert!(file.read_exact_at(&mut [0; 2], 199_999).is_err());
    }
}
