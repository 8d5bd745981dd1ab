//! The kind of lock that a broker takes: an `fcntl` lock on a whole file, which `flock` does not see.
//!
//! Closing any descriptor of a file releases this process's lock on it.

use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Flock, FlockType, fcntl_getlk};

/// Whether another process has locked the file. Never ask about a file that this process has locked.
pub fn is_locked(path: &Path) -> io::Result<bool> {
    let file =
        rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())?;
    Ok(fcntl_getlk(file, &Flock::from(FlockType::WriteLock))?.is_some())
}
