//! `kafsck compare`, on the recorded three-node cluster.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, batch_ranges, fixture_json, fixture_path};

const CLUSTER: &str = "kafka-4.4.0-cluster";
const ORDERS: &str = "n1/d1/orders-1/00000000000000000000.log";
const ORDERS_TAIL: &str = "n1/d1/orders-1/00000000000000000260.log";
const PAYMENTS: &str = "n1/d1/payments-0/00000000000000000000.log";
const METADATA: &str = "__cluster_metadata-0";

fn rows(report: &Value) -> impl Iterator<Item = (String, &Value)> {
    let name = |row: &Value| format!("{}-{}", row["topic"].as_str().unwrap(), row["partition"]);
    report["partitions"].as_array().unwrap().iter().map(move |row| (name(row), row))
}

fn row(report: &Value, name: &str) -> Value {
    rows(report).find(|(found, _)| found == name).unwrap().1.clone()
}

fn replica<'a>(row: &'a Value, side: &str) -> &'a Value {
    row["copies"].as_array().unwrap().iter().find(|replica| replica["side"] == side).unwrap()
}

fn outcome(row: &Value) -> Value {
    json!([row["verdict"], row["first_difference"], row["first_difference_at_most"]])
}

/// Saves a digest beside each node, and gives the nodes' names with that suffix.
fn digests(scratch: &Scratch, nodes: &str) -> String {
    let save = |node| {
        scratch.run(&format!("compare --save {node}.digest {node}")).exits(0);
        format!("{node}.digest")
    };
    nodes.split(' ').map(save).collect::<Vec<_>>().join(" ")
}

/// One partition of `n1` and `n2`, from the disks and from digests.
fn both_ways(scratch: &Scratch, name: &str) -> [Value; 2] {
    ["n1 n2".to_owned(), digests(scratch, "n1 n2")].map(|sides| row(&scratch.json(&format!("compare {sides}")), name))
}

fn update_crc(batch: &mut [u8]) {
    let crc = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
}

/// Gives a batch another first timestamp, as if another leader had written it in the same epoch.
fn rewrite(scratch: &Scratch, segment: &str, number: usize) {
    scratch.edit(segment, |bytes| {
        let range = batch_ranges(bytes)[number].clone();
        bytes[range.start + 34] ^= 1;
        update_crc(&mut bytes[range]);
    });
}

fn moved(batch: &[u8], offset: i64) -> Vec<u8> {
    [&offset.to_be_bytes(), &batch[8..]].concat()
}

/// The empty batch with which salvage ends a gap, in the epoch of `like`.
fn empty_batch(like: &[u8], offset: i64) -> Vec<u8> {
    let mut batch = moved(&like[..61], offset);
    batch[8..12].copy_from_slice(&49i32.to_be_bytes());
    batch[21..].fill(0);
    batch[27..57].fill(0xff);
    update_crc(&mut batch);
    batch
}

#[test]
fn disks_and_digests_find_the_recorded_divergences() {
    for (state, truth) in fixture_json("replicas.json")[CLUSTER]["states"].as_object().unwrap() {
        let (scratch, wanted) = (Scratch::of(CLUSTER, state), truth["diverged"].as_object().unwrap());
        let stored = digests(&scratch, "n1 n2 n3");
        let before = scratch.tree();
        for sides in ["n1 n2 n3", &stored, "n1 n2.digest n3/d1,n3/meta"] {
            let report = scratch.run(&format!("compare {sides} --format json")).exits(wanted.len() as i32).json();
            assert_eq!(rows(&report).count(), 12);
            for (name, row) in rows(&report) {
                assert!(row["copies"].as_array().unwrap().iter().all(|replica| replica["intact"] == true), "{row}");
                assert!(sides != "n1 n2 n3" || row["unverified"] == json!([]), "{row}");
                assert_eq!(row["verdict"] == "diverged", wanted.contains_key(&name), "{row}");
                let Some(fork) = wanted.get(&name) else { continue };
                assert_eq!(outcome(row), json!(["diverged", fork["at"], fork["at"]]));
                let best: Vec<_> =
                    row["best"].as_array().unwrap().iter().map(|path| &path.as_str().unwrap()[..2]).collect();
                assert!(best.len() == 2 && !best.contains(&fork["loser"].as_str().unwrap()), "{row}");
            }
        }
        assert_eq!(scratch.tree(), before);
    }
}

