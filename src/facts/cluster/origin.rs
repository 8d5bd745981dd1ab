//! Whether a segment's batches are its own partition's, as far as one replica's files show.
//!
//! No batch names its partition. A misdirected write, or a file that was copied to the wrong place, can fill a short
//! segment with another partition's batches, and they all pass their CRCs.

use serde::{Deserialize, Serialize};

use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::names::{self, Part};
use crate::format::{LeaderEpoch, Offset, OffsetRange};
use crate::scan::damage::Damage;
use crate::scan::runs::is_long_run;
use crate::scan::segment::Segment;

/// What a replica's segments begin with. The scan has kept it, so replicas can be compared without a second read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origins {
    /// Of each segment that begins with a valid batch, in the order of their offsets.
    pub first_batches: Vec<FirstBatch>,
    pub short_runs: Vec<ShortRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FirstBatch {
    pub offset: Offset,
    pub epoch: LeaderEpoch,
    crc: u32,
    /// One transaction's markers are the same in all of its partitions.
    pub is_control: bool,
    is_original: bool,
}

/// The batches from the start of a segment up to its first damage, where the replica's own files do not confirm them, or one contradicts them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortRun {
    /// Of the segment.
    pub base_offset: Offset,
    pub first: FirstBatch,
    pub end_offset: Offset,
    pub size_bytes: u64,
    pub fills_segment: bool,
    /// By its length, its offset index, or the next segment's base offset.
    #[serde(default)]
    pub confirms_itself: bool,
    /// The name of a file of the replica.
    pub contradicted_by: Option<String>,
    /// These two follow from the other replicas.
    #[serde(skip)]
    pub standing: Standing,
    /// Another replica has a different batch of the same leader epoch at one of its offsets.
    #[serde(skip)]
    pub is_disputed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Unconfirmed,
    Confirmed,
    /// It may be another partition's. The text says what speaks for that.
    Suspect(String),
    /// It is, since another replica has the true batches.
    Foreign(String),
}

impl Origins {
    pub(super) fn of(facts: &PartitionFacts) -> Self {
        let mut origins = Self::default();
        for segment in &facts.scan.segments {
            let Some((run, batches)) = ShortRun::at_start_of(segment) else { continue };
            origins.first_batches.push(run.first);
            let confirms_itself = is_long_run(batches as usize, run.size_bytes) || is_confirmed(segment);
            let contradicted_by = contradicted_by(facts, segment, &run);
            // A segment may have been copied to the wrong place, together with its indexes.
            if (!confirms_itself || contradicted_by.is_some()) && !facts.name().is_metadata_log() {
                origins.short_runs.push(ShortRun { contradicted_by, confirms_itself, ..run });
            }
        }
        origins.first_batches.sort_by_key(|batch| batch.offset);
        origins
    }

    /// The first batch of a segment, if it is at that offset.
    pub(super) fn first_batch_at(&self, offset: Offset) -> Option<&FirstBatch> {
        let batches = &self.first_batches;
        batches.get(batches.partition_point(|batch| batch.offset < offset)).filter(|batch| batch.offset == offset)
    }

    pub fn short_run_with(&self, offset: Offset) -> Option<&ShortRun> {
        self.short_runs.iter().find(|run| run.offsets().contains(&offset))
    }

    /// Each with the evidence.
    pub fn foreign_runs(&self) -> impl Iterator<Item = (&ShortRun, &str)> {
        self.short_runs.iter().filter_map(|run| match &run.standing {
            Standing::Foreign(evidence) => Some((run, evidence.as_str())),
            _ => None,
        })
    }
}

impl FirstBatch {
    pub fn of(header: &Header) -> Self {
        Self {
            offset: header.base_offset,
            epoch: header.leader_epoch,
            crc: header.crc,
            is_control: header.is_control(),
            is_original: is_original(header),
        }
    }

    /// Whether the two cannot be of one log, though they have the same offset.
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.is_original && other.is_original && self.crc != other.crc
    }
}

