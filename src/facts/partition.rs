//! What is true of one partition directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::assignment::{Assignment, Assignments};
use super::epochs::{self, Disagreement, LogStart, StartBeyondEnd, Tiering};
use super::loss::{self, Losses};
use super::metadata::{Metadata, Replicas, TopicConfig};
use super::options::Options;
use super::segments::{self, SegmentFacts};
use super::{Fact, Unknown};
use crate::format::identity::CleanShutdownFile;
use crate::format::names::{self, CheckpointKind, Part, PartitionDirName};
use crate::format::{LeaderEpoch, Offset, OffsetRange};
use crate::scan::directory::LogDirScan;
use crate::scan::given::PartitionPath;
use crate::scan::partition::PartitionScan;
use crate::scan::producer_delta::OpenTransaction;
use crate::scan::segment::Segment;
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct PartitionFacts {
    pub scan: Arc<PartitionScan>,
    pub log_dir: Arc<LogDirScan>,
    pub config: TopicConfig,
    pub replicas: Fact<Replicas>,
    /// By the complete metadata, and by the metadata as the next start will have it.
    pub assignment: Fact<Assignment>,
    pub assignment_at_start: Fact<Assignment>,
    /// Where `assignment_at_start` is unknown only because the other voters may have more: what this node's copy says.
    pub doubtful_assignment: Option<Assignment>,
    pub shutdown: Shutdown,
    pub tiered: Fact<bool>,
    /// Where it is known to be tiered.
    pub tiering: Option<Tiering>,
    /// Compaction at any time in the past explains gaps.
    pub may_be_compacted: bool,
    /// The first gap, where gaps are the only sign of compaction.
    pub gap_like_compaction: Option<OffsetRange>,
    pub log_start: LogStart,
    pub epoch_disagreement: Option<Disagreement>,
    /// One for each segment that was read.
    pub segments: Vec<SegmentFacts>,
    pub losses: Losses,
}

/// How the broker last left the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    Clean,
    /// The clean shutdown file is empty. It may be `recover`'s, which does not make a crash clean.
    Closed,
    /// There is a clean shutdown file, but the active indexes are padded, as only a crash leaves them.
    Contradicted,
    /// Also for the directories that the broker never closes, such as the metadata log.
    Unclean,
}

impl PartitionFacts {
    /// One partition alone, for a command that forecasts no start.
    pub fn read(
        store: &Store,
        log_dir: &Arc<LogDirScan>,
        at: &PartitionPath,
        metadata: &Metadata,
        options: &Options,
    ) -> Self {
        let config = metadata.topic_config(&at.name.partition.topic);
        let scan = PartitionScan::scan(store, at, options.for_partition(log_dir, at, &config));
        let complete = metadata.complete_image().map(|image| Assignment::of(&scan, log_dir, image, metadata.node_id));
        let assignments = Assignments { complete, at_start: Fact::Unknown(Unknown::NotRead), doubtful: None };
        Self::derive(Arc::new(scan), log_dir.clone(), metadata, assignments)
    }

