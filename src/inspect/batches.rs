//! The files of batches behind one PATH: a partition, one segment in it, or a file on its own.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::format::names::{CheckpointKind, Part};
use crate::format::producer_snapshot::{self, ProducerEntry};
use crate::format::{Offset, checkpoint};
use crate::scan::damage::{Cause, Damage};
use crate::scan::log::Log;
use crate::scan::partition_dir::{PartitionDir, SegmentFiles};
use crate::scan::recognise;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::Walker;
use crate::store::Store;

pub struct Batches {
    pub path: PathBuf,
    pub(super) partition_dir: Box<PartitionDir>,
    pub(super) only_segment: Option<Offset>,
    /// Its name was confirmed from its contents when it was found.
    pub(super) is_identified: bool,
}

pub(super) struct Segment<'a> {
    pub walker: Walker<'a>,
    partition_dir: &'a PartitionDir,
    files: &'a SegmentFiles,
}

impl Segment<'_> {
    /// One of its indexes. They are only hints, so an unreadable one is empty.
    pub fn index(&self, store: &Store, part: Part) -> Vec<u8> {
        let source = store.open(&self.partition_dir.path_of(self.files, part));
        source.and_then(|source| source.read_without_final_hole()).unwrap_or_default()
    }
}

impl Batches {
    /// The topic that decides how records are decoded.
    pub fn topic(&self, store: &Store) -> &str {
        let recognised = (!self.is_identified).then(|| recognise::internal_topic(store, &self.partition_dir));
        recognised.flatten().unwrap_or(&self.partition_dir.name.partition.topic)
    }

    /// Calls `read` with a walker at the start of the PATH's first file.
    pub fn with_walker<T>(&self, store: &Store, mut read: impl FnMut(Walker) -> T) -> io::Result<T> {
        let first = self.each_named(store, Offset::MIN, |_, file| ControlFlow::Break(file.map(|it| read(it.walker))));
        first.break_value().unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()))
    }

    /// The files that the PATH names, from the one that contains `from`.
    pub(super) fn each_named<Stop>(
        &self,
        store: &Store,
        from: Offset,
        visit: impl FnMut(&Path, io::Result<Segment>) -> ControlFlow<Stop>,
    ) -> ControlFlow<Stop> {
        match self.only_segment {
            Some(only) => self.each(store, only, 1, visit),
            None => self.each(store, from, usize::MAX, visit),
        }
    }

    /// At most `count` of the partition's files, from the one that contains `from`.
    pub(super) fn each<Stop>(
        &self,
        store: &Store,
        from: Offset,
        count: usize,
        mut visit: impl FnMut(&Path, io::Result<Segment>) -> ControlFlow<Stop>,
    ) -> ControlFlow<Stop> {
        let partition_dir = &*self.partition_dir;
        let log = Log::open(store, partition_dir);
        partition_dir.segments[partition_dir.segment_holding(from)..].iter().take(count).try_for_each(|files| {
            let path = partition_dir.path_of(files, Part::Log);
            match log.segment(files) {
                Ok(open) => visit(&path, Ok(Segment { walker: open.walker(), partition_dir, files })),
                Err(cause) => visit(&path, Err(cause)),
            }
        })
    }

    /// This partition's entry in a checkpoint of the directory around it, and why the broker would reject that file.
    pub(super) fn checkpointed(&self, store: &Store, kind: CheckpointKind) -> (Option<Offset>, Option<String>) {
        let partition_dir = &self.partition_dir;
        let Some(log_dir) = partition_dir.own_log_dir() else { return (None, None) };
        match store.read(&log_dir.join(kind.file_name())) {
            _ if !partition_dir.name.is_checkpointed() => (None, None),
            Ok(file) => {
                let parsed = checkpoint::parse_offsets(&file);
                (parsed.entries.get(&partition_dir.name.partition).copied(), parsed.rejection.map(|why| why.reason))
            }
            Err(cause) => (None, (cause.kind() != io::ErrorKind::NotFound).then(|| cause.to_string())),
        }
    }

    /// The newest producer snapshot that parses, with its offset.
    pub(super) fn producers(&self, store: &Store) -> Option<(Offset, Vec<ProducerEntry>)> {
        let partition_dir = &self.partition_dir;
        partition_dir.producer_snapshots.iter().rev().find_map(|offset| {
            let file = store.read(&partition_dir.numbered(*offset, Part::ProducerSnapshot)).ok()?;
            Some((*offset, producer_snapshot::parse(&file).ok()?))
        })
    }

    /// Under `preallocate`, a crash leaves the active segment with zeros beyond all that was flushed.
    pub(super) fn is_preallocation(&self, store: &Store, segment: &Segment, damage: &Damage) -> bool {
        let next_base_offset = segment.walker.hints.next_base_offset;
        damage.cause == Cause::Zeros && is_torn_tail(store, &self.partition_dir, next_base_offset, damage)
    }
}
