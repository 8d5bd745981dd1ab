//! The five clauses of a safe plan under several damages at once, and the repairs that lose nothing.

use std::fs;

use serde_json::{Value, json};

use crate::cases::ARCHIVE;
use crate::support::{Scratch, batch_ranges, brief};
use crate::survivors::batches;

const ORDERS: &str = "d2/orders-2";

fn log(directory: &str, base_offset: i64) -> String {
    format!("{directory}/{base_offset:020}.log")
}

fn text(node: &Scratch, path: &str) -> String {
    String::from_utf8(node.read(path)).unwrap()
}

fn actions(report: &Value) -> &Vec<Value> {
    report["plan"]["actions"].as_array().unwrap()
}

fn trade_names(node: &Scratch, one: &str, other: &str) {
    let (first, second) = (node.read(one), node.read(other));
    node.write(one, second);
    node.write(other, first);
}

/// It needs no consent, leaves no finding, and gives back every batch.
#[track_caller]
fn assert_lossless(node: &Scratch, directory: &str, original: &[Vec<u8>]) {
    let report = node.run("repair --apply --format json d1 d2").exits(0).json();
    assert_eq!(brief(&report), [""; 0]);
    assert!(actions(&report).iter().all(|action| action["grade"] == "safe" && action["lost"].is_null()));
    assert!(batches(node, directory) == original);
    assert_eq!(node.json("repair d1 d2")["plan"]["files"], json!([]));
}

#[test]
fn an_empty_or_short_swap_beside_a_complete_segment_is_removed() {
    for kept_batches in [0, 3] {
        let (node, segment) = (Scratch::of(ARCHIVE, "clean"), log(ORDERS, 353));
        let (original, bytes) = (batches(&node, ORDERS), node.read(&segment));
        node.write(&format!("{segment}.swap"), &bytes[..batch_ranges(&bytes)[kept_batches].start]);
        assert_lossless(&node, ORDERS, &original);
        assert_eq!(node.list(ORDERS, ".swap"), [""; 0]);
    }
}

#[test]
fn segments_that_traded_names_get_them_back_even_with_a_flipped_bit() {
    for (one, other) in [(353, 692), (0, 1047), (692, 1399)] {
        let node = Scratch::of(ARCHIVE, "clean");
        let original = batches(&node, ORDERS);
        node.edit(&log(ORDERS, other), |log| log[3957] ^= 4);
        trade_names(&node, &log(ORDERS, one), &log(ORDERS, other));
        assert_lossless(&node, ORDERS, &original);
    }
}

#[test]
fn an_overlap_of_identical_batches_is_removed() {
    for repeated in [2, usize::MAX] {
        let node = Scratch::of(ARCHIVE, "clean");
        let (original, later) = (batches(&node, ORDERS), node.read(&log(ORDERS, 692)));
        let end = batch_ranges(&later).into_iter().take(repeated).next_back().unwrap().end;
        node.edit(&log(ORDERS, 353), |log| log.extend(&later[..end]));
        assert_lossless(&node, ORDERS, &original);
    }
}

#[test]
fn a_lossless_repair_keeps_the_broker_epoch_and_a_lossy_one_does_not() {
    let (segment, file) = (log("n1/d1/orders-0", 0), "n1/d1/.kafka_cleanshutdown");
    let node = Scratch::of("kafka-4.4.0-cluster", "clean");
    let with_epoch = text(&node, file);
    assert!(with_epoch.contains("brokerEpoch"));
    node.edit(&segment, |log| log[200] ^= 1);
    node.run("repair --apply n1").exits(0);
    assert_eq!(text(&node, file), with_epoch);

    node.remove(&segment);
    node.run("repair --apply --allow-data-loss --last-copy n1").exits(0);
    assert_eq!(text(&node, file), "");
}

#[test]
fn an_epoch_file_that_kafka_rebuilt_does_not_raise_the_log_start_offset() {
    let node = Scratch::of(ARCHIVE, "clean");
    // Kafka 4.4.0 wrote this after the file was deleted: its recovery began at the second segment.
    node.write("d1/payments-1/leader-epoch-checkpoint", "0\n2\n2 347\n4 408\n");
    node.write("d1/log-start-offset-checkpoint", [0; 20]);
    node.run("repair --apply d1 d2").exits(0);
    assert!(!text(&node, "d1/log-start-offset-checkpoint").contains("payments 1"));
}

