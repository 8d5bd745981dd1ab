//! Takes the broker's own lock, so that no broker starts while files change.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::neighbours;
use crate::error::{At, Error, Result};
use crate::format::names::{LOCK, Part};
use crate::scan::discover::has_log_dir_files;
use crate::store::Store;
use crate::store::lock::OwnLocks;
use crate::sys::lock::{MISSES_CONTAINERS, is_open_for_writing, try_lock};
use crate::sys::mount::Mount;
use crate::sys::stat::{FileId, Stat};

const ADVICE: &str = "Make sure that the broker is stopped, and add --broker-stopped";

#[derive(Default)]
pub struct Locks {
    /// The user says so. It counts only where the lock cannot tell.
    broker_is_stopped: bool,
    dirs: Vec<PathBuf>,
    dir_ids: HashSet<FileId>,
    files: Vec<File>,
    created: Vec<PathBuf>,
}

impl Locks {
    pub fn new(broker_is_stopped: bool) -> Self {
        let mut locks = Self::default();
        locks.broker_is_stopped = broker_is_stopped;
        locks
    }

    pub fn own(&self) -> OwnLocks {
        OwnLocks::on(self.dirs.iter().map(PathBuf::as_path))
    }

    pub fn take(&mut self, log_dir: &Path) -> Result<()> {
        let directory = Stat::of(log_dir).at(log_dir)?;
        if !self.dir_ids.insert(directory.id) {
            return Ok(());
        }
        self.ensure_locks_are_shared(log_dir)?;
        let path = log_dir.join(LOCK);
        let (file, is_new) = open(&path).map_err(|cause| refused(&path, &cause))?;
        // A broker that stops removes the file. A lock on one that was removed in between keeps nobody out.
        let is_current = || Stat::of(&path).ok().map(|named| named.id) == Stat::of_file(&file).ok().map(|open| open.id);
        let locked = try_lock(&file).map(|is_locked| is_locked && is_current());
        if matches!(locked, Ok(false)) {
            return Err(Error::at(log_dir, "a broker or another kafsck holds its lock. Stop it first"));
        }
        if is_new {
            // If this process dies, the broker must still be able to open what it leaves.
            neighbours::give_to_broker(&file, log_dir, |mode| mode | 0o600);
            self.created.push(path.clone());
        }
        self.files.push(file);
        self.dirs.push(log_dir.to_owned());
        match locked {
            Err(cause) if !self.broker_is_stopped => {
                Err(Error::at(&path, format!("it cannot be locked: {cause}. {ADVICE}")))
            }
            _ if MISSES_CONTAINERS && !is_new && !self.broker_is_stopped => Err(Error::at(
                &path,
                format!("its broker was killed, or runs in a container, whose lock cannot be seen here. {ADVICE}"),
            )),
            _ => Ok(()),
        }
    }

    /// Also locks the log directory that a partition directory really is in, however it was reached.
    pub fn cover(&mut self, partition_dir: &Path) -> Result<()> {
        let store = Store::default();
        let Ok(real) = store.canonical(partition_dir) else { return Ok(()) };
        let (real_parent, named_parent) =
            (real.parent().unwrap_or(&real), partition_dir.parent().unwrap_or(partition_dir));
        let is_in_log_dir = has_log_dir_files(&store, real_parent);
        if is_in_log_dir {
            self.take(real_parent)?;
        }
        if store.device(&real) != store.device(named_parent) {
            self.ensure_locks_are_shared(&real)?;
        }
        if is_in_log_dir {
            return Ok(());
        }
        // Some log directory may reach it through a link or a mount: also the original of a copy that kept the link.
        let names = store.list(&real).unwrap_or_default().into_iter().map(|entry| entry.name);
        let mut segments = names.filter(|name| name.as_encoded_bytes().ends_with(Part::Log.suffix().as_bytes()));
        if let Some(name) = segments.find(|name| is_open_for_writing(&real.join(name))) {
            return Err(Error::at(
                &partition_dir.join(name),
                "a broker or another program has it open for writing. Stop it first",
            ));
        }
        if Mount::is_at(&real) && !has_log_dir_files(&store, named_parent) && !self.broker_is_stopped {
            return Err(Error::at(
                partition_dir,
                format!("it is mounted without its log directory, so its lock cannot be seen. {ADVICE}"),
            ));
        }
        Ok(())
    }

    fn ensure_locks_are_shared(&self, directory: &Path) -> Result<()> {
        match Mount::with_local_locks(directory).at(directory)? {
            Some(mount) if !self.broker_is_stopped => Err(Error::at(
                directory,
                format!("it is on {mount}, which may not show a running broker's lock. {ADVICE}"),
            )),
            _ => Ok(()),
        }
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        // A leftover `.lock` is harmless, so a failure here is not worth a message.
        self.created.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

/// The file, and whether it is new.
fn open(path: &Path) -> io::Result<(File, bool)> {
    let options = || File::options().read(true).write(true).clone();
    match options().create_new(true).open(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok((options().open(path)?, false)),
        created => Ok((created?, true)),
    }
}

fn refused(path: &Path, cause: &io::Error) -> Error {
    let advice = match cause.kind() {
        ErrorKind::ReadOnlyFilesystem => ". Mount it for writing, or work on a copy",
        ErrorKind::PermissionDenied => ". Run as the directory's owner or as root",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => ". Remove a few files from its disk, to free their inodes",
        _ => "",
    };
    Error::at(path, format!("{cause}{advice}"))
}
