//! `extract`: what its slices and its scrubbed copies have in common.

mod leaks;
mod scrub;
mod slices;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::cases::ARCHIVE;
use crate::schema;
use crate::support::{Ran, Scratch, fixture_path};

/// Beside the recording, as seen from inside it.
const OUT: &str = "../out";

/// One node of each kind, as an archive and a directory in it.
const RECORDINGS: [(&str, &str); 10] = [
    (ARCHIVE, "killed"),
    ("kafka-3.9.2", "clean"),
    ("kafka-0.10.2.2", "clean"),
    ("kafka-2.8.2-upgraded", "clean"),
    ("kafka-4.4.0-cluster", "diverged/n1"),
    ("kafka-4.4.0-groups", "clean"),
    ("kafka-4.4.0-state", "clean"),
    ("kafka-4.4.0-tiered", "clean"),
    ("registry/kafka-4.4.0-registry", "clean"),
    ("releases/kafka-3.9.2-zookeeper", "clean"),
];

fn recording((archive, state): &(&str, &str)) -> Scratch {
    Scratch::of(archive, state)
}

/// Extracts to [`OUT`], in place of what was there.
#[track_caller]
fn extracted(node: &Scratch, words: &str) -> Value {
    let _ = fs::remove_dir_all(node.path(OUT));
    let ran = node.run(&format!("extract --out {OUT} {words} --format json"));
    let report = ran.json();
    schema::validate("extract", &report).unwrap();
    assert_eq!(ran.status, i32::from(report["complete"] == false));
    report
}

fn run_in_output(node: &Scratch, words: &str) -> Ran {
    Ran::of(&node.command().current_dir(node.path(OUT)).args(words.split(' ')).output().unwrap())
}

