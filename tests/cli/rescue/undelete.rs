//! `rescue --undelete`, on clusters that were killed just after a deletion.

use std::fs;

use serde_json::{Value, json};

use super::{FIRST_SEGMENT, cut, named, not_recovered};
use crate::forge::{self, Writer};
use crate::schema::{conforming, validate};
use crate::support::{Scratch, batch_ranges, brief, row};

const NODES: [&str; 3] = ["n1", "n2", "n3"];
const ORDERS_ID: &str = "0WGrazcPRgGjpItH3APTfg";
const OLD_ACCOUNTS_ID: &str = "EGwFuCaxSwG6RbrjAVuRGA";
const NEW_ACCOUNTS_ID: &str = "AYVgDRs1S4KZAO4fBUmZNw";

/// `orders` and `accounts` were deleted, and `accounts` was created again. `billing` had offsets 100 and 102 in them.
pub(super) fn deleted() -> Scratch {
    Scratch::of("incidents/kafka-4.4.0-deleted", "topics-deleted")
}

/// Where `billing` commits. Its six batches are four commits, and then the two tombstones.
fn offsets_log(cluster: &Scratch, node: &str) -> String {
    format!("{}/00000000000000000000.log", dirs(cluster, node, "__consumer_offsets-1")[0])
}

fn dirs(cluster: &Scratch, node: &str, prefix: &str) -> Vec<String> {
    let all = ["d1", "d2"].into_iter().flat_map(|log_dir| cluster.list(&format!("{node}/{log_dir}"), ""));
    all.filter(|path| path.rsplit_once('/').unwrap().1.starts_with(prefix)).collect()
}

fn deleted_dir(cluster: &Scratch, node: &str, topic: &str) -> String {
    dirs(cluster, node, &format!("{topic}-0.")).remove(0)
}

fn rename(cluster: &Scratch, from: &str, name: &str) -> String {
    let to = format!("{}/{name}", from.rsplit_once('/').unwrap().0);
    fs::rename(cluster.path(from), cluster.path(&to)).unwrap();
    to
}

/// Returns `plan.rescue`. Afterwards nothing is wrong, and nothing is left to rescue.
#[track_caller]
fn undelete(cluster: &Scratch, options: &str) -> Value {
    let output =
        conforming("plan", cluster, &format!("rescue n1 n2 n3 {options} --apply --journal {}", cluster.outside("j")));
    let account = output["plan"]["rescue"].clone();
    validate("rescue", &account).unwrap();
    assert_eq!(brief(&cluster.json("check --deep n1 n2 n3")), [""; 0]);
    assert_eq!(cluster.json("rescue n1 n2 n3")["plan"]["actions"], json!([]));
    account
}

#[track_caller]
fn refusal(cluster: &Scratch, options: &str) -> String {
    cluster.run(&format!("rescue n1 n2 n3 {options}")).exits(2).stderr
}

fn topic(cluster: &Scratch, name: &str) -> Value {
    named(&cluster.json("metadata n1")["topics"], name).clone()
}

fn configs(cluster: &Scratch, name: &str) -> Value {
    named(&cluster.json("metadata n1")["configs"], name)["values"].clone()
}

/// As the leaders of `__consumer_offsets` will load them.
fn offsets(cluster: &Scratch, name: &str) -> Vec<i64> {
    let partitions = topic(cluster, "__consumer_offsets")["partitions"].as_array().unwrap().clone();
    let leaders = partitions.iter().map(|it| {
        assert_eq!(it["isr"], json!([it["leader"]]));
        let log_dirs = cluster.list(&format!("n{}", it["leader"]), "").into_iter();
        log_dirs.flat_map(|dir| cluster.list(&dir, &format!("__consumer_offsets-{}", it["partition"]))).next().unwrap()
    });
    let groups = cluster.json(&format!("groups {}", Vec::from_iter(leaders).join(" ")));
    let own = groups["offsets"].as_array().unwrap().iter().filter(|it| it["topic"] == name);
    own.map(|it| it["offset"].as_i64().unwrap()).collect()
}

/// As the cleaner would.
fn remove_batch(cluster: &Scratch, segment: &str, number: usize) {
    cluster.edit(segment, |bytes| drop(bytes.drain(batch_ranges(bytes)[number].clone())));
}

