//! What one record changed in a partition. Thousands of partitions change alike, and share one value.

use crate::format::message::typed::PartitionChangeRecord;
use crate::format::uuid::Uuid;
use crate::state::image::Partition;

pub const NO_LEADER: i32 = -1;
const RECOVERED: i8 = 0;
const RECOVERING: i8 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Change {
    pub election: Option<Election>,
    pub isr: Option<Members>,
    pub eligible_leaders: Option<Members>,
    pub reassignment: Option<Reassignment>,
    /// The brokers that moved their replica to another log directory.
    pub moved_on: Vec<i32>,
    /// A leader that was elected uncleanly has recovered.
    pub has_recovered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Election {
    /// `None` if the partition's earlier state is not known.
    pub from: Option<i32>,
    pub to: i32,
    /// The new leader was neither in sync nor eligible.
    pub is_unclean: bool,
}

/// `joined` and `left` are empty if the earlier list is not known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Members {
    pub now: Vec<i32>,
    pub joined: Vec<i32>,
    pub left: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reassignment {
    pub stage: Stage,
    /// Those that it has once the reassignment is over. Empty if they are not known.
    pub replicas: Vec<i32>,
    pub added: Vec<i32>,
    pub removed: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Began,
    Completed,
    Cancelled,
}

impl Change {
    /// `before` is `None` where no snapshot gives the state that the record changes.
    pub(super) fn of(record: &PartitionChangeRecord, before: Option<&Partition>) -> Self {
        let members = |now: &Option<Vec<i32>>, earlier: Option<&Vec<i32>>| Members::of(now.as_ref()?, earlier);
        Self {
            election: Election::of(record, before),
            isr: members(&record.isr, before.map(|it| &it.isr)),
            eligible_leaders: members(&record.eligible_leader_replicas, before.map(|it| &it.eligible_leaders)),
            reassignment: Reassignment::of(record, before),
            moved_on: before.map(|before| moved_on(record, before)).unwrap_or_default(),
            has_recovered: record.leader_recovery_state == RECOVERED && before.is_none_or(|it| it.is_leader_recovering),
        }
    }

    pub fn is_unclean(&self) -> bool {
        self.election.is_some_and(|election| election.is_unclean)
    }

    /// Of its gravest part.
    pub fn word(&self) -> &'static str {
        match self {
            _ if self.is_unclean() => "unclean-election",
            Self { reassignment: Some(_), .. } => "reassignment",
            Self { election: Some(Election { to: NO_LEADER, .. }), .. } => "leader-lost",
            Self { election: Some(_), .. } => "election",
            Self { isr: Some(isr), .. } if !isr.left.is_empty() => "isr-shrank",
            Self { isr: Some(isr), .. } if !isr.joined.is_empty() => "isr-expanded",
            Self { isr: Some(_), .. } => "isr-changed",
            Self { eligible_leaders: Some(_), .. } => "elr-changed",
            Self { has_recovered: true, .. } => "leader-recovered",
            _ => "replica-moved",
        }
    }

    /// Those whose part in the partition changed.
    pub fn brokers(&self) -> impl Iterator<Item = i32> {
        let leaders = self.election.iter().flat_map(|election| election.from.into_iter().chain([election.to]));
        let members = self.isr.iter().chain(&self.eligible_leaders).flat_map(|it| it.joined.iter().chain(&it.left));
        let replicas = self.reassignment.iter().flat_map(|it| it.added.iter().chain(&it.removed));
        leaders.chain(members.chain(replicas).chain(&self.moved_on).copied()).filter(|id| *id != NO_LEADER)
    }

    /// Whether it is what the controller does to a partition when that broker goes away.
    pub(super) fn removes(&self, broker: i32) -> bool {
        let is_out = |isr: &Members| isr.left.contains(&broker) || (isr.is_unexplained() && !isr.now.contains(&broker));
        let was_leader = self.election.is_some_and(|election| election.from == Some(broker));
        match &self.isr {
            Some(isr) => is_out(isr),
            None => {
                self.election
                    .is_some_and(|election| election.to == NO_LEADER && (was_leader || election.from.is_none()))
                    || self.drops_eligible(broker)
            }
        }
    }

    /// The controller does that to a broker that registers after an unclean shutdown.
    pub(super) fn drops_eligible(&self, broker: i32) -> bool {
        self.isr.is_none() && self.eligible_leaders.as_ref().is_some_and(|it| it.left.contains(&broker))
    }
}

