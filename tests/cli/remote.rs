//! Digests and exports in `check` and `repair`, on the recorded three-node cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::fleets::run;
use crate::schema::conforming;
use crate::support::{Scratch, batch_ranges, brief, fixture_path};

pub const CLUSTER: &str = "kafka-4.4.0-cluster";
const ORDERS: &str = "d1/orders-1/00000000000000000000.log";
const ORDERS_TAIL: &str = "d1/orders-1/00000000000000000260.log";
const ACCOUNTS: &str = "d1/accounts-0/00000000000000000191.log";
const SNAPSHOT: &str = "meta/__cluster_metadata-0/00000000000000000629-0000000001.checkpoint";
const DIGESTS: &str = "n1.digest n2.digest n3.digest";

fn save(cluster: &Scratch, nodes: &str) {
    nodes.split(' ').for_each(|node| drop(cluster.run(&format!("compare --save {node}.digest {node}")).exits(0)));
}

/// The bytes of `orders-1` on each node.
pub fn orders(cluster: &Scratch) -> [Vec<u8>; 3] {
    let segments = |node| cluster.list(&format!("{node}/d1/orders-1"), ".log");
    ["n1", "n2", "n3"].map(|node| segments(node).iter().flat_map(|segment| cluster.read(segment)).collect())
}

/// Each replica of `orders-1` gets a hole in another place, and only `n3` keeps its last batches.
pub fn damage_every_replica(cluster: &Scratch) {
    for (number, node) in ["n1", "n2", "n3"].into_iter().enumerate() {
        cluster.overwrite(&format!("{node}/{ORDERS}"), 1000 + 5000 * number, &[0; 2000]);
    }
    for (node, kept) in [("n1", 2), ("n2", 4)] {
        cluster.edit(&format!("{node}/{ORDERS_TAIL}"), |bytes| bytes.truncate(batch_ranges(bytes)[kept].start));
    }
}

fn empty_metadata_log(cluster: &Scratch, node: &str) {
    let directory = format!("{node}/meta/__cluster_metadata-0");
    cluster.list(&directory, "").iter().for_each(|file| cluster.remove(file));
    cluster.write(&format!("{directory}/00000000000000000000.log"), "");
}

/// Runs the export commands of the plan for `given`, and gives the names of their files.
fn export_as_planned(cluster: &Scratch, given: &str) -> String {
    let plan = conforming("plan", cluster, &format!("repair {given}"));
    let export = |export: &Value| {
        run(cluster, &["sh", "-ec", export["command"].as_str().unwrap()], &[]).exits(0);
        export["file"].as_str().unwrap().to_owned()
    };
    let files = Vec::from_iter(plan["plan"]["exports"].as_array().unwrap().iter().map(export));
    assert!(!files.is_empty(), "{plan}");
    files.join(" ")
}

/// `n1` has a hole, and `n2.export` has its batches.
fn with_one_export() -> Scratch {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.overwrite(&format!("n1/{ORDERS}"), 1000, &[0; 2000]);
    save(&cluster, "n2");
    assert_eq!(export_as_planned(&cluster, "n1 n2.digest"), "n2.export");
    cluster
}

#[test]
fn digests_give_the_verdict_of_the_disks() {
    for (state, is_damaged) in [("clean", false), ("clean", true), ("lagging", false), ("diverged", false)] {
        let cluster = Scratch::of(CLUSTER, state);
        if is_damaged {
            damage_every_replica(&cluster);
        }
        save(&cluster, "n1 n2 n3");
        let outcome = |given: &str| {
            let report = conforming("report", &cluster, &format!("check {given}"));
            let opening = report["verdict"].as_str().unwrap().split([':', '.', ',']).next().unwrap().to_owned();
            (opening, ["check", "check --gate"].map(|command| cluster.run(&format!("{command} {given}")).status))
        };
        let of_disks = outcome("n1 n2 n3");
        assert!(state != "clean" || of_disks.1[0] == i32::from(is_damaged), "{of_disks:?}");
        for given in [DIGESTS, "n1 n2.digest n3.digest", "n1.digest n2 n3"] {
            assert_eq!(outcome(given), of_disks, "{state}: {given}");
        }
    }
}

