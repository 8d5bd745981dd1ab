//! The verdict and `--gate`: harm is judged by its consequence, by the node's role, and by the release.

use std::fs;

use serde_json::{Value, json};

use crate::cases::ARCHIVE;
use crate::forge::{self, Writer};
use crate::support::{Scratch, alarms, batch_ranges, brief, each};

const CLUSTER: &str = "kafka-4.4.0-cluster";
const ZOOKEEPER: &str = "kafka-2.8.2-upgraded";
const METADATA_LOG: &str = "d1/__cluster_metadata-0/00000000000000000000.log";

fn verdict(report: &Value) -> &str {
    report["verdict"].as_str().unwrap()
}

/// The report, after asserting the gate's exit status.
#[track_caller]
fn gate(node: &Scratch, words: &str, status: i32) -> Value {
    node.run(&format!("check --gate --format json {words}")).exits(status).json()
}

fn finding<'a>(report: &'a Value, code: &str) -> &'a Value {
    let findings = report["findings"].as_array().unwrap();
    findings.iter().find(|finding| finding["code"] == code).unwrap_or_else(|| panic!("no {code}: {findings:?}"))
}

fn rename(node: &Scratch, from: &str, to: &str) {
    fs::rename(node.path(from), node.path(to)).unwrap();
}

/// Leaves what `kafka-storage format` writes.
pub fn format_metadata(node: &Scratch, log_dir: &str) {
    let files = node.list(&format!("{log_dir}/__cluster_metadata-0"), "");
    files.iter().filter(|file| !file.ends_with("0-0000000000.checkpoint")).for_each(|file| node.remove(file));
}

/// Gives `orders-0` the batches of another cluster, which reach leader epoch 10.
pub fn adopt_foreign_log(node: &Scratch) {
    let (other, topic_id) = (Scratch::of(CLUSTER, "diverged"), node.read("d1/orders-0/partition.metadata"));
    node.remove("d1/orders-0");
    fs::rename(other.path("n2/d1/orders-0"), node.path("d1/orders-0")).unwrap();
    node.write("d1/orders-0/partition.metadata", topic_id);
    for file in ["d1/recovery-point-offset-checkpoint", "d1/replication-offset-checkpoint"] {
        node.write(file, String::from_utf8(node.read(file)).unwrap().replace("orders 0 1616", "orders 0 557"));
    }
}

pub fn append_unallocated_producer(node: &Scratch) {
    let active = node.list("d1/orders-0", ".log").pop().unwrap();
    forge::append(node, &active, Writer::Transaction(70_000), &[(None, Some(b"x".to_vec()))]);
}

/// In `kafka-4.4.0-groups`, assigns `moving-0` to the log directory of its `-future` copy.
pub fn assign_future_log(node: &Scratch) {
    let (topic_id, directory_id) = (0x40fd3c59c46841f8a9a1d823100a26c6u128, 0x825aef595b294d40980cc8fa185f0460u128);
    let fields: [&[u8]; 4] = [&[0; 4], &topic_id.to_be_bytes(), &[1, 8, 17, 2], &directory_id.to_be_bytes()];
    forge::append(node, METADATA_LOG, Writer::Broker, &[forge::metadata(5, 2, &fields)]);
}

/// In the cluster, gives the metadata directories of n2 and n3 other ids.
pub fn replace_two_voters(cluster: &Scratch) {
    for number in [2, 3] {
        let file = format!("n{number}/meta/meta.properties");
        let text = String::from_utf8(cluster.read(&file)).unwrap();
        let kept: String =
            text.lines().filter(|line| !line.starts_with("directory.id")).map(|line| format!("{line}\n")).collect();
        cluster.write(&file, format!("{kept}directory.id=formattedAnewVolume-{number}A\n"));
    }
}

pub fn move_by_hand(node: &Scratch) {
    rename(node, "d1/orders-0", "d2/orders-0");
}

pub fn rename_to_stray(node: &Scratch) {
    rename(node, "d1/orders-0", "d1/orders-0.0123456789abcdef0123456789abcdef-stray");
}

