//! Goes through a tar archive from member to member, and on after damage.

use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;
use std::path::PathBuf;

use tar::EntryType;

use super::builder::{self, Builder, with_lost_end};
use super::headers::{BLOCK_BYTES, Headers, starts_with_header, starts_with_volume_label};
use super::input::Input;
use super::padding::Padding;
use super::scratch::{CHUNK_BYTES, Scratch, without_final_zeros};
use super::sparse::Sparse;
use super::tree::{Body, Member};
use crate::format::Position;
use crate::store::content::{Content, OpenFile, Piece};
use crate::store::source::PAGE_BYTES;
use crate::sys::path::{Shown, foreign};
use crate::words::{counted, grouped};

const MAGIC_AT: usize = 257;
/// The end marker, and the padding of a large blocking factor. More zeros are damage, even in a compressed tar.
const MOST_END_BYTES: u64 = (1 << 20) + 2 * BLOCK_BYTES as u64;
// GNU tar's own types of member.
const INCREMENTAL_DIRECTORY: u8 = b'D';
const CONTINUED_FILE: u8 = b'M';

/// Where the members' bytes are read from later.
pub enum Data {
    /// The archive itself.
    InPlace(OpenFile),
    Unpacked(Scratch),
}

/// Where `kubectl exec` has mixed them, tar's own remarks precede the archive.
pub fn is_start(head: &[u8]) -> bool {
    starts_with_header(head) || starts_with_volume_label(head) || head.starts_with(b"tar: ")
}

/// Gives the zeros with which it ends, if they may be its end marker.
pub fn read(input: Input, data: &mut Data, builder: &mut Builder) -> io::Result<Option<Padding>> {
    Reader { input, data, builder, follows_damage: false, cut_in: None }.read()
}

struct Reader<'a, 'input> {
    input: Input<'input>,
    data: &'a mut Data,
    builder: &'a mut Builder,
    /// The next member may have lost its extended header.
    follows_damage: bool,
    /// The member in which the input ended.
    cut_in: Option<PathBuf>,
}

impl Reader<'_, '_> {
    fn read(mut self) -> io::Result<Option<Padding>> {
        let (mut first_header, mut padding) = (0, None);
        if starts_with_volume_label(self.input.peek(BLOCK_BYTES)) {
            self.input.consume(BLOCK_BYTES);
        }
        let has_end_marker = loop {
            let start = self.input.position();
            if starts_with_header(self.input.peek(BLOCK_BYTES)) {
                self.builder.count_member()?;
                match Headers::read(&mut self.input) {
                    Some(headers) => {
                        self.read_member(headers)?;
                        continue;
                    }
                    None if self.input.peek(1).is_empty() => break false,
                    None => {}
                }
            }
            let zero_bytes = self.skip_zeros()?;
            let has_more = self.find_header()?;
            let skipped_bytes = self.input.position() - start;
            // So few bytes cannot have been a member. They are a remark of tar or kubectl.
            let is_short = skipped_bytes - zero_bytes < BLOCK_BYTES as u64;
            match has_more {
                true if start == 0 && skipped_bytes < BLOCK_BYTES as u64 => first_header = skipped_bytes,
                false if is_short && zero_bytes <= MOST_END_BYTES => {
                    let archive_bytes = start + zero_bytes - first_header;
                    padding = (skipped_bytes == zero_bytes).then_some(Padding { zero_bytes, archive_bytes });
                    break zero_bytes >= BLOCK_BYTES as u64;
                }
                _ => self.note_damage(start, skipped_bytes),
            }
            if !has_more {
                break true;
            }
        };
        // A decoder takes the zeros of an unfinished copy for data, so they may have begun in the last member.
        if has_end_marker && self.input.failure.is_some() {
            self.builder.mark_last_damaged();
        }
        self.end(has_end_marker);
        Ok(padding.filter(|_| has_end_marker))
    }

    fn read_member(&mut self, headers: Headers) -> io::Result<()> {
        let Headers { kind, name, link_name, access, modified, stored_bytes, sparse } = headers;
        self.admit(stored_bytes)?;
        let (start, is_damaged) = (self.input.position(), std::mem::take(&mut self.follows_damage));
        let member = |body| Member { body, access, modified, is_damaged };
        match kind {
            EntryType::XGlobalHeader => {}
            EntryType::Link => self.builder.add_hard_link(&name, &link_name)?,
            EntryType::Symlink => self.builder.add(&name, member(Body::SymbolicLink(foreign(&link_name).into())))?,
            EntryType::Char | EntryType::Block | EntryType::Fifo => self.builder.add(&name, member(Body::Special))?,
            _ if kind.is_dir() || kind.as_byte() == INCREMENTAL_DIRECTORY || name.ends_with(b"/") => {
                self.builder.add(&name, member(builder::directory().body))?
            }
            _ => {
                let (content, fault) = match kind.as_byte() {
                    CONTINUED_FILE => (builder::lost(), Some("Its start is in another volume.")),
                    _ => self.read_file(sparse, stored_bytes)?,
                };
                self.builder.add(&name, member(Body::File(content)))?;
                match fault {
                    Some(_) if self.input.peek(1).is_empty() => {
                        self.cut_in = self.builder.mark_last_damaged().map(Into::into)
                    }
                    Some(sentence) => self.builder.fault_in_last(sentence.to_owned()),
                    None => {}
                }
            }
        }
        let padded_bytes = stored_bytes.checked_next_multiple_of(BLOCK_BYTES as u64).unwrap_or(u64::MAX);
        self.input.skip(padded_bytes.saturating_sub(self.input.position() - start));
        Ok(())
    }

