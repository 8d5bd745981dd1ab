//! Turns the records of one metadata log into events, by comparing each with the image before it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::change::{Change, NO_LEADER};
use super::event::{
    BrokerChange, Clock, Event, Kind, Owner, Proof, QuorumElection, RecordId, Setting, Shutdown, Span, Topic,
};
use crate::format::message::typed::*;
use crate::format::message::{Message, Secrets};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::state::image::{Image, TOPIC_RESOURCE};

/// Where a record is, and when it was written.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: Arc<std::path::Path>,
    pub offset: Offset,
    pub time: Timestamp,
    pub epoch: LeaderEpoch,
    /// The latest time in the log so far.
    pub order: Timestamp,
}

#[derive(Default)]
pub struct Translator {
    pub events: Vec<Event>,
    /// The image has every earlier record. Otherwise it tells nothing of what a record changes.
    pub is_exact: bool,
    image: Image,
    names: HashMap<Uuid, Arc<str>>,
    changes: HashSet<Arc<Change>>,
    runs: HashMap<i32, Run>,
    controllers: HashMap<i32, Uuid>,
    /// The event whose partition changes may follow, and the offset that the next must have.
    cause: Option<(RecordId, i32, BrokerChange, Offset)>,
}

/// What the log has shown of a broker since it registered.
#[derive(Clone, Copy, Default)]
struct Run {
    incarnation: Option<Uuid>,
    shutdown: Option<Shutdown>,
}

impl Place {
    pub fn proof(&self) -> Proof {
        Proof { path: self.path.clone(), offset: Some(self.offset) }
    }

    pub fn event(&self, kind: Kind) -> Event {
        let span = self.time.is_set().then_some(Span::at(self.time, Clock::Node));
        Event { order: self.order, ..Event::new(kind, span, self.proof()) }
    }
}

impl Translator {
    /// A later image names the topics of the records that precede every snapshot.
    pub fn learn_names(&mut self, image: &Image) {
        for (id, topic) in &image.topics {
            self.names.entry(*id).or_insert_with(|| topic.name.as_str().into());
        }
    }

    pub fn resume_from(&mut self, image: Image) {
        (self.image, self.is_exact) = (image, true);
    }

    /// Records are missing before the next one.
    pub fn lose_track(&mut self) {
        self.is_exact = false;
        self.runs.clear();
    }

    pub fn take(&mut self, place: &Place, message: &Message) {
        if let Some(record) = PartitionChangeRecord::of(message) {
            self.change_partition(place, &record);
        } else {
            self.take_topics(place, message);
            self.take_brokers(place, message);
            self.take_quorum(place, message);
            self.take_settings(place, message);
            self.take_access(place, message);
        }
        // A record that Kafka would refuse is still what the log says.
        let _ = self.image.apply(message);
    }

    fn known(&self) -> Option<&Image> {
        self.is_exact.then_some(&self.image)
    }

    fn name(&mut self, id: Uuid) -> Arc<str> {
        self.names.entry(id).or_insert_with(|| id.to_string().into()).clone()
    }

    fn push(&mut self, place: &Place, topic: Option<Arc<str>>, kind: Kind) {
        self.events.push(Event { topic, ..place.event(kind) });
    }

    fn change_partition(&mut self, place: &Place, record: &PartitionChangeRecord) {
        let topic = self.known().and_then(|image| image.topics.get(&record.topic_id));
        let before = topic.and_then(|topic| topic.partitions.get(&record.partition_id));
        let change = Change::of(record, before);
        let leader_epoch = change.election.and(before).map(|it| LeaderEpoch(it.leader_epoch.0.wrapping_add(1)));
        self.cause = self.cause.filter(|(_, broker, cause, next_offset)| {
            let has_first_leader = change.election.is_some_and(|it| it.from.is_none_or(|from| from == NO_LEADER));
            *next_offset == place.offset
                && if *cause == BrokerChange::Unfenced { has_first_leader } else { change.removes(*broker) }
        });
        self.cause.iter_mut().for_each(|(.., next_offset)| *next_offset = place.offset + 1);
        if change == Change::default() {
            return;
        }
        let shared = self.changes.get(&change).cloned().unwrap_or_else(|| Arc::new(change));
        self.changes.insert(shared.clone());
        let (topic, partition) = (Some(self.name(record.topic_id)), Some(record.partition_id));
        let event = place.event(Kind::Partition { change: shared, leader_epoch });
        self.events.push(Event { topic, partition, cause: self.cause.map(|(id, ..)| id), ..event });
    }

