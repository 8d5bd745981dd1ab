//! Which files are archives, and in which format.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::GzDecoder;

use super::input::{FileReader, Input};
use super::{headers, tar};
use crate::format::batch::Header;
use crate::store::source::Source;

/// Enough to tell the format.
pub const HEAD_BYTES: usize = headers::BLOCK_BYTES;
/// As `zstd --long=31` writes. The default would refuse anything above 27.
const MOST_ZSTD_WINDOW_BITS: u32 = 31;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveFile {
    /// As it was typed.
    pub path: PathBuf,
    pub format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Tar,
    TarGzip,
    TarZstd,
    Zip,
}

impl Format {
    /// The bytes decide. The name counts only where they do not, as in an archive whose start is damaged.
    pub fn of_file(path: &Path, source: &Source) -> Option<Self> {
        let mut file = Input::of_file(source);
        let head = file.peek(HEAD_BYTES);
        let by_name = Self::of_name(path).filter(|_| !starts_with_batch(head));
        let Some(format) = Self::of_head(head) else { return by_name };
        let has_tar = || {
            let stream = format.decompress(FileReader::buffered(source));
            stream.is_ok_and(|stream| tar::is_start(Input::of_stream(stream).peek(HEAD_BYTES)))
        };
        (matches!(format, Self::Tar | Self::Zip) || by_name.is_some() || has_tar()).then_some(format)
    }

    /// It takes any compressed stream for a tar.
    pub fn of_head(head: &[u8]) -> Option<Self> {
        match head {
            _ if tar::is_start(head) => Some(Self::Tar),
            _ if head.starts_with(GZIP_MAGIC) => Some(Self::TarGzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::TarZstd),
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            _ => None,
        }
    }

    pub(super) fn decompress<'a>(self, stream: impl BufRead + 'a) -> std::io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::TarGzip => Box::new(GzipMembers(Some(GzDecoder::new(stream)))),
            Self::TarZstd => {
                let mut decoder = zstd::Decoder::with_buffer(stream)?;
                decoder.window_log_max(MOST_ZSTD_WINDOW_BITS)?;
                Box::new(decoder)
            }
            Self::Tar | Self::Zip => Box::new(stream),
        })
    }

    pub fn of_name(path: &Path) -> Option<Self> {
        let is_tar_inside = Path::new(path.file_stem()?).extension().is_some_and(|inner| inner == "tar");
        match (path.extension()?.to_str()?, is_tar_inside) {
            ("tar", _) => Some(Self::Tar),
            ("tgz", _) | ("gz", true) => Some(Self::TarGzip),
            ("tzst", _) | ("zst", true) => Some(Self::TarZstd),
            ("zip", _) => Some(Self::Zip),
            _ => None,
        }
    }
}

fn starts_with_batch(head: &[u8]) -> bool {
    let first = Header::parse(head);
    first.magic == 2 && first.is_framed() && first.has_sane_contents()
}

/// Like gzip, and unlike `MultiGzDecoder`, it ignores what follows the last member. bsdtar pads what it sends to a pipe.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while let Some(member) = &mut self.0 {
            if let size @ 1.. = member.read(buffer)? {
                return Ok(size);
            }
            let has_next = member.get_mut().fill_buf()?.first() == GZIP_MAGIC.first();
            self.0 = self.0.take().filter(|_| has_next).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
