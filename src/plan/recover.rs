//! Plans `recover`: what the broker's own recovery would do, except that it stops where the broker
//! would discard intact batches.

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;

use super::draft::{Draft, Edits, Reason, content_of};
use super::{Action, Plan, Skipped, derived, heal};
use crate::check::catalogue::{Code, Severity};
use crate::check::finding::{Finding, Fix};
use crate::check::subject::PartitionFacts;
use crate::check::survey::{NodeFacts, Options};
use crate::check::{command_paths, judge};
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::names::{self, CheckpointKind, Part, PartitionDirKind};
use crate::format::producer_snapshot;
use crate::format::txn_index::AbortedTxn;
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::scan::segment::Segment;
use crate::scan::summary::Fault;
use crate::store::Store;
use crate::store::edit::{Edit, Stage};
use crate::words::{self, counted};

/// The errors that a recovery mends, since it derives those files anew.
const MENDED: [Code; 4] = [Code::IndexWrong, Code::TimeIndexWrong, Code::TxnIndexWrong, Code::ProducerStateWrong];

pub fn plan(store: &Store, node: &Node, options: &Options) -> Plan {
    let scanned = NodeFacts::take(store, node, options);
    let before = judge(&scanned);
    let mut by_partition_dir: HashMap<&Path, Vec<&Finding>> = HashMap::new();
    before.findings.iter().for_each(|finding| {
        finding
            .partition_dir
            .iter()
            .for_each(|partition_dir| by_partition_dir.entry(partition_dir).or_default().push(finding))
    });
    let findings_of = |facts: &PartitionFacts| {
        by_partition_dir.get(facts.scan.partition_dir.path.as_path()).map_or(&[][..], Vec::as_slice)
    };
    let advice = format!("Use `kafsck repair {}`", command_paths(node));

    let (mut draft, mut skipped) = (Draft::new(store), Vec::new());
    for facts in partitions(&scanned) {
        match obstacle(&facts, findings_of(&facts)).map_or_else(|| trim(store, &facts), Err) {
            Ok(edits) => draft.add(edits),
            Err(reason) => skipped
                .push(Skipped { path: facts.scan.partition_dir.path.clone(), reason: format!("{reason} {advice}") }),
        }
    }
    // A torn tail keeps the transaction index and the snapshots from being judged.
    let trimmed = (!draft.actions.is_empty()).then(|| draft.read_again(&scanned, options));
    let node_facts = trimmed.as_ref().unwrap_or(&scanned);
    draft.empty_markers_beside_changed_logs(node_facts);
    let is_skipped = |path: &Path| skipped.iter().any(|skipped| skipped.path == path);
    let due: Vec<_> = partitions(node_facts).filter(|facts| !is_skipped(&facts.scan.partition_dir.path)).collect();
    let mut all = Edits::default();
    due.par_iter()
        .map(|facts| finish(&draft.store, facts, findings_of(facts)))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|edits| all.absorb(edits));
    for directory in
        node_facts.directories().filter(|directory| !directory.has_clean_shutdown_file() && holds_data(directory))
    {
        let own = due.iter().filter(|facts| std::ptr::eq(facts.directory, directory));
        let (partitions, bytes) =
            own.fold((0, 0), |(count, bytes), facts| (count + 1, bytes + facts.scan.size_bytes()));
        if partitions > 0 {
            let description = format!(
                "Recover {} ({}): rebuild indexes, write producer snapshots, advance the recovery points.",
                counted(partitions, "partition"),
                words::size(bytes)
            );
            all.say(Action::safe(&directory.dir.path, description));
        }
        let is_complete = directory.dir.is_complete
            && directory
                .dir
                .partition_dirs
                .iter()
                .all(|partition_dir| options.covers(partition_dir) && !is_skipped(&partition_dir.path));
        if is_complete {
            let marker = directory.dir.path.join(names::CLEAN_SHUTDOWN_FILE);
            all.say(Action::safe(
                &marker,
                "Write an empty clean shutdown file, so that the broker recovers nothing here.",
            ));
            all.write_in(Stage::Finish, marker, Vec::new());
        }
    }
    draft.add(all);
    Plan { actions: draft.actions, skipped, overlay: draft.store.planned().clone(), before, foreseen: None }
}

