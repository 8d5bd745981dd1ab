//! Reads ahead of a walk to the marker that ends a batch's transaction.
//!
//! Only what follows a batch decides its outcome, so a seek changes none. The markers in the log decide. A `.txnindex`
//! is read only where a marker may be lost.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::losses::{self, Gap};
use crate::finding::Severity;
use crate::format::batch::Header;
use crate::format::control::Outcome;
use crate::format::names::Part;
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, OffsetRange, Position};
use crate::inspect::batches::Batches;
use crate::scan::given::Layout;
use crate::scan::log::Log;
use crate::scan::partition_dir::SegmentFiles;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Cursor, Item, Walker};

/// Each time that it goes on, it opens a segment. So it reads twice as far as the last time, up to this.
const LONGEST_STEP_BYTES: u64 = 16 << 20;
const FIRST_STEP_BYTES: u64 = 16 << 10;
/// A batch with one transaction marker takes 78 bytes.
const LARGEST_MARKER_BYTES: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TransactionState {
    /// Also for a batch that is in no transaction.
    Committed,
    Aborted,
    Open,
    InDoubt,
}

/// A segment's number, and a position in it. Damaged logs can repeat an offset.
pub(super) type Place = (usize, Position);

#[derive(Default)]
pub(super) struct Outcomes {
    /// The segment's number and the cursor. `None` stands for the start of the segment.
    next: (usize, Option<Cursor>),
    has_ended: bool,
    step_bytes: u64,
    /// By producer.
    open: FxHashMap<i64, Unended>,
    /// By producer and the last of its batches. Those that were simply committed are not kept.
    ended: BTreeMap<(i64, Place), Ended>,
    /// Where each of those ended.
    in_log_order: VecDeque<(Place, (i64, Place))>,
}

/// A producer's batches since its last marker that was read.
#[derive(Clone, Copy)]
struct Unended {
    first: Place,
    last: Place,
    last_offset: Offset,
    /// A marker may be lost after the batches below this.
    loss_at: Offset,
    /// An abort marker may be lost after the batches below this, and no `.txnindex` tells.
    doubt_at: Offset,
    /// Offsets are skipped after the batches below this, and not known to be lost.
    gap_at: Offset,
}

struct Ended {
    first: Place,
    in_doubt_below: Offset,
    /// The batches between those in doubt and this offset were committed.
    from: Offset,
    state: TransactionState,
}

impl Outcomes {
    /// No batch before this will be asked for.
    pub fn skip_to(&mut self, segment: usize, cursor: Cursor) {
        let place = (segment, cursor.position);
        if place > self.place() && !self.has_ended {
            *self = Self { next: (segment, Some(cursor)), ..Self::default() };
        }
        while let Some((_, key)) = self.in_log_order.pop_front_if(|(end, _)| *end < place) {
            self.ended.remove(&key);
        }
    }

    /// Whether the transaction that a producer began at `first_offset` is open, though a marker may be lost.
    pub fn is_open(log: &Log, batches: &Batches, producer_id: i64, first_offset: Offset) -> bool {
        let number = log.partition_dir.segment_holding(first_offset);
        let sought = log.partition_dir.segments.get(number).and_then(|files| log.segment(files).ok()).map(|segment| {
            let mut walker = segment.walker();
            walker.seek(first_offset);
            walker.find_map(|item| match item {
                Item::Batch(batch) if batch.header.last_offset >= first_offset => Some(Cursor::at(batch.position)),
                _ => None,
            })
        });
        let mut outcomes = Self { next: (number, sought.flatten()), ..Self::default() };
        let place = outcomes.place();
        outcomes.add(producer_id, place, first_offset);
        outcomes.of(log, batches, place, (producer_id, first_offset)) == TransactionState::Open
    }

    /// For a transactional batch with this producer and last offset.
    pub fn of(&mut self, log: &Log, batches: &Batches, place: Place, (id, offset): (i64, Offset)) -> TransactionState {
        while !self.has_ended && (self.place() <= place || self.open.get(&id).is_some_and(|it| it.first <= place)) {
            self.read_on(log, batches);
        }
        match self.ended.range((id, place)..=(id, (usize::MAX, 0))).next().filter(|(_, it)| it.first <= place) {
            Some((_, ended)) if offset >= ended.from => ended.state,
            Some((_, ended)) if offset < ended.in_doubt_below => TransactionState::InDoubt,
            _ => TransactionState::Committed,
        }
    }

