//! The broker's lock on a log directory: an `fcntl` lock on `.lock`, which `flock` does not see.

use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::format::names::LOCK;

/// Whether another process holds the lock. Closing any descriptor of `.lock` drops this process's
/// own lock, so a writer must not ask.
pub fn is_held(log_dir: &Path) -> bool {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    rustix::fs::open(log_dir.join(LOCK), flags, Mode::empty())
        .and_then(|file| fcntl_getlk(file, &Flock::from(FlockType::WriteLock)))
        .is_ok_and(|holder| holder.is_some())
}
