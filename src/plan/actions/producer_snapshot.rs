//! Writes a producer snapshot at the log end.

use std::path::Path;

use super::context::Shared;
use super::lost_tail;
use crate::facts::loss::TailSign;
use crate::facts::partition::PartitionFacts;
use crate::format::names::Part;
use crate::format::producer_snapshot;
use crate::plan::action::{Action, Step};

/// `faulty` is a snapshot to remove, or the partition directory if there is none.
pub fn replace(facts: &PartitionFacts, faulty: &Path, shared: &Shared) -> Action {
    let mut action = Action::default();
    if faulty != facts.path() {
        let with_loss = lost_tail::state(facts, TailSign::ProducerSnapshot, shared).filter(|step| step.path == faulty);
        action.say(with_loss.unwrap_or_else(|| Step::safe(faulty, "Remove it.")));
        action.remove(faulty);
    }
    if write_at_end(&mut action, facts) {
        action.say(Step::safe(facts.path(), "Write a producer snapshot at the log end."));
    }
    action
}

/// `None` if the log needs none, or has it.
pub fn after_restore(facts: &PartitionFacts) -> Option<Action> {
    let is_lacking = facts.name().is_checkpointed()
        && facts.shutdown.was_closed()
        && facts.losses.inside.is_empty()
        && !facts.scan.producer_state.at_end.is_empty();
    let mut action = Action::of(Step::safe(facts.path(), "Write a producer snapshot at the log end."));
    (is_lacking && write_at_end(&mut action, facts)).then_some(action)
}

/// Whether one was lacking. The broker deletes a snapshot at or below the log start offset.
pub fn write_at_end(action: &mut Action, facts: &PartitionFacts) -> bool {
    let (directory, state) = (&facts.scan.partition_dir, &facts.scan.producer_state);
    let end = facts.scan.end_offset().filter(|end| Some(*end) > facts.log_start.offset);
    let Some(end) = end.filter(|end| !directory.producer_snapshots.contains(end)) else { return false };
    action.write(directory.numbered(end, Part::ProducerSnapshot), producer_snapshot::encode(&state.at_end));
    true
}
