//! Walks a part of one segment, and gives what is selected to a collector.

use std::ops::ControlFlow::{self, Continue};
use std::path::PathBuf;

use super::collector::{Collector, Found, Mark};
use super::log::OpenLog;
use super::losses::Gap;
use super::outcomes::TransactionState;
use super::search::Search;
use super::since::{Shortcuts, understated_timestamp};
use super::status::Status;
use crate::finding::{Code, Finding};
use crate::format::codec::{Codec, PayloadError};
use crate::format::{Offset, Position};
use crate::inspect::findings;
use crate::scan::damage::{Cause, Damage};
use crate::scan::log::OpenSegment;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Cursor, Item, Walker};
use crate::words::grouped;

pub(super) struct SelectedSegment<'a> {
    pub log: &'a OpenLog<'a>,
    pub number: usize,
    pub path: PathBuf,
    pub open: OpenSegment<'a>,
    pub shortcuts: Shortcuts,
}

/// All that one part of a walk leaves to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Progress {
    pub cursor: Cursor,
    /// Where the last batch or damage began.
    pub passed: Position,
    /// No batch of this log has yet had a later record than its max timestamp.
    pub trusts_times: bool,
    pub ended: Option<End>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Segment,
    Selection,
}

/// Where a walk's results go. Its methods break to end the walk.
pub(super) trait Output {
    type Collector: Collector;
    type Stop;

    fn collector(&mut self) -> &mut Self::Collector;
    /// Called whenever the collector has grown.
    fn make_room(&mut self) -> ControlFlow<Self::Stop>;
    /// Returns once every earlier part has been walked.
    fn wait_for_turn(&mut self) -> ControlFlow<Self::Stop>;
}

pub(super) struct Walk<'a, 'w, O> {
    pub segment: &'a SelectedSegment<'a>,
    pub search: &'a Search,
    pub output: &'w mut O,
    pub progress: Progress,
}

impl<O: Output> Walk<'_, '_, O> {
    /// Up to and including the first batch that starts at or after `end`, from which the next part takes its cursor.
    pub fn run(mut self, walker: &mut Walker, mut end: Position) -> ControlFlow<O::Stop, Progress> {
        let (selection, mut shortcuts) = (&self.segment.log.selection, self.segment.shortcuts.ahead());
        walker.jump_to(self.progress.cursor);
        walker.read_ahead_to(end);
        while self.progress.ended.is_none() && self.progress.passed < end {
            if self.progress.trusts_times {
                shortcuts.take(walker);
            }
            let before = walker.cursor();
            self.progress.passed = before.position;
            match walker.next() {
                None => {
                    self.gap(Gap::up_to(&before, walker.hints.next_base_offset))?;
                    let is_last = walker.hints.next_base_offset.is_some_and(|next| next >= selection.offsets.end);
                    self.progress.ended = Some(if is_last { End::Selection } else { End::Segment });
                }
                Some(Item::Damage(damage)) => {
                    // One walker takes the rest, so that its limit on searching holds for the segment.
                    self.output.wait_for_turn()?;
                    end = Position::MAX;
                    walker.read_ahead_to(end);
                    self.damage(walker, &damage)?;
                }
                Some(Item::Batch(batch)) => {
                    self.gap(Gap::before(&before, &batch.header))?;
                    self.batch(walker, &batch)?;
                    if batch.header.next_offset() >= selection.offsets.end {
                        self.progress.ended = Some(End::Selection);
                    }
                }
            }
        }
        Continue(Progress { cursor: walker.cursor(), ..self.progress })
    }

    #[inline(always)]
    fn gap(&mut self, gap: Option<Gap>) -> ControlFlow<O::Stop> {
        let SelectedSegment { log, path, open, .. } = self.segment;
        let gap = gap.filter(|gap| log.selection.overlaps(gap.offsets.start, gap.offsets.end - 1));
        match gap.and_then(|gap| gap.finding(log.log.store, log.batches.named_facts(), &open.files, path)) {
            Some(finding) if log.is_selected(&finding) => self.mark(finding),
            _ => Continue(()),
        }
    }

    #[inline(always)]
    fn batch(&mut self, walker: &mut Walker, batch: &Batch) -> ControlFlow<O::Stop> {
        let (SelectedSegment { log, path, .. }, header) = (self.segment, &batch.header);
        let selection = &log.selection;
        if selection.overlaps(header.base_offset, header.last_offset)
            && let Some(finding) = findings::of_stored_header(path, batch)
        {
            self.mark(finding)?;
        }
        if !selection.may_be_in(header) {
            return Continue(());
        }
        let is_early = header.max_timestamp < *selection.times.start();
        if is_early {
            let Some(largest) = understated_timestamp(walker, batch) else { return Continue(()) };
            if std::mem::take(&mut self.progress.trusts_times) {
                self.mark(findings::of_max_timestamp(path, batch, largest))?;
            }
        }
        let parsed = match selection.records {
            true => self.records(walker, batch, None)?,
            false => self.list(walker, batch, !is_early && header.max_timestamp <= *selection.times.end())?,
        };
        parsed.map_or_else(|cause| self.mark(findings::of_records(path, batch, &cause)), Continue)
    }

