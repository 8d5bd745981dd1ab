//! The errors that brokers and clients log, each with what causes it.

use serde::Serialize;

use super::Code::{self, *};

#[derive(Serialize)]
pub struct KnownError {
    /// A part of the message that is the same each time.
    pub text: &'static str,
    /// The usual cause and what to do, where that cause is no finding. It comes before `causes`.
    pub advice: Option<&'static str>,
    /// The usual one first.
    pub causes: &'static [Code],
}

/// What a search found.
#[derive(Default)]
pub struct Matches {
    pub errors: Vec<&'static KnownError>,
    /// The usual cause first.
    pub codes: Vec<Code>,
}

impl Matches {
    /// Everything, in the catalogue's order.
    pub fn all() -> Self {
        Self { errors: KNOWN_ERRORS.iter().collect(), codes: Code::ALL.to_vec() }
    }

    pub fn of(errors: impl IntoIterator<Item = &'static KnownError>) -> Self {
        let (errors, mut codes) = (Vec::from_iter(errors), Vec::new());
        for code in errors.iter().flat_map(|error| error.causes) {
            if !codes.contains(code) {
                codes.push(*code);
            }
        }
        Self { errors, codes }
    }

    /// `text` is a code, some lines of a log, a part of an error, or some words.
    pub fn search(text: &str) -> Option<Self> {
        // A terminal or a ticket may have wrapped the line.
        let text = Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase();
        let errors = |test: &dyn Fn(&str) -> bool| {
            Self::of(KNOWN_ERRORS.iter().filter(|error| test(&error.text.to_lowercase())))
        };
        let codes = |test: &dyn Fn(Code) -> bool| Self {
            codes: Code::ALL.iter().copied().filter(|code| test(*code)).collect(),
            ..Self::default()
        };
        [
            codes(&|code| code.entry().code == text),
            errors(&|known| text.contains(known)),
            errors(&|known| known.contains(&text)),
            codes(&|code| mentions(code, &text)),
        ]
        .into_iter()
        .find(|found| !found.errors.is_empty() || !found.codes.is_empty())
    }
}

/// What Kafka logs about `code`.
pub fn texts_of(code: Code) -> impl Iterator<Item = &'static str> {
    KNOWN_ERRORS.iter().filter(move |error| error.causes.contains(&code)).map(|error| error.text)
}

fn mentions(code: Code, words: &str) -> bool {
    let entry = code.entry();
    let all = Vec::from_iter([entry.code, entry.meaning, entry.broker].into_iter().chain(texts_of(code)));
    let all = all.join(" ").to_lowercase();
    words.split(' ').all(|word| all.contains(word))
}

impl Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.entry().code)
    }
}

const fn known(text: &'static str, causes: &'static [Code]) -> KnownError {
    KnownError { text, advice: None, causes }
}

const fn usually(text: &'static str, advice: &'static str, causes: &'static [Code]) -> KnownError {
    KnownError { text, advice: Some(advice), causes }
}

const WINDOWS: &str = "Windows does not let the broker rename or delete a file that is open or mapped, as retention, compaction and topic deletion must. It will happen again: run the broker under WSL 2 or in a Linux container. Do not delete the `.swap` files that are left, and run `kafsck check` before the next start.";
const NFS_OPEN_FILE: &str = "On NFS, a deleted file that is still open stays as `.nfsXXXX`, and its directory cannot be removed. The records are unharmed. Restart the broker, and move the log directory to a block device.";
const NFS_LOCK: &str = "The filesystem does not grant the lock on `.lock`. On NFS, the lock service is not reachable, or an earlier client still has the lock. Make sure that no other broker uses the directory, then correct the mount.";
const NOT_DELETED: &str = "The broker could not remove a partition's files, and takes the log directory offline. The exception after this line says why. On Windows and NFS it is a file that is still open.";
const OUT_OF_RANGE: &str = "Retention or DeleteRecords removed the records before the consumer read them, and the disk is healthy. Compare the consumer's offset with `kafsck offsets`. Only an offset above the log end points to lost records.";
const UNCLEAN_ELECTION: &str = "A replica that lacked records became the leader, after an unclean election or with an emptied disk. Copy the other replicas' directories before they truncate, and compare them with `kafsck compare`.";
const SEQUENCE: &str = "The broker did not get one of the producer's earlier batches, or lost it in a leader change. Create the producer again. Suspect the disk only if this began with a crash or a repair.";
const BAD_BATCH: &[Code] = &[BatchUnreadable, BatchHeaderWrong, StrayBytes, IndexWrong];
const OVERFLOW: &[Code] = &[SegmentOverflows, BatchHeaderWrong, SegmentMisnamed];
const BAD_PAYLOAD: &[Code] = &[BatchPayloadInvalid, BatchUnreadable];

