//! Salvage keeps what transactions and coordinators depend on.

use crate::cases::ARCHIVE;
use crate::forge::{self, Record, Writer};
use crate::support::{Scratch, alarms, batch_ranges, update_crc};
use crate::survivors::{batches, committed, is_marker, offsets, segments};

const SALVAGE: &str = "repair --apply --allow-data-loss --last-copy .";
const TIERED: &str = "kafka-4.4.0-tiered";
const OFFSETS: &str = "d2/__consumer_offsets-0";

/// Zeroes the inside of a segment's last batch, and gives that batch's offsets.
fn spoil_last_batch(node: &Scratch, segment: &str) -> [i64; 2] {
    let log = node.read(segment);
    let last = offsets(&log[batch_ranges(&log).pop().unwrap()]);
    forge::spoil(node, segment, last[0]);
    last
}

#[test]
fn a_txnindex_entry_that_the_log_contradicts_proves_nothing() {
    let (directory, segment) = ("d2/payments-0", "d2/payments-0/00000000000000000335");
    let visible = committed(&Scratch::of(ARCHIVE, "killed"), directory);
    // Each bit moves the first entry's marker out of the hole, to where no marker is.
    for (byte, mask) in [(20, 4), (24, 2), (25, 128)] {
        let node = Scratch::of(ARCHIVE, "killed");
        node.overwrite(&format!("{segment}.log"), 0, &[0; 4096]);
        node.edit(&format!("{segment}.txnindex"), |index| index[byte] ^= mask);
        node.run(SALVAGE).exits(0);
        assert!(committed(&node, directory).keys().all(|offset| visible.contains_key(offset)), "byte {byte}");
    }
}

#[test]
fn the_lost_abort_of_a_transaction_in_a_remote_segment_is_replaced() {
    let segment = "d1/archive-txn-0/00000000000000000790";
    for keeps_snapshots in [true, false] {
        let node = Scratch::of(TIERED, "clean");
        let entry = node.read(&format!("{segment}.txnindex"))[..26].to_vec();
        assert_eq!(entry[10..], [781i64.to_be_bytes(), 798i64.to_be_bytes()].concat());
        node.overwrite(&format!("{segment}.log"), 0, &[0; 589]);
        if !keeps_snapshots {
            node.remove(&format!("{segment}.snapshot"));
        }
        node.run(SALVAGE).exits(0);
        let marker = batches(&node, "d1/archive-txn-0").into_iter().find(|batch| offsets(batch) == [798, 798]).unwrap();
        assert!(is_marker(&marker) && marker[69] == 0 && marker[43..51] == entry[2..10]);
        assert_eq!(node.read(&format!("{segment}.txnindex"))[..26], entry);
    }
}

#[test]
fn the_transaction_log_is_corrected_before_it_is_asked() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d2/payments-0/00000000000000000335.log");
    let (visible, bytes) = (committed(&node, "d2/payments-0"), node.read(log));
    let commit = batch_ranges(&bytes).into_iter().find(|at| is_marker(&bytes[at.clone()]) && bytes[at.start + 69] == 1);
    node.overwrite(log, commit.unwrap().start + 61, &[0; 17]);
    node.edit("d1/__transaction_state-0/00000000000000000000.log", |log| {
        batch_ranges(log).into_iter().step_by(2).for_each(|batch| log[batch.end - 5] ^= 1);
    });
    node.run(SALVAGE).exits(0);
    assert!(committed(&node, "d2/payments-0") == visible);
}

/// A record of the consumer group `team`, by the type of its key.
fn group_record(key_type: u8, member: Option<&str>, value: Option<&[u8]>) -> Record {
    let key = [vec![0, key_type], forge::string("team"), member.map(forge::string).unwrap_or_default()].concat();
    (Some(key), value.map(<[u8]>::to_vec))
}

