//! See `GetFileInformationByHandle`.

use std::fs::File;
use std::io;
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_OPEN_REPARSE_POINT, FILE_STANDARD_INFO, FileStandardInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx,
};

use super::file::open_for_metadata;
use crate::sys::stat::{Access, FileId, FileTime, Stat};

const TICKS_PER_SECOND: u64 = 10_000_000;
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;

impl Stat {
    #[allow(unsafe_code)]
    pub fn of_file(file: &File) -> io::Result<Self> {
        let (metadata, handle) = (file.metadata()?, file.as_raw_handle());
        let (mut identity, mut sizes) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_STANDARD_INFO::default());
        // SAFETY: the handle is open, and each buffer has the type and the size that its call writes.
        let succeeded = unsafe {
            GetFileInformationByHandle(handle, &mut identity) != 0
                && GetFileInformationByHandleEx(
                    handle,
                    FileStandardInfo,
                    (&raw mut sizes).cast(),
                    size_of::<FILE_STANDARD_INFO>() as u32,
                ) != 0
        };
        if !succeeded {
            return Err(io::Error::last_os_error());
        }
        let ticks = metadata.last_write_time();
        Ok(Self {
            kind: metadata.file_type().into(),
            id: FileId {
                device: identity.dwVolumeSerialNumber.into(),
                inode: u64::from(identity.nFileIndexHigh) << 32 | u64::from(identity.nFileIndexLow),
            },
            size_bytes: metadata.len(),
            allocated_bytes: sizes.AllocationSize as u64,
            links: identity.nNumberOfLinks.into(),
            // No report has this: see `known_access`.
            access: Access { uid: 0, gid: 0, mode: 0o777 },
            modified: FileTime {
                secs_since_epoch: (ticks / TICKS_PER_SECOND) as i64 - SECONDS_FROM_1601_TO_1970,
                nanos_since_epoch: (ticks % TICKS_PER_SECOND * 100) as u32,
            },
        })
    }

    pub(in crate::sys) fn following_links(path: &Path) -> io::Result<Self> {
        Self::of_file(&open_for_metadata(path, 0)?)
    }

    pub(in crate::sys) fn not_following_link(path: &Path) -> io::Result<Self> {
        Self::of_file(&open_for_metadata(path, FILE_FLAG_OPEN_REPARSE_POINT)?)
    }
}
