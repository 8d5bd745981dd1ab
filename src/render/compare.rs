//! A comparison of replicas: the verdict, then each partition that needs a look, worst first.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::SCHEMA_VERSION;
use super::report::{self, Look};
use super::text::{self, cell, inert};
use crate::compare::{ComparedPartition, Comparison, RankedReplica, Unmatched};
use crate::facts::cluster::history::Agreement;
use crate::facts::cluster::node::{NodeSummary, Replica};
use crate::facts::cluster::pair::Divergence;
use crate::facts::cluster::summary::LossCause;
use crate::format::{OffsetRange, first_and_last};
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

const HEADINGS: [&str; 7] = [">RANK", "REPLICA", ">START", ">END", ">EPOCH", ">HW", "STATE"];

#[derive(Serialize)]
pub struct Json<'a> {
    schema_version: u32,
    verdict: String,
    #[serde(rename = "sides")]
    nodes: Vec<Value>,
    #[serde(serialize_with = "partitions_json")]
    partitions: &'a [ComparedPartition<'a>],
    unmatched: Vec<Value>,
}

/// What `--save` wrote.
#[derive(Serialize)]
pub struct Saved {
    schema_version: u32,
    digest: String,
    size_bytes: u64,
    partitions: usize,
    damaged: usize,
}

impl Saved {
    pub fn new(file: &Path, node: &NodeSummary, size_bytes: u64) -> Self {
        let damaged = node.replicas.iter().filter(|replica| !replica.summary.is_intact()).count();
        let (digest, partitions) = (file.shown().to_string(), node.replicas.len());
        Self { schema_version: SCHEMA_VERSION, digest, size_bytes, partitions, damaged }
    }

    pub fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (partitions, size) = (counted(self.partitions, "partition"), words::size(self.size_bytes));
        let damaged = if self.damaged == 0 { String::new() } else { format!(", {} damaged", grouped(self.damaged)) };
        writeln!(out, "Saved the digest of {partitions}{damaged} to {} ({size}).", inert(&self.digest))
    }
}

pub fn text(out: &mut dyn Write, comparison: &Comparison, look: Look) -> io::Result<()> {
    report::verdict(out, &verdict(comparison), look)?;
    // The controllers' ranking is wanted even where they agree.
    let is_notable = |partition: &&ComparedPartition| {
        look.all
            || partition.history.agreement != Agreement::Same
            || partition.replicas.iter().any(|entry| !entry.is_intact() || entry.replica.summary.is_metadata_log())
    };
    let mut shown: Vec<_> = comparison.partitions.iter().filter(is_notable).collect();
    shown.sort_by_key(|partition| Reverse(partition.history.agreement));
    for partition in shown {
        let bold = look.bold();
        writeln!(out, "\n{bold}{}: {}{bold:#}", inert(&partition.history.name.to_string()), headline(partition))?;
        text::table(out, &HEADINGS, partition.replicas.iter().map(cells))?;
        for remark in
            partition.replicas.iter().flat_map(remarks).chain(quorum_remark(partition)).chain(contest_remark(partition))
        {
            writeln!(out, "  {}.", inert(&remark))?;
        }
        if partition.history.unverified.offset_count() > 0 {
            writeln!(
                out,
                "  Only leader epochs, not contents, were compared at {}.",
                words::offset_ranges(partition.history.unverified.iter())
            )?;
        }
    }
    let notes = closing_notes(comparison, look);
    notes.iter().try_for_each(|note| writeln!(out, "\n{}.", inert(note)))
}

pub fn json<'a>(nodes: &[NodeSummary], comparison: &'a Comparison) -> Json<'a> {
    let node = |node: &NodeSummary| {
        let is_digest = node.replicas.iter().any(|replica| replica.partition_dir.is_none());
        json!({"side": node.name.shown(), "node_id": node.node_id, "digest": is_digest})
    };
    let unmatched = |entry: &Unmatched| {
        let summary = &entry.replica.summary;
        json!({
            "path": path(entry.node, entry.replica),
            "topic": summary.name.topic,
            "partition": summary.name.partition,
            "topic_id": summary.topic_id,
            "other_topic_of_this_name": entry.has_same_name,
        })
    };
    Json {
        schema_version: SCHEMA_VERSION,
        verdict: verdict(comparison),
        nodes: nodes.iter().map(node).collect(),
        partitions: &comparison.partitions,
        unmatched: comparison.unmatched.iter().map(unmatched).collect(),
    }
}