#[test]
fn the_plan_names_every_partition_whose_deleted_records_may_return() {
    let node = Scratch::of("kafka-2.8.2-upgraded", "clean");
    node.write("d1/log-start-offset-checkpoint", [0; 20]);
    assert!(node.run("repair --all d1").stdout.contains("log start offset of v1-snappy-0 cannot be recovered"));
    assert!(node.json("repair d1")["plan"]["actions"].to_string().contains("v1-snappy-0"));
}

#[test]
fn a_deletion_just_before_a_crash_is_kept_with_consent() {
    let (node, epochs) = (Scratch::of(ARCHIVE, "killed"), "d1/orders-0/leader-epoch-checkpoint");
    node.write(epochs, text(&node, epochs).replace("\n0 0\n", "\n0 100\n"));
    assert_eq!(node.json("repair --apply d1 d2")["forecast"]["revived_offsets"], 100);
    assert_eq!(node.json("repair --apply --allow-data-loss d1 d2")["forecast"]["revived_offsets"], 0);
    assert!(text(&node, "d1/log-start-offset-checkpoint").contains("orders 0 100\n"));
}

#[test]
fn only_lets_no_fix_through_that_makes_the_start_discard_records() {
    let (node, segment) = (Scratch::of(ARCHIVE, "killed"), log(ORDERS, 1399));
    node.edit(&segment, |log| {
        let position = batch_ranges(log).iter().nth_back(1).unwrap().start;
        log[position + 8] ^= 1;
    });
    node.remove(&segment.replace(".log", ".index"));
    let discarded = node.json("check d1 d2")["forecast"]["discarded_records"].as_u64();
    let report = node.json("repair --apply --only index-rebuildable d1 d2");
    assert!(actions(&report).iter().all(|action| action["grade"] == "safe"));
    assert!(report["forecast"]["discarded_records"].as_u64() <= discarded);
}

#[test]
fn a_fix_that_lets_the_broker_start_is_judged_on_every_partition() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.overwrite(&log(ORDERS, 1399), 20_000, &[0; 2000]);
    node.write("d1/orders-0/partition.metadata", "");
    let before = node.tree();
    let only = format!("--only {} d1 d2", crate::survivors::alarms(&node.json("check d1/orders-0"))[0]);
    for selection in ["d1 d2", "--topic orders-0 d1 d2", &only, "d1"] {
        let said = node.run(&format!("repair --apply {selection}")).exits(1).stdout;
        assert!(said.contains("With this fixed, the next start would"), "{said}");
        assert!(node.tree() == before, "{selection}");
    }
}

#[test]
fn a_high_watermark_is_lowered_only_with_the_loss_stated() {
    let (node, active) = (Scratch::of(ARCHIVE, "killed"), log(ORDERS, 1747));
    let end = crate::support::row(&node.json("check d1 d2"), ORDERS)["log_end_offset"].as_i64().unwrap();
    let others = text(&node, "d2/replication-offset-checkpoint");
    let entry = others.lines().find(|line| line.starts_with("orders 2 ")).unwrap();
    node.write("d2/replication-offset-checkpoint", others.replace(entry, &format!("orders 2 {end}")));
    node.resize(&active, 0);
    for command in ["repair", "recover"] {
        let report = node.json(&format!("{command} d1 d2"));
        let lost: Vec<_> = actions(&report).iter().filter_map(|action| action["lost"].get("offsets")).collect();
        assert_eq!(lost, [&json!([1747, end - 1])], "{command}");
        assert!(!node.run(&format!("{command} d1 d2")).stdout.contains("none of which loses"));
    }
}

#[test]
fn a_compacted_segment_that_was_emptied_or_deleted_is_a_loss() {
    let (directory, segment) = ("d2/accounts-0", log("d2/accounts-0", 1374));
    let emptied = |node: &Scratch| node.resize(&segment, 0);
    let deleted = |node: &Scratch| node.remove(&segment);
    let deleted_above_cleaner_offset = |node: &Scratch| {
        node.write("d2/cleaner-offset-checkpoint", "0\n1\naccounts 0 1374\n");
        [".log", ".index", ".timeindex"].iter().for_each(|suffix| node.remove(&segment.replace(".log", suffix)));
    };
    for damage in [&emptied as &dyn Fn(&Scratch), &deleted, &deleted_above_cleaner_offset] {
        let node = Scratch::of(ARCHIVE, "killed");
        damage(&node);
        let files = node.list(directory, "");
        let report = node.run("repair --apply --format json d1 d2").exits(1).json();
        let finding = crate::support::alarms(&report)[0];
        assert_eq!((&finding["code"], &finding["offsets"]), (&json!("offsets-missing"), &json!([1374, 1728])));
        assert_eq!(node.list(directory, ""), files);
    }
}

