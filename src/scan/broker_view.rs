//! A faulty segment as Kafka's loader reads it: by its lengths alone, with no way past damage.
//! Follows `LogSegment.recover` and `LogSegment.readNextOffset`.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::index_check::RawIndex;
use super::summary::Fault;
use super::walker::Walker;
use crate::format::batch::{HEADER_BYTES, Header, MAGIC_AT};
use crate::format::control::{Marker, Outcome};
use crate::format::index::OffsetEntry;
use crate::format::{Offset, OffsetRange, Position, Timestamp};

/// The byte of a batch that has its transactional and control flags.
const FLAGS_AT: u64 = 22;
const SHORTEST_LENGTH: i32 = 14;

/// What recovering the segment would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Keeps the bytes before `position`, which may be all of them.
    Keeps { position: Position, end_offset: Offset },
    /// The index refuses an offset that goes back, and the whole segment is dropped.
    Empties,
    /// An offset lies outside the segment's range, and splitting the segment is refused; abort markers
    /// descend; or a producer's control record is no transaction marker.
    Throws,
    /// The segment is split, or a batch is met whose effect is not modelled.
    Unknown,
}

/// A length below 14, at which Kafka's reader throws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadLength {
    pub position: Position,
}

/// A fault at which the loader throws, if it reads there without recovering the segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    /// From the fault's first offset to the index entry that leads past it.
    pub offsets: OffsetRange,
    pub kind: LoadErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadErrorKind {
    /// Stops every read, a mere lookup too.
    Length,
    /// An index entry leads to a bad length, which stops only the reads that start there.
    IndexEntry,
    /// Stops a replay of producers, which verifies no CRC.
    Marker,
    /// A batch's kind has changed. Whether a replay minds depends on its producer's state.
    Attributes,
}

