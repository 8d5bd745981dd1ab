//! `--unique`: merges the records of a partition's replicas by offset.

use std::io;
use std::ops::ControlFlow::{self, Continue};
use std::sync::mpsc::{Receiver, sync_channel};

use super::layout::Layout;
use super::page::{Line, Page};
use super::printer::Printer;
use crate::inspect::records::{SelectedLog, collect};

/// Prints a record once if the replicas agree on it, with the status that has come furthest.
pub fn print_once<'a>(printer: &mut Printer, layout: &Layout, replicas: &'a [Vec<SelectedLog<'a>>]) -> ControlFlow<()> {
    let layout = &Layout { compares: true, ..layout.clone() };
    std::thread::scope(|scope| {
        let start = |logs: &'a Vec<SelectedLog<'a>>| {
            let (sender, pages) = sync_channel(1);
            let send = move |page: &mut Page| sender.send(page.take()).map_or(ControlFlow::Break(()), Continue);
            std::thread::Builder::new().spawn_scoped(scope, move || collect(logs, || Page::new(layout), send))?;
            Ok(Replica { pages, page: Page::default(), next_line: 0, next_mark: 0 })
        };
        match replicas.iter().map(start).collect::<io::Result<Vec<_>>>() {
            Ok(mut replicas) => merge(printer, &mut replicas),
            Err(cause) => printer.fail(io::Error::other(format!("--unique needs a thread for each replica: {cause}"))),
        }
    })
}

fn merge(printer: &mut Printer, replicas: &mut [Replica]) -> ControlFlow<()> {
    let mut next_lines = Vec::new();
    loop {
        next_lines.clear();
        for (number, replica) in replicas.iter_mut().enumerate() {
            next_lines.extend(replica.next_line(printer)?.map(|line| (line, number)));
        }
        let first = next_lines.iter().min_by_key(|(line, number)| (line.offset, line.status, *number));
        let Some((first, number)) = first else { return Continue(()) };
        let chosen = &replicas[*number];
        printer.lines(&chosen.page, chosen.next_line..chosen.next_line + 1)?;
        for (_, number) in next_lines.iter().filter(|(line, _)| (line.offset, line.hash) == (first.offset, first.hash))
        {
            replicas[*number].next_line += 1;
        }
    }
}

struct Replica {
    pages: Receiver<Page>,
    page: Page,
    next_line: usize,
    next_mark: usize,
}

impl Replica {
    /// Prints the marks that come before it.
    fn next_line(&mut self, printer: &mut Printer) -> ControlFlow<(), Option<Line>> {
        loop {
            while let Some((_, mark)) = self.page.marks.get(self.next_mark).filter(|(at, _)| *at <= self.next_line) {
                self.next_mark += 1;
                printer.mark(&self.page, mark)?;
            }
            if let Some(line) = self.page.lines.get(self.next_line) {
                return Continue(Some(*line));
            }
            let Ok(page) = self.pages.recv() else { return Continue(None) };
            (self.page, self.next_line, self.next_mark) = (page, 0, 0);
        }
    }
}