#[test]
fn a_topic_returns_with_its_id_its_configs_its_log_start_and_the_groups_offsets() {
    let cluster = deleted();
    let before = cluster.tree();
    let records = |dir: &str| {
        let dump = cluster.run(&format!("dump --records --offset 25.. --fields offset,key,value {dir}")).stdout;
        Vec::from_iter(dump.lines().filter(|line| line.starts_with("record")).map(str::to_owned))
    };
    let deleted_records = records(&deleted_dir(&cluster, "n1", "orders"));
    cluster.run("rescue n1 n2 n3 --undelete orders");
    assert_eq!(cluster.tree(), before);

    let account = undelete(&cluster, "--undelete orders");
    let undeleted = &account["undeleted_topics"][0];
    assert_eq!(undeleted["group_offsets"], json!([{"group": "billing", "partition": 0, "offset": 100}]));
    assert_eq!(
        not_recovered(&account, "access")
            + &not_recovered(&account, "metadata")
            + &not_recovered(&account, "group-offsets"),
        ""
    );
    assert!(not_recovered(&account, "directories").contains(&format!("--undelete={OLD_ACCOUNTS_ID} --as NAME")));
    let orders = topic(&cluster, "orders");
    assert_eq!((&orders["id"], &orders["partitions"][0]["replicas"]), (&json!(ORDERS_ID), &json!([1, 2, 3])));
    assert_eq!(configs(&cluster, "orders"), json!({"internal.segment.bytes": "1048576"}));
    assert_eq!(
        [offsets(&cluster, "orders"), offsets(&cluster, "payments"), offsets(&cluster, "accounts")],
        [vec![100], vec![101], vec![]]
    );
    let report = cluster.json("check n1 n2 n3");
    for node in NODES {
        let row = row(&report, &dirs(&cluster, node, "orders-0")[0]);
        assert_eq!((&row["log_start_offset"], &row["log_end_offset"]), (&json!(25), &json!(902)));
    }
    assert!(deleted_records.len() == 877 && records("n1/d1/orders-0") == deleted_records);
    assert!(
        refusal(&cluster, "--undelete orders").contains("no node that was given has a -delete or -stray directory")
    );

    cluster.run(&format!("undo {}", cluster.outside("j")));
    let after = cluster.tree();
    let changed = after.keys().chain(before.keys()).filter(|path| after.get(*path) != before.get(*path));
    assert_eq!(changed.filter(|path| !path.ends_with(".lock")).count(), 0);
}

#[test]
fn every_partition_of_a_consumers_topic_gets_its_offset_back() {
    let cluster = Scratch::of("incidents/kafka-4.4.0", "topic-deleted");
    undelete(&cluster, "--undelete orders");
    assert_eq!(offsets(&cluster, "orders"), [1220, 1221, 1222]);
}

#[test]
fn a_name_that_is_taken_needs_another() {
    let cluster = deleted();
    assert!(refusal(&cluster, "--undelete accounts").contains("Add --as NAME"));
    for (name, cause) in [
        ("payments", "exists"),
        ("a/b", "cannot be the name"),
        ("..", "cannot be the name"),
        ("__transaction_state", "internal"),
    ] {
        assert!(refusal(&cluster, &format!("--undelete accounts --as {name}")).contains(cause), "{name}");
    }
    assert!(refusal(&cluster, "--undelete orders --as a.b --undelete accounts --as a_b").contains("collides"));
    assert!(refusal(&cluster, "--undelete orders --undelete accounts --as old").contains("one --as for each"));
    assert!(refusal(&cluster, "--undelete orders --undelete orders").contains("twice"));

    undelete(&cluster, "--undelete orders --as orders --undelete accounts --as old");
    assert_eq!([&topic(&cluster, "accounts")["id"], &topic(&cluster, "old")["id"]], [NEW_ACCOUNTS_ID, OLD_ACCOUNTS_ID]);
    assert_eq!(
        (configs(&cluster, "accounts"), &configs(&cluster, "old")["cleanup.policy"]),
        (Value::Null, &json!("compact"))
    );
    assert_eq!(
        [offsets(&cluster, "orders"), offsets(&cluster, "old"), offsets(&cluster, "accounts")],
        [vec![100], vec![102], vec![]]
    );
    let report = cluster.json("check n1 n2 n3");
    let ends = ["accounts", "old"].map(|name| &row(&report, &format!("n1/d1/{name}-0"))["log_end_offset"]);
    assert_eq!(ends, [20, 902]);
    assert_eq!(row(&report, "n1/d1/accounts-0")["high_watermark"], 20);
}

