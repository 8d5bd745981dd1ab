//! The one pass over the whole image. It finds runs of batches, headers whose batches fail their CRCs, and checkpoints.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::candidates::{self, STRIDE, STRIDE_BYTES, is_framed, is_likely};
use super::checkpoints::{self, Checkpoints};
use super::image::measured;
use super::nested;
use super::order::Steps;
use super::run::{Run, SECTOR_BYTES, continues_file, has_split_frame, left_in_sector};
use crate::error::{Error, Result};
use crate::format::Position;
use crate::format::batch::{FRAME_BYTES, HEADER_BYTES, Header, LENGTH_AT, MAGIC_AT};
use crate::format::codec::{BATCH_LIMIT_BYTES, Decompressor};
use crate::store::source::Source;
use crate::store::window::{BUFFER_BYTES, Unread, Window};
use crate::words;

/// What a thread searches at a time.
pub const SHARE_BYTES: u64 = 32 << 20;
/// Runs and headers together. Each takes one or two kilobytes until the logs are written.
const MOST_FOUND: usize = 2_000_000;
/// So little costs nothing to verify, however unlikely its header is.
const SMALL_BYTES: u64 = 4096;
/// A legacy message with a longer key is found only after another.
const MOST_KEY_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Found {
    /// In the order of their positions.
    pub runs: Vec<Run>,
    /// Headers whose batches are not all there.
    pub incomplete: BTreeMap<Position, Header>,
    /// Batches with a [split frame](has_split_frame), and an offset that the next batch does not bear out.
    pub unconfirmed: Vec<Run>,
    pub checkpoints: Checkpoints,
    pub unread: Vec<Unread>,
}

/// The result does not depend on the number of threads.
pub fn search(source: &Source, share_bytes: u64) -> Result<Found> {
    let (size, count) = (source.size_bytes(), AtomicUsize::new(0));
    let share =
        |start: Position, first: Position| Share::new(source, &count).search(first..size.min(start + share_bytes));
    let mut found = Found::default();
    let mut reached = 0;
    // The threads stay close together, so that the disk reads forward.
    let mut starts = (0..size).step_by(share_bytes as usize).peekable();
    while starts.peek().is_some() {
        let round = Vec::from_iter(starts.by_ref().take(64 * rayon::current_num_threads()));
        let mut shares: Vec<_> = round.into_iter().par_bridge().map(|start| (start, share(start, start))).collect();
        shares.sort_unstable_by_key(|(start, _)| *start);
        for (start, (mut part, mut end)) in shares {
            // What it found inside the last batch of the share before it is a record's value.
            if part.starts_before(reached) {
                (part, end) = share(start, reached);
            }
            reached = reached.max(end);
            found.append(part);
        }
        if count.load(Ordering::Relaxed) > MOST_FOUND {
            return Err(Error::new(format!(
                "it has batches in more than {} separate places, the most that kafsck keeps. Carve one part at a time, \
                 with `losetup --read-only --offset BYTES --sizelimit BYTES`",
                words::grouped(MOST_FOUND)
            )));
        }
    }
    Ok(found)
}

impl Found {
    pub fn batch_bytes(&self) -> u64 {
        self.runs.iter().map(Run::size_bytes).sum()
    }

    fn starts_before(&self, position: Position) -> bool {
        let runs = [self.runs.first(), self.unconfirmed.first()].into_iter().flatten().map(Run::start);
        runs.chain(self.incomplete.keys().next().copied()).any(|start| start < position)
    }

    fn append(&mut self, later: Self) {
        self.runs.extend(later.runs);
        self.incomplete.extend(later.incomplete);
        self.unconfirmed.extend(later.unconfirmed);
        self.checkpoints.append(later.checkpoints);
        self.unread.extend(later.unread);
        self.unread.sort_by_key(|unread| unread.range.start);
        self.unread.dedup_by(|later, earlier| {
            let touches = later.range.start <= earlier.range.end;
            earlier.range.end = earlier.range.end.max(if touches { later.range.end } else { 0 });
            touches
        });
    }
}

struct Share<'a> {
    source: &'a Source,
    window: Window<'a>,
    decompressor: Decompressor,
    found: Found,
    /// Of all shares.
    count: &'a AtomicUsize,
    /// How many more bytes may fail a CRC. Without a limit, a sector full of headers could ask for gigabytes.
    allowance_bytes: u64,
}

