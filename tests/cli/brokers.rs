//! The forecast against what brokers of each release did with the damage cases, as stored in `fixtures/releases/`.

use std::fs;

use serde_json::{Value, json};

use crate::cases::{self, Case, assert_foreseen};
use crate::support::{Scratch, brief, each, fixture_json, fixture_path};

/// A release that started on a recording. `conformance/target.py` describes the names.
struct Target {
    name: String,
    archive: String,
    release: String,
    started: Value,
    cases: Vec<Case>,
}

/// A file of `fixtures/releases/`, or else of `fixtures/`.
fn located(name: &str, suffix: &str) -> String {
    let nested = format!("releases/{name}");
    if fixture_path(&format!("{nested}{suffix}")).exists() { nested } else { name.to_owned() }
}

fn targets() -> Vec<Target> {
    let target = |name: &str| {
        let (recording, release) = name.split_once("-to-").unwrap_or((name, name.trim_end_matches("-zookeeper")));
        Target {
            name: name.to_owned(),
            archive: located(&format!("kafka-{recording}"), ".tar.zst"),
            release: release.to_owned(),
            started: fixture_json(&located(&format!("started-{name}.json"), "")),
            cases: cases::stored_in(&format!("releases/cases-{name}.json")),
        }
    };
    let files = fs::read_dir(fixture_path("releases")).unwrap().map(|entry| entry.unwrap().file_name());
    files.filter_map(|file| Some(target(file.to_str()?.strip_prefix("cases-")?.strip_suffix(".json")?))).collect()
}

/// Whether the broker failed, or served other records than without the damage.
fn did_harm(case: &Case) -> bool {
    let changes = case.broker["partitions"].as_object().into_iter().flatten();
    let changes_records = changes.into_iter().any(|(_, change)| change.is_string() || change.get("records").is_some());
    // A crash's torn tail was never flushed. In the cleaner's cases it is on, and compacts as usual.
    let may_lose_records = ["killed-torn-", "cleaner-"].iter().any(|prefix| case.name.starts_with(prefix));
    let coordinator_fails = ["groups", "transactions"].iter().any(|key| case.broker[key].get("error").is_some());
    case.broker["outcome"] != "starts" || coordinator_fails || (changes_records && !may_lose_records)
}

#[test]
fn each_recording_is_healthy_and_shows_its_mode_and_release() {
    let shown = [
        ("2.8.2-zookeeper", "clean", "zookeeper", "3.9 or earlier"),
        ("2.8.2-zookeeper", "killed", "zookeeper", "3.9 or earlier"),
        ("3.6.2", "clean", "kraft", "3.6"),
        ("3.6.2", "killed", "kraft", "3.6"),
        ("3.9.2-zookeeper", "clean", "zookeeper", "3.7 to 3.9"),
        ("3.9.2-zookeeper", "killed", "zookeeper", "2.8 to 3.9"),
        ("3.9.2", "clean", "kraft", "3.9"),
        ("3.9.2", "killed", "kraft", "3.9"),
    ];
    let name = |(recording, state, ..): &(&str, &str, &str, &str)| format!("{recording} {state}");
    each(&shown, name, |(recording, state, mode, release)| {
        let node = Scratch::of(&located(&format!("kafka-{recording}"), ".tar.zst"), state);
        let forecast = &node.run("check --strict --format json d1 d2").exits(0).json()["forecast"];
        assert_eq!([&forecast["mode"], &forecast["release"]], [mode, release]);
        let started = fixture_json(&format!("releases/started-{recording}.json"));
        assert_foreseen(forecast, &started[state], &json!({"outcome": "starts", "offline_dirs": []}));
    });
}

#[test]
fn an_empty_batch_stops_the_transaction_coordinator_only_up_to_3_9_1() {
    let cases = cases::stored_in("releases/cases-3.9.2.json");
    let case = cases.iter().find(|case| case.name == "transactions-end-with-empty-batch").unwrap();
    let node = Scratch::of("kafka-3.9.2", &case.base);
    case.apply(&node);
    let found = |options: &str| brief(&node.json(&format!("check {options}d1 d2")));
    assert_eq!(found("--kafka 3.9.2 "), [""; 0]);
    for options in ["--kafka 3.9.1 ", ""] {
        assert_eq!(found(options), ["coordinator-hangs d1/__transaction_state-0/00000000000000000000.log"]);
    }
}

/// `CASE=text` keeps the cases in whose name, such as `3.6.2 swap-torn`, that text occurs.
#[test]
fn every_forecast_is_what_the_broker_of_that_release_did() {
    let (targets, wanted) = (targets(), std::env::var("CASE").unwrap_or_default());
    let name = |(target, case): &(&Target, &Case)| format!("{} {}", target.name, case.name);
    let all = targets.iter().flat_map(|target| target.cases.iter().map(move |case| (target, case)));
    each(&all.filter(|pair| name(pair).contains(&wanted)).collect::<Vec<_>>(), name, |(target, case)| {
        let node = Scratch::of(&target.archive, &case.base);
        case.apply(&node);
        let ran = node.run(&format!("check --format json --kafka {} {}", target.release, case.arguments()));
        let report = ran.json();
        // Only ZooKeeper knows which of a topic's two ids is right.
        if target.name == "3.9.2-zookeeper" && case.name == "partition-metadata-other-id" {
            assert_eq!(brief(&report), ["topic-id-wrong d2/orders-2/partition.metadata"]);
            return assert_eq!(report["forecast"]["outcome"], "unknown");
        }
        assert_foreseen(&report["forecast"], &target.started[&case.base], &case.broker);
        assert!(ran.status == 1 || !did_harm(case), "no error among {:?}", brief(&report));
        let is_verified = report["forecast"]["verified_on"].as_array().unwrap().contains(&json!(target.release));
        assert!(is_verified || target.name.contains("-to-"));
    });
}
