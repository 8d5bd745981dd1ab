//! A damaged node or cluster, with a plan for it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

use super::disk::{Disk, Tree, lay_out};
use crate::apply::session::{Extras, Session};
use crate::apply::undo::Undo;
use crate::apply::writer::{Hook, Operation, Writer};
use crate::error::Result;
use crate::facts::options::{Extent, Options};
use crate::format::Offset;
use crate::plan::gate::tests::unpack_cluster;
use crate::plan::{recover, repair, rescue};
use crate::state::nodes;
use crate::store::Store;
use crate::store::edit::{Edit, Stage};
use crate::store::overlay::Overlay;
use crate::store::source::Access;

pub const FIRST: &str = "orders-0/00000000000000000000.log";
pub const SECOND: &str = "orders-0/00000000000000000171.log";

/// The partition directory that the repair of the cluster creates.
const CREATED: &str = "n1/d1/pair-0";

pub struct Bench {
    root: TempDir,
    /// The directory with the data, within the root.
    pub name: &'static str,
    /// Within that. Empty where it is the only log directory itself.
    log_dirs: &'static [&'static str],
    /// Otherwise it has its default place, in the log directory.
    pub keeps_journal_outside: bool,
    plan: fn(&Store, &Path) -> Planned,
}

/// The edits, and the log directories that must not start meanwhile.
type Planned = (Overlay, Vec<PathBuf>);

pub fn no_mishap(_: Operation) -> io::Result<()> {
    Ok(())
}

fn plan_repair(store: &Store, dir: &Path) -> Planned {
    let consent = crate::plan::consent::Consent { allow_data_loss: true, ..Default::default() };
    let nodes = nodes::find(store, &[dir.to_owned()], None).unwrap();
    let approved =
        repair::plan(store, &nodes, &[], &Options { for_plan: true, ..Options::default() }, &consent).approved;
    (approved.overlay().clone(), approved.blocked_dirs().to_vec())
}

fn plan_rescue(store: &Store, dir: &Path) -> Planned {
    let request = rescue::request::Request { cluster_id: Some("new".to_owned()), ..Default::default() };
    let nodes = nodes::find(store, &[dir.to_owned()], None).unwrap();
    let options = Options { for_plan: true, ..Options::default() };
    let approved = rescue::plan(store, &nodes, &[], &options, &request).unwrap().approved;
    (approved.overlay().clone(), approved.blocked_dirs().to_vec())
}

fn plan_recovery(store: &Store, dir: &Path) -> Planned {
    let options = Options { for_plan: true, extent: Extent::Recovery(Offset::MAX), ..Options::default() };
    let nodes = nodes::find(store, &[dir.to_owned()], None).unwrap();
    (recover::plan(store, &nodes, &options).approved.overlay().clone(), Vec::new())
}

/// Every kind of edit, with the orders between them that are hardest to tell apart afterwards.
fn plan_every_edit(store: &Store, dir: &Path) -> Planned {
    let (mut store, stray) = (store.clone(), dir.join("payments-0.abc-stray"));
    if store.exists(&stray) {
        return Planned::default();
    }
    let write = |path: &str, text: &str| Edit::Write { path: dir.join(path), content: text.as_bytes().to_vec().into() };
    let swap = |a: &str, b: &str| Edit::renames(&[(dir.join(a), dir.join(b)), (dir.join(b), dir.join(a))]);
    let cut = |store: &Store, path: &str, range| {
        let content = store.content(&dir.join(path)).unwrap().spliced([(range, Default::default())]);
        Edit::Write { path: dir.join(path), content }
    };
    store.plan(Stage::Finish, write(".kafka_cleanshutdown", "epoch")).unwrap();
    store.plan(Stage::Prepare, write(".kafka_cleanshutdown", "")).unwrap();
    store.plan(Stage::Logs, cut(&store, FIRST, 100..200)).unwrap();
    swap(FIRST, SECOND).into_iter().for_each(|edit| store.plan(Stage::Logs, edit).unwrap());
    store.plan(Stage::Logs, cut(&store, SECOND, 15_000..15_917)).unwrap();
    let epochs = dir.join("orders-0/leader-epoch-checkpoint");
    let private = Access { mode: 0o600, ..store.access(&epochs).unwrap() };
    let mut edits = vec![
        Edit::SetAccess { path: epochs, access: private },
        write("payments-0/leader-epoch-checkpoint", "before the rename"),
        Edit::Rename { from: dir.join("payments-0"), to: stray },
        write("payments-0.abc-stray/partition.metadata", "after the rename"),
        Edit::CreateDirectory(dir.join("payments-0")),
        write("payments-0/partition.metadata", "new"),
        Edit::Remove(dir.join("gone-0/partition.metadata")),
        Edit::RemoveDirectory(dir.join("gone-0")),
    ];
    edits.extend(swap("left-0", "right-0"));
    edits.into_iter().for_each(|edit| store.plan(Stage::Logs, edit).unwrap());
    store.plan(Stage::Checkpoints, write("replication-offset-checkpoint", "0\n0\n")).unwrap();
    (store.planned().clone(), Vec::new())
}

impl Bench {
    pub fn new(plan: fn(&Store, &Path) -> Planned) -> Self {
        let root = TempDir::new().unwrap();
        let mut tree = Disk::of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/damaged")).tree();
        tree.values_mut().for_each(|inode| inode.mode |= 0o200);
        lay_out(root.path(), &tree);
        Self { root, name: "data", log_dirs: &[], keeps_journal_outside: true, plan }
    }

