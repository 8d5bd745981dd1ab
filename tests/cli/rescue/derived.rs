//! What the partition directories give where no metadata is left.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::*;
use crate::support::row;

fn without_metadata(quorum: &str) -> Scratch {
    let cluster = incident("metadata-reformatted", quorum);
    crate::verdict::format_metadata(&cluster, "n1/meta");
    cluster
}

fn text(scratch: &Scratch, path: &str) -> String {
    String::from_utf8(scratch.read(path)).unwrap()
}

#[test]
fn a_lost_topic_deletes_nothing_and_issues_nothing_twice() {
    for quorum in [STATIC, DYNAMIC] {
        let cluster = without_metadata(quorum);
        let account = rescue(&cluster, "", CONFIGS);
        let after = metadata(&cluster, "n1");
        let unlimited = json!({"cleanup.policy": "delete", "retention.bytes": "-1", "retention.ms": "-1"});
        assert_eq!(named(&after["configs"], "users")["values"], unlimited);
        assert_eq!(named(&after["configs"], "__consumer_offsets")["values"]["cleanup.policy"], "compact");
        assert_eq!(account["is_dynamic_quorum"], quorum == DYNAMIC);
        assert_eq!(
            (&after["features"]["metadata.version"], &after["features"]["eligible.leader.replicas.version"]),
            (&json!(33), &Value::Null)
        );
        assert!(after["next_producer_id"].as_i64().unwrap() > 1_000_000_000);
        let orders = named(&after["topics"], "orders");
        assert_eq!(orders["id"], "8WnmrzPUTASpcVMoPXqkaQ");
        // Node 3 is behind, and the other two are equal.
        let leaders = orders["partitions"].as_array().unwrap().iter().map(|it| it["isr"][0].as_i64().unwrap());
        assert_eq!(BTreeSet::from_iter(leaders), [1, 2].into());
        assert_eq!(orders["partitions"][1]["leader"], -1);
        assert_eq!(orders["partitions"][1]["leader_epoch"], 1003);
        assert_eq!(named(&after["topics"], "late")["partitions"][0]["replicas"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_stray_gets_its_name_and_its_log_start_back() {
    let cluster = Scratch::of(INCIDENTS, "all-stray");
    cluster.write("n2/data/.kafka_cleanshutdown", r#"{"version":0,"brokerEpoch":9}"#);
    rescue(&cluster, "", ALL);
    assert_eq!(cluster.list("n1/data", "-stray"), [""; 0]);
    assert_eq!(text(&cluster, "n2/data/log-start-offset-checkpoint"), "0\n1\norders 2 300\n");
    assert!(!cluster.path("n2/data/.kafka_cleanshutdown").exists());
    assert_eq!(brief(&cluster.json(&format!("check {ALL}"))), [""; 0]);
}

#[test]
fn a_name_that_was_taken_again_goes_to_the_topic_with_records() {
    let cluster = Scratch::of(INCIDENTS, "all-stray");
    let (old_id, new_id) = ("WBEWhDU2QkCCU2Uc_C89Hw", "BwcHBwcHBwcHBwcHBwcHBw");
    fs::create_dir(cluster.path("n1/data/odd-0")).unwrap();
    cluster.write("n1/data/odd-0/partition.metadata", format!("version: 0\ntopic_id: {new_id}"));
    let served =
        || named(&cluster.json(&format!("rescue {ALL}"))["plan"]["rescue"]["derived_topics"], "odd")["id"].clone();
    cluster.write("n1/data/odd-0/00000000000000000000.log", "");
    assert_eq!(served(), old_id);

    let batch = forge::batch(0, 0, forge::Writer::Broker, &[(None, Some(b"new".to_vec()))]);
    cluster.write("n1/data/odd-0/00000000000000000000.log", &batch);
    assert_eq!(served(), new_id);
    assert!(not_recovered(&rescue(&cluster, "", ALL), "directories").contains(old_id));

    rescue(&cluster, &format!("--prefer {old_id}"), ALL);
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "odd")["id"], old_id);
    let [set_aside] = &cluster.list("n1/data", "-stray")[..] else { panic!() };
    assert_eq!(cluster.read(&format!("{set_aside}/00000000000000000000.log")), batch);
}

#[test]
fn checkpoints_and_a_coordinators_keys_tell_the_partition_count() {
    let cluster = without_metadata(STATIC);
    for node in 1..=3 {
        ["__transaction_state-0", "__transaction_state-1", "orders-2"]
            .iter()
            .for_each(|name| cluster.remove(&format!("n{node}/data/{name}")));
    }
    let key = [&[0, 0][..], &forge::string("d")].concat();
    let batch = forge::batch(0, 0, forge::Writer::Broker, &[(Some(key), None)]);
    for node in 1..=3 {
        let directory = format!("n{node}/data/__transaction_state");
        fs::create_dir(cluster.path(&format!("{directory}-4"))).unwrap();
        cluster.write(&format!("{directory}-4/00000000000000000000.log"), &batch);
    }
    let account = &cluster.json(&format!("rescue {CONFIGS}"))["plan"]["rescue"];
    assert_eq!(named(&account["derived_topics"], "orders")["partitions"], 3);
    assert_eq!(account["empty_partitions"][5], "orders-2");
    // The hash of "d" is 100, and 6 is the least count that leaves 4 of it.
    assert_eq!(named(&account["derived_topics"], "__transaction_state")["partitions"], 6);
    assert!(not_recovered(account, "partitions").contains("No directory is left of 6 partitions"), "{account}");
}

#[test]
fn a_deleted_replica_that_is_ahead_is_served_but_is_no_reason_for_a_rescue() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    // Broker 2 led it until a reassignment removed it.
    let late = u128::from_be_bytes(id_bytes("EE5_kj8uT_KEEWnHSX_eXg").try_into().unwrap());
    append(&cluster, &[reassign_late(), forge::leader_change(late, 0, 1)]);
    ["n2/meta", "n3/meta"].iter().for_each(|voter| copy_metadata(&cluster, "n1/meta", voter));
    let segment = "late-0/00000000000000000000.log";
    forge::append(&cluster, &format!("n2/data/{segment}"), Writer::Broker, &[(None, Some(b"last".to_vec()))]);
    let longest = cluster.read(&format!("n2/data/{segment}"));
    let deleted = "n2/data/late-0.0123456789abcdef0123456789abcdef-delete";
    fs::rename(cluster.path("n2/data/late-0"), cluster.path(deleted)).unwrap();
    assert_eq!(cluster.json(&format!("rescue {ALL}"))["plan"]["rescue"], Value::Null);

    rescue(&cluster, NEW_ID, ALL);
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "late")["partitions"][0]["isr"], json!([2]));
    assert!(cluster.read(&format!("n2/data/{segment}")) == longest);
}

