//! Files and directories outside a broker's own tree, under other names.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::cases::{self, ARCHIVE};
use crate::forge::{self, Writer};
use crate::support::{Scratch, batch_ranges, brief, row};

const METADATA: &str = "d1/__cluster_metadata-0";
const FIRST: &str = "00000000000000000000.log";
const ROLLED: &str = "d1/orders-1/00000000000000000348.log";
const ACTIVE: &str = "00000000000000001386.log";

fn clean() -> Scratch {
    Scratch::of(ARCHIVE, "clean")
}

/// Creates the directories that lead to `to`.
pub fn copy(scratch: &Scratch, from: &str, to: &str) {
    fs::create_dir_all(scratch.path(to).parent().unwrap()).unwrap();
    assert!(Command::new("cp").arg("-a").args([scratch.path(from), scratch.path(to)]).status().unwrap().success());
}

pub fn records(scratch: &Scratch, words: &str) -> Vec<Value> {
    let shown = scratch.run(&format!("dump --records --format json {words}")).stdout;
    shown.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn not_checked(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == "not-checked");
    findings.map(|finding| finding["path"].as_str().unwrap()).collect()
}

#[test]
fn an_internal_topic_is_decoded_and_redacted_under_any_name() {
    let node = clean();
    for (number, original) in [METADATA, "d2/__consumer_offsets-0", "d1/__transaction_state-0"].iter().enumerate() {
        let expected = records(&node, original);
        assert!(expected.iter().all(|row| row["decoded"]["type"].is_string()) && !expected.is_empty());
        let names = [format!("{number}/backup"), format!("old-{number}"), format!("d2/old-{number}")];
        names.iter().for_each(|name| copy(&node, original, name));
        let file = format!("{number}.bin");
        copy(&node, &format!("{original}/{FIRST}"), &file);
        for path in names.iter().chain([&file]) {
            let shown = records(&node, path);
            for field in ["decoded", "value_base64", "redacted"] {
                assert_eq!(column(&shown, field), column(&expected, field), "{field} of {original} as {path}");
            }
        }
    }
    let in_log_dir = records(&node, "d2");
    assert!(in_log_dir.iter().any(|row| row["redacted"] == true && row["path"] == format!("d2/old-0/{FIRST}")));
}

#[test]
fn the_other_internal_topics_are_recognised_too() {
    for (archive, topic) in
        [("kafka-4.4.0-tiered", "__remote_log_metadata"), ("kafka-4.4.0-groups", "__share_group_state")]
    {
        let node = Scratch::of(archive, "clean");
        let partitions = node.json("offsets .")["partitions"].as_array().unwrap().clone();
        let original = partitions.iter().find(|row| row["topic"] == topic && row["size_bytes"] != 0).unwrap();
        copy(&node, original["path"].as_str().unwrap(), "saved");
        assert_eq!(row(&node.json("check saved"), "saved")["topic"], topic);
    }
}

#[test]
fn no_applications_topic_is_taken_for_an_internal_one() {
    let node = clean();
    for (number, path) in [node.list("d1", ""), node.list("d2", "")].concat().iter().enumerate() {
        if node.path(path).is_dir() && !path.contains("__") {
            copy(&node, path, &format!("copies/topic{number}"));
        }
    }
    // A schema id after a zero byte reads as the start of a coordinator's key.
    node.write("copies/avro", forge::batch(0, 0, Writer::Broker, &[(Some(vec![0, 0, 0, 0, 1, 2]), Some(vec![0; 60]))]));
    let rows = node.run("check --format json copies").exits(0).json()["partitions"].as_array().unwrap().clone();
    assert!(rows.len() > 15 && rows.iter().all(|row| !row["topic"].as_str().unwrap().starts_with("__")), "{rows:?}");
}

#[test]
fn a_topic_whose_values_resemble_metadata_is_still_a_topic() {
    let node = clean();
    let batch = forge::batch(0, 0, Writer::Broker, &[forge::topic("mirrored", 7)]);
    node.write(&format!("d2/empty-0/{FIRST}"), &batch);
    copy(&node, "d2/empty-0", "saved");
    let is_plain = |path: &str| records(&node, path)[0]["decoded"].is_null();
    assert!(is_plain("d2/empty-0") && is_plain("saved"), "its topic id is not the metadata log's");
    node.remove("d2/empty-0/partition.metadata");
    node.write("d2/empty-0/00000000000000000000.log.deleted", &batch);
    assert!(is_plain("d2/empty-0") && is_plain("d2/empty-0/00000000000000000000.log.deleted"), "the broker lists it");
    assert_eq!(row(&node.json("check d2/empty-0"), "d2/empty-0")["topic"], "empty");
    node.write("unknown.bin", &batch);
    assert_eq!(records(&node, "unknown.bin")[0]["decoded"]["type"], "TopicRecord");
}

