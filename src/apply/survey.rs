//! Tells from the files alone how far a journal's steps have got, and notices files that have changed since.
//!
//! Each phase is synced before the next begins. So however a run ended, there is one phase such that all before it
//! are done and none after it is begun. The survey tries each phase in turn, by playing the steps on an overlay.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::identity;
use super::journal::{Direction, Journal};
use super::step::{Action, FileChange, Origin, Step};
use crate::error::{At, Error};
use crate::store::Store;
use crate::store::content::{Content, Piece};
use crate::store::edit::{Edit, Stage};
use crate::store::overlay::Overlay;
use crate::store::source::Source;
use crate::store::window::{BUFFER_BYTES, Window};
use crate::sys::stat::{Kind, Stat};

/// What is left of a run.
pub struct Remaining {
    pub tasks: Vec<Task>,
    /// The files as the tasks will leave them.
    pub overlay: Overlay,
}

pub struct Task {
    pub step: Step,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    NotBegun,
    /// A write in place was cut off. Doing it again completes it.
    Torn,
    /// The files look done, but may have been written in place and not synced. It is done again.
    Unsure,
    /// Only its directory may need a sync.
    Done,
}

/// Why the steps cannot go on.
pub enum Obstacle {
    /// This file is not as the journal expects.
    Changed(PathBuf),
    Unreadable(Error),
}

type Surveyed<T> = Result<T, Obstacle>;

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

struct Survey<'a> {
    journal: &'a Journal,
    was_interrupted: bool,
}

pub fn remaining(journal: &Journal, direction: Direction, was_interrupted: bool) -> Surveyed<Remaining> {
    let (survey, steps) = (Survey { journal, was_interrupted }, journal.steps_to(direction));
    let phases: Vec<_> = steps.chunk_by(|a, b| a.phase == b.phase).collect();
    let (mut at_neither_end, mut out_of_order) = (None, None);
    // Where two phases fit, the earlier one is right: its changes may not be synced yet.
    for (number, current) in phases.iter().enumerate() {
        let states = survey.states(&Store::default(), current, true);
        let blamed = if states.is_err() && was_interrupted { &mut at_neither_end } else { &mut out_of_order };
        match states.and_then(|states| survey.around(&phases, number, states)) {
            Err(Obstacle::Changed(path)) => *blamed = blamed.take().or(Some(path)),
            surveyed => return surveyed,
        }
    }
    let nothing = Remaining { tasks: Vec::new(), overlay: Overlay::default() };
    at_neither_end.or(out_of_order).map_or(Ok(nothing), |path| Err(Obstacle::Changed(path)))
}

