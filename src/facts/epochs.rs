//! The log start offset, and what the leader epochs say about it. The broker raises the two together.

use crate::format::checkpoint::epoch_at;
use crate::format::names::{CheckpointKind, PartitionDirKind, PartitionDirName};
use crate::format::release::{Release, Releases};
use crate::format::{LeaderEpoch, Offset, OffsetRange};
use crate::scan::directory::LogDirScan;
use crate::scan::partition::PartitionScan;
use crate::scan::summary::EpochRun;

/// Whose tiered storage has a partition's older segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiering {
    Kafka,
    Confluent,
}

#[derive(Clone, Copy, Debug)]
pub struct LogStart {
    /// As the broker will load it.
    pub offset: Option<Offset>,
    pub entry: Entry,
    /// The checkpoint is as a broker writes it, so it outweighs the epoch file.
    pub has_valid_checkpoint: bool,
    /// What DeleteRecords left in the epoch file.
    pub in_epochs: Option<Offset>,
    /// The checkpoint's entry, even in a malformed file, unless the epoch file contradicts it.
    pub credible_entry: Option<Offset>,
    /// Where a tiered partition's epochs start, if that is above its log start offset.
    pub late_epochs: Option<Offset>,
    /// Some segments are only remote, and the epoch file covers none of them.
    pub lacks_remote_epochs: bool,
}

/// What the log start checkpoint's entry, or its lack of one, is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// The file is malformed or unreadable.
    NotLoaded,
    /// The broker crashed, perhaps between a deletion and the next checkpoint. Or its release may write no entry.
    MayTrail,
    /// It was written at shutdown, or the file has lost its contents.
    Final,
}

/// A log start offset that the broker will load, and that lies beyond the log end.
#[derive(Clone, Copy, Debug)]
pub struct StartBeyondEnd {
    pub start: Offset,
    pub end: Offset,
    /// The leader epochs start there, or the high watermark is at least as high. One value alone proves nothing.
    pub is_confirmed: bool,
}

/// The first batch whose epoch is not the one that the epoch file gives.
#[derive(Clone, Copy, Debug)]
pub struct Disagreement {
    pub offset: Offset,
    pub listed: LeaderEpoch,
    pub in_batch: LeaderEpoch,
}

impl LogStart {
    /// What the checkpoint deletes and the epoch file does not. The broker writes the epoch file first.
    pub fn above_epochs(&self) -> Option<OffsetRange> {
        Some(self.in_epochs?..self.offset?).filter(|offsets| !offsets.is_empty())
    }

    /// The records below this were removed by DeleteRecords, whatever the broker will load.
    pub fn deleted_below(&self) -> Option<Offset> {
        self.in_epochs.max(self.credible_entry)
    }
}

/// One run for each epoch that the broker would keep an entry for. A descent drops the epochs
/// above it, and a legacy batch all that came before.
pub fn ascending_runs(scan: &PartitionScan) -> Vec<EpochRun> {
    let mut runs: Vec<EpochRun> = Vec::new();
    for run in scan.epoch_runs() {
        while runs.pop_if(|earlier| earlier.epoch > run.epoch).is_some() {}
        match runs.last_mut() {
            Some(last) if last.epoch == run.epoch => last.last_offset = run.last_offset,
            _ => runs.extend((run.epoch.is_set()).then_some(*run)),
        }
    }
    runs
}

pub(super) fn disagreement(scan: &PartitionScan) -> Option<Disagreement> {
    let runs = ascending_runs(scan);
    let mut ends = runs.iter().flat_map(|run| run.batch_ends().map(|offset| (offset, run.epoch)));
    ends.find_map(|(offset, in_batch)| {
        let listed = epoch_at(scan.epoch_entries(), offset).filter(|listed| *listed != in_batch)?;
        Some(Disagreement { offset, listed, in_batch })
    })
}