/// One at a time, since there can be 50,000.
fn partitions_json<S: Serializer>(partitions: &[ComparedPartition], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(partitions.iter().map(partition_json))
}

fn partition_json(partition: &ComparedPartition) -> Value {
    let best = partition.replicas.iter().filter(|entry| entry.is_best);
    json!({
        "topic": partition.history.name.topic,
        "partition": partition.history.name.partition,
        "topic_id": partition.history.topic_id,
        "verdict": partition.history.agreement.word(),
        "first_difference": partition.history.first_difference.map(|divergence| divergence.earliest),
        "first_difference_at_most": partition.history.first_difference.map(|divergence| divergence.latest),
        "both_committed": partition.history.is_contested(),
        "best": best.map(|entry| path(entry.node, entry.replica)).collect::<Value>(),
        "unverified": partition.history.unverified.iter().map(|range| first_and_last(&range)).collect::<Vec<_>>(),
        "voters": (!partition.history.voters.is_empty()).then_some(&partition.history.voters),
        "copies": partition.replicas.iter().map(replica_json).collect::<Value>(),
    })
}

fn replica_json(entry: &RankedReplica) -> Value {
    let summary = &entry.replica.summary;
    let lost =
        losses(entry).map(|(offsets, cause)| json!({"offsets": first_and_last(&offsets), "cause": cause.word()}));
    json!({
        "path": path(entry.node, entry.replica),
        "side": entry.node.name.shown(),
        "rank": entry.history.rank.place,
        "voter": entry.history.rank.is_voter,
        "log_start_offset": summary.log_start_offset,
        "end_offset": entry.history.rank.log_end.end_offset,
        "last_epoch": entry.history.rank.log_end.epoch,
        "high_watermark": summary.high_watermark,
        "snapshot_offset": summary.snapshot.map(|id| id.end_offset),
        "end_is_known": !summary.has_unknown_end,
        "intact": entry.is_intact(),
        "fault": summary.fault,
        "lost": lost.collect::<Value>(),
        "unique_offsets": entry.history.unique.iter().map(|range| first_and_last(&range)).collect::<Vec<_>>(),
        "unique_records": entry.unique_records,
        "unique_records_below_high_watermark": entry.unique_records_below_high_watermark,
    })
}

fn verdict(comparison: &Comparison) -> String {
    let [same, behind, unknown, diverged] =
        [Agreement::Same, Agreement::Behind, Agreement::Unknown, Agreement::Diverged].map(|of| comparison.count(of));
    let compared = counted(comparison.partitions.len(), "partition");
    let opening = match (diverged, unknown) {
        (0, 0) => format!("No divergence in {compared}"),
        (0, _) => format!("No divergence in what could be read of {compared}"),
        _ => format!("REPLICAS HAVE DIVERGED in {} of {compared}", grouped(diverged)),
    };
    let unknown = if unknown == 0 { String::new() } else { format!(", {} unknown", grouped(unknown)) };
    let damage =
        match comparison.partitions.iter().flat_map(|it| &it.replicas).filter(|entry| !entry.is_intact()).count() {
            0 => String::new(),
            count => format!(" Damaged or unread: {}.", counted(count, "replica")),
        };
    format!("{opening}: {} the same, {} behind{unknown}.{damage}", grouped(same), grouped(behind))
}

fn headline(partition: &ComparedPartition) -> String {
    match (partition.history.agreement, partition.history.first_difference) {
        (Agreement::Diverged, Some(Divergence { earliest, latest })) if earliest < latest => {
            format!("diverged somewhere in {}", words::offsets(&(earliest..latest + 1)))
        }
        (Agreement::Diverged, Some(divergence)) => format!("diverged at offset {}", divergence.earliest),
        (Agreement::Unknown, _) => "unknown, since a replica could not be read to its end".to_owned(),
        (_, Some(divergence)) => format!("behind from offset {}", divergence.earliest),
        (verdict, None) => verdict.word().to_owned(),
    }
}