    fn take_topics(&mut self, place: &Place, message: &Message) {
        let empty = |id| {
            Box::new(Topic { id, partitions: 0, replication_factor: 0, brokers: BTreeSet::new(), configs: Vec::new() })
        };
        if let Some(TopicRecord { name, topic_id }) = Named::of(message) {
            self.names.insert(topic_id, name.into());
            self.push(place, Some(name.into()), Kind::TopicCreated(empty(topic_id)));
        } else if let Some(record) = PartitionRecord::of(message) {
            let continues = |event: &Event| match &event.kind {
                Kind::TopicCreated(topic) | Kind::PartitionsAdded(topic) => {
                    topic.id == record.topic_id && event.span.is_none_or(|span| span.start == place.time)
                }
                _ => false,
            };
            if !self.events.last().is_some_and(continues) {
                let name = self.name(record.topic_id);
                self.push(place, Some(name), Kind::PartitionsAdded(empty(record.topic_id)));
            }
            if let Some(Event { kind: Kind::TopicCreated(topic) | Kind::PartitionsAdded(topic), .. }) =
                self.events.last_mut()
            {
                topic.count(&record.replicas);
            }
        } else if let Some(RemoveTopicRecord { topic_id }) = Named::of(message) {
            let mut topic = empty(topic_id);
            let partitions = self.image.topics.get(&topic_id).into_iter().flat_map(|it| it.partitions.values());
            partitions.for_each(|partition| topic.count(&partition.replicas));
            let name = self.name(topic_id);
            self.push(place, Some(name), Kind::TopicDeleted(topic));
        }
    }

    fn take_brokers(&mut self, place: &Place, message: &Message) {
        if let Some(record) = RegisterBrokerRecord::of(message) {
            self.register(place, &record);
        } else if let Some(UnregisterBrokerRecord { broker_id, broker_epoch }) = Named::of(message) {
            self.runs.remove(&broker_id);
            self.claim_changes(place, broker_id);
            self.push_broker(place, broker_id, broker_epoch, BrokerChange::Unregistered);
        } else if let Some(FenceBrokerRecord { id, epoch }) = Named::of(message) {
            self.fence(place, id, epoch);
        } else if let Some(UnfenceBrokerRecord { id, epoch }) = Named::of(message) {
            self.unfence(place, id, epoch);
        } else if let Some(record) = BrokerRegistrationChangeRecord::of(message) {
            let (id, epoch) = (record.broker_id, record.broker_epoch);
            match record.fenced {
                1 => self.fence(place, id, epoch),
                -1 => self.unfence(place, id, epoch),
                _ => {}
            }
            if record.in_controlled_shutdown == 1 {
                self.runs.entry(id).or_default().shutdown = Some(Shutdown::Clean);
                self.push_broker(place, id, epoch, BrokerChange::ShutdownBegan);
            }
            if !record.log_dirs.is_empty() {
                self.claim_changes(place, id);
                self.push_broker(place, id, epoch, BrokerChange::LogDirsFailed);
            }
        }
    }

    fn register(&mut self, place: &Place, record: &RegisterBrokerRecord) {
        let (id, incarnation) = (record.broker_id, Some(record.incarnation_id));
        let run = self.runs.get(&id).copied();
        let before = self.known().and_then(|image| image.brokers.get(&id));
        // A process that got no answer in time registers again.
        if run.is_some_and(|run| run.incarnation == incarnation)
            || before.is_some_and(|it| it.epoch == record.broker_epoch)
        {
            return;
        }
        let is_lost = |dir: &&Uuid| !record.log_dirs.is_empty() && !record.log_dirs.contains(dir);
        let lost_log_dirs = before.map_or(0, |before| before.log_dirs.iter().filter(is_lost).count() as u32);
        let by_state = before.map(|before| match () {
            _ if before.is_shutting_down => Shutdown::Clean,
            _ if !before.is_fenced => Shutdown::Uncontrolled,
            _ => Shutdown::Unknown,
        });
        let changes = self.claim_changes(place, id);
        let stays_eligible = |it: &Change| it.eligible_leaders.as_ref().is_some_and(|it| it.joined.contains(&id));
        let shutdown = match () {
            _ if changes.iter().any(|change| change.drops_eligible(id)) => Some(Shutdown::Unclean),
            _ if changes.iter().any(|change| stays_eligible(change)) => Some(Shutdown::Clean),
            _ => run.and_then(|run| run.shutdown).or(by_state),
        };
        self.runs.insert(id, Run { incarnation, shutdown: None });
        self.push_broker(place, id, record.broker_epoch, BrokerChange::Registered { shutdown, lost_log_dirs });
    }

