//! What `extract` wrote, which names remain in it, and what it could not carry over.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::SCHEMA_VERSION;
use super::text::{cell, inert, table};
use crate::extract::Extracted;
use crate::extract::findings::{Change, Difference};
use crate::extract::scrub::names::{NameKind, Names};
use crate::extract::slice::{SETTINGS_FILE, Slice, Sliced};
use crate::format::first_and_last;
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

/// Of each list, in the text.
const MOST_SHOWN: usize = 40;

pub fn text(out: &mut dyn Write, directory: &Path, extracted: &Extracted) -> io::Result<()> {
    let (files, size) = (counted(extracted.files, "file"), words::size(extracted.size_bytes));
    let contents =
        if extracted.names.is_some() { "It has no key, value, header or secret" } else { "It contains records" };
    writeln!(out, "Wrote {files} ({size}) to {}. {contents}.", shown(directory))?;
    if let Some(slice) = &extracted.slice {
        slice_text(out, directory, slice)?;
    }
    if let Some(names) = &extracted.names {
        names_text(out, names)?;
    }
    writeln!(out)?;
    for (path, reason) in extracted.unread.iter().take(MOST_SHOWN) {
        writeln!(out, "{} could not be read in full: {}.", shown(path), inert(reason))?;
    }
    more(out, extracted.unread.len())?;
    findings_text(out, extracted)?;
    let advice = match extracted.names {
        Some(_) => " Keep it to yourself: the hash of a small file can give a short value away.",
        None => "",
    };
    writeln!(out, "{} has the SHA-256 of each file that was read or written.{advice}", shown(&extracted.manifest))
}

pub fn json(directory: &Path, extracted: &Extracted) -> Value {
    let difference =
        |it: &Difference| json!({"code": it.code.entry().code, "path": it.path.shown(), "change": it.change});
    let unread = extracted.unread.iter().map(|(path, reason)| json!({"path": path.shown(), "reason": reason}));
    json!({
        "schema_version": SCHEMA_VERSION,
        "out": directory.shown(),
        "log_dirs": Vec::from_iter(extracted.log_dirs.iter().map(|dir| dir.shown())),
        "files": extracted.files,
        "size_bytes": extracted.size_bytes,
        "manifest": extracted.manifest.shown(),
        "complete": extracted.is_complete(),
        "slice": extracted.slice.as_ref().map(|slice| json!({
            "node_id": slice.node_id,
            "earliest_release": slice.earliest_release.minor_release().to_string(),
            "partitions": Vec::from_iter(slice.partitions.iter().map(partition_json)),
        })),
        "names": extracted.names.as_ref().map(names_json),
        "differences": Vec::from_iter(extracted.differences.iter().map(difference)),
        "unread": Vec::from_iter(unread),
    })
}

fn slice_text(out: &mut dyn Write, directory: &Path, slice: &Slice) -> io::Result<()> {
    writeln!(out)?;
    let row = |sliced: &Sliced| {
        let offsets = sliced.offsets.as_ref().map(first_and_last);
        vec![
            sliced.path.shown().to_string(),
            cell(offsets.map(|[first, last]| format!("{first}-{last}"))),
            grouped(sliced.records),
            grouped(sliced.later_markers),
            grouped(sliced.open_transactions),
            sliced.log_end_offset.to_string(),
        ]
    };
    let headings = ["PARTITION", "OFFSETS", ">RECORDS", ">LATER MARKERS", ">OPEN TRANSACTIONS", ">LEO"];
    table(out, &headings, slice.partitions.iter().map(row))?;
    writeln!(out)?;
    for sliced in &slice.partitions {
        let path = shown(&sliced.path);
        if !sliced.lost.is_empty() {
            let lost = words::offset_ranges(&sliced.lost);
            writeln!(out, "{path} lacks {lost}, where the source has no valid batch. `kafsck check` says why.")?;
        }
        if let Some(offset) = sliced.stopped_at {
            writeln!(
                out,
                "{path} ends before offset {offset}, where a transaction's marker may be lost. That transaction stays open."
            )?;
        }
    }
    let (release, settings) = (slice.earliest_release.minor_release(), directory.join(SETTINGS_FILE));
    writeln!(out, "Kafka {release} or later starts on it as node {}, with {}.", slice.node_id, shown(&settings))
}

