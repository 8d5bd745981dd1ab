//! Transactions that are open in a partition, and whether their coordinator will end them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use rayon::prelude::*;

use super::caveat::{Caveats, Weight, is_unfinished_write};
use super::cluster::{Cluster, Coverage};
use super::compacted::partition_for;
use super::coordinator::{self, Latest, Status, TransactionRecord};
use crate::format::names::{TRANSACTIONS_TOPIC, TopicPartition};
use crate::format::{Offset, Timestamp};
use crate::scan::log::Log;
use crate::scan::producer_delta::OpenTransaction;
use crate::scan::tail::{Tail, WithoutSnapshot};
use crate::scan::walker::Item;
use crate::words;

pub struct Transactions {
    /// By partition, oldest first.
    pub open: Vec<Open>,
    pub partitions_read: usize,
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
    pub held_back: i64,
    pub transactional_id: Option<String>,
    /// The coordinator's last word on that id.
    pub record: Option<TransactionRecord>,
    pub verdict: Verdict,
    /// Why this copy may lack a marker that was written.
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
    pub fn read(cluster: &Cluster, is_wanted: impl Fn(&TopicPartition) -> bool) -> Self {
        let wanted: Vec<_> = cluster.partitions().filter(|name| is_wanted(name)).collect();
        let (mut open, mut caveats) = (Vec::new(), Caveats::default());
        for (found, met) in wanted.par_iter().filter_map(|name| search(cluster, name)).collect::<Vec<_>>() {
            open.extend(found);
            met.iter().for_each(|caveat| caveats.add(caveat.weight, &caveat.path, &caveat.message));
        }
        let coverage = (!open.is_empty()).then(|| ask_coordinators(cluster, &mut open));
        let written =
            coverage.iter().flat_map(|coverage| &coverage.loaded_partitions).map(|loaded| loaded.last_timestamp);
        let as_of = written.chain(cluster.metadata.iter().map(|log| log.replay.timestamp)).max().flatten();
        Self { open, partitions_read: wanted.len(), as_of, coverage, caveats }
    }

    pub fn age_ms(&self, open: &Open) -> Option<i64> {
        Some((self.as_of? - open.first_timestamp?).max(0))
    }
}

fn search(cluster: &Cluster, name: &TopicPartition) -> Option<(Vec<Open>, Caveats)> {
    let (replica, tail) = cluster.tail(name, WithoutSnapshot::ReadEverything)?;
    let mut caveats = Caveats::default();
    let tail = match tail {
        Ok(tail) => tail,
        Err(error) => {
            caveats.add(Weight::Damage, &replica.at.path, error);
            return Some((Vec::new(), caveats));
        }
    };
    if let Some((path, damage)) = &tail.damage {
        caveats.add(if is_unfinished_write(damage) { Weight::Note } else { Weight::Damage }, path, damage);
    }
    let describe = |producer: &OpenTransaction| {
        let damage = tail.damage.as_ref().map(|_| "it is damaged".to_owned());
        let visible_from = producer.first_offset.max(cluster.log_start_offset(&replica, &tail).unwrap_or_default());
        Open {
            path: replica.at.path.clone(),
            partition: name.clone(),
            producer: *producer,
            first_timestamp: timestamp_at(cluster, &tail, producer.first_offset),
            held_back: tail.end_offset.map_or(0, |end| (end - visible_from).max(0)),
            transactional_id: None,
            record: None,
            verdict: Verdict::Known,
            doubt: damage.or_else(|| cluster.why_not_current(&replica)),
        }
    };
    Some((tail.open.iter().flatten().map(describe).collect(), caveats))
}

fn timestamp_at(cluster: &Cluster, tail: &Tail, offset: Offset) -> Option<Timestamp> {
    let mut found = None;
    let walked = Log::open(cluster.store, &tail.partition_dir).walk(offset, |_, _, item| match item {
        Item::Batch(batch) if batch.header.last_offset >= offset => {
            found = (batch.header.base_offset == offset).then_some(batch.header.max_timestamp);
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.filter(|timestamp| walked.is_ok() && timestamp.is_set())
}

fn ask_coordinators(cluster: &Cluster, open: &mut [Open]) -> Coverage {
    let producer_ids: BTreeSet<i64> = open.iter().map(|open| open.producer.producer_id).collect();
    let partition_dirs = cluster.partition_dirs(TRANSACTIONS_TOPIC, None);
    let (loaded_partitions, latest): (_, Vec<Latest>) =
        coordinator::latest(cluster.store, &partition_dirs, &producer_ids).into_iter().unzip();
    let coverage = cluster.coverage(TRANSACTIONS_TOPIC, None, loaded_partitions);
    for open in open {
        let found = coverage.loaded_partitions.iter().zip(&latest).find_map(|(loaded, latest)| {
            let id = latest.ids_by_producer.get(&open.producer.producer_id)?;
            Some((loaded.partition, id, latest.records_by_id.get(id)?))
        });
        open.transactional_id = found.map(|(_, id, _)| id.clone());
        open.record = found.and_then(|(.., record)| record.clone());
        open.verdict = judge(cluster, &coverage, open, found.map(|(home, ..)| home));
    }
    coverage
}

/// As `kafka-transactions find-hanging` does, but from copies that may be stale or damaged. `home` is
/// the partition of the coordinators' topic that has the producer.
fn judge(cluster: &Cluster, coverage: &Coverage, open: &Open, home: Option<i32>) -> Verdict {
    let producer_id = open.producer.producer_id;
    let denial = match &open.record {
        None if home.is_none() => format!("no record of {TRANSACTIONS_TOPIC} here has producer {producer_id}"),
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
    let own_doubt = || Some(format!("this copy of {} may lack the marker: {}", open.partition, open.doubt.as_ref()?));
    match doubt_about_coordinator(cluster, coverage, open.transactional_id.as_deref().zip(home)).or_else(own_doubt) {
        Some(doubt) => Verdict::CannotTell(format!("{denial}, but {doubt}")),
        None => Verdict::Hanging(denial),
    }
}

fn doubt_about_coordinator(cluster: &Cluster, coverage: &Coverage, home: Option<(&str, i32)>) -> Option<String> {
    let named = |partition: &i32| format!("{TRANSACTIONS_TOPIC}-{partition}");
    if cluster.is_running() {
        return Some("a broker is running, so it may have ended since it was read".to_owned());
    }
    // A producer's id does not tell its partition, so without its transactional id every one counts.
    let counts = |partition: &i32| home.is_none_or(|(_, home)| home == *partition);
    for (partitions, fault) in [
        (coverage.absent.clone(), "is not on these disks"),
        (coverage.with(Weight::Damage), "is damaged"),
        (coverage.with(Weight::Doubt), "may be behind"),
    ] {
        let partitions: Vec<_> = partitions.iter().filter(|partition| counts(partition)).map(named).collect();
        if !partitions.is_empty() {
            let fault = if partitions.len() > 1 { fault.replace("is ", "are ") } else { fault.to_owned() };
            return Some(format!("{} {fault}", words::some_of(partitions)));
        }
    }
    let Some(count) = coverage.partition_count else {
        return Some(format!("no metadata shows that these copies of {TRANSACTIONS_TOPIC} are all there and in sync"));
    };
    let (id, home) = home?;
    let due = partition_for(id, count).filter(|due| *due != home)?;
    Some(format!("partitions were added, and its transactional id now belongs in {}", named(&due)))
}
