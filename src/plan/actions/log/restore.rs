//! Puts batches from other replicas into a log: in the place of its losses, before its first segment, and after its end.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use super::proof::{Hole, Runs};
use super::source_replica::Gaps;
use super::sources::Sources;
use crate::facts::loss::{Loss, LossCause};
use crate::facts::partition::PartitionFacts;
use crate::format::checkpoint::{EpochEntry, encode_epochs, epoch_at};
use crate::format::names::{self, Part};
use crate::format::{Offset, OffsetRange, Position};
use crate::plan::action::{Action, Reason, Step};
use crate::plan::actions::segment_files::{create_segment, splice_log};
use crate::scan::damage::Cause;
use crate::scan::log::Log;
use crate::scan::segment::{SEGMENT_LIMIT_BYTES, fits_in_segment};
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::content::Content;
use crate::sys::path::Shown;
use crate::words;

/// A misdirected write can leave batches of another log among the damage. So many losses are tried as one.
const MOST_JOINED: usize = 6;

pub struct Restore<'a> {
    pub store: &'a Store,
    pub facts: &'a PartitionFacts,
    pub sources: &'a Sources<'a>,
}

/// How far to go for a loss that no run of batches is proven to fill.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Usual,
    /// In a compacted log, also compare the entire logs, to prove that batches are the lost ones.
    CompareLogs,
    /// Also fill a part of a loss. Salvage then deals with the rest.
    InPart,
}

/// Runs, and the bytes that they replace.
pub struct Insertion<'a> {
    /// `None` before the first segment.
    pub place: Option<(usize, Range<Position>)>,
    pub runs: Runs<'a>,
}

impl<'a> Restore<'a> {
    /// Fills each loss that can be filled. It fails only if none can.
    pub fn losses(&self, effort: Effort) -> Result<Action, Reason> {
        let (mut rest, mut insertions, mut refusal) = (&self.facts.losses.inside[..], Vec::new(), None);
        while let [loss, ..] = rest {
            let filled = self.fill(loss, effort).map(|runs| (1, loss.range.start, runs));
            let count = match filled.or_else(|reason| self.fill_joined(rest).ok_or(reason)) {
                Ok((count, position, runs)) => {
                    let place = Some((loss.segment, position..rest[count - 1].range.end));
                    insertions.push(Insertion { place, runs });
                    count
                }
                Err(reason) => {
                    refusal.get_or_insert(reason);
                    1
                }
            };
            rest = &rest[count..];
        }
        match refusal.filter(|_| insertions.is_empty()) {
            Some(reason) => Err(reason),
            None => self.insert(insertions),
        }
    }

    pub fn head(&self, offsets: OffsetRange) -> Result<Action, Reason> {
        let found = Hole::new(self.store, self.facts, offsets)?.find(self.sources, false);
        found.shortfall.map_or(Ok(()), Err)?;
        self.insert(vec![Insertion { place: None, runs: found.runs }])
    }

    /// Appends all that follows the log end, up to `end`. With `is_committed`, a later leader epoch in which this
    /// replica has no batch does not stand in the way.
    pub fn tail(&self, end: Offset, gaps: Gaps, is_committed: bool) -> Result<Action, Reason> {
        let (scan, unread) = (&self.facts.scan, || "It has no segment to append to.".to_owned());
        let (last, start) = scan.segments.last().zip(scan.end_offset()).ok_or_else(unread)?;
        let mut hole = Hole::new(self.store, self.facts, start..end)?;
        hole.gaps = gaps;
        if is_committed {
            hole.epochs = &hole.epochs[..hole.epochs.partition_point(|entry| entry.start_offset < start)];
        }
        let found = hole.find(self.sources, false);
        if found.runs.is_empty() {
            return Err(found.shortfall.unwrap_or_default());
        }
        let position = last.final_damage().map_or(last.size_bytes, |damage| damage.range.start);
        self.insert(vec![Insertion {
            place: Some((scan.segments.len() - 1, position..last.size_bytes)),
            runs: found.runs,
        }])
    }

