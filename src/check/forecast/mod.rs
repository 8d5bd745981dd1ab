//! What the broker will do at its next start: a pure model of Kafka's load path.

pub mod load;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::cluster::{Cluster, Replicas, assignment};
use super::finding::{Effect, Finding};
use super::report::{lossy_path, lossy_paths};
use super::rules::assignment::{absent_partitions, has_borrowed_id, is_stray, missing_directories};
use super::subject::PartitionFacts;
use super::survey::NodeFacts;
use crate::format::Offset;
use crate::format::names::{CheckpointKind, PartitionDirKind};
use crate::scan::directory::LogDirScan;
use crate::scan::partition::PartitionScan;
use crate::state::image::Image;
use crate::words;
use load::Load;

pub const VERIFIED_ON: &[&str] = &["4.4.0"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Perhaps with some directories offline.
    Starts,
    /// It exits, or never serves.
    Fails,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub outcome: Outcome,
    /// Why it fails, or why that is not known.
    pub reason: Option<String>,
    #[serde(serialize_with = "lossy_paths")]
    pub offline_dirs: Vec<PathBuf>,
    pub recovery_bytes: u64,
    pub discarded_records: u64,
    pub revived_offsets: u64,
    pub verified_on: &'static [&'static str],
    pub partitions: Vec<PartitionForecast>,
    #[serde(skip)]
    other_harms: BTreeSet<&'static str>,
}

/// One partition just after the start, before any replication.
#[derive(Clone, Debug, Serialize)]
pub struct PartitionForecast {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub log_start_offset: Option<Offset>,
    pub log_end_offset: Option<Offset>,
    /// Whether a consumer can read from the one to the other.
    pub readable: bool,
    pub becomes_stray: bool,
    pub discarded_records: u64,
    pub revived_offsets: u64,
    pub recovery_bytes: u64,
    pub only_copy: Option<bool>,
    pub others_in_sync: Option<Vec<i32>>,
}

impl Forecast {
    /// Also words the "Next start" of each finding that has an effect on the start as a whole.
    pub fn of(node_facts: &NodeFacts, loads: &[(PartitionFacts, Load)], findings: &mut [Finding]) -> Self {
        let failures = loads.iter().filter_map(|(_, load)| load.failure.clone());
        let causes: Vec<(Effect, PathBuf)> = findings
            .iter()
            .filter_map(|finding| Some((finding.effect?, finding.path.clone())))
            .chain(failures)
            .collect();
        let is_offline = |directory: &LogDirScan| {
            causes.iter().any(|(effect, path)| *effect == Effect::Offline && lies_in(path, directory))
        };
        let offline: Vec<_> = node_facts.directories().filter(|directory| is_offline(directory)).collect();
        let holds_data =
            |directory: &&LogDirScan| CheckpointKind::ALL.iter().any(|kind| !directory.checkpoint(*kind).is_absent());
        let sees_all = !missing_directories(node_facts) && node_facts.node.metadata_log().is_some();
        let none_left = sees_all && !offline.is_empty() && node_facts.directories().filter(holds_data).all(is_offline);
        let is_fatal = |effect: Effect, path: &Path| match effect {
            Effect::Exits | Effect::NeverServes => true,
            Effect::Offline => {
                none_left
                    || offline
                        .iter()
                        .any(|directory| directory.dir.metadata_log().is_some() && lies_in(path, directory))
            }
            Effect::Unknown => false,
        };
        for finding in findings.iter_mut() {
            let Some(effect) = finding.effect else { continue };
            let consequence = match effect {
                Effect::Exits => "the broker exits.",
                Effect::NeverServes => "the broker starts, and never serves.",
                Effect::Offline if is_fatal(effect, &finding.path) => "this log directory fails, and the broker exits.",
                Effect::Offline => "this log directory goes offline, with every partition in it.",
                Effect::Unknown => "cannot be told.",
            };
            finding.next_start.get_or_insert_with(|| consequence.to_owned());
        }

        let cause = |wanted: &dyn Fn(Effect, &Path) -> bool| {
            causes.iter().find(|(effect, path)| wanted(*effect, path)).map(|(_, path)| path.display())
        };
        let (outcome, reason) =
            match (cause(&is_fatal), out_of_model(node_facts), cause(&|effect, _| effect == Effect::Unknown)) {
                (Some(path), ..) if !is_zookeeper(node_facts) => (Outcome::Fails, Some(format!("of {path}"))),
                (_, Some(reason), _) => (Outcome::Unknown, Some(reason.to_owned())),
                (.., Some(path)) => (Outcome::Unknown, Some(format!("the effect of {path} is not known"))),
                _ => (Outcome::Starts, None),
            };
        let image = image_at_start(node_facts);
        let live = loads.iter().filter(|(facts, _)| facts.name().kind == PartitionDirKind::Live);
        let mut partitions: Vec<_> =
            live.map(|(facts, load)| PartitionForecast::of(facts, load, image, is_offline(facts.directory))).collect();
        let created = image.into_iter().flat_map(|image| absent_partitions(node_facts, image));
        partitions.extend(created.map(|(directory, name)| {
            PartitionForecast::empty(directory.dir.path.join(name.to_string()), &node_facts.cluster.replicas(&name))
        }));
        Self {
            outcome,
            reason,
            offline_dirs: offline.iter().map(|directory| directory.dir.path.clone()).collect(),
            recovery_bytes: loads.iter().map(|(_, load)| load.recovery_bytes).sum(),
            discarded_records: partitions.iter().map(|partition| partition.discarded_records).sum(),
            revived_offsets: partitions.iter().map(|partition| partition.revived_offsets).sum(),
            verified_on: VERIFIED_ON,
            partitions,
            other_harms: findings.iter().filter_map(|finding| finding.harm).collect(),
        }
    }

