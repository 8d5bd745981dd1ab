//! A comparison of replicas: the verdict, then each partition that needs a look, worst first.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::SCHEMA_VERSION;
use super::report::{self, Look};
use super::text::{self, inert};
use crate::compare::ranges::Ranges;
use crate::compare::side::{Replica, Side};
use crate::compare::{Compared, Comparison, Fork, Standing, Unmatched, Verdict};
use crate::format::{OffsetRange, first_and_last};
use crate::words::{self, counted, grouped};

const HEADINGS: [&str; 7] = [">RANK", "COPY", ">START", ">END", ">EPOCH", ">HW", "STATE"];

#[derive(Serialize)]
pub struct Json<'a> {
    schema_version: u32,
    verdict: String,
    sides: Vec<Value>,
    #[serde(serialize_with = "partitions_json")]
    partitions: &'a [Compared<'a>],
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
    pub fn new(file: &Path, side: &Side, size_bytes: u64) -> Self {
        let damaged = side.replicas.iter().filter(|replica| !replica.profile.is_intact()).count();
        let (digest, partitions) = (file.display().to_string(), side.replicas.len());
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
    let is_notable = |partition: &&Compared| {
        look.all
            || partition.verdict != Verdict::Same
            || replicas(partition).any(|replica| !replica.profile.is_intact() || replica.profile.is_metadata_log())
    };
    let mut shown: Vec<_> = comparison.partitions.iter().filter(is_notable).collect();
    shown.sort_by_key(|partition| Reverse(partition.verdict));
    for partition in shown {
        let bold = look.bold();
        writeln!(out, "\n{bold}{}: {}{bold:#}", inert(&partition.name.to_string()), headline(partition))?;
        text::table(out, &HEADINGS, partition.copies.iter().map(cells))?;
        for remark in partition.copies.iter().flat_map(remarks).chain(quorum_remark(partition)) {
            writeln!(out, "  {}.", inert(&remark))?;
        }
        if partition.unverified.offset_count() > 0 {
            writeln!(out, "  Only leader epochs, not contents, were compared at {}.", spans(&partition.unverified))?;
        }
    }
    let notes = closing_notes(comparison, look);
    notes.iter().try_for_each(|note| writeln!(out, "\n{}.", inert(note)))
}

pub fn json<'a>(sides: &[Side], comparison: &'a Comparison) -> Json<'a> {
    let side = |side: &Side| {
        let is_digest = side.replicas.iter().any(|replica| replica.partition_dir.is_none());
        json!({"side": side.name.to_string_lossy(), "node_id": side.node_id, "digest": is_digest})
    };
    let unmatched = |copy: &Unmatched| {
        let profile = &copy.replica.profile;
        json!({
            "path": path(copy.side, copy.replica),
            "topic": profile.name.topic,
            "partition": profile.name.partition,
            "topic_id": profile.topic_id,
            "other_topic_of_this_name": copy.has_same_name,
        })
    };
    Json {
        schema_version: SCHEMA_VERSION,
        verdict: verdict(comparison),
        sides: sides.iter().map(side).collect(),
        partitions: &comparison.partitions,
        unmatched: comparison.unmatched.iter().map(unmatched).collect(),
    }
}

/// One at a time, since there can be 50,000.
fn partitions_json<S: Serializer>(partitions: &[Compared], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(partitions.iter().map(partition_json))
}

fn partition_json(partition: &Compared) -> Value {
    let best = partition.copies.iter().filter(|copy| copy.rank.place == Some(1));
    json!({
        "topic": partition.name.topic,
        "partition": partition.name.partition,
        "topic_id": partition.topic_id,
        "verdict": partition.verdict.word(),
        "first_difference": partition.first_difference.map(|fork| fork.earliest),
        "first_difference_at_most": partition.first_difference.map(|fork| fork.latest),
        "best": best.map(|copy| path(copy.side, copy.replica)).collect::<Value>(),
        "unverified": partition.unverified.iter().map(|range| first_and_last(&range)).collect::<Vec<_>>(),
        "voters": (!partition.voters.is_empty()).then_some(&partition.voters),
        "copies": partition.copies.iter().map(copy_json).collect::<Value>(),
    })
}

fn copy_json(copy: &Standing) -> Value {
    let profile = &copy.replica.profile;
    let lost = profile.losses.iter();
    let lost = lost.map(|loss| json!({"offsets": first_and_last(&loss.offsets), "cause": loss.cause.word()}));
    json!({
        "path": path(copy.side, copy.replica),
        "side": copy.side.name.to_string_lossy(),
        "rank": copy.rank.place,
        "voter": copy.rank.is_voter,
        "log_start_offset": profile.log_start_offset,
        "end_offset": copy.rank.tip.end_offset,
        "last_epoch": copy.rank.tip.epoch,
        "high_watermark": profile.high_watermark,
        "snapshot_offset": profile.snapshot.map(|id| id.end_offset),
        "intact": profile.is_intact(),
        "fault": profile.fault,
        "lost": lost.collect::<Value>(),
        "unique_offsets": copy.unique.iter().map(|range| first_and_last(&range)).collect::<Vec<_>>(),
        "unique_records": copy.unique_records,
        "unique_records_below_high_watermark": copy.unique_records_below_high_watermark,
    })
}

