//! Lost batches: salvaged, restored from a replica, or left to be refetched.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use crate::cases::{self, ARCHIVE};
use crate::support::{self, Scratch, batch_ranges};
use crate::survivors::{alarms, assert_kept, batches, committed, is_marker, offsets, segments};

const CLUSTER: &str = "kafka-4.4.0-cluster";
const PAYMENTS: &str = "d2/payments-0";

fn end_offset(node: &Scratch, directory: &str) -> serde_json::Value {
    node.json(&format!("offsets {directory}"))["partitions"][0]["log_end_offset"].clone()
}

fn largest_segment(node: &Scratch, directory: &str) -> String {
    segments(node, directory).into_iter().max_by_key(|path| node.read(path).len()).unwrap()
}

fn punch_middle_third(node: &Scratch, path: &str) {
    node.edit(path, |log| {
        let third = log.len() / 3;
        log[third..2 * third].fill(0);
    });
}

#[derive(Clone, Debug)]
enum Damage {
    Flip(u8),
    Overwrite(Vec<u8>),
}

/// A partition directory, and each damage with its segment and position.
type Trial = (&'static str, Vec<(Index, Index, Damage)>);

fn random_trials(count: usize) -> Vec<Trial> {
    let directories = vec!["d2/orders-2", "d2/nested-0", "d1/codec-lz4-0", PAYMENTS, "d1/payments-1", "d2/accounts-0"];
    let damage = prop_oneof![
        (0..8u8).prop_map(Damage::Flip),
        vec(Just(0), 1..2000).prop_map(Damage::Overwrite),
        vec(any::<u8>(), 1..2000).prop_map(Damage::Overwrite),
    ];
    support::samples((select(directories), vec((any::<Index>(), any::<Index>(), damage), 1..5)), count)
}

fn try_random_damage(count: usize) {
    let numbered: Vec<_> = random_trials(count).into_iter().enumerate().collect();
    support::each(&numbered, |(number, _)| format!("trial {number}"), |(_, trial)| random_damage_trial(trial));
}

fn random_damage_trial((directory, damages): &Trial) {
    let node = Scratch::of(ARCHIVE, "clean");
    let (originals, end, visible, logs) = (
        batches(&node, directory),
        end_offset(&node, directory),
        committed(&node, directory),
        segments(&node, directory),
    );
    for (segment, position, damage) in damages {
        node.edit(segment.get::<String>(&logs), |log| {
            let at = position.index(log.len());
            match damage {
                Damage::Flip(bit) => log[at] ^= 1 << bit,
                Damage::Overwrite(bytes) => log[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new),
            }
        });
    }
    let (before, journal) = (node.tree(), node.outside("journal"));
    let damaged: Vec<_> = logs.iter().flat_map(|path| node.read(path)).collect();
    let report = node.json(&format!("repair --apply --allow-data-loss --journal {journal} d1 d2"));
    assert_eq!(alarms(&report), [""; 0], "{directory}: {}", report["plan"]["untouched"]);

    // A batch is intact if its header is, and all that the CRC covers.
    assert_kept(&node, directory, &originals, |batch| memchr::memmem::find(&damaged, batch).is_none());
    assert_eq!(end_offset(&node, directory), end, "{directory}: offsets would be issued twice");
    let kept: Vec<_> = batches(&node, directory)
        .iter()
        .filter(|batch| originals.contains(batch))
        .map(|batch| offsets(batch))
        .collect();
    let mut expected = visible;
    expected.retain(|offset, _| kept.iter().any(|[first, last]| (first..=last).contains(&offset)));
    assert!(
        committed(&node, directory) == expected,
        "{directory}: an aborted record shows, or a committed one is hidden"
    );
    if report["plan"]["applied"] == true {
        node.run(&format!("undo {journal}")).exits(0);
    }
    assert!(node.tree() == before);
}

#[test]
fn after_random_holes_and_flips_every_intact_batch_survives_and_nothing_is_invented() {
    try_random_damage(40);
}

#[test]
#[ignore = "takes minutes"]
fn after_much_more_random_damage_too() {
    try_random_damage(1000);
}

#[test]
fn the_plan_says_what_is_lost_and_to_whom() {
    let node = cases::named("rolled-zero-hole").damaged();
    let lost = &node.json("repair --allow-data-loss d1 d2")["plan"]["actions"][0]["lost"];
    assert_eq!(
        [&lost["offsets"], &lost["groups"]],
        [&json!([482, 534]), &json!(["billing-classic", "billing-consumer"])]
    );
    assert!(lost["after_time"].as_i64().unwrap() < lost["before_time"].as_i64().unwrap());
    assert_eq!(lost["producers"].as_array().unwrap().len(), 2);
}

#[test]
fn a_gap_ends_with_an_empty_batch_of_one_offset_in_that_offsets_epoch() {
    let node = cases::named("rolled-zero-hole").damaged();
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    let empty_batch = batches(&node, "d2/orders-2").into_iter().find(|batch| batch.len() == 61).unwrap();
    assert_eq!(
        (offsets(&empty_batch), &empty_batch[12..16], &empty_batch[35..43]),
        ([534, 534], &[0, 0, 0, 2][..], &[0xff; 8][..])
    );
    assert!(node.run("check d1 d2").exits(0).stdout.contains("note[gap-salvaged]"));
}

#[test]
fn a_hole_that_ends_inside_a_frame_spares_that_batch() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d2/orders-2/00000000000000000353.log");
    let (originals, ranges) = (batches(&node, "d2/orders-2"), batch_ranges(&node.read(log)));
    let lost = node.read(log)[ranges[4].clone()].to_vec();
    node.edit(log, |log| log[ranges[4].start + 30..ranges[5].start + 17].fill(0));
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    assert_kept(&node, "d2/orders-2", &originals, |batch| batch == lost);
}

