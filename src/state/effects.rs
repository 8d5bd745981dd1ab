//! What each metadata record does to the image, and which records Kafka refuses to replay.

use std::collections::BTreeMap;

use super::image::{
    Acl, Broker, Controller, DelegationToken, Endpoint, Image, METADATA_VERSION, Partition, TOPIC_RESOURCE, Topic,
    Voter,
};
use crate::format::LeaderEpoch;
use crate::format::message::Message;
use crate::format::message::typed::{self, *};
use crate::format::uuid::Uuid;

pub(super) const NO_LEADER_CHANGE: i32 = -2;

/// Why Kafka would throw on a record.
pub struct Refusal {
    pub reason: String,
    /// A controller checks more than a broker does.
    pub by_brokers_too: bool,
}

type Applied<T = ()> = Result<T, Refusal>;

pub fn refused(reason: impl Into<String>) -> Refusal {
    Refusal { reason: reason.into(), by_brokers_too: true }
}

/// The record still takes effect, as it does on a broker.
fn refused_by_controllers_if(is_wrong: bool, reason: impl FnOnce() -> String) -> Applied {
    if is_wrong { Err(Refusal { reason: reason(), by_brokers_too: false }) } else { Ok(()) }
}

impl Image {
    pub fn apply(&mut self, message: &Message) -> Applied {
        self.apply_to_topics(message)?;
        self.apply_to_nodes(message)?;
        self.apply_to_settings(message)?;
        self.apply_to_access(message)
    }

    fn apply_to_topics(&mut self, message: &Message) -> Applied {
        if let Some(record) = PartitionChangeRecord::of(message) {
            self.change_partition(record)?;
        } else if let Some(record) = PartitionRecord::of(message) {
            self.set_partition(record)?;
        } else if let Some(TopicRecord { name, topic_id }) = Named::of(message) {
            self.topics.insert(topic_id, Topic { name: name.to_owned(), partitions: BTreeMap::new() });
            let is_taken = self.topic_ids.insert(name.to_owned(), topic_id).is_some();
            refused_by_controllers_if(is_taken, || format!("a topic named {name} already exists"))?;
        } else if let Some(RemoveTopicRecord { topic_id }) = Named::of(message) {
            self.removed_topics.insert(topic_id);
            let topic = self.topics.remove(&topic_id).ok_or_else(|| unknown_topic(topic_id))?;
            self.topic_ids.remove(&topic.name);
            self.configs.entry(TOPIC_RESOURCE).or_default().remove(&topic.name);
        } else if let Some(ClearElrRecord { topic_name }) = Named::of(message) {
            self.clear_eligible_leaders(topic_name)?;
        }
        Ok(())
    }

    fn apply_to_nodes(&mut self, message: &Message) -> Applied {
        if let Some(record) = RegisterBrokerRecord::of(message) {
            self.register_broker(record);
        } else if let Some(UnregisterBrokerRecord { broker_id, broker_epoch }) = Named::of(message) {
            let refusal = self.broker(broker_id, broker_epoch).err();
            self.brokers.remove(&broker_id);
            refusal.map_or(Ok(()), |refusal| Err(Refusal { by_brokers_too: false, ..refusal }))?;
        } else if let Some(FenceBrokerRecord { id, epoch }) = Named::of(message) {
            self.broker(id, epoch)?.is_fenced = true;
        } else if let Some(UnfenceBrokerRecord { id, epoch }) = Named::of(message) {
            self.broker(id, epoch)?.is_fenced = false;
        } else if let Some(record) = BrokerRegistrationChangeRecord::of(message) {
            self.change_broker(record)?;
        } else if let Some(RegisterControllerRecord { controller_id, end_points, features, .. }) = Named::of(message) {
            let controller = Controller {
                endpoints: endpoints(&end_points),
                highest_metadata_version: highest_metadata_version(&features),
            };
            self.controllers.insert(controller_id, controller);
        } else if let Some(UnregisterControllerRecord { controller_id }) = Named::of(message) {
            let is_unknown = self.controllers.remove(&controller_id).is_none();
            refused_by_controllers_if(is_unknown, || format!("controller {controller_id} is not registered"))?;
        } else if let Some(VotersRecord { voters }) = Named::of(message) {
            let details = |voter: &typed::Voter| Voter {
                directory_id: voter.voter_directory_id,
                endpoints: endpoints(&voter.endpoints),
            };
            self.voter_details = voters.iter().map(|voter| (voter.voter_id, details(voter))).collect();
            self.voters = Some(self.voter_details.keys().copied().collect());
        }
        Ok(())
    }

