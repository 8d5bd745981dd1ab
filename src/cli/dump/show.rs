//! Prints the inputs in order, or only their end.

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::error::{Error, Result};
use crate::format::Offset;
use crate::inspect::records::{SelectedLog, Selection, collect, latest_records, log_start};
use crate::inspect::{Batches, Input, findings};
use crate::render::dump::{Page, Printer, print_once};
use crate::store::Store;

/// Each takes a thread and its buffers.
const MOST_REPLICAS: usize = 64;
/// How much further back `--tail` looks, each time that it has found too few lines.
const TAIL_GROWTH: i64 = 4;

pub struct Show<'a> {
    store: &'a Store,
    selection: &'a Selection,
    parts: Vec<Part<'a>>,
    latest: bool,
    unique: bool,
}

/// Under `--latest` and `--unique`, all the logs of one partition. Otherwise one input.
type Part<'a> = Vec<&'a Input>;

impl<'a> Show<'a> {
    pub fn new(
        store: &'a Store,
        inputs: &'a [Input],
        selection: &'a Selection,
        latest: bool,
        unique: bool,
    ) -> Result<Self> {
        let (mut parts, mut numbers) = (Vec::<Part>::new(), HashMap::new());
        for input in inputs {
            let partition = input
                .batches()
                .filter(|_| latest || unique)
                .map(|it| (it.cluster_id(), &it.name().partition, it.topic_id(store)));
            let number = partition.map_or(parts.len(), |partition| *numbers.entry(partition).or_insert(parts.len()));
            match parts.get_mut(number) {
                Some(part) => part.push(input),
                None => parts.push(vec![input]),
            }
        }
        match parts.iter().find(|part| unique && replicas(&logs(part)).count() > MOST_REPLICAS) {
            Some(part) => {
                Err(Error::at(part[0].path(), format!("--unique takes at most {MOST_REPLICAS} copies of a partition")))
            }
            None => Ok(Self { store, selection, parts, latest, unique }),
        }
    }

    pub fn all(&self, printer: &mut Printer) -> ControlFlow<()> {
        self.parts(printer, &self.parts)
    }

    /// Counts lines from the end until it has enough, and then prints from there.
    pub fn tail(&self, printer: &mut Printer, lines: u64) -> ControlFlow<()> {
        let mut wanted = lines;
        for (number, part) in self.parts.iter().enumerate().rev() {
            let (from, found) = self.start_of_last(wanted, part);
            if found >= wanted {
                printer.lines_to_skip = found - wanted;
                self.part(printer, part, from)?;
                return self.parts(printer, &self.parts[number + 1..]);
            }
            wanted -= found;
        }
        self.all(printer)
    }

    /// An offset from which the part has that many lines, or all that it has, and how many there are.
    fn start_of_last(&self, wanted: u64, part: &Part<'a>) -> (Offset, u64) {
        let spans = logs(part).into_iter().map(|batches| batches.offsets(self.store));
        let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let (first, end) = (span.start.max(self.selection.offsets.start), span.end.min(self.selection.offsets.end));
        let mut reach = i64::try_from(wanted).unwrap_or(i64::MAX);
        loop {
            let from = Some(end - reach).filter(|from| *from > first).unwrap_or(Offset::MIN);
            let found = Printer::count(|printer| self.part(printer, part, from));
            if found >= wanted || from == Offset::MIN {
                return (from, found);
            }
            reach = reach.saturating_mul(TAIL_GROWTH);
        }
    }

    fn parts(&self, printer: &mut Printer, parts: &[Part<'a>]) -> ControlFlow<()> {
        // Small logs keep all cores busy only if they are walked together.
        let is_plain = |part: &Part| !self.latest && !self.unique && part[0].batches().is_some();
        let mut runs = parts.chunk_by(|a, b| is_plain(a) && is_plain(b));
        runs.try_for_each(|run| self.part(printer, &run.concat(), Offset::MIN))
    }

    fn part(&self, printer: &mut Printer, part: &Part<'a>, from: Offset) -> ControlFlow<()> {
        match part[0] {
            Input::Batches(_) => self.logs(printer, &logs(part), from),
            Input::LeftOut(finding) => printer.finding(finding),
            Input::File { path, kind, base_offset } => match self.store.read(path) {
                Ok(file) => printer.file(path, (*kind, *base_offset), &file, self.selection),
                Err(cause) => printer.finding(&findings::unreadable(path, &cause)),
            },
        }
    }

    fn logs(&self, printer: &mut Printer, logs: &[&'a Batches], from: Offset) -> ControlFlow<()> {
        let offsets = &self.selection.offsets;
        let is_merged_export = self.selection.committed && (self.latest || self.unique);
        let from = if is_merged_export { from.max(log_start(self.store, logs)) } else { from };
        let mut selection = Selection { offsets: offsets.start.max(from)..offsets.end, ..self.selection.clone() };
        selection.only_records = self.latest.then(|| latest_records(self.store, logs, &selection));
        let select = |logs: &[&'a Batches]| {
            Vec::from_iter(logs.iter().map(|it| SelectedLog::new(self.store, it, selection.clone())))
        };
        let layout = printer.layout.clone();
        if self.unique {
            return print_once(printer, &layout, &Vec::from_iter(replicas(logs).map(select)));
        }
        collect(&select(logs), || Page::new(&layout), |page| printer.page(page))
    }
}

fn logs<'a>(part: &Part<'a>) -> Vec<&'a Batches> {
    part.iter().filter_map(|input| input.batches()).collect()
}

/// Segments of one directory that were named one by one are one replica.
fn replicas<'l, 'a>(logs: &'l [&'a Batches]) -> impl Iterator<Item = &'l [&'a Batches]> {
    logs.chunk_by(|a, b| a.log_path() == b.log_path() && a.path < b.path)
}
