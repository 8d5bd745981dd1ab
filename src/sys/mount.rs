//! The file system that a path is on. Each operating system's `mount.rs` has the functions of [`Mount`].

use std::io;
use std::path::Path;

use super::user::is_root;

/// What a user may still take.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub block_bytes: u64,
    pub free_bytes: u64,
    pub free_inodes: u64,
    /// Overwriting a block takes a new one.
    pub is_copy_on_write: bool,
}

/// A mounted file system, and what is free on it.
#[derive(Clone, Copy, Debug)]
pub struct Mount {
    pub is_read_only: bool,
    /// It can never be written, as with SquashFS or a mounted archive, so its free space means nothing.
    pub is_image: bool,
    pub for_root: Space,
    pub for_others: Space,
}

impl Space {
    /// What the user who runs this process may take.
    pub fn at(path: &Path) -> io::Result<Self> {
        Mount::at(path).map(|mount| if is_root() { mount.for_root } else { mount.for_others })
    }
}
