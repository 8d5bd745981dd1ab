//! Compacted logs of which no replica is complete, or whose keys are on another machine.

use std::collections::BTreeMap;

use super::*;

const NODES: [&str; 3] = ["n1", "n2", "n3"];
const DIGESTS: &str = "../n1.digest ../n2.digest ../n3.digest";

/// Each key's value, for a consumer that reads the log from its start.
fn table(cluster: &Scratch, node: &str) -> BTreeMap<String, Value> {
    let dumped = cluster.run(&format!("dump --committed --format json {node}/d1/accounts-0")).stdout;
    let rows = dumped.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut table: BTreeMap<_, _> = rows.map(|row| (row["key"].to_string(), row["value"].clone())).collect();
    table.retain(|_, value| !value.is_null());
    assert!(table.len() > 5);
    table
}

#[test]
fn replicas_that_have_each_lost_other_segments_restore_each_other() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let complete = table(&cluster, "n1");
    for (node, base_offset) in [("n1", 0), ("n2", 759), ("n3", 579)] {
        cluster.remove(&format!("{node}/d1/accounts-0/{base_offset:020}.log"));
    }
    assert_repaired(&cluster, ALL, || assert!(NODES.iter().all(|node| table(&cluster, node) == complete)));
}

/// The tombstone at offset 297 has not expired on node 1, so no later one has.
#[test]
fn a_replica_that_was_cleaned_less_fills_a_loss_where_no_tombstone_has_expired() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let complete = table(&cluster, "n1");
    cluster.overwrite("n1/d1/accounts-0/00000000000000000579.log", 0, &[0; 2000]);
    remove_segment(&cluster, "n2", "accounts-0", 579);
    assert_repaired(&cluster, ALL, || {
        assert!(["n1", "n2"].iter().all(|node| table(&cluster, node) == complete));
        assert_eq!(row(&cluster.json("check n1"), "n1/d1/accounts-0")["cleaner_offset"], Value::Null);
    });
}

/// No tombstone precedes either loss, so nothing shows whether later ones have expired.
#[test]
fn replicas_that_may_have_been_cleaned_differently_are_spliced_only_with_consent() {
    let differences: [fn(&Scratch); 3] = [
        |cluster| set_entry(cluster, "n2/d1/cleaner-offset-checkpoint", "accounts 0", 374),
        |cluster| cluster.remove("n1/d1/cleaner-offset-checkpoint"),
        |cluster| {
            let segment = "n2/d1/accounts-0/00000000000000000374";
            cluster.edit(&format!("{segment}.log"), |log| drop(log.drain(batch_ranges(log)[2].clone())));
            ["index", "timeindex"].iter().for_each(|suffix| cluster.remove(&format!("{segment}.{suffix}")));
        },
    ];
    let damaged = || {
        let cluster = Scratch::of(CLUSTER, "clean");
        forge::spoil(&cluster, "n1/d1/accounts-0/00000000000000000191.log", 0);
        cluster.overwrite(&format!("n2/d1/accounts-0/{FIRST}"), 0, &[0; 300]);
        cluster.overwrite("n1/d1/accounts-0/00000000000000000191.log", 0, &[0; 200]);
        cluster
    };
    assert!(damaged().run("repair n1 n2").stdout.contains("Restore offsets"));
    for (number, differ) in differences.iter().enumerate() {
        let cluster = damaged();
        differ(&cluster);
        let report = cluster.json("repair n1 n2");
        assert!(!report["plan"]["actions"].to_string().contains("Restore offsets"), "difference {number}");
        assert!(reasons(&report).contains("a tombstone had deleted may return"), "{number}: {}", reasons(&report));
        cluster.run("repair --apply --allow-data-loss n1 n2").exits(0);
        assert!(number == 2 || table(&cluster, "n1") == table(&cluster, "n3"), "difference {number}");
    }
}

