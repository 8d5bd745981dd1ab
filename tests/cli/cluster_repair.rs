//! `repair` over the nodes of one cluster, and `--from-replica` for a replica that is behind.

mod compacted;
mod foreign;
mod metadata;
mod tiered;

use serde_json::{Value, json};

use crate::forge::{self, Writer};
use crate::support::{Scratch, alarms, batch_ranges, brief, row};

const CLUSTER: &str = "kafka-4.4.0-cluster";
const ALL: &str = "n1 n2 n3";
const FIRST: &str = "00000000000000000000.log";
const SNAPSHOT: &str = "meta/__cluster_metadata-0/00000000000000000629-0000000001.checkpoint";

/// All the bytes of a replica's segments.
fn log(cluster: &Scratch, node: &str, partition: &str) -> Vec<u8> {
    cluster.list(&format!("{node}/d1/{partition}"), ".log").iter().flat_map(|path| cluster.read(path)).collect()
}

fn last_segment(cluster: &Scratch, node: &str, partition: &str) -> String {
    cluster.list(&format!("{node}/d1/{partition}"), ".log").pop().unwrap()
}

fn destroy(cluster: &Scratch, node: &str, partition: &str, positions: std::ops::Range<usize>) {
    cluster.edit(&format!("{node}/d1/{partition}/{FIRST}"), |log| log[positions].fill(b'x'));
}

fn set_entry(cluster: &Scratch, file: &str, key: &str, offset: i64) {
    let text = String::from_utf8(cluster.read(file)).unwrap();
    let line = |line: &str| if line.starts_with(key) { format!("{key} {offset}\n") } else { format!("{line}\n") };
    cluster.write(file, text.lines().map(line).collect::<String>());
}

/// The arguments that name all the nodes, with settings that let any replica be elected.
fn with_unclean_elections(cluster: &Scratch) -> &'static str {
    let settings = |node: i32| {
        format!(
            "node.id={node}\nlog.dirs=n{node}/d1\nmetadata.log.dir=n{node}/meta\nunclean.leader.election.enable=true\n"
        )
    };
    (1..=3).for_each(|node| cluster.write(&format!("{node}.properties"), settings(node)));
    "--config 1.properties --config 2.properties --config 3.properties"
}

fn reasons(report: &Value) -> String {
    report["plan"]["untouched"].as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap()).collect()
}

fn save(cluster: &Scratch, nodes: &str) {
    nodes.split(' ').for_each(|node| drop(cluster.run(&format!("compare --save ../{node}.digest {node}")).exits(0)));
}

fn verdict(cluster: &Scratch, paths: &str) -> String {
    cluster.json(&format!("check {paths}"))["verdict"].as_str().unwrap().to_owned()
}

/// The plan changes nothing, the repair loses nothing and leaves no fault, a second one has nothing to do, and the
/// undo puts every byte back. `verify` sees the repaired cluster.
#[track_caller]
fn assert_repaired(cluster: &Scratch, arguments: &str, verify: impl Fn()) {
    let (damaged, journal) = (cluster.tree(), cluster.outside("journal"));
    let plan = cluster.json(&format!("repair {arguments}"));
    assert!(cluster.tree() == damaged);
    assert_eq!(reasons(&plan), "");
    assert!(
        plan["plan"]["actions"].as_array().unwrap().iter().all(|it| it["lost"].is_null()),
        "{:#}",
        plan["plan"]["actions"]
    );
    let report = cluster.json(&format!("repair --apply --deep --journal {journal} {arguments}"));
    assert_eq!(alarms(&report), [""; 0]);
    assert_eq!(cluster.json(&format!("repair {arguments}"))["plan"]["files"], json!([]));
    verify();
    cluster.run(&format!("undo {journal}")).exits(0);
    assert!(cluster.tree() == damaged);
}

#[test]
fn an_undamaged_cluster_needs_no_plan() {
    for state in ["clean", "lagging", "diverged"] {
        let plan = &Scratch::of(CLUSTER, state).json("repair n1 n2 n3")["plan"];
        assert_eq!((&plan["actions"], &plan["untouched"]), (&json!([]), &json!([])), "{state}");
    }
}

#[test]
fn replicas_with_holes_in_different_places_restore_each_other_even_under_refetch() {
    for flags in ["", "--refetch ", "--allow-data-loss --last-copy "] {
        let cluster = Scratch::of(CLUSTER, "clean");
        let (complete, epoch) = (log(&cluster, "n1", "orders-0"), cluster.read("n3/d1/.kafka_cleanshutdown"));
        for (node, position) in [("n1", 1000), ("n2", 3000), ("n3", 6000)] {
            destroy(&cluster, node, "orders-0", position..position + 100);
        }
        assert_repaired(&cluster, &format!("{flags}{ALL}"), || {
            assert!(["n1", "n2", "n3"].iter().all(|node| log(&cluster, node, "orders-0") == complete));
            assert_eq!(cluster.read("n3/d1/.kafka_cleanshutdown"), epoch);
        });
    }
}

