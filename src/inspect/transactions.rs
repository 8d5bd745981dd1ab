//! Transactions that are open in a partition, and whether their coordinator will end them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use rayon::prelude::*;

use super::damage::worst_problem;
use super::nodes::{Coverage, GivenNodes};
use crate::facts::Fact;
use crate::facts::options::Extent;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Finding, Severity};
use crate::format::names::{TRANSACTIONS_TOPIC, TopicPartition};
use crate::format::release::Releases;
use crate::format::{Offset, Timestamp};
use crate::scan::log::Log;
use crate::scan::producer_delta::OpenTransaction;
use crate::scan::walker::Item;
use crate::state::caveat::Caveats;
use crate::state::compacted::partition_for;
use crate::state::coordinator::{self, Latest, Status, TransactionRecord};
use crate::words;

pub struct Transactions {
    /// By partition, oldest first.
    pub open: Vec<Open>,
    pub partitions_read: usize,
    /// Decides which of Kafka's commands exist.
    pub releases: Releases,
    /// The last time at which a broker is known to have written. Ages count up to it, not up to now.
    pub as_of: Option<Timestamp>,
    /// `None` if nothing is open, and the coordinators' topic was not needed.
    pub coverage: Option<Coverage>,
    /// About the partitions that were searched.
    pub caveats: Caveats,
}

pub struct Open {
    pub path: PathBuf,
    pub partition: TopicPartition,
    pub producer: OpenTransaction,
    /// Of its first batch.
    pub first_timestamp: Option<Timestamp>,
    /// The offsets that a `read_committed` consumer cannot reach because of it.
    pub unreadable_offsets: i64,
    pub transactional_id: Option<String>,
    /// The coordinator's last record for that id.
    pub record: Option<TransactionRecord>,
    pub verdict: Verdict,
    /// Why this replica may lack a marker that was written.
    doubt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its coordinator knows it, and will end it.
    Known,
    /// Nothing will end it. With what the coordinator says instead.
    Hanging(String),
    /// With the reason.
    CannotTell(String),
}

impl Transactions {
    pub fn read(given: &GivenNodes, is_wanted: impl Fn(&TopicPartition) -> bool) -> Self {
        let wanted: Vec<_> = given.partitions().filter(|name| is_wanted(name)).collect();
        let (mut open, mut caveats) = (Vec::new(), given.caveats.clone());
        for (found, problem) in wanted.par_iter().filter_map(|name| search(given, name)).collect::<Vec<_>>() {
            open.extend(found);
            problem.into_iter().for_each(|finding| caveats.push(finding));
        }
        let coverage = (!open.is_empty()).then(|| ask_coordinators(given, &mut open));
        let written =
            coverage.iter().flat_map(|coverage| &coverage.loaded_partitions).map(|loaded| loaded.last_timestamp);
        let as_of = written.chain(given.replay().map(|replay| replay.timestamp)).max().flatten();
        Self { open, partitions_read: wanted.len(), releases: given.releases(), as_of, coverage, caveats }
    }

    pub fn age_ms(&self, open: &Open) -> Option<i64> {
        Some((self.as_of? - open.first_timestamp?).max(0))
    }
}

fn search(given: &GivenNodes, name: &TopicPartition) -> Option<(Vec<Open>, Option<Finding>)> {
    let (replica, mut facts) = given.best_replica(name)?;
    // There may be no producer snapshot to start from, and only the entire log tells a loss from compaction.
    if matches!(facts.open_transactions(), Fact::Unknown(_)) || facts.losses.missing().next().is_some() {
        facts = given.facts(&replica, Extent::Everything);
    }
    let problem = worst_problem(&facts);
    let describe = |producer: &OpenTransaction| {
        let damage = problem.as_ref().map(|_| "it is damaged".to_owned());
        let visible_from = producer.first_offset.max(facts.log_start.offset.unwrap_or_default());
        Open {
            path: replica.at.path.clone(),
            partition: name.clone(),
            producer: *producer,
            first_timestamp: timestamp_at(given, &facts, producer.first_offset),
            unreadable_offsets: facts.scan.end_offset().map_or(0, |end| (end - visible_from).max(0)),
            transactional_id: None,
            record: None,
            verdict: Verdict::Known,
            doubt: damage.or_else(|| given.why_not_current(&replica)),
        }
    };
    let open = facts.open_transactions().known().map_or(Vec::new(), |open| open.iter().map(describe).collect());
    Some((open, problem))
}

