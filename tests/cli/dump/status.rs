//! Each record's status, the offsets that are lost, and what `--committed` exports.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use super::{clean, column, kept, lines, rows};
use crate::forge::{self, Writer};
use crate::support::{Scratch, batch_ranges, fixture_json, update_crc};

const PAYMENTS: &str = "d2/payments-0";

fn statuses(rows: &[Value]) -> BTreeMap<i64, String> {
    rows.iter().map(|row| (row["offset"].as_i64().unwrap(), row["status"].as_str().unwrap().to_owned())).collect()
}

fn offsets_with(rows: &[Value], status: &str) -> Vec<i64> {
    statuses(rows).into_iter().filter(|(_, found)| found == status).map(|(offset, _)| offset).collect()
}

fn damage(stderr: &str) -> Vec<Value> {
    lines(stderr).into_iter().filter(|line| line["kind"] == "damage").map(|line| line["offsets"].clone()).collect()
}

#[test]
fn the_committed_records_are_those_that_a_consumer_got() {
    let started = fixture_json("started-4.4.0.json");
    let mut seen = Vec::new();
    for state in ["clean", "killed"] {
        let scratch = Scratch::of("kafka-4.4.0", state);
        for (name, served) in
            started[state]["partitions"].as_object().unwrap().iter().filter(|it| !it.0.starts_with("__"))
        {
            let all = rows(&scratch, &format!("--records --topic {name} d1 d2"), 0);
            let (start, end) = (served["start"].as_i64().unwrap(), served["committed_end"].as_i64().unwrap());
            assert_eq!(offsets_with(&all, "deleted"), column(&kept(&all, "offset", |it| it < start), "offset"));
            let committed: Vec<_> = offsets_with(&all, "committed").into_iter().filter(|it| *it < end).collect();
            assert_eq!(committed.len(), served["committed_records"], "{state} {name}");
            assert_eq!(column(&rows(&scratch, &format!("--committed --topic {name} d1 d2"), 0), "offset"), committed);
            seen.extend(statuses(&all).into_values());
        }
    }
    assert!(["deleted", "aborted", "open"].iter().all(|status| seen.contains(&status.to_string())));
    assert!(!seen.contains(&"unknown".to_owned()));
}

/// Whichever batch is destroyed, a status stays or becomes unknown, and a seek finds the same.
#[test]
fn damage_never_makes_a_status_wrong() {
    let (scratch, segment) = (clean(), format!("{PAYMENTS}/00000000000000000000.log"));
    let truth = statuses(&rows(&scratch, &format!("--records {PAYMENTS}"), 0));
    let (intact, mut doubts) = (scratch.read(&segment), 0);
    for has_index in [true, false] {
        if !has_index {
            scratch.remove(&segment.replace(".log", ".txnindex"));
        }
        let ranges = batch_ranges(&intact);
        for range in ranges[..10].iter().chain(&ranges[ranges.len() - 4..]) {
            scratch.write(&segment, &intact);
            scratch.edit(&segment, |log| log[range.clone()].fill(7));
            let all = rows(&scratch, &format!("--records {PAYMENTS}"), 1);
            assert!(statuses(&all).iter().all(|(offset, it)| it == "unknown" || *it == truth[offset]), "{range:?}");
            let exported = column(&rows(&scratch, &format!("--committed {PAYMENTS}"), 1), "offset");
            assert!(offsets_with(&all, "committed").starts_with(&exported) && exported.last() > Some(&900));
            for offset in offsets_with(&all, "unknown").last().into_iter().chain(offsets_with(&all, "aborted").first())
            {
                let found = scratch.run(&format!("dump --records --format json --offset {offset} {PAYMENTS}"));
                assert_eq!(lines(&found.stdout), kept(&all, "offset", |it| it == *offset));
            }
            doubts += offsets_with(&all, "unknown").len();
        }
    }
    assert!(doubts > 0);
}

