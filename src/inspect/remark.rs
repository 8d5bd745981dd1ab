//! What `dump` says between the things that it shows.

use std::ops::Range;

use crate::format::codec::PayloadError;
use crate::format::{Offset, OffsetRange, Position};
use crate::scan::damage::Damage;
use crate::scan::walker::Batch;
use crate::words::{counted, grouped};

#[derive(Clone, Debug)]
pub struct Remark {
    /// Something is wrong or was not read. Otherwise it is only worth knowing.
    pub is_damage: bool,
    pub range: Option<Range<Position>>,
    pub offsets: Option<OffsetRange>,
    /// Without its full stop.
    pub message: String,
}

impl Remark {
    pub fn damage(message: String) -> Self {
        Self { is_damage: true, range: None, offsets: None, message }
    }

    pub fn note(message: String) -> Self {
        Self { is_damage: false, ..Self::damage(message) }
    }

    pub fn unreadable(cause: &std::io::Error) -> Self {
        Self::damage(format!("The file cannot be read: {cause}"))
    }

    pub fn padding(range: Range<Position>) -> Self {
        let (size, position) = (counted(range.end - range.start, "zero byte"), grouped(range.start));
        Self { range: Some(range), ..Self::note(format!("{size} from position {position} are preallocated space")) }
    }

    /// `next_base_offset` is the next segment's base offset.
    pub fn of_damage(damage: &Damage, next_base_offset: Option<Offset>) -> Self {
        Self {
            range: Some(damage.range.clone()),
            offsets: damage.lost_offsets(next_base_offset),
            ..Self::damage(damage.to_string())
        }
    }

    /// `None` if the header on disk is right.
    pub fn of_stored_header(batch: &Batch) -> Option<Self> {
        let wrong = batch.header.differences_from(batch.stored.as_deref()?);
        Some(Self::at_batch(batch, &format!("has {wrong}, and is shown corrected")))
    }

    pub fn of_records(batch: &Batch, cause: &PayloadError) -> Self {
        Self::at_batch(batch, &format!("passes its CRC, but not all of it can be read: {cause}"))
    }

    fn at_batch(batch: &Batch, fact: &str) -> Self {
        Self {
            range: Some(batch.position..batch.end()),
            offsets: Some(batch.header.offsets()),
            ..Self::damage(format!("The batch at position {} {fact}", grouped(batch.position)))
        }
    }
}
