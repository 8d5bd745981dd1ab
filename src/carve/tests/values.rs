//! Records whose values have batches in them, as when a topic is the backup of another.

use super::assert_unmixed;
use super::disk::{BLOCK, Batches, Dice, Workload, batch_of, in_blocks, interleaved, logs_on};
use crate::format::batch::{HEADER_BYTES, Header, MAGIC_AT};
use crate::format::record;

/// What a value has around its batches.
#[derive(Clone, Copy, Debug)]
struct Envelope {
    batches: usize,
    bytes_before: usize,
    bytes_after: usize,
    has_header: bool,
}

const PLAIN: Envelope = Envelope { batches: 1, bytes_before: 0, bytes_after: 0, has_header: false };
const ENVELOPES: [Envelope; 6] = [
    PLAIN,
    Envelope { batches: 3, ..PLAIN },
    Envelope { batches: 12, ..PLAIN },
    Envelope { bytes_before: 9, bytes_after: 4, ..PLAIN },
    Envelope { batches: 2, has_header: true, ..PLAIN },
    Envelope { batches: 3, bytes_before: 700, bytes_after: 60, has_header: true },
];

/// Four records in a batch.
fn outer_log(inner: &[Vec<u8>], envelope: Envelope, dice: &mut Dice) -> Batches {
    let headers = Vec::from_iter(envelope.has_header.then_some((&b"source"[..], Some(&b"orders-0"[..]))));
    let batch = |(batches, number): (&[Vec<u8>], i64)| {
        let (mut records, values) = (Vec::new(), batches.chunks(envelope.batches));
        let header = Header::parse(&batch_of(4 * number, &vec![&b""[..]; values.len()]));
        for (batches, delta) in values.zip(0..) {
            let value = [dice.bytes(envelope.bytes_before), batches.concat(), dice.bytes(envelope.bytes_after)];
            record::put(&mut records, delta, 0, Some(b"key"), Some(&value.concat()), &headers);
        }
        header.encode(&records)
    };
    inner.chunks(4 * envelope.batches).zip(0..).map(batch).collect()
}

#[test]
fn values_are_no_log_however_the_batches_around_them_are_split_or_overwritten() {
    for (envelope, seed) in ENVELOPES.into_iter().zip(0..) {
        let dice = &mut Dice(seed);
        let outer = outer_log(&Workload::USUAL.log(dice), envelope, dice);
        let other = Workload { producer_ids: 9..=9, ..Workload::USUAL }.log(dice);
        for (blocks, percent) in [(99..=99, 0), (2..=3, 0), (2..=3, 25)] {
            let (image, mut untouched) = interleaved(&[outer.concat(), other.concat()], blocks, percent, dice);
            untouched.retain(|batch| envelope.batches == 1 || other.contains(batch));
            let case = format!("{envelope:?}, seed {seed}, {percent}% lost");
            assert_unmixed(&logs_on(&image), &[outer.clone(), other.clone()], &untouched, &case);
        }
    }
}

#[test]
fn values_are_no_log_where_a_byte_of_each_batch_around_them_is_wrong() {
    for (envelope, at) in ENVELOPES.into_iter().flat_map(|it| [MAGIC_AT, HEADER_BYTES + 1].map(|at| (it, at))) {
        let dice = &mut Dice(3);
        let mut outer = outer_log(&Workload { batches: 24, ..Workload::USUAL }.log(dice), envelope, dice);
        outer.iter_mut().for_each(|batch| batch[at] ^= 0x40);
        assert_eq!(logs_on(&in_blocks(&[&outer.concat()])).len(), 0, "{envelope:?}, byte {at}");
    }
}

#[test]
fn a_log_comes_back_beside_its_own_damaged_backup() {
    for envelope in ENVELOPES {
        let dice = &mut Dice(4);
        let inner = Workload { batches: 36, ..Workload::USUAL }.log(dice);
        let mut outer = outer_log(&inner, envelope, dice);
        outer.iter_mut().for_each(|batch| batch[20] ^= 1);
        let found = logs_on(&in_blocks(&[&outer.concat(), &inner.concat()[BLOCK..]]));
        assert_unmixed(&found, std::slice::from_ref(&inner), &inner[20..], &format!("{envelope:?}"));
    }
}

#[test]
fn a_partition_that_is_written_in_step_with_the_values_loses_nothing() {
    let (workload, dice) = (Workload { producer_ids: -1..=-1, ..Workload::USUAL }, &mut Dice(5));
    let outer = outer_log(&workload.log(dice), Envelope { batches: 20, ..PLAIN }, dice);
    let other = workload.log(dice);
    let (image, mut untouched) = interleaved(&[outer.concat(), other.concat()], 2..=3, 40, dice);
    untouched.retain(|batch| other.contains(batch));
    let found = logs_on(&image).concat();
    assert_eq!(untouched.iter().filter(|batch| !found.contains(batch)).count(), 0, "of {}", untouched.len());
}

/// Such damage leaves records before and after the batches, as a value has.
#[test]
fn batches_between_small_overwrites_are_no_values() {
    for seed in 0..2 {
        let dice = &mut Dice(seed);
        let log = Workload { records: 1..=4, value_bytes: 100..=900, ..Workload::USUAL }.log(dice);
        let mut image = in_blocks(&[&log.concat()]);
        for start in (0..image.len() - 400).step_by(7000) {
            let size = dice.roll(1..=400);
            image[start..start + size].copy_from_slice(&dice.bytes(size));
        }
        let untouched = Vec::from_iter(log.iter().filter(|it| memchr::memmem::find(&image, it).is_some()).cloned());
        let found = logs_on(&image).concat();
        assert_eq!(untouched.iter().filter(|batch| !found.contains(batch)).count(), 0, "seed {seed}");
    }
}
