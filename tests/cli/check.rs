//! `check` against Kafka's own answers: on healthy recordings, and on damage that a real broker met.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock};

use serde_json::{Value, json};

use crate::cases::{self, ARCHIVE, Case, assert_foreseen};
use crate::support::{Scratch, alarms, archives, batch_ranges, brief, each, fixture_json, fixture_path, row};

/// One state of one archive, with Kafka's counts for each partition directory in it.
pub struct Recording {
    pub archive: String,
    pub state: String,
    pub expected: BTreeMap<String, Value>,
}

pub fn each_recording(test: impl Fn(&Recording, &Scratch) + Sync) {
    let mut recordings: Vec<Recording> = Vec::new();
    for archive in archives() {
        for (path, counts) in fixture_json(&format!("{archive}.expected.json")).as_object().unwrap() {
            let (state, directory) = path.split_once('/').unwrap();
            if recordings.last().is_none_or(|last| last.archive != archive || last.state != state) {
                recordings.push(Recording { archive: archive.clone(), state: state.into(), expected: BTreeMap::new() });
            }
            recordings.last_mut().unwrap().expected.insert(format!("./{directory}"), counts.clone());
        }
    }
    let name = |recording: &Recording| format!("{}/{}", recording.archive, recording.state);
    each(&recordings, name, |recording| test(recording, &Scratch::of(&recording.archive, &recording.state)));
}

/// The report on a stored case, with its exit status. Each case is checked once for all tests.
pub fn report_on(case: &Case) -> &'static Value {
    static REPORTS: Mutex<BTreeMap<String, &OnceLock<Value>>> = Mutex::new(BTreeMap::new());
    let slot = *REPORTS.lock().unwrap().entry(case.name.clone()).or_insert_with(|| Box::leak(Box::default()));
    slot.get_or_init(|| {
        let node = case.damaged();
        let before = node.tree();
        let ran = node.run(&format!("check --format json {}", case.arguments()));
        assert!(node.tree() == before, "reading changed the files");
        let mut report = ran.json();
        report["status"] = ran.status.into();
        report
    })
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn every_recording_is_healthy_and_counted_as_kafka_counts_it() {
    each_recording(|recording, node| {
        let before = node.tree();
        let report = node.run("check --strict --deep --format json .").exits(0).json();
        let counts = |row: &Value| {
            let counts =
                json!({"log_end_offset": row["log_end_offset"], "batches": row["batches"], "records": row["records"]});
            (row["path"].as_str().unwrap().to_owned(), counts)
        };
        assert_eq!(items(&report["partitions"]).iter().map(counts).collect::<BTreeMap<_, _>>(), recording.expected);
        assert!(items(&report["nodes"]).iter().all(|node| node["outcome"] != "fails"));
        assert!(!report["findings"].to_string().contains("timestamp-in-future"));
        assert_eq!(node.json("check --threads 1 ."), report);
        assert!(node.tree() == before, "reading changed the files");
    });
}

#[test]
fn every_case_is_reported_once_with_the_severity_of_what_the_broker_did() {
    cases::each(|case| {
        let report = report_on(case);
        let (found, has_error) = (brief(report), alarms(report).iter().any(|finding| finding["severity"] == "error"));
        assert_eq!(report["status"], i32::from(has_error));
        if case.kind == "benign" {
            return assert!(!has_error, "harmless, but called {found:?}");
        }
        let names_it = |finding: &&Value| {
            case.paths.iter().any(|path| finding["path"] == *path || items(&finding["related"]).contains(&json!(path)))
        };
        let naming: Vec<_> = alarms(report).into_iter().filter(names_it).collect();
        assert!(!naming.is_empty(), "nothing names the damage: {found:?}");
        assert!(naming.iter().all(|finding| finding["message"] != "" && finding["remedy"] != ""));
        assert!(found.len() <= case.paths.len().max(2), "one cause gave {found:?}");
        // A crash's torn tail was never flushed, so dropping it is no harm.
        let changes_records = case.broker.get("partitions").is_some() && !case.name.starts_with("killed-torn-");
        assert!(has_error || (case.broker["outcome"] == "starts" && !changes_records), "no error among {found:?}");
        if let Some(gone @ [_, ..]) = case.destroyed.as_deref().filter(|_| case.name.starts_with("rolled-")) {
            let lost = json!([gone[0][0], gone[gone.len() - 1][1]]);
            assert!(naming.iter().any(|finding| finding["offsets"] == lost), "no finding gives the offsets {lost}");
        }
    });
}