/// The broker recovers the metadata log itself at every start, and a `-delete` directory never.
fn partitions(node_facts: &NodeFacts) -> impl Iterator<Item = PartitionFacts<'_>> {
    let partitions = node_facts.partitions().map(|(directory, scan)| PartitionFacts {
        scan,
        directory,
        cluster: &node_facts.cluster,
    });
    partitions.filter(|facts| !facts.name().is_metadata_log() && facts.name().kind != PartitionDirKind::Delete)
}

fn holds_data(directory: &LogDirScan) -> bool {
    directory.dir.partition_dirs.iter().any(|partition_dir| !partition_dir.name.is_metadata_log())
        || directory.dir.has(CheckpointKind::RecoveryPoint.file_name())
}

fn obstacle(facts: &PartitionFacts, findings: &[&Finding]) -> Option<Reason> {
    let recovery_points = facts.directory.checkpoint(CheckpointKind::RecoveryPoint);
    let is_obstacle = |finding: &&&Finding| {
        (finding.severity() == Severity::Error && !MENDED.contains(&finding.code))
            || finding.fix == Fix::EpochsFromReplica
    };
    if let Some(finding) = findings.iter().find(is_obstacle) {
        let next_start =
            finding.next_start.as_ref().map_or(String::new(), |next| format!(" At the next start: {next}"));
        Some(format!("It is not recovered, because of {} in {}.{next_start}", finding.code(), finding.path.display()))
    } else if facts.scan.partition_dir.only_file.is_some() {
        Some("One file alone cannot be recovered.".to_owned())
    } else if facts.contradicts_clean_shutdown() {
        Some("Its directory has a false clean shutdown file.".to_owned())
    } else if recovery_points.failure().is_some() || recovery_points.get().is_some_and(|file| file.rejection.is_some())
    {
        Some("The recovery points cannot be read.".to_owned())
    } else {
        let is_beyond =
            facts.scan.end_offset().is_some_and(|end| facts.entry(CheckpointKind::RecoveryPoint) > Some(end))
                && !facts.directory.has_clean_shutdown_file();
        is_beyond.then(|| "Its recovery point lies beyond the log end, so nothing says what was flushed.".to_owned())
    }
}

fn trim(store: &Store, facts: &PartitionFacts) -> Result<Edits, Reason> {
    let mut edits = Edits::default();
    for segment in &facts.scan.segments {
        for damage in
            segment.summary.faults.iter().filter_map(Fault::damage).filter(|damage| facts.is_torn_tail(segment, damage))
        {
            let (splice, action) = heal::trim(facts, segment, damage);
            edits.write(&action.path, content_of(store, &action.path)?.spliced([splice]));
            edits.say(action);
        }
    }
    Ok(edits)
}

fn finish(store: &Store, facts: &PartitionFacts, findings: &[&Finding]) -> Edits {
    let (scan, mut edits) = (facts.scan, Edits::default());
    for segment in &scan.segments {
        indexes(&mut edits, store, facts, segment, findings);
    }
    let end = scan.end_offset();
    for snapshot in &scan.producer_state.snapshots {
        let path = scan.partition_dir.numbered(snapshot.offset, Part::ProducerSnapshot);
        match &snapshot.replacement {
            Some(entries) => edits.write(path, producer_snapshot::encode(entries)),
            None if Some(snapshot.offset) > end || !snapshot.parses() => edits.remove(path),
            None => {}
        }
    }
    if facts.directory.has_clean_shutdown_file() {
        let lacks_snapshot = findings.iter().any(|finding| finding.code == Code::ProducerStateWrong);
        if (lacks_snapshot && derived::snapshot_at_end(&mut edits, facts)) || !edits.is_empty() {
            edits.say(Action::safe(
                &scan.partition_dir.path,
                "Rebuild the indexes and producer snapshots that are faulty.",
            ));
        }
        return edits;
    }
    derived::snapshot_at_end(&mut edits, facts);
    scan.partition_dir
        .orphans
        .iter()
        .for_each(|(offset, part)| edits.remove(scan.partition_dir.numbered(*offset, *part)));
    later_epochs(&mut edits, facts);
    sync_unflushed(&mut edits, facts);
    if let Some(end) = end.filter(|_| facts.name().is_checkpointed()) {
        if facts.entry(CheckpointKind::RecoveryPoint) != Some(end) {
            edits.set_entry(facts.checkpoint_path(CheckpointKind::RecoveryPoint), &facts.name().partition, Some(end));
        }
        edits.lower_entry(facts, CheckpointKind::HighWatermark, end);
    }
    edits
}

