//! What `check` says of the host: free space, read-only mounts, and the broker's user.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{XattrFlags, setxattr};
use serde_json::Value;

use crate::cases::ARCHIVE;
use crate::hosts::{tool, with_own_mounts};
use crate::support::{Scratch, brief};

const SEGMENT: &str = "d2/orders-2/00000000000000000353.log";

fn with_code<'a>(report: &'a Value, code: &str) -> Vec<&'a Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code).collect()
}

fn text<'a>(finding: &'a Value, field: &str) -> &'a str {
    finding[field].as_str().unwrap()
}

/// Copies the node to a small disk, on which `fill KIB` leaves so much free. Returns what `script` prints.
fn on_a_small_disk(node: &Scratch, script: &str) -> Option<String> {
    let start =
        "mkdir -p ../disk; mount -t tmpfs -o size=32m tmpfs ../disk; cp -r --sparse=always d? ../disk; cd ../disk
        fill() { cat /dev/zero >> filler 2>/dev/null || truncate -s -$1K filler; }";
    with_own_mounts(node, &format!("{start}; {script}"))
}

fn gate_on_a_small_disk(node: &Scratch, squeeze: &str) -> Option<(Value, bool)> {
    let said = on_a_small_disk(node, &format!("{squeeze}; $K check --gate --format json d1 d2 && echo -n open || :"))?;
    Some((serde_json::from_str(said.trim_end_matches("open")).unwrap(), said.ends_with("open")))
}

/// With no byte free, a 4.4.0 broker exited after a crash, and started after a clean shutdown.
#[test]
fn a_disk_with_less_than_the_start_writes_blocks_the_gate() {
    let no_inodes = "mount -o remount,nr_inodes=$(df --output=iused . | tail -1 | tr -d ' ') .";
    let read_only = "fill 0; mount -o remount,bind,ro .";
    for (state, squeeze, outcome, words) in [
        ("killed", "fill 0", "fails", "has 0 B free"),
        ("killed", read_only, "fails", "has 0 B free"),
        ("killed", no_inodes, "fails", "has 0 inodes free"),
        ("killed", "fill 8", "unknown", "has 8.00 KiB free"),
        ("clean", "fill 0", "unknown", "has 0 B free"),
    ] {
        let Some((report, is_open)) = gate_on_a_small_disk(&Scratch::of(ARCHIVE, state), squeeze) else { return };
        let [finding] = with_code(&report, "disk-full")[..] else { panic!("{squeeze}: {report}") };
        assert!(!is_open && text(finding, "message").contains(words), "{finding}");
        assert_eq!(report["forecast"]["outcome"], outcome, "{state} {squeeze}");
    }
    let (report, is_open) = gate_on_a_small_disk(&Scratch::of(ARCHIVE, "killed"), "fill 512").unwrap();
    assert!(is_open && with_code(&report, "disk-full").is_empty());
}

#[test]
fn the_advice_for_a_full_disk_frees_what_it_says_and_loses_nothing() {
    let node = Scratch::of(ARCHIVE, "killed");
    let (deleted, id) = ("d2/orders-2/00000000000000000001.log.deleted", "0123456789abcdef0123456789abcdef");
    node.write(deleted, [1; 200 << 10]);
    for directory in [format!("d2/gone-0.{id}-delete"), format!("d2/moved-0.{id}-stray")] {
        std::fs::create_dir(node.path(&directory)).unwrap();
        node.write(&format!("{directory}/leader-epoch-checkpoint"), "0\n0\n");
    }
    // Without it, the broker would take the swap for complete.
    node.write("d1/orders-0/00000000000000000000.log.cleaned", "1");
    node.write("d1/orders-0/00000000000000000000.log.swap", "1");
    let dense = "f=$(ls d2/orders-2/*.timeindex | tail -1); cp --sparse=never $f copy; mv copy $f; fill 0";
    let Some((report, _)) = gate_on_a_small_disk(&node, dense) else { return };
    let finding = with_code(&report, "disk-full")[0];
    let related: Vec<_> = finding["related"].as_array().unwrap().iter().map(|path| path.as_str().unwrap()).collect();
    assert!(related[0] == deleted && related.iter().any(|path| path.ends_with("-delete")), "{finding}");
    assert!(!related.iter().any(|path| path.ends_with(".cleaned") || path.ends_with("-stray")), "{finding}");
    for words in ["deleted (200.00 KiB)", "-stray directories take 4.00 KiB", "sparse again frees"] {
        assert!(text(finding, "message").contains(words), "{finding}");
    }

    let commands: Vec<_> = text(finding, "remedy").split('`').skip(1).step_by(2).collect();
    assert_eq!(commands.len(), 2, "{finding}");
    let (after, _) = gate_on_a_small_disk(&node, &format!("{dense}; {}", commands.join("; "))).unwrap();
    assert!(with_code(&after, "disk-full").is_empty());
    assert_eq!(after["forecast"]["partitions"], node.json("check d1 d2")["forecast"]["partitions"]);
}