/// The member owns partition 0 of one topic, or nothing.
fn assignment(member: &str, owns: bool) -> Record {
    let topics = if owns { [&[2][..], &[7; 16], &[2, 0, 0, 0, 0, 0]].concat() } else { vec![1] };
    group_record(8, Some(member), Some(&[&[0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0][..], &topics, &[1, 0]].concat()))
}

/// Appends three batches, loses the second, and tells whether salvage makes the coordinator forget the group.
fn forgets_group(written: [&[Record]; 3]) -> bool {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), format!("{OFFSETS}/00000000000000000000.log"));
    let commits = node.json("groups .")["offsets"].clone();
    written.iter().for_each(|records| forge::append(&node, &log, Writer::Broker, records));
    let lost = offsets(batches(&node, OFFSETS).iter().nth_back(1).unwrap());
    forge::spoil(&node, &log, lost[0]);
    let said = node.run(SALVAGE).exits(0).stdout;
    assert!(commits.is_array() && node.json("groups .")["offsets"] == commits);
    let tombstone = [&[16, 0, 2, 0, 4][..], b"team", &[1, 0]].concat();
    let written = batches(&node, OFFSETS).into_iter().find(|batch| batch.ends_with(&tombstone));
    assert_eq!(written.is_some(), said.contains("forget the earlier members of group team"), "{said}");
    written.is_some_and(|batch| (lost[0]..=lost[1]).contains(&offsets(&batch)[0]))
}

#[test]
fn the_group_coordinator_can_load_what_is_left() {
    let join = [group_record(5, Some("a"), Some(b"")), group_record(7, Some("a"), Some(b"")), assignment("a", true)];
    let leave = [8, 7, 5].map(|key_type| group_record(key_type, Some("a"), None));
    let delete = [6, 3].map(|key_type| group_record(key_type, None, None));
    let classic = |value| [group_record(2, None, value)];
    assert!(forgets_group([&join, &leave, &delete]), "deleted, though it seems to have a member");
    assert!(forgets_group([&join, &[assignment("a", false)], &[assignment("b", true)]]), "two owners of a partition");
    assert!(forgets_group([&classic(Some(b"")), &classic(None), &join]), "two protocols");
    assert!(!forgets_group([&join, &[assignment("a", false)], &leave]), "it loads as it is");
}

#[test]
fn only_from_kafka_4_may_an_empty_batch_end_the_transaction_log() {
    for (archive, record_count) in [("kafka-2.8.2-upgraded", 1), ("kafka-3.9.2", 1), (ARCHIVE, 0)] {
        let node = Scratch::of(archive, "clean");
        let directories = node.list("d1", "").into_iter().filter(|path| path.contains("__transaction_state"));
        let directory = directories.max_by_key(|directory| batches(&node, directory).len()).unwrap();
        let lost = spoil_last_batch(&node, &segments(&node, &directory).pop().unwrap());
        node.run(SALVAGE).exits(0);
        let last = batches(&node, &directory).pop().unwrap();
        assert_eq!((offsets(&last)[1], last[60]), (lost[1], record_count), "{archive}");
        assert_eq!(last.ends_with(b"kafsck-salvage\x01\0"), record_count == 1);
    }
}

#[test]
fn the_remote_log_metadata_ends_with_a_record() {
    let (node, directory) = (Scratch::of(TIERED, "clean"), "d1/__remote_log_metadata-0");
    let mut kept = batches(&node, directory);
    kept.pop();
    let lost = spoil_last_batch(&node, &segments(&node, directory).pop().unwrap());
    assert_eq!(node.json(SALVAGE)["plan"]["actions"][0]["lost"]["offsets"], serde_json::json!(lost));
    assert!(batches(&node, directory) == kept);
    node.run("check --strict .").exits(0);
}

