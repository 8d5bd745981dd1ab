//! One segment's batches, summed up. Nothing is kept per batch.

use super::append_check::AppendCheck;
use super::damage::{Cause, Damage};
use super::producer_delta::ProducerStateDelta;
use super::tally::Tally;
use crate::format::batch::Header;
use crate::format::codec::PayloadError;
use crate::format::{LeaderEpoch, Offset, OffsetRange, Position};

/// Something wrong at one place in a segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// Intact ones, in this segment.
    pub batches_before: u64,
    pub records_before: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Damage(Damage),
    /// A field outside the CRC, or the last offset delta, is wrong, and `header` has its true value.
    Header {
        position: Position,
        stored: Header,
        header: Header,
    },
    /// The CRC matches, but the records do not parse.
    Payload {
        position: Position,
        header: Header,
        error: PayloadError,
        /// The start of the gap just before the batch, if there is one.
        gap_from: Option<Offset>,
    },
}

impl Fault {
    pub fn position(&self) -> Position {
        match &self.kind {
            FaultKind::Damage(damage) => damage.range.start,
            FaultKind::Header { position, .. } | FaultKind::Payload { position, .. } => *position,
        }
    }

    pub fn end(&self) -> Position {
        match &self.kind {
            FaultKind::Damage(damage) => damage.range.end,
            FaultKind::Header { position, header, .. } | FaultKind::Payload { position, header, .. } => {
                position + header.size_bytes()
            }
        }
    }

    /// The first offset that it affects.
    pub fn first_offset(&self) -> Option<Offset> {
        match &self.kind {
            FaultKind::Damage(damage) => damage.expected_offset,
            FaultKind::Header { header, .. } | FaultKind::Payload { header, .. } => Some(header.base_offset),
        }
    }

    /// Whether it is a batch that passes its CRC, and whose offset field is wrong.
    pub fn has_wrong_offset(&self) -> bool {
        match &self.kind {
            FaultKind::Header { stored, header, .. } => stored.offset_field() != header.offset_field(),
            FaultKind::Damage(damage) => damage.cause == Cause::Misplaced,
            FaultKind::Payload { .. } => false,
        }
    }

    pub fn damage(&self) -> Option<&Damage> {
        match &self.kind {
            FaultKind::Damage(damage) => Some(damage),
            _ => None,
        }
    }
}

/// Offsets that are skipped between intact batches, just before the one at `position`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub position: Position,
    /// Intact ones, in this segment.
    pub batches_before: u64,
    pub offsets: OffsetRange,
}

/// Batches in a row with one leader epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochRun {
    pub epoch: LeaderEpoch,
    pub first_offset: Offset,
    pub last_offset: Offset,
    pub first_batch_last_offset: Offset,
    /// Its first batch has magic 0 or 1, and so no field for an epoch.
    pub is_legacy: bool,
}

impl EpochRun {
    /// The last offsets of its first and its last batch, by which Kafka looks up a batch's epoch.
    pub fn batch_ends(&self) -> [Offset; 2] {
        [self.first_batch_last_offset, self.last_offset]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BatchSummary {
    pub batches: u64,
    pub records: u64,
    pub first: Option<Header>,
    pub epochs: Vec<EpochRun>,
    pub gaps: Vec<Gap>,
    /// The first gaps that an empty batch ends, each with the empty batch's own offset.
    pub salvaged: Vec<OffsetRange>,
    pub shows_compaction: bool,
    pub ends_with_empty_batch: bool,
    pub faults: Vec<Fault>,
    /// Cut at the producer snapshots: each with the number of snapshots at or below its batches.
    pub producer_deltas: Vec<(usize, ProducerStateDelta)>,
    /// Empty unless the scan was deep.
    pub append_check: AppendCheck,
    /// `None` unless the scan was counting, and met a batch.
    pub tally: Option<Box<Tally>>,
    /// Sectors failed, though no batch did.
    pub read_error: Option<String>,
}

impl BatchSummary {
    /// The offset after the last intact batch.
    pub fn end_offset(&self) -> Option<Offset> {
        self.epochs.last().map(|run| run.last_offset + 1)
    }

    #[inline(always)]
    pub(super) fn count(&mut self, header: &Header) {
        self.batches += 1;
        self.records += header.count as u64;
        self.ends_with_empty_batch = header.count == 0;
        self.shows_compaction |= header.shows_compaction();
        if let Some(run) = self.epochs.last_mut() {
            run.last_offset = header.last_offset;
        }
    }
}