#[test]
fn every_forecast_is_what_the_broker_did() {
    let started = fixture_json("started-4.4.0.json");
    for state in ["clean", "killed"] {
        let report = Scratch::of(ARCHIVE, state).json("check d1 d2");
        assert_foreseen(&report["forecast"], &started[state], &json!({"outcome": "starts", "offline_dirs": []}));
    }
    cases::each(|case| assert_foreseen(&report_on(case)["forecast"], &started[&case.base], &case.broker));
}

/// The kinds of damage take turns, in the first, middle and last batch of every recorded log.
#[test]
fn damage_is_found_in_every_kind_of_log() {
    const KINDS: [&str; 6] = ["body", "crc", "zeros", "length", "offset", "magic"];
    let shift: usize = std::env::var("SHIFT").map_or(0, |shift| shift.parse().unwrap());
    each_recording(|recording, node| {
        let (mut missed, mut seen) = (Vec::new(), BTreeSet::new());
        let used = recording
            .expected
            .iter()
            .filter(|(path, counts)| counts["batches"].as_u64() > Some(2) && !path.contains("-delete"));
        // Of replicas, the first will do.
        for (number, (directory, _)) in used.filter(|(path, _)| seen.insert(path.rsplit('/').next())).enumerate() {
            let logs = node.list(directory, ".log").into_iter().map(|path| (node.read(&path), path));
            let logs: Vec<_> = logs.filter(|(bytes, _)| bytes.iter().take(12).any(|byte| *byte != 0)).collect();
            for place in 0..3 {
                let (bytes, path) = &logs[(logs.len() - 1) * place / 2];
                let ranges = batch_ranges(bytes);
                let (range, kind) = (&ranges[(ranges.len() - 1) * place / 2], KINDS[(number + 2 * place + shift) % 6]);
                let flip = |at: usize, mask: u8| node.overwrite(path, at, &[bytes[at] ^ mask]);
                match kind {
                    "body" => flip(range.end - 2, 4),
                    "crc" => flip(range.start + if bytes[range.start + 16] == 2 { 19 } else { 14 }, 1),
                    "zeros" => node.overwrite(path, range.start + 4, &[0; 20]),
                    "length" => flip(range.start + 8, 0x40),
                    // After a kill, nothing tells the last batch's raised offset from a gap of compaction.
                    "offset" if place < 2 || recording.state == "clean" => flip(range.start + 5, 0x10),
                    _ => flip(range.start + 16, 4),
                }
                let report = node.json(&format!("check {directory}"));
                node.overwrite(path, range.start, &bytes[range.clone()]);
                let found = alarms(&report);
                let is_it = |finding: &Value| finding["path"] == *path && finding["position"] == range.start;
                if !matches!(found[..], [only] if is_it(only)) {
                    missed.push(format!("{kind} at {} of {path}: {:?}", range.start, brief(&report)));
                }
            }
        }
        assert!(missed.is_empty(), "\n{}", missed.join("\n"));
    });
}

#[test]
fn two_faults_are_both_named_and_the_worse_decides() {
    let node = cases::named("killed-flip-after-recovery-point").damaged();
    cases::named("swap-torn").apply(&node);
    let report = node.json("check d1 d2");
    assert_eq!(
        brief(&report),
        [
            "swap-torn d2/accounts-0/00000000000000000000.log.swap",
            "batch-unreadable d2/orders-2/00000000000000001399.log"
        ]
    );
    assert!(report["verdict"].as_str().unwrap().starts_with("DO NOT START"));
    cases::named("recovery-point-cut-mid-line-killed-d1").apply(&node);
    let report = node.json("check d1 d2");
    assert_eq!((alarms(&report).len(), &report["forecast"]["outcome"]), (3, &json!("fails")));
}

