//! Batches that another program has written wrongly: the finding names the field, and spares what a broker may write.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, alarms, update_crc};

const LOG: &str = "events-0/00000000000000000000.log";
const TIME: i64 = 1_700_000_000_000;
const DAY_MS: i64 = 86_400_000;

/// Three records, 20 ms apart.
#[derive(Clone, Copy)]
pub struct Batch {
    offset: i64,
    time: i64,
    attributes: i16,
    /// Its id, epoch and base sequence.
    producer: (i64, i16, i32),
    has_keys: bool,
}

pub const PLAIN: Batch = Batch { offset: 0, time: TIME, attributes: 0, producer: (-1, -1, -1), has_keys: false };

impl Batch {
    pub fn encode(self) -> Vec<u8> {
        let mut batch = crate::support::batch(self.offset, 0, 3, &[]);
        let (id, epoch, sequence) = self.producer;
        let times = [self.time, self.time + 40, id].map(i64::to_be_bytes).concat();
        let fields: [&[u8]; 5] =
            [&self.attributes.to_be_bytes(), &[0, 0, 0, 2], &times, &epoch.to_be_bytes(), &sequence.to_be_bytes()];
        batch[21..57].copy_from_slice(&fields.concat());
        let key = if self.has_keys { 0 } else { 1 };
        batch.extend((0..3).flat_map(|index| [14, 0, 40 * index, 2 * index, key, 2, b'v', 0]));
        update_crc(&mut batch);
        batch
    }

    /// With these bytes at `position`, under a right CRC.
    pub fn with(self, position: usize, bytes: &[u8]) -> Vec<u8> {
        let mut batch = self.encode();
        batch[position..position + bytes.len()].copy_from_slice(bytes);
        update_crc(&mut batch);
        batch
    }
}

pub fn of_producer(offset: i64, epoch: i16, sequence: i32) -> Batch {
    Batch { offset, producer: (7, epoch, sequence), ..PLAIN }
}

/// A control batch of producer 7, or of none.
fn control(offset: i64, has_producer: bool, key: &[u8], value: &[u8]) -> Vec<u8> {
    let producer = if has_producer { (7, 0, -1) } else { PLAIN.producer };
    let mut batch = Batch { offset, attributes: if has_producer { 48 } else { 32 }, producer, ..PLAIN }.encode();
    let body = [&[0, 0, 0, 2 * key.len() as u8], key, &[2 * value.len() as u8], value, &[0]].concat();
    batch.splice(61.., [2 * body.len() as u8].into_iter().chain(body));
    (batch[11], batch[26], batch[60]) = (batch.len() as u8 - 12, 0, 1);
    batch[35..43].copy_from_slice(&TIME.to_be_bytes());
    update_crc(&mut batch);
    batch
}

const COMMIT: &[u8] = &[0, 0, 0, 1];

fn fixture(log: &[u8]) -> Scratch {
    let node = Scratch::of("kafka-0.10.2.2", "clean");
    fs::create_dir(node.path("events-0")).unwrap();
    node.write(LOG, log);
    node
}

/// The alarms about batches, as `code: message`.
fn findings_in(node: &Scratch, path: &str) -> Vec<String> {
    let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
    let report = node.json(&format!("check --deep {path}"));
    let about_batches = alarms(&report).into_iter().filter(|finding| text(finding, "path").ends_with(".log"));
    about_batches.map(|finding| format!("{}: {}", text(finding, "code"), text(finding, "message"))).collect()
}

#[track_caller]
fn assert_finds(log: &[u8], code: &str, words: &str) {
    let found = findings_in(&fixture(log), LOG);
    assert!(matches!(&found[..], [only] if only.starts_with(code) && only.contains(words)), "{found:?}");
}

#[track_caller]
fn assert_valid(log: &[u8]) {
    assert_eq!(findings_in(&fixture(log), LOG), [""; 0]);
}

