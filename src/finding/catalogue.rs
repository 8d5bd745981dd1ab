//! Every finding's stable code, with what it means, what the broker does, and the fix.
//! What Kafka logs about each is in `known_errors.rs`.

use std::fmt;

/// How much a finding matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The broker will refuse, lose, hide, revive or misserve data; or bytes are damaged; or
    /// something could not be read.
    Error,
    /// Abnormal, but the broker copes without harm.
    Warning,
    /// Normal, and worth knowing.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["error", "warning", "note"][*self as usize])
    }
}

#[derive(Debug, serde::Serialize)]
pub struct Entry {
    pub code: &'static str,
    pub severity: Severity,
    pub meaning: &'static str,
    pub broker: &'static str,
    pub fix: &'static str,
}

macro_rules! catalogue {
    ($($name:ident $code:literal $severity:ident $meaning:literal $broker:literal $fix:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code { $($name),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn entry(self) -> &'static Entry {
                match self {
                    $(Self::$name => &Entry {
                        code: $code, severity: Severity::$severity, meaning: $meaning, broker: $broker, fix: $fix,
                    }),*
                }
            }
        }
    };
}

impl Code {
    pub fn parse(code: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|known| known.entry().code == code)
    }
}

catalogue! {
    BatchUnreadable "batch-unreadable" Error
        "Part of a segment has no intact batch, and offsets are lost there."
        "If it recovers the segment, it truncates the log there and deletes every later segment. Otherwise it notices nothing, and consumers and followers stop at the damage or skip the rest of the segment. It exits if it meets the damage while it replays producers or looks up an open transaction."
        "Repair before any restart. `kafsck repair` corrects one flipped bit. For more, it needs `--from-replica`, `--refetch` or `--allow-data-loss`.";
    BatchHeaderWrong "batch-header-wrong" Error
        "A batch's offset, length, leader epoch or magic, which the CRC does not cover, contradicts its neighbours. Or its last offset delta claims offsets that come after it. The records are intact."
        "A wrong length makes recovery truncate the log. A wrong offset can stop the start, empty the segment, move the log end or make consumers skip records."
        "`kafsck repair` writes the true value. Nothing is lost.";
    BatchPayloadInvalid "batch-payload-invalid" Error
        "A batch passes its CRC, but its records do not decompress or parse, or its control record is invalid. `--deep` looks for this in every batch."
        "It notices nothing. Consumers stop at the batch, and the cleaner gives up on the partition. An invalid transaction marker stops a start that replays it."
        "Every replica probably has the same bytes. `kafsck repair --deep --allow-data-loss` removes the batch.";
    BatchInconsistent "batch-inconsistent" Warning
        "A batch can be read, but its max timestamp, last offset delta, producer id, producer epoch or base sequence is one that Kafka would have corrected or refused. Only `--deep` finds this."
        "It notices nothing in a file. With a wrong max timestamp, lookups by time skip records, and retention misjudges the segment's age."
        "Correct the program that wrote the file, and write it again.";
    StrayBytes "stray-bytes" Error
        "Zeros, foreign bytes or batches that repeat offsets are in a segment, and no offset is missing."
        "Consumers stop there. Recovery truncates the log there. After a clean stop, zeros at the end of the active segment stop the start."
        "`kafsck repair` removes the bytes.";
    TornTail "torn-tail" Warning
        "After a crash, the log ends in a partly written batch, above the recovery point."
        "It truncates the tail."
        "Nothing is needed. `kafsck recover` truncates it offline.";
    TailLost "tail-lost" Error
        "The log ends below its recovery point, or the metadata log below a producer snapshot, and a second file agrees that it once reached further. Flushed records are gone."
        "It starts with the shorter log, and issues the lost offsets again."
        "`kafsck repair` with `--from-replica`, `--refetch` or `--allow-data-loss`.";
    OffsetsMissing "offsets-missing" Error
        "Offsets are skipped in a log that shows no sign of compaction. Usually a segment was deleted."
        "It notices nothing, and consumers skip the offsets."
        "`kafsck repair` with `--from-replica`, `--refetch` or `--allow-data-loss`. If the topic was ever compacted, the gap is harmless.";
    GapSalvaged "gap-salvaged" Note
        "An earlier salvage removed records here, and ended the gap with an empty batch."
        "Consumers and followers skip the gap."
        "Nothing is needed.";
    SegmentMisnamed "segment-misnamed" Error
        "A segment's base offset is not the offset that its batches start at."
        "Reads by offset go to the wrong segment. Recovering it stops the start if a batch lies below its base offset."
        "`kafsck repair` renames it.";
    SegmentOverflows "segment-overflows" Error
        "A segment's last offset is more than 2,147,483,647 above its base offset, so its indexes cannot describe it. The cleaners of old releases wrote such segments."
        "It splits the segment if it recovers or cleans it. Until then it notices nothing."
        "`kafsck repair` splits it. Nothing is lost.";
    SegmentsOverlap "segments-overlap" Error
        "Two segments contain the same offsets."
        "It notices nothing, and serves either copy depending on where a read starts."
        "Compare both with `kafsck dump`, and move the one that does not belong out of the directory.";
    FileMisnamed "file-misnamed" Error
        "A file ends like a segment's or a metadata snapshot's, but its name is not an offset of 20 digits. A copy from macOS adds many, whose names start with `._`."
        "It exits while loading the partition."
        "Move the file out of the partition directory.";
    SwapTorn "swap-torn" Error
        "A `.log.swap` is damaged, and the segment that it would replace still exists."
        "It puts the damaged file in place of the valid one, or exits if zeros follow its batches."
        "`kafsck repair` removes the `.swap` files.";
    SwapPending "swap-pending" Note
        "Compaction stopped at its last step. The `.swap` files are complete, and may be the only copy."
        "It finishes the swap."
        "Nothing is needed. Do not delete them.";
    IndexWrong "index-wrong" Error
        "An `.index` entry contradicts the batches."
        "It notices nothing. Seeks land on later records, and in an active segment the log end can fall or the start can fail."
        "`kafsck repair` rebuilds it. Deleting it makes the broker recover the segment, which truncates the log at any damage there.";
    TimeIndexWrong "timeindex-wrong" Error
        "A `.timeindex` is missing, contradicts the batches, or does not end with the segment's largest timestamp."
        "Lookups by time skip records. Retention trusts the last entry, so zeros there make it delete young data."
        "`kafsck repair` rebuilds it.";
    TxnIndexWrong "txnindex-wrong" Error
        "A `.txnindex` does not list exactly the segment's aborted transactions."
        "`read_committed` consumers get aborted records, or miss committed ones. An unknown version stops the start."
        "`kafsck repair` rebuilds it.";
    IndexRebuildable "index-rebuildable" Warning
        "An index is missing, padded, truncated or wrong in a way that does no harm."
        "It rebuilds the index, or reads it correctly as it is."
        "`kafsck repair` rebuilds it.";
    IndexOrphaned "index-orphaned" Warning
        "An index has no `.log`."
        "It deletes the index."
        "`kafsck repair` removes it.";
    ProducerSnapshotUnusable "producer-snapshot-unusable" Warning
        "A producer snapshot is damaged, or is named for an offset beyond the log end."
        "It deletes the snapshot, and replays the log from an older one."
        "`kafsck repair` rebuilds it.";
    ProducerStateWrong "producer-state-wrong" Error
        "A producer snapshot contradicts the batches, or none records a transaction that is open after a clean stop."
        "It trusts the snapshot. `read_committed` consumers get undecided records or stall, and producers can be refused."
        "`kafsck repair` rebuilds it.";
    ProducerOrderWrong "producer-order-wrong" Warning
        "A producer's batch repeats or skips a sequence, has a lower producer or coordinator epoch than an earlier one, or is not transactional inside a transaction. Only `--deep` finds this."
        "A leader would have refused the batch. In a file, it notices only the last case, and throws when it replays the two batches."
        "Correct the program that wrote the file. A batch without a producer has -1 as its producer id, epoch and base sequence. If a broker wrote it, the records may be duplicates.";
    ProducerSnapshotMissing "producer-snapshot-missing" Warning
        "A closed segment of a tiered partition lacks the producer snapshot at its end."
        "It cannot copy that segment, or any later one, to remote storage."
        "`kafsck repair` writes it if the batches before it are all known. Otherwise copy it from a replica that has a segment with the same base offset.";
    CoordinatorHangs "coordinator-hangs" Error
        "A segment of `__transaction_state` ends with a batch without records, as the cleaner can leave one."
        "Up to Kafka 3.9.1, the transaction coordinator never finishes loading that partition, so its transactional producers stall."
        "Start Kafka 3.9.2 or later. If the broker is one already, say so with `--kafka`.";
    TransactionOpen "transaction-open" Note
        "A transaction is open at the log end."
        "`read_committed` consumers and compaction wait at its first offset until it ends."
        "Nothing, unless it hangs. `kafsck transactions` shows whether it does.";
    TimestampInFuture "timestamp-in-future" Note
        "A segment has a timestamp more than a day later than the file's own last change."
        "Retention by time keeps that segment, and every later one, until the timestamp has aged."
        "Correct the producer's clock, and set `message.timestamp.after.max.ms`, or before Kafka 3.6 `message.timestamp.difference.max.ms`. `retention.bytes` or `kafka-delete-records` frees the space.";
    EpochsWrong "epochs-wrong" Warning
        "`leader-epoch-checkpoint` is missing or empty, or contradicts the batches."
        "A sole replica is unharmed. Among several, truncation after a leader change can stop at the wrong offset."
        "`kafsck repair` rebuilds it. A tiered partition needs a replica's file.";
    RemoteEpochsLost "remote-epochs-lost" Error
        "A tiered partition's `leader-epoch-checkpoint` is missing, empty, or covers only the local segments."
        "Once it leads, it deletes the remote segments of every earlier epoch."
        "`kafsck repair --from-replica DIR` takes a replica's file. Without one, write it from the remote log metadata.";
    RemoteSegmentMissing "remote-segment-missing" Error
        "Among segments that were downloaded from tiered storage, one that `__remote_log_metadata` lists as copied is absent or has another size. Or the log has offsets that neither a broker's disk nor any listed segment has."
        "It starts as usual, and never copies the segment again. Once no local segment has those offsets, fetches of them fail, and consumers stop there."
        "Look for it in the storage itself, since the download may be incomplete, or older than the brokers' files. If it is gone there too, put it back from a backup or an older version of the bucket. `kafka-delete-records.sh` can move the log start past it.";
    RemoteSegmentOrphaned "remote-segment-orphaned" Warning
        "A segment that was downloaded from tiered storage is not in use: `__remote_log_metadata` lists it as deleted or not at all, or its topic is gone. While its copy or its deletion is under way, this is a note."
        "It never reads the segment, and does not delete one that it does not list."
        "If the storage still has it, it only takes space there, and can be deleted with the other files of its id. `--format json` lists all such segments under `related`.";
    EpochsDescend "epochs-descend" Warning
        "A batch has a lower leader epoch than an earlier one, or none, and nothing shows the right value."
        "It drops the conflicting epoch entries."
        "Compare it with another replica with `kafsck compare`.";
    CheckpointMalformed "checkpoint-malformed" Error
        "The broker cannot parse an offset checkpoint or a `leader-epoch-checkpoint`."
        "A malformed line takes the log directory offline, and stops the broker if the metadata log is there. A bad number stops the start, hangs it, kills the cleaner or discards the file, depending on the file."
        "`kafsck repair` rebuilds it. Deleting or emptying it can revive deleted records, or force a recovery that truncates the log.";
    CheckpointOdd "checkpoint-odd" Warning
        "A checkpoint parses, but no broker writes it that way: it lacks its last newline or its count, repeats a key or has a negative offset."
        "It uses the values as they are."
        "`kafsck repair` rewrites it.";
    CheckpointBeyondEnd "checkpoint-beyond-end" Warning
        "A recovery point, high watermark or cleaner offset lies beyond the log end, and nothing else suggests lost records."
        "It lowers the value. After a crash, too high a recovery point leaves unflushed segments unchecked."
        "`kafsck repair` lowers it.";
    LogStartLost "log-start-lost" Error
        "The leader epochs show that records were removed by DeleteRecords, but the log start checkpoint no longer says so."
        "It serves the deleted records again."
        "`kafsck repair` restores the entry. For a tiered partition the epoch file may be the one at fault, and both come from a replica.";
    LogStartBehind "log-start-behind" Note
        "Records were removed by DeleteRecords shortly before a crash, and the log start checkpoint had not yet been written."
        "It serves them again, unless it learns the log start from a leader."
        "Repeat the deletion after the start. For a tiered partition, first make sure that there was one: an epoch file that has lost entries looks the same.";
    LogStartBeyondEnd "log-start-beyond-end" Error
        "A log start offset lies beyond the log end."
        "It deletes every segment."
        "`kafsck repair` corrects the entry.";
    LogStartRaised "log-start-raised" Error
        "A log start offset lies above the one that the partition's leader epochs show. One of the two files is damaged."
        "It hides the records between the two, and deletes the segments below the higher one."
        "Compare both files with another replica's, and correct the wrong one.";
    CleanerEntryRepeated "cleaner-entry-repeated" Error
        "Two log directories have a cleaner offset for one partition."
        "The cleaner thread dies, and no topic is compacted any more."
        "`kafsck repair` removes the entry from the log directory that does not have the partition.";
    CleanMarkerFalse "clean-marker-false" Error
        "The directory has a clean shutdown file, but its active indexes are padded, as only a crash leaves them."
        "It skips recovery and takes the padding for entries. Retention then deletes young segments."
        "`kafsck repair` removes the clean shutdown file.";
    CleanMarkerGarbled "clean-marker-garbled" Warning
        "The clean shutdown file is neither empty nor JSON."
        "It skips recovery, and tells the controller that the stop was unclean."
        "`kafsck repair` empties it.";
    CleanMarkerAfterLoss "clean-marker-after-loss" Warning
        "A replicated log has lost records, but the clean shutdown file still says that the broker stopped cleanly."
        "The controller can elect this replica as complete, and the other replicas then truncate their logs to match."
        "`kafsck repair` empties the clean shutdown file along with any fix.";
    UncleanStop "unclean-stop" Note
        "The directory has no clean shutdown file."
        "It recovers every partition from the segment that contains its recovery point."
        "Nothing is needed. `kafsck recover` does that work offline.";
    TopicIdMalformed "topic-id-malformed" Error
        "The broker cannot parse a `partition.metadata`."
        "It exits, or takes the log directory offline."
        "`kafsck repair` rewrites it from the metadata log.";
    TopicIdWrong "topic-id-wrong" Error
        "A `partition.metadata` is missing, or names another topic id than the cluster's metadata. Under ZooKeeper it is a warning, for two directories of one topic with different ids."
        "It renames the directory to `-stray`, and starts the partition empty."
        "`kafsck repair` writes a missing file. Another id may mean an older topic of the same name, so a person must decide. `kafsck rescue` can serve that topic.";
    PartitionUnknown "partition-unknown" Error
        "The cluster's metadata does not assign a directory's partition to this broker, and records no deletion or reassignment of it. It is a warning if the directory is empty or other voters may know better, and a note on a node that fetches the metadata again."
        "It renames the directory to `-stray`. Kafka 3.0 to 3.6 delete it."
        "If the metadata is older than it should be, run `kafsck rescue` on the cluster. Otherwise move the directory out of the log directory.";
    PartitionRenamed "partition-renamed" Error
        "A `-stray` or `-delete` directory has records, and the metadata does not explain it by a deletion or a reassignment."
        "It serves neither. It keeps a `-stray` directory, and deletes a `-delete` directory."
        "`kafsck rescue` on the cluster puts it back in service. Where another topic has its name, add `--undelete TOPIC --as NAME`.";
    PartitionMoved "partition-moved" Warning
        "A partition directory is in one log directory, and its checkpoint entries are in another."
        "It loads the partition without them. Records removed by DeleteRecords reappear, and compaction starts over."
        "Move the directory back, and move it with `kafka-reassign-partitions.sh` instead.";
    FutureLogBehind "future-log-behind" Error
        "The metadata assigns a partition to the log directory of its `-future` copy, which lacks records of the current log."
        "From 3.7.1, it puts the copy in place of the current log, and deletes that."
        "Move the `-future` directory out of its log directory.";
    MetadataEmpty "metadata-empty" Error
        "The node has partitions with records, and its KRaft metadata has no topic. The metadata volume was formatted anew, or a ZooKeeper broker was given KRaft settings. It is a note on a node that is no voter."
        "Unless other voters have the topics, it renames every partition directory to `-stray`. Kafka 3.0 to 3.6 delete them."
        "Do not start it. Mount the metadata volume, or put the ZooKeeper settings back. If that metadata is lost, run `kafsck rescue` on the cluster.";
    QuorumLost "quorum-lost" Error
        "So many voters of a dynamic quorum were formatted anew that the rest are no majority. The quorum knows a voter by its directory id."
        "No leader is elected, and every node gives up."
        "Mount those voters' former metadata volumes. If they are lost, run `kafsck rescue` on the cluster.";
    ElectionLosesRecords "election-loses-records" Error
        "A replica that can be elected leader ends before committed records that another of the given nodes has, or will after its own recovery."
        "The controller elects by the ISR and the eligible leader replicas, and not by length. If it elects this one, the other replicas truncate their logs to match."
        "Start no node. `kafsck repair` with all the nodes copies the records to every replica that can be elected.";
    ReplicaIncomplete "replica-incomplete" Error
        "A replica that can be elected leader has a gap, and another of the given nodes has the committed records that belong in it."
        "A follower fetches only from its log end, so the gap stays. While this replica leads, consumers skip those records."
        "`kafsck repair` with all the nodes copies the records into the gap.";
    ReplicasDiverged "replicas-diverged" Error
        "Two replicas have different records at the same offsets, and those with the older leader epoch were committed. An unclean election, or the election of a replica that had lost records, has already taken place."
        "The followers truncate their logs to match whichever replica is elected, so one of the two histories is lost."
        "Export both histories with `kafsck dump` before any node starts. Afterwards, produce the lost records again.";
    UncommittedTail "uncommitted-tail" Note
        "Some replicas have records above every checkpointed high watermark that a replica which can be elected lacks. Any crash under load leaves these."
        "The followers truncate their logs to match the leader. Producers with `acks=all` were not told that these records were written."
        "Nothing is needed. `kafsck compare` shows the offsets, and `kafsck dump` exports the records.";
    LeaderEpochAhead "leader-epoch-ahead" Error
        "A partition's batches have a higher leader epoch than the metadata. The metadata is older than the log, or the log is from another cluster."
        "It appends batches with a lower epoch. Consumers that committed an offset with the higher one can stall."
        "Mount the newer metadata. If it is lost, `kafsck rescue` on the cluster raises the leader epochs.";
    ProducerIdAhead "producer-id-ahead" Error
        "The logs have a producer id that the metadata has yet to allocate. The metadata is older than the logs, or they are from another cluster."
        "The controller gives that id to a new producer, whose writes are then refused or dropped as duplicates."
        "Mount the newer metadata. If it is lost, `kafsck rescue` on the cluster raises the next producer id.";
    ReleaseUnsupported "release-unsupported" Error
        "The release that `--kafka` names lacks the node's mode, or does not support the cluster's `metadata.version` or a topic's `segment.bytes`."
        "It exits."
        "Start the release that last ran. A downgrade needs a lower `metadata.version`. An upgrade to 4.0 needs you to migrate to KRaft on 3.9, and raise `metadata.version` to 3.3 or later. For 4.1, raise every `segment.bytes` to 1 MiB or more.";
    PartitionMissing "partition-missing" Error
        "A partition that had records here has no directory."
        "It creates the partition empty. A follower then refetches it. A sole replica issues offsets from 0 again. A file in the directory's place takes the log directory offline."
        "Restore the directory from a replica or a backup, or make sure that another broker leads.";
    PartitionRepeated "partition-repeated" Error
        "One partition has a directory in two log directories."
        "It exits."
        "Compare them with `kafsck compare`, and move the one that ranks lower out of its log directory.";
    ForeignDirectory "foreign-folder" Error
        "A log directory contains a directory that is not a partition, such as `lost+found`."
        "It exits."
        "Move the directory out, or point `log.dirs` at a directory below the mount point.";
    Leftover "leftover" Note
        "Files or directories that the broker removes or ignores: `-delete`, `-future`, `-stray`, `.deleted`, `.cleaned`, `.tmp`, `.part`, undo journals, or files of other programs."
        "It deletes or finishes its own, and ignores the rest."
        "Nothing is needed. A `-stray` directory stays until someone removes it. `kafsck rescue --undelete TOPIC` serves a deleted topic again.";
    IdentityMissing "identity-missing" Error
        "A log directory has no `meta.properties`."
        "Under KRaft it exits."
        "Restore the file. Do not format a directory that has data without knowing its cluster and node.";
    IdentityMalformed "identity-malformed" Error
        "The broker cannot use a `meta.properties`."
        "It exits, or takes the log directory offline."
        "Correct the file, with the cluster and node ids of the node's other directories.";
    IdentityConflict "identity-conflict" Error
        "The node's directories, or its settings, disagree on the cluster id, the node id or the place of the metadata log, or share a directory id. Or a node has another cluster id than the other nodes that were given."
        "It exits."
        "Find out which volume is mounted in the wrong place before editing anything. If a directory was formatted with a new cluster id, run `kafsck rescue --cluster-id ID` on the cluster.";
    SettingsConflict "settings-conflict" Error
        "The log directories, roles or voters in `--config` are not those that the disks show. It is a warning if the start does no harm."
        "It exits or never serves, or it starts without a directory's partitions and creates them again, empty."
        "Change the setting back. To go on without voters that are lost for good, run `kafsck rescue --gone ID,ID` on the cluster.";
    QuorumStateMalformed "quorum-state-malformed" Error
        "The broker cannot parse `quorum-state`."
        "It exits. Up to Kafka 3.7, it deletes a file that is not JSON, and forgets its vote."
        "An observer or a sole voter can do without the file. Any other voter could then vote twice, so first let the rest of the quorum elect a leader.";
    QuorumStateBehind "quorum-state-behind" Warning
        "`quorum-state` is missing, or has a lower epoch than the metadata log."
        "It goes on from the log's epoch, and has forgotten its vote."
        "Among several voters, start this one after the others have a leader.";
    VoterMayExit "voter-may-exit" Warning
        "A voter's `quorum-state` has its vote for itself in an election that it lost, and another voter does not know who won."
        "The voter starts as a candidate of that epoch. It exits if a voter that knows no leader answers first."
        "Start it once the other voters have a leader, or start it again then. Nothing is lost.";
    MetadataSnapshotDamaged "metadata-snapshot-damaged" Error
        "A metadata snapshot or `bootstrap.checkpoint` is empty, is truncated or fails a CRC."
        "It loads only the newest snapshot. It exits on a bad CRC, and treats a truncated snapshot as complete."
        "`kafsck repair` corrects one flipped bit. Otherwise move the snapshot away if the log or an older snapshot covers it, or copy it from another controller. If none has it, run `kafsck rescue` on the cluster.";
    MetadataSnapshotMissing "metadata-snapshot-missing" Error
        "The metadata log starts above offset 0, and no snapshot reaches its start."
        "It exits."
        "Copy a snapshot from another controller, or let the node fetch the metadata again. If no quorum is left, run `kafsck rescue` on the cluster.";
    MetadataContradiction "metadata-contradiction" Error
        "A metadata record refers to something that the earlier records and the snapshot lack."
        "It exits while replaying the metadata."
        "Let the node fetch the metadata again from the rest of the quorum. If no quorum is left, run `kafsck rescue` on the cluster.";
    FileUnreadable "file-unreadable" Error
        "A file or some of its sectors could not be read. Its bytes may be valid."
        "If it cannot read them either, it takes the log directory offline."
        "Run as the directory's owner. For a failing disk, copy it first with `ddrescue`. Repair never removes what it could not read.";
    ArchiveDamaged "archive-damaged" Error
        "An archive is cut short or corrupt, or has only a link in place of some of a node's files. What it has was read. No start is forecast, and findings that a missing file could explain are left out."
        "Nothing: its own files may be intact."
        "Copy or pack the files again, and compare checksums. `tar -h` packs what links lead to. With `kubectl exec`, leave out `-t`, which changes the bytes.";
    FileNotWritable "file-not-writable" Error
        "The broker's user cannot use some of its files. Often the broker was once run as root, or now runs as another user. A `check` without `--gate`, `--config` or `--broker-user` may be reading a copy, and makes this a note."
        "It takes the log directory offline when it opens one of them."
        "`repair`, run as root, gives the files to that user.";
    DiskFull "disk-full" Error
        "A file system has fewer free bytes or inodes than the start writes."
        "It exits, or takes the log directory offline. A write that fails can leave a partial batch."
        "Enlarge the volume, or remove what the finding lists. Do not delete segments.";
    LimitExceeded "limit-exceeded" Error
        "A file or a batch is beyond what kafsck or Kafka can read, so part of it was not checked."
        "It cannot open a segment of 2 GiB or more. The other limits are far above what a broker writes."
        "Look at the file by other means. It is probably not what its name says.";
    SpoiledByGit "spoiled-by-git" Error
        "The directory looks like a fixture that git changed: segments ignored, line ends converted, or LFS pointers."
        "It starts with the records gone, or truncates the log at them."
        "Commit the original again, as an archive or with `* -text` in `.gitattributes` and `!*` in `.gitignore`.";
    RepairUnfinished "repair-unfinished" Error
        "A `repair`, `recover` or `undo` was interrupted."
        "It loads the half-changed files."
        "`repair --apply` finishes it, or abandons it if the broker has run since. `undo` takes it back.";
    BrokerRunning "broker-running" Note
        "A broker holds the directory's lock, so the files change while they are read."
        "It is running."
        "Nothing is needed. Only faults that show in several passes are reported.";
    NotChecked "not-checked" Note
        "Some checks could not be made, because a file or a directory was not given."
        "It is not affected."
        "Give all of the node's directories, the metadata log's included.";
}
