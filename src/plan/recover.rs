//! Plans `recover`: what the broker's own recovery would do, except that it stops where the broker
//! would discard intact batches.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::action::{Action, Reason, Step};
use super::actions::{self, Shared, clean_shutdown, recovery};
use super::assessment::Assessment;
use super::cluster::ClusterAssessment;
use super::consent::Consent;
use super::draft::Draft;
use super::planner::{Plan, Planner, Round, Skips};
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::options::{Extent, Options};
use crate::facts::partition::{PartitionFacts, Shutdown};
use crate::finding::{Finding, Fix, Severity};
use crate::format::Offset;
use crate::format::names::{CLEAN_SHUTDOWN_FILE, CheckpointKind, PartitionDirKind};
use crate::scan::given::Node;
use crate::store::{Store, or_here};
use crate::sys::path::Shown;
use crate::words::{self, counted, shell_path};

/// `nodes` are the members of one group. Each is recovered by itself, and the gate judges them together.
pub fn plan(store: &Store, nodes: &[Node], options: &Options) -> Plan {
    let (mut options, mut before) = (options, ClusterAssessment::read(store, nodes, &[], options));
    // A plan that lets a failing broker start has it serve the flushed segments too.
    let in_full = Options { extent: Extent::Recovery(Offset::ZERO), ..options.clone() };
    if options.extent != in_full.extent && before.nodes.iter().any(Assessment::is_blocked) {
        (options, before) = (&in_full, ClusterAssessment::read(store, nodes, &[], &in_full));
    }
    let consent = Consent::default();
    let shared = Shared::new(store, &before, &consent);
    let dirs: Vec<_> = nodes.iter().flat_map(Node::paths).map(|path| shell_path(or_here(&path))).collect();
    let advice = format!("Use `kafsck repair {}`", dirs.join(" "));
    Planner { store, options, consent: &consent, before: &before }.run(
        |draft, now, skips| {
            now.nodes.iter().flat_map(|node| next_round(draft, node, skips, &shared, &advice)).collect()
        },
        |_, _, _| Default::default(),
    )
}

fn next_round(draft: &Draft, now: &Assessment, skips: &Skips, shared: &Shared, advice: &str) -> Round {
    let mut by_partition: HashMap<&Path, Vec<&Finding>> = HashMap::new();
    for finding in now.report.findings() {
        finding.partition_dir.iter().for_each(|path| by_partition.entry(path).or_default().push(finding));
    }
    let described: HashSet<_> = draft.steps.iter().map(|step| step.path.as_path()).collect();
    let mut round = Round::new();
    for log_dir in &now.facts.log_dirs {
        let partitions = now.facts.partitions_in(log_dir);
        if !log_dir.scan.dir.has_brokers_files() {
            let reason = format!("It is a copy outside any log directory, so it has no recovery point. {advice}");
            let copies = partitions.iter().filter(|facts| is_recovered(facts) && !skips.contains_key(facts.path()));
            round.extend(copies.map(|facts| (facts.path().to_owned(), Err(reason.clone()))));
            continue;
        }
        let due = partitions.par_iter().zip(&now.forecast.loads[log_dir.partitions.clone()]);
        let unexplained_tail = actions::ensure_no_unexplained_tail(partitions).err();
        let recover = |(facts, load): (&PartitionFacts, _)| {
            let findings = by_partition.get(facts.path()).map_or(&[][..], Vec::as_slice);
            let action = match obstacle(facts, findings).or_else(|| unexplained_tail.clone()) {
                Some(reason) => Err(format!("{reason} {advice}")),
                None => recovery::partition(&draft.store, facts, load, findings, shared),
            };
            (facts.path().to_owned(), action)
        };
        let mut own: Round =
            due.filter(|(facts, _)| is_recovered(facts) && !skips.contains_key(facts.path())).map(recover).collect();
        own.retain(|(_, action)| !action.as_ref().is_ok_and(Action::is_empty));
        let is_left_out = |facts: &PartitionFacts| skips.contains_key(facts.path());
        let is_done = own.iter().all(|(_, action)| action.is_ok())
            && !partitions
                .iter()
                .filter(|facts| is_recovered(facts))
                .any(|facts| is_left_out(facts) || has_torn_tail(facts));
        if !log_dir.scan.has_clean_shutdown_file() {
            if !described.contains(log_dir.path()) {
                describe(&mut own, log_dir, partitions);
            }
            let path = log_dir.path().join(CLEAN_SHUTDOWN_FILE);
            if is_done && !skips.contains_key(&path) {
                own.extend(close(&now.facts, log_dir).map(|action| (path, action)));
            }
        }
        round.extend(own);
    }
    round
}

