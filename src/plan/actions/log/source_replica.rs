//! Another replica of one partition, from which batches can be copied. It is only read.

use std::cell::OnceCell;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use super::cleaned_alike::are_cleaned_alike;
use super::doubts::Doubts;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::epochs::ascending_runs;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::{EpochEntry, epoch_at, parse_epochs, start_epochs_at};
use crate::format::codec::PayloadError;
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::{LeaderEpoch, Offset, OffsetRange, Position};
use crate::plan::action::{Reason, content_of};
use crate::plan::suspects::Suspect;
use crate::scan::directory::LogDirScan;
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::summary::EpochRun;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::content::Content;
use crate::sys::path::Shown;

pub struct SourceReplica<'a> {
    /// For a node of the same plan, it shows that node as the plan has left it so far.
    pub store: &'a Store,
    pub partition_dir: PartitionDir,
    pub log_dir: Arc<LogDirScan>,
    /// From here on its batches are of a history that loses, so they extend no other log.
    pub winning_below: Offset,
    /// It is an export of only some batches, which can look like a complete compacted log.
    pub is_partial: bool,
    /// What other replicas show it to have lost before its end, whether or not its own files do.
    pub gaps: OffsetSet,
    pub suspects: Vec<&'a Suspect>,
    /// Empty unless the file is as a broker writes it, or the plan will rebuild it.
    pub epochs: Vec<EpochEntry>,
    has_epoch_file: bool,
    read_facts: Box<dyn Fn() -> PartitionFacts + 'a>,
    facts: OnceCell<PartitionFacts>,
    is_doubtful: OnceCell<bool>,
    is_cleaned_alike: OnceCell<bool>,
}

/// The gaps in the offsets that a run may contain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gaps {
    None,
    Salvaged,
    Compacted,
}

/// Intact batches in a row, in one source replica.
pub struct Run {
    pub first: Header,
    pub last: Header,
    /// The batches next to it in the source replica, if they are intact.
    pub before: Option<Header>,
    pub after: Option<Header>,
    /// Each leader epoch in it, with the last offsets of that epoch's first and last batch.
    pub epochs: Vec<(EpochEntry, [Offset; 2])>,
    pub shows_compaction: bool,
    pub parts: Vec<SegmentPart>,
}

/// What a run has in one segment of its source replica.
pub struct SegmentPart {
    pub base_offset: Offset,
    pub position: Position,
    pub offsets: OffsetRange,
    pub bytes: Content,
}

impl<'a> SourceReplica<'a> {
    /// `read_facts` reads the complete log, so it is called only where that is needed.
    pub fn new(
        store: &'a Store,
        partition_dir: PartitionDir,
        log_dir: Arc<LogDirScan>,
        read_facts: impl Fn() -> PartitionFacts + 'a,
    ) -> Self {
        let file = parse_epochs(&store.read(&partition_dir.path.join(names::EPOCHS)).unwrap_or_default());
        let epochs = if file.rejection.is_none() && file.oddity.is_none() { file.entries } else { Vec::new() };
        let (read_facts, facts, is_doubtful) = (Box::new(read_facts), OnceCell::new(), OnceCell::new());
        Self {
            store,
            partition_dir,
            log_dir,
            winning_below: Offset::MAX,
            is_partial: false,
            gaps: OffsetSet::default(),
            suspects: Vec::new(),
            has_epoch_file: !epochs.is_empty(),
            epochs,
            read_facts,
            facts,
            is_doubtful,
            is_cleaned_alike: OnceCell::new(),
        }
    }

    /// A replica in the plan.
    pub fn of(store: &'a Store, facts: &'a PartitionFacts) -> Self {
        Self::new(store, facts.scan.partition_dir.clone(), facts.log_dir.clone(), || facts.clone())
    }

