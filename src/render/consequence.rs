//! Puts a finding's consequence into words.

use crate::finding::{Consequence, Effect, Symptom};
use crate::words::{self, counted};

/// To follow "Next start:".
pub fn next_start(consequence: &Consequence) -> String {
    use Consequence::*;
    let discarding = |records: &u64| match records {
        0 => String::new(),
        _ => format!(", discarding {}", counted(records, "intact record")),
    };
    match consequence {
        Start(Effect::Exits) => "the broker exits.".into(),
        Start(Effect::NeverServes) => "the broker starts, and never serves.".into(),
        Start(Effect::OfflineAndExits) => "this log directory fails, and the broker exits.".into(),
        Start(Effect::Offline) => "this log directory goes offline, with every partition in it.".into(),
        Start(Effect::Unknown) | LogDirsNotGiven => "unknown.".into(),
        Unnoticed(None) => "not noticed.".into(),
        Unnoticed(Some(met)) => format!("not noticed. {}", symptom(*met)),
        Truncated { at, is_log_end, discarded_records } => {
            let what = if *is_log_end { "log" } else { "segment" };
            format!("the {what} is truncated at offset {at}{}.", discarding(discarded_records))
        }
        LogEndFalls { to, discarded_records } => {
            format!("the log ends at {to}{}, and later offsets are issued again.", discarding(discarded_records))
        }
        LogEndJumps(to) => format!("the log end jumps to {to}."),
        LogStartsAt(offset) => format!("the log starts at offset {offset}."),
        SegmentDeleted => "this segment is deleted.".into(),
        DeletedAfterTruncation => "deleted, because an earlier segment is truncated.".into(),
        EverySegmentDeleted { discarded_records } => {
            format!("every segment is deleted{}.", discarding(discarded_records))
        }
        RetentionDeletes { records } => {
            format!("the segment looks decades old, and retention deletes its {}.", counted(records, "record"))
        }
        SwapReplacesSegment { discarded_records } => {
            format!("it replaces that segment{}.", discarding(discarded_records))
        }
        SwapFinished => "the swap is finished.".into(),
        FileDeleted => "deleted.".into(),
        IndexRebuilt => "rebuilt.".into(),
        SegmentRecovered => "the segment is recovered, which rebuilds its indexes.".into(),
        ProducerSnapshotDeleted => "deleted if it is needed, and the log is replayed instead.".into(),
        ProducerSnapshotTrusted => "trusted, if it is the newest snapshot that is loaded.".into(),
        TransactionForgotten => "the transaction is forgotten, and read_committed consumers get its records.".into(),
        RemoteSegmentsDeleted => {
            "once this broker leads, it deletes the remote segments of every earlier epoch.".into()
        }
        RemoteRecordsReturnOrAreDeleted(offsets) => format!(
            "if {} were deleted, what the remote tier still holds of them can be read again. If not, the epoch file \
             has lost entries, and the broker deletes the remote segments of those epochs once it leads.",
            words::offsets(offsets)
        ),
        DeletedRecordsReturn(Some(offsets)) => format!("the deleted {} can be read again.", words::offsets(offsets)),
        DeletedRecordsReturn(None) => "ignored. Records removed by DeleteRecords reappear.".into(),
        CheckpointAccepted => "accepted as it is.".into(),
        CheckpointLowered => "lowered.".into(),
        CheckpointNotReadYet => "not read until the log directory gets a partition.".into(),
        EverySegmentRecovered => "ignored. After a crash, every segment in the log directory is recovered.".into(),
        CleanerDies => "the cleaner thread dies, and no topic is compacted.".into(),
        RecoveryReads { bytes } => format!("its recovery reads {}.", words::size(*bytes)),
        RecoverySkipped { discarded_records } => format!(
            "nothing is recovered, segments look decades old, and retention deletes {} at once.",
            counted(discarded_records, "record")
        ),
        TakenAsCleanShutdown => "taken as a clean shutdown.".into(),
        ElectedWithoutRecords => "this replica can be elected, and its peers then truncate their logs to match.".into(),
        ElectionTruncatesPeers => {
            "if this replica is elected, the others truncate their logs to match, and those records are lost.".into()
        }
        ElectionForgetsMetadata => "if this voter is elected, the others truncate their metadata logs to match.".into(),
        ElectionRaisesLogStart => {
            "once this replica leads, the others take its log start offset and delete those records.".into()
        }
        CannotJoinCluster => "the other nodes refuse it, so its partitions are not served.".into(),
        ElectionHidesRecords => "while this replica leads, consumers skip those records.".into(),
        OneHistoryTruncated => "one of the two histories is truncated, whichever replica is elected.".into(),
        UncommittedTailsTruncated => "the followers truncate what the elected leader lacks.".into(),
        Refetched { records: 0 } => "this follower fetches all that it lacks from its leader.".into(),
        BecomesStray { is_deleted, is_created_again } => {
            let then = if *is_created_again { ", and the partition starts empty" } else { "" };
            format!("the directory is {}{then}.", stray_outcome(*is_deleted))
        }
        AllBecomeStray { are_deleted } => format!("every one of them is {}.", stray_outcome(*are_deleted)),
        Refetched { records } => format!(
            "this follower drops {}, and fetches all that it lacks from its leader.",
            counted(records, "intact record")
        ),
        FutureReplacesLog { discarded_records } => {
            format!("it replaces the current log{}.", discarding(discarded_records))
        }
        WantedDirectoryDeleted => "the directory is deleted, and the partition starts empty.".into(),
        CheckpointsLeftBehind => {
            "it is loaded where it is, without its high watermark, recovery point, cleaner offset or log start offset."
                .into()
        }
        TopicIdWritten => "the directory is kept, and gets the id of today's topic of that name.".into(),
        CoordinatorLosesState => {
            "the coordinator cannot load all of this partition, so committed offsets or transactions are lost.".into()
        }
        LeaderEpochFalls => {
            "new batches get a lower epoch than old ones. Consumers that committed an old one can stall, and replicas \
             can be truncated at the wrong offset."
                .into()
        }
        ProducerIdsReissued => {
            "a new producer can get an id that the logs already have. Its writes are then refused, or dropped as \
             duplicates."
                .into()
        }
        MetadataGapSkipped => "the metadata is replayed without these records.".into(),
        MetadataFetchedAgain => "this node is no voter, so it fetches the metadata again from the quorum.".into(),
        DependsOnVoters => {
            "it depends on the other voters. If a majority has what this node lacks, the node fetches it from them."
                .into()
        }
        NotServed => "the partition is not served.".into(),
        StartsEmpty => "the broker creates empty logs in their place.".into(),
        DirectoryDeleted => "the directory is deleted.".into(),
        DirectoryUnused => "no client reads this directory.".into(),
        VoteForgotten => "the node goes on from the log's epoch, without its vote.".into(),
        VoteRequestRejected => "it asks for votes in that epoch again, and exits if such a voter answers first.".into(),
        MetadataForgotten => "what no snapshot covers is forgotten, unless another controller has it.".into(),
        SnapshotNotLoaded => "not read, since a newer snapshot exists.".into(),
        SnapshotTakenAsComplete => "taken as complete. Whatever is missing from it is forgotten.".into(),
        OnlyControllersRead => "a controller reads it, and a broker does not.".into(),
        DependsOnNodeId { registered, stored } => format!(
            "as node {registered}, the broker exits. As node {stored}, it renames every partition that is not assigned \
             to that id to -stray."
        ),
        MayRunOutOfSpace => "it may run out of space, and then exits or takes the log directory offline.".into(),
        BrokerNotStarted => "no broker runs on this node, so its partitions are not served.".into(),
        CreatedAgainEmpty { last_replicas: 0 } => "the broker creates them again, and fetches their records.".into(),
        CreatedAgainEmpty { .. } => {
            "the broker creates them again, empty. A sole replica then issues offsets from 0.".into()
        }
        OtherVotersAsked => "the broker fetches the metadata from the voters in the settings.".into(),
        OfflineIfRunAsOwner => {
            "if the broker runs as that user, the log directory goes offline once it opens such a file.".into()
        }
    }
}