#[test]
fn every_form_of_path_gets_the_findings_about_it() {
    let node = cases::named("rolled-body-flip").damaged();
    let segment = "d2/orders-2/00000000000000000353.log";
    // As a shell expands `folder/*`.
    let every = |directory: &str| {
        Vec::from_iter(node.list(directory, "").into_iter().filter(|path| !path.contains("/."))).join(" ")
    };
    for (paths, partitions, is_damaged, is_forecast) in [
        ("d1 d2", 22, true, true),
        ("d1,d2", 22, true, true),
        ("d1/ d2/ d2/orders-2 ./d1", 22, true, true),
        ("d2/orders-2 d2/orders-2/ ./d2/orders-2", 1, true, false),
        (segment, 1, true, false),
        ("d2/orders-2/00000000000000000000.log", 1, false, false),
        (&every("d2/orders-2"), 1, true, false),
        (&every("d2"), 10, true, false),
        ("d2/meta.properties d2/cleaner-offset-checkpoint", 0, false, false),
    ] {
        let report = node.json(&format!("check {paths}"));
        let wanted = Vec::from_iter(is_damaged.then(|| format!("batch-unreadable {segment}")));
        assert_eq!(brief(&report), wanted, "{paths}");
        assert_eq!(
            (items(&report["partitions"]).len(), !report["forecast"].is_null()),
            (partitions, is_forecast),
            "{paths}"
        );
    }
    for partial in ["d1", "d2", "--topic orders d1 d2"] {
        assert_eq!(node.json(&format!("check {partial}"))["forecast"]["outcome"], "unknown", "{partial}");
    }
    assert!(node.run("check d3").exits(2).stderr.contains("d3"));
}

#[test]
fn several_nodes_are_told_apart() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "clean");
    // The loader never lists a directory that only holds the metadata log.
    for dir in ["n1/meta", "n2/d1"] {
        std::fs::create_dir(cluster.path(dir).join("lost+found")).unwrap();
    }
    let report = cluster.json("check n1 n2 n3");
    assert_eq!(brief(&report), ["foreign-folder n2/d1/lost+found"]);
    let outcomes: Vec<_> =
        items(&report["nodes"]).iter().map(|node| json!([node["node_id"], node["outcome"]])).collect();
    assert_eq!(json!(outcomes), json!([[1, "starts"], [2, "fails"], [3, "starts"]]));
    assert!(report["forecast"].is_null());
}

#[test]
fn recordings_with_the_same_ids_are_told_apart_by_their_metadata() {
    let (node, other) = (Scratch::of(ARCHIVE, "clean"), Scratch::of("kafka-4.4.0-state", "clean"));
    let ids = |node: &Scratch| {
        let text = String::from_utf8(node.read("d1/meta.properties")).unwrap();
        BTreeSet::from_iter(text.lines().filter(|line| line.starts_with(['c', 'n'])).map(str::to_owned))
    };
    assert_eq!(ids(&node), ids(&other));
    std::fs::rename(other.path("d1"), node.path("d0")).unwrap();
    for paths in [".", "d2 d0 d1"] {
        let report = node.run(&format!("check --strict --format json {paths}")).exits(0).json();
        let outcomes: Vec<_> = items(&report["nodes"]).iter().map(|node| &node["outcome"]).collect();
        assert_eq!(outcomes, ["starts"; 2], "{paths}");
    }

    let id = node.read("d0/orders-0/partition.metadata");
    node.remove("d0/orders-0/partition.metadata");
    assert!(node.run("repair --apply d1,d2,d0").exits(1).stdout.contains("two metadata logs"));
    assert!(!node.path("d0/orders-0/partition.metadata").exists());
    node.run("repair --apply .").exits(0);
    assert_eq!(node.read("d0/orders-0/partition.metadata"), id);
}

#[test]
fn a_second_metadata_log_in_a_registered_directory_stops_the_start() {
    let node = Scratch::of(ARCHIVE, "clean");
    std::fs::create_dir(node.path("d2/__cluster_metadata-0")).unwrap();
    for path in node.list("d1/__cluster_metadata-0", "") {
        node.write(&path.replacen("d1", "d2", 1), node.read(&path));
    }
    assert_eq!(node.json("check d1 d2")["forecast"]["outcome"], "fails");
}

#[test]
fn disks_on_their_own_mounts_find_their_node_or_say_why_not() {
    let (node, backup) = (Scratch::of(ARCHIVE, "clean"), Scratch::of(ARCHIVE, "clean"));
    for dir in ["d1", "d2"] {
        std::fs::create_dir_all(node.path(&format!("mnt/{dir}"))).unwrap();
        std::fs::rename(node.path(dir), node.path(&format!("mnt/{dir}/kafka"))).unwrap();
    }
    std::fs::rename(backup.path("d2"), node.path("mnt/d2/backup")).unwrap();
    assert!(node.run("check mnt").exits(2).stderr.contains("either could belong with mnt/d1/kafka"));
    std::fs::rename(node.path("mnt/d2/backup"), node.path("backup")).unwrap();
    assert_eq!(node.json("check .")["nodes"][1]["dirs"], json!(["./mnt/d1/kafka", "./mnt/d2/kafka"]));
    node.remove("mnt/d2/kafka/meta.properties");
    assert_eq!(brief(&node.json("check mnt")), ["identity-missing mnt/d2/kafka/meta.properties"]);
}

