//! From what the user typed to log directories and the partition directories in them.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};
use crate::format::identity::MetaProperties;
use crate::format::java::{Exception, Rejection};
use crate::format::names::{self, CheckpointKind, FileName, PartitionDirKind, PartitionDirName, TopicPartition};
use crate::store::{Entry, Kind, Store, or_here};
use crate::sys::os_string;
use crate::words;

/// How many directories below a PATH are searched for log directories.
const MOST_DIRECTORIES: usize = 50_000;

/// A partition directory.
#[derive(Clone, Debug)]
pub struct PartitionPath {
    pub path: PathBuf,
    pub name: PartitionDirName,
    /// The PATH was this one file in it.
    pub only_file: Option<OsString>,
}

#[derive(Clone, Debug)]
pub struct LogDir {
    pub path: PathBuf,
    /// False where the PATH was something inside it.
    pub is_complete: bool,
    /// Those of its partition directories that the PATH covers.
    pub partition_dirs: Vec<PartitionPath>,
    /// Everything in it that is no partition directory.
    pub others: Vec<Entry>,
    /// Its own files that were PATHs.
    pub named_files: Vec<OsString>,
    /// `None` without a `meta.properties`.
    pub identity: Option<std::result::Result<MetaProperties, Rejection>>,
}

impl LogDir {
    pub fn read(store: &Store, path: &Path) -> io::Result<Self> {
        let (mut partition_dirs, mut others) = (Vec::new(), Vec::new());
        for entry in store.list(path)? {
            match PartitionDirName::parse(&entry.name.to_string_lossy()) {
                Some(name) if entry.kind == Kind::Directory => {
                    partition_dirs.push(PartitionPath { path: path.join(&entry.name), name, only_file: None })
                }
                _ => others.push(entry),
            }
        }
        partition_dirs.sort_by(|a, b| a.name.cmp(&b.name));
        let identity = others.iter().any(|entry| entry.name == names::META_PROPERTIES).then(|| {
            let file = store.read(&path.join(names::META_PROPERTIES));
            MetaProperties::parse(&file.map_err(|cause| Exception::Unknown.because(cause.to_string()))?)
        });
        Ok(Self { path: path.to_owned(), is_complete: true, partition_dirs, others, named_files: Vec::new(), identity })
    }

    pub fn has(&self, name: &str) -> bool {
        self.others.iter().any(|entry| entry.name == name)
    }

    pub fn meta(&self) -> Option<&MetaProperties> {
        self.identity.as_ref()?.as_ref().ok()
    }

    pub fn metadata_log(&self) -> Option<&PartitionPath> {
        self.partition_dirs.iter().find(|partition_dir| {
            partition_dir.name.is_metadata_log() && partition_dir.name.kind == PartitionDirKind::Live
        })
    }
}

/// The log directories at or below `path`. For a partition directory or a file, the directory around it.
pub fn discover(store: &Store, path: &Path) -> Result<Vec<LogDir>> {
    let kind = store.kind(path).map_err(|cause| Error::at(path, format!("{cause}{}", probably_meant(store, path))))?;
    if kind != Kind::Directory {
        return Ok(vec![around_file(store, path)?]);
    }
    let entries = store.list(path).at(path)?;
    if is_partition_dir(&entries) && !is_log_dir(store, path, &entries) {
        return Ok(vec![around_partition_dir(store, path, None)?]);
    }
    let found = search(store, path)?;
    if found.is_empty() {
        return Err(Error::at(path, nothing_here(&entries)));
    }
    Ok(found)
}

/// A comma-separated list, as in `log.dirs`. A name that exists is taken as it is.
pub fn split_list(path: &Path) -> Vec<PathBuf> {
    if !path.as_os_str().is_empty() && Store::default().exists(path) {
        return vec![path.to_owned()];
    }
    let parts = path.as_os_str().as_encoded_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    parts.filter(|part| !part.is_empty()).map(|part| os_string(part).into()).collect()
}

fn search(store: &Store, top: &Path) -> Result<Vec<LogDir>> {
    let (mut pending, mut seen, mut found) = (vec![(top.to_owned(), false)], HashSet::new(), Vec::new());
    for _ in 0..=MOST_DIRECTORIES {
        let Some((path, is_link)) = pending.pop() else { return Ok(found) };
        let entries = match store.list(&path) {
            Ok(entries) => entries,
            Err(_) if path.ends_with("lost+found") => continue,
            Err(cause) => {
                return Err(Error::at(&path, format!("{cause}. Name the log directories themselves to skip it")));
            }
        };
        if is_log_dir(store, &path, &entries) {
            if seen.insert(store.canonical(&path).at(&path)?) {
                found.push(LogDir::read(store, &path).at(&path)?);
            }
        } else if !is_link {
            // A link may be a log directory, but the search does not go on behind it.
            let partition_dirs = entries.iter().rev().filter(|entry| entry.kind == Kind::Directory);
            pending.extend(partition_dirs.map(|entry| (path.join(&entry.name), entry.is_link)));
        }
    }
    let most = words::counted(MOST_DIRECTORIES, "directory");
    Err(Error::at(top, format!("the search for log directories stops at {most}. Name the log directories themselves")))
}

/// Whether a directory has one of the files that a broker keeps at the top of a log directory.
pub fn has_log_dir_files(store: &Store, directory: &Path) -> bool {
    let names = [names::META_PROPERTIES, names::CLEAN_SHUTDOWN_FILE, names::BOOTSTRAP].into_iter();
    names.chain(CheckpointKind::ALL.map(CheckpointKind::file_name)).any(|name| store.exists(&directory.join(name)))
}

