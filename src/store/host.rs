//! What the host allows at a path: free space, and who may use it.

use std::path::Path;

use super::Store;
use super::content::Piece;
use super::overlay::Location;
use super::source::PAGE_BYTES;
use crate::sys::mount::Mount;
use crate::sys::permission::{self, Permission};
use crate::sys::stat::Stat;
use crate::sys::user::User;

impl Store {
    /// The file system as it is now, whatever is planned. An archive does not tell what its files were on.
    pub fn mount(&self, path: &Path) -> Option<Mount> {
        Mount::at(path).ok().filter(|_| !self.archives.contain(path))
    }

    /// `None` if the file is absent, or its owner is not known.
    pub fn permission(&self, user: &User, path: &Path, rights: u32) -> Option<Permission> {
        Some(permission::of(user, path, self.access(path)?, rights))
    }

    /// What the file takes on its disk, without sparse holes. Its size, where it is on none.
    pub fn allocated_bytes(&self, path: &Path) -> u64 {
        if self.archives.contain(path) {
            let content = self.content(path).unwrap_or_default();
            let data = content.pieces().filter(|piece| !matches!(piece, Piece::Zeros(_)));
            return data.map(|piece| piece.size_bytes().next_multiple_of(PAGE_BYTES)).sum();
        }
        self.stat(path, |stat| stat.allocated_bytes, |item| item.content.size_bytes()).unwrap_or(0)
    }

    /// What removing the file would free. A second hard link keeps its blocks.
    pub fn freed_bytes(&self, path: &Path) -> u64 {
        let Location::Disk(path) = self.overlay.locate(path) else { return 0 };
        Stat::of_name(&path).ok().flatten().filter(|stat| stat.links == 1).map_or(0, |stat| stat.allocated_bytes)
    }
}
