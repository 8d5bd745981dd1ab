//! The forecast for one node.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::failures;
use super::load::{Failure, Load};
use super::partition::{self, PartitionForecast};
use super::release::Release;
use crate::facts::epochs::Entry;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::finding::Effect;
use crate::format::names::PartitionDirKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Perhaps with some log directories offline.
    Starts,
    /// It exits, or never serves.
    Fails,
    Unknown,
}

/// Why the start fails, or why that is not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    FailsAt(PathBuf),
    UnknownEffect(PathBuf),
    BrokerRunning,
    LockUnknown,
    ZooKeeper,
    NoMetadataLog,
    LogDirsNotGiven,
    PartitionsNotRead,
}

/// What a start destroys that no partition's record counts show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    DeletesRemoteSegments,
    ReissuesOffsets,
    HidesRecords,
    RevivesOrDeletesRemoteRecords,
}

#[derive(Clone, Debug)]
pub struct Forecast {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub offline_dirs: Vec<PathBuf>,
    /// The live partitions, and those that the start creates.
    pub partitions: Vec<PartitionForecast>,
    pub other_harms: BTreeSet<Harm>,
    pub release: &'static Release,
    /// One for each of the node's partitions.
    pub loads: Vec<Load>,
    /// For each of them, the worst effect of a file in it.
    pub partition_effects: Vec<Option<Effect>>,
    effects: HashMap<PathBuf, Effect>,
}

impl Forecast {
    pub fn of(node: &NodeFacts, release: &'static Release) -> Self {
        let is_sole_voter = node.quorum.as_ref().is_some_and(|quorum| quorum.is_sole_voter);
        let load_partition = |facts: &PartitionFacts| {
            let load = Load::of(facts, is_sole_voter);
            let failures = failures::of_partition(facts, &load, release);
            (load, failures)
        };
        let (loads, failures): (Vec<_>, Vec<_>) = node.partitions.par_iter().map(load_partition).unzip();
        let partition_effects = failures.iter().map(|own| own.iter().map(|failure| failure.effect).min()).collect();
        let mut failures: Vec<_> = failures.into_iter().flatten().chain(failures::of_node(node, release)).collect();
        let offline = take_offline(node, &mut failures);
        let (outcome, reason) = outcome(node, &failures);

        let is_offline = |facts: &PartitionFacts| offline.contains(&facts.log_dir.dir.path);
        let live = node.partitions.iter().zip(&loads).filter(|(facts, _)| facts.name().kind == PartitionDirKind::Live);
        let created = node.absent_at_start.iter().map(|absent| {
            let path = node.log_dirs[absent.log_dir].path().join(absent.name.to_string());
            PartitionForecast::empty(path, &absent.replicas)
        });
        let partitions =
            live.map(|(facts, load)| PartitionForecast::of(facts, load, is_offline(facts))).chain(created).collect();
        let is_emptied = |log_dir: usize| node.log_dirs[log_dir].emptied_of.is_some();
        let recreates_sole_replica = !node.is_narrowed
            && node.absent.iter().any(|absent| {
                absent.past_end.is_some()
                    && absent.replicas.is_sole()
                    && absent.in_the_way.is_none()
                    && !is_emptied(absent.log_dir)
            });
        let of_partitions = node.partitions.iter().zip(&loads).flat_map(|(facts, load)| other_harms(facts, load));
        let other_harms = of_partitions.chain(recreates_sole_replica.then_some(Harm::ReissuesOffsets)).collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.effect));
        let effects = failures.into_iter().map(|failure| (failure.path, failure.effect)).collect();
        Self {
            outcome,
            reason,
            offline_dirs: offline,
            partitions,
            other_harms,
            release,
            loads,
            partition_effects,
            effects,
        }
    }

    /// What the file or directory at `path` does to the start as a whole.
    pub fn effect_of(&self, path: &Path) -> Option<Effect> {
        self.effects.get(path).copied()
    }

    /// Every file with an effect, in no order. They are known even where the outcome is not.
    pub fn effects(&self) -> impl Iterator<Item = (&Path, Effect)> {
        self.effects.iter().map(|(path, effect)| (path.as_path(), *effect))
    }

    pub fn recovery_bytes(&self) -> u64 {
        self.loads.iter().map(|load| load.recovery_bytes).sum()
    }

    pub fn discarded_records(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.discarded_records).sum()
    }

    pub fn revived_offsets(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.revived_offsets).sum()
    }

    /// Whether the start loses or revives records, or takes a log directory offline.
    pub fn is_harmful(&self) -> bool {
        self.discarded_records() + self.revived_offsets() > 0
            || !self.offline_dirs.is_empty()
            || !self.other_harms.is_empty()
    }
}

