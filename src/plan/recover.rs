//! Plans `recover`: what the broker's own recovery would do, except that it stops where the broker
//! would discard intact batches.

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;

use super::draft::{Draft, Edits, Reason, content_of};
use super::{Action, Held, Plan, derived, heal};
use crate::check::catalogue::{Code, Severity};
use crate::check::finding::{Finding, Fix};
use crate::check::subject::Subject;
use crate::check::survey::{Options, Survey};
use crate::check::{command_paths, judge};
use crate::disk::Disk;
use crate::disk::nodes::Node;
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::names::{self, CheckpointKind, FolderKind, Part};
use crate::format::producer_snapshot;
use crate::format::txn_index::AbortedTxn;
use crate::scan::directory::Directory;
use crate::scan::segment::Segment;
use crate::scan::tally::Fault;
use crate::words::{self, counted};

/// The errors that a recovery mends, since it derives those files anew.
const MENDED: [Code; 4] = [Code::IndexWrong, Code::TimeIndexWrong, Code::TxnIndexWrong, Code::ProducerStateWrong];

pub fn plan(disk: &Disk, node: &Node, options: &Options) -> Plan {
    let scanned = Survey::take(disk, node, options);
    let before = judge(&scanned);
    let mut by_folder: HashMap<&Path, Vec<&Finding>> = HashMap::new();
    before.findings.iter().for_each(|finding| {
        finding.folder.iter().for_each(|folder| by_folder.entry(folder).or_default().push(finding))
    });
    let findings_of =
        |subject: &Subject| by_folder.get(subject.scan.folder.path.as_path()).map_or(&[][..], Vec::as_slice);
    let advice = format!("Use `kafsck repair {}`", command_paths(node));

    let (mut draft, mut held) = (Draft::new(disk), Vec::new());
    for subject in subjects(&scanned) {
        match obstacle(&subject, findings_of(&subject)).map_or_else(|| trim(disk, &subject), Err) {
            Ok(edits) => draft.add(edits),
            Err(reason) => {
                held.push(Held { path: subject.scan.folder.path.clone(), reason: format!("{reason} {advice}") })
            }
        }
    }
    // A torn tail keeps the transaction index and the snapshots from being judged.
    let trimmed = (!draft.actions.is_empty()).then(|| draft.resurvey(&scanned, options));
    let survey = trimmed.as_ref().unwrap_or(&scanned);
    draft.empty_markers_beside_changed_logs(survey);
    let is_held = |path: &Path| held.iter().any(|held| held.path == path);
    let due: Vec<_> = subjects(survey).filter(|subject| !is_held(&subject.scan.folder.path)).collect();
    let mut all = Edits::default();
    due.par_iter()
        .map(|subject| finish(&draft.disk, subject, findings_of(subject)))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|edits| all.absorb(edits));
    for directory in survey.directories().filter(|directory| !directory.has_marker() && holds_data(directory)) {
        let own = due.iter().filter(|subject| std::ptr::eq(subject.directory, directory));
        let (partitions, bytes) =
            own.fold((0, 0), |(count, bytes), subject| (count + 1, bytes + subject.scan.size_bytes()));
        if partitions > 0 {
            let description = format!(
                "Recover {} ({}): rebuild indexes, write producer snapshots, advance the recovery points.",
                counted(partitions, "partition"),
                words::size(bytes)
            );
            all.say(Action::safe(&directory.dir.path, description));
        }
        let is_complete = directory.dir.is_whole
            && directory.dir.folders.iter().all(|folder| options.covers(folder) && !is_held(&folder.path));
        if is_complete {
            let marker = directory.dir.path.join(names::CLEAN_MARKER);
            all.say(Action::safe(&marker, "Write an empty clean marker, so that the broker recovers nothing here."));
            all.write(marker, Vec::new());
        }
    }
    draft.add(all);
    Plan { actions: draft.actions, held, files: draft.disk.planned, before, foreseen: None }
}

/// The broker recovers the metadata log itself at every start, and a `-delete` folder never.
fn subjects(survey: &Survey) -> impl Iterator<Item = Subject<'_>> {
    let subjects = survey.partitions().map(|(directory, scan)| Subject { scan, directory, cluster: &survey.cluster });
    subjects.filter(|subject| !subject.name().is_metadata_log() && subject.name().kind != FolderKind::Delete)
}

fn holds_data(directory: &Directory) -> bool {
    directory.dir.folders.iter().any(|folder| !folder.name.is_metadata_log())
        || directory.dir.has(CheckpointKind::RecoveryPoint.file_name())
}

