//! What is true of one log directory.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::assignment::past_end;
use super::options::Options;
use super::partition::PartitionFacts;
use super::permissions::Permissions;
use crate::format::names::{CheckpointKind, PartitionDirName};
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::store::{Kind, Store};
use crate::sys::mount::Mount;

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
    /// `None` unless it was given in full.
    pub permissions: Option<Permissions>,
    pub mount: Option<Mount>,
}

impl LogDirFacts {
    pub(super) fn of(
        store: &Store,
        scan: Arc<LogDirScan>,
        numbers: Range<usize>,
        node: &Node,
        all: &[PartitionFacts],
        options: &Options,
    ) -> Self {
        let (dir, partitions) = (&scan.dir, &all[numbers.clone()]);
        let has_checkpoints = scan.has_checkpoints();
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
            permissions: Permissions::of(store, node, &scan, partitions, options),
            mount: store.mount(&dir.path),
            partitions: numbers,
            scan,
        }
    }

    /// A file or directory that the broker's user cannot use, where that is an error.
    pub fn unwritable(&self) -> Option<&Path> {
        Some(&self.permissions.as_ref().filter(|it| it.are_the_brokers)?.denied.as_ref()?.first.path)
    }

    pub fn path(&self) -> &Path {
        &self.scan.dir.path
    }

    /// Whether the log directory itself was a PATH, and `--topic` left none of its partitions out.
    pub fn is_given_in_full(&self) -> bool {
        self.scan.dir.is_complete && self.partitions.len() == self.scan.dir.partition_dirs.len()
    }
}

fn emptied_of(scan: &LogDirScan) -> Option<usize> {
    if !scan.dir.is_complete || !scan.dir.partition_dirs.is_empty() || !scan.has_clean_shutdown_file() {
        return None;
    }
    let names = scan.checkpoint(CheckpointKind::RecoveryPoint).get()?.entries.keys();
    let directories = names.map(|name| PartitionDirName::live(name.clone()));
    Some(directories.filter(|name| past_end(scan, name).is_some()).count()).filter(|count| *count > 0)
}