    /// Puts the lost batches in the place of the empty batches and the markers that an earlier salvage wrote.
    pub fn salvaged_gaps(&self) -> Result<Action, Reason> {
        let mut insertions = Vec::new();
        for number in (0..self.facts.scan.segments.len()).filter(|_| !self.facts.may_be_compacted) {
            for (range, offsets) in self.written_by_salvage(number)? {
                let found = Hole::new(self.store, self.facts, offsets)?.find(self.sources, false);
                let insertion = Insertion { place: Some((number, range)), runs: found.runs };
                insertions.extend(found.shortfall.is_none().then_some(insertion));
            }
        }
        self.insert(insertions)
    }

    fn fill(&self, loss: &Loss, effort: Effort) -> Result<Runs<'a>, Reason> {
        if loss.offsets.is_empty() {
            return self.fill_unknown_end(loss);
        }
        let hole = Hole::new(self.store, self.facts, loss.offsets.clone())?;
        let found = hole.find(self.sources, effort == Effort::InPart);
        let Some(shortfall) = found.shortfall else { return Ok(found.runs) };
        let identical =
            self.facts.may_be_compacted.then(|| hole.find_identical(self.sources, loss, effort >= Effort::CompareLogs));
        let in_part = Some(found.runs).filter(|runs| effort == Effort::InPart && !runs.is_empty());
        identical.flatten().or(in_part).ok_or(shortfall)
    }

    /// Nothing tells how many offsets the damaged end of a log had. Batches that take as many bytes cover them all.
    fn fill_unknown_end(&self, loss: &Loss) -> Result<Runs<'a>, Reason> {
        let segment = &self.facts.scan.segments[loss.segment];
        if segment.files.next_base_offset.is_some() || loss.range.end < segment.size_bytes {
            return Err(
                "The damage contains batches that no offset accounts for, so a replica cannot replace them.".to_owned()
            );
        }
        let found = Hole::new(self.store, self.facts, loss.offsets.start..Offset::MAX)?.find(self.sources, false);
        let size_bytes: u64 = found.runs.iter().map(|(_, run)| run.size_bytes()).sum();
        let is_padding = segment.final_damage().is_some_and(|it| it.cause == Cause::Zeros && it.range == loss.range);
        match size_bytes >= loss.range.end - loss.range.start || (is_padding && size_bytes > 0) {
            true => Ok(found.runs),
            false => Err(found.shortfall.unwrap_or_default()),
        }
    }

    /// The first few of `losses` as one, or failing that with the batches before them in their segment. Gives their
    /// number, and the position from which the runs replace them.
    fn fill_joined(&self, losses: &[Loss]) -> Option<(usize, Position, Runs<'a>)> {
        let first = losses.first().filter(|first| first.cause == LossCause::Damaged)?;
        let is_first_in_segment = self.facts.losses.in_segment(first.segment)[0].range == first.range;
        let of_segment = (0, self.facts.scan.segments[first.segment].files.base_offset);
        let starts =
            [(first.range.start, first.offsets.start)].into_iter().chain(is_first_in_segment.then_some(of_segment));
        let in_segment = losses.iter().take(MOST_JOINED).take_while(|loss| loss.segment == first.segment).enumerate();
        starts.flat_map(|start| in_segment.clone().map(move |last| (start, last))).find_map(
            |((position, start), (rank, last))| {
                let offsets = Some(start..last.offsets.end).filter(|offsets| !offsets.is_empty())?;
                let runs = Hole::new(self.store, self.facts, offsets).ok()?.find_between_same_batches(self.sources)?;
                Some((rank + 1, position, runs))
            },
        )
    }

    /// The bytes and the offsets of each row of empty batches and markers in a segment that has a salvaged gap.
    fn written_by_salvage(&self, number: usize) -> Result<Vec<(Range<Position>, OffsetRange)>, Reason> {
        let (segment, mut rows) = (&self.facts.scan.segments[number], Vec::new());
        if segment.summary.salvaged.is_empty() {
            return Ok(rows);
        }
        let (own_path, base_offset) = (self.facts.path_of(segment, Part::Log), segment.files.base_offset);
        let (mut start, mut is_open) = ((0, base_offset), false);
        let walked = Log::open(self.store, &self.facts.scan.partition_dir).walk(base_offset, |path, _, item| {
            let (Item::Batch(batch), true) = (item, path == own_path) else { return ControlFlow::Break(()) };
            let end = (batch.end(), batch.header.next_offset());
            if batch.header.ends_salvaged_gap() || (is_open && batch.header.is_control()) {
                rows.pop_if(|_| is_open);
                rows.push((start.0..end.0, start.1..end.1));
                is_open = true;
            } else if !batch.header.is_control() {
                (start, is_open) = (end, false);
            }
            ControlFlow::Continue(())
        });
        walked.map(|()| rows).map_err(|error| format!("{error}."))
    }

    pub fn insert(&self, insertions: Vec<Insertion>) -> Result<Action, Reason> {
        let (facts, mut action) = (self.facts, Action::default());
        let mut splices: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        let mut epochs = facts.scan.epoch_entries().to_vec();
        for insertion in &insertions {
            let segment = insertion.place.as_ref().map(|(number, _)| &facts.scan.segments[*number]);
            let path = segment.map_or(facts.path().to_owned(), |segment| facts.path_of(segment, Part::Log));
            for (source, run) in &insertion.runs {
                let description = format!("Restore {} from {}.", words::offsets(&run.offsets()), source.path().shown());
                action.say(Step::safe(&path, description).restoring());
                run.epochs.iter().for_each(|(entry, _)| add_epoch(&mut epochs, *entry, facts.scan.end_offset()));
            }
            let (own, new_segments) = self.lay_out(insertion);
            insertion
                .place
                .iter()
                .for_each(|(number, range)| splices.entry(*number).or_default().push((range.clone(), own.clone())));
            new_segments.into_iter().for_each(|(base, log)| create_segment(&mut action, self.store, facts, base, log));
        }
        for (number, mut own) in splices {
            own.retain(|(range, new)| !range.is_empty() || new.size_bytes() > 0);
            if !own.is_empty() {
                splice_log(&mut action, self.store, facts, &facts.scan.segments[number], own)?;
            }
        }
        // A file that is empty or lost is rebuilt later, from all the batches.
        if epochs != facts.scan.epoch_entries() && !facts.scan.epoch_entries().is_empty() {
            action.write(facts.path().join(names::EPOCHS), encode_epochs(&epochs));
        }
        Ok(action)
    }

    /// What goes into the segment itself, and the new segments after it. They start where the source's segments do.
    fn lay_out(&self, insertion: &Insertion) -> (Content, Vec<(Offset, Content)>) {
        let (mut own, mut new_segments) = (Content::default(), Vec::<(Offset, Content)>::new());
        let place = insertion.place.as_ref().map(|(number, range)| (&self.facts.scan.segments[*number], range));
        let size_bytes: u64 = insertion.runs.iter().map(|(_, run)| run.size_bytes()).sum();
        let may_roll = place
            .is_none_or(|(segment, range)| range.end == segment.size_bytes && size_bytes != range.end - range.start);
        for part in insertion.runs.iter().flat_map(|(_, run)| &run.parts) {
            let active = new_segments.last().map(|(base_offset, log)| (*base_offset, log.size_bytes()));
            let active =
                active.or(place.map(|(segment, range)| (segment.files.base_offset, range.start + own.size_bytes())));
            let fits = active.is_some_and(|(base_offset, size_bytes)| {
                size_bytes == 0
                    || (part.position > 0
                        && size_bytes + part.bytes.size_bytes() <= SEGMENT_LIMIT_BYTES
                        && fits_in_segment(part.offsets.end - 1, base_offset))
            });
            // A segment that starts with a salvaged gap is named for that gap, in the source too.
            let base_offset = if part.position == 0 { part.base_offset } else { part.offsets.start };
            if may_roll && !fits && active.is_none_or(|(active, _)| active < base_offset) {
                new_segments.push((base_offset, Content::default()));
            }
            new_segments.last_mut().map_or(&mut own, |(_, log)| log).extend(part.bytes.pieces().cloned());
        }
        (own, new_segments)
    }
}

/// An entry beyond the log end gives way to the batches that are put there, as it does when a follower fetches.
fn add_epoch(entries: &mut Vec<EpochEntry>, new: EpochEntry, log_end: Option<Offset>) {
    if epoch_at(entries, new.start_offset).is_some_and(|listed| listed != new.epoch)
        || Some(new.start_offset) >= log_end
    {
        entries.retain(|entry| entry.epoch <= new.epoch || Some(entry.start_offset) < log_end);
    }
    if entries.last().is_some_and(|last| last.epoch < new.epoch) {
        entries.retain(|entry| entry.start_offset < new.start_offset);
        entries.push(new);
    }
}