impl Election {
    fn of(record: &PartitionChangeRecord, before: Option<&Partition>) -> Option<Self> {
        let (from, to) = (before.map(|before| before.leader), record.leader);
        // The same leader is named again only to raise the leader epoch.
        if to < NO_LEADER || from == Some(to) {
            return None;
        }
        // Kafka does not mark a partition that is still recovering a second time.
        let is_outsider = |before: &Partition| {
            [&before.isr, &before.eligible_leaders, &before.adding_replicas].iter().all(|ids| !ids.contains(&to))
                && record.isr.as_deref() == Some(&[to])
        };
        let is_unclean =
            to != NO_LEADER && (record.leader_recovery_state == RECOVERING || before.is_some_and(is_outsider));
        Some(Self { from, to, is_unclean })
    }
}

impl Members {
    /// Whether only the new list is known.
    pub fn is_unexplained(&self) -> bool {
        self.joined.is_empty() && self.left.is_empty()
    }

    /// `None` if only their order has changed.
    fn of(now: &[i32], before: Option<&Vec<i32>>) -> Option<Self> {
        let (joined, left) = before.map(|before| (without(now, before), without(before, now))).unwrap_or_default();
        Some(Self { now: without(now, &[]), joined, left }).filter(|it| before.is_none() || !it.is_unexplained())
    }
}

impl Reassignment {
    fn of(record: &PartitionChangeRecord, before: Option<&Partition>) -> Option<Self> {
        let lists = [&record.replicas, &record.adding_replicas, &record.removing_replicas];
        if lists.iter().all(|list| list.is_none()) {
            return None;
        }
        let unknown = Partition::default();
        let earlier = before.unwrap_or(&unknown);
        let replicas = record.replicas.as_ref().unwrap_or(&earlier.replicas);
        let adding = record.adding_replicas.as_ref().unwrap_or(&earlier.adding_replicas);
        let removing = record.removing_replicas.as_ref().unwrap_or(&earlier.removing_replicas);
        let target: Vec<_> = replicas.iter().copied().filter(|id| !removing.contains(id)).collect();
        let original = without(&earlier.replicas, &earlier.adding_replicas);
        let (added, removed) = match before {
            Some(_) => (without(&target, &original), without(&original, &target)),
            None => (without(adding, &[]), without(removing, &[])),
        };
        let was_under_way = !earlier.adding_replicas.is_empty() || !earlier.removing_replicas.is_empty();
        let stage = match () {
            _ if !adding.is_empty() || !removing.is_empty() => Stage::Began,
            _ if was_under_way && added.is_empty() && removed.is_empty() => Stage::Cancelled,
            _ => Stage::Completed,
        };
        Some(Self { stage, replicas: target, added, removed })
    }
}

/// A replica's first directory is no move.
fn moved_on(record: &PartitionChangeRecord, before: &Partition) -> Vec<i32> {
    let replicas = record.replicas.as_ref().unwrap_or(&before.replicas);
    let has_moved = |(id, now): &(&i32, &Uuid)| {
        !now.is_reserved() && before.directory_of(**id).is_some_and(|earlier| earlier != **now)
    };
    replicas.iter().zip(record.directories.iter().flatten()).filter(has_moved).map(|(id, _)| *id).collect()
}

/// Sorted.
fn without(ids: &[i32], others: &[i32]) -> Vec<i32> {
    let mut rest: Vec<_> = ids.iter().copied().filter(|id| !others.contains(id)).collect();
    rest.sort_unstable();
    rest
}
