//! Nodes on other machines, which digests stand for.

use std::process::Command;

use serde_json::json;

use super::*;

const DIGESTS: &str = "n1.digest n2.digest n3.digest";

pub(super) fn save_digests(cluster: &Scratch) {
    for id in 1..=3 {
        cluster.run(&format!("compare --save n{id}.digest --config n{id}.properties")).exits(0);
    }
}

fn snapshot(cluster: &Scratch, id: i32) -> (String, Vec<u8>) {
    let [path] = &cluster.list(&format!("n{id}/meta/__cluster_metadata-0"), ".checkpoint")[..] else { panic!() };
    (path[2..].to_owned(), cluster.read(path))
}

#[test]
fn every_machine_writes_the_snapshot_that_one_machine_would() {
    let cases = [("all-stray", STATIC), ("dynamic-majority-lost", DYNAMIC)];
    each(
        &cases,
        |case| case.0.to_owned(),
        |(state, quorum)| {
            let (together, apart) = (incident(state, quorum), incident(state, quorum));
            rescue(&together, "", CONFIGS);
            save_digests(&apart);
            for (id, digests) in [(2, DIGESTS), (1, "n3.digest n1.digest n2.digest"), (3, DIGESTS)] {
                let words = format!("rescue --apply --config n{id}.properties {digests}");
                let account = &apart.run(&format!("{words} --format json")).exits(0).json()["plan"]["rescue"];
                assert_eq!(account["other_nodes"].as_array().unwrap().len(), 2);
                assert!(snapshot(&apart, id) == snapshot(&together, id));
                assert!(apart.run(&words).exits(2).stderr.contains(account["snapshot"].as_str().unwrap()));
            }
            apart.run(&format!("check --gate {CONFIGS}")).exits(0);
        },
    );
}

#[test]
fn what_no_digest_may_hold_is_copied() {
    let cluster = incident("metadata-reformatted", STATIC);
    save_digests(&cluster);
    let log = "n1/meta/__cluster_metadata-0";
    let said = refusal(&cluster, &format!("--config n2.properties {DIGESTS}"));
    assert!(said.contains(&format!("{log} of node 1")) && said.contains("--metadata"), "{said}");
    assert!(Command::new("cp").args(["-r", log, "copy"]).current_dir(&cluster.root).status().unwrap().success());

    let first = cluster.json(&format!("rescue --apply --config n1.properties {DIGESTS}"));
    assert_eq!(first["plan"]["rescue"]["files_to_copy"], json!([log]));
    cluster.run(&format!("rescue --apply --metadata copy --config n2.properties {DIGESTS}")).exits(0);
    assert!(snapshot(&cluster, 1) == snapshot(&cluster, 2));
    assert_eq!(metadata(&cluster, "n2")["acls"][0]["principal"], "User:billing");
}

#[test]
fn every_copy_that_fills_a_gap_is_asked_for() {
    let cluster = incident("metadata-reformatted", STATIC);
    append(&cluster, &[remove_acl()]);
    copy_metadata(&cluster, "n1/meta", "n2/meta");
    for (node, offset) in [("n1", 100), ("n2", 200)] {
        forge::spoil(&cluster, &format!("{node}/meta/{FIRST_SEGMENT}"), offset);
        copy_metadata(&cluster, &format!("{node}/meta"), &format!("copy-{node}"));
    }
    (1..=3).for_each(|id| drop(cluster.run(&format!("compare --save n{id}.digest --config n{id}.properties"))));
    let said = refusal(&cluster, &format!("--config n3.properties {DIGESTS}"));
    assert!(said.contains("of node 1") && said.contains("of node 2"), "{said}");
    for (id, copies) in [(1, "copy-n2"), (2, "copy-n1"), (3, "copy-n2 --metadata copy-n1")] {
        cluster.run(&format!("rescue --apply --metadata {copies} --config n{id}.properties {DIGESTS}")).exits(0);
        assert!(snapshot(&cluster, id) == snapshot(&cluster, 1));
    }
    assert_eq!(metadata(&cluster, "n3")["acls"], json!([]));
}

#[test]
fn a_node_that_has_lost_other_batches_since_its_digest_is_refused() {
    let (cluster, segment) = (incident("dynamic-majority-lost", DYNAMIC), "n1/data/orders-0/00000000000000000000.log");
    let spoil = |number: usize| {
        let position = batch_ranges(&cluster.read(segment))[number].start + 70;
        cluster.overwrite(segment, position, b"damaged");
    };
    spoil(1);
    (1..=3).for_each(|id| drop(cluster.run(&format!("compare --save n{id}.digest --config n{id}.properties"))));
    spoil(3);
    assert!(refusal(&cluster, &format!("--config n1.properties {DIGESTS}")).contains("has changed since"));
}

#[test]
fn each_node_must_be_as_its_digest_has_it() {
    let cluster = incident("all-stray", STATIC);
    save_digests(&cluster);
    assert!(refusal(&cluster, "--config n1.properties n2.digest n3.digest").contains("the digest of node 1 too"));
    assert!(refusal(&cluster, "--config n1.properties n1.digest n2.digest").contains("node 3 was not given"));
    assert!(refusal(&cluster, DIGESTS).contains("digests alone"));
    let old = crate::support::fixture_path("version-2.digest");
    assert!(refusal(&cluster, &format!("--config n1.properties {}", old.display())).contains("Save it again"));
    cluster.remove(&cluster.list("n1/data", "-stray")[0]);
    assert!(refusal(&cluster, &format!("--config n1.properties {DIGESTS}")).contains("has changed since"));
}