#[test]
fn one_hole_is_filled_from_two_replicas() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let complete = log(&cluster, "n1", "payments-0");
    for (node, positions) in [("n1", 1000..8000), ("n2", 500..3000), ("n3", 5000..9000)] {
        destroy(&cluster, node, "payments-0", positions);
    }
    let said = cluster.run("repair n1 n2 n3").stdout;
    assert!(said.contains("from n2/d1/payments-0") && said.contains("from n3/d1/payments-0"), "{said}");
    assert_repaired(&cluster, ALL, || {
        assert!(["n1", "n2", "n3"].iter().all(|it| log(&cluster, it, "payments-0") == complete))
    });
}

#[test]
fn a_source_is_corrected_before_it_is_copied() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let complete = log(&cluster, "n1", "orders-0");
    ["n1", "n2"].iter().for_each(|node| destroy(&cluster, node, "orders-0", 2000..4000));
    cluster.edit(&format!("n3/d1/orders-0/{FIRST}"), |log| log[3000] ^= 4);
    assert_repaired(&cluster, ALL, || assert!(log(&cluster, "n1", "orders-0") == complete));
}

#[test]
fn after_a_power_cut_each_electable_replica_gets_the_longest_tail() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let cuts = [("n1", "orders-0"), ("n2", "orders-1"), ("n1", "payments-0"), ("n2", "accounts-0")];
    let complete = cuts.map(|(node, partition)| log(&cluster, node, partition));
    let lagging = log(&cluster, "n3", "orders-0");
    for (node, partition) in cuts {
        cluster.edit(&last_segment(&cluster, node, partition), |log| log.truncate(log.len() / 3));
    }
    cluster.write("n2/d1/replication-offset-checkpoint", [0; 200]);
    cluster.run("check --gate n1 n2 n3").exits(1);
    assert_repaired(&cluster, ALL, || {
        assert!(cuts.map(|(node, partition)| log(&cluster, node, partition)) == complete);
        assert!(log(&cluster, "n3", "orders-0") == lagging, "a follower that is out of sync fetches for itself");
        let report = cluster.run("check --deep --gate --format json n1 n2 n3").exits(0).json();
        assert_eq!(row(&report, "n2/d1/orders-2")["high_watermark"], row(&report, "n1/d1/orders-2")["high_watermark"]);
    });
}

#[test]
fn a_tail_that_left_no_trace_is_restored_too() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let complete = log(&cluster, "n1", "orders-0");
    for suffix in [".log", ".index", ".timeindex", ".snapshot"] {
        cluster
            .list("n2/d1/orders-0", suffix)
            .iter()
            .filter(|it| !it.contains(&FIRST[..20]))
            .for_each(|it| cluster.remove(it));
    }
    cluster.write("n2/d1/orders-0/leader-epoch-checkpoint", "0\n1\n0 0\n");
    let first_batch = batch_ranges(&complete)[0].clone();
    cluster.resize(&format!("n2/d1/orders-0/{FIRST}"), first_batch.end as u64);
    for file in ["recovery-point-offset-checkpoint", "replication-offset-checkpoint"] {
        set_entry(&cluster, &format!("n2/d1/{file}"), "orders 0", 0);
    }
    assert_repaired(&cluster, ALL, || {
        assert!(log(&cluster, "n2", "orders-0") == complete);
        assert_eq!(cluster.list("n2/d1/orders-0", ".log").len(), cluster.list("n1/d1/orders-0", ".log").len());
    });
}

#[test]
fn a_fix_that_lets_a_short_replica_be_elected_is_refused() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    cluster.edit(&last_segment(&cluster, "n2", "orders-0"), |log| log.truncate(batch_ranges(log)[0].end));
    cluster.write("n2/d1/replication-offset-checkpoint", [0; 200]);
    let before = cluster.tree();
    let report = cluster.json("repair --apply --only checkpoint-malformed n1 n2 n3");
    assert!(reasons(&report).contains("if it elects broker 2"), "{}", reasons(&report));
    assert!(cluster.tree() == before);
}

#[test]
fn a_lost_partition_directory_is_restored() {
    for partition in ["payments-0", "accounts-0"] {
        let cluster = Scratch::of(CLUSTER, "clean");
        cluster.remove(&format!("n3/d1/{partition}"));
        assert_repaired(&cluster, ALL, || {
            assert!(log(&cluster, "n3", partition) == log(&cluster, "n1", partition));
            let file = |node| cluster.read(&format!("{node}/d1/{partition}/partition.metadata"));
            assert_eq!(file("n3").trim_ascii(), file("n1").trim_ascii());
        });
    }
}

