//! What each format encodes, it decodes.

mod internal_records;
pub mod recordings;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::batch::Header;
use super::bytes::{Reader, put_varint};
use super::checkpoint::{self, EpochEntry};
use super::codec::Decompressor;
use super::control::{Marker, Outcome};
use super::index::{OffsetEntry, TimeEntry};
use super::names::{FileName, Part, Stage, TopicPartition};
use super::producer_snapshot::{self, ProducerEntry};
use super::txn_index::AbortedTxn;
use super::uuid::Uuid;
use super::{LeaderEpoch, Offset, Timestamp, identity, record};

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn an_error_in_a_record_has_its_position_in_the_batch() {
    let record = record::encode(b"k", b"v");
    let error = |count, records: &[u8]| {
        let batch = Header { count, ..Header::empty(Offset::ZERO, LeaderEpoch(0)) }.encode(records);
        record::for_each(&Header::parse(&batch), &batch, &mut Decompressor::default(), |_| {}).unwrap_err().to_string()
    };
    // A length, three fields of one byte, a key and a value of two each, and the count of headers.
    assert_eq!(record.len(), 9);
    assert_eq!(
        error(1, &record.repeat(2)),
        "more records follow, with record count 1 (byte 57) instead of 2, at byte 70 of the batch"
    );
    assert_eq!(
        error(2, &record),
        "the records end with record count 2 (byte 57) instead of 1, at byte 70 of the batch"
    );
    let mut records = record.repeat(2);
    // The length of the second value, at byte 61 + 9 + 6.
    records[9 + 6] = 100;
    assert_eq!(error(2, &records), "record 1 has value length 50 instead of at most 2, at byte 76 of the batch");
}

