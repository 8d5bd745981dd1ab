//! `check` of several nodes as one cluster: the quorum, the elections, and the one verdict.

use std::fs;

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::{Value, json};

use crate::forge;
use crate::support::{Scratch, alarms, batch_ranges, brief, each};
use crate::verdict::format_metadata;

const CLUSTER: &str = "kafka-4.4.0-cluster";
const INCIDENTS: &str = "incidents/kafka-4.4.0";
const ZOOKEEPER: &str = "kafka-2.8.2-upgraded";
const ALL: &str = "n1 n2 n3";
/// In `lagging`, nodes 1 and 2 are in sync and were killed. Both end at 457, and their high watermark is 447.
const ACTIVE: &str = "d1/orders-0/00000000000000000256.log";
const METADATA: &str = "meta/__cluster_metadata-0";

#[track_caller]
fn gate(cluster: &Scratch, paths: &str, status: i32) -> Value {
    cluster.run(&format!("check --gate --format json {paths}")).exits(status).json()
}

#[track_caller]
fn election<'a>(report: &'a Value, name: &str) -> &'a Value {
    let is_named = |row: &&Value| format!("{}-{}", row["topic"].as_str().unwrap(), row["partition"]) == name;
    report["clusters"][0]["partitions"].as_array().unwrap().iter().find(is_named).unwrap()
}

/// Each as `[node id, reason]`.
fn electable(report: &Value, name: &str) -> Value {
    election(report, name)["electable"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["node_id"], it["reason"]]))
        .collect()
}

#[track_caller]
fn loses<'a>(report: &'a Value, name: &str, node_id: i32) -> &'a Value {
    &election(report, name)["electable"].as_array().unwrap().iter().find(|it| it["node_id"] == node_id).unwrap()["loses"]
}

fn with_code<'a>(report: &'a Value, code: &str) -> Vec<&'a Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code).collect()
}

fn verdict(report: &Value) -> &str {
    report["verdict"].as_str().unwrap()
}

fn can_win(report: &Value) -> Value {
    report["clusters"][0]["quorum"]["can_win"].as_array().unwrap().iter().map(|it| it["node_id"].clone()).collect()
}

fn base_offset(batch: &[u8]) -> i64 {
    i64::from_be_bytes(batch[..8].try_into().unwrap())
}

/// Truncates a segment before the first batch at or after `offset`, and gives that batch's offset.
fn truncate(cluster: &Scratch, segment: &str, offset: i64) -> i64 {
    let bytes = cluster.read(segment);
    let first = batch_ranges(&bytes).into_iter().find(|range| base_offset(&bytes[range.start..]) >= offset).unwrap();
    cluster.resize(segment, first.start as u64);
    base_offset(&bytes[first.start..])
}

fn replace_text(cluster: &Scratch, file: &str, old: &str, new: &str) {
    let text = String::from_utf8(cluster.read(file)).unwrap();
    assert!(text.contains(old), "{text}");
    cluster.write(file, text.replace(old, new));
}

/// Leaves node 2 with no sign that its `orders-0` ever went further. Gives its new log end.
fn shorten(cluster: &Scratch, offset: i64) -> i64 {
    let end = truncate(cluster, &format!("n2/{ACTIVE}"), offset);
    replace_text(cluster, "n2/d1/replication-offset-checkpoint", "orders 0 447", &format!("orders 0 {}", end.min(447)));
    ["index", "timeindex"].iter().for_each(|suffix| cluster.remove(&format!("n2/{}", ACTIVE.replace("log", suffix))));
    end
}

pub fn shorten_an_in_sync_replica(cluster: &Scratch) {
    shorten(cluster, 400);
}

/// From node 3, which is out of sync.
pub fn remove_a_batch(cluster: &Scratch) {
    cluster.edit("n3/d1/orders-0/00000000000000000000.log", |log| drop(log.drain(batch_ranges(log)[3].clone())));
}

/// In `diverged`, node 1 alone has 504 to 531 of epoch 9.
pub fn commit_the_losing_tail(cluster: &Scratch) {
    replace_text(cluster, "n1/d1/replication-offset-checkpoint", "orders 0 504", "orders 0 532");
}

