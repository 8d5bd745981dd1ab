//! Facts and the forecast to findings, which then never change.

mod archives;
mod cluster;
mod consequences;
mod context;
mod copies;
pub mod report;
mod rules;
mod tiered;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::facts::cluster::grouping::{self, Group};
use crate::facts::cluster::history;
use crate::facts::cluster::node::{NodeError, NodeSummary};
use crate::facts::cluster::outdated::mark_outdated;
use crate::facts::cluster::suspects::mark_suspects;
use crate::facts::inventory::Inventory;
use crate::facts::node::NodeFacts;
use crate::facts::options::{Extent, Options};
use crate::facts::tiered::download::Downloads;
use crate::finding::{Code, Consequence, Finding, Remedy, Severity};
use crate::forecast::Forecast;
use crate::forecast::cluster::ClusterForecast;
use crate::format::names::META_PROPERTIES;
use crate::scan::given::Node;
use crate::store::Store;
use crate::sys::path::Shown;
use cluster::ClusterContext;
use report::{ClusterReport, Report};

/// Under a running broker, how often a fault must show again, and the pause between readings.
const CONFIRMATIONS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(150);
/// Of a node's errors, a digest has this many.
const MOST_DIGEST_ERRORS: usize = 10;

/// Is shown what a check has read, before that is dropped.
pub trait Observer {
    fn node(&mut self, _facts: &NodeFacts, _forecast: &Forecast) {}

    /// After the nodes of one cluster, or a node that is checked alone. The summaries of the digests come last.
    fn group(&mut self, _nodes: &[Node], _cluster: Option<(&[NodeSummary], &ClusterForecast)>) {}
}

impl Observer for () {}

impl<One: Observer, Other: Observer> Observer for (One, Other) {
    fn node(&mut self, facts: &NodeFacts, forecast: &Forecast) {
        self.0.node(facts, forecast);
        self.1.node(facts, forecast);
    }

    fn group(&mut self, nodes: &[Node], cluster: Option<(&[NodeSummary], &ClusterForecast)>) {
        self.0.group(nodes, cluster);
        self.1.group(nodes, cluster);
    }
}

pub fn check(store: &Store, nodes: &[Node], options: &Options) -> Report {
    check_with(store, nodes, &[], options)
}

/// Each of the `digests` stands for a node that is elsewhere.
pub fn check_with(store: &Store, nodes: &[Node], digests: &[NodeSummary], options: &Options) -> Report {
    check_observed(store, nodes, digests, options, &mut ())
}

pub fn check_observed(
    store: &Store,
    nodes: &[Node],
    digests: &[NodeSummary],
    options: &Options,
    observer: &mut dyn Observer,
) -> Report {
    let (damaged, intact): (Vec<_>, Vec<_>) = nodes.iter().cloned().partition(|node| archives::is_damaged(store, node));
    let mut reports = vec![check_groups(store, &intact, digests, options, observer)];
    // Each is checked alone, so that what its archive lacks counts against no other node.
    for alone in damaged.chunks(1) {
        for facts in NodeFacts::read_cluster(store, alone, &[], options) {
            let (report, forecast) = archives::report_of_damaged(store, &facts, options);
            observer.node(&facts, &forecast);
            reports.push(report);
        }
        observer.group(alone, None);
    }
    let downloads = (options.extent == Extent::Everything).then(|| Downloads::compare(store, &intact, options));
    archives::add_to(tiered::add_to(Report::join(reports), &downloads.unwrap_or_default()), store, nodes, options)
}

fn check_groups(
    store: &Store,
    nodes: &[Node],
    digests: &[NodeSummary],
    options: &Options,
    observer: &mut dyn Observer,
) -> Report {
    let groups = grouping::group(nodes, digests);
    let reports = groups.iter().map(|group| {
        let (nodes, digests) = group.select(nodes, digests);
        let has_cluster_forecast = (group.is_cluster() || !digests.is_empty()) && options.extent != Extent::Tail;
        check_group(store, &nodes, digests, options, has_cluster_forecast, observer)
    });
    with_grouping(Report::join(reports), &groups, nodes, digests, options.extent)
}

