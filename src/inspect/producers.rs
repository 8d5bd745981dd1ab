//! Who wrote to each partition.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rayon::prelude::*;

use super::damage;
use super::nodes::{Coverage, GivenNodes, Replica};
use crate::facts::options::Options;
use crate::format::Offset;
use crate::format::names::{TRANSACTIONS_TOPIC, TopicPartition};
use crate::scan::tally::{Counting, NO_PRODUCER, ProducerTally};
use crate::state::caveat::Caveats;
use crate::state::coordinator;

pub struct Producers {
    /// Every replica that was read, by name.
    pub partitions: Vec<WrittenPartition>,
    /// By producer id, where `__transaction_state` still has it.
    pub transactional_ids: BTreeMap<i64, String>,
    /// `None` if no producer is transactional, and the coordinators' topic was not needed.
    pub coverage: Option<Coverage>,
    pub caveats: Caveats,
}

pub struct WrittenPartition {
    pub path: PathBuf,
    pub name: TopicPartition,
    /// Compaction removes batches, and so leaves gaps in sequences.
    pub may_be_compacted: bool,
    /// By id.
    pub producers: Vec<Producer>,
    /// What producers without idempotence wrote, and the broker itself.
    pub without_producer_id: Option<ProducerTally>,
}

pub struct Producer {
    pub id: i64,
    pub tally: ProducerTally,
    /// The first offset of its open transaction.
    pub open_from: Option<Offset>,
}

impl Producers {
    pub fn read(given: &GivenNodes, wanted: &Options) -> Self {
        let options = Options { counting: Counting::Producers, ..Options::default() };
        let replicas: Vec<_> = given.replicas().filter(|replica| wanted.covers(replica.at)).collect();
        let read = replicas.par_iter().with_max_len(1).map(|replica| read_replica(given, replica, &options));
        let (partitions, problems): (Vec<_>, Vec<_>) = read.unzip();
        let mut caveats = given.caveats.clone();
        given.left_out.iter().chain(problems.iter().flat_map(Caveats::iter)).for_each(|it| caveats.push(it.clone()));

        let producers = partitions.iter().flat_map(|partition| &partition.producers);
        let transactional: BTreeSet<_> = producers.filter(|it| it.tally.is_transactional).map(|it| it.id).collect();
        let mut transactional_ids = BTreeMap::new();
        let coverage = (!transactional.is_empty()).then(|| {
            let logs = given.coordinator_logs(TRANSACTIONS_TOPIC, None);
            let (loaded, latest): (_, Vec<_>) =
                coordinator::latest(given.store, &logs, &transactional).into_iter().unzip();
            transactional_ids.extend(latest.into_iter().flat_map(|latest| latest.ids_by_producer));
            given.coverage(TRANSACTIONS_TOPIC, None, loaded)
        });
        Self { partitions, transactional_ids, coverage, caveats }
    }

    /// Whether something was not read, or is damaged. A coordinator's partition that is on another broker is neither.
    pub fn has_problems(&self) -> bool {
        !self.caveats.is_complete() || self.coverage.as_ref().is_some_and(Coverage::is_damaged)
    }
}

fn read_replica(given: &GivenNodes, replica: &Replica, options: &Options) -> (WrittenPartition, Caveats) {
    let facts = given.facts_as_named(replica, options);
    let open: BTreeMap<_, _> =
        facts.scan.producer_state.open.iter().map(|it| (it.producer_id, it.first_offset)).collect();
    let mut tallies = facts.scan.tally.as_ref().map(|tally| tally.producers.clone()).unwrap_or_default();
    let without_producer_id = tallies.remove(&NO_PRODUCER).filter(|tally| tally.data.records > 0);
    let describe = |(id, mut tally): (i64, ProducerTally)| {
        // A coordinator writes these batches in the producer's name, and does not number them.
        if facts.config.is_coordinators {
            (tally.sequence_gaps, tally.sequence_repeats) = Default::default();
        }
        Producer { id, tally, open_from: open.get(&id).copied() }
    };
    let mut producers: Vec<_> = tallies.into_iter().map(describe).collect();
    producers.sort_unstable_by_key(|producer| producer.id);
    let (path, name) = (facts.path().to_owned(), facts.name().partition.clone());
    let written =
        WrittenPartition { path, name, may_be_compacted: facts.may_be_compacted, producers, without_producer_id };
    (written, damage::of_counted(&facts))
}
