//! Chooses among the ways to repair a log.

use super::coordinators::Coordinators;
use super::doubts::Doubts;
use super::markers::Evidence;
use super::restore::{Effort, Restore};
use super::source_replica::SourceReplica;
use super::sources::Sources;
use super::{copy, correct, metadata_log, refetch, salvage, splice};
use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::checkpoint::{encode_epochs, start_epochs_at};
use crate::format::{Offset, OffsetRange, names};
use crate::plan::action::{Action, Grade, Reason, Step};
use crate::plan::actions::context::{Context, Means};
use crate::sys::path::Shown;
use crate::words;

/// The action is empty where it would take more than `context.means`.
pub fn repair(context: &Context) -> Result<Action, Reason> {
    let (store, facts) = (context.store, context.partition()?);
    let copy_or_explain = |doubt: Reason, advice: &str| {
        from_other_replicas(context, facts, None, |restore| copy_entire_log(context, restore))
            .map_err(|refusals| [&[doubt], &refusals[..], &[advice.to_owned()]].concat().join(" "))
    };
    let doubts = Doubts::find(store, facts, context.consent.allow_data_loss)?;
    if let Some(doubt) = doubts.ambiguous_offset {
        let advice = "Use --from-replica or --refetch. With no other replica, copy the file, overwrite one of the two \
                      batches with zeros, and add --allow-data-loss.";
        return copy_or_explain(doubt, advice);
    }
    if let Some(doubt) = doubts.foreign_batches {
        let advice = "Use --from-replica or --refetch. With no other replica, copy the file and read the records with \
                      `kafsck dump --records`. Overwrite the damaged bytes with zeros, and these batches too if they \
                      are another partition's. Then run this again.";
        return copy_or_explain(doubt, advice);
    }
    let contradicted = context.shared.contradictions.first(facts, doubts.contradicted);
    let corrected = correct::correct(store, facts, Grade::Safe)?;
    let losses = &facts.losses.inside;
    let Some(first) = losses.first().filter(|_| corrected.is_empty()) else { return Ok(corrected) };
    let refusals = match from_other_replicas(context, facts, Some(first), |restore| restore_losses(context, restore)) {
        Ok(action) => return Ok(action),
        Err(refusals) => refusals,
    };
    let unsure = correct::correct(store, facts, Grade::Lossy)?;
    if !unsure.is_empty() {
        return context.consent.permit(unsure);
    }
    if facts.name().is_metadata_log() {
        if let Ok(action) = metadata_log::replace(context, facts) {
            return Ok(action);
        }
        let rule = "The metadata log is never truncated. The finding says how to rejoin the quorum.".to_owned();
        return Err([refusals, vec![rule]].concat().join(" "));
    }
    // What the other replicas have of a loss is not given up with the rest of it.
    if context.consent.allow_data_loss
        && let Ok(action) = (Restore { store, facts, sources: &Sources::of(context, facts) }).losses(Effort::InPart)
    {
        return Ok(action);
    }
    let lost: Vec<_> = losses.iter().map(|loss| loss.offsets.clone()).filter(|offsets| !offsets.is_empty()).collect();
    ensure_last_replica(context, facts, &lost, &refusals)?;
    if let Some(doubt) = doubts.undecided.or(contradicted) {
        return Err(doubt);
    }
    let coordinators = Coordinators { store, node: context.node, cache: &context.shared.coordinators };
    salvage::salvage(&Evidence::gather(facts, coordinators, &context.consent.outcomes), losses)
}

pub fn repair_head(context: &Context) -> Result<Action, Reason> {
    let facts = context.partition()?;
    let Some(offsets) = &facts.losses.head else { return Ok(Action::default()) };
    let restore_head = |restore: &Restore| match facts.may_be_compacted {
        true => copy_entire_log(context, restore),
        false => restore.head(offsets.clone()),
    };
    let refusals = match from_other_replicas(context, facts, None, restore_head) {
        Ok(action) => return Ok(action),
        Err(refusals) => refusals,
    };
    ensure_last_replica(context, facts, std::slice::from_ref(offsets), &refusals)?;
    let (directory, first) = (&facts.scan.partition_dir, offsets.end);
    let step = Step::new(Grade::Lossy, facts.path(), format!("Accept that the log starts at offset {first}."));
    let mut action = Action::of(step.losing(offsets.clone()));
    let mut entries = facts.scan.epoch_entries().to_vec();
    start_epochs_at(&mut entries, first);
    action.write(facts.path().join(names::EPOCHS), encode_epochs(&entries));
    let orphans = directory.orphans.iter().filter(|(offset, _)| *offset < first);
    orphans.for_each(|(offset, part)| action.remove(directory.numbered(*offset, *part)));
    Ok(action)
}

pub fn epochs_from_replica(context: &Context) -> Result<Action, Reason> {
    let facts = context.partition()?;
    Sources::of(context, facts).ask(|source| copy::epochs(facts, source))
}

