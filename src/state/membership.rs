//! Replays the groups of `__consumer_offsets` as their coordinator does, to find those that it cannot
//! load once records are lost. One such group keeps every group of the partition from loading.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::format::bytes::Reader;
use crate::format::message::typed::{ConsumerGroupCurrentMemberAssignmentValue, Named};
use crate::format::message::{Coordinator, Frame};
use crate::format::record::Record;
use crate::format::uuid::Uuid;

/// The type of a classic group's key.
const CLASSIC_GROUP: i16 = 2;

/// A topic id and a partition number.
type Partition = (Uuid, i32);

#[derive(Default)]
pub struct Memberships {
    /// By the group id as a key has it, with its length.
    groups: HashMap<Box<[u8]>, Replayed>,
    /// The number of a loss, and the key whose tombstone must be written in it. That tombstone makes the
    /// coordinator forget a group of any protocol, but not its offsets. The records after it then load.
    pub tombstones: BTreeSet<(usize, Vec<u8>)>,
}

#[derive(Default)]
struct Replayed {
    group: Group,
    /// What the records after the latest loss give by themselves, until the group has needed that.
    since_loss: Option<Group>,
    losses_passed: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Classic,
    Consumer,
    Share,
    Streams,
}

/// What a record describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Group,
    Member,
    TargetEpoch,
    Target,
    Assignment,
    Other,
}

/// The key of any record about a group, other than its offsets.
pub struct GroupKey<'a> {
    pub protocol: Protocol,
    pub part: Part,
    /// The group id, with its length.
    id: &'a [u8],
    /// The rest of the key.
    pub member: &'a [u8],
}

struct Change<'a> {
    protocol: Protocol,
    part: Part,
    member: &'a [u8],
    is_tombstone: bool,
    partitions: Vec<Partition>,
}

#[derive(Default)]
struct Group {
    protocol: Option<Protocol>,
    /// Each with the partitions that it owns, or `None` once its assignment has a tombstone.
    members: HashMap<Box<[u8]>, Option<Vec<Partition>>>,
    owned: HashSet<Partition>,
    targets: HashSet<Box<[u8]>>,
    has_no_target_epoch: bool,
}

impl Memberships {
    /// `losses_passed` counts the losses before this record.
    pub fn replay(&mut self, record: &Record, losses_passed: usize) {
        let Some((id, change)) = Change::of(record) else { return };
        let replayed =
            self.groups.entry(id.into()).or_insert_with(|| Replayed { losses_passed, ..Replayed::default() });
        if replayed.losses_passed < losses_passed {
            (replayed.since_loss, replayed.losses_passed) = (Some(Group::default()), losses_passed);
        }
        let loads_after_loss = replayed.since_loss.as_mut().map(|group| group.apply(&change));
        if !replayed.group.apply(&change) && loads_after_loss == Some(true) {
            replayed.group = replayed.since_loss.take().unwrap_or_default();
            self.tombstones.insert((losses_passed - 1, [&CLASSIC_GROUP.to_be_bytes(), id].concat()));
        }
    }
}

impl Protocol {
    /// The group's type, as Kafka's tools name it.
    pub fn name(self) -> &'static str {
        ["classic", "consumer", "share", "streams"][self as usize]
    }
}

impl<'a> GroupKey<'a> {
    pub fn group(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(&self.id[2..])
    }

    /// Every such key is the group's id, and then the member's if it has one.
    pub fn of(key: &Frame<'a>) -> Option<Self> {
        let name = key.name()?.strip_suffix("Key")?;
        let protocols = [
            ("ConsumerGroup", Protocol::Consumer),
            ("ShareGroup", Protocol::Share),
            ("StreamsGroup", Protocol::Streams),
            ("Group", Protocol::Classic),
        ];
        let (rest, protocol) =
            protocols.into_iter().find_map(|(prefix, protocol)| Some((name.strip_prefix(prefix)?, protocol)))?;
        let part = match rest {
            "Metadata" => Part::Group,
            "MemberMetadata" => Part::Member,
            "TargetAssignmentMetadata" => Part::TargetEpoch,
            "TargetAssignmentMember" => Part::Target,
            "CurrentMemberAssignment" => Part::Assignment,
            _ => Part::Other,
        };
        let id_bytes = usize::try_from(Reader::new(key.body).i16().ok()?).ok()?;
        let (id, member) = key.body.split_at_checked(2 + id_bytes)?;
        Some(Self { protocol, part, id, member })
    }
}

