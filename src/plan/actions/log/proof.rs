//! Finds the batches of a range of offsets among the source replicas, and proves that they are of this log's history.
//!
//! One leader writes all the batches of a leader epoch. So two logs with the same batch at one offset have the same
//! batches before it, and so have two logs with the same epoch there.

use std::ops::ControlFlow;

use super::source_replica::{Gaps, Run, SourceReplica};
use super::sources::Sources;
use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::EpochEntry;
use crate::format::names::CheckpointKind;
use crate::format::{Offset, OffsetRange};
use crate::plan::action::Reason;
use crate::scan::log::Log;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::words;

/// Offsets that a log lacks, and what it knows about them.
pub struct Hole<'a> {
    store: &'a Store,
    facts: &'a PartitionFacts,
    /// At the log end they may reach to `Offset::MAX`.
    offsets: OffsetRange,
    /// The log's batches that adjoin them.
    before: Option<Header>,
    after: Option<Header>,
    /// The entries of its epoch file that the batches must agree with.
    pub epochs: &'a [EpochEntry],
    pub gaps: Gaps,
}

/// Runs in the order of their offsets, each with its source.
pub type Runs<'a> = Vec<(&'a SourceReplica<'a>, Run)>;

/// What the source replicas have of a hole.
pub struct Found<'a> {
    pub runs: Runs<'a>,
    /// Why they do not fill it.
    pub shortfall: Option<Reason>,
}