#[test]
fn a_compacted_batch_whose_offset_is_in_doubt_keeps_its_records() {
    let (node, directory) = (Scratch::of(ARCHIVE, "killed"), "d2/accounts-0");
    let bodies = || Vec::from_iter(batches(&node, directory).into_iter().map(|batch| batch[8..].to_vec()));
    let originals = bodies();
    // Offset 680 becomes 681, where the next batch starts. Offset 673 would explain that too.
    node.edit(&segments(&node, directory)[0], |log| log[5294] ^= 1);
    assert!(node.run(SALVAGE).exits(0).stdout.contains("from offset 681 to 680"));
    assert!(bodies() == originals);
}

#[test]
fn a_last_stable_offset_that_hides_later_aborts_is_corrected() {
    let (node, index) = (Scratch::of(ARCHIVE, "clean"), "d2/payments-0/00000000000000000335.txnindex");
    let original = node.read(index);
    node.edit(index, |index| index[31] ^= 32);
    assert!(node.run("check .").exits(1).stdout.contains("txnindex-wrong"));
    node.run("repair --apply .").exits(0);
    assert_eq!(node.read(index), original);
}

#[test]
fn one_flipped_bit_in_the_txnindex_changes_no_outcome() {
    let (directory, segment) = ("d2/payments-0", "d2/payments-0/00000000000000000335");
    let visible = committed(&Scratch::of(ARCHIVE, "clean"), directory);
    // An abort marker with its entry's last offset, and a commit marker with the next entry's first offset.
    for (marker, byte, mask) in [(5126, 58, 2), (4453, 51, 64)] {
        let node = Scratch::of(ARCHIVE, "clean");
        node.overwrite(&format!("{segment}.log"), marker, &[0; 78]);
        node.edit(&format!("{segment}.txnindex"), |index| index[byte] ^= mask);
        node.run(SALVAGE).exits(0);
        assert!(committed(&node, directory) == visible, "the marker at position {marker}");
    }
}

#[test]
fn any_number_of_batches_in_a_row_get_their_flipped_bits_back() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d1/__transaction_state-0/00000000000000000000.log");
    let original = node.read(log);
    let ranges = batch_ranges(&original);
    assert!(ranges.len() > 200);
    node.edit(log, |log| ranges[10..200].iter().for_each(|batch| log[batch.end - 5] ^= 1));
    node.run("repair --apply .").exits(0);
    assert!(node.read(log) == original);
}

#[test]
fn any_number_of_batches_in_a_row_get_their_offsets_back() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d1/__transaction_state-0/00000000000000000000.log");
    let original = node.read(log);
    let ranges = batch_ranges(&original);
    node.edit(log, |log| ranges[10..100].iter().zip(0..).for_each(|(batch, n)| log[batch.start + 3] ^= 1 << (n % 8)));
    node.run("repair --apply .").exits(0);
    assert!(node.read(log) == original);
}

#[test]
fn a_flipped_bit_is_corrected_behind_a_batch_that_is_lost() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/orders-2");
    let (log, originals) = (&segments(&node, directory)[0], batches(&node, directory));
    node.edit(log, |log| {
        let ranges = batch_ranges(log);
        log[ranges[3].end - 9..ranges[3].end - 1].fill(0xff);
        log[ranges[4].end - 5] ^= 1;
    });
    node.run(SALVAGE).exits(0);
    assert!(batches(&node, directory)[4..] == originals[4..]);
}

#[test]
fn salvage_does_not_guess_whose_batches_it_has_found() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let log = "d1/__transaction_state-0/00000000000000000000.log";
    let size = node.read(log).len();
    node.write(log, &node.read("d1/orders-0/00000000000000000000.log")[..size]);
    let damaged = node.read(log);
    let said = node.run(SALVAGE).exits(1).stdout;
    assert!(said.contains("483 bytes at position 0") && said.contains("may be another partition's"), "{said}");
    assert!(node.read(log) == damaged);
    node.overwrite(log, 0, &[0; 483]);
    node.run(SALVAGE).exits(0);
}

