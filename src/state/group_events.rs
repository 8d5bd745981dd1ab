//! Every commit and rebalance in `__consumer_offsets`. A log is read twice, so that no event has to be kept: first for
//! the outcomes of its transactions, then for the events.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::compacted::{self, CoordinatorLog, LoadedPartition, Loader};
use super::groups::GroupRecord;
use super::membership::{GroupKey, Part, Protocol};
use crate::format::batch::Header;
use crate::format::control::Outcome;
use crate::format::message::typed::{
    ConsumerGroupMetadataValue, GroupMetadataValue, Named, ShareGroupMetadataValue, StreamsGroupMetadataValue,
};
use crate::format::message::{Coordinator, Frame, OffsetKey, OffsetValue, Undecoded};
use crate::format::record::Record;
use crate::format::{Offset, Timestamp};
use crate::store::Store;

/// Is given a topic and a partition.
pub type PartitionFilter<'a> = dyn Fn(&str, i32) -> bool + Sync + 'a;

/// Which offsets and events are wanted.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// Empty for all.
    pub groups: &'a [String],
    pub topics: Option<&'a PartitionFilter<'a>>,
    /// Inclusive.
    pub at: Option<Timestamp>,
}

pub struct Event<'a> {
    pub time: Timestamp,
    pub group: &'a str,
    /// The partition of `__consumer_offsets`, and the offset there.
    pub source: (i32, Offset),
    pub kind: EventKind<'a>,
}

pub enum EventKind<'a> {
    Commit {
        key: &'a OffsetKey<'a>,
        value: &'a OffsetValue<'a>,
        status: Status,
    },
    OffsetDeleted {
        key: &'a OffsetKey<'a>,
    },
    /// A new generation of a classic group, or a new epoch of any other. `members` is `None` where compaction may have
    /// removed their records.
    Rebalance {
        protocol: Protocol,
        generation: i32,
        members: Option<usize>,
    },
    GroupDeleted {
        protocol: Protocol,
    },
}

/// Of a commit's transaction. A commit outside any is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Committed,
    Aborted,
    Open,
}

/// What the first reading of one log found.
#[derive(Default)]
pub struct Lookahead {
    /// The groups with an event that the query wants. With a topic, those with an offset in it.
    pub groups: BTreeSet<String>,
    /// The transactions that did not commit, by producer id and first offset. Each has its end.
    uncommitted: BTreeMap<(i64, Offset), (Offset, Status)>,
}

impl Query<'_> {
    pub fn wants(&self, group: &str, topic: &str, partition: i32) -> bool {
        self.wants_group(group) && self.topics.is_none_or(|is_wanted| is_wanted(topic, partition))
    }

    fn wants_group(&self, group: &str) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|wanted| wanted == group)
    }

    fn wants_time(&self, time: Timestamp) -> bool {
        self.at.is_none_or(|at| time <= at)
    }
}

/// The first reading, in the order of `logs`.
pub fn look_ahead(store: &Store, logs: &[CoordinatorLog], query: Query) -> Vec<(LoadedPartition, Lookahead)> {
    let new_loader =
        || FirstReading { query, found: Lookahead::default(), open: HashMap::new(), time: Timestamp::default() };
    let finish = |(loaded, FirstReading { mut found, open, .. })| {
        found.uncommitted.extend(open.into_iter().map(|first| (first, (Offset::MAX, Status::Open))));
        (loaded, found)
    };
    compacted::read(store, logs, new_loader).into_iter().map(finish).collect()
}

/// The second reading. It ends at the first error of `visit`.
pub fn for_each<E>(
    store: &Store,
    log: &CoordinatorLog,
    (loaded, lookahead): (&LoadedPartition, &Lookahead),
    query: Query,
    visit: impl FnMut(&Event) -> Result<(), E>,
) -> Result<(), E> {
    let (members, time) = (HashMap::new(), Timestamp::default());
    let mut reading = SecondReading { query, loaded, lookahead, members, time, visit, outcome: Ok(()) };
    compacted::load(store, log, &mut reading);
    reading.outcome
}

struct FirstReading<'a> {
    query: Query<'a>,
    found: Lookahead,
    /// The first offset of each open transaction, by producer id.
    open: HashMap<i64, Offset>,
    time: Timestamp,
}