#[test]
fn a_metadata_snapshot_is_not_given_up_when_the_log_below_it_is_damaged() {
    let node = Scratch::of(ARCHIVE, "clean");
    let snapshot = node.list("d1/__cluster_metadata-0", "-0000000001.checkpoint").remove(0);
    let advises_removal = || {
        let report = node.json("check d1 d2");
        let findings = report["findings"].as_array().unwrap();
        let finding = findings.iter().find(|finding| finding["path"] == snapshot).unwrap();
        finding["remedy"].as_str().unwrap().contains("mv ")
    };
    node.overwrite(&snapshot, 2000, b"XXXXXXXX");
    assert!(advises_removal());
    node.overwrite(&log("d1/__cluster_metadata-0", 0), 2000, b"XXXXXXXX");
    assert!(!advises_removal());
}

#[test]
fn offsets_and_check_give_a_damaged_last_batch_one_name() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.edit(&log(ORDERS, 1747), |log| *log.iter_mut().nth_back(29).unwrap() ^= 1);
    for command in ["offsets", "check"] {
        assert_eq!(brief(&node.json(&format!("{command} d1 d2"))), [format!("batch-unreadable {}", log(ORDERS, 1747))]);
    }
}

#[test]
fn recover_converges_in_one_run() {
    let zeroed = Scratch::of(ARCHIVE, "clean");
    for suffix in [".txnindex", ".timeindex"] {
        zeroed.edit(&log("d1/payments-1", 347).replace(".log", suffix), |file| file.fill(0));
    }
    let with_obstacle = Scratch::of(ARCHIVE, "killed");
    with_obstacle.edit(&log("d1/__transaction_state-0", 0), |log| log[18] ^= 4);
    for (node, untouched) in [(zeroed, 0), (with_obstacle, 1)] {
        assert!(!actions(&node.json("recover --apply d1 d2")).is_empty());
        let plan = &node.json("recover d1 d2")["plan"];
        assert_eq!((&plan["actions"], &plan["files"]), (&json!([]), &json!([])));
        assert_eq!(plan["untouched"].as_array().unwrap().len(), untouched);
    }
}

#[test]
fn recover_reads_what_the_start_would_read() {
    let first = log("d1/orders-1", 0);
    let damages: [&dyn Fn(&Scratch); 5] = [
        &|node| node.write(&format!("{}.swap", log("d2/accounts-0", 0)), ""),
        &|node| {
            node.remove(&first.replace(".log", ".index"));
            node.edit(&first, |log| log[5000] ^= 1);
        },
        &|node| node.edit(&first.replace(".log", ".timeindex"), |index| index.extend([0; 12_000])),
        &|node| node.overwrite(&log("d2/payments-0", 335).replace(".log", ".txnindex"), 0, b"xx"),
        &|node| node.write("d2/log-start-offset-checkpoint", ""),
    ];
    for (number, damage) in damages.iter().enumerate() {
        let node = Scratch::of(ARCHIVE, "killed");
        damage(&node);
        node.run("check --gate d1 d2").exits(1);
        let discarded = |command| node.json(&format!("{command} d1 d2"))["forecast"]["discarded_records"].clone();
        assert_eq!(discarded("recover"), discarded("check"), "damage {number}");
        let recovered = node.run("recover --apply d1 d2").status;
        assert_eq!(recovered, node.run("check --gate d1 d2").status, "damage {number}");
    }
}

#[test]
fn a_partition_out_of_reach_gets_no_entry_and_its_directory_no_clean_shutdown_file() {
    let node = Scratch::of(ARCHIVE, "killed");
    let entry = || {
        let file = text(&node, "d2/recovery-point-offset-checkpoint");
        file.lines().find(|line| line.starts_with("payments 0 ")).unwrap().to_owned()
    };
    let before = entry();
    fs::rename(node.path("d2/payments-0"), node.outside("elsewhere")).unwrap();
    std::os::unix::fs::symlink(node.outside("unmounted"), node.path("d2/payments-0")).unwrap();
    node.run("recover --apply d1 d2").exits(1);
    assert!(!node.path("d2/.kafka_cleanshutdown").exists());
    assert_eq!(entry(), before);
}

