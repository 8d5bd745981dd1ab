//! The few operations that change a disk. Tests put a hook before each, to fail it or cut the power.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::TempPath;

use super::neighbours;
use super::step::{Metadata, TEMPORARY_SUFFIX};
use crate::error::{Error, Result};
use crate::format::Position;
use crate::format::names::LOCK;
use crate::store::content::Content;
use crate::store::{Kind, Store, or_here};
use crate::sys::stat::Stat;
use crate::sys::{threads, write};

/// A sync mostly waits, and a file system commits all that are waiting at once.
const SYNCING_THREADS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    Change,
    /// With a hook, the hook stands in for the sync itself.
    Sync(&'a Path),
}

pub type Hook<'a> = &'a (dyn Fn(Operation) -> io::Result<()> + Sync);

#[derive(Clone, Copy, Default)]
pub struct Writer<'a> {
    pub hook: Option<Hook<'a>>,
}

/// A file that is open for writing.
pub struct FileWrite<'a> {
    writer: Writer<'a>,
    path: PathBuf,
    file: File,
}

impl<'a> Writer<'a> {
    /// A new file that only its owner can read. It never replaces another.
    pub fn create(self, path: &Path) -> Result<FileWrite<'a>> {
        Ok(FileWrite { writer: self, path: path.to_owned(), file: self.change(path, || write::create(path))? })
    }

    /// A new file beside `path`, under a name that no file has. It is removed unless it is renamed.
    pub fn create_temporary(self, path: &Path) -> Result<(FileWrite<'a>, TempPath)> {
        let mut prefix = path.file_name().unwrap_or_default().to_owned();
        prefix.push(".");
        let directory = or_here(path.parent().unwrap_or(path));
        // A run that was killed here has left `FILE.XXXXXX.kafsck.tmp`, which may be what fills the disk.
        for entry in Store::default().list(directory).unwrap_or_default() {
            let rest = entry.name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
            let random = rest.and_then(|rest| rest.strip_suffix(TEMPORARY_SUFFIX.as_bytes()));
            if random.is_some_and(|random| random.len() == 6 && random.iter().all(u8::is_ascii_alphanumeric)) {
                self.remove(&directory.join(entry.name))?;
            }
        }
        let create =
            || tempfile::Builder::new().prefix(&prefix).suffix(TEMPORARY_SUFFIX).make_in(directory, write::create);
        let (file, name) = self.change(path, create)?.into_parts();
        Ok((FileWrite { writer: self, path: name.to_path_buf(), file }, name))
    }

    /// `None` if the file has a second hard link, which may be someone's backup.
    pub fn open(self, path: &Path) -> Result<Option<FileWrite<'a>>> {
        let open = || write::open(path).and_then(|file| Ok((Stat::of_file(&file)?.links, file)));
        let (links, file) = open().map_err(|cause| Error::io(path, cause))?;
        Ok((links <= 1).then(|| FileWrite { writer: self, path: path.to_owned(), file }))
    }

    /// Replaces any file named `to`.
    pub fn rename(self, from: &Path, to: &Path) -> Result<()> {
        self.change(to, || fs::rename(from, to))
    }

    /// Fails if `to` exists.
    pub fn rename_temporary(self, from: TempPath, to: &Path) -> Result<()> {
        self.change(to, || from.persist_noclobber(to).map_err(|failure| failure.error))
    }

    /// A file that is gone already is no error.
    pub fn remove(self, path: &Path) -> Result<()> {
        self.change(path, || ignoring(ErrorKind::NotFound, fs::remove_file(path)))
    }

    /// A directory that exists already is no error.
    pub fn create_directory(self, path: &Path) -> Result<()> {
        self.change(path, || ignoring(ErrorKind::AlreadyExists, write::create_directory(path)))
    }

    pub fn remove_directory(self, path: &Path) -> Result<()> {
        self.change(path, || fs::remove_dir(path))
    }

    /// Sets and syncs the metadata of a file or directory, and never through a symbolic or hard link.
    pub fn set_metadata(self, log_dir: &Path, relative: &Path, metadata: &Metadata) -> Result<()> {
        let path = log_dir.join(relative);
        let open = || write::open_beneath(log_dir, relative).and_then(|file| Ok((Stat::of_file(&file)?, file)));
        let (stat, file) = open().map_err(|cause| Error::io(&path, cause))?;
        let file = FileWrite { writer: self, path, file };
        let set = if stat.kind != Kind::Directory && stat.links > 1 && stat.access != metadata.access {
            Err(Error::at(&file.path, "it has a second hard link, whose owner and mode would change too"))
        } else {
            file.set_metadata(metadata).and_then(|()| file.sync())
        };
        if relative == Path::new(LOCK) {
            // Closing any descriptor of this file would release the lock.
            std::mem::forget(file);
        }
        set
    }

    /// Flushes a file, or a directory's entries. One that does not exist is no error.
    pub fn sync(self, path: &Path) -> Result<()> {
        self.run_sync(path, || ignoring(ErrorKind::NotFound, write::sync(path)))
    }

    /// Syncs the directory of each path, once.
    pub fn sync_parents(self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let parents: BTreeSet<_> = paths.into_iter().filter_map(|path| path.parent().map(Path::to_owned)).collect();
        Vec::from_iter(parents).par_iter().try_for_each(|parent| self.sync(parent))
    }

    /// Runs `work` with enough threads for `count` syncs.
    pub fn in_parallel<T: Send>(self, count: usize, work: impl FnOnce() -> T + Send) -> T {
        // A test needs the operations in one order.
        if self.hook.is_some() { work() } else { threads::in_own_pool(count.min(SYNCING_THREADS), work) }
    }

    fn change<T>(self, path: &Path, change: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let hooked = self.hook.map_or(Ok(()), |hook| hook(Operation::Change));
        hooked.and_then(|()| change()).map_err(|cause| Error::io(path, cause))
    }

    fn run_sync(self, path: &Path, sync: impl FnOnce() -> io::Result<()>) -> Result<()> {
        self.hook.map_or_else(sync, |hook| hook(Operation::Sync(path))).map_err(|cause| Error::io(path, cause))
    }
}

impl FileWrite<'_> {
    pub fn write_at(&self, bytes: &[u8], position: Position) -> Result<()> {
        self.writer.change(&self.path, || write::write_at(&self.file, bytes, position))
    }

    /// Writes all of `content` but its pages of zeros, and gives the file its size.
    pub fn write_content(&self, content: &Content) -> Result<()> {
        let mut end = 0;
        Store::default().each_data_run(content, |position, bytes| {
            end = position + bytes.len() as u64;
            self.write_at(bytes, position)
        })?;
        if end < content.size_bytes() { self.resize(content.size_bytes()) } else { Ok(()) }
    }

    pub fn resize(&self, size_bytes: u64) -> Result<()> {
        self.writer.change(&self.path, || self.file.set_len(size_bytes))
    }

    pub fn set_metadata(&self, Metadata { access, modified, attributes }: &Metadata) -> Result<()> {
        self.writer.change(&self.path, || write::set_metadata(&self.file, *access, *modified, attributes.as_deref()))
    }

    pub fn give_to_broker(&self, mode: u32) {
        neighbours::give_to_broker(&self.file, self.path.parent().unwrap_or(&self.path), |_| mode);
    }

    /// Through the descriptor that wrote, since only that one is sure to be told of a failure.
    pub fn sync(&self) -> Result<()> {
        self.writer.run_sync(&self.path, || write::sync_file(&self.file))
    }
}

fn ignoring(kind: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|cause| if cause.kind() == kind { Ok(()) } else { Err(cause) })
}