/// The broker recovers the metadata log itself at every start, and a `-delete` directory never.
fn is_recovered(facts: &PartitionFacts) -> bool {
    !facts.name().is_metadata_log() && facts.name().kind != PartitionDirKind::Delete
}

fn has_torn_tail(facts: &PartitionFacts) -> bool {
    facts.segments.iter().any(|segment| segment.has_torn_tail)
}

/// One step describes all of a log directory's partitions.
fn describe(round: &mut Round, log_dir: &LogDirFacts, partitions: &[PartitionFacts]) {
    let changed: HashSet<_> =
        round.iter().filter(|(_, action)| action.is_ok()).map(|(path, _)| path.as_path()).collect();
    let bytes =
        partitions.iter().filter(|facts| changed.contains(facts.path())).map(|facts| facts.scan.size_bytes()).sum();
    let description = format!(
        "Recover {} ({}): rebuild indexes, write producer snapshots, advance the recovery points.",
        counted(changed.len(), "partition"),
        words::size(bytes)
    );
    if let Some(last) = round.iter_mut().rev().find_map(|(_, action)| action.as_mut().ok()) {
        last.say(Step::safe(log_dir.path(), description));
    }
}

/// The clean shutdown file applies to every partition of the log directory, so each must have been read.
fn close(node: &NodeFacts, log_dir: &LogDirFacts) -> Option<Result<Action, Reason>> {
    let dir = &log_dir.scan.dir;
    let has_data = dir.partition_dirs.iter().any(|at| !at.name.is_metadata_log())
        || dir.has(CheckpointKind::RecoveryPoint.file_name());
    (has_data && log_dir.is_given_in_full()).then(|| match node.unread_partition(log_dir) {
        Some(path) => Err(format!("It is not written, because {} could not be read.", path.shown())),
        None => Ok(clean_shutdown::write_empty(log_dir)),
    })
}

fn obstacle(facts: &PartitionFacts, findings: &[&Finding]) -> Option<Reason> {
    let is_obstacle = |finding: &&&Finding| {
        let is_rebuilt = finding.fix.as_ref().is_some_and(actions::is_part_of_recovery);
        (finding.severity == Severity::Error && !is_rebuilt) || finding.fix == Some(Fix::EpochsFromReplica)
    };
    let recovery_points = facts.log_dir.checkpoint(CheckpointKind::RecoveryPoint);
    let is_beyond_end =
        facts.scan.end_offset().is_some_and(|end| facts.entry(CheckpointKind::RecoveryPoint) > Some(end));
    Some(if let Some(finding) = findings.iter().find(is_obstacle) {
        format!("It is not recovered, because of {} in {}.", finding.code(), finding.path.shown())
    } else if !facts.scan.partition_dir.is_given {
        "Single files cannot be recovered.".to_owned()
    } else if facts.shutdown == Shutdown::Contradicted {
        "Its log directory has a false clean shutdown file.".to_owned()
    } else if recovery_points.failure().is_some() || recovery_points.get().is_some_and(|file| file.rejection.is_some())
    {
        "The recovery points cannot be read.".to_owned()
    } else if is_beyond_end && !facts.log_dir.has_clean_shutdown_file() {
        "Its recovery point lies beyond the log end, so nothing says what was flushed.".to_owned()
    } else {
        return None;
    })
}
