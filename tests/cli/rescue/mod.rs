//! `rescue` on recorded incidents. `conformance/` starts real nodes on its results.

mod advice;
mod backup;
mod derived;
mod elsewhere;
mod joined;
mod kept;
mod refused;
mod undelete;

use std::fs;

use serde_json::{Value, json};

use crate::forge::{self, Record, Writer};
use crate::schema::conforming;
use crate::support::{Scratch, archives, batch_ranges, brief, each};

const INCIDENTS: &str = "incidents/kafka-4.4.0";
const CLUSTER: &str = "kafka-4.4.0-cluster";
const STATE: &str = "kafka-4.4.0-state";
const NEW_ID: &str = "--cluster-id kafsckLabCluster00010A";
const ALL: &str = "n1 n2 n3";
const CONFIGS: &str = "--config n1.properties --config n2.properties --config n3.properties";
const STATIC: &str = "controller.quorum.voters=1@host1:9093,2@host2:9093,3@host3:9093";
const SOLE: &str = "controller.quorum.voters=1@host1:9093";
const DYNAMIC: &str = "controller.quorum.bootstrap.servers=host1:9093,host2:9093,host3:9093";
const FIRST_SEGMENT: &str = "__cluster_metadata-0/00000000000000000000.log";

/// Writes `nID.properties`. The first directory has the metadata log.
fn configure(scratch: &Scratch, id: i32, roles: &str, (metadata_dir, log_dirs): (&str, &str), quorum: &str) {
    let settings = format!(
        "node.id={id}\nprocess.roles={roles}\nmetadata.log.dir={metadata_dir}\nlog.dirs={log_dirs}\n{quorum}\n\
         controller.listener.names=CONTROLLER\nlisteners=CONTROLLER://host{id}:9093\n"
    );
    scratch.write(&format!("n{id}.properties"), settings);
}

/// One of the recorded incidents, with each node's settings.
fn incident(state: &str, quorum: &str) -> Scratch {
    let cluster = Scratch::of(INCIDENTS, state);
    (1..=3).for_each(|id| {
        configure(&cluster, id, "broker,controller", (&format!("n{id}/meta"), &format!("n{id}/data")), quorum)
    });
    cluster
}

/// Leaves an empty volume.
fn wipe(scratch: &Scratch, directory: &str) {
    scratch.remove(directory);
    fs::create_dir(scratch.path(directory)).unwrap();
}

/// Applies the rescue, after which the gate is open and nothing is left to rescue. Gives `plan.rescue`.
#[track_caller]
fn rescue(scratch: &Scratch, options: &str, paths: &str) -> Value {
    let words = format!("rescue {options} {paths}").replace("  ", " ");
    let journal = scratch.outside(&format!("journal-{}", fs::read_dir(scratch.outside("")).unwrap().count()));
    let applied = scratch.run(&format!("{words} --apply --journal {journal} --format json")).exits(0).json();
    assert_eq!(applied["plan"]["applied"], true);
    let report = scratch.run(&format!("check --deep --gate --format json {paths}")).exits(0).json();
    assert_eq!(brief(&report), brief(&applied));
    assert_eq!(scratch.json(&words)["plan"]["files"], json!([]));
    applied["plan"]["rescue"].clone()
}

#[track_caller]
fn refusal(scratch: &Scratch, words: &str) -> String {
    let before = scratch.tree();
    let said = scratch.run(&format!("rescue --apply {words}")).exits(2).stderr;
    assert!(scratch.tree() == before, "{said}");
    said
}

fn metadata(scratch: &Scratch, path: &str) -> Value {
    scratch.json(&format!("metadata --show-secrets {path}"))
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

fn not_recovered(account: &Value, kind: &str) -> String {
    let losses = account["not_recovered"].as_array().unwrap().iter().filter(|loss| loss["kind"] == kind);
    losses.map(|loss| loss["message"].as_str().unwrap()).collect()
}

fn config(topic: &str, key: &str, value: &str) -> Record {
    let text = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    forge::metadata(4, 0, &[&[2], &text(topic), &text(key), &text(value), &[0]])
}

fn topic_config<'a>(metadata: &'a Value, topic: &str, key: &str) -> &'a Value {
    &named(&metadata["configs"], topic)["values"][key]
}

fn copy_metadata(cluster: &Scratch, from: &str, to: &str) {
    fs::create_dir_all(cluster.path(&format!("{to}/__cluster_metadata-0"))).unwrap();
    wipe(cluster, &format!("{to}/__cluster_metadata-0"));
    for path in cluster.list(&format!("{from}/__cluster_metadata-0"), "").iter().filter(|it| !it.ends_with("index")) {
        cluster.write(&path.replacen(from, to, 1), cluster.read(path));
    }
}