#[test]
fn a_lost_commit_marker_needs_a_witness() {
    let log = "d2/payments-0/00000000000000000335.log";
    let damaged = |with_coordinator: bool| {
        let node = Scratch::of(ARCHIVE, "clean");
        let bytes = node.read(log);
        let commit = batch_ranges(&bytes)
            .into_iter()
            .find(|range| is_marker(&bytes[range.clone()]) && bytes[range.start + 69] == 1)
            .unwrap();
        node.overwrite(log, commit.start + 61, &[0; 17]);
        if !with_coordinator {
            node.resize("d1/__transaction_state-0/00000000000000000000.log", 0);
        }
        (node, bytes[commit].to_vec())
    };
    let visible = committed(&Scratch::of(ARCHIVE, "clean"), PAYMENTS);
    let (node, original) = damaged(true);
    assert!(
        node.run("repair --apply --allow-data-loss d1 d2").exits(0).stdout.contains("according to __transaction_state")
    );
    assert!(committed(&node, PAYMENTS) == visible);
    let replacement = batches(&node, PAYMENTS).into_iter().find(|batch| offsets(batch) == offsets(&original)).unwrap();
    assert_eq!(
        [&replacement[43..53], &replacement[61..]],
        [&original[43..53], &original[61..]],
        "producer, epochs and outcome"
    );

    let (node, _) = damaged(false);
    let producer = i64::from_be_bytes(original[43..51].try_into().unwrap());
    let repair = "repair --apply --allow-data-loss --topic payments d1 d2";
    assert!(node.run(repair).exits(1).stdout.contains(&format!("--outcome {producer}@")));
    node.run(&format!("{repair} --outcome {producer}=commit")).exits(0);
    assert!(committed(&node, PAYMENTS) == visible);
}

#[test]
fn one_outcome_answers_for_one_transaction() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d2/payments-0/00000000000000000335.log");
    let (bytes, visible) = (node.read(log), committed(&node, PAYMENTS));
    let is_commit = |range: &std::ops::Range<usize>| is_marker(&bytes[range.clone()]) && bytes[range.start + 69] == 1;
    let commits: Vec<_> = batch_ranges(&bytes).into_iter().filter(is_commit).map(|range| range.start).collect();
    let producer_at = |start: usize| i64::from_be_bytes(bytes[start + 43..start + 51].try_into().unwrap());
    let producer = producer_at(commits[0]);
    for start in commits.iter().filter(|start| producer_at(**start) == producer).take(2) {
        node.overwrite(log, start + 61, &[0; 17]);
    }
    node.resize("d1/__transaction_state-0/00000000000000000000.log", 0);
    let repair = format!("repair --apply --allow-data-loss --topic payments d1 d2 --outcome {producer}=commit");
    let said = node.run(&repair).exits(1).stdout;
    let second = said.split(' ').find(|word| word.ends_with("=commit")).unwrap();
    node.run(&format!("{repair} --outcome {second}")).exits(0);
    assert!(committed(&node, PAYMENTS) == visible);
}

