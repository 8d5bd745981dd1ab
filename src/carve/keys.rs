//! What a log's keys say about its partition number.
//!
//! A producer sends a key to partition `hash % count`. So in one partition, all hashes differ by multiples of `count`.

use crate::format::partitioner::HASHES;

/// So many keys have a common divisor by chance once in 30,000 times.
const ENOUGH_KEYS: usize = 16;
const MOST_KEYS: usize = 24;

/// The hashes of some different keys.
#[derive(Clone, Debug, Default)]
pub struct Keys(Vec<[u32; HASHES.len()]>);

/// Partition `number`, of a topic with `count` partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyedPartition {
    pub number: u32,
    pub count: u32,
    /// Which of [`HASHES`].
    hash: usize,
}

pub fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

impl Keys {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_KEYS
    }

    pub fn add(&mut self, key: &[u8]) {
        // librdkafka sends an empty key anywhere.
        if !self.is_full() && !key.is_empty() {
            self.insert(HASHES.map(|hash| hash(key)));
        }
    }

    pub fn append(&mut self, other: &Self) {
        other.0.iter().for_each(|hashes| self.insert(*hashes));
    }

    /// `None` for too few keys, for a topic of one partition, and for another way to choose partitions.
    pub fn partition(&self) -> Option<KeyedPartition> {
        let first = self.0.first().filter(|_| self.0.len() >= ENOUGH_KEYS)?;
        (0..HASHES.len()).find_map(|hash| {
            let differences = self.0.iter().map(|hashes| u64::from(hashes[hash].abs_diff(first[hash])));
            let count = differences.fold(0, greatest_common_divisor) as u32;
            (count > 1).then(|| KeyedPartition { number: first[hash] % count, count, hash })
        })
    }

    /// Whether they all go to `partition`. `None` if there is no key.
    pub fn belong_to(&self, partition: KeyedPartition) -> Option<bool> {
        let belongs = |hashes: &[u32; HASHES.len()]| hashes[partition.hash] % partition.count == partition.number;
        (!self.0.is_empty()).then(|| self.0.iter().all(belongs))
    }

    fn insert(&mut self, hashes: [u32; HASHES.len()]) {
        if !self.is_full() && !self.0.contains(&hashes) {
            self.0.push(hashes);
        }
    }
}
