//! Gives a replica the batches that others have, where its own files show no damage: a tail that never reached its
//! disk, a gap that was salvaged, or its entire log.
//!
//! Kafka elects a leader from the ISR, and not by the length of its log. The followers then truncate their logs to
//! match. So every replica that can be elected needs every batch of the winning history.

use super::restore::Restore;
use super::source_replica::{Gaps, SourceReplica};
use super::sources::Sources;
use super::{copy, log_start, metadata_log, refetch, splice};
use crate::facts::assignment::Absent;
use crate::facts::cluster::summary::LossCause;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::batch::Header;
use crate::format::identity::encode_topic_id;
use crate::format::names::{self, CheckpointKind, Part, PartitionDirKind};
use crate::plan::action::{Action, Reason, Step};
use crate::plan::actions::context::{Context, Means};
use crate::plan::actions::segment_files::create_segment;
use crate::plan::peers::Peers;
use crate::scan::segment::Segment;
use crate::store::content::Content;
use crate::store::edit::{Edit, Stage};
use crate::sys::path::Shown;
use crate::words;

/// The action is empty if the replica lacks nothing that it needs.
pub fn catch_up(context: &Context) -> Result<Action, Reason> {
    let facts = context.partition()?;
    if facts.name().kind != PartitionDirKind::Live || facts.log_dir.is_live || !facts.losses.inside.is_empty() {
        return Ok(Action::default());
    }
    if facts.name().is_metadata_log() {
        return metadata_log::catch_up(context, facts);
    }
    if let Some(action) =
        [log_start::settle, doubtful_head, doubtful_gap].iter().find_map(|action| action(context, facts))
    {
        return Ok(action);
    }
    let peers = context.peers(facts);
    let has_lost_tail = facts.losses.unflushed_tail.is_some()
        || facts.scan.segments.is_empty()
        || context.shared.proven_tails.contains(facts.path());
    let needed = peers.map(|peers| peers.needed(has_lost_tail)).unwrap_or_default();
    let has_source_nodes =
        !context.shared.source_nodes.is_empty() || (has_lost_tail && Sources::strays(context, facts).next().is_some());
    if needed.is_empty() && !has_source_nodes {
        return Ok(Action::default());
    }
    let lacks = |reason: Reason| {
        format!("It still lacks {}, which another replica has. {reason}", words::offset_ranges(needed.iter()))
    };
    match from_sources(context, facts, peers, !needed.is_empty()) {
        Ok(action) if !action.is_empty() => Ok(action),
        // A replica that is only read may be the one that is behind, or of another history.
        _ if needed.is_empty() => Ok(Action::default()),
        _ if let Some(conflict) = peers.and_then(|peers| peers.conflict()) => Err(conflict),
        _ if let Some((peers, offset)) = peers.and_then(|peers| Some((peers, peers.diverges_at()?))) => {
            leave_losing_history(context, facts, peers, offset)
        }
        outcome => Err(lacks(outcome.err().unwrap_or_default())),
    }
}

/// The first step for a replica whose directory is gone. The next round fills it.
pub fn create_directory(context: &Context, absent: &Absent) -> Action {
    let (name, log_dir) = (&absent.name, &context.node.log_dirs[absent.log_dir]);
    let election = context
        .cluster
        .elections_of(name)
        .filter(|it| !it.history.winning.is_empty())
        .max_by_key(|it| it.candidates.is_some());
    let is_electable = election.is_some_and(|election| {
        election.candidates.iter().flatten().any(|it| it.node == Some(context.node_number) && it.replica.is_none())
    });
    let has_source =
        election.is_some() || context.shared.source_nodes.iter().any(|it| it.replicas_of(name).next().is_some());
    // Where the entire volume is empty, the wrong one may be mounted. Only an election is a reason to fill it.
    let is_wanted = is_electable || (absent.past_end.is_some() && has_source);
    if !is_wanted || absent.in_the_way.is_some() || log_dir.scan.is_live {
        return Action::default();
    }
    let path = log_dir.path().join(name.to_string());
    let in_metadata = context.node.metadata.image().known().and_then(|image| image.topic_id(&name.topic));
    let mut action = Action::of(Step::safe(&path, "Create it."));
    action.add(Stage::Logs, Edit::CreateDirectory(path.clone()));
    if let Some(id) = election
        .filter(|_| is_electable)
        .and_then(|it| it.history.topic_id)
        .or(in_metadata)
        .or(election.and_then(|it| it.history.topic_id))
    {
        action.write(path.join(names::PARTITION_METADATA), encode_topic_id(id));
    }
    action
}

