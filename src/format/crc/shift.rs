//! The CRC of joined bytes, from the CRCs of the parts: `crc(a + b)` is `Shift::by(b.len()).apply(crc(a)) ^ crc(b)`.

use super::Checksum;
use super::polynomial::{CASTAGNOLI, IEEE};

/// The polynomial 1.
const ONE: u32 = 1 << 31;

/// What a number of following bytes does to a CRC.
#[derive(Clone, Copy, Debug)]
pub struct Shift {
    polynomial: u32,
    factor: u32,
}

/// A shift that is applied often.
pub struct ShiftTable([[u32; 256]; 4]);

impl Shift {
    pub fn by(checksum: Checksum, bytes: u64) -> Self {
        let polynomial = if checksum == Checksum::Castagnoli { CASTAGNOLI } else { IEEE };
        let (mut shift, mut power) = (Self { polynomial, factor: ONE }, Self { polynomial, factor: ONE >> 8 });
        for bit in 0..u64::BITS - bytes.leading_zeros() {
            if bytes >> bit & 1 == 1 {
                shift = shift.and(power);
            }
            power = power.and(power);
        }
        shift
    }

    /// By the bytes of both.
    pub fn and(self, other: Self) -> Self {
        Self { factor: self.apply(other.factor), ..self }
    }

    /// Multiplies, modulo the polynomial.
    #[inline]
    pub fn apply(self, mut crc: u32) -> u32 {
        let (mut product, mut term) = (0, self.factor);
        while crc != 0 {
            product ^= (crc >> 31) * term;
            term = term >> 1 ^ ((term & 1) * self.polynomial);
            crc <<= 1;
        }
        product
    }

    pub fn table(self) -> ShiftTable {
        ShiftTable(std::array::from_fn(|place| std::array::from_fn(|byte| self.apply((byte as u32) << (8 * place)))))
    }
}

impl ShiftTable {
    #[inline]
    pub fn apply(&self, crc: u32) -> u32 {
        let [a, b, c, d] = crc.to_le_bytes();
        self.0[0][a as usize] ^ self.0[1][b as usize] ^ self.0[2][c as usize] ^ self.0[3][d as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_give_the_crc_of_the_whole() {
        let data = Vec::from_iter((0..5000u32).map(|at| (at * at / 7) as u8));
        for checksum in [Checksum::Castagnoli, Checksum::Ieee] {
            for cut in [0, 1, 511, 512, 3000, 4999, 5000] {
                let (front, back) = data.split_at(cut);
                let shift = Shift::by(checksum, back.len() as u64);
                let shifted = [shift.apply(checksum.of(front)), shift.table().apply(checksum.of(front))];
                assert_eq!(shifted.map(|crc| crc ^ checksum.of(back)), [checksum.of(&data); 2], "{cut}");
            }
        }
    }
}
