//! `--undelete`: serves a topic again from directories that are out of service, under its old name or another.

pub mod account;
mod former;
pub mod offsets;

use std::cmp::Reverse;
use std::collections::HashSet;

use self::former::{Former, FormerTopics};
use super::configs::is_tiered;
use super::given::{DirRef, GivenNode};
use super::ids;
use super::request::{Request, Undelete};
use super::source::Source;
use super::surviving::Surviving;
use super::topics::{Topic, Topics};
use super::values::{RETENTION_BYTES, RETENTION_MS};
use crate::error::{Error, Result};
use crate::format::Timestamp;
use crate::format::names::{INTERNAL_TOPICS, is_legal_topic};
use crate::format::uuid::Uuid;
use crate::state::metadata_records::TopicRecords;
use crate::store::Store;
use crate::words::{self, counted, shell_word};

/// Kafka's value for "the same as the topic's retention".
const AS_RETENTION: &str = "-2";

pub struct Undeleted {
    /// In the new metadata.
    pub name: String,
    pub id: Uuid,
    pub former_name: String,
    /// It differs where that id is still in use.
    pub former_id: Uuid,
    pub deleted_at: Option<Timestamp>,
    /// Its configs come from a copy that ends at this time, before the deletion.
    pub known_until: Option<Timestamp>,
    pub is_tiered: bool,
}

struct Undeleting<'a> {
    nodes: &'a [GivenNode<'a>],
    request: &'a Request,
    formers: FormerTopics<'a>,
    topics: &'a mut Topics,
}

/// Adds the requested topics to those that are served.
pub fn choose(
    store: &Store,
    nodes: &[GivenNode],
    sources: &[Source],
    surviving: &Surviving,
    topics: &mut Topics,
    request: &Request,
) -> Result<Vec<Undeleted>> {
    let formers = FormerTopics::new(store, sources, &surviving.deleted_in_joined_log);
    let mut undeleting = Undeleting { nodes, request, formers, topics };
    let mut undeleted: Vec<Undeleted> = Vec::new();
    for wanted in &request.undelete {
        if request.is_resumed && undeleting.is_served(wanted) {
            continue;
        }
        let id = undeleting.find(wanted)?;
        if undeleted.iter().any(|earlier| earlier.id == id) {
            return Err(Error::new(format!("--undelete names the topic {} twice", shell_word(&wanted.topic))));
        }
        undeleted.push(undeleting.undelete(id, wanted)?);
    }
    topics.served.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(undeleted)
}

