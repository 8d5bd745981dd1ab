//! Sets or removes one entry of an offset checkpoint.

use std::path::Path;

use super::context::{Context, Shared};
use crate::facts::loss::CommittedTail;
use crate::facts::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, TopicPartition};
use crate::format::{Offset, OffsetRange};
use crate::plan::action::{Action, Grade, Step};
use crate::words;

pub fn set(
    context: &Context,
    path: &Path,
    (kind, partition, offset): (CheckpointKind, &TopicPartition, Option<Offset>),
    hides: Option<OffsetRange>,
) -> Action {
    let change = match offset {
        Some(offset) => format!("Set the {} of {partition} to {offset}", kind.noun()),
        None => format!("Remove the entry of {partition}"),
    };
    let lost_tail = context.partition.filter(|_| kind == CheckpointKind::HighWatermark);
    let step = match hides {
        Some(hidden) => Step::new(Grade::Lossy, path, format!("{change}, which hides {}.", words::offsets(&hidden)))
            .losing(hidden.clone())
            .giving_up(hidden),
        None => lost_tail
            .and_then(|facts| lowering_high_watermark(facts, context.shared))
            .unwrap_or_else(|| Step::safe(path, format!("{change}."))),
    };
    let mut action = Action::of(step);
    action.set_entry(path.to_owned(), partition, offset);
    action
}

/// After a crash, the high watermark may be the only sign that committed records are gone. So the step says it.
pub fn lowering_high_watermark(facts: &PartitionFacts, shared: &Shared) -> Option<Step> {
    let offsets = facts.losses.committed_tail.as_ref()?.offsets.clone();
    let description =
        format!("Lower the high watermark of {} to the log end, {}.", facts.name().partition, offsets.start);
    let tail = CommittedTail { offsets: offsets.clone(), is_proven: shared.proven_tails.contains(facts.path()) };
    let step = Step::safe(facts.checkpoint_path(CheckpointKind::HighWatermark), description);
    Some(step.losing(offsets).caution(format!("{} {}", tail.sentence(), facts.replicas.sentence())))
}
