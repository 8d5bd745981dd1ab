//! The corrections to a `.log` that lose nothing: header fields, one flipped bit, surplus bytes and a
//! crash's torn tail.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use crate::facts::partition::PartitionFacts;
use crate::facts::segments::SegmentFacts;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::names::{self, Part};
use crate::format::{Offset, Position};
use crate::plan::action::{Action, Grade, Reason, Step, bytes_at, cannot_read, overwriting};
use crate::plan::actions::segment_files::splice_log;
use crate::scan::damage::{Cause, Damage, FlippedBit};
use crate::scan::log::Log;
use crate::scan::segment::Segment;
use crate::scan::summary::{Fault, FaultKind};
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;
use crate::store::content::Content;
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

/// Of one segment's corrections, so many are described one by one.
const MOST_DESCRIBED: usize = 20;
/// Every election raises the leader epoch, also where no record follows, but seldom by more than this.
const LARGEST_EPOCH_STEP: i32 = 64;

type Correction = ((Range<Position>, Content), Step);

/// Every correction up to `worst`. They come first, since one can turn a neighbour's loss into none.
pub fn correct(store: &Store, facts: &PartitionFacts, worst: Grade) -> Result<Action, Reason> {
    if let Some(action) = facts.scan.segments.iter().find_map(|segment| add_missing_epoch(facts, segment)) {
        return Ok(action);
    }
    let mut action = Action::default();
    for (segment, derived) in facts.scan.segments.iter().zip(&facts.segments) {
        let mut corrections = Vec::new();
        for fault in &segment.summary.faults {
            let flips = flips_in(store, facts, segment, fault, worst)?;
            if flips.is_empty() {
                corrections.extend(correction_of(store, facts, (segment, derived), fault)?);
            }
            corrections.extend(flips);
        }
        corrections.retain(|(_, step)| step.grade >= worst);
        // The metadata log is never truncated, not even at a torn tail.
        corrections
            .retain(|((range, new), _)| !facts.name().is_metadata_log() || range.end - range.start == new.size_bytes());
        let (splices, mut steps): (Vec<_>, Vec<_>) = corrections.into_iter().unzip();
        steps.sort_by_key(|step| step.grade);
        if let Some(first_untold) = steps.get(MOST_DESCRIBED) {
            let rest = Step::new(
                first_untold.grade,
                &first_untold.path,
                format!("Correct {} in the same ways.", counted(steps.len() - MOST_DESCRIBED, "more fault")),
            );
            steps.splice(MOST_DESCRIBED.., [rest]);
        }
        if !splices.is_empty() {
            splice_log(&mut action, store, facts, segment, splices)?;
            action.steps.extend(steps);
        }
    }
    Ok(action)
}

/// A batch that no other directly follows has only the epoch file against its epoch, and that file may lack its latest
/// entries. The file is taken to be wrong if later batches have that epoch too, or if no flipped bit explains it.
fn add_missing_epoch(facts: &PartitionFacts, segment: &Segment) -> Option<Action> {
    let (entries, end) = (facts.scan.epoch_entries(), segment.end_offset());
    let epoch_changes_after_a_loss_at = |offset: Offset| {
        let losses = &facts.losses.inside;
        losses.get(losses.partition_point(|loss| loss.offsets.start < offset)).is_some_and(|loss| {
            loss.offsets.start == offset
                && segment.summary.epochs.iter().any(|run| run.first_offset == loss.offsets.end)
        })
    };
    let (stored, listed) = segment.summary.faults.iter().rev().find_map(|fault| match &fault.kind {
        FaultKind::Header { stored, header, .. } if stored.differs_only_in_epoch(header) => {
            (header.next_offset() == end || epoch_changes_after_a_loss_at(header.next_offset()))
                .then_some((stored, header.leader_epoch))
        }
        _ => None,
    })?;
    let (epoch, last) = (stored.leader_epoch, entries.last()?);
    let is_possible = match facts.assignment.known().and_then(|assignment| assignment.leader_epoch) {
        Some(current) => epoch <= current,
        None => epoch.0 <= listed.0.saturating_add(LARGEST_EPOCH_STEP),
    };
    let is_likelier = match facts.scan.epoch_runs().find(|run| run.first_offset > stored.last_offset) {
        Some(later) => later.epoch >= epoch,
        None => (epoch.0 ^ listed.0).count_ones() > 1,
    };
    if !(last.epoch == listed && listed < epoch && last.start_offset < stored.base_offset && is_possible && is_likelier)
    {
        return None;
    }
    let (path, start_offset) = (facts.path().join(names::EPOCHS), stored.base_offset);
    let description = format!("Add epoch {epoch}, which the batch at offset {start_offset} has and this file lacks.");
    let mut action = Action::of(Step::safe(&path, description));
    action.write(path, encode_epochs(&[entries, &[EpochEntry { epoch, start_offset }]].concat()));
    Some(action)
}

