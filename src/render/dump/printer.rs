//! Writes the lines, names each file once, and counts for `--limit`, `--tail` and `--count`.

use std::io::{self, Write};
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::layout::Layout;
use super::page::Page;
use super::row::Row;
use super::table;
use crate::finding::{Code, Finding, Severity};
use crate::format::Offset;
use crate::inspect::findings;
use crate::inspect::records::{Mark, Status};
use crate::render::caveats::sentence;
use crate::render::text::{inert, inert_json};
use crate::sys::path::Shown;
use crate::words::{self, counted};

/// Its methods break once the limit is reached or the output fails.
pub struct Printer<'a> {
    out: &'a mut (dyn Write + Send),
    pub layout: Layout,
    row: Row,
    /// So many more lines of data are dropped, with the findings among them.
    pub lines_to_skip: u64,
    limit: u64,
    pub line_count: u64,
    /// Findings are dropped too.
    is_silent: bool,
    /// The file of the latest line.
    file: PathBuf,
    has_heading: bool,
    /// Of the lines so far.
    above_high_watermark: u64,
    unknown: u64,
    /// The latest file from which records were withheld, the first of them, and how many.
    withheld: Option<(PathBuf, Offset, u64)>,
    written: io::Result<()>,
    pub saw_damage: bool,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut (dyn Write + Send), layout: Layout, limit: u64) -> Self {
        Self {
            out,
            row: Row::new(&layout),
            layout,
            lines_to_skip: 0,
            limit,
            line_count: 0,
            is_silent: false,
            file: PathBuf::new(),
            has_heading: false,
            above_high_watermark: 0,
            unknown: 0,
            withheld: None,
            written: Ok(()),
            saw_damage: false,
        }
    }

    /// How many lines of data `print` gives. Nothing is shown.
    pub fn count(print: impl FnOnce(&mut Printer) -> ControlFlow<()>) -> u64 {
        let (out, layout) = (&mut io::sink(), Layout { only_counts: true, ..Layout::default() });
        let mut printer = Printer { is_silent: true, ..Printer::new(out, layout, u64::MAX) };
        let _ = print(&mut printer);
        printer.line_count
    }

    /// With `is_export`, standard error counts the records that are not known to be committed.
    pub fn finish(&mut self, is_export: bool) -> io::Result<()> {
        let _ = self.say_withheld();
        std::mem::replace(&mut self.written, Ok(()))?;
        match &self.layout {
            Layout { only_counts: false, .. } => {}
            Layout { is_json: true, .. } => writeln!(self.out, r#"{{"kind":"count","count":{}}}"#, self.line_count)?,
            _ => writeln!(self.out, "{}", self.line_count)?,
        }
        self.out.flush()?;
        let unsure = [
            (self.above_high_watermark, "Above the high watermark on disk, which lags, and so perhaps never committed"),
            (self.unknown, "With status unknown, because no checkpoint gives the log start or the high watermark"),
        ];
        for (count, what) in unsure.into_iter().filter(|(count, _)| is_export && *count > 0) {
            self.say(&findings::note(Code::NotChecked, Path::new(""), format!("{what}: {}", counted(count, "record"))));
        }
        Ok(())
    }

    pub fn page(&mut self, page: &Page) -> ControlFlow<()> {
        let mut next_line = 0;
        for (line, mark) in &page.marks {
            self.lines(page, std::mem::replace(&mut next_line, *line)..*line)?;
            self.mark(page, mark)?;
        }
        self.lines(page, next_line..page.lines.len())
    }

    /// In text, it is printed among the data. Otherwise it goes to standard error, so that standard output has only data.
    pub fn finding(&mut self, finding: &Finding) -> ControlFlow<()> {
        if self.is_silent || self.lines_to_skip > 0 {
            return Continue(());
        }
        self.saw_damage |= finding.severity == Severity::Error;
        if self.layout.is_json || self.layout.only_counts {
            let flushed = self.out.flush();
            self.say(finding);
            return self.keep(flushed);
        }
        self.enter(&finding.path)?;
        let written = writeln!(self.out, "{}: {}", kind(finding).to_uppercase(), text(finding));
        self.keep(written)
    }

    pub(super) fn lines(&mut self, page: &Page, lines: Range<usize>) -> ControlFlow<()> {
        let shown = self.admit(lines);
        if shown.is_empty() {
            return Continue(());
        }
        for line in &page.lines[shown.clone()] {
            self.above_high_watermark += u64::from(line.status == Some(Status::AboveHighWatermark));
            self.unknown += u64::from(line.status == Some(Status::Unknown));
        }
        self.enter(&page.path)?;
        if let Some(columns) = self.layout.table_columns.filter(|_| !std::mem::replace(&mut self.has_heading, true)) {
            self.write(table::heading(columns).as_bytes())?;
        }
        self.write(page.text(shown))?;
        self.check_limit()
    }

    pub(super) fn mark(&mut self, page: &Page, mark: &Mark) -> ControlFlow<()> {
        match mark {
            Mark::Finding(finding) => self.finding(finding),
            Mark::Withheld { .. } if self.lines_to_skip > 0 => Continue(()),
            Mark::Withheld { first_offset, records } => {
                if self.withheld.as_ref().is_some_and(|(path, ..)| *path != page.path) {
                    self.say_withheld()?;
                }
                self.withheld.get_or_insert_with(|| (page.path.clone(), *first_offset, 0)).2 += records;
                Continue(())
            }
        }
    }

    /// One line that counts towards the limit.
    pub(super) fn line(&mut self, path: &Path, kind: &str, fill: impl FnOnce(&mut Row)) -> ControlFlow<()> {
        if self.admit(0..1).is_empty() {
            return Continue(());
        }
        if !self.layout.only_counts {
            self.enter(path)?;
            self.row.clear();
            fill(self.row.start(kind, &path.shown()));
            self.row.finish();
            let written = write_lines(self.out, &self.layout, self.row.text());
            self.keep(written)?;
        }
        self.check_limit()
    }

    pub(super) fn enter(&mut self, path: &Path) -> ControlFlow<()> {
        let is_named = !self.layout.is_json && !self.layout.only_counts && self.lines_to_skip == 0;
        if !is_named || self.file.as_os_str() == path.as_os_str() {
            return Continue(());
        }
        path.clone_into(&mut self.file);
        self.write(format!("file {}\n", inert(&path.shown())).as_bytes())
    }

    pub(super) fn fail(&mut self, cause: io::Error) -> ControlFlow<()> {
        self.keep(Err(cause))
    }

    /// Counts those of `lines` that are shown.
    fn admit(&mut self, lines: Range<usize>) -> Range<usize> {
        let skipped = self.lines_to_skip.min(lines.len() as u64);
        let shown = (lines.len() as u64 - skipped).min(self.limit - self.line_count);
        self.lines_to_skip -= skipped;
        self.line_count += shown;
        lines.start + skipped as usize..lines.start + (skipped + shown) as usize
    }

    fn check_limit(&self) -> ControlFlow<()> {
        if self.line_count < self.limit { Continue(()) } else { Break(()) }
    }

    fn say_withheld(&mut self) -> ControlFlow<()> {
        let Some((path, first_offset, records)) = self.withheld.take() else { return Continue(()) };
        let sentence = format!(
            "Withheld, because the marker that ends their transaction cannot be read: {}, from offset {first_offset}",
            counted(records, "record")
        );
        self.finding(&findings::error(Code::BatchUnreadable, &path, sentence))
    }

    /// On standard error.
    fn say(&self, finding: &Finding) {
        let (mut row, path) = (Row::new(&Layout { is_json: true, ..Layout::default() }), finding.path.shown());
        if self.layout.is_json {
            row.start(kind(finding), &path).optional("position", finding.bytes.as_ref().map(|range| range.start));
            row.optional("size_bytes", finding.bytes.as_ref().map(|range| range.end - range.start));
            row.value("offsets", &finding.offsets.as_ref().map(crate::format::first_and_last));
            row.string("message", Some(sentence(finding))).finish();
        } else {
            let place = if path.is_empty() { String::new() } else { format!("{}: ", inert(&path)) };
            row.put(&format!("kafsck: {place}{}\n", text(finding)));
        }
        let _ = io::stderr().write_all(row.text());
    }

    fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        let written = write_lines(self.out, &self.layout, bytes);
        self.keep(written)
    }

    fn keep(&mut self, written: io::Result<()>) -> ControlFlow<()> {
        if written.is_ok() {
            return Continue(());
        }
        self.written = written;
        Break(())
    }
}

fn write_lines(out: &mut dyn Write, layout: &Layout, lines: &[u8]) -> io::Result<()> {
    match layout.is_json && layout.is_terminal {
        true => out.write_all(inert_json(&String::from_utf8_lossy(lines)).as_bytes()),
        false => out.write_all(lines),
    }
}

fn kind(finding: &Finding) -> &'static str {
    if finding.severity == Severity::Error { "damage" } else { "note" }
}

fn text(finding: &Finding) -> String {
    let offsets = finding.offsets.as_ref().map(|offsets| format!(" ({})", words::offsets(offsets))).unwrap_or_default();
    format!("{}{offsets}.", inert(sentence(finding)))
}
