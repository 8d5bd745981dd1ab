//! Truncates a follower back to its first loss, so that it fetches the rest from the leader.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::source_replica::{Gaps, SourceReplica};
use super::sources::Sources;
use crate::facts::loss::{Loss, LossCause};
use crate::facts::partition::PartitionFacts;
use crate::facts::{Fact, Unknown};
use crate::format::Offset;
use crate::format::checkpoint::encode_epochs;
use crate::format::names::{self, CheckpointKind, Part};
use crate::plan::action::{Action, Grade, Reason, Step};
use crate::plan::actions::context::{Context, Means};
use crate::plan::actions::segment_files::{create_segment, remove_segment, splice_log};
use crate::plan::peers::{Peers, is_reliable};
use crate::scan::log::Log;
use crate::scan::walker::Item;
use crate::store::content::Content;
use crate::sys::path::Shown;
use crate::words::{self, shell_word};

/// Without `first_loss`, the log's head is gone, and all of it is refetched.
pub fn refetch(context: &Context, facts: &PartitionFacts, first_loss: Option<&Loss>) -> Result<Action, Reason> {
    let (store, scan, name) = (context.store, &facts.scan, &facts.name().partition);
    if facts.replicas.is_sole() {
        return Err("--refetch has nothing to fetch from.".to_owned());
    }
    if facts.replicas == Fact::Unknown(Unknown::MetadataLogNotGiven) {
        return Err(
            "--refetch needs all of the node's directories, whose metadata log tells whether there are other replicas."
                .to_owned(),
        );
    }
    let leader = context.peers(facts).map(|peers| find_leader(context, facts, peers)).transpose()?.flatten();
    let log_start = facts.log_start.offset.max(scan.first_offset()).unwrap_or_default();
    // A partial refetch can miss a tombstone that the leader has cleaned, and so revive its key.
    let cut = first_loss.filter(|loss| !facts.may_be_compacted && loss.offsets.start > log_start);
    // The leader would never replace a false batch before the cut.
    let cut = cut.filter(|loss| leader.is_none() || !has_false_batch_before(context, facts, loss.offsets.start));
    let head = facts.entry(CheckpointKind::LogStart).unwrap_or_default();
    let end = cut.map_or(if first_loss.is_some() { log_start } else { head }, |loss| loss.offsets.start);

    let mut action = Action::default();
    let is_dropped =
        |base_offset| cut.is_none_or(|loss| base_offset > facts.scan.segments[loss.segment].files.base_offset);
    scan.segments
        .iter()
        .filter(|segment| is_dropped(segment.files.base_offset))
        .for_each(|segment| remove_segment(&mut action, facts, segment));
    scan.partition_dir
        .orphans
        .iter()
        .for_each(|(offset, part)| action.remove(scan.partition_dir.numbered(*offset, *part)));
    let stale_snapshots = scan.partition_dir.producer_snapshots.iter().filter(|offset| cut.is_none() || **offset > end);
    stale_snapshots.for_each(|offset| action.remove(scan.partition_dir.numbered(*offset, Part::ProducerSnapshot)));
    match cut {
        Some(loss) => splice_log(
            &mut action,
            store,
            facts,
            &facts.scan.segments[loss.segment],
            vec![(loss.range.start..facts.scan.segments[loss.segment].size_bytes, Content::default())],
        )?,
        None => create_segment(&mut action, store, facts, end, Content::default()),
    }
    if !scan.epoch_entries().is_empty() {
        let kept = scan
            .epoch_entries()
            .iter()
            .filter(|entry| entry.start_offset < end && (cut.is_some() || facts.is_tiered()));
        action.write(scan.partition_dir.path.join(names::EPOCHS), encode_epochs(&kept.copied().collect::<Vec<_>>()));
    }
    for kind in [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark] {
        action.lower_entry(facts, kind, end);
    }
    if facts.entry(CheckpointKind::Cleaner).is_some() {
        action.set_entry(facts.checkpoint_path(CheckpointKind::Cleaner), name, None);
    }

    let description = match cut {
        Some(_) => format!("Truncate the log at offset {end}, so that the broker fetches the rest from the leader."),
        None if facts.may_be_compacted => {
            "Empty the log, so that the broker fetches all of it. Part of a compacted log could revive deleted keys."
                .to_owned()
        }
        None => "Empty the log, so that the broker fetches all of it.".to_owned(),
    };
    let given_up = scan
        .end_offset()
        .filter(|old_end| *old_end > end)
        .map(|old_end| format!("This replica gives up {}, intact records included.", words::offsets(&(end..old_end))));
    let caution = match leader {
        Some(path) if facts.is_tiered() => {
            format!("{} has the complete log, if remote storage has all that precedes its first segment.", path.shown())
        }
        Some(path) => format!("{} has the complete log.", path.shown()),
        None => format!(
            "{} Go on only if another broker leads {name} now: `kafka-topics.sh --bootstrap-server \"$BROKER\" --describe --topic {}`",
            facts.replicas.sentence(),
            shell_word(&name.topic)
        ),
    };
    action.say(
        Step::new(Grade::Refetch, &scan.partition_dir.path, description)
            .giving_up(cut.map_or(Offset::MIN, |_| end)..Offset::MAX)
            .caution(given_up)
            .caution(caution),
    );
    Ok(action)
}

