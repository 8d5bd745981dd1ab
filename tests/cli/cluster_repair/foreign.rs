//! Another partition's batches in the place of a short log's own.

use super::*;
use crate::support::{each, update_crc};

const GROUPS: &str = "__consumer_offsets-1";

/// A misdirected write of the first page of `orders-0`. The file keeps its size.
fn misdirect(cluster: &Scratch, node: &str, partition: &str) {
    let page = log(cluster, node, "orders-0");
    cluster.edit(&format!("{node}/d1/{partition}/{FIRST}"), |own| *own = page[..own.len()].to_vec());
}

#[test]
fn are_replaced_with_those_of_the_other_replicas() {
    let cases =
        [("diverged", "n1", Some(779)), ("diverged", "n1", None), ("clean", "n3", None), ("lagging", "n2", Some(100))];
    each(
        &cases,
        |case| format!("{case:?}"),
        |(state, node, flipped)| {
            let cluster = Scratch::of(CLUSTER, state);
            let complete = log(&cluster, node, GROUPS);
            misdirect(&cluster, node, GROUPS);
            flipped.iter().for_each(|at| cluster.edit(&format!("{node}/d1/{GROUPS}/{FIRST}"), |log| log[*at] ^= 1));
            assert_repaired(&cluster, ALL, || assert!(log(&cluster, node, GROUPS) == complete));
        },
    );
}

#[test]
fn shut_the_gate_though_their_node_was_repaired_alone() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let complete = log(&cluster, "n1", GROUPS);
    misdirect(&cluster, "n1", GROUPS);
    cluster.run("repair --apply n1").exits(0);
    save(&cluster, ALL);
    for paths in [ALL, "--deep n1 n2 n3", "n1 n2", "n1 ../n2.digest ../n3.digest", "../n1.digest ../n2.digest n3"] {
        let found = brief(&cluster.run(&format!("check --gate --format json {paths}")).exits(1).json());
        assert!(
            matches!(&found[..], [one] if one.starts_with("batch-unreadable") && one.contains("n1")),
            "{paths}: {found:?}"
        );
    }
    assert_repaired(&cluster, ALL, || assert!(log(&cluster, "n1", GROUPS) == complete));
}

#[test]
fn that_nothing_gives_away_make_the_replicas_diverge() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.edit(&format!("n1/d1/{GROUPS}/{FIRST}"), |log| {
        for batch in batch_ranges(log) {
            log[batch.end - 2] ^= 1;
            update_crc(&mut log[batch]);
        }
    });
    save(&cluster, "n2");
    for paths in [ALL, "n1 ../n2.digest"] {
        assert!(verdict(&cluster, paths).contains("have diverged in 1 partition"), "{}", verdict(&cluster, paths));
    }
    assert_eq!(cluster.json("repair --refetch n1 n2 n3")["plan"]["actions"], json!([]));
}

#[test]
fn are_not_taken_from_an_export() {
    let cluster = Scratch::of(CLUSTER, "clean");
    misdirect(&cluster, "n1", GROUPS);
    cluster.resize(&format!("n3/d1/{GROUPS}/{FIRST}"), 0);
    save(&cluster, "n1");
    cluster.run(&format!("export --out ../n1.export --partition {GROUPS} n1")).exits(0);
    let report = cluster.json("repair n3 ../n1.digest ../n1.export");
    assert!(reasons(&report).contains("may have another partition's batches"), "{}", reasons(&report));
    assert!(!report["plan"]["actions"].to_string().contains("Restore"));
}

#[test]
fn that_only_their_time_index_contradicts_are_not_copied_by_a_second_run_either() {
    let cluster = Scratch::of(CLUSTER, "clean");
    ["n2", "n3"].iter().for_each(|node| cluster.resize(&format!("{node}/d1/{GROUPS}/{FIRST}"), 0));
    cluster.edit(&format!("n1/d1/{GROUPS}/{FIRST}"), |log| {
        log.truncate(batch_ranges(log).pop().unwrap().start);
        for batch in batch_ranges(log) {
            log[batch.start + 39] ^= 0x80;
            update_crc(&mut log[batch]);
        }
    });
    let index = format!("n1/d1/{GROUPS}/{}", FIRST.replace("log", "timeindex"));
    cluster.edit(&index, |entries| entries[11] = 1);
    cluster.resize(&index.replace("timeindex", "index"), 0);
    for file in ["recovery-point-offset-checkpoint", "replication-offset-checkpoint"] {
        set_entry(&cluster, &format!("n1/d1/{file}"), "__consumer_offsets 1", 0);
    }
    cluster.list(&format!("n1/d1/{GROUPS}"), ".snapshot").iter().for_each(|it| cluster.remove(it));
    for run in 1..=2 {
        let refused = reasons(&cluster.json("repair --apply n1 n2 n3"));
        assert!(refused.contains(".timeindex contradicts them"), "run {run}: {refused}");
        assert!(log(&cluster, "n3", GROUPS).is_empty());
    }
}

#[test]
fn that_came_as_a_long_segment_with_its_indexes_are_replaced_and_never_copied() {
    for lost_on in [&[][..], &["n2"], &["n2", "n3"]] {
        let cluster = Scratch::of(CLUSTER, "clean");
        let (complete, foreign) = (log(&cluster, "n1", "orders-0"), cluster.read(&format!("n1/d1/orders-2/{FIRST}")));
        for file in ["log", "index", "timeindex"].map(|suffix| FIRST.replace("log", suffix)) {
            cluster.write(&format!("n1/d1/orders-0/{file}"), cluster.read(&format!("n1/d1/orders-2/{file}")));
        }
        lost_on.iter().for_each(|node| remove_segment(&cluster, node, "orders-0", 0));
        let survives = lost_on.len() < 2;
        cluster.run("repair --apply n1 n2 n3").exits(i32::from(!survives));
        assert!(ALL.split(' ').all(|node| (log(&cluster, node, "orders-0") == complete) == survives), "{lost_on:?}");
        assert!(!log(&cluster, "n2", "orders-0").starts_with(&foreign));
    }
}
