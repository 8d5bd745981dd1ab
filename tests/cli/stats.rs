use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::forge::{self, Writer};
use crate::schema::conforming;
use crate::support::{Scratch, archives, batch_ranges, each, fixture_json, row, update_crc};

const HOUR_MS: i64 = 3_600_000;

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0", "killed")
}

/// The forged record is the broker's last write, over three hours after the recording.
fn configure(node: &Scratch, topic: &str, name: &str, value: &str) {
    let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let record = forge::metadata(4, 0, &[&[2], &compact(topic), &compact(name), &compact(value), &[0]]);
    forge::append(node, &node.list("d1/__cluster_metadata-0", ".log").pop().unwrap(), Writer::Broker, &[record]);
}

/// Makes the last batch of a segment newer.
fn advance(node: &Scratch, segment: &str, by_ms: i64) {
    let modified = node.path(segment).metadata().unwrap().modified().unwrap();
    node.edit(segment, |bytes| {
        let last = batch_ranges(bytes).pop().unwrap();
        let batch = &mut bytes[last];
        for time in batch[27..43].chunks_mut(8) {
            let later = i64::from_be_bytes(time.try_into().unwrap()) + by_ms;
            time.copy_from_slice(&later.to_be_bytes());
        }
        update_crc(batch);
    });
    node.open(segment).set_modified(modified).unwrap();
}

fn obstacles(node: &Scratch, path: &str) -> Value {
    let report = conforming("stats", node, "stats d1 d2");
    row(&report, path)["obstacles"].as_array().unwrap().iter().map(|it| json!([it["code"], it["bytes"]])).collect()
}

fn segment_sizes(node: &Scratch, path: &str) -> Vec<u64> {
    node.list(path, ".log").iter().map(|segment| node.path(segment).metadata().unwrap().len()).collect()
}

#[test]
fn every_recording_has_the_batches_and_records_that_kafka_counts() {
    each(&archives(), String::clone, |archive| {
        let report = conforming("stats", &Scratch::of(archive, "clean"), "stats .");
        let expected = fixture_json(&format!("{archive}.expected.json"));
        assert_eq!(report["complete"], true, "{}", report["caveats"]);
        for row in report["partitions"].as_array().unwrap() {
            let wanted = &expected[row["path"].as_str().unwrap().replacen('.', "clean", 1)];
            let count = |field: &str| row[field].as_u64().unwrap();
            assert_eq!(wanted["batches"], count("batches") + count("control_batches"), "{}", row["path"]);
            // A control batch has one record, or none once the cleaner has emptied it, or several in the metadata log.
            if count("control_batches") == 0 {
                assert_eq!(wanted["records"], count("records"), "{}", row["path"]);
            }
        }
    });
}

#[test]
fn sizes_and_ratios_are_those_of_the_files() {
    let node = node();
    let report = node.run("stats d1 d2 --format json").exits(0).json();
    let (mut sizes, mut uncompressed) = (Vec::new(), 0);
    for segment in node.list("d1/codec-zstd-0", ".log").iter().map(|segment| node.read(segment)) {
        for batch in batch_ranges(&segment) {
            uncompressed += 61 + zstd::decode_all(&segment[batch.start + 61..batch.end]).unwrap().len();
            sizes.push(batch.len());
        }
    }
    let (found, bytes) = (row(&report, "d1/codec-zstd-0"), sizes.iter().sum::<usize>());
    let codecs = json!([{"codec": "zstd", "batches": sizes.len(), "bytes": bytes, "uncompressed_bytes": uncompressed}]);
    assert_eq!(json!([found["codecs"], found["largest_batch_bytes"]]), json!([codecs, sizes.iter().max()]));
    assert!((found["compression_ratio"].as_f64().unwrap() - uncompressed as f64 / bytes as f64).abs() < 1e-9);
    for class in found["batch_sizes"].as_array().unwrap() {
        let [from, below] = ["from_bytes", "below_bytes"].map(|field| class[field].as_u64().unwrap() as usize);
        assert_eq!(class["batches"], sizes.iter().filter(|size| (from..below).contains(size)).count());
    }
    let files = fs::read_dir(node.path("d1/codec-zstd-0")).unwrap();
    assert_eq!(found["disk_bytes"], files.map(|file| file.unwrap().metadata().unwrap().blocks() * 512).sum::<u64>());

    let orders = report["topics"].as_array().unwrap().iter().find(|topic| topic["topic"] == "orders").unwrap();
    assert_eq!(json!([orders["directories"], orders["records"]]), json!([3, 1870 + 1836 + 1856]));
    assert_eq!(report["partitions"][0]["path"], "d1/large-0");
    // One producer wrote both topics.
    let bytes = ["d1/large-0", "d2/nested-0"].map(|path| segment_sizes(&node, path).iter().sum::<u64>());
    let largest = json!({"producer_id": 6, "records": 30 + 60, "bytes": bytes[0] + bytes[1]});
    assert_eq!(report["total"]["largest_producers"][0], largest);
    assert_eq!(report, node.json("stats d1 d2 --threads 1"));
    let text = node.run("stats d1 d2 --all").exits(0).stdout;
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
}

