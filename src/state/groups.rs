//! Committed offsets, from `__consumer_offsets`: at the end of the log, or as they stood at some time.

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::compacted::{self, CoordinatorLog, LoadedPartition, Loader};
use crate::finding::{Code, Severity};
use crate::format::batch::Header;
use crate::format::bytes::Reader;
use crate::format::control::{Marker, Outcome};
use crate::format::message::{Coordinator, Frame, OffsetKey, OffsetValue, Undecoded};
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// By group, topic and partition.
    pub offsets: Vec<CommittedOffset>,
    /// Offsets in transactions that have not ended. They do not count yet.
    pub pending: Vec<CommittedOffset>,
    /// Empty unless a time was asked for.
    pub erased: Vec<ErasedOffset>,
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
    /// Of the commit itself, in `__consumer_offsets`.
    pub record_offset: Offset,
}

/// Compaction has removed what the group had committed for this partition by the time asked for, if anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct ErasedOffset {
    pub group: String,
    pub topic: String,
    pub partition: i32,
    /// The time of the first record for it that survives.
    pub known_from_ms: Timestamp,
}

impl CommittedOffset {
    fn key(&self) -> (&str, &str, i32) {
        (&self.group, &self.topic, self.partition)
    }
}

/// What the group coordinators would load from these logs. With `at`, only from what was written up to that time.
pub fn committed(store: &Store, logs: &[CoordinatorLog], at: Option<Timestamp>) -> Committed {
    let mut all = Committed::default();
    let new_loader = || OffsetLoader { cutoff: at.map(Cutoff::new), ..OffsetLoader::default() };
    for ((mut loaded, loader), log) in compacted::read(store, logs, new_loader).into_iter().zip(logs) {
        if let Some(cutoff) = loader.cutoff {
            all.pending.extend(cutoff.pending.iter().flatten().filter_map(|(key, commit)| named(key, commit)));
            all.erased.extend(cutoff.erased(&loader.committed, log, &mut loaded));
        }
        all.offsets.extend(loader.committed.into_iter().filter_map(|(key, commit)| named(&key, &commit)));
        all.pending.extend(loader.pending.values().flatten().filter_map(|(key, commit)| named(key, commit)));
        all.loaded_partitions.push(loaded);
    }
    // Copies and `-stray` directories can have the same group. Its latest commit counts.
    all.offsets
        .par_sort_unstable_by(|a, b| a.key().cmp(&b.key()).then_with(|| (b.committed_ms, b).cmp(&(a.committed_ms, a))));
    all.offsets.dedup_by(|a, b| a.key() == b.key());
    all.pending.sort_unstable();
    all.pending.dedup();
    all.erased.sort_unstable();
    all.erased.dedup_by(|a, b| (&a.group, &a.topic, a.partition) == (&b.group, &b.topic, b.partition));
    all.erased.retain(|it| {
        all.offsets.binary_search_by(|found| found.key().cmp(&(&it.group, &it.topic, it.partition))).is_err()
    });
    all
}

/// What a record of `__consumer_offsets` says.
pub(super) enum GroupRecord<'a> {
    Marker(Option<Outcome>),
    /// With the bytes of the key after its type. No value is a tombstone.
    Offset(&'a [u8], Option<OffsetValue<'a>>),
    /// With its key.
    Other(Frame<'a>),
}

impl<'a> GroupRecord<'a> {
    #[inline]
    pub(super) fn of(header: &Header, record: &Record<'a>) -> Result<Self, Undecoded> {
        if header.is_control() {
            return Ok(Self::Marker(Marker::parse(record)?.map(|marker| marker.outcome)));
        }
        let key = record.key.unwrap_or_default();
        match OffsetKey::body_of(key) {
            Some(key) => Ok(Self::Offset(key, record.value.map(OffsetValue::decode).transpose()?)),
            None => Ok(Self::Other(Frame::coordinator_key(Coordinator::Group, key)?)),
        }
    }