#[test]
fn a_metadata_segment_among_a_topics_files_keeps_its_secrets() {
    let node = clean();
    let log = node.read(&format!("{METADATA}/{FIRST}"));
    copy(&node, &format!("d2/empty-0/{FIRST}"), &format!("mixed/{FIRST}"));
    let plain = (None, Some(b"order".to_vec()));
    node.write(
        &format!("mixed/{FIRST}"),
        (0..9).flat_map(|at| forge::batch(at, 0, Writer::Broker, std::slice::from_ref(&plain))).collect::<Vec<_>>(),
    );
    let offset_at = |at: usize| i64::from_be_bytes(log[at..at + 8].try_into().unwrap());
    let start = batch_ranges(&log).into_iter().find(|range| offset_at(range.start) >= 9).unwrap().start;
    node.write(&format!("mixed/{:020}.log", offset_at(start)), &log[start..]);
    let redacted = |path: &str| -> Vec<Value> {
        let rows = records(&node, &format!("--offset {}.. {path}", offset_at(start)));
        rows.into_iter().filter(|row| row["redacted"] == true).map(|row| row["offset"].clone()).collect()
    };
    assert!(!redacted(METADATA).is_empty() && redacted("mixed") == redacted(METADATA));
}

#[test]
fn a_copy_of_the_metadata_log_is_never_salvaged() {
    let node = clean();
    node.overwrite(&format!("{METADATA}/{FIRST}"), 9500, b"XXXXXXXX");
    for (name, path) in
        [("work/copy", "work/copy"), ("old/metadata-1", "old"), ("d2/old-0", "d2/old-0"), ("d2/older-0", "d2")]
    {
        copy(&node, METADATA, name);
        node.run(&format!("repair --allow-data-loss --last-copy --apply {path}")).exits(1);
        assert!(node.read(&format!("{name}/{FIRST}")) == node.read(&format!("{METADATA}/{FIRST}")), "{name}");
    }
}

#[test]
fn a_copy_of_a_coordinators_topic_is_salvaged_like_the_original() {
    let node = clean();
    let segment = format!("d1/__transaction_state-0/{FIRST}");
    let middle = batch_ranges(&node.read(&segment))[3].start;
    node.overwrite(&segment, middle + 30, b"XXXXXXXX");
    let salvaged = ["a/__transaction_state-0", "b/saved"].map(|name| {
        copy(&node, "d1/__transaction_state-0", name);
        let report = node.json(&format!("repair --allow-data-loss --last-copy --apply {name}"));
        assert_eq!(row(&report, name)["topic"], "__transaction_state");
        node.read(&format!("{name}/{FIRST}"))
    });
    assert!(salvaged[0] == salvaged[1] && salvaged[0] != node.read(&segment));
}

#[test]
fn a_deleted_segment_in_a_copy_is_named_and_can_be_read() {
    let (node, deleted) = (clean(), "saved/00000000000000000348.log.deleted");
    copy(&node, ROLLED, deleted);
    assert_eq!(not_checked(&node.json("check saved")), [deleted]);
    assert_eq!(row(&node.json(&format!("check {deleted}")), deleted)["records"], 337);
}

#[test]
fn metadata_reads_a_copy_a_segment_and_a_snapshot() {
    let node = clean();
    let snapshot = format!("{METADATA}/00000000000000000085-0000000001.checkpoint");
    let segment = format!("{METADATA}/{FIRST}");
    for (original, name) in [
        (METADATA, "__cluster_metadata-0.bak"),
        (METADATA, "d2/__cluster_metadata-0.0123456789abcdef0123456789abcdef-stray"),
        (&segment, "segment.bin"),
        (&snapshot, "snapshot/00000000000000000085-0000000001.checkpoint"),
        (&snapshot, "snapshot.bin"),
    ] {
        copy(&node, original, name);
        let shown = node.run(&format!("metadata --format json {name}")).exits(0).json();
        assert_eq!(shown["topics"], node.json(&format!("metadata {original}"))["topics"], "{name}");
        assert!(!shown["topics"].as_array().unwrap().is_empty());
    }
    assert_eq!(node.json("metadata snapshot.bin")["end_offset"], Value::Null);
    node.run("check --strict snapshot.bin").exits(0);
    node.overwrite("snapshot.bin", 900, b"XXXXXXXX");
    assert_eq!(brief(&node.json("check snapshot.bin")), ["metadata-snapshot-damaged snapshot.bin"]);
}

