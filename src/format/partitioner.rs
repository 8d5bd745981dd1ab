//! The hashes by which producers choose a key's partition: the hash, modulo the number of partitions.

use super::crc::Checksum;

/// The defaults of the Java client and of librdkafka.
pub const HASHES: [fn(&[u8]) -> u32; 2] = [java_hash, |key| Checksum::Ieee.of(key)];

/// `Utils.toPositive(Utils.murmur2(key))`
pub fn java_hash(key: &[u8]) -> u32 {
    murmur2(key) & i32::MAX as u32
}

/// MurmurHash2, with the Java client's seed.
fn murmur2(key: &[u8]) -> u32 {
    let multiply = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, rest) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = multiply(u32::from_le_bytes(*word));
        multiply(hash) ^ multiply(word ^ word >> 24)
    });
    if !rest.is_empty() {
        hash = multiply(hash ^ rest.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte)));
    }
    hash = multiply(hash ^ hash >> 13);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn murmur2_gives_what_the_java_client_gives() {
        let hashes = ["21", "abc", "foobar", "a-little-bit-long-string"].map(|key| murmur2(key.as_bytes()) as i32);
        assert_eq!(hashes, [-973_932_308, 479_470_107, -790_332_482, -985_981_536]);
    }
}
