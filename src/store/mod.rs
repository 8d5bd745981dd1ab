//! The one way to list, stat and read files, as they are or as a plan would leave them. Nothing here changes a file.

pub mod archive;
mod archives;
pub mod content;
pub mod edit;
mod host;
mod limit;
pub mod lock;
pub mod overlay;
mod planning;
pub mod runs;
pub mod source;
mod standard_input;
pub mod window;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub use crate::sys::or_here;
use crate::sys::path::Shown;
pub use crate::sys::stat::Kind;
use crate::sys::stat::Stat;
use archive::file::{ArchiveFile, Format, HEAD_BYTES};
use archive::opened::{Archives, Inside, Opened};
use archive::tree::{Body, Member};
use content::Content;
pub use limit::WHOLE_FILE_LIMIT_BYTES;
use lock::{LockState, OwnLocks};
use overlay::{Item, Location, Overlay};
use source::{Access, Pacing, Source};
pub use standard_input::STANDARD_INPUT;
use standard_input::StandardInput;

/// The files as they are, or as a plan would leave them. A clone is cheap.
#[derive(Clone, Debug, Default)]
pub struct Store {
    pub pacing: Arc<Pacing>,
    /// A mapped file that shrinks ends the process, so this is off wherever a broker may be running.
    pub may_map: bool,
    pub archives: Archives,
    own_locks: OwnLocks,
    overlay: Overlay,
    standard_input: Option<Arc<StandardInput>>,
    /// The files that it has opened, if it is recording them.
    opened: Option<Arc<Mutex<BTreeSet<PathBuf>>>>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: OsString,
    /// What the name leads to, through any links.
    pub kind: Kind,
    pub is_link: bool,
}

impl Store {
    pub fn new(pacing: Pacing) -> Self {
        Self { pacing: Arc::new(pacing), ..Self::default() }
    }

    /// This store, for a process that has taken these locks. Only a plan that is made on it carries checksums.
    pub fn with_locks(&self, own_locks: OwnLocks) -> Self {
        Self { own_locks, may_map: true, ..self.clone() }
    }

    /// This store, showing `overlay` in place of its own.
    pub fn with_overlay(&self, overlay: Overlay) -> Self {
        Self { overlay, ..self.clone() }
    }

    /// This store, with all of standard input as the file `-` if that is among `paths`. Any other pipe is refused.
    pub fn with_standard_input(self, paths: &[PathBuf]) -> io::Result<Self> {
        let is_special = |path: &&PathBuf| self.kind(path).is_ok_and(|kind| kind == Kind::Other) && path.exists();
        if let Some(path) = paths.iter().find(is_special) {
            let advice = "To read a pipe, send it to standard input and give - as the PATH";
            return Err(io::Error::other(format!("{}: it is not a regular file. {advice}", path.shown())));
        }
        let Some(path) = paths.iter().find(|path| *path == Path::new(STANDARD_INPUT)) else { return Ok(self) };
        let (mut rest, mut head) = (io::stdin().lock(), Vec::new());
        rest.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        let input = head.chain(rest);
        // A zip is read from its end, so it is kept like any other file first.
        let Some(format) = Format::of_head(&head).filter(|format| *format != Format::Zip) else {
            return Ok(Self { standard_input: Some(StandardInput::read(input)?.into()), ..self });
        };
        let named = |cause: io::Error| io::Error::other(format!("standard input: {cause}"));
        let archive = archive::unpack::stream(format, input).map_err(named)?.into();
        self.archives.add(Opened {
            file: ArchiveFile { path: path.clone(), format },
            real_path: path.clone(),
            archive,
        });
        Ok(self)
    }

    /// This store, which from now on records the files that it and its clones open.
    pub fn recording(self) -> Self {
        Self { opened: Some(Arc::default()), ..self }
    }

