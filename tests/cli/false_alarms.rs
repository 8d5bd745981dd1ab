//! States that a healthy broker leaves and that look like damage, each beside the damage that it looks like.

use std::fs;

use serde_json::Value;

use crate::forge::{self, Writer};
use crate::support::{Scratch, batch, batch_ranges, brief, update_crc};

const KRAFT: &str = "kafka-4.4.0";
const ZOOKEEPER: &str = "kafka-2.8.2-upgraded";
const TIERED: &str = "kafka-4.4.0-tiered";

fn alarms(node: &Scratch) -> Vec<String> {
    let report = node.json("check --deep .");
    brief(&report).iter().map(|alarm| alarm.split(' ').next().unwrap().to_owned()).collect()
}

#[track_caller]
fn finding(report: &Value, code: &str) -> Value {
    report["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code).unwrap().clone()
}

/// Replaces bytes of the same length in the metadata log and its snapshots.
pub fn rewrite_metadata(node: &Scratch, old: &[u8], new: &[u8]) {
    let directory = "d1/__cluster_metadata-0";
    for path in [node.list(directory, ".log"), node.list(directory, ".checkpoint")].concat() {
        node.edit(&path, |file| {
            for at in Vec::from_iter(memchr::memmem::find_iter(file, old)) {
                file[at..at + old.len()].copy_from_slice(new);
            }
            batch_ranges(file).into_iter().for_each(|range| update_crc(&mut file[range]));
        });
    }
}

fn one_record() -> [forge::Record; 1] {
    [(Some(b"k".to_vec()), Some(b"v".to_vec()))]
}

/// A new partition of the ZooKeeper broker, with one segment.
fn with_partition(batches: &[Vec<u8>]) -> Scratch {
    let node = Scratch::of(ZOOKEEPER, "clean");
    fs::create_dir(node.path("d1/new-0")).unwrap();
    node.write("d1/new-0/00000000000000000000.log", batches.concat());
    node.write("d1/new-0/leader-epoch-checkpoint", "0\n1\n0 0\n");
    node.run("repair --apply --topic new .");
    node
}

#[test]
fn confluent_tiers_by_a_topic_setting_or_by_the_brokers_default() {
    let node = Scratch::of(TIERED, "clean");
    rewrite_metadata(&node, b"remote.storage.enable", b"confluent.tier.enable");
    node.write("d1/log-start-offset-checkpoint", "0\n1\narchive-trimmed 0 300\n");
    node.remove("d1/archive-0/00000000000000001078.snapshot");
    assert_eq!(alarms(&node), [""; 0]);

    rewrite_metadata(&node, b"confluent.tier.enable", b"some.other.flag.is.on");
    assert_eq!(alarms(&node), ["offsets-missing"; 4]);
    for topic in ["archive", "archive-all", "archive-trimmed", "archive-txn"] {
        node.write(&format!("d1/{topic}-0/00000000000000000000.tierstate.adler"), "");
    }
    assert_eq!(alarms(&node), [""; 0]);
    node.remove("d1/archive-txn-0/00000000000000001056.log");
    assert_eq!(alarms(&node), ["offsets-missing"]);
}

#[test]
fn an_entry_may_start_at_its_abort_marker_only_if_the_transaction_has_no_data() {
    let entry = |first: i64| [&[0, 0][..], &[7, first, 1, 2].map(i64::to_be_bytes).concat()].concat();
    for (writer, first_offset, expected) in [
        (Writer::Broker, 1, &[][..]),
        (Writer::Broker, 2, &["txnindex-wrong"]),
        (Writer::Transaction(7), 0, &[]),
        (Writer::Transaction(7), 1, &["txnindex-wrong"]),
    ] {
        let abort = forge::batch(1, 0, Writer::Marker(7), &[forge::marker(false)]);
        let mut data = forge::batch(0, 0, writer, &one_record());
        // Outside a coordinator's topic, a transactional batch needs a sequence.
        data[53..57].fill(0);
        crate::support::update_crc(&mut data);
        let node = with_partition(&[data, abort]);
        node.write("d1/new-0/00000000000000000000.txnindex", entry(first_offset));
        assert_eq!(alarms(&node), expected, "{first_offset}");
    }
}

#[test]
fn a_follower_may_roll_at_the_empty_batch_of_a_salvaged_gap() {
    let node = Scratch::of(KRAFT, "clean");
    let old = "d1/orders-0/00000000000000000344";
    node.overwrite(&format!("{old}.log"), 0, &[0; 1500]);
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    let log = node.read(&format!("{old}.log"));
    let new = i64::from_be_bytes(log[..8].try_into().unwrap());
    node.write(&format!("d1/orders-0/{new:020}.log"), log);
    node.remove(&format!("{old}.log"));
    // Indexes without a segment show that this replica once had those offsets.
    assert!(alarms(&node).contains(&"offsets-missing".to_owned()));

    node.list("d1/orders-0", "index").iter().filter(|path| path.starts_with(old)).for_each(|path| node.remove(path));
    assert_eq!(alarms(&node), ["index-rebuildable"]);
    assert_eq!(finding(&node.json("check ."), "gap-salvaged")["offsets"], serde_json::json!([344, new]));

    let first = "d1/orders-0/00000000000000000000.log";
    node.resize(first, batch_ranges(&node.read(first))[3].start as u64);
    assert!(alarms(&node).contains(&"offsets-missing".to_owned()));
}

#[test]
fn gaps_inside_a_segment_may_be_compaction_if_the_policy_is_unknown() {
    let at =
        |offsets: &[i64]| Vec::from_iter(offsets.iter().map(|at| forge::batch(*at, 0, Writer::Broker, &one_record())));
    let node = with_partition(&at(&[0, 2, 3, 7]));
    assert_eq!(alarms(&node), [""; 0]);
    let note = finding(&node.json("check ."), "not-checked");
    assert_eq!((&note["path"], &note["offsets"]), (&"./d1/new-0".into(), &serde_json::json!([1, 1])));

    // One flipped bit in the last offset.
    assert!(alarms(&with_partition(&at(&[0, 1, 2, 3 + 1024]))).contains(&"offsets-missing".to_owned()));

    // The index shows that a batch was cut out of the file.
    let node = with_partition(&at(&Vec::from_iter(0..200)));
    node.edit("d1/new-0/00000000000000000000.log", |log| drop(log.drain(batch_ranges(log)[5].clone())));
    assert!(alarms(&node).contains(&"offsets-missing".to_owned()));
}

#[test]
fn repair_keeps_a_batch_with_padding_that_kafka_reads() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, &forge::batch(0, 0, Writer::Broker, &one_record())[61..]).unwrap();
    let member = gzip.finish().unwrap();
    let padded = batch(0, 1, 1, &[&member[..], &[0; 16]].concat());
    let node = with_partition(std::slice::from_ref(&padded));
    node.run("repair --deep --allow-data-loss --last-copy --apply .").exits(0);
    assert_eq!(node.read("d1/new-0/00000000000000000000.log"), padded);
    assert_eq!(alarms(&with_partition(&[batch(0, 1, 1, &member[..member.len() - 1])])), ["batch-payload-invalid"]);
}

