//! What a broker makes of one partition directory as it starts: what it cuts, and what it throws on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use crate::batch::{self, Batch};
use crate::disk::{Disk, File, int};
use crate::text::Thrown;

const INDEX_INTERVAL_BYTES: usize = 4096;
/// The brokers that judge kafsck keep records for twenty years, and no recording is older than 2017.
const EXPIRED_BEFORE_MS: i64 = 1_100_000_000_000;

/// What the log directory says of a partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    pub is_clean: bool,
    pub recovery_point: i64,
    pub log_start: i64,
    pub has_retention: bool,
}

#[derive(Clone, Copy)]
pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: i64,
    pub last_offset: i64,
    pub last_stable_offset: i64,
}

/// An offset or time index. Padding counts as entries, as it does for the broker.
#[derive(Clone, Default)]
pub struct Index {
    entries: Vec<(i64, i64)>,
    padding: (i64, i64),
    len: usize,
}

#[derive(Clone)]
pub struct Segment {
    pub base_offset: i64,
    pub log: Arc<[u8]>,
    /// From an offset to a position.
    pub offset_index: Index,
    /// From a timestamp to an offset.
    pub time_index: Index,
    pub aborted: Vec<Aborted>,
    modified: SystemTime,
}

/// The first offset of each producer's open transaction.
type OpenTransactions = BTreeMap<i64, i64>;

#[derive(Default)]
pub struct Log {
    pub segments: Vec<Segment>,
    pub start: i64,
    pub end: i64,
    pub open_transactions: OpenTransactions,
    /// The broker would split a segment whose offsets overflow, which this model does not follow.
    pub is_split: bool,
    /// `None` for one that does not load.
    snapshots: BTreeMap<i64, Option<OpenTransactions>>,
}

enum Recovery {
    Complete,
    Cut,
    OffsetsDescend,
}

fn fatal<T>(why: &str) -> Result<T, Thrown> {
    Err(Thrown::Fatal(why.to_owned()))
}

impl Index {
    fn of(file: Option<&&File>, entry_bytes: usize, entry: impl Fn(&File, usize) -> (i64, i64)) -> Self {
        let Some(file) = file else { return Self::default() };
        let len = file.size / entry_bytes;
        let entries = (0..len.min(file.bytes.len().div_ceil(entry_bytes))).map(|n| entry(file, n * entry_bytes));
        Self { entries: entries.collect(), padding: entry(file, file.size), len }
    }

    fn get(&self, slot: usize) -> (i64, i64) {
        self.entries.get(slot).copied().unwrap_or(self.padding)
    }

    fn push(&mut self, entry: (i64, i64)) {
        self.entries.push(entry);
        self.len += 1;
    }

    pub fn last(&self) -> Option<(i64, i64)> {
        Some(self.get(self.len.checked_sub(1)?))
    }

    /// A binary search for the last key at or below `key`. It tries the last 8 KiB first.
    pub fn lookup(&self, key: i64) -> Option<i64> {
        let last = self.len.checked_sub(1)?;
        let warm = last.saturating_sub(1024);
        let (mut low, mut high) = if self.get(warm).0 < key { (warm, last) } else { (0, warm) };
        if low == 0 && self.get(0).0 > key {
            return None;
        }
        while low < high {
            let middle = (low + high).div_ceil(2);
            match self.get(middle).0.cmp(&key) {
                std::cmp::Ordering::Greater => high = middle - 1,
                std::cmp::Ordering::Less => low = middle,
                std::cmp::Ordering::Equal => return Some(self.get(middle).1),
            }
        }
        Some(self.get(low).1)
    }
}

impl Segment {
    /// The batches from the first that reaches `offset`, and whether the reader throws after them.
    pub fn read(&self, offset: i64) -> (Vec<Batch<'_>>, bool) {
        let (mut batches, throws) =
            batch::read(&self.log, self.offset_index.lookup(offset).unwrap_or(0).max(0) as usize);
        batches.drain(..batches.iter().position(|batch| batch.last_offset() >= offset).unwrap_or(batches.len()));
        (batches, throws)
    }

    /// What retention and a lookup by time go by.
    pub fn largest_timestamp(&self) -> i64 {
        let modified_ms = self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as i64;
        self.time_index.last().map(|(time, _)| time).filter(|time| *time >= 0).unwrap_or(modified_ms)
    }

    fn next_offset(&self) -> Result<i64, Thrown> {
        match self.read(self.offset_index.last().map_or(self.base_offset, |(offset, _)| offset)) {
            (_, true) => fatal("the last segment has a length below the smallest batch's"),
            (batches, _) => Ok(batches.last().map_or(self.base_offset, |batch| batch.last_offset().wrapping_add(1))),
        }
    }

