//! The one snapshot that replaces every node's metadata log.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::configs::{self, WITH_DIRECTORIES};
use super::given::DirRef;
use super::need::Cluster;
use super::partitions::Placement;
use super::quorum::{self, Quorum, Voters};
use super::surviving::ELR_FEATURE;
use crate::error::{Error, Result};
use crate::format::batch::OFFSET_LIMIT;
use crate::format::crc::crc32c;
use crate::format::message::typed::*;
use crate::format::metadata_snapshot::SnapshotWriter;
use crate::format::names::SnapshotId;
use crate::format::uuid::Uuid;
use crate::format::{Malformed, Offset};
use crate::state::image::{METADATA_VERSION, TOPIC_RESOURCE};
use crate::state::metadata_records::{Configs, with_tags};

const NO_LEADER: i32 = -1;
const OFFSET_MARGIN: i64 = 1_000_000;
/// Producers whose batches have expired may still be running, and each broker held a block of ids.
const PRODUCER_ID_MARGIN: i64 = 1_000_000_000;
/// The first `metadata.version` with eligible leader replicas.
const WITH_ELIGIBLE_LEADERS: i16 = 23;
/// The broker then reports the log directory in which it finds the replica.
const UNASSIGNED_DIRECTORY: Uuid = Uuid(1u128.to_be_bytes());

pub struct Snapshot {
    pub id: SnapshotId,
    pub bytes: Arc<[u8]>,
    pub features: BTreeMap<String, i16>,
    /// For each topic, the configs that stand in for lost ones.
    pub added_configs: Vec<Configs>,
}

impl Snapshot {
    pub fn of(cluster: &Cluster, quorum: &Quorum) -> Result<Self> {
        let Cluster { nodes, sources, surviving, topics, .. } = *cluster;
        if let Some(record) = &surviving.records.unsupported {
            return Err(Error::new(format!(
                "the surviving metadata has a record that this kafsck cannot keep: {record}. It needs a newer kafsck"
            )));
        }
        let (features, configs) =
            (configs::features(nodes, surviving, quorum), configs::of_topics(nodes, topics, surviving));
        let bytes = encode(cluster, quorum, &features, &configs);
        let bytes = bytes.map_err(|cause| Error::new(format!("the new metadata cannot be written: {cause}")))?;

        // A broker's epoch is the offset of its registration, and an old one must not come again.
        let broker_epochs = nodes.iter().filter_map(|node| node.start.clean_shutdown_epoch).map(Offset);
        let ends = sources.iter().flat_map(|source| [source.copy.reached.1, source.copy.intact.1]);
        let highest = ends.chain(broker_epochs).fold(Offset::ZERO, Offset::max);
        // Kafka takes logs with the same epoch and offset for equal, so other contents get another offset.
        let end_offset = highest + OFFSET_MARGIN + i64::from(crc32c(&bytes)) % OFFSET_MARGIN;
        if end_offset >= OFFSET_LIMIT {
            return Err(Error::new(format!(
                "the metadata has offset {highest}, which leaves no room for a higher one"
            )));
        }
        let added_configs = configs.into_iter().map(|(_, added)| added).collect();
        Ok(Self { id: SnapshotId { end_offset, epoch: quorum.epoch }, bytes: bytes.into(), features, added_configs })
    }
}

