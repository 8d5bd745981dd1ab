//! Sorts a partition directory's files into segments, as the broker will after finishing any swap.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::given::{Layout, PartitionPath};
use super::index_check::RawIndex;
use super::uploads::{self, Upload};
use super::walker::{Hints, Item, Walker};
use crate::format::Offset;
use crate::format::index::OffsetEntry;
use crate::format::names::{FileName, Part, PartitionDirName, SnapshotId, Stage};
use crate::store::{Kind, Store};

const LOG_ONLY: [Option<Stage>; 4] = [Some(Stage::Current), None, None, None];

/// One segment's `.log` and indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentFiles {
    pub base_offset: Offset,
    /// The next segment's base offset.
    pub next_base_offset: Option<Offset>,
    /// By [`Part`]: whether the file exists, and whether its name still ends in `.swap`.
    stages: [Option<Stage>; 4],
}

impl SegmentFiles {
    pub fn has(&self, part: Part) -> bool {
        self.stages[part as usize].is_some()
    }

    /// The `.log`, and each index that exists.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        [Part::Log].into_iter().chain(Part::INDEXES).filter(|part| self.has(*part))
    }

    /// Whether it is the log's last segment.
    pub fn is_active(&self) -> bool {
        self.next_base_offset.is_none()
    }

    pub fn is_swap(&self) -> bool {
        self.stages.contains(&Some(Stage::Swap))
    }
}

/// A `.log.swap`, which the broker will put in place of the segments that it covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    pub base_offset: Offset,
    /// Of the batches before any damage.
    pub end_offset: Offset,
    pub records: u64,
    /// It is damaged or cut short, and its source still exists, so the directory's segments keep the source.
    pub is_torn: bool,
    /// The loader throws as it looks for this file's last offset.
    pub stops_loader: bool,
}

#[derive(Clone, Debug)]
pub struct PartitionDir {
    pub path: PathBuf,
    pub name: PartitionDirName,
    /// The PATH was this one file, and `segments` holds at most the one that it belongs to.
    pub only_file: Option<OsString>,
    /// See [`PartitionPath::is_given`].
    pub is_given: bool,
    pub layout: Layout,
    /// The broker's log directory that it lies in. `None` for a copy.
    pub log_dir: Option<Arc<Path>>,
    pub segments: Vec<SegmentFiles>,
    /// By base offset, where the layout is [`Layout::Remote`].
    pub uploads: Vec<Upload>,
    pub swaps: Vec<Swap>,
    pub producer_snapshots: Vec<Offset>,
    pub metadata_snapshots: Vec<SnapshotId>,
    /// Indexes without a `.log`.
    pub orphans: Vec<(Offset, Part)>,
    /// Files that a pending swap replaces. Without it, they are the log again.
    pub replaced: Vec<(Offset, Part)>,
    /// Every other entry, with what its name says.
    pub others: Vec<(OsString, FileName)>,
}

impl PartitionDir {
    pub fn read(store: &Store, at: &PartitionPath) -> io::Result<Self> {
        Self::read_as(store, at, false)
    }

    pub fn read_as(store: &Store, at: &PartitionPath, is_never_compacted: bool) -> io::Result<Self> {
        let mut partition_dir = Self::empty(at);
        match at.layout {
            Layout::Broker => partition_dir.sort_files(store, is_never_compacted)?,
            Layout::Remote => {
                partition_dir.uploads = uploads::arrange(store, &at.path, &store.list(&at.path)?);
                let used = partition_dir.uploads.iter().filter(|upload| upload.repeated_from != Some(0));
                let base_offsets: Vec<_> = used.map(|upload| upload.base_offset).collect();
                base_offsets.into_iter().for_each(|base_offset| partition_dir.add_segment(base_offset, LOG_ONLY));
            }
            Layout::Segment { base_offset } => partition_dir.add_segment(base_offset.unwrap_or_default(), LOG_ONLY),
            Layout::MetadataSnapshot(id) => partition_dir.metadata_snapshots.push(id),
        }
        Ok(partition_dir)
    }

