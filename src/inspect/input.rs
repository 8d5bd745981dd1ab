//! What `dump` reads for a PATH.

use std::path::{Path, PathBuf};

use super::batches::Batches;
use crate::error::{At, Error, Result};
use crate::finding::Finding;
use crate::format::Offset;
use crate::format::names::{self, FileKind, FileName, Part, Stage};
use crate::scan::discover;
use crate::scan::given::{Layout, LogDir, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::recognise::File;
use crate::state::unchecked;
use crate::store::Store;
use crate::store::lock::LockState;

pub enum Input {
    Batches(Batches),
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
    pub fn find(store: &Store, path: &Path, kind: Option<FileKind>) -> Result<Vec<Self>> {
        if store.is_file(path) {
            let is_lock = path.ends_with(names::LOCK);
            return Ok(Vec::from_iter((!is_lock).then(|| Self::of_file(store, path, kind)).transpose()?));
        }
        let dirs = discover::discover(store, path)?;
        if !store.is_directory(path) {
            return Err(Error::at(path, "it is not a regular file"));
        }
        let left_out =
            dirs.iter().flat_map(|dir| &dir.unchecked).map(|it| Ok(Self::LeftOut(unchecked::finding(it).into())));
        let logs = dirs.iter().flat_map(|dir| dir.partition_dirs.iter().map(move |at| (dir, at)));
        left_out.chain(logs.map(|(dir, at)| batches(store, dir, at, None).map(Self::Batches))).collect()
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

    fn of_file(store: &Store, path: &Path, kind: Option<FileKind>) -> Result<Self> {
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
            && let Ok(batches) = batches(store, dir, at, Some(offset))
            && batches.path == path
        {
            return Ok(Self::Batches(batches));
        }
        let dir = discover::alone(store, path, layout, true);
        batches(store, &dir, &dir.partition_dirs[0], None).map(Self::Batches)
    }
}

/// With `only_segment`, the path is that of the segment which the broker would load there.
fn batches(store: &Store, dir: &LogDir, at: &PartitionPath, only_segment: Option<Offset>) -> Result<Batches> {
    let mut at = at.with_all_files();
    if let Layout::MetadataSnapshot(_) = at.layout {
        // A snapshot's batches are numbered from 0.
        at.layout = Layout::Segment { base_offset: Some(Offset::ZERO) };
    }
    let partition_dir = Box::new(PartitionDir::read(store, &at).at(&at.path)?);
    let named = partition_dir.segments.iter().find(|files| Some(files.base_offset) == only_segment);
    let path = named.map_or(at.path, |files| partition_dir.path_of(files, Part::Log));
    Ok(Batches { path, partition_dir, only_segment, is_identified: !dir.is_complete })
}