#[test]
fn an_empty_batch_never_raises_the_largest_timestamp() {
    // A lookup by time stops at the first segment whose largest timestamp is late enough, and gives -1 if no
    // record in it matches.
    let node = Scratch::of(ARCHIVE, "clean");
    node.resize(&log(ORDERS, 692), 0);
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    let largest_timestamp = |batch: &[u8]| i64::from_be_bytes(batch[35..43].try_into().unwrap());
    let mut latest_record = i64::MIN;
    for batch in batches(&node, ORDERS) {
        if batch[57..61] == [0; 4] {
            assert!(largest_timestamp(&batch) <= latest_record);
        } else {
            latest_record = latest_record.max(largest_timestamp(&batch));
        }
    }
}

#[test]
fn a_false_clean_shutdown_file_is_judged_on_every_partition() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.write("d2/.kafka_cleanshutdown", "");
    node.overwrite(&log("d2/payments-0", 1017), 21_000, &[0; 100]);
    for selection in ["--topic orders-2 d1 d2", "d2/orders-2"] {
        assert_eq!(node.json(&format!("repair --apply {selection}"))["plan"]["files"], json!([]), "{selection}");
        assert!(node.path("d2/.kafka_cleanshutdown").exists(), "{selection}");
    }
}

#[test]
fn a_partition_with_a_fault_left_gets_no_recovery_point() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.remove(&log(ORDERS, 692));
    node.remove(&log("d2/payments-0", 0).replace(".log", ".txnindex"));
    node.remove(&log(ORDERS, 0).replace(".log", ".timeindex"));
    node.write("d2/recovery-point-offset-checkpoint", "garbage\n");
    node.run("repair --apply d1 d2").exits(1);
    let file = text(&node, "d2/recovery-point-offset-checkpoint");
    assert!(!file.contains("orders 2") && file.contains("payments 0 1331\n"), "{file}");
}

#[test]
fn producer_snapshots_beyond_the_end_show_a_loss_where_the_checkpoints_are_gone() {
    let without_tail = |state| {
        let node = Scratch::of(ARCHIVE, state);
        let is_later = |path: &&String| path.as_str() >= "d1/orders-0/00000000000000001045" && path.contains("/0");
        let files = node.list("d1/orders-0", "");
        files.iter().filter(is_later).filter(|path| !path.ends_with(".snapshot")).for_each(|path| node.remove(path));
        node.write("d1/recovery-point-offset-checkpoint", "");
        node.write("d1/replication-offset-checkpoint", "");
        node
    };
    let report = without_tail("clean").run("repair --apply --format json d1 d2").exits(1).json();
    assert_eq!(brief(&report), ["tail-lost d1/orders-0"]);
    for command in ["repair", "recover"] {
        let report = without_tail("killed").json(&format!("{command} d1 d2"));
        let lost: Vec<_> = actions(&report).iter().filter_map(|action| action["lost"].get("offsets")).collect();
        assert_eq!((lost.len(), &lost[0][0]), (1, &json!(1045)), "{command}");
    }
}

#[test]
fn the_only_replica_that_can_be_elected_is_not_refetched() {
    let node = Scratch::of("kafka-4.4.0-cluster", "clean");
    node.overwrite(&log("n3/d1/orders-0", 0), 4096, &[0; 200]);
    let original = batches(&node, "n1/d1/orders-0");
    let said = node.run("repair --apply --refetch n3").exits(1).stdout;
    assert!(said.contains("broker 1, 2 will truncate to match it"), "{said}");
    node.run("repair --apply --from-replica n1 n3").exits(0);
    assert!(batches(&node, "n3/d1/orders-0") == original);
}

#[test]
fn aborts_stay_indexed_when_only_an_overlap_is_repaired() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/payments-0");
    let later = [335, 672].map(|base_offset| node.read(&log(directory, base_offset))).concat();
    let aborts = || node.list(directory, ".txnindex").iter().map(|path| node.read(path).len()).sum::<usize>();
    let before = aborts();
    node.edit(&log(directory, 0), |log| log.extend(later));
    node.json("repair --apply --only segments-overlap d1 d2");
    assert_eq!((aborts(), brief(&node.json("check d1 d2"))), (before, vec![]));
}

#[test]
fn an_overlap_with_a_flipped_bit_in_it_is_removed() {
    let node = Scratch::of(ARCHIVE, "clean");
    let (original, mut later) = (batches(&node, ORDERS), node.read(&log(ORDERS, 692)));
    later[100] ^= 2;
    node.edit(&log(ORDERS, 353), |log| log.extend(&later[..batch_ranges(&later)[2].end]));
    assert_lossless(&node, ORDERS, &original);
}