    /// When it was written. A message of magic 0 has no timestamp, so its commit's counts, or else the `previous` one.
    pub(super) fn time(&self, record: &Record, previous: Timestamp) -> Timestamp {
        match self {
            _ if record.timestamp.is_set() => record.timestamp,
            Self::Offset(_, Some(value)) => value.commit_timestamp,
            _ => previous,
        }
    }
}

/// By the bytes of the key after its type, mostly in the order of their first commits.
type Commits = IndexMap<Box<[u8]>, Commit, FxBuildHasher>;

#[derive(Default)]
struct Commit {
    record_offset: Offset,
    offset: Offset,
    leader_epoch: LeaderEpoch,
    committed_ms: Timestamp,
    topic_id: Uuid,
    metadata: Vec<u8>,
}

#[derive(Default)]
struct OffsetLoader {
    committed: Commits,
    /// The index after that of the last key that was committed again.
    likely_next: usize,
    /// By producer id.
    pending: FxHashMap<i64, Commits>,
    cutoff: Option<Cutoff>,
}

/// What it takes to tell whether compaction has changed the offsets as they stood at `time`.
///
/// The cleaner removes a commit only for the sake of a later record of its key, and all the earlier ones with it. So a
/// commit that survives was the last until the next that survives, and only a key without one is in doubt.
#[derive(Default)]
struct Cutoff {
    time: Timestamp,
    previous_time: Timestamp,
    records_seen: i64,
    /// The offset after the last record up to `time`.
    end_offset: Offset,
    /// Whether any offset is absent before the first record after `time`.
    has_earlier_gap: Option<bool>,
    /// Keys with a tombstone up to `time`.
    deleted: FxHashSet<Box<[u8]>>,
    /// Keys that have only later records, each with the offset and the time of the first.
    first_later: FxHashMap<Box<[u8]>, (Offset, Timestamp)>,
    /// Transactions that ended after `time`.
    pending: Vec<Commits>,
}

impl Loader for OffsetLoader {
    #[inline(always)]
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        if self.commit_again(header, record).is_some() { Ok(()) } else { self.replay_any(header, record) }
    }
}

impl OffsetLoader {
    /// Nearly every record is a plain commit for a key that has one already. `None` for any other.
    ///
    /// A consumer commits its partitions in the same order each time. Trying the next key first saves a lookup that
    /// misses the CPU's caches.
    #[inline(always)]
    fn commit_again(&mut self, header: &Header, record: &Record) -> Option<()> {
        if header.is_control() || header.is_transactional() || self.cutoff.is_some() {
            return None;
        }
        let key = OffsetKey::body_of(record.key?)?;
        let index = match self.committed.get_index(self.likely_next) {
            Some((likely, _)) if **likely == *key => self.likely_next,
            _ => self.committed.get_index_of(key)?,
        };
        let value = OffsetValue::decode_known_version(&mut Reader::new(record.value?)).ok()?;
        self.committed[index].set(record.offset, &value);
        self.likely_next = index + 1;
        Some(())
    }

    #[inline(never)]
    fn replay_any(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        let said = GroupRecord::of(header, record)?;
        if self.cutoff.is_some() && self.is_past_cutoff(header, record, &said) {
            return Ok(());
        }
        match said {
            GroupRecord::Marker(Some(outcome)) => self.end_transaction(header.producer_id, outcome),
            GroupRecord::Offset(key, None) => {
                self.committed.swap_remove(key);
                self.pending.values_mut().for_each(|commits| drop(commits.swap_remove(key)));
            }
            GroupRecord::Offset(key, Some(value)) => {
                let commits = match header.is_transactional() {
                    true => self.pending.entry(header.producer_id).or_default(),
                    false => &mut self.committed,
                };
                if let Some(commit) = commits.get_mut(key) {
                    commit.set(record.offset, &value);
                } else {
                    OffsetKey::decode(key)?;
                    commits.entry(key.into()).or_default().set(record.offset, &value);
                }
            }
            GroupRecord::Marker(None) | GroupRecord::Other(_) => {}
        }
        Ok(())
    }

    fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        let commits = self.pending.remove(&producer_id).filter(|_| outcome == Outcome::Commit);
        for (key, commit) in commits.into_iter().flatten() {
            // A commit made while the transaction was open is the later one, and wins.
            if self.committed.get(&key).is_none_or(|committed| committed.record_offset < commit.record_offset) {
                self.committed.insert(key, commit);
            }
        }
    }

    /// Notes what the record tells about compaction. Each record is judged by its own time, since the clocks of
    /// successive coordinators differ.
    fn is_past_cutoff(&mut self, header: &Header, record: &Record, said: &GroupRecord) -> bool {
        let Some(cutoff) = &mut self.cutoff else { return false };
        let time = said.time(record, cutoff.previous_time);
        (cutoff.previous_time, cutoff.records_seen) = (time, cutoff.records_seen + 1);
        if time <= cutoff.time {
            cutoff.end_offset = record.offset + 1;
            if let GroupRecord::Offset(key, None) = said {
                cutoff.deleted.insert((*key).into());
            }
            return false;
        }
        let has_earlier_gap = *cutoff.has_earlier_gap.get_or_insert(record.offset.0 >= cutoff.records_seen);
        let mut note = |key: &[u8], offset: Offset| {
            if has_earlier_gap && !self.committed.contains_key(key) && !cutoff.first_later.contains_key(key) {
                cutoff.first_later.insert(key.into(), (offset, time));
            }
        };
        match said {
            GroupRecord::Offset(key, _) => note(key, record.offset),
            GroupRecord::Marker(Some(outcome)) if let Some(commits) = self.pending.remove(&header.producer_id) => {
                if *outcome == Outcome::Commit {
                    commits.iter().for_each(|(key, commit)| note(key, commit.record_offset));
                }
                cutoff.pending.push(commits);
            }
            _ => {}
        }
        true
    }
}

impl Cutoff {
    fn new(time: Timestamp) -> Self {
        Self { time, ..Self::default() }
    }

    fn erased(&self, committed: &Commits, log: &CoordinatorLog, loaded: &mut LoadedPartition) -> Vec<ErasedOffset> {
        if loaded.gapless_from > self.end_offset {
            let sentence =
                "Records after that time were compacted, so an offset that was later deleted may have left no trace";
            loaded.caveats.add(Severity::Warning, Code::NotChecked, &loaded.path, sentence);
        }
        // Gaps above the cleaner offset come from another broker's cleaner, which may have gone to any offset.
        let compacted_below = if loaded.gapless_from <= log.cleaner_offset { log.cleaner_offset } else { Offset::MAX };
        let erased = |(key, (offset, known_from_ms)): (&[u8], &(Offset, Timestamp))| {
            if *offset >= compacted_below || committed.contains_key(key) || self.deleted.contains(key) {
                return None;
            }
            let OffsetKey { group, topic, partition } = OffsetKey::decode(key).ok()?;
            Some(ErasedOffset { group: group.into(), topic: topic.into(), partition, known_from_ms: *known_from_ms })
        };
        self.first_later.iter().map(|(key, first)| (&**key, first)).filter_map(erased).collect()
    }
}

impl Commit {
    #[inline(always)]
    fn set(&mut self, record_offset: Offset, value: &OffsetValue) {
        (self.record_offset, self.offset, self.leader_epoch) = (record_offset, value.offset, value.leader_epoch);
        (self.committed_ms, self.topic_id) = (value.commit_timestamp, value.topic_id);
        self.metadata.clear();
        if !value.metadata.is_empty() {
            self.metadata.extend_from_slice(&value.metadata);
        }
    }
}

fn named(key: &[u8], commit: &Commit) -> Option<CommittedOffset> {
    let OffsetKey { group, topic, partition } = OffsetKey::decode(key).ok()?;
    Some(CommittedOffset {
        group: group.into(),
        topic: topic.into(),
        partition,
        offset: commit.offset,
        leader_epoch: Some(commit.leader_epoch).filter(|epoch| epoch.is_set()),
        committed_ms: commit.committed_ms,
        topic_id: Some(commit.topic_id).filter(|id| *id != Uuid::ZERO),
        metadata: String::from_utf8_lossy(&commit.metadata).into(),
        record_offset: commit.record_offset,
    })
}