#[test]
fn a_digest_brings_its_nodes_own_errors() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.write("n2/meta/__cluster_metadata-0/quorum-state", "{");
    save(&cluster, "n1 n2 n3");
    let said = cluster.run(&format!("check --gate {DIGESTS}")).exits(1).stdout;
    assert!(said.contains("quorum-state") && said.contains("n2.digest"), "{said}");
}

#[test]
fn a_digest_that_is_saved_with_its_peers_is_judged_by_their_quorum() {
    let cluster = Scratch::of(CLUSTER, "clean");
    empty_metadata_log(&cluster, "n1");
    cluster.run("check --gate n1 n2 n3").exits(0);
    save(&cluster, "n1 n2 n3");
    cluster.run(&format!("check --gate {DIGESTS}")).exits(1);
    cluster.run(&format!("compare --save n1.digest n1 {DIGESTS}")).exits(0);
    cluster.run(&format!("check --gate {DIGESTS}")).exits(0);
    // That verdict does not outlast the quorum that it was saved with.
    empty_metadata_log(&cluster, "n2");
    cluster.run("check --gate n1.digest n2 n3").exits(1);
}

#[test]
fn a_digest_keeps_no_trace_of_peers_whose_metadata_is_behind() {
    let cluster = Scratch::of(CLUSTER, "clean");
    ["n1", "n2"].iter().for_each(|node| empty_metadata_log(&cluster, node));
    save(&cluster, "n1 n2 n3");
    cluster.run("compare --save with-peers.digest n3 n1.digest n2.digest").exits(0);
    assert!(cluster.read("with-peers.digest") == cluster.read("n3.digest"));
}

#[test]
fn the_directories_of_a_node_take_the_place_of_its_digest() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let intact = cluster.read(&format!("n1/{ORDERS}"));
    cluster.overwrite(&format!("n1/{ORDERS}"), 1000, &[0; 2000]);
    save(&cluster, "n1 n2 n3");
    cluster.write(&format!("n1/{ORDERS}"), intact);
    assert!(cluster.run(&format!("check n1 {DIGESTS}")).exits(0).stderr.contains("n1.digest is not used"));
    assert!(cluster.run(&format!("repair {DIGESTS}")).exits(2).stderr.contains("cannot be repaired"));
}

#[test]
fn a_digest_has_no_record_and_no_secret() {
    for archive in ["kafka-4.4.0-state", "kafka-4.4.0-groups"] {
        let node = Scratch::of(archive, "clean");
        let file = node.outside("digest");
        node.run(&format!("compare --save {file} .")).exits(0);
        let digest = fs::read(file).unwrap();
        let mut bytes = digest.clone();
        for frame in memchr::memmem::find_iter(&digest, &0xfd2f_b528u32.to_le_bytes()) {
            std::io::copy(&mut zstd::Decoder::new(&digest[frame..]).unwrap().single_frame(), &mut bytes).unwrap();
        }
        let empty = r#""quotas":{},"acls":{},"scram_credentials":{},"delegation_tokens":{}"#;
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        assert!(text.contains("\"isr\"") && text.contains(empty), "a compressed part was not searched");
        let text = text.replace(empty, "");
        for absent in ["password", "secret", "scram", "token", "user:", "billing"] {
            assert!(!text.contains(absent), "{archive}: {absent}");
        }
    }
}

#[test]
fn stored_digests_open_and_stand_for_their_node() {
    ["version-2.digest", "version-3.digest"].into_iter().for_each(assert_stands_for_its_node);
}

fn assert_stands_for_its_node(digest: &str) {
    let cluster = Scratch::of(CLUSTER, "clean");
    fs::copy(fixture_path(digest), cluster.path("kept")).unwrap();
    assert!(cluster.run("check --gate kept n2 n3").exits(0).stdout.starts_with("OK"));
    cluster.overwrite(&format!("n2/{ORDERS}"), 1000, &[0; 2000]);
    let command = cluster.json("repair kept n2")["plan"]["exports"][0]["command"].clone();
    assert!(
        command.as_str().unwrap().starts_with("kafsck export --out kept.export --partition orders-1:"),
        "{command}"
    );
}

