//! Walks one file of batches. Every CRC is verified, and damage is an item, not an error.

use std::ops::Range;

use super::damage::{Cause, Damage, Undecided};
use crate::format::batch::{HEADER_BYTES, Header, MAGIC_AT};
use crate::format::checkpoint::EpochEntry;
use crate::format::codec::{BATCH_LIMIT_BYTES, Decompressor, PayloadError};
use crate::format::control::{self, Marker};
use crate::format::record::{self, Contents, Record};
use crate::format::{LeaderEpoch, Malformed, Offset, Position};
use crate::store::source::Source;
use crate::store::window::{BUFFER_BYTES, Unread, Window};

/// A larger batch is verified in pieces, so that a wrong length costs no memory.
const IN_MEMORY_BYTES: u64 = 4 * BUFFER_BYTES as u64;

/// What other files say of this one. Hints settle doubts, and none is trusted alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints<'a> {
    /// The segment's base offset.
    pub base_offset: Option<Offset>,
    /// The next segment's base offset.
    pub next_base_offset: Option<Offset>,
    pub epochs: &'a [EpochEntry],
    /// Offsets at which the log once ended: the producer snapshots, the recovery point and the high watermark.
    pub past_ends: &'a [Offset],
    /// The `.index`, without padding.
    pub offset_index: &'a [u8],
}

/// Where a walk stands. Two walks with equal cursors go on alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub position: Position,
    /// The lowest offset that the next batch may have.
    pub expected_offset: Option<Offset>,
    pub leader_epoch: Option<LeaderEpoch>,
    /// Damage lies just before, so a jump in offsets is no surprise.
    pub after_damage: bool,
}

impl Cursor {
    pub fn start(hints: &Hints) -> Self {
        Self { expected_offset: hints.base_offset, ..Self::at(0) }
    }

    pub(super) fn is_before_first_batch(&self) -> bool {
        self.expected_offset.is_some() && self.leader_epoch.is_none()
    }

    /// Inside a file, knowing nothing of what came before.
    pub fn at(position: Position) -> Self {
        Self { position, expected_offset: None, leader_epoch: None, after_damage: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Batch(Batch),
    Damage(Box<Damage>),
}

/// A batch that passes its CRC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub position: Position,
    /// With the offset, length, leader epoch, magic and last offset delta that its surroundings prove.
    pub header: Header,
    /// The header on disk, where one of those fields is wrong.
    pub stored: Option<Box<Header>>,
}

impl Batch {
    pub fn end(&self) -> Position {
        self.position + self.header.size_bytes()
    }
}

pub struct Walker<'a> {
    pub(super) window: Window<'a>,
    pub hints: Hints<'a>,
    pub(super) cursor: Cursor,
    pub(super) decompressor: Decompressor,
    /// How many more bytes may be read in vain while searching for batches.
    pub(super) search_budget_bytes: u64,
    pub(super) undecided: Option<Undecided>,
}

impl Iterator for Walker<'_> {
    type Item = Item;

    #[inline(always)]
    fn next(&mut self) -> Option<Item> {
        let position = self.cursor.position;
        if let Some(header) = self.next_contiguous() {
            return Some(Item::Batch(Batch { position, header, stored: None }));
        }
        (position < self.window.size_bytes()).then(|| self.next_checking_placement())
    }
}

impl<'a> Walker<'a> {
    pub fn new(source: &'a Source, hints: Hints<'a>) -> Self {
        Self::resume(source, hints, Cursor::start(&hints))
    }

    pub fn resume(source: &'a Source, hints: Hints<'a>, cursor: Cursor) -> Self {
        let search_budget_bytes = (1 << 30) + 8 * source.size_bytes().min(1 << 31);
        Self {
            window: Window::new(source),
            hints,
            cursor,
            decompressor: Decompressor::default(),
            search_budget_bytes,
            undecided: None,
        }
    }

    #[inline(always)]
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn jump_to(&mut self, cursor: Cursor) {
        self.cursor = cursor;
    }

    /// Spares reading ahead of what the caller will walk.
    pub fn read_ahead_to(&mut self, horizon: Position) {
        self.window.read_ahead_to(horizon);
    }

    pub fn unread(&self) -> &[Unread] {
        self.window.unread()
    }

    /// The first batches so far that had to be accepted or skipped without enough evidence.
    pub fn undecided(&self) -> Option<&Undecided> {
        self.undecided.as_ref()
    }