#[test]
fn a_reassignment_needs_directories_only_where_the_partition_has_some() {
    let brokers = |count: u8| Vec::from_iter([count + 1].into_iter().chain((1..=count).flat_map(|id| [0, 0, 0, id])));
    let (index, id) = (0i32.to_be_bytes(), 99u128.to_be_bytes());
    let without_directories =
        forge::metadata(3, 0, &[&index, &id, &brokers(3), &brokers(3), &[1, 1], &1i32.to_be_bytes(), &[0; 8], &[0]]);
    let to_four_replicas = forge::metadata(5, 0, &[&index, &id, &[1, 2, 17], &brokers(4)]);
    for (partition, is_refused) in [(without_directories, false), (forge::partition(99, 0), true)] {
        let node = Scratch::of(KRAFT, "clean");
        let segment = node.list("d1/__cluster_metadata-0", ".log").pop().unwrap();
        forge::append(
            &node,
            &segment,
            Writer::Broker,
            &[forge::topic("moved", 99), partition, to_four_replicas.clone()],
        );
        assert_eq!(alarms(&node).contains(&"metadata-contradiction".to_owned()), is_refused);
    }
}

#[test]
fn the_files_that_macos_adds_are_one_finding() {
    let node = Scratch::of(KRAFT, "clean");
    for directory in ["d1/orders-0", "d2/orders-2"] {
        for path in node.list(directory, "") {
            node.write(&path.replace(&format!("{directory}/"), &format!("{directory}/._")), "\0\x05\x16\x07");
        }
    }
    node.write("d1/orders-0/copy.log", "");
    assert_eq!(alarms(&node), ["file-misnamed"; 2]);
    assert_eq!(brief(&node.json("check d2/orders-2")), ["file-misnamed d2/orders-2/._00000000000000000000.index"]);
    node.remove("d1/orders-0/copy.log");
    let found = finding(&node.run("check --gate --format json d1 d2").exits(1).json(), "file-misnamed");
    assert!(found["message"].as_str().unwrap().contains("macOS"));
    assert_eq!(found["next_start"], "the broker exits.");
    let command = found["remedy"].as_str().unwrap().split('`').nth(1).unwrap();
    assert!(std::process::Command::new("sh").args(["-c", command]).current_dir(&node.root).status().unwrap().success());
    node.run("check --strict d1 d2").exits(0);
}

