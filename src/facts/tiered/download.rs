//! Each directory of downloaded segments, with what it lacks and what the brokers no longer use.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::recorded::{Doubt, LocalLog, Recorded};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::options::Options;
use crate::format::names::{self, REMOTE_METADATA_TOPIC, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{Offset, OffsetRange};
use crate::scan::copy;
use crate::scan::given::{Layout, Node};
use crate::scan::unchecked::{Reason, Unsupported};
use crate::scan::uploads::end_offset;
use crate::state::image::Image;
use crate::state::remote_segments::{RemoteLog, RemoteSegment, SegmentState};
use crate::store::Store;

#[derive(Default)]
pub struct Downloads {
    pub compared: Vec<Download>,
    /// They have remote segments, and no directory beside those that were found below a PATH.
    pub absent: Vec<TopicPartition>,
}

/// One partition's directory.
#[derive(Debug, Default)]
pub struct Download {
    pub path: PathBuf,
    pub doubt: Option<Doubt>,
    pub local: LocalLog,
    /// The offsets of the segments that are in use, and are here with their right size.
    pub present: OffsetSet,
    /// The segments that are in use and are not here, by offset, each with the path that it would have.
    pub missing: Vec<(PathBuf, OffsetRange)>,
    /// Each with the size that its file has.
    pub wrong_sizes: Vec<(PathBuf, u64, RemoteSegment)>,
    /// Offsets of the log that are neither on a broker's disk nor in any remote segment that is recorded.
    pub unrecorded: OffsetSet,
    pub unused: BTreeMap<Unused, Vec<PathBuf>>,
}

/// Why no broker reads a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unused {
    Deleted,
    TopicDeleted,
    /// Its id is not recorded, and each of its offsets is in a segment that is in use, or below the log start.
    Redundant,
    /// Its id is not recorded, and it may be the only copy of some records.
    Unrecorded,
    CopyNotFinished,
    DeletionNotFinished,
}

/// By segment id, each with its base offset.
type Files = BTreeMap<Uuid, (Offset, PathBuf)>;

/// A directory to compare.
struct Directory {
    path: PathBuf,
    /// The plugin has compressed or encrypted its files, so their sizes tell nothing.
    is_transformed: bool,
    is_named: bool,
}

impl Downloads {
    /// Empty unless some directory of remote segments was given beside a node or `__remote_log_metadata`.
    pub fn compare(store: &Store, nodes: &[Node], options: &Options) -> Self {
        let directories = directories(nodes);
        let has_metadata = |node: &Node| {
            node.id().is_some() || node.partition_dirs().any(|at| at.name.partition.topic == REMOTE_METADATA_TOPIC)
        };
        if directories.is_empty() || !nodes.iter().any(has_metadata) {
            return Self::default();
        }
        let recorded = Recorded::read(store, nodes);
        let comparison = Comparison::new(store, &recorded, options);
        let (mut all, mut seen) = (Self::default(), HashSet::new());
        for directory in &directories {
            let (name, topic_id) = comparison.identify(&directory.path);
            seen.extend(topic_id.map(|id| (id, name.partition)));
            all.compared.extend(options.covers_name(&name).then(|| comparison.compare(directory, &name, topic_id)));
        }
        let searched = directories.iter().filter(|it| !it.is_named).filter_map(|it| it.path.parent());
        let around: BTreeSet<_> = searched.flat_map(|parent| parent.ancestors().take(2)).collect();
        let others = recorded.logs.0.iter().filter(|(key, _)| !around.is_empty() && !seen.contains(*key));
        for (&(topic_id, partition), log) in others {
            let name = log.name(partition);
            if !comparison.is_expected(&name, topic_id, log) {
                continue;
            }
            // Only its files show that a directory is a download, and this one may have lost them all.
            let names = [format!("{name}-{topic_id}"), format!("{}-{topic_id}/{partition}", name.topic)];
            let mut paths = around.iter().flat_map(|top| names.iter().map(|name| top.join(name)));
            let is_empty = |path: &PathBuf| store.is_directory(path) && uploads(store, path).is_empty();
            match paths.find(is_empty).map(|path| Directory { path, is_transformed: false, is_named: false }) {
                Some(directory) => all.compared.push(comparison.compare(&directory, &name, Some(topic_id))),
                None => all.absent.push(name),
            }
        }
        all
    }
}

struct Comparison<'a> {
    store: &'a Store,
    recorded: &'a Recorded<'a>,
    image: Option<&'a Image>,
    options: &'a Options,
    /// The topic id and the partition of each segment id.
    owners: HashMap<Uuid, (Uuid, i32)>,
}

impl<'a> Comparison<'a> {
    fn new(store: &'a Store, recorded: &'a Recorded, options: &'a Options) -> Self {
        let logs = recorded.logs.0.iter();
        let owners = logs.flat_map(|(key, log)| log.segments.keys().map(|id| (*id, *key))).collect();
        Self { store, recorded, image: recorded.image(), options, owners }
    }

    /// By the topic id in its name, or else by its files' ids, or else by the topic's name.
    fn identify(&self, directory: &Path) -> (TopicPartition, Option<Uuid>) {
        let real_path = self.store.canonical(directory).unwrap_or_else(|_| directory.to_owned());
        let name = copy::name_of_uploads(&real_path).partition;
        if let Some(id) = copy::topic_id_of_uploads(&real_path).filter(|_| name.partition >= 0) {
            return (name, Some(id));
        }
        match uploads(self.store, directory).iter().find_map(|(id, _)| self.owners.get(id)) {
            Some(key) => (self.recorded.logs.0[key].name(key.1), Some(key.0)),
            None => {
                let id = self.image.and_then(|image| image.topic_id(&name.topic));
                (name, id)
            }
        }
    }

