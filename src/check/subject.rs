//! One partition in its setting, with the facts that several rules, the forecast and the plan share.

use std::path::PathBuf;

use super::cluster::{Cluster, Replicas};
use crate::format::identity::CleanShutdownFile;
use crate::format::names::{self, CheckpointKind, Part, PartitionDirKind, PartitionDirName};
use crate::format::{Offset, OffsetRange};
use crate::scan::damage::{Cause, Damage};
use crate::scan::directory::LogDirScan;
use crate::scan::index_check::IndexState;
use crate::scan::partition::PartitionScan;
use crate::scan::segment::Segment;
use crate::scan::stored::Stored;
use crate::scan::summary::{EpochRun, Fault};

#[derive(Clone, Copy)]
pub struct PartitionFacts<'a> {
    pub scan: &'a PartitionScan,
    pub directory: &'a LogDirScan,
    pub cluster: &'a Cluster,
}

/// Offsets that no batch holds and no damage explains.
#[derive(Clone, Debug)]
pub struct Missing<'a> {
    pub offsets: OffsetRange,
    /// The segment in which, or at whose end, they would lie.
    pub segment: &'a Segment,
    pub position: u64,
}

impl<'a> PartitionFacts<'a> {
    pub fn name(&self) -> &'a PartitionDirName {
        &self.scan.partition_dir.name
    }

    pub fn path_of(&self, segment: &Segment, part: Part) -> PathBuf {
        self.scan.partition_dir.path_of(&segment.files, part)
    }

    pub fn checkpoint_path(&self, kind: CheckpointKind) -> PathBuf {
        self.directory.dir.path.join(kind.file_name())
    }

    pub fn entry(&self, kind: CheckpointKind) -> Option<Offset> {
        self.directory.stored(kind, self.name())
    }

    pub fn replicas(&self) -> Replicas {
        self.cluster.replicas(&self.name().partition)
    }

    /// Whether the node has a metadata log that was not given.
    pub fn lacks_metadata(&self) -> bool {
        self.cluster.replay.is_none() && self.directory.dir.meta().is_some_and(|meta| meta.version == 1)
    }

    /// Whether clients will ever read this directory again.
    pub fn is_in_use(&self) -> bool {
        matches!(self.name().kind, PartitionDirKind::Live | PartitionDirKind::Future)
    }

    /// Whether its active indexes are as only a crash leaves them, in spite of a clean shutdown file.
    pub fn contradicts_clean_shutdown(&self) -> bool {
        let is_padded = |index: &Stored<IndexState>| index.get().is_some_and(|index| index.is_padded);
        let active = self.scan.segments.last().filter(|last| last.files.next_base_offset.is_none());
        self.directory.has_clean_shutdown_file()
            && self.name().is_checkpointed()
            && active.is_some_and(|active| is_padded(&active.offset_index) && is_padded(&active.time_index))
    }

    /// Whether the broker closed it. It never closes the other kinds of directory properly.
    pub fn was_closed(&self) -> bool {
        self.directory.has_clean_shutdown_file() && self.name().is_checkpointed() && !self.contradicts_clean_shutdown()
    }

    /// An empty marker may be `recover`'s, which does not make the crash a clean stop.
    pub fn stopped_cleanly(&self) -> bool {
        self.was_closed() && self.directory.clean_shutdown_file.get() != Some(&CleanShutdownFile::Empty)
    }

    pub fn is_tiered(&self) -> bool {
        self.cluster.is_tiered(&self.name().partition.topic).unwrap_or_else(|| {
            let reaches_below = self
                .scan
                .epoch_entries()
                .first()
                .is_some_and(|first| Some(first.start_offset) < self.scan.first_offset());
            reaches_below && self.directory.dir.has(names::REMOTE_INDEX_CACHE)
        })
    }

    pub fn log_start_offset(&self) -> Option<Offset> {
        self.directory
            .log_start_offset(self.name(), self.scan.first_offset(), self.is_tiered())
            .filter(|_| self.scan.partition_dir.only_file.is_none())
    }

    /// Compaction at any time in the past legalises gaps anywhere.
    pub fn may_be_compacted(&self) -> bool {
        let has_cleaner_entry = self.entry(CheckpointKind::Cleaner).is_some();
        let shows_it = self.scan.segments.iter().any(|segment| segment.summary.shows_compaction);
        !self.name().is_metadata_log()
            && (has_cleaner_entry || shows_it || self.cluster.compacts(&self.name().partition.topic))
    }

    pub fn epoch_runs(&self) -> impl DoubleEndedIterator<Item = &'a EpochRun> + use<'a> {
        self.scan.segments.iter().flat_map(|segment| &segment.summary.epochs)
    }

    /// Whether `damage` is what a crash leaves at the end of a log, above what was flushed.
    pub fn is_torn_tail(&self, segment: &Segment, damage: &Damage) -> bool {
        let is_unfinished = matches!(damage.cause, Cause::Cut | Cause::Zeros | Cause::Noise | Cause::BadCrc)
            && damage.flipped_bit.is_none();
        let mut later =
            self.scan.partition_dir.segments.iter().filter(|later| later.base_offset > segment.files.base_offset);
        let is_last = damage.range.end == segment.size_bytes
            && later.all(|later| Some(later.base_offset) == damage.expected_offset && self.is_empty(later.base_offset));
        let was_flushed = self.was_closed() || self.entry(CheckpointKind::RecoveryPoint) > damage.expected_offset;
        // The metadata log is flushed at every append, so a whole batch there was not torn.
        let was_whole = self.name().is_metadata_log() && damage.cause == Cause::BadCrc && damage.zeros.is_none();
        is_unfinished && is_last && !was_flushed && !was_whole
    }

    /// Where the log must once have ended, if that is beyond its intact batches and the records
    /// between were flushed. One value alone is taken to be the damage itself.
    pub fn lost_end_offset(&self) -> Option<Offset> {
        let (end, last) = (self.scan.end_offset()?, self.scan.segments.last()?);
        let beyond =
            |offset: Option<Offset>| offset.filter(|offset| (end + 1..end + i64::from(i32::MAX)).contains(offset));
        let torn =
            last.summary.faults.last().and_then(Fault::damage).filter(|damage| damage.range.end == last.size_bytes);
        if !self.name().is_checkpointed() || torn.is_some_and(|damage| self.is_torn_tail(last, damage)) {
            return None;
        }
        let recovery_point = beyond(self.entry(CheckpointKind::RecoveryPoint));
        let high_watermark = beyond(self.entry(CheckpointKind::HighWatermark));
        let snapshot = beyond(
            self.scan
                .producer_state
                .snapshots
                .iter()
                .rfind(|snapshot| snapshot.parses())
                .map(|snapshot| snapshot.offset),
        );
        let claimed = beyond(torn.filter(|damage| damage.header_fits()).map(|damage| damage.claimed.next_offset()));
        let indexed = [&last.offset_index, &last.time_index]
            .iter()
            .any(|index| index.get().is_some_and(|index| index.last_offset >= Some(end)));
        let has_traces =
            torn.is_some() || indexed || self.scan.partition_dir.orphans.iter().any(|(offset, _)| *offset >= end);
        let values = [recovery_point, high_watermark, snapshot, claimed];
        let witnesses = values.iter().flatten().count() + usize::from(has_traces);
        let was_flushed =
            recovery_point.is_some() || (self.was_closed() && self.entry(CheckpointKind::RecoveryPoint) != Some(end));
        values.into_iter().flatten().max().filter(|_| was_flushed && witnesses >= 2)
    }

    /// The same for the metadata log, which no checkpoint lists. The broker removes producer
    /// snapshots when it truncates, so one beyond the end is a witness.
    pub fn lost_metadata_end(&self) -> Option<Offset> {
        let (end, last) = (self.scan.end_offset()?, self.scan.segments.last()?);
        let snapshot = self.scan.producer_state.snapshots.iter().rfind(|snapshot| snapshot.parses())?.offset;
        let is_indexed = last.offset_index.get().is_some_and(|index| index.last_offset >= Some(end));
        let has_later_epoch = self.scan.epoch_entries().last().is_some_and(|entry| entry.start_offset > end);
        let is_explained = last
            .summary
            .faults
            .last()
            .and_then(Fault::damage)
            .is_some_and(|damage| damage.range.end == last.size_bytes && !self.is_torn_tail(last, damage));
        (self.name().is_metadata_log() && snapshot > end && (is_indexed || has_later_epoch) && !is_explained)
            .then_some(snapshot)
    }

    /// The name that a segment should have instead of its own.
    pub fn true_name(&self, number: usize) -> Option<Offset> {
        let segment = &self.scan.segments[number];
        let (name, first) = (segment.files.base_offset, segment.summary.first?);
        if segment.summary.faults.first().is_some_and(|fault| fault.position() == 0 && fault.damage().is_some()) {
            return None;
        }
        let previous = number.checked_sub(1).map(|number| &self.scan.segments[number]);
        let previous_end = previous.and_then(|previous| previous.summary.end_offset());
        // A follower's first wrapper may start below the name.
        let starts_below = if first.is_wrapper() { first.last_offset < name } else { first.base_offset < name };
        let inside_previous = previous_end.is_some_and(|end| name < end && end <= first.base_offset);
        let index_is_shifted = previous.is_none()
            && first.base_offset > name
            && !self.may_be_compacted()
            && segment.time_index.get().is_some_and(|index| index.mismatch.is_some());
        (starts_below || inside_previous || index_is_shifted)
            .then_some(first.base_offset)
            .filter(|offset| *offset != name)
    }

    /// Gaps at or above the log start, in a log that should have none.
    pub fn missing(&self) -> Vec<Missing<'a>> {
        let mut missing = Vec::new();
        if self.may_be_compacted() || !self.is_in_use() {
            return missing;
        }
        for (number, segment) in self.scan.segments.iter().enumerate() {
            let gaps = segment.summary.gaps.iter().filter(|gap| gap.position > 0 || self.true_name(number).is_none());
            missing.extend(gaps.map(|gap| Missing { offsets: gap.offsets.clone(), segment, position: gap.position }));
            let Some(next) = self.scan.segments.get(number + 1) else { continue };
            let next_start = self.true_name(number + 1).unwrap_or(next.files.base_offset);
            if segment.end_offset() < next_start && !segment.ends_in_damage() {
                missing.push(Missing {
                    offsets: segment.end_offset()..next_start,
                    segment,
                    position: segment.size_bytes,
                });
            }
        }
        missing.retain(|gap| Some(gap.offsets.end) > self.log_start_offset());
        missing
    }

    /// The log start that a deletion on request left in the epoch file. Upgrades and rebuilt files
    /// leave first entries too, so it counts only inside a run of its own epoch.
    pub fn log_start_in_epochs(&self) -> Option<Offset> {
        let (entry, first) = (self.scan.epoch_entries().first()?, self.scan.segments.first()?);
        let is_inside = |run: &EpochRun| {
            run.epoch == entry.epoch && (run.first_offset..=run.last_offset).contains(&(entry.start_offset - 1))
        };
        let applies = self.scan.is_complete() && self.name().is_checkpointed() && !self.is_tiered();
        (applies && first.summary.epochs.iter().any(is_inside)).then_some(entry.start_offset)
    }

    /// Where a tiered partition's epochs start, if that is above its log start. The broker raises the
    /// two together.
    pub fn late_epoch_start(&self) -> Option<Offset> {
        let start = self.scan.epoch_entries().first()?.start_offset;
        let applies =
            self.name().is_checkpointed() && self.is_tiered() && self.epoch_runs().all(|run| run.epoch.is_set());
        self.log_start_offset().filter(|log_start| applies && start > *log_start).map(|_| start)
    }

    /// Whether some segments are only remote, and the epoch file covers none of them. After a crash,
    /// a late first epoch may instead mean that the log start checkpoint trails.
    pub fn lacks_remote_epochs(&self) -> bool {
        let (listed, first) = (self.entry(CheckpointKind::LogStart), self.scan.first_offset());
        let looks_tiered = || listed.is_some() && self.directory.dir.has(names::REMOTE_INDEX_CACHE);
        let is_tiered = self.cluster.is_tiered(&self.name().partition.topic).unwrap_or_else(looks_tiered);
        let starts_locally = listed.is_some() && self.stopped_cleanly() && self.late_epoch_start() >= first;
        // A follower clears the file when it starts over, and a crash can precede the next checkpoint.
        let is_cleared = self.scan.epochs.get().is_some_and(|file| !file.is_blank && file.entries.is_empty());
        let may_have_restarted = is_cleared && self.scan.size_bytes() == 0 && !self.stopped_cleanly();
        is_tiered
            && !may_have_restarted
            && self.name().kind == PartitionDirKind::Live
            && self.scan.partition_dir.only_file.is_none()
            && Some(listed.unwrap_or_default()) < first
            && (self.scan.epoch_entries().is_empty() || starts_locally)
    }

    /// Whether the directory shows Kafka 0.11 or later, which reads batches of magic 2.
    pub fn knows_batches(&self) -> bool {
        !self.directory.checkpoint(CheckpointKind::LogStart).is_absent()
            || !self.scan.epochs.is_absent()
            || self.scan.segments.iter().any(|segment| segment.summary.first.is_some_and(|first| !first.is_legacy()))
    }

    fn is_empty(&self, base_offset: Offset) -> bool {
        self.scan.segments.iter().any(|segment| segment.files.base_offset == base_offset && segment.size_bytes == 0)
    }
}
