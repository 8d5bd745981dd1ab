//! Reads one replica of a partition into its summary, in memory that does not grow with its batches.

use std::cmp::Reverse;

use super::losses::{self, record};
use super::offset_set::OffsetSet;
use super::origin::Origins;
use super::summary::{CompactedLog, EpochRange, HashSum, Loss, LossCause, ReplicaSummary, Voter};
use crate::facts::metadata::Metadata;
use crate::facts::options::Extent;
use crate::facts::partition::PartitionFacts;
use crate::facts::voters;
use crate::format::batch::{Header, OFFSET_LIMIT};
use crate::format::names::CheckpointKind;
use crate::format::{LeaderEpoch, Offset, OffsetRange};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::segment::Segment;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;

/// For each power of two, this many of its multiples before the log end get a hash sum.
const SUMS_PER_SCALE: i64 = 8;
/// The oldest are forgotten. Hashes still cover their batches.
const MOST_EPOCHS: usize = 1 << 14;
/// Of a compacted log's gaps, so many are kept.
const WIDEST_GAPS: usize = 256;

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
    read_facts: impl Fn(Extent) -> PartitionFacts,
    digest_offsets: &[Offset],
) -> (ReplicaSummary, PartitionFacts) {
    let tail = read_facts(Extent::Tail);
    let mut summarizer = Summarizer::new(&tail, digest_offsets);
    summarizer.read(store, &tail.scan.partition_dir);
    // Where every batch is valid and follows the one before, the tail gives all the facts, and saves a second pass.
    let is_regular = !summarizer.met_damage && summarizer.gaps.is_empty();
    let facts = if is_regular { tail } else { read_facts(Extent::Everything) };
    summarizer.end_sums();
    (summarizer.finish(&facts), facts)
}

/// A summary without hash sums, for which nothing more is read.
pub fn of_facts(facts: &PartitionFacts) -> ReplicaSummary {
    let mut summarizer = Summarizer::new(facts, &[]);
    summarizer.adopt_scan(facts);
    summarizer.finish(facts)
}

/// Adds what only a metadata log has. Any other summary stays as it is.
pub fn add_quorum(summary: &mut ReplicaSummary, facts: &PartitionFacts, metadata: &Metadata) {
    let Some(replay) = metadata.replay.as_ref().filter(|_| summary.is_metadata_log()) else { return };
    summary.snapshot = replay.snapshot;
    summary.directory_id = facts.log_dir.dir.meta().and_then(|meta| meta.directory_id);
    summary.fails_replay = !replay.is_complete || replay.contradiction.is_some();
    for &node_id in voters::ids_on_disk(replay, &facts.scan).unwrap_or_default() {
        let directory_id = replay.image.voter_details.get(&node_id).map(|voter| voter.directory_id);
        summary.voters.push(Voter { node_id, directory_id: directory_id.filter(|id| !id.is_reserved()) });
    }
    if let Some(id) = replay.damaged_snapshots.first() {
        summary.fault.get_or_insert(format!("The snapshot at offset {} is damaged", id.end_offset));
    } else if !replay.is_complete {
        summary.fault.get_or_insert(format!("It can be replayed only to offset {}", replay.end_offset));
    } else if let Some(sentence) = &replay.contradiction {
        summary.fault.get_or_insert(format!("It does not replay: {sentence}"));
    }
}

struct Summarizer<'a> {
    summary: ReplicaSummary,
    digest_offsets: &'a [Offset],
    sum: u64,
    summed_to: Offset,
    /// The number of hash sums at which most of them are dropped.
    thin_at: usize,
    /// Offsets without a batch, outside salvaged gaps. The facts say which of them are lost.
    gaps: Vec<Loss>,
    met_damage: bool,
    /// No valid batch has been read since the last damage.
    follows_damage: bool,
    /// From here on there have been only transaction markers.
    markers_from: Offset,
    gap_among_markers: Option<Offset>,
    /// The end of the last batch that has records, and the widest gaps between such batches.
    records_end: Offset,
    widest_gaps: Vec<OffsetRange>,
}

