//! `leader-epoch-checkpoint` compared with the epochs in the batches.

use crate::check::context::RuleContext;
use crate::facts::epochs::{Disagreement, ascending_runs};
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, SmallFile, Symptom};
use crate::format::LeaderEpoch;
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::names::{self, PartitionDirKind};
use crate::scan::stored::Stored;
use crate::scan::summary::EpochRun;

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    let path = || facts.scan.partition_dir.path.join(names::EPOCHS);
    let finding = match &facts.scan.epochs {
        Stored::Unreadable(failure) => return context.report(Finding::unreadable(path(), failure)),
        Stored::Read(file) if let Some(rejection) = &file.rejection => {
            Finding::new(Code::CheckpointMalformed, path(), format!("The broker cannot read it: {rejection}."))
        }
        _ if facts.log_start.lacks_remote_epochs => {
            let first = facts.scan.first_offset().unwrap_or_default();
            Finding::new(
                Code::RemoteEpochsLost,
                path(),
                format!("It gives no epoch for the remote segments, below offset {first}."),
            )
            .related([facts.scan.partition_dir.path.clone()])
            .next_start(Consequence::RemoteSegmentsDeleted)
        }
        Stored::Read(file) if let Some(oddity) = &file.oddity => {
            Finding::new(Code::CheckpointOdd, path(), format!("No broker writes it this way: {oddity}."))
        }
        _ if !facts.is_in_use() || facts.is_one_file() => return,
        _ => {
            check_order(context);
            let Some(message) = disagreement(facts) else { return };
            let finding =
                Finding::new(Code::EpochsWrong, path(), message).related([facts.scan.partition_dir.path.clone()]);
            finding.next_start(Consequence::unnoticed(Symptom::WrongTruncation))
        }
    };
    // A rebuild would leave out the remote epochs.
    context.report(if facts.may_be_tiered() {
        finding.fix(Fix::EpochsFromReplica).remedy(Remedy::EpochsFromReplica)
    } else if let Some((in_batch, current)) = facts.epoch_above_metadata() {
        // No CRC covers a batch's epoch. A follower that lists one which no leader had never rejoins the ISR.
        let message =
            format!("{} A batch has epoch {in_batch}, but the metadata only reaches {current}.", finding.message);
        Finding { message, ..finding }.remedy(Remedy::CopyEpochs)
    } else if facts.scan.is_complete() && !facts.scan.has_unknown_bytes() {
        finding.fix(Fix::Write(SmallFile::Epochs, encode_epochs(&rebuilt(facts))))
    } else {
        finding
    });
}

/// Entries for the batches' epochs, and every old entry that agrees with them: those know epochs
/// and starts that compaction has removed.
fn rebuilt(facts: &PartitionFacts) -> Vec<EpochEntry> {
    let runs = ascending_runs(&facts.scan);
    let (log_start, log_end) =
        (facts.log_start.offset.unwrap_or_default(), facts.scan.end_offset().unwrap_or_default());
    let agrees = |entry: &&EpochEntry| {
        let fits = |run: &EpochRun| match run.epoch.cmp(&entry.epoch) {
            std::cmp::Ordering::Less => run.last_offset < entry.start_offset,
            std::cmp::Ordering::Equal => entry.start_offset <= run.first_offset,
            std::cmp::Ordering::Greater => entry.start_offset < run.first_offset,
        };
        entry.start_offset <= log_end && runs.iter().all(fits)
    };
    let old = facts.scan.epochs.get().into_iter().flat_map(|file| &file.entries).filter(agrees).copied();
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

fn disagreement(facts: &PartitionFacts) -> Option<String> {
    let entries = facts.scan.epoch_entries();
    let runs = ascending_runs(&facts.scan);
    let last = runs.last().filter(|last| Some(last.last_offset) >= facts.log_start.offset)?;
    if entries.is_empty() && facts.name().kind == PartitionDirKind::Live {
        let state = if facts.scan.epochs.is_absent() { "It is missing" } else { "It lists no epoch" };
        return Some(format!("{state}, though the batches reach epoch {}.", last.epoch));
    }
    let Disagreement { offset, listed, in_batch } = facts.epoch_disagreement?;
    Some(format!("It gives epoch {listed} for offset {offset}, but that batch has epoch {in_batch}."))
}

fn check_order(context: &mut RuleContext) {
    let facts = context.facts;
    let Some((run, message)) = descent(facts).or_else(|| above_first_entry(facts)).or_else(|| unset_epoch(facts))
    else {
        return;
    };
    let finding =
        Finding::new(Code::EpochsDescend, facts.path(), message).offsets(run.first_offset..run.last_offset + 1);
    context.report(finding.next_start(Consequence::unnoticed(Symptom::WrongEpochReplicated)));
}

fn descent(facts: &PartitionFacts) -> Option<(&EpochRun, String)> {
    let mut highest = LeaderEpoch::NONE;
    let mut with_epoch = facts.scan.epoch_runs().filter(|run| run.epoch.is_set());
    let run = with_epoch.find(|run| run.epoch < std::mem::replace(&mut highest, run.epoch))?;
    Some((run, format!("Its leader epoch falls to {} at offset {}.", run.epoch, run.first_offset)))
}

/// The epoch file lists nothing below the log start offset, but its first entry still bounds the epochs there.
fn above_first_entry(facts: &PartitionFacts) -> Option<(&EpochRun, String)> {
    let first = facts.scan.epoch_entries().first()?;
    let run = facts.scan.epoch_runs().find(|run| run.last_offset < first.start_offset && run.epoch > first.epoch)?;
    let message = format!(
        "The batch at offset {} has leader epoch {}, but {} gives the lower epoch {} for the later offset {}.",
        run.first_offset,
        run.epoch,
        names::EPOCHS,
        first.epoch,
        first.start_offset
    );
    Some((run, message))
}

/// A leader gives every magic 2 batch an epoch. Only the cleaner writes -1, when it converts an older message.
fn unset_epoch(facts: &PartitionFacts) -> Option<(&EpochRun, String)> {
    let (without, with): (Vec<&EpochRun>, Vec<_>) = facts.scan.epoch_runs().partition(|run| !run.epoch.is_set());
    let [run] = without[..] else { return None };
    let is_one_batch = run.first_batch_last_offset == run.last_offset;
    let message = format!("The batch at offset {} has no leader epoch, though every other has one.", run.first_offset);
    (is_one_batch && !run.is_legacy && !with.is_empty() && !facts.may_be_compacted).then_some((run, message))
}
