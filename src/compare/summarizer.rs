//! Reads one replica of a partition into its summary, in memory that does not grow with its batches.

use super::summary::{EpochRange, HashSum, Loss, LossCause, ReplicaSummary};
use crate::format::batch::{Header, OFFSET_LIMIT};
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::{LeaderEpoch, Offset, OffsetRange, identity};
use crate::scan::damage::Damage;
use crate::scan::directory::LogDirScan;
use crate::scan::discover::PartitionPath;
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Batch, Item, Walker};
use crate::state::caveat::is_unfinished_write;
use crate::store::Store;

/// For each power of two, this many of its multiples before the log end get a hash sum.
const SUMS_PER_SCALE: i64 = 8;
/// The oldest are forgotten. Hashes still cover their batches.
const MOST_EPOCHS: usize = 1 << 14;
/// Later ones widen the last.
const MOST_LOSSES: usize = 1000;

/// A batch's contents and place in 64 bits. Digests store sums of these, so this can never change.
pub fn hash(walker: &mut Walker, batch: &Batch) -> u64 {
    let header = &batch.header;
    let marker = is_marker(header).then(|| walker.marker(batch.position, header).ok().flatten()).flatten();
    // A replacement marker has another timestamp than the lost one, but the same meaning.
    let contents = match marker {
        Some(marker) => [header.producer_id, marker.outcome as i64],
        None => [header.crc.into(), header.length.into()],
    };
    [header.base_offset.0, header.leader_epoch.0.into(), contents[0], contents[1]].into_iter().fold(
        0,
        |hash: u64, word| {
            let spread = (hash ^ word as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            spread ^ (spread >> 32)
        },
    )
}

pub fn is_marker(header: &Header) -> bool {
    header.is_control() && header.is_transactional()
}

/// The cleaner of Kafka 4 turns legacy messages into batches without an epoch.
pub fn was_rewritten(header: &Header) -> bool {
    header.shows_compaction() || (!header.is_legacy() && !header.leader_epoch.is_set())
}

/// `digest_offsets` ascend, and get hash sums too, so that the result can be compared with a digest.
pub fn summarize(
    store: &Store,
    directory: &LogDirScan,
    at: &PartitionPath,
    is_compacted: bool,
    digest_offsets: &[Offset],
) -> ReplicaSummary {
    let stored = |kind| directory.stored(kind, &at.name).filter(|offset| (Offset::ZERO..OFFSET_LIMIT).contains(offset));
    let listed = PartitionDir::read(store, at);
    let fault = listed.as_ref().err().map(|cause| format!("The directory cannot be read: {cause}"));
    let partition_dir = listed.unwrap_or_else(|_| PartitionDir::empty(at));
    let start = partition_dir.segments.first().map_or(Offset::ZERO, |first| first.base_offset);
    let topic_id = store.read(&at.path.join(names::PARTITION_METADATA)).unwrap_or_default();
    let mut summarizer = Summarizer {
        summary: ReplicaSummary {
            name: at.name.partition.clone(),
            topic_id: identity::parse_topic_id(&topic_id).ok(),
            offsets: start..start,
            log_start_offset: Offset::ZERO,
            high_watermark: stored(CheckpointKind::HighWatermark),
            cleaned_below: Offset::ZERO,
            epochs: Vec::new(),
            sums: Vec::new(),
            losses: Vec::new(),
            fault,
            snapshot: None,
            voters: Vec::new(),
            directory_id: None,
        },
        digest_offsets,
        sum: 0,
        summed_to: start,
        thin_at: 0,
        gaps: Vec::new(),
        damage: None,
        markers_from: start,
        gap_among_markers: None,
    };
    summarizer.read(store, &partition_dir, [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(stored));
    let mut summary = summarizer.finish(is_compacted || stored(CheckpointKind::Cleaner).is_some());
    let log_start_offset = stored(CheckpointKind::LogStart).unwrap_or_default();
    summary.log_start_offset = log_start_offset.clamp(summary.offsets.start, summary.offsets.end);
    summary
}

struct Summarizer<'a> {
    summary: ReplicaSummary,
    digest_offsets: &'a [Offset],
    sum: u64,
    summed_to: Offset,
    /// The number of hash sums at which most of them are dropped.
    thin_at: usize,
    /// Only at the log end is it known whether compaction explains them.
    gaps: Vec<Loss>,
    /// What has been passed over since the last batch.
    damage: Option<LossCause>,
    /// From here on there have been only transaction markers.
    markers_from: Offset,
    gap_among_markers: Option<Offset>,
}

impl Summarizer<'_> {
    fn read(
        &mut self,
        store: &Store,
        partition_dir: &PartitionDir,
        [recovery_point, high_watermark]: [Option<Offset>; 2],
    ) {
        let log = Log::open(store, partition_dir);
        let flushed_to = recovery_point.max(partition_dir.producer_snapshots.last().copied()).unwrap_or_default();
        let mut claimed_end = Offset::ZERO;
        for files in &partition_dir.segments {
            let file = Part::Log.file_name(files.base_offset);
            let segment = match log.segment(files) {
                Ok(segment) => segment,
                Err(cause) => {
                    self.note_fault(&file, format_args!("It cannot be read: {cause}"));
                    self.damage = Some(LossCause::Unread);
                    continue;
                }
            };
            let mut walker = segment.walker();
            while let Some(item) = walker.next() {
                match item {
                    Item::Batch(batch) => self.add(&file, &mut walker, &batch),
                    Item::Damage(damage)
                        if files.next_base_offset.is_none()
                            && is_unfinished_write(&damage)
                            && self.summary.offsets.end.max(files.base_offset) >= flushed_to => {}
                    Item::Damage(damage) => {
                        claimed_end = damage.lost_offsets(None).map_or(claimed_end, |lost| lost.end);
                        self.skip_damage(&file, &damage);
                    }
                }
            }
        }
        self.skip_to(partition_dir.segments.last().map_or(Offset::ZERO, |last| last.base_offset));
        // One checkpoint beyond the log end may itself be wrong. It takes a second witness.
        let known_end = match self.damage {
            Some(_) => flushed_to.max(claimed_end),
            None => recovery_point.min(high_watermark).unwrap_or_default(),
        };
        self.damage.get_or_insert(LossCause::Missing);
        self.skip_to(known_end);
    }

    fn skip_damage(&mut self, file: &str, damage: &Damage) {
        self.note_fault(file, damage);
        if self.damage != Some(LossCause::Unread) {
            self.damage = Some(if damage.is_certain() { LossCause::Damaged } else { LossCause::Unread });
        }
    }

    fn note_fault(&mut self, file: &str, fault: impl std::fmt::Display) {
        self.summary.fault.get_or_insert_with(|| format!("{file}: {fault}"));
    }

    fn add(&mut self, file: &str, walker: &mut Walker, batch: &Batch) {
        let (header, position) = (&batch.header, batch.position);
        let offsets = header.base_offset..header.next_offset();
        if batch.stored.is_some() {
            self.note_fault(file, format_args!("The batch at position {position} has a damaged header"));
        }
        if offsets.start < self.summary.offsets.end {
            // Only a log's first batch may start below its segment's base offset.
            if !self.summary.offsets.is_empty() {
                return self.note_fault(file, format_args!("The batch at position {position} repeats offsets"));
            }
            self.summary.offsets = offsets.start..offsets.start;
            (self.summed_to, self.markers_from) = (offsets.start, offsets.start);
        }
        self.skip_to(offsets.start);
        (self.summary.offsets.end, self.damage) = (offsets.end, None);
        if header.ends_salvaged_gap() {
            let from = self.gap_among_markers.unwrap_or(offsets.start);
            self.gaps.truncate(self.gaps.partition_point(|gap| gap.offsets.start < from));
            let with_markers = self.markers_from..offsets.end;
            record(
                &mut self.summary.losses,
                Loss { cause: LossCause::Salvaged, offsets: from..offsets.end, with_markers },
            );
        } else {
            self.add_to_epochs(header.leader_epoch, &offsets);
            self.add_sum(header.last_offset);
            (self.sum, self.summed_to) = (self.sum.wrapping_add(hash(walker, batch)), offsets.end);
            if was_rewritten(header) {
                self.summary.cleaned_below = offsets.end;
            }
        }
        if !is_marker(header) {
            (self.markers_from, self.gap_among_markers) = (offsets.end, None);
        } else if let Some(gap) = self.gaps.last_mut().filter(|_| self.gap_among_markers.is_some()) {
            gap.with_markers.end = offsets.end;
        } else if let Some(loss) = self.summary.losses.last_mut()
            && (loss.cause, loss.with_markers.end) == (LossCause::Salvaged, offsets.start)
        {
            loss.with_markers.end = offsets.end;
        }
    }

    fn skip_to(&mut self, offset: Offset) {
        let offsets = self.summary.offsets.end..offset;
        if offsets.is_empty() {
            return;
        }
        self.summary.offsets.end = offset;
        let loss = Loss { cause: self.damage.unwrap_or(LossCause::Missing), with_markers: offsets.clone(), offsets };
        if self.damage.is_some() {
            record(&mut self.summary.losses, loss);
        } else {
            self.gap_among_markers.get_or_insert(loss.offsets.start);
            record(&mut self.gaps, loss);
        }
    }

    fn add_to_epochs(&mut self, epoch: LeaderEpoch, offsets: &OffsetRange) {
        let epochs = &mut self.summary.epochs;
        match epochs.last_mut() {
            _ if !epoch.is_set() => {}
            Some(range) if range.epoch == epoch => range.offsets.end = offsets.end,
            _ => epochs.push(EpochRange { epoch, offsets: offsets.clone() }),
        }
        if epochs.len() > MOST_EPOCHS {
            epochs.drain(..MOST_EPOCHS / 2);
        }
    }

    fn add_sum(&mut self, through: Offset) {
        self.summary.sums.push(HashSum { from: self.summed_to, through, sum: self.sum });
        if self.summary.sums.len() > self.thin_at {
            self.thin_sums();
        }
    }

    /// Every replica keeps the same round offsets, so that replicas of different lengths still have sums in common.
    fn thin_sums(&mut self) {
        let ReplicaSummary { sums, epochs, offsets, .. } = &mut self.summary;
        sums.retain(|sum| {
            // The largest power of two that has a multiple in this range.
            let scale = 1 << ((sum.from - 1).0.max(0) ^ sum.through.0).max(1).ilog2();
            let reaches = |offset: Offset| offset <= sum.through;
            let next_epoch = epochs.get(epochs.partition_point(|range| range.offsets.start < sum.from));
            sum.from == offsets.start
                || (offsets.end - sum.through) / SUMS_PER_SCALE < scale
                || next_epoch.is_some_and(|range| reaches(range.offsets.start))
                || self
                    .digest_offsets
                    .get(self.digest_offsets.partition_point(|wanted| *wanted < sum.from))
                    .is_some_and(|wanted| reaches(*wanted))
        });
        self.thin_at = 4096 + 2 * sums.len();
    }

    fn finish(mut self, is_compacted: bool) -> ReplicaSummary {
        self.thin_sums();
        let mut summary = self.summary;
        summary.sums.push(HashSum { from: self.summed_to, through: self.summed_to, sum: self.sum });
        if is_compacted || summary.cleaned_below > Offset::ZERO {
            summary.cleaned_below =
                summary.cleaned_below.max(self.gaps.last().map_or(Offset::ZERO, |gap| gap.with_markers.end));
        } else {
            summary.losses.extend(self.gaps);
            summary.losses.sort_by_key(|loss| loss.offsets.start);
        }
        summary
    }
}

fn record(losses: &mut Vec<Loss>, loss: Loss) {
    match losses.get_mut(MOST_LOSSES - 1) {
        Some(last) => (last.offsets.end, last.with_markers.end) = (loss.offsets.end, loss.with_markers.end),
        None => losses.push(loss),
    }
}