pub fn other_harms(facts: &PartitionFacts, load: &Load) -> impl Iterator<Item = Harm> + use<> {
    let log_start = &facts.log_start;

    let epochs_load =
        facts.scan.epochs.get().is_none_or(|file| file.rejection.is_none()) && facts.scan.epochs.failure().is_none();
    [
        (log_start.lacks_remote_epochs && epochs_load).then_some(Harm::DeletesRemoteSegments),
        partition::reissues_offsets(facts, load).then_some(Harm::ReissuesOffsets),
        log_start.above_epochs().map(|_| Harm::HidesRecords),
        (log_start.late_epochs.is_some() && !log_start.lacks_remote_epochs && log_start.entry == Entry::Final)
            .then_some(Harm::RevivesOrDeletesRemoteRecords),
    ]
    .into_iter()
    .flatten()
}

/// The log directories that go offline. A failure becomes fatal where the broker cannot do without its directory.
fn take_offline(node: &NodeFacts, failures: &mut [Failure]) -> Vec<PathBuf> {
    // Directly, or in one of its partition directories.
    let lies_in = |path: &Path, log_dir: &LogDirFacts| path.ancestors().take(3).any(|above| above == log_dir.path());
    let fails = |log_dir: &&LogDirFacts| {
        failures.iter().any(|failure| failure.effect == Effect::Offline && lies_in(&failure.path, log_dir))
    };
    let (offline, online): (Vec<_>, Vec<_>) = node.log_dirs.iter().partition(fails);
    let sees_all = !node.lacks_log_dirs && node.given.metadata_log().is_some();
    let none_is_left = sees_all && online.iter().all(|log_dir| !log_dir.has_checkpoints);
    let needed: Vec<_> =
        offline.iter().filter(|log_dir| none_is_left || log_dir.scan.dir.metadata_log().is_some()).collect();
    for failure in failures.iter_mut().filter(|failure| failure.effect == Effect::Offline) {
        if needed.iter().any(|log_dir| lies_in(&failure.path, log_dir)) {
            failure.effect = Effect::OfflineAndExits;
        }
    }
    offline.iter().map(|log_dir| log_dir.path().to_owned()).collect()
}

fn outcome(node: &NodeFacts, failures: &[Failure]) -> (Outcome, Option<Reason>) {
    let first =
        |wanted: fn(Effect) -> bool| failures.iter().find(|failure| wanted(failure.effect)).map(|it| it.path.clone());
    if let Some(path) = first(Effect::is_fatal).filter(|_| node.metadata.is_kraft) {
        return (Outcome::Fails, Some(Reason::FailsAt(path)));
    }
    let unknown = [
        (node.is_live(), Reason::BrokerRunning),
        (node.may_be_live(), Reason::LockUnknown),
        (!node.metadata.is_kraft, Reason::ZooKeeper),
        (node.given.metadata_log().is_none(), Reason::NoMetadataLog),
        (node.lacks_log_dirs, Reason::LogDirsNotGiven),
        (node.is_narrowed, Reason::PartitionsNotRead),
    ];
    let reason = unknown.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
    match reason.or_else(|| first(|effect| effect == Effect::Unknown).map(Reason::UnknownEffect)) {
        Some(reason) => (Outcome::Unknown, Some(reason)),
        None => (Outcome::Starts, None),
    }
}

/// To follow "it would".
impl std::fmt::Display for Harm {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::DeletesRemoteSegments => "delete remote segments",
            Self::HidesRecords => "hide records that the leader epochs show as not deleted",
            Self::ReissuesOffsets => "issue a sole replica's lost offsets again",
            Self::RevivesOrDeletesRemoteRecords => "revive or delete a tiered partition's remote records",
        })
    }
}
