//! A node's place in the controller quorum, and the metadata that the quorum may come up with.

use std::collections::HashMap;
use std::sync::Arc;

use crate::format::names;
use crate::format::quorum_state::QuorumState;
use crate::format::settings::Roles;
use crate::scan::given::Node;
use crate::state::replay::Replay;
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    SoleVoter,
    /// One of several.
    Voter,
    /// It only copies the metadata log.
    Observer,
}

/// What follows when all the voters start.
pub enum Election {
    /// The shortest metadata log that can win.
    Won { voter: i32, replay: Box<Replay> },
    /// These voters were formatted anew, and the rest are no majority. A dynamic quorum knows a voter by its directory id.
    NoMajority { without_vote: Vec<i32> },
}

/// By the metadata log, or else by the settings. A log that was formatted anew for a static quorum does not tell.
pub(super) fn ids(store: &Store, node: &Node, replay: Option<&Replay>) -> Option<Vec<i32>> {
    let file = node.metadata_log().and_then(|log| store.read(&log.path.join(names::QUORUM_STATE)).ok());
    let quorum_state = file.and_then(|file| QuorumState::parse(&file).ok());
    let on_disk = replay.and_then(|replay| replay.image.voter_ids(quorum_state.as_ref())).filter(|ids| !ids.is_empty());
    on_disk.map(<[i32]>::to_vec).or_else(|| node.config.as_ref()?.1.voters.clone())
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

/// What `elect` needs to know of a node.
pub(super) struct Member<'a> {
    pub node: &'a Node,
    pub voters: Option<&'a [i32]>,
    pub replay: Option<&'a Replay>,
}

/// By cluster id, for each cluster of which every voter is given, and just once.
pub(super) fn elect<'a>(members: impl Iterator<Item = Member<'a>>) -> HashMap<String, Arc<Election>> {
    let mut clusters: HashMap<_, Vec<_>> = HashMap::new();
    for member in members {
        clusters.entry(member.node.cluster_id()).or_default().push(member);
    }
    let elected = |(id, members): (Option<&str>, Vec<_>)| Some((id?.to_owned(), Arc::new(elect_among(&members)?)));
    clusters.into_iter().filter_map(elected).collect()
}

/// A voter grants its vote to any log that is not behind its own, and a majority elects.
fn elect_among(members: &[Member]) -> Option<Election> {
    let position = |replay: &Replay| (replay.epoch, replay.end_offset);
    let best_informed = members.iter().filter(|it| it.voters.is_some()).max_by_key(|it| it.replay.map(position))?;
    let log_of = |id: &i32| {
        let [member] = members.iter().filter(|member| member.node.id() == Some(*id)).collect::<Vec<_>>()[..] else {
            return None;
        };

        let listed = best_informed.replay.and_then(|replay| replay.image.voter_details.get(id));
        let directory_ids = || member.node.dirs.iter().filter_map(|dir| dir.meta()?.directory_id);
        let has_vote = listed.is_none_or(|voter| directory_ids().any(|id| id == voter.directory_id));
        // Without its metadata log, the node was given only in part.
        let replay = member.replay.filter(|replay| replay.is_complete || !has_vote)?;
        Some((*id, has_vote.then_some(replay)))
    };
    let mut logs = best_informed.voters?.iter().map(log_of).collect::<Option<Vec<_>>>()?;
    logs.sort_by_key(|(_, replay)| (replay.is_none(), replay.map(position)));
    Some(match logs.get(logs.len() / 2)? {
        (voter, Some(replay)) => Election::Won { voter: *voter, replay: Box::new((*replay).clone()) },
        (_, None) => Election::NoMajority {
            without_vote: logs.iter().filter(|(_, replay)| replay.is_none()).map(|(id, _)| *id).collect(),
        },
    })
}
