//! What each metadata record does to the image, and which records Kafka refuses to replay.

use std::collections::BTreeMap;

use super::image::{
    Acl, Broker, Controller, DelegationToken, Endpoint, Image, Partition, TOPIC_RESOURCE, Topic, Voter,
};
use crate::format::message::{Message, Struct};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Timestamp};

const NO_LEADER_CHANGE: i32 = -2;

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
    pub(super) fn apply(&mut self, message: &Message) -> Applied {
        let record = &message.body;
        match message.schema.name {
            "TopicRecord" => self.add_topic(record)?,
            "RemoveTopicRecord" => self.remove_topic(record.uuid("topicId"))?,
            "PartitionRecord" => self.set_partition(record)?,
            "PartitionChangeRecord" => self.change_partition(record)?,
            "ClearElrRecord" => self.clear_eligible_leaders(record.text("topicName"))?,
            "RegisterBrokerRecord" => self.register_broker(record),
            "UnregisterBrokerRecord" => self.unregister_broker(record)?,
            "FenceBrokerRecord" => self.broker(record.i32("id"), record.i64("epoch"))?.is_fenced = true,
            "UnfenceBrokerRecord" => self.broker(record.i32("id"), record.i64("epoch"))?.is_fenced = false,
            "BrokerRegistrationChangeRecord" => self.change_broker(record)?,
            "RegisterControllerRecord" => {
                let controller = Controller { endpoints: endpoints(record, "endPoints") };
                self.controllers.insert(record.i32("controllerId"), controller);
            }
            "UnregisterControllerRecord" => {
                let id = record.i32("controllerId");
                let is_unknown = self.controllers.remove(&id).is_none();
                refused_by_controllers_if(is_unknown, || format!("controller {id} is not registered"))?;
            }
            "VotersRecord" => self.set_voters(record),
            "KRaftVersionRecord" => self.set_feature("kraft.version", record.i16("kRaftVersion")),
            // Only the control record sets that one.
            "FeatureLevelRecord" if record.text("name") != "kraft.version" => {
                self.set_feature(record.text("name"), record.i16("featureLevel"));
            }
            "ConfigRecord" => {
                let resources = self.configs.entry(record.i16("resourceType") as i8).or_default();
                let value = record.nullable_text("value").map(str::to_owned);
                set_or_remove(resources, record.text("resourceName").to_owned(), record.text("name"), value);
            }
            "ClientQuotaRecord" => self.set_quota(record),
            "ProducerIdsRecord" => {
                let next = record.i64("nextProducerId");
                let goes_back = self.next_producer_id.replace(next) >= Some(next);
                refused_by_controllers_if(goes_back, || format!("producer id {next} was already handed out"))?;
            }
            name => self.apply_access(name, record)?,
        }
        Ok(())
    }

    fn apply_access(&mut self, name: &str, record: &Struct) -> Applied {
        let text = |name: &str| record.text(name).to_owned();
        let code = |name: &str| record.i16(name) as i8;
        match name {
            "AccessControlEntryRecord" => {
                let acl = Acl {
                    resource_type: code("resourceType"),
                    resource_name: text("resourceName"),
                    pattern_type: code("patternType"),
                    principal: text("principal"),
                    host: text("host"),
                    operation: code("operation"),
                    permission: code("permissionType"),
                };
                self.acls.insert(record.uuid("id"), acl);
            }
            "RemoveAccessControlEntryRecord" => {
                let id = record.uuid("id");
                self.acls.remove(&id).ok_or_else(|| refused(format!("no ACL has the id {id}")))?;
            }
            "UserScramCredentialRecord" => {
                self.scram_credentials.insert((text("name"), code("mechanism")), record.i32("iterations"));
            }
            "RemoveUserScramCredentialRecord" => {
                let is_unknown = self.scram_credentials.remove(&(text("name"), code("mechanism"))).is_none();
                refused_by_controllers_if(is_unknown, || format!("{} has no such credential", text("name")))?;
            }
            "DelegationTokenRecord" => {
                let token =
                    DelegationToken { owner: text("owner"), expires_ms: Timestamp(record.i64("expirationTimestamp")) };
                self.delegation_tokens.insert(text("tokenId"), token);
            }
            "RemoveDelegationTokenRecord" => drop(self.delegation_tokens.remove(record.text("tokenId"))),
            _ => {}
        }
        Ok(())
    }

    fn add_topic(&mut self, record: &Struct) -> Applied {
        let (name, id) = (record.text("name"), record.uuid("topicId"));
        self.topics.insert(id, Topic { name: name.to_owned(), partitions: BTreeMap::new() });
        let is_taken = self.topic_ids.insert(name.to_owned(), id).is_some();
        refused_by_controllers_if(is_taken, || format!("a topic named {name} already exists"))
    }

    fn remove_topic(&mut self, id: Uuid) -> Applied {
        self.removed_topics.insert(id);
        let topic = self.topics.remove(&id).ok_or_else(|| unknown_topic(id))?;
        self.topic_ids.remove(&topic.name);
        self.configs.entry(TOPIC_RESOURCE).or_default().remove(&topic.name);
        Ok(())
    }

    fn topic_of(&mut self, record: &Struct) -> Applied<&mut Topic> {
        let id = record.uuid("topicId");
        self.topics.get_mut(&id).ok_or_else(|| unknown_topic(id))
    }

    fn set_partition(&mut self, record: &Struct) -> Applied {
        let mut partition = Partition {
            leader: record.i32("leader"),
            leader_epoch: LeaderEpoch(record.i32("leaderEpoch")),
            partition_epoch: record.i32("partitionEpoch"),
            ..Partition::default()
        };
        partition.merge(record)?;
        self.topic_of(record)?.partitions.insert(record.i32("partitionId"), partition);
        Ok(())
    }

    fn change_partition(&mut self, record: &Struct) -> Applied {
        let (Topic { name, partitions }, index) = (self.topic_of(record)?, record.i32("partitionId"));
        let partition =
            partitions.get_mut(&index).ok_or_else(|| refused(format!("{name} has no partition {index}")))?;
        partition.merge(record)?;
        partition.partition_epoch = partition.partition_epoch.wrapping_add(1);
        if record.i32("leader") != NO_LEADER_CHANGE {
            partition.leader = record.i32("leader");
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

    fn register_broker(&mut self, record: &Struct) {
        let broker = Broker {
            epoch: record.i64("brokerEpoch"),
            rack: record.nullable_text("rack").map(str::to_owned),
            is_fenced: record.bool("fenced"),
            is_shutting_down: record.bool("inControlledShutdown"),
            endpoints: endpoints(record, "endPoints"),
            log_dirs: record.uuids("logDirs").unwrap_or_default(),
            cordoned_log_dirs: record.uuids("cordonedLogDirs").unwrap_or_default(),
        };
        self.brokers.insert(record.i32("brokerId"), broker);
    }

    fn unregister_broker(&mut self, record: &Struct) -> Applied {
        let id = record.i32("brokerId");
        let refusal = self.broker(id, record.i64("brokerEpoch")).err();
        self.brokers.remove(&id);
        refusal.map_or(Ok(()), |refusal| Err(Refusal { by_brokers_too: false, ..refusal }))
    }

    fn change_broker(&mut self, record: &Struct) -> Applied {
        let broker = self.broker(record.i32("brokerId"), record.i64("brokerEpoch"))?;
        let (fenced @ -1..=1, shutting_down @ 0..=1) = (record.i32("fenced"), record.i32("inControlledShutdown"))
        else {
            return Err(refused("it asks for an unknown change of state"));
        };
        broker.is_fenced = if fenced == 0 { broker.is_fenced } else { fenced == 1 };
        broker.is_shutting_down |= shutting_down == 1;
        if let Some(log_dirs) = record.uuids("logDirs").filter(|log_dirs| !log_dirs.is_empty()) {
            broker.log_dirs = log_dirs;
        }
        if let Some(cordoned) = record.uuids("cordonedLogDirs") {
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

    fn set_voters(&mut self, record: &Struct) {
        let voter = |voter: &Struct| {
            let directory_id = voter.uuid("voterDirectoryId");
            (voter.i32("voterId"), Voter { directory_id, endpoints: endpoints(voter, "endpoints") })
        };
        self.voter_details = record.structs("voters").map(voter).collect();
        self.voters = Some(self.voter_details.keys().copied().collect());
    }

    fn set_feature(&mut self, name: &str, level: i16) {
        match level {
            0 => self.features.remove(name),
            _ => self.features.insert(name.to_owned(), level),
        };
    }

    fn set_quota(&mut self, record: &Struct) {
        let part =
            |part: &Struct| (part.text("entityType").to_owned(), part.nullable_text("entityName").map(str::to_owned));
        let value = (!record.bool("remove")).then(|| record.f64("value"));
        set_or_remove(&mut self.quotas, record.structs("entity").map(part).collect(), record.text("key"), value);
    }
}

impl Partition {
    /// Takes the fields that a partition record and a change record share. A null list changes nothing.
    fn merge(&mut self, record: &Struct) -> Applied {
        let replicas = record.i32s("replicas").map_or(self.replicas.len(), |replicas| replicas.len());
        let directories = record.uuids("directories").unwrap_or_else(|| self.directories.clone());
        if !directories.is_empty() && directories.len() != replicas {
            return Err(refused(format!("it leaves {replicas} replicas with {} directories", directories.len())));
        }
        self.is_leader_recovering = match record.i32("leaderRecoveryState") {
            -1 => self.is_leader_recovering,
            state @ (0 | 1) => state == 1,
            state => return Err(refused(format!("{state} is no leader recovery state"))),
        };
        self.directories = if directories.is_empty() { vec![Uuid::ZERO; replicas] } else { directories };
        for (name, list) in [
            ("replicas", &mut self.replicas),
            ("isr", &mut self.isr),
            ("addingReplicas", &mut self.adding_replicas),
            ("removingReplicas", &mut self.removing_replicas),
            ("eligibleLeaderReplicas", &mut self.eligible_leaders),
            ("lastKnownElr", &mut self.last_known_eligible_leaders),
        ] {
            if let Some(new) = record.i32s(name) {
                *list = new;
            }
        }
        Ok(())
    }
}

fn unknown_topic(id: Uuid) -> Refusal {
    refused(format!("no topic has the id {id}"))
}

fn endpoints(record: &Struct, field: &str) -> Vec<Endpoint> {
    let endpoint = |each: &Struct| Endpoint {
        listener: each.text("name").to_owned(),
        host: each.text("host").to_owned(),
        port: each.i32("port"),
    };
    record.structs(field).map(endpoint).collect()
}

/// An owner that is left with no values goes too.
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
