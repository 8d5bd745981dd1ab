//! Locks log directories, and applies a plan to them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::journal::create::Unnamed;
use super::journal::manifest::RecordedDir;
use super::journal::{Direction, Journal};
use super::lock::Locks;
use super::method::Economy;
use super::preflight::{self, NewJournal};
use super::prepare::{self, LogDirPath};
use super::run::{Failure, run};
use super::survey::{State, Task};
use super::writer::Writer;
use super::{activity, mark, series};
use crate::error::{At, Error, Result};
use crate::plan::action::{Grade, Step};
use crate::plan::gate::Approved;
use crate::store::lock::OwnLocks;
use crate::store::overlay::Overlay;
use crate::store::{Store, or_here};
use crate::words::{self, shell_path};

/// Holds the broker's lock on some log directories, for as long as it lives.
pub struct Session<'a> {
    pub(super) dirs: Vec<LogDirPath>,
    pub(super) writer: Writer<'a>,
    /// An interrupted run has used the name that `--journal` gives.
    pub(super) follows_interruption: bool,
    locks: Locks,
}

/// What a journal records beside the edits.
#[derive(Default)]
pub(super) struct Extras<'a> {
    /// A sentence for each change that gives records up.
    pub losses: Vec<String>,
    /// The log directories, as typed, whose brokers must not start during the run.
    pub blocked_dirs: &'a [PathBuf],
}

impl Session<'_> {
    /// `broker_is_stopped` is `--broker-stopped`, which counts only where the lock cannot tell.
    pub fn lock<'p>(
        log_dirs: impl IntoIterator<Item = &'p Path>,
        partition_dirs: impl IntoIterator<Item = &'p Path>,
        broker_is_stopped: bool,
    ) -> Result<Self> {
        let (mut dirs, mut locks) = (Vec::new(), Locks::new(broker_is_stopped));
        for typed in log_dirs {
            dirs.push(LogDirPath { typed: typed.to_owned(), real: Store::default().canonical(typed).at(typed)? });
            locks.take(or_here(typed)).map_err(unchanged)?;
        }
        partition_dirs.into_iter().try_for_each(|path| locks.cover(path)).map_err(unchanged)?;
        Ok(Self { dirs, writer: Writer::default(), follows_interruption: false, locks })
    }

    pub fn locks(&self) -> OwnLocks {
        self.locks.own()
    }

    /// Journals a plan, and then makes its changes. Gives the journal, or `None` if no file had to change.
    pub fn apply(&self, plan: &Approved, journal: Option<&Path>) -> Result<Option<PathBuf>> {
        let describe = |step: &Step| {
            let lost =
                step.lost.as_ref().map_or(String::new(), |lost| format!(" Lost: {}.", words::offsets(&lost.offsets)));
            format!("{}: {}{lost}", step.path.display(), step.description)
        };
        let losses = plan.steps().iter().filter(|step| step.grade != Grade::Safe || step.lost.is_some()).map(describe);
        self.make_edits(plan.overlay(), Extras { losses: losses.collect(), blocked_dirs: plan.blocked_dirs() }, journal)
    }

    pub(super) fn make_edits(&self, plan: &Overlay, extras: Extras, journal: Option<&Path>) -> Result<Option<PathBuf>> {
        let path = match journal {
            Some(path) if self.follows_interruption => series::first_free(path),
            Some(path) => path.to_owned(),
            None => series::next(self.dirs.first().map_or(Path::new(""), |dir| &dir.typed)),
        };
        let Some((mut journal, tasks, economy)) = self.write_journal(plan, extras, &path).map_err(unchanged)? else {
            return Ok(None);
        };
        match run(self.writer, &mut journal, Direction::Apply, &tasks, economy) {
            Ok(()) => Ok(Some(path)),
            Err(Failure { error, has_changed_files: false }) if self.discard(&journal).is_ok() => Err(unchanged(error)),
            Err(Failure { error, .. }) => Err(interrupted(&error, &journal)),
        }
    }

    /// Makes sure of the locks of the partition directories that a journal's steps are in.
    pub(super) fn cover(&mut self, journal: &Journal) -> Result<()> {
        let inner = journal.steps.iter().filter(|step| step.path.iter().count() > 1);
        let partition_dirs: BTreeSet<_> =
            inner.filter_map(|step| Some(step.path_in(&journal.dirs).parent()?.to_owned())).collect();
        partition_dirs.iter().try_for_each(|path| self.locks.cover(path)).map_err(unchanged)
    }

    /// The log directories as words of a command.
    pub(super) fn command_paths(&self) -> String {
        self.dirs.iter().map(|dir| shell_path(or_here(&dir.typed))).collect::<Vec<_>>().join(" ")
    }

    fn write_journal(
        &self,
        plan: &Overlay,
        Extras { losses, blocked_dirs }: Extras,
        path: &Path,
    ) -> Result<Option<(Journal, Vec<Task>, Economy)>> {
        let steps = prepare::steps(&self.dirs, plan)?;
        if steps.is_empty() {
            return Ok(None);
        }
        series::ensure_usable(path)?;
        let home = path.parent().unwrap_or(path);
        let home = Store::default().canonical(home).at(home)?;
        if steps
            .iter()
            .any(|new| self.dirs[new.step.dir].real.join(&new.step.path) == home && new.step.changes_contents())
        {
            return Err(Error::at(path, "the plan renames or removes its directory. Give --journal another"));
        }
        let record = |(number, dir): (usize, &LogDirPath)| {
            let own_steps = steps.iter().map(|new| &new.step).filter(move |step| step.dir == number);
            RecordedDir { blocks_start: blocked_dirs.contains(&dir.typed), ..activity::record(&dir.real, own_steps) }
        };
        let recorded = self.dirs.iter().enumerate().map(record).collect();
        let unnamed = Unnamed::write(self.writer, path, recorded, steps, plan, losses)?;
        let tasks: Vec<_> =
            unnamed.journal.steps.iter().map(|step| Task { step: step.clone(), state: State::NotBegun }).collect();
        let new = NewJournal { size_bytes: unnamed.size_bytes, is_written: unnamed.file.is_ok() };
        let economy = preflight::check(&unnamed.journal, &tasks, Some(new))?;
        prepare::ensure_unchanged(plan)?;
        Ok(Some((unnamed.name(self.writer)?, tasks, economy)))
    }

    /// Leaves no trace of a run that failed before its first change.
    fn discard(&self, journal: &Journal) -> Result<()> {
        super::run::remove_copies(self.writer, journal)?;
        mark::clear(self.writer, journal.marked_dirs())?;
        self.writer.remove(&journal.path)
    }
}

pub(super) fn unchanged(error: Error) -> Error {
    Error::new(format!("{error}. Nothing was changed"))
}

pub(super) fn interrupted(error: &Error, journal: &Journal) -> Error {
    let undo = journal.undo_command(&journal.path);
    Error::new(format!(
        "{error}. The run is unfinished. Run the same command again to finish it, or `{undo}` to take it back"
    ))
}
