//! Which of the given nodes and digests are one cluster.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf, absolute};

use super::node::NodeSummary;
use crate::scan::given::Node;

/// One cluster, or one node that is checked alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// Their numbers among the given ones.
    pub nodes: Vec<usize>,
    pub digests: Vec<usize>,
    /// It is alone because this node id appears twice with its cluster id.
    pub repeated_id: Option<i32>,
}

impl Group {
    pub fn is_cluster(&self) -> bool {
        self.nodes.len() + self.digests.len() > 1
    }

    /// Its own nodes and digests, out of those that were grouped.
    pub fn select(&self, nodes: &[Node], digests: &[NodeSummary]) -> (Vec<Node>, Vec<NodeSummary>) {
        (
            self.nodes.iter().map(|number| nodes[*number].clone()).collect(),
            self.digests.iter().map(|number| digests[*number].clone()).collect(),
        )
    }
}

struct Entry {
    /// The nodes are numbered first, and the digests after them.
    number: usize,
    node_id: i32,
    place: PathBuf,
}

/// In the order given. Every node and every digest is in exactly one group.
pub fn group(nodes: &[Node], digests: &[NodeSummary]) -> Vec<Group> {
    let of_nodes = nodes.iter().map(|node| {
        let dir = node.dirs.iter().find(|dir| dir.metadata_log().is_some()).or(node.dirs.first())?;
        let is_given_in_full = node.dirs.iter().all(|dir| dir.is_complete);
        Some((node.cluster_id().filter(|_| is_given_in_full)?, node.id()?, dir.place.clone()))
    });
    let of_digests = digests.iter().map(|it| Some((it.cluster_id.as_deref()?, it.node_id?, absolute(&it.name).ok()?)));
    let (mut by_cluster, mut groups) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (number, ids) in of_nodes.chain(of_digests).enumerate() {
        match ids {
            Some((cluster_id, node_id, place)) => {
                by_cluster.entry(cluster_id).or_default().push(Entry { number, node_id, place })
            }
            None => groups.push((vec![number], None)),
        }
    }
    groups.extend(by_cluster.values().flat_map(|entries| split(entries)));
    groups.sort();
    let group = |(numbers, repeated_id): (Vec<usize>, _)| {
        let (local, others): (_, Vec<_>) = numbers.into_iter().partition(|number| *number < nodes.len());
        Group { nodes: local, digests: others.iter().map(|number| number - nodes.len()).collect(), repeated_id }
    };
    groups.into_iter().map(group).collect()
}

/// Where a node id repeats, as among fixtures or backups, the nodes that lie side by side are a cluster.
fn split(entries: &[Entry]) -> Vec<(Vec<usize>, Option<i32>)> {
    let Some(repeated) = repeated_id(entries.iter()) else {
        return vec![(entries.iter().map(|entry| entry.number).collect(), None)];
    };
    let mut nodes_below: HashMap<&Path, usize> = HashMap::new();
    entries.iter().flat_map(|entry| entry.place.ancestors()).for_each(|dir| *nodes_below.entry(dir).or_default() += 1);
    let mut by_parent: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        // The depth tells `n1/data` from `backup/n1/data`.
        let depth_and_parent = entry.place.ancestors().enumerate().find(|(_, dir)| nodes_below[dir] > 1);
        by_parent.entry(depth_and_parent).or_default().push(entry);
    }
    let mut groups = Vec::new();
    for siblings in by_parent.values() {
        let numbers = siblings.iter().map(|entry| entry.number);
        match repeated_id(siblings.iter().copied()).or((siblings.len() == 1).then_some(repeated)) {
            Some(id) => groups.extend(numbers.map(|number| (vec![number], Some(id)))),
            None => groups.push((numbers.collect(), None)),
        }
    }
    groups
}

fn repeated_id<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<i32> {
    let mut seen = HashSet::new();
    entries.map(|entry| entry.node_id).find(|id| !seen.insert(*id))
}
