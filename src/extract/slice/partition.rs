//! Chooses the batches of one partition's slice.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};
use crate::extract::scrub::batches::BatchScrubber;
use crate::extract::scrub::names::Names;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::control::Marker;
use crate::format::names::{Part, TopicPartition};
use crate::format::rewrite::Original;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, OffsetRange};
use crate::output::OutDir;
use crate::output::log_writer::LogWriter;
use crate::scan::log::Log;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;
use crate::store::source::Source;

/// What one partition's slice has.
pub struct Sliced {
    pub name: TopicPartition,
    /// Within the output.
    pub path: PathBuf,
    /// The offsets that were asked for, from the log start offset on.
    pub selected: OffsetRange,
    /// From its first batch to its last, without the later markers.
    pub offsets: Option<OffsetRange>,
    pub log_end_offset: Offset,
    /// Without transaction markers.
    pub records: u64,
    /// Markers above the selected offsets, which end the slice's transactions.
    pub later_markers: u64,
    pub open_transactions: usize,
    /// Selected offsets for which the source has no valid batch.
    pub lost: Vec<OffsetRange>,
    /// Where the slice ends because what is lost there may have ended a transaction.
    pub stopped_at: Option<Offset>,
    /// It is scrubbed, and has damage of the source.
    has_damage: bool,
    pub(super) is_compacted: bool,
    pub(super) topic_id: Option<Uuid>,
    pub(super) last_epoch: LeaderEpoch,
    pub(super) highest_producer_id: Option<i64>,
}

struct Slicer<'a> {
    writer: LogWriter<'a>,
    /// A scrubbed slice is for a bug report, so it keeps its damage.
    scrubber: Option<BatchScrubber<'a>>,
    decompressor: Decompressor,
    sliced: Sliced,
    /// The gaps that the cleaner did not make.
    missing: OffsetSet,
    /// The source's batches below this offset have been passed.
    next_offset: Offset,
    has_met_damage: bool,
    /// The base offset of the source's segment, until something of that segment is written.
    new_segment: Option<Offset>,
}

pub fn write(
    store: &Store,
    facts: &PartitionFacts,
    wanted: &OffsetRange,
    output: &OutDir,
    path: &Path,
    names: Option<&Names>,
) -> Result<Sliced> {
    if let Some(failure) = &facts.scan.failure {
        return Err(Error::at(facts.path(), &failure.reason));
    }
    let (directory, log_end) = (&facts.scan.partition_dir, facts.scan.end_offset().unwrap_or_default());
    // Only the checkpoints tell how far a log once went.
    let past_end = facts.log_dir.checkpointed_ends(facts.name()).into_iter().flatten().fold(log_end, Offset::max);
    // A start beyond that is damage, and under tiered storage the log starts below its first segment.
    let log_start = facts.log_start.offset.max(facts.log_start.deleted_below()).filter(|start| *start <= past_end);
    let lost_head = facts.losses.head.as_ref().map(|head| head.start.max(wanted.start)..head.end.min(wanted.end));
    let start = log_start.max(facts.scan.first_offset()).unwrap_or_default().max(wanted.start);
    let sliced = Sliced {
        name: facts.name().partition.clone(),
        path: path.to_owned(),
        selected: start..wanted.end,
        offsets: None,
        log_end_offset: start,
        records: 0,
        later_markers: 0,
        open_transactions: 0,
        lost: Vec::from_iter(lost_head.filter(|lost| !lost.is_empty() && names.is_none())),
        stopped_at: None,
        has_damage: false,
        is_compacted: facts.may_be_compacted,
        topic_id: facts.scan.known_topic_id(),
        last_epoch: LeaderEpoch::NONE,
        highest_producer_id: None,
    };
    let mut slicer = Slicer {
        writer: LogWriter::create(output, path, facts.config.index_interval_bytes)?,
        scrubber: names.map(|names| BatchScrubber::new(names, &facts.name().partition.topic)),
        decompressor: Decompressor::default(),
        sliced,
        missing: facts.losses.missing().map(|loss| loss.offsets.clone()).collect(),
        next_offset: start,
        has_met_damage: false,
        new_segment: None,
    };
    let log = Log::open(store, directory).with_past_ends(facts.log_dir.checkpointed_ends(facts.name()));
    let has_ended_early = start >= wanted.end || slicer.walk(&log)?.is_break();
    if !has_ended_early {
        if slicer.has_met_damage {
            slicer.note_loss(past_end.max(slicer.next_offset + 1));
        } else if past_end > log_end || !slicer.is_cleaned_up_to(log_end) {
            slicer.note_loss(past_end);
        }
    }
    let Slicer { mut writer, sliced, .. } = slicer;
    Ok(Sliced {
        log_end_offset: writer.finish(start.min(log_end))?,
        open_transactions: writer.producers.open_transactions().len(),
        last_epoch: writer.last_epoch(),
        highest_producer_id: writer.producers.producers.keys().max().copied(),
        ..sliced
    })
}

