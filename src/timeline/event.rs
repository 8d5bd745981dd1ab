//! One thing that happened, with its time and its proof.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::change::Change;
use crate::format::names::TopicPartition;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, OffsetRange, Timestamp};
use crate::inspect::transactions::Verdict;
use crate::state::image::{Acl, BROKER_RESOURCE, QuotaEntity};

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: Kind,
    pub span: Option<Span>,
    pub proof: Proof,
    pub topic: Option<Arc<str>>,
    pub partition: Option<i32>,
    /// The broker's event for which the controller changed this partition.
    pub cause: Option<RecordId>,
    /// Where the metadata logs disagree, those that have it.
    pub branch: Option<Arc<Branch>>,
    /// Its place among the others. Unlike its time, this never goes back within a metadata log.
    pub(super) order: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
    pub clock: Clock,
}

/// Who set a time. The more doubtful is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// A controller, a broker or `kafka-storage`, inside a batch.
    Node,
    Producer,
    File,
}

#[derive(Clone, Debug)]
pub struct Proof {
    pub path: Arc<Path>,
    pub offset: Option<Offset>,
}

/// The offset alone would not tell the records of two diverged metadata logs apart.
pub type RecordId = (Timestamp, Offset);

/// Records that only some of the metadata logs have, where others have other records.
#[derive(Debug, PartialEq, Eq)]
pub struct Branch {
    pub nodes: Vec<i32>,
    pub others: Vec<i32>,
    /// The logs do not come from one quorum. Otherwise a later leader has replaced these records.
    pub is_separate_history: bool,
}

/// A `node` is `None` for a copy that names no node.
#[derive(Clone, Debug)]
pub enum Kind {
    QuorumElection(Box<QuorumElection>),
    /// The idle records stop until the next election.
    NoQuorumLeader,
    ClockWentBack {
        by_ms: i64,
    },
    VotersChanged {
        voters: Vec<i32>,
    },
    ControllerRegistered {
        id: i32,
    },
    ControllerUnregistered {
        id: i32,
    },
    Broker {
        id: i32,
        epoch: i64,
        change: BrokerChange,
    },
    Partition {
        change: Arc<Change>,
        leader_epoch: Option<LeaderEpoch>,
    },
    TopicCreated(Box<Topic>),
    PartitionsAdded(Box<Topic>),
    TopicDeleted(Box<Topic>),
    Setting(Box<Setting>),
    /// `None` for the removal of one that is not known.
    Acl {
        acl: Option<Box<Acl>>,
        is_added: bool,
    },
    Credential {
        user: Box<str>,
        mechanism: i8,
        is_set: bool,
    },
    DelegationToken {
        owner: Option<Box<str>>,
        is_set: bool,
    },
    Migration {
        state: i8,
    },
    MetadataTransactionAborted {
        records: usize,
    },
    /// The first record of [`Event::branch`].
    MetadataDiverged,
    /// From here on, the node's metadata log has the separate history of the others.
    MetadataReplaced {
        node: Option<i32>,
        others: Box<[i32]>,
    },

    Formatted {
        node: Option<i32>,
        format: Format,
    },
    Stopped {
        node: Option<i32>,
        stop: Stop,
        has_metadata_time: bool,
    },
    LastWrite {
        node: Option<i32>,
        file_time: Option<Timestamp>,
        is_narrowed: bool,
    },
    ChangedAfterStop {
        node: Option<i32>,
        file: ChangedFile,
    },

    Loss(Box<Loss>),
    Diverged(Box<Divergence>),
    /// A directory that the broker no longer serves.
    Unserved {
        node: Option<i32>,
        records: u64,
        is_stray: bool,
        is_deleted: bool,
    },
    AheadOfMetadata(Box<AheadOfMetadata>),
    OpenTransaction(Box<OpenTransaction>),
    LastCommit(Box<LastCommit>),
}

