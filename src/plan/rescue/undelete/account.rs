//! What an undelete brought back, and what it could not.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Undeleted;
use super::offsets::GroupOffsets;
use crate::facts::inventory::listed_dirs;
use crate::format::names::OFFSETS_TOPIC;
use crate::format::uuid::Uuid;
use crate::format::{Offset, Timestamp};
use crate::plan::rescue::need::Cluster;
use crate::state::deleted_offsets::CommitKey;
use crate::sys::path::Shown;
use crate::words;

#[derive(Debug, Serialize)]
pub struct UndeletedTopic {
    pub name: String,
    pub id: Uuid,
    pub former_name: String,
    pub deleted_at: Option<Timestamp>,
    pub partitions: usize,
    /// The number that survive.
    pub configs: usize,
    /// In the partitions of `__consumer_offsets` that a node on this machine will lead.
    pub group_offsets: Vec<RestoredOffset>,
}

#[derive(Debug, Serialize)]
pub struct RestoredOffset {
    pub group: String,
    pub partition: i32,
    pub offset: Offset,
}

pub fn topics(cluster: &Cluster, offsets: &GroupOffsets) -> Vec<UndeletedTopic> {
    let describe = |(number, it): (usize, &Undeleted)| {
        let records = cluster.topics.iter().find(|topic| topic.id == it.id).and_then(|topic| topic.surviving.as_ref());
        let restored = offsets.restored.iter().filter(|(key, _)| key.topic == number);
        let restored = restored.map(|(key, offset)| RestoredOffset {
            group: key.group.clone(),
            partition: key.partition,
            offset: *offset,
        });
        UndeletedTopic {
            name: it.name.clone(),
            id: it.id,
            former_name: it.former_name.clone(),
            deleted_at: it.deleted_at,
            partitions: cluster.placements.iter().filter(|placement| placement.name.topic == it.name).count(),
            configs: records.map_or(0, |records| records.configs.len()),
            group_offsets: restored.collect(),
        }
    };
    cluster.undeleted.iter().enumerate().map(describe).collect()
}

/// A sentence for each doubt about an undeleted topic.
pub fn doubts(cluster: &Cluster) -> Vec<String> {
    let mut messages = Vec::new();
    for Undeleted { name, id, former_name, former_id, known_until, is_tiered, .. } in cluster.undeleted {
        messages.extend(known_until.map(|time| {
            format!(
                "The configs of {name} are as they were at {}, but its retention is unlimited until you set it.",
                words::time(time)
            )
        }));
        messages.extend((id != former_id).then(|| format!("The retention of {name} is unlimited until you set it.")));
        messages.extend(is_tiered.then(|| {
            format!(
                "Kafka deletes the remote segments of a deleted topic, so {name} may have only its local ones. Its \
                 local.retention.ms and local.retention.bytes are set to -2, which keeps those as long as its retention."
            )
        }));
        let has_acls = name != former_name && !cluster.surviving.records.acls.is_empty();
        messages.extend(has_acls.then(|| format!("ACLs go by name, so those for {former_name} do not cover {name}.")));
    }
    messages.extend(open_transactions(cluster));
    messages
}

/// A sentence for each kind of offset that is not as it was.
pub fn lost_offsets(cluster: &Cluster, offsets: &GroupOffsets) -> Vec<String> {
    let Cluster { nodes, placements, undeleted, .. } = *cluster;
    let listed = |keys: &[CommitKey]| {
        let describe = |key: &CommitKey| format!("{} in {}-{}", key.group, undeleted[key.topic].name, key.partition);
        (!keys.is_empty()).then(|| words::some_of(keys.iter().map(describe)))
    };
    let unknown = listed(&offsets.unknown).map(|keys| {
        format!("The last offset of {keys} is no longer known. Such a group starts at its auto.offset.reset.")
    });
    let lowered = listed(&offsets.lowered)
        .map(|keys| format!("The offset of {keys} was beyond the records that are left, and is now at their end."));
    let of_copies =
        undeleted.iter().filter(|it| it.id != it.former_id).map(|Undeleted { name, former_name, .. }| {
            format!("No group has an offset in {name}. Those in {former_name} are for the log that is in service.")
        });
    let skipped =
        offsets.skipped.iter().map(|(path, reason)| format!("No offset is restored in {}. {reason}", path.shown()));
    let leaders = placements.iter().filter(|it| it.name.topic == OFFSETS_TOPIC && !undeleted.is_empty());
    let elsewhere =
        leaders.filter_map(|it| it.dirs.first()).map(|at| &nodes[at.node]).filter(|node| node.local.is_none());
    let elsewhere = BTreeSet::from_iter(elsewhere.map(|node| node.id));
    let elsewhere = (!elsewhere.is_empty())
        .then(|| format!("The plan on node {} restores the offsets of the other groups.", words::some_of(elsewhere)));
    let deleted = cluster.topics.iter().filter(|it| it.has_lost_deletion && undeleted.iter().all(|of| of.id != it.id));
    let deleted = deleted.map(|topic| {
        let name = &topic.name;
        format!(
            "{name} has -delete directories that the metadata still assigns. If the topic was deleted, so were the groups' \
             offsets for it. To restore them, add --undelete={name}."
        )
    });
    deleted.chain(unknown).chain(lowered).chain(of_copies).chain(skipped).chain(elsewhere).collect()
}

/// A coordinator ends a transaction without the partitions that no longer exist.
fn open_transactions(Cluster { nodes, placements, undeleted, .. }: &Cluster) -> Option<String> {
    let names: BTreeSet<_> = undeleted.iter().map(|it| &it.name).collect();
    let local_dirs = Vec::from_iter(nodes.iter().map(|node| std::cell::LazyCell::new(|| node.local.map(listed_dirs))));
    let open = placements.iter().filter(|placement| names.contains(&placement.name.topic)).filter(|placement| {
        let leader = placement.dirs.first().and_then(|at| Some(local_dirs[at.node].as_ref()?[at.dir]));
        leader.is_some_and(|facts| facts.open_transactions().known().is_some_and(|open| !open.is_empty()))
    });
    let open = Vec::from_iter(open.map(|placement| &placement.name));
    (!open.is_empty()).then(|| {
        format!(
            "A transaction is open in {}, and its coordinator may have ended it without that partition. read_committed \
             consumers stop there. `kafsck transactions` gives the command that ends it.",
            words::some_of(open)
        )
    })
}
