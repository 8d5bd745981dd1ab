//! Each `meta.properties` compared with the node's others, its settings and its metadata.

use std::path::{PathBuf, absolute};

use super::metadata::Metadata;
use crate::format::identity::MetaProperties;
use crate::format::java::Rejection;
use crate::format::names::META_PROPERTIES;
use crate::scan::given::{LogDir, Node};
use crate::store::or_here;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The number of the log directory that speaks for the node: the metadata log's, if it can.
    pub reference: Option<usize>,
    /// Each with the number of its log directory.
    pub problems: Vec<(usize, Problem)>,
    /// Where the settings put the metadata log, if it is in another directory.
    pub expected_metadata_dir: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Problem {
    Missing,
    Rejected(Rejection),
    /// Its cluster id or node id is not that of the log directory with this number.
    OtherIds(usize),
    SameDirectoryId(usize),
    /// The settings give this node id. The metadata may have the directory on another node too.
    OtherNodeIdInSettings {
        id: i32,
        registered: Option<i32>,
    },
    /// The metadata has the directory on this node. An edit that made every file agree on a new id leaves only that sign.
    RegisteredTo(i32),
}

impl Identity {
    pub(super) fn of(node: &Node, metadata: &Metadata) -> Self {
        let mut problems = Vec::new();
        for (number, dir) in node.dirs.iter().enumerate() {
            match &dir.identity {
                _ if !dir.is_complete && dir.named_files.iter().all(|file| file != META_PROPERTIES) => {}
                Some(Ok(_)) => {}
                Some(Err(rejection)) => problems.push((number, Problem::Rejected(rejection.clone()))),
                None => problems.push((number, Problem::Missing)),
            }
        }
        let mut known: Vec<_> = node.dirs.iter().enumerate().filter_map(|(at, dir)| Some((at, dir.meta()?))).collect();
        known.sort_by_key(|(number, _)| node.dirs[*number].metadata_log().is_none());
        let conflicts = conflicts(node, &known);
        let registered = known.iter().find_map(|(number, meta)| Some((*number, other_owner(metadata, meta)?)));
        match (&conflicts[..], registered) {
            ([], Some((number, owner))) => problems.push((number, Problem::RegisteredTo(owner))),
            ([(number, Problem::OtherNodeIdInSettings { id, .. })], Some((_, owner))) => {
                problems.push((*number, Problem::OtherNodeIdInSettings { id: *id, registered: Some(owner) }))
            }
            _ => problems.extend(conflicts),
        }
        let reference = known.first().map(|(number, _)| *number);
        Self { reference, problems, expected_metadata_dir: expected_metadata_dir(node) }
    }
}

fn conflicts(node: &Node, known: &[(usize, &MetaProperties)]) -> Vec<(usize, Problem)> {
    fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
        a.is_some() && b.is_some() && a != b
    }
    let configured = node.config.as_ref().and_then(|(_, config)| config.node_id);
    let conflict = |(rank, (number, meta)): (usize, &(usize, &MetaProperties))| {
        let (first_number, first) = known[0];
        let has_same_id =
            |(_, other): &&(_, &MetaProperties)| meta.directory_id.is_some() && other.directory_id == meta.directory_id;
        let problem = if differ(&meta.cluster_id, &first.cluster_id) || differ(&meta.node_id, &first.node_id) {
            Problem::OtherIds(first_number)
        } else if let Some((other, _)) = known[..rank].iter().find(has_same_id) {
            Problem::SameDirectoryId(*other)
        } else {
            let id = configured.filter(|_| rank == 0 && differ(&configured, &meta.node_id))?;
            Problem::OtherNodeIdInSettings { id, registered: None }
        };
        Some((*number, problem))
    };
    known.iter().enumerate().filter_map(conflict).collect()
}

fn other_owner(metadata: &Metadata, meta: &MetaProperties) -> Option<i32> {
    let (node_id, directory_id) = (meta.node_id?, meta.directory_id?);
    let brokers = metadata.image().known().copied()?.brokers.iter();
    let owners: Vec<_> =
        brokers.filter(|(_, broker)| broker.log_dirs.contains(&directory_id)).map(|(id, _)| *id).collect();
    owners.first().filter(|_| !owners.contains(&node_id)).copied()
}

/// Only settings whose directories are the ones being read can tell. The broker finds the misplaced log only in one of them.
fn expected_metadata_dir(node: &Node) -> Option<PathBuf> {
    let named = node.config.as_ref()?.1.directories()?;
    let is_same = |dir: &LogDir, named: &str| absolute(or_here(&dir.path)).ok() == absolute(named).ok();
    let actual = node.dirs.iter().find(|dir| dir.metadata_log().is_some())?;
    let wanted = node.dirs.iter().find(|dir| is_same(dir, named[0]) && dir.metadata_log().is_none())?;
    named.iter().any(|named| is_same(actual, named)).then(|| wanted.path.clone())
}
