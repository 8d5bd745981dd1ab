//! From what the user typed to log directories, partition directories and copies of either.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::given::{Layout, LogDir, PartitionPath};
use super::recognise::{self, Directory, File, Search};
use super::unchecked::{Reason, Unchecked, Unsupported};
use super::{copy, wrong_path};
use crate::error::{At, Error, Result};
use crate::format::names::{self, FileKind, FileName, Part, PartitionDirName, Stage};
use crate::store::{Entry, Kind, STANDARD_INPUT, Store};
use crate::sys::os_string;
use crate::words;

/// How many directories below a PATH are searched for Kafka's files.
const MOST_DIRECTORIES: usize = 50_000;

/// The log directories and the copies at or below `path`. For a partition directory or a file, the directory around it.
pub fn discover(store: &Store, path: &Path) -> Result<Vec<LogDir>> {
    // A topic's name comes from its directory's, and its case counts.
    let respelled = store.other_spelling(path);
    let path = respelled.as_deref().unwrap_or(path);
    store.open_archives(path)?;
    let explain = |cause| Error::at(path, format!("{cause}{}", wrong_path::probably_meant(store, path)));
    if store.kind(path).map_err(explain)? != Kind::Directory {
        return Ok(vec![around_file(store, path)?]);
    }
    let mut finder = Finder::new(store, path);
    finder.visit(path, false)?;
    match (finder.found.first_mut(), finder.unchecked.first()) {
        (Some(first), _) => first.unchecked.append(&mut finder.unchecked),
        (None, Some(Unchecked { path, reason: Reason::Unsupported(why) })) => return Err(Error::at(path, why)),
        (None, Some(Unchecked { path, reason: Reason::Unreadable(why) })) => return Err(Error::at(path, why)),
        (None, Some(Unchecked { path, reason: Reason::BehindLink })) => {
            return Err(Error::at(path, "it lies behind a link, and was not searched. Name it to read it"));
        }
        (None, Some(Unchecked { path, .. })) => {
            return Err(Error::at(
                path,
                "it has batches, but does not start with one. Name it to read it as a segment",
            ));
        }
        (None, None) => return Err(Error::at(path, wrong_path::nothing_here(&store.list(path).at(path)?))),
    }
    Ok(finder.found)
}

/// What a file that was named is. `kind` is the user's word for it.
pub fn named_file(store: &Store, path: &Path, kind: Option<FileKind>) -> Result<File> {
    match recognise::file(store, path, kind.map_or(Search::Everything, Search::Told)).at(path)? {
        File::Unsupported(why) => Err(Error::at(path, why)),
        // A pipe has no name to go by, and whoever writes a segment wrongly needs to hear what is wrong with it.
        File::Unknown if path == Path::new(STANDARD_INPUT) => Ok(File::Segment { base_offset: None }),
        file => Ok(file),
    }
}

/// A file of batches as a log of its own, whatever lies beside it.
pub fn alone(store: &Store, path: &Path, layout: Layout, is_named: bool) -> LogDir {
    let own_name = path.file_name().unwrap_or_default();
    // A file that is named for an offset is probably still in its partition directory.
    let parent = path.parent().filter(|_| names::starts_with_offset(&own_name.to_string_lossy()));
    let parent = parent.and_then(|parent| store.canonical(parent).ok());
    let name = match (layout, &parent) {
        (Layout::MetadataSnapshot(_), _) => copy::live(names::METADATA_TOPIC, 0),
        (_, Some(parent)) if names::upload_base_offset(own_name).is_some() => copy::name_of_uploads(parent),
        (_, Some(parent)) => copy::name_of_directory(parent.file_name().unwrap_or_default()),
        (_, None) => copy::live(&own_name.to_string_lossy(), -1),
    };
    let log_dir = parent.as_deref().and_then(Path::parent).filter(|log_dir| has_log_dir_files(store, log_dir));
    let (only_file, log_dir) = (Some(own_name.to_owned()), log_dir.map(Into::into));
    let at = PartitionPath { path: path.to_owned(), name, only_file, layout, log_dir, is_named, is_given: false };
    copy::identify_file(store, at)
}

/// A comma-separated list, as in `log.dirs`. A name that exists is taken as it is, and so is a path into an archive
/// with such a name.
pub fn split_list(path: &Path) -> Vec<PathBuf> {
    let has_comma = |part: &&Path| part.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b','));
    if !path.as_os_str().is_empty() && Store::default().exists(path.ancestors().find(has_comma).unwrap_or(path)) {
        return vec![path.to_owned()];
    }
    let parts = path.as_os_str().as_encoded_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    parts.filter(|part| !part.is_empty()).map(|part| os_string(part).into()).collect()
}

/// Whether a directory has one of the files that a broker keeps at the top of a log directory.
pub fn has_log_dir_files(store: &Store, directory: &Path) -> bool {
    names::log_dir_files().any(|name| store.exists(&directory.join(name)))
}