impl<'a> Hole<'a> {
    pub fn new(store: &'a Store, facts: &'a PartitionFacts, offsets: OffsetRange) -> Result<Self, Reason> {
        let (mut before, mut after) = (None, None);
        let walked = Log::open(store, &facts.scan.partition_dir).walk(offsets.start - 1, |_, _, item| {
            let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
            if batch.header.next_offset() == offsets.start {
                before = Some(batch.header);
            } else if batch.header.base_offset >= offsets.end {
                after = Some(batch.header).filter(|after| after.base_offset == offsets.end);
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        walked.map_err(|error| format!("{error}."))?;
        // A file that contradicts the log's own batches proves nothing about the lost ones.
        let epochs = if facts.epoch_disagreement.is_some() { &[] } else { facts.scan.epoch_entries() };
        Ok(Self { store, facts, offsets, before, after, epochs, gaps: Gaps::None })
    }

    /// Takes each run from the first source that has it. With `may_skip`, it goes on after offsets that none has.
    pub fn find<'s>(&self, sources: &'s Sources<'s>, may_skip: bool) -> Found<'s> {
        let mut found = Found { runs: Vec::new(), shortfall: None };
        loop {
            let previous = found.runs.last().map(|(_, run)| run.last).or(self.before);
            let from = previous.map_or(self.offsets.start, |batch| batch.next_offset());
            if from >= self.offsets.end {
                return found;
            }
            let (next, refusals) = self.next_run(sources, from, previous);
            let continues = next.as_ref().is_some_and(|(_, run)| self.starts_at(run, from));
            if !continues {
                found.shortfall.get_or_insert_with(|| sources.explain(refusals));
            }
            match next.filter(|_| continues || may_skip) {
                Some(next) => found.runs.push(next),
                None => return found,
            }
        }
    }

    /// One run that has this log's batches on both sides. Whatever this log has between them is then not its own.
    pub fn find_between_same_batches<'s>(&self, sources: &'s Sources<'s>) -> Option<Runs<'s>> {
        let is_first = self.facts.scan.first_offset() == Some(self.offsets.start);
        sources.replicas.iter().find_map(|source| {
            let run = source.run(&self.offsets, Gaps::None, true).ok()??;
            let is_enclosed = (is_first || (self.before.is_some() && run.before == self.before))
                && self.after.is_some()
                && run.after == self.after;
            (is_enclosed && run.offsets() == self.offsets && self.is_uncleaned(source, &run))
                .then(|| vec![(source, run)])
        })
    }

    /// In a compacted log, batches that are proven to be the lost ones: one batch with the CRC that its damaged header
    /// has. With `compares_logs`, also those that take as many bytes in a replica that was cleaned alike.
    pub fn find_identical<'s>(&self, sources: &'s Sources<'s>, loss: &Loss, compares_logs: bool) -> Option<Runs<'s>> {
        sources.replicas.iter().find_map(|source| {
            let run = self.cleaned_run(source)?;
            let fits = run.size_bytes() == loss.range.end - loss.range.start;
            let has_same_crc = run.first == run.last && loss.sole_batch().is_some_and(|lost| lost.crc == run.first.crc);
            let is_identical =
                fits && (has_same_crc || (compares_logs && source.is_cleaned_like(self.store, self.facts)));
            is_identical.then(|| vec![(source, run)])
        })
    }

    /// What a compacted source has of these offsets, if it lies within them and agrees with the epoch file.
    pub fn cleaned_run(&self, source: &SourceReplica) -> Option<Run> {
        let run = source.run(&self.offsets, Gaps::Compacted, true).ok()??;
        source.ensure_not_suspect(&run.offsets()).ok()?;
        let is_within = self.offsets.start <= run.first.base_offset && run.last.last_offset < self.offsets.end;
        self.compare_epochs(&run).filter(|_| is_within).map(|_| run)
    }

    /// Whether the source has the batch before the hole and the one after it, in whatever form its cleaner has left
    /// them. `None` if it has another batch in the place of either.
    pub fn compare_neighbours(&self, run: &Run) -> Option<(bool, bool)> {
        let compare = |ours: Option<Header>, theirs: Option<Header>| {
            let overlap = |(a, b): &(Header, Header)| a.base_offset <= b.last_offset && b.base_offset <= a.last_offset;
            let Some((ours, theirs)) = ours.zip(theirs).filter(overlap) else { return Some(false) };
            let identity = |batch: Header| (batch.offsets(), batch.leader_epoch, batch.producer_id);
            (identity(ours) == identity(theirs)).then_some(true)
        };
        compare(self.before, run.before).zip(compare(self.after, run.after))
    }

    /// The proven run that starts soonest. Of those that start at `from`, one that follows the same batch is preferred.
    fn next_run<'s>(
        &self,
        sources: &'s Sources<'s>,
        from: Offset,
        previous: Option<Header>,
    ) -> (Option<(&'s SourceReplica<'s>, Run)>, Vec<Reason>) {
        let (mut candidates, mut refusals) = (Vec::new(), Vec::new());
        for source in &sources.replicas {
            let is_open = self.offsets.end == Offset::MAX;
            let offsets = from..if is_open { source.winning_below } else { self.offsets.end };
            let lacks = || self.refusal(source, "does not have all of");
            // A hole may be a batch whose records do not parse, in the source too.
            let run = source.run(&offsets, self.gaps, !is_open).and_then(|run| run.ok_or_else(lacks));
            match run.and_then(|run| self.prove(source, &run, from, previous).map(|()| run)) {
                Ok(run) if self.starts_at(&run, from) && run.before == previous => {
                    return (Some((source, run)), refusals);
                }
                Ok(run) => {
                    refusals.push(lacks());
                    candidates.push((source, run));
                }
                Err(reason) => refusals.push(reason),
            }
        }
        (candidates.into_iter().min_by_key(|(_, run)| run.first.base_offset), refusals)
    }

    fn starts_at(&self, run: &Run, from: Offset) -> bool {
        run.first.base_offset <= from
            || (run.first.ends_salvaged_gap() && run.before.map(|it| it.next_offset()) == Some(from))
    }

    fn prove(&self, source: &SourceReplica, run: &Run, from: Offset, previous: Option<Header>) -> Result<(), Reason> {
        let diverged = || Err(self.refusal(source, "has diverged from this replica around"));
        source.ensure_not_suspect(&run.offsets())?;
        // The log start offset may lie inside a batch.
        let is_head = from == self.offsets.start && Some(from) < self.facts.scan.first_offset();
        if (run.first.base_offset < from && !is_head) || run.last.last_offset >= self.offsets.end {
            return diverged();
        }
        let previous = previous.filter(|_| self.starts_at(run, from));
        let their_previous = run.before.filter(|before| previous.is_some() && before.next_offset() == from);
        let follows = match (previous, their_previous) {
            (Some(ours), Some(theirs)) => ours == theirs,
            (Some(ours), None) => {
                ours.leader_epoch <= run.first.leader_epoch
                    && source.epoch_at(ours.last_offset).is_none_or(|it| it == ours.leader_epoch || ours.is_legacy())
            }
            (None, _) => true,
        };
        let next = self.after.filter(|after| after.base_offset == run.last.next_offset());
        let their_next = run.after.filter(|after| next.is_some_and(|next| next.base_offset == after.base_offset));
        let precedes = their_next.is_none_or(|theirs| Some(theirs) == next)
            && self.after.is_none_or(|after| run.last.leader_epoch <= after.leader_epoch);
        // The same batch after it outweighs the epoch file, which may be damaged too.
        let by_epochs = if their_next.is_some() { Some(true) } else { self.compare_epochs(run) };
        let Some(is_confirmed) = by_epochs.filter(|_| follows && precedes) else { return diverged() };
        let has_same_leader = |batch: Option<Header>, theirs: Header| {
            batch.is_some_and(|batch| batch.leader_epoch.is_set() && batch.leader_epoch == theirs.leader_epoch)
        };
        let continues = their_previous.is_some()
            || has_same_leader(previous, run.first)
            || self.facts.scan.segments.iter().all(|segment| segment.summary.batches == 0);
        if !(is_confirmed || has_same_leader(self.after, run.last) || (continues && next.is_none())) {
            return Err(self.refusal(source, "cannot be shown to share this replica's history at"));
        }
        // Equal epochs do not tell a misdirected write of another partition's batches.
        if their_previous.is_none() && their_next.is_none() && source.is_doubtful() {
            return Err(self.refusal(source, "may have batches of another log at"));
        }
        if !self.is_uncleaned(source, run) {
            return Err(self.refusal(source, "may have been compacted differently at"));
        }
        Ok(())
    }

    /// `None` if the epoch file contradicts the run, and otherwise whether it confirms the run's last batch. The file
    /// may lack its latest epochs.
    fn compare_epochs(&self, run: &Run) -> Option<bool> {
        let mut is_confirmed = false;
        for (entry, offset) in run.epochs.iter().flat_map(|(entry, ends)| ends.map(|offset| (entry, offset))) {
            let rank = self.epochs.partition_point(|listed| listed.start_offset <= offset);
            let Some(listed) = self.epochs[..rank].last() else { continue };
            let is_later =
                rank == self.epochs.len() && listed.epoch < entry.epoch && listed.start_offset < entry.start_offset;
            is_confirmed = listed.epoch == entry.epoch;
            if !is_confirmed && !is_later {
                return None;
            }
        }
        Some(is_confirmed)
    }

    /// A replica whose cleaner has passed these offsets may have dropped a tombstone that their records need.
    fn is_uncleaned(&self, source: &SourceReplica, run: &Run) -> bool {
        let (facts, start) = (self.facts, run.first.base_offset);
        let mut later = facts.scan.segments.iter().filter(|segment| segment.end_offset() > start);
        !facts.may_be_compacted
            || (facts.entry(CheckpointKind::Cleaner).max(source.cleaner_offset()) <= Some(start)
                && !run.shows_compaction
                && !later.any(|segment| segment.summary.shows_compaction || !segment.summary.gaps.is_empty()))
    }

    fn refusal(&self, source: &SourceReplica, predicate: &str) -> Reason {
        let offsets = match self.offsets.end {
            Offset::MAX => format!("the offsets from {}", self.offsets.start),
            _ => words::offsets(&self.offsets),
        };
        source.refusal(&format!("{predicate} {offsets}"))
    }
}