/// In `lagging`, voter 3 stood in epoch 2, which voter 2 won.
pub fn forget_the_leader(cluster: &Scratch) {
    replace_text(cluster, &format!("n1/{METADATA}/quorum-state"), r#""leaderId":2"#, r#""leaderId":-1"#);
}

fn write_settings(cluster: &Scratch, more: &str) -> String {
    let write = |id: i32| {
        let dirs = format!("log.dirs=n{id}/d1\nmetadata.log.dir=n{id}/meta");
        cluster.write(
            &format!("{id}.properties"),
            format!("node.id={id}\nprocess.roles=broker,controller\n{dirs}\n{more}"),
        );
        format!("--config {id}.properties")
    };
    [3, 1, 2].map(write).join(" ")
}

#[test]
fn healthy_clusters_raise_no_alarm_whichever_nodes_are_given() {
    each(&["clean", "lagging", "diverged"], ToString::to_string, |state| {
        let cluster = Scratch::of(CLUSTER, state);
        for paths in [ALL, "--deep n1 n2 n3", "n1 n2", "n1 n3", "n2 n3"] {
            let report = gate(&cluster, paths, 0);
            assert_eq!(brief(&report), [""; 0], "{paths}");
            assert_eq!(report["clusters"][0]["quorum"]["outcome"], "forms", "{paths}");
        }
        assert!(verdict(&gate(&cluster, ALL, 0)).starts_with("OK: "));
    });
}

#[test]
fn tells_who_can_be_elected_and_whose_metadata_wins() {
    // Node 3 stopped last, and so is the only eligible leader.
    let clean = gate(&Scratch::of(CLUSTER, "clean"), ALL, 0);
    assert_eq!((electable(&clean, "orders-0"), can_win(&clean)), (json!([[3, "eligible"]]), json!([1, 2, 3])));
    let lagging = gate(&Scratch::of(CLUSTER, "lagging"), ALL, 0);
    assert_eq!(electable(&lagging, "orders-0"), json!([[1, "in-sync"], [2, "in-sync"]]));
    assert_eq!(
        (&election(&lagging, "orders-0")["committed_end_offset"], can_win(&lagging)),
        (&json!(447), json!([1, 2]))
    );
    // The topic was deleted while node 3 was down.
    assert_eq!(election(&lagging, "retired-0")["electable"], Value::Null);
}

#[test]
fn without_its_clean_shutdown_file_the_eligible_leader_is_only_the_last_known_one() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.write("n3/d1/.kafka_cleanshutdown", "");
    assert_eq!(electable(&gate(&cluster, ALL, 0), "orders-0"), json!([[3, "last-known-leader"]]));
}

#[test]
fn a_short_in_sync_replica_shuts_the_gate_though_each_node_alone_is_fine() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let end = shorten(&cluster, 400);
    gate(&cluster, "n2", 0);
    for paths in [ALL, "n1 n2", "--deep n1 n2 n3"] {
        let report = gate(&cluster, paths, 1);
        assert!(verdict(&report).starts_with("DO NOT START THE CLUSTER"), "{}", verdict(&report));
        let [finding] = with_code(&report, "election-loses-records")[..] else { panic!("{:?}", brief(&report)) };
        assert_eq!((&finding["path"], &finding["related"]), (&json!("n2/d1/orders-0"), &json!(["n1/d1/orders-0"])));
        // Node 2 has lost committed records, so it may have had the rest too.
        let lost = loses(&report, "orders-0", 2);
        assert_eq!((&lost["committed"], &lost["maybe_committed"]), (&json!([[end, 446]]), &json!([[447, 456]])));
        assert_eq!(election(&report, "orders-0")["worst_loss"], 457 - end);
    }
    gate(&cluster, "--ignore election-loses-records n1 n2 n3", 0);
}

#[test]
fn a_short_replica_follows_a_broker_that_is_running() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    shorten_an_in_sync_replica(&cluster);
    let lock = cluster.open("n1/d1/.lock");
    fcntl_lock(&lock, FlockOperation::LockExclusive).unwrap();
    let report = gate(&cluster, ALL, 0);
    assert_eq!(electable(&report, "orders-0"), json!([[1, "in-sync"]]));
    assert!(verdict(&report).starts_with("UNKNOWN"), "{}", verdict(&report));
}

