//! Gives a cluster that was rescued from its directories alone the metadata of a copy that turned up later.
//!
//! Such a copy looks like an older one of the same log, which must not count: it has the ACLs that were removed since.
//! Only the records tell the two apart.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::given::{DirRef, GivenNode};
use super::source::Source;
use super::values::{OF_COORDINATORS, QUORUM_EPOCH_MARGIN, RETENTION_BYTES, UNLIMITED};
use crate::format::names::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::format::uuid::Uuid;
use crate::state::image::TOPIC_RESOURCE;
use crate::state::metadata_records::{Configs, MetadataRecords, TopicRecords};

/// Each coordinator creates its topic with it, and no rescue derives it.
const COMPRESSION: &str = "compression.type";

pub struct Restored {
    pub path: PathBuf,
    /// Of the topics that the backup has too, as they are without it.
    pub configs_before: BTreeMap<Uuid, Configs>,
    /// The backup adds something other than the configs of those.
    pub adds_records: bool,
}

/// The copies from before the nodes were rescued, and the rest. `None` if there are none such.
pub fn split<'a>(all: &[Source<'a>]) -> Option<(Vec<Source<'a>>, Vec<Source<'a>>)> {
    let rescued = all.iter().filter(|source| source.node_id.is_some() && is_rescued(source));
    let began = rescued.map(|source| source.copy.times.0).min()?;
    let is_older = |source: &Source| {
        source.copy.has_run() && (!is_rescued(source) || (source.node_id.is_none() && source.copy.times.1 < began))
    };
    Some(all.iter().cloned().partition(is_older)).filter(|(older, _): &(Vec<_>, _)| !older.is_empty())
}

/// Whether `current` has configs that a rescue derives, and nothing that only the log of `backup` could have given it.
/// `copies` are those of `backup`. After a rescue they can have derived configs too, which then prove nothing.
pub fn is_missing_from(copies: &[Source], backup: &MetadataRecords, current: &MetadataRecords) -> bool {
    let shared = || backup.topics.iter().filter_map(|(id, old)| Some((old, current.topics.get(id)?)));
    let of_coordinators = || shared().filter(|(old, _)| is_coordinators(old) && old.configs.contains_key(COMPRESSION));
    let is_unlimited = |topic: &TopicRecords| topic.configs.get(RETENTION_BYTES).is_some_and(|value| value == "-1");
    let has_kept = of_coordinators().any(|(_, new)| new.configs.contains_key(COMPRESSION))
        || backup.acls.keys().any(|id| current.acls.contains_key(id))
        || backup.delegation_tokens.keys().any(|id| current.delegation_tokens.contains_key(id));
    let is_derived = |(old, new): (&TopicRecords, &TopicRecords)| is_unlimited(new) && old.configs != new.configs;
    !has_kept && (of_coordinators().next().is_some() || (!copies.iter().any(is_rescued) && shared().any(is_derived)))
}

/// Moves what `backup` has of each topic of `current` into that topic, where a value that was set since wins. Of its other
/// topics it keeps those that are in service.
pub fn restore_topics(
    backup: &mut MetadataRecords,
    current: &mut MetadataRecords,
    nodes: &[GivenNode],
    is_deleted: impl Fn(&Uuid) -> bool,
) -> BTreeMap<Uuid, Configs> {
    let in_service = DirRef::all(nodes).filter(|(_, dir)| dir.is_in_service());
    let in_service: HashSet<_> = in_service.filter_map(|(_, dir)| dir.summary.topic_id).collect();
    let mut configs_before = BTreeMap::new();
    for (id, old) in backup.topics.clone() {
        if let Some(topic) = current.topics.get_mut(&id) {
            let derived = if is_coordinators(topic) { &OF_COORDINATORS[..] } else { &UNLIMITED };
            let before = std::mem::replace(&mut topic.configs, old.configs);
            let set_since = before.iter().filter(|(key, value)| !derived.contains(&(key, value)));
            topic.configs.extend(set_since.map(|(key, value)| (key.clone(), value.clone())));
            configs_before.insert(id, before);
            old.partitions.into_iter().for_each(|(number, state)| _ = topic.partitions.entry(number).or_insert(state));
        } else if in_service.contains(&id) && !is_deleted(&id) {
            continue;
        }
        backup.remove_topic(id);
    }
    configs_before
}

/// What a backup can add to, but for the topics' configs.
pub fn extent(records: &MetadataRecords) -> impl PartialEq + use<> {
    let of_others = records.configs.iter().filter(|(kind, _)| **kind != TOPIC_RESOURCE).flat_map(|(_, it)| it.values());
    let configs = Vec::from_iter(of_others.filter(|configs| !configs.is_empty()).cloned());
    let partitions: usize = records.topics.values().map(|topic| topic.partitions.len()).sum();
    let by_key = [&records.acls, &records.quotas, &records.scram_credentials, &records.delegation_tokens];
    (records.features.clone(), configs, partitions, by_key.map(BTreeMap::len), records.unknown.len())
}

fn is_rescued(source: &Source) -> bool {
    source.copy.reached.0.0 >= QUORUM_EPOCH_MARGIN
}

fn is_coordinators(topic: &TopicRecords) -> bool {
    [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&topic.name.as_str())
}
