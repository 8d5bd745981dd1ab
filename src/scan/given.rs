//! What the PATHs name: nodes, their log directories, and the partitions in those.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::unchecked::Unchecked;
use crate::format::Offset;
use crate::format::identity::MetaProperties;
use crate::format::java::{Exception, Rejection};
use crate::format::names::{self, PartitionDirKind, PartitionDirName, SnapshotId};
use crate::format::settings::ServerConfig;
use crate::store::{Entry, Kind, Store};

/// The given log directories of one broker or controller, or one copy that belongs to no node.
#[derive(Clone, Debug)]
pub struct Node {
    pub dirs: Vec<LogDir>,
    /// Its `server.properties`.
    pub config: Option<(PathBuf, ServerConfig)>,
}

#[derive(Clone, Debug, Default)]
pub struct LogDir {
    pub path: PathBuf,
    /// False where the PATH was something inside it.
    pub is_complete: bool,
    /// It is only the directory in which a copy lies, so its other files are not read.
    pub is_around_copy: bool,
    /// Those of its partition directories that the PATH covers.
    pub partition_dirs: Vec<PartitionPath>,
    /// Everything in it that is no partition directory.
    pub others: Vec<Entry>,
    /// Its own files that were PATHs.
    pub named_files: Vec<OsString>,
    /// `None` without a `meta.properties`.
    pub identity: Option<Result<MetaProperties, Rejection>>,
    /// What the same PATH covers, and is not read.
    pub unchecked: Vec<Unchecked>,
    /// Its absolute path, however it was typed. Set while directories are grouped into nodes.
    pub place: PathBuf,
}

/// A partition directory, or a file that is read as a log of its own.
#[derive(Clone, Debug)]
pub struct PartitionPath {
    pub path: PathBuf,
    /// For a copy of one of Kafka's internal topics, the original's name. The partition is -1 where it is not known.
    pub name: PartitionDirName,
    /// The PATH was this one file.
    pub only_file: Option<OsString>,
    pub layout: Layout,
    /// The broker's log directory that it lies in. `None` for a copy.
    pub log_dir: Option<Arc<Path>>,
    /// It was a PATH itself, and was not just found below one.
    pub is_named: bool,
    /// The directory itself lies within the PATHs, so it may be changed. False if only files in it were named, or if
    /// it was found through a link that is in no log directory.
    pub is_given: bool,
}

/// How a log's files are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As in a broker's partition directory.
    Broker,
    /// `OFFSET-ID.log`, as in tiered storage.
    Remote,
    /// The path is one segment, under any name. Its base offset is unknown if its first header is destroyed.
    Segment { base_offset: Option<Offset> },
    /// The path is one metadata snapshot, under any name.
    MetadataSnapshot(SnapshotId),
}

impl Node {
    pub fn partition_dirs(&self) -> impl Iterator<Item = &PartitionPath> {
        self.dirs.iter().flat_map(|dir| &dir.partition_dirs)
    }

    pub fn metadata_log(&self) -> Option<&PartitionPath> {
        self.dirs.iter().find_map(LogDir::metadata_log)
    }

    /// Its metadata log, or else its first directory.
    pub fn metadata_path(&self) -> &Path {
        self.metadata_log().map_or(&self.dirs[0].path, |log| &log.path)
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.dirs.iter().find_map(|dir| dir.meta()?.cluster_id.as_deref())
    }

    /// The id in the first readable `meta.properties`.
    pub fn id(&self) -> Option<i32> {
        self.dirs.iter().find_map(|dir| dir.meta()?.node_id)
    }

    /// PATHs that name exactly what was given of it.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.dirs.iter().flat_map(LogDir::paths)
    }

    pub fn unchecked(&self) -> impl Iterator<Item = &Unchecked> {
        self.dirs.iter().flat_map(|dir| &dir.unchecked)
    }
}

impl LogDir {
    pub fn read(store: &Store, path: &Path) -> io::Result<Self> {
        let entries = store.list(path)?;
        let log_dir = entries.iter().any(|entry| names::is_log_dir_file(&entry.name)).then(|| Arc::from(path));
        let (mut partition_dirs, mut others) = (Vec::new(), Vec::new());
        for entry in entries {
            match PartitionDirName::parse(&entry.name.to_string_lossy()) {
                Some(name) if entry.kind == Kind::Directory => {
                    let at = PartitionPath::new(path.join(&entry.name), name, log_dir.clone());
                    partition_dirs.push(PartitionPath { is_given: log_dir.is_some() || !entry.is_link, ..at })
                }
                _ => others.push(entry),
            }
        }
        partition_dirs.sort_by(|a, b| a.name.cmp(&b.name));
        let identity = others.iter().any(|entry| entry.name == names::META_PROPERTIES).then(|| {
            let file = store.read(&path.join(names::META_PROPERTIES));
            MetaProperties::parse(&file.map_err(|cause| Exception::Unknown.because(cause.to_string()))?)
        });
        Ok(Self { path: path.to_owned(), is_complete: true, partition_dirs, others, identity, ..Self::default() })
    }

    /// The same part of it, with the files that it has now.
    pub fn read_again(&self, store: &Store) -> Self {
        match (!self.is_around_copy).then(|| Self::read(store, &self.path).ok()).flatten() {
            Some(now) if self.is_complete => Self { unchecked: self.unchecked.clone(), ..now },
            Some(now) => Self { others: now.others, ..self.clone() },
            None => self.clone(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.others.iter().any(|entry| entry.name == name)
    }

    /// Whether it has a file that only a log directory has.
    pub fn has_brokers_files(&self) -> bool {
        self.others.iter().any(|entry| names::is_log_dir_file(&entry.name))
    }

    /// Whether only copies were given of it, with nothing that ties them to a node.
    pub fn has_only_copies(&self) -> bool {
        !self.is_complete && !self.has_brokers_files()
    }

    pub fn meta(&self) -> Option<&MetaProperties> {
        self.identity.as_ref()?.as_ref().ok()
    }

    pub fn metadata_log(&self) -> Option<&PartitionPath> {
        self.partition_dirs.iter().find(|partition_dir| {
            partition_dir.name.is_metadata_log() && partition_dir.name.kind == PartitionDirKind::Live
        })
    }

    fn paths(&self) -> Vec<PathBuf> {
        if self.is_complete {
            return vec![self.path.clone()];
        }
        let files = self.named_files.iter().map(|file| self.path.join(file));
        self.partition_dirs.iter().map(PartitionPath::given_path).chain(files).collect()
    }
}

impl PartitionPath {
    /// A partition directory with the files that a broker keeps in one.
    pub fn new(path: PathBuf, name: PartitionDirName, log_dir: Option<Arc<Path>>) -> Self {
        Self { path, name, only_file: None, layout: Layout::Broker, log_dir, is_named: false, is_given: true }
    }

    /// The directory, or the one file that is read.
    pub fn given_path(&self) -> PathBuf {
        match &self.only_file {
            Some(file) if !self.layout.is_one_file() => self.path.join(file),
            _ => self.path.clone(),
        }
    }

    /// The directory around the one file that was named, if the file is part of it.
    pub fn with_all_files(&self) -> Self {
        Self { only_file: self.only_file.clone().filter(|_| self.layout.is_one_file()), ..self.clone() }
    }
}

impl Layout {
    /// Whether the path is a file, and not a directory.
    pub fn is_one_file(self) -> bool {
        matches!(self, Self::Segment { .. } | Self::MetadataSnapshot(_))
    }
}
