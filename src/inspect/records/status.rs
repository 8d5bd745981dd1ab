//! Whether a consumer gets a record.

use super::outcomes::TransactionState;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::CheckpointKind;
use crate::inspect::batches::{Batches, Kind};
use crate::scan::given::Layout;
use crate::store::Store;

/// Whether a consumer gets a record. Where replicas differ, the least is the one that the cluster has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Status {
    /// It is below the log start offset.
    Deleted,
    /// Its transaction was aborted.
    Aborted,
    /// It is below the high watermark, and in no transaction or a committed one.
    Committed,
    /// Other replicas may not have it yet.
    AboveHighWatermark,
    /// Its transaction has not ended.
    Open,
    /// A file that would tell is missing or damaged.
    Unknown,
}

impl Status {
    /// As `kafsck dump` prints it, such as `above-high-watermark`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Aborted => "aborted",
            Self::Committed => "committed",
            Self::AboveHighWatermark => "above-high-watermark",
            Self::Open => "open",
            Self::Unknown => "unknown",
        }
    }
}

/// The offsets at which the status of a log's records changes.
pub(super) struct Bounds {
    pub deleted_below: Offset,
    /// From `deleted_below` up to here, records may have been deleted.
    pub kept_from: Offset,
    committed_below: Offset,
    /// That of the records from `committed_below` on.
    beyond: Status,
}

impl Bounds {
    /// For the records from `from` on.
    pub fn of(store: &Store, batches: &Batches, from: Offset) -> Self {
        let all_below = |deleted_below| Self {
            deleted_below,
            kept_from: deleted_below,
            committed_below: Offset::MAX,
            beyond: Status::Unknown,
        };
        match batches.kind {
            Kind::DeletedFile => return all_below(Offset::MAX),
            Kind::MetadataSnapshot => return all_below(Offset::MIN),
            Kind::Log => {}
        }
        let ends = batches.facts.at_ends(store);
        let first_epoch = ends.scan.first_epoch_start();
        // Only the batches can show that an epoch starts where DeleteRecords left it.
        let known = ends.log_start.deleted_below().max(ends.scan.first_offset()).max(Some(from));
        let facts = if first_epoch > known && !ends.is_tiered() { batches.facts.in_full(store) } else { ends };
        let deleted_below = facts.log_start.deleted_below().max(facts.former_log_start()).unwrap_or(Offset::MIN);
        let has_log_start = facts.name().is_checkpointed() && facts.log_start.has_valid_checkpoint;
        let predates_deletion = facts.log_dir.has_checkpoints() && !facts.knows_batches();
        // DeleteRecords also removes the leader epochs below the log start.
        let kept_from =
            if has_log_start || predates_deletion { deleted_below } else { first_epoch.unwrap_or(Offset::MAX) };
        let (committed_below, beyond) = match high_watermark(facts) {
            Some(high_watermark) => (high_watermark, Status::AboveHighWatermark),
            // A snapshot is taken only of committed records.
            None => (
                facts.scan.partition_dir.metadata_snapshots.last().map_or(Offset::MIN, |id| id.end_offset),
                Status::Unknown,
            ),
        };
        Self { deleted_below, kept_from, committed_below, beyond }
    }

    #[inline(always)]
    pub fn status(&self, offset: Offset, transaction: TransactionState) -> Status {
        match transaction {
            _ if offset < self.deleted_below => Status::Deleted,
            TransactionState::Aborted => Status::Aborted,
            TransactionState::Open => Status::Open,
            TransactionState::InDoubt => Status::Unknown,
            TransactionState::Committed if offset < self.kept_from => Status::Unknown,
            TransactionState::Committed if offset < self.committed_below => Status::Committed,
            TransactionState::Committed => self.beyond,
        }
    }
}

/// The highest that any of a partition's replicas shows.
pub fn log_start(store: &Store, replicas: &[&Batches]) -> Offset {
    let logs = replicas.iter().filter(|batches| batches.kind == Kind::Log);
    logs.map(|batches| Bounds::of(store, batches, Offset::MIN).deleted_below).max().unwrap_or(Offset::MIN)
}

fn high_watermark(facts: &PartitionFacts) -> Option<Offset> {
    // A sole replica commits all that it has, and only committed segments are uploaded.
    if facts.replicas.is_sole() || facts.scan.partition_dir.layout == Layout::Remote {
        return Some(Offset::MAX);
    }
    let checkpoint = facts.log_dir.checkpoint(CheckpointKind::HighWatermark).get();
    let is_usable = checkpoint.is_some_and(|file| file.rejection.is_none() && !file.is_blank);
    // A partition is listed only from the first checkpoint after its creation.
    (is_usable && facts.name().is_checkpointed())
        .then(|| facts.entry(CheckpointKind::HighWatermark).unwrap_or_default())
}
