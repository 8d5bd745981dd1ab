//! The files of batches behind one PATH: a partition, one segment in it, or a file on its own.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::format::message::Frame;
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::producer_snapshot::{self, ProducerEntry};
use crate::format::{Offset, checkpoint, control};
use crate::scan::damage::{Cause, Damage};
use crate::scan::log::Log;
use crate::scan::partition_dir::{PartitionDir, SegmentFiles};
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;

pub struct Batches {
    pub path: PathBuf,
    /// Decides how records are decoded.
    pub topic: String,
    pub(super) place: Place,
}

pub(super) enum Place {
    Partition { partition_dir: Box<PartitionDir>, log_dir: PathBuf, only_segment: Option<Offset> },
    Alone { base_offset: Option<Offset> },
}

pub(super) struct Segment<'a> {
    pub walker: Walker<'a>,
    siblings: Option<(&'a PartitionDir, &'a SegmentFiles)>,
}

impl Segment<'_> {
    /// One of its indexes. They are only hints, so an unreadable one is empty.
    pub fn index(&self, store: &Store, part: Part) -> Vec<u8> {
        let source =
            self.siblings.and_then(|(partition_dir, files)| store.open(&partition_dir.path_of(files, part)).ok());
        source.and_then(|source| source.read_without_final_hole().ok()).unwrap_or_default()
    }
}

impl Batches {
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
        match self.place {
            Place::Partition { only_segment: Some(only), .. } => self.each(store, only, 1, visit),
            _ => self.each(store, from, usize::MAX, visit),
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
        let partition_dir = match &self.place {
            Place::Partition { partition_dir, .. } => partition_dir,
            Place::Alone { base_offset } => {
                let hints = Hints { base_offset: *base_offset, ..Hints::default() };
                return match store.open(&self.path) {
                    Ok(source) => {
                        visit(&self.path, Ok(Segment { walker: Walker::new(&source, hints), siblings: None }))
                    }
                    Err(cause) => visit(&self.path, Err(cause)),
                };
            }
        };
        let log = Log::open(store, partition_dir);
        partition_dir.segments[partition_dir.segment_holding(from)..].iter().take(count).try_for_each(|files| {
            let path = partition_dir.path_of(files, Part::Log);
            match log.segment(files) {
                Ok(open) => visit(&path, Ok(Segment { walker: open.walker(), siblings: Some((partition_dir, files)) })),
                Err(cause) => visit(&path, Err(cause)),
            }
        })
    }

    /// This partition's entry in a checkpoint of the directory around it, and why the broker would reject that file.
    pub(super) fn checkpointed(&self, store: &Store, kind: CheckpointKind) -> (Option<Offset>, Option<String>) {
        let Place::Partition { partition_dir, log_dir, .. } = &self.place else { return (None, None) };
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
        let Place::Partition { partition_dir, .. } = &self.place else { return None };
        partition_dir.producer_snapshots.iter().rev().find_map(|offset| {
            let file = store.read(&partition_dir.numbered(*offset, Part::ProducerSnapshot)).ok()?;
            Some((*offset, producer_snapshot::parse(&file).ok()?))
        })
    }

    /// Under `preallocate`, a crash leaves the active segment with zeros beyond all that was flushed.
    pub(super) fn is_preallocation(&self, store: &Store, segment: &Segment, damage: &Damage) -> bool {
        let Place::Partition { partition_dir, log_dir, .. } = &self.place else { return false };
        let is_last = segment.walker.hints.next_base_offset.is_none();
        let was_closed = store.exists(&log_dir.join(names::CLEAN_SHUTDOWN_FILE));
        // Outside a log directory, the lack of a clean shutdown file shows no crash.
        damage.cause == Cause::Zeros
            && damage.resumes_at.is_none()
            && store.exists(&log_dir.join(names::META_PROPERTIES))
            && damage.is_torn_tail(
                &partition_dir.name,
                is_last,
                was_closed,
                self.checkpointed(store, CheckpointKind::RecoveryPoint).0,
            )
    }

    /// Whether the first intact batch is one of the metadata log, whose secrets are in any copy too.
    pub(super) fn starts_like_metadata(&self, store: &Store) -> bool {
        let is_metadata = |mut walker: Walker| {
            let Some(Item::Batch(batch)) = walker.find(|item| matches!(item, Item::Batch(_))) else { return false };
            let mut is_metadata = false;
            let _ = walker.records(&batch, |record| {
                is_metadata |= if batch.header.is_control() {
                    control::type_of(&record).is_ok_and(|kind| kind > control::COMMIT)
                } else {
                    let frame = Frame::metadata(record.value.unwrap_or_default());
                    record.key.is_none() && frame.is_ok_and(|frame| frame.decode().is_ok())
                }
            });
            is_metadata
        };
        self.with_walker(store, is_metadata).unwrap_or(false)
    }
}