#[test]
fn a_segment_whose_offsets_overflow_is_split() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/accounts-0");
    let log = segments(&node, directory).pop().unwrap();
    let first_moved = forge::overflow(&node, &log);
    let (originals, visible) = (batches(&node, directory), committed(&node, directory));
    assert!(node.run("check .").exits(1).stdout.contains("segment-overflows"));
    node.run("repair --apply .").exits(0);
    assert_eq!(segments(&node, directory).pop().unwrap(), format!("{directory}/{first_moved:020}.log"));
    assert!(batches(&node, directory) == originals && committed(&node, directory) == visible);
    node.run("check --strict .").exits(0);
}

#[test]
fn a_segment_is_split_before_a_last_batch_that_overflows() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/accounts-0");
    let log = segments(&node, directory).pop().unwrap();
    let first_moved = forge::overflow(&node, &log);
    let ranges = crate::support::batch_ranges(&node.read(&log));
    node.resize(&log, ranges[ranges.len() / 2].end as u64);
    let offset_delta =
        i32::from_be_bytes(node.read(&log)[ranges[ranges.len() / 2].start + 23..][..4].try_into().unwrap());
    let end = first_moved + i64::from(offset_delta) + 1;
    for file in ["d2/recovery-point-offset-checkpoint", "d2/replication-offset-checkpoint"] {
        node.write(
            file,
            String::from_utf8(node.read(file)).unwrap().replace("accounts 0 1729", &format!("accounts 0 {end}")),
        );
    }
    node.run("repair --apply .").exits(0);
    assert_eq!(segments(&node, directory).pop().unwrap(), format!("{directory}/{first_moved:020}.log"));
}

#[test]
fn salvage_does_not_keep_batches_that_the_indexes_contradict() {
    let node = Scratch::of("kafka-4.4.0-cluster", "clean/n3");
    let log = "d1/orders-0/00000000000000000256.log";
    // Both segments start at the same offset, so the other partition's first page fits.
    node.overwrite(log, 0, &node.read("d1/orders-2/00000000000000000256.log")[..4096]);
    let damaged = node.read(log);
    let said = node.run(SALVAGE).exits(1).stdout;
    assert!(said.contains("3,963 bytes at position 0") && said.contains("00000000000000000256.timeindex"), "{said}");
    assert!(node.read(log) == damaged);
    node.overwrite(log, 0, &[0; 3963]);
    node.run(SALVAGE).exits(0);
}

#[test]
fn neither_batch_is_moved_where_a_flipped_bit_in_either_explains_their_order() {
    let node = Scratch::of("kafka-0.10.2.2", "clean");
    let log = "d1/v1-compacted-0/00000000000000000782.log";
    // Offset 836 becomes 838, with which the next batch starts. That one would fit one offset higher.
    node.edit(log, |log| log[2097] ^= 2);
    let damaged = node.read(log);
    for command in ["repair --apply .", SALVAGE] {
        let said = node.run(command).exits(1).stdout;
        assert!(said.contains("positions 2,090 (offset 838) and 2,131 (offsets 838-840)"), "{said}");
        assert!(node.read(log) == damaged);
    }
}

#[test]
fn a_raised_last_offset_delta_costs_no_batch_and_needs_no_consent() {
    let log = "d1/__transaction_state-0/00000000000000000000.log";
    for from_the_end in [1, 2, 100] {
        let node = Scratch::of(ARCHIVE, "clean");
        let original = node.read(log);
        let batch = batch_ranges(&original).into_iter().nth_back(from_the_end - 1).unwrap();
        node.edit(log, |log| {
            log[batch.start + 26] += 17;
            update_crc(&mut log[batch]);
        });
        let report = node.json("check .");
        let [finding] = alarms(&report)[..] else { panic!("{report}") };
        assert_eq!(finding["code"], "batch-header-wrong");
        assert!(finding["message"].as_str().unwrap().contains("last offset delta 17 (byte 23) instead of 0"));
        node.run("repair --apply .").exits(0);
        assert!(node.read(log) == original);
    }
}