fn names_text(out: &mut dyn Write, names: &Names) -> io::Result<()> {
    writeln!(out, "\nOffsets, timestamps, sizes and other numbers remain, and these names:")?;
    for (kind, listed) in NameKind::ALL.map(|kind| (kind, names.of(kind))) {
        let first = Vec::from_iter(listed.names.iter().take(MOST_SHOWN).map(|name| inert(name))).join(", ");
        let rest = match listed.names.len().saturating_sub(MOST_SHOWN) {
            0 => String::new(),
            count if listed.has_more => format!(" and over {} more", grouped(count)),
            count => format!(" and {} more, which --format json lists", grouped(count)),
        };
        if !listed.names.is_empty() {
            writeln!(out, "  {}: {first}{rest}", heading_and_key(kind).0)?;
        }
    }
    Ok(())
}

fn findings_text(out: &mut dyn Write, extracted: &Extracted) -> io::Result<()> {
    let sentence = match (extracted.differences.is_empty(), extracted.names.is_some(), extracted.slice.is_some()) {
        (true, true, false) => "`kafsck check --deep` gives the same findings as on the source.",
        (true, true, true) => {
            "`kafsck check --deep` gives the errors and warnings that these offsets have in the source."
        }
        (true, false, _) => "It passes `kafsck check --deep --strict`.",
        (false, true, _) => "These findings of `kafsck check --deep` could not be carried over:",
        (false, false, _) => "It does not pass `kafsck check --deep --strict`:",
    };
    writeln!(out, "{sentence}")?;
    for Difference { change, code, path, .. } in extracted.differences.iter().take(MOST_SHOWN) {
        let change = match change {
            _ if extracted.names.is_none() => "",
            Change::OnlyInSource => ": only the source has it",
            Change::OnlyInOutput => ": only the output has it",
            Change::Differs => ": its severity, its extent or its effect on the next start differs",
        };
        writeln!(out, "  {} {}{change}", code.entry().code, shown(path))?;
    }
    more(out, extracted.differences.len())
}

fn more(out: &mut dyn Write, count: usize) -> io::Result<()> {
    match count.saturating_sub(MOST_SHOWN) {
        0 => Ok(()),
        count => writeln!(out, "  and {} more, which --format json lists", grouped(count)),
    }
}

fn partition_json(sliced: &Sliced) -> Value {
    json!({
        "path": sliced.path.shown(),
        "topic": sliced.name.topic,
        "partition": sliced.name.partition,
        "offsets": sliced.offsets.as_ref().map(first_and_last),
        "log_end_offset": sliced.log_end_offset,
        "records": sliced.records,
        "later_markers": sliced.later_markers,
        "open_transactions": sliced.open_transactions,
        "lost": Vec::from_iter(sliced.lost.iter().map(first_and_last)),
        "stopped_at": sliced.stopped_at,
    })
}

fn names_json(names: &Names) -> Value {
    let all = NameKind::ALL.map(|kind| (heading_and_key(kind).1, names.of(kind)));
    let mut object = Map::from_iter(all.iter().map(|(key, listed)| ((*key).to_owned(), json!(listed.names))));
    object.insert("all_listed".to_owned(), all.iter().all(|(_, listed)| !listed.has_more).into());
    object.into()
}

fn heading_and_key(kind: NameKind) -> (&'static str, &'static str) {
    match kind {
        NameKind::Topic => ("Topics", "topics"),
        NameKind::Group => ("Groups", "groups"),
        NameKind::TransactionalId => ("Transactional ids", "transactional_ids"),
        NameKind::Listener => ("Listeners", "listeners"),
        NameKind::Setting => ("Configs, quotas and features", "settings"),
        NameKind::Directory => ("Log directories", "log_dirs"),
    }
}

fn shown(path: &Path) -> String {
    inert(&path.shown()).into_owned()
}