#[test]
fn the_report_says_what_truncation_would_remove() {
    let scratch = Scratch::of(CLUSTER, "diverged");
    let wanted = "REPLICAS HAVE DIVERGED in 1 of 1 partition: 0 the same, 0 behind.

orders-0: diverged at offset 504
RANK  REPLICA         START  END  EPOCH   HW  STATE
   1  n2/d1/orders-0      0  557     10  557  best
   2  n1/d1/orders-0      0  532      9  504
  Only on n2/d1/orders-0: 53 records at offsets 504-556, 53 below its high watermark.
  Only on n1/d1/orders-0: 28 records at offsets 504-531, none below its high watermark.
";
    assert_eq!(scratch.run("compare n1/d1/orders-0 n2/d1/orders-0").exits(1).stdout, wanted);
}

#[test]
fn a_later_epoch_beats_a_longer_log() {
    let scratch = Scratch::of(CLUSTER, "diverged");
    let mut segments: Vec<_> =
        fs::read_dir(scratch.path("n2/d1/orders-0")).unwrap().map(|entry| entry.unwrap().path()).collect();
    segments.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    segments.sort();
    let base_offset = |batch: &[u8]| i64::from_be_bytes(batch[..8].try_into().unwrap());
    for path in segments {
        let bytes = fs::read(&path).unwrap();
        match batch_ranges(&bytes).into_iter().find(|range| base_offset(&bytes[range.start..]) > 504) {
            Some(range) if range.start == 0 => fs::remove_file(path).unwrap(),
            Some(range) => fs::write(path, &bytes[..range.start]).unwrap(),
            None => {}
        }
    }
    let row = row(&scratch.json("compare n1 n2"), "orders-0");
    assert!(replica(&row, "n2")["end_offset"].as_i64() < replica(&row, "n1")["end_offset"].as_i64());
    assert_eq!(row["best"], json!(["n2/d1/orders-0"]));
}

#[test]
fn other_contents_in_one_epoch_are_exact_on_disk_and_a_range_in_digests() {
    let scratch = Scratch::of(CLUSTER, "clean");
    rewrite(&scratch, ORDERS, 5);
    let [local, stored] = both_ways(&scratch, "orders-1");
    assert_eq!(outcome(&local), json!(["diverged", 46, 46]));
    let [earliest, latest] = ["first_difference", "first_difference_at_most"].map(|key| stored[key].as_i64().unwrap());
    assert!(stored["verdict"] == "diverged" && earliest <= 46 && (47..100).contains(&latest), "{stored}");
}

#[test]
fn other_contents_among_compacted_batches_are_found_or_called_unverified() {
    let scratch = Scratch::of(CLUSTER, "clean");
    let segment = "n1/d1/accounts-0/00000000000000000000.log";
    scratch.edit(segment, |bytes| {
        let first = batch_ranges(bytes)[0].clone();
        bytes[50] ^= 1;
        bytes[22] &= !0x20;
        update_crc(&mut bytes[first]);
    });
    let offset = i64::from_be_bytes(scratch.read(segment)[..8].try_into().unwrap());
    let [local, stored] = both_ways(&scratch, "accounts-0");
    assert_eq!(outcome(&local), json!(["diverged", offset, offset]));
    assert!(stored["verdict"] == "same" && stored["unverified"][0][0].as_i64().unwrap() <= offset, "{stored}");
}

#[test]
fn a_hole_is_damage_and_the_intact_replica_is_best() {
    let scratch = Scratch::of(CLUSTER, "clean");
    scratch.overwrite(ORDERS, 2200, &[0; 700]);
    for row in both_ways(&scratch, "orders-1") {
        let [best, damaged] = [0, 1].map(|place| &row["copies"][place]);
        assert_eq!((&row["verdict"], &best["intact"], &damaged["rank"]), (&json!("same"), &json!(true), &json!(2)));
        assert_eq!(damaged["lost"], json!([{"offsets": [34, 49], "cause": "damaged"}]));
        assert_eq!((&best["unique_offsets"], &best["unique_records"]), (&json!([[34, 49]]), &json!(16)));
    }
    assert!(scratch.run("compare n1 n2").exits(0).stdout.contains("n1 lacks offsets 34-49 (damaged)."));
    rewrite(&scratch, ORDERS_TAIL, 1);
    assert_eq!(outcome(&both_ways(&scratch, "orders-1")[0]), json!(["diverged", 273, 273]));
}

