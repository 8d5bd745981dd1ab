//! Which of Kafka's internal topics a log belongs to, from its first records and the files beside them.

use crate::format::batch::Header;
use crate::format::message::{Coordinator, Frame, Secrets};
use crate::format::names::{
    self, CheckpointKind, FileName, INTERNAL_TOPICS, METADATA_TOPIC, OFFSETS_TOPIC, PartitionDirKind,
    REMOTE_METADATA_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC,
};
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{checkpoint, control, identity};
use crate::scan::log::Log;
use crate::scan::partition_dir::{PartitionDir, SegmentFiles};
use crate::scan::walker::Item;
use crate::store::Store;

/// Several, since the first may have only records of a newer release or of another vendor.
const SAMPLED_BATCHES: usize = 8;
const SAMPLED_RECORDS_PER_BATCH: usize = 8;
/// A compacted log may start with many batches of tombstones and markers, which show nothing.
const MOST_BATCHES: usize = 1000;

/// `None` for an application's topic.
///
/// Only KRaft writes its control records and its files, so they prove a metadata log under any name. Any producer can
/// write values that decode as an internal topic's, so those count only where no broker has the log under its name.
pub fn internal_topic(store: &Store, log: &PartitionDir) -> Option<&'static str> {
    let (name, sample) = (log.name.partition.topic.as_str(), Sample::of(store, log, &log.segments));
    let topic_id = log.has(FileName::PartitionMetadata).then(|| store.read(&log.path.join(names::PARTITION_METADATA)));
    let topic_id = topic_id.and_then(|file| identity::parse_topic_id(&file.ok()?).ok());
    let has_ordinary_id = topic_id.is_some_and(|id| id != Uuid::METADATA_TOPIC);
    let has_kraft_files = topic_id.is_some() || log.has(FileName::QuorumState) || !log.metadata_snapshots.is_empty();
    let resembled = sample.resembled_topic();
    let is_metadata = resembled == Some(METADATA_TOPIC);
    if (is_metadata && sample.has_kraft_control_record)
        || (has_kraft_files && !has_ordinary_id && (is_metadata || sample.records == sample.framed_as_metadata))
    {
        return Some(METADATA_TOPIC);
    }
    if let Some(named) = INTERNAL_TOPICS.into_iter().find(|topic| *topic == name) {
        return Some(named);
    }
    let hinted = INTERNAL_TOPICS.into_iter().find(|topic| name.starts_with(topic) && log.log_dir.is_none());
    let likely = resembled.or(hinted.filter(|_| sample.records == 0));
    likely.filter(|topic| match *topic {
        // A broker renames any directory without a topic id to `-stray`, so that name proves nothing.
        METADATA_TOPIC => !has_ordinary_id && !is_listed_by_broker(store, log),
        _ => !is_listed_by_broker(store, log) && (log.log_dir.is_none() || log.name.kind == PartitionDirKind::Live),
    })
}

/// Whether a log that is taken for a topic has a segment that may be the metadata log's, whatever lies beside it.
pub fn has_metadata_segment(store: &Store, log: &PartitionDir) -> bool {
    let is_metadata = |files| Sample::of(store, log, files).resembled_topic() == Some(METADATA_TOPIC);
    !log.name.is_metadata_log() && log.segments.chunks(1).any(is_metadata) && !is_listed_by_broker(store, log)
}

/// A broker lists each partition in its checkpoints, until it renames the directory to `-stray` or `-delete`.
pub fn is_listed_by_broker(store: &Store, log: &PartitionDir) -> bool {
    let Some(log_dir) = &log.log_dir else { return false };
    let lists_it = |kind: CheckpointKind| {
        let file = store.read(&log_dir.join(kind.file_name())).unwrap_or_default();
        checkpoint::parse_offsets(&file).entries.contains_key(&log.name.partition)
    };
    log.name.kind.is_in_use()
        && [CheckpointKind::HighWatermark, CheckpointKind::RecoveryPoint].into_iter().any(lists_it)
}

/// The first records of a log, without transaction markers and tombstones.
#[derive(Default)]
struct Sample {
    records: usize,
    has_kraft_control_record: bool,
    /// With the prefix of a metadata record, whether or not its type is known.
    framed_as_metadata: usize,
    /// How many decode, for each of [`INTERNAL_TOPICS`].
    decoded: [usize; INTERNAL_TOPICS.len()],
}

