//! The records that a log once had, and no longer has.

use std::ops::Range;

use super::segments::{SegmentFacts, have_swapped_names};
use crate::format::batch::Header;
use crate::format::codec::PayloadError;
use crate::format::names::{CheckpointKind, FileName, Part, Stage};
use crate::format::{Offset, OffsetRange, Position};
use crate::scan::damage::Cause;
use crate::scan::directory::LogDirScan;
use crate::scan::partition::PartitionScan;
use crate::scan::segment::{Segment, fits_in_segment};
use crate::scan::summary::FaultKind;

#[derive(Clone, Debug, Default)]
pub struct Losses {
    /// In log order. A torn tail is not among them.
    pub inside: Vec<Loss>,
    /// Offsets below the first segment that no retention deleted.
    pub head: Option<OffsetRange>,
    /// The same after a crash, where retention may have deleted them just before it.
    pub doubtful_head: Option<OffsetRange>,
    /// Where the log once ended, if that is beyond its intact batches and the records between were flushed.
    pub flushed_end: Option<Offset>,
    /// The same for the metadata log, which no checkpoint lists.
    pub metadata_end: Option<Offset>,
    /// Records that a crash took before they were flushed, though a file shows that the log had them.
    pub unflushed_tail: Option<UnflushedTail>,
    /// It has no segment, though its indexes or its recovery point show that it had records.
    pub has_no_segments: bool,
    /// Gaps that an earlier salvage left between two segments, by the number of the later one.
    pub salvaged_between: Vec<(usize, OffsetRange)>,
    /// Indexes whose `.log` is gone, and not by retention.
    pub orphans: Vec<(Offset, Part)>,
}

#[derive(Clone, Debug)]
pub struct Loss {
    pub cause: LossCause,
    /// The number, among those that were read, of the segment in which or at whose end it lies.
    pub segment: usize,
    /// The bytes to replace. Empty where batches are simply absent.
    pub range: Range<Position>,
    /// Empty where the bytes stand for no offset that is known. In a compacted log, not every one had a record.
    pub offsets: OffsetRange,
    /// The first lost batch's header, if it can be believed.
    pub header: Option<Header>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    Damaged,
    /// The CRC matches, but the records do not parse.
    BadPayload,
    /// Offsets are skipped, and no damage explains it.
    Missing,
    /// The log ends early, at the end of a batch.
    Tail,
}

#[derive(Clone, Debug)]
pub struct UnflushedTail {
    pub offsets: OffsetRange,
    pub sign: TailSign,
    /// Torn bytes or another file agree.
    pub is_proven: bool,
}

/// The file that lies beyond the log end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailSign {
    HighWatermark,
    ProducerSnapshot,
}

/// The facts that the losses follow from.
pub(super) struct Evidence<'a> {
    pub scan: &'a PartitionScan,
    pub log_dir: &'a LogDirScan,
    pub segments: &'a [SegmentFacts],
    pub log_start_offset: Option<Offset>,
    pub was_closed: bool,
    pub may_be_compacted: bool,
    pub is_tiered: bool,
    pub is_in_metadata: bool,
    pub is_sole: bool,
    pub stopped_cleanly: bool,
}

impl Losses {
    pub fn missing(&self) -> impl Iterator<Item = &Loss> {
        self.inside.iter().filter(|loss| loss.cause == LossCause::Missing)
    }

    pub fn has_missing_offsets(&self) -> bool {
        self.missing().next().is_some()
    }

    pub fn tail_shown_by(&self, sign: TailSign) -> Option<&UnflushedTail> {
        self.unflushed_tail.as_ref().filter(|tail| tail.sign == sign)
    }

    pub fn in_segment(&self, number: usize) -> &[Loss] {
        let from = &self.inside[self.inside.partition_point(|loss| loss.segment < number)..];
        &from[..from.partition_point(|loss| loss.segment == number)]
    }

    /// The offsets after its last batch that the log is proven to have had, unless damaged bytes stand for them.
    pub fn tail(&self, scan: &PartitionScan) -> Option<OffsetRange> {
        let flushed = self.inside.last().filter(|loss| loss.cause == LossCause::Tail).map(|loss| &loss.offsets);
        let unflushed = self.unflushed_tail.as_ref().filter(|tail| tail.is_proven).map(|tail| &tail.offsets);
        flushed.or(unflushed).cloned().or_else(|| Some(scan.end_offset()?..self.metadata_end?))
    }

