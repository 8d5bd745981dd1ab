//! What `dump` says between the things that it shows.

use std::ops::Range;

use crate::format::codec::PayloadError;
use crate::format::{Offset, Position};
use crate::scan::damage::Damage;
use crate::scan::walker::Batch;
use crate::words::{counted, grouped};

#[derive(Clone, Debug)]
pub struct Remark {
    /// Something is wrong or was not read. Otherwise it is only worth knowing.
    pub is_damage: bool,
    pub range: Option<Range<Position>>,
    pub offsets: Option<[Offset; 2]>,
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
        let (stored, proven) = (batch.stored.as_deref()?, &batch.header);
        // A wrong magic makes the other fields read as nonsense.
        let fields = match stored.magic == proven.magic {
            false => vec![("magic", stored.magic.into(), proven.magic.into())],
            true if proven.is_legacy() => vec![("offset", stored.last_offset, proven.last_offset)],
            true => vec![
                ("base offset", stored.base_offset, proven.base_offset),
                ("leader epoch", stored.leader_epoch.into(), proven.leader_epoch.into()),
            ],
        };
        let fields = fields.into_iter().chain([("length", stored.length.into(), proven.length.into())]);
        let wrong = fields.filter(|(_, stored, proven)| stored != proven);
        let wrong: Vec<_> =
            wrong.map(|(name, stored, proven)| format!("{name} {stored} instead of {proven}")).collect();
        Some(Self::at_batch(batch, &format!("has {}, and is shown corrected", wrong.join(" and "))))
    }

    pub fn of_records(batch: &Batch, cause: &PayloadError) -> Self {
        Self::at_batch(batch, &format!("passes its CRC, but not all of it can be read: {cause}"))
    }

    fn at_batch(batch: &Batch, fact: &str) -> Self {
        Self {
            range: Some(batch.position..batch.end()),
            offsets: Some([batch.header.base_offset, batch.header.last_offset]),
            ..Self::damage(format!("The batch at position {} {fact}", grouped(batch.position)))
        }
    }
}