#[test]
fn zeros_that_an_index_points_into_are_a_loss() {
    let node = Scratch::of(ARCHIVE, "clean");
    for path in ["recovery-point-offset-checkpoint", "replication-offset-checkpoint"] {
        node.remove(&format!("d1/{path}"));
    }
    node.remove(&log("d1/orders-0", 1616).replace(".log", ".snapshot"));
    node.edit(&log("d1/orders-0", 1386), |log| log.fill(0));
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("It has lost offsets 1386-"));
}

#[test]
fn recover_states_a_first_segment_that_may_have_been_lost() {
    let node = Scratch::of(ARCHIVE, "killed");
    [".log", ".index", ".timeindex"].iter().for_each(|suffix| node.remove(&log(ORDERS, 0).replace(".log", suffix)));
    let report = node.run("recover --apply --format json d1 d2").exits(0).json();
    let lost: Vec<_> = actions(&report).iter().filter_map(|action| action["lost"].get("offsets")).collect();
    assert_eq!((lost, &report["plan"]["untouched"]), (vec![&json!([0, 352])], &json!([])));
}

#[test]
fn an_epoch_file_that_the_batches_contradict_hides_no_record() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("d2/log-start-offset-checkpoint", "junk\n");
    node.write(&format!("{ORDERS}/leader-epoch-checkpoint"), "0\n1\n0 300\n");
    node.run("repair --apply d1 d2").exits(0);
    assert_eq!(text(&node, "d2/log-start-offset-checkpoint"), "0\n1\ntrimmed 0 555\n");
}

#[test]
fn a_log_start_offset_above_the_leader_epochs_is_an_error() {
    let (node, file) = (Scratch::of(ARCHIVE, "clean"), "d2/log-start-offset-checkpoint");
    node.write(file, text(&node, file).replace("555", "755"));
    let report = node.run("check --gate --format json d1 d2").exits(1).json();
    assert_eq!(brief(&report), [format!("log-start-raised {file}")]);
}

#[test]
fn an_epoch_that_no_leader_had_is_not_written_to_the_epoch_file() {
    let (node, epochs) = (Scratch::of("kafka-4.4.0-cluster", "clean"), "n2/d1/orders-0/leader-epoch-checkpoint");
    let original = batches(&node, "n2/d1/orders-0");
    node.edit(&log("n2/d1/orders-0", 256), |log| {
        let position = batch_ranges(log).pop().unwrap().start;
        log[position + 13] ^= 1;
    });
    node.remove(epochs);
    assert!(node.run("repair --apply n2").stdout.contains("Copy this file from another replica"));
    assert!(!node.path(epochs).exists());
    node.write(epochs, node.read(&epochs.replace("n2", "n1")));
    node.run("repair --apply n2").exits(0);
    assert!(batches(&node, "n2/d1/orders-0") == original);
}

#[test]
fn a_marker_that_a_compacted_log_lost_is_not_blamed_on_the_producer_snapshot() {
    let (node, directory) = (Scratch::of("kafka-2.8.2-upgraded", "clean"), "d1/mixed-compacted-0");
    node.resize(&log(directory, 298), 2615);
    let before = node.tree();
    for command in ["recover --full", "repair"] {
        let report = node.run(&format!("{command} --apply --format json d1")).exits(1).json();
        assert_eq!(brief(&report), [format!("offsets-missing {}", log(directory, 298))]);
    }
    assert!(node.tree() == before);
}

#[test]
fn a_broker_is_not_let_start_on_a_transaction_whose_marker_is_lost() {
    let node = Scratch::of("kafka-4.4.0-tiered", "clean");
    node.remove(&log("d1/archive-txn-0", 1056));
    node.write("d1/recovery-point-offset-checkpoint", "junk\n");
    let said = node.run("repair --apply d1").exits(1).stdout;
    assert!(said.contains("serve a transaction whose marker may be lost"), "{said}");
    assert_eq!(text(&node, "d1/recovery-point-offset-checkpoint"), "junk\n");
}

#[test]
fn new_recovery_points_do_not_turn_damage_into_a_torn_tail() {
    let node = Scratch::of("kafka-4.4.0-tiered", "killed");
    let (log, recovery_points) = ("d1/archive-txn-0/00000000000000002659.log", "d1/recovery-point-offset-checkpoint");
    node.edit(log, |log| log[4096..].fill(0));
    node.remove(recovery_points);
    let damaged = node.read(log);
    for command in ["recover --apply .", "repair --apply .", "repair --apply ."] {
        node.run(command).exits(1);
        assert!(node.read(log) == damaged && !node.path(recovery_points).exists(), "{command}");
    }
    node.run("repair --apply --allow-data-loss .").exits(0);
}
