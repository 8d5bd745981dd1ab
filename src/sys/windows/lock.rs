//! The kind of lock that a broker takes: `LockFileEx` on a whole file.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

pub use crate::sys::not_linux::file::is_open_for_writing;

/// A container runs in a virtual machine, whose locks on a shared directory are not the host's.
pub const MISSES_CONTAINERS: bool = true;

/// Whether another process has locked the file. Windows tells that only to one who tries to lock it.
pub fn is_locked(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    match file.try_lock_shared() {
        Ok(()) => {
            // Closing the file releases the lock too, though not at once. So a failure here does not matter.
            let _ = file.unlock();
            Ok(false)
        }
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

pub fn try_lock(_: &File) -> io::Result<bool> {
    Err(super::write::refusal())
}