#[test]
fn nothing_is_cut_on_the_word_of_an_old_digest_or_a_running_broker() {
    let cluster = Scratch::of(CLUSTER, "diverged");
    fs::copy(fixture_path("version-1.digest"), cluster.path("old.digest")).unwrap();
    let broker = cluster.open("n1/d1/.lock");
    rustix::fs::fcntl_lock(&broker, rustix::fs::FlockOperation::NonBlockingLockExclusive).unwrap();
    cluster.run("compare --save live.digest n1").exits(0);
    assert!(cluster.run("export --out x --partition orders-1 n1").exits(2).stderr.contains("a broker is running here"));
    drop(broker);
    for digest in ["old.digest", "live.digest"] {
        assert!(!cluster.run(&format!("check {digest} n2 n3")).stdout.starts_with("OK"), "{digest}");
    }
    cluster.overwrite(&format!("n2/{ORDERS}"), 1000, &[0; 2000]);
    let before = orders(&cluster);
    for digest in ["old.digest", "live.digest"] {
        cluster.run(&format!("repair --apply --refetch n2 {digest}")).exits(1);
        assert!(orders(&cluster) == before, "{digest}");
    }
}

#[test]
fn a_digest_from_before_a_later_start_leaves_its_node_unknown() {
    let (earlier, cluster) = (Scratch::of(CLUSTER, "clean"), Scratch::of(CLUSTER, "diverged"));
    save(&earlier, "n2");
    cluster.write("n2.digest", earlier.read("n2.digest"));
    let said = cluster.run("check n1 n2.digest n3").stdout;
    assert!(!said.starts_with("OK") && said.contains("has started again since this digest was saved"), "{said}");
    save(&cluster, "n2");
    assert!(!cluster.run("check n1 n2.digest n3").stdout.contains("has started again"));
}

#[test]
fn a_file_that_is_no_valid_digest_is_refused_by_name() {
    let cluster = Scratch::of(CLUSTER, "clean");
    save(&cluster, "n2");
    let good = cluster.read("n2.digest");
    let with_crlf = good.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let as_utf_16 = Vec::from_iter([0xff, 0xfe].into_iter().chain(good.iter().flat_map(|byte| [*byte, 0])));
    let variants: [(&str, &[u8]); 5] = [
        ("cut", &good[..good.len() / 2]),
        ("extended", &[&good[..], b"\n"].concat()),
        ("converted", &with_crlf),
        ("empty.digest", b""),
        ("wide.digest", &as_utf_16),
    ];
    for (name, bytes) in variants {
        cluster.write(name, bytes);
        for command in ["check", "repair"] {
            let said = cluster.run(&format!("{command} n1 {name}")).exits(2).stderr;
            assert!(said.starts_with(&format!("kafsck: {name}: ")) && said.contains("digest"), "{said}");
        }
    }
    cluster.resize("cut", 10 << 30);
    assert!(cluster.run_capped("check n1 cut").exits(2).stderr.contains("may have 128 MiB"));

    let frame = memchr::memmem::find(&good, &0xfd2f_b528u32.to_le_bytes()).unwrap();
    let huge = zstd::encode_all(std::io::Read::take(std::io::repeat(b' '), 300 << 20), 1).unwrap();
    let length = [huge.len() << 1 | 0x80, huge.len() >> 6 | 0x80, huge.len() >> 13].map(|byte| byte as u8);
    let covered = [&good[..frame - 2], &length, &huge].concat();
    cluster.write("huge", [&covered[..], &crc_fast::crc32_iscsi(&covered).to_be_bytes()].concat());
    assert!(cluster.run_capped("check n1 huge").exits(2).stderr.contains("huge: the digest is damaged: it expands"));
}

#[test]
fn an_export_has_only_what_was_asked_for_and_is_private() {
    let cluster = with_one_export();
    let stat = fs::metadata(cluster.path("n2.export")).unwrap();
    assert_eq!(stat.permissions().mode() & 0o777, 0o600);
    assert!((2000..6000).contains(&stat.len()), "{}", stat.len());
    let before = cluster.tree();
    cluster.run("repair --apply n1 n2.digest n2.export").exits(0);
    let [repaired, source, _] = orders(&cluster);
    assert!(repaired == source);
    cluster.remove("n2.export");
    cluster.run("undo n1/d1/kafsck-1.journal").exits(0);
    let segment = std::path::PathBuf::from(format!("n1/{ORDERS}"));
    assert_eq!(cluster.tree()[&segment], before[&segment]);
}

