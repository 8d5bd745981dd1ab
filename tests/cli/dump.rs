//! `dump`, on recordings and on damaged copies of them.

mod search;
mod status;

use std::fs;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Scratch, batch_ranges, fixture_json};

const ORDERS: &str = "d1/orders-0/00000000000000000000.log";
const UNORDERED: &str = "d2/late.v2-eu_west-1-0";
const METADATA: &str = "d1/__cluster_metadata-0/00000000000000000000.log";

fn clean() -> Scratch {
    Scratch::of("kafka-4.4.0", "clean")
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn rows(scratch: &Scratch, words: &str, status: i32) -> Vec<Value> {
    lines(&scratch.run(&format!("dump --format json {words}")).exits(status).stdout)
}

fn column(rows: &[Value], name: &str) -> Vec<i64> {
    rows.iter().map(|row| row[name].as_i64().unwrap()).collect()
}

fn kept(rows: &[Value], name: &str, keep: impl Fn(i64) -> bool) -> Vec<Value> {
    rows.iter().filter(|row| keep(row[name].as_i64().unwrap())).cloned().collect()
}

fn edit_all(scratch: &Scratch, directory: &str, suffix: &str, change: impl Fn(&mut Vec<u8>)) {
    for path in scratch.tree().keys().filter_map(|path| path.to_str()) {
        if path.starts_with(directory) && path.ends_with(suffix) {
            scratch.edit(path, &change);
        }
    }
}

/// Changes the first batch's bytes, and gives it the CRC to match.
fn forge(scratch: &Scratch, segment: &str, change: impl FnOnce(&mut [u8])) {
    scratch.edit(segment, |log| {
        let end = batch_ranges(log)[0].end;
        change(&mut log[..end]);
        let crc = crc_fast::crc32_iscsi(&log[21..end]);
        log[17..21].copy_from_slice(&crc.to_be_bytes());
    });
}

#[test]
fn shows_every_kind_of_file() {
    let scratch = clean();
    let before = scratch.tree();
    let commands = [
        "d1/orders-0",
        "--records d1/orders-0",
        "--records d2/nested-0",
        "--control --offset 630.. d1/payments-1",
        "--committed --offset 626.. d1/payments-1",
        "--control d1/__consumer_offsets-1",
        "--records d1/__transaction_state-0",
        "--control d1/__cluster_metadata-0/00000000000000000085-0000000001.checkpoint",
        "d1/orders-0/00000000000000000344.index",
        "d1/orders-0/00000000000000000344.timeindex",
        "d1/payments-1/00000000000000000000.txnindex",
        "--producer 2005 d1/payments-1/00000000000000000633.snapshot",
        "d1/orders-0/leader-epoch-checkpoint",
        "d1/orders-0/partition.metadata d1/meta.properties",
        "d1/log-start-offset-checkpoint d1/.kafka_cleanshutdown",
        "d1/__cluster_metadata-0/quorum-state",
    ];
    for format in ["text", "json"] {
        let shown = commands.map(|words| {
            format!("$ {words}\n{}", scratch.run(&format!("dump --limit 2 --format {format} {words}")).exits(0).stdout)
        });
        insta::assert_snapshot!(format, shown.join("\n"));
    }
    assert_eq!(scratch.tree(), before);
}

#[test]
fn reads_as_many_records_as_kafka_and_decodes_all_internal_ones() {
    for archive in ["kafka-0.10.2.2", "kafka-2.8.2-upgraded", "kafka-4.4.0-groups", "kafka-4.4.0-tiered"] {
        let (scratch, expected) = (Scratch::of(archive, "clean"), fixture_json(&format!("{archive}.expected.json")));
        let directories = expected.as_object().unwrap().iter();
        let directories: Vec<_> =
            directories.filter_map(|(path, counts)| Some((path.strip_prefix("clean/")?, counts))).collect();
        assert!(!directories.is_empty());
        for (directory, counts) in directories {
            let records = rows(&scratch, &format!("--control {directory}"), 0);
            assert_eq!(records.len(), counts["records"], "{archive} {directory}");
            let is_decoded = |row: &Value| row["decoded"]["type"].is_string() && row["decoded"]["problem"].is_null();
            assert!(!directory.contains("/__") || records.iter().all(is_decoded), "{archive} {directory}");
        }
    }
}

#[test]
fn selects_the_same_whatever_the_indexes_contain() {
    type Spoil = fn(&mut Vec<u8>);
    let spoilers: [(&str, Spoil); 9] = [
        (".index", |_| {}),
        ("index", Vec::clear),
        ("index", |index| index.resize(4800, 0)),
        (".index", |index| index.reverse()),
        (".index", |index| index.chunks_mut(8).for_each(|entry| entry[7] ^= 4)),
        (".timeindex", |index| index.truncate(12)),
        (".timeindex", |index| index.chunks_mut(12).for_each(|entry| entry[3] = 0)),
        (".timeindex", |index| index.chunks_mut(12).for_each(|entry| entry[10] += 1)),
        (".timeindex", |index| drop(index.drain(..index.len() - 12))),
    ];
    for (suffix, spoil) in spoilers {
        let scratch = clean();
        for directory in [UNORDERED, "d1/orders-0"] {
            let all = rows(&scratch, &format!("--records {directory}"), 0);
            edit_all(&scratch, directory, suffix, spoil);
            let mut times = column(&all, "timestamp");
            times.sort();
            for (time, offset) in [(times[times.len() / 3], 200), (times[times.len() - 9], 680)] {
                let select = |words: String| rows(&scratch, &format!("--records {words} {directory}"), 0);
                assert_eq!(select(format!("--since {time}")), kept(&all, "timestamp", |it| it >= time));
                let range = offset..=offset + 40;
                assert_eq!(
                    select(format!("--offset {offset}..{}", range.end())),
                    kept(&all, "offset", |it| range.contains(&it))
                );
            }
        }
    }
}

#[test]
fn a_time_index_that_began_late_hides_nothing() {
    let scratch = clean();
    let late = 1i64 << 41;
    forge(&scratch, ORDERS, |batch| {
        batch[27..35].copy_from_slice(&late.to_be_bytes());
        batch[35..43].copy_from_slice(&(late + 31).to_be_bytes());
    });
    scratch.edit("d1/orders-0/00000000000000000000.timeindex", |index| drop(index.drain(..12)));
    let found = rows(&scratch, &format!("--records --since {late} d1/orders-0"), 0);
    assert_eq!(column(&found, "offset"), Vec::from_iter(0..12));
}

#[test]
fn a_seek_does_not_read_what_lies_before() {
    let scratch = clean();
    let time = &rows(&scratch, "--records --offset 300 d1/orders-0", 0)[0]["timestamp"];
    scratch.edit(ORDERS, |log| log[2000..2100].fill(0));
    assert_eq!(column(&rows(&scratch, "--records --offset 300..301 d1/orders-0", 0), "offset"), [300, 301]);
    assert_eq!(column(&rows(&scratch, "--records --offset 300-301 d1/orders-0", 0), "offset"), [300, 301]);
    assert!(column(&rows(&scratch, &format!("--records --since {time} d1/orders-0"), 0), "offset").contains(&300));
    rows(&scratch, "--records d1/orders-0", 1);
}

#[test]
fn filters_by_time_key_and_producer() {
    let scratch = clean();
    for time in
        ["1798220728085", "2026-12-25T17:45:28.085Z", "2026-12-25T18:45:28.085+01:00", "2026-12-25T17:45:28.085"]
    {
        assert_eq!(column(&rows(&scratch, &format!("--records --until {time} d1/orders-0"), 0), "offset"), [0]);
        assert_eq!(column(&rows(&scratch, &format!("--until {time} d1/orders-0"), 0), "last_offset"), [11]);
    }
    let mut wanted = rows(&scratch, "--records d1/orders-0", 0);
    wanted.retain(|row| row["key"] == "key-20");
    assert!(wanted.len() > 1);
    assert_eq!(rows(&scratch, "--key key-20 d1/orders-0", 0), wanted);
    assert_eq!(rows(&scratch, "--key-base64 a2V5LTIw d1/orders-0", 0), wanted);
    assert_eq!(
        column(&rows(&scratch, "--records --producer 2005 d1/payments-1", 0), "offset"),
        Vec::from_iter(627..633)
    );
}

#[test]
fn committed_is_what_a_consumer_got_whatever_the_other_files_contain() {
    let started = fixture_json("started-4.4.0.json");
    for (suffix, byte) in [(".none", 0), (".txnindex", 0), (".txnindex", 1), (".snapshot", 1)] {
        let scratch = clean();
        edit_all(&scratch, "d", suffix, |file| file.fill(byte));
        for directory in ["d2/payments-0", "d1/payments-1", "d2/accounts-0", "d2/trimmed-0", "d1/trimmed-1"] {
            let all = rows(&scratch, &format!("--committed {directory}"), 0);
            assert_eq!(all.len(), started["clean"]["partitions"][&directory[3..]]["committed_records"], "{directory}");
            for first in [333, 629] {
                let part = rows(&scratch, &format!("--committed --offset {first}..{} {directory}", first + 20), 0);
                assert_eq!(part, kept(&all, "offset", |it| (first..=first + 20).contains(&it)), "{directory}");
            }
        }
    }
}

#[test]
fn committed_survives_the_loss_of_either_marker() {
    let (scratch, segment) = (clean(), "d2/payments-0/00000000000000000000.log");
    let (wanted, intact) = (rows(&scratch, "--committed d2/payments-0", 0), scratch.read(segment));
    let markers = rows(&scratch, &format!("--control {segment}"), 0);
    let markers: Vec<_> = markers.iter().filter(|row| row["kind"] == "control").take(8).collect();
    assert!(["Abort", "Commit"].iter().all(|kind| markers.iter().any(|row| row["decoded"]["type"] == *kind)));
    for marker in markers {
        scratch.write(segment, &intact);
        scratch.edit(segment, |log| log[marker["batch_position"].as_u64().unwrap() as usize + 30..][..40].fill(7));
        assert_eq!(rows(&scratch, "--committed d2/payments-0", 1), wanted, "{marker}");
    }
}

#[test]
fn marks_damage_where_it_lies_and_reads_on() {
    let scratch = clean();
    let all = rows(&scratch, &format!("--records {ORDERS}"), 0);
    let batches = batch_ranges(&scratch.read(ORDERS));
    scratch.edit(ORDERS, |log| {
        log[batches[1].start + 100] ^= 4;
        log[batches[3].start + 2] ^= 1;
    });
    let ran = scratch.run(&format!("dump --records --format json {ORDERS}")).exits(1);
    assert_eq!(lines(&ran.stdout), kept(&all, "offset", |it| !(12..=26).contains(&it)));
    let marks: Vec<_> = lines(&ran.stderr).into_iter().filter(|line| line["kind"] == "damage").collect();
    assert_eq!(column(&marks, "position"), [batches[1].start as i64, batches[3].start as i64]);
    assert_eq!(marks[0]["offsets"], json!([12, 26]));
    let text = |words: &str| scratch.run(&format!("dump {words} {ORDERS}")).exits(1).stdout;
    insta::assert_snapshot!([text("--limit 4"), text("--hex 1,190 --limit 15")].join("\n"));
}

#[test]
fn says_when_records_under_a_good_crc_do_not_parse() {
    let scratch = clean();
    forge(&scratch, ORDERS, |batch| batch[61] = 1);
    let ran = scratch.run(&format!("dump --records --limit 1 {ORDERS}")).exits(1);
    assert!(ran.stdout.contains("passes its CRC, but") && ran.stdout.contains("record offset=12 "), "{}", ran.stdout);
}

#[test]
fn shows_what_is_left_of_small_files() {
    let scratch = clean();
    for (file, entries) in [("00000000000000000633.snapshot", 1), ("00000000000000000347.index", 0)] {
        let file = format!("d1/payments-1/{file}");
        scratch.edit(&file, |bytes| bytes.truncate(entries * 55 + 5));
        assert_eq!(rows(&scratch, &file, 1).len(), entries);
    }
    scratch.write("d1/cleaner-offset-checkpoint", "0\n2\na 0 7\n");
    assert_eq!(column(&rows(&scratch, "d1/cleaner-offset-checkpoint", 1), "offset"), [7]);
}

#[test]
fn preallocated_space_is_damage_only_after_a_clean_stop() {
    let scratch = Scratch::of("kafka-4.4.0", "killed");
    let active = rows(&scratch, "d1/orders-0", 0).pop().unwrap()["path"].as_str().unwrap().to_owned();
    scratch.edit(&active, |log| log.extend([0; 9000]));
    assert!(scratch.run("dump d1/orders-0").exits(0).stdout.ends_with("are preallocated space.\n"));
    scratch.write("d1/.kafka_cleanshutdown", "");
    scratch.run("dump d1/orders-0").exits(1);
}

#[test]
fn record_bytes_survive_json_and_cannot_act_on_a_terminal() {
    let scratch = clean();
    let value = b"\x1b[2J\nrecord \"\\\xff\xe2\x80\xae\xc2\x9b";
    forge(&scratch, ORDERS, |batch| batch[76..76 + value.len()].copy_from_slice(value));
    let text = scratch.run(&format!("dump --records --limit 1 {ORDERS}")).exits(0).stdout;
    assert!(text.contains(r#"value="\x1b[2J\nrecord \"\\\xff\u{202e}\u{9b}"#), "{text}");
    let row = &rows(&scratch, &format!("--records --limit 1 {ORDERS}"), 0)[0];
    let bytes = base64::engine::general_purpose::STANDARD.decode(row["value_base64"].as_str().unwrap()).unwrap();
    assert_eq!((&row["value"], &bytes[..]), (&Value::Null, &scratch.read(ORDERS)[76..76 + 69]));
}

#[test]
fn secrets_are_shown_only_when_asked_for_even_in_a_copy() {
    let scratch = Scratch::of("kafka-4.4.0-state", "clean");
    scratch.write("evidence.bin", scratch.read(METADATA));
    let shown = rows(&scratch, &format!("--records --show-secrets {METADATA}"), 0);
    let is_password =
        |row: &&Value| row["decoded"]["value"]["name"].as_str().is_some_and(|it| it.ends_with(".password"));
    let record = shown.iter().find(is_password).unwrap();
    let (password, offset) = (record["decoded"]["value"]["value"].as_str().unwrap(), &record["offset"]);
    for file in [METADATA, "evidence.bin"] {
        let row = &rows(&scratch, &format!("--records --offset {offset} {file}"), 0)[0];
        assert_eq!([&row["value"], &row["value_base64"], &row["redacted"]], [&Value::Null, &Value::Null, &json!(true)]);
        assert!(!row.to_string().contains(password));
        assert!(!scratch.run(&format!("dump --records {file}")).exits(0).stdout.contains(password));
        let hex = rows(&scratch, &format!("--hex {} {file}", record["batch_position"]), 0);
        assert_eq!(hex.last().unwrap()["field"], "count");
    }
}

#[test]
fn an_unknown_type_of_record_is_not_damage() {
    let (scratch, segment) = (clean(), "d1/__transaction_state-0/00000000000000000000.log");
    forge(&scratch, segment, |batch| {
        let key = batch.windows(9).position(|bytes| bytes == b"settle-24").unwrap() - 4;
        batch[key + 1] = 99;
    });
    assert_eq!(
        rows(&scratch, &format!("--records --limit 1 {segment}"), 0)[0]["decoded"]["problem"],
        "unknown record type 99"
    );
}

#[test]
fn a_file_reads_alike_under_any_name() {
    let scratch = clean();
    let shown = |words: &str| -> Vec<Value> {
        let mut rows = rows(&scratch, words, 0);
        // These come from the files around it.
        for name in ["path", "topic", "partition", "status"] {
            rows.iter_mut().for_each(|row| row[name] = Value::Null);
        }
        rows
    };
    fs::create_dir(scratch.path("copies")).unwrap();
    let later = "d1/orders-0/00000000000000000344";
    for (file, name) in [
        (&*format!("{later}.log"), "x"),
        (&format!("{later}.log"), "00000000000000000344.log"),
        (&format!("{later}.log"), "00000000000000000344.log.deleted"),
        (&format!("{later}.log"), "00000000000000000344.log.swap"),
        (&format!("{later}.index"), "344_6EUFD2QwSve04_RhV7PBwA.index"),
        (&format!("{later}.snapshot"), "x"),
        ("d1/__cluster_metadata-0/00000000000000000085-0000000001.checkpoint", "bootstrap.checkpoint"),
        ("d1/__cluster_metadata-0/quorum-state", "x"),
        ("d1/orders-0/leader-epoch-checkpoint", "x"),
        ("d1/orders-0/partition.metadata", "x"),
        ("d1/replication-offset-checkpoint", "x"),
        ("d1/meta.properties", "x"),
        ("d1/.kafka_cleanshutdown", "x"),
    ] {
        scratch.write(&format!("copies/{name}"), scratch.read(file));
        assert_eq!(shown(&format!("--records copies/{name}")), shown(&format!("--records {file}")), "{file} as {name}");
    }
    let offsets = "d2/__consumer_offsets-0/00000000000000000000.log";
    scratch.write("x", scratch.read(offsets));
    assert_eq!(shown("--records --decode __consumer_offsets x"), shown(&format!("--records {offsets}")));
    scratch.write("x", scratch.read(&format!("{later}.index")));
    assert_eq!(column(&shown("--kind index x"), "position"), column(&shown(&format!("{later}.index")), "position"));
}

#[test]
fn refuses_what_it_cannot_do() {
    let scratch = clean();
    scratch.write("server.log", "[2026-03-01 12:00:00,000] INFO Kafka Server started\n");
    for (words, reason) in [
        ("server.log", "server.log: neither its name nor its contents show"),
        ("d1/orders-0 d1/orders-9", "d1/orders-9: No such file"),
        ("--hex 0 d1/orders-0", "--hex takes one file"),
        ("--hex 9999 d1/meta.properties", "no position 9,999"),
        ("--key a d1/meta.properties", "--key cannot select"),
        ("--offset 9..3 d1/orders-0", "ends before it starts"),
        ("--since yesterday d1/orders-0", "give epoch milliseconds"),
    ] {
        let ran = scratch.run(&format!("dump {words}")).exits(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(reason), "{words}: {}", ran.stderr);
    }
}
