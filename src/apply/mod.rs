//! The only code that writes to a log directory: the lock, the journal, the steps and their undoing.

pub mod journal;
mod lock;
mod pen;
mod prepare;
pub mod series;
mod state;
mod steps;
#[cfg(test)]
mod tests;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};
use crate::format::names::UNFINISHED_REPAIR;
use crate::store::lock::OwnLocks;
use crate::store::overlay::Overlay;
use crate::store::{Store, or_here};
use crate::words::shell_path;
use journal::{Journal, Progress};
use lock::Locks;
use pen::Pen;
use steps::Direction;

/// Holds the broker's lock on some log directories, for as long as it lives.
pub struct Session<'a> {
    /// As typed, and as the journal records them.
    dirs: Vec<(PathBuf, PathBuf)>,
    pen: Pen<'a>,
    _locks: Locks,
}

impl<'a> Session<'a> {
    pub fn lock(dirs: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let dirs = dirs
            .into_iter()
            .map(|dir| or_here(&dir).canonicalize().at(&dir).map(|real| (dir, real)))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self { _locks: Locks::take(dirs.iter().map(|(typed, _)| typed.as_path()))?, dirs, pen: Pen::default() })
    }

    pub fn locks(&self) -> OwnLocks {
        OwnLocks::on(self.dirs.iter().map(|(_, real)| real.as_path()))
    }

    /// Finishes an interrupted run, if there is one, and gives its journal.
    pub fn resume(&self, given: Option<&Path>) -> Result<Option<PathBuf>> {
        let notices: Vec<_> =
            self.dirs.iter().map(|(_, dir)| dir.join(UNFINISHED_REPAIR)).filter(|notice| notice.exists()).collect();
        let noted = notices
            .iter()
            .filter_map(|notice| Store::default().read(notice).ok())
            .map(|path| PathBuf::from(std::ffi::OsStr::from_bytes(&path)));
        // The notice may be blank: it is written on full disks too.
        let newest_default = notices.first().and_then(|_| series::newest(self.first_dir()));
        let found = noted.chain(given.map(Path::to_owned)).chain(newest_default).find(|path| path.is_file());
        let path = match (found, notices.first()) {
            (Some(path), _) => path,
            (None, Some(notice)) => {
                return Err(Error::at(
                    notice,
                    "a change was interrupted here, and its journal is not to be found. Give it with --journal",
                ));
            }
            (None, None) => return Ok(None),
        };
        let journal = Journal::open(&path)?;
        let is_here = journal.dirs().iter().all(|dir| self.dirs.iter().any(|(_, real)| real == dir));
        match journal.progress {
            Progress::Applied | Progress::Undone if notices.is_empty() => return Ok(None),
            _ if !is_here => {
                return Err(Error::at(
                    &path,
                    format!(
                        "this unfinished journal is for {}. Give those directories",
                        crate::words::some_of(journal.dirs().iter().map(|dir| dir.display()))
                    ),
                ));
            }
            Progress::Undoing => {
                return Err(Error::at(
                    &path,
                    format!("an undo was interrupted. Finish it first: kafsck undo {}", shell_path(&path)),
                ));
            }
            Progress::Applying => {
                steps::run(&self.pen, &journal, Direction::Forward, state::survey(&journal, Direction::Forward)?)?
            }
            Progress::Applied | Progress::Undone => steps::remove_notices(&self.pen, &journal)?,
        }
        Ok(Some(path))
    }

    /// Journals `files` and then writes them. `None` if they are as they should be already.
    pub fn apply(&self, overlay: &Overlay, journal: Option<&Path>) -> Result<Option<PathBuf>> {
        let planned = Store::default().with_overlay(overlay.clone());
        let files =
            &overlay.changes().map(|change| (change.path.to_owned(), planned.content(change.path).ok())).collect();
        let path = journal.map_or_else(|| series::next(self.first_dir()), Path::to_owned);
        let Some(manifest) = prepare::manifest(&self.dirs, files, &path)? else { return Ok(None) };
        let journal = Journal::create(&self.pen, &path, manifest)?;
        let interrupted = |error: Error| {
            Error::new(format!("{error}. Run the same command again to finish, or `kafsck undo {}`", shell_path(&path)))
        };
        steps::run(&self.pen, &journal, Direction::Forward, state::untouched(&journal)).map_err(interrupted)?;
        Ok(Some(path))
    }

    /// Gives the number of files that were put back.
    pub fn undo(&self, journal: &Journal) -> Result<usize> {
        let states = state::survey(journal, Direction::Back)?;
        let count = states.iter().filter(|state| **state != state::State::Done).count();
        steps::run(&self.pen, journal, Direction::Back, states)?;
        Ok(count)
    }

    fn first_dir(&self) -> &Path {
        self.dirs.first().map_or(Path::new(""), |(typed, _)| typed)
    }
}
