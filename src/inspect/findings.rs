//! The findings that `dump` prints among the data. An error is damage, and anything else a note.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use crate::finding::{Code, Finding, Severity};
use crate::format::codec::PayloadError;
use crate::format::diagnosis::{self, Field};
use crate::format::{Offset, Position, Timestamp};
use crate::scan::damage::Damage;
use crate::scan::walker::Batch;
use crate::state::caveat::finding;
use crate::words::{counted, grouped};

pub fn error(code: Code, path: &Path, sentence: impl Display) -> Finding {
    finding(Severity::Error, code, path, sentence)
}

pub fn note(code: Code, path: &Path, sentence: impl Display) -> Finding {
    finding(Severity::Note, code, path, sentence)
}

pub fn unreadable(path: &Path, cause: &std::io::Error) -> Finding {
    error(Code::FileUnreadable, path, format!("The file cannot be read: {cause}"))
}

pub fn padding(path: &Path, range: Range<Position>) -> Finding {
    let (size, position) = (counted(range.end - range.start, "zero byte"), grouped(range.start));
    let sentence = format!("{size} from position {position} are preallocated space");
    Finding { bytes: Some(range), ..note(Code::UncleanStop, path, sentence) }
}

/// `next_base_offset` is the next segment's.
pub fn of_damage(path: &Path, damage: &Damage, next_base_offset: Option<Offset>) -> Finding {
    let finding = error(Code::BatchUnreadable, path, damage).offsets(damage.lost_offsets(next_base_offset));
    Finding { bytes: Some(damage.range.clone()), ..finding }
}

/// `None` if the header on disk is right.
#[inline]
pub fn of_stored_header(path: &Path, batch: &Batch) -> Option<Finding> {
    let wrong = diagnosis::differences(batch.stored.as_deref()?, &batch.header);
    Some(at_batch(Code::BatchHeaderWrong, path, batch, &format!("has {wrong}, and is shown corrected")))
}

pub fn of_records(path: &Path, batch: &Batch, cause: &PayloadError) -> Finding {
    at_batch(Code::BatchPayloadInvalid, path, batch, &format!("passes its CRC, but not all of it can be read: {cause}"))
}

pub fn of_max_timestamp(path: &Path, batch: &Batch, largest: Timestamp) -> Finding {
    let wrong = Field::MAX_TIMESTAMP.differs(batch.header.max_timestamp.0, largest.0);
    let finding =
        at_batch(Code::BatchInconsistent, path, batch, &format!("has {wrong}, so no time index is used from here on"));
    Finding { severity: Severity::Note, ..finding }
}

fn at_batch(code: Code, path: &Path, batch: &Batch, fact: &str) -> Finding {
    let finding = error(code, path, format!("The batch at position {} {fact}", grouped(batch.position)));
    Finding { bytes: Some(batch.position..batch.end()), ..finding.offsets(batch.header.offsets()) }
}
