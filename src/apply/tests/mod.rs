//! `apply` on a disk that forgets whatever was not synced, on one that fails, and on files that change under it.

mod bench;
mod disk;
mod interruption;

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use super::interrupted::Ended;
use super::journal::Journal;
use super::session::Session;
use super::step::Action;
use super::writer::Operation;
use crate::format::names::DO_NOT_START;
use crate::store::Store;
use crate::store::content::{Content, Piece};
use crate::store::edit::{Edit, Stage};
use bench::{Bench, FIRST, SECOND, no_mishap};

#[test]
fn what_could_not_be_read_is_never_cut() {
    let bench = Bench::to_repair();
    let log = bench.path(FIRST);
    let failing = Content::stored(&log, 0..16_017).spliced([(4096..4608, Content::from_iter([Piece::Failing(512)]))]);
    let plan = bench.plan(&Store::with_file(&log, failing));
    assert_eq!(plan.changes_in(&bench.path("orders-0")).map(|change| change.path).collect::<Vec<_>>(), [&log]);
}

#[test]
fn the_disk_becomes_what_the_overlay_showed() {
    let bench = Bench::with_every_edit();
    let files = |store: &Store| {
        let (mut files, mut pending) = (Vec::new(), vec![bench.dir()]);
        while let Some(path) = pending.pop() {
            pending.extend(store.list(&path).into_iter().flatten().map(|entry| path.join(entry.name)));
            files.push((store.kind(&path).unwrap(), store.read(&path).ok(), path));
        }
        files
    };
    let planned = Store::default().with_overlay(bench.plan(&Store::default()));
    let (shown, epochs) = (files(&planned), bench.path("orders-0/leader-epoch-checkpoint"));
    assert!(shown != files(&Store::default()));
    assert_eq!(planned.open(&epochs).unwrap().access().unwrap().mode, 0o600);
    bench.apply(&no_mishap).unwrap();
    assert!(shown == files(&Store::default()));
    assert_eq!(Store::default().access(&epochs).unwrap().mode, 0o600);
}

#[test]
fn renamed_segments_are_not_journalled_and_edits_of_one_file_merge() {
    let bench = Bench::new(|store, dir| {
        let (mut store, [first, second]) = (store.clone(), [FIRST, SECOND].map(|name| dir.join(name)));
        let mut edits = Edit::renames(&[(first.clone(), second.clone()), (second, first)]);
        let path = dir.join("replication-offset-checkpoint");
        edits.push(Edit::Remove(path.clone()));
        edits.extend([b"one", b"two"].map(|text| Edit::Write { path: path.clone(), content: text.to_vec().into() }));
        store.plan_all(edits.into_iter().map(|edit| (Stage::Logs, edit)).collect()).unwrap();
        (store.planned().clone(), Vec::new())
    });
    let first = fs::read(bench.path(FIRST)).unwrap();
    bench.apply(&no_mishap).unwrap();
    assert!(fs::read(bench.path(SECOND)).unwrap() == first);
    assert!(bench.journal().metadata().unwrap().len() < 4096);
    let steps = Journal::open(&bench.journal()).unwrap().steps;
    assert_eq!(steps.iter().filter(|step| matches!(step.action, Action::Write(_))).count(), 1);
}

#[test]
fn a_file_or_a_source_that_changes_after_the_plan_stops_the_run() {
    let source = "orders-1/00000000000000000000.log";
    for changed in [FIRST, source] {
        let bench = Bench::to_repair();
        let session = bench.session(&no_mishap);
        let mut store = Store::default().with_locks(session.locks());
        let copied = Content::stored(&bench.path(source), 5000..6000);
        let content = store.content(&bench.path(FIRST)).unwrap().spliced([(0..1000, copied)]);
        store.plan(Stage::Logs, Edit::Write { path: bench.path(FIRST), content }).unwrap();
        bench.edit(changed, |log| log[5500] ^= 1);
        let before = bench.data();
        let error =
            session.make_edits(store.planned(), Default::default(), Some(&bench.journal())).unwrap_err().to_string();
        assert!(error.contains(&format!("{changed}: it has changed since the plan")), "{error}");
        assert!(bench.data() == before && fs::read_dir(bench.root()).unwrap().count() == 1);
    }
}

