//! Gives a metadata log the records that it has lost at its end. Where no other node's log reaches back that far, it
//! takes that node's snapshot and log instead, as it would from the leader of the quorum.

use std::cmp::Reverse;

use super::copy;
use super::restore::Restore;
use super::source_replica::{Gaps, SourceReplica};
use super::sources::Sources;
use crate::facts::partition::PartitionFacts;
use crate::facts::voters::{Role, position};
use crate::format::Offset;
use crate::format::checkpoint::encode_epochs;
use crate::format::names;
use crate::plan::action::{Action, Grade, Reason, Step, content_of};
use crate::plan::actions::context::Context;
use crate::state::replay::{Replay, replay};
use crate::sys::path::Shown;
use crate::words;

/// The action is empty unless something shows that the log has lost records.
pub fn catch_up(context: &Context, facts: &PartitionFacts) -> Result<Action, Reason> {
    let is_short = context.cluster.has_short_metadata_log(context.node);
    let Some(end) = is_short.then_some(Offset::MAX).or(facts.losses.metadata_end) else { return Ok(Action::default()) };
    let sources = Sources::of(context, facts);
    let restored = context.ensure_repairable().and_then(|()| match facts.scan.records() {
        0 => replace(context, facts),
        _ => (Restore { store: context.store, facts, sources: &sources }.tail(end, Gaps::None, false))
            .or_else(|reason| replace(context, facts).map_err(|other| format!("{reason} {other}"))),
    });
    // It may be the longest log itself.
    let shows_loss = facts.losses.metadata_end.is_some() || facts.losses.has_no_segments;
    restored.or_else(|reason| if shows_loss { Err(reason) } else { Ok(Action::default()) })
}

/// Takes the snapshots and segments of the node with the longest log. The vote in `quorum-state` stays.
pub fn replace(context: &Context, facts: &PartitionFacts) -> Result<Action, Reason> {
    ensure_had_records(facts)?;
    let (sources, mut usable, mut refusals) = (Sources::of(context, facts), Vec::new(), Vec::new());
    for source in &sources.replicas {
        match replay_of(context, facts, source)
            .and_then(|theirs| Ok((source, cost(context, facts, source, &theirs)?, theirs)))
        {
            Ok(found) => usable.push(found),
            Err(reason) => refusals.push(reason),
        }
    }
    let best = usable.into_iter().min_by_key(|(_, cost, theirs)| (cost.is_some(), Reverse(position(theirs))));
    let (source, cost, _) = best.ok_or_else(|| sources.explain(refusals))?;
    let description = format!("Replace its snapshots and segments with those of {}.", source.path().shown());
    let step = match cost {
        Some(cost) => Step::new(Grade::Lossy, facts.path(), format!("{description} {cost}")),
        None => Step::safe(facts.path(), description),
    };
    let mut action = context.consent.permit(Action::of(step.giving_up(Offset::MIN..Offset::MAX).restoring()))?;
    copy::replace_segments(&mut action, context.store, facts, source)?;
    let (ours, theirs) = (&facts.scan.partition_dir, &source.partition_dir);
    ours.metadata_snapshots.iter().for_each(|id| action.remove(ours.metadata_snapshot_path(*id)));
    for id in &theirs.metadata_snapshots {
        action.write(ours.metadata_snapshot_path(*id), content_of(source.store, &theirs.metadata_snapshot_path(*id))?);
    }
    action.write(ours.path.join(names::EPOCHS), encode_epochs(&source.epochs));
    Ok(action)
}

/// A node that was formatted anew has also forgotten its vote, and may have a new directory id.
fn ensure_had_records(facts: &PartitionFacts) -> Result<(), Reason> {
    let directory = &facts.scan.partition_dir;
    let had_records = facts.scan.end_offset() > Some(Offset::ZERO)
        || directory.metadata_snapshots.iter().any(|id| id.end_offset > Offset::ZERO)
        || !directory.producer_snapshots.is_empty()
        || !facts.scan.epoch_entries().is_empty();
    had_records.then_some(()).ok_or_else(|| "Nothing shows that it ever had records. Was it formatted anew?".to_owned())
}