#[test]
fn a_segment_that_cannot_be_opened_exposes_no_aborted_record() {
    let (scratch, segment) = (clean(), format!("{PAYMENTS}/00000000000000000672.log"));
    let committed = column(&rows(&scratch, &format!("--committed {PAYMENTS}"), 0), "offset");
    scratch.remove(&segment);
    for is_link in [false, true] {
        if is_link {
            std::os::unix::fs::symlink("nowhere", scratch.path(&segment)).unwrap();
        }
        let exported = column(&rows(&scratch, &format!("--committed {PAYMENTS}"), 1), "offset");
        assert!(exported.len() > 300 && exported.iter().all(|offset| committed.contains(offset)));
        assert_eq!(rows(&scratch, &format!("--records --offset 661 {PAYMENTS}"), 0)[0]["status"], "aborted");
    }
}

#[test]
fn a_copy_without_its_checkpoints_is_not_called_committed() {
    let scratch = clean();
    let truth = rows(&scratch, &format!("--records {PAYMENTS}"), 0);
    fs::create_dir(scratch.path("copy")).unwrap();
    fs::rename(scratch.path(PAYMENTS), scratch.path("copy/payments-0")).unwrap();
    let copied = rows(&scratch, "--records copy/payments-0", 0);
    assert_eq!(offsets_with(&copied, "aborted"), offsets_with(&truth, "aborted"));
    assert_eq!(offsets_with(&copied, "unknown"), offsets_with(&truth, "committed"));
    let exported = scratch.run("dump --committed --format json copy/payments-0").exits(0);
    assert!(exported.stderr.contains("With status unknown") && !exported.stdout.is_empty());
}

#[test]
fn the_epoch_file_keeps_deleted_records_out_of_an_export() {
    for checkpoint in [None, Some(""), Some("0\n9\n")] {
        let scratch = clean();
        scratch.remove("d2/log-start-offset-checkpoint");
        checkpoint.inspect(|text| scratch.write("d2/log-start-offset-checkpoint", text));
        let exported = scratch.run("dump --committed --limit 1 --format json d2/trimmed-0");
        assert_eq!(column(&lines(&exported.stdout), "offset"), [555]);
        let around = rows(&scratch, "--records --offset 554..555 d2/trimmed-0", 0);
        assert_eq!(Vec::from_iter(statuses(&around).into_values()), ["deleted", "committed"]);
        scratch.remove("d2/trimmed-0/leader-epoch-checkpoint");
        assert_eq!(offsets_with(&rows(&scratch, "--records --offset 554..555 d2/trimmed-0", 0), "unknown"), [554, 555]);
    }
}

#[test]
fn records_above_the_high_watermark_are_marked_and_counted() {
    let scratch = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let ran = scratch.run("dump --committed --format json n1/d1/orders-0").exits(0);
    assert_eq!(offsets_with(&lines(&ran.stdout), "above-high-watermark"), Vec::from_iter(504..532));
    assert!(ran.stderr.contains("28 records"), "{}", ran.stderr);
    let limited = scratch.run("dump --committed --offset 500.. --limit 6 n1/d1/orders-0").exits(0);
    assert!(limited.stderr.contains(": 2 records"), "{}", limited.stderr);
}

#[test]
fn a_deleted_topics_directory_keeps_its_log_start_offset() {
    let cluster = Scratch::of("incidents/kafka-4.4.0", "topic-deleted");
    let directory = cluster.list("n1/data", "-delete").into_iter().find(|it| it.contains("orders-2.")).unwrap();
    assert_eq!(offsets_with(&rows(&cluster, &format!("--records {directory}"), 0), "deleted"), Vec::from_iter(0..300));
    assert_eq!(rows(&cluster, &format!("--committed --limit 1 {directory}"), 0)[0]["offset"], 300);
}

