//! Runs a journal's steps, forward or back. Both read only the journal and the files themselves,
//! so a run after a power cut is the same as the first.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::journal::{BLOCK_BYTES, Extent, Journal, Progress, Side, Splice, Step, each_block};
use super::pen::{Pen, Sheet};
use super::state::{State, each_stored_block};
use crate::error::{At, Result};
use crate::format::Position;
use crate::format::names::UNFINISHED_REPAIR;
use crate::store::Store;
use crate::store::content::{Content, Piece};
use crate::store::source::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Back,
}

impl Direction {
    pub fn reversed(self) -> Self {
        if self == Self::Forward { Self::Back } else { Self::Forward }
    }
}

/// A step, seen in one direction.
pub struct Move<'a> {
    pub journal: &'a Journal,
    pub step: &'a Step<Vec<Extent>>,
    pub from: Option<&'a Side>,
    pub to: Option<&'a Side>,
    direction: Direction,
}

/// Bytes that a step leaves alone, where they are and where they go.
pub struct Kept {
    pub source: Range<Position>,
    pub target: Range<Position>,
}

pub fn run(pen: &Pen, journal: &Journal, direction: Direction, states: Vec<State>) -> Result<()> {
    let filesystems = journal.filesystems()?;
    let (under_way, finished) = if direction == Direction::Forward {
        (Progress::Applying, Progress::Applied)
    } else {
        (Progress::Undoing, Progress::Undone)
    };
    let moves: Vec<_> = journal.steps.iter().map(|step| Move::new(journal, step, direction)).zip(states).collect();
    if journal.progress != under_way {
        journal.record(pen, under_way)?;
        pen.sync(&filesystems)?;
    }
    post_notices(pen, journal)?;
    moves.par_iter().try_for_each(|(step, state)| step.stage(pen, *state))?;
    pen.sync(&filesystems)?;
    let mut phases: Vec<_> = journal.steps.iter().map(|step| step.phase).collect::<BTreeSet<_>>().into_iter().collect();
    if direction == Direction::Back {
        phases.reverse();
    }
    for phase in phases {
        moves
            .par_iter()
            .filter(|(step, _)| step.step.phase == phase)
            .try_for_each(|(step, state)| step.commit(pen, *state))?;
        pen.sync(&filesystems)?;
    }
    journal.record(pen, finished)?;
    pen.sync(&filesystems)?;
    remove_notices(pen, journal)
}

pub fn remove_notices(pen: &Pen, journal: &Journal) -> Result<()> {
    journal.dirs().iter().try_for_each(|dir| pen.remove(&dir.join(UNFINISHED_REPAIR)))?;
    pen.sync(&super::pen::Filesystems::holding(journal.dirs().iter().map(PathBuf::as_path))?)
}

/// Tells the next `check`, wherever the journal is.
fn post_notices(pen: &Pen, journal: &Journal) -> Result<()> {
    let journal_path = journal.path.canonicalize().at(&journal.path)?;
    for dir in journal.steps.iter().map(|step| &journal.dirs()[step.dir]).collect::<BTreeSet<_>>() {
        let path = dir.join(UNFINISHED_REPAIR);
        if path.exists() {
            continue;
        }
        let notice = pen.create(&path)?;
        // A full disk has room for the name alone, and that is enough.
        let _ = notice.write_at(journal_path.as_os_str().as_encoded_bytes(), 0);
        let _ = notice.stamp(Access { mode: 0o644, ..crate::sys::stat::Stat::of(dir).at(dir)?.access }, None);
    }
    Ok(())
}

fn size_of(extents: &[Extent]) -> u64 {
    extents.iter().map(|extent| extent.size_bytes).sum()
}

impl<'a> Move<'a> {
    pub fn new(journal: &'a Journal, step: &'a Step<Vec<Extent>>, direction: Direction) -> Self {
        let (before, after) = (step.before.as_ref(), step.after.as_ref());
        let (from, to) = if direction == Direction::Forward { (before, after) } else { (after, before) };
        Self { journal, step, from, to, direction }
    }

    pub fn source_path(&self) -> Option<PathBuf> {
        self.from.map(|side| self.journal.folder_of(self.step).join(&side.name))
    }

    pub fn target_path(&self) -> Option<PathBuf> {
        self.to.map(|side| self.journal.folder_of(self.step).join(&side.name))
    }

    pub fn kept(&self) -> impl Iterator<Item = Kept> {
        let (mut source, mut target) = (0, 0);
        let size = self.from.map_or(0, |side| side.size_bytes);
        let splices = self.step.splices.iter().map(Some).chain([None]);
        let all = splices.map(move |splice| {
            let count = splice.map_or(size - source, |splice| splice.after_kept_bytes);
            let kept = Kept { source: source..source + count, target: target..target + count };
            let (old, new) = splice.map(|splice| self.sides_of(splice)).unwrap_or_default();
            (source, target) = (kept.source.end + size_of(old), kept.target.end + size_of(new));
            kept
        });
        all.filter(|kept| !kept.source.is_empty())
    }