#[test]
fn under_zookeeper_a_short_replica_leaves_the_start_unknown() {
    let (cluster, second) = (Scratch::of(ZOOKEEPER, "clean"), Scratch::of(ZOOKEEPER, "clean"));
    fs::rename(second.path("d1"), cluster.path("d2")).unwrap();
    replace_text(&cluster, "d2/meta.properties", "broker.id=", "broker.id=7");
    let report = gate(&cluster, ".", 0);
    assert!(verdict(&report).starts_with("OK") && report["clusters"][0]["quorum"].is_null(), "{}", verdict(&report));

    let end = truncate(&cluster, &cluster.list("d2/v2-zstd-0", ".log")[0], 0);
    cluster
        .list("d2/v2-zstd-0", "")
        .iter()
        .filter(|it| !it.ends_with(&format!("{end:020}.log")))
        .for_each(|it| cluster.remove(it));
    for file in ["d2/recovery-point-offset-checkpoint", "d2/replication-offset-checkpoint"] {
        let text = String::from_utf8(cluster.read(file)).unwrap();
        replace_text(&cluster, file, text.lines().find(|line| line.starts_with("v2-zstd 0")).unwrap(), "v2-zstd 0 0");
    }
    let report = gate(&cluster, ".", 0);
    assert!(verdict(&report).starts_with("UNKNOWN"), "{}", verdict(&report));

    // Without topic ids, the empty log may be of a topic that was created again.
    let files = ["d1", "d2"].map(|dir| cluster.list(&format!("{dir}/v2-zstd-0"), "partition.metadata"));
    files.iter().flatten().for_each(|file| cluster.remove(file));
    let refused = cluster.json("repair .")["plan"]["untouched"].to_string();
    assert!(refused.contains("may be of a deleted topic"), "{refused}");

    cluster.list("d2", "").iter().filter(|it| !it.ends_with("meta.properties")).for_each(|it| cluster.remove(it));
    assert!(verdict(&gate(&cluster, ".", 0)).starts_with("UNKNOWN"));
}

#[test]
fn under_zookeeper_a_lost_log_directory_leaves_the_start_unknown() {
    let archive = "releases/kafka-3.9.2-zookeeper";
    let (cluster, second) = (Scratch::of(archive, "killed"), Scratch::of(archive, "killed"));
    for (node, from) in [("n1", &cluster), ("n2", &second)] {
        fs::create_dir(cluster.path(node)).unwrap();
        ["d1", "d2"].iter().for_each(|dir| fs::rename(from.path(dir), cluster.path(&format!("{node}/{dir}"))).unwrap());
    }
    ["d1", "d2"]
        .iter()
        .for_each(|dir| replace_text(&cluster, &format!("n2/{dir}/meta.properties"), "broker.id=", "broker.id=7"));
    assert!(verdict(&gate(&cluster, "n1 n2", 0)).starts_with("OK"));
    // First the partitions go, then the checkpoints, and then the entire volume.
    for kept in [&["meta.properties", "checkpoint"][..], &["meta.properties"], &[]] {
        let files = cluster.list("n2/d2", "");
        files.iter().filter(|path| !kept.iter().any(|it| path.ends_with(it))).for_each(|path| cluster.remove(path));
        cluster.run("compare --save n2.digest n2").exits(0);
        for paths in ["n1 n2", "n1 n2.digest"] {
            let report = gate(&cluster, paths, 0);
            assert!(verdict(&report).contains("may have lost a log directory"), "{kept:?}: {}", verdict(&report));
        }
    }
}

#[test]
fn a_tail_above_the_high_watermark_is_a_note() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let end = shorten(&cluster, 447);
    let report = gate(&cluster, ALL, 0);
    assert_eq!(loses(&report, "orders-0", 2)["uncommitted"], json!([[end, 456]]));
    assert_eq!(with_code(&report, "uncommitted-tail")[0]["severity"], "note");
}

#[test]
fn an_in_sync_replica_without_a_directory_starts_empty() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    cluster.remove("n2/d1/orders-0");
    let report = gate(&cluster, ALL, 1);
    assert_eq!(loses(&report, "orders-0", 2)["committed"], json!([[0, 446]]));
    assert_eq!(with_code(&report, "election-loses-records")[0]["path"], "n2/d1/orders-0");
}

