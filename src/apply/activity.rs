//! Notices that a broker has run since a journal was written, from files that the journal's own steps leave alone.
//!
//! A broker deletes the clean shutdown file when it starts, writes a new one when it stops, appends to the metadata
//! log, and rewrites the checkpoints. Contents and sizes are compared, so a moved or copied volume looks the same.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::identity::listing_digest;
use super::journal::manifest::{RecordedDir, Unchanged};
use super::journal::{Journal, Progress};
use super::step::Step;
use crate::format::crc::crc32c;
use crate::format::identity::MetaProperties;
use crate::format::names::{self, CheckpointKind, Part, PartitionDirName};
use crate::store::{Entry, Store};
use crate::sys::stat::{FileTime, Stat};

/// The files and partition directories to watch in one log directory.
struct Watched<'a> {
    log_dir: &'a Path,
    paths: Vec<PathBuf>,
    /// What the steps change.
    changed: HashSet<&'a Path>,
}

/// `steps` are those of this log directory.
pub fn record<'a>(log_dir: &'a Path, steps: impl Iterator<Item = &'a Step>) -> RecordedDir {
    RecordedDir {
        path: log_dir.to_owned(),
        id: directory_id(log_dir),
        unchanged: Some(Watched::new(log_dir, steps).read()),
        blocks_start: false,
    }
}

pub fn directory_id(log_dir: &Path) -> Option<String> {
    let file = Store::default().read(&log_dir.join(names::META_PROPERTIES)).ok()?;
    Some(MetaProperties::parse(&file).ok()?.directory_id?.to_string())
}

/// A file or directory that something else has changed since the journal was written.
pub fn since(journal: &Journal) -> Option<PathBuf> {
    journal.dirs.iter().zip(&journal.recorded).enumerate().find_map(|(number, (log_dir, recorded))| {
        let watched = Watched::new(log_dir, journal.steps.iter().filter(|step| step.dir == number));
        let Some(then) = &recorded.unchanged else { return watched.newer_than(time_of_run(journal)?) };
        let then: HashMap<_, _> = then.iter().map(|file| (&file.path, file.crc32c)).collect();
        let has_changed = |now: &Unchanged| then.get(&now.path).is_some_and(|crc32c| *crc32c != now.crc32c);
        watched.read().into_iter().find(has_changed).map(|now| log_dir.join(now.path))
    })
}

/// Whether the checkpoints that the run leaves alone are the same in `log_dir`.
pub fn has_same_checkpoints(recorded: &RecordedDir, log_dir: &Path) -> bool {
    let is_checkpoint = |file: &&Unchanged| CheckpointKind::of(&file.path.to_string_lossy()).is_some();
    let mut checkpoints = recorded.unchanged.iter().flatten().filter(is_checkpoint);
    checkpoints
        .all(|file| Store::default().read(&log_dir.join(&file.path)).ok().map(|bytes| crc32c(&bytes)) == file.crc32c)
}

/// A journal that was copied has a later time than its run, so the files that the run wrote count too.
fn time_of_run(journal: &Journal) -> Option<FileTime> {
    let takes_clock = |step: &&Step| step.action.written().is_some_and(|(_, after)| after.metadata.modified.is_none());
    let time = |path: &Path| Some(Stat::of(path).ok()?.modified);
    let written = journal.steps.iter().filter(takes_clock).filter(|_| journal.progress == Progress::Applied);
    written.filter_map(|step| time(&step.path_in(&journal.dirs))).chain(time(&journal.path)).min()
}

impl<'a> Watched<'a> {
    fn new(log_dir: &'a Path, steps: impl Iterator<Item = &'a Step>) -> Self {
        let files = CheckpointKind::ALL.map(CheckpointKind::file_name).into_iter().chain([names::CLEAN_SHUTDOWN_FILE]);
        let mut paths: BTreeSet<_> = files.map(PathBuf::from).collect();
        paths.insert(format!("{}-0", names::METADATA_TOPIC).into());
        let mut changed = HashSet::new();
        for step in steps {
            paths.extend(step.path.parent().filter(|parent| !parent.as_os_str().is_empty()).map(Path::to_owned));
            changed.extend(step.names().filter(|_| step.changes_contents()));
        }
        // The clean shutdown file applies to every partition.
        if changed.contains(Path::new(names::CLEAN_SHUTDOWN_FILE)) {
            let entries = Store::default().list(log_dir).unwrap_or_default().into_iter();
            let is_partition = |entry: &Entry| PartitionDirName::parse(&entry.name.to_string_lossy()).is_some();
            paths.extend(entries.filter(is_partition).map(|entry| entry.name.into()));
        }
        Self { log_dir, paths: paths.into_iter().filter(|path| !changed.contains(path.as_path())).collect(), changed }
    }

    fn read(&self) -> Vec<Unchanged> {
        let store = Store::default();
        let checksum = |relative: &Path| {
            let path = self.log_dir.join(relative);
            let segments = listing_digest(&store, &path, |name| self.is_unchanged_segment(relative, name));
            segments
                .map(|digest| digest.finalize() as u32)
                .or_else(|_| store.read(&path).map(|file| crc32c(&file)))
                .ok()
        };
        self.paths.par_iter().map(|path| Unchanged { path: path.clone(), crc32c: checksum(path) }).collect()
    }

    /// A version 1 journal has no checksums of these, so their times have to tell.
    fn newer_than(&self, written: FileTime) -> Option<PathBuf> {
        let files = |relative: &PathBuf| match Store::default().list(&self.log_dir.join(relative)) {
            Ok(entries) => {
                let segments = entries.into_iter().filter(|entry| self.is_unchanged_segment(relative, &entry.name));
                segments.map(|entry| relative.join(entry.name)).collect()
            }
            Err(_) => vec![relative.clone()],
        };
        let mut paths = self.paths.iter().flat_map(files).map(|relative| self.log_dir.join(relative));
        paths.find(|path| Stat::of(path).is_ok_and(|file| file.modified > written))
    }

    fn is_unchanged_segment(&self, partition_dir: &Path, name: &OsStr) -> bool {
        name.as_encoded_bytes().ends_with(Part::Log.suffix().as_bytes())
            && !self.changed.contains(partition_dir.join(name).as_path())
    }
}
