//! The quorum that the rescued cluster starts with, and the nodes that must not be left out of it.

use std::collections::{BTreeMap, BTreeSet};

use super::given::GivenNode;
use super::ids;
use super::request::Request;
use super::source::Source;
use super::surviving::Surviving;
use super::values::QUORUM_EPOCH_MARGIN;
use crate::error::{Error, Result};
use crate::format::LeaderEpoch;
use crate::format::identity::is_plain_cluster_id;
use crate::format::settings::{Endpoint, QuorumSettings};
use crate::format::uuid::Uuid;
use crate::words;

pub struct Quorum {
    pub cluster_id: String,
    /// Above that of every node.
    pub epoch: LeaderEpoch,
    pub voters: Voters,
}

pub enum Voters {
    /// The settings name them.
    Static(Vec<i32>),
    Dynamic(Vec<Voter>),
}

pub struct Voter {
    pub id: i32,
    pub directory_id: Uuid,
    pub endpoints: Vec<Endpoint>,
}

impl Quorum {
    pub fn of(nodes: &[GivenNode], sources: &[Source], surviving: &Surviving, request: &Request) -> Result<Self> {
        nodes.iter().try_for_each(ensure_usable)?;
        let (cluster_id, epoch) = (cluster_id(nodes, request)?, new_epoch(nodes, sources)?);
        let (configured, stored) = (configured_voters(nodes)?, stored_voters(nodes));
        let newest = surviving.sources.iter().rev().chain(sources).find_map(|source| source.copy.voters.as_ref());
        let was_dynamic = surviving.sources.last().is_some_and(|source| source.copy.voters.is_some());
        let has_bootstrap_servers = settings(nodes).any(|settings| !settings.bootstrap_servers.is_empty());
        let is_dynamic = was_dynamic || (configured.is_none() && (has_bootstrap_servers || newest.is_some()));
        // A controller that was formatted anew as the only voter has a log of its own, which names no other.
        let old_voters = &Vec::from_iter(newest.or(stored).into_iter().flatten().chain(&surviving.voters).copied());
        ensure_none_left_out(nodes, surviving, old_voters.iter().chain(configured.into_iter().flatten()), request)?;

        let mut quorum = Self { cluster_id, epoch, voters: Voters::Static(Vec::new()) };
        quorum.voters = match configured.or(stored) {
            _ if is_dynamic => Voters::Dynamic(quorum.dynamic_voters(nodes, sources, old_voters, request)?),
            Some(ids) => Voters::Static(with_majority(nodes, ids)?),
            None => {
                return Err(Error::new(
                    "nothing on the disks tells the voters. Add --config with each node's settings",
                ));
            }
        };
        Ok(quorum)
    }

    /// For a log directory that has none. `name` tells it from the node's others.
    pub fn new_directory_id(&self, node_id: i32, name: &str) -> Uuid {
        ids::derived(&format!("directory {name} of node {node_id} in {} at epoch {}", self.cluster_id, self.epoch))
    }

    pub fn metadata_directory_id(&self, node: &GivenNode) -> Uuid {
        node.inventory.metadata_directory_id.unwrap_or_else(|| self.new_directory_id(node.id, "for metadata"))
    }

    /// Every given controller. A voter is its node id and the id that its metadata directory has today.
    fn dynamic_voters(
        &self,
        nodes: &[GivenNode],
        sources: &[Source],
        old: &[i32],
        request: &Request,
    ) -> Result<Vec<Voter>> {
        let mut by_position = Vec::from_iter(sources.iter().map(|source| source.copy));
        by_position.sort_by_key(|copy| (copy.times.1, copy.intact));
        let known: BTreeMap<_, _> = by_position.iter().flat_map(|copy| &copy.endpoints).collect();
        let voter = |node: &GivenNode| {
            let configured = node.inventory.settings.as_ref().map(|settings| &settings.controller_endpoints);
            let endpoints = configured.into_iter().chain(known.get(&node.id).copied()).find(|it| !it.is_empty());
            let cause = "nothing tells the address of its controller. Add --config with its settings, which must name the \
                         host of the controller's listener in listeners or advertised.listeners";
            let endpoints = endpoints.ok_or_else(|| Error::at(node.path, cause))?.clone();
            Ok(Voter { id: node.id, directory_id: self.metadata_directory_id(node), endpoints })
        };
        let is_controller = |node: &&GivenNode| node.roles().map_or(old.contains(&node.id), |it| it.has_controller());
        let voters = nodes.iter().filter(is_controller).map(voter).collect::<Result<Vec<_>>>()?;
        if voters.is_empty() {
            return Err(Error::new(
                "no controller was given. Format one, and give it too, with --config for its settings",
            ));
        }
        ensure_servers_given(nodes, &voters, request)?;
        Ok(voters)
    }
}

pub fn new_epoch(nodes: &[GivenNode], sources: &[Source]) -> Result<LeaderEpoch> {
    let in_logs = sources.iter().flat_map(|source| [source.copy.reached.0, source.copy.intact.0]);
    let highest = in_logs.chain(nodes.iter().map(|node| node.inventory.quorum_epoch)).max().unwrap_or_default();
    let too_high = || Error::new(format!("the quorum has epoch {highest}, which leaves no room for a higher one"));
    highest.0.checked_add(QUORUM_EPOCH_MARGIN).map(LeaderEpoch).ok_or_else(too_high)
}

