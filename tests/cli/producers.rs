use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::forge;
use crate::schema::conforming;
use crate::support::{Scratch, batch_ranges, fixture_json, update_crc};

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0", "killed")
}

fn rows<'a>(report: &'a Value, path: &str) -> Vec<&'a Value> {
    report["producers"].as_array().unwrap().iter().filter(|row| row["path"] == path).collect()
}

fn number(bytes: &[u8]) -> i64 {
    bytes.iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
}

#[test]
fn each_producers_row_agrees_with_its_batches() {
    let node = node();
    let report = conforming("producers", &node, "producers d1 d2");
    assert_eq!(report["complete"], true);
    for path in ["d1/payments-1", "d2/payments-0", "d1/orders-0"] {
        // First and last offset, records, bytes, commits and aborts.
        let mut wanted: BTreeMap<i64, [i64; 6]> = BTreeMap::new();
        for segment in node.list(path, ".log").iter().map(|segment| node.read(segment)) {
            for batch in batch_ranges(&segment).into_iter().map(|range| &segment[range]) {
                let (base, count) = (number(&batch[..8]), number(&batch[57..61]));
                let row = wanted.entry(number(&batch[43..51])).or_insert([base, 0, 0, 0, 0, 0]);
                match batch[22] & 0x20 {
                    0 => (row[1], row[2], row[3]) = (base + count - 1, row[2] + count, row[3] + batch.len() as i64),
                    // The last byte of the marker's key is 1 for a commit.
                    _ => row[5 - usize::from(batch[69])] += 1,
                }
            }
        }
        let fields =
            ["first_offset", "last_offset", "records", "bytes", "committed_transactions", "aborted_transactions"];
        let found =
            |row: &Value| (row["producer_id"].as_i64().unwrap(), fields.map(|field| row[field].as_i64().unwrap()));
        assert_eq!(rows(&report, path).into_iter().map(found).collect::<BTreeMap<_, _>>(), wanted, "{path}");
    }
    let faulty =
        |row: &&Value| row["sequence_repeats"] != 0 || (row["sequence_gaps"] != 0 && row["compacted"] == false);
    assert_eq!(report["producers"].as_array().unwrap().iter().find(faulty), None);
}

#[test]
fn what_is_not_aborted_is_what_a_consumer_got() {
    let report = node().json("producers d1 d2 --topic payments-0");
    let sum = |field: &str| rows(&report, "d2/payments-0").iter().map(|row| row[field].as_i64().unwrap()).sum::<i64>();
    let started = fixture_json("started-4.4.0.json");
    assert!(sum("aborted_records") > 0);
    assert_eq!(
        sum("records") - sum("aborted_records"),
        started["killed"]["partitions"]["payments-0"]["committed_records"]
    );
}

#[test]
fn transactional_ids_come_from_the_coordinator_where_it_is_given() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let report = node.json("producers d1 --topic payments");
    let fields = |path| {
        let fields = ["producer_id", "transactional_id", "committed_transactions", "open_transaction_offset"];
        json!(rows(&report, path).iter().map(|row| fields.map(|field| &row[field])).collect::<Vec<_>>())
    };
    assert_eq!(fields("d1/payments-0"), json!([[1, "late", 1, 5], [3, "settle", 1, null]]));
    assert_eq!(fields("d1/payments-1")[0], json!([2, "abandoned", 0, 0]));
    let text = node.run("producers d1").exits(0).stdout;
    assert!(
        text.contains("Producer 1, epoch 0, transactional id \"late\"") && text.contains("1 open from offset 5"),
        "{text}"
    );
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    let alone = node.run("producers d1/payments-0").exits(0).stdout;
    assert!(alone.contains("Some transactional ids are unknown") && !alone.contains("late"), "{alone}");
}

#[test]
fn a_repeated_batch_is_a_repeat_and_lost_ones_are_a_gap() {
    let node = node();
    let (first, active) = ("d1/orders-0/00000000000000000000.log", "d1/orders-0/00000000000000001741.log");
    let mut repeat = Value::Null;
    node.edit(active, |bytes| {
        let mut batch = bytes[batch_ranges(bytes).pop().unwrap()].to_vec();
        let (sequence, count) = (number(&batch[53..57]), number(&batch[57..61]));
        repeat = json!({"offset": 1870, "expected": sequence + count, "found": sequence});
        batch[..8].copy_from_slice(&1870i64.to_be_bytes());
        update_crc(&mut batch);
        bytes.extend(batch);
    });
    let report = node.run("producers d1/orders-0 --format json").exits(0).json();
    let last = *rows(&report, "d1/orders-0").last().unwrap();
    assert_eq!(
        json!([last["sequence_repeats"], last["first_sequence_repeat"], last["sequence_gaps"]]),
        json!([1, repeat, 0])
    );

    let segment = node.read(first);
    let [lost, next] = [3, 4].map(|index| &segment[batch_ranges(&segment)[index].clone()]);
    forge::spoil(&node, first, number(&lost[..8]));
    let report = node.run("producers d1/orders-0 --format json").exits(1).json();
    let gap = json!({"offset": number(&next[..8]), "expected": number(&lost[53..57]), "found": number(&next[53..57])});
    assert_eq!(json!([report["complete"], report["producers"][0]["first_sequence_gap"]]), json!([false, gap]));
}

#[test]
fn a_lost_segment_makes_the_answer_partial() {
    let node = node();
    node.remove("d1/orders-0/00000000000000000344.log");
    let text = node.run("producers d1 d2 --topic orders").exits(1).stdout;
    assert!(text.starts_with("PARTIAL ANSWER") && text.contains("has lost offsets 344-694"), "{text}");
}

#[test]
fn old_formats_have_no_producer_id() {
    let report = conforming("producers", &Scratch::of("kafka-0.10.2.2", "clean"), "producers d1/v0-gzip-0");
    let records = &fixture_json("kafka-0.10.2.2.expected.json")["clean/d1/v0-gzip-0"]["records"];
    let row = &report["without_producer_id"][0];
    assert_eq!(json!([report["producers"], row["records"], row["first_timestamp"]]), json!([[], records, null]));
}
