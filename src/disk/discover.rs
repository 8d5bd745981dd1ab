//! From what the user typed to log directories and the partition folders in them.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Disk, Entry, Kind, or_here};
use crate::error::{At, Error, Result};
use crate::format::identity::MetaProperties;
use crate::format::java::{Exception, Rejection};
use crate::format::names::{self, CheckpointKind, FileName, FolderKind, FolderName, TopicPartition};
use crate::words;

/// How many folders below a PATH are searched for log directories.
const MOST_FOLDERS: usize = 50_000;

/// A partition folder.
#[derive(Clone, Debug)]
pub struct FolderPath {
    pub path: PathBuf,
    pub name: FolderName,
    /// The PATH was this one file in it.
    pub only_file: Option<OsString>,
}

#[derive(Clone, Debug)]
pub struct LogDir {
    pub path: PathBuf,
    /// False where the PATH was something inside it.
    pub is_whole: bool,
    /// Those of its partition folders that the PATH covers.
    pub folders: Vec<FolderPath>,
    /// Everything in it that is no partition folder.
    pub others: Vec<Entry>,
    /// Its own files that were PATHs.
    pub named_files: Vec<OsString>,
    /// `None` without a `meta.properties`.
    pub identity: Option<std::result::Result<MetaProperties, Rejection>>,
}

impl LogDir {
    pub fn read(disk: &Disk, path: &Path) -> io::Result<Self> {
        let (mut folders, mut others) = (Vec::new(), Vec::new());
        for entry in disk.list(path)? {
            match FolderName::parse(&entry.name.to_string_lossy()) {
                Some(name) if entry.kind == Kind::Folder => {
                    folders.push(FolderPath { path: path.join(&entry.name), name, only_file: None })
                }
                _ => others.push(entry),
            }
        }
        folders.sort_by(|a, b| a.name.cmp(&b.name));
        let identity = others.iter().any(|entry| entry.name == names::META_PROPERTIES).then(|| {
            let file = disk.read(&path.join(names::META_PROPERTIES));
            MetaProperties::parse(&file.map_err(|cause| Exception::Unknown.because(cause.to_string()))?)
        });
        Ok(Self { path: path.to_owned(), is_whole: true, folders, others, named_files: Vec::new(), identity })
    }

    pub fn has(&self, name: &str) -> bool {
        self.others.iter().any(|entry| entry.name == name)
    }

    pub fn meta(&self) -> Option<&MetaProperties> {
        self.identity.as_ref()?.as_ref().ok()
    }

    pub fn metadata_log(&self) -> Option<&FolderPath> {
        self.folders.iter().find(|folder| folder.name.is_metadata_log() && folder.name.kind == FolderKind::Live)
    }
}

/// The log directories at or below `path`. For a partition folder or a file, the directory around it.
pub fn discover(disk: &Disk, path: &Path) -> Result<Vec<LogDir>> {
    let metadata =
        fs::metadata(path).map_err(|cause| Error::at(path, format!("{cause}{}", probably_meant(disk, path))))?;
    if !metadata.is_dir() {
        return Ok(vec![around_file(disk, path)?]);
    }
    let entries = disk.list(path).at(path)?;
    if is_partition_folder(&entries) && !is_log_dir(disk, path, &entries) {
        return Ok(vec![around_folder(disk, path, None)?]);
    }
    let found = search(disk, path)?;
    if found.is_empty() {
        return Err(Error::at(path, nothing_here(&entries)));
    }
    Ok(found)
}

/// A comma-separated list, as in `log.dirs`. A name that exists is taken as it is.
pub fn split_list(path: &Path) -> Vec<PathBuf> {
    if fs::symlink_metadata(path).is_ok() {
        return vec![path.to_owned()];
    }
    let parts = path.as_os_str().as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    parts.filter(|part| !part.is_empty()).map(|part| OsStr::from_bytes(part).into()).collect()
}

fn search(disk: &Disk, top: &Path) -> Result<Vec<LogDir>> {
    let (mut pending, mut seen, mut found) = (vec![(top.to_owned(), false)], HashSet::new(), Vec::new());
    for _ in 0..=MOST_FOLDERS {
        let Some((path, is_link)) = pending.pop() else { return Ok(found) };
        let entries = match disk.list(&path) {
            Ok(entries) => entries,
            Err(_) if path.ends_with("lost+found") => continue,
            Err(cause) => {
                return Err(Error::at(&path, format!("{cause}. Name the log directories themselves to skip it")));
            }
        };
        if is_log_dir(disk, &path, &entries) {
            if seen.insert(path.canonicalize().at(&path)?) {
                found.push(LogDir::read(disk, &path).at(&path)?);
            }
        } else if !is_link {
            // A link may be a log directory, but the search does not go on behind it.
            let folders = entries.iter().rev().filter(|entry| entry.kind == Kind::Folder);
            pending.extend(folders.map(|entry| (path.join(&entry.name), entry.is_link)));
        }
    }
    let most = words::counted(MOST_FOLDERS, "folder");
    Err(Error::at(top, format!("the search for log directories stops at {most}. Name the log directories themselves")))
}

