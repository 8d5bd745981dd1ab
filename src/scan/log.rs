//! Reads a partition's batches in order, across its segments.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use super::given::Layout;
use super::partition_dir::{PartitionDir, SegmentFiles};
use super::walker::{Hints, Item, Walker};
use crate::error::{At, Result};
use crate::format::Offset;
use crate::format::checkpoint::{self, EpochEntry};
use crate::format::index::{OffsetEntry, unpadded_bytes};
use crate::format::names::{self, Part};
use crate::store::Store;
use crate::store::source::Source;

/// A partition's segments, with the hints that its other files give.
pub struct Log<'a> {
    pub store: &'a Store,
    pub partition_dir: &'a PartitionDir,
    epochs: Vec<EpochEntry>,
    past_ends: Vec<Offset>,
}

/// One open segment.
pub struct OpenSegment<'a> {
    log: &'a Log<'a>,
    pub files: SegmentFiles,
    pub source: Source,
    offset_index: Vec<u8>,
}

impl<'a> Log<'a> {
    pub fn open(store: &'a Store, partition_dir: &'a PartitionDir) -> Self {
        let epochs = checkpoint::parse_epochs(&store.read(&partition_dir.path.join(names::EPOCHS)).unwrap_or_default());
        Self::with_hints(store, partition_dir, if epochs.is_valid() { epochs.entries } else { Vec::new() }, [None; 2])
    }

    pub fn with_hints(
        store: &'a Store,
        partition_dir: &'a PartitionDir,
        epochs: Vec<EpochEntry>,
        checkpointed_ends: [Option<Offset>; 2],
    ) -> Self {
        let snapshots = partition_dir.producer_snapshots.iter().copied();
        let past_ends = snapshots.chain(checkpointed_ends.into_iter().flatten()).collect();
        Self { store, partition_dir, epochs, past_ends }
    }

    /// With the recovery point and the high watermark as hints too.
    pub fn with_past_ends(mut self, checkpointed_ends: [Option<Offset>; 2]) -> Self {
        self.past_ends.extend(checkpointed_ends.into_iter().flatten());
        self
    }

    /// Fails only if the `.log` cannot be opened. An index is just a hint.
    pub fn segment(&self, files: &SegmentFiles) -> io::Result<OpenSegment<'_>> {
        let index = self
            .store
            .open(&self.partition_dir.path_of(files, Part::OffsetIndex))
            .and_then(|index| index.read_without_final_hole());
        self.segment_with_index(files, index.unwrap_or_default())
    }

    pub fn segment_with_index(&self, files: &SegmentFiles, mut offset_index: Vec<u8>) -> io::Result<OpenSegment<'_>> {
        offset_index.truncate(unpadded_bytes(&offset_index, OffsetEntry::BYTES));
        let mut source = self.store.open(&self.partition_dir.path_of(files, Part::Log))?;
        if let Some(upload) = self.partition_dir.upload(files.base_offset) {
            source = upload.as_read(self.store, &self.partition_dir.path, source)?;
        }
        Ok(OpenSegment { log: self, files: *files, source, offset_index })
    }

    /// Calls `visit` with each segment's path and each item, starting at or somewhat before `from`.
    /// A segment that cannot be opened ends the walk with an error.
    pub fn walk(&self, from: Offset, mut visit: impl FnMut(&Path, &mut Walker, Item) -> ControlFlow<()>) -> Result<()> {
        for files in &self.partition_dir.segments[self.partition_dir.segment_holding(from)..] {
            let path = self.partition_dir.path_of(files, Part::Log);
            let segment = self.segment(files).at(&path)?;
            let mut walker = segment.walker();
            walker.seek(from);
            while let Some(item) = walker.next() {
                if visit(&path, &mut walker, item).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl OpenSegment<'_> {
    pub fn hints(&self) -> Hints<'_> {
        let is_base_known = self.log.partition_dir.layout != Layout::Segment { base_offset: None };
        Hints {
            base_offset: is_base_known.then_some(self.files.base_offset),
            next_base_offset: self.files.next_base_offset,
            epochs: &self.log.epochs,
            past_ends: &self.log.past_ends,
            offset_index: &self.offset_index,
        }
    }

    pub fn walker(&self) -> Walker<'_> {
        Walker::new(&self.source, self.hints())
    }
}
