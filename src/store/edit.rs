//! The changes that a plan can make, and the stages that order them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::content::Content;
use super::source::Access;

/// Ends the name that a file has while it exchanges names with another. The broker ignores such a file.
pub const MOVING_EXTENSION: &str = "kafsck.moving";

/// The name that a file had before it got [`MOVING_EXTENSION`].
pub fn name_before_moving(name: &str) -> Option<&str> {
    name.strip_suffix(MOVING_EXTENSION)?.strip_suffix('.')
}

/// Each stage is synced before the next begins. An undo runs them backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What must be on disk before a log changes, such as an emptied clean shutdown file.
    Prepare,
    Logs,
    /// What describes the logs, and must never be ahead of them.
    Checkpoints,
    /// What is true only once all else is done, such as a new clean shutdown file.
    Finish,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Creates or replaces a file. A new file gets the owner and mode of Kafka's files beside it.
    Write {
        path: PathBuf,
        content: Content,
    },
    /// Removes a file, if there is one.
    Remove(PathBuf),
    /// Renames a file or a directory, within one log directory. `to` must be free.
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    /// A new directory gets the owner and mode of its parent.
    CreateDirectory(PathBuf),
    /// The directory must be empty.
    RemoveDirectory(PathBuf),
    SetAccess {
        path: PathBuf,
        access: Access,
    },
    /// Flushes a file that the plan leaves as it is, and its directory. A killed broker may have left it in the page
    /// cache, and a recovery point must not advance before it is on disk.
    Sync(PathBuf),
}

impl Edit {
    /// Renames that happen as if at once, so that one file can take the name that another gives up.
    pub fn renames(pairs: &[(PathBuf, PathBuf)]) -> Vec<Self> {
        let sources: HashSet<_> = pairs.iter().map(|(from, _)| from).collect();
        let (mut first, mut second) = (Vec::new(), Vec::new());
        for (from, to) in pairs.iter().filter(|(from, to)| from != to).cloned() {
            if sources.contains(&to) {
                let moving = from.with_added_extension(MOVING_EXTENSION);
                first.push(Self::Rename { from, to: moving.clone() });
                second.push(Self::Rename { from: moving, to });
            } else {
                first.push(Self::Rename { from, to });
            }
        }
        first.into_iter().chain(second).collect()
    }

    /// The file or directory that it acts on, by its name before the edit.
    pub fn path(&self) -> &Path {
        match self {
            Self::Write { path, .. } | Self::SetAccess { path, .. } | Self::Rename { from: path, .. } => path,
            Self::Remove(path) | Self::CreateDirectory(path) | Self::RemoveDirectory(path) | Self::Sync(path) => path,
        }
    }
}
