//! What the headers of one tar member say. The `tar` crate reads them, with long names and PAX records.

use std::io::{self, Read};

use tar::{EntryType, Header};

use super::sparse::Sparse;
use crate::format::Timestamp;
use crate::sys::stat::Access;

pub const BLOCK_BYTES: usize = 512;
/// The crate keeps a long name or an extended header of any size in memory.
const MOST_BYTES: u64 = 16 << 20;

pub struct Headers {
    pub kind: EntryType,
    pub name: Vec<u8>,
    pub link_name: Vec<u8>,
    pub access: Option<Access>,
    pub modified: Option<Timestamp>,
    /// Of the data that follows, without the padding of its last block.
    pub stored_bytes: u64,
    pub sparse: Option<Sparse>,
}

impl Headers {
    /// It leaves `input` at the member's data. `None` if they are damaged or cut short.
    pub fn read(input: impl Read) -> Option<Self> {
        let mut archive = tar::Archive::new(Copying { input: input.take(MOST_BYTES), copy: Vec::new() });
        let mut entry = archive.entries().ok()?.next()?.ok()?;
        let (header, header_end) = (entry.header().clone(), entry.raw_file_position() as usize);
        let mut headers = Self {
            kind: header.entry_type(),
            name: entry.path_bytes().into(),
            link_name: entry.link_name_bytes().unwrap_or_default().into(),
            access: access(&header),
            modified: header.mtime().ok().map(|secs| Timestamp(secs.cast_signed().saturating_mul(1000))),
            stored_bytes: entry.size(),
            sparse: None,
        };
        match headers.kind {
            // The crate would take their data for their records.
            EntryType::XGlobalHeader | EntryType::XHeader => {}
            // The crate gives such a member's holes only as zeros, which would take 10 MB of reading for each index.
            EntryType::GNUSparse => {
                headers.stored_bytes = header.entry_size().ok()?;
                headers.sparse = Some(Sparse::of_gnu(header.as_gnu()?, archive.into_inner().copy.get(header_end..)?)?);
            }
            _ => {
                for record in entry.pax_extensions().ok()?.into_iter().flatten().flatten() {
                    match record.key_bytes().strip_prefix(b"GNU.sparse.") {
                        Some(b"name") => headers.name = record.value_bytes().into(),
                        Some(key) => headers.sparse.get_or_insert_default().add_record(key, record.value_bytes())?,
                        None => {}
                    }
                }
            }
        }
        Some(headers)
    }
}

/// Whether the first block is a header with a valid checksum.
pub fn starts_with_header(bytes: &[u8]) -> bool {
    tar::Archive::new(bytes).entries().is_ok_and(|entries| matches!(entries.raw(true).next(), Some(Ok(_))))
}

/// GNU tar leaves its size blank, which the crate refuses.
pub fn starts_with_volume_label(bytes: &[u8]) -> bool {
    let header = bytes.get(..BLOCK_BYTES).map(Header::from_byte_slice);
    header.is_some_and(|header| header.entry_type().as_byte() == b'V' && header.cksum().is_ok())
}

fn access(header: &Header) -> Option<Access> {
    let (uid, gid) = (header.uid().ok()?.try_into().ok()?, header.gid().ok()?.try_into().ok()?);
    Some(Access { uid, gid, mode: header.mode().ok()? & 0o7777 })
}

struct Copying<R> {
    input: R,
    copy: Vec<u8>,
}

impl<R: Read> Read for Copying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|size| self.copy.extend_from_slice(&buffer[..*size]))
    }
}