#[test]
fn a_rebuilt_recovery_point_does_not_vouch_for_a_lost_tail() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/orders-2");
    let (end, active) = (end_offset(&node, directory), segments(&node, directory).pop().unwrap());
    node.resize(&active, 0);
    node.write("d2/recovery-point-offset-checkpoint", [0; 99]);
    for _ in 0..2 {
        assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("tail-lost"));
    }
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    assert_eq!(end_offset(&node, directory), end);
}

#[test]
fn a_replica_that_lost_a_whole_partition_is_not_elected_as_complete() {
    for keeps_directory in [false, true] {
        let (node, directory) = (Scratch::of(CLUSTER, "clean"), "n1/d1/orders-1");
        let lost = if keeps_directory { segments(&node, directory) } else { vec![directory.to_owned()] };
        lost.iter().for_each(|path| node.remove(path));
        node.run("repair --apply n1").exits(1);
        assert_eq!(node.read("n1/d1/.kafka_cleanshutdown"), b"");
    }
}

#[test]
fn batches_lost_from_the_start_of_a_segment_come_back() {
    let (node, source_replica, directory) =
        (Scratch::of(ARCHIVE, "clean"), Scratch::of(ARCHIVE, "clean"), "d2/orders-2");
    node.edit(&segments(&node, directory)[1], |log| drop(log.drain(..batch_ranges(log)[1].end)));
    node.run(&format!("repair --apply --from-replica {} d1 d2", source_replica.root.display())).exits(0);
    assert!(batches(&node, directory) == batches(&source_replica, directory));
}

#[test]
fn a_running_source_replica_is_refused() {
    let node = Scratch::of(CLUSTER, "clean");
    punch_middle_third(&node, &largest_segment(&node, "n1/d1/orders-1"));
    let lock = node.open("n2/d1/.lock");
    rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive).unwrap();
    assert!(node.run("repair --apply --from-replica n2 n1").exits(1).stdout.contains("A broker is running on n2/d1"));
}

#[test]
fn emptying_a_log_takes_the_sources_of_a_pending_swap_too() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/orders-2");
    let logs = segments(&node, directory);
    node.write(&format!("{}.swap", logs[0]), [node.read(&logs[0]), node.read(&logs[1])].concat());
    punch_middle_third(&node, &logs[3]);
    node.write("d2/cleaner-offset-checkpoint", "0\n1\norders 2 0\n");
    let said = node.run(&format!("repair --refetch {directory}")).exits(1).stdout;
    assert!(said.contains("needs all of the node's directories"), "{said}");
    // Under ZooKeeper, nothing on the disk tells whether other copies exist.
    node.write("d2/meta.properties", "version=0\nbroker.id=1\n");
    node.write("d2/.kafka_cleanshutdown", "");
    node.run("repair --apply --refetch --topic=orders-2 d2").exits(0);
    assert_eq!((segments(&node, directory), batches(&node, directory).len()), (logs[..1].to_vec(), 0));
}

#[test]
fn a_replica_is_salvaged_only_as_the_last_copy() {
    let node = Scratch::of(CLUSTER, "clean");
    let log = largest_segment(&node, "n1/d1/orders-1");
    punch_middle_third(&node, &log);
    let damaged = node.read(&log);
    assert!(node.run("repair --apply --allow-data-loss n1").exits(1).stdout.contains("--last-copy"));
    assert!(node.read(&log) == damaged);
    assert_eq!(node.read("n1/d1/.kafka_cleanshutdown"), b"", "it must not be elected as complete");
    assert!(
        node.run("repair --apply --allow-data-loss --last-copy n1")
            .exits(0)
            .stdout
            .contains("Rebuild them from this one")
    );
}

#[test]
fn refetch_cuts_at_the_first_damage_and_writes_no_empty_batch() {
    let (node, directory) = (Scratch::of(CLUSTER, "clean"), "n1/d1/orders-1");
    let originals = batches(&node, directory);
    punch_middle_third(&node, &largest_segment(&node, directory));
    let finding = &node.json("check n1")["findings"][0];
    let first_lost = finding["offsets"][0].clone();
    assert!(finding["remedy"].as_str().unwrap().contains("`kafsck repair --refetch --topic=orders-1 n1/d1 n1/meta`"));
    let said = node.run("repair --apply --refetch --topic=orders-1 n1").exits(0).stdout;
    assert!(said.lines().next().unwrap().contains("1 of them lossy unless another broker leads"), "{said}");
    assert!(said.contains(&format!("gives up offsets {first_lost}-")), "{said}");
    assert!(originals.starts_with(&batches(&node, directory)));
    let row = &node.json(&format!("check {directory}"))["partitions"][0];
    assert_eq!([&row["log_end_offset"], &row["recovery_point"], &row["high_watermark"]], [&first_lost; 3]);
    node.run("check --strict --deep n1").exits(0);
}