/// Searches below one PATH.
struct Finder<'a> {
    store: &'a Store,
    top: &'a Path,
    directories_left: usize,
    /// Without links.
    seen: HashSet<PathBuf>,
    found: Vec<LogDir>,
    unchecked: Vec<Unchecked>,
}

impl<'a> Finder<'a> {
    fn new(store: &'a Store, top: &'a Path) -> Self {
        let (seen, found, unchecked) = Default::default();
        Self { store, top, directories_left: MOST_DIRECTORIES, seen, found, unchecked }
    }

    /// The directory behind a link is read, but the search does not go on below it.
    fn visit(&mut self, path: &Path, is_link: bool) -> Result<()> {
        let store = self.store;
        self.directories_left = self.directories_left.checked_sub(1).ok_or_else(|| self.too_many())?;
        let entries = match store.list(path) {
            Ok(entries) => entries,
            Err(cause) if path == self.top => return Err(Error::at(path, cause)),
            Err(_) if path.ends_with("lost+found") => return Ok(()),
            Err(cause) => {
                return Err(Error::at(path, format!("{cause}. Name the log directories themselves to skip it")));
            }
        };
        let directory = self.directory(path, &entries);
        if directory != Directory::Other && !self.seen.insert(store.canonical(path).at(path)?) {
            return Ok(());
        }
        let layout = match directory {
            Directory::LogDir => return self.add_log_dir(path),
            Directory::Other => return self.search_entries(path, &entries, is_link, true),
            Directory::RemoteSegments if self.refuses_uploads(path, &entries) => return Ok(()),
            Directory::RemoteSegments => Layout::Remote,
            Directory::Partition => Layout::Broker,
        };
        let found = around_partition_dir(store, path, layout, None, path == self.top)?;
        self.note_leftover_segments(path, &entries);
        let is_upload = |entry: &Entry| layout == Layout::Remote && names::upload_base_offset(&entry.name).is_some();
        let rest: Vec<_> = entries.into_iter().filter(|entry| !is_upload(entry) && is_no_part_of_log(entry)).collect();
        let is_copy = found.is_around_copy;
        self.found.push(found);
        if is_copy {
            return self.search_entries(path, &rest, is_link, false);
        }
        self.note_not_loaded(path, &rest);
        Ok(())
    }

    fn add_log_dir(&mut self, path: &Path) -> Result<()> {
        let dir = LogDir::read(self.store, path).at(path)?;
        let is_brokers =
            |entry: &&Entry| names::is_log_dir_file(&entry.name) || entry.name == names::REMOTE_INDEX_CACHE;
        let others: Vec<_> = dir.others.iter().filter(|entry| !is_brokers(entry)).cloned().collect();
        self.note_not_loaded(path, &others);
        self.found.push(dir);
        Ok(())
    }

    /// A directory with partitions and no other Kafka data is taken for a log directory that has lost its own files.
    fn search_entries(&mut self, path: &Path, entries: &[Entry], is_link: bool, may_be_log_dir: bool) -> Result<()> {
        let (store, found_before, mut partition_dirs) = (self.store, self.found.len(), Vec::new());
        // The search comes to the same files without the link.
        let leads_inside =
            || store.canonical(path).is_ok_and(|real| store.canonical(self.top).is_ok_and(|top| real.starts_with(top)));
        let is_repeat = is_link && leads_inside();
        for entry in entries {
            let inside = path.join(&entry.name);
            match (entry.kind, self.partition_named(&inside, entry)) {
                (_, Some((name, files))) => {
                    self.note_leftover_segments(&inside, &files);
                    let rest: Vec<_> = files.into_iter().filter(is_no_part_of_log).collect();
                    self.note_not_loaded(&inside, &rest);
                    let at = PartitionPath { is_given: !entry.is_link, ..PartitionPath::new(inside, name, None) };
                    match copy::identify(store, at, &entry.name) {
                        Ok(at) => partition_dirs.push(at),
                        Err(copy) => self.found.push(*copy),
                    }
                }
                _ if is_repeat => {}
                (Kind::Directory, _) if is_link => self.note(&inside, Reason::BehindLink),
                (Kind::Directory, _) => self.visit(&inside, entry.is_link)?,
                (Kind::File, _) => self.add_file(&inside),
                _ => {}
            }
        }
        if !partition_dirs.is_empty() && (!may_be_log_dir || self.seen.insert(store.canonical(path).at(path)?)) {
            let dir = match may_be_log_dir && self.found.len() == found_before {
                true => LogDir::read(store, path).at(path)?,
                false => LogDir { path: path.to_owned(), partition_dirs, ..LogDir::default() },
            };
            self.found.insert(found_before, dir);
        }
        Ok(())
    }

