//! Commits the groups' offsets for undeleted topics again.
//!
//! They are appended to one replica of each partition of `__consumer_offsets`: its leader, which is its whole ISR. They
//! have the new leader epoch, so the followers truncate whatever else they have there, and fetch them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::slice;

use super::Undeleted;
use crate::error::{Error, Result};
use crate::facts::inventory::listed_dirs;
use crate::facts::partition::PartitionFacts;
use crate::finding::Severity;
use crate::format::batch_builder::BatchBuilder;
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::message::typed::{Named, OffsetCommitValue};
use crate::format::message::{Coordinator, Frame, OffsetKey, Undecoded};
use crate::format::names::{EPOCHS, OFFSETS_TOPIC, Part, PartitionDirKind};
use crate::format::{LeaderEpoch, Offset, Timestamp, producer_snapshot};
use crate::inspect::coordinator_logs;
use crate::plan::action::{Action, Reason, Step};
use crate::plan::actions::splice_log;
use crate::plan::rescue::given::DirRef;
use crate::plan::rescue::need::Cluster;
use crate::plan::rescue::partitions::{Placement, is_verified};
use crate::state::compacted;
use crate::state::deleted_offsets::{CommitKey, DeletedOffsets, DeletedTopic, LastCommit};
use crate::store::Store;
use crate::words::{self, counted};

/// Well below any usual `max.message.bytes`.
const BATCH_BYTES: usize = 64 << 10;

/// Of the partitions of `__consumer_offsets` that a node on this machine will lead.
#[derive(Default)]
pub struct GroupOffsets {
    /// Those that will be in force. In each key, the topic is a number among the undeleted ones.
    pub restored: BTreeMap<CommitKey, Offset>,
    /// Those of them that were beyond the end of what is left of their partition, and are now at that end.
    pub lowered: Vec<CommitKey>,
    pub unknown: Vec<CommitKey>,
    /// Directories that take no offset, each with the reason.
    pub skipped: Vec<(PathBuf, Reason)>,
}

struct Restoring<'a> {
    store: &'a Store,
    cluster: &'a Cluster<'a>,
    topics: Vec<DeletedTopic>,
    /// By the new name of a topic, and the partition.
    log_ends: HashMap<(&'a str, i32), Offset>,
    /// By node.
    local_dirs: Vec<Option<Vec<&'a PartitionFacts>>>,
}

impl GroupOffsets {
    /// With the action for each partition directory that takes commits.
    pub fn of(store: &Store, cluster: &Cluster) -> Result<(Self, Vec<(PathBuf, Action)>)> {
        let (mut offsets, mut actions) = (Self::default(), Vec::new());
        if cluster.undeleted.is_empty() {
            return Ok((offsets, actions));
        }
        let restoring = Restoring::new(store, cluster);
        for placement in cluster.placements.iter().filter(|it| it.name.topic == OFFSETS_TOPIC) {
            let Some(leader) = placement.dirs.first().and_then(|at| restoring.local(*at)) else { continue };
            match restoring.restore(placement, leader) {
                Ok((found, action)) => {
                    offsets.absorb(found);
                    actions.extend(action.map(|action| (leader.path().to_owned(), action)));
                }
                Err(reason) if cluster.request.allow_data_loss => {
                    offsets.skipped.push((leader.path().to_owned(), reason))
                }
                Err(reason) => {
                    let cause =
                        format!("the groups' offsets cannot be restored here. {reason} Or add --allow-data-loss");
                    return Err(Error::at(leader.path(), cause));
                }
            }
        }
        Ok((offsets, actions))
    }

    fn absorb(&mut self, other: Self) {
        self.restored.extend(other.restored);
        self.lowered.extend(other.lowered);
        self.unknown.extend(other.unknown);
    }
}

