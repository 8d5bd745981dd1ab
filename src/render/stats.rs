//! What fills the disks, as text and as JSON.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::text::{ROWS_A_TABLE, cell, inert, table};
use super::{Streamed, caveats, obstacle};
use crate::format::Timestamp;
use crate::format::codec::Codec;
use crate::inspect::stats::{PartitionStats, Stats, Usage};
use crate::scan::tally::CodecTotals;
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped, size};

/// Of each list, without `--all`.
const MOST_ROWS: usize = 10;

pub fn text(out: &mut dyn Write, stats: &Stats, shows_all: bool) -> io::Result<()> {
    let (total, most) = (&stats.total, if shows_all { usize::MAX } else { MOST_ROWS });
    let partial = caveats::opening(&stats.caveats);
    let (records, directories) =
        (total.totals.data().stored.records, counted(total.directories, "partition directory"));
    writeln!(out, "{partial}{} on disk: {} in {directories}.", size(total.disk_bytes), counted(records, "record"))?;
    caveats::text(out, stats.caveats.iter())?;

    let headings = ["TOPIC", ">ON DISK", ">RECORDS", "OLDEST", ">SPAN", "CODEC", ">RATIO"];
    listed(out, &headings, &stats.topics, most, |(name, usage)| {
        let (times, data) = (usage.totals.times, usage.totals.data());
        let oldest = times.earliest().map(|time| words::time(time).split('T').next().unwrap_or_default().to_owned());
        let span = times.earliest().zip(times.latest()).map(|(first, last)| words::rough_duration(last - first));
        let ratio = ratio(data).map(|ratio| format!("{ratio:.1}"));
        let sizes = [name.clone(), size(usage.disk_bytes), grouped(data.stored.records)];
        sizes.into_iter().chain([cell(oldest), cell(span), cell(main_codec(usage)), cell(ratio)]).collect()
    })?;
    let headings = ["PARTITION", ">ON DISK", ">AVG BATCH", ">TOMBSTONES", ">ABORTED", ">DIRTY"];
    listed(out, &headings, &stats.partitions, most, |PartitionStats { path, usage, .. }| {
        let data = usage.totals.data().stored;
        let dirty = usage.uncleaned.and_then(|(uncleaned, all)| (uncleaned * 100).checked_div(all));
        vec![
            path.shown().to_string(),
            size(usage.disk_bytes),
            cell(data.bytes.checked_div(data.batches).map(size)),
            grouped(usage.totals.tombstones),
            size(usage.aborted.bytes),
            cell(dirty.map(|percent| format!("{percent}%"))),
        ]
    })?;
    breakdown(out, total)?;
    obstacles(out, stats, most)
}

fn breakdown(out: &mut dyn Write, total: &Usage) -> io::Result<()> {
    let all = total.totals.data().stored;
    let share = |part: u64, all: u64| format!("{}%", part * 100 / all.max(1));
    listed(
        out,
        &["PRODUCER ID", ">BYTES", ">SHARE", ">RECORDS"],
        &total.largest_producers(),
        usize::MAX,
        |(id, wrote)| {
            let id = id.map_or("none".to_owned(), |id| id.to_string());
            vec![id, size(wrote.bytes), share(wrote.bytes, all.bytes), grouped(wrote.records)]
        },
    )?;
    let headings = ["CODEC", ">BYTES", ">UNCOMPRESSED", ">RATIO"];
    listed(out, &headings, &Vec::from_iter(codecs(total)), usize::MAX, |(codec, totals)| {
        let ratio = cell(ratio(*totals).map(|ratio| format!("{ratio:.1}")));
        vec![codec.name().to_owned(), size(totals.stored.bytes), size(totals.uncompressed_bytes), ratio]
    })?;
    listed(out, &["BATCH SIZE", ">BATCHES", ">SHARE"], &Vec::from_iter(batch_sizes(total)), usize::MAX, |row| {
        let sizes = format!("{} to {}", size(row.from_bytes), size(row.below_bytes)).replace(".00", "");
        vec![sizes, grouped(row.batches), share(row.batches, all.batches)]
    })
}

