//! Opens, reads and syncs one file, and tells its state.

use std::fs::File;
use std::io;
use std::os::macos::fs::MetadataExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

pub use crate::sys::not_linux::file::{first_hole, is_open_for_writing, next_data};

pub fn open(path: &Path, bypass_cache: bool) -> io::Result<File> {
    // Without NONBLOCK, opening a pipe waits for a writer.
    let file =
        rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())?;
    if bypass_cache {
        rustix::fs::fcntl_nocache(&file, true)?;
    }
    Ok(file.into())
}

/// `F_NOCACHE` takes any read, but only whole pages go past the cache.
pub fn direct_alignment_bytes(_: &File) -> usize {
    16 << 10
}

pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    file.read_at(buffer, position)
}

/// `sync_all` is `F_FULLFSYNC`, which also flushes the drive's cache. A file system without it, such as SMB, has `fsync`.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(cause) if matches!(cause.raw_os_error(), Some(libc::ENOTSUP | libc::ENOTTY | libc::EINVAL)) => {
            Ok(rustix::fs::fsync(file)?)
        }
        synced => synced,
    }
}

/// Whether `chflags` keeps even root from replacing the file.
pub fn is_immutable(path: &Path) -> bool {
    let flags = libc::UF_IMMUTABLE | libc::UF_APPEND | libc::SF_IMMUTABLE | libc::SF_APPEND;
    path.symlink_metadata().is_ok_and(|metadata| metadata.st_flags() & flags != 0)
}
