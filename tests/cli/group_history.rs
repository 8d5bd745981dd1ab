//! `groups --history`, `--at` and `--topic`.

use serde_json::{Value, json};

use crate::forge::{self, Writer, marker, offset_commit};
use crate::schema::conforming;
use crate::support::{Scratch, batch_ranges};

const LOG: &str = "d1/__consumer_offsets-1/00000000000000000000.log";

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0-state", "clean")
}

fn history(node: &Scratch, words: &str) -> Vec<Value> {
    conforming("history", node, &format!("groups --history {words}"))["history"].as_array().unwrap().clone()
}

/// The fields that are not null, of each row.
fn brief(rows: &[Value], fields: &str) -> Vec<String> {
    let line = |row: &Value| {
        let values = fields.split(' ').map(|field| &row[field]).filter(|value| !value.is_null());
        values.map(Value::to_string).collect::<Vec<_>>().join(" ").replace('"', "")
    };
    rows.iter().map(line).collect()
}

/// Of the record at this offset of `LOG`.
fn time_of(node: &Scratch, offset: usize) -> i64 {
    history(node, "d1").iter().find(|event| event["record_offset"] == offset).unwrap()["time_ms"].as_i64().unwrap()
}

/// Removes the batches that begin with these offsets, as the cleaner does once it has reached `cleaner_offset`.
fn compact(node: &Scratch, offsets: &[u8], cleaner_offset: i64) {
    node.edit(LOG, |bytes| {
        let removed = batch_ranges(bytes).into_iter().filter(|batch| offsets.contains(&bytes[batch.start + 7]));
        removed.collect::<Vec<_>>().into_iter().rev().for_each(|batch| drop(bytes.drain(batch)));
    });
    node.write("d1/cleaner-offset-checkpoint", format!("0\n1\n__consumer_offsets 1 {cleaner_offset}\n"));
}

#[test]
fn the_history_has_every_commit_with_its_outcome() {
    let node = node();
    assert_eq!(
        brief(&history(&node, "d1 --group billing --group relay"), "group event topic partition offset status"),
        [
            "billing commit orders 0 5 committed",
            "billing commit orders 0 21 committed",
            "billing commit orders 1 13 committed",
            "billing commit dropped 0 0 committed",
            "billing commit orders 0 30 open",
            "relay commit orders 1 7 committed",
            "billing offset-deleted dropped 0",
        ]
    );
    assert_eq!(brief(&history(&node, "d1 --group retired"), "event protocol").last().unwrap(), "group-deleted classic");
    assert_eq!(node.json("groups d1 --history")["complete"], true);
    let relay = history(&Scratch::of("kafka-4.4.0", "killed"), "d1 d2 --group relay");
    assert_eq!(brief(&relay, "offset status"), ["7 committed", "9 aborted"]);
    node.run("groups d1 --history --format csv").exits(2);
}

#[test]
fn rebalances_of_every_protocol_count_their_members() {
    let node = Scratch::of("kafka-4.4.0-groups", "killed");
    let rebalances = |words: &str| {
        let mut events = history(&node, &format!("d1 d2 {words}"));
        events.retain(|event| event["event"] == "rebalance");
        brief(&events, "protocol generation members")
    };
    assert_eq!(rebalances("--group gone"), ["consumer 2 1", "consumer 3 0"]);
    assert_eq!(rebalances("--group billing")[..3], ["classic 0 0", "classic 1 1", "classic 2 2"]);
    assert_eq!(rebalances("--group workers"), ["share 2 1", "share 3 1", "share 4 2", "share 5 1"]);
    assert_eq!(rebalances("--topic tally-*"), ["streams 2 1", "streams 3 1", "streams 4 0"]);
    let text = node.run("groups d1 d2 --history --group gone").exits(0).stdout;
    assert!(
        text.contains("gone   commit orders-0 at 40\n") && text.ends_with("rebalance to epoch 3, 0 members\n"),
        "{text}"
    );
}

#[test]
fn offsets_at_a_time_include_that_time() {
    let node = node();
    let csv = |time: i64| node.run(&format!("groups d1 --group billing --topic orders --at {time} --format csv"));
    let second = time_of(&node, 1);
    assert_eq!(csv(second - 1).exits(0).stdout, "orders,0,5\n");
    assert_eq!(csv(second).exits(0).stdout, "orders,0,21\n");
    assert_eq!(csv(time_of(&node, 2)).exits(0).stdout, "orders,0,21\norders,1,13\n");
    assert!(csv(time_of(&node, 0) - 1).exits(1).stderr.contains("for those topics by then"));
    let as_date = jiff::Timestamp::from_millisecond(second).unwrap();
    let report = conforming("groups", &node, &format!("groups d1 --at {as_date}"));
    assert_eq!(json!([report["at_ms"], report["complete"], report["offsets"][0]["lag"]]), json!([second, true, 52]));
    assert_eq!(history(&node, &format!("d1 --at {second}")).len(), 2);
}