/// In Kafka's own order.
fn encode(
    cluster: &Cluster,
    quorum: &Quorum,
    features: &BTreeMap<String, i16>,
    configs: &[(Configs, Configs)],
) -> std::result::Result<Vec<u8>, Malformed> {
    let records = &cluster.surviving.records;
    let voters = match &quorum.voters {
        Voters::Dynamic(voters) => Some(VotersRecord { voters: voters.iter().map(voter).collect() }),
        Voters::Static(_) => None,
    };
    let last_timestamp = cluster.sources.iter().map(|source| source.copy.times.1).max().unwrap_or_default();
    let mut writer = SnapshotWriter::new(quorum.epoch, last_timestamp, voters.as_ref())?;
    let (level, names_leaders) = (features[METADATA_VERSION], features.contains_key(ELR_FEATURE));
    let others = features.iter().filter(|(name, _)| *name != METADATA_VERSION).map(|(name, level)| (&**name, *level));
    for (name, feature_level) in [(METADATA_VERSION, level)].into_iter().chain(others) {
        writer.push(&FeatureLevelRecord { name, feature_level }.encode(0)?)?;
    }
    records.migration_state.iter().try_for_each(|record| writer.push(record))?;
    for placements in cluster.placements.chunk_by(|a, b| a.topic == b.topic) {
        let topic = &cluster.topics[placements[0].topic];
        let tags = topic.surviving.as_ref().map_or(&[][..], |topic| &topic.tags);
        writer.push(&with_tags(TopicRecord { name: &topic.name, topic_id: topic.id }.encode(0)?, tags)?)?;
        placements
            .iter()
            .try_for_each(|placement| writer.push(&partition(placement, topic.id, level, names_leaders)?))?;
    }
    let of_topics = cluster.topics.iter().zip(configs);
    let of_topics =
        of_topics.flat_map(|(topic, (kept, added))| [kept, added].map(|it| (TOPIC_RESOURCE, &topic.name, it)));
    let of_others = records.configs.iter().filter(|(kind, _)| **kind != TOPIC_RESOURCE);
    let of_others = of_others.flat_map(|(kind, resources)| resources.iter().map(|(name, it)| (*kind, name, it)));
    for (resource_type, resource_name, configs) in of_topics.chain(of_others) {
        for (name, value) in configs {
            writer.push(&ConfigRecord { resource_type, resource_name, name, value: Some(value) }.encode(0)?)?;
        }
    }
    let next_producer_id = next_producer_id(cluster)?;
    writer.push(&ProducerIdsRecord { broker_id: -1, broker_epoch: -1, next_producer_id }.encode(0)?)?;
    let as_written = [&records.quotas, &records.acls, &records.scram_credentials, &records.delegation_tokens];
    as_written.into_iter().flat_map(|it| it.values()).chain(&records.unknown).try_for_each(|it| writer.push(it))?;
    writer.finish()
}

fn voter(voter: &quorum::Voter) -> Voter<'_> {
    let endpoints = voter.endpoints.iter().map(|it| Endpoint { name: &it.listener, host: &it.host, port: it.port });
    Voter {
        voter_id: voter.id,
        voter_directory_id: voter.directory_id,
        endpoints: endpoints.collect(),
        k_raft_version_feature: KRaftVersionFeature { min_supported_version: 0, max_supported_version: 1 },
    }
}

/// A follower that starts before its leader has registered fetches only after the next election, which a partition
/// without a leader is sure to get. With eligible leader replicas, one that never had a leader stays without, but there
/// the leader's registration causes an election.
fn partition(
    placement: &Placement,
    topic_id: Uuid,
    level: i16,
    names_leader: bool,
) -> std::result::Result<Vec<u8>, Malformed> {
    let state = &placement.state;
    let version = i16::from(level >= WITH_DIRECTORIES) + i16::from(level >= WITH_ELIGIBLE_LEADERS);
    let record = PartitionRecord {
        partition_id: placement.name.partition,
        topic_id,
        replicas: state.replicas.clone(),
        isr: vec![placement.leader],
        removing_replicas: state.removing_replicas.clone(),
        adding_replicas: state.adding_replicas.clone(),
        leader: if names_leader { placement.leader } else { NO_LEADER },
        leader_recovery_state: 0,
        leader_epoch: state.leader_epoch,
        partition_epoch: state.partition_epoch,
        directories: vec![UNASSIGNED_DIRECTORY; if version > 0 { state.replicas.len() } else { 0 }],
        eligible_leader_replicas: None,
        last_known_elr: None,
    };
    with_tags(record.encode(version)?, &state.tags)
}

fn next_producer_id(Cluster { nodes, surviving, .. }: &Cluster) -> std::result::Result<i64, Malformed> {
    let in_logs = DirRef::all(nodes).filter_map(|(_, dir)| dir.highest_producer_id);
    let in_coordinators = configs::evidence(nodes).filter_map(|evidence| evidence.highest_producer_id);
    let highest = in_logs.chain(in_coordinators).fold(surviving.records.next_producer_id, i64::max);
    // The controller must be able to hand out blocks above it too.
    let next = highest.checked_add(2 * PRODUCER_ID_MARGIN).map(|_| highest + PRODUCER_ID_MARGIN);
    next.ok_or_else(|| Malformed::new(format!("producer id {highest} leaves no room for a higher one")))
}