#[test]
fn a_backup_of_the_metadata_does_not_take_the_nodes_place() {
    let (cluster, earlier) =
        (Scratch::of("kafka-4.4.0-cluster", "lagging"), Scratch::of("kafka-4.4.0-cluster", "clean"));
    std::fs::rename(earlier.path("n1/meta"), cluster.path("n1/backup")).unwrap();
    assert!(cluster.run("check n1").exits(2).stderr.contains("either could belong with n1/d1"));
}

#[test]
fn records_removed_by_delete_records_are_not_a_loss() {
    let (node, log) =
        (Scratch::of("kafka-4.4.0-groups", "killed"), "d1/tally-counts-repartition-1/00000000000000000000.log");
    node.edit(log, |log| log.truncate(log.len() - 7));
    assert_eq!(node.run("check --gate --format json d1 d2").exits(0).json()["forecast"]["discarded_records"], 0);
}

#[test]
fn an_abort_whose_batches_were_compacted_away_needs_no_index_entry() {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_kafsck"));
    let checked = command.args(["check", "--strict", "--deep"]).arg(fixture_path("cleaned-abort/accounts-0")).assert();
    assert!(checked.success().get_output().stdout.starts_with(b"VALID: No fault in 1 partition"));
}

#[test]
fn a_missing_sole_replica_is_harm_and_a_deleted_one_is_not() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.remove("d2/orders-2");
    assert!(node.run("check --gate d1 d2").exits(1).stdout.starts_with("DO NOT START"));

    let node = Scratch::of("kafka-4.4.0-groups", "clean");
    let directory = node.list("d1", "-delete").into_iter().find(|path| path.contains("dropped")).unwrap();
    node.overwrite(&node.list(&directory, ".log")[0], 20, &[0; 200]);
    let report = node.run("check --gate --format json d1 d2").exits(0).json();
    assert_eq!(alarms(&report)[0]["next_start"], "the directory is deleted.");
}

#[test]
fn replicas_that_stopped_first_are_not_called_behind() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "clean");
    cluster.overwrite("n1/d1/orders-0/00000000000000000000.log", 3000, &[b'x'; 100]);
    assert!(cluster.run("check n1").exits(1).stdout.contains("with every committed record: broker 3."));
}

#[test]
fn unread_files_are_not_called_damaged() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.set_mode("d2/orders-2/00000000000000000353.log", 0);
    let said = node.run_unprivileged("check d1 d2").exits(1).stdout;
    assert!(said.starts_with("UNREADABLE: 1 of 22 partitions could not be read"), "{said}");
}

#[test]
fn settings_give_the_directories_and_must_agree_with_them() {
    let node = Scratch::of(ARCHIVE, "clean");
    for (settings, found, outcome) in [
        ("node.id=1\nlog.dirs=d1,d2", None, "starts"),
        ("node.id=1\nlog.dirs=d2, d1/\nmetadata.log.dir=d1", None, "starts"),
        ("node.id=2\nlog.dirs=d1,d2", Some("identity-conflict d1/meta.properties"), "fails"),
        ("node.id=1\nlog.dirs=d2,d1", Some("identity-conflict d1/__cluster_metadata-0"), "fails"),
    ] {
        node.write("server.properties", settings);
        let report = node.json("check --config server.properties");
        assert_eq!(brief(&report), Vec::from_iter(found), "{settings}");
        assert_eq!(report["forecast"]["outcome"], outcome, "{settings}");
    }
    node.write("server.properties", "log.dirs=/data/d1,/data/d2");
    assert_eq!(node.json("check --config server.properties .")["forecast"]["outcome"], "starts");
    assert_eq!(node.json("check --config server.properties d1")["forecast"]["outcome"], "unknown");
    node.write("server.properties", "log.dirs=d1,d9");
    assert!(node.run("check --config server.properties").exits(2).stderr.contains("d9"));
}