fn obstacles(out: &mut dyn Write, stats: &Stats, most: usize) -> io::Result<()> {
    let mut all: Vec<_> =
        stats.partitions.iter().flat_map(|it| it.cleanup.obstacles.iter().map(move |found| (it, found))).collect();
    all.sort_by_key(|(_, (_, bytes))| Reverse(*bytes));
    if !all.is_empty() {
        writeln!(out, "\nWhat keeps retention or compaction from freeing space:")?;
    }
    for (partition, (found, bytes)) in all.iter().take(most) {
        let (code, sentences) = obstacle::describe(found);
        writeln!(out, "{}: {}, {code}", inert(&partition.path.shown()), size(*bytes))?;
        sentences.iter().try_for_each(|sentence| writeln!(out, "  {sentence}"))?;
    }
    left_out(out, all.len(), most)
}

fn listed<T>(
    out: &mut dyn Write,
    headings: &[&str],
    items: &[T],
    most: usize,
    row: impl Fn(&T) -> Vec<String>,
) -> io::Result<()> {
    for page in items[..items.len().min(most)].chunks(ROWS_A_TABLE) {
        writeln!(out)?;
        table(out, headings, page.iter().map(&row))?;
    }
    left_out(out, items.len(), most)
}

fn left_out(out: &mut dyn Write, count: usize, most: usize) -> io::Result<()> {
    if count > most { writeln!(out, "and {} smaller, which --all lists", grouped(count - most)) } else { Ok(()) }
}

/// The codec of the most bytes, with a plus where there are others.
fn main_codec(usage: &Usage) -> Option<String> {
    let (main, _) = codecs(usage).max_by_key(|(_, totals)| totals.stored.bytes)?;
    Some(format!("{}{}", main.name(), if codecs(usage).count() > 1 { "+" } else { "" }))
}

fn codecs(usage: &Usage) -> impl Iterator<Item = (Codec, CodecTotals)> {
    let all = (0..).map_while(Codec::from_id).zip(usage.totals.codecs);
    all.filter(|(_, totals)| totals.stored.batches > 0)
}

fn ratio(totals: CodecTotals) -> Option<f64> {
    (totals.stored.bytes > 0).then(|| totals.uncompressed_bytes as f64 / totals.stored.bytes as f64)
}

fn batch_sizes(usage: &Usage) -> impl Iterator<Item = BatchSizes> {
    let all = usage.totals.batch_sizes.into_iter().zip(0..).filter(|(batches, _)| *batches > 0);
    all.map(|(batches, power)| BatchSizes { from_bytes: 1 << power, below_bytes: 2 << power, batches })
}

pub fn json(out: &mut dyn Write, stats: &Stats) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<Topics, Partitions> {
        schema_version: u32,
        complete: bool,
        caveats: Value,
        total: UsageRow,
        topics: Topics,
        partitions: Partitions,
    }
    let report = Report {
        schema_version: super::SCHEMA_VERSION,
        complete: stats.caveats.is_complete(),
        caveats: caveats::json(stats.caveats.iter()),
        total: UsageRow::of(&stats.total),
        topics: Streamed(|| stats.topics.iter().map(|(topic, usage)| TopicRow { topic, usage: UsageRow::of(usage) })),
        partitions: Streamed(|| stats.partitions.iter().map(PartitionRow::of)),
    };
    super::json(out, &report)
}

#[derive(Serialize)]
struct TopicRow<'a> {
    topic: &'a str,
    #[serde(flatten)]
    usage: UsageRow,
}

#[derive(Serialize)]
struct PartitionRow<'a> {
    #[serde(serialize_with = "words::lossy_path")]
    path: &'a std::path::Path,
    topic: &'a str,
    partition: i32,
    #[serde(flatten)]
    usage: UsageRow,
    as_of_ms: Option<Timestamp>,
    cleanup_policy: Option<&'a str>,
    retention_ms: Option<i64>,
    retention_bytes: Option<i64>,
    obstacles: Vec<ObstacleRow>,
}

