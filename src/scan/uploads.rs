//! Makes one log of the segments that were uploaded to tiered storage. Replicas roll their segments at different
//! offsets, so after a change of leader an upload can overlap the ones before it.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::Path;

use super::damage::Damage;
use super::unchecked::Reason;
use super::walker::{Batch, Cursor, Hints, Item, Walker};
use crate::format::{Offset, Position, names};
use crate::store::source::Source;
use crate::store::{Entry, Store};

/// Enough for the last batch, as a rule.
const TAIL_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Upload {
    pub name: OsString,
    pub base_offset: Offset,
    /// Other uploads have its batches from this position on, and are read instead.
    pub repeated_from: Option<u64>,
    /// Damaged bytes that another upload has intact, in order.
    replacements: Vec<Replacement>,
    /// What the comparison with other uploads showed. Only the first of each comparison is kept.
    problems: Vec<Reason>,
}

#[derive(Clone, Debug)]
struct Replacement {
    range: Range<Position>,
    /// The other upload, and where the intact bytes start in it.
    from: (OsString, Position),
}

impl Upload {
    /// Why bytes of it are not read.
    pub fn reasons(&self) -> impl Iterator<Item = Reason> {
        let repeated = self.repeated_from.filter(|_| self.problems.is_empty());
        self.problems.iter().cloned().chain(repeated.map(|from_position| Reason::RepeatedUpload { from_position }))
    }

    /// Its part of the log. `source` is its file.
    pub fn as_read(&self, store: &Store, directory: &Path, mut source: Source) -> io::Result<Source> {
        if !self.replacements.is_empty() {
            let edit = |Replacement { range, from: (name, start) }: &Replacement| {
                let other = store.content(&directory.join(name))?;
                Ok((range.clone(), other.within(*start..start + (range.end - range.start)).collect()))
            };
            let edits = self.replacements.iter().map(edit).collect::<io::Result<Vec<_>>>()?;
            source = source.with_content(store.content(&directory.join(&self.name))?.spliced(edits));
        }
        Ok(match self.repeated_from {
            Some(position) => source.cut_to(position),
            None => source,
        })
    }
}

/// By base offset. Those that are not repeated from position 0 have no offset in common.
pub fn arrange(store: &Store, directory: &Path, entries: &[Entry]) -> Vec<Upload> {
    let open = |name: &OsString| store.open(&directory.join(name)).ok();
    let measure = |entry: &Entry| {
        let base_offset = names::upload_base_offset(&entry.name)?;
        let end_offset = open(&entry.name).and_then(|source| end_offset(&source));
        let (name, replacements, problems) = (entry.name.clone(), Vec::new(), Vec::new());
        Some((Upload { name, base_offset, repeated_from: None, replacements, problems }, end_offset))
    };
    let mut uploads: Vec<_> = entries.iter().filter_map(measure).collect();
    uploads.sort_by_key(|(upload, end_offset)| (upload.base_offset, Reverse(*end_offset)));
    let mut previous = 0;
    for number in 1..uploads.len() {
        let Ok([(earlier, earlier_end), (upload, end)]) = uploads.get_disjoint_mut([previous, number]) else {
            continue;
        };
        if upload.base_offset == earlier.base_offset || (end.is_some() && end <= earlier_end) {
            upload.repeated_from = Some(0);
            compare(store, directory, upload, earlier);
            continue;
        }
        if Some(upload.base_offset) < *earlier_end {
            earlier.repeated_from = open(&earlier.name).and_then(|source| position_of(&source, upload.base_offset));
            compare(store, directory, earlier, upload);
        }
        previous = number;
    }
    uploads.into_iter().map(|(upload, _)| upload).collect()
}

/// Checks that `used` has the batches that are left out of `repeated`, and takes from those what is damaged in `used`.
fn compare(store: &Store, directory: &Path, repeated: &mut Upload, used: &mut Upload) {
    let Some(start) = repeated.repeated_from else { return };
    let source = match store.open(&directory.join(&repeated.name)) {
        Ok(source) => source,
        Err(cause) => return repeated.problems.push(Reason::Unreadable(cause.to_string())),
    };
    let Ok(file) = store.open(&directory.join(&used.name)) else { return };
    let left_out = || Walker::resume(&source, Hints::default(), Cursor::at(start));
    let hints = Hints { base_offset: Some(used.base_offset), ..Hints::default() };

    let mut batches = left_out().filter_map(intact).peekable();
    let Ok(so_far) = used.as_read(store, directory, file) else { return };
    for item in Walker::new(&so_far, hints) {
        let Item::Damage(damage) = item else { continue };
        while batches.next_if(|batch| Some(batch.header.base_offset) < damage.expected_offset).is_some() {}
        let Some(first) = batches.peek().cloned() else { break };
        // Replicas have the same bytes, so the same offsets take the same room.
        let (mut end, mut end_offset) = (first.position, first.header.base_offset);
        let wanted_end = first.position + damage.size_bytes();
        while let Some(batch) = batches.next_if(|batch| batch.position == end && batch.end() <= wanted_end) {
            (end, end_offset) = (batch.end(), batch.header.next_offset());
        }
        let fits = Some(first.header.base_offset) == damage.expected_offset
            && end == wanted_end
            && damage.resumes_at.is_none_or(|offset| offset == end_offset);
        if fits && damage.is_certain() {
            if used.replacements.is_empty() {
                used.problems.push(damaged(&damage));
            }
            used.replacements.push(Replacement { range: damage.range, from: (repeated.name.clone(), first.position) });
        }
    }
    used.replacements.sort_by_key(|replacement| replacement.range.start);

    let Ok(read) = store.open(&directory.join(&used.name)).and_then(|file| used.as_read(store, directory, file)) else {
        return;
    };
    let mut headers = Walker::new(&read, hints).filter_map(intact).map(|batch| batch.header).peekable();
    repeated.problems.extend(left_out().find_map(|item| match item {
        Item::Damage(damage) => Some(damaged(&damage)),
        Item::Batch(Batch { header, .. }) => {
            while headers.next_if(|other| other.base_offset < header.base_offset).is_some() {}
            (headers.peek() != Some(&header)).then_some(Reason::DifferentUpload { offset: header.base_offset })
        }
    }));
}

fn intact(item: Item) -> Option<Batch> {
    match item {
        Item::Batch(batch) => Some(batch),
        Item::Damage(_) => None,
    }
}

fn damaged(damage: &Damage) -> Reason {
    Reason::DamagedUpload { position: damage.range.start, damage: damage.to_string() }
}

/// The offset after the last valid batch. Only as much of the end is read as it takes to find one.
pub fn end_offset(source: &Source) -> Option<Offset> {
    let mut tail_bytes = TAIL_BYTES;
    loop {
        let start = source.size_bytes().saturating_sub(tail_bytes);
        let batches = Walker::resume(source, Hints::default(), Cursor::at(start)).filter_map(intact);
        // A batch that does not end the file may be a record's value inside the last one.
        match batches.last().filter(|last| start == 0 || last.end() == source.size_bytes()) {
            None if start > 0 => tail_bytes = tail_bytes.saturating_mul(16),
            last => return last.map(|last| last.header.next_offset()),
        }
    }
}

fn position_of(source: &Source, offset: Offset) -> Option<u64> {
    Walker::new(source, Hints::default()).find_map(|item| match item {
        Item::Batch(batch) => (batch.header.base_offset >= offset).then_some(batch.position),
        Item::Damage(damage) => (damage.expected_offset >= Some(offset)).then_some(damage.range.start),
    })
}