    fn place(&self) -> Place {
        (self.next.0, self.next.1.map_or(0, |cursor| cursor.position))
    }

    fn read_on(&mut self, log: &Log, batches: &Batches) {
        let (number, cursor) = self.next;
        let Some(files) = log.partition_dir.segments.get(number) else { return self.end_log(log, batches) };
        let index = &mut TxnIndex { log, files, entries: None };
        let Ok(segment) = log.segment(files) else {
            self.lose(index, files.base_offset..files.next_base_offset.unwrap_or(Offset::MAX));
            self.next = (number + 1, None);
            return;
        };
        let mut walker = segment.walker();
        walker.jump_to(cursor.unwrap_or(walker.cursor()));
        self.step_bytes = (2 * self.step_bytes).clamp(FIRST_STEP_BYTES, LONGEST_STEP_BYTES);
        let end = walker.cursor().position + self.step_bytes;
        walker.read_ahead_to(end);
        while walker.cursor().position < end {
            let before = walker.cursor();
            self.next = (number, Some(before));
            match walker.next() {
                None => {
                    self.pass_gap(batches, index, Gap::up_to(&before, files.next_base_offset));
                    self.next = (number + 1, None);
                    return;
                }
                Some(Item::Batch(batch)) => {
                    self.pass_gap(batches, index, Gap::before(&before, &batch.header));
                    self.pass_batch(index, &mut walker, &batch);
                }
                Some(Item::Damage(damage)) => {
                    let is_data = damage.header_fits()
                        && !damage.claimed.is_control()
                        && damage.claimed.size_bytes() == damage.size_bytes()
                        && damage.size_bytes() > LARGEST_MARKER_BYTES
                        && damage.resumes_at.or(files.next_base_offset) == Some(damage.claimed.next_offset());
                    let lost = damage.lost_offsets(files.next_base_offset.or(Some(Offset::MAX)));
                    if let Some(lost) = lost.filter(|_| !is_data && !self.open.is_empty())
                        && !is_torn_tail(log.store, log.partition_dir, files.next_base_offset, &damage)
                    {
                        self.lose(index, lost);
                    }
                }
            }
        }
        self.next = (number, Some(walker.cursor()));
    }

    #[inline(always)]
    fn pass_gap(&mut self, batches: &Batches, index: &mut TxnIndex, gap: Option<Gap>) {
        let Some(gap) = gap.filter(|_| !self.open.is_empty()) else { return };
        let finding = gap.finding(index.log.store, &batches.facts, index.files, &batches.path);
        if finding.is_some_and(|finding| finding.severity == Severity::Error) {
            return self.lose(index, gap.offsets);
        }
        // It looks like compaction, but the index may still show that a marker was here.
        self.abort_as_listed(index.with_marker_in(&gap.offsets));
        self.open.values_mut().for_each(|open| open.gap_at = open.last_offset + 1);
    }

    fn pass_batch(&mut self, index: &mut TxnIndex, walker: &mut Walker, batch: &Batch) {
        let Header { producer_id, last_offset, .. } = batch.header;
        if !batch.header.is_transactional() {
            return;
        }
        if !batch.header.is_control() {
            return self.add(producer_id, self.place(), last_offset);
        }
        let Some(open) = self.open.get(&producer_id).copied() else { return };
        match walker.marker(batch.position, &batch.header).ok().flatten().map(|marker| marker.outcome) {
            Some(Outcome::Commit) if open.doubt_at == Offset::MIN => drop(self.open.remove(&producer_id)),
            Some(Outcome::Commit) => self.end(producer_id, open.doubt_at, Offset::MAX, TransactionState::Committed),
            Some(Outcome::Abort) => {
                let is_interrupted = open.loss_at.max(open.gap_at) > Offset::MIN;
                let entries = if is_interrupted { index.with_marker_in(&batch.header.offsets()) } else { &[] };
                let entry = entries.iter().find(|entry| entry.producer_id == producer_id);
                self.abort(producer_id, entry.map(|entry| entry.first_offset));
            }
            None => self.end(producer_id, Offset::MIN, Offset::MIN, TransactionState::InDoubt),
        }
    }

