//! `server.properties` compared with the disks: the directories, the roles and the voters.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Fact;
use super::assignment::Absent;
use super::metadata::{Metadata, Replicas};
use super::partition::PartitionFacts;
use crate::format::LeaderEpoch;
use crate::format::names::{PartitionDirKind, TopicPartition};
use crate::format::release::Mode;
use crate::format::settings::{Roles, ServerConfig};
use crate::format::uuid::Uuid;
use crate::scan::given::{LogDir, Node};
use crate::scan::unchecked::Reason;
use crate::store::Store;

#[derive(Clone, Debug)]
pub enum Conflict {
    /// `node.id` and `broker.id`
    TwoIds(i32, i32),
    /// They are a ZooKeeper broker's, and `meta.properties` is of version 1.
    ZooKeeperOnKraft,
    /// A controller must be among the static voters, and a mere broker must not.
    RolesAgainstVoters(Roles),
    /// The node is a voter, and would start as a mere broker.
    ControllerRoleDropped { is_sole_voter: bool },
    /// The node has partitions, and would start as a mere controller.
    BrokerRoleDropped(LeftOut),
    OtherVoters {
        stored: Vec<i32>,
        /// `None` where only `controller.quorum.bootstrap.servers` is set.
        configured: Option<Vec<i32>>,
    },
    /// The log directory of this number was given, and is not among `log.dirs`.
    DirectoryNotListed(usize, LeftOut),
    /// The log directory of this number has the metadata log, and the settings name it nowhere.
    MetadataDirNotListed(usize),
    /// So many more directories with partitions were given than `log.dirs` has. Their names do not tell which.
    TooFewDirectories(usize),
    /// The metadata puts partitions in directories that the node no longer has. It has their ids from 3.7.
    DirectoryGone(Vec<Uuid>, LeftOut),
}

/// Partitions whose directories the broker will not load.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    pub partitions: Vec<TopicPartition>,
    /// Those of them that no other broker is known to have in full.
    pub last_replicas: usize,
}

/// What the settings are compared with.
pub(super) struct Disks<'a> {
    pub node: &'a Node,
    pub metadata: &'a Metadata,
    pub partitions: &'a [PartitionFacts],
    pub absent: &'a [Absent],
}

