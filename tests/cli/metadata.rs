use std::fs;

use serde_json::{Value, json};

use crate::forge::{self, Record, Writer};
use crate::support::{Scratch, batch_ranges, fixture_json};

const LOG: &str = "d1/__cluster_metadata-0/00000000000000000000.log";
const SNAPSHOT: &str = "d1/__cluster_metadata-0/00000000000000000061-0000000001.checkpoint";

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0-state", "clean")
}

fn append(node: &Scratch, records: &[Record]) {
    forge::append(node, LOG, Writer::Broker, records);
}

fn names(report: &Value) -> Vec<&str> {
    report["topics"].as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap()).collect()
}

/// `found`, without the keys that `model` lacks.
fn shaped_like(found: &Value, model: &Value) -> Value {
    match (found, model) {
        (Value::Array(items), Value::Array(models)) if items.len() == models.len() => {
            items.iter().zip(models).map(|(item, model)| shaped_like(item, model)).collect()
        }
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().map(|(key, model)| (key, shaped_like(&found[key], model))).collect()
        }
        _ => found.clone(),
    }
}

#[test]
fn the_image_is_what_the_admin_api_reported() {
    let (node, admin) = (node(), fixture_json("kafka-4.4.0-state.admin.json"));
    let command = format!("metadata d1 --at {} --format json", admin["metadata_end_offset"]);
    let from_snapshot = node.run(&command).exits(0).json();
    fs::remove_file(node.path(SNAPSHOT)).unwrap();
    for report in [from_snapshot, node.run(&command).exits(0).json()] {
        for key in ["cluster_id", "features", "acls", "quotas", "scram_users"] {
            assert_eq!(report[key], admin[key], "{key}");
        }
        assert_eq!(shaped_like(&report["topics"], &admin["topics"]), admin["topics"]);
        let (broker, endpoint) = (&report["brokers"][0], &report["brokers"][0]["endpoints"][0]);
        let broker =
            json!({"id": broker["id"], "host": endpoint["host"], "port": endpoint["port"], "rack": broker["rack"]});
        assert_eq!(json!([broker]), admin["brokers"]);
        let mut configs: Vec<Value> =
            serde_json::from_str(&report["configs"].to_string().replace("\"[redacted]\"", "null")).unwrap();
        configs.sort_by_key(|config| config["type"].to_string());
        assert_eq!(json!(configs), admin["configs"]);
    }
}

#[test]
fn secrets_are_shown_only_when_asked_for() {
    let node = node();
    for format in ["text", "json"] {
        assert!(!node.run(&format!("metadata d1 --format {format}")).exits(0).stdout.contains("example-secret"));
        assert!(node.run(&format!("metadata d1 --format {format} --show-secrets")).stdout.contains("example-secret"));
    }
}

#[test]
fn a_recreated_topic_has_a_new_id_and_none_of_the_old_partitions() {
    let node = node();
    let mut lives: Vec<_> = (0..=83)
        .map(|at| node.json(&format!("metadata d1 --topic reborn --at {at}"))["topics"][0].clone())
        .map(|topic| (topic["id"].clone(), topic["partitions"].as_array().map(Vec::len)))
        .collect();
    lives.dedup();
    let counts: Vec<_> = lives.iter().map(|(_, count)| *count).collect();
    assert_eq!(counts, [None, Some(0), Some(1), Some(2), Some(3), None, Some(0), Some(1)]);
    assert_ne!(lives[4].0, lives[7].0);
}

#[test]
fn a_transaction_counts_only_once_it_ends() {
    let (node, mark) = (node(), |type_id| forge::metadata(type_id, 0, &[&[0]]));
    let (begin, end, abort) = (23, 24, 25);
    append(&node, &[mark(begin), forge::topic("x-aborted", 500)]);
    append(&node, &[forge::partition(500, 0), mark(abort)]);
    append(&node, &[mark(begin), forge::topic("x-ended", 501)]);
    append(&node, &[forge::partition(501, 0), mark(end)]);
    append(&node, &[mark(begin), forge::topic("x-open", 502)]);
    let report = node.run("metadata d1 --topic x-* --format json").exits(0).json();
    assert_eq!(names(&report), ["x-ended"]);
    assert_eq!(json!([report["end_offset"], report["open_transaction_offset"]]), json!([93, 91]));
    assert!(names(&node.json("metadata d1 --topic x-* --at 90")).is_empty());
}

