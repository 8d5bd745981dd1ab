//! Extended attributes, which include ACLs and security labels.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, lgetxattr, llistxattr};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// The most that Linux allows for a value, and for the list of names.
const MOST_BYTES: usize = 64 << 10;
const POSIX_ACLS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.posix_acl_default"];
/// The kernel derives these from one file's bytes and inode.
const DERIVED: [&[u8]; 2] = [b"security.ima", b"security.evm"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    name: Vec<u8>,
    value: Vec<u8>,
}

impl Attribute {
    /// Whether it says who may use the file.
    pub fn controls_access(&self) -> bool {
        self.name.starts_with(b"system.") || self.name == b"security.selinux"
    }
}

/// Does not follow a symbolic link.
pub fn read(path: &Path) -> io::Result<Vec<Attribute>> {
    let mut names = Vec::with_capacity(MOST_BYTES);
    match llistxattr(path, spare_capacity(&mut names)) {
        Err(Errno::NOTSUP | Errno::NOSYS) => return Ok(Vec::new()),
        listed => listed?,
    };
    let mut attributes = Vec::new();
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !DERIVED.contains(name)) {
        let mut value = Vec::with_capacity(MOST_BYTES);
        match lgetxattr(path, name, spare_capacity(&mut value)) {
            Err(Errno::NODATA) => continue,
            read => read?,
        };
        value.shrink_to_fit();
        attributes.push(Attribute { name: name.to_owned(), value });
    }
    // Setting an ACL can take away the right to set the others.
    attributes.sort_by_key(Attribute::controls_access);
    Ok(attributes)
}

/// Gives a new file these attributes, and drops any ACL that it inherited from its directory.
pub(super) fn write(file: &File, attributes: &[Attribute]) -> io::Result<()> {
    for name in POSIX_ACLS {
        match fremovexattr(file, name) {
            // A file that is no directory has no default ACL to remove.
            Err(Errno::NODATA | Errno::NOTSUP | Errno::NOSYS | Errno::ACCESS) => {}
            removed => removed?,
        }
    }
    for Attribute { name, value } in attributes {
        match fsetxattr(file, &name[..], value, XattrFlags::empty()) {
            // The files were moved to a file system that has no such attribute.
            Err(Errno::NOTSUP) => {}
            // The security policy labels new files itself, and may allow no other label.
            Err(Errno::PERM | Errno::ACCESS) if name.starts_with(b"security.") => {}
            written => written?,
        }
    }
    Ok(())
}
