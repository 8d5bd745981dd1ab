//! Committed offsets, held against the partitions that they point into.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::caveat::{Caveats, Weight};
use super::cluster::{Cluster, Coverage};
use super::groups::{self, CommittedOffset};
use crate::format::Offset;
use crate::format::names::{OFFSETS_TOPIC, TopicPartition};
use crate::format::uuid::Uuid;
use crate::scan::tail::WithoutSnapshot;

pub struct Groups {
    pub offsets: Vec<CommittedOffset>,
    /// In transactions that have not ended.
    pub pending: Vec<CommittedOffset>,
    /// The groups that were asked for, and have committed nothing here.
    pub unfound: Vec<String>,
    pub coverage: Coverage,
    /// About the partitions that lag is measured in.
    pub caveats: Caveats,
    extents: BTreeMap<TopicPartition, Extent>,
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub log_start_offset: Offset,
    pub log_end_offset: Offset,
    topic_id: Option<Uuid>,
}

impl Groups {
    /// Those with these names, or all.
    pub fn read(cluster: &Cluster, names: &[String]) -> Self {
        let only = cluster.homes_of(OFFSETS_TOPIC, names);
        let mut committed = groups::committed(cluster.store, &cluster.partition_dirs(OFFSETS_TOPIC, only.as_ref()));
        for offsets in [&mut committed.offsets, &mut committed.pending] {
            offsets.retain(|offset| names.is_empty() || names.contains(&offset.group));
        }
        let is_unfound = |name: &&String| committed.offsets.iter().all(|offset| offset.group != **name);
        Self {
            unfound: names.iter().filter(is_unfound).cloned().collect(),
            offsets: committed.offsets,
            pending: committed.pending,
            coverage: cluster.coverage(OFFSETS_TOPIC, only.as_ref(), committed.loaded_partitions),
            caveats: Caveats::default(),
            extents: BTreeMap::new(),
        }
    }

    /// Reads the tail of each partition that a group has an offset in.
    pub fn measure_lag(&mut self, cluster: &Cluster) {
        let consumed: BTreeSet<_> = self.offsets.iter().map(partition_of).collect();
        let measure = |name: TopicPartition| {
            let (replica, tail) = cluster.tail(&name, WithoutSnapshot::LeaveUnknown)?;
            let extent =
                tail.map_err(|error| error.to_string()).and_then(|tail| match (&tail.damage, tail.end_offset) {
                    (Some((_, damage)), _) if !damage.is_certain() => Err(damage.to_string()),
                    (_, None) => Err("it has no segment".to_owned()),
                    (_, Some(log_end_offset)) => Ok(Extent {
                        log_start_offset: cluster.log_start_offset(&replica, &tail).unwrap_or_default(),
                        log_end_offset,
                        topic_id: cluster.topic_id_of(&replica),
                    }),
                });
            let staleness = cluster.metadata.as_ref().and_then(|_| cluster.why_not_current(&replica));
            Some((name, replica.at, extent, staleness))
        };
        for (name, at, extent, staleness) in consumed.into_par_iter().filter_map(measure).collect::<Vec<_>>() {
            match extent {
                Ok(extent) => drop(self.extents.insert(name, extent)),
                Err(why) => self.caveats.add(Weight::Note, &at.path, format!("The lag here is unknown: {why}")),
            }
            if let Some(why) = staleness {
                self.caveats.add(Weight::Note, &at.path, format!("The lag may be greater than this copy shows: {why}"));
            }
        }
    }

    /// `None` unless the partition is on these disks, and of the very topic that the offset was committed for.
    pub fn extent(&self, offset: &CommittedOffset) -> Option<Extent> {
        let extent = self.extents.get(&partition_of(offset))?;
        offset.topic_id.zip(extent.topic_id).is_none_or(|(wanted, found)| wanted == found).then_some(*extent)
    }
}

impl Extent {
    /// Negative for an offset beyond the log's end.
    pub fn lag(&self, offset: Offset) -> Option<i64> {
        (offset.is_set()).then(|| self.log_end_offset - offset)
    }
}

fn partition_of(offset: &CommittedOffset) -> TopicPartition {
    TopicPartition { topic: offset.topic.clone(), partition: offset.partition }
}
