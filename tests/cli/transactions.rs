use std::fs;

use serde_json::{Value, json};

use crate::forge::{self, Writer};
use crate::support::{Scratch, fixture_json};

/// The ids of both open transactions hash to this partition.
const COORDINATOR_LOG: &str = "d1/__transaction_state-0/00000000000000000000.log";

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0-state", "clean")
}

fn of_producer(node: &Scratch, paths: &str, producer_id: i64) -> Value {
    let report = node.json(&format!("transactions {paths}"));
    report["open"].as_array().unwrap().iter().find(|open| open["producer_id"] == producer_id).unwrap().clone()
}

#[track_caller]
fn assert_cannot_tell(open: &Value, because: &str) {
    assert_eq!(open["hanging"], Value::Null, "{open}");
    assert!(open["reason"].as_str().unwrap().contains(because), "{open}");
    assert!(open["check_command"].as_str().unwrap().contains("find-hanging"));
}

fn open_as_unknown_producer(node: &Scratch, segment: &str) {
    forge::append(node, segment, Writer::Transaction(900), &[(None, Some(b"stray".to_vec()))]);
}

#[test]
fn open_transactions_are_those_that_the_admin_api_reported() {
    let (admin, mut expected) = (fixture_json("kafka-4.4.0-state.admin.json"), Vec::new());
    for (partition, producers) in admin["producers"].as_object().unwrap() {
        for producer in producers.as_array().unwrap().iter().filter(|each| !each["open_transaction_from"].is_null()) {
            let mut known = admin["transactions"].as_array().unwrap().iter();
            let known = known.find(|known| known["producer_id"] == producer["producer_id"]).unwrap();
            let is_hanging = !known["partitions"].as_array().unwrap().contains(&json!(partition));
            let (path, from) = (format!("d1/{partition}"), &producer["open_transaction_from"]);
            expected.push(json!([
                path,
                known["producer_id"],
                from,
                known["transactional_id"],
                known["state"],
                is_hanging
            ]));
        }
    }
    let report = node().run("transactions d1 --format json").exits(1).json();
    let keys = ["path", "producer_id", "first_offset", "transactional_id", "state", "hanging"];
    let found: Vec<_> =
        report["open"].as_array().unwrap().iter().map(|open| json!(keys.map(|key| &open[key]))).collect();
    assert_eq!((found.len(), found), (3, expected));
}

#[test]
fn a_topic_that_is_not_there_is_refused_and_a_partition_can_be_named() {
    let node = node();
    assert!(node.run("transactions d1 --topic nothing").exits(2).stderr.contains("matches nothing"));
    assert!(node.run("transactions d1 --topic payments-0").stdout.contains(" in the 1 partition "));
}

#[test]
fn each_comes_with_the_command_that_ends_it() {
    let node = node();
    let text = node.run("transactions d1 --topic payments").exits(1).stdout;
    assert!(text.starts_with("2 open transactions in the 2 partitions on these disks: 1 HANGING."), "{text}");
    assert!(text.contains(" abort --topic=payments --partition 0 --start-offset 5\n"));
    assert!(text.contains(" forceTerminateTransaction --transactionalId=abandoned\n"));
    let hanging = of_producer(&node, "d1", 1);
    assert_eq!(json!([hanging["records_held_back"], hanging["age_ms"]]), json!([6, 8829]));
}

#[test]
fn only_the_coordinators_own_partition_has_to_be_there() {
    let node = node();
    fs::remove_dir_all(node.path("d1/__transaction_state-1")).unwrap();
    assert_eq!(of_producer(&node, "d1", 1)["hanging"], true);
    open_as_unknown_producer(&node, "d1/orders-0/00000000000000000000.log");
    assert_cannot_tell(&of_producer(&node, "d1", 900), "__transaction_state-1 is not on these disks");
    fs::remove_dir_all(node.path("d1/__transaction_state-0")).unwrap();
    assert_cannot_tell(&of_producer(&node, "d1", 1), "are not on these disks");
}

#[test]
fn a_producer_that_no_coordinator_has_is_hanging() {
    let node = node();
    open_as_unknown_producer(&node, "d1/orders-0/00000000000000000000.log");
    let open = of_producer(&node, "d1", 900);
    assert_eq!(json!([open["hanging"], open["transactional_id"], open["first_offset"]]), json!([true, null, 73]));
}

#[test]
fn an_expired_transactional_id_leaves_its_transaction_hanging() {
    let node = node();
    let tombstone = (Some([&[0, 0][..], &forge::string("abandoned")].concat()), None);
    forge::append(&node, COORDINATOR_LOG, Writer::Broker, &[tombstone]);
    let open = of_producer(&node, "d1", 2);
    assert_eq!(json!([open["hanging"], open["transactional_id"], open["state"]]), json!([true, "abandoned", null]));
}

#[test]
fn a_damaged_coordinator_proves_nothing() {
    let node = node();
    forge::spoil(&node, COORDINATOR_LOG, 1);
    assert_cannot_tell(&of_producer(&node, "d1", 1), "__transaction_state-0 is damaged");
}

#[test]
fn a_damaged_partition_may_have_lost_the_marker() {
    let node = node();
    forge::spoil(&node, "d1/payments-0/00000000000000000000.log", 10);
    assert_cannot_tell(&of_producer(&node, "d1", 1), "this replica of payments-0 may lack the marker");
}

#[test]
fn a_missing_segment_may_have_had_the_marker() {
    let node = node();
    node.write("d1/payments-0/00000000000000000020.log", b"");
    assert_cannot_tell(&of_producer(&node, "d1", 1), "this replica of payments-0 may lack the marker");
}

#[test]
fn without_metadata_no_replica_is_known_to_be_in_sync() {
    let node = node();
    fs::remove_dir_all(node.path("d1/__cluster_metadata-0")).unwrap();
    assert_cannot_tell(&of_producer(&node, "d1", 1), "no metadata shows");
    assert_eq!(of_producer(&node, "d1", 2)["hanging"], false);
}

#[test]
fn a_stale_replica_of_the_coordinators_log_proves_nothing() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "lagging");
    assert_eq!(of_producer(&cluster, "n3 n1", 1)["hanging"], false);
    assert_cannot_tell(&of_producer(&cluster, "n3 n1/meta n1/d1/payments-0", 1), "may be behind");
}
