//! `offsets`: its numbers against `check` and clients, and its table.

use std::fs;

use serde_json::{Value, json};

use crate::cases::{self, ARCHIVE};
use crate::check::each_recording;
use crate::support::{Scratch, batch, brief, fixture_json, row};

/// Makes `wide` a log directory of logs with one batch each, given as name, log start and last offset.
/// Their checkpoints stand at the log start.
fn make_directory(node: &Scratch, logs: &[(String, i64, i64)]) {
    let mut checkpoint = format!("0\n{}\n", logs.len());
    for (name, start, last) in logs {
        fs::create_dir_all(node.path(&format!("wide/{name}"))).unwrap();
        node.write(&format!("wide/{name}/{start:020}.log"), []);
        node.write(&format!("wide/{name}/{last:020}.log"), batch(*last, 0, 0, &[]));
        let (topic, partition) = name.rsplit_once('-').unwrap();
        checkpoint += &format!("{topic} {partition} {start}\n");
    }
    for kind in ["recovery-point", "replication", "cleaner"] {
        node.write(&format!("wide/{kind}-offset-checkpoint"), &checkpoint);
    }
}

fn widest(text: &str) -> usize {
    text.lines().map(|line| line.chars().count()).max().unwrap()
}

#[test]
fn the_tails_give_what_a_full_scan_gives() {
    each_recording(|recording, node| {
        let (before, checked) = (node.tree(), node.json("check ."));
        let listed = node.run("offsets --format json .").exits(0).json();
        assert_eq!(listed["findings"], json!([]));
        for (path, counts) in &recording.expected {
            let (listed, checked) = (row(&listed, path), row(&checked, path));
            assert_eq!(listed["log_end_offset"], counts["log_end_offset"], "{path}");
            for key in ["log_start_offset", "cleaner_offset", "recovery_point", "high_watermark", "size_bytes"] {
                assert_eq!(listed[key], checked[key], "{key} of {path}");
            }
            assert!([&Value::Null, &checked["last_stable_offset"]].contains(&&listed["last_stable_offset"]), "{path}");
        }
        assert!(widest(&node.run("offsets .").stdout) <= 100);
        assert!(node.tree() == before, "reading changed the files");
    });
}

#[test]
fn start_stable_and_end_offsets_are_what_clients_saw() {
    for (state, started) in fixture_json("started-4.4.0.json").as_object().unwrap() {
        for row in Scratch::of(ARCHIVE, state).json("offsets d1 d2")["partitions"].as_array().unwrap() {
            let name = &row["path"].as_str().unwrap()[3..];
            let seen = &started["partitions"][name];
            let listed = ["log_start_offset", "last_stable_offset", "log_end_offset"].map(|key| &row[key]);
            assert!(
                name.starts_with("__") || listed == ["start", "committed_end", "end"].map(|key| &seen[key]),
                "{row}"
            );
        }
    }
}

#[test]
fn anomalies_come_first() {
    let node = cases::named("recovery-point-above-end-killed").damaged();
    insta::assert_snapshot!(node.run("offsets d1 d2").exits(0).stdout);
    let report = cases::named("segment-missing-active").damaged().run("offsets --format json d2").exits(1).json();
    assert_eq!(brief(&report), ["tail-lost d2/orders-2"]);
}

#[test]
fn the_longest_names_and_offsets_fit_in_100_columns() {
    let (node, high) = (Scratch::of("kafka-4.4.0-state", "clean"), 4_000_000_000_000_000_000);
    let long = |number: u32| format!("{}-{number}", "long.name_".repeat(25)[..249].to_owned());
    make_directory(&node, &[(long(0), high, high + 1234), (long(1), 0, high), ("short-0".into(), 0, 5)]);
    let text = node.run("offsets wide").exits(0).stdout;
    assert!(widest(&text) <= 100, "{text}");
    insta::assert_snapshot!(text);
}

#[test]
fn one_anomaly_among_5000_partitions_is_on_the_first_screen() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    make_directory(&node, &Vec::from_iter((0..5000).map(|number| (format!("events-{number}"), 7, 7))));
    node.write("wide/log-start-offset-checkpoint", "0\n1\nevents 4321 90\n");
    let text = node.run("offsets wide").exits(1).stdout;
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.iter().filter(|line| line.starts_with("events-")).count(), 5000);
    insta::assert_snapshot!([&lines[..16], &["..."], &lines[lines.len() - 6..]].concat().join("\n"));
}
