//! Reads a KRaft snapshot or `bootstrap.checkpoint`: batches between a header and a footer.

use super::damage::{Cause, Damage, FlippedBit};
use super::walker::{Batch, Hints, Item, Walker};
use crate::format::batch::Header;
use crate::format::control::{self, SNAPSHOT_FOOTER, SNAPSHOT_HEADER};
use crate::format::record::Record;
use crate::format::{LeaderEpoch, Malformed, Offset, Position};
use crate::store::source::Source;

/// The first thing wrong with a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotFault {
    pub position: Position,
    pub reason: String,
    pub effect: Effect,
    /// An I/O error hid the bytes, so they may be valid.
    pub is_unread: bool,
    pub correction: Option<Correction>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Correction {
    /// These header fields belong at this position.
    Header(Position, Vec<u8>),
    Bit(FlippedBit),
}

/// What the broker's reader does on meeting it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Throws,
    /// It treats the fault as the end of the snapshot, and uses the records before it.
    StopsQuietly,
    Unknown,
}

impl SnapshotFault {
    fn new(position: Position, reason: impl Into<String>, effect: Effect) -> Self {
        Self { position, reason: reason.into(), effect, is_unread: false, correction: None }
    }

    fn of_damage(damage: &Damage) -> Self {
        let effect = match damage.cause {
            Cause::Cut if damage.range.start > 0 => Effect::StopsQuietly,
            Cause::BadCrc | Cause::Zeros | Cause::Cut => Effect::Throws,
            _ => Effect::Unknown,
        };
        Self {
            is_unread: matches!(damage.cause, Cause::Unread(_)),
            correction: damage.flipped_bit.filter(|bit| bit.overwritten_at.is_none()).map(Correction::Bit),
            ..Self::new(damage.range.start, damage.to_string(), effect)
        }
    }

    /// `None` if the header is right.
    fn of_header(batch: &Batch, epoch: LeaderEpoch) -> Option<Self> {
        let (header, position) = (Header { leader_epoch: epoch, ..batch.header }, batch.position);
        (header != *batch.stored.as_deref().unwrap_or(&batch.header)).then(|| {
            let reason = format!(
                "The batch at position {position} has a wrong offset, length, epoch, magic or last offset delta"
            );
            let correction = Some(Correction::Header(position, header.correctable_fields()));
            Self { correction, ..Self::new(position, reason, Effect::Unknown) }
        })
    }
}

/// Every batch must have `epoch`, which is in the snapshot's name.
pub fn verify(source: &Source, epoch: LeaderEpoch) -> Option<SnapshotFault> {
    let mut wrong_header = None;
    let read = read(source, |batch, _| {
        wrong_header = wrong_header.take().or_else(|| SnapshotFault::of_header(batch, epoch));
        Ok(())
    });
    wrong_header.or(read.err())
}

/// Calls `visit` with each record, up to the first fault that loses any. A wrong header field loses none.
pub fn read(
    source: &Source,
    mut visit: impl FnMut(&Batch, &Record) -> Result<(), Malformed>,
) -> Result<(), SnapshotFault> {
    let mut walker = Walker::new(source, Hints { base_offset: Some(Offset::ZERO), ..Hints::default() });
    let (mut first_type, mut last_type, mut next_offset) = (None, None, Offset::ZERO);
    while let Some(item) = walker.next() {
        let batch = match item {
            Item::Batch(batch) => batch,
            Item::Damage(damage) => return Err(SnapshotFault::of_damage(&damage)),
        };
        let (header, position) = (&batch.header, batch.position);
        // The walker allows for compaction, which never touches a snapshot.
        if header.base_offset != next_offset || header.count - 1 != header.last_offset_delta() {
            return Err(SnapshotFault::new(
                position,
                format!("Offsets are skipped at position {position}"),
                Effect::Unknown,
            ));
        }
        next_offset = header.next_offset();
        let parsed = each_record(&mut walker, &batch, |record| {
            last_type = header.is_control().then(|| control::type_of(record)).transpose()?;
            first_type.get_or_insert(last_type);
            visit(&batch, record)
        });
        parsed.map_err(|reason| SnapshotFault::new(position, reason, Effect::Throws))?;
        if first_type.flatten() != Some(SNAPSHOT_HEADER) {
            return Err(SnapshotFault::new(0, "It does not start with a snapshot header", Effect::Throws));
        }
    }
    match source.size_bytes() {
        0 => Err(SnapshotFault::new(0, "It is empty", Effect::Throws)),
        _ if last_type == Some(SNAPSHOT_FOOTER) => Ok(()),
        size => Err(SnapshotFault::new(size, "It has no footer, so records may be missing", Effect::StopsQuietly)),
    }
}

/// Stops at the first record that is malformed, and says which.
pub fn each_record(
    walker: &mut Walker,
    batch: &Batch,
    mut visit: impl FnMut(&Record) -> Result<(), Malformed>,
) -> Result<(), String> {
    let mut visited = Ok(());
    let parsed = walker.records(batch, |record| {
        if visited.is_ok() {
            visited =
                visit(&record).map_err(|why| format!("The record at offset {} is malformed: {why}", record.offset));
        }
    });
    visited.and(parsed.map_err(|why| format!("The batch at position {} does not parse: {why}", batch.position)))
}
