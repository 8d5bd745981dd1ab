//! Refuses a run that could not be finished, before its first write: for lack of rights, bytes or inodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::journal::Journal;
use super::mark;
use super::method::{Economy, is_in_place};
use super::step::{Action, Origin};
use super::survey::{State, Task};
use crate::error::{At, Error, Result};
use crate::format::names::UNFINISHED_REPAIR;
use crate::store::{Kind, Store, or_here};
use crate::sys::mount::Space;
use crate::sys::stat::{Access, Stat};
use crate::sys::{user, write};
use crate::words;

/// More than any name of Kafka's takes in a directory.
const ENTRY_BYTES: u64 = 128;
const SET_GROUP_ID: u32 = 0o2000;

/// The journal of a new run.
#[derive(Clone, Copy)]
pub struct NewJournal {
    pub size_bytes: u64,
    /// False if it did not fit.
    pub is_written: bool,
}

/// A task, with what is on disk for it now.
struct Target<'a> {
    action: &'a Action,
    path: PathBuf,
    file: Option<Stat>,
    /// An earlier task writes it too, and may free the blocks that it has now.
    is_rewritten: bool,
    /// The nearest directory above it that exists.
    directory: PathBuf,
    directory_stat: Stat,
}

/// What one file system must have free. Nothing that the run frees is counted on.
#[derive(Default)]
struct Need {
    bytes: u64,
    inodes: u64,
}

/// Gives the least economy with which the tasks fit.
pub fn check(journal: &Journal, tasks: &[Task], new: Option<NewJournal>) -> Result<Economy> {
    let targets = targets(journal, tasks)?;
    let mut disks = BTreeMap::new();
    let home = or_here(journal.path.parent().unwrap_or(&journal.path));
    for directory in journal.marked_dirs() {
        disks.entry(Stat::of(directory).at(directory)?.id.device).or_insert(directory);
    }
    targets.iter().for_each(|target| _ = disks.entry(target.directory_stat.id.device).or_insert(&target.directory));
    ensure_rights(&targets, &disks)?;
    let home_device = Stat::of(home).at(home)?.id.device;
    disks.extend(new.filter(|_| !disks.contains_key(&home_device)).map(|_| (home_device, home)));
    let mut economy = Economy::Usual;
    for (device, directory) in disks {
        let disk = Disk { device, directory, space: Space::at(directory).at(directory)?, journal, targets: &targets };
        economy = economy.max(disk.least_economy(new.filter(|_| device == home_device))?);
    }
    Ok(economy)
}

/// Follows the earlier renames back to where each task's file is now.
fn targets<'a>(journal: &Journal, tasks: &'a [Task]) -> Result<Vec<Target<'a>>> {
    let (mut renamed, mut paths) = (HashMap::<PathBuf, PathBuf>::new(), Vec::new());
    let mut written = BTreeSet::new();
    for Task { step, .. } in tasks.iter().filter(|task| task.state != State::Done && task.step.changes_anything()) {
        let path = step.path_in(&journal.dirs);
        let in_renamed_directory = || Some(renamed.get(path.parent()?)?.join(path.file_name()?));
        let now = renamed.get(&path).cloned().or_else(in_renamed_directory).unwrap_or(path);
        if let Action::Rename { to, .. } = &step.action {
            renamed.insert(journal.dirs[step.dir].join(to), now.clone());
        }
        let is_rewritten = step.changes_contents() && !written.insert(now.clone());
        paths.push((&step.action, now, is_rewritten));
    }
    let target = |(action, path, is_rewritten): (&'a Action, PathBuf, bool)| {
        let existing =
            path.ancestors().skip(1).find_map(|directory| Some((directory.to_owned(), Stat::of(directory).ok()?)));
        let (directory, directory_stat) = existing.ok_or_else(|| Error::at(&path, "its directory has gone"))?;
        Ok(Target { action, is_rewritten, file: Stat::of_name(&path).at(&path)?, path, directory, directory_stat })
    };
    paths.into_par_iter().map(target).collect()
}

