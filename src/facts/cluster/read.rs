//! Reads the nodes of one cluster. Their metadata logs come first, since each node is judged by the log that wins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::node::NodeSummary;
use crate::facts::node::NodeFacts;
use crate::facts::opened::OpenedNode;
use crate::facts::options::Options;
use crate::facts::voters::{Election, position};
use crate::scan::given::Node;
use crate::store::Store;

impl NodeFacts {
    /// The members of one group. A node's partitions are read when the iterator reaches it.
    pub fn read_cluster<'a>(
        store: &'a Store,
        nodes: &[Node],
        digests: &[NodeSummary],
        options: &'a Options,
    ) -> impl Iterator<Item = Self> + use<'a> {
        let mut opened: Vec<_> = nodes.par_iter().map(|node| OpenedNode::read(store, node.clone(), options)).collect();
        join(&mut opened, digests);
        opened.into_iter().map(|node| Self::derive(store, node, options, |_| None))
    }

    /// For a digest, which outlasts the repair of its peers. So only those count whose metadata is ahead of its own.
    pub fn read_for_digest(store: &Store, node: &Node, peers: &[NodeSummary], options: &Options) -> Self {
        let mut opened = OpenedNode::read(store, node.clone(), options);
        let own = opened.member.replay().map(|replay| position(replay));
        let theirs = |peer: &NodeSummary| Some(position(peer.start.as_ref()?.member.replay()?));
        let ahead = Vec::from_iter(peers.iter().filter(|peer| theirs(peer) > own).cloned());
        join(std::slice::from_mut(&mut opened), &ahead);
        Self::derive(store, opened, options, |_| None)
    }

    /// Like [`Self::read_again`], but the voters elect again too.
    pub fn read_cluster_again(
        earlier: &[&Self],
        store: &Store,
        digests: &[NodeSummary],
        options: &Options,
        has_changed: impl Fn(&Path) -> bool + Sync,
    ) -> Vec<Self> {
        let mut opened: Vec<_> = earlier.iter().map(|node| node.open_again(store, options, &has_changed)).collect();
        join(&mut opened, digests);
        earlier.iter().zip(opened).map(|(node, now)| node.derive_again(store, now, options, &has_changed)).collect()
    }
}

fn join(nodes: &mut [OpenedNode], digests: &[NodeSummary]) {
    if nodes.len() + digests.len() < 2 {
        return;
    }
    let of_digests = digests.iter().filter_map(|digest| Some(&digest.start.as_ref()?.member));
    let election = Election::among(nodes.iter().map(|node| &node.member).chain(of_digests)).map(Arc::new);
    let paths = nodes.iter().flat_map(|node| node.given.paths());
    let paths: Arc<[PathBuf]> = paths.chain(digests.iter().map(|digest| digest.name.clone())).collect();
    for node in nodes {
        (node.metadata.election, node.cluster_paths) = (election.clone(), Some(paths.clone()));
    }
}
