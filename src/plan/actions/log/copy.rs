//! Takes complete files from one source replica: its entire log, or its epoch file and log start offset.

use super::keys;
use super::source_replica::SourceReplica;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::checkpoint::{encode_epochs, epoch_at};
use crate::format::names::{self, CheckpointKind, Part};
use crate::plan::action::{Action, Grade, Reason, Step, content_of};
use crate::plan::actions::segment_files::{create_segment, remove_segment};
use crate::scan::segment::Segment;
use crate::store::Store;
use crate::words;

/// Two compacted replicas cannot be spliced: one may have dropped a tombstone that the other needs.
pub fn entire_log(store: &Store, facts: &PartitionFacts, source: &SourceReplica) -> Result<Action, Reason> {
    ensure_complete(facts, source)?;
    prove_same_epochs(facts, source)?;
    let (ours, theirs, mut action) = (&facts.scan.partition_dir, &source.partition_dir, Action::default());
    facts.scan.segments.iter().for_each(|segment| remove_segment(&mut action, facts, segment));
    ours.orphans.iter().for_each(|(offset, part)| action.remove(ours.numbered(*offset, *part)));
    ours.producer_snapshots.iter().for_each(|offset| action.remove(ours.numbered(*offset, Part::ProducerSnapshot)));
    for files in &theirs.segments {
        let content = |part| content_of(source.store, &theirs.path_of(files, part));
        create_segment(&mut action, store, facts, files.base_offset, content(Part::Log)?);
        if files.has(Part::TxnIndex) {
            action.write(ours.numbered(files.base_offset, Part::TxnIndex), content(Part::TxnIndex)?);
        }
    }
    for offset in &theirs.producer_snapshots {
        let content = content_of(source.store, &theirs.numbered(*offset, Part::ProducerSnapshot))?;
        action.write(ours.numbered(*offset, Part::ProducerSnapshot), content);
    }
    action.write(ours.path.join(names::EPOCHS), encode_epochs(&source.epochs));
    let name = &facts.name().partition;
    action.set_entry(facts.checkpoint_path(CheckpointKind::Cleaner), name, None);
    // The source's epoch file starts at its log start offset, and what it has deleted must not return here.
    let own_start = facts.entry(CheckpointKind::LogStart).max(Some(Offset::ZERO));
    if source.log_start_offset() > own_start {
        action.set_entry(facts.checkpoint_path(CheckpointKind::LogStart), name, source.log_start_offset());
    }
    // The keys, not the offsets, show what the copy keeps.
    action.say(describe(store, facts, source)?.giving_up(Offset::MIN..Offset::MAX).restoring());
    Ok(action)
}

pub fn epochs(facts: &PartitionFacts, source: &SourceReplica) -> Result<Action, Reason> {
    prove_same_epochs(facts, source)?;
    let (path, end) = (facts.path().join(names::EPOCHS), facts.scan.end_offset());
    let entries: Vec<_> = source.epochs.iter().filter(|entry| Some(entry.start_offset) <= end).copied().collect();
    let mut action = Action::of(Step::safe(&path, format!("Take its entries from {}.", source.path().display())));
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

fn ensure_complete(facts: &PartitionFacts, source: &SourceReplica) -> Result<(), Reason> {
    if source.is_partial {
        return Err(source.refusal("has only some of the batches, so it cannot be copied completely"));
    }
    let theirs = source.facts();
    let has_fault = |segment: &Segment| {
        segment.failure.is_some() || !segment.summary.faults.is_empty() || !segment.summary.salvaged.is_empty()
    };
    // In a compacted log, only the other files show a missing segment.
    let is_damaged = theirs.scan.segments.iter().any(has_fault)
        || theirs.segments.iter().any(|segment| segment.overlap.is_some() || segment.true_base_offset.is_some())
        || theirs.losses.offsets().next().is_some()
        || !theirs.losses.salvaged_between.is_empty();
    let end = theirs.scan.end_offset();
    if is_damaged || end.is_none() || end < facts.losses.flushed_end.or(facts.scan.end_offset()) {
        Err(source.refusal("is damaged or behind, so it cannot be copied completely"))
    } else if end > Some(source.winning_below) {
        Err(source.refusal("has diverged from the other replicas"))
    } else {
        Ok(())
    }
}

fn describe(store: &Store, facts: &PartitionFacts, source: &SourceReplica) -> Result<Step, Reason> {
    let from = source.path().display();
    if facts.scan.size_bytes() == 0 {
        return Ok(Step::safe(facts.path(), format!("Restore the entire log from {from}.")));
    }
    let why = if facts.may_be_compacted { ", since compacted replicas cannot be spliced" } else { "" };
    let description = format!("Replace the entire log with {from}{why}.");
    let [own_start, their_start] = [facts, source.facts()].map(|it| {
        let first = it.scan.first_offset().filter(|_| !it.is_tiered());
        it.log_start.offset.max(first).unwrap_or_default()
    });
    let deleted = own_start..their_start.min(facts.scan.end_offset().unwrap_or_default());
    let cost = if facts.may_be_compacted {
        let lacking = keys::only_in(store, facts, source).map_err(|error| format!("{error}."))?;
        let keys = words::counted(lacking, "key");
        (lacking > 0).then(|| {
            format!(
                "It lacks this replica's value of {keys}: either they have since been deleted, or it has lost them."
            )
        })
    } else {
        None
    };
    let cost = cost.or((!deleted.is_empty()).then(|| format!("It has deleted {}.", words::offsets(&deleted))));
    Ok(match cost {
        Some(cost) => Step::new(Grade::Lossy, facts.path(), format!("{description} {cost}")),
        None => Step::safe(facts.path(), description),
    })
}

/// Equal epochs at equal offsets mean that the same leaders wrote both logs.
fn prove_same_epochs(facts: &PartitionFacts, source: &SourceReplica) -> Result<(), Reason> {
    let runs = facts.scan.epoch_runs().filter(|run| run.epoch.is_set());
    let mut ends = runs.flat_map(|run| run.batch_ends().map(|offset| (offset, run.epoch)));
    match ends.find(|(offset, epoch)| epoch_at(&source.epochs, *offset).is_some_and(|listed| listed != *epoch)) {
        _ if source.epochs.is_empty() => Err(source.refusal("has no leader epochs to prove its history")),
        Some((offset, _)) => Err(source.refusal(&format!("has diverged from this replica by offset {offset}"))),
        None => Ok(()),
    }
}
