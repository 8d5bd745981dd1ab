//! What `carve` found.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::SCHEMA_VERSION;
use super::text::{cell, inert, table};
use crate::carve::live::Live;
use crate::carve::name::{Name, Proof};
use crate::carve::{Carved, CarvedLog};
use crate::format::{OffsetRange, first_and_last};
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped, some_of};

pub struct Report<'a> {
    pub image: &'a Path,
    pub size_bytes: u64,
    pub out: &'a Path,
    pub carved: &'a Carved,
}

impl Report<'_> {
    pub fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let logs = &self.carved.logs;
        writeln!(out, "{}", inert(&self.headline()))?;
        if !logs.is_empty() {
            writeln!(out)?;
            let headings =
                ["LOG", "OFFSETS", ">RECORDS", ">SIZE", "FIRST TIME", "LAST TIME", ">GAPS", "LIVE", "NAMED BY"];
            table(out, &headings, logs.iter().map(row))?;
        }
        let of_log =
            |log: &CarvedLog| notes(log).into_iter().map(|note| format!("{}: {note}.", log.path.shown())).collect();
        for lines in [logs.iter().flat_map::<Vec<_>, _>(of_log).collect(), self.notes()] {
            if !lines.is_empty() {
                writeln!(out)?;
            }
            lines.iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?;
        }
        Ok(())
    }

    pub fn json(&self) -> Value {
        let missed = &self.carved.missed;
        let unread = missed.unread.iter().map(|unread| {
            json!({"position": unread.range.start, "size_bytes": unread.range.end - unread.range.start, "reason": unread.reason})
        });
        json!({
            "schema_version": SCHEMA_VERSION,
            "image": self.image.shown(),
            "size_bytes": self.size_bytes,
            "packed_as": missed.packed_as,
            "unread": Vec::from_iter(unread),
            "incomplete_batches": missed.incomplete,
            "not_searched_batches": missed.not_searched,
            "failed_batches": missed.failed,
            "logs": Vec::from_iter(self.carved.logs.iter().map(|log| self.log_json(log))),
        })
    }

    fn headline(&self) -> String {
        let (logs, image, size) = (&self.carved.logs, self.image.shown(), words::size(self.size_bytes));
        if logs.is_empty() {
            return format!("No record batch is in {image} ({size}).");
        }
        let sum = |amount: fn(&CarvedLog) -> u64| logs.iter().map(amount).sum::<u64>();
        format!(
            "Wrote {} from {image} ({size}) to {}: {} in {}, {}.",
            counted(logs.len(), "log"),
            self.out.shown(),
            counted(sum(|log| log.written.records), "record"),
            counted(sum(|log| log.written.batches), "batch"),
            words::size(sum(|log| log.written.size_bytes)),
        )
    }

    fn notes(&self) -> Vec<String> {
        let (Carved { logs, missed }, mut notes) = (self.carved, Vec::new());
        if let Some(format) = missed.packed_as {
            notes.push(format!(
                "{} starts like {format}, which hides batches. If it is one, carve its raw bytes.",
                self.image.shown()
            ));
        } else if logs.is_empty() {
            notes.push(
                "Batches cannot be found where the disk is encrypted or compressed, or has discarded its free blocks."
                    .to_owned(),
            );
        }
        if let Some(first) = missed.unread.first() {
            notes.push(format!(
                "{} could not be read, at {}: {}. Copy the disk with `ddrescue`, and carve the copy.",
                words::size(missed.unread.iter().map(|unread| unread.range.end - unread.range.start).sum()),
                some_of(missed.unread.iter().map(|unread| format!(
                    "bytes {}-{}",
                    unread.range.start,
                    unread.range.end - 1
                ))),
                first.reason
            ));
        }
        if missed.failed > 0 {
            let count = counted(missed.failed, "batch");
            notes
                .push(format!("{count} could not be read a second time. The disk is failing, or is being written to."));
        }
        if missed.incomplete > 0 {
            let count = counted(missed.incomplete, "batch");
            notes.push(format!("Left out: {count} with a header on the image, whose other bytes were not all found."));
        }
        if missed.not_searched > 0 {
            notes.push(format!(
                "The search for {} of them was cut short. --thorough looks further.",
                grouped(missed.not_searched)
            ));
        }
        if logs.iter().any(|log| log.live.is_none()) {
            notes
                .push("To see what live files still have, add the mounted log directories after the image.".to_owned());
        }
        notes
    }

    fn log_json(&self, log: &CarvedLog) -> Value {
        let written = &log.written;
        let ranges =
            |ranges: &mut dyn Iterator<Item = OffsetRange>| Vec::from_iter(ranges.map(|it| first_and_last(&it)));
        let live = log.live.as_ref().map(|live| {
            json!({
                "state": live_state(live),
                "paths": Vec::from_iter(live.directories.keys().map(|path| path.shown())),
                "lost_offsets": ranges(&mut live.lost.iter().cloned()),
            })
        });
        let candidates = if let Name::Unknown(names) = &log.name { &names[..] } else { &[] };
        json!({
            "path": self.out.join(&log.path).shown(),
            "topic": log.name.proven().map(|name| &name.topic),
            "partition": log.name.proven().map(|name| name.partition),
            "named_by": named_by(&log.name).map(|words| words.replace(' ', "-")),
            "candidates": Vec::from_iter(candidates.iter().map(ToString::to_string)),
            "by_keys": written.keyed_partition.map(|keyed| json!({"partition": keyed.number, "partitions": keyed.count})),
            "position": written.position,
            "offsets": written.offsets().as_ref().map(first_and_last),
            "gaps": ranges(&mut written.gaps()),
            "compacted": written.is_compacted,
            "first_timestamp": written.times.map(|[first, _]| first),
            "last_timestamp": written.times.map(|[_, last]| last),
            "batches": written.batches,
            "records": written.records,
            "size_bytes": written.size_bytes,
            "transactions_open_at_gaps": written.open_at_gaps,
            "live": live,
        })
    }
}

