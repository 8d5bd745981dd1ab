//! What the file system says of a file or a directory. Each operating system's `stat.rs` asks it.

use std::fs::FileType;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::or_here;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    /// A pipe, a device, a socket, or a symbolic link that was not followed or leads nowhere.
    Other,
}

/// Who owns a file, and who may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

/// A time as the file system keeps it. It may be before 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileTime {
    pub secs_since_epoch: i64,
    pub nanos_since_epoch: u32,
}

/// The same for every path that leads to one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub(super) inode: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub kind: Kind,
    pub id: FileId,
    pub size_bytes: u64,
    /// Less than the size if the file has sparse holes.
    pub allocated_bytes: u64,
    /// The number of its hard links.
    pub links: u64,
    pub access: Access,
    pub modified: FileTime,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Directory,
            _ => Self::Other,
        }
    }
}

impl Stat {
    /// Follows symbolic links.
    pub fn of(path: &Path) -> io::Result<Self> {
        Self::following_links(or_here(path))
    }

    /// Does not follow a symbolic link in the last component. `None` if nothing has this name.
    pub fn of_name(path: &Path) -> io::Result<Option<Self>> {
        match Self::not_following_link(or_here(path)) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => found.map(Some),
        }
    }

    /// `None` on Windows, whose files have no user id and no mode.
    pub fn known_access(&self) -> Option<Access> {
        cfg!(unix).then_some(self.access)
    }
}
