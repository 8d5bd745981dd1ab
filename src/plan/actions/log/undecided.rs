//! Stops a salvage that would have to guess which batches belong to the log. A wrong guess either removes
//! intact records or serves another partition's.

use std::path::Path;

use crate::facts::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, Part};
use crate::plan::action::{Reason, cannot_read};
use crate::scan::damage::{Cause, Undecided};
use crate::scan::log::Log;
use crate::scan::segment::Segment;
use crate::store::Store;
use crate::words::{self, counted, grouped};

/// With the hints of the scan, so that a walk makes the same choices.
pub fn open_log<'a>(store: &'a Store, facts: &'a PartitionFacts) -> Log<'a> {
    let recovery_point = facts.log_dir.loaded(CheckpointKind::RecoveryPoint, facts.name());
    Log::with_hints(store, &facts.scan.partition_dir, facts.scan.epoch_entries().to_vec(), recovery_point)
}

pub fn ensure_decided(store: &Store, facts: &PartitionFacts) -> Result<(), Reason> {
    let log = open_log(store, facts);
    for segment in facts.scan.segments.iter().filter(|segment| segment.has_holes()) {
        let path = facts.path_of(segment, Part::Log);
        let open = log.segment(&segment.files).map_err(|cause| cannot_read(&path, &cause))?;
        let mut walker = open.walker();
        walker.by_ref().for_each(drop);
        if let Some(undecided) = walker.undecided().cloned().or_else(|| stale_in_a_gap(facts, segment)) {
            return Err(explain(&path, &undecided));
        }
    }
    Ok(())
}

/// In a large batch, other damage can pass for one flipped bit. Flipping it would give that damage a matching CRC.
pub fn ensure_only_flipped(store: &Store, facts: &PartitionFacts) -> Result<(), Reason> {
    let log = open_log(store, facts);
    for segment in facts.scan.segments.iter().filter(|segment| segment.has_holes()) {
        let path = facts.path_of(segment, Part::Log);
        let open = log.segment(&segment.files).map_err(|cause| cannot_read(&path, &cause))?;
        let mut damages = segment.summary.faults.iter().filter_map(|fault| fault.damage());
        if let Some((batch, sign)) = damages.find_map(|damage| open.walker().overwritten_flipped_batch(damage)) {
            return Err(format!(
                "Not repaired: one flipped bit would make the batch at position {} of {} pass its CRC, but that may \
                 be chance. At position {} it contains another batch or a sector of zeros, as if it was overwritten \
                 there. Use --from-replica or --refetch. With no other replica, copy the file, overwrite the batch's \
                 {} with zeros, and run this again.",
                grouped(batch.start),
                path.display(),
                grouped(sign),
                counted(batch.end - batch.start, "byte")
            ));
        }
    }
    Ok(())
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
        path.display(),
        words::offsets(offsets)
    )
}
