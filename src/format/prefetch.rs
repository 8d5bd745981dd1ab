//! Asks for bytes before they are needed. A mapped file comes from main memory, and the CPU's own
//! prefetcher starts anew at every page.

const LINE_BYTES: usize = 64;

/// Fetches `SIZE` bytes from `distance` past the start of `bytes`. Nothing need be there.
#[inline(always)]
pub fn ahead<const SIZE: usize>(bytes: &[u8], distance: usize) {
    (0..SIZE / LINE_BYTES).for_each(|line| fetch(bytes, distance + line * LINE_BYTES));
}

#[inline(always)]
#[allow(unsafe_code)]
#[cfg(target_arch = "x86_64")]
fn fetch(bytes: &[u8], distance: usize) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: every x86-64 has the instruction, and it faults on no address.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(bytes.as_ptr().wrapping_add(distance).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch(_bytes: &[u8], _distance: usize) {}