#[test]
fn what_recovery_truncates_counts_as_lacking() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    forge::spoil(&cluster, &format!("n1/{ACTIVE}"), 400);
    let report = gate(&cluster, ALL, 1);
    let damage = &with_code(&report, "batch-unreadable")[0];
    assert_eq!(loses(&report, "orders-0", 1)["committed"], json!([[damage["offsets"][0], 446]]));
    assert!(damage["remedy"].as_str().unwrap().contains("`kafsck repair n1/d1 n1/meta n2/d1 n2/meta n3/d1 n3/meta`"));
}

#[test]
fn a_node_that_fell_out_of_sync_after_its_crash_fetches_its_tail_again() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    forge::spoil(&cluster, &cluster.list("n1/d1/orders-1", ".log").pop().unwrap(), 440);
    // By its own copy of the metadata, it is still in sync.
    gate(&cluster, "n1", 1);
    assert!(verdict(&gate(&cluster, ALL, 0)).contains("again from its leaders"));
}

#[test]
fn a_gap_that_other_nodes_can_fill_is_harm_even_out_of_sync() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    remove_a_batch(&cluster);
    let report = gate(&cluster, ALL, 1);
    let missing = alarms(&report).into_iter().find(|it| it["code"] == "offsets-missing").map(|it| &it["offsets"]);
    assert_eq!(with_code(&report, "replica-incomplete")[0]["path"], "n3/d1/orders-0");
    assert_eq!(loses(&report, "orders-0", 3)["skipped"], json!([missing.unwrap()]));
    assert_eq!(electable(&report, "orders-0")[2], json!([3, "rejoins"]));
}

#[test]
fn first_segments_that_only_one_replica_lacks_are_lost_unless_retention_explains_it() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let is_first = |path: &&String| path.contains("/00000000000000000000.");
    cluster.list("n2/d1/orders-0", "").iter().filter(is_first).for_each(|path| cluster.remove(path));
    let epochs = "n2/d1/orders-0/leader-epoch-checkpoint";
    let trimmed = cluster.read(epochs);
    assert_eq!(loses(&gate(&cluster, ALL, 1), "orders-0", 2)["skipped"], json!([[0, 255]]));
    cluster.remove(epochs);
    assert_eq!(brief(&gate(&cluster, ALL, 1))[0], "replica-incomplete n2/d1/orders-0");

    // Retention leaves no entry below the first segment.
    let text = String::from_utf8(trimmed).unwrap();
    let entries: Vec<(i32, i64)> = (text.lines().skip(2).map(|line| line.split_once(' ').unwrap()))
        .map(|(epoch, start)| (epoch.parse().unwrap(), start.parse().unwrap()))
        .collect();
    let kept = &entries[entries.iter().rposition(|(_, start)| *start <= 256).unwrap()..];
    let lines: String = kept.iter().map(|(epoch, start)| format!("{epoch} {}\n", start.max(&256))).collect();
    cluster.write(epochs, format!("0\n{}\n{lines}", kept.len()));
    assert_eq!(brief(&gate(&cluster, ALL, 0)), [""; 0]);
}

#[test]
fn a_replica_that_has_lost_every_sign_of_a_deletion_would_serve_the_records_again() {
    let crashed = Scratch::of(INCIDENTS, "power-cut-repaired-singly");
    // A checkpoint that trails after a crash is the node's own finding, and no harm.
    crashed.write("n1/data/log-start-offset-checkpoint", "0\n0\n");
    assert_eq!(with_code(&gate(&crashed, ALL, 1), "log-start-lost").len(), 0);
    crashed.remove("n1/data/orders-2/leader-epoch-checkpoint");
    let report = gate(&crashed, ALL, 1);
    let [lost] = with_code(&report, "log-start-lost")[..] else { panic!("{:?}", brief(&report)) };
    assert_eq!((&lost["path"], &lost["offsets"]), (&json!("n1/data/orders-2"), &json!([0, 299])));
}

