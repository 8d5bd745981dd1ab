//! The catalogue: its page, its search, and a case for every code.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;

use crate::cases::{self, ARCHIVE};
use crate::check::report_on;
use crate::encoders::{PLAIN, of_producer};
use crate::remote_segments::{REMOTE, segments};
use crate::support::{Scratch, alarms, batch, batch_ranges, each};
use crate::verdict;

const ORDERS: &str = "d2/orders-2/00000000000000000353.log";

fn explain(words: &[&str]) -> String {
    let output = assert_cmd::Command::new(env!("CARGO_BIN_EXE_kafsck")).arg("explain").args(words).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn codes<'a>(entries: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    entries.into_iter().map(|entry| entry["code"].as_str().unwrap().to_owned()).collect()
}

fn matching(words: &[&str]) -> BTreeSet<String> {
    let found: Value = serde_json::from_str(&explain(&[&["--format", "json"], words].concat())).unwrap_or_default();
    codes(found["codes"].as_array().into_iter().flatten())
}

/// Damage that the stored cases lack: the code that it raises, an archive, a state, and the deed.
type Deed = (&'static str, &'static str, &'static str, fn(&Scratch));

const DEEDS: &[Deed] = &[
    ("gap-salvaged", ARCHIVE, "clean", |node| {
        node.write("d2/empty-0/00000000000000000000.log", batch(9, 0, 0, &[]));
    }),
    ("segments-overlap", ARCHIVE, "clean", |node| {
        let next = node.read(ORDERS);
        node.edit("d2/orders-2/00000000000000000000.log", |log| log.extend(&next[batch_ranges(&next)[0].clone()]));
    }),
    ("segment-overflows", ARCHIVE, "clean", |node| {
        crate::forge::overflow(node, &node.list("d2/accounts-0", ".log").pop().unwrap());
    }),
    ("epochs-descend", ARCHIVE, "clean", |node| {
        let active = "d2/orders-2/00000000000000001399.log";
        for range in batch_ranges(&node.read(active)).iter().rev().take(3) {
            node.overwrite(active, range.start + 12, &[0; 4]);
        }
    }),
    ("timestamp-in-future", ARCHIVE, "clean", |node| {
        let written = u64::from_be_bytes(node.read(ORDERS)[35..43].try_into().unwrap());
        node.open(ORDERS)
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(written / 1000 - 7 * 86_400))
            .unwrap();
    }),
    ("remote-epochs-lost", "kafka-4.4.0-tiered", "clean", |node| node.remove("d1/archive-0/leader-epoch-checkpoint")),
    ("producer-snapshot-missing", "kafka-4.4.0-tiered", "clean", |node| {
        node.remove("d1/archive-0/00000000000000001078.snapshot")
    }),
    ("batch-inconsistent", ARCHIVE, "clean", |node| {
        node.write("d2/empty-0/00000000000000000000.log", PLAIN.with(35, &[0; 8]));
    }),
    ("producer-order-wrong", ARCHIVE, "clean", |node| {
        node.write(
            "d2/empty-0/00000000000000000000.log",
            [0, 3].map(|offset| of_producer(offset, 0, 0).encode()).concat(),
        );
    }),
    ("log-start-behind", ARCHIVE, "killed", |node| node.write("d2/log-start-offset-checkpoint", "0\n0\n")),
    ("log-start-raised", ARCHIVE, "clean", |node| {
        node.write("d2/log-start-offset-checkpoint", "0\n1\ntrimmed 0 755\n")
    }),
    ("clean-marker-after-loss", "kafka-4.4.0-cluster", "clean", |node| {
        node.overwrite("n1/d1/orders-0/00000000000000000000.log", 1024, &[0; 512]);
    }),
    ("metadata-snapshot-missing", "kafka-4.4.0-cluster", "clean", |node| {
        node.list("n1/meta/__cluster_metadata-0", ".checkpoint").iter().for_each(|path| node.remove(path));
    }),
    ("metadata-contradiction", ARCHIVE, "clean", |node| {
        // The first snapshot knows no topic, and the log after the second changes some. The second is of epoch 1.
        let snapshots = node.list("d1/__cluster_metadata-0", ".checkpoint");
        let mut first = node.read(&snapshots[0]);
        batch_ranges(&first).into_iter().for_each(|batch| first[batch.start + 15] = 1);
        node.write(&snapshots[1], first);
    }),
    ("coordinator-hangs", "releases/kafka-3.6.2", "killed", |node| {
        let cases = cases::stored_in("releases/cases-3.6.2.json");
        cases.iter().find(|case| case.name == "transactions-end-with-empty-batch").unwrap().apply(node)
    }),
    ("file-unreadable", ARCHIVE, "clean", |node| node.set_mode(ORDERS, 0o200)),
    ("file-not-writable", ARCHIVE, "clean", |node| node.set_mode(ORDERS, 0o444)),
    ("limit-exceeded", ARCHIVE, "clean", |node| node.resize("d2/cleaner-offset-checkpoint", 1 << 30)),
    ("spoiled-by-git", ARCHIVE, "clean", |node| node.write(ORDERS, "version https://git-lfs.github.com/spec/v1\n")),
    ("repair-unfinished", ARCHIVE, "clean", |node| node.write("d2/kafsck-unfinished", "")),
    ("broker-running", ARCHIVE, "killed", |node| {
        let lock = node.open("d1/.lock");
        fcntl_lock(&lock, FlockOperation::LockExclusive).unwrap();
        std::mem::forget(lock);
    }),
    ("metadata-empty", ARCHIVE, "clean", |node| verdict::format_metadata(node, "d1")),
    ("leader-epoch-ahead", ARCHIVE, "clean", verdict::adopt_foreign_log),
    ("producer-id-ahead", ARCHIVE, "killed", verdict::append_unallocated_producer),
    ("future-log-behind", "kafka-4.4.0-groups", "clean", verdict::assign_future_log),
    ("quorum-lost", "kafka-4.4.0-cluster", "clean", verdict::replace_two_voters),
    ("election-loses-records", "kafka-4.4.0-cluster", "lagging", crate::cluster::shorten_an_in_sync_replica),
    ("replica-incomplete", "kafka-4.4.0-cluster", "lagging", crate::cluster::remove_a_batch),
    ("replicas-diverged", "kafka-4.4.0-cluster", "diverged", crate::cluster::commit_the_losing_tail),
    ("voter-may-exit", "kafka-4.4.0-cluster", "lagging", crate::cluster::forget_the_leader),
    ("uncommitted-tail", "kafka-4.4.0-cluster", "diverged", |_| {}),
    ("partition-moved", ARCHIVE, "clean", verdict::move_by_hand),
    ("partition-renamed", ARCHIVE, "clean", verdict::rename_to_stray),
    ("release-unsupported", ARCHIVE, "clean", |_| {}),
    ("settings-conflict", ARCHIVE, "clean", |node| node.write("server.properties", "log.dirs=d1")),
    ("archive-damaged", ARCHIVE, "clean", crate::archives::pack_and_cut),
    ("remote-segment-missing", REMOTE, "clean", |node| node.remove(&segments(node, "bucket", "events")[0])),
    ("remote-segment-orphaned", REMOTE, "clean", |_| {}),
    ("not-checked", ARCHIVE, "clean", |node| node.remove("d1")),
];

