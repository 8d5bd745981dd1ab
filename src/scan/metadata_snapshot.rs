//! Verifies a KRaft snapshot or `bootstrap.checkpoint`: batches between a header and a footer.

use super::damage::Cause;
use super::walker::{Hints, Item, Walker};
use crate::format::batch::Header;
use crate::format::control::{self, SNAPSHOT_FOOTER, SNAPSHOT_HEADER};
use crate::format::{LeaderEpoch, Offset, Position};
use crate::store::source::Source;

/// The first thing wrong with a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotFault {
    pub position: Position,
    pub reason: String,
    pub effect: Effect,
    /// The disk did not give the bytes, so they may be whole.
    pub is_unread: bool,
    pub correction: Option<Correction>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Correction {
    /// These fields outside the CRC belong at this position.
    Header(Position, Vec<u8>),
    /// A byte's position and the bit in it.
    Bit { flipped: (Position, u8), batch_bytes: u64 },
}

/// How the broker's reader takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Throws,
    /// It takes the fault for the end, and goes on with what came before.
    StopsQuietly,
    Unknown,
}

/// Every batch is in the `epoch` of the snapshot's name.
pub fn verify(source: &Source, epoch: LeaderEpoch) -> Option<SnapshotFault> {
    let mut walker = Walker::new(source, Hints { base_offset: Some(Offset::ZERO), ..Hints::default() });
    let fault = |position, reason: &str, effect| {
        Some(SnapshotFault { position, reason: reason.to_owned(), effect, is_unread: false, correction: None })
    };
    let (mut last_control, mut next_offset) = (None, Offset::ZERO);
    while let Some(item) = walker.next() {
        let batch = match item {
            Item::Batch(batch) => batch,
            Item::Damage(damage) => {
                let effect = match damage.cause {
                    Cause::Cut if damage.range.start > 0 => Effect::StopsQuietly,
                    Cause::BadCrc | Cause::Zeros | Cause::Cut => Effect::Throws,
                    _ => Effect::Unknown,
                };
                let correction = damage
                    .flipped_bit
                    .map(|flipped| Correction::Bit { flipped, batch_bytes: damage.claimed.size_bytes() });
                let (reason, is_unread) = (damage.to_string(), matches!(damage.cause, Cause::Unread(_)));
                return Some(SnapshotFault { position: damage.range.start, reason, effect, is_unread, correction });
            }
        };
        let header = Header { leader_epoch: epoch, ..batch.header };
        // The walker allows for compaction, which never touches a snapshot.
        if header.base_offset != next_offset || header.count - 1 != header.last_offset_delta() {
            return fault(
                batch.position,
                &format!("Offsets are skipped at position {}", batch.position),
                Effect::Unknown,
            );
        }
        next_offset = header.next_offset();
        if header != *batch.stored.as_deref().unwrap_or(&batch.header) {
            let reason = format!("The batch at position {} has a wrong offset, length, epoch or magic", batch.position);
            let correction = Some(Correction::Header(batch.position, header.fields_outside_crc()));
            return Some(SnapshotFault {
                position: batch.position,
                reason,
                effect: Effect::Unknown,
                is_unread: false,
                correction,
            });
        }
        let (mut first_control, is_control) = (None, batch.header.is_control());
        last_control = None;
        let parsed = walker.records(&batch, |record| {
            last_control = is_control.then(|| control::type_of(&record).ok()).flatten();
            first_control = first_control.or(last_control);
        });
        if let Err(error) = parsed {
            return fault(
                batch.position,
                &format!("The batch at position {} does not parse: {error}", batch.position),
                Effect::Throws,
            );
        }
        if batch.position == 0 && first_control != Some(SNAPSHOT_HEADER) {
            return fault(0, "It does not start with a snapshot header", Effect::Throws);
        }
    }
    match source.size_bytes() {
        0 => fault(0, "It is empty", Effect::Throws),
        size if last_control != Some(SNAPSHOT_FOOTER) => {
            fault(size, "It has no footer, so records may be missing", Effect::StopsQuietly)
        }
        _ => None,
    }
}
