//! Made-up logs, and images on which their files lie as a file system might put them.

use std::fs;
use std::ops::{Range, RangeInclusive};

use crate::carve::search::{SHARE_BYTES, search};
use crate::carve::{Carved, Effort, Logs};
use crate::format::batch::Header;
use crate::format::partitioner::HASHES;
use crate::format::tests::recordings::{batches, entries, holds_batches};
use crate::format::{LeaderEpoch, Offset, Timestamp, record};
use crate::output::OutDir;
use crate::store::Store;
use crate::store::content::Content;
use crate::store::source::Source;

pub const BLOCK: usize = 4096;
const START_MS: i64 = 1_798_000_000_000;

pub type Batches = Vec<Vec<u8>>;

/// The same numbers in every run.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        range.start() + (self.0 >> 33) as usize % (range.end() - range.start() + 1)
    }

    pub fn bytes(&mut self, size: usize) -> Vec<u8> {
        (0..size).map(|_| self.roll(0..=255) as u8).collect()
    }
}

/// A partition that gets a batch every 100 ms.
#[derive(Clone)]
pub struct Workload {
    pub batches: usize,
    pub records: RangeInclusive<usize>,
    pub value_bytes: RangeInclusive<usize>,
    pub producer_ids: RangeInclusive<i64>,
    /// Which of the [`HASHES`] chose it, its number, and the topic's partitions.
    pub keys: Option<(usize, u32, u32)>,
}

impl Workload {
    pub const USUAL: Self =
        Self { batches: 150, records: 1..=12, value_bytes: 20..=150, producer_ids: 5..=5, keys: None };

    pub fn log(&self, dice: &mut Dice) -> Batches {
        let producer_ids = Vec::from_iter(self.producer_ids.clone());
        let (mut offset, mut sequences) = (0, vec![0; producer_ids.len()]);
        let batch = |number: usize| {
            let (producer, count) = (dice.roll(0..=producer_ids.len() - 1), dice.roll(self.records.clone()) as i32);
            let mut records = Vec::new();
            for delta in 0..count {
                let key = self.keys.and_then(|(hash, number, count)| {
                    std::iter::repeat_with(|| dice.bytes(8)).find(|key| HASHES[hash](key) % count == number)
                });
                let size = dice.roll(self.value_bytes.clone());
                record::put(&mut records, delta, 0, key.as_deref(), Some(&dice.bytes(size)), &[]);
            }
            let (producer_id, time) = (producer_ids[producer], START_MS + (100 * number + dice.roll(0..=20)) as i64);
            let header = Header {
                last_offset: Offset(offset + i64::from(count) - 1),
                base_timestamp: Timestamp(time),
                max_timestamp: Timestamp(time),
                producer_id,
                producer_epoch: producer_id.min(0) as i16,
                base_sequence: if producer_id < 0 { -1 } else { sequences[producer] },
                count,
                ..Header::empty(Offset(offset), LeaderEpoch(0))
            };
            (offset, sequences[producer]) = (offset + i64::from(count), sequences[producer] + count);
            header.encode(&records)
        };
        (0..self.batches).map(batch).collect()
    }
}

/// One batch at `offset`, whose records have these values.
pub fn batch_of(offset: i64, values: &[&[u8]]) -> Vec<u8> {
    let mut records = Vec::new();
    values.iter().zip(0..).for_each(|(value, delta)| record::put(&mut records, delta, 0, None, Some(value), &[]));
    let (count, time) = (values.len() as i32, Timestamp(START_MS + offset));
    let header =
        Header { count, base_timestamp: time, max_timestamp: time, ..Header::empty(Offset(offset), LeaderEpoch(0)) };
    Header { last_offset: Offset(offset + i64::from(count) - 1), ..header }.encode(&records)
}

/// Each part starts a block, and zeros fill its last.
pub fn in_blocks(parts: &[&[u8]]) -> Vec<u8> {
    parts
        .iter()
        .flat_map(|part| [part, &[0; BLOCK][..part.len().next_multiple_of(BLOCK) - part.len()]].concat())
        .collect()
}

/// The files take turns to get an extent of so many blocks. So many in a hundred of the extents are then overwritten.
/// Also gives the batches that are untouched.
pub fn interleaved(
    files: &[Vec<u8>],
    blocks: RangeInclusive<usize>,
    percent: usize,
    dice: &mut Dice,
) -> (Vec<u8>, Batches) {
    let (mut image, mut sizes, mut lost) = (Vec::new(), vec![0; files.len()], Vec::<(usize, Range<usize>)>::new());
    while files.iter().zip(&sizes).any(|(file, size)| *size < file.len()) {
        for (number, (file, size)) in files.iter().zip(&mut sizes).enumerate() {
            let extent = *size..file.len().min(*size + BLOCK * dice.roll(blocks.clone()));
            *size = extent.end;
            if dice.roll(1..=100) > percent {
                image.extend(in_blocks(&[&file[extent]]));
            } else {
                image.extend(dice.bytes(extent.len().next_multiple_of(BLOCK)));
                lost.push((number, extent));
            }
        }
    }
    let mut untouched = Vec::new();
    for (number, file) in files.iter().enumerate() {
        let mut start = 0;
        for batch in batches(file) {
            let end = start + batch.len();
            if !lost.iter().any(|(of, extent)| *of == number && extent.start < end && start < extent.end) {
                untouched.push(batch.to_vec());
            }
            start = end;
        }
    }
    (image, untouched)
}

/// The batches of each log that is written, in the order of their bytes.
pub fn logs_on(image: &[u8]) -> Vec<Batches> {
    let mut logs = carve(image.to_vec().into(), SHARE_BYTES).1;
    logs.sort();
    logs
}

pub fn carve(image: Content, share_bytes: u64) -> (Carved, Vec<Batches>) {
    let source = Source::of(image, Default::default());
    carve_twice(&source, &source, share_bytes)
}

/// As if the image changed once it was searched.
pub fn carve_twice(searched: &Source, then: &Source, share_bytes: u64) -> (Carved, Vec<Batches>) {
    let temp = tempfile::tempdir().unwrap();
    let out = OutDir::create(&Store::default(), temp.path()).unwrap();
    let logs = Logs::assemble(then, search(searched, share_bytes).unwrap(), Effort::Usual);
    let carved = logs.write(&out, None).unwrap();
    let read = |path| {
        let mut segments = Vec::from_iter(entries(&out.root().join(path)).filter(|path| holds_batches(path)));
        segments.sort();
        batches(&Vec::from_iter(segments.iter().map(|path| fs::read(path).unwrap())).concat()).map(Vec::from).collect()
    };
    let logs = carved.logs.iter().map(|log| read(&log.path)).collect();
    (carved, logs)
}
