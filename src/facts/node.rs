//! Reads one node, and derives what is true of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::assignment::{self, Absent};
use super::identity::Identity;
use super::log_dir::LogDirFacts;
use super::metadata::Metadata;
use super::metadata_at_start::{Choice, MetadataAtStart};
use super::opened::{OpenedNode, ScannedMetadataLog};
use super::options::Options;
use super::partition::PartitionFacts;
use super::quorum::Quorum;
use super::release::{Run, Unsupported};
use super::settings::{self, Conflict};
use super::space::{self, Shortage};
use super::voters::Member;
use super::{Fact, Unknown, broker_epoch};
use crate::scan::given::{LogDir, Node};
use crate::scan::node::each_partition_dir;
use crate::scan::partition::PartitionScan;
use crate::state::image::Image;
use crate::store::Store;
use crate::store::lock::LockState;

pub struct NodeFacts {
    pub given: Node,
    pub metadata: Metadata,
    /// In the order of `given.dirs`.
    pub log_dirs: Vec<LogDirFacts>,
    pub partitions: Vec<PartitionFacts>,
    pub identity: Identity,
    /// `None` unless the metadata log was read.
    pub quorum: Option<Quorum>,
    /// By the complete metadata, and by the metadata as the next start will have it.
    pub absent: Vec<Absent>,
    pub absent_at_start: Vec<Absent>,
    pub metadata_at_start: MetadataAtStart,
    pub next_start: Run,
    /// With the file that shows it.
    pub unsupported: Option<(PathBuf, Unsupported)>,
    pub settings_conflicts: Vec<Conflict>,
    pub shortages: Vec<Shortage>,
    /// The settings name, or the broker registered, a log directory that was not given in full.
    pub lacks_log_dirs: bool,
    /// Some partitions were left out on request.
    pub is_narrowed: bool,
    pub member: Member,
    /// The PATHs of all the nodes and digests of its cluster, if others were given.
    pub cluster_paths: Option<Arc<[PathBuf]>>,
    scanned_metadata_log: Option<ScannedMetadataLog>,
}

impl NodeFacts {
    /// Reads the log directories again, and of the partitions only those that `has_changed`.
    pub fn read_again(&self, store: &Store, options: &Options, has_changed: impl Fn(&Path) -> bool + Sync) -> Self {
        self.derive_again(store, self.open_again(store, options, &has_changed), options, has_changed)
    }

    /// It keeps the outcome of the quorum's election.
    pub(super) fn open_again(
        &self,
        store: &Store,
        options: &Options,
        has_changed: impl Fn(&Path) -> bool,
    ) -> OpenedNode {
        let node =
            Node { dirs: self.given.dirs.iter().map(|dir| dir.read_again(store)).collect(), ..self.given.clone() };
        let [before, now] = [&self.given, &node].map(|node| node.metadata_log().map(|log| log.path.as_path()));
        let mut opened = if before != now || now.is_some_and(has_changed) {
            OpenedNode::read(store, node, options)
        } else {
            OpenedNode::with_metadata(store, node, self.metadata.clone(), self.scanned_metadata_log.clone())
        };
        (opened.metadata.election, opened.cluster_paths) = (self.metadata.election.clone(), self.cluster_paths.clone());
        opened
    }

    pub(super) fn derive_again(
        &self,
        store: &Store,
        opened: OpenedNode,
        options: &Options,
        has_changed: impl Fn(&Path) -> bool + Sync,
    ) -> Self {
        let earlier: HashMap<_, _> = self.partitions.iter().map(|facts| (facts.path(), &facts.scan)).collect();
        Self::derive(store, opened, options, |path| earlier.get(path).filter(|_| !has_changed(path)).copied().cloned())
    }

    pub fn partitions_in(&self, log_dir: &LogDirFacts) -> &[PartitionFacts] {
        &self.partitions[log_dir.partitions.clone()]
    }

    pub fn metadata_log(&self) -> Option<&PartitionFacts> {
        let path = &self.given.metadata_log()?.path;
        self.partitions.iter().find(|partition| partition.path() == path)
    }

    pub fn is_live(&self) -> bool {
        self.log_dirs.iter().any(|log_dir| log_dir.scan.is_live)
    }

    /// A lock is taken, or cannot be tested.
    pub fn may_be_live(&self) -> bool {
        self.log_dirs.iter().any(|log_dir| log_dir.scan.lock != LockState::Free)
    }

    /// A node that has never run has no metadata log yet, and no partition either.
    pub fn lacks_metadata_log(&self) -> bool {
        self.next_start.is_kraft()
            && self.metadata.replay.is_none()
            && !self.metadata_at_start.is_known
            && self.given.partition_dirs().next().is_some()
    }

