//! One file in `$TMPDIR` for all that an archive unpacks to. It has no name, so it goes with the process, however that ends.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};

use crate::format::Position;
use crate::store::content::{Content, OpenFile, Piece};
use crate::store::source::PAGE_BYTES;
use crate::sys::mount::Space;
use crate::sys::path::{Shown, TEMPORARY_VARIABLE};
use crate::sys::read::ReadOnlyFile;
use crate::words;

/// Zeros are left out where they end a chunk. So a file has few pieces, whatever its bytes.
pub const CHUNK_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 4 * CHUNK_BYTES;
const SPARE_BUFFERS: usize = 2;
/// Others use the same disk, so a tenth of what is free is left to them, up to this.
const MOST_RESERVED_BYTES: u64 = 1 << 30;

/// A second thread writes, while this one decompresses.
pub(super) struct Scratch {
    file: OpenFile,
    buffer: Vec<u8>,
    filled: usize,
    /// Where the buffer goes in the file.
    position: Position,
    most_bytes: u64,
    /// Each buffer, with how much of it to write.
    to_writer: Sender<(Vec<u8>, usize)>,
    from_writer: Receiver<io::Result<Vec<u8>>>,
}

/// Why unpacking stopped.
#[derive(Debug, thiserror::Error)]
#[error("{}", cannot_unpack(format!("it needs more than the {} that it can have", words::size(self.most_bytes))))]
struct Full {
    most_bytes: u64,
    wanted_bytes: u64,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let mut file = tempfile::tempfile_in(std::env::temp_dir()).map_err(unusable)?;
        let most_bytes = room_bytes().map_err(unusable)?;
        let reader = ReadOnlyFile::from(file.try_clone()?);
        let ((to_writer, full), (written, from_writer)) = (mpsc::channel::<(Vec<u8>, usize)>(), mpsc::channel());
        (0..SPARE_BUFFERS).for_each(|_| drop(written.send(Ok(vec![0; BUFFER_BYTES]))));
        std::thread::Builder::new().spawn(move || {
            full.iter().for_each(|(buffer, size)| drop(written.send(file.write_all(&buffer[..size]).map(|()| buffer))));
        })?;
        let buffer = vec![0; BUFFER_BYTES];
        Ok(Self { file: OpenFile::new(reader), buffer, filled: 0, position: 0, most_bytes, to_writer, from_writer })
    }

    /// All that `reader` gives, and the error with which it ends, if any. The content can be read after [`Self::finish`].
    pub fn keep(&mut self, mut reader: impl Read) -> io::Result<(Content, Option<io::Error>)> {
        let mut content = Content::default();
        loop {
            if self.filled + CHUNK_BYTES > BUFFER_BYTES {
                self.flush()?;
            }
            let chunk = &mut self.buffer[self.filled..][..CHUNK_BYTES];
            let (size, failure) = fill(chunk, &mut reader);
            let (kept, start) = (without_final_zeros(&chunk[..size]), self.position + self.filled as u64);
            let data = Piece::InArchive(self.file.clone(), start..start + kept as u64);
            content.extend([data, Piece::Zeros((size - kept) as u64)]);
            self.filled += kept;
            if size < CHUNK_BYTES {
                return Ok((content, failure));
            }
        }
    }

    /// Gives the size of the file.
    pub fn finish(mut self) -> io::Result<u64> {
        self.flush()?;
        drop(self.to_writer);
        self.from_writer.iter().try_for_each(|written| written.map(drop)).map_err(unusable)?;
        Ok(self.position)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.position += self.filled as u64;
        if self.position > self.most_bytes {
            let full = Full { most_bytes: self.most_bytes, wanted_bytes: self.position };
            return Err(io::Error::new(ErrorKind::StorageFull, full));
        }
        let spare = self.from_writer.recv().map_err(io::Error::other)?.map_err(unusable)?;
        let full = (std::mem::replace(&mut self.buffer, spare), std::mem::take(&mut self.filled));
        self.to_writer.send(full).map_err(io::Error::other)
    }
}

/// How large the file may grow.
pub fn room_bytes() -> io::Result<u64> {
    let free_bytes = Space::at(&std::env::temp_dir())?.free_bytes;
    Ok(free_bytes - (free_bytes / 10).min(MOST_RESERVED_BYTES))
}

/// If the space ran out after `read_bytes` of an archive, it adds what all of the archive needs. No header says that.
pub fn with_estimate(cause: io::Error, read_bytes: u64, archive_bytes: u64) -> io::Error {
    let Some(full) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Full>()) else { return cause };
    let read_share = (read_bytes as f64 / archive_bytes as f64).min(1.0);
    let [needed, most] = [(full.wanted_bytes as f64 / read_share) as u64, full.most_bytes].map(words::size);
    let reason =
        format!("it needs about {needed}, judging by its first {:.0}%, and can have {most}", 100.0 * read_share);
    io::Error::new(cause.kind(), cannot_unpack(reason))
}

/// The size without the pages of zeros at the end.
pub fn without_final_zeros(bytes: &[u8]) -> usize {
    static ZEROS: [u8; PAGE_BYTES as usize] = [0; PAGE_BYTES as usize];
    let last_page = bytes.chunks(ZEROS.len()).rposition(|page| *page != ZEROS[..page.len()]);
    last_page.map_or(0, |page| bytes.len().min((page + 1) * ZEROS.len()))
}

fn fill(buffer: &mut [u8], reader: &mut impl Read) -> (usize, Option<io::Error>) {
    let mut size = 0;
    while size < buffer.len() {
        match reader.read(&mut buffer[size..]) {
            Ok(0) => break,
            Ok(more) => size += more,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return (size, Some(cause)),
        }
    }
    (size, None)
}

fn unusable(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), cannot_unpack(cause.to_string()))
}

fn cannot_unpack(reason: String) -> String {
    let advice =
        format!("Set {TEMPORARY_VARIABLE} to a directory with room for its files. A plain .tar file needs none");
    format!("it cannot be unpacked in {}: {reason}. {advice}", std::env::temp_dir().shown())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn when_the_space_runs_out_the_need_is_estimated() {
        let mut scratch = Scratch { most_bytes: 3 << 19, ..Scratch::new().unwrap() };
        let full = scratch.keep(io::repeat(1)).unwrap_err();
        assert!(full.to_string().contains("it needs more than the 1.50 MiB that it can have"), "{full}");
        let said = with_estimate(full, 100, 400).to_string();
        assert!(said.contains("it needs about 8.00 MiB, judging by its first 25%, and can have 1.50 MiB"), "{said}");
    }
}
