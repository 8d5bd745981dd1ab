//! What a node's metadata log and its settings say about a topic or a partition.

use std::sync::Arc;

use super::release::Run;
use super::voters::{self, Election, Role, position};
use super::{Fact, Unknown, broker_epoch};
use crate::format::index::DEFAULT_INTERVAL_BYTES;
use crate::format::names::{self, TopicPartition};
use crate::format::release::Mode;
use crate::format::settings::ServerConfig;
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::scan::partition::PartitionScan;
use crate::scan::partition_dir::PartitionDir;
use crate::state::image::Image;
use crate::state::replay::{Replay, replay};
use crate::store::Store;
use crate::words;

#[derive(Clone)]
pub struct Metadata {
    /// `None` without a metadata log.
    pub replay: Option<Arc<Replay>>,
    pub node_id: Option<i32>,
    pub last_run: Run,
    pub voters: Option<Vec<i32>>,
    pub role: Option<Role>,
    /// `None` unless other nodes of the cluster were given.
    pub election: Option<Arc<Election>>,
    settings: ServerConfig,
}

/// A topic's configuration, with the broker's defaults where the topic sets nothing.
#[derive(Clone, Copy, Debug)]
pub struct TopicConfig {
    /// A coordinator loads its state from it.
    pub is_coordinators: bool,
    pub compacts: bool,
    /// Retention deletes segments by their age.
    pub expires: bool,
    /// `remote.storage.enable`. It is known exactly when the metadata has the topic.
    pub remote_storage: Fact<bool>,
    /// `confluent.tier.enable`, as far as the metadata shows it.
    pub confluent_tier: bool,
    pub index_interval_bytes: u64,
    preallocate: Option<bool>,
    segment_bytes: Option<u64>,
}

/// The other brokers that had a partition when this one stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replicas {
    pub in_sync: Vec<i32>,
    pub out_of_sync: Vec<i32>,
    /// Those out of sync that are eligible leaders, and so have every committed record.
    pub eligible: Vec<i32>,
    /// None of them is in sync or eligible, so the controller waits to elect this broker.
    pub await_this_broker: bool,
    /// This broker is in sync or eligible itself.
    pub may_elect_this_broker: bool,
}

impl Metadata {
    /// `log_dirs` may include those of other nodes.
    pub fn read(store: &Store, node: &Node, log_dirs: &[LogDirScan]) -> Self {
        let log = node.metadata_log().filter(|at| at.only_file.is_none());
        let replay = log.and_then(|at| PartitionDir::read(store, at).ok()).map(|log| replay(store, &log, None));
        Self::of(store, node, log_dirs.iter(), replay)
    }