impl Loader for FirstReading<'_> {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        let said = GroupRecord::of(header, record)?;
        self.time = said.time(record, self.time);
        let is_in_time = self.query.wants_time(self.time);
        let wanted = match said {
            GroupRecord::Marker(Some(outcome)) if let Some(first) = self.open.remove(&header.producer_id) => {
                if !is_in_time || outcome == Outcome::Abort {
                    let status = if is_in_time { Status::Aborted } else { Status::Open };
                    self.found.uncommitted.insert((header.producer_id, first), (record.offset, status));
                }
                None
            }
            GroupRecord::Marker(_) => None,
            GroupRecord::Offset(key, _) => {
                if header.is_transactional() {
                    self.open.entry(header.producer_id).or_insert(record.offset);
                }
                let key = OffsetKey::decode(key)?;
                self.query.wants(&key.group, &key.topic, key.partition).then_some(key.group)
            }
            GroupRecord::Other(frame) => {
                let Some(key) = GroupKey::of(&frame).filter(|key| key.part == Part::Group) else { return Ok(()) };
                record.value.map(|value| generation_in(&frame, value)).transpose()?;
                Some(key.group()).filter(|group| self.query.topics.is_none() && self.query.wants_group(group))
            }
        };
        if let Some(group) = wanted.filter(|group| is_in_time && !self.found.groups.contains(&**group)) {
            self.found.groups.insert(group.into());
        }
        Ok(())
    }
}

struct SecondReading<'a, Visit, E> {
    query: Query<'a>,
    loaded: &'a LoadedPartition,
    lookahead: &'a Lookahead,
    /// Of each group that is not classic.
    members: HashMap<String, HashSet<Box<[u8]>>>,
    time: Timestamp,
    visit: Visit,
    outcome: Result<(), E>,
}

impl<Visit: FnMut(&Event) -> Result<(), E>, E> Loader for SecondReading<'_, Visit, E> {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded> {
        // Under a running broker the log grows, and the outcomes of its new transactions are not known.
        if record.offset >= self.loaded.end_offset {
            return Ok(());
        }
        let said = GroupRecord::of(header, record)?;
        self.time = said.time(record, self.time);
        match said {
            GroupRecord::Marker(_) => {}
            GroupRecord::Offset(key, value) => {
                let key = &OffsetKey::decode(key)?;
                let kind = match &value {
                    _ if !self.query.wants(&key.group, &key.topic, key.partition) => return Ok(()),
                    Some(value) => EventKind::Commit { key, value, status: self.status(header, record.offset) },
                    None => EventKind::OffsetDeleted { key },
                };
                self.emit(record, &key.group, kind);
            }
            GroupRecord::Other(frame) => {
                let Some(key) = GroupKey::of(&frame) else { return Ok(()) };
                let group = key.group();
                if self.lookahead.groups.contains(&*group) {
                    self.change_group(&frame, &key, group, record)?;
                }
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.outcome.is_err()
    }
}

impl<Visit: FnMut(&Event) -> Result<(), E>, E> SecondReading<'_, Visit, E> {
    fn change_group(
        &mut self,
        frame: &Frame,
        key: &GroupKey,
        group: Cow<str>,
        record: &Record,
    ) -> Result<(), Undecoded> {
        let protocol = key.protocol;
        match (key.part, record.value) {
            (Part::Member, Some(_)) => drop(self.members.entry(group.into()).or_default().insert(key.member.into())),
            (Part::Member, None) => drop(self.members.get_mut(&*group).map(|members| members.remove(key.member))),
            (Part::Group, Some(value)) => {
                let (generation, listed) = generation_in(frame, value)?;
                let counted = self.members.get(&*group).map_or(0, HashSet::len);
                let members = listed.or((record.offset >= self.loaded.gapless_from).then_some(counted));
                self.emit(record, &group, EventKind::Rebalance { protocol, generation, members });
            }
            (Part::Group, None) => self.emit(record, &group, EventKind::GroupDeleted { protocol }),
            _ => {}
        }
        Ok(())
    }

    fn status(&self, header: &Header, offset: Offset) -> Status {
        let producer_id = header.producer_id;
        match self.lookahead.uncommitted.range((producer_id, Offset::MIN)..=(producer_id, offset)).next_back() {
            Some((_, (end, status))) if header.is_transactional() && offset < *end => *status,
            _ => Status::Committed,
        }
    }

    fn emit(&mut self, record: &Record, group: &str, kind: EventKind) {
        if self.outcome.is_ok() && self.query.wants_time(self.time) {
            let source = (self.loaded.partition, record.offset);
            self.outcome = (self.visit)(&Event { time: self.time, group, source, kind });
        }
    }
}

/// The generation or the epoch in a group's own record. A classic group's also lists its members.
fn generation_in(key: &Frame, value: &[u8]) -> Result<(i32, Option<usize>), Undecoded> {
    let message = Frame::coordinator_value(Coordinator::Group, key.type_id, value)?.decode()?;
    let classic = GroupMetadataValue::of(&message).map(|group| (group.generation, Some(group.members.len())));
    let epoch = (ConsumerGroupMetadataValue::of(&message).map(|group| group.epoch))
        .or(ShareGroupMetadataValue::of(&message).map(|group| group.epoch))
        .or(StreamsGroupMetadataValue::of(&message).map(|group| group.epoch));
    classic.or(epoch.map(|epoch| (epoch, None))).ok_or(Undecoded::UnknownType(key.type_id))
}
