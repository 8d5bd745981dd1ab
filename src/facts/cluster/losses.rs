//! Turns a partition's facts into the losses that a summary keeps.

use super::summary::{Loss, LossCause};
use crate::facts::loss;
use crate::facts::partition::PartitionFacts;
use crate::format::OffsetRange;
use crate::format::names::{CheckpointKind, Part};
use crate::scan::summary::FaultKind;

/// Later ones widen the last.
const MOST_LOSSES: usize = 1000;

/// Every range of offsets that `check` reports as lost or unread.
pub fn of(facts: &PartitionFacts) -> impl Iterator<Item = (LossCause, OffsetRange)> {
    let (segments, losses) = (&facts.scan.segments, &facts.losses);
    let inside = losses.inside.iter().filter(|loss| loss.cause != loss::LossCause::Tail).map(|loss| {
        let faults = &segments[loss.segment].summary.faults;
        let faults = faults[faults.partition_point(|fault| fault.position() < loss.range.start)..].iter();
        let mut damage = faults.take_while(|fault| fault.end() <= loss.range.end).filter_map(|fault| fault.damage());
        let cause = match loss.cause {
            loss::LossCause::Missing => LossCause::Missing,
            _ if damage.any(|damage| !damage.is_certain()) => LossCause::Unread,
            _ => LossCause::Damaged,
        };
        (cause, loss.offsets.clone())
    });
    let unopened = segments.iter().filter(|segment| segment.failure.is_some()).filter_map(|segment| {
        let recovery_point = facts.entry(CheckpointKind::RecoveryPoint);
        Some((LossCause::Unread, segment.files.base_offset..segment.files.next_base_offset.or(recovery_point)?))
    });
    let at_the_ends = losses.head.clone().into_iter().chain(losses.tail(&facts.scan));
    let all = inside.chain(unopened).chain(at_the_ends.map(|offsets| (LossCause::Missing, offsets)));
    all.filter(|(_, offsets)| offsets.start.is_set() && !offsets.is_empty())
}

/// Whether the log may go on beyond the batches that were read.
pub fn has_unknown_end(facts: &PartitionFacts) -> bool {
    facts.scan.failure.is_some()
        || facts.scan.segments.last().is_some_and(|last| {
            last.failure.is_some() || last.final_damage().is_some_and(|damage| !damage.is_certain())
        })
}

/// The first thing wrong with the segments, other than a torn tail.
pub fn first_fault(facts: &PartitionFacts) -> Option<String> {
    if let Some(failure) = &facts.scan.failure {
        return Some(format!("The directory cannot be read: {}", failure.reason));
    }
    facts.scan.segments.iter().zip(&facts.segments).find_map(|(segment, segment_facts)| {
        let in_batches = segment.summary.faults.iter().find_map(|fault| match &fault.kind {
            FaultKind::Damage(damage) => (!segment_facts.is_torn_tail(segment, damage)).then(|| damage.to_string()),
            FaultKind::Header { .. } => {
                Some(format!("The batch at position {} has a damaged header", fault.position()))
            }
            FaultKind::Payload { .. } => Some(format!("The records at position {} cannot be parsed", fault.position())),
        });
        let overlap = segment_facts.overlap.as_ref().map(|_| "It repeats offsets of the segment before it".to_owned());
        let failure = segment.failure.as_ref().map(|failure| format!("It cannot be read: {}", failure.reason));
        Some(format!("{}: {}", Part::Log.file_name(segment.files.base_offset), failure.or(overlap).or(in_batches)?))
    })
}

/// Appends to a list of bounded length, in log order.
pub fn record(losses: &mut Vec<Loss>, loss: Loss) {
    match losses.get_mut(MOST_LOSSES - 1) {
        Some(last) => {
            last.offsets.end = last.offsets.end.max(loss.offsets.end);
            last.with_markers.end = last.with_markers.end.max(loss.with_markers.end);
        }
        None => losses.push(loss),
    }
}
