//! Opens and reads one file.

use std::fs::File;
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_NO_BUFFERING};

pub use crate::sys::not_linux::file::{first_hole, next_data};

/// Others may still write, rename and delete it. A directory opens too, as on Linux.
pub fn open(path: &Path, bypass_cache: bool) -> io::Result<File> {
    let direct = if bypass_cache { FILE_FLAG_NO_BUFFERING } else { 0 };
    File::options().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | direct).open(path)
}

/// Enough to ask about a file, whoever has it open.
pub(super) fn open_for_metadata(path: &Path, flags: u32) -> io::Result<File> {
    File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags).open(path)
}

/// A multiple of every sector size.
pub fn direct_alignment_bytes(_: &File) -> usize {
    4096
}

/// It also moves the file's position, so a file is read only once its writer has finished.
pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    file.seek_read(buffer, position)
}

pub fn is_immutable(_: &Path) -> bool {
    false
}
