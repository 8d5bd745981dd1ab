//! Everything in one partition directory, read and summed up.

use rayon::prelude::*;

use super::given::PartitionPath;
use super::log::Log;
use super::metadata_snapshot::{self, SnapshotFault};
use super::partition_dir::PartitionDir;
use super::producer_state::{ProducerState, SnapshotContents, Wanted};
use super::segment::{self, Segment};
use super::start::Start;
use super::stored::{Owners, Stored, Unreadable};
use super::summary::EpochRun;
use super::tally::{Counting, Tally};
use crate::format::checkpoint::{self, Checkpoint, EpochEntry};
use crate::format::index::DEFAULT_INTERVAL_BYTES;
use crate::format::java::Rejection;
use crate::format::names::{self, FileName, Part, SnapshotId};
use crate::format::quorum_state::QuorumState;
use crate::format::uuid::Uuid;
use crate::format::{Offset, identity};
use crate::store::Store;

/// How to read one partition.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub deep: bool,
    pub counting: Counting,
    pub index_interval_bytes: u64,
    /// The recovery point and the high watermark.
    pub checkpointed_ends: [Option<Offset>; 2],
    pub log_start_offset: Option<Offset>,
    /// The topic is known not to be compacted, so a `.log.swap` must hold all that it replaces.
    pub is_never_compacted: bool,
    pub start: Start,
    /// Rebuild the indexes of the segments from the one that holds this.
    pub rebuild_from: Option<Offset>,
    /// Keep the producers' state at the log end.
    pub keep_producers: bool,
    /// Tiered storage needs a producer snapshot at the end of each segment.
    pub may_be_tiered: bool,
}

