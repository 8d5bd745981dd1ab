//! What loading does to one partition. Follows `LogLoader.load`, and then retention's first pass.

use std::path::PathBuf;

use super::votes_alone;
use crate::check::finding::Effect;
use crate::check::subject::Subject;
use crate::format::names::{CheckpointKind, FolderKind, Part};
use crate::format::{Offset, Position, Timestamp};
use crate::scan::broker_view::{Recovery, Stumble, StumbleKind};
use crate::scan::segment::{Objection, Segment};
use crate::scan::tally::{Fault, FaultKind};

/// No real record is older than this (1973), so a largest timestamp below it comes from damage.
const ANCIENT: Timestamp = 100_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Load {
    /// The file at which loading throws, or at which the model ends.
    pub failure: Option<(Effect, PathBuf)>,
    /// One for each segment that was read.
    pub segments: Vec<Fate>,
    pub recovery_bytes: u64,
    pub log_start_offset: Offset,
    pub log_end_offset: Offset,
    /// Intact records that are cut, deleted or put out of reach.
    pub discarded_records: u64,
    pub is_readable: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fate {
    pub is_recovered: bool,
    /// It keeps the bytes before this position, and then ends at this offset.
    pub cut: Option<(Position, Offset)>,
    pub deletion: Option<Deletion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    AfterCut,
    BelowLogStart,
    Retention,
}

impl Load {
    pub fn of(subject: &Subject) -> Self {
        let mut load = Self { segments: vec![Fate::default(); subject.scan.segments.len()], ..Self::default() };
        load.finish_swaps(subject);
        load.open_segments(subject);
        load.recover_unflushed(subject);
        load.find_ends(subject);
        load.replay_producers(subject);
        load.find_first_unstable(subject);
        load.replay_metadata(subject);
        load.expire(subject);
        load.count_losses(subject);
        load
    }

    fn fail(&mut self, effect: Effect, subject: &Subject, segment: &Segment, part: Part) {
        self.failure.get_or_insert_with(|| (effect, subject.path_of(segment, part)));
    }

    fn finish_swaps(&mut self, subject: &Subject) {
        let folder = &subject.scan.folder;
        let stopping = folder.swaps.iter().find(|swap| swap.stops_loader);
        self.failure = stopping.map(|swap| (Effect::Exits, folder.swap_path(swap.base_offset, Part::Log)));
    }

    /// A segment without its `.index`, or with a bad `.txnindex`, is recovered on its own.
    fn open_segments(&mut self, subject: &Subject) {
        for (number, segment) in subject.scan.segments.iter().enumerate() {
            if segment.has_unread_bytes() {
                self.fail(Effect::Unknown, subject, segment, Part::Log);
            }
            let objection = segment.txn_index.get().and_then(|index| index.objection);
            match objection {
                _ if !segment.files.has(Part::OffsetIndex) => {}
                Some(Objection::BelowSegment) => {}
                Some(Objection::UnknownVersion(_)) => {
                    self.fail(Effect::Exits, subject, segment, Part::TxnIndex);
                    continue;
                }
                None => continue,
            }
            // Only the recovery of unflushed segments catches this exception.
            if segment.broker.recovery == Recovery::Empties {
                self.fail(Effect::Exits, subject, segment, Part::Log);
            }
            self.recover(subject, number);
        }
    }

    fn recover_unflushed(&mut self, subject: &Subject) {
        // The metadata log is recovered whole at every start.
        if (subject.directory.has_marker() && !subject.name().is_metadata_log())
            || subject.name().kind == FolderKind::Delete
        {
            return;
        }
        let recovery_point = subject.directory.loaded(CheckpointKind::RecoveryPoint, subject.name()).unwrap_or(0);
        let segments = &subject.scan.segments;
        let first = segments.partition_point(|segment| segment.files.base_offset <= recovery_point).saturating_sub(1);
        for number in first..segments.len() {
            // One that was cut while it was opened is whole by now.
            if !self.segments[number].is_recovered && self.recover(subject, number) {
                self.segments[number + 1..].iter_mut().for_each(|later| later.deletion = Some(Deletion::AfterCut));
                return;
            }
        }
    }

    /// Whether it cuts anything.
    fn recover(&mut self, subject: &Subject, number: usize) -> bool {
        let segment = &subject.scan.segments[number];
        self.recovery_bytes += segment.size_bytes;
        let cut = match segment.broker.recovery {
            Recovery::Keeps { position, end_offset } => {
                (position < segment.size_bytes).then_some((position, end_offset))
            }
            Recovery::Empties => Some((0, segment.files.base_offset)),
            stops => {
                self.fail(
                    if stops == Recovery::Throws { Effect::Exits } else { Effect::Unknown },
                    subject,
                    segment,
                    Part::Log,
                );
                None
            }
        };
        self.segments[number] = Fate { is_recovered: true, cut, deletion: None };
        cut.is_some()
    }

    fn find_ends(&mut self, subject: &Subject) {
        self.log_start_offset = subject.log_start_offset().unwrap_or(0);
        self.log_end_offset = self.log_start_offset;
        let mut kept = subject.scan.segments.iter().zip(&self.segments).filter(|(_, fate)| fate.deletion.is_none());
        let Some((last, fate)) = kept.next_back().filter(|_| subject.name().kind != FolderKind::Delete) else { return };
        let end_offset = match (fate.cut, last.broker.recovery) {
            (Some((_, end_offset)), _) => Ok(end_offset),
            (None, Recovery::Keeps { end_offset, .. }) if fate.is_recovered => Ok(end_offset),
            _ => last.broker.end_offset,
        };
        let listed_start = subject.directory.loaded(CheckpointKind::LogStart, subject.name());
        match end_offset {
            _ if last.has_unread_bytes() => self.log_end_offset = last.end_offset().max(self.log_start_offset),
            // In a sound segment, only the index can lead to a bad length.
            Err(_) if last.tally.faults.is_empty() => self.fail(Effect::Exits, subject, last, Part::OffsetIndex),
            Err(_) => self.fail(Effect::Exits, subject, last, Part::Log),
            Ok(end_offset) if Some(end_offset) < listed_start => {
                self.segments.iter_mut().for_each(|fate| fate.deletion = Some(Deletion::BelowLogStart))
            }
            Ok(end_offset) => self.log_end_offset = end_offset,
        }
    }

    /// Before a recovery and at the end, the batches since the last snapshot are read, without
    /// CRCs. What throws among them is not caught.
    fn replay_producers(&mut self, subject: &Subject) {
        let snapshots = &subject.scan.ledger.snapshots;
        let segments = || subject.scan.segments.iter().zip(&self.segments);
        let first_recovered =
            segments().find(|(_, fate)| fate.is_recovered).map(|(segment, _)| segment.files.base_offset);
        if first_recovered.is_none() && snapshots.is_empty() {
            return;
        }
        // Recovering a segment deletes the snapshots after its start.
        let limit = first_recovered.unwrap_or(self.log_end_offset);
        let loaded = snapshots.iter().rfind(|snapshot| snapshot.parses() && snapshot.offset <= limit);
        let from = loaded.map_or(0, |snapshot| snapshot.offset).max(self.log_start_offset);
        if from < self.log_end_offset {
            self.read_unrecovered(subject, |stumble| match stumble.kind {
                StumbleKind::IndexEntry => stumble.offsets.contains(&from),
                _ => stumble.offsets.end > from,
            });
        }
    }

    /// The loaded log looks up where its oldest open transaction starts.
    fn find_first_unstable(&mut self, subject: &Subject) {
        let ledger = &subject.scan.ledger;
        let is_known = !ledger.snapshots.is_empty() || !subject.directory.has_marker();
        let first = ledger.open.first().map(|open| open.first_offset.max(self.log_start_offset));
        if let Some(first) = first.filter(|first| is_known && *first < self.log_end_offset) {
            self.read_unrecovered(subject, |stumble| {
                matches!(stumble.kind, StumbleKind::Length | StumbleKind::IndexEntry)
                    && stumble.offsets.contains(&first)
            });
        }
    }

    /// Recovery lets wrong offsets, magics and payloads stand, and the quorum then reads them.
    fn replay_metadata(&mut self, subject: &Subject) {
        if !subject.name().is_metadata_log() || !subject.is_in_use() {
            return;
        }
        let snapshot_end = subject.scan.folder.metadata_snapshots.last().map_or(0, |newest| newest.end_offset);
        let segments = subject.scan.segments.iter().zip(self.segments.clone());
        for (segment, fate) in segments.filter(|(_, fate)| fate.deletion.is_none()) {
            let is_kept = |fault: &&Fault| fate.cut.is_none_or(|(position, _)| fault.position() < position);
            for fault in segment.tally.faults.iter().filter(is_kept) {
                let effect = match &fault.kind {
                    FaultKind::Header { stored, header, .. } if stored.differs_only_in_epoch(header) => continue,
                    // A controller refuses to go back from the raised offset.
                    FaultKind::Header { stored, header, .. }
                        if header.base_offset >= snapshot_end
                            && stored.last_offset >= self.log_end_offset
                            && votes_alone(subject.cluster, Some(subject.scan)) =>
                    {
                        Effect::Exits
                    }
                    _ => Effect::Unknown,
                };
                self.fail(effect, subject, segment, Part::Log);
            }
        }
        if let Some(gap) = subject.missing().iter().find(|gap| gap.offsets[1] >= snapshot_end) {
            self.fail(Effect::Unknown, subject, gap.segment, Part::Log);
        }
    }

    fn read_unrecovered(&mut self, subject: &Subject, is_met: impl Fn(&Stumble) -> bool) {
        let segments = subject.scan.segments.iter().zip(&self.segments);
        let met = segments
            .filter(|(_, fate)| !fate.is_recovered && fate.deletion.is_none())
            .flat_map(|(segment, _)| segment.broker.stumbles.iter().map(move |stumble| (segment, stumble)))
            .filter(|(_, stumble)| is_met(stumble))
            .min_by_key(|(_, stumble)| stumble.kind == StumbleKind::Attributes);
        if let Some((segment, stumble)) = met {
            let (effect, part) = match stumble.kind {
                StumbleKind::Length | StumbleKind::Marker => (Effect::Exits, Part::Log),
                StumbleKind::IndexEntry => (Effect::Exits, Part::OffsetIndex),
                StumbleKind::Attributes => (Effect::Unknown, Part::Log),
            };
            self.fail(effect, subject, segment, part);
        }
    }

    fn expire(&mut self, subject: &Subject) {
        let name = subject.name();
        if !name.is_checkpointed()
            || !subject.scan.is_whole()
            || subject.is_tiered()
            || !subject.cluster.expires(&name.partition.topic)
        {
            return;
        }
        for (segment, fate) in subject.scan.segments.iter().zip(&mut self.segments) {
            let upper_bound = segment.files.ceiling.unwrap_or(self.log_end_offset).min(self.log_end_offset);
            if upper_bound <= self.log_start_offset {
                continue;
            }
            let looks_ancient = segment
                .last_indexed_timestamp
                .is_some_and(|time| (0..ANCIENT).contains(&time) && time != segment.largest_timestamp);
            if !looks_ancient || fate.is_recovered || fate.deletion.is_some() {
                return;
            }
            (fate.deletion, self.log_start_offset) = (Some(Deletion::Retention), upper_bound);
        }
    }

    fn count_losses(&mut self, subject: &Subject) {
        self.is_readable = true;
        // Records below a true log start were deleted on request, and are no loss.
        let epochs_confirm_log_start =
            subject.scan.epoch_entries().first().is_some_and(|first| first.start_offset == self.log_start_offset);
        for (segment, fate) in subject.scan.segments.iter().zip(&self.segments) {
            let faults = &segment.tally.faults;
            let kept_records = match (fate.deletion, fate.cut) {
                (Some(Deletion::BelowLogStart), _) if epochs_confirm_log_start => segment.tally.records,
                (Some(_), _) | (_, Some((0, _))) => 0,
                (_, Some((position, _))) => faults
                    .iter()
                    .find(|fault| fault.position() >= position)
                    .map_or(segment.tally.records, |fault| fault.records_before),
                // The log end fell without a cut, so new records take these offsets.
                _ if segment.files.ceiling.is_none() && self.failure.is_none() => segment
                    .tally
                    .records
                    .saturating_sub(segment.end_offset().saturating_sub(self.log_end_offset).max(0) as u64),
                _ => segment.tally.records,
            };
            self.discarded_records += segment.tally.records - kept_records;
            let kept = faults.iter().filter(|fault| {
                fate.deletion.is_none() && fate.cut.is_none_or(|(position, _)| fault.position() < position)
            });
            self.is_readable &= !kept.into_iter().any(|fault| self.stops_consumers(segment, fault));
        }
        for swap in subject.scan.folder.swaps.iter().filter(|swap| swap.is_torn) {
            let source = subject.scan.segments.iter().find(|segment| segment.files.base_offset == swap.base_offset);
            self.discarded_records += source.map_or(0, |source| source.tally.records.saturating_sub(swap.records));
        }
    }

    fn stops_consumers(&self, segment: &Segment, fault: &Fault) -> bool {
        match &fault.kind {
            FaultKind::Damage(damage) => {
                damage.resumes_at.or(segment.files.ceiling).is_none_or(|after| after > self.log_start_offset)
            }
            FaultKind::Payload { header, .. } => header.last_offset >= self.log_start_offset,
            FaultKind::Header { stored, header, .. } => {
                let became_log_end =
                    stored.next_offset() == self.log_end_offset && stored.last_offset > header.last_offset;
                let is_misplaced = stored.last_offset != header.last_offset && !became_log_end;
                (is_misplaced || (stored.length, stored.magic) != (header.length, header.magic))
                    && header.last_offset >= self.log_start_offset
            }
        }
    }
}
