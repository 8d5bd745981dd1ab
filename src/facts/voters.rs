//! A node's place in the controller quorum, and the metadata logs that can win its election.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::format::settings::Roles;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset};
use crate::scan::given::Node;
use crate::scan::partition::PartitionScan;
use crate::scan::stored::Stored;
use crate::state::replay::Replay;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    SoleVoter,
    /// One of several.
    Voter,
    /// It only copies the metadata log.
    Observer,
}

/// What the election needs to know of a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub node_id: Option<i32>,
    pub directory_ids: Vec<Uuid>,
    /// As this node knows them.
    pub voters: Option<Vec<i32>>,
    pub log: MetadataLog,
    /// How far that log once went, by any sign. `None` for an empty one, which may have replaced any log.
    pub reached: Option<Position>,
    /// That log has no segment, though its other files show that it had some.
    #[serde(default)]
    pub has_lost_segments: bool,
    /// `None` if `quorum-state` or the log cannot be read.
    #[serde(default)]
    pub election_state: Option<ElectionState>,
}

/// What a voter makes of its `quorum-state` as it starts.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ElectionState {
    pub epoch: LeaderEpoch,
    pub knows_leader: bool,
    /// It voted for itself and lost, and its log has the winner's records. It starts as a candidate of that epoch.
    pub is_defeated_candidate: bool,
}

/// A node's metadata log at its next start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MetadataLog {
    /// It was not given, or could not be read.
    Unknown,
    /// The node exits, and so casts no vote.
    StopsNode,
    /// After any truncation.
    Loads(#[serde(with = "super::stored_replay")] Arc<Replay>),
}

/// What follows when all the voters start. A voter grants its vote to any log that is not behind its own.
#[derive(Clone, Debug)]
pub struct Election {
    /// Sorted, as are the next three.
    pub voters: Vec<i32>,
    /// The voters that were not given, or whose metadata logs are not known.
    pub unknown: Vec<i32>,
    /// Those that were formatted anew. A dynamic quorum knows a voter by its directory id.
    pub without_vote: Vec<i32>,
    /// Those that exit.
    pub stopped: Vec<i32>,
    /// The rest, the shortest log first.
    ballots: Vec<Ballot>,
}

#[derive(Clone, Debug)]
pub struct Ballot {
    pub voter: i32,
    pub replay: Arc<Replay>,
    reached: Option<Position>,
    state: Option<ElectionState>,
}

/// The last epoch and the end offset of a metadata log. The greater one wins a vote.
pub type Position = (LeaderEpoch, Offset);

/// By the metadata log, or else by the settings. A log that was formatted anew for a static quorum does not tell.
pub(super) fn ids(node: &Node, replay: Option<&Replay>, log: Option<&PartitionScan>) -> Option<Vec<i32>> {
    let on_disk = replay.zip(log).and_then(|(replay, log)| ids_on_disk(replay, log));
    on_disk.map(<[i32]>::to_vec).or_else(|| node.config.as_ref()?.1.voters.clone())
}

pub(super) fn ids_on_disk<'a>(replay: &'a Replay, log: &'a PartitionScan) -> Option<&'a [i32]> {
    replay.image.voter_ids(log.quorum_state.get().and_then(|file| file.as_ref().ok())).filter(|ids| !ids.is_empty())
}

pub fn position(replay: &Replay) -> Position {
    (replay.epoch, replay.end_offset)
}

impl Role {
    pub(super) fn of(node: &Node, voters: Option<&[i32]>) -> Option<Self> {
        let roles = node.config.as_ref().and_then(|(_, config)| config.roles);
        match voters.zip(node.id()) {
            Some((voters, id)) if voters == [id] => Some(Self::SoleVoter),
            Some((voters, id)) if voters.contains(&id) => Some(Self::Voter),
            Some(_) => Some(Self::Observer),
            None => (roles == Some(Roles::Broker)).then_some(Self::Observer),
        }
    }
}

impl ElectionState {
    pub(super) fn of(node: &Node, log: Option<&PartitionScan>, replay: &Replay) -> Option<Self> {
        let stored = match log.map(|log| &log.quorum_state) {
            None | Some(Stored::Absent) => None,
            Some(file) => Some(file.get()?.as_ref().ok()?),
        };
        let Some(state) = stored.filter(|state| state.leader_epoch >= replay.epoch) else {
            return Some(Self { epoch: replay.epoch, knows_leader: false, is_defeated_candidate: false });
        };
        let is_candidate = state.voted_id == Some(node.id()?) && state.leader_id != node.id();
        Some(Self {
            epoch: state.leader_epoch,
            knows_leader: state.leader_id.is_some() && !is_candidate,
            is_defeated_candidate: is_candidate && state.leader_epoch == replay.epoch,
        })
    }
}

impl Member {
    pub fn replay(&self) -> Option<&Arc<Replay>> {
        match &self.log {
            MetadataLog::Loads(replay) => Some(replay),
            MetadataLog::Unknown | MetadataLog::StopsNode => None,
        }
    }
}

