//! Recognises what a PATH is: by its name if that is Kafka's, else by its bytes.

use std::path::{Path, PathBuf};

use super::batches::{Batches, Place};
use crate::error::{At, Error, Result};
use crate::format::batch::OFFSET_LIMIT;
use crate::format::identity::{self, CleanShutdownFile, MetaProperties};
use crate::format::names::{self, CheckpointKind, FileName, Part, PartitionDirName, Stage};
use crate::format::quorum_state::QuorumState;
use crate::format::{Offset, checkpoint, producer_snapshot};
use crate::scan::discover::{self, LogDir, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;
use crate::store::lock::LockState;

/// Only a segment is larger than this, among the files that are recognised by their contents.
const SMALL_FILE_BYTES: u64 = 16 << 20;

pub enum Input {
    Batches(Batches),
    /// An index's offsets count from `base_offset`.
    File {
        path: PathBuf,
        kind: FileKind,
        base_offset: Option<Offset>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FileKind {
    Log,
    Index,
    Timeindex,
    Txnindex,
    ProducerSnapshot,
    OffsetCheckpoint,
    LeaderEpochs,
    PartitionMetadata,
    MetaProperties,
    QuorumState,
    CleanShutdownFile,
    RemoteOffsets,
}

impl Input {
    /// One input for a file, and one for each partition at or below a directory.
    pub fn find(store: &Store, path: &Path, kind: Option<FileKind>) -> Result<Vec<Self>> {
        if store.is_file(path) {
            return Ok(Vec::from_iter(Self::of_file(store, path, kind)?));
        }
        let dirs = discover::discover(store, path)?;
        if !store.is_directory(path) {
            return Err(Error::at(path, "it is not a regular file"));
        }
        let partition_dirs =
            dirs.iter().flat_map(|dir| dir.partition_dirs.iter().map(move |partition_dir| (dir, partition_dir)));
        partition_dirs
            .map(|(dir, partition_dir)| partition(store, dir, partition_dir, None).map(Self::Batches))
            .collect()
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Batches(batches) => &batches.path,
            Self::File { path, .. } => path,
        }
    }

    /// The log directory around this, if a broker is running on it.
    pub fn live_dir(&self, store: &Store) -> Option<PathBuf> {
        let path = store.canonical(self.path()).ok()?;
        path.ancestors().skip(1).take(2).find(|dir| store.lock_state(dir) == LockState::Locked).map(Path::to_owned)
    }

    fn of_file(store: &Store, path: &Path, kind: Option<FileKind>) -> Result<Option<Self>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name == names::LOCK {
            return Ok(None);
        }
        store.open(path).at(path)?;
        let digits = name.split(['.', '_']).next().unwrap_or_default();
        let is_numbered = digits.len() == 20 || name[digits.len()..].starts_with('_');
        let base_offset =
            digits.parse().ok().filter(|offset| is_numbered && (Offset::ZERO..OFFSET_LIMIT).contains(offset));
        let kind = kind.or_else(|| by_name(&name, base_offset.is_some())).or_else(|| by_bytes(store, path));
        let kind = kind.ok_or_else(|| {
            Error::at(path, "neither its name nor its contents show which of Kafka's files it is. Say so with --kind")
        })?;
        if kind != FileKind::Log {
            return Ok(Some(Self::File { path: path.to_owned(), kind, base_offset }));
        }
        if let FileName::Numbered { offset, part: Part::Log, stage: Stage::Current } = FileName::parse(&name)
            && let Ok([dir]) = discover::discover(store, path).as_deref()
            && let Some(partition_dir) = dir.partition_dirs.first()
            && let Ok(batches) = partition(store, dir, partition_dir, Some(offset))
            && batches.path == path
        {
            return Ok(Some(Self::Batches(batches)));
        }
        let parent = path.parent().and_then(|parent| store.canonical(parent).ok()).unwrap_or_default();
        let parent = PartitionDirName::parse(&parent.file_name().unwrap_or_default().to_string_lossy());
        let mut topic = parent.map(|name| name.partition.topic).unwrap_or_default();
        if name.contains(".checkpoint") {
            topic = names::METADATA_TOPIC.to_owned();
        }
        // The remote index cache is the only other place with such names, and it has no batches.
        let place = Place::Alone { base_offset: base_offset.filter(|_| digits.len() == 20) };
        Ok(Some(Self::Batches(recognising_metadata(store, Batches { path: path.to_owned(), topic, place }))))
    }
}

/// With `only_segment`, the path is that of the segment which the broker would load there.
fn partition(store: &Store, dir: &LogDir, at: &PartitionPath, only_segment: Option<Offset>) -> Result<Batches> {
    let partition_dir =
        Box::new(PartitionDir::read(store, &PartitionPath { only_file: None, ..at.clone() }).at(&at.path)?);
    let named = partition_dir.segments.iter().find(|files| Some(files.base_offset) == only_segment);
    let batches = Batches {
        path: named.map_or_else(|| at.path.clone(), |files| partition_dir.path_of(files, Part::Log)),
        topic: at.name.partition.topic.clone(),
        place: Place::Partition { partition_dir, log_dir: dir.path.clone(), only_segment },
    };
    Ok(if dir.identity.is_some() { batches } else { recognising_metadata(store, batches) })
}

/// Outside a log directory, a partition directory may be a renamed copy.
fn recognising_metadata(store: &Store, mut batches: Batches) -> Batches {
    if !batches.topic.starts_with("__") && batches.starts_like_metadata(store) {
        batches.topic = names::METADATA_TOPIC.to_owned();
    }
    batches
}

/// Kafka's name may be followed by anything: `.tmp`, `.deleted`, `.bak`.
fn by_name(name: &str, is_numbered: bool) -> Option<FileKind> {
    let full_names = [
        (names::EPOCHS, FileKind::LeaderEpochs),
        (names::PARTITION_METADATA, FileKind::PartitionMetadata),
        (names::META_PROPERTIES, FileKind::MetaProperties),
        (names::QUORUM_STATE, FileKind::QuorumState),
        (names::CLEAN_SHUTDOWN_FILE, FileKind::CleanShutdownFile),
        (names::BOOTSTRAP, FileKind::Log),
        ("_rlmm_committed_offsets", FileKind::RemoteOffsets),
    ];
    let checkpoints = CheckpointKind::ALL.map(|kind| (kind.file_name(), FileKind::OffsetCheckpoint));
    let by_full_name = full_names.into_iter().chain(checkpoints).find(|(known, _)| name.starts_with(known));
    // Other programs have logs, snapshots and checkpoints too.
    let by_suffix = |suffix: &str| match suffix {
        "index" => Some(FileKind::Index),
        "timeindex" => Some(FileKind::Timeindex),
        "txnindex" => Some(FileKind::Txnindex),
        "log" if is_numbered => Some(FileKind::Log),
        "snapshot" if is_numbered => Some(FileKind::ProducerSnapshot),
        "checkpoint" if name.starts_with("0000") => Some(FileKind::Log),
        _ => None,
    };
    by_full_name.map(|(_, kind)| kind).or_else(|| name.split('.').skip(1).find_map(by_suffix))
}

/// Indexes have no signature, so only their names identify them.
fn by_bytes(store: &Store, path: &Path) -> Option<FileKind> {
    let source = store.open(path).ok()?;
    let file = if source.size_bytes() <= SMALL_FILE_BYTES { source.read_whole().ok()? } else { Vec::new() };
    let (offsets, epochs) = (checkpoint::parse_offsets, checkpoint::parse_epochs);
    let is_checkpoint = file.starts_with(b"0\n") || file.starts_with(b"0\r");
    Some(match file.first() {
        Some(b'{') if QuorumState::parse(&file).is_ok() => FileKind::QuorumState,
        Some(b'{') if CleanShutdownFile::parse(&file) != CleanShutdownFile::Garbled => FileKind::CleanShutdownFile,
        Some(b'v') if identity::parse_topic_id(&file).is_ok() => FileKind::PartitionMetadata,
        _ if is_checkpoint && !epochs(&file).entries.is_empty() => FileKind::LeaderEpochs,
        _ if is_checkpoint && (!offsets(&file).entries.is_empty() || offsets(&file).rejection.is_none()) => {
            FileKind::OffsetCheckpoint
        }
        _ if producer_snapshot::parse(&file).is_ok() => FileKind::ProducerSnapshot,
        _ if Walker::new(&source, Hints::default()).any(|item| matches!(item, Item::Batch(_))) => FileKind::Log,
        _ if MetaProperties::parse(&file).is_ok_and(|meta| meta.cluster_id.is_some()) => FileKind::MetaProperties,
        _ => return None,
    })
}
