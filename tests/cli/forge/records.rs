//! Encodes batches and the internal topics' records. `examples/large-state.rs` uses it too.

/// A key and a value.
pub type Record = (Option<Vec<u8>>, Option<Vec<u8>>);

const TIMESTAMP: i64 = 1_798_232_740_000;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

/// Who writes a batch.
#[derive(Clone, Copy)]
pub enum Writer {
    Broker,
    Transaction(i64),
    Marker(i64),
}

pub fn batch(base_offset: i64, leader_epoch: i32, writer: Writer, records: &[Record]) -> Vec<u8> {
    let (attributes, producer_id, producer_epoch) = match writer {
        Writer::Broker => (0, -1, -1i16),
        Writer::Transaction(producer_id) => (TRANSACTIONAL, producer_id, 0),
        Writer::Marker(producer_id) => (TRANSACTIONAL | CONTROL, producer_id, 0),
    };
    let count = records.len() as i32;
    let mut covered = [
        &attributes.to_be_bytes()[..],
        &(count - 1).to_be_bytes(),
        &TIMESTAMP.to_be_bytes(),
        &TIMESTAMP.to_be_bytes(),
        &producer_id.to_be_bytes(),
        &producer_epoch.to_be_bytes(),
        &(-1i32).to_be_bytes(),
        &count.to_be_bytes(),
    ]
    .concat();
    for (delta, (key, value)) in records.iter().enumerate() {
        let body = [vec![0, 0], varint(2 * delta), sized(key.as_deref()), sized(value.as_deref()), vec![0]].concat();
        covered.extend(sized(Some(&body)));
    }
    let (length, crc) = (covered.len() as i32 + 9, crc_fast::crc32_iscsi(&covered));
    let head = [&base_offset.to_be_bytes()[..], &length.to_be_bytes(), &leader_epoch.to_be_bytes(), &[2]];
    [&head.concat()[..], &crc.to_be_bytes(), &covered].concat()
}

/// A record of the metadata log. `fields` end with the tagged ones.
pub fn metadata(type_id: u8, version: u8, fields: &[&[u8]]) -> Record {
    (None, Some([&[1, type_id, version][..], &fields.concat()].concat()))
}

pub fn topic(name: &str, id: u128) -> Record {
    metadata(2, 0, &[&varint(name.len() + 1), name.as_bytes(), &id.to_be_bytes(), &[0]])
}

/// With brokers 1, 2 and 3 in sync, each in a directory.
pub fn partition(topic_id: u128, index: i32) -> Record {
    let brokers = [4, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3];
    let (leader, epochs) = (1i32.to_be_bytes(), [0; 8]);
    let (index, topic_id) = (index.to_be_bytes(), topic_id.to_be_bytes());
    metadata(3, 1, &[&index, &topic_id, &brokers, &brokers, &[1, 1], &leader, &epochs, &[4], &[7; 48], &[0]])
}

pub fn leader_change(topic_id: u128, index: i32, leader: i32) -> Record {
    metadata(5, 0, &[&index.to_be_bytes(), &topic_id.to_be_bytes(), &[1, 1, 4], &leader.to_be_bytes()])
}

/// Without an offset, a tombstone.
pub fn offset_commit(group: &str, topic: &str, partition: i32, offset: Option<i64>) -> Record {
    let key = [&[0, 1][..], &string(group), &string(topic), &partition.to_be_bytes()].concat();
    let value =
        |offset: i64| [&[0, 3][..], &offset.to_be_bytes(), &[0xff; 4], &[0, 0], &TIMESTAMP.to_be_bytes()].concat();
    (Some(key), offset.map(value))
}

pub fn marker(is_commit: bool) -> Record {
    (Some(vec![0, 0, 0, is_commit.into()]), Some(vec![0; 6]))
}

pub fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

fn sized(bytes: Option<&[u8]>) -> Vec<u8> {
    bytes.map_or(vec![1], |bytes| [&varint(2 * bytes.len()), bytes].concat())
}

fn varint(value: usize) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}