fn ensure_rights(targets: &[Target], disks: &BTreeMap<u64, &Path>) -> Result<()> {
    let sets_access = targets.iter().filter(|target| matches!(target.action, Action::SetAccess { .. }));
    let corrected: BTreeSet<_> = sets_access.map(|target| &target.path).collect();
    targets
        .par_iter()
        .map(|target| target.ensure_rights(corrected.contains(&target.directory)))
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<()>>()?;
    // Root cannot give files away everywhere: not on NFS with root_squash, nor to a user that its namespace lacks.
    let owners = targets.iter().filter_map(|target| Some((target.directory_stat.id.device, target.new_access()?)));
    let owners: BTreeSet<_> = owners.map(|(device, access)| (device, Access { mode: 0, ..access })).collect();
    for (device, access) in owners.into_iter().filter(|_| user::is_root()) {
        if let Ok(file) = tempfile::tempfile_in(disks[&device]) {
            let refused = |cause| {
                format!("files cannot be given to {}:{} here: {cause}. Run as that user", access.uid, access.gid)
            };
            write::set_owner(&file, access).map_err(refused).at(disks[&device])?;
        }
    }
    Ok(())
}

impl Target<'_> {
    fn new_access(&self) -> Option<Access> {
        match self.action {
            action if let Some((_, after)) = action.written() => Some(after.metadata.access),
            Action::CreateDirectory(metadata) => Some(metadata.access),
            Action::SetAccess { after, .. } => Some(*after),
            _ => None,
        }
    }

    fn is_in_place(&self, economy: Economy) -> bool {
        matches!((self.action, &self.file), (Action::Write(change), Some(file)) if is_in_place(change, &self.path, file, economy))
    }

    /// `directory_changes_mode`: the run itself sets the rights to its directory.
    fn ensure_rights(&self, directory_changes_mode: bool) -> Result<()> {
        let refuse = |reason: String| Err(Error::at(&self.path, reason));
        let owners = self.file.map(|file| file.access).into_iter().chain(self.new_access());
        if let Some(other) = owners.map(|access| access.uid).find(|uid| !user::is_root() && *uid != user::id()) {
            return refuse(format!("it belongs to user {other}. Run as that user or as root, so that owners are kept"));
        }
        let existing = if self.file.is_some() { &self.path } else { &self.directory };
        if let Some(other) = Store::default().other_spelling(existing) {
            return refuse(format!("its file system ignores case, and takes it for {}", other.display()));
        }
        if user::is_immutable(&self.path) {
            return refuse("it is immutable or append-only. See `lsattr`, or `ls -lO` on macOS".to_owned());
        }
        if let Action::SetAccess { after, .. } = self.action {
            let is_linked = |file: Stat| file.kind != Kind::Directory && file.links > 1 && file.access != *after;
            let is_behind_link =
                Stat::of_name(&self.directory).at(&self.directory)?.is_some_and(|own| own.kind == Kind::Other);
            if is_behind_link || self.file.is_some_and(|file| file.kind == Kind::Other || is_linked(file)) {
                return refuse("its owner and mode are not changed through a symbolic or hard link. Remove the other link, or put a \
                     copy of the file in its place".to_owned());
            }
            return Ok(());
        }
        if !directory_changes_mode {
            user::ensure_writable(&self.directory).at(&self.directory)?;
        }
        match (self.action, self.file) {
            (action, Some(file)) if action.written().is_some() && self.copy_would_change_group(file.access) => refuse(
                format!("its group, {}, would be lost. Run as a member of that group or as root", file.access.gid),
            ),
            _ => Ok(()),
        }
    }

    /// Only where the group has other rights than everyone else.
    fn copy_would_change_group(&self, file: Access) -> bool {
        let directory = self.directory_stat.access;
        let is_inherited = directory.gid == file.gid && directory.mode & SET_GROUP_ID != 0;
        !user::may_set_group(file.gid)
            && !is_inherited
            && file.mode >> 3 & 7 != file.mode & 7
            && !self.is_in_place(Economy::Usual)
    }

    /// The blocks that it takes, and whether it takes an inode.
    fn need(&self, space: &Space, economy: Economy) -> (u64, bool) {
        let change = match self.action {
            Action::Write(change) if change.after.is_some() => change,
            Action::CreateDirectory(_) => return (1, true),
            _ => return (0, false),
        };
        let in_place = self.is_in_place(economy);
        let old = self.file.filter(|_| in_place && !space.is_copy_on_write && !self.is_rewritten);
        let sparse =
            old.filter(|old| old.allocated_bytes < old.size_bytes).and_then(|_| Store::default().open(&self.path).ok());
        let is_allocated = |block: &u64| {
            let start = block * space.block_bytes;
            old.is_some_and(|old| start < old.size_bytes)
                && sparse.as_ref().is_none_or(|file| file.data_from(start) == start)
        };
        let (mut blocks, mut next_block) = (0, 0);
        for (range, origin) in change.ranges() {
            if matches!(origin, Origin::Journal(_)) || (!in_place && origin != Origin::Zeros) {
                let touched = next_block.max(range.start / space.block_bytes)..range.end.div_ceil(space.block_bytes);
                next_block = touched.end;
                blocks += touched.filter(|block| !is_allocated(block)).count() as u64;
            }
        }
        // A large file needs some more to keep track of its blocks.
        (blocks + blocks / 256, !in_place)
    }
}

