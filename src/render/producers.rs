//! Each partition's producers, as text and as JSON.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::text::inert;
use super::{Streamed, caveats};
use crate::finding::Finding;
use crate::format::names::TRANSACTIONS_TOPIC;
use crate::format::{Offset, Timestamp};
use crate::inspect::producers::{Producer, Producers, WrittenPartition};
use crate::scan::tally::{ProducerTally, SequenceFault};
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

pub fn text(out: &mut dyn Write, all: &Producers) -> io::Result<()> {
    let ids: BTreeSet<_> = rows(all).map(|(_, producer)| producer.id).collect();
    let partial = caveats::opening(&all.caveats);
    let (producers, read) = (counted(ids.len(), "producer"), counted(all.partitions.len(), "partition directory"));
    writeln!(out, "{partial}{producers} with an id, in {read}.")?;
    if rows(all).any(|(_, it)| it.tally.is_transactional && !all.transactional_ids.contains_key(&it.id)) {
        match all.coverage.as_ref().is_some_and(|coverage| coverage.is_complete()) {
            true => writeln!(out, "Some transactional ids are no longer in {TRANSACTIONS_TOPIC}.")?,
            false => writeln!(out, "Some transactional ids are unknown: not all of {TRANSACTIONS_TOPIC} was read.")?,
        }
    }
    caveats::text(out, all_caveats(all))?;
    for partition in all.partitions.iter().filter(|it| !it.producers.is_empty() || it.without_producer_id.is_some()) {
        writeln!(out, "\n{}", inert(&partition.path.shown()))?;
        for producer in &partition.producers {
            let id = all.transactional_ids.get(&producer.id).map(|id| format!(", transactional id \"{}\"", inert(id)));
            let epochs = match producer.tally.epochs.unwrap_or_default() {
                [first, last] if first == last => format!("epoch {first}"),
                [first, last] => format!("epochs {first} to {last}"),
            };
            writeln!(out, "  Producer {}, {epochs}{}", producer.id, id.unwrap_or_default())?;
            written(out, &producer.tally)?;
            transactions(out, producer)?;
            sequences(out, &producer.tally, partition.may_be_compacted)?;
        }
        if let Some(tally) = &partition.without_producer_id {
            writeln!(out, "  Without a producer id")?;
            written(out, tally)?;
        }
    }
    Ok(())
}

fn written(out: &mut dyn Write, tally: &ProducerTally) -> io::Result<()> {
    let Some([first, last]) = tally.offsets else { return writeln!(out, "    Only transaction markers") };
    let (records, size) = (counted(tally.data.records, "record"), words::size(tally.data.bytes));
    writeln!(out, "    {records}, {size}, {}", words::offsets(&(first..last + 1)))?;
    match tally.times.earliest().zip(tally.times.latest()) {
        Some((first, last)) => writeln!(out, "    {} to {}", words::time(first), words::time(last)),
        None => Ok(()),
    }
}

fn transactions(out: &mut dyn Write, Producer { tally, open_from, .. }: &Producer) -> io::Result<()> {
    if !tally.is_transactional {
        return Ok(());
    }
    let (committed, aborted) = (grouped(tally.committed_transactions), grouped(tally.aborted_transactions));
    write!(out, "    Transactions: {committed} committed, {aborted} aborted")?;
    if tally.aborted.records > 0 {
        write!(out, " ({})", counted(tally.aborted.records, "record"))?;
    }
    writeln!(out, "{}", open_from.map(|offset| format!(", 1 open from offset {offset}")).unwrap_or_default())
}

fn sequences(out: &mut dyn Write, tally: &ProducerTally, may_be_compacted: bool) -> io::Result<()> {
    for (faults, noun) in [(tally.sequence_gaps, "sequence gap"), (tally.sequence_repeats, "sequence repeat")] {
        let Some(SequenceFault { offset, expected, found }) = faults.first else { continue };
        let count = counted(faults.count, noun);
        match may_be_compacted && faults == tally.sequence_gaps {
            true => writeln!(out, "    {count}, as compaction leaves them")?,
            false => writeln!(out, "    {count}, first at offset {offset}: {found} instead of {expected}")?,
        }
    }
    Ok(())
}

