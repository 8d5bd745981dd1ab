//! Orders copies as Kafka would: by the last batch's epoch, then by offset.

use super::Copies;
use super::profile::{Profile, Voter};
use crate::format::{LeaderEpoch, Offset};

/// Where a copy's history ends. The greater one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tip {
    pub epoch: Option<LeaderEpoch>,
    pub end_offset: Offset,
}

#[derive(Clone, Copy, Debug)]
pub struct Rank {
    pub tip: Tip,
    /// 1 for the best, and shared by equals. A metadata log that is no voter's has none.
    pub place: Option<usize>,
    /// Only for a metadata log, where its node and the quorum are known.
    pub is_voter: Option<bool>,
}

/// Each copy's rank, and the ids of the voters as the newest log that lists any has them.
pub fn rank(copies: &Copies) -> (Vec<Rank>, Vec<i32>) {
    let profiles = || copies.iter().map(|(_, replica)| &replica.profile);
    let tips: Vec<_> = profiles().map(|profile| tip(profile, profiles())).collect();
    let listing = profiles().zip(&tips).filter(|(profile, _)| !profile.voters.is_empty());
    let voters = listing.max_by_key(|(_, tip)| **tip).map(|(profile, _)| profile.voters.as_slice());
    let is_voter = |number: usize| {
        let (side, replica) = copies[number];
        let (node_id, directory_id) = (side.node_id?, replica.profile.directory_id);
        let is_same_disk = |voter: &Voter| voter.directory_id.zip(directory_id).is_none_or(|(a, b)| a == b);
        Some(voters?.iter().any(|voter| voter.node_id == node_id && is_same_disk(voter)))
    };
    let merit =
        |number: usize| (is_voter(number) != Some(false)).then(|| (tips[number], copies[number].1.profile.is_intact()));
    let merits: Vec<_> = (0..copies.len()).map(merit).collect();
    let rank = |number: usize| Rank {
        tip: tips[number],
        place: merits[number].map(|own| 1 + merits.iter().flatten().filter(|other| **other > own).count()),
        is_voter: is_voter(number),
    };
    ((0..copies.len()).map(rank).collect(), voters.into_iter().flatten().map(|voter| voter.node_id).collect())
}

fn tip<'a>(profile: &Profile, all: impl Iterator<Item = &'a Profile>) -> Tip {
    let end_offset = profile.real_end();
    let in_log = Tip { epoch: profile.epoch_below(end_offset), end_offset };
    match profile.snapshot.map(|id| Tip { epoch: Some(id.epoch), end_offset: id.end_offset }) {
        Some(in_snapshot) if in_log.epoch.is_some() || in_snapshot.end_offset >= end_offset => in_log.max(in_snapshot),
        // Retention may have taken every batch. The other copies then tell the epoch.
        _ if in_log.epoch.is_none() => {
            Tip { epoch: all.filter_map(|other| other.epoch_below(end_offset)).max(), end_offset }
        }
        _ => in_log,
    }
}