impl<'a> Restoring<'a> {
    fn new(store: &'a Store, cluster: &'a Cluster<'a>) -> Self {
        let Cluster { nodes, surviving, placements, undeleted, .. } = *cluster;
        let deleted = |it: &Undeleted| DeletedTopic {
            name: it.former_name.clone(),
            id: it.id,
            deleted_at: it.deleted_at,
            is_name_taken: surviving.records.topic_id(&it.former_name).is_some_and(|id| id != it.id),
        };
        let log_end = |it: &'a Placement| {
            let end = it.dirs.first().map_or(Offset::ZERO, |at| at.of(nodes).summary.intact_end_offset());
            ((it.name.topic.as_str(), it.name.partition), end)
        };
        Self {
            store,
            cluster,
            topics: undeleted.iter().map(deleted).collect(),
            log_ends: placements.iter().map(log_end).collect(),
            local_dirs: nodes.iter().map(|node| node.local.map(listed_dirs)).collect(),
        }
    }

    fn local(&self, at: DirRef) -> Option<&'a PartitionFacts> {
        Some(self.local_dirs[at.node].as_ref()?[at.dir])
    }

    fn restore(
        &self,
        placement: &Placement,
        leader: &PartitionFacts,
    ) -> std::result::Result<(GroupOffsets, Option<Action>), Reason> {
        let Cluster { nodes, sources, undeleted, .. } = *self.cluster;
        let (summary, epoch) = (&placement.dirs[0].of(nodes).summary, placement.state.leader_epoch);
        if !is_verified(summary) {
            return Err("It is damaged. Run `kafsck repair` on the cluster first.".into());
        }
        // No clock is read, so that a plan follows from the disks alone.
        let of_log = leader.scan.segments.iter().map(|segment| segment.largest_timestamp);
        let time = sources.iter().map(|source| source.copy.times.1).chain(of_log).max().unwrap_or_default();
        let mut batches = BatchBuilder::new(summary.offsets.end, epoch, time, BATCH_BYTES);
        let (mut found, mut groups) = (GroupOffsets::default(), BTreeSet::new());
        for (key, last) in self.last_commits(placement)? {
            let topic = &undeleted[key.topic];
            // Where the id is still in use, the commits are for the log that is in service.
            if topic.id != topic.former_id {
                continue;
            }
            let (LastCommit::Deleted(value) | LastCommit::InForce(value), Some(&log_end)) =
                (&last, self.log_ends.get(&(&topic.name, key.partition)))
            else {
                found.unknown.push(key);
                continue;
            };
            let cannot_encode = |cause: &dyn std::fmt::Display| format!("A commit cannot be written again: {cause}.");
            let (group, partition) = (key.group.as_str().into(), key.partition);
            let new_key = OffsetKey { group, topic: topic.name.as_str().into(), partition }.encode();
            let new_key = new_key.map_err(|cause| cannot_encode(&cause))?;
            let renewed_at = topic.deleted_at.map(|_| time);
            let (offset, value) =
                renewed(&new_key, value, log_end, renewed_at).map_err(|cause| cannot_encode(&cause))?;
            if matches!(last, LastCommit::Deleted(_)) || topic.name != topic.former_name || offset > log_end {
                batches.push(Some(&new_key), Some(&value));
                groups.insert(key.group.clone());
            }
            found.lowered.extend((offset > log_end).then(|| key.clone()));
            found.restored.insert(key, offset.min(log_end));
        }
        if groups.is_empty() {
            return Ok((found, None));
        }
        let count = counted(batches.next_offset() - summary.offsets.end, "commit");
        let description = format!(
            "Append {count} of {} ({}). The other replicas fetch from this one.",
            counted(groups.len(), "group"),
            words::some_of(&groups)
        );
        let mut action = Action::of(Step::safe(leader.path(), description));
        append(&mut action, self.store, leader, epoch, batches)?;
        Ok((found, Some(action)))
    }

    /// Each broker compacts on its own, so another replica with the same log end can still have a commit.
    fn last_commits(&self, placement: &Placement) -> std::result::Result<BTreeMap<CommitKey, LastCommit>, Reason> {
        let nodes = self.cluster.nodes;
        let end = |at: &DirRef| (at.of(nodes).last_epoch(), at.of(nodes).summary.offsets.end);
        let is_equal = |at: &&DirRef| end(at) == end(&placement.dirs[0]) && is_verified(&at.of(nodes).summary);
        let replicas = placement.dirs.iter().filter(is_equal).filter_map(|at| self.local(*at));
        let logs = Vec::from_iter(replicas.flat_map(|facts| coordinator_logs::choose(slice::from_ref(facts))));
        let mut commits = BTreeMap::new();
        for (rank, (loaded, loader)) in
            compacted::read(self.store, &logs, || DeletedOffsets::new(&self.topics)).into_iter().enumerate()
        {
            match loaded.caveats.has(Severity::Error) {
                true if rank == 0 => {
                    return Err("Some of its records cannot be read. `kafsck groups` says which.".into());
                }
                true => continue,
                false => {}
            }
            for (key, last) in loader.finish() {
                let known = commits.entry(key).or_insert(LastCommit::Unknown);
                if *known == LastCommit::Unknown {
                    *known = last;
                }
            }
        }
        Ok(commits)
    }
}