impl ShortRun {
    pub fn offsets(&self) -> OffsetRange {
        self.first.offset..self.end_offset
    }

    /// With the number of its batches. A flipped bit does not end it, since that batch will be corrected.
    fn at_start_of(segment: &Segment) -> Option<(Self, u64)> {
        let first = segment.summary.first.filter(|_| segment.failure.is_none() && !segment.is_partly_read)?;
        let is_corrected = |damage: &Damage| {
            damage.range.start > 0
                && damage.resumes_at.is_some()
                && damage.flipped_bit.is_some_and(|bit| bit.batch_bytes == damage.size_bytes())
        };
        let mut faults = segment.summary.faults.iter();
        let end = faults.find_map(|fault| Some((fault.batches_before, fault.damage().filter(|it| !is_corrected(it))?)));
        let (batches, size_bytes, end_offset) = match end {
            Some((batches, damage)) => (batches, damage.range.start, damage.expected_offset?),
            None => (segment.summary.batches, segment.size_bytes, segment.end_offset()),
        };
        let run = Self {
            base_offset: segment.files.base_offset,
            first: FirstBatch::of(&first),
            end_offset,
            size_bytes,
            fills_segment: !segment.has_holes(),
            confirms_itself: false,
            contradicted_by: None,
            standing: Standing::Unconfirmed,
            is_disputed: false,
        };
        (batches > 0 && !run.offsets().is_empty()).then_some((run, batches))
    }
}

/// Whether it has records, and is sure to be as its leader wrote it.
pub(super) fn is_original(header: &Header) -> bool {
    header.count > 0 && !header.is_control() && !header.shows_compaction() && header.leader_epoch.is_set()
}

/// Whether no damage lies before or between its batches. They are then all of one log.
pub fn is_one_run(segment: &Segment) -> bool {
    let damages = segment.summary.faults.iter().filter(|fault| fault.damage().is_some()).count();
    segment.summary.first.is_some() && segment.failure.is_none() && damages == usize::from(segment.ends_in_damage())
}

/// By its length, its offset index, or the next segment's base offset.
pub fn is_confirmed(segment: &Segment) -> bool {
    let size_bytes = segment.final_damage().map_or(segment.size_bytes, |damage| damage.range.start);
    let is_indexed = segment.offset_index.get().is_some_and(|index| {
        let is_inside = |offset| segment.files.base_offset < offset && offset < segment.end_offset();
        index.mismatch.is_none() && index.last_offset.is_some_and(is_inside)
    });
    is_one_run(segment)
        && (is_long_run(segment.summary.batches as usize, size_bytes)
            || (!segment.has_holes() && (is_indexed || Some(segment.end_offset()) == segment.files.next_base_offset)))
}

fn contradicted_by(facts: &PartitionFacts, segment: &Segment, run: &ShortRun) -> Option<String> {
    let offsets = run.base_offset..run.end_offset;
    let latest_listed = facts.scan.epoch_entries().last().map(|entry| entry.epoch);
    let by_epochs = facts.epoch_disagreement.is_some_and(|it| {
        // After a crash the file may lack its latest epochs. The metadata has those.
        let may_be_stale = Some(it.in_batch) > latest_listed && facts.epoch_above_metadata().is_none();
        offsets.contains(&it.offset) && !may_be_stale
    });
    let snapshots = &facts.scan.producer_state.snapshots;
    let taken = snapshots[snapshots.partition_point(|it| it.offset <= offsets.start)..].iter();
    let snapshot = taken.take_while(|it| it.offset <= offsets.end).find(|it| it.disagreement.is_some());
    let by_time_index = is_one_run(segment) && segment.time_index.get().is_some_and(|index| index.contradicts_batch);
    by_epochs
        .then(|| names::EPOCHS.to_owned())
        .or(snapshot.map(|it| Part::ProducerSnapshot.file_name(it.offset)))
        .or_else(|| by_time_index.then(|| Part::TimeIndex.file_name(run.base_offset)))
}
