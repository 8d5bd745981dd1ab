//! The steps of a journal. Each changes one name, and can be reversed from the journal alone.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::format::Position;
use crate::store::content::{Content, Piece};
use crate::sys::attributes::Attribute;
use crate::sys::os_string;
use crate::sys::stat::{Access, FileTime};

/// Ends the name of every file that is not complete yet. The broker ignores such a file.
pub const TEMPORARY_SUFFIX: &str = ".kafsck.tmp";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The steps of one phase are independent of each other. Each phase is synced before the next begins.
    pub phase: u32,
    /// An index into the journal's log directories.
    pub dir: usize,
    /// Relative to that log directory, as the earlier phases leave it.
    #[serde(with = "path_text")]
    pub path: PathBuf,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Write(Box<FileChange>),
    Rename {
        #[serde(with = "path_text")]
        to: PathBuf,
        identity: Identity,
    },
    CreateDirectory(Metadata),
    RemoveDirectory(Metadata),
    SetAccess {
        before: Access,
        after: Access,
    },
    Sync,
}

/// Creates, changes or removes a file. A state is `None` where the file does not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    pub before: Option<FileState>,
    pub after: Option<FileState>,
    /// Of the bytes between the splices.
    pub kept_crc32c: u32,
    pub splices: Vec<Splice<Vec<Extent>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileState {
    pub size_bytes: u64,
    pub metadata: Metadata,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metadata {
    pub access: Access,
    /// `None` leaves it to the clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<FileTime>,
    /// Only for what is created or removed. A file that is replaced passes its own on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Vec<Attribute>>,
}

/// Tells what is renamed from whatever else may have one of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    File { size_bytes: u64, crc32c: u32 },
    Directory { crc32c: u32 },
}

/// `Bytes` is how bytes are described: by where they are now, or by their place in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Splice<Bytes> {
    /// The bytes that are kept since the previous splice.
    pub after_kept_bytes: u64,
    pub removed: Bytes,
    pub inserted: Bytes,
}

/// Part of the journal's payload or, without a position, zeros.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub position: Option<Position>,
    pub size_bytes: u64,
}

/// Where a range of a changed file comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// From this position in the old file.
    Kept(Position),
    Journal(Position),
    Zeros,
}

impl Action {
    /// The change and the file's new state, if it writes a file and does not remove it.
    pub fn written(&self) -> Option<(&FileChange, &FileState)> {
        let Self::Write(change) = self else { return None };
        Some((change, change.after.as_ref()?))
    }
}

impl Step {
    pub fn path_in(&self, dirs: &[PathBuf]) -> PathBuf {
        dirs[self.dir].join(&self.path)
    }

    /// The one or two names that it uses, relative to its log directory.
    pub fn names(&self) -> impl Iterator<Item = &Path> {
        let to = if let Action::Rename { to, .. } = &self.action { Some(to) } else { None };
        [&self.path].into_iter().chain(to).map(PathBuf::as_path)
    }

    pub fn changes_anything(&self) -> bool {
        !matches!(self.action, Action::Sync)
    }

    /// Whether it changes a name or a byte.
    pub fn changes_contents(&self) -> bool {
        !matches!(self.action, Action::Sync | Action::SetAccess { .. })
    }

    /// The step that takes this one back, if it changes anything.
    pub fn reversed(&self) -> Option<Self> {
        let mut path = self.path.clone();
        let action = match self.action.clone() {
            Action::Write(change) => Action::Write(Box::new(change.reversed())),
            Action::Rename { to, identity } => Action::Rename { to: std::mem::replace(&mut path, to), identity },
            Action::CreateDirectory(metadata) => Action::RemoveDirectory(metadata),
            Action::RemoveDirectory(metadata) => Action::CreateDirectory(metadata),
            Action::SetAccess { before, after } => Action::SetAccess { before: after, after: before },
            Action::Sync => return None,
        };
        Some(Self { path, action, ..*self })
    }
}

impl FileChange {
    pub fn reversed(mut self) -> Self {
        self.splices.iter_mut().for_each(|splice| std::mem::swap(&mut splice.removed, &mut splice.inserted));
        Self { before: self.after, after: self.before, ..self }
    }

    /// The ranges of the new file, in order.
    pub fn ranges(&self) -> Vec<(Range<Position>, Origin)> {
        let (mut ranges, mut old, mut new) = (Vec::new(), 0, 0);
        let mut push = |size_bytes: u64, origin| {
            ranges.extend((size_bytes > 0).then_some((new..new + size_bytes, origin)));
            new += size_bytes;
        };
        for splice in &self.splices {
            push(splice.after_kept_bytes, Origin::Kept(old));
            old += splice.after_kept_bytes + splice.removed.iter().map(|extent| extent.size_bytes).sum::<u64>();
            for extent in &splice.inserted {
                push(extent.size_bytes, extent.position.map_or(Origin::Zeros, Origin::Journal));
            }
        }
        push(self.before.as_ref().map_or(0, |before| before.size_bytes) - old, Origin::Kept(old));
        ranges
    }

    /// Whether the file exists before and after, and none of the bytes that it keeps move.
    pub fn fits_in_place(&self) -> bool {
        let moves =
            |(range, origin): &(Range<Position>, Origin)| matches!(origin, Origin::Kept(old) if *old != range.start);
        self.before.is_some() && self.after.is_some() && !self.ranges().iter().any(moves)
    }

    /// The new file, given the old one.
    pub fn result(&self, old: &Content, journal: &Path) -> Content {
        let (mut content, journal) = (Content::default(), Arc::new(journal.to_owned()));
        for (range, origin) in self.ranges() {
            let size_bytes = range.end - range.start;
            match origin {
                Origin::Kept(start) => content.extend(old.within(start..start + size_bytes)),
                Origin::Journal(start) => content.extend([Piece::Stored(journal.clone(), start..start + size_bytes)]),
                Origin::Zeros => content.extend([Piece::Zeros(size_bytes)]),
            }
        }
        content
    }
}

/// A path as text, or as an array of bytes if it is not UTF-8.
pub mod path_text {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Path, PathBuf, Serialize, os_string};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_encoded_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => os_string(&bytes).into(),
        })
    }
}