    /// With the reason, if it is not complete.
    fn read_file(&mut self, sparse: Option<Sparse>, stored_bytes: u64) -> io::Result<(Content, Option<&'static str>)> {
        let (size_bytes, ranges) = match sparse {
            None => (stored_bytes, Some(Vec::from_iter(Some(0..stored_bytes)))),
            Some(sparse) => {
                builder::admit_bytes(sparse.real_size_bytes)?;
                (sparse.real_size_bytes, self.stored_ranges(sparse, stored_bytes))
            }
        };
        let Some(ranges) = ranges else { return Ok((builder::lost(), Some("Its sparse map is damaged."))) };
        let content = self.read_ranges(&ranges, size_bytes)?;
        let fault = (content.size_bytes() < size_bytes).then_some("It ends early.");
        Ok((with_lost_end(content, size_bytes), fault))
    }

    /// `None` if the map is invalid.
    fn stored_ranges(&mut self, mut sparse: Sparse, stored_bytes: u64) -> Option<Vec<Range<Position>>> {
        let start = self.input.position();
        if sparse.has_map_in_data {
            sparse.read_map(&mut self.input.by_ref().take(stored_bytes))?;
        }
        let read_bytes = self.input.position() - start;
        let map_bytes = read_bytes.next_multiple_of(BLOCK_BYTES as u64);
        self.input.skip(map_bytes - read_bytes);
        sparse.ranges(stored_bytes.checked_sub(map_bytes)?)
    }

    /// Shorter than the file if the input ends first.
    fn read_ranges(&mut self, ranges: &[Range<Position>], real_size_bytes: u64) -> io::Result<Content> {
        let mut content = Content::default();
        for range in ranges {
            let stored = match self.data {
                Data::Unpacked(scratch) => scratch.keep(self.input.by_ref().take(range.end - range.start))?.0,
                Data::InPlace(file) => {
                    let start = self.input.position();
                    in_place(file, start..start + self.input.skip(range.end - range.start))
                }
            };
            content.extend([Piece::Zeros(range.start - content.size_bytes())]);
            content.extend(stored.pieces().cloned());
            if content.size_bytes() < range.end {
                return Ok(content);
            }
        }
        content.extend([Piece::Zeros(real_size_bytes - content.size_bytes())]);
        Ok(content)
    }

    fn skip_zeros(&mut self) -> io::Result<u64> {
        let start = self.input.position();
        while let zeros @ 1.. = self.input.peek(1).iter().take_while(|byte| **byte == 0).count() {
            self.input.consume(zeros);
            self.admit(0)?;
        }
        Ok(self.input.position() - start)
    }

    /// It may be at any position, since a broken connection drops or adds any number of bytes.
    fn find_header(&mut self) -> io::Result<bool> {
        while let bytes = self.input.peek(BLOCK_BYTES)
            && bytes.len() >= BLOCK_BYTES
        {
            let mut starts = memchr::memmem::find_iter(&bytes[MAGIC_AT..], b"ustar");
            let found = starts.find(|start| starts_with_header(&bytes[*start..]));
            let skipped = found.unwrap_or(bytes.len() - BLOCK_BYTES + 1);
            self.input.consume(skipped);
            if found.is_some() {
                return Ok(true);
            }
            self.admit(0)?;
        }
        self.input.skip(BLOCK_BYTES as u64);
        Ok(false)
    }

    fn note_damage(&mut self, start: Position, size_bytes: u64) {
        let after = self.builder.mark_last_damaged().map(|path| format!(", after {},", path.shown()));
        let (bytes, start) = (counted(size_bytes, "byte"), grouped(start));
        let after = after.unwrap_or_default();
        self.builder.fault(format!("The archive is corrupt: {bytes} at byte {start}{after} belong to no member."));
        self.follows_damage = true;
    }

    fn end(mut self, has_end_marker: bool) {
        let place = match self.cut_in.take() {
            Some(member) => format!(" in {}", member.shown()),
            None => format!(" at byte {} of its tar stream", grouped(self.input.position())),
        };
        match self.input.failure {
            None if has_end_marker => {}
            Some(cause) if cause.kind() != ErrorKind::UnexpectedEof => {
                self.builder.fault(format!("The archive is corrupt or unreadable. Reading stopped{place}: {cause}."));
                if matches!(self.data, Data::Unpacked(_)) {
                    self.builder.mark_corrupt_throughout();
                }
            }
            _ => self.builder.fault(format!("The archive is cut short: it ends{place}.")),
        }
    }

    /// A plain tar takes no scratch space, and no more time than its size on disk.
    fn admit(&self, more_bytes: u64) -> io::Result<()> {
        match self.data {
            Data::InPlace(_) => Ok(()),
            Data::Unpacked(_) => builder::admit_bytes(self.input.position().saturating_add(more_bytes)),
        }
    }
}

/// Without `--sparse`, tar stores an index's padding as zeros. They become a hole again.
fn in_place(file: &OpenFile, range: Range<Position>) -> Content {
    let (mut end, mut step_bytes, mut buffer) = (range.end, PAGE_BYTES, Vec::new());
    while end > range.start {
        let start = range.start + (end - range.start - 1) / step_bytes * step_bytes;
        buffer.resize((end - start) as usize, 0);
        if file.read_exact_at(&mut buffer, start).is_err() {
            break;
        }
        end = start + without_final_zeros(&buffer) as u64;
        if end > start {
            break;
        }
        step_bytes = CHUNK_BYTES as u64;
    }
    Content::from_iter([Piece::InArchive(file.clone(), range.start..end), Piece::Zeros(range.end - end)])
}
