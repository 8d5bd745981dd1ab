//! The bounded recovery scan: complete, no further back than needed, and never at a batch's cost.

use serde_json::Value;

use crate::cases::{self, ARCHIVE};
use crate::support::{self, Scratch};
use crate::survivors::{alarms, committed};

const FLUSHED: &str = "d2/orders-2/00000000000000000353.log";

fn row<'a>(report: &'a Value, path: &str) -> &'a Value {
    report["partitions"].as_array().unwrap().iter().find(|row| row["path"] == path).unwrap()
}

#[test]
fn every_killed_recording_ends_clean_and_can_be_undone() {
    let archives = ["kafka-4.4.0", "kafka-3.9.2", "kafka-0.10.2.2", "kafka-4.4.0-groups", "kafka-4.4.0-tiered"];
    support::each(&archives, ToString::to_string, |archive| {
        let node = Scratch::of(archive, "killed");
        let (before, checked, journal) = (node.tree(), node.json("check ."), node.outside("journal"));
        node.run("recover .").exits(0);
        assert!(node.tree() == before);
        node.run(&format!("recover --apply --journal {journal} .")).exits(0);
        let report = node.json("check --deep .");
        assert_eq!(alarms(&report), [""; 0]);
        for old in checked["partitions"].as_array().unwrap() {
            let new = row(&report, old["path"].as_str().unwrap());
            let kept = ["log_end_offset", "last_stable_offset", "records"];
            assert_eq!(kept.map(|key| &new[key]), kept.map(|key| &old[key]));
            assert!(old["recovery_point"].is_null() || new["recovery_point"] == new["log_end_offset"]);
        }
        let recovering = report["forecast"]["partitions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|partition| partition["recovery_bytes"] != 0);
        assert!(
            recovering
                .into_iter()
                .all(|partition| partition["path"].as_str().unwrap().ends_with("__cluster_metadata-0"))
        );
        assert!(node.run("recover --apply .").exits(0).stdout.contains("Nothing was changed"));
        node.run(&format!("undo {journal}")).exits(0);
        assert!(node.tree() == before);
    });
}

#[test]
fn a_torn_tail_is_truncated_where_the_broker_truncates_it() {
    let node = cases::named("killed-torn-body").damaged();
    let report = node.json("recover --apply d1 d2");
    assert_eq!(row(&report, "d2/orders-2")["log_end_offset"], 1839);
    assert_eq!(node.read("d2/orders-2/00000000000000001747.log").len(), 8632);
}

#[test]
fn aborts_that_the_crash_left_unindexed_stay_hidden() {
    let (node, index) = (Scratch::of(ARCHIVE, "killed"), "d2/payments-0/00000000000000001017.txnindex");
    let (original, visible) = (node.read(index), committed(&node, "d2/payments-0"));
    node.resize(index, 34 * 5);
    node.edit("d2/payments-0/00000000000000001017.log", |log| log.extend([0, 0, 0, 0, 0, 0, 5, 51, 0]));
    node.run("recover --apply d1 d2").exits(0);
    assert_eq!(node.read(index), original);
    assert!(committed(&node, "d2/payments-0") == visible);
}

#[test]
fn it_stops_where_the_broker_would_discard_intact_batches() {
    let node = cases::named("killed-flip-after-recovery-point").damaged();
    let directory = |node: &Scratch| {
        node.tree().into_iter().filter(|(path, _)| path.starts_with("d2/orders-2")).collect::<Vec<_>>()
    };
    let before = directory(&node);
    let said = node.run("recover --apply d1 d2").exits(1).stdout;
    assert!(said.contains("discarding") && said.contains("kafsck repair d1 d2"), "{said}");
    assert_eq!(directory(&node), before);
    assert!(!node.path("d2/.kafka_cleanshutdown").exists() && node.path("d1/.kafka_cleanshutdown").exists());
}

#[test]
fn flushed_segments_are_read_only_when_the_scan_is_widened() {
    let node = cases::named("killed-rolled-body-flip").damaged();
    assert!(node.run("recover d1 d2").exits(0).stdout.contains("PLAN"));
    let applied = cases::named("killed-rolled-body-flip").damaged().run("recover --apply d1 d2").exits(0).stdout;
    assert!(applied.lines().next().unwrap().contains(" unread segments."), "{applied}");
    node.run("recover --from 700 d2/orders-2").exits(0);
    assert!(node.run("recover --from 600 d2/orders-2").exits(1).stdout.contains(FLUSHED));
    assert!(node.run("recover --full d1 d2").exits(1).stdout.contains(FLUSHED));
    node.run("recover --from 600 d1 d2").exits(2);
    // Without a snapshot, the producers must be replayed from further back.
    for offset in [692, 1047, 1399] {
        node.remove(&format!("d2/orders-2/{offset:020}.snapshot"));
    }
    assert!(node.run("recover d1 d2").exits(1).stdout.contains(FLUSHED));
}

#[test]
fn part_of_a_directory_gets_no_clean_shutdown_file() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.run("recover --apply --topic orders d1 d2").exits(0);
    assert!(!node.path("d2/.kafka_cleanshutdown").exists());
    let report = node.json("check --strict d1 d2");
    assert_eq!(
        [&row(&report, "d2/orders-2")["recovery_point"], &row(&report, "d2/payments-0")["recovery_point"]],
        [1856, 1229]
    );
}

#[test]
fn a_failing_broker_is_not_let_start_on_segments_that_were_not_read() {
    let node = Scratch::of(ARCHIVE, "killed");
    let index = "d2/payments-0/00000000000000001017.txnindex";
    node.overwrite(index, 0, &[0x7b; 2]);
    node.list("d2/payments-0", "").iter().filter(|it| it.contains("335.")).for_each(|file| node.remove(file));
    let report = node.run("recover --apply --format json d1 d2").exits(1).json();
    assert!(report["plan"]["untouched"][0]["reason"].as_str().unwrap().contains("offsets-missing"));
    assert_eq!(node.read(index)[..2], [0x7b; 2]);
}
