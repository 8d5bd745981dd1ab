//! A plan's edits, and the files as those edits leave them. It does no I/O.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rpds::{HashTrieMapSync, RedBlackTreeMapSync, VectorSync};

use super::archive::tree::Member;
use super::content::Content;
use super::edit::{Edit, Stage};
use crate::format::Position;
use crate::sys::stat::{Access, Kind, Stat};

/// Its maps share their structure, so a clone takes constant time, and so does a clone's first change.
#[derive(Clone, Debug, Default)]
pub struct Overlay {
    pub(super) edits: VectorSync<(Stage, Edit)>,
    /// By their paths at the end of the plan.
    pub(super) names: RedBlackTreeMapSync<PathBuf, Name>,
    /// Only then does a path's meaning depend on its ancestors.
    pub(super) has_directory_edits: bool,
    /// By their paths on disk. `None` where a name was free.
    pub(super) expected_files: HashTrieMapSync<PathBuf, Option<Expected>>,
    pub(super) expected_copies: HashTrieMapSync<(Arc<PathBuf>, Range<Position>), Checksum>,
}

/// A file or directory that an edit changes, as it was when the plan was made.
#[derive(Clone, Debug)]
pub struct Expected {
    pub stat: Stat,
    pub checksum: Option<Checksum>,
}

/// What [`super::Store::checksum`] gave, or why the bytes could not be read.
pub type Checksum = Result<u32, String>;

/// A path that the plan changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub path: &'a Path,
    /// `None` if it is removed, or renamed to something else.
    pub kind: Option<Kind>,
    /// A file's size at the end of the plan.
    pub size_bytes: Option<u64>,
    /// False if only its owner or mode changes.
    pub changes_content: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Name {
    pub item: Option<Item>,
    /// Whether the name was in use before the plan.
    pub existed: bool,
    /// The last stage that renames it or, for a directory, creates or removes it.
    pub moved_in: Option<Stage>,
    pub written_in: Option<Stage>,
    pub access_set_in: Option<Stage>,
}

/// A file or a directory that the plan touches.
#[derive(Clone, Debug)]
pub struct Item {
    pub kind: Kind,
    /// Where it is on disk now. `None` if it is new.
    pub origin: Option<PathBuf>,
    /// Empty for a directory.
    pub content: Content,
    /// `None` for what is new, until an edit sets it.
    pub access: Option<Access>,
}

/// Where to read a path.
pub(super) enum Location<'a> {
    Disk(Cow<'a, Path>),
    Planned(&'a Item),
    Absent,
}

impl Overlay {
    /// One plan from those of several nodes, which must have no path in common.
    pub fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let join = |mut all: Self, part: Self| {
            all.edits.extend(part.edits.iter().cloned());
            all.has_directory_edits |= part.has_directory_edits;
            part.names.iter().for_each(|(path, name)| all.names.insert_mut(path.clone(), name.clone()));
            part.expected_files
                .iter()
                .for_each(|(path, file)| all.expected_files.insert_mut(path.clone(), file.clone()));
            part.expected_copies.iter().for_each(|(key, sum)| all.expected_copies.insert_mut(key.clone(), sum.clone()));
            all
        };
        parts.into_iter().reduce(join).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.changes().next().is_none()
    }

    /// In the order in which they were planned.
    pub fn edits(&self) -> impl Iterator<Item = &(Stage, Edit)> {
        self.edits.iter()
    }

    /// In the order of their paths. What moves only because its directory is renamed is not listed.
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = Change<'_>> {
        self.names.iter().filter_map(|(path, name)| name.change(path))
    }

    /// The changes directly in `directory`.
    pub fn changes_in<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = Change<'a>> {
        self.names_in(directory).filter_map(|(path, name)| name.change(path))
    }

    pub fn change(&self, path: &Path) -> Option<Change<'_>> {
        self.names.get_key_value(path).and_then(|(path, name)| name.change(path))
    }

    /// The files as the plan found them, from which its edits can be played again.
    pub fn without_edits(&self) -> Self {
        Self { expected_files: self.expected_files.clone(), ..Self::default() }
    }

    /// Each path on disk that an edit uses, with what was there when the plan was made.
    pub fn expected_files(&self) -> impl Iterator<Item = (&Path, Option<&Expected>)> {
        self.expected_files.iter().map(|(path, file)| (path.as_path(), file.as_ref()))
    }

    pub fn expected_file(&self, path: &Path) -> Option<&Expected> {
        self.expected_files.get(path)?.as_ref()
    }

    /// The checksum of bytes that an edit copies from another file.
    pub fn expected_copy(&self, path: &Arc<PathBuf>, range: &Range<Position>) -> Option<&Checksum> {
        self.expected_copies.get(&(path.clone(), range.clone()))
    }

    pub(super) fn locate<'a>(&'a self, path: &'a Path) -> Location<'a> {
        if let Some(name) = self.names.get(path) {
            return name.item.as_ref().map_or(Location::Absent, Location::Planned);
        }
        let Some((ancestor, name)) = self.planned_ancestors(path).next() else { return Location::Disk(path.into()) };
        match name.item.as_ref().and_then(|directory| directory.origin.as_ref()).zip(path.strip_prefix(ancestor).ok()) {
            Some((origin, rest)) => Location::Disk(origin.join(rest).into()),
            None => Location::Absent,
        }
    }

    /// The nearest first.
    pub(super) fn planned_ancestors<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Name)> {
        let ancestors = path.ancestors().skip(1).take_while(|_| self.has_directory_edits);
        ancestors.filter_map(|ancestor| Some((ancestor, self.names.get(ancestor)?)))
    }

    /// `top` and all that is below it.
    pub(super) fn names_from<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Name)> {
        self.names.range(top.to_owned()..).take_while(move |(path, _)| path.starts_with(top))
    }

    pub(super) fn names_in<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Name)> {
        self.names_from(directory).filter(move |(path, _)| path.parent() == Some(directory))
    }
}

impl Item {
    pub(super) fn of_member(path: &Path, member: &Member) -> Self {
        let content = member.content().cloned().unwrap_or_default();
        Self { kind: member.kind(), origin: Some(path.to_owned()), content, access: member.access }
    }
}

impl Name {
    fn change<'a>(&self, path: &'a Path) -> Option<Change<'a>> {
        let file = self.item.as_ref().filter(|item| item.kind == Kind::File);
        (self.existed || self.item.is_some()).then(|| Change {
            path,
            kind: self.item.as_ref().map(|item| item.kind),
            size_bytes: file.map(|file| file.content.size_bytes()),
            changes_content: self.moved_in.or(self.written_in).is_some(),
        })
    }
}