impl<'a> Share<'a> {
    fn new(source: &'a Source, count: &'a AtomicUsize) -> Self {
        let (window, allowance_bytes) = (Window::new(source), 2 * BATCH_LIMIT_BYTES as u64);
        Self { source, window, decompressor: Decompressor::default(), found: Found::default(), count, allowance_bytes }
    }

    /// What starts in `range`, and where its last batch ends.
    fn search(mut self, range: Range<Position>) -> (Found, Position) {
        self.window.read_ahead_to(range.end + STRIDE_BYTES as u64);
        let (mut position, mut places, mut reached, mut text_end) = (range.start, Vec::new(), 0, 0);
        while position < range.end && self.count.load(Ordering::Relaxed) <= MOST_FOUND {
            if self.window.in_view(position).len() < STRIDE_BYTES {
                // A header begins with zeros, which may lie in a sparse hole.
                position = position.max(self.source.data_from(position).saturating_sub(SECTOR_BYTES));
                if position >= range.end {
                    break;
                }
            }
            let view = self.window.at(position, STRIDE_BYTES);
            let to_sector = (left_in_sector(position) % SECTOR_BYTES) as usize;
            let padded;
            let bytes = if view.len() >= STRIDE_BYTES {
                &view[..view.len().min((range.end - position) as usize + STRIDE_BYTES - 1)]
            } else {
                padded = [view, &[0; STRIDE_BYTES]].concat();
                &padded[..STRIDE_BYTES]
            };
            let (skipped, has_text) = candidates::next(bytes, to_sector, &mut places);
            position += skipped as u64;
            if !has_text && places.is_empty() {
                continue;
            }
            for start in places.drain(..).map(|place| position + place as u64) {
                if (reached..range.end).contains(&start) {
                    reached = self.examine(start, range.end).unwrap_or(reached);
                }
            }
            let sector = position + to_sector as u64;
            if has_text && (reached.max(text_end)..range.end).contains(&sector) {
                text_end = sector + self.found.checkpoints.read(self.window.at(sector, checkpoints::MOST_BYTES));
            }
            position = reached.max(position + STRIDE as u64);
        }
        (Found { unread: self.window.unread().to_vec(), ..self.found }, reached)
    }

    /// Returns where the search goes on, if batches start here.
    fn examine(&mut self, start: Position, limit: Position) -> Option<Position> {
        if !self.has_consistent_lengths(start) {
            return None;
        }
        let header = self.header_at(start);
        if !is_framed(&header) || !header.has_sane_contents() {
            return None;
        }
        let (size, is_likely) = (header.size_bytes(), is_likely(&header));
        if !is_likely && size > SMALL_BYTES && !self.is_continued(start, &header) {
            return None;
        }
        let before = self.bytes_before(start);
        let Some(first) = self.verified(start, header) else {
            if is_likely && !nested::has_length(&before, size) && !self.may_have_lost_offset(start) {
                self.found.incomplete.insert(start, header);
                self.count.fetch_add(1, Ordering::Relaxed);
            }
            return None;
        };
        self.count.fetch_add(1, Ordering::Relaxed);
        let mut run = Run::at(start, first);
        let is_unconfirmed = self.is_contradicted(start, &first, run.steps);
        while !is_unconfirmed
            && run.end() < limit
            && let Some(next) = self.next_of(&run, &before)
        {
            run.push(next);
        }
        let (end, size) = (run.end(), run.size_bytes());
        let is_alone = run.batches == 1 && !self.is_continued(start, &first);
        let is_value = nested::has_length(&before, size) && !self.is_continued(end - run.last.size_bytes(), &run.last);
        if is_value || (is_alone && self.may_have_lost_offset(start)) {
            self.count.fetch_sub(1, Ordering::Relaxed);
        } else if is_unconfirmed {
            self.found.unconfirmed.push(run);
        } else {
            self.found.runs.push(run);
        }
        // A batch's last bytes are often zeros. So are the first of another file, which may start that sector.
        Some(if end % SECTOR_BYTES < LENGTH_AT as u64 { end - end % SECTOR_BYTES } else { end })
    }

