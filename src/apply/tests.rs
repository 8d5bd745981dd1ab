//! `apply` on a disk that forgets whatever was not synced, and on one that fails.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use rustix::io::Errno;
use tempfile::TempDir;

use super::Session;
use super::journal::Journal;
use super::pen::{Hook, Operation, Pen};
use crate::check::survey::{Extent, Options};
use crate::error::Result;
use crate::plan::{Plan, recover, repair};
use crate::scan::given::Node;
use crate::state::nodes;
use crate::store::Store;
use crate::store::content::{Content, Piece};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Inode {
    bytes: Vec<u8>,
    mode: u32,
    modified: SystemTime,
}

/// Names and contents are kept apart, since a disk can remember one and forget the other.
#[derive(Default)]
struct Image {
    names: BTreeMap<PathBuf, u64>,
    inodes: HashMap<u64, Inode>,
    /// Keeps inode numbers from being used again.
    _open: Vec<File>,
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Fails(Errno),
    /// The bits say whether the names, and the contents, written since the last sync survive.
    PowerCut(u8),
}

const MISHAPS: [Mishap; 6] = [
    Mishap::Fails(Errno::NOSPC),
    Mishap::Fails(Errno::IO),
    Mishap::PowerCut(0),
    Mishap::PowerCut(1),
    Mishap::PowerCut(2),
    Mishap::PowerCut(3),
];

impl Image {
    fn of(root: &Path) -> Self {
        let (mut image, mut pending) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = pending.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let stat = path.metadata().unwrap();
                if stat.is_dir() {
                    pending.push(path);
                } else if !path.ends_with(".lock") {
                    image.inodes.insert(
                        stat.ino(),
                        Inode {
                            bytes: fs::read(&path).unwrap(),
                            mode: stat.mode(),
                            modified: stat.modified().unwrap(),
                        },
                    );
                    image._open.push(File::open(&path).unwrap());
                    image.names.insert(path.strip_prefix(root).unwrap().to_owned(), stat.ino());
                }
            }
        }
        image
    }

    fn files(&self) -> BTreeMap<PathBuf, Inode> {
        self.names.iter().map(|(path, inode)| (path.clone(), self.inodes[inode].clone())).collect()
    }

    /// What a power cut leaves, when `self` was synced and `latest` was written.
    fn after_cut(&self, latest: &Self, survivors: u8) -> BTreeMap<PathBuf, Inode> {
        let content = |inode: &u64| match (self.inodes.get(inode), latest.inodes.get(inode)) {
            (Some(synced), None) => synced.clone(),
            (_, Some(written)) if survivors & 2 != 0 => written.clone(),
            // The size reached the disk, and only the first half of the data.
            (synced, Some(written)) => {
                let mut bytes = synced.map_or(Vec::new(), |synced| synced.bytes.clone());
                bytes.resize(written.bytes.len(), 0);
                let half = bytes.len() / 2;
                bytes[..half].copy_from_slice(&written.bytes[..half]);
                synced.filter(|_| survivors == 0).cloned().unwrap_or(Inode { bytes, ..written.clone() })
            }
            (None, None) => unreachable!(),
        };
        let names = if survivors & 1 != 0 { &latest.names } else { &self.names };
        names.iter().map(|(path, inode)| (path.clone(), content(inode))).collect()
    }
}

/// Makes `root` hold exactly `files`.
fn lay_out(root: &Path, files: &BTreeMap<PathBuf, Inode>) {
    let present = Image::of(root).files();
    present
        .iter()
        .filter(|(path, inode)| files.get(*path) != Some(inode))
        .for_each(|(path, _)| fs::remove_file(root.join(path)).unwrap());
    for (path, inode) in files.iter().filter(|(path, inode)| present.get(*path) != Some(inode)) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &inode.bytes).unwrap();
        File::open(&path).unwrap().set_modified(inode.modified).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(inode.mode)).unwrap();
    }
}

/// A copy of the damaged fixture in `data`, and room for a journal beside it.
struct Bench {
    root: TempDir,
    plan: fn(&Store, &Node) -> Plan,
}