#[test]
fn a_compacted_log_is_refetched_whole() {
    let (node, directory) = (Scratch::of(CLUSTER, "clean"), "n1/d1/accounts-0");
    punch_middle_third(&node, &largest_segment(&node, directory));
    node.run("repair --apply --refetch n1").exits(0);
    let row = &node.json(&format!("check --strict {directory}"))["partitions"][0];
    assert_eq!([&row["log_end_offset"], &row["cleaner_offset"], &row["batches"]], [&json!(0), &json!(null), &json!(0)]);
}

#[test]
fn a_replica_gives_back_holes_tails_and_whole_segments() {
    let directory = "d2/orders-2";
    for case in [
        "rolled-zero-hole",
        "active-torn-body",
        "segment-missing-first",
        "segment-missing-middle",
        "segment-missing-active",
    ] {
        let (node, source_replica) = (cases::named(case).damaged(), Scratch::of(ARCHIVE, "clean"));
        // The source replica's segments end elsewhere.
        let complete: Vec<_> = batches(&source_replica, directory).concat();
        segments(&source_replica, directory).iter().skip(1).for_each(|log| source_replica.remove(log));
        source_replica.write(&format!("{directory}/00000000000000000000.log"), &complete);
        let untouched = source_replica.tree();
        let report = node.json(&format!("repair --apply --from-replica {} d1 d2", source_replica.root.display()));
        assert_eq!(alarms(&report), [""; 0], "{case}: {}", report["plan"]["untouched"]);
        assert!(batches(&node, directory).concat() == complete && source_replica.tree() == untouched, "{case}");
    }
}

#[test]
fn a_second_replica_gives_what_the_first_lacks() {
    let node = Scratch::of(CLUSTER, "clean");
    let complete = batches(&node, "n1/d1/orders-1");
    for directory in ["n1/d1/orders-1", "n2/d1/orders-1"] {
        punch_middle_third(&node, &largest_segment(&node, directory));
    }
    assert!(node.run("repair --from-replica n2 n1").exits(1).stdout.contains("does not have all of"));
    let said = node.run("repair --apply --from-replica n2 --from-replica n3 n1").exits(0).stdout;
    assert!(said.contains("from n3/d1/orders-1"), "{said}");
    assert!(batches(&node, "n1/d1/orders-1") == complete);
}

#[test]
fn a_compacted_log_is_copied_whole() {
    let node = Scratch::of(CLUSTER, "clean");
    punch_middle_third(&node, &segments(&node, "n1/d1/accounts-0")[0]);
    assert!(node.run("repair --apply --from-replica n2 n1").exits(0).stdout.contains("Replace the entire log"));
    assert!(batches(&node, "n1/d1/accounts-0") == batches(&node, "n2/d1/accounts-0"));
    node.run("check --strict --deep n1").exits(0);
}

#[test]
fn a_compacted_source_replica_that_has_lost_a_segment_gives_only_what_is_lost() {
    for consent in ["", "--allow-data-loss "] {
        let node = Scratch::of(CLUSTER, "diverged");
        let before = committed(&node, "n2/d1/accounts-0");
        node.edit("n2/d1/accounts-0/00000000000000000579.log", |log| drop(log.drain(500..600)));
        node.list("n3/d1/accounts-0", "").iter().filter(|it| it.contains("0759.")).for_each(|it| node.remove(it));
        let said = node.run(&format!("repair --apply {consent}--from-replica n3 n2")).exits(0).stdout;
        assert!(said.contains("none of which loses a record"), "{said}");
        assert_eq!(committed(&node, "n2/d1/accounts-0"), before);
    }
}

#[test]
fn a_short_source_replica_is_not_called_diverged() {
    let (node, backup) = (Scratch::of(CLUSTER, "diverged"), Scratch::of(CLUSTER, "lagging"));
    node.list("n2/d1/orders-0", "").iter().filter(|path| path.contains("0523.")).for_each(|path| node.remove(path));
    let said = node.run(&format!("repair --from-replica {} n2", backup.path("n2").display())).exits(1).stdout;
    assert!(said.contains("does not have all of offsets 523-556"), "{said}");
}

