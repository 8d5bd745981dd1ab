//! The journal: what `undo` refuses, and that stored journals keep opening.

use std::fs;

use crate::cases::{self, ARCHIVE};
use crate::support::{Scratch, fixture_path};

const ROLLED: &str = "d2/orders-2/00000000000000000353.log";

fn salvaged() -> (Scratch, String) {
    let node = cases::named("rolled-zero-hole").damaged();
    let journal = node.outside("journal");
    node.run(&format!("repair --apply --allow-data-loss --journal {journal} d1 d2")).exits(0);
    (node, journal)
}

#[track_caller]
fn assert_refused(node: &Scratch, journal: &str, reason: &str) {
    let before = node.tree();
    let said = node.run(&format!("undo {journal}")).exits(2).stderr;
    assert!(said.contains(reason), "{said}");
    assert!(node.tree() == before);
}

#[test]
fn a_file_that_has_changed_since_stops_all_of_the_undo() {
    let (node, journal) = salvaged();
    node.edit(ROLLED, |log| log[100] ^= 1);
    assert_refused(&node, &journal, "00000000000000000353.log: it has changed since");
}

#[test]
fn runs_are_undone_newest_first() {
    let node = cases::named("killed-flip-after-recovery-point").damaged();
    let before = node.tree();
    node.write("d1/kafsck-4.journal", "an old one, after which the numbers go on");
    node.run("repair --apply d1 d2").exits(0);
    node.run("recover --apply d1 d2").exits(0);
    assert_refused(&node, "d1/kafsck-5.journal", "First: kafsck undo d1/kafsck-6.journal");
    node.run("undo d1/kafsck-6.journal d1,d2").exits(0);
    node.run("undo d1/kafsck-5.journal").exits(0);
    node.list("d1", ".journal").iter().for_each(|path| node.remove(path));
    assert!(node.tree() == before);
}

#[test]
fn a_clean_shutdown_file_is_not_restored_under_a_later_run() {
    let node = cases::named("rolled-zero-hole").damaged();
    node.run("repair --apply --allow-data-loss d1 d2").exits(0);
    node.remove(&node.list("d2/payments-0", ".index")[0]);
    node.run("repair --apply d1 d2").exits(0);
    assert_refused(&node, "d1/kafsck-1.journal", "First: kafsck undo d1/kafsck-2.journal");
}

#[test]
fn a_damaged_journal_is_refused() {
    let (node, journal) = salvaged();
    let whole = fs::read(&journal).unwrap();
    for at in (0..48).chain([100, whole.len() / 2, whole.len() - 2]) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        fs::write(&journal, damaged).unwrap();
        assert_refused(&node, &journal, "journal");
    }
    fs::write(&journal, &whole[..whole.len() - 1]).unwrap();
    assert_refused(&node, &journal, "the journal is damaged");
}

#[test]
fn a_journal_that_names_a_path_outside_its_directories_is_refused() {
    let (node, journal) = salvaged();
    let whole = fs::read(&journal).unwrap();
    let manifest_at = u64::from_be_bytes(whole[24..32].try_into().unwrap()) as usize;
    let changes = [
        ("\"orders-2/", "\"../"),
        ("\"orders-2/", "\"/tmp/"),
        ("\".kafka_cleanshutdown", "\"../.kafka_cleanshutdown"),
        (".kafka_cleanshutdown", ".profile"),
    ];
    for (from, to) in changes {
        let manifest = str::from_utf8(&whole[manifest_at..]).unwrap().replace(from, to);
        let mut forged = [&whole[..manifest_at], manifest.as_bytes()].concat();
        forged[32..40].copy_from_slice(&(manifest.len() as u64).to_be_bytes());
        forged[44..48].copy_from_slice(&crc_fast::crc32_iscsi(manifest.as_bytes()).to_be_bytes());
        fs::write(&journal, forged).unwrap();
        assert_refused(&node, &journal, "outside its log directories");
    }
}

#[test]
fn a_journal_is_never_overwritten() {
    let (node, journal) = salvaged();
    node.remove("d2/orders-2/00000000000000000000.index");
    let kept = fs::read(&journal).unwrap();
    assert!(
        node.run(&format!("repair --apply --journal {journal} d1 d2")).exits(2).stderr.contains("this file exists")
    );
    assert!(fs::read(&journal).unwrap() == kept);
}

#[test]
fn a_journal_in_a_copy_does_not_reach_into_the_original() {
    let node = cases::named("rolled-body-flip").damaged();
    let damaged = node.read(ROLLED);
    assert!(node.run("repair --apply d1 d2").exits(0).stdout.contains("kafsck undo d1/kafsck-1.journal"));
    assert!(
        std::process::Command::new("cp")
            .arg("-a")
            .arg(&node.root)
            .arg(node.outside("copy"))
            .status()
            .unwrap()
            .success()
    );
    let copy = node.outside("copy");
    assert_refused(&node, &format!("{copy}/d1/kafsck-1.journal"), "Name the directories");
    node.run(&format!("undo {copy}/d1/kafsck-1.journal {copy}/d1 {copy}/d2")).exits(0);
    assert!(fs::read(format!("{copy}/{ROLLED}")).unwrap() == damaged && node.read(ROLLED) != damaged);
}

