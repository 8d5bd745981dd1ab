//! Rebuilds a segment's `.index` and `.timeindex`.

use super::segment_files::write_indexes;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::Part;
use crate::plan::action::{Action, Reason, Step, content_of};
use crate::store::Store;

pub fn rebuild(store: &Store, facts: &PartitionFacts, base_offset: Offset) -> Result<Action, Reason> {
    let segment = facts.segment(base_offset).ok_or("Its segment was not read.")?;
    let log = content_of(store, &facts.path_of(segment, Part::Log))?;
    let step = Step::safe(facts.path_of(segment, Part::OffsetIndex), "Rebuild it and the .timeindex from the batches.");
    let mut action = Action::of(step);
    write_indexes(&mut action, facts, segment, super::segment_files::indexes_for(store, facts, base_offset, &log));
    Ok(action)
}
