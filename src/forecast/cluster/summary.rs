//! Reduces a node's facts and forecast to what the cluster's forecast needs.

use std::collections::HashSet;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::facts::broker_epoch;
use crate::facts::cluster::node::{LogDirs, NodeStart, NodeSummary, Replica, UnconfirmedStart};
use crate::facts::cluster::summarizer;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::forecast::load::Load;
use crate::forecast::model::{Forecast, Outcome};
use crate::format::Offset;
use crate::format::names::{CheckpointKind, PartitionDirKind};
use crate::scan::given::PartitionPath;

/// Its summaries have no hash sums, and it lists no errors.
pub fn summarize(node: &NodeFacts, forecast: &Forecast) -> NodeSummary {
    let promoted: HashSet<_> = forecast.promotions.iter().map(|promotion| promotion.future).collect();
    let replaced: HashSet<_> = forecast.promotions.iter().filter_map(|promotion| promotion.current).collect();
    // Both are in the order of the log directories, but `--topic` leaves partitions out.
    let mut given = node.given.partition_dirs();
    let dirs: Vec<_> = node.partitions.iter().map(|facts| given.find(|at| at.path == facts.path())).collect();
    let replica = |(number, (facts, at)): (usize, (&PartitionFacts, Option<&PartitionPath>))| {
        let is_live = facts.name().kind == PartitionDirKind::Live && !replaced.contains(&number);
        (is_live || promoted.contains(&number)).then(|| {
            let mut summary = summarizer::of_facts(facts);
            summarizer::add_quorum(&mut summary, facts, &node.metadata);
            let end_at_start = end_at_start(facts, &forecast.loads[number]).filter(|_| !summary.has_unknown_end);
            Replica { summary, partition_dir: at.cloned(), end_at_start }
        })
    };
    let paths: Vec<_> = node.given.paths().map(PathBuf::into_os_string).collect();
    NodeSummary {
        name: paths.join(",".as_ref()).into(),
        node_id: node.given.id(),
        cluster_id: node.given.cluster_id().map(str::to_owned),
        replicas: node.partitions.par_iter().zip(dirs).enumerate().filter_map(replica).collect(),
        start: Some(start(node, forecast)),
    }
}

fn end_at_start(facts: &PartitionFacts, load: &Load) -> Option<Offset> {
    match load.stray {
        Some(_) => Some(Offset::ZERO),
        // The loader has not come as far as the log end, and a repair keeps the intact batches.
        None if load.failure.is_some() => facts.scan.end_offset(),
        None => Some(load.log_end_offset),
    }
}

fn start(node: &NodeFacts, forecast: &Forecast) -> NodeStart {
    // A separate metadata directory has neither checkpoints nor a clean shutdown file.
    let loaded_dirs = node.log_dirs.iter().filter(|it| it.has_checkpoints || it.scan.dir.metadata_log().is_none());
    let lost_its_tail = |facts: &PartitionFacts| facts.losses.unflushed_tail.as_ref().is_some_and(|it| it.is_proven);
    let absent = node.absent_at_start.iter();
    let live = || node.partitions.iter().filter(|facts| facts.name().kind == PartitionDirKind::Live);
    NodeStart {
        starts: (forecast.outcome != Outcome::Unknown).then_some(forecast.outcome == Outcome::Starts),
        is_harmful: forecast.is_harmful(),
        errors: Vec::new(),
        error_count: 0,
        verdict: None,
        may_be_live: node.may_be_live(),
        is_live: node.is_live(),
        has_all_partitions: !node.is_narrowed && !node.lacks_log_dirs && !node.lacks_metadata_log(),
        lost_unflushed_writes: node.partitions.iter().any(lost_its_tail),
        clean_shutdown_epoch: broker_epoch::reported(loaded_dirs.map(|log_dir| log_dir.scan.as_ref())),
        unclean_election: node.given.config.as_ref().and_then(|(_, config)| config.unclean_election),
        member: node.member.clone(),
        unconfirmed_starts: live()
            .filter_map(|facts| UnconfirmedStart::of(facts).map(|start| (facts.name().partition.to_string(), start)))
            .collect(),
        log_dirs: (!node.next_start.is_kraft()).then(|| log_dirs(node)),
        depends_on_voters: node.metadata_at_start.is_known && node.metadata_at_start.depends_on_voters(),
        is_outdated: false,
        first_dir: node.given.dirs.first().map(|dir| dir.path.clone()),
        absent_dirs: absent
            .map(|it| (it.name.clone(), node.log_dirs[it.log_dir].path().join(it.name.to_string())))
            .collect(),
    }
}

fn log_dirs(node: &NodeFacts) -> LogDirs {
    let is_emptied = |log_dir: &LogDirFacts| {
        let recovery_points = log_dir.scan.checkpoint(CheckpointKind::RecoveryPoint).get();
        log_dir.scan.dir.partition_dirs.is_empty() && recovery_points.is_none_or(|file| !file.entries.is_empty())
    };
    LogDirs {
        count: node.log_dirs.len(),
        are_listed: node.given.config.as_ref().is_some_and(|(_, config)| config.directories().is_some()),
        has_empty_one: node.log_dirs.iter().any(is_emptied),
    }
}