/// One line can contain several, so an error stands before those that only wrap it.
#[rustfmt::skip]
pub const KNOWN_ERRORS: &[KnownError] = &[
    // The operating system and the JVM.
    known("No space left on device", &[DiskFull]),
    known("Disk quota exceeded", &[DiskFull]),
    known("There is not enough space on the disk", &[DiskFull]),
    usually("because it is being used by another process", WINDOWS, &[SwapPending, SwapTorn]),
    usually("a file with a user-mapped section open", WINDOWS, &[IndexRebuildable]),
    usually("Device or resource busy", NFS_OPEN_FILE, &[Leftover]),
    usually("DirectoryNotEmptyException", NFS_OPEN_FILE, &[Leftover]),
    usually("No locks available", NFS_LOCK, &[BrokerRunning]),
    usually("Stale file handle", "The NFS server no longer has a file that the broker had open. Stop the broker, mount the volume again, and run `kafsck check` before the next start.", &[FileUnreadable]),
    usually("Read-only file system", "The volume is mounted read-only, or the kernel made it so after an I/O error. Read `dmesg`, and check the filesystem before the log directory.", &[FileUnreadable]),
    usually("Too many open files", "The broker keeps every segment open, and has reached its limit of file descriptors. Raise `ulimit -n`, or `LimitNOFILE` under systemd.", &[]),
    usually("Map failed", "The broker maps two indexes for each segment, and has reached its limit of mappings. Raise `vm.max_map_count`.", &[]),
    known("Input/output error", &[FileUnreadable]),
    known("Permission denied", &[FileNotWritable, FileUnreadable]),
    known("AccessDeniedException", &[FileNotWritable, FileUnreadable]),
    // Batches.
    known("Record is corrupt (stored crc", &[BatchUnreadable]),
    known("smaller than minimum record overhead", &[BatchUnreadable, StrayBytes, IndexWrong]),
    known("is less than the minimum record overhead", &[BatchUnreadable, StrayBytes]),
    known("Invalid message size: ", BAD_BATCH),
    known("Record size exceeds the largest allowable message size", BAD_BATCH),
    known("Invalid magic found in record", &[BatchHeaderWrong, BatchUnreadable]),
    known("Invalid control record type for end transaction marker", &[BatchUnreadable, BatchPayloadInvalid]),
    known("Invalid value size found for end", BAD_PAYLOAD),
    known("Invalid version found for control record", BAD_PAYLOAD),
    known("Invalid version found for end transaction marker", BAD_PAYLOAD),
    known("newLimit > capacity", &[BatchUnreadable]),
    known("Failed to decompress record stream", BAD_PAYLOAD),
    known("Error checking for remaining bytes after reading batch", BAD_PAYLOAD),
    known("Incorrect declared batch size", BAD_PAYLOAD),
    known("Inconsistent batch offset range", &[BatchInconsistent]),
    known("in record batch with producerId", &[BatchInconsistent]),
    known("Invalid negative sequence number used", &[BatchInconsistent]),
    known("Invalid negative producer epoch", &[BatchInconsistent]),
    known("Cannot write transactional messages without a valid producer ID", &[BatchInconsistent]),
    known("Found invalid record structure", BAD_PAYLOAD),
    known("Found invalid messages in log segment", &[TornTail, BatchUnreadable]),
    known("Corruption found in segment", &[TornTail, BatchUnreadable]),
    known("Found invalid offset during recovery", &[BatchHeaderWrong]),
    known("no larger than the last offset appended", &[BatchHeaderWrong, StrayBytes, SegmentsOverlap, IndexWrong]),
    known("Split operation is only permitted for segments with overflow", &[SegmentMisnamed, BatchHeaderWrong]),
    known("LogSegmentOffsetOverflowException", OVERFLOW),
    known("Detected offset overflow at offset", OVERFLOW),
    known("Caught segment overflow error", OVERFLOW),
    known("Integer overflow for offset", OVERFLOW),
    known("Splitting overflowed segment", &[SegmentOverflows]),
    known("caused truncation of conflicting entries", &[LeaderEpochAhead, EpochsDescend, BatchHeaderWrong]),
    known("Non-monotonic update of high watermark", &[BatchHeaderWrong]),
    known("The last offset of appended transactions must increase sequentially", &[BatchHeaderWrong]),
    known("because there is already a snapshot with epoch", &[BatchHeaderWrong]),
    usually("Non-consecutive offsets", "`kafka-dump-log` says this of every gap, and compaction leaves gaps.", &[OffsetsMissing]),
    known("is larger than the maximum allowed segment size", &[LimitExceeded]),
    // Replication.
    usually("log truncation is not allowed", UNCLEAN_ELECTION, &[TailLost, PartitionMissing]),
    known("UnexpectedAppendOffsetException", &[BatchHeaderWrong, SegmentsOverlap, TailLost]),
    known("Unexpected offset in append to", &[BatchHeaderWrong, SegmentsOverlap, TailLost]),
    known("Out of order offsets found in append", &[BatchHeaderWrong, StrayBytes]),
    // Indexes, and retention that trusts them.
    known("Corrupt index found", &[IndexRebuildable, IndexWrong]),
    known("Found a corrupted index file", &[IndexRebuildable, IndexWrong]),
    known("Corrupt time index found", &[TimeIndexWrong]),
    known("Attempt to append a timestamp", &[TimeIndexWrong]),
    known("largestRecordTimestamp=Some(0)", &[TimeIndexWrong, CleanMarkerFalse]),
    known("largestRecordTimestamp=0)", &[TimeIndexWrong, CleanMarkerFalse]),
    known("Trying to roll a new log segment with start offset", &[CleanMarkerFalse]),
    known("Unexpected aborted transaction version", &[TxnIndexWrong]),
    known("Last offset of aborted transaction", &[TxnIndexWrong]),
    known("Could not find offset index file corresponding to log file", &[IndexRebuildable]),
    known("Found an orphaned index file", &[IndexOrphaned]),
    known("contains future timestamp", &[TimestampInFuture]),
    // Producers and tiered storage.
    known("Snapshot is corrupt (CRC is no longer valid)", &[ProducerSnapshotUnusable]),
    known("Failed to load producer snapshot", &[ProducerSnapshotUnusable]),
    known("because \"producerStateSnapshotFile\" is null", &[ProducerSnapshotMissing, ProducerSnapshotUnusable]),
    usually("out of order sequence number", SEQUENCE, &[TailLost, ProducerStateWrong]),
    usually("OutOfOrderSequenceException", SEQUENCE, &[TailLost, ProducerStateWrong]),
    known("Expected transactional write from producer", &[ProducerOrderWrong, OffsetsMissing]),
    usually("which is smaller than the last seen epoch", "The producer was fenced: its transaction timed out, or another producer has taken its transactional id. Create the producer again.", &[ProducerOrderWrong]),
    usually("Invalid coordinator epoch for producerId", "A former transaction coordinator sent a marker after another had taken over. The leader refused it, and nothing needs doing.", &[ProducerOrderWrong]),
    known("due to leader-epoch-cache truncation", &[RemoteEpochsLost]),
    // The cleaner.
    known("Duplicate key", &[CleanerEntryRepeated]),
    known("Resetting first dirty offset of", &[CheckpointBeyondEnd]),
    usually("IllegalArgumentException: inconsistent range", "A bug of old releases, KAFKA-7401 at a start with `.swap` files or KAFKA-8724 in the cleaner. Upgrade, and do not delete the `.swap` files.", &[SwapPending, CheckpointBeyondEnd]),
    known(") as uncleanable", &[BatchUnreadable, BatchPayloadInvalid, CheckpointBeyondEnd]),
    known("from interrupted swap operation", &[SwapPending, SwapTorn]),
    known(".log.swap", &[SwapPending, SwapTorn]),
    // Checkpoints and names.
    known("Malformed line in checkpoint file", &[CheckpointMalformed]),
    known("entries in checkpoint file", &[CheckpointMalformed]),
    known("Unrecognised version", &[CheckpointMalformed]),
    known("MalformedInputException", &[CheckpointMalformed]),
    known("Error while reading checkpoint file", &[CheckpointMalformed]),
    known("NumberFormatException: For input string: \"\"", &[FileMisnamed]),
    known("NumberFormatException: For input string", &[CheckpointMalformed, FileMisnamed]),
    known("StringIndexOutOfBoundsException: begin 0, end 20", &[FileMisnamed]),
    known("which is larger than the log end offset", &[CheckpointBeyondEnd, TailLost]),
    known("Deleting all segments because logEndOffset", &[LogStartBeyondEnd]),
    // Directories and identity.
    known("Malformed line in partition metadata file", &[TopicIdMalformed]),
    known("Error while reading partition metadata file", &[TopicIdMalformed]),
    known("because \"this.text\" is null", &[TopicIdMalformed]),
    known("does not have a topic ID", &[TopicIdWrong]),
    known("InconsistentTopicIdException", &[TopicIdWrong]),
    known("The log's topic ID did not match the topic ID in the request", &[TopicIdWrong]),
    known("marked stray and renamed", &[MetadataEmpty, PartitionUnknown, TopicIdWrong]),
    known("Found stray log dir", &[MetadataEmpty, PartitionUnknown, TopicIdWrong]),
    known("Loaded stray log", &[Leftover, PartitionRenamed]),
    usually("Attempting to recover abandoned future log", "A move between log directories was interrupted, and the broker completes it. Records are lost only if the `-future` copy was behind.", &[FutureLogBehind]),
    known("Duplicate log directories", &[PartitionRepeated]),
    known("is not in the form of topic-partition", &[ForeignDirectory]),
    known("No `meta.properties` found", &[IdentityMissing]),
    known("No readable meta.properties files found", &[IdentityMissing]),
    known("Error while reading meta.properties file", &[IdentityMalformed]),
    known("node ID not found in", &[IdentityMalformed]),
    known("cluster.id was not specified", &[IdentityMalformed]),
    known("InconsistentClusterIdException", &[IdentityConflict]),
    known("InconsistentNodeIdException", &[IdentityConflict]),
    known("InconsistentBrokerIdException", &[IdentityConflict]),
    known("doesn't match stored", &[IdentityConflict]),
    known("Invalid cluster.id in", &[IdentityConflict]),
    known("doesn't match previous node id", &[IdentityConflict]),
    known("Duplicate directory ID", &[IdentityConflict]),
    known("Found unexpected metadata location in data directory", &[IdentityConflict]),
    known("Failed to acquire lock on file .lock", &[BrokerRunning]),
    known("Disk error while locking directory", &[FileNotWritable, BrokerRunning]),
    // KRaft.
    known("Configured voter set: ", &[SettingsConflict]),
    known("must be included in the set of voters", &[SettingsConflict]),
    known("must not be included in the set of voters", &[SettingsConflict]),
    known("`node.id` and `broker.id` must be set to the same value", &[SettingsConflict]),
    known("ZK-based brokers that are not migrating only support version 0", &[SettingsConflict]),
    known("the broker does not support version", &[ReleaseUnsupported]),
    known("No MetadataVersion with", &[ReleaseUnsupported]),
    known("Error while reading the Quorum status", &[QuorumStateMalformed]),
    known("File ended prematurely", &[QuorumStateMalformed]),
    known("which is smaller than last written epoch", &[QuorumStateBehind]),
    known("Received unexpected invalid request error", &[VoterMayExit]),
    usually("unable to register with the controller quorum", "The quorum has no leader, or the broker cannot reach it. Check that a majority of the voters runs, and the controllers' addresses and listeners.", &[QuorumLost, SettingsConflict]),
    known("Inconsistent snapshot state", &[MetadataSnapshotMissing]),
    known("no such topic found", &[MetadataContradiction]),
    known("Error loading metadata log record", &[MetadataContradiction, MetadataSnapshotDamaged]),
    // What consumers report: librdkafka's texts, then the Java client's.
    known("failed CRC32C check", &[BatchUnreadable]),
    known("failed CRC32 check", &[BatchUnreadable]),
    known("Unsupported Message(Set) MagicByte", &[BatchHeaderWrong, BatchUnreadable]),
    known("Decompression (codec 0x", BAD_PAYLOAD),
    known("Local: Invalid compressed data", BAD_PAYLOAD),
    known("Local: Bad message format", &[BatchUnreadable, BatchPayloadInvalid]),
    known("Broker: Invalid message", BAD_BATCH),
    usually("might be too large to fetch", "A batch is larger than the client's `receive.message.max.bytes`. If no producer writes one that large, its length is wrong.", &[BatchHeaderWrong, BatchUnreadable]),
    usually("Broker: Offset out of range", OUT_OF_RANGE, &[TailLost, PartitionMissing, LogStartRaised]),
    usually("Partition log truncation detected", UNCLEAN_ELECTION, &[TailLost]),
    usually("Truncation detected for partition", UNCLEAN_ELECTION, &[TailLost]),
    usually("is out of range for partition", OUT_OF_RANGE, &[TailLost, PartitionMissing, LogStartRaised]),
    usually("OffsetOutOfRangeException", OUT_OF_RANGE, &[TailLost, PartitionMissing, LogStartRaised]),
    known("Encountered corrupt message when fetching", BAD_BATCH),
    known("please seek past the record to continue consumption", &[BatchUnreadable, BatchPayloadInvalid]),
    // These wrap one of the errors above.
    known("CorruptRecordException", BAD_BATCH),
    known("Error loading offsets from", &[BatchUnreadable]),
    known("Error loading transactions from transaction log", &[BatchUnreadable]),
    known("Got exception while starting SharedServer", &[MetadataSnapshotDamaged, QuorumStateMalformed]),
    known("Error while creating log for", &[FileNotWritable, PartitionMissing]),
    usually("Error while deleting log for", NOT_DELETED, &[FileNotWritable]),
    usually("Error while deleting dir for", NOT_DELETED, &[FileNotWritable]),
    usually("Error while deleting segments for", NOT_DELETED, &[FileNotWritable]),
    usually("Error while renaming dir for", WINDOWS, &[FileNotWritable]),
    usually("OutOfMemoryError: Java heap space", "The heap is too small: raise `-Xmx` in `KAFKA_HEAP_OPTS`. If it happens at once at every start, a checkpoint may have a huge count.", &[CheckpointMalformed]),
    known("Shutdown broker because all log dirs", &[CheckpointMalformed, FileNotWritable, FileUnreadable]),
    known("Shutdown broker because the metadata log dir", &[CheckpointMalformed, FileNotWritable, FileUnreadable]),
    known("Stopping serving logs in dir", &[CheckpointMalformed, FileNotWritable, FileUnreadable]),
    known("Disk error when trying to access log file on", &[FileUnreadable, FileNotWritable, CheckpointMalformed]),
    known("KafkaStorageException", &[FileUnreadable, FileNotWritable, CheckpointMalformed]),
    known("Recovering unflushed segment", &[UncleanStop]),
    known("no clean shutdown file was found", &[UncleanStop]),
];