#[test]
fn a_wrong_crc_comes_with_both_sums_and_how_it_was_computed() {
    let batch = PLAIN.encode();
    let (right, mut zeroed) = (crc32c::crc32c(&batch[21..]), batch.clone());
    zeroed[17..21].fill(0);
    for (stored, how) in [
        (
            crc_fast::crc32_iso_hdlc(&batch[21..]),
            "stored the plain CRC-32 of bytes 21-84, and Kafka needs the CRC-32C of bytes 21-84",
        ),
        (crc32c::crc32c(&batch[61..]), "stored the CRC-32C of bytes 61-84,"),
        (crc32c::crc32c(&batch[21..61]), "stored the CRC-32C of bytes 21-60,"),
        (crc32c::crc32c(&zeroed), "stored the CRC-32C of bytes 0-84,"),
        (right.swap_bytes(), "in little-endian order"),
        (!right, "without the final inversion"),
        (0x1234_5678, &format!("Its CRC is 0x12345678 (byte 17) instead of {right:#010x}. Lost")),
    ] {
        let next = Batch { offset: 3, ..PLAIN }.encode();
        assert_finds(&[&batch[..17], &stored.to_be_bytes(), &batch[21..], &next].concat(), "batch-unreadable", how);
    }
}

#[test]
fn a_finding_names_the_field_its_position_and_both_values() {
    assert_valid(&PLAIN.encode());
    for (position, bytes, code, words) in [
        (22, &[6][..], "batch-unreadable", "compression codec 6 (byte 22) instead of 0 to 4"),
        (26, &[0], "batch-unreadable", "last offset delta 0 (byte 23) instead of 2"),
        (26, &[3], "batch-inconsistent", "last offset delta 3 (byte 23) instead of 2"),
        (
            35,
            &TIME.to_be_bytes(),
            "batch-inconsistent",
            "max timestamp 1700000000000 (byte 35) instead of 1700000000040",
        ),
        (35, &(TIME + 41).to_be_bytes(), "batch-inconsistent", "max timestamp 1700000000041 (byte 35)"),
        (43, &[0; 8], "batch-inconsistent", "base sequence -1 (byte 53) instead of at least 0"),
        (60, &[2], "batch-payload-invalid", "record count 2 (byte 57) instead of 3"),
        (
            61,
            &[7],
            "batch-payload-invalid",
            "record 0 has length -4 instead of 7, for want of zigzag encoding, at byte 61",
        ),
        (69, &[16], "batch-payload-invalid", "record 1 has length 8 instead of 7, at byte 69"),
        (72, &[0], "batch-payload-invalid", "record 1 has offset delta 0 instead of 1"),
        (74, &[100], "batch-payload-invalid", "record 1 has value length 50 instead of at most 2, at byte 74"),
        (84, &[1], "batch-payload-invalid", "record 2 has header count -1 instead of at least 0, at byte 84"),
    ] {
        assert_finds(&PLAIN.with(position, bytes), code, words);
    }
    let mut counts_its_frame = PLAIN.encode();
    counts_its_frame[11] += 12;
    assert_finds(&counts_its_frame, "batch-header-wrong", "length 85 (byte 8) instead of 73");
}

#[test]
fn what_the_cleaner_or_the_brokers_clock_leaves_is_no_alarm() {
    assert_valid(&Batch { attributes: 8, ..PLAIN }.with(35, &(TIME - 5).to_be_bytes()));
    let compacted = Batch { has_keys: true, ..PLAIN }.with(26, &[9]);
    assert_valid(&compacted);
    assert!(fixture(&compacted).run(&format!("check --deep {LOG}")).stdout.contains("only if the topic was compacted"));
}

