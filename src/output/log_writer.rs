//! Writes a partition directory from its batches, with every other file as a broker would have left it.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::{NewFile, OutDir};
use crate::error::{At, Result};
use crate::format::batch::Header;
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::control::Marker;
use crate::format::names::{self, Part};
use crate::format::txn_index::AbortedTxn;
use crate::format::{LeaderEpoch, Offset, Position, index, producer_snapshot};
use crate::scan::producer_delta::{Abort, ProducerStateDelta};
use crate::scan::segment::{SEGMENT_LIMIT_BYTES, fits_in_segment};

pub struct LogWriter<'a> {
    output: &'a OutDir,
    directory: PathBuf,
    index_interval_bytes: u64,
    segment: Option<Segment>,
    /// `None` before the first batch.
    pub end_offset: Option<Offset>,
    pub producers: ProducerStateDelta,
    epochs: Vec<EpochEntry>,
}

struct Segment {
    base_offset: Offset,
    file: NewFile,
    size_bytes: Position,
    indexes: index::Builder,
}

impl<'a> LogWriter<'a> {
    pub fn create(output: &'a OutDir, directory: &Path, index_interval_bytes: u64) -> Result<Self> {
        output.create_directory(directory)?;
        let (segment, end_offset, producers, epochs) = Default::default();
        Ok(Self {
            output,
            directory: directory.to_owned(),
            index_interval_bytes,
            segment,
            end_offset,
            producers,
            epochs,
        })
    }

    pub fn last_epoch(&self) -> LeaderEpoch {
        self.epochs.last().map_or(LeaderEpoch::NONE, |entry| entry.epoch)
    }

    /// `header` describes `batch`, but for its size.
    pub fn append(&mut self, header: &Header, batch: &[u8], marker: Option<Marker>) -> Result<()> {
        let is_full = |segment: &Segment| {
            !fits_in_segment(header.last_offset, segment.base_offset)
                || segment.size_bytes + batch.len() as u64 > SEGMENT_LIMIT_BYTES
        };
        if self.segment.as_ref().is_some_and(is_full) {
            self.roll()?;
        }
        let near_end = self.end_offset.filter(|end| fits_in_segment(header.last_offset, *end));
        let segment = self.segment_from(near_end.unwrap_or(header.base_offset))?;
        segment.file.out.write_all(batch).at(&segment.file.path)?;
        segment.indexes.add(segment.size_bytes, header);
        segment.size_bytes += batch.len() as u64;
        let base_offset = segment.base_offset;
        // As in a broker, a lower epoch drops the entries above it, and a legacy message drops all.
        while self.epochs.pop_if(|entry| entry.epoch > header.leader_epoch).is_some() {}
        if header.leader_epoch > self.last_epoch() {
            let start_offset = if self.end_offset.is_none() { base_offset } else { header.base_offset };
            self.epochs.push(EpochEntry { epoch: header.leader_epoch, start_offset });
        }
        self.producers.add(header, || marker);
        self.end_offset = Some(header.next_offset());
        Ok(())
    }

    /// Appends bytes that are no valid batch, and that stand for the offsets from `first_offset` on.
    pub fn append_damage(
        &mut self,
        first_offset: Offset,
        size_bytes: u64,
        write: impl FnOnce(&mut NewFile) -> Result<()>,
    ) -> Result<()> {
        let base_offset = *self.end_offset.get_or_insert(first_offset);
        let segment = self.segment_from(base_offset)?;
        segment.size_bytes += size_bytes;
        write(&mut segment.file)
    }

    /// Starts a new segment at `offset` or at the log end, whichever is higher, unless the open one starts there.
    pub fn roll_at(&mut self, offset: Offset) -> Result<()> {
        let base_offset = self.end_offset.unwrap_or_default().max(offset);
        if self.segment.as_ref().is_none_or(|segment| segment.base_offset >= base_offset) {
            return Ok(());
        }
        self.end_offset = Some(base_offset);
        self.roll()
    }

    /// The next batch starts a new segment.
    pub fn roll(&mut self) -> Result<()> {
        let Some(Segment { base_offset, file, indexes, .. }) = self.segment.take() else { return Ok(()) };
        file.close(None)?;
        let indexes = indexes.finish();
        self.write(&Part::OffsetIndex.file_name(base_offset), &indexes.offset_index)?;
        self.write(&Part::TimeIndex.file_name(base_offset), &indexes.time_index)?;
        let aborted = Vec::from_iter(self.producers.aborts.drain(..).filter_map(Abort::entry));
        if aborted.is_empty() {
            return Ok(());
        }
        self.write(&Part::TxnIndex.file_name(base_offset), &AbortedTxn::encode_all(&aborted))
    }

    /// Gives the log end offset, which is `if_empty` for a log without a batch.
    pub fn finish(&mut self, if_empty: Offset) -> Result<Offset> {
        let end_offset = self.end_offset.unwrap_or(if_empty);
        if self.end_offset.is_none() {
            self.segment_from(end_offset)?;
        }
        self.roll()?;
        if end_offset > Offset::ZERO {
            let snapshot = producer_snapshot::encode(&self.producers.to_snapshot());
            self.write(&Part::ProducerSnapshot.file_name(end_offset), &snapshot)?;
        }
        self.write(names::EPOCHS, &encode_epochs(&self.epochs))?;
        Ok(end_offset)
    }

    /// The open segment, or else a new one.
    fn segment_from(&mut self, base_offset: Offset) -> Result<&mut Segment> {
        let segment = match self.segment.take() {
            Some(segment) => segment,
            None => Segment {
                base_offset,
                file: self.output.create_file(&self.directory.join(Part::Log.file_name(base_offset)))?,
                size_bytes: 0,
                indexes: index::Builder::new(base_offset, self.index_interval_bytes),
            },
        };
        Ok(self.segment.insert(segment))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.output.write(&self.directory.join(name), bytes)
    }
}
