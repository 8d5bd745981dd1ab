//! Settles a replica's log start offset by the other replicas.
//! DeleteRecords raises both files on every replica, so a value counts only where both files of one replica have it.

use super::copy;
use super::sources::Sources;
use crate::facts::epochs::Entry;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::checkpoint::{encode_epochs, start_epochs_at};
use crate::format::names::{self, CheckpointKind};
use crate::plan::action::{Action, Grade, Step};
use crate::plan::actions::context::Context;
use crate::sys::path::Shown;
use crate::words;

/// `None` if there is nothing to settle, or if the other replicas do not settle it.
pub fn settle(context: &Context, facts: &PartitionFacts) -> Option<Action> {
    where_own_files_disagree(context, facts).or_else(|| apply_missed_deletion(context, facts))
}

/// Nothing on this replica shows the deletion that two others agree on, so hiding its records takes consent.
fn apply_missed_deletion(context: &Context, facts: &PartitionFacts) -> Option<Action> {
    let peers = context.peers(facts).filter(|peers| context.consent.allow_data_loss && peers.can_lead_next())?;
    let start = peers.election.history.deleted_below.filter(|start| Some(*start) <= facts.scan.end_offset())?;
    let hidden = Some(facts.log_start.offset?..start).filter(|hidden| !hidden.is_empty())?;
    if facts.log_start.entry == Entry::NotLoaded || context.ensure_repairable().is_err() {
        return None;
    }
    let (path, name) = (facts.checkpoint_path(CheckpointKind::LogStart), &facts.name().partition);
    let description = format!(
        "Set the log start offset of {name} to {start}, as two other replicas have it, which hides {}.",
        words::offsets(&hidden)
    );
    let mut action = Action::of(Step::new(Grade::Lossy, &path, description).losing(hidden.clone()).giving_up(hidden));
    let mut epochs = facts.scan.epoch_entries().to_vec();
    if epochs.first().is_some_and(|oldest| oldest.start_offset < start) {
        start_epochs_at(&mut epochs, start);
        action.write(facts.path().join(names::EPOCHS), encode_epochs(&epochs));
    }
    action.set_entry(path, name, Some(start));
    Some(action)
}

fn where_own_files_disagree(context: &Context, facts: &PartitionFacts) -> Option<Action> {
    let (first, end) = facts.scan.first_offset().zip(facts.scan.end_offset()).filter(|_| !facts.may_be_tiered())?;
    let has_checkpoint = facts.log_start.has_valid_checkpoint;
    let entry = has_checkpoint.then(|| facts.entry(CheckpointKind::LogStart).unwrap_or(first).max(first));
    let in_epochs = facts.scan.epoch_entries().first().map(|entry| entry.start_offset.max(first));
    // Epochs may also start later because older batches have none, or because the cleaner has removed them.
    let in_epochs = in_epochs
        .map(|start| if facts.log_start.in_epochs.is_some() { start } else { entry.unwrap_or(first).min(start) });
    if (entry.is_some() && entry == in_epochs) || context.ensure_repairable().is_err() {
        return None;
    }
    let sources = Sources::of(context, facts);
    let votes: Vec<_> =
        sources.replicas.iter().filter_map(|source| Some((source, source.confirmed_log_start(first)?))).collect();
    // A replica that was down during a deletion does not know of it, so the latest deletion counts.
    let (source, start) = votes.iter().copied().max_by_key(|(_, start)| *start).filter(|(_, start)| *start <= end)?;
    let own = entry.max(in_epochs).unwrap_or(first);
    let is_lowered = start < own;
    if is_lowered {
        let is_own_value = [entry, in_epochs].contains(&Some(start)) && start > first;
        // A source that has lost its checkpoint still shows by its epoch file that it knows of no later deletion.
        let agreeing = sources.replicas.iter().filter(|source| source.has_epochs_from(start)).count();
        let is_unanimous = votes.len().max(agreeing) > 1 && facts.log_start.entry != Entry::MayTrail;
        // Without its checkpoint, one file of this replica stands against both of a replica that is not behind.
        let is_outweighed = !has_checkpoint
            && votes.iter().any(|(source, _)| source.facts().scan.end_offset() >= Some(end))
            && !sources.replicas.iter().any(|source| source.may_have_deleted(start));
        (is_own_value || is_unanimous || is_outweighed).then_some(())?;
    } else if start == first {
        return None;
    }
    let (path, name) = (facts.checkpoint_path(CheckpointKind::LogStart), &facts.name().partition);
    let mut action = Action::default();
    let mut epochs = facts.scan.epoch_entries().to_vec();
    match epochs.first_mut() {
        None => action.absorb(copy::epochs(facts, source).ok()?),
        Some(oldest) if oldest.start_offset > start => {
            (source.epoch_at(start) == Some(oldest.epoch)).then_some(())?;
            oldest.start_offset = start;
        }
        Some(_) => start_epochs_at(&mut epochs, start),
    }
    if epochs != facts.scan.epoch_entries() {
        action.write(facts.path().join(names::EPOCHS), encode_epochs(&epochs));
    }
    // A malformed checkpoint is rebuilt later, from the epoch file.
    if entry != Some(start) && facts.log_start.entry != Entry::NotLoaded {
        action.set_entry(path.clone(), name, (start > first).then_some(start));
    }
    let description = format!("Set the log start offset of {name} to {start}, as {} has it.", source.path().shown());
    let deleted = (start > first).then(|| format!("DeleteRecords has removed {}.", words::offsets(&(first..start))));
    let step = Step::safe(path, description).caution(deleted);
    action.say(if is_lowered { step.restoring() } else { step.giving_up(Offset::MIN..start) });
    (!action.is_empty()).then_some(action)
}
