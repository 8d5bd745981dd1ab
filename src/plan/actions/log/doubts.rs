//! Walks each damaged segment once, and collects the reasons why a repair would have to guess.

use super::contradicted::Runs;
use super::other_files::OtherFiles;
use super::{ambiguous_offset, contradicted, undecided};
use crate::facts::partition::PartitionFacts;
use crate::format::names::Part;
use crate::plan::action::{Reason, cannot_read};
use crate::scan::log::Log;
use crate::scan::summary::Fault;
use crate::store::Store;

/// The first of each kind in the log.
#[derive(Default)]
pub struct Doubts {
    /// These two stop every change to the batches.
    pub ambiguous_offset: Option<Reason>,
    pub foreign_batches: Option<Reason>,
    /// These two stop only salvage.
    pub undecided: Option<Reason>,
    pub contradicted: Option<Reason>,
}

/// With the hints of the scan, so that a walk makes the same choices.
pub fn open_log<'a>(store: &'a Store, facts: &'a PartitionFacts) -> Log<'a> {
    let ends = facts.log_dir.checkpointed_ends(facts.name());
    Log::with_hints(store, &facts.scan.partition_dir, facts.scan.epoch_entries().to_vec(), ends)
}

impl Doubts {
    /// Without `may_salvage`, the segments that only salvage would doubt are not read.
    pub fn find(store: &Store, facts: &PartitionFacts, may_salvage: bool) -> Result<Self, Reason> {
        let (log, mut doubts) = (open_log(store, facts), Self::default());
        for segment in &facts.scan.segments {
            let has_wrong_offset = facts.may_be_compacted && segment.summary.faults.iter().any(Fault::has_wrong_offset);
            let is_salvaged = may_salvage && segment.has_holes();
            if !has_wrong_offset && !is_salvaged && !contradicted::may_have_foreign_batches(facts, segment) {
                continue;
            }
            let path = facts.path_of(segment, Part::Log);
            let open = log.segment(&segment.files).map_err(|cause| cannot_read(&path, &cause))?;
            let files = OtherFiles::read(store, facts, segment);
            let (mut walker, mut runs) = (open.walker(), Runs::new(facts, segment, &open.source, &files));
            let mut items = walker.by_ref().inspect(|item| runs.add(item));
            if has_wrong_offset && doubts.ambiguous_offset.is_none() {
                doubts.ambiguous_offset = ambiguous_offset::find(facts, segment, &files, &mut items);
            }
            items.for_each(drop);
            doubts.foreign_batches = (doubts.foreign_batches)
                .or_else(|| runs.contradicted_by_torn_batch(facts, segment))
                .or_else(|| runs.contradicted_by_shutdown(facts, segment));
            if is_salvaged {
                doubts.undecided = doubts.undecided.or_else(|| undecided::find(facts, segment, &walker));
                doubts.contradicted = doubts.contradicted.or_else(|| runs.contradicted_by_files(facts, segment));
            }
        }
        Ok(doubts)
    }
}
