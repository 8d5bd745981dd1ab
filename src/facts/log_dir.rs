//! What is true of one log directory.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::assignment::past_end;
use super::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, LOCK, PartitionDirKind, PartitionDirName};
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::scan::stored::Owners;
use crate::store::Kind;
use crate::store::source::Access;

pub struct LogDirFacts {
    pub scan: Arc<LogDirScan>,
    /// Its partitions' numbers among the node's.
    pub partitions: Range<usize>,
    /// It has offset checkpoints, as each of `log.dirs` has after its first start.
    pub has_checkpoints: bool,
    /// It is a `metadata.log.dir` that is not among `log.dirs`, so the broker loads no partition from it.
    pub is_for_metadata_only: bool,
    /// Files and dead links that are named like partitions. Each may hide one that was not read.
    pub unreachable: Vec<PathBuf>,
    /// After a clean shutdown it has no partition directory at all, though its checkpoints list so many with records.
    pub emptied_of: Option<usize>,
    pub unwritable: Option<Unwritable>,
}

/// Files that the log directory's owner cannot write.
pub struct Unwritable {
    pub first: PathBuf,
    pub access: Access,
    pub count: u64,
}

impl LogDirFacts {
    pub(super) fn of(scan: Arc<LogDirScan>, numbers: Range<usize>, node: &Node, all: &[PartitionFacts]) -> Self {
        let (dir, partitions) = (&scan.dir, &all[numbers.clone()]);
        let has_checkpoints = CheckpointKind::ALL.iter().any(|kind| !scan.checkpoint(*kind).is_absent());
        let listed = node.config.iter().flat_map(|(_, config)| &config.log_dirs);
        let has_started = matches!(partitions, [log] if !log.scan.quorum_state.is_absent());
        let is_unreachable = |name: &std::ffi::OsStr| {
            PartitionDirName::parse(&name.to_string_lossy()).is_some_and(|name| name.is_checkpointed())
        };
        let unreachable =
            dir.others.iter().filter(|entry| entry.kind != Kind::Directory && is_unreachable(&entry.name));
        Self {
            has_checkpoints,
            is_for_metadata_only: dir.metadata_log().is_some()
                && dir.partition_dirs.len() == 1
                && !has_checkpoints
                && has_started
                && listed.map(Path::new).all(|listed| dir.path != listed),
            unreachable: unreachable.map(|entry| dir.path.join(&entry.name)).collect(),
            emptied_of: emptied_of(&scan),
            unwritable: unwritable(&scan, partitions).filter(|_| dir.is_complete),
            partitions: numbers,
            scan,
        }
    }

    pub fn path(&self) -> &Path {
        &self.scan.dir.path
    }

    /// Whether the log directory itself was a PATH, and `--topic` left none of its partitions out.
    pub fn is_given_in_full(&self) -> bool {
        self.scan.dir.is_complete && self.partitions.len() == self.scan.dir.partition_dirs.len()
    }

    /// As a copy may be. Owners and modes then say nothing of the broker's own disk.
    pub fn is_read_only(&self) -> bool {
        self.scan.access.is_some_and(|own| own.uid != 0 && own.mode & 0o200 == 0)
    }
}

fn emptied_of(scan: &LogDirScan) -> Option<usize> {
    if !scan.dir.is_complete || !scan.dir.partition_dirs.is_empty() || !scan.has_clean_shutdown_file() {
        return None;
    }
    let names = scan.checkpoint(CheckpointKind::RecoveryPoint).get()?.entries.keys();
    let directories = names.map(|name| PartitionDirName { partition: name.clone(), kind: PartitionDirKind::Live });
    Some(directories.filter(|name| past_end(scan, name).is_some()).count()).filter(|count| *count > 0)
}

/// The mode bits of `file` that apply to the broker. It is taken to run as the log directory's owner, in its group.
pub fn rights(log_dir: Access, file: Access) -> u32 {
    0o7 & match () {
        _ if file.uid == log_dir.uid => file.mode >> 6,
        _ if file.gid == log_dir.gid => file.mode >> 3,
        _ => file.mode,
    }
}

fn unwritable(scan: &LogDirScan, partitions: &[PartitionFacts]) -> Option<Unwritable> {
    let own = scan.access.filter(|own| own.uid != 0 && own.mode & 0o200 != 0)?;
    let rights = |file: &Access| rights(own, *file);
    let mut owners = Owners::default();
    partitions.iter().for_each(|partition| owners.absorb(partition.scan.owners.clone()));
    owners.note(&scan.dir.path.join(LOCK), scan.lock_access);
    // Checkpoints are replaced by renaming, so reading them is enough.
    let checkpoints = scan.owners.0.iter().filter(|(access, _)| rights(access) & 0o4 == 0);
    let denied: Vec<_> = owners.0.iter().filter(|(access, _)| rights(access) & 0o6 != 0o6).chain(checkpoints).collect();
    let (access, (first, _)) = denied.first()?;
    Some(Unwritable { first: first.clone(), access: **access, count: denied.iter().map(|(_, (_, count))| count).sum() })
}