#[test]
fn an_export_reads_a_deleted_or_future_directory_only_if_it_is_named() {
    let scratch = Scratch::of("kafka-4.4.0-groups", "clean");
    let hidden: Vec<_> =
        ["d1", "d2"].iter().flat_map(|dir| ["-delete", "-future"].map(|it| scratch.list(dir, it))).flatten().collect();
    let exported = rows(&scratch, "--committed d1 d2", 0);
    assert!(hidden.len() >= 2 && !exported.is_empty());
    for directory in &hidden {
        assert!(!exported.iter().any(|row| row["path"].as_str().unwrap().starts_with(directory)));
    }
    assert!(!rows(&scratch, &format!("--committed {}", hidden.join(" ")), 0).is_empty());
}

#[test]
fn marks_the_offsets_that_check_calls_lost() {
    type Lose = fn(&Scratch, &dyn Fn(i64) -> String);
    let losses: [(Lose, [i64; 2]); 4] = [
        (|node, log| node.remove(&log(344)), [344, 694]),
        (|node, log| node.write(&log(344), ""), [344, 694]),
        (|node, log| node.remove(&log(0)), [0, 343]),
        (|node, log| node.edit(&log(0), |bytes| drop(bytes.drain(batch_ranges(bytes)[1].clone()))), [12, 26]),
    ];
    let log = |base_offset: i64| format!("d1/orders-0/{base_offset:020}.log");
    for (lose, lost @ [first, last]) in losses {
        let scratch = clean();
        lose(&scratch, &log);
        for filter in ["--committed".to_owned(), format!("--offset {last}"), "--key absent".to_owned()] {
            let ran = scratch.run(&format!("dump --records --format json {filter} d1/orders-0")).exits(1);
            assert_eq!(damage(&ran.stderr), [json!(lost)], "{filter}");
        }
        let findings = scratch.json("check d1/orders-0")["findings"].clone();
        assert!(findings.as_array().unwrap().iter().any(|it| it["offsets"] == json!(lost)), "{findings}");
        assert_eq!(rows(&scratch, &format!("--records --offset {} d1/orders-0", last + 1), 0).len(), 1, "{first}");
    }
    let scratch = clean();
    let end = rows(&scratch, "--records --tail 1 d1/orders-0", 0)[0]["offset"].clone();
    scratch.edit(&log(1386), |bytes| bytes.truncate(batch_ranges(bytes)[4].start));
    let ran = scratch.run("dump --records --format json --tail 1 d1/orders-0").exits(1);
    assert_eq!(damage(&ran.stderr), [json!([column(&lines(&ran.stdout), "offset")[0] + 1, end])]);
}

#[test]
fn a_seek_among_swapped_segments_says_that_it_can_miss_records() {
    let (scratch, [a, b]) = (clean(), [344, 695].map(|offset| format!("d1/orders-0/{offset:020}.log")));
    let (first, second) = (scratch.read(&a), scratch.read(&b));
    scratch.write(&a, second);
    scratch.write(&b, first);
    assert!(scratch.run("dump --records --offset 400 d1/orders-0").exits(1).stdout.contains("each other's names"));
}

#[test]
fn a_batch_whose_crc_matches_shows_its_records() {
    let (scratch, segment) = (clean(), "d1/orders-0/00000000000000000000.log");
    let values = |rows: Vec<Value>| Vec::from_iter(rows.iter().map(|row| row["value"].clone()));
    let all = values(rows(&scratch, &format!("--records {segment}"), 0));
    scratch.edit(segment, |log| {
        let range = batch_ranges(log)[1].clone();
        log[range.start + 23..range.start + 27].fill(0);
        update_crc(&mut log[range]);
    });
    assert_eq!(values(rows(&scratch, &format!("--records {segment}"), 1)), all);
}

