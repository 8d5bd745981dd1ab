//! The archives that a store shows as directories.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::file::ArchiveFile;
use super::tree::{Archive, Fault, Member};

/// Its clones share what any of them opens.
#[derive(Clone, Debug, Default)]
pub struct Archives(Arc<RwLock<Vec<Arc<Opened>>>>);

#[derive(Debug)]
pub struct Opened {
    pub file: ArchiveFile,
    /// The archive's path without links.
    pub real_path: PathBuf,
    pub archive: Arc<Archive>,
}

/// A path at or below an archive.
pub struct Inside<'a> {
    pub opened: Arc<Opened>,
    /// From the top of the archive.
    pub path: &'a Path,
}

impl Archives {
    /// An archive inside another is opened later, so it is found first.
    pub fn find<'a>(&self, path: &'a Path) -> Option<Inside<'a>> {
        self.all().iter().rev().find_map(|opened| {
            let path = path.strip_prefix(&opened.file.path).or_else(|_| path.strip_prefix(&opened.real_path)).ok()?;
            Some(Inside { opened: opened.clone(), path })
        })
    }

    pub fn contain(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    pub fn all(&self) -> RwLockReadGuard<'_, Vec<Arc<Opened>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The faults through which something at or below `path` may differ from what was packed, with their full paths.
    pub fn faults_at(&self, path: &Path) -> Vec<Fault> {
        let Some(Inside { opened, path }) = self.find(path) else { return Vec::new() };
        let real = opened.archive.resolve(path).map_or_else(|_| path.to_owned(), |(_, real)| real);
        let full =
            |fault: &Fault| Fault { path: opened.file.path.iter().chain(&fault.path).collect(), ..fault.clone() };
        opened.archive.faults_at(&real).into_iter().map(full).collect()
    }

    /// Whether this file's bytes may not be those that were packed.
    pub fn have_damaged(&self, path: &Path) -> bool {
        self.find(path).is_some_and(|it| {
            it.opened.archive.is_corrupt_throughout || it.member().is_ok_and(|member| member.is_damaged)
        })
    }

    pub fn add(&self, opened: Opened) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(Arc::new(opened));
    }
}

impl Inside<'_> {
    /// Through any links.
    pub fn member(&self) -> io::Result<&Member> {
        Ok(self.opened.archive.resolve(self.path)?.0)
    }

    pub fn named(&self) -> Option<&Member> {
        self.opened.archive.named(self.path)
    }

    pub fn is_top(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    pub fn canonical(&self) -> io::Result<PathBuf> {
        Ok(self.opened.real_path.iter().chain(&self.opened.archive.resolve(self.path)?.1).collect())
    }
}
