//! Takes complete files from one source replica: its entire log, or its epoch file and log start offset.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use super::keys;
use super::source_replica::{Gaps, SourceReplica};
use super::sources::Sources;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summarizer;
use crate::facts::cluster::summary::LossCause;
use crate::facts::partition::PartitionFacts;
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::{LeaderEpoch, Offset, OffsetRange};
use crate::plan::action::{Action, Grade, Reason, Step, content_of};
use crate::plan::actions::context::Context;
use crate::plan::actions::segment_files::{create_segment, remove_segment};
use crate::scan::log::Log;
use crate::scan::segment::Segment;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::sys::path::Shown;
use crate::words;

/// Two compacted replicas cannot be spliced: one may have dropped a tombstone that the other needs.
pub fn entire_log(context: &Context, facts: &PartitionFacts, sources: &Sources) -> Result<Action, Reason> {
    let (mut complete, mut refusals) = (Vec::new(), Vec::new());
    for source in &sources.replicas {
        match ensure_complete(facts, source)
            .and_then(|()| ensure_salvage_stands(context, facts, source))
            .and_then(|()| prove_same_epochs(facts, source, Offset::MAX))
            .and_then(|()| ensure_not_older(facts, source))
            .and_then(|()| ensure_same_last_batch(context.store, facts, source))
        {
            Ok(()) => complete.push(source),
            Err(reason) => refusals.push(reason),
        }
    }
    complete.sort_by_key(|it| (Reverse(it.facts().scan.end_offset()), it.facts().scan.first_offset()));
    let is_start_confirmed =
        sources.replicas.iter().any(|it| it.confirmed_log_start(Offset::ZERO) > Some(Offset::ZERO));
    let mut permitted = None;
    for source in &complete {
        match context.consent.permit(Action::of(describe(context, facts, source, &complete)?)) {
            // With consent, a source that loses nothing still comes first.
            Ok(described) if described.steps[0].grade == Grade::Safe => {
                permitted = Some((source, described));
                break;
            }
            Ok(described) => drop(permitted.get_or_insert((source, described))),
            Err(reason) => refusals.push(reason),
        }
    }
    let (source, described) = permitted.ok_or_else(|| sources.explain(refusals))?;
    replace(context.store, facts, source, described, is_start_confirmed)
}

/// Adds the edits to `action`, which describes them.
fn replace(
    store: &Store,
    facts: &PartitionFacts,
    source: &SourceReplica,
    mut action: Action,
    is_start_confirmed: bool,
) -> Result<Action, Reason> {
    replace_segments(&mut action, store, facts, source)?;
    // Where only the epoch file says that records were deleted, that file may be the damage.
    let (mut epochs, their_start) = (source.epochs.clone(), source.facts().log_start);
    let is_unconfirmed = !is_start_confirmed && their_start.in_epochs > their_start.offset;
    if let Some((first, start)) = epochs.first_mut().zip(their_start.offset).filter(|_| is_unconfirmed) {
        first.start_offset = start;
    }
    action.write(facts.path().join(names::EPOCHS), encode_epochs(&epochs));
    let name = &facts.name().partition;
    action.set_entry(facts.checkpoint_path(CheckpointKind::Cleaner), name, None);
    // What the source has deleted must not return here. Its entry counts only if its epoch file agrees.
    let start =
        source.log_start_offset().filter(|start| source.epochs.first().is_some_and(|it| it.start_offset == *start));
    if start > facts.entry(CheckpointKind::LogStart).max(Some(Offset::ZERO)) {
        action.set_entry(facts.checkpoint_path(CheckpointKind::LogStart), name, start);
    }
    // The keys, not the offsets, show what the copy keeps.
    action.steps = action.steps.into_iter().map(|step| step.giving_up(Offset::MIN..Offset::MAX).restoring()).collect();
    Ok(action)
}

