//! Where replicas differ, and which is best: the partitions' histories, with their records counted.

pub mod digest;
pub mod export;
pub mod node;

use rayon::prelude::*;

use crate::facts::cluster::history::{self, Agreement, History, ReplicaHistory};
use crate::facts::cluster::node::{NodeSummary, Replica};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::reread::LocalReplica;
use crate::format::Offset;
use crate::store::Store;

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub partitions: Vec<ComparedPartition<'a>>,
    /// Replicas that no other node has.
    pub unmatched: Vec<Unmatched<'a>>,
}

#[derive(Debug)]
pub struct ComparedPartition<'a> {
    pub history: History,
    /// In the order of the history's.
    pub replicas: Vec<RankedReplica<'a>>,
}

/// One replica, compared with the others.
#[derive(Debug)]
pub struct RankedReplica<'a> {
    pub node: &'a NodeSummary,
    pub replica: &'a Replica,
    pub history: ReplicaHistory,
    /// It ranks first and has lost no segment, and no other history has committed records.
    pub is_best: bool,
    /// `None` for a digest of a compacted log, where not every offset has a record.
    pub unique_records: Option<u64>,
    pub unique_records_below_high_watermark: Option<u64>,
}

#[derive(Debug)]
pub struct Unmatched<'a> {
    pub node: &'a NodeSummary,
    pub replica: &'a Replica,
    /// Another node has a partition of this name, with another topic id.
    pub has_same_name: bool,
}

impl RankedReplica<'_> {
    pub fn is_intact(&self) -> bool {
        self.replica.summary.is_intact() && self.history.lost_segments.is_empty()
    }
}

impl Comparison<'_> {
    pub fn count(&self, agreement: Agreement) -> usize {
        self.partitions.iter().filter(|partition| partition.history.agreement == agreement).count()
    }
}

pub fn compare<'a>(store: &Store, nodes: &'a [NodeSummary]) -> Comparison<'a> {
    let histories = history::histories(nodes, store, true);
    let mut unmatched = Vec::new();
    for of_one_name in histories.chunk_by(|one, other| one.name == other.name) {
        for alone in of_one_name.iter().filter(|history| history.replicas.len() == 1) {
            let (node, number) = (&nodes[alone.replicas[0].node], alone.replicas[0].replica);
            unmatched.push(Unmatched { node, replica: &node.replicas[number], has_same_name: of_one_name.len() > 1 });
        }
    }
    let compared = histories.into_par_iter().with_max_len(1).filter(|history| history.replicas.len() > 1);
    Comparison { partitions: compared.map(|history| with_counts(store, nodes, history)).collect(), unmatched }
}

fn with_counts<'a>(store: &Store, nodes: &'a [NodeSummary], history: History) -> ComparedPartition<'a> {
    let ranked = |own: &ReplicaHistory| {
        let node = &nodes[own.node];
        let replica = &node.replicas[own.replica];
        let count = |offsets: &OffsetSet| count_records(store, replica, offsets);
        let committed = replica.summary.high_watermark.map(|offset| own.unique.within(Offset::ZERO..offset));
        RankedReplica {
            node,
            replica,
            history: own.clone(),
            is_best: own.rank.place == Some(1) && own.lost_segments.is_empty() && !history.is_contested(),
            unique_records: count(&own.unique),
            unique_records_below_high_watermark: committed.as_ref().and_then(count),
        }
    };
    ComparedPartition { replicas: history.replicas.iter().map(ranked).collect(), history }
}

/// Where nothing was compacted, each offset is one record.
fn count_records(store: &Store, replica: &Replica, offsets: &OffsetSet) -> Option<u64> {
    let cleaned = offsets.within(Offset::ZERO..replica.summary.cleaned_below);
    let in_cleaned =
        if cleaned.is_empty() { 0 } else { LocalReplica::open(store, replica)?.count_records(&cleaned)? };
    Some(in_cleaned + offsets.without(&cleaned).offset_count())
}