fn is_log_dir_file(name: &str) -> bool {
    [names::META_PROPERTIES, names::CLEAN_MARKER, names::BOOTSTRAP].contains(&name)
        || CheckpointKind::of(name).is_some()
}

fn is_partition_file(name: &OsStr) -> bool {
    !matches!(FileName::parse(&name.to_string_lossy()), FileName::Foreign | FileName::Leftover | FileName::Misnumbered)
}

fn is_log_dir(disk: &Disk, path: &Path, entries: &[Entry]) -> bool {
    let holds_partition = |entry: &Entry| {
        FolderName::parse(&entry.name.to_string_lossy()).is_some()
            && disk.list(&path.join(&entry.name)).is_ok_and(|entries| is_partition_folder(&entries))
    };
    entries.iter().any(|entry| is_log_dir_file(&entry.name.to_string_lossy())) || entries.iter().any(holds_partition)
}

fn is_partition_folder(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| is_partition_file(&entry.name))
}

fn around_folder(disk: &Disk, path: &Path, only_file: Option<OsString>) -> Result<LogDir> {
    let (parent, own_name) = match path.parent().zip(path.file_name()) {
        Some((parent, name)) => (parent.to_owned(), name.to_owned()),
        None => (path.join(".."), or_here(path).canonicalize().at(path)?.file_name().unwrap_or_default().to_owned()),
    };
    let topic = own_name.to_string_lossy().into_owned();
    let name = FolderName::parse(&topic)
        .unwrap_or(FolderName { partition: TopicPartition { topic, partition: -1 }, kind: FolderKind::Live });
    let folders = vec![FolderPath { path: path.to_owned(), name, only_file }];
    // A folder can be read without the right to list its parent.
    let (others, identity) = LogDir::read(disk, &parent).map(|dir| (dir.others, dir.identity)).unwrap_or_default();
    Ok(LogDir { path: parent, is_whole: false, folders, others, named_files: Vec::new(), identity })
}

fn around_file(disk: &Disk, path: &Path) -> Result<LogDir> {
    let (parent, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    if is_partition_file(name) {
        return around_folder(disk, parent, Some(name.to_owned()));
    }
    if is_log_dir_file(&name.to_string_lossy()) {
        let dir = LogDir::read(disk, parent).at(path)?;
        return Ok(LogDir { is_whole: false, folders: Vec::new(), named_files: vec![name.to_owned()], ..dir });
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
        [] => return "no Kafka files: the folder is empty. Is the volume mounted?".to_owned(),
        [_] if has("lost+found") => "This is a new or wiped filesystem",
        _ if has("server.log") || has("controller.log") => {
            "These are the broker's own logs. Its data is where log.dirs points"
        }
        _ if has("server.properties") || has("config") => {
            "To read log.dirs from the broker's settings, use --config server.properties"
        }
        _ => "A log directory holds meta.properties and folders such as orders-0",
    };
    format!(
        "no Kafka files in it or below it, only {}. {advice}",
        words::some_of(entries.iter().map(|entry| entry.name.display()))
    )
}

/// The log directories and partitions near a path that does not exist.
fn probably_meant(disk: &Disk, path: &Path) -> String {
    let Some(existing) = path.ancestors().skip(1).find(|ancestor| or_here(ancestor).is_dir()) else {
        return String::new();
    };
    let wanted =
        path.strip_prefix(existing).ok().and_then(|rest| rest.iter().next()).unwrap_or_default().to_string_lossy();
    let likeness = |entry: &Entry| strsim::jaro(&wanted, &entry.name.to_string_lossy());
    let entries = disk.list(existing).unwrap_or_default();
    match entries.iter().filter(|entry| likeness(entry) > 0.65).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(entry) => format!(". Did you mean {}?", existing.join(&entry.name).display()),
        None if entries.is_empty() => format!(". {} is empty. Is the volume mounted?", or_here(existing).display()),
        None => format!(
            ". The folder {} holds {}",
            or_here(existing).display(),
            words::some_of(entries.iter().map(|entry| entry.name.display()))
        ),
    }
}