/// Whether a replica on this machine has the complete log.
pub fn has_leader_here(context: &Context, facts: &PartitionFacts) -> bool {
    let leader = context.peers(facts).and_then(|peers| find_leader(context, facts, peers).ok()?);
    leader.is_some_and(|path| context.cluster.replicas_of(&facts.name().partition).any(|(_, it)| it.path() == path))
}

/// For a log whose segments cannot be put in order, where another node of the cluster was given.
pub fn instead_of(context: &Context, refusal: Reason) -> Result<Action, Reason> {
    let facts = context.partition()?;
    match context.peers(facts).map(|peers| find_leader(context, facts, peers)) {
        Some(Ok(Some(_))) if context.means == Means::Any && context.consent.refetch => refetch(context, facts, None),
        Some(Ok(Some(leader))) => {
            Err(format!("{refusal} To replace the log with that of {}, add --refetch.", leader.shown()))
        }
        _ => Err(refusal),
    }
}

/// Truncates before the batch that has `offset`.
pub fn from_offset(context: &Context, facts: &PartitionFacts, offset: Offset) -> Result<Action, Reason> {
    let (directory, mut cut) = (&facts.scan.partition_dir, None);
    let walked = Log::open(context.store, directory).walk(offset, |_, _, item| match item {
        Item::Batch(batch) if batch.header.last_offset >= offset => {
            let (segment, range) =
                (directory.segment_holding(batch.header.last_offset), batch.position..batch.position);
            cut = Some(Loss { cause: LossCause::Tail, segment, range, offsets: batch.header.offsets(), header: None });
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    walked.map_err(|error| format!("{error}."))?;
    cut.map_or_else(|| Ok(Action::default()), |cut| refetch(context, facts, Some(&cut)))
}

/// Whether another replica has a different batch that ends there, of the same leader epoch.
fn has_false_batch_before(context: &Context, facts: &PartitionFacts, offset: Offset) -> bool {
    let batch = |replica: &SourceReplica| Some(replica.run(&(offset - 1..offset), Gaps::None, false).ok()??.first);
    let own = SourceReplica::of(context.store, facts);
    let Some(ours) = batch(&own) else { return false };
    let sources = Sources::of(context, facts);
    sources.replicas.iter().filter_map(batch).any(|theirs| theirs.leader_epoch == ours.leader_epoch && theirs != ours)
}

/// A given replica from which this one can get everything again. It is `None` where the leader may be a broker that
/// was not given, as `--refetch` asserts.
fn find_leader(context: &Context, facts: &PartitionFacts, peers: Peers) -> Result<Option<PathBuf>, Reason> {
    peers.conflict().map_or(Ok(()), Err)?;
    let complete: Vec<_> = (peers.others())
        .filter(|other| other.divergence.is_none() && other.lacks.is_empty() && peers.can_replace(other, facts))
        .filter(|other| peers.summary_of(other).is_intact())
        .filter(|other| context.cluster.suspects_in(&facts.name().partition, other).is_empty())
        .collect();
    if let Some(other) = complete.iter().find(|other| is_reliable(&peers.nodes[other.node])) {
        return Ok(Some(peers.path_of(other)));
    }
    let may_lead = |id: &i32| {
        context.consent.allow_data_loss
            || facts.replicas.known().is_some_and(|others| others.in_sync.contains(id) || others.eligible.contains(id))
    };
    let is_elsewhere = peers.not_given(&facts.replicas).iter().any(may_lead);
    match complete.first() {
        _ if is_elsewhere && peers.can_lead_next() && lacks_controller(context) => Err(
            "--refetch is refused: too many voters are stopped for the ISR to have changed, so this replica can still be \
             elected. Give the other nodes too, or their digests."
                .to_owned(),
        ),
        _ if is_elsewhere => Ok(None),
        Some(other) => Err(format!(
            "--refetch cannot rely on {}, since its broker was or may have been running when it was read. If that broker \
             leads now, give this node alone.",
            peers.path_of(other).shown()
        )),
        None => Err("--refetch has nothing to fetch from: no other replica that could lead is complete.".to_owned()),
    }
}

/// Whether the voters on this machine are stopped, and the rest are no majority.
fn lacks_controller(context: &Context) -> bool {
    let is_stopped =
        |id: &i32| context.cluster.nodes.iter().any(|it| it.facts.given.id() == Some(*id) && !it.facts.may_be_live());
    let mut elections = context.cluster.forecast.iter().flat_map(|it| &it.quorum).map(|quorum| &quorum.election);
    elections.any(|it| it.voters.iter().filter(|id| !is_stopped(id)).count() < it.majority())
}
