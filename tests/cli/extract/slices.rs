//! A slice is a valid node, with the source's records at the source's offsets.

use serde_json::{Value, json};

use super::{OUT, RECORDINGS, extracted, recording, records, run_in_output};
use crate::cases::{self, ARCHIVE};
use crate::support::{Scratch, alarms, batch_ranges, brief, each, row};

/// What a consumer sees of the records of applications' topics.
fn contents(records: Vec<Value>) -> Vec<Value> {
    let fields = ["topic", "partition", "offset", "timestamp", "key", "key_base64", "value", "value_base64", "headers"];
    let is_served = |record: &Value| {
        let path = record["path"].as_str().unwrap();
        record["status"] != "deleted" && !["/__", "-future/", "-delete/", "-stray/"].iter().any(|it| path.contains(it))
    };
    let outcome = |record: &Value| ["aborted", "open"].into_iter().find(|status| record["status"] == *status);
    let shown = |record: Value| json!([fields.map(|field| &record[field]), record["sequence"], outcome(&record)]);
    let mut contents = Vec::from_iter(records.into_iter().filter(is_served).map(shown));
    contents.sort_by_cached_key(|record| (record[0][0].to_string(), record[0][1].as_i64(), record[0][2].as_i64()));
    contents
}

#[track_caller]
fn assert_valid(node: &Scratch) {
    let report = run_in_output(node, "check --deep --strict --config server.properties --format json").json();
    assert_eq!((brief(&report), &report["forecast"]["outcome"]), (vec![], &"starts".into()));
}

#[track_caller]
fn assert_same(found: &[Value], wanted: &[Value]) {
    assert_eq!(found.iter().zip(wanted).find(|(found, wanted)| found != wanted), None);
    assert_eq!(found.len(), wanted.len());
}

#[test]
fn a_slice_of_any_recording_is_valid_and_has_exactly_its_records() {
    each(
        &RECORDINGS,
        |it| format!("{it:?}"),
        |it| {
            let node = recording(it);
            let source = contents(records(&node.run("dump --records --format json .")));
            for (first, last) in [(3, 3), (7, 130), (333, i64::from(i32::MAX))] {
                let is_selected = |record: &&Value| (first..=last).contains(&record[0][2].as_i64().unwrap());
                let wanted = Vec::from_iter(source.iter().filter(is_selected).cloned());
                if !wanted.is_empty() {
                    let report = extracted(&node, &format!("--offset {first}..{last} ."));
                    assert_eq!(report["complete"], true, "{report}");
                    assert_valid(&node);
                    assert_same(&contents(records(&run_in_output(&node, "dump --records --format json ."))), &wanted);
                }
            }
        },
    );
}

#[test]
fn a_transaction_keeps_its_outcome_when_its_marker_lies_above_the_slice() {
    let node = Scratch::of(ARCHIVE, "killed");
    let source = records(&node.run("dump --records --format json d2/payments-0"));
    for status in ["aborted", "committed"] {
        let record = source.iter().find(|it| it["status"] == status && it["transactional"] == true).unwrap();
        let report = extracted(&node, &format!("--topic payments-0 --offset {} d1 d2", record["offset"]));
        let partition = &report["slice"]["partitions"][0];
        assert_eq!(["records", "later_markers", "open_transactions"].map(|key| &partition[key]), [1, 1, 0]);
        let kept = records(&run_in_output(&node, "dump --records --format json d2/payments-0"));
        assert_eq!(Vec::from_iter(kept.iter().map(|it| &it["status"])), [status]);
    }
    let report = extracted(&node, "--topic payments-1 --offset 620.. d1 d2");
    assert_eq!(report["slice"]["partitions"][0]["open_transactions"], 1);
}

#[test]
fn a_slice_has_nothing_else_of_the_cluster() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    extracted(&node, "--topic orders d1");
    let everything = run_in_output(&node, "dump --records --show-secrets --format json d1").stdout
        + &run_in_output(&node, "metadata --show-secrets --format json d1").stdout;
    assert!(everything.contains("orders") && everything.contains("metadata.version"));
    for other in ["example-secret", "billing", "payments", "127.0.0.1"] {
        assert!(!everything.contains(other), "{other}");
    }
}

#[test]
fn kafkas_own_topics_are_complete_and_only_given_by_name() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    extracted(&node, "--topic * --offset 5..9 d1");
    assert!(!node.path(OUT).join("d1/__consumer_offsets-1").exists());
    extracted(&node, "--topic * --topic __* --offset 5..9 d1");
    assert_valid(&node);
    let csv = "groups --format csv --group billing d1";
    let commits = node.run(csv).stdout;
    assert!(commits.contains("orders"), "{commits}");
    assert_eq!(run_in_output(&node, csv).stdout, commits);
}

