//! Finding log directories, reading byte ranges, and the broker's lock. Nothing here changes a file.

pub mod content;

mod limit;
pub mod lock;
mod mapping;

pub mod source;
pub mod window;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use content::Content;
use source::{Access, Pacing, Source};

/// The most that any file which is read whole may hold.
pub const WHOLE_FILE_LIMIT_BYTES: u64 = 128 << 20;

/// The files as they are, or as a plan would leave them.
#[derive(Clone, Debug, Default)]
pub struct Store {
    pub pacing: Arc<Pacing>,
    /// A mapped file that shrinks raises SIGBUS, so this is off wherever a broker runs.
    pub may_map: bool,
    pub own_locks: lock::OwnLocks,
    /// Files that a plan replaces or, with `None`, removes.
    pub planned: BTreeMap<PathBuf, Option<Content>>,
}

/// What a name leads to, through any links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    /// A pipe, a device, a socket, or a link to nowhere.
    Other,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: OsString,
    pub kind: Kind,
    pub is_link: bool,
}

impl Store {
    pub fn open(&self, path: &Path) -> io::Result<Source> {
        match self.planned.get(path) {
            None => Source::open(path, self.pacing.clone(), self.may_map),
            Some(Some(content)) => Ok(Source::of(content.clone(), self.pacing.clone())),
            Some(None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// A whole file within the [`limit::Limit`] for its name.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.open(path)?.read_whole()
    }

    /// A directory's entries, by name.
    pub fn list(&self, directory: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(or_here(directory))? {
            let entry = entry?;
            let own = entry.file_type()?;
            let target = if own.is_symlink() {
                fs::metadata(entry.path()).ok().map(|target| target.file_type())
            } else {
                Some(own)
            };
            let kind = match target {
                Some(target) if target.is_file() => Kind::File,
                Some(target) if target.is_dir() => Kind::Directory,
                _ => Kind::Other,
            };
            entries.push(Entry { name: entry.file_name(), kind, is_link: own.is_symlink() });
        }
        if !self.planned.is_empty() {
            entries.retain(|entry| !self.planned.contains_key(&directory.join(&entry.name)));
            let written = self.planned_in(directory).filter(|(_, content)| content.is_some());
            let names = written.filter_map(|(path, _)| path.file_name());
            entries.extend(names.map(|name| Entry { name: name.to_owned(), kind: Kind::File, is_link: false }));
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub fn directory_access(&self, directory: &Path) -> Option<Access> {
        or_here(directory).metadata().ok().as_ref().map(Access::from)
    }

    /// The planned changes to the files directly in `directory`.
    pub fn planned_in<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Option<Content>)> {
        let below = self.planned.range(directory.to_owned()..).take_while(move |(path, _)| path.starts_with(directory));
        below.filter(move |(path, _)| path.parent() == Some(directory))
    }
}

/// The parent of a bare name is the empty path, which the kernel does not take.
pub fn or_here(directory: &Path) -> &Path {
    if directory.as_os_str().is_empty() { Path::new(".") } else { directory }
}
