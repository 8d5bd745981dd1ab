//! One segment and its three indexes, read and summed up.

use super::broker_view::{BadLength, LoadError, Recovery};
use super::damage::{Cause, Damage};
use super::index_check::{IndexState, Indexes, RawIndex};
use super::log::{Log, OpenSegment};
use super::partition_dir::SegmentFiles;
use super::pass::Job;
use super::stored::{Owners, Stored, Unreadable};
use super::summary::{BatchSummary, Fault};
use super::tally::Counting;
use crate::format::index::{Builder, OffsetEntry, Rebuilt, TimeEntry};
use crate::format::names::Part;
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, OffsetRange, Timestamp};

/// Positions in a segment are 32-bit.
pub const SEGMENT_LIMIT_BYTES: u64 = i32::MAX as u64;
/// No real record is older than 1973, so a largest timestamp before then comes from damage.
pub const ANCIENT: std::ops::Range<Timestamp> = Timestamp(0)..Timestamp(100_000_000_000);
/// Trimmed indexes of up to four entries can have sizes as close as those of preallocated ones.
const SMALLEST_PREALLOCATION_BYTES: u64 = 32;
/// Of one segment's faults, so many are tried as the loader would meet them.
const MOST_LOAD_ERRORS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub deep: bool,
    pub counting: Counting,
    pub index_interval_bytes: u64,
    /// Rebuild both indexes while reading.
    pub rebuild: bool,
    /// Start at the index entry for this offset.
    pub seek: Option<Offset>,
    /// The producer snapshots that the batches will be compared with.
    pub snapshot_offsets: &'a [Offset],
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub files: SegmentFiles,
    pub size_bytes: u64,
    /// The `.log` could not be opened.
    pub failure: Option<Unreadable>,
    /// The scan began after its first batch.
    pub is_partly_read: bool,
    pub summary: BatchSummary,
    pub largest_timestamp: Timestamp,
    /// When the `.log` last changed.
    pub modified: Option<Timestamp>,
    pub offset_index: Stored<IndexState>,
    pub time_index: Stored<IndexState>,
    /// The time in the last entry, padding included, which retention takes for the largest.
    pub last_indexed_timestamp: Option<Timestamp>,
    pub txn_index: Stored<TxnIndex>,
    /// Only where it differs from what is stored.
    pub rebuilt: Option<Rebuilt>,
    pub broker: BrokerView,
    /// What git seems to have done to the file.
    pub spoiled_by_git: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct TxnIndex {
    /// Dropped once they were compared with the markers.
    pub entries: Vec<AbortedTxn>,
    pub is_cut: bool,
    /// The loader stops at the first entry that it dislikes.
    pub first_error: Option<TxnIndexError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnIndexError {
    /// Stops the broker.
    UnknownVersion(i16),
    /// Makes the broker recover the segment.
    BelowSegment,
}

#[derive(Clone, Debug)]
pub struct BrokerView {
    pub recovery: Recovery,
    /// If this is the active segment and is not recovered.
    pub end_offset: Result<Offset, BadLength>,
    pub load_errors: Vec<LoadError>,
    /// The first batch whose length runs past the file. A read ends there quietly, and meets no later fault.
    pub overrun_offset: Option<Offset>,
}

impl Segment {
    pub fn scan(log: &Log, files: &SegmentFiles, options: Options) -> (Self, Owners) {
        let mut owners = Owners::default();
        let path = |part: Part| log.partition_dir.path_of(files, part);
        let mut raw = |part, entry_bytes| {
            owners.open(log.store, &path(part), files.has(part), |source| RawIndex::read(source, entry_bytes))
        };
        let (offset_index, time_index) =
            (raw(Part::OffsetIndex, OffsetEntry::BYTES), raw(Part::TimeIndex, TimeEntry::BYTES));
        let txn_index = owners.parse(log.store, &path(Part::TxnIndex), files.has(Part::TxnIndex), |index| {
            TxnIndex::parse(index, files.base_offset)
        });
        let mut segment = Self::unread(files, txn_index);
        let hint = offset_index.get().map(|index| index.entries.clone()).unwrap_or_default();
        match log.segment_with_index(files, hint) {
            Ok(open) => {
                owners.note(&path(Part::Log), open.source.access());
                segment.read(&open, &offset_index, &time_index, options);
            }
            Err(cause) => segment.failure = Some(cause.into()),
        }
        (segment, owners)
    }

    /// The offset after its last intact batch, or its base offset.
    pub fn end_offset(&self) -> Offset {
        self.summary.end_offset().unwrap_or(self.files.base_offset)
    }

    /// The offsets that no batch has and no damage explains: the first gaps in it, and one before the next segment.
    pub fn gaps(&self) -> impl Iterator<Item = OffsetRange> {
        let after = self.files.next_base_offset.map(|next| self.end_offset()..next);
        let after = after.filter(|gap| !gap.is_empty() && !self.ends_in_damage());
        self.summary.gaps.iter().map(|gap| gap.offsets.clone()).chain(after)
    }

    /// The highest offset in its `.index`, and that in its `.timeindex`, where the entries ascend.
    pub fn last_indexed_offsets(&self) -> impl Iterator<Item = Offset> {
        [&self.offset_index, &self.time_index].into_iter().filter_map(|index| index.get()?.last_offset)
    }

    /// Whether its last offset is too far above its base offset for an index entry.
    pub fn overflows(&self) -> bool {
        !fits_in_segment(self.end_offset() - 1, self.files.base_offset)
    }

    /// Whether both indexes are as a running broker has them. It gives them one size, rounded down to whole entries.
    pub fn has_preallocated_indexes(&self) -> bool {
        let padded_size = |index: &Stored<IndexState>| index.get().filter(|it| it.is_padded).map(|it| it.size_bytes);
        // Indexes that were trimmed, and later zeroed by damage, have no more entries than the segment has batches.
        let has_spare_entries = |size_bytes: u64| size_bytes / TimeEntry::BYTES as u64 > self.summary.batches;
        padded_size(&self.offset_index).zip(padded_size(&self.time_index)).is_some_and(|(offsets, times)| {
            offsets.abs_diff(times) < TimeEntry::BYTES as u64 && offsets > SMALLEST_PREALLOCATION_BYTES
                || has_spare_entries(offsets.min(times))
        })
    }

    /// Whether some of its bytes are not known to be batches.
    pub fn has_holes(&self) -> bool {
        self.failure.is_some() || self.summary.faults.iter().any(|fault| fault.damage().is_some())
    }

    /// Whether some of its bytes were not read or not searched.
    pub fn has_unknown_bytes(&self) -> bool {
        self.failure.is_some()
            || self.summary.read_error.is_some()
            || self.summary.faults.iter().filter_map(Fault::damage).any(|damage| !damage.is_certain())
    }

    /// Whether the disk refused some of its bytes. The broker may be given them.
    pub fn has_unread_bytes(&self) -> bool {
        let is_unread = |damage: &Damage| matches!(damage.cause, Cause::Unread(_));
        self.failure.is_some()
            || self.summary.read_error.is_some()
            || self.summary.faults.iter().filter_map(Fault::damage).any(is_unread)
    }

    /// Whether its last bytes are damage.
    pub fn ends_in_damage(&self) -> bool {
        self.failure.is_some() || self.final_damage().is_some()
    }

    pub fn final_damage(&self) -> Option<&Damage> {
        self.summary.faults.last()?.damage().filter(|damage| damage.range.end == self.size_bytes)
    }

    fn unread(files: &SegmentFiles, txn_index: Stored<TxnIndex>) -> Self {
        Self {
            files: *files,
            size_bytes: 0,
            failure: None,
            is_partly_read: false,
            summary: BatchSummary::default(),
            largest_timestamp: Timestamp::NONE,
            modified: None,
            offset_index: Stored::Absent,
            time_index: Stored::Absent,
            last_indexed_timestamp: None,
            txn_index,
            rebuilt: None,
            broker: BrokerView {
                recovery: Recovery::Unknown,
                end_offset: Ok(files.base_offset),
                load_errors: Vec::new(),
                overrun_offset: None,
            },
            spoiled_by_git: None,
        }
    }

    fn read(
        &mut self,
        open: &OpenSegment,
        offset_index: &Stored<RawIndex>,
        time_index: &Stored<RawIndex>,
        options: Options,
    ) {
        let (base_offset, none) = (self.files.base_offset, RawIndex::default());
        let (offsets, times) = (offset_index.get().unwrap_or(&none), time_index.get().unwrap_or(&none));
        let indexes = Indexes::new(base_offset, offsets, times);
        let job = Job {
            source: &open.source,
            hints: open.hints(),
            indexes,
            snapshot_offsets: options.snapshot_offsets,
            deep: options.deep,
            counting: options.counting,
        };
        let mut builder = options.rebuild.then(|| Builder::new(base_offset, options.index_interval_bytes));
        let index_check;
        let mut walker = open.walker();
        if let Some(offset) = options.seek {
            walker.seek(offset);
        }
        self.is_partly_read = walker.cursor().position > 0;
        (self.summary, index_check) = match &mut builder {
            Some(builder) => job.run_rebuilding(builder),
            None if self.is_partly_read => job.run_from(walker),
            None => job.run(),
        };
        self.size_bytes = open.source.size_bytes();
        self.modified = open.source.modified();
        self.largest_timestamp = index_check.largest_timestamp;
        self.offset_index = offset_index.map(|raw| index_check.offset_verdict(&indexes, raw, self.end_offset()));
        self.time_index = time_index.map(|raw| index_check.time_verdict(&indexes, raw));
        if let (true, Stored::Read(index)) = (self.is_partly_read, &mut self.time_index) {
            // Its entries depend on the batches that were skipped.
            index.mismatch = None;
        }
        let last_entry = (times.size_bytes as usize / TimeEntry::BYTES).checked_sub(1);
        self.last_indexed_timestamp = last_entry
            .map(|last| TimeEntry::parse_all(&times.entries).nth(last).map_or(Timestamp(0), |entry| entry.timestamp));
        let is_stored = |built: &[u8], index: &Stored<RawIndex>| {
            index.get().is_some_and(|raw| raw.entries == built && raw.size_bytes == built.len() as u64)
        };
        self.rebuilt = builder
            .map(Builder::finish)
            .filter(|built| !is_stored(&built.offset_index, offset_index) || !is_stored(&built.time_index, time_index));
        self.broker = self.broker_view(open, offsets, options);
        if self.has_holes() {
            self.spoiled_by_git = spoiled_by_git(open.walker().window.at(0, 1 << 16));
        }
    }

    /// Reads again only what is faulty: a valid segment loads as it is.
    fn broker_view(&self, open: &OpenSegment, offset_index: &RawIndex, options: Options) -> BrokerView {
        let (base_offset, end_offset) = (self.files.base_offset, self.end_offset());
        let in_range = self.summary.first.is_none_or(|first| first.last_offset >= base_offset) && !self.overflows();
        let is_valid = self.summary.faults.is_empty() && in_range;
        let recovery = Recovery::Keeps { position: self.size_bytes, end_offset };
        let mut view =
            BrokerView { recovery, end_offset: Ok(end_offset), load_errors: Vec::new(), overrun_offset: None };
        if self.has_unread_bytes() {
            return BrokerView { recovery: Recovery::Unknown, ..view };
        }
        if !is_valid {
            view.recovery = open.walker().broker_recovery(base_offset, options.index_interval_bytes);
            let (mut walker, faults) = (open.walker(), self.summary.faults.iter().take(MOST_LOAD_ERRORS));
            view.overrun_offset =
                faults.clone().find(|fault| walker.overruns(fault)).and_then(|fault| fault.first_offset());
            view.load_errors = faults.filter_map(|fault| walker.broker_load_error(fault)).collect();
        }
        let index_misleads = self.offset_index.get().is_some_and(|index| index.mismatch.is_some());
        if is_valid && index_misleads {
            view.load_errors = open.walker().broker_index_errors(base_offset).take(MOST_LOAD_ERRORS).collect();
        }
        if self.files.is_active() && (!is_valid || index_misleads) {
            view.end_offset = open.walker().broker_end_offset(base_offset, offset_index);
        }
        view
    }
}

impl TxnIndex {
    pub(super) fn parse(index: &[u8], base_offset: Offset) -> Self {
        let entries: Vec<_> = AbortedTxn::parse_all(index).collect();
        let first_error = entries.iter().find_map(|entry| match entry.version {
            0 => (entry.last_offset < base_offset).then_some(TxnIndexError::BelowSegment),
            version => Some(TxnIndexError::UnknownVersion(version)),
        });
        Self { entries, is_cut: !index.len().is_multiple_of(AbortedTxn::BYTES), first_error }
    }
}

/// An index stores each offset in 32 bits, relative to the segment's base offset.
pub fn fits_in_segment(offset: Offset, base_offset: Offset) -> bool {
    offset - base_offset <= i32::MAX.into()
}

fn spoiled_by_git(start: &[u8]) -> Option<&'static str> {
    let line_feeds = memchr::memchr_iter(b'\n', start).count();
    if start.starts_with(b"version https://git-lfs") {
        Some("It is a Git LFS pointer, not the segment")
    } else if line_feeds >= 4 && memchr::memmem::find_iter(start, b"\r\n").count() == line_feeds {
        Some("Every LF byte in it follows a CR, so its line ends were converted as if it were text")
    } else {
        None
    }
}