#[test]
fn everything_below_a_path_is_checked_or_named() {
    let node = clean();
    node.overwrite(ROLLED, 3000, b"XXXXXXXX");
    copy(&node, "d2", "all/broker/d2");
    copy(&node, "d1/orders-0", "all/orders-0");
    copy(&node, "d1/orders-1", "all/rolled_segments");
    copy(&node, ROLLED, "all/rolled_segments/inner/orders.bin");
    copy(&node, "d1/orders-1", "all/broker/d2/backup/orders-1");
    copy(&node, ROLLED, "all/orders-0/saved");
    node.write("all/request.bin", [&[7; 40][..], &node.read(ROLLED)].concat());
    node.write("all/README.md", "Fixtures.\n");
    let report = node.json("check all");
    assert_eq!(
        brief(&report),
        [
            "foreign-folder all/broker/d2/backup",
            "batch-unreadable all/rolled_segments/00000000000000000348.log",
            "batch-unreadable all/rolled_segments/inner/orders.bin",
            "not-checked all/broker/d2/backup",
            "not-checked all/orders-0/saved",
        ]
    );
    assert!(not_checked(&report).contains(&"all/request.bin"));
    assert_eq!(row(&report, "all/orders-0")["records"], 1616);
    assert!(
        node.run("dump --limit 1 all/orders-0").stdout.contains("file all/orders-0/saved\nNOTE: It has Kafka data")
    );
    assert!(node.run("groups all").stderr.contains("all/rolled_segments: It lies outside the log directories"));
}