pub(super) fn log_start(
    scan: &PartitionScan,
    log_dir: &LogDirScan,
    tiering: Option<Tiering>,
    written_by: Releases,
    stopped_cleanly: bool,
    are_epochs_wrong: bool,
) -> LogStart {
    let (name, first_local) = (&scan.partition_dir.name, scan.first_offset());
    // What the remote tier makes of the epoch file is known only for Kafka's own.
    let (is_tiered, has_remote_epochs) = (tiering.is_some(), tiering == Some(Tiering::Kafka));
    let is_one_file = scan.partition_dir.only_file.is_some();
    let (stored, loaded) =
        (log_dir.stored(CheckpointKind::LogStart, name), log_dir.loaded(CheckpointKind::LogStart, name));
    // Under tiered storage the log start may lie below the first segment.
    let offset = if is_tiered { loaded.max(Some(Offset::ZERO)) } else { loaded.max(first_local) };
    let first_epoch = scan.first_epoch_start();
    let has_epochs = scan.epoch_runs().all(|run| run.epoch.is_set());
    let late_epochs =
        first_epoch.filter(|_| has_remote_epochs && name.is_checkpointed() && has_epochs && first_epoch > offset);

    // After a crash, a late first epoch may instead mean that the log start checkpoint trails.
    let starts_locally = stored.is_some() && stopped_cleanly && late_epochs >= first_local;
    // A follower clears the file when it starts over, and a crash can precede the next checkpoint.
    let is_cleared = scan.epochs.get().is_some_and(|file| !file.is_blank && file.entries.is_empty());
    let may_have_started_over = is_cleared && scan.size_bytes() == 0 && !stopped_cleanly;
    let is_credible = |entry: &Offset| {
        loaded.is_some() || (first_epoch.is_none_or(|start| start >= *entry) && Some(*entry) <= scan.end_offset())
    };
    let checkpoint = log_dir.checkpoint(CheckpointKind::LogStart);
    let is_rejected = checkpoint.failure().is_some() || checkpoint.get().is_some_and(|file| file.rejection.is_some());
    let has_valid_checkpoint = checkpoint.get().is_some_and(|file| file.is_valid() && !file.is_blank);
    // Before 3.8, a tiered partition has an entry only if its log start offset is above its first local segment.
    let (always_listed, is_unlisted) = (Release(3, 8, 0), stored.is_none() && is_tiered && first_epoch <= first_local);
    let may_need_no_entry = is_unlisted && !written_by.are_from(always_listed);
    let needs_no_entry = is_unlisted && has_valid_checkpoint && !written_by.may_be_from(always_listed);
    LogStart {
        entry: match (is_rejected, has_valid_checkpoint && (!stopped_cleanly || may_need_no_entry)) {
            (true, _) => Entry::NotLoaded,
            (_, true) => Entry::MayTrail,
            _ => Entry::Final,
        },
        has_valid_checkpoint,
        offset: offset.filter(|_| !is_one_file),
        in_epochs: deleted_in_epochs(scan).filter(|_| name.is_checkpointed() && !is_tiered && !are_epochs_wrong),
        credible_entry: stored.filter(|entry| entry.is_set()).filter(is_credible),
        late_epochs: late_epochs.filter(|_| !is_one_file && !needs_no_entry),
        lacks_remote_epochs: has_remote_epochs
            && !may_have_started_over
            && name.kind == PartitionDirKind::Live
            && !is_one_file
            && Some(stored.unwrap_or_default()) < first_local
            && (first_epoch.is_none() || starts_locally),
    }
}

/// `flushed_end` is where the log once ended, if its tail is lost.
pub(super) fn start_beyond_end(
    scan: &PartitionScan,
    log_dir: &LogDirScan,
    flushed_end: Option<Offset>,
) -> Option<StartBeyondEnd> {
    let name = &scan.partition_dir.name;
    let (start, end) = (log_dir.loaded(CheckpointKind::LogStart, name)?, scan.end_offset()?);
    let is_confirmed =
        scan.first_epoch_start() == Some(start) || log_dir.stored(CheckpointKind::HighWatermark, name) >= Some(start);
    (start > flushed_end.unwrap_or(end)).then_some(StartBeyondEnd { start, end, is_confirmed })
}

/// For a `-stray` or `-delete` directory. The broker drops its checkpoint entry, or gives it to a new partition of that name.
pub(super) fn former_log_start(scan: &PartitionScan, log_dir: &LogDirScan) -> Option<Offset> {
    let name = PartitionDirName::live(scan.partition_dir.name.partition.clone());
    let first_epoch = scan.first_epoch_start();
    let entry = log_dir.stored(CheckpointKind::LogStart, &name).filter(|entry| Some(*entry) == first_epoch);
    let in_epochs = || deleted_in_epochs(scan).filter(|_| disagreement(scan).is_none());
    entry.filter(|entry| (scan.first_offset()..=scan.end_offset()).contains(&Some(*entry))).or_else(in_epochs)
}

/// An upgrade leaves a first entry where the epoch changes, and a broker that rebuilds the file leaves one at a
/// segment's base offset. Only DeleteRecords leaves one strictly inside both the first segment and its own epoch.
fn deleted_in_epochs(scan: &PartitionScan) -> Option<Offset> {
    let (entry, first) = (scan.epoch_entries().first()?, scan.segments.first().filter(|_| scan.is_complete())?);
    let is_inside = |run: &EpochRun| {
        run.epoch == entry.epoch && (run.first_offset..=run.last_offset).contains(&(entry.start_offset - 1))
    };
    let segment_end = first.files.next_base_offset.unwrap_or(Offset::MAX).min(first.end_offset());
    (entry.start_offset < segment_end && first.summary.epochs.iter().any(is_inside)).then_some(entry.start_offset)
}