pub fn trim(facts: &PartitionFacts, segment: &Segment, damage: &Damage) -> Correction {
    let what = if damage.cause == Cause::Zeros { "of zeros" } else { "that a crash left unfinished" };
    let description = format!(
        "Trim the last {} {what}. The log ends at offset {}.",
        counted(damage.size_bytes(), "byte"),
        segment.end_offset()
    );
    ((damage.range.clone(), Content::default()), Step::safe(facts.path_of(segment, Part::Log), description))
}

/// All at once, so that the number of rounds does not grow with the number of batches.
fn flips_in(
    store: &Store,
    facts: &PartitionFacts,
    segment: &Segment,
    fault: &Fault,
    worst: Grade,
) -> Result<Vec<Correction>, Reason> {
    let Some(damage) = fault.damage().filter(|damage| damage.flipped_bit.is_some() || damage.cause == Cause::BadCrc)
    else {
        return Ok(Vec::new());
    };
    let path = facts.path_of(segment, Part::Log);
    let source = store.open(&path).map_err(|cause| cannot_read(&path, &cause))?;
    let hints = Hints { next_base_offset: segment.files.next_base_offset, ..Hints::default() };
    let flips = Walker::new(&source, hints).flipped_bits(damage);
    if let Some((bit, sign)) = flips.iter().find_map(|bit| Some((bit, bit.overwritten_at?)))
        && worst == Grade::Lossy
    {
        // Flipping the bit would give the overwritten bytes a matching CRC.
        return Err(format!(
            "Not repaired: one flipped bit would make the batch at position {} of {} pass its CRC, but that may be \
             chance. At position {} it contains another batch or a sector of zeros, as if it was overwritten there. \
             Use --from-replica or --refetch. With no other replica, copy the file, overwrite the batch's {} with \
             zeros, and run this again.",
            grouped(bit.batch_position),
            path.shown(),
            grouped(sign),
            counted(bit.batch_bytes, "byte")
        ));
    }
    flips.into_iter().map(|bit| flip_back(store, &path, bit)).collect()
}

fn correction_of(
    store: &Store,
    facts: &PartitionFacts,
    (segment, derived): (&Segment, &SegmentFacts),
    fault: &Fault,
) -> Result<Option<Correction>, Reason> {
    let (path, position) = (facts.path_of(segment, Part::Log), grouped(fault.position()));
    let damage = match &fault.kind {
        FaultKind::Header { position: at, header, .. } => {
            let description = format!(
                "Correct the header of the batch at position {position} ({}).",
                words::offsets(&header.offsets())
            );
            return Ok(Some((overwriting(*at, header.correctable_fields()), Step::safe(path, description))));
        }
        FaultKind::Payload { .. } => return Ok(None),
        FaultKind::Damage(damage) => damage,
    };
    if derived.is_torn_tail(segment, damage) {
        return Ok(Some(trim(facts, segment, damage)));
    }
    let goes_on_at =
        damage.resumes_at.or(segment.files.next_base_offset.filter(|_| damage.range.end == segment.size_bytes));
    let ends_the_log = damage.range.end == segment.size_bytes
        && segment.files.is_active()
        && facts.shutdown.was_closed()
        && facts.losses.flushed_end.is_none();
    let what = match damage.cause {
        Cause::Stale if repeats_the_log(store, facts, segment, damage)? => "that repeat earlier batches",
        Cause::Stale | Cause::Misplaced | Cause::Impossible => return Ok(None),
        _ if goes_on_at.is_some() && goes_on_at == damage.expected_offset => "between batches that follow each other",
        _ if ends_the_log && damage.lost_offsets(None).is_none() => "after the last batch",
        _ => return Ok(None),
    };
    let description = format!("Remove {} at position {position} {what}.", counted(damage.size_bytes(), "byte"));
    Ok(Some(((damage.range.clone(), Content::default()), Step::safe(path, description))))
}

/// Whether every stale batch is also in its proper place.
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

pub fn flip_back(store: &Store, path: &Path, bit: FlippedBit) -> Result<Correction, Reason> {
    let (at, mask, odds) = (bit.position, bit.mask, bit.odds());
    let grade = if bit.is_certain() { Grade::Safe } else { Grade::Lossy };
    let description = format!(
        "Flip back one bit in byte {}. The CRC matches again. Chance of a false match: 1 in {}.",
        grouped(at),
        grouped(odds)
    );
    Ok((overwriting(at, vec![bytes_at(store, path, at..at + 1)?[0] ^ mask]), Step::new(grade, path, description)))
}