pub fn log_start_from_replica(context: &Context) -> Result<Action, Reason> {
    let facts = context.partition()?;
    Sources::of(context, facts).ask(|source| copy::epochs_and_log_start(facts, source))
}

pub fn log_start_of_replica(context: &Context, facts: &PartitionFacts) -> Option<Offset> {
    Sources::of(context, facts).replicas.iter().find_map(SourceReplica::log_start_offset)
}

/// From other replicas' files, or else from the leader. Gives the reason of each way that was asked for and fails.
fn from_other_replicas(
    context: &Context,
    facts: &PartitionFacts,
    first_loss: Option<&Loss>,
    restore: impl Fn(&Restore) -> Result<Action, Reason>,
) -> Result<Action, Vec<Reason>> {
    let (store, consent, mut refusals) = (context.store, context.consent, Vec::new());
    let mut lossy_splice = None;
    if context.means >= Means::Copies && context.has_sources() {
        let from_sources = Restore { store, facts, sources: &Sources::of(context, facts) };
        let lossy = match restore(&from_sources) {
            Ok(action) if action.loses_nothing() => return Ok(action),
            lossy => lossy.map_err(|reason| refusals.push(reason)).ok(),
        };
        // Consent to a loss is no reason to prefer one.
        match (splice::splice(context, &from_sources), lossy) {
            (Some(Ok(action)), _) if action.loses_nothing() => return Ok(action),
            (_, Some(action)) => return Ok(action),
            (Some(Ok(action)), None) => lossy_splice = Some(action),
            (Some(Err(reason)), None) => refusals.push(reason),
            (None, None) => {}
        }
    }
    if context.means < Means::Any {
        return Ok(Action::default());
    }
    // With a complete replica on this machine, the plan itself fetches from it.
    let is_refilled = consent.refetch && refetch::has_leader_here(context, facts);
    if consent.refetch && facts.replicas.is_next_leader() && !consent.allow_data_loss && !is_refilled {
        refusals.push("--refetch needs --allow-data-loss here, and another broker that leads already.".to_owned());
    } else if consent.refetch && facts.name().is_checkpointed() {
        match refetch::refetch(context, facts, first_loss) {
            Ok(action) => return Ok(action),
            Err(reason) => refusals.push(reason),
        }
    }
    lossy_splice.ok_or(refusals)
}

/// A compacted log is spliced only where that is proven right. A complete copy needs no such proof.
fn restore_losses(context: &Context, restore: &Restore) -> Result<Action, Reason> {
    restore.losses(Effort::Usual).or_else(|reason| match restore.facts.may_be_compacted {
        true => {
            copy_entire_log(context, restore).or_else(|reason| restore.losses(Effort::CompareLogs).map_err(|_| reason))
        }
        false => Err(reason),
    })
}

fn copy_entire_log(context: &Context, restore: &Restore) -> Result<Action, Reason> {
    copy::entire_log(context, restore.facts, restore.sources)
}

/// A salvaged follower would rejoin the ISR, and never fetch what it lacks.
fn ensure_last_replica(
    context: &Context,
    facts: &PartitionFacts,
    lost: &[OffsetRange],
    refusals: &[Reason],
) -> Result<(), Reason> {
    let (consent, peers) = (context.consent, context.peers(facts));
    let better =
        peers.and_then(|peers| lost.iter().find_map(|offsets| peers.other_with(offsets, facts.scan.epoch_entries())));
    let is_last = facts.replicas.is_sole()
        || consent.last_copy
        || !facts.is_in_use()
        // A directory with another topic id may be a replica whose `partition.metadata` is damaged.
        || (peers.is_some_and(|peers| peers.are_all_read(&facts.replicas))
            && context.cluster.elections_of(&facts.name().partition).count() == 1);
    let refetch = if consent.refetch || facts.replicas.is_next_leader() {
        ""
    } else {
        "--refetch if another broker is its leader, or "
    };
    let replica = if consent.replicas.is_empty() { "--from-replica DIR" } else { "another replica" };
    let advice = match (better, consent.allow_data_loss, is_last) {
        _ if !consent.refetch && !consent.last_copy && refetch::has_leader_here(context, facts) => {
            "Another replica is complete. To replace this log from its first loss on, add --refetch.".to_owned()
        }
        (Some(better), ..) => format!(
            "It is not salvaged, since {} has some of those offsets. To salvage it all the same, give this node alone.",
            better.shown()
        ),
        (_, true, true) => return Ok(()),
        (_, false, true) => "To keep all the rest, add --allow-data-loss.".to_owned(),
        _ => format!("Use {refetch}{replica}. Only if no better replica exists, --allow-data-loss --last-copy."),
    };
    let lost = if lost.is_empty() { "bytes that may be records".to_owned() } else { words::offset_ranges(lost) };
    Err([&[format!("It has lost {lost}.")], refusals, &[facts.replicas.sentence(), advice]].concat().join(" "))
}
