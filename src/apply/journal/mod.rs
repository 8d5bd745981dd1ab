//! The undo journal: a header, every byte that a step removes or adds, and a manifest of the steps.
//! Users store these files, so each release must open every earlier version. See `docs/journal.md`.

pub mod create;
mod header;
pub mod manifest;
mod version_1;

use std::path::{Path, PathBuf};

use super::step::{Metadata, Step, TEMPORARY_SUFFIX};
use super::writer::Writer;
use crate::error::{At, Error, Result};
use crate::format::Malformed;
use crate::format::crc::Checksum;
use crate::store::Store;
use crate::store::source::Source;
use crate::store::window::Window;
use crate::sys::attributes;
use crate::sys::stat::Stat;
use crate::words::shell_path;
pub use header::Progress;
use header::{Header, damaged};
use manifest::{Manifest, RecordedDir};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Apply,
    Undo,
}

pub struct Journal {
    pub path: PathBuf,
    pub progress: Progress,
    /// In the order of their phases.
    pub steps: Vec<Step>,
    /// The log directories as they were when the journal was written.
    pub recorded: Vec<RecordedDir>,
    /// Where they are now.
    pub dirs: Vec<PathBuf>,
    /// The journal was written into one of them.
    pub lies_in_log_dir: bool,
    /// They are not where they were, so a command must name them.
    pub is_relocated: bool,
    /// The CRC of its manifest.
    pub id: u32,
    /// A sentence for each change that gives records up.
    pub losses: Vec<String>,
    /// Follows a file's name to give that of its new copy.
    copy_suffix: String,
}

impl Direction {
    /// What the journal says while the steps run, and after.
    pub fn progress(self) -> (Progress, Progress) {
        match self {
            Self::Apply => (Progress::Applying, Progress::Applied),
            Self::Undo => (Progress::Undoing, Progress::Undone),
        }
    }
}

impl Journal {
    /// Verifies both checksums, and that every step stays within the journal's directories.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path, &Store::default().open(path).map_err(|cause| with_advice(Error::io(path, cause)))?)
    }

    pub fn read(path: &Path, source: &Source) -> Result<Self> {
        let (header, manifest) = parse(source).at(path)?;
        Ok(Self::new(path, &header, manifest))
    }

    /// Reads the header alone.
    pub fn progress_of(path: &Path) -> Option<Progress> {
        let source = Store::default().open(path).ok()?;
        Some(Header::parse(&Window::new(&source).peek(0)).ok()?.progress)
    }

    /// The steps in the order in which they run.
    pub fn steps_to(&self, direction: Direction) -> Vec<Step> {
        match direction {
            Direction::Apply => self.steps.clone(),
            Direction::Undo => self.steps.iter().rev().filter_map(Step::reversed).collect(),
        }
    }

    /// The log directories that are marked while the run is unfinished.
    pub fn marked_dirs(&self) -> impl Iterator<Item = &Path> {
        let numbers: std::collections::BTreeSet<_> =
            self.steps.iter().map(|step| step.dir).chain(self.blocked_dirs()).collect();
        numbers.into_iter().map(|number| self.dirs[number].as_path())
    }

    /// The numbers of the log directories whose brokers must not start during the run, whatever their own steps are.
    pub fn blocked_dirs(&self) -> impl Iterator<Item = usize> {
        self.recorded.iter().enumerate().filter(|(_, dir)| dir.blocks_start).map(|(number, _)| number)
    }

    /// Where the new version of a step's file is written before it replaces the old.
    pub fn copy_path(&self, step: &Step) -> PathBuf {
        let mut path = step.path_in(&self.dirs).into_os_string();
        path.push(&self.copy_suffix);
        path.into()
    }

    /// The command that undoes the journal at `path` in this journal's directories.
    pub fn undo_command(&self, path: &Path) -> String {
        let dirs = self.dirs.iter().filter(|_| self.is_relocated).map(PathBuf::as_path);
        format!("kafsck undo {}", [path].into_iter().chain(dirs).map(shell_path).collect::<Vec<_>>().join(" "))
    }

    /// Rewrites the progress in the header, and syncs it.
    pub fn record(&mut self, writer: Writer, progress: Progress) -> Result<()> {
        let path = Store::default().canonical(&self.path).at(&self.path)?;
        let file = match writer.open(&path).map_err(with_advice)? {
            Some(file) => file,
            None => {
                detach(writer, &path)?;
                writer.open(&path)?.ok_or_else(|| Error::at(&path, "it is being linked to by another program"))?
            }
        };
        file.write_at(progress.word(), header::PROGRESS_AT)?;
        self.progress = progress;
        file.sync()
    }

    fn new(path: &Path, header: &Header, manifest: Manifest) -> Self {
        let tag = if header.version == 1 { String::new() } else { format!(".{:08x}", header.manifest_crc32c) };
        Self {
            path: path.to_owned(),
            progress: header.progress,
            steps: manifest.steps,
            dirs: manifest.dirs.iter().map(|dir| dir.path.clone()).collect(),
            recorded: manifest.dirs,
            lies_in_log_dir: manifest.lies_in_log_dir,
            is_relocated: false,
            id: header.manifest_crc32c,
            losses: manifest.losses,
            copy_suffix: tag + TEMPORARY_SUFFIX,
        }
    }
}

fn with_advice(error: Error) -> Error {
    if !error.is_denied() {
        return error;
    }
    Error::new(format!("{error}. Run as the journal's owner, or give a copy of it that can be written"))
}

/// Replaces a journal by a copy, so that a backup with a hard link to it does not change.
fn detach(writer: Writer, path: &Path) -> Result<()> {
    let (copy, name) = writer.create_temporary(path)?;
    let stat = Stat::of(path).at(path)?;
    copy.write_content(&Store::default().content(path).at(path)?)?;
    copy.set_metadata(&Metadata { access: stat.access, modified: None, attributes: attributes::read(path).ok() })?;
    copy.sync()?;
    writer.rename(&name, path)?;
    writer.sync_parents([path.to_owned()])
}

fn parse(source: &Source) -> std::result::Result<(Header, Manifest), Malformed> {
    let mut window = Window::new(source);
    let header = Header::parse(&window.peek(0))?;
    if header.manifest().end != source.size_bytes() {
        return Err(damaged("its size is not what its header says"));
    }
    for (range, expected) in [(header.payload(), header.payload_crc32c), (header.manifest(), header.manifest_crc32c)] {
        let mut digest = Checksum::Castagnoli.digest();
        window.stream(range, |piece| digest.update(piece));
        if let Some(unread) = window.unread().first() {
            return Err(Malformed::new(format!("the journal cannot be read: {}", unread.reason)));
        }
        if digest.finalize() as u32 != expected {
            return Err(damaged("it fails its checksum"));
        }
    }
    let json = window.at(header.manifest_position, header.manifest_bytes as usize);
    let manifest = match header.version {
        1 => version_1::parse(json)?,
        _ => serde_json::from_slice(json).map_err(|error| damaged(&error.to_string()))?,
    };
    manifest.validate(&header.payload())?;
    Ok((header, manifest))
}
