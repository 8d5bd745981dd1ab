//! Turns a plan's files into journal steps, and refuses what could not be finished.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::journal::{Manifest, Name, Side, Splice, Step};
use super::state::crc_of;
use crate::error::{At, Error, Result};
use crate::format::Position;
use crate::format::names::{self, FileName, Part};
use crate::store::content::{Content, Piece};
use crate::store::source::Access;
use crate::store::{Store, or_here};
use crate::sys::stat::Stat;
use crate::words;

/// A step, with what decides whether it fits on its disk.
struct Prepared {
    step: Step<Content>,
    folder: PathBuf,
    device: u64,
    could_be_in_place: bool,
    /// Without the sparse holes.
    removed_bytes: u64,
}

/// `None` if no file would change. `dirs` are the log directories as typed and as they really are.
pub fn manifest(
    dirs: &[(PathBuf, PathBuf)],
    files: &BTreeMap<PathBuf, Option<Content>>,
    journal: &Path,
) -> Result<Option<Manifest<Content>>> {
    let renames: BTreeMap<&Path, &Path> = files
        .iter()
        .filter_map(|(path, content)| Some((path.as_path(), renamed_from(path, content.as_ref()?, files)?)))
        .collect();
    let moved: HashSet<_> = renames.values().collect();
    let changes = files.par_iter().filter(|(path, _)| !moved.contains(&path.as_path()));
    let prepared = changes.map(|(path, content)| {
        prepare(dirs, renames.get(path.as_path()).unwrap_or(&path.as_path()), path, content.as_ref())
    });
    let mut prepared: Vec<_> = prepared.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    if prepared.is_empty() {
        return Ok(None);
    }
    if journal.symlink_metadata().is_ok() {
        return Err(Error::at(
            journal,
            "this file exists, and may be needed for an undo. Give --journal another name. Nothing was changed",
        ));
    }
    let home = or_here(journal.parent().unwrap_or(journal));
    if matches!(
        FileName::parse(&journal.file_name().unwrap_or_default().to_string_lossy()),
        FileName::Misnumbered | FileName::Numbered { .. }
    ) {
        return Err(Error::at(journal, "a broker would take this name for a segment's. Give --journal another"));
    }
    if check_space(&prepared, home).is_err() {
        // The journal makes changes in place safe enough, and they need no room for a copy.
        prepared.iter_mut().for_each(|prepared| prepared.step.in_place = prepared.could_be_in_place);
        check_space(&prepared, home)?;
    }
    let lies_in_first_dir = home.canonicalize().at(home)? == dirs[0].1;
    let dirs = dirs.iter().map(|(_, real)| Name::from(real.as_path())).collect();
    Ok(Some(Manifest { dirs, lies_in_first_dir, steps: prepared.into_iter().map(|prepared| prepared.step).collect() }))
}

/// The removed file in the same directory that `content` is the whole of.
fn renamed_from<'a>(path: &Path, content: &'a Content, files: &BTreeMap<PathBuf, Option<Content>>) -> Option<&'a Path> {
    let [Piece::Stored(from, range)] = content.pieces().collect::<Vec<_>>()[..] else { return None };
    let is_complete = || from.metadata().is_ok_and(|file| *range == (0..file.len()));
    (files.get(&**from) == Some(&None) && from.parent() == path.parent() && !path.exists() && is_complete())
        .then_some(from.as_path())
}