#[test]
fn compacted_replicas_that_are_all_damaged_are_spliced_where_they_were_cleaned_alike() {
    let cluster = Scratch::of(CLUSTER, "clean");
    // Each cleaner has written its own delete horizons, so the bytes differ.
    let records = |node: &str| -> Vec<_> {
        let dumped = cluster.run(&format!("dump --records --format json {node}/d1/accounts-0")).stdout;
        let rows = dumped.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        rows.filter(|row| row["kind"] == "record")
            .map(|row| ["offset", "key", "value"].map(|it| row[it].clone()))
            .collect()
    };
    let complete = records("n1");
    for (node, segment, position) in [("n1", 191, 300), ("n2", 374, 1000), ("n3", 374, 3000)] {
        cluster.overwrite(&format!("{node}/d1/accounts-0/{segment:020}.log"), position, &[0; 700]);
    }
    assert_repaired(&cluster, ALL, || assert!(["n1", "n2", "n3"].iter().all(|node| records(node) == complete)));
}

#[test]
fn what_no_replica_has_needs_consent_and_costs_no_more_than_that() {
    let cluster = Scratch::of(CLUSTER, "clean");
    for (node, positions) in [("n1", 1000..5000), ("n2", 4000..8000), ("n3", 4200..4800)] {
        destroy(&cluster, node, "orders-0", positions);
    }
    let records = |node: &str| {
        cluster.run(&format!("dump --records --format json {node}/d1/orders-0")).stdout.matches("\"record\"").count()
    };
    let (most, logs) = (records("n3"), ["n1", "n2", "n3"].map(|node| log(&cluster, node, "orders-0")));
    let refused = reasons(&cluster.json("repair --apply --refetch n1 n2 n3"));
    assert!(refused.contains("nothing to fetch from") && refused.contains("add --allow-data-loss"), "{refused}");
    assert!(["n1", "n2", "n3"].map(|node| log(&cluster, node, "orders-0")) == logs);
    cluster.run("repair --apply --allow-data-loss n1 n2 n3").exits(0);
    assert!(["n1", "n2"].iter().all(|node| log(&cluster, node, "orders-0") == log(&cluster, "n3", "orders-0")));
    assert_eq!(records("n1"), most);
}

#[test]
fn a_replica_that_was_salvaged_alone_gets_its_records_back() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let complete = log(&cluster, "n1", "orders-0");
    for (node, position) in [("n1", 1000), ("n2", 5000), ("n3", 9000)] {
        destroy(&cluster, node, "orders-0", position..position + 2000);
        cluster.run(&format!("repair --apply --allow-data-loss --last-copy {node}")).exits(0);
    }
    assert_repaired(&cluster, ALL, || {
        assert!(["n1", "n2", "n3"].iter().all(|it| log(&cluster, it, "orders-0") == complete))
    });
}

#[test]
fn of_two_committed_histories_neither_is_chosen() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    set_entry(&cluster, "n1/d1/replication-offset-checkpoint", "orders 0", 532);
    let before = cluster.tree();
    let said =
        reasons(&cluster.run("repair --apply --refetch --allow-data-loss --format json n1 n2 n3").exits(1).json());
    assert!(said.contains("Neither is chosen") && cluster.tree() == before, "{said}");
    let exported =
        said.split('`').filter_map(|it| it.strip_prefix("kafsck ")).map(|it| cluster.run(it).exits(0).stdout);
    let counts: Vec<_> = exported.map(|records| records.matches("\"record\"").count()).collect();
    assert_eq!(counts, [53, 28]);
}

#[test]
fn refetch_truncates_where_the_leader_may_be_a_broker_that_was_not_given() {
    let cluster = Scratch::of(CLUSTER, "clean");
    ["n1", "n2"].iter().for_each(|node| destroy(&cluster, node, "orders-0", 5000..6000));
    let plan = cluster.json("repair --refetch n1 n2");
    let actions = plan["plan"]["actions"].as_array().unwrap();
    assert_eq!(actions.iter().filter(|action| action["grade"] == "refetch").count(), 2, "{}", reasons(&plan));
}

