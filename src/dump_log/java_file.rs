//! A path as `java.io.File` spells it on Linux.

use std::path::{Component, Path};

use crate::error::{At, Error, Result};
use crate::format::{Offset, java};
use crate::store::Store;
use crate::store::source::Source;
use crate::sys::path::Shown;

pub struct JavaFile(String, Store);

impl JavaFile {
    /// Splits at commas, and drops empty names only at the end of a list.
    pub fn list(files: &str) -> Vec<Self> {
        let store = Store::default();
        match files.trim_end_matches(',') {
            "" if !files.is_empty() => Vec::new(),
            names => names.split(',').map(|name| Self::new(name, store.clone())).collect(),
        }
    }

    fn new(typed: &str, store: Store) -> Self {
        let (start, typed) = (Path::new(typed).components().next(), Path::new(typed).shown());
        let root = match start {
            Some(Component::RootDir) => "/",
            // A share, on Windows.
            Some(Component::Prefix(_)) if typed.starts_with('/') => "//",
            _ => "",
        };
        let parts: Vec<_> = typed.split('/').filter(|part| !part.is_empty()).collect();
        Self(format!("{root}{}", parts.join("/")), store)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Dots in the path stay.
    pub fn absolute(&self) -> String {
        std::env::current_dir().unwrap_or_default().join(self.path()).shown().into_owned()
    }

    pub fn base_offset(&self) -> Result<Offset> {
        java::parse_integer(self.stem())
            .ok_or_else(|| self.error("its name is not an offset. `kafsck dump` reads it anyway"))
    }

    /// The same segment's file with another suffix.
    pub fn sibling(&self, suffix: &str) -> Self {
        Self(format!("{}{}{suffix}", &self.0[..self.0.len() - self.name().len()], self.stem()), self.1.clone())
    }

    pub fn is_present(&self) -> Result<bool> {
        self.1.open_archives(self.path())?;
        Ok(self.1.kind(self.path()).is_ok())
    }

    pub fn open(&self) -> Result<Source> {
        self.1.open_archives(self.path())?;
        if self.1.archives.have_damaged(self.path()) {
            return Err(
                self.error("the archive's copy of it is cut short or corrupt. `kafsck dump` shows what is left")
            );
        }
        self.1.open(self.path()).at(self.path())
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        self.open()?.read_whole().at(self.path())
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(self.path(), cause)
    }

    fn stem(&self) -> &str {
        self.name().split('.').next().unwrap_or_default()
    }
}
