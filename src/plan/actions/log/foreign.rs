//! Erases batches that the other replicas prove to be another partition's. The next round finds damage in their place,
//! and restores the log's own batches like any that are lost.

use crate::format::names::Part;
use crate::plan::action::{Action, Reason, Step};
use crate::plan::actions::context::Context;
use crate::plan::actions::segment_files::splice_log;
use crate::store::content::{Content, Piece};
use crate::words;

/// The action is empty if the replica has no such batches.
pub fn erase_foreign_batches(context: &Context) -> Result<Action, Reason> {
    let (facts, mut action) = (context.partition()?, Action::default());
    let Some(peers) = context.peers(facts).filter(|_| !facts.log_dir.is_live) else { return Ok(action) };
    for (run, evidence) in peers.summary_of(peers.own).origins.foreign_runs() {
        let Some(segment) = facts.segment(run.base_offset) else { continue };
        context.ensure_repairable()?;
        let description = format!(
            "Erase the batches at {}, which are another partition's: {evidence}.",
            words::offsets(&run.offsets())
        );
        // The offsets that a torn batch after them claims were never this log's either.
        let torn = segment.final_damage().filter(|damage| damage.range.start == run.size_bytes && damage.header_fits());
        let given_up = run.first.offset..torn.map_or(run.end_offset, |damage| damage.claimed.next_offset());
        let step = Step::safe(facts.path_of(segment, Part::Log), description).giving_up(given_up);
        action.say(Step { erases_foreign_batches: true, ..step });
        let zeros = Content::from_iter([Piece::Zeros(run.size_bytes)]);
        splice_log(&mut action, context.store, facts, segment, vec![(0..run.size_bytes, zeros)])?;
    }
    Ok(action)
}