impl<'a> Change<'a> {
    /// With the group's id.
    fn of(record: &Record<'a>) -> Option<(&'a [u8], Self)> {
        let key = Frame::coordinator_key(Coordinator::Group, record.key?).ok()?;
        let GroupKey { protocol, part, id, member } = GroupKey::of(&key)?;
        let value = record.value.filter(|_| matches!((protocol, part), (Protocol::Consumer, Part::Assignment)));
        let partitions = value.and_then(|value| owned_partitions(key.type_id, value)).unwrap_or_default();
        Some((id, Self { protocol, part, member, is_tombstone: record.value.is_none(), partitions }))
    }
}

fn owned_partitions(type_id: i16, value: &[u8]) -> Option<Vec<Partition>> {
    let message = Frame::coordinator_value(Coordinator::Group, type_id, value).ok()?.decode().ok()?;
    let assignment = ConsumerGroupCurrentMemberAssignmentValue::of(&message)?;
    let topics = assignment.assigned_partitions.iter().chain(&assignment.partitions_pending_revocation);
    Some(topics.flat_map(|topic| topic.partitions.iter().map(|partition| (topic.topic_id, *partition))).collect())
}

impl Group {
    /// False where the coordinator of some release throws.
    fn apply(&mut self, change: &Change) -> bool {
        if change.protocol == Protocol::Classic {
            *self = Self { protocol: (!change.is_tombstone).then_some(Protocol::Classic), ..Self::default() };
            return true;
        }
        if self.protocol.is_none() && change.is_tombstone {
            return true;
        }
        let is_same_protocol = *self.protocol.get_or_insert(change.protocol) == change.protocol;
        let loads = if change.is_tombstone { self.remove(change) } else { self.put(change) };
        is_same_protocol && loads
    }

    fn put(&mut self, change: &Change) -> bool {
        match change.part {
            Part::Member => drop(self.members.entry(change.member.into()).or_insert(Some(Vec::new()))),
            Part::TargetEpoch => self.has_no_target_epoch = false,
            Part::Target => drop(self.targets.insert(change.member.into())),
            Part::Assignment => {
                self.release(change.member);
                self.members.insert(change.member.into(), Some(change.partitions.clone()));
                let were_free = change.partitions.iter().all(|partition| !self.owned.contains(partition));
                self.owned.extend(&change.partitions);
                return were_free;
            }
            Part::Group | Part::Other => {}
        }
        true
    }

    /// The coordinator expects the tombstones of a member or a group in order, and all of them.
    fn remove(&mut self, change: &Change) -> bool {
        match change.part {
            Part::Group => {
                let group = std::mem::take(self);
                return group.members.is_empty() && group.targets.is_empty() && group.has_no_target_epoch;
            }
            Part::Member => {
                let removed = self.members.remove(change.member);
                return removed.is_none_or(|assignment| assignment.is_none() && !self.targets.contains(change.member));
            }
            Part::TargetEpoch => {
                self.has_no_target_epoch = true;
                return self.targets.is_empty();
            }
            Part::Target => drop(self.targets.remove(change.member)),
            Part::Assignment => self.release(change.member),
            Part::Other => {}
        }
        true
    }

    fn release(&mut self, member: &[u8]) {
        for partition in self.members.get_mut(member).and_then(Option::take).unwrap_or_default() {
            self.owned.remove(&partition);
        }
    }
}
