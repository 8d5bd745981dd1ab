//! Writes one log as a partition directory. Each batch is read again, and must pass its CRC again.

use std::path::Path;

use super::chain::Chain;
use super::image::Image;
pub use super::keys::KeyedPartition;
use super::run::SECTOR_BYTES;
use crate::error::Result;
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::control::Marker;
use crate::format::index::DEFAULT_INTERVAL_BYTES;
use crate::format::{Offset, OffsetRange, Position, Timestamp};
use crate::output::OutDir;
use crate::output::log_writer::LogWriter;

#[derive(Debug, Default)]
pub struct Written {
    /// From its first offset to its last, without the gaps. The offsets that compaction removed within a file count.
    pub stretches: Vec<OffsetRange>,
    pub batches: u64,
    pub records: u64,
    pub size_bytes: u64,
    /// The lowest and the highest of its batches' timestamps.
    pub times: Option<[Timestamp; 2]>,
    /// Where its first batch lies on the image.
    pub position: Position,
    pub keyed_partition: Option<KeyedPartition>,
    pub is_compacted: bool,
    /// The first offsets of the transactions that were open at a gap, in which their markers may have been.
    pub open_at_gaps: Vec<Offset>,
}

pub(super) fn log(image: &Image, chain: &Chain, out: &OutDir, directory: &Path) -> Result<Written> {
    let mut writer = LogWriter::create(out, directory, DEFAULT_INTERVAL_BYTES)?;
    let mut written = Written {
        position: chain.pieces[0].start(),
        keyed_partition: chain.partition,
        is_compacted: chain.summary.steps.is_compacted(),
        ..Written::default()
    };
    let (mut for_walk, mut for_markers) = (Decompressor::default(), Decompressor::default());
    let mut has_gap = false;
    for (number, piece) in chain.pieces.iter().enumerate() {
        // A segment that the broker still has must not share a file with one that it has lost.
        if piece.start().is_multiple_of(SECTOR_BYTES) {
            writer.roll()?;
        }
        let mut result = Ok(());
        has_gap |= chain.after_gaps.binary_search(&number).is_ok();
        image.walk(&piece.extents, &mut for_walk, |_, header, batch| {
            let is_in_place = writer.end_offset.is_none_or(|end| end <= header.base_offset)
                && piece.summary.offsets().contains(&header.last_offset);
            if result.is_err() || !is_in_place || !header.crc_matches(batch) {
                has_gap = true;
                return;
            }
            if has_gap {
                written.open_at_gaps.extend(writer.producers.open_transactions().iter().map(|open| open.first_offset));
            }
            written.add(header, std::mem::take(&mut has_gap));
            let marker = header.is_control().then(|| Marker::of_batch(header, batch, &mut for_markers).ok()?);
            result = writer.append(header, batch, marker.flatten());
        });
        result?;
        has_gap |= writer.end_offset < Some(piece.summary.offsets().end);
    }
    written.open_at_gaps.sort_unstable();
    written.open_at_gaps.dedup();
    writer.finish(chain.summary.first.base_offset).map(|_| written)
}

impl Written {
    pub fn gaps(&self) -> impl Iterator<Item = OffsetRange> {
        self.stretches.array_windows().map(|[before, after]| before.end..after.start)
    }

    /// `None` if no batch could be read again.
    pub fn offsets(&self) -> Option<OffsetRange> {
        Some(self.stretches.first()?.start..self.stretches.last()?.end)
    }

    fn add(&mut self, batch: &Header, follows_gap: bool) {
        match self.stretches.last_mut() {
            Some(stretch) if !follows_gap || stretch.end == batch.base_offset => stretch.end = batch.next_offset(),
            _ => self.stretches.push(batch.offsets()),
        }
        self.batches += 1;
        self.records += batch.count as u64;
        self.size_bytes += batch.size_bytes();
        // After compaction, a batch's base timestamp may be its delete horizon.
        let base =
            Some(batch.base_timestamp).filter(|_| batch.delete_horizon().is_none() && !batch.has_log_append_time());
        for time in base.into_iter().chain([batch.max_timestamp]).filter(|time| time.is_set()) {
            self.times = Some(self.times.map_or([time; 2], |[first, last]| [first.min(time), last.max(time)]));
        }
    }
}