    fn fence(&mut self, place: &Place, id: i32, epoch: i64) {
        let before = self.known().and_then(|image| image.brokers.get(&id));
        // The session of a broker that has shut down expires too.
        if before.is_some_and(|before| before.is_fenced) {
            return;
        }
        let is_shutting_down = before.is_some_and(|before| before.is_shutting_down)
            || self.runs.get(&id).is_some_and(|run| run.shutdown == Some(Shutdown::Clean));
        let changes = self.claim_changes(place, id);
        let was_leader = changes.iter().any(|change| change.election.is_some());
        if was_leader && !is_shutting_down {
            self.runs.entry(id).or_default().shutdown = Some(Shutdown::Uncontrolled);
        }
        let change = if is_shutting_down { BrokerChange::ShutdownEnded } else { BrokerChange::Fenced { was_leader } };
        self.push_broker(place, id, epoch, change);
    }

    fn unfence(&mut self, place: &Place, id: i32, epoch: i64) {
        self.runs.entry(id).or_default().shutdown = None;
        self.push_broker(place, id, epoch, BrokerChange::Unfenced);
    }

    fn push_broker(&mut self, place: &Place, id: i32, epoch: i64, change: BrokerChange) {
        let precedes_its_changes = matches!(change, BrokerChange::Unfenced | BrokerChange::ShutdownBegan);
        self.cause = precedes_its_changes.then_some(((place.time, place.offset), id, change, place.offset + 1));
        self.push(place, None, Kind::Broker { id, epoch, change });
    }

    /// The controller takes a broker out of its partitions just before it writes the record about the broker.
    fn claim_changes(&mut self, place: &Place, broker: i32) -> Vec<Arc<Change>> {
        let mut claimed = Vec::new();
        for (event, distance) in self.events.iter_mut().rev().zip(1..) {
            let Kind::Partition { change, .. } = &event.kind else { break };
            if event.cause.is_some() || event.proof.offset != Some(place.offset - distance) || !change.removes(broker) {
                break;
            }
            event.cause = Some((place.time, place.offset));
            claimed.push(change.clone());
        }
        claimed
    }

    fn take_quorum(&mut self, place: &Place, message: &Message) {
        let sorted = |ids: &mut dyn Iterator<Item = i32>| Vec::from_iter(BTreeSet::from_iter(ids));
        let kind = if let Some(LeaderChangeMessage { leader_id, voters, granting_voters }) = Named::of(message) {
            let [voters, granting_voters] =
                [voters, granting_voters].map(|listed| sorted(&mut listed.iter().map(|voter| voter.voter_id)));
            let election = QuorumElection { leader: leader_id, epoch: place.epoch, voters, granting_voters };
            Some(Kind::QuorumElection(Box::new(election)))
        } else if let Some(VotersRecord { voters }) = Named::of(message) {
            let voters = sorted(&mut voters.iter().map(|voter| voter.voter_id));
            let before = self.known().and_then(|image| image.voters.as_ref());
            (before != Some(&voters)).then_some(Kind::VotersChanged { voters })
        } else if let Some(record) = RegisterControllerRecord::of(message) {
            let (id, incarnation) = (record.controller_id, record.incarnation_id);
            (self.controllers.insert(id, incarnation) != Some(incarnation)).then_some(Kind::ControllerRegistered { id })
        } else if let Some(UnregisterControllerRecord { controller_id }) = Named::of(message) {
            Some(Kind::ControllerUnregistered { id: controller_id })
        } else {
            // A cluster that never had ZooKeeper has state 0.
            let state = ZkMigrationStateRecord::of(message).map(|record| record.zk_migration_state);
            state.filter(|state| *state != 0).map(|state| Kind::Migration { state })
        };
        self.events.extend(kind.map(|kind| place.event(kind)));
    }

