//! The kind of lock that a broker takes: an `fcntl` lock on a whole file, which `flock` does not see.
//!
//! Closing any descriptor of a file releases this process's lock on it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FlockOperation, Mode, OFlags, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::mount::is_remote;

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

/// Whether some process has the file open for writing, as a broker has every segment. False where the kernel does not
/// say: on a network file system, and to anyone but the file's owner and root.
#[allow(unsafe_code)]
pub fn is_open_for_writing(path: &Path) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let Some(file) = open(path).ok().filter(|_| !is_remote(path)) else { return false };
    // A read lease is refused while there is a writer, and ends when `file` is closed. If a writer comes in between,
    // the kernel sends a signal. The default one would end this process, and SIGURG is ignored.
    // SAFETY: both calls take integers only, and the descriptor is open.
    let is_refused = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    is_refused && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

fn open(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())?)
}
