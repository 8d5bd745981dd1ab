//! Reads one copy of a partition into its profile, in memory that does not grow with its batches.

use super::profile::{Loss, LossCause, Mark, Profile, Run};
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

/// Of the multiples of each power of two, so many get a mark, counted back from the log end.
const MARKS_PER_SCALE: i64 = 8;
/// The oldest are forgotten. Hashes still cover their batches.
const MOST_RUNS: usize = 1 << 14;
/// Later ones widen the last.
const MOST_LOSSES: usize = 1000;

/// A batch's contents and place in 64 bits. Digests store sums of these, so this can never change.
pub fn hash(walker: &mut Walker, batch: &Batch) -> u64 {
    let header = &batch.header;
    let marker = is_marker(header).then(|| walker.marker(batch.position, header).ok().flatten()).flatten();
    // A marker that stands in for a lost one has another time, and means the same.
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

/// `pins` ascend, and get marks too: they are where a digest has its own.
pub fn profile(
    store: &Store,
    directory: &LogDirScan,
    at: &PartitionPath,
    is_compacted: bool,
    pins: &[Offset],
) -> Profile {
    let stored = |kind| directory.stored(kind, &at.name).filter(|offset| (Offset::ZERO..OFFSET_LIMIT).contains(offset));
    let listed = PartitionDir::read(store, at);
    let fault = listed.as_ref().err().map(|cause| format!("The directory cannot be read: {cause}"));
    let partition_dir = listed.unwrap_or_else(|_| PartitionDir::empty(at));
    let start = partition_dir.segments.first().map_or(Offset::ZERO, |first| first.base_offset);
    let topic_id = store.read(&at.path.join(names::PARTITION_METADATA)).unwrap_or_default();
    let mut profiler = Profiler {
        profile: Profile {
            name: at.name.partition.clone(),
            topic_id: identity::parse_topic_id(&topic_id).ok(),
            offsets: start..start,
            log_start_offset: Offset::ZERO,
            high_watermark: stored(CheckpointKind::HighWatermark),
            cleaned_below: Offset::ZERO,
            runs: Vec::new(),
            marks: Vec::new(),
            losses: Vec::new(),
            fault,
            snapshot: None,
            voters: Vec::new(),
            directory_id: None,
        },
        pins,
        sum: 0,
        summed_to: start,
        thin_at: 0,
        gaps: Vec::new(),
        damage: None,
        markers_from: start,
        gap_among_markers: None,
    };
    profiler.read(store, &partition_dir, [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(stored));
    let mut profile = profiler.finish(is_compacted || stored(CheckpointKind::Cleaner).is_some());
    let log_start_offset = stored(CheckpointKind::LogStart).unwrap_or_default();
    profile.log_start_offset = log_start_offset.clamp(profile.offsets.start, profile.offsets.end);
    profile
}

struct Profiler<'a> {
    profile: Profile,
    pins: &'a [Offset],
    sum: u64,
    summed_to: Offset,
    /// How many marks may gather before they are thinned.
    thin_at: usize,
    /// Only at the log end is it known whether compaction explains them.
    gaps: Vec<Loss>,
    /// What has been passed over since the last batch.
    damage: Option<LossCause>,
    /// From here on there have been only transaction markers.
    markers_from: Offset,
    gap_among_markers: Option<Offset>,
}

impl Profiler<'_> {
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
                            && self.profile.offsets.end.max(files.base_offset) >= flushed_to => {}
                    Item::Damage(damage) => {
                        claimed_end = damage.lost_offsets(None).map_or(claimed_end, |lost| lost.end);
                        self.pass_over(&file, &damage);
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

    fn pass_over(&mut self, file: &str, damage: &Damage) {
        self.note_fault(file, damage);
        if self.damage != Some(LossCause::Unread) {
            self.damage = Some(if damage.is_certain() { LossCause::Damaged } else { LossCause::Unread });
        }
    }

    fn note_fault(&mut self, file: &str, fault: impl std::fmt::Display) {
        self.profile.fault.get_or_insert_with(|| format!("{file}: {fault}"));
    }

    fn add(&mut self, file: &str, walker: &mut Walker, batch: &Batch) {
        let (header, position) = (&batch.header, batch.position);
        let offsets = header.base_offset..header.next_offset();
        if batch.stored.is_some() {
            self.note_fault(file, format_args!("The batch at position {position} has a damaged header"));
        }
        if offsets.start < self.profile.offsets.end {
            // Only a log's first batch may start below its segment's base offset.
            if !self.profile.offsets.is_empty() {
                return self.note_fault(file, format_args!("The batch at position {position} repeats offsets"));
            }
            self.profile.offsets = offsets.start..offsets.start;
            (self.summed_to, self.markers_from) = (offsets.start, offsets.start);
        }
        self.skip_to(offsets.start);
        (self.profile.offsets.end, self.damage) = (offsets.end, None);
        if header.ends_salvaged_gap() {
            let from = self.gap_among_markers.unwrap_or(offsets.start);
            self.gaps.truncate(self.gaps.partition_point(|gap| gap.offsets.start < from));
            let doubted = self.markers_from..offsets.end;
            record(&mut self.profile.losses, Loss { cause: LossCause::Salvaged, offsets: from..offsets.end, doubted });
        } else {
            self.add_to_runs(header.leader_epoch, &offsets);
            self.mark(header.last_offset);
            (self.sum, self.summed_to) = (self.sum.wrapping_add(hash(walker, batch)), offsets.end);
            if was_rewritten(header) {
                self.profile.cleaned_below = offsets.end;
            }
        }
        if !is_marker(header) {
            (self.markers_from, self.gap_among_markers) = (offsets.end, None);
        } else if let Some(gap) = self.gaps.last_mut().filter(|_| self.gap_among_markers.is_some()) {
            gap.doubted.end = offsets.end;
        } else if let Some(loss) = self.profile.losses.last_mut()
            && (loss.cause, loss.doubted.end) == (LossCause::Salvaged, offsets.start)
        {
            loss.doubted.end = offsets.end;
        }
    }

    fn skip_to(&mut self, offset: Offset) {
        let offsets = self.profile.offsets.end..offset;
        if offsets.is_empty() {
            return;
        }
        self.profile.offsets.end = offset;
        let loss = Loss { cause: self.damage.unwrap_or(LossCause::Missing), doubted: offsets.clone(), offsets };
        if self.damage.is_some() {
            record(&mut self.profile.losses, loss);
        } else {
            self.gap_among_markers.get_or_insert(loss.offsets.start);
            record(&mut self.gaps, loss);
        }
    }

    fn add_to_runs(&mut self, epoch: LeaderEpoch, offsets: &OffsetRange) {
        let runs = &mut self.profile.runs;
        match runs.last_mut() {
            _ if !epoch.is_set() => {}
            Some(run) if run.epoch == epoch => run.offsets.end = offsets.end,
            _ => runs.push(Run { epoch, offsets: offsets.clone() }),
        }
        if runs.len() > MOST_RUNS {
            runs.drain(..MOST_RUNS / 2);
        }
    }

    fn mark(&mut self, through: Offset) {
        self.profile.marks.push(Mark { from: self.summed_to, through, sum: self.sum });
        if self.profile.marks.len() > self.thin_at {
            self.thin_marks();
        }
    }

    /// Every copy keeps the same round offsets, so that copies of different lengths still have marks in common.
    fn thin_marks(&mut self) {
        let Profile { marks, runs, offsets, .. } = &mut self.profile;
        marks.retain(|mark| {
            // The largest power of two that has a multiple in the mark.
            let scale = 1 << ((mark.from - 1).0.max(0) ^ mark.through.0).max(1).ilog2();
            let holds = |offset: Offset| offset <= mark.through;
            let next_run = runs.get(runs.partition_point(|run| run.offsets.start < mark.from));
            mark.from == offsets.start
                || (offsets.end - mark.through) / MARKS_PER_SCALE < scale
                || next_run.is_some_and(|run| holds(run.offsets.start))
                || self.pins.get(self.pins.partition_point(|pin| *pin < mark.from)).is_some_and(|pin| holds(*pin))
        });
        self.thin_at = 4096 + 2 * marks.len();
    }

    fn finish(mut self, is_compacted: bool) -> Profile {
        self.thin_marks();
        let mut profile = self.profile;
        profile.marks.push(Mark { from: self.summed_to, through: self.summed_to, sum: self.sum });
        if is_compacted || profile.cleaned_below > Offset::ZERO {
            profile.cleaned_below =
                profile.cleaned_below.max(self.gaps.last().map_or(Offset::ZERO, |gap| gap.doubted.end));
        } else {
            profile.losses.extend(self.gaps);
            profile.losses.sort_by_key(|loss| loss.offsets.start);
        }
        profile
    }
}

fn record(losses: &mut Vec<Loss>, loss: Loss) {
    match losses.get_mut(MOST_LOSSES - 1) {
        Some(last) => (last.offsets.end, last.doubted.end) = (loss.offsets.end, loss.doubted.end),
        None => losses.push(loss),
    }
}
