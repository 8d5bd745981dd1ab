//! Chooses among the ways to repair a log.

use super::coordinators::Coordinators;
use super::doubts::Doubts;
use super::markers::Evidence;
use super::source_replica::SourceReplica;
use super::{correct, refetch, salvage};
use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::checkpoint::{encode_epochs, start_epochs_at};
use crate::format::names;
use crate::plan::action::{Action, Grade, Reason, Step};
use crate::plan::actions::context::Context;

use crate::words;

pub fn repair(context: &Context) -> Result<Action, Reason> {
    let (store, facts) = (context.store, context.partition()?);
    let copy_or_explain = |doubt: Reason, advice: &str| {
        from_other_replicas(context, facts, None, |source| source.copy_completely())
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
    let refusals = match from_other_replicas(context, facts, Some(first), |source| source.restore(losses)) {
        Ok(action) => return Ok(action),
        Err(refusals) => refusals,
    };
    let unsure = correct::correct(store, facts, Grade::Lossy)?;
    if !unsure.is_empty() {
        return context.consent.permit(unsure);
    }
    if facts.name().is_metadata_log() {
        return Err("The metadata log is never truncated. The finding says how to rejoin the quorum.".to_owned());
    }
    let lost =
        words::some_of(losses.iter().filter(|loss| !loss.offsets.is_empty()).map(|loss| words::offsets(&loss.offsets)));
    ensure_last_replica(context, facts, if lost.is_empty() { "bytes that may be records" } else { &lost }, &refusals)?;
    if let Some(doubt) = doubts.undecided.or(contradicted) {
        return Err(doubt);
    }
    let coordinators = Coordinators { store, node: context.node, cache: &context.shared.coordinators };
    salvage::salvage(&Evidence::gather(facts, coordinators, &context.consent.outcomes), losses)
}

pub fn repair_head(context: &Context) -> Result<Action, Reason> {
    let facts = context.partition()?;
    let Some(offsets) = &facts.losses.head else { return Ok(Action::default()) };
    let refusals = match from_other_replicas(context, facts, None, |source| source.restore_head(offsets.clone())) {
        Ok(action) => return Ok(action),
        Err(refusals) => refusals,
    };
    ensure_last_replica(context, facts, &words::offsets(offsets), &refusals)?;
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
    SourceReplica::ask(context.store, &context.consent.replicas, context.partition()?, SourceReplica::restore_epochs)
}

pub fn log_start_from_replica(context: &Context) -> Result<Action, Reason> {
    SourceReplica::ask(context.store, &context.consent.replicas, context.partition()?, SourceReplica::restore_start)
}

pub fn log_start_of_replica(context: &Context, facts: &PartitionFacts) -> Option<Offset> {
    let ask = |source: &SourceReplica| source.log_start_offset().ok_or_else(Reason::new);
    SourceReplica::ask(context.store, &context.consent.replicas, facts, ask).ok()
}

/// From another replica's files, or else from the leader. Gives the reason of each way that was asked for and fails.
fn from_other_replicas(
    context: &Context,
    facts: &PartitionFacts,
    first_loss: Option<&Loss>,
    restore: impl Fn(&SourceReplica) -> Result<Action, Reason>,
) -> Result<Action, Vec<Reason>> {
    let (store, consent, mut refusals) = (context.store, context.consent, Vec::new());
    if !consent.replicas.is_empty() && !facts.name().is_metadata_log() {
        match SourceReplica::ask(store, &consent.replicas, facts, |source| consent.permit(restore(source)?)) {
            Ok(action) => return Ok(action),
            Err(reason) => refusals.push(reason),
        }
    }
    if consent.refetch && facts.replicas.is_next_leader() && !consent.allow_data_loss {
        refusals.push("--refetch needs --allow-data-loss here, and another broker that leads already.".to_owned());
    } else if consent.refetch && facts.name().is_checkpointed() {
        match refetch::refetch(store, facts, first_loss) {
            Ok(action) => return Ok(action),
            Err(reason) => refusals.push(reason),
        }
    }
    Err(refusals)
}

/// A salvaged follower would rejoin the ISR, and never fetch what it lacks.
fn ensure_last_replica(
    context: &Context,
    facts: &PartitionFacts,
    lost: &str,
    refusals: &[Reason],
) -> Result<(), Reason> {
    let consent = context.consent;
    let is_last = facts.replicas.is_sole() || consent.last_copy || !facts.is_in_use();
    let refetch = if consent.refetch || facts.replicas.is_next_leader() {
        ""
    } else {
        "--refetch if another broker is its leader, or "
    };
    let replica = if consent.replicas.is_empty() { "--from-replica DIR" } else { "another replica" };
    let advice = match (consent.allow_data_loss, is_last) {
        (true, true) => return Ok(()),
        (false, true) => "To keep all the rest, add --allow-data-loss.".to_owned(),
        _ => format!("Use {refetch}{replica}. Only if no better replica exists, --allow-data-loss --last-copy."),
    };
    Err([&[format!("It has lost {lost}.")], refusals, &[facts.replicas.sentence(), advice]].concat().join(" "))
}
