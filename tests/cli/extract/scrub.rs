//! A scrubbed copy has the source's structure and damage.

use std::fs;

use serde_json::{Value, json};

use super::{OUT, RECORDINGS, entries, extracted, lines, recording, run_in_output};
use crate::cases::{self, ARCHIVE};
use crate::support::{Ran, Scratch, brief, each};

fn findings(report: &Value) -> Vec<Value> {
    let fields = ["code", "severity", "path", "position", "offsets"];
    report["findings"].as_array().unwrap().iter().map(|it| json!(fields.map(|field| &it[field]))).collect()
}

#[test]
fn each_recording_keeps_its_batches_and_its_findings() {
    each(
        &RECORDINGS,
        |it| format!("{it:?}"),
        |it| {
            let node = recording(it);
            let report = extracted(&node, "--scrub .");
            assert_eq!((&report["differences"], &report["unread"]), (&json!([]), &json!([])));
            let check = "check --deep --format json .";
            assert_eq!(findings(&run_in_output(&node, check).json()), findings(&node.run(check).json()));
            let batches = |ran: Ran| Vec::from_iter(lines(&ran).map(|mut batch| (batch["crc"].take(), batch).1));
            let (found, wanted) =
                (batches(run_in_output(&node, "dump --format json .")), batches(node.run("dump --format json .")));
            assert_eq!(found.iter().zip(&wanted).find(|(found, wanted)| found != wanted), None);
            assert!(found.len() == wanted.len() && found.len() > 50);
        },
    );
}

#[test]
fn each_damage_case_keeps_its_findings() {
    cases::each(|case| {
        let node = case.damaged();
        let topic = case.partition.as_ref().map_or(String::new(), |name| format!("--topic {name} --topic __cluster* "));
        let report = extracted(&node, &format!("--scrub {topic}d1 d2"));
        let check = format!("check --deep --format json {topic}d1 d2");
        let (before, after) = (node.run(&check).json(), run_in_output(&node, &check).json());
        assert_eq!((findings(&after), &report["differences"]), (findings(&before), &json!([])));
    });
}

#[test]
fn a_selected_partition_without_a_directory_is_missing_in_the_copy_too() {
    for topic in ["orders", "orders-0 --topic orders-2", "orders-0 --topic audit"] {
        let node = Scratch::of(ARCHIVE, "clean");
        node.remove("d1/orders-0");
        assert_eq!(extracted(&node, &format!("--scrub --topic {topic} d1 d2"))["differences"], json!([]));
        let alarms = brief(&run_in_output(&node, "check --format json d1 d2").json());
        assert_eq!(alarms, ["partition-missing d1/orders-0"], "{topic}");
    }
}

#[test]
fn a_cluster_keeps_its_nodes_and_its_divergence() {
    let node = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let report = extracted(&node, "--scrub --topic orders-0 n1 n2 n3");
    assert_eq!(report["log_dirs"], json!(["n1/d1", "n1/meta", "n2/d1", "n2/meta", "n3/d1", "n3/meta"]));
    let check = "check --topic orders-0 --format json n1 n2 n3";
    let wanted = findings(&node.run(check).json());
    assert!(!wanted.is_empty());
    assert_eq!((findings(&run_in_output(&node, check).json()), &report["differences"]), (wanted.clone(), &json!([])));

    fs::remove_dir_all(node.path(OUT)).unwrap();
    fs::create_dir(node.path(OUT)).unwrap();
    for name in ["n1", "n2", "n3"] {
        node.run(&format!("extract --scrub --topic orders-0 --out {OUT}/{name} {name}")).exits(0);
    }
    assert_eq!(findings(&run_in_output(&node, check).json()), wanted, "where each is scrubbed alone");
}

#[test]
fn the_state_commands_read_a_scrubbed_copy() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let names = &extracted(&node, "--scrub d1")["names"];
    assert_eq!((&names["groups"], &names["log_dirs"]), (&json!(["billing", "relay", "retired"]), &json!(["d1"])));
    for command in ["groups d1", "transactions d1", "producers d1", "offsets d1"] {
        assert_eq!(run_in_output(&node, command).stdout, node.run(command).stdout, "{command}");
    }
}

#[test]
fn a_flipped_bit_can_be_repaired_in_the_copy() {
    let node = cases::named("killed-flip-after-recovery-point").damaged();
    extracted(&node, "--scrub d1 d2");
    let plan = run_in_output(&node, "repair --apply d1 d2").exits(0);
    assert!(plan.stdout.contains("Flip back one bit"), "{}", plan.stdout);
}

#[test]
fn a_finding_that_is_not_carried_over_is_named() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("server.properties", "process.roles=broker,controller\nnode.id=7\nlog.dirs=d1,d2\n");
    let ran = node.run(&format!("extract --scrub --topic audit --config server.properties --out {OUT}")).exits(1);
    assert!(ran.stdout.contains("could not be carried over:\n  identity-conflict "), "{}", ran.stdout);
}

#[test]
fn an_unreadable_file_is_named() {
    let node = Scratch::of(ARCHIVE, "clean");
    let segment = "d1/orders-0/00000000000000000000.log";
    node.set_mode(segment, 0);
    let report = node.run_unprivileged(&format!("extract --scrub --topic orders-0 --out {OUT} --format json d1 d2"));
    assert_eq!(report.exits(1).json()["unread"][0]["path"], segment);
}

#[test]
fn a_scrubbed_slice_keeps_the_damage_at_its_offsets() {
    let case = cases::named("rolled-zero-hole");
    let (node, name, first) =
        (case.damaged(), case.partition.as_ref().unwrap(), case.destroyed.as_ref().unwrap()[0][0]);
    let report = extracted(&node, &format!("--scrub --topic {name} --offset {}..{} d1 d2", first - 20, first + 100));
    assert_eq!(report["differences"], json!([]));
    let alarms = brief(&run_in_output(&node, "check --deep --format json d1 d2").json());
    assert!(matches!(&alarms[..], [only] if only.starts_with("batch-unreadable ")), "{alarms:?}");

    extracted(&node, &format!("--scrub --topic {name} --offset ..{} d1 d2", first - 1));
    run_in_output(&node, "check --deep --strict d1 d2").exits(0);
}

#[test]
fn a_copy_under_any_name_is_scrubbed_as_what_it_is() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    fs::create_dir(node.path("alice")).unwrap();
    fs::rename(node.path("d1/__cluster_metadata-0"), node.path("alice/smith")).unwrap();
    fs::rename(node.path("d1/orders-0/00000000000000000000.log"), node.path("alice/passport.bin")).unwrap();
    let report = extracted(&node, "--scrub alice");
    assert_eq!(report["differences"], json!([]));
    let paths = format!("{:?}", entries(&node.path(OUT)));
    assert!(["alice", "smith", "passport"].iter().all(|word| !paths.contains(word)), "{paths}");
    let dump = run_in_output(&node, "dump --records --show-secrets --format json .").stdout;
    assert!(dump.contains("TopicRecord") && !dump.contains("example-secret"));
    assert_eq!(dump.lines().count(), node.run("dump --records --format json alice").stdout.lines().count());
}
