//! One log, with the part of it that is selected.

use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::collector::Origin;
use super::decoded::{Decoder, Internal};
use super::losses;
use super::outcomes::{Outcomes, Place, TransactionState};
use super::selection::Selection;
use super::status::Bounds;
use crate::finding::{Code, Finding};
use crate::format::OffsetRange;
use crate::format::batch::Header;
use crate::format::names::CheckpointKind;
use crate::inspect::batches::{Batches, Kind};
use crate::inspect::findings::{error, note};
use crate::scan::log::Log;
use crate::scan::producer_delta::OpenTransaction;
use crate::scan::walker::Cursor;
use crate::store::Store;

/// Nothing is read until it is walked.
pub struct SelectedLog<'a> {
    store: &'a Store,
    batches: &'a Batches,
    selection: Selection,
    opened: OnceLock<OpenLog<'a>>,
}

pub(super) struct OpenLog<'a> {
    pub log: Log<'a>,
    pub batches: &'a Batches,
    /// Under `--committed`, from the log start up to the first open transaction.
    pub selection: Selection,
    pub decoder: Decoder,
    topic: Option<&'a str>,
    stopped_by: Option<OpenTransaction>,
    bounds: OnceLock<Bounds>,
    outcomes: Mutex<Outcomes>,
}

impl<'a> SelectedLog<'a> {
    pub fn new(store: &'a Store, batches: &'a Batches, selection: Selection) -> Self {
        Self { store, batches, selection, opened: OnceLock::new() }
    }

    pub(super) fn open(&self) -> &OpenLog<'a> {
        self.opened.get_or_init(|| OpenLog::new(self.store, self.batches, self.selection.clone()))
    }
}

impl<'a> OpenLog<'a> {
    fn new(store: &'a Store, batches: &'a Batches, selection: Selection) -> Self {
        let topic = batches.topic(store);
        let internal = Internal::of(topic);
        let decoded_as = internal.or(selection.decode);
        let schemas = batches.schemas.clone().filter(|_| decoded_as.is_none());
        let mut log = Self {
            log: Log::open(store, &batches.partition_dir),
            batches,
            decoder: Decoder { topic: decoded_as, secrets: selection.secrets, schemas },
            topic: (internal.is_some() || batches.name().partition.partition >= 0).then_some(topic),
            selection,
            stopped_by: None,
            bounds: OnceLock::new(),
            outcomes: Mutex::default(),
        };
        if log.selection.committed {
            let (offsets, log_start) = (log.selection.offsets.clone(), log.bounds().deleted_below);
            log.stopped_by = log.first_open_transaction().filter(|open| open.first_offset < offsets.end);
            let end = log.stopped_by.map_or(offsets.end, |open| open.first_offset);
            log.selection.offsets = offsets.start.max(log_start)..end;
        }
        log
    }

    pub fn origin<'p>(&'p self, path: &'p Path) -> Origin<'p> {
        Origin { path, topic: self.topic, partition: &self.batches.name().partition }
    }

    pub fn bounds(&self) -> &Bounds {
        self.bounds.get_or_init(|| Bounds::of(self.log.store, self.batches, self.selection.offsets.start))
    }

    /// The numbers of the segments that can have selected offsets.
    pub fn segments(&self) -> Range<usize> {
        let (directory, offsets) = (self.log.partition_dir, &self.selection.offsets);
        let named = self.batches.named_segments();
        match self.batches.only_segment {
            _ if offsets.is_empty() => 0..0,
            Some(_) => named,
            None => directory.segment_holding(offsets.start)..named.end,
        }
    }

    #[inline]
    pub fn transaction_state(&self, place: Place, header: &Header) -> TransactionState {
        if !header.is_transactional() || header.is_control() || self.batches.kind == Kind::DeletedFile {
            return TransactionState::Committed;
        }
        self.outcomes().of(&self.log, self.batches, place, (header.producer_id, header.last_offset))
    }

    /// Every batch before this has been dealt with.
    pub fn pass(&self, segment: usize, cursor: Cursor) {
        self.outcomes().skip_to(segment, cursor);
    }

    pub fn findings_at_start(&self) -> Vec<Finding> {
        let (store, first_offset) = (self.log.store, self.log.partition_dir.segments.first().map(|it| it.base_offset));
        let reaches_start = self.batches.only_segment.is_none()
            && first_offset.is_none_or(|first| self.selection.offsets.start < first);
        let lost =
            (reaches_start && self.batches.kind == Kind::Log).then(|| losses::at_start(store, &self.batches.facts));
        let checkpoints = self.selection.records.then(|| self.unusable_checkpoints());
        lost.flatten()
            .filter(|lost| self.is_selected(lost))
            .into_iter()
            .chain(checkpoints.into_iter().flatten())
            .collect()
    }

    /// `reached_end` tells that the walk found no batch beyond the selected offsets.
    pub fn findings_at_end(&self, reached_end: bool) -> Vec<Finding> {
        let has_end = self.batches.named_segments().end == self.log.partition_dir.segments.len();
        let lost = (reached_end && has_end && self.batches.kind == Kind::Log)
            .then(|| losses::at_end(self.log.store, self.batches.named_facts()));
        let stop = self.stopped_by.map(|OpenTransaction { first_offset, producer_id, .. }| {
            let sentence = format!(
                "Consumers stop at offset {first_offset}, where producer {producer_id} has an open transaction"
            );
            note(Code::TransactionOpen, &self.batches.path, sentence)
        });
        lost.flatten().filter(|lost| self.is_selected(lost)).into_iter().chain(stop).collect()
    }

    pub fn is_selected(&self, finding: &Finding) -> bool {
        let overlaps = |offsets: &OffsetRange| self.selection.overlaps(offsets.start, offsets.end - 1);
        finding.offsets.as_ref().is_none_or(overlaps)
    }

    fn outcomes(&self) -> MutexGuard<'_, Outcomes> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn first_open_transaction(&self) -> Option<OpenTransaction> {
        let facts = self.batches.facts.with_producers(self.log.store);
        let is_intact = facts.losses.offsets().next().is_none() && !facts.scan.has_unknown_bytes();
        let is_open = |open: &&OpenTransaction| {
            (is_intact && !self.log.partition_dir.layout.is_one_file())
                || Outcomes::is_open(&self.log, self.batches, open.producer_id, open.first_offset)
        };
        facts.scan.producer_state.open.iter().find(is_open).copied()
    }

    fn unusable_checkpoints(&self) -> impl Iterator<Item = Finding> {
        let log_dir = self.batches.facts.log_dir(self.log.store);
        let effects = [
            (CheckpointKind::LogStart, "Records removed by DeleteRecords may be among these"),
            (CheckpointKind::HighWatermark, "Records that were never committed may be among these"),
        ];
        effects.into_iter().filter(|_| self.batches.name().is_checkpointed()).filter_map(move |(kind, effect)| {
            let file = log_dir.checkpoint(kind);
            let rejection = file.get().and_then(|file| file.rejection.as_ref()).map(|why| why.reason.clone());
            let fault = rejection.or_else(|| Some(file.failure()?.reason.clone()))?;
            let sentence = format!("{effect}, because {} cannot be used: {fault}", kind.file_name());
            let is_export_unsure = self.selection.committed && kind == CheckpointKind::LogStart;
            Some(if is_export_unsure { error } else { note }(Code::CheckpointMalformed, &self.batches.path, sentence))
        })
    }
}
