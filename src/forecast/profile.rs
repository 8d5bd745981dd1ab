//! The rules of start-up that differ between Kafka's releases and modes.
//!
//! Where the release is one of several, each rule is that of the one which does the most harm.

use crate::facts::release::Run;
use crate::finding::Effect;
use crate::format::java::Exception;
use crate::format::release::{Mode, Release, Releases};

/// The brokers that have confirmed the forecast.
const VERIFIED: [(Release, Mode); 5] = [
    (Release(2, 8, 2), Mode::ZooKeeper),
    (Release(3, 6, 2), Mode::Kraft),
    (Release(3, 9, 2), Mode::ZooKeeper),
    (Release(3, 9, 2), Mode::Kraft),
    (Release(4, 4, 0), Mode::Kraft),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// Otherwise `remote-log-index-cache` is a directory that is no partition.
    pub ignores_remote_index_cache: bool,
    /// Otherwise so is a `-stray` directory.
    pub knows_stray_suffix: bool,
    /// What an I/O error in a partition's epoch file or `partition.metadata` does.
    pub partition_io_error: Effect,
    /// In an offset checkpoint, a bad number or count is an I/O error like any other malformed line.
    pub bad_number_is_io_error: bool,
    /// It is an exception of another kind. A range of releases can have both.
    pub bad_number_is_runtime_error: bool,
    /// A `.log.swap` is truncated at its first bad batch before it replaces any segment.
    pub recovers_swaps: bool,
    /// It is renamed without a look at its CRCs. A range of releases can have both.
    pub renames_swaps: bool,
    /// The partitions of a log directory that is offline are created again, empty, in the other ones.
    pub recreates_offline_partitions: bool,
    /// If the broker still leads one of them, its first metadata update ends there, and it serves no later partition.
    pub offline_leader_stops_others: bool,
    /// A replica whose assigned log directory is no longer the node's is created again, but not elected.
    pub skips_replicas_of_dropped_dirs: bool,
    /// The transaction coordinator never gets past an empty batch that ends a segment.
    pub hangs_at_empty_batch: bool,
    /// Reading a log throws once its log directory is offline, and the loader does not catch that.
    pub refuses_offline_reads: bool,
    /// A `quorum-state` that is no JSON object with a version is deleted. Otherwise it stops the node.
    pub clears_quorum_state: bool,
    /// Every `meta.properties` of a node must have the same properties, so a malformed one stops the broker.
    pub compares_meta_properties: bool,
    /// A ZooKeeper broker writes `meta.properties` itself.
    pub needs_meta_properties: bool,
    /// A ZooKeeper broker ignores the metadata log. From 3.7.1, one that is migrating deletes it.
    pub loads_metadata_log: bool,
    /// A metadata log that starts above offset 0 is refused without a snapshot that reaches it.
    pub needs_metadata_snapshot: bool,
    /// The voters in `quorum-state` must be those of the settings.
    pub refuses_other_voters: bool,
    /// A metadata snapshot must have valid CRCs and start with a control batch.
    pub verifies_metadata_snapshots: bool,
    /// The node stops when the log directory of its metadata log goes offline.
    pub needs_metadata_dir: bool,
    /// What becomes of a directory whose topic id the metadata does not assign to this broker.
    pub stray: StrayRule,
    /// And of one without `partition.metadata`.
    pub without_topic_id: StrayRule,
    /// Strays are renamed while the logs load, so a stale second copy of a partition is no duplicate.
    pub renames_strays_first: bool,
    /// A `-future` directory in the log directory that the metadata assigns replaces the current log.
    pub promotes_future_logs: bool,
    /// The broker epoch in the clean shutdown file can keep the broker an eligible leader.
    pub has_eligible_leaders: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrayRule {
    Kept,
    Renamed,
    Deleted,
    Fatal,
}

impl Profile {
    /// Files that belong to no node are judged as by the newest release.
    pub fn of(run: &Run) -> Self {
        match run.mode {
            Some(mode) => Self::with(run.releases, mode),
            None => Self {
                needs_meta_properties: false,
                without_topic_id: StrayRule::Kept,
                ..Self::with(exactly(Release::NEWEST), Mode::Kraft)
            },
        }
    }

    fn with(releases: Releases, mode: Mode) -> Self {
        let from = |major, minor, patch| releases.are_from(Release(major, minor, patch));
        let may_be_from = |major, minor, patch| releases.may_be_from(Release(major, minor, patch));
        let is_kraft = mode == Mode::Kraft;
        Self {
            ignores_remote_index_cache: from(3, 5, 0),
            knows_stray_suffix: from(3, 6, 1),
            partition_io_error: if from(3, 2, 1) { Effect::Offline } else { Effect::Exits },
            bad_number_is_io_error: !from(3, 1, 0),
            bad_number_is_runtime_error: may_be_from(3, 1, 0),
            recovers_swaps: !from(3, 0, 0),
            renames_swaps: may_be_from(3, 0, 0),
            recreates_offline_partitions: is_kraft && !from(3, 7, 0),
            offline_leader_stops_others: is_kraft && may_be_from(3, 7, 0) && !from(4, 0, 0),
            skips_replicas_of_dropped_dirs: is_kraft && from(3, 7, 0) && !from(4, 0, 0),
            hangs_at_empty_batch: !from(3, 9, 2),
            refuses_offline_reads: may_be_from(3, 0, 0),
            clears_quorum_state: !may_be_from(3, 8, 0),
            compares_meta_properties: !from(3, 7, 0),
            needs_meta_properties: is_kraft,
            loads_metadata_log: is_kraft || (mode == Mode::Migrating && !from(3, 7, 1)),
            needs_metadata_snapshot: may_be_from(3, 3, 0),
            refuses_other_voters: !from(3, 8, 0),
            verifies_metadata_snapshots: may_be_from(3, 5, 0),
            needs_metadata_dir: is_kraft && may_be_from(3, 7, 0),
            stray: match mode {
                Mode::Kraft if from(3, 7, 0) => StrayRule::Renamed,
                Mode::Kraft => StrayRule::Deleted,
                Mode::Migrating if may_be_from(3, 6, 1) => StrayRule::Renamed,
                _ => StrayRule::Kept,
            },
            without_topic_id: match mode {
                Mode::Kraft if may_be_from(3, 7, 1) => StrayRule::Renamed,
                Mode::Kraft if may_be_from(3, 7, 0) => StrayRule::Fatal,
                _ => StrayRule::Kept,
            },
            renames_strays_first: is_kraft && from(3, 7, 1),
            promotes_future_logs: is_kraft && may_be_from(3, 7, 1),
            has_eligible_leaders: is_kraft && may_be_from(4, 0, 0),
        }
    }

    /// The releases that have these very rules, and whose brokers have confirmed them.
    pub fn verified_on(&self) -> impl Iterator<Item = Release> {
        let is_alike = |(release, mode): &(Release, Mode)| Self::with(exactly(*release), *mode) == *self;
        VERIFIED.into_iter().filter(is_alike).map(|(release, _)| release)
    }

    /// Of an exception while the broker reads a file at the top of a log directory.
    pub(super) fn effect_in_log_dir(&self, exception: Exception) -> Effect {
        match exception {
            Exception::Io => Effect::Offline,
            Exception::Runtime | Exception::NoNodeId | Exception::OutOfMemory => Effect::Exits,
            Exception::Unknown => Effect::Unknown,
        }
    }

    pub(super) fn effect_in_partition(&self, exception: Exception) -> Effect {
        if exception == Exception::Io { self.partition_io_error } else { self.effect_in_log_dir(exception) }
    }
}

fn exactly(release: Release) -> Releases {
    Releases { earliest: release, latest: release }
}
