//! The undo journal: a header, every byte that a step removes or adds, and a manifest of the steps.
//! Users store these files, so each release must open every earlier version. See `docs/journal.md`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::pen::{Filesystems, Pen, Sheet};
use crate::error::{At, Error, Result};
use crate::format::bytes::Reader;
use crate::format::crc::{Checksum, crc32c};
use crate::format::names::{self, CheckpointKind, FileName};
use crate::format::{Malformed, Position};
use crate::store::content::{Content, Piece};
use crate::store::source::{Access, Source};
use crate::store::window::Window;
use crate::store::{Store, or_here};

const MAGIC: &[u8; 16] = b"kafsck journal\n\0";
const VERSION: i32 = 1;
const PROGRESS_AT: Position = 20;
const HEADER_BYTES: usize = 48;
/// A million steps take less.
const MANIFEST_LIMIT_BYTES: u64 = 1 << 30;
/// No file in a journal is larger, so that sums of sizes cannot overflow.
const FILE_LIMIT_BYTES: u64 = 1 << 40;
pub const BLOCK_BYTES: usize = 256 << 10;

/// The one part of a journal that changes after it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Applying,
    Applied,
    Undoing,
    Undone,
}

impl Progress {
    const WORDS: [(Self, &[u8; 4]); 4] =
        [(Self::Applying, b"todo"), (Self::Applied, b"done"), (Self::Undoing, b"back"), (Self::Undone, b"gone")];
}

/// `Bytes` is how a run of bytes is described: by where it lies now, or by its place in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest<Bytes> {
    pub dirs: Vec<Name>,
    /// The journal was written into the first of `dirs`.
    pub lies_in_first_dir: bool,
    pub steps: Vec<Step<Bytes>>,
}

/// One file's change. A side is `None` where the file does not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step<Bytes> {
    /// Each phase is synced before the next begins.
    pub phase: u8,
    pub dir: usize,
    pub folder: Option<Name>,
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// The file is changed where it lies, not replaced by a copy.
    pub in_place: bool,
    /// The bytes between the splices.
    pub kept_crc32c: u32,
    pub splices: Vec<Splice<Bytes>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub size_bytes: u64,
    pub access: Access,
    /// `None` leaves it to the clock.
    pub modified: Option<SystemTime>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Splice<Bytes> {
    /// The bytes that are kept since the previous splice.
    pub after_kept_bytes: u64,
    pub removed: Bytes,
    pub inserted: Bytes,
}

/// Part of the journal's payload or, without a position, zeros.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub position: Option<Position>,
    pub size_bytes: u64,
}

/// A path as text, or as bytes if it is not UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

pub struct Journal {
    pub path: PathBuf,
    pub progress: Progress,
    pub source: Source,
    pub steps: Vec<Step<Vec<Extent>>>,
    dirs: Vec<PathBuf>,
    lies_in_first_dir: bool,
}

impl From<&Path> for Name {
    fn from(path: &Path) -> Self {
        path.to_str().map_or_else(
            || Self::Bytes(path.as_os_str().as_encoded_bytes().to_vec()),
            |text| Self::Text(text.to_owned()),
        )
    }
}

impl Name {
    pub fn as_path(&self) -> &Path {
        match self {
            Self::Text(text) => Path::new(text),
            Self::Bytes(bytes) => Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes)),
        }
    }
}

impl Journal {
    /// It gets its name only once it is whole and synced.
    pub fn create(pen: &Pen, path: &Path, manifest: Manifest<Content>) -> Result<Self> {
        let partial = path.with_added_extension("part");
        let filesystems = Filesystems::holding(path.parent())?;
        let written =
            pen.create(&partial).and_then(|sheet| write(&sheet, manifest, or_here(path.parent().unwrap_or(path))));
        if let Err(error) = written
            .and_then(|()| pen.sync(&filesystems))
            .and_then(|()| pen.rename(&partial, path))
            .and_then(|()| pen.sync(&filesystems))
        {
            let _ = pen.remove(&partial);
            return Err(Error::new(format!("{error}. Nothing was changed")));
        }
        Self::open(path)
    }

