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
        Format::Tar => read_tar(format, Input::of_file(source), Data::InPlace(same_file)),
        Format::TarGzip | Format::TarZstd => stream(format, FileReader::buffered(source)),
        Format::Zip => {
            let (mut scratch, mut builder) = (Scratch::new()?, Builder::new());
            zip::read(source, &mut scratch, &mut builder)?;
            builder.finish(scratch.finish()?)
        }
    }
}

/// A tar, compressed or not.
pub fn stream(format: Format, stream: impl BufRead) -> io::Result<Archive> {
    read_tar(format, Input::of_stream(format.decompress(stream)?), Data::Unpacked(Scratch::new()?))
}

fn read_tar(format: Format, input: Input, mut data: Data) -> io::Result<Archive> {
    let mut builder = Builder::new();
    let padding = tar::read(input, &mut data, &mut builder)?;
    let scratch_bytes = if let Data::Unpacked(scratch) = data { scratch.finish()? } else { 0 };
    // A compressed stream has an end of its own.
    if let Some(padding) = padding.filter(|_| format == Format::Tar) {
        padding.judge(&mut builder);
    }
    builder.finish(scratch_bytes)
}
