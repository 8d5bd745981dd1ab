//! New files can be written. Every call that would change a log directory is refused.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::sys::attributes::Attribute;
use crate::sys::stat::{Access, FileTime};

pub fn ensure_supported() -> io::Result<()> {
    Err(refusal())
}

/// It has the ACL of its directory.
pub fn create(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// It has the ACL of its parent.
pub fn create_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

pub fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

pub fn open(_: &Path) -> io::Result<File> {
    Err(refusal())
}

pub fn open_beneath(_: &Path, _: &Path) -> io::Result<File> {
    Err(refusal())
}

pub fn write_at(_: &File, _: &[u8], _: u64) -> io::Result<()> {
    Err(refusal())
}

pub fn sync(_: &Path) -> io::Result<()> {
    Err(refusal())
}

pub fn set_owner(_: &File, _: Access) -> io::Result<()> {
    Err(refusal())
}

pub fn set_metadata(_: &File, _: Access, _: Option<FileTime>, _: Option<&[Attribute]>) -> io::Result<()> {
    Err(refusal())
}

pub fn allocate(_: &File, _: u64) -> io::Result<()> {
    Err(refusal())
}

pub(super) fn refusal() -> io::Error {
    let reason = "log directories are not changed on Windows, where kafsck can neither keep a file's owner and ACL nor \
                  make sure that a rename survives a power cut. Run this on Linux or macOS. Nothing was changed";
    io::Error::new(ErrorKind::Unsupported, reason)
}
