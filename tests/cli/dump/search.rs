//! Searching with `dump`, and the forms of its output.

use std::collections::BTreeMap;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{clean, column, kept, lines, rows};
use crate::forge::{self, Writer};
use crate::schema::validate;
use crate::support::{Scratch, batch_ranges};

fn texts(row: &Value) -> Vec<&str> {
    let headers = row["headers"].as_array().unwrap().iter().flat_map(|header| [&header["key"], &header["value"]]);
    [&row["key"], &row["value"]].into_iter().chain(headers).filter_map(Value::as_str).collect()
}

#[test]
fn grep_finds_what_filtering_the_whole_dump_finds_under_every_codec() {
    let scratch = clean();
    let all = rows(&scratch, "--records --topic orders* d1 d2", 0);
    assert!(all.iter().all(|row| row["topic"] == "orders" && row["partition"].is_i64()));
    for (options, regex) in [
        ("東京", "東京"),
        ("zÜRICH -i", "Zürich"),
        ("^key-2$", "^key-2$"),
        (r"y-2\b", r"y-2\b"),
        (r#"{"id":1 -F"#, r#"\{"id":1"#),
        ("^8ba1d4", "^8ba1d4"),
    ] {
        let regex = regex::Regex::new(regex).unwrap();
        let wanted: Vec<_> = all.iter().filter(|row| texts(row).iter().any(|it| regex.is_match(it))).cloned().collect();
        assert!(!wanted.is_empty() && wanted.len() < all.len(), "{options}");
        assert_eq!(rows(&scratch, &format!("--grep {options} --topic orders* d1 d2"), 0), wanted, "{options}");
        let counted = scratch.run(&format!("dump --count --grep {options} --topic orders* d1 d2")).exits(0).stdout;
        assert_eq!(counted, format!("{}\n", wanted.len()));
    }
    assert!(scratch.run("dump --grep a( d1").exits(2).stderr.contains("unclosed group"));
    assert!(scratch.run("dump --topic order d1").exits(2).stderr.contains("matches nothing"));
}

#[test]
fn selects_by_header() {
    let scratch = clean();
    let offsets = |options: &str| column(&rows(&scratch, &format!("{options} d1/orders-0"), 0), "offset");
    assert_eq!(offsets("--header trace=8ba1d4f8d5acdd14 --header flag"), [1]);
    assert_eq!(offsets("--header flag="), [0; 0]);
    let all = rows(&scratch, "--records d1/orders-0", 0);
    assert_eq!(offsets("--header trace").len(), all.iter().filter(|row| texts(row).contains(&"trace")).count());
}

#[test]
fn searches_the_decoded_records_of_internal_topics_but_no_secret() {
    let scratch = clean();
    let mut wanted = rows(&scratch, "--records --topic __consumer_offsets d1 d2", 0);
    wanted.retain(|row| row["decoded"]["key"]["group"] == "billing-classic");
    assert!(!wanted.is_empty());
    for option in ["--key billing-classic", r#"--grep "group":"billing-classic""#] {
        assert_eq!(rows(&scratch, &format!("{option} --topic __consumer_offsets d1 d2"), 0), wanted);
    }
    let scratch = Scratch::of("kafka-4.4.0-state", "clean");
    let found = rows(&scratch, r#"--show-secrets --grep \.password" d1/__cluster_metadata-0"#, 0);
    let password = found[0]["decoded"]["value"]["value"].as_str().unwrap();
    assert_eq!(rows(&scratch, &format!("-F --grep {password} d1/__cluster_metadata-0"), 0), [Value::Null; 0]);
}

#[test]
fn latest_keeps_the_last_committed_record_of_each_key() {
    let scratch = clean();
    for (directory, until) in
        [("d2/accounts-0", "--records"), ("d2/payments-0", "--records"), ("d1/orders-0", "--offset ..700")]
    {
        let committed = rows(&scratch, &format!("--committed {until} {directory}"), 0);
        let keyed = committed.iter().filter(|row| !row["key"].is_null());
        let last: BTreeMap<_, _> = keyed.map(|row| (row["key"].to_string(), row["offset"].as_i64().unwrap())).collect();
        let mut wanted = kept(&committed, "offset", |offset| last.values().any(|it| *it == offset));
        assert_eq!(rows(&scratch, &format!("--latest {until} {directory}"), 0), wanted);
        assert_eq!(rows(&scratch, &format!("--latest --tail 3 {until} {directory}"), 0), wanted[wanted.len() - 3..]);
        wanted.retain(|row| texts(row).iter().any(|text| text.contains("77")));
        assert_eq!(rows(&scratch, &format!("--latest --grep 77 {until} {directory}"), 0), wanted);
    }
}

#[test]
fn unique_merges_replicas_and_shows_both_where_they_differ() {
    let scratch = Scratch::of("kafka-4.4.0-cluster", "clean");
    let contents = |rows: Vec<Value>| Vec::from_iter(rows.iter().map(|row| json!([row["offset"], row["value"]])));
    let all = contents(rows(&scratch, "--records n1/d1/orders-0", 0));
    for (node, position) in [(1, 1000), (2, 3000), (3, 6000)] {
        scratch.overwrite(&format!("n{node}/d1/orders-0/00000000000000000000.log"), position, &[b'x'; 100]);
    }
    assert_eq!(contents(rows(&scratch, "--unique --topic orders-0 n1 n2 n3", 1)), all);
    assert_eq!(contents(rows(&scratch, "--unique --limit 2 --topic orders-0 n1 n2 n3", 0)), all[..2]);

    let scratch = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let merged = rows(&scratch, "--unique --offset 503..504 --topic orders-0 n1 n2 n3", 0);
    let shown: Vec<_> = merged.iter().map(|row| json!([row["offset"], row["status"]])).collect();
    assert_eq!(shown, [json!([503, "committed"]), json!([504, "committed"]), json!([504, "above-high-watermark"])]);
}

#[test]
fn tail_gives_the_last_lines_and_reads_only_the_end() {
    let scratch = clean();
    for words in [
        "--records d2/accounts-0",
        "d1/orders-0",
        "--committed d2/payments-0",
        "--key key-20 d1/orders-0",
        "--records d1/orders-0 d2/nested-0",
        "d1/orders-0/00000000000000000344.index",
    ] {
        let all = rows(&scratch, words, 0);
        for count in [1, 90, 100_000] {
            assert_eq!(
                rows(&scratch, &format!("--tail {count} {words}"), 0),
                all[all.len().saturating_sub(count)..],
                "{words}"
            );
        }
    }
    scratch.overwrite("d1/orders-0/00000000000000001386.log", 100, &[0; 100]);
    assert_eq!(rows(&scratch, "--records --tail 5 d1/orders-0", 0).len(), 5);
}

#[test]
fn fields_selects_fields() {
    let scratch = clean();
    let shown = |options: &str| scratch.run(&format!("dump --limit 1 {options} d1/orders-0")).exits(0).stdout;
    assert_eq!(
        shown("--records --format json --fields offset,key"),
        "{\"offset\":0,\"key\":\"key-176\",\"key_base64\":null}\n"
    );
    assert!(shown("--records --fields sequence,topic").ends_with("\nrecord topic=\"orders\" sequence=0\n"));
    assert_eq!(shown("--format json --fields count"), "{\"count\":12}\n");
    assert_eq!(shown("--format json --fields offset"), "{\"offset\":0}\n");
    assert!(scratch.run("dump --fields ofset d1").exits(2).stderr.contains("The nearest is offset"));
}

#[test]
fn every_line_conforms_to_the_schema() {
    let scratch = clean();
    scratch.overwrite("d1/payments-1/00000000000000000000.log", 100, &[0; 9]);
    let files = ["d1", "d1/payments-1", "d1/__cluster_metadata-0"].map(|it| scratch.list(it, "")).concat();
    let files = files.iter().filter(|it| scratch.path(it).is_file());
    let others = ["--control d1/payments-1", "--count d1", "--hex 9 d1/meta.properties"].map(str::to_owned);
    for words in files.chain(&others) {
        let ran = scratch.run(&format!("dump --format json --limit 3 {words}"));
        lines(&(ran.stdout + &ran.stderr)).iter().for_each(|line| validate("dump", line).unwrap());
    }
}

fn in_terminal(scratch: &Scratch, words: &str) -> String {
    let mut python = std::process::Command::new("python3");
    python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_kafsck"), "dump"]);
    let output = python.args(words.split(' ')).current_dir(&scratch.root).stdin(Stdio::null()).output().unwrap();
    String::from_utf8(output.stdout).unwrap().replace('\r', "")
}

#[test]
fn json_cannot_act_on_a_terminal() {
    let (scratch, value) = (clean(), "\u{9b}2J\u{202e}\u{7f}");
    scratch.write("copy.log", forge::batch(0, 0, Writer::Broker, &[(None, Some(value.into()))]));
    let shown = in_terminal(&scratch, "--records --format json copy.log");
    assert!(shown.is_ascii() && !shown.contains('\u{7f}'), "{shown}");
    assert_eq!(lines(&shown)[0]["value"], value);
}

#[test]
fn a_terminal_gets_a_table_of_80_columns() {
    let scratch = clean();
    let shown = [
        "--control --offset 10..16 d2/payments-0",
        "--records --limit 3 d1/orders-0",
        "--records --limit 1 d2/nested-0",
        "--records --limit 2 d1/__consumer_offsets-1",
    ]
    .map(|words| in_terminal(&scratch, words))
    .concat();
    assert!(shown.lines().all(|line| unicode_width::UnicodeWidthStr::width(line) <= 80), "{shown}");
    insta::assert_snapshot!(shown);
}

/// Values that are batches mislead a thread that looks for its first batch, and large ones fill its buffer.
#[test]
fn every_number_of_threads_gives_the_same_bytes() {
    let (scratch, segment) = (clean(), "d1/orders-0/00000000000000001386.log");
    let (nested, mut log) = (scratch.read("d1/orders-0/00000000000000000000.log"), scratch.read(segment));
    let mut offset = column(&rows(&scratch, "--records --tail 1 d1/orders-0", 0), "offset")[0] + 1;
    for number in 0..400 {
        let (writer, record) = match number % 20 {
            3 => (Writer::Broker, (None, Some(nested.clone()))),
            7 | 19 => (Writer::Marker(number % 3), forge::marker(number % 7 < 4)),
            _ if number == 300 => (Writer::Broker, (None, Some(vec![1; 3 << 20]))),
            _ => (Writer::Transaction(number % 3), (Some(vec![b'k'; 1 + number as usize % 9]), Some(vec![b'"'; 3000]))),
        };
        log.extend(forge::batch(offset, 9, writer, &[record]));
        offset += 1;
    }
    for is_damaged in [false, true] {
        if is_damaged {
            let range = batch_ranges(&log)[250].clone();
            log[range].fill(0);
        }
        scratch.write(segment, &log);
        for options in ["--control", "--committed --format json", "--since 1798232740000", "--latest"] {
            let [one, many] =
                [1, 5].map(|threads| scratch.run(&format!("dump --threads {threads} {options} --topic orders d1 d2")));
            assert!((one.status, &one.stdout, &one.stderr) == (many.status, &many.stdout, &many.stderr), "{options}");
            assert_eq!(one.status, i32::from(is_damaged));
        }
    }
    let offsets = column(&rows(&scratch, "--control --threads 5 --fields offset d1/orders-0", 1), "offset");
    assert_eq!((offsets.len() as i64, offsets.is_sorted()), (offset - 1, true));
}

#[test]
fn replicas_together_export_no_deleted_or_superseded_record() {
    let scratch = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let latest = rows(&scratch, "--latest --unique --topic orders-0 n1 n2 n3", 0);
    let by_key: BTreeMap<_, _> = latest.iter().map(|row| (row["key"].to_string(), &row["offset"])).collect();
    assert!(latest.iter().all(|row| by_key[&row["key"].to_string()] == &row["offset"]));
    scratch.write("n2/d1/log-start-offset-checkpoint", "0\n1\norders 0 40\n");
    assert_eq!(column(&rows(&scratch, "--committed --unique --limit 1 --topic orders-0 n1 n2", 0), "offset"), [40]);
}

#[test]
fn latest_gives_no_older_value_for_one_that_is_in_doubt() {
    let (scratch, record) = (clean(), |value: &str| [(Some(b"k".to_vec()), Some(value.into()))]);
    let batches = [
        forge::batch(0, 0, Writer::Broker, &record("old")),
        forge::batch(1, 0, Writer::Transaction(7), &record("new")),
    ];
    scratch.write("copy.log", batches.concat());
    let ran = scratch.run("dump --latest --format json copy.log").exits(1);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("Withheld"), "{}", ran.stderr);
}