#[test]
fn names_the_release_and_mode_that_each_recording_shows() {
    for (archive, state, expected) in [
        (ARCHIVE, "clean", json!(["4.4", "kraft", "registration"])),
        (ARCHIVE, "killed", json!(["4.4", "kraft", "registration"])),
        ("kafka-3.9.2", "killed", json!(["3.9", "kraft", "registration"])),
        (ZOOKEEPER, "clean", json!(["2.8 to 3.9", "zookeeper", "files"])),
        ("kafka-0.10.2.2", "killed", json!(["3.9 or earlier", "zookeeper", "files"])),
    ] {
        let report = gate(&Scratch::of(archive, state), ".", 0);
        let forecast = &report["forecast"];
        assert_eq!(json!([forecast["release"], forecast["mode"], forecast["release_source"]]), expected);
        assert!(verdict(&report).starts_with("OK: ") && forecast["outcome"] == "starts", "{archive}");
    }
    let said = Scratch::of("kafka-0.10.2.2", "clean").run("check d1").stdout;
    assert!(said.contains("Before 2.8, the rules of 2.8 are applied."), "{said}");
}

#[test]
fn a_migrated_broker_runs_in_kraft_mode_with_version_0_of_meta_properties() {
    let node = Scratch::of(ARCHIVE, "clean");
    for file in ["d1/meta.properties", "d2/meta.properties"] {
        let text = String::from_utf8(node.read(file)).unwrap();
        node.write(file, text.replace("version=1", "version=0").replace("node.id", "broker.id"));
    }
    assert_eq!(gate(&node, "d1 d2", 0)["forecast"]["mode"], "kraft");
    let report = gate(&node, "d2", 1);
    assert_eq!(report["forecast"]["mode"], "kraft");
    assert!(verdict(&report).starts_with("UNKNOWN: "), "{}", verdict(&report));
    node.write("d2/.kafka_cleanshutdown", r#"{"version":0,"brokerEpoch":-1}"#);
    assert_eq!(gate(&node, "d2", 0)["forecast"]["mode"], "migrating");
}

#[test]
fn a_release_that_cannot_run_the_node_fails() {
    let report = gate(&Scratch::of(ARCHIVE, "clean"), "--kafka 3.9 d1 d2", 1);
    assert_eq!(brief(&report), ["release-unsupported d1/__cluster_metadata-0"]);
    assert_eq!(report["forecast"]["outcome"], "fails");
    let small_segments = Scratch::of("kafka-3.9.2", "clean");
    gate(&small_segments, "--kafka 4.0.0 d1 d2", 0);
    let said = small_segments.run("check --kafka 4.1 d1 d2").exits(1).stdout;
    assert!(said.contains("refuses a segment.bytes below 1,048,576, which is set on accounts"), "{said}");
    let said = Scratch::of(ARCHIVE, "clean").run("check --kafka 5.0 d1 d2").exits(0).stdout;
    assert!(said.contains("After 4.4, the rules of 4.4 are applied."), "{said}");
}

#[test]
fn a_zookeeper_broker_that_is_to_start_in_kraft_mode_loses_every_partition() {
    let node = Scratch::of(ZOOKEEPER, "clean");
    node.write("kraft.properties", "process.roles=broker\nnode.id=1\nlog.dirs=d1\n");
    for words in ["--kafka 4.0 d1", "--kafka 3.9 --config kraft.properties"] {
        let report = gate(&node, words, 1);
        assert!(verdict(&report).contains("rename 24 partitions to -stray"), "{}", verdict(&report));
        assert!(finding(&report, "metadata-empty")["remedy"].as_str().unwrap().contains("ZooKeeper"));
    }
    gate(&node, "--kafka 3.9 d1", 0);
}

#[test]
fn a_zookeeper_broker_keeps_what_kraft_would_refuse_or_rename() {
    let node = Scratch::of(ZOOKEEPER, "clean");
    node.remove("d1/payments-0/partition.metadata");
    assert_eq!(brief(&gate(&node, "d1", 0)), [""; 0]);
    node.remove("d1/payments-0");
    let report = gate(&node, "d1", 1);
    assert_eq!(brief(&report), ["partition-missing d1/payments-0"]);
    assert!(verdict(&report).contains("issue lost offsets again"), "{}", verdict(&report));
}

#[test]
fn empty_metadata_beside_records_is_one_error() {
    let node = Scratch::of(ARCHIVE, "clean");
    format_metadata(&node, "d1");
    node.write(
        "sole.properties",
        "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@a:1\nlog.dirs=d1,d2",
    );
    let report = gate(&node, "--config sole.properties", 1);
    assert_eq!(brief(&report), ["metadata-empty d1/__cluster_metadata-0"]);
    assert!(verdict(&report).contains("rename 21 partitions to -stray"), "{}", verdict(&report));
    assert!(verdict(&gate(&node, "--config sole.properties --kafka 3.6", 1)).contains("delete 21 partitions"));
    assert_eq!(brief(&gate(&node, "d1 d2", 1)), brief(&report));

    // Before 4.4, the tool writes no metadata log at all for a static quorum.
    node.remove("d1/__cluster_metadata-0");
    assert_eq!(brief(&gate(&node, "--config sole.properties", 1)), ["metadata-empty d1"]);
}

#[test]
fn empty_metadata_is_judged_by_the_nodes_role() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.list("n1/meta/__cluster_metadata-0", "").iter().for_each(|file| cluster.remove(file));
    let alone = gate(&cluster, "n1", 1);
    assert_eq!(alone["forecast"]["outcome"], "unknown");
    assert_eq!(alone["forecast"]["discarded_records"], 0);
    assert!(finding(&alone, "metadata-empty")["next_start"].as_str().unwrap().contains("other voters"));

    cluster.write("broker.properties", "process.roles=broker\nnode.id=1\nlog.dirs=n1/d1\nmetadata.log.dir=n1/meta");
    let observer = gate(&cluster, "--config broker.properties", 0);
    assert_eq!(finding(&observer, "metadata-empty")["severity"], "note");

    // The two others elect one of themselves.
    assert_eq!(brief(&gate(&cluster, ".", 0)), [""; 0]);
    cluster.list("n2/meta/__cluster_metadata-0", "").iter().for_each(|file| cluster.remove(file));
    let report = gate(&cluster, ".", 1);
    assert_eq!(alarms(&report).iter().filter(|finding| finding["code"] == "metadata-empty").count(), 3);
}

