//! Committed offsets, from `__consumer_offsets`.

use std::collections::HashMap;

use super::compacted::{self, LoadedPartition, Loader};
use crate::format::batch::Header;
use crate::format::control::{Marker, Outcome};
use crate::format::message::typed::{Named, OffsetCommitKey, OffsetCommitValue};
use crate::format::message::{Coordinator, Frame, Undecoded};
use crate::format::names::OFFSETS_TOPIC;
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::scan::given::PartitionPath;
use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// By group, topic and partition.
    pub offsets: Vec<CommittedOffset>,
    /// Offsets in transactions that have not ended. They do not count yet.
    pub pending: Vec<CommittedOffset>,
    pub loaded_partitions: Vec<LoadedPartition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommittedOffset {
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub committed_ms: Timestamp,
    /// Recent releases store it.
    pub topic_id: Option<Uuid>,
    pub metadata: String,
}

impl CommittedOffset {
    fn key(&self) -> (&str, &str, i32) {
        (&self.group, &self.topic, self.partition)
    }
}

/// What the group coordinators would load from these directories.
pub fn committed(store: &Store, partition_dirs: &[&PartitionPath]) -> Committed {
    let mut all = Committed::default();
    for (loaded, loader) in compacted::read(store, partition_dirs, OFFSETS_TOPIC, OffsetLoader::default) {
        all.offsets.extend(loader.committed.into_iter().filter_map(named));
        all.pending.extend(loader.pending.into_values().flatten().filter_map(named));
        all.loaded_partitions.push(loaded);
    }
    // Copies and `-stray` directories can have the same group. Its latest commit counts.
    all.offsets.sort_unstable_by(|a, b| a.key().cmp(&b.key()).then((b.committed_ms, b).cmp(&(a.committed_ms, a))));
    all.offsets.dedup_by(|a, b| a.key() == b.key());
    all.pending.sort_unstable();
    all.pending.dedup();
    all
}

/// By the bytes of the key after its type. They are the same in both types of offset key.
type Commits = HashMap<Box<[u8]>, Commit>;

struct Commit {
    record_offset: Offset,
    offset: Offset,
    leader_epoch: Option<LeaderEpoch>,
    committed_ms: Timestamp,
    topic_id: Uuid,
    metadata: Box<str>,
}

#[derive(Default)]
struct OffsetLoader {
    committed: Commits,
    /// By producer id.
    pending: HashMap<i64, Commits>,
}

const LEGACY_OFFSET_COMMIT: i16 = 0;
const OFFSET_COMMIT: i16 = 1;

impl Loader for OffsetLoader {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        if header.is_control() {
            if let Some(marker) = Marker::parse(record)? {
                self.end_transaction(header.producer_id, marker.outcome);
            }
            return Ok(());
        }
        let key = Frame::coordinator_key(Coordinator::Group, record.key.unwrap_or_default())?;
        if !matches!(key.type_id, LEGACY_OFFSET_COMMIT | OFFSET_COMMIT) {
            return Ok(());
        }
        let Some(value) = record.value else {
            self.committed.remove(key.body);
            self.pending.values_mut().for_each(|commits| drop(commits.remove(key.body)));
            return Ok(());
        };
        // Old brokers paired either key with any version of the value.
        let message = Frame::coordinator_value(Coordinator::Group, OFFSET_COMMIT, value)?.decode()?;
        let value = OffsetCommitValue::of(&message).ok_or(Undecoded::UnknownType(OFFSET_COMMIT))?;
        let commit = Commit {
            record_offset: record.offset,
            offset: value.offset,
            leader_epoch: Some(value.leader_epoch).filter(|epoch| epoch.is_set()),
            committed_ms: value.commit_timestamp,
            topic_id: value.topic_id,
            metadata: value.metadata.into(),
        };
        let commits = if header.is_transactional() {
            self.pending.entry(header.producer_id).or_default()
        } else {
            &mut self.committed
        };
        match commits.get_mut(key.body) {
            Some(earlier) => *earlier = commit,
            None => {
                key.decode()?;
                commits.insert(key.body.into(), commit);
            }
        }
        Ok(())
    }
}

impl OffsetLoader {
    fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        let commits = self.pending.remove(&producer_id).filter(|_| outcome == Outcome::Commit);
        for (key, commit) in commits.into_iter().flatten() {
            // A commit made while the transaction was open is the later one, and wins.
            if self.committed.get(&key).is_none_or(|committed| committed.record_offset < commit.record_offset) {
                self.committed.insert(key, commit);
            }
        }
    }
}

fn named((key, commit): (Box<[u8]>, Commit)) -> Option<CommittedOffset> {
    let key = [&OFFSET_COMMIT.to_be_bytes()[..], &key].concat();
    let message = Frame::coordinator_key(Coordinator::Group, &key).ok()?.decode().ok()?;
    let key = OffsetCommitKey::of(&message)?;
    Some(CommittedOffset {
        group: key.group.to_owned(),
        topic: key.topic.to_owned(),
        partition: key.partition,
        offset: commit.offset,
        leader_epoch: commit.leader_epoch,
        committed_ms: commit.committed_ms,
        topic_id: Some(commit.topic_id).filter(|id| *id != Uuid::ZERO),
        metadata: commit.metadata.into(),
    })
}