#[test]
fn a_cut_tail_is_damage_only_if_it_was_flushed_or_committed() {
    let scratch = Scratch::of(CLUSTER, "clean");
    scratch.resize(ORDERS_TAIL, 3700);
    let cut = || {
        let row = row(&scratch.json("compare n1 n2"), "orders-1");
        assert_eq!(outcome(&row), json!(["behind", 320, 320]));
        replica(&row, "n1")["lost"].clone()
    };
    assert_eq!(cut(), json!([{"offsets": [320, 331], "cause": "damaged"}]));
    scratch.write("n1/d1/recovery-point-offset-checkpoint", "0\n1\norders 1 300\n");
    scratch.remove("n1/d1/orders-1/00000000000000000332.snapshot");
    scratch.remove("n1/d1/.kafka_cleanshutdown");
    // A crash tore the tail, but the high watermark shows that its records were committed.
    assert_eq!(cut(), json!([{"offsets": [320, 331], "cause": "missing"}]));
    scratch.remove("n1/d1/replication-offset-checkpoint");
    assert_eq!(cut(), json!([]));
}

#[test]
fn what_salvage_wrote_is_damage() {
    // Offsets 13-20 and 22-24 are data, and 21 is a marker.
    type Replacement = fn(&[u8]) -> Vec<u8>;
    let cases: [(Replacement, Value); 5] = [
        (
            |marker| [empty_batch(marker, 23), moved(marker, 24)].concat(),
            json!([{"offsets": [13, 23], "cause": "salvaged"}]),
        ),
        (|marker| empty_batch(marker, 24), json!([{"offsets": [13, 24], "cause": "salvaged"}])),
        (
            |marker| [moved(marker, 23), empty_batch(marker, 24)].concat(),
            json!([{"offsets": [13, 24], "cause": "salvaged"}]),
        ),
        (
            |marker| [moved(marker, 13), empty_batch(marker, 24)].concat(),
            json!([{"offsets": [14, 24], "cause": "salvaged"}]),
        ),
        (|marker| moved(marker, 24), json!([{"offsets": [13, 23], "cause": "missing"}])),
    ];
    for (replacement, lost) in cases {
        let scratch = Scratch::of(CLUSTER, "clean");
        scratch.edit(PAYMENTS, |bytes| drop(bytes.splice(929..1734, replacement(&bytes[1428..1506]))));
        scratch.remove(&PAYMENTS.replace(".log", ".index"));
        for row in both_ways(&scratch, "payments-0") {
            assert_eq!((&row["verdict"], &row["copies"][1]["lost"]), (&json!("same"), &lost), "{row}");
        }
    }
}

#[test]
fn a_real_salvage_is_never_divergence() {
    for (segment, hole) in
        [(PAYMENTS, 1000..1600), (PAYMENTS, 400..620), (ORDERS, 2200..2900), (ORDERS_TAIL, 3700..4000)]
    {
        let scratch = Scratch::of(CLUSTER, "clean");
        let dumped = scratch.run(&format!("dump --format json {PAYMENTS}")).stdout;
        let batches = dumped.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let producers: BTreeSet<_> = batches.filter_map(|batch| batch["producer_id"].as_i64()).collect();
        let outcomes: String = producers.iter().map(|id| format!(" --outcome {id}=abort")).collect();
        scratch.overwrite(segment, hole.start, &vec![0; hole.len()]);
        let journal = scratch.outside("journal");
        scratch.run(&format!("repair --apply --allow-data-loss --last-copy --journal {journal}{outcomes} n1")).exits(0);
        for row in both_ways(&scratch, segment.split('/').nth(2).unwrap()) {
            assert_ne!(row["verdict"], "diverged", "{row}");
            assert_eq!(
                (&row["copies"][1]["rank"], &row["copies"][1]["lost"][0]["cause"]),
                (&json!(2), &json!("salvaged"))
            );
        }
    }
}

#[test]
fn a_marker_counts_by_its_outcome() {
    let scratch = Scratch::of(CLUSTER, "clean");
    rewrite(&scratch, PAYMENTS, 5);
    assert_eq!(both_ways(&scratch, "payments-0")[0]["verdict"], "same");
    scratch.edit(PAYMENTS, |bytes| {
        bytes[1428 + 69] ^= 1;
        update_crc(&mut bytes[1428..1506]);
    });
    assert_eq!(outcome(&both_ways(&scratch, "payments-0")[0]), json!(["diverged", 21, 21]));
}

