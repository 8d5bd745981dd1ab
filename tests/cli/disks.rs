//! What a filesystem can put in a reader's way. Bad sectors are injected in `src/scan/tests.rs`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::time::SystemTime;

use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::cases::{self, ARCHIVE};
use crate::support::{Scratch, brief, each, row};

const FILES: [&str; 11] = [
    "d1/__cluster_metadata-0/00000000000000000000.log",
    "d1/__cluster_metadata-0/00000000000000000085-0000000001.checkpoint",
    "d1/__cluster_metadata-0/quorum-state",
    "d2/orders-2/00000000000000000353.log",
    "d2/orders-2/00000000000000001399.log",
    "d2/orders-2/00000000000000000353.index",
    "d2/orders-2/00000000000000000353.snapshot",
    "d2/orders-2/leader-epoch-checkpoint",
    "d2/orders-2/partition.metadata",
    "d2/log-start-offset-checkpoint",
    "d2/meta.properties",
];

/// A link to nowhere is also what a file looks like that vanishes between the listing and the opening.
#[test]
fn what_is_not_a_file_is_unreadable_and_the_rest_is_checked() {
    let trials: Vec<_> =
        FILES.iter().flat_map(|path| ["pipe", "device", "nowhere", "loop"].map(|kind| (*path, kind))).collect();
    each(
        &trials,
        |trial| format!("{trial:?}"),
        |&(path, kind)| {
            let node = Scratch::of(ARCHIVE, "clean");
            node.remove(path);
            match kind {
                "pipe" => mknodat(CWD, node.path(path), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap(),
                "device" => symlink("/dev/zero", node.path(path)).unwrap(),
                "nowhere" => symlink("gone", node.path(path)).unwrap(),
                _ => symlink(node.path(path), node.path(path)).unwrap(),
            }
            let report = node.run("check --format json d1 d2").exits(1).json();
            assert_eq!(brief(&report), [format!("file-unreadable {path}")]);
            assert_eq!(report["forecast"]["outcome"], "unknown");
            assert_eq!(report["forecast"]["discarded_records"], 0);
            assert_eq!(row(&report, "d2/nested-0")["records"], 60);
            assert!(node.run("offsets d1 d2").status < 2);
        },
    );
}

#[test]
fn what_may_not_be_read_is_not_called_healthy() {
    let node = Scratch::of(ARCHIVE, "clean");
    let paths = ["d1/orders-0", "d2/orders-2/00000000000000000353.log"];
    paths.iter().for_each(|path| node.set_mode(path, 0o000));
    let ran = node.run_unprivileged("check --format json d1 d2");
    node.set_mode(paths[0], 0o755);
    let report = ran.exits(1).json();
    assert!(paths.iter().all(|path| brief(&report).contains(&format!("file-unreadable {path}"))), "{report}");
    assert_eq!(report["forecast"]["outcome"], "unknown");
    assert!(row(&report, paths[0])["records"].is_null() && row(&report, "d2/orders-2")["records"].is_null());
}

#[test]
fn linked_log_and_partition_directories_are_followed_and_loops_are_not() {
    let node = Scratch::of(ARCHIVE, "clean");
    let before = node.json("check .");
    for (path, elsewhere) in [("d1/orders-0", "partition"), ("d2", "directory")] {
        fs::rename(node.path(path), node.outside(elsewhere)).unwrap();
        symlink(node.outside(elsewhere), node.path(path)).unwrap();
    }
    symlink(".", node.path("here")).unwrap();
    symlink("itself", node.path("itself")).unwrap();
    assert_eq!(node.json("check ."), before);
    assert!(node.run("check itself").exits(2).stderr.contains("symbolic links"));
}

#[test]
fn a_directory_is_found_at_any_depth_until_the_search_is_refused() {
    let node = Scratch::of(ARCHIVE, "clean");
    let count = |node: &Scratch| node.json("check .")["partitions"].as_array().unwrap().len();
    let (before, deep) = (count(&node), "a/".repeat(40));
    fs::create_dir_all(node.path(&deep)).unwrap();
    fs::rename(node.path("d2"), node.path(&format!("{deep}d2"))).unwrap();
    assert_eq!(count(&node), before);
    (0..50_000).for_each(|number| fs::create_dir(node.path(&format!("a/{number}"))).unwrap());
    assert!(node.run("check .").exits(2).stderr.contains("stops at 50,000 directories"));
}

#[test]
fn a_dead_link_or_a_file_in_a_directorys_place_is_a_missing_partition() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.remove("d2/orders-2");
    symlink(node.outside("unmounted/orders-2"), node.path("d2/orders-2")).unwrap();
    let report = node.json("check d1 d2");
    assert_eq!(brief(&report), ["partition-missing d2/orders-2"]);
    assert_eq!(report["forecast"]["outcome"], "unknown");
    // Kafka 4.4.0 fails to create the directory, and gives the directory up.
    fs::remove_file(node.path("d2/orders-2")).unwrap();
    node.write("d2/orders-2", "moved\n");
    assert_eq!(node.json("check d1 d2")["forecast"]["offline_dirs"][0], "d2");
}

#[test]
fn names_of_any_bytes_stay_text() {
    let node = Scratch::of(ARCHIVE, "clean");
    let named = |directory: &str, name: &[u8]| node.path(directory).join(OsStr::from_bytes(name));
    fs::create_dir(named("d1", b"\xff\x1b[2J\n$(id)")).unwrap();
    fs::write(named("d2/orders-2", b"\xfe\x07.log"), "").unwrap();
    fs::rename(node.path("d2/empty-0"), named("d2", b"caf\xe9\x1b]0;x\r-0")).unwrap();
    let report = node.json("check d1 d2");
    assert_eq!(
        brief(&report)[..2],
        ["foreign-folder d1/\u{fffd}\x1b[2J\n$(id)", "file-misnamed d2/orders-2/\u{fffd}\x07.log"]
    );
    assert!(
        report["findings"][0]["remedy"]
            .as_str()
            .unwrap()
            .contains(r#"mv "$(printf 'd1/\377\033\1332J\012\044\050id\051')" "#)
    );
    for command in ["check", "check --format github", "offsets"] {
        let text = node.run(&format!("{command} d1 d2")).stdout;
        assert!(
            !text.contains(|letter: char| letter.is_control() && letter != '\n') && !text.contains("\n$("),
            "{text:?}"
        );
    }
}

#[test]
fn a_copy_that_lost_its_owners_times_and_holes_checks_the_same() {
    let node = cases::named("killed-torn-body").damaged();
    let before = node.json("check d1 d2");
    for path in node.tree().into_keys().filter(|path| node.root.join(path).is_file()) {
        let path = path.to_str().unwrap();
        node.write(path, node.read(path));
        node.open(path).set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert_eq!(node.run_unprivileged("check --format json d1 d2").json(), before);
}
