//! The transactions that were left open, and each group's last commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::slice;

use rayon::prelude::*;

use super::event::{Clock, Event, Kind, LastCommit, OpenTransaction, Proof, Span};
use super::times::Wanted;
use crate::error::Result;
use crate::facts::node::NodeFacts;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::finding::Finding;
use crate::format::names::{OFFSETS_TOPIC, Part, PartitionDirKind, TopicPartition};
use crate::inspect::coordinator_logs;
use crate::inspect::nodes::GivenNodes;
use crate::inspect::transactions::{Open, Transactions};
use crate::scan::given::Node;
use crate::state::compacted::CoordinatorLog;
use crate::state::groups::{self, CommittedOffset};
use crate::store::Store;

/// What is kept of one cluster's nodes, until they have all been read.
#[derive(Default)]
pub struct Coordinators {
    /// The partitions in which some replica has an open transaction, with the nodes of those replicas.
    with_open: BTreeMap<TopicPartition, BTreeSet<i32>>,
    offsets_replicas: Vec<PartitionFacts>,
    /// By partition of `__consumer_offsets`.
    offsets_nodes: HashMap<i32, BTreeSet<i32>>,
}

impl Coordinators {
    pub fn add_node(&mut self, store: &Store, node: &NodeFacts, options: &Options) {
        let is_offsets = |name: &TopicPartition| name.topic == OFFSETS_TOPIC;
        let mut replicas = Vec::new();
        for facts in &node.partitions {
            if facts.open_transactions().known().is_some_and(|open| !open.is_empty()) {
                self.with_open.entry(facts.name().partition.clone()).or_default().extend(node.given.id());
            }
            replicas.extend(is_offsets(&facts.name().partition).then(|| facts.clone()));
        }
        // `--topic` leaves them out of the check, but they have that topic's commits.
        for dir in &node.log_dirs {
            let left_out = dir.scan.dir.partition_dirs.iter().filter(|at| is_offsets(&at.name.partition));
            let read = |at| PartitionFacts::read(store, &dir.scan, at, &node.metadata, &Options::default());
            replicas.extend(left_out.filter(|at| !options.covers(at)).map(read));
        }
        for facts in replicas.into_iter().filter(|facts| facts.name().kind != PartitionDirKind::Future) {
            self.offsets_nodes.entry(facts.name().partition.partition).or_default().extend(node.given.id());
            self.offsets_replicas.push(facts);
        }
    }

    /// As `transactions` finds them, so a replica that only lags has none.
    pub fn open_transactions(&self, store: &Store, nodes: &[Node]) -> Result<Vec<Event>> {
        if self.with_open.is_empty() {
            return Ok(Vec::new());
        }
        let given = GivenNodes::read(store, nodes, None)?;
        let open = Transactions::read(&given, |name| self.with_open.contains_key(name)).open;
        let replicas: HashMap<_, _> = given.replicas().map(|replica| (&replica.at.path, replica.at)).collect();
        let mut wanted = Wanted::default();
        open.iter().for_each(|open| wanted.add(replicas[&open.path], [open.producer.first_offset]));
        let times = wanted.read(store);
        let event = |open: Open| {
            let (at, producer) = (replicas[&open.path], open.producer);
            let first = times.get(at, producer.first_offset).filter(|_| open.first_timestamp.is_some());
            let clock = first.map_or(Clock::Producer, |first| first.clock);
            let last = producer.last_timestamp.is_set().then_some(Span::at(producer.last_timestamp, clock));
            let kind = Kind::OpenTransaction(Box::new(OpenTransaction {
                nodes: self.with_open[&open.partition].iter().copied().collect(),
                producer_id: producer.producer_id,
                transactional_id: open.transactional_id,
                unreadable_offsets: open.unreadable_offsets,
                verdict: open.verdict,
            }));
            let span = first.into_iter().chain(last).reduce(Span::with);
            Event::new(kind, span, times.proof(at, producer.first_offset)).about(&open.partition)
        };
        Ok(open.into_iter().map(event).collect())
    }

    /// Also returns what may be wrong with the logs that were read.
    pub fn last_commits(&self, store: &Store, options: &Options) -> (Vec<Event>, Vec<Finding>) {
        let of_log = |log: &CoordinatorLog| {
            let mut found = groups::committed(store, slice::from_ref(log), None);
            found.offsets.retain(|it| {
                options.topics.is_none()
                    || options.covers_name(&TopicPartition { topic: it.topic.clone(), partition: it.partition })
            });
            let events = found.offsets.chunk_by(|a, b| a.group == b.group).filter_map(|it| self.last_commit(log, it));
            let caveats = found.loaded_partitions.iter().flat_map(|loaded| loaded.caveats.iter().cloned());
            (Vec::from_iter(events), Vec::from_iter(caveats))
        };
        let logs = coordinator_logs::choose(&self.offsets_replicas);
        let (commits, caveats): (Vec<_>, Vec<_>) = logs.par_iter().with_max_len(1).map(of_log).unzip();
        let mut commits: Vec<_> = commits.into_iter().flatten().collect();
        // A `-stray` directory can have the same group as a live one.
        commits.sort_by(|(one, a), (other, b)| one.cmp(other).then(b.order.cmp(&a.order)));
        commits.dedup_by(|(one, _), (other, _)| one == other);
        (commits.into_iter().map(|(_, event)| event).collect(), caveats.concat())
    }

    /// `offsets` are those of one group.
    fn last_commit(&self, log: &CoordinatorLog, offsets: &[CommittedOffset]) -> Option<(String, Event)> {
        let (last, directory) = (offsets.iter().max_by_key(|it| it.record_offset)?, &log.partition_dir);
        let segment = directory.segments.get(directory.segment_holding(last.record_offset))?;
        let proof = Proof { path: directory.path_of(segment, Part::Log).into(), offset: Some(last.record_offset) };
        let nodes = self.offsets_nodes[&directory.name.partition.partition].iter().copied().collect();
        let commit = LastCommit { nodes, group: last.group.clone(), offset: last.offset, partitions: offsets.len() };
        let span = last.committed_ms.is_set().then_some(Span::at(last.committed_ms, Clock::Node));
        let name = TopicPartition { topic: last.topic.clone(), partition: last.partition };
        Some((last.group.clone(), Event::new(Kind::LastCommit(Box::new(commit)), span, proof).about(&name)))
    }
}
