//! Tells a torn tail from damage. Bad bytes at the end of a log are a torn tail only if other files show that the
//! broker crashed before it had flushed them.

use super::damage::{Cause, Damage};
use super::given::Layout;
use super::partition_dir::{PartitionDir, SegmentFiles};
use crate::format::Offset;
use crate::format::checkpoint::{self, Checkpoint, Offsets};
use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::names::{CLEAN_SHUTDOWN_FILE, CheckpointKind, Part};
use crate::store::Store;

/// How much of a log was safely on disk when its broker stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flushed {
    Everything,
    /// The broker crashed, and had flushed the records below this offset.
    Below(Offset),
    /// It is a copy, or its recovery point is lost.
    Unknown,
}

impl Flushed {
    pub fn of(log: &PartitionDir, was_shut_down: bool, recovery_points: Option<&Checkpoint<Offsets>>) -> Self {
        let entry = recovery_points.and_then(|file| file.entries.get(&log.name.partition));
        match (entry, recovery_points) {
            // Only closed segments are uploaded.
            _ if log.layout == Layout::Remote => Self::Everything,
            _ if log.own_log_dir().is_none() => Self::Unknown,
            // No checkpoint and no clean shutdown file covers it: every start recovers all of it.
            _ if log.name.is_metadata_log() => Self::Below(Offset::ZERO),
            _ if was_shut_down => Self::Everything,
            _ if !log.name.is_checkpointed() => Self::Below(Offset::ZERO),
            (Some(recovery_point), _) => Self::Below(*recovery_point),
            // A partition is listed only from the first checkpoint after its creation.
            (None, Some(file)) if file.rejection.is_none() => Self::Below(Offset::ZERO),
            (None, _) => Self::Unknown,
        }
    }

    /// Whether `damage`, which ends a segment, is a torn tail or preallocated space. `later_sizes` has the base offset
    /// and the size of each segment after that one. `last_indexed` is the highest offset in the segment's indexes.
    pub fn explains(
        self,
        log: &PartitionDir,
        damage: &Damage,
        last_indexed: Option<Offset>,
        mut later_sizes: impl Iterator<Item = (Offset, Option<u64>)>,
    ) -> bool {
        // A roll creates the next segment before the last one is flushed.
        let is_last =
            later_sizes.all(|(base_offset, size)| Some(base_offset) == damage.expected_offset && size == Some(0));
        let is_unfinished = matches!(damage.cause, Cause::Cut | Cause::Zeros | Cause::Noise | Cause::BadCrc)
            && damage.flipped_bit.is_none()
            && !damage.is_writers_mistake();
        // The metadata log is flushed at every append, so a batch of full length there was not torn.
        let was_written = log.name.is_metadata_log() && damage.cause == Cause::BadCrc && damage.zeros.is_none();
        let first_offset = damage.expected_offset.unwrap_or_default();
        let is_unflushed = match self {
            Self::Everything => false,
            Self::Below(recovery_point) => recovery_point <= first_offset,
            // Zeros are preallocated space, unless the log once went further.
            Self::Unknown => {
                let number = log.segment_holding(first_offset);
                // A segment with records gets an entry in its time index when it is closed.
                let may_be_new = number > 0 || log.segments.first().is_some_and(|files| files.has(Part::TimeIndex));
                damage.cause == Cause::Zeros
                    && (damage.range.start > 0 || may_be_new)
                    && last_indexed < Some(first_offset)
                    && log.producer_snapshots.last() <= Some(&first_offset)
            }
        };
        is_last && is_unfinished && is_unflushed && !was_written
    }
}

/// For a reader that has no scan of the log directory. `next_base_offset` is that of the segment after the damage.
pub fn is_torn_tail(store: &Store, log: &PartitionDir, next_base_offset: Option<Offset>, damage: &Damage) -> bool {
    if damage.resumes_at.is_some() {
        return false;
    }
    let file = |name: &str| log.own_log_dir().map(|log_dir| log_dir.join(name));
    let was_shut_down = file(CLEAN_SHUTDOWN_FILE).is_some_and(|path| store.exists(&path));
    let recovery_points = file(CheckpointKind::RecoveryPoint.file_name()).and_then(|path| store.read(&path).ok());
    let recovery_points = recovery_points.map(|file| checkpoint::parse_offsets(&file));
    let size_at = |base_offset| store.size(&log.numbered(base_offset, Part::Log)).ok();
    let later_sizes = log.base_offsets_from(next_base_offset).map(|base_offset| (base_offset, size_at(base_offset)));
    let files = log.segments.iter().rfind(|files| files.next_base_offset == next_base_offset);
    let last_indexed = files.and_then(|files| last_indexed(store, log, files));
    Flushed::of(log, was_shut_down, recovery_points.as_ref()).explains(log, damage, last_indexed, later_sizes)
}

fn last_indexed(store: &Store, log: &PartitionDir, files: &SegmentFiles) -> Option<Offset> {
    let entries = |part, entry_bytes| {
        let mut index = store.open(&log.path_of(files, part)).ok()?.read_without_final_hole().ok()?;
        index.truncate(unpadded_bytes(&index, entry_bytes));
        Some(index)
    };
    let by_offset = entries(Part::OffsetIndex, OffsetEntry::BYTES)
        .and_then(|index| Some(OffsetEntry::parse_all(&index).next_back()?.offset(files.base_offset)));
    let by_time = entries(Part::TimeIndex, TimeEntry::BYTES)
        .and_then(|index| Some(TimeEntry::parse_all(&index).next_back()?.offset(files.base_offset)));
    by_offset.max(by_time)
}
