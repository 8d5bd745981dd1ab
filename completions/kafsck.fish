# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_kafsck_global_optspecs
    string join \n h/help V/version
end

function __fish_kafsck_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_kafsck_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_kafsck_using_subcommand
    set -l cmd (__fish_kafsck_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c kafsck -n "__fish_kafsck_needs_command" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_needs_command" -s V -l version -d 'Print version'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "check" -d 'Verify every CRC, cross-check the files and forecast the next start'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "offsets" -d 'Show log end offset, high watermark and recovery point per partition, from the tails'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "recover" -d 'Do the broker\'s recovery after a crash, offline, never discarding an intact batch'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "repair" -d 'Plan the fix for every finding, and with --apply make it'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "rescue" -d 'Write KRaft metadata under which the surviving data is served again'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "undo" -d 'Put the files back as they were before a repair, a recover or a rescue'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "explain" -d 'Describe a finding, by its code or by the error that a broker or a client logged'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "dump" -d 'Show or search any file that Kafka writes, a partition, or whole nodes'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "dump-log" -d 'Print what kafka-dump-log prints, byte for byte, for scripts that read it'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "metadata" -d 'Show the cluster as its KRaft metadata log describes it'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "groups" -d 'Show consumer groups\' committed offsets and lag, now or earlier, or their history'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "transactions" -d 'List open transactions, and tell which are hanging'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "producers" -d 'Show who wrote to each partition: producers, their transactions and their sequences'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "stats" -d 'Show what fills a disk, and why retention or compaction has not freed it'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "timeline" -d 'List what happened, in order, with the file and offset that prove each event'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "compare" -d 'Find where replicas differ, and which is best'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "export" -d 'Write the batches that the repair of a node on another machine needs into one file'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "extract" -d 'Write a slice that a broker serves, or a copy without records for a bug report'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "carve" -d 'Find record batches on a raw disk or its image, and write the logs that they form'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "completions" -d 'Print a shell\'s completion script'
complete -c kafsck -n "__fish_kafsck_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l ignore -d 'Leave out the findings with this code' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l expect -d 'For a fixture that is damaged on purpose: exit 0 only if this code is found, and nothing else fails the check' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l kafka -d 'The release of Kafka that will start, such as 3.9 or 3.9.1 [default: the one that last ran]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l broker-user -d 'The user that the broker runs as: NAME, UID or UID:GID,GID [default: the log directory\'s owner]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l format -r -f -a "text\t''
json\t''
github\t'Annotations for GitHub Actions'
html\t'One self-contained page, with a map of the partitions and the timeline'"
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l deep -d 'Also decompress and parse every record'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l strict -d 'Exit 1 on warnings too'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l gate -d 'Exit 1 only if the next start would fail or do harm, a directory is absent, or an error leaves that unknown'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l allow-empty -d 'With --gate, exit 0 if no PATH has a file yet, as before a node\'s first start'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l all -d 'List every finding, however often its code repeats. With html, leave nothing out to keep the page small'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -s v -l verbose -d 'Name the threads and the CRC kernel on standard error'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand check" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l all -d 'List every anomaly, however often its code repeats'
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand offsets" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l journal -d 'Where to keep the undo journal [default: kafsck-N.journal in the first log directory]' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l kafka -d 'The release of Kafka that will start, such as 3.9 or 3.9.1 [default: the one that last ran]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l broker-user -d 'The user that the broker runs as: NAME, UID or UID:GID,GID [default: the log directory\'s owner]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l from -d 'Scan one partition from this offset, if that is below its recovery point' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l apply -d 'Make the changes. Without this, only the plan is printed'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l abandon -d 'Give up an interrupted run that cannot be finished, as when its journal is lost'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l broker-stopped -d 'Confirm that the broker is stopped. Needed where its lock cannot be seen: FUSE, or NFS without locking'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l all -d 'List every change and finding'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l full -d 'Scan every segment'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand recover" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l journal -d 'Where to keep the undo journal [default: kafsck-N.journal in the first log directory]' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l kafka -d 'The release of Kafka that will start, such as 3.9 or 3.9.1 [default: the one that last ran]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l broker-user -d 'The user that the broker runs as: NAME, UID or UID:GID,GID [default: the log directory\'s owner]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l only -d 'Fix only the findings with this code' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l from-replica -d 'Copy lost batches from this replica\'s files, or an archive of them, which are only read' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l outcome -d 'How a transaction whose marker is lost ended. The plan gives its producer and first offset' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l apply -d 'Make the changes. Without this, only the plan is printed'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l abandon -d 'Give up an interrupted run that cannot be finished, as when its journal is lost'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l broker-stopped -d 'Confirm that the broker is stopped. Needed where its lock cannot be seen: FUSE, or NFS without locking'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l all -d 'List every change and finding'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l deep -d 'Also decompress and parse every record'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l refetch -d 'Truncate a damaged log so that the broker refetches it. Use only if another broker is the current leader'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l allow-data-loss -d 'Remove what cannot be read, and keep the rest'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l last-copy -d 'Salvage even though other replicas exist or may. Rebuild them from this one afterwards'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand repair" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l journal -d 'Where to keep the undo journal [default: kafsck-N.journal in the first log directory]' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l kafka -d 'The release of Kafka that will start, such as 3.9 or 3.9.1 [default: the one that last ran]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l broker-user -d 'The user that the broker runs as: NAME, UID or UID:GID,GID [default: the log directory\'s owner]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l cluster-id -d 'Write this cluster id into every meta.properties. Needed where they differ' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l gone -d 'This node is gone for good, and comes back only newly formatted' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l undelete -d 'Serve a deleted or -stray topic again, with its configs and the groups\' offsets. Takes a name or an id, and repeats' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l as -d 'Under this name. With several --undelete, give one for each, in the same order' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l prefer -d 'Serve the topic with this id, whatever else has its name' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l metadata -d 'A copy of another node\'s __cluster_metadata-0 or bootstrap.checkpoint, or a backup. It is only read' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l apply -d 'Make the changes. Without this, only the plan is printed'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l abandon -d 'Give up an interrupted run that cannot be finished, as when its journal is lost'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l broker-stopped -d 'Confirm that the broker is stopped. Needed where its lock cannot be seen: FUSE, or NFS without locking'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l all -d 'List every change and finding'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l allow-data-loss -d 'Go on although the metadata or the best replica of a partition is damaged'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand rescue" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand undo" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand undo" -l allow-data-loss -d 'Undo even if the broker has run since, and the undo would lose records or harm the next start'
complete -c kafsck -n "__fish_kafsck_using_subcommand undo" -l broker-stopped -d 'Confirm that the broker is stopped. Needed where its lock cannot be seen: FUSE, or NFS without locking'
complete -c kafsck -n "__fish_kafsck_using_subcommand undo" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand explain" -l log -d 'Name each known error in this log, or with - in standard input. No line is quoted' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand explain" -l format -r -f -a "text\t''
json\t''
markdown\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand explain" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l format -d 'Text for people, or a JSON object on each line' -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l fields -d 'Show only these fields, by their names in JSON' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l hex -d 'Show the bytes at this position of one file, with the batch\'s fields labelled' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l decode -d 'Decode records as those of this topic, where their contents do not show it' -r -f -a "__consumer_offsets\t''
__transaction_state\t''
__share_group_state\t''
__remote_log_metadata\t''
__cluster_metadata\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l schemas -d 'Take Avro, Protobuf and JSON schemas from here: a copy of the _schemas topic, or files named by id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l kind -d 'What a file is, if neither its name nor its contents show that' -r -f -a "log\t''
index\t''
timeindex\t''
txnindex\t''
producer-snapshot\t''
offset-checkpoint\t''
leader-epochs\t''
partition-metadata\t''
meta-properties\t''
quorum-state\t''
clean-shutdown-file\t''
remote-offsets\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l limit -d 'Stop after this many lines of data' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l tail -d 'Show the last N lines of data, and read only the end' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l offset -d 'One offset, or A..B with both included. Either end may be left out' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l since -d 'From this time on: epoch milliseconds, or ISO 8601 (UTC unless it has an offset)' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l until -d 'Up to and including this time' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l key -d 'Records with exactly this key, or with a decoded key that has it as a field' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l key-base64 -d 'The same, for a binary key' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l grep -d 'Records whose key, value or headers match, as stored or as decoded' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l header -d 'Records with this header. If it is repeated, with all of them' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l producer -d 'What this producer id wrote' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l records -d 'Show records instead of batches'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l count -d 'Print only the number of records'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l show-secrets -d 'Show passwords, SCRAM keys and tokens in the metadata log'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l no-schemas -d 'Show Avro, Protobuf and JSON Schema data as it is stored, even if its schemas are there'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -s i -l ignore-case -d 'Let --grep ignore case'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -s F -l fixed-strings -d 'Let --grep take its pattern as plain text'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l control -d 'Records, with transaction markers and other control records among them'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l committed -d 'The records that a read_committed consumer gets, from the log start'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l latest -d 'Of those records, the last one of each key, as compaction would leave them'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l unique -d 'Merge the replicas of a partition by offset, and show a record once where they agree'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l with-bad-crc -d 'Also the records of batches that fail their CRC'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l with-deleted-files -d 'Also the segments that the broker has renamed to .log.deleted'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l files -d 'Required. Segments, indexes and snapshots, told apart by their suffix' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l max-bytes -d 'Show only the batches that end within so many bytes of each segment' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l key-decoder-class -d 'org.apache.kafka.tools.api.StringDecoder, or IntegerDecoder, LongDecoder or DefaultDecoder beside it' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l value-decoder-class -d 'The same, for values' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l max-message-size -d 'Fail at a larger indexed batch [default: 5242880]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l deep-iteration -d 'Add a line for each record'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l print-data-log -d 'Add each record with its key and value. Every decoder implies this'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l skip-record-metadata -d 'Leave only the key and the value on a record\'s line'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l offsets-decoder -d 'Decode __consumer_offsets'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l transaction-log-decoder -d 'Decode __transaction_state'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l cluster-metadata-decoder -d 'Decode the metadata log, secrets included'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l remote-log-metadata-decoder -d 'Decode __remote_log_metadata'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l share-group-state-decoder -d 'Decode __share_group_state'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l verify-index-only -d 'Compare an index with its segment without listing it'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l index-sanity-check -d 'Test only an index\'s size and its first and last entry'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l version -d 'Print the Kafka release whose output this matches'
complete -c kafsck -n "__fish_kafsck_using_subcommand dump-log" -l help -d 'Print this help, on standard error'
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l at -d 'Replay only the records below this offset' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l topic -d 'Show only these topics and their configs' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l show-secrets -d 'Show passwords and token ids'
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand metadata" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l group -d 'Show only this group' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l at -d 'Use only what was written up to and including this time: epoch milliseconds, or ISO 8601 (UTC by default)' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l format -d 'CSV is for kafka-consumer-groups --reset-offsets --from-file' -r -f -a "text\t''
json\t''
csv\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l history -d 'List every commit and rebalance that compaction has left'
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand groups" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand transactions" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand producers" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l all -d 'List every topic, partition and obstacle, not only the largest'
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand stats" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l since -d 'Only the events at or after this time: epoch milliseconds, or ISO 8601 (UTC by default)' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l until -d 'Only the events at or before this time' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l node -d 'Only the events that involve this node' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l all -d 'List each event, also where one line sums up many'
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand timeline" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l save -d 'Write one node\'s digest, which has no records and stands for the node in compare, check, repair and rescue' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l config -d 'With --save, take the node\'s directories and voters from its settings' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l kafka -d 'With --save, the release of Kafka that will start [default: the one that last ran]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l all -d 'Also list the partitions that are the same, or on one node only'
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand compare" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l out -d 'The file to write, or - for standard output. It replaces only an older export' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l partition -d 'A partition\'s complete log, or only the batches in these ranges of offsets' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand export" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l config -d 'Take the directories and the expected node id from a broker\'s settings. Several files are matched by node.id' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l out -d 'A new or empty directory, which gets one directory for each log directory' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l topic -d 'Only the topics, or partitions such as orders-0, that match' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l offset -d 'Only these offsets of each partition: one, or A..B with both included. Either end may be left out' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l manifest -d 'Write the source\'s hashes to this new file, and not into DIR [default with --scrub: DIR.sha256]' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l scrub -d 'Replace every key, value, header and secret, and keep the damage'
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand extract" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -l out -d 'A new directory, on another disk' -r -F
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -l format -r -f -a "text\t''
json\t''"
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -l threads -d 'Threads for each disk [default: one for each CPU]' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -l rate-limit -d 'Read at most this much a second, such as 50MiB' -r
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -l thorough -d 'Look longer for the parts of batches that are split between many extents'
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -l direct -d 'Bypass the page cache'
complete -c kafsck -n "__fish_kafsck_using_subcommand carve" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand completions" -s h -l help -d 'Print help'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "check" -d 'Verify every CRC, cross-check the files and forecast the next start'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "offsets" -d 'Show log end offset, high watermark and recovery point per partition, from the tails'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "recover" -d 'Do the broker\'s recovery after a crash, offline, never discarding an intact batch'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "repair" -d 'Plan the fix for every finding, and with --apply make it'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "rescue" -d 'Write KRaft metadata under which the surviving data is served again'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "undo" -d 'Put the files back as they were before a repair, a recover or a rescue'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "explain" -d 'Describe a finding, by its code or by the error that a broker or a client logged'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "dump" -d 'Show or search any file that Kafka writes, a partition, or whole nodes'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "dump-log" -d 'Print what kafka-dump-log prints, byte for byte, for scripts that read it'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "metadata" -d 'Show the cluster as its KRaft metadata log describes it'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "groups" -d 'Show consumer groups\' committed offsets and lag, now or earlier, or their history'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "transactions" -d 'List open transactions, and tell which are hanging'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "producers" -d 'Show who wrote to each partition: producers, their transactions and their sequences'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "stats" -d 'Show what fills a disk, and why retention or compaction has not freed it'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "timeline" -d 'List what happened, in order, with the file and offset that prove each event'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "compare" -d 'Find where replicas differ, and which is best'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "export" -d 'Write the batches that the repair of a node on another machine needs into one file'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "extract" -d 'Write a slice that a broker serves, or a copy without records for a bug report'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "carve" -d 'Find record batches on a raw disk or its image, and write the logs that they form'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "completions" -d 'Print a shell\'s completion script'
complete -c kafsck -n "__fish_kafsck_using_subcommand help; and not __fish_seen_subcommand_from check offsets recover repair rescue undo explain dump dump-log metadata groups transactions producers stats timeline compare export extract carve completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