#[test]
fn a_partition_directory_alone_becomes_a_node() {
    let node = Scratch::of(ARCHIVE, "clean");
    std::fs::rename(node.path("d1/orders-1"), node.path("orders-1.bak")).unwrap();
    for path in ["d2/orders-2", "orders-1.bak"] {
        let report = extracted(&node, &format!("--offset 10..19 {path}"));
        assert_eq!(report["slice"]["partitions"][0]["records"], 10);
        assert_valid(&node);
    }
}

#[test]
fn a_topic_keeps_its_number_of_partitions() {
    let node = Scratch::of(ARCHIVE, "clean");
    extracted(&node, "--topic orders-1 --offset 10..19 d1 d2");
    assert_valid(&node);
    let report = run_in_output(&node, "offsets --topic orders --format json d1 d2").json();
    assert_eq!([0, 1, 2].map(|number| &row(&report, &format!("d1/orders-{number}"))["log_end_offset"]), [0, 20, 0]);
}

#[test]
fn a_slice_is_of_one_node() {
    let ran = Scratch::of("kafka-4.4.0-cluster", "clean").run("extract --out ../out n1 n2").exits(2);
    assert!(ran.stderr.contains("a slice is of one node"), "{}", ran.stderr);
}

#[test]
fn a_slice_of_a_damaged_log_is_valid_and_says_what_it_lacks() {
    let cases = Vec::from_iter(cases::all().into_iter().filter(|case| case.destroyed.is_some()));
    let healthy = ["clean", "killed"].map(|state| Scratch::of(ARCHIVE, state));
    each(
        &cases,
        |case| case.name.clone(),
        |case| {
            let Some(name) = case.partition.as_ref().filter(|name| !name.starts_with("__")) else { return };
            let node = case.damaged();
            let report = extracted(&node, &format!("--topic {name} d1 d2"));
            assert_valid(&node);
            let dump = format!("dump --records --format json --topic {name} d1 d2");
            let original = contents(records(&healthy[usize::from(case.base == "killed")].run(&dump)));
            let (kept, partition) =
                (contents(records(&run_in_output(&node, &dump))), &report["slice"]["partitions"][0]);
            // A transaction may stay open, but none changes its outcome.
            let is_original = |record: &Value| {
                original.iter().any(|it| it[0] == record[0] && (it[2] == record[2] || record[2] == "open"))
            };
            assert_eq!(kept.iter().find(|record| !is_original(record)), None);
            let has_lost = alarms(&node.json(&format!("check --deep --topic {name} d1 d2"))).iter().any(|finding| {
                ["batch-unreadable", "offsets-missing", "tail-lost"].contains(&finding["code"].as_str().unwrap())
            });
            if has_lost && kept.len() < original.len() {
                assert_eq!(report["complete"], false, "{partition}");
            }
        },
    );
}

#[test]
fn the_text_names_the_lost_offsets() {
    let case = cases::named("rolled-zero-hole");
    let (node, destroyed) = (case.damaged(), case.destroyed.as_ref().unwrap());
    let ran = node.run(&format!("extract --out {OUT} --topic {} d1 d2", case.partition.as_ref().unwrap())).exits(1);
    let lost = format!("lacks offsets {}-{}, where", destroyed[0][0], destroyed[destroyed.len() - 1][1]);
    assert!(ran.stdout.contains(&lost), "{}", ran.stdout);
}

#[test]
fn compaction_does_not_explain_a_lost_marker_or_segment() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.resize("d1/payments-1/00000000000000000000.log", 30_514);
    node.write("d1/cleaner-offset-checkpoint", "0\n1\npayments 1 15\n");
    extracted(&node, "--topic payments-1 --offset 327..329 d1 d2");
    let aborted = records(&run_in_output(&node, "dump --records --format json --offset 328..329 d1"));
    assert_eq!(Vec::from_iter(aborted.iter().map(|record| &record["status"])), ["open"; 2]);

    let node = Scratch::of(ARCHIVE, "clean");
    node.remove("d2/accounts-0/00000000000000000690.log");
    assert_eq!(extracted(&node, "--topic accounts d1 d2")["complete"], false);
}

#[test]
fn a_lost_tail_does_not_bring_deleted_records_back() {
    let node = Scratch::of(ARCHIVE, "clean");
    let later = node.list("d2/trimmed-0", "").into_iter().filter(|it| it.contains("/0") && !it.contains("339."));
    later.for_each(|file| node.remove(&file));
    node.edit("d2/trimmed-0/00000000000000000339.log", |log| log.truncate(batch_ranges(log)[5].end));
    let report = extracted(&node, "--topic trimmed-0 d1 d2");
    assert_eq!((&report["complete"], &report["slice"]["partitions"][0]["records"]), (&json!(false), &json!(0)));
}