#[test]
fn a_metadata_snapshot_and_a_hole_in_the_metadata_log_come_from_a_peer() {
    for arguments in [ALL, "--from-replica n2 n1"] {
        let cluster = Scratch::of(CLUSTER, "clean");
        let segment = "n1/meta/__cluster_metadata-0/00000000000000000587.log";
        let complete = cluster.read(segment);
        cluster.remove(&format!("n1/{SNAPSHOT}"));
        cluster.overwrite(segment, 5000, &[0; 512]);
        assert_repaired(&cluster, arguments, || {
            let theirs = SNAPSHOT.replace("629", "632");
            assert!(cluster.read(&format!("n1/{theirs}")) == cluster.read(&format!("n2/{theirs}")));
            assert!(cluster.read(segment) == complete);
        });
    }
}

#[test]
fn a_snapshot_of_another_cluster_is_refused() {
    let (cluster, other) = (Scratch::of(CLUSTER, "clean"), Scratch::of("kafka-4.4.0", "clean"));
    cluster.write(&format!("n1/{SNAPSHOT}"), [0; 100]);
    let report = cluster.json(&format!("repair --from-replica {} n1", other.root.display()));
    assert_eq!(report["plan"]["actions"], json!([]), "{}", reasons(&report));
    assert!(reasons(&report).contains("__cluster_metadata-0"), "{}", reasons(&report));
}

#[test]
fn from_replica_extends_a_replica_that_is_behind_and_only_reads_its_source() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let diverged = log(&cluster, "n3", "__transaction_state-1");
    assert_repaired(&cluster, "--from-replica n1 n3", || {
        assert!(["orders-0", "payments-0"].iter().all(|it| log(&cluster, "n3", it) == log(&cluster, "n1", it)));
        assert!(log(&cluster, "n3", "__transaction_state-1") == diverged);
        let report = cluster.json("check n3");
        let end = row(&report, "n3/d1/payments-0")["log_end_offset"].as_i64().unwrap();
        assert!(cluster.path(&format!("n3/d1/payments-0/{end:020}.snapshot")).exists());
    });
    let files = cluster.json("repair --from-replica n1 n3")["plan"]["files"].clone();
    assert!(files.as_array().unwrap().iter().all(|file| file["path"].as_str().unwrap().starts_with("n3/")));
}

#[test]
fn nothing_is_written_while_any_node_is_locked() {
    let cluster = Scratch::of(CLUSTER, "clean");
    destroy(&cluster, "n1", "orders-0", 1000..2000);
    let (lock, damaged) = (cluster.open("n3/meta/.lock"), log(&cluster, "n1", "orders-0"));
    rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive).unwrap();
    assert!(cluster.run("repair --apply n1 n2 n3").exits(2).stderr.contains("n3/meta"));
    assert!(log(&cluster, "n1", "orders-0") == damaged && cluster.list("n1/d1", ".journal").is_empty());
}

#[test]
fn batches_of_another_log_before_the_damage_are_replaced_too() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let complete = log(&cluster, "n1", "payments-0");
    cluster.overwrite(&format!("n2/d1/payments-0/{FIRST}"), 0, &log(&cluster, "n2", "orders-1")[..1500]);
    assert_repaired(&cluster, ALL, || assert!(log(&cluster, "n2", "payments-0") == complete));
}

#[test]
fn a_first_segment_that_was_lost_with_the_epoch_file_comes_back() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let complete = log(&cluster, "n2", "orders-0");
    cluster.list("n1/d1/orders-0", "").iter().filter(|it| it.contains(&FIRST[..20])).for_each(|it| cluster.remove(it));
    cluster.remove("n1/d1/orders-0/leader-epoch-checkpoint");
    assert_repaired(&cluster, ALL, || assert!(log(&cluster, "n1", "orders-0") == complete));
}

#[test]
fn segments_that_cannot_be_put_in_order_are_replaced_with_consent() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let complete = log(&cluster, "n1", "orders-1");
    cluster.overwrite(&last_segment(&cluster, "n3", "orders-1"), 0, &log(&cluster, "n3", "payments-0")[..4096]);
    let refused = reasons(&cluster.json("repair n1 n2 n3"));
    assert!(refused.contains("add --refetch"), "{refused}");
    assert_repaired(&cluster, "--refetch n1 n2 n3", || assert!(log(&cluster, "n3", "orders-1") == complete));
}

#[test]
fn two_voters_that_lost_the_end_of_the_metadata_log_get_it_back() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let segment = |node: &str| format!("{node}/meta/__cluster_metadata-0/00000000000000000587.log");
    let complete = cluster.read(&segment("n3"));
    let ranges = batch_ranges(&complete);
    ["n1", "n2"].iter().for_each(|node| cluster.resize(&segment(node), ranges[ranges.len() - 6].end as u64));
    assert_repaired(&cluster, ALL, || {
        assert!(["n1", "n2"].iter().all(|node| cluster.read(&segment(node)) == complete))
    });
}