fn ensure_usable(node: &GivenNode) -> Result<()> {
    let inventory = &node.inventory;
    let cause = match () {
        _ if node.local.is_none() && node.start.is_live => "its broker was running. Stop it, and save the digest again",
        _ if !inventory.starts_under_kraft => "it is to start under ZooKeeper. Add --config with its KRaft settings",
        _ if inventory.lacks_log_dirs => {
            "the node has a log directory that was not given. Give it too. If it is lost, give --config with the node's \
             new settings"
        }
        _ if !inventory.has_metadata_dir => {
            "nothing tells which directory is the node's metadata.log.dir. Add --config with its settings"
        }
        _ => return Ok(()),
    };
    Err(Error::at(node.path, cause))
}

fn cluster_id(nodes: &[GivenNode], request: &Request) -> Result<String> {
    let stored: BTreeSet<_> = nodes.iter().flat_map(|node| &node.inventory.cluster_ids).collect();
    match request.cluster_id.as_ref().or(stored.first().copied().filter(|_| stored.len() == 1)) {
        Some(id) if is_plain_cluster_id(id) => Ok(id.clone()),
        Some(id) => Err(Error::new(format!("{id:?} cannot be a cluster id. Give another with --cluster-id"))),
        None if stored.is_empty() => Err(Error::new("no meta.properties has a cluster id. Give one with --cluster-id")),
        None => Err(Error::new(format!(
            "the directories have different cluster ids: {}. If they are one cluster, give its id with --cluster-id",
            words::some_of(stored)
        ))),
    }
}

fn settings<'a>(nodes: &'a [GivenNode]) -> impl Iterator<Item = &'a QuorumSettings> {
    nodes.iter().filter_map(|node| node.inventory.settings.as_ref())
}

fn configured_voters<'a>(nodes: &'a [GivenNode]) -> Result<Option<&'a Vec<i32>>> {
    let lists: BTreeSet<_> = settings(nodes).filter_map(|settings| settings.voters.as_ref()).collect();
    match Vec::from_iter(lists)[..] {
        [one, other, ..] => {
            Err(Error::new(format!("the settings differ in controller.quorum.voters: {one:?} and {other:?}")))
        }
        ref lists => Ok(lists.first().copied()),
    }
}

fn stored_voters<'a>(nodes: &'a [GivenNode]) -> Option<&'a Vec<i32>> {
    let lists =
        nodes.iter().filter_map(|node| Some((node.inventory.quorum_epoch, node.inventory.static_voters.as_ref()?)));
    lists.max().map(|(_, ids)| ids)
}

/// A voter that was left out may have newer metadata. So may a broker, and it may have newer records too.
fn ensure_none_left_out<'a>(
    nodes: &[GivenNode],
    surviving: &'a Surviving,
    voters: impl Iterator<Item = &'a i32>,
    request: &Request,
) -> Result<()> {
    let is_given = |id: &i32| nodes.iter().any(|node| node.id == *id);
    if let Some(id) = request.gone.iter().find(|id| is_given(id)) {
        return Err(Error::new(format!("node {id} was given, so it cannot be --gone")));
    }
    let partitions = surviving.records.topics.values().flat_map(|topic| topic.partitions.values());
    let registered = surviving.sources.iter().flat_map(|source| &source.copy.brokers);
    let known: BTreeSet<_> = partitions.flat_map(|it| &it.replicas).chain(registered).chain(voters).collect();
    let left_out = known.into_iter().filter(|id| !is_given(id) && !request.gone.contains(id));
    match Vec::from_iter(left_out.map(i32::to_string))[..] {
        [] => Ok(()),
        ref ids => Err(Error::new(format!(
            "node {} {} not given, and may have newer metadata or records. Give the directories or a digest. For what is \
             gone for good, add --gone {}",
            ids.join(" and node "),
            if ids.len() == 1 { "was" } else { "were" },
            ids.join(",")
        ))),
    }
}

/// Where all metadata is lost, only the bootstrap servers show that a dynamic quorum has more controllers.
fn ensure_servers_given(nodes: &[GivenNode], voters: &[Voter], request: &Request) -> Result<()> {
    let longest = settings(nodes).map(|settings| &settings.bootstrap_servers).max_by_key(|servers| servers.len());
    let Some(servers) = longest.filter(|servers| servers.len() > voters.len() + request.gone.len()) else {
        return Ok(());
    };
    let endpoints = || voters.iter().flat_map(|voter| &voter.endpoints);
    let is_given = |server: &&String| endpoints().any(|it| **server == format!("{}:{}", it.host, it.port));
    Err(Error::new(format!(
        "controller.quorum.bootstrap.servers names more controllers than were given, among them {}. They may have newer \
         metadata. Give their directories or digests. If they are gone for good, add --gone with their node ids",
        words::some_of(servers.iter().filter(|server| !is_given(server)))
    )))
}

fn with_majority(nodes: &[GivenNode], voters: &[i32]) -> Result<Vec<i32>> {
    let given = nodes.iter().filter(|node| voters.contains(&node.id)).count();
    if given > voters.len() / 2 {
        return Ok(BTreeSet::from_iter(voters).into_iter().copied().collect());
    }
    Err(Error::new(format!(
        "only {given} of the {} static voters would be left, which is no majority. Format new nodes with the lost ids and \
         give them too, or take the lost ones out of controller.quorum.voters and give each node's --config",
        voters.len()
    )))
}