fn obstacle(subject: &Subject, findings: &[&Finding]) -> Option<Reason> {
    let recovery_points = subject.directory.checkpoint(CheckpointKind::RecoveryPoint);
    let is_obstacle = |finding: &&&Finding| {
        (finding.severity() == Severity::Error && !MENDED.contains(&finding.code))
            || finding.fix == Fix::EpochsFromReplica
    };
    if let Some(finding) = findings.iter().find(is_obstacle) {
        let next_start =
            finding.next_start.as_ref().map_or(String::new(), |next| format!(" At the next start: {next}"));
        Some(format!("It is not recovered, because of {} in {}.{next_start}", finding.code(), finding.path.display()))
    } else if subject.scan.folder.only_file.is_some() {
        Some("One file alone cannot be recovered.".to_owned())
    } else if subject.belies_marker() {
        Some("Its directory has a false clean marker.".to_owned())
    } else if recovery_points.failure().is_some() || recovery_points.get().is_some_and(|file| file.rejection.is_some())
    {
        Some("The recovery points cannot be read.".to_owned())
    } else {
        let is_beyond =
            subject.scan.end_offset().is_some_and(|end| subject.entry(CheckpointKind::RecoveryPoint) > Some(end))
                && !subject.directory.has_marker();
        is_beyond.then(|| "Its recovery point lies beyond the log end, so nothing says what was flushed.".to_owned())
    }
}

fn trim(disk: &Disk, subject: &Subject) -> Result<Edits, Reason> {
    let mut edits = Edits::default();
    for segment in &subject.scan.segments {
        for damage in
            segment.tally.faults.iter().filter_map(Fault::damage).filter(|damage| subject.is_torn_tail(segment, damage))
        {
            let (splice, action) = heal::trim(subject, segment, damage);
            edits.write(&action.path, content_of(disk, &action.path)?.spliced([splice]));
            edits.say(action);
        }
    }
    Ok(edits)
}

fn finish(disk: &Disk, subject: &Subject, findings: &[&Finding]) -> Edits {
    let (scan, mut edits) = (subject.scan, Edits::default());
    for segment in &scan.segments {
        indexes(&mut edits, disk, subject, segment, findings);
    }
    let end = scan.end_offset();
    for snapshot in &scan.ledger.snapshots {
        let path = scan.folder.numbered(snapshot.offset, Part::ProducerSnapshot);
        match &snapshot.replacement {
            Some(entries) => edits.write(path, producer_snapshot::encode(entries)),
            None if Some(snapshot.offset) > end || !snapshot.parses() => edits.remove(path),
            None => {}
        }
    }
    if subject.directory.has_marker() {
        let lacks_snapshot = findings.iter().any(|finding| finding.code == Code::ProducerStateWrong);
        if (lacks_snapshot && derived::snapshot_at_end(&mut edits, subject)) || !edits.is_empty() {
            edits.say(Action::safe(&scan.folder.path, "Rebuild the indexes and producer snapshots that are faulty."));
        }
        return edits;
    }
    derived::snapshot_at_end(&mut edits, subject);
    scan.folder.orphans.iter().for_each(|(offset, part)| edits.remove(scan.folder.numbered(*offset, *part)));
    later_epochs(&mut edits, subject);
    if let Some(end) = end.filter(|_| subject.name().is_checkpointed()) {
        if subject.entry(CheckpointKind::RecoveryPoint) != Some(end) {
            edits.set_entry(
                subject.checkpoint_path(CheckpointKind::RecoveryPoint),
                &subject.name().partition,
                Some(end),
            );
        }
        edits.lower_entry(subject, CheckpointKind::HighWatermark, end);
    }
    edits
}

fn indexes(edits: &mut Edits, disk: &Disk, subject: &Subject, segment: &Segment, findings: &[&Finding]) {
    let is_named = |part: Part| {
        findings.iter().any(|finding| finding.is_alarm() && finding.path == subject.path_of(segment, part))
    };
    if let Some(rebuilt) = &segment.rebuilt {
        derived::write_indexes(edits, subject, segment, rebuilt.clone());
    } else if is_named(Part::OffsetIndex) || is_named(Part::TimeIndex) {
        // The segment was read a moment ago. If it no longer opens, the check after says so.
        let _ = derived::rebuild_indexes(edits, disk, subject, segment);
    }
    match subject.scan.ledger.txn_index_faults.get(&segment.files.base_offset) {
        Some(fault) if fault.replacement.is_empty() => edits.remove(subject.path_of(segment, Part::TxnIndex)),
        Some(fault) => {
            edits.write(subject.path_of(segment, Part::TxnIndex), AbortedTxn::encode_all(&fault.replacement))
        }
        None => {}
    }
}

/// Recovery adds an entry for each batch whose epoch is above the file's last.
fn later_epochs(edits: &mut Edits, subject: &Subject) {
    let mut entries = subject.scan.epochs.get().map(|file| file.entries.clone()).unwrap_or_default();
    let mut has_grown = false;
    for run in
        subject.epoch_runs().filter(|run| run.epoch >= 0 && Some(run.last_offsets[1]) >= subject.log_start_offset())
    {
        if entries.last().is_none_or(|last| last.epoch < run.epoch) {
            while entries.pop_if(|last| last.start_offset >= run.first_offset).is_some() {}
            entries.push(EpochEntry {
                epoch: run.epoch,
                start_offset: run.first_offset.max(subject.log_start_offset().unwrap_or(0)),
            });
            has_grown = true;
        }
    }
    if has_grown && subject.is_in_use() {
        edits.write(subject.scan.folder.path.join(names::EPOCHS), encode_epochs(&entries));
    }
}