#[test]
fn a_producers_batches_must_follow_each_other() {
    let after_first = |second: Batch| [of_producer(0, 1, 0).encode(), second.encode()].concat();
    for (second, words) in [
        (
            of_producer(3, 1, 0),
            "base sequence 0 (byte 53) instead of 3, after producer 7's batch that ends at offset 2",
        ),
        (of_producer(3, 1, 4), "base sequence 4 (byte 53) instead of 3"),
        (of_producer(3, 2, 3), "base sequence 3 (byte 53) instead of 0"),
        (of_producer(3, 0, 3), "producer epoch 0 (byte 51) instead of at least 1"),
    ] {
        assert_finds(&after_first(second), "producer-order-wrong", words);
        assert_valid(&after_first(Batch { time: TIME + DAY_MS, ..second }));
    }
    assert_valid(&after_first(of_producer(3, 1, 3)));
    assert_valid(&after_first(of_producer(3, 2, 0)));
    assert_valid(&[of_producer(0, 1, i32::MAX - 1).encode(), of_producer(3, 1, 1).encode()].concat());
    // Compaction explains a skipped sequence, but not a repeated one.
    let compacted = Batch { has_keys: true, ..of_producer(0, 1, 0) }.with(26, &[5]);
    assert_valid(&[compacted.clone(), of_producer(6, 1, 50).encode()].concat());
    assert_finds(&[compacted, of_producer(6, 1, 2).encode()].concat(), "producer-order-wrong", "instead of 6");

    let opens = Batch { attributes: 16, ..of_producer(0, 1, 0) }.encode();
    assert_finds(&[opens, of_producer(3, 1, 3).encode()].concat(), "producer-order-wrong", "leaves a transaction open");
}

#[test]
fn a_control_record_must_be_one_that_a_broker_can_parse() {
    assert_valid(&control(0, true, COMMIT, &[0; 6]));
    assert_valid(&control(0, true, &[0, 9, 0, 1, 5], &[0, 9, 0, 0, 0, 0, 5]));
    assert_valid(&control(0, false, &[0, 0, 0, 99], &[]));
    for (has_producer, key, value, words) in [
        (true, &[0][..], &[0; 6][..], "key length 1 instead of at least 4"),
        (false, &[], &[0; 6], "key length 0 instead of at least 4"),
        (true, COMMIT, &[0; 5], "value length 5 instead of at least 6"),
        (true, &[255, 255, 0, 1], &[0; 6], "key version -1 instead of at least 0"),
        (true, COMMIT, &[255, 254, 0, 0, 0, 0], "value version -2 instead of at least 0"),
        (true, &[0, 0, 0, 99], &[0; 6], "type 99 instead of 0 (abort) or 1 (commit)"),
    ] {
        let log = control(0, has_producer, key, value);
        assert_finds(&log, "batch-payload-invalid", words);
        fixture(&log).run(&format!("check {LOG}")).exits(1);
    }
}

#[test]
fn a_broker_that_would_replay_an_invalid_marker_is_not_forecast_to_start() {
    let node = Scratch::of("kafka-4.4.0", "killed");
    let name = node.list("d2/payments-0", ".log").pop().unwrap();
    let path = format!("d2/payments-0/{}", name.rsplit('/').next().unwrap());
    node.run("check --gate d1 d2").exits(0);
    node.edit(&path, |log| {
        let ranges = crate::support::batch_ranges(log);
        let marker = ranges.into_iter().rfind(|range| crate::survivors::is_marker(&log[range.clone()])).unwrap();
        log[marker.start + 69] = 99;
        update_crc(&mut log[marker]);
    });
    node.run("check --gate d1 d2").exits(1);
}

#[test]
fn a_transaction_needs_a_producer_and_a_producer_needs_an_epoch_and_a_sequence() {
    let code = "batch-inconsistent";
    assert_finds(&Batch { attributes: 16, ..PLAIN }.encode(), code, "producer id -1 (byte 43) instead of at least 0");
    assert_finds(&control(0, false, COMMIT, &[0; 6]), code, "producer id -1 (byte 43)");
    assert_finds(&of_producer(0, -1, 0).encode(), code, "producer epoch -1 (byte 51) instead of at least 0");
    assert_finds(&Batch { attributes: 16, ..of_producer(0, 0, -1) }.encode(), code, "base sequence -1 (byte 53)");
}