impl<'a> Summarizer<'a> {
    fn new(facts: &PartitionFacts, digest_offsets: &'a [Offset]) -> Self {
        let start = facts.scan.first_offset().unwrap_or_default();
        let high_watermark = facts.entry(CheckpointKind::HighWatermark);
        Self {
            summary: ReplicaSummary {
                name: facts.name().partition.clone(),
                topic_id: facts.scan.known_topic_id(),
                offsets: start..start,
                log_start_offset: Offset::ZERO,
                high_watermark: high_watermark.filter(|offset| (Offset::ZERO..OFFSET_LIMIT).contains(offset)),
                cleaned_below: Offset::ZERO,
                epochs: Vec::new(),
                salvaged_epochs: Vec::new(),
                sums: Vec::new(),
                losses: Vec::new(),
                fault: None,
                has_unknown_end: false,
                compacted: None,
                origins: Origins::default(),
                fails_replay: false,
                snapshot: None,
                voters: Vec::new(),
                directory_id: None,
            },
            digest_offsets,
            sum: 0,
            summed_to: start,
            thin_at: 0,
            gaps: Vec::new(),
            met_damage: false,
            follows_damage: false,
            markers_from: start,
            gap_among_markers: None,
            records_end: start,
            widest_gaps: Vec::new(),
        }
    }

    /// What the scan has kept of the batches is all but their hashes.
    fn adopt_scan(&mut self, facts: &PartitionFacts) {
        let segments = &facts.scan.segments;
        let inside = segments.iter().flat_map(|segment| segment.summary.salvaged.iter().cloned());
        let between = facts.losses.salvaged_between.iter().map(|(_, gap)| gap.start..gap.end + 1);
        let salvaged: OffsetSet = inside.chain(between).collect();
        for offsets in salvaged.iter() {
            record(
                &mut self.summary.losses,
                Loss { cause: LossCause::Salvaged, with_markers: offsets.clone(), offsets },
            );
        }
        for run in facts.scan.epoch_runs() {
            let offsets = run.first_offset.max(self.summary.offsets.end)..run.last_offset + 1;
            self.summary.offsets.end = self.summary.offsets.end.max(offsets.end);
            // The empty batch that ends a salvaged gap need not have the epoch of the lost batch.
            if let Some(offsets) = OffsetSet::of(offsets).without(&salvaged).span() {
                self.add_to_epochs(run.epoch, &offsets);
            }
        }
        self.summary.offsets.end = self.summary.offsets.end.max(facts.scan.end_offset().unwrap_or_default());
        let is_cleaned = |segment: &&Segment| {
            let has_gaps =
                !segment.summary.gaps.is_empty() || Some(segment.end_offset()) < segment.files.next_base_offset;
            segment.summary.shows_compaction || (facts.may_be_compacted && has_gaps)
        };
        if let Some(last) = segments.iter().rfind(is_cleaned) {
            self.summary.cleaned_below = last.files.next_base_offset.unwrap_or(last.end_offset());
        }
    }

    fn read(&mut self, store: &Store, partition_dir: &PartitionDir) {
        let log = Log::open(store, partition_dir);
        for files in &partition_dir.segments {
            let Ok(segment) = log.segment(files) else {
                (self.met_damage, self.follows_damage) = (true, true);
                continue;
            };
            let mut walker = segment.walker();
            while let Some(item) = walker.next() {
                match item {
                    Item::Batch(batch) => self.add(&mut walker, &batch),
                    Item::Damage(_) => (self.met_damage, self.follows_damage) = (true, true),
                }
            }
        }
        self.skip_to(partition_dir.segments.last().map_or(Offset::ZERO, |last| last.base_offset));
    }