fn from_sources(
    context: &Context,
    facts: &PartitionFacts,
    peers: Option<Peers>,
    is_needed: bool,
) -> Result<Action, Reason> {
    let sources = Sources::of(context, facts);
    let restore = Restore { store: context.store, facts, sources: &sources };
    let end = facts.scan.end_offset().unwrap_or_default();
    let has_salvaged_gaps = facts.scan.segments.iter().any(|segment| !segment.summary.salvaged.is_empty())
        || !facts.losses.salvaged_between.is_empty();
    let goes_further = |source: &SourceReplica| {
        source.run(&(end..source.winning_below), Gaps::None, false).is_ok_and(|run| run.is_some())
    };
    if !is_needed && !has_salvaged_gaps && !sources.replicas.iter().any(goes_further) {
        return Ok(Action::default());
    }
    context.ensure_repairable()?;
    if facts.scan.size_bytes() == 0 {
        ensure_same_topic(context, facts)?;
        ensure_sources_agree(&sources)?;
    }
    let unsalvaged = restore.salvaged_gaps()?;
    if !unsalvaged.is_empty() {
        return Ok(unsalvaged);
    }
    let copy = || match copy::entire_log(context, facts, &sources) {
        Ok(action) if action.loses_nothing() => Ok(action),
        entire => match (splice::splice(context, &restore), entire) {
            (Some(Ok(action)), _) if action.loses_nothing() => Ok(action),
            (Some(spliced), Err(reason)) => spliced.map_err(|other| format!("{reason} {other}")),
            (_, entire) => entire,
        },
    };
    if facts.scan.size_bytes() == 0
        && let Ok(action) = copy()
    {
        return Ok(action);
    }
    // No source is complete, so the batches are appended run by run.
    let firsts =
        sources.replicas.iter().filter_map(|it| it.run(&(Offset::ZERO..it.winning_below), Gaps::None, false).ok()?);
    if facts.scan.segments.is_empty()
        && !facts.may_be_compacted
        && let Some(first) = firsts.map(|run| run.first.base_offset).min()
    {
        peers.map_or(Ok(()), |peers| ensure_no_loss_before(peers, first))?;
        let mut action = Action::of(Step::safe(facts.path(), format!("Start its log at offset {first}.")));
        create_segment(&mut action, context.store, facts, first, Content::default());
        if let Some(snapshot) = sources.replicas.iter().find_map(|source| tiered_snapshot(source, first)) {
            action.write(facts.scan.partition_dir.numbered(first, Part::ProducerSnapshot), snapshot);
        }
        return Ok(action);
    }
    if peers.is_some_and(|peers| !peers.own.lacks.overlaps(&(end..Offset::MAX)))
        && !sources.replicas.iter().any(goes_further)
    {
        return copy();
    }
    let is_committed = peers.is_some_and(|peers| peers.election.history.committed_end > end);
    restore.tail(Offset::MAX, Gaps::None, is_committed).or_else(|reason| {
        // No replica has what salvage removed, so the batches after it come with the gap, as a follower gets them.
        let is_lost_everywhere = peers.is_some_and(|peers| !peers.election.history.winning.overlaps(&(end..end + 1)));
        let with_gap = is_lost_everywhere.then(|| restore.tail(Offset::MAX, Gaps::Salvaged, is_committed).ok());
        with_gap
            .flatten()
            .map_or_else(copy, Ok)
            .map_err(|other| if other == reason { reason } else { format!("{reason} {other}") })
    })
}

/// A log that starts after another replica's loss would pass for complete, as if retention had deleted those records.
fn ensure_no_loss_before(peers: Peers, first: Offset) -> Result<(), Reason> {
    let refusal = peers.others().find_map(|other| {
        let lost =
            peers.summary_of(other).lost_by(|cause| cause != LossCause::Salvaged).within(Offset::ZERO..first).span()?;
        Some(format!(
            "{} has lost {}, and must be salvaged first.",
            peers.path_of(other).shown(),
            words::offsets(&lost)
        ))
    });
    refusal.map_or(Ok(()), Err)
}

/// Only this shows the transactions that began in remote segments.
fn tiered_snapshot(source: &SourceReplica, offset: Offset) -> Option<Content> {
    let facts = Some(source.facts()).filter(|facts| facts.is_tiered())?;
    facts
        .scan
        .producer_state
        .snapshots
        .iter()
        .find(|it| it.offset == offset && it.parses() && it.disagreement.is_none())?;
    source.store.content(&source.partition_dir.numbered(offset, Part::ProducerSnapshot)).ok()
}