/// Leaves the log as it was before the batch that has `offset`.
fn cut(cluster: &Scratch, log_dir: &str, offset: i64) {
    cluster.edit(&format!("{log_dir}/{FIRST_SEGMENT}"), |log| {
        let is_later = |start: &usize| i64::from_be_bytes(log[*start..start + 8].try_into().unwrap()) >= offset;
        log.truncate(batch_ranges(log).into_iter().map(|range| range.start).find(is_later).unwrap());
    });
    let files = cluster.list(&format!("{log_dir}/__cluster_metadata-0"), "");
    let is_derived = |path: &&String| ["index", ".snapshot", "-checkpoint"].iter().any(|end| path.ends_with(end));
    files.iter().filter(is_derived).for_each(|path| cluster.remove(path));
}

/// Continues the metadata log of node 1 with one batch, and gives its offset.
fn append(cluster: &Scratch, records: &[Record]) -> i64 {
    let segment = format!("n1/meta/{FIRST_SEGMENT}");
    forge::append(cluster, &segment, Writer::Broker, records);
    let log = cluster.read(&segment);
    i64::from_be_bytes(log[batch_ranges(&log).pop().unwrap()][..8].try_into().unwrap())
}

fn id_bytes(id: &str) -> Vec<u8> {
    base64::Engine::decode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, id).unwrap()
}

fn no_op() -> Record {
    forge::metadata(20, 0, &[&[0]])
}

/// The only one of `metadata-reformatted`.
fn remove_acl() -> Record {
    forge::metadata(19, 0, &[&id_bytes("ix4fXVUERSiiROFBwz9lmw"), &[0]])
}

/// From brokers 1 and 2 to 1 and 3.
fn reassign_late() -> Record {
    forge::metadata(5, 0, &[&[0; 4], &id_bytes("EE5_kj8uT_KEEWnHSX_eXg"), &[1, 2, 9], &[3, 0, 0, 0, 1, 0, 0, 0, 3]])
}

#[test]
fn a_healthy_cluster_gets_an_empty_plan() {
    let recordings = archives().into_iter().map(|archive| (archive, "clean", "."));
    let others = [
        (CLUSTER, "lagging", "."),
        (CLUSTER, "diverged", "."),
        (CLUSTER, "clean", "n2"),
        (INCIDENTS, "topic-deleted", "."),
    ];
    let all =
        Vec::from_iter(recordings.chain(others.map(|(archive, state, paths)| (archive.to_owned(), state, paths))));
    each(
        &all,
        |case| format!("{case:?}"),
        |(archive, state, paths)| {
            let plan =
                &Scratch::of(archive, state).run(&format!("rescue --format json {paths}")).exits(0).json()["plan"];
            assert_eq!((&plan["files"], &plan["rescue"]), (&json!([]), &Value::Null));
        },
    );
}

#[test]
fn each_recorded_incident_is_rescued_and_undone() {
    let states = ["metadata-reformatted", "dynamic-majority-lost", "all-stray", "adopted-by-hand"];
    each(&states, ToString::to_string, |state| {
        let cluster = Scratch::of(INCIDENTS, state);
        let before = cluster.tree();
        let planned = conforming("plan", &cluster, &format!("rescue {ALL}"));
        assert!(cluster.tree() == before);
        let account = rescue(&cluster, "", ALL);
        assert_eq!(account, planned["plan"]["rescue"]);
        assert_eq!(account["not_recovered"][0]["kind"], "access");

        let snapshot = format!("meta/__cluster_metadata-0/{}", account["snapshot"].as_str().unwrap());
        for node in ["n1", "n2", "n3"] {
            assert_eq!(cluster.list(&format!("{node}/meta/__cluster_metadata-0"), "").len(), 3);
            assert!(cluster.read(&format!("{node}/{snapshot}")) == cluster.read(&format!("n1/{snapshot}")));
        }
        cluster.run(&format!("undo {}", cluster.outside("journal-1"))).exits(0);
        assert!(cluster.tree() == before);
    });
}

#[test]
fn the_same_command_finishes_an_interrupted_undelete_or_a_rescue_by_digests() {
    let apart = incident("all-stray", STATIC);
    elsewhere::save_digests(&apart);
    let cases = [
        (undelete::deleted(), "n1 n2 n3 --undelete orders --as orders --undelete accounts --as old"),
        (apart, "--config n1.properties n1.digest n2.digest n3.digest"),
    ];
    for (cluster, words) in cases {
        let words = format!("rescue --apply --journal journal {words}");
        cluster.run(&words).exits(0);
        let snapshots = || cluster.list("n1/meta/__cluster_metadata-0", ".checkpoint");
        let finished = snapshots();
        crate::interrupted::set_unfinished(&cluster, "journal", "n1/meta/kafsck-unfinished");
        assert!(cluster.run(&words).exits(0).stdout.starts_with("FINISHED"));
        assert_eq!(snapshots(), finished);
    }
}

#[test]
fn the_text_starts_with_who_gets_in_and_ends_with_the_commands() {
    let text = Scratch::of(INCIDENTS, "all-stray").run(&format!("rescue {ALL}")).exits(1).stdout;
    let lines = Vec::from_iter(text.lines());
    assert!(lines[0].starts_with("PLAN: ") && lines[3].starts_with("  All ACLs, SCRAM users"), "{text}");
    assert!(lines.last().unwrap().ends_with("--entity-name users --add-config cleanup.policy=compact"), "{text}");
}