    fn cluster(plan: fn(&Store, &Path) -> Planned) -> Self {
        let (root, unpacked) = (TempDir::new().unwrap(), unpack_cluster("clean"));
        let tree = Disk::of(&unpacked.path().join("clean")).tree();
        lay_out(root.path(), &tree.into_iter().map(|(path, inode)| (Path::new("data").join(path), inode)).collect());
        let log_dirs = &["n1/d1", "n1/meta", "n2/d1", "n2/meta", "n3/d1", "n3/meta"];
        Self { root, name: "data", log_dirs, keeps_journal_outside: true, plan }
    }

    /// Every metadata log and `meta.properties` is replaced, and a partition directory is renamed back.
    pub fn cluster_to_rescue() -> Self {
        let bench = Self::cluster(plan_rescue);
        fs::rename(bench.path("n2/d1/orders-0"), bench.path("n2/d1/orders-0.abc-stray")).unwrap();
        bench
    }

    /// Two nodes are each other's source, and the third is not changed. One gets a partition directory back.
    pub fn cluster_to_repair() -> Self {
        let bench = Self::cluster(plan_repair);
        bench.edit(&format!("n1/d1/{FIRST}"), |log| log[1000..3000].fill(0));
        bench.edit(&format!("n2/d1/{FIRST}"), |log| log[8000..9000].fill(0));
        bench.edit("n2/d1/orders-0/00000000000000000256.log", |log| log.truncate(2000));
        fs::remove_dir_all(bench.path("n1/d1/pair-0")).unwrap();
        bench
    }

    pub fn log_dirs(&self) -> Vec<PathBuf> {
        let nested = self.log_dirs.iter().map(|relative| self.path(relative));
        nested.chain(self.log_dirs.is_empty().then(|| self.dir())).collect()
    }

    /// A patch in place, a rewritten segment, a rename, a removal, a new file and a checkpoint.
    pub fn to_repair() -> Self {
        let bench = Self::new(plan_repair);
        bench.edit(SECOND, |log| log[4096..6000].fill(0));
        bench.edit("replication-offset-checkpoint", |file| file.truncate(20));
        fs::rename(bench.path("orders-0/00000000000000000520.log"), bench.path("orders-0/00000000000000000525.log"))
            .unwrap();
        fs::remove_file(bench.path("payments-0/partition.metadata")).unwrap();
        bench
    }

    pub fn to_recover() -> Self {
        let bench = Self::new(plan_recovery);
        fs::remove_dir_all(bench.path("orders-1")).unwrap();
        bench.edit("orders-0/00000000000000000695.log", |log| log.truncate(14_700));
        bench
    }

    pub fn with_every_edit() -> Self {
        let bench = Self::new(plan_every_edit);
        fs::write(bench.path(".kafka_cleanshutdown"), "epoch").unwrap();
        for name in ["left-0", "right-0", "gone-0"] {
            fs::create_dir(bench.path(name)).unwrap();
            fs::write(bench.path(name).join("partition.metadata"), &name[..4]).unwrap();
        }
        bench
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn dir(&self) -> PathBuf {
        self.root().join(self.name)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir().join(relative)
    }

    pub fn edit(&self, relative: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(relative)).unwrap();
        change(&mut bytes);
        fs::write(self.path(relative), bytes).unwrap();
    }

    pub fn journal(&self) -> PathBuf {
        if self.keeps_journal_outside {
            self.root().join("journal")
        } else {
            self.log_dirs()[0].join("kafsck-1.journal")
        }
    }

    pub fn session<'a>(&self, hook: Hook<'a>) -> Session<'a> {
        let mut session = Session::lock(self.log_dirs().iter().map(PathBuf::as_path), [], false).unwrap();
        session.writer = Writer { hook: Some(hook) };
        session
    }

    pub fn plan(&self, store: &Store) -> Overlay {
        (self.plan)(store, &self.dir()).0
    }

    /// As the command does it.
    pub fn apply(&self, hook: Hook) -> Result<()> {
        let (mut session, journal) = (self.session(hook), self.keeps_journal_outside.then(|| self.journal()));
        session.end_interrupted_runs(journal.as_deref(), false)?;
        let (edits, blocked_dirs) = (self.plan)(&Store::default().with_locks(session.locks()), &self.dir());
        session
            .make_edits(&edits, Extras { losses: Vec::new(), blocked_dirs: &blocked_dirs }, journal.as_deref())
            .map(drop)
    }

    pub fn undo(&self, hook: Hook) -> Result<()> {
        // Without a journal, nothing may have changed.
        if !self.journal().exists() {
            return Ok(());
        }
        let mut undo = Undo::plan_with(Writer { hook: Some(hook) }, &self.journal(), &self.log_dirs(), false)?;
        assert_eq!(undo.changed_since, None);
        undo.run().map(drop)
    }

    /// The log directory without any journal.
    pub fn data(&self) -> Tree {
        let mut tree = Disk::of(&self.dir()).tree();
        tree.retain(|path, _| !path.to_string_lossy().contains(".journal"));
        tree
    }

    /// Only a segment that was there before keeps its time through a repair.
    pub fn data_without_clock(&self) -> Tree {
        let mut tree = self.data();
        let others = tree
            .iter_mut()
            .filter(|(path, _)| path.extension().is_none_or(|it| it != "log") || path.starts_with(CREATED));
        others.for_each(|(_, inode)| inode.modified = SystemTime::UNIX_EPOCH);
        tree
    }
}
