//! Takes a run back.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::journal::{Direction, Journal, Progress};
use super::run::{Failure, remove_copies, run};
use super::session::{Session, unchanged};
use super::survey::{self, Obstacle, Remaining, State};
use super::writer::Writer;
use super::{activity, mark, preflight, relocate, series};
use crate::error::{Error, Result};
use crate::plan::gate::Approved;
use crate::scan::discover::has_log_dir_files;
use crate::store::Store;
use crate::store::lock::OwnLocks;
use crate::store::overlay::Overlay;

/// An undo that is worked out under the lock, and not yet carried out.
pub struct Undo<'a> {
    session: Session<'a>,
    journal: Journal,
    remaining: Remaining,
    /// The log directories have marks of an interrupted run.
    is_marked: bool,
    /// Something that a broker, or another run, has changed since. The journal's own files are still as it left them.
    pub changed_since: Option<PathBuf>,
}

impl<'a> Undo<'a> {
    /// `dirs` are where the journal's log directories are now, if they have moved.
    pub fn plan(journal: &Path, dirs: &[PathBuf], broker_is_stopped: bool) -> Result<Self> {
        crate::sys::write::ensure_supported().map_err(Error::new)?;
        Self::plan_with(Writer::default(), journal, dirs, broker_is_stopped)
    }

    pub(super) fn plan_with(
        writer: Writer<'a>,
        journal: &Path,
        dirs: &[PathBuf],
        broker_is_stopped: bool,
    ) -> Result<Self> {
        let mut journal = Journal::open(journal)?;
        relocate::as_named(&mut journal, dirs)?;
        series::ensure_newest(&journal)?;
        let mut session = Session::lock(journal.dirs.iter().map(PathBuf::as_path), [], broker_is_stopped)?;
        session.writer = writer;
        session.cover(&journal)?;
        let way_on = format!("`kafsck repair --apply {}` ends it", session.command_paths());
        let is_anothers = |dir: &&Path| mark::journal_named_in(dir).is_some() && !mark::fits(dir, &journal);
        if let Some(dir) = journal.marked_dirs().find(is_anothers) {
            return Err(unchanged(Error::at(
                dir,
                format!("another run was interrupted here. Undo that first, or {way_on}"),
            )));
        }
        let is_marked = journal.marked_dirs().any(mark::is_set);
        if is_marked {
            remove_copies(session.writer, &journal)?;
        }
        let is_finished = matches!(journal.progress, Progress::Applied | Progress::Undone);
        let remaining = survey::remaining(&journal, Direction::Undo, is_marked || !is_finished);
        let remaining = remaining.map_err(|obstacle| match obstacle {
            Obstacle::Unreadable(error) => unchanged(error),
            Obstacle::Changed(path) => {
                let advice = if is_marked {
                    format!("The run cannot be undone any more: {way_on}")
                } else if journal.progress == Progress::Abandoned {
                    "The run was abandoned, and cannot be undone any more".to_owned()
                } else {
                    "If the broker has run since, the run cannot be undone. If kafsck has, undo that run first"
                        .to_owned()
                };
                unchanged(Error::at(&path, format!("it has changed since the journal was written. {advice}")))
            }
        })?;
        Ok(Self { changed_since: activity::since(&journal), session, journal, remaining, is_marked })
    }

    /// The PATHs that cover its changes: each log directory, or the partition directories that are in none.
    pub fn paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for (number, dir) in self.journal.dirs.iter().enumerate() {
            if has_log_dir_files(&Store::default(), dir) {
                paths.push(dir.clone());
            } else {
                let steps = self.journal.steps.iter().filter(|step| step.dir == number);
                paths.extend(steps.filter_map(|step| Some(dir.join(step.path.parent()?))).collect::<BTreeSet<_>>());
            }
        }
        paths
    }

    pub fn locks(&self) -> OwnLocks {
        self.session.locks()
    }

    /// The files as the undo will leave them.
    pub fn overlay(&self) -> &Overlay {
        &self.remaining.overlay
    }

    /// Gives the number of files that were put back.
    pub fn apply(&mut self, _: &Approved) -> Result<usize> {
        self.run()
    }

    pub(super) fn run(&mut self) -> Result<usize> {
        let (writer, tasks) = (self.session.writer, &self.remaining.tasks);
        let due = tasks.iter().filter(|task| matches!(task.state, State::NotBegun | State::Torn));
        let count = due.map(|task| (task.step.dir, &task.step.path)).collect::<HashSet<_>>().len();
        let progress = self.journal.progress;
        if progress == Progress::Undone && !self.is_marked && count == 0 {
            return Ok(0);
        }
        let economy = preflight::check(&self.journal, tasks, None).map_err(unchanged)?;
        let Err(Failure { error, has_changed_files }) = run(writer, &mut self.journal, Direction::Undo, tasks, economy)
        else {
            return Ok(count);
        };
        let mut withdraw = || {
            remove_copies(writer, &self.journal)?;
            if self.journal.progress != progress {
                self.journal.record(writer, progress)?;
            }
            mark::clear(writer, self.journal.marked_dirs())
        };
        Err(if !has_changed_files && !self.is_marked && withdraw().is_ok() {
            unchanged(error)
        } else {
            Error::new(format!("{error}. The undo is unfinished. Run the same command again to finish it"))
        })
    }
}
