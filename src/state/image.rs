//! The cluster, as the metadata log describes it at one offset.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::format::names::TopicPartition;
use crate::format::quorum_state::QuorumState;
pub use crate::format::settings::Endpoint;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Image {
    pub topics: BTreeMap<Uuid, Topic>,
    pub(super) topic_ids: BTreeMap<String, Uuid>,
    /// Removals in the log after the snapshot. A snapshot keeps no trace of earlier ones.
    pub removed_topics: BTreeSet<Uuid>,
    pub brokers: BTreeMap<i32, Broker>,
    pub controllers: BTreeMap<i32, Controller>,
    /// Only a dynamic quorum keeps its voters in the log.
    pub voters: Option<Vec<i32>>,
    pub voter_details: BTreeMap<i32, Voter>,
    pub features: BTreeMap<String, i16>,
    /// By type of resource, then its name, then the key. Secrets are as stored.
    pub configs: BTreeMap<i8, BTreeMap<String, BTreeMap<String, String>>>,
    pub acls: BTreeMap<Uuid, Acl>,
    pub quotas: BTreeMap<QuotaEntity, BTreeMap<String, f64>>,
    /// Iterations, by user and mechanism. Salts and keys are not kept.
    pub scram_credentials: BTreeMap<(String, i8), i32>,
    /// By id, which is a secret.
    pub delegation_tokens: BTreeMap<String, DelegationToken>,
    pub next_producer_id: Option<i64>,
}

pub const METADATA_VERSION: &str = "metadata.version";
pub const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;

/// Names by type, such as `user`. `None` is the default of that type.
pub type QuotaEntity = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default)]
pub struct Topic {
    pub name: String,
    pub partitions: BTreeMap<i32, Partition>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Partition {
    /// -1 for none.
    pub leader: i32,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub eligible_leaders: Vec<i32>,
    pub last_known_eligible_leaders: Vec<i32>,
    pub adding_replicas: Vec<i32>,
    pub removing_replicas: Vec<i32>,
    /// One for each replica. See [`Uuid::is_reserved`].
    pub directories: Vec<Uuid>,
    /// The leader was elected uncleanly, and has yet to say that it has recovered.
    #[serde(rename = "leader_recovering")]
    pub is_leader_recovering: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Broker {
    pub epoch: i64,
    pub rack: Option<String>,
    #[serde(rename = "fenced")]
    pub is_fenced: bool,
    #[serde(rename = "in_controlled_shutdown")]
    pub is_shutting_down: bool,
    pub endpoints: Vec<Endpoint>,
    pub log_dirs: Vec<Uuid>,
    pub cordoned_log_dirs: Vec<Uuid>,
    /// It still runs under ZooKeeper.
    #[serde(skip)]
    pub is_migrating: bool,
    /// Of those that its binary supports.
    #[serde(skip)]
    pub highest_metadata_version: Option<i16>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Controller {
    pub endpoints: Vec<Endpoint>,
    #[serde(skip)]
    pub highest_metadata_version: Option<i16>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Voter {
    pub directory_id: Uuid,
    pub endpoints: Vec<Endpoint>,
}

/// The numbers are Kafka's codes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    pub resource_type: i8,
    pub resource_name: String,
    pub pattern_type: i8,
    pub principal: String,
    pub host: String,
    pub operation: i8,
    pub permission: i8,
}

#[derive(Clone, Debug, Serialize)]
pub struct DelegationToken {
    pub owner: String,
    pub expires_ms: Timestamp,
}

impl Partition {
    /// The id of the log directory of that broker's replica. Before 3.7, and until the broker reports it, there is none.
    pub fn directory_of(&self, broker: i32) -> Option<Uuid> {
        let rank = self.replicas.iter().position(|id| *id == broker)?;
        self.directories.get(rank).copied().filter(|id| !id.is_reserved())
    }
}

impl Image {
    pub fn with_topics(topics: BTreeMap<Uuid, Topic>) -> Self {
        let topic_ids = topics.iter().map(|(id, topic)| (topic.name.clone(), *id)).collect();
        Self { topics, topic_ids, ..Self::default() }
    }

    /// The level that the cluster has finalized. Before 3.3 there was none.
    pub fn metadata_version(&self) -> Option<i16> {
        self.features.get(METADATA_VERSION).copied()
    }

    pub fn topic_id(&self, name: &str) -> Option<Uuid> {
        self.topic_ids.get(name).copied()
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.get(&self.topic_id(name)?)
    }

    pub fn partition(&self, name: &TopicPartition) -> Option<&Partition> {
        self.topic(&name.topic)?.partitions.get(&name.partition)
    }

    /// A dynamic quorum has its voters in the log, and a static one in `quorum-state`.
    pub fn voter_ids<'a>(&'a self, quorum_state: Option<&'a QuorumState>) -> Option<&'a [i32]> {
        self.voters.as_deref().or_else(|| quorum_state?.voters.as_deref())
    }

    pub fn topics_by_name(&self) -> impl Iterator<Item = (Uuid, &Topic)> {
        self.topic_ids.values().filter_map(|id| Some((*id, self.topics.get(id)?)))
    }

    /// The topic's own value, else the broker's, else the cluster's default. A broker's
    /// `server.properties` comes after all three, and is not in the log.
    pub fn setting(&self, topic: &str, node_id: i32, topic_key: &str, broker_key: &str) -> Option<&str> {
        let config = |kind: i8, name: &str, key: &str| Some(self.configs.get(&kind)?.get(name)?.get(key)?.as_str());
        config(TOPIC_RESOURCE, topic, topic_key)
            .or_else(|| config(BROKER_RESOURCE, &node_id.to_string(), broker_key))
            .or_else(|| config(BROKER_RESOURCE, "", broker_key))
    }
}
