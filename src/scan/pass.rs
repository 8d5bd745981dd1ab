//! Walks one segment into its summary. A large segment is read in shares, in parallel, with the same
//! result as one walk.

use rayon::prelude::*;

use super::damage::{Cause, Damage};
use super::index_check::{IndexCheck, Indexes};
use super::producer_delta::{PendingBatches, ProducerStateDelta};
use super::summary::{BatchSummary, EpochRun, Fault, FaultKind, Gap};
use super::tally::{Counting, Tally};
use super::walker::{Cursor, Hints, Item, Walker};
use crate::format::batch::Header;
use crate::format::codec::PayloadError;
use crate::format::index::Builder;
use crate::format::{Offset, Position};
use crate::store::source::Source;

/// Large enough that a spinning disk spends its time reading, not seeking.
const SHARE_BYTES: u64 = 32 << 20;

pub const MOST_FAULTS: usize = 100_000;
/// Each batch that expands past the limit costs a fraction of a second, and may take a few kilobytes.
const MOST_OVERSIZED: usize = 4;
/// A compacted log has a gap at every batch.
const MOST_GAPS: usize = 64;

/// One segment, and how closely to look at it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub source: &'a Source,
    pub hints: Hints<'a>,
    pub indexes: Indexes<'a>,
    pub snapshot_offsets: &'a [Offset],
    pub deep: bool,
    pub counting: Counting,
}

/// A walk in progress.
struct Pass<'a> {
    job: Job<'a>,
    walker: Walker<'a>,
    summary: BatchSummary,
    index_check: IndexCheck,
    producer_delta: ProducerStateDelta,
    snapshots_passed: usize,
    next_snapshot: Offset,
    oversized: usize,
    /// The summary keeps only the first gaps.
    latest_gap: Option<Gap>,
}

/// What a thread found from `start` to `end`, which is short of its share if it met a fault.
struct Share {
    start: Cursor,
    end: Cursor,
    summary: BatchSummary,
    index_check: IndexCheck,
}

impl<'a> Job<'a> {
    /// From where `walker` stands to the end.
    pub fn run_from(self, walker: Walker<'a>) -> (BatchSummary, IndexCheck) {
        let mut pass = Pass::new(self, walker);
        pass.walk_to(Position::MAX, |_, _| {});
        pass.finish()
    }
    pub fn run(self) -> (BatchSummary, IndexCheck) {
        let starts: Vec<_> = (SHARE_BYTES..self.source.size_bytes().saturating_sub(SHARE_BYTES / 4))
            .step_by(SHARE_BYTES as usize)
            .take(1024)
            .collect();
        self.run_split(&starts)
    }

    /// Index entries depend on all that came before, so this is one walk.
    pub fn run_rebuilding(self, builder: &mut Builder) -> (BatchSummary, IndexCheck) {
        let mut pass = Pass::new(self, Walker::new(self.source, self.hints));
        pass.walk_to(Position::MAX, |position, header| builder.add(position, header));
        pass.finish()
    }

    /// A thread only guesses where its first batch starts. Its share counts if the walk from the
    /// segment's start arrives in the very same state, and is otherwise read again.
    pub fn run_split(self, splits: &[Position]) -> (BatchSummary, IndexCheck) {
        let mut pass = Pass::new(self, Walker::new(self.source, self.hints));
        if !splits.is_empty() {
            let bounds = [&[0], splits, &[self.source.size_bytes()]].concat();
            let shares: Vec<_> =
                bounds.par_windows(2).with_max_len(1).map(|bounds| self.share(bounds[0], bounds[1])).collect();
            for share in shares.into_iter().flatten() {
                pass.walk_to(share.start.position, |_, _| {});
                if pass.walker.cursor() == share.start && pass.index_check.can_join(&share.index_check) {
                    pass.adopt(share);
                }
            }
        }
        pass.walk_to(Position::MAX, |_, _| {});
        pass.finish()
    }

    /// A share's first batch only sets its cursor: the previous share counts it.
    fn share(self, from: Position, to: Position) -> Option<Share> {
        let mut walker = Walker::new(self.source, self.hints);
        if from > 0 {
            walker.guess_cursor_after(from)?;
        }
        walker.read_ahead_to(to);
        let start = walker.cursor();
        let mut pass = Pass::new(self, walker);
        // The batch that starts at or after `to` is the next share's first.
        let mut is_last = false;
        while !is_last {
            let before = pass.walker.cursor();
            is_last = before.position >= to;
            if !pass.step_if_valid(&mut |_, _| {}) || !pass.summary.faults.is_empty() {
                break;
            }
            pass.count_headers_to(to, &mut |_, _| {});
        }
        let end = pass.walker.cursor();
        let (summary, index_check) = pass.finish();
        (summary.faults.is_empty() && summary.read_error.is_none()).then_some(Share {
            start,
            end,
            summary,
            index_check,
        })
    }
}