impl Sample {
    fn of(store: &Store, partition_dir: &PartitionDir, segments: &[SegmentFiles]) -> Self {
        let (mut sample, mut read, mut sampled) = (Self::default(), 0, 0);
        let log = Log::with_hints(store, partition_dir, Vec::new(), [None; 2]);
        for segment in segments.iter().filter_map(|files| log.segment_with_index(files, Vec::new()).ok()) {
            let mut walker = segment.walker();
            walker.read_ahead_to(0);
            while let Some(item) = walker.next() {
                let Item::Batch(batch) = item else { continue };
                let earlier = sample.records;
                let _ = walker.records(&batch, |record| {
                    if sample.records < earlier + SAMPLED_RECORDS_PER_BATCH {
                        sample.add(&batch.header, &record);
                    }
                });
                (read, sampled) = (read + 1, sampled + usize::from(sample.records > earlier));
                // In a log directory nearly every name is right, and there may be many thousand.
                let is_settled = partition_dir.log_dir.is_some() && sampled > 0 && !sample.fits_any_topic();
                if is_settled || read == MOST_BATCHES || sampled == SAMPLED_BATCHES {
                    return sample;
                }
            }
        }
        sample
    }

    fn add(&mut self, header: &Header, record: &Record) {
        let is_kraft_control = header.is_control() && control::type_of(record).is_ok_and(|kind| kind > control::COMMIT);
        if !is_kraft_control && (header.is_control() || record.value.is_none()) {
            return;
        }
        self.records += 1;
        self.has_kraft_control_record |= is_kraft_control;
        self.framed_as_metadata += usize::from(is_kraft_control || metadata_frame(record).is_some());
        for (topic, decoded) in INTERNAL_TOPICS.into_iter().zip(&mut self.decoded) {
            *decoded += usize::from(if is_kraft_control { topic == METADATA_TOPIC } else { decodes_as(topic, record) });
        }
    }

    fn fits_any_topic(&self) -> bool {
        self.framed_as_metadata > 0 || self.decoded.iter().any(|decoded| *decoded > 0)
    }

    /// The topic that most of the records fit. Among equals the metadata log is chosen, since it has secrets.
    fn resembled_topic(&self) -> Option<&'static str> {
        let by_topic = INTERNAL_TOPICS.into_iter().zip(self.decoded);
        let (topic, decoded) = by_topic.max_by_key(|(topic, decoded)| (*decoded, *topic == METADATA_TOPIC))?;
        let fitting = if topic == METADATA_TOPIC && decoded > 0 { self.framed_as_metadata } else { decoded };
        (2 * fitting > self.records).then_some(topic)
    }
}

fn decodes_as(topic: &str, record: &Record) -> bool {
    let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
    let coordinator = match topic {
        METADATA_TOPIC => return metadata_frame(record).is_some_and(|frame| frame.decode_any_version().is_ok()),
        REMOTE_METADATA_TOPIC => return Frame::remote_log(value).is_ok_and(Frame::fills_its_bytes),
        OFFSETS_TOPIC => Coordinator::Group,
        TRANSACTIONS_TOPIC => Coordinator::Transaction,
        SHARE_STATE_TOPIC => Coordinator::Share,
        _ => return false,
    };
    Frame::coordinator_key(coordinator, key).is_ok_and(|key| {
        key.fills_its_bytes()
            && Frame::coordinator_value(coordinator, key.type_id, value).is_ok_and(Frame::fills_its_bytes)
    })
}

/// Whether a record of any topic decodes as a metadata record with a secret.
#[inline]
pub fn has_secret(record: &Record) -> bool {
    // The frame version comes first. Testing it here spares an error value for nearly every record.
    record.value.is_some_and(|value| value.first() == Some(&1))
        && metadata_frame(record)
            .and_then(|frame| frame.decode_any_version().ok())
            .is_some_and(|message| !Secrets::Redact.hidden_fields(&message).is_empty())
}

fn metadata_frame<'a>(record: &Record<'a>) -> Option<Frame<'a>> {
    Frame::metadata(record.value?).ok().filter(|_| record.key.is_none())
}
