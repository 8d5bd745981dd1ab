//! Picks the batches and records that `dump` was asked for, and marks the damage among them.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;

use super::batches::{Batches, Segment};
use super::committed::Outcomes;
use super::findings;
use super::since::{Shortcuts, understated_timestamp};
use crate::finding::Finding;

use crate::format::batch::Header;
use crate::format::record::Record;
use crate::format::{Offset, OffsetRange, Position, Timestamp};
use crate::scan::damage::{Cause, Damage};
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;

pub const EVERY_OFFSET: OffsetRange = Offset::MIN..Offset::MAX;
pub const EVERY_TIME: RangeInclusive<Timestamp> = Timestamp::MIN..=Timestamp::MAX;

#[derive(Clone, Debug)]
pub struct Selection {
    /// Records, and not batches.
    pub records: bool,
    pub offsets: OffsetRange,
    pub times: RangeInclusive<Timestamp>,
    pub key: Option<Vec<u8>>,
    pub producer_id: Option<i64>,
    /// Control records too. Control batches are always listed.
    pub control: bool,
    pub committed: bool,
}

pub enum Event<'a> {
    Batch { position: Position, header: &'a Header, crc_matches: bool },
    Record(&'a Batch, &'a Record<'a>),
    Finding(&'a Finding),
}

/// Receives each event with its file, and breaks to stop.
pub type Visit<'a> = &'a mut dyn FnMut(&Path, Event) -> ControlFlow<()>;

impl Selection {
    /// Breaks only if `visit` does.
    pub fn walk(&self, store: &Store, batches: &Batches, visit: Visit) -> ControlFlow<()> {
        let outcomes =
            if self.committed { Outcomes::replay(store, batches, &self.offsets) } else { Outcomes::default() };
        let offsets = outcomes.visible_part(&self.offsets);
        let mut walk = Walk {
            selection: &Self { offsets, ..self.clone() },
            outcomes: &outcomes,
            store,
            batches,
            visit,
            trusts_times: true,
        };
        if walk.all_segments() == ControlFlow::Break(Stop::Enough) {
            return ControlFlow::Break(());
        }
        outcomes
            .findings(&batches.path, &self.offsets)
            .try_for_each(|finding| visit(&batches.path, Event::Finding(&finding)))
    }

    fn may_be_in(&self, header: &Header) -> bool {
        self.overlaps(header.base_offset, header.last_offset)
            && self.producer_id.is_none_or(|id| id == header.producer_id)
            && (self.control || !self.records || !header.is_control())
    }

    pub fn overlaps(&self, first: Offset, last: Offset) -> bool {
        first < self.offsets.end && last >= self.offsets.start
    }

    fn admits(&self, record: &Record) -> bool {
        self.offsets.contains(&record.offset)
            && self.times.contains(&record.timestamp)
            && self.key.as_deref().is_none_or(|key| record.key == Some(key))
    }
}

#[derive(PartialEq, Eq)]
enum Stop {
    PastLastOffset,
    Enough,
}

struct Walk<'a, 'v> {
    selection: &'a Selection,
    outcomes: &'a Outcomes,
    store: &'a Store,
    batches: &'a Batches,
    visit: Visit<'v>,
    /// No batch has yet had a later record than its max timestamp.
    trusts_times: bool,
}

impl Walk<'_, '_> {
    fn all_segments(&mut self) -> ControlFlow<Stop> {
        let offsets = &self.selection.offsets;
        if offsets.is_empty() {
            return ControlFlow::Continue(());
        }
        self.batches.each_named(self.store, offsets.start, |path, segment| match segment {
            Ok(segment) => self.segment(path, segment),
            Err(cause) => self.emit(path, Event::Finding(&findings::unreadable(path, &cause))),
        })
    }

    fn segment(&mut self, path: &Path, mut segment: Segment) -> ControlFlow<Stop> {
        let mut shortcuts = Shortcuts::before(*self.selection.times.start(), self.store, &mut segment);
        segment.walker.seek(self.selection.offsets.start);
        loop {
            if self.trusts_times {
                shortcuts.take(&mut segment.walker);
            }
            match segment.walker.next() {
                None => return ControlFlow::Continue(()),
                Some(Item::Damage(damage)) => self.damage(path, &segment, &damage)?,
                Some(Item::Batch(batch)) => {
                    self.batch(path, &mut segment.walker, &batch)?;
                    if batch.header.next_offset() >= self.selection.offsets.end {
                        return ControlFlow::Break(Stop::PastLastOffset);
                    }
                }
            }
        }
    }

    fn batch(&mut self, path: &Path, walker: &mut Walker, batch: &Batch) -> ControlFlow<Stop> {
        let (selection, header) = (self.selection, &batch.header);
        if selection.overlaps(header.base_offset, header.last_offset)
            && let Some(finding) = findings::of_stored_header(path, batch)
        {
            self.emit(path, Event::Finding(&finding))?;
        }
        if !selection.may_be_in(header) || self.outcomes.is_aborted(header) {
            return ControlFlow::Continue(());
        }
        let is_early = header.max_timestamp < *selection.times.start();
        if is_early {
            let Some(largest) = understated_timestamp(walker, batch) else { return ControlFlow::Continue(()) };
            if std::mem::take(&mut self.trusts_times) {
                self.emit(path, Event::Finding(&findings::of_max_timestamp(path, batch, largest)))?;
            }
        }
        // A header gives no smallest timestamp, so only the records tell whether any is early enough.
        let (mut is_listed, mut flow) =
            (!is_early && header.max_timestamp <= *selection.times.end(), ControlFlow::Continue(()));
        let mut parsed = Ok(());
        if selection.records || !is_listed {
            parsed = walker.records(batch, |record| {
                if flow.is_continue() && selection.admits(&record) {
                    is_listed = true;
                    if selection.records {
                        flow = self.emit(path, Event::Record(batch, &record));
                    }
                }
            });
        }
        flow?;
        if is_listed && !selection.records {
            self.emit(path, Event::Batch { position: batch.position, header, crc_matches: true })?;
        }
        match parsed {
            Ok(()) => ControlFlow::Continue(()),
            Err(cause) => self.emit(path, Event::Finding(&findings::of_records(path, batch, &cause))),
        }
    }

    fn damage(&mut self, path: &Path, segment: &Segment, damage: &Damage) -> ControlFlow<Stop> {
        let (selection, next_base_offset) = (self.selection, segment.walker.hints.next_base_offset);
        let last = damage.resumes_at.or(next_base_offset).map_or(Offset::MAX, |next| next - 1);
        let first = damage.expected_offset.unwrap_or(Offset::MIN);
        // Bytes between consecutive offsets belong to either neighbour.
        if !selection.overlaps(first.min(last), last.max(first)) {
            return ControlFlow::Continue(());
        }
        if self.batches.is_preallocation(self.store, segment, damage) {
            return self.emit(path, Event::Finding(&findings::padding(path, damage.range.clone())));
        }
        self.emit(path, Event::Finding(&findings::of_damage(path, damage, next_base_offset)))?;
        let header = &damage.claimed;
        let is_listed = selection.may_be_in(header) && selection.times.contains(&header.max_timestamp);
        if !selection.records && damage.cause == Cause::BadCrc && header.is_framed() && is_listed {
            self.emit(path, Event::Batch { position: damage.range.start, header, crc_matches: false })?;
        }
        ControlFlow::Continue(())
    }

    fn emit(&mut self, path: &Path, event: Event) -> ControlFlow<Stop> {
        (self.visit)(path, event).map_break(|()| Stop::Enough)
    }
}
