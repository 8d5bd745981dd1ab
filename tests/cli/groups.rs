use std::fs;

use serde_json::{Value, json};

use crate::forge::{self, Writer, marker, offset_commit};
use crate::schema::conforming;
use crate::support::{Scratch, batch_ranges, fixture_json};

const LOG: &str = "d1/__consumer_offsets-1/00000000000000000000.log";

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0-state", "clean")
}

fn offsets(rows: &Value) -> Vec<String> {
    let line = |row: &Value| format!("{} {}-{}={}", row["group"], row["topic"], row["partition"], row["offset"]);
    rows.as_array().unwrap().iter().map(|row| line(row).replace('"', "")).collect()
}

#[test]
fn offsets_are_what_the_admin_api_reported() {
    let report = conforming("groups", &node(), "groups d1");
    assert_eq!(offsets(&report["offsets"]), offsets(&fixture_json("kafka-4.4.0-state.admin.json")["group_offsets"]));
    assert_eq!(offsets(&report["pending"]), ["billing orders-0=30"]);
    let first = &report["offsets"][0];
    assert_eq!(json!([report["complete"], first["log_end_offset"], first["lag"]]), json!([true, 73, 52]));
}

#[test]
fn a_transactions_offsets_count_if_it_commits_and_nothing_later_replaced_them() {
    let node = node();
    let commit =
        |writer, partition, offset| forge::append(&node, LOG, writer, &[offset_commit("g", "t", partition, offset)]);
    (0..3).for_each(|partition| commit(Writer::Transaction(70), partition, Some(10)));
    commit(Writer::Transaction(71), 3, Some(10));
    commit(Writer::Broker, 1, Some(5));
    commit(Writer::Broker, 2, None);
    assert_eq!(offsets(&node.json("groups d1 --group g")["offsets"]), ["g t-1=5"]);
    forge::append(&node, LOG, Writer::Marker(70), &[marker(true)]);
    forge::append(&node, LOG, Writer::Marker(71), &[marker(false)]);
    let report = node.json("groups d1 --group g");
    assert_eq!(offsets(&report["offsets"]), ["g t-0=10", "g t-1=5"]);
    assert_eq!(json!([report["pending"], report["offsets"][0]["lag"]]), json!([[], null]));
}

#[test]
fn the_last_commit_counts_in_whatever_order_partitions_are_committed() {
    let node = node();
    let rounds = [(1, [0, 1, 2, 3]), (2, [0, 1, 2, 3]), (3, [2, 0, 3, 3]), (-1, [0, 0, 0, 0]), (4, [2, 2, 2, 2])];
    for (offset, partitions) in rounds {
        let commits = partitions.map(|partition| offset_commit("g", "t", partition, (offset > 0).then_some(offset)));
        forge::append(&node, LOG, Writer::Broker, &commits);
    }
    assert_eq!(offsets(&node.json("groups d1 --group g")["offsets"]), ["g t-1=2", "g t-2=4", "g t-3=3"]);
}

#[test]
fn an_absent_partition_makes_the_answer_partial_unless_the_group_lives_elsewhere() {
    let node = node();
    fs::remove_dir_all(node.path("d1/__consumer_offsets-0")).unwrap();
    let report = node.run("groups d1 --format json").exits(0).json();
    assert_eq!(json!([report["complete"], report["offsets_partitions"]["absent"]]), json!([false, [0]]));
    assert!(node.run("groups d1").stdout.starts_with("PARTIAL ANSWER"));
    assert!(node.run("groups d1 --format csv").exits(1).stderr.contains("their groups are missing: partition 0"));
    assert_eq!(node.json("groups d1 --group billing")["complete"], true);
}

#[test]
fn a_group_without_offsets_is_named() {
    let (node, absent) = (node(), "No group named \"biling\"");
    assert!(node.run("groups d1 --group biling").exits(0).stdout.contains(absent));
    assert!(node.run("groups d1 --group biling --group billing --format csv").exits(1).stderr.contains(absent));
    assert!(!node.run("groups d1 --group billing").stdout.contains("No group named"));
}