#[test]
fn a_diverged_replica_that_can_be_elected_gets_the_committed_tail_with_consent() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let nodes = with_unclean_elections(&cluster);
    let (diverged, refused) =
        (log(&cluster, "n1", "orders-0"), reasons(&cluster.json(&format!("repair --apply {nodes}"))));
    assert!(refused.contains("from offset 504") && log(&cluster, "n1", "orders-0") == diverged, "{refused}");
    assert_repaired(&cluster, &format!("--refetch {nodes}"), || {
        assert!(log(&cluster, "n1", "orders-0") == log(&cluster, "n2", "orders-0"));
    });
}

/// The cluster after DeleteRecords has removed offsets 0-19 of `orders-0`.
fn with_deleted_records() -> Scratch {
    let cluster = Scratch::of(CLUSTER, "clean");
    for node in ["n1", "n2", "n3"] {
        cluster.write(&format!("{node}/d1/log-start-offset-checkpoint"), "0\n1\norders 0 20\n");
        let path = format!("{node}/d1/orders-0/leader-epoch-checkpoint");
        cluster.write(&path, String::from_utf8(cluster.read(&path)).unwrap().replace("\n0 0\n", "\n0 20\n"));
    }
    cluster
}

#[test]
fn a_log_start_offset_follows_the_replicas_whose_files_agree() {
    const ENTRIES: &str = "d1/log-start-offset-checkpoint";
    let damages: [fn(&Scratch); 5] = [
        |cluster| {
            [ENTRIES, "d1/orders-0/leader-epoch-checkpoint"].iter().for_each(|it| cluster.remove(&format!("n1/{it}")))
        },
        |cluster| set_entry(cluster, &format!("n1/{ENTRIES}"), "orders 0", 300),
        |cluster| cluster.write(&format!("n1/{ENTRIES}"), [0; 20]),
        |cluster| {
            cluster.remove("n1/d1/orders-0");
            set_entry(cluster, &format!("n2/{ENTRIES}"), "orders 0", 300);
        },
        |cluster| {
            cluster.remove("n1/d1/orders-0");
            ["n1", "n2"].iter().for_each(|node| cluster.write(&format!("{node}/{ENTRIES}"), "0\n0\n"));
        },
    ];
    for (number, damage) in damages.iter().enumerate() {
        let cluster = with_deleted_records();
        damage(&cluster);
        assert_repaired(&cluster, ALL, || {
            let report = cluster.json("check n1 n2 n3");
            let starts =
                ["n1", "n2", "n3"].map(|node| row(&report, &format!("{node}/d1/orders-0"))["log_start_offset"].clone());
            assert_eq!(starts, [20; 3], "damage {number}");
        });
    }
}

#[test]
fn a_compacted_log_is_copied_from_the_replica_that_has_every_key() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.remove("n3/d1/accounts-0");
    cluster.list("n1/d1/accounts-0", "").iter().filter(|it| it.contains("0374.")).for_each(|it| cluster.remove(it));
    cluster.run("repair --apply n1 n2 n3");
    assert!(log(&cluster, "n3", "accounts-0") == log(&cluster, "n2", "accounts-0"));
}

#[test]
fn a_tail_that_only_a_stray_directory_has_is_restored() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let (complete, stray) = (log(&cluster, "n1", "orders-0"), "n1/d1/orders-0.0123456789abcdef0123456789abcdef-stray");
    ["n2", "n3"].iter().for_each(|node| cluster.resize(&last_segment(&cluster, node, "orders-0"), 1000));
    std::fs::rename(cluster.path("n1/d1/orders-0"), cluster.path(stray)).unwrap();
    assert_repaired(&cluster, ALL, || {
        assert!(["n1", "n2", "n3"].iter().all(|it| log(&cluster, it, "orders-0") == complete))
    });
}

#[test]
fn a_replica_that_can_be_elected_keeps_the_signs_of_its_loss_while_a_node_is_not_given() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    cluster.remove("n1/d1/orders-0");
    let before = cluster.tree();
    let refused = reasons(&cluster.json("repair --apply n1 n3"));
    assert!(refused.contains("Broker 2 may have them") && cluster.tree() == before, "{refused}");
    cluster.run("check --gate n1 n3").exits(1);
}

#[test]
fn refetch_is_refused_where_the_stopped_voters_show_that_the_isr_has_not_changed() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    ["n1", "n3"].iter().for_each(|node| destroy(&cluster, node, "orders-0", 5000..6000));
    let damaged = log(&cluster, "n1", "orders-0");
    let refused = reasons(&cluster.json("repair --apply --refetch n1 n3"));
    assert!(refused.contains("too many voters are stopped") && log(&cluster, "n1", "orders-0") == damaged, "{refused}");
}

