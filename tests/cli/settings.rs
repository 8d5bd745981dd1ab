//! `--config` compared with the disks.

use serde_json::{Value, json};

use crate::cases::ARCHIVE;
use crate::support::{Scratch, alarms, brief};

const CLUSTER: &str = "kafka-4.4.0-cluster";
const CONFLICT: [&str; 1] = ["settings-conflict s.properties"];
const AS_RECORDED: &str =
    "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@localhost:9093\nlog.dirs=d1,d2\n";

/// A later line overrides an earlier one.
fn check(node: &Scratch, changed: &str, paths: &str) -> (Value, i32) {
    node.write("s.properties", format!("{AS_RECORDED}{changed}\n"));
    let ran = node.run(format!("check --gate --format json --config s.properties {paths}").trim_end());
    (ran.json(), ran.status)
}

#[track_caller]
fn says(report: &Value, field: &str, words: &str) {
    let finding = alarms(report)[0];
    assert!(finding[field].as_str().unwrap().contains(words), "{finding}");
}

#[test]
fn a_setting_that_changed_alone_is_to_be_changed_back() {
    let node = Scratch::of(ARCHIVE, "clean");
    let (report, status) = check(&node, "", "");
    assert_eq!((brief(&report).len(), status), (0, 0));
    for (changed, outcome, fix) in [
        ("node.id=7", "fails", "node.id back to 1"),
        ("broker.id=2", "fails", "broker.id back to 1"),
        ("process.roles=broker", "fails", "process.roles back to broker,controller"),
        ("process.roles=\nzookeeper.connect=localhost:2181", "fails", "process.roles back to broker,controller"),
        ("controller.quorum.voters=2@localhost:9093", "fails", "controller.quorum.voters back to 1@"),
        ("controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=a:1", "fails", "voters back to 1@"),
        ("controller.quorum.voters=1@a:1,2@b:1,3@c:1", "unknown", "controller.quorum.voters back to 1@"),
        ("process.roles=broker\ncontroller.quorum.voters=2@b:1", "unknown", "process.roles back to broker,controller"),
        ("process.roles=controller", "starts", "process.roles back to broker,controller"),
    ] {
        let (report, status) = check(&node, changed, "");
        assert_eq!((brief(&report).len(), status), (1, 1), "{changed}: {:?}", brief(&report));
        assert_eq!(report["forecast"]["outcome"], outcome, "{changed}");
        says(&report, "remedy", fix);
        assert_eq!(report["verdict"].as_str().unwrap().starts_with("UNKNOWN"), outcome == "unknown", "{changed}");
    }
}

#[test]
fn other_voters_stop_a_release_before_3_8() {
    let node = Scratch::of("kafka-3.9.2", "clean");
    let outcome = |kafka| check(&node, "controller.quorum.voters=1@a:1,2@b:1", kafka).0["forecast"]["outcome"].clone();
    assert_eq!([outcome("--kafka 3.7"), outcome("--kafka 3.9")], ["fails", "unknown"]);
}

#[test]
fn a_node_id_edited_on_the_disks_is_to_be_restored_there() {
    let node = Scratch::of(ARCHIVE, "clean");
    for path in ["d1/meta.properties", "d2/meta.properties"] {
        node.write(path, String::from_utf8(node.read(path)).unwrap().replace("node.id=1", "node.id=7"));
    }
    says(&check(&node, "", "").0, "remedy", "node.id=1 back in each meta.properties");
}

#[test]
fn a_directory_dropped_from_log_dirs_is_harm_for_sole_replicas() {
    let node = Scratch::of(ARCHIVE, "clean");
    for (changed, paths, words) in [
        ("log.dirs=d1", "", "is no longer in log.dirs"),
        ("log.dirs=d1", "d1 d2", "does not list d2"),
        ("log.dirs=/srv/d1", ".", "does not list ./d2"),
        ("log.dirs=d1\nmetadata.log.dir=d1", "d1,d2", "does not list d2"),
    ] {
        let (report, status) = check(&node, changed, paths);
        assert_eq!((brief(&report), status), (CONFLICT.map(str::to_owned).into(), 1), "{changed} {paths}");
        says(&report, "message", words);
        says(&report, "message", "10 partitions");
        assert!(report["verdict"].as_str().unwrap().starts_with("DO NOT START"), "{}", report["verdict"]);
    }
    let (report, status) = check(&node, "log.dirs=/srv/kafka", "d1 d2");
    says(&report, "message", "lists 1 directory, but 1 more");
    assert_eq!(status, 1);
    assert_eq!(check(&node, "log.dirs=/srv/a,/srv/b", "d1 d2").1, 0);
}

#[test]
fn a_directory_that_was_formatted_again_is_as_good_as_dropped() {
    let node = Scratch::of(ARCHIVE, "clean");
    let meta = String::from_utf8(node.read("d2/meta.properties")).unwrap();
    let old_id = meta.lines().find_map(|line| line.strip_prefix("directory.id=")).unwrap();
    node.remove("d2");
    std::fs::create_dir(node.path("d2")).unwrap();
    node.write("d2/meta.properties", meta.replace(old_id, "bmV3IGRpcmVjdG9yeSBpZA"));
    let (report, status) = check(&node, "", "");
    says(&report, "message", old_id);
    assert_eq!(status, 1);
}