#[test]
fn a_damaged_partition_is_read_past_and_named() {
    let node = node();
    forge::spoil(&node, LOG, 0);
    let report = node.run("groups d1 --format json").exits(1).json();
    assert_eq!(json!([report["complete"], report["offsets_partitions"]["damaged"]]), json!([false, [1]]));
    assert!(offsets(&report["offsets"]).contains(&"relay orders-1=7".to_owned()));
}

#[test]
fn batches_that_are_missing_without_damage_are_noticed() {
    let (shortened, gapped) = (node(), node());
    shortened.edit(LOG, |bytes| bytes.truncate(batch_ranges(bytes)[3].start));
    assert!(shortened.run("groups d1").exits(1).stdout.contains("but had reached 16"));
    gapped.edit(LOG, |bytes| drop(bytes.drain(batch_ranges(bytes)[3].clone())));
    assert_eq!(gapped.json("groups d1")["offsets_partitions"]["doubtful"], json!([1]));
}

#[test]
fn a_replica_outside_the_isr_gets_a_warning_and_one_in_sync_is_preferred() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "lagging");
    assert!(cluster.run("groups n3").exits(0).stdout.contains("broker 3 was not in its ISR"));
    let report = cluster.json("groups n3 n1");
    assert_eq!((&report["complete"], &report["offsets"]), (&json!(true), &cluster.json("groups n1")["offsets"]));
}

#[test]
fn a_csv_that_may_be_stale_has_its_rows_and_status_1() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "lagging");
    let export = |paths: &str| cluster.run(&format!("groups {paths} --group billing --format csv"));
    assert!(export("n3").exits(1).stdout.contains("orders,1,"));
    assert!(export("n3 n1").exits(0).stdout.contains("orders,1,160\n"));
    export("n1 --topic ordres").exits(1);
}

#[test]
fn the_csv_comes_with_a_command_for_each_group() {
    let node = node();
    forge::append(&node, LOG, Writer::Broker, &[offset_commit("it's $HOME", "t", 0, Some(1))]);
    let notes = node.run("groups d1 --format csv").exits(0).stderr;
    let commands: Vec<_> = notes.lines().filter(|line| line.contains("kafka-consumer-groups.sh")).collect();
    let command = |group| {
        let tool = "kafka-consumer-groups.sh --bootstrap-server \"$BROKER\"";
        format!("  {tool} --group={group} --reset-offsets --from-file \"$CSV\" --execute")
    };
    assert_eq!(commands, ["billing", r"'it'\''s $HOME'", "relay"].map(command));
    assert!(notes.contains("Not in the CSV: 1 offset in open transactions."));
}

#[test]
fn old_formats_are_read_but_without_metadata_the_answer_is_partial() {
    let report = Scratch::of("kafka-2.8.2-upgraded", "clean").json("groups d1 --group audit");
    assert_eq!(
        (offsets(&report["offsets"]), &report["complete"]),
        (vec!["audit v0-lz4-0=120".to_owned()], &json!(false))
    );
}

#[test]
fn a_groups_name_stays_text_in_csv_and_in_a_terminal() {
    let node = node();
    let names = ["a,\"b\"", "=cmd()", "s;=cmd()", "two\nlines\x1b[2J"];
    forge::append(&node, LOG, Writer::Broker, &names.map(|name| offset_commit(name, "t", 0, Some(1))));
    let ran = node.run("groups d1 --format csv").exits(1);
    let recorded = "billing,orders,0,21\nbilling,orders,1,13\nrelay,orders,1,7\n";
    assert_eq!(ran.stdout, format!("\"a,\"\"b\"\"\",t,0,1\n{recorded}\"s;=cmd()\",t,0,1\n"));
    assert_eq!(ran.stderr.lines().filter(|line| line.contains("Export it alone")).count(), 2);
    assert!(!(ran.stderr + &node.run("groups d1").stdout).contains('\x1b'));
    assert_eq!(node.run("groups d1 --group billing --format csv").exits(0).stdout, "orders,0,21\norders,1,13\n");
}