/// Adds the findings about nodes that could not be grouped into one cluster. `report` is that of all the groups.
pub fn with_grouping(
    report: Report,
    groups: &[Group],
    nodes: &[Node],
    digests: &[NodeSummary],
    extent: Extent,
) -> Report {
    let notes = checked_alone(groups, nodes, digests).filter(|_| extent != Extent::Tail);
    let findings = notes.chain(with_another_cluster_id(&report, groups, nodes)).collect();
    Report::join([report, Report::of_findings(findings)])
}

/// The node's summary for a digest, with hash sums, its own report, and its inventory if that can be taken. The digests
/// of its `peers` tell which metadata the quorum will give it, and which gaps to compare with its keys.
pub fn summarize_node(
    store: &Store,
    node: &Node,
    peers: &[NodeSummary],
    options: &Options,
) -> (NodeSummary, Report, Option<Inventory>) {
    let options = &Options { for_plan: true, ..options.clone() };
    let facts = NodeFacts::read_for_digest(store, node, peers, options);
    let (report, forecast) = confirmed_report(store, &facts, options);
    let mut summary = summarize(&facts, &forecast, &report);
    summary.add_hashes(store, &facts, &[]);
    summary.check_gaps_of(store, peers);
    (summary, report, (!facts.is_narrowed).then(|| Inventory::for_digest(store, &facts).ok()).flatten())
}

/// `report` is that of this node alone.
pub fn summarize(node: &NodeFacts, forecast: &Forecast, report: &Report) -> NodeSummary {
    let mut summary = crate::forecast::cluster::summarize(node, forecast);
    let errors = || report.findings().iter().filter(|finding| finding.severity == Severity::Error);
    let stored = |finding: &Finding| NodeError {
        code: finding.code().to_owned(),
        path: finding.path.shown().into_owned(),
        message: finding.message.clone(),
    };
    if let Some(start) = &mut summary.start {
        start.is_harmful |= errors().any(|finding| finding.harm().is_some());
        (start.errors, start.error_count) = (errors().take(MOST_DIGEST_ERRORS).map(stored).collect(), errors().count());
    }
    summary
}

/// The findings that take several nodes, to be joined with the nodes' own reports. `paths` name all the nodes.
pub fn cluster_report(nodes: &[NodeSummary], forecast: Arc<ClusterForecast>, paths: Arc<[PathBuf]>) -> Report {
    let context = ClusterContext { nodes, forecast: &forecast, paths: &paths };
    let (findings, undecided) = (context.findings(), context.undecided());
    Report::of_cluster(ClusterReport::of(nodes, forecast, paths, undecided), findings)
}

/// Of each node only its report and its summary are kept, so that memory holds one node's facts at a time.
fn check_group(
    store: &Store,
    nodes: &[Node],
    digests: Vec<NodeSummary>,
    options: &Options,
    has_cluster_forecast: bool,
    observer: &mut dyn Observer,
) -> Report {
    let (mut reports, mut summaries) = (Vec::new(), Vec::new());
    for facts in NodeFacts::read_cluster(store, nodes, &digests, options) {
        let (report, forecast) = confirmed_report(store, &facts, options);
        observer.node(&facts, &forecast);
        if has_cluster_forecast {
            let mut summary = summarize(&facts, &forecast, &report);
            if options.deep {
                summary.add_hashes(store, &facts, &digests);
            }
            summaries.push(summary);
        }
        reports.push(report);
        // Freeing thousands of summaries need not delay the report.
        rayon::spawn(move || drop(facts));
    }
    if has_cluster_forecast {
        let paths = nodes.iter().flat_map(Node::paths).chain(digests.iter().map(|it| it.name.clone())).collect();
        summaries.extend(digests);
        mark_outdated(&mut summaries);
        mark_suspects(&mut summaries, store);
        let histories = history::histories(&summaries, store, options.deep);
        let forecast = Arc::new(ClusterForecast::of(&summaries, histories));
        observer.group(nodes, Some((&summaries, &forecast)));
        reports.push(cluster_report(&summaries, forecast, paths));
        rayon::spawn(move || drop(summaries));
    } else {
        observer.group(nodes, None);
    }
    Report::join(reports)
}