fn is_log_dir_file(name: &str) -> bool {
    [names::META_PROPERTIES, names::CLEAN_SHUTDOWN_FILE, names::BOOTSTRAP].contains(&name)
        || CheckpointKind::of(name).is_some()
}

fn is_partition_file(name: &OsStr) -> bool {
    !matches!(FileName::parse(&name.to_string_lossy()), FileName::Foreign | FileName::Leftover | FileName::Misnumbered)
}

fn is_log_dir(store: &Store, path: &Path, entries: &[Entry]) -> bool {
    let holds_partition = |entry: &Entry| {
        PartitionDirName::parse(&entry.name.to_string_lossy()).is_some()
            && store.list(&path.join(&entry.name)).is_ok_and(|entries| is_partition_dir(&entries))
    };
    entries.iter().any(|entry| is_log_dir_file(&entry.name.to_string_lossy())) || entries.iter().any(holds_partition)
}

fn is_partition_dir(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| is_partition_file(&entry.name))
}

fn around_partition_dir(store: &Store, path: &Path, only_file: Option<OsString>) -> Result<LogDir> {
    let (parent, own_name) = match path.parent().zip(path.file_name()) {
        Some((parent, name)) => (parent.to_owned(), name.to_owned()),
        None => (path.join(".."), store.canonical(path).at(path)?.file_name().unwrap_or_default().to_owned()),
    };
    let (parent, own_name) = real_place(store, path, &parent).unwrap_or((parent, own_name));
    let topic = own_name.to_string_lossy().into_owned();
    let name = PartitionDirName::parse(&topic).unwrap_or(PartitionDirName {
        partition: TopicPartition { topic, partition: -1 },
        kind: PartitionDirKind::Live,
    });
    let partition_dirs = vec![PartitionPath { path: path.to_owned(), name, only_file }];
    // A directory can be read without the right to list its parent.
    let (others, identity) = LogDir::read(store, &parent).map(|dir| (dir.others, dir.identity)).unwrap_or_default();
    Ok(LogDir { path: parent, is_complete: false, partition_dirs, others, named_files: Vec::new(), identity })
}

/// The log directory and the name of a partition directory that was reached through a link from outside.
fn real_place(store: &Store, path: &Path, parent: &Path) -> Option<(PathBuf, OsString)> {
    let real = store.canonical(path).ok().filter(|_| !has_log_dir_files(store, parent))?;
    let log_dir = real.parent().filter(|log_dir| has_log_dir_files(store, log_dir))?;
    Some((log_dir.to_owned(), real.file_name()?.to_owned()))
}

fn around_file(store: &Store, path: &Path) -> Result<LogDir> {
    let (parent, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    if is_partition_file(name) {
        return around_partition_dir(store, parent, Some(name.to_owned()));
    }
    if is_log_dir_file(&name.to_string_lossy()) {
        let dir = LogDir::read(store, parent).at(path)?;
        return Ok(LogDir {
            is_complete: false,
            partition_dirs: Vec::new(),
            named_files: vec![name.to_owned()],
            ..dir
        });
    }
    let advice = match path.extension().and_then(OsStr::to_str) {
        Some("properties") => format!("For a broker's settings, use --config {}", words::shell_path(path)),
        Some("log") => "A segment is named for its first offset, in 20 digits".to_owned(),
        Some("tar" | "gz" | "tgz" | "zst" | "zip") => "Unpack the archive first".to_owned(),
        _ => "Give a log directory, as in log.dirs".to_owned(),
    };
    Err(Error::at(path, format!("Kafka keeps no file of this name in a log directory. {advice}")))
}

fn nothing_here(entries: &[Entry]) -> String {
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    let advice = match entries {
        [] => return "no Kafka files: the directory is empty. Is the volume mounted?".to_owned(),
        [_] if has("lost+found") => "This is a new or wiped filesystem",
        _ if has("server.log") || has("controller.log") => {
            "These are the broker's own logs. Its data is where log.dirs points"
        }
        _ if has("server.properties") || has("config") => {
            "To read log.dirs from the broker's settings, use --config server.properties"
        }
        _ => "A log directory holds meta.properties and directories such as orders-0",
    };
    format!(
        "no Kafka files in it or below it, only {}. {advice}",
        words::some_of(entries.iter().map(|entry| entry.name.display()))
    )
}

/// The log directories and partitions near a path that does not exist.
fn probably_meant(store: &Store, path: &Path) -> String {
    let Some(existing) = path.ancestors().skip(1).find(|ancestor| store.is_directory(ancestor)) else {
        return String::new();
    };
    let wanted =
        path.strip_prefix(existing).ok().and_then(|rest| rest.iter().next()).unwrap_or_default().to_string_lossy();
    let likeness = |entry: &Entry| strsim::jaro(&wanted, &entry.name.to_string_lossy());
    let entries = store.list(existing).unwrap_or_default();
    match entries.iter().filter(|entry| likeness(entry) > 0.65).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(entry) => format!(". Did you mean {}?", existing.join(&entry.name).display()),
        None if entries.is_empty() => format!(". {} is empty. Is the volume mounted?", or_here(existing).display()),
        None => format!(
            ". The directory {} holds {}",
            or_here(existing).display(),
            words::some_of(entries.iter().map(|entry| entry.name.display()))
        ),
    }
}
