//! One line for each event, or for many of one cause. The files that prove them are numbered, and listed at the end.

use std::io::{self, Write};
use std::path::Path;

use indexmap::IndexSet;

use super::lines::Line;
use super::opening;
use super::phrases::named;
use crate::finding::Severity;
use crate::render::caveats;
use crate::render::report::{self, Look};
use crate::render::text::inert;
use crate::sys::path::Shown;
use crate::timeline::{Timeline, fold};
use crate::words::{self, counted};

pub fn text(out: &mut dyn Write, timeline: &Timeline, look: Look) -> io::Result<()> {
    report::verdict(out, &headline(timeline), look)?;
    opening::history(timeline).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    caveats::text(out, timeline.caveats.iter())?;
    if timeline.events.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "! marks a failure or a loss. ~ marks a producer's clock or a file's time, which cannot be trusted.\n"
    )?;
    let (folded, mut files) = (fold(&timeline.events), IndexSet::new());
    for events in &folded {
        write_line(out, Line::of(events), "", &mut files, look)?;
        if look.all && events.len() > 1 {
            events.iter().try_for_each(|event| write_line(out, Line::of(&[event]), "  - ", &mut files, look))?;
        }
    }
    writeln!(out)?;
    for (path, number) in files.iter().zip(1..) {
        writeln!(out, "File {number}: {}", inert(&path.shown()))?;
    }
    if folded.len() < timeline.events.len() && !look.all {
        writeln!(out, "Some lines sum up several events. --all lists each.")?;
    }
    Ok(())
}

fn headline(timeline: &Timeline) -> String {
    let partial = caveats::opening(&timeline.caveats);
    let nodes = match timeline.nodes.len() {
        0 => "these files".to_owned(),
        _ => named("node", timeline.nodes.iter().copied()),
    };
    let clusters = words::some_of(&timeline.cluster_ids);
    let clusters = if clusters.is_empty() { clusters } else { format!(" of cluster {clusters}") };
    let left_out = (timeline.filtered_out > 0)
        .then(|| format!(" The options leave out {}.", words::grouped(timeline.filtered_out)));
    format!(
        "{partial}{} on {nodes}{clusters}.{}",
        counted(timeline.events.len(), "event"),
        left_out.unwrap_or_default()
    )
}

fn write_line<'a>(
    out: &mut dyn Write,
    line: Line<'a>,
    indent: &str,
    files: &mut IndexSet<&'a Path>,
    look: Look,
) -> io::Result<()> {
    let time = line.time.as_deref().unwrap_or("unknown time");
    let (tilde, doubt) = line.doubt.map_or((' ', String::new()), |doubt| ('~', format!(", {doubt}")));
    let (mark, style) = if line.is_notable { ('!', look.style(Severity::Error)) } else { (' ', anstyle::Style::new()) };
    let file = files.insert_full(&line.proof.path).0 + 1;
    let offset = line.proof.offset.map(|offset| format!(", offset {offset}")).unwrap_or_default();
    let sentence = inert(&line.sentence);
    writeln!(out, "{time:24}{tilde} {style}{mark}{style:#} {indent}{sentence} [file {file}{offset}{doubt}]")
}