#[test]
fn naming_the_same_leader_again_raises_its_epoch() {
    let node = node();
    append(&node, &[forge::topic("x", 500), forge::partition(500, 0), forge::leader_change(500, 0, 1)]);
    append(&node, &[forge::leader_change(500, 0, -2)]);
    let partition = &node.json("metadata d1 --topic x")["topics"][0]["partitions"][0];
    assert_eq!(json!([partition["leader"], partition["leader_epoch"], partition["partition_epoch"]]), json!([1, 1, 2]));
}

#[test]
fn an_unknown_type_is_no_fault_but_a_change_to_an_unknown_topic_is() {
    let node = node();
    append(&node, &[forge::metadata(120, 0, &[b"another vendor's"])]);
    assert!(node.run("metadata d1").exits(0).stdout.contains("Records of unknown record type 120 were skipped"));
    append(&node, &[forge::leader_change(0, 0, 1)]);
    assert_eq!(
        node.run("metadata d1 --format json").exits(1).json()["contradiction"],
        "The PartitionChangeRecord at offset 84 cannot be replayed: no topic has the id AAAAAAAAAAAAAAAAAAAAAA"
    );
}

#[test]
fn an_older_snapshot_is_used_when_the_newest_is_damaged() {
    let newest = "n1/meta/__cluster_metadata-0/00000000000000000773-0000000002.checkpoint";
    let without_footer = |bytes: &mut Vec<u8>| bytes.truncate(batch_ranges(bytes).pop().unwrap().start);
    let damages: [fn(&mut Vec<u8>); 3] = [|bytes| bytes[600..700].fill(0xaa), without_footer, Vec::clear];
    for damage in damages {
        let cluster = Scratch::of("kafka-4.4.0-cluster", "lagging");
        let whole = cluster.json("metadata n1");
        cluster.edit(newest, damage);
        let report = cluster.run("metadata n1 --format json").exits(1).json();
        assert_eq!([&report["snapshots"][0]["state"], &report["snapshots"][1]["state"]], ["used", "damaged"]);
        for key in ["complete", "end_offset", "topics", "brokers", "voters", "features", "configs"] {
            assert_eq!(report[key], whole[key], "{key}");
        }
        assert!(cluster.run("metadata n1").stdout.contains("so this snapshot was not used"));
    }
}

#[test]
fn replay_stops_at_a_hole() {
    let node = node();
    let before = node.json("metadata d1 --at 71");
    forge::spoil(&node, LOG, 20);
    assert_eq!(node.run("metadata d1 --format json").exits(0).json()["end_offset"], 83, "the snapshot covers it");
    forge::spoil(&node, LOG, 71);
    let report = node.run("metadata d1 --format json").exits(1).json();
    assert_eq!(json!([report["end_offset"], report["complete"]]), json!([71, false]));
    assert_eq!(report["topics"], before["topics"]);
    assert!(node.run("metadata d1").stdout.contains("PARTIAL ANSWER: whatever changed from offset 71 on is missing"));
}

#[test]
fn a_torn_write_is_a_note_but_a_lost_tail_is_damage() {
    let node = node();
    node.edit(LOG, |bytes| bytes.extend(&forge::batch(83, 1, Writer::Broker, &[forge::topic("x", 500)])[..70]));
    assert_eq!(node.run("metadata d1 --format json").exits(0).json()["complete"], true);
    node.edit(LOG, |bytes| bytes.truncate(bytes.len() - 80));
    assert_eq!(node.run("metadata d1 --format json").exits(1).json()["complete"], false);
}

#[test]
fn the_most_recent_of_several_logs_is_used() {
    let report = Scratch::of("kafka-4.4.0-cluster", "lagging").json("metadata n3 n2");
    assert_eq!(json!([report["node_id"], report["voters"].as_array().unwrap().len()]), json!([2, 3]));
}

#[test]
fn what_cannot_be_shown_is_explained() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "lagging");
    for (words, advice) in [
        ("metadata n1/d1", "It is in metadata.log.dir"),
        ("metadata n1 --at 600", "the earliest state that it still has is --at 629"),
        ("metadata n1 --at 9000", "the latest state that it has is --at 777"),
    ] {
        assert!(cluster.run(words).exits(2).stderr.contains(advice), "{words}");
    }
}

#[test]
fn no_command_on_state_changes_a_file_or_finds_fault_with_a_recording() {
    for archive in ["kafka-3.9.2", "kafka-4.4.0", "kafka-4.4.0-groups", "kafka-4.4.0-tiered"] {
        let node = Scratch::of(archive, "killed");
        let before = node.tree();
        for command in ["metadata", "groups", "transactions"] {
            let report = node.run(&format!("{command} . --format json")).exits(0).json();
            assert_eq!(report["complete"], true, "{command} on {archive}");
        }
        assert_eq!(node.tree(), before);
    }
}
