//! `.index` and `.timeindex`, listed and compared with their segment by Kafka's rules, which are
//! stricter than the ones that brokers follow.

use super::frames::Frames;
use super::java_file::JavaFile;
use super::options::{Flag, Options};
use super::output::{Output, put};
use super::reports::{Pairs, Report, Reports};
use crate::error::Result;
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::index::{OffsetEntry, TimeEntry};
use crate::format::{Offset, Position, Timestamp, record};

const DEFAULT_MAX_MESSAGE_BYTES: i32 = 5 << 20;
/// Kafka searches the last 8 KiB of an index first, which matters where it is not sorted.
const WARM_ENTRIES: usize = 8192 / OffsetEntry::BYTES;

pub fn dump_offsets(file: &JavaFile, options: &Options, out: &mut Output, reports: &mut Reports) -> Result<()> {
    let max_message_bytes = options.number(Flag::MaxMessageSize, DEFAULT_MAX_MESSAGE_BYTES)?;
    let (base_offset, log) = (file.base_offset()?, file.sibling(".log"));
    let source = log.open()?;
    let (mut frames, index) = (Frames::new(&log, &source)?, file.read()?);
    let Some(last) = OffsetEntry::parse_all(&index).next_back() else {
        put!(out, file.text(), " is empty.\n");
        return Ok(());
    };
    if options.has(Flag::IndexSanityCheck) {
        return sanity_check(file, last.offset(base_offset) < base_offset, index.len() % OffsetEntry::BYTES, out);
    }
    let reach = u64::try_from(max_message_bytes).map_err(|_| Flag::MaxMessageSize.error("is negative"))?;
    let mut mismatches = Pairs::new();
    for entry in until_padding(OffsetEntry::parse_all(&index), |entry| entry.relative_offset) {
        let (offset, position) = (entry.offset(base_offset), position_in(&frames, file, entry.position)?);
        let header = frames.header(position, frames.size_bytes().min(position + reach))?.ok_or_else(|| {
            file.error(format!("no complete batch of at most {reach} bytes starts at position {position}"))
        })?;
        frames.ensure_header_is_complete(position, &header)?;
        if header.last_offset != offset {
            mismatches.push((offset.0, header.last_offset.0));
        }
        if !options.has(Flag::VerifyIndexOnly) {
            put!(out, "offset: ", offset, " position: ", position, "\n");
            out.flush_if_full()?;
        }
    }
    reports.add(Report::OffsetMismatch, file, mismatches);
    Ok(())
}

pub fn dump_times(file: &JavaFile, options: &Options, out: &mut Output, reports: &mut Reports) -> Result<()> {
    let (base_offset, log) = (file.base_offset()?, file.sibling(".log"));
    let source = log.open()?;
    let frames = Frames::new(&log, &source)?;
    let (offset_index, index) = (file.sibling(".index").read()?, file.read()?);
    if options.has(Flag::IndexSanityCheck) {
        let ends = TimeEntry::parse_all(&index).next().zip(TimeEntry::parse_all(&index).next_back());
        let descends = ends
            .is_some_and(|(first, last)| last.timestamp < first.timestamp || last.offset(base_offset) < base_offset);
        return sanity_check(file, descends, index.len() % TimeEntry::BYTES, out);
    }
    let mut finder = Finder { frames, decompressor: Decompressor::default(), framed_from: None, last_search: None };
    let (mut mismatches, mut out_of_order, mut not_found) = (Pairs::new(), Pairs::new(), Pairs::new());
    let mut previous_timestamp = Timestamp::NONE;
    for entry in until_padding(TimeEntry::parse_all(&index), |entry| entry.relative_offset) {
        let offset = entry.offset(base_offset);
        let start = position_in(&finder.frames, file, look_up(&offset_index, base_offset, offset))?;
        match finder.first_reaching(offset, start)? {
            Some((position, header)) if header.last_offset == offset => {
                let largest = finder.largest_timestamp(position, &header)?;
                mismatches.extend((largest != entry.timestamp).then_some((entry.timestamp.0, largest.0)));
                out_of_order.extend(
                    (previous_timestamp >= entry.timestamp).then_some((entry.timestamp.0, previous_timestamp.0)),
                );
            }
            found => not_found.push((offset.0, found.map_or(-1, |(_, header)| header.last_offset.0))),
        }
        if !options.has(Flag::VerifyIndexOnly) {
            put!(out, "timestamp: ", entry.timestamp, " offset: ", offset, "\n");
            out.flush_if_full()?;
        }
        previous_timestamp = entry.timestamp;
    }
    reports.add(Report::TimestampMismatch, file, mismatches);
    reports.add(Report::TimestampOutOfOrder, file, out_of_order);
    reports.add(Report::OffsetNotFound, file, not_found);
    Ok(())
}

