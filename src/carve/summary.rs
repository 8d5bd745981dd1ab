//! What is kept of consecutive batches of one log: enough to tell which others continue them, and to name them.

use rustc_hash::FxHashSet;

use super::keys::{Keys, greatest_common_divisor};
use super::order::{self, Steps};
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::{Offset, OffsetRange, control, record};

/// At each end.
const MOST_PRODUCERS: usize = 8;
/// Keys are looked for in so many batches, or in so many bytes.
const SAMPLED_BATCHES: u64 = 64;
const SAMPLED_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Summary {
    pub first: Header,
    pub last: Header,
    pub batches: u64,
    pub size_bytes: u64,
    /// How many offsets its batches span. The others between the first and the last are compacted or lost.
    pub covered_offsets: i64,
    /// The same for the same batches, wherever they lie.
    pub digest: u64,
    pub has_data: bool,
    pub steps: Steps,
    /// The first batch of each of its first producers.
    pub first_by_producer: Vec<Header>,
    /// The last batch of each of its last producers. The latest comes last.
    pub last_by_producer: Vec<Header>,
    pub keys: Keys,
    /// The batches at whose ends some checkpoint on the image has an entry.
    pub checkpointed: Vec<OffsetRange>,
    /// Each batch ends at a multiple of this offset.
    pub common_divisor: u64,
    /// The type of its first control record that only KRaft writes.
    pub kraft_control_type: Option<i16>,
}

impl Summary {
    /// Without any batch yet. `first` is the one that will be added first.
    pub fn starting_with(first: &Header) -> Self {
        Self {
            first: *first,
            last: *first,
            batches: 0,
            size_bytes: 0,
            covered_offsets: 0,
            digest: 0,
            has_data: false,
            steps: Steps::of(first),
            first_by_producer: Vec::new(),
            last_by_producer: Vec::new(),
            keys: Keys::default(),
            checkpointed: Vec::new(),
            common_divisor: 0,
            kraft_control_type: None,
        }
    }

    pub fn add(&mut self, header: &Header, batch: &[u8], checkpoints: &FxHashSet<Offset>, codec: &mut Decompressor) {
        if self.batches > 0 {
            self.steps.add(&self.last, header);
        }
        if header.is_control() && header.producer_id < 0 && self.kraft_control_type.is_none() {
            let _ = record::for_each(header, batch, codec, |record| {
                let kind = control::type_of(&record).ok().filter(|kind| *kind > control::COMMIT);
                self.kraft_control_type = self.kraft_control_type.or(kind);
            });
        }
        let is_sampled = self.batches < SAMPLED_BATCHES && self.size_bytes < SAMPLED_BYTES;
        if is_sampled && !header.is_control() && !self.keys.is_full() {
            let _ = record::for_each(header, batch, codec, |record| self.keys.add(record.key.unwrap_or_default()));
        }
        if header.producer_id >= 0 && !header.is_control() {
            self.add_first_of_producer(header);
            self.add_last_of_producer(header);
        }
        if checkpoints.contains(&header.next_offset()) {
            self.checkpointed.push(header.offsets());
        }
        if self.common_divisor != 1 {
            self.common_divisor = greatest_common_divisor(header.next_offset().0 as u64, self.common_divisor);
        }
        self.last = *header;
        self.batches += 1;
        self.size_bytes += header.size_bytes();
        self.covered_offsets += header.next_offset() - header.base_offset;
        self.digest = self.digest.wrapping_add(digest(header));
        self.has_data |= order::has_data(header);
    }

    pub fn append(&mut self, later: &Self) {
        self.last = later.last;
        self.batches += later.batches;
        self.size_bytes += later.size_bytes;
        self.covered_offsets += later.covered_offsets;
        self.digest = self.digest.wrapping_add(later.digest);
        self.has_data |= later.has_data;
        self.steps = self.steps.and(later.steps);
        later.first_by_producer.iter().for_each(|batch| self.add_first_of_producer(batch));
        later.last_by_producer.iter().for_each(|batch| self.add_last_of_producer(batch));
        self.keys.append(&later.keys);
        self.checkpointed.extend_from_slice(&later.checkpointed);
        self.common_divisor = greatest_common_divisor(self.common_divisor, later.common_divisor);
        self.kraft_control_type = self.kraft_control_type.or(later.kraft_control_type);
    }

    pub fn offsets(&self) -> OffsetRange {
        self.first.base_offset..self.last.next_offset()
    }

    pub fn spanned_offsets(&self) -> i64 {
        self.last.next_offset() - self.first.base_offset
    }

    pub fn missing_offsets(&self) -> i64 {
        self.spanned_offsets() - self.covered_offsets
    }

    /// Whether no producer was left out of `last_by_producer`.
    pub fn has_all_producers(&self) -> bool {
        self.last_by_producer.len() < MOST_PRODUCERS
    }

    pub fn is_metadata_snapshot(&self) -> bool {
        matches!(self.kraft_control_type, Some(control::SNAPSHOT_HEADER | control::SNAPSHOT_FOOTER))
    }

    fn add_first_of_producer(&mut self, batch: &Header) {
        let known = &mut self.first_by_producer;
        if known.len() < MOST_PRODUCERS && known.iter().all(|first| first.producer_id != batch.producer_id) {
            known.push(*batch);
        }
    }

    fn add_last_of_producer(&mut self, batch: &Header) {
        let known = &mut self.last_by_producer;
        let earlier = known.iter().rposition(|last| last.producer_id == batch.producer_id);
        if let Some(replaced) = earlier.or((known.len() == MOST_PRODUCERS).then_some(0)) {
            known.remove(replaced);
        }
        known.push(*batch);
    }
}

fn digest(batch: &Header) -> u64 {
    let mix = |value: u64| (value ^ value >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mix(mix(mix(batch.last_offset.0 as u64) ^ (u64::from(batch.crc) << 32 | u64::from(batch.leader_epoch.0 as u32))))
}