fn row(log: &CarvedLog) -> Vec<String> {
    let written = &log.written;
    vec![
        log.path.shown().to_string(),
        cell(written.offsets().as_ref().map(first_and_last).map(|[first, last]| format!("{first}-{last}"))),
        grouped(written.records),
        words::size(written.size_bytes),
        cell(written.times.map(|[first, _]| words::time(first))),
        cell(written.times.map(|[_, last]| words::time(last))),
        grouped(written.gaps().count()),
        log.live.as_ref().map_or("unknown", live_state).to_owned(),
        cell(named_by(&log.name)),
    ]
}

fn notes(log: &CarvedLog) -> Vec<String> {
    let (written, mut notes) = (&log.written, Vec::new());
    if let Name::Unknown(names) = &log.name {
        let keyed = written.keyed_partition;
        notes.extend(keyed.map(|keyed| format!("its keys are those of partition {} of {}", keyed.number, keyed.count)));
        let names = Vec::from_iter(names.iter().map(ToString::to_string)).join(" or ");
        notes.extend((!names.is_empty()).then(|| format!("it may be {names}, which the disk does not prove")));
    }
    if written.gaps().next().is_some() {
        let cause = if written.is_compacted { ", or compacted" } else { "" };
        notes.push(format!("not found{cause}: {}", words::offset_ranges(written.gaps())));
    }
    if !written.open_at_gaps.is_empty() {
        notes.push(format!(
            "a gap may hide the marker of {} (from offset {}), so aborted records may pass for committed, and the reverse",
            counted(written.open_at_gaps.len(), "transaction"),
            some_of(&written.open_at_gaps)
        ));
    }
    if let Some(live) = log.live.as_ref().filter(|live| !live.directories.is_empty() && !live.lost.is_empty()) {
        notes.push(format!("no live file has {}", words::offset_ranges(&live.lost)));
    }
    notes
}

fn named_by(name: &Name) -> Option<&'static str> {
    match name {
        Name::Proven(_, Proof::LiveFile) => Some("live file"),
        Name::Proven(_, Proof::Checkpoints) => Some("checkpoints"),
        Name::Proven(_, Proof::ControlRecords) | Name::MetadataSnapshot => Some("control records"),
        Name::Unknown(_) => None,
    }
}

/// How many of its batches are in live files.
fn live_state(live: &Live) -> &'static str {
    match (live.directories.is_empty(), live.lost.is_empty()) {
        (true, _) => "none",
        (_, true) => "all",
        _ => "some",
    }
}
