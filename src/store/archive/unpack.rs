//! Reads an archive of any format into its tree.

use std::io::{self, BufRead};

use super::builder::Builder;
use super::file::Format;
use super::input::{FileReader, Input};
use super::scratch::Scratch;
use super::tar::{self, Data};
use super::tree::Archive;
use super::zip;
use crate::store::content::OpenFile;
use crate::store::source::Source;

/// `source` is read now, and `same_file` whenever a member of a plain tar is. Damage is no error unless it leaves no member.
pub fn file(format: Format, source: &Source, same_file: OpenFile) -> io::Result<Archive> {
    match format {
        Format::Tar => read_tar(Input::of_file(source), Data::InPlace(same_file)),
        Format::TarGzip | Format::TarZstd => stream(format, FileReader::buffered(source), source.size_bytes()),
        Format::Zip => {
            let (mut scratch, mut builder) = (Scratch::new(0)?, Builder::new());
            zip::read(source, &mut scratch, &mut builder)?;
            scratch.finish().and_then(|()| builder.finish())
        }
    }
}

/// A tar, compressed or not, which is known to need `least_bytes`.
pub fn stream(format: Format, stream: impl BufRead, least_bytes: u64) -> io::Result<Archive> {
    read_tar(Input::of_stream(format.decompress(stream)?), Data::Unpacked(Scratch::new(least_bytes)?))
}

fn read_tar(input: Input, mut data: Data) -> io::Result<Archive> {
    let mut builder = Builder::new();
    tar::read(input, &mut data, &mut builder)?;
    if let Data::Unpacked(scratch) = data {
        scratch.finish()?;
    }
    builder.finish()
}
