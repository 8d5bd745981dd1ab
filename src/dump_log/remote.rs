//! `__remote_log_metadata`, which Kafka prints through each class's `toString`.

use std::collections::BTreeMap;

use super::messages;
use crate::format::Offset;
use crate::format::message::Family;
use crate::format::message::typed::*;

const SEGMENT_STATES: [&str; 4] =
    ["COPY_SEGMENT_STARTED", "COPY_SEGMENT_FINISHED", "DELETE_SEGMENT_STARTED", "DELETE_SEGMENT_FINISHED"];
const PARTITION_STATES: [&str; 3] =
    ["DELETE_PARTITION_MARKED", "DELETE_PARTITION_STARTED", "DELETE_PARTITION_FINISHED"];
const NULL_VALUE: &str = "Cannot invoke \"java.nio.ByteBuffer.remaining()\" because the return value of \
                          \"org.apache.kafka.common.record.internal.Record.value()\" is null";

/// The record as text, or the message of Kafka's exception.
pub fn describe(value: Option<&[u8]>) -> Result<String, String> {
    let message = messages::framed(Family::RemoteLog, value.ok_or(NULL_VALUE)?)?;
    let fields = if let Some(record) = RemoteLogSegmentMetadataRecord::of(&message) {
        ensure_offsets_ascend(record.start_offset, record.end_offset)?;
        vec![
            ("remoteLogSegmentId", segment_id(&record.remote_log_segment_id)),
            ("startOffset", record.start_offset.to_string()),
            ("endOffset", record.end_offset.to_string()),
            ("brokerId", record.broker_id.to_string()),
            ("maxTimestampMs", record.max_timestamp_ms.to_string()),
            ("eventTimestampMs", record.event_timestamp_ms.to_string()),
            ("segmentLeaderEpochs", leader_epochs(&record.segment_leader_epochs)?),
            ("segmentSizeInBytes", record.segment_size_in_bytes.to_string()),
            ("customMetadata", custom_metadata(record.custom_metadata)),
            ("state", segment_state(record.remote_log_segment_state)?),
            ("txnIdxEmpty", record.txn_index_empty.to_string()),
        ]
    } else if let Some(record) = RemoteLogSegmentMetadataUpdateRecord::of(&message) {
        vec![
            ("remoteLogSegmentId", segment_id(&record.remote_log_segment_id)),
            ("customMetadata", custom_metadata(record.custom_metadata)),
            ("state", segment_state(record.remote_log_segment_state)?),
            ("eventTimestampMs", record.event_timestamp_ms.to_string()),
            ("brokerId", record.broker_id.to_string()),
        ]
    } else if let Some(record) = RemotePartitionDeleteMetadataRecord::of(&message) {
        vec![
            ("topicPartition", partition(&record.topic_id_partition)),
            ("state", PARTITION_STATES.get(record.remote_partition_delete_state as usize).ok_or("null")?.to_string()),
            ("eventTimestampMs", record.event_timestamp_ms.to_string()),
            ("brokerId", record.broker_id.to_string()),
        ]
    } else if let Some(record) = RemoteLogSegmentMetadataSnapshotRecord::of(&message) {
        vec![
            ("segmentId", record.segment_id.to_string()),
            ("startOffset", record.start_offset.to_string()),
            ("endOffset", record.end_offset.to_string()),
            ("maxTimestampMs", record.max_timestamp_ms.to_string()),
            ("segmentLeaderEpochs", leader_epochs(&record.segment_leader_epochs)?),
            ("segmentSizeInBytes", record.segment_size_in_bytes.to_string()),
            ("customMetadata", custom_metadata(record.custom_metadata)),
            ("state", segment_state(record.remote_log_segment_state)?),
            ("txnIdxEmpty", record.txn_index_empty.to_string()),
        ]
    } else {
        return Err(format!("kafsck cannot print a {} as Kafka does", message.schema.name));
    };
    let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
    Ok(format!("{}{{{}}}", message.schema.name.trim_end_matches("Record"), fields.join(", ")))
}

fn ensure_offsets_ascend(start: Offset, end: Offset) -> Result<(), String> {
    if !start.is_set() {
        return Err(format!("Unexpected start offset = {start}. StartOffset for a remote segment cannot be negative"));
    }
    if end < start {
        return Err(format!(
            "Unexpected end offset = {end}. EndOffset for a remote segment cannot be less than startOffset = {start}"
        ));
    }
    Ok(())
}

fn segment_id(id: &RemoteLogSegmentId) -> String {
    format!("RemoteLogSegmentId{{topicIdPartition={}, id={}}}", partition(&id.topic_id_partition), id.id)
}

fn partition(TopicIdPartition { id, name, partition }: &TopicIdPartition) -> String {
    format!("{id}:{name}-{partition}")
}

fn leader_epochs(entries: &[SegmentLeaderEpoch]) -> Result<String, String> {
    if entries.is_empty() {
        return Err("segmentLeaderEpochs can not be null or empty".to_owned());
    }
    let epochs: BTreeMap<_, _> = entries.iter().map(|entry| (entry.leader_epoch, entry.offset)).collect();
    let pairs: Vec<_> = epochs.iter().map(|(epoch, offset)| format!("{epoch}={offset}")).collect();
    Ok(format!("{{{}}}", pairs.join(", ")))
}

fn custom_metadata(bytes: Option<&[u8]>) -> String {
    bytes.map_or("Optional.empty".to_owned(), |bytes| format!("Optional[CustomMetadata{{{} bytes}}]", bytes.len()))
}

fn segment_state(code: i8) -> Result<String, String> {
    Ok(SEGMENT_STATES.get(code as usize).ok_or("state can not be null")?.to_string())
}
