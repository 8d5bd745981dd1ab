//! The user that this process runs as, and what that user may do.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use rustix::fs::{Access, AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::process::{getegid, geteuid, getgroups};

use super::or_here;

/// The user id, then the primary group and the other groups.
static IDS: LazyLock<(u32, Vec<u32>)> = LazyLock::new(|| {
    let groups = [getegid()].into_iter().chain(getgroups().unwrap_or_default());
    (geteuid().as_raw(), groups.map(|group| group.as_raw()).collect())
});

pub fn id() -> u32 {
    IDS.0
}

pub fn is_root() -> bool {
    id() == 0
}

/// Whether this user may give a file of their own to that group.
pub fn may_set_group(gid: u32) -> bool {
    is_root() || IDS.1.contains(&gid)
}

/// Fails as a write to the file, or a change to the directory's entries, would.
pub fn ensure_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::accessat(CWD, or_here(path), Access::WRITE_OK, AtFlags::empty())?)
}

/// Whether `chattr +i` or `+a` keeps even root from replacing the file.
pub fn is_immutable(path: &Path) -> bool {
    let stat = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    stat.is_ok_and(|stat| stat.stx_attributes.intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND))
}