    /// The name and the files of a directory that is named like a partition, and has a partition's files.
    fn partition_named(&mut self, path: &Path, entry: &Entry) -> Option<(PartitionDirName, Vec<Entry>)> {
        let name = PartitionDirName::parse(&entry.name.to_string_lossy()).filter(|_| entry.kind == Kind::Directory)?;
        let files = self.store.list(path).ok().filter(|files| self.directory(path, files) == Directory::Partition)?;
        Some((name, files))
    }

    /// Segments that are named like indexes do not make a partition. In one, they are noted.
    fn directory(&mut self, path: &Path, entries: &[Entry]) -> Directory {
        let directory = recognise::directory(entries);
        if directory != Directory::Partition {
            return directory;
        }
        let (misnamed, rest): (Vec<_>, Vec<_>) =
            entries.iter().cloned().partition(|entry| is_misnamed_segment(self.store, &path.join(&entry.name)));
        let directory = recognise::directory(&rest);
        if directory == Directory::Partition {
            misnamed.iter().for_each(|entry| self.note(&path.join(&entry.name), Reason::NotLoaded));
        }
        directory
    }

    fn add_file(&mut self, path: &Path) {
        // A journal has the batches that a repair replaced.
        let is_journal = path.extension() == Some(OsStr::new("journal"));
        let reason = match recognise::file(self.store, path, Search::Start) {
            Ok(File::Segment { base_offset }) => {
                return self.found.push(alone(self.store, path, Layout::Segment { base_offset }, false));
            }
            Ok(File::MetadataSnapshot(id)) => {
                return self.found.push(alone(self.store, path, Layout::MetadataSnapshot(id), false));
            }
            _ if is_journal => return,
            Ok(File::EmbeddedBatches) => Reason::EmbeddedBatches,
            Ok(File::Unsupported(Unsupported::Archive) | File::Small { .. } | File::Unknown) => return,
            Ok(File::Unsupported(why)) => Reason::Unsupported(why),
            Err(cause) => Reason::Unreadable(cause.to_string()),
        };
        self.note(path, reason);
    }

    /// One of each kind is enough for a directory.
    fn note(&mut self, path: &Path, reason: Reason) {
        if self.unchecked.last().is_none_or(|last| last.reason != reason || last.path.parent() != path.parent()) {
            self.unchecked.push(Unchecked { path: path.to_owned(), reason });
        }
    }

    /// A log that lacks some of its uploads would show gaps that it does not have.
    fn refuses_uploads(&mut self, path: &Path, entries: &[Entry]) -> bool {
        let uploads = entries.iter().filter(|entry| names::upload_base_offset(&entry.name).is_some());
        let refused = uploads.map(|entry| path.join(&entry.name)).find_map(|path| {
            let File::Unsupported(why) = recognise::file(self.store, &path, Search::Start).ok()? else { return None };
            Some(Unchecked { path, reason: Reason::Unsupported(why) })
        });
        refused.map(|refused| self.unchecked.push(refused)).is_some()
    }

    /// Notes the entries that have Kafka data. They are not read as logs, since the directory's own records would
    /// then be shown twice, and a repair of the node would change its backups too.
    fn note_not_loaded(&mut self, directory: &Path, entries: &[Entry]) {
        for entry in entries {
            let path = directory.join(&entry.name);
            let mut inner = Finder { directories_left: self.directories_left, ..Finder::new(self.store, &path) };
            match entry.kind {
                Kind::Directory if !entry.is_link => drop(inner.visit(&path, false)),
                Kind::File => inner.add_file(&path),
                _ => {}
            }
            self.directories_left = inner.directories_left;
            if !inner.found.is_empty() {
                self.unchecked.push(Unchecked { path: path.clone(), reason: Reason::NotLoaded });
            }
        }
    }

    /// Where no entire log directory is checked, no other finding names them.
    fn note_leftover_segments(&mut self, partition_dir: &Path, entries: &[Entry]) {
        let mut segments = entries.iter().filter(|entry| {
            let name = FileName::parse(&entry.name.to_string_lossy());
            matches!(name, FileName::Numbered { part: Part::Log, stage: Stage::Cleaned | Stage::Deleted, .. })
        });
        if let Some(first) = segments.next() {
            let reason = Reason::LeftoverSegment { others: segments.count() };
            self.unchecked.push(Unchecked { path: partition_dir.join(&first.name), reason });
        }
    }

    fn too_many(&self) -> Error {
        let most = words::counted(MOST_DIRECTORIES, "directory");
        Error::at(
            self.top,
            format!("the search for log directories stops at {most}. Name the log directories themselves"),
        )
    }
}

