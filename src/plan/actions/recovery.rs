//! Recovers one partition as the broker would: trims a torn tail, and derives the other files again.

use std::collections::HashSet;

use super::context::Shared;
use super::segment_files::{sync_from, write_or_sync};
use super::{indexes, log, lost_tail, producer_snapshot};
use crate::facts::loss::TailSign;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Finding, Fix};
use crate::forecast::load::Load;
use crate::format::checkpoint::{EpochEntry, encode_epochs, start_epochs_at};
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::txn_index::AbortedTxn;
use crate::plan::action::{Action, Reason, Step, content_of};
use crate::store::Store;

/// Empty once nothing is left to do. A torn tail goes first, since it keeps the other files from being checked.
pub fn partition(
    store: &Store,
    facts: &PartitionFacts,
    load: &Load,
    findings: &[&Finding],
    shared: &Shared,
) -> Result<Action, Reason> {
    let mut action = Action::default();
    for (segment, _) in facts.scan.segments.iter().zip(&facts.segments).filter(|(_, derived)| derived.has_torn_tail) {
        let Some((splice, step)) = segment.final_damage().map(|damage| log::trim(facts, segment, damage)) else {
            continue;
        };
        action.write(&step.path, content_of(store, &step.path)?.spliced([splice]));
        action.say(step);
        return Ok(action);
    }
    rebuild_indexes(&mut action, store, facts, load, findings)?;
    rewrite_snapshots(&mut action, facts);
    action.steps.extend(lost_tail::state(facts, TailSign::ProducerSnapshot, shared));
    if facts.log_dir.has_clean_shutdown_file() {
        if findings.iter().any(|finding| finding.fix == Some(Fix::SnapshotAtEnd)) {
            producer_snapshot::write_at_end(&mut action, facts);
        }
        if !action.is_empty() {
            action.say(Step::safe(facts.path(), "Rebuild the indexes and producer snapshots that are faulty."));
        }
        return Ok(action);
    }
    producer_snapshot::write_at_end(&mut action, facts);
    let directory = &facts.scan.partition_dir;
    // Between compacted segments that were not read, they may be the only sign of a lost one.
    let unread =
        facts.scan.first_offset().zip(facts.scan.segments.first()).map(|(first, it)| first..it.files.base_offset);
    let is_evidence = |offset| facts.may_be_compacted && unread.as_ref().is_some_and(|unread| unread.contains(offset));
    let orphans = directory.orphans.iter().filter(|(offset, _)| !is_evidence(offset));
    orphans.for_each(|(offset, part)| action.remove(directory.numbered(*offset, *part)));
    update_epochs(&mut action, facts);
    let recovery_point = facts.entry(CheckpointKind::RecoveryPoint);
    if let Some(end) = facts.scan.end_offset().filter(|_| facts.name().is_checkpointed()) {
        if recovery_point != Some(end) {
            sync_from(&mut action, facts, recovery_point.unwrap_or_default());
            action.set_entry(facts.checkpoint_path(CheckpointKind::RecoveryPoint), &facts.name().partition, Some(end));
        }
        if facts.log_dir.loaded(CheckpointKind::HighWatermark, facts.name()).is_some() {
            action.steps.extend(lost_tail::state(facts, TailSign::HighWatermark, shared));
            action.lower_entry(facts, CheckpointKind::HighWatermark, end);
        }
    }
    Ok(action)
}

fn rebuild_indexes(
    action: &mut Action,
    store: &Store,
    facts: &PartitionFacts,
    load: &Load,
    findings: &[&Finding],
) -> Result<(), Reason> {
    let named =
        |finding: &&Finding| if let Some(Fix::RebuildIndexes { segment }) = finding.fix { Some(segment) } else { None };
    let faulty: HashSet<_> = findings.iter().filter_map(named).collect();
    for (segment, outcome) in facts.scan.segments.iter().zip(&load.segments) {
        let base_offset = segment.files.base_offset;
        let txn_fault = facts.scan.producer_state.txn_index_faults.get(&base_offset);
        match &segment.rebuilt {
            Some(rebuilt) => {
                write_or_sync(action, store, facts.path_of(segment, Part::OffsetIndex), &rebuilt.offset_index);
                write_or_sync(action, store, facts.path_of(segment, Part::TimeIndex), &rebuilt.time_index);
            }
            // The broker would have recovered the segment for its `.txnindex`, and so rebuilt the others too.
            None if faulty.contains(&base_offset) || (outcome.is_recovered && txn_fault.is_some()) => {
                action.edits.extend(indexes::rebuild(store, facts, base_offset)?.edits)
            }
            None => {}
        }
        match txn_fault.map(|fault| &fault.replacement[..]) {
            Some([]) => action.remove(facts.path_of(segment, Part::TxnIndex)),
            Some(entries) => action.write(facts.path_of(segment, Part::TxnIndex), AbortedTxn::encode_all(entries)),
            None => {}
        }
    }
    Ok(())
}

fn rewrite_snapshots(action: &mut Action, facts: &PartitionFacts) {
    for snapshot in &facts.scan.producer_state.snapshots {
        let path = facts.scan.partition_dir.numbered(snapshot.offset, Part::ProducerSnapshot);
        match &snapshot.replacement {
            Some(entries) => action.write(path, crate::format::producer_snapshot::encode(entries)),
            None if Some(snapshot.offset) > facts.scan.end_offset() || !snapshot.parses() => action.remove(path),
            None => {}
        }
    }
}

/// Recovery adds an entry for each batch whose epoch is above the file's last.
fn update_epochs(action: &mut Action, facts: &PartitionFacts) {
    let stored = facts.scan.epochs.get().map_or(&[][..], |file| &file.entries);
    let (mut entries, log_start) = (stored.to_vec(), facts.log_start.offset.unwrap_or_default());
    for run in facts.scan.epoch_runs().filter(|run| run.epoch.is_set() && run.last_offset >= log_start) {
        if entries.last().is_none_or(|last| last.epoch < run.epoch) {
            while entries.pop_if(|last| last.start_offset >= run.first_offset).is_some() {}
            entries.push(EpochEntry { epoch: run.epoch, start_offset: run.first_offset.max(log_start) });
        }
    }
    // Beside a clean shutdown file, the earlier entries would claim a loss for certain.
    if let Some(offsets) = &facts.losses.doubtful_head {
        start_epochs_at(&mut entries, offsets.end);
        let description = format!("Start the leader epochs at the first segment, {}.", offsets.end);
        let caution = "Retention deleted the earlier segments just before the crash, or else they were lost.";
        let step = Step::safe(facts.path().join(names::EPOCHS), description);
        action.say(step.losing(offsets.clone()).caution(caution.to_owned()));
    }
    if entries != stored && facts.is_in_use() {
        action.write(facts.path().join(names::EPOCHS), encode_epochs(&entries));
    }
}
