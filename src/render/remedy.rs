//! Puts a finding's remedy into words, with the commands to run.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::unpacking;
use crate::finding::{Finding, Remedy};
use crate::store::or_here;
use crate::words::{self, counted, shell_path, shell_word};

/// To follow "Fix:". A command that changes files names them where they are once their archives are unpacked.
pub fn remedy(finding: &Finding) -> String {
    use Remedy::*;
    let as_typed = remedy_with(finding, &shell_path);
    let Some(archives) = finding.archives.as_deref() else { return as_typed };
    let only_reads = matches!(
        finding.remedy,
        CheckEverything | CheckAlone(_) | CheckPartition(_) | FindHangingTransactions | ExportBothHistories { .. }
    );
    let used = RefCell::new(Vec::new());
    let text = remedy_with(finding, &|path| match unpacking::unpacked(archives, path) {
        Some((archive, path)) if !only_reads || unpacking::is_standard_input(archive) => {
            let mut used = used.borrow_mut();
            if !used.contains(&archive) {
                used.push(archive);
            }
            shell_path(&path)
        }
        _ => shell_path(path),
    });
    if text == as_typed {
        return as_typed;
    }
    let steps = Vec::from_iter(used.into_inner().into_iter().map(unpacking::steps));
    format!("Work on the original files, or unpack the archive: {}. Then: {text}", steps.join(", and "))
}

