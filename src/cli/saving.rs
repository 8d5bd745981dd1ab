//! Writes a digest or an export. Each replaces only a file of its own kind, and only once it is complete.

use std::fs::File;
use std::path::Path;

use crate::error::{At, Error, Result};
use crate::store::{Store, or_here};
use crate::sys;

pub struct Saving<'a> {
    pub path: &'a Path,
    pub magic: &'a [u8],
    /// With its article.
    pub noun: &'a str,
    /// Only its owner may read it.
    pub is_private: bool,
}

impl Saving<'_> {
    pub fn ensure_replaceable(&self, store: &Store) -> Result<()> {
        if starts_with(store, self.path, self.magic) || !store.exists(self.path) {
            return Ok(());
        }
        Err(Error::at(self.path, format!("it exists and is not {}, so it will not be replaced", self.noun)))
    }

    pub fn save<T>(&self, store: &Store, write: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        self.ensure_replaceable(store)?;
        let create = |path: &Path| if self.is_private { sys::write::create(path) } else { File::create_new(path) };
        let directory = self.path.parent().map_or(Path::new("."), or_here);
        let mut new = tempfile::Builder::new().make_in(directory, create).at(self.path)?;
        let result = write(new.as_file_mut())?;
        sys::write::sync_file(new.as_file()).at(self.path)?;
        new.persist(self.path).map_err(|failure| failure.error).at(self.path)?;
        Ok(result)
    }
}

pub fn starts_with(store: &Store, path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    store.is_file(path) && store.open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok() && start == magic
}