impl<'a> Pass<'a> {
    fn new(job: Job<'a>, walker: Walker<'a>) -> Self {
        let index_check = IndexCheck::from(&walker.cursor(), &job.indexes);
        Self {
            job,
            walker,
            summary: BatchSummary::default(),
            index_check,
            producer_delta: ProducerStateDelta::default(),
            snapshots_passed: 0,
            next_snapshot: Offset::MIN,
            oversized: 0,
            latest_gap: None,
        }
    }

    fn walk_to(&mut self, end: Position, mut visit: impl FnMut(Position, &Header)) {
        let end = end.min(self.job.source.size_bytes());
        while self.walker.cursor().position < end {
            if self.summary.faults.len() >= MOST_FAULTS || self.oversized >= MOST_OVERSIZED {
                return self.give_up();
            }
            if self.step_if_valid(&mut visit) {
                self.count_headers_to(end, &mut visit);
                continue;
            }
            let before = self.walker.cursor();
            match self.walker.next() {
                Some(Item::Batch(batch)) => {
                    if let Some(stored) = batch.stored {
                        self.fault(FaultKind::Header {
                            position: batch.position,
                            stored: *stored,
                            header: batch.header,
                        });
                    }
                    self.note_change(&before, &batch.header);
                    self.add(batch.position, &batch.header);
                    visit(batch.position, &batch.header);
                }
                Some(Item::Damage(damage)) => self.fault(FaultKind::Damage(*damage)),
                None => return,
            }
        }
    }

    /// After a valid batch, counts those before `end` of which only the header matters.
    #[inline(never)]
    fn count_headers_to(&mut self, end: Position, visit: &mut impl FnMut(Position, &Header)) {
        if self.job.deep || self.job.counting != Counting::Nothing {
            return;
        }
        let mut pending = PendingBatches::new();
        self.walker.run_contiguous(|position, header, head| {
            let is_plain = position < end && !header.is_control() && header.base_offset < self.next_snapshot;
            if is_plain {
                self.summary.count(header);
                self.index_check.add(&self.job.indexes, position, header);
                pending.add(&mut self.producer_delta, header, head);
                visit(position, header);
            }
            is_plain
        });
        pending.flush(&mut self.producer_delta);
    }

    #[inline(always)]
    fn step_if_valid(&mut self, visit: &mut impl FnMut(Position, &Header)) -> bool {
        let position = self.walker.cursor().position;
        if !self.summary.epochs.is_empty()
            && let Some(header) = self.walker.next_contiguous()
        {
            self.add(position, &header);
            visit(position, &header);
            return true;
        }
        self.step_checking_placement().inspect(|header| visit(position, header)).is_some()
    }

    #[inline(never)]
    fn step_checking_placement(&mut self) -> Option<Header> {
        let before = self.walker.cursor();
        let header = self.walker.next_valid()?;
        self.note_change(&before, &header);
        self.add(before.position, &header);
        Some(header)
    }

    /// For a batch that may not simply continue its predecessor.
    fn note_change(&mut self, before: &Cursor, header: &Header) {
        let summary = &mut self.summary;
        summary.first.get_or_insert(*header);
        if summary.epochs.last().is_none_or(|run| run.epoch != header.leader_epoch) {
            summary.epochs.push(EpochRun {
                epoch: header.leader_epoch,
                first_offset: header.base_offset,
                last_offset: header.last_offset,
                first_batch_last_offset: header.last_offset,
                is_legacy: header.is_legacy(),
            });
        }
        let skipped_from =
            before.expected_offset.filter(|expected| *expected < header.base_offset && !before.after_damage);
        self.latest_gap = skipped_from.map(|first| Gap {
            position: before.position,
            batches_before: summary.batches,
            offsets: first..header.base_offset,
        });
        match skipped_from {
            Some(first) if header.ends_salvaged_gap() => {
                summary.salvaged.extend((summary.salvaged.len() < MOST_GAPS).then_some(first..header.next_offset()))
            }
            Some(_) if summary.gaps.len() < MOST_GAPS => summary.gaps.extend(self.latest_gap.clone()),
            _ => {}
        }
    }

