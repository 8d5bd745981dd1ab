//! Producer snapshots, and the transactions that are open at the log end.

use super::{Examination, unreadable};
use crate::check::catalogue::Code;
use crate::check::finding::{Finding, Fix};
use crate::format::names::Part;
use crate::format::producer_snapshot;
use crate::scan::ledger::Snapshot;
use crate::scan::stored::Stored;
use crate::words::counted;

pub fn check(exam: &mut Examination) {
    let subject = exam.subject;
    if !subject.is_in_use() {
        return;
    }
    subject.scan.ledger.snapshots.iter().for_each(|snapshot| check_snapshot(exam, snapshot));
    let Some(oldest) = subject.scan.ledger.open.first().filter(|_| subject.scan.folder.only_file.is_none()) else {
        return;
    };
    let folder = &subject.scan.folder.path;
    let open = format!("Producer {} has a transaction open from offset {}", oldest.producer_id, oldest.first_offset);
    if subject.scan.ledger.snapshots.is_empty() && subject.was_closed() {
        let finding =
            Finding::new(Code::ProducerStateWrong, folder, format!("{open}, and no producer snapshot records it."));
        exam.report(
            finding
                .next_start("the transaction is forgotten, and read_committed consumers get its records.")
                .fix(Fix::SnapshotAtEnd),
        );
    } else if !subject.scan.segments.iter().any(|segment| segment.has_holes()) {
        let others = subject.scan.ledger.open.len() - 1;
        let more = if others == 0 { String::new() } else { format!(", as has {} more", counted(others, "producer")) };
        exam.report(
            Finding::new(Code::TransactionOpen, folder, format!("{open}{more}."))
                .remedy(format!("Nothing, unless it hangs: `kafsck transactions {}`", exam.paths)),
        );
    }
}

fn check_snapshot(exam: &mut Examination, snapshot: &Snapshot) {
    let subject = exam.subject;
    let path = || subject.scan.folder.numbered(snapshot.offset, Part::ProducerSnapshot);
    let has_losses = || {
        subject.scan.segments.iter().any(|segment| segment.has_holes())
            || subject.lost_end_offset().or(subject.lost_metadata_end()).is_some()
            || !subject.missing().is_empty()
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
        _ if let Some(end) = subject.scan.end_offset().filter(|end| snapshot.offset > *end && !has_losses()) => {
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
    exam.report(finding);
}
