//! Whether the controllers elect a leader, and whose metadata it then has.

use std::sync::Arc;

use serde::Serialize;

use crate::facts::cluster::history::History;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::voters::{Ballot, Election, Member, position};
use crate::state::image::{Image, Partition};
use crate::state::replay::Replay;

#[derive(Clone, Debug)]
pub struct QuorumForecast {
    pub outcome: QuorumOutcome,
    /// Among all the voters whose metadata logs load, since a node that fails for another reason votes once it is repaired.
    pub election: Election,
    /// The voters that have a vote and will not start.
    pub failing: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum QuorumOutcome {
    Forms,
    Fails,
    /// It takes voters that were not given.
    Unknown,
}

impl QuorumForecast {
    /// `None` if no node knows the voters, as under ZooKeeper.
    pub(super) fn of(nodes: &[NodeSummary], histories: &[History]) -> Option<Self> {
        let mut election = Election::among(members(nodes))?;
        let is_live = nodes.iter().any(|node| node.start.as_ref().is_some_and(|start| start.is_live));
        if !is_live && has_acted_on_longest(&election, histories) {
            election.count_longest_as_committed();
        }
        let fails = |id: &i32| {
            nodes
                .iter()
                .any(|node| node.node_id == Some(*id) && node.start.as_ref().is_some_and(|it| it.starts == Some(false)))
        };
        let with_vote =
            || election.voters.iter().copied().filter(|id| election.without_vote.binary_search(id).is_err());
        let is_failing = |id: &i32| election.stopped.contains(id) || (fails(id) && !election.has_lost_majority());
        let running = || with_vote().filter(|id| !is_failing(id));
        let outcome = if running().count() < election.majority() {
            QuorumOutcome::Fails
        } else if running().filter(|id| election.unknown.binary_search(id).is_err()).count() < election.majority() {
            QuorumOutcome::Unknown
        } else {
            QuorumOutcome::Forms
        };
        Some(Self { outcome, failing: with_vote().filter(is_failing).collect(), election })
    }
}

/// Each different log that can win. Where voters were not given, the newest complete copy stands for theirs.
pub(super) fn possible_metadata<'a>(
    nodes: &'a [NodeSummary],
    quorum: Option<&'a QuorumForecast>,
) -> Vec<&'a Arc<Replay>> {
    let winners = quorum.map_or(&[][..], |quorum| quorum.election.winners());
    let mut logs: Vec<_> = winners.iter().map(|winner| &winner.replay).filter(|replay| replay.is_complete).collect();
    if logs.is_empty() || quorum.is_some_and(|quorum| !quorum.election.unknown.is_empty()) {
        let complete = members(nodes).filter_map(Member::replay).filter(|replay| replay.is_complete);
        logs.extend(complete.max_by_key(|replay| position(replay)));
    }
    logs.dedup_by_key(|replay| position(replay));
    logs
}

/// The partition in the metadata, if it is of the same topic.
pub fn registration<'a>(image: &'a Image, history: &History) -> Option<&'a Partition> {
    match history.topic_id {
        Some(id) => {
            image.topics.get(&id).filter(|it| it.name == history.name.topic)?.partitions.get(&history.name.partition)
        }
        None => image.partition(&history.name),
    }
}

/// A broker acts only on committed metadata. So a batch of a leader epoch that the longest log has, and a log that can win
/// does not, shows that the voters with the shorter logs have lost records.
fn has_acted_on_longest(election: &Election, histories: &[History]) -> bool {
    let Some((shortest, longest)) = election.winners().first().zip(election.longest()) else { return false };
    position(&shortest.replay) < position(&longest.replay)
        && histories.iter().any(|history| {
            let epoch_by = |ballot: &Ballot| registration(&ballot.replay.image, history).map(|it| it.leader_epoch);
            let written = history.replicas.iter().filter_map(|replica| replica.rank.log_end.epoch).max();
            epoch_by(shortest) < written.min(epoch_by(longest))
        })
}

fn members(nodes: &[NodeSummary]) -> impl Iterator<Item = &Member> + Clone {
    nodes.iter().filter_map(|node| Some(&node.start.as_ref()?.member))
}
