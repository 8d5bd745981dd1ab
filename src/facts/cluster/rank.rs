//! Orders replicas as Kafka would: by the last batch's epoch, then by offset. A metadata log that does not replay comes
//! last, and so does a log whose end a later leader has replaced.

use super::node::Replicas;
use super::pair::{Evidence, stale_from};
use super::summary::{ReplicaSummary, Voter};
use crate::format::{LeaderEpoch, Offset};
use crate::state::image::Partition;

/// The last leader epoch and the log end offset. The greater one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogEnd {
    pub epoch: Option<LeaderEpoch>,
    pub end_offset: Offset,
}

#[derive(Clone, Copy, Debug)]
pub struct Rank {
    pub log_end: LogEnd,
    /// 1 for the best, and shared by equals. An observer's metadata log has none, nor has a replica whose end is not known.
    pub place: Option<usize>,
    /// Only for a metadata log, where its node and the quorum are known.
    pub is_voter: Option<bool>,
}

/// Each replica's rank, and the ids of the voters as the newest log that lists any has them.
/// `partition` is from the newest metadata.
pub fn rank(replicas: &Replicas, partition: Option<&Partition>) -> (Vec<Rank>, Vec<i32>) {
    let summaries = || replicas.iter().map(|(_, replica)| &replica.summary);
    let log_ends: Vec<_> = summaries().map(|summary| log_end(summary, summaries())).collect();
    let listing = summaries().zip(&log_ends).filter(|(summary, _)| !summary.voters.is_empty());
    let voters = listing.max_by_key(|(_, log_end)| **log_end).map(|(summary, _)| summary.voters.as_slice());
    let is_voter = |number: usize| {
        let (node, replica) = replicas[number];
        let (node_id, directory_id) = (node.node_id?, replica.summary.directory_id);
        let is_same_disk = |voter: &Voter| voter.directory_id.zip(directory_id).is_none_or(|(a, b)| a == b);
        Some(voters?.iter().any(|voter| voter.node_id == node_id && is_same_disk(voter)))
    };
    let sort_key = |number: usize| {
        let summary = &replicas[number].1.summary;
        let is_ranked = is_voter(number) != Some(false) && !summary.has_unknown_end;
        let is_superseded = summaries().any(|other| stale_from(summary, other).is_some())
            || partition.is_some_and(|partition| is_superseded(replicas, &log_ends, number, partition));
        is_ranked.then(|| (!summary.fails_replay && !is_superseded, log_ends[number], summary.is_intact()))
    };
    let sort_keys: Vec<_> = (0..replicas.len()).map(sort_key).collect();
    let rank = |number: usize| Rank {
        log_end: log_ends[number],
        place: sort_keys[number].map(|own| 1 + sort_keys.iter().flatten().filter(|other| **other > own).count()),
        is_voter: is_voter(number),
    };
    ((0..replicas.len()).map(rank).collect(), voters.into_iter().flatten().map(|voter| voter.node_id).collect())
}

/// A leader can fail before it commits anything, and its successor have a longer log of an older epoch. Until that one
/// appends, the failed leader has the latest epoch, though it will truncate those batches when it returns.
fn is_superseded(replicas: &Replicas, log_ends: &[LogEnd], number: usize, partition: &Partition) -> bool {
    let may_lead = |number: usize| {
        let lists = [&partition.isr, &partition.eligible_leaders, &partition.last_known_eligible_leaders];
        replicas[number].0.node_id.map(|id| lists.iter().any(|ids| ids.contains(&id)))
    };
    let own = &replicas[number].1.summary;
    let has_committed_others = |other: usize| {
        let theirs = &replicas[other].1.summary;
        Evidence::of(own, theirs).by_epochs.is_some_and(|divergence| {
            own.high_watermark.is_some_and(|own| own <= divergence.latest)
                && theirs.high_watermark > Some(divergence.latest)
        })
    };
    let mut older = (0..replicas.len()).filter(|other| log_ends[*other].epoch < log_ends[number].epoch);
    may_lead(number) == Some(false)
        && log_ends[number].epoch < Some(partition.leader_epoch)
        && older.any(|other| may_lead(other) == Some(true) && has_committed_others(other))
}

fn log_end<'a>(summary: &ReplicaSummary, all: impl Iterator<Item = &'a ReplicaSummary>) -> LogEnd {
    let end_offset = summary.intact_end_offset();
    let in_log = LogEnd { epoch: summary.epoch_below(end_offset), end_offset };
    match summary.snapshot.map(|id| LogEnd { epoch: Some(id.epoch), end_offset: id.end_offset }) {
        Some(in_snapshot) if in_log.epoch.is_some() || in_snapshot.end_offset >= end_offset => in_log.max(in_snapshot),
        // Retention may have deleted every batch. The other replicas then tell the epoch.
        _ if in_log.epoch.is_none() => {
            LogEnd { epoch: all.filter_map(|other| other.epoch_below(end_offset)).max(), end_offset }
        }
        _ => in_log,
    }
}
