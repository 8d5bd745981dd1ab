//! The lines that one thread has made of a part of one file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::PathBuf;

use super::batches::{BatchFields, batch_fields, record_for_people};
use super::layout::Layout;
use super::row::Row;
use super::table;
use crate::format::batch::Header;
use crate::format::{Offset, Position, prefetch};
use crate::inspect::records::{Collector, Found, Mark, Origin, Status};

/// What a finding takes, roughly.
const MARK_BYTES: usize = 512;

#[derive(Default)]
pub struct Page {
    pub(super) path: PathBuf,
    pub(super) lines: Vec<Line>,
    /// Each with the number of lines before it.
    pub(super) marks: Vec<(usize, Mark)>,
    row: Row,
    layout: Layout,
    batch_fields: BatchFields,
    /// Room for what a schema decodes.
    json: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    end: usize,
    pub offset: Offset,
    /// `None` for a batch.
    pub status: Option<Status>,
    /// Of all that replicas must agree on.
    pub hash: u64,
}

impl Page {
    pub fn new(layout: &Layout) -> Self {
        Self {
            row: Row::new(layout),
            batch_fields: BatchFields::new(layout),
            layout: layout.clone(),
            ..Self::default()
        }
    }

    /// Moves what it has gathered into a page of its own.
    pub(super) fn take(&mut self) -> Self {
        let (lines, marks) = (std::mem::take(&mut self.lines), std::mem::take(&mut self.marks));
        let row = std::mem::replace(&mut self.row, Row::new(&self.layout));
        Self { path: self.path.clone(), lines, marks, row, ..Self::default() }
    }

    pub(super) fn text(&self, lines: Range<usize>) -> &[u8] {
        let start = |line: usize| line.checked_sub(1).map_or(0, |before| self.lines[before].end);
        &self.row.text()[start(lines.start)..start(lines.end)]
    }
}

impl Collector for Page {
    fn start(&mut self, origin: &Origin) {
        origin.path.clone_into(&mut self.path);
        self.batch_fields.start(origin);
        self.row.clear();
        self.lines.clear();
        self.marks.clear();
    }

    fn batch(&mut self, position: Position, header: &Header, crc_matches: bool) {
        if !self.layout.only_counts {
            batch_fields(self.batch_fields.start_line(&mut self.row, "batch"), position, header, crc_matches);
            self.row.finish();
        }
        self.lines.push(Line { end: self.row.text().len(), offset: header.base_offset, status: None, hash: 0 });
    }

    #[inline]
    fn record(&mut self, found: &Found) {
        match &self.layout {
            Layout { only_counts: true, .. } => {}
            Layout { table_columns: Some(columns), .. } => {
                table::record(&mut self.row, *columns, found, &mut self.json)
            }
            Layout { is_json: false, fields: None, .. } => record_for_people(&mut self.row, found, &mut self.json),
            _ => self.batch_fields.record_for_programs(&mut self.row, found, &mut self.json),
        }
        // A page is larger than the second-level cache.
        prefetch::ahead::<768>(self.row.text(), self.row.text().len() + 2048);
        let hash = if self.layout.compares { hash(found) } else { 0 };
        self.lines.push(Line {
            end: self.row.text().len(),
            offset: found.record.offset,
            status: Some(found.status),
            hash,
        });
    }

    fn mark(&mut self, mark: Mark) {
        self.marks.push((self.lines.len(), mark));
    }

    #[inline(always)]
    fn size_bytes(&self) -> usize {
        self.row.text().len() + size_of_val(&self.lines[..]) + MARK_BYTES * self.marks.len()
    }
}

fn hash(Found { batch, record, .. }: &Found) -> u64 {
    let (header, mut hasher) = (&batch.header, DefaultHasher::new());
    (record.timestamp.0, record.key, record.value).hash(&mut hasher);
    (header.leader_epoch.0, header.producer_id, header.producer_epoch).hash(&mut hasher);
    record.headers.for_each(|header| header.hash(&mut hasher));
    hasher.finish()
}
