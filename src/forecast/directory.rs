//! Partition directories that conflict: duplicates, different ids for one topic, or a `-future` log beside the current one.

use std::collections::{BTreeMap, HashMap};

use super::load::Load;
use super::profile::Profile;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::format::names::PartitionDirKind;
use crate::format::release::Mode;
use crate::format::uuid::Uuid;

/// The numbers of two directories of one partition that the loader meets, the later second.
pub(super) fn repeated(node: &NodeFacts, profile: &Profile) -> Vec<[usize; 2]> {
    let is_renamed_first =
        |facts: &PartitionFacts| profile.renames_strays_first && facts.assignment.known().is_some_and(|it| it.is_stray);
    let mut seen = HashMap::new();
    let loaded = node.partitions.iter().enumerate().filter(|(_, facts)| facts.is_in_use() && !is_renamed_first(facts));
    let pairs = loaded.filter_map(|(number, facts)| Some([seen.insert(facts.name(), number)?, number]));
    pairs.filter(|[one, other]| node.partitions[*one].path() != node.partitions[*other].path()).collect()
}

/// The numbers of two directories of one topic that have different topic ids, the one with the rarer id second.
/// A broker refuses a partition whose id is not ZooKeeper's, and the disk does not show which that is.
pub(super) fn with_rival_topic_ids(node: &NodeFacts) -> Vec<[usize; 2]> {
    if node.next_start.mode != Some(Mode::ZooKeeper) {
        return Vec::new();
    }
    let mut topics: BTreeMap<&str, BTreeMap<Uuid, Vec<usize>>> = BTreeMap::new();
    for (number, facts) in node.partitions.iter().enumerate().filter(|(_, facts)| facts.name().is_checkpointed()) {
        if let Some(id) = facts.scan.known_topic_id() {
            topics.entry(&facts.name().partition.topic).or_default().entry(id).or_default().push(number);
        }
    }
    let rivals = |by_id: BTreeMap<Uuid, Vec<usize>>| {
        let mut groups: Vec<_> = by_id.into_values().collect();
        groups.sort_by_key(Vec::len);
        let usual = groups.pop().map_or(0, |group| group[0]);
        groups.into_iter().flatten().map(move |number| [usual, number])
    };
    topics.into_values().flat_map(rivals).collect()
}

/// A `-future` directory that takes the place of its partition's current log.
#[derive(Clone, Copy, Debug)]
pub struct Promotion {
    /// Numbers among the node's partitions.
    pub future: usize,
    pub current: Option<usize>,
    /// The current log's records beyond the future log's end. They are deleted with it.
    pub discarded_records: u64,
}

pub(super) fn promotions(node: &NodeFacts, loads: &[Load], profile: &Profile) -> Vec<Promotion> {
    let of_kind = |kind| {
        let partitions = node.partitions.iter().enumerate();
        partitions.filter(move |(number, facts)| facts.name().kind == kind && loads[*number].stray.is_none())
    };
    let is_assigned =
        |(_, facts): &(_, &PartitionFacts)| facts.assignment_at_start.known().is_some_and(|it| it.is_in_its_log_dir);
    let futures: Vec<_> = of_kind(PartitionDirKind::Future).filter(is_assigned).collect();
    if futures.is_empty() || !profile.promotes_future_logs {
        return Vec::new();
    }
    let live = of_kind(PartitionDirKind::Live);
    let currents: HashMap<_, _> = live.map(|(number, facts)| (&facts.name().partition, number)).collect();
    let promote = |(future, facts): (usize, &PartitionFacts)| {
        let current = currents.get(&facts.name().partition).copied();
        let beyond = |number: usize| node.partitions[number].scan.records_from(loads[future].log_end_offset);
        Promotion { future, current, discarded_records: current.map_or(0, beyond) }
    };
    futures.into_iter().map(promote).collect()
}
