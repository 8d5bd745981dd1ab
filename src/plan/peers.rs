//! One replica among the others of its partition, as the cluster's facts and forecast show it.

use std::path::PathBuf;

use super::action::Reason;
use crate::facts::Fact;
use crate::facts::cluster::history::ReplicaHistory;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summary::{LossCause, ReplicaSummary};
use crate::facts::metadata::Replicas;
use crate::facts::partition::PartitionFacts;
use crate::forecast::cluster::{Candidate, PartitionElection, electable};
use crate::format::checkpoint::{EpochEntry, epoch_at};
use crate::format::names::CheckpointKind;
use crate::format::{Offset, OffsetRange};
use crate::sys::path::Shown;
use crate::words::{self, shell_path};

#[derive(Clone, Copy)]
pub struct Peers<'a> {
    pub nodes: &'a [NodeSummary],
    pub election: &'a PartitionElection,
    pub own: &'a ReplicaHistory,
}

impl<'a> Peers<'a> {
    pub fn others(&self) -> impl Iterator<Item = &'a ReplicaHistory> + use<'a> {
        let own = self.own.node;
        self.election.history.replicas.iter().filter(move |replica| replica.node != own)
    }

    /// Where no metadata tells, any replica can be elected.
    pub fn is_electable(&self) -> bool {
        self.election.candidates.is_none() || self.candidate().is_some()
    }

    /// Whether the metadata lets it be elected before it has fetched anything.
    pub fn can_lead_next(&self) -> bool {
        self.candidate().is_some_and(|candidate| candidate.reason != electable::Reason::Rejoins)
    }

    pub fn loses_committed_records_as_leader(&self) -> bool {
        self.candidate().and_then(|it| it.loss.as_ref()).is_some_and(|loss| !loss.committed.is_empty())
    }

    /// What it lacks, and cannot be left to fetch. A follower fetches only what comes after its log end.
    pub fn needed(&self, has_lost_tail: bool) -> OffsetSet {
        let end = self.diverges_at().unwrap_or(self.summary_of(self.own).offsets.end);
        let is_live = self.nodes.iter().any(|node| node.start.as_ref().is_some_and(|start| start.may_be_live));
        let needs_tail = (self.is_electable() && !is_live) || has_lost_tail || self.election.history.is_contested();
        self.own.lacks.within(Offset::ZERO..if needs_tail { Offset::MAX } else { end })
    }

    pub fn diverges_at(&self) -> Option<Offset> {
        self.own.divergence.map(|divergence| divergence.earliest)
    }

    /// The offset below which that node's batches may extend another log. In a conflict, neither history is spread.
    pub fn winning_below(&self, node: usize) -> Offset {
        let history = &self.election.history;
        let own = || history.replicas.iter().find(|replica| replica.node == node)?.divergence;
        let divergence = if history.is_contested() { history.first_difference } else { own() };
        divergence.map_or(Offset::MAX, |divergence| divergence.earliest)
    }

