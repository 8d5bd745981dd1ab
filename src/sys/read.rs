//! Reading a file without changing it, and on Linux not even its access time.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapMut;

use super::mapping::Mapping;
use super::os;
use super::stat::Stat;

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
        let file = os::file::open(path, bypass_cache)?;
        Ok(Self { alignment_bytes: bypass_cache.then(|| os::file::direct_alignment_bytes(&file)), file })
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Stat::of_file(&self.file)
    }

    /// `None` unless it is a block device, whose `stat` has no size.
    pub fn device_size_bytes(&self) -> io::Result<Option<u64>> {
        os::device::size_bytes(&self.file)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let Some(alignment) = self.alignment_bytes else { return At(&self.file, position).read_exact(buffer) };
        let skipped = (position % alignment as u64) as usize;
        let size = (skipped + buffer.len()).next_multiple_of(alignment);
        let mut memory = MmapMut::map_anon(size + alignment)?;
        let start = memory.as_ptr().align_offset(alignment);
        let blocks = &mut memory[start..start + size];
        let filled = At(&self.file, position - skipped as u64).read(blocks)?;
        buffer.copy_from_slice(blocks[..filled].get(skipped..skipped + buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// The first position from `position` on that is not in a sparse hole: `u64::MAX` if there is none, and `None`
    /// if the file system does not say.
    pub fn next_data(&self, position: u64) -> Option<u64> {
        os::file::next_data(&self.file, position)
    }

    /// Where the first sparse hole begins, or the end of the file.
    pub fn first_hole(&self) -> Option<u64> {
        os::file::first_hole(&self.file)
    }

    pub fn map(&self, path: Arc<Path>, range: Range<u64>) -> Option<Mapping> {
        Mapping::new(&self.file, path, range)
    }
}

impl From<File> for ReadOnlyFile {
    fn from(file: File) -> Self {
        Self { file, alignment_bytes: None }
    }
}

/// A file, from a position on.
struct At<'a>(&'a File, u64);

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        os::file::read_at(self.0, buffer, self.1).inspect(|size| self.1 += *size as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direct_reads_keep_to_any_alignment() {
        let (file, bytes) = (tempfile::tempfile().unwrap(), Vec::from_iter((0..200_000u32).map(|at| (at % 251) as u8)));
        io::Write::write_all(&mut &file, &bytes).unwrap();
        let file = ReadOnlyFile { file, alignment_bytes: Some(64 << 10) };
        for range in [0..10, 65_530..65_540, 70_000..200_000] {
            let mut read = vec![0; range.len()];
            file.read_exact_at(&mut read, range.start as u64).unwrap();
            assert!(read == bytes[range]);
        }
        assert!(file.read_exact_at(&mut [0; 2], 199_999).is_err());
    }
}
