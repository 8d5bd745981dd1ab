//! An archive gives the answer that the packed directory gives.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{SEGMENT, assert_checks_the_same, assert_same_text, node, report, shell};
use crate::support::{Scratch, brief, each, fixture_path};

/// A node with damage, a name of over 255 bytes, a hard link, and a file with more holes than one header can list.
fn awkward_node() -> Scratch {
    let node = node();
    node.overwrite(SEGMENT, 2000, b"damage");
    let long = format!("{}-0", "long".repeat(62));
    shell(&node, &format!("cp -al d1/orders-0 d2/{long}"));
    (0..40).for_each(|number| node.overwrite(&format!("d2/{long}/00000000000000000000.txnindex"), number << 14, b"x"));
    node
}

/// Each script packs `d1` and `d2` into `$a`.
fn assert_each_is_read(scripts: &[&str]) {
    let node = awkward_node();
    let numbered = Vec::from_iter(scripts.iter().enumerate());
    let test = |(number, script): &(usize, &&str)| {
        // The name tells nothing.
        shell(&node, &format!("a=../{number}.bin; {script}"));
        assert_checks_the_same(&node, &format!("../{number}.bin"));
    };
    each(&numbered, |(_, script)| script.to_string(), test);
}

#[test]
fn what_gnu_tar_and_python_pack() {
    assert_each_is_read(&[
        "tar -cf $a d1 d2",
        "tar -czf $a ./d1 ./d2",
        "tar --sparse --format=gnu -czf $a .",
        "tar --sparse --format=oldgnu --label=backup -cf $a d1 d2",
        "tar --format=posix --sparse-version=0.0 -cf $a d1 d2",
        "tar --format=posix --sparse-version=0.1 -czf $a d1 d2",
        "tar --format=posix --sparse-version=1.0 --pax-option=comment=global -cf $a d1 d2",
        "tar --sparse --listed-incremental=$a.list -cf $a d1 d2",
        "tar --sparse --blocking-factor=2048 -cf $a d1 d2",
        "tar --sparse -cf $a d1 && tar --sparse -rf $a d2 d1/meta.properties",
        "find d1 d2 -type f | tar --sparse -cf $a -T -",
        // As pigz and bgzip do, in several gzip members.
        "tar --sparse -cf - d1 d2 | split -b 100000 --filter=gzip > $a",
        // Standard error, as `kubectl exec` can mix it in.
        "(echo 'tar: Removing leading `/'\\'' from member names'; tar --sparse -cf - d1 d2) > $a",
        "python3 -m tarfile -c $a d1 d2",
        "python3 -m zipfile -c $a d1 d2",
        // ZIP64 throughout, with each size after its data.
        "python3 -c 'import sys, zipfile; zipfile.ZIP64_LIMIT = 999; zipfile.main([\"-c\", \"/dev/stdout\", \"d1\", \"d2\"])' | cat > $a",
    ]);
}

#[test]
#[ignore = "needs bsdtar, zip and zstd"]
fn what_other_packers_pack() {
    assert_each_is_read(&[
        "bsdtar -cf $a d1 d2",
        "bsdtar -czf - . | cat > $a",
        "bsdtar --format=pax --zstd -cf $a d1 d2",
        "bsdtar --format=gnutar -czf $a d1 d2",
        "bsdtar --format=zip -cf $a d1 d2",
        "tar --sparse --format=posix --zstd -cf $a d1 d2",
        "tar -cf - d1 d2 | pzstd -q > $a",
        "tar -cf - d1 d2 | zstd -q --long=30 > $a",
        "zip -qr $a d1 d2",
        "zip -qr0 $a d1 d2",
        "zip -qr -fz $a d1 d2",
        "zip -qr - d1 d2 | cat > $a",
    ]);
}

#[test]
fn every_reading_command_takes_an_archive() {
    let node = node();
    node.write("server.log", "Too many open files\n");
    shell(&node, "tar --sparse -czf ../a.tgz .");
    let commands = [
        "offsets @d1 @d2".to_owned(),
        "check @d1,@d2".into(),
        "check @d1/orders-0".into(),
        "dump --records @d1 @d2".into(),
        "dump --committed --tail 3 @d1/orders-0".into(),
        "dump @d1/__cluster_metadata-0/00000000000000000000.index".into(),
        format!("dump --hex 0 @{SEGMENT}"),
        format!("dump-log --print-data-log --files @{SEGMENT},@{}", SEGMENT.replace(".log", ".index")),
        "metadata @d1 @d2".into(),
        "groups @d1 @d2".into(),
        "groups --history @d1 @d2".into(),
        "transactions @d1 @d2".into(),
        "producers @d1 @d2".into(),
        "stats @d1 @d2".into(),
        "explain --log @server.log".into(),
    ];
    each(&commands, String::clone, |words| {
        let [plain, packed] = ["", "../a.tgz/"].map(|top| node.run(&words.replace('@', top)));
        assert_eq!((packed.status, &packed.stderr.replace("../a.tgz/", "")), (plain.status, &plain.stderr));
        assert!(plain.status < 2 && !plain.stdout.is_empty(), "{}", plain.stderr);
        // A longer path makes a column wider.
        let words = |text: &str| text.replace("../a.tgz/", "").split_whitespace().collect::<Vec<_>>().join("\n");
        assert_same_text(&words(&packed.stdout), &words(&plain.stdout));
    });
}

