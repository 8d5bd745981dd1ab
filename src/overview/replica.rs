//! One partition directory, as ranges and points on the offset axis.

use std::path::PathBuf;

use serde::Serialize;

use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summarizer;
use crate::facts::cluster::summary::{EpochRange, LossCause, ReplicaSummary};
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::forecast::cluster::electable::Reason;
use crate::forecast::load::Load;
use crate::format::names::{CheckpointKind, PartitionDirKind};
use crate::format::{Offset, OffsetRange};
use crate::state::image::Partition;

#[derive(Clone, Debug, Default)]
pub struct Replica {
    /// Its number among the map's nodes.
    pub node: usize,
    pub path: PathBuf,
    /// `None` for a directory that is missing.
    pub kind: Option<PartitionDirKind>,
    pub condition: Condition,
    /// By the newest metadata that was given.
    pub role: Option<Role>,
    pub electable: Option<Reason>,
    /// Neither is known of a digest.
    pub size_bytes: Option<u64>,
    pub records: Option<u64>,
    /// From its first segment to its log end.
    pub offsets: OffsetRange,
    pub log_start: Option<Offset>,
    pub recovery_point: Option<Offset>,
    pub high_watermark: Option<Offset>,
    pub last_stable: Option<Offset>,
    pub log_end: Option<Offset>,
    pub end_at_start: Option<Offset>,
    /// Their base offsets.
    pub segments: Vec<Offset>,
    pub epochs: Vec<EpochRange>,
    pub ranges: Vec<(RangeKind, OffsetRange)>,
    /// Intact records that the next start takes, and that no leader gives back.
    pub lost_records: u64,
    /// Their numbers in the report.
    pub findings: Vec<usize>,
}

/// What follows for a replica. The worst sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// It stops its broker, or takes its log directory offline.
    Fails,
    Harm,
    /// Or it could not be read.
    Damaged,
    Unserved,
    /// Something else takes its log directory offline.
    Offline,
    Warning,
    /// It drops or fetches a tail, and nothing is lost.
    Behind,
    #[default]
    Healthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Leader,
    InSync,
    OutOfSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RangeKind {
    Damaged,
    Unread,
    Missing,
    Salvaged,
    /// Other replicas have these offsets.
    Lacking,
    Diverged,
    /// The broker truncates or deletes them as it loads the log.
    Cut,
    /// It takes the directory out of service.
    Stray,
    /// This replica truncates them if a shorter one is elected.
    CutByElection,
}

impl Replica {
    pub(super) fn of_summary(node: usize, path: PathBuf, summary: &ReplicaSummary) -> Self {
        let kind = |cause| match cause {
            LossCause::Damaged => RangeKind::Damaged,
            LossCause::Unread => RangeKind::Unread,
            LossCause::Salvaged => RangeKind::Salvaged,
            LossCause::Missing => RangeKind::Missing,
        };
        Self {
            node,
            path,
            kind: Some(PartitionDirKind::Live),
            offsets: summary.offsets.clone(),
            log_start: Some(summary.log_start_offset),
            high_watermark: summary.high_watermark,
            log_end: (!summary.has_unknown_end).then(|| summary.intact_end_offset()),
            epochs: summary.epochs.clone(),
            ranges: summary.losses.iter().map(|loss| (kind(loss.cause), loss.offsets.clone())).collect(),
            ..Self::default()
        }
    }

    pub(super) fn of_facts(number: usize, node: &NodeFacts, facts: &PartitionFacts) -> Self {
        let (is_served, summary) = (facts.is_in_use(), summarizer::of_facts(facts));
        let log_end = facts.scan.end_offset().filter(|_| !summary.has_unknown_end);
        Self {
            kind: Some(facts.name().kind),
            // A summary's offsets include a lost tail.
            offsets: summary.offsets.start..log_end.unwrap_or(summary.offsets.end),
            log_end,
            condition: if is_served { Condition::Healthy } else { Condition::Unserved },
            role: role(node, facts).filter(|_| is_served),
            size_bytes: Some(facts.scan.size_bytes()),
            records: Some(facts.scan.records_from(facts.log_start.offset.unwrap_or_default())),
            recovery_point: facts.entry(CheckpointKind::RecoveryPoint),
            last_stable: facts.last_stable_offset().filter(|_| !facts.name().is_metadata_log()),
            segments: facts.scan.segments.iter().map(|segment| segment.files.base_offset).collect(),
            ..Self::of_summary(number, facts.path().to_owned(), &summary)
        }
    }

    /// Adds what the broker does as it loads the log.
    pub(super) fn load(&mut self, facts: &PartitionFacts, load: &Load) {
        if load.stray.is_some() {
            self.worsen(Condition::Unserved);
            return self.mark(RangeKind::Stray, &OffsetSet::of(self.offsets.clone()));
        }
        let cuts = facts.scan.segments.iter().zip(&load.segments).filter_map(|(segment, outcome)| {
            let from = outcome.deletion.map(|_| segment.files.base_offset).or(outcome.cut.map(|(_, offset)| offset))?;
            Some(from..segment.end_offset())
        });
        let cuts = OffsetSet::from_iter(cuts);
        self.mark(RangeKind::Cut, &cuts);
        self.end_at_start = load.failure.is_none().then_some(load.log_end_offset);
        if !cuts.is_empty() {
            self.worsen(Condition::Behind);
        }
    }

    pub(super) fn mark(&mut self, kind: RangeKind, offsets: &OffsetSet) {
        self.ranges.extend(offsets.iter().map(|range| (kind, range)));
    }

    pub(super) fn worsen(&mut self, condition: Condition) {
        self.condition = self.condition.min(condition);
    }

    pub fn marked(&self, kinds: &[RangeKind]) -> OffsetSet {
        self.ranges.iter().filter(|(kind, _)| kinds.contains(kind)).map(|(_, range)| range.clone()).collect()
    }

    /// The offsets that it once had, and has no more.
    pub fn holes(&self) -> OffsetSet {
        self.marked(&[RangeKind::Damaged, RangeKind::Missing, RangeKind::Salvaged])
    }

    /// Whether it is a `-stray` or `-delete` directory.
    pub fn is_leftover(&self) -> bool {
        matches!(self.kind, Some(PartitionDirKind::Stray | PartitionDirKind::Delete))
    }
}

impl Role {
    /// `None` where the ISR is empty, as after the whole cluster has shut down.
    pub(super) fn of(node_id: i32, partition: &Partition) -> Option<Self> {
        match () {
            _ if partition.leader == node_id => Some(Self::Leader),
            _ if partition.isr.contains(&node_id) => Some(Self::InSync),
            _ => (!partition.isr.is_empty() && partition.replicas.contains(&node_id)).then_some(Self::OutOfSync),
        }
    }
}

fn role(node: &NodeFacts, facts: &PartitionFacts) -> Option<Role> {
    facts.assignment.known().filter(|assignment| assignment.is_replica)?;
    Role::of(node.given.id()?, node.metadata.complete_image().known()?.partition(&facts.name().partition)?)
}
