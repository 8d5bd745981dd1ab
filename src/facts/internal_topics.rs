//! What the records of Kafka's internal topics prove of the metadata under which they were written.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::batch::Header;
use crate::format::bytes::Reader;
use crate::format::message::typed::{Named, RemoteLogSegmentMetadataRecord, RemoteLogSegmentMetadataUpdateRecord};
use crate::format::message::{Coordinator, Frame, Undecoded};
use crate::format::names::{OFFSETS_TOPIC, REMOTE_METADATA_TOPIC, TRANSACTIONS_TOPIC};
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::state::compacted::{self, CoordinatorLog, Loader, partition_for};
use crate::state::coordinator::with_decoded;
use crate::state::membership::{GroupKey, Protocol};
use crate::store::Store;

/// A few keys of each partition rule out every wrong partition count.
const MOST_KEY_HASHES: usize = 8;
/// The state of a remote segment from `DELETE_SEGMENT_STARTED` on.
const BEING_DELETED: i8 = 2;

/// Of one partition directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// Of some group ids or transactional ids. Each, modulo the partition count, is this partition.
    pub key_hashes: BTreeSet<i32>,
    pub highest_producer_id: Option<i64>,
    /// The least level of each feature.
    pub features: BTreeMap<String, i16>,
    /// The topics with segments in remote storage.
    pub tiered_topics: BTreeSet<Uuid>,
}

struct Reading<'a> {
    topic: &'a str,
    evidence: Evidence,
    /// The ids of the topic and of the segment.
    remote_segments: HashSet<(Uuid, Uuid)>,
}

impl Evidence {
    /// One for each of `partitions`. `None` for those of other topics.
    pub fn read_all(store: &Store, partitions: &[&PartitionFacts]) -> Vec<Option<Box<Self>>> {
        partitions.par_iter().map(|facts| Self::read(store, facts).map(Box::new)).collect()
    }

    fn read(store: &Store, facts: &PartitionFacts) -> Option<Self> {
        let topic = facts.name().partition.topic.as_str();
        [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, REMOTE_METADATA_TOPIC].contains(&topic).then(|| {
            let mut reading = Reading { topic, evidence: Self::default(), remote_segments: HashSet::new() };
            let partition_dir = facts.scan.partition_dir.clone();
            let log = CoordinatorLog { partition_dir, cleaner_offset: Offset::ZERO, caveats: Default::default() };
            compacted::load(store, &log, &mut reading);
            Self {
                tiered_topics: reading.remote_segments.iter().map(|(topic, _)| *topic).collect(),
                ..reading.evidence
            }
        })
    }

    fn note_key(&mut self, id: &str) {
        if self.key_hashes.len() < MOST_KEY_HASHES {
            self.key_hashes.extend(partition_for(id, i32::MAX));
        }
    }

    fn note_feature(&mut self, name: &str, level: i16) {
        if self.features.get(name).is_none_or(|known| *known < level) {
            self.features.insert(name.to_owned(), level);
        }
    }
}

impl Loader for Reading<'_> {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        match self.topic {
            _ if header.is_control() => Ok(()),
            OFFSETS_TOPIC => self.of_group(record),
            TRANSACTIONS_TOPIC => with_decoded(header, record, |id, value| {
                self.evidence.note_key(id);
                let Some(value) = value else { return };
                self.evidence.highest_producer_id = self.evidence.highest_producer_id.max(Some(value.producer_id));
                if value.client_transaction_version >= 2 {
                    self.evidence.note_feature("transaction.version", 2);
                }
            }),
            _ => self.of_remote_segment(record),
        }
    }
}

impl Reading<'_> {
    /// Every known key starts with its group id.
    fn of_group(&mut self, record: &Record) -> Result<(), Undecoded> {
        let key = Frame::coordinator_key(Coordinator::Group, record.key.unwrap_or_default())?;
        let mut reader = Reader::new(key.body);
        let size_bytes = reader.i16()?;
        let id = reader.nullable(size_bytes.into())?.filter(|_| key.name().is_some());
        id.and_then(|id| str::from_utf8(id).ok()).inspect(|id| self.evidence.note_key(id));
        match GroupKey::of(&key).map(|key| key.protocol) {
            Some(Protocol::Consumer) => self.evidence.note_feature("group.version", 1),
            Some(Protocol::Share) => self.evidence.note_feature("share.version", 1),
            Some(Protocol::Streams) => self.evidence.note_feature("streams.version", 1),
            Some(Protocol::Classic) | None => {}
        }
        Ok(())
    }

    fn of_remote_segment(&mut self, record: &Record) -> Result<(), Undecoded> {
        let Some(value) = record.value else { return Ok(()) };
        let message = Frame::remote_log(value)?.decode()?;
        let added = RemoteLogSegmentMetadataRecord::of(&message);
        let added = added.map(|it| (it.remote_log_segment_id, it.remote_log_segment_state));
        let updated = RemoteLogSegmentMetadataUpdateRecord::of(&message);
        if let Some((id, state)) = added.or(updated.map(|it| (it.remote_log_segment_id, it.remote_log_segment_state))) {
            let segment = (id.topic_id_partition.id, id.id);
            _ = if state < BEING_DELETED {
                self.remote_segments.insert(segment)
            } else {
                self.remote_segments.remove(&segment)
            };
        }
        Ok(())
    }
}