#[test]
fn voters_whose_metadata_is_behind_the_partitions_get_the_longest_log() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let segments = |node: &str| cluster.list(&format!("{node}/meta/__cluster_metadata-0"), ".log");
    let metadata = |node: &str| segments(node).iter().flat_map(|path| cluster.read(path)).collect::<Vec<_>>();
    // Node 3 stopped before the topic `fresh` was created. Node 2 is cut back to the same point, and no file shows it.
    let (directory, kept) = ("n2/meta/__cluster_metadata-0", "n3/meta/__cluster_metadata-0");
    cluster.list(directory, "").iter().filter(|it| !it.ends_with("quorum-state")).for_each(|it| cluster.remove(it));
    for path in cluster.list(kept, "").iter().filter(|it| !it.ends_with("quorum-state") && !it.ends_with("index")) {
        cluster.write(&path.replace(kept, directory), cluster.read(path));
    }
    cluster.run("check --gate n1 n2 n3").exits(1);
    cluster.run("repair --apply n1 n2 n3").exits(0);
    assert!(metadata("n2") == metadata("n1"));
    cluster.run("check --gate n1 n2 n3").exits(0);
}

/// Truncates a replica before the batch that starts at `offset`.
fn cut_at(cluster: &Scratch, node: &str, partition: &str, offset: i64) {
    for path in cluster.list(&format!("{node}/d1/{partition}"), ".log") {
        let bytes = cluster.read(&path);
        let is_cut = |range: &std::ops::Range<usize>| {
            i64::from_be_bytes(bytes[range.start..][..8].try_into().unwrap()) >= offset
        };
        match batch_ranges(&bytes).into_iter().find(is_cut) {
            Some(range) if range.start == 0 => cluster.remove(&path),
            Some(range) => cluster.resize(&path, range.start as u64),
            None => {}
        }
    }
}

#[test]
fn a_tail_that_was_never_committed_does_not_replace_a_lost_one() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    ["n2", "n3"].iter().for_each(|node| cut_at(&cluster, node, "orders-0", 504));
    let short = log(&cluster, "n2", "orders-0");
    let refused = reasons(&cluster.json("repair --apply --refetch n1 n2 n3"));
    assert!(log(&cluster, "n2", "orders-0") == short && refused.contains("add --allow-data-loss"), "{refused}");

    let cluster = Scratch::of(CLUSTER, "lagging");
    cut_at(&cluster, "n1", "__transaction_state-1", 55);
    let short = log(&cluster, "n1", "__transaction_state-1");
    cluster.run("repair --apply --from-replica n3 n1");
    assert!(log(&cluster, "n1", "__transaction_state-1") == short);
}

#[test]
fn a_replica_that_can_be_elected_gets_a_partition_that_was_created_while_it_was_down() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    cluster.run(&format!("repair --apply --topic fresh {}", with_unclean_elections(&cluster)));
    assert!(log(&cluster, "n3", "fresh-0") == log(&cluster, "n1", "fresh-0"));
}

#[test]
fn a_deletion_that_the_next_leader_has_no_sign_of_is_applied_with_consent() {
    let (cluster, undeleted) = (with_deleted_records(), Scratch::of(CLUSTER, "clean"));
    for file in ["n3/d1/log-start-offset-checkpoint", "n3/d1/orders-0/leader-epoch-checkpoint"] {
        cluster.write(file, undeleted.read(file));
    }
    assert_eq!(cluster.run("repair --apply --format json n1 n2 n3").exits(1).json()["plan"]["applied"], false);
    let report = cluster.run("repair --apply --allow-data-loss --format json n1 n2 n3").exits(0).json();
    assert_eq!(row(&report, "n3/d1/orders-0")["log_start_offset"], 20);
    assert_eq!(cluster.json("repair --allow-data-loss n1 n2 n3")["plan"]["files"], json!([]));
}

#[test]
fn a_plan_says_which_nodes_it_could_not_group() {
    let (cluster, backup) = (Scratch::of(CLUSTER, "clean"), Scratch::of(CLUSTER, "lagging"));
    let said = cluster.run(&format!("repair --format json n1 {}", backup.path("n1").display())).stdout;
    assert!(said.contains("Node id 1 appears twice"), "{said}");
}

#[test]
fn an_empty_replica_is_not_filled_from_sources_that_contradict_each_other() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.remove("n3/d1/retired-0");
    cluster.edit(&format!("n1/d1/retired-0/{FIRST}"), |log| {
        let last = batch_ranges(log).pop().unwrap();
        log[last.end - 2] ^= 1;
        crate::support::update_crc(&mut log[last]);
    });
    let refused = reasons(&cluster.json("repair --apply n1 n2 n3"));
    assert!(refused.contains("have different batches at offset 5"), "{refused}");
    assert!(!cluster.path("n3/d1/retired-0").exists());
}

