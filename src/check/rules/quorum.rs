//! What only the metadata log has: `quorum-state`, snapshots, and records that must replay.

use std::path::{Path, PathBuf};

use super::unreadable;
use crate::check::catalogue::Code;
use crate::check::finding::{Effect, Finding, Fix};
use crate::check::forecast::is_sole_voter;
use crate::check::survey::NodeFacts;
use crate::format::{Offset, java, names};
use crate::scan::metadata_snapshot::{self, SnapshotFault};
use crate::scan::partition::PartitionScan;
use crate::scan::stored::Stored;
use crate::words::{self, shell_path};

pub fn check(node_facts: &NodeFacts, paths: &str, findings: &mut Vec<Finding>) {
    for directory in node_facts.directories() {
        let finding = damaged(directory.dir.path.join(names::BOOTSTRAP), &directory.bootstrap);
        findings.extend(finding.map(|finding| {
            finding.effect(Effect::Unknown).next_start("a controller reads it, and a broker does not.")
        }));
    }
    let Some(log) = node_facts.metadata_log() else { return };
    let own = vote(node_facts, log).into_iter().chain(snapshots(node_facts, log, paths)).chain(misnamed_snapshots(log));
    findings.extend(own.map(|finding| Finding { partition_dir: Some(log.partition_dir.path.clone()), ..finding }));
}

/// Kafsck never cuts the metadata log, which may hold what the rest of the quorum has committed.
pub fn rejoin_advice(partition_dir: &Path) -> String {
    format!(
        "If a majority of the other controllers is up and has a leader, move the segments and snapshots out of {}, keep quorum-state, \
         and start: the node fetches them anew. If not, `kafsck compare` finds the best copy. A sole controller needs a backup",
        shell_path(partition_dir)
    )
}

fn vote(node_facts: &NodeFacts, log: &PartitionScan) -> Option<Finding> {
    let path = log.partition_dir.path.join(names::QUORUM_STATE);
    let logged = log.segments.iter().flat_map(|segment| &segment.summary.epochs).last().map(|run| run.epoch);
    let forgetting = if is_sole_voter(node_facts) {
        "Nothing is needed: this is the only voter"
    } else {
        "A voter could vote twice in one epoch. Start it only after the other voters have a leader"
    };
    let behind = |message: String| {
        Finding::new(Code::QuorumStateBehind, &path, message)
            .next_start("the node goes on from the log's epoch, without its vote.")
            .remedy(forgetting)
    };
    match &log.quorum_state {
        Stored::Unreadable(failure) => Some(unreadable(&path, failure)),
        Stored::Read(Err(reason)) => {
            let remedy = format!(
                "{} lets the node start. Among several voters, start it only after the others have a leader",
                words::move_away(&path)
            );
            Some(
                Finding::new(Code::QuorumStateMalformed, &path, format!("The broker cannot read it: {reason}."))
                    .effect(Effect::Exits)
                    .remedy(remedy),
            )
        }
        Stored::Read(Ok(state)) => logged
            .filter(|logged| *logged > state.leader_epoch)
            .map(|logged| behind(format!("It has epoch {}, but the log reaches epoch {logged}.", state.leader_epoch))),
        Stored::Absent => logged.map(|logged| {
            behind(format!("It is missing, though the log reaches epoch {logged}."))
                .related([log.partition_dir.path.clone()])
        }),
    }
}