    fn is_deleted(&self, topic_id: Uuid) -> bool {
        self.image.is_some_and(|image| !image.topics.contains_key(&topic_id))
    }

    fn is_expected(&self, name: &TopicPartition, topic_id: Uuid, log: &RemoteLog) -> bool {
        self.options.covers_name(name)
            && !self.is_deleted(topic_id)
            && log.segments.values().any(|segment| segment.state == SegmentState::CopyFinished)
    }

    fn compare(&self, directory: &Directory, name: &TopicPartition, topic_id: Option<Uuid>) -> Download {
        let no_log = RemoteLog::default();
        let log = topic_id.and_then(|id| self.recorded.logs.0.get(&(id, name.partition))).unwrap_or(&no_log);
        let mut download = Download {
            path: directory.path.clone(),
            doubt: self.recorded.doubt(self.image, topic_id, name.partition),
            local: topic_id.map(|id| self.recorded.local_log(self.store, name, id)).unwrap_or_default(),
            ..Download::default()
        };
        // Where a broker still has the log, the KRaft metadata may instead be older than the topic.
        let is_deleted = topic_id.is_some_and(|id| self.is_deleted(id)) && download.local.local_start_offset.is_none();
        let files = uploads(self.store, &directory.path);
        self.sort_files(&mut download, directory, &files, log, is_deleted);
        if !is_deleted {
            download.find_missing(&files, log);
        }
        download
    }

    fn sort_files(
        &self,
        download: &mut Download,
        directory: &Directory,
        files: &Files,
        log: &RemoteLog,
        is_deleted: bool,
    ) {
        let (mut present, mut unrecorded) = (Vec::new(), Vec::new());
        for (id, (base_offset, path)) in files {
            let Some(segment) = log.segments.get(id) else {
                unrecorded.extend(download.doubt.is_none().then_some((*base_offset, path)));
                continue;
            };
            let unused = match segment.state {
                SegmentState::DeleteFinished => Unused::Deleted,
                _ if is_deleted => Unused::TopicDeleted,
                SegmentState::DeleteStarted => Unused::DeletionNotFinished,
                SegmentState::CopyStarted => Unused::CopyNotFinished,
                SegmentState::CopyFinished => {
                    let is_known = !directory.is_transformed && !segment.offsets.is_empty();
                    match self.store.size(path).ok().filter(|size| is_known && *size != segment.size_bytes) {
                        Some(size_bytes) => download.wrong_sizes.push((path.clone(), size_bytes, segment.clone())),
                        None => present.push(segment.offsets.clone()),
                    }
                    continue;
                }
            };
            download.unused.entry(unused).or_default().push(path.clone());
        }
        download.present = present.into_iter().collect();
        for (base_offset, path) in unrecorded {
            let source = self.store.open(path).ok().filter(|_| !directory.is_transformed);
            let start = download.local.log_start_offset.unwrap_or_default().max(base_offset);
            let is_redundant = (source.as_ref().and_then(end_offset))
                .is_some_and(|end| OffsetSet::of(start..end).without(&download.present).is_empty());
            let unused = if is_redundant { Unused::Redundant } else { Unused::Unrecorded };
            download.unused.entry(unused).or_default().push(path.clone());
        }
        download.unused.values_mut().for_each(|paths| paths.sort());
    }
}

impl Download {
    fn find_missing(&mut self, files: &Files, log: &RemoteLog) {
        // The leader deletes what lies below the log start, and no consumer reads it.
        let log_start = self.local.log_start_offset;
        let is_used = |segment: &RemoteSegment| {
            segment.state == SegmentState::CopyFinished
                && !segment.offsets.is_empty()
                && Some(segment.offsets.end) > log_start
        };
        for (id, segment) in log.segments.iter().filter(|(id, segment)| is_used(segment) && !files.contains_key(id)) {
            let path = self.path.join(format!("{:020}-{id}.log", segment.offsets.start));
            self.missing.push((path, segment.offsets.clone()));
        }
        self.missing.sort_by(|a, b| a.0.cmp(&b.0));
        if let (Some(start), Some(end), None) = (log_start, self.local.local_start_offset, &self.doubt) {
            let copied = log.segments.values().filter(|segment| segment.state != SegmentState::CopyStarted);
            self.unrecorded = OffsetSet::of(start..end).without(&copied.map(|it| it.offsets.clone()).collect());
        }
    }
}

fn directories(nodes: &[Node]) -> Vec<Directory> {
    let read = nodes.iter().flat_map(Node::partition_dirs).filter(|at| at.layout == Layout::Remote);
    let read = read.map(|at| Directory { path: at.path.clone(), is_transformed: false, is_named: at.is_named });
    let refused = nodes.iter().flat_map(Node::unchecked);
    let refused = refused
        .filter(|it| matches!(it.reason, Reason::Unsupported(Unsupported::Encrypted | Unsupported::ChunkCompressed)));
    let refused = refused.filter_map(|it| it.path.parent());
    read.chain(refused.map(|path| Directory { path: path.to_owned(), is_transformed: true, is_named: false })).collect()
}

fn uploads(store: &Store, directory: &Path) -> Files {
    let entries = store.list(directory).unwrap_or_default();
    let parsed = entries.iter().filter_map(|entry| Some((names::upload(&entry.name)?, directory.join(&entry.name))));
    parsed.map(|((base_offset, id), path)| (id, (base_offset, path))).collect()
}