/// Every batch is read.
impl Default for Options {
    fn default() -> Self {
        Self {
            deep: false,
            counting: Counting::Nothing,
            index_interval_bytes: DEFAULT_INTERVAL_BYTES,
            checkpointed_ends: [None; 2],
            log_start_offset: None,
            is_never_compacted: false,
            start: Start::First,
            rebuild_from: None,
            keep_producers: false,
            may_be_tiered: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct PartitionScan {
    pub partition_dir: PartitionDir,
    /// The directory could not be listed.
    pub failure: Option<Unreadable>,
    pub epochs: Stored<Checkpoint<Vec<EpochEntry>>>,
    pub topic_id: Stored<Result<Uuid, Rejection>>,
    pub quorum_state: Stored<Result<QuorumState, Rejection>>,
    /// The last of the directory's segments, or all of them.
    pub segments: Vec<Segment>,
    pub producer_state: ProducerState,
    /// Whether `producer_state` has every open transaction.
    pub knows_producers: bool,
    pub metadata_snapshots: Vec<(SnapshotId, Stored<Option<SnapshotFault>>)>,
    pub owners: Owners,
    /// Of all segments that were read. `None` unless the scan was counting, and met a batch.
    pub tally: Option<Box<Tally>>,
    /// Of the segments before the tail, where only that was read.
    skipped_bytes: u64,
}

impl PartitionScan {
    pub fn scan(store: &Store, at: &PartitionPath, options: Options) -> Self {
        let (partition_dir, failure) = match PartitionDir::read_as(store, at, options.is_never_compacted) {
            Ok(partition_dir) => (partition_dir, None),
            Err(cause) => (PartitionDir::empty(at), Some(cause.into())),
        };
        let mut owners = Owners::default();
        owners.note(&partition_dir.path, store.access(&partition_dir.path));
        let path = |name: &str| partition_dir.path.join(name);
        let epochs =
            owners.parse(store, &path(names::EPOCHS), partition_dir.has(FileName::Epochs), checkpoint::parse_epochs);
        let topic_id = owners.parse(
            store,
            &path(names::PARTITION_METADATA),
            partition_dir.has(FileName::PartitionMetadata),
            identity::parse_topic_id,
        );
        let quorum_state = owners.parse(
            store,
            &path(names::QUORUM_STATE),
            partition_dir.has(FileName::QuorumState),
            QuorumState::parse,
        );
        let log = Log::with_hints(store, &partition_dir, valid_epochs(&epochs).to_vec(), options.checkpointed_ends);
        let read_snapshot = |owners: &mut Owners, offset| {
            owners.parse(store, &partition_dir.numbered(offset, Part::ProducerSnapshot), true, SnapshotContents::parse)
        };

        let bounds = options.start.bounds(store, &partition_dir, valid_epochs(&epochs), options.log_start_offset);
        let (first, snapshot_offsets) =
            (bounds.first_segment, &partition_dir.producer_snapshots[bounds.first_snapshot..]);
        let first_rebuilt = options.rebuild_from.map_or(usize::MAX, |offset| partition_dir.segment_holding(offset));
        let scan = |(number, files)| {
            let options = segment::Options {
                deep: options.deep,
                counting: options.counting,
                index_interval_bytes: options.index_interval_bytes,
                rebuild: number >= first_rebuilt,
                seek: bounds.seek.filter(|_| number == first),
                snapshot_offsets,
            };
            Segment::scan(&log, files, options)
        };
        let (mut segments, met): (Vec<_>, Vec<_>) =
            partition_dir.segments.par_iter().enumerate().skip(first).with_max_len(1).map(scan).unzip();
        met.into_iter().for_each(|met| owners.absorb(met));
        // A plan keeps two scans of each of many thousand partitions.
        segments.shrink_to_fit();
        let mut tally = None;
        segments.iter_mut().for_each(|segment| Tally::join(&mut tally, segment.summary.tally.take()));

        let log_start_offset = options
            .log_start_offset
            .unwrap_or_default()
            .max(partition_dir.segments.first().map_or(Offset::ZERO, |first| first.base_offset));
        let producer_state = ProducerState::of(
            &mut segments,
            snapshot_offsets,
            |offset| read_snapshot(&mut owners, offset),
            log_start_offset,
            Wanted { keep_end_state: options.keep_producers, missing_snapshots: options.may_be_tiered },
        );
        // A snapshot beyond the log end gave the replay nothing to start from.
        let is_in_log = |seek: Offset| segments.last().is_some_and(|last| seek <= last.end_offset());
        let saw_every_batch = first == 0 && segments.iter().all(|segment| !segment.is_partly_read);
        let knows_producers = saw_every_batch || (bounds.knows_producers && bounds.seek.is_none_or(is_in_log));
        // These are read-only by design, so their modes are not noted.
        let verify = |id: &SnapshotId| {
            (
                *id,
                store
                    .open(&partition_dir.metadata_snapshot_path(*id))
                    .map(|source| metadata_snapshot::verify(&source, id.epoch))
                    .into(),
            )
        };
        let verified = if options.start.is_near_end() { &[][..] } else { &partition_dir.metadata_snapshots };
        let metadata_snapshots = verified.par_iter().map(verify).collect();
        let size_of = |files| Some(store.open(&partition_dir.path_of(files, Part::Log)).ok()?.size_bytes());
        let skipped = if options.start == Start::Tail { &partition_dir.segments[..first] } else { &[] };
        let skipped_bytes = skipped.iter().filter_map(size_of).sum();
        Self {
            partition_dir,
            failure,
            epochs,
            topic_id,
            quorum_state,
            segments,
            producer_state,
            metadata_snapshots,
            owners,
            tally,
            knows_producers,
            skipped_bytes,
        }
    }

    /// The first segment's base offset.
    pub fn first_offset(&self) -> Option<Offset> {
        self.partition_dir.segments.first().map(|segment| segment.base_offset)
    }

    /// The larger of the last intact batch's end and the last segment's base offset. `None` if unread.
    pub fn end_offset(&self) -> Option<Offset> {
        self.active_end_offset().filter(|_| self.partition_dir.only_file.is_none())
    }

    /// The same, also where the PATH was the active segment alone.
    pub fn active_end_offset(&self) -> Option<Offset> {
        let last = self.segments.last().filter(|last| last.failure.is_none() && last.files.is_active())?;
        Some(last.end_offset().max(last.files.base_offset))
    }

    /// Whether every segment was read.
    pub fn is_complete(&self) -> bool {
        self.failure.is_none()
            && self.partition_dir.only_file.is_none()
            && self.segments.len() == self.partition_dir.segments.len()
            && self.segments.first().is_none_or(|first| !first.is_partly_read)
    }

    /// Whether some bytes of the segments that were read are not known to be batches.
    pub fn has_holes(&self) -> bool {
        self.segments.iter().any(Segment::has_holes)
    }

    pub fn has_unknown_bytes(&self) -> bool {
        self.failure.is_some() || self.segments.iter().any(Segment::has_unknown_bytes)
    }

    /// Whether the disk refused any of its segments' or its newest metadata snapshot's bytes.
    pub fn has_unread_bytes(&self) -> bool {
        let is_unread = |(_, file): &(_, Stored<Option<SnapshotFault>>)| match file {
            Stored::Read(fault) => fault.as_ref().is_some_and(|fault| fault.is_unread),
            _ => true,
        };
        self.segments.iter().any(Segment::has_unread_bytes) || self.metadata_snapshots.last().is_some_and(is_unread)
    }

    pub fn size_bytes(&self) -> u64 {
        self.skipped_bytes + self.segments.iter().map(|segment| segment.size_bytes).sum::<u64>()
    }

    /// Intact ones, in the segments that were read.
    pub fn records(&self) -> u64 {
        self.segments.iter().map(|segment| segment.summary.records).sum()
    }

    /// Those at or above `offset`. In the segment that contains it, and in unread ones, each offset is taken for a record.
    pub fn records_from(&self, offset: Offset) -> u64 {
        let in_segment = |segment: &Segment| segment.summary.records.min((segment.end_offset() - offset).max(0) as u64);
        let first_read = self.segments.first().zip(self.first_offset());
        let unread =
            first_read.map_or(0, |(segment, first)| (segment.files.base_offset - offset.max(first)).max(0) as u64);
        unread + self.segments.iter().map(in_segment).sum::<u64>()
    }

    pub fn epoch_runs(&self) -> impl DoubleEndedIterator<Item = &EpochRun> {
        self.segments.iter().flat_map(|segment| &segment.summary.epochs)
    }

    /// Empty unless the file is as a broker writes it.
    pub fn epoch_entries(&self) -> &[EpochEntry] {
        valid_epochs(&self.epochs)
    }

    /// The start offset of the first of [`Self::epoch_entries`].
    pub fn first_epoch_start(&self) -> Option<Offset> {
        Some(self.epoch_entries().first()?.start_offset)
    }

    pub fn known_topic_id(&self) -> Option<Uuid> {
        self.topic_id.get()?.as_ref().ok().copied()
    }
}

fn valid_epochs(file: &Stored<Checkpoint<Vec<EpochEntry>>>) -> &[EpochEntry] {
    file.get().filter(|file| file.is_valid()).map_or(&[], |file| &file.entries)
}
