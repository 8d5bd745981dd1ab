//! What a report says of a cluster's quorum and elections, as text and as JSON.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::check::report::ClusterReport;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::forecast::cluster::quorum::{QuorumForecast, QuorumOutcome};
use crate::forecast::cluster::{Candidate, PartitionElection};
use crate::format::first_and_last;
use crate::sys::path::Shown;
use crate::words;

#[derive(Serialize)]
pub struct Json<'a> {
    cluster_id: Option<&'a str>,
    verdict: String,
    quorum: Option<Value>,
    nodes: Vec<Value>,
    absent_nodes: &'a [i32],
    #[serde(serialize_with = "partitions_json")]
    partitions: &'a [PartitionElection],
}

impl<'a> Json<'a> {
    /// `node_verdicts` are in the order of the cluster's members.
    pub fn of(cluster: &'a ClusterReport, verdict: String, node_verdicts: impl Iterator<Item = String>) -> Self {
        let nodes = cluster.members.iter().zip(node_verdicts).map(|(member, verdict)| {
            let (path, is_digest) = (member.name.shown(), member.digest.is_some());
            json!({"node_id": member.node_id, "path": path, "digest": is_digest, "verdict": verdict})
        });
        Self {
            cluster_id: cluster.cluster_id.as_deref(),
            verdict,
            quorum: cluster.forecast.quorum.as_ref().map(quorum_json),
            nodes: nodes.collect(),
            absent_nodes: &cluster.forecast.absent_nodes,
            partitions: &cluster.forecast.partitions,
        }
    }
}

/// A sentence without its full stop.
pub fn quorum(quorum: &QuorumForecast) -> String {
    let election = &quorum.election;
    let voters = words::some_of(&election.voters);
    match (quorum.outcome, election.winners()) {
        (QuorumOutcome::Fails, _) => format!("No quorum forms of voters {voters}: {}", why_no_quorum(quorum)),
        (QuorumOutcome::Forms, winners @ [shortest, ..]) => {
            let mut ids: Vec<_> = winners.iter().map(|winner| winner.voter).collect();
            ids.sort_unstable();
            let ids = ids.iter().map(i32::to_string).collect::<Vec<_>>().join(" or ");
            let unknown = match &election.unknown[..] {
                [] => String::new(),
                ids => format!(". The metadata of {} is not known, and may change that", named("voter", ids)),
            };
            let (offset, epoch) = (shortest.replay.end_offset, shortest.replay.epoch);
            format!(
                "A quorum forms of voters {voters}. The metadata log of voter {ids} can win, and ends at offset {offset} of epoch {epoch} or later{unknown}"
            )
        }
        _ => format!("Whether a quorum forms of voters {voters} depends on {}", named("voter", &election.unknown)),
    }
}

/// To follow "because".
pub fn why_no_quorum(quorum: &QuorumForecast) -> String {
    let causes = [
        (&quorum.election.without_vote, "lost the directory id that the quorum knows"),
        (&quorum.failing, "would fail to start"),
    ];
    let causes = causes.iter().filter(|(ids, _)| !ids.is_empty());
    causes.map(|(ids, cause)| format!("{} {cause}", named("voter", ids))).collect::<Vec<_>>().join(", and ")
}

fn named(noun: &str, ids: &[i32]) -> String {
    format!("{noun}{} {}", if ids.len() == 1 { "" } else { "s" }, words::some_of(ids))
}

fn quorum_json(quorum: &QuorumForecast) -> Value {
    let election = &quorum.election;
    let winners = election.winners().iter();
    let winners =
        winners.map(|it| json!({"node_id": it.voter, "epoch": it.replay.epoch, "end_offset": it.replay.end_offset}));
    json!({
        "outcome": quorum.outcome,
        "voters": election.voters,
        "can_win": winners.collect::<Value>(),
        "unknown": election.unknown,
        "without_vote": election.without_vote,
        "failing": quorum.failing,
    })
}

/// One at a time, since there can be 50,000.
fn partitions_json<S: Serializer>(partitions: &[PartitionElection], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(partitions.iter().map(|partition| {
        let (history, worst) = (&partition.history, partition.worst());
        json!({
            "topic": history.name.topic,
            "partition": history.name.partition,
            "topic_id": history.topic_id,
            "committed_end_offset": history.committed_end,
            "both_committed": history.is_contested(),
            "electable": partition.candidates.as_ref().map(|all| all.iter().map(candidate_json).collect::<Value>()),
            "worst_loss": worst.and_then(|it| it.loss.as_ref()).map(|loss| loss.acknowledged().offset_count()),
        })
    }))
}

fn candidate_json(candidate: &Candidate) -> Value {
    let ranges = |offsets: &OffsetSet| offsets.iter().map(|range| first_and_last(&range)).collect::<Vec<_>>();
    let loses = candidate.loss.as_ref().map(|loss| {
        json!({
            "committed": ranges(&loss.committed),
            "maybe_committed": ranges(&loss.maybe_committed),
            "uncommitted": ranges(&loss.uncommitted),
            "skipped": ranges(&loss.skipped),
        })
    });
    json!({"node_id": candidate.node_id, "reason": candidate.reason, "loses": loses})
}