#[test]
fn a_partition_that_the_metadata_never_had_is_harm() {
    let node = Scratch::of(ARCHIVE, "clean");
    let other = Scratch::of(CLUSTER, "clean");

    fs::rename(other.path("n1/d1/orders-0"), node.path("d2/restored-0")).unwrap();
    let report = gate(&node, "d1 d2", 1);
    assert!(brief(&report).contains(&"partition-unknown d2/restored-0".to_owned()));
    assert!(verdict(&report).starts_with("DO NOT START"));
    gate(&node, "--ignore partition-unknown d1 d2", 0);
}

#[test]
fn logs_that_are_ahead_of_the_metadata_are_errors() {
    let node = Scratch::of(ARCHIVE, "clean");
    adopt_foreign_log(&node);
    assert!(brief(&gate(&node, "d1 d2", 1)).contains(&"leader-epoch-ahead d1/orders-0".to_owned()));

    let node = Scratch::of(ARCHIVE, "killed");
    append_unallocated_producer(&node);
    let report = gate(&node, "d1 d2", 1);
    assert_eq!(brief(&report), ["producer-id-ahead d1/orders-0"]);
    assert!(alarms(&report)[0]["message"].as_str().unwrap().contains("70000"));
}

#[test]
fn kafka_replays_across_a_gap_and_exits_at_an_empty_batch() {
    let node = Scratch::of(ARCHIVE, "clean");
    let others = node.list("d1/__cluster_metadata-0", "").into_iter();
    others
        .filter(|file| {
            ["checkpoint", "snapshot", "index"].iter().any(|end| file.ends_with(end)) && !file.contains("epoch")
        })
        .for_each(|file| node.remove(&file));
    node.edit(METADATA_LOG, |log| drop(log.drain(batch_ranges(log)[0].clone())));
    let forecast = &node.json("check d1 d2")["forecast"];
    assert_eq!(json!([forecast["outcome"], forecast["discarded_records"]]), json!(["starts", 0]));

    let node = Scratch::of(ARCHIVE, "clean");
    forge::append(&node, METADATA_LOG, Writer::Broker, &[forge::topic("a", 77)]);
    node.edit(METADATA_LOG, |log| {
        let last = batch_ranges(log).pop().unwrap().start;
        log.truncate(last + 61);
        log[last + 8..last + 12].copy_from_slice(&49i32.to_be_bytes());
        log[last + 57..].fill(0);
        crate::support::update_crc(&mut log[last..]);
    });
    assert_eq!(gate(&node, "d1 d2", 1)["forecast"]["outcome"], "fails");
}