#[test]
fn a_producers_coordinator_epoch_must_not_fall() {
    let marker = |offset, epoch| control(offset, true, COMMIT, &[0, 0, 0, 0, 0, epoch]);
    let data = Batch { attributes: 16, ..of_producer(1, 0, 0) }.encode();
    let log = |epoch| [marker(0, 5), data.clone(), marker(4, epoch)].concat();
    assert_valid(&log(5));
    assert_valid(&log(6));
    assert_finds(
        &log(4),
        "producer-order-wrong",
        "coordinator epoch 4 (byte 2 of the marker's value) instead of at least 5",
    );
}

#[test]
fn base_offset_0_in_every_batch_is_named() {
    for (count, step_ms) in [(3, 0_i64), (3, 1), (4, 1), (300, 1)] {
        let log = Vec::from_iter(
            (0..count).flat_map(|number: i64| Batch { time: TIME + number * step_ms, ..PLAIN }.encode()),
        );
        let found = findings_in(&fixture(&log), LOG);
        let is_named = |finding: &String| {
            ["3", "at least 3"]
                .iter()
                .any(|expected| finding.contains(&format!("has base offset 0 (byte 0) instead of {expected}")))
        };
        assert!(!found.is_empty() && found.iter().all(is_named), "{found:?}");
    }
}

#[test]
fn a_last_offset_delta_that_makes_batches_overlap_is_named_first() {
    for count in [2, 6] {
        let batch = |number: i64| Batch { offset: 3 * number, has_keys: true, ..PLAIN }.with(26, &[3]);
        let node = fixture(&Vec::from_iter((0..count).flat_map(batch)));
        let found = findings_in(&node, LOG);
        let cause = "has last offset delta 3 (byte 23) instead of 2, for a record count of 3";
        assert!(found.iter().any(|finding| finding.starts_with("batch-inconsistent")), "{found:?}");
        assert!(found.iter().all(|finding| finding.split(". ").next().unwrap().contains(cause)), "{found:?}");
        assert!(node.run(&format!("check {LOG}")).stdout.contains(cause));
    }
}

#[test]
fn a_negative_timestamp_is_not_said_to_be_a_records_largest() {
    assert_finds(
        &Batch { time: -45, ..PLAIN }.encode(),
        "batch-inconsistent",
        "-5 (byte 35) instead of -1, since no record",
    );
    assert_valid(&Batch { time: -45, ..PLAIN }.with(35, &[255; 8]));
}

#[test]
fn messages_about_pipes_say_what_to_do() {
    let node = Scratch::of("kafka-4.4.0", "clean");
    assert!(std::process::Command::new("mkfifo").arg(node.path("pipe")).status().unwrap().success());
    for command in ["check", "dump", "groups", "repair"] {
        assert!(node.run(&format!("{command} pipe")).exits(2).stderr.contains("give - as the PATH"), "{command}");
    }
    for command in ["repair", "recover"] {
        assert!(node.run(&format!("{command} --apply -")).exits(2).stderr.contains("cannot change standard input"));
    }
    let offsets = node.read("d1/__consumer_offsets-1/00000000000000000000.log");
    let shown = node.command().args(["groups", "-"]).write_stdin(offsets).output().unwrap().stdout;
    assert!(
        String::from_utf8(shown).unwrap().contains("May be behind or incomplete: 1 log without a partition number")
    );
}

#[test]
fn sequences_are_followed_across_segments_but_not_from_below_the_log_start() {
    let node = fixture(&[]);
    fs::rename(node.path("events-0"), node.path("d1/events-0")).unwrap();
    node.write(&format!("d1/{LOG}"), [of_producer(0, 1, 0).encode(), Batch { offset: 3, ..PLAIN }.encode()].concat());
    let repeats = Vec::from_iter([6, 9, 12].into_iter().flat_map(|offset| of_producer(offset, 1, 0).encode()));
    node.write("d1/events-0/00000000000000000006.log", &repeats);
    let found = findings_in(&node, "d1/events-0");
    assert!(found.len() == 1 && found[0].contains("position 0 ") && found[0].contains("2 more batches"), "{found:?}");
    node.write("d1/log-start-offset-checkpoint", "0\n1\nevents 0 3\n");
    assert!(findings_in(&node, "d1/events-0")[0].contains("ends at offset 11"));
    node.write("d1/events-0/00000000000000000006.log", &repeats[..85]);
    assert_eq!(findings_in(&node, "d1/events-0"), [""; 0]);
}