#[test]
fn a_lost_segment_of_a_compacted_log_shows_by_the_keys_that_the_others_have() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let files = cluster.list("n3/d1/accounts-0", "");
    files.iter().filter(|path| path.contains("/00000000000000000191.")).for_each(|path| cluster.remove(path));
    gate(&cluster, "n3", 0);
    assert_eq!(brief(&gate(&cluster, ALL, 1)), ["replica-incomplete n3/d1/accounts-0"]);
    ALL.split(' ').for_each(|node| drop(cluster.run(&format!("compare --save {node}.digest {node}")).exits(0)));
    for paths in ["n1.digest n2.digest n3.digest", "n1 n2 n3.digest", "n1.digest n2.digest n3"] {
        assert_eq!(loses(&gate(&cluster, paths, 1), "accounts-0", 3), loses(&gate(&cluster, ALL, 1), "accounts-0", 3));
    }
    let comparison = cluster.json("compare --topic accounts n1 n2 n3");
    assert_eq!(comparison["partitions"][0]["best"], json!(["n1/d1/accounts-0", "n2/d1/accounts-0"]));
    assert_eq!(comparison["partitions"][0]["copies"][2]["lost"][0]["cause"], "missing");
    replace_text(&cluster, "n1/d1/cleaner-offset-checkpoint", "579", "374");
    cluster.write("n2/d1/cleaner-offset-checkpoint", "0\n0\n");
    assert_eq!(brief(&gate(&cluster, ALL, 1)), ["replica-incomplete n3/d1/accounts-0"]);
}

#[test]
fn the_partitions_show_that_most_voters_have_lost_the_end_of_the_metadata() {
    for voters in [&["n1", "n2"][..], &["n1", "n2", "n3"]] {
        let cluster = Scratch::of(INCIDENTS, "topic-deleted");
        for node in voters {
            let log = format!("{node}/{METADATA}");
            truncate(&cluster, &cluster.list(&log, ".log")[0], 400);
            cluster.list(&log, ".log")[1..]
                .iter()
                .chain(&cluster.list(&log, ".snapshot"))
                .for_each(|it| cluster.remove(it));
        }
        ALL.split(' ').for_each(|node| drop(cluster.run(&format!("compare --save {node}.digest {node}")).exits(0)));
        for paths in [ALL, "n1.digest n2.digest n3.digest"] {
            let report = gate(&cluster, paths, 1);
            assert!(!with_code(&report, "leader-epoch-ahead").is_empty(), "{paths}: {:?}", brief(&report));
            assert_eq!(report.to_string().contains("Keep voter 1, 2 stopped"), voters.len() == 2, "{paths}");
        }
    }
}

/// Only a follower can be behind after a killed process.
#[test]
fn a_leader_that_lacks_what_its_follower_has_lost_acknowledged_records() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let end = truncate(&cluster, &format!("n1/{ACTIVE}"), 447);
    ["index", "timeindex"].iter().for_each(|suffix| cluster.remove(&format!("n1/{}", ACTIVE.replace("log", suffix))));
    assert_eq!(loses(&gate(&cluster, ALL, 1), "orders-0", 1)["maybe_committed"], json!([[end, 456]]));
}

#[test]
fn without_high_watermarks_no_record_is_taken_for_uncommitted() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let end = shorten(&cluster, 400);
    ALL.split(' ').for_each(|node| cluster.remove(&format!("{node}/d1/replication-offset-checkpoint")));
    assert_eq!(loses(&gate(&cluster, ALL, 1), "orders-0", 2)["maybe_committed"], json!([[end, 456]]));
}

#[test]
fn a_node_with_another_cluster_id_cannot_join() {
    let cluster = Scratch::of(CLUSTER, "clean");
    for dir in ["d1", "meta"] {
        replace_text(&cluster, &format!("n3/{dir}/meta.properties"), "cluster.id=", "cluster.id=other");
    }
    assert_eq!(brief(&gate(&cluster, ALL, 1)), ["identity-conflict n3/d1/meta.properties"]);
}

#[test]
fn unclean_election_lets_the_lagging_node_lead() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    gate(&cluster, &write_settings(&cluster, ""), 0);
    let settings = write_settings(&cluster, "unclean.leader.election.enable=true");
    for words in [settings.clone(), format!("{settings} {ALL}")] {
        let report = gate(&cluster, &words, 1);
        assert_eq!(electable(&report, "orders-0")[2], json!([3, "unclean"]));
        assert_eq!(loses(&report, "orders-0", 3)["committed"], json!([[380, 446]]));
    }
}

