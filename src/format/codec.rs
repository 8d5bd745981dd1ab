//! Decompression, in every framing that producers send, up to a limit.

use std::io::{ErrorKind, Read};
use std::sync::{Mutex, PoisonError};

use twox_hash::XxHash32;
use zstd::zstd_safe::{self, DCtx, zstd_sys::ZSTD_ErrorCode};

use super::Malformed;
use super::bytes::Reader;

/// The most that one batch may take, stored or decompressed.
pub const BATCH_LIMIT_BYTES: usize = 256 << 20;
/// Beyond this, one thread at a time decompresses, so that memory does not grow with the threads.
const ORDINARY_BYTES: usize = 8 << 20;
static LARGE_BATCH_LOCK: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub fn from_id(id: u16) -> Option<Self> {
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd].get(usize::from(id)).copied()
    }

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }
}

/// Why a batch's records cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("its records take more than {} MiB, the most that kafsck reads", BATCH_LIMIT_BYTES >> 20)]
    TooLarge,
}

/// A buffer and a zstd context, reused from batch to batch.
#[derive(Default)]
pub struct Decompressor {
    plain: Vec<u8>,
    last_plain_bytes: usize,
    zstd: Option<DCtx<'static>>,
}

impl Decompressor {
    /// Lends the decompressed `payload` to `read`, which must not decompress anything itself.
    #[inline]
    pub fn with_plain<T>(
        &mut self,
        codec: Codec,
        magic: i8,
        payload: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T, PayloadError> {
        if codec == Codec::None {
            return Ok(read(payload)?);
        }
        match self.decompress(codec, magic, payload, ORDINARY_BYTES) {
            Err(PayloadError::TooLarge) => {
                let _guard = LARGE_BATCH_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
                // Untouched pages cost nothing, and doubling would overshoot the limit.
                self.plain = Vec::with_capacity(BATCH_LIMIT_BYTES + ORDINARY_BYTES);
                let outcome = self.decompress(codec, magic, payload, BATCH_LIMIT_BYTES);
                let plain = std::mem::take(&mut self.plain);
                Ok(outcome.map(|()| read(&plain))??)
            }
            outcome => Ok(outcome.map(|()| read(&self.plain))??),
        }
    }

    /// The size of what it last decompressed.
    pub fn last_plain_bytes(&self) -> usize {
        self.last_plain_bytes
    }

    fn decompress(&mut self, codec: Codec, magic: i8, payload: &[u8], limit: usize) -> Result<(), PayloadError> {
        let plain = &mut self.plain;
        plain.clear();
        let mut reader = Reader::new(payload);
        let outcome = match codec {
            Codec::None => Ok(()),
            Codec::Gzip => gzip(payload, plain, limit),
            Codec::Snappy => snappy(&mut reader, plain, limit),
            Codec::Lz4 => lz4(&mut reader, magic, plain, limit),
            Codec::Zstd if magic < 2 => Err(Malformed::new("this codec needs magic 2").into()),
            Codec::Zstd => zstd(self.zstd.get_or_insert_with(DCtx::create), payload, plain, limit),
        };
        self.last_plain_bytes = plain.len();
        match outcome {
            Ok(()) if plain.len() > limit => Err(PayloadError::TooLarge),
            Err(PayloadError::Malformed(reason)) => {
                let error = Malformed::new(format!("bad {} data: {reason}", codec.name()));
                // The libraries for the other codecs do not say where they stopped.
                let position = matches!(codec, Codec::Snappy | Codec::Lz4).then(|| payload.len() - reader.rest().len());
                Err(match position {
                    Some(position) => error.at(position, "compressed records"),
                    None => error,
                }
                .into())
            }
            other => other,
        }
    }
}

/// Java ignores the bytes after a member, unless they start with a valid header and are longer than a header and a trailer.
fn gzip(payload: &[u8], plain: &mut Vec<u8>, limit: usize) -> Result<(), PayloadError> {
    const HEADER_AND_TRAILER_BYTES: usize = 18;
    let mut member = flate2::bufread::GzDecoder::new(payload);
    loop {
        member.by_ref().take((limit + 1 - plain.len()) as u64).read_to_end(plain).map_err(Malformed::new)?;
        let rest = member.into_inner();
        if plain.len() > limit || rest.len() <= HEADER_AND_TRAILER_BYTES {
            return Ok(());
        }
        member = flate2::bufread::GzDecoder::new(rest);
        if member.header().is_none() {
            return Ok(());
        }
    }
}

/// Java wraps raw blocks in xerial framing; librdkafka and sarama send one bare block.
fn snappy(reader: &mut Reader, plain: &mut Vec<u8>, limit: usize) -> Result<(), PayloadError> {
    const XERIAL: &[u8] = b"\x82SNAPPY\0";
    let mut block = |block: &[u8]| {
        let (start, size) = (plain.len(), snap::raw::decompress_len(block).map_err(Malformed::new)?);
        if start + size > limit {
            return Err(PayloadError::TooLarge);
        }
        plain.resize(start + size, 0);
        snap::raw::Decoder::new().decompress(block, &mut plain[start..]).map_err(Malformed::new)?;
        Ok(())
    };
    if !reader.rest().starts_with(XERIAL) {
        return block(reader.rest());
    }
    // Java ignores final bytes that are too few for a block's length.
    while reader.rest().len() >= size_of::<i32>() {
        if reader.rest().starts_with(XERIAL) {
            reader.take(XERIAL.len() + 8)?;
        } else {
            let size = reader.i32()?;
            block(reader.take(size as u32 as usize)?)?;
        }
    }
    Ok(())
}

/// Kafka's reading of the frame: no linked blocks, block checksums verified but not the content's,
/// and under magic 0 a header checksum that is wrong by design. Whatever follows the frame is ignored.
fn lz4(reader: &mut Reader, magic: i8, plain: &mut Vec<u8>, limit: usize) -> Result<(), PayloadError> {
    let refuse = |reason: &str| Err(Malformed::new(reason).into());
    let payload = reader.rest();
    if reader.array()? != [0x04, 0x22, 0x4d, 0x18] {
        return refuse("no frame magic");
    }
    let [flags, sizes] = reader.array()?;
    if flags & 0xe3 != 0x60 || !matches!(sizes, 0x40 | 0x50 | 0x60 | 0x70) {
        return refuse("Kafka does not read this kind of frame");
    }
    let descriptor_bytes = 2 + reader.take(if flags & 0x08 == 0 { 0 } else { 8 })?.len();
    let expected = (XxHash32::oneshot(0, &payload[4..4 + descriptor_bytes]) >> 8) as u8;
    if reader.u8()? != expected && magic > 0 {
        return refuse("wrong header checksum");
    }
    let block_limit = 1usize << (8 + 2 * (sizes >> 4));
    while plain.len() <= limit {
        let word = u32::from_le_bytes(reader.array()?);
        let block = reader.take((word & 0x7fff_ffff) as usize)?;
        if block.is_empty() {
            reader.take(if flags & 0x04 == 0 { 0 } else { 4 })?;
            break;
        }
        if block.len() > block_limit {
            return refuse("a block is larger than the frame's header allows");
        }
        if flags & 0x10 != 0 && u32::from_le_bytes(reader.array()?) != XxHash32::oneshot(0, block) {
            return refuse("wrong block checksum");
        }
        if word >> 31 == 1 {
            plain.extend_from_slice(block);
            continue;
        }
        // LZ4 expands at most 255 times, which keeps many tiny blocks cheap.
        let start = plain.len();
        plain.resize(start + block_limit.min(block.len() * 255), 0);
        let size = lz4_flex::block::decompress_into(block, &mut plain[start..]).map_err(Malformed::new)?;
        plain.truncate(start + size);
    }
    Ok(())
}

/// Java's frames do not state their size. One call with a large buffer is faster than streaming.
fn zstd(context: &mut DCtx, payload: &[u8], plain: &mut Vec<u8>, limit: usize) -> Result<(), PayloadError> {
    const NO_ROOM: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
    plain.reserve(limit);
    match context.decompress(plain, payload) {
        Ok(_) => Ok(()),
        Err(NO_ROOM) => Err(PayloadError::TooLarge),
        Err(code) => {
            zstd_streamed(payload, plain, limit).ok_or_else(|| Malformed::new(zstd_safe::get_error_name(code)).into())
        }
    }
}

/// After a complete frame, Java accepts an incomplete one, but no other bytes.
#[cold]
fn zstd_streamed(payload: &[u8], plain: &mut Vec<u8>, limit: usize) -> Option<()> {
    zstd_safe::find_frame_compressed_size(payload).ok()?;
    plain.clear();
    match zstd::Decoder::with_buffer(payload).ok()?.take(limit as u64 + 1).read_to_end(plain) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => None,
        _ => Some(()),
    }
}

