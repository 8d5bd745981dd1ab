//! The short segments whose batches may be another partition's. No other replica gets those batches, or is truncated
//! because of them.
//!
//! They are found before a plan changes anything, since its fixes rewrite the files that contradict them.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use super::action::Reason;
use crate::facts::cluster::origin;
use crate::facts::cluster::summarizer::is_marker;
use crate::facts::partition::PartitionFacts;
use crate::format::OffsetRange;
use crate::format::batch::Header;
use crate::format::names::{Part, PartitionDirKind, TopicPartition};
use crate::scan::log::Log;
use crate::scan::segment::Segment;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::words;

/// By partition directory.
#[derive(Default)]
pub struct Suspects(HashMap<PathBuf, Vec<Suspect>>);

/// One segment that something contradicts, that nothing confirms, and whose batches no other replica has.
pub struct Suspect {
    pub offsets: OffsetRange,
    /// Why it is no source.
    pub reason: Reason,
    /// They are few, since a long run confirms itself.
    batches: Vec<Header>,
}

impl Suspects {
    /// `partitions` are those of all the nodes of a cluster.
    pub fn find<'a>(store: &Store, partitions: impl Iterator<Item = &'a PartitionFacts>) -> Self {
        let mut by_name: HashMap<&TopicPartition, Vec<&PartitionFacts>> = HashMap::new();
        for facts in partitions.filter(|facts| facts.name().kind == PartitionDirKind::Live) {
            by_name.entry(&facts.name().partition).or_default().push(facts);
        }
        let mut unconfirmed = Vec::new();
        for replicas in by_name.values().filter(|replicas| !replicas[0].name().is_metadata_log()) {
            for own in replicas {
                let segments = own.scan.segments.iter().filter(|segment| origin::is_one_run(segment));
                let segments = segments.filter(|segment| !is_confirmed_by_batches(own, segment, replicas));
                unconfirmed.extend(segments.filter_map(|segment| Some((*own, segment, segment.summary.first?))));
            }
        }
        // One transaction's markers are the same in all of its partitions.
        let mut beginning_with: HashMap<u32, Vec<(&PartitionFacts, &Segment)>> =
            unconfirmed.iter().filter(|(.., first)| !is_marker(first)).map(|(.., it)| (it.crc, Vec::new())).collect();
        for facts in by_name.values().flatten() {
            for segment in &facts.scan.segments {
                if let Some(same) = segment.summary.first.and_then(|first| beginning_with.get_mut(&first.crc)) {
                    same.push((facts, segment));
                }
            }
        }
        let mut suspects = Self::default();
        for (own, segment, first) in unconfirmed {
            let name = &own.name().partition;
            let same = beginning_with.get(&first.crc).into_iter().flatten();
            let elsewhere =
                same.filter(|(facts, it)| facts.name().partition != *name && it.summary.first == Some(first));
            let elsewhere = elsewhere.map(|(facts, segment)| facts.path_of(segment, Part::Log)).min();
            let sign = match (elsewhere, origin::contradicted_by(own, segment)) {
                (Some(path), _) => format!("{} begins with the same batch", path.display()),
                // An equal end may be chance, so it does not outweigh a copy of the same batch.
                (_, Some(file)) if !is_confirmed(own, segment, &by_name[name]) => {
                    format!("its {file} contradicts them")
                }
                _ => continue,
            };
            let suspect = Suspect::new(store, own, first.base_offset..segment.end_offset(), &sign);
            if !by_name[name].iter().any(|other| other.path() != own.path() && suspect.is_in(store, other)) {
                suspects.0.entry(own.path().to_owned()).or_default().push(suspect);
            }
        }
        suspects
    }

    /// Those that the replica had before the plan.
    pub fn at_first(&self, partition_dir: &Path) -> &[Suspect] {
        self.0.get(partition_dir).map_or(&[], Vec::as_slice)
    }

    /// Those that the plan has not replaced.
    pub fn in_replica(&self, facts: &PartitionFacts) -> Vec<&Suspect> {
        let is_there = |suspect: &&Suspect| {
            facts.scan.segments.iter().any(|segment| segment.summary.first.as_ref() == suspect.batches.first())
        };
        self.at_first(facts.path()).iter().filter(is_there).collect()
    }
}

impl Suspect {
    /// Whether the replica has any of its batches.
    pub fn is_in(&self, store: &Store, replica: &PartitionFacts) -> bool {
        find_batch(store, replica, &self.offsets, |batch| self.batches.contains(batch)).is_some()
    }

    fn new(store: &Store, facts: &PartitionFacts, offsets: OffsetRange, sign: &str) -> Self {
        let mut batches = Vec::new();
        find_batch(store, facts, &offsets, |batch| {
            batches.push(*batch);
            false
        });
        let reason = format!(
            "{} may have another partition's batches at {}: {sign}. Read them with `kafsck dump --records`. If they are \
             this partition's, give this node alone, with --from-replica.",
            facts.path().display(),
            words::offsets(&offsets)
        );
        Self { offsets, reason, batches }
    }
}

/// Whether its own files show that the segment's batches are this partition's, or another of `replicas` does: it has
/// the same first batch, or an end at the same offset.
pub fn is_confirmed(own: &PartitionFacts, segment: &Segment, replicas: &[&PartitionFacts]) -> bool {
    let end = Some(segment.end_offset());
    let has_same_end = |other: &&PartitionFacts| {
        other.path() != own.path()
            && (other.scan.end_offset() == end || other.log_dir.checkpointed_ends(other.name()).contains(&end))
    };
    is_confirmed_by_batches(own, segment, replicas)
        || (origin::is_one_run(segment) && !segment.has_holes() && replicas.iter().any(has_same_end))
}

fn is_confirmed_by_batches(own: &PartitionFacts, segment: &Segment, replicas: &[&PartitionFacts]) -> bool {
    let begins_alike = |other: &&PartitionFacts| {
        other.path() != own.path()
            && other.segment(segment.files.base_offset).is_some_and(|it| it.summary.first == segment.summary.first)
    };
    origin::is_confirmed(segment) || (origin::is_one_run(segment) && replicas.iter().any(begins_alike))
}

/// The first wanted one of the valid batches that have any of `offsets`.
pub fn find_batch(
    store: &Store,
    facts: &PartitionFacts,
    offsets: &OffsetRange,
    mut is_wanted: impl FnMut(&Header) -> bool,
) -> Option<Header> {
    let mut found = None;
    let walked = Log::open(store, &facts.scan.partition_dir).walk(offsets.start, |_, _, item| match item {
        Item::Batch(batch) if batch.header.base_offset >= offsets.end => Break(()),
        Item::Batch(batch) if batch.header.last_offset >= offsets.start && is_wanted(&batch.header) => {
            found = Some(batch.header);
            Break(())
        }
        _ => Continue(()),
    });
    walked.ok().and(found)
}
