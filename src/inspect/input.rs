//! What `dump` reads for a PATH.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::batches::{Batches, is_deleted_segment};
use super::findings;
use super::log_facts::{Given, GivenDir};
use crate::error::{Error, Result};
use crate::finding::{Code, Finding};
use crate::format::Offset;
use crate::format::names::{self, FileKind, FileName, Part, Stage};
use crate::scan::discover;
use crate::scan::given::Layout;
use crate::scan::recognise::File;
use crate::state::unchecked;
use crate::store::Store;
use crate::store::lock::LockState;
use crate::words::counted;

pub enum Input {
    Batches(Box<Batches>),
    /// An index's offsets count from `base_offset`.
    File {
        path: PathBuf,
        kind: FileKind,
        base_offset: Option<Offset>,
    },
    /// Something below the PATH that is not shown.
    LeftOut(Box<Finding>),
}

impl Input {
    /// One input for a file, and one for each log at or below a directory.
    pub fn find(store: &Store, given: &Arc<Given>, path: &Path, kind: Option<FileKind>) -> Result<Vec<Self>> {
        if store.is_file(path) {
            let is_lock = path.ends_with(names::LOCK);
            return Ok(Vec::from_iter((!is_lock).then(|| Self::of_file(store, given, path, kind)).transpose()?));
        }
        let dirs = discover::discover(store, path)?;
        if !store.is_directory(path) {
            return Err(Error::at(path, "it is not a regular file"));
        }
        let left_out = dirs.iter().flat_map(|dir| &dir.unchecked);
        let mut inputs: Vec<_> = left_out.map(|it| Self::LeftOut(unchecked::finding(it).into())).collect();
        for dir in dirs.into_iter().map(|dir| GivenDir::new(given, dir)) {
            for at in &dir.dir.partition_dirs {
                inputs.push(Self::Batches(Batches::new(store, &dir, at, None)?.into()));
            }
        }
        Ok(inputs)
    }

    /// Puts each partition's `.log.deleted` files before it if `are_read`, or else a note that they are left out.
    pub fn with_deleted_files(store: &Store, given: &Arc<Given>, inputs: Vec<Self>, are_read: bool) -> Vec<Self> {
        let mut all = Vec::new();
        for input in inputs {
            match &input {
                Self::LeftOut(finding) if is_deleted_segment(finding.path()) => continue,
                Self::Batches(batches) => match &batches.deleted_files()[..] {
                    files if are_read => all.extend(files.iter().map(|path| Self::of_deleted_file(store, given, path))),
                    [] => {}
                    files => {
                        let count = counted(files.len(), ".log.deleted file");
                        let sentence = format!("Left out: {count}. --with-deleted-files shows their records");
                        all.push(Self::LeftOut(findings::note(Code::NotChecked, &batches.path, sentence).into()));
                    }
                },
                _ => {}
            }
            all.push(input);
        }
        all
    }

    /// A note in its place if no consumer reads it.
    pub fn or_note_if_not_consumed(self) -> Self {
        let Some(batches) = self.batches().filter(|it| it.is_hidden_from_consumers()) else { return self };
        let sentence = "Left out, because no consumer reads a -delete, -future or -stray directory. Name it to read it";
        Self::LeftOut(findings::note(Code::NotChecked, &batches.path, sentence).into())
    }

    pub fn batches(&self) -> Option<&Batches> {
        if let Self::Batches(batches) = self { Some(batches) } else { None }
    }

    fn of_deleted_file(store: &Store, given: &Arc<Given>, path: &Path) -> Self {
        let unreadable = |error| Self::LeftOut(findings::error(Code::FileUnreadable, path, error).into());
        Self::of_file(store, given, path, Some(FileKind::Log)).unwrap_or_else(unreadable)
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Batches(batches) => &batches.path,
            Self::File { path, .. } => path,
            Self::LeftOut(finding) => finding.path(),
        }
    }

    /// The log directory around this, if a broker is running on it.
    pub fn live_dir(&self, store: &Store) -> Option<PathBuf> {
        let path = store.canonical(self.path()).ok()?;
        path.ancestors().skip(1).take(2).find(|dir| store.lock_state(dir) == LockState::Locked).map(Path::to_owned)
    }

    fn of_file(store: &Store, given: &Arc<Given>, path: &Path, kind: Option<FileKind>) -> Result<Self> {
        let layout = match discover::named_file(store, path, kind)? {
            File::Small { kind, base_offset } => return Ok(Self::File { path: path.to_owned(), kind, base_offset }),
            File::Segment { base_offset } => Layout::Segment { base_offset },
            File::MetadataSnapshot(id) => Layout::MetadataSnapshot(id),
            _ => {
                let problem = "neither its name nor its contents show which of Kafka's files it is. Say so with --kind";
                return Err(Error::at(path, problem));
            }
        };
        let name = FileName::parse(&path.file_name().unwrap_or_default().to_string_lossy());
        if let FileName::Numbered { offset, part: Part::Log, stage: Stage::Current } = name
            && let Ok([dir]) = discover::discover(store, path).as_deref()
            && let Some(at) = dir.partition_dirs.first()
            && let Ok(batches) = Batches::new(store, &GivenDir::new(given, dir.clone()), at, Some(offset))
            && batches.path == path
        {
            return Ok(Self::Batches(batches.into()));
        }
        let dir = GivenDir::new(given, discover::alone(store, path, layout, true));
        Ok(Self::Batches(Batches::new(store, &dir, &dir.dir.partition_dirs[0], None)?.into()))
    }
}
