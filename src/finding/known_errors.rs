//! The errors that Kafka logs, each with the findings that can cause it.

use super::Code::{self, *};

pub struct KnownError {
    /// A part of the message that is the same each time.
    pub text: &'static str,
    /// The usual cause first.
    pub causes: &'static [Code],
}

/// What Kafka logs about `code`.
pub fn texts_of(code: Code) -> impl Iterator<Item = &'static str> {
    KNOWN_ERRORS.iter().filter(move |error| error.causes.contains(&code)).map(|error| error.text)
}

/// The codes that `text` names: a code, a line of the broker's log, or some words.
pub fn search(text: &str) -> Vec<Code> {
    let text = text.trim().to_lowercase();
    if let Some(code) = Code::parse(&text) {
        return vec![code];
    }
    let mut codes = Vec::new();
    for error in KNOWN_ERRORS {
        let known = error.text.to_lowercase();
        if text.contains(&known) || known.contains(&text) {
            codes.extend(error.causes.iter().filter(|code| !codes.contains(*code)).collect::<Vec<_>>());
        }
    }
    if codes.is_empty() {
        codes.extend(Code::ALL.iter().filter(|code| mentions(**code, &text)));
    }
    codes
}

fn mentions(code: Code, words: &str) -> bool {
    let entry = code.entry();
    let all = Vec::from_iter([entry.code, entry.meaning, entry.broker].into_iter().chain(texts_of(code)));
    let all = all.join(" ").to_lowercase();
    words.split_whitespace().all(|word| all.contains(word))
}

const fn known(text: &'static str, causes: &'static [Code]) -> KnownError {
    KnownError { text, causes }
}