#[test]
fn an_unreadable_wrapper_is_one_finding_with_all_of_its_offsets() {
    let (node, log) = (Scratch::of("kafka-0.10.2.2", "clean"), "d1/v0-gzip-0/00000000000000000000.log");
    node.edit(log, |log| {
        let range = batch_ranges(log).swap_remove(3);
        let wrapper = &mut log[range];
        wrapper[17] = 2;
        let crc = crc_fast::crc32_iso_hdlc(&wrapper[16..]);
        wrapper[12..16].copy_from_slice(&crc.to_be_bytes());
    });
    let said = node.run("check --topic v0-gzip .").exits(1).stdout;
    assert!(said.contains("(offsets 21-30) passes its CRC") && !said.contains("skipped"), "{said}");
}

#[test]
fn an_invalid_batch_after_a_gap_of_the_cleaner_is_removed() {
    let (node, directory) = (Scratch::of(ARCHIVE, "clean"), "d2/accounts-0");
    let mut originals = batches(&node, directory);
    let follows_gap = |rank: &usize| offsets(&originals[*rank])[0] > offsets(&originals[rank - 1])[1] + 1;
    let invalid = originals.remove((1..originals.len()).find(follows_gap).unwrap());
    for log in segments(&node, directory) {
        let Some(at) = memchr::memmem::find(&node.read(&log), &invalid) else { continue };
        node.edit(&log, |log| {
            log[at + 61] ^= 1;
            update_crc(&mut log[at..at + invalid.len()]);
        });
    }
    node.run("repair --deep --apply --allow-data-loss .").exits(0);
    let left = batches(&node, directory);
    assert!(originals.iter().all(|batch| left.contains(batch)) && left.len() == originals.len() + 1);
}

#[test]
fn check_and_repair_agree_on_a_large_batch_that_one_bit_would_correct() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d1/large-0/00000000000000000000.log");
    node.edit(log, |log| log[500_000] ^= 8);
    let said = node.run("check .").exits(1).stdout;
    assert!(said.contains("probably flipped") && said.contains("`kafsck repair --allow-data-loss"), "{said}");

    // As if the zeros had, by chance, changed the CRC just as one bit does.
    let batch = batch_ranges(&node.read(log)).into_iter().find(|batch| batch.contains(&500_000)).unwrap();
    node.edit(log, |log| {
        log[499_200..499_712].fill(0);
        update_crc(&mut log[batch.clone()]);
        log[500_000] ^= 8;
    });
    let damaged = node.read(log);
    for command in ["check .", SALVAGE] {
        let said = node.run(command).exits(1).stdout;
        assert!(said.contains("499,200 it contains another batch or a sector of zeros"), "{said}");
        assert!(said.contains("overwrite the batch's") && !said.contains("flipped in byte"), "{said}");
    }
    assert!(node.read(log) == damaged);
    node.overwrite(log, batch.start, &vec![0; batch.len()]);
    node.run(SALVAGE).exits(0);
}

#[test]
fn a_segment_whose_name_a_producer_snapshot_confirms_is_not_renamed() {
    let (node, log) = (Scratch::of(ARCHIVE, "clean"), "d2/orders-2/00000000000000000692.log");
    node.edit(log, |log| {
        for batch in batch_ranges(log) {
            let offset = offsets(&log[batch.clone()])[0] - 5;
            log[batch.start..batch.start + 8].copy_from_slice(&offset.to_be_bytes());
        }
    });
    let earlier = "d2/orders-2/00000000000000000353.log";
    node.resize(earlier, batch_ranges(&node.read(earlier))[20].start as u64);
    let said = node.run(SALVAGE).exits(1).stdout;
    assert!(said.contains("a producer snapshot shows that a segment began at 692"), "{said}");
    assert!(node.path(log).exists());
}