#[test]
fn records_that_fail_their_crc_are_shown_on_request_and_marked() {
    let (scratch, segment) = (clean(), "d1/orders-0/00000000000000000000.log");
    scratch.edit(segment, |log| log[1096 + 100] ^= 4);
    assert!(scratch.run(&format!("dump --records {segment}")).exits(1).stdout.contains("--with-bad-crc"));
    let shown = rows(&scratch, &format!("--with-bad-crc --offset 11..27 {segment}"), 1);
    assert_eq!(offsets_with(&shown, "unknown"), Vec::from_iter(12..27));
    assert!(shown.iter().all(|row| (row["crc_valid"] == false) == (row["status"] == "unknown")));

    let metadata = "d1/__cluster_metadata-0/00000000000000000000.log";
    scratch.edit(metadata, |log| {
        let end = batch_ranges(log)[2].end;
        log[end - 3] ^= 1
    });
    let shown = rows(&scratch, &format!("--with-bad-crc {metadata}"), 1);
    let damaged: Vec<_> = shown.iter().filter(|row| row["crc_valid"] == false).collect();
    assert!(
        !damaged.is_empty() && damaged.iter().all(|row| row["redacted"] == true && row["decoded"]["value"].is_null())
    );
}

#[test]
fn deleted_files_are_read_on_request() {
    let scratch = Scratch::of("kafka-4.4.0-groups", "killed");
    for path in ["d1/trimmed-0", "--topic trimmed-0 d1"] {
        let ran = scratch.run(&format!("dump --records --format json --offset 804 {path}")).exits(0);
        assert!(ran.stdout.is_empty() && ran.stderr.contains("--with-deleted-files"), "{}", ran.stderr);
        assert_eq!(
            offsets_with(&rows(&scratch, &format!("--records --with-deleted-files --offset 804 {path}"), 0), "deleted"),
            [804]
        );
    }
}

#[test]
fn a_transaction_that_ends_far_ahead_has_its_outcome() {
    let (scratch, segment) = (clean(), "d1/orders-0/00000000000000001386.log");
    let record = |size| [(None, Some(vec![b'x'; size]))];
    for producer in 70..73 {
        forge::append(&scratch, segment, Writer::Transaction(producer), &record(1));
    }
    (0..4).for_each(|_| forge::append(&scratch, segment, Writer::Broker, &record(200_000)));
    forge::append(&scratch, segment, Writer::Marker(70), &[forge::marker(false)]);
    forge::append(&scratch, segment, Writer::Marker(71), &[forge::marker(true)]);
    let shown = rows(&scratch, "--records --tail 7 --limit 3 --topic orders-0 d1 d2", 0);
    assert_eq!(Vec::from_iter(statuses(&shown).into_values()), ["aborted", "committed", "open"]);
}

#[test]
fn a_marker_that_is_cut_out_cleanly_makes_no_status_wrong() {
    for (directory, base_offset, position) in [("d2/accounts-0", 1729, 1340), ("d1/payments-1", 0, 30177)] {
        let scratch = Scratch::of("kafka-4.4.0", "killed");
        let truth = statuses(&rows(&scratch, &format!("--records {directory}"), 0));
        scratch.edit(&format!("{directory}/{base_offset:020}.log"), |log| drop(log.drain(position..position + 78)));
        let found = statuses(&lines(&scratch.run(&format!("dump --records --format json {directory}")).stdout));
        assert_eq!(found.len(), truth.len());
        assert!(found.iter().all(|(offset, it)| it == "unknown" || *it == truth[offset]), "{directory}");
        scratch.run(&format!("dump --committed --topic {} d1 d2", &directory[3..])).exits(1);
    }
}

#[test]
fn says_which_offsets_are_only_in_remote_storage() {
    let scratch = Scratch::of("kafka-4.4.0-tiered", "clean");
    let ran = scratch.run("dump --committed --limit 1 --format json --topic archive-0 .").exits(0);
    assert_eq!(lines(&ran.stderr)[0]["offsets"], json!([0, column(&lines(&ran.stdout), "offset")[0] - 1]));
}