const KNOWN_ERRORS: &[KnownError] = &[
    known("Record is corrupt (stored crc", &[BatchUnreadable]),
    known("smaller than minimum record overhead", &[BatchUnreadable, StrayBytes, IndexWrong]),
    known("is less than the minimum record overhead", &[BatchUnreadable, StrayBytes]),
    known("Found invalid messages in log segment", &[BatchUnreadable]),
    known("Corruption found in segment", &[BatchUnreadable, TornTail]),
    known("CorruptRecordException", &[BatchUnreadable]),
    known("Invalid control record type for end transaction marker", &[BatchUnreadable]),
    known("newLimit > capacity", &[BatchUnreadable]),
    known("Invalid magic found in record", &[BatchHeaderWrong]),
    known("Found invalid offset during recovery", &[BatchHeaderWrong]),
    known("Split operation is only permitted for segments with overflow", &[BatchHeaderWrong, SegmentMisnamed]),
    known("caused truncation of conflicting entries", &[BatchHeaderWrong, EpochsDescend]),
    known("Non-monotonic update of high watermark", &[BatchHeaderWrong]),
    known("The last offset of appended transactions must increase sequentially", &[BatchHeaderWrong]),
    known("because there is already a snapshot with epoch", &[BatchHeaderWrong]),
    known("Failed to decompress record stream", &[BatchPayloadInvalid]),
    known("Incorrect declared batch size", &[BatchPayloadInvalid]),
    known("Found invalid record structure", &[BatchPayloadInvalid]),
    known("Out of order sequence number", &[TailLost]),
    known("is out of range for partition", &[TailLost]),
    known("Non-consecutive offsets", &[OffsetsMissing]),
    known("NumberFormatException: For input string", &[FileMisnamed, CheckpointMalformed]),
    known("StringIndexOutOfBoundsException: begin 0, end 20", &[FileMisnamed]),
    known("from interrupted swap operation", &[SwapTorn]),
    known(".log.swap", &[SwapTorn]),
    known("Corrupt index found", &[IndexWrong]),
    known("Found a corrupted index file", &[IndexWrong]),
    known("Corrupt time index found", &[TimeIndexWrong]),
    known("Attempt to append a timestamp", &[TimeIndexWrong]),
    known("Unexpected aborted transaction version", &[TxnIndexWrong]),
    known("Last offset of aborted transaction", &[TxnIndexWrong]),
    known("Could not find offset index file corresponding to log file", &[IndexRebuildable]),
    known("Found an orphaned index file", &[IndexOrphaned]),
    known("Failed to load producer snapshot", &[ProducerSnapshotUnusable]),
    known("Snapshot is corrupt (CRC is no longer valid)", &[ProducerSnapshotUnusable]),
    known("OutOfOrderSequenceException", &[ProducerStateWrong]),
    known("contains future timestamp", &[TimestampInFuture]),
    known("due to leader-epoch-cache truncation", &[RemoteEpochsLost]),
    known("Malformed line in checkpoint file", &[CheckpointMalformed]),
    known("Error while reading checkpoint file", &[CheckpointMalformed]),
    known("entries in checkpoint file", &[CheckpointMalformed]),
    known("Unrecognised version", &[CheckpointMalformed]),
    known("MalformedInputException", &[CheckpointMalformed]),
    known("OutOfMemoryError: Java heap space", &[CheckpointMalformed]),
    known("Shutdown broker because all log dirs", &[CheckpointMalformed]),
    known("which is larger than the log end offset", &[CheckpointBeyondEnd]),
    known("Deleting all segments because logEndOffset", &[LogStartBeyondEnd]),
    known("Duplicate key", &[CleanerEntryRepeated]),
    known("Trying to roll a new log segment with start offset", &[CleanMarkerFalse]),
    known("Recovering unflushed segment", &[UncleanStop]),
    known("no clean shutdown file was found", &[UncleanStop]),
    known("Malformed line in partition metadata file", &[TopicIdMalformed]),
    known("Error while reading partition metadata file", &[TopicIdMalformed]),
    known("because \"this.text\" is null", &[TopicIdMalformed]),
    known("marked stray and renamed", &[TopicIdWrong, PartitionUnknown]),
    known("does not have a topic ID", &[TopicIdWrong]),
    known("InconsistentTopicIdException", &[TopicIdWrong]),
    known("Error while creating log for", &[PartitionMissing]),
    known("Duplicate log directories", &[PartitionRepeated]),
    known("is not in the form of topic-partition", &[ForeignDirectory]),
    known("Loaded stray log", &[Leftover]),
    known("No `meta.properties` found", &[IdentityMissing]),
    known("No readable meta.properties files found", &[IdentityMissing]),
    known("Error while reading meta.properties file", &[IdentityMalformed]),
    known("node ID not found in", &[IdentityMalformed]),
    known("cluster.id was not specified", &[IdentityMalformed]),
    known("Invalid cluster.id in", &[IdentityConflict]),
    known("doesn't match previous node id", &[IdentityConflict]),
    known("Duplicate directory ID", &[IdentityConflict]),
    known("InconsistentClusterIdException", &[IdentityConflict]),
    known("Found unexpected metadata location in data directory", &[IdentityConflict]),
    known("Error while reading the Quorum status", &[QuorumStateMalformed]),
    known("File ended prematurely", &[QuorumStateMalformed]),
    known("which is smaller than last written epoch", &[QuorumStateBehind]),
    known("Error loading metadata log record", &[MetadataSnapshotDamaged, MetadataContradiction]),
    known("Got exception while starting SharedServer", &[MetadataSnapshotDamaged]),
    known("Inconsistent snapshot state", &[MetadataSnapshotMissing]),
    known("no such topic found", &[MetadataContradiction]),
    known("Input/output error", &[FileUnreadable]),
    known("AccessDeniedException", &[FileUnreadable, FileNotWritable]),
    known("KafkaStorageException", &[FileUnreadable]),
    known("Permission denied", &[FileNotWritable]),
    known("is larger than the maximum allowed segment size", &[LimitExceeded]),
    known("Failed to acquire lock on file .lock", &[BrokerRunning]),
];
