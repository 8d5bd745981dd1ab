//! Puts a backslash before each quote and backslash, 16 bytes at a time.

use std::arch::x86_64::*;

/// By the places of the quotes among eight bytes: which byte goes where, and how many that makes. 8 is a backslash.
static SHUFFLES: [(u128, usize); 256] = {
    let (mut shuffles, mut quotes) = ([(0, 0); 256], 0);
    while quotes < 256 {
        let (mut order, mut size, mut byte) = ([8; 16], 0, 0);
        while byte < 8 {
            size += quotes >> byte & 1;
            order[size] = byte;
            (size, byte) = (size + 1, byte + 1);
        }
        shuffles[quotes] = (u128::from_le_bytes(order), size);
        quotes += 1;
    }
    shuffles
};

/// Appends the blocks at the start of `text` that are all printable ASCII, and returns the rest.
#[inline(always)]
#[allow(unsafe_code)]
pub fn append_printable<'a>(out: &mut Vec<u8>, text: &'a [u8]) -> &'a [u8] {
    // SAFETY: the CPU has the instructions.
    if is_x86_feature_detected!("avx2") { unsafe { append(out, text) } } else { text }
}

#[target_feature(enable = "avx2")]
#[allow(unsafe_code)]
fn append<'a>(out: &mut Vec<u8>, text: &'a [u8]) -> &'a [u8] {
    let (blocks, last) = text.as_chunks::<16>();
    out.reserve(32 * (blocks.len() + 1));
    let (backslashes, start, mut end) = (_mm_set1_epi8(b'\\' as i8), out.as_mut_ptr(), out.len());
    // The bytes of `block` from `size` on are zeros.
    let mut put = |block: __m128i, size: usize| {
        // Adding 1 makes the printable bytes the only ones above 32, if they are read as signed.
        let printable = _mm_cmpgt_epi8(_mm_add_epi8(block, _mm_set1_epi8(1)), _mm_set1_epi8(32));
        if _mm_movemask_epi8(printable) != (1 << size) - 1 {
            return false;
        }
        let quotes = _mm_or_si128(_mm_cmpeq_epi8(block, backslashes), _mm_cmpeq_epi8(block, _mm_set1_epi8(b'"' as i8)));
        let halves = [_mm_unpacklo_epi64(block, backslashes), _mm_unpackhi_epi64(block, backslashes)];
        for (half, quotes) in halves.into_iter().zip((_mm_movemask_epi8(quotes) as u16).to_le_bytes()) {
            let (order, escaped_size) = SHUFFLES[usize::from(quotes)];
            // SAFETY: 16 bytes were reserved for each half, and none moves `end` further than that.
            unsafe { _mm_storeu_si128(start.add(end).cast(), _mm_shuffle_epi8(half, vector(order))) };
            end += escaped_size;
        }
        end -= 16 - size;
        true
    };
    let done = blocks.iter().take_while(|block| put(vector(u128::from_le_bytes(**block)), 16)).count();
    let is_all = done == blocks.len() && put(vector(padded(last, text)), last.len());
    // SAFETY: all bytes up to `end` were written.
    unsafe { out.set_len(end) };
    if is_all { &[] } else { &text[16 * done..] }
}

/// The last few bytes of `text`, followed by zeros.
#[inline(always)]
fn padded(last: &[u8], text: &[u8]) -> u128 {
    let shift = 8 * (16 - last.len() as u32);
    match (text.last_chunk::<16>(), last.first_chunk().zip(last.last_chunk())) {
        (Some(end), _) => u128::from_le_bytes(*end).unbounded_shr(shift),
        (None, Some((first, end))) => {
            u128::from(u64::from_le_bytes(*first)) | u128::from(u64::from_le_bytes(*end).unbounded_shr(shift)) << 64
        }
        (None, None) => last.iter().rfold(0, |bytes, byte| bytes << 8 | u64::from(*byte)).into(),
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn vector(bytes: u128) -> __m128i {
    _mm_set_epi64x((bytes >> 64) as i64, bytes as i64)
}
