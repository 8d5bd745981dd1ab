//! One partition just after the start, before any replication.

use std::path::PathBuf;

use serde::Serialize;

use super::load::Load;
use crate::facts::Fact;
use crate::facts::metadata::Replicas;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::CheckpointKind;
use crate::words::lossy_path;

#[derive(Clone, Debug, Serialize)]
pub struct PartitionForecast {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub log_start_offset: Option<Offset>,
    pub log_end_offset: Option<Offset>,
    /// Whether a consumer can read from the one to the other.
    pub readable: bool,
    pub becomes_stray: bool,
    pub discarded_records: u64,
    pub revived_offsets: u64,
    pub recovery_bytes: u64,
    pub only_copy: Option<bool>,
    pub others_in_sync: Option<Vec<i32>>,
}

impl PartitionForecast {
    pub(super) fn of(facts: &PartitionFacts, load: &Load, is_offline: bool) -> Self {
        let empty = Self::empty(facts.path().to_owned(), &facts.replicas);
        let unserved = Self { log_start_offset: None, log_end_offset: None, readable: false, ..empty.clone() };
        match facts.assignment_at_start.known() {
            _ if is_offline || facts.scan.failure.is_some() => unserved,
            Some(assignment) if assignment.is_stray => {
                let discarded_records = if becomes_stray_by_mistake(facts) { facts.scan.records() } else { 0 };
                let is_created_again = assignment.topic_id.is_some();
                Self { becomes_stray: true, discarded_records, ..if is_created_again { empty } else { unserved } }
            }
            Some(assignment) if assignment.has_other_topics_id => unserved,
            _ => Self {
                log_start_offset: Some(load.log_start_offset),
                log_end_offset: Some(load.log_end_offset),
                readable: load.is_readable && !facts.scan.has_unknown_bytes(),
                discarded_records: load.discarded_records,
                revived_offsets: revived_offsets(facts, load),
                recovery_bytes: load.recovery_bytes,
                ..empty
            },
        }
    }

    pub(super) fn empty(path: PathBuf, replicas: &Fact<Replicas>) -> Self {
        Self {
            path,
            log_start_offset: Some(Offset::ZERO),
            log_end_offset: Some(Offset::ZERO),
            readable: true,
            becomes_stray: false,
            discarded_records: 0,
            revived_offsets: 0,
            recovery_bytes: 0,
            only_copy: replicas.known().map(|_| replicas.is_sole()),
            others_in_sync: replicas.known().map(|others| others.in_sync.clone()),
        }
    }
}

/// Whether the start renames a directory to `-stray` whose records are still wanted. A topic that was deleted,
/// moved away or never here is no loss.
pub fn becomes_stray_by_mistake(facts: &PartitionFacts) -> bool {
    facts.assignment_at_start.known().is_some_and(|at_start| {
        let is_wanted = at_start.topic_id.is_some() || facts.assignment.known().is_none_or(|truly| !truly.is_stray);
        at_start.is_stray && is_wanted && !at_start.topic_was_deleted
    })
}

/// How many deleted offsets the start serves again.
pub fn revived_offsets(facts: &PartitionFacts, load: &Load) -> u64 {
    let deleted_below = facts.log_start.deleted_below();
    deleted_below.map_or(0, |start| (start - load.log_start_offset).max(0) as u64)
}

/// Whether the next append of a sole replica takes an offset that a flushed record had.
pub fn reissues_offsets(facts: &PartitionFacts, load: &Load) -> bool {
    let past_end = match facts.scan.partition_dir.segments[..] {
        [] => facts.entry(CheckpointKind::RecoveryPoint).filter(|_| facts.scan.failure.is_none()),
        _ => facts.losses.flushed_end,
    };
    past_end > Some(load.log_end_offset) && facts.replicas.is_sole() && facts.is_in_use()
}