    /// A header gives no smallest timestamp, so unless `is_in_time`, only the records tell whether it is selected.
    fn list(&mut self, walker: &mut Walker, batch: &Batch, is_in_time: bool) -> ControlFlow<O::Stop, Parsed> {
        let (mut is_listed, mut parsed) = (is_in_time, Ok(()));
        if !is_listed {
            parsed = walker.records(batch, |record| is_listed |= self.segment.log.selection.admits(&record));
        }
        if is_listed {
            self.output.collector().batch(batch.position, &batch.header, true);
        }
        self.output.make_room().map_continue(|()| parsed)
    }

    /// For a batch within damage, `in_damage` tells whether its CRC matches.
    fn records(&mut self, walker: &mut Walker, batch: &Batch, in_damage: Option<bool>) -> ControlFlow<O::Stop, Parsed> {
        let (log, header) = (self.segment.log, &batch.header);
        let (selection, decoder) = (&log.selection, &log.decoder);
        let is_searched_as_stored = header.codec() == Some(Codec::None) && !decoder.may_decode(header);
        let has_no_stored_match =
            is_searched_as_stored && walker.bytes(batch).is_ok_and(|bytes| !self.search.may_match_in(bytes));
        if has_no_stored_match && decoder.schemas.is_none() {
            return Continue(Ok(()));
        }
        let (bounds, mut transaction) = (log.bounds(), in_damage.map(|_| TransactionState::InDoubt));
        let (mut flow, mut withheld, mut json) = (Continue(()), None, Vec::new());
        let parsed = walker.records(batch, |record| {
            if has_no_stored_match && !self.search.may_match_decoded(&record) {
                return;
            }
            if flow.is_break()
                || !selection.admits(&record)
                || !self.search.matches(header, &record, decoder, &mut json)
            {
                return;
            }
            let place = (self.segment.number, batch.position);
            let transaction = *transaction.get_or_insert_with(|| log.transaction_state(place, header));
            let is_kept = selection.with_doubtful && transaction == TransactionState::InDoubt;
            if selection.committed && transaction != TransactionState::Committed && !is_kept {
                if transaction == TransactionState::InDoubt {
                    withheld.get_or_insert((record.offset, 0)).1 += 1;
                }
                return;
            }
            let status = if in_damage.is_some() { Status::Unknown } else { bounds.status(record.offset, transaction) };
            let crc_matches = in_damage.unwrap_or(true);
            self.output.collector().record(&Found { batch, record: &record, status, crc_matches, decoder });
            flow = self.output.make_room();
        });
        flow?;
        if let Some((first_offset, records)) = withheld {
            self.mark(Mark::Withheld { first_offset, records })?;
        }
        Continue(parsed)
    }

    fn damage(&mut self, walker: &mut Walker, damage: &Damage) -> ControlFlow<O::Stop> {
        let (SelectedSegment { log, path, .. }, next_base_offset) = (self.segment, walker.hints.next_base_offset);
        let last = damage.resumes_at.or(next_base_offset).map_or(Offset::MAX, |next| next - 1);
        let first = damage.expected_offset.unwrap_or(Offset::MIN);
        // Bytes between consecutive offsets belong to either neighbour.
        if !log.selection.overlaps(first.min(last), last.max(first)) {
            return Continue(());
        }
        // Under `preallocate`, a crash leaves the active segment with zeros beyond all that was flushed.
        if damage.cause == Cause::Zeros && is_torn_tail(log.log.store, log.log.partition_dir, next_base_offset, damage)
        {
            return self.mark(findings::padding(path, damage.range.clone()));
        }
        self.mark(findings::of_damage(path, damage, next_base_offset))?;
        if log.selection.committed {
            return Continue(());
        }
        let (mut position, mut left_out) = (damage.range.start, None);
        while let Some((batch, crc_matches)) = walker.framed_batch(position..damage.range.end) {
            position = batch.end();
            match log.selection.records {
                _ if !log.selection.may_be_in(&batch.header) => {}
                // The damage is marked already, so records that do not parse are not reported again.
                true if crc_matches || log.selection.with_bad_crc => {
                    drop(self.records(walker, &batch, Some(crc_matches))?)
                }
                true => drop(left_out.get_or_insert(batch.position)),
                false if log.selection.times.contains(&batch.header.max_timestamp) => {
                    self.output.collector().batch(batch.position, &batch.header, crc_matches);
                    self.output.make_room()?;
                }
                false => {}
            }
        }
        left_out.map_or(Continue(()), |position| self.mark(self.left_out(position)))
    }

    fn left_out(&self, position: Position) -> Finding {
        let sentence = format!(
            "The records that fail their CRC from position {} are left out. --with-bad-crc shows them",
            grouped(position)
        );
        findings::note(Code::NotChecked, &self.segment.path, sentence)
    }

    fn mark(&mut self, mark: impl Into<Mark>) -> ControlFlow<O::Stop> {
        self.output.collector().mark(mark.into());
        self.output.make_room()
    }
}

type Parsed = Result<(), PayloadError>;
