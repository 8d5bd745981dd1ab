//! The offsets table: anomalies first, then each directory's partitions, then totals.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use super::report::{self, Look};
use super::text::{self, cell, inert};
use crate::check::report::{Report, Row};
use crate::format::Offset;
use crate::sys::path::Shown;
use crate::words::{self, counted};

const WIDTH: usize = 100;
const BAR_CELLS: usize = 10;
const HEADINGS: [&str; 9] = ["PARTITION", ">START", ">CLEANER", ">RECOVERY", ">HW", ">STABLE", ">LEO", ">SIZE", "LOG"];
/// A narrower name column than this tells nothing.
const NARROWEST_NAME: usize = 22;

pub fn verdict(report: &Report) -> String {
    let partitions = counted(report.partitions.len(), "partition");
    match report.findings().len() {
        0 => format!("The offsets of {partitions} agree. Only their tails were read."),
        count => format!("{} among {partitions}. Only their tails were read.", counted(count, "anomaly")),
    }
}

pub fn text(out: &mut dyn Write, report: &Report, look: Look) -> io::Result<()> {
    report::verdict(out, &verdict(report), look)?;
    report::findings(out, report.findings(), look)?;
    let flagged: HashSet<&Path> =
        report.findings().iter().filter_map(|finding| finding.partition_dir.as_deref()).collect();
    let (odd, usual): (Vec<_>, Vec<_>) = report.partitions.iter().partition(|row| flagged.contains(row.path.as_path()));
    for (rows, remark) in [(odd, ", anomalies"), (usual, "")] {
        for rows in rows.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
            let (dir, bold) = (crate::store::or_here(rows[0].path.parent().unwrap_or(Path::new(""))), look.bold());
            writeln!(out, "\n{bold}{}{remark}{bold:#}", inert(&dir.shown()))?;
            table(out, rows)?;
        }
    }
    let total = |behind: fn(&Row) -> Option<Offset>| {
        let distances =
            report.partitions.iter().filter_map(|row| Some((row.log_end_offset? - behind(row)?).max(0) as u128));
        words::grouped(distances.sum::<u128>())
    };
    writeln!(out, "\n# committed and flushed   = committed, unflushed   + flushed, uncommitted   . neither")?;
    writeln!(out, "A signed number is the distance from LEO. - and ? are not recorded.")?;
    let totals = format!(
        "Total: {}, {}; {} offsets,",
        counted(report.partitions.len(), "partition"),
        words::size(report.partitions.iter().map(|row| row.size_bytes).sum()),
        total(|row| row.log_start_offset),
    );
    let behind =
        format!("{} unflushed, {} uncommitted", total(|row| row.recovery_point), total(|row| row.high_watermark));
    writeln!(out, "{totals}{}{behind}", if totals.len() + behind.len() < WIDTH { " " } else { "\n  " })
}

/// What a cell says of an offset. Each takes less room than the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    ValueAndDistance,
    Distance,
    /// For the log start too, and rounded where it is large.
    RoughDistance,
}

fn table(out: &mut dyn Write, rows: &[&Row]) -> io::Result<()> {
    let room_for_name = |cells: &[Vec<String>]| {
        let width = |column: usize| {
            cells.iter().map(|row| row[column].len()).chain([HEADINGS[column].len() - 1]).max().unwrap_or(0) + 2
        };
        WIDTH.saturating_sub((1..HEADINGS.len()).map(width).sum())
    };
    let cells_in = |detail| rows.iter().map(|row| cells_of(row, detail)).collect::<Vec<_>>();
    let mut cells = [Detail::ValueAndDistance, Detail::Distance]
        .into_iter()
        .map(cells_in)
        .find(|cells| room_for_name(cells) >= NARROWEST_NAME)
        .unwrap_or_else(|| cells_in(Detail::RoughDistance));
    let room = room_for_name(&cells).max(HEADINGS[0].len());
    cells.iter_mut().for_each(|row| row[0] = shortened(&inert(&row[0]), room));
    text::table(out, &HEADINGS, cells)
}

fn cells_of(row: &Row, detail: Detail) -> Vec<String> {
    let relative =
        |offset: Option<Offset>| match offset.zip(row.log_end_offset).map(|(offset, end)| (offset, offset - end)) {
            Some((_, distance)) if detail == Detail::RoughDistance && distance.unsigned_abs() > 999_999 => {
                format!("{distance:+.1e}")
            }
            Some((_, distance)) if detail != Detail::ValueAndDistance => format!("{distance:+}"),
            Some((offset, distance)) if distance != 0 => format!("{offset} {distance:+}"),
            _ => cell(offset),
        };
    let name = row
        .path
        .file_name()
        .map_or_else(|| format!("{}-{}", row.topic, row.partition), |name| name.shown().into_owned());
    let points = [row.cleaner_offset, row.recovery_point, row.high_watermark, row.last_stable_offset].map(relative);
    let start =
        if detail == Detail::RoughDistance { relative(row.log_start_offset) } else { cell(row.log_start_offset) };
    [[name, start].as_slice(), &points, &[cell(row.log_end_offset), words::size(row.size_bytes), bar(row)]].concat()
}

/// Every stretch that exists gets a cell, however short it is.
fn bar(row: &Row) -> String {
    let Some((start, end)) = row.log_start_offset.zip(row.log_end_offset).filter(|(start, end)| start < end) else {
        return String::new();
    };
    if row.recovery_point.is_none() && row.high_watermark.is_none() {
        return "?".repeat(BAR_CELLS);
    }
    let [flushed, committed] =
        [row.recovery_point, row.high_watermark].map(|point| point.unwrap_or(start).clamp(start, end));
    let (low, high) = (flushed.min(committed), flushed.max(committed));
    let stretches = [(low - start, "#"), (high - low, if committed > flushed { "=" } else { "+" }), (end - high, ".")];
    let mut widths = stretches.map(|(size, _)| (size as f64 / (end - start) as f64 * BAR_CELLS as f64).ceil() as usize);
    while widths.iter().sum::<usize>() > BAR_CELLS {
        widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
    }
    stretches.iter().zip(widths).map(|((_, mark), width)| mark.repeat(width)).collect()
}

/// Keeps both ends: the partition's number and its suffix come last.
fn shortened(name: &str, room: usize) -> String {
    let letters: Vec<char> = name.chars().collect();
    if letters.len() <= room {
        return name.to_owned();
    }
    let tail = room / 2;
    letters[..room - tail - 1].iter().chain(&['~']).chain(&letters[letters.len() - tail..]).collect()
}