#[test]
fn a_tiered_segment_needs_the_snapshot_at_its_end() {
    let node = Scratch::of(TIERED, "clean");
    let path = "d1/archive-txn-0/00000000000000001056.snapshot";
    let producers = || {
        let dumped = node.run(&format!("dump {path}")).exits(0).stdout;
        std::collections::BTreeSet::from_iter(dumped.lines().map(str::to_owned))
    };
    let before = producers();
    node.remove(path);
    assert_eq!(brief(&node.json("check d1")), [format!("producer-snapshot-missing {path}")]);
    node.run("repair --apply d1").exits(0);
    assert_eq!((alarms(&node), producers()), (Vec::new(), before));

    let local = Scratch::of(KRAFT, "clean");
    local.remove("d1/orders-0/00000000000000000344.snapshot");
    assert_eq!(alarms(&local), [""; 0]);
}

#[test]
fn an_epoch_below_the_log_start_is_still_checked() {
    let first = "d2/trimmed-0/00000000000000000339.log";
    for position in [0, 1662] {
        let node = Scratch::of(KRAFT, "clean");
        node.overwrite(first, position + 12, &(-1i32).to_be_bytes());
        assert_eq!(alarms(&node), ["epochs-descend"]);
    }
    // Every record was deleted, so that no later batch bounds the last one's epoch.
    let node = Scratch::of(KRAFT, "clean");
    let last = node.list("d2/trimmed-0", ".log").pop().unwrap();
    let position = batch_ranges(&node.read(&last)).pop().unwrap().start;
    node.write("d2/log-start-offset-checkpoint", "0\n1\ntrimmed 0 1138\n");
    node.write("d2/trimmed-0/leader-epoch-checkpoint", "0\n1\n4 1138\n");
    assert_eq!(alarms(&node), [""; 0]);
    node.overwrite(&last, position + 12, &5i32.to_be_bytes());
    assert!(alarms(&node).contains(&"epochs-descend".to_owned()));
}

#[test]
fn before_3_8_a_log_that_starts_in_remote_storage_has_no_entry() {
    let node = Scratch::of(TIERED, "clean");
    node.write("d1/log-start-offset-checkpoint", "0\n0\n");
    assert_eq!(alarms(&node), ["log-start-lost"]);
    // The registrations then give the range of metadata versions that 3.7 has.
    rewrite_metadata(&node, b"metadata.version\0\x07\0\x21", b"metadata.version\0\x01\0\x13");
    assert_eq!(alarms(&node), [""; 0]);
    node.run("check --gate d1").exits(0);
    // A deletion that reaches into the local segments is listed by every release.
    node.write("d1/archive-0/leader-epoch-checkpoint", "0\n1\n0 900\n");
    assert_eq!(alarms(&node), ["log-start-lost"]);
}

#[test]
fn only_commands_that_the_release_has_are_suggested() {
    let node = Scratch::of("kafka-3.9.2", "clean");
    assert_eq!(node.json("transactions .")["open"][0]["end_command"], Value::Null);
    assert!(node.run("transactions .").stdout.contains("initTransactions()"));

    let node = with_partition(&[forge::batch(0, 0, Writer::Transaction(900), &one_record())]);
    let command = node.json("transactions . --topic new")["open"][0]["end_command"].clone();
    assert!(
        command.as_str().unwrap().ends_with(" 0 --producer-id 900 --producer-epoch 0 --coordinator-epoch 0"),
        "{command}"
    );
}
