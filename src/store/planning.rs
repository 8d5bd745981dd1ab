//! Adds edits to a store's overlay, and notes what they expect to find on disk.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::content::{Content, Piece};
use super::edit::{Edit, Stage};
use super::overlay::{Checksum, Expected, Item, Location, Name};
use super::{Kind, Store};
use crate::format::Position;
use crate::sys::path::Shown;
use crate::sys::stat::Stat;

impl Store {
    /// Adds an edit, which every later read of this store shows. Its paths are those that the store shows now.
    ///
    /// Stages may be planned in any order, except that an edit cannot come before the rename that gives it its path.
    pub fn plan(&mut self, stage: Stage, edit: Edit) -> io::Result<()> {
        let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", edit.path().shown()));
        self.show(stage, &edit).map_err(named)?;
        self.overlay.edits.push_back_mut((stage, edit));
        Ok(())
    }

    /// Adds all of the edits or none. Their files are read in parallel, so this is the faster way to add many.
    pub fn plan_all(&mut self, edits: Vec<(Stage, Edit)>) -> io::Result<()> {
        let before = self.overlay.clone();
        let look = |(_, edit): &(Stage, Edit)| match self.overlay.locate(edit.path()) {
            Location::Disk(path)
                if !matches!(edit, Edit::Sync(_) | Edit::SetAccess { .. })
                    && !before.expected_files.contains_key(&*path) =>
            {
                Some((path.to_path_buf(), Stat::of_name(&path).ok()?.map(|stat| self.with_checksum(&path, stat))))
            }
            _ => None,
        };
        for (path, file) in edits.par_iter().filter_map(look).collect::<Vec<_>>() {
            self.overlay.expected_files.insert_mut(path, file);
        }
        edits.into_iter().try_for_each(|(stage, edit)| self.plan(stage, edit)).inspect_err(|_| self.overlay = before)
    }

    /// What `path` stands for now. It does not follow a symbolic link.
    pub fn item(&mut self, path: &Path) -> io::Result<Option<Item>> {
        Ok(self.name(Stage::Finish, path)?.item)
    }

    /// The disk with one file replaced.
    #[cfg(test)]
    pub fn with_file(path: &Path, content: Content) -> Self {
        let mut store = Self::default();
        store.plan(Stage::Logs, Edit::Write { path: path.to_owned(), content }).unwrap();
        store
    }

    /// Changes what the store shows, or nothing if it fails.
    fn show(&mut self, stage: Stage, edit: &Edit) -> io::Result<()> {
        let path = edit.path();
        if matches!(edit, Edit::Sync(_)) {
            return Ok(());
        }
        let mut name = self.name(stage, path)?;
        let kind = name.item.as_ref().map(|item| item.kind);
        if let Some(origin) = name.item.as_ref().and_then(|item| item.origin.as_deref())
            && !matches!(edit, Edit::SetAccess { .. })
        {
            self.expect_bytes(origin);
        }
        match edit {
            Edit::Write { content, .. } => {
                if kind.is_none() {
                    self.ensure_parent(path)?;
                }
                self.expect_copies(content, name.item.as_ref().and_then(|file| file.origin.as_deref()));
                if name.written_in <= Some(stage) {
                    let (origin, access) = name.item.take().map(|old| (old.origin, old.access)).unwrap_or_default();
                    name.item = Some(Item { kind: Kind::File, origin, content: content.clone(), access });
                    name.written_in = Some(stage);
                }
            }
            Edit::Remove(_) if name.written_in <= Some(stage) => (name.item, name.written_in) = (None, Some(stage)),
            Edit::Remove(_) | Edit::Sync(_) => {}
            Edit::SetAccess { access, .. } => {
                let item = name.item.as_mut().ok_or(ErrorKind::NotFound)?;
                if name.access_set_in <= Some(stage) {
                    (item.access, name.access_set_in) = (Some(*access), Some(stage));
                }
            }
            Edit::CreateDirectory(_) => {
                self.ensure_free(stage, path, &name)?;
                name.item =
                    Some(Item { kind: Kind::Directory, origin: None, content: Content::default(), access: None });
                name.moved_in = Some(stage);
                self.overlay.has_directory_edits = true;
            }
            Edit::RemoveDirectory(_) => {
                self.ensure_no_later_edit(stage, path)?;
                if !self.list(path)?.is_empty() {
                    return Err(ErrorKind::DirectoryNotEmpty.into());
                }
                (name.item, name.moved_in) = (None, Some(stage));
                self.overlay.has_directory_edits = true;
            }
            Edit::Rename { to, .. } => {
                let target = self.name(stage, to)?;
                self.ensure_free(stage, to, &target)?;
                self.ensure_no_later_edit(stage, path)?;
                if to.starts_with(path) {
                    return Err(io::Error::other("it cannot be moved into itself"));
                }
                let item = Some(name.item.take().ok_or(ErrorKind::NotFound)?);
                name.moved_in = Some(stage);
                self.move_descendants(path, to);
                self.overlay.names.insert_mut(to.clone(), Name { item, existed: target.existed, ..name.clone() });
                self.overlay.has_directory_edits |= kind != Some(Kind::File);
            }
        }
        self.overlay.names.insert_mut(path.to_owned(), name);
        Ok(())
    }