    fn overflows(&self, offset: i64) -> bool {
        !(0..=i32::MAX.into()).contains(&offset.wrapping_sub(self.base_offset))
    }
}

/// Gives the `.txnindex` entry for an abort.
fn replay(open: &mut OpenTransactions, batch: &Batch) -> Result<Option<Aborted>, Thrown> {
    let Some(producer_id) = batch.producer_id() else { return Ok(None) };
    if batch.is_control() && batch.record_count() != 0 && !batch.parses_as_marker() {
        return fatal("a transaction marker does not parse");
    }
    if let Some(commits) = batch.commits() {
        let (first_offset, last_offset) = (open.remove(&producer_id), batch.last_offset());
        let last_stable_offset = open.values().copied().min().unwrap_or(last_offset + 1);
        let entry = |first_offset| Aborted { producer_id, first_offset, last_offset, last_stable_offset };
        return Ok(first_offset.filter(|_| !commits).map(entry));
    }
    if batch.is_transactional() && !batch.is_control() {
        open.entry(producer_id).or_insert(batch.base_offset());
    } else if !batch.is_control() && open.contains_key(&producer_id) {
        return fatal("a producer writes outside its open transaction");
    }
    Ok(None)
}

fn snapshot(file: &[u8]) -> Option<OpenTransactions> {
    let is_valid =
        file.len() >= 10 && int(file, 0, 2) == 1 && int(file, 2, 4) as u32 == crc_fast::crc32_iscsi(&file[6..]);
    let entries = file.get(10..).filter(|_| is_valid)?.chunks_exact(46);
    Some(entries.map(|entry| (int(entry, 0, 8), int(entry, 38, 8))).filter(|(_, first)| *first >= 0).collect())
}

impl Log {
    pub fn load(files: &Disk, settings: Settings) -> Result<Self, Thrown> {
        let snapshots = files.numbered(".snapshot").into_iter().map(|(offset, file)| (offset, snapshot(&file.bytes)));
        let mut log = Self { snapshots: snapshots.collect(), start: settings.log_start, ..Self::default() };
        log.open_segments(files)?;
        let unflushed = log.segment_containing(settings.recovery_point)..log.segments.len();
        for rank in unflushed.filter(|_| !settings.is_clean) {
            match log.recover(rank)? {
                Recovery::Complete => continue,
                Recovery::Cut => {}
                Recovery::OffsetsDescend => {
                    let emptied = &mut log.segments[rank];
                    (emptied.log, emptied.offset_index) = ([].into(), Index::default());
                }
            }
            log.segments.truncate(rank + 1);
            break;
        }
        log.end = log.segments.last().map_or(Ok(-1), Segment::next_offset)?;
        if log.end < log.start.max(0) {
            return Ok(Self { start: log.start, end: log.start, ..Self::default() });
        }
        log.start = log.start.max(log.segments[0].base_offset);
        log.remove_stray_snapshots();
        if !(settings.is_clean && log.snapshots.is_empty()) {
            log.open_transactions = log.producer_state_at(log.end)?;
        }
        if settings.has_retention {
            let has_expired = |segment: &&Segment| segment.largest_timestamp() < EXPIRED_BEFORE_MS;
            log.segments.drain(..log.segments.iter().take_while(has_expired).count());
            log.start = log.start.max(log.segments.first().map_or(log.end, |first| first.base_offset));
        }
        Ok(log)
    }

    pub fn segment_containing(&self, offset: i64) -> usize {
        self.segments.partition_point(|segment| segment.base_offset <= offset).saturating_sub(1)
    }

    /// A segment without an `.index`, or with an impossible `.txnindex`, is recovered alone.
    fn open_segments(&mut self, files: &Disk) -> Result<(), Thrown> {
        let [offset_indexes, time_indexes, txn_indexes] =
            [".index", ".timeindex", ".txnindex"].map(|end| files.numbered(end));
        for (base_offset, file) in files.numbered(".log") {
            let mut needs_recovery = !offset_indexes.contains_key(&base_offset);
            let mut aborted = Vec::new();
            for entry in txn_indexes.get(&base_offset).iter().flat_map(|file| file.bytes.chunks_exact(34)) {
                if !needs_recovery && int(entry, 0, 2) > 0 {
                    return fatal("a .txnindex has an unknown version");
                }
                let [producer_id, first_offset, last_offset, last_stable_offset] =
                    [2, 10, 18, 26].map(|at| int(entry, at, 8));
                needs_recovery |= last_offset < base_offset;
                aborted.push(Aborted { producer_id, first_offset, last_offset, last_stable_offset });
            }
            let offset_entry = |file: &File, at| (base_offset + file.int(at, 4), file.int(at + 4, 4));
            let time_entry = |file: &File, at| (file.int(at, 8), base_offset + file.int(at + 8, 4));
            self.segments.push(Segment {
                base_offset,
                log: file.bytes.clone(),
                offset_index: Index::of(offset_indexes.get(&base_offset), 8, offset_entry),
                time_index: Index::of(time_indexes.get(&base_offset), 12, time_entry),
                aborted,
                modified: file.modified,
            });
            if needs_recovery && let Recovery::OffsetsDescend = self.recover(self.segments.len() - 1)? {
                return fatal("offsets descend in a segment that lacks an index");
            }
        }
        Ok(())
    }