impl Undeleting<'_> {
    fn undelete(&mut self, former_id: Uuid, wanted: &Undelete) -> Result<Undeleted> {
        let mut topic = self.take(former_id, wanted)?;
        let former = if topic.surviving.is_some() { None } else { self.formers.get(former_id)? };
        let (deleted_at, known_until) = former.as_ref().map_or((None, None), |it| (it.deleted_at, it.known_until));
        topic.surviving = topic.surviving.or(former.map(|former| former.records));
        let former_name = match &topic.surviving {
            Some(records) => records.name.clone(),
            None if wanted.topic.starts_with(&topic.name) && self.may_have_cut_name(&topic) => wanted.topic.clone(),
            None => topic.name.clone(),
        };
        topic.name = wanted.new_name.clone().unwrap_or_else(|| former_name.clone());
        self.ensure_free(&topic, &former_name)?;
        if let Some(records) = topic.surviving.as_mut().filter(|_| known_until.is_some() || topic.id != former_id) {
            // Its retention may have been raised since, or is that of another log, whose records are newer.
            records.configs.extend([RETENTION_MS, RETENTION_BYTES].map(|key| (key.to_owned(), "-1".to_owned())));
        }
        let is_tiered = topic.surviving.as_mut().is_some_and(keep_local_segments);
        let (name, id) = (topic.name.clone(), topic.id);
        self.topics.served.push(Topic { was_deleted: true, ..topic });
        Ok(Undeleted { name, id, former_name, former_id, deleted_at, known_until, is_tiered })
    }

    /// Whether a topic has the name or the id that is asked for, in the metadata and on the disks.
    fn is_served(&self, Undelete { topic, new_name }: &Undelete) -> bool {
        let is_it = |it: &&Topic| match new_name {
            Some(name) => it.name == *name,
            None => it.name == *topic || Some(it.id) == Uuid::parse(topic),
        };
        let served = self.topics.served.iter().find(is_it);
        served.is_some_and(|it| it.surviving.is_some() && !it.has_lost_deletion)
    }

    /// The id of the one topic that is meant.
    fn find(&mut self, wanted: &Undelete) -> Result<Uuid> {
        let (nodes, wanted_id) = (self.nodes, Uuid::parse(&wanted.topic));
        let served = self.topics.served.iter().map(|topic| (topic, true));
        let mut found = Vec::new();
        for (topic, is_served) in served.chain(self.topics.unserved.iter().map(|(topic, _)| (topic, false))) {
            let is_named = match () {
                _ if Some(topic.id) == wanted_id => true,
                _ if topic.surviving.is_some() || !self.may_have_cut_name(topic) => topic.name == wanted.topic,
                _ if !wanted.topic.starts_with(&topic.name) => false,
                _ => self.formers.get(topic.id)?.is_none_or(|former| former.records.name == wanted.topic),
            };
            let is_preferred = self.request.preferred.contains(&topic.id);
            let unused = || topic.dirs.iter().filter(|at| is_preferred || !is_served || !at.of(nodes).is_in_service());
            if is_named && unused().next().is_some() {
                found.push(((is_preferred, unused().any(|at| at.is_used(nodes)), !is_served), topic));
            }
        }
        found.sort_by_key(|(claim, _)| Reverse(*claim));
        let best = found.chunk_by(|a, b| a.0 == b.0).next().unwrap_or_default();
        let name = shell_word(&wanted.topic);
        match best {
            [(_, topic)] => Ok(topic.id),
            [] => Err(Error::new(format!(
                "--undelete {name}: no node that was given has a -delete or -stray directory of this topic. A broker erases a \
                 -delete directory after a minute, and at its next start"
            ))),
            rivals => {
                let describe = |(_, topic): &(_, &Topic)| {
                    let deleted_at = self.formers.get(topic.id)?.and_then(|former: Former| former.deleted_at);
                    let deletion =
                        deleted_at.map_or(String::new(), |time| format!(", deleted at {}", words::time(time)));
                    let end = topic.dirs.iter().map(|at| at.of(nodes).summary.offsets.end).max().unwrap_or_default();
                    Ok(format!("{} (up to offset {end}{deletion})", topic.id))
                };
                let ids = rivals.iter().map(describe).collect::<Result<Vec<_>>>()?.join(", ");
                Err(Error::new(format!(
                    "--undelete {name}: {} have had this name: {ids}. Give --undelete the id of the one to serve",
                    counted(rivals.len(), "topic")
                )))
            }
        }
    }

    /// Takes it out of the topics. One that is served gives up only its directories that are out of service.
    fn take(&mut self, id: Uuid, wanted: &Undelete) -> Result<Topic> {
        let (nodes, Topics { served, unserved }) = (self.nodes, &mut *self.topics);
        if let Some((topic, _)) = unserved.extract_if(.., |(topic, _)| topic.id == id).next() {
            return Ok(topic);
        }
        let number = served.iter().position(|topic| topic.id == id).expect("`find` gives the id of one of the topics");
        let topic = &mut served[number];
        let (in_service, others): (Vec<DirRef>, _) = topic.dirs.iter().partition(|at| at.of(nodes).is_in_service());
        let partition = |at: &DirRef| at.of(nodes).summary.name.partition;
        let in_use: HashSet<_> = in_service.iter().filter(|at| at.is_used(nodes)).map(partition).collect();
        match wanted.new_name.as_ref().filter(|name| **name != topic.name) {
            _ if self.request.preferred.contains(&id) && topic.surviving.is_none() => Ok(served.remove(number)),
            None if topic.has_lost_deletion => Ok(served.remove(number)),
            Some(_) if topic.has_lost_deletion && in_use.is_empty() => Ok(served.remove(number)),
            Some(name) if !others.is_empty() && (topic.surviving.is_some() || !in_service.is_empty()) => {
                topic.dirs = in_service;
                let (id, name) = (ids::derived(&format!("topic {id} as {name}")), topic.name.clone());
                let has_lost_deletion = std::mem::take(&mut topic.has_lost_deletion);
                Ok(Topic {
                    id,
                    name,
                    surviving: topic.surviving.clone(),
                    dirs: others,
                    was_deleted: false,
                    has_lost_deletion,
                })
            }
            _ if others.iter().all(|at| in_use.contains(&partition(at))) => Err(Error::new(format!(
                "--undelete {}: this topic is in service. To serve its -delete and -stray directories as another topic, add --as NAME",
                shell_word(&wanted.topic)
            ))),
            _ => Ok(served.remove(number)),
        }
    }

    /// As the controller would for a new topic.
    fn ensure_free(&self, topic: &Topic, former_name: &str) -> Result<()> {
        let name = &topic.name;
        if !is_legal_topic(name) || (name != former_name && INTERNAL_TOPICS.contains(&name.as_str())) {
            return Err(Error::new(format!(
                "{name:?} cannot be the name of a topic. Give --as up to 249 letters, digits, dots, dashes and underscores, \
                 and not the name of one of Kafka's internal topics"
            )));
        }
        let in_metrics = |name: &str| name.replace('.', "_");
        match self.topics.served.iter().find(|other| in_metrics(&other.name) == in_metrics(name)) {
            None => Ok(()),
            Some(other) if other.name != *name => {
                Err(Error::new(format!("{name} collides with the topic {}. Give another name with --as", other.name)))
            }
            Some(_) if name != former_name => {
                Err(Error::new(format!("a topic named {name} exists. Give --as another name")))
            }
            Some(other) => Err(Error::new(format!(
                "another topic is named {name} now, with id {}. Add --as NAME to serve both, or --prefer={} to take the name \
                 back and keep the new topic as -stray",
                other.id, topic.id
            ))),
        }
    }

    fn may_have_cut_name(&self, topic: &Topic) -> bool {
        topic.dirs.iter().all(|at| at.of(self.nodes).may_have_cut_name())
    }
}

/// Whether the topic is tiered. Its leaders deleted its remote segments, but `__remote_log_metadata` still counts their
/// offsets as copied, so local retention would delete the only copies.
fn keep_local_segments(records: &mut TopicRecords) -> bool {
    let is_tiered = is_tiered(&records.configs);
    if is_tiered {
        let keys = ["local.retention.ms", "local.retention.bytes"];
        records.configs.extend(keys.map(|key| (key.to_owned(), AS_RETENTION.to_owned())));
    }
    is_tiered
}
