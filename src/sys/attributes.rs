//! Extended attributes, which on Linux include ACLs and security labels.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::os;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    pub(super) name: Vec<u8>,
    pub(super) value: Vec<u8>,
}

impl Attribute {
    /// Whether it says who may use the file.
    pub fn controls_access(&self) -> bool {
        self.name.starts_with(b"system.") || self.name == b"security.selinux"
    }
}

/// Does not follow a symbolic link.
pub fn read(path: &Path) -> io::Result<Vec<Attribute>> {
    let mut attributes =
        Vec::from_iter(os::attributes::read(path)?.into_iter().map(|(name, value)| Attribute { name, value }));
    // Setting an ACL can take away the right to set the others.
    attributes.sort_by_key(Attribute::controls_access);
    Ok(attributes)
}