fn remedy_with(finding: &Finding, shell_path: &dyn Fn(&Path) -> String) -> String {
    use Remedy::*;
    // Into a new directory, where it cannot replace a file of the same name.
    let move_out = |path: &Path| format!("`mv {} \"$(mktemp -d ~/kafsck.XXXXXX)\"`", shell_path(path));
    let dirs = finding.log_dirs.iter().flat_map(|dirs| dirs.iter());
    let dirs = dirs.map(|dir| shell_path(or_here(dir))).collect::<Vec<_>>().join(" ");
    let pair = |[one, other]: &[PathBuf; 2]| format!("{} {}", shell_path(one), shell_path(other));
    let rescue = |options: &str| format!("`kafsck rescue {options}{dirs}`");
    const LAST_RESORT: &str = "--from-replica DIR, or for the last replica --allow-data-loss --last-copy";
    let text = match &finding.remedy {
        Usual if finding.fix.is_some() => format!("`kafsck repair {dirs}`"),
        Usual => finding.code.entry().fix.into(),
        Nothing => "Nothing is needed".into(),
        CheckEverything => format!("`kafsck check {dirs}` reads everything, and tells more"),
        RestoreOrSalvage => {
            format!(
                "Restore a backup with --from-replica, or keep what is intact: `kafsck repair --allow-data-loss {dirs}`"
            )
        }
        RefetchOrRestore(partition) => {
            let topic = shell_word(format!("--topic={}", globset::escape(&partition.to_string())));
            format!(
                "If another broker is its leader, `kafsck repair --refetch {topic} {dirs}`. Otherwise use {LAST_RESORT}"
            )
        }
        RestoreBeforeStart => format!("Before this broker starts, run `kafsck repair {dirs}` with {LAST_RESORT}"),
        GiveMetadataLog => {
            format!(
                "Check all of the node's directories, the metadata log's included. If that log is lost, \
                 use {LAST_RESORT}"
            )
        }
        CheckAlone(path) => format!("To read it, name it: `kafsck check {}`", shell_path(path)),
        CheckPartition(path) => {
            format!("A fix depends on the other files of its partition: `kafsck check {}`", shell_path(or_here(path)))
        }
        CheckOriginal => {
            "Check the original files, or an intact archive of them. A fix depends on the other files".into()
        }
        ReplaceCopy => "Copy or write it again. `repair` changes only files that have Kafka's own names".into(),
        RemoveBatch => format!("`kafsck repair --deep --allow-data-loss {dirs}` removes the batch"),
        FlipBackWithConsent => format!(
            "Use --from-replica or --refetch, since in so large a batch other damage can pass for one flipped bit. \
             With no other replica, `kafsck repair --allow-data-loss {dirs}` flips it back"
        ),
        RestoreOrZeroBatch { size_bytes } => format!(
            "Use `kafsck repair {dirs}` with --from-replica or --refetch. With no other replica, copy the file, \
             overwrite the batch's {} with zeros, and check again",
            counted(*size_bytes, "byte")
        ),
        RestoreFirstSegments => {
            format!("Put the segments back. If they were deleted on purpose, `kafsck repair --allow-data-loss {dirs}`")
        }
        CopyEpochs => format!(
            "Copy this file from another replica, or write it by hand. `kafsck repair {dirs}` then corrects the batch"
        ),
        RestoreRemoteMetadata => "Give the other replicas of __remote_log_metadata too. If none lists these offsets, \
             `kafsck dump` can still read any downloaded segment that has them"
            .into(),
        KeepRemoteSegment => "Do not delete it: it may be the only copy of its records. It may be newer than the \
             brokers' files, or of another cluster, or __remote_log_metadata has lost its record"
            .into(),
        KeepDeleted => format!("`kafsck repair --allow-data-loss {dirs}` keeps them deleted"),
        ConfirmLogStart => {
            "If DeleteRecords removed the records up to there, the start does the right thing. Otherwise take the \
             entry from another replica"
                .into()
        }
        LogStartFromReplica => format!(
            "`kafsck repair --from-replica DIR {dirs}` takes both from another replica. Without one, `kafsck dump \
             --records` on __remote_log_metadata shows which remote segments are live, and their epochs"
        ),
        EpochsFromReplica => format!(
            "A rebuild would omit the remote epochs, and the broker would then delete those remote segments. Take \
             another replica's file: `kafsck repair --from-replica DIR {dirs}`. Without one, write it by hand: a line \
             `0`, the number of epochs, and a line `EPOCH OFFSET` with the lowest offset of each. `kafsck dump` shows \
             the local ones, and on __remote_log_metadata the remote ones, as segmentLeaderEpochs"
        ),
        CompareSegments(paths) => format!(
            "`kafsck repair {dirs}` removes batches that both have. If they differ, compare them with `kafsck dump \
             {}`, and move the one that does not belong out of the directory",
            pair(paths)
        ),
        ConfirmCompaction(topic) => format!(
            "Nothing, if the topic is or was compacted: `kafka-configs.sh --bootstrap-server \"$BROKER\" --describe \
             --all --entity-type topics {}`. Otherwise records are missing, or the writer is wrong",
            shell_word(format!("--entity-name={topic}"))
        ),
        CorrectWriter => "Correct the program that wrote this file, and write it again".into(),
        DeleteAppleDouble => format!(
            "They contain no records: `find {dirs} -type f -name '._*' -delete`. On the Mac, COPYFILE_DISABLE=1 keeps \
             tar from adding them"
        ),
        CompareSwap => "That segment may not be complete either. Compare both with `kafsck dump`".into(),
        ComparePartitions(paths) => {
            format!("`kafsck compare {}` shows the better one. Move the other out of its log directory", pair(paths))
        }
        MoveOut(path) => format!("Move it out: {}", move_out(path)),
        MoveOutUnusedPartition(path) => format!("Its partition is no longer served from here: {}", move_out(path)),
        MoveOutSnapshot => format!("The log and the other snapshots hold the same state: {}", move_out(&finding.path)),
        MoveOutQuorumState => format!(
            "{} lets the node start. Among several voters, start it only after the others have a leader",
            move_out(&finding.path)
        ),
        CopyTopicId => "Copy the file from another partition of the same topic".into(),
        WriteTopicId(id) => format!(
            "If these records do belong to today's topic: `printf 'version: 0\\ntopic_id: {id}' > {}`. If they are an \
             earlier topic's, {} can serve that one",
            shell_path(&finding.path),
            rescue("")
        ),
        FindHangingTransactions => format!("Nothing, unless it hangs: `kafsck transactions {dirs}`"),
        RejoinQuorum(log) => format!(
            "If a majority of the other controllers is up and has a leader, move the segments and snapshots out of {}, \
             keep quorum-state, and start: the node fetches them again. If not, {} writes new metadata from what is \
             intact in any copy",
            shell_path(log),
            rescue("")
        ),
        StartAfterOtherVoters => {
            "A voter could vote twice in one epoch. Start it only after the other voters have a leader".into()
        }
        GiveEachNodeOnce => "To check them as a cluster, give one copy of each node".into(),
        StartThoseVotersLast(ids) => format!(
            "Keep voter {} stopped until the other voters have a leader. If they are no majority, or to be sure, \
             restore the lost records first: `kafsck repair {dirs}`",
            words::some_of(ids)
        ),
        GiveNodes => "Give those nodes' log directories too, or digests of them".into(),
        RepairCluster => {
            format!("`kafsck repair {dirs}` takes what it can from the other nodes, and says what is left")
        }
        ExportBothHistories { from, sides } => {
            let export = |(path, elsewhere): &(PathBuf, Option<i32>)| {
                let dump = format!("kafsck dump --records --format json --offset {from}..");
                match elsewhere {
                    Some(id) => {
                        format!("on node {id}, `{dump} LOG_DIR/{}`", shell_word(path.file_name().unwrap_or_default()))
                    }
                    None => format!("`{dump} {}`", shell_path(path)),
                }
            };
            format!(
                "kafsck chooses neither. Before any node starts, save the output of {} and of {}",
                export(&sides[0]),
                export(&sides[1])
            )
        }
        CompareReplicas => "`kafsck compare` shows which they are. Start those nodes only after the others lead".into(),
        SaveDigestAgain => "Stop that node, and save its digest again with `kafsck compare --save`".into(),
        SaveDigestsWithPeers => "Save each digest again, and give `kafsck compare --save` the other nodes' digests too. It then compares those gaps with its own keys".into(),
        ConfirmLogDirs => "See that each of its volumes is mounted, and give each node's --config. If it has lost partitions, start it only after the others lead them".into(),
        CheckOnItsNode => "Run `kafsck check` on that node, which gives the fix. Then save its digest again".into(),
        GiveVoters => "Check this node together with every voter's metadata log. For a voter that has lost that log, \
             or if this node is no voter, give the --config"
            .into(),
        RestoreMetadata => format!(
            "Start no node, unless a majority of the voters is already running and has the topics. If a volume with \
             the metadata is not mounted, mount it. Otherwise {} writes metadata that serves the logs, and keeps \
             what any node's copy still has",
            rescue("")
        ),
        RescueOrMoveOut => format!(
            "If the metadata was lost or replaced, {} serves the partition again. If the directory is not this \
             cluster's, move it out of the log directory",
            rescue("")
        ),
        RescueOrRenameBack(path) => format!(
            "Before the start, {} puts the best replica back in service. If another broker has that one, run `mv -T {} \
             {}` and check again",
            rescue(""),
            shell_path(&finding.path),
            shell_path(path)
        ),
        RescueWithClusterId => format!(
            "Look for a volume that is mounted in the wrong place, and do not edit the id. If a directory was \
             formatted with a new id, {} gives all of them one id and keeps the topics",
            rescue("--cluster-id ID ")
        ),
        Undelete { topic, is_name_taken } => {
            let options = format!(
                "{} {}",
                shell_word(format!("--undelete={topic}")),
                if *is_name_taken { "--as NAME " } else { "" }
            );
            format!("If its records are still wanted, start no node: {} serves them again", rescue(&options))
        }
        ChangeSetting { key: key @ "controller.quorum.voters", value } => format!(
            "Set {key} back to {value}. If some voters are lost for good, {} starts the quorum without them",
            rescue("--gone ID,ID ")
        ),
        MigrateFirst => format!(
            "Put the ZooKeeper settings back, on Kafka 3.9 or earlier, and follow Kafka's migration to KRaft. If \
             ZooKeeper's data is lost, {} serves the topics without their configs and ACLs",
            rescue("")
        ),
        RenameBack(path) => format!("Before the start: `mv -T {} {}`", shell_path(&finding.path), shell_path(path)),
        SetMetadataLogDir => {
            "Set metadata.log.dir to the directory that holds it. Without that, the first of log.dirs counts".into()
        }
        ChangeSetting { key, value } => format!("Set {key} back to {value}"),
        ChangeNodeId(id) => format!(
            "Set node.id back to {id}, or broker.id under ZooKeeper. If the setting is right, these are another node's \
             volumes. Do not edit meta.properties"
        ),
        RestoreNodeId(id) => format!("Put node.id={id} back in each meta.properties"),
        ListLogDir => {
            "Put the directory back in log.dirs, and mount its volume. To retire one, first move its partitions with \
             kafka-reassign-partitions. If it is lost, make sure that other brokers lead them"
                .into()
        }
        SaveAsAscii => "Remove the invisible character, and save the file without a byte order mark".into(),
        GiveBrokerUser => "Name the broker's user and all of its groups: --broker-user UID:GID,GID".into(),
        FreeSpace { removable, padded } => free_space(removable, padded),
        FinishOrUndo(journal) => format!(
            "`kafsck repair --apply {dirs}` finishes it, or abandons it if the broker has run since. To take it back \
             instead: `kafsck undo {} {dirs}`",
            shell_path(journal)
        ),
        GiveJournalOrAbandon(journal) => format!(
            "Its journal {}. If you have it, add --journal FILE to this command, which finishes the run if it can, and \
             otherwise abandons it: `kafsck repair --apply --abandon {dirs}`",
            journal.as_ref().map_or("is not named".to_owned(), |path| format!("is no longer at {}", shell_path(path)))
        ),
        ConfirmBrokerStopped => "Make sure that no broker is running on it".into(),
        ChangeOwner { log_dir, uid, is_named } => {
            let user = if *is_named { format!("--broker-user {uid} ") } else { String::new() };
            let repair = finding.fix.as_ref().map(|_| format!("`kafsck repair {user}{dirs}`. Or by hand: "));
            let dir = shell_path(or_here(log_dir));
            format!(
                "As root, {}`chown -R {uid} {dir}/`, then `find {dir}/ ! -name '*.checkpoint' ! -type l -exec chmod \
                 u+rw {{}} +`. If the broker runs as another user, name it with --broker-user",
                repair.unwrap_or_default()
            )
        }
    };
    match finding.remedy.names_rescue() {
        true => text + ". Give rescue every node, and add --config FILE for each if you have their settings",
        false => text,
    }
}

fn free_space(removable: &[PathBuf], padded: &[PathBuf]) -> String {
    const MOST_PATHS: usize = 20;
    let listed = |paths: &[PathBuf]| {
        paths.iter().take(MOST_PATHS).map(|path| shell_path(or_here(path))).collect::<Vec<_>>().join(" ")
    };
    let mut text = "Enlarge the volume, or move other files off it. Do not delete segments".to_owned();
    if !removable.is_empty() {
        text += &format!(". With the broker stopped, `rm -rf {}` frees space", listed(removable));
    }
    if removable.len() > MOST_PATHS {
        text += ", and --format json lists the rest under related";
    }
    if !padded.is_empty() {
        let find = format!("find {} -name '*index' -exec fallocate --dig-holes {{}} ';'", listed(padded));
        text += &format!(". With the broker stopped, `{find}` makes the padding sparse");
    }
    text
}
