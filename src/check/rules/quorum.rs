//! What only the metadata log has: `quorum-state`, snapshots, and records that must replay.

use std::path::PathBuf;

use crate::check::context::NodeContext;
use crate::facts::partition::PartitionFacts;
use crate::facts::quorum::Quorum;
use crate::facts::voters::Role;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy};
use crate::format::names;
use crate::scan::metadata_snapshot::SnapshotFault;
use crate::scan::stored::Stored;

pub fn check(context: &mut NodeContext) {
    for log_dir in &context.node.log_dirs {
        if let Some(finding) = damaged(log_dir.path().join(names::BOOTSTRAP), &log_dir.scan.bootstrap) {
            context.report(finding.next_start(Consequence::OnlyControllersRead));
        }
    }
    let Some((log, quorum)) = context.node.metadata_log().zip(context.node.quorum.as_ref()) else { return };
    let misnamed = quorum.misnamed_snapshots.iter().map(|path| {
        let message = "The broker takes it for a metadata snapshot, but its name is no offset and epoch.";
        Finding::new(Code::FileMisnamed, path, message).remedy(Remedy::MoveOut(path.clone()))
    });
    let findings = vote(log, context.node.metadata.role)
        .into_iter()
        .chain(snapshots(context, log, quorum))
        .chain(replay(context, log, quorum));
    findings.chain(misnamed).for_each(|finding| context.report(finding.in_partition(log.path())));
}

fn vote(log: &PartitionFacts, role: Option<Role>) -> Option<Finding> {
    let path = log.path().join(names::QUORUM_STATE);
    let logged = log.scan.epoch_runs().next_back().map(|run| run.epoch);
    let behind = |message: String| {
        let remedy = if matches!(role, Some(Role::SoleVoter | Role::Observer)) {
            Remedy::Nothing
        } else {
            Remedy::StartAfterOtherVoters
        };
        Finding::new(Code::QuorumStateBehind, &path, message).next_start(Consequence::VoteForgotten).remedy(remedy)
    };
    match &log.scan.quorum_state {
        Stored::Unreadable(failure) => Some(Finding::unreadable(&path, failure)),
        Stored::Read(Err(reason)) => {
            let message = format!("The broker cannot read it: {reason}.");
            let finding = Finding::new(Code::QuorumStateMalformed, &path, message).remedy(Remedy::MoveOutQuorumState);
            Some(finding.next_start(Consequence::VoteForgotten))
        }
        Stored::Read(Ok(state)) => logged
            .filter(|logged| *logged > state.leader_epoch)
            .map(|logged| behind(format!("It has epoch {}, but the log reaches epoch {logged}.", state.leader_epoch))),
        Stored::Absent => logged.map(|logged| {
            behind(format!("It is missing, though the log reaches epoch {logged}.")).related([log.path().to_owned()])
        }),
    }
}

fn snapshots(context: &NodeContext, log: &PartitionFacts, quorum: &Quorum) -> Vec<Finding> {
    let directory = &log.scan.partition_dir;
    let describe = |(id, file): &(_, _)| {
        let finding = damaged(directory.metadata_snapshot_path(*id), file)?;
        let remedy = match finding.fix {
            None if finding.code != Code::MetadataSnapshotDamaged => Remedy::Usual,
            None if quorum.spare_snapshots.contains(id) => Remedy::MoveOutSnapshot,
            None => without_snapshot(context, log),
            Some(_) => Remedy::Usual,
        };
        let consequence = match context.forecast.effect_of(&finding.path) {
            _ if Some(id) != directory.metadata_snapshots.last() => Consequence::SnapshotNotLoaded,
            Some(effect) => Consequence::Start(effect),
            None => Consequence::SnapshotTakenAsComplete,
        };
        Some(finding.remedy(remedy).next_start(consequence))
    };
    log.scan.metadata_snapshots.iter().filter_map(describe).collect()
}

/// Unless a damaged snapshot already explains why the replay fails.
fn replay(context: &NodeContext, log: &PartitionFacts, quorum: &Quorum) -> Option<Finding> {
    let directory = &log.scan.partition_dir;
    let newest = directory.metadata_snapshots.last().map(|id| directory.metadata_snapshot_path(*id));
    let is_explained = newest.is_some_and(|newest| context.forecast.effect_of(&newest).is_some()) || log.is_one_file();
    if quorum.lacks_snapshot {
        let first_offset = log.scan.first_offset().unwrap_or_default();
        let message = format!("The log starts at offset {first_offset}, and no snapshot reaches that far.");
        return Some(
            Finding::new(Code::MetadataSnapshotMissing, log.path(), message).remedy(without_snapshot(context, log)),
        );
    }
    let sentence = &quorum.contradiction.as_ref().filter(|_| !is_explained)?.sentence;
    let finding =
        Finding::new(Code::MetadataContradiction, log.path(), format!("The metadata does not replay: {sentence}."));
    Some(finding.remedy(Remedy::RejoinQuorum(log.path().to_owned())))
}

/// `repair` takes a snapshot from another node, if one was given.
fn without_snapshot(context: &NodeContext, log: &PartitionFacts) -> Remedy {
    match context.node.cluster_paths {
        Some(_) => Remedy::RepairCluster,
        None => Remedy::RejoinQuorum(log.path().to_owned()),
    }
}

fn damaged(path: PathBuf, file: &Stored<Option<SnapshotFault>>) -> Option<Finding> {
    if let Some(failure) = file.failure() {
        return Some(Finding::unreadable(path, failure));
    }
    let fault = file.get()?.as_ref()?;
    let code = if fault.is_unread { Code::FileUnreadable } else { Code::MetadataSnapshotDamaged };
    let finding = Finding::new(code, path, format!("{}.", fault.reason)).at(fault.position);
    Some(finding.fix(fault.correction.clone().map(Fix::CorrectSnapshot)))
}
