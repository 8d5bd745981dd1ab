//! Takes the broker's own lock, so that no broker starts while files change.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use crate::error::{At, Error, Result};
use crate::format::names::LOCK;
use crate::store::or_here;

#[derive(Default)]
pub struct Locks {
    held: Vec<File>,
    created: Vec<PathBuf>,
}

impl Locks {
    pub fn take<'a>(dirs: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut locks = Self::default();
        for dir in dirs {
            let path = dir.join(LOCK);
            let options = || File::options().read(true).write(true).clone();
            let refused = |cause: io::Error| {
                let advice = match cause.kind() {
                    ErrorKind::ReadOnlyFilesystem => " Mount it for writing, or work on a copy.",
                    ErrorKind::PermissionDenied => " Run as the directory's owner or as root.",
                    _ => "",
                };
                Error::at(&path, format!("{cause}.{advice} Nothing was changed"))
            };
            let (file, is_new) = match options().create_new(true).open(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                    (options().open(&path).map_err(refused)?, false)
                }
                created => (created.map_err(refused)?, true),
            };
            match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::AGAIN | Errno::ACCESS) => {
                    return Err(Error::at(
                        dir,
                        "a broker or another kafsck holds its lock. Stop it first. Nothing was changed",
                    ));
                }
                locked => locked.at(&path)?,
            }
            if is_new {
                // If this process dies, the broker must still be able to open what it leaves.
                let _ =
                    fs::metadata(or_here(dir)).and_then(|owner| fchown(&file, Some(owner.uid()), Some(owner.gid())));
                locks.created.push(path);
            }
            locks.held.push(file);
        }
        Ok(locks)
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        // A leftover `.lock` is harmless, so a failure here is not worth a message.
        self.created.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
