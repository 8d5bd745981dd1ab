//! Repair asks first, keeps all that can be kept, converges, and can be undone.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use rustix::process::{getegid, geteuid};

use crate::cases::{self, ARCHIVE};
use crate::support::{self, Scratch, batch_ranges};
use crate::survivors::{alarms, assert_kept, batches, offsets, segments};

const ORDERS: &str = "d2/orders-2";
const ROLLED: &str = "d2/orders-2/00000000000000000353.log";
/// A person must decide these.
const MANUAL: [&str; 13] = [
    "meta-properties-",
    "quorum-state-",
    "metadata-log-emptied",
    "metadata-snapshot-cut",
    "metadata-snapshot-misnamed",
    "metadata-snapshot-no-footer",
    "metadata-torn-tail",
    "lost-and-found",
    "foreign-",
    "partition-in-both-dirs",
    "partition-folder-gone",
    "partition-unknown",
    "partition-metadata-other-id",
];

#[test]
fn every_case_is_repaired_or_left_untouched_and_can_be_undone() {
    cases::each(|case| {
        let node = case.damaged();
        let (before, arguments, journal) = (node.tree(), case.arguments(), node.outside("journal"));
        let applied =
            node.run(&format!("repair --apply --allow-data-loss --journal {journal} --format json {arguments}"));
        let report = applied.json();
        if !alarms(&report).is_empty() {
            assert!(MANUAL.iter().any(|prefix| case.name.starts_with(prefix)), "left: {:?}", alarms(&report));
            return assert!(node.tree() == before);
        }
        applied.exits(0);
        if let Some(partition) =
            case.partition.as_ref().filter(|_| !case.name.starts_with("swap-only") && case.kind != "benign")
        {
            let directory = ["d1", "d2"]
                .map(|dir| format!("{dir}/{partition}"))
                .into_iter()
                .find(|directory| node.path(directory).exists())
                .unwrap();
            let is_lost = |batch: &[u8]| {
                !case.name.contains("flip") && case.destroyed.iter().flatten().any(|range| *range == offsets(batch))
            };
            assert_kept(&node, &directory, &batches(&Scratch::of(ARCHIVE, &case.base), &directory), is_lost);
        }
        assert_eq!(node.json(&format!("repair --allow-data-loss {arguments}"))["plan"]["files"], serde_json::json!([]));
        if report["plan"]["applied"] == true {
            node.run(&format!("undo {journal}")).exits(0);
        }
        assert!(node.tree() == before, "undo left other files");
    });
}

#[test]
fn healthy_nodes_are_left_alone() {
    support::each(&support::archives(), Clone::clone, |archive| {
        for state in support::fixture_json(&format!("{archive}.expected.json"))
            .as_object()
            .unwrap()
            .keys()
            .map(|path| path.split('/').next().unwrap())
            .collect::<std::collections::BTreeSet<_>>()
        {
            let node = Scratch::of(archive, state);
            let before = node.tree();
            node.run("repair --apply --deep --allow-data-loss .").exits(0);
            assert!(node.tree() == before, "{state}");
        }
    });
}

#[test]
fn nothing_changes_without_apply_or_without_consent() {
    let node = cases::named("rolled-zero-hole").damaged();
    let before = node.tree();
    assert!(
        node.run("repair --allow-data-loss d1 d2").exits(1).stdout.starts_with("PLAN: 2 changes, 1 of them lossy.")
    );
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("add --allow-data-loss"));
    assert!(node.run("repair --apply --refetch d1 d2").exits(1).stdout.contains("nothing to fetch from"));
    assert!(node.tree() == before);
}

