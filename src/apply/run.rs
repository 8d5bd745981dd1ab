//! Carries out a journal's steps, forward or back. Both read only the journal and the files themselves, so a run
//! after a power cut is the same as the first.

use std::path::Path;

use rayon::prelude::*;

use super::journal::{Direction, Journal};
use super::mark;
use super::method::{Economy, is_in_place};
use super::step::{Action, FileChange, FileState, Metadata, Origin, Step};
use super::survey::{State, Task};
use super::writer::{FileWrite, Writer};
use crate::error::{At, Error, Result};
use crate::store::Store;
use crate::store::content::Content;
use crate::sys::attributes;
use crate::sys::stat::Stat;

/// A run that stopped.
pub struct Failure {
    pub error: Error,
    /// False if none of Kafka's files was touched.
    pub has_changed_files: bool,
}

#[derive(Clone, Copy)]
struct Run<'a> {
    writer: Writer<'a>,
    journal: &'a Journal,
    economy: Economy,
}

pub fn run(
    writer: Writer,
    journal: &mut Journal,
    direction: Direction,
    tasks: &[Task],
    economy: Economy,
) -> std::result::Result<(), Failure> {
    let (under_way, finished) = direction.progress();
    let mut has_changed_files = false;
    let ran = writer.in_parallel(tasks.len(), || {
        journal.record(writer, under_way)?;
        mark::set(writer, journal, economy)?;
        let run = Run { writer, journal, economy };
        for phase in tasks.chunk_by(|a, b| a.step.phase == b.step.phase) {
            let has_copy = run.write_copies(phase)?;
            has_changed_files = true;
            phase.par_iter().zip(has_copy).try_for_each(|(task, has_copy)| run.commit(task, has_copy))?;
            let names =
                phase.iter().flat_map(|Task { step, .. }| step.names().map(|name| journal.dirs[step.dir].join(name)));
            writer.sync_parents(names)?;
        }
        journal.record(writer, finished)?;
        mark::clear(writer, journal.marked_dirs())
    });
    ran.map_err(|error| Failure { error, has_changed_files })
}

/// Removes the copies that an interrupted run left.
pub fn remove_copies(writer: Writer, journal: &Journal) -> Result<()> {
    let writes = journal.steps.iter().filter(|step| matches!(step.action, Action::Write(_)));
    let copies: Vec<_> =
        writes.map(|step| journal.copy_path(step)).filter(|copy| Store::default().exists(copy)).collect();
    copies.iter().try_for_each(|copy| writer.remove(copy))?;
    writer.in_parallel(copies.len(), || writer.sync_parents(copies))
}

impl Run<'_> {
    /// Writes each new file beside the old one, unless it is changed in place. Tells which have a copy.
    fn write_copies(self, phase: &[Task]) -> Result<Vec<bool>> {
        let write = |Task { step, state }: &Task| {
            let Some((change, after)) = step.action.written() else { return Ok(false) };
            let path = step.path_in(&self.journal.dirs);
            let old = Stat::of_name(&path).at(&path)?;
            if *state == State::Done || old.is_some_and(|old| is_in_place(change, &path, &old, self.economy)) {
                return Ok(false);
            }
            self.write_copy(step, change, after).map(|()| true)
        };
        let written: Result<_> = phase.par_iter().map(write).collect();
        // They may be what has filled the disk.
        written.inspect_err(|_| drop(remove_copies(self.writer, self.journal)))
    }

    fn write_copy(self, step: &Step, change: &FileChange, after: &FileState) -> Result<()> {
        let path = step.path_in(&self.journal.dirs);
        let (old, attributes) = match &change.before {
            Some(before) => (Content::stored(&path, 0..before.size_bytes), Some(attributes::read(&path).at(&path)?)),
            None => (Content::default(), after.metadata.attributes.clone()),
        };
        let copy = self.writer.create(&self.journal.copy_path(step))?;
        copy.write_content(&change.result(&old, &self.journal.path))?;
        copy.set_metadata(&Metadata { attributes, ..after.metadata })?;
        copy.sync()
    }

    fn commit(self, Task { step, state }: &Task, has_copy: bool) -> Result<()> {
        let (writer, log_dir) = (self.writer, &self.journal.dirs[step.dir]);
        let path = log_dir.join(&step.path);
        match &step.action {
            _ if *state == State::Done => Ok(()),
            _ if has_copy => writer.rename(&self.journal.copy_path(step), &path),
            action if let Some((change, after)) = action.written() => match writer.open(&path)? {
                Some(file) => self.write_in_place(&file, &path, change, after),
                // It has got a second hard link in the last moment.
                None => self
                    .write_copy(step, change, after)
                    .and_then(|()| writer.rename(&self.journal.copy_path(step), &path)),
            },
            Action::Write(_) => writer.remove(&path),
            Action::Rename { to, .. } => writer.rename(&path, &log_dir.join(to)),
            Action::CreateDirectory(metadata) => {
                writer.create_directory(&path)?;
                writer.set_metadata(log_dir, &step.path, metadata)
            }
            Action::RemoveDirectory(_) => writer.remove_directory(&path),
            Action::SetAccess { after, .. } => {
                writer.set_metadata(log_dir, &step.path, &Metadata { access: *after, modified: None, attributes: None })
            }
            Action::Sync => writer.sync(&path),
        }
    }

    fn write_in_place(self, file: &FileWrite, path: &Path, change: &FileChange, after: &FileState) -> Result<()> {
        let store = Store::default();
        let old = store.content(path).at(path)?;
        for (range, origin) in change.ranges() {
            match origin {
                Origin::Kept(_) => {}
                Origin::Journal(start) => {
                    let stored = Content::stored(&self.journal.path, start..start + (range.end - range.start));
                    store.each_block(&stored, |position, bytes| file.write_at(bytes, range.start + position))?;
                }
                // Only over data. Filling a sparse hole would take space.
                Origin::Zeros => store.each_data_run(&old.within(range.clone()).collect(), |position, bytes| {
                    file.write_at(&vec![0; bytes.len()], range.start + position)
                })?,
            }
        }
        file.resize(after.size_bytes)?;
        file.set_metadata(&after.metadata)?;
        file.sync()
    }
}
