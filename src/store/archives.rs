//! Opens the archive that a PATH names or leads into.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::file::{ArchiveFile, Format};
use super::archive::opened::Opened;
use super::archive::{scratch, unpack};
use super::content::OpenFile;
use super::{Kind, STANDARD_INPUT, Store};
use crate::error::{At, Result};
use crate::format::names::FileName;

impl Store {
    /// From now on, this store and its clones show every archive in `path` as a directory.
    pub fn open_archives(&self, path: &Path) -> Result<()> {
        while let Some(file) = self.unopened_archive(path) {
            self.open_archive(file)?;
        }
        Ok(())
    }

    /// The first file in `path`, if it is an archive. Only its start is read.
    pub fn unopened_archive(&self, path: &Path) -> Option<ArchiveFile> {
        let (file, kind) = path.ancestors().find_map(|path| Some((path, self.kind(path).ok()?)))?;
        // Without a slash at the end.
        let path: PathBuf = file.components().collect();
        // A segment that was overwritten with an archive's bytes is a damaged segment.
        let is_kafkas = FileName::parse(&path.file_name()?.to_string_lossy()).is_in_partition();
        let source = (kind == Kind::File && !is_kafkas).then(|| self.open(&path).ok())??;
        Some(ArchiveFile { format: Format::of_file(&path, &source)?, path })
    }

    pub fn open_archive(&self, file: ArchiveFile) -> Result<()> {
        let path = &file.path;
        let real_path = if path == Path::new(STANDARD_INPUT) { path.clone() } else { self.canonical(path).at(path)? };
        let known = self.archives.all().iter().find(|it| it.real_path == real_path).map(|it| it.archive.clone());
        let unpack = || {
            // A member's bytes are counted as they are read from the member.
            let unpaced = Self { pacing: Arc::new(self.pacing.without_limit()), ..self.clone() };
            let (source, before) = (self.open(path)?, self.pacing.read_bytes());
            let archive = unpack::file(file.format, &source, OpenFile::new(unpaced.open(path)?));
            let explain = |cause| scratch::with_estimate(cause, self.pacing.read_bytes() - before, source.size_bytes());
            archive.map(Arc::new).map_err(explain)
        };
        let archive = known.map_or_else(unpack, Ok).at(path)?;
        self.archives.add(Opened { file, real_path, archive });
        Ok(())
    }
}
