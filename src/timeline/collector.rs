//! Gathers the events while a check reads the nodes.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use super::coordinators::Coordinators;
use super::event::{Event, Kind};
use super::filter::Filter;
use super::losses::{Cluster, Losses};
use super::merge::Merged;
use super::metadata_log::{self, MetadataLog};
use super::node;
use super::replicas::Mismatches;
use crate::check::Observer;
use crate::facts::node::NodeFacts;
use crate::facts::options::Options;
use crate::finding::{Code, Finding, Severity};
use crate::forecast::Forecast;
use crate::inspect::damage::missing_batches;
use crate::scan::given::Node;
use crate::scan::partition_dir::PartitionDir;
use crate::state::caveat::Caveats;
use crate::state::{archives, unchecked};
use crate::store::Store;

#[derive(Default)]
pub struct Timeline {
    /// In order. Those without a time come last.
    pub events: Vec<Event>,
    pub filtered_out: usize,
    pub cluster_ids: BTreeSet<String>,
    pub nodes: BTreeSet<i32>,
    pub metadata_logs: Vec<MetadataLog>,
    pub caveats: Caveats,
}

pub struct Collector<'a> {
    store: &'a Store,
    options: &'a Options,
    /// Its events are those from outside the metadata logs.
    timeline: Timeline,
    metadata: Merged,
    mismatches: Mismatches,
    losses: Losses,
    coordinators: Coordinators,
}

impl<'a> Collector<'a> {
    /// `options` are those of the check.
    pub fn new(store: &'a Store, options: &'a Options) -> Self {
        let (timeline, metadata, mismatches, losses, coordinators) = Default::default();
        Self { store, options, timeline, metadata, mismatches, losses, coordinators }
    }

    pub fn finish(self, filter: &Filter) -> Timeline {
        let (metadata_logs, mut events) = self.metadata.finish();
        let mismatches = self.mismatches.finish(&events);
        // A pause has the offset of the election that ends it.
        let is_pause = |event: &Event| matches!(event.kind, Kind::NoQuorumLeader);
        events.sort_by_key(|event| (event.order, is_pause(event), event.proof.offset));
        events.extend(self.timeline.events.into_iter().chain(mismatches));
        events.sort_by_key(|event| event.order);
        let total = events.len();
        filter.apply(&mut events);
        Timeline { filtered_out: total - events.len(), events, metadata_logs, ..self.timeline }
    }

    fn read_metadata_logs(&mut self, node: &NodeFacts) -> Option<usize> {
        let (mut own, own_path) = (None, node.given.metadata_log().map(|at| &at.path));
        for at in node.given.partition_dirs().filter(|at| at.name.is_metadata_log()) {
            match PartitionDir::read(self.store, at) {
                Ok(directory) => {
                    own = own
                        .or((own_path == Some(&at.path) && at.only_file.is_none()).then_some(self.metadata.logs.len()));
                    self.metadata.add(metadata_log::read(self.store, node, &directory, &mut self.timeline.caveats));
                }
                Err(cause) => self.add_caveat(Finding::unreadable(&at.path, &cause.into())),
            }
        }
        own
    }

    fn add_caveat(&mut self, caveat: Finding) {
        if !self.timeline.caveats.iter().any(|kept| (&kept.path, &kept.message) == (&caveat.path, &caveat.message)) {
            self.timeline.caveats.push(caveat);
        }
    }
}

impl Observer for Collector<'_> {
    fn node(&mut self, node: &NodeFacts, _: &Forecast) {
        self.timeline.cluster_ids.extend(node.given.cluster_id().map(str::to_owned));
        self.timeline.nodes.extend(node.given.id());
        node.given.unchecked().for_each(|it| self.add_caveat(unchecked::finding(it)));
        if node.lacks_metadata_log() && node.given.dirs[0].is_complete {
            let (path, sentence) = (&node.given.dirs[0].path, "This node's metadata log was not given");
            self.timeline.caveats.add(Severity::Warning, Code::NotChecked, path, sentence);
        }
        let own_log = self.read_metadata_logs(node).map(|number| &self.metadata.logs[number]);
        self.timeline.events.extend(node::events(self.store, node, own_log));
        let given: HashMap<_, _> = node.given.partition_dirs().map(|at| (at.path.as_path(), at)).collect();
        for facts in node.partitions.iter().filter(|facts| facts.is_in_use()) {
            given.get(facts.path()).into_iter().for_each(|at| self.losses.add_replica(node.given.id(), at, facts));
            // The losses are events. But what lay in unreadable bytes may have been an event too.
            let caveats = Some(facts).filter(|facts| !facts.name().is_metadata_log()).map(missing_batches);
            let is_unread = |it: &&Finding| !matches!(it.code, Code::TornTail | Code::TailLost | Code::OffsetsMissing);
            caveats.iter().flat_map(Caveats::iter).filter(is_unread).for_each(|it| self.add_caveat(it.clone()));
        }
        self.losses.add_absent(node);
        self.mismatches.add_node(self.store, node);
        self.coordinators.add_node(self.store, node, self.options);
    }

    fn group(&mut self, nodes: &[Node], cluster: Option<Cluster>) {
        archives::faults_of(self.store, nodes).into_iter().for_each(|fault| self.add_caveat(fault));
        for digest in cluster.iter().flat_map(|(summaries, _)| *summaries).filter(|node| node.is_digest()) {
            let sentence = "A digest has no times, so this node's own events are not shown";
            self.timeline.caveats.add(Severity::Note, Code::NotChecked, &digest.name, sentence);
        }
        self.timeline.events.extend(mem::take(&mut self.losses).finish(self.store, cluster));
        let coordinators = mem::take(&mut self.coordinators);
        match coordinators.open_transactions(self.store, nodes) {
            Ok(events) => self.timeline.events.extend(events),
            Err(error) => {
                let sentence = format!("Open transactions are not shown: {error}");
                self.timeline.caveats.add(Severity::Error, Code::NotChecked, &nodes[0].dirs[0].path, sentence);
            }
        }
        let (commits, caveats) = coordinators.last_commits(self.store, self.options);
        self.timeline.events.extend(commits);
        caveats.into_iter().for_each(|caveat| self.add_caveat(caveat));
    }
}