fn prepare(
    dirs: &[(PathBuf, PathBuf)],
    from: &Path,
    path: &Path,
    content: Option<&Content>,
) -> Result<Option<Prepared>> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default().to_string_lossy());
    let existing = match from.symlink_metadata() {
        Ok(file) if !file.is_file() => {
            return Err(Error::at(
                from,
                "it is a link or a special file, which kafsck does not replace. Nothing was changed",
            ));
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        found => Some(found.at(from)?),
    };
    let old_size = existing.as_ref().map_or(0, fs::Metadata::len);
    let (splices, kept) = splices(from, old_size, content.unwrap_or(&Content::default()));
    let is_as_it_is = |content: &Content| {
        from == path && content.size_bytes() == old_size && (splices.is_empty() || has_bytes(from, content))
    };
    if content.map_or(existing.is_none(), |content| existing.is_some() && is_as_it_is(content)) {
        return Ok(None);
    }
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let before = existing.as_ref().map(|file| Side {
        name: name_of(from),
        size_bytes: old_size,
        access: Stat::from(file.clone()).access,
        modified: file.modified().ok(),
    });
    let access = before.as_ref().map_or_else(|| access_of_neighbours(folder), |before| Ok(before.access))?;
    let me = rustix::process::geteuid();
    if !me.is_root() && access.uid != me.as_raw() {
        return Err(Error::at(
            path,
            format!(
                "it belongs to user {}. Run as that user or as root, so that owners are kept. Nothing was changed",
                access.uid
            ),
        ));
    }
    // Retention falls back on a segment's modification time.
    let is_log = matches!(FileName::parse(&name), FileName::Numbered { part: Part::Log, .. });
    let modified = before.as_ref().filter(|_| is_log || from != path).and_then(|before| before.modified);
    let after = content.map(|content| Side { name: name_of(path), size_bytes: content.size_bytes(), access, modified });
    let moves_nothing = |splice: &Splice<Content>| splice.removed.size_bytes() == splice.inserted.size_bytes();
    let spliced_bytes: u64 = splices.iter().map(|splice| splice.after_kept_bytes + splice.removed.size_bytes()).sum();
    let ends_in_splice = spliced_bytes == old_size;
    let shape_allows = splices.iter().rev().skip(usize::from(ends_in_splice)).all(moves_nothing);
    // Another name for the same file may be someone's backup.
    let could_be_in_place = shape_allows
        && after.is_some()
        && from == path
        && existing.as_ref().is_some_and(|file| file.nlink() == 1 && file.mode() & 0o200 != 0);
    let phase = match name.as_ref() {
        names::CLEAN_SHUTDOWN_FILE if before.is_some() => 0,
        names::CLEAN_SHUTDOWN_FILE => 3,
        name if names::CheckpointKind::of(name).is_some() => 2,
        _ => 1,
    };
    let (dir, subfolder) = locate(dirs, folder)?;
    let kept_crc32c = if kept.is_empty() { 0 } else { crc_of(&Store::default().open(from).at(from)?, from, kept)? };
    let removed_bytes = splices
        .iter()
        .map(|splice| splice.removed.size_bytes())
        .sum::<u64>()
        .min(existing.as_ref().map_or(0, |file| file.blocks() * 512));
    let step = Step {
        phase,
        dir,
        folder: subfolder,
        before,
        after,
        in_place: could_be_in_place && is_log,
        kept_crc32c,
        splices,
    };
    Ok(Some(Prepared {
        step,
        folder: folder.to_owned(),
        device: or_here(folder).metadata().at(folder)?.dev(),
        could_be_in_place,
        removed_bytes,
    }))
}

/// What must be taken out of the file and put into it to give `content`, and the ranges that stay.
fn splices(path: &Path, size_bytes: u64, content: &Content) -> (Vec<Splice<Content>>, Vec<Range<Position>>) {
    let (mut splices, mut kept, mut inserted) = (Vec::new(), Vec::<Range<Position>>::new(), Content::default());
    let mut splice_up_to = |position: Position, kept: &[Range<Position>], inserted: Content| {
        let last = kept.last().cloned().unwrap_or(0..0);
        if last.end < position || inserted.size_bytes() > 0 {
            splices.push(Splice {
                after_kept_bytes: last.end - last.start,
                removed: Content::stored(path, last.end..position),
                inserted,
            });
        }
    };
    for piece in content.pieces() {
        match piece {
            Piece::Stored(own, range) if **own == path && kept.last().is_none_or(|last| last.end <= range.start) => {
                splice_up_to(range.start, &kept, std::mem::take(&mut inserted));
                kept.push(range.clone());
            }
            _ => inserted.extend([piece.clone()]),
        }
    }
    splice_up_to(size_bytes, &kept, inserted);
    (splices, kept)
}

