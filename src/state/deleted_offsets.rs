//! The offsets that groups had in a topic when it was deleted. The deletion wrote a tombstone for each, and the
//! commits before the tombstones stay in `__consumer_offsets` until the cleaner reaches them.

use std::collections::{BTreeMap, HashMap};

use super::compacted::Loader;
use super::groups::GroupRecord;
use crate::format::batch::Header;
use crate::format::control::Outcome;
use crate::format::message::{OffsetKey, Undecoded};
use crate::format::record::Record;
use crate::format::uuid::Uuid;
use crate::format::{Offset, Timestamp};

/// How far the controller's clock may be from a group coordinator's.
const CLOCK_SKEW_MS: i64 = 60_000;

/// Several topics can have had one name. Only recent releases store a topic id with a commit, so for the others the
/// time tells whose it is.
#[derive(Clone, Debug)]
pub struct DeletedTopic {
    pub name: String,
    pub id: Uuid,
    pub deleted_at: Option<Timestamp>,
    /// Another topic has had its name since.
    pub is_name_taken: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommitKey {
    /// Its number among the deleted topics.
    pub topic: usize,
    pub group: String,
    pub partition: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LastCommit {
    /// With the record's value.
    Deleted(Vec<u8>),
    /// It has no tombstone, as when the brokers stopped first.
    InForce(Vec<u8>),
    /// Only the tombstone is left, or nothing tells which topic of that name the commit is for.
    Unknown,
}

/// Loads one partition of `__consumer_offsets`.
pub struct DeletedOffsets<'a> {
    topics: &'a [DeletedTopic],
    numbers_by_name: HashMap<&'a str, Vec<usize>>,
    histories: BTreeMap<CommitKey, History>,
    /// The commits of open transactions, by producer id.
    pending: HashMap<i64, HashMap<CommitKey, Commit>>,
    time: Timestamp,
}

#[derive(Default)]
struct History {
    current: Option<Commit>,
    /// The likeliest of the topic's commits that were deleted or replaced, and when that happened.
    ended: Option<(Commit, Timestamp)>,
    /// The key's first record is a tombstone from the time of the deletion.
    starts_with_tombstone: bool,
}

struct Commit {
    record_offset: Offset,
    time: Timestamp,
    topic_id: Uuid,
    value: Vec<u8>,
}

impl<'a> DeletedOffsets<'a> {
    pub fn new(topics: &'a [DeletedTopic]) -> Self {
        let mut numbers_by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (number, topic) in topics.iter().enumerate() {
            numbers_by_name.entry(topic.name.as_str()).or_default().push(number);
        }
        let (histories, pending, time) = Default::default();
        Self { topics, numbers_by_name, histories, pending, time }
    }

    pub fn finish(self) -> impl Iterator<Item = (CommitKey, LastCommit)> {
        let last =
            |(key, history): (CommitKey, History)| history.last_commit(&self.topics[key.topic]).map(|it| (key, it));
        self.histories.into_iter().filter_map(last)
    }

    fn commit(&mut self, key: CommitKey, commit: Commit) {
        let topic = &self.topics[key.topic];
        let history = self.histories.entry(key).or_default();
        match &history.current {
            // A commit made while the transaction was open is the later one, and wins.
            Some(current) if current.record_offset > commit.record_offset => return,
            Some(current) if current.topic_id == topic.id && !topic.may_own(&commit) => history.end(commit.time, topic),
            _ => {}
        }
        history.current = Some(commit);
    }

    fn delete(&mut self, key: CommitKey) {
        let (topic, mut was_pending) = (&self.topics[key.topic], false);
        self.pending.values_mut().for_each(|commits| was_pending |= commits.remove(&key).is_some());
        // An offset that had expired, or that someone had deleted earlier, stays deleted.
        let is_earlier = topic.deleted_at.is_some_and(|deleted_at| deleted_at - self.time > CLOCK_SKEW_MS);
        let starts_with_tombstone = !is_earlier && !was_pending;
        let history = self.histories.entry(key).or_insert(History { starts_with_tombstone, ..History::default() });
        if is_earlier { history.current = None } else { history.end(self.time, topic) }
    }
}

impl Loader for DeletedOffsets<'_> {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        let said = GroupRecord::of(header, record)?;
        self.time = said.time(record, self.time);
        match said {
            GroupRecord::Marker(Some(outcome)) => {
                let commits = self.pending.remove(&header.producer_id).filter(|_| outcome == Outcome::Commit);
                commits.into_iter().flatten().for_each(|(key, commit)| self.commit(key, commit));
            }
            GroupRecord::Offset(key, value) => {
                let OffsetKey { group, topic, partition } = OffsetKey::decode(key)?;
                for topic in self.numbers_by_name.get(&*topic).cloned().unwrap_or_default() {
                    let key = CommitKey { topic, group: group.to_string(), partition };
                    let commit = value.as_ref().zip(record.value).map(|(decoded, bytes)| Commit {
                        record_offset: record.offset,
                        time: self.time,
                        topic_id: decoded.topic_id,
                        value: bytes.to_vec(),
                    });
                    match commit {
                        Some(commit) if header.is_transactional() => {
                            self.pending.entry(header.producer_id).or_default().insert(key, commit);
                        }
                        Some(commit) => self.commit(key, commit),
                        None => self.delete(key),
                    }
                }
            }
            GroupRecord::Marker(None) | GroupRecord::Other(_) => {}
        }
        Ok(())
    }
}

