//! The ways out after a run was interrupted. `src/apply/tests/` interrupts at every step.

use std::fs;

use crate::cases::{self, ARCHIVE};
use crate::support::{Scratch, brief, fixture_path};

const SEGMENT: &str = "d2/orders-2/00000000000000000353.log";
const MARK: &str = "d2/kafsck-unfinished";

/// A repair that stopped just before it corrected the segment.
fn interrupted(journal: &str) -> Scratch {
    let node = cases::named("rolled-body-flip").damaged();
    node.run(&format!("repair --apply --journal {journal} d1 d2")).exits(0);
    node.run(&format!("undo {journal}")).exits(0);
    node.write("d2/.kafka_cleanshutdown", "");
    set_unfinished(&node, journal, MARK);
    node
}

pub fn set_unfinished(node: &Scratch, journal: &str, mark: &str) {
    node.overwrite(journal, 20, b"todo");
    let id = u32::from_be_bytes(node.read(journal)[44..48].try_into().unwrap());
    let place = if journal.starts_with("d1/") { "in" } else { "out" };
    node.write(mark, format!("{id:08x} {place} {}", node.path(journal).canonicalize().unwrap().display()));
}

#[track_caller]
fn assert_repaired(node: &Scratch, prefix: &str) {
    assert!(node.read(&format!("{prefix}{SEGMENT}")) == Scratch::of(ARCHIVE, "clean").read(SEGMENT));
    assert_eq!(brief(&node.json(&format!("check {prefix}d1 {prefix}d2"))), [""; 0]);
}

