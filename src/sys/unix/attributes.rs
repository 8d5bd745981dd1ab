//! Reads and writes extended attributes, as names and values.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, lgetxattr, llistxattr};
use rustix::io::Errno;

/// The most that Linux allows for a value, and for the list of names. Only a resource fork of macOS has more.
const MOST_BYTES: usize = 64 << 10;
/// The kernel derives these from one file's bytes and inode.
const DERIVED: [&[u8]; 2] = [b"security.ima", b"security.evm"];

#[cfg(target_os = "linux")]
mod names {
    pub const ABSENT: rustix::io::Errno = rustix::io::Errno::NODATA;
    pub const ACLS: &[&[u8]] = &[b"system.posix_acl_access", b"system.posix_acl_default"];
    pub const LABEL_PREFIX: &[u8] = b"security.";
}

#[cfg(target_os = "macos")]
mod names {
    pub const ABSENT: rustix::io::Errno = rustix::io::Errno::NOATTR;
    pub const ACLS: &[&[u8]] = &[];
    pub const LABEL_PREFIX: &[u8] = b"com.apple.";
}

use names::{ABSENT, ACLS, LABEL_PREFIX};

/// Does not follow a symbolic link.
pub fn read(path: &Path) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut names = Vec::with_capacity(MOST_BYTES);
    match llistxattr(path, spare_capacity(&mut names)) {
        Err(Errno::NOTSUP | Errno::NOSYS) => return Ok(Vec::new()),
        listed => listed?,
    };
    let mut attributes = Vec::new();
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !DERIVED.contains(name)) {
        let mut value = Vec::with_capacity(MOST_BYTES);
        match lgetxattr(path, name, spare_capacity(&mut value)) {
            Err(ABSENT) => continue,
            read => read?,
        };
        value.shrink_to_fit();
        attributes.push((name.to_owned(), value));
    }
    Ok(attributes)
}

/// Gives a new file these attributes, and drops any ACL that it inherited from its directory.
pub(super) fn write<'a>(file: &File, attributes: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> io::Result<()> {
    for &name in ACLS {
        match fremovexattr(file, name) {
            // A file that is no directory has no default ACL to remove.
            Err(ABSENT | Errno::NOTSUP | Errno::NOSYS | Errno::ACCESS) => {}
            removed => removed?,
        }
    }
    for (name, value) in attributes {
        match fsetxattr(file, name, value, XattrFlags::empty()) {
            // The files were moved to a file system that has no such attribute.
            Err(Errno::NOTSUP) => {}
            // The security policy labels new files itself, and may allow no other label.
            Err(Errno::PERM | Errno::ACCESS) if name.starts_with(LABEL_PREFIX) => {}
            written => written?,
        }
    }
    Ok(())
}