/// With their indexes and producer snapshots.
pub fn replace_segments(
    action: &mut Action,
    store: &Store,
    facts: &PartitionFacts,
    source: &SourceReplica,
) -> Result<(), Reason> {
    let (ours, theirs) = (&facts.scan.partition_dir, &source.partition_dir);
    facts.scan.segments.iter().for_each(|segment| remove_segment(action, facts, segment));
    ours.orphans.iter().for_each(|(offset, part)| action.remove(ours.numbered(*offset, *part)));
    ours.producer_snapshots.iter().for_each(|offset| action.remove(ours.numbered(*offset, Part::ProducerSnapshot)));
    for files in &theirs.segments {
        let content = |part| content_of(source.store, &theirs.path_of(files, part));
        create_segment(action, store, facts, files.base_offset, content(Part::Log)?);
        if files.has(Part::TxnIndex) {
            action.write(ours.numbered(files.base_offset, Part::TxnIndex), content(Part::TxnIndex)?);
        }
    }
    for offset in &theirs.producer_snapshots {
        let content = content_of(source.store, &theirs.numbered(*offset, Part::ProducerSnapshot))?;
        action.write(ours.numbered(*offset, Part::ProducerSnapshot), content);
    }
    Ok(())
}

pub fn epochs(facts: &PartitionFacts, source: &SourceReplica) -> Result<Action, Reason> {
    prove_same_epochs(facts, source, Offset::MAX)?;
    let (path, end) = (facts.path().join(names::EPOCHS), facts.scan.end_offset());
    let entries: Vec<_> = source.epochs.iter().filter(|entry| Some(entry.start_offset) <= end).copied().collect();
    let mut action = Action::of(Step::safe(&path, format!("Take its entries from {}.", source.path().shown())));
    action.write(path, encode_epochs(&entries));
    Ok(action)
}

pub fn epochs_and_log_start(facts: &PartitionFacts, source: &SourceReplica) -> Result<Action, Reason> {
    let (name, path) = (&facts.name().partition, facts.checkpoint_path(CheckpointKind::LogStart));
    let start = source.log_start_offset().ok_or_else(|| source.refusal("has no log start offset either"))?;
    let mut action = epochs(facts, source)?;
    action.say(Step::safe(&path, format!("Take the log start offset of {name}, {start}, from the same replica.")));
    action.set_entry(path, name, Some(start));
    Ok(action)
}

pub fn ensure_complete(facts: &PartitionFacts, source: &SourceReplica) -> Result<(), Reason> {
    if !source.store.archives.faults_at(&source.partition_dir.path).is_empty() {
        return Err(
            source.refusal("is in a damaged archive, which may lack segments, so it cannot be copied completely")
        );
    }
    if source.is_partial {
        return Err(source.refusal("has only some of the batches, so it cannot be copied completely"));
    }
    source.ensure_not_suspect(&(Offset::MIN..Offset::MAX))?;
    let theirs = source.facts();
    let has_fault = |segment: &Segment| segment.failure.is_some() || !segment.summary.faults.is_empty();
    // In a compacted log, only the other files show a missing segment.
    let is_damaged = !source.gaps.is_empty()
        || theirs.scan.segments.iter().any(has_fault)
        || theirs.segments.iter().any(|segment| segment.overlap.is_some() || segment.true_base_offset.is_some())
        || !theirs.losses.inside.is_empty()
        || theirs.losses.head.is_some()
        || theirs.epoch_disagreement.is_some_and(|it| source.epoch_at(it.offset) != Some(it.in_batch));
    let end = theirs.scan.end_offset();
    if is_damaged || end.is_none() || end < facts.losses.flushed_end.or(facts.scan.end_offset()) {
        Err(source.refusal("is damaged or behind, so it cannot be copied completely"))
    } else if end > Some(source.winning_below) {
        Err(source.refusal("has diverged from the other replicas"))
    } else {
        Ok(())
    }
}