#[test]
fn a_flipped_offset_in_the_last_batch_of_a_compacted_log_is_found_after_a_crash() {
    let log = format!("{OFFSETS}/00000000000000000000.log");
    for (high_watermark, command) in [(19, "repair --apply ."), (14, SALVAGE)] {
        let node = Scratch::of("kafka-4.4.0-groups", "killed");
        let original = node.read(&log);
        node.edit(&log, |log| {
            let last = batch_ranges(log).pop().unwrap();
            log[last.start + 5] ^= 8;
        });
        let checkpoint = "d2/replication-offset-checkpoint";
        let entries = String::from_utf8(node.read(checkpoint)).unwrap();
        node.write(checkpoint, entries.replace("offsets 0 19", &format!("offsets 0 {high_watermark}")));
        node.run("check .").exits(1);
        node.run(command).exits(0);
        assert!(node.read(&log) == original);
    }
}

#[test]
fn the_high_watermark_gives_away_a_misdirected_write_at_the_end_of_a_log() {
    let (node, directory) = (Scratch::of("kafka-4.4.0-groups", "killed"), "d1/__consumer_offsets-1");
    let log = format!("{directory}/00000000000000000000.log");
    let room = node.read(&log).len() - 8192;
    node.overwrite(&log, 8192, &node.read("d1/orders-eu-0/00000000000000000258.log")[..room]);
    node.remove("d1/recovery-point-offset-checkpoint");
    node.run(SALVAGE).exits(0);
    // The other partition's batches start at offset 258, and the high watermark is 95.
    assert!(batches(&node, directory).iter().all(|batch| offsets(batch)[1] < 95));
}

#[test]
fn batches_beyond_the_end_that_a_clean_shutdown_recorded_are_not_corrected() {
    let (node, log) = (Scratch::of("kafka-0.10.2.2", "clean"), "d1/__consumer_offsets-1/00000000000000000000.log");
    let size = node.read(log).len();
    node.write(log, &node.read("d1/v1-compacted-0/00000000000000000634.log")[..size]);
    node.edit(log, |log| log[1387] ^= 32);
    let damaged = node.read(log);
    let said = node.run("repair --apply .").exits(1).stdout;
    assert!(said.contains("the log ended at offset 15 when the broker shut down"), "{said}");
    assert!(node.read(log) == damaged);
}

#[test]
fn a_truncation_of_a_misnamed_segment_needs_consent() {
    let (node, directory) = (Scratch::of("kafka-3.9.2", "killed"), "d2/codec-snappy-0");
    let [early, late] = [577, 2337].map(|base_offset| format!("{directory}/{base_offset:020}.log"));
    let (mut first, second) = (node.read(&early), node.read(&late));
    first[..4096].fill(0);
    node.write(&early, second);
    node.write(&late, first);
    node.write("d2/.kafka_cleanshutdown", "");
    // Without that file, the start recovers the last segment, and truncates it at its first byte.
    let said = node.run("repair --apply --only clean-marker-false d1 d2").exits(1).stdout;
    assert!(said.contains("would discard") && node.path("d2/.kafka_cleanshutdown").exists(), "{said}");
}

#[test]
fn two_producer_snapshots_in_a_gap_show_that_cleaned_segments_were_deleted() {
    let node = Scratch::of(ARCHIVE, "killed");
    let remove = |base_offset: i64| {
        for suffix in ["log", "index", "timeindex"] {
            node.remove(&format!("d2/accounts-0/{base_offset:020}.{suffix}"));
        }
        let stem = format!("{base_offset:020}.txnindex");
        node.list("d2/accounts-0", &stem).iter().for_each(|path| node.remove(path));
    };
    // One may be left from a shutdown.
    remove(1033);
    node.run("check --topic accounts .").exits(0);
    remove(1374);
    let said = node.run("check --topic accounts .").exits(1).stdout;
    assert!(said.contains("No batch has offsets 1033-1728"), "{said}");
}
