//! What the clean shutdown file tells the controller. With a broker epoch in it, the broker stays an eligible
//! leader, and its peers truncate their logs to match it.

use super::load::Load;
use super::model::Forecast;
use super::replica::claims_every_record;
use crate::facts::Fact;
use crate::facts::metadata::Replicas;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;

use crate::format::names::TopicPartition;

/// A partition of that log directory that may have other replicas and lacks records, though the broker claims to have them all.
pub fn replica_lacking_records<'a>(
    node: &'a NodeFacts,
    forecast: &Forecast,
    log_dir: usize,
) -> Option<(&'a TopicPartition, &'a Fact<Replicas>)> {
    let facts = Some(&node.log_dirs[log_dir])
        .filter(|facts| forecast.profile.has_eligible_leaders && claims_every_record(&facts.scan))?;
    let present = node.partitions_in(facts).iter().zip(&forecast.loads[facts.partitions.clone()]);
    let short = present
        .filter(|(facts, load)| lacks_records(facts, load))
        .map(|(facts, _)| (&facts.name().partition, &facts.replicas));
    let absent =
        node.absent.iter().filter(|absent| absent.log_dir == log_dir && absent.had_records() && !node.is_narrowed);
    short.chain(absent.map(|absent| (&absent.name, &absent.replicas))).find(|(_, replicas)| !replicas.is_sole())
}

/// Now, or after the start.
pub fn lacks_records(facts: &PartitionFacts, load: &Load) -> bool {
    let is_unserved = facts.assignment.known().is_some_and(|it| it.has_other_topics_id);
    // A fixture that lost its metadata too is no replica of anything.
    let is_emptied = facts.losses.has_no_segments && facts.replicas.known().is_some();
    let has_lost = facts.losses.offsets().next().is_some();
    // Where damaged metadata is the cause, its repair keeps the directory.
    let loses_directory = load.stray.is_some_and(|stray| stray.is_mistake && stray.is_created_again)
        && facts.assignment.known().is_some()
        && facts.scan.size_bytes() > 0;
    facts.name().is_checkpointed()
        && (has_lost || is_emptied || load.discarded_records > 0 || loses_directory || is_unserved)
}
