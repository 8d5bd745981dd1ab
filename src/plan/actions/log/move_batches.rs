//! Moves a valid batch whose offset one flipped bit explains, where no second source confirms the correction.
//! Only salvage does this: the other choice is to cut the batch out, or to serve it at an offset that is probably wrong.

use crate::facts::loss::{Loss, LossCause};
use crate::facts::partition::PartitionFacts;
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::names::{CheckpointKind, Part};
use crate::plan::action::{Action, Grade, Reason, Step, bytes_at, overwriting};
use crate::plan::actions::segment_files::splice_log;
use crate::scan::damage::Cause;
use crate::scan::segment::Segment;
use crate::store::Store;
use crate::words::{self, grouped};

pub fn doubtful_offsets(store: &Store, facts: &PartitionFacts) -> Result<Action, Reason> {
    let action = between_gaps(store, facts)?;
    if action.is_empty() { beside_a_gap(store, facts) } else { Ok(action) }
}

/// Between two gaps that compaction left, several offsets can be one flipped bit away from a wrong one. Any of
/// them keeps the batch's records, in their order.
fn between_gaps(store: &Store, facts: &PartitionFacts) -> Result<Action, Reason> {
    let (losses, mut action) = (&facts.losses.inside, Action::default());
    for (number, segment) in facts.scan.segments.iter().enumerate().filter(|_| facts.may_be_compacted) {
        let mut splices = Vec::new();
        for damage in segment
            .summary
            .faults
            .iter()
            .filter_map(|fault| fault.damage())
            .filter(|damage| damage.cause == Cause::Misplaced)
        {
            let own = losses
                .get(losses.partition_point(|loss| (loss.segment, loss.range.start) < (number, damage.range.start)));
            let Some(loss) = own.filter(|loss| loss.range == damage.range && !damage.claimed.is_wrapper()) else {
                continue;
            };
            let fits =
                |moved: &Header| loss.offsets.start <= moved.base_offset && moved.next_offset() <= loss.offsets.end;
            let Some(moved) =
                damage.claimed.with_one_offset_bit_flipped().filter(fits).max_by_key(|moved| moved.base_offset)
            else {
                continue;
            };
            let description = format!(
                "Move the batch at position {} from offset {} to {}. Its records are kept, but its true offset may be another of {}.",
                grouped(damage.range.start),
                damage.claimed.base_offset,
                moved.base_offset,
                words::offsets(&loss.offsets)
            );
            action.say(Step::new(Grade::Lossy, facts.path_of(segment, Part::Log), description));
            splices.push(overwriting(damage.range.start, moved.fields_outside_crc()));
        }
        if !splices.is_empty() {
            splice_log(&mut action, store, facts, segment, splices)?;
        }
    }
    Ok(action)
}

/// A batch with only one valid neighbour cannot be outvoted, so its wrong offset looks like missing offsets.
/// Where the cleaner has not been, a flipped bit that closes the gap exactly is the better explanation.
fn beside_a_gap(store: &Store, facts: &PartitionFacts) -> Result<Action, Reason> {
    let mut action = Action::default();
    let is_uncleaned = |segment: &Segment| !facts.may_be_compacted || segment.files.is_active();
    for (number, segment) in facts.scan.segments.iter().enumerate().filter(|(_, segment)| is_uncleaned(segment)) {
        let (path, losses) = (facts.path_of(segment, Part::Log), facts.losses.in_segment(number));
        let header_at = |position: Position| {
            let head = bytes_at(store, &path, position..segment.size_bytes.min(position + HEADER_BYTES as u64));
            head.map(|head| Header::parse(&head))
        };
        let is_gap = |loss: &Loss| matches!(loss.cause, LossCause::Missing | LossCause::Tail);
        let mut splices = Vec::new();
        for (rank, before) in losses.iter().enumerate().filter(|(_, loss)| loss.range.end < segment.size_bytes) {
            let (position, stored) = (before.range.end, header_at(before.range.end)?);
            let end = position + stored.size_bytes();
            let after = losses.get(rank + 1).filter(|after| after.range.start == end);
            // A first batch that agrees with its segment's name is confirmed by it.
            let may_move_down = position > 0 || before.offsets.start == segment.files.base_offset;
            let moved = match (is_gap(before), after.filter(|after| is_gap(after))) {
                (true, None) if may_move_down && (after.is_some() || end == segment.size_bytes) => {
                    stored.moved_to(before.offsets.start)
                }
                (false, Some(gap)) => stored.moved_to(stored.base_offset + (gap.offsets.end - gap.offsets.start)),
                _ => continue,
            };
            if !stored.base_offset.differs_in_one_bit(moved.base_offset)
                || stored.is_wrapper()
                || once_ended_after(facts, &stored)
            {
                continue;
            }
            let description = format!(
                "Move the batch at position {} from offset {} to {}. One flipped bit explains the gap beside it, though no other file confirms that.",
                grouped(position),
                stored.base_offset,
                moved.base_offset
            );
            let affected = stored.base_offset.min(moved.base_offset)..stored.next_offset().max(moved.next_offset());
            action.say(Step::new(Grade::Lossy, &path, description).giving_up(affected));
            splices.push(overwriting(position, moved.fields_outside_crc()));
        }
        if !splices.is_empty() {
            splice_log(&mut action, store, facts, segment, splices)?;
        }
    }
    Ok(action)
}

/// Whether a checkpoint, a producer snapshot or a segment's name confirms the batch's offset.
fn once_ended_after(facts: &PartitionFacts, batch: &Header) -> bool {
    let end = batch.next_offset();
    [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].iter().any(|kind| facts.entry(*kind) == Some(end))
        || facts.scan.partition_dir.producer_snapshots.contains(&end)
        || facts.segment(end).is_some()
}