impl Disks<'_> {
    pub(super) fn conflicts(&self, store: &Store) -> Vec<Conflict> {
        let Some((_, config)) = &self.node.config else { return Vec::new() };
        let is_kraft = self.node.dirs.iter().any(|dir| dir.meta().is_some_and(|meta| meta.is_kraft()));
        let mut conflicts = Vec::new();
        conflicts
            .extend(config.node_id.zip(config.other_broker_id).map(|(node, broker)| Conflict::TwoIds(node, broker)));
        conflicts.extend((is_kraft && config.mode() == Some(Mode::ZooKeeper)).then_some(Conflict::ZooKeeperOnKraft));
        conflicts.extend(self.of_quorum(config));
        conflicts.extend(self.unlisted_metadata_dir(store, config));
        if config.roles == Some(Roles::Controller) {
            conflicts.extend(self.left_out(|_| true).map(Conflict::BrokerRoleDropped));
        } else {
            conflicts.extend(self.unlisted(store, config));
            conflicts.extend(self.gone().filter(|_| config.directories().is_some()));
        }
        conflicts
    }

    fn of_quorum(&self, config: &ServerConfig) -> Option<Conflict> {
        let (id, stored) = (self.node.id().or(config.node_id)?, self.stored_voters());
        // A wrong node.id is a fault of its own, and explains the rest.
        if config.node_id.is_some_and(|configured| configured != id) {
            return None;
        }
        let is_dynamic = self.metadata.replay.as_ref().is_some_and(|replay| replay.image.voters.is_some());
        match (config.roles?, &config.voters, stored) {
            (roles, Some(voters), _) if roles.has_controller() != voters.contains(&id) => {
                Some(Conflict::RolesAgainstVoters(roles))
            }
            (Roles::Broker, _, Some(stored)) if stored.contains(&id) => {
                Some(Conflict::ControllerRoleDropped { is_sole_voter: stored.len() == 1 })
            }
            // The voters in the log count, whatever the settings say.
            _ if is_dynamic => None,
            (_, Some(voters), Some(stored)) if *voters != stored => {
                Some(Conflict::OtherVoters { stored, configured: Some(voters.clone()) })
            }
            (roles, None, Some(stored))
                if roles.has_controller()
                    && !config.bootstrap_servers.is_empty()
                    && !config.placeholders.contains(&"controller.quorum.voters") =>
            {
                Some(Conflict::OtherVoters { stored, configured: None })
            }
            _ => None,
        }
    }

    /// Sorted. Without any on the disk, the metadata has the settings' own.
    fn stored_voters(&self) -> Option<Vec<i32>> {
        let mut voters = self.metadata.voters.clone()?;
        voters.sort_unstable();
        Some(voters)
    }

    /// Only where the directories are those of the settings, and no copy. A ZooKeeper broker needs no metadata log.
    fn unlisted_metadata_dir(&self, store: &Store, config: &ServerConfig) -> Option<Conflict> {
        let named: HashSet<_> = config.directories()?.into_iter().map(|path| real(store, Path::new(path))).collect();
        let is_named = |dir: &LogDir| named.contains(&real(store, &dir.path));
        let with_log = || self.node.dirs.iter().enumerate().filter(|(_, dir)| dir.metadata_log().is_some());
        let is_dropped = self.node.dirs.iter().any(is_named) && !with_log().any(|(_, dir)| is_named(dir));
        let is_needed = config.mode().is_none_or(|mode| mode == Mode::Kraft);
        with_log().next().filter(|_| is_dropped && is_needed).map(|(number, _)| Conflict::MetadataDirNotListed(number))
    }

    /// A copy has other paths, and may have other names. Its directories can then only be counted.
    fn unlisted(&self, store: &Store, config: &ServerConfig) -> Vec<Conflict> {
        let real = |path: &Path| real(store, path);
        let listed: HashSet<_> = config.log_dirs.iter().map(|path| real(Path::new(path))).collect();
        let used = |(number, dir): (usize, &LogDir)| {
            let left_out = self.left_out(|facts| facts.log_dir.dir.path == dir.path)?;
            dir.is_complete.then(|| (number, real(&dir.path), left_out))
        };
        let mut used: Vec<_> = self.node.dirs.iter().enumerate().filter_map(used).collect();
        let surplus = used.len().saturating_sub(listed.len());
        let is_in_place = self.node.dirs.iter().any(|dir| listed.contains(&real(&dir.path)));
        if listed.is_empty() || (!is_in_place && surplus == 0) {
            return Vec::new();
        }
        let is_listed = |path: &Path| match is_in_place {
            true => listed.contains(path),
            false => listed.iter().any(|listed| listed.file_name() == path.file_name()),
        };
        used.retain(|(_, path, _)| !is_listed(path));
        if !is_in_place && used.len() != surplus {
            return vec![Conflict::TooFewDirectories(surplus)];
        }
        used.into_iter().map(|(number, _, left_out)| Conflict::DirectoryNotListed(number, left_out)).collect()
    }

    /// The checkpoints of such partitions went with their directory. One that was only just assigned has none either,
    /// but the metadata does not put it in an unknown directory, and it has had no second leader epoch.
    fn gone(&self) -> Option<Conflict> {
        let (image, id) = (self.metadata.image().known().copied()?, self.metadata.node_id?);
        let given: Option<Vec<_>> = self.node.dirs.iter().map(|dir| Some(dir.meta()?.directory_id)).collect();
        // A directory without its meta.properties is a fault of its own.
        let given = given?;
        let (mut ids, mut left_out) = (Vec::new(), LeftOut::default());
        for absent in self.absent.iter().filter(|absent| !absent.had_records() && absent.in_the_way.is_none()) {
            let partition = image.partition(&absent.name)?;
            let directory = partition.directory_of(id);
            let has_led = partition.replicas == [id] && partition.leader_epoch > LeaderEpoch(0);
            if directory.map_or(has_led, |directory| !given.contains(&Some(directory))) {
                ids.extend(directory.filter(|directory| !ids.contains(directory)));
                left_out.add(&absent.name, &absent.replicas);
            }
        }
        (!left_out.partitions.is_empty()).then_some(Conflict::DirectoryGone(ids, left_out))
    }

    /// Of the partitions that the broker would serve.
    fn left_out(&self, is_left_out: impl Fn(&PartitionFacts) -> bool) -> Option<LeftOut> {
        let is_served = |facts: &&PartitionFacts| {
            facts.name().kind == PartitionDirKind::Live
                && !facts.name().is_metadata_log()
                && facts.assignment.known().is_none_or(|assignment| !assignment.is_stray)
        };
        let mut left_out = LeftOut::default();
        for facts in self.partitions.iter().filter(is_served).filter(|facts| is_left_out(facts)) {
            left_out.add(&facts.name().partition, &facts.replicas);
        }
        (!left_out.partitions.is_empty()).then_some(left_out)
    }
}

fn real(store: &Store, path: &Path) -> PathBuf {
    store.canonical(path).unwrap_or_else(|_| path.to_owned())
}

impl LeftOut {
    fn add(&mut self, name: &TopicPartition, replicas: &Fact<Replicas>) {
        let is_elsewhere = replicas.known().is_some_and(|it| !it.in_sync.is_empty() || !it.eligible.is_empty());
        self.partitions.push(name.clone());
        self.last_replicas += usize::from(!is_elsewhere);
    }
}

/// Whether the settings name, or the broker registered, a log directory that was not given in full.
pub(super) fn lacks_log_dirs(node: &Node, metadata: &Metadata) -> bool {
    if node.dirs.iter().any(|dir| !dir.is_complete) {
        return true;
    }
    if let Some(named) = node.config.as_ref().and_then(|(_, config)| config.directories()) {
        let unchecked = node.dirs.iter().flat_map(|dir| &dir.unchecked);
        let empty_volumes = unchecked.filter(|it| it.reason == Reason::EmptyVolume).count();
        let is_short = node.dirs.len() + empty_volumes < named.into_iter().map(Path::new).collect::<HashSet<_>>().len();
        // Only the registration tells a new volume from one that was wiped.
        if is_short || empty_volumes == 0 {
            return is_short;
        }
    }
    let given: Vec<_> = node.dirs.iter().map(|dir| dir.meta().and_then(|meta| meta.directory_id)).collect();
    let registered =
        metadata.image().known().copied().zip(metadata.node_id).and_then(|(image, id)| image.brokers.get(&id));
    let unmatched =
        registered.map_or(0, |broker| broker.log_dirs.iter().filter(|id| !given.contains(&Some(**id))).count());
    // A directory whose id is lost or repeated may be one of them.
    let nameless = given.iter().enumerate().filter(|(at, id)| id.is_none() || given[..*at].contains(id)).count();
    unmatched > nameless
}
