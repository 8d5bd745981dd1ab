//! What an incident has cost, and what the next start can cost. A record counts once, however many replicas have it.

use super::map::{Map, Partition};
use super::replica::{RangeKind, Replica};
use crate::check::report::Report;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::forecast::cluster::PartitionElection;
use crate::format::names::{METADATA_TOPIC, PartitionDirKind};

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub records: u64,
    pub partitions: usize,
}

pub struct Stakes {
    /// Intact records that the loading of the logs discards or takes out of service.
    pub lost_at_start: Amount,
    /// Acknowledged ones that the worst elections lose.
    pub lost_in_elections: Amount,
    /// Committed ones in the histories that lose.
    pub diverged: Amount,
    /// Offsets that some replica had, and none of those given has.
    pub gone: Amount,
    /// Offsets that some replica has lost, and another has.
    pub restorable: Amount,
    pub in_strays: Amount,
    pub awaiting_deletion: Amount,
}

impl Stakes {
    pub fn of(report: &Report, map: &Map) -> Self {
        let of_topics = || map.partitions.iter().filter(|partition| partition.name.topic != METADATA_TOPIC);
        let by_largest = |count: &dyn Fn(&Replica) -> Option<u64>| {
            Amount::of(of_topics().filter_map(|partition| partition.replicas.iter().filter_map(count).max()))
        };
        let in_directories = |kind| by_largest(&|replica| replica.records.filter(|_| replica.kind == Some(kind)));
        let elections = || report.clusters.iter().flat_map(|cluster| &cluster.forecast.partitions);
        let worst_loss = |election: &PartitionElection| {
            let loss = election.worst()?.loss.as_ref().filter(|_| !election.history.is_contested())?;
            Some(loss.acknowledged().offset_count())
        };
        let diverged = |election: &PartitionElection| {
            election.history.replicas.iter().map(|replica| replica.diverged_committed.offset_count()).max()
        };
        let holes: Vec<_> = of_topics().map(holes).collect();
        Self {
            lost_at_start: by_largest(&|replica| Some(replica.lost_records)),
            lost_in_elections: Amount::of(elections().filter_map(worst_loss)),
            diverged: Amount::of(elections().filter_map(diverged)),
            gone: Amount::of(holes.iter().map(|(gone, _)| *gone)),
            restorable: Amount::of(holes.iter().map(|(_, restorable)| *restorable)),
            in_strays: in_directories(PartitionDirKind::Stray),
            awaiting_deletion: in_directories(PartitionDirKind::Delete),
        }
    }
}

impl Amount {
    /// From a count for each partition.
    fn of(counts: impl Iterator<Item = u64>) -> Self {
        counts.filter(|count| *count > 0).fold(Self::default(), |sum, count| Self {
            records: sum.records.saturating_add(count),
            partitions: sum.partitions + 1,
        })
    }
}

/// How many offsets of its replicas' holes no replica has, and how many some replica has.
fn holes(partition: &Partition) -> (u64, u64) {
    let replicas = || partition.replicas.iter().filter(|replica| !replica.is_leftover());
    let mut gone = replicas().fold(OffsetSet::default(), |all, replica| all.with(&replica.holes()));
    let all = gone.offset_count();
    for replica in replicas().filter(|_| all > 0) {
        let other_or_none = replica.holes().with(&replica.marked(&[RangeKind::Diverged]));
        gone = gone.without(&OffsetSet::of(replica.offsets.clone()).without(&other_or_none));
    }
    (gone.offset_count(), all - gone.offset_count())
}
