//! See stat(2).

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::sys::stat::{Access, FileId, FileTime, Stat};

impl Stat {
    pub fn of_file(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::from)
    }

    pub(in crate::sys) fn following_links(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(Self::from)
    }

    pub(in crate::sys) fn not_following_link(path: &Path) -> io::Result<Self> {
        fs::symlink_metadata(path).map(Self::from)
    }
}

impl From<Metadata> for Stat {
    fn from(metadata: Metadata) -> Self {
        Self {
            kind: metadata.file_type().into(),
            id: FileId { device: metadata.dev(), inode: metadata.ino() },
            size_bytes: metadata.len(),
            allocated_bytes: metadata.blocks().saturating_mul(512),
            links: metadata.nlink(),
            access: Access { uid: metadata.uid(), gid: metadata.gid(), mode: metadata.mode() & 0o7777 },
            modified: FileTime { secs_since_epoch: metadata.mtime(), nanos_since_epoch: metadata.mtime_nsec() as u32 },
        }
    }
}
