//! The partitions by node.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::replica::{Condition, Replica};
use crate::facts::voters::Role;
use crate::format::names::TopicPartition;

pub struct Map {
    /// By cluster and id.
    pub nodes: Vec<Node>,
    /// The worst first.
    pub partitions: Vec<Partition>,
}

/// All copies that name no node count as one.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub id: Option<i32>,
    /// The number of its cluster id, among those that were given.
    pub cluster: usize,
    /// Its log directories, or its digest.
    pub paths: Vec<PathBuf>,
    pub role: Option<Role>,
}

pub struct Partition {
    pub cluster: usize,
    pub name: TopicPartition,
    /// By node. A node has several where a `-stray` or `-future` directory lies beside the live one.
    pub replicas: Vec<Replica>,
}

/// What one topic's directories take up.
#[derive(Default)]
pub struct Usage {
    pub partitions: usize,
    pub replicas: usize,
    pub size_bytes: u64,
    /// Those of them in `-stray` and `-delete` directories.
    pub leftover_bytes: u64,
}

impl Partition {
    pub fn condition(&self) -> Condition {
        self.replicas.iter().map(|replica| replica.condition).min().unwrap_or_default()
    }
}

impl Map {
    pub fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.partitions.iter().flat_map(|partition| &partition.replicas)
    }

    /// The largest first. Digests do not count, since they have no sizes.
    pub fn usage_by_topic(&self) -> Vec<(&str, Usage)> {
        let mut topics = BTreeMap::<_, Usage>::new();
        for partition in &self.partitions {
            let sized = partition.replicas.iter().filter_map(|replica| Some((replica, replica.size_bytes?)));
            for (rank, (replica, size_bytes)) in sized.enumerate() {
                let usage = topics.entry(partition.name.topic.as_str()).or_default();
                usage.partitions += usize::from(rank == 0);
                usage.replicas += 1;
                usage.size_bytes += size_bytes;
                usage.leftover_bytes += if replica.is_leftover() { size_bytes } else { 0 };
            }
        }
        let mut topics = Vec::from_iter(topics);
        topics.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.size_bytes));
        topics
    }
}