    fn sort_files(&mut self, store: &Store, is_never_compacted: bool) -> io::Result<()> {
        let mut numbered = Vec::new();
        for entry in store.list(&self.path)? {
            match FileName::parse(&entry.name.to_string_lossy()) {
                FileName::Numbered { offset, part: Part::ProducerSnapshot, stage: Stage::Current } => {
                    self.producer_snapshots.push(offset)
                }
                FileName::Numbered { offset, part, stage } if part != Part::ProducerSnapshot => {
                    numbered.push((offset, part, stage));
                    if stage != Stage::Current {
                        self.others.push((entry.name, FileName::Numbered { offset, part, stage }));
                    }
                }
                FileName::MetadataSnapshot(id) => self.metadata_snapshots.push(id),
                // The loader looks only at plain files.
                FileName::Misnumbered if entry.kind != Kind::File => self.others.push((entry.name, FileName::Foreign)),
                name => self.others.push((entry.name, name)),
            }
        }
        self.arrange(store, &numbered, is_never_compacted);
        if let Some(file) = &self.only_file {
            self.narrow_to(FileName::parse(&file.to_string_lossy()));
        }
        Ok(())
    }

    pub fn empty(at: &PartitionPath) -> Self {
        Self {
            path: at.path.clone(),
            name: at.name.clone(),
            only_file: at.only_file.clone(),
            is_given: at.is_given,
            layout: at.layout,
            log_dir: at.log_dir.clone(),
            segments: Vec::new(),
            uploads: Vec::new(),
            swaps: Vec::new(),
            producer_snapshots: Vec::new(),
            metadata_snapshots: Vec::new(),
            orphans: Vec::new(),
            replaced: Vec::new(),
            others: Vec::new(),
        }
    }

    pub fn has(&self, name: FileName) -> bool {
        self.others.iter().any(|(_, other)| *other == name)
    }

    /// Where one of a segment's files is, or would be.
    pub fn path_of(&self, segment: &SegmentFiles, part: Part) -> PathBuf {
        match segment.stages[part as usize] {
            Some(Stage::Swap) => self.swap_path(segment.base_offset, part),
            _ => self.numbered(segment.base_offset, part),
        }
    }

    pub fn numbered(&self, offset: Offset, part: Part) -> PathBuf {
        match (self.layout, part) {
            (Layout::Segment { .. }, Part::Log) => self.path.clone(),
            (Layout::Remote, Part::Log) if let Some(upload) = self.upload(offset) => self.path.join(&upload.name),
            _ => self.path.join(part.file_name(offset)),
        }
    }

    /// The upload that is read as the segment with this base offset.
    pub fn upload(&self, base_offset: Offset) -> Option<&Upload> {
        let number = self.uploads.partition_point(|upload| upload.base_offset < base_offset);
        self.uploads.get(number).filter(|upload| upload.base_offset == base_offset)
    }

    /// The log directory whose checkpoints and clean shutdown file are about these segments.
    pub fn own_log_dir(&self) -> Option<&Path> {
        self.log_dir.as_deref().filter(|_| self.layout == Layout::Broker)
    }

    /// The one file that was named.
    pub fn only_path(&self) -> Option<PathBuf> {
        let file = self.only_file.as_ref()?;
        Some(if self.layout.is_one_file() { self.path.clone() } else { self.path.join(file) })
    }

    /// `first`, and the base offset of each segment after it.
    pub fn base_offsets_from(&self, first: Option<Offset>) -> impl Iterator<Item = Offset> {
        let later = first.map_or(&[][..], |first| &self.segments[self.segment_holding(first)..]);
        first.into_iter().chain(later.iter().map(|files| files.base_offset).filter(move |base| Some(*base) > first))
    }

    pub fn swap_path(&self, offset: Offset, part: Part) -> PathBuf {
        self.path.join(part.file_name(offset) + ".swap")
    }

    pub fn metadata_snapshot_path(&self, id: SnapshotId) -> PathBuf {
        if self.layout.is_one_file() {
            return self.path.clone();
        }
        self.path.join(id.file_name())
    }