    pub fn on_node(&self, node: usize) -> Option<&'a ReplicaHistory> {
        self.others().find(|other| other.node == node)
    }

    pub fn summary_of(&self, replica: &ReplicaHistory) -> &'a ReplicaSummary {
        &self.nodes[replica.node].replicas[replica.replica].summary
    }

    /// Another replica that has some of these offsets intact, in this replica's history. `epochs` are this replica's.
    pub fn other_with(&self, offsets: &OffsetRange, epochs: &[EpochEntry]) -> Option<PathBuf> {
        let shared = offsets.start..offsets.end.min(self.diverges_at().unwrap_or(Offset::MAX));
        let has_some = |other: &&ReplicaHistory| {
            let first = other.intact.within(shared.clone()).span().map(|span| span.start);
            first.is_some_and(|first| !self.has_older_epoch(other, first, epochs))
        };
        self.others().find(has_some).map(|other| self.path_of(other))
    }

    /// Whether `other` has all that this replica has lost of the winning history, as this replica once had it.
    pub fn can_replace(&self, other: &ReplicaHistory, facts: &PartitionFacts) -> bool {
        let own_end = self.diverges_at().unwrap_or(Offset::MAX);
        let Some(end) = facts.losses.offsets().map(|lost| lost.end.min(own_end)).max() else { return true };
        // Above its high watermark, a later leader may have truncated what it had.
        let end = end.min(facts.entry(CheckpointKind::HighWatermark).unwrap_or(end));
        other.rank.log_end.end_offset >= end && !self.has_older_epoch(other, end - 1, facts.scan.epoch_entries())
    }

    /// Those of this replica's `others` whose nodes were not given.
    pub fn not_given(&self, others: &Fact<Replicas>) -> Vec<i32> {
        let ids = others.known().into_iter().flat_map(|others| others.in_sync.iter().chain(&others.out_of_sync));
        ids.copied().filter(|id| self.nodes.iter().all(|node| node.node_id != Some(*id))).collect()
    }

    /// Whether it is known what every replica of the partition has.
    pub fn are_all_read(&self, others: &Fact<Replicas>) -> bool {
        let is_read = |other: &ReplicaHistory| {
            let node = &self.nodes[other.node];
            let summary = &node.replicas[other.replica].summary;
            is_reliable(node)
                && !summary.has_unknown_end
                && summary.losses.iter().all(|it| it.cause != LossCause::Unread)
        };
        others.known().is_some()
            && self.not_given(others).is_empty()
            && self.others().all(is_read)
            && self.nodes.iter().all(|node| node.start.as_ref().is_some_and(|start| start.starts.is_some()))
    }

    /// How far this replica's history is committed, if some other replica's high watermark tells.
    pub fn committed_end(&self) -> Option<Offset> {
        let end = self.election.history.committed_end.min(self.diverges_at().unwrap_or(Offset::MAX));
        self.others().any(|it| self.summary_of(it).high_watermark.is_some()).then_some(end)
    }

    /// If two histories both have committed records: says so, and how to export each.
    pub fn conflict(&self) -> Option<Reason> {
        let history = &self.election.history;
        let loser = history.replicas.iter().find(|replica| !replica.diverged_committed.is_empty())?;
        let offset = loser.divergence?.earliest;
        let export = |replica: &ReplicaHistory| {
            let node = &self.nodes[replica.node];
            match &node.replicas[replica.replica].partition_dir {
                Some(at) => {
                    format!("`kafsck dump --records --format json --offset {offset}.. {}`", shell_path(&at.path))
                }
                None => format!(
                    "`kafsck dump --records --format json --offset {offset}.. {}` in the log directory that {} stands for",
                    words::shell_word(history.name.to_string()),
                    node.name.shown()
                ),
            }
        };
        Some(format!(
            "From offset {offset} the replicas have two histories, each with committed records that the other lacks. \
             Neither is chosen. Export them with {} and {}.",
            export(&history.replicas[0]),
            export(loser)
        ))
    }

    pub fn path_of(&self, replica: &ReplicaHistory) -> PathBuf {
        let node = &self.nodes[replica.node];
        node.path_of(&node.replicas[replica.replica])
    }

    /// The history of a replica that has lost its tail is told by its epoch file alone.
    fn has_older_epoch(&self, other: &ReplicaHistory, offset: Offset, epochs: &[EpochEntry]) -> bool {
        let theirs = self.summary_of(other).epoch_below(offset + 1);
        theirs.zip(epoch_at(epochs, offset)).is_some_and(|(theirs, ours)| theirs < ours)
    }

    fn candidate(&self) -> Option<&'a Candidate> {
        self.election.candidates.iter().flatten().find(|candidate| candidate.node == Some(self.own.node))
    }
}

/// A digest of version 1 does not say whether its broker was running, and a running broker's log changes.
pub fn is_reliable(node: &NodeSummary) -> bool {
    node.start.as_ref().is_some_and(|start| !start.may_be_live && !start.is_outdated)
}
