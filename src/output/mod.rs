//! The new directory that `--out` names. Its files appear under their own names only once all are written.

pub mod log_writer;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::error::{At, Error, Result};
use crate::format::Timestamp;
use crate::scan::discover::has_log_dir_files;
use crate::store::{Kind, Store, or_here};
use crate::sys;
use crate::sys::path::Shown;

/// Dropping it before [`OutDir::finish`] removes all that was written.
pub struct OutDir {
    unfinished: TempDir,
    /// It comes second, so that it is empty when it is dropped.
    directory: Directory,
    /// The directories in it, as they were spelled.
    created: Mutex<HashSet<PathBuf>>,
}

/// A seek past the end leaves a sparse hole.
pub struct NewFile {
    pub out: BufWriter<File>,
    /// Where it will be.
    pub path: PathBuf,
}

struct Directory {
    path: PathBuf,
    is_new: bool,
}

/// Refuses a `new` path in one of the `sources`, or in any log directory: a broker exits at a foreign directory.
pub fn ensure_outside(store: &Store, sources: &[PathBuf], new: &Path) -> Result<()> {
    let existing = if store.exists(new) { new } else { new.parent().map_or(new, or_here) };
    let real = store.canonical(existing).at(existing)?;
    let source = sources.iter().find(|source| store.canonical(source).is_ok_and(|source| real.starts_with(source)));
    let log_dir = || real.ancestors().find(|above| has_log_dir_files(store, above));
    match source.map(PathBuf::as_path).or_else(log_dir) {
        Some(source) => Err(Error::at(new, format!("it lies in {}, which is only read", source.shown()))),
        None => Ok(()),
    }
}

impl OutDir {
    /// `path` must be new or empty. A new one is private, since it may get records.
    pub fn create(store: &Store, path: &Path) -> Result<Self> {
        let is_new = !store.exists(path);
        if is_new {
            sys::write::create_directory(path).at(path)?;
        } else if store.list(path).at(path)?.iter().any(|entry| entry.name != "lost+found") {
            return Err(Error::at(path, "it is not empty, and nothing is overwritten. Name a new directory"));
        }
        let directory = Directory { path: path.to_owned(), is_new };
        let unfinished = TempDir::with_prefix_in("kafsck-unfinished-", path).at(path)?;
        Ok(Self { unfinished, directory, created: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        &self.directory.path
    }

    /// Where the files are until all are written.
    pub fn root(&self) -> &Path {
        self.unfinished.path()
    }

    /// With those above it. `Orders-0` and `orders-0` are two topics, which must not share a directory.
    pub fn create_directory(&self, relative: &Path) -> Result<()> {
        let (mut created, mut path) = (self.created.lock().unwrap_or_else(PoisonError::into_inner), PathBuf::new());
        for name in relative.iter().filter(|name| *name != ".") {
            path.push(name);
            if created.insert(path.clone()) {
                fs::create_dir(self.root().join(&path)).map_err(|cause| match cause.kind() {
                    ErrorKind::AlreadyExists => io::Error::other("another name differs from it only in case, which this file system ignores. Name a directory on another one, or leave one of the two out"),
                    _ => cause,
                }).at(&self.directory.path.join(&path))?;
            }
        }
        Ok(())
    }

    pub fn create_file(&self, relative: &Path) -> Result<NewFile> {
        let path = self.directory.path.join(relative);
        let file = File::create_new(self.root().join(relative)).at(&path)?;
        Ok(NewFile { out: BufWriter::with_capacity(64 << 10, file), path })
    }

    pub fn write(&self, relative: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = self.create_file(relative)?;
        file.out.write_all(bytes).at(&file.path)?;
        file.close(None)
    }

    /// Moves everything into the directory itself. Files come last, since they may describe the directories.
    pub fn finish(self) -> Result<()> {
        let mut entries = Store::default().list(self.root()).at(self.root())?;
        entries.sort_by_key(|entry| entry.kind != Kind::Directory);
        entries.iter().try_for_each(|entry| {
            let path = self.directory.path.join(&entry.name);
            fs::rename(self.root().join(&entry.name), &path).at(&path)
        })
    }
}

impl NewFile {
    /// The file ends at the current position.
    pub fn close(mut self, modified: Option<Timestamp>) -> Result<()> {
        let mut close = || -> io::Result<()> {
            self.out.flush()?;
            let size_bytes = self.out.stream_position()?;
            self.out.get_ref().set_len(size_bytes)?;
            let since_1970 = modified.and_then(|time| u64::try_from(time.0).ok()).map(Duration::from_millis);
            since_1970.map_or(Ok(()), |time| self.out.get_ref().set_modified(SystemTime::UNIX_EPOCH + time))
        };
        close().at(&self.path)
    }
}

impl Drop for Directory {
    /// Only an empty directory can be removed, so a finished one stays.
    fn drop(&mut self) {
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