fn copy(node: &Scratch, to: &str) {
    fs::create_dir(node.path(to)).unwrap();
    assert!(
        std::process::Command::new("cp")
            .args(["-a", "d1", "d2", to])
            .current_dir(&node.root)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_copy_is_finished_without_reaching_into_the_original() {
    for journal in ["d1/kafsck-1.journal", "journal"] {
        let node = interrupted(journal);
        copy(&node, "copy");
        let damaged = node.read(SEGMENT);
        assert!(node.run("repair --apply copy/d2 copy/d1").exits(0).stdout.starts_with("FINISHED"));
        assert_repaired(&node, "copy/");
        assert!(node.read(SEGMENT) == damaged && node.path(MARK).exists());
        // A journal outside is shared, and now says that the run is done.
        assert!(node.run("repair --apply d1 d2").exits(0).stdout.starts_with("FINISHED"));
        assert_repaired(&node, "");
    }
}

#[test]
fn directories_are_recognised_under_other_names() {
    let node = interrupted("d1/kafsck-1.journal");
    [("d1", "b"), ("d2", "a")].iter().for_each(|(from, to)| fs::rename(node.path(from), node.path(to)).unwrap());
    let said = node.run("repair --apply a b").exits(0).stdout;
    node.run(said.split_once("To take it back: kafsck ").unwrap().1.trim_end()).exits(0);
    assert_eq!(node.run("check a b").status, 1);
}

#[test]
fn after_the_broker_has_run_the_same_command_abandons_the_run_and_starts_afresh() {
    let node = interrupted("journal");
    node.remove("d2/.kafka_cleanshutdown");
    assert!(node.run("undo journal").exits(2).stderr.contains("`kafsck repair --apply "));
    let ran = node.run("repair --apply --journal journal d1 d2").exits(0);
    assert!(ran.stderr.contains("was abandoned") && ran.stdout.contains("kafsck undo journal.2"), "{}", ran.stdout);
    assert_repaired(&node, "");
}

#[test]
fn the_verdict_names_an_abandoned_run_when_nothing_else_is_planned() {
    let node = interrupted("journal");
    node.remove("journal");
    let said = node.run("repair --apply --abandon --only cleaner-entry-repeated d1 d2").stdout;
    assert!(said.starts_with("ABANDONED the interrupted run.") && !said.contains("Nothing was changed"), "{said}");
}

#[test]
fn a_lost_journal_is_given_or_the_run_is_abandoned() {
    let node = interrupted("journal");
    fs::rename(node.path("journal"), node.path("elsewhere")).unwrap();
    copy(&node, "copy");
    let said = node.run("repair --apply d1 d2").exits(2).stderr;
    assert!(said.contains("--journal") && said.contains("--abandon"), "{said}");
    node.run("repair --apply --abandon d1 d2").exits(0);
    assert_repaired(&node, "");
    assert!(node.run("repair --apply --journal elsewhere copy").exits(0).stdout.starts_with("FINISHED"));
}

/// The stored journal is of `repair --apply` on the case `rolled-zero-tail`.
#[test]
fn an_interrupted_version_1_run_is_finished() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.edit(SEGMENT, |log| log.extend([0; 4096]));
    node.write("d2/.kafka_cleanshutdown.kafsck.tmp", "");
    fs::copy(fixture_path("version-1.journal"), node.path("journal")).unwrap();
    node.overwrite("journal", 20, b"todo");
    node.write(MARK, node.path("journal").to_str().unwrap());
    let ran = node.run("repair --apply d1 d2");
    if !rustix::process::geteuid().is_root() {
        return assert!(ran.stderr.contains("belongs to user 0"));
    }
    assert!(ran.exits(0).stdout.starts_with("FINISHED"));
    assert_repaired(&node, "");
    assert!(node.list("d2", ".tmp").is_empty() && node.read("journal")[16..24] == *b"\0\0\0\x01done");
}

#[test]
fn the_first_command_that_check_names_ends_the_run() {
    let mishaps: [fn(&Scratch); 4] = [
        |_| {},
        |node| node.remove("d1/kafsck-1.journal"),
        |node| node.write(MARK, ""),
        |node| node.remove("d2/.kafka_cleanshutdown"),
    ];
    for mishap in mishaps {
        let node = interrupted("d1/kafsck-1.journal");
        mishap(&node);
        copy(&node, "moved");
        node.remove("d1");
        let report = node.json("check moved");
        let finding = report["findings"].as_array().unwrap().iter().find(|it| it["code"] == "repair-unfinished");
        let commands: Vec<_> = finding.unwrap()["remedy"].as_str().unwrap().split('`').skip(1).step_by(2).collect();
        assert!(commands[1..].iter().all(|undo| *undo == "kafsck undo moved/d1/kafsck-1.journal moved/d1 moved/d2"));
        node.run(commands[0].strip_prefix("kafsck ").unwrap()).exits(0);
        assert_repaired(&node, "moved/");
    }
}

#[test]
fn the_run_that_finishes_a_lossy_one_states_the_loss() {
    let node = cases::named("rolled-zero-hole").damaged();
    node.run("repair --apply --allow-data-loss --journal journal d1 d2").exits(0);
    set_unfinished(&node, "journal", MARK);
    fs::create_dir(node.path("d2/kafsck-unfinished-do-not-start")).unwrap();
    let report = node.json("check d1 d2");
    assert!(report["forecast"]["outcome"] == "fails" && brief(&report) == [format!("repair-unfinished {MARK}")]);
    let verdict = node.json("repair --apply d1 d2")["verdict"].as_str().unwrap().to_owned();
    assert!(
        verdict.starts_with("FINISHED") && verdict.contains("Lost: offsets ") && verdict.contains("Now: OK"),
        "{verdict}"
    );
}

#[test]
fn another_runs_journal_of_the_same_name_is_not_taken() {
    let node = interrupted("kafsck-1.journal");
    fs::copy(fixture_path("version-2.journal"), node.path("d1/kafsck-1.journal")).unwrap();
    node.remove("kafsck-1.journal");
    assert!(!node.run("check d1 d2").stdout.contains("kafsck undo"));
    assert!(node.run("undo d1/kafsck-1.journal d1 d2").exits(2).stderr.contains("another run was interrupted"));
    assert!(node.run("repair --apply d1 d2").exits(2).stderr.contains("not found"));
    node.write(MARK, "");
    assert!(node.run("repair --apply d1 d2").exits(2).stderr.contains("not found"));
}

#[test]
fn an_abandoned_journal_says_so() {
    let node = interrupted("d1/kafsck-1.journal");
    node.remove("d2/.kafka_cleanshutdown");
    node.run("repair --apply --journal journal d1 d2").exits(0);
    assert!(node.run("undo d1/kafsck-1.journal").exits(2).stderr.contains("was abandoned"));
}

#[test]
fn a_journal_in_any_directory_of_a_copy_does_not_reach_into_the_original() {
    let node = cases::named("rolled-body-flip").damaged();
    node.run("repair --apply --journal d2/journal d1 d2").exits(0);
    copy(&node, "copy");
    assert!(node.run("undo copy/d2/journal").exits(2).stderr.contains("Name the directories"));
}

#[test]
fn a_run_that_left_no_mark_is_not_taken_up() {
    let node = cases::named("rolled-zero-hole").damaged();
    let before = node.read(SEGMENT);
    node.run("repair --apply --allow-data-loss --journal journal d1 d2").exits(0);
    node.run("undo journal").exits(0);
    node.overwrite("journal", 20, b"todo");
    node.run("repair --apply --journal journal d1 d2").exits(1);
    assert!(node.read(SEGMENT) == before);
}

#[test]
fn directories_of_one_name_and_without_ids_are_told_apart() {
    let node = cases::named("rolled-body-flip").damaged();
    node.edit("d1/recovery-point-offset-checkpoint", |file| file.extend(b"garbage\n"));
    for dir in ["d1", "d2"] {
        node.edit(&format!("{dir}/meta.properties"), |file| {
            *file = String::from_utf8_lossy(file).replace("directory.id", "#").into_bytes()
        });
        fs::rename(node.path(dir), node.path("kafka")).unwrap();
        fs::create_dir(node.path(dir)).unwrap();
        fs::rename(node.path("kafka"), node.path(dir).join("kafka")).unwrap();
    }
    node.run("repair --apply --journal journal d1/kafka,d2/kafka");
    node.overwrite("journal", 20, b"todo");
    for (from, to) in [("d1", "b"), ("d2", "a")] {
        fs::rename(node.path(from), node.path(to)).unwrap();
        node.write(&format!("{to}/kafka/kafsck-unfinished"), "");
    }
    assert!(node.run("repair --apply --journal journal a/kafka,b/kafka").stdout.starts_with("FINISHED"));
}
