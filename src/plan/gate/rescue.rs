//! The gate for a rescue, which affects every partition of the cluster.
//!
//! The forecast before it is no measure, since that start would serve nothing. So each leader must keep all that any disk
//! has, and the new metadata, replayed as a node would, must have all that survives.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::approve::{Approved, unknown};
use super::view::{Harm, View, describe, remove};
use super::{records, transactions};
use crate::error::{Error, Result};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::inventory::listed_dirs;
use crate::finding::{Code, Effect, Severity};
use crate::forecast::cluster::electable::Reason;
use crate::format::names::{META_PROPERTIES, PartitionDirKind};
use crate::plan::action::{Grade, Step};
use crate::plan::assessment::Assessment;
use crate::plan::cluster::ClusterAssessment;
use crate::plan::rescue::given::DirRef;
use crate::plan::rescue::need::Cluster;
use crate::plan::rescue::partitions::is_verified;
use crate::state::image::{Image, TOPIC_RESOURCE};
use crate::store::edit::Edit;
use crate::store::overlay::Overlay;
use crate::words;

/// What a rescue is there to end.
const OF_METADATA: [Code; 6] = [
    Code::MetadataEmpty,
    Code::PartitionUnknown,
    Code::LeaderEpochAhead,
    Code::ProducerIdAhead,
    Code::QuorumLost,
    Code::IdentityConflict,
];

type Harms = Vec<(PathBuf, Harm)>;

/// `after` are the nodes with `overlay`, and `steps` describe it.
pub fn approve(
    before: &ClusterAssessment,
    after: &ClusterAssessment,
    overlay: &Overlay,
    steps: &[Step],
    cluster: &Cluster,
) -> Result<Approved> {
    let renamed: HashMap<_, _> = (overlay.edits())
        .filter_map(
            |(_, edit)| if let Edit::Rename { from, to } = edit { Some((from.as_path(), to.as_path())) } else { None },
        )
        .collect();
    let mut harms = among_replicas(cluster);
    for (old, new) in before.nodes.iter().zip(&after.nodes) {
        harms.extend(in_partitions(old, new, &renamed));
        harms.extend(at_start(new));
        harms.extend(before.nodes.iter().find_map(|source| forgotten(source, new, cluster)));
    }
    harms.extend(in_elections(after).filter(|_| harms.is_empty()));
    harms.sort_by_key(|(_, harm)| matches!(harm, Harm::AtNextStart(_)));

    let mut stated = Vec::new();
    for (path, harm) in &harms {
        let more = if harms.len() > 1 {
            format!(" There are {} such problems.", words::grouped(harms.len()))
        } else {
            String::new()
        };
        match harm {
            Harm::AtNextStart(harm) if cluster.request.allow_data_loss => {
                stated.push(Step::new(Grade::Lossy, path, format!("After this plan, the next start would {harm}.")));
            }
            Harm::AtNextStart(harm) => {
                let advice = "Run `kafsck repair` on the cluster first, or add --allow-data-loss";
                return Err(Error::at(path, format!("after a rescue, the next start would {harm}.{more} {advice}")));
            }
            Harm::Forbidden(harm) => {
                return Err(Error::at(path, format!("a rescue would {harm}.{more} Nothing was changed")));
            }
        }
    }
    let blocked_dirs =
        before.nodes.iter().flat_map(|node| &node.facts.given.dirs).map(|dir| dir.path.clone()).collect();
    Ok(Approved { overlay: overlay.clone(), steps: [&stated, steps].concat(), blocked_dirs })
}

/// What every machine sees alike, so that all refuse or none.
fn among_replicas(Cluster { nodes, surviving, topics, placements, .. }: &Cluster) -> Harms {
    let local_dirs = Vec::from_iter(nodes.iter().map(|node| std::cell::LazyCell::new(|| node.local.map(listed_dirs))));
    let path = |at: DirRef| match &*local_dirs[at.node] {
        Some(dirs) => dirs[at.dir].path().to_owned(),
        None => nodes[at.node].path.join(&at.of(nodes).file_name),
    };
    let listed = |offsets: &OffsetSet| words::some_of(offsets.iter().map(|range| words::offsets(&range)));
    let of_gaps =
        surviving.gaps.iter().map(|(path, _)| (path.clone(), "lack the metadata that is damaged here".to_owned()));
    let of_partitions = placements.iter().filter_map(|placement| {
        let leader = *placement.dirs.first()?;
        let (at, harm) = match (&placement.contested, placement.unread) {
            (Some((at, offsets)), _) => {
                (*at, format!("truncate the committed {}, since another history wins", listed(offsets)))
            }
            (_, Some(at)) => (at, "truncate or serve a log that could not be read to its end".to_owned()),
            _ if !placement.lacking.is_empty() => {
                (leader, format!("elect this replica, though only others have {}", listed(&placement.lacking)))
            }
            _ if !is_verified(&leader.of(nodes).summary) => {
                (leader, "elect this damaged replica, since none is better".to_owned())
            }
            _ => return None,
        };
        Some((path(at), harm))
    });
    let erased = topics.iter().zip(placements.chunk_by(|a, b| a.topic == b.topic)).flat_map(|(topic, placements)| {
        topic.dirs.iter().filter(move |at| {
            let dir = at.of(nodes);
            let served = placements.get(dir.summary.name.partition as usize).map_or(&[][..], |it| &it.dirs);
            let is_ahead = served.first().is_some_and(|leader| leader.of(nodes).log_end() < dir.log_end());
            dir.kind == PartitionDirKind::Delete && !served.contains(at) && is_ahead
        })
    });
    let erased = erased.map(|at| (path(*at), "erase this directory, which goes further than the leader's".to_owned()));
    of_gaps.chain(of_partitions).chain(erased).map(|(path, harm)| (path, Harm::AtNextStart(harm))).collect()
}