    /// The index of the last segment named at or below `offset`, or else of the first.
    pub fn segment_holding(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.base_offset <= offset).saturating_sub(1)
    }

    fn arrange(&mut self, store: &Store, numbered: &[(Offset, Part, Stage)], is_never_compacted: bool) {
        let in_stage = |wanted: Stage| numbered.iter().filter(move |(.., stage)| *stage == wanted);
        // A `.cleaned` file shows that the swaps from its offset on were not complete.
        let incomplete_from = in_stage(Stage::Cleaned).map(|(offset, ..)| *offset).min().unwrap_or(Offset::MAX);
        let swapped = || in_stage(Stage::Swap).filter(move |(offset, ..)| *offset < incomplete_from);
        for (offset, ..) in swapped().filter(|(_, part, _)| *part == Part::Log) {
            let has_source = numbered.contains(&(*offset, Part::Log, Stage::Current));
            let size_of = |path: PathBuf| Some(store.open(&path).ok()?.size_bytes());
            let size = size_of(self.swap_path(*offset, Part::Log));
            // The cleaner can leave a segment empty, but never without its indexes.
            let has_index = numbered.contains(&(*offset, Part::OffsetIndex, Stage::Swap));
            let is_cut = (is_never_compacted || (size == Some(0) && !has_index))
                && size < size_of(self.numbered(*offset, Part::Log));
            let swap = self.measure_swap(store, *offset, has_source);
            self.swaps.push(Swap { is_torn: swap.is_torn || is_cut, ..swap });
        }
        let complete = || self.swaps.iter().filter(|swap| !swap.is_torn);
        let replaced = complete().map(|swap| swap.base_offset).min().unwrap_or_default()
            ..complete().map(|swap| swap.end_offset).max().unwrap_or_default();
        let is_torn = |offset: &Offset| self.swaps.iter().any(|swap| swap.is_torn && swap.base_offset == *offset);
        let kept = in_stage(Stage::Current).filter(|(offset, ..)| !replaced.contains(offset));
        let mut by_offset: BTreeMap<Offset, [Option<Stage>; 4]> = BTreeMap::new();
        for (offset, part, stage) in kept.chain(swapped().filter(|(offset, ..)| !is_torn(offset))) {
            by_offset.entry(*offset).or_default()[*part as usize] = Some(*stage);
        }
        let is_replaced = |(offset, part): &(Offset, Part)| {
            by_offset.get(offset).is_none_or(|stages| stages[*part as usize] != Some(Stage::Current))
        };
        self.replaced =
            in_stage(Stage::Current).map(|(offset, part, _)| (*offset, *part)).filter(is_replaced).collect();
        for (base_offset, stages) in by_offset {
            if stages[Part::Log as usize].is_none() {
                let present = Part::INDEXES.into_iter().filter(|part| stages[*part as usize] == Some(Stage::Current));
                self.orphans.extend(present.map(|part| (base_offset, part)));
                continue;
            }
            self.add_segment(base_offset, stages);
        }
    }

    fn add_segment(&mut self, base_offset: Offset, stages: [Option<Stage>; 4]) {
        if let Some(previous) = self.segments.last_mut() {
            previous.next_base_offset = Some(base_offset);
        }
        self.segments.push(SegmentFiles { base_offset, next_base_offset: None, stages });
    }

    fn measure_swap(&self, store: &Store, base_offset: Offset, has_source: bool) -> Swap {
        let (mut end_offset, mut records, mut is_damaged) = (base_offset, 0, false);
        let mut stops_loader = false;
        match store.open(&self.swap_path(base_offset, Part::Log)) {
            Ok(source) => {
                let index = store.open(&self.swap_path(base_offset, Part::OffsetIndex));
                let index = index.and_then(|index| RawIndex::read(&index, OffsetEntry::BYTES)).unwrap_or_default();
                stops_loader = Walker::new(&source, Hints::default()).broker_end_offset(base_offset, &index).is_err();
                Walker::new(&source, Hints { base_offset: Some(base_offset), ..Hints::default() }).for_each(|item| {
                    match item {
                        Item::Batch(batch) if batch.stored.is_none() && !is_damaged => {
                            end_offset = batch.header.next_offset();
                            records += batch.header.count as u64;
                        }
                        _ => is_damaged = true,
                    }
                })
            }
            Err(_) => is_damaged = true,
        }
        Swap { base_offset, end_offset, records, is_torn: is_damaged && has_source, stops_loader }
    }

    fn narrow_to(&mut self, file: FileName) {
        let wanted = |at: Offset, is_snapshot: bool| matches!(file, FileName::Numbered { offset, part, .. } if offset == at && (part == Part::ProducerSnapshot) == is_snapshot);
        self.segments.retain(|segment| wanted(segment.base_offset, false));
        // The snapshots within a segment show how far it once went.
        let within = self.segments.first().map(|it| it.base_offset + 1..=it.next_base_offset.unwrap_or(Offset::MAX));
        let is_within = |offset: &Offset| within.as_ref().is_some_and(|within| within.contains(offset));
        self.producer_snapshots.retain(|offset| wanted(*offset, true) || is_within(offset));
        self.metadata_snapshots.retain(|id| file == FileName::MetadataSnapshot(*id));
    }
}