/// Which bytes may follow compressed records. The readers of Kafka 3.6.2 and 4.4.0 gave these answers.
#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::{Codec, Decompressor};

    const PLAIN: &[u8] = b"three records";
    const XERIAL: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

    fn reads(codec: Codec, parts: &[&[u8]]) -> bool {
        Decompressor::default().with_plain(codec, 2, &parts.concat(), |plain| Ok(plain == PLAIN)) == Ok(true)
    }

    fn gzip(plain: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn gzip_ignores_all_but_another_member() {
        let (member, empty) = (gzip(PLAIN), gzip(b""));
        for padding in [&[0][..], &[0; 18], &[0; 19], &[0x55; 20_000], &empty, &empty[..10]] {
            assert!(reads(Codec::Gzip, &[&member, padding]), "{}", padding.len());
        }
        assert!(reads(Codec::Gzip, &[&gzip(&PLAIN[..5]), &gzip(&PLAIN[5..]), &[0; 30]]));
        assert!(!reads(Codec::Gzip, &[&member, &gzip(b"x")]));
        assert!(!reads(Codec::Gzip, &[&member, &empty[..10], &[0xff; 30]]));
        assert!(!reads(Codec::Gzip, &[&member[..member.len() - 1]]));
    }

    #[test]
    fn snappy_ignores_less_than_a_length_and_only_in_xerial_framing() {
        let block = snap::raw::Encoder::new().compress_vec(PLAIN).unwrap();
        let framed = [XERIAL, &(block.len() as i32).to_be_bytes(), &block].concat();
        for padding in [&[0][..], &[0x55; 3], XERIAL] {
            assert!(reads(Codec::Snappy, &[&framed, padding]));
        }
        for padding in [&[0; 4][..], &[0x55; 16], &XERIAL[..4], &XERIAL[..15]] {
            assert!(!reads(Codec::Snappy, &[&framed, padding]));
        }
        assert!(reads(Codec::Snappy, &[&block]) && !reads(Codec::Snappy, &[&block, &[0]]));
        assert!(!reads(Codec::Snappy, &[&framed[..framed.len() - 1]]));
    }

    #[test]
    fn lz4_ignores_everything_after_a_complete_frame() {
        let blocks = [&(PLAIN.len() as u32 | 1 << 31).to_le_bytes(), PLAIN, &[0; 4]].concat();
        let (plain, with_checksum) = (b"\x04\x22\x4d\x18\x60\x40\x82", b"\x04\x22\x4d\x18\x64\x40\xa7");
        assert!(reads(Codec::Lz4, &[plain, &blocks, &[0x55; 40]]));
        assert!(!reads(Codec::Lz4, &[plain, &blocks[..blocks.len() - 1]]));
        assert!(reads(Codec::Lz4, &[with_checksum, &blocks, &[0; 4]]));
        assert!(!reads(Codec::Lz4, &[with_checksum, &blocks, &[0; 3]]));
    }

    #[test]
    fn zstd_ignores_only_the_start_of_another_frame() {
        let frame = zstd::encode_all(PLAIN, 1).unwrap();
        for padding in [&frame[..1], &frame[..4], &frame[..6], b"\x50\x2a\x4d\x18\x02\0\0\0\xaa"] {
            assert!(reads(Codec::Zstd, &[&frame, padding]), "{padding:?}");
        }
        for padding in [&[0][..], &[0; 16], &[0x55; 2]] {
            assert!(!reads(Codec::Zstd, &[&frame, padding]), "{padding:?}");
        }
        assert!(!reads(Codec::Zstd, &[&frame[..frame.len() - 1]]));
    }
}
