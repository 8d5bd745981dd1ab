//! Segments that were downloaded from tiered storage, beside the node that copied them there.

use serde_json::{Value, json};

use crate::schema::conforming;
use crate::support::{Scratch, alarms, brief, fixture_path};

pub const REMOTE: &str = "remote/kafka-4.4.0-remote";

/// `bucket` belongs to `d1`. `earlier` is the bucket before `dropped` and the start of `trimmed` were deleted.
fn node() -> Scratch {
    Scratch::of(REMOTE, "clean")
}

fn directory(node: &Scratch, bucket: &str, topic: &str) -> String {
    let found = node.list(bucket, "").into_iter().find(|path| path.starts_with(&format!("{bucket}/{topic}-")));
    format!("{}/0", found.unwrap())
}

/// Those of partition 0, by offset.
pub fn segments(node: &Scratch, bucket: &str, topic: &str) -> Vec<String> {
    node.list(&directory(node, bucket, topic), ".log")
}

fn base_offset(segment: &str) -> i64 {
    segment.rsplit('/').next().unwrap()[..20].parse().unwrap()
}

fn messages(report: &Value) -> String {
    report["findings"].as_array().unwrap().iter().map(|finding| format!("{}\n", finding["message"])).collect()
}

/// The partition of `__remote_log_metadata` that has the records of `events-0`.
fn metadata_of_events(node: &Scratch) -> String {
    let id = &segments(node, "bucket", "events")[0].rsplit('/').next().unwrap()[21..43].to_owned();
    let mut all = (0..5).map(|number| format!("d1/__remote_log_metadata-{number}"));
    all.find(|path| node.run(&format!("dump --records {path}")).stdout.contains(id)).unwrap()
}

#[test]
fn a_complete_download_has_no_finding() {
    let node = node();
    assert_eq!(node.run("check --deep --format json d1 bucket").exits(0).json()["findings"], json!([]));
}

#[test]
fn a_missing_segment_is_named_wherever_it_was() {
    for removed in [0..1, 2..4, 6..7, 0..7] {
        let node = node();
        let all = segments(&node, "bucket", "events");
        all[removed.clone()].iter().for_each(|segment| node.remove(segment));
        let report = conforming("report", &node, "check d1 bucket");
        assert_eq!(brief(&report), [format!("remote-segment-missing {}", all[removed.start])]);
        let local = node.list("d1/events-0", ".log");
        let end = base_offset(all.get(removed.end).unwrap_or(&local[0]));
        let finding = alarms(&report)[0];
        assert_eq!(finding["offsets"], json!([base_offset(&all[removed.start]), end - 1]));
        assert_eq!(finding["related"], json!(all[removed.start + 1..removed.end]));
        assert!(finding["severity"] == "error" && messages(&report).contains("No given broker's disk has them"));
    }
}

#[test]
fn a_missing_segment_may_still_be_on_the_brokers_disk() {
    let node = node();
    node.remove(&segments(&node, "bucket", "kept")[1]);
    assert!(messages(&node.json("check d1 bucket")).contains("own disk still has them"));
}

#[test]
fn a_segment_that_was_cut_after_a_batch_has_the_wrong_size() {
    let node = node();
    let last = segments(&node, "bucket", "events").pop().unwrap();
    node.edit(&last, |log| log.truncate(crate::support::batch_ranges(log)[0].end));
    assert_eq!(brief(&node.json("check d1 bucket")), [format!("remote-segment-missing {last}")]);
}

#[test]
fn segments_that_the_broker_has_deleted_are_orphaned() {
    let node = node();
    let (dropped, trimmed) = (segments(&node, "earlier", "dropped"), segments(&node, "earlier", "trimmed"));
    let report = node.run("check --format json d1 earlier").exits(0).json();
    assert_eq!(brief(&report), [&dropped[0], &trimmed[0]].map(|path| format!("remote-segment-orphaned {path}")));
    let deleted = trimmed.len() - segments(&node, "bucket", "trimmed").len();
    assert_eq!(alarms(&report)[0]["related"], json!(dropped[1..]));
    assert_eq!(alarms(&report)[1]["related"], json!(trimmed[1..deleted]));
    assert_eq!(brief(&node.json("check --topic trimmed d1 earlier")).len(), 1);
}

#[test]
fn an_unlisted_segment_is_to_be_kept_if_no_other_has_its_offsets() {
    let node = node();
    let (directory, first) = (directory(&node, "bucket", "events"), node.read(&segments(&node, "bucket", "events")[0]));
    let local = &node.list("d1/events-0", ".log")[0];
    let unlisted = |offset: i64| format!("{directory}/{offset:020}-{offset:021}A.log");
    node.write(&unlisted(0), first);
    node.write(&unlisted(base_offset(local)), node.read(local));
    let report = node.json("check d1 bucket");
    assert_eq!(brief(&report), [0, base_offset(local)].map(|it| format!("remote-segment-orphaned {}", unlisted(it))));
    assert!(alarms(&report)[1]["remedy"].as_str().unwrap().starts_with("Do not delete it"));
    assert!(alarms(&report)[0]["remedy"].as_str().unwrap().contains("can be deleted"));

    // It starts inside a listed segment and goes on, or the listed one is gone.
    let all = segments(&node, "bucket", "events");
    let overlapping = [node.read(&all[all.len() - 2]), node.read(local)].concat();
    node.write(&unlisted(base_offset(&all[all.len() - 2])), overlapping);
    node.remove(all.iter().find(|path| base_offset(path) == 0 && **path != unlisted(0)).unwrap());
    assert!(!node.json("check d1 bucket")["findings"].to_string().contains("can be deleted"));
}

