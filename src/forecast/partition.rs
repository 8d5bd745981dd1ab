//! Each partition just after the start, before any replication.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;

use super::directory::Promotion;
use super::load::Load;
use super::profile::Profile;
use crate::facts::Fact;
use crate::facts::epochs::Entry;
use crate::facts::metadata::Replicas;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::{PartitionDirKind, TopicPartition};
use crate::words::lossy_path;

#[derive(Clone, Debug, Serialize)]
pub struct PartitionForecast {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub log_start_offset: Option<Offset>,
    pub log_end_offset: Option<Offset>,
    /// Whether a consumer can read from the one to the other.
    pub readable: bool,
    pub becomes_stray: bool,
    pub discarded_records: u64,
    pub revived_offsets: u64,
    pub recovery_bytes: u64,
    pub only_copy: Option<bool>,
    pub others_in_sync: Option<Vec<i32>>,
    /// A leader gives back the discarded records.
    #[serde(skip)]
    pub is_refetched: bool,
    /// A leader gives back the log start offset.
    #[serde(skip)]
    pub learns_log_start: bool,
}

/// The node's live partitions, and those that the start creates. `recreated` are some of the `offline` log directories.
pub(super) fn all(
    node: &NodeFacts,
    loads: &[Load],
    promotions: &[Promotion],
    offline: &[PathBuf],
    recreated: &[&PathBuf],
    profile: &Profile,
) -> Vec<PartitionForecast> {
    let replacing: HashMap<_, _> = promotions.iter().filter_map(|it| Some((it.current?, it))).collect();
    let live = node.partitions.iter().enumerate().filter(|(_, facts)| facts.name().kind == PartitionDirKind::Live);
    let live = live.map(|(number, facts)| {
        let log_dir = &facts.log_dir.dir.path;
        let is_assigned = facts.assignment_at_start.known().is_some_and(|it| it.topic_id.is_some());
        let forecast = match is_assigned && recreated.contains(&log_dir) {
            true => PartitionForecast::recreated(facts),
            false => PartitionForecast::of(facts, &loads[number], offline.contains(log_dir)),
        };
        match replacing.get(&number) {
            Some(promotion) => forecast.replaced_by(&loads[promotion.future], promotion.discarded_records),
            None => forecast,
        }
    });
    let promoted: HashMap<_, _> =
        promotions.iter().map(|it| (&node.partitions[it.future].name().partition, it.future)).collect();
    let created = node.absent_at_start.iter().map(|absent| {
        let path = node.log_dirs[absent.log_dir].path().join(absent.name.to_string());
        let is_leaderless = profile.skips_replicas_of_dropped_dirs && is_in_dropped_dir(node, &absent.name);
        let empty = PartitionForecast { readable: !is_leaderless, ..PartitionForecast::empty(path, &absent.replicas) };
        match promoted.get(&absent.name) {
            Some(future) => empty.replaced_by(&loads[*future], 0),
            None => empty,
        }
    });
    live.chain(created).collect()
}

fn is_in_dropped_dir(node: &NodeFacts, name: &TopicPartition) -> bool {
    let image = node.metadata.image().known().copied();
    let assigned = image.and_then(|image| image.partition(name)?.directory_of(node.metadata.node_id?));
    assigned.is_some() && node.given.dirs.iter().all(|dir| dir.meta().is_none_or(|it| it.directory_id != assigned))
}

impl PartitionForecast {
    fn of(facts: &PartitionFacts, load: &Load, is_offline: bool) -> Self {
        let empty = Self { is_refetched: load.is_refetched, ..Self::empty(facts.path().to_owned(), &facts.replicas) };
        let unserved = Self { log_start_offset: None, log_end_offset: None, readable: false, ..empty.clone() };
        match load.stray {
            _ if is_offline || facts.scan.failure.is_some() => unserved,
            Some(stray) => {
                let discarded_records = if stray.is_mistake { facts.scan.records() } else { 0 };
                Self { becomes_stray: true, discarded_records, ..if stray.is_created_again { empty } else { unserved } }
            }
            None if facts.assignment_at_start.known().is_some_and(|it| it.has_other_topics_id) => unserved,
            None => Self {
                learns_log_start: learns_log_start(facts),
                log_start_offset: Some(load.log_start_offset),
                log_end_offset: Some(load.log_end_offset),
                readable: load.is_readable && !facts.scan.has_unknown_bytes(),
                discarded_records: load.discarded_records,
                revived_offsets: revived_offsets(facts, load),
                recovery_bytes: load.recovery_bytes,
                ..empty
            },
        }
    }

    /// It starts empty in another log directory, since its own is offline.
    fn recreated(facts: &PartitionFacts) -> Self {
        let empty = Self::empty(facts.path().to_owned(), &facts.replicas);
        Self { discarded_records: facts.scan.records(), is_refetched: facts.replicas.is_follower(), ..empty }
    }

    /// A `-future` log has taken the place of this one.
    fn replaced_by(self, future: &Load, discarded_records: u64) -> Self {
        let (log_start_offset, log_end_offset) = (Some(future.log_start_offset), Some(future.log_end_offset));
        Self { log_start_offset, log_end_offset, readable: future.is_readable, discarded_records, ..self }
    }

    fn empty(path: PathBuf, replicas: &Fact<Replicas>) -> Self {
        Self {
            path,
            log_start_offset: Some(Offset::ZERO),
            log_end_offset: Some(Offset::ZERO),
            readable: true,
            becomes_stray: false,
            discarded_records: 0,
            revived_offsets: 0,
            recovery_bytes: 0,
            only_copy: replicas.known().map(|_| replicas.is_sole()),
            others_in_sync: replicas.known().map(|others| others.in_sync.clone()),
            is_refetched: false,
            learns_log_start: false,
        }
    }
}

/// Whether a crash came between a deletion and its checkpoint, on a replica that is not known to lead next.
pub fn learns_log_start(facts: &PartitionFacts) -> bool {
    facts.log_start.entry == Entry::MayTrail && !facts.replicas.is_sole() && !facts.replicas.is_next_leader()
}

/// How many deleted offsets the start serves again.
pub fn revived_offsets(facts: &PartitionFacts, load: &Load) -> u64 {
    let deleted_below = facts.log_start.deleted_below();
    deleted_below.map_or(0, |start| (start - load.log_start_offset).max(0) as u64)
}
