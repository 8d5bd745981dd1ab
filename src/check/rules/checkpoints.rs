//! The four offset checkpoints: as files, across directories, and against each log.

use std::collections::HashMap;

use super::{RuleContext, unreadable};
use crate::check::catalogue::Code;
use crate::check::finding::{Effect, Finding, Fix};
use crate::check::survey::NodeFacts;
use crate::format::java::{Exception, Rejection};
use crate::format::names::{self, CheckpointKind, PartitionDirKind};
use crate::format::{Offset, OffsetRange};
use crate::scan::directory::LogDirScan;
use crate::scan::stored::Stored;
use crate::words;

pub fn check_files(node_facts: &NodeFacts, findings: &mut Vec<Finding>) {
    findings.extend(node_facts.directories().flat_map(check_files_of));
    repeated_cleaner_entries(node_facts, findings);
}

pub fn check_files_of(directory: &LogDirScan) -> Vec<Finding> {
    let mut findings = Vec::new();
    for kind in CheckpointKind::ALL {
        let path = directory.dir.path.join(kind.file_name());
        let finding = match directory.checkpoint(kind) {
            Stored::Unreadable(failure) => unreadable(&path, failure),
            Stored::Read(file) if let Some(rejection) = &file.rejection => {
                let finding =
                    Finding::new(Code::CheckpointMalformed, path, format!("The broker cannot read it: {rejection}."));
                with_consequence(finding, directory, kind, rejection).fix(Fix::RebuildCheckpoint(kind))
            }
            Stored::Read(file) if let Some(oddity) = &file.oddity => {
                Finding::new(Code::CheckpointOdd, path, format!("No broker wrote it so: {oddity}."))
                    .next_start("taken as it reads.")
                    .fix(Fix::RebuildCheckpoint(kind))
            }
            _ => continue,
        };
        findings.push(finding);
    }
    findings
}

/// Each file has its own reader, and each reader takes a bad number differently.
fn with_consequence(finding: Finding, directory: &LogDirScan, kind: CheckpointKind, rejection: &Rejection) -> Finding {
    let has_partitions = directory.dir.partition_dirs.iter().any(|partition_dir| partition_dir.name.is_checkpointed());
    match (kind, rejection.exception) {
        (CheckpointKind::HighWatermark, _) if !has_partitions => {
            finding.next_start("not read until the directory gets a partition.")
        }
        (_, Exception::Io) => finding.effect(Effect::Offline),
        (CheckpointKind::HighWatermark, _) => finding.effect(Effect::NeverServes),
        (CheckpointKind::RecoveryPoint | CheckpointKind::LogStart, Exception::OutOfMemory) => {
            finding.effect(Effect::Exits)
        }
        (CheckpointKind::RecoveryPoint, _) => {
            finding.next_start("ignored. After a crash, every segment in the directory is recovered.")
        }
        (CheckpointKind::LogStart, _) => finding.next_start("ignored. Records that were deleted on request come back."),
        (CheckpointKind::Cleaner, _) => finding.next_start("the cleaner thread dies, and no topic is compacted."),
    }
}

fn repeated_cleaner_entries(node_facts: &NodeFacts, findings: &mut Vec<Finding>) {
    let kind = CheckpointKind::Cleaner;
    let mut listed_in = HashMap::new();
    for directory in node_facts.directories() {
        for name in directory.checkpoint(kind).get().into_iter().flat_map(|file| file.entries.keys()) {
            let Some(other) = listed_in.insert(name, directory) else { continue };
            let holds_it = directory.dir.partition_dirs.iter().any(|partition_dir| {
                partition_dir.name.kind == PartitionDirKind::Live && partition_dir.name.partition == *name
            });
            let [stale, own] = if holds_it { [other, directory] } else { [directory, other] }
                .map(|directory| directory.dir.path.join(kind.file_name()));
            let finding =
                Finding::new(Code::CleanerEntryRepeated, stale, format!("It lists {name}, as does {}.", own.display()))
                    .related([own]);
            let fix = Fix::SetEntry { kind, partition: name.clone(), offset: None, hides: None };
            findings.push(finding.next_start("the cleaner thread dies, and no topic is compacted.").fix(fix));
        }
    }
}

