//! Committed offsets, with their lag behind the log end offsets.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::nodes::{Coverage, GivenNodes};
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Severity};
use crate::format::names::{OFFSETS_TOPIC, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{Offset, Timestamp};
use crate::state::caveat::Caveats;
use crate::state::group_events::Query;
use crate::state::groups::{self, Committed, CommittedOffset, ErasedOffset};

pub struct Groups {
    /// The time at which they stood so. `None` for the end of the log.
    pub at: Option<Timestamp>,
    /// Only some topics were asked for.
    pub is_narrowed: bool,
    pub offsets: Vec<CommittedOffset>,
    /// In transactions that have not ended.
    pub pending: Vec<CommittedOffset>,
    pub erased: Vec<ErasedOffset>,
    /// The groups that were asked for, and have committed nothing here.
    pub not_found: Vec<String>,
    pub coverage: Coverage,
    /// About the topics that the offsets are for.
    pub caveats: Caveats,
    bounds_by_partition: BTreeMap<TopicPartition, LogBounds>,
}

#[derive(Clone, Copy, Debug)]
pub struct LogBounds {
    pub log_start_offset: Offset,
    pub log_end_offset: Offset,
    topic_id: Option<Uuid>,
}

impl Groups {
    pub fn read(given: &GivenNodes, query: Query) -> Self {
        let only = given.partitions_for(OFFSETS_TOPIC, query.groups);
        let logs = given.coordinator_logs(OFFSETS_TOPIC, only.as_ref());
        let Committed { mut offsets, mut pending, mut erased, loaded_partitions } =
            groups::committed(given.store, &logs, query.at);
        for offsets in [&mut offsets, &mut pending] {
            offsets.retain(|it| query.wants(&it.group, &it.topic, it.partition));
        }
        erased.retain(|it| query.wants(&it.group, &it.topic, it.partition));
        let is_found =
            |name: &String| offsets.iter().any(|it| it.group == *name) || erased.iter().any(|it| it.group == *name);
        let mut found = Self {
            at: query.at,
            is_narrowed: query.topics.is_some(),
            not_found: query.groups.iter().filter(|name| !is_found(name)).cloned().collect(),
            offsets,
            pending,
            erased,
            coverage: given.coverage(OFFSETS_TOPIC, only.as_ref(), loaded_partitions),
            caveats: given.caveats.clone(),
            bounds_by_partition: BTreeMap::new(),
        };
        if query.at.is_some() {
            found.note_deleted_topics(given);
        }
        found
    }

    /// Whether these are all the offsets that were asked for, and none is older than it should be.
    pub fn is_complete(&self) -> bool {
        self.coverage.is_complete() && self.erased.is_empty() && self.caveats.is_complete()
    }

    /// An offset from before a topic was deleted means nothing in a new topic of that name.
    fn note_deleted_topics(&mut self, given: &GivenNodes) {
        let Some((replay, log)) = given.replay().filter(|it| it.is_complete).zip(given.metadata_log.as_ref()) else {
            return;
        };
        let is_deleted = |offset: &&CommittedOffset| match replay.image.topic_id(&offset.topic) {
            Some(current) => offset.topic_id.is_some_and(|id| id != current),
            None => true,
        };
        for topic in self.offsets.iter().filter(is_deleted).map(|offset| &offset.topic).collect::<BTreeSet<_>>() {
            let sentence = format!("Topic {topic} has been deleted since, so its offsets no longer apply");
            self.caveats.add(Severity::Warning, Code::NotChecked, &log.replica.at.path, sentence);
        }
    }

    /// Reads the tail of each partition that a group has an offset in.
    pub fn measure_lag(&mut self, given: &GivenNodes) {
        let consumed: FxHashSet<_> = self.offsets.iter().map(|offset| (&offset.topic, offset.partition)).collect();
        let consumed: BTreeSet<_> =
            consumed.into_iter().map(|(topic, partition)| TopicPartition { topic: topic.clone(), partition }).collect();
        let measure = |name: TopicPartition| {
            let (replica, facts) = given.best_replica(&name)?;
            let staleness = given.replay().and_then(|_| given.why_not_current(&replica));
            Some((name, replica.at, LogBounds::of(&facts), staleness))
        };
        for (name, at, bounds, staleness) in consumed.into_par_iter().filter_map(measure).collect::<Vec<_>>() {
            match bounds {
                Ok(bounds) => drop(self.bounds_by_partition.insert(name, bounds)),
                Err(why) => self.caveats.add(
                    Severity::Note,
                    Code::NotChecked,
                    &at.path,
                    format!("The lag here is unknown: {why}"),
                ),
            }
            if let Some(why) = staleness {
                self.caveats.add(
                    Severity::Note,
                    Code::NotChecked,
                    &at.path,
                    format!("The lag may be greater than this replica shows: {why}"),
                );
            }
        }
    }

    /// `None` unless the partition is on these disks, and has the topic id that the offset was committed for.
    pub fn bounds(&self, offset: &CommittedOffset) -> Option<LogBounds> {
        let bounds = self.bounds_by_partition.get(&partition_of(offset))?;
        offset.topic_id.zip(bounds.topic_id).is_none_or(|(wanted, found)| wanted == found).then_some(*bounds)
    }
}

impl LogBounds {
    fn of(facts: &PartitionFacts) -> Result<Self, &'static str> {
        if facts.scan.has_unknown_bytes() {
            return Err("the end of the log cannot be read");
        }
        Ok(Self {
            log_start_offset: facts.log_start.offset.unwrap_or_default(),
            log_end_offset: facts.scan.end_offset().ok_or("it has no segment")?,
            topic_id: facts.scan.known_topic_id(),
        })
    }

    /// Negative for an offset beyond the log's end.
    pub fn lag(&self, offset: Offset) -> Option<i64> {
        (offset.is_set()).then(|| self.log_end_offset - offset)
    }
}

fn partition_of(offset: &CommittedOffset) -> TopicPartition {
    TopicPartition { topic: offset.topic.clone(), partition: offset.partition }
}