    /// For a replica in the plan whose epoch file is lost, or lacks its latest epochs. That file is rebuilt only after
    /// the logs are repaired.
    pub fn take_epochs_from_batches(&mut self, facts: &PartitionFacts) {
        let latest = self.epochs.last().map(|entry| entry.epoch);
        self.has_epoch_file &= facts.epoch_disagreement.is_none_or(|it| Some(it.in_batch) <= latest);
        let Some(start) = facts.log_start.offset.filter(|_| !self.has_epoch_file && !facts.may_be_tiered()) else {
            return;
        };
        let entry = |run: &EpochRun| EpochEntry { epoch: run.epoch, start_offset: run.first_offset };
        self.epochs = ascending_runs(&facts.scan).iter().map(entry).collect();
        if self.epochs.first().is_some_and(|oldest| oldest.start_offset < start) {
            start_epochs_at(&mut self.epochs, start);
        }
    }

    pub fn path(&self) -> &Path {
        &self.partition_dir.path
    }

    pub fn facts(&self) -> &PartitionFacts {
        self.facts.get_or_init(&self.read_facts)
    }

    /// Whether its own files suggest that some of its valid batches are another log's.
    pub fn is_doubtful(&self) -> bool {
        let has_any = |it: Doubts| {
            [it.ambiguous_offset, it.foreign_batches, it.undecided, it.contradicted] != [None, None, None, None]
        };
        *self.is_doubtful.get_or_init(|| {
            !self.is_partial
                && (self.facts().epoch_disagreement.is_some()
                    || !self.suspects.is_empty()
                    || Doubts::find(self.store, self.facts(), true).map_or(true, has_any))
        })
    }

    /// `facts` are those of the replica whose source it is.
    pub fn is_cleaned_like(&self, store: &Store, facts: &PartitionFacts) -> bool {
        *self.is_cleaned_alike.get_or_init(|| are_cleaned_alike([(store, facts), (self.store, self.facts())]))
    }

    pub fn ensure_not_suspect(&self, offsets: &OffsetRange) -> Result<(), Reason> {
        let suspect = self.suspects.iter().find(|it| it.offsets.start < offsets.end && offsets.start < it.offsets.end);
        suspect.map_or(Ok(()), |suspect| Err(suspect.reason.clone()))
    }

    /// Whether its epoch file shows that it has deleted nothing from `offset` on.
    pub fn has_epochs_from(&self, offset: Offset) -> bool {
        self.has_epoch_file && self.epochs.first().is_some_and(|oldest| oldest.start_offset <= offset)
    }

    /// Whether its checkpoint or its epoch file starts after `offset`.
    pub fn may_have_deleted(&self, offset: Offset) -> bool {
        self.log_start_offset().max(self.epochs.first().map(|entry| entry.start_offset)) > Some(offset)
    }

    pub fn log_start_offset(&self) -> Option<Offset> {
        self.log_dir.loaded(CheckpointKind::LogStart, &self.partition_dir.name)
    }

    /// Where a log whose first segment is `first` starts, if this replica's two files agree. Retention deletes segments on
    /// each replica at its own time, so a later first segment tells nothing.
    pub fn confirmed_log_start(&self, first: Offset) -> Option<Offset> {
        let checkpoint = self.log_dir.checkpoint(CheckpointKind::LogStart).get();
        checkpoint
            .filter(|file| file.rejection.is_none() && !file.is_blank && !self.is_partial && self.has_epoch_file)?;
        let (its_first, in_epochs) =
            (self.partition_dir.segments.first()?.base_offset, self.epochs.first()?.start_offset);
        match self.log_start_offset().filter(|entry| *entry > its_first) {
            Some(entry) => (entry == in_epochs).then_some(entry.max(first)),
            None => (in_epochs <= its_first && its_first <= first).then_some(first),
        }
    }

    pub fn cleaner_offset(&self) -> Option<Offset> {
        self.log_dir.stored(CheckpointKind::Cleaner, &self.partition_dir.name)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        epoch_at(&self.epochs, offset)
    }

    /// A sentence about this replica.
    pub fn refusal(&self, predicate: &str) -> Reason {
        format!("{} {predicate}.", self.path().shown())
    }