    /// Every range of offsets that is known to be lost.
    pub fn offsets(&self) -> impl Iterator<Item = OffsetRange> {
        let committed = self.unflushed_tail.iter().filter(|tail| tail.is_proven).map(|tail| &tail.offsets);
        let all = self.head.iter().chain(self.inside.iter().map(|loss| &loss.offsets)).chain(committed);
        all.filter(|offsets| !offsets.is_empty()).cloned()
    }
}

impl UnflushedTail {
    pub fn sentence(&self) -> String {
        let (certainty, offsets) =
            (if self.is_proven { "are" } else { "may be" }, crate::words::offsets(&self.offsets));
        let (sign, records) = match self.sign {
            TailSign::HighWatermark => ("The high watermark is", "committed records"),
            TailSign::ProducerSnapshot => ("A producer snapshot was taken at", "records"),
        };
        format!("{sign} {}, so the {records} at {offsets} {certainty} gone from this disk.", self.offsets.end)
    }
}

impl Loss {
    /// The header of the one batch that was lost, if it accounts for every byte and offset.
    pub fn sole_batch(&self) -> Option<&Header> {
        self.header.as_ref().filter(|header| {
            header.size_bytes() == self.range.end - self.range.start && header.next_offset() == self.offsets.end
        })
    }

    fn absent(cause: LossCause, segment: usize, position: Position, offsets: OffsetRange) -> Self {
        Self { cause, segment, range: position..position, offsets, header: None }
    }
}

/// The first gap inside a segment, if the gaps are what compaction leaves in a topic whose batches have one record each.
/// A new replica of such a topic has no other sign of compaction. Had batches been taken out of the file, its
/// indexes would contradict it.
pub(super) fn gap_like_compaction(scan: &PartitionScan, log_dir: &LogDirScan) -> Option<OffsetRange> {
    let with_gaps = || scan.segments.iter().filter(|segment| !segment.summary.gaps.is_empty());
    let is_contradicted = |segment: &Segment| {
        let is_trusted = !segment.files.is_active() || log_dir.has_clean_shutdown_file();
        is_trusted
            && [&segment.offset_index, &segment.time_index]
                .iter()
                .any(|index| index.get().is_some_and(|it| it.mismatch.is_some()))
    };
    let mut gaps = with_gaps().flat_map(|segment| &segment.summary.gaps).map(|gap| &gap.offsets);
    let first = gaps.next()?;
    // No CRC covers the last batch's offset, and no later batch confirms it.
    let may_be_flipped_bit = gaps.next().is_none()
        && first.start.differs_in_one_bit(first.end)
        && scan.segments.last().is_some_and(|last| !last.summary.gaps.is_empty())
        && [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark]
            .iter()
            .all(|kind| log_dir.stored(*kind, &scan.partition_dir.name) < Some(first.end));
    (!may_be_flipped_bit && !with_gaps().any(is_contradicted)).then(|| first.clone())
}

