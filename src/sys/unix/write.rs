//! The calls that change a file and differ by operating system. Only `apply` uses them on a log directory.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{CWD, FallocateFlags, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::{Errno, retry_on_intr};

use super::attributes;
use crate::sys::attributes::Attribute;
use crate::sys::or_here;
pub use crate::sys::os::file::sync as sync_file;
use crate::sys::stat::{Access, FileTime, Stat};
use crate::sys::user::may_set_group;

/// Without NONBLOCK, opening a pipe waits for its other end.
const ALWAYS: OFlags = OFlags::CLOEXEC.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// Fails on a system where log directories are not changed.
pub fn ensure_supported() -> io::Result<()> {
    Ok(())
}

/// A new file that only its owner can read.
pub fn create(path: &Path) -> io::Result<File> {
    let flags = ALWAYS | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    Ok(retry_on_intr(|| rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR))?.into())
}

/// A new directory that only its owner can enter.
pub fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Fails if `path` is a symbolic link.
pub fn open(path: &Path) -> io::Result<File> {
    Ok(retry_on_intr(|| rustix::fs::open(path, ALWAYS | OFlags::WRONLY | OFlags::NOFOLLOW, Mode::empty()))?.into())
}

/// Enough to change an owner or a mode. Fails if any component of `relative` is a symbolic link.
pub fn open_beneath(directory: &Path, relative: &Path) -> io::Result<File> {
    let flags = ALWAYS | OFlags::RDONLY;
    let top = rustix::fs::open(or_here(directory), flags, Mode::empty())?;
    let below = |parent, name| rustix::fs::openat(parent, name, flags | OFlags::NOFOLLOW, Mode::empty());
    Ok(relative.iter().try_fold(top, below)?.into())
}

pub fn write_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    file.write_all_at(bytes, position)
}

/// Flushes a file, or a directory's entries.
pub fn sync(path: &Path) -> io::Result<()> {
    let file = File::from(rustix::fs::openat(CWD, or_here(path), ALWAYS | OFlags::RDONLY, Mode::empty())?);
    match sync_file(&file) {
        // SMB, for one, has no way to sync a directory: its server makes each change before it answers.
        Err(cause) if cause.kind() == ErrorKind::InvalidInput && file.metadata()?.is_dir() => Ok(()),
        synced => synced,
    }
}

/// Sets the owner, and the group if this user may.
pub fn set_owner(file: &File, access: Access) -> io::Result<()> {
    let now = Stat::of_file(file)?.access;
    let uid = Some(access.uid).filter(|uid| *uid != now.uid);
    let gid = Some(access.gid).filter(|gid| *gid != now.gid && may_set_group(*gid));
    if uid.or(gid).is_some() { fchown(file, uid, gid) } else { Ok(()) }
}

/// The mode comes last, since a new owner or ACL changes it.
pub fn set_metadata(
    file: &File,
    access: Access,
    modified: Option<FileTime>,
    attributes: Option<&[Attribute]>,
) -> io::Result<()> {
    set_owner(file, access)?;
    if let Some(all) = attributes {
        attributes::write(file, all.iter().map(|it| (&it.name[..], &it.value[..])))?;
    }
    if Stat::of_file(file)?.access.mode != access.mode {
        file.set_permissions(Permissions::from_mode(access.mode))?;
    }
    let Some(time) = modified else { return Ok(()) };
    let last_modification = Timespec { tv_sec: time.secs_since_epoch, tv_nsec: time.nanos_since_epoch.into() };
    let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
    Ok(rustix::fs::futimens(file, &Timestamps { last_access, last_modification })?)
}

/// Takes the space, as writing would, under every quota and reserve. Does nothing where that is not possible.
pub fn allocate(file: &File, size_bytes: u64) -> io::Result<()> {
    match retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size_bytes)) {
        Err(cause @ (Errno::NOSPC | Errno::DQUOT)) => Err(cause.into()),
        _ => Ok(()),
    }
}
