//! Asks for bytes before they are needed. A mapped file comes from main memory, and the CPU's own
//! prefetcher starts anew at every page.

const LINE_BYTES: usize = 64;
const PAGE_BYTES: usize = 4096;
/// About the batch that a producer fills by default.
const BATCH_BYTES: usize = 16 << 10;

/// For a walk that is about to read `batch`, and then what follows it.
#[inline(always)]
pub fn after_batch(batch: &[u8]) {
    if batch.len() < PAGE_BYTES / 4 {
        return [0, 2, 4].into_iter().for_each(|line| fetch(batch, PAGE_BYTES + line * LINE_BYTES));
    }
    // A page's first lines are enough to start the CPU on the rest.
    let first_page = 2 * PAGE_BYTES + batch.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
    for page in (first_page..2 * PAGE_BYTES + batch.len().min(2 * BATCH_BYTES)).step_by(PAGE_BYTES) {
        (0..4).for_each(|line| fetch(batch, page + line * LINE_BYTES));
    }
}

/// Parsing leaves the memory bus idle, so each record fetches its like in the next batch.
#[inline(always)]
pub fn after_record(record: &[u8]) {
    (0..4).for_each(|line| fetch(record, BATCH_BYTES + line * LINE_BYTES));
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