    /// A partition of this log directory that could not be read in full, or that had records and is not there.
    pub fn unread_partition(&self, log_dir: &LogDirFacts) -> Option<PathBuf> {
        let unread = self.partitions_in(log_dir).iter().find(|facts| facts.scan.has_unknown_bytes());
        let is_its_own =
            |absent: &&Absent| self.log_dirs[absent.log_dir].path() == log_dir.path() && absent.had_records();
        let absent = || self.absent.iter().find(is_its_own).map(|absent| log_dir.path().join(absent.name.to_string()));
        unread.map(|facts| facts.path().to_owned()).or_else(|| log_dir.unreachable.first().cloned()).or_else(absent)
    }

    pub fn has_several_metadata_logs(&self) -> bool {
        self.given.dirs.iter().filter_map(LogDir::metadata_log).nth(1).is_some()
    }

    pub(super) fn derive(
        store: &Store,
        opened: OpenedNode,
        options: &Options,
        reuse: impl Fn(&Path) -> Option<Arc<PartitionScan>> + Sync,
    ) -> Self {
        let OpenedNode { given, log_dirs, metadata, log, lacks_log_dirs, has_all_log_dirs, member, cluster_paths } =
            opened;
        let reuse = |path: &Path| {
            let metadata_log = log.as_ref().filter(|log| log.scan.partition_dir.path == path);
            metadata_log.map(|log| log.scan.clone()).or_else(|| reuse(path))
        };
        let scans = each_partition_dir(&log_dirs, |log_dir, at| {
            let scan = || {
                let config = metadata.topic_config(&at.name.partition.topic);
                Arc::new(PartitionScan::scan(store, at, options.for_partition(log_dir, at, &config)))
            };
            options.covers(at).then(|| reuse(&at.path).unwrap_or_else(scan))
        });
        let log_dirs: Vec<_> = log_dirs.into_iter().map(Arc::new).collect();

        let is_asked_about = given.metadata_log().is_some_and(|at| options.covers(at));
        let quorum = log.as_ref().filter(|_| is_asked_about).map(|log| log.quorum.clone());
        let next_start = metadata.last_run.next(&given, options.kafka);
        let last_epoch = broker_epoch::last(log_dirs.iter().map(Arc::as_ref));
        let choice = Choice::of(&metadata, quorum.as_ref(), &next_start, has_all_log_dirs, last_epoch);
        let at_start = choice.image;
        let (mut partitions, mut numbers) = (Vec::new(), Vec::new());
        for (log_dir, scans) in log_dirs.iter().zip(scans) {
            numbers.push(partitions.len()..partitions.len() + scans.len());
            let derive = |scan: Arc<PartitionScan>| {
                let assignments = choice.assign(&scan, log_dir);
                PartitionFacts::derive(scan, log_dir.clone(), &metadata, assignments)
            };
            partitions.par_extend(scans.into_par_iter().map(derive));
        }

        let metadata_at_start = choice.compare(&partitions);
        let all: Vec<_> = log_dirs.iter().map(Arc::as_ref).collect();
        let absent = |image: Fact<&Image>| match image {
            Fact::Known(image) if !lacks_log_dirs => assignment::absent(&all, &metadata, image),
            Fact::Unknown(Unknown::NoKraftMetadata) if !lacks_log_dirs && next_start.mode.is_some() => {
                assignment::absent_from_checkpoints(&all)
            }
            _ => Vec::new(),
        };
        let (absent, absent_at_start) = (absent(metadata.complete_image()), absent(at_start));
        let log_dir_facts = |(scan, numbers)| LogDirFacts::of(store, scan, numbers, &given, &partitions, options);
        let log_dirs: Vec<_> = log_dirs.into_iter().zip(numbers).map(log_dir_facts).collect();
        let settings_conflicts =
            settings::Disks { node: &given, metadata: &metadata, partitions: &partitions, absent: &absent }
                .conflicts(store);
        let shortages =
            space::Disks { log_dirs: &log_dirs, partitions: &partitions, absent: &absent, quorum: quorum.as_ref() }
                .shortages(store);
        let is_narrowed = !given.partition_dirs().all(|at| options.covers(at));
        let identity = Identity::of(&given, &metadata);
        let unsupported = Unsupported::of(&given, &next_start, metadata.image().known().copied());
        Self {
            given,
            metadata,
            log_dirs,
            partitions,
            identity,
            quorum,
            absent,
            absent_at_start,
            metadata_at_start,
            next_start,
            unsupported,
            settings_conflicts,
            shortages,
            lacks_log_dirs,
            is_narrowed,
            member,
            cluster_paths,
            scanned_metadata_log: log,
        }
    }
}