    /// What the step puts in, each with its position in the result.
    pub fn new_extents(&self) -> impl Iterator<Item = (Position, Extent)> {
        let mut position = 0;
        self.step.splices.iter().flat_map(move |splice| {
            let (start, new) = (position + splice.after_kept_bytes, self.sides_of(splice).1);
            position = start + size_of(new);
            new.iter().scan(start, |at, extent| Some((std::mem::replace(at, *at + extent.size_bytes), *extent)))
        })
    }

    /// The result, with zeros for the bytes that are kept.
    pub fn new_bytes(&self) -> Content {
        let (mut content, journal) = (Content::default(), Arc::new(self.journal.path.clone()));
        for (position, extent) in self.new_extents() {
            let own = extent.position.map_or(Piece::Zeros(extent.size_bytes), |start| {
                Piece::Stored(journal.clone(), start..start + extent.size_bytes)
            });
            content.extend([Piece::Zeros(position - content.size_bytes()), own]);
        }
        content
    }

    fn sides_of(&self, splice: &'a Splice<Vec<Extent>>) -> (&'a [Extent], &'a [Extent]) {
        if self.direction == Direction::Forward {
            (&splice.removed, &splice.inserted)
        } else {
            (&splice.inserted, &splice.removed)
        }
    }

    fn is_rename(&self) -> bool {
        self.from.zip(self.to).is_some_and(|(from, to)| from.name != to.name)
    }

    fn is_copied(&self) -> bool {
        self.to.is_some() && !self.step.in_place && !self.is_rename()
    }

    /// The broker ignores this name.
    fn copy_path(&self) -> PathBuf {
        self.target_path().or(self.source_path()).unwrap_or_default().with_added_extension("kafsck.tmp")
    }

    /// Writes the new file beside the old one, or clears away an interrupted run's copy.
    fn stage(&self, pen: &Pen, state: State) -> Result<()> {
        let path = self.copy_path();
        let Some(side) = self.to.filter(|_| self.is_copied() && state == State::Due) else {
            return if path.exists() { pen.remove(&path) } else { Ok(()) };
        };
        let sheet = pen.create(&path)?;
        if let Some(old_path) = self.source_path().filter(|_| self.kept().next().is_some()) {
            let old = Store::default().open(&old_path).at(&old_path)?;
            for Kept { source, mut target } in self.kept() {
                each_block(&old, &old_path, source, |block| append(&sheet, block, &mut target.start))?;
            }
        }
        let mut ends_in_hole = false;
        for (mut position, extent) in self.new_extents() {
            ends_in_hole = extent.position.is_none();
            each_stored_block(self.journal, extent, |block| append(&sheet, block, &mut position))?;
        }
        if ends_in_hole {
            sheet.resize(side.size_bytes)?;
        }
        sheet.stamp(side.access, side.modified)
    }

    fn commit(&self, pen: &Pen, state: State) -> Result<()> {
        match (self.source_path(), self.target_path().zip(self.to), state) {
            // A cut may have come between a write in place and its stamp.
            (_, Some((path, side)), State::Done) => pen.open_to_stamp(&path)?.stamp(side.access, side.modified),
            (_, None, State::Done) | (None, None, _) => Ok(()),
            (Some(old), None, _) => pen.remove(&old),
            (Some(old), Some((path, _)), _) if self.is_rename() => pen.rename(&old, &path),
            (_, Some((path, side)), _) if self.step.in_place => self.write_in_place(pen, &path, side),
            (_, Some((path, _)), _) => pen.rename(&self.copy_path(), &path),
        }
    }

    fn write_in_place(&self, pen: &Pen, path: &Path, side: &Side) -> Result<()> {
        let sheet = pen.open(path)?;
        let allocated_end = path.metadata().at(path)?.len();
        for (mut position, extent) in self.new_extents() {
            // Beyond the old end, zeros come free with the resize.
            let zeros =
                position..if extent.position.is_none() { allocated_end.min(position + extent.size_bytes) } else { 0 };
            zeros
                .clone()
                .step_by(BLOCK_BYTES)
                .try_for_each(|at| sheet.write_at(&vec![0; BLOCK_BYTES.min((zeros.end - at) as usize)], at))?;
            each_stored_block(self.journal, extent, |block| append(&sheet, block, &mut position))?;
        }
        sheet.resize(side.size_bytes)?;
        sheet.stamp(side.access, side.modified)
    }
}

fn append(sheet: &Sheet, block: &[u8], position: &mut Position) -> Result<()> {
    sheet.write_at(block, std::mem::replace(position, *position + block.len() as u64))
}