    fn add(&mut self, walker: &mut Walker, batch: &Batch) {
        let header = &batch.header;
        let offsets = header.offsets();
        self.met_damage |= batch.stored.is_some();
        if offsets.start < self.summary.offsets.end {
            // Only a log's first batch may start below its segment's base offset.
            if !self.summary.offsets.is_empty() {
                self.met_damage = true;
                return;
            }
            self.summary.offsets = offsets.start..offsets.start;
            (self.summed_to, self.markers_from) = (offsets.start, offsets.start);
        }
        self.skip_to(offsets.start);
        (self.summary.offsets.end, self.follows_damage) = (offsets.end, false);
        if header.count > 0 && !header.is_control() {
            self.add_records(&offsets);
        }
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

    fn add_records(&mut self, offsets: &OffsetRange) {
        self.widest_gaps.extend(Some(self.records_end..offsets.start).filter(|gap| !gap.is_empty()));
        self.records_end = offsets.end;
        if self.widest_gaps.len() > 4 * WIDEST_GAPS {
            self.thin_gaps();
        }
    }

    fn thin_gaps(&mut self) {
        self.widest_gaps.sort_by_key(|gap| Reverse(gap.end - gap.start));
        self.widest_gaps.truncate(WIDEST_GAPS);
        self.widest_gaps.sort_by_key(|gap| gap.start);
    }

    fn skip_to(&mut self, offset: Offset) {
        let offsets = self.summary.offsets.end..offset;
        if offsets.is_empty() {
            return;
        }
        self.summary.offsets.end = offset;
        if !self.follows_damage {
            self.gap_among_markers.get_or_insert(offsets.start);
        }
        record(&mut self.gaps, Loss { cause: LossCause::Missing, with_markers: offsets.clone(), offsets });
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

    fn end_sums(&mut self) {
        self.thin_sums();
        self.summary.sums.push(HashSum { from: self.summed_to, through: self.summed_to, sum: self.sum });
    }

    fn finish(mut self, facts: &PartitionFacts) -> ReplicaSummary {
        self.thin_gaps();
        let mut summary = self.summary;
        let salvaged: OffsetSet = summary.lost();
        let reported =
            losses::of(facts).filter(|(cause, offsets)| *cause != LossCause::Missing || !salvaged.overlaps(offsets));
        let mut all = std::mem::take(&mut summary.losses);
        all.extend(reported.map(|(cause, offsets)| {
            let gap = self.gaps.get(self.gaps.partition_point(|gap| gap.offsets.start < offsets.start));
            let with_markers =
                gap.filter(|gap| gap.offsets == offsets).map_or(&offsets, |gap| &gap.with_markers).clone();
            Loss { cause, offsets, with_markers }
        }));
        all.sort_by_key(|loss| loss.offsets.start);
        all.into_iter().for_each(|loss| record(&mut summary.losses, loss));

        // A gap that is not a loss is compaction's, or lies below the log start. Hashes across it prove nothing.
        let lost = summary.lost();
        let unexplained =
            self.gaps.iter().rfind(|gap| OffsetSet::of(gap.offsets.clone()).without(&lost).offset_count() > 0);
        summary.cleaned_below = summary.cleaned_below.max(unexplained.map_or(Offset::ZERO, |gap| gap.with_markers.end));
        summary.offsets.end = summary.losses.iter().map(|loss| loss.offsets.end).fold(summary.offsets.end, Offset::max);
        summary.log_start_offset =
            facts.log_start.offset.unwrap_or_default().clamp(summary.offsets.start, summary.offsets.end);
        summary.fault = losses::first_fault(facts);
        let entries = facts.scan.epoch_entries().iter().filter(|_| facts.epoch_disagreement.is_none());
        let is_salvaged = |offset: Offset| salvaged.overlaps(&(offset..offset + 1));
        summary.salvaged_epochs = entries.filter(|entry| is_salvaged(entry.start_offset)).copied().collect();
        let batches = |segment: &Segment| {
            segment.summary.first.map_or(segment.files.base_offset, |first| first.base_offset)..segment.end_offset()
        };
        summary.compacted = facts.may_be_compacted.then(|| CompactedLog {
            cleaner_offset: facts.entry(CheckpointKind::Cleaner).unwrap_or_default(),
            segments: facts.scan.segments.iter().map(batches).collect(),
            first_values: Vec::new(),
            widest_gaps: self.widest_gaps,
            checked_gaps: Vec::new(),
        });
        summary.origins = Origins::of(facts);
        summary.has_unknown_end = losses::has_unknown_end(facts);
        summary
    }
}