#[test]
fn a_recovery_syncs_what_a_killed_broker_left_before_the_recovery_point_advances() {
    let bench = Bench::to_recover();
    let (checkpoint, untouched) = (bench.path("recovery-point-offset-checkpoint"), bench.path("payments-0"));
    let (old, synced_first) = (fs::read(&checkpoint).unwrap(), Mutex::new(Vec::new()));
    let hook = |operation: Operation| {
        if let Operation::Sync(path) = operation
            && fs::read(&checkpoint).unwrap() == old
        {
            synced_first.lock().unwrap().push(path.to_owned());
        }
        Ok(())
    };
    bench.apply(&hook).unwrap();
    let names = Store::default().list(&untouched).unwrap().into_iter().map(|entry| untouched.join(entry.name));
    let active = names.rev().find(|path| path.extension().is_some_and(|extension| extension == "log")).unwrap();
    let synced_first = synced_first.into_inner().unwrap();
    assert!(
        fs::read(&checkpoint).unwrap() != old && synced_first.contains(&active) && synced_first.contains(&untouched)
    );
}

/// The broker has run since, so the run is abandoned wherever it stopped. No segment may be left hidden.
#[test]
fn an_abandoned_run_leaves_none_of_its_own_names() {
    let bench = Bench::with_every_edit();
    let (start, segments) = (disk::Disk::of(bench.root()).tree(), |bench: &Bench| {
        bench.data().keys().filter(|path| path.extension().is_some_and(|extension| extension == "log")).count()
    });
    let (count, mut abandoned) = (segments(&bench), 0);
    for at in (0..160).step_by(3) {
        disk::lay_out(bench.root(), &start);
        let operations = Mutex::new(0..at);
        let _ = bench.apply(&|_| operations.lock().unwrap().next().map(drop).ok_or_else(|| io::Error::other("killed")));
        bench.edit("recovery-point-offset-checkpoint", |file| file.push(b'\n'));
        let ended = bench.session(&no_mishap).end_interrupted_runs(None, false).unwrap();
        abandoned += usize::from(matches!(&ended[..], [Ended::Abandoned { stranded, .. }] if stranded.is_empty()));
        let is_ours = |path: &&Path| path.to_string_lossy().contains("kafsck");
        assert_eq!(bench.data().keys().map(|path| path.as_path()).find(is_ours), None, "at {at}");
        assert_eq!(segments(&bench), count, "at {at}");
    }
    assert!(abandoned > 10);
}

/// Stops the repair of the cluster once the first node's log has changed.
fn interrupted_cluster() -> Bench {
    let bench = Bench::cluster_to_repair();
    let (log, damaged) = (bench.path("n1/d1").join(FIRST), fs::read(bench.path("n1/d1").join(FIRST)).unwrap());
    let stop = |_: Operation| if fs::read(&log).unwrap() == damaged { Ok(()) } else { Err(io::Error::other("killed")) };
    bench.apply(&stop).unwrap_err();
    bench
}

#[test]
fn an_interrupted_cluster_is_finished_only_with_all_of_its_nodes() {
    let bench = interrupted_cluster();
    assert!(bench.log_dirs().iter().all(|dir| dir.join(DO_NOT_START).is_dir()));
    let (before, changed_nodes) = (bench.data(), &bench.log_dirs()[..4]);
    let mut session = Session::lock(changed_nodes.iter().map(|dir| dir.as_path()), [], false).unwrap();
    let error = session.end_interrupted_runs(None, false).unwrap_err().to_string();
    assert!(error.contains("n3/d1") && error.contains("Give all of its directories"), "{error}");
    assert!(bench.data() == before);
}

#[test]
fn a_controller_that_ran_halfway_makes_the_next_run_plan_anew() {
    let bench = interrupted_cluster();
    // It has rolled its metadata log.
    fs::write(bench.path("n3/meta/__cluster_metadata-0/00000000000000000698.log"), []).unwrap();
    let ended = bench.session(&no_mishap).end_interrupted_runs(None, false).unwrap();
    assert!(matches!(&ended[..], [Ended::Abandoned { changed: Some(path), .. }] if path.starts_with(bench.path("n3"))));
    bench.apply(&no_mishap).unwrap();
    for file in [FIRST, "orders-0/00000000000000000256.log"] {
        let [first, second, third] =
            ["n1", "n2", "n3"].map(|node| fs::read(bench.path(node).join("d1").join(file)).unwrap());
        assert!(first == third && second == third, "{file}");
    }
    assert!(bench.log_dirs().iter().all(|dir| !dir.join(DO_NOT_START).exists()));
}