#[test]
fn several_settings_files_must_each_match_one_node() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let settings = write_settings(&cluster, "");
    cluster.write("none.properties", "log.dirs=n1/d1");
    for (words, cause) in [
        (format!("{settings} n1 n2"), "3.properties: it has node.id 3, but no log directory"),
        (format!("{settings} --config 1.properties"), "it has node.id 1, and so has 1.properties"),
        (format!("{settings} --config none.properties"), "none.properties: it gives no node.id"),
    ] {
        let stderr = cluster.run(&format!("check {words}")).exits(2).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn two_histories_with_committed_records_are_both_to_be_exported() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    commit_the_losing_tail(&cluster);
    let report = gate(&cluster, ALL, 1);
    assert_eq!(brief(&report), ["replicas-diverged n1/d1/orders-0"]);
    assert_eq!(alarms(&report)[0]["offsets"], json!([504, 531]));
    let commands =
        alarms(&report)[0]["remedy"].as_str().unwrap().split('`').filter_map(|it| it.strip_prefix("kafsck dump"));
    let exported =
        |words: &str| cluster.run(&format!("dump{words}")).exits(0).stdout.matches(r#""kind":"record""#).count();
    assert_eq!(commands.map(exported).collect::<Vec<_>>(), [28, 53]);

    let comparison = cluster.json("compare --topic orders-0 n1 n2 n3");
    assert_eq!(
        (&comparison["partitions"][0]["best"], &comparison["partitions"][0]["both_committed"]),
        (&json!([]), &json!(true))
    );
}

/// Node 1 led epoch 10 and committed nothing. Node 2 then led epoch 11 with its longer log of epoch 9, and appended nothing.
#[test]
fn a_failed_leaders_tail_loses_though_its_epoch_is_the_latest() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    for (node, epoch) in [("n1", 10i32), ("n2", 9), ("n3", 9)] {
        for segment in cluster.list(&format!("{node}/d1/orders-0"), ".log") {
            cluster.edit(&segment, |log| {
                for batch in batch_ranges(log) {
                    if base_offset(&log[batch.start..]) >= 504 {
                        log[batch.start + 12..][..4].copy_from_slice(&epoch.to_be_bytes());
                    }
                }
            });
        }
        let last = if node == "n1" { "10 504" } else { "11 557" };
        let entries = format!("0\n7\n0 0\n1 45\n2 111\n3 183\n7 337\n9 457\n{last}\n");
        cluster.write(&format!("{node}/d1/orders-0/leader-epoch-checkpoint"), entries);
    }
    for paths in [ALL, "--deep n1 n2 n3"] {
        let report = gate(&cluster, paths, 0);
        assert_eq!(brief(&report), [""; 0]);
        assert_eq!(election(&report, "orders-0")["committed_end_offset"], 557);
    }
    assert_eq!(cluster.json("repair --refetch n1 n2 n3")["plan"]["actions"], json!([]));
    commit_the_losing_tail(&cluster);
    assert_eq!(with_code(&gate(&cluster, ALL, 1), "replicas-diverged").len(), 1);
}

#[test]
fn a_voter_that_lost_its_election_may_exit_beside_one_that_knows_no_leader() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    forget_the_leader(&cluster);
    let report = gate(&cluster, ALL, 0);
    assert_eq!(brief(&report), [format!("voter-may-exit n3/{METADATA}/quorum-state")]);
    assert!(alarms(&report)[0]["message"].as_str().unwrap().contains("Voter 1 does not know the leader"));
    cluster.remove(&format!("n1/{METADATA}/quorum-state"));
    cluster.run("compare --save n3.digest n3").exits(0);
    assert_eq!(with_code(&gate(&cluster, "n1 n2 n3.digest", 0), "voter-may-exit").len(), 1);
    assert_eq!(with_code(&gate(&cluster, "n2 n3", 0), "voter-may-exit").len(), 0);
}

#[test]
fn a_node_that_was_not_given_is_a_note() {
    let report = gate(&Scratch::of(CLUSTER, "lagging"), "n1 n3", 0);
    assert_eq!(report["clusters"][0]["absent_nodes"], json!([2]));
    assert_eq!(loses(&report, "orders-0", 2), &Value::Null);
    assert!(
        with_code(&report, "not-checked").iter().any(|it| it["message"].as_str().unwrap().contains("not given: 2"))
    );
}

