//! Which topics the new metadata has, and which directories belong to each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::given::{DirRef, GivenNode};
use super::ids;
use super::request::Request;
use super::surviving::Surviving;
use crate::error::{Error, Result};
use crate::facts::inventory::ListedDir;
use crate::format::names::{PartitionDirKind, is_legal_topic};
use crate::format::uuid::Uuid;
use crate::state::metadata_records::TopicRecords;

pub struct Topic {
    pub id: Uuid,
    pub name: String,
    /// `None` if only its directories show it.
    pub surviving: Option<TopicRecords>,
    pub dirs: Vec<DirRef>,
    /// Then its `-delete` directories are its replicas, and not what a reassignment left behind.
    pub was_deleted: bool,
    /// A broker has deleted a replica that the surviving metadata assigns to it, so there was later metadata.
    pub has_lost_deletion: bool,
}

pub struct Topics {
    /// Sorted by name.
    pub served: Vec<Topic>,
    pub unserved: Vec<(Topic, Unserved)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unserved {
    /// The metadata records that, or its directories are all `-delete`.
    Deleted,
    /// Its directories were `-stray` before the metadata was lost.
    Stray,
    /// Another topic has its name.
    NameTaken,
    IllegalName,
}

pub fn choose(nodes: &[GivenNode], surviving: &Surviving, request: &Request) -> Result<Topics> {
    let all = with_dirs(nodes, surviving);
    if let Some(id) = request.preferred.iter().find(|id| all.iter().all(|topic| topic.id != **id)) {
        return Err(Error::new(format!("--prefer {id}: no metadata and no directory has this topic id")));
    }
    let is_in_service = |at: DirRef| at.of(nodes).is_in_service() && at.is_used(nodes);
    let are_all_stray = surviving.records.topics.is_empty() && !DirRef::all(nodes).any(|(at, _)| is_in_service(at));
    // A log that is known from its first record would show the deletion of any topic that it ever had.
    let is_mistake = |at: &DirRef| match at.of(nodes).kind {
        PartitionDirKind::Live | PartitionDirKind::Future => true,
        PartitionDirKind::Stray => are_all_stray || surviving.brokers_since_format.contains(&nodes[at.node].id),
        PartitionDirKind::Delete => false,
    };
    let (mut by_name, mut unserved) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for topic in all {
        let has_stray = topic.dirs.iter().any(|at| at.of(nodes).kind == PartitionDirKind::Stray);
        let excluded = match () {
            _ if topic.surviving.is_some() => None,
            _ if !is_legal_topic(&topic.name) => Some(Unserved::IllegalName),
            _ if request.preferred.contains(&topic.id) => None,
            _ if surviving.deleted_topics.contains(&topic.id) => Some(Unserved::Deleted),
            _ if topic.dirs.iter().any(is_mistake) => None,
            _ => Some(if has_stray { Unserved::Stray } else { Unserved::Deleted }),
        };
        match excluded {
            Some(reason) => unserved.push((topic, reason)),
            None => by_name.entry(topic.name.clone()).or_default().push(topic),
        }
    }
    let claim = |topic: &Topic| {
        let has = |is_such: &dyn Fn(DirRef) -> bool| topic.dirs.iter().any(|at| is_such(*at));
        (request.preferred.contains(&topic.id), has(&is_in_service), has(&|at| at.is_used(nodes)))
    };
    let mut served = Vec::new();
    for (name, mut rivals) in by_name {
        rivals.sort_by_cached_key(|topic| Reverse((claim(topic), surviving.records.topic_id(&name) == Some(topic.id))));
        if let [first, second, ..] = &rivals[..]
            && claim(first) == claim(second)
            && claim(first) != Default::default()
        {
            return Err(ambiguous(nodes, first, second));
        }
        served.push(rivals.remove(0));
        unserved.extend(rivals.into_iter().map(|topic| (topic, Unserved::NameTaken)));
    }
    Ok(Topics { served, unserved })
}

/// Every topic that the metadata or a directory shows. Directories go by their topic id, as they do for the broker.
fn with_dirs(nodes: &[GivenNode], surviving: &Surviving) -> Vec<Topic> {
    let mut ids_by_name: HashMap<_, BTreeSet<_>> = HashMap::new();
    for (_, dir) in DirRef::all(nodes).filter(|(_, dir)| dir.kind != PartitionDirKind::Delete) {
        ids_by_name.entry((dir.topic(), dir.is_in_service())).or_default().extend(dir.summary.topic_id);
    }
    let id_of = |dir: &ListedDir| {
        let of_others = ids_by_name.get(&(dir.topic(), dir.is_in_service())).filter(|ids| ids.len() == 1);
        let in_metadata = surviving.records.topic_id(dir.topic()).filter(|_| dir.is_in_service());
        let known = dir.summary.topic_id.or_else(|| of_others?.first().copied()).or(in_metadata);
        known.unwrap_or_else(|| ids::derived(&format!("topic {}", dir.topic())))
    };
    let mut dirs: BTreeMap<_, Vec<_>> = surviving.records.topics.keys().map(|id| (*id, Vec::new())).collect();
    DirRef::all(nodes).for_each(|(at, dir)| dirs.entry(id_of(dir)).or_default().push(at));
    let topic = |(id, mut dirs): (Uuid, Vec<DirRef>)| {
        let is_deleted = surviving.deleted_topics.contains(&id);
        let surviving = surviving.records.topics.get(&id).cloned();
        let name = surviving.as_ref().map_or_else(|| commonest_name(nodes, &dirs), |topic| topic.name.clone());
        // The broker cuts a long name short when it adds a suffix. Any other name is that of a backup.
        dirs.retain(|at| {
            at.of(nodes).topic() == name || (at.of(nodes).may_have_cut_name() && name.starts_with(at.of(nodes).topic()))
        });
        let has_lost_deletion = surviving.as_ref().is_some_and(|records| deletes_assigned(nodes, records, &dirs));
        Topic { id, name, surviving, dirs, was_deleted: is_deleted || has_lost_deletion, has_lost_deletion }
    };
    dirs.into_iter().map(topic).collect()
}

/// A partition that was assigned to a broker again has a new directory beside the old one.
fn deletes_assigned(nodes: &[GivenNode], records: &TopicRecords, dirs: &[DirRef]) -> bool {
    let place = |at: &DirRef| (nodes[at.node].id, at.of(nodes).summary.name.partition);
    let deleted = dirs.iter().filter(|at| at.of(nodes).kind == PartitionDirKind::Delete).map(place);
    let mut assigned: HashSet<_> = deleted
        .filter(|(id, number)| records.partitions.get(number).is_some_and(|it| it.replicas.contains(id)))
        .collect();
    for at in dirs.iter().filter(|at| at.of(nodes).is_in_service()) {
        if assigned.is_empty() {
            break;
        }
        assigned.remove(&place(at));
    }
    !assigned.is_empty()
}

fn commonest_name(nodes: &[GivenNode], dirs: &[DirRef]) -> String {
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    dirs.iter()
        .map(|at| at.of(nodes))
        .for_each(|dir| *counts.entry((!dir.may_have_cut_name(), dir.topic())).or_default() += 1);
    let best = counts.into_iter().max_by_key(|((is_whole, name), count)| (*is_whole, *count, Reverse(name.len())));
    best.map_or_else(String::new, |((_, name), _)| name.to_owned())
}

fn ambiguous(nodes: &[GivenNode], first: &Topic, second: &Topic) -> Error {
    let describe = |topic: &Topic| {
        let example = topic.dirs.iter().find(|at| at.is_used(nodes));
        let example = example.map(|at| format!(" ({} on node {})", at.of(nodes).file_name, nodes[at.node].id));
        format!("{}{}", topic.id, example.unwrap_or_default())
    };
    Error::new(format!(
        "two topics are named {}: {} and {}. Give the id of the one to serve with --prefer. The other is kept as -stray",
        first.name,
        describe(first),
        describe(second)
    ))
}
