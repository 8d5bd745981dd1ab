//! What the metadata log and the broker's settings say about a partition.

use crate::format::identity::ServerConfig;
use crate::format::index::DEFAULT_INTERVAL_BYTES;
use crate::format::names::{self, TopicPartition};
use crate::format::uuid::Uuid;
use crate::scan::given::Node;
use crate::scan::partition_dir::PartitionDir;
use crate::state::image::{self, Image};
use crate::state::replay::{Replay, replay};
use crate::store::Store;
use crate::words;

pub struct Cluster {
    /// `None` without a metadata log.
    pub replay: Option<Replay>,
    pub node_id: Option<i32>,
    config: ServerConfig,
}

/// Who else holds a partition, as of the stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replicas {
    Sole,
    /// Of the `others`, the `eligible` are known to hold every committed record.
    Replicated {
        in_sync: Vec<i32>,
        others: Vec<i32>,
        eligible: Vec<i32>,
    },
    Unknown,
}

impl Cluster {
    pub fn read(store: &Store, node: &Node) -> Self {
        let partition_dir =
            node.metadata_log().filter(|at| at.only_file.is_none()).and_then(|at| PartitionDir::read(store, at).ok());
        let config = node.config.as_ref().map(|(_, config)| config.clone()).unwrap_or_default();
        Self {
            replay: partition_dir.map(|partition_dir| replay(store, &partition_dir, None)),
            node_id: node.id(),
            config,
        }
    }

    pub fn image(&self) -> Option<&Image> {
        self.replay.as_ref().map(|replay| &replay.image)
    }

    pub fn assignment(&self, name: &TopicPartition) -> Option<(Uuid, &image::Partition)> {
        assignment(self.image()?, name)
    }

    /// A replay that stopped early may have missed a reassignment.
    pub fn replicas(&self, name: &TopicPartition) -> Replicas {
        let is_current = self.replay.as_ref().is_some_and(|replay| replay.is_complete);
        let Some(((_, partition), node_id)) = self.assignment(name).zip(self.node_id).filter(|_| is_current) else {
            return Replicas::Unknown;
        };
        if partition.replicas == [node_id] {
            return Replicas::Sole;
        }
        let (in_sync, others): (_, Vec<_>) =
            partition.replicas.iter().filter(|id| **id != node_id).partition(|id| partition.isr.contains(id));
        let eligible = others.iter().copied().filter(|id| partition.eligible_leaders.contains(id)).collect();
        Replicas::Replicated { in_sync, others, eligible }
    }

    pub fn compacts(&self, topic: &str) -> bool {
        is_coordinator_topic(topic) || self.cleanup_policy(topic).contains("compact")
    }

    /// Whether retention deletes segments by their age.
    pub fn expires(&self, topic: &str) -> bool {
        let retention = self.setting(topic, "retention.ms", "log.retention.ms");
        let is_unlimited = retention.map_or(self.config.retention_is_unlimited, |time| time.trim().starts_with('-'));
        !is_unlimited && !is_coordinator_topic(topic) && self.cleanup_policy(topic).contains("delete")
    }

    /// `None` if the metadata does not know the topic.
    pub fn is_tiered(&self, topic: &str) -> Option<bool> {
        self.image()?.topic_id(topic)?;
        Some(
            self.setting(topic, "remote.storage.enable", "")
                .is_some_and(|value| value.trim().eq_ignore_ascii_case("true")),
        )
    }

    /// Whether a segment of this size was created at its full size. The broker's own settings may
    /// not be known, but they hold round numbers.
    pub fn preallocates(&self, topic: &str, size_bytes: u64) -> bool {
        let full_size =
            self.setting(topic, "segment.bytes", "log.segment.bytes").and_then(|bytes| bytes.trim().parse().ok());
        match self.setting(topic, "preallocate", "log.preallocate") {
            Some(value) => value.trim().eq_ignore_ascii_case("true"),
            None => full_size == Some(size_bytes) || size_bytes.is_multiple_of(1024) || size_bytes.is_multiple_of(1000),
        }
    }

    pub fn index_interval_bytes(&self, topic: &str) -> u64 {
        let set = self
            .setting(topic, "index.interval.bytes", "log.index.interval.bytes")
            .and_then(|bytes| bytes.trim().parse().ok());
        let default = self.config.index_interval_bytes.filter(|_| topic != names::METADATA_TOPIC);
        set.or(default).unwrap_or(DEFAULT_INTERVAL_BYTES)
    }

    fn cleanup_policy(&self, topic: &str) -> &str {
        let set = self.setting(topic, "cleanup.policy", "log.cleanup.policy");
        set.or(self.config.cleanup_policy.as_deref()).unwrap_or("delete")
    }

    fn setting(&self, topic: &str, topic_key: &str, broker_key: &str) -> Option<&str> {
        self.image().filter(|_| topic != names::METADATA_TOPIC)?.setting(topic, self.node_id?, topic_key, broker_key)
    }
}

impl Replicas {
    pub fn sentence(&self) -> String {
        match self {
            Self::Sole => "This is the only copy.".to_owned(),
            Self::Replicated { in_sync, .. } if !in_sync.is_empty() => {
                format!("In sync at the stop: broker {}.", words::some_of(in_sync))
            }
            Self::Replicated { eligible, .. } if !eligible.is_empty() => {
                format!(
                    "Eligible to lead at the stop, with every committed record: broker {}.",
                    words::some_of(eligible)
                )
            }
            Self::Replicated { others, .. } => {
                format!(
                    "Out of sync at the stop, perhaps only for having stopped first: broker {}.",
                    words::some_of(others)
                )
            }
            Self::Unknown => "Whether other copies exist is not known here.".to_owned(),
        }
    }
}

pub fn assignment<'a>(image: &'a Image, name: &TopicPartition) -> Option<(Uuid, &'a image::Partition)> {
    let id = image.topic_id(&name.topic)?;
    Some((id, image.topics.get(&id)?.partitions.get(&name.partition)?))
}

fn is_coordinator_topic(topic: &str) -> bool {
    [names::OFFSETS_TOPIC, names::TRANSACTIONS_TOPIC].contains(&topic)
}