impl Election {
    /// `None` if no member knows the voters.
    pub fn among<'a>(members: impl Iterator<Item = &'a Member> + Clone) -> Option<Self> {
        let informed = members.clone().filter(|member| member.voters.as_ref().is_some_and(|ids| !ids.is_empty()));
        let best_informed = informed.max_by_key(|member| member.replay().map(|replay| position(replay)))?;
        let mut voters = best_informed.voters.clone()?;
        voters.sort_unstable();
        voters.dedup();
        let (mut unknown, mut without_vote, mut stopped, mut ballots) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &voter in &voters {
            let listed = best_informed.replay().and_then(|replay| replay.image.voter_details.get(&voter));
            let member = members.clone().find(|member| member.node_id == Some(voter));
            let has_vote =
                member.zip(listed).is_none_or(|(it, listed)| it.directory_ids.contains(&listed.directory_id));
            match member.map(|member| &member.log) {
                // Without its metadata log, the node may have been given only in part.
                None | Some(MetadataLog::Unknown) => unknown.push(voter),
                _ if !has_vote => without_vote.push(voter),
                Some(MetadataLog::StopsNode) => stopped.push(voter),
                Some(MetadataLog::Loads(replay)) => {
                    let (reached, state) = (member.and_then(|it| it.reached), member.and_then(|it| it.election_state));
                    ballots.push(Ballot { voter, replay: replay.clone(), reached, state })
                }
            }
        }
        // A log with a gap has findings of its own, so an equal one without a gap stands for both.
        ballots.sort_by_key(|ballot| (position(&ballot.replay), ballot.replay.is_complete));
        Some(Self { voters, unknown, without_vote, stopped, ballots })
    }

    pub fn majority(&self) -> usize {
        self.voters.len() / 2 + 1
    }

    /// Whether so many voters were formatted anew that the rest can never elect a leader.
    pub fn has_lost_majority(&self) -> bool {
        self.voters.len() - self.without_vote.len() < self.majority()
    }

    /// The voters whose logs can win with the votes of the given voters alone, the shortest log first.
    pub fn winners(&self) -> &[Ballot] {
        let Some(shortest) = self.ballots.get(self.majority() - 1) else { return &[] };
        &self.ballots[self.ballots.partition_point(|it| position(&it.replay) < position(&shortest.replay))..]
    }

    /// The shortest log that can win and the longest, if the first lacks records of the second that a majority may have had.
    pub fn forgets_committed(&self) -> Option<[&Ballot; 2]> {
        let (shortest, longest) = (self.winners().first()?, self.ballots.last()?);
        let lacking = position(&shortest.replay);
        let had_more = self.ballots.iter().filter(|ballot| ballot.reached.is_none_or(|reached| reached > lacking));
        (lacking < position(&longest.replay) && had_more.count() >= self.majority()).then_some([shortest, longest])
    }

    /// The log with the greatest position, among the voters that vote.
    pub fn longest(&self) -> Option<&Ballot> {
        self.ballots.last()
    }

    /// For when something else shows that the longest log has committed records which a log that can win lacks.
    pub fn count_longest_as_committed(&mut self) {
        let longest = self.longest().map(|ballot| position(&ballot.replay));
        self.ballots.iter_mut().filter(|it| it.reached.is_some()).for_each(|it| it.reached = it.reached.max(longest));
    }

    /// The voters that will vote with a shorter log than they may once have had.
    pub fn shortened(&self) -> impl Iterator<Item = i32> {
        let is_shortened = |ballot: &&Ballot| ballot.reached.is_none_or(|reached| reached > position(&ballot.replay));
        self.ballots.iter().filter(is_shortened).map(|ballot| ballot.voter)
    }

    /// Each voter that may exit as it starts, with its epoch and the voters whose answers would make it.
    ///
    /// A defeated candidate's request for votes is invalid. It goes on if the first answer names the leader of its epoch,
    /// or a later epoch. A voter that is behind can learn of that epoch from a third, without its leader.
    pub fn may_exit(&self) -> impl Iterator<Item = (i32, LeaderEpoch, Vec<i32>)> {
        self.ballots.iter().filter_map(|own| {
            let epoch = own.state.filter(|state| state.is_defeated_candidate)?.epoch;
            let lacks_leader = |other: &&Ballot| {
                other.voter != own.voter && other.state.is_some_and(|it| (it.epoch, it.knows_leader) < (epoch, true))
            };
            let mut others: Vec<_> = self.ballots.iter().filter(lacks_leader).map(|other| other.voter).collect();
            others.sort_unstable();
            (!others.is_empty()).then_some((own.voter, epoch, others))
        })
    }

    /// The shortest log that can win, unless the votes of unknown voters could elect a shorter one.
    pub fn worst_winner(&self) -> Option<&Ballot> {
        let winners = self.winners();
        let shortest = position(&winners.first()?.replay);
        let with_unknown_votes = self.ballots.get((self.majority() - 1).checked_sub(self.unknown.len())?)?;
        let equals = || winners.iter().take_while(|it| position(&it.replay) == shortest);
        let chosen = equals().find(|it| it.replay.is_complete).or(equals().next());
        chosen.filter(|_| position(&with_unknown_votes.replay) == shortest)
    }
}
