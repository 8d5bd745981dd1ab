//! What the start does to a partition directory that the metadata does not assign to this broker.

use super::profile::{Profile, StrayRule};
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::finding::Consequence;

/// One that the start takes out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stray {
    /// Otherwise it is renamed to `-stray`.
    pub is_deleted: bool,
    /// Its records are still wanted: the metadata records neither the topic's deletion nor a reassignment.
    pub is_mistake: bool,
    /// A partition of its name is assigned here, and starts empty.
    pub is_created_again: bool,
}

/// The rule that applies to this directory. `Kept` if it is no stray, or if that is not known.
pub(super) fn rule_for(facts: &PartitionFacts, profile: &Profile) -> StrayRule {
    match facts.assignment_at_start.known() {
        _ if facts.name().is_checkpointed() && facts.scan.topic_id.is_absent() && facts.scan.failure.is_none() => {
            profile.without_topic_id
        }
        Some(assignment) if assignment.is_stray => profile.stray,
        _ => StrayRule::Kept,
    }
}

/// Up to 3.6, the search for strays throws at a log without a topic id, and then none is deleted. A partition that is
/// assigned here has been given its id by then.
pub(super) fn rule_on(node: &NodeFacts, profile: &Profile) -> StrayRule {
    let stays_without_id = |facts: &PartitionFacts| {
        let assignment = facts.assignment_at_start.known();
        facts.scan.topic_id.is_absent() && assignment.is_some_and(|it| it.is_stray && it.topic_id.is_none())
    };
    let throws = profile.without_topic_id == StrayRule::Kept && node.partitions.iter().any(stays_without_id);
    if profile.stray == StrayRule::Deleted && throws { StrayRule::Kept } else { profile.stray }
}

impl Stray {
    pub(super) fn of(facts: &PartitionFacts, profile: &Profile) -> Option<Self> {
        let (at_start, rule) = (facts.assignment_at_start.known(), rule_for(facts, profile));
        matches!(rule, StrayRule::Renamed | StrayRule::Deleted).then(|| Self {
            is_deleted: rule == StrayRule::Deleted,
            is_mistake: at_start.is_none_or(|it| it.is_unexplained()),
            is_created_again: at_start.is_none_or(|it| it.topic_id.is_some()),
        })
    }
}

impl From<Stray> for Consequence {
    fn from(stray: Stray) -> Self {
        Self::BecomesStray { is_deleted: stray.is_deleted, is_created_again: stray.is_created_again }
    }
}