fn cells(entry: &RankedReplica) -> Vec<String> {
    let (summary, rank) = (&entry.replica.summary, entry.history.rank);
    let role = rank.is_voter.map(|is_voter| if is_voter { "voter" } else { "observer" });
    let fault = if summary.has_unknown_end { "unread" } else { "damaged" };
    let state = [entry.is_best.then_some("best"), role, (!entry.is_intact()).then_some(fault)];
    vec![
        cell(rank.place),
        path(entry.node, entry.replica),
        summary.log_start_offset.to_string(),
        cell((!summary.has_unknown_end).then_some(rank.log_end.end_offset)),
        cell(rank.log_end.epoch),
        cell(summary.high_watermark),
        state.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

fn losses(entry: &RankedReplica) -> impl Iterator<Item = (OffsetRange, LossCause)> {
    let own = entry.replica.summary.losses.iter().map(|loss| (loss.offsets.clone(), loss.cause));
    own.chain(entry.history.lost_segments.iter().map(|offsets| (offsets, LossCause::Missing)))
}

fn remarks(entry: &RankedReplica) -> Vec<String> {
    let (summary, node) = (&entry.replica.summary, entry.node.name.shown());
    let mut remarks = Vec::from_iter(summary.fault.iter().map(|fault| format!("{node}: {fault}")));
    if losses(entry).next().is_some() {
        let losses = losses(entry).map(|(offsets, cause)| format!("{} ({})", words::offsets(&offsets), cause.word()));
        remarks.push(format!("{node} lacks {}", words::some_of(losses)));
    }
    if entry.history.unique.offset_count() > 0 && entry.unique_records != Some(0) {
        let records = entry.unique_records.map_or("the records".to_owned(), |count| counted(count, "record"));
        let committed = match (entry.unique_records_below_high_watermark, summary.high_watermark) {
            (_, None) => String::new(),
            (Some(0), _) => ", none below its high watermark".to_owned(),
            (Some(count), _) => format!(", {} below its high watermark", grouped(count)),
            (None, _) => ", reaching below its high watermark".to_owned(),
        };
        remarks.push(format!(
            "Only on {node}: {records} at {}{committed}",
            words::offset_ranges(entry.history.unique.iter())
        ));
    }
    remarks
}

fn contest_remark(partition: &ComparedPartition) -> Option<String> {
    let loser = partition.replicas.iter().find(|entry| !entry.history.diverged_committed.is_empty())?;
    Some(format!(
        "No replica is best. The history that ranks first lacks the committed records that {} has at {}",
        loser.node.name.shown(),
        words::offset_ranges(loser.history.diverged_committed.iter())
    ))
}

/// A committed record is on a majority of the voters, so any majority has it.
fn quorum_remark(partition: &ComparedPartition) -> Option<String> {
    partition.replicas.first().filter(|entry| entry.replica.summary.is_metadata_log())?;
    let is_here = |id: &&i32| {
        partition
            .replicas
            .iter()
            .any(|entry| entry.node.node_id == Some(**id) && entry.history.rank.is_voter == Some(true))
    };
    let absent: Vec<_> = partition.history.voters.iter().filter(|id| !is_here(id)).collect();
    match (partition.history.voters.len(), absent.len()) {
        (0, _) => Some("The voters are not known, so every replica is ranked".to_owned()),
        (_, 0) => None,
        (all, lacking) => {
            let risk =
                if lacking > all / 2 { ". They may have committed records that no replica here has" } else { "" };
            Some(format!("Voters that were not compared: {}{risk}", words::some_of(absent)))
        }
    }
}

fn closing_notes(comparison: &Comparison, look: Look) -> Vec<String> {
    let mut notes = Vec::new();
    let unverified =
        comparison.partitions.iter().filter(|partition| partition.history.unverified.offset_count() > 0).count();
    if unverified > 0 {
        let partitions = counted(unverified, "partition");
        notes.push(format!("In {partitions} some offsets were compared only by leader epoch. --all lists them"));
    }
    for (has_same_name, why) in [(true, "the other replicas have another topic id"), (false, "no other node has it")] {
        let replicas = comparison.unmatched.iter().filter(|entry| entry.has_same_name == has_same_name);
        let paths: Vec<_> = replicas.map(|entry| path(entry.node, entry.replica)).collect();
        if !paths.is_empty() {
            notes.push(format!(
                "Not compared, because {why}: {}",
                if look.all { paths.join(", ") } else { words::some_of(paths) }
            ));
        }
    }
    notes
}

fn path(node: &NodeSummary, replica: &Replica) -> String {
    node.path_of(replica).shown().to_string()
}
