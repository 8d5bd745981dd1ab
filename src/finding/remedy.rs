//! What a person should do about a finding.

use std::path::PathBuf;

use crate::format::Offset;
use crate::format::names::TopicPartition;
use crate::format::uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// `kafsck repair` if the finding has a fix, and otherwise what the catalogue says.
    Usual,
    Nothing,
    /// Only the tails were read.
    CheckEverything,
    /// The lost records have no other replica.
    RestoreOrSalvage,
    RefetchOrRestore(TopicPartition),
    /// Other replicas may have the lost records, but this one will lead.
    RestoreBeforeStart,
    /// Only the metadata log tells whether there are other replicas.
    GiveMetadataLog,
    RemoveBatch,
    /// The batch is so large that other damage can pass for one flipped bit.
    FlipBackWithConsent,
    /// One flipped bit would explain the batch, but it shows signs of having been overwritten.
    RestoreOrZeroBatch {
        size_bytes: u64,
    },
    /// It is not read unless it is a PATH itself.
    CheckAlone(PathBuf),
    /// The PATH was one file, of this partition directory.
    CheckPartition(PathBuf),
    /// It is a file under another name, which `repair` does not change.
    ReplaceCopy,
    /// The file is in a damaged archive, which may lack what a fix depends on.
    CheckOriginal,
    RestoreFirstSegments,
    KeepDeleted,
    ConfirmLogStart,
    LogStartFromReplica,
    EpochsFromReplica,
    CopyEpochs,
    RestoreRemoteMetadata,
    /// It may be the only copy of its records.
    KeepRemoteSegment,
    CompareSegments([PathBuf; 2]),
    CompareSwap,
    /// With the topic.
    ConfirmCompaction(String),
    CorrectWriter,
    DeleteAppleDouble,
    ComparePartitions([PathBuf; 2]),
    MoveOut(PathBuf),
    MoveOutUnusedPartition(PathBuf),
    MoveOutSnapshot,
    MoveOutQuorumState,
    CopyTopicId,
    WriteTopicId(Uuid),
    FindHangingTransactions,
    /// With the metadata log's directory.
    RejoinQuorum(PathBuf),
    StartAfterOtherVoters,
    GiveVoters,
    /// With the voters that have lost records.
    StartThoseVotersLast(Vec<i32>),
    GiveNodes,
    GiveEachNodeOnce,
    /// Another of the given nodes may have what is lost.
    RepairCluster,
    /// Each side is a partition directory, with its node's id if only a digest of that node was given.
    ExportBothHistories {
        from: Offset,
        sides: Box<[(PathBuf, Option<i32>); 2]>,
    },
    CompareReplicas,
    SaveDigestAgain,
    SaveDigestsWithPeers,
    /// Under ZooKeeper.
    ConfirmLogDirs,
    /// The finding is from a digest.
    CheckOnItsNode,
    RestoreMetadata,
    RescueOrMoveOut,
    /// The directory belongs at this path.
    RescueOrRenameBack(PathBuf),
    RescueWithClusterId,
    Undelete {
        topic: String,
        /// The metadata has a partition of that name.
        is_name_taken: bool,
    },
    MigrateFirst,
    /// To this path.
    RenameBack(PathBuf),
    SetMetadataLogDir,
    /// Back to what the disks show.
    ChangeSetting {
        key: &'static str,
        value: String,
    },
    /// In the settings, back to this id.
    ChangeNodeId(i32),
    /// In `meta.properties`.
    RestoreNodeId(i32),
    ListLogDir,
    SaveAsAscii,
    GiveBrokerUser,
    FreeSpace {
        removable: Vec<PathBuf>,
        /// Log directories with indexes whose padding is not sparse.
        padded: Vec<PathBuf>,
    },
    /// With the journal.
    FinishOrUndo(PathBuf),
    /// With where the journal was, if that is known.
    GiveJournalOrAbandon(Option<PathBuf>),
    ConfirmBrokerStopped,
    ChangeOwner {
        log_dir: PathBuf,
        uid: u32,
        /// `repair` would assume another user, unless it is told this one.
        is_named: bool,
    },
}

impl Remedy {
    /// `rescue` is given all the nodes of a cluster.
    pub fn names_rescue(&self) -> bool {
        use Remedy::*;
        matches!(
            self,
            WriteTopicId(_)
                | RejoinQuorum(_)
                | RestoreMetadata
                | RescueOrMoveOut
                | RescueOrRenameBack(_)
                | RescueWithClusterId
                | Undelete { .. }
                | ChangeSetting { key: "controller.quorum.voters", .. }
                | MigrateFirst
        )
    }
}
