//! The broker's lock on a log directory: an `fcntl` lock on `.lock`, which `flock` does not see.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::format::names::LOCK;

/// The lock files that this process holds. A link or a second mount gives one another path, but not another inode.
#[derive(Clone, Debug, Default)]
pub struct OwnLocks(HashSet<(u64, u64)>);

impl OwnLocks {
    pub fn on<'a>(log_dirs: impl Iterator<Item = &'a Path>) -> Self {
        Self(log_dirs.filter_map(inode).collect())
    }

    /// [`is_held`], for a writer.
    pub fn is_held_by_another(&self, log_dir: &Path) -> bool {
        inode(log_dir).is_some_and(|inode| !self.0.contains(&inode)) && is_held(log_dir)
    }
}

fn inode(log_dir: &Path) -> Option<(u64, u64)> {
    log_dir.join(LOCK).metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Whether another process holds the lock. Closing any descriptor of `.lock` drops this process's
/// own lock, so a writer must not ask.
pub fn is_held(log_dir: &Path) -> bool {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    rustix::fs::open(log_dir.join(LOCK), flags, Mode::empty())
        .and_then(|file| fcntl_getlk(file, &Flock::from(FlockType::WriteLock)))
        .is_ok_and(|holder| holder.is_some())
}
