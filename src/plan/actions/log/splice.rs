//! Fills the losses of a compacted log from a replica that is not complete either, or was cleaned differently.
//!
//! The cleaner keeps each key's latest value, so the parts of two such logs have every key between them. What can go
//! wrong is that one part has a value, and a later part has dropped the tombstone or the abort marker that goes with it.

use std::ops::{ControlFlow, Range};

use super::copy::prove_same_epochs;
use super::proof::Hole;
use super::restore::{Insertion, Restore};
use super::source_replica::{Run, SourceReplica};
use crate::facts::cluster::summarizer;
use crate::facts::partition::PartitionFacts;
use crate::format::names::CheckpointKind;
use crate::format::{Offset, OffsetRange, Position};
use crate::plan::action::{Action, Grade, Reason, Step};
use crate::plan::actions::context::{Context, Means};
use crate::scan::log::Log;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::words;

/// Offsets that the log lacks before its end.
struct Lost {
    offsets: OffsetRange,
    /// The segment's number, and the bytes that stand for them. `None` before the first segment.
    place: Option<(usize, Range<Position>)>,
}

struct Filling<'a> {
    source: &'a SourceReplica<'a>,
    run: Run,
    is_proven: bool,
}

/// `None` if no source has all of any loss. A splice that is not proven right waits for `Means::Any`, and is lossy.
pub fn splice(context: &Context, restore: &Restore) -> Option<Result<Action, Reason>> {
    let Restore { store, facts, sources } = *restore;
    if !facts.may_be_compacted || SourceReplica::of(store, facts).is_doubtful() {
        return None;
    }
    let usable = |it: &&SourceReplica| {
        let end = || it.facts().scan.end_offset().unwrap_or_default().min(it.winning_below);
        !it.is_partial && !it.is_doubtful() && prove_same_epochs(facts, it, end()).is_ok()
    };
    let usable: Vec<_> = sources.replicas.iter().filter(usable).collect();
    let fill = |lost: Lost| {
        let hole = Hole::new(store, facts, lost.offsets.clone()).ok()?;
        let fillings = usable.iter().filter_map(|source| Filling::find(store, facts, source, &lost, &hole));
        Some((fillings.min_by_key(|filling| !filling.is_proven)?, lost))
    };
    let (proven, unproven): (Vec<_>, Vec<_>) =
        losses(context, facts).into_iter().filter_map(fill).partition(|(filling, _)| filling.is_proven);
    let is_lossy = proven.is_empty();
    let chosen = Some(if is_lossy { unproven } else { proven }).filter(|chosen| !chosen.is_empty())?;
    if is_lossy && context.means < Means::Any {
        return None;
    }
    let mut action = Action::default();
    if is_lossy {
        let description = format!(
            "Take {} from a replica whose log was cleaned differently. Keys that a tombstone had deleted may return.",
            words::some_of(chosen.iter().map(|(_, lost)| words::offsets(&lost.offsets)))
        );
        action.say(Step::new(Grade::Lossy, facts.path(), description));
    }
    // Below its offset, the cleaner would drop a tombstone and keep the older value that has come in.
    if chosen.iter().any(|(filling, _)| !filling.source.is_cleaned_like(store, facts)) {
        action.set_entry(facts.checkpoint_path(CheckpointKind::Cleaner), &facts.name().partition, None);
    }
    let insertion =
        |(Filling { source, run, .. }, lost): (_, Lost)| Insertion { place: lost.place, runs: vec![(source, run)] };
    Some(restore.insert(chosen.into_iter().map(insertion).collect()).and_then(|inserted| {
        action.absorb(inserted);
        context.consent.permit(action)
    }))
}

