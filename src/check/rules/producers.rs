//! Producer snapshots, and the transactions that are open at the log end.

use crate::check::context::RuleContext;
use crate::facts::epochs::Tiering;
use crate::facts::loss::TailSign;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, SmallFile, Symptom};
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
    // Batches that are lost or out of order make a true snapshot look wrong.
    let has_losses = facts.scan.has_holes()
        || facts.losses.flushed_end.or(facts.losses.metadata_end).is_some()
        || facts.losses.has_missing_offsets()
        || facts.has_swapped_names();
    facts.scan.producer_state.snapshots.iter().for_each(|snapshot| check_snapshot(context, snapshot, has_losses));
    missing_snapshots(context, has_losses);
    let Some(oldest) = facts.scan.producer_state.open.first().filter(|_| !facts.is_one_file()) else {
        return;
    };
    let partition_dir = &facts.scan.partition_dir.path;
    let open = format!("Producer {} has a transaction open from offset {}", oldest.producer_id, oldest.first_offset);
    if facts.scan.producer_state.snapshots.is_empty() && facts.shutdown.was_closed() {
        let finding = Finding::new(
            Code::ProducerStateWrong,
            partition_dir,
            format!("{open}, and no producer snapshot records it."),
        );
        context.report(finding.next_start(Consequence::TransactionForgotten).fix(Fix::SnapshotAtEnd));
    } else if !facts.scan.has_holes() {
        let others = facts.scan.producer_state.open.len() - 1;
        let more =
            if others == 0 { String::new() } else { format!(". Open too: {}", counted(others, "other transaction")) };
        context.report(
            Finding::new(Code::TransactionOpen, partition_dir, format!("{open}{more}."))
                .remedy(Remedy::FindHangingTransactions),
        );
    }
}

/// The copy of a segment to remote storage includes the snapshot at the next segment's base offset.
fn missing_snapshots(context: &mut RuleContext, has_losses: bool) {
    let (facts, scan) = (context.facts, &context.facts.scan);
    if facts.tiering != Some(Tiering::Kafka) || !scan.is_complete() {
        return;
    }
    for (offset, entries) in &scan.producer_state.missing_snapshots {
        // The start takes a snapshot at the log end, and before each segment that it recovers.
        let is_recovered = context.load.segments[scan.partition_dir.segment_holding(*offset)].is_recovered;
        if is_recovered || Some(*offset) == scan.end_offset() || Some(*offset) <= facts.log_start.offset {
            continue;
        }
        let path = scan.partition_dir.numbered(*offset, Part::ProducerSnapshot);
        let message =
            format!("It is missing, and the segment that ends at offset {} cannot be copied without it.", *offset - 1);
        let write = |entries: &Vec<_>| Fix::Write(SmallFile::ProducerSnapshot, producer_snapshot::encode(entries));
        let finding = Finding::new(Code::ProducerSnapshotMissing, path, message)
            .next_start(Consequence::unnoticed(Symptom::RemoteCopyStops));
        context.report(finding.fix(entries.as_ref().filter(|_| !has_losses).map(write)));
    }
}

fn check_snapshot(context: &mut RuleContext, snapshot: &Snapshot, has_losses: bool) {
    let facts = context.facts;
    let path = || facts.scan.partition_dir.numbered(snapshot.offset, Part::ProducerSnapshot);

    let rewrite = || {
        snapshot
            .replacement
            .as_deref()
            .map_or(Fix::Remove, |entries| Fix::Write(SmallFile::ProducerSnapshot, producer_snapshot::encode(entries)))
    };
    let finding = match (&snapshot.file, &snapshot.disagreement) {
        (Stored::Unreadable(failure), _) => Finding::unreadable(path(), failure),
        (Stored::Read(Err(error)), _) => {
            Finding::new(Code::ProducerSnapshotUnusable, path(), format!("It is damaged: {error}."))
                .next_start(Consequence::ProducerSnapshotDeleted)
                .fix(rewrite())
        }
        _ if let Some(end) = facts.scan.end_offset().filter(|end| snapshot.offset > *end && !has_losses) => {
            let gone = facts
                .losses
                .tail_shown_by(TailSign::ProducerSnapshot)
                .filter(|tail| tail.offsets.end == snapshot.offset);
            let gone = gone.map_or(String::new(), |tail| format!(" {}", tail.sentence()));
            Finding::new(
                Code::ProducerSnapshotUnusable,
                path(),
                format!("It is named beyond the log end, {end}.{gone}"),
            )
            .next_start(Consequence::ProducerSnapshotDeleted)
            .fix(Fix::SnapshotAtEnd)
        }
        (_, Some(disagreement)) if !has_losses => {
            Finding::new(Code::ProducerStateWrong, path(), format!("In it, {disagreement}."))
                .next_start(Consequence::ProducerSnapshotTrusted)
                .fix(rewrite())
        }
        _ => return,
    };
    context.report(finding);
}