fn plan_repair(store: &Store, node: &Node) -> Plan {
    let consent = repair::Consent { allow_data_loss: true, ..Default::default() };
    repair::plan(store, node, &Options { for_plan: true, ..Options::default() }, &consent)
}

fn plan_recovery(store: &Store, node: &Node) -> Plan {
    recover::plan(
        store,
        node,
        &Options { for_plan: true, extent: Extent::Recovery(crate::format::Offset::MAX), ..Options::default() },
    )
}

impl Bench {
    fn new(plan: fn(&Store, &Node) -> Plan) -> Self {
        let root = TempDir::new().unwrap();
        let mut files = Image::of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/damaged")).files();
        files.values_mut().for_each(|inode| inode.mode |= 0o200);
        lay_out(root.path(), &files);
        Self { root, plan }
    }

    /// A patch in place, a rewritten segment, a rename, a removal, a new file and a checkpoint.
    fn to_repair() -> Self {
        let bench = Self::new(plan_repair);
        bench.edit("orders-0/00000000000000000171.log", |log| log[4096..6000].fill(0));
        bench.edit("replication-offset-checkpoint", |file| file.truncate(20));
        fs::rename(bench.path("orders-0/00000000000000000520.log"), bench.path("orders-0/00000000000000000525.log"))
            .unwrap();
        fs::remove_file(bench.path("payments-0/partition.metadata")).unwrap();
        bench
    }

    fn to_recover() -> Self {
        let bench = Self::new(plan_recovery);
        fs::remove_dir_all(bench.path("orders-1")).unwrap();
        bench.edit("orders-0/00000000000000000695.log", |log| log.truncate(14_700));
        bench
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join("data").join(relative)
    }