fn stray_outcome(is_deleted: bool) -> &'static str {
    if is_deleted { "deleted, as Kafka does up to 3.6" } else { "renamed to -stray" }
}

fn symptom(symptom: Symptom) -> String {
    match symptom {
        Symptom::Harmless => "It does no harm.".into(),
        Symptom::ConsumersStop(offset) => format!("Consumers and followers stop or skip at offset {offset}."),
        Symptom::ConsumersMisread(offset) => {
            format!("From offset {offset}, consumers can skip intact records or stop.")
        }
        Symptom::ConsumersSkip => "Consumers skip them.".into(),
        Symptom::WrongEpochReplicated => "Followers copy the wrong epoch.".into(),
        Symptom::WrongTruncation => "After a leader change, replicas can be truncated at the wrong offset.".into(),
        Symptom::RemoteCopyStops => {
            "Unless that segment is already in remote storage, this broker copies no more of the partition, and its \
             disk fills."
                .into()
        }
        Symptom::WrongSegmentRead => "Reads by offset go to the wrong segment.".into(),
        Symptom::WrongLookupByOffset => "Seeks into this segment can skip records.".into(),
        Symptom::WrongLookupByTime => {
            "Lookups by time can skip records, and retention can misjudge the segment's age.".into()
        }
        Symptom::WrongTransactionOutcome => {
            "read_committed consumers can get aborted records, or miss committed ones.".into()
        }
    }
}
