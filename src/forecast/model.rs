//! The forecast for one node.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::directory::{self, Promotion};
use super::load::{Failure, Load};
use super::partition::PartitionForecast;
use super::profile::Profile;
use super::{failures, host};
use super::{replica, stray};
use crate::facts::assignment::Absent;
use crate::facts::epochs::Entry;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::release::Run;
use crate::finding::{Effect, Harm};
use crate::format::names::{CheckpointKind, PARTITION_METADATA, PartitionDirKind, TopicPartition};
use crate::state::image::Partition;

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
    /// No `meta.properties` shows whose files these are.
    NoNode,
    NoMetadataLog,
    DependsOnVoters,
    LogDirsNotGiven,
    PartitionsNotRead,
}

#[derive(Clone, Debug)]
pub struct Forecast {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub offline_dirs: Vec<PathBuf>,
    /// The live partitions, and those that the start creates.
    pub partitions: Vec<PartitionForecast>,
    pub other_harms: BTreeSet<Harm>,
    /// The release and mode that it is for, and their rules.
    pub run: Run,
    pub profile: Profile,
    /// The numbers of two directories of one partition, the later second.
    pub repeated: Vec<[usize; 2]>,
    /// And of two directories of one topic with different topic ids, the one with the rarer id second.
    pub rival_topic_ids: Vec<[usize; 2]>,
    pub promotions: Vec<Promotion>,
    /// Of the partitions that had records and that the start creates again, each with its path.
    pub harms_of_absent: Vec<(PathBuf, Harm)>,
    /// One for each of the node's partitions.
    pub loads: Vec<Load>,
    /// For each of them, the worst effect of a file in it.
    pub partition_effects: Vec<Option<Effect>>,
    effects: HashMap<PathBuf, Effect>,
}

impl Forecast {
    pub fn of(node: &NodeFacts) -> Self {
        let profile = Profile::of(&node.next_start);
        let of_loads = Profile { stray: stray::rule_on(node, &profile), ..profile };
        let load_partition = |facts: &PartitionFacts| {
            let load = Load::of(facts, &of_loads, node.metadata_at_start.standing);
            let failures = failures::of_partition(facts, &load, &profile);
            (load, failures)
        };
        let (loads, failures): (Vec<_>, Vec<_>) = node.partitions.par_iter().map(load_partition).unzip();
        let partition_effects = failures.iter().map(|own| own.iter().map(|failure| failure.effect).min()).collect();
        let repeated = directory::repeated(node, &profile);
        let mut failures: Vec<_> =
            failures.into_iter().flatten().chain(failures::of_node(node, &repeated, &profile)).collect();
        failures.extend(host::failures(node, &profile));
        let rival_topic_ids = directory::with_rival_topic_ids(node);
        failures.extend(rival_topic_ids.iter().map(|[_, rarer]| Failure {
            effect: Effect::Unknown,
            path: node.partitions[*rarer].path().join(PARTITION_METADATA),
        }));
        let offline = take_offline(node, &loads, &profile, &mut failures);
        let (outcome, reason) = outcome(node, &failures);

        let promotions = directory::promotions(node, &loads, &profile);
        let partitions = partitions(node, &loads, &promotions, &offline, &failures, &profile);
        let of_partitions = node.partitions.iter().zip(&loads).flat_map(|(facts, load)| other_harms(facts, load));
        let harms_of_absent = harms_of_absent(node, &profile);
        let other_harms = of_partitions.chain(harms_of_absent.iter().map(|(_, harm)| *harm)).collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.effect));
        let effects = failures.into_iter().map(|failure| (failure.path, failure.effect)).collect();
        Self {
            outcome,
            reason,
            offline_dirs: offline,
            partitions,
            other_harms,
            run: node.next_start,
            profile,
            repeated,
            rival_topic_ids,
            promotions,
            harms_of_absent,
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

    /// The discarded records that no leader gives back.
    pub fn lost_records(&self) -> u64 {
        self.partitions.iter().filter(|it| !it.is_refetched).map(|it| it.discarded_records).sum()
    }

    /// The revived offsets that no leader deletes again.
    pub fn exposed_offsets(&self) -> u64 {
        self.partitions.iter().filter(|it| !it.learns_log_start).map(|it| it.revived_offsets).sum()
    }

    /// Whether the start loses or revives records, or takes a log directory offline.
    pub fn is_harmful(&self) -> bool {
        self.lost_records() + self.exposed_offsets() > 0
            || !self.offline_dirs.is_empty()
            || !self.other_harms.is_empty()
    }
}

fn partitions(
    node: &NodeFacts,
    loads: &[Load],
    promotions: &[Promotion],
    offline: &[PathBuf],
    failures: &[Failure],
    profile: &Profile,
) -> Vec<PartitionForecast> {
    let recreated = recreated_dirs(offline, failures, profile);
    let replacing: HashMap<_, _> = promotions.iter().filter_map(|it| Some((it.current?, it))).collect();
    let live = node.partitions.iter().enumerate().filter(|(_, facts)| facts.name().kind == PartitionDirKind::Live);
    let live = live.map(|(number, facts)| {
        let log_dir = &facts.log_dir.dir.path;
        let is_assigned = facts.assignment_at_start.known().is_some_and(|it| it.topic_id.is_some());
        let forecast = match is_assigned && recreated.contains(&log_dir) {
            true => PartitionForecast::recreated(facts),
            false => PartitionForecast::of(facts, &loads[number], offline.contains(log_dir)),
        };
        match replacing.get(&number) {
            Some(promotion) => forecast.replaced_by(&loads[promotion.future], promotion.discarded_records),
            None => forecast,
        }
    });
    let promoted: HashMap<_, _> =
        promotions.iter().map(|it| (&node.partitions[it.future].name().partition, it.future)).collect();
    let created = node.absent_at_start.iter().map(|absent| {
        let path = node.log_dirs[absent.log_dir].path().join(absent.name.to_string());
        let is_leaderless = profile.skips_replicas_of_dropped_dirs && is_in_dropped_dir(node, &absent.name);
        let empty = PartitionForecast { readable: !is_leaderless, ..PartitionForecast::empty(path, &absent.replicas) };
        match promoted.get(&absent.name) {
            Some(future) => empty.replaced_by(&loads[*future], 0),
            None => empty,
        }
    });
    live.chain(created).collect()
}

