//! An archive is never changed, but a repair can copy from it.

use super::{SEGMENT, node, shell};
use crate::support::Scratch;

/// The commands between backticks.
fn commands(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

#[test]
fn writing_commands_refuse_an_archive() {
    let node = node();
    shell(&node, "tar --sparse -czf a.tgz d1 d2");
    let before = node.tree();
    for command in ["repair", "repair --apply", "recover", "recover --apply", "rescue", "rescue --apply", "undo"] {
        for path in ["a.tgz", "a.tgz/d1/orders-0"] {
            let said = node.run(&format!("{command} {path}")).exits(2).stderr;
            assert!(said.starts_with("kafsck: a.tgz: it is an archive"), "{command} {path}: {said}");
        }
    }
    for paths in ["d1 a.tgz/d2", "d1,a.tgz/d2", "--config a.tgz/server.properties"] {
        assert!(node.run(&format!("repair --apply {paths}")).exits(2).stderr.contains("it is an archive"));
    }
    let piped = node.command().args(["repair", "-"]).write_stdin(node.read("a.tgz")).assert().code(2);
    assert!(String::from_utf8_lossy(&piped.get_output().stderr).contains("it is an archive"));
    assert!(node.tree() == before);
}

fn assert_advice_unpacks(script: &str) {
    let node = node();
    shell(&node, "chown -R 1234:5678 d1 d2 2> /dev/null || true");
    let packed = node.tree();
    shell(&node, &format!("mkdir ../to; a=\"../to/it's:odd\"; touch d1/._x; {script}"));
    let mut unpacked = Scratch::of("kafka-4.4.0", "clean");
    unpacked.root = node.outside("to").into();
    commands(&unpacked.run("repair it's:odd").exits(2).stderr).take(2).for_each(|command| shell(&unpacked, command));
    unpacked.root.push("it's:odd.unpacked");
    // An archive keeps whole seconds.
    let without_times = |[mode, uid, gid, size, _, _, crc]: [i64; 7]| [mode, uid, gid, size, crc];
    let [found, wanted] =
        [unpacked.tree(), packed].map(|tree| Vec::from_iter(tree.into_iter().map(|it| (it.0, without_times(it.1)))));
    assert_eq!(found, wanted);
    shell(&unpacked, "test $(du -sk . | cut -f1) -lt 10000");
}

#[test]
fn the_advice_keeps_owners_and_makes_indexes_sparse() {
    assert_advice_unpacks("tar -czf \"./$a\" d1 d2");
}

#[test]
#[ignore = "needs zip and unzip"]
fn the_advice_for_a_zip_works_too() {
    assert_advice_unpacks("zip -qr - d1 d2 > \"$a\"");
}

#[test]
fn a_findings_fix_unpacks_the_archive_first() {
    let node = node();
    node.edit(SEGMENT, |log| log[2000] ^= 1);
    shell(&node, "tar --sparse -czf ../a.tgz d1 d2");
    let report = node.json("check ../a.tgz");
    let [unpack, repair] = Vec::from_iter(commands(report["findings"][0]["remedy"].as_str().unwrap()))[..] else {
        panic!("{report:#}")
    };
    shell(&node, unpack);
    node.run(&format!("{} --apply", repair.strip_prefix("kafsck ").unwrap())).exits(0);
}

#[test]
fn an_archive_is_a_source_replica() {
    for (script, source) in
        [("tar -cf", "../a"), ("tar -czf", "../a/d1"), ("python3 -m zipfile -c", "../a/d1/orders-0")]
    {
        let node = node();
        shell(&node, &format!("{script} ../a d1 d2"));
        let intact = node.read(SEGMENT);
        node.overwrite(SEGMENT, 2000, &[b'x'; 3000]);
        let (damaged, journal) = (node.tree(), node.outside("journal"));
        node.run(&format!("repair --apply --journal {journal} --from-replica {source} d1 d2")).exits(0);
        assert!(node.read(SEGMENT) == intact);
        node.remove("../a");
        node.run(&format!("undo {journal}")).exits(0);
        assert!(node.tree() == damaged);
    }
}

#[test]
fn a_cut_archive_gives_the_batches_that_it_has_but_replaces_no_log() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "clean");
    shell(&cluster, "tar --sort=name --sparse -cf ../n2.tar n2");
    cluster.edit("../n2.tar", |tar| tar.truncate(memchr::memmem::find(tar, b"n2/meta/\0").unwrap()));
    let segment = format!("n1/{SEGMENT}");
    let intact = cluster.read(&segment);
    cluster.overwrite(&segment, 2000, &[b'x'; 1000]);
    cluster.run("repair --apply --from-replica ../n2.tar n1").exits(0);
    assert!(cluster.read(&segment) == intact);

    cluster.remove("n1/d1/accounts-0");
    let report = cluster.json("repair --apply --from-replica ../n2.tar n1");
    assert_eq!(cluster.list("n1/d1/accounts-0", ".log"), [""; 0], "{report:#}");
}