impl Survey<'_> {
    /// Verifies that the phases before `current` are done, and those after it not begun.
    fn around(&self, phases: &[&[Step]], current: usize, states: Vec<State>) -> Surveyed<Remaining> {
        let begun = || phases[current].iter().zip(states.iter().copied());
        let mut ahead = Store::default();
        let due = begun().filter(|(_, state)| matches!(state, State::NotBegun | State::Torn));
        self.play(&mut ahead, due.map(|(step, _)| step))?;
        self.play_phases(&mut ahead, phases[current + 1..].iter().copied())?;
        if current > 0 {
            let mut behind = Store::default();
            let done = begun().filter(|(_, state)| *state != State::NotBegun).filter_map(|(step, _)| step.reversed());
            self.play(&mut behind, done.collect::<Vec<_>>().iter())?;
            let reversed = |phase: &&[Step]| phase.iter().filter_map(Step::reversed).collect::<Vec<_>>();
            let earlier: Vec<_> = phases[..current].iter().rev().map(reversed).collect();
            self.play_phases(&mut behind, earlier.iter().map(Vec::as_slice))?;
        }
        let later = phases[current + 1..].iter().copied().flatten().map(|step| (step, State::NotBegun));
        let tasks = begun().chain(later).map(|(step, state)| Task { step: step.clone(), state }).collect();
        Ok(Remaining { tasks, overlay: ahead.planned().clone() })
    }

    fn play_phases<'s>(&self, store: &mut Store, phases: impl Iterator<Item = &'s [Step]>) -> Surveyed<()> {
        for phase in phases {
            self.states(store, phase, false)?;
            self.play(store, phase.iter())?;
        }
        Ok(())
    }

    fn states(&self, store: &Store, phase: &[Step], may_have_begun: bool) -> Surveyed<Vec<State>> {
        let state = |step: &Step| {
            let path = step.path_in(&self.journal.dirs);
            self.state(store, step, may_have_begun).at(&path)?.ok_or(Obstacle::Changed(path))
        };
        phase.par_iter().map(state).collect::<Vec<_>>().into_iter().collect()
    }

    /// `None` if the files fit no state that is allowed.
    fn state(&self, store: &Store, step: &Step, may_have_begun: bool) -> io::Result<Option<State>> {
        let Some(reversed) = step.reversed() else { return Ok(Some(State::NotBegun)) };
        if let Action::SetAccess { after, .. } = step.action {
            // Any owner fits, since a copy may have lost them.
            let path = step.path_in(&self.journal.dirs);
            let state = if store.access(&path) == Some(after) { State::Unsure } else { State::NotBegun };
            return Ok(store.exists(&path).then_some(state));
        }
        if self.is_done(store, &reversed)? {
            return Ok(Some(State::NotBegun));
        }
        let may_be_torn = |change: &FileChange| self.was_interrupted && change.fits_in_place();
        Ok(match &step.action {
            _ if !may_have_begun => None,
            Action::Write(change) if may_be_torn(change) => match self.is_done(store, step)? {
                true => Some(State::Unsure),
                false => self.is_torn(store, &step.path_in(&self.journal.dirs), change)?.then_some(State::Torn),
            },
            // Its owner and mode are set after it is created.
            Action::CreateDirectory(_) => self.is_done(store, step)?.then_some(State::Unsure),
            _ => self.is_done(store, step)?.then_some(State::Done),
        })
    }

    /// Whether the files are as `step` leaves them. Owners are not compared, since a copy may have lost them.
    fn is_done(&self, store: &Store, step: &Step) -> io::Result<bool> {
        let path = step.path_in(&self.journal.dirs);
        Ok(match &step.action {
            Action::Write(change) => match (&change.after, open(store, &path)?) {
                (None, _) => !store.exists(&path),
                (Some(after), Some(file)) => file.size_bytes() == after.size_bytes && self.has_result(&file, change)?,
                (Some(_), None) => false,
            },
            Action::Rename { to, identity } => {
                let to = self.journal.dirs[step.dir].join(to);
                !store.exists(&path) && store.kind(&to).is_ok() && identity::of(store, &to)? == *identity
            }
            Action::CreateDirectory(_) => store.is_directory(&path) && store.list(&path)?.is_empty(),
            Action::RemoveDirectory(_) => !store.exists(&path),
            Action::SetAccess { .. } | Action::Sync => true,
        })
    }

    fn has_result(&self, file: &Source, change: &FileChange) -> io::Result<bool> {
        let (ranges, mut window) = (change.ranges(), Window::new(file));
        for (range, origin) in &ranges {
            let mut is_same = true;
            match origin {
                Origin::Kept(_) => {}
                Origin::Zeros => is_same = window.skip_zeros(range.start) >= range.end,
                Origin::Journal(start) => {
                    let (journal, mut stored) = (Store::default().open(&self.journal.path)?, Vec::new());
                    for position in range.clone().step_by(BUFFER_BYTES) {
                        stored.resize(BUFFER_BYTES.min((range.end - position) as usize), 0);
                        journal.read_exact_at(&mut stored, start + (position - range.start))?;
                        is_same &= window.at(position, stored.len()).starts_with(&stored);
                    }
                }
            }
            if let Some(unread) = window.unread().first() {
                return Err(io::Error::other(unread.reason.clone()));
            }
            if !is_same {
                return Ok(false);
            }
        }
        has_kept_bytes(file, change)
    }

    /// A write in place that was cut off leaves each byte old, new or zero, and the rest as it was.
    fn is_torn(&self, store: &Store, path: &Path, change: &FileChange) -> io::Result<bool> {
        let largest = change.before.iter().chain(&change.after).map(|file| file.size_bytes).max().unwrap_or(0);
        let kept: Vec<_> =
            change.ranges().into_iter().filter(|(_, origin)| matches!(origin, Origin::Kept(_))).collect();
        let kept_end = kept.last().map_or(0, |(range, _)| range.end);
        let Some(file) = open(store, path)?.filter(|file| (kept_end..=largest).contains(&file.size_bytes())) else {
            return Ok(false);
        };
        let itself = store.content(path)?;
        let versions = [change.clone(), change.clone().reversed()]
            .map(|change| Source::of(change.result(&itself, &self.journal.path), Default::default()));
        let mut versions = [Window::new(&versions[0]), Window::new(&versions[1])];
        let mut is_explained = true;
        let rewritten = itself.spliced(
            kept.into_iter()
                .map(|(range, _)| (range.clone(), Content::from_iter([Piece::Zeros(range.end - range.start)]))),
        );
        let compared = store.each_data_run(&rewritten, |position, bytes| {
            let [new, old] = versions.each_mut().map(|version| version.at(position, bytes.len()));
            let is_known =
                |(at, byte): (usize, &u8)| *byte == 0 || new.get(at) == Some(byte) || old.get(at) == Some(byte);
            is_explained &= bytes.iter().enumerate().all(is_known);
            Ok(())
        });
        compared.map_err(io::Error::other)?;
        Ok(is_explained && has_kept_bytes(&file, change)?)
    }

    /// Adds the steps of one phase to the overlay.
    fn play<'s>(&self, store: &mut Store, steps: impl Iterator<Item = &'s Step>) -> Surveyed<()> {
        let mut edits = Vec::new();
        for step in steps {
            let path = step.path_in(&self.journal.dirs);
            let (edit, access) = match &step.action {
                action if let Some((change, after)) = action.written() => {
                    let old =
                        if change.before.is_some() { store.content(&path).at(&path)? } else { Content::default() };
                    let content = change.result(&old, &self.journal.path);
                    (Some(Edit::Write { path: path.clone(), content }), Some(after.metadata.access))
                }
                Action::Write(_) => (Some(Edit::Remove(path.clone())), None),
                Action::Rename { to, .. } => {
                    (Some(Edit::Rename { from: path.clone(), to: self.journal.dirs[step.dir].join(to) }), None)
                }
                Action::CreateDirectory(new) => (Some(Edit::CreateDirectory(path.clone())), Some(new.access)),
                Action::RemoveDirectory(_) => (Some(Edit::RemoveDirectory(path.clone())), None),
                Action::SetAccess { after, .. } => (None, Some(*after)),
                Action::Sync => (None, None),
            };
            edits.extend(edit.into_iter().chain(access.map(|access| Edit::SetAccess { path, access })));
        }
        // One stage is enough: the phases are played in their order.
        edits.into_iter().try_for_each(|edit| {
            let path = edit.path().to_owned();
            store.plan(Stage::Logs, edit).map_err(|cause| match cause.kind() {
                // Its directory is not there.
                ErrorKind::NotFound | ErrorKind::NotADirectory => Obstacle::Changed(path),
                _ => Error::new(cause).into(),
            })
        })
    }
}

fn has_kept_bytes(file: &Source, change: &FileChange) -> io::Result<bool> {
    let kept = change.ranges().into_iter().filter(|(_, origin)| matches!(origin, Origin::Kept(_)));
    Ok(identity::crc32c_of(file, kept.map(|(range, _)| range))? == change.kept_crc32c)
}

/// `None` unless it is a regular file. A symbolic link is not followed.
fn open(store: &Store, path: &Path) -> io::Result<Option<Source>> {
    let is_special =
        store.planned().change(path).is_none() && Stat::of_name(path)?.is_some_and(|file| file.kind != Kind::File);
    match store.open(path) {
        _ if is_special => Ok(None),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        opened => opened.map(Some),
    }
}
