//! Files beyond anything real. Each gets a finding in 1 GiB of address space, and the rest is still checked.

use std::io::{Read, repeat};

use serde_json::Value;

use crate::cases::ARCHIVE;
use crate::support::{Scratch, alarms, batch, brief, row};

const SEGMENT: &str = "d2/empty-0/00000000000000000000.log";

#[track_caller]
fn check_capped(damage: impl FnOnce(&Scratch)) -> Value {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("d2/empty-0/leader-epoch-checkpoint", "0\n1\n0 0\n");
    damage(&node);
    let report = node.run_capped("check --deep --threads 2 --format json d1 d2").exits(1).json();
    assert_eq!(row(&report, "d2/nested-0")["records"], 60);
    assert!(node.run_capped("offsets --threads 2 d1 d2").status < 2);
    report
}

#[test]
fn batches_that_expand_to_gigabytes() {
    let frame = zstd::encode_all(repeat(0).take(64 << 20), 1).unwrap();
    let bombs: Vec<u8> = (0..200).flat_map(|offset| batch(offset, 4, 1, &frame.repeat(64))).collect();
    let report = check_capped(|node| node.write(SEGMENT, bombs));
    let found = alarms(&report);
    assert!(found[0]["message"].as_str().unwrap().contains("more than 256 MiB"), "{found:?}");
    assert_eq!(brief(&report)[..4], [(); 4].map(|()| format!("limit-exceeded {SEGMENT}")));
    assert_eq!(row(&report, "d2/empty-0")["batches"], 4, "the rest must not be expanded");
}

#[test]
fn small_files_of_ten_gibibytes() {
    let mut paths = [
        "d1/__cluster_metadata-0/quorum-state",
        "d2/.kafka_cleanshutdown",
        "d2/orders-2/00000000000000000353.snapshot",
        "d2/orders-2/leader-epoch-checkpoint",
        "d2/orders-2/partition.metadata",
        "d2/payments-0/00000000000000000000.txnindex",
        "d2/recovery-point-offset-checkpoint",
    ];
    paths.sort();
    let report = check_capped(|node| paths.iter().for_each(|path| node.resize(path, 10 << 30)));
    assert_eq!(brief(&report), paths.map(|path| format!("limit-exceeded {path}")));
    assert_eq!(report["forecast"]["outcome"], "unknown");
}

#[test]
fn text_that_would_take_gigabytes_once_parsed() {
    let (json, lines) = ("d1/__cluster_metadata-0/quorum-state", "d2/replication-offset-checkpoint");
    let report = check_capped(|node| {
        node.write(json, "[".to_owned() + &"0,".repeat(20 << 20));
        node.write(lines, "0\n5000000\n".to_owned() + &"a 0 0\n".repeat(5_000_000));
    });
    assert_eq!(brief(&report), [json, lines].map(|path| format!("limit-exceeded {path}")));
}

#[test]
fn counts_of_two_billion() {
    let (checkpoint, snapshot) = ("d2/log-start-offset-checkpoint", "d2/orders-2/00000000000000000353.snapshot");
    let report = check_capped(|node| {
        node.write(checkpoint, "0\n2000000000\ntrimmed 0 555\n");
        node.overwrite(snapshot, 6, &2_000_000_000u32.to_be_bytes());
    });
    assert_eq!(
        brief(&report),
        [format!("checkpoint-malformed {checkpoint}"), format!("producer-snapshot-unusable {snapshot}")]
    );
}

#[test]
fn a_sparse_segment_past_two_gibibytes_is_searched_without_reading_its_holes() {
    let damage = |node: &Scratch| {
        node.write(SEGMENT, batch(0, 0, 0, &[]));
        node.overwrite(SEGMENT, 20 << 30, &batch(5, 0, 0, &[]));
    };
    let report = check_capped(damage);
    assert_eq!(brief(&report), ["limit-exceeded", "batch-unreadable"].map(|code| format!("{code} {SEGMENT}")));
    assert_eq!((&row(&report, "d2/empty-0")["batches"], &report["forecast"]["outcome"]), (&2.into(), &"fails".into()));
    let node = Scratch::of(ARCHIVE, "clean");
    damage(&node);
    let said = node.run("check --verbose d2/empty-0").stderr;
    assert!(said.contains(" MiB on "), "{said}");
}

#[test]
fn a_region_full_of_plausible_headers() {
    let mut header = batch(0, 0, 1, &[]);
    header[8..12].copy_from_slice(&(3u32 << 20).to_be_bytes());
    let report = check_capped(|node| node.write(SEGMENT, header.repeat(100_000)));
    assert_eq!(brief(&report), [format!("limit-exceeded {SEGMENT}")]);
}

#[test]
fn ten_thousand_holes() {
    let holed = (0..=10_000).flat_map(|number| [vec![0; 512 * usize::from(number > 0)], batch(3 * number, 0, 0, &[])]);
    let report = check_capped(|node| node.write(SEGMENT, holed.flatten().collect::<Vec<_>>()));
    assert_eq!(brief(&report), [(); 4].map(|()| format!("batch-unreadable {SEGMENT}")));
    assert!(alarms(&report)[3]["message"].as_str().unwrap().contains("9,996 more faults"));
    assert_eq!(row(&report, "d2/empty-0")["batches"], 10_001);
}
