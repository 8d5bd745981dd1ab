//! The log start offset compared with the log end and with the leader epochs.

use crate::check::context::RuleContext;
use crate::facts::epochs::{Entry, StartBeyondEnd};
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, Severity};
use crate::forecast::partition::learns_log_start;
use crate::format::names::{self, CheckpointKind};
use crate::format::{Offset, OffsetRange};

const KIND: CheckpointKind = CheckpointKind::LogStart;

pub fn check(context: &mut RuleContext) {
    match context.facts.start_beyond_end() {
        Some(_) => check_beyond_end(context),
        None => {
            check_above_epochs(context);
            check_below_epochs(context);
        }
    }
}

/// Nothing tells which of the two files is damaged.
fn check_above_epochs(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(hidden) = facts.log_start.above_epochs() else { return };
    let (name, entry) = (&facts.name().partition, hidden.end);
    let message =
        format!("The log start offset of {name} is {entry}, but its leader epochs start at {}.", hidden.start);
    let finding = Finding::new(Code::LogStartRaised, facts.checkpoint_path(KIND), message)
        .offsets(hidden)
        .related([facts.path().join(names::EPOCHS)]);
    context.report(finding.next_start(Consequence::LogStartsAt(entry)).remedy(Remedy::ConfirmLogStart));
}

pub fn check_beyond_end(context: &mut RuleContext) {
    let facts = context.facts;
    let Some(StartBeyondEnd { start, end, is_confirmed }) = facts.start_beyond_end() else { return };
    let message = format!("The log start offset of {} is {start}, beyond the log end, {end}.", facts.name().partition);
    let finding = Finding::new(Code::LogStartBeyondEnd, facts.checkpoint_path(KIND), message)
        .related([facts.path().to_owned()])
        .next_start(Consequence::EverySegmentDeleted { discarded_records: context.load.discarded_records });
    // After a crash the entry may be true, and the tail that it deleted unflushed.
    let can_tell = (facts.shutdown.was_closed() || !is_confirmed) && !facts.is_tiered() && facts.scan.is_complete();
    context.report(if can_tell {
        finding.fix(set_entry(facts, facts.log_start.in_epochs, None))
    } else {
        finding.remedy(Remedy::ConfirmLogStart)
    });
}

fn check_below_epochs(context: &mut RuleContext) {
    let (facts, log_start) = (context.facts, &context.facts.log_start);
    let of_tiered = log_start.late_epochs.filter(|_| !log_start.lacks_remote_epochs);
    let code = match log_start.entry {
        Entry::NotLoaded => return,
        Entry::MayTrail => Code::LogStartBehind,
        Entry::Final => Code::LogStartLost,
    };
    let revived =
        log_start.offset.zip(log_start.in_epochs.or(of_tiered)).map(|(loaded, true_start)| loaded..true_start);
    let Some(revived) = revived.filter(|revived| !revived.is_empty()) else { return };
    let message = format!(
        "The leader epochs of {} start at {}, but this file lets its log start at {}.",
        facts.name().partition,
        revived.end,
        revived.start
    );
    let finding = Finding::new(code, facts.checkpoint_path(KIND), message)
        .offsets(revived.clone())
        .related([facts.path().join(names::EPOCHS)]);
    context.report(match of_tiered {
        // Nothing local tells whether the log start offset is too low or the epochs start too late.
        Some(_) => {
            let finding = finding.next_start(Consequence::RemoteRecordsReturnOrAreDeleted(revived));
            if finding.is_alarm() {
                finding.fix(Fix::LogStartFromReplica).remedy(Remedy::LogStartFromReplica)
            } else {
                finding
            }
        }
        None => {
            let finding = finding.next_start(Consequence::DeletedRecordsReturn(Some(revived.clone())));
            let finding = if learns_log_start(facts) { finding } else { finding.severity_of(Severity::Error) };
            if log_start.has_valid_checkpoint {
                finding.fix(set_entry(facts, Some(revived.end), Some(revived))).remedy(Remedy::KeepDeleted)
            } else {
                finding.fix(Fix::RebuildCheckpoint(KIND))
            }
        }
    });
}

fn set_entry(facts: &PartitionFacts, offset: Option<Offset>, hides: Option<OffsetRange>) -> Fix {
    Fix::SetEntry { kind: KIND, partition: facts.name().partition.clone(), offset, hides }
}
