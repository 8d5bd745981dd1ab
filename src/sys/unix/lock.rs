//! The kind of lock that a broker takes: an `fcntl` lock on a whole file, which `flock` does not see.
//!
//! Closing any descriptor of a file releases this process's lock on it.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FlockOperation, Mode, OFlags, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, fcntl_getlk};

pub use crate::sys::os::file::is_open_for_writing;

/// On macOS a container runs in a virtual machine, whose locks on a shared directory are not the host's.
pub const MISSES_CONTAINERS: bool = cfg!(target_os = "macos");

/// Whether another process has locked the file. Never ask about a file that this process has locked.
pub fn is_locked(path: &Path) -> io::Result<bool> {
    Ok(fcntl_getlk(open(path)?, &Flock::from(FlockType::WriteLock))?.is_some())
}

/// Locks a file that is open for writing. False if another process has it locked.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match fcntl_lock(file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(false),
        locked => Ok(locked.map(|()| true)?),
    }
}

fn open(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())?)
}