/// Every directory keeps its records, the broker serves each that is in service, and a leader loads all that it has.
fn in_partitions(before: &Assessment, after: &Assessment, renamed: &HashMap<&Path, &Path>) -> Harms {
    let now: HashMap<_, _> = View::all(after).map(|view| (view.facts.path(), view)).collect();
    let image = after.facts.metadata.complete_image().known().copied();
    let compare = |old: View| {
        let path = old.facts.path();
        let Some(new) = now.get(renamed.get(path).unwrap_or(&path)).copied() else {
            return Some(Harm::Forbidden("remove the partition".to_owned()));
        };
        let mut removed = old.intact();
        remove(&mut removed, new.intact());
        let partition = image.and_then(|image| image.partition(&new.facts.name().partition));
        let leads = partition.zip(after.facts.given.id()).is_some_and(|(partition, id)| partition.isr.contains(&id));
        match new.facts.name().kind {
            _ if !removed.is_empty() => {
                Some(Harm::Forbidden(format!("remove intact records, at {}", describe(&removed))))
            }
            PartitionDirKind::Live if new.is_unserved() => {
                Some(Harm::Forbidden("leave it out of the metadata".to_owned()))
            }
            PartitionDirKind::Live if leads => {
                records::once_loaded(new).or_else(|| transactions::once_loaded(new)).or_else(|| unknown(new))
            }
            _ => None,
        }
    };
    let of_topics = View::all(before).filter(|view| !view.facts.name().is_metadata_log());
    of_topics.filter_map(|old| Some((old.facts.path().to_owned(), compare(old)?))).collect()
}

/// A node that fails for a reason of its own can be repaired afterwards. Its metadata and its identity must be right.
fn at_start(after: &Assessment) -> Option<(PathBuf, Harm)> {
    let log = after.facts.given.metadata_path();
    let is_rescues = |path: &Path| path.starts_with(log) || path.ends_with(META_PROPERTIES);
    let stops = |path: &Path| after.forecast.effect_of(path).is_some_and(|effect| effect != Effect::Unknown);
    let finding = after.report.findings().iter().find(|finding| {
        finding.severity == Severity::Error
            && (OF_METADATA.contains(&finding.code) || (is_rescues(&finding.path) && stops(&finding.path)))
    })?;
    let harm = format!("leave {}: {}", finding.code(), finding.message.trim_end_matches('.'));
    Some((finding.path.clone(), Harm::Forbidden(harm)))
}

/// Compares two replays, so it does not rest on the records that the snapshot was made from.
fn forgotten(source: &Assessment, after: &Assessment, cluster: &Cluster) -> Option<(PathBuf, Harm)> {
    let (path, surviving) = (source.facts.given.metadata_path(), cluster.surviving);
    let is_used = !surviving.is_spliced && surviving.sources.iter().any(|it| it.path == path && it.copy.is_complete);
    let old = &source.facts.metadata.replay.as_ref().filter(|_| is_used)?.image;
    let empty = Image::default();
    let new = after.facts.metadata.complete_image().known().copied().unwrap_or(&empty);
    let acls: BTreeSet<_> = new.acls.values().collect();
    let has_configs = |kind: i8, name: &String| {
        let is_replaced =
            kind == TOPIC_RESOURCE && (old.topic_id(name).is_none() || old.topic_id(name) != new.topic_id(name));
        let kept = new.configs.get(&kind).and_then(|resources| resources.get(name));
        is_replaced || old.configs[&kind][name].keys().all(|key| kept.is_some_and(|kept| kept.contains_key(key)))
    };
    let checks = [
        ("a topic", old.topics.values().all(|topic| new.topic_id(&topic.name).is_some())),
        ("a config", old.configs.iter().all(|(kind, resources)| resources.keys().all(|name| has_configs(*kind, name)))),
        ("an ACL", old.acls.values().all(|acl| acls.contains(acl))),
        ("a SCRAM credential", old.scram_credentials.keys().all(|key| new.scram_credentials.contains_key(key))),
        ("a quota", old.quotas.keys().all(|entity| new.quotas.contains_key(entity))),
        ("a delegation token", old.delegation_tokens.keys().all(|id| new.delegation_tokens.contains_key(id))),
        ("producer ids", old.next_producer_id <= new.next_producer_id),
    ];
    let (what, _) = checks.into_iter().find(|(_, is_kept)| !is_kept)?;
    Some((path.to_owned(), Harm::Forbidden(format!("forget {what} that this log has"))))
}

/// With `unclean.leader.election.enable`, whichever replica starts first is elected.
fn in_elections(after: &ClusterAssessment) -> Option<(PathBuf, Harm)> {
    after.forecast.iter().flat_map(|forecast| &forecast.partitions).find_map(|election| {
        let mut losses = election.with_losses();
        let (candidate, _) =
            losses.find(|(candidate, loss)| candidate.reason == Reason::Unclean && loss.is_harmful())?;
        let harm = format!("lose records if it elects broker {}, as an unclean leader election may", candidate.node_id);
        Some((election.history.name.to_string().into(), Harm::AtNextStart(harm)))
    })
}
