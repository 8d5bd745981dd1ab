//! Metadata logs that no other node's log continues.

use super::*;

const LOG: &str = "meta/__cluster_metadata-0";

fn remove(cluster: &Scratch, node: &str, is_removed: impl Fn(&str) -> bool) {
    cluster.list(&format!("{node}/{LOG}"), "").iter().filter(|it| is_removed(it)).for_each(|it| cluster.remove(it));
}

fn segments(cluster: &Scratch, node: &str) -> Vec<u8> {
    cluster.list(&format!("{node}/{LOG}"), ".log").iter().flat_map(|path| cluster.read(path)).collect()
}

#[test]
fn one_without_segments_gets_those_of_the_longest() {
    for (nodes, suffixes) in
        [(&["n1"][..], &[".log"][..]), (&["n1", "n3"], &[".log", "index"]), (&["n3"], &[".log", ".checkpoint"])]
    {
        let cluster = Scratch::of(CLUSTER, "diverged");
        let vote = || cluster.read(&format!("{}/{LOG}/quorum-state", nodes[0]));
        let voted = vote();
        nodes.iter().for_each(|node| remove(&cluster, node, |path| suffixes.iter().any(|it| path.ends_with(it))));
        assert!(!verdict(&cluster, ALL).starts_with("OK"), "{nodes:?}");
        cluster.run("repair --apply n1 n2 n3").exits(0);
        assert!(nodes.iter().all(|node| segments(&cluster, node) == segments(&cluster, "n2")) && vote() == voted);
        cluster.run("check --deep --gate n1 n2 n3").exits(0);
        assert_eq!(cluster.json("repair n1 n2 n3")["plan"]["files"], json!([]));
    }
}

/// Node 2 has deleted the segments before offset 784, and the logs of the other two end at 701.
fn with_two_short_voters() -> Scratch {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let offset = |path: &str| path.rsplit('/').next().unwrap().get(..20)?.parse::<i64>().ok();
    remove(&cluster, "n2", |path| offset(path).is_some_and(|it| it < 784));
    ["n1", "n3"].iter().for_each(|node| remove(&cluster, node, |path| offset(path) >= Some(701)));
    cluster
}

#[test]
fn one_that_ends_before_the_others_begin_gets_their_snapshot() {
    let cluster = with_two_short_voters();
    cluster.run("check --gate n1 n2 n3").exits(1);
    let (damaged, journal) = (cluster.tree(), cluster.outside("journal"));
    cluster.run(&format!("repair --apply --journal {journal} n1 n2 n3")).exits(0);
    assert!(["n1", "n3"].iter().all(|node| segments(&cluster, node) == segments(&cluster, "n2")));
    cluster.run("check --deep --gate n1 n2 n3").exits(0);
    cluster.run(&format!("undo {journal}")).exits(0);
    assert!(cluster.tree() == damaged);
}

#[test]
fn one_on_another_machine_comes_in_an_export() {
    let cluster = with_two_short_voters();
    save(&cluster, "n2 n3");
    let plan = cluster.json("repair n1 ../n2.digest ../n3.digest");
    assert!(plan["plan"]["exports"].to_string().contains("__cluster_metadata-0"), "{:#}", plan["plan"]);
    cluster.run("export --out ../n2.export --partition __cluster_metadata-0 n2").exits(0);
    cluster.run("repair --apply n1 ../n2.digest ../n3.digest ../n2.export");
    assert!(segments(&cluster, "n1") == segments(&cluster, "n2"));
}

#[test]
fn a_voter_that_was_not_given_may_have_more() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    remove(&cluster, "n3", |path| path.ends_with(".log"));
    let refused = reasons(&cluster.json("repair --apply n2 n3"));
    assert!(refused.contains("Voter 1 was not given") && segments(&cluster, "n3").is_empty(), "{refused}");
    // The snapshot of node 3 is newer than all that node 1 has.
    let refused = reasons(&cluster.json("repair --apply --allow-data-loss n1 n3"));
    assert!(refused.contains("is not ahead") && segments(&cluster, "n3").is_empty(), "{refused}");
}

#[test]
fn logs_that_all_end_too_soon_do_not_replace_each_other() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    let offset = |path: &str| path.rsplit('/').next().unwrap().get(..20)?.parse::<i64>().ok();
    ["n1", "n2", "n3"].iter().for_each(|node| remove(&cluster, node, |path| offset(path) >= Some(784)));
    remove(&cluster, "n2", |path| offset(path).is_some_and(|it| it < 701));
    let report = cluster.run("repair --format json n1 n2 n3").exits(1).json();
    assert!(!report["plan"].to_string().contains("each fix would need another"), "{}", reasons(&report));
    assert!(!report["plan"]["actions"].to_string().contains("Replace its snapshots"));
}

#[test]
fn voters_that_have_all_lost_their_segments_shut_the_gate() {
    for suffixes in [&[".log"][..], &[".log", "index"]] {
        let cluster = Scratch::of(CLUSTER, "clean");
        ALL.split(' ').for_each(|node| remove(&cluster, node, |path| suffixes.iter().any(|it| path.ends_with(it))));
        let said = cluster.run("check --gate n1 n2 n3").exits(1).stdout;
        assert!(said.starts_with("DO NOT START") && said.contains("has lost its segments"), "{said}");
    }
}
