//! Producer snapshots, and the transactions that are open at the log end.

use super::{RuleContext, unreadable};
use crate::check::catalogue::Code;
use crate::check::finding::{Finding, Fix};
use crate::format::names::Part;
use crate::format::producer_snapshot;
use crate::scan::producer_state::Snapshot;
use crate::scan::stored::Stored;
use crate::words::counted;

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    if !facts.is_in_use() {
        return;
    }
    facts.scan.producer_state.snapshots.iter().for_each(|snapshot| check_snapshot(context, snapshot));
    let Some(oldest) = facts.scan.producer_state.open.first().filter(|_| facts.scan.partition_dir.only_file.is_none())
    else {
        return;
    };
    let partition_dir = &facts.scan.partition_dir.path;
    let open = format!("Producer {} has a transaction open from offset {}", oldest.producer_id, oldest.first_offset);
    if facts.scan.producer_state.snapshots.is_empty() && facts.was_closed() {
        let finding = Finding::new(
            Code::ProducerStateWrong,
            partition_dir,
            format!("{open}, and no producer snapshot records it."),
        );
        context.report(
            finding
                .next_start("the transaction is forgotten, and read_committed consumers get its records.")
                .fix(Fix::SnapshotAtEnd),
        );
    } else if !facts.scan.segments.iter().any(|segment| segment.has_holes()) {
        let others = facts.scan.producer_state.open.len() - 1;
        let more = if others == 0 { String::new() } else { format!(", as has {} more", counted(others, "producer")) };
        context.report(
            Finding::new(Code::TransactionOpen, partition_dir, format!("{open}{more}."))
                .remedy(format!("Nothing, unless it hangs: `kafsck transactions {}`", context.paths)),
        );
    }
}

fn check_snapshot(context: &mut RuleContext, snapshot: &Snapshot) {
    let facts = context.facts;
    let path = || facts.scan.partition_dir.numbered(snapshot.offset, Part::ProducerSnapshot);
    let has_losses = || {
        facts.scan.segments.iter().any(|segment| segment.has_holes())
            || facts.lost_end_offset().or(facts.lost_metadata_end()).is_some()
            || !facts.missing().is_empty()
    };
    let rewrite = || {
        snapshot.replacement.as_deref().map_or(Fix::Remove, |entries| Fix::Write(producer_snapshot::encode(entries)))
    };
    let finding = match (&snapshot.file, &snapshot.disagreement) {
        (Stored::Unreadable(failure), _) => unreadable(&path(), failure),
        (Stored::Read(Err(error)), _) => {
            Finding::new(Code::ProducerSnapshotUnusable, path(), format!("It is damaged: {error}."))
                .next_start("deleted when it is needed, and the log is replayed.")
                .fix(rewrite())
        }
        _ if let Some(end) = facts.scan.end_offset().filter(|end| snapshot.offset > *end && !has_losses()) => {
            Finding::new(Code::ProducerSnapshotUnusable, path(), format!("It is named beyond the log end, {end}."))
                .next_start("deleted, and the log is replayed.")
                .fix(Fix::SnapshotAtEnd)
        }
        (_, Some(disagreement)) if !has_losses() => {
            Finding::new(Code::ProducerStateWrong, path(), format!("In it, {disagreement}."))
                .next_start("trusted, if it is the newest snapshot that is loaded.")
                .fix(rewrite())
        }
        _ => return,
    };
    context.report(finding);
}