/// In log order: those that its own files show, or else those that only the other replicas do.
fn losses(context: &Context, facts: &PartitionFacts) -> Vec<Lost> {
    let head = facts.losses.head.iter().map(|offsets| Lost { offsets: offsets.clone(), place: None });
    let inside = facts.losses.inside.iter().filter(|loss| !loss.offsets.is_empty());
    let inside =
        inside.map(|loss| Lost { offsets: loss.offsets.clone(), place: Some((loss.segment, loss.range.clone())) });
    let mut losses: Vec<_> = head.chain(inside).collect();
    let Some(peers) = context.peers(facts).filter(|_| losses.is_empty()) else { return losses };
    let before_first = peers.own.lacks.within(Offset::ZERO..facts.scan.first_offset().unwrap_or_default());
    losses.extend(
        before_first
            .span()
            .zip(facts.scan.first_offset())
            .map(|(span, first)| Lost { offsets: span.start..first, place: None }),
    );
    for (number, segment) in facts.scan.segments.iter().enumerate() {
        let base_offset = segment.files.base_offset;
        let front = base_offset..segment.summary.first.map_or(base_offset, |first| first.base_offset);
        let back = segment.end_offset()..segment.files.next_base_offset.unwrap_or_default();
        for (offsets, position) in [(front, 0), (back, segment.size_bytes)] {
            if !offsets.is_empty() && peers.own.lost_segments.overlaps(&offsets) {
                losses.push(Lost { offsets, place: Some((number, position..position)) });
            }
        }
    }
    losses
}

impl<'a> Filling<'a> {
    fn find(
        store: &Store,
        facts: &PartitionFacts,
        source: &'a SourceReplica<'a>,
        lost: &Lost,
        hole: &Hole,
    ) -> Option<Self> {
        let (offsets, theirs) = (&lost.offsets, source.facts());
        let intact =
            summarizer::of_facts(theirs).intact().without(&source.gaps).within(Offset::ZERO..source.winning_below);
        intact.iter().find(|it| it.start <= offsets.start && offsets.end <= it.end)?;
        let mut run = hole.cleaned_run(source).filter(|run| run.after.is_some() || run.offsets().end == offsets.end)?;
        // The cleaners may have joined different segments.
        run.parts.iter_mut().for_each(|part| part.base_offset = part.base_offset.max(offsets.start));
        if let (None, Some(first)) = (&lost.place, run.parts.first_mut()) {
            (first.position, first.base_offset) = (0, offsets.start);
        }

        let (has_same_before, has_same_after) = hole.compare_neighbours(&run)?;
        let damaged = lost.place.as_ref().filter(|(_, range)| !range.is_empty());
        // The batches next to damage may be another partition's.
        let is_enclosed = damaged.is_none_or(|(number, range)| {
            (range.start == 0 || has_same_before)
                && (range.end == facts.scan.segments[*number].size_bytes || has_same_after)
        });
        // One that was cleaned no further has no fewer bytes, unless it has lost some too.
        let is_long_enough = source.cleaner_offset() > facts.entry(CheckpointKind::Cleaner)
            || damaged.is_none_or(|(_, range)| run.size_bytes() >= range.end - range.start);
        let has_every_tombstone = || {
            (lost.place.is_none() || has_tombstones_from(source.store, theirs, offsets.start))
                && has_tombstones_from(store, facts, offsets.end)
        };
        let is_proven =
            is_enclosed && is_long_enough && (source.is_cleaned_like(store, facts) || has_every_tombstone());
        Some(Self { source, run, is_proven })
    }
}

/// Whether no tombstone or marker from `offset` on can have expired. They expire in the order of their offsets.
fn has_tombstones_from(store: &Store, facts: &PartitionFacts, offset: Offset) -> bool {
    if facts.entry(CheckpointKind::Cleaner).max(Some(summarizer::of_facts(facts).cleaned_below)) <= Some(offset) {
        return true;
    }
    let mut has_earlier_one = false;
    let walked = Log::open(store, &facts.scan.partition_dir).walk(Offset::ZERO, |_, walker, item| {
        let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
        // The cleaner sets a batch's delete horizon when it first keeps a tombstone in it.
        if batch.header.base_offset < offset && batch.header.delete_horizon().is_some() && !batch.header.is_control() {
            let _ = walker.records(&batch, |record| has_earlier_one |= record.key.is_some() && record.value.is_none());
        }
        if has_earlier_one || batch.header.base_offset >= offset {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    walked.is_ok() && has_earlier_one
}