#[test]
fn a_search_by_time_does_not_trust_a_max_timestamp_that_is_too_low() {
    // Each batch states its first record's time, and its last record is later than the next batch's first.
    let understated = |number: i64| {
        let batch = Batch { offset: 3 * number, time: TIME + number, ..PLAIN };
        batch.with(35, &batch.time.to_be_bytes())
    };
    let node = fixture(&Vec::from_iter((0..300).flat_map(understated)));
    fs::rename(node.path("events-0"), node.path("d1/events-0")).unwrap();
    node.run("repair --apply d1");
    assert!(node.read("d1/events-0/00000000000000000000.timeindex").len() > 36);
    let dumped = node.run(&format!("dump --records --since {} d1/events-0", TIME + 290)).exits(0).stdout;
    let later = (0..300).flat_map(|number| [0, 20, 40].map(|delay| number + delay)).filter(|time| *time >= 290);
    assert_eq!(dumped.lines().filter(|line| line.starts_with("record ")).count(), later.count(), "{dumped}");
}

#[test]
fn expect_passes_only_while_the_fixture_has_just_that_damage() {
    let (valid, damaged) = (fixture(&PLAIN.encode()), fixture(&PLAIN.with(35, &TIME.to_be_bytes())));
    let check = |node: &Scratch, words: &str| node.run(&format!("check --deep {words} {LOG}"));
    check(&damaged, "--strict").exits(1);
    assert!(check(&damaged, "--strict --expect batch-inconsistent").exits(0).stdout.contains("max timestamp"));
    assert!(check(&valid, "--expect batch-inconsistent").exits(1).stderr.contains("batch-inconsistent"));
    assert!(damaged.run(&format!("check --expect batch-inconsistent {LOG}")).exits(1).stderr.contains("add --deep"));
    check(&damaged, "--expect batch-inconsistent,torn-tail").exits(1);
    check(&damaged, "--expect batch-inconsistent --ignore batch-inconsistent").exits(2);
    damaged.edit(LOG, |log| log.extend(Batch { offset: 3, ..PLAIN }.with(60, &[2])));
    check(&damaged, "--expect batch-inconsistent").exits(1);
}

/// Runs the manual's encoder with `python3`, and applies each correction in turn.
#[test]
fn the_manuals_encoder_fails_until_it_is_corrected() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/ci.md")).unwrap();
    let (directory, mut code, mut statuses) = (tempfile::tempdir().unwrap(), String::new(), Vec::new());
    let binaries = Path::new(env!("CARGO_BIN_EXE_kafsck")).parent().unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("python", text) => code = text.to_owned(),
            ("diff", text) => {
                let (old, new) = text.split_once("\n+").unwrap();
                code = code.replace(&format!("{}\n", &old[1..]), new);
            }
            ("console", text) => {
                fs::write(directory.path().join("encode.py"), &code).unwrap();
                let (command, shown) = text[2..].split_once('\n').unwrap();
                let mut shell = std::process::Command::new("sh");
                shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
                let output = shell.args(["-c", command]).current_dir(&directory).output().unwrap();
                assert_eq!(
                    String::from_utf8(output.stdout).unwrap(),
                    shown,
                    "{}",
                    String::from_utf8_lossy(&output.stderr)
                );
                statuses.push(output.status.code().unwrap());
            }
            _ => {}
        }
    }
    assert_eq!(statuses, [1, 1, 0]);
}

#[test]
fn the_old_group_coordinators_sequences_are_no_alarm_under_any_name() {
    let node = Scratch::of("kafka-3.9.2", "clean");
    node.write("copy.bin", node.read("d1/__consumer_offsets-1/00000000000000000000.log"));
    node.run("check --deep --strict copy.bin").exits(0);
}
