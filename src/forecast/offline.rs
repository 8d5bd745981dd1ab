//! Which log directories go offline, and what that does to the broker and to their partitions.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::load::{Failure, Load};
use super::profile::Profile;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::finding::Effect;
use crate::format::names::{CheckpointKind, PartitionDirKind};

/// The log directories that go offline. A failure becomes fatal where the broker cannot do without its directory.
pub(super) fn take_offline(
    node: &NodeFacts,
    loads: &[Load],
    profile: &Profile,
    failures: &mut [Failure],
) -> Vec<PathBuf> {
    // Directly, or in one of its partition directories.
    let lies_in = |path: &Path, log_dir: &LogDirFacts| path.ancestors().take(3).any(|above| above == log_dir.path());
    let fails = |log_dir: &&LogDirFacts| {
        failures.iter().any(|failure| failure.effect == Effect::Offline && lies_in(&failure.path, log_dir))
    };
    let (offline, online): (Vec<_>, Vec<_>) = node.log_dirs.iter().partition(fails);
    let sees_all = !node.lacks_log_dirs && !node.lacks_metadata_log() && node.next_start.mode.is_some();
    let none_is_left = sees_all && online.iter().all(|log_dir| !log_dir.has_checkpoints);
    let needed: Vec<_> = offline
        .iter()
        .filter(|log_dir| none_is_left || (profile.needs_metadata_dir && log_dir.scan.dir.metadata_log().is_some()))
        .collect();
    // These two checkpoints are read before any log is loaded.
    let read_first = |facts: &PartitionFacts| {
        [CheckpointKind::RecoveryPoint, CheckpointKind::LogStart].map(|kind| facts.checkpoint_path(kind))
    };
    let looking_up = node.partitions.iter().zip(loads).filter(|(facts, load)| {
        profile.refuses_offline_reads && load.looks_up_transaction && !facts.name().is_metadata_log()
    });
    let stopping_lookups: HashSet<_> = looking_up.flat_map(|(facts, _)| read_first(facts)).collect();
    let leading: Vec<_> =
        offline.iter().filter(|log_dir| profile.offline_leader_stops_others && still_leads_in(node, log_dir)).collect();
    for failure in failures.iter_mut().filter(|failure| failure.effect == Effect::Offline) {
        let is_of_metadata_log = node.given.metadata_log().is_some_and(|log| failure.path.starts_with(&log.path));
        let is_needed = needed.iter().any(|log_dir| lies_in(&failure.path, log_dir));
        if is_needed || is_of_metadata_log || stopping_lookups.contains(&failure.path) {
            failure.effect = Effect::OfflineAndExits;
        } else if leading.iter().any(|log_dir| lies_in(&failure.path, log_dir)) {
            failure.effect = Effect::NeverServes;
        }
    }
    offline.iter().map(|log_dir| log_dir.path().to_owned()).collect()
}

/// The offline log directories whose partitions are created again elsewhere. The high watermarks are read too late
/// for that, when the broker already has its partitions.
pub(super) fn recreated_dirs<'a>(offline: &'a [PathBuf], failures: &[Failure], profile: &Profile) -> Vec<&'a PathBuf> {
    let is_early = |failure: &&Failure| {
        failure.effect == Effect::Offline && !failure.path.ends_with(CheckpointKind::HighWatermark.file_name())
    };
    let fails_early = |log_dir: &&PathBuf| failures.iter().filter(is_early).any(|it| it.path.starts_with(log_dir));
    offline.iter().filter(|_| profile.recreates_offline_partitions).filter(fails_early).collect()
}

/// A clean shutdown gives up every leadership, and a crash does not.
fn still_leads_in(node: &NodeFacts, log_dir: &LogDirFacts) -> bool {
    let live = log_dir.scan.dir.partition_dirs.iter().filter(|at| at.name.kind == PartitionDirKind::Live);
    let image = node.metadata.image().known().copied();
    live.filter_map(|at| image?.partition(&at.name.partition)).any(|it| Some(it.leader) == node.metadata.node_id)
}