    /// The batch at the end of `run`, unless it may be another file's.
    #[inline]
    fn next_of(&mut self, run: &Run, before: &[u8]) -> Option<Header> {
        let position = run.end();
        let header = Header::parse(self.window.at(position, HEADER_BYTES));
        if !is_framed(&header) || !header.has_sane_contents() || header.last_offset <= run.last.last_offset {
            return None;
        }
        let (last, next) = (&run.last, self.verified(position, header)?);
        // A batch that ends with a legacy record's value is followed by the next record.
        let ends_value = || next.base_offset > last.next_offset() && nested::has_length(before, run.size_bytes());
        let continues = continues_file(&run.steps, last, position, &next) && !ends_value();
        (continues && !self.is_contradicted(position, &next, run.steps)).then_some(next)
    }

    #[inline]
    fn verified(&mut self, position: Position, header: Header) -> Option<Header> {
        let size = header.size_bytes();
        if size > self.window.size_bytes() - position || (size > self.allowance_bytes && size > SMALL_BYTES) {
            return None;
        }
        let matches = if size <= 4 * BUFFER_BYTES as u64 {
            header.crc_matches(&self.window.at(position, size as usize)[..size as usize])
        } else {
            let (checksum, from) = header.crc_coverage();
            let mut digest = checksum.digest();
            self.window.stream(position + from as u64..position + size, |piece| digest.update(piece));
            digest.finalize() as u32 == header.crc
        };
        if !matches {
            self.allowance_bytes = self.allowance_bytes.saturating_sub(size);
            return None;
        }
        if !header.is_wrapper() {
            return Some(header);
        }
        Some(measured(header, &self.window.at(position, size as usize)[..size as usize], &mut self.decompressor))
    }

    /// Whether the batch's offset may come from another file, and the next batch does not continue it.
    #[inline]
    fn is_contradicted(&mut self, position: Position, batch: &Header, steps: Steps) -> bool {
        has_split_frame(position)
            && self
                .following(position + batch.size_bytes())
                .is_some_and(|next| next.base_offset != batch.next_offset() && !steps.is_usual(batch, &next))
    }

    /// Whether the next header has the next offset.
    fn is_continued(&mut self, position: Position, batch: &Header) -> bool {
        let end = position + batch.size_bytes();
        let header = self.header_at(end);
        let next = if header.is_wrapper() { self.following(end) } else { Some(header).filter(is_framed) };
        next.is_some_and(|next| next.base_offset == batch.next_offset())
    }

    /// The header at `position`, if its first offset can be known.
    fn following(&mut self, position: Position) -> Option<Header> {
        let header = Some(self.header_at(position)).filter(is_likely)?;
        if header.is_wrapper() { self.verified(position, header) } else { Some(header) }
    }

    /// Zeros before an extent complete a header as well as the true bytes do, but give it a lower offset.
    fn may_have_lost_offset(&self, position: Position) -> bool {
        let stored = self.window.peek::<8>(position);
        stored.get(..left_in_sector(position) as usize).is_some_and(|split| split.len() > 4 && is_zero(split))
    }

    /// A legacy message has few fixed fields, but the lengths of its key and value must add up to its own.
    #[inline]
    fn has_consistent_lengths(&self, position: Position) -> bool {
        let number_at = |at: u64| i32::from_be_bytes(self.window.peek(position + at));
        let key_at = match self.window.peek(position + MAGIC_AT as u64) {
            [0] => 18,
            [1] => 26,
            _ => return true,
        };
        let size = FRAME_BYTES + u64::from(number_at(LENGTH_AT as u64) as u32);
        let end_of = |at: u64| match number_at(at) {
            -1 => Some(at + 4),
            length => u64::try_from(length).ok().map(|length| at + 4 + length),
        };
        end_of(key_at).filter(|end| *end < size.min(MOST_KEY_BYTES)).and_then(end_of) == Some(size)
    }

    fn header_at(&self, position: Position) -> Header {
        Header::parse(&self.window.peek::<HEADER_BYTES>(position))
    }

    fn bytes_before(&self, position: Position) -> Vec<u8> {
        let length = nested::length_range(position);
        self.window.peek::<8>(length.start)[..(length.end - length.start) as usize].to_vec()
    }
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}
