//! Chooses the replica to replay for each partition of a coordinator's topic, and says what it may lack.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::damage;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Severity};
use crate::format::Offset;
use crate::format::names::{CheckpointKind, Part, PartitionDirKind};
use crate::scan::segment::Segment;
use crate::state::caveat::Caveats;
use crate::state::compacted::CoordinatorLog;
use crate::words;

/// By partition, the replica with the highest leader epoch and log end offset. The first wins among equals.
///
/// A `-stray` directory has another history than the live one, and a copy without a partition number may be of any
/// partition. So these are chosen too, and are not compared with the others.
pub fn choose(replicas: &[PartitionFacts]) -> Vec<CoordinatorLog> {
    let mut rivals: BTreeMap<(i32, PartitionDirKind, Option<&Path>), Vec<&PartitionFacts>> = BTreeMap::new();
    for facts in replicas {
        let (partition, kind) = (facts.name().partition.partition, facts.name().kind);
        rivals.entry((partition, kind, (partition < 0).then_some(facts.path()))).or_default().push(facts);
    }
    let best_of = |(_, rivals): (_, Vec<&PartitionFacts>)| {
        let logs = rivals.into_iter().rev().map(|facts| (facts, log_of(facts)));
        let best = logs.max_by_key(|(facts, log)| {
            let last_epoch = facts.scan.epoch_runs().next_back().map(|run| run.epoch);
            (last_epoch, facts.scan.segments.last().map(|last| last.end_offset()), log.caveats.is_complete())
        });
        best.map(|(_, log)| log)
    };
    rivals.into_par_iter().filter_map(best_of).collect()
}

fn log_of(facts: &PartitionFacts) -> CoordinatorLog {
    let cleaner_offset = facts.entry(CheckpointKind::Cleaner).unwrap_or_default();
    let mut caveats = damage::missing_batches(facts);
    match facts.scan.partition_dir.only_path() {
        Some(file) => caveats.add(Severity::Warning, Code::NotChecked, &file, "Only this file was read"),
        None => add_doubts(&mut caveats, facts, cleaner_offset),
    }
    CoordinatorLog { partition_dir: facts.scan.partition_dir.clone(), cleaner_offset, caveats }
}

/// Signs of a loss that prove none. One missing record can make a coordinator's state wrong, so they count here.
fn add_doubts(caveats: &mut Caveats, facts: &PartitionFacts, cleaner_offset: Offset) {
    let (scan, losses) = (&facts.scan, &facts.losses);
    let lost_ends: HashSet<_> = losses.offsets().map(|lost| lost.end).collect();
    let before_first = scan.first_offset().map(|first| Offset::ZERO..first);
    let mut gaps = before_first.into_iter().chain(scan.segments.iter().flat_map(Segment::gaps));
    if let Some(gap) = gaps.find(|gap| gap.end > cleaner_offset && !lost_ends.contains(&gap.end)) {
        let absent = words::offsets(&gap);
        let sentence = format!("The log has a gap at {absent}, from compaction on another broker or from a loss");
        caveats.add(Severity::Warning, Code::OffsetsMissing, facts.path(), sentence);
    }
    for (offset, _) in losses.orphans.iter().filter(|(_, part)| *part == Part::OffsetIndex) {
        let segment = scan.partition_dir.numbered(*offset, Part::Log);
        caveats.add(
            Severity::Warning,
            Code::IndexOrphaned,
            &segment,
            "This segment is missing, though its index remains",
        );
    }
    let recorded = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| facts.entry(kind));
    let highest = recorded.into_iter().flatten().chain(scan.partition_dir.producer_snapshots.last().copied()).max();
    let is_said = losses.flushed_end.is_some() || losses.unflushed_tail.is_some();
    if let Some((end, highest)) = scan.end_offset().zip(highest).filter(|(end, highest)| highest > end && !is_said) {
        let sentence = format!("The log ends at offset {end}, but a checkpoint or a snapshot says {highest}");
        caveats.add(Severity::Warning, Code::CheckpointBeyondEnd, facts.path(), sentence);
    }
}
