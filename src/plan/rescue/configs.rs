//! The configs and features that no copy of the metadata has. None of them lets Kafka delete a record.

use std::collections::{BTreeMap, BTreeSet};

use super::given::{DirRef, GivenNode};
use super::quorum::{Quorum, Voters};
use super::surviving::Surviving;
use super::topics::Topic;
use super::values::{CLEANUP_POLICY, OF_COORDINATORS, RETENTION_BYTES, RETENTION_MS, UNLIMITED};
use crate::facts::internal_topics::Evidence;
use crate::format::Timestamp;
use crate::format::names::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::state::image::{METADATA_VERSION, TOPIC_RESOURCE};
use crate::state::metadata_records::Configs;

pub const REMOTE_STORAGE: &str = "remote.storage.enable";
/// The first `metadata.version` with log directories in it, with dynamic quorums, and with the features of Kafka 4.
pub const WITH_DIRECTORIES: i16 = 17;
const WITH_DYNAMIC_QUORUM: i16 = 21;
const WITH_FEATURES: i16 = 22;

/// A broker looks for expired segments every five minutes by default.
const RETENTION_DELAY_MS: i64 = 3_600_000;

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
        let is_of_backup = surviving.restored.as_ref().is_some_and(|it| it.configs_before.contains_key(&topic.id));
        let was_tiered_since = tiered.contains(&topic.id) && !is_tiered(&kept);
        if never_expires || (topic.surviving.is_some() && !may_have_changed && !is_of_backup && !was_tiered_since) {
            return (kept, Configs::new());
        }
        let is_tiered = is_tiered(&kept)
            || tiered.contains(&topic.id)
            || topic.dirs.iter().any(|at| at.of(nodes).is_tiered == Some(true));
        // The age and the size of remote segments are not known.
        kept.retain(|key, value| match (key.as_str(), value.trim().parse()) {
            (RETENTION_MS, Ok(limit @ 0..)) => !is_tiered && !outlives(nodes, topic, limit, last_known),
            (RETENTION_BYTES, Ok(limit @ 0..)) => !is_tiered && !outgrows(nodes, topic, limit),
            (REMOTE_STORAGE, _) => !is_tiered || value.trim().eq_ignore_ascii_case("true"),
            _ => true,
        });
        let is_coordinators = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&topic.name.as_str());
        let defaults = if is_coordinators { &OF_COORDINATORS[..] } else { &UNLIMITED };
        let added = defaults.iter().copied().chain(is_tiered.then_some((REMOTE_STORAGE, "true")));
        let added =
            added.filter(|(key, _)| !kept.contains_key(*key)).map(|(key, value)| (key.into(), value.into())).collect();
        (kept, added)
    };
    topics.iter().map(of_topic).collect()
}

pub fn is_tiered(configs: &Configs) -> bool {
    configs.get(REMOTE_STORAGE).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

/// Whether the logs show that the cluster had later metadata than any that survives.
fn is_behind(nodes: &[GivenNode], topics: &[Topic], surviving: &Surviving) -> bool {
    let is_later = |topic: &Topic, at: DirRef| {
        let dir = at.of(nodes);
        match topic.surviving.as_ref().and_then(|topic| topic.partitions.get(&dir.summary.name.partition)) {
            // An undeleted topic may come from an older copy.
            Some(state) => {
                surviving.records.topics.contains_key(&topic.id) && dir.last_epoch() > Some(state.leader_epoch)
            }
            None => {
                let was_served = dir.is_in_service() || surviving.has_forgotten_log;
                was_served && at.is_used(nodes) && !surviving.deleted_topics.contains(&topic.id)
            }
        }
    };
    topics.iter().any(|topic| topic.has_lost_deletion || topic.dirs.iter().any(|at| is_later(topic, *at)))
}

/// Whether the topic has a segment that this retention would have deleted while the cluster still ran.
fn outlives(nodes: &[GivenNode], topic: &Topic, retention_ms: i64, last_known: Option<Timestamp>) -> bool {
    let times = || topic.dirs.iter().filter_map(|at| at.of(nodes).segment_times);
    let latest = times().map(|(_, last)| last).chain(last_known).max();
    times().any(|(first, _)| Some(first + retention_ms + RETENTION_DELAY_MS) < latest)
}

/// Whether this retention would delete a segment of the topic.
fn outgrows(nodes: &[GivenNode], topic: &Topic, retention_bytes: i64) -> bool {
    topic.dirs.iter().any(|at| at.of(nodes).later_segments_bytes >= retention_bytes.unsigned_abs())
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