    pub(super) fn derive(
        scan: Arc<PartitionScan>,
        log_dir: Arc<LogDirScan>,
        metadata: &Metadata,
        assignments: Assignments,
    ) -> Self {
        let name = &scan.partition_dir.name;
        let (config, replicas) = (metadata.topic_config(&name.partition.topic), metadata.replicas(&name.partition));
        let shutdown = Shutdown::of(&scan, &log_dir);
        let is_confluents = is_tiered_by_confluent(&scan, &config);
        let tiered = if is_confluents { Fact::Known(true) } else { tiered(&scan, &log_dir, &config, shutdown) };
        let tiering =
            (tiered == Fact::Known(true)).then_some(if is_confluents { Tiering::Confluent } else { Tiering::Kafka });
        let shows_compaction = !name.is_metadata_log()
            && (config.compacts
                || log_dir.stored(CheckpointKind::Cleaner, name).is_some()
                || scan.segments.iter().any(|segment| segment.summary.shows_compaction));
        let is_policy_unknown = !shows_compaction && !config.is_known() && !name.is_metadata_log();
        let gap_like_compaction = is_policy_unknown.then(|| loss::gap_like_compaction(&scan, &log_dir)).flatten();
        let may_be_compacted = shows_compaction || gap_like_compaction.is_some();
        let (was_closed, stopped_cleanly) = (shutdown.was_closed(), shutdown == Shutdown::Clean);
        let epoch_disagreement = epochs::disagreement(&scan);
        let log_start = epochs::log_start(
            &scan,
            &log_dir,
            tiering,
            metadata.last_run.releases,
            stopped_cleanly,
            epoch_disagreement.is_some(),
        );
        let segments = segments::derive(&scan, &log_dir, was_closed, may_be_compacted);
        let evidence = loss::Evidence {
            scan: &scan,
            log_dir: &log_dir,
            segments: &segments,
            log_start_offset: log_start.offset,
            was_closed,
            may_be_compacted,
            is_tiered: tiering.is_some(),
            is_in_metadata: config.is_known(),
            is_sole: replicas.is_sole(),
            stopped_cleanly,
        };
        Self {
            losses: evidence.losses(),
            assignment: assignments.complete,
            assignment_at_start: assignments.at_start,
            doubtful_assignment: assignments.doubtful,
            scan,
            log_dir,
            config,
            replicas,
            shutdown,
            tiered,
            tiering,
            may_be_compacted,
            gap_like_compaction,
            log_start,
            epoch_disagreement,
            segments,
        }
    }

    pub fn name(&self) -> &PartitionDirName {
        &self.scan.partition_dir.name
    }

    pub fn path(&self) -> &Path {
        &self.scan.partition_dir.path
    }

    pub fn path_of(&self, segment: &Segment, part: Part) -> PathBuf {
        self.scan.partition_dir.path_of(&segment.files, part)
    }

    pub fn checkpoint_path(&self, kind: CheckpointKind) -> PathBuf {
        self.log_dir.dir.path.join(kind.file_name())
    }

    /// Its entry in a checkpoint, even if the broker rejects the file.
    pub fn entry(&self, kind: CheckpointKind) -> Option<Offset> {
        self.log_dir.stored(kind, self.name())
    }

    /// Whether clients will ever read this directory again.
    pub fn is_in_use(&self) -> bool {
        self.name().kind.is_in_use()
    }

    /// Whether the PATH was one file in it.
    pub fn is_one_file(&self) -> bool {
        self.scan.partition_dir.only_file.is_some()
    }

    pub fn is_tiered(&self) -> bool {
        self.tiered == Fact::Known(true)
    }

    /// Whatever would harm a tiered partition needs this to be false.
    pub fn may_be_tiered(&self) -> bool {
        self.tiered != Fact::Known(false)
    }

    /// Whether some segments have each other's names, so that their order proves nothing.
    pub fn has_swapped_names(&self) -> bool {
        segments::have_swapped_names(&self.segments)
    }

    pub fn segment(&self, base_offset: Offset) -> Option<&Segment> {
        let segments = &self.scan.segments;
        segments.binary_search_by_key(&base_offset, |segment| segment.files.base_offset).ok().map(|at| &segments[at])
    }

    /// The last batch's leader epoch and the partition's in the metadata, if the batch's is higher.
    pub fn epoch_above_metadata(&self) -> Option<(LeaderEpoch, LeaderEpoch)> {
        self.epoch_above(self.assignment.known()?)
    }

    pub(super) fn epoch_above(&self, assignment: &Assignment) -> Option<(LeaderEpoch, LeaderEpoch)> {
        let (in_batch, current) = (self.scan.epoch_runs().next_back()?.epoch, assignment.leader_epoch?);
        (in_batch > current).then_some((in_batch, current))
    }

    /// The log start offset that a `-stray` or `-delete` directory had, if its files still prove it.
    pub fn former_log_start(&self) -> Option<Offset> {
        let is_set_aside = !self.name().kind.is_in_use() && !self.is_tiered();
        is_set_aside.then(|| epochs::former_log_start(&self.scan, &self.log_dir)).flatten()
    }

