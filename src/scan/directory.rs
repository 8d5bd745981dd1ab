//! The files at the top of one log directory.

use super::metadata_snapshot::{self, SnapshotFault};
use super::stored::{Owners, Stored};
use super::unfinished::NamedJournal;
use crate::format::checkpoint::{self, Checkpoint, Offsets};
use crate::format::identity::CleanShutdownFile;
use crate::format::names::{self, CheckpointKind, PartitionDirName};
use crate::format::{LeaderEpoch, Offset};
use crate::scan::given::LogDir;
use crate::store::Store;
use crate::store::lock::LockState;
use crate::store::source::Access;

#[derive(Clone, Debug)]
pub struct LogDirScan {
    pub dir: LogDir,
    checkpoints: [Stored<Checkpoint<Offsets>>; 4],
    pub clean_shutdown_file: Stored<CleanShutdownFile>,
    pub bootstrap: Stored<Option<SnapshotFault>>,
    /// The mark of a run that has not finished, with the journal that it names.
    pub unfinished_repair: Stored<Option<NamedJournal>>,
    pub lock: LockState,
    /// The lock is known to be taken.
    pub is_live: bool,
    pub access: Option<Access>,
    /// The same for all log directories on one disk.
    pub device: Option<u64>,
}

impl LogDirScan {
    pub fn read(store: &Store, dir: &LogDir) -> Self {
        // The owners of these few files are looked up when they are needed.
        let mut unnoted = Owners::default();
        let path = |name: &str| dir.path.join(name);
        let checkpoints = CheckpointKind::ALL.map(|kind| {
            unnoted.parse(store, &path(kind.file_name()), dir.has(kind.file_name()), checkpoint::parse_offsets)
        });
        let journal = |text: &[u8]| NamedJournal::parse(store, text);
        let lock = store.lock_state(&dir.path);
        Self {
            dir: dir.clone(),
            checkpoints,
            clean_shutdown_file: unnoted.parse(
                store,
                &path(names::CLEAN_SHUTDOWN_FILE),
                dir.has(names::CLEAN_SHUTDOWN_FILE),
                CleanShutdownFile::parse,
            ),
            bootstrap: unnoted.open(store, &path(names::BOOTSTRAP), dir.has(names::BOOTSTRAP), |source| {
                Ok(metadata_snapshot::verify(source, LeaderEpoch(0)))
            }),
            unfinished_repair: unnoted.parse(
                store,
                &path(names::UNFINISHED_REPAIR),
                dir.has(names::UNFINISHED_REPAIR),
                journal,
            ),
            is_live: lock == LockState::Locked,
            lock,
            access: store.access(&dir.path),
            device: store.device(&dir.path),
        }
    }

    pub fn checkpoint(&self, kind: CheckpointKind) -> &Stored<Checkpoint<Offsets>> {
        &self.checkpoints[kind as usize]
    }

    /// A directory's entry, even in a file that the broker rejects.
    pub fn stored(&self, kind: CheckpointKind, partition_dir: &PartitionDirName) -> Option<Offset> {
        self.checkpoint(kind)
            .get()
            .filter(|_| partition_dir.is_checkpointed())?
            .entries
            .get(&partition_dir.partition)
            .copied()
    }

    /// A directory's entry as the broker will have it.
    pub fn loaded(&self, kind: CheckpointKind, partition_dir: &PartitionDirName) -> Option<Offset> {
        self.stored(kind, partition_dir)
            .filter(|_| self.checkpoint(kind).get().is_some_and(|file| file.rejection.is_none()))
    }

    /// The partition's recovery point and high watermark. Each is an offset at which a batch once ended.
    pub fn checkpointed_ends(&self, name: &PartitionDirName) -> [Option<Offset>; 2] {
        [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| self.loaded(kind, name))
    }

    /// Each of `log.dirs` has them from its first start on.
    pub fn has_checkpoints(&self) -> bool {
        self.checkpoints.iter().any(|file| !file.is_absent())
    }

    pub fn has_clean_shutdown_file(&self) -> bool {
        !self.clean_shutdown_file.is_absent()
    }
}