    /// It does not know the voters yet.
    pub fn of<'a>(
        store: &Store,
        node: &Node,
        log_dirs: impl Iterator<Item = &'a LogDirScan>,
        replay: Option<Replay>,
    ) -> Self {
        let own_dirs = log_dirs.filter(|scan| node.dirs.iter().any(|dir| dir.path == scan.dir.path));
        Self {
            node_id: node.id(),
            last_run: Run::last(store, node, broker_epoch::last(own_dirs), replay.as_ref()),
            role: None,
            voters: None,
            election: None,
            replay: replay.map(Arc::new),
            settings: node.config.as_ref().map(|(_, config)| config.clone()).unwrap_or_default(),
        }
    }

    pub(super) fn with_voters(self, node: &Node, log: Option<&PartitionScan>) -> Self {
        let voters = voters::ids(node, self.replay.as_deref(), log);
        Self { role: Role::of(node, voters.as_deref()), voters, ..self }
    }

    /// The voters that have lost their vote, if the rest cannot elect a leader.
    pub fn voters_without_vote(&self) -> Option<&[i32]> {
        Some(&self.election.as_deref().filter(|election| election.has_lost_majority())?.without_vote)
    }

    /// The metadata as far as it could be replayed.
    pub fn image(&self) -> Fact<&Image> {
        let image = self.replay.as_ref().map(|replay| &replay.image);
        match self.last_run.mode {
            Some(Mode::Kraft) => Fact::or_unknown(image, Unknown::MetadataLogNotGiven),
            // The controller copies the topics only once every broker is ready to migrate.
            _ => Fact::or_unknown(image.filter(|image| !image.topics.is_empty()), Unknown::NoKraftMetadata),
        }
    }

    /// A replay that stopped early may have missed a reassignment.
    pub fn complete_image(&self) -> Fact<&Image> {
        let is_complete = self.replay.as_ref().is_some_and(|replay| replay.is_complete);
        self.image().and_then(|image| Fact::or_unknown(is_complete.then_some(image), Unknown::MetadataIncomplete))
    }

    /// The quorum's, if the other nodes show it and it is newer than this node's copy.
    fn newest_image(&self) -> Fact<&Image> {
        let winner = self.election.as_deref().and_then(Election::worst_winner).map(|winner| winner.replay.as_ref());
        let own = self.replay.as_deref().map(position);
        let newer = winner.filter(|it| it.is_complete && self.last_run.is_kraft() && Some(position(it)) > own);
        newer.map_or_else(|| self.complete_image(), |replay| Fact::Known(&replay.image))
    }

    pub fn replicas(&self, name: &TopicPartition) -> Fact<Replicas> {
        self.newest_image().and_then(|image| {
            let Some(node_id) = self.node_id else { return Fact::Unknown(Unknown::NoNodeId) };
            Fact::or_unknown(image.partition(name), Unknown::NotInMetadata).map(|partition| {
                let others = partition.replicas.iter().filter(|id| **id != node_id);
                let (in_sync, out_of_sync): (_, Vec<_>) = others.partition(|id| partition.isr.contains(id));
                let eligible = out_of_sync.iter().copied().filter(|id| partition.eligible_leaders.contains(id));
                let eligible: Vec<_> = eligible.collect();
                let candidates = [&partition.isr, &partition.eligible_leaders, &partition.last_known_eligible_leaders];
                let may_elect_this_broker = candidates.iter().any(|brokers| brokers.contains(&node_id));
                let await_this_broker =
                    in_sync.is_empty() && eligible.is_empty() && !out_of_sync.is_empty() && may_elect_this_broker;
                Replicas { in_sync, eligible, out_of_sync, await_this_broker, may_elect_this_broker }
            })
        })
    }

    pub fn topic_config(&self, topic: &str) -> TopicConfig {
        let is_metadata_log = topic == names::METADATA_TOPIC;
        let image = self.image().known().copied().filter(|_| !is_metadata_log);
        let setting = |topic_key, broker_key| Some(image?.setting(topic, self.node_id?, topic_key, broker_key)?.trim());
        let flag =
            |topic_key, broker_key| setting(topic_key, broker_key).map(|value| value.eq_ignore_ascii_case("true"));
        let number = |topic_key, broker_key| setting(topic_key, broker_key)?.parse::<u64>().ok();

        let is_coordinators = [names::OFFSETS_TOPIC, names::TRANSACTIONS_TOPIC].contains(&topic);
        let policy = setting("cleanup.policy", "log.cleanup.policy").or(self.settings.cleanup_policy.as_deref());
        let policy = policy.unwrap_or("delete");
        let retention = setting("retention.ms", "log.retention.ms");
        let is_unlimited = retention.map_or(self.settings.retention_is_unlimited, |time| time.starts_with('-'));
        let known_topic =
            self.image().and_then(|image| Fact::or_unknown(image.topic_id(topic), Unknown::NotInMetadata));
        TopicConfig {
            is_coordinators,
            compacts: !is_metadata_log && (is_coordinators || policy.contains("compact")),
            expires: !is_unlimited && !is_coordinators && policy.contains("delete"),
            remote_storage: known_topic.map(|_| flag("remote.storage.enable", "") == Some(true)),
            confluent_tier: flag("confluent.tier.enable", "confluent.tier.enable") == Some(true),
            index_interval_bytes: number("index.interval.bytes", "log.index.interval.bytes")
                .or(self.settings.index_interval_bytes.filter(|_| !is_metadata_log))
                .unwrap_or(DEFAULT_INTERVAL_BYTES),
            preallocate: flag("preallocate", "log.preallocate"),
            segment_bytes: number("segment.bytes", "log.segment.bytes"),
        }
    }
}

impl TopicConfig {
    /// Whether the metadata has the topic. Otherwise all values are defaults.
    pub fn is_known(&self) -> bool {
        self.remote_storage.known().is_some()
    }

    /// An upper bound for each index of a segment of this size. No batch is smaller than about 64 bytes.
    pub fn most_index_entries(&self, size_bytes: u64) -> u64 {
        size_bytes / self.index_interval_bytes.max(64) + 1
    }

    /// Whether a segment of this size was created at its full size. The broker's own settings may
    /// not be known, but they hold round numbers.
    pub fn preallocates(&self, size_bytes: u64) -> bool {
        let is_round = size_bytes.is_multiple_of(1024) || size_bytes.is_multiple_of(1000);
        self.preallocate.unwrap_or(self.segment_bytes == Some(size_bytes) || is_round)
    }
}

impl Fact<Replicas> {
    /// Whether it is known that no other broker has the partition.
    pub fn is_sole(&self) -> bool {
        self.known().is_some_and(|others| others.in_sync.is_empty() && others.out_of_sync.is_empty())
    }

    /// Whether this broker will lead, and its followers truncate their logs to match it.
    pub fn is_next_leader(&self) -> bool {
        self.known().is_some_and(|others| others.await_this_broker)
    }

    /// Whether another broker has every committed record, and this one cannot lead before it has caught up.
    pub fn is_follower(&self) -> bool {
        self.known().is_some_and(|others| {
            !others.may_elect_this_broker && (!others.in_sync.is_empty() || !others.eligible.is_empty())
        })
    }

    pub fn sentence(&self) -> String {
        let (state, brokers) = match self {
            Self::Unknown(reason) => return format!("Whether other replicas exist is not known: {reason}."),
            _ if self.is_sole() => return "This is the only replica.".to_owned(),
            Self::Known(others) if others.await_this_broker => {
                return format!(
                    "No other replica was in sync or eligible at shutdown. So this broker will lead, unless another was \
                     elected uncleanly, and broker {} will truncate to match it.",
                    words::some_of(&others.out_of_sync)
                );
            }
            Self::Known(others) if !others.in_sync.is_empty() => ("In sync at shutdown", &others.in_sync),
            Self::Known(others) if !others.eligible.is_empty() => {
                ("Eligible to lead at shutdown, with every committed record", &others.eligible)
            }
            Self::Known(others) => {
                ("Out of sync at shutdown, perhaps only for having stopped first", &others.out_of_sync)
            }
        };
        format!("{state}: broker {}.", words::some_of(brokers))
    }
}