#[test]
fn an_empty_replica_is_filled_from_salvaged_ones() {
    let cluster = Scratch::of(CLUSTER, "clean");
    ["n1", "n2"]
        .iter()
        .for_each(|node| forge::spoil(&cluster, &format!("{node}/d1/accounts-0/00000000000000000374.log"), 450));
    cluster.remove("n3/d1/accounts-0");
    cluster.run("repair --apply --allow-data-loss n1 n2 n3").exits(0);
    assert!(table(&cluster, "n3") == table(&cluster, "n1"));

    cluster.remove("n3/d1/accounts-0");
    let refused = reasons(&cluster.json("repair --allow-data-loss n1 n3"));
    assert!(refused.contains("a replica that was not given may have what it lacks"), "{refused}");
    assert_repaired(&cluster, ALL, || assert!(table(&cluster, "n3") == table(&cluster, "n1")));
}

/// Only node 1 has a cleaner offset, so the others' values may be some that its cleaner has rightly removed.
#[test]
fn digests_leave_a_gap_unknown_until_they_are_saved_with_each_other() {
    let lose_segment = |cluster: &Scratch| remove_segment(cluster, "n1", "accounts-0", 191);
    let drop_superseded_value = |cluster: &Scratch| {
        let (directory, key) =
            (|node| format!("{node}/d1/accounts-0"), |offset: i64| if offset == 6 { 3 } else { offset as u8 });
        for node in NODES {
            cluster
                .list(&directory(node), "")
                .iter()
                .filter(|it| it.contains("/0000"))
                .for_each(|it| cluster.remove(it));
            let batch = |offset| forge::batch(offset, 0, Writer::Broker, &[(Some(vec![key(offset)]), Some(vec![1]))]);
            for offsets in [0..4, 4..8, 8..9] {
                let path = format!("{}/{:020}.log", directory(node), offsets.start);
                cluster.write(&path, Vec::from_iter(offsets.filter(|it| (node, *it) != ("n1", 3)).flat_map(batch)));
            }
            cluster.write(&format!("{}/leader-epoch-checkpoint", directory(node)), "0\n1\n0 0\n");
            for file in ["recovery-point-offset-checkpoint", "replication-offset-checkpoint"] {
                set_entry(cluster, &format!("{node}/d1/{file}"), "accounts 0", 9);
            }
        }
        set_entry(cluster, "n1/d1/cleaner-offset-checkpoint", "accounts 0", 8);
    };
    for (is_lost, of_disks) in [(true, "DO NOT START"), (false, "OK")] {
        let cluster = Scratch::of(CLUSTER, "clean");
        if is_lost {
            lose_segment(&cluster)
        } else {
            drop_superseded_value(&cluster)
        }
        ["n2", "n3"].iter().for_each(|node| cluster.write(&format!("{node}/d1/cleaner-offset-checkpoint"), "0\n0\n"));
        save(&cluster, ALL);
        let assert_opens = |paths: &str, opening| {
            assert!(verdict(&cluster, paths).starts_with(opening), "{paths}: {}", verdict(&cluster, paths));
        };
        [ALL, "../n1.digest n2 n3"].iter().for_each(|paths| assert_opens(paths, of_disks));
        [DIGESTS, "n1 ../n2.digest ../n3.digest"].iter().for_each(|paths| assert_opens(paths, "UNKNOWN"));
        cluster.run(&format!("compare --save ../n2.digest n2 {DIGESTS}")).exits(0);
        [DIGESTS, "n1 ../n2.digest ../n3.digest"].iter().for_each(|paths| assert_opens(paths, of_disks));
    }
}

#[test]
fn a_lost_segment_shows_though_the_other_cleaners_have_joined_it_to_its_neighbours() {
    let cluster = Scratch::of(CLUSTER, "clean");
    for node in ["n1", "n2"] {
        let segments = cluster.list(&format!("{node}/d1/accounts-0"), ".log");
        let joined = Vec::from_iter(segments[..3].iter().flat_map(|path| cluster.read(path)));
        [0, 191, 374].iter().for_each(|base_offset| remove_segment(&cluster, node, "accounts-0", *base_offset));
        cluster.write(&segments[0], joined);
    }
    remove_segment(&cluster, "n3", "accounts-0", 191);
    save(&cluster, ALL);
    assert!(verdict(&cluster, ALL).starts_with("DO NOT START"), "{}", verdict(&cluster, ALL));
    assert!(verdict(&cluster, DIGESTS).starts_with("UNKNOWN"), "{}", verdict(&cluster, DIGESTS));
}
