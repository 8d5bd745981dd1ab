//! A partition's damage and losses, as the caveats of an answer. They come from the facts that `check` uses.

use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Finding, Severity};
use crate::format::OffsetRange;
use crate::format::names::Part;
use crate::scan::damage::Cause;
use crate::scan::summary::FaultKind;
use crate::state::caveat::Caveats;
use crate::words::{self, grouped};

/// Why the intact batches may not be all that the log had.
pub fn missing_batches(facts: &PartitionFacts) -> Caveats {
    damage_and_losses(facts, facts.losses.head.as_ref())
}

/// The worst reason why a transaction's marker may be missing. No marker of a later batch is before the first segment.
pub fn worst_problem(facts: &PartitionFacts) -> Option<Finding> {
    damage_and_losses(facts, None).iter().min_by_key(|finding| finding.severity).cloned()
}

fn damage_and_losses(facts: &PartitionFacts, lost_head: Option<&OffsetRange>) -> Caveats {
    let mut caveats = Caveats::default();
    facts.scan.failure.iter().for_each(|failure| caveats.push(Finding::unreadable(facts.path(), failure)));
    for (segment, segment_facts) in facts.scan.segments.iter().zip(&facts.segments) {
        let path = || facts.path_of(segment, Part::Log);
        segment.failure.iter().for_each(|failure| caveats.push(Finding::unreadable(path(), failure)));
        for damage in segment.summary.faults.iter().filter_map(|fault| fault.damage()) {
            match segment_facts.is_torn_tail(segment, damage) {
                // A preallocated segment ends in zeros.
                true if damage.cause == Cause::Zeros => {}
                true => caveats.add(Severity::Note, Code::TornTail, &path(), damage),
                false => caveats.add(Severity::Error, Code::BatchUnreadable, &path(), damage),
            }
        }
    }
    let (losses, mut add) =
        (&facts.losses, |severity, code, sentence: String| caveats.add(severity, code, facts.path(), sentence));
    for offsets in lost_head.into_iter().chain(losses.missing().map(|gap| &gap.offsets)) {
        add(Severity::Error, Code::OffsetsMissing, format!("The log has lost {}", words::offsets(offsets)));
    }
    if let Some(tail) = &losses.unflushed_tail {
        let severity = if tail.is_proven { Severity::Error } else { Severity::Warning };
        add(severity, Code::TailLost, tail.sentence().trim_end_matches('.').to_owned());
    } else if let Some(tail) = losses.tail(&facts.scan) {
        add(
            Severity::Error,
            Code::TailLost,
            format!("The log ends at offset {}, but had reached {}", tail.start, tail.end),
        );
    }
    if losses.has_no_segments && facts.is_in_use() {
        add(Severity::Error, Code::PartitionMissing, "It has no segment, though it had records".to_owned());
    }
    caveats
}

/// [`missing_batches`], and the faults of batches that were counted all the same.
pub fn of_counted(facts: &PartitionFacts) -> Caveats {
    let mut caveats = missing_batches(facts);
    for (segment, segment_facts) in facts.scan.segments.iter().zip(&facts.segments) {
        let mut add = |severity, code, sentence: String| {
            caveats.add(severity, code, &facts.path_of(segment, Part::Log), sentence)
        };
        for fault in &segment.summary.faults {
            let batch = || format!("The batch at position {}", grouped(fault.position()));
            match &fault.kind {
                FaultKind::Damage(_) => {}
                FaultKind::Header { .. } => {
                    let sentence =
                        format!("{} has a wrong offset, length, leader epoch, magic or last offset delta", batch());
                    add(Severity::Error, Code::BatchUnreadable, sentence)
                }
                FaultKind::Payload { error, .. } => {
                    add(Severity::Error, Code::BatchPayloadInvalid, format!("{} does not parse: {error}", batch()))
                }
            }
        }
        if let Some(offsets) = &segment_facts.overlap {
            let sentence =
                format!("The segment before it also has {}, so both copies are counted", words::offsets(offsets));
            add(Severity::Error, Code::BatchUnreadable, sentence);
        }
        for offsets in &segment.summary.salvaged {
            add(Severity::Note, Code::GapSalvaged, format!("A repair removed {}", words::offsets(offsets)));
        }
    }
    caveats
}