    fn apply_to_settings(&mut self, message: &Message) -> Applied {
        if let Some(KRaftVersionRecord { k_raft_version }) = Named::of(message) {
            self.set_feature("kraft.version", k_raft_version);
        } else if let Some(FeatureLevelRecord { name, feature_level }) = Named::of(message) {
            // Only the control record sets that one.
            if name != "kraft.version" {
                self.set_feature(name, feature_level);
            }
        } else if let Some(ConfigRecord { resource_type, resource_name, name, value }) = Named::of(message) {
            let resources = self.configs.entry(resource_type).or_default();
            set_or_remove(resources, resource_name.to_owned(), name, value.map(str::to_owned));
        } else if let Some(ClientQuotaRecord { entity, key, value, remove }) = Named::of(message) {
            let entity = entity.iter().map(|part| (part.entity_type.to_owned(), part.entity_name.map(str::to_owned)));
            set_or_remove(&mut self.quotas, entity.collect(), key, (!remove).then_some(value));
        } else if let Some(ProducerIdsRecord { next_producer_id: next, .. }) = Named::of(message) {
            let goes_back = self.next_producer_id.replace(next) >= Some(next);
            refused_by_controllers_if(goes_back, || format!("producer id {next} was already allocated"))?;
        }
        Ok(())
    }

    fn apply_to_access(&mut self, message: &Message) -> Applied {
        if let Some(record) = AccessControlEntryRecord::of(message) {
            self.acls.insert(record.id, record.into());
        } else if let Some(RemoveAccessControlEntryRecord { id }) = Named::of(message) {
            self.acls.remove(&id).ok_or_else(|| refused(format!("no ACL has the id {id}")))?;
        } else if let Some(UserScramCredentialRecord { name, mechanism, iterations }) = Named::of(message) {
            self.scram_credentials.insert((name.to_owned(), mechanism), iterations);
        } else if let Some(RemoveUserScramCredentialRecord { name, mechanism }) = Named::of(message) {
            let is_unknown = self.scram_credentials.remove(&(name.to_owned(), mechanism)).is_none();
            refused_by_controllers_if(is_unknown, || format!("{name} has no such credential"))?;
        } else if let Some(DelegationTokenRecord { owner, expiration_timestamp, token_id }) = Named::of(message) {
            let token = DelegationToken { owner: owner.to_owned(), expires_ms: expiration_timestamp };
            self.delegation_tokens.insert(token_id.to_owned(), token);
        } else if let Some(RemoveDelegationTokenRecord { token_id }) = Named::of(message) {
            self.delegation_tokens.remove(token_id);
        }
        Ok(())
    }

    fn topic_mut(&mut self, id: Uuid) -> Applied<&mut Topic> {
        self.topics.get_mut(&id).ok_or_else(|| unknown_topic(id))
    }

    fn set_partition(&mut self, record: PartitionRecord) -> Applied {
        let partition = Partition {
            directories: directory_of_each(record.replicas.len(), record.directories)?,
            is_leader_recovering: is_leader_recovering(record.leader_recovery_state, false)?,
            leader: record.leader,
            leader_epoch: record.leader_epoch,
            partition_epoch: record.partition_epoch,
            replicas: record.replicas,
            isr: record.isr,
            eligible_leaders: record.eligible_leader_replicas.unwrap_or_default(),
            last_known_eligible_leaders: record.last_known_elr.unwrap_or_default(),
            adding_replicas: record.adding_replicas,
            removing_replicas: record.removing_replicas,
        };
        self.topic_mut(record.topic_id)?.partitions.insert(record.partition_id, partition);
        Ok(())
    }

    /// A null list changes nothing.
    fn change_partition(&mut self, record: PartitionChangeRecord) -> Applied {
        let (Topic { name, partitions }, index) = (self.topic_mut(record.topic_id)?, record.partition_id);
        let partition =
            partitions.get_mut(&index).ok_or_else(|| refused(format!("{name} has no partition {index}")))?;
        let replica_count = record.replicas.as_ref().unwrap_or(&partition.replicas).len();
        (partition.directories, partition.is_leader_recovering) = (
            directory_of_each(replica_count, record.directories.unwrap_or_else(|| partition.directories.clone()))?,
            is_leader_recovering(record.leader_recovery_state, partition.is_leader_recovering)?,
        );
        for (new, list) in [
            (record.replicas, &mut partition.replicas),
            (record.isr, &mut partition.isr),
            (record.adding_replicas, &mut partition.adding_replicas),
            (record.removing_replicas, &mut partition.removing_replicas),
            (record.eligible_leader_replicas, &mut partition.eligible_leaders),
            (record.last_known_elr, &mut partition.last_known_eligible_leaders),
        ] {
            if let Some(new) = new {
                *list = new;
            }
        }
        partition.partition_epoch = partition.partition_epoch.wrapping_add(1);
        if record.leader != NO_LEADER_CHANGE {
            partition.leader = record.leader;
            partition.leader_epoch = LeaderEpoch(partition.leader_epoch.0.wrapping_add(1));
        }
        Ok(())
    }

