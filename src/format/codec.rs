//! Decompression, in every framing that producers send, up to a limit.

use std::io::Read;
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

fn gzip(payload: &[u8], plain: &mut Vec<u8>, limit: usize) -> Result<(), PayloadError> {
    let mut stream = flate2::bufread::MultiGzDecoder::new(payload).take(limit as u64 + 1);
    stream.read_to_end(plain).map_err(Malformed::new)?;
    Ok(())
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
    while !reader.is_empty() {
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
/// and under magic 0 a header checksum that is wrong by design.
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
            break;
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
        Err(code) => Err(Malformed::new(zstd_safe::get_error_name(code)).into()),
    }
}
