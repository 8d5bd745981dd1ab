//! What the copies of the metadata still have of a topic that the newest of them lacks.

use std::collections::{BTreeMap, HashMap};

use crate::error::{Error, Result};
use crate::format::Timestamp;
use crate::format::uuid::Uuid;
use crate::plan::rescue::source::Source;
use crate::state::metadata_copy::{Contents, deleted_topics};
use crate::state::metadata_records::{RemovedTopic, TopicRecords};
use crate::store::Store;
use crate::sys::path::Shown;

#[derive(Clone)]
pub struct Former {
    pub records: TopicRecords,
    pub deleted_at: Option<Timestamp>,
    /// The time up to which its copy replays, if that is before the deletion.
    pub known_until: Option<Timestamp>,
    is_redacted: bool,
}

impl From<RemovedTopic> for Former {
    fn from(RemovedTopic { records, time, is_redacted }: RemovedTopic) -> Self {
        Self { records, deleted_at: Some(time), known_until: None, is_redacted }
    }
}

pub struct FormerTopics<'a> {
    store: &'a Store,
    sources: &'a [Source<'a>],
    deleted_in_joined_log: &'a BTreeMap<Uuid, RemovedTopic>,
    /// By the number of a source, and whether they are its deleted topics. Each is read once.
    read: HashMap<(usize, bool), HashMap<Uuid, Former>>,
}

impl<'a> FormerTopics<'a> {
    pub fn new(
        store: &'a Store,
        sources: &'a [Source<'a>],
        deleted_in_joined_log: &'a BTreeMap<Uuid, RemovedTopic>,
    ) -> Self {
        Self { store, sources, deleted_in_joined_log, read: HashMap::new() }
    }

    /// As it was at its last deletion. Where no copy can be replayed up to that, from the newest that still has it.
    pub fn get(&mut self, id: Uuid) -> Result<Option<Former>> {
        if let Some(topic) = self.deleted_in_joined_log.get(&id) {
            return Ok(Some(topic.clone().into()));
        }
        let mut found = Vec::new();
        for (number, source) in self.sources.iter().enumerate() {
            let is_deleted = !source.copy.topic_ids.contains(&id);
            if is_deleted && !source.copy.removed_topics.contains(&id) {
                continue;
            }
            if !self.read.contains_key(&(number, is_deleted)) {
                let topics = if is_deleted { self.deleted_in(source)? } else { self.present_in(source)? };
                self.read.insert((number, is_deleted), topics);
            }
            found.extend(self.read[&(number, is_deleted)].get(&id).map(|former| (former.clone(), source)));
        }
        let claim =
            |(it, _): &(Former, _)| (it.deleted_at.or(it.known_until), it.deleted_at.is_some(), !it.is_redacted);
        match found.into_iter().max_by_key(claim) {
            Some((former, source)) if former.is_redacted => Err(Error::new(format!(
                "the configs of {} may have values that no digest holds. Copy {} of node {} to this machine, and give it \
                 with --metadata",
                former.records.name,
                source.path.shown(),
                source.node_id.unwrap_or(-1)
            ))),
            best => Ok(best.map(|(former, _)| former)),
        }
    }

    fn deleted_in(&self, source: &Source) -> Result<HashMap<Uuid, Former>> {
        let topics = match &source.local_path {
            Some(path) => deleted_topics(self.store, path)?,
            None => source.in_digest.map(|contents| contents.deleted_topics.clone()).unwrap_or_default(),
        };
        Ok(topics.into_iter().map(|(id, topic)| (id, topic.into())).collect())
    }

    fn present_in(&self, source: &Source) -> Result<HashMap<Uuid, Former>> {
        let Contents { records, time, is_redacted, .. } = source.contents(self.store, None)?;
        let former = |records| Former { records, deleted_at: None, known_until: Some(time), is_redacted };
        Ok(records.topics.into_iter().map(|(id, records)| (id, former(records))).collect())
    }
}
