//! The configs and features that no copy of the metadata has. None of them lets Kafka delete a record.

use std::collections::{BTreeMap, BTreeSet};

use super::given::{DirRef, GivenNode};
use super::quorum::{Quorum, Voters};
use super::surviving::Surviving;
use super::topics::Topic;
use crate::facts::internal_topics::Evidence;
use crate::format::Timestamp;
use crate::format::names::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::state::image::{METADATA_VERSION, TOPIC_RESOURCE};
use crate::state::metadata_records::Configs;

pub const CLEANUP_POLICY: &str = "cleanup.policy";
const RETENTION: &str = "retention.ms";
pub const REMOTE_STORAGE: &str = "remote.storage.enable";
/// The first `metadata.version` with log directories in it, with dynamic quorums, and with the features of Kafka 4.
pub const WITH_DIRECTORIES: i16 = 17;
const WITH_DYNAMIC_QUORUM: i16 = 21;
const WITH_FEATURES: i16 = 22;

/// A broker looks for expired segments every five minutes by default.
const RETENTION_DELAY_MS: i64 = 3_600_000;

const UNLIMITED: [(&str, &str); 3] = [(CLEANUP_POLICY, "delete"), ("retention.bytes", "-1"), (RETENTION, "-1")];
/// As the coordinators create their topics.
const OF_COORDINATORS: [(&str, &str); 2] = [(CLEANUP_POLICY, "compact"), ("segment.bytes", "104857600")];

/// For each topic, those that survive, and those that stand in for lost ones.
pub fn of_topics(nodes: &[GivenNode], topics: &[Topic], surviving: &Surviving) -> Vec<(Configs, Configs)> {
    let tiered: BTreeSet<_> = evidence(nodes).flat_map(|evidence| &evidence.tiered_topics).collect();
    // Any topic's configs may have changed in a gap, or after the last record that survives.
    let may_have_changed = !surviving.gaps.is_empty() || is_behind(nodes, topics, surviving);
    let last_known = surviving.sources.iter().map(|source| source.copy.times.1).max();
    let of_topic = |topic: &Topic| {
        let without_topic = || surviving.records.configs.get(&TOPIC_RESOURCE)?.get(&topic.name);
        let mut kept =
            topic.surviving.as_ref().map(|it| &it.configs).or_else(without_topic).cloned().unwrap_or_default();
        let never_expires = kept.get(CLEANUP_POLICY).is_some_and(|policy| !policy.contains("delete"));
        if never_expires || (topic.surviving.is_some() && !may_have_changed) {
            return (kept, Configs::new());
        }
        if kept.get(RETENTION).is_some_and(|retention| outlives(nodes, topic, retention, last_known)) {
            kept.remove(RETENTION);
        }
        let is_coordinators = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&topic.name.as_str());
        let is_tiered = tiered.contains(&topic.id) || topic.dirs.iter().any(|at| at.of(nodes).is_tiered == Some(true));
        let defaults = if is_coordinators { &OF_COORDINATORS[..] } else { &UNLIMITED };
        let added = defaults.iter().copied().chain(is_tiered.then_some((REMOTE_STORAGE, "true")));
        let added =
            added.filter(|(key, _)| !kept.contains_key(*key)).map(|(key, value)| (key.into(), value.into())).collect();
        (kept, added)
    };
    topics.iter().map(of_topic).collect()
}

/// Whether the logs show that the cluster had later metadata than any that survives.
fn is_behind(nodes: &[GivenNode], topics: &[Topic], surviving: &Surviving) -> bool {
    let is_later = |topic: &Topic, at: DirRef| {
        let dir = at.of(nodes);
        match topic.surviving.as_ref().and_then(|topic| topic.partitions.get(&dir.summary.name.partition)) {
            // The elections among spliced records are not replayed.
            Some(state) => !surviving.is_spliced && dir.last_epoch() > Some(state.leader_epoch),
            None => {
                let was_served = dir.is_in_service() || surviving.has_forgotten_log;
                was_served && at.is_used(nodes) && !surviving.deleted_topics.contains(&topic.id)
            }
        }
    };
    topics.iter().any(|topic| topic.dirs.iter().any(|at| is_later(topic, *at)))
}

/// Whether the topic has a segment that this retention would have deleted while the cluster still ran.
fn outlives(nodes: &[GivenNode], topic: &Topic, retention: &str, last_known: Option<Timestamp>) -> bool {
    let Ok(retention_ms @ 0..) = retention.trim().parse::<i64>() else { return false };
    let times = || topic.dirs.iter().filter_map(|at| at.of(nodes).segment_times);
    let latest = times().map(|(_, last)| last).chain(last_known).max();
    times().any(|(first, _)| Some(first + retention_ms + RETENTION_DELAY_MS) < latest)
}

/// A level that a node's release lacks stops the node, and a level can be raised later. So in doubt it is the lowest.
pub fn features(nodes: &[GivenNode], surviving: &Surviving, quorum: &Quorum) -> BTreeMap<String, i16> {
    let mut features = surviving.records.features.clone();
    if features.contains_key(METADATA_VERSION) && !surviving.is_bootstrap {
        return features;
    }
    let supported = nodes.iter().map(|node| node.inventory.metadata_version).min();
    let needed = [
        nodes.iter().any(|node| node.inventory.log_dir_count > 1).then_some(WITH_DIRECTORIES),
        matches!(quorum.voters, Voters::Dynamic(_)).then_some(WITH_DYNAMIC_QUORUM),
    ];
    let level = needed.into_iter().fold(supported, Option::max).unwrap_or_default();
    if *features.entry(METADATA_VERSION.to_owned()).or_insert(level) >= WITH_FEATURES {
        for (name, level) in evidence(nodes).flat_map(|evidence| &evidence.features) {
            features.entry(name.clone()).and_modify(|known| *known = *level.max(known)).or_insert(*level);
        }
    }
    features
}

pub fn evidence<'a>(nodes: &'a [GivenNode]) -> impl Iterator<Item = &'a Evidence> {
    DirRef::all(nodes).filter_map(|(_, dir)| dir.evidence.as_deref())
}