    fn edit(&self, relative: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(relative)).unwrap();
        change(&mut bytes);
        fs::write(self.path(relative), bytes).unwrap();
    }

    fn journal(&self) -> PathBuf {
        self.root.path().join("journal")
    }

    fn session<'a>(&self, hook: Hook<'a>) -> Session<'a> {
        let mut session = Session::lock([self.root.path().join("data")]).unwrap();
        session.pen = Pen { hook: Some(hook) };
        session
    }

    fn planned(&self, store: Store) -> Plan {
        (self.plan)(&store, &nodes::find(&store, &[self.root.path().join("data")], None).unwrap()[0])
    }

    /// As the command does it.
    fn apply(&self, hook: Hook) -> Result<()> {
        let session = self.session(hook);
        session.resume(Some(&self.journal()))?;
        session
            .apply(&self.planned(Store::default().with_locks(session.locks())).overlay, Some(&self.journal()))
            .map(drop)
    }

    fn undo(&self, hook: Hook) -> Result<()> {
        // Without a journal, nothing may have changed.
        if self.journal().exists() {
            self.session(hook).undo(&Journal::open(&self.journal())?).map(drop)
        } else {
            Ok(())
        }
    }

    fn data(&self) -> BTreeMap<PathBuf, Inode> {
        Image::of(&self.path("")).files()
    }

    /// Only a segment keeps its time through a repair.
    fn data_without_clock(&self) -> BTreeMap<PathBuf, Inode> {
        let mut files = self.data();
        files
            .iter_mut()
            .filter(|(path, _)| path.extension().is_none_or(|extension| extension != "log"))
            .for_each(|(_, inode)| inode.modified = SystemTime::UNIX_EPOCH);
        files
    }

    /// Runs `job` with a mishap at its operation number `at`. False if the job has fewer.
    fn interrupt(&self, job: fn(&Self, Hook) -> Result<()>, at: usize, mishap: Mishap) -> bool {
        let root = self.root.path();
        let state = Mutex::new((0, Image::of(root), None));
        let hook = |operation: Operation| {
            let (count, synced, left) = &mut *state.lock().unwrap();
            *count += 1;
            match mishap {
                Mishap::Fails(errno) if *count == at + 1 => return Err(errno.into()),
                Mishap::PowerCut(survivors) if *count > at => {
                    left.get_or_insert_with(|| synced.after_cut(&Image::of(root), survivors));
                    return Err(io::Error::other("no power"));
                }
                Mishap::PowerCut(_) if operation == Operation::Sync => *synced = Image::of(root),
                _ => {}
            }
            Ok(())
        };
        let _ = job(self, &hook);
        let (count, _, left) = state.into_inner().unwrap();
        left.iter().for_each(|files| lay_out(root, files));
        count > at
    }

    /// After a mishap at every operation of `job`, each of `cures` must give its files.
    fn survives(&self, job: fn(&Self, Hook) -> Result<()>, cure: impl Fn(&str)) {
        let start = Image::of(self.root.path()).files();
        let mut operations = 0;
        // One thread, so that the operations come in one order.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        while MISHAPS.into_iter().all(|mishap| {
            lay_out(self.root.path(), &start);
            let was_hit = pool.install(|| self.interrupt(job, operations, mishap));
            cure(&format!("{mishap:?} at operation {operations}"));
            was_hit
        }) {
            operations += 1;
        }
        assert!(operations > 30, "only {operations} operations");
    }

    fn run_again_or_undo_after_any_mishap(&self) {
        let (start, before) = (Image::of(self.root.path()).files(), self.data());
        self.apply(&calm).unwrap();
        let after = self.data_without_clock();
        assert!(self.planned(Store::default()).overlay.is_empty());
        lay_out(self.root.path(), &start);
        self.survives(Self::apply, |case| {
            let left = Image::of(self.root.path()).files();
            let is_half_done = !before.iter().all(|(path, inode)| {
                self.path(path.to_str().unwrap()).exists() && left[&Path::new("data").join(path)] == *inode
            });
            let is_noticed = self.path(crate::format::names::UNFINISHED_REPAIR).exists();
            assert!(
                !is_half_done || is_noticed || self.data_without_clock() == after,
                "{case}: the next check would not know"
            );
            self.undo(&calm).unwrap_or_else(|error| panic!("{case}: {error}"));
            assert!(self.data() == before, "{case}: undo gave other files");
            lay_out(self.root.path(), &left);
            self.apply(&calm).unwrap_or_else(|error| panic!("{case}: {error}"));
            assert!(self.data_without_clock() == after, "{case}: running it again gave other files");
        });
    }
}

fn calm(_: Operation) -> io::Result<()> {
    Ok(())
}

#[test]
fn a_repair_survives_a_mishap_at_every_operation() {
    Bench::to_repair().run_again_or_undo_after_any_mishap();
}

#[test]
fn a_recovery_survives_a_mishap_at_every_operation() {
    Bench::to_recover().run_again_or_undo_after_any_mishap();
}

#[test]
fn an_undo_survives_a_mishap_at_every_operation() {
    for bench in [Bench::to_repair(), Bench::to_recover()] {
        let before = bench.data();
        bench.apply(&calm).unwrap();
        bench.survives(Bench::undo, |case| {
            bench.undo(&calm).unwrap_or_else(|error| panic!("{case}: {error}"));
            assert!(bench.data() == before, "{case}: undoing again gave other files");
        });
    }
}

#[test]
fn what_could_not_be_read_is_never_cut() {
    let bench = Bench::new(plan_repair);
    let log = bench.path("orders-0/00000000000000000000.log");
    let failing = Content::stored(&log, 0..16_017).spliced([(4096..4608, Content::from_iter([Piece::Failing(512)]))]);
    bench.edit("orders-0/00000000000000000171.log", |log| log[4096..6000].fill(0));
    let plan = bench.planned(Store::with_file(&log, failing));
    assert_eq!(
        plan.overlay
            .changes()
            .map(|change| change.path)
            .filter(|path| path.starts_with(bench.path("orders-0")))
            .collect::<Vec<_>>(),
        [&log]
    );
    assert!(plan.skipped[0].reason.contains("could not be read"), "{:?}", plan.skipped);
}
