//! What the broker's next start does about a finding.

use crate::format::{Offset, OffsetRange};

/// What a file does to the start as a whole. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Exits,
    NeverServes,
    /// Its log directory goes offline, and the broker cannot run without it.
    OfflineAndExits,
    /// Its log directory goes offline.
    Offline,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Consequence {
    Start(Effect),
    /// The broker starts as if all were well.
    Unnoticed(Option<Symptom>),
    Truncated {
        at: Offset,
        is_log_end: bool,
        discarded_records: u64,
    },
    LogEndFalls {
        to: Offset,
        discarded_records: u64,
    },
    LogEndJumps(Offset),
    LogStartsAt(Offset),
    SegmentDeleted,
    DeletedAfterTruncation,
    EverySegmentDeleted {
        discarded_records: u64,
    },
    RetentionDeletes {
        records: u64,
    },
    SwapReplacesSegment {
        discarded_records: u64,
    },
    SwapFinished,
    FileDeleted,
    IndexRebuilt,
    SegmentRecovered,
    ProducerSnapshotDeleted,
    ProducerSnapshotTrusted,
    TransactionForgotten,
    RemoteSegmentsDeleted,
    RemoteRecordsReturnOrAreDeleted(OffsetRange),
    DeletedRecordsReturn(Option<OffsetRange>),
    CheckpointAccepted,
    CheckpointLowered,
    CheckpointNotReadYet,
    EverySegmentRecovered,
    CleanerDies,
    RecoveryReads {
        bytes: u64,
    },
    RecoverySkipped {
        discarded_records: u64,
    },
    TakenAsCleanShutdown,
    ElectedWithoutRecords,
    /// These seven follow from several nodes together.
    ElectionTruncatesPeers,
    ElectionHidesRecords,
    ElectionRaisesLogStart,
    ElectionForgetsMetadata,
    CannotJoinCluster,
    OneHistoryTruncated,
    UncommittedTailsTruncated,
    /// It is deleted, or renamed to `-stray`.
    BecomesStray {
        is_deleted: bool,
        is_created_again: bool,
    },
    AllBecomeStray {
        are_deleted: bool,
    },
    /// A follower drops these records, and its leader has them.
    Refetched {
        records: u64,
    },
    FutureReplacesLog {
        discarded_records: u64,
    },
    WantedDirectoryDeleted,
    CheckpointsLeftBehind,
    /// A directory without a topic id is kept, and gets that of its name.
    TopicIdWritten,
    CoordinatorLosesState,
    LeaderEpochFalls,
    ProducerIdsReissued,
    MetadataGapSkipped,
    MetadataFetchedAgain,
    DependsOnVoters,
    NotServed,
    StartsEmpty,
    DirectoryDeleted,
    DirectoryUnused,
    VoteForgotten,
    VoteRequestRejected,
    MetadataForgotten,
    SnapshotNotLoaded,
    SnapshotTakenAsComplete,
    OnlyControllersRead,
    /// `meta.properties` and the metadata disagree, and the settings may follow either.
    DependsOnNodeId {
        registered: i32,
        stored: i32,
    },
    OfflineIfRunAsOwner,
    MayRunOutOfSpace,
    /// The node has lost the broker role, and has the last replica of some partition.
    BrokerNotStarted,
    /// The partitions of a log directory that the settings have dropped.
    CreatedAgainEmpty {
        last_replicas: usize,
    },
    OtherVotersAsked,
    /// Some of the node's log directories were not given.
    LogDirsNotGiven,
}

/// How clients and replicas meet a fault that the start does not notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Harmless,
    ConsumersStop(Offset),
    /// Intact records are read at wrong offsets, or not at all.
    ConsumersMisread(Offset),
    ConsumersSkip,
    WrongEpochReplicated,
    WrongTruncation,
    WrongSegmentRead,
    WrongLookupByOffset,
    WrongLookupByTime,
    WrongTransactionOutcome,
    RemoteCopyStops,
}

impl Effect {
    /// Whether the start is known to fail, or to take a log directory offline.
    pub fn is_known(self) -> bool {
        self != Self::Unknown
    }

    pub fn is_fatal(self) -> bool {
        self < Self::Offline
    }
}

impl Consequence {
    pub fn unnoticed(symptom: Symptom) -> Self {
        Self::Unnoticed(Some(symptom))
    }

    pub fn effect(&self) -> Option<Effect> {
        match self {
            Self::Start(effect) => Some(*effect),
            Self::OnlyControllersRead
            | Self::DependsOnVoters
            | Self::DependsOnNodeId { .. }
            | Self::OfflineIfRunAsOwner
            | Self::MayRunOutOfSpace
            | Self::LogDirsNotGiven => Some(Effect::Unknown),
            _ => None,
        }
    }
}