fn sanity_check(file: &JavaFile, descends: bool, stray_bytes: usize, out: &mut Output) -> Result<()> {
    if descends {
        return Err(file.error("it fails the sanity check: its last entry lies below its start"));
    }
    if stray_bytes > 0 {
        return Err(file.error("it fails the sanity check: it ends inside an entry"));
    }
    put!(out, file.text(), " passed sanity check.\n");
    Ok(())
}

/// The first entry is always real.
fn until_padding<Entry>(
    entries: impl Iterator<Item = Entry>,
    relative_offset: impl Fn(&Entry) -> i32,
) -> impl Iterator<Item = Entry> {
    entries
        .enumerate()
        .take_while(move |(slot, entry)| *slot == 0 || relative_offset(entry) != 0)
        .map(|(_, entry)| entry)
}

fn position_in(frames: &Frames, index: &JavaFile, position: i32) -> Result<Position> {
    let inside = Position::try_from(position).ok().filter(|position| *position <= frames.size_bytes());
    inside.ok_or_else(|| index.error(format!("position {position} lies outside {}", frames.file.name())))
}

/// The position at which Kafka's search for `offset` lands, padding and disorder included.
fn look_up(index: &[u8], base_offset: Offset, offset: Offset) -> i32 {
    let entries = index.as_chunks().0;
    let Some(last) = entries.len().checked_sub(1) else { return 0 };
    let key = |slot: usize| OffsetEntry::parse(&entries[slot]).offset(base_offset);
    let (mut low, mut high) = match last.saturating_sub(WARM_ENTRIES) {
        warm if key(warm) < offset => (warm, last),
        _ if key(0) > offset => return 0,
        warm => (0, warm),
    };
    while low < high {
        let middle = (low + high).div_ceil(2);
        (low, high) = match key(middle).cmp(&offset) {
            std::cmp::Ordering::Less => (middle, high),
            std::cmp::Ordering::Equal => (middle, middle),
            std::cmp::Ordering::Greater => (low, middle - 1),
        };
    }
    OffsetEntry::parse(&entries[low]).position
}

/// For each time entry Kafka frames all the rest of the segment. This gives the same answers and
/// failures, but remembers enough to stay linear.
struct Finder<'a> {
    frames: Frames<'a>,
    decompressor: Decompressor,
    /// From here, the lengths lead to the end.
    framed_from: Option<Position>,
    /// Where it started, what it sought, and where it stopped.
    last_search: Option<(Position, Offset, Position)>,
}

impl Finder<'_> {
    fn first_reaching(&mut self, offset: Offset, start: Position) -> Result<Option<(Position, Header)>> {
        self.frame_to_the_end(start)?;
        let resumable = self.last_search.filter(|(from, sought, _)| *from == start && *sought <= offset);
        let mut position = resumable.map_or(start, |(.., stopped)| stopped);
        loop {
            self.last_search = Some((start, offset, position));
            let Some(header) = self.frames.header(position, self.frames.size_bytes())? else { return Ok(None) };
            self.frames.ensure_header_is_complete(position, &header)?;
            if header.last_offset >= offset {
                return Ok(Some((position, header)));
            }
            position += header.size_bytes();
        }
    }

    fn frame_to_the_end(&mut self, start: Position) -> Result<()> {
        let (mut known, mut walked) = (self.framed_from.replace(start), Some(start));
        while let Some(position) = walked.filter(|_| walked != known) {
            match known {
                Some(behind) if behind < position => known = self.after(behind)?,
                _ => walked = self.after(position)?,
            }
        }
        Ok(())
    }

    fn after(&mut self, position: Position) -> Result<Option<Position>> {
        Ok(self.frames.header(position, self.frames.size_bytes())?.map(|header| position + header.size_bytes()))
    }

    fn largest_timestamp(&mut self, position: Position, header: &Header) -> Result<Timestamp> {
        let mut largest = Timestamp::NONE;
        let batch = self.frames.bytes(position, header)?;
        record::for_each(header, batch, &mut self.decompressor, |record| largest = record.timestamp.max(largest))
            .map_err(|cause| self.frames.damage(position, cause))?;
        Ok(largest)
    }
}
