//! Replays `__remote_log_metadata`: which segments were copied to tiered storage, and which were deleted there.

use std::collections::BTreeMap;

use super::compacted::Loader;
use crate::format::OffsetRange;
use crate::format::batch::Header;
use crate::format::message::typed::*;
use crate::format::message::{Frame, Undecoded};
use crate::format::names::TopicPartition;
use crate::format::partitioner::java_hash;
use crate::format::record::Record;
use crate::format::uuid::Uuid;

const DELETE_PARTITION_FINISHED: i8 = 2;

/// By topic id and partition.
#[derive(Debug, Default)]
pub struct RemoteLogs(pub BTreeMap<(Uuid, i32), RemoteLog>);

#[derive(Debug, Default)]
pub struct RemoteLog {
    pub topic: String,
    /// By segment id. Unlike the broker, this keeps those that are deleted.
    pub segments: BTreeMap<Uuid, RemoteSegment>,
}

#[derive(Clone, Debug, Default)]
pub struct RemoteSegment {
    /// Empty if the record that started its copy was not read.
    pub offsets: OffsetRange,
    pub size_bytes: u64,
    pub state: SegmentState,
}

/// A segment only moves forward through these, so several replicas of the topic can be replayed in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SegmentState {
    #[default]
    CopyStarted,
    CopyFinished,
    DeleteStarted,
    DeleteFinished,
}

impl Loader for RemoteLogs {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        let Some(value) = record.value.filter(|_| !header.is_control()) else { return Ok(()) };
        let message = Frame::remote_log(value)?.decode()?;
        if let Some(added) = RemoteLogSegmentMetadataRecord::of(&message) {
            let segment = self.advance(&added.remote_log_segment_id, added.remote_log_segment_state);
            if added.start_offset.is_set() && added.end_offset < crate::format::batch::OFFSET_LIMIT {
                segment.offsets = added.start_offset..added.end_offset + 1;
            }
            segment.size_bytes = added.segment_size_in_bytes.try_into().unwrap_or(0);
        } else if let Some(update) = RemoteLogSegmentMetadataUpdateRecord::of(&message) {
            self.advance(&update.remote_log_segment_id, update.remote_log_segment_state);
        } else if let Some(deletion) = RemotePartitionDeleteMetadataRecord::of(&message)
            && deletion.remote_partition_delete_state == DELETE_PARTITION_FINISHED
        {
            let segments = self.log(&deletion.topic_id_partition).segments.values_mut();
            segments.for_each(|segment| segment.state = SegmentState::DeleteFinished);
        }
        Ok(())
    }
}

impl RemoteLogs {
    fn log(&mut self, of: &TopicIdPartition) -> &mut RemoteLog {
        self.0.entry((of.id, of.partition)).or_insert_with(|| RemoteLog { topic: of.name.into(), ..Default::default() })
    }

    fn advance(&mut self, id: &RemoteLogSegmentId, state: i8) -> &mut RemoteSegment {
        use SegmentState::*;
        let segment = self.log(&id.topic_id_partition).segments.entry(id.id).or_default();
        let state = [CopyStarted, CopyFinished, DeleteStarted, DeleteFinished].get(state as usize).copied();
        segment.state = segment.state.max(state.unwrap_or_default());
        segment
    }
}

impl RemoteLog {
    pub fn name(&self, partition: i32) -> TopicPartition {
        TopicPartition { topic: self.topic.clone(), partition }
    }
}

/// The partition of `__remote_log_metadata` that has a partition's records: murmur2 of Java's `Objects.hash`.
pub fn metadata_partition(topic_id: Uuid, partition: i32, partition_count: usize) -> Option<i32> {
    let id = u128::from_be_bytes(topic_id.0);
    let [low, high] = [id as u64, (id >> 64) as u64].map(|half| (half ^ (half >> 32)) as u32);
    let hash = [low, high, partition as u32].iter().fold(1u32, |hash, part| hash.wrapping_mul(31).wrapping_add(*part));
    (java_hash(&hash.to_be_bytes()) as i32).checked_rem(partition_count.try_into().ok()?)
}
