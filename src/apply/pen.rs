//! The few operations that change a disk. Tests put a hook before each, to fail it or cut the power.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::OFlags;

use crate::error::{At, Result};
use crate::format::Position;
use crate::store::or_here;
use crate::store::source::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Change,
    /// With a hook, the hook stands in for the sync itself.
    Sync,
}

pub type Hook<'a> = &'a (dyn Fn(Operation) -> io::Result<()> + Sync);

#[derive(Clone, Copy, Default)]
pub struct Pen<'a> {
    pub hook: Option<Hook<'a>>,
}

/// A file that is open for writing.
pub struct Sheet<'a> {
    pen: &'a Pen<'a>,
    path: &'a Path,
    file: File,
}

impl Pen<'_> {
    /// A new, private file, in place of any leftover.
    pub fn create<'a>(&'a self, path: &'a Path) -> Result<Sheet<'a>> {
        let create = || File::options().write(true).create_new(true).mode(0o600).open(path);
        let file = self.change(path, || match create() {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => fs::remove_file(path).and_then(|()| create()),
            created => created,
        })?;
        Ok(Sheet { pen: self, path, file })
    }

    pub fn open<'a>(&'a self, path: &'a Path) -> Result<Sheet<'a>> {
        let file = File::options().write(true).custom_flags(OFlags::NOFOLLOW.bits() as i32).open(path).at(path)?;
        Ok(Sheet { pen: self, path, file })
    }

    /// Enough to set a file's owner, mode and time, even if it is read-only.
    pub fn open_to_stamp<'a>(&'a self, path: &'a Path) -> Result<Sheet<'a>> {
        let file = File::options().read(true).custom_flags(OFlags::NOFOLLOW.bits() as i32).open(path).at(path)?;
        Ok(Sheet { pen: self, path, file })
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.change(to, || fs::rename(from, to))
    }

    /// A file that is gone already is no error.
    pub fn remove(&self, path: &Path) -> Result<()> {
        self.change(path, || {
            fs::remove_file(path).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
        })
    }

    /// One sync a filesystem, however many files changed. It also flushes what a killed broker
    /// left in the page cache, which a recovery point must not get ahead of.
    pub fn sync(&self, filesystems: &Filesystems) -> Result<()> {
        match self.hook {
            Some(hook) => hook(Operation::Sync).at(Path::new("sync")),
            None => filesystems.0.values().try_for_each(|(folder, path)| rustix::fs::syncfs(folder).at(path)),
        }
    }

    fn change<T>(&self, path: &Path, operation: impl FnOnce() -> io::Result<T>) -> Result<T> {
        self.hook.map_or(Ok(()), |hook| hook(Operation::Change)).and_then(|()| operation()).at(path)
    }
}

impl Sheet<'_> {
    pub fn write_at(&self, bytes: &[u8], position: Position) -> Result<()> {
        self.pen.change(self.path, || self.file.write_all_at(bytes, position))
    }

    pub fn resize(&self, size_bytes: u64) -> Result<()> {
        self.pen.change(self.path, || self.file.set_len(size_bytes))
    }

    pub fn stamp(&self, access: Access, modified: Option<SystemTime>) -> Result<()> {
        self.pen.change(self.path, || {
            let now = crate::sys::stat::Stat::from(self.file.metadata()?).access;
            if (now.uid, now.gid) != (access.uid, access.gid) {
                fchown(&self.file, Some(access.uid), Some(access.gid))?;
            }
            if now.mode != access.mode {
                self.file.set_permissions(Permissions::from_mode(access.mode))?;
            }
            modified.map_or(Ok(()), |time| self.file.set_modified(time))
        })
    }
}

/// One open directory on each filesystem. `syncfs` reports the write errors since its descriptor was
/// opened, so these are opened before anything is written.
pub struct Filesystems(BTreeMap<u64, (File, std::path::PathBuf)>);

impl Filesystems {
    pub fn holding<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let mut by_device = BTreeMap::new();
        for folder in folders.into_iter().map(or_here) {
            if let std::collections::btree_map::Entry::Vacant(slot) =
                by_device.entry(folder.metadata().at(folder)?.dev())
            {
                slot.insert((File::open(folder).at(folder)?, folder.to_owned()));
            }
        }
        Ok(Self(by_device))
    }
}