fn salvaged_in(source: &SourceReplica) -> OffsetSet {
    summarizer::of_facts(source.facts()).lost_by(|cause| cause == LossCause::Salvaged)
}

fn are_all_read(context: &Context, facts: &PartitionFacts) -> bool {
    context.peers(facts).is_some_and(|peers| peers.are_all_read(&facts.replicas))
}

/// A compacted log has no other way to get what a salvaged one has kept. It never fetches the gaps afterwards, so no
/// replica may still have their records.
fn ensure_salvage_stands(context: &Context, facts: &PartitionFacts, source: &SourceReplica) -> Result<(), Reason> {
    let salvaged = salvaged_in(source);
    if salvaged.is_empty() {
        Ok(())
    } else if !source.facts().may_be_compacted
        || !summarizer::of_facts(facts).intact().shared_with(&salvaged).is_empty()
    {
        Err(source.refusal("was salvaged, so it cannot be copied completely"))
    } else if !are_all_read(context, facts) && !context.consent.last_copy {
        Err(source.refusal(
            "was salvaged, and a replica that was not given may have what it lacks. If none has, add --allow-data-loss --last-copy",
        ))
    } else {
        Ok(())
    }
}

/// It is lossy if the source lacks what this replica has, or what another of the `complete` sources has.
fn describe(
    context: &Context,
    facts: &PartitionFacts,
    source: &SourceReplica,
    complete: &[&SourceReplica],
) -> Result<Step, Reason> {
    let (from, theirs, is_empty) = (source.path().shown(), source.facts(), facts.scan.size_bytes() == 0);
    let is_compacted = facts.may_be_compacted || theirs.may_be_compacted;
    let why = if is_compacted { ", since compacted replicas cannot be spliced" } else { "" };
    let description = match is_empty {
        true => format!("Restore the entire log from {from}."),
        false => format!("Replace the entire log with {from}{why}."),
    };
    // A shorter replica may lack the tombstones of keys that it still has.
    let as_long = complete
        .iter()
        .filter(|it| it.path() != source.path() && it.facts().scan.end_offset() >= theirs.scan.end_offset());
    let others = as_long.map(|it| (it.store, it.facts(), format!("{}'s", it.path().shown())));
    let mut cost = None;
    for (store, other, whose) in
        [(context.store, facts, "this replica's".to_owned())].into_iter().chain(others).filter(|_| is_compacted)
    {
        let lacking = keys::only_in(store, other, source).map_err(|error| format!("{error}."))?;
        let keys = words::counted(lacking, "key");
        cost = cost.or((lacking > 0).then(|| {
            format!("It lacks {whose} value of {keys}: either they have since been deleted, or it has lost them.")
        }));
    }
    let confirmed = theirs.scan.first_offset().and_then(|first| source.confirmed_log_start(first));
    let their_start =
        if theirs.is_tiered() { theirs.log_start.offset } else { confirmed.or(theirs.scan.first_offset()) };
    let deleted =
        facts.log_start.offset.unwrap_or_default()..their_start.min(facts.scan.end_offset()).unwrap_or_default();
    let cost =
        cost.or((!is_empty && !deleted.is_empty()).then(|| format!("It has deleted {}.", words::offsets(&deleted))));
    let salvaged = salvaged_in(source);
    let is_accepted = |gap: &OffsetRange| {
        !are_all_read(context, facts) || facts.losses.offsets().any(|lost| lost.start < gap.end && gap.start < lost.end)
    };
    let gaps = Vec::from_iter(salvaged.iter().filter(is_accepted).map(|gap| words::offsets(&gap)));
    let cost = cost.or((!gaps.is_empty()).then(|| format!("It was salvaged, and lacks {}.", words::some_of(gaps))));
    let remote = theirs
        .scan
        .first_offset()
        .filter(|first| theirs.is_tiered() && !is_empty && facts.scan.first_offset() < Some(*first));
    Ok(match (cost, remote) {
        (Some(cost), _) => Step::new(Grade::Lossy, facts.path(), format!("{description} {cost}")),
        (_, Some(first)) => Step::new(Grade::Refetch, facts.path(), description)
            .caution(format!("The offsets below {first} are then only in remote storage.")),
        _ => Step::safe(facts.path(), description),
    })
}