fn is_in_dropped_dir(node: &NodeFacts, name: &TopicPartition) -> bool {
    let assigned = in_metadata(node, name).and_then(|partition| {
        let rank = partition.replicas.iter().position(|id| Some(*id) == node.metadata.node_id)?;
        partition.directories.get(rank).filter(|id| !id.is_reserved())
    });
    assigned
        .is_some_and(|id| node.given.dirs.iter().all(|dir| dir.meta().is_none_or(|it| it.directory_id != Some(*id))))
}

fn in_metadata<'a>(node: &'a NodeFacts, name: &TopicPartition) -> Option<&'a Partition> {
    node.metadata.image().known().copied()?.topic(&name.topic)?.partitions.get(&name.partition)
}

fn harms_of_absent(node: &NodeFacts, profile: &Profile) -> Vec<(PathBuf, Harm)> {
    let lost =
        node.absent.iter().filter(|absent| absent.had_records() && absent.in_the_way.is_none() && !node.is_narrowed);
    let harm = |absent: &Absent| {
        let log_dir = &node.log_dirs[absent.log_dir];
        Some((
            log_dir.path().join(absent.name.to_string()),
            replica::harm_of_lost_end(&absent.replicas, &log_dir.scan, profile)?,
        ))
    };
    lost.filter_map(harm).collect()
}

pub fn other_harms(facts: &PartitionFacts, load: &Load) -> impl Iterator<Item = Harm> + use<> {
    let log_start = &facts.log_start;

    let epochs_load =
        facts.scan.epochs.get().is_none_or(|file| file.rejection.is_none()) && facts.scan.epochs.failure().is_none();
    [
        (log_start.lacks_remote_epochs && epochs_load).then_some(Harm::DeletesRemoteSegments),
        load.harm_of_lost_end,
        log_start.above_epochs().map(|_| Harm::HidesRecords),
        (log_start.late_epochs.is_some() && !log_start.lacks_remote_epochs && log_start.entry == Entry::Final)
            .then_some(Harm::RevivesOrDeletesRemoteRecords),
    ]
    .into_iter()
    .flatten()
}

/// The log directories that go offline. A failure becomes fatal where the broker cannot do without its directory.
fn take_offline(node: &NodeFacts, loads: &[Load], profile: &Profile, failures: &mut [Failure]) -> Vec<PathBuf> {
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
fn recreated_dirs<'a>(offline: &'a [PathBuf], failures: &[Failure], profile: &Profile) -> Vec<&'a PathBuf> {
    let is_early = |failure: &&Failure| {
        failure.effect == Effect::Offline && !failure.path.ends_with(CheckpointKind::HighWatermark.file_name())
    };
    let fails_early = |log_dir: &&PathBuf| failures.iter().filter(is_early).any(|it| it.path.starts_with(log_dir));
    offline.iter().filter(|_| profile.recreates_offline_partitions).filter(fails_early).collect()
}

/// A clean shutdown gives up every leadership, and a crash does not.
fn still_leads_in(node: &NodeFacts, log_dir: &LogDirFacts) -> bool {
    let live = log_dir.scan.dir.partition_dirs.iter().filter(|at| at.name.kind == PartitionDirKind::Live);
    live.filter_map(|at| in_metadata(node, &at.name.partition)).any(|it| Some(it.leader) == node.metadata.node_id)
}

fn outcome(node: &NodeFacts, failures: &[Failure]) -> (Outcome, Option<Reason>) {
    let first =
        |wanted: fn(Effect) -> bool| failures.iter().find(|failure| wanted(failure.effect)).map(|it| it.path.clone());
    if let Some(path) = first(Effect::is_fatal).filter(|_| node.next_start.mode.is_some()) {
        return (Outcome::Fails, Some(Reason::FailsAt(path)));
    }
    let unknown = [
        (node.is_live(), Reason::BrokerRunning),
        (node.may_be_live(), Reason::LockUnknown),
        (node.next_start.mode.is_none(), Reason::NoNode),
        (node.lacks_metadata_log(), Reason::NoMetadataLog),
        (node.lacks_log_dirs, Reason::LogDirsNotGiven),
        (node.is_narrowed, Reason::PartitionsNotRead),
        (
            node.metadata_at_start.depends_on_voters() && node.given.partition_dirs().next().is_some(),
            Reason::DependsOnVoters,
        ),
    ];
    let reason = unknown.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
    match reason.or_else(|| first(|effect| effect == Effect::Unknown).map(Reason::UnknownEffect)) {
        Some(reason) => (Outcome::Unknown, Some(reason)),
        None => (Outcome::Starts, None),
    }
}
