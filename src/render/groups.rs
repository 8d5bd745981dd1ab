//! Committed offsets as a table, as JSON, and as the CSV that Kafka's own tool reads.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::caveats::{self, cell};
use super::text::table;
use crate::finding::{Finding, Severity};
use crate::format::names::OFFSETS_TOPIC;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::inspect::lag::Groups;
use crate::state::groups::CommittedOffset;
use crate::words::{self, counted};

/// A table is laid out in memory, at about 2 KiB a row.
const ROWS_A_TABLE: usize = 10_000;

pub fn text(out: &mut dyn Write, groups: &Groups) -> io::Result<()> {
    summary(out, groups)?;
    let key =
        |row: &Row| vec![row.group.to_owned(), row.topic.to_owned(), row.partition.to_string(), row.offset.to_string()];
    for page in groups.offsets.chunks(ROWS_A_TABLE) {
        writeln!(out)?;
        let headings = ["GROUP", "TOPIC", ">PARTITION", ">OFFSET", ">LOG END", ">LAG", "COMMITTED", ""];
        let line = |row: Row| {
            let rest =
                [cell(row.log_end_offset), cell(row.lag), words::time(row.committed_ms), remark(&row).to_owned()];
            key(&row).into_iter().chain(rest).collect()
        };
        table(out, &headings, rows(groups, page).map(line))?;
    }
    if !groups.pending.is_empty() {
        writeln!(out, "\nIn open transactions, so not committed:")?;
        let line = |row: Row| key(&row).into_iter().chain([words::time(row.committed_ms)]).collect();
        table(out, &["GROUP", "TOPIC", ">PARTITION", ">OFFSET", "WRITTEN"], rows(groups, &groups.pending).map(line))?;
    }
    Ok(())
}

/// How much was found, and whether that is all.
pub fn summary(out: &mut dyn Write, groups: &Groups) -> io::Result<()> {
    let coverage = &groups.coverage;
    let group_count = groups.offsets.chunk_by(|a, b| a.group == b.group).count();
    let found = format!("{} of {}", counted(groups.offsets.len(), "offset"), counted(group_count, "group"));
    let read = counted(coverage.loaded_partitions.len(), "partition");
    match coverage.partition_count {
        Some(0) => writeln!(out, "No offsets: the cluster never created {OFFSETS_TOPIC}.")?,
        _ if coverage.is_complete() => writeln!(out, "{found}, from {read} of {OFFSETS_TOPIC}. Nothing is missing.")?,
        _ => writeln!(out, "PARTIAL ANSWER: {found}, from {read} of {OFFSETS_TOPIC}.")?,
    }
    for name in &groups.not_found {
        writeln!(out, "  No group named \"{}\" has committed an offset there.", super::text::inert(name))?;
    }
    if coverage.partition_count.is_none() {
        writeln!(out, "  No metadata here says how many partitions it has, or whether these replicas were in sync.")?;
    }
    for (partitions, fault) in [
        (&coverage.absent, "Not on these disks, so their groups are missing"),
        (&coverage.with(Severity::Error), "Damaged, so their offsets may be old or missing"),
        (&coverage.with(Severity::Warning), "May be behind"),
    ] {
        let (unnamed, numbered): (Vec<i32>, Vec<i32>) = partitions.iter().partition(|partition| **partition < 0);
        let numbered = (!numbered.is_empty()).then(|| caveats::runs(&numbered));
        let unnamed = (!unnamed.is_empty())
            .then(|| format!("{} without a partition number", crate::words::counted(unnamed.len(), "log")));
        if !partitions.is_empty() {
            writeln!(out, "  {fault}: {}", Vec::from_iter(numbered.into_iter().chain(unnamed)).join(", and "))?;
        }
    }
    caveats::text(out, all_caveats(groups))
}

pub fn json(out: &mut dyn Write, groups: &Groups) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        schema_version: u32,
        complete: bool,
        offsets_partitions: Value,
        caveats: Value,
        offsets: Rows<'a>,
        pending: Rows<'a>,
    }
    let report = Report {
        schema_version: super::SCHEMA_VERSION,
        complete: groups.coverage.is_complete(),
        offsets_partitions: caveats::coverage_json(&groups.coverage),
        caveats: caveats::json(all_caveats(groups)),
        offsets: Rows(groups, &groups.offsets),
        pending: Rows(groups, &groups.pending),
    };
    super::json(out, &report)
}

/// Like Kafka's own export, a file for one named group has no column for it.
pub fn csv(out: &mut dyn Write, groups: &Groups, is_one_group: bool) -> io::Result<()> {
    // Some spreadsheets split at a semicolon. A field with the comment character gets quotes.
    let mut rows = csv::WriterBuilder::new().comment(Some(b';')).from_writer(out);
    for offset in groups.offsets.iter().filter(|offset| fits_csv(offset, is_one_group)) {
        let fields = [&offset.group, &offset.topic, &offset.partition.to_string(), &offset.offset.to_string()];
        rows.write_record(&fields[usize::from(is_one_group)..]).map_err(|error| match error.into_kind() {
            // Its kind tells a closed pipe from a failure.
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    rows.flush()
}

/// The groups that [`csv`] leaves offsets out for.
pub fn left_out_of_csv(groups: &Groups, is_one_group: bool) -> BTreeSet<&str> {
    groups.offsets.iter().filter(|offset| !fits_csv(offset, is_one_group)).map(|offset| offset.group.as_str()).collect()
}

/// Kafka's tool splits lines before it reads quotes, and an escape that a spreadsheet needs would rename the group.
fn fits_csv(offset: &CommittedOffset, is_one_group: bool) -> bool {
    let group = &offset.group;
    let is_text = super::text::inert(group) == *group && !group.trim_start().starts_with(['=', '+', '-', '@']);
    is_legal_topic(&offset.topic) && (is_one_group || is_text)
}

fn is_legal_topic(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

#[derive(Serialize)]
struct Row<'a> {
    group: &'a str,
    topic: &'a str,
    partition: i32,
    offset: Offset,
    leader_epoch: Option<LeaderEpoch>,
    metadata: &'a str,
    committed_ms: Timestamp,
    log_start_offset: Option<Offset>,
    log_end_offset: Option<Offset>,
    lag: Option<i64>,
}

/// Serialized one at a time, since there can be millions.
struct Rows<'a>(&'a Groups, &'a [CommittedOffset]);

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(rows(self.0, self.1))
    }
}

fn rows<'a>(groups: &'a Groups, offsets: &'a [CommittedOffset]) -> impl Iterator<Item = Row<'a>> {
    offsets.iter().map(|committed| {
        let bounds = groups.bounds(committed);
        Row {
            group: &committed.group,
            topic: &committed.topic,
            partition: committed.partition,
            offset: committed.offset,
            leader_epoch: committed.leader_epoch,
            metadata: &committed.metadata,
            committed_ms: committed.committed_ms,
            log_start_offset: bounds.map(|bounds| bounds.log_start_offset),
            log_end_offset: bounds.map(|bounds| bounds.log_end_offset),
            lag: bounds.and_then(|bounds| bounds.lag(committed.offset)),
        }
    })
}

fn remark(row: &Row) -> &'static str {
    match row.lag {
        Some(..0) => "beyond the log end offset",
        Some(_) if Some(row.offset) < row.log_start_offset => "below the log start offset",
        _ => "",
    }
}

fn all_caveats(groups: &Groups) -> impl Iterator<Item = &Finding> {
    caveats::of_coverage(&groups.coverage).chain(groups.caveats.iter())
}
