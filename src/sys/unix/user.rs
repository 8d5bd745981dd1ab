//! The user who runs this process.

use std::io;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD};
use rustix::process::{getegid, geteuid, getgroups};

use crate::sys::or_here;

/// The user id, then the primary group and the other groups.
pub fn ids() -> (u32, Vec<u32>) {
    let groups = [getegid()].into_iter().chain(getgroups().unwrap_or_default());
    (geteuid().as_raw(), groups.map(|group| group.as_raw()).collect())
}

/// Fails as a write to the file, or a change to the directory's entries, would.
pub fn ensure_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::accessat(CWD, or_here(path), Access::WRITE_OK, AtFlags::empty())?)
}