#[test]
fn the_old_topic_can_take_its_name_back() {
    let cluster = deleted();
    let options = format!("--undelete accounts --prefer={OLD_ACCOUNTS_ID} --apply --journal {}", cluster.outside("j"));
    cluster.run(&format!("rescue n1 n2 n3 {options}")).exits(0);
    assert_eq!(topic(&cluster, "accounts")["id"], OLD_ACCOUNTS_ID);
    assert_eq!(
        (offsets(&cluster, "accounts"), &configs(&cluster, "accounts")["cleanup.policy"]),
        (vec![102], &json!("compact"))
    );
    assert!(deleted_dir(&cluster, "n1", "accounts").ends_with("-stray"));
}

#[test]
fn of_two_deleted_topics_with_one_name_an_id_chooses() {
    let cluster = deleted();
    let other =
        rename(&cluster, &deleted_dir(&cluster, "n2", "accounts"), "orders-0.0123456789abcdef0123456789abcdef-delete");
    cluster.write(&format!("{other}/partition.metadata"), "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAQAA");
    let message = refusal(&cluster, "--undelete orders");
    assert!(message.contains(&format!("{ORDERS_ID} (up to offset 902, deleted at 2026-12-31T05:23:5")), "{message}");
    undelete(&cluster, &format!("--undelete {ORDERS_ID}"));
    assert!(cluster.path(&other).exists());
    assert_eq!(offsets(&cluster, "orders"), [100]);
}

#[test]
fn one_directory_is_enough_whatever_its_suffix() {
    // A broker that was down during the deletion still has the name, and renames the directory at its start.
    for name in ["orders-0", "orders-0.0123456789abcdef0123456789abcdef-stray"] {
        let cluster = deleted();
        ["n1", "n3"].iter().for_each(|node| cluster.remove(&deleted_dir(&cluster, node, "orders")));
        rename(&cluster, &deleted_dir(&cluster, "n2", "orders"), name);
        if name == "orders-0" {
            cluster.write("n2/d1/log-start-offset-checkpoint", "0\n1\norders 0 25\n");
        }
        undelete(&cluster, "--undelete orders");
        let partition = &topic(&cluster, "orders")["partitions"][0];
        assert_eq!((&partition["replicas"], &partition["isr"]), (&json!([1, 2, 3]), &json!([2])), "{name}");
        assert_eq!(offsets(&cluster, "orders"), [100]);
    }
}

#[test]
fn a_stray_that_no_metadata_knows_keeps_its_records_for_ever() {
    let cluster = deleted();
    let stray =
        rename(&cluster, &deleted_dir(&cluster, "n2", "accounts"), "found-0.0123456789abcdef0123456789abcdef-stray");
    cluster.remove(&format!("{stray}/partition.metadata"));
    let account = undelete(&cluster, "--undelete found --as adopted");
    assert_eq!(
        configs(&cluster, "adopted"),
        json!({"cleanup.policy": "delete", "retention.bytes": "-1", "retention.ms": "-1"})
    );
    assert!(not_recovered(&account, "topic-configs").contains("adopted"));
    assert_eq!(topic(&cluster, "adopted")["partitions"][0]["replicas"], json!([2]));
}

#[test]
fn a_stray_of_a_topic_that_is_in_service_becomes_a_topic_of_its_own() {
    let cluster = deleted();
    let stray =
        rename(&cluster, &deleted_dir(&cluster, "n1", "accounts"), "accounts-0.0123456789abcdef0123456789abcdef-stray");
    cluster.write(&format!("{stray}/partition.metadata"), format!("version: 0\ntopic_id: {NEW_ACCOUNTS_ID}"));
    assert!(refusal(&cluster, &format!("--undelete {NEW_ACCOUNTS_ID}")).contains("this topic is in service"));
    let account = undelete(&cluster, &format!("--undelete {NEW_ACCOUNTS_ID} --as copy"));
    assert!(not_recovered(&account, "group-offsets").contains("No group has an offset in copy"));
    let id = topic(&cluster, "copy")["id"].as_str().unwrap().to_owned();
    assert_ne!(id, NEW_ACCOUNTS_ID);
    assert_eq!(
        (&configs(&cluster, "copy")["retention.ms"], configs(&cluster, "accounts")),
        (&json!("-1"), Value::Null)
    );
    assert_eq!(cluster.read("n1/d1/copy-0/partition.metadata"), format!("version: 0\ntopic_id: {id}").as_bytes());
    assert_eq!(topic(&cluster, "accounts")["id"], NEW_ACCOUNTS_ID);
}

