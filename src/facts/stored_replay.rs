//! The part of a node's metadata that a digest stores: what the elections and the search for strays depend on.
//! Configs can contain secrets, so only the two that decide elections are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::format::names::SnapshotId;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset};
use crate::state::image::{Broker, Image, Partition, Topic, Voter};
use crate::state::replay::Replay;

pub const MIN_ISR: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

#[derive(Serialize, Deserialize)]
struct StoredReplay {
    end_offset: Offset,
    epoch: LeaderEpoch,
    is_complete: bool,
    snapshot: Option<(Offset, LeaderEpoch)>,
    topics: Vec<StoredTopic>,
    removed_topics: BTreeSet<Uuid>,
    broker_epochs: Vec<(i32, i64)>,
    voters: Option<Vec<i32>>,
    voter_directories: Vec<(i32, Uuid)>,
    features: BTreeMap<String, i16>,
    /// The type of resource, its name, the key and the value.
    configs: Vec<(i8, String, String, String)>,
    next_producer_id: Option<i64>,
}

/// Its id, its name, and its partitions with their numbers.
type StoredTopic = (Uuid, String, Vec<(i32, StoredPartition)>);

#[derive(Serialize, Deserialize)]
struct StoredPartition {
    leader: i32,
    leader_epoch: LeaderEpoch,
    replicas: Vec<i32>,
    isr: Vec<i32>,
    eligible_leaders: Vec<i32>,
    last_known_eligible_leaders: Vec<i32>,
    directories: Vec<Uuid>,
}

pub fn serialize<S: Serializer>(replay: &Arc<Replay>, serializer: S) -> Result<S::Ok, S::Error> {
    let image = &replay.image;
    let topic = |(id, topic): (&Uuid, &Topic)| {
        (*id, topic.name.clone(), topic.partitions.iter().map(|(number, it)| (*number, it.clone().into())).collect())
    };
    let mut configs = Vec::new();
    for (kind, resources) in &image.configs {
        for (name, values) in resources {
            let kept = values.iter().filter(|(key, _)| [MIN_ISR, UNCLEAN_ELECTION].contains(&key.as_str()));
            configs.extend(kept.map(|(key, value)| (*kind, name.clone(), key.clone(), value.clone())));
        }
    }
    StoredReplay {
        end_offset: replay.end_offset,
        epoch: replay.epoch,
        is_complete: replay.is_complete,
        snapshot: replay.snapshot.map(|id| (id.end_offset, id.epoch)),
        topics: image.topics.iter().map(topic).collect(),
        removed_topics: image.removed_topics.clone(),
        broker_epochs: image.brokers.iter().map(|(id, broker)| (*id, broker.epoch)).collect(),
        voters: image.voters.clone(),
        voter_directories: image.voter_details.iter().map(|(id, voter)| (*id, voter.directory_id)).collect(),
        features: image.features.clone(),
        configs,
        next_producer_id: image.next_producer_id,
    }
    .serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Replay>, D::Error> {
    let stored = StoredReplay::deserialize(deserializer)?;
    let topics = stored.topics.into_iter().map(|(id, name, partitions)| {
        (id, Topic { name, partitions: partitions.into_iter().map(|(number, it)| (number, it.into())).collect() })
    });
    let mut image = Image::with_topics(topics.collect());
    let brokers = stored.broker_epochs.into_iter();
    image.brokers = brokers.map(|(id, epoch)| (id, Broker { epoch, ..Broker::default() })).collect();
    let voters = stored.voter_directories.into_iter();
    image.voter_details =
        voters.map(|(id, directory_id)| (id, Voter { directory_id, endpoints: Vec::new() })).collect();
    (image.removed_topics, image.voters) = (stored.removed_topics, stored.voters);
    (image.features, image.next_producer_id) = (stored.features, stored.next_producer_id);
    for (kind, name, key, value) in stored.configs {
        image.configs.entry(kind).or_default().entry(name).or_default().insert(key, value);
    }
    Ok(Arc::new(Replay {
        image,
        end_offset: stored.end_offset,
        epoch: stored.epoch,
        is_complete: stored.is_complete,
        snapshot: stored.snapshot.map(|(end_offset, epoch)| SnapshotId { end_offset, epoch }),
        ..Replay::default()
    }))
}

impl From<Partition> for StoredPartition {
    fn from(partition: Partition) -> Self {
        let Partition { leader, leader_epoch, replicas, isr, eligible_leaders, directories, .. } = partition;
        let last_known_eligible_leaders = partition.last_known_eligible_leaders;
        Self { leader, leader_epoch, replicas, isr, eligible_leaders, last_known_eligible_leaders, directories }
    }
}

impl From<StoredPartition> for Partition {
    fn from(stored: StoredPartition) -> Self {
        Self {
            leader: stored.leader,
            leader_epoch: stored.leader_epoch,
            replicas: stored.replicas,
            isr: stored.isr,
            eligible_leaders: stored.eligible_leaders,
            last_known_eligible_leaders: stored.last_known_eligible_leaders,
            directories: stored.directories,
            ..Self::default()
        }
    }
}