fn lines(ran: &Ran) -> impl Iterator<Item = Value> {
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn records(ran: &Ran) -> Vec<Value> {
    lines(ran).filter(|line| line["kind"] == "record").collect()
}

/// Every file and directory below `root`, by its path from there.
fn entries(root: &Path) -> Vec<PathBuf> {
    let names = fs::read_dir(root).unwrap().map(|entry| PathBuf::from(entry.unwrap().file_name()));
    let with_contents = |name: PathBuf| {
        let inside = if root.join(&name).is_dir() { entries(&root.join(&name)) } else { Vec::new() };
        Vec::from_iter(inside.iter().map(|path| name.join(path)).chain([name.clone()]))
    };
    let mut paths = Vec::from_iter(names.flat_map(with_contents));
    paths.sort();
    paths
}

fn files(root: &Path) -> impl Iterator<Item = PathBuf> {
    entries(root).into_iter().filter(move |path| root.join(path).is_file())
}

/// The files that `sha256sum -c` names, and whether each is as the manifest says.
fn verified(directory: &Path, manifest: &str) -> BTreeMap<String, bool> {
    let output = Command::new("sha256sum").args(["--strict", "-c", manifest]).current_dir(directory).output().unwrap();
    let ran = Ran::of(&output);
    assert!(!ran.stderr.contains("improperly"), "{}", ran.stderr);
    let result = |line: &str| line.rsplit_once(": ").map(|(path, result)| (path.to_owned(), result == "OK")).unwrap();
    ran.stdout.lines().map(result).collect()
}

#[test]
fn the_manifest_has_each_file_that_was_read_or_written() {
    let node = Scratch::of(ARCHIVE, "killed");
    let before = node.tree();
    let report = extracted(&node, "--topic orders --offset 400..600 d1 d2");
    assert_eq!((node.tree(), &report["manifest"]), (before, &"../out/SHA256SUMS".into()));
    let results = verified(&node.path(OUT), "SHA256SUMS");
    assert!(results.values().all(|is_same| *is_same));
    let (read, written): (Vec<_>, Vec<_>) = results.keys().map(PathBuf::from).partition(|path| path.is_absolute());
    let in_output = Vec::from_iter(files(&node.path(OUT)).filter(|path| path != "SHA256SUMS"));
    assert_eq!((written.len(), report["files"].as_u64()), (in_output.len(), Some(in_output.len() as u64)));
    assert!(in_output.iter().all(|path| written.contains(path)));
    let segment = "d1/orders-0/00000000000000000000.log";
    let was_read = |end: &str| read.iter().any(|path| path.ends_with(end));
    assert!(was_read("d2/meta.properties") && was_read("d1/__cluster_metadata-0/00000000000000000000.log"));
    assert!(!read.iter().any(|path| path.to_str().unwrap().contains("payments")));

    extracted(&node, "--topic orders-0 d1 d2");
    node.overwrite(segment, 100, b"changed");
    let changed = Vec::from_iter(verified(&node.path(OUT), "SHA256SUMS").into_iter().filter(|(_, is_same)| !is_same));
    assert!(matches!(&changed[..], [(path, _)] if path.ends_with(segment)), "{changed:?}");
}

#[test]
fn the_hashes_of_a_scrubbed_source_stay_outside_the_output() {
    let node = Scratch::of(ARCHIVE, "killed");
    node.write("d1/orders-0/back\\slash\nand line", "x");
    let report = extracted(&node, "--scrub --topic orders-0 d1 d2");
    let inside = verified(&node.path(OUT), "SHA256SUMS");
    assert!(inside.iter().all(|(path, is_same)| *is_same && path.starts_with('d')), "{inside:?}");
    assert_eq!(
        (&report["manifest"], inside.len()),
        (&"../out.sha256".into(), report["files"].as_u64().unwrap() as usize)
    );
    let outside = verified(&node.root, "../out.sha256");
    assert!(outside.values().all(|is_same| *is_same) && outside.len() >= 2 * inside.len(), "{outside:?}");
    assert!(outside.keys().any(|path| path.contains("and line")));

    assert_eq!(extracted(&node, "--scrub --topic orders-0 d1 d2")["manifest"], "../out.2.sha256");
    assert_eq!(extracted(&node, "--topic orders-0 --manifest ../sums d1 d2")["manifest"], "../sums");
    assert!(verified(&node.path(OUT), "SHA256SUMS").keys().all(|path| !path.starts_with('/')));
}

#[test]
fn an_archive_gives_what_its_directory_gives_and_is_listed_as_one_file() {
    let (node, archive) = (Scratch::of("kafka-4.4.0-state", "clean"), fixture_path("kafka-4.4.0-state.tar.zst"));
    fs::copy(archive, node.path("../node.tar.zst")).unwrap();
    let manifest_of = |path: &str| {
        extracted(&node, &format!("--topic orders {path}"));
        let manifest = String::from_utf8(node.read("../out/SHA256SUMS")).unwrap();
        manifest.lines().map(str::to_owned).partition::<Vec<_>, _>(|line| line.contains("  /"))
    };
    let ((_, wanted), (read, written)) = (manifest_of("d1"), manifest_of("../node.tar.zst/clean/d1"));
    assert_eq!(written, wanted);
    assert!(matches!(&read[..], [only] if only.ends_with("/node.tar.zst")), "{read:?}");
    assert!(verified(&node.path(OUT), "SHA256SUMS").values().all(|is_same| *is_same));
    assert_eq!(extracted(&node, "--scrub ../node.tar.zst")["differences"], Value::Array(Vec::new()));

    let plain = zstd::decode_all(&node.read("../node.tar.zst")[..]).unwrap();
    let last = memchr::memmem::rfind(&plain, b"clean/d1/replication-offset-checkpoint").unwrap();
    node.write("../cut.tar", &plain[..last + 100]);
    let report = extracted(&node, "--topic orders ../cut.tar");
    assert_eq!((&report["complete"], &report["unread"][0]["path"]), (&false.into(), &"../cut.tar".into()));
}

#[test]
fn a_refusal_writes_nothing() {
    let node = Scratch::of(ARCHIVE, "clean");
    fs::create_dir(node.path("full")).unwrap();
    node.write("full/kept", "x");
    std::os::unix::fs::symlink("d1", node.path("link")).unwrap();
    let before = node.tree();
    for (words, reason) in [
        ("--out full d1 d2", "it is not empty"),
        ("--out full/kept d1 d2", "full/kept: "),
        ("--out d1/new d1 d2", "it lies in d1"),
        ("--out link/orders-0/new d2", "which is only read"),
        ("--out new .", "it lies in ."),
        ("--out absent/new d1 d2", "absent: No such file"),
        ("--out new --manifest full/kept d1 d2", "nothing is overwritten"),
        ("--out new --manifest d2/sums d1 d2", "it lies in d2"),
        ("--out new --manifest new/sums --scrub d1 d2", "it lies in the output"),
        ("--out new --topic absent d1 d2", "--topic matches nothing"),
        ("--out new --topic orders --offset 900000.. d1 d2", "no partition has a batch at"),
        ("--out new --topic __cluster_metadata d1 d2", "the metadata log needs --scrub"),
    ] {
        let ran = node.run(&format!("extract {words}")).exits(2);
        assert!(ran.stderr.contains(reason), "{words}: {}", ran.stderr);
        assert_eq!(node.tree(), before, "{words}");
    }
}

#[test]
fn a_new_output_is_private_and_an_empty_one_is_used() {
    let node = Scratch::of(ARCHIVE, "clean");
    extracted(&node, "--topic audit d1 d2");
    assert_eq!(node.path(OUT).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    fs::create_dir(node.path("../empty")).unwrap();
    node.run("extract --topic audit --out ../empty d1 d2").exits(0);
    let contents = |root: PathBuf| Vec::from_iter(files(&root).map(|path| (fs::read(root.join(&path)).unwrap(), path)));
    assert_eq!(contents(node.path("../empty")), contents(node.path(OUT)));
}