#[test]
fn tombstones_times_and_aborted_records_are_those_of_the_records() {
    let node = node();
    let report = node.json("stats d1 d2");
    for path in ["d2/accounts-0", "d2/late.v2-eu_west-1-0", "d1/audit-0"] {
        let dumped = node.run(&format!("dump --records --format json {path}")).stdout;
        let records = dumped.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let records: Vec<_> = records.filter(|record| record["decoded"].is_null()).collect();
        let is_null =
            |record: &Value, field: &str| record[field].is_null() && record[format!("{field}_base64")].is_null();
        let tombstones = records.iter().filter(|record| is_null(record, "value") && !is_null(record, "key")).count();
        let times = records.iter().map(|record| record["timestamp"].as_i64().unwrap());
        let found =
            ["records", "tombstones", "earliest_timestamp", "latest_timestamp"].map(|it| &row(&report, path)[it]);
        assert_eq!(json!(found), json!([records.len(), tombstones, times.clone().min(), times.max()]), "{path}");
    }
    assert_ne!(row(&report, "d2/accounts-0")["tombstones"], 0);
    let count = |field: &str| row(&report, "d2/payments-0")[field].as_u64().unwrap();
    let consumed = &fixture_json("started-4.4.0.json")["killed"]["partitions"]["payments-0"]["committed_records"];
    assert_eq!(*consumed, count("records") - count("aborted_records"));
    assert!((1..count("bytes")).contains(&count("aborted_bytes")));
}

#[test]
fn damage_is_named_and_the_rest_is_counted() {
    let node = node();
    node.remove("d1/orders-0/00000000000000000344.log");
    forge::spoil(&node, "d1/orders-1/00000000000000000000.log", 0);
    let report = node.run("stats d1 d2 --format json").exits(1).json();
    let paths: Vec<_> = report["caveats"].as_array().unwrap().iter().map(|caveat| &caveat["path"]).collect();
    assert_eq!(paths, ["d1/orders-0", "d1/orders-1/00000000000000000000.log"]);
    assert_eq!(row(&report, "d1/orders-0")["records"], 1870 - (695 - 344));
    assert!(node.run("stats d1 d2").stdout.starts_with("PARTIAL ANSWER"));
    node.run("stats d1 d2 --topic payments").exits(0);
}