impl Evidence<'_> {
    pub fn losses(&self) -> Losses {
        let (scan, partition_dir) = (self.scan, &self.scan.partition_dir);
        let mut orphans = partition_dir.orphans.clone();
        // Retention renames the `.log` first.
        orphans.retain(|(offset, _)| {
            !partition_dir.has(FileName::Numbered { offset: *offset, part: Part::Log, stage: Stage::Deleted })
        });
        // Under the wrong names, the segments' order and ends prove nothing.
        if have_swapped_names(self.segments) {
            return Losses { inside: self.damaged(None), orphans, ..Losses::default() };
        }
        let (flushed_end, unflushed_tail) = self.past_end().unwrap_or_default();
        let mut inside = self.damaged(flushed_end);
        let is_in_use = partition_dir.name.kind.is_in_use();
        if is_in_use {
            let mut missing = if self.may_be_compacted { self.missing_in_compacted(&orphans) } else { self.missing() };
            missing.extend(self.gap_in_own_tail());
            inside.extend(missing.into_iter().filter(|gap| Some(gap.offsets.end) > self.log_start_offset));
        }
        if let Some((last, end)) = scan.segments.last().filter(|last| !last.ends_in_damage()).zip(flushed_end) {
            inside.push(Loss::absent(
                LossCause::Tail,
                scan.segments.len() - 1,
                last.size_bytes,
                last.end_offset()..end,
            ));
        }
        inside.sort_by_key(|loss| (loss.segment, loss.range.start, loss.range.end));
        let before_first = self.head().filter(|_| is_in_use && partition_dir.only_file.is_none());
        let has_orphans = |head: &OffsetRange| orphans.iter().any(|(offset, _)| *offset < head.end);
        // A follower that started over at the leader's log start offset was given that leader's older epochs.
        let head = before_first.clone().filter(|head| has_orphans(head) || (self.was_closed && self.is_in_metadata));
        let doubtful_head = before_first.filter(|_| head.is_none() && self.is_in_metadata);
        let had_records =
            self.entry(CheckpointKind::RecoveryPoint) > self.entry(CheckpointKind::LogStart).max(Some(Offset::ZERO));
        let has_no_segments =
            partition_dir.segments.is_empty() && scan.failure.is_none() && (had_records || !orphans.is_empty());
        Losses {
            inside,
            head,
            doubtful_head,
            has_no_segments,
            flushed_end,
            metadata_end: self.metadata_end(),
            unflushed_tail,
            salvaged_between: (0..scan.segments.len())
                .filter_map(|number| {
                    Some((number + 1, self.skipped_after(number).filter(|gap| self.was_salvaged(number, gap))?))
                })
                .collect(),
            orphans,
        }
    }

    fn entry(&self, kind: CheckpointKind) -> Option<Offset> {
        self.log_dir.stored(kind, &self.scan.partition_dir.name)
    }

    fn damaged(&self, flushed_end: Option<Offset>) -> Vec<Loss> {
        let mut losses: Vec<Loss> = Vec::new();
        for (number, segment) in self.scan.segments.iter().enumerate() {
            for fault in &segment.summary.faults {
                let range = fault.position()..fault.end();
                let (cause, offsets, header) = match &fault.kind {
                    FaultKind::Payload { header, error: PayloadError::Malformed(_), gap_from, .. } => {
                        // Once the batch is gone, nothing tells the cleaner's gap before it from the loss.
                        let first = gap_from.filter(|_| self.may_be_compacted).unwrap_or(header.base_offset);
                        (LossCause::BadPayload, first..header.next_offset(), Some(*header))
                    }
                    FaultKind::Damage(damage) if !self.segments[number].is_torn_tail(segment, damage) => {
                        let first = damage.expected_offset.unwrap_or(segment.files.base_offset);
                        // An intact batch that fits nowhere still tells how many offsets it took.
                        let misplaced =
                            (damage.cause == Cause::Misplaced).then(|| damage.claimed.moved_to(first).next_offset());
                        let offsets = damage.lost_offsets(segment.files.next_base_offset.or(flushed_end).or(misplaced));
                        (
                            LossCause::Damaged,
                            offsets.unwrap_or(first..first),
                            damage.header_fits().then_some(damage.claimed),
                        )
                    }
                    _ => continue,
                };
                let adjoins = |earlier: &mut Loss| {
                    (earlier.cause, cause, earlier.segment) == (LossCause::Damaged, LossCause::Damaged, number)
                        && earlier.range.end == range.start
                };
                let (start, header) =
                    losses.pop_if(adjoins).map_or((range.start, header), |it| (it.range.start, it.header));
                losses.push(Loss { cause, segment: number, range: start..range.end, offsets, header });
            }
        }
        losses
    }

    /// In a log that was never compacted, every gap.
    fn missing(&self) -> Vec<Loss> {
        let mut missing = Vec::new();
        for (number, segment) in self.scan.segments.iter().enumerate() {
            let is_named_right = self.segments[number].true_base_offset.is_none();
            let gaps = segment.summary.gaps.iter().filter(|gap| gap.position > 0 || is_named_right);
            missing.extend(gaps.map(|gap| Loss::absent(LossCause::Missing, number, gap.position, gap.offsets.clone())));
            missing.extend(
                self.gap_after(number).map(|gap| Loss::absent(LossCause::Missing, number, segment.size_bytes, gap)),
            );
        }
        missing
    }

    fn gap_after(&self, number: usize) -> Option<OffsetRange> {
        self.skipped_after(number).filter(|gap| !self.was_salvaged(number, gap))
    }

    /// A follower that rolls at the empty batch which ends a salvaged gap names the new segment for that batch. The gap
    /// then lies between two segments. A file that names an offset in the gap shows that this replica had more.
    fn was_salvaged(&self, number: usize, gap: &OffsetRange) -> bool {
        let (segment, Some(next)) = (&self.scan.segments[number], self.scan.segments.get(number + 1)) else {
            return false;
        };
        let directory = &self.scan.partition_dir;
        // A snapshot is named for the offset after the last batch that it has seen.
        let mut traces = (directory.orphans.iter().map(|(offset, _)| *offset))
            .chain(directory.producer_snapshots.iter().map(|offset| *offset - 1).filter(|last| *last + 1 < gap.end))
            .chain(segment.last_indexed_offsets());
        next.summary.first.is_some_and(|first| first.ends_salvaged_gap() && first.base_offset == gap.end)
            && !traces.any(|offset| gap.contains(&offset))
    }

    fn skipped_after(&self, number: usize) -> Option<OffsetRange> {
        let segment = &self.scan.segments[number];
        let next_base_offset = segment.files.next_base_offset?;
        let next_start = match self.segments.get(number + 1) {
            Some(next) => next.true_base_offset.unwrap_or(next_base_offset),
            // The PATH was this segment. The ones after it may just not have been copied, so it takes a snapshot.
            None => {
                let snapshots = &self.scan.partition_dir.producer_snapshots;
                *snapshots.iter().find(|offset| **offset >= segment.end_offset())?
            }
        };
        Some(segment.end_offset()..next_start).filter(|gap| !gap.is_empty() && !segment.ends_in_damage())
    }

    /// In a compacted log, a gap between segments is a loss only where other files show that the cleaner did
    /// not make it. The cleaner offset alone does not: it trails the cleaner, and a follower copies its leader's gaps.
    fn missing_in_compacted(&self, orphans: &[(Offset, Part)]) -> Vec<Loss> {
        let (segments, partition_dir) = (&self.scan.segments, &self.scan.partition_dir);
        let cleaner_offset = self.entry(CheckpointKind::Cleaner);
        let first_dirty = cleaner_offset.unwrap_or_default();
        let was_cleaned = |segment: &Segment| segment.summary.shows_compaction || !segment.summary.gaps.is_empty();
        let is_cleaner_offset_true = partition_dir.swaps.is_empty()
            && !segments.iter().any(|segment| was_cleaned(segment) && segment.end_offset() > first_dirty);
        let lost_after = |number: usize| {
            let (segment, gap) =
                (&segments[number], self.gap_after(number).filter(|_| !segments[number].files.is_swap())?);
            let dirty =
                Some(gap.start.max(first_dirty)..gap.end).filter(|dirty| is_cleaner_offset_true && !dirty.is_empty());
            let indexes_beyond = segment.last_indexed_offsets().filter(|offset| gap.contains(offset)).count();
            let first_orphan = orphans.get(orphans.partition_point(|(offset, _)| *offset < gap.start));
            // A roll leaves a producer snapshot at the new base offset, and the cleaner deletes it with the segment.
            let was_rolled_at = |offset: Offset| {
                offset > segment.files.base_offset && partition_dir.producer_snapshots.binary_search(&offset).is_ok()
            };
            // The cleaner keeps a marker for as long as its transaction has records.
            let state = &self.scan.producer_state;
            let next_snapshot = state.snapshots.get(state.snapshots.partition_point(|it| it.offset <= gap.start));
            let lacks_marker = state.open_before_gap.contains(&segment.files.base_offset)
                && next_snapshot.is_some_and(|snapshot| snapshot.disagreement.is_some());
            // Splitting a segment whose offsets overflow leaves a gap at its end, wherever the cleaner offset is.
            let may_be_split = !fits_in_segment(gap.end, segment.files.base_offset);
            let is_certain = self.is_sole && self.stopped_cleanly && cleaner_offset.is_some() && !may_be_split;
            let offsets = match first_orphan.filter(|(offset, _)| gap.contains(offset)) {
                _ if indexes_beyond == 2 || (indexes_beyond == 1 && (dirty.is_some() || segment.size_bytes == 0)) => {
                    gap
                }
                _ if lacks_marker => gap,
                None if let Some(first) = self.first_of_orphaned_snapshots(&gap) => first..gap.end,
                Some(_) => gap,
                None => dirty.filter(|dirty| is_certain || was_rolled_at(dirty.start))?,
            };
            Some(Loss::absent(LossCause::Missing, number, segment.size_bytes, offsets))
        };
        (0..segments.len()).filter_map(lost_after).collect()
    }

    /// The cleaner deletes a segment's producer snapshot right after the segment, and a start keeps at most one that
    /// has no segment. So two in a gap show that something else deleted segments. A follower also writes one whenever
    /// it truncates.
    fn first_of_orphaned_snapshots(&self, gap: &OffsetRange) -> Option<Offset> {
        let directory = &self.scan.partition_dir;
        let snapshots = &directory.producer_snapshots;
        let [first, second, ..] = snapshots[snapshots.partition_point(|offset| *offset < gap.start)..] else {
            return None;
        };
        let is_staged = |name: &FileName| matches!(name, FileName::Numbered { stage, .. } if *stage != Stage::Current);
        let was_cleaning = || !directory.swaps.is_empty() || directory.others.iter().any(|(_, name)| is_staged(name));
        (second < gap.end && self.is_sole && !was_cleaning()).then_some(first)
    }

    /// The cleaner never touches the active segment, so only a follower gets gaps there. A sole replica has itself
    /// written what lies above its checkpoints, and one flipped bit in the last offset explains a gap better.
    fn gap_in_own_tail(&self) -> Option<Loss> {
        let (number, last) = self.scan.segments.iter().enumerate().next_back()?;
        let gap = last.summary.gaps.last().filter(|_| self.may_be_compacted && self.is_sole)?;
        let high_watermark = self.entry(CheckpointKind::HighWatermark).filter(|_| last.files.is_active())?;
        let known_ends = [
            Some(high_watermark),
            self.entry(CheckpointKind::RecoveryPoint),
            self.scan.producer_state.newest_snapshot(),
        ];
        let is_flipped = gap.offsets.start.differs_in_one_bit(gap.offsets.end);
        // The log may once have had more batches after its last one, and its checkpoints then lie in the gap.
        let is_before_last_batch = gap.batches_before + 1 == last.summary.batches;
        let highest_end = if is_before_last_batch { gap.offsets.end - 1 } else { gap.offsets.start };
        (is_flipped && known_ends.iter().all(|end| *end <= Some(highest_end)))
            .then(|| Loss::absent(LossCause::Missing, number, gap.position, gap.offsets.clone()))
    }

    /// Retention trims the epoch file as it deletes, so an earlier first entry shows that something else deleted.
    fn head(&self) -> Option<OffsetRange> {
        let (first, entry) = (self.scan.first_offset()?, self.scan.epoch_entries().first()?);
        let from = entry.start_offset.max(self.entry(CheckpointKind::LogStart).unwrap_or_default());
        let is_misnamed = self.scan.is_complete() && self.segments[0].true_base_offset.is_some();
        (from < first && !is_misnamed && !self.is_tiered && !self.scan.partition_dir.name.is_metadata_log())
            .then_some(from..first)
    }

    /// Where flushed records reached, or else which ones a crash took. One value alone beyond the
    /// log end may itself be the damage, so two must agree.
    fn past_end(&self) -> Option<(Option<Offset>, Option<UnflushedTail>)> {
        let (scan, end) = (self.scan, self.scan.active_end_offset()?);
        let last = scan.segments.last().filter(|_| scan.partition_dir.name.is_checkpointed())?;
        let beyond =
            |offset: Option<Offset>| offset.filter(|offset| (end + 1..end + i64::from(i32::MAX)).contains(offset));
        let recovery_point = beyond(self.entry(CheckpointKind::RecoveryPoint));
        let high_watermark = beyond(self.entry(CheckpointKind::HighWatermark));
        let snapshot = beyond(scan.producer_state.newest_snapshot());
        let torn = last.final_damage();
        let claimed = beyond(torn.filter(|damage| damage.header_fits()).map(|damage| damage.claimed.next_offset()));
        // A log ends only between batches, so a header that spans an end which two files record is another log's.
        let files = [recovery_point, high_watermark, snapshot];
        let agreed =
            files.iter().flatten().filter(|end| files.iter().filter(|it| **it == Some(**end)).count() > 1).min();
        let claimed = claimed.filter(|claimed| agreed.is_none_or(|agreed| agreed >= claimed));
        let is_torn = self.segments.iter().rev().take(2).any(|segment| segment.has_torn_tail);
        let indexed = last.last_indexed_offsets().max();
        let is_indexed = indexed >= Some(end);
        let has_orphans = scan.partition_dir.orphans.iter().any(|(offset, _)| *offset >= end);
        // An index is the weakest sign. It counts only where it points into the damaged bytes, and no other file speaks.
        let others = [recovery_point, high_watermark, snapshot, claimed];
        let indexed = beyond(indexed.filter(|_| torn.is_some() && others == [None; 4]).map(|last| last + 1));
        let values = [recovery_point, high_watermark, snapshot, claimed.or(indexed)];
        let has_later_epoch =
            scan.epoch_entries().last().is_some_and(|entry| beyond(Some(entry.start_offset)).is_some());
        let snapshots =
            scan.producer_state.snapshots.iter().filter(|it| it.parses() && beyond(Some(it.offset)).is_some());
        // Even a damaged snapshot has a name.
        let is_named = [recovery_point, high_watermark]
            .iter()
            .flatten()
            .any(|offset| scan.partition_dir.producer_snapshots.contains(offset));
        let has_traces = is_named
            || torn.is_some()
            || is_torn
            || is_indexed
            || has_orphans
            || has_later_epoch
            || snapshots.count() > 1;
        // A copy has no checkpoint to agree with its snapshot, and nothing that shows a crash.
        let is_copy = scan.partition_dir.own_log_dir().is_none();
        let is_proven =
            values.iter().flatten().count() + usize::from(has_traces) >= 2 || (is_copy && snapshot.is_some());
        let was_flushed = is_copy
            || recovery_point.is_some()
            // The cleaner flushes what it has cleaned.
            || beyond(self.entry(CheckpointKind::Cleaner)).is_some()
            // Two files that agree outweigh a recovery point at the log end.
|| (self.was_closed && (self.entry(CheckpointKind::RecoveryPoint) != Some(end) || agreed.is_some()));
        if was_flushed && !is_torn && is_proven {
            return Some((values.into_iter().flatten().max(), None));
        }
        let is_end_confirmed = self.was_closed
            && [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark]
                .map(|kind| self.entry(kind))
                .contains(&Some(end));
        let signs = [
            (TailSign::HighWatermark, high_watermark.filter(|_| !self.was_closed && (is_torn || !was_flushed))),
            (TailSign::ProducerSnapshot, snapshot.filter(|_| !is_end_confirmed)),
        ];
        let tail =
            |(sign, past_end): (_, Option<Offset>)| Some(UnflushedTail { offsets: end..past_end?, sign, is_proven });
        Some((None, signs.into_iter().find_map(tail).filter(|_| is_torn || torn.is_none())))
    }

    /// The broker removes producer snapshots when it truncates, so one beyond the end shows a loss.
    fn metadata_end(&self) -> Option<Offset> {
        let (scan, end) = (self.scan, self.scan.end_offset()?);
        let last = scan.segments.last().filter(|_| scan.partition_dir.name.is_metadata_log())?;
        let snapshot = scan.producer_state.newest_snapshot().filter(|snapshot| *snapshot > end)?;
        let is_explained = last.final_damage().is_some() && !self.segments.last()?.has_torn_tail;
        (!is_explained).then_some(snapshot)
    }
}