#[test]
fn says_what_the_start_does_to_suffixed_directories_and_how_many_records_they_have() {
    let node = Scratch::of("kafka-4.4.0-groups", "clean");
    assert_eq!(brief(&gate(&node, "d1 d2", 0)), [""; 0]);
    assign_future_log(&node);
    let report = gate(&node, "d1 d2", 1);
    assert!(verdict(&report).contains("discard 2,319 intact records"), "{}", verdict(&report));
    assert_eq!(crate::support::row(&report["forecast"], "d2/moving-0")["log_end_offset"], 66);

    let (node, suffix) = (Scratch::of(ARCHIVE, "clean"), "d1/orders-0.0123456789abcdef0123456789abcdef");
    rename_to_stray(&node);
    assert!(
        finding(&gate(&node, "d1 d2", 1), "partition-renamed")["message"].as_str().unwrap().contains("1,616 records")
    );
    rename(&node, &format!("{suffix}-stray"), &format!("{suffix}-delete"));
    assert!(verdict(&gate(&node, "d1 d2", 1)).contains("discard intact records"));
}

#[test]
fn a_partition_that_was_moved_by_hand_is_reported_and_the_advice_moves_it_back() {
    let node = Scratch::of(ARCHIVE, "clean");
    move_by_hand(&node);
    let report = gate(&node, "d1 d2", 0);
    assert_eq!(brief(&report), ["partition-moved d2/orders-0"]);
    assert!(alarms(&report)[0]["remedy"].as_str().unwrap().contains("`mv -T d2/orders-0 d1/orders-0`"));
}

#[test]
fn the_gate_is_shut_by_harm_that_a_later_repair_cannot_take_back() {
    type Damage = (&'static str, fn(&Scratch));
    let damages: [Damage; 4] = [
        ("lose committed offsets", |node| {
            node.edit("d2/__consumer_offsets-0/00000000000000000000.log", |log| log[1791] ^= 64)
        }),
        ("append at a wrong offset", |node| node.edit("d2/orders-2/00000000000000001399.log", |log| log[14785] ^= 16)),
        ("serve aborted", |node| node.remove("d2/payments-0/00000000000000000335.txnindex")),
        ("hide intact records", |node| node.edit("d1/orders-0/00000000000000000000.log", |log| log[9] ^= 16)),
    ];
    each(
        &damages,
        |damage| damage.0.to_owned(),
        |(harm, damage)| {
            let node = Scratch::of(ARCHIVE, "clean");
            damage(&node);
            let report = gate(&node, "d1 d2", 1);
            assert!(
                verdict(&report).starts_with("DO NOT START") && verdict(&report).contains(harm),
                "{}",
                verdict(&report)
            );
            node.run("repair --apply d1 d2").exits(0);
            gate(&node, "d1 d2", 0);
        },
    );
}

#[test]
fn a_lost_replica_is_harm_only_if_it_can_lead() {
    // n1 stopped first, and n3 last.
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.remove("n1/d1/orders-0");
    gate(&cluster, "n1", 0);
    cluster.remove("n3/d1/orders-0");
    cluster.run("repair --apply n3");
    assert!(verdict(&gate(&cluster, "n3", 1)).contains("make other replicas truncate"));
}

#[test]
fn a_follower_fetches_again_what_its_start_truncates() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.remove("n1/d1/orders-0/00000000000000000000.index");
    cluster.overwrite("n1/d1/orders-0/00000000000000000000.log", 1024, &[0; 512]);
    let report = cluster.json("check n1");
    assert!(report["forecast"]["discarded_records"].as_u64() > Some(0));
    // Only the end of a log is fetched. This segment is truncated on its own, which leaves a gap for good.
    assert!(verdict(&report).starts_with("DO NOT START"), "{}", verdict(&report));

    cluster.remove("n1/d1/.kafka_cleanshutdown");
    cluster.remove("n1/d1/recovery-point-offset-checkpoint");
    cluster.write("n1/d1/orders-0/00000000000000000000.index", "");
    assert!(verdict(&gate(&cluster, "n1", 0)).contains("again from its leaders"));
}