#[test]
fn a_new_disk_does_no_harm_where_other_brokers_are_in_sync() {
    let cluster = Scratch::of(CLUSTER, "clean");
    // Node 2 stopped first. Node 3 stopped last, and alone was in sync for most partitions.
    for (id, severity, status) in [(2, "warning", 0), (3, "error", 1)] {
        let meta = String::from_utf8(cluster.read(&format!("n{id}/d1/meta.properties"))).unwrap();
        std::fs::create_dir(cluster.path(&format!("new{id}"))).unwrap();
        cluster.write(&format!("new{id}/meta.properties"), format!("{meta}directory.id=bmV3IGRpcmVjdG9yeSBpZA\n"));
        cluster.write("s.properties", format!("node.id={id}\nlog.dirs=new{id}\nmetadata.log.dir=n{id}/meta\n"));
        let report = cluster.run("check --gate --format json --config s.properties").exits(status).json();
        assert!(brief(&report) == CONFLICT && alarms(&report)[0]["severity"] == severity, "{report}");
        cluster.run("check --gate --ignore settings-conflict --config s.properties").exits(0);
    }
}

#[test]
fn a_zookeeper_broker_misses_a_directory_that_is_given_and_not_listed() {
    let node = Scratch::of("kafka-2.8.2-upgraded", "clean");
    std::fs::create_dir(node.path("d0")).unwrap();
    node.write("d0/meta.properties", node.read("d1/meta.properties"));
    for (dirs, status) in [("d0,d1", 0), ("d0", 1)] {
        node.write("s.properties", format!("zookeeper.connect=localhost:2181\nlog.dirs={dirs}\n"));
        let report = node.run("check --gate --format json --config s.properties d0 d1").exits(status).json();
        assert_eq!(brief(&report) == CONFLICT, status == 1, "{report}");
    }
}

#[test]
fn the_metadata_log_must_be_where_the_settings_put_it() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let absolute = cluster.path("n1").display().to_string();
    for (dirs, found, outcome) in [
        (format!("{absolute}/d1,{absolute}/meta"), "identity-conflict n1/meta/__cluster_metadata-0", "fails"),
        (format!("{absolute}/d1"), CONFLICT[0], "unknown"),
    ] {
        cluster.write("s.properties", format!("node.id=1\nlog.dirs={dirs}\n"));
        let report = cluster.run("check --gate --format json --config s.properties n1").exits(1).json();
        assert!(brief(&report) == [found] && report["forecast"]["outcome"] == outcome, "{report}");
        says(&report, "remedy", "Set metadata.log.dir");
    }
}

#[test]
fn a_controller_needs_no_log_dirs() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.write("s.properties", "process.roles=controller\nnode.id=1\nmetadata.log.dir=n1/meta\n");
    for words in ["check --config s.properties", "check --config s.properties n1/meta"] {
        let report = cluster.json(words);
        assert!(brief(&report).is_empty() && report.to_string().contains("/tmp/kafka-logs"), "{report}");
    }
}

#[test]
fn a_placeholder_is_named_and_no_secret_is_shown() {
    let node = Scratch::of(ARCHIVE, "clean");
    let changed = "node.id=${env:hunter2}\nlog.dirs=${file:/hunter2:dirs}\nssl.key.password=hunter2";
    let (report, status) = check(&node, changed, "d1 d2");
    assert_eq!((status, &report["forecast"]["outcome"]), (0, &json!("starts")));
    let all = report.to_string();
    assert!(all.contains("not known: node.id, log.dirs") && !all.contains("hunter2"), "{all}");
    // The broker's registration still shows that a directory is missing.
    assert_eq!(check(&node, changed, "d1").1, 1);
}

#[test]
fn a_byte_order_mark_hides_the_first_setting() {
    let node = Scratch::of(ARCHIVE, "clean");
    for (first, status) in [("log.retention.hours=1\n", 0), ("", 1)] {
        node.write("s.properties", format!("\u{feff}{first}{AS_RECORDED}"));
        let report = node.run("check --gate --format json --config s.properties").exits(status).json();
        assert_eq!(brief(&report), CONFLICT);
        says(&report, "message", "byte order mark");
    }
}

#[test]
fn each_directory_is_shown_with_its_ids() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.remove("n2/d1/meta.properties");
    let (report, text) = (cluster.json("check n1 n2"), cluster.run("check n1 n2").stdout);
    let of = |path: &str| report["log_dirs"].as_array().unwrap().iter().find(|dir| dir["path"] == path).unwrap();
    let meta = String::from_utf8(cluster.read("n1/meta/meta.properties")).unwrap();
    let stored = |key: &str| meta.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    let (cluster_id, directory_id) = (stored("cluster.id="), stored("directory.id="));
    let expected = json!({"path": "n1/meta", "cluster_id": cluster_id, "node_id": 1, "directory_id": directory_id});
    assert_eq!(*of("n1/meta"), expected);
    assert_eq!([&of("n2/meta")["node_id"], &of("n2/d1")["node_id"]], [&json!(2), &Value::Null]);
    assert!(text.contains(&format!("Node 2 of cluster {cluster_id}: n2/meta")), "{text}");
    assert!(text.contains("No valid meta.properties: n2/d1"), "{text}");
}