#[test]
fn indexes_are_rebuilt_as_the_broker_wrote_them() {
    let node = Scratch::of(ARCHIVE, "clean");
    let files = [
        "orders-2/00000000000000000000.index",
        "orders-2/00000000000000000000.timeindex",
        "payments-0/00000000000000000335.txnindex",
    ]
    .map(|file| format!("d2/{file}"));
    let originals = files.clone().map(|file| node.read(&file));
    files.iter().for_each(|file| node.remove(file));
    node.run("repair --apply d1 d2").exits(0);
    assert_eq!(files.map(|file| node.read(&file)), originals);
}

#[test]
fn a_rebuilt_producer_snapshot_and_epoch_file_are_the_brokers() {
    let node = Scratch::of(ARCHIVE, "clean");
    let (snapshot, epochs) = ("d1/payments-1/00000000000000000633.snapshot", "d2/orders-2/leader-epoch-checkpoint");
    let entries = |file: Vec<u8>| file[10..].chunks(46).map(<[u8]>::to_vec).collect::<std::collections::BTreeSet<_>>();
    let originals = (entries(node.read(snapshot)), node.read(epochs));
    node.write(snapshot, "noise");
    node.write(epochs, [0; 20]);
    node.run("repair --apply d1 d2").exits(0);
    assert_eq!((entries(node.read(snapshot)), node.read(epochs)), originals);
}

#[test]
fn a_rebuilt_log_start_checkpoint_revives_nothing() {
    let node = cases::named("log-start-random").damaged();
    assert!(node.run("repair --apply d1 d2").exits(0).stdout.contains("Keep offsets 339-554 of trimmed-0 deleted"));
    assert_eq!(node.read("d2/log-start-offset-checkpoint"), b"0\n1\ntrimmed 0 555\n");
}

#[test]
fn raising_a_log_start_in_a_well_formed_file_needs_consent() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("d2/log-start-offset-checkpoint", "0\n0\n");
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("hides offsets 339-554"));
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    assert_eq!(node.read("d2/log-start-offset-checkpoint"), b"0\n1\ntrimmed 0 555\n");
}

#[test]
fn a_rebuilt_high_watermark_is_the_log_end_only_for_a_sole_replica() {
    let sole = cases::named("high-watermark-cut-mid-line").damaged();
    sole.write("d2/replication-offset-checkpoint", [0; 99]);
    sole.run("repair --apply d1 d2").exits(0);
    assert!(String::from_utf8(sole.read("d2/replication-offset-checkpoint")).unwrap().contains("orders 2 1559\n"));

    let cluster = Scratch::of("kafka-4.4.0-cluster", "clean");
    cluster.write("n1/d1/replication-offset-checkpoint", [0; 99]);
    assert!(cluster.run("repair --apply n1").exits(0).stdout.contains("Reads wait"));
    assert!(String::from_utf8(cluster.read("n1/d1/replication-offset-checkpoint")).unwrap().contains("orders 1 0\n"));
}

#[test]
fn a_fix_that_would_let_the_broker_discard_batches_is_lossy() {
    let node = cases::named("false-clean-marker").damaged();
    node.overwrite("d2/orders-2/00000000000000001399.log", 20_000, &[0; 2000]);
    let before = node.tree();
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("With this fixed, the next start would discard"));
    assert!(node.tree() == before);
}

#[test]
fn foreign_bytes_and_repeated_batches_go_without_consent() {
    let original = Scratch::of(ARCHIVE, "clean").read(ROLLED);
    let ranges = batch_ranges(&original);
    for insert in [
        b"not a batch at all, just some text".to_vec(),
        original[ranges[3].start..ranges[6].end].to_vec(),
        vec![0; 5000],
    ] {
        let node = Scratch::of(ARCHIVE, "clean");
        node.edit(ROLLED, |log| drop(log.splice(ranges[9].start..ranges[9].start, insert)));
        node.run("repair --apply d1 d2").exits(0);
        assert!(node.read(ROLLED) == original);
    }
}

#[test]
fn a_bit_in_a_large_batch_is_corrected_only_with_consent() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d1/large-0/00000000000000000000.log");
    let original = node.read(log);
    node.edit(log, |log| log[500_000] ^= 8);
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("false match: 1 in 596"));
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    assert!(node.read(log) == original);
}

