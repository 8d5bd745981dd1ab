//! Finds the places where a batch may start. This loop sees every byte of the image, and is written to be vectorised.

use super::checkpoints;
use crate::format::batch::{HEADER_BYTES, Header, SMALLEST_BYTES};
use crate::format::codec::BATCH_LIMIT_BYTES;
use crate::format::{Offset, Timestamp, prefetch};

/// How many places are tested at a time.
pub const STRIDE: usize = 512;
/// The bytes that this takes.
pub const STRIDE_BYTES: usize = STRIDE + 64;
const LANES: usize = 64;
const PREFETCH_BYTES: usize = 4096;
/// From 1972 to the year 4000.
const LIKELY_TIMES: std::ops::Range<Timestamp> = Timestamp(1 << 36)..Timestamp(1 << 46);

/// Whether the header's first 27 bytes are as a broker writes them. A sector may end after those.
pub fn is_framed(header: &Header) -> bool {
    header.is_framed()
        && header.size_bytes() <= BATCH_LIMIT_BYTES as u64
        && (Offset::ZERO..Offset(1 << 56)).contains(&header.base_offset)
        && header.last_offset_delta() >= 0
        && header.attributes < 0x80
        && header.codec().is_some()
}

/// Whether other data is unlikely to give all of these fields by chance.
pub fn is_likely(header: &Header) -> bool {
    let is_time = |time: Timestamp| LIKELY_TIMES.contains(&time) || time == Timestamp::NONE;
    let has_times = is_time(header.max_timestamp) && (is_time(header.base_timestamp) || header.has_log_append_time());
    let ids =
        [header.producer_id, header.producer_epoch.into(), header.base_sequence.into(), header.leader_epoch.0.into()];
    // A file system's own blocks have many headers that claim bytes and no record.
    let has_records = if header.is_legacy() {
        header.size_bytes() > SMALLEST_BYTES
    } else {
        header.count > 0 || header.size_bytes() == HEADER_BYTES as u64
    };
    is_framed(header)
        && header.has_sane_contents()
        && header.crc != 0
        && has_times
        && has_records
        && ids.iter().all(|id| *id >= -1)
}

/// Looks for the first stride with `places` where a header may start, or with a checkpoint at `to_sector`. Returns the
/// bytes before that stride, and whether it has such text.
#[allow(unsafe_code)]
pub fn next(bytes: &[u8], to_sector: usize, places: &mut Vec<usize>) -> (usize, bool) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(bytes: &[u8], to_sector: usize, places: &mut Vec<usize>) -> (usize, bool) {
            skip(bytes, to_sector, places)
        }
        // SAFETY: the CPU has just reported the feature.
        return unsafe { with_avx2(bytes, to_sector, places) };
    }
    skip(bytes, to_sector, places)
}

#[inline(always)]
fn skip(bytes: &[u8], to_sector: usize, places: &mut Vec<usize>) -> (usize, bool) {
    let mut skipped = 0;
    while let Some(stride) = bytes[skipped..].first_chunk::<STRIDE_BYTES>() {
        prefetch::ahead::<STRIDE>(stride, PREFETCH_BYTES);
        find(stride, places);
        let has_text = checkpoints::may_start(&stride[to_sector..]);
        if has_text || !places.is_empty() {
            return (skipped, has_text);
        }
        skipped += STRIDE;
    }
    (skipped, false)
}

/// Adds those of the first [`STRIDE`] places whose bytes could be a header's.
#[inline(always)]
fn find(bytes: &[u8; STRIDE_BYTES], places: &mut Vec<usize>) {
    // The top byte of the offset, the top bits of the length, and the magic. This rules out most sectors.
    let (mut least, mut any) = (u8::MAX, 0);
    for at in 0..STRIDE {
        least = least.min(bytes[at] | bytes[at + 8] & 0xf0 | bytes[at + 16] & 0xfc);
        any |= bytes[at + 8];
    }
    // A length is not 0.
    if least == 0 && (any != 0 || bytes[STRIDE + 8..STRIDE + 12] != [0; 4]) {
        find_closely(bytes, places);
    }
}

#[inline(always)]
fn find_closely(bytes: &[u8; STRIDE_BYTES], places: &mut Vec<usize>) {
    for first in (0..STRIDE).step_by(LANES) {
        let Some(group) = bytes[first..].first_chunk::<{ LANES + HEADER_BYTES }>() else { return };
        let mut fits = [0; LANES];
        for (at, fits) in fits.iter_mut().enumerate() {
            let has_frame =
                (group[at] | group[at + 8] & 0xf0 == 0) & (group[at + 9] | group[at + 10] | group[at + 11] != 0);
            // The top bytes of the attributes, of the last offset delta and of the count.
            let is_current = (group[at + 16] == 2) & (group[at + 21] | group[at + 23] | group[at + 57] == 0);
            // The CRC, the attributes, and the top bytes of the time or of the key's length.
            let is_legacy = (group[at + 16] & 0xfe | group[at + 17] & 0xf4 | group[at + 1] == 0)
                & (group[at + 12] | group[at + 13] | group[at + 14] != 0)
                & (group[at + 18].wrapping_add(1) <= 1)
                & (group[at + 18] == group[at + 19]);
            *fits = u8::from(has_frame & (is_current | is_legacy));
        }
        for (number, eight) in fits.as_chunks().0.iter().enumerate() {
            let mut bits = u64::from_le_bytes(*eight);
            while bits != 0 {
                places.push(first + 8 * number + bits.trailing_zeros() as usize / 8);
                bits &= bits - 1;
            }
        }
    }
}
