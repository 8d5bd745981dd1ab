//! CRC-32C of a small batch on x86-64. The CRC instruction takes three cycles but can start one in
//! each, so three thirds of the input run side by side.

use std::arch::x86_64::{_mm_clmulepi64_si128, _mm_crc32_u64, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_xor_si128};
use std::ops::Range;

use super::{CASTAGNOLI, FOLDING_FROM_BYTES};

/// Each lane needs a word.
pub const SIZES: Range<usize> = 32..FOLDING_FROM_BYTES;
const MOST_WORDS: usize = FOLDING_FROM_BYTES / 8;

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
        register = super::rewind(register, CASTAGNOLI);
        step += 1;
    }
    table
};

/// The size of `data` must be in [`SIZES`].
#[target_feature(enable = "sse4.2,pclmulqdq")]
pub fn crc32c(data: &[u8]) -> u32 {
    let feed = |crc: u64, word: &[u8; 8]| _mm_crc32_u64(crc, u64::from_le_bytes(*word));
    // Zeros in front make whole words. A loop over the odd bytes would be mispredicted at every batch.
    let zeros = data.len().wrapping_neg() % 8;
    let head = u64::from_le_bytes(data.as_chunks().0[0]) << (8 * zeros);
    let words = data[8 - zeros..].as_chunks().0;
    let lane = words.len() / 3;
    let (odd, words) = words.split_at(words.len() % 3);
    let mut crcs = [odd.iter().fold(_mm_crc32_u64(BEFORE_ZEROS[zeros].into(), head), feed), 0, 0];
    for ((first, second), third) in words[..lane].iter().zip(&words[lane..]).zip(&words[2 * lane..]) {
        crcs = [feed(crcs[0], first), feed(crcs[1], second), feed(crcs[2], third)];
    }
    let moved = |crc: u64, words: usize| {
        _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(crc as i64), _mm_cvtsi64_si128(PAST_WORDS[words - 1].into()))
    };
    let earlier = _mm_cvtsi128_si64(_mm_xor_si128(moved(crcs[0], 2 * lane), moved(crcs[1], lane)));
    !(_mm_crc32_u64(0, earlier as u64) ^ crcs[2]) as u32
}