#[test]
fn export_says_what_it_lacks_and_replaces_only_exports() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let saved = conforming("export", &cluster, "export --out a --partition orders-1:300-999 n1");
    assert_eq!(saved["absent"][0]["offsets"][0][1], 999);
    let piped = cluster.command().args("export --out - --partition orders-1:300-999 n1".split(' ')).output().unwrap();
    assert!(piped.stdout == cluster.read("a") && saved["size_bytes"] == piped.stdout.len());
    let before = cluster.tree();
    for (words, refusal) in [
        (format!("--out n1/{ORDERS} --partition orders-1 n1"), "is not an export"),
        ("--out a --partition orders-9 n1".to_owned(), "have no orders-9"),
        ("--out a --partition orders-1 n1 n2".to_owned(), "takes one node"),
    ] {
        assert!(cluster.run(&format!("export {words}")).exits(2).stderr.contains(refusal), "{words}");
    }
    assert_eq!(cluster.tree(), before);
}

#[test]
fn an_export_that_is_damaged_or_contradicts_its_digest_changes_nothing() {
    let cluster = with_one_export();
    let (good, before) = (cluster.read("n2.export"), orders(&cluster));
    let refusal = |bytes: &[u8], given: &str| {
        cluster.write("bad.export", bytes);
        let said = cluster.run(&format!("repair --apply n1 {given} bad.export")).exits(2).stderr;
        assert!(said.contains("bad.export: ") && orders(&cluster)[0] == before[0], "{said}");
        said
    };
    for at in (0..good.len()).step_by(397).chain([15, good.len() - 5, good.len() - 1]) {
        refusal(&good[..at], "n2.digest");
        refusal(&[&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat(), "n2.digest");
    }
    save(&cluster, "n3");
    assert!(refusal(&good, "n3.digest").contains("from node 2, whose digest is needed"));

    let exported_after = |file: &str, change: &dyn Fn(&mut Vec<u8>)| {
        let original = cluster.read(file);
        cluster.edit(file, change);
        cluster.run("export --out changed --partition orders-1:0-99 n2/d1").exits(0);
        cluster.write(file, original);
        refusal(&cluster.read("changed"), "n2.digest")
    };
    let other_history = |bytes: &mut Vec<u8>| {
        let batch = batch_ranges(bytes)[3].clone();
        bytes[batch.start + 34] ^= 1;
        crate::support::update_crc(&mut bytes[batch]);
    };
    assert!(exported_after(&format!("n2/{ORDERS}"), &other_history).contains("its batches differ"));
    let other_topic = |bytes: &mut Vec<u8>| *bytes = cluster.read("n2/d1/payments-0/partition.metadata");
    assert!(exported_after("n2/d1/orders-1/partition.metadata", &other_topic).contains("its topic id differs"));
    let other_cluster = |bytes: &mut Vec<u8>| *bytes = b"version=1\nnode.id=2\ncluster.id=other\n".to_vec();
    assert!(exported_after("n2/d1/meta.properties", &other_cluster).contains("it is from cluster other"));
}

#[test]
fn a_compacted_log_and_a_metadata_snapshot_come_from_an_export() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.overwrite(&format!("n1/{ACCOUNTS}"), 500, &[0; 700]);
    cluster.remove(&format!("n1/{SNAPSHOT}"));
    save(&cluster, "n2 n3");
    let files = export_as_planned(&cluster, "n1 n2.digest n3.digest");
    cluster.run(&format!("repair --apply n1 n2.digest n3.digest {files}")).exits(0);
    assert_eq!(brief(&cluster.json("check --deep n1 n2 n3")), [""; 0]);
    assert_eq!(cluster.list("n1/meta/__cluster_metadata-0", ".checkpoint").len(), 1);
}