    /// Rebuilds the indexes, and cuts the segment at its first invalid batch.
    fn recover(&mut self, rank: usize) -> Result<Recovery, Thrown> {
        let mut open = self.producer_state_at(self.segments[rank].base_offset)?;
        let segment = &mut self.segments[rank];
        let log = segment.log.clone();
        (segment.offset_index, segment.time_index, segment.aborted) = Default::default();
        let (mut valid_bytes, mut indexed_at, mut latest, mut end) = (0, 0, (-1, 0), segment.base_offset);
        let add_time = |index: &mut Index, latest: (i64, i64)| {
            if latest.0 > index.last().map_or(-1, |(time, _)| time) {
                index.push(latest);
            }
        };
        let (batches, _) = batch::read(&log, 0);
        for batch in batches.iter().take_while(|batch| batch.passes_crc()) {
            if segment.overflows(batch.last_offset()) {
                let last = batches[batches.len() - 1].last_offset();
                self.is_split = last > segment.base_offset && segment.overflows(last);
                return if self.is_split { Ok(Recovery::Cut) } else { fatal("an offset lies outside its segment") };
            }
            if batch.max_timestamp() > latest.0 {
                latest = (batch.max_timestamp(), batch.last_offset());
            }
            if valid_bytes - indexed_at > INDEX_INTERVAL_BYTES {
                let is_passed = |index: Option<i64>, offset| index.is_some_and(|last| offset < last);
                if is_passed(segment.offset_index.last().map(|(offset, _)| offset + 1), batch.last_offset())
                    || is_passed(segment.time_index.last().map(|(_, offset)| offset), latest.1)
                {
                    return Ok(Recovery::OffsetsDescend);
                }
                segment.offset_index.push((batch.last_offset(), valid_bytes as i64));
                add_time(&mut segment.time_index, latest);
                indexed_at = valid_bytes;
            }
            if let Some(aborted) = replay(&mut open, batch)? {
                if segment.aborted.last().is_some_and(|earlier| earlier.last_offset >= aborted.last_offset) {
                    return fatal("the offsets of two abort markers descend");
                }
                segment.aborted.push(aborted);
            }
            (valid_bytes, end) = (batch.end(), batch.last_offset() + 1);
        }
        add_time(&mut segment.time_index, latest);
        segment.log = log[..valid_bytes].into();
        self.snapshots.insert(end, Some(open));
        Ok(if valid_bytes < log.len() { Recovery::Cut } else { Recovery::Complete })
    }

    /// Of the snapshots that name no segment, only one above the last segment stays.
    fn remove_stray_snapshots(&mut self) {
        let bases: Vec<_> = self.segments.iter().map(|segment| segment.base_offset).collect();
        let latest = self.snapshots.keys().last().copied().filter(|offset| Some(offset) > bases.last());
        self.snapshots.retain(|offset, _| bases.contains(offset) || Some(*offset) == latest);
    }

    /// From the latest snapshot that loads, and the batches after it, whose CRCs are not checked.
    fn producer_state_at(&mut self, end: i64) -> Result<OpenTransactions, Thrown> {
        self.snapshots.retain(|offset, _| (self.start.saturating_add(1)..=end).contains(offset));
        let latest = self.snapshots.iter().rev().find_map(|(offset, open)| Some((*offset, open.clone()?)));
        let (from, mut open) = latest.unwrap_or((self.start, OpenTransactions::new()));
        let segments = self.segments[self.segment_containing(from)..].iter();
        for segment in segments.filter(|segment| from < end && segment.base_offset < end) {
            let (batches, throws) = segment.read(from.max(segment.base_offset));
            if throws {
                return fatal("a length below the smallest batch's stops the replay of producer state");
            }
            batches.iter().try_for_each(|batch| replay(&mut open, batch).map(drop))?;
        }
        self.snapshots.insert(end, Some(open.clone()));
        Ok(open)
    }
}