#[test]
fn a_voter_whose_metadata_log_is_truncated_fetches_it_from_the_others() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let segment = cluster.list(&format!("n2/{METADATA}"), ".log").pop().unwrap();
    forge::spoil(&cluster, &segment, 890);
    // Node 1 is behind, and with its vote the truncated log can win.
    let report = gate(&cluster, ALL, 1);
    assert_eq!(can_win(&report), json!([2, 3]));
    let forgotten = with_code(&report, "election-loses-records")[0];
    assert_eq!(forgotten["path"], format!("n2/{METADATA}"));
    assert!(forgotten["remedy"].as_str().unwrap().starts_with("Keep voter 2 stopped"));

    let cluster = Scratch::of(CLUSTER, "clean");
    forge::spoil(&cluster, &cluster.list(&format!("n2/{METADATA}"), ".log").pop().unwrap(), 660);
    let report = gate(&cluster, ALL, 0);
    assert_eq!(can_win(&report), json!([1, 3]));
    assert!(verdict(&report).starts_with("DAMAGED"), "{}", verdict(&report));
    assert!(!report.to_string().contains("together with every voter"));
}

#[test]
fn no_quorum_forms_when_most_voters_fail_to_start() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.write(&format!("n1/{METADATA}/quorum-state"), "");
    assert_eq!(gate(&cluster, ALL, 1)["clusters"][0]["quorum"]["outcome"], "forms");
    cluster.list(&format!("n2/{METADATA}"), ".checkpoint").iter().for_each(|snapshot| cluster.remove(snapshot));
    let report = gate(&cluster, ALL, 1);
    assert_eq!(report["clusters"][0]["quorum"]["failing"], json!([1, 2]));
    assert!(
        with_code(&report, "metadata-snapshot-missing")[0]["remedy"].as_str().unwrap().contains("kafsck repair n1/d1")
    );
    assert!(verdict(&report).starts_with("THE CLUSTER WILL NOT START"), "{}", verdict(&report));
}

#[test]
fn one_static_voter_that_was_formatted_anew_is_outvoted() {
    let cluster = Scratch::of(INCIDENTS, "topic-deleted");
    format_metadata(&cluster, "n2/meta");
    assert_eq!(can_win(&gate(&cluster, ALL, 0)), json!([1, 3]));
    // The voter that was not given may be empty too.
    gate(&cluster, "n1 n2", 1);
}

#[test]
fn nodes_with_repeated_ids_are_grouped_by_their_parent_directory() {
    let (cluster, other) = (Scratch::of(CLUSTER, "clean"), Scratch::of(CLUSTER, "lagging"));
    let members = |report: &Value| -> Vec<usize> {
        report["clusters"].as_array().unwrap().iter().map(|it| it["nodes"].as_array().unwrap().len()).collect()
    };
    let is_said = |report: &Value| report.to_string().contains("Node id 1 appears twice");
    fs::rename(&other.root, cluster.path("backup")).unwrap();
    let report = gate(&cluster, ".", 0);
    assert_eq!((members(&report), is_said(&report)), (vec![3, 3], false));
    let report = gate(&cluster, "n1 n2 n3 backup/n1", 0);
    assert_eq!((members(&report), is_said(&report)), (vec![3], true));
    fs::rename(cluster.path("backup/n1"), cluster.path("n1.old")).unwrap();
    let report = gate(&cluster, "n1 n1.old n2 n3", 0);
    assert_eq!((members(&report), is_said(&report)), (vec![], true));
}

/// `docs/cluster.md` has what the real cluster did in each.
#[test]
fn each_recorded_incident_gets_the_verdict_of_what_followed() {
    let incidents = [
        ("power-cut", 1, "DO NOT START THE CLUSTER", "node 2 would fail"),
        ("power-cut-repaired-singly", 1, "DO NOT START THE CLUSTER", "elections can lose"),
        ("metadata-reformatted", 1, "DO NOT START THE CLUSTER", "metadata that has no topic"),
        ("dynamic-majority-lost", 1, "THE CLUSTER WILL NOT START", "voters 2, 3 lost the directory id"),
        ("adopted-by-hand", 1, "DO NOT START THE CLUSTER", "lower leader epoch"),
        ("all-stray", 0, "DAMAGED", "32 of 38"),
        ("topic-deleted", 0, "OK", "would start"),
    ];
    each(
        &incidents,
        |incident| incident.0.to_owned(),
        |(state, status, opening, cause)| {
            let report = gate(&Scratch::of(INCIDENTS, state), ALL, *status);
            assert!(verdict(&report).starts_with(opening) && verdict(&report).contains(cause), "{}", verdict(&report));
            crate::schema::validate("report", &report).unwrap();
        },
    );
}

