//! The metadata records that are in force, with every field, so that a new snapshot can hold them again.
//!
//! Registrations are left out: each node registers again when it starts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::effects::NO_LEADER_CHANGE;
use super::image::TOPIC_RESOURCE;
use crate::format::message::typed::*;
use crate::format::message::{Frame, Message, Undecoded, is_public_config};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Timestamp};

/// The types that leave nothing in a new snapshot.
const TRANSIENT: [&str; 9] = [
    RegisterBrokerRecord::NAME,
    UnregisterBrokerRecord::NAME,
    FenceBrokerRecord::NAME,
    UnfenceBrokerRecord::NAME,
    BrokerRegistrationChangeRecord::NAME,
    RegisterControllerRecord::NAME,
    UnregisterControllerRecord::NAME,
    ClearElrRecord::NAME,
    "NoOpRecord",
];

/// Records as they were written, each under what identifies it.
pub type ByKey = BTreeMap<String, Vec<u8>>;
pub type Configs = BTreeMap<String, String>;
/// The tagged fields that the table lacks, such as another vendor's.
pub type Tags = Vec<(u32, Vec<u8>)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MetadataRecords {
    pub features: BTreeMap<String, i16>,
    pub topics: BTreeMap<Uuid, TopicRecords>,
    topic_ids: BTreeMap<String, Uuid>,
    /// By type of resource and its name. A topic's are here only while no topic has that name.
    pub configs: BTreeMap<i8, BTreeMap<String, Configs>>,
    pub quotas: ByKey,
    pub acls: ByKey,
    pub scram_credentials: ByKey,
    pub delegation_tokens: ByKey,
    pub migration_state: Option<Vec<u8>>,
    /// The records of unknown types, in their order.
    pub unknown: Vec<Vec<u8>>,
    pub next_producer_id: i64,
    /// The first record whose meaning is not known, and that cannot be kept as it is.
    pub unsupported: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TopicRecords {
    pub name: String,
    pub tags: Tags,
    pub configs: Configs,
    pub partitions: BTreeMap<i32, PartitionState>,
}

/// A topic as it was just before its deletion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemovedTopic {
    pub records: TopicRecords,
    pub time: Timestamp,
    /// Some configs were left out as secrets.
    pub is_redacted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionState {
    pub replicas: Vec<i32>,
    pub adding_replicas: Vec<i32>,
    pub removing_replicas: Vec<i32>,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    pub tags: Tags,
}

impl MetadataRecords {
    pub fn apply(&mut self, frame: &Frame, decoded: &Result<Message, Undecoded>) {
        match decoded {
            Ok(message) if TRANSIENT.contains(&message.schema.name) || self.keep(frame, message) => {}
            Ok(message) => {
                self.change(message);
                if !message.body.unknown_tags.is_empty() {
                    self.unsupported.get_or_insert(format!("a {} with unknown fields", message.schema.name));
                }
            }
            Err(Undecoded::UnknownType(_)) => self.unknown.push(frame.encode()),
            Err(Undecoded::UnknownVersion { name, .. }) if TRANSIENT.contains(name) => {}
            Err(unknown @ Undecoded::UnknownVersion { .. }) => _ = self.unsupported.get_or_insert(unknown.to_string()),
            Err(Undecoded::Malformed(_)) => {}
        }
    }

    /// The topic that `decoded` is about to delete, at that time.
    pub fn before_removal(
        &self,
        decoded: &Result<Message, Undecoded>,
        time: Timestamp,
    ) -> Option<(Uuid, RemovedTopic)> {
        let RemoveTopicRecord { topic_id } = Named::of(decoded.as_ref().ok()?)?;
        Some((topic_id, RemovedTopic { records: self.topics.get(&topic_id)?.clone(), time, is_redacted: false }))
    }

    pub fn remove_topic(&mut self, id: Uuid) {
        let name = self.topics.remove(&id).map(|topic| topic.name);
        name.filter(|name| self.topic_id(name) == Some(id)).map(|name| self.topic_ids.remove(&name));
    }

    /// A controller fails when it removes the second of two equal ACLs.
    pub fn remove_equal_acls(&mut self) {
        let mut known = BTreeSet::new();
        self.acls.retain(|_, acl| acl_without_id(acl).is_none_or(|contents| known.insert(contents)));
    }

    pub fn has_access_records(&self) -> bool {
        [&self.acls, &self.quotas, &self.scram_credentials, &self.delegation_tokens].iter().any(|it| !it.is_empty())
    }

    /// Of the records of another log, applies those that remove an ACL, a quota, a credential or a token. Whether there were any.
    pub fn apply_removals<'a>(&mut self, frames: impl Iterator<Item = Frame<'a>>) -> bool {
        // That log knows an equal ACL by another id.
        let (mut acls, mut removed_acls, mut has_removed) = (BTreeMap::new(), BTreeSet::new(), false);
        for frame in frames {
            let decoded = frame.decode();
            let Ok(message) = &decoded else { continue };
            if let Some(AccessControlEntryRecord { id, .. }) = Named::of(message) {
                acls.extend(acl_without_id(&frame.encode()).map(|contents| (id, contents)));
            } else if let Some(RemoveAccessControlEntryRecord { id }) = Named::of(message) {
                removed_acls.extend(acls.remove(&id));
            } else if ClientQuotaRecord::of(message).is_some_and(|quota| quota.remove)
                || [RemoveUserScramCredentialRecord::NAME, RemoveDelegationTokenRecord::NAME]
                    .contains(&message.schema.name)
            {
                self.apply(&frame, &decoded);
                has_removed = true;
            }
        }
        self.acls.retain(|_, acl| acl_without_id(acl).is_none_or(|contents| !removed_acls.contains(&contents)));
        has_removed || !removed_acls.is_empty()
    }

    /// Whether there were any. They include all that names a user, and the records of unknown types.
    pub fn remove_secrets(&mut self) -> bool {
        let mut had_any = !std::mem::take(&mut self.unknown).is_empty();
        for of_users in [&mut self.acls, &mut self.quotas, &mut self.scram_credentials, &mut self.delegation_tokens] {
            had_any |= !std::mem::take(of_users).is_empty();
        }
        let of_topics = self.topics.values_mut().map(|topic| (TOPIC_RESOURCE, &mut topic.configs));
        let others = self.configs.iter_mut().flat_map(|(kind, resources)| resources.values_mut().map(|it| (*kind, it)));
        for (kind, configs) in of_topics.chain(others) {
            had_any |= remove_secret_configs(kind, configs);
        }
        had_any
    }

    /// Adds the records of another metadata log, which began after this one was lost. They win where both have a key.
    pub fn add_later(&mut self, later: Self) {
        for (kind, resources) in later.configs {
            for (name, configs) in resources {
                self.configs.entry(kind).or_default().entry(name).or_default().extend(configs);
            }
        }
        for (name, level) in later.features {
            self.features.entry(name).and_modify(|known| *known = level.max(*known)).or_insert(level);
        }
        self.topics.extend(later.topics);
        self.topic_ids.extend(later.topic_ids);
        self.acls.extend(later.acls);
        self.quotas.extend(later.quotas);
        self.scram_credentials.extend(later.scram_credentials);
        self.delegation_tokens.extend(later.delegation_tokens);
        let again = BTreeSet::from_iter(&later.unknown);
        self.unknown.retain(|record| !again.contains(record));
        self.unknown.extend(later.unknown);
        self.migration_state = self.migration_state.take().or(later.migration_state);
        self.unsupported = self.unsupported.take().or(later.unsupported);
        self.next_producer_id = self.next_producer_id.max(later.next_producer_id);
    }

    /// The topic that has the name now.
    pub fn topic_id(&self, name: &str) -> Option<Uuid> {
        self.topic_ids.get(name).copied()
    }

    /// Whether it is of a type that is kept with its unknown fields.
    fn keep(&mut self, frame: &Frame, message: &Message) -> bool {
        let tags = || message.body.unknown_tags.iter().map(|(tag, bytes)| (*tag, bytes.to_vec())).collect();
        if let Some(record) = PartitionRecord::of(message) {
            let PartitionRecord { replicas, adding_replicas, removing_replicas, leader_epoch, partition_epoch, .. } =
                record;
            let state = PartitionState {
                replicas,
                adding_replicas,
                removing_replicas,
                leader_epoch,
                partition_epoch,
                tags: tags(),
            };
            if let Some(topic) = self.topics.get_mut(&record.topic_id) {
                topic.partitions.insert(record.partition_id, state);
            }
        } else if let Some(TopicRecord { name, topic_id }) = Named::of(message) {
            let configs = self.configs.get_mut(&TOPIC_RESOURCE).and_then(|it| it.remove(name)).unwrap_or_default();
            self.topic_ids.insert(name.to_owned(), topic_id);
            let topic = TopicRecords { name: name.to_owned(), tags: tags(), configs, partitions: BTreeMap::new() };
            self.topics.entry(topic_id).or_insert(topic);
        } else if let Some(ClientQuotaRecord { entity, key, remove, .. }) = Named::of(message) {
            let entity: BTreeMap<_, _> = entity.iter().map(|part| (part.entity_type, part.entity_name)).collect();
            let key = format!("{entity:?} {key}");
            _ = if remove { self.quotas.remove(&key) } else { self.quotas.insert(key, frame.encode()) };
        } else if let Some(AccessControlEntryRecord { id, .. }) = Named::of(message) {
            self.acls.insert(id.to_string(), frame.encode());
        } else if let Some(UserScramCredentialRecord { name, mechanism, .. }) = Named::of(message) {
            self.scram_credentials.insert(format!("{mechanism} {name}"), frame.encode());
        } else if let Some(DelegationTokenRecord { token_id, .. }) = Named::of(message) {
            self.delegation_tokens.insert(token_id.to_owned(), frame.encode());
        } else if message.schema.name == "ZkMigrationStateRecord" {
            self.migration_state = Some(frame.encode());
        } else {
            return false;
        }
        true
    }

    fn change(&mut self, message: &Message) {
        if let Some(record) = PartitionChangeRecord::of(message) {
            let topic = self.topics.get_mut(&record.topic_id);
            if let Some(state) = topic.and_then(|topic| topic.partitions.get_mut(&record.partition_id)) {
                state.change(record);
            }
        } else if let Some(ConfigRecord { resource_type, resource_name, name, value }) = Named::of(message) {
            let topic_id = self.topic_id(resource_name).filter(|_| resource_type == TOPIC_RESOURCE);
            let configs = match topic_id.and_then(|id| self.topics.get_mut(&id)) {
                Some(topic) => &mut topic.configs,
                None => self.configs.entry(resource_type).or_default().entry(resource_name.to_owned()).or_default(),
            };
            match value {
                Some(value) => configs.insert(name.to_owned(), value.to_owned()),
                None => configs.remove(name),
            };
        } else if let Some(FeatureLevelRecord { name, feature_level }) = Named::of(message) {
            match feature_level {
                // Only the control record sets `kraft.version`.
                level if level == 0 || name == "kraft.version" => self.features.remove(name),
                level => self.features.insert(name.to_owned(), level),
            };
        } else if let Some(RemoveTopicRecord { topic_id }) = Named::of(message) {
            self.remove_topic(topic_id);
        } else if let Some(ProducerIdsRecord { next_producer_id, .. }) = Named::of(message) {
            self.next_producer_id = self.next_producer_id.max(next_producer_id);
        } else if let Some(RemoveAccessControlEntryRecord { id }) = Named::of(message) {
            self.acls.remove(&id.to_string());
        } else if let Some(RemoveUserScramCredentialRecord { name, mechanism }) = Named::of(message) {
            self.scram_credentials.remove(&format!("{mechanism} {name}"));
        } else if let Some(RemoveDelegationTokenRecord { token_id }) = Named::of(message) {
            self.delegation_tokens.remove(token_id);
        } else {
            self.unsupported.get_or_insert(format!("a {}", message.schema.name));
        }
    }
}

