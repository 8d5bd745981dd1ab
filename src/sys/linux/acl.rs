//! The ACLs of a file. See acl(5).

use std::io;
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::getxattr;
use rustix::io::Errno;

use crate::sys::or_here;

/// The most that Linux allows for an extended attribute.
const MOST_BYTES: usize = 64 << 10;

/// As the kernel encodes it. Empty if there is none.
pub fn posix(path: &Path) -> io::Result<Vec<u8>> {
    let mut value = Vec::with_capacity(MOST_BYTES);
    match getxattr(or_here(path), "system.posix_acl_access", spare_capacity(&mut value)) {
        // The last two are for a file that is only planned, or is in an archive.
        Err(Errno::NODATA | Errno::NOTSUP | Errno::NOSYS | Errno::NOENT | Errno::NOTDIR) => return Ok(Vec::new()),
        read => read?,
    };
    Ok(value)
}

/// With an ACL of NFSv4 the server decides, and the mode is only a summary.
pub fn has_other_kind(path: &Path) -> bool {
    getxattr(or_here(path), "system.nfs4_acl", &mut [0u8; 0]).is_ok()
}