pub fn json(out: &mut dyn Write, all: &Producers) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<Rows, Others> {
        schema_version: u32,
        complete: bool,
        partitions_read: usize,
        coordinator_partitions: Option<Value>,
        caveats: Value,
        producers: Rows,
        without_producer_id: Others,
    }
    let others = || all.partitions.iter().filter_map(|it| Some(Written::of(it, it.without_producer_id.as_ref()?)));
    let report = Report {
        schema_version: super::SCHEMA_VERSION,
        complete: !all.has_problems(),
        partitions_read: all.partitions.len(),
        coordinator_partitions: all.coverage.as_ref().map(caveats::coverage_json),
        caveats: caveats::json(all_caveats(all)),
        producers: Streamed(|| rows(all).map(|(partition, producer)| Row::of(all, partition, producer))),
        without_producer_id: Streamed(others),
    };
    super::json(out, &report)
}

#[derive(Serialize)]
struct Written<'a> {
    #[serde(serialize_with = "words::lossy_path")]
    path: &'a Path,
    topic: &'a str,
    partition: i32,
    first_offset: Option<Offset>,
    last_offset: Option<Offset>,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
    batches: u64,
    records: u64,
    bytes: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    producer_id: i64,
    transactional_id: Option<&'a str>,
    #[serde(flatten)]
    written: Written<'a>,
    first_epoch: i16,
    last_epoch: i16,
    transactional: bool,
    committed_transactions: u64,
    aborted_transactions: u64,
    aborted_records: u64,
    open_transaction_offset: Option<Offset>,
    open_records: u64,
    compacted: bool,
    sequence_gaps: u64,
    first_sequence_gap: Option<SequenceFault>,
    sequence_repeats: u64,
    first_sequence_repeat: Option<SequenceFault>,
}

impl<'a> Written<'a> {
    fn of(partition: &'a WrittenPartition, tally: &ProducerTally) -> Self {
        Self {
            path: &partition.path,
            topic: &partition.name.topic,
            partition: partition.name.partition,
            first_offset: tally.offsets.map(|[first, _]| first),
            last_offset: tally.offsets.map(|[_, last]| last),
            first_timestamp: tally.times.earliest(),
            last_timestamp: tally.times.latest(),
            batches: tally.data.batches,
            records: tally.data.records,
            bytes: tally.data.bytes,
        }
    }
}

impl<'a> Row<'a> {
    fn of(all: &'a Producers, partition: &'a WrittenPartition, Producer { id, tally, open_from }: &Producer) -> Self {
        let [first_epoch, last_epoch] = tally.epochs.unwrap_or_default();
        Self {
            producer_id: *id,
            transactional_id: all.transactional_ids.get(id).map(String::as_str),
            written: Written::of(partition, tally),
            first_epoch,
            last_epoch,
            transactional: tally.is_transactional,
            committed_transactions: tally.committed_transactions,
            aborted_transactions: tally.aborted_transactions,
            aborted_records: tally.aborted.records,
            open_transaction_offset: *open_from,
            open_records: tally.open.records,
            compacted: partition.may_be_compacted,
            sequence_gaps: tally.sequence_gaps.count,
            first_sequence_gap: tally.sequence_gaps.first,
            sequence_repeats: tally.sequence_repeats.count,
            first_sequence_repeat: tally.sequence_repeats.first,
        }
    }
}

fn rows(all: &Producers) -> impl Iterator<Item = (&WrittenPartition, &Producer)> {
    all.partitions.iter().flat_map(|partition| partition.producers.iter().map(move |producer| (partition, producer)))
}

/// Damage in the coordinators' topic is found twice: as a partition like any other, and when it is replayed.
fn all_caveats(all: &Producers) -> impl Iterator<Item = &Finding> {
    let is_new =
        |found: &&Finding| !all.caveats.iter().any(|it| (&it.path, &it.message) == (&found.path, &found.message));
    all.caveats.iter().chain(all.coverage.iter().flat_map(caveats::of_coverage).filter(is_new))
}