fn indexes(edits: &mut Edits, store: &Store, facts: &PartitionFacts, segment: &Segment, findings: &[&Finding]) {
    let is_named =
        |part: Part| findings.iter().any(|finding| finding.is_alarm() && finding.path == facts.path_of(segment, part));
    if let Some(rebuilt) = &segment.rebuilt {
        derived::write_indexes(edits, facts, segment, rebuilt.clone());
    } else if is_named(Part::OffsetIndex) || is_named(Part::TimeIndex) {
        // The segment was read a moment ago. If it no longer opens, the check after says so.
        let _ = derived::rebuild_indexes(edits, store, facts, segment);
    }
    match facts.scan.producer_state.txn_index_faults.get(&segment.files.base_offset) {
        Some(fault) if fault.replacement.is_empty() => edits.remove(facts.path_of(segment, Part::TxnIndex)),
        Some(fault) => edits.write(facts.path_of(segment, Part::TxnIndex), AbortedTxn::encode_all(&fault.replacement)),
        None => {}
    }
}

/// A killed broker may have left all that is above the recovery point in the page cache.
fn sync_unflushed(edits: &mut Edits, facts: &PartitionFacts) {
    let (scan, flushed) = (facts.scan, facts.entry(CheckpointKind::RecoveryPoint));
    let unflushed =
        scan.segments.iter().filter(|segment| segment.files.next_base_offset.is_none_or(|next| Some(next) > flushed));
    let files = unflushed.flat_map(|segment| {
        let parts = [Part::Log].into_iter().chain(Part::INDEXES).filter(|part| segment.files.has(*part));
        parts.map(|part| facts.path_of(segment, part))
    });
    let snapshots = scan.producer_state.snapshots.iter().filter(|snapshot| Some(snapshot.offset) >= flushed);
    let snapshots = snapshots.map(|snapshot| scan.partition_dir.numbered(snapshot.offset, Part::ProducerSnapshot));
    let epochs = scan.partition_dir.path.join(names::EPOCHS);
    files.chain(snapshots).chain([epochs]).for_each(|path| edits.add(Stage::Logs, Edit::Sync(path)));
}

/// Recovery adds an entry for each batch whose epoch is above the file's last.
fn later_epochs(edits: &mut Edits, facts: &PartitionFacts) {
    let mut entries = facts.scan.epochs.get().map(|file| file.entries.clone()).unwrap_or_default();
    let mut has_grown = false;
    for run in facts.epoch_runs().filter(|run| run.epoch.is_set() && Some(run.last_offset) >= facts.log_start_offset())
    {
        if entries.last().is_none_or(|last| last.epoch < run.epoch) {
            while entries.pop_if(|last| last.start_offset >= run.first_offset).is_some() {}
            entries.push(EpochEntry {
                epoch: run.epoch,
                start_offset: run.first_offset.max(facts.log_start_offset().unwrap_or_default()),
            });
            has_grown = true;
        }
    }
    if has_grown && facts.is_in_use() {
        edits.write(facts.scan.partition_dir.path.join(names::EPOCHS), encode_epochs(&entries));
    }
}
