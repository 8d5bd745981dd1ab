//! Whether a broker has locked a log directory.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use crate::format::names::LOCK;
use crate::sys::lock::is_locked;
use crate::sys::stat::{FileId, Stat};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LockState {
    /// No other process has the lock.
    Free,
    Locked,
    /// The query failed, for this reason. A broker may be running.
    Unknown(String),
}

/// The lock files that this process has locked. A link or a second mount gives one another path, but the same id.
#[derive(Clone, Debug, Default)]
pub struct OwnLocks(Arc<HashSet<FileId>>);

impl OwnLocks {
    pub fn on<'a>(log_dirs: impl Iterator<Item = &'a Path>) -> Self {
        Self(Arc::new(log_dirs.filter_map(|dir| Some(Stat::of(&dir.join(LOCK)).ok()?.id)).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, file: FileId) -> bool {
        self.0.contains(&file)
    }

    pub(super) fn state_of(&self, log_dir: &Path) -> LockState {
        let path = log_dir.join(LOCK);
        // Opening and closing one of our own lock files would release the lock.
        match Stat::of(&path).and_then(|file| Ok(!self.contains(file.id) && is_locked(&path)?)) {
            Ok(true) => LockState::Locked,
            Ok(false) => LockState::Free,
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => LockState::Free,
            Err(cause) => LockState::Unknown(cause.to_string()),
        }
    }
}