#[test]
fn ok_is_said_only_of_a_start_that_is_known() {
    let node = Scratch::of(ARCHIVE, "clean");
    let state = |words: &str| verdict(&node.json(&format!("check {words}"))).split(':').next().unwrap().to_owned();
    assert_eq!(
        ["d1 d2", "d1", "d2", "--topic orders d1 d2", "d1/orders-0"].map(state),
        ["OK", "UNKNOWN", "UNKNOWN", "UNKNOWN", "VALID"]
    );
}

#[test]
fn a_torn_tail_in_the_metadata_log_hides_nothing() {
    let node = Scratch::of(ARCHIVE, "killed");
    append_unallocated_producer(&node);
    node.edit(METADATA_LOG, |log| log.extend_from_within(..30));
    assert!(brief(&gate(&node, "d1 d2", 1)).contains(&"producer-id-ahead d1/orders-0".to_owned()));

    let cluster = Scratch::of(CLUSTER, "lagging");
    cluster.edit(&cluster.list("n1/meta/__cluster_metadata-0", ".log").pop().unwrap(), |log| log.extend([0; 4096]));
    assert_eq!(gate(&cluster, "n1", 0)["forecast"]["outcome"], "starts");
}

#[test]
fn a_directory_without_a_topic_id_is_a_stray_under_any_metadata() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.remove("d2/orders-2/partition.metadata");
    let report = gate(&node, "--ignore not-checked d2", 1);
    assert_eq!(brief(&report), ["topic-id-wrong d2/orders-2/partition.metadata"]);
    assert!(verdict(&report).contains("rename 1 partition to -stray"), "{}", verdict(&report));
}

#[test]
fn a_topic_id_is_not_corrected_from_metadata_that_may_be_behind() {
    let (cluster, file) = (Scratch::of(CLUSTER, "lagging"), "n1/d1/orders-0/partition.metadata");
    cluster.write(file, "version: 0\ntopic_id: createdAgainSinceThenA");
    let alone = gate(&cluster, "n1", 0);
    assert_eq!(alone["forecast"]["outcome"], "unknown");
    assert!(!finding(&alone, "topic-id-wrong")["remedy"].as_str().unwrap().contains("printf"));
    assert_eq!(finding(&gate(&cluster, ".", 1), "topic-id-wrong")["severity"], "error");
}

#[test]
fn a_log_directory_that_was_emptied_is_one_error() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.list("d2", "").iter().filter(|path| !path.ends_with("meta.properties")).for_each(|path| node.remove(path));
    let report = gate(&node, "d1 d2", 1);
    assert_eq!(brief(&report), ["partition-missing d2"]);
    assert!(verdict(&report).contains("issue lost offsets again"), "{}", verdict(&report));
}

#[test]
fn a_dynamic_quorum_without_a_majority_fails() {
    let cluster = Scratch::of(CLUSTER, "clean");
    assert_eq!(brief(&cluster.json("check n1 n2/d1 n3/d1")), [""; 0]);
    replace_two_voters(&cluster);
    let report = gate(&cluster, ".", 1);
    assert!(report["nodes"].as_array().unwrap().iter().all(|node| node["outcome"] == "fails"));
    assert!(finding(&report, "quorum-lost")["message"].as_str().unwrap().ends_with(": 2, 3."));
}

#[test]
fn a_topic_that_was_deleted_while_a_node_was_down_is_no_loss() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    assert_eq!(brief(&gate(&cluster, ".", 0)), [""; 0]);
    let files = cluster.list("n3/meta/__cluster_metadata-0", "");
    files.iter().filter(|file| !file.ends_with("quorum-state")).for_each(|file| cluster.remove(file));
    assert_eq!(brief(&gate(&cluster, ".", 0)), [""; 0]);
}