#[test]
fn digests_get_the_verdict_that_their_nodes_get() {
    let states = ["power-cut-repaired-singly", "metadata-reformatted", "dynamic-majority-lost", "topic-deleted"];
    each(&states, ToString::to_string, |state| {
        let cluster = Scratch::of(INCIDENTS, state);
        ALL.split(' ').for_each(|node| drop(cluster.run(&format!("compare --save {node}.digest {node}")).exits(0)));
        let status = i32::from(*state != "topic-deleted");
        let on_disk = gate(&cluster, ALL, status);
        for paths in ["n1.digest n2.digest n3.digest", "n1.digest n2 n3", "n1 n2.digest n3.digest"] {
            let report = gate(&cluster, paths, status);
            assert_eq!(verdict(&report).split(':').next(), verdict(&on_disk).split(':').next(), "{paths}");
            for part in ["quorum", "partitions"] {
                assert_eq!(report["clusters"][0][part], on_disk["clusters"][0][part], "{paths}");
            }
            // The node that kept its metadata is healthy by its own check.
            assert_eq!(
                report["clusters"][0]["nodes"][0]["verdict"].as_str().unwrap().starts_with("OK"),
                status == 0,
                "{paths}"
            );
        }
    });
}

/// The real cluster lost 21 acknowledged records.
#[test]
fn foresees_the_loss_after_nodes_were_repaired_one_at_a_time() {
    let report = gate(&Scratch::of(INCIDENTS, "power-cut-repaired-singly"), ALL, 1);
    assert_eq!(loses(&report, "orders-0", 3)["committed"], json!([[1314, 1324]]));
    assert_eq!(loses(&report, "orders-2", 3)["maybe_committed"], json!([[1416, 1425]]));
    assert_eq!(election(&report, "orders-0")["worst_loss"], 39);
}

#[test]
fn a_node_is_said_to_have_records_only_if_it_has_them_all() {
    let report = gate(&Scratch::of(INCIDENTS, "power-cut"), ALL, 1);
    let short = with_code(&report, "election-loses-records").into_iter().find(|it| it["path"] == "n3/data/orders-1");
    let message = short.unwrap()["message"].as_str().unwrap();
    assert!(
        message.contains("nodes 1, 2 have in part. No other node has the 20 records at offsets 1456-1475."),
        "{message}"
    );
}

#[test]
fn a_node_that_accepts_a_lost_tail_alone_names_the_brokers_that_may_have_it() {
    let cluster = Scratch::of(INCIDENTS, "power-cut");
    assert!(!verdict(&cluster.json("repair n1 n2 n3")).contains("may still have"));
    for (words, opening) in [("repair n1", "PLAN: "), ("repair --apply n1", "Now: UNKNOWN for the cluster.")] {
        let report = cluster.json(words);
        let said = verdict(&report);
        assert!(said.contains(opening) && said.contains("Broker 2, 3 may still have the lost records"), "{said}");
    }
}

#[test]
fn compare_ranks_a_metadata_log_that_does_not_replay_last() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    cluster.list(&format!("n1/{METADATA}"), ".checkpoint").iter().for_each(|snapshot| cluster.remove(snapshot));
    let comparison = cluster.json("compare --topic __cluster_metadata n1 n2 n3");
    let copies = comparison["partitions"][0]["copies"].as_array().unwrap();
    assert_eq!(copies.iter().map(|copy| &copy["side"]).collect::<Vec<_>>(), ["n2", "n3", "n1"]);
}

#[test]
fn a_replica_that_cannot_be_read_is_not_called_behind() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    cluster.set_mode("n1/d1/orders-0", 0);
    let comparison = cluster.run_unprivileged("compare --format json --topic orders-0 n1 n2").json();
    cluster.set_mode("n1/d1/orders-0", 0o755);
    let partition = &comparison["partitions"][0];
    assert_eq!((&partition["verdict"], &partition["first_difference"]), (&json!("unknown"), &Value::Null));
    assert_eq!(
        (&partition["copies"][0]["unique_offsets"], &partition["copies"][1]["rank"]),
        (&json!([]), &Value::Null)
    );
}