impl Walker<'_> {
    pub fn broker_recovery(&mut self, base_offset: Offset, interval_bytes: u64) -> Recovery {
        let (mut position, mut end_offset, mut indexed_position) = (0, base_offset, 0);
        let (mut indexed_offset, mut largest, mut timed) =
            (None, (Timestamp::NONE, base_offset), None::<(Timestamp, Offset)>);
        let goes_back = |largest: (Timestamp, Offset), timed: Option<(Timestamp, Offset)>| {
            timed.is_some_and(|timed| largest.1 < timed.1)
        };
        let mut aborts = AbortOrder::default();
        while let Ok(Some(header)) = self.broker_header(position) {
            let known_magic = Header { magic: header.magic.clamp(0, 2), ..header };
            if !self.is_intact(position, &known_magic) {
                break;
            }
            if !(0..=i64::from(i32::MAX)).contains(&header.last_offset.wrapping_sub(base_offset)) {
                let last = self.broker_last_batch(position, Offset::MIN).ok().flatten();
                let overflows = last.is_some_and(|last| last.last_offset - base_offset > i32::MAX.into());
                return if overflows { Recovery::Unknown } else { Recovery::Throws };
            }
            let marker = if header.is_control() { self.marker(position, &known_magic) } else { Ok(None) };
            let Ok(marker) = marker else { return Recovery::Unknown };
            if marker.is_none() && header.is_control() && header.producer_id >= 0 && header.count != 0 {
                return Recovery::Throws;
            }
            if header.max_timestamp > largest.0 {
                largest = (header.max_timestamp, header.last_offset);
            }
            if position - indexed_position > interval_bytes {
                if indexed_offset >= Some(header.last_offset) || goes_back(largest, timed) {
                    return Recovery::Empties;
                }
                (indexed_position, indexed_offset) = (position, Some(header.last_offset));
                timed = Some(largest).filter(|largest| largest.0.is_set());
            }
            if !aborts.admits(&header, marker) {
                return Recovery::Throws;
            }
            position += header.size_bytes();
            end_offset = header.next_offset();
        }
        if goes_back(largest, timed) { Recovery::Empties } else { Recovery::Keeps { position, end_offset } }
    }

    /// The log end that the broker takes from an active segment which it does not recover.
    pub fn broker_end_offset(&mut self, base_offset: Offset, index: &RawIndex) -> Result<Offset, BadLength> {
        let count = index.size_bytes as usize / OffsetEntry::BYTES;
        let entry = |number: usize| {
            OffsetEntry::parse(index.entries.as_chunks().0.get(number).unwrap_or(&[0; OffsetEntry::BYTES]))
        };
        let target = entry(count.wrapping_sub(1)).relative_offset;
        let position = broker_lookup(count, |number| entry(number).relative_offset.cmp(&target))
            .map_or(0, |number| entry(number).position);
        let last = self.broker_last_batch(position.max(0) as u64, base_offset + i64::from(target))?;
        Ok(last.map_or(base_offset, |last| last.next_offset()))
    }

    pub fn broker_load_error(&mut self, fault: &Fault) -> Option<LoadError> {
        let (start, first_offset) = (fault.position(), fault.first_offset()?);
        let kind = if self.leads_to_bad_length(fault) { LoadErrorKind::Length } else { self.misleads_replay(fault)? };
        let mut entries = OffsetEntry::parse_all(self.hints.offset_index);
        let past = entries.find(|entry| i64::from(entry.position) > start as i64).zip(self.hints.base_offset);
        let end = match kind {
            LoadErrorKind::Length => past.map(|(entry, base)| entry.offset(base)).or(self.hints.next_base_offset),
            _ => Some(first_offset + 1),
        };
        Some(LoadError { offsets: first_offset..end.unwrap_or(Offset::MAX), kind })
    }

    pub fn overruns(&mut self, fault: &Fault) -> bool {
        matches!(self.broker_header(fault.position()), Ok(None))
    }

    pub fn broker_index_errors(&self, base_offset: Offset) -> impl Iterator<Item = LoadError> {
        let index = self.hints.offset_index;
        let entries = || OffsetEntry::parse_all(index);
        let ends = entries().skip(1).map(move |next| next.offset(base_offset));
        entries().zip(ends.chain([self.hints.next_base_offset.unwrap_or(Offset::MAX)])).filter_map(
            move |(entry, end)| {
                let position = entry.position.max(0) as u64;
                let head = Header::parse(&self.window.peek::<HEADER_BYTES>(position));
                let throws =
                    position + (MAGIC_AT as u64 + 1) < self.window.size_bytes() && head.length < SHORTEST_LENGTH;
                throws.then(|| LoadError { offsets: entry.offset(base_offset)..end, kind: LoadErrorKind::IndexEntry })
            },
        )
    }

    fn leads_to_bad_length(&mut self, fault: &Fault) -> bool {
        /// Lengths read from noise soon run out of the file.
        const MOST_STEPS: usize = 64;
        let mut position = fault.position();
        for _ in 0..MOST_STEPS {
            match self.broker_header(position) {
                Ok(Some(header)) if position + header.size_bytes() != fault.end() => position += header.size_bytes(),
                stop => return stop.is_err(),
            }
        }
        false
    }

    fn misleads_replay(&mut self, fault: &Fault) -> Option<LoadErrorKind> {
        let position = fault.position();
        let header = self.broker_header(position).ok()?.filter(|header| header.producer_id >= 0)?;
        if header.is_control() && header.count != 0 && !matches!(self.marker(position, &header), Ok(Some(_))) {
            return Some(LoadErrorKind::Marker);
        }
        (fault.damage()?.flipped_bit?.position == position + FLAGS_AT).then_some(LoadErrorKind::Attributes)
    }

    /// The last complete batch from `position` on, if any of them reaches `target`.
    fn broker_last_batch(&mut self, mut position: Position, target: Offset) -> Result<Option<Header>, BadLength> {
        let mut last = None;
        while let Some(header) = self.broker_header(position)? {
            position += header.size_bytes();
            last = Some(header).filter(|header| last.is_some() || header.last_offset >= target);
        }
        Ok(last)
    }

    /// `None` at the end, and at a batch that runs past it.
    fn broker_header(&mut self, position: Position) -> Result<Option<Header>, BadLength> {
        let left = self.window.size_bytes().saturating_sub(position);
        if left <= MAGIC_AT as u64 + 1 {
            return Ok(None);
        }
        let header = Header::parse(self.window.at(position, HEADER_BYTES));
        if header.length < SHORTEST_LENGTH {
            Err(BadLength { position })
        } else {
            Ok((header.size_bytes() <= left).then_some(header))
        }
    }
}

/// Recovery appends each abort of an open transaction to the `.txnindex`, which refuses to go back.
#[derive(Default)]
struct AbortOrder {
    /// Producers whose latest batch is a marker. Any other may have a transaction open.
    settled: HashSet<i64>,
    last_abort: Option<Offset>,
}

impl AbortOrder {
    fn admits(&mut self, batch: &Header, marker: Option<Marker>) -> bool {
        match marker {
            Some(marker) if self.settled.insert(batch.producer_id) && marker.outcome == Outcome::Abort => {
                return self.last_abort.replace(batch.base_offset) < Some(batch.base_offset);
            }
            None if batch.is_transactional() && !batch.is_control() => drop(self.settled.remove(&batch.producer_id)),
            _ => {}
        }
        true
    }
}

/// The broker's search, which tries the last 8 KiB first. In a disordered index the path matters.
fn broker_lookup(count: usize, compare: impl Fn(usize) -> Ordering) -> Option<usize> {
    let last = count.checked_sub(1)?;
    let warm = last.saturating_sub(8192 / OffsetEntry::BYTES);
    let (mut low, mut high) = match (compare(warm), compare(0)) {
        (Ordering::Less, _) => (warm, last),
        (_, Ordering::Greater) => return None,
        _ => (0, warm),
    };
    while low < high {
        let middle = (low + high).div_ceil(2);
        match compare(middle) {
            Ordering::Greater => high = middle - 1,
            Ordering::Less => low = middle,
            Ordering::Equal => return Some(middle),
        }
    }
    Some(low)
}