/// With its indexes.
fn remove_segment(cluster: &Scratch, node: &str, partition: &str, base_offset: i64) {
    let files = cluster.list(&format!("{node}/d1/{partition}"), "");
    let is_its = |path: &&String| path.contains(&format!("/{base_offset:020}.")) && !path.ends_with(".snapshot");
    files.iter().filter(is_its).for_each(|path| cluster.remove(path));
}

#[test]
fn a_short_log_of_another_partitions_batches_is_neither_copied_nor_relied_on() {
    for flags in ["", "--refetch ", "--allow-data-loss ", "--refetch --allow-data-loss "] {
        let (cluster, partition) = (Scratch::of(CLUSTER, "diverged"), "__consumer_offsets-1");
        let foreign = log(&cluster, "n1", "payments-0");
        let end = batch_ranges(&foreign).iter().map(|range| range.end).find(|end| *end > 1500).unwrap();
        cluster.write(&format!("n1/d1/{partition}/{FIRST}"), &foreign[..end]);
        remove_segment(&cluster, "n2", partition, 0);
        cluster.resize(&format!("n3/d1/{partition}/{FIRST}"), 800);
        let own = log(&cluster, "n3", partition);
        let intact = &own[..batch_ranges(&own).iter().map(|range| range.end).rfind(|end| *end <= 800).unwrap()];
        let refused = reasons(&cluster.json(&format!("repair --apply {flags}{ALL}")));
        assert!(refused.is_empty() == flags.contains("--allow-data-loss"), "{flags}: {refused}");
        assert!(log(&cluster, "n3", partition).starts_with(intact), "{flags}");
        assert!(!log(&cluster, "n2", partition).starts_with(&foreign[..100]), "{flags}");
    }
}

#[test]
fn a_compacted_log_is_not_replaced_by_one_that_has_lost_a_segment() {
    for flags in ["--refetch", "--allow-data-loss", "--refetch --allow-data-loss"] {
        let cluster = Scratch::of(CLUSTER, "clean");
        ["n2", "n3"].iter().for_each(|node| remove_segment(&cluster, node, "accounts-0", 374));
        cluster.overwrite("n1/d1/accounts-0/00000000000000000191.log", 300, &[0; 700]);
        let last_copy = cluster.read("n1/d1/accounts-0/00000000000000000374.log");
        cluster.run(&format!("repair --apply {flags} {ALL}"));
        assert!(memchr::memmem::find(&log(&cluster, "n1", "accounts-0"), &last_copy).is_some(), "{flags}");
    }
}

/// Only a gap between two segments shows that the cleaner of node 1 has removed the tombstone at offset 5.
#[test]
fn a_value_is_not_restored_without_its_tombstone() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let batch = |offset: i64| {
        let key = if offset == 5 { 2 } else { offset as u8 };
        forge::batch(offset, 0, Writer::Broker, &[(Some(vec![key]), (offset != 5).then(|| vec![b'v'; 100]))])
    };
    for node in ["n1", "n2", "n3"] {
        let directory = format!("{node}/d1/accounts-0");
        cluster.list(&directory, "").iter().filter(|it| it.contains("/0000")).for_each(|it| cluster.remove(it));
        let kept = |offset: &i64| node != "n1" || ![2, 5].contains(offset);
        for offsets in [0..6, 6..8] {
            let path = format!("{directory}/{:020}.log", offsets.start);
            cluster.write(&path, Vec::from_iter(offsets.filter(kept).flat_map(batch)));
        }
        cluster.write(&format!("{directory}/leader-epoch-checkpoint"), "0\n1\n0 0\n");
        cluster.remove(&format!("{node}/d1/cleaner-offset-checkpoint"));
        for file in ["recovery-point-offset-checkpoint", "replication-offset-checkpoint"] {
            set_entry(&cluster, &format!("{node}/d1/{file}"), "accounts 0", 8);
        }
    }
    let size_bytes = batch(0).len();
    destroy(&cluster, "n1", "accounts-0", size_bytes..3 * size_bytes);
    let refused = reasons(&cluster.json("repair --apply n1 n2 n3"));
    assert!(refused.contains("serve the value at offset 2 again"), "{refused}");
    assert!(memchr::memmem::find(&log(&cluster, "n1", "accounts-0"), &batch(2)).is_none());
}

