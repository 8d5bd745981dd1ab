//! Committed offsets as a table, as JSON, and as the CSV that Kafka's own tool reads.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::text::{ROWS_A_TABLE, cell, inert, table};
use super::{Streamed, caveats, offsets_coverage};
use crate::finding::Finding;
use crate::format::names::{OFFSETS_TOPIC, is_legal_topic};
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::inspect::lag::Groups;
use crate::state::groups::{CommittedOffset, ErasedOffset};
use crate::words::{self, counted};

const TOOL: &str = "kafka-consumer-groups.sh --bootstrap-server \"$BROKER\"";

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
    let at = groups.at.map(|time| format!(" as of {}", words::time(time))).unwrap_or_default();
    match coverage.partition_count {
        Some(0) => writeln!(out, "No offsets: the cluster never created {OFFSETS_TOPIC}.")?,
        _ if groups.is_complete() => writeln!(out, "{found}{at}, from {read} of {OFFSETS_TOPIC}. Nothing is missing.")?,
        _ => writeln!(out, "PARTIAL ANSWER: {found}{at}, from {read} of {OFFSETS_TOPIC}.")?,
    }
    for name in &groups.not_found {
        let (topics, time) =
            (if groups.is_narrowed { " for those topics" } else { "" }, groups.at.map_or("", |_| " by then"));
        writeln!(out, "  No group named \"{}\" has committed an offset there{topics}{time}.", inert(name))?;
    }
    for erased in groups.erased.chunk_by(|a, b| a.group == b.group) {
        let partitions = words::some_of(erased.iter().map(|it| format!("{}-{}", it.topic, it.partition)));
        writeln!(
            out,
            "  Compaction has erased what \"{}\" had committed by then, if anything,",
            inert(&erased[0].group)
        )?;
        let known_from = erased.iter().map(|it| it.known_from_ms).max().unwrap_or_default();
        writeln!(out, "    for {}. It is known from {}.", inert(&partitions), words::time(known_from))?;
    }
    if groups.at.is_some() && !groups.is_complete() {
        offsets_coverage::compaction_text(out, coverage)?;
    }
    offsets_coverage::text(out, coverage)?;
    caveats::text(out, all_caveats(groups))
}

/// For each group in the CSV, the command that gives a running cluster its offsets.
pub fn reset_commands(out: &mut dyn Write, groups: &Groups, is_one_group: bool) -> io::Result<()> {
    let exported = groups.offsets.iter().filter(|offset| fits_csv(offset, is_one_group));
    let names: BTreeSet<_> = exported.map(|offset| &offset.group).collect();
    if !groups.pending.is_empty() {
        writeln!(out, "Not in the CSV: {} in open transactions.", counted(groups.pending.len(), "offset"))?;
    }
    if !names.is_empty() {
        writeln!(out, "To restore a group's offsets, stop its consumers, set BROKER and CSV, and run:")?;
    }
    // With `=`, a name that starts with a dash is still a value.
    let command = |name| {
        writeln!(out, "  {TOOL} --group={} --reset-offsets --from-file \"$CSV\" --execute", words::shell_word(name))
    };
    names.into_iter().try_for_each(command)
}

pub fn json(out: &mut dyn Write, groups: &Groups) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a, Offsets, Pending> {
        schema_version: u32,
        complete: bool,
        at_ms: Option<Timestamp>,
        offsets_partitions: Value,
        compaction: Value,
        caveats: Value,
        offsets: Offsets,
        pending: Pending,
        erased: &'a [ErasedOffset],
    }
    let report = Report {
        schema_version: super::SCHEMA_VERSION,
        complete: groups.is_complete(),
        at_ms: groups.at,
        offsets_partitions: caveats::coverage_json(&groups.coverage),
        compaction: offsets_coverage::compaction_json(&groups.coverage),
        caveats: caveats::json(all_caveats(groups)),
        offsets: Streamed(|| rows(groups, &groups.offsets)),
        pending: Streamed(|| rows(groups, &groups.pending)),
        erased: &groups.erased,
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
    let is_text = inert(group) == *group && !group.trim_start().starts_with(['=', '+', '-', '@']);
    is_legal_topic(&offset.topic) && (is_one_group || is_text)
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
