//! CRC-32C on x86-64. The CRC instruction takes three cycles but can start one in each, so three
//! thirds of a block run side by side. That is faster than main memory, so each block prefetches a later one.

use std::arch::x86_64::{_mm_clmulepi64_si128, _mm_crc32_u64, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_xor_si128};

use super::polynomial::{CASTAGNOLI, rewind};
use crate::format::prefetch;

/// A word for the odd bytes, and one for each lane.
pub const LEAST_BYTES: usize = 32;
const BLOCK_BYTES: usize = 384;
const FETCH_DISTANCE_BYTES: usize = 8 << 10;
const MOST_WORDS: usize = (BLOCK_BYTES + LEAST_BYTES) / 8;

/// Multiplying a register by entry `n` moves it past `n + 1` words: x^(64n + 31).
const PAST_WORDS: [u32; MOST_WORDS] = {
    let (mut table, mut power, mut step) = ([0; MOST_WORDS], 1, 0);
    while step < 64 * MOST_WORDS {
        if step % 64 == 0 {
            table[step / 64] = power;
        }
        power = power >> 1 ^ ((power & 1) * CASTAGNOLI);
        step += 1;
    }
    table
};

/// Entry `n` is the register that `n` zero bytes turn into the initial one.
const BEFORE_ZEROS: [u32; 8] = {
    let (mut table, mut register, mut step) = ([0; 8], u32::MAX, 0);
    while step < 64 {
        if step % 8 == 0 {
            table[step / 8] = register;
        }
        register = rewind(register, CASTAGNOLI);
        step += 1;
    }
    table
};

pub fn is_supported() -> bool {
    is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("pclmulqdq")
}

/// `data` has at least [`LEAST_BYTES`].
#[target_feature(enable = "sse4.2,pclmulqdq")]
pub fn crc32c(data: &[u8]) -> u32 {
    let (start, blocks) = data.split_at(LEAST_BYTES + (data.len() - LEAST_BYTES) % BLOCK_BYTES);
    // Zeros in front make full words. A loop over odd bytes or words would be mispredicted at every batch.
    let zeros = start.len().wrapping_neg() % 8;
    let head = u64::from_le_bytes(start.as_chunks().0[0]) << (8 * zeros);
    let words = start[8 - zeros..].as_chunks().0;
    let after_head = _mm_crc32_u64(BEFORE_ZEROS[zeros].into(), head);
    let (after_one, odd) = (feed(after_head, &words[0]), words.len() % 3);
    let crc = block([after_head, after_one, feed(after_one, &words[1])][odd], &words[odd..]);
    !blocks.as_chunks::<BLOCK_BYTES>().0.iter().fold(crc, |crc, bytes| block(crc, bytes.as_chunks().0)) as u32
}

/// The count of `words` is a multiple of three.
#[inline]
#[target_feature(enable = "sse4.2,pclmulqdq")]
fn block(crc: u64, words: &[[u8; 8]]) -> u64 {
    prefetch::ahead::<BLOCK_BYTES>(words.as_flattened(), FETCH_DISTANCE_BYTES);
    let (lane, mut crcs) = (words.len() / 3, [crc, 0, 0]);
    for ((first, second), third) in words[..lane].iter().zip(&words[lane..][..lane]).zip(&words[2 * lane..][..lane]) {
        crcs = [feed(crcs[0], first), feed(crcs[1], second), feed(crcs[2], third)];
    }
    let moved = |crc: u64, words: usize| {
        _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(crc as i64), _mm_cvtsi64_si128(PAST_WORDS[words - 1].into()))
    };
    let earlier = _mm_cvtsi128_si64(_mm_xor_si128(moved(crcs[0], 2 * lane), moved(crcs[1], lane)));
    _mm_crc32_u64(0, earlier as u64) ^ crcs[2]
}

#[inline]
#[target_feature(enable = "sse4.2")]
fn feed(crc: u64, word: &[u8; 8]) -> u64 {
    _mm_crc32_u64(crc, u64::from_le_bytes(*word))
}
