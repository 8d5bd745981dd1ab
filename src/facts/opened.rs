//! What is read of a node before its partitions: the files at the top of its log directories, and its metadata log.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::metadata::Metadata;
use super::options::Options;
use super::quorum::{self, Quorum};
use super::settings::lacks_log_dirs;
use super::voters::{ElectionState, Member, MetadataLog};
use crate::format::names::METADATA_TOPIC;
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::scan::partition::PartitionScan;
use crate::store::Store;

pub(super) struct OpenedNode {
    pub given: Node,
    /// In the order of `given.dirs`.
    pub log_dirs: Vec<LogDirScan>,
    pub metadata: Metadata,
    pub log: Option<ScannedMetadataLog>,
    pub lacks_log_dirs: bool,
    /// The settings name its log directories and all were given, so a metadata log that was not given does not exist.
    pub has_all_log_dirs: bool,
    pub member: Member,
    pub cluster_paths: Option<Arc<[PathBuf]>>,
}

/// It is scanned even if `--topic` leaves it out, since the quorum's election depends on it.
#[derive(Clone)]
pub(super) struct ScannedMetadataLog {
    pub scan: Arc<PartitionScan>,
    pub quorum: Quorum,
}

impl OpenedNode {
    pub fn read(store: &Store, given: Node, options: &Options) -> Self {
        let log_dirs = scan_log_dirs(store, &given);
        let metadata = Metadata::read(store, &given, &log_dirs);
        let log = log_dirs.iter().find_map(|log_dir| {
            let at = log_dir.dir.metadata_log()?;
            let options = options.for_partition(log_dir, at, &metadata.topic_config(METADATA_TOPIC));
            let scan = Arc::new(PartitionScan::scan(store, at, options));
            Some(ScannedMetadataLog { quorum: Quorum::of(store, &scan, &metadata), scan })
        });
        let metadata = metadata.with_voters(&given, log.as_ref().map(|log| log.scan.as_ref()));
        Self::of(given, log_dirs, metadata, log)
    }

    /// For a node whose metadata log has not changed since it was read.
    pub fn with_metadata(store: &Store, given: Node, metadata: Metadata, log: Option<ScannedMetadataLog>) -> Self {
        let log_dirs = scan_log_dirs(store, &given);
        Self::of(given, log_dirs, metadata, log)
    }

    fn of(given: Node, log_dirs: Vec<LogDirScan>, metadata: Metadata, log: Option<ScannedMetadataLog>) -> Self {
        let lacks_log_dirs = lacks_log_dirs(&given, &metadata);
        let has_all_log_dirs =
            !lacks_log_dirs && given.config.as_ref().is_some_and(|(_, it)| it.directories().is_some());
        let at_start = match &log {
            Some(log) => log.quorum.at_start(&log.scan, &metadata),
            None if has_all_log_dirs && metadata.last_run.is_kraft() => MetadataLog::Loads(Arc::default()),
            None => MetadataLog::Unknown,
        };
        let member = Member {
            node_id: given.id(),
            directory_ids: given.dirs.iter().filter_map(|dir| dir.meta()?.directory_id).collect(),
            voters: metadata.voters.clone(),
            reached: log.as_ref().and_then(|log| quorum::reached(&log.scan)),
            has_lost_segments: log.as_ref().is_some_and(|log| quorum::has_lost_segments(&log.scan)),
            election_state: match &at_start {
                MetadataLog::Loads(replay) => ElectionState::of(&given, log.as_ref().map(|log| &*log.scan), replay),
                MetadataLog::Unknown | MetadataLog::StopsNode => None,
            },
            log: at_start,
        };
        Self { given, log_dirs, metadata, log, lacks_log_dirs, has_all_log_dirs, member, cluster_paths: None }
    }
}

/// Checkpoints are read before any log: under a running broker they then trail the logs, as they should.
fn scan_log_dirs(store: &Store, node: &Node) -> Vec<LogDirScan> {
    node.dirs.par_iter().map(|dir| LogDirScan::read(store, dir)).collect()
}
