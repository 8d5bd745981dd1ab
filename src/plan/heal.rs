//! The mends to a `.log` that lose nothing: header fields, one flipped bit, surplus bytes and a
//! crash's torn tail.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use super::derived::splice_log;
use super::draft::{Edits, Reason, bytes_at, cannot_read, overwriting};
use super::{Action, Grade};
use crate::check::subject::PartitionFacts;
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::names::Part;
use crate::scan::damage::{Cause, Damage};
use crate::scan::log::Log;
use crate::scan::segment::Segment;
use crate::scan::summary::{Fault, FaultKind};
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::content::Content;
use crate::words::{self, counted, grouped};

/// With worse odds than one in this, healing a bit counts as lossy.
const SAFE_ODDS: u64 = 10_000;
/// Of one segment's heals, so many are described one by one.
const MOST_DESCRIBED: usize = 20;

type Heal = ((Range<Position>, Content), Action);

/// Every heal up to `worst`. They come first, since one can turn a neighbour's loss into none.
pub fn heal(store: &Store, facts: &PartitionFacts, worst: Grade) -> Result<Edits, Reason> {
    let mut edits = Edits::default();
    for segment in &facts.scan.segments {
        let mut heals = Vec::new();
        for fault in &segment.summary.faults {
            heals.extend(heal_of(store, facts, segment, fault)?.filter(|(_, action)| action.grade >= worst));
        }
        // The metadata log is never cut, not even by a torn tail.
        heals
            .retain(|((range, new), _)| !facts.name().is_metadata_log() || range.end - range.start == new.size_bytes());
        let (splices, mut actions): (Vec<_>, Vec<_>) = heals.into_iter().unzip();
        actions.sort_by_key(|action| action.grade);
        if let Some(first_untold) = actions.get(MOST_DESCRIBED) {
            let rest = Action::new(
                first_untold.grade,
                &first_untold.path,
                format!("Heal {} in the same ways.", counted(actions.len() - MOST_DESCRIBED, "more fault")),
            );
            actions.splice(MOST_DESCRIBED.., [rest]);
        }
        if !splices.is_empty() {
            splice_log(&mut edits, store, facts, segment, splices)?;
            edits.actions.extend(actions);
        }
    }
    Ok(edits)
}

pub fn trim(facts: &PartitionFacts, segment: &Segment, damage: &Damage) -> Heal {
    let what = if damage.cause == Cause::Zeros { "of zeros" } else { "that a crash left unfinished" };
    let description = format!(
        "Trim the last {} {what}. The log ends at offset {}.",
        counted(damage.size_bytes(), "byte"),
        segment.end_offset()
    );
    ((damage.range.clone(), Content::default()), Action::safe(facts.path_of(segment, Part::Log), description))
}

fn heal_of(store: &Store, facts: &PartitionFacts, segment: &Segment, fault: &Fault) -> Result<Option<Heal>, Reason> {
    let (path, position) = (facts.path_of(segment, Part::Log), grouped(fault.position()));
    let damage = match &fault.kind {
        FaultKind::Header { position: at, header, .. } => {
            let description = format!(
                "Correct the header of the batch at position {position} ({}).",
                words::offsets(&header.offsets())
            );
            return Ok(Some((overwriting(*at, header.fields_outside_crc()), Action::safe(path, description))));
        }
        FaultKind::Payload { .. } => return Ok(None),
        FaultKind::Damage(damage) => damage,
    };
    if let Some((at, mask)) = damage.flipped_bit {
        return flip_back(store, &path, (at, mask), damage.claimed.size_bytes()).map(Some);
    }
    if facts.is_torn_tail(segment, damage) {
        return Ok(Some(trim(facts, segment, damage)));
    }
    let goes_on_at =
        damage.resumes_at.or(segment.files.next_base_offset.filter(|_| damage.range.end == segment.size_bytes));
    let ends_the_log = damage.range.end == segment.size_bytes
        && segment.files.next_base_offset.is_none()
        && facts.was_closed()
        && facts.lost_end_offset().is_none();
    let what = match damage.cause {
        Cause::Stale if repeats_the_log(store, facts, segment, damage)? => "that repeat earlier batches",
        Cause::Stale | Cause::Misplaced | Cause::Impossible => return Ok(None),
        _ if goes_on_at.is_some() && goes_on_at == damage.expected_offset => "between batches that follow each other",
        _ if ends_the_log && damage.lost_offsets(None).is_none() => "after the last batch",
        _ => return Ok(None),
    };
    let description = format!("Remove {} at position {position} {what}.", counted(damage.size_bytes(), "byte"));
    Ok(Some(((damage.range.clone(), Content::default()), Action::safe(path, description))))
}

/// Whether every stale batch also stands in its proper place.
fn repeats_the_log(store: &Store, facts: &PartitionFacts, segment: &Segment, damage: &Damage) -> Result<bool, Reason> {
    let path = facts.path_of(segment, Part::Log);
    let source = store.open(&path).map_err(|cause| cannot_read(&path, &cause))?;
    let window = crate::store::window::Window::new(&source);
    let (log, mut position) = (Log::open(store, &facts.scan.partition_dir), damage.range.start);
    while position < damage.range.end {
        let started_at = position;
        let mut stale = Header::parse(&window.peek::<HEADER_BYTES>(position));
        let walked = log.walk(stale.last_offset, |_, _, item| {
            let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
            if (batch.header.last_offset, batch.header.crc, batch.header.length)
                == (stale.last_offset, stale.crc, stale.length)
            {
                position += stale.size_bytes();
                stale = Header::parse(&window.peek::<HEADER_BYTES>(position));
            }
            if position < damage.range.end && batch.header.last_offset < stale.last_offset {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        if walked.is_err() || position == started_at {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The larger the batch, the likelier that other damage passes for one flipped bit.
pub fn flip_back(store: &Store, path: &Path, (at, mask): (Position, u8), batch_bytes: u64) -> Result<Heal, Reason> {
    let odds = (1 << 32) / (8 * batch_bytes);
    let grade = if odds < SAFE_ODDS { Grade::Lossy } else { Grade::Safe };
    let description = format!(
        "Flip back one bit in byte {}. Other damage would pass for this with odds of 1 in {}.",
        grouped(at),
        grouped(odds)
    );
    Ok((overwriting(at, vec![bytes_at(store, path, at..at + 1)?[0] ^ mask]), Action::new(grade, path, description)))
}