    /// What `path` stands for now, for an edit in `stage`.
    fn name(&mut self, stage: Stage, path: &Path) -> io::Result<Name> {
        let own = self.overlay.names.get(path);
        let ancestors = self.overlay.planned_ancestors(path).map(|(_, name)| name);
        if own.into_iter().chain(ancestors).any(|name| name.moved_in > Some(stage)) {
            return Err(io::Error::other("a later stage of the plan renames, creates or removes it"));
        }
        if let Some(name) = own {
            return Ok(name.clone());
        }
        let Location::Disk(origin) = self.overlay.locate(path) else { return Ok(Name::default()) };
        let origin = origin.into_owned();
        if let Some(inside) = self.archives.find(&origin) {
            let item = inside.named().map(|member| Item::of_member(&origin, member));
            return Ok(Name { existed: item.is_some(), item, ..Name::default() });
        }
        if !self.overlay.expected_files.contains_key(&origin) {
            self.overlay
                .expected_files
                .insert_mut(origin.clone(), Stat::of_name(&origin)?.map(|stat| Expected { stat, checksum: None }));
        }
        let item = self.overlay.expected_files[&origin].as_ref().map(|Expected { stat, .. }| Item {
            kind: stat.kind,
            content: Content::stored(&origin, 0..if stat.kind == Kind::File { stat.size_bytes } else { 0 }),
            origin: Some(origin.clone()),
            access: stat.known_access(),
        });
        Ok(Name { existed: item.is_some(), item, ..Name::default() })
    }

    /// Notes the checksum of a file on disk whose bytes or name an edit changes.
    fn expect_bytes(&mut self, origin: &Path) {
        let lacking = self.overlay.expected_file(origin).filter(|file| file.checksum.is_none());
        if let Some(file) =
            lacking.map(|file| self.with_checksum(origin, file.stat)).filter(|file| file.checksum.is_some())
        {
            self.overlay.expected_files.insert_mut(origin.to_owned(), Some(file));
        }
    }

    fn with_checksum(&self, path: &Path, stat: Stat) -> Expected {
        // Opening and closing one of our own lock files would release the lock.
        let is_read = stat.kind == Kind::File && !self.own_locks.contains(stat.id);
        Expected { stat, checksum: is_read.then(|| self.expected_checksum(path, 0..stat.size_bytes)).flatten() }
    }

    /// Only a plan that is made under the lock can be applied, so no other pays for checksums.
    fn expected_checksum(&self, path: &Path, range: Range<Position>) -> Option<Checksum> {
        (!self.own_locks.is_empty()).then(|| self.checksum(path, range).map_err(|cause| cause.to_string()))
    }

    /// Notes the checksums of the bytes that come from another file than `own`.
    fn expect_copies(&mut self, content: &Content, own: Option<&Path>) {
        for piece in content.pieces() {
            if let Piece::Stored(path, range) = piece
                && Some(path.as_path()) != own
                && let key = (path.clone(), range.clone())
                && !self.overlay.expected_copies.contains_key(&key)
                && let Some(checksum) = self.expected_checksum(path, range.clone())
            {
                self.overlay.expected_copies.insert_mut(key, checksum);
            }
        }
    }

    fn move_descendants(&mut self, from: &Path, to: &Path) {
        let below = |top: &Path| -> Vec<_> {
            let names = self.overlay.names_from(top).filter(|(path, _)| *path != top);
            names.map(|(path, name)| (path.clone(), name.clone())).collect()
        };
        let (moved, replaced) = (below(from), below(to));
        for (path, _) in moved.iter().chain(&replaced) {
            self.overlay.names.remove_mut(path);
        }
        for (path, name) in moved {
            self.overlay.names.insert_mut(to.join(path.strip_prefix(from).unwrap_or(&path)), name);
        }
    }

    fn ensure_free(&self, stage: Stage, path: &Path, name: &Name) -> io::Result<()> {
        if name.item.is_some() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, format!("{} exists", path.shown())));
        }
        self.ensure_no_later_edit(stage, path)?;
        self.ensure_parent(path)
    }

    fn ensure_parent(&self, path: &Path) -> io::Result<()> {
        match self.kind(path.parent().unwrap_or(path))? {
            Kind::Directory => Ok(()),
            _ => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn ensure_no_later_edit(&self, stage: Stage, top: &Path) -> io::Result<()> {
        let last_stage = |name: &Name| name.moved_in.max(name.written_in).max(name.access_set_in);
        match self.overlay.names_from(top).find(|(_, name)| last_stage(name) > Some(stage)) {
            Some((path, _)) => Err(io::Error::other(format!("a later stage of the plan changes {}", path.shown()))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_that_could_not_be_applied_are_refused_and_leave_no_trace() {
        let root = tempfile::TempDir::new().unwrap();
        let path = |relative: &str| root.path().join(relative);
        let write = |relative: &str| Edit::Write { path: path(relative), content: vec![1].into() };
        let rename = |from: &str, to: &str| Edit::Rename { from: path(from), to: path(to) };
        std::fs::create_dir(path("a-0")).unwrap();
        ["a-0/one", "a-0/two"].iter().for_each(|file| std::fs::write(path(file), "old").unwrap());
        let mut store = Store::default();
        store.plan(Stage::Checkpoints, rename("a-0", "b-0")).unwrap();
        for (stage, edit) in [
            (Stage::Logs, write("b-0/one")),
            (Stage::Logs, Edit::CreateDirectory(path("a-0"))),
            (Stage::Finish, write("a-0/one")),
            (Stage::Finish, rename("b-0/one", "b-0/two")),
            (Stage::Finish, rename("b-0/none", "b-0/three")),
            (Stage::Finish, Edit::RemoveDirectory(path("b-0"))),
        ] {
            assert!(store.plan_all(vec![(Stage::Finish, write("new")), (stage, edit.clone())]).is_err(), "{edit:?}");
        }
        let changes: Vec<_> = store.planned().changes().map(|change| (change.path.to_owned(), change.kind)).collect();
        assert_eq!(changes, [(path("a-0"), None), (path("b-0"), Some(Kind::Directory))]);
        assert_eq!(store.read(&path("b-0/two")).unwrap(), b"old");
    }
}