#[test]
fn configs_from_a_backup_return_with_unlimited_retention() {
    let cluster = deleted();
    let backup = cluster.outside("backup");
    fs::create_dir(&backup).unwrap();
    let log = cluster.read("n1/meta/__cluster_metadata-0/00000000000000000000.log");
    let base_offset = |at: usize| i64::from_be_bytes(log[at..at + 8].try_into().unwrap());
    let before_deletion = batch_ranges(&log).into_iter().find(|it| base_offset(it.start) >= 100).unwrap().start;
    fs::write(format!("{backup}/00000000000000000000.log"), &log[..before_deletion]).unwrap();
    // This replaces the logs that record the deletion.
    cluster.run(&format!("rescue n1 n2 n3 --undelete orders --apply --journal {}", cluster.outside("first"))).exits(0);

    let account = undelete(&cluster, &format!("--undelete accounts --as old --metadata {backup}"));
    assert!(not_recovered(&account, "undeleted-topics").contains("its retention is unlimited"));
    let configs = configs(&cluster, "old");
    assert_eq!([&configs["cleanup.policy"], &configs["retention.ms"]], ["compact", "-1"]);
    assert_eq!(offsets(&cluster, "old"), [102]);
}

#[test]
fn a_name_that_the_broker_cut_short_is_given_in_full() {
    let (cluster, name) = (deleted(), "n".repeat(249));
    let suffix = "-0.0123456789abcdef0123456789abcdef-delete";
    let dir =
        rename(&cluster, &deleted_dir(&cluster, "n1", "accounts"), &format!("{}{suffix}", &name[..255 - suffix.len()]));
    cluster.write(&format!("{dir}/partition.metadata"), "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAQAA");
    undelete(&cluster, &format!("--undelete {name}"));
    assert_eq!(topic(&cluster, &name)["id"], "AAAAAAAAAAAAAAAAAAAQAA");
}

/// Leaves offsets 0 to 30 of `orders`.
fn fall_behind(cluster: &Scratch, node: &str) -> String {
    let dir = deleted_dir(cluster, node, "orders");
    let first = format!("{dir}/00000000000000000000.log");
    cluster
        .list(&dir, "")
        .iter()
        .filter(|it| **it != first && !it.ends_with("metadata"))
        .for_each(|it| cluster.remove(it));
    cluster.edit(&first, |bytes| bytes.truncate(batch_ranges(bytes)[3].end));
    cluster.write(&format!("{dir}/leader-epoch-checkpoint"), "0\n1\n0 0\n");
    dir
}

#[test]
fn a_lagging_replica_that_kept_its_name_does_not_displace_the_deleted_ones() {
    for name in ["orders-0", "orders-0.0123456789abcdef0123456789abcdef-stray"] {
        let cluster = deleted();
        rename(&cluster, &fall_behind(&cluster, "n1"), name);
        let options = format!("--undelete orders --apply --journal {}", cluster.outside("j"));
        cluster.run(&format!("rescue n1 n2 n3 {options}")).exits(0);
        assert_eq!(topic(&cluster, "orders")["partitions"][0]["isr"], json!([2]), "{name}");
        assert_eq!(NODES.map(|node| dirs(&cluster, node, "orders-0.").len()), [0; 3], "{name}");
        assert_eq!(offsets(&cluster, "orders"), [100]);
    }
}

#[test]
fn deleted_replicas_are_served_where_the_metadata_has_lost_the_deletion() {
    for (options, wanted) in [("", vec![]), ("--undelete orders ", vec![100])] {
        let cluster = deleted();
        rename(&cluster, &fall_behind(&cluster, "n1"), "orders-0");
        NODES.iter().for_each(|node| cut(&cluster, &format!("{node}/meta"), 100));
        let words = format!("rescue n1 n2 n3 {options}--apply --format json --journal {}", cluster.outside("j"));
        let account = &cluster.run(&words).exits(0).json()["plan"]["rescue"];
        assert_eq!(topic(&cluster, "orders")["partitions"][0]["isr"], json!([2]));
        assert_eq!(NODES.map(|node| dirs(&cluster, node, "orders-0.").len()), [0; 3]);
        assert_eq!(configs(&cluster, "orders")["retention.ms"], "-1");
        assert_eq!(not_recovered(account, "group-offsets").contains("--undelete=orders"), options.is_empty());
        assert_eq!(offsets(&cluster, "orders"), wanted);
    }
}