impl DeletedTopic {
    fn may_own(&self, commit: &Commit) -> bool {
        match commit.topic_id {
            Uuid::ZERO => self.deleted_at.is_none_or(|deleted_at| commit.time - deleted_at <= CLOCK_SKEW_MS),
            id => id == self.id,
        }
    }
}

impl History {
    /// Of several commits that ended, the one nearest to the deletion counts, or else the last.
    fn end(&mut self, time: Timestamp, topic: &DeletedTopic) {
        let Some(commit) = self.current.take().filter(|commit| topic.may_own(commit)) else { return };
        let distance = |time: Timestamp| topic.deleted_at.map(|deleted_at| (time - deleted_at).unsigned_abs());
        let is_better =
            |(_, earlier): &(_, Timestamp)| commit.topic_id == topic.id || distance(time) <= distance(*earlier);
        if self.ended.as_ref().is_none_or(is_better) {
            self.ended = Some((commit, time));
        }
    }

    fn last_commit(self, topic: &DeletedTopic) -> Option<LastCommit> {
        Some(match (self.current.filter(|commit| topic.may_own(commit)), self.ended) {
            (Some(current), _) if current.topic_id == topic.id || !topic.is_name_taken => {
                LastCommit::InForce(current.value)
            }
            (_, Some((ended, _))) => LastCommit::Deleted(ended.value),
            // Without a tombstone in between, the new topic's commit can have replaced the old one's.
            (Some(current), None) if Some(current.time) < topic.deleted_at => LastCommit::InForce(current.value),
            (Some(_), None) => LastCommit::Unknown,
            (None, None) => self.starts_with_tombstone.then_some(LastCommit::Unknown)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::LastCommit::*;
    use super::*;

    const ID: Uuid = Uuid([1; 16]);
    const OTHER_ID: Uuid = Uuid([2; 16]);
    const TOMBSTONE: Option<Uuid> = None;
    const WITHOUT_ID: Option<Uuid> = Some(Uuid::ZERO);

    /// Each record is its time in seconds after the deletion, and a commit's topic id. A commit's value is its number.
    fn last_commit(is_name_taken: bool, records: &[(i64, Option<Uuid>)]) -> Option<LastCommit> {
        let time = |seconds: i64| Timestamp(1_000_000_000 + seconds * 1000);
        let topics = [DeletedTopic { name: "orders".into(), id: ID, deleted_at: Some(time(0)), is_name_taken }];
        let mut offsets = DeletedOffsets::new(&topics);
        for (number, (seconds, topic_id)) in (0u8..).zip(records) {
            let key = CommitKey { topic: 0, group: "billing".into(), partition: 0 };
            let (record_offset, time) = (Offset(number.into()), time(*seconds));
            offsets.time = time;
            match *topic_id {
                Some(topic_id) => offsets.commit(key, Commit { record_offset, time, topic_id, value: vec![number] }),
                None => offsets.delete(key),
            }
        }
        offsets.finish().next().map(|(_, last)| last)
    }

    #[test]
    fn the_commit_before_the_deletion_counts() {
        for id in [Some(ID), WITHOUT_ID] {
            assert_eq!(last_commit(false, &[(-900, id), (-5, id), (0, TOMBSTONE)]), Some(Deleted(vec![1])));
            assert_eq!(last_commit(false, &[(-900, id), (-5, id)]), Some(InForce(vec![1])));
            // The coordinator's clock is behind the controller's.
            assert_eq!(last_commit(false, &[(-9, id), (-2, TOMBSTONE)]), Some(Deleted(vec![0])));
        }
    }

    #[test]
    fn an_offset_that_was_deleted_long_before_stays_deleted() {
        assert_eq!(last_commit(false, &[(-9000, Some(ID)), (-3600, TOMBSTONE)]), None);
        assert_eq!(last_commit(false, &[(-3600, TOMBSTONE)]), None);
    }

    #[test]
    fn a_commit_for_a_new_topic_of_that_name_does_not_count() {
        for (old, new) in [(Some(ID), Some(OTHER_ID)), (WITHOUT_ID, WITHOUT_ID)] {
            let records = [(-5, old), (0, TOMBSTONE), (1, new), (20, TOMBSTONE), (21, new)];
            for length in 3..=5 {
                assert_eq!(last_commit(true, &records[..length]), Some(Deleted(vec![0])));
            }
        }
        assert_eq!(last_commit(true, &[(-5, Some(ID)), (1, Some(OTHER_ID))]), Some(Deleted(vec![0])));
        assert_eq!(last_commit(true, &[(1, Some(OTHER_ID))]), None);
    }

    #[test]
    fn what_the_cleaner_has_removed_is_unknown() {
        assert_eq!(last_commit(false, &[(0, TOMBSTONE)]), Some(Unknown));
        assert_eq!(last_commit(true, &[(1, WITHOUT_ID)]), Some(Unknown));
    }
}