/// Whether it has batches under the name of an index or a producer snapshot. Beside a `.log` of the same offset, such a
/// file is an overwritten index instead.
fn is_misnamed_segment(store: &Store, path: &Path) -> bool {
    let name = FileName::parse(&path.file_name().unwrap_or_default().to_string_lossy());
    matches!(name, FileName::Numbered { part, stage: Stage::Current, .. } if part != Part::Log)
        && !store.exists(&path.with_extension("log"))
        && !has_log_dir_files(store, &path.with_file_name(".."))
        && matches!(recognise::file(store, path, Search::Start), Ok(File::Segment { .. } | File::MetadataSnapshot(_)))
}

fn is_no_part_of_log(entry: &Entry) -> bool {
    matches!(FileName::parse(&entry.name.to_string_lossy()), FileName::Foreign | FileName::Misnumbered)
        && !names::is_log_dir_file(&entry.name)
}

fn around_partition_dir(
    store: &Store,
    path: &Path,
    layout: Layout,
    only_file: Option<OsString>,
    is_named: bool,
) -> Result<LogDir> {
    let (parent, own_name) = match path.parent().zip(path.file_name()) {
        Some((parent, name)) => (parent.to_owned(), name.to_owned()),
        None => (path.join(".."), store.canonical(path).at(path)?.file_name().unwrap_or_default().to_owned()),
    };
    let (parent, own_name) = real_place(store, path, &parent).unwrap_or((parent, own_name));
    let is_loaded = PartitionDirName::parse(&own_name.to_string_lossy()).is_some() && has_log_dir_files(store, &parent);
    let (layout, name) = match layout {
        Layout::Remote if !is_loaded => (layout, copy::name_of_uploads(&store.canonical(path).at(path)?)),
        _ => (Layout::Broker, copy::name_of_directory(&own_name)),
    };
    let log_dir = is_loaded.then(|| parent.as_path().into());
    let is_given = only_file.is_none() && (is_named || !store.is_link(path));
    let at = PartitionPath { path: path.to_owned(), name, only_file, layout, log_dir, is_named, is_given };
    let partition_dirs = match copy::identify(store, at, &own_name) {
        Ok(at) => vec![at],
        Err(copy) => return Ok(*copy),
    };
    // A directory can be read without the right to list its parent.
    let (others, identity) = LogDir::read(store, &parent).map(|dir| (dir.others, dir.identity)).unwrap_or_default();
    Ok(LogDir { path: parent, partition_dirs, others, identity, ..LogDir::default() })
}

/// The log directory and the name of a partition directory that was reached through a link from outside.
fn real_place(store: &Store, path: &Path, parent: &Path) -> Option<(PathBuf, OsString)> {
    let real = store.canonical(path).ok().filter(|_| !has_log_dir_files(store, parent))?;
    let log_dir = real.parent().filter(|log_dir| has_log_dir_files(store, log_dir))?;
    Some((log_dir.to_owned(), real.file_name()?.to_owned()))
}

/// The log that a file is part of, or else the file alone.
fn around_file(store: &Store, path: &Path) -> Result<LogDir> {
    let (parent, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    if names::is_log_dir_file(name) {
        let dir = LogDir::read(store, parent).at(path)?;
        let named_files = vec![name.to_owned()];
        return Ok(LogDir { is_complete: false, partition_dirs: Vec::new(), named_files, ..dir });
    }
    let file_name = FileName::parse(&name.to_string_lossy());
    let is_loaded = !matches!(file_name, FileName::Numbered { stage: Stage::Cleaned | Stage::Deleted, .. });
    if file_name.is_in_partition() && is_loaded && !is_misnamed_segment(store, path) {
        // That it cannot be read, or that it is overwritten, is a finding.
        if let Ok(File::Unsupported(why @ Unsupported::Redpanda)) = recognise::file(store, path, Search::Start) {
            return Err(Error::at(path, why));
        }
        return around_partition_dir(store, parent, Layout::Broker, Some(name.to_owned()), true);
    }
    match named_file(store, path, None)? {
        File::Segment { base_offset } => Ok(alone(store, path, Layout::Segment { base_offset }, true)),
        File::MetadataSnapshot(id) => Ok(alone(store, path, Layout::MetadataSnapshot(id), true)),
        File::Small {
            kind: FileKind::Index | FileKind::Timeindex | FileKind::Txnindex | FileKind::RemoteOffsets,
            ..
        } => Err(Error::at(
            path,
            "such a file can be checked only under Kafka's name, beside its log. `kafsck dump` shows it",
        )),
        File::Small { kind, .. } => {
            let problem = recognise::problem_of(kind, &store.read(path).at(path)?);
            let unchecked = vec![Unchecked { path: path.to_owned(), reason: Reason::OnlyParsed { kind, problem } }];
            Ok(LogDir { path: parent.to_owned(), is_around_copy: true, unchecked, ..LogDir::default() })
        }
        _ => Err(Error::at(path, wrong_path::unknown_file(path))),
    }
}
