//! The files at the top of one log directory.

use super::metadata_snapshot::{self, SnapshotFault};
use super::stored::{Owners, Stored};
use crate::disk::Disk;
use crate::disk::discover::LogDir;
use crate::disk::source::Access;
use crate::format::Offset;
use crate::format::checkpoint::{self, Checkpoint, Offsets};
use crate::format::identity::CleanMarker;
use crate::format::names::{self, CheckpointKind, FolderName};

#[derive(Clone, Debug)]
pub struct Directory {
    pub dir: LogDir,
    checkpoints: [Stored<Checkpoint<Offsets>>; 4],
    pub marker: Stored<CleanMarker>,
    pub bootstrap: Stored<Option<SnapshotFault>>,
    /// The journal of a repair that has not finished.
    pub unfinished_repair: Stored<String>,
    /// A broker holds its lock.
    pub is_live: bool,
    pub access: Option<Access>,
    pub owners: Owners,
}

impl Directory {
    pub fn read(disk: &Disk, dir: &LogDir) -> Self {
        let mut owners = Owners::default();
        let path = |name: &str| dir.path.join(name);
        let checkpoints = CheckpointKind::ALL.map(|kind| {
            owners.parse(disk, &path(kind.file_name()), dir.has(kind.file_name()), checkpoint::parse_offsets)
        });
        // The broker needs no right to write these.
        let mut unnoted = Owners::default();
        let text = |file: &[u8]| String::from_utf8_lossy(file).into_owned();
        Self {
            dir: dir.clone(),
            checkpoints,
            marker: unnoted.parse(disk, &path(names::CLEAN_MARKER), dir.has(names::CLEAN_MARKER), CleanMarker::parse),
            bootstrap: unnoted.open(disk, &path(names::BOOTSTRAP), dir.has(names::BOOTSTRAP), |source| {
                Ok(metadata_snapshot::verify(source, 0))
            }),
            unfinished_repair: unnoted.parse(
                disk,
                &path(names::UNFINISHED_REPAIR),
                dir.has(names::UNFINISHED_REPAIR),
                text,
            ),
            is_live: disk.own_locks.is_held_by_another(&dir.path),
            access: disk.folder_access(&dir.path),
            owners,
        }
    }

    pub fn checkpoint(&self, kind: CheckpointKind) -> &Stored<Checkpoint<Offsets>> {
        &self.checkpoints[kind as usize]
    }

    /// A folder's entry, even in a file that the broker rejects.
    pub fn stored(&self, kind: CheckpointKind, folder: &FolderName) -> Option<Offset> {
        self.checkpoint(kind).get().filter(|_| folder.is_checkpointed())?.entries.get(&folder.partition).copied()
    }

    /// A folder's entry as the broker will have it.
    pub fn loaded(&self, kind: CheckpointKind, folder: &FolderName) -> Option<Offset> {
        self.stored(kind, folder).filter(|_| self.checkpoint(kind).get().is_some_and(|file| file.rejection.is_none()))
    }

    /// Under tiered storage the log start may lie below the first segment.
    pub fn log_start_offset(
        &self,
        folder: &FolderName,
        first_segment: Option<Offset>,
        is_tiered: bool,
    ) -> Option<Offset> {
        let entry = self.loaded(CheckpointKind::LogStart, folder);
        if is_tiered { Some(entry.unwrap_or(0).max(0)) } else { entry.max(first_segment) }
    }

    pub fn has_marker(&self) -> bool {
        !self.marker.is_absent()
    }
}