    /// Verifies both checksums, and that every step stays within the journal's directories.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path, Store::default().open(path).at(path)?)
    }

    pub fn read(path: &Path, source: Source) -> Result<Self> {
        let (progress, manifest) = parse(&source).at(path)?;
        let dirs = manifest.dirs.iter().map(|dir| dir.as_path().to_owned()).collect();
        Ok(Self {
            path: path.to_owned(),
            progress,
            source,
            steps: manifest.steps,
            dirs,
            lies_in_first_dir: manifest.lies_in_first_dir,
        })
    }

    pub fn dirs(&self) -> &[PathBuf] {
        &self.dirs
    }

    /// Points the journal at where its directories are now. Without any, it refuses to reach out of
    /// a copy into the original.
    pub fn relocate(&mut self, dirs: &[PathBuf]) -> Result<()> {
        let home = or_here(self.path.parent().unwrap_or(&self.path)).canonicalize().at(&self.path)?;
        let is_in_a_copy =
            self.lies_in_first_dir && home.join(names::META_PROPERTIES).exists() && !self.dirs.contains(&home);
        if dirs.len() == self.dirs.len() {
            self.dirs = dirs.iter().map(|dir| dir.canonicalize().at(dir)).collect::<Result<_>>()?;
        } else if !dirs.is_empty() || is_in_a_copy || !self.dirs.iter().all(|dir| dir.is_dir()) {
            let recorded: Vec<_> = self.dirs.iter().map(|dir| dir.display().to_string()).collect();
            return Err(Error::at(
                &self.path,
                format!(
                    "it was written for {}. Name the directories to undo in, in that order",
                    recorded.join(" and ")
                ),
            ));
        }
        Ok(())
    }

    pub fn folder_of<Bytes>(&self, step: &Step<Bytes>) -> PathBuf {
        step.folder.iter().fold(self.dirs[step.dir].clone(), |dir, folder| dir.join(folder.as_path()))
    }

    pub fn filesystems(&self) -> Result<Filesystems> {
        let folders: BTreeSet<_> = self.steps.iter().map(|step| self.folder_of(step)).collect();
        Filesystems::holding(folders.iter().chain(&self.dirs).map(PathBuf::as_path).chain(self.path.parent()))
    }

    pub fn record(&self, pen: &Pen, progress: Progress) -> Result<()> {
        pen.open(&self.path.canonicalize().at(&self.path)?)?.write_at(Progress::WORDS[progress as usize].1, PROGRESS_AT)
    }
}

/// Passes `range` of `source` to `visit` in blocks, and fails if any of it cannot be read.
pub fn each_block(
    source: &Source,
    path: &Path,
    range: Range<Position>,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut block = vec![0; BLOCK_BYTES.min((range.end - range.start) as usize)];
    for start in range.clone().step_by(BLOCK_BYTES) {
        let block = &mut block[..BLOCK_BYTES.min((range.end - start) as usize)];
        source.read_exact_at(block, start).at(path)?;
        visit(block)?;
    }
    Ok(())
}

/// Appends to the journal, in large writes.
struct Payload<'a> {
    sheet: &'a Sheet<'a>,
    pending: Vec<u8>,
    end: Position,
    digest: crc_fast::Digest,
}

