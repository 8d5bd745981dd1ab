//! The raw bytes at a position, and the header of the batch around them.

use std::path::Path;

use super::findings;
use super::input::Input;
use super::public::Public;
use crate::error::{At, Error, Result};
use crate::finding::{Code, Finding};
use crate::format::Position;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::message::Secrets;
use crate::scan::damage::Cause;
use crate::scan::recognise::has_written_header;
use crate::scan::walker::{Item, Walker};
use crate::store::Store;
use crate::store::window::Window;
use crate::words::{counted, grouped};

const SHOWN_BYTES: u64 = 256;

pub struct Excerpt {
    /// What is wrong here.
    pub findings: Vec<Finding>,
    /// Where the batch starts, and its first bytes.
    pub header: Option<(Position, Vec<u8>)>,
    /// The position asked for, or the header's end if that is later.
    pub start: Position,
    pub bytes: Vec<u8>,
    /// Further bytes were withheld, since they may have secrets.
    pub is_cut_short: bool,
}

impl Excerpt {
    pub fn read(store: &Store, input: &Input, position: Position, secrets: Secrets, is_metadata: bool) -> Result<Self> {
        let path = input.path();
        let source = store.open(path).at(path)?;
        if position >= source.size_bytes() {
            let size = counted(source.size_bytes(), "byte");
            return Err(Error::at(path, format!("it has {size}, and so no position {}", grouped(position))));
        }
        let (batch_start, finding) = match input {
            Input::Batches(batches) => batches.with_walker(store, |walker| around(path, walker, position)).at(path)?,
            _ => (None, None),
        };
        let mut window = Window::new(&source);
        let mut copy = |start: Position, size_bytes: u64| {
            let mut bytes = Vec::new();
            window.stream(start..start + size_bytes, |piece| bytes.extend_from_slice(piece));
            bytes
        };
        let header = batch_start.map(|start| (start, copy(start, HEADER_BYTES as u64)));
        let start = position.max(header.as_ref().map_or(0, |(start, bytes)| start + header_bytes(bytes)));
        let mut bytes = copy(start, SHOWN_BYTES);
        let end = start + bytes.len() as u64;
        let public = match secrets {
            Secrets::Show => Public { end, has_header: true },
            Secrets::Redact => Public::of(store, input, is_metadata, position..end).at(path)?,
        };
        let header = header.filter(|(_, bytes)| public.has_header || has_written_header(bytes));
        bytes.truncate(public.end.saturating_sub(start) as usize);
        let unread = window.unread().iter().find(|it| it.range.start < start + SHOWN_BYTES && position < it.range.end);
        let unread = unread.map(|it| {
            findings::error(
                Code::FileUnreadable,
                path,
                format!("Bytes that cannot be read are shown as zeros: {}", it.reason),
            )
        });
        Ok(Self {
            findings: finding.into_iter().chain(unread).collect(),
            header,
            start,
            bytes,
            is_cut_short: public.end < end,
        })
    }
}

/// The start of the batch that contains `position`, if it can be found, and what is wrong with it.
fn around(path: &Path, mut walker: Walker, position: Position) -> (Option<Position>, Option<Finding>) {
    while let Some(item) = walker.next() {
        match item {
            _ if walker.cursor().position <= position => {}
            Item::Batch(batch) => return (Some(batch.position), findings::of_stored_header(path, &batch)),
            Item::Damage(damage) => {
                let start = damage.range.start;
                let claims_it = damage.claimed.is_framed() && position < start + damage.claimed.size_bytes();
                let batch_start = match walker.peek(position) {
                    Some(header) if header.magic == 2 => Some(position),
                    _ if claims_it || (position == start && damage.cause != Cause::Zeros) => Some(start),
                    _ => None,
                };
                return (batch_start, Some(findings::of_damage(path, &damage, walker.hints.next_base_offset)));
            }
        }
    }
    (None, None)
}

fn header_bytes(batch: &[u8]) -> u64 {
    match Header::parse(batch).magic {
        2.. => HEADER_BYTES as u64,
        1 => 26,
        _ => 18,
    }
}