fn has_bytes(path: &Path, content: &Content) -> bool {
    matches!(content.pieces().collect::<Vec<_>>()[..], [Piece::Bytes(bytes)] if Store::default().read(path).is_ok_and(|stored| stored == **bytes))
}

fn locate(dirs: &[(PathBuf, PathBuf)], folder: &Path) -> Result<(usize, Option<Name>)> {
    let typed = |wanted: Option<&Path>| dirs.iter().position(|(typed, _)| Some(typed.as_path()) == wanted);
    if let Some(dir) = typed(Some(folder)) {
        return Ok((dir, None));
    }
    if let Some((dir, name)) = typed(folder.parent()).zip(folder.file_name()) {
        return Ok((dir, Some(Path::new(name).into())));
    }
    // The PATH was a partition directory given as `.` or the like.
    let real = or_here(folder).canonicalize().at(folder)?;
    let found = dirs.iter().position(|(_, dir)| Some(dir.as_path()) == real.parent()).zip(real.file_name());
    found
        .map(|(dir, name)| (dir, Some(Path::new(name).into())))
        .ok_or_else(|| Error::at(folder, "it lies in none of the locked directories"))
}

fn access_of_neighbours(folder: &Path) -> Result<Access> {
    let is_typical = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        names::CheckpointKind::of(&name).is_some()
            || matches!(
                FileName::parse(&name),
                FileName::Numbered { .. } | FileName::Epochs | FileName::PartitionMetadata
            )
    };
    let neighbour = fs::read_dir(or_here(folder))
        .at(folder)?
        .flatten()
        .filter(is_typical)
        .filter_map(|entry| entry.metadata().ok())
        .find(fs::Metadata::is_file);
    neighbour.map_or_else(
        || or_here(folder).metadata().at(folder).map(|own| Access { mode: 0o644, ..Stat::from(own).access }),
        |file| Ok(Stat::from(file).access),
    )
}

/// Every copy is written before the first is renamed, so their sizes add up.
fn check_space(prepared: &[Prepared], home: &Path) -> Result<()> {
    let blocks = |bytes: u64| bytes.next_multiple_of(4096);
    let mut needs: BTreeMap<u64, (&Path, u64)> = BTreeMap::new();
    let mut journal_bytes = 4096;
    for Prepared { step, folder, device, removed_bytes, .. } in prepared {
        let [old, new] =
            [&step.before, &step.after].map(|side| blocks(side.as_ref().map_or(0, |side| side.size_bytes)));
        let is_rename = step.splices.is_empty() && step.before.is_some();
        needs.entry(*device).or_insert((folder, 0)).1 +=
            if step.in_place || is_rename { new.saturating_sub(old) } else { new };
        journal_bytes +=
            512 + removed_bytes + step.splices.iter().map(|splice| 128 + splice.inserted.size_bytes()).sum::<u64>();
    }
    let journal_device = home.metadata().at(home)?.dev();
    needs.entry(journal_device).or_insert((home, 0)).1 += blocks(journal_bytes);
    for (device, (folder, needed)) in needs {
        let store = rustix::fs::statvfs(or_here(folder)).at(folder)?;
        let free = store.f_frsize.saturating_mul(if rustix::process::geteuid().is_root() {
            store.f_bfree
        } else {
            store.f_bavail
        });
        if free < needed {
            let advice = if device == journal_device {
                "Put --journal on another disk, or free some room"
            } else {
                "Free some room"
            };
            return Err(Error::at(
                folder,
                format!(
                    "its disk has {} free, and {} are needed. {advice}. Nothing was changed",
                    words::size(free),
                    words::size(needed)
                ),
            ));
        }
    }
    Ok(())
}