/// The stored journal is of `repair --apply` on the case `rolled-zero-tail`.
#[test]
fn a_version_1_journal_opens() {
    let node = Scratch::of(ARCHIVE, "clean");
    let (healthy, journal) = (node.read(ROLLED), node.outside("journal"));
    node.write("d2/.kafka_cleanshutdown", "");
    fs::copy(fixture_path("version-1.journal"), &journal).unwrap();
    let undone = node.run(&format!("undo {journal} d1 d2"));
    // The journal also restores the owner, root, which only root may.
    if !undone.stderr.contains("belongs to user 0") {
        undone.exits(0);
        assert!(node.read(ROLLED) == [&healthy[..], &[0; 4096]].concat());
        assert!(node.read("d2/.kafka_cleanshutdown").starts_with(b"{\"version\":0,\"brokerEpoch\":"));
    }
}

/// The stored journal is of `repair --apply` on a misnamed segment, and on one with 4,096 zeros after its end.
#[test]
fn a_version_2_journal_opens() {
    let node = Scratch::of(ARCHIVE, "clean");
    let (healthy, misnamed) = (node.read(ROLLED), node.read("d1/orders-0/00000000000000000695.log"));
    ["d1", "d2"].iter().for_each(|dir| node.write(&format!("{dir}/.kafka_cleanshutdown"), ""));
    fs::copy(fixture_path("version-2.journal"), node.outside("journal")).unwrap();
    let undone = node.run("undo ../journal d1 d2");
    if !rustix::process::geteuid().is_root() {
        return assert!(undone.stderr.contains("belongs to user 0"));
    }
    undone.exits(0);
    assert!(node.read(ROLLED) == [&healthy[..], &[0; 4096]].concat());
    assert!(node.read("d1/orders-0/00000000000000000699.log") == misnamed);
}

#[test]
fn it_prints_the_verdict_for_the_next_start() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.remove("d1/orders-0/partition.metadata");
    node.run("repair --apply d1 d2").exits(0);
    let said = node.run("undo d1/kafsck-1.journal").exits(0).stdout;
    assert!(said.starts_with("UNDONE: 1 file put back in ") && said.contains("d2. Now: DO NOT START THIS"), "{said}");
}

/// The killed recording is the clean one after a restart and more writes.
#[test]
fn after_the_broker_has_run_only_a_harmless_undo_needs_no_consent() {
    let index = "d1/orders-0/00000000000000000344.index";
    for (path, is_harmless) in [("d1/orders-0/partition.metadata", false), (index, true)] {
        let (node, later) = (Scratch::of(ARCHIVE, "clean"), Scratch::of(ARCHIVE, "killed"));
        node.remove(path);
        node.run("repair --apply d1 d2").exits(0);
        let timeindex = "d1/orders-0/00000000000000000344.timeindex";
        [path, timeindex, "d1/kafsck-1.journal"].iter().for_each(|path| later.write(path, node.read(path)));
        if !is_harmless {
            assert_refused(&later, "d1/kafsck-1.journal d1 d2", "The undo would make the next start discard");
        }
        let consent = if is_harmless { "" } else { " --allow-data-loss" };
        later.run(&format!("undo d1/kafsck-1.journal d1 d2{consent}")).exits(0);
        assert!(!later.path(path).exists());
    }
}

#[test]
fn a_version_1_journal_that_was_copied_after_the_broker_ran_goes_through_the_gate() {
    let (node, day) = (Scratch::of(ARCHIVE, "clean"), std::time::Duration::from_secs(86_400));
    let stopped = node.path("d2/.kafka_cleanshutdown").metadata().unwrap().modified().unwrap();
    node.write("d2/.kafka_cleanshutdown", "");
    fs::copy(fixture_path("version-1.journal"), node.path("journal")).unwrap();
    for (path, days) in [("d2/.kafka_cleanshutdown", 1), ("d2/replication-offset-checkpoint", 2), ("journal", 3)] {
        node.open(path).set_modified(stopped + day * days).unwrap();
    }
    assert_refused(&node, "journal d1 d2", "replication-offset-checkpoint: it has changed since the run");
}

#[test]
fn a_journal_that_cannot_be_written_gets_advice() {
    let (node, journal) = (cases::named("rolled-body-flip").damaged(), "journal");
    node.run_unprivileged("repair --apply --journal journal d1 d2").exits(0);
    node.set_mode(journal, 0o400);
    let said = node.run_unprivileged(&format!("undo {journal}")).exits(2).stderr;
    assert!(said.contains("Nothing was changed") && said.contains("give a copy"), "{said}");
}
