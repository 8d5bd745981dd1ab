//! Committed offsets, with their lag behind the log end offsets.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::nodes::{Coverage, GivenNodes};
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Severity};
use crate::format::Offset;
use crate::format::names::{OFFSETS_TOPIC, TopicPartition};
use crate::format::uuid::Uuid;
use crate::state::caveat::Caveats;
use crate::state::groups::{self, CommittedOffset};

pub struct Groups {
    pub offsets: Vec<CommittedOffset>,
    /// In transactions that have not ended.
    pub pending: Vec<CommittedOffset>,
    /// The groups that were asked for, and have committed nothing here.
    pub not_found: Vec<String>,
    pub coverage: Coverage,
    /// About the partitions that lag is measured in.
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
    /// Those with these names, or all.
    pub fn read(given: &GivenNodes, names: &[String]) -> Self {
        let only = given.partitions_for(OFFSETS_TOPIC, names);
        let mut committed = groups::committed(given.store, &given.partition_dirs(OFFSETS_TOPIC, only.as_ref()));
        for offsets in [&mut committed.offsets, &mut committed.pending] {
            offsets.retain(|offset| names.is_empty() || names.contains(&offset.group));
        }
        let is_not_found = |name: &&String| committed.offsets.iter().all(|offset| offset.group != **name);
        Self {
            not_found: names.iter().filter(is_not_found).cloned().collect(),
            offsets: committed.offsets,
            pending: committed.pending,
            coverage: given.coverage(OFFSETS_TOPIC, only.as_ref(), committed.loaded_partitions),
            caveats: Caveats::default(),
            bounds_by_partition: BTreeMap::new(),
        }
    }

    /// Reads the tail of each partition that a group has an offset in.
    pub fn measure_lag(&mut self, given: &GivenNodes) {
        let consumed: BTreeSet<_> = self.offsets.iter().map(partition_of).collect();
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