#[test]
fn the_nodes_of_a_cluster_may_each_be_an_archive() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "diverged");
    shell(&cluster, "mkdir ../packed; for n in n1 n2 n3; do tar --sparse -czf ../packed/$n -C $n .; done");
    let [plain, packed] = ["n1 n2 n3", "../packed/n1 ../packed/n2 ../packed/n3"];
    let unpacked = |text: String| text.replace("../packed/", "");
    assert_same_text(
        &unpacked(report(&cluster, &format!("check {packed}"))),
        &report(&cluster, &format!("check {plain}")),
    );
    let compared = |nodes| cluster.run(&format!("compare --format json {nodes}")).exits(1).stdout;
    assert_same_text(&unpacked(compared(packed)), &compared(plain));

    cluster.run("compare --save ../n2.digest ../packed/n2").exits(0);
    cluster.run("export --out ../n2.export --partition orders-0 ../packed/n2").exits(0);
    shell(&cluster, "tar -cf ../remote.tar -C .. n2.digest n2.export");
    let checked = cluster.json("check n1 n3 ../remote.tar/n2.digest ../remote.tar/n2.export");
    assert_eq!(checked["clusters"][0]["nodes"].as_array().unwrap().len(), 3);
}

#[test]
fn the_library_reads_the_fixtures_as_they_are_stored() {
    let report = kafsck::check([fixture_path("kafka-4.4.0.tar.zst/clean")]).unwrap();
    assert!(report.is_sound(), "{:?}", report.findings());
}

#[test]
fn an_archive_may_be_inside_another_or_come_through_a_pipe() {
    let node = node();
    node.overwrite(SEGMENT, 2000, b"damage");
    shell(&node, "tar --sparse -czf ../n1.tgz d1 d2; cd ..; python3 -m zipfile -c bundle.zip n1.tgz");
    assert_checks_the_same(&node, "../bundle.zip/n1.tgz");
    assert!(node.run("check ../bundle.zip").exits(2).stderr.contains("To read an archive, name it"));

    shell(&node, "tar --sparse -cf ../n1.tar d1 d2; python3 -m zipfile -c ../n1.zip d1 d2");
    for archive in ["../n1.tgz", "../n1.tar", "../n1.zip"] {
        let piped = node.command().args(["check", "--format", "json", "-"]).write_stdin(node.read(archive)).output();
        let report = serde_json::from_slice(&piped.unwrap().stdout).unwrap();
        assert_eq!(brief(&report), [format!("batch-unreadable -/{SEGMENT}")], "{archive}");
    }
}

#[test]
fn settings_in_an_archive_name_directories_in_it() {
    let node = node();
    node.write("server.properties", "node.id=1\nprocess.roles=broker,controller\nlog.dirs=/data/d1,/data/d2\n");
    shell(&node, "tar --sparse -cf ../a.tar --transform='s,^d,data/d,;s,^server,etc/server,' d1 d2 server.properties");
    let report = node.run("check --format json --config ../a.tar/etc/server.properties").exits(0).json();
    assert_eq!(report["log_dirs"][1]["path"], "../a.tar/data/d2");
}

#[test]
fn a_partition_is_named_after_its_archive() {
    let node = node();
    shell(&node, "tar -czf ../orders-7.tar.gz -C d1/orders-0 .");
    let row = &node.run("check --format json ../orders-7.tar.gz").exits(0).json()["partitions"][0];
    assert_eq!((row["topic"].as_str(), row["partition"].as_i64()), (Some("orders"), Some(7)));
}

#[test]
fn only_a_compressed_archive_needs_scratch_space() {
    let node = node();
    shell(&node, "tar -cf ../a.tar d1 d2; gzip -k ../a.tar");
    let check = |archive| node.command().args(["check", archive]).env("TMPDIR", node.outside("absent")).assert();
    check("../a.tar").success();
    let said = String::from_utf8(check("../a.tar.gz").code(2).get_output().stderr.clone()).unwrap();
    assert!(said.contains(&format!("cannot be unpacked in {}", node.outside("absent"))), "{said}");
}

#[test]
fn scratch_space_has_no_name_and_no_padding() {
    let node = node();
    shell(&node, "tar -cf ../a.tar d1 d2; mkdir ../scratch");
    let (archive, scratch) = (node.read("../a.tar"), node.outside("scratch"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_kafsck"));
    let mut child = command.args(["check", "-"]).env("TMPDIR", &scratch).stdin(Stdio::piped()).spawn().unwrap();
    // It then waits for the end of its input.
    child.stdin.as_mut().unwrap().write_all(&archive).unwrap();
    let open = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().map(|entry| entry.unwrap().path());
    let open = Vec::from_iter(open.filter(|link| link.read_link().unwrap().starts_with(&scratch)));
    let size_bytes = open[0].metadata().unwrap().len() as usize;
    assert!(size_bytes < archive.len() - (19 << 20), "{size_bytes} of {}", archive.len());
    assert_eq!(node.list("../scratch", ""), [""; 0]);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(node.list("../scratch", ""), [""; 0]);
}

#[test]
fn a_large_need_of_scratch_space_is_said_with_its_size() {
    let node = node();
    node.write("../large", vec![1; 20 << 20]);
    shell(&node, "mkdir ../scratch; tar --sparse -cf ../a.tar d1 d2 -C .. large");
    node.write("../a.tar.zst", zstd::encode_all(&node.read("../a.tar")[..], 1).unwrap());
    let scratch = node.outside("scratch");
    for (path, name) in [("../a.tar.zst", "../a.tar.zst"), ("-", "standard input")] {
        let mut command = node.command();
        let output =
            command.args(["check", path]).env("TMPDIR", &scratch).write_stdin(node.read("../a.tar.zst")).output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        let size =
            said.split_once(&format!("{name} needs ")).and_then(|it| it.1.split_once(&format!(" MiB in {scratch} ")));
        assert!(size.is_some_and(|(size, _)| (20.0..23.0).contains(&size.parse::<f64>().unwrap())), "{said}");
    }
}