fn snapshots(node_facts: &NodeFacts, log: &PartitionScan, paths: &str) -> Vec<Finding> {
    let (partition_dir, first_offset) = (&log.partition_dir, log.first_offset().unwrap_or_default());
    let newest = partition_dir.metadata_snapshots.last();
    let replay = node_facts.damaged_metadata.as_ref().or(node_facts.cluster.replay.as_ref());
    let contradiction = replay.and_then(|replay| replay.contradiction.as_ref()).filter(|_| !log.has_unread_bytes());
    // Some records only a controller throws on.
    let throws = if replay.is_some_and(|replay| replay.contradicts_brokers) || is_sole_voter(node_facts) {
        Effect::Exits
    } else {
        Effect::Unknown
    };
    let mut findings = Vec::new();
    for (id, file) in &log.metadata_snapshots {
        let Some(finding) = damaged(partition_dir.metadata_snapshot_path(*id), file) else { continue };
        let is_covered = first_offset == Offset::ZERO
            || partition_dir.metadata_snapshots.iter().any(|other| other != id && other.end_offset >= first_offset);
        let remedy = match finding.fix {
            _ if finding.code != Code::MetadataSnapshotDamaged => finding.code.entry().fix.to_owned(),
            Fix::CorrectSnapshot(_) => format!("`kafsck repair {paths}`"),
            _ if is_covered => {
                format!("The log and the other snapshots hold the same state: {}", words::move_away(&finding.path))
            }
            _ => rejoin_advice(&partition_dir.path),
        };
        let finding = finding.remedy(remedy);
        findings.push(match file.get().and_then(Option::as_ref).map(|fault| fault.effect) {
            _ if Some(id) != newest => {
                Finding { effect: None, ..finding.next_start("not read, since a newer snapshot exists.") }
            }
            Some(metadata_snapshot::Effect::Throws) => finding.effect(Effect::Exits),
            Some(metadata_snapshot::Effect::StopsQuietly) if contradiction.is_some() => finding.effect(throws),
            Some(metadata_snapshot::Effect::StopsQuietly) => {
                finding.next_start("taken for whole. Whatever is missing from it is forgotten.")
            }
            _ => finding.effect(Effect::Unknown),
        });
    }
    if partition_dir.only_file.is_some() {
        return findings;
    }
    if first_offset > Offset::ZERO && newest.is_none_or(|newest| newest.end_offset < first_offset) {
        let message = format!("The log starts at offset {first_offset}, and no snapshot reaches that far.");
        findings.push(
            Finding::new(Code::MetadataSnapshotMissing, &partition_dir.path, message)
                .effect(Effect::Exits)
                .remedy(rejoin_advice(&partition_dir.path)),
        );
    } else if let Some(contradiction) =
        contradiction.filter(|_| findings.iter().all(|finding| finding.effect.is_none()))
    {
        let finding = Finding::new(
            Code::MetadataContradiction,
            &partition_dir.path,
            format!("The metadata does not replay: {contradiction}."),
        );
        findings.push(finding.effect(throws).remedy(rejoin_advice(&partition_dir.path)));
    }
    findings
}

/// The broker reads an offset and an epoch from every name that ends like a snapshot's.
fn misnamed_snapshots(log: &PartitionScan) -> impl Iterator<Item = Finding> {
    let is_misnamed = |name: &str| {
        let is_number = |digits| name.get(digits).and_then(java::parse_integer::<i64>).is_some();
        [".checkpoint", ".checkpoint.part", ".checkpoint.deleted"].iter().any(|suffix| name.ends_with(suffix))
            && !(is_number(0..20) && is_number(21..31))
    };
    log.partition_dir.others.iter().filter(move |(name, _)| is_misnamed(&name.to_string_lossy())).map(|(name, _)| {
        let path = log.partition_dir.path.join(name);
        let remedy = format!("Move it out: {}", words::move_away(&path));
        let message = "The broker takes it for a metadata snapshot, but its name is no offset and epoch.";
        Finding::new(Code::FileMisnamed, path, message).effect(Effect::Exits).remedy(remedy)
    })
}

fn damaged(path: PathBuf, file: &Stored<Option<SnapshotFault>>) -> Option<Finding> {
    if let Some(failure) = file.failure() {
        return Some(unreadable(&path, failure));
    }
    let fault = file.get()?.as_ref()?;
    let code = if fault.is_unread { Code::FileUnreadable } else { Code::MetadataSnapshotDamaged };
    let finding = Finding::new(code, path, format!("{}.", fault.reason)).at(fault.position);
    Some(finding.fix(fault.correction.clone().map_or(Fix::Manual, Fix::CorrectSnapshot)))
}