#[test]
fn one_timestamp_can_stop_retention() {
    let (second, node) = ("d1/orders-0/00000000000000000344.log", node());
    let sizes = segment_sizes(&node, "d1/orders-0");
    let from = |number: usize| sizes[number..].iter().sum::<u64>();
    assert_eq!(obstacles(&node, "d1/orders-0"), json!([]));
    configure(&node, "orders", "retention.ms", &HOUR_MS.to_string());
    assert_eq!(obstacles(&node, "d1/orders-0"), json!([["retention-overdue", from(0)]]));
    advance(&node, second, 3 * HOUR_MS);
    assert_eq!(
        obstacles(&node, "d1/orders-0"),
        json!([["retention-overdue", sizes[0]], ["newer-segment-first", from(2)]])
    );
    advance(&node, second, 1000 * HOUR_MS);
    assert_eq!(
        obstacles(&node, "d1/orders-0"),
        json!([["future-timestamp", from(1)], ["retention-overdue", sizes[0]]])
    );
    // Without the metadata, the time of the files shows it.
    assert_eq!(node.json("stats d1/orders-0")["partitions"][0]["obstacles"][0]["code"], "future-timestamp");
    configure(&node, "orders", "retention.ms", "-1");
    assert_eq!(obstacles(&node, "d1/orders-0"), json!([["unlimited-retention", from(0)]]));
}

#[test]
fn retention_waits_for_the_high_watermark_and_for_a_segments_newest_record() {
    let node = node();
    configure(&node, "orders", "retention.ms", &HOUR_MS.to_string());
    configure(&node, "large", "retention.ms", &HOUR_MS.to_string());
    node.write("d1/replication-offset-checkpoint", "0\n1\norders 0 5\n");
    assert_eq!(obstacles(&node, "d1/orders-0")[0][0], "high-watermark");
    advance(&node, "d1/large-0/00000000000000000000.log", 3 * HOUR_MS);
    assert_eq!(
        obstacles(&node, "d1/large-0"),
        json!([["segment-outlasts-retention", segment_sizes(&node, "d1/large-0")[0]]])
    );
    assert_eq!(obstacles(&node, "d2/trimmed-0"), json!([["below-log-start", segment_sizes(&node, "d2/trimmed-0")[0]]]));
}

#[test]
fn the_cleaner_waits_for_the_dirty_ratio_and_the_compaction_lag() {
    let (path, node) = ("d2/accounts-0", node());
    let sizes = segment_sizes(&node, path);
    assert_eq!(row(&node.json("stats d1 d2"), path)["uncleaned_bytes"], sizes[3]);
    assert_eq!(obstacles(&node, path), json!([]));
    node.write("d2/cleaner-offset-checkpoint", "0\n1\naccounts 0 1374\n");
    assert_eq!(row(&node.json("stats d1 d2"), path)["uncleaned_bytes"], sizes[2] + sizes[3]);
    assert_eq!(obstacles(&node, path), json!([["cleaner-behind", sizes[2]]]));
    configure(&node, "accounts", "min.cleanable.dirty.ratio", "0.99");
    assert_eq!(obstacles(&node, path), json!([["below-dirty-ratio", sizes[2]]]));
    configure(&node, "accounts", "min.compaction.lag.ms", &(24 * HOUR_MS).to_string());
    assert_eq!(obstacles(&node, path), json!([["compaction-lag", sizes[2]]]));
    forge::append(&node, "d2/accounts-0/00000000000000001729.log", Writer::Broker, &[(None, Some(vec![1; 1 << 20]))]);
    assert_eq!(obstacles(&node, path)[1], json!(["active-segment", segment_sizes(&node, path)[3]]));
}

#[test]
fn an_open_transaction_stops_the_cleaner() {
    let node = node();
    configure(&node, "payments", "cleanup.policy", "compact");
    node.write("d1/payments-1/00000000000000000687.log", "");
    let sizes = segment_sizes(&node, "d1/payments-1");
    assert_eq!(
        obstacles(&node, "d1/payments-1"),
        json!([["open-transaction", sizes[1]], ["cleaner-behind", sizes[0]]])
    );
    assert!(node.run("stats d1 d2 --topic payments").stdout.contains("has a transaction open from offset 627"));
}

#[test]
fn what_the_broker_has_yet_to_remove_is_counted() {
    let node = Scratch::of("kafka-4.4.0-groups", "killed");
    assert_eq!(obstacles(&node, &node.list("d1", "-future")[0])[0][0], "leftover-directory");
    assert!(obstacles(&node, "d1/trimmed-0").as_array().unwrap().iter().any(|found| found[0] == "leftover-files"));
}