#[test]
fn a_broker_that_predates_magic_2_gets_no_empty_batch() {
    for (archive, status) in [("kafka-0.10.2.2", 1), ("kafka-2.8.2-upgraded", 0)] {
        let node = Scratch::of(archive, "clean");
        let log = largest_segment(&node, "d1/v0-none-0");
        punch_middle_third(&node, &log);
        let damaged = node.read(&log);
        node.run("repair --apply --allow-data-loss --last-copy d1").exits(status);
        assert_eq!(node.read(&log) == damaged, status == 1);
    }
}

#[test]
fn a_diverged_or_foreign_source_replica_is_refused() {
    let node = Scratch::of(CLUSTER, "diverged");
    let log = "n2/d1/orders-0/00000000000000000256.log".to_owned();
    let bytes = node.read(&log);
    let first_of_its_own =
        batch_ranges(&bytes).into_iter().find(|range| offsets(&bytes[range.clone()])[0] == 504).unwrap();
    node.overwrite(&log, first_of_its_own.start + 70, &[0; 40]);
    let damaged = node.read(&log);
    assert!(node.run("repair --apply --from-replica n1 n2").exits(1).stdout.contains("has diverged"));
    node.write("n3/d1/orders-0/partition.metadata", "version: 0\ntopic_id: b3RoZXItaWRlbnRpdHktMQ");
    assert!(node.run("repair --apply --from-replica n3 n2").exits(1).stdout.contains("topic id"));
    assert!(node.read(&log) == damaged);
}

#[test]
fn a_compacted_source_replica_with_an_emptied_segment_is_not_copied() {
    let (node, segment) = (Scratch::of(CLUSTER, "clean"), "d1/accounts-0/00000000000000000374.log");
    node.edit(&format!("n3/{segment}"), |log| log.fill(0));
    node.resize(&format!("n2/{segment}"), 0);
    node.run("repair --apply --from-replica n2 --from-replica n1 n3").exits(0);
    assert!(batches(&node, "n3/d1/accounts-0") == batches(&node, "n1/d1/accounts-0"));
}

#[test]
fn an_emptied_last_segment_joins_the_one_before_it() {
    // By itself it would have no timestamp, and lookups by time would end there.
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/orders-2");
    let (end, mut logs) = (end_offset(&node, directory), segments(&node, directory));
    node.resize(&logs.pop().unwrap(), 0);
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    assert_eq!((end_offset(&node, directory), segments(&node, directory)), (end, logs));
}

#[test]
fn records_that_a_start_would_hide_are_not_left_for_it_to_truncate() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.write("d2/.kafka_cleanshutdown", "");
    // The broker reads a length beyond the end of the file there, and takes that for the log end.
    node.overwrite(&segments(&node, PAYMENTS).pop().unwrap(), 16384, &[b'x'; 4096]);
    let before = node.tree();
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("would discard intact records"));
    assert!(node.tree() == before);
}

#[test]
fn a_last_batch_whose_offset_a_hole_lowered_displaces_no_earlier_one() {
    let (node, directory) = (Scratch::of(CLUSTER, "lagging"), "n2/d1/accounts-0");
    let originals = batches(&node, directory);
    node.overwrite(&segments(&node, directory)[0], 512, &[0; 512]);
    node.run("repair --apply --allow-data-loss --last-copy n2").exits(0);
    assert!(batches(&node, directory).starts_with(&originals[..3]));
}

#[test]
fn a_short_run_that_nothing_confirms_does_not_displace_a_longer_one() {
    let (node, directory) = (Scratch::of("kafka-2.8.2-upgraded", "clean"), "d1/mixed-compacted-0");
    let path = format!("{directory}/00000000000000000298.log");
    // Messages of magic 0, whose offsets fit. They have no leader epoch, so they contradict the batches before them.
    node.overwrite(&path, 4096, &node.read("d1/v0-none-0/00000000000000000217.log")[8192..][..1668]);
    let damaged = node.read(&path);
    let said = node.run("repair --apply --allow-data-loss --last-copy d1").exits(1).stdout;
    assert!(said.contains("overwrite the batches that do not belong with zeros"), "{said}");
    assert!(node.read(&path) == damaged);

    node.overwrite(&path, 4096, &[0; 1668]);
    node.run("repair --apply --allow-data-loss --last-copy d1").exits(0);
    assert_eq!(node.read(&path)[..4096 - 396], damaged[..4096 - 396]);
}