#[test]
fn a_first_segment_that_two_replicas_have_lost_does_not_pass_for_retention() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let complete = log(&cluster, "n1", "orders-0");
    ["n1", "n2"].iter().for_each(|node| remove_segment(&cluster, node, "orders-0", 0));
    cluster.remove("n2/d1/orders-0/leader-epoch-checkpoint");
    assert_repaired(&cluster, ALL, || assert!(["n1", "n2"].iter().all(|it| log(&cluster, it, "orders-0") == complete)));

    // No replica has the batches just before their first segments, so what node 3 has cannot be put in front.
    let cluster = Scratch::of(CLUSTER, "lagging");
    ["n1", "n2"].iter().for_each(|node| remove_segment(&cluster, node, "orders-0", 0));
    destroy(&cluster, "n3", "orders-0", 15_000..16_247);
    for command in ["recover", "repair", "repair --allow-data-loss"] {
        cluster.run(&format!("{command} --apply {ALL}"));
        let starts = ["n1", "n2"].map(|node| log(&cluster, node, "orders-0").starts_with(&complete[..14_000]));
        assert!(starts == [true; 2] || cluster.run("check --gate n1 n2 n3").status == 1, "{command}");
    }
}

/// Node 1 has offsets 504-531 of epoch 9. The leader of epoch 10 had replaced them.
#[test]
fn a_stale_replica_does_not_count_against_those_that_were_salvaged() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    ["n2", "n3"].iter().for_each(|node| cut_at(&cluster, node, "orders-0", 504));
    cluster.run("repair --apply --allow-data-loss n1 n2 n3").exits(0);
    save(&cluster, ALL);
    for paths in [ALL, "--deep n1 n2 n3", "../n1.digest ../n2.digest ../n3.digest"] {
        assert_eq!(brief(&cluster.json(&format!("check {paths}"))), [""; 0], "{paths}");
    }
    set_entry(&cluster, "n1/d1/replication-offset-checkpoint", "orders 0", 532);
    cluster.run("check --gate n1 n2 n3").exits(1);
}

#[test]
fn a_deletion_that_only_an_epoch_file_shows_stands_unless_a_current_replica_contradicts_it() {
    for (nodes, start) in [("n1 n2", 0), ("n1 n3", 20)] {
        let (cluster, epochs) = (Scratch::of(CLUSTER, "lagging"), "n1/d1/orders-0/leader-epoch-checkpoint");
        cluster.write(epochs, String::from_utf8(cluster.read(epochs)).unwrap().replace("\n0 0\n", "\n0 20\n"));
        cluster.write("n1/d1/log-start-offset-checkpoint", [0; 20]);
        assert_eq!(reasons(&cluster.json(&format!("repair --apply {nodes}"))), "");
        assert_eq!(row(&cluster.json("check n1"), "n1/d1/orders-0")["log_start_offset"], start, "{nodes}");
    }
}

#[test]
fn a_replica_whose_source_needs_its_own_fixes_first_is_repaired_by_the_same_plan() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let complete = log(&cluster, "n2", "accounts-0");
    cluster.resize("n1/d1/accounts-0/00000000000000000579.log", 1672);
    let epochs = "n2/d1/accounts-0/leader-epoch-checkpoint";
    let entries = String::from_utf8(cluster.read(epochs)).unwrap();
    cluster.write(epochs, format!("0\n3\n{}\n", Vec::from_iter(entries.lines().skip(2).take(3)).join("\n")));
    cluster.resize("n3/d1/accounts-0/00000000000000000759.log", 4664);
    cluster.remove("n3/d1/cleaner-offset-checkpoint");
    let epoch = cluster.read("n3/d1/.kafka_cleanshutdown");
    assert_repaired(&cluster, ALL, || {
        assert_eq!(log(&cluster, "n1", "accounts-0").len().abs_diff(complete.len()) / 10, 0);
        assert_eq!(cluster.read("n3/d1/.kafka_cleanshutdown"), epoch);
    });
}

#[test]
fn an_empty_replica_does_not_start_after_records_that_every_replica_has_lost() {
    let cluster = Scratch::of(CLUSTER, "clean");
    ["n1", "n2"].iter().for_each(|node| cluster.remove(&format!("{node}/d1/payments-0/{FIRST}")));
    cluster.overwrite(&format!("n3/d1/payments-0/{FIRST}"), 0, &[0; 4096]);
    let refused = reasons(&cluster.json("repair --apply --refetch n1 n2 n3"));
    assert!(refused.contains("must be salvaged first") && log(&cluster, "n1", "payments-0").is_empty(), "{refused}");
    cluster.run("repair --apply --allow-data-loss n1 n2 n3").exits(0);
    assert!(log(&cluster, "n3", "payments-0").ends_with(&log(&cluster, "n1", "payments-0")[200..]));
}
