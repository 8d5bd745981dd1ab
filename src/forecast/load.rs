//! What loading does to one partition. Follows `LogLoader.load`, and then retention's first pass.

use std::path::PathBuf;

use super::profile::Profile;
use super::replica;
use super::stray::Stray;
use crate::facts::metadata_at_start::{MetadataAtStart, Standing};
use crate::facts::partition::PartitionFacts;
use crate::finding::{Effect, Harm};
use crate::format::names::{CheckpointKind, Part, PartitionDirKind, TRANSACTIONS_TOPIC};
use crate::format::{Offset, Position};
use crate::scan::broker_view::{LoadError, LoadErrorKind, Recovery};
use crate::scan::segment::{ANCIENT, BrokerView, Segment, TxnIndexError};
use crate::scan::summary::{Fault, FaultKind};

/// A file at which the start throws, or at which the model ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub effect: Effect,
    pub path: PathBuf,
}

#[derive(Clone, Debug, Default)]
pub struct Load {
    pub failure: Option<Failure>,
    /// One for each segment that was read.
    pub segments: Vec<SegmentOutcome>,
    pub recovery_bytes: u64,
    pub log_start_offset: Offset,
    pub log_end_offset: Offset,
    /// Intact records that are truncated, deleted or put out of reach.
    pub discarded_records: u64,
    pub is_readable: bool,
    /// The loader reads the log to find where an open transaction starts.
    pub looks_up_transaction: bool,
    pub stray: Option<Stray>,
    /// The number of the segment at whose end the transaction coordinator hangs.
    pub coordinator_hangs_in: Option<usize>,
    /// Whatever it lacks after the start, it fetches again from a leader.
    pub is_refetched: bool,
    /// What follows from the flushed records that its end lacks.
    pub harm_of_lost_end: Option<Harm>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SegmentOutcome {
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
    pub(super) fn of(facts: &PartitionFacts, profile: &Profile, metadata: &MetadataAtStart) -> Self {
        let mut load = Self { segments: vec![SegmentOutcome::default(); facts.scan.segments.len()], ..Self::default() };
        load.finish_swaps(facts, profile);
        load.open_segments(facts, profile);
        load.recover_unflushed(facts);
        load.find_ends(facts);
        load.replay_producers(facts);
        load.find_first_unstable(facts);
        load.replay_metadata(facts, metadata.standing == Standing::Final);
        load.expire(facts);
        load.load_coordinator(facts, profile);
        load.count_losses(facts);
        load.count_losses_of_swaps(facts, profile);
        load.meet_cluster(facts, profile, metadata);
        load
    }

    fn fail(&mut self, effect: Effect, facts: &PartitionFacts, segment: &Segment, part: Part) {
        self.failure.get_or_insert_with(|| Failure { effect, path: facts.path_of(segment, part) });
    }

    fn finish_swaps(&mut self, facts: &PartitionFacts, profile: &Profile) {
        let partition_dir = &facts.scan.partition_dir;
        let stopping = partition_dir.swaps.iter().find(|swap| swap.stops_loader && profile.renames_swaps);
        self.failure = stopping
            .map(|swap| Failure { effect: Effect::Exits, path: partition_dir.swap_path(swap.base_offset, Part::Log) });
    }

    /// A segment without its `.index`, or with a bad `.txnindex`, is recovered on its own. Before 3.0, so is a swap.
    fn open_segments(&mut self, facts: &PartitionFacts, profile: &Profile) {
        for (number, segment) in facts.scan.segments.iter().enumerate() {
            if segment.has_unread_bytes() {
                self.fail(Effect::Unknown, facts, segment, Part::Log);
            }
            let first_error = segment.txn_index.get().and_then(|index| index.first_error);
            match first_error {
                _ if !segment.files.has(Part::OffsetIndex) => {}
                _ if profile.recovers_swaps && segment.files.is_swap() => {}
                Some(TxnIndexError::BelowSegment) => {}
                Some(TxnIndexError::UnknownVersion(_)) => {
                    self.fail(Effect::Exits, facts, segment, Part::TxnIndex);
                    continue;
                }
                None => continue,
            }
            // Only the recovery of unflushed segments catches this exception.
            if segment.broker.recovery == Recovery::Empties {
                self.fail(Effect::Exits, facts, segment, Part::Log);
            }
            self.recover(facts, number);
        }
    }

    fn recover_unflushed(&mut self, facts: &PartitionFacts) {
        // The metadata log is recovered in full at every start.
        if (facts.log_dir.has_clean_shutdown_file() && !facts.name().is_metadata_log())
            || facts.name().kind == PartitionDirKind::Delete
        {
            return;
        }
        let recovery_point = facts.log_dir.loaded(CheckpointKind::RecoveryPoint, facts.name()).unwrap_or_default();
        let segments = &facts.scan.segments;
        let first = segments.partition_point(|segment| segment.files.base_offset <= recovery_point).saturating_sub(1);
        for number in first..segments.len() {
            // One that was truncated while it was opened is valid by now.
            if !self.segments[number].is_recovered && self.recover(facts, number) {
                self.segments[number + 1..].iter_mut().for_each(|later| later.deletion = Some(Deletion::AfterCut));
                return;
            }
        }
    }

    /// Whether it truncates anything.
    fn recover(&mut self, facts: &PartitionFacts, number: usize) -> bool {
        let segment = &facts.scan.segments[number];
        self.recovery_bytes += segment.size_bytes;
        let cut = match segment.broker.recovery {
            Recovery::Keeps { position, end_offset } => {
                (position < segment.size_bytes).then_some((position, end_offset))
            }
            Recovery::Empties => Some((0, segment.files.base_offset)),
            stops => {
                self.fail(
                    if stops == Recovery::Throws { Effect::Exits } else { Effect::Unknown },
                    facts,
                    segment,
                    Part::Log,
                );
                None
            }
        };
        self.segments[number] = SegmentOutcome { is_recovered: true, cut, deletion: None };
        cut.is_some()
    }

    fn find_ends(&mut self, facts: &PartitionFacts) {
        self.log_start_offset = facts.log_start.offset.unwrap_or_default();
        self.log_end_offset = self.log_start_offset;
        let mut kept = facts.scan.segments.iter().zip(&self.segments).filter(|(_, outcome)| outcome.deletion.is_none());
        let Some((last, outcome)) = kept.next_back().filter(|_| facts.name().kind != PartitionDirKind::Delete) else {
            return;
        };
        let end_offset = match (outcome.cut, last.broker.recovery) {
            (Some((_, end_offset)), _) => Ok(end_offset),
            (None, Recovery::Keeps { end_offset, .. }) if outcome.is_recovered => Ok(end_offset),
            _ => last.broker.end_offset,
        };
        let listed_start = facts.log_dir.loaded(CheckpointKind::LogStart, facts.name());
        match end_offset {
            _ if last.has_unread_bytes() => self.log_end_offset = last.end_offset().max(self.log_start_offset),
            // In a valid segment, only the index can lead to a bad length.
            Err(_) if last.summary.faults.is_empty() => self.fail(Effect::Exits, facts, last, Part::OffsetIndex),
            Err(_) => self.fail(Effect::Exits, facts, last, Part::Log),
            Ok(end_offset) if Some(end_offset) < listed_start => {
                self.segments.iter_mut().for_each(|outcome| outcome.deletion = Some(Deletion::BelowLogStart))
            }
            Ok(end_offset) => self.log_end_offset = end_offset,
        }
    }

    /// Before a recovery and at the end, the batches since the last snapshot are read, without
    /// CRCs. What throws among them is not caught.
    fn replay_producers(&mut self, facts: &PartitionFacts) {
        let snapshots = &facts.scan.producer_state.snapshots;
        let segments = || facts.scan.segments.iter().zip(&self.segments);
        let first_recovered =
            segments().find(|(_, outcome)| outcome.is_recovered).map(|(segment, _)| segment.files.base_offset);
        if first_recovered.is_none() && snapshots.is_empty() {
            return;
        }
        // Recovering a segment deletes the snapshots after its start.
        let limit = first_recovered.unwrap_or(self.log_end_offset);
        let loaded = snapshots.iter().rfind(|snapshot| snapshot.parses() && snapshot.offset <= limit);
        let from = loaded.map_or(Offset::ZERO, |snapshot| snapshot.offset).max(self.log_start_offset);
        if from < self.log_end_offset {
            self.read_unrecovered(facts, |view, load_error| match load_error.kind {
                LoadErrorKind::IndexEntry => load_error.offsets.contains(&from),
                _ if view.overrun_offset.is_some_and(|stop| (from..load_error.offsets.start).contains(&stop)) => false,
                _ => load_error.offsets.end > from,
            });
        }
    }

    /// The loaded log looks up where its oldest open transaction starts.
    fn find_first_unstable(&mut self, facts: &PartitionFacts) {
        let producer_state = &facts.scan.producer_state;
        let is_known = !producer_state.snapshots.is_empty() || !facts.log_dir.has_clean_shutdown_file();
        let first = producer_state.open.first().map(|open| open.first_offset.max(self.log_start_offset));
        if let Some(first) = first.filter(|first| is_known && *first < self.log_end_offset) {
            self.looks_up_transaction = true;
            self.read_unrecovered(facts, |_, load_error| {
                matches!(load_error.kind, LoadErrorKind::Length | LoadErrorKind::IndexEntry)
                    && load_error.offsets.contains(&first)
            });
        }
    }

    /// Recovery lets wrong offsets, magics and payloads stand, and the quorum then reads them.
    fn replay_metadata(&mut self, facts: &PartitionFacts, is_final: bool) {
        if !facts.name().is_metadata_log() || !facts.is_in_use() {
            return;
        }
        let snapshot_end =
            facts.scan.partition_dir.metadata_snapshots.last().map_or(Offset::ZERO, |newest| newest.end_offset);
        let segments = facts.scan.segments.iter().zip(self.segments.clone());
        for (segment, outcome) in segments.filter(|(_, outcome)| outcome.deletion.is_none()) {
            let is_kept = |fault: &&Fault| outcome.cut.is_none_or(|(position, _)| fault.position() < position);
            for fault in segment.summary.faults.iter().filter(is_kept) {
                let effect = match &fault.kind {
                    FaultKind::Header { stored, header, .. } if stored.differs_only_in_epoch(header) => continue,
                    // A controller refuses to go back from the raised offset.
                    FaultKind::Header { stored, header, .. }
                        if header.base_offset >= snapshot_end
                            && stored.last_offset >= self.log_end_offset
                            && is_final =>
                    {
                        Effect::Exits
                    }
                    _ => Effect::Unknown,
                };
                self.fail(effect, facts, segment, Part::Log);
            }
        }
    }

    /// A follower fetches from its log end, and never what it lacks before that.
    fn loses_only_its_end(&self) -> bool {
        let mut kept = self.segments.iter().rev().skip_while(|outcome| outcome.deletion.is_some()).skip(1);
        kept.all(|outcome| outcome.cut.is_none() && outcome.deletion.is_none())
            && self.segments.iter().all(|outcome| outcome.deletion != Some(Deletion::Retention))
    }

    fn meet_cluster(&mut self, facts: &PartitionFacts, profile: &Profile, metadata: &MetadataAtStart) {
        self.stray = Stray::of(facts, profile);
        self.is_refetched = match facts.name().is_metadata_log() {
            true => metadata.standing == Standing::FetchedAgain || metadata.covers_own_log,
            // The leader may have cleaned away a tombstone that a truncation removes here.
            false => {
                let lacks_only_its_end = || !facts.may_be_compacted && self.loses_only_its_end();
                facts.replicas.is_follower() && self.stray.map_or_else(lacks_only_its_end, |it| it.is_created_again)
            }
        };
        let past_end = match facts.scan.partition_dir.segments[..] {
            [] => facts.entry(CheckpointKind::RecoveryPoint).filter(|_| facts.scan.failure.is_none()),
            _ => facts.losses.flushed_end,
        };
        if past_end > Some(self.log_end_offset) && facts.name().is_checkpointed() && self.stray.is_none() {
            self.harm_of_lost_end = replica::harm_of_lost_end(&facts.replicas, &facts.log_dir, profile);
        }
    }

    fn read_unrecovered(&mut self, facts: &PartitionFacts, is_met: impl Fn(&BrokerView, &LoadError) -> bool) {
        let segments = facts.scan.segments.iter().zip(&self.segments);
        let met = segments
            .filter(|(_, outcome)| !outcome.is_recovered && outcome.deletion.is_none())
            .flat_map(|(segment, _)| segment.broker.load_errors.iter().map(move |load_error| (segment, load_error)))
            .filter(|(segment, load_error)| is_met(&segment.broker, load_error))
            .min_by_key(|(_, load_error)| load_error.kind == LoadErrorKind::Attributes);
        if let Some((segment, load_error)) = met {
            let (effect, part) = match load_error.kind {
                LoadErrorKind::Length | LoadErrorKind::Marker => (Effect::Exits, Part::Log),
                LoadErrorKind::IndexEntry => (Effect::Exits, Part::OffsetIndex),
                LoadErrorKind::Attributes => (Effect::Unknown, Part::Log),
            };
            self.fail(effect, facts, segment, part);
        }
    }

    fn expire(&mut self, facts: &PartitionFacts) {
        let name = facts.name();
        if !name.is_checkpointed() || !facts.scan.is_complete() || facts.is_tiered() || !facts.config.expires {
            return;
        }
        for (segment, outcome) in facts.scan.segments.iter().zip(&mut self.segments) {
            let upper_bound = segment.files.next_base_offset.unwrap_or(self.log_end_offset).min(self.log_end_offset);
            if upper_bound <= self.log_start_offset {
                continue;
            }
            let looks_ancient = segment
                .last_indexed_timestamp
                .is_some_and(|time| ANCIENT.contains(&time) && time != segment.largest_timestamp);
            if !looks_ancient || outcome.is_recovered || outcome.deletion.is_some() {
                return;
            }
            (outcome.deletion, self.log_start_offset) = (Some(Deletion::Retention), upper_bound);
        }
    }

    fn load_coordinator(&mut self, facts: &PartitionFacts, profile: &Profile) {
        let name = facts.name();
        if profile.hangs_at_empty_batch && name.partition.topic == TRANSACTIONS_TOPIC && name.is_checkpointed() {
            self.coordinator_hangs_in =
                facts.scan.segments.iter().zip(&self.segments).position(|(segment, outcome)| {
                    let is_read = outcome.deletion.is_none() && segment.end_offset() > self.log_start_offset;
                    is_read && outcome.cut.is_none() && segment.summary.ends_with_empty_batch
                });
        }
    }

    fn count_losses(&mut self, facts: &PartitionFacts) {
        self.is_readable = true;
        // Records that DeleteRecords removed are no loss.
        let epochs_confirm_log_start = facts.scan.first_epoch_start() == Some(self.log_start_offset);
        for (segment, outcome) in facts.scan.segments.iter().zip(&self.segments) {
            let faults = &segment.summary.faults;
            let kept_records = match (outcome.deletion, outcome.cut) {
                (Some(Deletion::BelowLogStart), _) if epochs_confirm_log_start => segment.summary.records,
                (Some(_), _) | (_, Some((0, _))) => 0,
                (_, Some((position, _))) => faults
                    .iter()
                    .find(|fault| fault.position() >= position)
                    .map_or(segment.summary.records, |fault| fault.records_before),
                // The log end fell without a truncation, so new records take these offsets.
                _ if segment.files.is_active() && self.failure.is_none() => {
                    segment.summary.records.saturating_sub((segment.end_offset() - self.log_end_offset).max(0) as u64)
                }
                _ => segment.summary.records,
            };
            self.discarded_records += segment.summary.records - kept_records;
            let kept = faults.iter().filter(|fault| {
                outcome.deletion.is_none() && outcome.cut.is_none_or(|(position, _)| fault.position() < position)
            });
            self.is_readable &= !kept.into_iter().any(|fault| self.stops_consumers(segment, fault));
        }
    }

    /// A torn swap replaces every segment that starts within it.
    fn count_losses_of_swaps(&mut self, facts: &PartitionFacts, profile: &Profile) {
        for swap in facts.scan.partition_dir.swaps.iter().filter(|swap| swap.is_torn) {
            let offsets = swap.base_offset..swap.end_offset.max(swap.base_offset + 1);
            let replaced = facts.scan.segments.iter().filter(|segment| offsets.contains(&segment.files.base_offset));
            let records: u64 = replaced.map(|segment| segment.summary.records).sum();
            self.discarded_records += records.saturating_sub(swap.records);
            self.is_readable &= !profile.renames_swaps;
        }
    }

    fn stops_consumers(&self, segment: &Segment, fault: &Fault) -> bool {
        match &fault.kind {
            FaultKind::Damage(damage) => {
                damage.resumes_at.or(segment.files.next_base_offset).is_none_or(|after| after > self.log_start_offset)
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