#[test]
fn a_transaction_counts_from_its_marker() {
    let node = node();
    let written = time_of(&node, 13);
    let report = node.json(&format!("groups d1 --group relay --at {written}"));
    assert_eq!(json!([report["offsets"], report["pending"][0]["offset"]]), json!([[], 7]));
    assert_eq!(brief(&history(&node, &format!("d1 --group relay --at {written}")), "status"), ["open"]);
    assert_eq!(node.json(&format!("groups d1 --group relay --at {}", time_of(&node, 15)))["offsets"][0]["offset"], 7);
}

#[test]
fn each_transaction_of_a_producer_has_its_own_outcome() {
    let node = node();
    for (offset, is_commit) in [(1, false), (2, true), (3, false)] {
        forge::append(&node, LOG, Writer::Transaction(70), &[offset_commit("g", "t", 0, Some(offset))]);
        forge::append(&node, LOG, Writer::Marker(70), &[marker(is_commit)]);
    }
    assert_eq!(brief(&history(&node, "d1 --group g"), "offset status"), ["1 aborted", "2 committed", "3 aborted"]);
}

#[test]
fn an_offset_of_a_topic_that_was_deleted_since_is_stale() {
    let node = node();
    let ran = node.run(&format!("groups d1 --group billing --at {} --format csv", time_of(&node, 3))).exits(1);
    assert!(ran.stdout.starts_with("dropped,0,0\n") && ran.stderr.contains("Topic dropped has been deleted since"));
}

#[test]
fn what_compaction_erased_is_said_and_never_guessed() {
    let node = node();
    let [first, second] = [0, 1].map(|offset| time_of(&node, offset));
    compact(&node, &[0], 2);
    let report = conforming("groups", &node, &format!("groups d1 --at {first}"));
    let erased = json!([{"group": "billing", "topic": "orders", "partition": 0, "known_from_ms": second}]);
    assert_eq!(json!([report["complete"], report["offsets"], report["erased"]]), json!([false, [], erased]));
    let ran = node.run(&format!("groups d1 --group billing --at {first} --format csv")).exits(1);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("Compaction has erased"), "{}", ran.stderr);
    // The cleaner never saw the later commits, so those partitions had none before.
    assert_eq!(node.run(&format!("groups d1 --at {second} --format csv")).exits(0).stdout, "billing,orders,0,21\n");

    let report = node.json("groups d1 --history");
    let compaction = json!([{"path": "d1/__consumer_offsets-1", "removed_records": 1, "complete_from_offset": 1,
        "complete_from_ms": second}]);
    assert_eq!(json!([report["complete"], report["compaction"]]), json!([false, compaction]));
    assert!(node.run("groups d1 --history").exits(0).stdout.contains("complete only from offset 1, "));
    assert_eq!(node.json("groups d1")["complete"], true);
}

#[test]
fn compaction_after_the_time_may_hide_a_deleted_offset() {
    let node = node();
    let time = time_of(&node, 6);
    // All that is left of the group `retired` goes, with its tombstones.
    compact(&node, &[0, 4, 5, 6, 7, 8], 12);
    let ran = node.run(&format!("groups d1 --topic orders --at {time} --format csv")).exits(1);
    assert_eq!(ran.stdout, "billing,orders,0,21\nbilling,orders,1,13\n");
    assert!(ran.stderr.contains("may have left no trace"), "{}", ran.stderr);
}

#[test]
fn damage_in_the_history_is_an_error() {
    let node = node();
    forge::spoil(&node, LOG, 1);
    let report = node.run("groups d1 --history --group billing --format json").exits(1).json();
    assert_eq!(brief(report["history"].as_array().unwrap(), "offset")[..2], ["5", "13"]);
    assert_eq!(report["offsets_partitions"]["damaged"], json!([1]));
}

#[test]
fn the_history_in_an_archive_that_is_cut_short_is_not_complete() {
    let (node, mut unfinished) = (node(), tar::Builder::new(Vec::new()));
    unfinished.append_dir_all("d1", node.path("d1")).unwrap();
    node.write("cut.tar", unfinished.get_ref());
    let report = node.run("groups cut.tar --history --format json").exits(1).json();
    assert_eq!(report["complete"], false);
    assert!(report["caveats"].to_string().contains("cut short"), "{}", report["caveats"]);
}
