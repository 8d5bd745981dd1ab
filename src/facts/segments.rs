//! What a segment's neighbours and the checkpoints show about it.

use crate::format::names::CheckpointKind;
use crate::format::{Offset, OffsetRange};
use crate::scan::damage::Damage;
use crate::scan::directory::LogDirScan;
use crate::scan::partition::PartitionScan;
use crate::scan::segment::Segment;
use crate::scan::summary::Fault;
use crate::scan::torn_tail::Flushed;

#[derive(Clone, Debug, Default)]
pub struct SegmentFacts {
    /// The base offset that its name should give, if it gives another.
    pub true_base_offset: Option<Offset>,
    /// It has another segment's name, and that one is misnamed too.
    pub has_swapped_name: bool,
    /// The offsets from its first batch to the end of the segment before it.
    pub overlap: Option<OffsetRange>,
    /// Its last fault is what a crash leaves at the end of a log, above what was flushed.
    pub has_torn_tail: bool,
    /// Intact ones, in the later segments.
    pub later_batches: u64,
}

impl SegmentFacts {
    pub fn is_torn_tail(&self, segment: &Segment, damage: &Damage) -> bool {
        self.has_torn_tail && damage.range.end == segment.size_bytes
    }
}

pub(super) fn have_swapped_names(segments: &[SegmentFacts]) -> bool {
    segments.iter().any(|segment| segment.has_swapped_name)
}

pub(super) fn derive(
    scan: &PartitionScan,
    log_dir: &LogDirScan,
    was_closed: bool,
    may_be_compacted: bool,
) -> Vec<SegmentFacts> {
    let segments = &scan.segments;
    let swapped = swapped_names(segments);
    let is_in_order = swapped.iter().all(Option::is_none);
    let mut later_batches: u64 = segments.iter().map(|segment| segment.summary.batches).sum();
    let mut all: Vec<SegmentFacts> = Vec::with_capacity(segments.len());
    for (number, segment) in segments.iter().enumerate() {
        let previous = number.checked_sub(1).map(|number| (&segments[number], &all[number]));
        later_batches -= segment.summary.batches;
        let mut facts = SegmentFacts { later_batches, ..SegmentFacts::default() };
        if is_in_order {
            facts.overlap = previous.and_then(|(previous, its_facts)| overlap(previous, its_facts, segment));
            facts.true_base_offset =
                true_base_offset(previous.map(|(previous, _)| previous), segment, may_be_compacted);
            facts.has_torn_tail = has_torn_tail(scan, number, log_dir, was_closed);
        } else {
            (facts.true_base_offset, facts.has_swapped_name) = (swapped[number], swapped[number].is_some());
        }
        all.push(facts);
    }
    all
}

/// For each segment that has traded names with others, the name that its first batch belongs under.
fn swapped_names(segments: &[Segment]) -> Vec<Option<Offset>> {
    let owner = |segment: &Segment| {
        let damaged_first = segment.summary.faults.first().and_then(Fault::damage).filter(|damage| {
            damage.range.start == 0 && damage.claimed.is_framed() && damage.claimed.has_sane_contents()
        });
        let first = damaged_first.map(|damage| damage.claimed).or(segment.summary.first);
        // An empty file goes wherever a name is left over.
        let first = first.filter(|_| !segment.is_partly_read)?;
        segments.partition_point(|other| other.files.base_offset <= first.last_offset).checked_sub(1)
    };
    let owners: Vec<_> = segments.iter().map(owner).collect();
    let (mut names, mut is_visited) = (vec![None; segments.len()], vec![false; segments.len()]);
    for start in 0..segments.len() {
        let (mut chain, mut at) = (Vec::new(), start);
        while let Some(next) = owners[at].filter(|next| *next != at && !is_visited[at]) {
            is_visited[at] = true;
            chain.push(at);
            at = next;
        }
        if !chain.is_empty() && segments[at].size_bytes == 0 && segments[at].failure.is_none() && !is_visited[at] {
            is_visited[at] = true;
            chain.push(at);
            at = start;
        }
        let cycle = &chain[chain.iter().position(|member| *member == at).unwrap_or(chain.len())..];
        for (member, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            names[*member] = Some(segments[*next].files.base_offset);
        }
    }
    names
}

fn overlap(previous: &Segment, its_facts: &SegmentFacts, segment: &Segment) -> Option<OffsetRange> {
    let first = segment.summary.first.map_or(segment.files.base_offset, |first| first.base_offset);
    let shared = first..previous.summary.end_offset()?;
    (!shared.is_empty() && its_facts.true_base_offset.is_none_or(|other| other <= first)).then_some(shared)
}

fn true_base_offset(previous: Option<&Segment>, segment: &Segment, may_be_compacted: bool) -> Option<Offset> {
    let (name, first) = (segment.files.base_offset, segment.summary.first.filter(|_| !segment.is_partly_read)?);
    if segment.summary.faults.first().is_some_and(|fault| fault.position() == 0 && fault.damage().is_some()) {
        return None;
    }
    let previous_end = previous.and_then(|previous| previous.summary.end_offset());
    // A follower's first wrapper may start below the name.
    let starts_below = if first.is_wrapper() { first.last_offset < name } else { first.base_offset < name };
    let inside_previous = previous_end.is_some_and(|end| name < end && end <= first.base_offset);
    let index_is_shifted = previous.is_none()
        && first.base_offset > name
        && !may_be_compacted
        && segment.time_index.get().is_some_and(|index| index.mismatch.is_some());
    (starts_below || inside_previous || index_is_shifted).then_some(first.base_offset).filter(|offset| *offset != name)
}

fn has_torn_tail(scan: &PartitionScan, number: usize, log_dir: &LogDirScan, was_closed: bool) -> bool {
    let (segment, log) = (&scan.segments[number], &scan.partition_dir);
    let Some(damage) = segment.final_damage() else { return false };
    let was_shut_down = was_closed || (log_dir.has_clean_shutdown_file() && !log.name.is_checkpointed());
    let sizes = scan.segments[number + 1..].iter().map(|later| Some(later.size_bytes)).chain(std::iter::repeat(None));
    let later_sizes = log.base_offsets_from(segment.files.next_base_offset).zip(sizes);
    let recovery_points = log_dir.checkpoint(CheckpointKind::RecoveryPoint).get();
    let last_indexed = segment.last_indexed_offsets().max();
    Flushed::of(log, was_shut_down, recovery_points).explains(log, damage, last_indexed, later_sizes)
}
