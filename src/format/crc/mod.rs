//! CRC-32C and CRC-32, with the kernel chosen at run time by CPU and by input size.

#[cfg(target_arch = "x86_64")]
mod lanes;
mod polynomial;
pub mod shift;

use crc_fast::{CrcAlgorithm, Digest};

use polynomial::{CASTAGNOLI, IEEE, rewind};

/// The two checksums that Kafka uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    /// Magic 2 batches and producer snapshots.
    Castagnoli,
    /// Magic 0 and 1 messages.
    Ieee,
}

/// Where one flipped bit would explain a CRC mismatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flip {
    /// In the stored CRC: these bits of it.
    InChecksum(u32),
    InData {
        byte: u64,
        mask: u8,
    },
}

impl Checksum {
    #[inline(always)]
    pub fn of(self, data: &[u8]) -> u32 {
        match self {
            Self::Castagnoli => crc32c(data),
            Self::Ieee => crc_fast::crc32_iso_hdlc(data),
        }
    }

    /// For data that arrives in pieces.
    pub fn digest(self) -> Digest {
        Digest::new(match self {
            Self::Castagnoli => CrcAlgorithm::Crc32Iscsi,
            Self::Ieee => CrcAlgorithm::Crc32IsoHdlc,
        })
    }

    /// A CRC is linear, so `stored ^ computed` depends only on the error and on its distance from
    /// the end. This runs the register backwards until only that one bit is set.
    pub fn locate_flip(self, stored: u32, computed: u32, size_bytes: u64) -> Option<Flip> {
        let polynomial: u32 = match self {
            Self::Castagnoli => CASTAGNOLI,
            Self::Ieee => IEEE,
        };
        let mut register = stored ^ computed;
        if register.is_power_of_two() {
            return Some(Flip::InChecksum(register));
        }
        let by_byte: [u32; 256] =
            std::array::from_fn(|top| (0..8).fold((top as u32) << 24, |value, _| rewind(value, polynomial)));
        for byte in (0..size_bytes).rev() {
            register = register << 8 ^ by_byte[(register >> 24) as usize];
            if register < 256 && register.is_power_of_two() {
                return Some(Flip::InData { byte, mask: register as u8 });
            }
        }
        None
    }
}

#[inline(always)]
#[allow(unsafe_code)]
pub fn crc32c(data: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if data.len() >= lanes::LEAST_BYTES && lanes::is_supported() {
        // SAFETY: the CPU has just reported the features.
        return unsafe { lanes::crc32c(data) };
    }
    // The crate picks the CPU's instructions at run time, and otherwise a table.
    crc_fast::crc32_iscsi(data)
}

/// The kernel that large batches use on this CPU.
pub fn kernel_name() -> String {
    #[cfg(target_arch = "x86_64")]
    if lanes::is_supported() {
        return "x86_64-sse4.2-pclmulqdq".to_owned();
    }
    crc_fast::get_calculator_target(CrcAlgorithm::Crc32Iscsi)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(size: usize) -> Vec<u8> {
        (0..size).map(|at| (at * at / 7 + at) as u8).collect()
    }

    fn bit_by_bit(data: &[u8]) -> u32 {
        let shift = |crc: u32| crc >> 1 ^ ((crc & 1) * 0x82F6_3B78);
        !data.iter().fold(u32::MAX, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), |crc, _| shift(crc)))
    }

    #[test]
    fn published_check_values() {
        assert_eq!(Checksum::Castagnoli.of(b"123456789"), 0xE306_9283);
        assert_eq!(Checksum::Ieee.of(b"123456789"), 0xCBF4_3926);
    }

    #[test]
    #[cfg(target_arch = "aarch64")]
    fn arm64_uses_the_cpus_instructions() {
        assert_eq!(
            kernel_name().starts_with("aarch64-"),
            std::arch::is_aarch64_feature_detected!("aes"),
            "{}",
            kernel_name()
        );
    }

    #[test]
    fn every_kernel_agrees_with_the_definition_at_every_size_and_alignment() {
        let data = sample(20_000);
        for size in (0..1100).chain([4096, 15_001, 19_000]) {
            let piece = &data[size % 67..][..size];
            let mut digest = Checksum::Castagnoli.digest();
            piece.chunks(333).for_each(|chunk| digest.update(chunk));
            let kernels = [crc32c(piece), crc_fast::crc32_iscsi(piece), digest.finalize() as u32];
            assert_eq!(kernels, [bit_by_bit(piece); 3], "{size} bytes");
        }
    }

    #[test]
    fn one_flipped_bit_is_located_and_two_are_not() {
        for checksum in [Checksum::Castagnoli, Checksum::Ieee] {
            let mut data = sample(150);
            let stored = checksum.of(&data);
            for bit in 0..data.len() * 8 {
                let (byte, mask) = (bit / 8, 1 << (bit % 8));
                data[byte] ^= mask;
                let found = checksum.locate_flip(stored, checksum.of(&data), 150);
                assert_eq!(found, Some(Flip::InData { byte: byte as u64, mask }));
                data[byte] ^= mask;
            }
            assert_eq!(checksum.locate_flip(stored ^ 64, stored, 150), Some(Flip::InChecksum(64)));
            data[9] ^= 0x11;
            assert_eq!(checksum.locate_flip(stored, checksum.of(&data), 150), None);
        }
    }
}
