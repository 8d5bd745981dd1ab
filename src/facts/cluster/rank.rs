//! Orders replicas as Kafka would: by the last batch's epoch, then by offset. A metadata log that does not replay comes last.

use super::node::Replicas;
use super::summary::{ReplicaSummary, Voter};
use crate::format::{LeaderEpoch, Offset};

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
pub fn rank(replicas: &Replicas) -> (Vec<Rank>, Vec<i32>) {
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
        is_ranked.then(|| (!summary.fails_replay, log_ends[number], summary.is_intact()))
    };
    let sort_keys: Vec<_> = (0..replicas.len()).map(sort_key).collect();
    let rank = |number: usize| Rank {
        log_end: log_ends[number],
        place: sort_keys[number].map(|own| 1 + sort_keys.iter().flatten().filter(|other| **other > own).count()),
        is_voter: is_voter(number),
    };
    ((0..replicas.len()).map(rank).collect(), voters.into_iter().flatten().map(|voter| voter.node_id).collect())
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