/// One note for each cluster id with which a node id appears twice.
fn checked_alone<'a>(
    groups: &'a [Group],
    nodes: &'a [Node],
    digests: &'a [NodeSummary],
) -> impl Iterator<Item = Finding> {
    let mut noted = HashSet::new();
    groups.iter().filter_map(move |group| {
        let (cluster_id, path) = match (group.nodes.first(), group.digests.first()) {
            (Some(number), _) => (nodes[*number].cluster_id()?, &nodes[*number].dirs[0].path),
            (_, number) => (digests[*number?].cluster_id.as_deref()?, &digests[*number?].name),
        };
        let message = format!(
            "Node id {} appears twice with cluster id {cluster_id}. The nodes that could not be grouped by their parent \
             directory, such as this one, were each checked alone.",
            group.repeated_id?
        );
        noted.insert(cluster_id).then(|| Finding::new(Code::NotChecked, path, message).remedy(Remedy::GiveEachNodeOnce))
    })
}

/// The nodes that are alone with their cluster id, and have the id of a node that a given cluster lacks.
fn with_another_cluster_id(report: &Report, groups: &[Group], nodes: &[Node]) -> Vec<Finding> {
    let finding = |group: &Group| {
        let node = &nodes[*group.nodes.first()?];
        let (id, own_id, dir) = (node.id()?, node.cluster_id()?, &node.dirs[0].path);
        let lacks_it =
            |it: &&ClusterReport| it.forecast.absent_nodes.contains(&id) && it.cluster_id.as_deref() != Some(own_id);
        let cluster_id = report.clusters.iter().find(lacks_it)?.cluster_id.as_ref()?;
        let message =
            format!("Node {id} has cluster id {own_id}, but the other nodes have {cluster_id}, and lack a node {id}.");
        let finding = Finding::new(Code::IdentityConflict, dir.join(META_PROPERTIES), message);
        (!report.node_at(dir)?.is_sole_voter).then(|| finding.next_start(Consequence::CannotJoinCluster))
    };
    groups.iter().filter(|group| !group.is_cluster() && group.repeated_id.is_none()).filter_map(finding).collect()
}

fn confirmed_report(store: &Store, facts: &NodeFacts, options: &Options) -> (Report, Arc<Forecast>) {
    let (report, forecast) = report(facts, options);
    (if facts.may_be_live() { confirmed(store, facts, options, report) } else { report }, forecast)
}

/// It reads no file. Tails are too little for a forecast, so their report has only the faults in offsets.
fn report(node: &NodeFacts, options: &Options) -> (Report, Arc<Forecast>) {
    let forecast = Arc::new(Forecast::of(node));
    let report = match options.extent {
        Extent::Tail => Report::of(node, rules::in_tails(node, &forecast), None),
        _ => report_with(node, forecast.clone()),
    };
    (report, forecast)
}

pub fn report_with(node: &NodeFacts, forecast: Arc<Forecast>) -> Report {
    Report::of(node, rules::all(node, &forecast), Some(forecast))
}

/// A running broker renames and deletes files between two reads. A real fault stays where it is.
fn confirmed(store: &Store, facts: &NodeFacts, options: &Options, first: Report) -> Report {
    let key = |finding: &Finding| (finding.code, finding.path.clone());
    let mut latest = first;
    for _ in 0..CONFIRMATIONS {
        let alarms = || latest.findings().iter().filter(|finding| finding.is_alarm());
        let suspects: HashSet<(Code, PathBuf)> = alarms().map(key).collect();
        let partition_dirs: HashSet<_> = alarms()
            .filter_map(|finding| finding.partition_dir.clone())
            .chain(facts.given.metadata_log().map(|log| log.path.clone()))
            .collect();
        if suspects.is_empty() {
            break;
        }
        std::thread::sleep(PAUSE);
        let again = facts.read_again(store, options, |partition_dir| partition_dirs.contains(partition_dir));
        latest = report(&again, options).0.keeping(|finding| !finding.is_alarm() || suspects.contains(&key(finding)));
    }
    latest
}