#[test]
fn retention_is_not_a_difference() {
    let scratch = Scratch::of(CLUSTER, "clean");
    scratch.remove(ORDERS);
    // Retention would have trimmed the epoch file too, so `check` reports a loss, and `compare` agrees.
    let before = row(&scratch.json("compare n1 n2"), "orders-1");
    assert_eq!(replica(&before, "n1")["lost"], json!([{"offsets": [0, 259], "cause": "missing"}]));
    scratch.remove("n1/d1/orders-1/leader-epoch-checkpoint");
    for _ in ["one segment is gone", "every batch is gone"] {
        for row in both_ways(&scratch, "orders-1") {
            assert_eq!((&row["verdict"], row["best"].as_array().unwrap().len()), (&json!("same"), 2), "{row}");
            assert_eq!((&row["copies"][1]["unique_records"], &row["unverified"]), (&json!(0), &json!([])), "{row}");
        }
        let _ = fs::remove_file(scratch.path(ORDERS_TAIL));
        scratch.write("n1/d1/orders-1/00000000000000000332.log", "");
    }
}

#[test]
fn an_unreadable_segment_is_not_called_intact() {
    let scratch = Scratch::of(CLUSTER, "clean");
    scratch.remove(ORDERS);
    fs::create_dir(scratch.path(ORDERS)).unwrap();
    let row = row(&scratch.json("compare n1 n2"), "orders-1");
    assert_eq!(replica(&row, "n1")["lost"], json!([{"offsets": [0, 259], "cause": "unread"}]));
}

#[test]
fn a_topic_of_the_same_name_is_another_partition() {
    let scratch = Scratch::of(CLUSTER, "clean");
    scratch.write("n1/d1/orders-1/partition.metadata", "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAZA");
    let report = scratch.json("compare --topic orders-1 n1 n2 n3");
    assert_eq!(row(&report, "orders-1")["best"], json!(["n2/d1/orders-1", "n3/d1/orders-1"]));
    assert_eq!(report["unmatched"][0]["other_topic_of_this_name"], true);
    assert!(scratch.run("compare n1/d1/orders-1 n2/d1/orders-1").exits(2).stderr.contains("topic ids differ"));
}

#[test]
fn only_voters_rank_and_snapshots_count() {
    let scratch = Scratch::of(CLUSTER, "lagging");
    let best = || {
        both_ways(&scratch, METADATA)
            .map(|row| json!([row["best"].as_array().unwrap().len(), row["copies"][0]["end_offset"]]))
    };
    assert_eq!(best(), [json!([2, 777]), json!([2, 777])]);

    // As after fetching a snapshot that lies beyond the log's end.
    let directory = scratch.path("n1/meta").join(METADATA);
    let snapshot = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
    let snapshot = snapshot.filter(|path| path.extension().is_some_and(|extension| extension == "checkpoint")).max();
    fs::copy(snapshot.unwrap(), directory.join("00000000000000000900-0000000002.checkpoint")).unwrap();
    assert_eq!(best(), [json!([1, 900]), json!([1, 900])]);

    // A voter with a new disk is an observer.
    scratch.edit("n1/meta/meta.properties", |bytes| bytes.extend(b"\ndirectory.id=AAAAAAAAAAAAAAAAAAAAZA\n"));
    assert_eq!(best(), [json!([1, 777]), json!([1, 777])]);
    assert!(scratch.run("compare n1 n2").stdout.contains("not compared: 1, 3. They may have committed records"));
}

#[test]
fn a_version_1_digest_opens_and_its_hashes_still_match() {
    let scratch = Scratch::of(CLUSTER, "diverged");
    fs::copy(fixture_path("version-1.digest"), scratch.path("old")).unwrap();
    let report = scratch.json("compare old n1");
    assert_eq!(rows(&report).filter(|(_, row)| row["verdict"] == "same" && row["unverified"] == json!([])).count(), 12);
    assert_eq!(outcome(&row(&scratch.json("compare old n2"), "orders-0")), json!(["diverged", 504, 504]));
}

