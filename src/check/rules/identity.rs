//! `meta.properties` in each directory, against the others and against `--config`.

use std::path::{Path, PathBuf};

use super::unreadable;
use crate::check::catalogue::Code;
use crate::check::finding::{Effect, Finding};
use crate::check::survey::NodeFacts;
use crate::format::identity::MetaProperties;
use crate::format::java::Exception;
use crate::format::names::META_PROPERTIES;
use crate::scan::discover::LogDir;
use crate::scan::stored::Unreadable;

pub fn check(node_facts: &NodeFacts, findings: &mut Vec<Finding>) {
    let node = &node_facts.node;
    let path = |dir: &LogDir| dir.path.join(META_PROPERTIES);
    // The metadata log's directory speaks for the node.
    let mut known: Vec<(&LogDir, &MetaProperties)> =
        node.dirs.iter().filter_map(|dir| Some((dir, dir.meta()?))).collect();
    known.sort_by_key(|(dir, _)| dir.metadata_log().is_none());
    let ids =
        known.first().map_or(String::new(), |(dir, meta)| format!(" {} has {}.", dir.path.display(), describe(meta)));
    let is_kraft = node.metadata_log().is_some() || known.iter().any(|(_, meta)| meta.version == 1);
    for dir in
        node.dirs.iter().filter(|dir| dir.is_complete || dir.named_files.iter().any(|file| file == META_PROPERTIES))
    {
        findings.push(match &dir.identity {
            Some(Ok(_)) => continue,
            Some(Err(rejection)) if rejection.exception == Exception::Unknown => {
                unreadable(&path(dir), &Unreadable { reason: rejection.reason.clone(), is_too_large: false })
            }
            Some(Err(rejection)) => {
                Finding::new(Code::IdentityMalformed, path(dir), format!("The broker cannot use it: {rejection}.{ids}"))
                    .effect(rejection.exception)
            }
            None if is_kraft => {
                let holds = if dir.partition_dirs.is_empty() {
                    "and holds no partition: is the volume mounted?"
                } else {
                    "though the directory holds partitions."
                };
                Finding::new(Code::IdentityMissing, path(dir), format!("It is missing, {holds}{ids}"))
                    .related([dir.path.clone()])
                    .effect(Effect::Exits)
            }
            None => Finding::new(
                Code::NotChecked,
                &dir.path,
                "It has no meta.properties. A KRaft broker would refuse it, and a ZooKeeper broker would write one.",
            ),
        });
    }
    let conflict = |dir: &LogDir, other: PathBuf, message: String| {
        Finding::new(Code::IdentityConflict, path(dir), message).related([other]).effect(Effect::Exits)
    };
    for (rank, (dir, meta)) in known.iter().enumerate() {
        let (first_dir, first) = known[0];
        let differ = |a: Option<String>, b: Option<String>| a.zip(b).is_some_and(|(a, b)| a != b);
        let node_id = |meta: &MetaProperties| meta.node_id.map(|id| id.to_string());
        let twin = known[..rank]
            .iter()
            .find(|(_, other)| meta.directory_id.is_some() && other.directory_id == meta.directory_id);
        if differ(meta.cluster_id.clone(), first.cluster_id.clone()) || differ(node_id(meta), node_id(first)) {
            findings.push(conflict(dir, path(first_dir), format!("It has {}, but{ids}", describe(meta))));
        } else if let Some((other, _)) = twin {
            findings.push(conflict(
                dir,
                path(other),
                format!("It has the same directory.id as {}.", other.path.display()),
            ));
        } else if let Some((file, config)) = node
            .config
            .as_ref()
            .filter(|(_, config)| rank == 0 && differ(config.node_id.map(|id| id.to_string()), node_id(meta)))
        {
            let message = format!(
                "It has {}, but {} says node {}.",
                describe(meta),
                file.display(),
                config.node_id.unwrap_or(-1)
            );
            findings.push(conflict(dir, file.clone(), message));
        }
    }
    if findings.iter().all(|finding| finding.code != Code::IdentityConflict) {
        findings.extend(known.iter().find_map(|(dir, meta)| registered_to_another(node_facts, dir, meta)));
    }
    findings.extend(misplaced_metadata_log(node_facts));
}

/// An edit that makes every `meta.properties` agree on a new id leaves only the metadata to tell.
fn registered_to_another(node_facts: &NodeFacts, dir: &LogDir, meta: &MetaProperties) -> Option<Finding> {
    let (node_id, directory_id) = (meta.node_id?, meta.directory_id?);
    let brokers = node_facts.cluster.image()?.brokers.iter();
    let owners: Vec<_> =
        brokers.filter(|(_, broker)| broker.log_dirs.contains(&directory_id)).map(|(id, _)| *id).collect();
    let owner = owners.iter().min().filter(|_| !owners.contains(&node_id))?;
    let message = format!("It has {}, but the cluster's metadata has this directory on node {owner}.", describe(meta));
    let finding = Finding::new(Code::IdentityConflict, dir.path.join(META_PROPERTIES), message);
    Some(finding.effect(Effect::Unknown).next_start(format!(
        "as node {owner}, the broker exits. As node {node_id}, it disowns every partition that is not assigned to that id."
    )))
}

/// Only settings whose directories are the ones being read can tell.
fn misplaced_metadata_log(node_facts: &NodeFacts) -> Option<Finding> {
    let (file, config) = node_facts.node.config.as_ref()?;
    let wanted = Path::new(config.metadata_log_dir.as_ref().or(config.log_dirs.first())?);
    let expected = node_facts.node.dirs.iter().find(|dir| dir.path == wanted && dir.metadata_log().is_none())?;
    let message = format!("{} puts the metadata log in {}.", file.display(), expected.path.display());
    let finding = Finding::new(Code::IdentityConflict, &node_facts.node.metadata_log()?.path, message);
    let remedy = "Set metadata.log.dir to the directory that holds it. Without that, the first of log.dirs counts";
    Some(finding.related([file.clone()]).effect(Effect::Exits).remedy(remedy))
}

fn describe(meta: &MetaProperties) -> String {
    let node = meta.node_id.map_or("no node id".to_owned(), |id| format!("node {id}"));
    meta.cluster_id.as_ref().map_or(node.clone(), |cluster| format!("{node} of cluster {cluster:?}"))
}
