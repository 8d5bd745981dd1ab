//! The volume that a directory is on, and its free space.

use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Storage::FileSystem::{GetDiskFreeSpaceExW, GetVolumeInformationByHandleW};

use super::file::open_for_metadata;
use super::write::refusal;
use crate::sys::mount::{Mount, Space};
use crate::sys::or_here;

const FILE_READ_ONLY_VOLUME: u32 = 0x0008_0000;
/// The default of NTFS.
const CLUSTER_BYTES: u64 = 4096;

impl Mount {
    #[allow(unsafe_code)]
    pub fn at(directory: &Path) -> io::Result<Self> {
        // A canonical path may be of any length. That of a share must end with a separator.
        let real = or_here(directory).canonicalize()?;
        let separator = (!real.as_os_str().as_encoded_bytes().ends_with(b"\\")).then_some(u16::from(b'\\'));
        let name = Vec::from_iter(real.as_os_str().encode_wide().chain(separator).chain([0]));
        let (open, mut free_bytes, mut flags) = (open_for_metadata(&real, 0)?, 0, 0);
        // SAFETY: `name` ends with a NUL, and the results that are not wanted may be null.
        if unsafe { GetDiskFreeSpaceExW(name.as_ptr(), &mut free_bytes, null_mut(), null_mut()) } == 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is open, and the results that are not wanted may be null.
        let has_flags = unsafe {
            GetVolumeInformationByHandleW(
                open.as_raw_handle(),
                null_mut(),
                0,
                null_mut(),
                null_mut(),
                &mut flags,
                null_mut(),
                0,
            )
        } != 0;
        let space = Space { block_bytes: CLUSTER_BYTES, free_bytes, free_inodes: u64::MAX, is_copy_on_write: false };
        let is_read_only = has_flags && flags & FILE_READ_ONLY_VOLUME != 0;
        Ok(Self { is_read_only, is_image: is_read_only && free_bytes == 0, for_root: space, for_others: space })
    }

    /// Only a command that changes a log directory asks this, or the next.
    pub fn with_local_locks(_: &Path) -> io::Result<Option<String>> {
        Err(refusal())
    }

    pub fn is_at(_: &Path) -> bool {
        false
    }
}
