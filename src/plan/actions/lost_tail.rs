//! A file beyond the log end may be the only sign that records are gone. The step that changes it says so.

use super::context::{Context, Shared};
use crate::facts::loss::{TailSign, UnflushedTail};
use crate::facts::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, Part};
use crate::plan::action::{Action, Grade, Lost, Reason, Step};
use crate::sys::path::Shown;
use crate::words;

pub fn state(facts: &PartitionFacts, sign: TailSign, shared: &Shared) -> Option<Step> {
    let is_proven = shared.proven_tails.contains(facts.path());
    let offsets = match facts.losses.tail_shown_by(sign) {
        Some(tail) => tail.offsets.clone(),
        // Beside a false clean shutdown file, the steps so far may have removed every sign of the crash.
        None if is_proven && facts.shutdown.was_closed() => {
            let past_end = match sign {
                TailSign::HighWatermark => facts.entry(CheckpointKind::HighWatermark),
                TailSign::ProducerSnapshot => facts.scan.producer_state.newest_snapshot(),
            };
            Some(facts.scan.end_offset()?..past_end?).filter(|offsets| !offsets.is_empty())?
        }
        None => return None,
    };
    let step = match sign {
        TailSign::HighWatermark => Step::safe(
            facts.checkpoint_path(CheckpointKind::HighWatermark),
            format!("Lower the high watermark of {} to the log end, {}.", facts.name().partition, offsets.start),
        ),
        TailSign::ProducerSnapshot => Step::safe(
            facts.scan.partition_dir.numbered(offsets.end, Part::ProducerSnapshot),
            format!("Remove it, since the log ends at {}.", offsets.start),
        ),
    };
    let tail = UnflushedTail { offsets: offsets.clone(), sign, is_proven };
    let others = facts.replicas.known().filter(|others| others.may_elect_this_broker || others.await_this_broker);
    let other_brokers = others.into_iter().flat_map(|it| it.in_sync.iter().chain(&it.out_of_sync)).copied().collect();
    let step = Step { lost: Some(Lost { offsets, other_brokers, ..Lost::default() }), ..step };
    Some(step.caution(format!("{} {}", tail.sentence(), facts.replicas.sentence())))
}

/// In a cluster, the sign stays while the replica can be elected and another may still have the records. Its election
/// would destroy them, and nothing would show that any more.
pub fn ensure_lost_everywhere(context: &Context, action: Action) -> Result<Action, Reason> {
    let lost = action.steps.iter().filter(|step| step.grade == Grade::Safe).find_map(|step| step.lost.as_ref());
    let Some((facts, lost)) = context.partition.zip(lost) else { return Ok(action) };
    let peers = context.peers(facts).filter(|peers| peers.can_lead_next() && !context.consent.allow_data_loss);
    let Some(peers) = peers else { return Ok(action) };
    // One that is out of sync may only have stopped first.
    let not_given = peers.not_given(&facts.replicas).into_iter().next();
    let advice = match (peers.other_with(&lost.offsets, facts.scan.epoch_entries()), not_given) {
        (Some(path), _) => format!("{} has some of them. Restore them first", path.shown()),
        (_, Some(id)) => format!("Broker {id} may have them. Give that node too, or its digest"),
        _ => return Ok(action),
    };
    Err(format!(
        "It has lost {}, and can be elected. {advice}. To accept the loss, add --allow-data-loss.",
        words::offsets(&lost.offsets)
    ))
}
