//! The encoders, compared with the bytes that real brokers wrote.

use std::collections::BTreeSet;
use std::path::Path;

use super::recordings::{batches, holds_batches, name_of, recorded_files};
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::batch_builder::BatchBuilder;
use crate::format::codec::Codec;
use crate::format::message::typed::{Named, SnapshotHeaderRecord, VotersRecord};
use crate::format::message::{Coordinator, Frame};
use crate::format::metadata_snapshot::SnapshotWriter;
use crate::format::names::{self, PartitionDirName};
use crate::format::record::{self, Record};
use crate::format::{LeaderEpoch, Offset, Timestamp};

fn for_each_record(log: &[u8], mut visit: impl FnMut(&Header, Record)) {
    for batch in batches(log) {
        let header = Header::parse(batch);
        assert!(header.crc_matches(batch));
        record::for_each(&header, batch, &mut Default::default(), |record| visit(&header, record)).unwrap();
    }
}

fn topic_of(path: &Path) -> String {
    PartitionDirName::parse(name_of(path.parent().unwrap()))
        .filter(|_| name_of(path) != names::BOOTSTRAP)
        .map_or(names::METADATA_TOPIC.to_owned(), |name| name.partition.topic)
}

/// Each message of a record, with the bytes that it was read from.
fn frames<'a>(topic: &str, header: &Header, record: &Record<'a>) -> Vec<(Frame<'a>, &'a [u8])> {
    let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
    let coordinator = match topic {
        _ if header.is_control() => return vec![(Frame::control(record).unwrap(), value)],
        names::METADATA_TOPIC => return vec![(Frame::metadata(value).unwrap(), value)],
        names::REMOTE_METADATA_TOPIC => return vec![(Frame::remote_log(value).unwrap(), value)],
        names::OFFSETS_TOPIC => Coordinator::Group,
        names::TRANSACTIONS_TOPIC => Coordinator::Transaction,
        names::SHARE_STATE_TOPIC => Coordinator::Share,
        _ => return Vec::new(),
    };
    let of_key = Frame::coordinator_key(coordinator, key).unwrap();
    let of_value = |value| (Frame::coordinator_value(coordinator, of_key.type_id, value).unwrap(), value);
    record.value.map(of_value).into_iter().chain([(of_key, key)]).collect()
}

#[test]
fn every_internal_record_encodes_back_to_its_bytes() {
    let (mut names, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for directory in ["fixtures", "fixtures/releases", "fixtures/incidents", "fixtures/registry"] {
        for (path, log) in recorded_files(directory).into_iter().filter(|(path, _)| holds_batches(path)) {
            let topic = topic_of(&path);
            for batch in batches(&log).filter(|batch| Header::parse(batch).is_control() || topic.starts_with("__")) {
                if !seen.insert(batch.to_vec()) {
                    continue;
                }
                let (header, mut records) = (Header::parse(batch), Vec::new());
                for_each_record(batch, |header, record| {
                    for (frame, bytes) in frames(&topic, header, &record) {
                        let message = frame.decode().unwrap();
                        assert_eq!(frame.encode(), bytes, "{}: {message:?}", path.display());
                        assert_eq!(message.encode().unwrap(), bytes, "{}: {message:?}", path.display());
                        names.insert(message.schema.name);
                    }
                    let (offset, time) = (record.offset - header.base_offset, record.timestamp - header.base_timestamp);
                    let headers = Vec::from_iter(record.headers);
                    record::put(&mut records, offset as i32, time, record.key, record.value, &headers);
                });
                if !header.is_legacy() && header.codec() == Some(Codec::None) {
                    assert_eq!(header.encode(&records), batch, "{}", path.display());
                }
            }
        }
    }
    assert!(names.len() >= 60, "{names:?}");
}

#[test]
fn every_snapshot_is_written_again_with_the_same_records() {
    let records = |snapshot: &[u8]| {
        let mut records = Vec::new();
        for_each_record(snapshot, |header, record| {
            let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
            records.push((header.attributes, header.leader_epoch, record.offset, key, value));
        });
        records
    };
    let mut quorums = BTreeSet::new();
    for (path, original) in recorded_files("fixtures") {
        let Some(id) = names::snapshot_id_in(name_of(&path)) else { continue };
        assert!(name_of(&path).starts_with(&id.file_name()));
        let (mut control, mut values) = (Vec::new(), Vec::new());
        for_each_record(&original, |header, record| match header.is_control() {
            true => control.push((Frame::control(&record).unwrap().type_id, record.value.unwrap().to_vec())),
            false => values.push(record.value.unwrap().to_vec()),
        });
        let family = crate::format::message::Family::Control;
        let frames = control.iter().map(|(type_id, body)| Frame { family, type_id: *type_id, version: 0, body });
        let messages = Vec::from_iter(frames.map(|frame| frame.decode().unwrap()));
        let time = SnapshotHeaderRecord::of(&messages[0]).unwrap().last_contained_log_timestamp;
        let voters = messages.iter().find_map(VotersRecord::of);
        let mut writer = SnapshotWriter::new(id.epoch, time, voters.as_ref()).unwrap();
        values.iter().for_each(|value| writer.push(value).unwrap());
        assert_eq!(records(&writer.finish().unwrap()), records(&original), "{}", path.display());
        quorums.insert(voters.is_some());
    }
    assert_eq!(quorums.len(), 2, "the fixtures have static and dynamic quorums");
}

#[test]
fn a_batch_ends_before_it_exceeds_its_size() {
    // A record with a value of 10 bytes takes 17.
    let mut builder = BatchBuilder::new(Offset(5), LeaderEpoch(2), Timestamp(9), HEADER_BYTES + 2 * 17);
    [10, 10, 10, 100, 10].into_iter().for_each(|size| builder.push(None, Some(&vec![7; size])));
    assert_eq!(builder.next_offset(), Offset(10));
    let log = builder.finish();
    for batch in batches(&log) {
        record::verify(&Header::parse(batch), batch, &mut Default::default()).unwrap();
    }
    let offsets = batches(&log).map(Header::parse).map(|header| (header.base_offset.0, header.last_offset.0));
    assert_eq!(Vec::from_iter(offsets), [(5, 6), (7, 7), (8, 8), (9, 9)]);
    let mut snapshot = SnapshotWriter::new(LeaderEpoch(1), Timestamp(0), None).unwrap();
    assert!(snapshot.push(&vec![0; 8 << 20]).is_err());
}
