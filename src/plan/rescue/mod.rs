//! Plans `rescue`: one snapshot, above every old offset and epoch, as the only content of every node's metadata log.
//!
//! The snapshot follows from the nodes' inventories and the surviving records alone. A rescue is all or nothing.

pub mod account;
mod backup;
mod configs;
mod files;
pub(super) mod given;
mod ids;
mod joined;
pub(super) mod need;
pub(super) mod partitions;
mod quorum;
pub mod request;
mod snapshot;
mod source;
pub(super) mod surviving;
mod topics;
pub mod undelete;
mod values;

use std::path::PathBuf;

use self::account::Accounting;
use self::files::Changes;
use self::given::{GivenNode, ensure_distinct};
use self::need::Cluster;
use self::quorum::Quorum;
use self::request::Request;
use self::snapshot::Snapshot;
use self::surviving::Surviving;
use self::undelete::offsets::GroupOffsets;
use super::actions::clean_shutdown;
use super::cluster::ClusterAssessment;
use super::draft::Draft;
use super::gate::{self, Approved};
use super::planner::Plan;
use crate::check::summarize;
use crate::compare::digest::Digest;
use crate::error::{Error, Result};
use crate::facts::options::Options;
use crate::scan::given::Node;
use crate::state::metadata_copy::{MetadataCopy, locate};
use crate::store::Store;

/// `nodes` and `digests` are one cluster, whatever their cluster ids.
pub fn plan(store: &Store, nodes: &[Node], digests: &[Digest], options: &Options, request: &Request) -> Result<Plan> {
    let before = ClusterAssessment::read(store, nodes, &[], options);
    let read =
        |path: &PathBuf| locate(store, path).and_then(|path| Ok((path.clone(), MetadataCopy::read(store, &path)?)));
    let supplied = request.metadata.iter().map(read).collect::<Result<Vec<_>>>()?;
    let alone = before.nodes.iter().filter(|_| !before.is_cluster());
    let alone = Vec::from_iter(alone.map(|node| summarize(&node.facts, &node.forecast, &node.report)));
    let local = before.nodes.iter().zip(before.summaries.iter().chain(&alone));
    let mut local = local.map(|(node, it)| GivenNode::local(store, &node.facts, it)).collect::<Result<Vec<_>>>()?;
    ensure_distinct(&mut local)?;
    let given = if digests.is_empty() { local } else { by_digests(local, digests, &supplied, request)? };
    let rescue = match given.iter().any(|node| node.inventory.starts_under_kraft) {
        true => rescue(store, &before, &given, &supplied, options, request)?,
        false => None,
    };
    Ok(rescue.unwrap_or_else(|| Plan::of(Approved::join(Vec::new()), before.report(), before.report())))
}

/// `None` if the cluster needs none.
fn rescue(
    store: &Store,
    before: &ClusterAssessment,
    nodes: &[GivenNode],
    supplied: &[(PathBuf, MetadataCopy)],
    options: &Options,
    request: &Request,
) -> Result<Option<Plan>> {
    let sources = source::sources(nodes, supplied);
    source::ensure_same_cluster(nodes, &sources)?;
    let surviving = Surviving::of(store, &sources, nodes)?;
    let mut topics = topics::choose(nodes, &surviving, request)?;
    let undeleted = undelete::choose(store, nodes, &sources, &surviving, &mut topics, request)?;
    let placements = partitions::place(store, nodes, &topics.served)?;
    let cluster = Cluster {
        nodes,
        sources: &sources,
        surviving: &surviving,
        topics: &topics.served,
        placements: &placements,
        undeleted: &undeleted,
        request,
    };
    let reasons = cluster.reasons();
    if reasons.is_empty() {
        return Ok(None);
    }
    let quorum = Quorum::of(nodes, &sources, &surviving, request)?;
    surviving.ensure_secrets()?;
    let snapshot = Snapshot::of(&cluster, &quorum)?;

    let changes = Changes { store, cluster: &cluster, quorum: &quorum, snapshot: &snapshot }.actions()?;
    let (group_offsets, appends) = GroupOffsets::of(store, &cluster)?;

    let (mut draft, mut actions) = (Draft::new(store), Vec::new());
    for (owner, action) in changes.into_iter().chain(appends) {
        actions.push((owner, action.unless_linked(store).map_err(|reason| Error::new(reason.trim_end_matches('.')))?));
    }
    draft.add(actions).map_err(Error::new)?;
    for node in before.nodes.iter().filter(|_| !undeleted.is_empty()) {
        draft.add(clean_shutdown::around_changed_logs(&draft.store, &node.facts, &draft.steps)).map_err(Error::new)?;
    }
    let after = draft.assess(before, options);
    let approved = gate::rescue::approve(before, &after, draft.store.planned(), &draft.steps, &cluster)?;
    let accounting = Accounting {
        cluster: &cluster,
        unserved: &topics.unserved,
        reasons: &reasons,
        quorum: &quorum,
        snapshot: &snapshot,
        group_offsets: &group_offsets,
    };
    Ok(Some(Plan { rescue: Some(accounting.account()), ..Plan::of(approved, before.report(), after.report()) }))
}

/// Empty if the interrupted run has rescued the nodes on this machine.
fn by_digests<'a>(
    local: Vec<GivenNode<'a>>,
    digests: &'a [Digest],
    supplied: &[(PathBuf, MetadataCopy)],
    request: &Request,
) -> Result<Vec<GivenNode<'a>>> {
    let mut nodes = digests.iter().map(GivenNode::of_digest).collect::<Result<Vec<_>>>()?;
    ensure_distinct(&mut nodes)?;
    let epoch = quorum::new_epoch(&nodes, &source::sources(&nodes, supplied))?;
    let new_snapshot = |own: &GivenNode| own.local?.metadata.replay.as_ref()?.snapshot.filter(|id| id.epoch == epoch);
    if request.is_resumed && local.iter().all(|own| new_snapshot(own).is_some()) {
        return Ok(Vec::new());
    }
    for own in local {
        if let Some(id) = new_snapshot(&own) {
            let cause = format!(
                "it is rescued already, with {}. If the other machines plan another snapshot, undo that rescue first",
                id.file_name()
            );
            return Err(Error::at(own.path, cause));
        }
        let lacks_digest =
            format!("give the digest of node {} too, so that every machine plans from the same digests", own.id);
        let digest =
            nodes.iter_mut().find(|node| node.id == own.id).ok_or_else(|| Error::at(own.path, lacks_digest))?;
        if !own.agrees_with(digest) {
            let cause =
                "its node has changed since it was saved. Save it again, and rescue every node with the new one";
            return Err(Error::at(digest.path, cause));
        }
        (digest.local, digest.path) = (own.local, own.path);
    }
    Ok(nodes)
}