    /// Its first run of batches that have any of `offsets`. With `parses_records`, a batch whose records do not parse
    /// counts as damaged.
    pub fn run(&self, offsets: &OffsetRange, gaps: Gaps, parses_records: bool) -> Result<Option<Run>, Reason> {
        let (directory, mut before, mut run) = (&self.partition_dir, None, None::<Run>);
        // Each segment's number, and the positions and offsets of the run in it.
        let mut places: Vec<(usize, std::ops::Range<Position>, OffsetRange)> = Vec::new();
        let (mut number, mut current) = (0, None);
        let walked = Log::open(self.store, directory).walk(offsets.start - 1, |path, walker, item| {
            let batch = match item {
                Item::Batch(batch) if batch.header.last_offset < offsets.start => {
                    before = Some(batch.header);
                    return ControlFlow::Continue(());
                }
                Item::Batch(batch) => batch,
                Item::Damage(_) if run.is_some() => return ControlFlow::Break(()),
                Item::Damage(_) => return ControlFlow::Continue(()),
            };
            let header = batch.header;
            if header.base_offset >= offsets.end {
                run.iter_mut().for_each(|run| run.after = Some(header));
                return ControlFlow::Break(());
            }
            let is_usable = batch.stored.is_none()
                && (gaps == Gaps::Salvaged || !header.ends_salvaged_gap())
                && !(parses_records
                    && matches!(walker.verify_records(batch.position, &header), Err(PayloadError::Malformed(_))));
            let follows = |run: &Run| {
                run.last.next_offset() == header.base_offset || gaps == Gaps::Compacted || header.ends_salvaged_gap()
            };
            match &mut run {
                Some(run) if is_usable && follows(run) => run.push(header),
                Some(_) => return ControlFlow::Break(()),
                None if is_usable => run = Some(Run::new(before, header)),
                None => {
                    before = Some(header);
                    return ControlFlow::Continue(());
                }
            }
            if current.as_deref() != Some(path.as_os_str()) {
                let is_it = |files| directory.path_of(files, Part::Log) == path;
                number += directory.segments[number..].iter().position(is_it).unwrap_or_default();
                current = Some(path.as_os_str().to_owned());
                places.push((number, batch.position..batch.end(), header.offsets()));
            } else if let Some((_, positions, offsets)) = places.last_mut() {
                (positions.end, offsets.end) = (batch.end(), header.next_offset());
            }
            ControlFlow::Continue(())
        });
        walked.map_err(|error| format!("{error}."))?;
        let Some(mut run) = run else { return Ok(None) };
        for (number, positions, offsets) in places {
            let files = &directory.segments[number];
            let (base_offset, position) = (files.base_offset, positions.start);
            let bytes = content_of(self.store, &directory.path_of(files, Part::Log))?.within(positions).collect();
            run.parts.push(SegmentPart { base_offset, position, offsets, bytes });
        }
        Ok(Some(run))
    }
}

impl Run {
    pub fn offsets(&self) -> OffsetRange {
        self.first.base_offset..self.last.next_offset()
    }

    pub fn size_bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes.size_bytes()).sum()
    }

    fn new(before: Option<Header>, first: Header) -> Self {
        let (epochs, parts) = (Vec::new(), Vec::new());
        let mut run = Self { first, last: first, before, after: None, epochs, shows_compaction: false, parts };
        run.push(first);
        run
    }

    fn push(&mut self, header: Header) {
        self.last = header;
        self.shows_compaction |= header.shows_compaction();
        match self.epochs.last_mut() {
            Some((entry, [_, last])) if entry.epoch == header.leader_epoch => *last = header.last_offset,
            _ if header.leader_epoch.is_set() => {
                let entry = EpochEntry { epoch: header.leader_epoch, start_offset: header.base_offset };
                self.epochs.push((entry, [header.last_offset; 2]));
            }
            _ => {}
        }
    }
}