#[test]
fn a_replica_that_older_metadata_does_not_have_is_an_error() {
    // pair-0 is on two of the three nodes. The third gets a copy with a later leader epoch than the metadata's.
    let cluster = Scratch::of(CLUSTER, "clean");
    let (with, without): (Vec<_>, Vec<_>) =
        ["n1", "n2", "n3"].into_iter().partition(|node| cluster.path(&format!("{node}/d1/pair-0")).exists());
    let directory = format!("{}/d1/pair-0", without[0]);
    rename(&cluster, &format!("{}/d1/pair-0", with[0]), &directory);
    assert_eq!(brief(&gate(&cluster, without[0], 0)), [""; 0], "a reassignment explains it");
    let active = cluster.list(&directory, ".log").pop().unwrap();
    cluster.edit(&active, |log| {
        let last = batch_ranges(log).pop().unwrap().start;
        log[last + 15] = 99;
    });
    cluster.remove(&format!("{directory}/leader-epoch-checkpoint"));
    assert!(brief(&gate(&cluster, without[0], 1)).contains(&format!("partition-unknown {directory}")));
    gate(&cluster, &format!("--ignore epochs-wrong {}", without[0]), 1);
}

#[test]
fn a_new_volume_holds_no_gate_and_a_wiped_one_does() {
    let node = Scratch::of(ARCHIVE, "clean");
    fs::create_dir(node.path("d3")).unwrap();
    node.write("three.properties", "process.roles=broker,controller\nnode.id=1\nlog.dirs=d1,d2,d3");
    gate(&node, "--config three.properties d1 d2 d3", 0);
    node.list("d2", "").iter().for_each(|path| node.remove(path));
    gate(&node, "--config three.properties d1 d2 d3", 1);

    // Under ZooKeeper nothing tells the two apart.
    let node = Scratch::of(ZOOKEEPER, "clean");
    fs::create_dir(node.path("d2")).unwrap();
    node.write("two.properties", "broker.id=1\nzookeeper.connect=a:1\nlog.dirs=d1,d2");
    for words in ["d1 d2", "--config two.properties"] {
        assert!(verdict(&gate(&node, words, 0)).starts_with("UNKNOWN: "), "{words}");
    }
}

#[test]
fn a_safe_plan_does_not_get_a_short_future_log_promoted() {
    let node = Scratch::of("kafka-4.4.0-groups", "clean");
    assign_future_log(&node);
    let file = format!("{}/partition.metadata", node.list("d1", "-future")[0]);
    node.remove(&file);
    node.run("repair --apply d1 d2").exits(1);
    assert!(!node.path(&file).exists());
}

#[test]
fn a_safe_plan_does_not_let_a_failing_node_start_into_harm() {
    type Damage = (&'static str, fn(&Scratch));
    let damages: [Damage; 4] = [
        ("issue lost offsets again", |node| node.remove("d2/orders-2")),
        ("issue lost offsets again", |node| {
            node.list("d2", "")
                .iter()
                .filter(|path| !path.ends_with("meta.properties"))
                .for_each(|path| node.remove(path))
        }),
        ("lower leader epoch", adopt_foreign_log),
        ("forget part of the cluster's metadata", cut_metadata_log),
    ];
    each(
        &damages,
        |damage| damage.0.to_owned(),
        |(harm, damage)| {
            let node = Scratch::of(ARCHIVE, "clean");
            damage(&node);
            node.edit("d1/replication-offset-checkpoint", |file| file.push(b'\n'));
            let said = node.run("repair --apply d1 d2").exits(1).stdout;
            assert!(said.contains("WILL NOT START") && said.contains(harm), "{said}");
        },
    );
}

/// At the end of a batch.
fn cut_metadata_log(node: &Scratch) {
    node.edit(METADATA_LOG, |log| log.truncate(batch_ranges(log).pop().unwrap().start));
}

#[test]
fn a_producer_snapshot_alone_shows_that_the_metadata_log_was_cut() {
    let node = Scratch::of(ARCHIVE, "clean");
    cut_metadata_log(&node);
    node.run("repair --apply d1 d2").exits(1);
    assert_eq!(brief(&gate(&node, "d1 d2", 1)), ["tail-lost d1/__cluster_metadata-0"]);
}

#[test]
fn under_zookeeper_the_high_watermarks_alone_show_a_missing_partition() {
    let node = Scratch::of(ZOOKEEPER, "clean");
    node.remove("d1/payments-0");
    node.write("d1/recovery-point-offset-checkpoint", "0\n0\n");
    assert_eq!(brief(&gate(&node, "d1", 1)), ["partition-missing d1/payments-0"]);
}
