//! The commits and rebalances of groups, as text and as JSON. Each event is written as it is read.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::text::inert;
use super::{caveats, offsets_coverage};
use crate::finding::Finding;
use crate::format::names::OFFSETS_TOPIC;
use crate::format::{Offset, Timestamp};
use crate::inspect::group_history::GroupHistory;
use crate::state::group_events::{Event, EventKind, Status};
use crate::state::membership::Protocol;
use crate::words::{self, counted};

/// A longer name moves only its own lines.
const WIDEST_GROUP: usize = 30;

pub fn text(out: &mut dyn Write, history: &GroupHistory) -> io::Result<()> {
    let coverage = &history.coverage;
    let (groups, read) =
        (counted(history.groups().count(), "group"), counted(coverage.loaded_partitions.len(), "partition"));
    let opening = if history.is_complete() { "The complete history" } else { "PARTIAL ANSWER: the history" };
    writeln!(out, "{opening} of {groups}, from {read} of {OFFSETS_TOPIC}.")?;
    for name in history.query.groups.iter().filter(|name| !history.groups().any(|found| found == *name)) {
        writeln!(out, "  No event of a group named \"{}\" is there.", inert(name))?;
    }
    offsets_coverage::compaction_text(out, coverage)?;
    offsets_coverage::text(out, coverage)?;
    caveats::text(out, all_caveats(history))?;
    let Some(width) = history.groups().map(|group| group.chars().count().clamp("GROUP".len(), WIDEST_GROUP)).max()
    else {
        return Ok(());
    };
    writeln!(out, "\n{:24}  {:width$}  EVENT", "TIME", "GROUP")?;
    history.for_each(|event| {
        writeln!(
            out,
            "{:24}  {:width$}  {}",
            words::time(event.time),
            inert(event.group),
            inert(&describe(&event.kind))
        )
    })
}

fn describe(kind: &EventKind) -> String {
    match kind {
        EventKind::Commit { key, value, status } => {
            let remark = match status {
                Status::Committed => "",
                Status::Aborted => ", aborted",
                Status::Open => ", in an open transaction",
            };
            format!("commit {}-{} at {}{remark}", key.topic, key.partition, value.offset)
        }
        EventKind::OffsetDeleted { key } => format!("offset of {}-{} deleted", key.topic, key.partition),
        EventKind::Rebalance { protocol, generation, members } => {
            let noun = if *protocol == Protocol::Classic { "generation" } else { "epoch" };
            let members = members.map(|members| format!(", {}", counted(members, "member")));
            format!("rebalance to {noun} {generation}{}", members.unwrap_or_default())
        }
        EventKind::GroupDeleted { protocol } => format!("{} group deleted", protocol.name()),
    }
}

pub fn json(out: &mut dyn Write, history: &GroupHistory) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        schema_version: u32,
        complete: bool,
        at_ms: Option<Timestamp>,
        offsets_partitions: Value,
        compaction: Value,
        caveats: Value,
        history: Events<'a>,
    }
    let report = Report {
        schema_version: super::SCHEMA_VERSION,
        complete: history.is_complete(),
        at_ms: history.query.at,
        offsets_partitions: caveats::coverage_json(&history.coverage),
        compaction: offsets_coverage::compaction_json(&history.coverage),
        caveats: caveats::json(all_caveats(history)),
        history: Events(history),
    };
    super::json(out, &report)
}

fn all_caveats<'a>(history: &'a GroupHistory) -> impl Iterator<Item = &'a Finding> {
    caveats::of_coverage(&history.coverage).chain(history.caveats.iter())
}

struct Events<'a>(&'a GroupHistory<'a>);

impl Serialize for Events<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        self.0.for_each(|event| list.serialize_element(&Row::of(event)))?;
        list.end()
    }
}

#[derive(Default, Serialize)]
struct Row<'a> {
    time_ms: Timestamp,
    group: &'a str,
    event: &'static str,
    topic: Option<&'a str>,
    partition: Option<i32>,
    offset: Option<Offset>,
    metadata: Option<Cow<'a, str>>,
    status: Option<Status>,
    protocol: Option<&'static str>,
    generation: Option<i32>,
    members: Option<usize>,
    offsets_partition: i32,
    record_offset: Offset,
}

impl<'a> Row<'a> {
    fn of(event: &Event<'a>) -> Self {
        let (offsets_partition, record_offset) = event.source;
        let row = Self { time_ms: event.time, group: event.group, offsets_partition, record_offset, ..Self::default() };
        match event.kind {
            EventKind::Commit { key, value, status } => Self {
                event: "commit",
                topic: Some(&key.topic),
                partition: Some(key.partition),
                offset: Some(value.offset),
                metadata: Some(String::from_utf8_lossy(&value.metadata)),
                status: Some(status),
                ..row
            },
            EventKind::OffsetDeleted { key } => {
                Self { event: "offset-deleted", topic: Some(&key.topic), partition: Some(key.partition), ..row }
            }
            EventKind::Rebalance { protocol, generation, members } => Self {
                event: "rebalance",
                protocol: Some(protocol.name()),
                generation: Some(generation),
                members,
                ..row
            },
            EventKind::GroupDeleted { protocol } => {
                Self { event: "group-deleted", protocol: Some(protocol.name()), ..row }
            }
        }
    }
}
