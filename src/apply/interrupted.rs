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
    /// With its journal.
    Finished(PathBuf),
    /// It was an undo.
    Undone(PathBuf),
    Abandoned {
        /// What has changed since the interruption. `None` if the user asked for it.
        changed: Option<PathBuf>,
        /// Files that were being renamed, and whose old and new names are both taken now.
        stranded: Vec<PathBuf>,
    },
}

impl Session<'_> {
    /// `given` is the value of `--journal`. `may_abandon` allows giving up a run that cannot be finished for any reason.
    pub fn end_interrupted_runs(&mut self, given: Option<&Path>, may_abandon: bool) -> Result<Vec<Ended>> {
        let mut ended = Vec::new();
        // Every round clears at least one directory. There are several rounds if nodes were repaired one by one.
        while let Some(marked) = self.real_dirs().into_iter().find(|dir| mark::is_set(dir)) {
            let journal = self.find_journal(&marked, given);
            ended.push(match journal.and_then(|journal| self.finish(journal)) {
                Err(_) if may_abandon => {
                    Ended::Abandoned { changed: None, stranded: abandon(self.writer, &[&marked], None)? }
                }
                ended => ended?,
            });
        }
        // A run may stop after it has written its journal, and before it has marked a directory.
        if let Some(path) =
            given.filter(|path| ended.is_empty() && Journal::progress_of(path) == Some(Progress::Applying))
        {
            let journal = Journal::open(path)?;
            let dirs = self.real_dirs();
            self.follows_interruption = true;
            if journal.dirs.iter().all(|dir| dirs.contains(dir)) {
                ended.push(self.finish(journal)?);
            }
        }
        self.follows_interruption |= !ended.is_empty();
        Ok(ended)
    }

    fn real_dirs(&self) -> Vec<PathBuf> {
        self.dirs.iter().map(|dir| dir.real.clone()).collect()
    }

    /// A journal in one of the directories comes first: the path in the mark may lead out of a copy into the original.
    fn find_journal(&self, marked: &Path, given: Option<&Path>) -> Result<Journal> {
        let (named, dirs) = (mark::journal_named_in(marked), self.real_dirs());
        let beside = self.dirs.iter().filter_map(|dir| match named.as_deref().and_then(Path::file_name) {
            Some(name) => Some(dir.typed.join(name)),
            None => series::newest(&dir.typed),
        });
        let mut candidates: Vec<_> = beside.chain(named.clone()).chain(given.map(Path::to_owned)).collect();
        candidates.retain(|path| Store::default().is_file(path));
        let is_in_marked =
            |path: &Path| Store::default().canonical(path.parent().unwrap_or(path)).is_ok_and(|dir| dir == marked);
        candidates.sort_by_cached_key(|path| {
            (!Journal::progress_of(path).is_some_and(Progress::is_unfinished), !is_in_marked(path))
        });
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
                Ok(journal) if journal.changed_dirs().any(|dir| dir == marked) => return Ok(journal),
                Ok(_) => {}
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let not_found = || {
            let place = named.map_or(String::new(), |path| format!(" at {}", path.display()));
            Error::at(
                &marked.join(UNFINISHED_REPAIR),
                format!("a run was interrupted here, and its journal is not found{place}. Give it with --journal"),
            )
        };
        Err(unchanged(Error::new(format!("{}, {ADVICE}", first_failure.unwrap_or_else(not_found)))))
    }

    fn finish(&mut self, mut journal: Journal) -> Result<Ended> {
        self.cover(&journal)?;
        let is_undo = matches!(journal.progress, Progress::Undoing | Progress::Undone);
        let direction = if is_undo { Direction::Undo } else { Direction::Apply };
        remove_copies(self.writer, &journal)?;
        let unchanged_since = activity::since(&journal).map_or(Ok(()), |path| Err(Obstacle::Changed(path)));
        let tasks = match unchanged_since.and_then(|()| survey::remaining(&journal, direction, true)) {
            Ok(remaining) => remaining.tasks,
            Err(Obstacle::Changed(path)) => {
                let stranded = abandon(self.writer, &journal.changed_dirs().collect::<Vec<_>>(), Some(&journal))?;
                return Ok(Ended::Abandoned { changed: Some(path), stranded });
            }
            Err(Obstacle::Unreadable(error)) => return Err(Error::new(format!("{error}. Make it readable, {ADVICE}"))),
        };
        let economy =
            preflight::check(&journal, &tasks, None).map_err(|error| Error::new(format!("{error}, {ADVICE}")))?;
        run(self.writer, &mut journal, direction, &tasks, economy)
            .map_err(|failure| interrupted(&failure.error, &journal))?;
        Ok(if is_undo { Ended::Undone(journal.path) } else { Ended::Finished(journal.path) })
    }
}