fn acl_without_id(value: &[u8]) -> Option<Vec<u8>> {
    let message = Frame::metadata(value).ok()?.decode().ok()?;
    AccessControlEntryRecord { id: Uuid::ZERO, ..Named::of(&message)? }.encode_over(&message).ok()
}

/// Whether it leaves nothing in a new snapshot.
pub fn is_transient(frame: &Frame) -> bool {
    frame.name().is_some_and(|name| TRANSIENT.contains(&name))
}

/// Whether it is no part of what a cluster does by itself: registrations, elections and blocks of producer ids.
pub fn is_administrative(frame: &Frame) -> bool {
    match frame.name() {
        Some(PartitionChangeRecord::NAME) => {
            frame.decode().is_ok_and(|it| PartitionChangeRecord::of(&it).is_some_and(|it| it.replicas.is_some()))
        }
        name => name != Some(ProducerIdsRecord::NAME) && !is_transient(frame),
    }
}

impl PartitionState {
    /// A null list changes nothing.
    fn change(&mut self, record: PartitionChangeRecord) {
        for (new, list) in [
            (record.replicas, &mut self.replicas),
            (record.adding_replicas, &mut self.adding_replicas),
            (record.removing_replicas, &mut self.removing_replicas),
        ] {
            new.into_iter().for_each(|new| *list = new);
        }
        self.partition_epoch = self.partition_epoch.saturating_add(1);
        self.leader_epoch.0 = self.leader_epoch.0.saturating_add((record.leader != NO_LEADER_CHANGE).into());
    }
}

impl RemovedTopic {
    pub fn remove_secrets(&mut self) {
        self.is_redacted = remove_secret_configs(TOPIC_RESOURCE, &mut self.records.configs);
    }
}

/// Whether there were any.
fn remove_secret_configs(resource_type: i8, configs: &mut Configs) -> bool {
    configs.extract_if(.., |key, _| !is_public_config(resource_type, key)).count() > 0
}

/// `value` is a metadata record with its frame.
pub fn with_tags(value: Vec<u8>, tags: &[(u32, Vec<u8>)]) -> Result<Vec<u8>, Malformed> {
    if tags.is_empty() {
        return Ok(value);
    }
    let mut message = Frame::metadata(&value)?.decode().map_err(Malformed::new)?;
    message.body.unknown_tags = tags.iter().map(|(tag, bytes)| (*tag, &bytes[..])).collect();
    message.encode()
}