#[test]
fn configs_return_from_copies_that_are_damaged_in_different_places() {
    // The snapshot ends at 39.
    for offsets in [[20, 30, 60], [44, 53, 60]] {
        let cluster = deleted();
        for (node, offset) in NODES.iter().zip(offsets) {
            forge::spoil(&cluster, &format!("{node}/meta/{FIRST_SEGMENT}"), offset);
        }
        assert!(undelete(&cluster, "--undelete orders")["undeleted_topics"][0]["deleted_at"].is_i64());
        assert_eq!(configs(&cluster, "orders"), json!({"internal.segment.bytes": "1048576"}));
    }
}

#[test]
fn an_offset_beyond_what_is_left_moves_to_its_end() {
    let cluster = deleted();
    ["n1", "n3"].iter().for_each(|node| cluster.remove(&deleted_dir(&cluster, node, "orders")));
    fall_behind(&cluster, "n2");
    let options = format!("--undelete orders --apply --journal {}", cluster.outside("j"));
    let account = &cluster.json(&format!("rescue n1 n2 n3 {options}"))["plan"]["rescue"];
    assert!(not_recovered(account, "group-offsets").contains("billing in orders-0 was beyond"));
    assert_eq!(offsets(&cluster, "orders"), [31]);
}

#[test]
fn a_commit_that_one_cleaner_has_removed_comes_from_another_replica() {
    let cluster = deleted();
    let clean = |cluster: &Scratch, node: &str| {
        let log = offsets_log(cluster, node);
        remove_batch(cluster, &log, 0);
        let log_dir = log.rsplitn(3, '/').last().unwrap().to_owned();
        cluster.write(&format!("{log_dir}/cleaner-offset-checkpoint"), "0\n1\n__consumer_offsets 1 6\n");
    };
    // The first of the partition's replicas leads.
    clean(&cluster, "n3");
    clean(&cluster, "n1");
    let account = &cluster.json("rescue n1 n2 n3 --undelete orders")["plan"]["rescue"];
    assert_eq!(account["undeleted_topics"][0]["group_offsets"][0]["offset"], 100);

    clean(&cluster, "n2");
    let account = &cluster.json("rescue n1 n2 n3 --undelete orders")["plan"]["rescue"];
    assert_eq!(account["undeleted_topics"][0]["group_offsets"], json!([]));
    assert!(not_recovered(account, "group-offsets").contains("billing in orders-0 is no longer known"));
}

#[test]
fn commits_go_to_the_longest_replica_in_an_epoch_that_no_other_has() {
    let cluster = deleted();
    let log = offsets_log(&cluster, "n2");
    forge::append(&cluster, &log, Writer::Broker, &[forge::offset_commit("billing", "payments", 0, Some(500))]);
    let valid_bytes = cluster.read(&log).len();
    cluster.edit(&log, |bytes| bytes.extend_from_within(..40));
    let others = ["n1", "n3"].map(|node| cluster.read(&offsets_log(&cluster, node)));
    undelete(&cluster, "--undelete orders");
    assert_eq!([offsets(&cluster, "orders"), offsets(&cluster, "payments")], [[100], [500]]);
    assert_eq!(["n1", "n3"].map(|node| cluster.read(&offsets_log(&cluster, node))), others);
    let (partition, appended) =
        (&topic(&cluster, "__consumer_offsets")["partitions"][1], &cluster.read(&log)[valid_bytes..]);
    assert_eq!(partition["isr"], json!([2]));
    assert_eq!(appended[..8], 7i64.to_be_bytes());
    assert_eq!(partition["leader_epoch"], i32::from_be_bytes(appended[12..16].try_into().unwrap()));
}

