//! Writes a KRaft snapshot: a control batch with the header, the metadata records, and a control batch with the footer.

use super::batch_builder::BatchBuilder;
use super::control::{KRAFT_VERSION, KRAFT_VOTERS, SNAPSHOT_FOOTER, SNAPSHOT_HEADER};
use super::message::typed::{KRaftVersionRecord, Named, SnapshotFooterRecord, SnapshotHeaderRecord, VotersRecord};
use super::{LeaderEpoch, Malformed, Offset, Timestamp};

/// The quorum's limit for a batch is 8 MiB. This leaves room for the batch's header and the record's.
const LARGEST_RECORD_BYTES: usize = (8 << 20) - 128;
/// A node holds one batch in memory at a time.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct SnapshotWriter(BatchBuilder);

impl SnapshotWriter {
    /// `epoch` is the one in the file's name. `voters` make the quorum dynamic, with `kraft.version` 1.
    pub fn new(
        epoch: LeaderEpoch,
        last_timestamp: Timestamp,
        voters: Option<&VotersRecord>,
    ) -> Result<Self, Malformed> {
        let mut batches = BatchBuilder::new(Offset::ZERO, epoch, last_timestamp, BATCH_BYTES);
        let header = SnapshotHeaderRecord { last_contained_log_timestamp: last_timestamp };
        batches.push_control(SNAPSHOT_HEADER, &header.encode(0)?);
        if let Some(voters) = voters {
            batches.push_control(KRAFT_VERSION, &KRaftVersionRecord { k_raft_version: 1 }.encode(0)?);
            batches.push_control(KRAFT_VOTERS, &voters.encode(0)?);
        }
        batches.close_batch();
        Ok(Self(batches))
    }

    /// `value` is a metadata record with its frame.
    pub fn push(&mut self, value: &[u8]) -> Result<(), Malformed> {
        if value.len() > LARGEST_RECORD_BYTES {
            return Err(Malformed::new(format!("a record of {} bytes does not fit in a batch", value.len())));
        }
        self.0.push(None, Some(value));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>, Malformed> {
        self.0.push_control(SNAPSHOT_FOOTER, &SnapshotFooterRecord {}.encode(0)?);
        Ok(self.0.finish())
    }
}
