//! Every mishap at every operation of `recover`, `repair`, `rescue` and `undo`, followed by a second run in place or from
//! another path. Each must end in the finished state or the original bytes.

use std::fs;
use std::hash::{BuildHasher, Hash};
use std::io;
use std::sync::Mutex;

use rustc_hash::FxBuildHasher;
use rustix::io::Errno;

use super::bench::{Bench, no_mishap};
use super::disk::{Disk, Tree, lay_out};
use crate::apply::writer::{Hook, Operation};
use crate::error::Result;
use crate::format::names::{DO_NOT_START, UNFINISHED_REPAIR};

/// The usual test runs one case in this many.
const SAMPLE: u64 = 64;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    /// One write or sync fails.
    Fails(Errno),
    /// All that was written stays, but is not synced.
    Kill,
    /// What was not synced is all lost (0), all kept (1), torn (2), or any of these at random.
    PowerCut(u64),
}

const MISHAPS: [Mishap; 8] = [
    Mishap::Fails(Errno::NOSPC),
    Mishap::Fails(Errno::IO),
    Mishap::Kill,
    Mishap::PowerCut(0),
    Mishap::PowerCut(1),
    Mishap::PowerCut(2),
    Mishap::PowerCut(3),
    Mishap::PowerCut(4),
];

type Job = fn(&Bench, Hook) -> Result<()>;

fn random(seed: impl Hash) -> u64 {
    FxBuildHasher.hash_one(FxBuildHasher.hash_one(seed) >> 7) >> 16
}

/// Runs `job` with a mishap at its operation number `at`. Gives the number of operations, and what is synced.
fn interrupt(bench: &Bench, job: Job, at: usize, mishap: Mishap) -> (usize, Disk) {
    let state = Mutex::new((0, Disk::of(bench.root()), None));
    let hook = |operation: Operation| {
        let (count, synced, left) = &mut *state.lock().unwrap();
        *count += 1;
        match (mishap, operation) {
            (Mishap::Fails(errno), _) if *count - 1 == at => return Err(errno.into()),
            (Mishap::Kill | Mishap::PowerCut(_), _) if *count > at => {
                let (kind, mut inode) = (if let Mishap::PowerCut(kind) = mishap { kind } else { 1 }, 0);
                let mut choose = || {
                    inode += 1;
                    if kind < 3 { kind } else { random((kind, at, inode)) % 3 }
                };
                left.get_or_insert_with(|| synced.after_power_cut(&Disk::of(bench.root()), &mut choose));
                return Err(io::Error::other("the process has ended"));
            }
            (_, Operation::Sync(path)) => drop(synced.sync(path)),
            _ => {}
        }
        Ok(())
    };
    let result = job(bench, &hook);
    let (count, synced, left) = state.into_inner().unwrap();
    assert!(result.is_err() || matches!(mishap, Mishap::Fails(Errno::NOSPC)) || count <= at, "a failure was ignored");
    left.iter().for_each(|tree| lay_out(bench.root(), tree));
    (count, if matches!(mishap, Mishap::PowerCut(_)) { Disk::of(bench.root()) } else { synced })
}

/// Runs `job` to its end, after which a power cut must change nothing.
fn complete(bench: &Bench, job: Job, synced: Disk, case: &str) {
    let synced = Mutex::new(synced);
    let hook = |operation: Operation| {
        if let Operation::Sync(path) = operation {
            synced.lock().unwrap().sync(path);
        }
        Ok(())
    };
    job(bench, &hook).unwrap_or_else(|error| panic!("{case}: {error}"));
    let (synced, written) = (synced.into_inner().unwrap().tree(), Disk::of(bench.root()).tree());
    let is_kafkas =
        |path: &&std::path::PathBuf| path.starts_with(bench.name) && !path.to_string_lossy().contains("kafsck");
    let unsynced =
        synced.keys().chain(written.keys()).filter(is_kafkas).find(|path| synced.get(*path) != written.get(*path));
    assert_eq!(unsynced, None, "{case}: it is not synced");
}

