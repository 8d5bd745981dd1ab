//! The four offset checkpoints: as files, across log directories, and compared with each log's end.

use std::collections::{HashMap, HashSet};

use crate::check::context::{NodeContext, RuleContext};
use crate::facts::log_dir::LogDirFacts;
use crate::facts::loss::TailSign;
use crate::finding::{Code, Consequence, Finding, Fix};
use crate::format::names::{CheckpointKind, PartitionDirKind};
use crate::scan::stored::Stored;
use crate::sys::path::Shown;

pub fn check_files(context: &mut NodeContext) {
    for log_dir in &context.node.log_dirs {
        for kind in CheckpointKind::ALL {
            let path = log_dir.path().join(kind.file_name());
            let finding = match log_dir.scan.checkpoint(kind) {
                Stored::Unreadable(failure) => Finding::unreadable(path, failure),
                Stored::Read(file) if let Some(rejection) = &file.rejection => {
                    let consequence = context.forecast.effect_of(&path).is_none().then(|| if_ignored(kind));
                    Finding::new(Code::CheckpointMalformed, path, format!("The broker cannot read it: {rejection}."))
                        .next_start(consequence)
                        .fix(Fix::RebuildCheckpoint(kind))
                }
                Stored::Read(file) if let Some(oddity) = &file.oddity => {
                    Finding::new(Code::CheckpointOdd, path, format!("No broker writes it this way: {oddity}."))
                        .next_start(Consequence::CheckpointAccepted)
                        .fix(Fix::RebuildCheckpoint(kind))
                }
                _ => continue,
            };
            context.report(finding);
        }
    }
}

/// What follows where the broker starts without the file's entries.
fn if_ignored(kind: CheckpointKind) -> Consequence {
    match kind {
        CheckpointKind::RecoveryPoint => Consequence::EverySegmentRecovered,
        CheckpointKind::HighWatermark => Consequence::CheckpointNotReadYet,
        CheckpointKind::LogStart => Consequence::DeletedRecordsReturn(None),
        CheckpointKind::Cleaner => Consequence::CleanerDies,
    }
}

pub fn check_cleaner_entries(context: &mut NodeContext) {
    let (kind, mut listed_in) = (CheckpointKind::Cleaner, HashMap::new());
    for log_dir in &context.node.log_dirs {
        let live = log_dir.scan.dir.partition_dirs.iter().filter(|at| at.name.kind == PartitionDirKind::Live);
        let here: HashSet<_> = live.map(|at| &at.name.partition).collect();
        let Some(file) = log_dir.scan.checkpoint(kind).get() else { continue };
        for name in file.entries.keys() {
            let Some(other) = listed_in.insert(name, log_dir) else { continue };
            // The lines of a malformed file may be a record's contents, which no report shows.
            let is_malformed =
                |log_dir: &LogDirFacts| log_dir.scan.checkpoint(kind).get().is_some_and(|it| it.rejection.is_some());
            if is_malformed(other) && is_malformed(log_dir) {
                continue;
            }
            let stale_and_own = if here.contains(name) { [other, log_dir] } else { [log_dir, other] };
            let [stale, own] = stale_and_own.map(|log_dir| log_dir.path().join(kind.file_name()));
            let finding =
                Finding::new(Code::CleanerEntryRepeated, stale, format!("It lists {name}, as does {}.", own.shown()));
            let fix = Fix::SetEntry { kind, partition: name.clone(), offset: None, hides: None };
            context.report(finding.related([own]).next_start(Consequence::CleanerDies).fix(fix));
        }
    }
}

pub fn check_entries(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(end) = facts.scan.end_offset().filter(|_| facts.name().is_checkpointed()) else { return };
    if facts.losses.flushed_end.is_some() || facts.scan.segments.last().is_some_and(|last| last.ends_in_damage()) {
        return;
    }
    // After a crash, the entries are the witnesses of a log start offset beyond the end.
    if !facts.shutdown.was_closed() && facts.start_beyond_end().is_some_and(|start| start.is_confirmed) {
        return;
    }
    for kind in [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark, CheckpointKind::Cleaner] {
        let Some(offset) = facts.log_dir.loaded(kind, facts.name()).filter(|offset| *offset > end) else { continue };
        let name = &facts.name().partition;
        let gone =
            facts.losses.tail_shown_by(TailSign::HighWatermark).filter(|_| kind == CheckpointKind::HighWatermark);
        let gone = gone.map_or(String::new(), |tail| format!(" {} {}", tail.sentence(), facts.replicas.sentence()));
        let message = format!("The {} of {name} is {offset}, beyond the log end, {end}.{gone}", kind.noun());
        // Without its entry, the cleaner starts over.
        let offset = (kind != CheckpointKind::Cleaner).then_some(end);
        let finding = Finding::new(Code::CheckpointBeyondEnd, facts.checkpoint_path(kind), message)
            .related([facts.path().to_owned()]);
        let fix = Fix::SetEntry { kind, partition: name.clone(), offset, hides: None };
        context.report(finding.next_start(Consequence::CheckpointLowered).fix(fix));
    }
}
