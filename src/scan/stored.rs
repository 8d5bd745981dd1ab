//! A small file that may be absent or unreadable, and the owners of the files that were opened.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::store::Store;
use crate::store::source::{Access, Source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored<T> {
    Absent,
    Unreadable(Unreadable),
    Read(T),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub reason: String,
    pub is_too_large: bool,
}

impl From<io::Error> for Unreadable {
    fn from(cause: io::Error) -> Self {
        Self { reason: cause.to_string(), is_too_large: cause.kind() == io::ErrorKind::FileTooLarge }
    }
}

impl<T> From<io::Result<T>> for Stored<T> {
    fn from(result: io::Result<T>) -> Self {
        match result {
            Ok(value) => Self::Read(value),
            Err(cause) => Self::Unreadable(cause.into()),
        }
    }
}

impl<T> Stored<T> {
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Read(value) => Some(value),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Unreadable> {
        match self {
            Self::Unreadable(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn map<U>(&self, change: impl FnOnce(&T) -> U) -> Stored<U> {
        match self {
            Self::Absent => Stored::Absent,
            Self::Unreadable(failure) => Stored::Unreadable(failure.clone()),
            Self::Read(value) => Stored::Read(change(value)),
        }
    }
}

/// Each combination of owner and mode that was met, with its first file and how many have it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owners(pub BTreeMap<Access, (PathBuf, u64)>);

impl Owners {
    pub fn note(&mut self, path: &Path, access: Option<Access>) {
        if let Some(access) = access {
            self.0.entry(access).or_insert_with(|| (path.to_owned(), 0)).1 += 1;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for (access, (path, count)) in other.0 {
            self.0.entry(access).or_insert((path, 0)).1 += count;
        }
    }

    /// Opens a file that the directory's listing showed, and passes it to `read`.
    pub fn open<T>(
        &mut self,
        store: &Store,
        path: &Path,
        is_listed: bool,
        read: impl FnOnce(&Source) -> io::Result<T>,
    ) -> Stored<T> {
        if !is_listed {
            return Stored::Absent;
        }
        store.open(path).inspect(|source| self.note(path, source.access())).and_then(|source| read(&source)).into()
    }

    pub fn parse<T>(
        &mut self,
        store: &Store,
        path: &Path,
        is_listed: bool,
        parse: impl FnOnce(&[u8]) -> T,
    ) -> Stored<T> {
        self.open(store, path, is_listed, |source| Ok(parse(&source.read_whole()?)))
    }
}
