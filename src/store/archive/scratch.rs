//! One file in `$TMPDIR` for all that an archive unpacks to. It has no name, so it goes with the process, however that ends.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};

use crate::format::Position;
use crate::store::content::{Content, OpenFile, Piece};
use crate::store::source::PAGE_BYTES;
use crate::sys::mount::Space;
use crate::sys::read::ReadOnlyFile;
use crate::words;

/// Zeros are left out where they end a chunk. So a file has few pieces, whatever its bytes.
pub const CHUNK_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 4 * CHUNK_BYTES;
const SPARE_BUFFERS: usize = 2;
/// Others use the same disk, so a tenth of what is free is left to them, up to this.
const MOST_RESERVED_BYTES: u64 = 1 << 30;

/// A second thread writes, while this one decompresses.
pub struct Scratch {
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

impl Scratch {
    /// It fails at once if even `least_bytes` would not fit.
    pub fn new(least_bytes: u64) -> io::Result<Self> {
        let directory = std::env::temp_dir();
        let mut file = tempfile::tempfile_in(&directory).map_err(unusable)?;
        let free_bytes = Space::at(&directory).map_err(unusable)?.free_bytes;
        let most_bytes = free_bytes - (free_bytes / 10).min(MOST_RESERVED_BYTES);
        if least_bytes > most_bytes {
            return Err(too_small(least_bytes, most_bytes));
        }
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

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        drop(self.to_writer);
        self.from_writer.iter().try_for_each(|written| written.map(drop)).map_err(unusable)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.position += self.filled as u64;
        if self.position > self.most_bytes {
            return Err(too_small(self.position, self.most_bytes));
        }
        let spare = self.from_writer.recv().map_err(io::Error::other)?.map_err(unusable)?;
        let full = (std::mem::replace(&mut self.buffer, spare), std::mem::take(&mut self.filled));
        self.to_writer.send(full).map_err(io::Error::other)
    }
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

fn too_small(needed_bytes: u64, most_bytes: u64) -> io::Error {
    let (needed, most) = (words::size(needed_bytes), words::size(most_bytes));
    unusable(io::Error::new(ErrorKind::StorageFull, format!("it needs at least {needed}, and can have {most}")))
}

fn unusable(cause: io::Error) -> io::Error {
    let directory = std::env::temp_dir();
    let advice = "Set TMPDIR to a directory with room for its files. A plain .tar file needs none";
    io::Error::new(cause.kind(), format!("it cannot be unpacked in {}: {cause}. {advice}", directory.display()))
}