pub fn check_entries(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(end) = facts.scan.end_offset().filter(|_| facts.name().is_checkpointed()) else { return };
    log_start(context, end);
    if facts.lost_end_offset().is_some() || facts.scan.segments.last().is_some_and(|last| last.ends_in_damage()) {
        return;
    }
    for kind in [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark, CheckpointKind::Cleaner] {
        let Some(offset) = facts.directory.loaded(kind, facts.name()).filter(|offset| *offset > end) else {
            continue;
        };
        let message =
            format!("The {} of {} is {offset}, beyond the log end, {end}.", kind.noun(), facts.name().partition);
        // Without its entry, the cleaner starts over.
        let corrected = (kind != CheckpointKind::Cleaner).then_some(end);
        let finding =
            Finding::new(Code::CheckpointBeyondEnd, facts.checkpoint_path(kind), message).next_start("lowered.");
        context.report(finding.fix(Fix::SetEntry {
            kind,
            partition: facts.name().partition.clone(),
            offset: corrected,
            hides: None,
        }));
    }
}

fn log_start(context: &mut RuleContext, end: Offset) {
    let (facts, kind) = (context.facts, CheckpointKind::LogStart);
    let (name, path) = (&facts.name().partition, || facts.checkpoint_path(kind));
    let set = |offset, hides| Fix::SetEntry { kind, partition: name.clone(), offset, hides };
    let file = facts.directory.checkpoint(kind);
    if file.failure().is_some() || file.get().is_some_and(|file| file.rejection.is_some()) {
        return;
    }
    let from_epochs = facts.log_start_in_epochs();
    if let Some(start) = facts.entry(kind).filter(|start| *start > facts.lost_end_offset().unwrap_or(end)) {
        let finding = Finding::new(
            Code::LogStartBeyondEnd,
            path(),
            format!("The log start of {name} is {start}, beyond the log end, {end}."),
        );
        let finding = finding.next_start(format!("every segment is deleted{}.", context.discards()));
        // After a crash the entry may be true, and the tail that it deleted unflushed.
        let is_stale_log =
            !facts.was_closed() && facts.scan.epoch_entries().first().is_some_and(|first| first.start_offset == start);
        let can_tell = !is_stale_log && !facts.is_tiered() && facts.scan.is_complete();
        let remedy = "If the records up to there were deleted on request, the start does the right thing. Otherwise take the entry from a replica";
        return context.report(if can_tell { finding.fix(set(from_epochs, None)) } else { finding.remedy(remedy) });
    }
    let of_tiered = facts.late_epoch_start().filter(|_| !facts.lacks_remote_epochs());
    let (Some(start), Some(in_effect)) = (from_epochs.or(of_tiered), facts.log_start_offset()) else { return };
    if start <= in_effect {
        return;
    }
    let revived = in_effect..start;
    let message =
        format!("The leader epochs of {name} start at {start}, but this file lets its log start at {in_effect}.");
    let is_well_formed = file.get().is_some_and(|file| file.oddity.is_none() && !file.is_blank);
    let code = if is_well_formed && !facts.stopped_cleanly() { Code::LogStartBehind } else { Code::LogStartLost };
    let finding = Finding::new(code, path(), message).offsets(revived.clone()).related([facts
        .scan
        .partition_dir
        .path
        .join(names::EPOCHS)]);
    if of_tiered.is_some() {
        return context.report(for_tiered(finding, revived, context.paths));
    }
    let finding = finding.next_start(format!("the deleted {} can be read again.", words::offsets(&revived)));
    context.report(match code {
        Code::LogStartBehind => finding,
        _ if is_well_formed => finding
            .fix(set(Some(start), Some(revived)))
            .remedy(format!("`kafsck repair --allow-data-loss {}` hides them again", context.paths)),
        _ => finding.fix(Fix::RebuildCheckpoint(kind)),
    });
}

/// Nothing local tells whether the log start is too low or the epochs start too late.
fn for_tiered(finding: Finding, offsets: OffsetRange, paths: &str) -> Finding {
    let next_start = format!(
        "if {} were deleted, what the remote tier still holds of them can be read again. If not, the epoch file has lost entries, \
         and the broker deletes the remote segments of those epochs once it leads.",
        words::offsets(&offsets)
    );
    let remedy = format!(
        "`kafsck repair --from-replica DIR {paths}` takes both from a replica. Without one, `kafsck dump --records` on \
         __remote_log_metadata shows which remote segments are live, and their epochs"
    );
    let finding = finding.next_start(next_start);
    if finding.is_alarm() {
        finding.harm("revive or delete a tiered partition's remote records").fix(Fix::StartFromReplica).remedy(remedy)
    } else {
        finding
    }
}