/// One file system that the run writes to.
struct Disk<'a> {
    device: u64,
    directory: &'a Path,
    space: Space,
    journal: &'a Journal,
    targets: &'a [Target<'a>],
}

impl Disk<'_> {
    /// `new` is the journal, if it is new and on this disk.
    fn least_economy(&self, new: Option<NewJournal>) -> Result<Economy> {
        let journal_bytes = new.map_or(0, |new| new.size_bytes.next_multiple_of(self.space.block_bytes));
        let mut least = Need::default();
        for economy in [Economy::Usual, Economy::InPlace, Economy::NoBlockToSpare] {
            least = self.need(economy);
            if new.is_none_or(|new| new.is_written) && self.has(&least) {
                return Ok(economy);
            }
        }
        // The figures are those without the journal, which is removed again.
        let (freed_bytes, freed_inodes) =
            if new.is_some_and(|new| new.is_written) { (journal_bytes, 1) } else { (0, 0) };
        let (bytes, free_bytes) = (least.bytes + journal_bytes, self.space.free_bytes.saturating_add(freed_bytes));
        let (inodes, free_inodes) =
            (least.inodes + u64::from(new.is_some()), self.space.free_inodes.saturating_add(freed_inodes));
        let shortage = if free_inodes < inodes {
            format!("its disk has {} free, and needs {}", words::counted(free_inodes, "inode"), words::grouped(inodes))
        } else if free_bytes < bytes {
            format!("its disk has {} free, and needs {}", words::size(free_bytes), words::size(bytes))
        } else {
            format!("its disk needs {} free, and is full or has reached a quota", words::size(bytes))
        };
        let advice = match new {
            Some(_) => format!(
                "The journal takes {} of that: put it on another disk with --journal FILE, or free some space",
                words::size(journal_bytes)
            ),
            None => "Free some space".to_owned(),
        };
        Err(Error::at(self.directory, format!("{shortage}. {advice}")))
    }

    fn need(&self, economy: Economy) -> Need {
        let (mut need, mut entries) = (Need::default(), HashMap::<&Path, u64>::new());
        for target in self.targets.iter().filter(|target| target.directory_stat.id.device == self.device) {
            let (blocks, takes_inode) = target.need(&self.space, economy);
            need.bytes += blocks * self.space.block_bytes;
            if takes_inode {
                need.inodes += 1;
                *entries.entry(&target.directory).or_default() += ENTRY_BYTES;
            }
        }
        need.bytes += entries.values().map(|bytes| bytes.next_multiple_of(self.space.block_bytes)).sum::<u64>();
        let store = Store::default();
        let is_unmarked =
            |dir: &&Path| store.device(dir) == Some(self.device) && !store.exists(&dir.join(UNFINISHED_REPAIR));
        let marks = self.journal.marked_dirs().filter(is_unmarked).count() as u64;
        let blockers = mark::missing_blockers(self.journal, economy);
        let blockers = blockers.iter().filter(|path| store.device(path) == Some(self.device)).count() as u64;
        need.bytes += blockers * self.space.block_bytes;
        need.inodes += marks + blockers;
        need.bytes += if economy == Economy::NoBlockToSpare { 0 } else { marks * self.space.block_bytes };
        need
    }

    /// The free figures show neither quotas nor all of the file system's reserves, so the space is also taken once.
    fn has(&self, need: &Need) -> bool {
        let can_allocate = || match tempfile::tempfile_in(self.directory) {
            Ok(file) => write::allocate(&file, need.bytes).is_ok(),
            Err(cause) => !Error::io(self.directory, cause).is_out_of_space(),
        };
        need.bytes <= self.space.free_bytes
            && need.inodes <= self.space.free_inodes
            && (need.bytes == 0 || can_allocate())
    }
}