impl Payload<'_> {
    fn store(&mut self, content: &Content) -> Result<Vec<Extent>> {
        let mut extents = Vec::new();
        for piece in content.pieces() {
            match piece {
                Piece::Bytes(bytes) => self.append(&mut extents, bytes)?,
                Piece::Stored(path, range) => {
                    let (source, mut position) = (Store::default().open(path).at(path)?, range.start);
                    // A padded index is 10 MB of sparse hole.
                    while position < range.end {
                        let data = source.data_from(position).min(range.end);
                        extend(&mut extents, None, data - position);
                        position = range.end.min(data + BLOCK_BYTES as u64);
                        each_block(&source, path, data..position, |block| self.append(&mut extents, block))?;
                    }
                }
                zeros => extend(&mut extents, None, zeros.size_bytes()),
            }
        }
        Ok(extents)
    }

    fn append(&mut self, extents: &mut Vec<Extent>, bytes: &[u8]) -> Result<()> {
        for page in bytes.chunks(4096) {
            let is_stored = page.iter().any(|byte| *byte != 0);
            extend(extents, is_stored.then_some(self.end), page.len() as u64);
            if is_stored {
                self.pending.extend_from_slice(page);
                self.end += page.len() as u64;
            }
        }
        if self.pending.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.digest.update(&self.pending);
        self.sheet.write_at(&self.pending, self.end - self.pending.len() as u64)?;
        self.pending.clear();
        Ok(())
    }
}

fn extend(extents: &mut Vec<Extent>, position: Option<Position>, size_bytes: u64) {
    match extents.last_mut() {
        _ if size_bytes == 0 => {}
        Some(last) if last.position.map(|start| start + last.size_bytes) == position => last.size_bytes += size_bytes,
        _ => extents.push(Extent { position, size_bytes }),
    }
}

fn write(sheet: &Sheet, manifest: Manifest<Content>, home: &Path) -> Result<()> {
    let mut payload =
        Payload { sheet, pending: Vec::new(), end: HEADER_BYTES as u64, digest: Checksum::Castagnoli.digest() };
    let mut steps = Vec::new();
    for Step { phase, dir, folder, before, after, in_place, kept_crc32c, splices } in manifest.steps {
        let mut store = |splice: Splice<Content>| {
            Ok(Splice {
                after_kept_bytes: splice.after_kept_bytes,
                removed: payload.store(&splice.removed)?,
                inserted: payload.store(&splice.inserted)?,
            })
        };
        steps.push(Step {
            phase,
            dir,
            folder,
            before,
            after,
            in_place,
            kept_crc32c,
            splices: splices.into_iter().map(&mut store).collect::<Result<_>>()?,
        });
    }
    payload.flush()?;
    let json =
        serde_json::to_vec(&Manifest { dirs: manifest.dirs, lies_in_first_dir: manifest.lies_in_first_dir, steps })
            .map_err(Error::new)?;
    sheet.write_at(&json, payload.end)?;
    let sizes = [payload.end, json.len() as u64].map(u64::to_be_bytes).concat();
    let checksums = [payload.digest.finalize() as u32, crc32c(&json)].map(u32::to_be_bytes).concat();
    sheet.write_at(&[&MAGIC[..], &VERSION.to_be_bytes(), Progress::WORDS[0].1, &sizes, &checksums].concat(), 0)?;
    if manifest.lies_in_first_dir {
        // It holds records, so it stays private, but it belongs to whoever owns them.
        sheet.stamp(Access { mode: 0o600, ..crate::sys::stat::Stat::of(home).at(home)?.access }, None)?;
    }
    Ok(())
}