    fn add(&mut self, producer_id: i64, place: Place, last_offset: Offset) {
        let [loss_at, doubt_at, gap_at] = [Offset::MIN; 3];
        let new = Unended { first: place, last: place, last_offset, loss_at, doubt_at, gap_at };
        let open = self.open.entry(producer_id).or_insert(new);
        (open.last, open.last_offset) = (place, last_offset);
    }

    /// A lost commit marker would join the transaction before it to this one. `first_offset` tells them apart.
    fn abort(&mut self, producer_id: i64, first_offset: Option<Offset>) {
        let Unended { loss_at, doubt_at, gap_at, .. } = self.open[&producer_id];
        let as_listed = |first: Offset| (doubt_at.max(gap_at), first.min(loss_at.max(gap_at)));
        let (in_doubt_below, from) = first_offset.map_or((loss_at, loss_at), as_listed);
        self.end(producer_id, in_doubt_below, from, TransactionState::Aborted);
    }

    fn abort_as_listed(&mut self, entries: &[AbortedTxn]) {
        for entry in entries {
            if self.open.get(&entry.producer_id).is_some_and(|open| entry.first_offset <= open.last_offset) {
                self.abort(entry.producer_id, Some(entry.first_offset));
            }
        }
    }

    fn lose(&mut self, index: &mut TxnIndex, lost: OffsetRange) {
        self.abort_as_listed(index.with_marker_in(&lost));
        self.abort_as_listed(&index_of_lost_segments(index.log, &lost));
        // Entries are only ever appended, so an index with a later one has all those in between.
        let entries = index.entries();
        let lists_every_abort = entries.last().is_some_and(|last| last.last_offset >= lost.end)
            && entries.is_sorted_by(|a, b| a.last_offset < b.last_offset)
            && entries
                .iter()
                .all(|it| it.version == 0 && it.first_offset <= it.last_offset && it.last_offset > Offset::ZERO);
        for open in self.open.values_mut() {
            open.loss_at = open.last_offset + 1;
            if !lists_every_abort {
                open.doubt_at = open.loss_at;
            }
        }
    }

    fn end_log(&mut self, log: &Log, batches: &Batches) {
        // The markers may lie in a later segment, which was not given.
        let is_part = log.partition_dir.layout != Layout::Broker;
        let is_cut = is_part || (!self.open.is_empty() && losses::at_end(log.store, &batches.facts).is_some());
        for (producer_id, open) in self.open.clone() {
            let loss_at = if is_cut { Offset::MAX } else { open.loss_at };
            self.end(producer_id, loss_at, loss_at, TransactionState::Open);
        }
        self.has_ended = true;
    }

    fn end(&mut self, producer_id: i64, in_doubt_below: Offset, from: Offset, state: TransactionState) {
        let Some(open) = self.open.remove(&producer_id) else { return };
        self.ended.insert((producer_id, open.last), Ended { first: open.first, in_doubt_below, from, state });
        self.in_log_order.push_back((self.place(), (producer_id, open.last)));
    }
}

/// One segment's, read when it is first needed.
struct TxnIndex<'a> {
    log: &'a Log<'a>,
    files: &'a SegmentFiles,
    entries: Option<Vec<AbortedTxn>>,
}

impl TxnIndex<'_> {
    fn with_marker_in(&mut self, offsets: &OffsetRange) -> &[AbortedTxn] {
        let entries = self.entries();
        let from = &entries[entries.partition_point(|entry| entry.last_offset < offsets.start)..];
        &from[..from.iter().take_while(|entry| offsets.contains(&entry.last_offset)).count()]
    }
    fn entries(&mut self) -> &[AbortedTxn] {
        self.entries.get_or_insert_with(|| read(self.log, &self.log.partition_dir.path_of(self.files, Part::TxnIndex)))
    }
}

/// A segment that was deleted by hand may have left its index behind.
fn index_of_lost_segments(log: &Log, lost: &OffsetRange) -> Vec<AbortedTxn> {
    let orphans = log.partition_dir.orphans.iter().filter(|(at, part)| *part == Part::TxnIndex && lost.contains(at));
    let entries = orphans.flat_map(|(offset, part)| read(log, &log.partition_dir.numbered(*offset, *part)));
    entries.filter(|entry| lost.contains(&entry.last_offset)).collect()
}

/// An unreadable index proves nothing, just like an empty one.
fn read(log: &Log, path: &Path) -> Vec<AbortedTxn> {
    AbortedTxn::parse_all(&log.store.read(path).unwrap_or_default()).collect()
}
