//! One partition as the gate sees it, before or after a plan.

use std::collections::HashMap;
use std::path::PathBuf;

use rangemap::RangeSet;

use crate::facts::partition::PartitionFacts;
use crate::finding::Effect;
use crate::forecast::load::Load;
use crate::format::{Offset, OffsetRange};
use crate::plan::action::Reason;
use crate::plan::assessment::Assessment;

pub type Offsets = RangeSet<Offset>;

/// Why a plan is refused.
#[derive(Clone, Debug)]
pub struct Violation {
    pub blame: Blame,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The actions on this partition directory or file, or else those on the files of its log directory.
    Owner(PathBuf),
    /// The actions that let the node of this number start, or one of its log directories come online.
    Unblocking(usize),
    /// The actions on clean shutdown files, which decide who can be elected.
    Eligibility,
}

/// The path to name with a harm, the harm, and the actions that cause it.
pub type Blamed = (PathBuf, Harm, Vec<Blame>);

/// What a plan would do wrong.
pub enum Harm {
    /// No flag allows it.
    Forbidden(String),
    /// `--allow-data-loss` allows it, and the plan then says so. The text follows "the next start would".
    AtNextStart(String),
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub facts: &'a PartitionFacts,
    pub load: &'a Load,
    /// The worst effect of a file in it.
    pub effect: Option<Effect>,
    /// The end of the `-future` log that takes its place.
    replaced_from: Option<Offset>,
}

impl<'a> View<'a> {
    pub fn all(node: &'a Assessment) -> impl Iterator<Item = Self> {
        let forecast = &node.forecast;
        let promotions = forecast.promotions.iter();
        let replaced: HashMap<_, _> =
            promotions.filter_map(|it| Some((it.current?, forecast.loads[it.future].log_end_offset))).collect();
        node.facts.partitions.iter().enumerate().map(move |(number, facts)| Self {
            facts,
            load: &forecast.loads[number],
            effect: forecast.partition_effects[number],
            replaced_from: replaced.get(&number).copied(),
        })
    }

    /// The offsets from each segment's first intact batch to its last, less what is lost between them.
    pub fn intact(&self) -> Offsets {
        let segments = &self.facts.scan.segments;
        let in_segment = |(number, segment): (usize, &crate::scan::segment::Segment)| {
            let mut own = set(segment.summary.first.map(|first| first.base_offset..segment.end_offset()));
            let lost = self.facts.losses.in_segment(number).iter().map(|loss| &loss.offsets);
            remove(&mut own, lost.chain(&segment.summary.salvaged).cloned());
            // A split puts one of its gaps between two segments.
            let gaps = segment.summary.gaps.iter().filter(|_| segment.overflows());
            remove(&mut own, gaps.map(|gap| gap.offsets.clone()));
            own
        };
        segments.iter().enumerate().flat_map(in_segment).collect()
    }

    /// The intact offsets that no deletion has removed.
    pub fn live(&self) -> Offsets {
        let mut live = self.intact();
        remove(&mut live, self.deleted_below().map(|start| Offset::MIN..start));
        live
    }

    /// The live offsets that the log still has after a start that loads it.
    pub fn kept(&self) -> Offsets {
        let mut kept = self.kept_on_disk();
        remove(&mut kept, [Offset::MIN..self.load.log_start_offset, self.load.log_end_offset..Offset::MAX]);
        kept
    }

    /// The same, with those that the start only hides. A later repair can still bring them back.
    pub fn kept_on_disk(&self) -> Offsets {
        let (facts, load) = (self.facts, self.load);
        if self.is_unserved() {
            return Offsets::new();
        }
        let mut kept = self.live();
        for (number, (segment, outcome)) in facts.scan.segments.iter().zip(&load.segments).enumerate() {
            let first = segment.summary.first.map_or(segment.files.base_offset, |first| first.base_offset);
            // The broker truncates at a position. After another log's batches, or under a wrong name, the offset
            // that it has reached there is none of this segment's, so the next intact batch tells what goes.
            let first_cut = |(position, offset): (_, Offset)| {
                let later_loss = facts.losses.in_segment(number).iter().find(|loss| loss.range.end > position);
                let later_faults = segment.summary.faults.iter().filter(|fault| fault.position() >= position);
                let intact =
                    later_faults.filter_map(|fault| fault.damage().map_or(fault.first_offset(), |it| it.resumes_at));
                intact.chain(later_loss.map(|loss| loss.offsets.end)).fold(offset, Offset::min).max(first)
            };
            let from = outcome.deletion.map(|_| first).or(outcome.cut.map(first_cut));
            remove(&mut kept, from.map(|from| from..segment.end_offset()));
        }
        remove(&mut kept, self.replaced_from.map(|end| end..Offset::MAX));
        let torn_swaps = facts.scan.partition_dir.swaps.iter().filter(|swap| swap.is_torn);
        remove(
            &mut kept,
            torn_swaps.filter_map(|swap| Some(swap.end_offset..facts.segment(swap.base_offset)?.end_offset())),
        );

        kept
    }

    /// Whether the start takes the directory for another topic's, or for one that this broker does not have.
    pub fn is_unserved(&self) -> bool {
        self.load.stray.is_some() || self.facts.assignment_at_start.known().is_some_and(|it| it.has_other_topics_id)
    }

    /// Whether loading it throws, so that the start changes none of its records.
    pub fn fails(&self) -> bool {
        self.effect.is_some_and(Effect::is_known)
    }

    /// The records below this were removed by DeleteRecords. A value outside the log needs another file's confirmation.
    pub fn deleted_below(&self) -> Option<Offset> {
        let is_credible = self.facts.start_beyond_end().is_none_or(|start| start.is_confirmed);
        self.facts.log_start.deleted_below().filter(|_| is_credible)
    }
}

pub fn set(ranges: impl IntoIterator<Item = OffsetRange>) -> Offsets {
    ranges.into_iter().filter(|range| !range.is_empty()).collect()
}

pub fn remove(offsets: &mut Offsets, ranges: impl IntoIterator<Item = OffsetRange>) {
    ranges.into_iter().filter(|range| !range.is_empty()).for_each(|range| offsets.remove(range));
}

pub fn describe(offsets: &Offsets) -> String {
    crate::words::offset_ranges(offsets.iter())
}