    /// What the start would destroy or undo, to follow "it would".
    pub fn harm(&self) -> Option<String> {
        let strays = self
            .partitions
            .iter()
            .filter(|partition| partition.becomes_stray && partition.discarded_records > 0)
            .count();
        let offline = words::some_of(self.offline_dirs.iter().map(|dir| dir.display()));
        let harms = [
            (self.discarded_records > 0)
                .then(|| format!("discard {}", words::counted(self.discarded_records, "intact record"))),
            (strays > 0).then(|| format!("disown {}", words::counted(strays, "partition"))),
            (self.revived_offsets > 0)
                .then(|| format!("serve {} again", words::counted(self.revived_offsets, "deleted record"))),
            (!offline.is_empty()).then(|| format!("take {offline} offline")),
        ];
        let others = self.other_harms.iter().map(ToString::to_string);
        Some(harms.into_iter().flatten().chain(others).collect::<Vec<_>>().join(" and "))
            .filter(|harm| !harm.is_empty())
    }
}

impl PartitionForecast {
    fn of(facts: &PartitionFacts, load: &Load, image: Option<&Image>, is_offline: bool) -> Self {
        let empty = Self::empty(facts.scan.partition_dir.path.clone(), &facts.replicas());
        let unserved = Self { log_start_offset: None, log_end_offset: None, readable: false, ..empty.clone() };
        if is_offline || facts.scan.failure.is_some() {
            return unserved;
        }
        if let Some(image) = image.filter(|image| is_stray(facts, image)) {
            let name = &facts.name().partition;
            let is_created_anew = assignment(image, name)
                .zip(facts.cluster.node_id)
                .is_some_and(|((_, partition), id)| partition.replicas.contains(&id));
            // A topic that was deleted, moved away or never here is no loss.
            let was_wanted = facts.cluster.image().is_some_and(|whole| !is_stray(facts, whole))
                || !facts.cluster.replay.as_ref().is_some_and(|replay| replay.is_complete);
            let was_deleted = facts.scan.known_topic_id().is_some_and(|id| image.removed_topics.contains(&id));
            let records = facts.scan.segments.iter().map(|segment| segment.summary.records).sum();
            let discarded_records = if (is_created_anew || was_wanted) && !was_deleted { records } else { 0 };
            return Self { becomes_stray: true, discarded_records, ..if is_created_anew { empty } else { unserved } };
        }
        if image.is_some_and(|image| has_borrowed_id(facts, image)) {
            return unserved;
        }
        let revived = facts
            .log_start_in_epochs()
            .max(facts.entry(CheckpointKind::LogStart))
            .map_or(0, |start| start - load.log_start_offset);
        Self {
            log_start_offset: Some(load.log_start_offset),
            log_end_offset: Some(load.log_end_offset),
            readable: load.is_readable && !facts.scan.has_unknown_bytes(),
            discarded_records: load.discarded_records,
            revived_offsets: revived.max(0) as u64,
            recovery_bytes: load.recovery_bytes,
            ..empty
        }
    }