#[test]
fn a_lost_partition_directory_comes_from_an_export() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let intact = orders(&cluster);
    cluster.remove("n1/d1/orders-1");
    save(&cluster, "n2 n3");
    let file = export_as_planned(&cluster, "n1 n2.digest,n3.digest");
    cluster.run(&format!("repair --apply n1 n2.digest n3.digest --from-replica {file}")).exits(0);
    assert!(orders(&cluster) == intact);
}

#[test]
fn some_batches_of_a_compacted_log_never_replace_all_of_it() {
    let cluster = Scratch::of(CLUSTER, "clean");
    cluster.overwrite(&format!("n1/{ACCOUNTS}"), 500, &[0; 700]);
    let before = cluster.list("n1/d1/accounts-0", ".log");
    save(&cluster, "n2");
    cluster.run("export --out n2.export --partition accounts-0:400-9999 n2").exits(0);
    let said = cluster.run("repair --apply --allow-data-loss n1 n2.digest n2.export").exits(1).stdout;
    assert!(said.contains("--partition accounts-0 "), "{said}");
    assert_eq!(cluster.list("n1/d1/accounts-0", ".log"), before);
}

#[test]
fn repair_refuses_a_digest_that_it_would_not_use() {
    let cluster = Scratch::of(CLUSTER, "clean");
    save(&cluster, "n2");
    cluster.write("copy.digest", cluster.read("n2.digest"));
    cluster.write("n3/d1/meta.properties", "version=1\nnode.id=3\ncluster.id=other\n");
    cluster.run("compare --save other.digest n3/d1").exits(0);
    for (given, refusal) in [
        ("n1 other.digest", "other.digest: it is of cluster other"),
        ("n1 n2.digest copy.digest", "is a digest of the same node"),
        ("n1/d1/orders-1 n2.digest", "forms no cluster"),
    ] {
        let said = cluster.run(&format!("repair {given}")).exits(2).stderr;
        assert!(said.contains(refusal), "{said}");
    }
}

#[test]
fn a_replica_that_waits_for_an_export_keeps_the_signs_of_its_loss() {
    for (flags, has_hole) in [("", false), (" --refetch", true)] {
        let cluster = Scratch::of(CLUSTER, "lagging");
        save(&cluster, "n1 n3");
        let (intact, last) = (orders(&cluster), cluster.list("n2/d1/orders-1", ".log").pop().unwrap());
        match has_hole {
            true => cluster.overwrite(&format!("n2/{ORDERS}"), 1000, &[0; 2000]),
            false => cluster.edit(&last, |bytes| bytes.truncate(batch_ranges(bytes)[3].start)),
        }
        let files = || (orders(&cluster), cluster.read("n2/d1/replication-offset-checkpoint"));
        let before = files();
        let plan = cluster.json(&format!("repair --apply{flags} n2 n1.digest n3.digest"))["plan"].clone();
        assert!(files() == before, "{plan}");
        assert!(plan["untouched"][0]["reason"].as_str().unwrap().starts_with("It waits for an export"), "{plan}");
        let exports = export_as_planned(&cluster, "n2 n1.digest n3.digest");
        cluster.run(&format!("repair --apply n2 n1.digest n3.digest {exports}")).exits(0);
        assert!(orders(&cluster) == intact);
    }
}

#[test]
fn a_first_segment_that_a_crash_took_comes_from_an_export() {
    let cluster = Scratch::of(CLUSTER, "lagging");
    let intact = orders(&cluster);
    let first = cluster.list("n1/d1/orders-1", "").into_iter().filter(|file| file.contains("/00000000000000000000."));
    first.for_each(|file| cluster.remove(&file));
    save(&cluster, "n2 n3");
    let exports = export_as_planned(&cluster, "n1 n2.digest n3.digest");
    cluster.run(&format!("repair --apply n1 n2.digest n3.digest {exports}")).exits(0);
    assert!(orders(&cluster) == intact);
}

#[test]
fn a_second_export_of_one_node_gets_another_name() {
    let cluster = with_one_export();
    cluster.overwrite("n1/d1/orders-2/00000000000000000000.log", 1000, &[0; 2000]);
    assert_eq!(export_as_planned(&cluster, "n1 n2.digest n2.export"), "n2.2.export");
    cluster.run("repair --apply n1 n2.digest n2.export n2.2.export").exits(0);
}