#[test]
fn every_code_has_a_case_that_raises_it() {
    // A full disk takes a mount of its own: see host_checks.rs.
    let raised = Mutex::new(BTreeSet::from(["disk-full".to_owned()]));
    let raise = |(code, archive, state, deed): &Deed| {
        let node = Scratch::of(archive, state);
        deed(&node);
        let words = match *code {
            "release-unsupported" => "check --format json --kafka 3.9 .",
            "settings-conflict" => "check --format json --config server.properties",
            "archive-damaged" => "check --format json cut.tar",
            _ => "check --deep --format json .",
        };
        let report = if code.starts_with("file-") { node.run_unprivileged(words) } else { node.run(words) }.json();
        let found = codes(report["findings"].as_array().unwrap());
        assert!(found.contains(*code), "only {found:?}");
        raised.lock().unwrap().insert(code.to_string());
    };
    each(DEEDS, |deed| deed.0.to_owned(), raise);
    each(
        &cases::all(),
        |case| case.name.clone(),
        |case| {
            let found = codes(report_on(case)["findings"].as_array().unwrap());
            raised.lock().unwrap().extend(found);
        },
    );
    assert_eq!(Vec::from_iter(matching(&[]).difference(&raised.into_inner().unwrap())), [""; 0]);
}

#[test]
fn what_a_failing_broker_logged_leads_to_the_finding() {
    cases::each(|case| {
        let Some(log) = case.broker["log"].as_array().filter(|_| case.broker["outcome"] == "exits") else { return };
        let pasted: Vec<_> = log.iter().map(|line| line.as_str().unwrap().split('\0').next().unwrap()).collect();
        let (found, raised) = (matching(&pasted), codes(alarms(report_on(case))));
        assert!(!found.is_disjoint(&raised), "{pasted:?} leads to {found:?}, not to {raised:?}");
    });
}

#[test]
fn finds_a_code_or_some_words_and_refuses_the_rest() {
    assert_eq!(matching(&["torn-tail"]), BTreeSet::from(["torn-tail".to_owned()]));
    assert!(matching(&["lost+found"]).contains("foreign-folder"));
    assert!(explain(&["smaller than minimum record overhead"]).starts_with("error[batch-unreadable]\n"));
    assert_cmd::Command::new(env!("CARGO_BIN_EXE_kafsck")).args(["explain", "zebra"]).assert().code(2);
}

#[test]
fn the_manual_has_every_code() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/findings.md")).unwrap();
    assert!(page == explain(&["--format", "markdown"]), "run `kafsck explain --format markdown > docs/findings.md`");
}