#[test]
fn a_wrapper_may_end_in_an_incomplete_message() {
    let message = |codec: u8, value: &[u8]| {
        let covered = [&[0, codec, 0xff, 0xff, 0xff, 0xff][..], &(value.len() as i32).to_be_bytes(), value].concat();
        let (length, crc) = (covered.len() as i32 + 4, crc_fast::crc32_iso_hdlc(&covered));
        [&[0; 8][..], &length.to_be_bytes(), &crc.to_be_bytes(), &covered].concat()
    };
    let inner = message(0, b"value");
    let is_valid = |padding: &[u8]| {
        let wrapper = message(2, &snap::raw::Encoder::new().compress_vec(&[&inner, padding].concat()).unwrap());
        record::verify(&Header::parse(&wrapper), &wrapper, &mut Decompressor::default()).is_ok()
    };
    assert_eq!([&[][..], &[0; 11], &inner[..20], &[0; 12]].map(is_valid), [true, true, true, false]);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn varints(value: i64, shift in 0..64) {
        let mut bytes = Vec::new();
        put_varint(&mut bytes, value >> shift);
        prop_assert_eq!(Reader::new(&bytes).varlong(), Ok(value >> shift));
    }

    #[test]
    fn batches(offset in 0..1i64 << 62, epoch: i32, time: i64, producer: (i64, i16, i32), key: Vec<u8>, value: Vec<u8>) {
        let (producer_id, producer_epoch, base_sequence) = producer;
        let (offset, epoch, time) = (Offset(offset), LeaderEpoch(epoch), Timestamp(time));
        let timed = Header { base_timestamp: time, max_timestamp: time, ..Header::empty(offset, epoch) };
        let written = Header { producer_id, producer_epoch, base_sequence, count: 1, ..timed };
        let bytes = written.encode(&record::encode(&key, &value));
        let (header, mut records) = (Header::parse(&bytes), Vec::new());
        prop_assert_eq!(header, Header { length: bytes.len() as i32 - 12, crc: header.crc, ..written });
        prop_assert!(header.crc_matches(&bytes));
        record::for_each(&header, &bytes, &mut Decompressor::default(), |record| {
            records.push((record.offset, record.timestamp, record.key.map(Vec::from), record.value.map(Vec::from)));
        })?;
        prop_assert_eq!(records, [(offset, time, Some(key), Some(value))]);
    }

    #[test]
    fn markers(commits: bool, coordinator_epoch: i32, producer: (i64, i16)) {
        let marker = Marker { outcome: if commits { Outcome::Commit } else { Outcome::Abort }, coordinator_epoch };
        let bytes = marker.encode_batch(Offset(7), LeaderEpoch(1), producer, Timestamp(9));
        prop_assert_eq!(Marker::of_batch(&Header::parse(&bytes), &bytes, &mut Decompressor::default()), Ok(Some(marker)));
    }

    #[test]
    fn indexes(entries: Vec<(i32, i32, i64)>) {
        let (mut offset_index, mut time_index) = (Vec::new(), Vec::new());
        let (offsets, times): (Vec<_>, Vec<_>) = entries.into_iter().map(|(relative_offset, position, timestamp)| {
            (OffsetEntry { relative_offset, position }, TimeEntry { timestamp: Timestamp(timestamp), relative_offset })
        }).unzip();
        offsets.iter().for_each(|entry| entry.encode(&mut offset_index));
        times.iter().for_each(|entry| entry.encode(&mut time_index));
        prop_assert!(OffsetEntry::parse_all(&offset_index).eq(offsets) && TimeEntry::parse_all(&time_index).eq(times));
    }

    #[test]
    fn transaction_indexes(fields: Vec<(i16, [i64; 4])>) {
        let entries = Vec::from_iter(fields.into_iter().map(|(version, [producer_id, first_offset, last_offset, last_stable_offset])| {
            let [first_offset, last_offset, last_stable_offset] = [first_offset, last_offset, last_stable_offset].map(Offset);
            AbortedTxn { version, producer_id, first_offset, last_offset, last_stable_offset }
        }));
        prop_assert!(AbortedTxn::parse_all(&AbortedTxn::encode_all(&entries)).eq(entries));
    }

    #[test]
    fn producer_snapshots(fields in vec(any::<([i64; 4], [i32; 3], i16)>(), 0..8)) {
        let entries = Vec::from_iter(fields.into_iter().map(|(long, short, epoch)| {
            let ([producer_id, last_offset, timestamp, open_transaction_from], [last_sequence, offset_delta, coordinator_epoch]) = (long, short);
            let ([last_offset, open_transaction_from], timestamp) = ([last_offset, open_transaction_from].map(Offset), Timestamp(timestamp));
            ProducerEntry { producer_id, epoch, last_sequence, last_offset, offset_delta, timestamp, coordinator_epoch, open_transaction_from }
        }));
        prop_assert_eq!(producer_snapshot::parse(&producer_snapshot::encode(&entries)), Ok(entries));
    }

    #[test]
    fn offset_checkpoints(listed in btree_map(("[A-Za-z0-9._-]{1,249}", 0..i32::MAX), 0..i64::MAX, 0..4)) {
        let entries = listed.into_iter().map(|((topic, partition), offset)| (TopicPartition { topic, partition }, Offset(offset))).collect();
        let parsed = checkpoint::parse_offsets(&checkpoint::encode_offsets(&entries));
        prop_assert_eq!((parsed.entries, parsed.rejection, parsed.oddity), (entries, None, None));
    }

    #[test]
    fn epoch_checkpoints(epochs in btree_set(0..i32::MAX, 0..8), starts in btree_set(0..i64::MAX, 0..8)) {
        let entries = Vec::from_iter(epochs.into_iter().zip(starts).map(|(epoch, start_offset)| EpochEntry { epoch: LeaderEpoch(epoch), start_offset: Offset(start_offset) }));
        let parsed = checkpoint::parse_epochs(&checkpoint::encode_epochs(&entries));
        prop_assert_eq!((parsed.entries, parsed.rejection, parsed.oddity), (entries, None, None));
    }

    #[test]
    fn topic_ids(number in 1..u128::MAX) {
        let id = Uuid(number.to_be_bytes());
        prop_assert_eq!(identity::parse_topic_id(&identity::encode_topic_id(id)), Ok(id));
    }

    #[test]
    fn file_names(offset in (0..1i64 << 62).prop_map(Offset), part in prop::sample::select(&[Part::Log, Part::TimeIndex, Part::ProducerSnapshot])) {
        prop_assert_eq!(FileName::parse(&part.file_name(offset)), FileName::Numbered { offset, part, stage: Stage::Current });
    }
}
