//! `__remote_log_metadata`, which Kafka prints through each class's `toString`.

use std::collections::BTreeMap;

use super::messages;
use crate::format::message::{Family, Struct};

const SEGMENT_STATES: [&str; 4] =
    ["COPY_SEGMENT_STARTED", "COPY_SEGMENT_FINISHED", "DELETE_SEGMENT_STARTED", "DELETE_SEGMENT_FINISHED"];
const PARTITION_STATES: [&str; 3] =
    ["DELETE_PARTITION_MARKED", "DELETE_PARTITION_STARTED", "DELETE_PARTITION_FINISHED"];
const NULL_VALUE: &str = "Cannot invoke \"java.nio.ByteBuffer.remaining()\" because the return value of \
                          \"org.apache.kafka.common.record.internal.Record.value()\" is null";

/// The record as text, or the message of Kafka's exception.
pub fn describe(value: Option<&[u8]>) -> Result<String, String> {
    let message = messages::framed(Family::RemoteLog, value.ok_or(NULL_VALUE)?)?;
    let record = &message.body;
    let class = message.schema.name.trim_end_matches("Record");
    let fields = match class {
        "RemoteLogSegmentMetadata" => {
            ensure_offsets_ascend(record)?;
            "remoteLogSegmentId startOffset endOffset brokerId maxTimestampMs eventTimestampMs segmentLeaderEpochs \
             segmentSizeInBytes customMetadata state txnIdxEmpty"
        }
        "RemoteLogSegmentMetadataUpdate" => "remoteLogSegmentId customMetadata state eventTimestampMs brokerId",
        "RemotePartitionDeleteMetadata" => "topicPartition state eventTimestampMs brokerId",
        _ => {
            "segmentId startOffset endOffset maxTimestampMs segmentLeaderEpochs segmentSizeInBytes customMetadata \
             state txnIdxEmpty"
        }
    };
    let shown = fields.split(' ').map(|name| Ok(format!("{name}={}", field(record, name)?)));
    Ok(format!("{class}{{{}}}", shown.collect::<Result<Vec<_>, String>>()?.join(", ")))
}

fn ensure_offsets_ascend(record: &Struct) -> Result<(), String> {
    match (record.i64("startOffset"), record.i64("endOffset")) {
        (start @ ..0, _) => {
            Err(format!("Unexpected start offset = {start}. StartOffset for a remote segment cannot be negative"))
        }
        (start, end) if end < start => Err(format!(
            "Unexpected end offset = {end}. EndOffset for a remote segment cannot be less than startOffset = {start}"
        )),
        _ => Ok(()),
    }
}

fn field(record: &Struct, name: &str) -> Result<String, String> {
    Ok(match name {
        "remoteLogSegmentId" if let Some(id) = record.get(name).as_struct() => {
            format!("RemoteLogSegmentId{{topicIdPartition={}, id={}}}", partition(id), id.uuid("id"))
        }
        "topicPartition" => partition(record),
        "segmentId" => record.uuid(name).to_string(),
        "segmentLeaderEpochs" => {
            let epochs: BTreeMap<_, _> =
                record.structs(name).map(|entry| (entry.i32("leaderEpoch"), entry.i64("offset"))).collect();
            if epochs.is_empty() {
                return Err("segmentLeaderEpochs can not be null or empty".to_owned());
            }
            let pairs: Vec<_> = epochs.iter().map(|(epoch, offset)| format!("{epoch}={offset}")).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        "customMetadata" => match record.bytes(name) {
            Some(bytes) => format!("Optional[CustomMetadata{{{} bytes}}]", bytes.len()),
            None => "Optional.empty".to_owned(),
        },
        "state" => match record.get("remotePartitionDeleteState").as_int() {
            Some(state) => PARTITION_STATES.get(state as usize).ok_or("null")?,
            None => SEGMENT_STATES.get(record.i64("remoteLogSegmentState") as usize).ok_or("state can not be null")?,
        }
        .to_string(),
        "txnIdxEmpty" => record.bool("txnIndexEmpty").to_string(),
        _ => record.i64(name).to_string(),
    })
}

fn partition(parent: &Struct) -> String {
    let text = |it: &Struct| format!("{}:{}-{}", it.uuid("id"), it.text("name"), it.i32("partition"));
    parent.get("topicIdPartition").as_struct().map(text).unwrap_or_default()
}
