//! What a rescue refuses, with nothing changed.

use std::fs;

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::json;

use super::*;

#[test]
fn a_node_that_was_not_given_is_named_until_it_is_gone() {
    let cluster = incident("metadata-reformatted", STATIC);
    let said = refusal(&cluster, "--config n2.properties --config n3.properties");
    assert!(said.contains("node 1 was not given") && said.contains("--gone 1"), "{said}");
    assert!(refusal(&cluster, "--gone 2,3 --config n1.properties").contains("no majority"));
    assert!(refusal(&cluster, &format!("--gone 2 {CONFIGS}")).contains("node 2 was given"));

    configure(&cluster, 1, "broker,controller", ("n1/meta", "n1/data"), SOLE);
    assert!(refusal(&cluster, "--config n1.properties").contains("node 2 and node 3 were not given"));
    let account = rescue(&cluster, "--gone 2,3", "--config n1.properties");
    assert!(not_recovered(&account, "replicas").contains("min.insync.replicas"));
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "orders")["partitions"][0]["replicas"], json!([1]));
}

#[test]
fn a_dynamic_quorum_shrinks_to_the_controllers_that_are_left() {
    let cluster = incident("dynamic-majority-lost", DYNAMIC);
    assert!(refusal(&cluster, "--config n2.properties").contains("host1:9093, host3:9093"));
    assert_eq!(rescue(&cluster, "--gone 2,3", "n1")["voters"], json!([1]));
}

#[test]
fn different_cluster_ids_need_a_choice() {
    let cluster = incident("metadata-reformatted", STATIC);
    for node in ["n2", "n3"] {
        let path = format!("{node}/meta/meta.properties");
        cluster.write(&path, String::from_utf8(cluster.read(&path)).unwrap().replace("OperatorOld", "OperatorNew"));
    }
    assert!(refusal(&cluster, CONFIGS).contains("--cluster-id"));
    assert!(refusal(&cluster, &format!("--cluster-id a\\b {CONFIGS}")).contains("cannot be a cluster id"));
    let directory_id = |path| {
        String::from_utf8(cluster.read(path)).unwrap().lines().find(|it| it.starts_with("dir")).unwrap().to_owned()
    };
    let before = directory_id("n1/data/meta.properties");
    rescue(&cluster, "--cluster-id OperatorNewCluster000A", ALL);
    assert_eq!(metadata(&cluster, "n1")["cluster_id"], "OperatorNewCluster000A");
    assert_eq!(directory_id("n1/data/meta.properties"), before);
}

#[test]
fn half_a_cluster_or_an_unknown_layout_is_refused() {
    let cluster = incident("metadata-reformatted", STATIC);
    assert!(refusal(&cluster, "n1/data n2 n3").contains("--config"));
    assert!(refusal(&cluster, "n1/data/orders-0").contains("only a part"));
    assert!(refusal(&cluster, &format!("--topic orders {ALL}")).contains("takes no --topic"));
    assert!(
        refusal(&cluster, &format!("--prefer BwcHBwcHBwcHBwcHBwcHBw {ALL}")).contains("no directory has this topic id")
    );
    crate::verdict::format_metadata(&cluster, "n1/meta");
    assert!(refusal(&cluster, ALL).contains("nothing on the disks tells the voters"));

    cluster.write("n3/data/odd-0/partition.metadata", "version: 0\ntopic_id: BwcHBwcHBwcHBwcHBwcHBw");
    assert!(refusal(&cluster, CONFIGS).contains("two topics are named odd"));
    fs::create_dir(cluster.path("n1/data/backup-20260101")).unwrap();
    assert!(refusal(&cluster, &format!("--prefer WBEWhDU2QkCCU2Uc_C89Hw {CONFIGS}")).contains("backup-20260101"));
}

#[test]
fn a_running_node_is_refused() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    let lock = cluster.open("n3/meta/.lock");
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    assert!(cluster.run(&format!("rescue --apply {ALL}")).exits(2).stderr.contains("holds its lock"));
    assert!(cluster.path(&format!("n1/meta/{FIRST_SEGMENT}")).exists());
}

#[test]
fn a_history_with_committed_records_is_not_dropped_in_silence() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let checkpoint = "n1/d1/replication-offset-checkpoint";
    let raise = |line: &str| format!("{}\n", if line.starts_with("orders 0 ") { "orders 0 532" } else { line });
    cluster
        .write(checkpoint, String::from_utf8(cluster.read(checkpoint)).unwrap().lines().map(raise).collect::<String>());
    let said = refusal(&cluster, &format!("--cluster-id new {ALL}"));
    assert!(said.contains("n1/d1/orders-0") && said.contains("committed offsets 504-531"), "{said}");
}
