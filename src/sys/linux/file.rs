//! Opens, reads and syncs one file, and tells its state.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, SeekFrom, StatxAttributes, StatxFlags, statx};
use rustix::io::Errno;

use super::mount::is_remote;

const PAGE_BYTES: usize = 4096;

pub fn open(path: &Path, bypass_cache: bool) -> io::Result<File> {
    // Without NONBLOCK, opening a pipe waits for a writer.
    let mut flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    flags.set(OFlags::DIRECT, bypass_cache);
    let opened = match rustix::fs::open(path, flags | OFlags::NOATIME, Mode::empty()) {
        // Only a file's owner may keep its access time.
        Err(Errno::PERM) => rustix::fs::open(path, flags, Mode::empty()),
        opened => opened,
    };
    match opened {
        Err(Errno::INVAL) if bypass_cache => Err(io::Error::other("it cannot be read past the page cache")),
        opened => Ok(opened?.into()),
    }
}

/// Before Linux 6.1, and on some file systems, `statx` does not say. A block size is then always enough.
pub fn direct_alignment_bytes(file: &File) -> usize {
    let Ok(stat) = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) else { return PAGE_BYTES };
    let stated = stat.stx_dio_offset_align.max(stat.stx_dio_mem_align);
    (if stated > 0 { stated } else { stat.stx_blksize } as usize).next_power_of_two().max(PAGE_BYTES)
}

pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    file.read_at(buffer, position)
}

pub fn next_data(file: &File, position: u64) -> Option<u64> {
    seek(file, SeekFrom::Data(position))
}

pub fn first_hole(file: &File) -> Option<u64> {
    seek(file, SeekFrom::Hole(0))
}

pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Whether `chattr +i` or `+a` keeps even root from replacing the file.
pub fn is_immutable(path: &Path) -> bool {
    let stat = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    stat.is_ok_and(|stat| stat.stx_attributes.intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND))
}

/// Whether some process has the file open for writing, as a broker has every segment. False where the kernel does not
/// say: on a network file system, and to anyone but the file's owner and root.
#[allow(unsafe_code)]
pub fn is_open_for_writing(path: &Path) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let Some(file) = open(path, false).ok().filter(|_| !is_remote(path)) else { return false };
    // A read lease is refused while there is a writer, and ends when `file` is closed. If a writer comes in between,
    // the kernel sends a signal. The default one would end this process, and SIGURG is ignored.
    // SAFETY: both calls take integers only, and the descriptor is open.
    let is_refused = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    is_refused && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

fn seek(file: &File, target: SeekFrom) -> Option<u64> {
    match rustix::fs::seek(file, target) {
        Err(Errno::NXIO) => Some(u64::MAX),
        found => found.ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direct_reads_are_aligned_to_a_page_or_a_block() {
        let file = tempfile::tempfile().unwrap();
        let block_bytes = rustix::fs::fstat(&file).unwrap().st_blksize as usize;
        assert!((PAGE_BYTES..=block_bytes.max(PAGE_BYTES)).contains(&direct_alignment_bytes(&file)));
    }
}