#[test]
fn a_copy_beside_a_node_leaves_its_forecast_alone() {
    let node = clean();
    copy(&node, "d1/orders-0", "saved/extra-0");
    copy(&node, METADATA, "meta-backup");
    for paths in [".", "d1 d2 saved/extra-0 meta-backup"] {
        let report = node.run(&format!("check --format json {paths}")).exits(0).json();
        assert_eq!(report["forecast"]["outcome"], "starts", "{paths}");
        assert_eq!(report["nodes"][0]["dirs"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_segment_is_checked_under_any_name_and_from_a_pipe() {
    let node = clean();
    let check = |bytes: &[u8]| {
        node.write("orders.bin", bytes);
        let piped =
            node.command().args(["check", "--deep", "--format", "json", "-"]).write_stdin(bytes).output().unwrap();
        let (named, piped) =
            (node.json("check --deep orders.bin"), serde_json::from_slice::<Value>(&piped.stdout).unwrap());
        assert_eq!(
            column(named["findings"].as_array().unwrap(), "message"),
            column(piped["findings"].as_array().unwrap(), "message")
        );
        named
    };
    let mut bytes = node.read(ROLLED);
    let report = check(&bytes);
    assert_eq!(json!([report["findings"], row(&report, "orders.bin")["records"]]), json!([[], 337]));
    bytes[3000..3008].fill(b'X');
    node.write(ROLLED, &bytes);
    let (alone, in_node) =
        (check(&bytes)["findings"][0].clone(), node.json("check --deep d1 d2")["findings"][0].clone());
    for field in ["code", "position", "offsets"] {
        assert_eq!(alone[field], in_node[field]);
    }
    assert!(alone["next_start"].is_null() && !alone["remedy"].as_str().unwrap().contains("`kafsck"));
    bytes[..100].fill(b'X');
    assert!(check(&bytes)["findings"][0]["message"].as_str().unwrap().contains("Lost: whatever came before offset"));
}

#[test]
fn a_pipe_gives_what_the_file_gives() {
    let node = clean();
    let piped =
        |words: &str, bytes: Vec<u8>| node.command().args(words.split(' ')).write_stdin(bytes).output().unwrap();
    for file in [ROLLED, &format!("{METADATA}/{FIRST}"), "d1/orders-0/leader-epoch-checkpoint"] {
        let shown = String::from_utf8(piped("dump --records -", node.read(file)).stdout).unwrap();
        // A pipe comes without the checkpoints.
        let named = node.run(&format!("dump --records {file}")).stdout.replace("status=committed", "status=unknown");
        assert_eq!(shown, named.replace(file, "-"));
    }
    // Too large to keep in memory.
    let large =
        (0..40).flat_map(|offset| forge::batch(offset, 0, Writer::Broker, &[(None, Some(vec![b'x'; 1 << 20]))]));
    let report: Value = serde_json::from_slice(&piped("check --format json -", large.collect()).stdout).unwrap();
    assert_eq!(row(&report, "-")["records"], 40);
    assert_eq!(piped("check -", b"no batch at all".to_vec()).status.code(), Some(1));
    assert_eq!(piped("check -", Vec::new()).status.code(), Some(2));
}

#[test]
fn a_small_file_under_another_name_is_parsed() {
    let node = clean();
    copy(&node, "d1/orders-0/00000000000000001616.snapshot", "producers");
    assert_eq!(not_checked(&node.run("check --strict --format json producers").exits(0).json()), ["producers"]);
    node.write("leader-epoch-checkpoint.bak", "0\n2\n0 0\n");
    assert_eq!(
        brief(&node.json("check leader-epoch-checkpoint.bak")),
        ["checkpoint-malformed leader-epoch-checkpoint.bak"]
    );
    copy(&node, "d1/orders-0/00000000000000000344.index", "orders.index");
    assert!(node.run("check orders.index").exits(2).stderr.contains("beside its log"));
}

#[test]
fn a_producer_snapshot_proves_a_loss_in_a_copy() {
    let node = clean();
    for (segment, code, last) in [(ACTIVE, "tail-lost", 1615), (FIRST, "offsets-missing", 343)] {
        let (directory, file) = (format!("{code}/orders-0"), format!("{code}/orders-0/{segment}"));
        copy(&node, "d1/orders-0", &directory);
        node.edit(&file, |log| log.truncate(batch_ranges(log).pop().unwrap().start));
        for path in [&directory, &file] {
            let finding = &node.run(&format!("check --format json {path}")).exits(1).json()["findings"][0];
            assert_eq!(json!([finding["code"], finding["offsets"][1]]), json!([code, last]), "{path}");
        }
        let before = node.tree();
        node.run(&format!("repair --apply {directory}")).exits(1);
        assert!(node.tree() == before);
    }
}

#[test]
fn a_tail_is_torn_only_with_a_witness() {
    let node = cases::named("killed-torn-body").damaged();
    let codes = |paths: &str, segment: &str| -> Vec<String> {
        let found = brief(&node.json(&format!("check {paths}")));
        found.iter().filter_map(|it| Some(it.strip_suffix(segment)?.trim().to_owned())).collect()
    };
    let segment = brief(&node.json("check d1 d2")).remove(0).replace("torn-tail ", "");
    let (directory, name) = segment.rsplit_once('/').unwrap();
    assert_eq!(codes(directory, &segment), ["torn-tail"]);
    copy(&node, directory, "saved/orders-0");
    assert_eq!(codes("saved", &format!("saved/orders-0/{name}")), ["batch-unreadable"]);
    let recovery_points = format!("{}/recovery-point-offset-checkpoint", &directory[..2]);
    // The broker has not listed the partition yet.
    node.write(&recovery_points, "0\n0\n");
    assert_eq!(codes("d1 d2", &segment), ["torn-tail"]);
    node.write(&recovery_points, [0; 40]);
    assert_eq!(codes("d1 d2", &segment), ["batch-unreadable"]);
    node.remove(&recovery_points);
    assert_eq!(codes("d1 d2", &segment), ["batch-unreadable"]);
}

#[test]
fn metadata_and_check_agree_on_a_torn_tail() {
    let node = Scratch::of(ARCHIVE, "killed");
    let segment = format!("{METADATA}/{FIRST}");
    node.edit(&segment, |log| log.extend([0x5a; 100]));
    assert_eq!(brief(&node.json("check d1 d2")), [format!("torn-tail {segment}")]);
    assert_eq!(node.run("metadata --format json d1").exits(0).json()["complete"], true);
    copy(&node, METADATA, "saved");
    assert_eq!(brief(&node.json("check saved")), [format!("batch-unreadable saved/{FIRST}")]);
    assert_eq!(node.run("metadata --format json saved").exits(1).json()["complete"], false);
}

#[test]
fn zeros_after_a_batch_are_preallocation_unless_the_log_went_further() {
    let node = clean();
    copy(&node, ROLLED, "orders.bin");
    node.resize("orders.bin", 1 << 20);
    node.run("check --strict orders.bin").exits(0);
    node.run("dump orders.bin").exits(0);
    copy(&node, "d1/orders-0", "saved");
    node.edit(&format!("saved/{ACTIVE}"), |log| log.truncate(batch_ranges(log)[3].start));
    node.resize(&format!("saved/{ACTIVE}"), 1 << 20);
    assert_eq!(brief(&node.json("check saved")), [format!("batch-unreadable saved/{ACTIVE}")]);
    node.run("dump saved").exits(1);
}

#[test]
fn a_suggested_command_names_only_what_was_checked() {
    let node = clean();
    node.edit(ROLLED, |log| log[3000] ^= 0x40);
    copy(&node, ROLLED, "home/sample/00000000000000000348.log");
    let remedy = |path: &str| node.json(&format!("check {path}"))["findings"][0]["remedy"].as_str().unwrap().to_owned();
    assert_eq!(remedy("home/sample"), "`kafsck repair home/sample`");
    assert_eq!(remedy("home"), "`kafsck repair home/sample`");
    assert_eq!(remedy("d1/orders-1"), "`kafsck repair d1/orders-1`");
    assert!(remedy(ROLLED).ends_with("`kafsck check d1/orders-1`"));
    node.run("repair --apply home/sample").exits(0);
    assert!(node.read("home/sample/00000000000000000348.log") == clean().read(ROLLED));
}

#[test]
fn two_copies_of_a_node_are_not_mixed() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "clean");
    copy(&cluster, "n1", "before");
    copy(&cluster, "n1", "after");
    // Formatted anew: no metadata registers its directories any more.
    cluster.list("after/meta/__cluster_metadata-0", "").iter().for_each(|path| cluster.remove(path));
    cluster.edit("after/meta/meta.properties", |file| file.extend(b"directory.id=HhYjfbAQuNnoY7iBpCZcCw\n"));
    let assert_apart = |paths: &str| {
        let report = cluster.json(&format!("check {paths}"));
        assert_eq!(report["nodes"].as_array().unwrap().len(), 2, "{paths}");
        for node in report["nodes"].as_array().unwrap() {
            let copies: Vec<_> =
                node["dirs"].as_array().unwrap().iter().map(|dir| dir.as_str().unwrap().split('/').next()).collect();
            assert!(copies.iter().all(|copy| *copy == copies[0]), "{paths}: {node}");
        }
    };
    assert_apart("before after");
    assert_apart("after before");
    // Each has a directory that the other lacks.
    let node = clean();
    copy(&node, "d1", "a/d1");
    copy(&node, "d1", "b/d1");
    copy(&node, "d2", "b/d2");
    assert_eq!(
        column(node.json("check a b")["nodes"].as_array().unwrap(), "dirs"),
        [json!(["a/d1"]), json!(["b/d1", "b/d2"])]
    );
}

#[test]
fn groups_and_transactions_read_the_copies_and_strays_that_are_named() {
    let node = clean();
    let committed = |paths: &str| -> Vec<Value> {
        let offsets = node.json(&format!("groups {paths}"))["offsets"].as_array().unwrap().clone();
        offsets.iter().map(|row| json!([row["group"], row["topic"], row["partition"], row["offset"]])).collect()
    };
    let expected = committed("d1 d2");
    assert_eq!(expected.len(), 7);
    let stray = "d2/__consumer_offsets-0.0123456789abcdef0123456789abcdef-stray";
    copy(&node, "d1/__consumer_offsets-1", "one");
    copy(&node, "d2/__consumer_offsets-0", "zero");
    copy(&node, &format!("zero/{FIRST}"), "zero.bin");
    fs::rename(node.path("d2/__consumer_offsets-0"), node.path(stray)).unwrap();
    assert_ne!(committed("d1 d2"), expected);
    for paths in ["one zero", "one zero zero.bin", "d1 zero", &format!("d1 d2 {stray}"), &format!("{stray} one")] {
        assert_eq!(committed(paths), expected, "{paths}");
        assert_eq!(node.json(&format!("groups {paths}"))["complete"], false, "{paths}");
    }

    let open = |paths: &str| {
        column(node.json(&format!("transactions {paths}"))["open"].as_array().unwrap(), "transactional_id")
    };
    let expected = open("d1/payments-1 d1/__transaction_state-0 d2/__transaction_state-1");
    assert!(expected[0].is_string());
    let stray = "d1/payments-1.0123456789abcdef0123456789abcdef-stray";
    fs::rename(node.path("d1/payments-1"), node.path(stray)).unwrap();
    copy(&node, "d1/__transaction_state-0", "state/a");
    copy(&node, "d2/__transaction_state-1", "state/b");
    assert_eq!(open(&format!("{stray} state/a state/b")), expected);
}

#[test]
fn recover_leaves_the_copies_beside_a_node_alone() {
    let node = Scratch::of(ARCHIVE, "killed");
    copy(&node, "d1/orders-0", "saved");
    let in_copy = || node.tree().into_iter().filter(|(path, _)| path.starts_with("saved")).collect::<Vec<_>>();
    let before = in_copy();
    node.run("recover --apply .").exits(0);
    assert!(in_copy() == before && node.path("d1/.kafka_cleanshutdown").exists());
}

#[test]
fn compare_takes_a_renamed_copy() {
    let node = clean();
    copy(&node, "d1/orders-0", "orders-0.bak");
    copy(&node, METADATA, "meta-backup");
    copy(&node, "d1/orders-0", "saved");
    for paths in ["d1/orders-0 orders-0.bak", "saved d1/orders-0", &format!("{METADATA} meta-backup")] {
        let compared = node.run(&format!("compare --format json {paths}")).exits(0).json();
        assert_eq!(column(compared["partitions"].as_array().unwrap(), "verdict"), ["same"], "{paths}");
    }
}

/// Writes the batches in `batches` of orders-0 as an upload, and gives its path.
fn upload(node: &Scratch, batches: std::ops::Range<usize>, id: char) -> String {
    let log: Vec<u8> = node.list("d1/orders-0", ".log").iter().flat_map(|segment| node.read(segment)).collect();
    let ranges = batch_ranges(&log);
    let bytes = &log[ranges[batches.start].start..ranges[batches.end.min(ranges.len()) - 1].end];
    let base_offset = i64::from_be_bytes(bytes[..8].try_into().unwrap());
    let path = format!("bucket/orders-MWJ6FHTfRYy67jzwZdeqSQ/0/{base_offset:020}-{id}AAAAAAAAAAAAAAAAAAAAQ.log");
    fs::create_dir_all(node.path(&path).parent().unwrap()).unwrap();
    node.write(&path, bytes);
    path
}

#[test]
fn overlapping_uploads_are_one_log() {
    let node = clean();
    let uploads = [(0..8, 'a'), (0..20, 'b'), (5..12, 'c'), (15..40, 'd'), (40..50, 'e'), (50..usize::MAX, 'f')];
    let [shorter, first, contained, overlapping, middle, _] = uploads.map(|(batches, id)| upload(&node, batches, id));
    let report = node.run("check --deep --strict --format json bucket").exits(0).json();
    let log = &report["partitions"][0];
    assert_eq!(
        json!([log["topic"], log["partition"], log["records"], log["log_end_offset"]]),
        json!(["orders", 0, 1616, 1616])
    );
    assert_eq!(not_checked(&report), [&shorter, &first, &contained]);
    assert_eq!(column(&records(&node, "bucket"), "value"), column(&records(&node, "d1/orders-0"), "value"));
    assert_eq!(column(&records(&node, "--offset 200..205 bucket"), "offset"), Vec::from_iter(200..=205));
    node.remove(&middle);
    assert_eq!(brief(&node.json("check bucket")), [format!("offsets-missing {overlapping}")]);
    let before = node.tree();
    node.run("repair --apply --allow-data-loss --last-copy bucket").exits(1);
    assert!(node.tree() == before);
}

#[test]
fn what_is_not_kafkas_format_is_refused_by_name() {
    let node = clean();
    let refuses = |path: &str, name: &str| {
        for command in ["check", "dump"] {
            let said = node.run(&format!("{command} {path}")).exits(2).stderr;
            assert!(said.contains(name), "{command} {path}: {said}");
        }
    };
    let path = upload(&node, 0..20, 'a');
    node.edit(&path, |bytes| *bytes = zstd::encode_all(&bytes[..], 1).unwrap());
    refuses(&path, "compressed it in chunks");
    refuses("bucket", "compressed it in chunks");
    node.edit(&path, |bytes| bytes.iter_mut().for_each(|byte| *byte ^= 0x5a));
    node.write(
        &path.replace(".log", ".rsm-manifest"),
        r#"{"compression":true,"encryption":{"dataKey":"k:AA==","aad":"AA=="}}"#,
    );
    refuses("bucket", "encrypted");
    let fields = [&61i32.to_le_bytes()[..], &[0; 8], &[1], &[0; 44]].concat();
    fs::create_dir(node.path("panda")).unwrap();
    node.write("panda/0-1-v1.log", [&crc32c::crc32c(&fields).to_le_bytes()[..], &fields].concat());
    refuses("panda/0-1-v1.log", "Redpanda");
    refuses("panda", "Redpanda");
    assert_eq!(
        brief(&node.json("check .")),
        [format!("not-checked ./{path}"), "not-checked ./panda/0-1-v1.log".to_owned()]
    );
}

#[test]
fn recover_makes_no_log_directory_of_copies() {
    let node = clean();
    copy(&node, "d1/orders-0", "saved/orders-0");
    copy(&node, "d1/payments-1", "saved/payments-1");
    let names = node.list("saved", "");
    node.run("recover --apply saved");
    assert_eq!(node.list("saved", ""), names);
}

/// Cuts into the last batch of a copy of orders-0, and gives that segment.
fn cut_copy(node: &Scratch, directory: &str) -> String {
    copy(node, "d1/orders-0", directory);
    let segment = format!("{directory}/{ACTIVE}");
    node.edit(&segment, |log| log.truncate(log.len() - 10));
    segment
}

#[test]
fn repair_changes_no_partition_that_was_not_given() {
    let node = clean();
    let segment = cut_copy(&node, "out/orders-0");
    let before = node.read(&segment);
    for (directory, name) in [("links", "orders-0"), ("others", "saved")] {
        fs::create_dir(node.path(directory)).unwrap();
        std::os::unix::fs::symlink("../out/orders-0", node.path(directory).join(name)).unwrap();
    }
    let two_files = format!("out/orders-0/{FIRST} out/orders-0/00000000000000000344.log");
    for paths in [&two_files, "links", "others"] {
        let ran = node.run(&format!("repair --apply --allow-data-loss --last-copy {paths}")).exits(1);
        assert!(node.read(&segment) == before && ran.stdout.contains("within the PATHs"), "{paths}: {}", ran.stdout);
    }
    node.run(&format!("repair --apply --allow-data-loss --last-copy {two_files} out/orders-0")).exits(0);
    assert!(node.read(&segment) != before);
}

#[test]
fn salvage_of_a_backup_keeps_the_nodes_broker_epoch() {
    let node = clean();
    let (segment, before) = (cut_copy(&node, "d1/orders-0.bak"), node.read("d1/.kafka_cleanshutdown"));
    node.run("repair --apply --allow-data-loss --last-copy d1/orders-0.bak").exits(0);
    node.run(&format!("check {segment}")).exits(0);
    assert!(!before.is_empty() && node.read("d1/.kafka_cleanshutdown") == before);
}

#[test]
fn where_nothing_shows_the_end_of_a_loss_it_is_left_open() {
    let node = clean();
    let mut segment = node.read("d1/orders-0/00000000000000000000.log");
    segment[4096..].fill(0);
    node.write("orders.bin", segment);
    let text = node.run("check orders.bin").exits(1).stdout;
    assert!(text.contains("Lost: offsets 32-48, and whatever followed."), "{text}");
}

#[test]
fn a_zeroed_segment_is_not_preallocation() {
    let node = clean();
    let segment = format!("saved/{ACTIVE}");
    let indexes = ["index", "timeindex"].map(|suffix| ACTIVE.replace("log", suffix));
    indexes.iter().for_each(|name| copy(&node, &format!("d1/orders-0/{name}"), &format!("saved/{name}")));
    let log = node.read(&format!("d1/orders-0/{ACTIVE}"));
    for kept in [batch_ranges(&log)[1].start, 0] {
        node.write(&segment, [&log[..kept], &vec![0; log.len() - kept]].concat());
        assert!(brief(&node.json("check saved")).contains(&format!("batch-unreadable {segment}")));
        node.run("dump saved").exits(1);
        node.run("repair --apply saved").exits(1);
        assert!(indexes.iter().all(|name| !node.read(&format!("saved/{name}")).is_empty()));
    }
    // As a broker leaves a new segment.
    indexes.iter().for_each(|name| node.write(&format!("saved/{name}"), [0; 240]));
    node.run("check saved").exits(0);
    indexes.iter().for_each(|name| node.remove(&format!("saved/{name}")));
    node.run("check saved").exits(1);
}

/// Batches from `base_offset` on, each with a ConfigRecord that has a password.
fn secret_batches(base_offset: i64) -> Vec<Vec<u8>> {
    let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let (name, value) = (compact("ssl.key.password"), compact(&"hunter2".repeat(8)));
    let record = forge::metadata(4, 0, &[&[4], &compact("1"), &name, &value, &[0]]);
    (0..4).map(|at| forge::batch(base_offset + at, 0, Writer::Broker, std::slice::from_ref(&record))).collect()
}

#[test]
fn bytes_that_may_be_metadata_are_shown_only_on_request() {
    let node = clean();
    let plain: Vec<u8> =
        (0..9).flat_map(|at| forge::batch(at, 0, Writer::Broker, &[(None, Some(b"an order".to_vec()))])).collect();
    let secret = secret_batches(9);
    let cut = &secret[0][..secret[0].len() - 1];
    let mut bad_magic = secret.concat();
    bad_magic[16] = 9;
    for (name, bytes, position) in [
        ("cut.bin", cut.to_vec(), 61),
        ("cut.index", cut.to_vec(), 61),
        ("mixed.bin", [&plain[..], &secret.concat()].concat(), plain.len() - 5),
        ("mixed-cut.bin", [&plain, cut].concat(), plain.len() - 5),
        ("00000000000000000009.snapshot", secret.concat(), 61),
        ("meta.index.bak", bad_magic, 61),
        ("headless.timeindex", secret[0][50..].to_vec(), 0),
    ] {
        node.write(name, bytes);
        let shows = |options: &str| node.run(&format!("dump {options} {name}")).stdout.contains("hunter2");
        assert!(shows(&format!("--hex {position} --show-secrets")), "{name}");
        for options in [&format!("--hex {position}"), "--records", "--records --decode __consumer_offsets"] {
            assert!(!shows(options), "{options} {name}");
        }
    }
    assert!(node.run("dump --hex 0 mixed.bin").stdout.contains("order"));
}

#[test]
fn a_later_metadata_segment_is_protected_wherever_it_lies() {
    let node = clean();
    let mut batches = secret_batches(9);
    batches[2][70..78].fill(b'X');
    for directory in ["d1/meta-0.0123456789abcdef0123456789abcdef-stray", "saved"] {
        let segment = format!("{directory}/00000000000000000009.log");
        fs::create_dir(node.path(directory)).unwrap();
        node.write(&segment, batches.concat());
        if directory == "saved" {
            copy(&node, "d1/orders-0/partition.metadata", "saved/partition.metadata");
        }
        assert!(!node.run(&format!("dump --records {directory}")).stdout.contains("hunter2"));
        node.run(&format!("repair --apply --allow-data-loss --last-copy {directory}")).exits(1);
        assert!(node.read(&segment) == batches.concat(), "{directory}");
    }
}

#[test]
fn copies_of_a_node_stay_apart_however_their_paths_are_typed() {
    let node = clean();
    ["a/d1", "a/d2", "b/d1", "b/d2"].iter().for_each(|to| copy(&node, &to[2..], to));
    let (a2, b1) = (node.path("a/d2").display().to_string(), node.path("b/d1").display().to_string());
    let report = node.json(&format!("check a/d1 {a2} {b1} a/../b/d2"));
    let expected = [json!(["a/d1", a2]), json!([b1, "a/../b/d2"])];
    assert_eq!(column(report["nodes"].as_array().unwrap(), "dirs"), expected);
}

#[test]
fn overlapping_uploads_are_compared() {
    let node = clean();
    let [earlier, later] = [(0..20, 'a'), (15..usize::MAX, 'b')].map(|(batches, id)| upload(&node, batches, id));
    for (damaged, batch) in [(&later, 1), (&earlier, 17)] {
        let intact = node.read(damaged);
        node.overwrite(damaged, batch_ranges(&intact)[batch].start + 70, b"XXXXXXXX");
        let report = node.json("check bucket");
        assert_eq!(brief(&report), [format!("batch-unreadable {damaged}")]);
        assert_eq!(report["partitions"][0]["records"], 1616);
        assert_eq!(column(&records(&node, "bucket"), "value"), column(&records(&node, "d1/orders-0"), "value"));
        node.write(damaged, intact);
    }
    let third = upload(&node, 0..1, 'c');
    node.write(&third, [0x5a; 2000]);
    assert_eq!(brief(&node.json("check bucket")), [format!("batch-unreadable {third}")]);
    node.write(&third, forge::batch(0, 0, Writer::Broker, &[(None, Some(b"other".to_vec()))]));
    assert_eq!(brief(&node.json("check bucket")), [format!("not-checked {third}")]);
}

#[test]
fn no_segment_below_a_path_is_skipped_for_its_name_its_header_or_a_link() {
    let node = clean();
    let segment = node.read(ROLLED);
    let first = &segment[batch_ranges(&segment)[0].clone()];
    let old = [&[1, 0][..], &[0; 8], &[0xff; 8]].concat();
    copy(&node, ROLLED, "out/orders.bin");
    copy(&node, ROLLED, "out/deeper/orders.bin");
    copy(&node, ROLLED, "all/orders.journal");
    copy(&node, ROLLED, "all/renamed/00000000000000000348.index");
    std::os::unix::fs::symlink("../out", node.path("all/link")).unwrap();
    std::os::unix::fs::symlink(".", node.path("all/loop")).unwrap();
    node.write("all/magic.log", [&first[..16], &[3], &first[17..]].concat());
    node.write("all/crc.log", [&[0; 8][..], &22i32.to_be_bytes(), &crc32c::crc32c(&old).to_be_bytes(), &old].concat());
    let report = node.json("check all");
    for path in ["all/link/orders.bin", "all/orders.journal", "all/renamed/00000000000000000348.index"] {
        assert_eq!(row(&report, path)["records"], 337, "{path}");
        assert_eq!(records(&node, path).len(), 337, "{path}");
    }
    let paths: Vec<_> = brief(&report).iter().map(|it| it.split_once(' ').unwrap().1.to_owned()).collect();
    assert_eq!(paths, ["all/crc.log", "all/magic.log", "all/link/deeper"]);
}