#[test]
fn a_read_only_mount_is_a_note() {
    let node = Scratch::of(ARCHIVE, "clean");
    let Some((report, is_open)) = gate_on_a_small_disk(&node, "mount -o remount,bind,ro .") else { return };
    assert!(is_open && brief(&report).is_empty() && report["forecast"]["outcome"] == "starts");
    assert!(text(with_code(&report, "not-checked")[0], "message").contains("read-only mount"));
}

#[test]
fn an_unwritable_file_is_an_error_only_where_the_disk_is_the_brokers() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("s.properties", "log.dirs=d1,d2");
    // The broker only reads this one.
    node.set_mode("d1/orders-0/partition.metadata", 0o444);
    node.set_mode(SEGMENT, 0o444);
    for (words, severity, outcome, assumed) in [
        ("d1 d2", "note", "starts", "who owns the log directory"),
        ("--config s.properties", "error", "unknown", "who owns the log directory"),
        ("--gate d1 d2", "error", "starts", "who runs the gate"),
    ] {
        let ran = node.run_unprivileged(&format!("check --format json {words}"));
        let report = ran.exits(i32::from(severity == "error")).json();
        let [finding] = with_code(&report, "file-not-writable")[..] else { panic!("{report}") };
        assert_eq!([&finding["path"], &finding["severity"]], [SEGMENT, severity]);
        assert!(report["forecast"]["outcome"] == outcome && text(finding, "message").contains(assumed), "{finding}");
    }
}

/// The files are those of user 1001 and group 5.
fn of_another_user(mode: &str) -> Option<Scratch> {
    if !rustix::process::geteuid().is_root() {
        eprintln!("skipped: this needs root");
        return None;
    }
    let node = Scratch::of(ARCHIVE, "clean");
    node.run_unprivileged("--version").exits(0);
    tool(&node, &["chown", "-R", "1001:5", "."]);
    tool(&node, &["chmod", "-R", mode, ".."]);
    Some(node)
}

#[test]
fn a_broker_that_now_runs_as_another_user_is_told_so() {
    let Some(node) = of_another_user("go+rX,go-w") else { return };
    let as_1000 = |words: &str| {
        let mut command = Command::new(node.outside("kafsck"));
        let output = command.args(words.split(' ')).current_dir(&node.root).uid(1000).gid(1000).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, said) = as_1000("check d1 d2");
    assert!(status == 0 && said.contains("note[file-not-writable] d1\n  User 1000, who runs kafsck"), "{said}");
    let (status, said) = as_1000("check --gate d1 d2");
    assert!(status == 1 && said.starts_with("THIS BROKER WILL NOT START"), "{said}");
    assert_eq!(as_1000("check --gate --broker-user 1001 d1 d2").0, 0);
    node.run("check --broker-user root d1 d2").exits(0);
    assert!(node.run("check --broker-user no-such-user d1 d2").exits(2).stderr.contains("knows no such user"));

    let (_, said) = as_1000("check --gate d1 d2");
    assert!(said.contains("Fix: As root, `chown -R 1000 d1/`"), "{said}");
    tool(&node, &["chown", "1000", "d1", "d2"]);
    let before = node.tree();
    node.run("repair --apply --journal ../journal --broker-user 1000:1000 d1 d2").exits(0);
    assert_eq!(as_1000("check --gate d1 d2").0, 0);
    node.run("undo ../journal").exits(0);
    assert!(node.tree() == before);
}

#[test]
fn a_group_or_an_acl_may_give_the_right_to_write() {
    let Some(node) = of_another_user("g+rwX,o+rX,o-w") else { return };
    let severities = |user: &str| {
        let report = node.json(&format!("check --broker-user {user} d1 d2"));
        with_code(&report, "file-not-writable").iter().map(|it| text(it, "severity").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(severities("1000:1000,5"), [""; 0]);
    assert_eq!(severities("1000:1000"), ["error", "error"]);
    assert_eq!(severities("1000"), ["warning", "warning"]);

    chown(node.path(SEGMENT), Some(0), Some(0)).unwrap();
    assert_eq!(severities("1000:1000,5"), ["error"]);
    let entries = [(1u16, 6u16, u32::MAX), (2, 6, 1000), (4, 4, u32::MAX), (16, 6, u32::MAX), (32, 4, u32::MAX)];
    let entries =
        entries.map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    let acl = [&2u32.to_le_bytes()[..], &entries.concat()].concat();
    setxattr(node.path(SEGMENT), "system.posix_acl_access", &acl, XattrFlags::empty()).unwrap();
    assert_eq!(severities("1000:1000,5"), [""; 0]);
}