#[test]
fn a_bit_in_a_metadata_snapshot_is_corrected_with_the_chance_of_error_stated() {
    let node = Scratch::of(ARCHIVE, "clean");
    let snapshot = node.list("d1/__cluster_metadata-0", ".checkpoint").pop().unwrap();
    let original = node.read(&snapshot);
    node.edit(&snapshot, |file| file[500] ^= 4);
    assert!(node.run("repair --apply d1 d2").exits(0).stdout.contains("one bit in byte 500. The CRC matches again"));
    assert!(node.read(&snapshot) == original);
}

#[test]
fn the_metadata_log_is_never_truncated() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.overwrite("d1/__cluster_metadata-0/00000000000000000000.log", 9000, &[0; 600]);
    let before = node.read("d1/__cluster_metadata-0/00000000000000000000.log");
    assert!(
        node.run("repair --apply --allow-data-loss --last-copy --refetch d1 d2")
            .exits(1)
            .stdout
            .contains("never truncated")
    );
    assert!(node.read("d1/__cluster_metadata-0/00000000000000000000.log") == before);
}

#[test]
fn only_fixes_one_code() {
    let node = cases::named("index-garbage").damaged();
    node.remove("d2/payments-0/00000000000000000335.txnindex");
    assert_eq!(alarms(&node.json("repair --apply --only index-wrong d1 d2")), ["txnindex-wrong"]);
}

#[test]
fn owners_modes_times_and_other_links_are_kept() {
    let node = cases::named("rolled-body-flip").damaged();
    node.remove("d2/orders-2/00000000000000000000.index");
    // Only root can give a file to another user. Anyone else tests the modes, times and links.
    let (uid, gid) = if geteuid().is_root() { (4321, 4322) } else { (geteuid().as_raw(), getegid().as_raw()) };
    node.tree().keys().for_each(|path| chown(node.root.join(path), Some(uid), Some(gid)).unwrap());
    node.list(ORDERS, "").iter().for_each(|path| node.set_mode(path, 0o660));
    fs::hard_link(node.path(ROLLED), node.outside("backup")).unwrap();
    let facts = |path: &str| node.path(path).metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let (damaged, modified) = (node.read(ROLLED), node.path(ROLLED).metadata().unwrap().modified().unwrap());
    node.run("repair --apply d1 d2").exits(0);
    assert_eq!([facts(ROLLED), facts("d2/orders-2/00000000000000000000.index")], [(uid, gid, 0o100660); 2]);
    assert_eq!(facts("d1/kafsck-1.journal").0, uid);
    assert_eq!(node.path(ROLLED).metadata().unwrap().modified().unwrap(), modified);
    assert!(fs::read(node.outside("backup")).unwrap() == damaged && node.read(ROLLED) != damaged);
    assert_eq!(node.read("d2/.kafka_cleanshutdown"), br#"{"version":0,"brokerEpoch":177}"#);
}

#[test]
fn a_locked_directory_stops_every_writer() {
    let node = cases::named("recovery-point-random").damaged();
    let (before, lock) = (node.tree(), node.open("d2/.lock"));
    rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive).unwrap();
    for command in ["repair", "recover"] {
        assert!(node.run(&format!("{command} --apply d1 d2")).exits(2).stderr.contains("holds its lock"));
    }
    assert!(node.tree() == before);
}

#[test]
fn a_partition_directory_can_be_repaired_from_inside() {
    let node = cases::named("rolled-length-huge").damaged();
    node.command().current_dir(node.path(ORDERS)).args(["repair", "--apply", "."]).assert().success();
    assert_eq!(segments(&node, ORDERS).len(), 5);
    assert!(node.read(ROLLED) == Scratch::of(ARCHIVE, "clean").read(ROLLED));
}