fn timestamp_at(given: &GivenNodes, facts: &PartitionFacts, offset: Offset) -> Option<Timestamp> {
    let mut found = None;
    let walked = Log::open(given.store, &facts.scan.partition_dir).walk(offset, |_, _, item| match item {
        Item::Batch(batch) if batch.header.last_offset >= offset => {
            found = (batch.header.base_offset == offset).then_some(batch.header.max_timestamp);
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.filter(|timestamp| walked.is_ok() && timestamp.is_set())
}

fn ask_coordinators(given: &GivenNodes, open: &mut [Open]) -> Coverage {
    let producer_ids: BTreeSet<i64> = open.iter().map(|open| open.producer.producer_id).collect();
    let logs = given.coordinator_logs(TRANSACTIONS_TOPIC, None);
    let (loaded_partitions, latest): (_, Vec<Latest>) =
        coordinator::latest(given.store, &logs, &producer_ids).into_iter().unzip();
    let coverage = given.coverage(TRANSACTIONS_TOPIC, None, loaded_partitions);
    for open in open {
        let found = coverage.loaded_partitions.iter().zip(&latest).find_map(|(loaded, latest)| {
            let id = latest.ids_by_producer.get(&open.producer.producer_id)?;
            Some((loaded.partition, id, latest.records_by_id.get(id)?))
        });
        open.transactional_id = found.map(|(_, id, _)| id.clone());
        open.record = found.and_then(|(.., record)| record.clone());
        open.verdict = judge(given, &coverage, open, found.map(|(coordinator_partition, ..)| coordinator_partition));
    }
    coverage
}

/// As `kafka-transactions find-hanging` does, but from replicas that may be stale or damaged. `coordinator_partition` is
/// the partition of the coordinators' topic that has the producer.
fn judge(given: &GivenNodes, coverage: &Coverage, open: &Open, coordinator_partition: Option<i32>) -> Verdict {
    let producer_id = open.producer.producer_id;
    let discrepancy = match &open.record {
        None if coordinator_partition.is_none() => {
            format!("no record of {TRANSACTIONS_TOPIC} here has producer {producer_id}")
        }
        None => "its coordinator has let its transactional id expire".to_owned(),
        Some(record) if record.producer_id != producer_id => {
            format!("its coordinator has given its transactional id to producer {}", record.producer_id)
        }
        Some(TransactionRecord { status: Status::Unknown(code), .. }) => {
            return Verdict::CannotTell(format!("its coordinator has it in the unknown state {code}"));
        }
        Some(record) if !record.status.is_unfinished() => format!("its coordinator has the state {}", record.status),
        Some(record) if record.partitions.contains(&open.partition) => return Verdict::Known,
        Some(_) => format!("its coordinator's current transaction does not include {}", open.partition),
    };
    let own_doubt =
        || Some(format!("this replica of {} may lack the marker: {}", open.partition, open.doubt.as_ref()?));
    match doubt_about_coordinator(given, coverage, open.transactional_id.as_deref().zip(coordinator_partition))
        .or_else(own_doubt)
    {
        Some(doubt) => Verdict::CannotTell(format!("{discrepancy}, but {doubt}")),
        None => Verdict::Hanging(discrepancy),
    }
}

fn doubt_about_coordinator(
    given: &GivenNodes,
    coverage: &Coverage,
    coordinator_partition: Option<(&str, i32)>,
) -> Option<String> {
    let named = |partition: &i32| match partition {
        ..0 => format!("a copy of {TRANSACTIONS_TOPIC} without a partition number"),
        _ => format!("{TRANSACTIONS_TOPIC}-{partition}"),
    };
    if given.is_running() {
        return Some("a broker is running, so it may have ended since it was read".to_owned());
    }
    // A producer's id does not tell its partition, so without its transactional id every one counts.
    let counts = |partition: &i32| {
        coordinator_partition.is_none_or(|(_, coordinator_partition)| coordinator_partition == *partition)
    };
    for (partitions, fault) in [
        (coverage.absent.clone(), "is not on these disks"),
        (coverage.with(Severity::Error), "is damaged"),
        (coverage.with(Severity::Warning), "may be behind"),
    ] {
        let partitions: Vec<_> = partitions.iter().filter(|partition| counts(partition)).map(named).collect();
        if !partitions.is_empty() {
            let fault = if partitions.len() > 1 { fault.replace("is ", "are ") } else { fault.to_owned() };
            return Some(format!("{} {fault}", words::some_of(partitions)));
        }
    }
    let Some(count) = coverage.partition_count else {
        return Some(format!(
            "no metadata shows that these replicas of {TRANSACTIONS_TOPIC} are all there and in sync"
        ));
    };
    let (id, coordinator_partition) = coordinator_partition?;
    let expected = partition_for(id, count).filter(|expected| *expected != coordinator_partition)?;
    Some(format!("partitions were added, and its transactional id now belongs in {}", named(&expected)))
}