fn parse(source: &Source) -> std::result::Result<(Progress, Manifest<Vec<Extent>>), Malformed> {
    let damaged = |what: &str| Malformed::new(format!("the journal is damaged: {what}"));
    let mut window = Window::new(source);
    let header = window.peek::<HEADER_BYTES>(0);
    let mut header = Reader::new(&header);
    if header.take(MAGIC.len())? != MAGIC {
        return Err(Malformed::new("this is not a kafsck journal"));
    }
    match header.i32()? {
        VERSION => {}
        version => {
            return Err(Malformed::new(format!(
                "the journal has format version {version}, and this kafsck reads version {VERSION}"
            )));
        }
    }
    let word = header.array::<4>()?;
    let (progress, _) = Progress::WORDS
        .into_iter()
        .find(|(_, known)| **known == word)
        .ok_or_else(|| damaged("its progress is unknown"))?;
    let (payload, manifest_bytes) = (HEADER_BYTES as u64..header.i64()? as u64, header.i64()? as u64);
    if payload.end < payload.start
        || manifest_bytes > MANIFEST_LIMIT_BYTES
        || payload.end.checked_add(manifest_bytes) != Some(source.size_bytes())
    {
        return Err(damaged("its size is not what its header says"));
    }
    for range in [payload.clone(), payload.end..source.size_bytes()] {
        let mut digest = Checksum::Castagnoli.digest();
        window.stream(range, |piece| digest.update(piece));
        if digest.finalize() as i32 != header.i32()? {
            return Err(damaged("it fails its checksum"));
        }
    }
    let manifest: Manifest<Vec<Extent>> = serde_json::from_slice(window.at(payload.end, manifest_bytes as usize))
        .map_err(|error| damaged(&error.to_string()))?;
    if !manifest.dirs.iter().all(|dir| dir.as_path().is_absolute())
        || !manifest.steps.iter().all(|step| stays_inside(step, manifest.dirs.len()))
    {
        return Err(Malformed::new(
            "the journal names a path outside its log directories, or a file that is not Kafka's",
        ));
    }
    if !manifest.steps.iter().all(|step| adds_up(step, &payload).is_some()) {
        return Err(damaged("a step's sizes do not add up"));
    }
    Ok((progress, manifest))
}

fn stays_inside<Bytes>(step: &Step<Bytes>, dir_count: usize) -> bool {
    let is_one_name = |path: &Path| path.file_name() == Some(path.as_os_str());
    let is_kafkas = |name: &str| match step.folder {
        Some(_) => !matches!(FileName::parse(name), FileName::Foreign | FileName::Misnumbered | FileName::Leftover),
        None => CheckpointKind::of(name).is_some() || [names::CLEAN_SHUTDOWN_FILE, names::BOOTSTRAP].contains(&name),
    };
    let sides_are_fine = step
        .before
        .iter()
        .chain(&step.after)
        .all(|side| is_one_name(Path::new(&side.name)) && is_kafkas(&side.name) && side.access.mode <= 0o7777);
    step.dir < dir_count && step.folder.as_ref().is_none_or(|folder| is_one_name(folder.as_path())) && sides_are_fine
}

/// Both sides must keep the same number of bytes, and every extent must lie in the payload.
fn adds_up(step: &Step<Vec<Extent>>, payload: &Range<Position>) -> Option<()> {
    let total = |extents: &[Extent]| {
        let is_inside = |extent: &Extent| {
            extent.position.is_none_or(|start| payload.contains(&start) && extent.size_bytes <= payload.end - start)
        };
        extents.iter().try_fold(0u64, |sum, extent| sum.checked_add(extent.size_bytes).filter(|_| is_inside(extent)))
    };
    let left = |side: &Option<Side>, bytes: fn(&Splice<Vec<Extent>>) -> &[Extent]| {
        let size = Some(side.as_ref().map_or(0, |side| side.size_bytes)).filter(|size| *size <= FILE_LIMIT_BYTES)?;
        step.splices.iter().try_fold(size, |left, splice| {
            left.checked_sub(splice.after_kept_bytes)?.checked_sub(total(bytes(splice))?)
        })
    };
    let (before, after) =
        (left(&step.before, |splice| &splice.removed)?, left(&step.after, |splice| &splice.inserted)?);
    let moves = |(rank, splice): (usize, &Splice<Vec<Extent>>)| {
        total(&splice.removed) != total(&splice.inserted) && (rank + 1 < step.splices.len() || before > 0)
    };
    let is_rename =
        step.before.as_ref().zip(step.after.as_ref()).is_some_and(|(before, after)| before.name != after.name);
    let in_place_is_possible =
        step.before.is_some() && step.after.is_some() && !step.splices.iter().enumerate().any(moves);
    let has_a_side = step.before.is_some() || step.after.is_some();
    (has_a_side
        && before == after
        && (!step.in_place || in_place_is_possible)
        && (!is_rename || step.splices.is_empty()))
    .then_some(())
}