#[test]
fn offsets_without_a_tombstone_are_left_as_they_are() {
    let cluster = deleted();
    for node in NODES {
        let log = offsets_log(&cluster, node);
        cluster.edit(&log, |bytes| bytes.truncate(batch_ranges(bytes)[3].end));
    }
    let plan = &cluster.json("rescue n1 n2 n3 --undelete orders --allow-data-loss")["plan"];
    assert_eq!(plan["rescue"]["undeleted_topics"][0]["group_offsets"][0]["offset"], 100);
    assert!(!plan["actions"].to_string().contains("Append"), "{}", plan["actions"]);
}

#[test]
fn a_damaged_offsets_log_takes_no_commit() {
    let cluster = deleted();
    NODES.iter().for_each(|node| forge::spoil(&cluster, &offsets_log(&cluster, node), 1));
    assert!(refusal(&cluster, "--undelete orders").contains("kafsck repair"));
    let account = &cluster.json("rescue n1 n2 n3 --undelete orders --allow-data-loss")["plan"]["rescue"];
    assert!(not_recovered(account, "group-offsets").contains("No offset is restored in"));
}

#[test]
fn machines_that_share_only_digests_write_what_one_machine_would() {
    let (together, apart) = (deleted(), deleted());
    undelete(&together, "--undelete orders");
    for node in NODES {
        apart.run(&format!("compare --save {node}.digest {node}"));
        let copied = std::process::Command::new("cp")
            .arg("-a")
            .arg(apart.path(&format!("{node}/meta/__cluster_metadata-0")))
            .arg(apart.outside(node))
            .status();
        assert!(copied.unwrap().success());
    }
    let copies = NODES.map(|node| format!("--metadata {}", apart.outside(node))).join(" ");
    for node in NODES {
        let journal = apart.outside(&format!("{node}.journal"));
        let ran = apart.run(&format!(
            "rescue --undelete orders --apply --journal {journal} {copies} {node} n1.digest n2.digest n3.digest"
        ));
        assert!(ran.status < 2, "{}", ran.stderr);
    }
    for node in NODES {
        let snapshot = together.list(&format!("{node}/meta/__cluster_metadata-0"), ".checkpoint").remove(0);
        for file in [snapshot, offsets_log(&together, node)] {
            assert_eq!(apart.read(&file), together.read(&file), "{file}");
        }
    }
}

/// The broker stopped just after the controller had deleted the topic.
#[test]
fn a_topic_returns_on_a_single_node() {
    for (archive, state) in
        [("kafka-4.4.0", "clean"), ("kafka-3.9.2", "clean"), ("kafka-4.4.0", "killed"), ("kafka-4.4.0-tiered", "clean")]
    {
        let (node, name) =
            (Scratch::of(archive, state), if archive.ends_with("tiered") { "archive" } else { "orders" });
        let offsets = |name: &str| {
            let rows =
                node.run("groups --format json .").stdout.parse::<Value>().unwrap_or_default()["offsets"].clone();
            let own = rows.as_array().into_iter().flatten().filter(|it| it["topic"] == name);
            Vec::from_iter(
                own.map(|it| [&it["group"], &it["partition"], &it["offset"], &it["metadata"]].map(Value::clone)),
            )
        };
        let (before, old_offsets) = (node.json("metadata ."), offsets(name));
        let id = base64::Engine::decode(
            &base64::prelude::BASE64_URL_SAFE_NO_PAD,
            named(&before["topics"], name)["id"].as_str().unwrap(),
        );
        let metadata_log = node.list("d1/__cluster_metadata-0", ".log").pop().unwrap();
        forge::append(&node, &metadata_log, Writer::Broker, &[forge::metadata(9, 0, &[&id.unwrap(), &[0]])]);

        let output =
            node.json(&format!("rescue . --undelete {name} --as again --apply --journal {}", node.outside("j")));
        assert_eq!(brief(&node.json("check --deep .")), [""; 0], "{archive}");
        let mut wanted = named(&before["configs"], name)["values"].clone();
        if name == "archive" {
            (wanted["local.retention.ms"], wanted["local.retention.bytes"]) = (json!("-2"), json!("-2"));
            assert!(not_recovered(&output["plan"]["rescue"], "undeleted-topics").contains("remote segments"));
        } else {
            assert!(!old_offsets.is_empty());
        }
        assert_eq!(named(&node.json("metadata .")["configs"], "again")["values"], wanted, "{archive}");
        assert_eq!(offsets("again"), old_offsets, "{archive}");
    }
}