/// Where this replica has lost its batches, its epoch file still tells that a later leader wrote them.
fn ensure_not_older(facts: &PartitionFacts, source: &SourceReplica) -> Result<(), Reason> {
    let entries = facts.scan.epoch_entries();
    let is_ahead = |entry: &&EpochEntry| has_older_batch(source, entry.start_offset, entry.epoch);
    match entries.iter().filter(|_| facts.epoch_disagreement.is_none()).find(is_ahead) {
        Some(entry) => Err(source.refusal(&format!("has diverged from this replica by offset {}", entry.start_offset))),
        None => Ok(()),
    }
}

/// Equal epochs do not tell another partition's batches. A log without damage is replaced only by one that continues it.
fn ensure_same_last_batch(store: &Store, facts: &PartitionFacts, source: &SourceReplica) -> Result<(), Reason> {
    let segments = &facts.scan.segments;
    let is_comparable = !facts.may_be_compacted && segments.iter().all(|segment| segment.summary.faults.is_empty());
    let Some(segment) = segments.iter().rfind(|it| it.summary.records > 0).filter(|_| is_comparable) else {
        return Ok(());
    };
    let mut last = None;
    let walked = Log::open(store, &facts.scan.partition_dir).walk(segment.files.base_offset, |_, _, item| {
        // Salvage may have written the empty batches and the markers.
        if let Item::Batch(batch) = item
            && batch.header.count > 0
            && !batch.header.is_control()
        {
            last = Some(batch.header);
        }
        ControlFlow::Continue(())
    });
    walked.map_err(|error| format!("{error}."))?;
    let Some(ours) = last.filter(|ours| Some(ours.base_offset) >= source.facts().scan.first_offset()) else {
        return Ok(());
    };
    match source.run(&ours.offsets(), Gaps::None, false)? {
        Some(theirs) if theirs.first == ours => Ok(()),
        _ => Err(source.refusal(&format!("has another batch than this replica at offset {}", ours.base_offset))),
    }
}

/// Equal epochs at equal offsets mean that the same leaders wrote both logs.
pub fn prove_same_epochs(facts: &PartitionFacts, source: &SourceReplica, below: Offset) -> Result<(), Reason> {
    let runs = facts.scan.epoch_runs().filter(|run| run.epoch.is_set());
    let mut ends = runs.flat_map(|run| run.batch_ends().map(|offset| (offset, run.epoch)));
    let differs = |(offset, epoch): &(Offset, LeaderEpoch)| match source.epoch_at(*offset) {
        // An epoch file that was rebuilt from a compacted log starts each epoch at its first surviving batch.
        Some(listed) if listed < *epoch && facts.may_be_compacted => {
            has_older_batch(source, *offset, *epoch) || source.epochs.iter().all(|entry| entry.epoch < *epoch)
        }
        listed => listed.is_some_and(|listed| listed != *epoch),
    };
    match ends.find(|end| end.0 < below && differs(end)) {
        _ if source.epochs.is_empty() => Err(source.refusal("has no leader epochs to prove its history")),
        Some((offset, _)) => Err(source.refusal(&format!("has diverged from this replica by offset {offset}"))),
        None => Ok(()),
    }
}

/// Whether the source has a batch of an earlier epoch at `offset` or after it.
fn has_older_batch(source: &SourceReplica, offset: Offset, epoch: LeaderEpoch) -> bool {
    source.facts().scan.epoch_runs().any(|run| run.epoch.is_set() && run.epoch < epoch && run.last_offset >= offset)
}