    fn empty(path: PathBuf, replicas: &Replicas) -> Self {
        let others_in_sync = match replicas {
            Replicas::Sole => Some(Vec::new()),
            Replicas::Replicated { in_sync, .. } => Some(in_sync.clone()),
            Replicas::Unknown => None,
        };
        Self {
            path,
            log_start_offset: Some(Offset::ZERO),
            log_end_offset: Some(Offset::ZERO),
            readable: true,
            becomes_stray: false,
            discarded_records: 0,
            revived_offsets: 0,
            recovery_bytes: 0,
            only_copy: others_in_sync.is_some().then_some(*replicas == Replicas::Sole),
            others_in_sync,
        }
    }
}

/// Whether no other node holds the metadata.
pub fn is_sole_voter(node_facts: &NodeFacts) -> bool {
    votes_alone(&node_facts.cluster, node_facts.metadata_log())
}

fn votes_alone(cluster: &Cluster, metadata_log: Option<&PartitionScan>) -> bool {
    let listed = metadata_log.and_then(|log| log.quorum_state.get()?.as_ref().ok()?.voters.as_ref());
    match (cluster.image().and_then(|image| image.voters.as_ref()).or(listed), cluster.node_id) {
        (Some(voters), Some(id)) => *voters == [id],
        _ => false,
    }
}

/// The metadata that the directories will be held against. With other voters, what a cut removes
/// comes back from them, so a damaged copy tells nothing.
fn image_at_start(node_facts: &NodeFacts) -> Option<&Image> {
    let replay = match &node_facts.damaged_metadata {
        Some(damaged) => Some(damaged).filter(|_| is_sole_voter(node_facts)),
        None => node_facts.cluster.replay.as_ref().filter(|replay| replay.is_complete),
    };
    replay.map(|replay| &replay.image)
}

fn is_zookeeper(node_facts: &NodeFacts) -> bool {
    node_facts.node.metadata_log().is_none()
        && node_facts.node.dirs.iter().all(|dir| dir.meta().is_none_or(|meta| meta.version == 0))
}

fn out_of_model(node_facts: &NodeFacts) -> Option<&'static str> {
    let has_kraft_identity = node_facts.node.dirs.iter().any(|dir| dir.meta().is_some_and(|meta| meta.version == 1));
    if node_facts.is_live() {
        Some("the broker is running")
    } else if is_zookeeper(node_facts) {
        Some("only KRaft brokers are modelled")
    } else if node_facts.node.metadata_log().is_none() && has_kraft_identity {
        Some("the node's metadata log was not given")
    } else if missing_directories(node_facts) {
        Some("only some of the node's log directories were given")
    } else {
        node_facts.is_narrowed.then_some("only some partitions were read")
    }
}

/// Directly, or in one of its partition directories.
fn lies_in(path: &Path, directory: &LogDirScan) -> bool {
    path.ancestors().take(3).any(|ancestor| ancestor == directory.dir.path)
}
