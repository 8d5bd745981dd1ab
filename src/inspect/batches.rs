//! The files of batches behind one PATH: a partition, one segment in it, or a file on its own.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::log_facts::{GivenDir, LogFacts};
use super::schemas::decoder::Decoder;
use crate::error::{At, Result};
use crate::format::names::{FileName, Part, PartitionDirKind, PartitionDirName, Stage};
use crate::format::uuid::Uuid;
use crate::format::{Offset, OffsetRange};
use crate::scan::given::{Layout, PartitionPath};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::recognise;
use crate::scan::walker::Walker;
use crate::store::Store;

pub struct Batches {
    pub path: PathBuf,
    pub(super) partition_dir: PartitionDir,
    pub(super) only_segment: Option<Offset>,
    pub(super) kind: Kind,
    /// `None` if no Schema Registry's schemas were found for it.
    pub(super) schemas: Option<Decoder>,
    /// Of the whole log.
    pub(super) facts: LogFacts,
    /// Of the one segment that was named, which is not blamed for the others.
    segment_facts: Option<LogFacts>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Log,
    /// A `.log.deleted`.
    DeletedFile,
    MetadataSnapshot,
}

impl Batches {
    /// With `only_segment`, the path is that of the segment which the broker would load there.
    pub(super) fn new(
        store: &Store,
        dir: &Arc<GivenDir>,
        at: &PartitionPath,
        only_segment: Option<Offset>,
    ) -> Result<Self> {
        let (mut log, mut kind) = (at.with_all_files(), Kind::Log);
        if let Layout::MetadataSnapshot(_) = log.layout {
            // A snapshot's batches are numbered from 0.
            (log.layout, kind) = (Layout::Segment { base_offset: Some(Offset::ZERO) }, Kind::MetadataSnapshot);
        } else if log.layout.is_one_file() && is_deleted_segment(&log.path) {
            kind = Kind::DeletedFile;
        }
        let partition_dir = PartitionDir::read(store, &log).at(&log.path)?;
        let named = partition_dir.segments.iter().find(|files| Some(files.base_offset) == only_segment);
        Ok(Self {
            path: named.map_or_else(|| log.path.clone(), |files| partition_dir.path_of(files, Part::Log)),
            partition_dir,
            only_segment,
            kind,
            schemas: None,
            facts: LogFacts::new(dir.clone(), log),
            segment_facts: only_segment.map(|_| LogFacts::new(dir.clone(), at.clone())),
        })
    }

    pub fn name(&self) -> &PartitionDirName {
        &self.partition_dir.name
    }

    /// The partition directory, or the file that is read on its own.
    pub fn log_path(&self) -> &Path {
        &self.partition_dir.path
    }

    /// The topic that decides how records are decoded.
    pub fn topic(&self, store: &Store) -> &str {
        // Outside a log directory, its name was confirmed from its contents when it was found.
        let recognised = self.facts.dir.dir.is_complete.then(|| recognise::internal_topic(store, &self.partition_dir));
        recognised.flatten().unwrap_or(&self.name().partition.topic)
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.facts.dir.dir.meta()?.cluster_id.as_deref()
    }

    pub fn topic_id(&self, store: &Store) -> Option<Uuid> {
        self.facts.at_ends(store).scan.known_topic_id()
    }

    /// It is a deleted or stray partition, or the second copy of one that is being moved, and is no PATH itself.
    pub(super) fn is_hidden_from_consumers(&self) -> bool {
        self.name().kind != PartitionDirKind::Live && !self.facts.at.is_named
    }

    /// The offsets that its segments span, as far as their names and the last few batches show.
    pub fn offsets(&self, store: &Store) -> OffsetRange {
        let named = &self.partition_dir.segments[self.named_segments()];
        let Some((first, last)) = named.first().zip(named.last()) else { return Offset::ZERO..Offset::ZERO };
        let end = last.next_base_offset.or_else(|| self.facts.at_ends(store).scan.active_end_offset());
        first.base_offset..end.unwrap_or(last.base_offset)
    }

    /// The `.log.deleted` files of a partition directory, in the order of their offsets.
    pub(super) fn deleted_files(&self) -> Vec<PathBuf> {
        let names = self.partition_dir.others.iter().filter(|_| self.only_segment.is_none());
        let mut paths: Vec<_> =
            names.map(|(name, _)| self.path.join(name)).filter(|it| is_deleted_segment(it)).collect();
        paths.sort();
        paths
    }

    /// Calls `read` with a walker at the start of the PATH's first file.
    pub fn with_walker<T>(&self, store: &Store, read: impl FnOnce(Walker) -> T) -> io::Result<T> {
        let first = self.partition_dir.segments[self.named_segments()].first().ok_or(io::ErrorKind::NotFound)?;
        Ok(read(Log::open(store, &self.partition_dir).segment(first)?.walker()))
    }

    /// The numbers of the segments that the PATH names.
    pub(super) fn named_segments(&self) -> Range<usize> {
        let count = self.partition_dir.segments.len();
        let only = self.only_segment.map(|base_offset| self.partition_dir.segment_holding(base_offset));
        only.map_or(0..count, |number| number..count.min(number + 1))
    }

    pub(super) fn named_facts(&self) -> &LogFacts {
        self.segment_facts.as_ref().unwrap_or(&self.facts)
    }
}

pub(super) fn is_deleted_segment(path: &Path) -> bool {
    let name = FileName::parse(&path.file_name().unwrap_or_default().to_string_lossy());
    matches!(name, FileName::Numbered { part: Part::Log, stage: Stage::Deleted, .. })
}
