//! The checksums by which a journal recognises files and directories.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::path::Path;

use super::step::{Identity, TEMPORARY_SUFFIX};
use crate::format::Position;
use crate::format::crc::Checksum;
use crate::format::names::PARTITION_METADATA;
use crate::store::source::Source;
use crate::store::{Kind, Store};

const BLOCK_BYTES: u64 = 256 << 10;

pub fn of(store: &Store, path: &Path) -> io::Result<Identity> {
    if store.kind(path)? == Kind::Directory {
        let mut digest = listing_digest(store, path, |name| !is_temporary(name))?;
        digest.update(&store.read(&path.join(PARTITION_METADATA)).unwrap_or_default());
        return Ok(Identity::Directory { crc32c: digest.finalize() as u32 });
    }
    let file = store.open(path)?;
    Ok(Identity::File {
        size_bytes: file.size_bytes(),
        crc32c: crc32c_of(&file, std::iter::once(0..file.size_bytes()))?,
    })
}

pub fn is_temporary(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(TEMPORARY_SUFFIX.as_bytes())
}

/// Of the names and sizes of some of a directory's files.
pub fn listing_digest(
    store: &Store,
    directory: &Path,
    counts: impl Fn(&OsStr) -> bool,
) -> io::Result<crc_fast::Digest> {
    let mut digest = Checksum::Castagnoli.digest();
    for entry in store.list(directory)?.iter().filter(|entry| entry.kind == Kind::File && counts(&entry.name)) {
        digest.update(entry.name.as_encoded_bytes());
        digest.update(&store.size(&directory.join(&entry.name))?.to_be_bytes());
    }
    Ok(digest)
}

pub fn crc32c_of(file: &Source, ranges: impl IntoIterator<Item = Range<Position>>) -> io::Result<u32> {
    let (mut digest, mut block) = (Checksum::Castagnoli.digest(), Vec::new());
    for range in ranges {
        for start in range.clone().step_by(BLOCK_BYTES as usize) {
            block.resize(BLOCK_BYTES.min(range.end - start) as usize, 0);
            file.read_exact_at(&mut block, start)?;
            digest.update(&block);
        }
    }
    Ok(digest.finalize() as u32)
}
