//! Scrubs a file of batches. Every batch and all damage keeps its position and its size, so the indexes stay true.

use std::io::{self, Seek, Write};
use std::ops::Range;

use super::filler::{self, FILLER};
use super::headers::{self, Neighbours};
use super::messages::{self, Detail};
use super::names::Names;
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::codec::{BATCH_LIMIT_BYTES, Codec, Decompressor};
use crate::format::control::Marker;
use crate::format::record;
use crate::format::rewrite::Original;
use crate::scan::damage::{Cause, Damage, FlippedBit};
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::source::Source;
use crate::store::window::Window;

/// In damage, fewer zeros in a row are taken for part of a value.
const LONG_ZEROS: [u8; 256] = [0; 256];
/// Stands for any topic whose records are an application's.
const APPLICATION: &str = "";

pub struct BatchScrubber<'a> {
    names: &'a Names,
    topic: &'a str,
    decompressor: Decompressor,
    /// The last batch whose offset and epoch fitted.
    previous: Option<Header>,
}

impl<'a> BatchScrubber<'a> {
    pub fn new(names: &'a Names, topic: &'a str) -> Self {
        Self { names, topic, decompressor: Decompressor::default(), previous: None }
    }

    /// Writes as many bytes as `item` has in `source`, which `walker` walks.
    pub fn item(
        &mut self,
        source: &Source,
        walker: &mut Walker,
        item: &Item,
        out: &mut (impl Write + Seek),
    ) -> io::Result<()> {
        match item {
            Item::Batch(batch) if batch.header.size_bytes() <= BATCH_LIMIT_BYTES as u64 => {
                out.write_all(&self.batch(walker, batch)?)
            }
            Item::Batch(batch) => filler::write(out, batch.header.size_bytes()),
            Item::Damage(damage) => self.damage(&mut Window::new(source), walker, damage, out),
        }
    }

    /// Whether the batch's offset and leader epoch are certainly not stray bytes.
    pub fn fits(&mut self, walker: &Walker, batch: &Batch) -> bool {
        let fits = Neighbours::of(walker, batch, self.previous.as_ref()).fitted(&batch.header) == batch.header;
        self.previous = fits.then_some(batch.header).or(self.previous);
        fits
    }

    /// What is wrong in its offset, length, leader epoch, magic or last offset delta stays wrong.
    pub fn batch(&mut self, walker: &mut Walker, batch: &Batch) -> io::Result<Vec<u8>> {
        let neighbours = Neighbours::of(walker, batch, self.previous.as_ref());
        self.previous = Some(neighbours.fitted(&batch.header));
        let bytes = walker.bytes(batch).map_err(io::Error::other)?;
        Ok(self.with_stored_frame(self.topic, &neighbours, &batch.header, bytes))
    }

    /// A valid batch, at whatever size results.
    pub fn resized(&mut self, original: Original) -> Vec<u8> {
        let codec = original.header.codec().unwrap_or(Codec::None);
        let new = self.attempt(self.topic, original, codec, Detail::Lengths, None);
        new.unwrap_or_else(|| original.without_records(FILLER))
    }

    /// `bytes` pass their CRC.
    fn with_stored_frame(&mut self, topic: &str, neighbours: &Neighbours, header: &Header, bytes: &[u8]) -> Vec<u8> {
        let mut header = neighbours.fitted(header);
        if let Some(stored) = bytes.first_chunk().map(Header::parse_current).filter(|_| !header.is_legacy()) {
            header.last_offset = header.base_offset.wrapping_add(stored.last_offset_delta().into());
        }
        let (mut new, frame) = (self.same_size(topic, Original { header, bytes }), neighbours.frame(&header, bytes));
        new[..frame.len()].copy_from_slice(&frame);
        new
    }

    /// A batch that passes its CRC. If its records do not parse, nor do the new ones.
    fn same_size(&mut self, topic: &str, original: Original) -> Vec<u8> {
        let own = original.header.codec().filter(|_| original.header.count > 0);
        // Filler nearly always takes less room than what it replaces. A codec's own framing may not.
        let others: &[_] = match own {
            None | Some(Codec::None) => &[],
            _ if original.header.is_legacy() => &[Codec::Gzip, Codec::Snappy],
            _ => &[Codec::None, Codec::Zstd, Codec::Gzip],
        };
        let codecs = own.iter().chain(others);
        let mut attempts = codecs.flat_map(|codec| [(*codec, Detail::Lengths), (*codec, Detail::Nulls)]);
        let size = Some(original.bytes.len());
        let fitting = attempts.find_map(|(codec, detail)| self.attempt(topic, original, codec, detail, size));
        fitting.unwrap_or_else(|| original.without_records(FILLER))
    }

    fn attempt(
        &mut self,
        topic: &str,
        original: Original,
        codec: Codec,
        detail: Detail,
        size_bytes: Option<usize>,
    ) -> Option<Vec<u8>> {
        let names = self.names;
        let changed = original.changed(codec, size_bytes, &mut self.decompressor, |record| {
            messages::record(names, topic, &original.header, record, detail)
        });
        changed.ok()?
    }