#[test]
fn one_disk_is_enough() {
    let cluster = without_metadata(SOLE);
    let account = rescue(&cluster, "", "--config n1.properties");
    assert_eq!(account["voters"], json!([1]));
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "orders")["partitions"][2]["replicas"], json!([1]));
}

#[test]
fn a_zookeeper_volume_gets_topic_ids_and_a_kraft_identity() {
    each(&["clean", "killed"], ToString::to_string, |state| {
        let node = Scratch::of("releases/kafka-2.8.2-zookeeper", state);
        configure(&node, 1, "broker,controller", ("d1", "d1,d2"), SOLE);
        let before = node.json("check d1 d2");
        // Two log directories need that much.
        assert_eq!(rescue(&node, "", "--config n1.properties")["metadata_version"], 17);
        assert!(
            text(&node, "d2/meta.properties").starts_with("version=1\ncluster.id=FDLWBfYBTua5GikQWAq4Ug\nnode.id=1\n")
        );
        assert_eq!(node.read("d1/orders-0/partition.metadata"), node.read("d2/orders-2/partition.metadata"));
        assert_ne!(node.read("d1/orders-0/partition.metadata"), node.read("d1/audit-0/partition.metadata"));
        let after = node.json("check d1 d2");
        for path in ["d1/orders-0", "d2/trimmed-0", "d2/accounts-0"] {
            assert_eq!(row(&after, path)["records"], row(&before, path)["records"]);
        }
    });
}

#[test]
fn a_tiered_topic_stays_tiered_also_after_it_became_stray() {
    let node = Scratch::of("kafka-4.4.0-tiered", "killed");
    configure(&node, 1, "broker,controller", ("d1", "d1"), SOLE);
    crate::verdict::format_metadata(&node, "d1");
    fs::rename(node.path("d1/archive-trimmed-0"), node.path("d1/archive-trimmed-0.abc-stray")).unwrap();
    let id = text(&node, "d1/archive-trimmed-0.abc-stray/partition.metadata");
    node.write("d1/log-start-offset-checkpoint", "0\n3\narchive 0 0\narchive-all 0 0\narchive-txn 0 0\n");
    let account = rescue(&node, &format!("--prefer {}", id.rsplit(' ').next().unwrap()), "--config n1.properties");
    for topic in ["archive", "archive-all", "archive-trimmed"] {
        assert_eq!(named(&account["derived_topics"], topic)["configs"]["remote.storage.enable"], "true");
    }
    assert!(named(&account["derived_topics"], "__remote_log_metadata")["configs"]["remote.storage.enable"].is_null());
    assert!(text(&node, "d1/log-start-offset-checkpoint").contains("archive-trimmed 0 300\n"));
}

#[test]
fn only_a_verified_replica_leads() {
    let (cluster, segment) = (without_metadata(STATIC), "data/odd-0/00000000000000000000.log");
    let spoil = |node: &str| cluster.edit(&format!("{node}/{segment}"), |log| log[70] ^= 1);
    ["n1", "n3"].into_iter().for_each(spoil);
    cluster.run(&format!("rescue --apply {CONFIGS}")).exits(1);
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "odd")["partitions"][0]["isr"], json!([2]));

    cluster.run("undo n1/meta/kafsck-1.journal").exits(0);
    spoil("n2");
    let said = refusal(&cluster, CONFIGS);
    assert!(said.contains("elect this damaged replica") && said.contains("--allow-data-loss"), "{said}");
    assert_eq!(cluster.json(&format!("rescue --allow-data-loss {CONFIGS}"))["plan"]["actions"][0]["grade"], "lossy");
    cluster.run(&format!("repair --apply {CONFIGS}"));
    rescue(&cluster, "", CONFIGS);
}
