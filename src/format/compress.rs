//! Compression, in the framings that Kafka's Java client writes, and padding that a reader skips.

use std::io::{self, Write};

use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::codec::Codec;

/// The magic, the version, and the oldest version that can read it.
const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

pub fn compress(codec: Codec, plain: &[u8]) -> io::Result<Vec<u8>> {
    match codec {
        Codec::None => Ok(plain.to_vec()),
        Codec::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(plain)?;
            encoder.finish()
        }
        Codec::Snappy => {
            let (mut stream, mut encoder) = (XERIAL_HEADER.to_vec(), snap::raw::Encoder::new());
            for block in plain.chunks(XERIAL_BLOCK_BYTES) {
                let block = encoder.compress_vec(block)?;
                stream.extend((block.len() as i32).to_be_bytes());
                stream.extend(block);
            }
            Ok(stream)
        }
        Codec::Lz4 => {
            let mut encoder =
                FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), Vec::new());
            encoder.write_all(plain)?;
            Ok(encoder.finish()?)
        }
        Codec::Zstd => zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL),
    }
}

/// A stream from [`compress`], made `size_bytes` long with bytes that Kafka's Java reader skips. `None` if it is longer
/// than that, or if the codec has no padding of that size.
pub fn padded(codec: Codec, mut stream: Vec<u8>, size_bytes: usize) -> Option<Vec<u8>> {
    let extra = size_bytes.checked_sub(stream.len())?;
    match (codec, extra) {
        (_, 0) => {}
        (Codec::None, _) | (Codec::Snappy, 4) => return None,
        // A comment, which ends in a zero, and then empty stored blocks.
        (Codec::Gzip, _) => {
            const HAS_COMMENT: u8 = 0x10;
            const HEADER_BYTES: usize = 10;
            let comment = &b"   \0"[4 - extra % 5..];
            stream[3] |= if comment.is_empty() { 0 } else { HAS_COMMENT };
            stream.splice(HEADER_BYTES..HEADER_BYTES, [comment, &[0, 0, 0, 0xff, 0xff].repeat(extra / 5)].concat());
        }
        // Empty blocks, and then fewer bytes than a block's length has. One block may spell its zero in two bytes.
        (Codec::Snappy, _) => {
            if extra % 5 == 4 {
                stream.extend([0, 0, 0, 2, 0x80, 0]);
            }
            stream.extend([0, 0, 0, 1, 0].repeat((size_bytes - stream.len()) / 5));
        }
        // Nothing after the frame is read.
        (Codec::Lz4, _) => {}
        // A skippable frame, or else the start of one.
        (Codec::Zstd, _) => {
            stream.extend([0x50, 0x2a, 0x4d, 0x18]);
            stream.extend((extra.saturating_sub(8) as u32).to_le_bytes());
        }
    }
    stream.resize(size_bytes, 0);
    Some(stream)
}

#[cfg(test)]
mod tests {
    use super::super::codec::Decompressor;
    use super::*;

    #[test]
    fn a_padded_stream_has_the_size_asked_for_and_the_same_contents() {
        let plain = Vec::from_iter((0..70_000u32).map(|at| (at % 251) as u8));
        for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
            let stream = compress(codec, &plain).unwrap();
            assert_eq!(padded(codec, stream.clone(), stream.len() - 1), None);
            for extra in (0..40).chain([70_000]).filter(|extra| (codec, *extra) != (Codec::Snappy, 4)) {
                let longer = padded(codec, stream.clone(), stream.len() + extra).unwrap();
                let is_same = Decompressor::default().with_plain(codec, 2, &longer, |read| Ok(read == plain));
                assert_eq!((longer.len() - stream.len(), is_same), (extra, Ok(true)), "{codec:?}");
            }
        }
    }
}