/// The source's metadata, if it is complete and goes further than any batch or snapshot of this log.
fn replay_of(context: &Context, facts: &PartitionFacts, source: &SourceReplica) -> Result<Replay, Reason> {
    copy::ensure_complete(facts, source)?;
    let theirs = replay(source.store, &source.partition_dir, None);
    let are_snapshots_valid =
        source.facts().scan.metadata_snapshots.iter().all(|(_, fault)| fault.get() == Some(&None));
    if !theirs.is_complete || theirs.contradiction.is_some() || !are_snapshots_valid {
        return Err(source.refusal("does not replay to its end"));
    }
    let in_log = facts.scan.epoch_runs().map(|run| (run.epoch, run.last_offset + 1));
    let in_snapshots = facts.scan.partition_dir.metadata_snapshots.iter().map(|id| (id.epoch, id.end_offset));
    let is_ahead = in_log.chain(in_snapshots).any(|(epoch, end)| epoch > theirs.epoch || end > theirs.end_offset);
    let has_as_much = context.node.metadata.replay.as_ref().is_some_and(|ours| {
        let is_intact = facts.losses.inside.is_empty() && !facts.scan.segments.is_empty();
        is_intact && ours.is_complete && position(ours) >= position(&theirs)
    });
    if is_ahead || has_as_much {
        return Err(source.refusal("is not ahead of this metadata log"));
    }
    Ok(theirs)
}

/// What makes the copy lossy. It fails if the source is of another history.
fn cost(
    context: &Context,
    facts: &PartitionFacts,
    source: &SourceReplica,
    theirs: &Replay,
) -> Result<Option<String>, Reason> {
    let node = context.node;
    if !is_same_history(context, facts, source, theirs)? {
        return Ok(Some("Nothing shows that the two logs are of one history.".to_owned()));
    }
    if node.metadata.role == Some(Role::Observer) {
        return Ok(None);
    }
    // With the source's log, this voter helps to elect it.
    let members = context.cluster.summaries.iter().filter_map(|it| Some(&it.start.as_ref()?.member));
    let further = members.chain([&node.member]).find(|member| member.reached > Some(position(theirs)));
    Ok(match (further, node.metadata.election.as_ref().map(|election| &election.unknown[..])) {
        (Some(member), _) => {
            let id = member.node_id.unwrap_or(-1);
            Some(format!("The metadata log of node {id} went further, and those records may have been committed."))
        }
        (_, Some([])) => None,
        (_, Some(ids)) => {
            Some(format!("Voter {} was not given, and may have committed records that it lacks.", words::some_of(ids)))
        }
        (_, None) => Some("Another voter may have committed records that it lacks.".to_owned()),
    })
}

/// A cluster that was formatted anew has the same id, and uses the same epochs again. So it takes an identical batch
/// or a topic id in common. `false` where this log has batches, but no snapshot to show its topics.
fn is_same_history(
    context: &Context,
    facts: &PartitionFacts,
    source: &SourceReplica,
    theirs: &Replay,
) -> Result<bool, Reason> {
    let another = || Err(source.refusal("has another history than this metadata log"));
    let last = facts.scan.epoch_runs().next_back().map(|run| run.last_offset);
    if let Some(last) = last.filter(|last| Some(*last) >= source.facts().scan.first_offset()) {
        let batch =
            |log: &SourceReplica| Ok::<_, Reason>(log.run(&(last..last + 1), Gaps::None, false)?.map(|run| run.first));
        return if batch(&SourceReplica::of(context.store, facts))? == batch(source)? { Ok(true) } else { another() };
    }
    let topics = Vec::from_iter(context.node.metadata.replay.iter().flat_map(|ours| ours.image.topics.keys()));
    match last {
        _ if topics.iter().any(|id| theirs.image.topics.contains_key(id)) => Ok(true),
        None if topics.is_empty() => Ok(true),
        Some(_) if topics.is_empty() && facts.scan.first_offset() > Some(Offset::ZERO) => Ok(false),
        _ => another(),
    }
}
