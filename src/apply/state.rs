//! Tells how far each step has got, from the files alone, and refuses files that have changed since.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::journal::{Extent, Journal, Progress, Side, each_block};
use super::steps::{Direction, Move};
use crate::error::{At, Error, Result};
use crate::format::Position;
use crate::format::crc::Checksum;
use crate::store::Store;
use crate::store::source::Source;
use crate::store::window::Window;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Not begun, or torn in a way that doing it again mends.
    Due,
    Done,
}

pub fn untouched(journal: &Journal) -> Vec<State> {
    vec![State::Due; journal.steps.len()]
}

/// Fails on the first file that is at neither end of its step.
pub fn survey(journal: &Journal, direction: Direction) -> Result<Vec<State>> {
    let was_interrupted = matches!(journal.progress, Progress::Applying | Progress::Undoing);
    let state = |step| {
        let (forth, back) = (Move::new(journal, step, direction), Move::new(journal, step, direction.reversed()));
        if has_arrived(&forth)? {
            Ok(State::Done)
        } else if has_arrived(&back)? || (was_interrupted && step.in_place && is_torn(&forth, &back)?) {
            Ok(State::Due)
        } else {
            let path = forth.source_path().or(forth.target_path()).unwrap_or_default();
            Err(Error::at(
                &path,
                "it has changed since the journal was written, or is in another of its directories. Undo any later run first. Nothing was changed",
            ))
        }
    };
    journal.steps.par_iter().map(state).collect::<Vec<_>>().into_iter().collect()
}

pub fn crc_of(source: &Source, path: &Path, ranges: impl IntoIterator<Item = Range<Position>>) -> Result<u32> {
    let mut digest = Checksum::Castagnoli.digest();
    for range in ranges {
        each_block(source, path, range, |block| {
            digest.update(block);
            Ok(())
        })?;
    }
    Ok(digest.finalize() as u32)
}

fn open(path: &Path) -> Result<Option<Source>> {
    match Store::default().open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        _ if path.is_symlink() => Err(Error::at(path, "it has become a link. Nothing was changed")),
        opened => opened.map(Some).at(path),
    }
}

/// Whether the files are as `step` leaves them.
fn has_arrived(step: &Move) -> Result<bool> {
    if let Some(old) = step.source_path().filter(|old| Some(old) != step.target_path().as_ref())
        && old.symlink_metadata().is_ok()
    {
        return Ok(false);
    }
    let Some((path, Side { size_bytes, .. })) = step.target_path().zip(step.to) else { return Ok(true) };
    let Some(file) = open(&path)?.filter(|file| file.size_bytes() == *size_bytes) else { return Ok(false) };
    let mut window = Window::new(&file);
    for (position, extent) in step.new_extents() {
        let mut is_same = extent.position.is_some() || window.skip_zeros(position) >= position + extent.size_bytes;
        let mut at = position;
        each_stored_block(step.journal, extent, |block| {
            is_same &= window.at(at, block.len()).starts_with(block);
            at += block.len() as u64;
            Ok(())
        })?;
        if !is_same {
            return Ok(false);
        }
    }
    Ok(window.unread().is_empty()
        && crc_of(&file, &path, step.kept().map(|kept| kept.target))? == step.step.kept_crc32c)
}

/// A write in place that was cut off leaves each byte old, new or zero, and the rest as it was.
fn is_torn(forth: &Move, back: &Move) -> Result<bool> {
    let Some(path) = forth.target_path() else { return Ok(false) };
    let largest = [forth.from, forth.to].into_iter().flatten().map(|side| side.size_bytes).max().unwrap_or(0);
    let kept_end = forth.kept().map(|kept| kept.target.end).max().unwrap_or(0);
    let Some(file) = open(&path)?.filter(|file| (kept_end..=largest).contains(&file.size_bytes())) else {
        return Ok(false);
    };
    let sides = [forth, back].map(|side| Source::of(side.new_bytes(), Default::default()));
    let mut sides = [Window::new(&sides[0]), Window::new(&sides[1])];
    let mut is_explained = true;
    for (mut position, extent) in forth.new_extents().chain(back.new_extents()) {
        each_block(
            &file,
            &path,
            position.min(file.size_bytes())..file.size_bytes().min(position + extent.size_bytes),
            |block| {
                let [new, old] = sides.each_mut().map(|side| side.at(position, block.len()));
                is_explained &= block
                    .iter()
                    .enumerate()
                    .all(|(at, byte)| *byte == 0 || new.get(at) == Some(byte) || old.get(at) == Some(byte));
                position += block.len() as u64;
                Ok(())
            },
        )?;
    }
    Ok(is_explained && crc_of(&file, &path, forth.kept().map(|kept| kept.target))? == forth.step.kept_crc32c)
}

/// Zeros have no blocks.
pub fn each_stored_block(journal: &Journal, extent: Extent, visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    extent
        .position
        .map_or(Ok(()), |start| each_block(&journal.source, &journal.path, start..start + extent.size_bytes, visit))
}
