//! `dump-log`. What is expected on standard output is what kafka-dump-log 4.4.0 printed.

use std::fmt::Write;

use crate::support::{Scratch, batch_ranges};

const ORDERS: &str = "d1/orders-0/00000000000000000000.log";
const INDEX: &str = "d1/orders-0/00000000000000000000.index";

/// The directories' prefix, the files' suffix, and the options.
const CALLS: [(&str, &str, &str); 14] = [
    ("", ".log", ""),
    ("", ".log", " --deep-iteration"),
    ("", ".log", " --print-data-log"),
    ("", ".log", " --print-data-log --skip-record-metadata --max-bytes 9000"),
    ("", ".index", ""),
    ("", ".timeindex", ""),
    ("", ".txnindex", ""),
    ("", ".snapshot", ""),
    ("__consumer_offsets", ".log", " --offsets-decoder"),
    ("__transaction_state", ".log", " --transaction-log-decoder"),
    ("__cluster_metadata", ".log", " --cluster-metadata-decoder"),
    ("__cluster_metadata", ".checkpoint", " --cluster-metadata-decoder"),
    ("__share_group_state", ".log", " --share-group-state-decoder"),
    ("__remote_log_metadata", ".log", " --remote-log-metadata-decoder"),
];

fn orders() -> Scratch {
    Scratch::of("kafka-4.4.0", "clean")
}

#[test]
fn prints_the_same_bytes_for_every_kind_of_file() {
    let mut digests = String::new();
    for archive in ["kafka-2.8.2-upgraded", "kafka-4.4.0", "kafka-4.4.0-groups", "kafka-4.4.0-tiered"] {
        let scratch = Scratch::of(archive, "clean");
        let before = scratch.tree();
        for (prefix, suffix, options) in CALLS {
            let is_wanted = |path: &&str| {
                path.ends_with(suffix) && path[3..].starts_with(prefix) && !path.contains("remote-log-index-cache")
            };
            let files: Vec<_> = before.keys().filter_map(|path| path.to_str()).filter(is_wanted).collect();
            if !files.is_empty() {
                let ran = scratch.run(&format!("dump-log --files {}{options}", files.join(",")));
                let (lines, crc) = (ran.stdout.lines().count(), crc_fast::crc32_iscsi(ran.stdout.as_bytes()));
                let status = ran.status;
                writeln!(digests, "{archive} {prefix}*{suffix}{options}: exit {status}, {lines} lines, {crc:08x}")
                    .unwrap();
            }
        }
        assert_eq!(scratch.tree(), before);
    }
    insta::assert_snapshot!(digests);
}

#[test]
fn reads_options_as_kafka_does() {
    let scratch = orders();
    let plain = scratch.run(&format!("dump-log --files {ORDERS}")).exits(0).stdout;
    let deep = scratch.run(&format!("dump-log --files {ORDERS} --deep-iteration")).exits(0).stdout;
    for (words, status, stdout) in [
        ("-files=LOG -deep-iteration=no stray", 0, deep.as_str()),
        ("--files LOG,, -- --deep-iteration", 0, &plain),
        ("--files LOG --max-message-size x", 0, &plain),
        ("--files LOG --max-bytes x", 1, "Dumping LOG\n"),
        ("--files LOG --key-decoder-class Mine", 1, "Dumping LOG\n"),
        ("--files LOG --max-bytes 1095", 0, "Dumping LOG\nLog starting offset: 0\n"),
        ("--files .//a.log.deleted/", 0, "Dumping ./a.log.deleted\n"),
        ("--files LOG --files LOG", 1, ""),
        ("--file LOG", 1, ""),
        ("--help", 1, ""),
        ("--version", 0, "4.4.0\n"),
    ] {
        let ran = scratch.run(&format!("dump-log {}", words.replace("LOG", ORDERS))).exits(status);
        assert_eq!(ran.stdout, stdout.replace("LOG", ORDERS), "{words}");
    }
}

#[test]
fn answers_to_the_name_of_kafkas_script() {
    let scratch = orders();
    let link = scratch.outside("kafka-dump-log.sh");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kafsck"), &link).unwrap();
    let output = std::process::Command::new(link).current_dir(&scratch.root).args(["--files", INDEX]).output().unwrap();
    assert!(output.stdout.starts_with(format!("Dumping {INDEX}\noffset: 66 position: 4476\n").as_bytes()));
}

#[test]
fn meets_damage_as_kafka_does() {
    let (scratch, command) = (orders(), format!("dump-log --files {ORDERS}"));
    let second = batch_ranges(&scratch.read(ORDERS))[1].clone();
    scratch.edit(ORDERS, |log| {
        log.truncate(second.end + 30);
        log[second.end - 9] ^= 1;
    });
    let ending = "isvalid: false\nFound 30 invalid bytes at the end of 00000000000000000000.log\n";
    assert!(scratch.run(&command).exits(0).stdout.ends_with(ending));

    scratch.edit(ORDERS, |log| log[second.start + 22] = 7);
    assert!(scratch.run(&command).exits(1).stdout.ends_with("deleteHorizonMs: OptionalLong.empty"));

    scratch.edit(ORDERS, |log| log[second.start..].fill(0));
    let ran = scratch.run(&command).exits(1);
    assert_eq!((ran.stdout.lines().count(), ran.stderr.lines().count()), (3, 1));
    assert!(ran.stderr.contains(&format!("{ORDERS}: the batch at position 1096: its length is 0")), "{}", ran.stderr);
}

#[test]
fn reports_mismatches_after_the_last_file() {
    let scratch = orders();
    scratch.edit(INDEX, |index| (index[3], index[11]) = (60, 110));
    let later = "d1/orders-0/00000000000000000344.log";
    let ran = scratch.run(&format!("dump-log --files {later},{INDEX} --deep-iteration")).exits(0);
    assert_eq!(
        ran.stderr.replace(scratch.root.canonicalize().unwrap().to_str().unwrap(), ""),
        format!(
            "Mismatches in :/{INDEX}\n  Index offset: 110, log offset: 118\n  Index offset: 60, log offset: 66\n\
             Non-consecutive offsets in /{later}\n  -1 is followed by 344\n"
        )
    );
}

#[test]
fn does_not_create_a_missing_index() {
    let scratch = orders();
    std::fs::remove_file(scratch.path(INDEX)).unwrap();
    scratch.run(&format!("dump-log --files {INDEX}")).exits(1);
    assert!(!scratch.path(INDEX).exists());
}
