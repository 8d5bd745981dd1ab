//! Everything that differs by operating system. No other layer names a system call.

pub mod attributes;
pub mod bus_error;
pub mod device;
pub mod lock;
pub mod mapping;
pub mod mount;
pub mod permission;
pub mod read;
pub mod stat;
pub mod threads;
pub mod user;
pub mod write;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A name or an argument from its bytes. The reverse is `OsStr::as_encoded_bytes`.
pub fn os_string(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}

/// The parent of a bare name is the empty path, which the kernel does not take.
pub fn or_here(directory: &Path) -> &Path {
    if directory.as_os_str().is_empty() { Path::new(".") } else { directory }
}
