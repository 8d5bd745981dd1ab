//! Which consequences are harm: what a start does that a later repair cannot take back.

use std::fmt;

use super::consequence::{Consequence, Symptom};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    DiscardsRecords,
    ServesDeletedRecords,
    DeletesRemoteSegments,
    RevivesOrDeletesRemoteRecords,
    HidesRecords,
    EmptiesPartitions,
    ReissuesOffsets,
    SkipsOffsets,
    TruncatesPeers,
    ChangesTransactions,
    LosesCoordinatorState,
    ForgetsMetadata,
    LowersLeaderEpoch,
    ReissuesProducerIds,
}

impl Harm {
    /// The forecast adds the harm that depends on a partition's other replicas, and a start that fails.
    pub(super) fn of(consequence: &Consequence) -> Option<Self> {
        use Consequence::*;
        match consequence {
            Truncated { discarded_records: records, .. }
            | LogEndFalls { discarded_records: records, .. }
            | EverySegmentDeleted { discarded_records: records }
            | RetentionDeletes { records }
            | SwapReplacesSegment { discarded_records: records }
            | RecoverySkipped { discarded_records: records }
            | FutureReplacesLog { discarded_records: records } => (*records > 0).then_some(Self::DiscardsRecords),
            WantedDirectoryDeleted => Some(Self::DiscardsRecords),
            DeletedRecordsReturn(offsets) => offsets.as_ref().map(|_| Self::ServesDeletedRecords),
            RemoteSegmentsDeleted => Some(Self::DeletesRemoteSegments),
            RemoteRecordsReturnOrAreDeleted(_) => Some(Self::RevivesOrDeletesRemoteRecords),
            ElectionTruncatesPeers | ElectionRaisesLogStart | OneHistoryTruncated => Some(Self::TruncatesPeers),
            NotServed | BrokerNotStarted | CannotJoinCluster | ElectionHidesRecords => Some(Self::HidesRecords),
            CreatedAgainEmpty { last_replicas } => (*last_replicas > 0).then_some(Self::EmptiesPartitions),
            LogEndJumps(_) => Some(Self::SkipsOffsets),
            TransactionForgotten | ProducerSnapshotTrusted => Some(Self::ChangesTransactions),
            CoordinatorLosesState => Some(Self::LosesCoordinatorState),
            MetadataForgotten | ElectionForgetsMetadata | SnapshotTakenAsComplete => Some(Self::ForgetsMetadata),
            LeaderEpochFalls => Some(Self::LowersLeaderEpoch),
            ProducerIdsReissued => Some(Self::ReissuesProducerIds),
            Unnoticed(symptom) => Self::of_symptom((*symptom)?),
            // The forecast counts these.
            Start(_)
            | BecomesStray { .. }
            | AllBecomeStray { .. }
            | StartsEmpty
            | LogStartsAt(_)
            | SegmentDeleted
            | DeletedAfterTruncation
            | ElectedWithoutRecords => None,
            // These leave the start unknown.
            DependsOnVoters
            | DependsOnNodeId { .. }
            | OnlyControllersRead
            | OfflineIfRunAsOwner
            | MayRunOutOfSpace
            | LogDirsNotGiven => None,
            Refetched { .. }
            | UncommittedTailsTruncated
            | MetadataFetchedAgain
            | MetadataGapSkipped
            | SwapFinished
            | FileDeleted
            | IndexRebuilt
            | SegmentRecovered
            | ProducerSnapshotDeleted
            | CheckpointAccepted
            | CheckpointLowered
            | CheckpointNotReadYet
            | CheckpointsLeftBehind
            | EverySegmentRecovered
            | CleanerDies
            | RecoveryReads { .. }
            | TakenAsCleanShutdown
            | TopicIdWritten
            | DirectoryDeleted
            | DirectoryUnused
            | OtherVotersAsked
            | VoteForgotten
            | VoteRequestRejected
            | SnapshotNotLoaded => None,
        }
    }

    /// A consumer that stops goes on after a repair. One that has skipped records does not come back for them.
    fn of_symptom(symptom: Symptom) -> Option<Self> {
        use Symptom::*;
        match symptom {
            ConsumersMisread(_) | WrongSegmentRead | WrongLookupByOffset => Some(Self::HidesRecords),
            WrongTransactionOutcome => Some(Self::ChangesTransactions),
            Harmless | ConsumersStop(_) | ConsumersSkip | WrongEpochReplicated | WrongTruncation
            | WrongLookupByTime | RemoteCopyStops => None,
        }
    }
}

/// To follow "it would".
impl fmt::Display for Harm {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::DiscardsRecords => "discard intact records",
            Self::ServesDeletedRecords => "serve deleted records again",
            Self::DeletesRemoteSegments => "delete remote segments",
            Self::RevivesOrDeletesRemoteRecords => "revive or delete a tiered partition's remote records",
            Self::HidesRecords => "hide intact records from consumers",
            Self::EmptiesPartitions => "start partitions empty that no other broker has in full",
            Self::ReissuesOffsets => "issue lost offsets again",
            Self::SkipsOffsets => "append at a wrong offset",
            Self::TruncatesPeers => "make other replicas truncate the records that it lacks",
            Self::ChangesTransactions => "serve aborted or undecided records as committed, or withhold committed ones",
            Self::LosesCoordinatorState => "lose committed offsets or transaction state",
            Self::ForgetsMetadata => "forget part of the cluster's metadata",
            Self::LowersLeaderEpoch => "append under a lower leader epoch than the log has",
            Self::ReissuesProducerIds => "give used producer ids to new producers",
        })
    }
}