#[derive(Serialize)]
struct ObstacleRow {
    code: &'static str,
    bytes: u64,
    message: String,
}

#[derive(Serialize)]
struct UsageRow {
    directories: usize,
    segments: usize,
    disk_bytes: u64,
    bytes: u64,
    uncompressed_bytes: u64,
    compression_ratio: Option<f64>,
    batches: u64,
    records: u64,
    control_batches: u64,
    control_bytes: u64,
    tombstones: u64,
    aborted_records: u64,
    aborted_bytes: u64,
    uncleaned_bytes: Option<u64>,
    uncleaned_share: Option<f64>,
    earliest_timestamp: Option<Timestamp>,
    latest_timestamp: Option<Timestamp>,
    largest_batch_bytes: u64,
    batch_sizes: Vec<BatchSizes>,
    codecs: Vec<CodecRow>,
    largest_producers: Vec<ProducerRow>,
}

#[derive(Serialize)]
struct BatchSizes {
    from_bytes: u64,
    below_bytes: u64,
    batches: u64,
}

#[derive(Serialize)]
struct CodecRow {
    codec: &'static str,
    batches: u64,
    bytes: u64,
    uncompressed_bytes: u64,
}

#[derive(Serialize)]
struct ProducerRow {
    producer_id: Option<i64>,
    records: u64,
    bytes: u64,
}

impl<'a> PartitionRow<'a> {
    fn of(PartitionStats { path, name, usage, cleanup }: &'a PartitionStats) -> Self {
        let obstacles = cleanup.obstacles.iter().map(|(found, bytes)| {
            let (code, sentences) = obstacle::describe(found);
            ObstacleRow { code, bytes: *bytes, message: sentences.join(" ") }
        });
        Self {
            path,
            topic: &name.topic,
            partition: name.partition,
            usage: UsageRow::of(usage),
            as_of_ms: cleanup.as_of,
            cleanup_policy: cleanup.policy.as_deref(),
            retention_ms: cleanup.retention_ms,
            retention_bytes: cleanup.retention_bytes,
            obstacles: obstacles.collect(),
        }
    }
}

impl UsageRow {
    fn of(usage: &Usage) -> Self {
        let (totals, data) = (&usage.totals, usage.totals.data());
        let codec = |(codec, CodecTotals { stored, uncompressed_bytes }): (Codec, _)| CodecRow {
            codec: codec.name(),
            batches: stored.batches,
            bytes: stored.bytes,
            uncompressed_bytes,
        };
        let producers = usage.largest_producers().into_iter();
        Self {
            directories: usage.directories,
            segments: usage.segments,
            disk_bytes: usage.disk_bytes,
            bytes: data.stored.bytes,
            uncompressed_bytes: data.uncompressed_bytes,
            compression_ratio: ratio(data),
            batches: data.stored.batches,
            records: data.stored.records,
            control_batches: totals.control.batches,
            control_bytes: totals.control.bytes,
            tombstones: totals.tombstones,
            aborted_records: usage.aborted.records,
            aborted_bytes: usage.aborted.bytes,
            uncleaned_bytes: usage.uncleaned.map(|(uncleaned, _)| uncleaned),
            uncleaned_share: usage.uncleaned.map(|(uncleaned, all)| uncleaned as f64 / all.max(1) as f64),
            earliest_timestamp: totals.times.earliest(),
            latest_timestamp: totals.times.latest(),
            largest_batch_bytes: totals.largest_batch_bytes,
            batch_sizes: batch_sizes(usage).collect(),
            codecs: codecs(usage).map(codec).collect(),
            largest_producers: producers
                .map(|(producer_id, wrote)| ProducerRow { producer_id, records: wrote.records, bytes: wrote.bytes })
                .collect(),
        }
    }
}
