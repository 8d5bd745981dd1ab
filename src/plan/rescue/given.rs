//! The nodes of the cluster that is rescued. With digests, every node is known by its digest alone, this machine's too,
//! so that each machine derives the same metadata.

use std::path::Path;

use crate::compare::digest::Digest;
use crate::error::{Error, Result};
use crate::facts::cluster::node::{NodeStart, NodeSummary};
use crate::facts::inventory::{Inventory, ListedDir};
use crate::facts::node::NodeFacts;
use crate::facts::voters::{Member, MetadataLog};
use crate::format::Offset;
use crate::format::settings::Roles;
use crate::store::Store;
use crate::sys::path::Shown;

pub struct GivenNode<'a> {
    pub id: i32,
    /// Its first log directory, or its digest.
    pub path: &'a Path,
    pub start: &'a NodeStart,
    pub inventory: Inventory,
    /// `None` if it is on another machine.
    pub local: Option<&'a NodeFacts>,
}

/// The numbers of a node and of one of its listed directories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DirRef {
    pub node: usize,
    pub dir: usize,
}

impl<'a> GivenNode<'a> {
    pub fn local(store: &Store, facts: &'a NodeFacts, summary: &'a NodeSummary) -> Result<Self> {
        let path = summary.first_path();
        if !facts.given.dirs.iter().all(|dir| dir.is_complete) {
            return Err(Error::at(path, "only a part of it was given. Give all the log directories of each node"));
        }
        let configured = facts.given.config.as_ref().and_then(|(_, config)| config.node_id);
        let id = facts.given.id().or(configured);
        let id =
            id.ok_or_else(|| Error::at(path, "no meta.properties gives its node id. Add --config with its settings"))?;
        let start = summary.start.as_ref().ok_or_else(|| Error::at(path, "its start cannot be forecast"))?;
        Ok(Self { id, path, start, inventory: Inventory::of(store, facts)?, local: Some(facts) })
    }

    pub fn of_digest(digest: &'a Digest) -> Result<Self> {
        let path = digest.node.name.as_path();
        let Some(((id, start), inventory)) =
            digest.node.node_id.zip(digest.node.start.as_ref()).zip(digest.inventory()?)
        else {
            let cause = "it has too little for a rescue. Save it again with this kafsck, with --config and without --topic. \
                         The node's metadata log must be readable";
            return Err(Error::at(path, cause));
        };
        Ok(Self { id, path, start, inventory, local: None })
    }

    /// Whether its directories are still as the digest has them.
    pub fn agrees_with(&self, digest: &Self) -> bool {
        let dirs = |node: &Self| -> Vec<_> {
            let contents = |it: &ListedDir| {
                (it.summary.offsets.clone(), it.summary.intact(), it.summary.topic_id, it.summary.fault.is_some())
            };
            node.inventory.dirs.iter().map(|dir| (dir.file_name.clone(), contents(dir))).collect()
        };
        let logs = |node: &Self| -> Vec<_> {
            node.inventory.copies.iter().map(|it| it.copy.clone()).filter(|copy| copy.has_run()).collect()
        };
        let ids = |it: &Inventory| (it.metadata_directory_id, it.quorum_epoch);
        dirs(self) == dirs(digest) && logs(self) == logs(digest) && ids(&self.inventory) == ids(&digest.inventory)
    }

    /// Its part in the quorum's election. Here an empty metadata volume is known to be all that it has.
    pub fn member(&self) -> Member {
        let Inventory { has_metadata_dir, lacks_log_dirs, copies, .. } = &self.inventory;
        let is_empty = *has_metadata_dir && !lacks_log_dirs && copies.iter().all(|it| !it.copy.has_run());
        let log = match &self.start.member.log {
            MetadataLog::Unknown if is_empty => MetadataLog::Loads(Default::default()),
            log => log.clone(),
        };
        Member { node_id: Some(self.id), log, ..self.start.member.clone() }
    }

    pub fn roles(&self) -> Option<Roles> {
        self.inventory.settings.as_ref()?.roles
    }
}

impl DirRef {
    pub fn all<'a>(nodes: &'a [GivenNode]) -> impl Iterator<Item = (Self, &'a ListedDir)> {
        let of_node = |(node, given): (usize, &'a GivenNode)| {
            given.inventory.dirs.iter().enumerate().map(move |(dir, listed)| (Self { node, dir }, listed))
        };
        nodes.iter().enumerate().flat_map(of_node)
    }

    pub fn of<'a>(self, nodes: &'a [GivenNode]) -> &'a ListedDir {
        &nodes[self.node].inventory.dirs[self.dir]
    }

    /// Whether anything was ever appended to it.
    pub fn is_used(self, nodes: &[GivenNode]) -> bool {
        self.of(nodes).summary.offsets.end > Offset::ZERO
    }
}

/// Sorts them by id.
pub fn ensure_distinct(nodes: &mut [GivenNode]) -> Result<()> {
    nodes.sort_by_key(|node| node.id);
    match nodes.windows(2).find(|pair| pair[0].id == pair[1].id) {
        Some([one, other]) => Err(Error::new(format!(
            "{} and {} are both node {}. Give each node once. If they are one node's directories, give its --config",
            one.path.shown(),
            other.path.shown(),
            one.id
        ))),
        _ => Ok(()),
    }
}
