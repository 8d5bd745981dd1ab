//! Tiered partitions, whose epochs and log start reach below the local segments.

use crate::support::{Scratch, brief};

const TIERED: &str = "kafka-4.4.0-tiered";
const EPOCHS: &str = "d1/archive-0/leader-epoch-checkpoint";
const LOG_STARTS: &str = "d1/log-start-offset-checkpoint";

#[test]
fn a_tiered_partitions_epochs_and_log_start_are_not_guessed() {
    for file in ["d1/archive-trimmed-0/leader-epoch-checkpoint", "d1/log-start-offset-checkpoint"] {
        let (node, replica) = (Scratch::of("kafka-4.4.0-tiered", "clean"), Scratch::of("kafka-4.4.0-tiered", "clean"));
        node.write(file, [0; 30]);
        let before = node.tree();
        node.run("repair --apply --allow-data-loss d1").exits(1);
        assert!(node.tree() == before);
        node.run(&format!("repair --apply --from-replica {} d1", replica.path("d1").display())).exits(0);
        let lines = |node: &Scratch| {
            String::from_utf8(node.read(file))
                .unwrap()
                .lines()
                .map(str::to_owned)
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(lines(&node), lines(&replica));
    }
}

#[test]
fn epochs_that_omit_the_remote_segments_block_the_start_and_the_recovery() {
    for (state, text) in
        [("killed", None), ("killed", Some("")), ("clean", Some("0\n0\n")), ("clean", Some("0\n1\n0 802\n"))]
    {
        let (node, replica) = (Scratch::of(TIERED, state), Scratch::of(TIERED, state));
        text.map_or_else(|| node.remove(EPOCHS), |text| node.write(EPOCHS, text));
        let report = node.run("check --gate --format json d1").exits(1).json();
        assert_eq!(brief(&report), [format!("remote-epochs-lost {EPOCHS}")], "{state} {text:?}");
        assert!(report["verdict"].as_str().unwrap().contains("delete remote segments"));

        node.run("recover --apply d1").exits(1);
        assert_eq!(std::fs::read_to_string(node.path(EPOCHS)).ok().as_deref(), text);
        assert_eq!(node.path("d1/.kafka_cleanshutdown").exists(), state == "clean");
        node.run(&format!("repair --apply --from-replica {} d1", replica.path("d1").display())).exits(0);
        assert_eq!(node.read(EPOCHS), replica.read(EPOCHS));
    }
}

#[test]
fn a_lost_log_start_is_reported_where_records_were_deleted() {
    let (node, replica) = (Scratch::of(TIERED, "clean"), Scratch::of(TIERED, "clean"));
    node.write(LOG_STARTS, "0\n0\n");
    let report = node.run("check --gate --format json d1").exits(1).json();
    assert_eq!(brief(&report), [format!("log-start-lost {LOG_STARTS}")]);
    assert_eq!(report["findings"][0]["offsets"], serde_json::json!([0, 299]));
    node.run(&format!("repair --apply --from-replica {} d1", replica.path("d1").display())).exits(0);
    assert!(String::from_utf8(node.read(LOG_STARTS)).unwrap().contains("archive-trimmed 0 300\n"));

    // The checkpoint is written once a minute.
    let crashed = Scratch::of(TIERED, "killed");
    crashed.write(LOG_STARTS, "0\n1\narchive-trimmed 0 0\n");
    assert!(crashed.run("check --strict d1").exits(0).stdout.contains("deletes the remote segments"));
}

#[test]
fn a_follower_that_started_over_just_before_a_crash_raises_no_alarm() {
    let node = Scratch::of(TIERED, "killed");
    node.write("d1/archive-all-0/leader-epoch-checkpoint", "0\n0\n");
    node.run("check --strict d1").exits(0);
}

#[test]
fn epochs_that_start_late_are_not_taken_for_a_deletion() {
    for (first_entry, keeps_log_starts) in [("0 802", false), ("0 500", true)] {
        let (node, replica) = (Scratch::of(TIERED, "clean"), Scratch::of(TIERED, "clean"));
        node.write(EPOCHS, format!("0\n1\n{first_entry}\n"));
        if !keeps_log_starts {
            node.remove(LOG_STARTS);
        }
        assert!(node.run("check --gate d1").exits(1).stdout.contains("the epoch file has lost entries"));
        node.run("repair --apply --allow-data-loss d1").exits(1);
        node.run(&format!("repair --apply --from-replica {} d1", replica.path("d1").display())).exits(0);
        assert_eq!(node.read(EPOCHS), replica.read(EPOCHS));
        assert_eq!(node.json("offsets d1")["partitions"], replica.json("offsets d1")["partitions"]);
    }
}

#[test]
fn epochs_are_not_guessed_in_a_log_directory_without_the_remote_index_cache() {
    let node = Scratch::of(TIERED, "clean");
    for directory in ["remote-log-index-cache", "__cluster_metadata-0"] {
        std::fs::remove_dir_all(node.path(&format!("d1/{directory}"))).unwrap();
    }
    node.remove(EPOCHS);
    node.run("repair --apply d1");
    assert!(!node.path(EPOCHS).exists());
}

/// Producer 2 aborted offsets 781 to 798, and the local log starts at 790.
const SPANNING: &str = "d1/archive-txn-0/00000000000000000790";

#[test]
fn the_start_of_a_transaction_in_a_remote_segment_is_not_guessed() {
    for damaged_snapshot in [None, Some([7; 20])] {
        let node = Scratch::of(TIERED, "clean");
        let [index, snapshot] = ["txnindex", "snapshot"].map(|suffix| format!("{SPANNING}.{suffix}"));
        let (true_index, true_snapshot) = (node.read(&index), node.read(&snapshot));
        node.remove(&index);
        damaged_snapshot.map_or_else(|| node.remove(&snapshot), |bytes| node.write(&snapshot, bytes));
        let report = node.run("repair --apply --allow-data-loss --format json d1").exits(1).json();
        assert!(report["plan"]["untouched"][0]["reason"].as_str().unwrap().contains("snapshot of offset 790"));
        assert!(!node.path(&index).exists());

        node.write(&snapshot, true_snapshot);
        node.run("repair --apply d1").exits(0);
        assert_eq!(node.read(&index), true_index);
    }
}

#[test]
fn a_log_from_two_damaged_sources_keeps_the_abort_of_remote_records() {
    let [node, one, other] = [(); 3].map(|()| Scratch::of(TIERED, "clean"));
    let index = format!("{SPANNING}.txnindex");
    let true_index = node.read(&index);
    for suffix in [".log", "index", ".snapshot"] {
        node.list("d1/archive-txn-0", suffix).iter().for_each(|file| node.remove(file));
    }
    one.overwrite(&format!("{SPANNING}.log"), 5000, &[0xff; 4]);
    other.overwrite(&format!("{SPANNING}.log"), 12_000, &[0xff; 4]);
    let [first, second] = [&one, &other].map(|source| source.path("d1").display().to_string());
    node.run(&format!("repair --apply --from-replica {first} --from-replica {second} d1")).exits(0);
    assert_eq!(node.read(&index), true_index);
}

#[test]
fn a_salvage_elsewhere_does_not_make_a_lost_log_start_look_harmless() {
    let node = Scratch::of(TIERED, "clean");
    let entries = String::from_utf8(node.read(LOG_STARTS)).unwrap();
    node.write(LOG_STARTS, entries.replace("archive-trimmed 0 300", "archive-trimmed 0 0"));
    node.overwrite("d1/__transaction_state-1/00000000000000000000.log", 4096, &[0; 4096]);
    let report = node.run("repair --apply --allow-data-loss --format json d1").exits(1).json();
    assert!(brief(&report).contains(&format!("log-start-lost {LOG_STARTS}")));
    assert!(report["plan"]["untouched"].to_string().contains("sign of a fault in d1/archive-trimmed-0"));
}