    fn take_settings(&mut self, place: &Place, message: &Message) {
        if let Some(record) = ConfigRecord::of(message) {
            self.change_config(place, &record);
        } else if let Some(ClientQuotaRecord { entity, key, value, remove }) = Named::of(message) {
            let entity = entity.iter().map(|part| (part.entity_type.to_owned(), part.entity_name.map(str::to_owned)));
            let entity = entity.collect();
            let old = self.known().and_then(|image| Some(image.quotas.get(&entity)?.get(key)?.to_string()));
            let new = (!remove).then(|| value.to_string());
            self.push_setting(place, None, Setting { owner: Owner::Quota(entity), key: key.to_owned(), old, new });
        } else if let Some(KRaftVersionRecord { k_raft_version }) = Named::of(message) {
            self.change_feature(place, "kraft.version", k_raft_version);
        } else if let Some(FeatureLevelRecord { name, feature_level }) = Named::of(message) {
            self.change_feature(place, name, feature_level);
        }
    }

    fn change_feature(&mut self, place: &Place, name: &str, level: i16) {
        let old = self.known().and_then(|image| image.features.get(name)).copied();
        if old != Some(level) {
            let (old, new) = (old.map(|old| old.to_string()), Some(level.to_string()));
            self.push_setting(place, None, Setting { owner: Owner::Feature, key: name.to_owned(), old, new });
        }
    }

    fn change_config(&mut self, place: &Place, record: &ConfigRecord) {
        let ConfigRecord { resource_type, resource_name, name: key, value } = *record;
        let shown = |value: &str| Secrets::Redact.config_value(resource_type, key, value).to_owned();
        let topic = (resource_type == TOPIC_RESOURCE).then_some(resource_name);
        if let Some(Event { kind: Kind::TopicCreated(created), topic: name, .. }) = self.events.last_mut()
            && created.partitions == 0
            && name.as_deref() == topic
        {
            created.configs.extend(value.map(|value| (key.to_owned(), shown(value))));
            return;
        }
        let old = self.known().and_then(|image| image.configs.get(&resource_type)?.get(resource_name)?.get(key));
        if self.is_exact && old.map(String::as_str) == value {
            return;
        }
        let owner = Owner::Config { resource_type, name: resource_name.to_owned() };
        let setting = Setting { owner, key: key.to_owned(), old: old.map(|old| shown(old)), new: value.map(shown) };
        self.push_setting(place, topic, setting);
    }

    fn push_setting(&mut self, place: &Place, topic: Option<&str>, setting: Setting) {
        self.push(place, topic.map(Arc::from), Kind::Setting(Box::new(setting)));
    }

    fn take_access(&mut self, place: &Place, message: &Message) {
        let (acl, is_added) = if let Some(record) = AccessControlEntryRecord::of(message) {
            (Some(record.into()), true)
        } else if let Some(RemoveAccessControlEntryRecord { id }) = Named::of(message) {
            (self.image.acls.get(&id).cloned(), false)
        } else {
            self.events.extend(self.credential(message).map(|kind| place.event(kind)));
            return;
        };
        let topic = acl.as_ref().filter(|acl| acl.resource_type == TOPIC_RESOURCE);
        let topic = topic.map(|acl| acl.resource_name.as_str().into());
        self.push(place, topic, Kind::Acl { acl: acl.map(Box::new), is_added });
    }

    /// No salt, key or token id is kept.
    fn credential(&self, message: &Message) -> Option<Kind> {
        if let Some(UserScramCredentialRecord { name, mechanism, .. }) = Named::of(message) {
            Some(Kind::Credential { user: name.into(), mechanism, is_set: true })
        } else if let Some(RemoveUserScramCredentialRecord { name, mechanism }) = Named::of(message) {
            Some(Kind::Credential { user: name.into(), mechanism, is_set: false })
        } else if let Some(DelegationTokenRecord { owner, .. }) = Named::of(message) {
            Some(Kind::DelegationToken { owner: Some(owner.into()), is_set: true })
        } else {
            let token = self.image.delegation_tokens.get(RemoveDelegationTokenRecord::of(message)?.token_id);
            Some(Kind::DelegationToken { owner: token.map(|token| token.owner.as_str().into()), is_set: false })
        }
    }
}

impl Topic {
    fn count(&mut self, replicas: &[i32]) {
        self.partitions += 1;
        self.replication_factor = replicas.len();
        self.brokers.extend(replicas);
    }
}