/// Without topic ids, an empty log that shows no loss may be of a topic that was deleted and created again.
fn ensure_same_topic(context: &Context, facts: &PartitionFacts) -> Result<(), Reason> {
    let shows_loss =
        facts.scan.segments.is_empty() || facts.entry(CheckpointKind::HighWatermark) > facts.scan.end_offset();
    let has_id = facts.scan.known_topic_id().is_some() || facts.assignment.known().is_some();
    if shows_loss || has_id || !context.consent.replicas.is_empty() {
        return Ok(());
    }
    Err("It has no topic id, so those records may be of a deleted topic of that name. If they are not, name that \
         replica's node with --from-replica."
        .to_owned())
}

/// An empty log has no batch to prove a source by. Two logs of one history have the same batch where the shorter ends.
fn ensure_sources_agree(sources: &Sources) -> Result<(), Reason> {
    let is_comparable = |it: &&SourceReplica| !it.is_partial && !it.facts().may_be_compacted && !it.is_doubtful();
    let replicas: Vec<_> = sources.replicas.iter().filter(is_comparable).collect();
    let ends = replicas.iter().filter_map(|it| Some(it.facts().scan.end_offset()?.min(it.winning_below)));
    let Some(end) = ends.filter(|end| *end > Offset::ZERO).min() else { return Ok(()) };
    let last_batch = |source: &SourceReplica| Some(source.run(&(end - 1..end), Gaps::None, false).ok()??.first);
    let batches: Vec<_> = replicas.iter().filter_map(|source| Some((source, last_batch(source)?))).collect();
    let differ = |[(_, one), (_, other)]: &&[(_, Header); 2]| one != other && one.leader_epoch == other.leader_epoch;
    match batches.array_windows().find(differ) {
        None => Ok(()),
        Some([(one, _), (other, _)]) => Err(one.refusal(&format!(
            "and {} have different batches at offset {}. `kafsck compare` shows how they differ",
            other.path().shown(),
            end - 1
        ))),
    }
}

/// Retention may explain why the first segments are gone: after a crash, or where the epoch file is lost as well. If no
/// other replica has deleted those records, they are restored. Retention can delete them again.
fn doubtful_head(context: &Context, facts: &PartitionFacts) -> Option<Action> {
    let first = facts.scan.first_offset().filter(|first| *first > Offset::ZERO && !facts.may_be_tiered())?;
    let lacks_epochs = facts.scan.epoch_entries().is_empty() && facts.scan.epoch_runs().any(|run| run.epoch.is_set());
    if (facts.losses.doubtful_head.is_none() && !lacks_epochs) || context.ensure_repairable().is_err() {
        return None;
    }
    let sources = Sources::of(context, facts);
    let of_sources = sources.replicas.iter().filter_map(|source| Some(source.epochs.first()?.start_offset)).min();
    let start = facts.losses.doubtful_head.as_ref().map(|head| head.start).or(of_sources)?;
    let offsets = Some(start.max(facts.entry(CheckpointKind::LogStart).unwrap_or_default())..first)
        .filter(|it| !it.is_empty())?;
    let is_lost = context.peers(facts).is_some_and(|peers| peers.own.lacks.overlaps(&offsets));
    let action = match facts.may_be_compacted {
        _ if !is_lost && sources.replicas.iter().any(|source| source.may_have_deleted(offsets.start)) => return None,
        true => copy::entire_log(context, facts, &sources),
        false => Restore { store: context.store, facts, sources: &sources }.head(offsets),
    };
    action.ok()
}

/// In a compacted log, one index that points past the end of its segment may itself be the damage. Another replica
/// with a batch at that offset shows that the segment was cut.
fn doubtful_gap(context: &Context, facts: &PartitionFacts) -> Option<Action> {
    let indexed_in_gap = |segment: &Segment| {
        let gap = segment.end_offset()..segment.files.next_base_offset?;
        segment.last_indexed_offsets().find(|offset| gap.contains(offset) && *offset > segment.files.base_offset)
    };
    let offset = facts.scan.segments.iter().filter(|_| facts.may_be_compacted).find_map(indexed_in_gap)?;
    context.ensure_repairable().ok()?;
    let mut sources = Sources::of(context, facts);
    sources
        .replicas
        .retain(|source| source.run(&(offset..offset + 1), Gaps::None, false).is_ok_and(|run| run.is_some()));
    copy::entire_log(context, facts, &sources).ok()
}

/// Its own records were never committed, but they are intact, so it takes consent to give them up.
fn leave_losing_history(
    context: &Context,
    facts: &PartitionFacts,
    peers: Peers,
    offset: Offset,
) -> Result<Action, Reason> {
    if !peers.loses_committed_records_as_leader() || context.means < Means::Any {
        return Ok(Action::default());
    }
    if !context.consent.refetch {
        return Err(format!(
            "It can be elected, and from offset {offset} it has uncommitted records in the place of committed ones. To \
             replace them with the committed ones, add --refetch."
        ));
    }
    refetch::from_offset(context, facts, offset)
}