fn verdict(comparison: &Comparison) -> String {
    let [same, behind, diverged] = [Verdict::Same, Verdict::Behind, Verdict::Diverged].map(|of| comparison.count(of));
    let compared = counted(comparison.partitions.len(), "partition");
    let opening = match diverged {
        0 => format!("No divergence in {compared}"),
        _ => format!("REPLICAS HAVE DIVERGED in {} of {compared}", grouped(diverged)),
    };
    let damage = match comparison.partitions.iter().flat_map(replicas).filter(|copy| !copy.profile.is_intact()).count()
    {
        0 => String::new(),
        count => format!(" Damaged or unread: {}.", counted(count, "copy")),
    };
    format!("{opening}: {} the same, {} behind.{damage}", grouped(same), grouped(behind))
}

fn headline(partition: &Compared) -> String {
    match (partition.verdict, partition.first_difference) {
        (Verdict::Diverged, Some(Fork { earliest, latest })) if earliest < latest => {
            format!("diverged somewhere in {}", words::offsets(&(earliest..latest + 1)))
        }
        (Verdict::Diverged, Some(fork)) => format!("diverged at offset {}", fork.earliest),
        (_, Some(fork)) => format!("behind from offset {}", fork.earliest),
        (verdict, None) => verdict.word().to_owned(),
    }
}

fn cells(copy: &Standing) -> Vec<String> {
    let or_dash = |number: Option<i64>| number.map_or("-".to_owned(), |number| number.to_string());
    let (profile, rank) = (&copy.replica.profile, copy.rank);
    let role = rank.is_voter.map(|is_voter| if is_voter { "voter" } else { "no voter" });
    let state = [(rank.place == Some(1)).then_some("best"), role, (!profile.is_intact()).then_some("damaged")];
    vec![
        or_dash(rank.place.map(|place| place as i64)),
        path(copy.side, copy.replica),
        profile.log_start_offset.to_string(),
        rank.tip.end_offset.to_string(),
        or_dash(rank.tip.epoch.map(|epoch| epoch.0.into())),
        or_dash(profile.high_watermark.map(|offset| offset.0)),
        state.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

fn remarks(copy: &Standing) -> Vec<String> {
    let (profile, side) = (&copy.replica.profile, copy.side.name.display());
    let mut remarks = Vec::from_iter(profile.fault.iter().map(|fault| format!("{side}: {fault}")));
    if !profile.losses.is_empty() {
        let losses = profile.losses.iter();
        let losses = losses.map(|loss| format!("{} ({})", span(loss.offsets.clone()), loss.cause.word()));
        remarks.push(format!("{side} lacks {}", words::some_of(losses)));
    }
    if copy.unique.offset_count() > 0 && copy.unique_records != Some(0) {
        let records = copy.unique_records.map_or("the records".to_owned(), |count| counted(count, "record"));
        let committed = match (copy.unique_records_below_high_watermark, profile.high_watermark) {
            (_, None) => String::new(),
            (Some(0), _) => ", none below its high watermark".to_owned(),
            (Some(count), _) => format!(", {} below its high watermark", grouped(count)),
            (None, _) => ", reaching below its high watermark".to_owned(),
        };
        remarks.push(format!("Only {side} has {records} at {}{committed}", spans(&copy.unique)));
    }
    remarks
}

/// A committed record is on a majority of the voters, so any majority has a copy of it.
fn quorum_remark(partition: &Compared) -> Option<String> {
    replicas(partition).next().filter(|replica| replica.profile.is_metadata_log())?;
    let is_here = |id: &&i32| {
        partition.copies.iter().any(|copy| copy.side.node_id == Some(**id) && copy.rank.is_voter == Some(true))
    };
    let absent: Vec<_> = partition.voters.iter().filter(|id| !is_here(id)).collect();
    match (partition.voters.len(), absent.len()) {
        (0, _) => Some("The voters are not known, so every copy is ranked".to_owned()),
        (_, 0) => None,
        (all, lacking) => {
            let risk = if lacking > all / 2 { ". They may have committed records that no copy here has" } else { "" };
            Some(format!("Voters that were not compared: {}{risk}", words::some_of(absent)))
        }
    }
}

fn closing_notes(comparison: &Comparison, look: Look) -> Vec<String> {
    let mut notes = Vec::new();
    let unverified = comparison.partitions.iter().filter(|partition| partition.unverified.offset_count() > 0).count();
    if unverified > 0 {
        let partitions = counted(unverified, "partition");
        notes.push(format!("In {partitions} some offsets were compared only by leader epoch. --all lists them"));
    }
    for (has_same_name, why) in [(true, "its topic id is not that of its namesakes"), (false, "no other side has it")] {
        let copies = comparison.unmatched.iter().filter(|copy| copy.has_same_name == has_same_name);
        let paths: Vec<_> = copies.map(|copy| path(copy.side, copy.replica)).collect();
        if !paths.is_empty() {
            notes.push(format!(
                "Not compared, as {why}: {}",
                if look.all { paths.join(", ") } else { words::some_of(paths) }
            ));
        }
    }
    notes
}

fn replicas<'a>(partition: &'a Compared) -> impl Iterator<Item = &'a Replica> {
    partition.copies.iter().map(|copy| copy.replica)
}

fn path(side: &Side, replica: &Replica) -> String {
    side.path_of(replica).display().to_string()
}

fn span(range: OffsetRange) -> String {
    words::offsets(&range)
}

fn spans(ranges: &Ranges) -> String {
    words::some_of(ranges.iter().map(span))
}