#[test]
fn a_node_id_changed_everywhere_is_compared_with_the_metadata() {
    let node = Scratch::of(ARCHIVE, "clean");
    for path in ["d1/meta.properties", "d2/meta.properties"] {
        node.write(path, String::from_utf8(node.read(path)).unwrap().replace("node.id=1", "node.id=7"));
    }
    let report = node.json("check d1 d2");
    assert_eq!(brief(&report), ["identity-conflict d1/meta.properties"]);
    assert_eq!(report["forecast"]["outcome"], "unknown");
}

#[test]
fn topics_that_only_the_lost_metadata_knew_become_stray() {
    let case = cases::named("metadata-log-emptied");
    let report = report_on(&case);
    assert_eq!(brief(report), ["tail-lost d1/__cluster_metadata-0"]);
    for row in items(&report["forecast"]["partitions"]).iter().filter(|row| row["path"] != "d1/__cluster_metadata-0") {
        assert_eq!(row["becomes_stray"], case.broker["disk"][row["path"].as_str().unwrap()] == "gone", "{row}");
    }
}

/// Kafka 4.4.0 keeps the directory, and never becomes its leader.
#[test]
fn a_partition_with_another_live_topics_id_is_not_served() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("d2/trimmed-0/partition.metadata", node.read("d2/payments-0/partition.metadata"));
    let report = node.json("check d1 d2");
    assert_eq!(brief(&report), ["topic-id-wrong d2/trimmed-0/partition.metadata"]);
    let forecast = row(&report["forecast"], "d2/trimmed-0");
    assert_eq!([&forecast["readable"], &forecast["becomes_stray"]], [false, false]);
}

#[test]
fn names_what_git_did_to_a_fixture() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.list("d1/orders-0", ".log").iter().for_each(|path| node.remove(path));
    let (converted, pointer) = ("d1/orders-1/00000000000000000000.log", "d1/audit-0/00000000000000000000.log");
    node.write(converted, node.read(converted).split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
    node.write(pointer, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 32000\n");
    node.write("d1/.DS_Store", "x");
    node.list("d2", "").iter().filter(|path| node.path(path).is_dir()).for_each(|path| node.remove(path));
    let report = node.json("check d1 d2");
    assert_eq!(brief(&report), [pointer, "d1/orders-0", converted, "d2"].map(|path| format!("spoiled-by-git {path}")));
    assert_eq!(row(&report["forecast"], "d1/orders-0")["log_end_offset"], 0);
}

#[test]
fn options_decide_the_exit_status() {
    let (torn, unnoticed) = (cases::named("killed-torn-body").damaged(), cases::named("rolled-body-flip").damaged());
    torn.run("check d1 d2").exits(0);
    torn.run("check --strict d1 d2").exits(1);
    torn.run("check --strict --ignore torn-tail d1 d2").exits(0);
    unnoticed.run("check --gate d1 d2").exits(0);
    unnoticed.run("check --gate d2").exits(1);
    unnoticed.run("check --topic payments d1 d2").exits(0);
    unnoticed.run("check --topic nothing d1 d2").exits(2);
    unnoticed.run("check --gate --topic payments d1 d2").exits(2);
}

#[test]
fn the_verdict_counts_what_was_ignored() {
    let node = cases::named("killed-flip-after-recovery-point").damaged();
    let report = node.json("check d1 d2");
    let codes: Vec<_> = alarms(&report).iter().map(|finding| finding["code"].as_str().unwrap()).collect();
    let said = node.run(&format!("check --gate --ignore {} d1 d2", codes.join(","))).exits(0).stdout;
    assert!(said.contains(&format!(", leaving aside {} ignored finding", codes.len())), "{said}");
    assert!(said.contains("The broker would start, and discard "), "{said}");
}

#[test]
fn text() {
    let report = |name: &str| format!("$ {name}\n{}", cases::named(name).damaged().run("check d1 d2").stdout);
    let names = ["killed-flip-after-recovery-point", "rolled-zero-hole", "lost-and-found", "epochs-missing"];
    insta::assert_snapshot!(names.map(report).join("\n"));
}

#[test]
fn github() {
    let node = cases::named("rolled-zero-hole").damaged();
    std::fs::create_dir(node.path("d1/a,b:100%\n::error::forged ##[error]")).unwrap();
    insta::assert_snapshot!(node.run("check --format github .").exits(1).stdout);
}
