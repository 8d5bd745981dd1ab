//! `explain` on the errors that brokers and clients log.

use serde_json::{Value, json};

use crate::support::Scratch;

fn explain(words: &[&str], input: &[u8]) -> String {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_kafsck"));
    String::from_utf8(
        command.arg("explain").args(words).write_stdin(input).assert().success().get_output().stdout.clone(),
    )
    .unwrap()
}

fn explain_json(words: &[&str], input: &[u8]) -> Value {
    serde_json::from_str(&explain(&[&["--format", "json"], words].concat(), input)).unwrap()
}

#[test]
fn the_usual_cause_comes_first() {
    for (pasted, first) in [
        ("Corruption found in segment 12 of log a-0, truncating to offset 19", "warning[torn-tail]"),
        ("KafkaStorageException: java.nio.file.AccessDeniedException: /d1/a-0", "error[file-not-writable]"),
        ("KafkaStorageException: Malformed line in\n    checkpoint file", "error[checkpoint-malformed]"),
        ("LogSegment(baseOffset=0, size=9, lastModifiedTime=1, largestRecordTimestamp=0)", "error[timeindex-wrong]"),
        (
            "MessageSet at offset 3 (99 bytes) failed CRC32C check (original 0x1 != calculated 0x2)",
            "error[batch-unreadable]",
        ),
        (
            "%4|OFFSET|rdkafka#consumer-1| Broker: Offset out of range",
            "Broker: Offset out of range\n  Usual cause: Retention",
        ),
        ("0.log.swap: The process cannot access the file because it is being used by another process", "because it is"),
        ("/d1/a-0/.nfs0001: Device or resource busy", "Device or resource busy\n  Usual cause: On NFS"),
    ] {
        let said = explain(&[pasted], b"");
        assert!(said.starts_with(first), "{pasted}: {said}");
    }
}

#[test]
fn no_error_is_hidden_by_a_part_of_itself() {
    let errors = explain_json(&[], b"")["errors"].as_array().unwrap().clone();
    let log = String::from_iter(errors.iter().map(|error| format!("ERROR {}.\r\n", error["text"].as_str().unwrap())));
    let counted = explain_json(&["--log", "-"], log.as_bytes());
    let texts = |errors: &[Value]| Vec::from_iter(errors.iter().map(|error| error["text"].clone()));
    assert_eq!(texts(counted["errors"].as_array().unwrap()), texts(&errors));
    assert!(errors.iter().all(|error| error["advice"].is_string() || error["causes"] != json!([])));
}

#[test]
fn a_log_is_counted_and_never_quoted() {
    let corrupt = b"CorruptRecordException: Record is corrupt (stored crc = 1) key=hunter2 \xff\x1b[2J\n";
    // The error straddles two of the pieces in which a long line is read.
    let long = [&[b'x'; 65_530][..], b"Too many open files", &[b'y'; 200_000]].concat();
    let log = [b"INFO sasl.jaas.config = hunter2\n", &corrupt[..], b"\n", corrupt, &long].concat();
    let report = explain_json(&["--log", "-"], &log);
    let rows = report["errors"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["text"], it["count"], it["first_line"], it["last_line"]]));
    assert_eq!(
        Value::from_iter(rows),
        json!([["Record is corrupt (stored crc", 2, 2, 4], ["Too many open files", 1, 5, 5]])
    );
    assert_eq!((&report["lines"], &report["codes"][0]["code"]), (&json!(5), &json!("batch-unreadable")));
    let text = explain(&["--log", "-"], &log);
    assert!(text.starts_with("2 known errors in 5 lines.") && text.contains("2 times, from line 2 to 4"), "{text}");
    assert!(!format!("{text}{report}").contains("hunter2"));
    assert!(explain(&["--log", "-"], b"").starts_with("No known error in 0 lines."));
}

#[test]
fn a_log_that_cannot_be_searched_is_refused() {
    let node = Scratch::of("kafka-0.10.2.2", "clean");
    node.write("server.log.gz", b"\x1f\x8b\x08");
    assert!(node.run("explain --log server.log.gz").exits(2).stderr.contains("zcat"));
    assert!(node.run("explain --log absent.log").exits(2).stderr.contains("absent.log"));
    assert!(node.run("explain --log d1").exits(2).stderr.contains("d1"));
}
