//! A cut or corrupt archive gives what is readable, and the broker is not blamed for it.

use serde_json::Value;

use super::{SEGMENT, node, shell};
use crate::schema::validate;
use crate::support::{Scratch, alarms, brief, each, row};

const PACKERS: [(&str, &str); 5] = [
    ("../gnu.tar", "tar --sort=name --sparse -cf $a d1 d2"),
    ("../pax.tar", "tar --sort=name --sparse --format=posix -cf $a d1 d2"),
    ("../a.tgz", "tar --sort=name -czf $a d1 d2"),
    ("../a.zip", "python3 -m zipfile -c $a d1 d2"),
    ("../streamed.zip", "python3 -m zipfile -c /dev/stdout d1 d2 | cat > $a"),
];

fn packed() -> Scratch {
    let node = node();
    PACKERS.iter().for_each(|(archive, script)| shell(&node, &format!("a={archive}; {script}")));
    node.write("../a.tar.zst", zstd::encode_all(&node.read("../pax.tar")[..], 3).unwrap());
    node
}

fn position_in(archive: &[u8], bytes: &[u8]) -> usize {
    memchr::memmem::find(archive, bytes).unwrap()
}

#[track_caller]
fn assert_blames_the_archive(node: &Scratch, archive: &str) -> Value {
    let report = node.run(&format!("check --deep --format json {archive}")).exits(1).json();
    let verdict = report["verdict"].as_str().unwrap();
    assert!(verdict.starts_with("UNKNOWN: The archive is damaged"), "{verdict} {:#?}", alarms(&report));
    assert!(brief(&report).iter().all(|it| it.starts_with("archive-damaged ")), "{:#?}", alarms(&report));
    report
}

#[test]
fn wherever_an_archive_is_cut() {
    let node = packed();
    let archives = PACKERS.iter().map(|(archive, _)| *archive).chain(["../a.tar.zst"]);
    let cuts = Vec::from_iter(archives.flat_map(|archive| [21, 40, 58, 77, 96].map(|percent| (archive, percent))));
    each(
        &cuts,
        |cut| format!("{cut:?}"),
        |(archive, percent)| {
            let (bytes, cut) = (node.read(archive), format!("{archive}.{percent}"));
            node.write(&cut, &bytes[..bytes.len() * percent / 100]);
            let report = assert_blames_the_archive(&node, &cut);
            assert!(report["findings"].to_string().contains("cut short"));
            assert!(report["partitions"].as_array().unwrap().iter().any(|row| row["records"].as_u64() > Some(0)));
            validate("report", &report).unwrap();
        },
    );
}

#[test]
fn a_tar_that_ends_between_two_members_is_cut_too() {
    let node = packed();
    node.edit("../gnu.tar", |tar| tar.truncate(position_in(tar, b"d2/\0")));
    assert_blames_the_archive(&node, "../gnu.tar");
}

/// As a copy into a preallocated file leaves it.
#[test]
fn wherever_the_zeros_begin_that_replace_an_archives_end() {
    let node = packed();
    shell(&node, "tar --sort=name --sparse --blocking-factor=1 -cf ../unpadded.tar d1 d2");
    let archives = ["../gnu.tar", "../pax.tar", "../unpadded.tar", "../a.tgz", "../a.tar.zst", "../a.zip"];
    let cuts = Vec::from_iter(archives.into_iter().flat_map(|it| [60, 85, 93, 96].map(|percent| (it, percent))));
    each(
        &cuts,
        |cut| format!("{cut:?}"),
        |(archive, percent)| {
            let (mut bytes, cut) = (node.read(archive), format!("{archive}.{percent}"));
            let copied = bytes.len() * percent / 100 / 512 * 512;
            bytes[copied..].fill(0);
            node.write(&cut, bytes);
            assert_blames_the_archive(&node, &cut);
        },
    );
}

#[test]
fn zeros_that_end_the_last_member_are_said_to_be_of_unknown_origin() {
    let node = node();
    let size = node.read(SEGMENT).len();
    node.overwrite(SEGMENT, size - 300, &[0; 300]);
    shell(&node, &format!("tar --sparse --exclude={SEGMENT} -cf ../a.tar d1 d2; tar -rf ../a.tar {SEGMENT}"));
    shell(&node, "gzip -k ../a.tar");
    for (archive, has_note) in [("../a.tar", true), ("../a.tar.gz", false)] {
        let report = node.run(&format!("check --format json {archive}")).exits(1).json();
        assert_eq!(brief(&report), [format!("batch-unreadable {archive}/{SEGMENT}")]);
        assert_eq!(report["findings"].to_string().contains("Compare `sha256sum`"), has_note);
    }
}

