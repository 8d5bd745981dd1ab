//! The metadata of a slice: one snapshot with its topics, and nothing else of the cluster.

use std::collections::BTreeMap;

use crate::facts::metadata::Metadata;
use crate::format::message::typed::{
    ConfigRecord, FeatureLevelRecord, Named, PartitionRecord, ProducerIdsRecord, TopicRecord,
};
use crate::format::metadata_snapshot::SnapshotWriter;
use crate::format::names::{SnapshotId, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Offset, Timestamp};
use crate::state::image::{Image, TOPIC_RESOURCE};

/// The snapshot at offset 0 is the one that `kafka-storage format` writes, which means something else.
pub const SNAPSHOT: SnapshotId = SnapshotId { end_offset: Offset(1), epoch: LeaderEpoch(1) };
/// From this `metadata.version` on, log directories have ids, and a broker may have several.
pub const DIRECTORY_IDS_LEVEL: i16 = 17;
/// The lowest that Kafka 4 starts on, which is that of 3.3.
const LOWEST_LEVEL: i16 = 7;
const ELIGIBLE_LEADERS_LEVEL: i16 = 23;
/// The broker tells the controller where the replica is.
const UNASSIGNED: Uuid = Uuid(1u128.to_be_bytes());

/// The others concern a quorum, or replicas.
const FEATURES: [&str; 4] = ["group.version", "share.version", "streams.version", "transaction.version"];
/// The others concern replicas, tiered storage and plugins, delete records, or differ between releases.
const CONFIGS: [&str; 5] =
    ["cleanup.policy", "compression.type", "index.interval.bytes", "max.message.bytes", "message.timestamp.type"];
/// Neither retention nor compaction removes a record, however old the slice gets.
const KEEPING: [(&str, &str); 4] = [
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("min.compaction.lag.ms", "9223372036854775807"),
    ("max.compaction.lag.ms", "9223372036854775807"),
];

pub struct Snapshot<'a> {
    pub source: &'a Metadata,
    pub node_id: i32,
    pub level: i16,
    pub topics: &'a BTreeMap<String, Topic>,
    pub highest_producer_id: Option<i64>,
}

pub struct Topic {
    pub id: Uuid,
    pub partition_count: i32,
    /// Of the last batch of each partition that is in the slice.
    pub epochs: BTreeMap<i32, LeaderEpoch>,
}

/// The source's `metadata.version`, or else the lowest that will do.
pub fn level(source: &Metadata, log_dirs: usize) -> i16 {
    let needed = if log_dirs > 1 { DIRECTORY_IDS_LEVEL } else { LOWEST_LEVEL };
    let level = source.image().known().and_then(|image| image.metadata_version());
    level.filter(|level| *level >= LOWEST_LEVEL).unwrap_or(needed)
}

impl Snapshot<'_> {
    pub fn encode(&self) -> Result<Vec<u8>, Malformed> {
        let empty = Image::default();
        let image = self.source.image().known().copied().unwrap_or(&empty);
        let mut writer = SnapshotWriter::new(SNAPSHOT.epoch, Timestamp(0), None)?;
        let features = FEATURES.into_iter().filter_map(|name| Some((name, *image.features.get(name)?)));
        for (name, feature_level) in [("metadata.version", self.level)].into_iter().chain(features) {
            writer.push(&FeatureLevelRecord { name, feature_level }.encode(0)?)?;
        }
        for (name, topic) in self.topics {
            writer.push(&TopicRecord { name, topic_id: topic.id }.encode(0)?)?;
            for partition in 0..topic.partition_count {
                let known = image.partition(&TopicPartition { topic: name.clone(), partition });
                let epoch = known.map(|it| it.leader_epoch).max(topic.epochs.get(&partition).copied());
                writer.push(&self.partition(topic.id, partition, epoch.unwrap_or_default())?)?;
            }
            for (key, value) in self.configs(image, name) {
                let record =
                    ConfigRecord { resource_type: TOPIC_RESOURCE, resource_name: name, name: key, value: Some(value) };
                writer.push(&record.encode(0)?)?;
            }
        }
        if let Some(next_producer_id) =
            image.next_producer_id.max(self.highest_producer_id.map(|id| id.saturating_add(1)))
        {
            writer.push(&ProducerIdsRecord { broker_id: -1, broker_epoch: -1, next_producer_id }.encode(0)?)?;
        }
        writer.finish()
    }

    /// The controller elects the broker when it registers, in the next epoch.
    fn partition(&self, topic_id: Uuid, partition_id: i32, epoch: LeaderEpoch) -> Result<Vec<u8>, Malformed> {
        let has_directories = self.level >= DIRECTORY_IDS_LEVEL;
        let record = PartitionRecord {
            partition_id,
            topic_id,
            replicas: vec![self.node_id],
            isr: vec![self.node_id],
            removing_replicas: Vec::new(),
            adding_replicas: Vec::new(),
            leader: -1,
            leader_recovery_state: 0,
            leader_epoch: epoch.max(LeaderEpoch(0)),
            partition_epoch: 0,
            directories: Vec::from_iter(has_directories.then_some(UNASSIGNED)),
            eligible_leader_replicas: None,
            last_known_elr: None,
        };
        record.encode(i16::from(has_directories) + i16::from(self.level >= ELIGIBLE_LEADERS_LEVEL))
    }

    fn configs<'a>(&self, image: &'a Image, topic: &str) -> BTreeMap<&'a str, &'a str> {
        let own = image.configs.get(&TOPIC_RESOURCE).and_then(|topics| topics.get(topic)).into_iter().flatten();
        let own = own.map(|(key, value)| (key.as_str(), value.as_str())).filter(|(key, _)| CONFIGS.contains(key));
        // The policy may have been the broker's default.
        let policy = self.source.topic_config(topic).compacts.then_some(("cleanup.policy", "compact"));
        policy.into_iter().chain(own).chain(KEEPING).collect()
    }
}
