//! The fuzz target for tar and zip archives.

use std::hint::black_box;
use std::path::{Component, Path, PathBuf};

use crate::store::archive::file::Format;
use crate::store::archive::tree::{Archive, Body};
use crate::store::archive::unpack;
use crate::store::content::OpenFile;
use crate::store::source::Source;

/// Of each file, this much is compared.
const COMPARED_BYTES: u64 = 1 << 16;

/// An archive of any format. A plain tar must give the same files in place as through a pipe.
pub fn archive(input: &[u8]) {
    let bytes = with_tar_checksums(input);
    let format = Format::of_head(&bytes).unwrap_or(Format::Tar);
    let source = || Source::of(bytes.clone().into(), Default::default());
    let Ok(archive) = unpack::file(format, &source(), OpenFile::new(source())) else { return };
    let files = files_of(&archive);
    // Only a pipe has a limit of bytes.
    if let (Format::Tar, Ok(piped)) = (format, unpack::stream(Format::Tar, &bytes[..])) {
        assert_eq!(files, files_of(&piped));
        assert_eq!(archive.faults, piped.faults);
    }
}

/// Each with its size, and its first bytes unless they are lost.
fn files_of(archive: &Archive) -> Vec<(PathBuf, u64, Option<Vec<u8>>)> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(directory) = pending.pop() {
        for (name, member) in archive.list(&directory).unwrap() {
            assert!(Path::new(name).components().eq([Component::Normal(name)]), "{name:?}");
            let path = directory.join(name);
            match &member.body {
                Body::Directory(_) => pending.push(path),
                Body::File(content) => {
                    let mut start = vec![0; content.size_bytes().min(COMPARED_BYTES) as usize];
                    let read = Source::of(content.clone(), Default::default()).read_exact_at(&mut start, 0);
                    assert!(read.is_ok() || member.is_damaged, "{path:?}");
                    files.push((path, content.size_bytes(), read.ok().map(|()| start)));
                }
                Body::SymbolicLink(_) | Body::Special => drop(black_box(archive.resolve(&path))),
            }
        }
    }
    files
}

/// So that a change to a header reaches the code behind its checksum.
fn with_tar_checksums(input: &[u8]) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for block in bytes.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    bytes
}