/// Interrupts `job` in one case of every `one_in`, and has `verify` end it.
fn each_case(bench: &mut Bench, job: Job, one_in: u64, verify: impl Fn(&Bench, Disk, u64, &str) + Sync) {
    let start = Disk::of(bench.root()).tree();
    // One thread, so that the operations come in one order.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let (operations, _) = interrupt(bench, job, usize::MAX, Mishap::Kill);
        assert!(operations > 30, "only {operations} operations");
        // Each case is tried in place and moved, with each of two ways to end it.
        let cases = (0..operations).flat_map(|at| (0..MISHAPS.len() * 4).map(move |variant| (at, variant)));
        for (at, variant) in cases.filter(|case| random(case).is_multiple_of(one_in)) {
            let (mishap, is_moved, way) = (MISHAPS[variant / 4], variant & 1 != 0, variant as u64 >> 1 & 1);
            bench.name = "data";
            lay_out(bench.root(), &start);
            let (_, mut synced) = interrupt(bench, job, at, mishap);
            if is_moved {
                fs::rename(bench.dir(), bench.root().join("moved")).unwrap();
                bench.name = "moved";
                synced = Disk::of(bench.root());
            }
            verify(bench, synced, way, &format!("{mishap:?} at operation {at}, moved: {is_moved}, way {way}"));
        }
    });
    bench.name = "data";
    lay_out(bench.root(), &start);
}

#[track_caller]
fn assert_same(found: &Tree, wanted: &Tree, case: &str) {
    let differing = found.keys().chain(wanted.keys()).find(|path| found.get(*path) != wanted.get(*path));
    assert_eq!(differing, None, "{case}");
}

fn matrix(new: fn() -> Bench, one_in: u64) {
    for keeps_journal_outside in [true, false] {
        let mut bench = new();
        bench.keeps_journal_outside = keeps_journal_outside;
        let (start, before) = (Disk::of(bench.root()).tree(), bench.data());
        complete(&bench, Bench::apply, Disk::of(bench.root()), "no mishap");
        let after = bench.data_without_clock();
        assert!(bench.plan(&Default::default()).is_empty() && bench.data() != before);

        each_case(&mut bench, Bench::undo, one_in, |bench, synced, way, case| {
            if way == 0 {
                complete(bench, Bench::undo, synced, case);
                assert_same(&bench.data(), &before, case);
            } else {
                // The journal's name is taken if the undo was as good as done, which is said.
                let is_taken =
                    |error: &crate::Error| error.to_string().contains("this file exists") && bench.data() == before;
                match bench.apply(&no_mishap) {
                    Err(error) => assert!(is_taken(&error), "{case}: {error}"),
                    Ok(()) => assert_same(&bench.data_without_clock(), &after, case),
                }
            }
        });

        lay_out(bench.root(), &start);
        each_case(&mut bench, Bench::apply, one_in, |bench, synced, way, case| {
            let is_noticed = bench.log_dirs().iter().any(|dir| dir.join(UNFINISHED_REPAIR).exists());
            let segments = |mut tree: Tree| {
                tree.retain(|path, _| path.extension().is_some_and(|extension| extension == "log"));
                tree.into_iter().map(|(path, inode)| (path, inode.bytes)).collect::<Vec<_>>()
            };
            let is_untouched_or_done =
                [&before, &after].iter().any(|end| segments(bench.data()) == segments((*end).clone()));
            let is_blocked = bench.log_dirs().iter().all(|dir| dir.join(DO_NOT_START).is_dir());
            assert!(is_untouched_or_done || is_blocked, "{case}: a broker could start");
            assert!(
                is_noticed || bench.data() == before || bench.data_without_clock() == after,
                "{case}: a check would not know"
            );
            if way == 0 {
                complete(bench, Bench::undo, synced, case);
                assert_same(&bench.data(), &before, case);
            } else {
                complete(bench, Bench::apply, synced, case);
                assert_same(&bench.data_without_clock(), &after, case);
            }
        });
    }
}

#[test]
fn a_repair_survives_a_sample_of_interruptions() {
    matrix(Bench::to_repair, SAMPLE);
}

#[test]
fn a_repair_of_a_cluster_survives_a_sample_of_interruptions() {
    matrix(Bench::cluster_to_repair, 8 * SAMPLE);
}

#[test]
fn a_rescue_survives_a_sample_of_interruptions() {
    matrix(Bench::cluster_to_rescue, 16 * SAMPLE);
}

#[test]
fn a_recovery_survives_a_sample_of_interruptions() {
    matrix(Bench::to_recover, SAMPLE);
}

#[test]
fn every_kind_of_edit_survives_a_sample_of_interruptions() {
    matrix(Bench::with_every_edit, SAMPLE);
}

#[test]
#[ignore = "takes minutes"]
fn every_interruption_is_survived() {
    let benches = [
        Bench::with_every_edit,
        Bench::to_repair,
        Bench::to_recover,
        Bench::cluster_to_repair,
        Bench::cluster_to_rescue,
    ];
    benches.into_iter().for_each(|new| matrix(new, 1));
}