    fn clear_eligible_leaders(&mut self, name: &str) -> Applied {
        let topics = match self.topic_id(name) {
            _ if name.is_empty() => self.topics.range_mut(..),
            Some(id) => self.topics.range_mut(id..=id),
            None => return Err(refused(format!("no topic is named {name}"))),
        };
        for partition in topics.flat_map(|(_, topic)| topic.partitions.values_mut()) {
            if !partition.eligible_leaders.is_empty() || !partition.last_known_eligible_leaders.is_empty() {
                (partition.eligible_leaders, partition.last_known_eligible_leaders) = Default::default();
                partition.partition_epoch = partition.partition_epoch.wrapping_add(1);
            }
        }
        Ok(())
    }

    fn register_broker(&mut self, record: RegisterBrokerRecord) {
        let broker = Broker {
            epoch: record.broker_epoch,
            rack: record.rack.map(str::to_owned),
            is_fenced: record.fenced,
            is_shutting_down: record.in_controlled_shutdown,
            endpoints: endpoints(&record.end_points),
            log_dirs: record.log_dirs,
            cordoned_log_dirs: record.cordoned_log_dirs.unwrap_or_default(),
            is_migrating: record.is_migrating_zk_broker,
            highest_metadata_version: highest_metadata_version(&record.features),
        };
        self.brokers.insert(record.broker_id, broker);
    }

    fn change_broker(&mut self, record: BrokerRegistrationChangeRecord) -> Applied {
        let broker = self.broker(record.broker_id, record.broker_epoch)?;
        let (fenced @ -1..=1, shutting_down @ 0..=1) = (record.fenced, record.in_controlled_shutdown) else {
            return Err(refused("it asks for an unknown change of state"));
        };
        broker.is_fenced = if fenced == 0 { broker.is_fenced } else { fenced == 1 };
        broker.is_shutting_down |= shutting_down == 1;
        if !record.log_dirs.is_empty() {
            broker.log_dirs = record.log_dirs;
        }
        if let Some(cordoned) = record.cordoned_log_dirs {
            broker.cordoned_log_dirs = cordoned;
        }
        Ok(())
    }

    fn broker(&mut self, id: i32, epoch: i64) -> Applied<&mut Broker> {
        match self.brokers.get_mut(&id) {
            None => Err(refused(format!("broker {id} is not registered"))),
            Some(broker) if broker.epoch == epoch => Ok(broker),
            Some(broker) => Err(refused(format!("broker {id} has epoch {}, not {epoch}", broker.epoch))),
        }
    }

    fn set_feature(&mut self, name: &str, level: i16) {
        match level {
            0 => self.features.remove(name),
            _ => self.features.insert(name.to_owned(), level),
        };
    }
}

/// Below metadata version 3.7, no record has directories. Every replica's is then MIGRATING, which is zero.
fn directory_of_each(replica_count: usize, directories: Vec<Uuid>) -> Applied<Vec<Uuid>> {
    match directories.len() {
        _ if directories.iter().all(|id| *id == Uuid::ZERO) => Ok(vec![Uuid::ZERO; replica_count]),
        count if count == replica_count => Ok(directories),
        count => Err(refused(format!("it leaves {replica_count} replicas with {count} directories"))),
    }
}

fn is_leader_recovering(recovery_state: i8, was_recovering: bool) -> Applied<bool> {
    match recovery_state {
        -1 => Ok(was_recovering),
        state @ (0 | 1) => Ok(state == 1),
        state => Err(refused(format!("{state} is not a leader recovery state"))),
    }
}

fn highest_metadata_version(features: &[SupportedFeature]) -> Option<i16> {
    features.iter().find(|feature| feature.name == METADATA_VERSION).map(|feature| feature.max_supported_version)
}

fn unknown_topic(id: Uuid) -> Refusal {
    refused(format!("no topic has the id {id}"))
}

fn endpoints(listed: &[typed::Endpoint]) -> Vec<Endpoint> {
    let owned = |each: &typed::Endpoint| Endpoint {
        listener: each.name.to_owned(),
        host: each.host.to_owned(),
        port: each.port,
    };
    listed.iter().map(owned).collect()
}

/// An owner that is left with no values is removed too.
fn set_or_remove<Owner: Ord + Clone, T>(
    owners: &mut BTreeMap<Owner, BTreeMap<String, T>>,
    owner: Owner,
    key: &str,
    value: Option<T>,
) {
    let values = owners.entry(owner.clone()).or_default();
    match value {
        Some(value) => values.insert(key.to_owned(), value),
        None => values.remove(key),
    };
    if values.is_empty() {
        owners.remove(&owner);
    }
}

impl From<AccessControlEntryRecord<'_>> for Acl {
    fn from(record: AccessControlEntryRecord) -> Self {
        Self {
            resource_type: record.resource_type,
            resource_name: record.resource_name.to_owned(),
            pattern_type: record.pattern_type,
            principal: record.principal.to_owned(),
            host: record.host.to_owned(),
            operation: record.operation,
            permission: record.permission_type,
        }
    }
}
