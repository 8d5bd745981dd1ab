//! The copies of the metadata, and which of them are of one log.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use super::given::{DirRef, GivenNode};
use crate::error::{Error, Result};
use crate::facts::inventory::copy_paths;
use crate::format::Offset;
use crate::state::metadata_copy::{Contents, MetadataCopy};
use crate::store::Store;

/// A copy of the metadata.
#[derive(Clone)]
pub struct Source<'a> {
    /// `None` for one that belongs to no given node.
    pub node_id: Option<i32>,
    /// On its node's machine.
    pub path: PathBuf,
    pub copy: &'a MetadataCopy,
    /// Where this machine has it.
    pub local_path: Option<PathBuf>,
    pub in_digest: Option<&'a Contents>,
}

/// `supplied` are the copies of `--metadata`. One that equals a node's copy stands for it.
pub fn sources<'a>(nodes: &'a [GivenNode], supplied: &'a [(PathBuf, MetadataCopy)]) -> Vec<Source<'a>> {
    let mut all = Vec::new();
    for node in nodes {
        let local_paths = node.local.map(copy_paths).unwrap_or_default();
        for (number, listed) in node.inventory.copies.iter().enumerate() {
            let equal = || supplied.iter().find(|(_, copy)| *copy == listed.copy).map(|(path, _)| path);
            let local_path = local_paths.get(number).or_else(equal).cloned();
            let path = local_paths.get(number).cloned().unwrap_or_else(|| PathBuf::from(&listed.path));
            let in_digest = listed.contents.as_ref();
            all.push(Source { node_id: Some(node.id), path, copy: &listed.copy, local_path, in_digest });
        }
    }
    for (path, copy) in supplied {
        if all.iter().all(|source| source.copy != copy) {
            all.push(Source {
                node_id: None,
                path: path.clone(),
                copy,
                local_path: Some(path.clone()),
                in_digest: None,
            });
        }
    }
    all
}

impl Source<'_> {
    /// A digest has them only up to the end, whatever `until` is.
    pub fn contents(&self, store: &Store, until: Option<Offset>) -> Result<Contents> {
        match &self.local_path {
            Some(path) => Contents::read(store, path, until),
            None => Ok(self.in_digest.cloned().unwrap_or_default()),
        }
    }
}

/// A backup of another cluster would let that cluster's users in.
pub fn ensure_same_cluster(nodes: &[GivenNode], all: &[Source]) -> Result<()> {
    let ids = |copy: &MetadataCopy| Vec::from_iter(copy.topic_ids.union(&copy.removed_topics).copied());
    for backup in all.iter().filter(|source| source.node_id.is_none() && !source.copy.topic_ids.is_empty()) {
        let in_logs = all.iter().filter(|source| source.node_id.is_some()).flat_map(|source| ids(source.copy));
        let own: BTreeSet<_> = DirRef::all(nodes).filter_map(|(_, dir)| dir.summary.topic_id).chain(in_logs).collect();
        if !own.is_empty() && ids(backup.copy).iter().all(|id| !own.contains(id)) {
            return Err(Error::at(&backup.path, "no node has any of its topic ids, so it is of another cluster"));
        }
    }
    Ok(())
}

/// The copies of each log, the furthest first. The log that was written last comes last.
pub fn logs<'s, 'a>(all: &'s [Source<'a>]) -> Vec<Vec<&'s Source<'a>>> {
    let mut copies = Vec::from_iter(all.iter().filter(|source| source.copy.has_run()));
    copies.sort_by_key(|source| Reverse((source.copy.reached, source.copy.intact)));
    let mut logs: Vec<Vec<&Source>> = Vec::new();
    for source in copies {
        match logs.iter_mut().find(|log| log.iter().all(|further| may_be_one_log(further.copy, source.copy))) {
            Some(log) => log.push(source),
            None => logs.push(vec![source]),
        }
    }
    logs.sort_by_key(|log| log[0].copy.times.1);
    logs
}

/// The leader gives each record its time, so all copies of one log have the same times.
fn may_be_one_log(further: &MetadataCopy, other: &MetadataCopy) -> bool {
    let began_after =
        |one: &MetadataCopy, two: &MetadataCopy| one.first_offset() == Offset::ZERO && one.times.0 > two.times.0;
    // A snapshot has only committed records, so a log that replaced them has forgotten them.
    let was_replaced = other.diverges_from(further).is_some_and(|offset| offset < other.snapshot_end);
    !began_after(further, other) && !began_after(other, further) && other.times.0 <= further.times.1 && !was_replaced
}