#[test]
fn every_command_says_that_the_archive_is_cut() {
    let node = packed();
    let segment = node.read(SEGMENT);
    node.edit("../gnu.tar", |tar| tar.truncate(position_in(tar, &segment) + segment.len() / 2));
    let commands = ["check --gate", "offsets", "dump", "metadata", "groups", "transactions", "producers", "stats"];
    each(&commands, ToString::to_string, |command| {
        let ran = node.run(&format!("{command} ../gnu.tar")).exits(1);
        assert!(ran.stderr.contains(&format!("it ends in {SEGMENT}. The fault is in the archive")), "{}", ran.stderr);
    });
    let first = |path: &str| node.run(&format!("dump --records --format json {path}")).stdout.replace(path, "");
    let (plain, packed) = (first(SEGMENT), first(&format!("../gnu.tar/{SEGMENT}")));
    let values = |text: &str| {
        let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        Vec::from_iter(rows.filter(|row| row["kind"] == "record").map(|row| row["value"].clone()))
    };
    let (plain, packed) = (values(&plain), values(&packed));
    assert!(packed.len() > plain.len() / 3 && plain.starts_with(&packed), "{} of {}", packed.len(), plain.len());

    node.run("compare ../gnu.tar d1,d2").exits(1);
    for command in ["compare --save ../saved", "export --partition orders-0 --out ../saved"] {
        assert!(node.run(&format!("{command} ../gnu.tar")).exits(2).stderr.contains("none is saved"));
    }
    assert!(node.run(&format!("dump-log --files ../gnu.tar/{SEGMENT}")).stderr.contains("cut short or corrupt"));
}

#[test]
fn the_members_after_a_damaged_header_are_read() {
    let node = packed();
    let plain = node.json("check d1 d2");
    let damages: [fn(&mut Vec<u8>, usize); 3] =
        [|tar, at| tar[at + 3] ^= 1, |tar, at| tar[at..at + 4096].fill(0), |tar, at| drop(tar.drain(at..at + 77))];
    for (archive, damage) in ["../gnu.tar", "../pax.tar"].into_iter().flat_map(|it| damages.map(|damage| (it, damage)))
    {
        let mut tar = node.read(archive);
        let at = position_in(&tar, format!("{SEGMENT}\0").as_bytes());
        damage(&mut tar, at);
        node.write("../damaged", tar);
        let report = assert_blames_the_archive(&node, "../damaged");
        assert_eq!(row(&report, "../damaged/d2/orders-2")["records"], row(&plain, "d2/orders-2")["records"]);
    }
}

#[test]
fn a_changed_byte_in_a_compressed_archive_is_not_the_brokers_fault() {
    let node = packed();
    for (archive, percent) in ["../a.tgz", "../a.zip"].into_iter().flat_map(|it| [(it, 30), (it, 60), (it, 80)]) {
        let mut bytes = node.read(archive);
        let at = bytes.len() * percent / 100;
        bytes[at..at + 200].iter_mut().for_each(|byte| *byte ^= 0x10);
        node.write("../damaged", bytes);
        assert_blames_the_archive(&node, "../damaged");
    }
}

#[test]
fn damage_that_an_intact_member_proves_is_still_reported() {
    let node = node();
    node.overwrite(SEGMENT, 2000, b"damage");
    shell(&node, "tar --sort=name --sparse -cf ../a.tar d1 d2");
    node.edit("../a.tar", |tar| tar.truncate(position_in(tar, b"d2/orders-2/\0")));
    let report = node.run("check --format json ../a.tar").exits(1).json();
    assert_eq!(brief(&report), ["archive-damaged ../a.tar".to_owned(), format!("batch-unreadable ../a.tar/{SEGMENT}")]);
    assert!(report["verdict"].as_str().unwrap().starts_with("DAMAGED"));
    assert_eq!(report["forecast"]["outcome"], "unknown");
}

#[test]
fn what_one_nodes_archive_lacks_is_no_loss_of_the_cluster() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "clean");
    shell(&cluster, "tar --sort=name --sparse -cf ../n3.tar n3");
    cluster.edit("../n3.tar", |tar| tar.truncate(position_in(tar, b"n3/d1/orders-1/\0")));
    assert_blames_the_archive(&cluster, "n1 n2 ../n3.tar");
    cluster.run("check --gate n1 n2 ../n3.tar").exits(1);
}
