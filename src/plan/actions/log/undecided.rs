//! Stops a salvage that would have to guess which batches belong to the log. A wrong guess either removes
//! intact records or serves another partition's.

use std::path::Path;

use crate::facts::partition::PartitionFacts;
use crate::format::names::Part;
use crate::plan::action::Reason;
use crate::scan::damage::{Cause, Undecided};
use crate::scan::segment::Segment;
use crate::scan::walker::Walker;
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

/// `walker` has reached the end of the segment.
pub fn find(facts: &PartitionFacts, segment: &Segment, walker: &Walker) -> Option<Reason> {
    let undecided = walker.undecided().cloned().or_else(|| stale_in_a_gap(facts, segment))?;
    Some(explain(&facts.path_of(segment, Part::Log), &undecided))
}

/// Batches that go back to offsets which the segment skipped. Then the batches after the skip may be the wrong ones.
fn stale_in_a_gap(facts: &PartitionFacts, segment: &Segment) -> Option<Undecided> {
    let mut damages = segment.summary.faults.iter().filter_map(|fault| fault.damage());
    let gaps = &segment.summary.gaps;
    damages.find_map(|damage| {
        let offsets = Some(damage).filter(|damage| damage.cause == Cause::Stale)?.claimed.offsets();
        let gap = gaps.get(gaps.partition_point(|gap| gap.offsets.end < offsets.end))?;
        (gap.offsets.start <= offsets.start && !facts.may_be_compacted).then_some(Undecided {
            range: damage.range.clone(),
            offsets,
            rival: Some(gap.position),
        })
    })
}

fn explain(path: &Path, Undecided { range, offsets, rival }: &Undecided) -> Reason {
    let (doubt, by_hand) = match rival {
        Some(rival) => (
            format!(
                "They conflict with the batches at position {}, and nothing shows which are this partition's.",
                grouped(*rival)
            ),
            "the batches that do not belong",
        ),
        None => (
            "They may be another partition's: its other files contradict them, but may be damaged too.".to_owned(),
            "these bytes",
        ),
    };
    format!(
        "Not salvaged: {} at position {} of {} are batches that pass their CRCs ({}). {doubt} \
         Use --from-replica or --refetch. With no other replica, copy the file, read the records with \
         `kafsck dump --records`, overwrite {by_hand} with zeros, and run this again.",
        counted(range.end - range.start, "byte"),
        grouped(range.start),
        path.shown(),
        words::offsets(offsets)
    )
}
