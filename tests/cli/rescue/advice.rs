//! `check` names `rescue` where that is the fix, and the command that it gives works.

use serde_json::Value;

use super::undelete::deleted;
use super::{ALL, CONFIGS, DYNAMIC, INCIDENTS, STATIC, incident};
use crate::support::{Scratch, alarms, each};

/// The arguments of the `kafsck rescue` in a finding's fix.
#[track_caller]
fn advised(finding: &Value) -> String {
    let remedy = finding["remedy"].as_str().unwrap();
    let (_, rest) = remedy.split_once("`kafsck rescue ").unwrap_or_else(|| panic!("no rescue in {finding}"));
    rest.split_once('`').unwrap().0.to_owned()
}

fn apply(cluster: &Scratch, arguments: &str) {
    cluster.run(&format!("rescue {arguments} --apply --journal {}", cluster.outside("journal"))).exits(0);
}

#[test]
fn every_error_of_a_recorded_incident_has_the_command_that_ends_it() {
    let incidents = [
        ("metadata-reformatted", STATIC),
        ("all-stray", STATIC),
        ("adopted-by-hand", STATIC),
        ("dynamic-majority-lost", DYNAMIC),
    ];
    each(
        &incidents,
        |(state, _)| state.to_string(),
        |(state, quorum)| {
            let cluster = incident(state, quorum);
            let report = cluster.json(&format!("check {ALL}"));
            let errors = alarms(&report).into_iter().filter(|finding| finding["severity"] == "error");
            let mut commands = Vec::from_iter(errors.map(advised));
            commands.dedup();
            assert_eq!(commands.len(), 1, "{commands:?}");
            apply(&cluster, &format!("{} {CONFIGS}", commands[0]));
            cluster.run(&format!("check --gate {CONFIGS}")).exits(0);
        },
    );
}

#[test]
fn a_deleted_topic_has_the_command_that_undeletes_it() {
    for (name, served_as) in [("orders", "orders"), ("accounts", "NAME")] {
        let cluster = deleted();
        let text = cluster.run("check --all .").exits(0).stdout;
        assert!(text.contains(&format!("start no node: `kafsck rescue --undelete={name} ")), "{text}");
        let report = cluster.json("check n1 n2 n3");
        let is_its_directory = |finding: &&Value| finding["path"].as_str().unwrap().contains(&format!("/{name}-0."));
        apply(&cluster, &advised(report["findings"].as_array().unwrap().iter().find(is_its_directory).unwrap()));
        assert!(cluster.path(&format!("n1/d1/{served_as}-0")).is_dir(), "{name}");
    }
}

#[test]
fn a_directory_with_a_new_cluster_id_has_the_flag_for_it() {
    let cluster = Scratch::of(INCIDENTS, "topic-deleted");
    let identity = String::from_utf8(cluster.read("n1/meta/meta.properties")).unwrap();
    cluster.write("n1/meta/meta.properties", identity.replace("cluster.id=", "cluster.id=new"));
    let report = cluster.json("check n1/data n1/meta");
    let conflict = alarms(&report).into_iter().find(|finding| finding["code"] == "identity-conflict").unwrap();
    assert!(advised(conflict).starts_with("--cluster-id ID "));
}
