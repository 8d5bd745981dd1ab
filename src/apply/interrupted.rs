//! Ends the runs that were interrupted in a session's directories. Each is finished if the files allow it, and
//! otherwise abandoned, so that there is always a way on.

use std::path::{Path, PathBuf};

use super::abandon::abandon;
use super::journal::{Direction, Journal, Progress};
use super::run::{remove_copies, run};
use super::session::{Session, interrupted, unchanged};
use super::survey::{self, Obstacle};
use super::{activity, mark, preflight, relocate, series};
use crate::error::{Error, Result};
use crate::format::names::UNFINISHED_REPAIR;
use crate::store::Store;
use crate::words;

const ADVICE: &str = "or add --abandon to go on from the files as they are";

/// How an interrupted run ended.
#[derive(Debug)]
pub enum Ended {
    Finished(Finished),
    /// It was an undo.
    Undone(PathBuf),
    Abandoned {
        /// What has changed since the interruption. `None` if the user asked for it.
        changed: Option<PathBuf>,
        /// Files that were being renamed, and whose old and new names are both taken now.
        stranded: Vec<PathBuf>,
        /// What its plan gave up. Some of that may have been carried out.
        losses: Vec<String>,
    },
}

#[derive(Debug)]
pub struct Finished {
    pub journal: PathBuf,
    pub undo_command: String,
    /// A sentence for each change that gave records up.
    pub losses: Vec<String>,
}

impl Session<'_> {
    /// `given` is the value of `--journal`. `may_abandon` allows giving up a run that cannot be finished for any reason.
    pub fn end_interrupted_runs(&mut self, given: Option<&Path>, may_abandon: bool) -> Result<Vec<Ended>> {
        let mut ended = Vec::new();
        // Every round clears at least one directory. There are several rounds if nodes were repaired one by one.
        while let Some(marked) = self.real_dirs().into_iter().find(|dir| mark::is_set(dir)) {
            ended.push(match self.find_journal(&marked, given) {
                Ok(mut journal) => match self.finish(&mut journal) {
                    Err(_) if may_abandon => self.give_up(&mut journal, None)?,
                    finished => finished?,
                },
                Err(_) if may_abandon => Ended::Abandoned {
                    changed: None,
                    stranded: abandon(self.writer, &[&marked], None)?,
                    losses: Vec::new(),
                },
                Err(error) => return Err(error),
            });
        }
        let progress = given.and_then(Journal::progress_of);
        // Without a mark, its run changed nothing or was abandoned. It is not taken up, but its name is in use.
        self.follows_interruption = progress.is_some_and(|it| it.is_unfinished() || it == Progress::Abandoned);
        self.follows_interruption |= !ended.is_empty();
        Ok(ended)
    }

    fn real_dirs(&self) -> Vec<PathBuf> {
        self.dirs.iter().map(|dir| dir.real.clone()).collect()
    }

    /// A journal in one of the directories comes first: the path in the mark may lead out of a copy into the original.
    fn find_journal(&self, marked: &Path, given: Option<&Path>) -> Result<Journal> {
        let (named, dirs) = (mark::journal_named_in(marked), self.real_dirs());
        let beside = self.dirs.iter().filter_map(|dir| match named.as_ref().and_then(|named| named.path.file_name()) {
            Some(name) => Some(dir.typed.join(name)),
            None => series::newest(&dir.typed),
        });
        let mut candidates: Vec<_> =
            beside.chain(named.iter().map(|named| named.path.clone())).chain(given.map(Path::to_owned)).collect();
        candidates.retain(|path| Store::default().is_file(path));
        let is_in_marked =
            |path: &Path| Store::default().canonical(path.parent().unwrap_or(path)).is_ok_and(|dir| dir == marked);
        candidates.sort_by_cached_key(|path| {
            (!Journal::progress_of(path).is_some_and(Progress::is_unfinished), !is_in_marked(path))
        });
        // A journal that has moved is known by its id. Release 0.1 wrote none, so there `--journal` is believed.
        let has_id = named.as_ref().is_some_and(|named| named.id.is_some());
        let is_its_own = |journal: &Journal| mark::fits(marked, journal) || (!has_id && given == Some(&journal.path));
        let mut first_failure = None;
        for path in candidates {
            let opened =
                Journal::open(&path).and_then(|mut journal| match relocate::among(&mut journal, &dirs, false) {
                    Ok(()) => Ok(journal),
                    Err(missing) => {
                        let missing = words::some_of(missing.iter().map(|dir| dir.display()));
                        Err(Error::at(
                            &path,
                            format!("this interrupted run also changes {missing}. Give all of its directories"),
                        ))
                    }
                });
            match opened {
                Ok(journal) if journal.marked_dirs().any(|dir| dir == marked) && is_its_own(&journal) => {
                    return Ok(journal);
                }
                Ok(_) => {}
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let not_found = || {
            let place = named.map_or(String::new(), |named| format!(" at {}", named.path.display()));
            Error::at(
                &marked.join(UNFINISHED_REPAIR),
                format!("a run was interrupted here, and its journal is not found{place}. Give it with --journal"),
            )
        };
        Err(unchanged(Error::new(format!("{}, {ADVICE}", first_failure.unwrap_or_else(not_found)))))
    }

    fn finish(&mut self, journal: &mut Journal) -> Result<Ended> {
        self.cover(journal)?;
        if journal.progress == Progress::Abandoned {
            return self.give_up(journal, None);
        }
        let is_undo = matches!(journal.progress, Progress::Undoing | Progress::Undone);
        let direction = if is_undo { Direction::Undo } else { Direction::Apply };
        remove_copies(self.writer, journal)?;
        let unchanged_since = activity::since(journal).map_or(Ok(()), |path| Err(Obstacle::Changed(path)));
        let tasks = match unchanged_since.and_then(|()| survey::remaining(journal, direction, true)) {
            Ok(remaining) => remaining.tasks,
            Err(Obstacle::Changed(path)) => return self.give_up(journal, Some(path)),
            Err(Obstacle::Unreadable(error)) => return Err(Error::new(format!("{error}. Make it readable, {ADVICE}"))),
        };
        let economy =
            preflight::check(journal, &tasks, None).map_err(|error| Error::new(format!("{error}, {ADVICE}")))?;
        run(self.writer, journal, direction, &tasks, economy)
            .map_err(|failure| interrupted(&failure.error, journal))?;
        let undo_command = journal.undo_command(&journal.path);
        let finished = Finished { journal: journal.path.clone(), undo_command, losses: journal.losses.clone() };
        Ok(if is_undo { Ended::Undone(finished.journal) } else { Ended::Finished(finished) })
    }

    fn give_up(&self, journal: &mut Journal, changed: Option<PathBuf>) -> Result<Ended> {
        let stranded = abandon(self.writer, &journal.marked_dirs().collect::<Vec<_>>(), Some(journal))?;
        // The way out must not depend on a journal that can be written.
        let _ = journal.record(self.writer, Progress::Abandoned);
        Ok(Ended::Abandoned { changed, stranded, losses: journal.losses.clone() })
    }
}
