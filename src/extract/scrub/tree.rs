//! Chooses the files and directories of a scrubbed copy.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::files::{Failure, FileScrubber};
use super::names::{NameKind, Names};
use super::text::Partitions;
use crate::error::{At, Result};
use crate::extract::places::{self, Places};
use crate::facts::options::Options;
use crate::format::names::{self, CheckpointKind, PartitionDirKind, is_legal_topic};
use crate::output::OutDir;
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::unchecked::Reason;
use crate::store::{Entry, Kind, Store};
use crate::sys::path::Shown;

struct Copy<'a> {
    store: &'a Store,
    places: &'a Places,
    output: &'a OutDir,
    names: &'a Names,
    partitions: Partitions,
    /// Directories with Kafka's files that no broker loads. Any other foreign directory comes out empty.
    backups: HashSet<&'a Path>,
    /// Two PATHs may lead to one file.
    claimed: Mutex<HashSet<PathBuf>>,
    unread: Mutex<Vec<(PathBuf, String)>>,
}

/// Copies the partitions that `options` cover, and gives what could not be read.
pub fn copy(
    store: &Store,
    nodes: &[Node],
    options: &Options,
    places: &Places,
    output: &OutDir,
    names: &Names,
) -> Result<Vec<(PathBuf, String)>> {
    let scans = Vec::from_iter(nodes.iter().flat_map(|node| &node.dirs).map(|dir| LogDirScan::read(store, dir)));
    let partitions = Partitions {
        topics: places::topics_of(nodes).into_iter().chain(topics_listed_twice(&scans)).collect(),
        selection: options.clone(),
    };
    let not_loaded = nodes.iter().flat_map(Node::unchecked).filter(|it| it.reason == Reason::NotLoaded);
    let backups = not_loaded.map(|it| it.path.as_path()).collect();
    let (claimed, unread) = Default::default();
    let copy = Copy { store, places, output, names, partitions, backups, claimed, unread };
    scans.iter().try_for_each(|scan| copy.log_dir(scan, options))?;
    if scans.iter().any(|scan| lacks_selected_partition(scan, options)) {
        scans.iter().try_for_each(|scan| copy.one_left_out(scan, options))?;
    }
    Ok(copy.unread.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// A topic whose directories are all lost is still known from its entries in two valid checkpoints.
fn topics_listed_twice(log_dirs: &[LogDirScan]) -> impl Iterator<Item = String> {
    let mut counts = HashMap::new();
    let files = log_dirs.iter().flat_map(|scan| CheckpointKind::ALL.map(|kind| scan.checkpoint(kind).get())).flatten();
    for name in files.filter(|file| file.rejection.is_none()).flat_map(|file| file.entries.keys()) {
        *counts.entry(name).or_insert(0) += 1;
    }
    let confirmed = counts.into_iter().filter(|(name, count)| *count > 1 && is_legal_topic(&name.topic));
    confirmed.map(|(name, _)| name.topic.clone())
}

/// Whether a checkpoint lists a selected partition that has no directory here.
fn lacks_selected_partition(scan: &LogDirScan, options: &Options) -> bool {
    let present: HashSet<_> = live_partitions(scan).map(|at| &at.name.partition).collect();
    let files = CheckpointKind::ALL.into_iter().filter_map(|kind| scan.checkpoint(kind).get());
    let mut listed = files.flat_map(|file| file.entries.keys());
    scan.dir.is_complete && listed.any(|name| options.covers_name(name) && !present.contains(name))
}

fn live_partitions(scan: &LogDirScan) -> impl Iterator<Item = &PartitionPath> {
    scan.dir.partition_dirs.iter().filter(|at| at.name.kind == PartitionDirKind::Live)
}

impl Copy<'_> {
    /// An empty directory shows `check` that there are other partitions. Otherwise the loss of one looks like that of all.
    fn one_left_out(&self, scan: &LogDirScan, options: &Options) -> Result<()> {
        let left_out = live_partitions(scan).find(|at| !options.covers(at) && !at.layout.is_one_file());
        left_out.map_or(Ok(()), |at| self.create_directory(&at.path))
    }

    fn log_dir(&self, scan: &LogDirScan, options: &Options) -> Result<()> {
        let (dir, target) = (&scan.dir, self.places.target_of(&scan.dir.path));
        self.output.create_directory(&target)?;
        self.names.note(NameKind::Directory, &target.shown());
        // A partition that is given alone is still judged by its log directory's own files.
        let is_wanted = |entry: &&Entry| {
            dir.is_complete || names::is_log_dir_file(&entry.name) || entry.name == names::REMOTE_INDEX_CACHE
        };
        dir.others.iter().filter(is_wanted).try_for_each(|entry| self.entry(&dir.path, entry, None, false))?;
        dir.partition_dirs.par_iter().filter(|at| options.covers(at)).try_for_each(|at| self.partition(scan, at))
    }

    fn partition(&self, log_dir: &LogDirScan, at: &PartitionPath) -> Result<()> {
        let directory =
            PartitionDir::read(self.store, &at.with_all_files()).unwrap_or_else(|_| PartitionDir::empty(at));
        let log = Log::open(self.store, &directory).with_past_ends(log_dir.checkpointed_ends(&at.name));
        match at.layout.is_one_file() {
            true => self.file(&at.path, Some(&log)),
            false => self.directory(&at.path, Some(&log), false),
        }
    }

    fn directory(&self, path: &Path, log: Option<&Log>, is_backup: bool) -> Result<()> {
        self.create_directory(path)?;
        match self.store.list(path) {
            Ok(entries) => entries.par_iter().try_for_each(|entry| self.entry(path, entry, log, is_backup)),
            Err(cause) => {
                self.note_unread(path, &cause);
                Ok(())
            }
        }
    }

    fn entry(&self, directory: &Path, entry: &Entry, log: Option<&Log>, is_in_backup: bool) -> Result<()> {
        let path = directory.join(&entry.name);
        match entry.kind {
            Kind::File => self.file(&path, log),
            Kind::Directory if !entry.is_link && (is_in_backup || self.backups.contains(&*path)) => {
                self.directory(&path, None, true)
            }
            Kind::Directory => self.create_directory(&path),
            Kind::Other => Ok(()),
        }
    }

    /// A file that cannot be opened is left out. One that fails later has what could be read.
    fn file(&self, path: &Path, log: Option<&Log>) -> Result<()> {
        let target = self.places.target_of(path);
        if !self.claimed.lock().unwrap_or_else(PoisonError::into_inner).insert(target.clone()) {
            return Ok(());
        }
        self.note_topic_in(&target);
        let Ok(source) = self.store.open(path).inspect_err(|cause| self.note_unread(path, cause)) else {
            return Ok(());
        };
        let mut file = self.output.create_file(&target)?;
        let scrubber = FileScrubber { store: self.store, names: self.names, partitions: &self.partitions, log };
        match scrubber.scrub(path, &source, &mut file.out) {
            Ok(()) => {}
            Err(Failure::Read(cause)) => self.note_unread(path, &cause),
            Err(Failure::Write(cause)) => return Err(cause).at(&file.path),
        }
        // Retention goes by this time where a segment has no timestamps.
        file.close(source.modified())
    }

    fn create_directory(&self, path: &Path) -> Result<()> {
        let target = self.places.target_of(path);
        self.note_topic_in(&target);
        self.output.create_directory(&target)
    }

    fn note_topic_in(&self, target: &Path) {
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        let starts = name.match_indices('-').map(|(hyphen, _)| &name[..hyphen]);
        if let Some(topic) = starts.rev().find(|start| self.partitions.topics.contains(*start)) {
            self.names.note(NameKind::Topic, topic);
        }
    }

    fn note_unread(&self, path: &Path, cause: &std::io::Error) {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner).push((path.to_owned(), cause.to_string()));
    }
}
