//! The forecast for one node.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::directory::{self, Promotion};
use super::load::{Failure, Load};
use super::partition::{self, PartitionForecast};
use super::profile::Profile;
use super::{failures, host, offline, replica, stray};
use crate::facts::assignment::Absent;
use crate::facts::epochs::Entry;

use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::release::Run;
use crate::finding::{Effect, Harm};
use crate::format::names::PARTITION_METADATA;

/// Whether a broker comes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Perhaps with some log directories offline.
    Starts,
    /// It exits, or never serves.
    Fails,
    /// Something that decides it is missing or unreadable.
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
    ArchiveDamaged,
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
            let load = Load::of(facts, &of_loads, &node.metadata_at_start);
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
        let offline = offline::take_offline(node, &loads, &profile, &mut failures);
        let (outcome, reason) = outcome(node, &failures);

        let promotions = directory::promotions(node, &loads, &profile);
        let recreated = offline::recreated_dirs(&offline, &failures, &profile);
        let partitions = partition::all(node, &loads, &promotions, &offline, &recreated, &profile);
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

    /// For a node of which any file may be missing, so that nothing follows from those that are there.
    pub fn into_unknown(self, reason: Reason) -> Self {
        let (offline_dirs, partitions, other_harms, effects) = Default::default();
        Self { outcome: Outcome::Unknown, reason: Some(reason), offline_dirs, partitions, other_harms, effects, ..self }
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
