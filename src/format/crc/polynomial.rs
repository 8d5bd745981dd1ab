//! The two polynomials, each with its lowest power in the highest bit.

pub const CASTAGNOLI: u32 = 0x82F6_3B78;
pub const IEEE: u32 = 0xEDB8_8320;

/// The register one zero bit earlier.
pub const fn rewind(register: u32, polynomial: u32) -> u32 {
    (register ^ ((register >> 31) * polynomial)) << 1 | register >> 31
}