impl Sliced {
    pub(super) fn is_empty(&self) -> bool {
        self.offsets.is_none() && self.lost.is_empty() && !self.has_damage
    }
}

impl Slicer<'_> {
    fn walk(&mut self, log: &Log) -> Result<ControlFlow<()>> {
        let directory = log.partition_dir;
        for files in &directory.segments[directory.segment_holding(self.next_offset)..] {
            if self.is_finished() {
                return Ok(Break(()));
            }
            let path = directory.path_of(files, Part::Log);
            let segment = log.segment(files).at(&path)?;
            let mut walker = segment.walker();
            walker.seek(self.next_offset);
            self.new_segment = Some(files.base_offset);
            while let Some(item) = walker.next() {
                let flow = match &item {
                    Item::Batch(batch) if batch.header.next_offset() <= self.next_offset => Continue(()),
                    Item::Batch(batch) => self.batch(&path, &segment.source, &mut walker, batch)?,
                    Item::Damage(damage) if is_torn_tail(log.store, directory, files.next_base_offset, damage) => {
                        Continue(())
                    }
                    Item::Damage(damage)
                        if damage
                            .resumes_at
                            .or(files.next_base_offset)
                            .is_some_and(|it| it <= self.sliced.selected.start) =>
                    {
                        Continue(())
                    }
                    Item::Damage(damage) => {
                        let first_offset = damage.expected_offset.unwrap_or(Offset::MAX).min(self.next_offset);
                        self.fault(&segment.source, &mut walker, &item, first_offset, damage.size_bytes())?;
                        Continue(())
                    }
                };
                if flow.is_break() || self.is_finished() {
                    return Ok(Break(()));
                }
            }
        }
        Ok(Continue(()))
    }

    /// Whether compaction explains a gap between the batches that were passed and `end`.
    fn is_cleaned_up_to(&self, end: Offset) -> bool {
        self.sliced.is_compacted && (end <= self.next_offset || !self.missing.overlaps(&(self.next_offset..end)))
    }

    fn is_finished(&self) -> bool {
        self.next_offset >= self.sliced.selected.end && !self.writer.producers.has_open_transaction()
    }

    fn batch(&mut self, path: &Path, source: &Source, walker: &mut Walker, batch: &Batch) -> Result<ControlFlow<()>> {
        let (header, selected) = (&batch.header, self.sliced.selected.clone());
        let is_selected = header.base_offset < selected.end;
        // The offset and the epoch go into file names and checkpoints.
        let fits = self.scrubber.as_mut().is_none_or(|scrubber| scrubber.fits(walker, batch));
        if !fits || ((is_selected || header.is_control()) && walker.verify_records(batch.position, header).is_err()) {
            let first_offset = if fits { header.base_offset } else { self.next_offset };
            self.fault(source, walker, &Item::Batch(batch.clone()), first_offset, header.size_bytes())?;
            return Ok(Continue(()));
        }
        self.sliced.is_compacted |= header.shows_compaction();
        let is_gap_explained =
            (self.is_cleaned_up_to(header.base_offset) || header.ends_salvaged_gap()) && !self.has_met_damage;
        let follows_loss = header.base_offset > self.next_offset && !is_gap_explained;
        if follows_loss && self.scrubber.is_none() && self.writer.producers.has_open_transaction() {
            // Were a marker among the lost batches, the next marker would decide the wrong transaction.
            self.note_loss(header.base_offset);
            self.sliced.stopped_at = Some(self.next_offset);
            return Ok(Break(()));
        }
        if follows_loss {
            self.note_loss(header.base_offset);
        }
        let wanted = self.next_offset..selected.end;
        (self.next_offset, self.has_met_damage) = (header.next_offset(), false);
        let marker = if header.is_control() { walker.marker(batch.position, header).at(path)? } else { None };
        if !is_selected {
            if marker.is_some() && self.writer.producers.is_open(header.producer_id) {
                let bytes = corrected(header, walker.bytes(batch).at(path)?);
                self.end_gap_before(header, !self.sliced.is_compacted)?;
                self.append(*header, bytes, marker)?;
                self.sliced.later_markers += 1;
            }
            return Ok(Continue(()));
        }
        let bytes = walker.bytes(batch).at(path)?;
        let is_inside = wanted.start <= header.base_offset && header.next_offset() <= wanted.end;
        let kept = match is_inside {
            true if header.count == 0 && self.writer.end_offset.is_none() => None,
            true => Some((*header, corrected(header, bytes))),
            false => Original { header: *header, bytes }.trimmed(&wanted, &mut self.decompressor).at(path)?,
        };
        let Some((header, mut bytes)) = kept else { return Ok(Continue(())) };
        if let Some(base_offset) = self.new_segment.take() {
            // Damage may stand for the offsets up to there. Any other gap lies before the segment's first batch.
            self.writer.roll_at(if self.sliced.has_damage {
                base_offset.min(header.base_offset)
            } else {
                Offset::ZERO
            })?;
        }
        self.end_gap_before(&header, follows_loss && self.scrubber.is_none())?;
        match self.scrubber.as_mut().filter(|_| is_inside && batch.stored.is_some()) {
            Some(scrubber) => {
                bytes = scrubber.batch(walker, batch).at(path)?;
                self.writer.append(&header, &bytes, marker)?;
            }
            None => self.append(header, bytes, marker)?,
        }
        let first_offset = self.sliced.offsets.as_ref().map_or(header.base_offset, |offsets| offsets.start);
        self.sliced.offsets = Some(first_offset..header.next_offset());
        self.sliced.records += if header.is_control() { 0 } else { header.count as u64 };
        Ok(Continue(()))
    }

    fn append(&mut self, header: Header, bytes: Vec<u8>, marker: Option<Marker>) -> Result<()> {
        let bytes = match &mut self.scrubber {
            Some(scrubber) => scrubber.resized(Original { header, bytes: &bytes }),
            None => bytes,
        };
        self.writer.append(&header, &bytes, marker)
    }

    /// Damage, or a batch whose records do not parse.
    fn fault(
        &mut self,
        source: &Source,
        walker: &mut Walker,
        item: &Item,
        first: Offset,
        size_bytes: u64,
    ) -> Result<()> {
        self.has_met_damage = true;
        let Some(scrubber) = self.scrubber.as_mut().filter(|_| first < self.sliced.selected.end) else { return Ok(()) };
        if let Some(base_offset) = self.new_segment.take() {
            self.writer.roll_at(base_offset)?;
        }
        self.sliced.has_damage = true;
        self.writer
            .append_damage(first, size_bytes, |file| scrubber.item(source, walker, item, &mut file.out).at(&file.path))
    }

    /// An empty batch tells `check` that the gap is no loss, as it does after salvage.
    fn end_gap_before(&mut self, next: &Header, is_needed: bool) -> Result<()> {
        if !is_needed || next.ends_salvaged_gap() || self.writer.end_offset.is_none_or(|end| end >= next.base_offset) {
            return Ok(());
        }
        let empty = Header::empty(next.base_offset - 1, self.writer.last_epoch());
        self.writer.append(&empty, &empty.encode(&[]), None)
    }

    fn note_loss(&mut self, end: Offset) {
        let lost = self.next_offset..end.min(self.sliced.selected.end);
        self.sliced.lost.extend((!lost.is_empty() && self.scrubber.is_none()).then_some(lost));
    }
}

/// With the offset, length, leader epoch and magic that its surroundings prove.
fn corrected(header: &Header, stored: &[u8]) -> Vec<u8> {
    let fields = header.correctable_fields();
    [&fields, &stored[fields.len()..]].concat()
}