#[test]
fn a_long_log_has_a_small_digest_and_is_read_again_in_parts() {
    const BATCHES: i64 = 140_000;
    let scratch = Scratch::of(CLUSTER, "clean");
    let batch = scratch.read(ORDERS)[505..620].to_vec();
    // Compaction took every odd offset from n1, so no hash matches, and everything must be read again.
    for (node, step) in [("n1", 2), ("n2", 1)] {
        let offsets = (0..BATCHES).step_by(step);
        let directory = format!("{node}/d1/__consumer_offsets-9");
        fs::create_dir(scratch.path(&directory)).unwrap();
        scratch.write(
            &format!("{directory}/{:020}.log", 0),
            offsets.map(|offset| moved(&batch, offset)).collect::<Vec<_>>().concat(),
        );
    }
    rewrite(&scratch, &format!("n1/d1/__consumer_offsets-9/{:020}.log", 0), 69_990);
    assert_eq!(
        outcome(&row(&scratch.json("compare n2 n1"), "__consumer_offsets-9")),
        json!(["diverged", 139_980, 139_980])
    );
    let saved = scratch.json("compare --save long n2/d1/__consumer_offsets-9");
    assert!(saved["size_bytes"].as_u64().unwrap() < 1000, "{saved}");
}

#[test]
fn a_bad_digest_is_refused() {
    let scratch = Scratch::of(CLUSTER, "diverged");
    let good = fs::read(fixture_path("version-1.digest")).unwrap();
    let refusal = |bytes: &[u8]| {
        scratch.write("bad", bytes);
        scratch.run("compare bad n2").exits(2).stderr
    };
    let with_new_crc = |at: usize, byte: u8| {
        let mut covered = good[..good.len() - 4].to_vec();
        covered[at] = byte;
        [&covered[..], &crc_fast::crc32_iscsi(&covered).to_be_bytes()].concat()
    };
    for at in [15, 200, good.len() - 1] {
        assert!(refusal(&[&good[..at], &[!good[at]], &good[at + 1..]].concat()).contains("bad: the digest is damaged"));
        assert!(refusal(&good[..at]).contains("bad: the digest is damaged"));
    }
    assert!(refusal(&with_new_crc(15, 4)).contains("of version 4"));
    assert!(
        refusal(&with_new_crc(good.windows(6).position(|name| name == b"orders").unwrap(), b'/')).contains("a path")
    );
    let countless = [&good[..16], &[0, 0, 0xfe, 0xff, 0xff, 0xff, 0x0f]].concat();
    assert!(
        refusal(&[&countless[..], &crc_fast::crc32_iscsi(&countless).to_be_bytes()].concat()).contains("lists more")
    );
    assert!(refusal(b"").contains("it is not a digest"));
    scratch.resize("bad", 10 << 30);
    assert!(scratch.run("compare bad n2").exits(2).stderr.contains("may have 128 MiB"));
}

#[test]
fn save_replaces_only_digests() {
    let scratch = Scratch::of(CLUSTER, "clean");
    std::os::unix::fs::symlink("nowhere", scratch.path("link")).unwrap();
    let before = scratch.tree();
    for file in [ORDERS, "n1/d1/meta.properties", "n2", "link"] {
        assert!(scratch.run(&format!("compare --save {file} n1")).exits(2).stderr.contains("is not a digest"));
    }
    assert_eq!(scratch.tree(), before);
    for (node, id) in [("n1", 1), ("n2", 2)] {
        scratch.run(&format!("compare --save saved {node}")).exits(0);
        assert_eq!(
            scratch.json("compare saved n3")["sides"][0],
            json!({"side": "saved", "node_id": id, "digest": true})
        );
    }
}

#[test]
fn a_comparison_that_would_prove_nothing_is_refused() {
    let scratch = Scratch::of(CLUSTER, "clean");
    let other = Scratch::of("kafka-4.4.0-state", "clean");
    for (words, cause) in [
        ("n1", "two nodes or more"),
        ("n1 ./n1/d1/orders-0", "compared with itself"),
        ("n1/d1/orders-0 n2/d1/orders-1", "no partition has two replicas"),
        ("--topic none n1 n2", "--topic matches nothing"),
        ("--save both n1 n2", "takes one node"),
        (&format!("n1 {}", other.root.display()), "is of cluster"),
    ] {
        assert!(scratch.run(&format!("compare {words}")).exits(2).stderr.contains(cause), "{words}");
    }
}
