//! Writes the lines, names each file once, and counts towards `--limit`.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::row::Row;
use crate::finding::{Finding, Severity};
use crate::format::message::Secrets;
use crate::render::caveats::sentence;
use crate::render::text::inert;
use crate::words;

/// Its methods break once the limit is reached or the output fails.
pub struct Printer<'a> {
    out: &'a mut dyn Write,
    pub(super) row: Row,
    pub(super) secrets: Secrets,
    rows_left: u64,
    /// The file of the latest line, and its name as text.
    file: (PathBuf, String),
    written: io::Result<()>,
    pub saw_damage: bool,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut dyn Write, is_json: bool, secrets: Secrets, limit: u64) -> Self {
        let (row, file) = (Row::new(is_json), Default::default());
        Self { out, row, secrets, rows_left: limit, file, written: Ok(()), saw_damage: false }
    }

    pub fn finish(self) -> io::Result<()> {
        self.written
    }

    /// In text, it is printed among the data. Under JSON, it goes to standard error, so that standard output has only data.
    pub fn finding(&mut self, finding: &Finding) -> ControlFlow<()> {
        let is_damage = finding.severity == Severity::Error;
        self.saw_damage |= is_damage;
        self.enter(&finding.path)?;
        let kind = if is_damage { "damage" } else { "note" };
        if !self.row.is_json {
            let offsets =
                finding.offsets.as_ref().map(|offsets| format!(" ({})", words::offsets(offsets))).unwrap_or_default();
            let written = writeln!(self.out, "{}: {}{offsets}.", kind.to_uppercase(), inert(sentence(finding)));
            return self.keep(written);
        }
        let flushed = self.out.flush();
        let row = self.row.start(kind, &self.file.1);
        row.optional("position", finding.bytes.as_ref().map(|range| range.start));
        row.optional("size_bytes", finding.bytes.as_ref().map(|range| range.end - range.start));
        row.value("offsets", &finding.offsets.as_ref().map(crate::format::first_and_last))
            .text("message", Some(sentence(finding)));
        let _ = io::stderr().write_all(row.finish());
        self.keep(flushed)
    }

    /// One line that counts towards the limit.
    pub(super) fn line(&mut self, path: &Path, kind: &str, fill: impl FnOnce(&mut Row)) -> ControlFlow<()> {
        self.enter(path)?;
        fill(self.row.start(kind, &self.file.1));
        let written = self.out.write_all(self.row.finish());
        self.keep(written)?;
        self.rows_left -= 1;
        if self.rows_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(super) fn enter(&mut self, path: &Path) -> ControlFlow<()> {
        if self.file.0.as_os_str() == path.as_os_str() {
            return ControlFlow::Continue(());
        }
        self.file = (path.to_owned(), path.to_string_lossy().into_owned());
        let written = if self.row.is_json { Ok(()) } else { writeln!(self.out, "file {}", inert(&self.file.1)) };
        self.keep(written)
    }

    fn keep(&mut self, written: io::Result<()>) -> ControlFlow<()> {
        if written.is_ok() {
            return ControlFlow::Continue(());
        }
        self.written = written;
        ControlFlow::Break(())
    }
}