    pub fn start_beyond_end(&self) -> Option<StartBeyondEnd> {
        epochs::start_beyond_end(&self.scan, &self.log_dir, self.losses.flushed_end)
    }

    /// Oldest first.
    pub fn open_transactions(&self) -> Fact<&[OpenTransaction]> {
        let open = self.scan.knows_producers.then_some(&self.scan.producer_state.open[..]);
        Fact::or_unknown(open, Unknown::NotRead)
    }

    pub fn last_stable_offset(&self) -> Option<Offset> {
        let (start, end) = (self.log_start.offset, self.scan.end_offset()?);
        match self.open_transactions() {
            _ if start == Some(end) => Some(end),
            Fact::Known([oldest, ..]) => start.max(Some(oldest.first_offset)),
            Fact::Known([]) => Some(end),
            Fact::Unknown(_) => None,
        }
    }

    /// Whether the directory shows Kafka 0.11 or later, which reads batches of magic 2.
    pub fn knows_batches(&self) -> bool {
        !self.log_dir.checkpoint(CheckpointKind::LogStart).is_absent()
            || !self.scan.epochs.is_absent()
            || self.scan.segments.iter().any(|segment| segment.summary.first.is_some_and(|first| !first.is_legacy()))
    }
}

impl Shutdown {
    /// Whether everything was flushed and the indexes trimmed.
    pub fn was_closed(self) -> bool {
        matches!(self, Self::Clean | Self::Closed)
    }

    fn of(scan: &PartitionScan, log_dir: &LogDirScan) -> Self {
        let active = scan.segments.last().filter(|last| last.files.is_active());
        if !log_dir.has_clean_shutdown_file() || !scan.partition_dir.name.is_checkpointed() {
            Self::Unclean
        } else if active.is_some_and(Segment::has_preallocated_indexes) {
            Self::Contradicted
        } else if log_dir.clean_shutdown_file.get() == Some(&CleanShutdownFile::Empty) {
            Self::Closed
        } else {
            Self::Clean
        }
    }
}

/// The broker's default for new topics is not in the metadata. A partition's tier state file shows that the feature is on.
fn is_tiered_by_confluent(scan: &PartitionScan, config: &TopicConfig) -> bool {
    let has_tier_state =
        scan.partition_dir.others.iter().any(|(name, _)| name.to_string_lossy().contains(".tierstate"));
    let starts_below = scan.epoch_entries().first().is_some_and(|first| Some(first.start_offset) < scan.first_offset());
    config.confluent_tier || (has_tier_state && starts_below && !scan.partition_dir.name.is_metadata_log())
}

/// Without the metadata, the files tell only if they reach below the first local segment.
fn tiered(scan: &PartitionScan, log_dir: &LogDirScan, config: &TopicConfig, shutdown: Shutdown) -> Fact<bool> {
    let (name, first_local) = (&scan.partition_dir.name, scan.first_offset().unwrap_or_default());
    let first_epoch = scan.epoch_entries().first();
    let is_entry_below = log_dir.stored(CheckpointKind::LogStart, name).is_some_and(|start| start < first_local);
    // After a crash, the entry of any partition can trail retention.
    let starts_below = is_entry_below && (shutdown == Shutdown::Clean || first_epoch.is_none());
    match config.remote_storage {
        Fact::Known(_) => config.remote_storage,
        _ if name.is_metadata_log() || first_local == Offset::ZERO => Fact::Known(false),
        // Only the node's first log directory has the cache, but from Kafka 3.8 a tiered partition always has an entry.
        unknown if !log_dir.dir.has(names::REMOTE_INDEX_CACHE) => {
            let is_entry_lost = unknown == Fact::Unknown(Unknown::MetadataLogNotGiven)
                && log_dir
                    .checkpoint(CheckpointKind::LogStart)
                    .get()
                    .is_some_and(|file| file.is_blank || file.rejection.is_some());
            if is_entry_below || is_entry_lost { unknown } else { Fact::Known(false) }
        }
        _ if starts_below || first_epoch.is_some_and(|first| first.start_offset < first_local) => Fact::Known(true),
        unknown => unknown,
    }
}