    /// Calls `visit` with each record. It must not itself read the records of another batch.
    pub fn records(&mut self, batch: &Batch, visit: impl FnMut(Record<'_>)) -> Result<(), PayloadError> {
        let bytes = load(&mut self.window, batch.position, &batch.header)?;
        record::for_each(&batch.header, bytes, &mut self.decompressor, visit)
    }

    /// Decompresses and parses every record.
    #[inline]
    pub fn verify_records(&mut self, position: Position, header: &Header) -> Result<Contents, PayloadError> {
        let bytes = load(&mut self.window, position, header)?;
        let contents = record::verify(header, bytes, &mut self.decompressor)?;
        let marker = if header.is_control() { control::verify(header, bytes, &mut self.decompressor)? } else { None };
        Ok(Contents { coordinator_epoch: marker.map(|marker| marker.coordinator_epoch), ..contents })
    }

    /// The transaction marker in a control batch.
    pub fn marker(&mut self, position: Position, header: &Header) -> Result<Option<Marker>, Malformed> {
        let bytes = load(&mut self.window, position, header).map_err(Malformed::new)?;
        Marker::of_batch(header, bytes, &mut self.decompressor)
    }

    /// The usual case: an intact magic 2 batch, already in view, that continues its predecessor.
    #[inline(always)]
    pub(super) fn next_contiguous(&mut self) -> Option<Header> {
        let Cursor { position, expected_offset, leader_epoch, .. } = self.cursor;
        contiguous_batch(self.window.in_view(position), expected_offset?, leader_epoch?)
            .inspect(|header| self.pass(header))
    }

    /// Passes such batches for as long as `accept` takes them. The cursor stays in registers.
    #[inline(always)]
    pub(super) fn run_contiguous<'w>(
        &'w mut self,
        mut accept: impl FnMut(Position, &Header, &'w [u8; HEADER_BYTES]) -> bool,
    ) {
        let Cursor { mut position, expected_offset: Some(mut offset), leader_epoch: Some(epoch), after_damage: false } =
            self.cursor
        else {
            return;
        };
        let mut rest = self.window.in_view(position);
        while let Some(header) = contiguous_batch(rest, offset, epoch)
            && rest.first_chunk().is_some_and(|head| accept(position, &header, head))
        {
            rest = &rest[header.size_bytes() as usize..];
            (position, offset) = (position + header.size_bytes(), header.next_offset());
        }
        self.cursor = Cursor { position, expected_offset: Some(offset), ..self.cursor };
    }

    /// The next batch if nothing is wrong with it. Otherwise the cursor stays, and no search is made.
    pub(super) fn next_valid(&mut self) -> Option<Header> {
        let position = self.cursor.position;
        let stored = Header::parse(self.window.at(position, HEADER_BYTES));
        if !self.is_intact(position, &stored) || !stored.has_sane_contents() {
            return None;
        }
        let header = self.place(position, stored, false).ok().filter(|header| is_as_stored(header, &stored))?;
        self.pass(&header);
        Some(header)
    }

    #[inline(never)]
    fn next_checking_placement(&mut self) -> Item {
        let position = self.cursor.position;
        let stored = Header::parse(self.window.at(position, HEADER_BYTES));
        let framed =
            if self.is_intact(position, &stored) { Ok(stored) } else { self.reframe_or_skip(position, &stored) };
        let placed = framed.and_then(|intact| {
            let is_frame_lost = self.cursor.after_damage && intact.length != stored.length;
            let placed = if intact.has_sane_contents() {
                self.place(position, intact, is_frame_lost)
            } else {
                Err(Cause::Impossible)
            };
            placed.map_err(|cause| self.skip_intact(position, &intact, cause))
        });
        match placed {
            // The zeros that a bad sector reads as are no wrong field, and must not be corrected.
            Ok(header)
                if !is_as_stored(&header, &stored)
                    && self.unread_in(position..position + MAGIC_AT as u64 + 1).is_some() =>
            {
                let damage = self.skip_intact(position, &header, Cause::Noise);
                self.pass_damage(damage)
            }
            Ok(header) => {
                self.pass(&header);
                Item::Batch(Batch {
                    position,
                    header,
                    stored: (!is_as_stored(&header, &stored)).then(|| Box::new(stored)),
                })
            }
            Err(damage) => self.pass_damage(damage),
        }
    }

    #[inline(always)]
    fn pass(&mut self, header: &Header) {
        self.cursor = Cursor {
            position: self.cursor.position + header.size_bytes(),
            expected_offset: Some(header.next_offset()),
            leader_epoch: Some(header.leader_epoch),
            after_damage: false,
        };
    }

    fn pass_damage(&mut self, mut damage: Box<Damage>) -> Item {
        if let Some(unread) = self.unread_in(damage.range.clone()) {
            (damage.cause, damage.flipped_bit) = (Cause::Unread(unread.reason.clone()), None);
        }
        self.cursor = Cursor { position: damage.range.end, after_damage: true, ..self.cursor };
        Item::Damage(damage)
    }

    fn unread_in(&self, range: Range<Position>) -> Option<&Unread> {
        self.window.unread().iter().find(|unread| unread.range.start < range.end && range.start < unread.range.end)
    }

    /// Whether the header frames a batch that lies within the file.
    pub(super) fn is_complete(&self, position: Position, header: &Header) -> bool {
        header.is_framed() && position + header.size_bytes() <= self.window.size_bytes()
    }

    pub(super) fn is_intact(&mut self, position: Position, header: &Header) -> bool {
        self.is_complete(position, header) && self.computed_crc(position, header) == header.crc
    }

    pub(super) fn computed_crc(&mut self, position: Position, header: &Header) -> u32 {
        let ((checksum, from), size) = (header.crc_coverage(), header.size_bytes());
        if size <= IN_MEMORY_BYTES {
            return checksum.of(self.window.at(position, size as usize).get(from..size as usize).unwrap_or_default());
        }
        let mut digest = checksum.digest();
        self.window.stream(position + from as u64..position + size, |piece| digest.update(piece));
        digest.finalize() as u32
    }

    /// The header at `position`, with a wrapper's true first offset. Its CRC is not verified.
    pub(super) fn measured(&mut self, position: Position, header: Header) -> Header {
        self.measure(position, &header).unwrap_or(header)
    }

    /// `None` unless it is a wrapper whose messages can be read.
    pub(super) fn measure(&mut self, position: Position, header: &Header) -> Option<Header> {
        if !header.is_wrapper() {
            return None;
        }
        record::measure_wrapper(header, load(&mut self.window, position, header).ok()?, &mut self.decompressor)
    }

    /// What looks like a header at `position`, without moving the window or verifying anything.
    pub fn peek(&self, position: Position) -> Option<Header> {
        let header = Header::parse(&self.window.peek::<HEADER_BYTES>(position));
        (self.is_complete(position, &header) && header.has_sane_contents() && header.has_sane_offsets())
            .then_some(header)
    }
}

#[inline(always)]
fn contiguous_batch(bytes: &[u8], offset: Offset, leader_epoch: LeaderEpoch) -> Option<Header> {
    let head = bytes.first_chunk()?;
    let frame = Header::parse_current(head);
    let is_intact = frame.magic == 2
        && frame.is_framed()
        && (frame.base_offset, frame.leader_epoch) == (offset, leader_epoch)
        && frame.crc_matches(bytes.get(..frame.size_bytes() as usize)?);
    // Reading the other fields again is cheaper than keeping them across the CRC.
    let header = is_intact.then(|| Header::parse_current(head)).filter(Header::has_sane_contents)?;
    // With fewer records than offsets, its last offset delta may be too high. The next batch's offset rules that out.
    let next_offset = || Some(Offset::from_be_bytes(*bytes.get(header.size_bytes() as usize..)?.first_chunk()?));
    (header.count > header.last_offset_delta() || next_offset() == Some(header.next_offset())).then_some(header)
}

#[inline(always)]
pub(super) fn load<'w>(window: &'w mut Window, position: Position, header: &Header) -> Result<&'w [u8], PayloadError> {
    let size = header.size_bytes() as usize;
    if size > BATCH_LIMIT_BYTES {
        return Err(PayloadError::TooLarge);
    }
    Ok(window.at(position, size).get(..size).ok_or_else(|| Malformed::new("the file ends inside the batch"))?)
}

fn is_as_stored(header: &Header, stored: &Header) -> bool {
    let fields = |it: &Header| (it.offset_field(), it.last_offset, it.length, it.leader_epoch, it.magic);
    fields(header) == fields(stored)
}