#[test]
fn a_topic_is_not_taken_for_deleted_where_the_metadata_was_formatted_anew() {
    let node = node();
    crate::verdict::format_metadata(&node, "d1");
    assert!(!node.json("check d1 bucket")["findings"].to_string().contains("remote-segment-orphaned"));
}

#[test]
fn offsets_that_no_record_lists_are_missing() {
    let node = node();
    let metadata = metadata_of_events(&node);
    // As if the topic had been deleted and created again.
    node.list(&metadata, "").iter().filter(|path| path.contains("/0000")).for_each(|path| node.remove(path));
    node.write(&format!("{metadata}/00000000000000000000.log"), "");
    for file in ["d1/recovery-point-offset-checkpoint", "d1/replication-offset-checkpoint"] {
        let (text, key) = (String::from_utf8(node.read(file)).unwrap(), metadata[3..].replace('-', " "));
        let line = |line: &str| if line.starts_with(&key) { format!("{key} 0\n") } else { format!("{line}\n") };
        node.write(file, text.lines().map(line).collect::<String>());
    }
    let events = directory(&node, "bucket", "events");
    let report = node.json(&format!("check d1 {events}"));
    let missing = alarms(&report)[0];
    assert_eq!((&missing["code"], &missing["path"]), (&json!("remote-segment-missing"), &json!(events)));
    assert_eq!(missing["offsets"], json!([0, base_offset(&node.list("d1/events-0", ".log")[0]) - 1]));
    assert!(!report["findings"].to_string().contains("can be deleted"));
}

#[test]
fn the_node_and_the_download_may_be_one_archive() {
    let [node, bucket] = ["d1", "earlier"].map(|it| fixture_path(&format!("{REMOTE}.tar.zst/clean/{it}")));
    let report = kafsck::check([node, bucket]).unwrap();
    assert_eq!(Vec::from_iter(report.findings().iter().map(|it| it.code())), ["remote-segment-orphaned"; 2]);
}

#[test]
fn nothing_is_called_orphaned_where_its_record_may_not_have_been_read() {
    let damages: [fn(&Scratch, &str); 3] = [
        |node, metadata| node.remove(metadata),
        |node, metadata| node.resize(&node.list(metadata, ".log")[0], 0),
        |node, metadata| node.overwrite(&node.list(metadata, ".log")[0], 100, &[b'x'; 900]),
    ];
    for damage in damages {
        let node = node();
        let metadata = metadata_of_events(&node);
        damage(&node, &metadata);
        let report = node.json("check d1 bucket");
        assert!(!report["findings"].to_string().contains("\"remote-segment-"), "{}", messages(&report));
        let events = directory(&node, "bucket", "events");
        let about_events = report["findings"].as_array().unwrap().iter().find(|finding| finding["path"] == events);
        assert!(about_events.unwrap()["message"].as_str().unwrap().contains(&metadata[3..]));
    }
}

#[test]
fn a_download_of_one_topic_is_not_taken_for_the_loss_of_the_others() {
    let node = node();
    let events = directory(&node, "bucket", "events");
    assert_eq!(node.json(&format!("check d1 {events}"))["findings"], json!([]));
    let report =
        node.run(&format!("check --strict --format json d1 {}", events.trim_end_matches("/0"))).exits(0).json();
    assert!(messages(&report).contains("2 partitions, for which no directory was given"), "{}", messages(&report));
}

#[test]
fn a_directory_of_any_name_is_known_by_its_segments_ids() {
    let node = node();
    node.remove(&segments(&node, "bucket", "events")[0]);
    std::fs::rename(node.path(&directory(&node, "bucket", "events")), node.path("download")).unwrap();
    let found = brief(&node.json("check d1 download"));
    assert!(found.len() == 1 && found[0].starts_with("remote-segment-missing download/00000000000000000000-"));
}

#[test]
fn encrypted_segments_are_compared_by_name() {
    let node = node();
    let all = segments(&node, "bucket", "events");
    for segment in &all {
        node.write(segment, [0xa5; 5000]);
        node.write(&segment.replace(".log", ".rsm-manifest"), r#"{"version":"1","encryption":{"dataKey":"a:b"}}"#);
    }
    node.remove(&all[3]);
    let expected = [format!("remote-segment-missing {}", all[3]), format!("not-checked {}", all[0])];
    assert_eq!(brief(&node.json("check d1 bucket")), expected);
}
