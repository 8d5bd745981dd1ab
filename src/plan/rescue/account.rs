//! What a rescue tells the operator beside its steps: what it kept, what it could not recover, and how to finish.

use std::collections::BTreeMap;

use serde::Serialize;

use super::configs::REMOTE_STORAGE;
use super::given::DirRef;
use super::need::{Cluster, Reason};
use super::quorum::{Quorum, Voters};
use super::snapshot::Snapshot;
use super::source::Source;
use super::surviving::ELR_FEATURE;
use super::topics::{Topic, Unserved};
use super::undelete::account::{self as undelete, UndeletedTopic};
use super::undelete::offsets::GroupOffsets;
use super::values::CLEANUP_POLICY;
use crate::facts::stored_replay::MIN_ISR;
use crate::format::names::{INTERNAL_TOPICS, PartitionDirKind};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::state::image::{BROKER_RESOURCE, METADATA_VERSION, TOPIC_RESOURCE};
use crate::state::metadata_records::Configs;
use crate::sys::path::Shown;
use crate::words::{self, counted, shell_word};

const SERVER: &str = "--bootstrap-server \"$BROKER\"";

/// It has no secret.
#[derive(Debug, Serialize)]
pub struct Account {
    pub reasons: Vec<String>,
    pub cluster_id: String,
    /// The name of the file. It differs wherever the contents do.
    pub snapshot: String,
    pub metadata_version: i16,
    pub voters: Vec<i32>,
    pub is_dynamic_quorum: bool,
    pub sources: Vec<UsedSource>,
    pub kept: Kept,
    /// The topics whose configs are lost, in part or all.
    pub derived_topics: Vec<DerivedTopic>,
    pub undeleted_topics: Vec<UndeletedTopic>,
    /// Those of which no directory is left.
    pub empty_partitions: Vec<String>,
    /// Who can get in comes first.
    pub not_recovered: Vec<Loss>,
    /// To run once the cluster is up.
    pub commands: Vec<String>,
    /// The nodes on other machines, each of which must be rescued too.
    pub other_nodes: Vec<i32>,
    /// What those need of this machine, and no digest has.
    pub files_to_copy: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct UsedSource {
    pub node_id: Option<i32>,
    pub path: String,
    /// 0 for the records that `kafka-storage format` wrote.
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
    pub last_timestamp: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct Kept {
    pub topics: usize,
    pub configs: usize,
    pub acls: usize,
    pub scram_credentials: usize,
    pub quotas: usize,
    pub delegation_tokens: usize,
    pub unknown_records: usize,
}

#[derive(Debug, Serialize)]
pub struct DerivedTopic {
    pub name: String,
    pub id: Uuid,
    pub partitions: usize,
    pub configs: Configs,
}

#[derive(Debug, Serialize)]
pub struct Loss {
    pub kind: LossKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LossKind {
    Access,
    Metadata,
    TopicConfigs,
    Features,
    Partitions,
    Replicas,
    LogStarts,
    UndeletedTopics,
    GroupOffsets,
    Directories,
}

pub struct Accounting<'a> {
    pub cluster: &'a Cluster<'a>,
    pub unserved: &'a [(Topic, Unserved)],
    pub reasons: &'a [Reason],
    pub quorum: &'a Quorum,
    pub snapshot: &'a Snapshot,
    pub group_offsets: &'a GroupOffsets,
}

impl Accounting<'_> {
    pub fn account(&self) -> Account {
        let (&Cluster { nodes, surviving, .. }, mut commands) = (self.cluster, Vec::new());
        let mut not_recovered = Vec::new();
        let mut lose = |kind, messages: Vec<String>| {
            not_recovered.extend(messages.into_iter().map(|message| Loss { kind, message }))
        };
        lose(LossKind::Access, self.access(&mut commands));
        lose(LossKind::Metadata, self.other_metadata());
        lose(LossKind::TopicConfigs, self.topic_configs(&mut commands));
        lose(LossKind::Features, self.features(&mut commands));
        lose(LossKind::Partitions, self.partitions());
        lose(LossKind::Replicas, self.replicas());
        lose(LossKind::LogStarts, self.log_starts());
        lose(LossKind::UndeletedTopics, undelete::doubts(self.cluster));
        lose(LossKind::GroupOffsets, undelete::lost_offsets(self.cluster, self.group_offsets));
        lose(LossKind::Directories, self.directories());
        let other_nodes = Vec::from_iter(nodes.iter().filter(|node| node.local.is_none()).map(|node| node.id));
        let is_needed_elsewhere =
            |source: &&Source| !other_nodes.is_empty() && source.node_id.is_some_and(|id| !other_nodes.contains(&id));
        Account {
            reasons: self.reasons.iter().map(Reason::to_string).collect(),
            cluster_id: self.quorum.cluster_id.clone(),
            snapshot: self.snapshot.id.file_name(),
            metadata_version: self.snapshot.features[METADATA_VERSION],
            voters: match &self.quorum.voters {
                Voters::Static(ids) => ids.clone(),
                Voters::Dynamic(voters) => voters.iter().map(|voter| voter.id).collect(),
            },
            is_dynamic_quorum: matches!(self.quorum.voters, Voters::Dynamic(_)),
            sources: surviving.sources.iter().map(UsedSource::of).collect(),
            kept: self.kept(),
            derived_topics: self.derived_topics(),
            undeleted_topics: undelete::topics(self.cluster, self.group_offsets),
            empty_partitions: self.empty_partitions(),
            not_recovered,
            commands,
            files_to_copy: surviving
                .beyond_digests
                .iter()
                .filter(is_needed_elsewhere)
                .map(|it| it.path.shown().to_string())
                .collect(),
            other_nodes,
        }
    }

    fn kept(&self) -> Kept {
        let records = &self.cluster.surviving.records;
        let topics = || self.cluster.topics.iter().filter_map(|topic| topic.surviving.as_ref());
        let others =
            records.configs.iter().filter(|(kind, _)| **kind != TOPIC_RESOURCE).flat_map(|(_, it)| it.values());
        Kept {
            topics: topics().count(),
            configs: topics().map(|topic| &topic.configs).chain(others).map(BTreeMap::len).sum(),
            acls: records.acls.len(),
            scram_credentials: records.scram_credentials.len(),
            quotas: records.quotas.len(),
            delegation_tokens: records.delegation_tokens.len(),
            unknown_records: records.unknown.len(),
        }
    }

    fn derived_topics(&self) -> Vec<DerivedTopic> {
        let counts = self.cluster.placements.chunk_by(|a, b| a.topic == b.topic).map(<[_]>::len);
        let derived = self.with_added_configs().zip(counts).filter(|((_, added), _)| !added.is_empty());
        let describe = |((topic, added), partitions): ((&Topic, &Configs), _)| DerivedTopic {
            name: topic.name.clone(),
            id: topic.id,
            partitions,
            configs: added.clone(),
        };
        derived.map(describe).collect()
    }

    fn with_added_configs(&self) -> impl Iterator<Item = (&Topic, &Configs)> {
        self.cluster.topics.iter().zip(&self.snapshot.added_configs)
    }

    /// Whether no copy is left of the log under which the records were written.
    fn is_all_lost(&self) -> bool {
        let Cluster { nodes, topics, surviving, .. } = *self.cluster;
        let predates_format = |topic: &Topic| {
            let is_renamed = |at: &DirRef| {
                at.of(nodes).kind == PartitionDirKind::Stray
                    && surviving.brokers_since_format.contains(&nodes[at.node].id)
            };
            topic.surviving.is_none() && topic.dirs.iter().any(is_renamed)
        };
        let all_topics = || topics.iter().chain(self.unserved.iter().map(|(topic, _)| topic));
        (surviving.records.topics.is_empty() && surviving.deleted_topics.is_empty())
            || (!surviving.has_forgotten_log && all_topics().any(predates_format))
    }

    /// The time after which changes may be lost.
    fn known_until(&self) -> Option<String> {
        let Cluster { surviving, topics, .. } = *self.cluster;
        let may_be_lost =
            self.reasons.iter().any(Reason::may_hide_changes) || topics.iter().any(|it| it.has_lost_deletion);
        Some(words::time(surviving.first_log_end.filter(|_| may_be_lost)?))
    }

    fn access(&self, commands: &mut Vec<String>) -> Vec<String> {
        let kept = self.kept();
        if self.is_all_lost() {
            commands.push(format!(
                "kafka-acls.sh {SERVER} --add --allow-principal User:NAME --operation OPERATION --topic TOPIC"
            ));
            commands.push(format!(
                "kafka-configs.sh {SERVER} --alter --entity-type users --entity-name NAME --add-config 'SCRAM-SHA-512=[password=PASSWORD]'"
            ));
            let exception = match kept.acls + kept.scram_credentials {
                0 => String::new(),
                _ => format!(
                    ", but for {} and {} that were added since",
                    counted(kept.acls, "ACL"),
                    counted(kept.scram_credentials, "SCRAM credential")
                ),
            };
            return vec![format!(
                "All ACLs, SCRAM users and delegation tokens are lost{exception}. With an authorizer, only super users get \
                 in, or everyone if allow.everyone.if.no.acl.found is true. Brokers that log in by SCRAM cannot replicate \
                 until their user is back."
            )];
        }
        let effect = "One that was added is missing, and one that was removed lets its owner in again.";
        let in_gap = (!self.cluster.surviving.gaps.is_empty()).then(|| {
            format!("Any change to ACLs, SCRAM users and delegation tokens in the damaged metadata is lost. {effect}")
        });
        let later =
            |time| format!("Any change to ACLs, SCRAM users and delegation tokens after {time} is lost. {effect}");
        let replaced = self.cluster.surviving.replaced_ends.iter().map(|(path, offset)| {
            format!(
                "The changes from offset {offset} on in {} are not kept, since a later leader replaced them. If they had been \
                 committed, make them again. `kafsck dump --records` shows them.",
                path.shown()
            )
        });
        in_gap.into_iter().chain(self.known_until().map(later)).chain(replaced).collect()
    }

    fn other_metadata(&self) -> Vec<String> {
        let mut messages = Vec::from_iter(match self.known_until() {
            _ if self.is_all_lost() => {
                Some("Quotas, and the dynamic configs of brokers and groups, are lost.".to_owned())
            }
            time => time.map(|time| {
                format!("So is any change to configs and quotas after {time}. Check each topic's retention.")
            }),
        });
        messages.extend(self.cluster.surviving.gaps.iter().map(|(path, offsets)| match offsets.is_empty() {
            true => format!("The end of {} is damaged, and no other copy has it.", path.shown()),
            false => format!(
                "No copy has {} of {} intact.",
                words::some_of(offsets.iter().map(|range| words::offsets(&range))),
                path.shown()
            ),
        }));
        let Cluster { sources, surviving, undeleted, .. } = *self.cluster;
        let is_unused = |source: &&Source| surviving.sources.iter().all(|used| used.copy != source.copy);
        let backups = sources.iter().filter(|it| it.node_id.is_none() && undeleted.is_empty()).filter(is_unused);
        messages
            .extend(backups.map(|it| format!("{} is not used, since the nodes have later metadata.", it.path.shown())));
        messages
    }

    fn topic_configs(&self, commands: &mut Vec<String>) -> Vec<String> {
        let nodes = self.cluster.nodes;
        let is_users =
            |(topic, added): &(&Topic, &Configs)| !added.is_empty() && !INTERNAL_TOPICS.contains(&&*topic.name);
        let (mut all, mut compacted, mut tiered, mut maybe_tiered) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (topic, added) in self.with_added_configs().filter(is_users) {
            let dirs = || topic.dirs.iter().map(|at| at.of(nodes));
            let is_compacted = added.contains_key(CLEANUP_POLICY) && dirs().any(|dir| dir.may_be_compacted);
            let (name, config) =
                (&topic.name, if is_compacted { "cleanup.policy=compact" } else { "retention.ms=MILLISECONDS" });
            commands.push(format!(
                "kafka-configs.sh {SERVER} --alter --entity-type topics --entity-name {} --add-config {config}",
                shell_word(name)
            ));
            all.push(name);
            compacted.extend(is_compacted.then_some(name));
            match added.contains_key(REMOTE_STORAGE) {
                true => tiered.push(name),
                false => maybe_tiered.extend(dirs().any(|dir| dir.is_tiered.is_none()).then_some(name)),
            }
        }
        let about = |names: Vec<&String>, sentence: &str| {
            (!names.is_empty()).then(|| {
                sentence.replace("{}", &format!("{} ({})", counted(names.len(), "topic"), words::some_of(&names)))
            })
        };
        let messages = [
            about(
                all,
                "The configs of {} are lost or may be stale. Where no value is kept, nothing is deleted or compacted until you set one, so disks can fill.",
            ),
            about(
                compacted,
                "The logs of {} look compacted. Kafka Connect and Schema Registry need that policy on their own topics.",
            ),
            about(
                tiered,
                "Tiered storage is turned on for {}, whose older segments are remote. The brokers must have it enabled.",
            ),
            about(
                maybe_tiered,
                "Nothing shows that tiered storage has segments of {}. If it has, do not start: they would be left out.",
            ),
        ];
        messages.into_iter().flatten().collect()
    }

    fn features(&self, commands: &mut Vec<String>) -> Vec<String> {
        let surviving = self.cluster.surviving;
        if surviving.records.features.contains_key(METADATA_VERSION) && !surviving.is_bootstrap {
            return Vec::new();
        }
        commands.push(format!("kafka-features.sh {SERVER} upgrade --release-version VERSION"));
        let origin =
            if surviving.is_bootstrap { "as the nodes were formatted" } else { "which every node is sure to support" };
        let level = self.snapshot.features[METADATA_VERSION];
        vec![format!("The feature levels are lost. metadata.version is {level}, {origin}, and {ELR_FEATURE} is 0.")]
    }

    fn empty_partitions(&self) -> Vec<String> {
        self.cluster.placements.iter().filter(|it| it.dirs.is_empty()).map(|it| it.name.to_string()).collect()
    }

    fn partitions(&self) -> Vec<String> {
        let Cluster { nodes, topics, request, .. } = *self.cluster;
        let empty = self.empty_partitions();
        let derived = Vec::from_iter(topics.iter().filter(|topic| topic.surviving.is_none()));
        let is_cut = |topic: &&&Topic| topic.dirs.iter().all(|at| at.of(nodes).may_have_cut_name());
        let cut = Vec::from_iter(derived.iter().filter(is_cut).map(|topic| &topic.name));
        let messages = [
            (!empty.is_empty()).then(|| {
                let (count, names) = (counted(empty.len(), "partition"), words::some_of(&empty));
                format!("No directory is left of {count} ({names}). Each starts empty, at offset 0.")
            }),
            (!derived.is_empty()).then(|| {
                "Only the directories that were given show the lost topics. A partition or a topic that only another broker \
                 has is not in the new metadata, and that broker renames it to -stray or, before Kafka 3.7, deletes it."
                    .to_owned()
            }),
            (!cut.is_empty()).then(|| format!("The broker may have cut these names short: {}.", words::some_of(&cut))),
            (!request.gone.is_empty()).then(|| {
                let ids = words::some_of(&request.gone);
                format!("Whatever only node {ids} had is lost. It may come back only with empty, newly formatted directories.")
            }),
        ];
        messages.into_iter().flatten().collect()
    }

    fn replicas(&self) -> Vec<String> {
        let Cluster { topics, placements, surviving, .. } = *self.cluster;
        let default = surviving.records.configs.get(&BROKER_RESOURCE).and_then(|brokers| brokers.get("")?.get(MIN_ISR));
        let (mut fewer, mut too_few) = (Vec::new(), Vec::new());
        for placement in placements {
            let (Some(topic), count) = (&topics[placement.topic].surviving, placement.state.replicas.len()) else {
                continue;
            };
            if topic.partitions.get(&placement.name.partition).is_some_and(|old| old.replicas.len() > count) {
                fewer.push(&placement.name);
                let min_isr = topic.configs.get(MIN_ISR).or(default).and_then(|value| value.trim().parse().ok());
                too_few.extend((min_isr > Some(count)).then_some(&placement.name));
            }
        }
        let describe = |names: &[_]| format!("{} ({})", counted(names.len(), "partition"), words::some_of(names));
        let messages = [
            (!fewer.is_empty()).then(|| {
                format!("Replicas are gone from {}. Add new ones with kafka-reassign-partitions.sh.", describe(&fewer))
            }),
            (!too_few.is_empty()).then(|| {
                format!(
                    "Fewer replicas than {MIN_ISR} are left in {}, so writes with acks=all may fail.",
                    describe(&too_few)
                )
            }),
        ];
        messages.into_iter().flatten().collect()
    }

    fn log_starts(&self) -> Vec<String> {
        let Cluster { nodes, placements, .. } = *self.cluster;
        let doubtful = placements.iter().filter(|it| it.dirs.first().is_some_and(|at| at.of(nodes).has_doubtful_start));
        let doubtful = Vec::from_iter(doubtful.map(|placement| &placement.name));
        let lowered = Vec::from_iter(placements.iter().filter_map(|placement| {
            let mut starts = placement.dirs.iter().map(|at| at.of(nodes).summary.log_start_offset);
            let (of_leader, highest) = (starts.next()?, starts.max()?);
            (of_leader < highest).then(|| format!("{} below offset {highest}", placement.name))
        }));
        let messages = [
            (!doubtful.is_empty()).then(|| {
                let names = words::some_of(&doubtful);
                format!("The log start offset of {names} cannot be recovered, so records removed by DeleteRecords may reappear.")
            }),
            (!lowered.is_empty()).then(|| {
                let records = words::some_of(&lowered);
                format!("The leader serves records that another replica has deleted: {records}. kafka-delete-records.sh removes them.")
            }),
        ];
        messages.into_iter().flatten().collect()
    }

    fn directories(&self) -> Vec<String> {
        let Cluster { nodes, topics, placements, .. } = *self.cluster;
        let describe = |(topic, reason): &(Topic, Unserved)| {
            let (name, id) = (&topic.name, topic.id);
            let is_erased = topic.dirs.iter().any(|at| at.of(nodes).kind == PartitionDirKind::Delete);
            let state = match reason {
                Unserved::Deleted if is_erased => "was deleted, and the next start erases its -delete directories",
                Unserved::Deleted => "was deleted",
                Unserved::Stray => "is -stray, and nothing shows that this was a mistake",
                Unserved::NameTaken => "is not served, since another topic has its name",
                Unserved::IllegalName => {
                    return format!("{name} is no legal name for a topic, so its directories are not served.");
                }
            };
            let advice = match (reason, topics.iter().any(|other| other.name == *name)) {
                (Unserved::Deleted, false) => {
                    format!("add --undelete={name} now: this rescue replaces the log that has its configs")
                }
                (_, false) => format!("add --undelete={name}"),
                (_, true) => format!("add --undelete={id} --as NAME, or --prefer={id} to give it back its name"),
            };
            format!("The topic {name} with id {id} {state}. To serve it, {advice}.")
        };
        let is_worth_telling =
            |(topic, _): &&(Topic, _)| topic.surviving.is_some() || topic.dirs.iter().any(|at| at.is_used(nodes));
        let mut messages = Vec::from_iter(self.unserved.iter().filter(is_worth_telling).map(describe));
        for (topic, placements) in topics.iter().zip(placements.chunk_by(|a, b| a.topic == b.topic)) {
            let is_longer = |at: &&DirRef| {
                let summary = &at.of(nodes).summary;
                let served = placements.get(summary.name.partition as usize).map_or(&[][..], |it| &it.dirs);
                !served.contains(at)
                    && served.first().is_some_and(|it| it.of(nodes).summary.offsets.end < summary.offsets.end)
            };
            messages.extend(topic.dirs.iter().filter(is_longer).map(|at| {
                let (name, id) = (&at.of(nodes).file_name, nodes[at.node].id);
                format!(
                    "{name} on node {id} goes further than the log that is served. `kafsck dump --records` reads it."
                )
            }));
        }
        messages
    }
}

impl UsedSource {
    fn of(source: &Source) -> Self {
        let (epoch, end_offset) = source.copy.reached;
        let path = source.path.shown().to_string();
        Self { node_id: source.node_id, path, end_offset, epoch, last_timestamp: source.copy.times.1 }
    }
}