/// The offset that was committed, and the value to commit now.
///
/// An offset beyond the log end would skip the records that are appended next. And the deletion can have removed the
/// group, whose offsets then expire by their own age.
fn renewed(
    key: &[u8],
    value: &[u8],
    log_end: Offset,
    time: Option<Timestamp>,
) -> std::result::Result<(Offset, Vec<u8>), Undecoded> {
    let type_id = Frame::coordinator_key(Coordinator::Group, key)?.type_id;
    let message = Frame::coordinator_value(Coordinator::Group, type_id, value)?.decode()?;
    let old = OffsetCommitValue::of(&message).ok_or(Undecoded::UnknownType(type_id))?;
    let new = OffsetCommitValue {
        offset: old.offset.min(log_end),
        leader_epoch: if old.offset > log_end { LeaderEpoch::NONE } else { old.leader_epoch },
        commit_timestamp: time.unwrap_or(old.commit_timestamp),
        ..old
    };
    Ok((old.offset, new.encode_over(&message)?))
}

/// A torn tail goes first, since the broker's recovery would end the log there.
fn append(
    action: &mut Action,
    store: &Store,
    facts: &PartitionFacts,
    epoch: LeaderEpoch,
    batches: BatchBuilder,
) -> std::result::Result<(), Reason> {
    if facts.name().kind != PartitionDirKind::Live {
        return Err("It is out of service itself. Run `kafsck rescue` without --undelete first.".into());
    }
    let (scan, new_end) = (&facts.scan, batches.next_offset());
    let needs_repair = |what: &str| format!("{what}. Run `kafsck repair` on the cluster first.");
    let active = scan.segments.last().ok_or_else(|| needs_repair("It has no segment"))?;
    let (end, losses) = (active.end_offset(), &facts.losses);
    if losses.flushed_end.is_some()
        || losses.unflushed_tail.is_some()
        || scan.partition_dir.producer_snapshots.last() > Some(&end)
    {
        return Err(needs_repair("It has lost records at its end"));
    }
    let mut entries = scan.epoch_entries().to_vec();
    if facts.epoch_disagreement.is_some() || (entries.is_empty() && scan.epoch_runs().any(|run| run.epoch.is_set())) {
        return Err(needs_repair("Its leader-epoch-checkpoint does not match its batches"));
    }
    if new_end - active.files.base_offset > i32::MAX.into() {
        return Err("Its active segment has no offsets left.".into());
    }
    let position = active.final_damage().map_or(active.size_bytes, |damage| damage.range.start);
    splice_log(action, store, facts, active, vec![(position..active.size_bytes, batches.finish().into())])?;
    entries.retain(|entry| entry.start_offset < end);
    entries.push(EpochEntry { epoch, start_offset: end });
    action.write(facts.path().join(EPOCHS), encode_epochs(&entries));
    if facts.shutdown.was_closed() {
        let snapshot = producer_snapshot::encode(&scan.producer_state.at_end);
        action.write(scan.partition_dir.numbered(new_end, Part::ProducerSnapshot), snapshot);
    }
    Ok(())
}
