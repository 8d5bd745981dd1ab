//! The page's tables: the nodes, the quorum, and disk use by topic.

use super::data::label;
use super::summary::Verdict;
use crate::check::report::Report;
use crate::facts::voters::Role;
use crate::forecast::cluster::quorum::QuorumForecast;
use crate::overview::map::{Map, Node, Usage};
use crate::render::text::cell;
use crate::render::{cluster, verdict};
use crate::sys::path::Shown;
use crate::timeline::Timeline;
use crate::timeline::metadata_log::MetadataLog;
use crate::words::{self, counted, grouped};

const MOST_TOPICS: usize = 200;

pub struct NodeRow {
    pub label: String,
    pub paths: String,
    /// Where it was checked with others as a cluster.
    pub verdict: Option<Verdict>,
}

pub struct Quorum {
    pub sentences: Vec<String>,
    /// The node, its part in the next election, and how far its metadata log goes.
    pub logs: Vec<[String; 7]>,
}

pub struct TopicRow {
    pub name: String,
    pub partitions: String,
    pub replicas: String,
    pub size: String,
    pub leftover: Option<String>,
    /// Of the largest topic's size.
    pub percent: u64,
}

pub fn nodes(report: &Report, map: &Map) -> Vec<NodeRow> {
    let row = |node: &Node| {
        let mut members = report.clusters.iter().flat_map(|cluster| &cluster.members);
        let member = members.find(|member| node.paths.first() == Some(&member.path));
        NodeRow {
            label: label(node),
            paths: words::some_of(node.paths.iter().map(|path| path.shown())),
            verdict: member.map(|member| Verdict::of(&verdict::of_member(report, member))),
        }
    };
    map.nodes.iter().map(row).collect()
}

pub fn quorum(report: &Report, map: &Map, timeline: &Timeline) -> Quorum {
    let forecasts = || report.clusters.iter().filter_map(|it| Some((it, it.forecast.quorum.as_ref()?)));
    let row = |log: &MetadataLog| {
        let forecast = forecasts().find(|(cluster, _)| cluster.contains(&log.path)).map(|(_, quorum)| quorum);
        let node = map.nodes.iter().find(|node| node.paths.iter().any(|path| log.path.starts_with(path)));
        let part = match (forecast.zip(log.node), node.and_then(|node| node.role)) {
            (Some((quorum, id)), _) => part_in_election(quorum, id),
            (None, Some(Role::SoleVoter)) => "The only voter",
            (None, Some(Role::Voter)) => "One of several voters",
            (None, Some(Role::Observer)) => "Observer",
            (None, None) => "Not known",
        };
        let (first, last) = (log.first.as_ref(), log.last.as_ref());
        [
            log.node.map_or_else(|| log.path.shown().to_string(), |id| format!("Node {id}")),
            part.to_owned(),
            cell(first.map(|it| it.offset)),
            cell(last.map(|it| it.offset + 1)),
            cell(last.map(|it| it.epoch)),
            cell(Some(log.snapshot_end).filter(|end| end.0 > 0)),
            last.map_or("No record".to_owned(), |it| words::time(it.time)),
        ]
    };
    let mut logs = Vec::from_iter(&timeline.metadata_logs);
    logs.sort_by_key(|log| log.node);
    let sentences = forecasts().map(|(_, quorum)| format!("{}.", cluster::quorum(quorum))).collect();
    Quorum { sentences, logs: logs.into_iter().map(row).collect() }
}

fn part_in_election(quorum: &QuorumForecast, id: i32) -> &'static str {
    let election = &quorum.election;
    match () {
        _ if !election.voters.contains(&id) => "Observer",
        _ if election.without_vote.contains(&id) => "Has lost its vote",
        _ if quorum.failing.contains(&id) => "Voter, fails to start",
        _ if election.winners().iter().any(|winner| winner.voter == id) => "Voter, can be elected",
        _ => "Voter",
    }
}

/// The largest first. The last row can stand for all the others.
pub fn topics(map: &Map, lists_all: bool) -> Vec<TopicRow> {
    let mut topics: Vec<_> = map.usage_by_topic().into_iter().map(|(name, usage)| (name.to_owned(), usage)).collect();
    if topics.len() > MOST_TOPICS && !lists_all {
        let rest = topics.split_off(MOST_TOPICS - 1);
        let sum = rest.iter().fold(Usage::default(), |sum, (_, usage)| Usage {
            partitions: sum.partitions + usage.partitions,
            replicas: sum.replicas + usage.replicas,
            size_bytes: sum.size_bytes + usage.size_bytes,
            leftover_bytes: sum.leftover_bytes + usage.leftover_bytes,
        });
        topics.push((counted(rest.len(), "other topic"), sum));
    }
    let largest = topics.iter().map(|(_, usage)| usage.size_bytes).max().unwrap_or(0).max(1);
    let row = |(name, usage): (String, Usage)| TopicRow {
        name,
        partitions: grouped(usage.partitions),
        replicas: grouped(usage.replicas),
        size: words::size(usage.size_bytes),
        leftover: (usage.leftover_bytes > 0).then(|| words::size(usage.leftover_bytes)),
        percent: usage.size_bytes.saturating_mul(100).div_ceil(largest),
    };
    topics.into_iter().map(row).collect()
}
