//! `leader-epoch-checkpoint` against the epochs in the batches.

use super::{Examination, unreadable};
use crate::check::catalogue::Code;
use crate::check::finding::{Finding, Fix};
use crate::check::subject::Subject;
use crate::format::checkpoint::{EpochEntry, encode_epochs, epoch_at};
use crate::format::names::{self, FolderKind};
use crate::scan::stored::Stored;
use crate::scan::tally::EpochRun;

pub fn check(exam: &mut Examination) {
    let subject = exam.subject;
    let path = || subject.scan.folder.path.join(names::EPOCHS);
    let finding = match &subject.scan.epochs {
        Stored::Unreadable(failure) => return exam.report(unreadable(&path(), failure)),
        Stored::Read(file) if let Some(rejection) = &file.rejection => {
            Finding::new(Code::CheckpointMalformed, path(), format!("The broker cannot read it: {rejection}."))
                .effect(rejection.exception)
        }
        _ if subject.lacks_remote_epochs() => {
            let first = subject.scan.first_offset().unwrap_or(0);
            Finding::new(
                Code::RemoteEpochsLost,
                path(),
                format!("It gives no epoch for the remote segments, below offset {first}."),
            )
            .related([subject.scan.folder.path.clone()])
            .next_start("once this broker leads, it deletes the remote segments of every earlier epoch.")
            .harm("delete remote segments")
        }
        Stored::Read(file) if let Some(oddity) = &file.oddity => {
            Finding::new(Code::CheckpointOdd, path(), format!("No broker wrote it so: {oddity}."))
        }
        _ if !subject.is_in_use() || subject.scan.folder.only_file.is_some() => return,
        _ => {
            check_order(exam);
            let Some(message) = disagreement(&subject) else { return };
            let finding = Finding::new(Code::EpochsWrong, path(), message).related([subject.scan.folder.path.clone()]);
            finding.next_start("not noticed. After a leader change, replicas can be cut at the wrong offset.")
        }
    };
    // Without the file, only the directory's cache folder hints at tiering.
    let unsure = || subject.directory.dir.has(names::REMOTE_INDEX_CACHE) && subject.scan.first_offset() > Some(0);
    exam.report(if subject.cluster.is_tiered(&subject.name().partition.topic).unwrap_or_else(unsure) {
        let remedy = format!("A rebuild would omit the remote epochs, and the broker would then delete those remote segments. Take a replica's file: `kafsck repair --from-replica DIR {}`. Without one, write it by hand: a line `0`, the number of epochs, and a line `EPOCH OFFSET` with the lowest offset of each. `kafsck dump` shows the local ones, and on __remote_log_metadata the remote ones, as segmentLeaderEpochs", exam.paths);
        finding.fix(Fix::EpochsFromReplica).remedy(remedy)
    } else if subject.scan.is_whole() && !subject.scan.has_unknown_bytes() {
        finding.fix(Fix::Write(encode_epochs(&rebuilt(&subject))))
    } else {
        finding
    });
}

/// Entries for the batches' epochs, and every old entry that agrees with them: those know epochs
/// and starts that compaction has removed.
pub fn rebuilt(subject: &Subject) -> Vec<EpochEntry> {
    let runs = ascending_runs(subject);
    let (log_start, log_end) = (subject.log_start_offset().unwrap_or(0), subject.scan.end_offset().unwrap_or(0));
    let agrees = |entry: &&EpochEntry| {
        let fits = |run: &EpochRun| match run.epoch.cmp(&entry.epoch) {
            std::cmp::Ordering::Less => run.last_offsets[1] < entry.start_offset,
            std::cmp::Ordering::Equal => entry.start_offset <= run.first_offset,
            std::cmp::Ordering::Greater => entry.start_offset < run.first_offset,
        };
        entry.start_offset <= log_end && runs.iter().all(fits)
    };
    let old = subject.scan.epochs.get().into_iter().flat_map(|file| &file.entries).filter(agrees).copied();
    let mut candidates: Vec<_> =
        old.chain(runs.iter().map(|run| EpochEntry { epoch: run.epoch, start_offset: run.first_offset })).collect();
    candidates.sort_by_key(|entry| (entry.epoch, entry.start_offset));
    candidates.dedup_by_key(|entry| entry.epoch);
    let mut entries: Vec<EpochEntry> = Vec::new();
    for entry in candidates {
        let entry = EpochEntry { start_offset: entry.start_offset.max(log_start.min(log_end)), ..entry };
        while entries.pop_if(|earlier| earlier.start_offset >= entry.start_offset).is_some() {}
        entries.push(entry);
    }
    entries
}

/// One run for each epoch that the broker would keep an entry for. A descent drops the epochs
/// above it, and a legacy batch all that came before.
fn ascending_runs(subject: &Subject) -> Vec<EpochRun> {
    let mut runs: Vec<EpochRun> = Vec::new();
    for run in subject.epoch_runs() {
        while runs.pop_if(|earlier| earlier.epoch > run.epoch).is_some() {}
        match runs.last_mut() {
            Some(last) if last.epoch == run.epoch => last.last_offsets[1] = run.last_offsets[1],
            _ => runs.extend((run.epoch >= 0).then_some(*run)),
        }
    }
    runs
}

fn disagreement(subject: &Subject) -> Option<String> {
    let entries = subject.scan.epoch_entries();
    let runs = ascending_runs(subject);
    let last = runs.last().filter(|last| Some(last.last_offsets[1]) >= subject.log_start_offset())?;
    if entries.is_empty() && subject.name().kind == FolderKind::Live {
        let state = if subject.scan.epochs.is_absent() { "It is missing" } else { "It lists no epoch" };
        return Some(format!("{state}, though the batches reach epoch {}.", last.epoch));
    }
    let mut ends = runs.iter().flat_map(|run| run.last_offsets.map(|offset| (offset, run.epoch)));
    ends.find_map(|(offset, epoch)| {
        let listed = epoch_at(entries, offset).filter(|listed| *listed != epoch)?;
        Some(format!("It gives epoch {listed} for offset {offset}, but that batch has epoch {epoch}."))
    })
}

fn check_order(exam: &mut Examination) {
    let subject = exam.subject;
    let mut highest = -1;
    let descent =
        subject.epoch_runs().find(|run| run.epoch >= 0 && run.epoch < std::mem::replace(&mut highest, run.epoch));
    if let Some(run) = descent {
        let message = format!("Its leader epoch falls to {} at offset {}.", run.epoch, run.first_offset);
        exam.report(
            Finding::new(Code::EpochsDescend, &subject.scan.folder.path, message)
                .offsets([run.first_offset, run.last_offsets[1]]),
        );
    }
}
