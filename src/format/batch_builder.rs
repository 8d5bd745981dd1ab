//! Builds batches as a controller or a coordinator writes them: magic 2, with no compression and no producer.

use super::batch::{CONTROL, HEADER_BYTES, Header};
use super::{LeaderEpoch, Offset, Timestamp, control, record};

/// Gives its records consecutive offsets, and all the same timestamp.
#[derive(Debug)]
pub struct BatchBuilder {
    /// Of the open batch.
    header: Header,
    records: Vec<u8>,
    batch_bytes: usize,
    closed: Vec<u8>,
}

impl BatchBuilder {
    /// A batch is larger than `batch_bytes` only if its one record makes it so.
    pub fn new(base_offset: Offset, leader_epoch: LeaderEpoch, timestamp: Timestamp, batch_bytes: usize) -> Self {
        let header =
            Header { base_timestamp: timestamp, max_timestamp: timestamp, ..Header::empty(base_offset, leader_epoch) };
        Self { header, records: Vec::new(), batch_bytes, closed: Vec::new() }
    }

    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with(0, key, value);
    }

    /// Control records share a batch only with each other.
    pub fn push_control(&mut self, type_id: i16, value: &[u8]) {
        self.push_with(CONTROL, Some(&control::key(type_id)), Some(value));
    }

    /// The next record begins a new batch.
    pub fn close_batch(&mut self) {
        if self.header.count > 0 {
            let next_offset = self.next_offset();
            self.closed.extend(Header { last_offset: next_offset - 1, ..self.header }.encode(&self.records));
            self.header = Header { base_offset: next_offset, count: 0, ..self.header };
            self.records.clear();
        }
    }

    pub fn next_offset(&self) -> Offset {
        self.header.base_offset + self.header.count.into()
    }

    /// Every batch, one after the other.
    pub fn finish(mut self) -> Vec<u8> {
        self.close_batch();
        self.closed
    }

    fn push_with(&mut self, attributes: u16, key: Option<&[u8]>, value: Option<&[u8]>) {
        let size_before = self.records.len();
        record::put(&mut self.records, self.header.count, 0, key, value, &[]);
        let fits = attributes == self.header.attributes && HEADER_BYTES + self.records.len() <= self.batch_bytes;
        if !fits && self.header.count > 0 {
            self.records.truncate(size_before);
            self.close_batch();
            record::put(&mut self.records, 0, 0, key, value, &[]);
        }
        self.header = Header { attributes, count: self.header.count + 1, ..self.header };
    }
}