    #[inline(always)]
    fn add(&mut self, position: Position, header: &Header) {
        let is_verified = self.job.deep || header.is_wrapper() || header.is_control();
        if is_verified {
            match self.walker.verify_records(position, header) {
                Ok(contents) if self.job.deep => {
                    let segment = self.job.hints.base_offset.unwrap_or_default();
                    self.summary.append_check.add(segment, position, header, contents)
                }
                Ok(_) => {}
                Err(error) => self.payload_fault(position, header, error),
            }
        }
        if self.job.counting != Counting::Nothing {
            self.tally(position, header, is_verified);
        }
        self.summary.count(header);
        self.index_check.add(&self.job.indexes, position, header);
        if header.base_offset >= self.next_snapshot {
            self.pass_snapshots(header.base_offset);
        }
        self.producer_delta.add(header, || self.walker.marker(position, header).ok().flatten());
    }

    #[inline(never)]
    fn tally(&mut self, position: Position, header: &Header, is_verified: bool) {
        let tally = self.summary.tally.get_or_insert_default();
        if let Err(error) = tally.add(self.job.counting, &mut self.walker, position, header)
            && !is_verified
        {
            self.payload_fault(position, header, error);
        }
    }

    #[cold]
    fn payload_fault(&mut self, position: Position, header: &Header, error: PayloadError) {
        let gap = self.latest_gap.as_ref().filter(|gap| gap.position == position);
        let gap_from = gap.map(|gap| gap.offsets.start);
        self.fault(FaultKind::Payload { position, header: *header, error, gap_from })
    }

    fn pass_snapshots(&mut self, offset: Offset) {
        self.close_delta();
        self.snapshots_passed = self.job.snapshot_offsets.partition_point(|snapshot| *snapshot <= offset);
        self.next_snapshot = self.job.snapshot_offsets.get(self.snapshots_passed).copied().unwrap_or(Offset::MAX);
    }

    fn close_delta(&mut self) {
        let producer_delta = std::mem::take(&mut self.producer_delta);
        self.push_delta(self.snapshots_passed, producer_delta);
    }

    fn push_delta(&mut self, snapshots_passed: usize, producer_delta: ProducerStateDelta) {
        match self.summary.producer_deltas.last_mut() {
            _ if producer_delta.producers.is_empty() => {}
            Some((passed, earlier)) if *passed == snapshots_passed => earlier.append(producer_delta),
            _ => self.summary.producer_deltas.push((snapshots_passed, producer_delta)),
        }
    }

    #[cold]
    fn fault(&mut self, kind: FaultKind) {
        self.oversized += usize::from(matches!(kind, FaultKind::Payload { error: PayloadError::TooLarge, .. }));
        self.summary.faults.push(Fault {
            kind,
            batches_before: self.summary.batches,
            records_before: self.summary.records,
        });
    }

    fn give_up(&mut self) {
        let (cursor, size) = (self.walker.cursor(), self.job.source.size_bytes());
        let damage = self.walker.damage(cursor.position..size, &Header::parse(&[]), Cause::NotSearched);
        self.fault(FaultKind::Damage(*damage));
        self.walker.jump_to(Cursor { position: size, ..cursor });
    }

    fn adopt(&mut self, share: Share) {
        self.close_delta();
        share
            .summary
            .producer_deltas
            .into_iter()
            .for_each(|(passed, producer_delta)| self.push_delta(passed, producer_delta));
        let summary = &mut self.summary;
        summary.append_check.append(share.summary.append_check);
        Tally::join(&mut summary.tally, share.summary.tally);
        if share.summary.batches > 0 {
            summary.ends_with_empty_batch = share.summary.ends_with_empty_batch;
        }
        let batches_before = summary.batches;
        summary.batches += share.summary.batches;
        summary.records += share.summary.records;
        summary.first = summary.first.or(share.summary.first);
        summary.shows_compaction |= share.summary.shows_compaction;
        let renumbered = |gap: Gap| Gap { batches_before: batches_before + gap.batches_before, ..gap };
        summary.gaps.extend(share.summary.gaps.into_iter().map(renumbered).take(MOST_GAPS - summary.gaps.len()));
        summary.salvaged.extend(share.summary.salvaged.into_iter().take(MOST_GAPS - summary.salvaged.len()));
        for run in share.summary.epochs {
            match summary.epochs.last_mut() {
                Some(last) if last.epoch == run.epoch => last.last_offset = run.last_offset,
                _ => summary.epochs.push(run),
            }
        }
        self.index_check.append(share.index_check);
        self.walker.jump_to(share.end);
    }

    fn finish(mut self) -> (BatchSummary, IndexCheck) {
        self.close_delta();
        if self.summary.faults.iter().filter_map(Fault::damage).all(Damage::is_certain) {
            self.summary.read_error = self.walker.unread().first().map(|unread| unread.reason.clone());
        }
        (self.summary, self.index_check)
    }
}