    /// Only where a batch must start is anything taken for a header. Elsewhere, a value may look like one.
    fn damage(
        &mut self,
        window: &mut Window,
        walker: &mut Walker,
        damage: &Damage,
        out: &mut (impl Write + Seek),
    ) -> io::Result<()> {
        let (Range { start: mut position, end }, mut expected) = (damage.range.clone(), damage.expected_offset);
        if damage.cause == Cause::Zeros {
            return out.seek_relative((end - position) as i64);
        }
        let mut flips = walker.flipped_bits(damage).into_iter().peekable();
        while position < end {
            let flip = flips.next_if(|bit| bit.batch_position == position);
            if let Some((header, new)) = self.readable_batch(walker, position..end, flip) {
                out.write_all(&new)?;
                (position, expected) = (position + new.len() as u64, Some(header.next_offset()));
                continue;
            }
            let head = head_at(window, position..end);
            let (header, mut kept) = (Header::parse(&head), headers::of_damage(head, expected));
            let is_written = headers::is_written(&header, expected);
            if is_written && let Some(marker) = self.marker(window, position..end, Header::parse(&kept)) {
                kept = marker;
            }
            let (next, following) = (position + header.size_bytes(), Some(header.next_offset()));
            let goes_on =
                is_written && next < end && headers::is_written(&Header::parse(&head_at(window, next..end)), following);
            let stop = if goes_on { next } else { end };
            kept.truncate((stop - position) as usize);
            out.write_all(&kept)?;
            fill_around_zeros(window, position + kept.len() as u64..stop, out)?;
            (position, expected) = (stop, following);
        }
        Ok(())
    }

    /// The batch that starts damage in `range`, if it passes its CRC, or would without the `flip`. It gets the same flip.
    fn readable_batch(
        &mut self,
        walker: &mut Walker,
        range: Range<Position>,
        flip: Option<FlippedBit>,
    ) -> Option<(Header, Vec<u8>)> {
        let (batch, is_intact) = walker.framed_batch(range)?;
        let flip = if is_intact { None } else { Some(flip?) };
        let toggle =
            |bytes: &mut [u8]| flip.iter().for_each(|bit| bytes[(bit.position - batch.position) as usize] ^= bit.mask);
        let mut bytes = walker.bytes(&batch).ok()?.to_vec();
        toggle(&mut bytes);
        let stored = Header::parse(&bytes);
        let measured = stored.is_wrapper().then(|| record::measure_wrapper(&stored, &bytes, &mut self.decompressor));
        let header = measured.flatten().unwrap_or(stored);
        // An intact batch that fits nowhere may be another topic's, and an uncertain flip may hide other damage.
        let topic = if flip.is_some_and(|bit| bit.is_certain()) { self.topic } else { APPLICATION };
        let neighbours = Neighbours::of(walker, &batch, self.previous.as_ref());
        let mut new = self.with_stored_frame(topic, &neighbours, &header, &bytes);
        toggle(&mut new);
        Some((header, new))
    }

    /// A broker that replays producers reads a transaction marker without verifying its CRC. `header` is scrubbed.
    fn marker(&mut self, window: &mut Window, range: Range<Position>, header: Header) -> Option<Vec<u8>> {
        const MARKER_BYTES: usize = 78;
        let is_marker = header.is_control() && header.codec() == Some(Codec::None);
        let is_complete = header.size_bytes() == MARKER_BYTES as u64 && range.start + header.size_bytes() <= range.end;
        let bytes = (is_marker && is_complete).then(|| window.peek::<MARKER_BYTES>(range.start))?;
        Marker::of_batch(&header, &bytes, &mut self.decompressor).ok()??;
        let mut new = self.same_size(APPLICATION, Original { header, bytes: &bytes });
        new[headers::crc_field(&header)].fill(FILLER);
        Some(new)
    }
}

/// Zeros stand for what lies beyond `range`.
fn head_at(window: &Window, range: Range<Position>) -> [u8; HEADER_BYTES] {
    let mut head = window.peek(range.start);
    head[(range.end - range.start).min(HEADER_BYTES as u64) as usize..].fill(0);
    head
}

/// Long runs of zeros stay, and all else in `range` becomes filler.
fn fill_around_zeros(window: &mut Window, mut range: Range<Position>, out: &mut (impl Write + Seek)) -> io::Result<()> {
    while !range.is_empty() {
        let (view, left) = (window.at(range.start, 2 * LONG_ZEROS.len()), range.end - range.start);
        let view = &view[..left.min(view.len() as u64) as usize];
        let zeros = memchr::memmem::find(view, &LONG_ZEROS);
        // A run may begin near the end of the view.
        let certain = if view.len() as u64 == left { view.len() } else { view.len() - LONG_ZEROS.len() };
        let filled = zeros.unwrap_or(certain) as u64;
        filler::write(out, filled)?;
        range.start += filled;
        if zeros.is_some() {
            let zeros_end = window.skip_zeros(range.start).clamp(range.start + 1, range.end);
            out.seek_relative((zeros_end - range.start) as i64)?;
            range.start = zeros_end;
        }
    }
    Ok(())
}