    /// The files that it has recorded.
    pub fn opened(&self) -> BTreeSet<PathBuf> {
        self.opened
            .as_ref()
            .map(|paths| paths.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .unwrap_or_default()
    }

    /// The edits that were added with [`Self::plan`].
    pub fn planned(&self) -> &Overlay {
        &self.overlay
    }

    pub fn open(&self, path: &Path) -> io::Result<Source> {
        if let Some(input) = self.standard_input_at(path) {
            return input.open(self.pacing.clone());
        }
        match self.overlay.locate(path) {
            Location::Disk(path) => self.open_on_disk(&path).inspect(|_| {
                if let Some(paths) = &self.opened {
                    paths.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_path_buf());
                }
            }),
            Location::Planned(Item { kind: Kind::File, content, access, .. }) => {
                let source = match content.as_prefix() {
                    Some((origin, size_bytes)) => self.open_on_disk(origin)?.cut_to(size_bytes),
                    None => Source::of(content.clone(), self.pacing.clone()),
                };
                Ok(source.planned_as(path, *access))
            }
            Location::Planned(_) => Err(io::Error::other("it is not a regular file")),
            Location::Absent => Err(ErrorKind::NotFound.into()),
        }
    }

    /// A whole file within the [`limit::Limit`] for its name.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.open(path)?.read_whole()
    }

    /// A file's bytes, described without reading them.
    pub fn content(&self, path: &Path) -> io::Result<Content> {
        match self.overlay.locate(path) {
            Location::Planned(Item { kind: Kind::File, content, .. }) => Ok(content.clone()),
            Location::Disk(ref path) if let Some(inside) = self.below_archive(path) => {
                file_of(inside.member()?).cloned()
            }
            Location::Disk(path) => Ok(Content::stored(&path, 0..self.open_on_disk(&path)?.size_bytes())),
            _ => self.open(path).map(|_| Content::default()),
        }
    }

    /// A directory's entries, by name.
    pub fn list(&self, directory: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = match self.overlay.locate(directory) {
            Location::Disk(path) => self.list_on_disk(&path)?,
            Location::Planned(Item { kind: Kind::File, .. }) => return Err(ErrorKind::NotADirectory.into()),
            Location::Planned(Item { origin, .. }) => {
                origin.as_deref().map_or(Ok(Vec::new()), |origin| self.list_on_disk(origin))?
            }
            Location::Absent => return Err(ErrorKind::NotFound.into()),
        };
        if !self.overlay.names.is_empty() {
            entries.retain(|entry| !self.overlay.names.contains_key(&directory.join(&entry.name)));
            entries.extend(self.overlay.names_in(directory).filter_map(|(path, name)| {
                Some(Entry { name: path.file_name()?.to_owned(), kind: name.item.as_ref()?.kind, is_link: false })
            }));
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// What `path` leads to, through any links.
    pub fn kind(&self, path: &Path) -> io::Result<Kind> {
        if self.standard_input_at(path).is_some() {
            return Ok(Kind::File);
        }
        self.stat(path, |stat| stat.kind, |item| item.kind)
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.kind(path).is_ok_and(|kind| kind == Kind::File)
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        self.kind(path).is_ok_and(|kind| kind == Kind::Directory)
    }

    /// Whether the name is in use, if only by a link that leads nowhere.
    pub fn exists(&self, path: &Path) -> bool {
        match self.overlay.locate(path) {
            Location::Disk(ref path) if let Some(inside) = self.archives.find(path) => inside.named().is_some(),
            Location::Disk(path) => Stat::of_name(&path).is_ok_and(|found| found.is_some()),
            Location::Planned(_) => true,
            Location::Absent => false,
        }
    }

    pub fn size(&self, path: &Path) -> io::Result<u64> {
        self.stat(path, |stat| stat.size_bytes, |item| item.content.size_bytes())
    }

    /// Whether it is a symbolic link, or a file with a second hard link.
    pub fn is_link(&self, path: &Path) -> bool {
        self.on_disk(path).is_some_and(|stat| stat.kind == Kind::Other || (stat.kind == Kind::File && stat.links > 1))
    }

    /// Whether it is a symbolic link, a pipe or a device.
    pub fn is_special(&self, path: &Path) -> bool {
        self.on_disk(path).is_some_and(|stat| stat.kind == Kind::Other)
    }

    /// `None` if it cannot be read, and for what a plan creates, which takes after the files beside it.
    pub fn access(&self, path: &Path) -> Option<Access> {
        self.stat(path, |stat| stat.known_access(), |item| item.access).ok()?
    }

    /// A number that is the same for all paths on one disk.
    pub fn device(&self, path: &Path) -> Option<u64> {
        path.ancestors().find_map(|path| self.stat(path, |stat| Some(stat.id.device), |_| None).ok().flatten())
    }

    /// The absolute path, without links. The empty path is the current directory.
    pub fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        match (self.overlay.locate(path), path.parent().zip(path.file_name())) {
            (Location::Absent, _) => Err(ErrorKind::NotFound.into()),
            (Location::Disk(on_disk), _) if on_disk == path => {
                self.archives.find(path).map_or_else(|| or_here(path).canonicalize(), |inside| inside.canonical())
            }
            (_, Some((parent, name))) => Ok(self.canonical(parent)?.join(name)),
            (_, None) => or_here(path).canonicalize(),
        }
    }

    /// Whether another process, such as a broker, has locked a log directory.
    pub fn lock_state(&self, log_dir: &Path) -> LockState {
        self.own_locks.state_of(log_dir)
    }

    fn standard_input_at(&self, path: &Path) -> Option<&StandardInput> {
        self.standard_input.as_deref().filter(|_| path == Path::new(STANDARD_INPUT) && !self.archives.contain(path))
    }

    /// The archive's own path still opens as a file.
    fn below_archive<'a>(&self, path: &'a Path) -> Option<Inside<'a>> {
        self.archives.find(path).filter(|inside| !inside.is_top())
    }

    fn on_disk(&self, path: &Path) -> Option<Stat> {
        match self.overlay.locate(path) {
            Location::Disk(path) => Stat::of_name(&path).ok()?,
            Location::Planned(item) => Stat::of_name(item.origin.as_ref()?).ok()?,
            Location::Absent => None,
        }
    }

    fn open_on_disk(&self, path: &Path) -> io::Result<Source> {
        let Some(inside) = self.below_archive(path) else {
            return Source::open(path, self.pacing.clone(), self.may_map);
        };
        let member = inside.member()?;
        let source = Source::of(file_of(member)?.clone(), self.pacing.clone());
        Ok(source.planned_as(path, member.access).modified_at(member.modified))
    }

    fn list_on_disk(&self, directory: &Path) -> io::Result<Vec<Entry>> {
        let Some(Inside { opened, path }) = self.archives.find(directory) else { return list_directory(directory) };
        let entry = |(name, member): (&std::ffi::OsStr, &Member)| {
            let is_link = matches!(member.body, Body::SymbolicLink(_));
            let target = is_link.then(|| opened.archive.resolve(&path.join(name)).ok()).flatten();
            Entry { name: name.to_owned(), kind: target.map_or(member, |(target, _)| target).kind(), is_link }
        };
        Ok(opened.archive.list(path)?.map(entry).collect())
    }

    fn stat<T>(&self, path: &Path, on_disk: fn(Stat) -> T, planned: fn(&Item) -> T) -> io::Result<T> {
        match self.overlay.locate(path) {
            Location::Disk(ref path) if let Some(inside) = self.archives.find(path) => {
                Ok(planned(&Item::of_member(path, inside.member()?)))
            }
            Location::Disk(path) => Stat::of(&path).map(on_disk),
            Location::Planned(item) => Ok(planned(item)),
            Location::Absent => Err(ErrorKind::NotFound.into()),
        }
    }
}

fn file_of(member: &Member) -> io::Result<&Content> {
    member.content().ok_or_else(|| io::Error::other("it is not a regular file"))
}

fn list_directory(directory: &Path) -> io::Result<Vec<Entry>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let own = entry.file_type()?;
        let target = own.is_symlink().then(|| Stat::of(&entry.path()).ok()).flatten();
        Ok(Entry {
            name: entry.file_name(),
            kind: target.map_or(own.into(), |stat| stat.kind),
            is_link: own.is_symlink(),
        })
    };
    fs::read_dir(or_here(directory))?.map(entry).collect()
}