#[derive(Clone, Debug)]
pub struct QuorumElection {
    pub leader: i32,
    pub epoch: LeaderEpoch,
    pub voters: Vec<i32>,
    pub granting_voters: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerChange {
    /// `shutdown` ended its previous run, if it is known to have had one.
    Registered {
        shutdown: Option<Shutdown>,
        lost_log_dirs: u32,
    },
    Unfenced,
    /// Outside a controlled shutdown. A broker that leads nothing may stop without one.
    Fenced {
        was_leader: bool,
    },
    ShutdownBegan,
    ShutdownEnded,
    LogDirsFailed,
    Unregistered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shutdown {
    Clean,
    /// The controller took it out of the eligible leaders, since it had no clean shutdown file.
    Unclean,
    /// It handed over no leadership. It may still have closed its logs.
    Uncontrolled,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub id: Uuid,
    /// Those that came or went with this event. 0 where that is not known.
    pub partitions: usize,
    pub replication_factor: usize,
    pub brokers: BTreeSet<i32>,
    pub configs: Vec<(String, String)>,
}

/// Secrets are redacted before they get here.
#[derive(Clone, Debug)]
pub struct Setting {
    pub owner: Owner,
    pub key: String,
    /// `None` if it had none, or that is not known.
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Owner {
    Config { resource_type: i8, name: String },
    Quota(QuotaEntity),
    Feature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The node had run before.
    pub is_anew: bool,
    pub is_log_empty: bool,
    pub has_lost_vote: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Running,
    Clean,
    /// The clean shutdown file is empty.
    Closed,
    Unclean,
    /// There is no clean shutdown file, though the metadata has its controlled shutdown.
    AfterControlledShutdown,
    /// No log directory of a broker was given.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangedFile {
    Segment,
    Index,
    PartitionMetadata,
    Checkpoint,
}

/// Offsets that one replica should have, and lacks.
#[derive(Clone, Debug)]
pub struct Loss {
    pub node: Option<i32>,
    pub cause: LossCause,
    /// Empty where they are not known.
    pub offsets: OffsetRange,
    /// How many of them lie below a high watermark.
    pub committed: u64,
    /// The rest may have been acknowledged too.
    pub may_be_committed: bool,
    /// `None` if no other node was compared.
    pub elsewhere: Option<Elsewhere>,
    pub bound: Bound,
}

/// What other nodes have of a replica's lost offsets.
#[derive(Clone, Debug)]
pub struct Elsewhere {
    /// Those that have some of them.
    pub nodes: Vec<i32>,
    /// Those among them that have as many as all have together.
    pub complete_nodes: Vec<i32>,
    pub offset_count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    Damaged,
    Unread,
    Missing,
    Salvaged,
    /// The log ends early.
    Tail {
        is_torn: bool,
        is_proven: bool,
    },
    /// The directory, or all of its segments.
    Directory,
}

/// How the span of a loss relates to the times of the lost batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Exact,
    Between,
    After,
    Before,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Divergence {
    pub node: Option<i32>,
    pub offsets: OffsetRange,
    pub epoch: Option<LeaderEpoch>,
    /// How many of them lie below its own high watermark.
    pub committed: u64,
    /// The nodes whose history wins.
    pub others: Vec<i32>,
}

#[derive(Clone, Debug)]
pub struct AheadOfMetadata {
    pub node: Option<i32>,
    pub records: u64,
    /// In the last batch and in the metadata, where the first is higher.
    pub epochs: Option<(LeaderEpoch, LeaderEpoch)>,
    /// The highest producer id on the node, where the metadata has yet to allocate it.
    pub producer_id: Option<i64>,
    /// The creation of its topic, where that came after its first record.
    pub created: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct OpenTransaction {
    pub nodes: Vec<i32>,
    pub producer_id: i64,
    pub transactional_id: Option<String>,
    pub unreadable_offsets: i64,
    pub verdict: Verdict,
}

#[derive(Clone, Debug)]
pub struct LastCommit {
    pub nodes: Vec<i32>,
    pub group: String,
    pub offset: Offset,
    /// In which the group has an offset.
    pub partitions: usize,
}

impl Event {
    pub(super) fn new(kind: Kind, span: Option<Span>, proof: Proof) -> Self {
        let order = span.map_or(Timestamp::MAX, |span| span.start);
        Self { kind, span, proof, topic: None, partition: None, cause: None, branch: None, order }
    }

    pub(super) fn about(self, name: &TopicPartition) -> Self {
        Self { topic: Some(name.topic.as_str().into()), partition: Some(name.partition).filter(|it| *it >= 0), ..self }
    }

    /// Of a broker's event, by which others name it as their cause.
    pub fn id(&self) -> Option<RecordId> {
        matches!(self.kind, Kind::Broker { .. }).then_some((self.span?.start, self.proof.offset?))
    }

    /// The nodes that it involves, in no order.
    pub fn nodes(&self) -> Vec<i32> {
        match &self.kind {
            Kind::QuorumElection(election) => election.voters.iter().copied().chain([election.leader]).collect(),
            Kind::VotersChanged { voters } => voters.clone(),
            Kind::ControllerRegistered { id } | Kind::ControllerUnregistered { id } | Kind::Broker { id, .. } => {
                vec![*id]
            }
            Kind::Partition { change, .. } => change.brokers().collect(),
            Kind::TopicCreated(topic) | Kind::PartitionsAdded(topic) | Kind::TopicDeleted(topic) => {
                topic.brokers.iter().copied().collect()
            }
            Kind::Setting(setting) => match &setting.owner {
                Owner::Config { resource_type: BROKER_RESOURCE, name } => Vec::from_iter(name.parse().ok()),
                _ => Vec::new(),
            },
            Kind::MetadataDiverged => self.branch.iter().flat_map(|branch| branch.nodes.clone()).collect(),
            Kind::OpenTransaction(open) => open.nodes.clone(),
            Kind::LastCommit(commit) => commit.nodes.clone(),
            _ => Vec::from_iter(self.kind.node()),
        }
    }
}

impl Span {
    pub(super) fn at(time: Timestamp, clock: Clock) -> Self {
        Self { start: time, end: time, clock }
    }

    /// The shortest span that contains both. Producers' times can be in any order.
    pub fn with(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end), clock: self.clock.max(other.clock) }
    }
}

impl Loss {
    pub fn offset_count(&self) -> u64 {
        (self.offsets.end - self.offsets.start).max(0) as u64
    }
}

impl Proof {
    pub(super) fn file(path: impl Into<Arc<Path>>) -> Self {
        Self { path: path.into(), offset: None }
    }
}

impl Kind {
    /// The node on whose disk it was found.
    pub fn node(&self) -> Option<i32> {
        match self {
            Self::MetadataReplaced { node, .. }
            | Self::Formatted { node, .. }
            | Self::Stopped { node, .. }
            | Self::LastWrite { node, .. }
            | Self::ChangedAfterStop { node, .. }
            | Self::Unserved { node, .. } => *node,
            Self::Loss(loss) => loss.node,
            Self::Diverged(divergence) => divergence.node,
            Self::AheadOfMetadata(ahead) => ahead.node,
            _ => None,
        }
    }

    /// Its name in JSON.
    pub fn word(&self) -> &'static str {
        match self {
            Self::QuorumElection(_) => "quorum-election",
            Self::NoQuorumLeader => "no-quorum-leader",
            Self::ClockWentBack { .. } => "clock-went-back",
            Self::VotersChanged { .. } => "voters-changed",
            Self::ControllerRegistered { .. } => "controller-registered",
            Self::ControllerUnregistered { .. } => "controller-unregistered",
            Self::Broker { change, .. } => match change {
                BrokerChange::Registered { .. } => "broker-registered",
                BrokerChange::Unfenced => "broker-unfenced",
                BrokerChange::Fenced { .. } => "broker-fenced",
                BrokerChange::ShutdownBegan => "controlled-shutdown-began",
                BrokerChange::ShutdownEnded => "controlled-shutdown-ended",
                BrokerChange::LogDirsFailed => "log-dir-failed",
                BrokerChange::Unregistered => "broker-unregistered",
            },
            Self::Partition { change, .. } => change.word(),
            Self::TopicCreated(_) => "topic-created",
            Self::PartitionsAdded(_) => "partitions-added",
            Self::TopicDeleted(_) => "topic-deleted",
            Self::Setting(setting) => match setting.owner {
                Owner::Config { .. } => "config-changed",
                Owner::Quota(_) => "quota-changed",
                Owner::Feature => "feature-changed",
            },
            Self::Acl { is_added: true, .. } => "acl-added",
            Self::Acl { is_added: false, .. } => "acl-removed",
            Self::Credential { .. } => "credential-changed",
            Self::DelegationToken { .. } => "delegation-token-changed",
            Self::Migration { .. } => "migration",
            Self::MetadataTransactionAborted { .. } => "metadata-transaction-aborted",
            Self::MetadataDiverged => "metadata-diverged",
            Self::MetadataReplaced { .. } => "metadata-replaced",
            Self::Formatted { format, .. } if format.is_anew => "formatted-anew",
            Self::Formatted { .. } => "formatted",
            Self::Stopped { stop, .. } => match stop {
                Stop::Running => "running",
                Stop::Clean | Stop::Closed => "clean-shutdown",
                Stop::Unclean | Stop::AfterControlledShutdown => "unclean-shutdown",
                Stop::Unknown => "metadata-log-end",
            },
            Self::LastWrite { .. } => "last-write",
            Self::ChangedAfterStop { .. } => "changed-after-stop",
            Self::Loss(_) => "loss",
            Self::Diverged(_) => "replica-diverged",
            Self::Unserved { is_stray: true, .. } => "stray",
            Self::Unserved { .. } => "awaits-deletion",
            Self::AheadOfMetadata(_) => "ahead-of-metadata",
            Self::OpenTransaction(_) => "open-transaction",
            Self::LastCommit(_) => "last-commit",
        }
    }

    /// Whether it is a failure, or can cost records.
    pub fn is_notable(&self) -> bool {
        match self {
            Self::Broker { change, .. } => match change {
                BrokerChange::Registered { shutdown, lost_log_dirs } => {
                    matches!(shutdown, Some(Shutdown::Unclean | Shutdown::Uncontrolled)) || *lost_log_dirs > 0
                }
                BrokerChange::Fenced { was_leader } => *was_leader,
                other => *other == BrokerChange::LogDirsFailed,
            },
            Self::Partition { change, .. } => change.is_unclean(),
            Self::Formatted { format, .. } => format.is_anew,
            Self::Stopped { stop, .. } => matches!(stop, Stop::Unclean | Stop::AfterControlledShutdown),
            Self::ChangedAfterStop { file, .. } => *file != ChangedFile::Checkpoint,
            Self::Unserved { is_stray, is_deleted, .. } => *is_stray && !is_deleted,
            Self::OpenTransaction(open) => matches!(open.verdict, Verdict::Hanging(_)),
            Self::NoQuorumLeader
            | Self::TopicDeleted(_)
            | Self::MetadataDiverged
            | Self::MetadataReplaced { .. }
            | Self::Loss(_)
            | Self::Diverged(_)
            | Self::AheadOfMetadata(_) => true,
            _ => false,
        }
    }
}
